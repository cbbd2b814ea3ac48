"""Parquet files and spreadsheets."""

import io
import json
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from separatrix.files.tables.layout import SAMPLE_ROWS, Hints, data_rows, find_layout, text_frame
from separatrix.preparation.notes import Notes, listed, quoted
from separatrix.preparation.sheet import Declaration, Sheet, sheet_of

_CELLS_AT_A_TIME = 1 << 22
_MOST_SHEET_CELLS = 200_000_000


def read_parquet(stream: Any) -> Iterator[Sheet]:
    is_file = isinstance(stream, io.BufferedReader) and isinstance(stream.name, str) and stream.seekable()
    try:
        source = stream if is_file else io.BytesIO(stream.read())
        metadata = metadata_of(stream.name) if is_file else pl.read_parquet_metadata(copy(source))
        frame = stored_columns(pl.scan_parquet(source))
        names = frame.collect_schema().names()
        n_rows, step = frame.select(pl.len()).collect().item(), max(1, _CELLS_AT_A_TIME // max(1, len(names)))
        for start in range(0, n_rows, step):
            yield parquet_sheet(frame.slice(start, step).collect(), metadata, start)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(f"This Parquet file can't be read: {str(error).splitlines()[0]}") from None


def metadata_of(path: str) -> dict[str, str]:
    with open(path, "rb") as stream:  # Polars would take brackets in a path for a pattern.
        return pl.read_parquet_metadata(stream)


def stored_columns(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Without the nameless index that pandas and Dask add. Their own types, like periods, are unwrapped."""
    frame = frame.select(pl.exclude("^__(index_level|null_dask).*$"))
    wrapped = [name for name, dtype in frame.collect_schema().items() if dtype.is_extension()]
    return frame.with_columns(pl.col(name).ext.storage() for name in wrapped)


def parquet_sheet(cells: pl.DataFrame, metadata: dict[str, str], start: int) -> Sheet:
    """A file's rows from `start`, with its types, and with the index and categories that pandas noted."""
    texts = {name: Declaration("text") for name, dtype in cells.schema.items() if dtype == pl.String}
    declared = texts | sheet_of(cells).declared
    try:
        noted = json.loads(metadata.get("pandas", "{}"))
        for column in noted.get("columns", ()):
            own = declared.get(name := column.get("field_name", column["name"]), Declaration())
            if column["pandas_type"] == "categorical":
                own = replace(own, kind="category", levels=own.levels or ())
            declared[name] = replace(own, role="index") if name in noted["index_columns"] else own
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError("This Parquet file's pandas metadata is damaged.") from None
    return Sheet(cells, np.arange(cells.height) + start + 1, declared=declared)


def read_workbook(stream: Any, hints: Hints, notes: Notes) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        page = _page(book, hints.sheet, notes)
    except CalamineError as error:
        raise ValueError(
            f"This is no spreadsheet that can be read ({error}). Unpack a zip file first."
        ) from None
    top = (page.start or (0, 0))[0]
    if page.height * page.width > _MOST_SHEET_CELLS:
        raise ValueError(
            f"The sheet spans {page.height:,} rows and {page.width:,} columns. Clear its far cells."
        )
    rows: list[list[str]] = [[]] * top
    rows += [[_text(cell) for cell in row] for row in page.to_python()]
    layout = find_layout(rows[: top + (hints.skip or 0) + SAMPLE_ROWS], hints, notes)
    start = max(top, layout.start)
    yield data_rows(text_frame(rows[start:], layout.names), start + 1, layout, notes)


def _page(book: Any, wanted: str | int | None, notes: Notes) -> Any:
    from python_calamine import SheetVisibleEnum

    names, page_called = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is None and names:
        shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        page = max(map(page_called, shown or names), key=lambda page: page.height * page.width)
        if len(names) > 1:
            which = "sheet" if len(shown) == len(names) else "sheet that isn't hidden"
            notes.say(f"Read the largest {which}, {quoted(page.name)}; --sheet chooses another")
        return page
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    name = wanted if wanted in names else by_position.get(str(wanted))
    if name is None:
        raise ValueError(f"There is no sheet {quoted(wanted)}. The sheets are {listed(map(quoted, names))}")
    return page_called(name)


def _text(cell: Any) -> str:
    """A cell as text that reads back as the same value, whichever decimal mark the sheet's text cells use."""
    if not isinstance(cell, float):
        return str(cell).strip()
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text

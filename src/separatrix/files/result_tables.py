"""Tables of results, written as CSV, Markdown or xlsx. In each, a user's names stay text."""

import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO

import polars as pl

from separatrix.files.predictions import write_csv
from separatrix.files.streams import Source, writing
from separatrix.text import inert

Tables = Mapping[str, pl.DataFrame]
Writer = Callable[[BinaryIO, Tables, Sequence[str]], None]

# An underscore within a word, and = or - within a line, mark nothing up.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=//)|@")


def write_tables(path: Source, tables: Tables, notes: Sequence[str] = ()) -> None:
    """`tables` are by title. CSV holds the first alone, and no notes. A null is an empty cell."""
    write = writer_for(path)
    with writing(path) as stream:
        write(stream, tables, notes)


def writer_for(path: Source) -> Writer:
    """By the name's ending. A name with none, such as /dev/stdout, gets CSV."""
    ending = os.path.splitext(path)[1].lower() or ".csv"
    if ending not in _WRITERS:
        raise ValueError(f"{os.fspath(path)} must end in .csv, .md or .xlsx, which chooses its format.")
    return _WRITERS[ending]


def _csv(stream: BinaryIO, tables: Tables, _: Sequence[str]) -> None:
    write_csv(next(iter(tables.values())), stream, has_header=True)


def _markdown(stream: BinaryIO, tables: Tables, notes: Sequence[str]) -> None:
    lines = []
    for title, table in tables.items():
        header, *rows = (f"| {' | '.join(map(_cell, row))} |" for row in [table.columns, *table.rows()])
        rule = "".join("--:|" if dtype.is_numeric() else "---|" for dtype in table.dtypes)
        lines += [f"## {_cell(title)}", "", header, f"|{rule}", *rows, ""]
    lines += [f"- {_cell(note)}" for note in notes]
    stream.write(("\n".join(lines).rstrip() + "\n").encode())


def _cell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        return f"{value:.4g}"
    return _MARKUP.sub(r"\\\g<0>", inert(" ".join(str(value).splitlines())))


def _xlsx(stream: BinaryIO, tables: Tables, notes: Sequence[str]) -> None:
    """A sheet for each table, and one for the notes."""
    from xlsxwriter import Workbook

    sheets = {**tables, "Notes": pl.DataFrame({"note": notes})} if notes else tables
    buffer = io.BytesIO()  # A zip file must seek, and a pipe can't.
    with Workbook(buffer, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for title, table in sheets.items():
            sheet = book.add_worksheet(title)
            for i, row in enumerate([table.columns, *table.rows()]):
                for j, value in enumerate(row):
                    # `write` would take some text for a formula or a link, and a workbook has no infinity.
                    if isinstance(value, str) or value in (float("inf"), float("-inf")):
                        sheet.write_string(i, j, str(value), None if i else bold)
                    elif value is not None and value == value:
                        sheet.write(i, j, value)
            sheet.freeze_panes(1, 0)
            sheet.autofit()
    stream.write(buffer.getvalue())


_WRITERS: dict[str, Writer] = {".csv": _csv, ".md": _markdown, ".markdown": _markdown, ".xlsx": _xlsx}

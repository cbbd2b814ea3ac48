"""CSV, TSV and their relatives. Polars reads regular blocks; the csv module reads, or faults, the others."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import polars as pl

from separatrix.files.streams import LONGEST_ROW
from separatrix.files.tables.layout import (
    NUMBER,
    SAMPLE_ROWS,
    Hints,
    Layout,
    common_width,
    data_rows,
    find_layout,
    is_value,
    text_frame,
)
from separatrix.preparation.notes import Notes, counted, quoted
from separatrix.preparation.sheet import Sheet, matches

_SEPARATORS = "\t;|, "  # The first wins a tie. A space stands for any run of spaces and tabs.
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_WORTH_TYPING = 1 << 20  # Bytes.
_FEWEST_SAMPLED = 20  # Rows, however long.
_WHOLE = r"^(0|-?[1-9][0-9]{0,17})$"
_SURELY_DECIMAL = r"^-?(0\.\d+|\d+\.(\d\d?|\d{4,}))([eE][+-]?\d+)?$"  # Unlike 1.234.
_UNPRINTABLE = re.compile(rb"[\x00\x02-\x08\x0e-\x1a]")
_UNSPLIT = re.compile(r"[\t;|,]|^\d+ (.* )?[+-]?\d+$")  # The latter is cut from 1,5 2,5 at its commas.


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quote: str

    def reader(self, lines: Iterator[str], strict: bool = False) -> Any:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        elif strict:  # Let spaces follow a closing quote.
            closing = re.compile(f"(?<={self.quote}) +(?=[{re.escape(self.separator)}]|$)")
            lines = (closing.sub("", line) if f"{self.quote} " in line else line for line in lines)
        return csv.reader(
            lines, delimiter=self.separator, quotechar=self.quote, skipinitialspace=True, strict=strict
        )

    def sample(self, lines: list[str]) -> tuple[list[list[str]], list[int]]:
        """The first rows, and how many lines stand above each and above the next."""
        reader = self.reader(iter(lines))
        rows, offsets = [], [0]
        for row in reader:
            rows.append([cell.strip() for cell in row])
            offsets.append(reader.line_num)
        return rows, offsets


def read_delimited(blocks: Iterator[bytes], hints: Hints, notes: Notes) -> Iterator[Sheet]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    first = next(blocks, b"")
    n_sampled = min(SAMPLE_ROWS, max(_FEWEST_SAMPLED, first.count(b"\n", 0, 1 << 20)))
    lines = list(islice(io.BytesIO(first), (hints.skip or 0) + n_sampled))
    texts = [line.decode() for line in lines]
    if len(_UNPRINTABLE.findall(first[:1000])) > 0.05 * len(first[:1000]):
        raise ValueError(
            "This is not text. If it is UTF-16 with no byte-order mark, give --encoding utf-16-le"
        )
    dialect = _dialect(texts[hints.skip or 0 :], hints)
    sample, offsets = dialect.sample(texts)
    layout = find_layout(sample, hints, notes)
    first = first[sum(map(len, lines[: offsets[min(layout.start, len(sample))]])) :]
    row = layout.start + 1
    as_text = dict.fromkeys(layout.names, pl.String())
    as_numbers: dict[str, Any] = {}
    if len(first) > _WORTH_TYPING and not hints.verbatim:
        as_numbers = _plain_numbers(sample[layout.start :], layout.names)
    for block in _whole_rows(chain([first], blocks), dialect.quote.encode()):
        cells = _regular(block, dialect, as_text | as_numbers) if as_numbers else None
        if cells is None:
            cells = _regular(block, dialect, as_text)
        blank_lines: list[int] = []
        if cells is None:
            cells, blank_lines = _irregular(block, dialect, layout, row)
        if as_numbers and cells.schema == as_text:
            as_numbers = {name: dtype for name, dtype in as_numbers.items() if _parses(cells[name], dtype)}
            cells = cells.cast(pl.Schema(as_numbers))
        yield data_rows(cells, row, layout, notes, blank_lines)
        row += cells.height


def _plain_numbers(sample: list[list[str]], names: list[str]) -> dict[str, Any]:
    """The columns that can be parsed as they are read, which spares holding their text."""
    even = [row for row in sample[:100] if len(row) == len(names)]
    cells = pl.Series([cell for row in even for cell in row], dtype=pl.String)

    def grid(values: pl.Series) -> Any:
        return values.to_numpy().reshape(-1, len(names))

    lengths = grid(cells.str.len_bytes())
    is_whole, is_number = (
        (grid(cells.str.contains(pattern)) | (lengths == 0)).all(axis=0)
        for pattern in (_WHOLE, f"^(?:{NUMBER.pattern})$")
    )
    # Numbers of one length may be codes, and a later one's leading zero would show it.
    longest = lengths.max(axis=0, initial=0)
    is_whole &= (longest > 0) & ((longest < 3) | ((lengths > 0) & (lengths < longest)).any(axis=0))
    is_decimal = is_number & grid(cells.str.contains(_SURELY_DECIMAL)).any(axis=0)
    is_decimal[-1] = False  # As labels, 1.1 and 1.10 differ.
    typed = (is_whole | is_decimal).nonzero()[0]
    return {names[j]: pl.Int64() if is_whole[j] else pl.Float64() for j in typed}


def _parses(cells: pl.Series, dtype: Any) -> bool:
    return cells.cast(dtype, strict=False).null_count() == cells.null_count()


def _dialect(lines: list[str], hints: Hints) -> _Dialect:
    lines = lines[: 60 if sum(map(len, lines[:60])) < 200_000 else 8]
    text = "".join(lines)
    n_single, n_double = (
        len(re.findall(rf"(?m)(^|[\t;|,]) ?{q}[^{q}\n]*{q}(?=[\t;|, ]|$)", text * (q in text))) for q in "'\""
    )
    quote = "'" if n_single > n_double and 2 * n_single >= len(lines) else '"'
    if hints.separator is not None:
        separator = _SEPARATOR_NAMES.get(hints.separator, hints.separator)
        if len(separator.encode()) != 1 or separator in "\"'\r\n":
            raise ValueError("--separator must be one character, or the word tab or space.")
        return _Dialect(separator, quote)
    if len(hints.names) <= 3 and lines and matches(hints.names, [lines[0].strip()]):
        return _Dialect("\t", quote)  # There is one column, and its commas are decimal.
    present = [separator for separator in _SEPARATORS if separator in text or separator == "\t"]
    return max((_Dialect(separator, quote) for separator in present), key=lambda each: _fit(each, lines))


def _fit(dialect: _Dialect, lines: list[str]) -> float:
    """The right separator gives rows of one length, and cells with no other separator left in them."""
    rows = [row for row in dialect.sample(lines)[0] if any(row)]
    width = common_width(rows)
    if width < 2:
        return 0
    even = [row for row in rows if len(row) == width]
    cells = [cell for row in even for cell in row[:50]]
    n_split = sum(not _UNSPLIT.search(cell) or is_value(cell) for cell in cells)
    rank = _SEPARATORS.index(dialect.separator)
    return len(even) / len(rows) + 0.5 * n_split / len(cells) - 0.05 * rank / 4


def _whole_rows(blocks: Iterator[bytes], quote: bytes) -> Iterator[bytes]:
    """Blocks that don't end at a line break inside quotes."""
    pending = b""
    for block in blocks:
        block, pending = pending + block, b""
        if quote in block and block.count(quote) % 2:
            # Either the last cell is still open or the quote is a stray, such as an inch mark.
            opening = block.rfind(b"\n", 0, _last_lone(block, quote)) + 1
            if len(block) - opening < 1 << 20:
                block, pending = block[:opening], block[opening:]
        if block:
            yield block
    if pending:
        yield pending


def _last_lone(block: bytes, quote: bytes) -> int:
    """A place in the first line of the last row, which has an odd number of quotes."""
    end, n_quotes = len(block), 0
    while n_quotes % 2 == 0:
        place = block.rfind(quote, 0, end)
        start = block.rfind(b"\n", 0, place) + 1
        n_quotes += block.count(quote, start, end)
        end = start
    return place


def _regular(block: bytes, dialect: _Dialect, schema: dict[str, Any]) -> pl.DataFrame | None:
    separator, quote, names = dialect.separator, dialect.quote, list(schema)
    is_quoted = quote.encode() in block
    if (is_quoted and _is_padded(block, dialect)) or (separator == " " and b"\t" in block):
        return None
    try:
        cells = pl.read_csv(block, has_header=False, schema=schema, separator=separator, quote_char=quote)
    except pl.exceptions.PolarsError:
        return None
    if len(names) == 1 and re.search(rb"(?m)^[ \t]*\n", block):  # A blank line, or an empty cell?
        return None
    if separator == " " and any(cells.null_count().row(0)):
        return None
    if cells[names[-1]].has_nulls():  # Polars pads a short row in silence, so count the separators.
        texts = [column for column in cells if column.dtype == pl.String and is_quoted]
        n_quoted = sum(column.str.count_matches(separator, literal=True).sum() for column in texts)
        if block.count(separator.encode()) - n_quoted != cells.height * (len(names) - 1):
            return None
    return cells


def _is_padded(block: bytes, dialect: _Dialect) -> bool:
    """Whether spaces stand before a cell's opening quote. Inside a cell they are only text."""
    quote, start, n_quotes = dialect.quote.encode(), 0, 0
    for found in re.finditer(f"{re.escape(dialect.separator)} +{dialect.quote}".encode(), block):
        n_quotes += block.count(quote, start, start := found.start())
        if n_quotes % 2 == 0:
            return True
    return False


def _irregular(
    block: bytes, dialect: _Dialect, layout: Layout, first_row: int
) -> tuple[pl.DataFrame, list[int]]:
    """The cells, and the numbers of the rows that are blank lines or comments."""
    width, lines, blank_lines = len(layout.names), io.StringIO(block.decode()).readlines(), []
    reader = dialect.reader(iter(lines), strict=True)
    rows: list[list[str | None]] = []
    try:
        for row in reader:
            is_blank = not any(cell.strip() for cell in row)
            if not layout.least_width <= len(row) <= width and not is_blank:
                if row[0].startswith(("#", "```")):
                    row = []
                elif len(row) < width or any(cell.strip() for cell in row[width:]):
                    raise ValueError(
                        f"Row {first_row + len(rows)} has {counted(len(row), 'cell')} where the others have "
                        f"{width}, split at {dialect.separator!r}: {quoted(dialect.separator.join(row))}"
                    )
            if not row or (is_blank and len(row) == 1 and not lines[reader.line_num - 1].strip()):
                blank_lines.append(first_row + len(rows))
            rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
    except csv.Error:
        # Many writers of TSV quote nothing, so that a text may begin with a quotation.
        if dialect.separator == "\t" and all(line.count("\t") == width - 1 > 0 for line in lines):
            plain = [[cell or None for cell in line.rstrip("\n").split("\t")] for line in lines]
            return text_frame(plain, layout.names), []
        raise ValueError(
            f"Row {first_row + len(rows)} opens a quote, {dialect.quote}, "
            "that doesn't close where a cell ends."
        ) from None
    return text_frame(rows, layout.names), blank_lines

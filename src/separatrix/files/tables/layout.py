"""Where a table stands among a file's first rows: what is title, what is header, and what is data."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from separatrix.preparation.dates import DATE, TIME
from separatrix.preparation.levels import MISSING, blanks
from separatrix.preparation.notes import Notes, quoted
from separatrix.preparation.numbers import decimal_mark, read_numbers
from separatrix.preparation.sheet import Sheet, distinct_names, name_key

SAMPLE_ROWS = 300

NUMBER = re.compile(r"[(+\-\u2212$€£¥]{0,2}[.,]?\d+([.,]\d*)*([eE][+-]?\d+)?[)%€-]?")
_PLAIN_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_DATE, _TIME = re.compile(DATE), re.compile(TIME)
_BLANKS = blanks(MISSING)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°$€£²³].*|\S+/\S+|[kcdmµMG]?(m|g|[lL]|s|Hz|Pa|W|V|A|J|mol|cal|bar|B)"
    r"|h|min|sec|lbs?|ft|in|mmHg|ppm|bpm|rpm|USD|EUR|GBP|(year|yr|month|week|day|hour|minute|second|unit)s?"
)
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt):?")
_DEEPEST_HEADER = 50
_MOST_COLUMNS = 1_000_000


@dataclass(frozen=True)
class Hints:
    """What the user has said of a file's form (None is "find out"), and the names that a model expects."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | int | None = None
    names: Sequence[str] = ()
    verbatim: bool = False  # Keep even plain numbers as text.
    every_row: bool = False  # Only blank lines and headers aren't rows, since each row is to get an answer.

    def __post_init__(self) -> None:
        if self.skip is not None and self.skip < 0:
            raise ValueError("--skip must be a count of rows.")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: list[str] | None  # As written.
    start: int  # How many rows stand above the data.
    least_width: int  # A row may lack the cells after these, which only a trailing separator makes.
    every_row: bool


def common_width(rows: Sequence[Sequence[str]]) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_layout(sample: Sequence[Sequence[str]], hints: Hints, notes: Notes) -> Layout:
    """`sample` is the file's first rows, with their cells stripped."""
    first = hints.skip or 0
    width = common_width(sample[first:])
    if width == 0:
        raise ValueError("There are no rows.")
    if width > _MOST_COLUMNS:
        raise ValueError(
            f"There are {width:,} columns; the limit is {_MOST_COLUMNS:,}. Use the LIBSVM format."
        )
    filled = [i for i in range(first, len(sample)) if any(sample[i])]
    body = [sample[i] for i in filled if len(sample[i]) == width]
    judge = _Judge(body, hints.names)
    heads: list[int] = []
    start = next((i for i in filled if len(sample[i]) == width and not judge.is_title(sample[i])), filled[0])
    if hints.every_row:
        start = next(i for i in range(first, len(sample)) if len(sample[i]) == width)
    for i, following in zip(filled[:_DEEPEST_HEADER], [*filled[1:], None], strict=False):
        if hints.header is False or (hints.skip is not None and i > filled[0] and not heads):
            break
        row, below = sample[i], None if following is None else sample[following]
        if heads:
            is_head = judge.is_subheader(row) and (not hints.every_row or judge.names_columns(row))
        elif hints.skip is None and not judge.is_full(row) and not judge.is_gappy_header(row, below):
            continue
        else:
            is_head = hints.header or judge.is_header(row)
        if not is_head:
            break
        heads.append(i)
    # Of several header rows, the names are in the one that tells most columns apart.
    head = max(heads, key=lambda i: (judge.is_known(sample[i]), len(set(sample[i]) - {""})), default=None)
    start = heads[-1] + 1 if heads else start if hints.skip is None else first
    above = [i for i in filled if i < start and i != head]
    skipped = [f"row {i + 1} {quoted(' '.join(sample[i]).strip())}" for i in above]
    notes.count("Skipped", len(skipped), "row", "above the data", skipped)
    used = max(_extent(row) for row in body)
    if head is None:
        if not hints.names:
            notes.say("Found no header, so the columns are column_1, column_2 and so on")
        return Layout(distinct_names([""] * width), None, start, used, hints.every_row)
    header = _header(sample[head], head, body, width)
    return Layout(distinct_names(header), header, start, max(used, _extent(header)), hints.every_row)


def _extent(row: Sequence[str]) -> int:
    return next((j + 1 for j in reversed(range(len(row))) if row[j]), 0)


def _header(row: Sequence[str], index: int, body: Sequence[Sequence[str]], width: int) -> list[str]:
    used = max(_extent(other) for other in body)
    if len(row) == width - 1 == used - 1:
        # R writes no name above its row names. Nor do some above labels that stand before the numbers.
        rows = [other for other in body[-20:] if other[-1]]
        is_label = all(is_value(other[-1]) and not is_value(other[0]) for other in rows)
        if is_label or len({other[0] for other in body}) == len(body):
            return ["", *row]
    if len(row) < used or _extent(row) > width:
        raise ValueError(
            f"The header, row {index + 1}, has {len(row)} cells, but the rows below it have {width}."
        )
    return [*row, *[""] * width][:width]


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _DATE.match(cell) or _TIME.match(cell))


class _Judge:
    """Tells a header from data by what its cells have in common with the columns below."""

    def __init__(self, body: Sequence[Sequence[str]], names: Sequence[str]) -> None:
        self._body = body
        self._names = {name_key(name) for name in names}
        width = len(body[0])
        self._n_used = sum(any(row[j] for row in body) for j in range(width))
        self._numeric: dict[int, Callable[[str], object]] = {}  # Each with the test that its cells pass.
        self._levels: dict[int, Counter[str]] = {}
        for j in sorted({*range(min(width, 100)), width - 1}):
            cells = [row[j].casefold() for row in body if row[j].casefold() not in _BLANKS]
            latest = cells[len(cells) // 2 :][-20:]
            if 2 * sum(map(is_value, latest)) > len(latest):
                self._numeric[j] = NUMBER.fullmatch if any(map(NUMBER.fullmatch, latest)) else is_value
            elif len(counts := Counter(cells)) - 1 <= len(cells) / 2:
                self._levels[j] = counts

    def is_known(self, row: Sequence[str]) -> bool:
        row = row[:1000]
        n_known = len(self._names.intersection(map(name_key, row))) if self._names else 0
        return n_known > 0 and 2 * n_known >= min(len(self._names), len(row))

    def is_full(self, row: Sequence[str]) -> bool:
        is_remark = len(row) != len(self._body[0]) and row[0].startswith("#")
        is_mostly_filled = 2 * sum(map(bool, row)) > self._n_used
        return self.is_known(row) or (is_mostly_filled and not is_remark and not self._is_label(row))

    def is_gappy_header(self, row: Sequence[str], below: Sequence[str] | None) -> bool:
        """A survey names a question once above all its choices. A title has a header below it."""
        return (
            below is not None
            and len(row) == len(self._body[0])
            and sum(map(bool, row)) >= 2
            and 2 * _extent(row) > self._n_used
            and not self._is_label(row)
            and self.is_header(row)
            and not self.is_header(below)
        )

    def names_columns(self, row: Sequence[str]) -> bool:
        """Whether it gives their names or their units, and so can't be a row of poor data."""
        cells = [cell for cell in row if cell.casefold() not in _BLANKS]
        return self.is_known(row) or 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)

    def _is_label(self, row: Sequence[str]) -> bool:
        """Such as "Exported, 2024-01-31" above three columns."""
        return _extent(row) == 2 < self._n_used and not is_value(row[0]) and self._evidence(row)[3] == 0

    def is_title(self, row: Sequence[str]) -> bool:
        return not self.is_full(row) and not is_value(row[0]) and bool(row[0]) and not self._evidence(row)[3]

    def is_header(self, row: Sequence[str]) -> bool:
        if self.is_known(row):
            return True
        values, n_words, n_new, n_old = self._evidence(row)
        if len(values) >= 2 and n_old == 0 and all(map(_PLAIN_NUMBER.fullmatch, values)):
            # Columns may be named by position, year or wavelength.
            positions = [str(j) for j in range(len(row))]
            is_positions = values == positions[: len(values)] or [*row] == ["", *positions[:-1]]
            is_rising = len(values) >= 3 and all(float(a) < float(b) for a, b in pairwise(values))
            if (is_positions and len(values) + n_words + n_new > 2) or (is_rising and n_words + n_new > 0):
                return row not in self._body[1:]
        if not (values or n_words or n_new or n_old):
            return not self._names
        has_evidence = len(self._body) > 10 or n_words > 0 or not self._names
        return has_evidence and n_words + n_new > len(values) + n_old

    def is_subheader(self, row: Sequence[str]) -> bool:
        """Units under the names, or names under their groups."""
        values, n_words, _, n_old = self._evidence(row)
        return not values and n_old == 0 and n_words > 0 and (n_words > 1 or len(self._body) > 10)

    def _evidence(self, row: Sequence[str]) -> tuple[list[str], int, int, int]:
        """The row's numbers and its count of words in numeric columns; its counts of new and old levels."""
        cells = {j: cell.casefold() for j, cell in enumerate(row) if cell.casefold() not in _BLANKS}
        numeric = [j for j in self._numeric if j in cells]
        values = [cells[j] for j in numeric if self._numeric[j](cells[j])]
        n_copies = self._body.count(row)
        recurs = [counts[cells[j]] > n_copies for j, counts in self._levels.items() if j in cells]
        n_old = sum(recurs) if n_copies < 3 else len(recurs)
        return values, len(numeric) - len(values), len(recurs) - n_old, n_old


def data_rows(
    cells: pl.DataFrame, first_row: int, layout: Layout, notes: Notes, blank_lines: Sequence[int] = ()
) -> Sheet:
    """Rows below the header, less the empty ones and repeats of the header."""
    numbers = first_row + np.arange(cells.height)
    sheet = Sheet(cells, numbers, has_names=layout.header is not None)
    is_empty = np.isin(numbers, blank_lines) if layout.every_row else _are_like(cells, [""] * cells.width)
    sheet = sheet.where(~is_empty)
    gaps = numbers[is_empty & (numbers < sheet.rows.max(initial=0))]
    notes.count("Skipped", len(gaps), "empty row", "among the data", map(str, gaps))
    if layout.header is not None:
        is_header = _are_like(sheet.cells, layout.header)
        repeats = sheet.rows[is_header]
        notes.count("Skipped", len(repeats), "row", "repeating the header", map(str, repeats))
        sheet = sheet.where(~is_header)
    return sheet


def without_totals(sheet: Sheet, notes: Notes) -> Sheet:
    """A whole table, less a last row of totals. A firm that is called Total sums nothing."""
    if len(sheet.rows) <= 2:
        return sheet
    last = [(j, str(cell).strip()) for j, cell in enumerate(sheet.cells.row(-1)) if cell is not None]
    j, word = next(((j, cell) for j, cell in last if cell), (0, ""))
    if not _TOTAL.fullmatch(word) or (sheet.cells.to_series(j).str.strip_chars() == word).sum() > 1:
        return sheet
    mark = decimal_mark(sheet.cells) or "."
    columns = [read_numbers(sheet.cells[:, j], mark, MISSING).values for j, cell in last if is_value(cell)]
    are_sums = [each[-1] and np.isclose(np.nansum(each[:-1]), each[-1], rtol=0.01) for each in columns]
    if columns and not any(are_sums):
        return sheet
    notes.count("Skipped", 1, "row", "of totals", [str(sheet.rows[-1])])
    return sheet.where(sheet.rows != sheet.rows[-1])


def _are_like(cells: pl.DataFrame, row: Sequence[str]) -> np.ndarray:
    is_like = np.ones(cells.height, dtype=bool)
    for j, cell in enumerate(row):
        column = cells.to_series(j)
        if column.dtype == pl.String:
            is_like &= (column.str.strip_chars().fill_null("") == cell).to_numpy()
        else:
            is_like &= column.is_null().to_numpy() & (not cell)
        if not is_like.any():
            break
    return is_like


def text_frame(rows: Sequence[Sequence[str | None]], names: Sequence[str]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame([pl.Series(*column, dtype=pl.String) for column in zip(names, columns, strict=True)])

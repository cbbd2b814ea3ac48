"""What one column is: numbers, dates, times, a category or text. All rows are read here alike."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from separatrix.matrix.types import Array
from separatrix.preparation.dates import order_of, read_dates, read_times
from separatrix.preparation.levels import (
    MISSING,
    Spellings,
    blanks,
    in_seconds,
    key,
    levels_of,
    positions,
    spellings,
)
from separatrix.preparation.notes import Notes, quoted
from separatrix.preparation.numbers import Reading, are_lists, numbers_among, read_numbers
from separatrix.preparation.sheet import Declaration, Sheet

KINDS = "number", "date", "time", "category", "text"
MOST_LEVELS = 1_000  # A column with more is left out, unless the user calls it a category.
SECONDS = "seconds"  # The unit of a column of typed durations.

_SAMPLE = 2_000
_LONGEST_VALUE = 100  # Characters.
_SIGNS = {
    "number": re.compile(r"^\W*+([A-Z]{1,2}\$ ?)?\d[\d.,'\u2019\s]*+([eE][+-]?\d+)?(\W*|°?[^\W\d]\S*)$"),
    "date": re.compile(r"\d\D{1,12}\d|\D{4}\d{4}$"),
    "time": re.compile(r"^\s*(-?\d+ days?,? \+?)?\d+:\d"),
}
PERSON_NAME = re.compile(r"(?i)^(patient|subject|participant|customer|client|user)[\W_]?(id|no|nr|number)?$")
IDENTIFIER_NAME = re.compile(
    PERSON_NAME.pattern
    + r"|(^|[\W_])(id|uuid|guid)$|^id[\W_]|^unnamed: 0$|^row[\W_]?names?$|(?-i:[a-z]I[Dd]$)"
)
_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(zip|plz|fips|sku|(zip|post|postal|pin)[\W_]?code|postleitzahl)$|(?<![\W_]of)[\W_]code$)"
    r"|[a-z](?<!Of)(Code|Zip)$"
)


@dataclass(frozen=True)
class Column:
    """A column that a model uses.

    Attributes
    ----------
    kind : one of `KINDS`.
    spelling : the unit written beside numbers, or the order of day, month and year in dates.
    levels : a category's levels, in the order that its source declares, or else sorted.
    date_format : the one that its source declares.
    first_year : of the hundred that years of two digits stand for.
    span : the first and last training dates, to which new ones are held; () for no bounds.
    since : another column of dates. This one's values are then the days after those.
    """

    name: str
    kind: str
    spelling: str = ""
    levels: tuple[str, ...] = ()
    date_format: str = ""
    first_year: int = 1970
    span: tuple[float, ...] = ()
    since: "Column | None" = None


@dataclass(frozen=True)
class Conventions:
    """How a table writes things: its words for a missing value, its decimal mark, its order in dates."""

    missing: tuple[str, ...]
    decimal: str = ""
    dates: str = ""
    exact: bool = False  # Whether levels that differ by case are different levels.
    codes: tuple[str, ...] = ()  # The user's own words for missing, which hold whatever a source declares.
    declared: Declaration = Declaration()  # noqa: RUF009
    first_year: int | None = None

    def within(self, sheet: Sheet, name: str) -> "Conventions":
        """Those of one column, given what its source declares."""
        if (declared := sheet.declared.get(name)) is None:
            return self
        own = replace(self, declared=declared, dates=self.dates or order_of(declared.date_format))
        return replace(own, missing=self.codes, decimal=".") if sheet.is_literal else own

    @property
    def missing_levels(self) -> tuple[str, ...]:
        """The words that can't be levels. A source with types has its own way to mark a missing one."""
        if self.missing != MISSING or self.declared.kind not in ("category", "text"):
            return self.missing
        return ("?", "NaN") if self.declared.kind == "text" else ()


def is_readable(cells: pl.Series) -> bool:
    return not (cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object))


def read_column(
    cells: pl.Series, kind: str | None, conventions: Conventions, rows: Array, notes: Notes
) -> tuple[Column, Array] | str:
    """The column and its values, or the reason why it has none. A `kind` of None is to be found."""
    if not is_readable(cells):
        return "neither text nor numbers"
    is_code, declared = False, conventions.declared
    for guess in _guesses(cells, conventions) if kind is None else [kind] * (kind != "category"):
        reading = read_as(guess, cells, conventions)
        if kind is None and not _is_mostly_numbers(reading, cells):
            continue
        is_code = kind is None and guess == "number" and _holds_codes(cells, reading, declared)
        if is_code or (kind is None and emptiness(reading.values) == "one value"):  # It may be a tick.
            break
        column = Column(cells.name, guess, reading.spelling)
        if reading.first_year is not None:
            column = replace(column, date_format=declared.date_format, first_year=reading.first_year)
        return column, settled(reading, guess, cells, conventions, rows, notes)
    if kind is None and len(cells) > 5 * MOST_LEVELS and cells.n_unique() > 5 * MOST_LEVELS:
        return "identifier"
    found, missing = spellings(cells), conventions.missing_levels
    levels = levels_of(found, missing, conventions.exact, declared.levels)
    report_levels(levels, cells.name, missing, notes)
    n_blank = found.counts[(found.texts == "").to_numpy()].sum()
    is_tick = kind is None and len(levels) == 1 and 2 < n_blank < len(cells) - 2
    column = Column(cells.name, "category", levels=("", *levels) if is_tick else tuple(levels))
    return column, positions(found, column.levels, missing, conventions.exact)


def _guesses(cells: pl.Series, conventions: Conventions) -> Iterator[str]:
    """The kinds that are worth reading the whole column as, since some cell of a sample is of that kind."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Date, pl.Datetime, pl.Duration):
        yield "date" if cells.dtype in (pl.Date, pl.Datetime) else "number"
        return
    filled = cells.drop_nulls() if cells.has_nulls() else cells
    is_long = len(filled) > _SAMPLE
    sample = (filled.sample(_SAMPLE, seed=0) if is_long else filled).cast(str)
    texts = {text[:_LONGEST_VALUE] for text in sample.to_list()}
    lenient = conventions.missing, conventions.decimal or ".", "dmy"
    if "," in "".join(texts) and are_lists(cells):
        return
    is_blank = all(key(text) in blanks(conventions.missing) for text in texts)
    for kind, sign in _SIGNS.items():
        if not any(map(sign.search, texts)):
            yield from [kind] * (is_blank and is_long)
        elif not is_long or not np.isnan(read_as(kind, sample, Conventions(*lenient)).values).all():
            yield kind


def _holds_codes(cells: pl.Series, reading: Reading, declared: Declaration) -> bool:
    """Whether whole numbers name things, as postcodes do: by type, by name, or by zeros in front."""
    if reading.spelling or not are_whole(reading.values):
        return False
    if declared.kind == "text" and cells.n_unique() <= min(MOST_LEVELS, len(cells) / 2):
        return True
    if _CODE_NAME.search(cells.name) or IDENTIFIER_NAME.search(cells.name):
        return True
    if cells.dtype != pl.String or (is_padded := cells.str.contains(r"^\s*0\d\d+\s*$")).sum() <= 2:
        return False
    lengths = cells.str.strip_chars().str.len_bytes()
    n_alike = (lengths == lengths.filter(is_padded)[0]).sum()
    return bool(n_alike >= 0.9 * np.count_nonzero(~np.isnan(reading.values)))


def are_whole(values: Array) -> bool:
    return not (values[0] % 1 > 0 or (np.floor(values) < values).any())


def read_as(kind: str, cells: pl.Series, conventions: Conventions, unit: str | None = None) -> Reading:
    """The cells as dates, times or numbers. A `unit` of None is to be found."""
    missing, form = conventions.missing, conventions.declared.date_format
    if kind == "number":
        if cells.dtype == pl.Duration:
            return replace(read_numbers(in_seconds(cells), ".", missing), spelling=SECONDS)
        reading = read_numbers(cells, conventions.decimal, missing, unit)
        if unit == SECONDS and len(reading.strays):  # Durations, since written as text.
            times = read_times(cells.gather(reading.strays), missing)
            reading.values[reading.strays] = 3600 * times.values
            return replace(reading, strays=reading.strays[times.strays])
        return reading
    if kind == "time":
        reading = read_times(cells, missing)
    else:
        reading = read_dates(cells, missing, conventions.dates, form, conventions.first_year)
    if conventions.codes:
        own = Column("", kind, reading.spelling, (), form, reading.first_year or 1970)
        reading.values[np.isin(reading.values, missing_values(own, conventions))] = np.nan
    return reading


def missing_values(column: Column, conventions: Conventions) -> Array:
    """The values that stand for a missing one, such as -999, or the day of 9999-12-31."""
    if column.kind == "number":
        return np.array(numbers_among(conventions.missing))
    codes = pl.Series("--missing", conventions.codes, dtype=pl.String)
    if column.kind == "time":
        values = read_times(codes, ()).values
    else:
        values = read_dates(codes, (), column.spelling or "dmy", column.date_format, column.first_year).values
    return values[~np.isnan(values)]


def _is_mostly_numbers(reading: Reading, cells: pl.Series) -> bool:
    """Whether the words among the numbers are slips. They aren't in a column of 1, 2 and "3 or more"."""
    n_words = len(reading.strays)
    if n_words == 0:
        return True
    numbers = reading.values[~np.isnan(reading.values)]
    share = n_words / (n_words + len(numbers))
    if share < 0.5 and (n_words <= 2 or share <= 0.02):
        return True
    n_distinct = len(np.unique(numbers))
    return n_distinct > 10 and (share <= 0.1 or n_distinct >= 4 * cells.gather(reading.strays).n_unique())


def settled(
    reading: Reading, kind: str, cells: pl.Series, conventions: Conventions, rows: Array, notes: Notes
) -> Array:
    """The values, once a stray such as "<5" has become its bound, and all strays have been reported."""
    values, strays = reading.values, reading.strays
    if not len(strays):
        return values
    if kind == "number" and cells.dtype == pl.String:
        bounds = cells.gather(strays).str.extract(r"^\s*[<>≤≥]=?(.*)").fill_null("")
        values[strays] = read_as(kind, bounds, conventions, reading.spelling).values
    name, is_lost = quoted(cells.name), np.isnan(values[strays])
    for places, fate in (
        (strays[~is_lost], f"in column {name} as the bound given"),
        (strays[is_lost], f"with no {kind} in column {name} as missing"),
    ):
        examples = (f"row {rows[i]} {quoted(cells[int(i)])}" for i in places)
        notes.count("Took", len(places), "cell", fate, examples)
    return values


def report_levels(levels: dict[str, list[str]], name: str, missing: tuple[str, ...], notes: Notes) -> None:
    if missing == MISSING and "NA" in map(str.upper, levels):
        notes.count("Found", 1, "column", "where NA is a level (--missing NA undoes that)", [quoted(name)])
    merged = [f"{quoted(other)} as {quoted(level)}" for level in levels for other in levels[level][1:]]
    notes.count("Merged", len(merged), "spelling", f"in column {quoted(name)}", merged)


def report_unseen(found: Spellings, is_unseen: Array, before: str, after: str, notes: Notes) -> None:
    texts = found.texts.gather(np.unique(found.codes[is_unseen]))
    notes.count(before, is_unseen.sum(), "row", after, map(quoted, texts))


def emptiness(values: Array) -> str:
    """Why a column can tell no rows apart; "" if it can."""
    if values[0] < values[-1] or values[0] > values[-1]:
        return ""
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    return "empty" if np.isnan(least) else "one value" if least == most else ""

"""What one column is: numbers, dates, times, a category, or something that a model must not see."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from separatrix.matrix.types import Array
from separatrix.preparation.dates import read_dates, read_times
from separatrix.preparation.levels import Spellings, blanks, key, levels_of, positions, spellings
from separatrix.preparation.notes import Notes, quoted
from separatrix.preparation.numbers import Reading, read_numbers
from separatrix.preparation.sheet import placeholder

KINDS = "number", "date", "time", "category"
MOST_LEVELS = 1_000  # A column with more is left out, unless the user calls it a category.

_SAMPLE = 2_000
_SIGNS = {
    "number": re.compile(r"^\W*+([A-Z]{1,2}\$ ?)?\d[\d.,'\u2019\s]*+([eE][+-]?\d+)?(\W*|°?[^\W\d]\S*)$"),
    "date": re.compile(r"\d\D{1,12}\d|\D{4}\d{4}$"),
    "time": re.compile(r"^\s*\d+:\d"),
}
_PERSON = re.compile(r"(?i)^(patient|subject|participant|customer|client|user)[\W_]?(id|no|nr|number)?$")
IDENTIFIER_NAME = re.compile(
    _PERSON.pattern + r"|(^|[\W_])(id|uuid|guid)$|^id[\W_]|^unnamed: 0$|^row[\W_]?names?$|(?-i:[a-z]I[Dd]$)"
)
_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(zip|plz|fips|sku|(zip|post|postal|pin)[\W_]?code|postleitzahl)$|(?<![\W_]of)[\W_]code$)"
    r"|[a-z](?<!Of)(Code|Zip)$"
)
_LIKELY_NAME = re.compile(
    r"(?i)^(index|idx|row|obs|case|#|record|serial|account|invoice|ticket|phone|tel|telephone|mobile|fax|ssn"
    r"|card|isbn)$|(^|[\W_])(no|nr|number|code|key)\.?$|id$"
)


@dataclass(frozen=True)
class Column:
    """A column that a model uses.

    Attributes
    ----------
    kind : one of `KINDS`.
    spelling : the unit written beside numbers, or the order of day, month and year in dates.
    levels : a category's levels, sorted.
    """

    name: str
    kind: str
    spelling: str = ""
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conventions:
    """How a table writes things: its words for a missing value, its decimal mark, its order in dates."""

    missing: tuple[str, ...]
    decimal: str = ""
    dates: str = ""
    exact: bool = False  # Whether levels that differ by case are different levels.


def read_column(
    cells: pl.Series, kind: str | None, conventions: Conventions, rows: Array, notes: Notes
) -> tuple[Column, Array] | str:
    """The column and its values, or the reason why it has none. A `kind` of None is to be found."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return "neither text nor numbers"
    cells = cells.dt.total_microseconds() / 1e6 if cells.dtype == pl.Duration else cells
    is_code = False
    for guess in _guesses(cells, conventions) if kind is None else [kind] * (kind != "category"):
        reading = read_as(guess, cells, conventions)
        if kind is None and not _is_mostly_numbers(reading, cells):
            continue
        is_code = kind is None and guess == "number" and _holds_codes(cells, reading)
        if is_code or (kind is None and emptiness(reading.values) == "one value"):  # It may be a tick.
            break
        values = settled(reading, guess, cells, conventions, rows, notes)
        return Column(cells.name, guess, reading.spelling), values
    if kind is None and len(cells) > 5 * MOST_LEVELS and cells.n_unique() > 5 * MOST_LEVELS:
        return "identifier" if is_code else "identifier or free text"
    found = spellings(cells)
    levels = levels_of(found, conventions.missing, conventions.exact)
    report_merged(levels, cells.name, notes)
    gaps = [] if kind else _telling_gaps(found, list(levels))
    column = Column(cells.name, "category", levels=tuple(sorted([*levels, *gaps]) if gaps else levels))
    values = positions(found, column.levels, conventions.missing, conventions.exact)
    if is_code and len(levels) > 2 and not _text_leak(column, values):
        after = "of numbers as codes, and so as categories (--number undoes that)"
        notes.count("Took", 1, "column", after, [quoted(cells.name)])
    return column, values


def _telling_gaps(found: Spellings, levels: list[str]) -> list[str]:
    """What looks missing, but is a level here: the blank beside a tick, or NA among the likes of EU."""
    if len(levels) == 1:
        n_blank = found.counts[(found.texts == "").to_numpy()].sum()
        return [""] * bool(2 < n_blank < len(found.codes) - 2)
    has_pair = any(len(level) == 2 and level != "NO" for level in levels)
    are_initials = has_pair and all(map(str.isupper, levels))
    return ["NA"] * (are_initials and "NA" in found.texts.to_list() and "NA" not in levels)


def _guesses(cells: pl.Series, conventions: Conventions) -> Iterator[str]:
    """The kinds that are worth reading the whole column as, since some cell of a sample is of that kind."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Date, pl.Datetime):
        yield "number" if cells.dtype.is_numeric() else "date"
        return
    filled = cells.drop_nulls() if cells.has_nulls() else cells
    is_long = len(filled) > _SAMPLE
    sample = (filled.sample(_SAMPLE, seed=0) if is_long else filled).cast(str)
    texts, lenient = set(sample.to_list()), (conventions.missing, conventions.decimal or ".", "dmy")
    is_blank = all(key(text) in blanks(conventions.missing) for text in texts)
    for kind, sign in _SIGNS.items():
        if not any(map(sign.search, texts)):
            yield from [kind] * (is_blank and is_long)
        elif not is_long or not np.isnan(read_as(kind, sample, Conventions(*lenient)).values).all():
            yield kind


def _holds_codes(cells: pl.Series, reading: Reading) -> bool:
    """Whether whole numbers name things, as postcodes do: by the column's name, or by zeros in front."""
    if reading.spelling or not _are_whole(reading.values):
        return False
    if _CODE_NAME.search(cells.name) or IDENTIFIER_NAME.search(cells.name):
        return True
    if cells.dtype != pl.String or (is_padded := cells.str.contains(r"^\s*0\d\d+\s*$")).sum() <= 2:
        return False
    lengths = cells.str.strip_chars().str.len_bytes()
    n_alike = (lengths == lengths.filter(is_padded)[0]).sum()
    return bool(n_alike >= 0.9 * np.count_nonzero(~np.isnan(reading.values)))


def _are_whole(values: Array) -> bool:
    return not (values[0] % 1 > 0 or (np.floor(values) < values).any())


def read_as(kind: str, cells: pl.Series, conventions: Conventions, unit: str | None = None) -> Reading:
    if kind == "date":
        return read_dates(cells, conventions.missing, conventions.dates)
    if kind == "time":
        return read_times(cells, conventions.missing)
    return read_numbers(cells, conventions.decimal, conventions.missing, unit)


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


def report_merged(levels: dict[str, list[str]], name: str, notes: Notes) -> None:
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


def leak(column: Column, values: Array, is_first: bool, has_header: bool) -> str:
    """Why a column only names its rows, so that a model would learn it by heart; "" if it doesn't."""
    if column.kind == "category":
        return _text_leak(column, values)
    if column.kind != "number" or column.spelling or not _are_whole(values):
        return ""
    values = values[~np.isnan(values)]
    n_rows = len(values)
    if IDENTIFIER_NAME.search(column.name) and _are_many(column.name, len(np.unique(values)), n_rows):
        return "identifier"
    if n_rows < 10 or np.ptp(values) < n_rows / 4 or (n_distinct := len(np.unique(values))) <= n_rows / 4:
        return ""
    steps, is_unique = np.diff(values), n_distinct == n_rows
    # A counter may start again in each class, and its rows may have been shuffled since.
    n_ones = np.count_nonzero(np.abs(steps) == 1)
    is_counting = n_ones >= 0.9 * len(steps) and abs(np.sign(steps).mean()) >= 0.8
    is_counting |= n_rows >= 20 and is_unique and np.ptp(steps) == 0  # In threes, say.
    if is_counting or (is_unique and np.ptp(values) == n_rows - 1):
        return "row numbers"
    is_identifier = n_distinct > 0.9 * n_rows and (
        (bool(_LIKELY_NAME.search(column.name)) and _suits_its_name(column.name, values))
        or (is_first and n_rows >= 20 and bool((steps > 0).all()))
        or (column.name == placeholder(0) and (has_header or values.min() >= 10_000))
        or (not has_header and n_rows >= 20 and _are_serial(values))
    )
    return "identifier" if is_identifier else ""


def _are_many(name: str, n_distinct: int, n_rows: int) -> bool:
    """Whether a column called "id" names rows or small groups of them, and not sites or kinds."""
    return n_distinct == n_rows or n_distinct > (20 if _PERSON.search(name) else max(20, n_rows / 20))


def _suits_its_name(name: str, values: Array) -> bool:
    """A name that ends in "id" may be "custid" or "paid": identifiers have one length, or run in order."""
    has_one_length = values.min() > 0 and np.ptp(np.floor(np.log10(values))) == 0
    return not name.lower().endswith("id") or has_one_length or bool((np.diff(values) >= 0).all())


def _are_serial(values: Array) -> bool:
    """Long numbers that were handed out in turn begin alike. Those of ten digits may be Unix times."""
    low, high = np.quantile(values, [0.25, 0.75])
    return bool(2e5 < low < 1e9 and high - low < 0.02 * low)


def _text_leak(column: Column, values: Array) -> str:
    codes = values[values >= 0].astype(np.intp)
    n_rows, n_levels = len(codes), len(column.levels)
    n_lone = np.count_nonzero(np.bincount(codes) == 1)
    n_words = sum(len(level.split()) for level in column.levels) / n_levels
    if n_words >= 4 and n_levels > 5 and n_lone >= n_levels / 4:
        return "free text"
    if n_levels == n_rows > 4 or n_levels > max(10, n_rows / 2):
        return "identifier"
    if IDENTIFIER_NAME.search(column.name) and _are_many(column.name, n_levels, n_rows):
        return "identifier"
    return f"over {MOST_LEVELS:,} levels" if n_levels > MOST_LEVELS else ""

"""Numbers as people write them: with either decimal mark, grouped digits, or a unit."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from separatrix.matrix.types import Array
from separatrix.preparation.levels import blanks, is_number, key, spellings
from separatrix.preparation.notes import quoted

LARGEST = 1e150  # The square of anything larger is no float64.

_OTHER_MARK = {".": ",", ",": "."}
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_UNIT = (
    r"^[(+-]?(\p{Lu}{0,2}\p{Sc}) ?[\d.,' +-]+\)?$"
    r"|^[(+-]?[\d.,' ]*\d\)? ?(\p{Sc}|%|°\p{L}?)$"
    r"|^[+-]?[\d.,]*\d(?: (\p{L}\S{0,7})|(\p{Ll}[\p{L}/]{0,5}))$"
)


@dataclass(frozen=True)
class Reading:
    """A column read as numbers. `values` is NaN both where a cell is missing and where it is a stray word."""

    values: Array
    strays: Array  # The positions of the stray words.
    spelling: str = ""  # The unit of numbers, or the order of dates.
    first_year: int | None = None  # Of the hundred that years of two digits stand for.


def tidy(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.replace_all("\N{MINUS SIGN}", "-").str.strip_chars()


def is_blank(texts: pl.Series, missing: tuple[str, ...]) -> Array:
    return texts.str.to_lowercase().is_in(list(blanks(missing))).to_numpy()


def _written_with(mark: str) -> str:
    """The pattern of a number whose decimal mark is `mark`."""
    groups = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[mark]} '’]\d{{3}})+"  # noqa: RUF001
    return rf"^[+-]?(({groups}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _evident_mark(texts: pl.Series) -> str:
    """The decimal mark of most of the numbers that can be read only one way; "" if there are none."""
    point, comma = (texts.str.contains(_written_with(mark)) for mark in ".,")
    lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
    return "." if lead > 0 else "," if lead < 0 else ""


def are_lists(cells: pl.Series) -> bool:
    """Whether the commas in such cells as 1,4 part the choices that someone ticked, and are no decimals."""
    if cells.dtype != pl.String or not (cells := cells.head(2_000)).str.contains(r"\d,\d").any():
        return False
    cells = cells.str.replace_all(" ", "").unique()
    answers = [text.split(",") for text in cells.filter(cells.str.contains(r"^\d{1,3}(,\d{1,3})*$"))]
    several = [answer for answer in answers if len(answer) > 1]
    if not several or any(len(set(answer)) < len(answer) for answer in several):
        return False
    n_long = sum(len(answer) > 2 and min(map(len, answer[1:])) < 3 for answer in several)
    if n_long >= len(several) / 20:
        return True
    choices, later = {answer[0] for answer in answers}, {answer[-1] for answer in several}
    # Halves, as in 2,5, are decimals. The last choice need never come first.
    is_closed = len(later - choices) <= (len(later) > 2) and not later <= {"0", "5"}
    are_rising = len(several) >= 5 and all(int(answer[0]) < int(answer[1]) for answer in several)
    return is_closed and (len(several) < len(answers) or are_rising)


def decimal_mark(cells: pl.DataFrame, skips_lists: bool = False) -> str:
    """The mark that a table's first rows show, for those numbers that show none themselves."""
    first = cells.head(200).get_columns()[:200]
    columns = [column.cast(pl.String) for column in first if column.dtype in (pl.String, pl.Float64)]
    if skips_lists and columns and pl.concat(columns).str.contains(",", literal=True).any():
        columns = [column for column in columns if not are_lists(column)]
    return _evident_mark(pl.concat(columns).str.strip_chars()) if columns else ""


def read_numbers(cells: pl.Series, mark: str, missing: tuple[str, ...], unit: str | None = None) -> Reading:
    """Read a column. `mark` settles what 1,234 and 1.234 mean; a `unit` of None is to be found."""
    reading = _read(cells, mark, missing, unit)
    if reading.spelling == "%":
        bare = reading.values[~cells.cast(str).str.contains("%").fill_null(True).to_numpy()]
        if (bare % 1 > 0).any() and np.nanmax(np.abs(bare)) <= 1:
            raise ValueError(
                f"Column {quoted(cells.name)} holds percentages, but {np.nanmax(bare):g} has no % sign "
                "and may be a fraction. Write all of them in one way."
            )
    if codes := numbers_among(missing):
        stored = np.array(codes, np.float32 if cells.dtype == pl.Float32 else np.float64)
        reading.values[np.isin(reading.values, stored)] = np.nan
    return reading


def are_gaps(values: Array, missing: tuple[str, ...]) -> Array:
    """Which of a matrix's numbers `read_numbers` would take as missing, apart from NaN."""
    return (values > LARGEST) | (values < -LARGEST) | np.isin(values, numbers_among(missing))


@lru_cache
def numbers_among(missing: tuple[str, ...]) -> list[float]:
    """Such as -999."""
    return [float(word) for word in blanks(missing) if is_number(word)]


def _read(cells: pl.Series, mark: str, missing: tuple[str, ...], unit: str | None) -> Reading:
    is_plain = cells.dtype.is_numeric()
    plain = cells = cells if is_plain else cells.cast(pl.String)
    if not is_plain:
        is_plain = mark == "." or not cells.str.contains(".", literal=True).any()
        if is_plain and mark == ",":
            plain = cells.str.replace(",", ".", literal=True)
    if is_plain:
        plain = plain if plain.dtype == pl.Float64 else plain.cast(pl.Float64, strict=False)
    values = plain.to_numpy(writable=True) if is_plain else np.full(len(cells), np.nan)
    rest = np.flatnonzero(~(np.abs(values) <= LARGEST))
    if len(rest) == cells.null_count() or _are_blank(cells.gather(rest), missing):
        return Reading(values, rest[:0], unit or "")
    found = spellings(cells.gather(rest))
    texts = tidy(found.texts)
    is_gap = is_blank(texts, missing)
    are_truths_numbers = unit is not None  # Only where a model has settled that the column holds numbers.
    if unit is None:
        unit = _common_unit(texts, found.counts, len(cells) - found.counts[is_gap].sum())
    parsed = _parsed(texts.str.replace(unit, "", literal=True) if unit else texts, mark, cells.name)
    if not unit:
        for value, word in enumerate(["false", "true"]):
            parsed[(texts.str.to_lowercase() == word).to_numpy() & are_truths_numbers] = value
    parsed[is_gap | ~(np.abs(parsed) <= LARGEST)] = np.nan
    values[rest] = parsed[found.codes]
    return Reading(values, rest[(np.isnan(parsed) & ~is_gap)[found.codes]], unit)


def _are_blank(cells: pl.Series, missing: tuple[str, ...]) -> bool:
    texts = cells if len(cells) < 30 else cells.unique()
    return cells.dtype == pl.String and all(key(text or "") in blanks(missing) for text in texts)


def _common_unit(texts: pl.Series, counts: Array, n_cells: int) -> str:
    """The unit that the cells carry, if there is just one."""
    units = texts.str.extract_groups(_UNIT).struct.unnest().select(pl.coalesce(pl.all())).to_series()
    found, n_with_unit = units.drop_nulls().unique(), counts[units.is_not_null().to_numpy()].sum()
    return found[0] if len(found) == 1 and n_with_unit > n_cells / 2 else ""


def _parsed(texts: pl.Series, mark: str, name: str) -> Array:
    texts = texts.str.strip_chars().str.replace(r"^\(([^()]*)\)$|^(\d.*)-$", "-${1}${2}")
    mark = _evident_mark(texts) or mark
    if not mark:
        doubtful = texts.filter(texts.str.contains(_EITHER_WAY))
        # 1.234 is taken at its word, unless it stands among the likes of 987.
        if doubtful.str.contains(",").any() or (len(doubtful) and texts.str.contains(r"^\d{3}$").any()):
            raise ValueError(
                f"Column {quoted(name)} has {quoted(doubtful[0])}, where the mark may be decimal or may "
                "group thousands. Say which mark is decimal: --decimal . or --decimal ,"
            )
        mark = "."
    readings = [
        pl.when(texts.str.contains(_written_with(each))).then(
            texts.str.replace_all(rf"[^\deE{each}+-]", "").str.replace(",", ".").cast(float, strict=False)
        )
        for each in (mark, _OTHER_MARK[mark])
    ]
    return pl.select(pl.coalesce(readings)).to_series().to_numpy(writable=True)

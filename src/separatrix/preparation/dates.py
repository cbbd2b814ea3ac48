"""Dates as days since the start of 1970, and times alone as hours. Both are in UTC if a zone is given."""

import re

import numpy as np
import polars as pl

from separatrix.matrix.types import Array
from separatrix.preparation.levels import spellings
from separatrix.preparation.notes import quoted
from separatrix.preparation.numbers import Reading, is_blank, tidy

ORDERS = ("ymd", "dmy", "mdy")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?"
)
TIME = rf"(?i)^{_CLOCK}$"
DATE = (
    rf"(?i)^(?P<a>\d{{1,4}}|{_MONTH})(?P<gap>[-/. ]) ?(?P<b>\d\d?|{_MONTH})[-/., ]+(?P<c>\d{{4}}|\d\d?)"
    rf"(?:[t, ]+{_CLOCK})?$"
)

# Other ways to write a date, and how each becomes one that `DATE` takes.
_RESPELLINGS = (
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(\d)(?:st|nd|rd|th)\b", "${2}"),
    (rf"(?i)^(\d+)(?:({_MONTH})|年(\d+)月)(\d+)日?", "${1}-${2}${3}-${4}"),
    (r"^(\d{4}-\d\d)$", "${1}-01"),
    (rf"(?i)^({_MONTH})[- ](\d{{4}})$", "${2}-${1}-01"),
)


def read_times(cells: pl.Series, missing: tuple[str, ...]) -> Reading:
    """Read a column of clock times or durations, such as 14:35, 2:35 pm or 1:02:03."""
    found = spellings(cells)
    texts = tidy(found.texts)
    parts = texts.str.extract_groups(TIME).struct.unnest()
    short = parts["hour"].filter(parts["second"].is_null()).cast(int, strict=False)
    if (short > 24).any() and parts["second"].is_not_null().any():
        raise ValueError(
            f"Column {quoted(cells.name)} seems to mix minutes:seconds with hours:minutes:seconds. "
            "Write all with their hours, or leave it out with --drop."
        )
    hours = np.where(parts["hour"].is_null().to_numpy(), np.nan, _hours(parts))
    return _by_row(hours, texts, found.codes, missing)


def _by_row(
    values: Array, texts: pl.Series, codes: Array, missing: tuple[str, ...], order: str = ""
) -> Reading:
    is_stray = np.isnan(values) & ~is_blank(texts, missing)
    return Reading(values[codes], np.flatnonzero(is_stray[codes]), order)


def read_dates(cells: pl.Series, missing: tuple[str, ...], order: str = "") -> Reading:
    """Read a column. `order` settles what 01/02/2024 means where no other date in the column does."""
    if cells.dtype == pl.String and re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", cells[0] or ""):
        # Timestamps seldom repeat, so it pays to see whether all have the form of the first.
        form = f"%Y-%m-%d{cells[0][10]}%H:%M:%S%.f" + "%#z" * bool(re.search("[Z+-]", cells[0][11:]))
        stamps = cells.str.to_datetime(form, strict=False, cache=False)
        cells = stamps if stamps.null_count() == cells.null_count() else cells
    if cells.dtype in (pl.Date, pl.Datetime):
        return Reading(cells.dt.epoch("us").cast(pl.Float64).to_numpy() / 86_400e6, np.arange(0), order)
    found = spellings(cells)
    texts = tidy(found.texts)
    if not texts.str.contains(f"{DATE}|^$").all():
        for pattern, replacement in _RESPELLINGS:
            texts = texts.str.replace_all(pattern, replacement)
    parts = texts.str.extract_groups(DATE).struct.unnest()
    days = np.full(len(texts), np.nan)
    if parts["a"].is_not_null().any():
        days, order = _best_days(parts, texts, order, cells.name)
        days = days + _hours(parts) / 24
    return _by_row(days, texts, found.codes, missing, order)


def _best_days(parts: pl.DataFrame, texts: pl.Series, order: str, name: str) -> tuple[Array, str]:
    ymd = _days(parts, "ymd")
    has_long_year = (parts["a"].str.len_chars() == 4).fill_null(False).to_numpy()
    evident = np.where(has_long_year | (order == "ymd"), ymd, np.nan)
    if np.count_nonzero(~np.isnan(evident)) + parts["a"].null_count() == len(parts):
        return evident, order
    dmy, mdy = (np.where(np.isnan(evident), _days(parts, each), evident) for each in ("dmy", "mdy"))
    lead = np.isnan(mdy).sum() - np.isnan(dmy).sum()
    doubtful = np.flatnonzero(np.abs(dmy - mdy) > 0)
    is_spelt_out = parts.select(pl.any_horizontal(pl.col("a", "b").str.contains(r"\D")).any()).item()
    if is_spelt_out and not len(doubtful):
        return np.fmax(dmy, mdy), order
    if not order and _is_tighter(ymd, dmy if lead > 0 else mdy):
        raise ValueError(
            f"Column {quoted(name)} has dates like {quoted(texts[int(np.nanargmax(ymd))])}, "
            "where the year may come first. Say which order it is: --dates ymd, dmy or mdy"
        )
    if lead:
        order = "dmy" if lead > 0 else "mdy"
    elif len(doubtful) and not order:
        if parts["gap"][int(doubtful[0])] != ".":  # Nobody writes the month first with dots.
            raise ValueError(
                f"Column {quoted(name)} has {quoted(texts[int(doubtful[0])])}, and no date that shows "
                "whether the day or the month comes first. Say which: --dates dmy or --dates mdy"
            )
        order = "dmy"
    return mdy if order == "mdy" else dmy, order


def _is_tighter(days: Array, others: Array) -> bool:
    """Days of the month that are taken for years spread over decades."""
    days, others = days[~np.isnan(days)], others[~np.isnan(others)]
    return len(days) >= len(others) > 5 and np.ptp(days) < np.ptp(others) / 2


def _days(parts: pl.DataFrame, order: str) -> Array:
    year, month, day = (pl.col("abc"[order.index(letter)]) for letter in "ymd")
    text = pl.concat_str(year, month.str.head(3), day, separator="-")
    # Dots around a lone digit and before a short year make a version number, as in 1.2.10.
    is_version = (pl.col("gap") == ".") & (pl.col("b").str.len_chars() == 1)
    readings = [
        pl.when(is_possible).then(text.str.to_date(f"{year_form}-{month_form}-%d", strict=False))
        for year_form, is_possible in (
            ("%Y", year.str.len_chars() == 4),
            ("%y", (year.str.len_chars() == 2) & ~is_version),
        )
        for month_form in ("%m", "%b")
    ]
    return parts.select(pl.coalesce(readings).cast(pl.Int32).cast(pl.Float64)).to_series().to_numpy()


def _hours(parts: pl.DataFrame) -> Array:
    if parts["hour"].null_count() == len(parts):
        return np.zeros(len(parts))
    hour, minute, second, zone, zone_minute = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = 60 * zone + pl.when(pl.col("zone").str.starts_with("-")).then(-zone_minute).otherwise(
        zone_minute
    )
    return parts.select((60 * (60 * hour + minute - offset) + second) / 3600).to_series().to_numpy()

"""Dates as days since the start of 1970, times and durations as hours. Both are in UTC if a zone is given."""

import re
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from separatrix.matrix.types import Array
from separatrix.preparation.levels import in_seconds, spellings
from separatrix.preparation.notes import quoted
from separatrix.preparation.numbers import Reading, is_blank, tidy

ORDERS = ("ymd", "dmy", "mdy")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?"
)
TIME = rf"(?i)^(?:(?P<days>-?\d+) days?,? \+?|(?P<hundreds>\d+?)??){_CLOCK}$"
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

# The letters of a declared format, which are Java's, and the part of a date that each stands for.
_FIELDS = {"y": "y", "M": "M", "d": "d", "H": "h", "h": "h", "m": "m", "s": "s", "S": "f", "a": "half"}
_FIELDS |= dict.fromkeys("XZz", "zone")


def read_times(cells: pl.Series, missing: tuple[str, ...]) -> Reading:
    """Read a column of clock times or durations, such as 14:35, 2:35 pm, 1:02:03 or 2 days 01:00:00."""
    if cells.dtype == pl.Duration:
        return Reading(in_seconds(cells).to_numpy() / 3600, np.arange(0))
    found = spellings(cells)
    texts = tidy(found.texts)
    parts = texts.str.extract_groups(TIME).struct.unnest()
    short = parts["hour"].filter(parts["second"].is_null()).cast(int, strict=False)
    if (short > 24).any() and parts["second"].is_not_null().any():
        raise ValueError(
            f"Column {quoted(cells.name)} seems to mix minutes:seconds with hours:minutes:seconds. "
            "Write all with their hours, or leave it out with --drop."
        )
    days, hundreds = (parts[name].cast(float).fill_null(0).to_numpy() for name in ("days", "hundreds"))
    hours = np.where(parts["hour"].is_null().to_numpy(), np.nan, _hours(parts) + 24 * days + 100 * hundreds)
    return _by_row(hours, texts, found.codes, missing)


def _by_row(values: Array, texts: pl.Series, codes: Array, missing: tuple[str, ...]) -> Reading:
    is_stray = np.isnan(values) & ~is_blank(texts, missing)
    return Reading(values[codes], np.flatnonzero(is_stray[codes]))


def read_dates(
    cells: pl.Series, missing: tuple[str, ...], order: str = "", form: str = "", first_year: int | None = None
) -> Reading:
    """Read a column, by its declared `form` if it has that.

    `order` settles what 01/02/2024 means where no other date in the column does. Years of two digits
    fall in the hundred from `first_year`; if that is None, it is found.
    """
    if cells.dtype == pl.String and re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", str(cells.first())):
        # Timestamps seldom repeat, so it pays to see whether all have the form of the first.
        form = f"%Y-%m-%d{cells[0][10]}%H:%M:%S%.f" + "%#z" * bool(re.search("[Z+-]", cells[0][11:]))
        stamps = cells.str.to_datetime(form, strict=False, cache=False)
        cells = stamps if stamps.null_count() == cells.null_count() else cells
    if cells.dtype in (pl.Date, pl.Datetime):
        days = cells.dt.epoch("us").cast(pl.Float64).to_numpy() / 86_400e6
        return Reading(days, np.arange(0), order, first_year or _first_year(days[:: 1 + len(days) // 5_000]))
    found = spellings(cells)
    texts = tidy(found.texts)
    in_order = _respelt(texts, form)
    if is_declared := 2 * in_order.count() > np.count_nonzero(~is_blank(texts, missing)):
        texts = in_order.fill_null(texts)
    if not texts.str.contains(f"{DATE}|^$").all():
        for pattern, replacement in _RESPELLINGS:
            texts = texts.str.replace_all(pattern, replacement)
    parts = texts.str.extract_groups(DATE).struct.unnest()
    days = np.full(len(texts), np.nan)
    if parts["a"].is_not_null().any():
        settled = "ymd" if is_declared else order
        days, settled = _best_days(parts, texts, settled, cells.name, first_year or 1970)
        if first_year is None:
            is_short = ~parts.select(pl.any_horizontal(pl.col("a", "c").str.len_chars() == 4)).to_series()
            first_year = _first_year(days, is_short.fill_null(False).to_numpy())
            if is_short.any():
                days = _best_days(parts, texts, settled, cells.name, first_year)[0]
        days, order = days + _hours(parts) / 24, order if is_declared else settled
    return replace(_by_row(days, texts, found.codes, missing), spelling=order, first_year=first_year)


def order_of(form: str) -> str:
    """That of the day, month and year in a declared format; "" unless it has all three."""
    order = "".join(dict.fromkeys(re.findall("[yMd]", re.sub("'[^']*'", "", form)))).lower()
    return order if order in ORDERS else ""


def _respelt(texts: pl.Series, form: str) -> pl.Series:
    """The texts that have a declared format, with their year first as `DATE` takes it; null for others."""
    pattern, tokens = "", [found[0] for found in re.finditer(r"'[^']*'|([A-Za-z])\1*|.", form)]
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        part = _FIELDS.get(token[0])
        if part is None or f"<{part}>" in pattern:
            pattern += r"\w+" if token[0].isalpha() else pl.escape_regex(token.strip("'"))
            continue
        digits = rf"\d{{{len(token)}}}" if following[:1].isalpha() else r"\d+"
        is_word = part in ("half", "zone") or token.startswith("MMM")
        pattern += f"(?P<{part}>{'[a-z0-9:+-]+?' if is_word else digits})"
    if "(?P<" not in pattern:
        return texts.clear(len(texts))
    parts = texts.str.extract_groups(f"(?i)^{pattern}$").struct.unnest()
    absent = {"y": "1970", "M": "1", "d": "1", "h": "0", "m": "0", "s": "0", "f": "0", "half": "", "zone": ""}
    filled = [pl.col(name) if name in parts else pl.lit(text) for name, text in absent.items()]
    filled[4:6] = [each.str.zfill(2) for each in filled[4:6]]
    return parts.select(pl.format("{}-{}-{} {}:{}:{}.{}{}{}", *filled)).to_series()


def _first_year(days: Array, is_short: Array | bool = False) -> int:
    """The start of the hundred years that keep a column's together, and in the past where they can be."""
    is_known, now = ~np.isnan(days), date.today().year
    if not is_known.any():
        return now - 99
    years = days[is_known].astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
    taken = np.unique(years % 100)
    gaps = np.diff(taken, append=taken[0] + 100)
    ahead = np.searchsorted(taken, now % 100, side="right") - 1  # The gap that next year falls in.
    k = ahead if gaps[ahead] >= 10 else gaps.argmax()
    if gaps[k] < (10 if k == ahead else 20):
        return now - 99
    first = int(taken[k] + (gaps[k] + 1) // 2)
    middle = np.median(first + (years - first) % 100)
    if len(in_full := years[~np.broadcast_to(is_short, days.shape)[is_known]]):
        return first + 100 * round((np.median(in_full) - middle) / 100)
    return first + 100 * int((now + 10 - middle) // 100)


def _best_days(
    parts: pl.DataFrame, texts: pl.Series, order: str, name: str, first_year: int
) -> tuple[Array, str]:
    ymd = _days(parts, "ymd", first_year)
    has_long_year = (parts["a"].str.len_chars() == 4).fill_null(False).to_numpy()
    evident = np.where(has_long_year | (order == "ymd"), ymd, np.nan)
    if np.count_nonzero(~np.isnan(evident)) + parts["a"].null_count() == len(parts):
        return evident, order
    dmy = np.where(np.isnan(evident), _days(parts, "dmy", first_year), evident)
    mdy = np.where(np.isnan(evident), _days(parts, "mdy", first_year), evident)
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


def _days(parts: pl.DataFrame, order: str, first_year: int) -> Array:
    year, month, day = (pl.col("abc"[order.index(letter)]) for letter in "ymd")
    # Dots around a lone digit and before a short year make a version number, as in 1.2.10.
    is_version = (pl.col("gap") == ".") & (pl.col("b").str.len_chars() == 1)
    in_full = first_year + (year.cast(int, strict=False) - first_year) % 100
    year = (
        pl.when(year.str.len_chars() == 4)
        .then(year)
        .when((year.str.len_chars() == 2) & ~is_version)
        .then(in_full.cast(str))
    )
    text = pl.concat_str(year, month.str.head(3), day, separator="-")
    readings = [text.str.to_date(f"%Y-{month_form}-%d", strict=False) for month_form in ("%m", "%b")]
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
    is_west = pl.col("zone").str.starts_with("-")
    offset = 60 * zone + pl.when(is_west).then(-zone_minute).otherwise(zone_minute)
    return parts.select((60 * (60 * hour + minute - offset) + second) / 3600).to_series().to_numpy()

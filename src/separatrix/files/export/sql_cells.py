"""A table's cells in SQL, read as `predict` reads them.

Each cell is first made text, so one query serves typed columns and those imported as text. Dates are then
taken apart by hand, since databases differ on zones and on what is not a date.
"""

import string

import numpy as np

from separatrix.files.export.sql_query import Query, Value, formula, literal, lookup
from separatrix.preparation.columns import SECONDS, Column, missing_values
from separatrix.preparation.levels import are_exact, likely_spellings
from separatrix.preparation.numbers import LARGEST
from separatrix.preparation.table import Schema

MISSING, UNSEEN = -2, -1  # Beside the positions of levels.

_LOWER_TEXT = "LOWER(TRIM(CAST(:cell AS TEXT)))"
_NUMBER = "^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]{1,2})? *$"
_BY_PATTERN = "CASE WHEN REGEXP_LIKE(:text, :pattern) THEN CAST(:text AS DOUBLE) END"
# For those with no TRY_CAST. In a comparison, SQLite makes a number only of text that is wholly one.
_TO_NUMBER = dict.fromkeys(("postgres", "redshift", "mysql"), _BY_PATTERN) | {
    "sqlite": "CASE WHEN CAST(:text AS DOUBLE) = :text THEN CAST(:text AS DOUBLE) END"
}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # All that SQLite's LOWER does.


def level(query: Query, column: Column, schema: Schema) -> Value:
    """The position of the cell's level, or `MISSING` or `UNSEEN`."""
    places: dict[str, int] = {}
    is_exact = schema.exact or are_exact(column.levels)
    for text, place in likely_spellings(column.levels, schema.missing, schema.exact).items():
        forms = [text] if is_exact else [text.translate(_ASCII_LOWER).rstrip("."), text.lower().rstrip(".")]
        places = dict.fromkeys(forms, MISSING if np.isnan(place) else int(place)) | places
    text = "TRIM(CAST(:cell AS TEXT))" if is_exact else f"RTRIM({_LOWER_TEXT}, '.')"
    return query.let(lookup(query.read(column.name, f"COALESCE({text}, '')"), sorted(places.items()), UNSEEN))


def quantity(query: Query, column: Column, schema: Schema) -> Value:
    """A number, a date in days or a time in hours; NULL where it is missing."""
    text = query.read(column.name, _LOWER_TEXT)
    if column.kind == "date":
        value = _days(query, text, column)
    elif column.kind == "time":
        value = _duration(query, text)
    elif column.spelling == SECONDS:
        value = query.let("COALESCE(:n, 3600 * :hours)", n=_number(query, text), hours=_duration(query, text))
    else:
        value = _amount(query, text, column.spelling, schema.decimal)
    if len(codes := missing_values(column, schema.conventions)):
        is_code = value.isin(*map(literal, codes.tolist()))
        value = query.let("CASE WHEN NOT :is_code THEN :value END", is_code=is_code, value=value)
    if column.since is not None:
        value = query.let(":days - :since", days=value, since=quantity(query, column.since, schema))
    if column.span:
        held = "CASE WHEN :x < :low THEN :low WHEN :x > :high THEN :high ELSE :x END"
        value = query.let(held, x=value, low=column.span[0], high=column.span[1])
    return value


def _number(query: Query, text: Value) -> Value:
    return formula(_TO_NUMBER.get(query.dialect, "TRY_CAST(:text AS DOUBLE)"), text=text, pattern=_NUMBER)


def _amount(query: Query, text: Value, unit: str, decimal: str) -> Value:
    """With its unit, grouped digits, brackets for a minus, or the sign of a bound; or true or false."""
    if decimal == ",":  # A typed column has points, and no commas.
        marked = "CASE WHEN :t LIKE '%,%' THEN REPLACE(REPLACE(:t, '.', ''), ',', '.') ELSE :t END"
    else:
        marked = "REPLACE(:t, ',', '')"
    bare = formula(marked, t=text)
    if unit:
        bare = formula("REPLACE(REPLACE(:t, :unit, ''), ' ', '')", t=bare, unit=unit.lower())
    bare = query.let("REPLACE(RTRIM(LTRIM(:t, '<>= '), ')'), '(', '-')", t=bare)
    return query.let(
        "CASE WHEN ABS(:n) <= :largest THEN :n WHEN :t = 'true' THEN 1 WHEN :t = 'false' THEN 0 END",
        n=query.let(_number(query, bare)),
        largest=LARGEST,
        t=text,
    )


def _cut(query: Query, text: Value, mark: str) -> tuple[Value, Value]:
    """What stands before the first `mark`, and what after."""
    place = formula("STRPOS(:text || :mark, :mark)", text=text, mark=mark)
    after = query.let("SUBSTRING(:text, :place + :length)", text=text, place=place, length=len(mark))
    return query.let("SUBSTRING(:text, 1, :place - 1)", text=text, place=place), after


def _hours(query: Query, hour: Value, rest: Value) -> Value:
    """In UTC, from the hour and the text after its colon, such as "35:10.5 pm" or "35+01:00"."""
    clock, zone = _cut(query, query.let("REPLACE(REPLACE(:t, '-', '+-'), ':', '')", t=rest), "+")
    zone = query.let("CASE WHEN LENGTH(LTRIM(:z, '-')) = 2 THEN :z || '00' ELSE :z END", z=zone)
    zone = query.let(_number(query, zone))
    return query.let(
        "CASE WHEN :t LIKE '%am%' AND :hour = 12 THEN 0 WHEN :t LIKE '%pm%' AND :hour < 12 THEN :hour + 12 "
        "ELSE :hour END + :minute / 60 + COALESCE(:second, 0) / 3600 "
        "- COALESCE(:zone - 40 * SIGN(:zone) * FLOOR(ABS(:zone) / 100), 0) / 60",
        t=rest,
        hour=hour,
        minute=_number(query, formula("SUBSTRING(:t, 1, 2)", t=clock)),
        second=_number(query, formula("RTRIM(SUBSTRING(:t, 3), ' apmzutcg')", t=clock)),
        zone=zone,
    )


def _duration(query: Query, text: Value) -> Value:
    """In hours, from such text as "14:35", "1 day" or "2 days 01:00:00"."""
    whole = query.let("CASE WHEN :t LIKE '%day%' THEN :t WHEN :t LIKE '%:%' THEN '0day' || :t END", t=text)
    days, clock = _cut(query, whole, "day")
    hour, rest = _cut(query, query.let("COALESCE(NULLIF(LTRIM(:t, 's, +'), ''), '0:00')", t=clock), ":")
    hours = _hours(query, query.let(_number(query, hour)), rest)
    return query.let("24 * :days + :hours", days=_number(query, days), hours=hours)


def _days(query: Query, text: Value, column: Column) -> Value:
    """Since 1970, from ISO 8601 or the column's own order, with the month as a number or in English."""
    dashed = (
        "REPLACE(REPLACE(REPLACE(REPLACE(REPLACE(:t, ',', ''), '/', '-'), '.', '-'), ' ', '-'), '--', '-')"
    )
    first, rest = _cut(query, query.let(dashed, t=text), "-")
    second, rest = _cut(query, rest, "-")
    third = _cut(query, query.let("REPLACE(:t, 't', '-')", t=rest), "-")[0]
    order = query.let(
        "CASE WHEN :a >= 'a' THEN 'mdy' WHEN LENGTH(:a) = 4 THEN 'ymd' "
        "WHEN :b >= 'a' AND :own <> 'ymd' THEN 'dmy' ELSE :own END",
        a=first,
        b=second,
        own=column.spelling or "dmy",
    )
    fields = {"o": order, "a": first, "b": second, "c": third}
    year = query.let("CASE :o WHEN 'ymd' THEN :a ELSE :c END", **fields)
    month = query.let("CASE :o WHEN 'mdy' THEN :a ELSE :b END", **fields)
    day = query.let(
        "CASE :o WHEN 'ymd' THEN COALESCE(NULLIF(:c, ''), '1') WHEN 'mdy' THEN :b ELSE :a END", **fields
    )
    year = query.let(
        "CASE LENGTH(:t) WHEN 4 THEN :n WHEN 2 THEN :n - 100 * FLOOR((:n - :first) / 100) END",
        t=year,
        n=_number(query, year),
        first=column.first_year,
    )
    month = query.let(
        "COALESCE(:n, (STRPOS('janfebmaraprmayjunjulaugsepoctnovdec', SUBSTRING(:t || '--', 1, 3)) + 2) / 3)",
        t=month,
        n=_number(query, month),
    )
    before, after = _cut(query, text, ":")
    hour = query.let("LTRIM(SUBSTRING(' ' || :t, LENGTH(:t)), 't')", t=before)
    return query.let(
        ":days + COALESCE(:hours, 0) / 24",
        days=_civil_days(query, year, month, query.let(_number(query, day))),
        hours=_hours(query, query.let(_number(query, hour)), after),
    )


def _civil_days(query: Query, year: Value, month: Value, day: Value) -> Value:
    """NULL for a day that the Gregorian calendar lacks."""

    def start_of(month: Value) -> Value:
        """Years are counted from March, so that a leap day comes last."""
        return query.let(
            "365 * :y + FLOOR(:y / 4) - FLOOR(:y / 100) + FLOOR(:y / 400) "
            "+ FLOOR((153 * :m + 2) / 5) - 719468",
            y=query.let("CASE WHEN :month < 3 THEN :year - 1 ELSE :year END", year=year, month=month),
            m=query.let("CASE WHEN :month < 3 THEN :month + 9 ELSE :month - 3 END", month=month),
        )

    return query.let(
        "CASE WHEN :month BETWEEN 1 AND 12 AND :day BETWEEN 1 AND :next - :start THEN :start + :day - 1 END",
        month=month,
        day=day,
        start=start_of(month),
        next=start_of(formula(":month + 1", month=month)),
    )

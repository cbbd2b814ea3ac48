"""Columns that are not learnt from, but say how rows count and may be parted; and the positive class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from separatrix.matrix.types import Array
from separatrix.preparation.columns import read_column
from separatrix.preparation.identifiers import group_codes
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.levels import in_seconds, key
from separatrix.preparation.notes import Notes, counted, listed, quoted
from separatrix.preparation.sheet import find_column
from separatrix.preparation.table import Table

MOST_COPIES = 100_000  # Counted rows are repeated up to about this many in all. Weights carry the rest.

_PERIODS = (
    r"^(?<year>\d{4})[^\d.,]{1,2}(?<part>\d{1,3})$",  # 2024Q3 or 2024-W7
    r"^\p{L}?(?<part>\d\d?)\D(?<year>(?:19|20)\d\d)$",  # Q3 2024, or 03.2024, which is no fraction
)
_YEAR_LAST = r"^\d{3,4}(19|20)\d\d$"  # 15032024
_DOTTED = r"^(?:19|20)\d\d[.,]([1-9]|[1-4]\d|5[0-3])$"  # 2021.9: a month or a week, or else a fraction


@dataclass(frozen=True)
class Roles:
    """Each is None, a column's name, or a value for every row.

    Attributes
    ----------
    group : rows that share it stay on one side of every split.
    time : rows are validated only by models of earlier rows.
    weights : how much each row matters. Only their ratios count.
    counts : how many observations each row is.
    """

    group: Any = None
    time: Any = None
    weights: Any = None
    counts: Any = None

    @property
    def columns(self) -> list[str | int]:
        return [given for given in vars(self).values() if isinstance(given, str | int)]


def table_with(X: Any, y: Any, roles: Roles) -> Table:
    """Users' rows as a table, in which a data frame's columns may have roles."""
    roles = Roles(*(_by_name(given, X) for given in vars(roles).values()))
    return with_roles(as_table(X, y, drop=roles.columns), roles)


def _by_name(given: Any, X: Any) -> Any:
    """`frame["site"]` stands for "site", or that column would be learnt from."""
    name = getattr(given, "name", None)
    is_own = name is not None and name in getattr(X, "columns", ()) and given.equals(X[name])
    return str(name) if is_own else given


def with_roles(table: Table, roles: Roles, dates: str | None = None, is_test: bool = False) -> Table:
    """The table with its groups, times and weights. `dates` is the order of day, month and year, if known.

    A counted row becomes that many rows, so that folds and preparation see what they would in a full table.
    A class that is left with no rows is dropped, except from a test set, whose classes are its model's.
    """
    names: dict[str, str] = {}
    values: dict[str, Array] = {}
    for role, given in vars(roles).items():
        if given is None:
            continue
        if role in table.roles:
            raise ValueError(f"This table was read with its {role} already.")
        if isinstance(given, str | int):
            names[role] = _column(table, given, role)
            values[role] = _read(table, names[role], role, dates or "")
        else:
            names[role], values[role] = role, _given(table, given, role)
    table = replace(table, roles=table.roles | names)
    for role in values.keys() & {"group", "time"}:
        name = quoted(names[role])
        if (is_lost := np.isnan(values[role])).any():
            raise ValueError(f"Row {table.rows[is_lost.argmax()]} has no value for the {role}, {name}.")
        if np.ptp(values[role]) == 0:
            raise ValueError(f"Every row has the same value of the {role}, {name}. It needs two or more.")
    if "group" in values:
        groups = np.unique(values["group"], return_inverse=True)[1]
        table = replace(table, groups=groups, identifiers={names["group"]: groups} | table.identifiers)
    table = replace(table, times=values.get("time", table.times))
    sizes: dict[str, Array] = {role: values[role] for role in ("weights", "counts") if role in values}
    if not sizes:
        return table
    named = {role: names[role] for role in sizes if isinstance(getattr(roles, role), str | int)}
    table = _weighed(replace(table, schema=replace(table.schema, sizes=table.schema.sizes | named)), sizes)
    if not is_test and len((table := table.without_empty_classes()).classes) < 2:
        raise ValueError(f"The rows whose {' and '.join(sizes)} are above 0 hold only one class.")
    return table


def _column(table: Table, given: str | int, role: str) -> str:
    if table.sheet is None:
        raise ValueError(f"X has no named columns, so give the {role} as a value for each row.")
    name = find_column(given, table.sheet.cells.columns)
    if name == table.schema.target:
        raise ValueError(f"{quoted(name)} is the target, so it can't be the {role} too.")
    if any(column.name == name for column in table.schema.columns):
        raise ValueError(f"This table learns from {quoted(name)}. Give read_table {role}={name!r} instead.")
    return name


def _read(table: Table, name: str, role: str, dates: str) -> Array:
    """A number for each row, or NaN."""
    assert table.sheet is not None
    if role == "group":
        codes = group_codes(table.sheet.cells[name], table.schema.missing, table.schema.exact)
        return np.where(codes < 0, np.nan, codes)
    return _times_in(table, name, dates) if role == "time" else sizes_in(table, name, role)


def _given(table: Table, given: Any, role: str) -> Array:
    values = table.own_rows(np.asarray(given))
    if values.shape != table.labels.shape:
        plural = role.removesuffix("s") + "s"
        raise ValueError(f"{plural} must have one entry for each of the {table.shape[0]:,} rows.")
    if role == "group":
        return np.unique(values.astype(str), return_inverse=True)[1]
    if role != "time":
        return _checked_sizes(values.astype(np.float64), table, role, role)
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    times = values.astype("datetime64[us]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64))


def _times_in(table: Table, name: str, dates: str) -> Array:
    sheet = table.sheet
    assert sheet is not None
    texts = in_seconds(sheet.cells[name]).cast(str).str.strip_chars()
    for pattern in _PERIODS:
        if (found := texts.str.contains(pattern)).any() and (found | (texts == "")).all():
            periods = texts.str.extract_groups(pattern).struct.unnest().cast(pl.Float64)
            return (1000 * periods["year"] + periods["part"]).to_numpy()
    if texts.str.contains(_YEAR_LAST).all() and not texts.str.contains(r"^(19|20)\d{6}$").all():
        raise ValueError(
            f"Dates like {quoted(texts[0])} in {quoted(name)} would not sort as numbers. Put the year first."
        )
    if (parts := texts.str.extract(_DOTTED)).str.len_chars().n_unique() > 1 and not parts.has_nulls():
        raise ValueError(
            f"Times like {quoted(texts[0])} in {quoted(name)} may be months, weeks or fractions of a year, "
            "which sort differently. Write a period as 2021-9 or 2021.09, or give dates."
        )
    conventions = replace(table.schema.conventions, dates=dates).within(sheet, name)
    for kind in None, "number":
        read = read_column(sheet.cells[name], kind, conventions, sheet.rows, Notes())
        if not isinstance(read, str) and read[0].kind != "category" and not np.isnan(read[1]).all():
            return read[1]
    raise ValueError(
        f"--time needs dates or numbers, unlike those in {quoted(name)}: "
        f"row {sheet.rows[0]} has {quoted(texts[0])}."
    )


def sizes_in(table: Table, name: str, role: str) -> Array:
    """A column of weights or counts. A missing one is NaN, but a word or a negative one is refused."""
    sheet, strays = table.sheet, Notes()
    assert sheet is not None
    conventions = table.schema.conventions.within(sheet, name)
    read = read_column(sheet.cells[name], "number", conventions, sheet.rows, strays)
    if isinstance(read, str) or list(strays):
        examples = [note.partition(": ")[2] for note in strays] or [str(read)]
        raise ValueError(f"--{role} needs numbers, unlike those in {quoted(name)}: {examples[0]}.")
    return _checked_sizes(read[1], table, name, role)


def _checked_sizes(sizes: Array, table: Table, name: str, role: str) -> Array:
    with np.errstate(invalid="ignore"):
        is_bad = (sizes < 0) | np.isinf(sizes) | ((sizes % 1 > 0) & (role == "counts"))
    if is_bad.any():
        row, whole = is_bad.argmax(), "whole numbers from 0 (for survey weights, give --weights)"
        rule = f"{role.title()} are {whole if role == 'counts' else '0 or more'}"
        raise ValueError(f"Row {table.rows[row]} has {sizes[row]:g} in {quoted(name)}. {rule}.")
    return sizes


def _weighed(table: Table, sizes: dict[str, Array]) -> Table:
    notes, is_kept = Notes(), np.ones(len(table.labels), bool)
    for role, values in sizes.items():
        skipped = map(str, table.rows[~(values > 0)])
        where = f"with 0 or nothing in {quoted(table.roles[role])}"
        notes.count("Skipped", (~(values > 0)).sum(), "row", where, skipped)
        is_kept &= values > 0
    if not is_kept.any():
        raise ValueError(f"No row has {' and '.join(sizes)} above 0.")
    rows, counts = np.flatnonzero(is_kept), None
    if "counts" in sizes:
        total = sizes["counts"][rows].sum()
        notes.say(f"Took {counted(len(rows), 'row')} as {total:,.0f}, by {quoted(table.roles['counts'])}")
        rows, counts = _copies(rows, sizes["counts"][rows], max(1, total / MOST_COPIES))
    table = table.take(rows, with_sheet=True)
    counts = table.counts if counts is None else counts
    weights = sizes["weights"][rows] if "weights" in sizes else table.weights
    if weights is not None:
        weights = weights / np.average(weights, weights=counts)
    if counts is not None:
        weights = counts if weights is None else weights * counts
    return replace(table, weights=weights, counts=counts, notes=(*table.notes, *notes))


def _copies(rows: Array, counts: Array, most_each: float) -> tuple[Array, Array | None]:
    """The rows, repeated, and the whole number that each copy counts for: None if that is always 1."""
    n_copies = np.ceil(counts / most_each).astype(np.intp)
    if most_each == 1:
        return np.repeat(rows, n_copies), None
    places = np.arange(n_copies.sum()) - np.repeat(np.cumsum(n_copies) - n_copies, n_copies)
    each, n_larger = (np.repeat(part, n_copies) for part in np.divmod(counts, n_copies))
    return np.repeat(rows, n_copies), each + (places < n_larger)


def position_of(wanted: Any, levels: Sequence[Any]) -> int | None:
    """Where a label or level that the user typed stands: spelt alike, or else the only one like it."""
    for exact in True, False:
        keys = [key(str(level), exact) for level in levels]
        if keys.count(own := key(str(wanted), exact)) == 1:
            return keys.index(own)
    return None


def positive_among(classes: Array, totals: Array | None = None, wanted: Any = None) -> int | None:
    """The position of the class that matters: the one `wanted`, or else the rarer of two."""
    if wanted is None:
        return int(totals[1] <= totals[0]) if len(classes) == 2 and totals is not None else None
    if (found := position_of(wanted, classes.tolist())) is None:
        raise ValueError(
            f"--positive is {quoted(wanted)}, but the classes are {listed(map(quoted, classes), 20)}."
        )
    return found

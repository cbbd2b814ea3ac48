"""Folds and samples that put up with rare classes, and respect groups and time."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.matrix.types import Array
from separatrix.preparation.copies import unexplained_copies
from separatrix.preparation.notes import Notes, counted, quoted
from separatrix.preparation.table import Table

Split = tuple[Array, Array]  # The training rows and the test rows.

N_FOLDS = 5  # Where the user has no say in their number.

_MOST_PLACED = 2000  # Groups that are placed one by one. The smaller ones even out if dealt in turn.
_ONLY_TRAINED_ON = 1 / 3  # The earliest rows' share. A model of fewer would say little of one of them all.


@dataclass(frozen=True)
class Folds:
    """The splits of every repeat in turn; each row's group, which any inner folds keep too; and remarks."""

    splits: list[Split]
    n_folds: int
    groups: Array | None
    notes: tuple[str, ...]


def folds_for(
    table: Table, folds: Any, *, repeats: int = 1, seed: int | None = 0, at_most: bool = False
) -> Folds:
    """A table's folds, which keep to its groups and times. `folds` is their number, or each row's own.

    Groups that were found, and not given, lower the number to their own. With `at_most`, any shortage does.
    """
    labels, notes = table.labels, Notes()
    if repeats < 1:
        raise ValueError(f"repeats must be 1 or more, not {repeats}.")
    if not isinstance(folds, Integral):
        if repeats > 1 or table.groups is not None or table.times is not None:
            raise ValueError(
                "Folds that are given can't be repeated or regrouped. Leave out repeats, groups and time."
            )
        return _as_given(table, folds)
    n_folds, given = int(folds), None if table.groups is None else np.unique(table.groups, False, True)[1]
    units, noun = (len(labels), "rows") if given is None else (given.max() + 1, "groups")
    if units < 2:
        raise ValueError(f"Cross-validation needs two {noun} or more, but there is only one.")
    if n_folds < 2 or (n_folds > units and not at_most):
        raise ValueError(f"Can't make {folds} folds of {units:,} {noun}. Ask for 2 to {units:,}.")
    if "group" in table.roles:
        notes.say(f"Rows that share a value of {quoted(table.roles['group'])} share a fold")
    groups = groups_of(table, given, n_folds, notes)
    if table.times is not None:
        if repeats > 1:
            raise ValueError("Folds in time are the same on every draw. Leave out repeats.")
        return _in_time(table, n_folds, groups, notes)
    if groups is not None and groups.max() + 1 < n_folds:
        notes.say(f"There are only {groups.max() + 1:,} groups of rows, and so that many folds")
    generator = np.random.default_rng(seed)
    draws = [assigned(labels, n_folds, generator, groups) for _ in range(repeats)]
    splits = [split for draw in draws for split in splits_of(draw)]
    return Folds(splits, len(splits) // repeats, groups, tuple(notes))


def inner_splits(table: Table, n_folds: int, generator: np.random.Generator) -> list[Split]:
    """For a table whose `groups` are already those of its `Folds`. There may be fewer, or none."""
    if table.times is not None:
        return forward_splits(table.times, n_folds, table.groups)
    folds = assigned(table.labels, n_folds, generator, table.groups)
    return splits_of(folds) if np.ptp(folds) else []


def forward_splits(times: Array, n_folds: int, groups: Array | None = None) -> list[Split]:
    """Periods of about equally many rows, each with all the earlier rows that are not of its own groups.

    Rows of one time are never parted, so there may be fewer than `n_folds`.
    """
    ordered = np.sort(times)
    shares = np.linspace(_ONLY_TRAINED_ON, 1, n_folds, endpoint=False)
    starts = ordered[(shares * len(times)).astype(np.intp)]
    later = ordered[ordered > ordered[0]]
    starts = np.unique(np.maximum(starts, later[0])) if len(later) else later
    periods, splits = np.searchsorted(starts, times, "right"), []
    for period in range(1, len(starts) + 1):
        is_train, test = periods < period, np.flatnonzero(periods == period)
        if groups is not None:
            is_train &= ~np.isin(groups, groups[test])
        if is_train.any():
            splits.append((np.flatnonzero(is_train), test))
    return splits


def _in_time(table: Table, n_folds: int, groups: Array | None, notes: Notes) -> Folds:
    """Found groups that last through the table will be among new rows too, and so are left alone."""
    assert table.times is not None
    splits = forward_splits(table.times, n_folds)
    if not splits:
        raise ValueError("These rows all have the same time, so none is later than another.")
    if groups is not None:
        apart = forward_splits(table.times, n_folds, groups)
        if 2 * sum(len(train) for train, _ in apart) < sum(len(train) for train, _ in splits):
            groups, notes = table.groups, Notes()
            apart = forward_splits(table.times, n_folds, groups)
            if groups is None:
                notes.say(
                    "Later rows share an identifier or copies with earlier ones, and are scored as known"
                )
        if not apart:
            raise ValueError(
                "The groups last through the whole table, so no earlier rows are left of other groups. "
                "Give --time or --group, whichever new rows will differ by."
            )
        splits = apart
    if len(splits) < n_folds:
        notes.say(f"The times make only {counted(len(splits), 'fold')}")
    return Folds(splits, len(splits), groups, tuple(notes))


def _as_given(table: Table, folds: Any) -> Folds:
    given = np.unique(table.own_rows(np.asarray(folds)), return_inverse=True)[1]
    if given.shape != table.labels.shape:
        raise ValueError(f"folds must be a number, or one fold for each of the {len(table.labels):,} rows.")
    if not given.any():
        raise ValueError("The folds given put every row in the same fold.")
    n_folds, notes = int(given.max()) + 1, Notes()
    groups = groups_of(table, None, n_folds, Notes())
    if groups is not None and len(np.unique(groups.astype(np.int64) * n_folds + given)) > groups.max() + 1:
        notes.say("The folds given part copies of a row, or an identifier's rows: scores may be too high")
    return Folds(splits_of(given), n_folds, groups, tuple(notes))


def assigned(
    labels: Array, n_folds: int, generator: np.random.Generator, groups: Array | None = None
) -> Array:
    """Each row's fold. Rows are dealt out class by class, so even a class of two is split."""
    if groups is None:
        return _dealt(labels, generator.permutation(len(labels)), n_folds)
    # A group counts for its rarest class. Large ones go first, each to the fold that has least of that.
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rarities = np.argsort(np.argsort(np.bincount(labels), kind="stable"))[labels]
    kinds = np.full(len(sizes), rarities.max())
    np.minimum.at(kinds, groups, rarities)
    amounts = np.bincount(groups, rarities == kinds[groups])
    order = np.argsort(-amounts * generator.uniform(1, 2, len(sizes)))
    chosen = _dealt(kinds, order, n_folds)
    loads, totals = np.zeros((kinds.max() + 1, n_folds)), np.zeros(n_folds)
    for group in order[: _MOST_PLACED if n_folds < len(sizes) else 0].tolist():
        chosen[group] = fold = np.lexsort((totals, loads[kinds[group]]))[0]
        loads[kinds[group], fold] += amounts[group]
        totals[fold] += sizes[group]
    return chosen[groups]


def _dealt(labels: Array, order: Array, n_folds: int) -> Array:
    folds = np.empty(len(labels), np.intp)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % n_folds
    return folds


def splits_of(folds: Array) -> list[Split]:
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def trainable(splits: list[Split], labels: Array) -> list[Split]:
    """Those with two classes to train on. The earliest rows, say, may hold only one."""
    return [(train, test) for train, test in splits if np.ptp(labels[train])]


def stratified_sample(labels: Array, size: int, generator: np.random.Generator, fewest: int = 10) -> Array:
    """About `size` rows, sorted, in the classes' shares, but with `fewest` of each that has so many."""
    if len(labels) <= size:
        return np.arange(len(labels))
    counts = np.bincount(labels)
    quotas = np.maximum(np.round(counts * size / len(labels)), fewest)
    order = generator.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(order[ranks < np.repeat(quotas, counts)])


def groups_of(table: Table, given: Array | None, n_folds: int, notes: Notes) -> Array | None:
    """Each row's group, from 0: those given, joined with the table's identifiers and its copies of a row."""
    groups = given
    for which, codes in _ties(table):
        joined = _joined(codes, np.arange(len(codes)) if groups is None else groups)
        if groups is not None and joined.max() == groups.max():
            continue
        if joined.max() >= (1 if groups is None else min(groups.max(), n_folds - 1)):
            groups = joined
            notes.say(f"{which} share a fold")
        else:
            notes.say(f"{which} can't share a fold, as too few groups would be left: scores may be too high")
    return groups


def _ties(table: Table) -> Iterator[tuple[str, Array]]:
    for name, codes in table.identifiers.items():
        yield f"Rows that share a value of {quoted(name)}", codes
    if (firsts := unexplained_copies(table.X, table.labels)) is not None:
        n_distinct = np.count_nonzero(firsts == np.arange(len(firsts)))
        facts = f"Only {n_distinct:,} of the {len(firsts):,} rows are distinct, too few for chance."
        yield f"{facts} Copies of a row", firsts


def _joined(codes: Array, groups: Array) -> Array:
    """The groups in which rows that share either stay together. A negative code ties its row to none."""
    from scipy.sparse.csgraph import connected_components  # Slow to import, and seldom needed.

    is_tied, n_groups = codes >= 0, groups.max() + 1
    size = n_groups + codes.max() + 1
    ends = groups[is_tied], n_groups + codes[is_tied]
    links = sparse.coo_matrix((np.ones(is_tied.sum()), ends), (size, size))
    return connected_components(links, directed=False)[1][groups]

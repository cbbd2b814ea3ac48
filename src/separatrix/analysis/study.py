"""The rows that a model of effects is fitted to: complete, with their outcome, weights and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.analysis.formula import Formula
from separatrix.analysis.terms import Levels, Term, coded
from separatrix.matrix.types import Array
from separatrix.preparation.columns import IDENTIFIER_NAME
from separatrix.preparation.copies import unexplained_copies
from separatrix.preparation.identifiers import group_codes, groups_in
from separatrix.preparation.interpretation import interpret, target_of
from separatrix.preparation.levels import key
from separatrix.preparation.notes import Notes, counted, listed, quoted
from separatrix.preparation.roles import position_of, sizes_in
from separatrix.preparation.sheet import Sheet, find_column
from separatrix.preparation.table import Choices, Table

_FEWEST_VALUES = 10  # With fewer, a column such as sex_id is a category.


@dataclass(frozen=True)
class Clusters:
    """Rows that are not independent, such as one patient's. `codes` is -1 where the column has no value."""

    name: str
    codes: Array

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def among(self, rows: Any) -> "Clusters":
        """Numbered from 0 with no gaps. A row with no value is a cluster of its own."""
        codes = self.codes[rows].copy()
        codes[codes < 0] = self.count + np.arange(np.count_nonzero(codes < 0))
        return Clusters(self.name, ((np.bincount(codes) > 0).cumsum() - 1)[codes])

    def lie_within(self, others: "Clusters") -> bool:
        homes = np.empty(self.count, np.intp)
        homes[self.codes] = others.codes
        return np.array_equal(homes[self.codes], others.codes)


@dataclass(frozen=True)
class Study:
    """Every array has an entry for each row in use.

    Attributes
    ----------
    classes, labels : the outcome's classes, the baseline first, and each row's position among them.
    values : each variable's numbers, or its levels' positions.
    counts : how many observations each row stands for.
    weights : survey weights, if there are any.
    rows : the number by which a message calls each row.
    left_out : how many of the table's rows are not in use, by reason. A row may have several.
    """

    outcome: str
    classes: list[Any]
    labels: Array
    has_intercept: bool
    terms: list[Term]
    values: dict[str, Array]
    levels: dict[str, Levels]
    counts: Array
    weights: Array | None
    clusters: Clusters | None
    rows: Array
    n_left_out: int
    left_out: dict[str, int]
    notes: list[str]


def study_of(
    sheet: Sheet,
    choices: Choices,
    notes: Notes,
    text: str,
    positive: Any,
    reference: Any,
    given: dict[str, Any],
) -> Study:
    """`given` has the "group", "weights" and "counts". `effects` explains these, and the other arguments."""
    if sheet.matrix is not None:
        raise ValueError("Effects need a table with named columns, which a LIBSVM file is not.")
    names = sheet.cells.columns
    formula = Formula.of(text, names)
    roles = {role: find_column(x, names) for role, x in given.items() if not isinstance(x, bool | None)}
    table = _read(sheet, choices, formula, list(roles.values()), notes)
    kinds = {column.name: column for column in table.schema.columns}
    has_intercept, factors = formula.terms([name for name in kinds if name not in roles.values()])
    used = _variables(factors)
    _check_variables(used, table)
    values = {name: table.X[:, j] for j, name in enumerate(kinds) if name in used}
    remarks = _relevant(table, used, list(roles.values()), formula.has_dot)

    sizes = {role: sizes_in(table, roles[role], role) for role in ("weights", "counts") if role in roles}
    clusters = None
    if (group := roles.get("group")) is not None:
        cells = sheet.cells[group].gather(table.positions)
        clusters = Clusters(group, group_codes(cells, table.schema.missing, table.schema.exact))
    is_kept, left_out = _complete(table, values, {roles[role]: x for role, x in sizes.items()}, clusters)
    kept: Any = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
    if clusters is not None:
        clusters = clusters.among(kept)
    elif given["group"] is not False:
        clusters = _found_clusters(table, used, kept, remarks, seeks_copies=not sizes)
    values = {name: values[name][kept] for name in used}
    counts = sizes["counts"][kept] if "counts" in sizes else np.ones(np.count_nonzero(is_kept))

    references = {find_column(name, names): level for name, level in (reference or {}).items()}
    outcome, levels = table.schema.target, {}
    classes, labels = _outcome(table, kept, counts, positive, references.pop(outcome, None), remarks)
    for name in (name for name in used if kinds[name].kind == "category"):
        present, values[name] = _present(kinds[name].levels, values[name].astype(np.intp), name, remarks)
        levels[name] = Levels(tuple(present), _position(references.pop(name, present[0]), present, name))
    for name in references:
        fault = "holds numbers. To take them as levels, give --category" if name in used else "is no term"
        raise ValueError(f"--reference names {quoted(name)}, which {fault}.")
    return Study(
        outcome=outcome,
        classes=classes,
        labels=labels,
        has_intercept=has_intercept,
        terms=coded(factors, levels, has_intercept),
        values=values,
        levels=levels,
        counts=counts,
        weights=sizes["weights"][kept] if "weights" in sizes else None,
        clusters=clusters,
        rows=table.rows[kept],
        n_left_out=table.shape[0] - len(labels),
        left_out=left_out,
        notes=remarks,
    )


def _variables(terms: Sequence[tuple[Any, ...]]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for factor in term for name in factor.columns.values()))


def _read(sheet: Sheet, choices: Choices, formula: Formula, roles: list[str], notes: Notes) -> Table:
    """A column that the formula names is read even if it looks like an identifier."""
    names, named = sheet.cells.columns, _variables(formula.terms([])[1])
    target = None if choices.target is None else find_column(choices.target, names)
    if len({target, formula.outcome} - {None}) > 1:
        raise ValueError(f"--target is {quoted(target)}, but the formula's is {quoted(formula.outcome)}.")
    asides = [name for name in roles if name not in named]
    target = formula.outcome or target_of(sheet, replace(choices, drop=[*choices.drop, *roles, *named]))
    if target in (*roles, *named):
        raise ValueError(
            f"{quoted(target)} is the outcome, so it can't be a term, group, weight or count too."
        )
    category, drop = [*choices.category, *formula.categories], [*choices.drop, *asides]
    choices = replace(choices, target=target, category=category, drop=drop, keep=named, uses_words=False)
    return interpret(sheet, choices, notes)


def _check_variables(used: list[str], table: Table) -> None:
    if not used:
        raise ValueError("The formula has no terms but the intercept.")
    for name in used:
        if name in table.left_out:
            raise ValueError(
                f"The formula needs {quoted(name)}, which was left out ({table.left_out[name]})."
            )


def _relevant(table: Table, used: list[str], roles: list[str], has_dot: bool) -> list[str]:
    """The reader's notes, but for those on columns that the model has no use for."""
    wanted = [quoted(name) for name in (*used, table.schema.target)]
    every = [quoted(name) for name in table.schema.names]
    notes = [
        note
        for note in table.notes
        if not note.startswith("Left out")
        and (any(name in note for name in wanted) or not any(name in note for name in every))
    ]
    reasons = [f"{quoted(name)} ({why})" for name, why in table.left_out.items() if name not in roles]
    return notes + [f"Left out {listed(reasons, 40)}."] * (has_dot and bool(reasons))


def _complete(
    table: Table, values: dict[str, Array], sizes: dict[str, Array], clusters: Clusters | None
) -> tuple[Array, dict[str, int]]:
    """Which rows are complete, and how many of the others have each fault."""
    faults = {f"no {name}": np.isnan(x) for name, x in (values | sizes).items()}
    faults |= {f"{name} of 0": x == 0 for name, x in sizes.items()}
    if clusters is not None:
        faults[f"no {clusters.name}"] = clusters.codes < 0
    totals = {f"no {table.schema.target}": table.shape[0] - len(table.labels)}
    totals |= {reason: int(np.count_nonzero(is_at_fault)) for reason, is_at_fault in faults.items()}
    left_out = {reason: total for reason, total in sorted(totals.items(), key=lambda item: -item[1]) if total}
    is_kept = np.ones(len(table.labels), bool)
    for reason in left_out.keys() & faults.keys():
        is_kept &= ~faults[reason]
    if not is_kept.any():
        reasons = listed(f"{counted(total, 'row')} with {reason}" for reason, total in left_out.items())
        raise ValueError(f"No row is complete. There are {reasons}.")
    return is_kept, left_out


def _present(levels: Sequence[Any], codes: Array, name: str, notes: list[str]) -> tuple[list[Any], Array]:
    """The levels that some row has, and each row's position among them."""
    is_present = np.bincount(codes, minlength=len(levels)) > 0
    if is_present.all():
        return list(levels), codes
    absent = listed(quoted(levels[k]) for k in np.flatnonzero(~is_present).tolist())
    notes.append(f"No complete row has these levels of {quoted(name)}: {absent}.")
    return [levels[k] for k in np.flatnonzero(is_present).tolist()], (is_present.cumsum() - 1)[codes]


def _position(wanted: Any, levels: Sequence[Any], name: str) -> int:
    if (found := position_of(wanted, levels)) is not None:
        return found
    raise ValueError(
        f"No complete row has {quoted(wanted)} in {quoted(name)}. It has {listed(map(quoted, levels), 20)}."
    )


def _outcome(
    table: Table, kept: Any, counts: Array, positive: Any, baseline: Any, notes: list[str]
) -> tuple[list[Any], Array]:
    """The classes, the baseline first, and each row's position among them."""
    name = table.schema.target
    classes, labels = _present(table.classes.tolist(), table.labels[kept], name, notes)
    if len(classes) < 2:
        raise ValueError(
            f"Only {counted(len(labels), 'row')} can be used, all of the class {quoted(classes[0])}. "
            "Leave out the terms that have most missing values."
        )
    first = None if baseline is None else _position(baseline, classes, name)
    if positive is not None:
        event = _position(positive, classes, name)
        if first is not None and (first == event or len(classes) > 2):
            raise ValueError(
                f"--positive sets one class against the rest: drop it, or --reference for {name}."
            )
        rest = classes[1 - event] if len(classes) == 2 else "the rest"
        return [rest, classes[event]], (labels == event).astype(np.intp)
    assert table.sheet is not None
    declared = [key(level) for level in table.sheet.declaration(name).levels or ()]
    places = [declared.index(own) if (own := key(str(each))) in declared else 0 for each in classes]
    order = np.argsort(places, kind="stable").tolist()
    if first is None:
        totals = np.bincount(labels, counts)
        first = max(order, key=totals.__getitem__) if len(classes) == 2 else order[0]
    order.sort(key=lambda k: k != first)
    return [classes[k] for k in order], np.argsort(order)[labels]


def _found_clusters(
    table: Table, used: list[str], rows: Any, notes: list[str], *, seeks_copies: bool
) -> Clusters | None:
    """By the recurring identifier in which the others nest, or else by copies that chance can't explain."""
    assert table.sheet is not None
    identifiers = dict(table.identifiers)
    for name in (column.name for column in table.schema.columns):
        if name not in used and IDENTIFIER_NAME.search(name):
            codes = groups_in(table.sheet.cells[name], table.labels, table.schema.missing)
            if codes is not None and codes.max() + 1 >= _FEWEST_VALUES:
                identifiers[name] = codes
    found = [Clusters(name, codes).among(rows) for name, codes in identifiers.items()]
    undo = "If they are independent, give --no-group."
    if found := [each for each in found if each.count < len(each.codes)]:
        widest = min(found, key=lambda each: each.count)
        if not all(each.lie_within(widest) for each in found):
            raise ValueError(
                f"The identifiers {listed(quoted(each.name) for each in found)} recur, and cut across each "
                "other. Name the one whose rows belong together with --group, or give --no-group."
            )
        notes.append(f"Took the rows that share a value of {quoted(widest.name)} as a cluster. {undo}")
        return widest
    if seeks_copies and (firsts := unexplained_copies(table.X[rows], table.labels[rows])) is not None:
        notes.append(f"Took the copies of a row as a cluster, since chance can't explain so many. {undo}")
        return Clusters("copies of a row", firsts).among(slice(None))
    return None

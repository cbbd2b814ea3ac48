"""Sparse models of a table: with at most so many of its columns, and cut down to those that they use."""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from separatrix.matrix.types import Array, Rows
from separatrix.preparation.encoding import Preparation
from separatrix.preparation.matching import needed
from separatrix.preparation.model import Model
from separatrix.preparation.notes import counted, listed, quoted
from separatrix.preparation.table import Table
from separatrix.selection.folds import N_FOLDS, folds_for, trainable
from separatrix.selection.recipes import Recipe

_N_STEPS, _AT_A_TIME = 100, 10  # Along the path, which is left once it has too many columns.
_N_REFINEMENTS = 2
_N_NAMED = 50


def ceiling_of(recipe: Recipe, estimator: Any) -> float:
    """The C that the user gave or a search chose, which `features` can only lower."""
    return float(estimator.C) if "C" in recipe.grid or recipe.features is None else np.inf


def fit_within(model: Model, X: Rows, table: Table, features: int | None, ceiling: float) -> Model:
    """Fit a copy of the model's estimator at the last C, up to the ceiling, before it uses too many columns.

    `X` is the table as the model prepares it. Warnings are left to the fit that is kept.
    """
    estimator, columns = clone(model.estimator), model.schema.columns

    def count(fitted: Any) -> int:
        used = columns_in_use(replace(model, estimator=fitted))
        return len(needed(tuple(columns[j] for j in used))) if columns else len(used)

    with warnings.catch_warnings(action="ignore"):
        Cs = [ceiling]
        if features is not None:
            with estimator.open_path(X, table.y, table.weights, _N_STEPS) as path:
                Cs = _allowed(path, count, features, ceiling)
        for C in reversed(Cs):  # A fit from scratch may let in a column that the path just kept out.
            estimator.set_params(C=C).fit(X, table.y, table.weights)
            if features is None or count(estimator) <= features:
                break
    return replace(model, estimator=estimator)


def _allowed(path: Any, count: Callable[[Any], int], features: int, ceiling: float) -> list[float]:
    """The values of C that come before the first with too many columns. The last step is then made finer."""
    grid = path.grid(_N_STEPS)
    steps = [*grid[grid < ceiling].tolist(), *[ceiling] * (ceiling < np.inf)]
    allowed, n_used = [steps.pop(0)], 0  # No column is in use at the first.
    for _ in range(1 + _N_REFINEMENTS):
        batches = (steps[start : start + _AT_A_TIME] for start in range(0, len(steps), _AT_A_TIME))
        counts = (count(point.model()) for batch in batches for point in path.points(batch))
        for C, n in zip(steps, counts, strict=True):
            if n > features:
                break
            allowed.append(C)
            n_used = n
        if n_used == features or not steps or allowed[-1] == steps[-1]:
            break
        steps = np.geomspace(allowed[-1], C, _AT_A_TIME + 1)[1:].tolist()
    return allowed


def choices_by_fold(
    recipe: Recipe, estimator: Any, ceiling: float, table: Table, scale: bool | None, seed: int | None
) -> list[Array]:
    """The columns that each fold's training rows choose, with a preparation of their own."""
    choices = []
    for train, _ in trainable(folds_for(table, N_FOLDS, seed=seed, at_most=True).splits, table.labels):
        part = table.take(train)
        model = Model.prepare(estimator, part, scale)
        fitted = fit_within(model, model.prepared(part.X), part, recipe.features, ceiling)
        choices.append(columns_in_use(fitted))
    return choices


def with_shares(model: Model, choices: Sequence[Array]) -> Model:
    """The model, with the share of these choices that hold each of its columns, the steadiest first."""
    used = columns_in_use(model)
    shares = np.mean([np.isin(used, each) for each in choices] or [np.full(len(used), np.nan)], axis=0)
    order = np.argsort(-shares, kind="stable")
    return replace(model, selected={model.schema.name(int(used[k])): float(shares[k]) for k in order})


def selection_sentence(subject: str, selected: dict[str, float]) -> str:
    if not selected:
        return f"{subject} uses no column, and so gives every row the same answer. Raise --C or --features."
    named = (f"{quoted(name)} ({share:.0%})".replace(" (nan%)", "") for name, share in selected.items())
    return (
        f"{subject} uses {counted(len(selected), 'column')}, "
        f"with the share of folds that chose each: {listed(named, _N_NAMED)}"
    )


def columns_in_use(model: Model) -> Array:
    """The positions of the table's columns that have a weight: for any level, gap or word, in any class."""
    used = np.flatnonzero(model.estimator.coef_.any(axis=0))
    return used if model.preparation is None else np.unique(model.preparation.sources[used])


def narrowed(model: Model) -> Model:
    """A model that predicts the same, and asks new rows only for its `selected` columns.

    Rows of a matrix or a LIBSVM file keep their width, since only its place identifies a column.
    """
    if not model.selected or not model.schema.columns or model.preparation is None:
        return model
    kept, estimator = columns_in_use(model), deepcopy(model.estimator)
    is_kept = np.isin(model.preparation.sources, kept)
    for state in (vars(estimator), vars(estimator).get("as_solved_", {})):
        if "coef_" in state:
            state["coef_"] = np.ascontiguousarray(state["coef_"][:, is_kept])
    estimator.n_features_in_, estimator.trace_ = int(is_kept.sum()), None
    columns = tuple(model.schema.columns[j] for j in kept)
    return replace(
        model,
        estimator=estimator,
        schema=replace(model.schema, columns=columns, width=len(columns)),
        preparation=_of_columns(model.preparation, kept),
        average=None if model.average is None else model.average[is_kept],
    )


def _of_columns(whole: Preparation, kept: Array) -> Preparation:
    places = {j: k for k, j in enumerate(kept.tolist())}
    return Preparation(
        whole.fill[kept],
        whole.centre[kept],
        whole.scale[kept],
        {places[j]: slots for j, slots in whole.slots.items() if j in places},
        tuple(places[j] for j in whole.gaps if j in places),
        {places[j]: words for j, words in whole.vocabularies.items() if j in places},
    )

"""`--C auto`, or a grid of one's own: a search over a table, with the preparation learnt inside each fold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.model import Model
from separatrix.preparation.table import Table
from separatrix.selection.folds import N_FOLDS, folds_for, trainable
from separatrix.selection.goals import Aim
from separatrix.selection.grid import Search, edges, mean_marks
from separatrix.selection.recipes import Recipe
from separatrix.selection.scorers import usable
from separatrix.selection.searches import SVCCV, LinearSVCCV, LogisticRegressionCV
from separatrix.solvers.monitor import Monitor


@dataclass(frozen=True)
class Choice:
    """`score` is the best setting's by the `metric` of that name. `notes` are on the folds and the metric."""

    grid: dict[str, list[float]]
    n_folds: int
    best: dict[str, float]
    metric: str
    score: float
    accuracy: float
    edges: list[str]
    notes: list[str]


def _usual_grid(estimator: Any, data: Any) -> dict[str, list[Any]]:
    for kind in SVCCV, LinearSVCCV, LogisticRegressionCV:
        if kind._kind is type(estimator):
            return (SVCCV(kernel=estimator.kernel) if kind is SVCCV else kind())._grid(data, [estimator])
    raise ValueError(f"{type(estimator).__name__} has no C to choose.")


def choose_C(recipe: Recipe, table: Table, aim: Aim, scale: bool | None, seed: int) -> Choice:
    """Search the recipe's grid, or that of its search class, on the folds that `compare` would make."""
    estimator = recipe.estimator
    metric, reason = aim.metric_for(table.classes, table.totals, estimator)

    def prepared(train: Array, *others: Array) -> list[Rows]:
        model = Model.prepare(estimator, table.take(train), scale)
        return [model.prepared(table.X[rows]) for rows in (train, *others)]

    with threads.limit(estimator.n_jobs), Monitor("search", estimator.max_time, estimator.verbose) as monitor:
        data = estimator.training_set(prepared(np.arange(len(table.y)))[0], table.y, table.weights)
        grid = recipe.filled(_usual_grid(estimator, data) if None in recipe.grid.values() else {})
        folds = folds_for(table, N_FOLDS, seed=seed, at_most=True)
        splits = trainable(folds.splits, table.labels)
        if not splits:
            raise ValueError("No fold has two classes to train on, so C can't be chosen.")
        if (used := usable(aim.before_threshold(metric), table.labels, None, splits)).name != metric.name:
            reason = "the threshold is set afterwards" if used.is_of_pairs else "most folds hold one class"
        search = Search(estimator, grid, table.X, table.y, table.weights, used, monitor, prepared)
        search = replace(search, groups=folds.groups)
        results = search.checked(trials := search.run(splits))
    index = results["rank_test_score"].argmin()
    best, score = results["params"][index], used.shown(results["mean_test_score"][index])
    notes = [*folds.notes, *[f"Tuned by {used.title}, since {reason}."] * bool(reason)]
    accuracy = mean_marks(trials, "accuracy")[index]
    return Choice(grid, len(splits), best, used.name, score, accuracy, edges(results), notes)

"""`--C auto`: a search over a table, with the preparation learnt inside each fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.estimators.inputs import training
from separatrix.matrix import threads
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.model import Model
from separatrix.preparation.table import Table
from separatrix.selection import folds
from separatrix.selection.grid import Search, edges
from separatrix.selection.searches import SVCCV, LinearSVCCV, LogisticRegressionCV
from separatrix.solvers.monitor import Monitor

N_FOLDS = 5


@dataclass(frozen=True)
class Choice:
    grid: dict[str, list[float]]
    n_folds: int
    best: dict[str, float]
    accuracy: float
    edges: list[str]


def choose_C(estimator: Any, table: Table, scale: bool | None, seed: int, *, with_gamma: bool) -> Choice:
    """Search the default grid of the estimator's search class, by accuracy on shuffled, stratified folds."""
    kind = next(kind for kind in (SVCCV, LinearSVCCV, LogisticRegressionCV) if kind._kind is type(estimator))
    searcher = kind(kernel=estimator.kernel) if kind is SVCCV else kind()

    def prepared(train: Array, *others: Array) -> list[Rows]:
        model = Model.prepare(estimator, table.X[train], table.schema, scale)
        return [model.prepared(table.X[rows]) for rows in (train, *others)]

    with threads.limit(estimator.n_jobs), Monitor("search", estimator.max_time, estimator.verbose) as monitor:
        data = training(prepared(np.arange(len(table.y)))[0], table.y)
        grid = searcher._grid(data)
        if "gamma" in grid and not with_gamma:
            grid["gamma"] = [estimator.gamma]
        assignment = folds.assigned(data.labels, N_FOLDS, np.random.default_rng(seed))
        splits = folds.splits_of(assignment)
        results = Search(estimator, grid, table.X, table.y, monitor=monitor, cut=prepared).checked(splits)
    index = results["rank_test_score"].argmin()
    return Choice(
        grid, len(splits), results["params"][index], results["mean_test_score"][index], edges(results)
    )

"""`compare`'s tuning: short grids and three inner folds, on a sample where the rows are many."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.estimators.inputs import class_weights_of
from separatrix.estimators.methods import method_of
from separatrix.estimators.svc import SVC
from separatrix.estimators.svm import pairs
from separatrix.estimators.svm.gamma import scale_gamma
from separatrix.estimators.svm.limits import greatest_nu
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.table import Table
from separatrix.selection import folds
from separatrix.selection.grid import Search
from separatrix.selection.metrics import METRICS, Metric
from separatrix.selection.recipes import Recipe, is_sparse
from separatrix.selection.scorers import usable

INNER_FOLDS = 3
MOST_ROWS = {"svm": 2000, "nu-svm": 2000, "linear-svm": 5000, "logistic": 5000}
_CS = {
    "svm": (0.3, 3.0, 30.0),
    "linear-svm": (0.01, 0.1, 1.0, 10.0),
    "logistic": (0.01, 0.1, 1.0, 10.0, 100.0),
}
_N_SPARSE_CS = 10
_GAMMA_FACTORS = (0.25, 1.0, 4.0)


@dataclass(frozen=True)
class Tuning:
    """What was searched, on how many rows and by which metric. `results` has the form of `cv_results_`."""

    grid: dict[str, list[float]]
    n_rows: int
    results: dict[str, Any]
    metric: Metric

    def ranked(self) -> list[dict[str, float]]:
        """The settings that could be scored, best first."""
        order = np.argsort(self.results["rank_test_score"], kind="stable")
        return [self.results["params"][k] for k in order if not np.isnan(self.results["mean_test_score"][k])]


def tune(recipe: Recipe, X: Rows, table: Table, metric: Metric, seed: int | None) -> Tuning | None:
    """Search on this table alone, prepared as X. None if there is nothing to tune, or too few rows."""
    estimator, method = recipe.estimator, method_of(recipe.estimator)
    usual = _usually_tuned(recipe)
    if method not in MOST_ROWS or not (usual or recipe.is_searched):
        return None
    metric, table = _among_present(metric, table), table.without_empty_classes()
    generator = np.random.default_rng(seed)
    rows = folds.stratified_sample(table.labels, MOST_ROWS[method], generator)
    X, sample = X[rows], table.take(rows)
    labels, groups = sample.labels, sample.groups
    if np.sort(np.bincount(labels))[-2] < 2 or (groups is not None and len(np.unique(groups)) < INNER_FOLDS):
        return None
    if not (splits := folds.trainable(folds.inner_splits(sample, INNER_FOLDS, generator), labels)):
        return None
    grid: dict[str, list[Any]] = {}
    if "nu" in usual:
        parts = [table, *(sample.take(train) for train, _ in splits)]
        most_nu = min(greatest_nu(_as_weighed(estimator, part))[0] for part in parts)
        grid["nu"] = _usable_nus(estimator, X, sample, most_nu)
    if "C" in usual and is_sparse(estimator):
        with estimator.open_path(X, sample.y, sample.weights, 1) as path:
            grid["C"] = path.grid(_N_SPARSE_CS).tolist()
    elif "C" in usual:
        grid["C"] = list(_CS[method])
    if "gamma" in usual:
        grid["gamma"] = [factor * scale_gamma(X, np.ones(len(rows))) for factor in _GAMMA_FACTORS]
    grid = recipe.filled(grid)
    search = Search(estimator, grid, X, sample.y, sample.weights, usable(metric, labels, None, splits))
    search = replace(search, groups=groups)
    return Tuning(
        grid, sample.n_observations, search.tabulated(search.run(splits)), METRICS[search.scoring.name]
    )


def _usually_tuned(recipe: Recipe) -> list[str]:
    """The parameters that take the usual grids, since the user gave them no value."""
    estimator = recipe.estimator
    names = [name for name in ("C", "nu") if name == getattr(estimator, "path_parameter", None)]
    if method_of(estimator) == "svm" and estimator.kernel in ("rbf", "poly", "sigmoid"):
        names.append("gamma")
    if recipe.features is not None and "C" not in recipe.grid:
        return []
    return [name for name in names if recipe.grid.get(name) is None]


def _among_present(metric: Metric, table: Table) -> Metric:
    """The metric, with its positive class numbered among those that these rows hold."""
    present = np.flatnonzero(table.totals).tolist()
    return replace(metric, positive=present.index(metric.positive) if metric.positive in present else None)


def _as_weighed(estimator: Any, table: Table) -> Array:
    """The weight that a fit gives each class that has any."""
    totals = table.totals
    return (totals * class_weights_of(estimator.class_weight, table.classes, totals))[totals > 0]


def _usable_nus(estimator: Any, X: Rows, table: Table, most: float) -> list[float]:
    """The nus that some ordinary values of C amount to. Unlike a fixed grid, these are never too small."""
    model = SVC(tol=0.03, warm_start=True, class_weight=estimator.class_weight, n_jobs=estimator.n_jobs)
    model.set_params(**{name: getattr(estimator, name) for name in ("kernel", "gamma", "degree", "coef0")})
    totals, nus = _as_weighed(estimator, table), set()
    sizes = [totals[first] + totals[second] for first, second in pairs.all_pairs(len(totals))]
    for C in (0.3, 1.5, 8.0):
        model.set_params(C=C).fit(X, table.y, table.weights)
        sums = abs(model.decision_rule().dual_by_pair).sum(axis=1)
        nus.add(float(f"{min((sums / sizes).max() / C, 0.98 * most):.3g}"))
    return sorted(nus, reverse=True)

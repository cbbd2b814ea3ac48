"""The one search: every setting on every fold, each fit starting from the last along one parameter."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, product
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from separatrix.estimators.inputs import checked_labels, training
from separatrix.estimators.logistic import LogisticRegression
from separatrix.estimators.paths.sharing import SharedKernels
from separatrix.matrix import threads
from separatrix.matrix.blocks import take_rows
from separatrix.matrix.types import Array, Rows
from separatrix.selection import cluster
from separatrix.selection.folds import Split
from separatrix.selection.metrics import ACCURACY
from separatrix.selection.scorers import Marks, marks
from separatrix.solvers.monitor import Monitor

# Folds run side by side between these sizes of X. Below, the time goes to Python; above, to memory.
_SIDE_BY_SIDE = 10_000, 50_000_000


@dataclass(frozen=True)
class Trial:
    """One setting on one fold."""

    marks: Marks = field(default_factory=Marks)
    fit_time: float = 0.0
    score_time: float = 0.0
    failure: str = ""
    shortfall: str = ""  # Its convergence report, if it did not converge.
    kept: Any = None  # What the search's `keep` took from the model.


@dataclass(frozen=True)
class Search:
    """`grid` maps parameters to their values. Its first is C or nu, along which fits are warm-started."""

    estimator: Any
    grid: dict[str, list[Any]]
    X: Rows
    y: Array
    sample_weight: Array | None = None
    scoring: Any = ACCURACY  # A metric, or a scorer of scikit-learn's or its name.
    monitor: Monitor = field(default_factory=Monitor)
    cut: Callable[[Array, Array], Sequence[Rows]] | None = None  # Makes a fold's two parts, if X is raw.
    keep: Callable[[Any], Any] | None = None  # Takes what is wanted of each fitted model.
    groups: Array | None = None  # An SVM's calibration keeps each in one of its own folds.

    def tabulated(self, trials: list[list[Trial]]) -> dict[str, Any]:
        """`cv_results_`, with the keys of scikit-learn's `GridSearchCV`. Settings that failed rank last."""
        results: dict[str, Any] = {}
        for name in ("fit_time", "score_time"):
            times = np.array([[getattr(trial, name) for trial in folds] for folds in trials])
            results |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
        for name in sorted(self.grid):
            values = [setting[name] for setting in self.settings]
            results[f"param_{name}"] = np.array(values, object if str in map(type, values) else float)
        results["params"], scores = self.settings, _marked(trials, "score")
        results |= {f"split{k}_test_score": each for k, each in enumerate(scores.T.copy())}
        scores, tie = _of_scored_folds(scores), getattr(self.scoring, "tie", None)
        merits = means = scores.mean(axis=1)
        spreads = scores.std(axis=1)
        if tie is not None and not np.isnan(means).all():
            best, fineness = np.nanargmax(means), mean_marks(trials, "fineness")
            # Unless only exact ties count, so do settings within a standard error of the best.
            is_tied = means >= means[best] - (tie and max(tie, spreads[best] / np.sqrt(scores.shape[1])))
            merits = np.where(is_tied, means[best] + fineness - fineness[is_tied].min(), means)
        ranks = 1 + np.searchsorted(np.sort(-merits), -merits).astype(np.int32)
        return results | {"mean_test_score": means, "std_test_score": spreads, "rank_test_score": ranks}

    def checked(self, trials: list[list[Trial]]) -> dict[str, Any]:
        """`tabulated`, with a warning of any fits that failed or fell short."""
        results, fits = self.tabulated(trials), [trial for folds in trials for trial in folds]
        failures = [trial.failure for trial in fits if trial.failure]
        if np.isnan(results["mean_test_score"]).all():
            cause = failures[0] if failures else "A fold's score is NaN. Does each hold every class?"
            raise ValueError(f"No setting could be scored on every fold. {cause}")
        if failures:
            message = f"{len(failures)} of {len(fits)} fits failed. {failures[0]}"
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        if shortfalls := [trial.shortfall for trial in fits if trial.shortfall]:
            message = f"{len(shortfalls)} of the search's {len(fits)} fits did not converge: {shortfalls[0]}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return results

    def run(self, splits: Sequence[Split]) -> list[list[Trial]]:
        """The trials of each setting, in the order of `settings`, and of each fold."""
        name, *others = self.grid
        rests = _combinations({other: self.grid[other] for other in others})
        tasks = [(rest, split) for rest in rests for split in splits]
        paths = self._here(tasks) if cluster.client() is None else cluster.on_workers(self._alone, tasks)
        return [
            [path[setting[name]] for path in paths[start : start + len(splits)]]
            for setting in self.settings
            for start in [len(splits) * rests.index({other: setting[other] for other in others})]
        ]

    def estimator_with(self, setting: dict[str, Any]) -> Any:
        estimator = copy(self.estimator)
        vars(estimator).update(setting)
        return estimator

    def _alone(self, task: tuple[dict[str, Any], Split]) -> dict[Any, Trial]:
        """A path on a worker, whose clock is its own."""
        monitor = Monitor(max_time=getattr(self.estimator, "max_time", None))
        return replace(self, monitor=monitor)._path(*task, None)

    def _here(self, tasks: list[tuple[dict[str, Any], Split]]) -> list[dict[Any, Trial]]:
        may_share = self.cut is None and "gamma" in self.grid and np.inf not in self.grid.get("C", [np.inf])
        shared = SharedKernels(training(self.X, self.y, self.sample_weight)) if may_share else None
        done, title = count(1), self.monitor.title

        def run_path(task: tuple[dict[str, Any], Split]) -> dict[Any, Trial]:
            trials = self._path(*task, shared)
            self.monitor.title = f"{title} {next(done)} of {len(tasks)} paths done,"
            return trials

        is_serial = callable(getattr(self.estimator, "kernel", None))
        together = not is_serial and _SIDE_BY_SIDE[0] < self.X.size < _SIDE_BY_SIDE[1]
        # One that would be left to run alone gets all the threads.
        n_together = together * (len(tasks) - (len(tasks) % threads.available() == 1))
        paths = threads.run(run_path, tasks[:n_together]) + [run_path(task) for task in tasks[n_together:]]
        self.monitor.title = title
        return paths

    @property
    def settings(self) -> list[dict[str, Any]]:
        return _combinations(self.grid)

    @cached_property
    def _classes_and_labels(self) -> tuple[Array, Array]:
        return checked_labels(self.y, len(self.y))

    def _path(self, rest: dict[str, Any], split: Split, shared: SharedKernels | None) -> dict[Any, Trial]:
        values, train, test = next(iter(self.grid.values())), np.sort(split[0]), split[1]
        estimator = self.estimator_with(rest | {"warm_start": False, "tol": _fold_tol(self.estimator)})
        if self.groups is not None:
            estimator = estimator.with_groups(np.asarray(self.groups)[train])
        classes, labels = self._classes_and_labels
        X, X_test = self.cut(train, test) if self.cut else (take_rows(self.X, train), take_rows(self.X, test))
        if getattr(estimator, "kernel", "") == "precomputed":
            X, X_test = X[:, train], X_test[:, train]
        every = self.sample_weight
        weights, test_weights = (None, None) if every is None else (every[train], every[test])
        easiest_first = sorted(set(values), reverse=estimator.path_parameter == "nu")
        try:
            data = replace(estimator.training_set(X, self.y[train], weights), all_classes=classes)
            if shared is None:
                path = estimator.path(data, self.monitor, len(values))
            else:
                path = shared.path(estimator, data, train[data.rows], self.monitor, len(values))
            started, fits = perf_counter(), path.fits(easiest_first)
            share = (perf_counter() - started) / len(fits)
        except ValueError as error:
            return dict.fromkeys(values, Trial(failure=str(error)))

        def trial(fit: Callable[[], Any]) -> Trial:
            started = perf_counter() - share
            try:
                model, fitted = fit(), perf_counter()
            except ValueError as error:
                return Trial(failure=str(error))
            earned = marks(self.scoring, model, X_test, labels[test], test_weights)
            shortfall = "" if model.convergence_.converged else str(model.convergence_)
            kept = self.keep(model) if self.keep else None
            return Trial(earned, fitted - started, perf_counter() - fitted, shortfall=shortfall, kept=kept)

        return dict(zip(easiest_first, map(trial, fits), strict=True))


def _fold_tol(estimator: Any) -> float:
    """A score needs less precision than a model that is kept, and logistic fits go the furthest."""
    if isinstance(estimator, LogisticRegression):
        return max(estimator.tol, min(100 * estimator.tol, 1e-4))
    return 10 * estimator.tol


def _combinations(grid: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """In the order of scikit-learn's `ParameterGrid`."""
    names = sorted(grid)
    return [dict(zip(names, values, strict=True)) for values in product(*(grid[name] for name in names))]


def mean_marks(trials: list[list[Trial]], name: str) -> Array:
    """One of the marks, for each setting."""
    return _of_scored_folds(_marked(trials, name)).mean(axis=1)


def _marked(trials: list[list[Trial]], name: str) -> Array:
    return np.array([[getattr(trial.marks, name) for trial in folds] for folds in trials])


def _of_scored_folds(scores: Array) -> Array:
    """A fold on which no setting has a score, as when it lacks a class, says nothing of any."""
    is_scored = ~np.isnan(scores).all(axis=0)
    return scores[:, is_scored] if is_scored.any() else scores


def edges(results: dict[str, Any]) -> list[str]:
    """For each parameter whose best value is an end of its grid, and beats all others there, a sentence."""
    sentences, ranks = [], results["rank_test_score"]
    for name in results["params"][0]:
        values = results[f"param_{name}"]
        if values.dtype == object or len(set(values)) < 3:
            continue
        for end, word in ((values.min(), "smaller"), (values.max(), "larger")):
            can_go_on = 0 < end < (1 if name == "l1_ratio" else np.inf)
            if can_go_on and (values[ranks == 1] == end).all():
                sentences.append(f"The best {name}, {end:g}, is at the grid's edge: try {word} values too.")
    return sentences

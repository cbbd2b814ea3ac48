"""The course of a search that is itself a classifier: score a grid, then fit the best setting."""

import warnings
from copy import copy
from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags, get_tags

from separatrix.diagnostics.inference import SEARCHED, withhold
from separatrix.estimators.base import Classifier, l1_share, only_if
from separatrix.estimators.inputs import (
    OneClassError,
    Training,
    checked_labels,
    checked_rows,
    checked_weights,
)
from separatrix.estimators.parameters import COUNT, with_parameters
from separatrix.exceptions import GridEdgeWarning
from separatrix.matrix import threads
from separatrix.matrix.distributed.chunks import refuse_dask
from separatrix.matrix.types import Array, Rows
from separatrix.models.rule import Rule
from separatrix.preparation.roles import Roles, table_with
from separatrix.selection.folds import Split, folds_for
from separatrix.selection.grid import Search, Trial, edges
from separatrix.selection.metrics import ACCURACY, AUC, default_metric, weighs_classes
from separatrix.selection.scorers import by_scorer, usable
from separatrix.solvers.monitor import Monitor

GRID = [COUNT, "array-like"]
_OF_THE_SEARCH = {"Cs", "gammas", "l1_ratios", "cv", "scoring", "refit", "use_legacy_attributes"}


@with_parameters
class Searching(Classifier):
    """What the best model has or does, such as `coef_`, `convergence_` or `kkt`, this has too."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {"Cs": GRID, "scoring": [str, callable, None]}
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}  # As a splitter of groups asks.
    _kind: ClassVar[Any]
    _decades: ClassVar[tuple[int, int]]  # The span of C, in powers of ten, where `Cs` is a count.

    _: KW_ONLY
    scoring: Any = None
    max_time: float | None = None
    verbose: bool = False
    random_state: Any = None

    def _model(self) -> Any:
        given = self.get_params(False)
        return self._kind(**{name: given[name] for name in given.keys() - _OF_THE_SEARCH})

    def _grid(self, data: Training, models: list[Any]) -> dict[str, Any]:
        """A count for `Cs` spans what each of these models needs."""
        ends = [self._span(model, data) for model in models] if isinstance(self.Cs, Integral) else [1.0]
        return {"C": grid_values("Cs", self.Cs, np.array([np.min(ends), np.max(ends)]))}

    def _models(self) -> list[Any]:
        """One for each penalty that is tried."""
        return [self._model()]

    def _span(self, model: Any, data: Training) -> Array:
        """Under L1 it starts at the least C that uses a column."""
        if l1_share(getattr(model, "penalty", None), getattr(model, "l1_ratio", None)):
            return model.path(data, Monitor()).grid(2)
        return 10.0 ** np.array(self._decades)

    def _keeper(self, data: Training, n_fits: int) -> Any:
        """The search's `keep`."""

    def _keep_folds(self, search: Search, trials: list[list[Trial]]) -> None:
        """Add what the class has besides `cv_results_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every setting on every fold, then fit the best. `groups` hold in all folds."""
        refuse_dask(X, type(self).__name__)
        self.check_parameters()
        for model in (models := self._models()):
            model.check_parameters()
        monitor = Monitor(type(self).__name__, self.max_time, self.verbose)
        with threads.limit(self.n_jobs), monitor:
            rows = checked_rows(copy(model), X, reset=True)
            classes, labels = checked_labels(y, rows.shape[0])
            weights = None if sample_weight is None else checked_weights(sample_weight, len(labels))
            y = classes[labels]
            try:
                data = model.training_set(rows, y, weights)
            except OneClassError:  # Every setting gives the model that always predicts that class.
                return self._keep(model.fit(X, y, weights))
            grid, splits = self._grid(data, models), self._splits(rows, classes, labels, groups)
            scoring = self._scoring(data, classes, labels, weights, splits)
            search = Search(model, grid, self._rows_for_folds(rows, data, grid), y, weights, scoring, monitor)
            search = replace(
                search, keep=self._keeper(data, len(search.settings) * len(splits)), groups=groups
            )
            for setting in search.settings:
                search.estimator_with(setting).check_parameters()
            results = search.checked(trials := search.run(splits))
        index = int(results["rank_test_score"].argmin())
        model.set_params(**results["params"][index])
        is_grouped = groups is not None and model.get_params().get("probability")
        self._keep(model.fit_grouped(X, y, groups, weights) if is_grouped else model.fit(X, y, weights))
        if len(search.settings) > 1:
            withhold(model, SEARCHED)
        self.best_index_, self.best_params_, self.n_splits_ = index, results["params"][index], len(splits)
        self.best_score_, self.cv_results_ = float(results["mean_test_score"][index]), results
        self.Cs_, self.edges_ = np.array(grid["C"]), edges(results)
        self.scoring_ = self.scoring or scoring.scoring
        self._keep_folds(search, trials)
        for sentence in self.edges_:
            warnings.warn(sentence, GridEdgeWarning, stacklevel=2)
        return self

    def _rows_for_folds(self, rows: Rows, data: Training, grid: dict[str, Any]) -> Rows:
        return rows

    def _scoring(
        self, data: Training, classes: Array, labels: Array, weights: Array | None, splits: list[Split]
    ) -> Any:
        if self.scoring is not None:
            return ACCURACY if self.scoring == "accuracy" else self.scoring  # Ours is quicker.
        totals = np.bincount(np.searchsorted(classes, data.classes)[data.labels], data.weights, len(classes))
        metric = default_metric(totals, self)[0]
        if weighs_classes(self):  # Accuracy would choose whichever setting undoes the weights.
            return usable(metric, labels, weights, splits)
        # Accuracy, as in scikit-learn. With a rare class many settings tie, by never predicting it.
        return replace(ACCURACY, tie=0.0) if metric == AUC else ACCURACY

    def _splits(self, rows: Rows, classes: Array, labels: Array, groups: Any) -> list[Split]:
        """scikit-learn's, unless `cv` is just a number and there are groups."""
        from sklearn.model_selection import check_cv  # Slow to import, and `--C auto` needs only the grids.

        splitter = check_cv(self.cv, labels, classifier=True)
        if groups is not None and (self.cv is None or isinstance(self.cv, Integral)):
            return folds_for(table_with(rows, labels, Roles(groups)), splitter.n_splits, at_most=True).splits
        return list(splitter.split(rows, classes[labels], groups))

    def _keep(self, best: Any) -> Self:
        """Take this as the model, in place of all that an earlier fit left."""
        self.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.best_estimator_, self.classes_, self.C_ = best, best.classes_, best.C
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`, or accuracy if that is None."""
        if self.scoring in (None, "accuracy"):
            return self._best().score(X, y, sample_weight)
        return by_scorer(self.scoring, self._best(), X, y, sample_weight)

    def _best(self) -> Any:
        self._require_fit()
        return self.best_estimator_

    def decision_rule(self) -> Rule:
        return self._best().decision_rule()

    def predict(self, X: Any) -> Array:
        return self._best().predict(X)

    def decision_function(self, X: Any) -> Array:
        return self._best().decision_function(X)

    @only_if(lambda self: hasattr(self._model(), "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        return self._best().predict_proba(X)

    @only_if(lambda self: hasattr(self._model(), "predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Array:
        return self._best().predict_log_proba(X)

    def __getattr__(self, name: str) -> Any:
        is_result = name in ("kkt", "summary") or (name.endswith("_") and not name.startswith("_"))
        if is_result and "best_estimator_" in vars(self):
            return getattr(self.best_estimator_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._model())


def grid_values(name: str, given: Any, span: Any) -> list[Any]:
    """The values given, or that many spread evenly in logarithm over the span."""
    if isinstance(given, Integral):
        count = int(given)
        return np.geomspace(span[0], span[1], count).tolist() if count > 1 else [float(np.sqrt(span.prod()))]
    if not len(given):
        raise ValueError(f"{name} is empty. Give some values, or how many to try.")
    return [value.item() if isinstance(value, np.generic) else value for value in given]

"""What all classifiers share: the course of a fit, and labels from scores."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, field
from functools import cache
from operator import length_hint
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags
from sklearn.utils._param_validation import make_constraint
from sklearn.utils.metaestimators import available_if

from separatrix.estimators.inputs import (
    Footprint,
    OneClassError,
    Size,
    Training,
    check_footprint,
    checked_rows,
    training,
)
from separatrix.estimators.on_dask import Method, accuracy, by_block, distributed_training
from separatrix.estimators.parameters import SHARED_CONSTRAINTS, with_parameters
from separatrix.estimators.weightless import placed_planes, widen
from separatrix.matrix import memory, threads
from separatrix.matrix.distributed.chunks import is_dask
from separatrix.matrix.distributed.rows import DistributedRows
from separatrix.matrix.types import Array, Rows
from separatrix.models.rule import Rule
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import report

_UNSET = "deprecated", "warn"  # What scikit-learn's `get_params` gives for some that were never set.


def l1_share(penalty: str | None, l1_ratio: float | None) -> float:
    """The share of the penalty that is L1. The names "l1" and "l2" say it themselves."""
    return {"l1": 1.0, "l2": 0.0}.get(penalty or "", float(l1_ratio or 0))


def only_if(check: Callable[[Any], Any]) -> Callable[[Method], Method]:
    """For a method that an estimator has under some settings only. Type checkers still see its signature."""
    return available_if(check)


@with_parameters
class Classifier(ClassifierMixin, BaseEstimator):
    """Subclasses give `_fit` or a path, `_footprint`, `decision_rule` and `_scored`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS
    _arguments: ClassVar[Any] = object  # The dataclass that `with_parameters` keeps.
    classes_: Array = field(init=False)
    n_features_in_: int = field(init=False)

    _: KW_ONLY
    class_weight: Any = None
    n_jobs: int | None = None

    @classmethod
    @cache
    def _checks(cls) -> dict[str, list[Any]]:
        """Each parameter's constraints, built once. Building them is a third of a small fit."""
        known = cls._parameter_constraints
        names = (name for name in cls._get_param_names() if name in known)
        return {name: list(map(make_constraint, known[name])) for name in names}

    def check_parameters(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, str) and value in _UNSET:
                setattr(self, name, getattr(type(self)(), name))
        for name, checks in self._checks().items():
            if not any(check.is_satisfied_by(getattr(self, name)) for check in checks):
                self._validate_params()  # For its message.

    def _fit(self, data: Training, monitor: Monitor) -> None:
        """Set the fitted attributes. An earlier fit's are still there, for a warm start."""
        raise NotImplementedError

    def check_distributed(self) -> None:
        """Refuse, before any work, what can't be fitted to Dask data."""
        raise ValueError(
            f"{type(self).__name__} needs its rows in memory, and can't fit Dask data or a folder of files. "
            "Fisher's discriminant, least squares, logistic regression, and the linear and kernel C-SVM can."
        )

    def _fit_distributed(self, data: DistributedRows, monitor: Monitor) -> None:
        """`_fit`, for rows that stay on Dask's workers."""
        raise NotImplementedError

    def _footprint(self, size: Size) -> Footprint:
        """What a fit of this size holds at its peak."""
        raise NotImplementedError

    def _one_class_fit(self, width: int) -> dict[str, Any]:
        """The attributes of a fit that found one class with weight, and so no boundary."""
        planes = {"coef_": np.zeros((1, width)), "intercept_": np.zeros(1)}
        return planes | {"convergence_": report("optimal", 0, 0, 0), "n_iter_": 0, "trace_": None}

    def _among_classes(self, is_solved: Array) -> dict[str, Any]:
        """The attributes that change when the fitted classes take these places among more."""
        return placed_planes(self, is_solved)

    def decision_rule(self) -> Rule:
        """The fitted attributes as a value that scores rows."""
        raise NotImplementedError

    def _scored(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` of the scores of users' rows, some rows at a time: labels need no table of them all."""
        raise NotImplementedError

    @contextmanager
    def _fitting(self) -> Iterator[Monitor]:
        """Check the parameters, set the threads, and put everything back if the fit fails."""
        self.check_parameters()
        before = dict(vars(self))
        monitor = Monitor(type(self).__name__, before.get("max_time"), before.get("verbose", False))
        try:
            with threads.limit(self.n_jobs), monitor:
                self.__dict__.pop("as_solved_", None)
                yield monitor
        except BaseException:
            self.__dict__ = before
            raise

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows X and labels y. A weight of k counts as k copies of a row.

        A fit that fails or is interrupted leaves the estimator as it was.
        """
        solved = vars(self).get("as_solved_", {})
        with self._fitting() as monitor:
            self.__dict__.update(solved)  # For a warm start.
            try:
                data = self._weighted_rows(X, y, sample_weight)
            except OneClassError as found:
                self._forget_fit()
                self.__dict__.update(self._one_class_fit(self.n_features_in_), classes_=found.weighted)
                widen(self, found.classes)
            else:
                self._fit_all_classes(data, monitor)
        convergence = vars(self).get("convergence_")
        # To stop early is a rule that the parameters chose, and no failure.
        if convergence is not None and not convergence.converged and convergence.status != "stopped early":
            message = f"{type(self).__name__} did not converge: {convergence}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def training_set(self, X: Rows, y: Any, sample_weight: Any = None) -> Training:
        """Checked rows with their labels and weights, unless this estimator must refuse them."""
        data = training(X, y, sample_weight, self.class_weight)
        check_footprint(self, Size(*data.shape, len(data.classes), data.X.size))
        return data

    def _weighted_rows(self, X: Any, y: Any, sample_weight: Any) -> Training | DistributedRows:
        if not is_dask(X):
            return self.training_set(checked_rows(self, X, reset=True), y, sample_weight)
        self.check_distributed()
        data = distributed_training(self, X, y, sample_weight)
        # The rows stay on the workers, but the planes and the square matrices come here.
        check_footprint(self, Size(min(data.shape), data.shape[1], len(data.classes)))
        return data

    def _fit_all_classes(self, data: Training | DistributedRows, monitor: Monitor) -> None:
        if isinstance(data, DistributedRows):
            self._fit_distributed(data, monitor)
        else:
            self._fit(data, monitor)
        self.classes_ = data.classes
        if data.all_classes is not None:
            widen(self, data.all_classes)

    def _can_resume(self, data: Training | DistributedRows) -> bool:
        """Whether a warm start is wanted, and the last fit suits this data."""
        is_wanted = vars(self).get("warm_start", False) and self.__sklearn_is_fitted__()
        return is_wanted and np.array_equal(self.classes_, data.classes)

    def _forget_fit(self) -> None:
        """Drop the fitted attributes, but for the columns' count and names."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.endswith("_in_")]:
            delattr(self, name)

    @by_block
    def decision_function(self, X: Any) -> Array:
        """The score of each row: positive for `classes_[1]`, or one column a class if there are more."""
        self._require_fit()
        n_rows, n_classes = X.shape[0] if getattr(X, "shape", ()) else length_hint(X), len(self.classes_)
        advice = "Score some of the rows at a time, or use predict."
        memory.require(n_rows * n_classes, f"Scoring {n_rows:,} rows for {n_classes:,} classes", advice)
        with threads.limit(self.n_jobs):
            return self._scored(X, np.asarray)

    @by_block
    def predict(self, X: Any) -> Array:
        """The class of each row."""
        with threads.limit(self.n_jobs):
            return self._scored(X, self._labels)

    @property
    def _gives_probabilities(self) -> bool:
        return False

    @only_if(lambda self: self._gives_probabilities)
    @by_block
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. `predict` gives the likeliest."""
        odds = self._log_odds(X)
        if odds.ndim == 1:
            return expit(np.column_stack([-odds, odds]))
        chances = np.exp(odds - odds.max(axis=1, keepdims=True))  # SciPy's softmax is slow for one row.
        return chances / chances.sum(axis=1, keepdims=True)

    @only_if(lambda self: self._gives_probabilities)
    @by_block
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, without underflow."""
        odds = self._log_odds(X)
        return log_expit(np.column_stack([-odds, odds])) if odds.ndim == 1 else log_softmax(odds, axis=1)

    def _log_odds(self, X: Any) -> Array:
        scores = Classifier.decision_function(self, X)  # A kernel SVM's own may be by pair.
        if not self.decision_rule().has_probabilities:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows that are predicted rightly."""
        if is_dask(X):
            return accuracy(self.predict(X), y, sample_weight)
        return super().score(X, y, sample_weight)

    def _labels(self, scores: Array) -> Array:
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def _new_rows(self, X: Any, is_finite: bool = False) -> Rows:
        self._require_fit()
        return checked_rows(self, X, reset=False, is_finite=is_finite)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@with_parameters
class IterativeClassifier(Classifier):
    """A classifier whose fit can be watched, stopped and taken up again."""

    _: KW_ONLY
    warm_start: bool = False
    max_time: float | None = None
    trace: bool = False
    verbose: bool = False
    random_state: Any = None

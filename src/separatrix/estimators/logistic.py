"""Logistic discrimination."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from separatrix.diagnostics.inference import Inference
from separatrix.diagnostics.summary import Summary, Units, summarise
from separatrix.estimators.base import l1_share
from separatrix.estimators.inputs import LARGEST_HESSIAN, Footprint, Size
from separatrix.estimators.linear import LinearClassifier
from separatrix.estimators.on_dask import refuse_options
from separatrix.estimators.parameters import (
    NOT_NEGATIVE,
    PENALTIES,
    SHARE,
    SHARED_CONSTRAINTS,
    with_parameters,
)
from separatrix.estimators.paths.base import Path, PathClassifier
from separatrix.estimators.paths.l1 import L1LogisticPath
from separatrix.estimators.paths.logistic import DistributedLogisticPath, LogisticPath
from separatrix.estimators.weightless import on_weighted_classes
from separatrix.exceptions import CollinearityWarning, SeparationWarning
from separatrix.matrix.types import Array
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.penalty import Penalty
from separatrix.solvers.result import Convergence

_FINEST_TOL = 1e-10  # What tol=0 stands for: rounding seldom lets a gap be 0.
_WARNINGS = {"separation": SeparationWarning, "collinearity": CollinearityWarning}


class _Repeated:
    length = 1

    def __getitem__(self, index: Any) -> Any:
        return ([self.real] * self.length)[index]  # type: ignore[attr-defined]


class _Float(_Repeated, float): ...


class _Int(_Repeated, int): ...


class OneNumber:
    """An attribute that is one number here, and that scikit-learn repeats in an array. `[0]` reads it too."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self
        if self._name not in vars(model):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        if not isinstance(value := vars(model)[self._name], int | float):
            return value
        number = _Int(value) if isinstance(value, int) else _Float(value)
        number.length = len(getattr(model, "intercept_", [0]))
        return number

    def __set__(self, model: Any, value: Any) -> None:
        vars(model)[self._name] = value

    def __delete__(self, model: Any) -> None:
        del vars(model)[self._name]


@with_parameters
class LogisticRegression(LinearClassifier, PathClassifier):
    """Maximum likelihood with a ridge, L1 or elastic net penalty; softmax for more than two classes.

    Parameters
    ----------
    C : the inverse strength of the penalty. `inf` is plain maximum likelihood, with standard errors.
    firth : add Firth's penalty, which keeps estimates finite under separation. Firth's own estimator has
        `C=inf`, and its tests and intervals come from the profile likelihood.
    l1_ratio : the penalty is (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2) / C. Above 0 it leaves columns out.
    priors : the classes' shares where the model will be used, in the order of `classes_` or as a dict.
        They move the intercepts and nothing else. None keeps the training shares.
    tol : the duality gap at which to stop, as a share of the objective.
    fit_intercept : False puts the planes through the origin.
    class_weight : "balanced", or a dict from class to a factor on its rows' weights.
    warm_start : start from the last fit.
    max_time : seconds after which to stop and warn.
    trace : keep every step in `trace_`, which holds one list.
    verbose : show progress on standard error.
    n_jobs : threads; None for all cores.
    penalty : "l2" or "l1" overrides `l1_ratio`, and None or "none" overrides C. "elasticnet" is "auto".
    multi_class : "ovr" is refused for over two classes. "multinomial" fits the softmax even to two, which
        halves the L2 penalty on their log-odds.
    solver, dual, max_iter, intercept_scaling, random_state : scikit-learn's. They have no effect.

    Attributes
    ----------
    coef_, intercept_ : the log-odds of `classes_[1]` for two classes; otherwise one row a class.
    priors_, class_shares_ : the priors that the intercepts hold, and the weighted training shares.
    convergence_, n_iter_ : how near the optimum the fit got, and in how many steps.
    inference_ : what `summary` needs, with any `.separation` and `.collinear` columns.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "firth": ["boolean"],
        "l1_ratio": [SHARE, None],
        "penalty": [StrOptions({"auto", *PENALTIES}), None],
        "multi_class": [StrOptions({"auto", "ovr", "multinomial"})],
        "tol": [NOT_NEGATIVE],
        "priors": ["array-like", dict, None],
    }
    _gives_probabilities = True
    _paths = LogisticPath, DistributedLogisticPath
    n_iter_ = OneNumber()
    inference_: Inference = field(init=False)
    convergence_: Convergence = field(init=False)
    priors_: Array = field(init=False)
    class_shares_: Array = field(init=False)
    _origin: Array = field(init=False)  # Only during `fit_prepared`.

    C: float = 1.0
    firth: bool = False
    _: KW_ONLY
    l1_ratio: float | None = 0.0
    priors: Any = None
    tol: float = 1e-6
    fit_intercept: bool = True
    penalty: str | None = "auto"
    multi_class: str = "auto"
    solver: str = "lbfgs"
    dual: bool = False
    max_iter: int = 100
    intercept_scaling: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows X and labels y. A weight of k counts as k copies of a row."""
        super().fit(X, y, sample_weight)
        if self.penalty in (None, "none") and self.C not in (1, np.inf):
            warnings.warn(f"penalty={self.penalty!r} overrides C={self.C}.", stacklevel=2)
        if self.l1_ratio and self.l1_ratio != l1_share(self.penalty, self.l1_ratio):
            warnings.warn(f"penalty={self.penalty!r} overrides l1_ratio={self.l1_ratio}.", stacklevel=2)
        if self.inference_.separation is not None or self.inference_.collinear:
            for fault, message in self.inference_.faults(self._names()).items():
                warnings.warn(message, _WARNINGS[fault], stacklevel=2)
        return self

    def fit_prepared(self, X: Any, y: Any, origin: Array, sample_weight: Any = None) -> Self:
        """`fit` to a table's prepared rows. `origin` is the row at which its own columns are all 0."""
        self._origin = origin
        try:
            return self.fit(X, y, sample_weight)
        finally:
            del self._origin

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")

    def penalty_at(self, C: float, n_classes: int | None = None) -> Penalty:
        """What the parameters describe together, at this C."""
        C = np.inf if self.penalty in (None, "none") else C
        penalty = Penalty.of(C, l1_share(self.penalty, self.l1_ratio))
        is_split = self.multi_class == "multinomial" and n_classes == 2  # Into the planes w / 2 and -w / 2.
        return penalty._replace(l2=penalty.l2 / 2) if is_split else penalty

    def path(self, data: Any, monitor: Monitor, n_fits: int = 1) -> Path[Any]:
        if self.tol == 0:
            return copy(self).set_params(tol=_FINEST_TOL).path(data, monitor, n_fits)
        if self.multi_class == "ovr" and len(data.classes) > 2:
            raise ValueError(
                'multi_class="ovr" is not built in. Leave it out for the softmax, or wrap the model in '
                "sklearn.multiclass.OneVsRestClassifier."
            )
        if self.penalty_at(self.C).l1:
            return L1LogisticPath(self, data, monitor, n_fits)
        return super().path(data, monitor, n_fits)

    def check_distributed(self) -> None:
        has_l1 = {"penalty" if self.penalty == "l1" else "l1_ratio": self.penalty_at(self.C).l1 > 0}
        refuse_options(self, firth=self.firth, trace=self.trace, **has_l1)

    def _footprint(self, size: Size) -> Footprint:
        n_parameters = (size.n_classes - 1) * (size.n_columns + 1)
        has_hessian = self.penalty_at(self.C).is_zero and n_parameters <= LARGEST_HESSIAN
        in_squares = 6 * n_parameters**2 if has_hessian else 3 * size.dense_square
        return Footprint(rows=5, planes=9, scores=4, in_squares=in_squares)

    def _one_class_fit(self, width: int) -> dict[str, Any]:
        inference = Inference(0.0, 0.0, "Only one class has weight, so there is nothing to estimate.")
        shares = {"priors_": np.ones(1), "class_shares_": np.ones(1)}
        return super()._one_class_fit(width) | shares | {"inference_": inference}

    def _names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        return [f"x{column}" for column in range(self.coef_.shape[1])] if names is None else list(names)

    @on_weighted_classes
    def summary(
        self, *, level: float = 0.95, names: Sequence[str] | None = None, centre: Any = 0.0, scale: Any = 1.0
    ) -> Summary:
        """Coefficients, standard errors, p-values, intervals and odds ratios, or why they are withheld.

        If the model was fitted to (x - centre) / scale, pass those to have the table in the units of x.
        """
        self._require_fit()
        d = self.coef_.shape[1]
        names = self._names() if names is None else [str(name) for name in names]
        centre, scale = (np.array(x, float) if np.ndim(x) else np.full(d, x, float) for x in (centre, scale))
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}.")
        if not (len(names),) == centre.shape == scale.shape == (d,):
            raise ValueError(f"names, centre and scale need one entry for each of the {d} columns.")
        if not (np.isfinite([centre, scale]).all() and scale.all()):
            raise ValueError("centre and scale must be finite, and scale must not be 0.")
        return summarise(
            np.column_stack([self.intercept_, self._dense_coef()]),
            self.classes_,
            self.inference_,
            self.convergence_,
            Units(names, centre, scale),
            level=level,
            has_intercept=self.fit_intercept,
            has_priors=not np.array_equal(self.priors_, self.class_shares_),
            is_firth=self.firth,
        )

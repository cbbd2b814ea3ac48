"""The linear support vector classifier."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from separatrix.diagnostics import kkt
from separatrix.estimators.inputs import Footprint, Size, training
from separatrix.estimators.linear import LinearClassifier, one_against_rest
from separatrix.estimators.on_dask import refuse_options
from separatrix.estimators.parameters import SHARED_CONSTRAINTS, with_parameters
from separatrix.estimators.paths.base import Path, PathClassifier
from separatrix.estimators.paths.hinge import (
    DistributedHingePath,
    HingePath,
    design_of,
    fitted_alphas,
    problem_name,
)
from separatrix.estimators.paths.l1 import L1HingePath
from separatrix.estimators.weightless import no_support, on_weighted_classes
from separatrix.matrix import threads
from separatrix.matrix.types import Array
from separatrix.solvers.monitor import Monitor


@with_parameters
class LinearSVC(LinearClassifier, PathClassifier):
    """The textbook linear SVM, whose intercept is not penalised. Many classes go one against the rest.

    Parameters
    ----------
    C : the price of slack. `inf` is the hard margin, and raises `NotSeparableError` if there is none.
    loss : "hinge" or "squared_hinge".
    penalty : "l2", or "l1", which leaves columns out and always takes the squared hinge.
    tol : the duality gap at which to stop, as a share of the objective.
    fit_intercept : False puts the plane through the origin.
    class_weight : "balanced", or a dict from class to a factor on C.
    warm_start : start from the last fit.
    max_time : seconds after which to stop and warn.
    trace : keep every step in `trace_`, one list for each row of `coef_`.
    verbose : show progress on standard error.
    n_jobs : threads; None for all cores.
    multi_class : only "ovr".
    dual, max_iter, intercept_scaling, random_state : scikit-learn's. They have no effect.

    Attributes
    ----------
    coef_, intercept_ : one plane for two classes, otherwise one a class.
    support_, support_vectors_, n_support_ : the rows with alpha > 0, grouped by class, and their counts.
    dual_coef_ : z * alpha for each plane and support vector. Fits on Dask or under L1 lack these four.
    convergence_, n_iter_ : how near the optimum the fit got, and in how many steps.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "penalty": [StrOptions({"l1", "l2"})],
    }
    _has_margins = True
    _paths = HingePath, DistributedHingePath

    C: float = 1.0
    loss: str = "hinge"
    _: KW_ONLY
    penalty: str = "l2"
    tol: float = 1e-4
    fit_intercept: bool = True
    multi_class: str = "ovr"
    dual: bool | str = "auto"
    max_iter: int = 1000
    intercept_scaling: float = 1.0

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.multi_class != "ovr":
            raise ValueError(
                'multi_class="crammer_singer" is not built in. Leave it out to set each class against the '
                "rest, or use LogisticRegression. For two classes it is the hinge at twice the C."
            )

    def path(self, data: Any, monitor: Monitor, n_fits: int = 1) -> Path[Any]:
        if self.penalty == "l1":
            return L1HingePath(self, data, monitor, n_fits)
        return super().path(data, monitor, n_fits)

    def check_distributed(self) -> None:
        refuse_options(self, C=np.inf == self.C, trace=self.trace, penalty=self.penalty == "l1")

    def _footprint(self, size: Size) -> Footprint:
        return Footprint(rows=11, planes=3, scores=3.5, in_squares=3 * size.dense_square)

    def _one_class_fit(self, width: int) -> dict[str, Any]:
        return super()._one_class_fit(width) | no_support(width, n_planes=1)

    def drop_support_vectors(self) -> Self:
        """Keep only the planes, so that the model is small and holds no training row. `kkt` then refuses."""
        self._require_fit()
        for state in (self.__dict__, self.__dict__.get("as_solved_", {})):
            for name in ("support_", "support_vectors_", "n_support_", "dual_coef_"):
                state.pop(name, None)
        return self

    @on_weighted_classes
    def kkt(self, X: Any, y: Any, sample_weight: Any = None) -> kkt.KKT | kkt.KKTByProblem:
        """The optimality conditions, worked out afresh in float64 from the model and its training data."""
        self._require_fit()
        if "support_" not in vars(self):
            raise ValueError(
                "The model has no alphas to check: they were dropped, or it was fitted on Dask or under L1. "
                "convergence_ has its gap."
            )
        with threads.limit(self.n_jobs):
            data = training(self._new_rows(X), y, sample_weight, self.class_weight)
            design, is_squared = design_of(self, data.X), self.loss == "squared_hinge"

            def check(problem: int, signs: Array) -> kkt.KKT:
                is_same = np.array_equal(data.classes, self.classes_)
                if not is_same or (alphas := fitted_alphas(self, problem, data.rows, signs)) is None:
                    raise ValueError(kkt.OTHER_DATA)
                plane, costs = (self._dense_coef()[problem], self.intercept_[problem]), self.C * data.weights
                return kkt.check_plane(
                    design, plane, signs, costs, alphas, rows=data.rows, squared=is_squared
                )

            reports = one_against_rest(data, Monitor(), check)
        return kkt.gathered({problem_name(data.classes, k): each for k, each in enumerate(reports)})

"""The kernel support vector classifiers."""

from dataclasses import KW_ONLY
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from separatrix.estimators.inputs import Footprint, Size, Training
from separatrix.estimators.on_dask import refuse_options
from separatrix.estimators.parameters import POSITIVE, SHARED_CONSTRAINTS, with_parameters
from separatrix.estimators.paths.base import Path, PathClassifier
from separatrix.estimators.paths.kernel import NuSVCPath, SVCPath
from separatrix.estimators.paths.pool import PoolPath
from separatrix.estimators.paths.restricted import DistributedRestrictedPath, RestrictedPath
from separatrix.estimators.svm import pairs
from separatrix.estimators.svm.model import KernelModel
from separatrix.estimators.weightless import no_support, placed_pairs
from separatrix.matrix.distributed.rows import DistributedRows
from separatrix.matrix.kernels.points import Kernel
from separatrix.matrix.types import Array, Rows
from separatrix.solvers.monitor import Monitor


@with_parameters
class KernelSVM(KernelModel, PathClassifier):
    """What `SVC` and `NuSVC` share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "kernel": [StrOptions({"rbf", "poly", "sigmoid", "linear", "precomputed"}), callable],
        "nu": [Interval(Real, 0, 1, closed="right")],
        "degree": [Interval(Integral, 0, 1000, closed="both")],
        "gamma": [StrOptions({"scale", "auto"}), POSITIVE],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "probability": ["boolean"],
        "cache_size": [POSITIVE],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "device": [StrOptions({"cpu", "cuda"})],
    }

    _: KW_ONLY
    degree: int = 3
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool = False
    tol: float = 1e-3
    cache_size: float = 1000
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = True
    device: str = "cpu"

    def training_set(self, X: Rows, y: Any, sample_weight: Any = None) -> Training:
        if self.kernel == "precomputed" and not isinstance(X, np.ndarray):
            raise TypeError("A precomputed kernel matrix must be dense, not sparse.")
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel matrix must be square, but X has shape {X.shape}.")
        data = super().training_set(X, y, sample_weight)
        if len(data.classes) > pairs.MOST_CLASSES:
            raise ValueError(
                f"y has {len(data.classes):,} classes, and one against one is limited to "
                f"{pairs.MOST_CLASSES:,}. Is it an identifier or a measurement? If not, use LinearSVC."
            )
        return data

    def fit_grouped(self, X: Any, y: Any, groups: Any, sample_weight: Any = None) -> Self:
        """`fit`, with the rows of each group in one of the folds that calibrate the probabilities."""
        self.__dict__["_groups"] = None if groups is None else np.asarray(groups)
        try:
            return self.fit(X, y, sample_weight)
        finally:
            del self.__dict__["_groups"]

    @property
    def fit_status_(self) -> int:
        return int(not self.convergence_.converged)

    def _footprint(self, size: Size) -> Footprint:
        if self.kernel != "linear":  # These look only at the columns in use.
            return Footprint(scores=6)
        n_pairs = size.n_classes * (size.n_classes - 1) // 2
        return Footprint(rows=10 + 5 * n_pairs, scores=6, in_squares=3 * size.dense_square)

    def _one_class_fit(self, width: int) -> dict[str, Any]:
        fit = super()._one_class_fit(width) | no_support(width, n_planes=0)
        fit |= {name: np.zeros(0) for name in ("intercept_", "C_", "probA_", "probB_")}
        fit.update(n_iter_=np.zeros(0, int), gamma_=1.0, precision_="float64", class_weight_=np.ones(1))
        return fit | {"coef_": np.zeros((0, width))}  # Whatever the kernel, its score is a constant.

    def _among_classes(self, is_solved: Array) -> dict[str, Any]:
        return placed_pairs(self, is_solved)


@with_parameters
class SVC(KernelSVM):
    """The support vector classifier. Many classes go one against one.

    Parameters
    ----------
    C : the price of slack. `inf` is the hard margin, and raises `NotSeparableError` if there is none.
    kernel : "rbf", "poly", "sigmoid", "linear", "precomputed", or a function of two sets of rows.
    degree, coef0 : the polynomial kernel is (gamma x.y + coef0)**degree, the sigmoid tanh(gamma x.y + coef0).
    gamma : a number; "scale" for 1 / (sum of weighted column variances); or "auto" for 1 / columns.
        Rows with fill values, such as 999999999 or 1e20, don't count in those variances.
    n_components : restrict the SVM to the span of at most this many basis rows, so that time grows only in
        proportion to the rows. None is the exact SVM.
    shrinking : set aside rows that look settled. All are checked again before the end.
    probability : calibrate the scores by cross-validation. `predict` then follows the probabilities.
    tol : stop when no optimality condition is out by more than `tol`, and the duality gap is at most
        `tol / 10` of the objective.
    cache_size : the most megabytes of kernel values to keep. Narrow data needs few. On Dask, the pool
        of candidate rows may take as much again.
    class_weight : "balanced", or a dict from class to a factor on C.
    verbose : show progress on standard error, which a long fit on a terminal does anyway.
    max_iter : the most SMO steps for a pair of classes; -1 for 20 million plus 2,000 a row.
    decision_function_shape : "ovr" for a score for each class, "ovo" for one for each pair.
    break_ties : settle tied votes by summed score; if False, by the order of the classes.
    random_state : seeds the folds of `probability`. Nothing else is random.
    warm_start : start from the last fit.
    max_time : seconds after which to stop and warn.
    trace : keep the steps in `trace_`, one list for each pair.
    n_jobs : threads; None for all cores.
    device : "cuda" works out a formula's kernel values on an NVIDIA GPU, in fitting and predicting.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, probA_, probB_ : as in scikit-learn.
    n_components_ : the basis rows used, if restricted. They are then the `support_vectors_`, and `dual_coef_`
        has a row of coefficients on them for each pair.
    fit_status_, shape_fit_ : 0 if the fit converged, otherwise 1; and the shape of the rows with weight.
    coef_ : each pair's w, for the linear kernel.
    gamma_, C_ : the gamma used, and each pair's C.
    convergence_, n_iter_ : how near the optimum the fit got, and each pair's steps.
    precision_ : "float32" if the fit found that enough for scores, otherwise "float64".
    """

    _paths = SVCPath, PoolPath

    C: float = 1.0
    kernel: Any = "rbf"
    gamma: Any = "scale"
    _: KW_ONLY
    n_components: int | None = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.n_components is None:
            return
        if isinstance(self.kernel, str) and not Kernel(self.kernel, 1, self.degree, self.coef0).is_definite:
            raise ValueError(f"This {self.kernel} kernel is indefinite, so it can't take n_components.")
        if self.trace:
            raise ValueError("A trace shows the steps of the exact SVM. Leave n_components out.")

    def path(self, data: Training | DistributedRows, monitor: Monitor, n_fits: int = 1) -> Path[Any]:
        if self.n_components is None:
            return super().path(data, monitor, n_fits)
        if isinstance(data, DistributedRows):
            return DistributedRestrictedPath(self, data, monitor, n_fits)
        return RestrictedPath(self, data, monitor, n_fits)

    def check_distributed(self) -> None:
        is_stored = self.kernel == "precomputed"
        refuse_options(self, kernel=is_stored, probability=self.probability, trace=self.trace)


@with_parameters
class NuSVC(KernelSVM):
    """The SVM set by nu: at most that share of rows are margin errors, and at least that share vectors.

    A nu outside the usable range is refused, with the limit named. The other parameters and the
    attributes are those of `SVC`; `C_` holds the C at which `SVC` gives the same model.
    """

    _paths, path_parameter = (NuSVCPath,), "nu"

    nu: float = 0.5
    kernel: Any = "rbf"
    gamma: Any = "scale"

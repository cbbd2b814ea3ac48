"""The kernel SVMs' paths: one two-class problem for each pair of classes, all on one kernel cache."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.estimators.inputs import Training, cache_bytes
from separatrix.estimators.paths.base import Path
from separatrix.estimators.svm import calibration, limits, pairs
from separatrix.estimators.svm.gamma import gamma_for
from separatrix.estimators.svm.kernel_trainer import KernelTrainer
from separatrix.estimators.svm.pairs import Pair
from separatrix.estimators.svm.trainers import LinearTrainer, PairFit, Start, Trainer, rescaled
from separatrix.matrix.blocks import take_rows
from separatrix.matrix.types import Array
from separatrix.solvers.result import Convergence, combined, report
from separatrix.solvers.smo.batch import Fits
from separatrix.solvers.smo.solve import Settings


class KernelPath(Path[Training]):
    """Subclasses give `_solve_pair`. The `trainer` holds the kernel cache, from the first fit on."""

    trainer: Any = None
    _last_fits: Fits | None = None

    def _prepare(self) -> None:
        estimator, data = self.estimator, self.data
        estimator.gamma_, estimator.shape_fit_ = gamma_for(estimator, data), data.shape
        self.settings = Settings(estimator.tol, estimator.max_iter, estimator.shrinking, estimator.trace)
        self.n_bytes = cache_bytes(estimator.cache_size, data.shape[0])

    def new_trainer(self) -> Trainer:
        return KernelTrainer(self.data, self.estimator._kernel(), self.n_bytes, float64=False)

    def _solve_pair(self, model: Any, pair: Pair, weights: Array, start: Start | None) -> PairFit:
        """The pair's fit, whose C is the factor on its rows' weights."""
        raise NotImplementedError

    def _fit_pairs(self, model: Any, C: float, nu: float | None) -> None:
        trainer = self.trainer = self.trainer or self.new_trainer()
        data, n_classes = self.data, len(self.data.classes)
        is_warm = self.last is not None and self._last_fits is None  # Perhaps from other rows.
        # One problem by itself would gain a millisecond or two from the batch, and compile for seconds more.
        is_lone = n_classes == 2 and self.n_fits == 1 and not (trainer.has_tiny_pairs or model.probability)
        if is_warm or is_lone:
            fits = Fits.empty(n_classes, len(data.labels))
        else:
            Cs = np.full(n_classes * (n_classes - 1) // 2, float(C))
            fits = trainer.solve_batch(data.weights, Cs, nu, self.settings, self.monitor, self._last_fits)

        def solve(number: int, pair: Pair) -> PairFit:
            rows, start = trainer.rows(pair), None
            if (
                fits.n_steps[number] and trainer.batch and trainer.batch.recipes
            ):  # The batch got part of the way.
                start = trainer.start_from(fits, number, pair)
            elif self.last is not None:
                start = self._start(self.last, number, data.rows[rows])
            return self._solve_pair(model, pair, data.weights[rows], start)

        rest = trainer.solve_rest(fits, solve, self.monitor)
        convergence, sigmoids = _overall(fits, rest), np.empty((0, 2))
        if model.probability:
            sigmoids = calibration.calibrate(trainer, fits, model, self.settings, self.monitor)
            if convergence.converged and self.monitor.out_of_time(convergence.n_iter, 0):
                convergence = report("time limit", convergence.objective, convergence.gap, convergence.n_iter)
        model.convergence_, model.probA_, model.probB_ = convergence, -sigmoids[:, 0], sigmoids[:, 1].copy()
        self._keep(model, fits, rest)
        self._last_fits = fits if trainer.batch else None

    def _start(self, last: Any, number: int, rows: Array) -> Start:
        sign = pairs.stored_sign(len(last.classes_))
        has_plane = hasattr(last, "coef_") and last.coef_.shape[1] == self.data.shape[1]
        w = sign * last.coef_[number] if has_plane else None
        return Start(last._beta(number, rows)[0], sign * last.intercept_[number], last.C_[number], w)

    def _keep(self, model: Any, fits: Fits, rest: dict[int, PairFit]) -> None:
        data, sign = self.data, pairs.stored_sign(len(self.data.classes))
        support, model.dual_coef_ = pairs.laid_out(fits.beta, data.labels)
        model.support_ = data.rows[support]
        model.support_vectors_ = (
            np.empty((0, 0)) if model.kernel == "precomputed" else take_rows(data.X, support)
        )
        model.n_support_ = np.bincount(data.labels[support], minlength=len(data.classes))
        model.intercept_ = sign * fits.intercepts
        if model.kernel == "linear":
            model.coef_, model.intercept_ = (sign * part for part in planes_of(self.trainer, fits, rest))
        model.C_, model.class_weight_, model.n_iter_ = fits.Cs, data.class_weights, fits.n_steps
        model.precision_ = "float64"
        if model.kernel != "linear" and _float32_is_enough(model, fits):
            model.precision_ = "float32"
        model.trace_ = [rest[number].trace for number in sorted(rest)] if model.trace else None


class SVCPath(KernelPath):
    def new_trainer(self) -> Trainer:
        is_linear = self.estimator.kernel == "linear"
        return LinearTrainer(self.data, self.n_bytes) if is_linear else super().new_trainer()

    def _fit(self, model: Any) -> None:
        if hasattr(self.last, "n_components_"):  # Its coefficients are no alphas.
            self.last = None
        if np.inf == model.C and model.kernel != "linear":
            self.trainer = KernelTrainer(self.data, model._kernel(), self.n_bytes, float64=True)
            limits.refuse_impossible_margin(self.trainer, model.kernel)
        self._fit_pairs(model, model.C, None)

    def _solve_pair(self, model: Any, pair: Pair, weights: Array, start: Start | None) -> PairFit:
        start = None if start is None else rescaled(start, weights, model.C)
        fit = self.trainer.solve(pair, model.C * weights, self.settings, self.monitor, start)
        if np.inf == model.C and fit.convergence.status == "stalled" and model.kernel != "linear":
            limits.refuse_hard_margin(self.trainer, pair, fit)
        return replace(fit, C=float(model.C))


class NuSVCPath(KernelPath):
    def _fit(self, model: Any) -> None:
        limits.refuse_large_nu(self.data, model.nu)
        self._fit_pairs(model, 1.0, model.nu)

    def _solve_pair(self, model: Any, pair: Pair, weights: Array, start: Start | None) -> PairFit:
        start = None if start is None else replace(start, beta=start.beta / start.C)
        fit = self.trainer.solve(pair, weights, self.settings, self.monitor, start, model.nu)
        status = fit.convergence.status
        if status == "stalled" or (status == "iteration limit" and model.max_iter < 0):
            limits.refuse_small_nu(self.trainer, pair, model.nu, weights, self.monitor)
        return fit


def _float32_is_enough(model: Any, fits: Fits) -> bool:
    """Errors must be small beside the margin, and beside the scores, which a small gamma shrinks."""
    trained, allowed = fits.float32_errors, model.tol / 5 * np.minimum(1, fits.score_stds)
    if not (trained <= model.tol / 5).all():
        return False
    # Prediction adds the terms class by class. Where values are at most 1, that can cost only so much.
    worst = trained + np.finfo(np.float32).eps * np.abs(model.dual_coef_).sum()
    if model.kernel != "poly" and (worst <= allowed).all():
        return True
    return bool((model._pairs().float32_errors() <= allowed).all())


def _overall(fits: Fits, rest: dict[int, PairFit]) -> Convergence:
    batch = report("optimal", fits.objectives[fits.is_done].sum(), fits.gaps[fits.is_done].sum(), 0)
    whole = combined([batch, *(rest[number].convergence for number in sorted(rest))])
    return replace(whole, n_iter=int(fits.n_steps.sum()))


def planes_of(trainer: Trainer, fits: Fits, rest: dict[int, PairFit]) -> tuple[Array, Array]:
    """The linear solver's own planes, and for pairs that SMO solved, those that their alphas give."""
    own = {number: fit for number, fit in rest.items() if fit.w is not None}
    shape = len(fits.Cs), trainer.design.shape[1]
    W, intercepts = trainer.planes(fits) if len(own) < shape[0] else (np.empty(shape), np.empty(shape[0]))
    for number, fit in own.items():
        W[number], intercepts[number] = fit.w, fit.intercept
    return W, intercepts

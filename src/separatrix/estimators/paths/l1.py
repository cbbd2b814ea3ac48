"""Paths under an L1 or elastic net penalty. They solve many Cs at once, and keep weights sparsely."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from separatrix.diagnostics.inference import SELECTED, Inference
from separatrix.estimators.inputs import Training
from separatrix.estimators.linear import one_against_rest
from separatrix.estimators.paths.base import Path, Point
from separatrix.estimators.paths.logistic import prior_shift, set_priors
from separatrix.estimators.weightless import widen
from separatrix.matrix.design import Design
from separatrix.matrix.empty_columns import Narrowed
from separatrix.matrix.types import Array
from separatrix.solvers.l1.losses import Loss
from separatrix.solvers.l1.solve import Solution, Solver
from separatrix.solvers.penalty import Penalty
from separatrix.solvers.result import combined


class _L1Path(Path[Training]):
    """Subclasses give `_new_solvers`, one for each problem, and `_solutions` from each."""

    _solvers: list[Solver]

    def _prepare(self) -> None:
        X, n_classes = self.data.X, len(self.data.classes)
        n_classes += 2 * (self.n_fits > 1)  # A path pays for each column as a few more classes would.
        self._used = Narrowed.whole(X) if self.estimator.trace else Narrowed.of(X, n_classes)
        self._solvers = self._new_solvers(Design.of(self._used.X))

    def grid(self, count: int) -> Array:
        """From the least C that uses a column to 100 times that, or 1,000 times if rows outnumber columns."""
        least = self._penalty(1.0).l1 / (max(solver.largest_l1 for solver in self._solvers) or 1.0)
        least *= 1 - 1e-12  # Or rounding might let that column in.
        return least * np.logspace(0, 3 if self.data.shape[0] > self.data.shape[1] else 2, count)

    def _penalty(self, C: float) -> Penalty:
        return Penalty.of(C, 1.0)

    def solve(self, value: float) -> Any:
        return next(self.points([value])).model()

    def fits(self, values: Sequence[float]) -> list[Callable[[], Any]]:
        if np.inf in values:  # It alone is to fail.
            return super().fits(values)
        return [point.model for point in self.points(values)]

    def points(self, values: Sequence[float]) -> Iterator[Point]:
        penalties = [self._penalty(C) for C in values]
        if not all(penalty.l1 > 0 for penalty in penalties):
            raise ValueError("An L1 penalty needs a finite C.")
        model = partial(self._model, self.estimator, self.data.all_classes, self._used.without_rows())
        for C, parts in zip(values, zip(*self._solutions(penalties), strict=True), strict=True):
            convergence = (
                combined([part.convergence for part in parts], self.data.classes)
                if len(parts) > 1
                else parts[0].convergence
            )
            yield Point(convergence, partial(model, C, parts, convergence))

    def _new_solvers(self, design: Design) -> list[Solver]:
        raise NotImplementedError

    def _solutions(self, penalties: list[Penalty]) -> list[list[Solution]]:
        raise NotImplementedError

    def _solver(self, design: Design, loss: Loss) -> Solver:
        return Solver(design, loss, bool(self.estimator.fit_intercept), self.monitor, self.estimator.trace)

    @classmethod
    def _model(
        cls,
        estimator: Any,
        all_classes: Array | None,
        used: Narrowed,
        C: float,
        parts: Sequence[Solution],
        convergence: Any,
    ) -> Any:
        model = copy(estimator)
        coef, model.intercept_ = map(np.concatenate, zip(*(part.planes() for part in parts), strict=True))
        model.coef_ = used.widened(coef)
        model.C, model.convergence_ = C, convergence
        model.n_iter_ = max(part.convergence.n_iter for part in parts)
        model.trace_ = [part.trace for part in parts] if model.trace else None
        cls._finish(model, parts[0])
        if all_classes is not None:
            widen(model, all_classes)
        return model

    @staticmethod
    def _finish(model: Any, solution: Solution) -> None:
        """Set what else the estimator has."""


class L1LogisticPath(_L1Path):
    def _penalty(self, C: float) -> Penalty:
        return self.estimator.penalty_at(C, len(self.data.classes))

    def _new_solvers(self, design: Design) -> list[Solver]:
        data, estimator, last = self.data, self.estimator, self.last
        if estimator.firth:
            raise ValueError(
                "firth=True can't be combined with an L1 penalty. Set l1_ratio=0 or firth=False."
            )
        totals = np.bincount(data.labels, data.weights)
        set_priors(estimator, data, totals)
        estimator.inference_ = Inference(0.0, float(totals.sum()), SELECTED)
        solver = self._solver(design, Loss(data.labels, data.weights, len(data.classes)))
        if last is not None:
            solver.start_from(last.coef_[:, self._used.columns], last.intercept_ - prior_shift(last))
        return [solver]

    def _solutions(self, penalties: list[Penalty]) -> list[list[Solution]]:
        return [self._solvers[0].solve(penalties, self.estimator.tol)]

    @staticmethod
    def _finish(model: Any, solution: Solution) -> None:
        model.intercept_ += prior_shift(model)
        model.inference_ = Inference(-solution.loss, model.inference_.total_weight, SELECTED)


class L1HingePath(_L1Path):
    """The squared hinge, for each class against the rest."""

    def _new_solvers(self, design: Design) -> list[Solver]:
        def solver(problem: int, signs: Array) -> Solver:
            made = self._solver(
                design, Loss((signs > 0).astype(np.intp), self.data.weights, 2, is_squared_hinge=True)
            )
            if (last := self.last) is not None:
                made.start_from(last.coef_[problem, self._used.columns][None], last.intercept_[[problem]])
            return made

        return one_against_rest(self.data, self.monitor, solver)

    def _solutions(self, penalties: list[Penalty]) -> list[list[Solution]]:
        return one_against_rest(
            self.data,
            self.monitor,
            lambda problem, _: self._solvers[problem].solve(penalties, self.estimator.tol),
        )

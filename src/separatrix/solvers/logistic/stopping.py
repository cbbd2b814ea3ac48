"""When a logistic fit stops, whatever its steps cost.

A fit is optimal once its duality gap is at most `tol` times the objective. That gap is the penalty's own,
|gradient|^2 / (2 l2), or `dual_bound`'s when steps have nothing left to gain and the first still falls short.

Three kinds of fit have no dual within reach: Firth's, whose objective is not convex; an unpenalised one too
large for its Hessian; and a rough one, which is only a start. They stop on the Newton decrement
g' H^-1 g / 2, which is an estimate, so all but the rough ask it for six more digits.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from separatrix.matrix.types import Array
from separatrix.solvers.logistic import dual_bound
from separatrix.solvers.logistic.problem import Likelihood, Point
from separatrix.solvers.progress import Progress
from separatrix.solvers.result import Convergence, report

_MOST_STEPS, _MOST_FAR_STEPS, _MOST_IDLE_STEPS, _MOST_FAILURES = 20_000, 2000, 30, 3


class Attempt(NamedTuple):
    """A search along one direction. It `has_failed` if it found no lower point, and nothing better to try."""

    decrement: float
    has_failed: bool


@dataclass
class StoppingRule:
    """One fit's rule. `null` spans the directions that change no score.

    `escape` is a step that the dual bound has just found, past rows whose curvature hid it.
    """

    likelihood: Likelihood
    tol: float
    null: Array | None
    is_firth: bool
    is_rough: bool
    polishes: bool  # Where steps are Newton's and cost next to nothing, one more doubles the digits.
    gap: float = np.inf
    escape: Array | None = None
    _n_attempts = _n_idle = _n_failures = 0

    @cached_property
    def has_dual(self) -> bool:
        return not (self.is_firth or self.is_rough) and dual_bound.exists(self.likelihood)

    def negligible(self, point: Point) -> float:
        """The decrement below which a step has nothing to gain."""
        return point.size * (self.tol if self.is_rough else max(1e-6 * self.tol, 1e-20))

    def ending(self, point: Point, last: Attempt | None, progress: Progress) -> Convergence | None:
        """The report if the fit is over, given the attempt that led to this point."""
        likelihood, allowed = self.likelihood, self.tol * point.size
        if not self.is_firth and likelihood.is_separated(point):
            return replace(report("optimal", point.value, point.value, progress.n_steps), status="separated")
        decrement, has_failed = last or (np.inf, False)
        is_idle = decrement <= self.negligible(point)
        is_final = is_idle or has_failed
        self._n_attempts += 1
        self._n_idle += is_idle
        self._n_failures += has_failed
        self.gap = self._duality_gap(point, decrement, is_final) if self.has_dual else max(0, decrement)

        if not self.has_dual:
            has_settled = is_idle or (has_failed and 100 * decrement <= allowed)
        elif self.polishes:
            has_settled = is_final or decrement <= 1e-3 * allowed
        else:  # Under a strong penalty even w = 0 is within `tol`, so a start must be close in w itself.
            has_settled = last is not None or self.gap <= 1e-4 * abs(point.value - point.loss)
        is_stalled = (
            self._n_attempts > (_MOST_FAR_STEPS if likelihood.far else _MOST_STEPS)
            or self._n_idle > _MOST_IDLE_STEPS
            or self._n_failures > _MOST_FAILURES
            or (self.gap > allowed and likelihood.is_swamped(point))
        )
        is_optimal = has_settled and self.gap <= allowed and (self.is_rough or not point.is_single)
        if not (is_optimal or progress.is_late or is_stalled):
            return None
        status = "optimal" if is_optimal else "time limit" if progress.is_late else "stalled"
        if self.has_dual:
            return report(status, point.value, min(self.gap, point.value), progress.n_steps)
        return replace(report(status, point.value, self.gap, progress.n_steps), measure="Newton decrement")

    def _duality_gap(self, point: Point, decrement: float, is_final: bool) -> float:
        """By the cheapest bound that may be enough."""
        likelihood, allowed, self.escape = self.likelihood, self.tol * point.size, None
        gap = likelihood.gap(point, allowed)
        if likelihood.far and allowed < gap < np.inf and decrement <= 10 * allowed:
            gap = min(gap, dual_bound.beside_far_rows(likelihood, point, allowed))
        elif decrement <= allowed < gap / 100 and likelihood.is_penalised and not point.is_single:
            gap = min(
                gap, dual_bound.on_a_sample(likelihood, point, allowed)
            )  # Large units inflate the first.
        if is_final and gap > allowed and not point.is_single:
            bound, self.escape = dual_bound.after_newton_step(likelihood, point, allowed, self.null)
            gap = min(gap, bound)
        return gap

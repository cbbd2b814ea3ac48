"""The method of `lagrangian` for rows that are worked out as needed, so that every visit to one is costly.

- The fit starts from that of a sixth of the rows, which starts in the same way.
- Each direction comes from conjugate gradients on the free rows, preconditioned by a sample's Hessian.
- A share of all the rows' Hessian damps the step, which would overshoot where no row is free.
- Shrinking: a row is scored again only when the plane may have moved far enough to change its alpha.

It stops when `certify` finds the gap within `tol`. That is in float32 if the features allow it and a sample
in float64 shows that rounding can't matter. It is for the plain hinge, with an intercept and a finite C.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.kernels.features import KernelFeatures
from separatrix.matrix.types import Array
from separatrix.solvers.hinge import lagrangian
from separatrix.solvers.hinge.certificate import Bracket, certify, narrower
from separatrix.solvers.hinge.lagrangian import CERTIFY, ROUND, Rows, Sums, loss_derivatives, move_rows
from separatrix.solvers.hinge.newton import step_length
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.hinge.screening import sampled
from separatrix.solvers.linear_systems import conjugate_gradients, factorised, inverse
from separatrix.solvers.progress import Progress
from separatrix.solvers.sampling import by_importance

# Rows for each column: to be worth a coarser fit, to sample for a Gram matrix, and to begin free.
_FEWEST_ROWS, _SAMPLED_ROWS, _FREE_ROWS = 30, 4, 15
_COARSENING = 6
_ACCURACY = 0.4  # Of conjugate gradients.
_DAMPING = 0.1  # As a share of the free rows' curvature, at first.
_CAUTION = 4  # A row is scored if it is within this many times its likely move of changing its alpha.
_PROBES, _ROWS_PROBED = 3, 1000


def suits(problem: Problem) -> bool:
    return isinstance(problem.design, KernelFeatures)


def improve(problem: Problem, start: Bracket | None, tol: float, progress: Progress) -> Bracket:
    """The first bracket within `tol`, or the narrowest."""
    assert isinstance(problem.design, KernelFeatures)
    rough, best, aim = replace(problem, design=problem.design.rough), start, 0.6 * tol
    newton = (
        _begun(rough, aim, progress)
        if start is None
        else _Newton(rough, aim, start.plane, start.alphas / problem.weights)
    )
    while True:
        newton.run(progress)
        found = certify(newton.problem, newton.plane, newton.rows.alphas.copy())
        if newton.problem.design is not problem.design:
            doubt = _float32_doubt(problem, newton, found)
            if doubt < 0.3 * tol * found.primal:  # It is added to the gap, for which `aim` leaves room.
                found = replace(found, dual=found.dual - doubt)
            else:
                found = certify(problem, found.plane, found.alphas)
                newton.problem = problem
        best = narrower(found, best)
        if best.relative_gap <= tol or lagrangian.has_stalled(newton.schedule) or progress.is_late:
            return best
        newton.refresh(found)


def _begun(problem: Problem, tol: float, progress: Progress) -> "_Newton":
    """Ready to run, from a sample's plane, which is solved about as well as it can stand for these rows."""
    n, d = problem.design.shape
    if n < _FEWEST_ROWS * d or (sample := sampled(problem, n // _COARSENING)) is None:
        return _Newton(problem, tol, np.zeros(d + 1))
    # With weights that stood for all the rows, a small sample would be fitted far too closely.
    sample = replace(sample, weights=sample.weights / _COARSENING)
    coarse = _begun(sample, max(tol, min(0.1, 5 * d / n)), progress)
    coarse.run(progress, is_rough=True)
    return _Newton(problem, tol, coarse.plane, coarse.rows.alphas / sample.weights, coarse)


def _float32_doubt(problem: Problem, newton: "_Newton", found: Bracket) -> float:
    """What rounding could add to the gap, if every row had the errors that a sample has.

    The gap is half of |w - the dual's w|^2, plus C * max(slack, 0) - alpha * slack for each row. That
    last is 0 for a row at a bound, unless an error carries it over the margin.
    """
    n, w = len(problem.signs), found.plane[1:]
    rows = np.arange(0, n, 1 + n // (2 * _ROWS_PROBED))
    exact, rough, beta = (
        problem.design.take(rows),
        newton.problem.design.take(rows),
        (problem.signs * found.alphas)[rows],
    )
    errors = abs(exact.multiply(w) - rough.multiply(w))
    drift = np.linalg.norm(exact.multiply_transposed(beta) - rough.multiply_transposed(beta)) * n / len(rows)
    is_near = newton.rows.is_free | (abs(found.slacks) <= errors.max())
    distance = np.sqrt(2 * max(0, found.primal - found.dual))
    return float(problem.C * (problem.weights @ is_near) * errors.mean() + drift * (distance + drift / 2))


def _surveyed(problem: Problem, plane: Array, gram: Array) -> tuple[Array, Array]:
    """The slacks, and from the same pass an estimate of each row's leverage over the median, at least 1.

    A row in a thinly filled region has much, so it moves far in a step and counts for much in the Hessian.
    """
    (factor,), _ = factorised(gram[None], 1 / (problem.C * problem.weights.sum()))
    probes = solve_triangular(
        factor, np.random.default_rng(0).standard_normal((len(plane), _PROBES)), check_finite=False
    )
    planes = np.column_stack([plane, probes])
    scores = problem.design.multiply(planes[1:]).T
    scores += planes[0, :, None]
    leverages = np.einsum("ki,ki->i", scores[1:], scores[1:])
    typical = np.median(leverages[:: 1 + len(leverages) // _ROWS_PROBED]) + 1e-300
    return 1 - problem.signs * scores[0], np.maximum(1, leverages / typical)


class _Newton:
    """The first round smooths the hinge evenly about its corner, so it needs no alphas but a typical one."""

    def __init__(
        self,
        problem: Problem,
        tol: float,
        plane: Array,
        multipliers: Array | None = None,
        coarse: "_Newton | None" = None,
    ) -> None:
        n, d = problem.design.shape
        self.problem, self.plane, self.dual_w = problem, plane, np.zeros(d)
        self._leverages = np.ones(n)
        self._all_gram: Array = coarse._all_gram if coarse else self._sampled_gram(np.arange(n))
        self._free_gram: Array = coarse._free_gram if coarse else self._all_gram
        slacks, self._leverages = _surveyed(problem, plane, self._all_gram)
        if coarse:
            self._all_gram = self._sampled_gram(np.arange(n))
        if multipliers is not None and multipliers.any():
            first = min(problem.C / 2, multipliers[multipliers > 0].mean())
            sigma = first / np.clip(
                np.quantile(abs(slacks[:: 1 + n // 8000]), min(1, _FREE_ROWS * d / n)), 0.01, 1
            )
        else:
            sigma = min(problem.C / 4, 10 / problem.design.typical_square / problem.weights.mean())
            first = 2 * sigma
        self._schedules = lagrangian.first_schedule(problem, sigma, tol)
        self.schedule = self._schedules[0]
        self.rows = Rows.of(problem.signs, problem.weights, slacks, np.full(n, first / sigma), np.zeros(n))
        self._damping, self._wasted = _DAMPING, 0.0
        # How far a typical row has moved since each was scored, and how many times as far each may move.
        self._moved, self._mobility, self._caution = np.zeros(n), np.sqrt(self._leverages), _CAUTION
        self._advance(0.0)

    def run(self, progress: Progress, is_rough: bool = False) -> None:
        """Steps and rounds until a certificate is due. If `is_rough`, only the plane need be good."""
        schedule, rows = self.schedule, self.rows
        while not progress.is_late:
            w, residual, price = self.plane[1:], self._gradient[1:], self.problem.C * self._sums.loss
            primal, smoothing = w @ w / 2 + price, price - self._sums.loss_bound
            schedule["gap"] = min(1, (smoothing + residual @ residual / 2) / primal)
            if is_rough and smoothing + schedule["decrease"] < schedule["tol"] * primal:
                return
            # Steps are dear, so a round that can't be the last is left sooner.
            haste = 10 if smoothing > 0.6 * schedule["tol"] * primal else 1
            move = lagrangian.next_move(schedule, primal, haste * smoothing, self._sums)
            if move == CERTIFY:
                return
            if move == ROUND:
                np.divide(rows.alphas, schedule["sigma"] * rows.weights, out=rows.shifts)
                self._advance(0.0)
            else:
                self._step(self._direction(progress))
                progress.step(self.plane.copy, schedule["gap"])

    def refresh(self, found: Bracket) -> None:
        """Go on from a certificate that fell short, with every row's true slack."""
        self.plane, self.rows.slacks[:], self._moved[:] = found.plane, found.slacks, 0
        self._caution *= 4
        self.rows.alphas[:], self.dual_w[:] = 0, 0
        self._advance(0.0)

    def _advance(self, step: float) -> None:
        self._sums = Sums(*move_rows(self.rows, self._schedules, step, 0, len(self._moved)))
        self.dual_w += self.problem.design.multiply_transposed(self.rows.changes)
        self._gradient = np.append(-self._sums.imbalance, self.plane[1:] - self.dual_w)

    def _sampled_gram(self, rows: Array) -> Array:
        """The mean of (1, x) (1, x)' over these rows, from a sample."""
        weights, size = self.problem.weights[rows], _SAMPLED_ROWS * len(self.plane)
        some, factors = by_importance(weights * self._leverages[rows], size if size < len(rows) else None)
        gram = self.problem.design.gram(weights[some] * factors, rows[some], ones=True)
        return gram / gram[0, 0]

    def _direction(self, progress: Progress) -> Array:
        free, d = np.flatnonzero(self.rows.is_free), len(self.dual_w)
        design, weights = self.problem.design.take(free), self.schedule["curvature"] * self.rows.weights[free]
        # A Gram matrix costs about d / 40 visits a row. It is renewed when slow steps have cost as much.
        if len(free) and self._wasted > min(len(free), _SAMPLED_ROWS * d) * d / 40:
            self._free_gram, self._wasted = self._sampled_gram(free), 0.0
        total = weights.sum()
        damping = self._all_gram * (self._damping * total)
        ridge = np.append(0 if total else abs(self._gradient[0]) + 1e-290, np.ones(d))
        self._wasted -= 2 * (len(free) + 2 * d)

        def times(vector: Array) -> Array:
            self._wasted += len(free) + 2 * d
            scores = weights * (design.multiply(vector[1:]) + vector[0])
            return (
                np.append(scores.sum(), design.multiply_transposed(scores))
                + ridge * vector
                + damping @ vector
            )

        precondition = inverse(total * self._free_gram + damping, ridge)
        return -conjugate_gradients(times, precondition, self._gradient, _ACCURACY, progress.out_of_time, 30)

    def _step(self, direction: Array) -> None:
        design, rows, n = self.problem.design, self.rows, len(self._moved)
        probed = design.multiply(direction[1:], np.arange(0, n, 1 + n // _ROWS_PROBED)) + direction[0]
        typical = np.quantile(abs(probed), 0.8) + 1e-300
        width = self.problem.C / self.schedule["curvature"]
        near = _within_reach(rows, width, self._moved, self._mobility, typical, self._caution)
        both = np.column_stack([self.plane, direction])
        scores, rates = design.multiply(both[1:], near).T + both[0, :, None]
        _note(rows, near, scores, rates, self._moved, self._mobility, typical)
        self._advance(0.0)
        step, slope = 0.0, direction @ self._gradient
        if slope < 0:  # The rows that were not scored add a constant to it.
            constant = slope - loss_derivatives(rows, self._schedules, 0.0)[0]
            step = step_length(rows, self._schedules, slope, constant, direction[1:] @ direction[1:])
        self.schedule["decrease"] = abs(slope) * max(step, 0.5) / 2
        self.plane = self.plane + step * direction
        self._moved += (rows.rates == 0) * (step * typical)
        self._damping = min(2 * _DAMPING, self._damping * (0.3 if step > 0.9 else 2 if step < 0.6 else 1))
        self._advance(step)


@fast_jit
def _within_reach(
    rows: Rows, width: float, moved: Array, mobility: Array, typical: float, caution: float
) -> Array:
    """The rows that the coming step, with those that they have missed, may take into the free band."""
    near, count = np.empty(len(moved) + 1, np.intp), 0
    for i in range(len(moved)):
        place = rows.slacks[i] + rows.shifts[i]
        near[count], rows.rates[i] = i, 0.0
        count += max(-place, place - width) < caution * mobility[i] * (moved[i] + typical)
    return near[:count]


@fast_jit
def _note(
    rows: Rows, near: Array, scores: Array, rates: Array, moved: Array, mobility: Array, typical: float
) -> None:
    for k, i in enumerate(near):
        if moved[i]:  # The others' running slacks are free of fresh rounding.
            rows.slacks[i] = 1 - rows.signs[i] * scores[k]
        rows.rates[i] = rows.signs[i] * rates[k]
        moved[i], mobility[i] = 0, max(mobility[i], abs(rates[k]) / typical)

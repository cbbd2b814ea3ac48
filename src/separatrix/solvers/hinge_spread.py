"""The linear SVM on rows spread over chunks: the rounds of `hinge_rounds`, each move costing one pass.

No alpha is stored or sent. A row's alpha follows from its slacks under the planes at which the earlier
rounds ended, so a pass works it out afresh. One pass gives the gradient, the Hessian, the slopes along
the step just taken, and both of `hinge`'s objectives, and it serves every class's problem at once.

The first plane is a sample's optimum. The first round rounds the hinge off evenly about its corner,
which on tall data is already within the tolerance, so that a few Newton steps finish the fit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from separatrix.matrix.design import Design
from separatrix.matrix.spread import Chunk, Spread
from separatrix.matrix.types import Array
from separatrix.solvers import hinge_plan
from separatrix.solvers.hinge import Problem
from separatrix.solvers.hinge_rounds import CHECK, STEP, first_pace, is_spent, newton_direction, next_move
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.progress import Progress
from separatrix.solvers.result import Convergence, report

_LENGTHS = np.append(0, 0.5 ** np.arange(30, -1, -1))  # The shares of a step at which slopes are taken.
_MOST_PASSES = 600
_FEW_STEPS = 12


@dataclass(frozen=True)
class _Query:
    """A plane, with all that sets the rows' loads (alpha / weight) there."""

    positive: int  # The class on the positive side.
    cap: float
    softness: float
    first_load: float
    rounds: tuple[tuple[float, float], ...]  # The sigma and stiffness of each, this one included.
    planes: tuple[Array, ...]  # Where each earlier round ended, and then the plane itself.
    step: Array | None = None  # What led here, if its slopes are wanted.

    def moved(self, plane: Array, step: Array | None = None) -> "_Query":
        return replace(self, planes=(*self.planes[:-1], plane), step=step)


@dataclass(frozen=True)
class _Largest:
    value: float

    def __add__(self, other: "_Largest") -> "_Largest":
        return _Largest(max(self.value, other.value))


class _Answer(NamedTuple):
    """Sums over the rows. The first two have an entry for each side."""

    pulls: Array  # Of alpha (1, x).
    loads: Array  # Of alpha * load.
    loss: float
    bound: float  # That the alphas put on C times the loss.
    worst: _Largest  # Slack.
    gram: Array
    bends: Array | None  # What the rows add to the slope along the step, at each of `_LENGTHS`.


def _answers(chunk: Chunk, centre: Array, queries: list[_Query]) -> tuple[_Answer, ...]:
    design = chunk.design(centre)
    return tuple(_answer(design, chunk, query) for query in queries)


def _answer(design: Design, chunk: Chunk, query: _Query) -> _Answer:
    is_positive, weights = chunk.labels == query.positive, chunk.weights
    signs, loads = 2.0 * is_positive - 1, np.full(len(weights), query.first_load)
    planes = np.column_stack(query.planes if query.step is None else (*query.planes, query.step))
    margins = (design.multiply(planes[1:]) + planes[0]).T * signs
    for number, (sigma, stiffness) in enumerate(query.rounds):
        slacks = 1 - margins[number]
        forces = stiffness * (slacks + loads / sigma)
        loads = forces.clip(0, query.cap)
    alphas, free = weights * loads, np.flatnonzero((forces > 0) & (forces < query.cap))
    sides, inside = [alphas * ~is_positive, alphas * is_positive], np.maximum(slacks, 0)
    return _Answer(
        np.array([[side.sum(), *design.multiply_transposed(side)] for side in sides]),
        np.array([side @ loads for side in sides]),
        weights @ (inside**2 if query.softness else inside),
        alphas @ (slacks - query.softness * loads / 2),
        _Largest(inside.max()),
        design.gram(weights[free], free, ones=True),
        None
        if query.step is None
        else _bends(forces, stiffness * margins[-1], weights * margins[-1], query.cap),
    )


def _bends(forces: Array, falls: Array, shares: Array, cap: float) -> Array:
    moving = np.flatnonzero((forces + falls).clip(0, cap) != forces.clip(0, cap))
    before, falls, shares = forces[moving] + falls[moving], falls[moving], shares[moving]
    first = before.clip(0, cap)
    return np.array([shares @ (first - (before - length * falls).clip(0, cap)) for length in _LENGTHS])


class _Fit:
    """One class against the rest, with the best plane and the best lower bound so far."""

    def __init__(self, sample: Problem, positive: int, factors: Array, tol: float, monitor: Monitor) -> None:
        plane, load, sigma = _beginning(sample, factors, monitor)
        self._sample, self._pace = sample, first_pace(sample, sigma, tol, _FEW_STEPS)[0]
        self.plane, self.primal, self.dual, self.n_steps, self._slope = plane, np.inf, 0.0, 0, 0.0
        self.query = _Query(positive, sample.cap, sample.softness, load, (), ())
        self._begin_round(plane)

    @property
    def relative_gap(self) -> float:
        return max(0.0, 1 - self.dual / self.primal)

    @property
    def is_open(self) -> bool:
        return self.relative_gap > self._pace["tol"] and not is_spent(self._pace)

    def hear(self, answer: _Answer) -> None:
        """Take the answer to `query`, and set the next one."""
        plane, step, pace = self.query.planes[-1], self.query.step, self._pace
        self.n_steps += 1
        self._certify(plane, answer)
        if step is not None:
            slopes = self._slope + _LENGTHS * (step[1:] @ step[1:]) + answer.bends
            if slopes[-2] + slopes[-1] >= 0:  # Otherwise the whole step is sure to have gone down.
                self.query = self.query.moved(plane + (np.interp(0, slopes, _LENGTHS) - 1) * step)
                return
        gradient = np.append(0, plane[1:]) - (answer.pulls[1] - answer.pulls[0])
        step = newton_direction(answer.gram, gradient, pace["stiffness"], pace["has_intercept"])
        self._slope, size = step @ gradient, answer.pulls[:, 0].sum()
        pace["decrease"] = -self._slope / 2
        figures = (
            self.primal,
            self._sample.C * answer.loss - answer.bound,
            size,
            answer.loads.sum() / (size or 1),
        )
        while (move := next_move(pace, *figures)) == CHECK:  # Every pass is one.
            pass
        if move == STEP:
            self.query = self.query.moved(plane + step, step)
        else:
            self._begin_round(plane)

    def _begin_round(self, plane: Array) -> None:
        rounds = (*self.query.rounds, (self._pace["sigma"], self._pace["stiffness"]))
        self.query = replace(self.query, rounds=rounds, planes=(*self.query.planes, plane), step=None)

    def _certify(self, plane: Array, answer: _Answer) -> None:
        """With a large C a longer w may be cheaper than any slack. The heavier side's alphas give way."""
        length = plane[1:] @ plane[1:] / 2
        if length + self._sample.C * answer.loss < self.primal:
            self.primal, self.plane = length + self._sample.C * answer.loss, plane
        if (
            answer.worst.value < 1
            and length * (stretch := (1 + 1e-13) / (1 - answer.worst.value)) ** 2 < self.primal
        ):
            self.primal, self.plane = length * stretch**2, stretch * plane
        sizes = answer.pulls[:, 0]
        kept = sizes.min() / np.maximum(sizes, 1e-300) if self._sample.has_intercept else np.ones(2)
        pull = kept * [-1, 1] @ answer.pulls[:, 1:]
        self.dual = max(self.dual, self._sample.dual(kept @ sizes, kept**2 @ answer.loads, pull))


def _beginning(sample: Problem, factors: Array, monitor: Monitor) -> tuple[Array, float, float]:
    """The sample's plane, the load at which every row starts, and the first sigma."""
    C, unit = sample.C, sample.weights.mean()
    even = replace(sample, weights=sample.weights / unit, C=C * unit)
    found = hinge_plan.minimise(even, None, 1e-3, Progress(monitor))
    distances = np.sort(abs(found.slacks))
    reach = np.clip(distances[min(10 * len(found.plane), len(distances) // 4)], 0.01, 0.5)
    loads = (found.alphas * factors / sample.weights)[found.alphas > 0]
    load = min(C / 2, loads.mean()) if len(loads) else C / 2
    is_smooth = sample.is_squared and load > C / 20  # One round then solves it as it stands.
    return found.plane, load, 1e12 * C if is_smooth else load / reach


def solve(
    data: Spread, C: float, *, squared: bool, has_intercept: bool, tol: float, monitor: Monitor
) -> tuple[Array, Array, list[Convergence]]:
    """Each problem's w, intercept and report: one for two classes, otherwise one a class. C is finite."""
    sample, factors = data.sample()
    design = Design.of(sample.X).centred() if has_intercept else Design.of(sample.X)
    fits = []
    for positive in range(len(data.classes)) if len(data.classes) > 2 else [1]:
        signs = np.where(sample.labels == positive, 1.0, -1.0)
        problem = Problem(design, signs, sample.weights * factors, float(C), squared, has_intercept)
        fits.append(_Fit(problem, positive, factors, tol, monitor))
    is_late = False
    for number in range(1, _MOST_PASSES):
        if is_late or not (open_fits := [fit for fit in fits if fit.is_open]):
            break
        answers = data.sum(_answers, design.centre, [fit.query for fit in open_fits])
        for fit, answer in zip(open_fits, answers, strict=True):
            fit.hear(_Answer(*answer))
        is_late = monitor.out_of_time(number, max(fit.relative_gap for fit in fits))
    reports = [
        report(
            "optimal" if fit.relative_gap <= tol else "time limit" if is_late else "stalled",
            fit.primal,
            max(0.0, fit.primal - fit.dual),
            fit.n_steps,
        )
        for fit in fits
    ]
    planes = np.column_stack([fit.plane for fit in fits])
    W, intercepts = design.to_raw(planes[1:], planes[0])
    return np.ascontiguousarray(W.T), intercepts, reports

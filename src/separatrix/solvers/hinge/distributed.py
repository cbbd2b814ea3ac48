"""The method of `lagrangian` on distributed rows, with one pass for each move. It stops on the duality gap.

No alpha is stored or sent. A row's alpha follows from its slacks under the planes at which the earlier
rounds ended, so a pass works it out afresh. One pass gives the gradient, the Hessian, the slopes along
the step just taken, and the sums for both objectives, and it serves every class's problem at once.

The first plane is a sample's optimum. The first round smooths the hinge evenly about its corner,
which on tall data is already within the tolerance, so that a few Newton steps finish the fit.

Rows with wild cells are brought here and left out of the passes, so that their cells can be clipped.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.matrix.design import Design
from separatrix.matrix.distributed.chunks import added
from separatrix.matrix.distributed.rows import Chunk, DistributedRows
from separatrix.matrix.magnitudes import GAP
from separatrix.matrix.types import Array
from separatrix.solvers.hinge import lagrangian, queries, reductions
from separatrix.solvers.hinge.certificate import balancing, clearing, ending, relative_gap
from separatrix.solvers.hinge.lagrangian import CERTIFY, STEP, Sums
from separatrix.solvers.hinge.plan import minimise
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.hinge.queries import LENGTHS, Answer, Query
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.progress import Progress
from separatrix.solvers.result import Convergence

_MOST_PASSES = 600
_FEW_STEPS = 12
_MOST_BROUGHT = 5e7  # Values in the rows with wild cells.


class Fit:
    """One class against the rest, with the best plane and the best lower bound so far."""

    def __init__(self, sample: Problem, positive: int, factors: Array, tol: float, monitor: Monitor) -> None:
        plane, multiplier, sigma = _beginning(sample, factors, monitor)
        self._sample, self._schedules = sample, lagrangian.first_schedule(sample, sigma, tol, _FEW_STEPS)
        self.plane, self.primal, self.dual, self.n_steps, self._slope = plane, np.inf, 0.0, 0, 0.0
        self.query = Query(positive, multiplier)
        self._begin_round(plane)
        self._bounding = self.query  # Whose alphas gave the lower bound.

    @property
    def is_open(self) -> bool:
        (schedule,) = self._schedules
        return relative_gap(self.primal, self.dual) > schedule["tol"] and not lagrangian.has_stalled(schedule)

    def hear(self, answer: Answer) -> None:
        """Take the answer to `query`, and set the next one."""
        plane, step = self.query.planes[-1], self.query.step
        (schedule,), sums = self._schedules, Sums(*answer.sums)
        self.n_steps += 1
        self._keep_bounds(plane, sums.loss, answer)
        if step is not None and answer.slopes is not None:
            slopes = self._slope + LENGTHS * (step[1:] @ step[1:]) + (answer.slopes - answer.slopes[0])
            if slopes[-2] + slopes[-1] >= 0:  # Otherwise the whole step is sure to have gone down.
                self.query = self.query.moved(plane + (np.interp(0, slopes, LENGTHS) - 1) * step)
                return
        gradient = np.append(0, plane[1:]) - (answer.moments[1] - answer.moments[0])
        step = lagrangian.newton_direction(answer.gram, gradient, schedule)
        self._slope, smoothing = step @ gradient, self._sample.C * sums.loss - sums.loss_bound
        schedule["decrease"] = -self._slope / 2
        while (move := lagrangian.next_move(schedule, self.primal, smoothing, sums)) == CERTIFY:
            pass  # Every pass does.
        if move == STEP:
            self.query = self.query.moved(plane + step, step)
        else:
            self._begin_round(plane)

    def _begin_round(self, plane: Array) -> None:
        rounds = (*self.query.rounds, self._schedules.copy())
        self.query = replace(self.query, rounds=rounds, planes=(*self.query.planes, plane), step=None)

    def _keep_bounds(self, plane: Array, loss: float, answer: Answer) -> None:
        problem, worst, totals = self._sample, answer.worst_slack.value, answer.moments[:, 0]
        for each, its_loss in [(plane, loss)] + ([(clearing(worst) * plane, 0.0)] if worst < 1 else []):
            if (primal := problem.primal(each, its_loss)) < self.primal:
                self.primal, self.plane = primal, each
        kept = balancing(totals) if problem.has_intercept else np.ones(2)
        dual = problem.dual(kept @ totals, kept**2 @ answer.squares, kept * [-1, 1] @ answer.moments[:, 1:])
        if dual > self.dual:
            self.dual, self._bounding = dual, self.query


class _ClippedFit(Fit):
    """A fit that answers for the `wild` rows itself, with their wild cells clipped. They end the sample."""

    def __init__(
        self, sample: Problem, wild: Chunk, positive: int, factors: Array, tol: float, monitor: Monitor
    ) -> None:
        self._clipping = next(reductions.clippings(sample, tol), None)
        solved = sample if self._clipping is None else replace(sample, design=self._clipping.design)
        self._wild, self._places = wild, np.arange(len(factors))[-len(wild.rows) :]
        self._true, self._clipped = sample.design.take(self._places), solved.design.take(self._places)
        super().__init__(solved, positive, factors, tol / 2, monitor)

    def hear(self, answer: Answer) -> None:
        super().hear(Answer(*added(answer, queries.answer(self._clipped, self._wild, self.query))))

    def restore(self) -> None:
        """Carry the plane back to the true rows, and ask about it. The bound pays for the alphas' move."""
        if self._clipping is not None:
            sample, alphas = self._sample, np.zeros(len(self._sample.signs))
            alphas[self._places] = queries.replayed(self._clipped, self._wild, self._bounding)[0].alphas
            moves = abs(self._clipping.restored_alphas(alphas, sample.cap * sample.weights) - alphas)
            slacks = replace(sample, design=self._clipping.ordinary).slacks(self.plane)
            self.dual -= float(moves @ abs(slacks))
            self.plane = self._clipping.restored(self.plane)
        self.query = self.query.moved(self.plane)

    def conclude(self, answer: Answer) -> None:
        sums = Sums(*added(answer.sums, queries.replayed(self._true, self._wild, self.query)[1]))
        self.primal = self._sample.primal(self.plane, sums.loss)


def _beginning(sample: Problem, factors: Array, monitor: Monitor) -> tuple[Array, float, float]:
    """The sample's plane, the multiplier at which every row starts, and the first sigma."""
    C, unit = sample.C, sample.weights.mean()
    found = minimise(
        replace(sample, weights=sample.weights / unit, C=C * unit), None, 1e-3, Progress(monitor)
    )
    distances = np.sort(abs(found.slacks))
    width = np.clip(distances[min(10 * len(found.plane), len(distances) // 4)], 0.01, 0.5)
    multipliers = (found.alphas * factors / sample.weights)[found.alphas > 0]
    first = min(C / 2, multipliers.mean()) if len(multipliers) else C / 2
    is_smooth = sample.is_squared and first > C / 20  # One round then solves it as it stands.
    return found.plane, first, 1e12 * C if is_smooth else first / width


def iterate(
    fits: Sequence[Fit], ask: Callable[[list[Fit]], Any], monitor: Monitor, first_answers: Any = None
) -> bool:
    """Make passes, by `ask`, until no fit is open. Returns whether time ran out first."""
    for number in range(1, _MOST_PASSES):
        if not (open_fits := [fit for fit in fits if fit.is_open]):
            break
        for fit, answer in zip(open_fits, (number == 1 and first_answers) or ask(open_fits), strict=True):
            fit.hear(Answer(*answer))
        if monitor.out_of_time(number, max(relative_gap(fit.primal, fit.dual) for fit in fits)):
            return True
    return False


def solve(
    data: DistributedRows, C: float, *, squared: bool, has_intercept: bool, tol: float, monitor: Monitor
) -> tuple[Array, Array, list[Convergence]]:
    """Each problem's w, intercept and report: one for two classes, otherwise one a class. C is finite."""
    sample, factors = data.sample()
    design = Design.of(sample.X).centred() if has_intercept else Design.of(sample.X)
    positives = range(len(data.classes)) if len(data.classes) > 2 else [1]

    def problem(positive: int) -> Problem:
        signs = np.where(sample.labels == positive, 1.0, -1.0)
        return Problem(design, signs, sample.weights * factors, float(C), squared, has_intercept)

    # The first pass also looks for wild cells, and is wasted only if it finds some.
    fits = [Fit(problem(k), k, factors, tol, monitor) for k in positives if design.wild is None]
    frame, left_out = (design.centre, GAP * design.sizes), np.arange(0)
    n_wild, *answers = data.sum(queries.first_answers, *frame, [fit.query for fit in fits])
    if 0 < n_wild <= _MOST_BROUGHT:
        wild = data.sum(queries.wild_rows, *frame)
        others, left_out = np.flatnonzero(~np.isin(sample.rows, wild.rows)), wild.rows
        sample, factors = sample.take(others) + wild, np.append(factors[others], np.ones(len(left_out)))
        design, answers = sample.design(design.centre), []
        fits = [_ClippedFit(problem(k), wild, k, factors, tol, monitor) for k in positives]
    fits = fits or [Fit(problem(k), k, factors, tol, monitor) for k in positives]

    def ask(fits: list[Any]) -> Any:
        return data.sum(queries.answers, design.centre, left_out, [fit.query for fit in fits])

    is_late = iterate(fits, ask, monitor, answers)
    if to_restore := [fit for fit in fits if isinstance(fit, _ClippedFit)]:
        for each in to_restore:
            each.restore()
        for each, answer in zip(to_restore, ask(to_restore), strict=True):
            each.conclude(Answer(*answer))
    planes = np.column_stack([fit.plane for fit in fits])
    W, intercepts = design.to_raw(planes[1:], planes[0])
    reports = [ending(fit.primal, fit.dual, tol, fit.n_steps, is_late) for fit in fits]
    return np.ascontiguousarray(W.T), intercepts, reports

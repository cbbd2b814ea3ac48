"""The method of `lagrangian`, on rows in memory. It stops when `certify` finds the gap within `tol`.

One loop serves all sizes. It runs compiled on small data, and in Python, which can share each pass
among threads, on large. Where the rows are many and long, it starts from a few passes of coordinate descent,
which leave few rows free, and shrinks the rows that are far outside the margin.
"""

from typing import Any

import numpy as np

from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.hinge import coordinates, lagrangian
from separatrix.solvers.hinge.certificate import Bracket, certify, narrower
from separatrix.solvers.hinge.lagrangian import CERTIFY, ROUND, STEP, Rows, Sums, loss_derivatives, next_move
from separatrix.solvers.hinge.newton_passes import Iterate, Threaded, advance, direction_from, project
from separatrix.solvers.hinge.problem import RIDGE, Problem
from separatrix.solvers.linear_systems import dot
from separatrix.solvers.progress import Progress

_STEPS_A_CALL = 50


def suits(problem: Problem) -> bool:
    return problem.penalty == RIDGE


def improve(problem: Problem, start: Bracket | None, tol: float, progress: Progress) -> Bracket:
    """The first bracket within `tol`, or the narrowest."""
    design, is_heavy = problem.design, costs.newton_is_heavy(problem.design)
    best = start = start or (coordinates.rough_start(problem, progress) if is_heavy else None)
    schedules = lagrangian.first_schedule(problem, _first_sigma(problem, start is not None), tol, pace=16)
    schedule, iterate, sums = schedules[0], Iterate.at(problem, start, schedules), Sums(*np.zeros(5))
    filled = design.dense(ones=True) if costs.newton_is_compiled(design) else None
    threaded = Threaded(problem, iterate, progress)
    if is_heavy:
        threaded.review(iterate)
    while True:
        before = schedule["all_steps"]
        if filled is None:
            fields, is_due = _take_steps.py_func(threaded, iterate, sums, 1)
        else:
            is_watched = progress.is_traced or progress.out_of_time()
            fields, is_due = _take_steps(filled, iterate, sums, 1 if is_watched else _STEPS_A_CALL)
        sums = Sums(*fields)
        if count := int(schedule["all_steps"] - before):
            progress.step(iterate.plane.copy, schedule["gap"], count)
        if is_due or progress.is_late:
            best = narrower(certify(problem, iterate.plane, iterate.rows.alphas.copy()), best)
            if best.relative_gap <= tol or lagrangian.has_stalled(schedule) or progress.is_late:
                return best
            if threaded.active is not None:  # The shrunk rows may be to blame, not rounding.
                schedule["misses"] = 0
                threaded.unshrink(iterate)
                sums = advance(threaded, iterate, 0.0)
            iterate.refresh(design)
        elif schedule["all_steps"] >= threaded.next_review:
            threaded.review(iterate)
            sums = advance(threaded, iterate, 0.0)


def _first_sigma(problem: Problem, is_resumed: bool) -> float:
    """A gentle one: no row should be pushed far past the margin by its own alpha."""
    sigma = min(problem.cap, len(problem.signs) / problem.design.typical_square / problem.weights.sum())
    sigma *= 100 if is_resumed else 1
    is_smooth = problem.is_squared and 1e3 * sigma > problem.C  # One round then solves it as it stands.
    return 1e12 * problem.C if is_smooth else sigma


@fast_jit
def _take_steps(source: Any, iterate: Iterate, sums: Sums, most_steps: int) -> tuple[Any, bool]:
    """Steps and rounds. Returns the sums as `move_rows` does, and whether a certificate is due."""
    if not iterate.schedules[0]["all_steps"]:
        sums = advance(source, iterate, 0.0)
    while most_steps:
        move, step = _assess(iterate, sums), 0.0
        if move == CERTIFY:
            return sums[:], True
        if move == STEP:
            direction = direction_from(source, iterate)
            project(source, iterate, direction)
            step = _line_search(iterate, direction)
            most_steps -= 1
        sums = advance(source, iterate, step)
    return sums[:], False


@fast_jit
def _assess(iterate: Iterate, sums: Sums) -> int:
    """Set the gradient and the estimate of the gap, and choose the next move."""
    schedule, rows, w, gradient = iterate.schedules[0], iterate.rows, iterate.plane[1:], iterate.gradient
    gradient[0] = -sums.imbalance * schedule.has_intercept
    for j in range(len(w)):
        gradient[j + 1] = w[j] - iterate.dual_w[j]
    length, price = dot(w, w), schedule.C * sums.loss
    smoothing = price - sums.loss_bound
    if length < schedule.C:  # Stretching the plane until no row has slack may be cheaper than paying for it.
        worst = 0.0
        for slack in rows.slacks:
            worst = max(worst, slack)
        if np.isinf(schedule.C) or (worst < 0.1 and worst * max(length, sums.alphas) < price):
            price = worst * max(length, sums.alphas)
            smoothing = price + abs(sums.loss_bound)
    primal = length / 2 + price
    schedule.gap = min(1.0, (smoothing + dot(gradient[1:], gradient[1:]) / 2) / primal)
    move = next_move(schedule, primal, smoothing, sums)
    if move == ROUND:
        for i in range(len(rows.shifts)):
            rows.shifts[i] = rows.alphas[i] / rows.weights[i] / schedule.sigma
    return move


@fast_jit
def _line_search(iterate: Iterate, direction: Array) -> float:
    """Move the plane to where the slope along the line, which is piecewise linear, is nearly 0.

    Returns the step's length, as a share of `direction`.
    """
    schedule, plane, first_slope = iterate.schedules[0], iterate.plane, dot(direction, iterate.gradient)
    if not first_slope < 0:
        schedule.decrease = 0.0
        return 0.0
    overlap, length = dot(direction[1:], plane[1:]), dot(direction[1:], direction[1:])
    step = step_length(iterate.rows, iterate.schedules, first_slope, overlap, length)
    for j in range(len(direction)):
        plane[j] += step * direction[j]
    schedule.decrease = -first_slope * max(step, 0.5) / 2
    return step


@fast_jit
def step_length(rows: Rows, schedules: Array, first_slope: float, overlap: float, length: float) -> float:
    """Where the slope, which is `overlap + step * length` plus that of the rows' loss, is nearly 0."""
    step, low, high = 1.0, 0.0, np.inf
    for _ in range(60):  # By Newton's method within a bracket.
        first, second = loss_derivatives(rows, schedules, step)
        slope = overlap + step * length + first
        if abs(slope) <= -0.05 * first_slope:
            break
        low, high = (step, high) if slope < 0 else (low, step)
        step -= slope / (length + second)
        if not low < step < high:
            step = 2 * low if high == np.inf else high / 8 if low == 0 else (low + high) / 2
    else:
        step = low
    return step

"""Proximal Newton's method on a working set of weights.

Steps move only the active weights: those in use, and those nearest to entering.

It stops on the duality gap. The residuals themselves make a poor dual point, whose gap falls only as the
square root of the distance from the optimum. The residuals that a Newton step expects make a good one: the
subproblem's optimality conditions are the dual's constraints, whatever Hessian it had. To leave room for a
subproblem that is not solved exactly, each weight's threshold lies a margin inside l1.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from separatrix.matrix.column_loops import Columns, combination, n_stored, products, subset
from separatrix.matrix.compiled.jit import fast_jit, jit
from separatrix.matrix.compiled.sharing import driver
from separatrix.matrix.types import Array
from separatrix.solvers.l1 import centring, duality, quadratic
from separatrix.solvers.l1.hessian import LEAST_SHARE, Hessian, hessian_at, to_residuals
from separatrix.solvers.l1.losses import Loss, Point, evaluate, tempered
from separatrix.solvers.penalty import Penalty

# One penalty: what is asked, what a solve remembers when it pauses, and what it has found.
RECORD = np.dtype(
    [(name, float) for name in ("l1", "l2", "tol", "work", "oversampling")]
    + [(name, float) for name in ("best_objective", "best_distance", "loss", "loss_gap")]
    + [(name, np.intp) for name in ("n_steps", "n_idle")]
    + [(name, bool) for name in ("is_rough", "is_far", "has_start", "is_finished")],
    align=True,
)
MOST_STEPS = 100
_NEAR = 0.93  # A weight is active if its slope reaches this share of l1.
_ROUGH, _FAR = 0.03, 3e-3  # Relative distances: where a rough solve ends, and where a Hessian lasts one step.
# The loss's share of the gap allowed. The hinge's steps soon become exact, so its share can be small.
_LOSS_SHARE, _HINGE_SHARE = 0.45, 0.05
_SLOW = 0.4  # A sample is too small if a step leaves this much of the distance.
_MOST_LOOSE_STEPS = 20  # On a smooth loss, more mean an ill-conditioned Hessian: loose solves gain little.
_PATIENCE = 10  # Steps in a row that may bring no progress.
_NOISE = 1e-13  # The share of a long sum that may be rounding.
_LONGEST_SUBPROBLEM = 5e8  # In values read.


class Problem(NamedTuple):
    """One column for each weight, in the order of their planes. Only intercepts are not penalised."""

    loss: Loss
    columns: Columns
    is_penalised: Array
    l1: float
    l2: float


def new_records(penalties: Sequence[Penalty], tol: float, is_rough: bool) -> Array:
    """A rough solve ends as soon as it is near."""
    records = np.zeros(len(penalties), (np.record, RECORD))
    records["l1"], records["l2"] = zip(*penalties, strict=True)
    records["tol"], records["oversampling"] = tol, 1.0
    records["is_rough"] = records["is_far"] = is_rough
    records["best_objective"] = records["best_distance"] = np.inf
    return records


@driver
def minimise(problem: Problem, groups: Array, w: Array, record: Any, dual_out: Array) -> None:
    """Improve w in place until the gap is `tol` of the objective, progress ends, or the work is spent.

    The record gets the loss, and its gap with the dual point that is written to `dual_out`.
    `groups` are `centring.whole_columns`.
    """
    loss, columns, is_penalised, l1, l2 = problem
    k, n = dual_out.shape
    point = evaluate(loss, combination(columns, w, k, n))
    dual, loss_gap = point.residuals, np.inf
    while record.work > 0 and not record.is_finished:
        centring.centre(w, groups, l1, l2)
        slopes = products(columns, point.residuals)
        active = _choose(w, slopes, is_penalised, l1)
        part, smaller = w[active], Problem(loss, subset(columns, active), is_penalised[active], l1, l2)
        point, dual, loss_gap = _descend(smaller, part, point, slopes[active], record)
        _put(part, active, w)
        if columns.values.itemsize == 8:  # Hard data: the steps' changes to huge scores may have cancelled.
            point = evaluate(loss, combination(columns, w, k, n))
            loss_gap = duality.loss_gap(loss, point, dual) if loss_gap < np.inf else loss_gap
        if loss_gap < np.inf:
            found = products(columns, dual)
            objective, gap = duality.objective_and_gap(w, found, is_penalised, l1, l2, point.value, loss_gap)
            record.is_finished |= gap <= record.tol * objective
        record.work -= 2 * n_stored(columns)
    if loss_gap == np.inf:
        dual = point.residuals.copy()
        duality.make_feasible(loss, dual, not is_penalised[0])
        loss_gap = duality.loss_gap(loss, point, dual)
    _copy(dual, dual_out)
    record.loss, record.loss_gap = point.value, loss_gap


@jit
def _put(values: Array, places: Array, out: Array) -> None:
    """This and `_copy` are assignments that Numba would take seconds to compile."""
    for at, place in enumerate(places):
        out[place] = values[at]


@jit
def _copy(source: Array, out: Array) -> None:
    for c in range(len(out)):
        for i in range(out.shape[1]):
            out[c, i] = source[c, i]


@jit
def _choose(w: Array, slopes: Array, is_penalised: Array, l1: float) -> Array:
    """The weights in use, and the steepest of the others that are near l1 or past it."""
    steepness, n_used, bar = np.empty(len(w)), 0, _NEAR * l1
    low = high = bar
    for a in range(len(w)):
        is_used = w[a] != 0 or not is_penalised[a]
        steepness[a], n_used = np.inf if is_used else abs(slopes[a]), n_used + is_used
        high = max(high, abs(slopes[a]))
    room = max(30, 2 * n_used)
    for _ in range(20):  # Bisection for a bar that about `room` of the others pass.
        count = -n_used
        for a in range(len(w)):
            count += steepness[a] >= bar
        if count <= room and (bar == low or count > 0.8 * room):
            break
        low, high = (bar, high) if count > room else (low, bar)
        bar = np.sqrt(low) * np.sqrt(high)
    active, count = np.empty(len(w), np.intp), 0
    for a in range(len(w)):
        active[count], count = a, count + (steepness[a] >= low)
    return active[: max(count, 1)]  # Never none.


@driver
def _descend(
    problem: Problem, w: Array, point: Point, slopes: Array, record: Any
) -> tuple[Point, Array, float]:
    """Steps on all of w for as long as one Hessian serves.

    Returns the new point, a dual point, and the loss's gap between them, or infinity while that is large.
    """
    loss, columns, is_penalised, l1, l2 = problem
    (k, n), m, size = point.scores.shape, len(w), n_stored(columns)
    tol, is_rough = record.tol, record.is_rough
    n_sampled = _rows_to_sample(m, n, size, record.oversampling)
    if record.is_far:  # Curvatures will change by more than a small sample's error.
        n_sampled = min(n_sampled, max(500, n_sampled // 4, int(LEAST_SHARE / 2 * n)))
    if columns.values.itemsize == 8:  # A sample would miss the few rows that make the data hard.
        n_sampled = _rows_to_sample(m, n, size, 1.0 * n) or n_sampled
    curved = tempered(loss, point) if record.is_far else point
    hessian = hessian_at(curved, columns, loss.weights, is_penalised, l2, n_sampled)
    is_exact, before = n_sampled in (0, n), np.inf
    record.work -= n_sampled * m * m / 32
    while True:
        objective = duality.objective_and_gap(w, slopes, is_penalised, l1, l2, point.value, 0.0)[0]
        goal, gradient = tol * objective, _plus(slopes, 1.0, hessian.ridge, w)
        thresholds, tolerances = _margins(problem, w, hessian.diagonal, goal)
        distance = _distance(quadratic.violations(w, gradient, thresholds), hessian.diagonal)
        if distance > _SLOW * before:
            record.oversampling = min(2 * record.oversampling, n)
            return point, point.residuals, np.inf
        _note_progress(record, objective, distance)
        record.is_far = distance > _ROUGH * objective
        record.is_finished |= is_rough and not record.is_far
        # An exact Hessian squares the relative distance. Only a last step needs its subproblem solved well.
        may_be_last = not is_rough and distance < max(4 * goal, is_exact * np.sqrt(tol) / 2 * objective)
        is_dragging = record.n_steps > _MOST_LOOSE_STEPS and not loss.is_squared_hinge
        if not may_be_last:
            share = 0.02 if is_dragging else 0.3 if n_sampled else 0.5
            _loosen(tolerances, hessian.diagonal, share * np.sqrt(distance / m))
        cost, target = m * m if n_sampled else 2 * size, w.copy()
        most = int(min(20 + 10 * m, max(3, _LONGEST_SUBPROBLEM / cost)))
        allowed = np.inf if loss.is_squared_hinge else _LOSS_SHARE * goal
        count = quadratic.minimise(
            hessian, target, gradient.copy(), thresholds, tolerances, np.inf if is_dragging else allowed, most
        )
        record.work -= count * cost + 3 * size + 20 * k * n + 5000
        change, start = combination(columns, _plus(target, -1.0, np.ones(m), w), k, n), point
        point = Point(*_line_search(loss, hessian, start, change, w, target, gradient, thresholds))
        if may_be_last:
            dual = _expected_residuals(hessian, start, change)
            duality.make_feasible(loss, dual, not is_penalised[0])
            loss_gap = duality.loss_gap(loss, point, dual)
            if loss_gap < (_HINGE_SHARE * goal if loss.is_squared_hinge else allowed):
                return point, dual, loss_gap
        if is_exact or distance > _FAR * objective or record.is_finished or record.work <= 0:
            return point, point.residuals, np.inf
        slopes, before = products(columns, point.residuals), distance


@jit
def _rows_to_sample(m: int, n: int, size: int, oversampling: float) -> int:
    """For a matrix of order m, where the columns store `size` values; or 0 if it is not worth forming."""
    density = size / (m * n)
    rows = int(min(n, oversampling * max((1500 + 12 * m) / density**2, LEAST_SHARE * n)))
    is_quick_to_use = m * m <= max(2 * size, 1e5)
    is_quick_to_form = rows * m * m <= min(max(1000 * size * density, 1e6), 2e10)
    return rows if is_quick_to_use and is_quick_to_form else 0


@jit
def _note_progress(record: Any, objective: float, distance: float) -> None:
    """Near the end, or in the tail of a row with a huge value, only the distance shows it."""
    is_lower = objective < (1 - 10 * _NOISE) * record.best_objective
    has_gained = is_lower or distance < 0.8 * record.best_distance
    record.n_steps, record.n_idle = record.n_steps + 1, 0 if has_gained else record.n_idle + 1
    record.best_objective = min(record.best_objective, objective)
    record.best_distance = distance if has_gained else record.best_distance
    record.is_finished |= record.n_idle > _PATIENCE or record.n_steps >= MOST_STEPS


@fast_jit
def _margins(problem: Problem, w: Array, diagonal: Array, goal: float) -> tuple[Array, Array]:
    """The subproblem's thresholds and its tolerances. The margins cost less than half of the gap allowed."""
    m, l1, is_penalised = len(w), problem.l1, problem.is_penalised
    reach, thresholds, tolerances = 4 * np.sqrt(m * goal), np.empty(m), np.empty(m)
    for a in range(m):
        reach += is_penalised[a] * np.sqrt(diagonal[a]) * abs(w[a])
    forgiven = np.sqrt(0.1 * problem.l2 * goal / m)  # A ridge makes the gap quadratic in a slope's error.
    for a in range(m):
        margin = 0.45 * goal / reach * np.sqrt(diagonal[a])
        thresholds[a] = is_penalised[a] * max(l1 - margin, l1 / 2)
        tolerances[a] = max(0.8 * min(margin, l1 / 2), forgiven) if is_penalised[a] else 0.3 * margin
    return thresholds, tolerances


@fast_jit
def _loosen(tolerances: Array, diagonal: Array, error: float) -> None:
    for a in range(len(diagonal)):
        tolerances[a] = max(tolerances[a], error * np.sqrt(diagonal[a]))


@fast_jit
def _distance(violations: Array, diagonal: Array) -> float:
    """Twice the objective's excess, if the columns were unrelated."""
    total = 0.0
    for a in range(len(diagonal)):
        total += violations[a] ** 2 / diagonal[a]
    return total


@fast_jit
def _expected_residuals(hessian: Hessian, start: Point, change: Array) -> Array:
    """In the place of the scores' `change`."""
    to_residuals(hessian, change)
    for c in range(len(change)):
        for i in range(change.shape[1]):
            change[c, i] += start.residuals[c, i]
    return change


@fast_jit
def _line_search(
    loss: Loss,
    hessian: Hessian,
    start: Point,
    change: Array,
    w: Array,
    target: Array,
    gradient: Array,
    thresholds: Array,
) -> Any:
    """Move w towards the target, whose scores differ by `change`, by bisection on Wolfe's conditions.

    The L1 term is taken as linear along the way, which overestimates it. Returns the fields of the new
    `Point`: Numba can't safely hand Python a named tuple while a Ctrl-C is pending.
    """
    (k, n), slope, linear, square = change.shape, 0.0, 0.0, 0.0
    for a in range(len(w)):
        step, growth = target[a] - w[a], thresholds[a] * (abs(target[a]) - abs(w[a]))
        slope += gradient[a] * step + growth
        linear, square = linear + growth + hessian.ridge[a] * w[a] * step, square + hessian.ridge[a] * step**2
    t, low, high = 1.0, 0.0, 1.0
    for attempt in range(100 if slope < _NOISE * start.value else 0):
        scores = np.empty((k, n))
        for c in range(k):
            for i in range(n):
                scores[c, i] = start.scores[c, i] + t * change[c, i]
        trial, derivative = evaluate(loss, scores), linear + t * square
        for c in range(k):
            for i in range(n):
                derivative += trial.residuals[c, i] * change[c, i]
        rise = trial.value - start.value + t * linear + t * t * square / 2
        is_lower = rise <= 1e-4 * t * slope + _NOISE * start.value
        if is_lower and (t == 1 or derivative >= 0.9 * slope or attempt >= 60):
            for a in range(len(w)):
                w[a] = target[a] if t == 1 else w[a] + t * (target[a] - w[a])
            return trial[:]
        low, high = (t, high) if is_lower else (low, t)
        t = (low + high) / 2 if low > 0 or attempt < 3 else t / 16
    return start[:]


@fast_jit
def _plus(base: Array, sign: float, factors: Array, values: Array) -> Array:
    out = np.empty(len(base))
    for a in range(len(base)):
        out[a] = base[a] + sign * factors[a] * values[a]
    return out

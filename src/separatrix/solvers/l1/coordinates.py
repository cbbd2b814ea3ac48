"""Coordinate descent on Newton's subproblem, a quadratic plus sum thresholds * |w|.

Both functions move w in place, from where the quadratic's gradient is `slopes`. They go in a random order:
neighbouring columns are often alike, and any fixed order is slow on columns that are all alike.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from separatrix.matrix.column_loops import Columns, column_prefetch, column_sum, products, scaled
from separatrix.matrix.compiled.jit import borrowing, fast_jit
from separatrix.matrix.rowwise import REORDERED
from separatrix.matrix.types import Array
from separatrix.solvers.l1.hessian import Hessian
from separatrix.solvers.sampling import shuffle

VISIT_COST = 60  # Of reaching a column, in values read.
_OVER_RELAXATION = 1.25
_LAG = 3  # Full passes over which momentum is measured. Over fewer, the random order hides it.
_INTERCEPT, _CHANGE = range(2)  # Places in a state's `totals`.


@register_jitable(**REORDERED)
def _best(w: float, slope: float, curvature: float, threshold: float) -> float:
    aim = w * curvature - slope
    return np.sign(aim) * max(abs(aim) - threshold, 0.0) / curvature


@fast_jit
def on_matrix(hessian: Hessian, w: Array, slopes: Array, thresholds: Array, most: int) -> int:
    """Until few signs change. It keeps up the slopes, and returns the passes made."""
    order = np.arange(len(w))
    shuffle(order, len(order), np.uint64(0))
    for count in range(1, most + 1):
        n_changed = 0
        for a in order:
            new = _best(w[a], slopes[a], hessian.diagonal[a], thresholds[a])
            if new != w[a]:
                n_changed += np.sign(new) != np.sign(w[a])
                w[a], step = new, new - w[a]
                for b in range(len(w)):
                    slopes[b] += step * hessian.matrix[a, b]
        if count > 1 and n_changed <= len(w) / 32:
            break
    return count


class _State(NamedTuple):
    """Columns and scores are both scaled by the roots of the Hessian's weights, in the columns' precision."""

    columns: Columns
    scores: Array  # Their change so far. For softmax a last line has its mean over the classes.
    roots: Array  # Of softmax's probabilities.
    means: Array  # With one plane each step also moves the intercept, as if the columns were centred.
    slopes: Array  # At w = 0, were the ridge all of the Hessian.
    curvatures: Array
    costs: Array  # Of a visit.
    errors: Array  # The square of each slope's error at the last visit, over its tolerance.
    totals: Array  # The intercept's slope, and the quadratic's change so far.


@fast_jit
def on_columns(
    hessian: Hessian, w: Array, slopes: Array, thresholds: Array, tolerances: Array, allowed: float, most: int
) -> tuple[int, bool]:
    """Returns the full passes made, and whether no more are needed.

    None are once every slope is within its tolerance, or the step is too long to be the last: one after which
    the quadratic is more than `allowed` from the loss.

    Between full passes it goes over the weights whose error was largest for the length of their column. On
    text those are rare words that go together, which are slow to settle and cheap to visit.
    """
    m, is_centred = len(w), len(hessian.weights) == 1 and thresholds[0] == 0
    state, order = _start(hessian, w, slopes, is_centred), np.arange(int(is_centred), m)
    costs, errors, is_done = state.costs, state.errors, False
    earlier = [(w.copy(), state.scores.copy(), state.totals.copy()) for _ in range(_LAG)]
    full_cost, size, n_full, spent, bar, relaxation = costs.sum(), len(order), 0, 0.0, 0.0, 1.0
    for turn in range(32 * most):
        shuffle(order, size, np.uint64(turn))
        is_full = size == len(order)
        if is_full and n_full:
            if n_full > _LAG:
                _accelerate(hessian, state, w, thresholds, earlier[n_full % _LAG])
            earlier[n_full % _LAG] = w.copy(), state.scores.copy(), state.totals.copy()
        _visit(hessian, state, order[:size], w, thresholds, tolerances, relaxation, bar / 10)
        if is_full:
            n_full, bar, spent = n_full + 1, errors.sum() / full_cost, 0.0
            is_done = not errors.max() > 1 or (
                n_full > 3 and _is_too_long(hessian, state, tolerances, allowed)
            )
            if is_done or n_full == most:
                break
            relaxation = _OVER_RELAXATION if n_full > 1 else 1.0
        least, kept = (3 if is_full else 0.01) * bar, 0
        for place in range(size):
            a = order[place]
            if errors[a] > least * costs[a]:
                order[place], order[kept], kept, spent = order[kept], a, kept + 1, spent + costs[a]
        size = kept if kept and spent < 0.7 * full_cost and turn % 32 < 31 else len(order)
    w[0] -= state.totals[_INTERCEPT] / hessian.diagonal[0]
    return n_full, is_done


@fast_jit
@borrowing
def _is_too_long(hessian: Hessian, state: _State, tolerances: Array, allowed: float) -> bool:
    """Whether the logistic loss's third derivative leaves a gap above both `allowed` and the error left."""
    misfit = distance = 0.0
    for c in range(len(hessian.weights)):
        for i in range(state.scores.shape[1]):
            misfit += np.float64(state.scores[c, i]) ** 4 / (hessian.weights[c, i] + 1e-300) / 12
    for a in range(len(tolerances)):
        distance += state.errors[a] * tolerances[a] ** 2 / state.curvatures[a]
    return misfit > max(allowed, distance)


@fast_jit
@borrowing
def _accelerate(hessian: Hessian, state: _State, w: Array, thresholds: Array, earlier: Any) -> None:
    """Momentum: go on along the line from an earlier point, to the best one if no sign changes."""
    scores, totals, (old_w, old_scores, old_totals) = state.scores, state.totals, earlier
    curvature, penalty_slope = (
        -((totals[_INTERCEPT] - old_totals[_INTERCEPT]) ** 2) / hessian.diagonal[0],
        0.0,
    )
    for c in range(len(scores)):
        sign = 1.0 if c < len(hessian.weights) else -1.0
        for i in range(scores.shape[1]):
            curvature += sign * np.float64(scores[c, i] - old_scores[c, i]) ** 2
    for a in range(len(w)):
        step = w[a] - old_w[a]
        curvature += hessian.ridge[a] * step * step
        penalty_slope += thresholds[a] * (step * np.sign(w[a]) if w[a] else abs(step))
    slope = totals[_CHANGE] - old_totals[_CHANGE] + curvature / 2
    reach = min(-(slope + penalty_slope) / curvature, 4.0)
    change, growth = reach * (slope + reach * curvature / 2), 0.0
    for a in range(len(w)):
        growth += thresholds[a] * (abs(w[a] + reach * (w[a] - old_w[a])) - abs(w[a]))
    if curvature > 0 and reach > 0 and change + growth < 0:
        for a in range(len(w)):
            w[a] += reach * (w[a] - old_w[a])
        for c in range(len(scores)):
            for i in range(scores.shape[1]):
                scores[c, i] += reach * (scores[c, i] - old_scores[c, i])
        totals[_INTERCEPT], totals[_CHANGE] = (
            totals[_INTERCEPT] + reach * (totals[_INTERCEPT] - old_totals[_INTERCEPT]),
            totals[_CHANGE] + change,
        )


@fast_jit
def _start(hessian: Hessian, w: Array, slopes: Array, is_centred: bool) -> _State:
    m, (k, n), dtype, diagonal = len(w), hessian.weights.shape, hessian.columns.values.dtype, hessian.diagonal
    factors, roots = np.empty((k, n), dtype), np.empty(hessian.probabilities.shape, dtype)
    for c in range(k):
        for i in range(n):
            factors[c, i] = np.sqrt(hessian.weights[c, i])
        for i in range(n if k > 1 else 0):
            roots[c, i] = np.sqrt(hessian.probabilities[c, i])
    columns = hessian.columns
    means = products(columns, hessian.weights) if is_centred else np.zeros(m)
    offsets, curvatures, costs = np.empty(m), np.empty(m), np.empty(m)
    for a in range(m):
        means[a], offsets[a] = means[a] / diagonal[0], slopes[a] - hessian.ridge[a] * w[a]
        curvatures[a] = max(diagonal[a] - diagonal[0] * means[a] ** 2, 1e-5 * diagonal[a])
        length = columns.stops[a] - columns.starts[a]
        costs[a] = VISIT_COST + length * (0.12 if length == n else 1.0)
    scores, totals = np.zeros((k + (k > 1), n), dtype), np.array([slopes[0] * is_centred, 0.0])
    return _State(
        scaled(columns, factors), scores, roots, means, offsets, curvatures, costs, np.zeros(m), totals
    )


@fast_jit
@borrowing
def _visit(
    hessian: Hessian,
    state: _State,
    order: Array,
    w: Array,
    thresholds: Array,
    tolerances: Array,
    relaxation: float,
    least: float,
) -> None:
    """Steps where the error is worth `least` for its cost."""
    columns, scores, roots, (k, n) = state.columns, state.scores, state.roots, hessian.weights.shape
    for place, a in enumerate(order):
        column_prefetch(columns, order[min(place + 3, len(order) - 1)])
        line, curvature = columns.lines[a], state.curvatures[a] / relaxation
        slope = state.slopes[a] + hessian.ridge[a] * w[a] - state.means[a] * state.totals[_INTERCEPT]
        if k == 1:
            slope += column_sum(columns, a, n, _read, (scores,))
        else:
            slope += column_sum(columns, a, n, _read_softmax, (scores, roots, line, k))
        new = _best(w[a], slope, curvature, thresholds[a])
        state.errors[a] = ((new - w[a]) * curvature / tolerances[a]) ** 2
        if new == w[a] or (new != 0 and state.errors[a] < min(0.1, least * state.costs[a])):
            continue
        state.totals[_INTERCEPT] += (new - w[a]) * state.means[a] * hessian.diagonal[0]
        state.totals[_CHANGE] += (new - w[a]) * (slope + (new - w[a]) * state.curvatures[a] / 2)
        w[a], step = new, scores.dtype.type(new - w[a])
        if k == 1:
            column_sum(columns, a, n, _move, (step, scores))
        else:
            column_sum(columns, a, n, _move_softmax, (step, scores, roots, line, k))


@register_jitable(**REORDERED)
def _read(x: float, i: int, scores: Array) -> float:
    return x * scores[0, i]


@register_jitable(**REORDERED)
def _move(x: float, i: int, step: float, scores: Array) -> float:
    scores[0, i] += step * x
    return 0.0


@register_jitable(**REORDERED)
def _read_softmax(x: float, i: int, scores: Array, roots: Array, line: int, k: int) -> float:
    return x * (scores[line, i] - roots[line, i] * scores[k, i])


@register_jitable(**REORDERED)
def _move_softmax(x: float, i: int, step: float, scores: Array, roots: Array, line: int, k: int) -> float:
    scores[line, i] += step * x
    scores[k, i] += step * x * roots[line, i]
    return 0.0

"""SMO proper: optimise one pair at a time, among rows whose kernel values are all at hand.

The pair is the row that most wants to rise, and the partner that promises the greatest gain: the
second-order rule of Fan, Chen and Lin (2005), which LIBSVM uses. Both are found in vector passes.
"""

import numpy as np

from separatrix.matrix.compiled.jit import borrowing, jit
from separatrix.matrix.compiled.simd import lanes, largest, load, maximum, splat, store, tag_of, tagged
from separatrix.matrix.kernels.loops import aligned_rows
from separatrix.matrix.kernels.square import Square, fill, times
from separatrix.matrix.types import Array
from separatrix.solvers.smo.problem import Variables
from separatrix.solvers.smo.stopping import Optimality


@jit
def move_to(square: Square, v: Variables, beta: Array) -> None:
    """Set beta and bring the residuals up to date."""
    change = np.empty(len(beta))
    for k in range(len(beta)):
        change[k], v.beta[k] = beta[k] - v.beta[k], beta[k]
    for k, fall in enumerate(times(square, change)):
        v.residuals[k] -= fall


@jit
def optimise_pairs(
    square: Square, v: Variables, found: Optimality, tolerance: float, most_steps: int
) -> tuple[Array, int]:
    """A beta at which no pair violates by more than `tolerance`, and the steps that it took."""
    beta, work = np.empty(len(v.beta)), aligned_rows(square.values, 6, len(v.beta))
    return beta, _take_steps(square, v, found, tolerance, most_steps, beta, work)


@jit
@borrowing
def _take_steps(
    square: Square,
    v: Variables,
    found: Optimality,
    tolerance: float,
    most_steps: int,
    beta: Array,
    work: Array,
) -> int:
    """`work` is for the residuals, the diagonal, and two rows a group: who may rise, and who may fall."""
    lower, upper, groups, bands, K, slots = v.lower, v.upper, v.groups, v.bands, square.values, square.slots
    size, width, stride = len(beta), lanes(K), K.shape[1]
    r, diagonal, n_groups, end = work[0], work[1], 1, work.shape[1]
    # Added to a row's score where it may not move in that direction. Where it may, its band is taken off.
    barred, tallest = -1e30 if K.itemsize == 4 else -1e300, 0.0
    for k in range(end):
        r[k] = diagonal[k] = 0
        work[2, k] = work[3, k] = work[4, k] = work[5, k] = barred
    for k in range(size):
        beta[k], diagonal[k] = v.beta[k], square.diagonal[k]
        # Taking off the residual aimed at spares float32's digits.
        r[k] = v.residuals[k] + (found.shift + 2 * bands[k]) * v.signs[k] - found.offset[groups[k]]
        tallest, n_groups = max(tallest, 0 if bands[k] else abs(diagonal[k])), max(n_groups, groups[k] + 1)
        work[2 + 2 * groups[k], k] = -bands[k] if beta[k] < upper[k] else barred
        work[3 + 2 * groups[k], k] = -bands[k] if beta[k] > lower[k] else barred
    # A pair's curvature is never taken as less than its rounding error, so a step is always finite.
    rounding, least = 1e-7 if K.itemsize == 4 else 1e-15, 1e-18 * (tallest if tallest > 0 else 1.0)
    zero = splat(K, 0.0)

    if slots[0] < 0:  # The first pass adds none of this row, but reads it.
        fill(square, 0)
    row_i = row_j = slots[0] * stride
    group = n_steps = n_settled = 0
    step = 0.0
    while n_steps < most_steps and n_settled < n_groups:
        group = group + 1 if group + 1 < n_groups else 0
        may_rise, may_fall = (2 + 2 * group) * end, (3 + 2 * group) * end
        best, moved = splat(K, barred), splat(K, step)
        for at in range(0, size, width):
            value = load(r, at) - moved * (load(K, row_i + at) - load(K, row_j + at))
            store(r, at, value)
            best = maximum(tagged(value + load(work, may_rise + at), at), best)
        step, n_settled, top = 0.0, n_settled + 1, largest(best)
        if top < barred / 2:
            continue
        i = tag_of(top)
        if slots[i] < 0:
            fill(square, i)
        row_i = slots[i] * stride

        best, widest, r_i, K_ii = zero, zero, splat(K, r[i] - bands[i]), splat(K, diagonal[i])
        flattest = max(rounding * abs(diagonal[i]), least)
        for at in range(0, size, width):
            difference = maximum(r_i - load(r, at) + load(work, may_fall + at), zero)
            K_ij = load(K, row_i + at)
            curvature = maximum((K_ii - K_ij) + (load(diagonal, at) - K_ij), splat(K, flattest))
            best = maximum(tagged(difference * difference / curvature, at), best)
            widest = maximum(difference, widest)
        j = min(tag_of(largest(best)), size - 1)
        if largest(widest) <= tolerance or not (r[i] > r[j] and work[3 + 2 * group, j] > barred / 2):
            continue

        if slots[j] < 0:
            fill(square, j)
        row_j, between = slots[j] * stride, np.float64(K[slots[i], j])
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        along = max((diagonal[i] - between) + (diagonal[j] - between), flattest)
        step = min((np.float64(r[i]) - r[j]) / along, min(room_i, room_j))
        beta[i] = upper[i] if step == room_i else beta[i] + step
        beta[j] = lower[j] if step == room_j else beta[j] - step
        work[2 + 2 * group, i] = -bands[i] if beta[i] < upper[i] else barred
        work[3 + 2 * group, j] = -bands[j] if beta[j] > lower[j] else barred
        work[3 + 2 * group, i], work[2 + 2 * group, j] = -bands[i], -bands[j]
        n_steps, n_settled = n_steps + 1, 0
    return n_steps

"""Newton's subproblem: a quadratic plus sum thresholds * |w|.

Coordinate descent finds which weights are 0 and the signs of the others. While those hold the problem is a
linear system, and conjugate gradients solve it far sooner on correlated columns.
"""

import numpy as np

from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.types import Array
from separatrix.solvers.l1 import coordinates
from separatrix.solvers.l1.hessian import Hessian, product


@fast_jit
def violations(w: Array, slopes: Array, thresholds: Array) -> Array:
    """The size of each weight's least subgradient."""
    out = np.empty(len(w))
    for a in range(len(w)):
        inside = max(abs(slopes[a]) - thresholds[a], 0.0)
        out[a] = inside if w[a] == 0 else abs(slopes[a] + np.sign(w[a]) * thresholds[a])
    return out


@fast_jit
def _is_within(errors: Array, tolerances: Array) -> bool:
    count = 0
    for a in range(len(errors)):
        count += abs(errors[a]) > tolerances[a]
    return count == 0


@fast_jit
def minimise(
    hessian: Hessian, w: Array, slopes: Array, thresholds: Array, tolerances: Array, allowed: float, most: int
) -> int:
    """Move w until the `violations` are within the tolerances. `slopes`, the gradient there, is overwritten.

    It gives up after about `most` products with the Hessian, and returns how many it took. A step that
    takes the quadratic more than `allowed` from the loss may be left rough.
    """
    count = 0
    while count < most and not _is_within(violations(w, slopes, thresholds), tolerances):
        if len(hessian.matrix):
            count += coordinates.on_matrix(hessian, w, slopes, thresholds, 10)
        else:
            step = w.copy()
            passes, is_solved = coordinates.on_columns(
                hessian, w, slopes, thresholds, tolerances, allowed, min(40, most - count)
            )
            count += passes
            if is_solved:
                break
            for a in range(len(w)):
                step[a] = w[a] - step[a]
            for a, change in enumerate(product(hessian, step)):
                slopes[a] += change
        has_dropped = True
        while has_dropped and count < most:  # Coordinate descent might only bring the same weight back.
            products, has_dropped = _keeping_signs(hessian, w, slopes, thresholds, tolerances, most - count)
            count += products
    return count


@fast_jit
def _keeping_signs(
    hessian: Hessian, w: Array, slopes: Array, thresholds: Array, tolerances: Array, most: int
) -> tuple[int, bool]:
    """Preconditioned conjugate gradients on the weights that are not 0. It changes w and `slopes`.

    Weights may cross 0 for as long as putting them back there seems to cost less than has been gained. If it
    doesn't, the answer is the point at which the first one crossed. Returns the products taken, and whether
    any weight was set to 0.
    """
    m, diagonal = len(w), hessian.diagonal
    signs, inverse, direction, residual = np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(m)
    for a in range(m):
        signs[a] = np.sign(w[a]) if thresholds[a] > 0 else 0.0
        inverse[a] = 1 / diagonal[a] if w[a] != 0 or thresholds[a] == 0 else 0.0
    safe_w, safe_slopes, has_crossed = np.empty(m), np.empty(m), False
    gain, size, count = 0.0, np.inf, 0  # The gain is counted from the first crossing.
    while count < most:
        before, size = size, 0.0
        for a in range(m):
            residual[a] = -slopes[a] - signs[a] * thresholds[a] if inverse[a] else 0.0
            size += residual[a] * residual[a] * inverse[a]
        if _is_within(residual, tolerances):
            break
        for a in range(m):
            direction[a] = residual[a] * inverse[a] + size / before * direction[a]
        image, count = product(hessian, direction), count + 1
        curvature = least = 0.0
        for a in range(m):
            curvature += direction[a] * image[a]
            least += 1e-15 * direction[a] * direction[a] * diagonal[a]
        length = size / max(curvature, least)
        reach, first = (0.0, 0) if has_crossed else _first_crossing(w, direction, signs, length)
        if not has_crossed and reach < length:
            for a in range(m):
                safe_w[a], safe_slopes[a] = w[a] + reach * direction[a], slopes[a] + reach * image[a]
            safe_w[first], has_crossed = 0.0, True
        gain += has_crossed * size * length / 2 * (1 - reach / length) ** 2
        cost = 0.0
        for a in range(m):
            w[a], slopes[a] = w[a] + length * direction[a], slopes[a] + length * image[a]
            cost += diagonal[a] * min(w[a] * signs[a], 0.0) ** 2 / 2
        if cost > gain / 2:
            break
    if has_crossed and not _put_back(hessian, w, slopes, thresholds, signs) < gain:
        for a in range(m):
            w[a], slopes[a] = safe_w[a], safe_slopes[a]
    return count, has_crossed


@fast_jit
def _first_crossing(w: Array, direction: Array, signs: Array, length: float) -> tuple[float, int]:
    first = 0
    for a in range(len(w)):
        if (w[a] + length * direction[a]) * signs[a] < 0:
            length, first = -w[a] / direction[a], a
    return length, first


@fast_jit
def _put_back(hessian: Hessian, w: Array, slopes: Array, thresholds: Array, signs: Array) -> float:
    """Set the weights that have crossed to 0, and return what that adds to the quadratic of these signs."""
    back, cost = np.zeros(len(w)), 0.0
    for a in range(len(w)):
        back[a] = -w[a] if w[a] * signs[a] < 0 else 0.0
    for a, change in enumerate(product(hessian, back)):
        cost += back[a] * (slopes[a] + signs[a] * thresholds[a] + change / 2)
        w[a], slopes[a] = w[a] + back[a], slopes[a] + change
    return cost

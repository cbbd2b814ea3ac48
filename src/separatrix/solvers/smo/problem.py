"""The dual of the kernel SVM. With z = ±1 and beta = z * alpha:

    C-SVM:   maximise sum(alpha) - beta'K beta / 2,  with sum(beta) = 0 and 0 <= alpha <= costs
    nu-SVM:  maximise -beta'K beta / 2,  with alpha summing to nu * sum(costs) / 2 in each class

Both are `beta'targets - beta'K beta / 2` over a box, with beta's sum fixed in each of one or two groups.
The gradient, `targets - K @ beta`, is called the residuals.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.matrix.compiled.jit import borrowing, jit
from separatrix.matrix.types import Array


class Variables(NamedTuple):
    """An entry for each row."""

    beta: Array
    lower: Array
    upper: Array
    residuals: Array
    targets: Array
    signs: Array
    groups: Array  # 0 or 1.
    bands: Array  # 0 but for outsized rows: see `stopping`.

    def take(self, places: Array) -> "Variables":
        return Variables(*[values[places] for values in self])


def variables(signs: Array, costs: Array, alpha_sum: float, guess: Array, bands: Array) -> Variables:
    """`set_up`, for Python, to which compiled code returns only plain tuples: see `stopping.assessed`."""
    return Variables(*_fields(signs, costs, alpha_sum, guess, bands))


@jit
def _fields(signs: Array, costs: Array, alpha_sum: float, guess: Array, bands: Array) -> tuple[Any, ...]:
    return set_up(signs, costs, alpha_sum, guess, bands)[:]


@jit
def subset(v: Variables, places: Array) -> Variables:
    """`Variables.take`, for compiled code."""
    floats, groups = np.empty((7, len(places))), np.empty(len(places), np.uint8)
    out = Variables(floats[0], floats[1], floats[2], floats[3], floats[4], floats[5], groups, floats[6])
    for to, k in enumerate(places):
        out.beta[to], out.lower[to], out.upper[to] = v.beta[k], v.lower[k], v.upper[k]
        out.residuals[to], out.targets[to], out.signs[to] = v.residuals[k], v.targets[k], v.signs[k]
        out.groups[to], out.bands[to] = v.groups[k], v.bands[k]
    return out


@jit
@borrowing
def guess_factor(beta: Array, weights: Array, old_C: float, C: float) -> float:
    """What makes beta a guess for another C. Alphas at their bound follow C; a clean separation's stay."""
    bound = total = 0.0
    for k in range(len(beta)):
        total += abs(beta[k])
        bound += abs(beta[k]) * (abs(beta[k]) >= old_C * weights[k] * (1 - 1e-9))
    return C / old_C if bound and np.inf > C and (old_C > C or bound > total / 2) else 1.0


@jit
def set_up(signs: Array, costs: Array, alpha_sum: float, guess: Array, bands: Array) -> Variables:
    """The variables at a feasible beta near `guess`, with the residuals of beta = 0.

    `alpha_sum` is nu * sum(costs), or 0 for the C-SVM.
    """
    n, is_nu, sums = len(signs), alpha_sum > 0, np.zeros(2)
    floats, groups = np.empty((5, n)), np.empty(n, np.uint8)
    v = Variables(floats[0], floats[1], floats[2], floats[3], floats[4], signs, groups, bands)
    for k in range(n):
        v.lower[k], v.upper[k] = (0.0, costs[k]) if signs[k] > 0 else (-costs[k], 0.0)
        v.beta[k] = min(max(guess[k], v.lower[k]), v.upper[k])
        v.residuals[k] = v.targets[k] = 0.0 if is_nu else signs[k]
        groups[k] = is_nu and signs[k] > 0
        sums[np.intp(signs[k] > 0)] += abs(v.beta[k])
    for side in range(2):
        _add_alpha(v, 2.0 * side - 1, (alpha_sum / 2 if is_nu else min(sums[0], sums[1])) - sums[side])
    return v


@jit
@borrowing
def _add_alpha(v: Variables, sign: float, amount: float) -> None:
    """To one class. Free rows go first, so that the rest stay at their bounds, and outsized rows last."""
    change = sign * amount
    for turn in range(4):
        for k in range(len(v.beta) if change else 0):
            is_free = v.lower[k] < v.beta[k] < v.upper[k]
            if v.signs[k] == sign and turn == 2 * (v.bands[k] > 0) + (not is_free):
                wanted = v.beta[k] + change
                v.beta[k] = min(max(wanted, v.lower[k]), v.upper[k])
                change = wanted - v.beta[k]


@jit
@borrowing
def dual_objective(v: Variables) -> float:
    total = 0.0
    for k in range(len(v.beta)):
        total += v.beta[k] * (v.targets[k] + v.residuals[k]) / 2
    return total

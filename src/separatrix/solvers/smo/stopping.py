"""When SMO stops.

A row may rise if beta < upper, and fall if beta > lower. At the optimum, within each group, no row that
may rise has a greater residual than one that may fall, and the intercept lies between the two sets.
We stop when no pair violates that by more than `tol` (the rule of `Solver::select_working_set` in
LIBSVM's svm.cpp), and the duality gap is at most `tol / 10` of the objective.

With a large C the gap is the harder of the two: a free row that falls short of the margin by e adds
C * e to it. So once the first rule is met, the margin aimed at is shifted out by up to `tol / 25`, which
leaves the free rows just outside the true one, where each adds only alpha * e. The gap is always that
of the problem as posed. For C = inf it is finite only once every row really is outside.

A fill value can make one row 1e60 times the length of the rest in the kernel's space. Such an outsized
row's score has a rounding error far above `tol`, but its alpha is as many times smaller. So it aims two
bands outside the margin and may miss by one. A band is wide beside that error, and adds little to the gap.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.matrix.compiled.jit import borrowing, fast_jit, jit
from separatrix.matrix.types import Array
from separatrix.solvers.smo.problem import Variables

GAP_SHARE, SHIFT_SHARE = 0.1, 0.04  # Of tol.
TINY, TINY_SHARE = 400, 1e-3  # A problem of so few rows is taken to this share of tol, at little cost.


class Rule(NamedTuple):
    tol: float
    has_gap: bool  # An indefinite kernel has none.
    alpha_sum: float  # Of the nu-SVM; 0 for the C-SVM.
    resolution: float  # The rounding error of one kernel value.
    band: float  # An outsized row's band is this times its length, in ordinary rows' lengths.


class Optimality(NamedTuple):
    """The nu-SVM's figures are `rho` times those of the C-SVM that it equals, or `rho` squared."""

    violation: float
    gap: float
    objective: float
    rho: float
    rounding: float  # What the precision in use may add to a residual.
    shift: float  # Of the margin. It counts in all of these but the gap and the objective.
    n_free: int
    top: Array  # For each group: the highest residual that may rise,
    bottom: Array  # the lowest that may fall,
    offset: Array  # and the one that the free rows share.
    is_met: bool


def assessed(v: Variables, rule: Rule, dual: float, shift: float) -> Optimality:
    """`assess`, for Python. Numba crashes if it has to return a named tuple while a signal is pending."""
    return Optimality(*_fields(v, rule, dual, shift))


@jit
def _fields(v: Variables, rule: Rule, dual: float, shift: float) -> tuple[Any, ...]:
    return assess(v, rule, dual, shift)[:]


@jit
def assess(v: Variables, rule: Rule, dual: float, shift: float) -> Optimality:
    """Shifts the margin if only the gap is left to close. `dual` is given, as `v` may be only some rows."""
    found = _survey(v, rule, dual, shift)
    is_left = rule.has_gap and found.gap > 0.9 * rule.tol * GAP_SHARE * found.objective
    if shift or found.violation > rule.tol * found.rho or not is_left:
        return found
    needed = max(found.violation, 20 * found.rounding, 1e-12 * found.rho)
    return _survey(v, rule, dual, min(rule.tol * SHIFT_SHARE * found.rho, needed))


@fast_jit
def _survey(v: Variables, rule: Rule, dual: float, shift: float) -> Optimality:
    """The loops are kept apart so that they use vectors: as branches, their choices are unpredictable."""
    beta, lower, upper, residuals, _, signs, groups, bands = v
    levels, violation, n_free = np.empty((3, 1 + (rule.alpha_sum > 0))), 0.0, 0
    tops, bottoms, offsets = levels[0], levels[1], levels[2]
    rising, falling = np.empty(len(beta)), np.empty(len(beta))
    for group in range(len(tops)):
        top, bottom, total, count = -np.inf, np.inf, 0.0, 0
        for k in range(len(beta)):
            r, is_own = residuals[k] + shift * signs[k], (groups[k] == group) & (bands[k] == 0)
            may_rise, may_fall = is_own & (beta[k] < upper[k]), is_own & (beta[k] > lower[k])
            rising[k], falling[k] = r if may_rise else -np.inf, r if may_fall else np.inf
            total += r if may_rise & may_fall else 0.0
            count += may_rise & may_fall
        for k in range(len(beta)):
            top, bottom = max(top, rising[k]), min(bottom, falling[k])
        top = top if top > -np.inf else bottom if bottom < np.inf else 0.0
        bottom = bottom if bottom < np.inf else top
        tops[group], bottoms[group] = top, bottom
        offsets[group] = total / count if count else (top + bottom) / 2
        violation, n_free = max(violation, top - bottom), n_free + count
    gap, squares, first, second = 0.0, 0.0, offsets[0], offsets[-1]
    for k in range(len(beta)):
        excess, above, below = residuals[k] - (second if groups[k] else first), upper[k], lower[k]
        gap += excess * ((above if excess > 0 else below if excess < 0 else 0.0) - beta[k])
        squares += beta[k] * beta[k]
    for k in range(len(beta) if rule.band else 0):
        if bands[k]:
            miss = residuals[k] - offsets[groups[k]] + (shift + 2 * bands[k]) * signs[k]
            may_move = beta[k] < upper[k] if miss > 0 else beta[k] > lower[k]
            violation = max(violation, abs(miss) - bands[k] if may_move else 0.0)
            squares += (beta[k] * bands[k] / rule.band) ** 2
    rho = (offsets[0] - offsets[-1]) / 2 if rule.alpha_sum else 1.0
    objective, rounding = dual + rho * rule.alpha_sum, rule.resolution * np.sqrt(squares)
    has_margin = rho > 100 * rounding  # Where nu is too small, rho is mere rounding.
    is_closed = not rule.has_gap or gap <= 0.9 * rule.tol * GAP_SHARE * objective
    is_met = has_margin and violation <= rule.tol * rho and is_closed
    return Optimality(violation, gap, objective, rho, rounding, shift, n_free, tops, bottoms, offsets, is_met)


@jit
@borrowing
def is_clear_of_rounding(found: Optimality, tol: float, total_cost: float) -> bool:
    """Whether the gap could not be spoilt even if every row's score were out by many roundings."""
    return 10 * found.rounding * total_cost <= tol * GAP_SHARE * found.objective / 10


@jit
@borrowing
def final_violation(found: Optimality, tol: float, is_tiny: bool) -> float:
    """The violation at which the rule is likely to be met. A tiny problem may as well go further."""
    aim = min(tol * found.rho / 2 if found.rho > 0 else np.inf, found.violation / 3)
    return aim * TINY_SHARE if is_tiny else aim


@jit
@borrowing
def as_c_svm(found: Optimality, has_gap: bool) -> tuple[float, float, float, float]:
    """The divisor of beta and of scores, then the intercept, objective and gap (or else the violation)."""
    rho = found.rho if found.rho > 0 else 1.0
    gap = max(found.gap, 0.0) / rho**2 if has_gap else found.violation / rho
    return rho, (found.offset[0] + found.offset[-1]) / 2 / rho, found.objective / rho**2, gap

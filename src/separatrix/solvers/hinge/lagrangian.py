"""The linear SVM by an augmented Lagrangian with semismooth Newton steps, wherever the rows are kept.

Each round smooths the hinge's corner about the last round's multipliers, which gives every row a new one:

    multiplier = clip(curvature * (slack + last multiplier / sigma), 0, cap)

The curvature is sigma for the plain hinge. Newton steps solve the round: only the free rows enter the
Hessian, and the intercept is one more variable. Sigma grows from round to round. The method is blind to the
columns' units and needs 10 to 100 steps whatever C is. It stops on the duality gap, or when rounding keeps
that from closing. See Yan and Li, "An Efficient Augmented Lagrangian Method for Support Vector Machine",
arXiv:1912.06800.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.types import Array
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.linear_systems import cholesky, cholesky_solve, inverse

STEP, ROUND, CERTIFY = range(3)

_FIELDS = (
    *("C", "cap", "dual_ridge", "has_intercept", "tol", "few_steps", "pace", "most_sigma"),  # Constants.
    *("sigma", "curvature"),
    *("decrease", "last_decrease"),  # About what the last two steps had to gain. The solver sets the first.
    *("gap", "was_certified"),  # The gap is the solver's running estimate.
    *("steps", "last_steps", "all_steps"),  # Of this round, of the last, and of all.
    *("rounds", "misses"),  # A miss is a solved last round that wasn't within `tol`.
)
_SCHEDULE = np.dtype([(name, np.float64) for name in _FIELDS])
_MOST_STEPS, _MOST_ROUNDS, _MOST_MISSES = 80, 150, 5
_UNKNOWN = 1e300


class Rows(NamedTuple):
    """What each row makes of the plane in this round."""

    signs: Array
    weights: Array
    slacks: Array
    shifts: Array  # The last round's multipliers, over sigma.
    rates: Array  # At which the slacks fall along the direction.
    alphas: Array
    changes: Array  # The last of each z alpha.
    is_free: Array

    @staticmethod
    def of(signs: Array, weights: Array, slacks: Array, shifts: Array, alphas: Array) -> "Rows":
        n = len(signs)
        return Rows(signs, weights, slacks, shifts, np.zeros(n), alphas, np.empty(n), np.empty(n, bool))


class Sums(NamedTuple):
    """Over the rows."""

    imbalance: float
    alphas: float
    squares: float  # Of alpha^2 / weight.
    loss: float
    loss_bound: float  # That the alphas put on C times the loss, from below.


def first_schedule(
    problem: Problem, sigma: float, tol: float, few_steps: int = 25, pace: float = 100
) -> Array:
    """One record, in an array so that compiled code can alter it.

    After a round of under `few_steps`, sigma grows by `pace` over its steps, within 1.5 and 4.
    """
    schedules = np.zeros(1, _SCHEDULE)
    schedule = schedules[0]
    for name in ("C", "cap", "dual_ridge", "has_intercept"):
        schedule[name] = getattr(problem, name)
    schedule["tol"], schedule["few_steps"], schedule["most_sigma"] = tol, few_steps, 1e60 * sigma
    schedule["pace"] = pace
    _begin_round(schedule, sigma)
    return schedules


@register_jitable(error_model="numpy")
def _begin_round(schedule: Any, sigma: float) -> int:
    schedule["sigma"], schedule["curvature"] = sigma, 1 / (1 / sigma + schedule["dual_ridge"])
    schedule["decrease"] = schedule["last_decrease"] = _UNKNOWN
    schedule["last_steps"], schedule["steps"], schedule["gap"] = schedule["steps"], 0, 1
    schedule["rounds"] += 1
    return ROUND


@register_jitable
def has_stalled(schedule: Any) -> bool:
    return schedule["misses"] > _MOST_MISSES or schedule["rounds"] > _MOST_ROUNDS


@register_jitable(error_model="numpy")
def next_move(schedule: Any, primal: float, smoothing: float, sums: Sums) -> int:
    """Whether to take a Newton step, begin a round or certify.

    `smoothing` is the part of the gap that solving this round won't close.
    """
    sigma, steps, decrease = schedule["sigma"], schedule["steps"], schedule["decrease"]
    is_last_round = smoothing <= 0.6 * schedule["tol"] * primal
    # Alphas that are far out cost little under a sharp corner, or in large units, which only a miss reveals.
    scale = min(primal, sums.alphas, 100 * sums.squares / schedule["curvature"])
    rounding = 1e-14 * 1e-3 ** schedule["misses"] * scale
    is_solved = max(decrease, schedule["last_decrease"] * is_last_round) <= rounding
    is_due = schedule["gap"] <= schedule["tol"] or (is_solved and is_last_round) or has_stalled(schedule)
    schedule["was_certified"] = is_due and not schedule["was_certified"]
    if schedule["was_certified"]:
        schedule["misses"] += is_solved
        return CERTIFY
    if steps >= _MOST_STEPS:  # Too sharp a corner. Multipliers far below sigma are the usual cause.
        schedule["misses"] += schedule["misses"] > 0
        return _begin_round(
            schedule, min(sigma / 4, 300 * sums.squares / sums.alphas if sums.squares else sigma)
        )
    if is_solved or (not is_last_round and decrease <= 0.03 * min(smoothing, sums.alphas)):
        if steps >= schedule["few_steps"] or schedule["misses"] or sigma > schedule["most_sigma"]:
            return _begin_round(schedule, sigma)
        is_far = steps <= 1 and sigma < schedule["cap"] / 16
        return _begin_round(
            schedule, sigma * (16 if is_far else min(4, max(1.5, schedule["pace"] / max(steps, 1))))
        )
    schedule["last_decrease"] = decrease
    schedule["steps"] += 1
    schedule["all_steps"] += 1
    return STEP


@fast_jit
def move_rows(rows: Rows, schedules: Array, step: float, start: int, stop: int) -> tuple[float, ...]:
    """Bring some rows up to date after a step of this length, and give the fields of their `Sums`.

    Numba runs Python code to return a named tuple, and crashes if Ctrl-C interrupts that.
    """
    signs, weights, slacks, shifts, rates, alphas, changes, is_free = rows
    curvature, cap, dual_ridge = schedules[0].curvature, schedules[0].cap, schedules[0].dual_ridge
    imbalance = total = squares = loss = loss_bound = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        slack = slacks[i] - step * rates[i]
        multiplier = curvature * (slack + shifts[i])
        is_free[i] = (multiplier > 0) & (multiplier < cap)
        multiplier = 0.0 if multiplier < 0 else cap if multiplier > cap else multiplier
        alpha = weights[i] * multiplier
        changes[i] = signs[i] * (alpha - alphas[i])
        slacks[i], alphas[i] = slack, alpha
        imbalance += signs[i] * alpha
        total += alpha
        squares += alpha * multiplier
        loss += weights[i] * (slack if slack > 0 else 0.0) * (slack if dual_ridge else 1.0)
        loss_bound += alpha * (slack - dual_ridge * multiplier / 2)
    return imbalance, total, squares, loss, loss_bound


@fast_jit
def loss_derivatives(rows: Rows, schedules: Array, step: float) -> tuple[float, float]:
    """The first two along the direction, of the smoothed loss after a step of this length."""
    weights, slacks, shifts, rates = rows.weights, rows.slacks, rows.shifts, rows.rates
    curvature, cap, first, second = schedules[0].curvature, schedules[0].cap, 0.0, 0.0
    for i in range(len(slacks)):
        multiplier = curvature * (slacks[i] + shifts[i] - step * rates[i])
        first -= weights[i] * rates[i] * (0.0 if multiplier < 0 else cap if multiplier > cap else multiplier)
        second += weights[i] * rates[i] * rates[i] * ((multiplier > 0) & (multiplier < cap))
    return first, curvature * second


def when_compiled(twin: Callable[..., Any]) -> Callable[[Any], Any]:
    """Have compiled callers of a function call `twin` in its place."""

    def register(function: Any) -> Any:
        options: Any = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
        overload(function, strict=False, jit_options=options)(lambda *_: twin)
        return function

    return register


@register_jitable(error_model="numpy")
def newton_direction(gram: Array, gradient: Array, schedule: Any) -> Array:
    """The Hessian is diag(0, 1, ..., 1) + curvature * gram: the free rows' sum of weight * (1, x) (1, x)'."""
    added, target = np.full(len(gram), 1 / schedule["curvature"]), gradient / -schedule["curvature"]
    if not schedule["has_intercept"]:
        gram[0, :] = gram[:, 0] = target[0] = 0
    added[0] = 0 if gram[0, 0] else abs(target[0]) or 1.0  # With no free row, the intercept moves by 1.
    return _solution(gram, added, target)


def _solution_in_one_call(H: Array, added: Array, x: Array) -> Array:
    factor = H.copy()
    for j in range(len(x)):
        factor[j, j] += added[j]
    cholesky(factor)
    cholesky_solve(factor, x)
    return x


@when_compiled(_solution_in_one_call)
def _solution(H: Array, added: Array, x: Array) -> Array:
    return inverse(H, added, H.dtype)(x)

"""Logistic regression, binary or softmax: the one way in. `problem` states what is minimised."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.matrix.basis import Mixing
from separatrix.matrix.clipping import among_others
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array, Rows
from separatrix.solvers.costs import LARGEST_FACTORISED
from separatrix.solvers.elimination import in_memory
from separatrix.solvers.linear_systems import null_space
from separatrix.solvers.logistic import newton, plan
from separatrix.solvers.logistic.far_rows import per_class
from separatrix.solvers.logistic.fills import Fills
from separatrix.solvers.logistic.firth import Penalised
from separatrix.solvers.logistic.mixing import is_in_doubt, mixing_for
from separatrix.solvers.logistic.problem import Likelihood, Point
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.penalty import Penalty
from separatrix.solvers.progress import Progress
from separatrix.solvers.result import Convergence
from separatrix.solvers.trace import Step

UNPENALISED_TOL = 1e-6  # At most: standard errors, and the search for separation, need the maximum itself.


@dataclass(frozen=True)
class Start:
    """`coef` and `intercept` as the estimator has them, in the units of X. Any C may have given them."""

    coef: Array
    intercept: Array


@dataclass(frozen=True)
class Solution(Start):
    """It serves as the start of another solve.

    `null` spans the directions of theta's columns that change no score; it is None if the fit was
    penalised, or too wide to find them. If there is a `mixing`, the likelihood is of other columns than X's,
    and `mixing` turns a plane (w0, w) in those into one in X's.
    """

    convergence: Convergence
    trace: list[Step]
    likelihood: Likelihood
    point: Point
    null: Array | None
    mixing: Array | None = None


def solve(
    X: Rows,
    labels: Array,
    weights: Array,
    penalty: Penalty,
    *,
    firth: bool = False,
    has_intercept: bool = True,
    tol: float = 1e-6,
    start: Start | None = None,
    monitor: Monitor | None = None,
    trace: bool = False,
    is_mixed: bool = False,
    keeps_fills: bool = False,
) -> Solution:
    """Minimise until the distance to the optimum is at most `tol` times the objective.

    `labels` run from 0, with every class present. `weights` are positive. If X `is_mixed`, small
    differences between its columns have been taken already. A Firth fit that `keeps_fills` seeks one maximum.
    """
    n_classes = int(labels.max()) + 1
    n_parameters = (n_classes - 1) * (X.shape[1] + 1)
    if firth and n_parameters > LARGEST_FACTORISED:
        raise ValueError(
            f"firth=True takes at most {LARGEST_FACTORISED:,} coefficients, not {n_parameters:,}. "
            "A finite C alone keeps the estimates finite too."
        )
    is_penalised, null = not penalty.is_zero, None

    options: Any = {"firth": firth, "has_intercept": has_intercept, "tol": tol, "trace": trace}
    on_rows: Any = partial(solve, labels=labels, weights=weights, penalty=penalty, monitor=monitor, **options)

    def on_differences(level: Array) -> Solution | None:
        if is_mixed or (firth and is_penalised) or X.shape[1] >= LARGEST_FACTORISED:
            return None
        mixing = mixing_for(in_memory(X, 0 * labels, level), 1, has_intercept, penalty, X, level)
        return unmixed(on_rows(mixing.rows(X), is_mixed=True, keeps_fills=True), mixing) if mixing else None

    design = plain = Design.of(X).centred() if has_intercept else Design.of(X)
    wild = among_others(plain) if firth or not is_penalised else None
    if firth and wild is not None and not keeps_fills:
        return _firth_beside_fills(plain, wild, labels, partial(on_rows, keeps_fills=True))
    fills = None if wild is None or firth else Fills(plain, wild, labels)
    if firth or not is_penalised:
        level = fills.levelled(weights) if fills else weights
        design, tol = _standardised(design, level, has_intercept), min(tol, UNPENALISED_TOL)
        if X.shape[1] < LARGEST_FACTORISED:
            gram = design.gram(level, ones=True)
            if not has_intercept:
                gram[0] = gram[:, 0] = 0
            if is_in_doubt(gram, has_intercept) and (found := on_differences(level)):
                return found
            null = null_space(gram)
    likelihood = Likelihood(design, labels, weights, n_classes, penalty, has_intercept)
    theta = None if start is None else theta_of(likelihood, start)
    steps: list[Step] = []
    progress = Progress(monitor, (lambda theta: steps.append(_step(likelihood, theta))) if trace else None)
    if trace:
        steps.append(_step(likelihood, likelihood.null_model() if theta is None else theta))
    if firth and null is not None:
        evaluate, avoided = Penalised(likelihood, null.shape[1]), None if is_penalised else null
        starts = [likelihood.null_model()] + ([] if theta is None else [theta])
        point = min(map(evaluate, starts), key=lambda each: each.value)
        point, convergence = newton.minimise(likelihood, point, tol, progress, avoided, evaluate)
    elif is_penalised:
        point, convergence = plan.minimise(likelihood, theta, tol, progress)
        if convergence.status == "stalled" and plain.wild is not None:
            fills = Fills(plain, plain.wild, labels, least=np.sqrt(penalty.l2 / weights.mean()))
        elif convergence.status == "stalled" and (found := on_differences(weights)):
            return found
    elif not fills:
        first = None if theta is None else likelihood.at(theta)
        point, convergence = newton.minimise(likelihood, first, tol, progress, null)
    if fills:
        likelihood = fills.marked(likelihood)
        point, convergence = fills.minimise(likelihood, tol, progress, null)
    return solution(likelihood, point, convergence, null, steps)


def resumed(last: Solution, penalty: Penalty, tol: float, monitor: Monitor) -> Solution | None:
    """The same rows under another ridge, from what the last pass and Hessian found. None if that won't do."""
    before, point, H = last.likelihood, last.point, last.point.recent_hessian
    is_ridge = all(each.l2 > 0 and not each.l1 for each in (before.penalty, penalty))
    if H is None or not is_ridge or before.far or last.mixing is not None:
        return None
    likelihood = replace(before, penalty=penalty)
    gradient = point.gradient - before.ridge[:, None] * point.theta
    start = replace(point, value=likelihood.penalise(point.theta, point.loss, gradient), gradient=gradient)
    start.recent_hessian = H
    point, ending = newton.minimise(likelihood, start, tol, Progress(monitor))
    return None if ending.status == "stalled" else solution(likelihood, point, ending, None, [])


def _firth_beside_fills(design: Design, wild: Any, labels: Array, fit: Callable[..., Solution]) -> Solution:
    """The better of two local optima. In one, Firth's penalty holds rows with wild cells in doubt.

    In the other, those on their own side are beyond it, as they still are with the cells clipped.
    """
    X, rows = design.dense() + design.centre, wild.row
    found, own = fit(X), (np.arange(wild.nnz), labels[rows])

    def is_sure(solution: Solution) -> Array:
        scores = per_class(X[rows] @ solution.coef.T + solution.intercept)
        return (scores[own][:, None] - scores < 100).sum(axis=1) == 1

    ratios, calm = np.zeros(len(X)), X.copy()
    np.maximum.at(ratios, rows, abs(wild.data) / design.sizes[wild.col])
    calm[rows, wild.col] = design.centre[wild.col]
    is_clipped = is_sure(start := fit(calm.copy()))
    if not is_clipped.any():
        return found
    calm[rows, wild.col] += wild.data * np.where(is_clipped, 1e4 / ratios[rows], 1)
    start.coef[:, wild.col[~is_clipped]] = 0
    rival = fit(calm, start=start)
    return min(found, rival, key=_in_units_of_x) if is_sure(rival)[is_clipped].all() else found


def _in_units_of_x(found: Solution) -> float:
    """Firth's objective, whose penalty depends on the columns' scale."""
    return found.point.value - (found.likelihood.n_classes - 1) * np.log(found.likelihood.design.scale).sum()


def unmixed(found: Solution, mixing: Mixing) -> Solution:
    """In the user's columns."""
    planes = mixing.to_raw(np.column_stack([found.intercept, found.coef]))
    steps = [
        replace(step, weights=mixing.to_raw(np.atleast_2d(step.weights)).reshape(step.weights.shape))
        for step in found.trace
    ]
    matrix = mixing.to_raw(np.eye(planes.shape[1])).T
    return replace(found, coef=planes[:, 1:], intercept=planes[:, 0], trace=steps, mixing=matrix)


def solution(
    likelihood: Likelihood, point: Point, convergence: Convergence, null: Array | None, steps: list[Step]
) -> Solution:
    # The shortest of equal fits: twins share alike. Beside wild cells, its rounding would move their scores.
    if not likelihood.is_penalised and null is not None and null.size and not likelihood.far:
        point = replace(point, theta=point.theta - null @ (null.T @ point.theta))
    coef, intercept = likelihood.design.to_raw(point.theta[1:], point.theta[0])
    return Solution(coef.T, intercept, convergence, steps, likelihood, point, null)


def _standardised(design: Design, weights: Array, has_intercept: bool) -> Design:
    if has_intercept:
        return design.standardised(weights)
    squares = design.squares(weights)
    return design.about(scale=np.where(squares > 0, np.sqrt(squares), 1.0))


def theta_of(likelihood: Likelihood, start: Start) -> Array:
    w, intercept = likelihood.design.from_raw(start.coef.T, start.intercept)
    theta = np.ascontiguousarray(np.vstack([intercept * likelihood.has_intercept, w]))
    return theta if likelihood.n_classes == 2 else theta - theta.mean(axis=1, keepdims=True)


def _step(likelihood: Likelihood, theta: Array) -> Step:
    point = likelihood.at(theta)
    w, intercept = likelihood.design.to_raw(theta[1:], theta[0])
    planes = np.column_stack([intercept, w.T])
    errors = np.sum(point.probabilities().argmax(axis=1) != likelihood.labels)
    return Step(planes[0] if len(planes) == 1 else planes, point.value, int(errors), np.empty(0, np.intp))

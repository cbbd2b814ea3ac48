"""A duality gap that needs no penalty, and that huge columns don't drown in rounding.

Any probabilities for the rows give a lower bound on the optimum if their gradient is 0. Newton's step
makes it 0 to first order, so the first-order probabilities after it serve, provided that none is negative.
Their gap is then at most g' H^-1 g. A probability that the step would more than halve belongs to a row on
its way out of doubt, whose curvature hides how far the others have to go. It is set to 0, at the cost of its
loss, and the step is found again. Under a penalty, only the columns with large gradients need the step.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.costs import LARGEST_FACTORISED
from separatrix.solvers.logistic.factors import Blocks
from separatrix.solvers.logistic.far_rows import class_scores, per_class
from separatrix.solvers.logistic.hessian import factorised_hessian, hessian
from separatrix.solvers.logistic.lbfgs import InverseHessian
from separatrix.solvers.logistic.problem import Likelihood, Point


def exists(likelihood: Likelihood) -> bool:
    """False for an unpenalised model too large for its Hessian to be formed."""
    return likelihood.is_penalised or (likelihood.n_classes - 1) * likelihood.shape[0] <= LARGEST_FACTORISED


def beside_far_rows(likelihood: Likelihood, point: Point, enough: float) -> float:
    """`Likelihood.gap`, after the far rows' probabilities have taken up the gradient in their wild cells."""
    if not ((far := likelihood.far) and far.can_factorise(likelihood.shape[1], len(far.columns))):
        return np.inf
    p = point.probabilities(far.rows)
    roots = far.roots(p, cells := far.cells[:, far.columns].toarray())
    axes, sizes, _ = np.linalg.svd(roots.reshape(len(roots), -1).T, full_matrices=False)
    is_stiff = sizes > max(1e-12 * sizes[0], likelihood.penalty.l2**0.5)
    slopes = point.gradient[1 + far.columns].ravel() @ axes[:, is_stiff]
    step = -axes[:, is_stiff] @ (slopes / sizes[is_stiff] ** 2)
    growth = _growth(p, per_class(cells @ step.reshape(roots.shape[1:]))).clip(-1)
    mean = (p * growth).sum(axis=1, keepdims=True)
    growth = (growth - mean) / (1 + mean)
    own = replace(likelihood, design=far.design, weights=far.weights)
    moved = replace(point, gradient=point.gradient + own.gradient_of(p * growth))
    return far.weights @ (p * growth**2).sum(axis=1) + likelihood.gap(moved, enough)


def on_a_sample(likelihood: Likelihood, point: Point, enough: float) -> float:
    """The gap if only a few rows' probabilities take up the gradient, which is looser but needs no pass."""
    size = costs.starting_sample(likelihood.design, likelihood.shape[1])
    if likelihood.far or not (size and len(point.curvatures)):  # Distributed rows aren't at hand.
        return np.inf
    rows = np.arange(size) * len(point.curvatures) // size
    own = likelihood.take(rows, likelihood.weights[rows])
    return after_newton_step(own, replace(own.at(point.theta), gradient=point.gradient), enough, None, 1)[0]


def after_newton_step(
    likelihood: Likelihood, point: Point, enough: float, null: Array | None, most_rounds: int = 8
) -> tuple[float, Array]:
    """The gap, or infinity; and Newton's step without the rows that are on their way out of doubt."""
    (width, k), theta = likelihood.shape, point.theta
    steps: list[Array] = []
    shares = np.square(point.gradient).sum(axis=1) / np.maximum(likelihood.ridge, 1e-100)
    shares[0], head = np.inf, np.arange(width)
    if likelihood.is_penalised:
        head = np.sort(np.argsort(-shares)[: min(np.sum(shares > enough / width), LARGEST_FACTORISED // k)])
    for _ in range(most_rounds):
        cost, gradient, H, roots = likelihood.sum(_derivatives, point, steps, head)
        gradient = gradient + likelihood.ridge[:, None] * theta
        if len(head) == width and not steps and not roots:
            point.information = H[width * (k > 1) :, width * (k > 1) :].copy()
        factors, least_pivot = factorised_hessian(likelihood, H[None], null, head)
        inverse, step = InverseHessian((len(head), k), Blocks(factors, k)), np.zeros((width, k))
        if roots:
            inverse.add_low_rank(np.concatenate(roots))
        step[head], decrement = inverse.direction(gradient[head], 0.0)
        n_emptied, change = likelihood.sum(_after, point, steps, step, len(head) < width)
        if n_emptied and cost <= enough:
            steps.append(step)
            continue
        rest = np.delete(np.square(gradient + change).sum(axis=1), head) / np.delete(likelihood.ridge, head)
        # Without a penalty, the Hessian is rightly singular once the rows that are separated have left it.
        is_blurred = least_pivot < 1e-10 and (likelihood.is_penalised or (likelihood.far and not roots))
        is_lost = n_emptied or is_blurred
        return np.inf if is_lost else cost + 2 * decrement + rest.sum() / 2, step
    return np.inf, step


def _derivatives(own: Likelihood, point: Point, steps: list[Array], head: Array) -> tuple[Any, ...]:
    """The cost of the probabilities that `steps` empty, and without them the gradient and the Hessian."""
    cost, gradient = 0.0, point.gradient - own.ridge[:, None] * point.theta
    if steps:
        cost, p = _emptied(own, point, steps)
        is_own = own.labels[:, None] == np.arange(own.n_classes)
        others = np.where(is_own, 0, p)
        gradient = own.gradient_of(np.where(is_own, -others.sum(axis=1, keepdims=True), p))
        curvatures = own.weights * (p[:, 0] * p[:, 1] if own.n_classes == 2 else (p * (1 - p)).sum(axis=1))
        point = replace(point, curvatures=curvatures, kept=point.kept if own.n_classes == 2 else p.T.copy())
    far, roots = own.far, []
    if far and far.can_factorise(own.shape[1], len(head)):
        Z = np.insert(far.design.of_columns(head[1:] - 1).dense(), 0, own.has_intercept, axis=1)
        roots = [far.roots(p[far.rows] if steps else point.probabilities(far.rows), Z)]
        point = replace(point, curvatures=point.curvatures.copy(), weights=point.weights.copy())
        point.curvatures[far.rows] = point.weights[far.rows] = 0
    if len(head) < own.shape[0]:
        own = replace(own, design=own.design.of_columns(head[1:] - 1))
    return cost, gradient, hessian(own, point), roots


def _after(
    own: Likelihood, point: Point, steps: list[Array], step: Array, needs_change: bool
) -> tuple[int, Any]:
    """How many more probabilities the step empties and, if asked, how it changes the gradient."""
    moves = class_scores(own.design, step)
    if abs(moves).max() < 0.25 and not needs_change:
        return 0, 0.0
    p = _emptied(own, point, steps)[1]
    growth = _growth(p, moves)
    return int(np.sum((growth < -0.5) & (p > 0))), own.gradient_of(p * growth) if needs_change else 0.0


def _emptied(own: Likelihood, point: Point, steps: list[Array]) -> tuple[float, Array]:
    cost, p = 0.0, point.probabilities()
    for step in steps:
        lost = np.where(_growth(p, class_scores(own.design, step)) < -0.5, p, 0)
        p = p - lost
        kept = p.sum(axis=1)
        cost, p = cost + own.weights @ np.log1p(lost.sum(axis=1) / kept), p / kept[:, None]
    return cost, p


def _growth(p: Array, moves: Array) -> Array:
    """Each probability's relative change, to first order."""
    moves = moves - moves[np.arange(len(p)), p.argmax(axis=1), None]
    return moves - (p * moves).sum(axis=1, keepdims=True)

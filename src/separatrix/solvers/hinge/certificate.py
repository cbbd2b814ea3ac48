"""The certificate on which every solver of the linear SVM stops.

Any plane and any feasible alphas bracket the optimum, and the duality gap is the width of that bracket.
A solver's alphas are first made feasible, and its plane is given the best intercept and length.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import daxpy

from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.progress import Progress
from separatrix.solvers.result import Convergence, report

_MOST_HUGE = 3000


@dataclass(frozen=True)
class Bracket:
    """A plane with its slacks, feasible alphas, and the objective of each."""

    plane: Array
    slacks: Array
    alphas: Array
    primal: float
    dual: float

    @property
    def relative_gap(self) -> float:
        return relative_gap(self.primal, self.dual)


# How a solver is called: with the problem, a start if there is one, and the relative gap at which to stop.
Improve = Callable[[Problem, Bracket | None, float, Progress], Bracket]


def relative_gap(primal: float, dual: float) -> float:
    return max(0.0, 1 - dual / primal) if 0 < primal < np.inf and math.isfinite(dual) else 1.0


def ending(primal: float, dual: float, tol: float, n_steps: int, is_late: bool) -> Convergence:
    gap = relative_gap(primal, dual)
    status = "optimal" if gap <= tol else "time limit" if is_late else "stalled"
    return report(status, primal, primal * min(1, gap), n_steps)


def narrower(found: Bracket, best: Bracket | None) -> Bracket:
    return found if best is None or found.relative_gap <= best.relative_gap else best


def certify(problem: Problem, plane: Array, alphas: Array) -> Bracket:
    """Work both objectives out afresh from the rows."""
    plane, slacks = plane.copy(), problem.slacks(plane)
    alphas = _balanced(problem, alphas) if problem.has_intercept else alphas
    square_sum = alphas @ (alphas / problem.weights) if problem.is_squared else 0.0
    dual = problem.dual(alphas.sum(), square_sum, dual_w_of(problem.design, problem.signs, alphas))
    if problem.has_intercept and not problem.is_squared:
        shift = _best_shift(problem, slacks)
        plane[0] += shift
        slacks = daxpy(problem.signs, slacks, a=-shift)
    best = Bracket(plane, slacks, alphas, problem.primal(plane, problem.loss(slacks)), dual)
    others = [stretched(problem, best, factor) for factor in _stretches(problem, plane, slacks)]
    return min([best, *others], key=lambda each: each.primal)


def stretched(problem: Problem, found: Bracket, factor: float) -> Bracket:
    plane, slacks = factor * found.plane, 1 - factor * (1 - found.slacks)
    return Bracket(plane, slacks, found.alphas, problem.primal(plane, problem.loss(slacks)), found.dual)


def clearing(slack: float) -> float:
    """The stretch of a plane that takes a row with this slack, under 1, out of the margin."""
    return (1 + 1e-14) / (1 - slack)


def balancing(totals: Array) -> Array:
    """Factors for the two classes' alphas, which have these sums, that remove the imbalance."""
    return totals.min() / np.maximum(totals, 1e-300)


def dual_w_of(design: Design, signs: Array, alphas: Array) -> Array:
    """Sum z alpha x, with its rounding error added, less what a change in the alphas' 11th digit removes.

    That matters only in a huge column, such as a time in nanoseconds, where rounding would swamp the gap.
    Huge columns that move together can't be told apart by such a change, so they get less of it.
    Only the result's length has a meaning.
    """
    dual_w, total = design.multiply_transposed(signs * alphas), alphas.sum()
    if not total or (total * design.typical_square < 1e14 and design.wild is None):
        return dual_w
    squares = (alphas / alphas.max()) ** 2
    lengths = alphas.max() * np.sqrt(squares.sum() * design.squares(squares))
    huge = np.flatnonzero(lengths**2 > 1e14 * total)
    if 0 < len(huge) <= _MOST_HUGE:
        gram = design.of_columns(huge).gram(squares)
        # Copies of a column count as one. Filled rows would make any columns look like copies.
        marks = gram.diagonal() if design.wild is None else huge
        _, distinct, kinds = np.unique(marks, return_index=True, return_inverse=True)
        roots = np.sqrt(gram.diagonal()[distinct])
        values, vectors = np.linalg.eigh(gram[distinct][:, distinct] / np.outer(roots, roots))
        shares = (dual_w[huge] / lengths[huge])[distinct]
        options = (lengths[huge] * left[kinds] for left in _uncancelled(shares, values, vectors))
        dual_w[huge] = min(options, key=np.linalg.norm)
    return dual_w


def _uncancelled(shares: Array, values: Array, vectors: Array) -> tuple[Array, Array]:
    """What such a change leaves of sums over columns of length 1: column by column, or by principal axes."""
    noise = 1e-14 * len(shares)
    apart = 1 / (vectors**2 @ (1 / np.maximum(values, 1e-16)))  # Squared, from the span of the others.
    by_column = np.maximum(0, abs(shares) + 2e-16 - 1e-11 * np.sqrt(np.maximum(0, apart - noise)))
    parts, reaches = shares @ vectors, 1e-11 * np.sqrt(np.maximum(0, values - noise))
    rounding = 2e-16 * np.linalg.norm(vectors[:, reaches < 1e-15], axis=1)
    return by_column, abs(vectors @ (parts - parts.clip(-reaches, reaches))) + rounding


def _balanced(problem: Problem, alphas: Array) -> Array:
    """The alphas with no imbalance. Free rows give way if they can: to first order that costs nothing."""
    signs, imbalance = problem.signs, problem.signs @ alphas
    room = np.minimum(alphas, problem.cap * problem.weights - alphas)
    wild = problem.design.wild
    if wild is not None and room.sum() - room[np.unique(wild.row)].sum() > abs(imbalance):
        room[wild.row] = 0  # The least change in these rows' alphas would show.
    if abs(imbalance) < (total := room.sum()):
        room *= signs
        room *= -imbalance / total
        return np.add(room, alphas, out=room)
    labels = (signs > 0).view(np.uint8)
    return alphas * balancing(np.bincount(labels, alphas, 2))[labels] if imbalance else alphas


def _best_shift(problem: Problem, slacks: Array) -> float:
    """The change of intercept that minimises the hinge loss: the midpoint, if a whole interval does."""
    signs, weights = problem.signs, problem.weights
    if problem.is_hard:
        return (slacks[signs > 0].max() - slacks[signs < 0].max()) / 2
    # The loss has a kink wherever a row meets the margin, so its minimum is a weighted quantile of them.
    total, near = weights.sum(), np.empty(len(signs) + 1, np.intp)
    wanted, rounding = (total + weights @ signs) / 2, 1e-12 * total
    for distance in (3e-4, 3e-3, 0.03, np.inf) if len(signs) > 2000 else (np.inf,):
        count, before, within = _kinks_within(slacks, signs, weights, distance, near)
        if before < wanted - rounding and wanted + rounding < before + within:
            rows = near[:count]
            order = np.argsort(kinks := signs[rows] * slacks[rows])
            ends = np.searchsorted(
                before + np.cumsum(weights[rows[order]]), [wanted - rounding, wanted + rounding]
            )
            return kinks[order[np.minimum(ends, count - 1)]].sum() / 2
    return 0.0


def _stretches(problem: Problem, plane: Array, slacks: Array) -> list[float]:
    """With a large C, rows just inside the margin cost far more than the longer w that clears them."""
    length = plane[1:] @ plane[1:]
    cleared = [slacks.max()] if length < problem.C else []
    if problem.cap < np.inf:
        # The objective's slope in the stretch, which rises as each row clears the margin.
        slope = length - problem.C * _margins_inside(slacks, problem.weights)
        near = np.flatnonzero((slacks > 0) & (slacks < 0.02)) if slope < -0.02 * length else np.arange(0)
        near = near[np.argsort(slacks[near])]
        slopes = slope + problem.C * np.cumsum(problem.weights[near] * (1 - slacks[near]))
        cleared += list(slacks[near[slopes >= 0][:1]])
    return [clearing(slack) for slack in cleared if slack < 1]


@fast_jit
def _kinks_within(
    slacks: Array, signs: Array, weights: Array, distance: float, near: Array
) -> tuple[int, float, float]:
    """List the rows this near the margin. Returns their count, the weight before them, and theirs."""
    count, before, within = 0, 0.0, 0.0
    for i in range(len(slacks)):
        before += weights[i] * (signs[i] * slacks[i] <= -distance)
    for i in range(len(slacks)):
        if abs(slacks[i]) < distance:
            near[count] = i
            count += 1
            within += weights[i]
    return count, before, within


@fast_jit
def _margins_inside(slacks: Array, weights: Array) -> float:
    total = 0.0
    for i in range(len(slacks)):
        total += weights[i] * (1 - slacks[i]) * (slacks[i] > 0)
    return total

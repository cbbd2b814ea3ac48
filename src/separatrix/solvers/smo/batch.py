"""Small problems, each solved by SMO in one compiled call, which frees the interpreter for other threads.

A pair of classes of 40 rows is solved in less time than Python takes to describe it. Pairs that don't
meet the stopping rule here, within a modest number of steps, are left to the full solver.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.jit import frozen, jit
from separatrix.matrix.kernels.columns import LookedUp, gather
from separatrix.matrix.kernels.square import (
    Recipe,
    Square,
    filled,
    gathered,
    no_recipe,
    on_demand,
    product,
    times,
)
from separatrix.matrix.types import Array
from separatrix.solvers.costs import ROW_BY_ROW
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.smo import stopping
from separatrix.solvers.smo.pairs import move_to, optimise_pairs
from separatrix.solvers.smo.problem import Variables, dual_objective, guess_factor, set_up, subset, variables
from separatrix.solvers.smo.selection import active_set
from separatrix.solvers.smo.stopping import TINY, TINY_SHARE, Optimality, Rule, assess, assessed

_MOST_ROUNDS = 20
_ROWS_CHECKED = 64


class SmallFit(NamedTuple):
    beta: Array
    intercept: float
    n_steps: int


def solve_small(K: Array, signs: Array, costs: Array, tol: float, most_steps: int) -> SmallFit:
    """The C-SVM after so many steps, or at a violation of `tol`. The caller judges the result."""
    n, rule = len(signs), Rule(tol, False, 0.0, 0.0, 0.0)
    v = variables(signs, costs, 0.0, np.zeros(n), np.zeros(n))
    square = filled(LookedUp(partial(gather, frozen(np.ascontiguousarray(K))), np.arange(n), K.dtype))
    beta, n_steps = optimise_pairs(square, v, assessed(v, rule, 0.0, 0.0), tol, most_steps)
    move_to(square, v, beta)
    return SmallFit(v.beta, assessed(v, rule, 0.0, 0.0).offset[0], n_steps)


class Fits(NamedTuple):
    """The results of every pair. `beta[k, row]` and `scores[k, row]` are from the row's pair with class k."""

    beta: Array
    scores: Array
    is_done: Array
    intercepts: Array
    Cs: Array
    objectives: Array
    gaps: Array
    n_steps: Array
    float32_errors: Array  # Of a score; inf where it was not measured.
    score_stds: Array

    @staticmethod
    def empty(n_classes: int, n_rows: int) -> "Fits":
        n_pairs = n_classes * (n_classes - 1) // 2
        beta, scores = np.zeros((2, n_classes, n_rows))
        intercepts, Cs, objectives, gaps, stds = np.zeros((5, n_pairs))
        is_done, n_steps = np.zeros(n_pairs, bool), np.zeros(n_pairs, np.intp)
        return Fits(
            beta, scores, is_done, intercepts, Cs, objectives, gaps, n_steps, np.full(n_pairs, np.inf), stds
        )


class _Pairs(NamedTuple):
    classes: Array  # A column for each pair.
    order: Array
    starts: Array
    sources: Array
    weights: Array
    Cs: Array
    nu: float  # 0 for the C-SVM.
    tol: float
    is_definite: bool


@dataclass(frozen=True)
class Batch:
    """Tiny pairs take their values from K, the float64 matrix of all rows, and larger ones from a recipe."""

    order: Array  # The rows, class by class,
    starts: Array  # and where each class starts.
    sources: Array  # Each row's number in K or in the recipes.
    is_definite: bool
    K: Array | None = None
    recipes: tuple[Recipe, Recipe] | None = None  # To solve with, and in float64 to check with.

    def solve(
        self, weights: Array, Cs: Array, nu: float | None, tol: float, monitor: Monitor, last: Fits | None
    ) -> Fits:
        """Each pair's costs are its C times the weights, as in `solve.Problem`. `last` gives the starts."""
        n_classes, settings = len(self.starts) - 1, (float(nu or 0), float(tol), self.is_definite)
        fits, classes = Fits.empty(n_classes, len(weights)), np.array(np.triu_indices(n_classes, 1))
        pairs = _Pairs(classes, self.order, self.starts, self.sources, weights, Cs, *settings)
        recipe, exact = self.recipes or (no_recipe(np.dtype(float)), None)
        most = simd.padded(min(2 * np.diff(self.starts).max(), ROW_BY_ROW), np.float32) if exact else 0

        def task(span: slice) -> None:
            if n_classes > 2:
                monitor.stage = f"pair {span.start + 1} of {len(Cs)}"
            if not monitor.out_of_time(int(span.start and fits.n_steps[span.start - 1]), 1.0):
                room = simd.aligned((most * most * 3 // 2,), recipe.head.dtype)  # For all rows, and for half.
                _solve_pairs(pairs, span.start, span.stop, self.K, recipe, exact, last or fits, fits, room)

        n_rows = 2 * len(weights) / n_classes
        threads.run(task, threads.shares(len(Cs), 20 * n_rows * (n_rows + 500)))
        return fits


@jit
def _solve_pairs(
    pairs: _Pairs,
    begin: int,
    end: int,
    K: Array | None,
    recipe: Recipe,
    exact: Recipe | None,
    last: Fits,
    fits: Fits,
    room: Array,
) -> None:
    """One of K and `exact` is None, and Numba compiles only the other's branches."""
    order, starts = pairs.order, pairs.starts
    for number in range(begin, end):
        first, second = pairs.classes[0, number], pairs.classes[1, number]
        n_first = starts[first + 1] - starts[first]
        n, C, old_C = n_first + starts[second + 1] - starts[second], pairs.Cs[number], last.Cs[number]
        if n > (ROW_BY_ROW if K is None else TINY):
            continue
        rows, sources, others = np.empty(n, np.intp), np.empty(n, np.intp), np.empty(n, np.intp)
        signs, weights, guess = np.empty(n), np.empty(n), np.empty(n)
        for k in range(n):
            row = rows[k] = order[starts[first] + k] if k < n_first else order[starts[second] + k - n_first]
            signs[k], others[k] = (-1, second) if k < n_first else (1, first)
            sources[k], weights[k] = pairs.sources[row], pairs.weights[row]
            guess[k] = last.beta[others[k], row]
        if K is not None:
            square = gathered(K, sources, recipe)
        if exact is not None:
            square = on_demand(recipe, sources, room)
        factor = C / old_C if pairs.nu and old_C else guess_factor(guess, weights, old_C, C)
        costs, total_cost, size = weights, 0.0, 0.0
        for k in range(n):
            costs[k], guess[k] = C * weights[k], factor * guess[k]
            total_cost, size = total_cost + costs[k], size + abs(square.diagonal[k]) / n
        resolution = np.finfo(square.values.dtype).eps * size
        rule = Rule(pairs.tol, pairs.is_definite, pairs.nu * total_cost, resolution, 0.0)
        v = set_up(signs, costs, rule.alpha_sum, guess, np.zeros(n))
        found, fits.n_steps[number] = _solve(square, v, rule, exact, room)

        is_sure, error = stopping.is_clear_of_rounding(found, rule.tol, total_cost), np.inf
        if exact is not None and found.is_met and square.values.itemsize == 4:
            found, error = _corrected(exact, sources, v, rule, found)
            is_sure = error <= rule.tol * found.rho / 5
        rho, intercept, fits.objectives[number], fits.gaps[number] = stopping.as_c_svm(found, rule.has_gap)
        fits.intercepts[number], fits.Cs[number] = intercept, C / rho
        total = squares = 0.0
        for k in range(n):
            score = (v.targets[k] - v.residuals[k]) / rho
            fits.beta[others[k], rows[k]] = v.beta[k] / rho
            fits.scores[others[k], rows[k]] = score + intercept
            total, squares = total + score, squares + score**2
        std = fits.score_stds[number] = np.sqrt(max(0.0, squares / n - (total / n) ** 2))
        is_blurred = rule.tol * std < error / rho < np.inf  # See `solve`.
        fits.is_done[number] = found.is_met and is_sure and not is_blurred
        fits.float32_errors[number] = error / rho


@jit
def _solve(
    square: Square, v: Variables, rule: Rule, exact: Recipe | None, room: Array
) -> tuple[Optimality, int]:
    """SMO, with shrinking where there is a recipe. Returns the figures and the number of steps."""
    n, n_steps = len(v.beta), 0
    is_tiny = n <= TINY and square.values.itemsize == 8
    for k, score in enumerate(times(square, v.beta)):
        v.residuals[k] -= score
    found, most_steps = assess(v, rule, dual_objective(v), 0.0), 40 * min(n, TINY) + 1000
    for _ in range(_MOST_ROUNDS):
        if found.is_met and not (is_tiny and found.violation > 2 * TINY_SHARE * rule.tol * found.rho):
            break
        aim = max(stopping.final_violation(found, rule.tol, is_tiny), found.rounding / 16)
        part_square, part, places, beta = square, v, np.arange(n), v.beta.copy()
        if exact is not None and n > TINY:
            active, _ = active_set(v, found, found.violation / 2)
            is_few = 2 * len(active) <= n  # Then the round is a long one on those alone.
            aim = max(aim, found.violation / (30 if is_few else 3))
            if is_few:
                part_square = on_demand(
                    square.recipe, _taken(square.rows, active), room[square.values.size :]
                )
                part, places = subset(v, active), active
        own, taken = optimise_pairs(part_square, part, found, aim, most_steps - n_steps)
        for place, k in enumerate(places):  # type: ignore[assignment]
            beta[k] = own[place]
        move_to(square, v, beta)
        n_steps += taken
        found = assess(v, rule, dual_objective(v), found.shift)
    return found, n_steps


@jit
def _taken(rows: Array, places: Array) -> Array:
    """`rows[places]`, which Numba takes far longer to compile."""
    out = np.empty_like(places)
    for place, k in enumerate(places):
        out[place] = rows[k]
    return out


@jit
def _corrected(
    exact: Recipe, rows: Array, v: Variables, rule: Rule, found: Optimality
) -> tuple[Optimality, float]:
    """Work the residuals near the margin out again in float64. Returns the figures and the worst error."""
    reach = 4 * rule.tol * found.rho
    near, _ = active_set(v, found, reach)
    while len(near) < _ROWS_CHECKED and reach < found.rho:  # Too few would say little of the rest's errors.
        reach *= 2
        near, _ = active_set(v, found, reach)
    worst = 0.0 if len(near) else np.inf
    for place, score in enumerate(product(exact, rows, v.beta, _taken(rows, near))):
        k = near[place]
        worst, v.residuals[k] = max(worst, abs(v.targets[k] - score - v.residuals[k])), v.targets[k] - score
    return assess(v, rule, dual_objective(v), found.shift), worst

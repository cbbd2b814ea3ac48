"""The linear SVM by dual coordinate descent with shrinking, and with a free intercept.

Each step maximises the dual in one alpha and costs one row, as in LIBLINEAR's `solve_l2r_l1l2_svc`. An
augmented Lagrangian, whose multiplier is the intercept, removes the imbalance. Rows that gain most are
visited again at once. That is quick where rows are nearly orthogonal or C is small. A slow descent is
accelerated in two ways:

- Before each pass, Nesterov's momentum carries the alphas on by a share of their last move.
- A column that is large in several rows, as a common word or one in large units is, makes each step undo
  the others. So a diagonal preconditioner scales its effect: w = anchor + factor * (dual's w - anchor).
  The anchor follows w, which makes this a proximal point method with the same optimum.

It stops on the duality gap. It can be far slower than Newton's method, so it also works to a budget.
"""

from dataclasses import replace

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.passes import Visits
from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.hinge import coordinate_loops as loops
from separatrix.solvers.hinge.certificate import Bracket, certify, narrower
from separatrix.solvers.hinge.problem import RIDGE, Problem
from separatrix.solvers.progress import Progress

_CALL, _SLICE = 3e4, 5e7  # In stored values: a return to Python, and the work between looks at the clock.
_PATIENCE = 5  # The passes after which a descent is accelerated, unless it is nearly there.
_SHARDS = 4  # Of a rough start. With more, their mean is so rough that Newton's method loses by it.
_MASS = 20  # No column may make up more than this many of the free rows' squared lengths,
_SHARE = 0.02  # nor, past one, more than this share of those that it is in.


def suits(problem: Problem) -> bool:
    return problem.penalty == RIDGE and budget(problem) > 0


def budget(problem: Problem) -> float:
    """The passes that cost a little more than Newton's method would, or 0 if they are unlikely to do."""
    design, (n, d) = problem.design, problem.design.shape
    order = n if costs.row_space_is_smaller(design) else d
    if order > costs.LARGEST_FACTORISED:
        return 3000
    if costs.row_space_is_cheap(design):
        return 0
    hardness = problem.C * problem.weights.mean() * design.typical_square
    newton = costs.hinge_newton(design, order, hardness, problem.is_squared)
    affordable = (newton - costs.COORDINATE_SET_UP) / n / costs.coordinate_step(design)
    # The passes needed grow with C |x|^2 where classes overlap, which few rows to a column seldom do.
    expected = 4 + min(5 * np.sqrt(hardness), 16 * n / d)
    return 1.5 * affordable if expected < affordable else 0


def rough_start(problem: Problem, progress: Progress) -> Bracket:
    """A few passes at a C so small that they nearly solve it. The alphas suit any larger C too.

    Shards of the rows are solved side by side, each as if it were the whole, and their answers averaged.
    """
    easy = 2 / problem.design.typical_square / problem.weights.mean()
    descent = _Descent(replace(problem, C=min(_SHARDS * problem.C, easy)), None, 1e-2)
    order = np.random.default_rng(0).permutation(len(problem.signs)).astype(np.uint32)
    plane = np.mean(threads.run(descent.plane_of_shard, np.array_split(order, _SHARDS)), axis=0)
    progress.step(plane.copy, 1.0, 3)
    return certify(problem, plane, descent.alphas() / _SHARDS)


def improve(problem: Problem, start: Bracket | None, tol: float, progress: Progress) -> Bracket:
    """The first bracket within `tol`, or the narrowest when the budget is spent."""
    descent, best = _Descent(problem, start, tol), start
    most_visits = budget(problem) * len(problem.signs)
    while True:
        descent.run(most_visits, progress)
        is_over = progress.is_late or descent.state["visits"] >= most_visits
        if is_over or descent.may_be_done:
            found = certify(problem, descent.plane(), descent.alphas())
            best = narrower(found, best)
            if is_over or best.relative_gap <= tol:
                return best
            descent.review(found.slacks, found.relative_gap, best.relative_gap)
        else:
            descent.review(problem.slacks(descent.plane()), None, best.relative_gap if best else 1.0)


class _Descent:
    """The solver's memory, and its policy: when to look at the shrunk rows, and when to accelerate."""

    def __init__(self, problem: Problem, start: Bracket | None, tol: float) -> None:
        design, (n, d) = problem.design, problem.design.shape
        self._problem, self._tol = problem, tol
        w = design.multiply_transposed(problem.signs * start.alphas) if start else np.zeros(d)
        self._memory = loops.Memory.of(Visits.of(design), w, n)
        table, self.state = self._memory.table, self._memory.states[0]
        table["weight"], table["square"] = problem.signs * problem.weights, np.nan
        state, visit_cost = self.state, 16 + costs.row_length(design)
        state["cap"], state["dual_ridge"], state["visit_cost"] = problem.cap, problem.dual_ridge, visit_cost
        state["threshold"], state["n_active"], state["goal"] = np.inf, n, 1.5 * tol
        state["batched_from"] = costs.rows_beyond_cache(design)
        if n >= state["batched_from"]:
            self._memory = self._memory._replace(products=np.empty(8))
        state["rho"] = state["least_rho"] = 0.05 * design.typical_square * problem.has_intercept
        if start:
            table["alpha"], state["intercept"], state["dual"] = start.alphas, start.plane[0], start.dual
        # These three are counted in visits. With more columns than rows, most rows settle in one pass.
        self._next_review = n if d > n else 5 * n
        self._interval = max(2 * n, 10 * _CALL / visit_cost)
        self._patience = _PATIENCE * (n + d / visit_cost)

    @property
    def may_be_done(self) -> bool:
        """Momentum spoils the running estimate of the gap, so with it each review takes a certificate."""
        return self._is_accelerated or self.state["gap"] <= self.state["goal"]

    @property
    def _is_accelerated(self) -> bool:
        return len(self._memory.anchor) > 0

    def alphas(self) -> Array:
        return self._memory.table["alpha"].copy()

    def plane(self) -> Array:
        return self._memory.plane()

    def plane_of_shard(self, rows: Array) -> Array:
        """After three passes over these rows alone. Shards share only the table of the rows' alphas."""
        memory = self._memory.of_shard(rows)
        loops.descend(memory, 3.0 * len(rows))
        return memory.plane()

    def run(self, most_visits: float, progress: Progress) -> None:
        """Passes until the estimate of the gap meets its goal, a review is due, or time or budget is up."""
        state, limit = self.state, min(most_visits, self._next_review)
        while True:
            passes = state["passes"]
            stride = state["visits"] / 10 + 1 if progress.is_traced else _SLICE / state["visit_cost"]
            loops.descend(self._memory, float(min(state["visits"] + stride, limit)))
            is_late = progress.step(self.plane, state["gap"], int(state["passes"] - passes))
            if is_late or state["gap"] <= state["goal"] or state["visits"] >= limit:
                return

    def review(self, slacks: Array, true_gap: float | None, best_gap: float) -> None:
        """Bring back the rows that were shrunk wrongly, and set the course until the next review."""
        state = self.state
        loops.unshrink(self._memory, slacks)
        state["visits"] += len(slacks) / 2 + _CALL / state["visit_cost"]
        if true_gap and state["goal"]:
            state["goal"] = max(state["gap"] * 0.7 * self._tol / true_gap, state["goal"] / 4)
        is_nearly_there = not self._is_accelerated and state["gap"] < 300 * self._tol
        if state["visits"] >= self._patience * (3 if is_nearly_there else 1):
            self._accelerate(is_stuck=self._is_accelerated and best_gap > 0.1 and not self._problem.is_hard)
            self._patience, state["goal"] = 2 * state["visits"], 0
        self._next_review = (1.15 if self._is_accelerated else 1.3) * state["visits"] + self._interval

    def _accelerate(self, is_stuck: bool) -> None:
        """Choose the preconditioner for the rows that are now free, and anchor w where it is."""
        problem, memory, alphas, anchor = self._problem, self._memory, self.alphas(), self.plane()[1:]
        free = np.flatnonzero((alphas > 0) & (alphas < problem.cap * problem.weights))
        factors, squares = _preconditioner(problem, memory.visits, free, is_stuck)
        if squares.any():  # The intercept is one more column that is in every row.
            typical = np.median(squares[squares > 0]) * problem.has_intercept
            self.state["rho"] = self.state["least_rho"] = typical * min(0.05, _MASS / len(free))
        w = anchor + factors * (problem.design.multiply_transposed(problem.signs * alphas) - anchor)
        visits = Visits.of(problem.design, factors)
        memory.table["last_alpha"], memory.table["square"] = alphas, np.nan
        self._memory = memory._replace(visits=visits, w=visits.vector(w), last_w=w, anchor=anchor)


def _preconditioner(problem: Problem, visits: Visits, free: Array, is_stuck: bool) -> tuple[Array, Array]:
    """The columns' factors, and the free rows' squared lengths under them.

    If the descent is stuck, each column gets one row's worth, until C |x|^2 is about 10.
    """
    n, d = problem.design.shape
    factors, least = visits.factors if len(visits.factors) else np.ones(d), is_stuck * 10 / problem.C
    for turn in range(30):
        masses, counts, squares = loops.column_masses(Visits(visits.rows, factors), free, least)
        if not is_stuck:  # On tall data every column is in many rows, and there are few to share them.
            crowding = max(1, n / d, 2 * len(free) / (1 + np.count_nonzero(counts)))
            masses /= crowding * np.clip(_SHARE * counts, 1, _MASS)
        factors = factors / np.maximum(masses, factors)
        if masses.max() < 1.5:
            break
        # A column that dwarfs the rest of its rows would need many more turns.
        if turn == 3 and squares.max() > 1e3 * problem.design.typical_square:
            shares = factors * problem.design.squares() / problem.design.typical_square
            factors /= np.where((masses > 1.5) & (shares > 1e3), n * shares, 1)
    return factors, squares

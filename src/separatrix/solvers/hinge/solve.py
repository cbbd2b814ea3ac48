"""The two-class linear SVM with a free intercept: the one way in. `problem` states the problem."""

from dataclasses import dataclass, replace

import numpy as np

from separatrix.matrix.design import Design
from separatrix.matrix.types import Array
from separatrix.solvers.hinge import reductions
from separatrix.solvers.hinge.certificate import Bracket, certify, ending, stretched
from separatrix.solvers.hinge.plan import minimise
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.progress import Progress
from separatrix.solvers.result import Convergence
from separatrix.solvers.separability import hulls
from separatrix.solvers.trace import Step

# Where precision is nearly free, and for the hard margin, the solver goes on past `tol`.
_SMALL, _SMALL_TOL, _HARD_TOL = 20_000, 1e-7, 1e-10

NO_PLANE = (
    "No plane beats w = 0 by more than tol, so the scores say next to nothing about the rows. Try "
    'class_weight="balanced", the squared hinge, a larger C or a kernel.'
)


@dataclass(frozen=True)
class Start:
    """A plane in the units of X and, if they belong to these rows, alphas. Any C may have given them."""

    w: Array
    intercept: float
    alphas: Array | None


@dataclass(frozen=True)
class Solution(Start):
    """It serves as the start of another solve."""

    alphas: Array
    convergence: Convergence
    trace: list[Step]


def solve(
    design: Design,
    signs: Array,
    costs: Array,
    *,
    squared: bool = False,
    has_intercept: bool = True,
    tol: float = 1e-4,
    start: Start | None = None,
    monitor: Monitor | None = None,
    trace: bool = False,
) -> Solution:
    """Minimise until the duality gap is at most `tol` times the objective.

    `design` is `Design.of(X)`, or `.centred()` of that to save the work in repeated solves. `signs` are
    -1.0 or 1.0. `costs` are C times each row's weight: all positive, and all infinite for the hard
    margin, which raises `NotSeparableError` if there is none.
    """
    n, d = design.shape
    C = float(costs.sum()) / n
    is_hard = bool(np.isinf(C))
    design = design.centred() if has_intercept else design
    weights = np.ones(n) if is_hard else costs / C
    problem = Problem(
        design, np.require(signs, np.float64, ["C", "W"]), weights, C, squared and not is_hard, has_intercept
    )
    fallback = _separating_plane(problem, monitor) if is_hard else None
    first = None if start is None else _resumed(problem, start)
    steps: list[Step] = []

    def record(plane: Array) -> None:
        steps.append(_step(problem, plane))

    progress = Progress(monitor, record if trace else None)
    if trace:
        record(np.zeros(d + 1) if first is None else first.plane)
    aim = min(tol, _HARD_TOL if is_hard else _SMALL_TOL if n * d <= _SMALL else tol)
    if first is not None and first.relative_gap <= aim:
        found = first
    else:
        found = reductions.with_cells_clipped(minimise, problem, first, aim, tol, progress)
    if fallback is not None and found.primal == np.inf:
        found = certify(problem, fallback, found.alphas)
    found = _clear_of_rounding(problem, found, tol)
    if trace and not np.array_equal(steps[-1].weights, (last := _step(problem, found.plane)).weights):
        steps.append(last)
    convergence = ending(found.primal, found.dual, tol, progress.n_steps, progress.is_late)
    if convergence.converged and not is_hard and found.dual >= (1 - tol) * _objective_of_no_plane(problem):
        convergence = replace(convergence, advice=NO_PLANE)
    w, intercept = design.to_raw(found.plane[1:], found.plane[0])
    return Solution(w, float(intercept), found.alphas, convergence, steps)


def _objective_of_no_plane(problem: Problem) -> float:
    """The least with w = 0, where the intercept sides with the heavier class."""
    total, imbalance = problem.weights.sum(), problem.has_intercept * abs(problem.weights @ problem.signs)
    return problem.C * (total - (imbalance**2 / total if problem.is_squared else imbalance))


def _separating_plane(problem: Problem, monitor: Monitor | None) -> Array:
    if not problem.has_intercept:
        raise ValueError(
            "C=inf needs fit_intercept=True. Use a large finite C for a plane through the origin."
        )
    verdict = hulls.decide(problem.design, problem.signs, monitor)
    if verdict.plane is None:
        raise hulls.refusal(verdict.witness, verdict.doubt)
    w, intercept = problem.design.from_raw(verdict.plane[1:], verdict.plane[0])
    return np.append(intercept, w)


def _resumed(problem: Problem, start: Start) -> Bracket:
    """The start, with its alphas scaled to suit this C."""
    w, intercept = problem.design.from_raw(start.w, start.intercept)
    alphas = np.zeros(len(problem.signs))
    if start.alphas is not None and start.alphas.any():
        multipliers = start.alphas / problem.weights
        total = start.alphas.sum()
        curvature = start.w @ start.w + problem.dual_ridge * (start.alphas @ multipliers)
        factor = min(total / max(curvature, 1e-300), problem.cap / multipliers.max())
        alphas = problem.weights * np.where(
            factor * multipliers > (1 - 1e-12) * problem.cap, problem.cap, factor * multipliers
        )
    return certify(problem, np.append(intercept * problem.has_intercept, w), alphas)


def _clear_of_rounding(problem: Problem, found: Bracket, tol: float) -> Bracket:
    """With a huge C, a row that rounding puts just inside the margin would cost more than all the rest."""
    if found.primal > problem.C:
        return found
    stretch = 1 + min(tol / 100, 1e-13 + 1e-15 * float(abs(problem.design.centre) @ abs(found.plane[1:])))
    return stretched(problem, found, stretch)


def _step(problem: Problem, plane: Array) -> Step:
    slacks = problem.slacks(plane)
    w, intercept = problem.design.to_raw(plane[1:], plane[0])
    criterion = w @ w / 2 if problem.is_hard else problem.primal(plane, problem.loss(slacks))
    return Step(np.append(intercept, w), float(criterion), int(np.sum(slacks >= 1)), np.empty(0, np.intp))

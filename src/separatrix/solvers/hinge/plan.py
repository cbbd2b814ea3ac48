"""Which solvers a linear SVM gets, and in what order. Each hands on what it has to the next.

Coordinate descent goes first where it is likely to finish, and Newton's method ends the job. A reduction
turns the problem into an easier one, which it solves by a plan of its own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from separatrix.solvers.hinge import coordinates, gram_smo, newton, newton_cg, reductions, screening
from separatrix.solvers.hinge.certificate import Bracket, Improve, narrower
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.progress import Progress


class Solver(NamedTuple):
    suits: Callable[[Problem], bool]
    improve: Improve
    enough: float = 0.0  # A gap that, if this solver stops there, no later one is likely to narrow.


def follow(
    plan: Sequence[Solver], problem: Problem, start: Bracket | None, tol: float, progress: Progress
) -> Bracket:
    """The first bracket within `tol`, or the narrowest that could be had."""
    best = None
    for solver in (each for each in plan if each.suits(problem)):
        best = narrower(solver.improve(problem, start, tol, progress), best)
        if best.relative_gap <= max(tol, solver.enough) or progress.is_late:
            break
        start = best if best.relative_gap < 0.5 else start
    if best is None:
        raise ValueError(f"No solver of the linear SVM suits {problem.penalty}.")
    return best


def _by(*plan: Solver) -> Improve:
    return partial(follow, plan)


GRAM_SMO = Solver(gram_smo.suits, gram_smo.improve)
COORDINATES = Solver(coordinates.suits, coordinates.improve)
NEWTON = Solver(newton.suits, newton.improve, enough=1e-6)
PRINCIPAL_AXES = Solver(reductions.suits_principal_axes, partial(reductions.on_principal_axes, _by(NEWTON)))
ROW_SPACE = Solver(
    reductions.suits_row_space,
    partial(reductions.in_row_space, _by(COORDINATES, NEWTON, PRINCIPAL_AXES)),
    enough=1e-6,  # Past that, the rows' Gram matrix has lost digits.
)
_ON_EVERY_ROW = COORDINATES, ROW_SPACE, NEWTON, PRINCIPAL_AXES
SCREENING = Solver(screening.suits, partial(screening.improve, _by(*_ON_EVERY_ROW)))
NEWTON_CG = Solver(newton_cg.suits, newton_cg.improve, enough=1.0)  # No other can take its rows.
PLAN = NEWTON_CG, GRAM_SMO, SCREENING, *_ON_EVERY_ROW


def minimise(problem: Problem, start: Bracket | None, tol: float, progress: Progress) -> Bracket:
    return follow(PLAN, problem, start, tol, progress)

"""Reductions that solve the linear SVM on altered rows, and certify the answer on the rows as given.

Clipping wild cells, such as fill values, is valid for any penalty, since it only proposes planes and alphas.
The two rotations are valid only for a penalty that a rotation leaves alone, which rules out L1.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from scipy.linalg import svd

from separatrix.matrix import clipping
from separatrix.matrix.design import Design
from separatrix.matrix.row_space import RowSpace
from separatrix.solvers import costs
from separatrix.solvers.hinge import coordinates
from separatrix.solvers.hinge.certificate import Bracket, Improve, certify, narrower
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.progress import Progress

_HOPELESS = 1e12  # No solver can do better on cells this many times their column's size.


def clippings(problem: Problem, tol: float, most: float = np.inf) -> Iterator[clipping.Clipping]:
    """Ways to clip the wild cells that should move the optimum by less than `tol`, if `most` allows."""
    if (wild := problem.design.wild) is not None:
        # One row must still outweigh all the others, and the weight that meets it cost next to nothing.
        total = problem.weights.sum()
        limit = max(1e5, 10 / max(tol, 1e-9), 10 * total / problem.weights[wild.row].min())
        least = 0.1 / np.sqrt(problem.C * total)
        yield from clipping.clippings(problem.design, problem.signs, min(limit, most), least)


def with_cells_clipped(
    solve: Improve, problem: Problem, start: Bracket | None, aim: float, tol: float, progress: Progress
) -> Bracket:
    """`solve` is asked for a gap of `aim`, but on the true rows `tol` will do."""
    best, design = None, problem.design
    # Long rows of both classes undo each other's coordinate steps. Far shorter ones are often long enough.
    short = islice(clippings(problem, tol, 300), int(design.wild is not None and coordinates.suits(problem)))
    for way in chain(short, clippings(problem, tol)):
        found = solve(replace(problem, design=way.design), None, aim / 2, progress)
        alphas = way.restored_alphas(found.alphas, problem.cap * problem.weights)
        best = narrower(certify(problem, way.restored(found.plane), alphas), best)
        if best.relative_gap <= tol or progress.is_late:
            return best
    if best is not None and (abs(design.wild.data) > _HOPELESS * design.sizes[design.wild.col]).any():
        return best
    return narrower(solve(problem, start, aim, progress), best)


def suits_row_space(problem: Problem) -> bool:
    return problem.penalty.is_rotation_invariant and costs.row_space_is_smaller(problem.design)


def in_row_space(
    solve: Improve, problem: Problem, start: Bracket | None, tol: float, progress: Progress
) -> Bracket:
    """The optimal w lies in the span of the rows."""
    space = RowSpace.of(problem.design)
    start = start and replace(start, plane=space.lower(start.plane))
    with progress.seen_through(space.lift):
        found = solve(replace(problem, design=space.design), start, tol, progress)
    return certify(problem, space.lift(found.plane), found.alphas)


def suits_principal_axes(problem: Problem) -> bool:
    n, d = problem.design.shape
    is_affordable = d <= costs.LARGEST_FACTORISED and n * d <= costs.LARGEST_SVD
    return problem.penalty.is_rotation_invariant and is_affordable


def on_principal_axes(
    solve: Improve, problem: Problem, _: Bracket | None, tol: float, progress: Progress
) -> Bracket:
    """The Hessian loses the difference of nearly equal columns. A rotation makes it a column of its own."""
    design, (n, d) = problem.design, problem.design.shape
    axes = np.eye(d + 1)
    axes[1:, 1:] = svd(design.dense(), full_matrices=n < d)[2].T
    rotated = Design.of(design.multiply(axes[1:, 1:]))
    with progress.seen_through(axes.dot):
        found = solve(replace(problem, design=rotated), None, tol / 2, progress)
    return certify(problem, axes @ found.plane, found.alphas)

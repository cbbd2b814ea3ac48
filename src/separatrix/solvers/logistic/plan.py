"""The route of a logistic fit: an equal problem that is smaller, a cheap start, and then `newton`."""

from dataclasses import replace

import numpy as np

from separatrix.matrix.row_space import RowSpace
from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.logistic import coordinates, newton
from separatrix.solvers.logistic.problem import Likelihood, Point
from separatrix.solvers.penalty import Penalty
from separatrix.solvers.progress import Progress
from separatrix.solvers.result import Convergence, report
from separatrix.solvers.sampling import by_class


def minimise(
    likelihood: Likelihood, theta: Array | None, tol: float, progress: Progress
) -> tuple[Point, Convergence]:
    """A penalised fit, from theta if that is a good start. One that meets wild cells stalls at once."""
    has_row_space = (
        likelihood.penalty.is_rotation_invariant  # Only then does the optimum lie in the rows' span.
        and costs.row_space_repays_one_fit(likelihood.design, likelihood.shape[1])
        and likelihood.hardness >= 3
        and not (likelihood.design.is_sparse and coordinates.suits(likelihood))
    )
    if (has_row_space or coordinates.suits(likelihood)) and likelihood.has_wild:
        return likelihood.at(likelihood.null_model()), report("stalled", np.inf, np.inf, progress.n_steps)
    return (_in_row_space if has_row_space else _from_the_best_start)(likelihood, theta, tol, progress)


def rough_start(sample: Likelihood, share: float, tol: float, progress: Progress) -> Array:
    """A sample is easier to separate than the whole, so a firmer penalty keeps its plane in check."""
    firmer = replace(sample, penalty=Penalty.of(sample.penalty.C * share))
    return newton.minimise(firmer, None, tol, progress, is_rough=True)[0].theta


def _in_row_space(
    likelihood: Likelihood, theta: Array | None, tol: float, progress: Progress
) -> tuple[Point, Convergence]:
    space = RowSpace.of(likelihood.design)
    narrow, theta = replace(likelihood, design=space.design), None if theta is None else space.lower(theta)
    with progress.seen_through(space.lift):
        found, convergence = _from_the_best_start(narrow, theta, tol, progress)
    found = replace(found, theta=space.lift(found.theta))
    if space.is_exact:
        return found, convergence
    # The optimum may lie outside what was kept of the rows' span, which only the true gap can show.
    return newton.minimise(likelihood, likelihood.at(found.theta), tol, progress)


def _from_the_best_start(
    likelihood: Likelihood, theta: Array | None, tol: float, progress: Progress
) -> tuple[Point, Convergence]:
    has_coordinates = coordinates.suits(likelihood)
    if theta is None and not has_coordinates:
        theta = _from_a_sample(likelihood, progress)
    point = None if theta is None else (likelihood.at if has_coordinates else likelihood.roughly_at)(theta)
    if has_coordinates and (point is None or likelihood.gap(point, near := 10 * tol * point.value) > near):
        point = coordinates.approach(likelihood, tol, progress)
    return newton.minimise(likelihood, point, tol, progress)


def _from_a_sample(likelihood: Likelihood, progress: Progress) -> Array | None:
    """On tall data the first steps need only a few of the rows."""
    size = costs.starting_sample(likelihood.design, likelihood.shape[1])
    if not size or not (drawn := by_class(likelihood.labels, likelihood.weights, likelihood.totals, size)):
        return None
    return rough_start(likelihood.take(*drawn), size / len(likelihood.labels), 3e-3, progress)

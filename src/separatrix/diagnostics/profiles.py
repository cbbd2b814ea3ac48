"""The profiles of a Firth fit's terms. They are traced while the rows are at hand, and kept without them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from separatrix.diagnostics.separation import log_odds_of
from separatrix.matrix import threads
from separatrix.matrix.types import Array
from separatrix.solvers.logistic import profile
from separatrix.solvers.logistic.firth import Penalised
from separatrix.solvers.logistic.problem import Point
from separatrix.solvers.logistic.profile import Profile, Surface
from separatrix.solvers.logistic.solve import Solution
from separatrix.solvers.monitor import Monitor

# A term's bend is the sum over rows of leverage times the squared move in log-odds for one standard error.
# Taking the penalty's tangent for the penalty moves an interval's end by about a quarter of that, at most.
_SLIGHT_BEND, _TOLERABLE_BEND, _SHARP_BEND = 0.002, 0.02, 1.0
_MOST_WORK = 5e9  # For one evaluation of the penalty for each term. A profile takes some 20, or 120 if sharp.


@dataclass(frozen=True)
class Profiles:
    """Each array has a row for each class but the first. The terms are the intercept, the columns, and last
    the log-odds at `origin`, which is the intercept in the units of a table.

    Attributes
    ----------
    knots : those of each term's `Profile`, padded with NaN.
    z : the signed root of each term's penalised likelihood-ratio test.
    """

    origin: Array
    knots: Array
    z: Array

    def fits(self, n_rows: int, width: int) -> bool:
        shapes = self.origin.shape, self.z.shape, self.knots.shape[:2], self.knots.shape[3:]
        return shapes == ((width,), (n_rows, width + 2), (n_rows, width + 2), (3,))

    def has_intercept_for(self, centre: Array, scale: Array) -> bool:
        return not centre.any() or np.allclose(-centre / scale, self.origin, rtol=1e-12, atol=0)

    def figures(self, quantile: float, centre: Array, scale: Array) -> tuple[Array, Array, Array]:
        """z and the intervals' ends, in standard errors from the estimate, if X was (x - centre) / scale."""
        roots = np.array([-quantile, quantile])
        ends = np.array([[profile.offsets_at(knots, roots) for knots in row] for row in self.knots])
        figures = np.dstack([self.z, ends])
        if centre.any():
            figures[:, 0] = figures[:, -1] if self.has_intercept_for(centre, scale) else np.nan
        is_flipped = np.append(False, scale < 0)[:, None]
        figures = np.where(is_flipped, -figures[:, :-1, [0, 2, 1]], figures[:, :-1])
        return figures[..., 0], figures[..., 1], figures[..., 2]


def firth_profiles(
    solution: Solution, covariance: Array, terms: Array, is_wanted: Array, origin: Array, monitor: Monitor
) -> Profiles:
    """`terms` has a row for each term: its mix of one class's standardised coefficients."""
    likelihood, point, (m, n_terms) = solution.likelihood, solution.point, is_wanted.shape
    bends = _bends(solution, covariance, terms, is_wanted)
    size, n = len(covariance), len(likelihood.labels)
    work = (n + size) * (size**2 + 500 * m)
    is_exact = np.zeros_like(is_wanted)
    for bend in _TOLERABLE_BEND, _SLIGHT_BEND:
        if work * np.where(bends > _SHARP_BEND, 6, bends > bend).sum() <= _MOST_WORK:
            is_exact = bends > bend
    places = [(row, term) for row, term in np.argwhere(is_wanted & (is_exact | (bends <= _TOLERABLE_BEND)))]
    assert solution.null is not None
    rough = replace(surface_of(_tangent(solution), point.theta, covariance), tol=1e-4)
    exact = rough
    if is_exact.any():
        exact = surface_of(Penalised(likelihood, solution.null.shape[1]), point.theta, covariance)

    def task(index: int) -> Profile:
        if monitor.out_of_time(index, 0):
            return Profile(np.empty((0, 3)), np.nan)
        row, term = place = places[index]
        contrast = np.kron(np.eye(m)[row], terms[term])
        surface = exact if is_exact[place] else rough
        return profile.trace(surface, contrast, is_bent=bends[place] > _SHARP_BEND)

    monitor.stage, indices = "profiles", range(len(places))
    found = threads.run(task, indices) if work > 4 * threads.WORTH_A_THREAD else list(map(task, indices))
    knots = np.full((m, n_terms, max((len(each.knots) for each in found), default=0), 3), np.nan)
    z = np.full((m, n_terms), np.nan)
    for place, each in zip(places, found, strict=True):
        knots[place][: len(each.knots)], z[place] = each
    return Profiles(origin, knots, z)


def surface_of(objective: Callable[[Array], Point], theta: Array, covariance: Array) -> Surface:
    """A logistic objective, least at theta, as a function of the log-odds against the first class."""
    is_binary, width = theta.shape[1] == 1, len(theta)

    def evaluate(coefficients: Array) -> tuple[float, Array]:
        planes = coefficients.reshape(-1, width).T
        if not is_binary:
            planes = np.column_stack([np.zeros(width), planes])
            planes -= planes.mean(axis=1, keepdims=True)
        point = objective(np.ascontiguousarray(planes))
        return point.value, point.gradient[:, int(not is_binary) :].T.ravel()

    optimum = log_odds_of(theta)
    return Surface(evaluate, optimum, evaluate(optimum)[0], covariance)


def _tangent(solution: Solution) -> Callable[[Array], Point]:
    """The objective with the penalty's tangent at the optimum, which costs one pass and no Hessian."""
    likelihood, theta = solution.likelihood, solution.point.theta
    slope = -likelihood.at(theta).gradient

    def objective(moved: Array) -> Point:
        point = likelihood.at(moved)
        value = point.value + float(np.vdot(slope, moved - theta))
        return replace(point, value=value, gradient=point.gradient + slope)

    return objective


def _bends(solution: Solution, covariance: Array, terms: Array, is_wanted: Array) -> Array:
    """Each term's bend, or 0 if it is not wanted."""
    likelihood, m, width = solution.likelihood, len(is_wanted), terms.shape[1]
    bends = np.zeros(is_wanted.shape)
    if not is_wanted.any():
        return bends
    leverages = (solution.point.weights - likelihood.weights) * 2 * m / (m + 1)  # As `Penalised` lent them.
    gram = likelihood.design.gram(np.maximum(leverages, 0), ones=True)
    for row, own in enumerate(is_wanted):
        moves = (terms[own] @ covariance.reshape(m, width, -1)[row]).reshape(-1, m, width)
        bends[row, own] = ((moves @ gram) * moves).sum(axis=(1, 2)) / (moves[:, row] * terms[own]).sum(axis=1)
    return bends

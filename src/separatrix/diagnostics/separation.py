"""Whether a likelihood has no finite maximum, read from the fit itself.

Separation means that some direction widens a row's lead over another class, and narrows no row's. The
fit drives those probabilities to nothing, so only such pairs of a row and a class are suspects, and the
direction must leave all other pairs alone. In an ordinary fit there is no suspect or no such direction.
R's detectseparation answers the same question by a linear program over all the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space as kernel

from separatrix.matrix.types import Array
from separatrix.solvers.costs import LARGEST_FACTORISED
from separatrix.solvers.linear_systems import null_space
from separatrix.solvers.logistic.distributed import DistributedLikelihood
from separatrix.solvers.logistic.far_rows import levelled
from separatrix.solvers.logistic.hessian import information
from separatrix.solvers.logistic.problem import Likelihood, Point
from separatrix.solvers.separability.hulls import nearest_point

NEGLIGIBLE = 1e-6  # An entry of a unit vector that is only rounding.
_PRUNING_WORK = 3e8


@dataclass(frozen=True)
class Separation:
    """`columns` between them put `n_rows` rows beyond doubt, and `is_complete` if that is all, wholly."""

    columns: Array
    n_rows: int
    is_complete: bool


def find(
    likelihood: Likelihood, point: Point, collinear: Array | None
) -> tuple[Separation | None, Array | None]:
    """The separation, if any, and a basis of the directions that the data leaves undetermined.

    Directions run through the log-odds against the first class, one class after another. There is no
    basis for a model with too many coefficients.
    """
    labels, weights, (width, _) = likelihood.labels, likelihood.weights, likelihood.shape
    m, probabilities = likelihood.n_classes - 1, point.probabilities()
    is_own = labels[:, None] == np.arange(m + 1)
    is_suspect = _suspects(likelihood, probabilities, max(point.value, weights.mean()))
    is_complete = bool((probabilities[is_own][:, None] > np.where(is_own, 0, probabilities) * 1.001).all())
    sizes = abs(point.theta[1:]).max(axis=1)
    everything = Separation(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)], len(labels), True)
    if collinear is None or m * width > LARGEST_FACTORISED:
        return everything if is_complete else _by_single_columns(likelihood, is_suspect), None
    idle = np.kron(np.eye(m), collinear)
    if is_complete:
        is_suspect = ~is_own
    while is_suspect.any():
        free = _free_directions(likelihood, _held(likelihood, is_suspect, len(labels)), idle)
        if not free.size:
            break
        if is_complete and is_suspect.sum() * free.shape[1] ** 2 > _PRUNING_WORK:
            return everything, np.eye(m * width)
        rows, classes = np.nonzero(is_suspect)
        leads = _leads(likelihood, rows, classes, free)
        lengths = np.linalg.norm(leads, axis=1)
        is_held = lengths <= NEGLIGIBLE * np.sqrt(width)
        is_suspect[rows[is_held], classes[is_held]] = False
        rows, classes, leads = rows[~is_held], classes[~is_held], leads[~is_held] / lengths[~is_held, None]
        if not len(rows):
            break
        all_grow = is_complete or (leads @ (log_odds_of(point.theta) @ free) > 0).all()
        stuck = np.arange(0) if all_grow else _in_balance(leads)
        if not len(stuck):
            columns = _fewest_columns(leads, free.reshape(m, width, -1)[:, 1:], collinear[1:], sizes)
            return Separation(columns, len(np.unique(rows)), is_complete), np.hstack([idle, free])
        is_suspect[rows[stuck], classes[stuck]] = False
    return None, idle


def log_odds_of(theta: Array) -> Array:
    """The coefficients of the log-odds against the first class, one class after another."""
    return (theta if theta.shape[1] == 1 else theta[:, 1:] - theta[:, :1]).T.ravel()


def rule_out(likelihood: DistributedLikelihood, point: Point, collinear: Array) -> Array:
    """`find`'s basis, for rows on Dask's workers. Naming a separation takes its rows, so one is refused."""
    n, idle = likelihood.data.shape[0], np.kron(np.eye(likelihood.n_classes - 1), collinear)
    H = likelihood.sum(_held_by_chunk, point.theta, max(point.value, likelihood.totals.sum() / n), n)
    if _free_directions(likelihood, H, idle).size:
        raise ValueError(
            "The classes look separated, in some rows or all: a coefficient is set only by rows that the "
            "model puts beyond doubt, so the likelihood may have no finite maximum. Use a finite C."
        )
    return idle


def _suspects(likelihood: Likelihood, probabilities: Array, size: float) -> Array:
    is_other = likelihood.labels[:, None] != np.arange(likelihood.n_classes)
    return is_other & (probabilities < np.minimum(0.1, 1e-7 * size / likelihood.weights)[:, None])


def _held(likelihood: Likelihood, is_suspect: Array, n: int) -> Array:
    """A matrix that is flat in the directions that change no lead other than the suspects'."""
    return information(likelihood.design, 1.0 * ~is_suspect, _levels(likelihood) / n)


def _levels(likelihood: Likelihood) -> Array:
    """Weights under which rows with wild cells count as much as the others."""
    ones = np.ones(len(likelihood.labels))
    return levelled(ones, likelihood.far.rows, likelihood.far.ratios) if likelihood.far else ones


def _held_by_chunk(own: Likelihood, point: Point, size: float, n: int) -> Array:
    return _held(own, _suspects(own, point.probabilities(), size), n)


def _free_directions(likelihood: Likelihood, H: Array, idle: Array) -> Array:
    """Those that change some score, but no lead that `H` holds."""
    if not likelihood.has_intercept:
        H[:: likelihood.shape[0]] = H[:, :: likelihood.shape[0]] = 0
    return null_space(H + idle @ idle.T, size=1.0)


def _leads(likelihood: Likelihood, rows: Array, classes: Array, directions: Array) -> Array:
    """How each direction changes the lead of each row's own class over the class beside it."""
    width, labels = likelihood.shape[0], likelihood.labels[rows]
    leads = np.zeros((len(rows), directions.shape[1]))
    for c, planes in enumerate(directions.reshape(-1, width, directions.shape[1]), start=1):
        signs = 1.0 * (labels == c) - (classes == c)
        if len(places := np.flatnonzero(signs)):
            scores = likelihood.design.take(rows[places]).multiply(planes[1:]) + planes[0]
            leads[places] += signs[places, None] * scores
    return leads * np.sqrt(_levels(likelihood)[rows, None])


def _in_balance(leads: Array) -> Array:
    """Some leads that can't all grow, since a positive mix of them is 0; none if a direction widens all."""
    shares = nearest_point(leads)
    return np.flatnonzero(shares > 1e-9) if np.linalg.norm(shares @ leads) < 1e-7 else np.arange(0)


def _fewest_columns(leads: Array, free: Array, collinear: Array, sizes: Array) -> Array:
    """The columns that the free directions use, less any that the others can do without."""
    used = np.flatnonzero(abs(free).max(axis=(0, 2)) > NEGLIGIBLE)
    used = used[np.argsort(sizes[used], kind="stable")]
    if len(used) * len(leads) * leads.shape[1] ** 2 > _PRUNING_WORK:
        return used[::-1]
    basis, needed = np.eye(leads.shape[1]), []
    for column in used:
        parts = free[:, column] @ basis
        if abs(parts).max(initial=0) <= NEGLIGIBLE:
            continue
        without = basis @ kernel(parts, NEGLIGIBLE)
        if without.size and not len(_in_balance(leads @ without)):
            basis = without
        else:
            needed.append(column)
    return np.array(needed[::-1], np.intp)


def _by_single_columns(likelihood: Likelihood, is_suspect: Array) -> Separation | None:
    """Without a Hessian, only columns that vary among the suspect rows and nowhere else can be seen."""
    is_sure = is_suspect.sum(axis=1) == likelihood.n_classes - 1
    if not is_sure.any() or is_sure.all():
        return None
    among_others = likelihood.design.moments(np.where(is_sure, 0.0, 1.0))[1]
    columns = np.flatnonzero((among_others == 0) & (likelihood.design.moments()[1] > 0))
    return Separation(columns, int(is_sure.sum()), False) if len(columns) else None

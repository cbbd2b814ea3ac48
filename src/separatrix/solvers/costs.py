"""The one table from which solvers are chosen: what their basic steps cost, and the sizes that rule one out.

Costs are rough nanoseconds on one core. They follow from the data's shape, never from the clock or the
number of threads, so that fits repeat exactly. A wrong figure here makes a fit slower, never wrong.
"""

import math
from typing import NamedTuple

from separatrix.matrix.design import Design
from separatrix.matrix.kernels.gram import Gram
from separatrix.matrix.kernels.points import Frame

# Sizes

LARGEST_FACTORISED = 3000  # The order of the largest Hessian, or Gram matrix of rows, that is ever formed.
SINGLE_ORDER = 300  # Past this, the hinge's Hessian is most of a Newton step, and is worth float32.
LARGEST_SVD = 2e7  # In values, which are filled in.
MANY_CLASSES = 32  # From here, a probability or a Hessian for each class may outweigh the rows themselves.


def row_space_is_smaller(design: Design, by: float = 2) -> bool:
    """Whether there are `by` times as many columns as rows, and few enough rows to factorise Z Z'."""
    n, d = design.shape
    return d > by * n and n <= LARGEST_FACTORISED


def single_precision_pays(design: Design, n_planes: int) -> bool:
    """Whether a pass is mostly products of dense tiles, and takes a good part of a millisecond."""
    return n_planes > 1 and not design.is_sparse and gradient_pass(design, n_planes) > 5e5


def row_space_repays_one_fit(design: Design, n_planes: int) -> bool:
    """Whether Z Z' and its factor cost less than they save the few dozen passes of a logistic fit."""
    n, d = design.shape
    return n <= (1000 if design.is_sparse else 2000) and d > (2 if n_planes == 1 else 1.2) * n


def rows_are_nearly_orthogonal(design: Design, n_planes: int) -> bool:
    """Whether the shape suggests so, which lets dual coordinate ascent on the logistic loss win."""
    n, d = design.shape
    return d > 1000 if design.is_sparse else d >= max(30, n - 1) and n_planes == 1


def starting_sample(design: Design, n_planes: int) -> int:
    """The rows on which a logistic fit takes its first steps; 0 if they would be too large a share."""
    n, d = design.shape
    size = max(1000, (150 if n_planes == 1 else 4 * n_planes) * (d + 1), n // 32)
    return size if 6 * size <= n else 0


def row_space_is_cheap(design: Design) -> bool:
    """Whether BLAS forms Z Z' in the time of a few passes, so that nothing else is worth a try first."""
    return row_space_is_smaller(design) and design.shape[0] <= 400 and not design.is_sparse


def newton_is_compiled(design: Design) -> bool:
    """Whether the hinge's Newton steps are quickest in one call, on filled-in rows and one thread."""
    n, d = design.shape
    return d <= 128 and n * (d + 4) <= 800_000


def rows_beyond_cache(design: Design) -> float:
    """How many long dense rows make coordinate descent wait on memory. Others are prefetched in time."""
    return math.inf if design.is_sparse or design.shape[1] < 200 else 3e6 / design.shape[1]


def newton_is_heavy(design: Design) -> bool:
    """Whether the rows are so many and so long that the hinge's Newton steps should not meet them all."""
    n, d = design.shape
    return row_length(design) >= 200 and n > 8 * d and design.n_stored > 4e6


def screening_sample(design: Design) -> int:
    """The rows that give a good enough rough plane, or 0 where screening would save nothing."""
    n, d = design.shape
    size = int((n * (d + 1)) ** (2 / 3))
    return size if n > 30_000 and 5 * size < n else 0


# Steps of the linear solvers

PYTHON_STEP = 2.5e4  # What a step costs for being run from Python.
COORDINATE_SET_UP = 4e5


def row_length(design: Design) -> float:
    """The values that a row stores, on average."""
    return design.n_stored / design.shape[0]


def gradient_pass(design: Design, n_planes: int = 1) -> float:
    """Scoring every row, and summing the rows into a gradient."""
    n, d = design.shape
    a_value = 0.7 + n_planes / 8 if design.is_sparse else 0.25 + n_planes / 25
    return n * (3 + n_planes) + design.n_stored * a_value + 5 * (d + 1) * n_planes


def gram_row(design: Design, order: int) -> float:
    """Adding one row to a Gram matrix of this order."""
    filled_in = 10 + order / 2 + order**2 / 300
    if design.is_sparse and order <= design.shape[1] + 1:
        return min(filled_in, 15 + min(order, row_length(design)) ** 2 / 2)
    return filled_in


def cholesky(order: int) -> float:
    return order**3 / 150 + 2 * order**2


def coordinate_step(design: Design) -> float:
    """One step of dual coordinate descent, which reads one row and may add it to w."""
    return 20 + row_length(design) * (1.0 if design.is_sparse else 0.45)


# The kernel SVM. What one kernel value costs, and so whether it is cached, is `Frame.cost`.

ROW_BY_ROW = 2800  # A pair of classes of up to so many short rows is solved in one compiled call.


class SmoPolicy(NamedTuple):
    """What makes SMO's rounds cheap. None of it bears on when they stop."""

    size: int  # Of a working set, at first,
    growth: float = 0.0  # or this many times the root of the rows, if that is more.
    sample_above: float = 2.0  # It comes from a sample, if this many times more rows at a bound violate.
    shrink_below: float = 0.5  # The share of active rows at which they become a problem of their own.
    reach: float = 0.5  # These are shares of the present violation: how near to violating is active,
    set_aim: float = 0.2  # how far a working set is solved,
    shrunk_aim: float = 0.0  # and how far a problem shrunk twice is, before its parent's rows are checked.


def smo_policy(gram: Gram, n_rows: int) -> SmoPolicy:
    if gram.is_on_gpu and n_rows > 4000:  # Kernel values are cheap beside the CPU's passes over the rows.
        return SmoPolicy(768, set_aim=0.05, shrunk_aim=0.1, growth=5)
    if gram.is_costly:  # Rows come from a cache, which shrinking has to copy and samples would swell.
        return SmoPolicy(768, sample_above=math.inf, shrink_below=0.2, reach=0.7, set_aim=0.1)
    if n_rows <= 4000:
        return SmoPolicy(768)
    return SmoPolicy(
        1792, growth=7, sample_above=1, shrink_below=0.42, reach=0.4, set_aim=0.16, shrunk_aim=0.1
    )


STARTING_ERROR = 8.0  # In margins: how far off a low-rank start's scores may be under the full kernel.


def exact_svm(frame: Frame, n_rows: int, n_vectors: float) -> float:
    """A whole fit, which works out each vector's values with all the rows about one and a half times."""
    return 1.5 * n_rows * n_vectors * frame.cost / 37


def size_repays_start(gram: Gram, n_rows: int) -> bool:
    """For a low-rank start to an exact fit, which saves only values that are worked out afresh on the CPU."""
    return n_rows >= 80_000 and not (gram.is_costly or gram.is_sparse or gram.is_on_gpu)


def overlap_repays_start(share_of_vectors: float) -> bool:
    return share_of_vectors > 0.5


def starting_basis(n_rows: int) -> int:
    return min(1500, max(400, n_rows // 250))


def basis_repays_start(own_effect: float) -> bool:
    """`own_effect` is the part of a bounded alpha's effect on its own row's score that the basis misses."""
    return own_effect < 0.2


def features_are_filled(features: Design, n_classes: int, n_bytes: float) -> bool:
    """Whether a pair has so few rows to a kernel feature that filling those in beats working in tiles."""
    n, d = features.shape
    return 2 * n / n_classes < 10 * d + 1000 and 8 * n * d <= n_bytes / 3


def hinge_newton(design: Design, order: int, hardness: float, is_squared: bool) -> float:
    """A whole fit. `hardness` is C times a row's squared length."""
    n_steps = (6 if is_squared else 16) * (1 + math.log1p(min(hardness, 1e3)) / 3)
    # A step scores the rows, but only those whose alphas change enter the gradient or the Gram matrix.
    n, scoring = design.shape[0], gradient_pass(design)
    if newton_is_heavy(design):
        n, scoring = min(n, 20 * order), scoring / 3
    precision = 0.5 if order > SINGLE_ORDER else 1
    step = PYTHON_STEP * (not newton_is_compiled(design)) + scoring + precision * cholesky(order)
    return n_steps * step + n * gram_row(design, order) * (1 if design.is_sparse else 3 * precision)


# The classical methods

_FEW_COLUMNS = 200
# Past these orders, least squares forms no Gram matrix larger than the data. A ridge makes iterating quick.
LEAST_SQUARES_ORDER, RIDGE_ORDER = 5000, 1000


def factorises_rows(shape: tuple[int, int]) -> bool:
    """Whether a closed form works with the products of the rows, n by n, rather than of the columns."""
    return shape[1] > max(shape[0], _FEW_COLUMNS)


def least_squares_factorises(design: Design, ridge: float = 0.0) -> bool:
    """If not, it takes conjugate gradients."""
    order = min(design.shape)
    return order <= (RIDGE_ORDER if ridge else LEAST_SQUARES_ORDER) or order * order <= design.n_stored


def epoch(design: Design) -> float:
    """One epoch of single-sample descent, for one problem."""
    return design.n_stored + 30 * design.shape[0]


def whitening_pays(design: Design, n_problems: int, least_pivot: float) -> bool:
    """For Widrow-Hoff. `least_pivot` is the least share of a column's variance that others don't explain."""
    if not 0 < least_pivot < 0.2:
        return False
    n, d = design.shape
    plain, whitened = (10 + 1 / least_pivot) * epoch(design), 10 * n * (d + 30)
    return n_problems * (plain - whitened) > n * d * (5 + d / 16)


def nearest_point(design: Design, n_rows: int) -> float:
    """The point nearest 0 in the hull of some rows. Past 300 columns it would take seconds."""
    d, order = design.shape[1], min(design.shape)
    return order * d * (n_rows + 4 * order) / 2 if d <= 300 else float("inf")

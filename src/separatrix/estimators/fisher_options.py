"""What the options of Fisher's discriminant need in memory and of the data, and those that it refuses."""

from typing import Any

import numpy as np
from sklearn.base import clone

from separatrix.estimators.inputs import Footprint, Size, Training
from separatrix.matrix.scatter import ClassSums
from separatrix.matrix.types import Array
from separatrix.solvers.closed_form.within import Within

LARGEST_ORDER = 20_000  # Of the one square matrix that a fit factorises.
DEFAULT_TOL = 1e-4
_MOST_EXAMINED = 2000  # Columns.


def footprint(model: Any, size: Size, stores_scatter: bool) -> Footprint:
    is_trace, d = model.criterion == "trace", size.n_columns
    has_one_a_class = model.variance == "per_class" and not size.is_wide
    n_squares = (10 if is_trace else 4) + size.n_classes * has_one_a_class
    is_square = stores_scatter or model.covariance_estimator is not None
    in_squares = n_squares * size.order**2 + 5 * d**2 * (is_square and d <= LARGEST_ORDER)
    rows = 20 + 4 * size.n_rows * (is_trace and size.is_wide)  # The trace ratio holds a basis of them.
    return Footprint(rows, planes=10, in_squares=in_squares * (size.order <= LARGEST_ORDER))


def check_request(model: Any, n: int, d: int, n_classes: int, by_rows: bool) -> None:
    if (model.n_components or 0) > (most := min(d, n_classes - 1)):
        raise ValueError(f"n_components cannot be larger than {most}: min(n_features, n_classes - 1).")
    if min(n, d) > LARGEST_ORDER:
        raise ValueError(
            f"X has {n:,} rows and {d:,} columns, and Fisher's discriminant needs one or the other to be "
            f"at most {LARGEST_ORDER:,}. Use LinearSVC, LogisticRegression or LeastSquaresClassifier."
        )
    if model.covariance_estimator is not None and model.shrinkage:
        raise ValueError("covariance_estimator and shrinkage are both set. Set only one of the two.")
    for name in ("store_covariance", "covariance_estimator"):
        if getattr(model, name) and d > LARGEST_ORDER:
            raise ValueError(f"{name} takes at most {LARGEST_ORDER:,} columns, and X has {d:,}.")
    if model.variance == "per_class" and not by_rows and n_classes * d * d > LARGEST_ORDER**2:
        raise ValueError(
            f'variance="per_class" needs {n_classes} matrices of {d:,} x {d:,}, above its limit of '
            f"{LARGEST_ORDER**2:,} values. Fit it to the output of a pooled model's transform."
        )


def checked_priors(model: Any, given: Any, counts: Array) -> Array:
    priors = counts if given is None else np.array(given, np.float64)
    if priors.shape != counts.shape:
        raise ValueError(f"priors has shape {priors.shape}, but {len(counts)} classes have weight.")
    if not (np.isfinite(priors) & (priors >= 0)).all() or not priors.any():
        raise ValueError(f"priors must be non-negative, finite and not all zero, unlike {model.priors}.")
    priors = np.where(counts > 0, priors, 0)  # A class that no chunk has shown yet is never predicted.
    return priors / priors.sum() if priors.any() else counts / counts.sum()


def estimated_sums(estimator: Any, data: Training, each: bool) -> ClassSums:
    """The classes' sums, with the scatter that a covariance estimator finds in each class's rows."""
    (_, d), n_classes = data.shape, len(data.classes)
    means, within = np.empty((n_classes, d)), np.zeros((n_classes if each else 1, d, d))
    counts = np.bincount(data.labels, data.weights, n_classes)
    for label in range(n_classes):
        rows = np.flatnonzero(data.labels == label)
        if np.ptp(data.weights[rows]):
            raise ValueError("A covariance_estimator takes no sample weights. Use shrinkage in its place.")
        X = data.X[rows].astype(np.float64, copy=False)
        (fitted := clone(estimator, safe=False)).fit(X)
        if not hasattr(fitted, "covariance_"):
            raise ValueError(f"{type(fitted).__name__} does not have a covariance_ attribute.")
        means[label] = X.mean(axis=0)
        within[label if each else 0] += counts[label] * fitted.covariance_
    return ClassSums(counts, means, within)


def refuse_to_drop(within: Within, ratios: Any, tol: float) -> None:
    """Every direction is used here. So refuse a `tol` at which scikit-learn's SVD would drop more of them.

    It bounds the singular values of the standardised rows within classes, and then of the classes' means
    as a share of their largest. `ratios` are proportional to the squares of the latter.
    """
    if len(within.scale) <= _MOST_EXAMINED and within.basis is None:
        squares = np.linalg.eigvalsh(within.covariance(np.diag(1 / within.scale)))
        squares = np.append(squares, ratios / ratios.max(initial=1e-300))
        if not ((squares > DEFAULT_TOL**2) & (squares <= tol**2)).any():
            return
    raise ValueError(
        f"tol={tol:g} asks to drop directions of little scatter, and here all are used. "
        'Leave tol out, and steady the fit with shrinkage="auto".'
    )

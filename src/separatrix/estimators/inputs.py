"""Users' rows, labels and weights, in the one form that solvers take, unless they are faulty or too many."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from separatrix.matrix import memory
from separatrix.matrix.distributed.chunks import refuse_dask
from separatrix.matrix.storage import canonical, first_non_finite
from separatrix.matrix.types import Array, Rows
from separatrix.solvers import costs

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
MOST_COLUMNS = 2**31 - 1  # The compiled loops number columns in 32 bits.
TOO_WIDE = "Each plane has a weight for every column, even an empty one. Drop or hash columns."
_TOO_MANY_CLASSES = "Are the labels identifiers or measurements? If not, merge classes or use fewer rows."
_TOO_SQUARE = (
    "It works on square matrices, as wide as the rows or the columns, whichever are fewer. Drop columns, "
    "or use LinearSVC or LogisticRegression with a finite C."
)
LARGEST_HESSIAN = 3000  # Past this order, solvers iterate and form no matrix.


class OneClassError(ValueError):
    """One of several classes has all the weight. `fit` then gives the model that always predicts it."""

    classes: Array
    weighted: Array


@dataclass(frozen=True)
class Training:
    """The rows that have weight, and their classes."""

    X: Rows
    labels: Array  # Positions in `classes`.
    weights: Array  # Sample weight times class weight; positive.
    classes: Array
    rows: Array  # Where each row stands in the caller's X.
    class_weights: Array
    all_classes: Array | None = None  # Of y, if some have no weight.

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def take(self, chosen: Array) -> "Training":
        by_row = {name: getattr(self, name)[chosen] for name in ("X", "labels", "weights", "rows")}
        return replace(self, **by_row)


def checked_rows(estimator: Any, X: Any, *, reset: bool, start: int = 0, is_finite: bool = False) -> Rows:
    """X as floats, dense or CSR. With an estimator, its width and column names are kept or checked.

    For a chunk of rows, `start` numbers the first, and `is_finite` says that it is checked elsewhere.
    """
    rows = X.to_numpy() if _is_frame_of_floats(X) else X
    is_stored = type(rows) is np.ndarray or (sparse.issparse(rows) and rows.format == "csr")
    if not (is_stored and rows.ndim == 2 and min(rows.shape) > 0 and rows.dtype in _FLOATS):
        refuse_dask(X)
        rows = check_array(X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False)
    rows = canonical(rows)
    if rows.shape[1] > MOST_COLUMNS:
        raise ValueError(f"X has {rows.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if estimator is not None and not _is_as_before(estimator, X, rows.shape[1]):
        validate_data(estimator, X if hasattr(X, "columns") else rows, reset=reset, skip_check_array=True)
    if not is_finite:
        require_finite(rows, getattr(X, "columns", None), start)
    return rows


def _is_as_before(estimator: Any, X: Any, width: int) -> bool:
    """Whether there is nothing to keep or to refuse. Asking scikit-learn is a third of a small prediction."""
    has_names = hasattr(X, "columns") or hasattr(estimator, "feature_names_in_")
    return not has_names and getattr(estimator, "n_features_in_", None) == width


def require_finite(rows: Rows, names: Any, start: int = 0) -> None:
    if (place := first_non_finite(rows)) is not None:
        row, column = place
        fault = "NaN" if np.isnan(rows[row, column]) else "infinity"
        name = column if names is None else repr(names[column])
        raise ValueError(
            f"X contains {fault} at row {start + row}, column {name} (counting from 0). "
            "Fill or drop such values."
        )


def _is_frame_of_floats(X: Any) -> bool:
    is_pandas = hasattr(X, "iloc") and hasattr(X, "to_numpy") and X.ndim == 2
    return is_pandas and all(dtype in _FLOATS for dtype in X.dtypes.to_numpy())


def checked_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("y is a sparse matrix. Give one label for each row.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biufU"):
        given, y = y, column_or_1d(y, warn=True)
        if y.dtype.kind in "US" and not hasattr(given, "dtype"):  # NumPy has made text of whatever it was.
            _check_texts(np.array(given, object).ravel())
    if y.dtype.kind in "Mm" and np.isnat(y).any():
        raise _missing_label(np.isnat(y).argmax())
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"y contains NaN or infinity at row {np.argmin(np.isfinite(y))} (counting from 0).")
    if y.dtype.kind in "biu" and (span := int(y.max()) - int(low := y.min())) < 100:  # These need no sort.
        places = (
            (y != low).astype(np.intp) if span < 2 else np.subtract(y, low, dtype=np.intp, casting="unsafe")
        )
        present = np.flatnonzero(np.bincount(places)) if span > 1 else np.arange(span + 1)
        if len(present) > span:
            return np.array([int(low) + place for place in range(span + 1)], y.dtype), places
    try:
        classes = np.array(sorted(set(y)), dtype=object) if y.dtype == object else np.unique(y)
    except TypeError:
        raise ValueError("y has missing labels, or mixes text with numbers.") from None
    if y.dtype == object and any(map(_is_faulty, classes)):
        _check_texts(y)
    if y.dtype.kind not in "biuU":
        suspect = classes[classes != np.floor(classes)][:1] if y.dtype.kind == "f" else classes[:1]
        if len(suspect) and (kind := type_of_target(suspect, raise_unknown=True)) != "binary":
            raise ValueError(
                f"Unknown label type: {kind}. y must hold classes, not values like {suspect[0]}."
            )
    labels = (y == classes[1]).astype(np.intp) if len(classes) == 2 else np.searchsorted(classes, y)
    return classes, labels


def _is_faulty(label: Any) -> bool:
    return label.endswith("\0") if isinstance(label, str) else label != label


def _check_texts(y: Array) -> None:
    if not any(map(_is_faulty, set(y))):
        return
    row = next(row for row, label in enumerate(y) if _is_faulty(label))
    if not isinstance(y[row], str):
        raise _missing_label(row)
    raise ValueError(
        f"The label {y[row]!r} at row {row} (counting from 0) ends in a NUL character, which NumPy's text "
        "can't hold. Remove it."
    )


def _missing_label(row: Any) -> ValueError:
    return ValueError(f"y has missing labels: it contains NaN at row {row} (counting from 0).")


def checked_weights(sample_weight: Any, n_rows: int, *, may_be_zero: bool = False) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    is_usable = np.isfinite(weights) & (weights >= 0)
    if not is_usable.all():
        row = np.argmin(is_usable)
        raise ValueError(
            f"sample_weight is {weights[row]} at row {row} (counting from 0). "
            "Weights must be finite and not negative."
        )
    if not may_be_zero and not weights.any():
        raise ValueError("Every sample weight is zero: at least one must be non-zero.")
    return weights


def training(X: Rows, y: Any, sample_weight: Any = None, class_weight: Any = None) -> Training:
    """Check the labels and weights that go with checked rows."""
    classes, labels = checked_labels(y, X.shape[0])
    weights = checked_weights(sample_weight, X.shape[0])
    class_weights = np.ones(len(classes))
    if class_weight is not None:
        class_weights = class_weights_of(class_weight, classes, np.bincount(labels, weights, len(classes)))
        weights *= class_weights[labels]
    rows, all_classes = np.arange(len(labels)), None
    if (sample_weight is not None or class_weight is not None) and not weights.all():
        rows = np.flatnonzero(weights)
        is_present = np.bincount(labels, weights, len(classes)) > 0
        require_classes(all_classes := classes, is_present)
        X, weights, labels = X[rows], weights[rows], (np.cumsum(is_present) - 1)[labels[rows]]
        classes, class_weights = classes[is_present], class_weights[is_present]
    require_classes(classes)
    return Training(X, labels, weights, classes, rows, class_weights, all_classes)


def require_classes(classes: Array, has_weight: Array | slice = slice(None)) -> None:
    if len(weighted := classes[has_weight]) > 1:
        return
    found = f"only one class, {weighted.tolist()[0]!r}" if len(weighted) else "no class"
    message = f"The rows that have weight hold {found}. A classifier needs two classes or more."
    if len(weighted) == 0 or len(classes) == 1:
        raise ValueError(message)
    error = OneClassError(message)
    error.classes, error.weighted = classes, weighted
    raise error


def class_weights_of(class_weight: Any, classes: Array, totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        return balanced_weights(totals)
    # A key is a label or, failing that, is spelt as one: a table's labels may be numbers or text.
    spelt = {_spelling(key): key for key in class_weight}
    keys = [label if label in class_weight else spelt.get(_spelling(label)) for label in classes.tolist()]
    if None in keys and (strays := [key for key in class_weight if key not in keys]):
        raise ValueError(
            f"class_weight names {strays[0]!r}, which is not among the classes {classes.tolist()[:20]}."
        )
    weights = np.array([class_weight.get(key, 1) for key in keys], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight is {class_weight}. Weights must be finite and not negative.")
    return weights


def balanced_weights(totals: Array) -> Array:
    return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, np.inf))


def _spelling(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


class Size(NamedTuple):
    n_rows: int
    n_columns: int
    n_classes: int
    n_stored: float = np.inf

    @property
    def is_wide(self) -> bool:
        return costs.factorises_rows((self.n_rows, self.n_columns))

    @property
    def order(self) -> int:
        """Of the square matrix that a linear method would factorise."""
        return min(self.n_rows, self.n_columns) if self.is_wide else self.n_columns

    @property
    def dense_square(self) -> int:
        """Its values, for the iterative methods, which form it only where it is no larger than the data."""
        return self.order**2 * (self.order**2 <= self.n_stored and self.order <= LARGEST_HESSIAN)

    def factorised_square(self, largest_sparse_order: int = costs.LEAST_SQUARES_ORDER) -> int:
        """Its values, for least squares, which also forms it for sparse data up to some order."""
        return self.order**2 * (self.order**2 <= self.n_stored or self.order <= largest_sparse_order)


class Footprint(NamedTuple):
    """How many of each a fit holds at its peak, beyond its data. tests/test_memory.py checks them."""

    rows: float = 0  # Filled in: a value for each column.
    planes: float = 0
    scores: float = 0  # A value for each row and class.
    in_squares: float = 0  # The values in scatter matrices, Gram matrices or Hessians, with their factors.


def values_needed(estimator: Any, size: Size) -> tuple[float, float, float]:
    """The values that are due to the count of columns, to the count of classes, and to square matrices."""
    held, n_planes = estimator._footprint(size), 1 if size.n_classes == 2 else size.n_classes
    by_width = size.n_columns * (held.rows + held.planes * n_planes)
    return by_width, n_planes * (size.n_rows * held.scores + 4 * size.n_classes), held.in_squares


def check_footprint(estimator: Any, size: Size) -> None:
    parts, name = values_needed(estimator, size), type(estimator).__name__
    memory.require(
        sum(parts),
        f"{name} on {size.n_rows:,} rows, {size.n_columns:,} columns and {size.n_classes:,} classes",
        (TOO_WIDE, _TOO_MANY_CLASSES, _TOO_SQUARE)[parts.index(max(parts))],
    )


def cache_bytes(cache_size: float, n_rows: int) -> float:
    """The bytes for kernel values. A cache only saves time, so it shrinks to what the process may have."""
    wanted = cache_size * 2**20
    return min(wanted, memory.limit() / 3) if 8 * n_rows**2 > memory.SURELY_FITS else wanted

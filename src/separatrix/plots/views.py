"""Which rows a figure shows, and where it puts rows that have more than two columns."""

import numpy as np

from separatrix.matrix.types import Array, Rows
from separatrix.selection.folds import stratified_sample

MOST_DOTS = 4000
SPREAD = "widest remaining spread"

_RARE = 4  # A class is rare if the largest has this many times its rows.
_POWER_STEPS = 25


def sample(labels: Array, most: int = MOST_DOTS) -> Array:
    """About `most` rows, the same ones each time. Classes keep their shares, but rare ones stay visible."""
    fewest = min(most // 10, -(-most // (labels.max(initial=0) + 1)))
    return stratified_sample(labels, most, np.random.default_rng(0), fewest)


def rare(labels: Array, n_classes: int) -> Array:
    """Whether each class is rare among these rows."""
    counts = np.bincount(labels, minlength=n_classes)
    return _RARE * counts <= counts.max()


def sampling_note(n_shown: int, n_rows: int) -> str:
    words = f"A random {n_shown:,} of the {n_rows:,} rows are drawn"
    return f"{words}, with more than its share of any rare class." if n_shown < n_rows else ""


def edge_on(X: Rows, scores: Array, units: tuple[Array, Array]) -> Array:
    """Each row's score, and its place on the first principal axis of what the scores leave unexplained.

    Whatever the boundary's shape, it is the line score = 0 here, so no row appears on the wrong side of it.
    A lone column is its own height, restored by `units`, its centre and scale.
    """
    if X.shape[1] == 1:
        return np.column_stack([scores, X @ units[1] + units[0]])
    centred = scores - scores.mean()
    trend = centred / (np.linalg.norm(centred) or 1)

    def unexplained(values: Array) -> Array:
        return values - values.mean() - trend * (trend @ values)

    heights = unexplained(np.random.default_rng(0).normal(size=len(scores)))
    for _ in range(_POWER_STEPS):
        direction = X.T @ heights
        heights = unexplained(X @ (direction / (np.linalg.norm(direction) or 1)))
    return np.column_stack([scores, heights])


def bulk(points: Array, labels: Array) -> Array:
    """The low and the high corner of the points, but for those so far out that they would squeeze the rest.

    The core spans each class less its outermost 1%, so a rare class is never taken for outliers.
    A point is far if it lies beyond the core by more than the core's own width.
    """
    ends = []
    for k in np.unique(labels):
        own = np.sort(points[labels == k], axis=0)
        n_outer = min(1 + len(own) // 100, (len(own) - 1) // 3)
        ends += [own[n_outer], own[-1 - n_outer]]
    low, high = np.min(ends, axis=0), np.max(ends, axis=0)
    reach = np.where(high > low, high - low, np.inf)
    near = np.where((points >= low - reach) & (points <= high + reach), points, low)
    return np.array([near.min(axis=0), near.max(axis=0)])


def window(points: Array) -> Array:
    """The low and the high corner of a box around the points, with some room to spare."""
    low, high = points.min(axis=0), points.max(axis=0)
    room = 0.06 * np.where(high > low, high - low, 1)
    return np.array([low - room, high + room])


def lattice(box: Array, side: int) -> Array:
    """`side` squared points that fill the box, row by row from its low corner."""
    return np.stack(np.meshgrid(*np.linspace(box[0], box[1], side).T), axis=-1).reshape(-1, 2)

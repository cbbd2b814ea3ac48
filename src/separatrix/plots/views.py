"""Which rows a figure shows, and where it puts rows that have more than two columns."""

import numpy as np

from separatrix.matrix.types import Array, Rows
from separatrix.selection.folds import stratified_sample

MOST_DOTS = 4000
SPREAD = "widest remaining spread"

_FEWEST_A_CLASS = 30
_POWER_STEPS = 25


def sample(labels: Array, most: int = MOST_DOTS) -> Array:
    """About `most` rows, the same ones each time. Classes keep their shares, but rare ones stay visible."""
    fewest = min(_FEWEST_A_CLASS, -(-most // (labels.max(initial=0) + 1)))
    return stratified_sample(labels, most, np.random.default_rng(0), fewest)


def sampling_note(n_shown: int, n_rows: int) -> str:
    return f"A random {n_shown:,} of the {n_rows:,} rows are drawn." if n_shown < n_rows else ""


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


def window(points: Array) -> Array:
    """The low and the high corner of a box around the points, with some room to spare."""
    low, high = points.min(axis=0), points.max(axis=0)
    room = 0.06 * np.where(high > low, high - low, 1)
    return np.array([low - room, high + room])


def lattice(box: Array, side: int) -> Array:
    """`side` squared points that fill the box, row by row from its low corner."""
    return np.stack(np.meshgrid(*np.linspace(box[0], box[1], side).T), axis=-1).reshape(-1, 2)

"""Softmax's loss ignores a number added to a column's weight in every class, so the penalty alone sets it.

Coordinate descent would creep along that direction, by l1 over the curvature in each pass.
"""

import numpy as np

from separatrix.matrix.compiled.jit import jit
from separatrix.matrix.types import Array


def whole_columns(chosen: Array, n_planes: int) -> Array:
    """A row of places in `chosen` for each column that every class has there. Column 0 is the intercept."""
    if n_planes == 1:
        return np.empty((0, 1), np.intp)
    _, which, counts = np.unique(chosen, return_inverse=True, return_counts=True)
    places = np.flatnonzero((counts[which] == n_planes) & (chosen > 0))
    return places[np.argsort(chosen[places], kind="stable")].reshape(-1, n_planes)


@jit
def centre(w: Array, groups: Array, l1: float, l2: float) -> None:
    """Shift each group of weights to its least penalty, from kink to kink. Under L1 that is a median of 0."""
    for group in groups:
        for _ in range(len(group)):
            slope = at_zero = 0.0
            for a in group:
                slope, at_zero = slope + l1 * np.sign(w[a]) + l2 * w[a], at_zero + l1 * (w[a] == 0)
            if abs(slope) - at_zero < 1e-3 * l1:  # Less may be only the thresholds' margins.
                break
            step = (abs(slope) - at_zero) / (l2 * len(group))
            for a in group:
                step = min(step, abs(w[a])) if w[a] * slope > 0 else step
            for a in group:
                w[a] -= np.sign(slope) * step

"""Which weights a round may use, as forecast from the penalties before."""

from typing import NamedTuple

import numpy as np

from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.types import Array

_NEAR = 0.78  # A weight whose slope reaches this share of l1 may soon enter.


class Weights(NamedTuple):
    """Some entries, in order, of the flattened (k, 1 + d) planes. Each plane has its intercept first."""

    places: Array
    values: Array

    def planes(self, origin: Array, k: int) -> tuple[Array, Array]:
        """`coef` and `intercept` for X, given a `ColumnStore`'s origin. Softmax's intercepts sum to 0."""
        coef, (lines, columns) = np.zeros((k, len(origin) - 1)), np.divmod(self.places, len(origin))
        coef[lines[columns > 0], columns[columns > 0] - 1] = self.values[columns > 0]
        intercept = np.bincount(lines, self.values * origin[columns], k).astype(np.float64)
        return coef, intercept - intercept.mean() if k > 1 else intercept


class Slopes:
    """The columns' `products` with the dual points of some penalties, of shape (penalties, k, d)."""

    def __init__(self, products: Array, l1s: Array) -> None:
        self.products, self._l1s = products, l1s
        self.steepest = _steepest(products, l1s[-1] / l1s)  # For each weight, on the scale of the last l1.

    def working_set(self, used: Array, first: float, last: float) -> tuple[Array, float]:
        """The places for l1 from `first` to `last`, and how many must enter for each one that is used."""
        is_chosen = np.zeros(len(self.steepest), bool)
        is_chosen[used] = True
        n_used, back = int(np.count_nonzero(is_chosen)), max(0, len(self._l1s) - 3)
        earlier, latest = self._l1s[back], self._l1s[-1]
        slopes = self.steepest if earlier == latest else self._forecast(back, last)
        near = ((slopes > _NEAR * last) & ~is_chosen).nonzero()[0]
        n_entering = np.count_nonzero(slopes[near] > 1.15 * first) if earlier == latest else 0
        room = max(100, 3 * n_used) if earlier == latest else max(250, 8 * n_used)
        room = max(room, len(slopes) // 80)
        if len(near) > room:
            near = near[np.argpartition(slopes[near], -room)[-room:]]
        is_chosen[near if len(near) + n_used else 1] = True  # Never none.
        return is_chosen.nonzero()[0], n_entering / (n_used + 30)

    def _forecast(self, back: int, l1: float) -> Array:
        """Slopes are nearly linear in l1."""
        reach = (l1 - self._l1s[-1]) / (self._l1s[-1] - self._l1s[back])
        ahead = (1 + reach) * self.products[-1:] - reach * self.products[back]
        return np.maximum(_steepest(ahead, np.ones(1)), self.steepest * (l1 / self._l1s[-1]))


@fast_jit
def _steepest(products: Array, factors: Array) -> Array:
    """The largest magnitude over the penalties, at each place."""
    count, k, d = products.shape
    out, one = np.zeros((k, d + 1)), np.uint64(1)
    for first in range(0, d, 512):  # Short runs stay in the cache, whichever way the products are laid out.
        for penalty in range(count):
            for c in range(k):
                for j in range(np.uint64(first), np.uint64(min(first + 512, d))):
                    out[c, j + one] = max(out[c, j + one], factors[penalty] * abs(products[penalty, c, j]))
    return out.ravel()

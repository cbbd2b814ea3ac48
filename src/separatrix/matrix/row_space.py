"""Wide data in as many coordinates as it has rows.

Under the penalty |w|^2 the optimal w lies in the span of the rows. Orthonormal coordinates for that
span, from a pivoted Cholesky factor of Z Z', turn an n x d problem into an equal one of about n x n.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from separatrix.matrix.design import Design
from separatrix.matrix.types import Array

_DOMINANT = 1e4  # A column with this many times the variance of the rest would drown them in Z Z'.


@dataclass(frozen=True)
class RowSpace:
    """`design` holds the rows' coordinates, followed by the dominant columns as they were.

    Unless `is_exact`, rounding in Z Z' may have drowned what sets some rows apart.
    """

    design: Design
    is_exact: bool
    _rest: Design
    _dominant: Array
    _pivots: Array
    _triangle: Array

    @staticmethod
    def of(wide: Design) -> "RowSpace":
        n, d = wide.shape
        rest, dominant = wide, np.arange(0)
        factor, order, rank = _factorised(wide)
        if not _is_exact(factor):
            squares = wide.squares()
            lesser = np.partition(squares, max(0, d - n))[: max(0, d - n)].sum()
            dominant = np.flatnonzero(squares > _DOMINANT * lesser)
        if len(dominant):
            rest = wide.about(scale=np.where(np.isin(np.arange(d), dominant), np.inf, wide.scale))
            factor, order, rank = _factorised(rest)
        coordinates = np.zeros((n, max(1, rank + len(dominant))))
        coordinates[order, :rank] = factor
        for place, column in enumerate(dominant, rank):
            coordinates[:, place] = wide.multiply(np.eye(1, d, int(column))[0])
        return RowSpace(
            Design.of(coordinates), _is_exact(factor), rest, dominant, order[:rank], factor[:rank]
        )

    def lift(self, plane: Array) -> Array:
        """The plane (w0, w) on the wide data with the same scores and length."""
        rank, (n, d) = len(self._pivots), self._rest.shape
        shares = np.zeros((n, *plane.shape[1:]))
        shares[self._pivots] = solve_triangular(
            self._triangle, plane[1 : rank + 1], trans="T", lower=True, check_finite=False
        )
        lifted = np.empty((d + 1, *plane.shape[1:]))
        lifted[0], lifted[1:] = plane[0], self._rest.multiply_transposed(shares)
        lifted[1 + self._dominant] = plane[1 + rank :][: len(self._dominant)]
        return lifted

    def lower(self, plane: Array) -> Array:
        """The plane in these coordinates that gives the rows the same scores."""
        rank, scores = len(self._pivots), self._rest.multiply(plane[1:])[self._pivots]
        lowered = np.zeros((self.design.shape[1] + 1, *plane.shape[1:]))
        lowered[0] = plane[0]
        lowered[1 : rank + 1] = solve_triangular(self._triangle, scores, lower=True, check_finite=False)
        lowered[1 + rank :][: len(self._dominant)] = plane[1 + self._dominant]
        return lowered


def _factorised(design: Design) -> tuple[Array, Array, int]:
    factor, order, rank, _ = lapack.dpstrf(design.row_gram(), lower=True)
    return np.tril(factor[:, :rank]), order - 1, rank


def _is_exact(factor: Array) -> bool:
    last = max(0, len(factor) - 2)  # Centring takes one from the rank.
    return factor.shape[1] > last and factor[last, last] >= 1e-3 * factor[0, 0]

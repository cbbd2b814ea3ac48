"""Class means and the scatter about them: all that Fisher and least squares need of tall data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.matrix import threads
from separatrix.matrix.blocks import Block
from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.instructions import prefetch
from separatrix.matrix.compiled.jit import fast_jit, jit
from separatrix.matrix.compiled.lines import LINE, line_of, load_line, widened
from separatrix.matrix.design import Design
from separatrix.matrix.passes import fused_pass
from separatrix.matrix.products import TILE, squared
from separatrix.matrix.rowwise import row_add
from separatrix.matrix.types import Array, Rows

_SAMPLE = 512
_MOST_CANCELLED = 16  # How many times its result a subtracted sum may be.
_AHEAD = 512  # Values.
_TALL_TILE = 4096  # The rows that make adding up a wide tile's result cheap beside forming it.


@dataclass(frozen=True)
class ClassSums:
    """Weighted sums over rows. Those of two sets of rows add with `+`.

    Attributes
    ----------
    counts : (c,) the total weight of each class; 0 for a class with no rows.
    means : (c, d) the mean of each class.
    within : (1, d, d) the within-class scatter S_W, or (c, d, d) its part from each class.
    """

    counts: Array
    means: Array
    within: Array

    def __add__(self, other: "ClassSums") -> "ClassSums":
        counts = self.counts + other.counts
        shares = other.counts / np.where(counts > 0, counts, 1)
        moves = other.means - self.means
        apart = np.sqrt(self.counts * shares)[:, None] * moves
        extra = apart.T @ apart if len(self.within) == 1 else apart[:, :, None] * apart[:, None, :]
        return ClassSums(counts, self.means + shares[:, None] * moves, self.within + other.within + extra)


def centred(counts: Array, means: Array) -> tuple[Array, Array]:
    """The mean of all rows, and each class's mean less it. A constant column gives exactly 0."""
    origin = means[counts.argmax()]
    offsets = means - origin
    shift = counts @ offsets / counts.sum()
    return origin + shift, np.where(counts[:, None] > 0, offsets - shift, 0)


def class_moments(
    design: Design, labels: Array, weights: Array, n_classes: int
) -> tuple[Array, Array, Array]:
    """The counts, the means and the diagonal of S_W, for data too wide for the whole of it."""
    if not design.is_sparse:
        return _dense_sums(design, labels, weights, n_classes, lambda tile: np.einsum("ij,ij->j", tile, tile))
    counts = np.bincount(labels, weights, n_classes)
    means, diagonal = np.zeros((n_classes, design.shape[1])), np.zeros(design.shape[1])
    for k, rows in _members(labels):
        means[k], variances = design.take(rows).moments(weights[rows])
        diagonal += counts[k] * variances
    return counts, means, diagonal


def class_means(design: Design, labels: Array, weights: Array, n_classes: int) -> tuple[Array, Array]:
    """The counts, and the means of the rows of Z. A class with no weight has 0."""

    def task(rows: Any, span: slice, _: Array, sums: Array) -> tuple[()]:
        _add_by_class(rows, labels[span], weights[span], sums)
        return ()

    (sums,) = fused_pass(design, task, np.zeros((design.shape[1] + 1, n_classes)), 1)
    return sums[0], (sums[1:] / np.where(sums[0] > 0, sums[0], 1)).T


@fast_jit
def _add_by_class(rows: Any, labels: Array, weights: Array, sums: Array) -> None:
    lines = np.zeros(sums.shape[::-1])
    for i in range(len(labels)):
        lines[labels[i], 0] += weights[i]
        row_add(rows, i, weights[i], lines[labels[i], 1:])
    for j in range(len(sums)):
        for c in range(len(lines)):
            sums[j, c] = lines[c, j]


def class_sums(
    design: Design, labels: Array, weights: Array, n_classes: int, each: bool = False
) -> ClassSums:
    """The sums of X as it stands, with the scatter of `each` class kept apart if asked.

    Where a class's values in a column are all equal, its mean is exactly that value, with no scatter.
    """
    if not each and not design.is_sparse:
        counts, means, within = _dense_sums(design, labels, weights, n_classes, squared)
        return ClassSums(counts, means, within[None])
    if not each and n_classes > 2:
        # One Gram matrix will do in place of one a class, if taking S_B from it leaves enough digits.
        counts, means, diagonal = class_moments(design, labels, weights, n_classes)
        mean, offsets = centred(counts, means)
        if (counts @ offsets**2 <= _MOST_CANCELLED * diagonal).all():
            within = design.about(mean).gram(weights) - (offsets.T * counts) @ offsets
            within.flat[:: len(within) + 1] = diagonal
            return ClassSums(counts, means, within[None])
    d = design.shape[1]
    means, within = np.zeros((n_classes, d)), np.zeros((n_classes if each else 1, d, d))
    for k, rows in _members(labels):
        members = design.take(rows)
        means[k] = members.moments(weights[rows])[0]
        within[k if each else 0] += members.about(means[k]).gram(weights[rows])
    return ClassSums(np.bincount(labels, weights, n_classes), means, within)


def indicators(labels: Array, values: Array, n_classes: int) -> Rows:
    """A column for each class, with each row's value in that of its own."""
    return sparse.csr_array((values, labels, np.arange(len(labels) + 1)), (len(labels), n_classes))


def stacked(chunks: list[Rows]) -> Rows:
    """The rows of all the chunks, sparse if any is."""
    if any(sparse.issparse(chunk) for chunk in chunks):
        return sparse.vstack([sparse.csr_matrix(chunk) for chunk in chunks], format="csr")
    return np.vstack(chunks)


def _members(labels: Array) -> list[tuple[int, Array]]:
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return [(k, rows) for k, rows in enumerate(groups) if len(rows)]


def _dense_sums(
    design: Design, labels: Array, weights: Array, n_classes: int, square: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """The counts, the means and the sum of `square` over tiles of rows less their class's mean.

    One pass takes its sums about a guess at the means, from a sample, and then corrects them.
    """
    n, d = design.shape
    guesses = np.zeros((n_classes, d))
    _guess_means(design.block.values.reshape(n, d), labels, max(1, n // _SAMPLE), guesses)
    is_matrix = square(guesses[:0]).ndim == 2
    height = max(_TALL_TILE if is_matrix and d > 128 else 1, TILE // d)

    def task(block: Block, span: slice) -> tuple[Array, Array, Array]:
        X, own_labels, own_weights = block.values.reshape(-1, d), labels[span], weights[span]
        # Whole cache lines, so that no two threads write to the same one.
        counts, sums, squares = widened(np.zeros(n_classes)), widened(np.zeros((n_classes, d))), None
        buffer = np.empty(min(len(X), height) * d + LINE)
        for part in threads.spans(len(X), height):
            threads.checkpoint()
            _fill(X[part], own_labels[part], own_weights[part], centres, buffer, counts, sums)
            found = square(buffer[: (part.stop - part.start) * d].reshape(-1, d))
            squares = found if squares is None else np.add(squares, found, out=squares)
        return counts[:n_classes], sums, squares  # type: ignore[return-value]

    for _ in range(2):
        centres = widened(guesses)
        # Each block's result costs a pass of its own, so asking room for more keeps the blocks few.
        size, effort = (8 * d * d, 1 + d / 16) if is_matrix else (n_classes * d, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            counts, sums, squares = design.sum_blocks(task, max(size, n * d // 32), effort)
            shifts = sums[:, :d] / np.where(counts > 0, counts, 1)[:, None]
            guesses, excess = guesses + shifts, square(np.sqrt(counts)[:, None] * shifts)
            squares -= excess
        before, after = (excess.diagonal(), squares.diagonal()) if is_matrix else (excess, squares)
        if (before <= _MOST_CANCELLED * after).all():  # Otherwise a poor guess has cost digits.
            break
    return counts, guesses, squares


@jit
def _guess_means(X: Array, labels: Array, stride: int, guesses: Array) -> None:
    """The mean of each class's first row and of its others among every `stride` rows."""
    seen, sampled = np.zeros(len(guesses)), 0
    for i in range(len(labels)):
        k = labels[i]
        if i == sampled or seen[k] == 0:
            sampled += stride * (i == sampled)
            seen[k] += 1
            share = 1 / seen[k]
            for j in range(X.shape[1]):
                guesses[k, j] += share * (X[i, j] - guesses[k, j])


@jit
def _fill(
    X: Array, labels: Array, weights: Array, centres: Array, out: Array, counts: Array, sums: Array
) -> None:
    """Rows less their centre, times the root of their weight. Each overwrites the padding of the last."""
    d, width = X.shape[1], centres.shape[1]
    for i in range(len(labels)):
        k, root = labels[i], line_of(np.sqrt(weights[i]))
        counts[k] += weights[i]
        for j in range(0, d, LINE):
            prefetch(X, i * d + j + _AHEAD)
            residual = (load_line(X, i * d + j, d - j) - load_line(centres, k * width + j, LINE)) * root
            simd.store(out, i * d + j, residual)
            simd.add_to(sums, k * width + j, residual * root)

"""The products that all kinds of block share, and how a sum is shared among threads."""

from functools import lru_cache, partial, reduce
from operator import iadd
from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled.jit import borrowing, fast_jit, jit
from separatrix.matrix.compiled.lines import LINE, line_of, load_line
from separatrix.matrix.compiled.simd import add_to
from separatrix.matrix.rowwise import eight_dots, row_add, row_entry, row_prefetch, row_span, rows_dot
from separatrix.matrix.types import Array

TILE = 1 << 16  # Values that are centred at a time, so that BLAS finds them in the cache.
_NARROW = 40  # Columns.
_ONE_CALL = 1e10  # The multiply-adds of one product: a fraction of a second, in which Ctrl-C must wait.
# So many blocks, if their results hold no more than so many values between them.
_MOST_BLOCKS = (16, 1 << 25), (128, 1 << 20)


@lru_cache(64)
def shared_spans(length: int, work: float, size: int) -> list[slice]:
    """A power of two of equal spans, each worth a thread and worth its own `size` values of result."""
    most = work / max(threads.WORTH_A_THREAD, 4 * size)
    # Each further block costs a turn at the interpreter's lock, so past two they must be far larger.
    many = work / max(4 * threads.WORTH_A_THREAD, 32 * size)
    affordable = max(min(count, values / (size + 1)) for count, values in _MOST_BLOCKS)
    most = min(most, max(2, min(many, affordable)))
    count = 1 << max(0, int(most).bit_length() - 1)
    return threads.spans(length, -(-length // count)) or [slice(0, 0)]


def ordered_sum(parts: list[Any]) -> Any:
    """The sum from first to last, into the first. Threads take strips of large arrays."""
    if parts[0] is None:
        return None
    if isinstance(parts[0], tuple):
        return tuple(ordered_sum(list(terms)) for terms in zip(*parts, strict=True))
    if len(parts) < 2 or not isinstance(parts[0], np.ndarray) or parts[0].size < TILE:
        return reduce(iadd, parts)
    strips = shared_spans(len(parts[0]), 4 * len(parts) * parts[0].size, 0)
    threads.run(lambda strip: reduce(iadd, (part[strip] for part in parts)), strips)
    return parts[0]


def squared(tile: Array) -> Array:
    """tile.T @ tile, a strip at a time if it is large."""
    n, d = tile.shape
    if d <= _NARROW and tile.size > TILE / 2 and tile.dtype == np.float64 and tile.flags.c_contiguous:
        _narrow_squared(tile, out := np.zeros((d + 3, d + LINE)))
        return out[:d, :d]
    if n * d * d <= _ONE_CALL:
        return np.dot(tile.T, tile)  # Unlike the @ operator, it lets other threads run even if d is small.
    gram = np.empty((d, d), tile.dtype)

    def task(strip: slice) -> None:
        own, rest = tile[:, strip], slice(strip.stop, d)
        gram[strip, strip] = own.T @ own
        gram[strip, rest] = own.T @ tile[:, rest]
        gram[rest, strip] = gram[strip, rest].T

    threads.run(task, threads.spans(d, max(128, int(_ONE_CALL / (2 * n * d)))))
    return gram


@jit
def _narrow_squared(tile: Array, out: Array) -> None:
    """For columns so few that BLAS would spend longer arranging than multiplying. `out` has a margin."""
    (n, d), width = tile.shape, out.shape[1]
    for first in range(0, n, 64):
        for i in range(0, d, 4):
            second, third, fourth = min(i + 1, d - 1), min(i + 2, d - 1), min(i + 3, d - 1)
            for j in range(i, d, LINE):
                a = b = c = e = line_of(0.0)
                for at in range(first * d, min(first + 64, n) * d, d):
                    line = load_line(tile, at + j, d - j)
                    a, b = a + line * line_of(tile.flat[at + i]), b + line * line_of(tile.flat[at + second])
                    c = c + line * line_of(tile.flat[at + third])
                    e = e + line * line_of(tile.flat[at + fourth])
                for row, sums in enumerate((a, b, c, e)):
                    add_to(out, (i + row) * width + j, sums)
    for i in range(d):
        for j in range(i):
            out[i, j] = out[j, i]


def fill(block: Any, chosen: Array, roots: Array, factors: Array, out: Array) -> None:
    """out = roots * (1, chosen rows * factors); without the 1 if `out` has no column for it."""
    _fill(block.rows, block.remainder if block.is_sparse else None, chosen, roots, factors, out)


@jit
@borrowing
def _fill(rows: Any, remainder: Any, chosen: Array, roots: Array, factors: Array, out: Array) -> None:
    for k in range(len(chosen)):
        i, root, target = chosen[k], roots[k], out[k, out.shape[1] - len(factors) :]
        row_prefetch(rows, chosen[min(k + 4, len(chosen) - 1)])
        out[k, 0] = root
        if remainder is not None:
            for j in range(len(factors)):
                target[j] = -remainder[j] * factors[j] * root
        start, stop = row_span(rows, i)
        for place in range(start, stop):
            j, value = row_entry(rows, i, place)
            target[j] = (value if remainder is None else value - remainder[j]) * factors[j] * root


def tiled_gram(block: Any, chosen: Array, weights: Array, factors: Array, dtype: Any) -> Array:
    """A block's `gram`, from tiles that it fills in."""
    if weights.min(initial=0) < 0:
        parts = [(chosen[side], abs(weights[side])) for side in (weights > 0, weights < 0)]
        return np.subtract(*(tiled_gram(block, *part, factors, dtype) for part in parts))
    width, gram = block.shape[1] + 1, None
    buffer = np.empty((min(len(chosen), max(2048, TILE // width)), width), dtype)
    for span in threads.spans(len(chosen), len(buffer)):
        threads.checkpoint()
        tile = buffer[: span.stop - span.start]
        fill(block, chosen[span], np.sqrt(weights[span]), factors, tile)
        gram = squared(tile).astype(np.float64, copy=False) if gram is None else iadd(gram, squared(tile))
    return np.zeros((width, width)) if gram is None else gram


def add_upper_gram(block: Any, chosen: Array, weights: Array, factors: Array, gram: Array) -> None:
    """Add a block's `gram` from the diagonal rightwards. Threads take strips of it, and need no copies."""
    buffer = np.empty((min(len(chosen), 1024), len(gram)), gram.dtype)

    def fill_part(rows: Array, sizes: Array, part: slice) -> None:
        fill(block, rows[part], np.sqrt(abs(sizes[part])), factors, buffer[part])

    def add(tile: Array, signs: Array, strip: slice) -> None:
        gram[strip, strip.start :] += (tile[:, strip].T * signs) @ tile[:, strip.start :]

    for span in threads.spans(len(chosen), len(buffer)):
        tile = buffer[: span.stop - span.start]
        threads.run(partial(fill_part, chosen[span], weights[span]), threads.spans(len(tile), 128))
        threads.run(
            partial(add, tile, np.sign(weights[span]).astype(gram.dtype)), threads.spans(len(gram), 64)
        )


@fast_jit
def multiply_chosen(rows: Any, chosen: Array, w: Array, out: Array) -> None:
    for first in range(0, len(out), 8):
        eight_dots(rows, chosen[first : first + 8], w, out[first:])


@fast_jit
def multiply_vector(rows: Any, w: Array, out: Array) -> None:
    rows_dot(rows, 0, w, out)


@fast_jit
def multiply_vector_transposed(rows: Any, r: Array, out: Array) -> None:
    chosen, count = np.empty(len(r) + 1, np.intp), 0
    for i in range(len(r)):
        chosen[count] = i
        count += r[i] != 0
    for k in range(count):
        row_prefetch(rows, chosen[min(k + 6, count - 1)])
        row_add(rows, chosen[k], r[chosen[k]], out)

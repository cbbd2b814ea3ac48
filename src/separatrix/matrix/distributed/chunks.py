"""Rows that Dask holds in chunks, and passes over them. Dask is imported only once its data is met.

A pass is a pure function of each chunk, and its results are added in a fixed order. So Dask may work
any of them out again, on any worker, and the sum is the same to the last bit.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.distributed import graphs

_FAN_IN = 16


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def refuse_dask(X: Any, subject: str = "This") -> None:
    if is_dask(X):
        raise ValueError(
            f"{subject} needs its rows in memory, and was given Dask data. If the rows fit, call .compute() "
            "on them. docs/dask.md lists what runs on Dask."
        )


class _Literal:
    """A value that Dask passes on without looking into it for tasks or keys."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run(*row: Any) -> Any:
    task, *arguments = [each.value if isinstance(each, _Literal) else each for each in row]
    with threads.limit(1):  # Dask runs the threads.
        return task(*graphs.made(arguments))


def each(
    task: Callable[..., Any], arguments: Sequence[Sequence[Any]], name: str, is_large: bool = False
) -> list[Any]:
    """`task(*row)` for each row of `arguments`, delayed. A large task is sent once to each worker."""
    from dask import delayed

    job = delayed(_Literal(task)) if is_large else _Literal(task)
    return [_task(name, _run, job, *(a if is_dask(a) else _Literal(a) for a in row)) for row in arguments]


def _task(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask estimates how long a task will take from others of its name."""
    from dask import delayed

    return delayed(function)(*arguments, dask_key_name=f"separatrix-{name}-{uuid4().hex}")


def computed(parts: Sequence[Any], **options: Any) -> list[Any]:
    import dask

    with warnings.catch_warnings():
        # Dask advises scattering a large model or table, but what was scattered dies with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return list(dask.compute(*parts, optimize_graph=False, **options))


def added(first: Any, second: Any) -> Any:
    """Tuples add entry by entry, and None is nothing."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        return tuple(added(*pair) for pair in zip(first, second, strict=True))
    return first + second


def _sum(*terms: Any) -> Any:
    with threads.limit(1):
        return reduce(added, terms)


def total(parts: Sequence[Any]) -> Any:
    """The sum of delayed results, formed on the workers but for the last few terms."""
    while len(parts) > _FAN_IN:
        parts = [_task("sum", _sum, *parts[span]) for span in threads.spans(len(parts), _FAN_IN)]
    return _sum(*computed(parts))


def row_blocks(X: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """The delayed blocks of whole rows of an array, frame or series, and their lengths: NaN if unknown."""
    if not hasattr(X, "chunks"):
        if graphs.is_shuffled(blocks := X.to_delayed()):
            # Dask fits its plan to the columns wanted, so X and y could be shuffled in different ways.
            blocks = X.to_delayed(optimize_graph=False)
        return graphs.repeatable(blocks), (np.nan,) * len(blocks)
    X = X.rechunk({1: -1}) if X.ndim == 2 and X.numblocks[1] > 1 else X
    return graphs.repeatable(list(X.to_delayed().ravel())), X.chunks[0]


def aligned(X: Any, **vectors: Any) -> list[list[Any]]:
    """The blocks of X, and those of each vector that go with them. None and numbers serve every block."""
    import dask.array as da

    blocks, lengths = row_blocks(X)
    columns, is_shuffled = [graphs.inlined(blocks)], graphs.is_shuffled(blocks)
    for name, vector in vectors.items():
        if not is_dask(vector) and np.ndim(vector) == 0:
            columns.append([vector] * len(blocks))
            continue
        vector = vector if is_dask(vector) else np.asarray(vector)
        own, sizes = row_blocks(vector) if is_dask(vector) else ([], (len(vector),))
        is_paired = len(own) == len(blocks) and (sizes == lengths or np.isnan(sum(sizes) + sum(lengths)))
        if is_shuffled != graphs.is_shuffled(own) or (is_shuffled and not is_paired):
            raise ValueError(
                f"Rows have no fixed order after Dask merges, sorts or shuffles them, so X and {name} can't "
                "be paired. Pass both as columns of one Dask data frame, or persist() it before taking them."
            )
        if not is_paired:
            lengths = _known(blocks, lengths)
            if (count := sum(sizes := _known(own, sizes))) != sum(lengths):
                raise ValueError(
                    f"X and {name} have inconsistent numbers of samples: {sum(lengths)} and {count}."
                )
            if is_dask(vector):
                own = _recut(own, sizes, lengths)
            else:
                own = row_blocks(da.from_array(vector, (lengths, *vector.shape[1:])).persist())[0]
        columns.append(graphs.inlined(own))
    return columns


def _known(blocks: list[Any], lengths: tuple[Any, ...]) -> tuple[Any, ...]:
    if not np.isnan(sum(lengths)):
        return lengths
    return tuple(computed(each(lambda block: block.shape[0], [[block] for block in blocks], "length")))


def _recut(blocks: list[Any], sizes: tuple[int, ...], lengths: tuple[int, ...]) -> list[Any]:
    ends, rows = np.cumsum(sizes), []
    for stop, length in zip(np.cumsum(lengths).tolist(), lengths, strict=True):
        first, last = np.searchsorted(ends, [stop - length, stop]).tolist()
        rows.append([stop - length - int(ends[first] - sizes[first]), length, *blocks[first : last + 1]])
    return each(_cut, rows, "cut")


def _cut(start: int, length: int, *blocks: Any) -> Any:
    return np.concatenate(blocks)[start : start + length]


def mapped(function: Callable[[Any], Any], X: Any, example: Any) -> Any:
    """`function` of each block of rows, as a lazy Dask array whose rows are like those of `example`."""
    blocks, lengths = row_blocks(X)
    task = partial(_unless_empty, function, example[:0])
    results = each(task, [[block] for block in blocks], "predict", is_large=True)
    return joined(results, lengths, example[:0])


def joined(blocks: Sequence[Any], lengths: Sequence[float], empty: Any) -> Any:
    """Delayed blocks of rows as one Dask array, with the same chunks, empty ones included."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    name, rest = f"rows-{blocks[0].key}", empty.shape[1:]
    layer: Any = {(name, place, *(0 for _ in rest)): block.key for place, block in enumerate(blocks)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=blocks)
    return da.Array(graph, name, (tuple(lengths), *((size,) for size in rest)), meta=empty)


def _unless_empty(function: Callable[[Any], Any], empty: Any, block: Any) -> Any:
    return function(block) if block.shape[0] else empty

"""Two changes to Dask's graphs: chunks are made where they are used, and shuffles are repeatable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_SMALL = 100_000  # Bytes of a constant, such as an open file's handle, that each task may carry.
_APPEND = "shuffle-partition-"
_REORDERING = re.compile(f"{_APPEND}|shuffle-transfer-|hash-join-transfer-|taskshuffle-|broadcastjoin-")


@dataclass(frozen=True)
class Recipe:
    """A chunk that can be made from nothing but its own tasks, as by reading a file.

    Left to itself, Dask reads a chunk's rows and its labels on different workers, sends one to the other, and
    holds rows in memory while they wait. Inside one task they meet at once, and are gone when it ends.
    """

    graph: dict[Any, Any]
    key: Any


def inlined(blocks: Sequence[Any]) -> list[Any]:
    """Recipes for delayed blocks; or the blocks themselves, if they are held somewhere or share work."""
    from dask.sizeof import sizeof
    from dask.task_spec import Alias, DataNode, Task

    recipes, seen = [], set()
    for block in blocks:
        if any(layer.annotations for layer in block.dask.layers.values()):
            return list(blocks)
        graph, wanted = {}, [block.key]
        while wanted:
            if (key := wanted.pop()) in graph:
                continue
            node = graph[key] = block.dask.get(key)
            if isinstance(node, Task | Alias) and key not in seen and key not in node.dependencies:
                seen.add(key)
                wanted += node.dependencies
            elif not (isinstance(node, DataNode) and sizeof(node.value) < _SMALL):
                return list(blocks)
        recipes.append(Recipe(graph, block.key))
    return recipes


def made(values: list[Any]) -> list[Any]:
    """The values, with each recipe's result in its place. Tasks that several of them need run once."""
    from dask.core import get

    recipes = [value for value in values if isinstance(value, Recipe)]
    if not recipes:
        return values
    graph = {key: node for recipe in recipes for key, node in recipe.graph.items()}
    results = iter(get(graph, [recipe.key for recipe in recipes]))
    return [next(results) if isinstance(value, Recipe) else value for value in values]


def is_shuffled(blocks: Sequence[Any]) -> bool:
    """Whether the delayed blocks of one collection, which share their graph, come from a shuffle."""
    names = {key[0] for block in blocks[:1] for key in block.dask if isinstance(key, tuple)}
    return any(_REORDERING.search(str(name)) for name in names)


def repeatable(blocks: list[Any]) -> list[Any]:
    """The same blocks, whose shuffles, on which merges and sorts rest, give the same order every time.

    On one machine, each input partition appends its rows to the output's files whenever its turn comes. So
    two runs differ: that for X and that for y, or those for two passes. Here the partitions append in order.
    Dask's other two methods, by tasks and between workers, keep the order of their inputs already.
    """
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    if not is_shuffled(blocks):
        return blocks
    graph, latest = dict(blocks[0].dask), dict[str, Any]()
    for key in sorted(key for key in graph if isinstance(key, tuple) and str(key[0]).startswith(_APPEND)):
        if key[0] in latest:
            graph[key] = _after, latest[key[0]], graph[key]
        latest[key[0]] = key
    layer = f"repeatable-{blocks[0].key}"
    whole = HighLevelGraph.from_collections(layer, graph, dependencies=())
    return [Delayed(block.key, whole, layer=layer) for block in blocks]


def _after(_: Any, result: Any) -> Any:
    return result

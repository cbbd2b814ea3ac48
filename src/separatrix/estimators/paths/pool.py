"""A kernel SVM on rows spread over chunks: solved on a pool of them, which violators join until none is left.

A row outside the pool has alpha = 0, so the pool's dual objective is that of all the rows. The primal
is larger by the cost of those rows' slack, which the workers add up, and so is the gap.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.estimators.inputs import Training, cache_bytes
from separatrix.estimators.paths.base import Path
from separatrix.estimators.paths.kernel import SVCPath
from separatrix.estimators.svm import pairs
from separatrix.estimators.svm.gamma import gamma_for
from separatrix.matrix.blocks import take_rows
from separatrix.matrix.distributed.chunks import added
from separatrix.matrix.distributed.rows import Chunk, DistributedRows
from separatrix.matrix.types import Array
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import report
from separatrix.solvers.smo.stopping import GAP_SHARE

_FIRST_POOL = 5000


@dataclass(frozen=True)
class _Findings:
    """Of the rows outside the pool. `drawn` is a random few of those with slack, at most about `most`."""

    loss: float
    worst: float
    n_violators: int
    n_wrong: int
    drawn: Chunk | None
    most: int

    def __add__(self, other: "_Findings") -> "_Findings":
        counts = self.n_violators + other.n_violators, self.n_wrong + other.n_wrong
        return _Findings(
            self.loss + other.loss,
            max(self.worst, other.worst),
            *counts,
            _thinned(added(self.drawn, other.drawn), self.most),
            self.most,
        )


def _thinned(rows: Chunk | None, most: int) -> Chunk | None:
    if rows is None or len(rows.rows) <= most:
        return rows
    return rows.take(np.arange(most) * len(rows.rows) // most)


def _check(chunk: Chunk, model: Any, pooled: Array, rate: float, most: int, seed: int) -> _Findings:
    is_outside = pooled[np.searchsorted(pooled, chunk.rows).clip(max=len(pooled) - 1)] != chunk.rows
    n_classes, slacks, loss = len(model.classes_), np.zeros(len(chunk.rows)), 0.0
    for number, pair in enumerate(pairs.all_pairs(n_classes)):
        if not len(rows := np.flatnonzero(is_outside & np.isin(chunk.labels, pair))):
            continue
        scores = model.decision_rule().pairs.only(number).scores(take_rows(chunk.X, rows))
        signs = np.where(chunk.labels[rows] == pair[1], 1.0, -1.0)
        own = np.maximum(0, 1 - signs * scores)
        loss, slacks[rows] = loss + chunk.weights[rows] @ own, np.maximum(slacks[rows], own)
    # The worst row always goes, so that every round makes progress.
    is_drawn = (slacks > 0) & ((chunk.draws(seed) < rate) | (np.arange(len(slacks)) == slacks.argmax()))
    drawn = _thinned(chunk.take(np.flatnonzero(is_drawn)), most) if is_drawn.any() else None
    return _Findings(loss, slacks.max(), int((slacks > 0).sum()), int((slacks > 1).sum()), drawn, most)


class PoolPath(Path[DistributedRows]):
    def _fit(self, model: Any) -> None:
        on_pool = copy(model)
        on_pool._forget_fit()
        on_pool.gamma, on_pool.warm_start = gamma_for(model, self.data), True
        model._adopt_fit(_fitted(on_pool, self.data, self.monitor))
        model.shape_fit_ = self.data.shape


def _fitted(model: Any, data: DistributedRows, monitor: Monitor) -> Any:
    """A fitted copy of an `SVC` whose gamma is a number. Each pool's fit starts from the last."""
    pool, factors = data.sample(_FIRST_POOL)
    values = pool.X.size / len(pool.rows) * (1 if isinstance(pool.X, np.ndarray) else 1.5)
    limit = int(cache_bytes(model.cache_size, data.shape[0]) / (8 * (values + 3 * len(data.classes) + 8)))
    n_violators, n_wrong, n_steps, number = None, np.inf, 0, 0
    while True:
        number += 1
        monitor.title = f"{type(model).__name__} on a pool of {len(pool.rows):,} rows,"
        held = Training(pool.X, pool.labels, pool.weights, data.classes, pool.rows, data.class_weights)
        model = SVCPath(model, held, monitor).solve(model.C)
        n_steps, own = n_steps + model.n_iter_, model.convergence_
        if n_violators is None:  # The sample's support vectors stand for those of all the rows.
            n_violators = factors[np.searchsorted(pool.rows, model.support_)].sum()
        most = max(_FIRST_POOL, len(pool.rows))
        rate = most / max(1, n_violators)
        found = data.sum(_check, model, pool.rows, rate, most, number, is_large=True)
        has_gap = getattr(model._kernel(), "is_definite", True)
        extra = model.C * found.loss if has_gap and found.loss else 0.0
        is_primal = model.kernel == "linear"  # SMO's objective is the dual.
        objective = own.objective + (extra if is_primal else 0)
        gap = own.gap + extra if has_gap else max(own.gap, found.worst)
        is_met = found.worst <= model.tol and (not has_gap or gap <= GAP_SHARE * model.tol * own.objective)
        is_over = found.drawn is None or is_met or not own.converged
        if is_over or monitor.out_of_time(int(n_steps.sum()), min(1, gap / (abs(objective) + 1e-300))):
            ending = own if is_over else report("time limit", 0, 0, 0)
            model.convergence_ = replace(ending, objective=objective, gap=gap, n_iter=int(n_steps.sum()))
            model.n_iter_ = n_steps
            return model
        # Every row on the wrong side will be a support vector, unless a better model puts it right.
        if found.n_wrong > max(limit, 0.8 * n_wrong):
            raise ValueError(_too_many(f"{found.n_wrong:,} rows stay on the wrong side", limit, model))
        if len(pool.rows) + len(found.drawn.rows) > limit:
            kept = np.sort(np.searchsorted(pool.rows, model.support_))
            if len(kept) + len(found.drawn.rows) > limit or number > 100:
                cause = f"{len(kept):,} rows are support vectors and {found.n_violators:,} more have slack"
                raise ValueError(_too_many(cause, limit, model))
            pool = pool.take(kept)
        pool += found.drawn
        pool = pool.take(np.argsort(pool.rows))
        n_violators, n_wrong = found.n_violators, found.n_wrong


def _too_many(cause: str, limit: int, model: Any) -> str:
    return (
        f"The pool of candidate rows would outgrow its memory: {cause}, and there is room for {limit:,}, "
        f"in the lesser of cache_size={model.cache_size:g} MB and a third of the memory left. Raise that, "
        "fit to a sample, or use n_components=1000, which has no such limit."
    )

"""Falling penalties, solved in turn on one working set, each from the line through the last two answers."""

from typing import NamedTuple

import numpy as np

from separatrix.matrix.column_loops import Columns
from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.types import Array
from separatrix.solvers.l1 import newton
from separatrix.solvers.l1.losses import Loss

N_EARLIER = 2  # The answers that a chain starts from.


class Chain(NamedTuple):
    """Each penalty has a `newton.RECORD` and a row of weights, after those of the earlier answers."""

    records: Array
    weights: Array
    duals: Array  # Of the penalties alone.
    groups: Array  # Of the weights, as `centring.whole_columns` gives them.


def follow(loss: Loss, columns: Columns, is_penalised: Array, chain: Chain, first: int, work: float) -> int:
    """Solve from record `first` on, for about so much work. Returns the first that isn't done."""
    records, weights, duals, groups = chain
    left = work
    for at in range(first, len(records)):
        record = records[at]
        if not record.has_start:
            _extrapolate(chain, at, loss.is_squared_hinge)
        record.has_start, record.work = True, work
        problem = newton.Problem(loss, columns, is_penalised, record.l1, record.l2)
        newton.minimise(problem, groups, weights[at], record, duals[at - N_EARLIER])
        left -= work - record.work
        if left <= 0 or not record.is_finished:
            return at + 1 if record.is_finished else at
    return len(records)


# Interpreted, `follow` shares its passes among threads. Small problems are quicker without the interpreter.
follow_on_one_thread = fast_jit(follow)


@fast_jit
def _extrapolate(chain: Chain, at: int, is_linear: bool) -> None:
    """The line is in l1 for a piecewise quadratic loss, and otherwise in log l1. No weight changes sign."""
    records, weights, reach = chain.records, chain.weights, 0.0
    earlier, last, l1 = records[at - 2].l1, records[at - 1].l1, records[at].l1
    if 0 < l1 < last < earlier:
        reach = (l1 - last) / (last - earlier) if is_linear else np.log(l1 / last) / np.log(last / earlier)
    records[at].is_far |= not 0 < reach < 3
    for a in range(weights.shape[1]):
        w = weights[at - 1, a]
        guess = w + min(reach, 8.0) * (w - weights[at - 2, a])
        weights[at, a] = guess if np.sign(guess) == np.sign(w) else 0.0

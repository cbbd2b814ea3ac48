"""Fill values, for the methods that ask only that a row be on its own side.

Scaling a column by a fill value erases it. But a row that lies far out on its own side has no say in the
answer. So such rows are left out at first, and only those that the plane doesn't leave far out are put back.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from separatrix.matrix.basis import Basis, sample_of
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array, Rows
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.solvers.corrective.epochs import Run

_MOST_ROUNDS, _MOST_NUDGED = 3, 32
_EPS = float(np.finfo(np.float64).eps)


def attempts(X: Rows, signs: Array, far: Array, run_on: Callable[[Array], Run]) -> list[Run]:
    """Runs of one problem on more and more of the rows. The last holds for them all."""
    is_in, runs = np.ones(len(signs), bool), list[Run]()
    is_in[far] = False
    is_near = is_in.copy()
    while True:
        if len(runs) == _MOST_ROUNDS or len(np.unique(signs[is_in])) < 2:
            is_in[:] = True
        rows = np.flatnonzero(is_in)
        run = renumbered(run_on(rows), rows)
        runs.append(replace(run, plane=_nudged(X, signs, far[is_in[far]], run.plane)))
        found = margins(X, signs, runs[-1].plane)
        is_wanted = ~is_in & (found <= abs(found[is_near]).max(initial=0))
        if not is_wanted.any():
            return runs
        is_in |= is_wanted


def renumbered(run: Run, rows: Array) -> Run:
    """A run on these rows, with a trace that counts all of them."""
    return replace(run, trace=[replace(step, rows=rows[step.rows]) for step in run.trace])


def margins(X: Rows, signs: Array, plane: Array) -> Array:
    """z * g(x), as predictions work it out."""
    return signs * Hyperplanes(plane[None, 1:], plane[:1]).scores(X)


def in_raw(runs: list[Run], basis: Basis | None) -> list[Run]:
    """Runs on rows in a basis, restated in the units of X."""
    if basis is None:
        return runs

    def raw(plane: Array) -> Array:
        return basis.to_raw(plane[None])[0]

    traces = [[replace(step, weights=raw(step.weights)) for step in run.trace] for run in runs]
    return [replace(run, plane=raw(run.plane), trace=trace) for run, trace in zip(runs, traces, strict=True)]


def may_round(design: Design) -> bool:
    """Whether the columns lie so far from 0 that scores in the units of X may differ from the design's."""
    return bool((abs(design.centre) > 1e6 * design.scale).any())


def _nudged(X: Rows, signs: Array, rows: Array, plane: Array) -> Array:
    """With its last digits changed, where rounding alone would decide the side of one of these rows."""
    plane = plane.copy()
    for row in rows[:_MOST_NUDGED]:
        y = signs[row] * np.append(1, sample_of(X[row : row + 1]))
        noise = 4 * _EPS * np.sqrt(len(y)) * (abs(y) @ abs(plane))
        if abs(y @ plane) < noise:
            plane += 2 * noise / (y @ y) * y
    return plane

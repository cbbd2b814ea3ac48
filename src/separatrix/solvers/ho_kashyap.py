"""Ho and Kashyap's procedure: minimise |Ya - b|^2 over both a and b > 0.

    a = Y+ b,  e = Ya - b,  b <- b + rate * (e + |e|),  with 0 < rate < 1

Ya > 0 separates the classes. e <= 0 with e != 0 proves that nothing does, but may never occur: so once J
has stopped falling, an exact test has the last word. Several classes step together, so that one pass
over the rows serves them all.
"""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.blocks import Block
from separatrix.matrix.jit import fast_jit
from separatrix.matrix.rowwise import tile_add, tile_room, tile_scores
from separatrix.matrix.types import Array
from separatrix.solvers import hulls
from separatrix.solvers.criteria import Problems
from separatrix.solvers.epochs import NO_ROWS, Run
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import Convergence
from separatrix.solvers.trace import Step

_ROUNDING = 1e-12  # As a share of the length of b.
_TILE = 1 << 14  # Values.
_MOST_TOGETHER = 1 << 22  # Outputs.


@dataclass(frozen=True)
class Settings:
    rate: float
    tol: float | None
    max_iter: int
    exact: bool
    trace: bool


@dataclass
class _Steps:
    """Where one problem's steps ended. `gap` is the part of J from rows with e > 0."""

    count: int = 0
    plane: Array = field(default_factory=lambda: np.zeros(0))  # In the units of X.
    value: float = np.inf
    gap: float = np.inf
    n_wrong: int = 0
    is_inseparable: bool = False
    trace: list[Step] = field(default_factory=list)


def solve(problems: Problems, settings: Settings, monitor: Monitor) -> list[Run]:
    """The run of each problem. The design is centred."""
    ends = [_Steps() for _ in problems.goals.signs]
    room = min(
        max(problems.design.n_stored, _TILE), _MOST_TOGETHER
    )  # The outputs take no more than the rows.
    for span in threads.spans(len(ends), room // sum(problems.design.shape)):
        wanted = (problems.goals.signs[span] * problems.goals.by_class[span]).take(problems.labels, 1)
        wanted *= problems.by_row
        _step(problems, wanted, ends[span], settings, monitor)
    return problems.each(lambda p: _settled(problems, p, ends[p], settings, monitor), range(len(ends)))


def _step(
    problems: Problems, targets: Array, live: list[_Steps], settings: Settings, monitor: Monitor
) -> None:
    """Take the steps from `targets`, which holds z * b with a line for each problem."""
    planes, raised = np.zeros((len(live), problems.design.shape[1] + 1)), np.zeros((len(live), 0), bool)
    sums, _, squares = _sweep(problems, planes, targets, np.zeros(len(live)), 0.0)
    for step in range(settings.max_iter + 1):
        planes, noise = problems.least_squares.solve(targets.T, sums)[0], _ROUNDING * np.sqrt(squares)
        before = targets.copy() if settings.trace else targets
        sums, tallies, squares = _sweep(problems, planes, targets, noise, settings.rate)
        is_last = (
            monitor.out_of_time(step, tallies[1].sum() / (tallies[0].sum() or 1)) or step == settings.max_iter
        )
        goes_on = np.ones(len(live), bool)
        for k, (value, gap, n_wrong, n_beyond) in enumerate(tallies.T.tolist()):
            own, fall, live[k].value = live[k], live[k].value - value, value
            if settings.trace:
                own.trace.append(
                    Step(problems.to_raw(planes[k]), value, int(n_wrong), raised[k].nonzero()[0])
                )
            if is_last or not n_wrong or not n_beyond or (settings.tol and fall <= settings.tol * value):
                own.count, own.plane, own.gap, goes_on[k] = step, problems.to_raw(planes[k]), gap, False
                own.n_wrong, own.is_inseparable = int(n_wrong), not n_beyond
        if settings.trace:
            raised = abs(targets - before) > 2 * settings.rate * noise[:, None]
        if not goes_on.all():
            if not (live := list(compress(live, goes_on))):
                return
            targets, sums, squares, raised = (
                targets[goes_on],
                sums[:, goes_on],
                squares[goes_on],
                raised[goes_on],
            )


def _sweep(problems: Problems, planes: Array, targets: Array, noise: Array, rate: float) -> tuple[Array, ...]:
    """Raise the targets. Returns their sums for the next solution, four tallies, and each |b|^2."""
    design, remainder = problems.design, problems.design.block.remainder
    W = np.ascontiguousarray(design.over_scale(planes[:, 1:].T))
    rule = planes[:, 0] - remainder @ W, noise, 2 * rate

    def task(block: Block, span: slice) -> tuple[Array, Array]:
        products, tallies = np.zeros(W.shape), np.zeros((6, len(planes)))
        _raise(block.rows, problems.weights[span], W, rule, targets, span.start, products, tallies)
        return products, tallies

    products, tallies = design.sum_blocks(task, W.size, 2 + len(planes) / 2)
    products -= np.outer(remainder, tallies[5])
    return np.vstack([tallies[5], design.over_scale(products)]), tallies[:4], tallies[4]


@fast_jit
def _raise(
    rows: Any, weights: Array, W: Array, rule: Any, targets: Array, first: int, products: Array, out: Array
) -> None:
    """Raise z * b from place `first`, and add weight * z * b * row to the products. The lines of `out` get J,
    its part from e > 0, the rows wrong, those with e > 0, the new |b|^2 and the sum of weight * z * b."""
    intercepts, noise, factor = rule
    height = max(64, _TILE // max(len(W), len(noise)))
    room, buffer = tile_room(rows, height, len(noise)), np.empty(len(noise) * height)
    for top in range(0, len(weights), height):
        weight = weights[top : top + height]
        tile = buffer[: len(noise) * len(weight)].reshape(len(noise), len(weight))
        tile_scores(rows, top, W, room, tile)
        for k in range(len(noise)):
            value = gap = wrong = beyond = square = total = 0.0
            scores, own, intercept, least = tile[k], targets[k, first + top :], intercepts[k], noise[k]
            for i in range(len(weight)):
                sign, b = np.copysign(1.0, own[i]), abs(own[i])
                margin = sign * (scores[i] + intercept)
                e = margin - b
                excess = (e + abs(e)) / 2
                b += factor * excess
                own[i], scores[i] = sign * b, weight[i] * sign * b
                value, gap = value + weight[i] * e * e, gap + weight[i] * excess * excess
                wrong, beyond = wrong + np.float64(margin <= least), beyond + np.float64(e > least)
                square, total = square + b * b, total + weight[i] * sign * b
            for line, part in enumerate((value, gap, wrong, beyond, square, total)):
                out[line, k] += part
        tile_add(rows, top, tile, room, products)


def _settled(problems: Problems, problem: int, end: _Steps, settings: Settings, monitor: Monitor) -> Run:
    step, trace, n_wrong = end.count, end.trace, end.n_wrong
    if n_wrong == 0:
        return Run(end.plane, Convergence(True, "separated", end.value, 0.0, step), step, trace)
    is_inseparable, doubt = end.is_inseparable, "the exact test is off."
    if settings.exact:  # Even e <= 0 is checked: it proves nothing about directions lost to rounding.
        verdict = hulls.decide(problems.design, problems.goals.signs[problem][problems.labels], monitor)
        is_inseparable, doubt = verdict.witness is not None, verdict.doubt
        if verdict.plane is not None:  # With b = Ya, it is an exact solution.
            trace += [Step(verdict.plane, 0.0, 0, NO_ROWS)] if settings.trace else []
            advice = f"The steps left {n_wrong:,} rows wrong, so the plane is the exact test's."
            return Run(verdict.plane, Convergence(True, "separated", 0.0, 0.0, step, advice), step, trace)
    if is_inseparable:
        status, advice = "inseparable", "No plane separates these classes."
    else:
        status = "undecided"
        advice = f"{n_wrong:,} rows are wrong, and whether any plane separates the classes is open: {doubt}"
    return Run(end.plane, Convergence(is_inseparable, status, end.value, end.gap, step, advice), step, trace)

"""What a Newton step of the linear SVM asks of the rows: a direction, their rates along it, and a move.

Large data is passed over on threads, from Python. Small data is filled in as one array of rows (1, x),
for which each of the three has a compiled twin, so that whole rounds run in one call.
"""

from typing import NamedTuple

import numpy as np

from separatrix.matrix.blocks import Block
from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.hinge.certificate import Bracket
from separatrix.solvers.hinge.lagrangian import Rows, Sums, move_rows, newton_direction, when_compiled
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.linear_systems import conjugate_gradients
from separatrix.solvers.progress import Progress

_TILE = 128
_SINGLE_CONDITION = 1e5  # The largest entry of a Hessian beside which float32 still resolves the penalty's 1.


class Threaded:
    """Large data. Rows far outside the margin may be shrunk: their slacks then stand still until a review."""

    def __init__(self, problem: Problem, iterate: "Iterate", progress: Progress) -> None:
        self.problem, self.design, self.progress = problem, problem.design, progress
        is_single = len(iterate.gram) - 1 > costs.SINGLE_ORDER
        self.gram = np.zeros_like(iterate.gram, np.float32) if is_single else iterate.gram
        self._peak = 1e-12  # The largest entry that the Gram matrix has held.
        self.active: Array | None = None  # The rows that are not shrunk, unless that is all.
        self.next_review = np.inf  # In steps.
        self._last_slacks: Array | None = None

    def update_gram(self, iterate: "Iterate") -> None:
        """It only sets the direction, so a large one is kept in float32 for as long as that is accurate."""
        chosen, weights = _gram_changes(iterate, self.gram)
        with np.errstate(over="ignore", invalid="ignore"):
            self.design.add_to_gram(self.gram, weights, chosen)
        if self.gram is not iterate.gram:
            self._peak = np.maximum(self._peak, float(self.gram.diagonal()[1:].max()))
            if not 1e-12 < self._peak * iterate.schedules[0]["curvature"] < _SINGLE_CONDITION:
                self.gram, rows = iterate.gram, np.flatnonzero(iterate.is_in_gram)
                self.design.add_to_gram(self.gram, iterate.rows.weights[rows], rows)

    def unshrink(self, iterate: "Iterate") -> None:
        if self.active is not None:
            slacks = self.problem.slacks(iterate.plane)
            slacks[self.active] = iterate.rows.slacks[self.active]
            iterate.rows.slacks[:] = slacks
        self.active, self.next_review = None, np.inf

    def review(self, iterate: "Iterate") -> None:
        """Shrink the rows that moves like the latest would not bring to the margin."""
        self.unshrink(iterate)
        rows, last, self._last_slacks = iterate.rows, self._last_slacks, iterate.rows.slacks.copy()
        near = np.flatnonzero(abs(rows.slacks) < 1)  # The others move further, as the plane grows longer.
        move = 0.5 if last is None or not len(near) else np.sqrt(np.mean((rows.slacks - last)[near] ** 2))
        active = np.flatnonzero(rows.slacks + rows.shifts > -max(0.3, 2 * move))
        if len(active) < 0.7 * len(rows.slacks):
            self.active = active
            rows.rates.fill(0)
        self.next_review = iterate.schedules[0]["all_steps"] + (4 if move > 0.1 else 16)


class Iterate(NamedTuple):
    schedules: Array
    rows: Rows
    plane: Array
    dual_w: Array
    gradient: Array
    gram: Array  # Of the rows that `is_in_gram`. It is empty if it would be too large to factorise.
    is_in_gram: Array

    @staticmethod
    def at(problem: Problem, start: Bracket | None, schedules: Array) -> "Iterate":
        n, d = problem.design.shape
        order = d + 1 if d <= costs.LARGEST_FACTORISED else 0
        slacks, alphas = (start.slacks.copy(), start.alphas.copy()) if start else (np.ones(n), np.zeros(n))
        shifts = alphas / (schedules["sigma"] * problem.weights) if start else np.zeros(n)
        iterate = Iterate(
            schedules,
            Rows.of(problem.signs, problem.weights, slacks, shifts, alphas),
            plane=start.plane.copy() if start else np.zeros(d + 1),
            dual_w=np.zeros(d),
            gradient=np.zeros(d + 1),
            gram=np.zeros((order, order)),
            is_in_gram=np.zeros(n, bool),
        )
        if start:
            iterate.refresh(problem.design)
        return iterate

    def refresh(self, design: Design) -> None:
        """Clear the rounding that the running sum has gathered."""
        self.dual_w[:] = design.multiply_transposed(self.rows.signs * self.rows.alphas)


@fast_jit
def _gram_changes(iterate: Iterate, gram: Array) -> tuple[Array, Array]:
    """The rows and weights that bring the Gram matrix up to date. It is cleared if that makes fewer.

    A new round's sharper corner pushes most free rows to a bound, and its steps bring many of them back. So
    its first step keeps the matrix, if the last round brought that up to date.
    """
    is_free, is_in_gram, own = iterate.rows.is_free, iterate.is_in_gram, iterate.rows.weights
    if iterate.schedules[0].steps == 1 and iterate.schedules[0].last_steps > 1:
        return np.empty(0, np.intp), np.empty(0)
    n_free = n_changed = 0
    for i in range(len(is_free)):
        n_free += is_free[i]
        n_changed += is_free[i] != is_in_gram[i]
    if n_changed >= n_free:
        gram.fill(0)
        is_in_gram.fill(False)
    chosen, weights, count = np.empty(min(n_free, n_changed), np.intp), np.empty(min(n_free, n_changed)), 0
    for i in range(len(is_free)):
        if is_free[i] != is_in_gram[i]:
            chosen[count], weights[count] = i, own[i] if is_free[i] else -own[i]
            is_in_gram[i] = is_free[i]
            count += 1
    return chosen, weights


def _direction_when_filled(Y: Array, iterate: Iterate) -> Array:
    (chosen, weights), gram = _gram_changes(iterate, iterate.gram), iterate.gram
    for start in range(0, len(chosen), _TILE):
        shape = min(_TILE, len(chosen) - start), len(gram)
        tile, weighted = np.empty(shape), np.empty(shape)
        for k in range(len(tile)):
            row, weight = Y[chosen[start + k]], weights[start + k]
            for j in range(len(row)):
                tile[k, j], weighted[k, j] = row[j], weight * row[j]
        change = np.dot(weighted.T, tile)
        for j in range(len(gram)):
            for k in range(len(gram)):
                gram[j, k] += change[j, k]
    return newton_direction(gram, iterate.gradient, iterate.schedules[0])


@when_compiled(_direction_when_filled)
def direction_from(source: Threaded, iterate: Iterate) -> Array:
    if not len(iterate.gram):
        return -_by_conjugate_gradients(source, iterate)
    source.update_gram(iterate)
    return newton_direction(source.gram, iterate.gradient, iterate.schedules[0])


def _by_conjugate_gradients(source: Threaded, iterate: Iterate) -> Array:
    design, rows, gradient, schedule = source.design, iterate.rows, iterate.gradient, iterate.schedules[0]
    if not len(free := np.flatnonzero(rows.is_free)):
        return np.append(np.sign(gradient[0]), gradient[1:])
    weights = schedule["curvature"] * rows.weights * rows.is_free
    if len(free) < len(weights) / 2:
        design, weights = design.take(free), weights[free]
    diagonal = weights.sum() * np.append(1.0, design.squares(weights))
    # With few free rows most eigenvalues are 1: precondition only the largest columns, to keep them so.
    floor = np.sort(diagonal[1:])[-50:][0] if len(free) < np.count_nonzero(diagonal) / 2 else 0
    diagonal[1:] = np.maximum(diagonal[1:], floor) + 1

    def times(vector: Array) -> Array:
        scores = weights * (design.multiply(vector[1:]) + vector[0])
        rest = vector[1:] + design.multiply_transposed(scores)
        return np.append(scores.sum() * schedule["has_intercept"], rest)

    return conjugate_gradients(times, lambda r: r / diagonal, gradient, 0.05, source.progress.out_of_time)


def _project_when_filled(Y: Array, iterate: Iterate, direction: Array) -> None:
    rates, signs = np.dot(Y, direction, iterate.rows.rates), iterate.rows.signs
    for i in range(len(rates)):
        rates[i] *= signs[i]


@when_compiled(_project_when_filled)
def project(source: Threaded, iterate: Iterate, direction: Array) -> None:
    """Set the rows' rates."""
    rows, active = iterate.rows, slice(None) if source.active is None else source.active
    scores = source.design.multiply(direction[1:], source.active)
    rows.rates[active] = (scores + direction[0]) * rows.signs[active]


def _advance_when_filled(Y: Array, iterate: Iterate, step: float) -> Sums:
    sums = Sums(*move_rows(iterate.rows, iterate.schedules, step, np.int64(0), len(Y)))
    changes, dual_w = iterate.rows.changes, iterate.dual_w
    for i in range(len(Y)):
        change = changes[i]
        if change != 0:
            row = Y[i, 1:]
            for j in range(len(dual_w)):
                dual_w[j] += change * row[j]
    return sums


@when_compiled(_advance_when_filled)
def advance(source: Threaded, iterate: Iterate, step: float) -> Sums:
    """Move the rows by `step` times their rates, and bring the dual's w up to date."""

    def task(block: Block, span: slice) -> tuple[Array, Array]:
        sums = move_rows(iterate.rows, iterate.schedules, step, span.start, span.stop)
        return np.array(sums), block.multiply_transposed(iterate.rows.changes[span])

    sums, change = source.design.sum_blocks(task, len(iterate.dual_w), effort=0.5)
    np.add(iterate.dual_w, change, out=iterate.dual_w)
    return Sums(*sums)

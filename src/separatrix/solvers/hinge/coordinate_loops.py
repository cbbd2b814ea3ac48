"""The compiled loops of `coordinates`."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from separatrix.matrix.compiled.instructions import prefetch
from separatrix.matrix.compiled.jit import borrowing, fast_jit
from separatrix.matrix.passes import Visits, settle, visit_add, visit_dot, visit_prefetch, visit_square
from separatrix.matrix.rowwise import eight_dots, row_entry, row_span
from separatrix.matrix.types import Array
from separatrix.solvers.sampling import shuffle

# What a step needs of its row, side by side in memory. The weight has the sign of z. The squared length is
# NaN until the first visit.
_ROW = np.dtype([(name, np.float64) for name in ("alpha", "last_alpha", "weight", "square")])
_FIELDS = (
    *("cap", "dual_ridge", "visit_cost", "imbalance"),
    "batched_from",  # The number of active rows from which they are scored eight at a time.
    *("intercept", "rho", "least_rho"),  # The multiplier and the penalty: w0 = intercept + rho * imbalance.
    *("threshold", "least_threshold"),  # A row at a bound is shrunk if its slope presses it there by more.
    *("n_active", "n_moving"),  # The rows not shrunk, now and before the last pass.
    *("dual", "gap", "goal"),  # Running estimates, and the gap at which to return.
    *("passes", "visits", "momentum_steps"),
)
_STATE = np.dtype([(name, np.float64) for name in _FIELDS])
_DAMPING = 10  # Nesterov's is 3, which needs restarts.
_OVER_RELAXATION = 1.1  # Of each step, until momentum takes its place.


class Memory(NamedTuple):
    visits: Visits
    states: Array  # One record.
    table: Array  # A record for each row.
    w: Array
    order: Array  # The active rows come first.
    gains: Array  # Of the active rows, in the last pass.
    hot: Array  # Room for those that gained most.
    products: Array | None = None  # Room for eight rows' scores. None compiles a leaner loop for short rows.
    last_w: Array = np.empty(0)  # These two are empty until the descent is accelerated.
    anchor: Array = np.empty(0)

    @staticmethod
    def of(visits: Visits, w: Array, n: int) -> "Memory":
        states, table, order = np.zeros(1, _STATE), np.zeros(n, _ROW), np.arange(n, dtype=np.uint32)
        return Memory(visits, states, table, visits.vector(w), order, np.empty(n), np.empty_like(order))

    def of_shard(self, rows: Array) -> "Memory":
        """With its own copy of all that a descent alters, but for the table."""
        states, w, products = deepcopy((self.states, self.w, self.products))
        states["n_active"] = len(rows)
        return Memory(self.visits, states, self.table, w, rows, np.empty(len(rows)), rows.copy(), products)

    def plane(self) -> Array:
        state = self.states[0]
        return np.append(state["intercept"] + state["rho"] * state["imbalance"], self.visits.weights(self.w))


class _Pass(NamedTuple):
    n_kept: int
    gain: float
    gap: float  # As it was met, row by row.
    typical_slope: float


@fast_jit
def descend(memory: Memory, most_visits: float) -> None:
    """Passes over the active rows, until their estimate of the gap meets its goal."""
    state, order = memory.states[0], memory.order
    while state.visits < most_visits:
        last_imbalance = state.imbalance
        if len(memory.anchor):
            _apply_momentum(memory)
        found = _one_pass(memory, order, int(state.n_active), state.threshold, memory.products)
        state.n_moving, state.n_active = state.n_active, found.n_kept
        state.threshold = max(found.typical_slope, state.least_threshold)
        if state.passes > 2:
            _revisit(memory, found)
        state.intercept += state.rho * state.imbalance
        state.dual -= state.rho * state.imbalance**2
        # Where few rows are free the intercept has far to go, and needs a larger penalty.
        is_stuck = state.imbalance * last_imbalance > 0.25 * last_imbalance**2
        stride = state.rho * abs(state.imbalance)
        if is_stuck and stride < 0.1:
            state.rho = min(3 * state.rho, 1e12 * state.least_rho)
        else:
            state.rho = max(state.rho / 2, state.least_rho)
        state.passes += 1
        caution = 4 if 10 * found.n_kept < len(order) else 1  # Short passes cost less than a failed check.
        gap = found.gap + abs(state.imbalance) * (found.typical_slope if found.gain else 1.0)
        state.gap = caution * gap / max(state.dual, 1e-300)
        if is_stuck and stride > 0.1 and state.passes > 5 and found.n_kept < len(order):
            state.gap = 0.0  # The intercept has moved past shrunk rows, so have them looked at.
        if state.gap <= state.goal:
            break


@fast_jit
def _revisit(memory: Memory, last: _Pass) -> None:
    """Near-twins with opposite labels need many visits. Give them as many as beat an average one."""
    order, gains, hot, n_hot = memory.order, memory.gains, memory.hot, np.int64(0)
    for k in range(last.n_kept):
        hot[n_hot] = order[k]
        n_hot += gains[k] * last.n_kept > 6 * last.gain
    for _ in range(last.n_kept // n_hot if n_hot else 0):
        again = _one_pass(memory, hot, n_hot, np.float64(np.inf), memory.products)
        if again.gain * last.n_kept < last.gain * n_hot:
            break


@fast_jit
@borrowing
def _one_pass(memory: Memory, order: Array, count: int, threshold: float, products: Array | None) -> _Pass:
    """In a random order. Rows that aren't shrunk are kept at the front of `order`."""
    visits, table, w, gains, state = memory.visits, memory.table, memory.w, memory.gains, memory.states[0]
    cap, dual_ridge, rho, intercept = state.cap, state.dual_ridge, state.rho, state.intercept
    shuffle(order, count, np.uint64(state.visits))
    imbalance, n_kept, n_moved = state.imbalance, 0, 0
    total = gap = squares = 0.0
    reach = 1.0 if len(memory.anchor) else _OVER_RELAXATION
    is_batched = products is not None and count >= state.batched_from
    for k in range(count):
        if k + 8 < count:
            prefetch(table, np.int64(order[k + 8]))
            if not is_batched:
                visit_prefetch(visits, np.int64(order[k + 4]))
        i = np.int64(order[k])
        row = table[i]
        alpha, sign, offset = row.alpha, np.copysign(1.0, row.weight), imbalance * rho + intercept
        ridge, top = dual_ridge / abs(row.weight), cap * abs(row.weight)
        slope, curvature = 0.0, 1.0
        if products is not None and is_batched:  # A recent score will do for a row that it leaves at a bound.
            if k % 8 == 0:
                eight_dots(visits.rows, order[k : min(k + 8, count)], w, products)
            slope = 1 - sign * (products[k % 8] + offset)
        if products is None or not _is_shrunk(alpha, top, slope, 0.0):
            if np.isnan(row.square):
                row.square = max(1e-300, visit_square(visits, i))
            slope = 1 - sign * (visit_dot(visits, i, w) + offset) - ridge * alpha
            curvature = row.square + rho + ridge
        new = min(max(alpha + reach * slope / curvature, 0.0), top)
        step = new - alpha
        gain = step * (slope - step * curvature / 2)
        order[k], order[n_kept], gains[n_kept] = order[n_kept], i, gain
        n_kept += not _is_shrunk(alpha, top, slope, threshold)
        if step != 0:
            visit_add(visits, i, sign * step, w)
            row.alpha = new
            imbalance += sign * step
            total += gain
            gap += slope * slope / ridge / 2 if dual_ridge else (top - alpha if slope > 0 else -alpha) * slope
            squares += slope * slope
            n_moved += 1
    state.imbalance = imbalance
    state.dual += total
    state.visits += count + 4
    return _Pass(n_kept, total, gap, np.sqrt(squares / max(n_moved, 1)))


@fast_jit
def _is_shrunk(alpha: float, top: float, slope: float, threshold: float) -> bool:
    return ((alpha == 0) & (slope < -threshold)) | ((alpha == top) & (slope > threshold))


@fast_jit
def unshrink(memory: Memory, slacks: Array) -> None:
    """Choose the active rows afresh. The threshold first grows to cover those that were shrunk wrongly."""
    table, order, state, has_momentum = memory.table, memory.order, memory.states[0], len(memory.anchor) > 0
    cap, n_active, n_wrong, squares = state.cap, 0, 0, 0.0
    for i in range(len(slacks)):
        is_wrong = _is_shrunk(table[i].alpha, cap * abs(table[i].weight), -slacks[i], 0.0)
        n_wrong += is_wrong
        squares += is_wrong * slacks[i] ** 2
    threshold = max(state.threshold if state.passes > 1 else 0.0, np.sqrt(squares / max(n_wrong, 1)))
    for i in range(len(slacks)):
        row, order[n_active] = table[i], i
        is_moving = has_momentum & (row.last_alpha != row.alpha)
        n_active += is_moving | (not _is_shrunk(row.alpha, cap * abs(row.weight), slacks[i], threshold))
    state.n_active = state.n_moving = n_active
    state.threshold, state.least_threshold = threshold, 0.3 * threshold


@fast_jit
def _apply_momentum(memory: Memory) -> None:
    """Carry the alphas and w on by a share of their last move, and let the anchor follow w."""
    visits, w, last_w, anchor, state = memory.visits, memory.w, memory.last_w, memory.anchor, memory.states[0]
    share, imbalance = state.momentum_steps / (state.momentum_steps + _DAMPING), state.imbalance
    following = min(1.0, 2 * (1 - share))  # Any faster, and the two would swing ever wider.
    settle(visits, w)
    for j in range(len(anchor)):
        shift = following * (w[j] - anchor[j])
        drift, move = (1 - visits.factors[j]) * shift, share * (w[j] - last_w[j])
        anchor[j] += shift
        last_w[j], w[j] = w[j] + drift, w[j] + drift + move
    settle(visits, w)
    for k in range(int(state.n_moving)):
        i = np.int64(memory.order[k])
        row = memory.table[i]
        wanted, sign = row.alpha + share * (row.alpha - row.last_alpha), np.copysign(1.0, row.weight)
        row.last_alpha, row.alpha = row.alpha, min(max(wanted, 0.0), state.cap * abs(row.weight))
        imbalance += sign * (row.alpha - row.last_alpha)
        if row.alpha != wanted:
            visit_add(visits, i, sign * (row.alpha - wanted), w)
    state.imbalance = imbalance
    state.momentum_steps += 1
    state.visits += len(anchor) / state.visit_cost


@fast_jit
def column_masses(stored: Visits, chosen: Array, least: float) -> tuple[Array, Array, Array]:
    """Each column's summed shares of the chosen rows' squared lengths, the rows it is in, and the lengths.

    For the shares, `least` is added to each squared length.
    """
    rows, factors = stored.rows, stored.factors
    totals, counts, squares = np.zeros(len(factors)), np.zeros(len(factors)), np.empty(len(chosen))
    for k in range(len(chosen)):
        squares[k] = visit_square(stored, chosen[k])
        (start, stop), share = row_span(rows, chosen[k]), 1 / (squares[k] + least + 1e-300)
        for place in range(start, stop):
            column, value = row_entry(rows, chosen[k], place)
            totals[column] += factors[column] * value * value * share
            counts[column] += 1
    return totals, counts, squares

"""The compiled loop of `single_sample`: epochs of visits to the rows.

A group of problems shares the visits, so that each row comes from memory once. A problem that runs alone,
and has few rows left to correct, shrinks: between its whole epochs it makes passes over an active set, the
rows that were nearest to falling short. Each counts as half an epoch. Only the order of the corrections
changes, so the mistake bound holds.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.matrix.compiled.instructions import prefetch
from separatrix.matrix.compiled.jit import borrowing, jit
from separatrix.matrix.scaled_rows import add_row, begin_row, settle_weights, times_row
from separatrix.matrix.types import Array
from separatrix.solvers.sampling import seed_of, shuffle, shuffled_runs

_AHEAD = 16  # Visits by which memory is asked for a row before it is needed.
_LONGEST_RUN, _WINDOW = 8, 2048  # In rows.
_TIE = 1e-10  # A shortfall within this share of one step's effect on it is 0, as it would be by hand.
_SHRUNK_WORK = 2  # The visits of a run of passes over the active set, in whole epochs.

_LABEL, _GAIN, _SQUARE, _TARGET = range(4)  # The columns of `Samples.table`.
INTERCEPT, CORRECTIONS, STEP_SUM, LOGGED, EPOCH = range(5)  # Those of `State.counters`.
# The entries of `State.cursor`: a pass's place, length and corrections; shrunk passes left; epochs saved.
_PLACE, _LENGTH, _MADE, _SHRUNK_LEFT, SAVED = range(5)


class Samples(NamedTuple):
    rows: Any  # From `scaled_rows`.
    table: Array  # Each row's label, gain, |y|^2 and factor on b: side by side, to wait for memory once.
    signs: Array  # These two are the group's `Goals`.
    by_class: Array


class Update(NamedTuple):
    is_hinged: bool
    is_squared: bool
    decay: float  # After k corrections, the rate is divided by 1 + decay * k.
    most_removed: float  # The largest multiple of a row's shortfall that one step may remove.


class Schedule(NamedTuple):
    rates: Array  # One for each whole epoch.
    last_epoch: int
    seed: int  # Negative for no shuffling.


class State(NamedTuple):
    W: Array  # These two are from `scaled_rows.vectors`.
    buffer: Array
    counters: Array  # A line for each problem.
    cursor: Array
    order: Array
    shortfalls: Array  # By place in the order. Empty if there is no shrinking.
    log: Array  # The row and the step of each problem's first corrections.


class Saved(NamedTuple):
    """The state after each whole epoch."""

    planes: Array  # The last is the mean of all. If there is no room, the one before it is overwritten.
    counters: Array


@jit
def active_size(n_rows: int, corrections: float) -> int:
    """The rows to shrink to, after a whole epoch with this many corrections; 0 if it wouldn't pay."""
    size = max(int(5 * corrections), n_rows // 32, 64)
    return size if 3 * size <= n_rows else 0


@jit
def run(
    samples: Samples, update: Update, schedule: Schedule, state: State, saved: Saved, budget: int
) -> bool:
    """Go on for `budget` visits. Returns whether it is done: with each rate used, at the last epoch, or after
    a whole epoch with nothing to correct."""
    counters, cursor, order, n = state.counters, state.cursor, state.order, len(state.order)
    while budget > 0:
        place, epoch = cursor[_PLACE], counters[0, EPOCH]
        is_last = epoch + 1 >= schedule.last_epoch
        if place == 0:
            if cursor[_SHRUNK_LEFT] == 0 or is_last:
                cursor[_LENGTH] = n
            _arrange(order, cursor[_LENGTH], schedule.seed, int(2 * epoch))
            cursor[_MADE] = 0
        length = cursor[_LENGTH]
        stop = min(length, place + budget)
        cursor[_MADE] += _visit(samples, update, state, schedule.rates[cursor[SAVED]], place, stop)
        budget, cursor[_PLACE] = budget - (stop - place), stop % length
        if stop < length:
            return False
        for k in range(len(counters)):
            counters[k, EPOCH] = epoch + 0.5 if length < n else np.floor(epoch) + 1
        if length < n:
            cursor[_SHRUNK_LEFT] = cursor[_SHRUNK_LEFT] - 1 if cursor[_MADE] else 0
            continue
        _save(samples.rows, state, saved, cursor[SAVED])
        cursor[SAVED] += 1
        if cursor[SAVED] == len(schedule.rates) or is_last or cursor[_MADE] == 0:
            return True
        wanted = active_size(n, cursor[_MADE] * 1.0)
        if len(state.shortfalls) and wanted:
            cursor[_LENGTH] = _keep_nearest(order, state.shortfalls, wanted)
            cursor[_SHRUNK_LEFT] = _SHRUNK_WORK * n // cursor[_LENGTH] if 2 * cursor[_LENGTH] <= n else 0
    return False


@jit
def _arrange(order: Array, length: int, seed: int, half_epochs: int) -> None:
    """Set the order of a pass. Many rows are drawn in short runs, which are then mixed a window at a time."""
    mixed, run = seed_of(seed, half_epochs), min(_LONGEST_RUN, 1 + length // (4 * _WINDOW))
    if seed < 0:
        for i in range(length if length == len(order) else 0):
            order[i] = i
    elif length < len(order):
        shuffle(order, length, mixed)
    else:
        shuffled_runs(order, run, mixed)
        for first in range(0, length if run > 1 else 0, _WINDOW):
            shuffle(order[first:], min(_WINDOW, length - first), mixed + np.uint64(first))


@jit
@borrowing
def _visit(samples: Samples, update: Update, state: State, rate: float, first: int, stop: int) -> int:
    """Take a stretch of the order, and count the corrections."""
    rows, table, signs, by_class = samples
    is_hinged, is_squared, decay, most_removed = update
    W, buffer, counters, _, order, shortfalls, log = state
    made = 0
    for visit in range(np.uint64(first), np.uint64(stop)):
        i, coming = np.int64(order[visit]), np.int64(order[min(int(np.int64(visit)) + _AHEAD, stop - 1)])
        begin_row(rows, i, coming, buffer)
        prefetch(table, 4 * coming)
        label, gain, square = np.uint64(table[i, _LABEL]), table[i, _GAIN], table[i, _SQUARE]
        for k in range(len(W)):
            # Each step waits for the last, so all that can be is worked out before the row's product.
            sign = signs[k, label]
            wanted = sign * by_class[k, label] * table[i, _TARGET] - counters[k, INTERCEPT]
            error = wanted - times_row(rows, i, buffer, W, k)
            if len(shortfalls):
                shortfalls[visit] = sign * error
            if not is_hinged or sign * error >= (0.0 if is_squared else -_TIE * rate * gain * square):
                factor = rate * gain / (1 + decay * counters[k, CORRECTIONS]) if decay else rate * gain
                step = min(factor, most_removed / square) * error if is_squared else sign * factor
                add_row(rows, i, buffer, step, W, k)
                counters[k, INTERCEPT] += step
                counters[k, CORRECTIONS] += 1
                counters[k, STEP_SUM] += sign * step
                made += 1
                if counters[k, LOGGED] < log.shape[1]:
                    entry = int(counters[k, LOGGED])
                    log[k, entry, 0], log[k, entry, 1], counters[k, LOGGED] = i, step, entry + 1
    return made


@jit
def _save(rows: Any, state: State, saved: Saved, count: int) -> None:
    share = 1 / (count + 1)
    for k in range(len(state.W)):
        w, plane, mean = state.W[k], saved.planes[min(count, len(saved.planes) - 2), k], saved.planes[-1, k]
        settle_weights(rows, w)
        plane[0] = state.counters[k, INTERCEPT]
        for j in range(len(plane) - 1):
            plane[j + 1] = w[j]
        for j in range(len(plane)):
            mean[j] = mean[j] + share * (plane[j] - mean[j]) if count else plane[j]
        for j in range(saved.counters.shape[2]):
            saved.counters[count, k, j] = state.counters[k, j]


@jit
def _keep_nearest(order: Array, shortfalls: Array, wanted: int) -> int:
    """Move about `wanted` rows, those with the largest shortfalls, to the front. Returns how many."""
    low = high = 0.0
    for shortfall in shortfalls:
        low += min(shortfall, 0.0) * (2 / len(order))  # At least half of the rows are above this.
    for _ in range(10):
        middle, count = (low + high) / 2, 0
        for visit in range(len(order)):
            count += shortfalls[visit] >= middle
        low, high = (middle, high) if count >= wanted else (low, middle)
    count = 0
    for visit in range(len(order)):
        order[count] = order[visit]
        count += not shortfalls[visit] < low
    return count

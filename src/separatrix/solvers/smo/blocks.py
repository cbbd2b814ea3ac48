"""The decomposition method with shrinking, at one precision.

Each round takes the worst violators as a working set, optimises it by pairs, and updates the residuals
for the variables that moved, as `CSMOSolver::solve` does in ThunderSVM. Once most rows are far from
violating, the active ones are solved as a problem of their own; all rows are then updated and checked.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from separatrix.matrix.compiled import simd
from separatrix.matrix.kernels import square
from separatrix.matrix.kernels.columns import Columns
from separatrix.matrix.kernels.gram import FLOAT64, Gram
from separatrix.matrix.kernels.square import Square
from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.smo import face
from separatrix.solvers.smo.pairs import move_to, optimise_pairs
from separatrix.solvers.smo.problem import Variables, dual_objective
from separatrix.solvers.smo.selection import active_set, some_of, working_set
from separatrix.solvers.smo.stopping import TINY, Optimality, Rule, assessed, final_violation

TRACED_ROWS, _TRACED_STEPS = 1000, 2000  # Up to these, a trace has a step for each pair.
_SMALLEST_SET, _LARGEST_SET = 128, (simd.TAG_MASK + 1) // 2
_MOST_IDLE_ROUNDS, _MOST_ROUNDS_OUT_OF_BAND = 30, 5
_KEPT_SHARE = 0.4  # Of a working set, for free rows of the last one. Without them, rounds undo each other.


@dataclass
class _History:
    """Counts rounds: since the violation halved, since anything improved, and with a row out of its band."""

    n_slow: int = 0
    n_idle: int = 0
    n_out_of_band: int = 0
    _halved_at: float = np.inf
    _least: float = np.inf
    _dual: float = -np.inf
    _greatest_dual: float = 0.0

    def note(self, found: Optimality, dual: float, rule: Rule) -> None:
        self._greatest_dual = max(self._greatest_dual, abs(dual))
        has_gained = found.violation < self._least or dual - self._dual > 1e-15 * self._greatest_dual
        self.n_slow, self.n_idle = self.n_slow + 1, 0 if has_gained else self.n_idle + 1
        self._least, self._dual = min(self._least, found.violation), dual
        if found.violation < self._halved_at / 2:
            self.n_slow, self._halved_at = 0, found.violation
        # Each round puts outsized rows in their bands, unless they conflict with each other.
        is_out = rule.band and found.violation > 10 * np.ptp([found.top, found.bottom]) + rule.tol
        self.n_out_of_band = self.n_out_of_band + 1 if is_out else 0


class Decomposition:
    """The state that all levels of shrinking share. `on_round` is told which rows each round moved."""

    on_round: Callable[[Array], None] | None = None

    def __init__(
        self, gram: Gram, v: Variables, rule: Rule, monitor: Monitor, most_steps: int, shrinking: bool
    ) -> None:
        self.rule, self.shift, self.n_steps, self._dual = rule, 0.0, 0, 0.0
        self._all, self._n_rows, self._monitor = v, len(v.beta), monitor
        self._most_steps, self._shrinking = most_steps, shrinking
        self._policy = costs.smo_policy(gram, self._n_rows)
        self._largest = min(max(int((gram.n_bytes / 64) ** 0.5), _SMALLEST_SET), _LARGEST_SET)
        self._is_hard, self._is_float64 = bool(np.isinf(v.upper - v.lower).any()), True
        self._longest = v.bands.max() / rule.band if rule.band else 1.0

    def assess(self, v: Variables) -> Optimality:
        found = assessed(v, self.rule, self._dual, self.shift)
        self.shift = found.shift
        return found

    def solve(self, columns: Columns) -> tuple[str, Optimality]:
        """Optimise all rows in place, and say why that stopped."""
        self._dual, self._is_float64 = dual_objective(self._all), columns.dtype == FLOAT64
        return self._solve_level(columns, self._all, 0.0), self.assess(self._all)

    def _status(self, found: Optimality, history: _History) -> str:
        """Why to stop, or "" to go on."""
        tol, band = self.rule.tol, self.rule.band
        if band and 10 * found.rounding > band + tol * abs(found.rho) / self._longest:
            return "stalled"
        if found.is_met:
            return "optimal"
        is_swamped = found.rounding > 20 * tol * max(found.rho, found.violation)
        is_at_floor = not found.violation > self._floor(found)
        is_stuck = history.n_idle > _MOST_IDLE_ROUNDS or history.n_out_of_band > _MOST_ROUNDS_OUT_OF_BAND
        if is_at_floor or is_stuck or (is_swamped and (self._is_hard or not self._is_float64)):
            return "stalled"
        if self.n_steps >= self._most_steps:
            return "iteration limit"
        primal = found.objective + found.gap
        is_late = self._monitor.out_of_time(self.n_steps, found.gap / primal if 0 < primal < np.inf else 1.0)
        return "time limit" if is_late else ""

    def _floor(self, found: Optimality) -> float:
        """The least violation that means anything. In float32 there is float64 to go on with instead."""
        return found.rounding / 8 if self._is_float64 else 0.0

    def _solve_level(self, columns: Columns, v: Variables, enough: float) -> str:
        """Optimise `v` until the violation is `enough`, or there is a status to stop with."""
        policy, n, history = self._policy, len(v.beta), _History()
        size = min(max(policy.size, int(policy.growth * n**0.5)), self._largest)
        kept, whole, may_sample = np.empty(0, np.intp), None, not self.rule.band
        while True:
            found = self.assess(v)
            history.note(found, self._dual, self.rule)
            if (status := self._status(found, history)) or found.violation <= enough:
                return status
            # Working sets too small to hold the free rows converge slowly on a badly conditioned problem.
            if history.n_slow > 8 * (1 + n / size) and found.n_free > size / 2:
                history.n_slow, size = 0, min(2 * size, self._largest)

            if n <= min(1.5 * size, self._largest) or self._goes_by_pairs(n):
                whole = square.filled(columns) if whole is None else whole
                chosen, before, is_sample = np.arange(n), v.take(np.arange(n)), False
                move_to(whole, v, self._optimised(whole, before, found, enough))
            else:
                whole, (active, n_violators) = None, active_set(v, found, policy.reach * found.violation)
                if self._shrinking and len(active) < policy.shrink_below * n:
                    # The first rows to be set aside are far from violating, and dear to check twice.
                    is_first = n == self._n_rows
                    part, aim = v.take(active), 0.0 if is_first else policy.shrunk_aim * found.violation
                    status = self._solve_level(columns.narrowed(active), part, aim)
                    # If the part is content and the whole is not, shrinking again would change nothing.
                    self._shrinking &= _assign(columns, v, active, part.beta)
                    if status not in ("", "optimal"):
                        return status
                    continue
                # While violators abound, the very worst are so alike that a few steps would satisfy them all.
                is_sample = may_sample and n_violators > policy.sample_above * size
                if is_sample:
                    active = some_of(active, len(active) * size // n_violators, self.n_steps)
                chosen = working_set(v, found, active, kept, size)
                before = v.take(chosen)
                aim = policy.set_aim * found.violation
                beta = self._optimised(square.filled(columns.take(chosen)), before, found, aim)
                _assign(columns, v, chosen, beta)
                free = chosen[(before.lower < beta) & (beta < before.upper)]
                kept = some_of(free, int(_KEPT_SHARE * size), self.n_steps)
            change = v.beta[chosen] - before.beta
            self._dual += change @ (before.residuals + v.residuals[chosen]) / 2
            if not change.any():
                if not is_sample:
                    return "stalled"
                may_sample = False
            elif self.on_round is not None:
                self.on_round(chosen[change != 0])

    def _goes_by_pairs(self, n: int) -> bool:
        """Whether a round is one step of the textbook method, for a trace to show."""
        return self.on_round is not None and n == self._n_rows <= TRACED_ROWS and self.n_steps < _TRACED_STEPS

    def _optimised(self, K: Square, v: Variables, found: Optimality, aim: float) -> Array:
        """A beta that brings the violation among K's rows down to `aim`, or as far as the rule needs."""
        size = len(v.beta)
        is_tiny = self._n_rows <= TINY and self._is_float64 and not aim
        final = max(final_violation(found, self.rule.tol, is_tiny), self._floor(found) / 2)
        patience = min(40 * size + 1000, 200_000_000 // size)
        most_steps = min(1 if self._goes_by_pairs(size) else patience, self._most_steps - self.n_steps)
        beta, n_steps = optimise_pairs(K, v, found, max(final, aim), most_steps)
        self.n_steps += n_steps
        if n_steps < patience:
            return beta
        move_to(K, v := v.take(np.arange(size)), beta)
        return face.improved(K.values, v, v.residuals + (found.shift + 2 * v.bands) * v.signs)


def _assign(columns: Columns, v: Variables, places: Array, beta: Array) -> bool:
    """Set beta at these places and bring all residuals up to date. Says whether anything changed."""
    change = beta - v.beta[places]
    moved = change.nonzero()[0]
    v.beta[places] = beta
    if len(moved):
        v.residuals[:] -= columns.product(columns.rows[places[moved]], change[moved])
    return len(moved) > 0

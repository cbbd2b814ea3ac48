"""Linear classifiers under an L1 or elastic net penalty, for one penalty or a sequence: the one way in.

    minimise  sum weight * loss(label, scores)  +  l1 |w|_1  +  l2 |w|^2 / 2

The method is proximal Newton on working sets, as in skglm's `ProxNewton` (skglm/solvers/prox_newton.py). A
round picks the weights that may be used, solves for several penalties on a copy of their columns, and checks
all those answers against every column in one pass over the rows. An answer stands when that duality gap is
at most `tol` of the objective. Otherwise the weights that should have entered join the next round.

The copy is float32 unless a check fails for no other reason. The check always reads the data itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from separatrix.matrix import column_loops, threads
from separatrix.matrix.clipping import Clipping, clippings
from separatrix.matrix.column_loops import Columns
from separatrix.matrix.column_store import ColumnStore
from separatrix.matrix.design import Design
from separatrix.matrix.line_products import line_products
from separatrix.matrix.types import Array
from separatrix.solvers.l1 import centring, duality, newton
from separatrix.solvers.l1.chain import N_EARLIER, Chain, follow, follow_on_one_thread
from separatrix.solvers.l1.coordinates import VISIT_COST
from separatrix.solvers.l1.losses import Loss, evaluate, null_intercepts
from separatrix.solvers.l1.working_set import Slopes, Weights
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.penalty import Penalty
from separatrix.solvers.result import Convergence, report
from separatrix.solvers.trace import Step

_WORK = 5e8  # Values read between looks at the clock: a fraction of a second.
_LINES = 10  # Planes that a round checks at once, for little more than the cost of one.
_SMALL = 1e5  # A working set with no more values is solved in about the time that waking a thread takes.
_LARGE = 1.5e6  # With more, each pass over it is worth sharing.


class Solution(NamedTuple):
    weights: Weights
    origin: Array
    n_planes: int
    loss: float
    convergence: Convergence
    trace: list[Step]

    def planes(self) -> tuple[Array, Array]:
        return self.weights.planes(self.origin, self.n_planes)


@dataclass
class _Task:
    """One penalty, and the best answer to it so far."""

    penalty: Penalty
    weights: Weights | None = None
    loss: float = np.inf
    loss_gap: float = np.inf
    objective: float = np.inf
    gap: float = np.inf
    n_steps: int = 0
    n_setbacks: int = 0  # Rounds that neither closed the gap nor lowered the objective.
    is_late: bool = False
    is_wanted: bool = True  # If not, it only leads the way to the next.
    trace: list[Step] = field(default_factory=list)


class _Round(NamedTuple):
    working: Array
    columns: Columns
    is_penalised: Array
    is_rough: bool  # More weights are sure to enter, so it would be a waste to solve well.
    tol: float
    errors: Array  # A bound on the weighted length of what each column lost in being copied.


class Solver:
    """Keeps the copied columns and the last two answers, so each call of `solve` goes on from the last.

    `largest_l1` is the l1 at which the first column enters.
    """

    def __init__(
        self, design: Design, loss: Loss, has_intercept: bool, monitor: Monitor, trace: bool = False
    ) -> None:
        self._design = design.centred() if has_intercept else design
        self._loss, self._monitor, self._is_traced = loss, monitor, trace
        self._store, self._true = ColumnStore(self._design, np.float32), self._design
        self._clipping: Clipping | None = None
        intercepts = null_intercepts(loss) * has_intercept
        self._shape = len(intercepts), design.shape[1] + 1
        places = np.arange(len(intercepts) * has_intercept)
        self._null = Weights(places * self._shape[1], intercepts[places])
        self._null_loss, self._slopes = self._survey(np.repeat(intercepts[:, None], design.shape[0], axis=1))
        self.largest_l1 = float(self._slopes.steepest.max())
        self._trail = [(self.largest_l1, self._null)]

    def start_from(self, coef: Array, intercept: Array) -> None:
        """Go on from these planes, unless they fit worse than none."""
        intercept = intercept * bool(len(self._null.places))
        W, centred = self._design.from_raw(coef.T, intercept)
        loss, slopes = self._survey(np.ascontiguousarray((self._design.multiply(W) + centred).T))
        if loss < self._null_loss:
            planes = np.column_stack([intercept - coef @ self._store.origin[1:], coef]).ravel()
            self._slopes, self._trail = (
                slopes,
                [(slopes.steepest.max(), Weights(planes.nonzero()[0], planes[planes != 0]))],
            )

    def solve(self, penalties: Sequence[Penalty], tol: float) -> list[Solution]:
        """It is quickest if l1, which is never 0, falls from each penalty to the next."""
        tasks, solutions, self._least_l1 = self._tasks(penalties), [], min(each.l1 for each in penalties)
        while tasks:
            batch = tasks[: 1 if self._needs_one_round(tasks[0]) else max(1, _LINES // self._shape[0])]
            plan = self._plan(batch, tol)
            batch = batch[:1] if plan.is_rough else batch
            self._solve_round(plan, batch)
            for task in batch:
                if (status := self._verdict(task, plan)) is None:
                    break
                assert task.weights is not None
                self._trail, tasks = [self._trail[-1], (task.penalty.l1, task.weights)], tasks[1:]
                if task.is_wanted:
                    solutions.append(self._solution(task, task.weights, status, tol))
        return solutions

    def _tasks(self, penalties: Sequence[Penalty]) -> list[_Task]:
        """The squared hinge needs stepping stones: far from its last answer, few rows have any curvature."""
        tasks, l1 = [], min(self._trail[-1][0], 1e300) / 20
        for penalty in penalties:
            while self._loss.is_squared_hinge and l1 > 5 * penalty.l1:
                tasks.append(_Task(penalty._replace(l1=l1), is_wanted=False))
                l1 /= 5
            tasks.append(_Task(penalty))
            l1 = penalty.l1 / 5
        return tasks

    def _needs_one_round(self, task: _Task) -> bool:
        """A stepping stone may be rough, unless it is quick to solve, or wild cells make it a poor start."""
        return not task.is_wanted and self._design.n_stored > _SMALL and self._clipping is None

    def _survey(self, scores: Array) -> tuple[float, Slopes]:
        point = evaluate(self._loss, scores)
        return point.value, Slopes(self._products(point.residuals[None]), np.ones(1))

    def _products(self, duals: Array) -> Array:
        products = line_products(self._design, duals.reshape(-1, duals.shape[2]))
        return products.reshape(len(duals), self._shape[0], -1)

    def _plan(self, batch: list[_Task], tol: float) -> _Round:
        known = [self._null, *(weights for _, weights in self._trail), *(task.weights for task in batch)]
        used = np.concatenate([weights.places for weights in known if weights is not None])
        working, entering = self._slopes.working_set(used, batch[0].penalty.l1, batch[-1].penalty.l1)
        working, columns = self._columns(working)
        errors = np.zeros(len(working))
        if columns.values.dtype == np.float32:
            weights = self._loss.weights
            errors = 2.0**-24 * np.sqrt(
                column_loops.squares(columns._replace(lines=0 * columns.lines), weights[None])
            )
            if not errors.max() < 1e-3 * np.sqrt(weights.mean()) and self._design.wild is not None:
                self._take_more_care()
                return self._plan(batch, tol)
        is_growing = entering > (0.1 if column_loops.n_stored(columns) > _SMALL else 5)
        is_rough = self._needs_one_round(batch[0]) or (is_growing and not batch[0].n_setbacks)
        return _Round(working, columns, working % self._shape[1] > 0, is_rough, tol, errors)

    def _columns(self, working: Array) -> tuple[Array, Columns]:
        """At these places, or at all if the rest cost little: a missed weight costs a second solve."""
        k, width = self._shape
        lines, chosen = np.divmod(working, width)
        size = column_loops.n_stored(columns := self._store.take(chosen, lines))
        n_others = k * (width - 1) + len(self._null.places) - len(working)
        if not n_others or max(k * self._design.n_stored - size, 0) + VISIT_COST * n_others > size / 4:
            return working, columns
        return self._columns(np.union1d(self._null.places, np.flatnonzero(np.arange(k * width) % width)))

    def _solve_round(self, plan: _Round, batch: list[_Task]) -> None:
        """In two chains, whatever the number of threads. The second starts from farther off."""
        size, cut = column_loops.n_stored(plan.columns), len(batch) * 3 // 5
        is_split = len(batch) > 3 and size > _SMALL
        run = follow if size > _LARGE and not is_split else follow_on_one_thread
        duals = np.empty((len(batch), self._shape[0], self._design.shape[0]))
        spans = [slice(cut), slice(cut, None)] if is_split else [slice(None)]
        chains = threads.run(lambda span: self._follow(run, plan, batch[span], duals[span]), spans)
        self._check(plan, batch, np.concatenate([chain.weights[N_EARLIER:] for chain in chains]), duals)

    def _new_chain(self, plan: _Round, tasks: list[_Task], duals: Array) -> Chain:
        earlier = [self._trail[0], self._trail[-1]]
        penalties = [Penalty(l1, 0.0) for l1, _ in earlier] + [task.penalty for task in tasks]
        records = newton.new_records(
            penalties, (0.95 if self._clipping is None else 0.3) * plan.tol, plan.is_rough
        )
        records["is_finished"] = records["l1"] >= self.largest_l1
        starts: list[Weights | None] = [weights for _, weights in earlier]
        starts += [self._null if task.penalty.l1 >= self.largest_l1 else task.weights for task in tasks]
        records["has_start"] = [start is not None for start in starts]
        weights = np.zeros((len(starts), len(plan.working)))
        for row, start in enumerate(starts):
            if start is not None:
                weights[row, plan.working.searchsorted(start.places)] = start.values
        groups = centring.whole_columns(plan.working % self._shape[1], self._shape[0])
        if self._clipping is not None:  # Wild cells would magnify a shift's rounding.
            groups = groups[:0]
        return Chain(records, weights, duals, groups)

    def _follow(self, run: Callable[..., int], plan: _Round, tasks: list[_Task], duals: Array) -> Chain:
        chain, at = self._new_chain(plan, tasks, duals), N_EARLIER
        while at < len(chain.records):
            task, record = tasks[at - N_EARLIER], chain.records[at]
            shown_gap = task.gap / task.objective if task.gap < task.objective else 1.0
            task.is_late = self._monitor.out_of_time(task.n_steps + record["n_steps"], shown_gap)
            # A trace has the start, and then each step.
            work = 0.0 if task.is_late else float(min(len(task.trace), 1) if self._is_traced else _WORK)
            with np.errstate(all="ignore"):  # As in compiled code.
                reached = run(self._loss, plan.columns, plan.is_penalised, chain, at, work)
            if self._is_traced:
                task.trace.append(self._step(plan, task.penalty, chain.weights[at], record["loss"]))
            at = at + 1 if task.is_late else reached
        found = chain.records[N_EARLIER:][["loss", "loss_gap", "n_steps"]].tolist()
        for task, w, (loss, loss_gap, n_steps) in zip(tasks, chain.weights[N_EARLIER:], found, strict=True):
            task.weights = Weights(plan.working[used := w.nonzero()[0]], w[used])
            task.loss, task.loss_gap, task.n_steps = loss, loss_gap, task.n_steps + n_steps
        return chain

    def _check(self, plan: _Round, batch: list[_Task], weights: Array, duals: Array) -> None:
        """Set each task's objective and gap, over all the columns."""
        l1s, products = np.array([task.penalty.l1 for task in batch]), self._products(duals)
        self._slopes = Slopes(products, l1s)
        is_outside = self._slopes.steepest > l1s[-1]
        is_outside[plan.working] = False
        lines, chosen = np.divmod(np.concatenate([plan.working, is_outside.nonzero()[0]]), self._shape[1])
        W, is_penalised = np.zeros((len(batch), len(chosen))), chosen > 0
        W[:, : len(plan.working)], slopes = weights, np.ascontiguousarray(products[:, lines, chosen - 1])
        # The products take in the scores' error to first order.
        roundings = (2 * (abs(weights) @ plan.errors) ** 2).tolist()
        for task, w, own, rounding in zip(batch, W, slopes, roundings, strict=True):
            objective, gap = duality.objective_and_gap(
                w, own, is_penalised, *task.penalty, task.loss, task.loss_gap
            )
            has_gained = objective < (1 - 1e-12) * task.objective and task.n_steps < 10 * newton.MOST_STEPS
            task.n_setbacks += task is batch[0] and not has_gained
            task.objective, task.gap = objective, gap + rounding

    def _verdict(self, task: _Task, plan: _Round) -> str | None:
        """The task's status, or None if it needs another round."""
        if self._needs_one_round(task) or (task.gap <= plan.tol * task.objective and not plan.is_rough):
            return "optimal"
        if task.is_late:
            return "time limit"
        if (task.n_setbacks or task.n_steps >= newton.MOST_STEPS) and plan.columns.values.dtype == np.float32:
            self._take_more_care()
        return "stalled" if task.n_setbacks > 3 else None

    def _take_more_care(self) -> None:
        """Copy in float64 from now on, and with any wild cells clipped."""
        signs = np.where(self._loss.labels == 0, -1.0, 1.0)
        reach, wild = 1e8, self._true.wild
        if self._loss.is_squared_hinge and wild is not None:
            # Its slopes magnify a score's rounding by the reach, and so does a sum over several wild cells.
            reach = 1e7 if np.bincount(wild.row).max() == 1 else 1e5
        self._clipping = next(
            clippings(self._true, signs, reach, self._least_l1 / self._loss.weights.mean()), None
        )
        self._design = self._true if self._clipping is None else self._clipping.design
        self._store = ColumnStore(self._design, np.float64)

    def _solution(self, task: _Task, weights: Weights, status: str, tol: float) -> Solution:
        k, origin, loss, objective, gap = (
            self._shape[0],
            self._store.origin,
            task.loss,
            task.objective,
            max(task.gap, 0.0),
        )
        if self._clipping is not None:  # Whatever the way back changes is added to the gap.
            coef, intercept = weights.planes(origin, k)
            intercept = self._true.from_raw(coef.T, intercept)[1]
            coef = self._clipping.restored_planes(coef, self._loss.labels)
            scores = np.ascontiguousarray((self._true.multiply(coef.T) + intercept).T)
            loss = evaluate(self._loss, scores).value
            objective = loss + task.penalty.l1 * abs(coef).sum() + task.penalty.l2 * (coef**2).sum() / 2
            gap = min(gap + abs(objective - task.objective), objective)
            status = "stalled" if status == "optimal" and not gap <= tol * objective else status
            intercept = self._true.to_raw(coef.T, intercept)[1] - coef @ origin[1:]
            planes = np.column_stack([intercept * bool(len(self._null.places)), coef]).ravel()
            weights = Weights(planes.nonzero()[0], planes[planes != 0])
        return Solution(weights, origin, k, loss, report(status, objective, gap, task.n_steps), task.trace)

    def _step(self, plan: _Round, penalty: Penalty, w: Array, loss: float) -> Step:
        k, labels = self._shape[0], self._loss.labels
        scores = column_loops.combination(plan.columns, w, k, len(labels))
        errors = np.count_nonzero((scores[0] > 0 if k == 1 else scores.argmax(axis=0)) != labels)
        objective = duality.objective_and_gap(w, w, plan.is_penalised, *penalty, loss, 0.0)[0]
        planes = np.column_stack(Weights(plan.working, w).planes(self._store.origin, k)[::-1])
        return Step(planes[0] if k == 1 else planes, objective, int(errors), np.empty(0, np.intp))

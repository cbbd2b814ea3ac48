"""Single-sample descent in rounds: several epochs in compiled code, then one pass that evaluates them."""

from collections import deque

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.types import Array
from separatrix.solvers.corrective.criteria import Evaluation, Problems
from separatrix.solvers.corrective.epoch_loop import CORRECTIONS, EPOCH, STEP_SUM, active_size
from separatrix.solvers.corrective.epochs import NO_ROWS, Plan, Run, Tracker, length
from separatrix.solvers.corrective.single_sample import Group, SingleSample
from separatrix.solvers.monitor import Monitor

_VISITS_A_ROUND = 5000  # These take about as long as the Python around them.
_SCORES_A_ROUND = 1 << 22
_WEIGHTS_IN_CACHE = 1 << 16
_CHEAP_TO_EVALUATE = 200_000  # Values.
_MOST_TRACED, _TRACE_WORK = 20_000, 2e9
_LAST, _MEAN = -2, -1  # Places among a round's planes.


def train_by_rows(problems: Problems, plan: Plan, starts: Array, steps: Array, monitor: Monitor) -> list[Run]:
    """Like `train_in_batches`. How the problems are grouped, which follows the threads, changes no result."""
    k, n_threads = len(starts), threads.available() if problems.is_large else 1
    rounds = _Rounds(problems, plan, monitor)
    n_groups = min(k, n_threads * -(-k // (n_threads * rounds.most_together)))
    groups = [np.arange(first, k, n_groups) for first in range(n_groups)]

    def run(members: Array) -> dict[int, Run]:
        return rounds.runs(Group.at(members, starts[members], steps[members], rounds.may_shrink and k == 1))

    parts = problems.each(run, groups)
    return [parts[p % n_groups][p] for p in range(k)]


class _Rounds:
    def __init__(self, problems: Problems, plan: Plan, monitor: Monitor) -> None:
        self.problems, self.plan, self.monitor = problems, plan, monitor
        self.descent, d = SingleSample(problems, plan.rule, plan.seed, plan.width), problems.design.shape[1]
        self.may_shrink = plan.takes_shortcuts and problems.criterion.is_hinged
        self.most_together = min(len(problems.goals.signs), -(-_WEIGHTS_IN_CACHE // d))
        work = problems.design.n_stored + 100 * d
        self.most_traced = int(min(_MOST_TRACED, _TRACE_WORK / work)) if plan.trace else 0

    def runs(self, group: Group) -> dict[int, Run]:
        trackers = {
            p: _Tracker(self.problems, p, self.plan, self.descent.safe_rate) for p in group.problems.tolist()
        }
        waiting, finished = deque([group]), dict[int, Run]()
        while waiting:
            waiting += self._round(waiting.popleft(), trackers, finished)
        return finished

    def _round(self, group: Group, trackers: dict[int, "_Tracker"], finished: dict[int, Run]) -> list[Group]:
        """Run some epochs and apply the stopping rules. Returns the groups that go on."""
        plan, numbers, n = self.plan, group.problems.tolist(), self.problems.design.shape[0]
        is_first = not group.counters[0, EPOCH]
        evaluates_all = self._evaluates_all(is_first)
        rates, keeps_all = self._rates(group), evaluates_all or plan.trace
        planes, counters, log = self.descent.advance(group, rates, plan.max_iter, keeps_all, self.most_traced)
        epoch, earlier = int(counters[-1, 0, EPOCH]), range(1, len(counters) - 1) if evaluates_all else []
        evaluated = [*[0] * is_first, *[_MEAN] * plan.takes_shortcuts, *earlier, _LAST]
        with np.errstate(all="ignore"):
            flat = planes[evaluated].reshape(-1, planes.shape[2])
            evaluations = self.problems.measure(flat, np.array(numbers * len(evaluated)))[0]
        is_late = self.monitor.out_of_time(epoch, max(trackers[p].stopping.gap for p in numbers))
        stop = "iteration limit" if epoch == plan.max_iter else "time limit" if is_late else ""
        made = counters[-1, :, CORRECTIONS] - counters[-2, :, CORRECTIONS]
        parts: list[tuple[list[int], bool]] = [([], False)]
        for place, p in enumerate(numbers):
            own = dict(zip(evaluated, evaluations[place :: len(numbers)], strict=True))
            if run := trackers[p].after(planes[:, place], counters[:, place], log[place], own, stop):
                finished[p] = run
                del trackers[p]
            elif group.is_alone or (self.may_shrink and active_size(n, made[place])):
                parts.append(([place], True))
            else:
                parts[0][0].append(place)
        return [Group(group.problems[i], planes[_LAST, i], counters[-1, i], alone) for i, alone in parts if i]

    def _rates(self, group: Group) -> Array:
        if self.plan.is_stream:
            return np.array([self.descent.stream_rate(group.counters[0, CORRECTIONS])])
        n, d = self.problems.design.shape
        room = _SCORES_A_ROUND // (n + d)
        room = max(2, room) if group.is_alone else max(1, room // self.most_together)
        epoch = int(group.counters[0, EPOCH])
        # Longer rounds save Python, but a fit can only end between them.
        wanted = min(max(epoch // 2, min(_VISITS_A_ROUND // n, 50)), 8 * _VISITS_A_ROUND // n)
        return self.descent.rates(epoch, self.plan.max_iter, min(room, max(wanted, 5)))

    def _evaluates_all(self, is_first: bool) -> bool:
        """A round's earlier epochs seldom beat its mean, and never its last where the rate falls."""
        n_cells = (len(self.problems.labels) + 4) * self.plan.width  # Zeros count, so storage has no say.
        is_cheap = is_first and n_cells < _CHEAP_TO_EVALUATE
        return not self.descent.anneals and (is_cheap or not self.plan.takes_shortcuts)


class _Tracker(Tracker):
    _rounds, _bound = 0, np.inf

    def after(
        self, planes: Array, counters: Array, log: Array, evaluations: dict[int, Evaluation], stop: str
    ) -> Run | None:
        """Take in this problem's part of what `advance` returns. There is a run if it has ended."""
        epochs, counts = counters[:, EPOCH].astype(int).tolist(), counters[:, CORRECTIONS]
        # Other problems or max_iter may have set the length of such a round, and they are to decide nothing.
        if counts[-1] == counts[-2] and not self.plan.is_stream:
            epochs[-1] = epochs[counts.argmax()]
        if counts[-1] == counts[-2] or epochs[-1] == self.plan.max_iter:
            evaluations.pop(_MEAN, None)
        for e, evaluation in evaluations.items():
            is_bounded = e == _LAST and self.problems.criterion.is_hinged
            bound = self._margin_bound(planes, counters) if is_bounded else np.inf
            epoch = epochs[-1 if e == _LAST else max(e, 0)]  # The mean comes before the epochs that make it.
            if is_met := self.is_met(epoch, planes[e], evaluation, bound):
                break
        end = e if e >= 0 else len(counters) - 1
        if self.plan.trace:
            self._record_round(planes, counts[: end + 1], log)
        if not (is_met or stop):
            return None
        run = self.end(epochs[end], stop, float(counts[end]))
        may_be_a_mean = self.plan.trace and self.plan.takes_shortcuts
        if may_be_a_mean and not np.allclose(self.trace[-1].weights, run.plane, 1e-9, 0):
            self._record_all(self.stopping.best[None], [NO_ROWS])
        return run

    def _margin_bound(self, planes: Array, counters: Array) -> float:
        """Later weights less earlier ones are a sum of c * z * y with c >= 0, and no plane has a
        margin above its length over the sum of c. So is a difference of means, which has less of the
        wandering in it: this round's mean is set against a running mean of the earlier ones.
        """
        if self._rounds == 0:
            self._earlier, self._step_sum = planes[0], 0.0
        self._rounds += 1
        step_sum, share = sum(counters[1:, STEP_SUM].tolist()) / (len(counters) - 1), 2 / (self._rounds + 1)
        move, added = planes[_MEAN] - self._earlier, step_sum - self._step_sum
        self._earlier, self._step_sum = self._earlier + share * move, self._step_sum + share * added
        self._bound = min(self._bound, length(move) / added if added > 0 else np.inf)
        return self._bound

    def _record_round(self, planes: Array, counts: Array, log: Array) -> None:
        """A step for each correction while the log has room for a whole trace, and then for each epoch."""
        if not self.trace:
            self._record_all(planes[:1], [NO_ROWS])
        counts = counts - counts[0]
        log = log[: max(0, min(int(counts[-1]), len(log) + 1 - len(self.trace)))]
        rows = log[:, 0].astype(np.intp)
        moves = np.cumsum(log[:, 1:] * self.problems.design.dense(rows, ones=True), axis=0)
        self._record_all(planes[0] + moves, list(rows[:, None]))
        ended = planes[1 : len(counts)][counts[1:] > np.maximum(counts[:-1], len(log))]
        self._record_all(ended, [NO_ROWS] * len(ended))

    def _record_all(self, planes: Array, rows: list[Array]) -> None:
        for span in threads.spans(len(planes), _SCORES_A_ROUND // sum(self.problems.design.shape)):
            evaluations, _ = self.problems.measure(planes[span], np.full(len(planes[span]), self.problem))
            for step in zip(planes[span], evaluations, rows[span], strict=True):
                self.record(*step)

"""Single-sample descent: a <- a + rate * z * y * (1 or the shortfall), one row at a time.

The step rules are those of the descent loop, applied to one row's term of the criterion, with k
counting corrections. A row's Hessian is y y', so its optimal step and its Newton step are the same:
the one that leaves it no shortfall. It is stochastic gradient descent, as in scikit-learn's SGDClassifier,
and `rounds` stops it.
"""

from dataclasses import dataclass

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled.lines import widened
from separatrix.matrix.compiled.simd import aligned
from separatrix.matrix.scaled_rows import scaled_rows, vectors
from separatrix.matrix.types import Array
from separatrix.solvers.corrective import epoch_loop
from separatrix.solvers.corrective.criteria import Problems
from separatrix.solvers.corrective.descent import NEED_CURVATURE, Rule

_WORK_A_CALL = 200_000_000  # Compiled code doesn't see Ctrl-C.
_OVERSHOOT = 1.5  # Relaxation's default rate. Above 1, a row is carried past its margin, which ends sooner.
_HOTTEST = 0.5  # The share of a typical row's shortfall that a step removes, at most.
_FIRST_CYCLE = 25  # Epochs.
_HOT, _COLD = 10.0, 0.07  # That share times rows over columns, as the first cycle starts and ends.
_MILD, _MANY_ROWS = 2.5, 400  # Uncorrelated columns start no hotter, and past these rows cool twice as fast.


@dataclass(frozen=True)
class Group:
    """Some problems that go through the rows together, with a row of each array for each."""

    problems: Array
    planes: Array
    counters: Array  # `epoch_loop` names the columns.
    is_alone: bool  # One problem, which may shrink.

    @staticmethod
    def at(problems: Array, planes: Array, corrections: Array, is_alone: bool) -> "Group":
        counters = np.zeros((len(problems), 8))
        counters[:, epoch_loop.INTERCEPT], counters[:, epoch_loop.CORRECTIONS] = planes[:, 0], corrections
        return Group(problems, planes, counters, is_alone)


class SingleSample:
    """What the compiled loop needs of the rows under one rule. `seed` is None for no shuffling."""

    def __init__(self, problems: Problems, rule: Rule, seed: int | None, width: int) -> None:
        self._width = width
        self._problems, criterion, lengths = problems, problems.criterion, problems.lengths
        gains, self._is_exact = problems.gains, rule.step in NEED_CURVATURE
        if self._is_exact and rule.rate is not None:
            gains = problems.weights / (problems.weights.max() * lengths)
        # At rate 1, a step removes this multiple of its row's shortfall. Above 2, it makes matters worse.
        removed = gains * lengths
        self._typical, self._seed = float(removed.sum()) / len(removed), -1 if seed is None else seed
        self._safe_rate = 1 / float(removed.max()) if criterion.is_squared else np.inf
        # The loop's own rates suit a typical row; `most_removed` holds back the long or heavy ones.
        if rule.rate is not None or not criterion.is_squared:
            self._rate, most_removed = rule.rate or 1.0, np.inf
        elif self._is_exact:
            self._rate, most_removed = 1 / float(removed.min()), 1.0
        else:
            most_removed = _OVERSHOOT if criterion.is_normalised else 1.0
            self._rate = (most_removed if criterion.is_hinged else _HOTTEST) / self._typical
        self.anneals = rule.rate is None and not criterion.is_hinged and rule.step != "inverse"
        decay = 0.0 if rule.step != "inverse" else 1.0 if rule.rate else 1 / len(lengths)
        self._update = epoch_loop.Update(criterion.is_hinged, criterion.is_squared, decay, most_removed)
        self._table = aligned((len(gains), 4), np.float64)  # So that no line straddles two of the cache's.
        np.stack([problems.labels, gains, lengths, problems.by_row], 1, self._table)
        self._rows = scaled_rows(problems.design)

    def safe_rate(self, _step: str) -> float:
        return self._safe_rate

    def rates(self, epoch: int, n_epochs: int, most: int) -> Array:
        """The rates of up to `most` whole epochs that follow `epoch`, in a fit of `n_epochs`.

        Widrow-Hoff needs a high rate to travel along flat directions and a low one to stop wandering about
        the optimum. So its own rate falls in cycles, each longer, hotter and colder, until one is enough.
        """
        if not self.anneals:
            return np.full(min(most, n_epochs - epoch), self._rate)
        n, is_whitened, growth = len(self._table), self._problems.is_whitened, 1
        first, hot = _FIRST_CYCLE // (1 + (is_whitened and n > _MANY_ROWS)), _MILD if is_whitened else _HOT
        while epoch >= (length := growth * first) and n_epochs >= 2 * length:
            epoch, n_epochs, growth = epoch - length, n_epochs - length, 2 * growth
        unit = min(self._width + 1, self._problems.radius**2) / (n * self._typical)
        is_last = n_epochs < 2 * length
        hot = self._rate if is_last or self._is_exact else min(self._rate, hot * unit * growth**3)
        cold, length = min(_COLD * unit, hot / 5) / growth, n_epochs if is_last else length
        held = length // 3 if growth > 1 else 0
        cooled = np.maximum(np.arange(epoch - held, min(epoch + most, length) - held), 0)
        return hot * (cold / hot) ** (cooled / max(length - held - 1, 1))

    def stream_rate(self, corrections: float) -> float:
        """The rate for a chunk of a stream, which has no end to cool towards."""
        span = 10 * self._width + 100
        return self._rate / (np.sqrt(1 + (corrections + len(self._table) / 2) / span) if self.anneals else 1)

    def advance(
        self, group: Group, rates: Array, last_epoch: int, keeps_all: bool, n_logged: int
    ) -> tuple[Array, Array, Array]:
        """A whole epoch at each rate, or until `last_epoch` or until nothing is left to correct.

        Returns the planes at the start, after each or only the last, and their mean; the counters at the
        start and after each; and the row and the step of each problem's first corrections.
        """
        goals, n, k = self._problems.goals, len(self._table), len(group.problems)
        planes = np.empty((len(rates) + 2 if keeps_all else 3, *group.planes.shape))
        counters = np.empty((len(rates) + 1, *group.counters.shape))
        planes[0], counters[0] = group.planes, group.counters
        state = epoch_loop.State(
            *vectors(self._rows, group.planes[:, 1:]),
            counters=widened(group.counters),
            cursor=np.zeros(8, np.intp),
            order=np.empty(n, np.uint32),
            shortfalls=np.empty(n * group.is_alone),
            log=np.empty((k, n_logged, 2)),
        )
        state.counters[:, epoch_loop.LOGGED] = 0
        samples = epoch_loop.Samples(
            self._rows, self._table, goals.signs[group.problems], goals.by_class[group.problems]
        )
        schedule = epoch_loop.Schedule(rates, last_epoch, self._seed)
        saved = epoch_loop.Saved(planes[1:], counters[1:])
        budget = 1 + _WORK_A_CALL // ((k + 1) * (self._problems.design.n_stored // n + 16))
        while not epoch_loop.run(samples, self._update, schedule, state, saved, budget):
            threads.checkpoint()
        end = state.cursor[epoch_loop.SAVED] + 1
        return planes[[*range(end), -1]] if end + 1 < len(planes) else planes, counters[:end], state.log

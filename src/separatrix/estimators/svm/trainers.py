"""Solves the two-class problems of one training set, at any costs, sharing what they have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from separatrix.estimators.inputs import Training
from separatrix.estimators.svm import pairs
from separatrix.estimators.svm.pairs import Pair
from separatrix.exceptions import NotSeparableError
from separatrix.matrix.compiled.jit import frozen
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array
from separatrix.solvers.hinge import solve as linear_svm
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import Convergence
from separatrix.solvers.separability import hulls
from separatrix.solvers.smo.batch import Batch, Fits
from separatrix.solvers.smo.problem import guess_factor
from separatrix.solvers.smo.solve import Settings
from separatrix.solvers.smo.stopping import GAP_SHARE, TINY
from separatrix.solvers.trace import Step


@dataclass(frozen=True)
class Start:
    """Any earlier fit of a pair. Arrays follow the pair's rows; a linear fit has `w`, in the units of X."""

    beta: Array
    intercept: float
    C: float
    w: Array | None


@dataclass(frozen=True)
class PairFit(Start):
    scores: Array
    convergence: Convergence
    trace: list[Step] = field(default_factory=list)
    float32_error: float = np.inf
    score_std: float = 0.0


class Trainer:
    is_thread_safe = True
    batch: Batch | None = None

    def __init__(self, data: Training) -> None:
        self.data = data
        self.counts = np.bincount(data.labels)
        self._order = np.argsort(data.labels.astype(np.int16), kind="stable")
        self._starts = np.concatenate([[0], self.counts.cumsum()])
        self.members = [self._order[self._starts[k] : self._starts[k + 1]] for k in range(len(self.counts))]
        self.has_tiny_pairs = 2 * len(data.labels) <= TINY * len(self.counts)

    @cached_property
    def design(self) -> Design:
        """The rows on which a linear fit has its planes."""
        return Design.of(self.data.X).centred()

    def rows(self, pair: Pair) -> Array:
        """The pair's rows among the training rows, in order."""
        if len(self.counts) == 2:
            return np.arange(len(self.data.labels))
        return np.sort(np.concatenate([self.members[k] for k in pair]), kind="stable")

    def name(self, pair: Pair) -> str:
        return pairs.name(self.data.classes, pair)

    def solve(
        self, pair: Pair, costs: Array, settings: Settings, monitor: Monitor, start: Start | None = None
    ) -> PairFit:
        """`costs` follow the pair's rows; a row at 0 is only scored."""
        raise NotImplementedError

    def solve_batch(
        self,
        weights: Array,
        Cs: Array,
        nu: float | None,
        settings: Settings,
        monitor: Monitor,
        last: Fits | None,
    ) -> Fits:
        """Those pairs that can be solved all at once, if any."""
        if self.batch is None or settings.trace or settings.max_iter >= 0 or np.isinf(Cs).any():
            return Fits.empty(len(self.counts), len(weights))
        return self.batch.solve(weights, Cs, nu, settings.tol, monitor, last)

    def solve_rest(
        self, fits: Fits, solve: Callable[[int, Pair], PairFit], monitor: Monitor
    ) -> dict[int, PairFit]:
        """Complete `fits` with `solve(number, pair)`. Returns what it has no place for, such as reports."""

        def task(number: int, pair: Pair) -> PairFit:
            fit, place = solve(number, pair), self._place(pair)
            fits.beta.ravel()[place], fits.scores.ravel()[place] = fit.beta, fit.scores
            fits.intercepts[number], fits.Cs[number] = fit.intercept, fit.C
            fits.float32_errors[number], fits.score_stds[number] = fit.float32_error, fit.score_std
            fits.n_steps[number] += fit.convergence.n_iter
            return replace(fit, beta=np.empty(0), scores=np.empty(0))

        return pairs.for_each_pair(
            task, np.flatnonzero(~fits.is_done).tolist(), self.counts, monitor, self.is_thread_safe
        )

    def start_from(self, fits: Fits, number: int, pair: Pair) -> Start:
        return Start(fits.beta.take(self._place(pair)), fits.intercepts[number], fits.Cs[number], None)

    def _place(self, pair: Pair) -> Array:
        """The flat places of the pair's entries in `Fits.beta` and `Fits.scores`."""
        rows, labels = self.rows(pair), self.data.labels
        return (sum(pair) - labels[rows].astype(np.intp, copy=False)) * len(labels) + rows

    def planes(self, fits: Fits) -> tuple[Array, Array]:
        """For the linear kernel: each pair's w, from its alphas, and the intercept that gives its scores."""
        design, labels, shares = self.design, self.data.labels, fits.beta.copy()
        # A class's own place gives its row of the smallest scores, which no fill value has swollen.
        anchors = [own[np.abs(fits.scores[:, own]).max(axis=0).argmin()] for own in self.members]
        shares[labels[anchors], anchors] = 1
        sums = np.array([design.take(own).multiply_transposed(shares[:, own].T).T for own in self.members])
        levels = fits.scores[:, anchors]
        first, second = np.triu_indices(len(self.counts), 1)
        W = sums[first, second]
        W += sums[second, first]
        W, intercepts = design.to_raw(W.T, levels[second, first] - np.vecdot(W, sums[first, first]))
        return W.T, intercepts


class LinearTrainer(Trainer):
    scores_rows = True  # If not, a fit's `scores` are left at 0.

    def __init__(self, data: Training, n_bytes: float = 0, design: Design | None = None) -> None:
        super().__init__(data)
        if design is not None:
            self.design = design.centred()
        if self.has_tiny_pairs and len(self.counts) > 2 and 8 * len(data.labels) ** 2 <= n_bytes:
            K = frozen(self.design.row_gram())
            self.batch = Batch(self._order, self._starts, np.arange(len(K)), is_definite=True, K=K)

    def solve(
        self, pair: Pair, costs: Array, settings: Settings, monitor: Monitor, start: Start | None = None
    ) -> PairFit:
        rows, used = self.rows(pair), np.flatnonzero(costs)
        design = self.design if len(self.counts) == 2 else self.design.take(rows)
        signs = np.where(self.data.labels[rows] == pair[1], 1.0, -1.0)
        first = None
        if start is not None and start.w is not None:
            first = linear_svm.Start(start.w, start.intercept, np.abs(start.beta[used]))
        try:
            found = linear_svm.solve(
                design if len(used) == len(rows) else design.take(used),
                signs[used],
                costs[used],
                tol=settings.tol * GAP_SHARE,
                start=first,
                monitor=monitor,
                trace=settings.trace,
            )
        except NotSeparableError as error:
            raise hulls.renumbered(error, self.data.rows[rows[used]], self.name(pair)) from None
        beta = np.zeros(len(rows))
        beta[used] = signs[used] * found.alphas
        w, intercept = design.from_raw(found.w, found.intercept)
        scores = design.multiply(w) + intercept if self.scores_rows else np.zeros(len(rows))
        return PairFit(beta, found.intercept, 1.0, found.w, scores, found.convergence, found.trace)


def rescaled(start: Start, weights: Array, C: float) -> Start:
    """A start for another C."""
    if start.w is not None:
        return start
    return replace(start, beta=start.beta * guess_factor(start.beta, weights, float(start.C), float(C)))

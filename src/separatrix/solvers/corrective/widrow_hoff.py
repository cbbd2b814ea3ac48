"""When Widrow-Hoff stops: J = |Ya - b|^2 is within tol of its least, as a share of J for the best constant.

The least comes from one factorisation. Data too large for that stops when J falls by less than the same
amount over the later half of the epochs. The method is also called LMS or Adaline: see chapter 2 of
Raschka's "Python Machine Learning".
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from separatrix.matrix import memory
from separatrix.matrix.basis import Basis
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array, Rows
from separatrix.solvers import costs
from separatrix.solvers.corrective.criteria import Evaluation, Problems
from separatrix.solvers.result import Convergence

_FEWEST = 10
_SMALL_COPY = 1 << 24  # Values.
_PATIENCE = 100  # Epochs with no new low, after which a given rate is taken to have done what it can.

_ADVICE = {
    "stalled": "At this rate the weights only wander about the optimum. Lower eta0, or set it to None.",
    "iteration limit": 'Raise max_iter, or use update="batch" with step="newton".',
    "time limit": "Raise max_time, or fit again with warm_start=True to go on from here.",
}


class _Whitened(Problems):
    """The same problems on uncorrelated mixes of the columns, where J is as steep in every direction."""

    is_whitened = True

    def __init__(self, plain: Problems) -> None:
        self._plain, self._mixes = plain, plain.least_squares.whitening()
        design = Design.of(plain.design.multiply(self._mixes))
        super().__init__(design, plain.labels, plain.weights, plain.goals, plain.criterion)

    def better_basis(self, X: Rows) -> Basis | None:
        return self._plain.better_basis(X)

    def to_raw(self, plane: Array) -> Array:
        return self._plain.to_raw(np.concatenate([plane[:1], self._mixes @ plane[1:]]))

    def from_raw(self, planes: Array) -> Array:
        planes = self._plain.from_raw(planes)
        return np.column_stack([planes[:, 0], np.linalg.lstsq(self._mixes, planes[:, 1:].T, 0)[0].T])


def whitened(problems: Problems) -> Problems:
    """On uncorrelated columns, if the epochs that this saves cost more than a dense copy of the rows."""
    design, (n, d) = problems.design, problems.design.shape
    has_room = n * d <= _SMALL_COPY or n * d <= min(4 * design.n_stored, memory.limit() / 32)
    if not (has_room and costs.least_squares_factorises(design)):
        return problems
    pays = costs.whitening_pays(design, len(problems.goals.signs), problems.least_squares.least_pivot)
    return _Whitened(problems) if pays else problems


class Lowest:
    """Keeps the weights with the lowest J. `least` is J at the optimum, if that is known."""

    def __init__(self, least: float | None, baseline: float, tol: float | None, patience: float) -> None:
        self._least, self._baseline, self._tol, self._patience = least, baseline, tol, patience
        self._lows: list[tuple[int, float]] = []
        self._value, self._improved, self._status = np.inf, 0, ""
        self.gap = 1.0

    def is_met(self, epoch: int, plane: Array, evaluation: Evaluation, margin_bound: float) -> bool:
        if not self._lows or 2 * evaluation.criterion < self._value:
            self.best, self._value, self._improved = plane, 2 * evaluation.criterion, epoch
        self._lows.append((epoch, self._value))
        halfway = self._lows[bisect(self._lows, (epoch // 2, np.inf)) - 1][1]
        excess = halfway - self._value if self._least is None else max(self._value - self._least, 0)
        self.gap, self._status = excess / self._baseline, ""
        if self._tol is None:
            return False
        is_measured = self._least is not None or (epoch >= _FEWEST and self._improved == epoch)
        if is_measured and self.gap <= self._tol:
            self._status = "settled" if self._least is None else "optimal"
        elif epoch - self._improved >= self._patience:
            self._status = "stalled"
        return bool(self._status)

    def report(self, epochs: int, stop: str) -> Convergence:
        status = self._status or stop
        advice, gap = _ADVICE.get(status, ""), self.gap * self._baseline
        return Convergence(not advice, status, self._value, gap, epochs, advice, reference=self._baseline)


class Early(Lowest):
    """For a fit that is meant to end well short of the least J, which is known only to be 0 or more."""

    def __init__(self, problems: Problems) -> None:
        super().__init__(0.0, float(problems.weights.sum()), None, np.inf)

    def report(self, epochs: int, stop: str) -> Convergence:
        ending = super().report(epochs, stop)
        advice = "With so many columns the least J overfits. To go on to it, give tol a number, such as 1e-4."
        early = replace(ending, converged=False, status="stopped early", advice=advice)
        return ending if stop == "time limit" else early


def rechecked(ending: Convergence, scores: Array, targets: Array, weights: Array, tol: float) -> Convergence:
    """With the J of the scores that predictions give, which rounding in the units of X may have raised."""
    value = float(weights @ (scores - targets) ** 2)
    ending = replace(ending, objective=value, gap=max(ending.gap + value - ending.objective, 0))
    if not ending.converged or ending.gap <= tol * _baselines(targets, weights):
        return ending
    advice = (
        "The steps reached the least J, but scores in the units of X lose it to rounding. "
        "Subtract the columns' large offsets, or remove rows of fill values."
    )
    return replace(ending, converged=False, status="stalled", advice=advice)


def _baselines(targets: Array, weights: Array) -> Array:
    """J for the best constant."""
    return weights @ (targets - weights @ targets / weights.sum()) ** 2


def stopping_rules(problems: Problems, tol: float | None, is_rate_given: bool) -> Callable[[int], Lowest]:
    weights, patience = problems.weights, _PATIENCE if is_rate_given else np.inf
    if tol is None:
        return lambda _: Lowest(None, float(weights.sum()), None, patience)
    targets = problems.goals.targets(problems.labels)
    baselines = _baselines(targets, weights).tolist()
    if not costs.least_squares_factorises(problems.design):
        return lambda p: Lowest(None, baselines[p], tol, patience)
    optima = problems.measure(problems.least_squares.solve(targets)[0], np.arange(len(baselines)))[0]
    return lambda p: Lowest(2 * optima[p].criterion, baselines[p], tol, patience)

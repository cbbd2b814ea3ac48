"""Average marginal effects: the mean change in a class's probability, over the rows in use.

A number's effect is the derivative, through every term that holds it. A level's, or that of a number that
is only ever 0 or 1, is the difference between giving every row that value and the reference. Standard
errors come from the delta method, with the rows held fixed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.analysis.fitting import Fit, wald
from separatrix.analysis.study import Study
from separatrix.analysis.terms import REFERENCE, Term
from separatrix.matrix import threads
from separatrix.matrix.types import Array

_TILE = 1 << 20  # Values at a time.


@dataclass(frozen=True)
class _Mean:
    """A mean over the rows: of the probabilities with a variable set to `value`, or of their slopes."""

    variable: str
    terms: list[Term]
    value: int | None
    plane: int | None = None  # With this, the slopes are in that class's log-odds itself.

    @property
    def is_plain(self) -> bool:
        """Whether it is the slope in a number that has one column, which it fills as it is."""
        if self.value is not None or [len(term.factors) for term in self.terms] != [1]:
            return False
        return self.terms[0].numbers[0].is_bare

    @property
    def columns(self) -> list[int]:
        """Those that this variable fills."""
        parts = [
            term.columns.take(self.value or 0, list(term.categories).index(self.variable))
            if self.variable in term.categories
            else term.columns
            for term in self.terms
        ]
        return [int(column) for part in parts for column in np.ravel(part) if column != REFERENCE]


def marginal_effects(fit: Fit, study: Study, level: float) -> list[dict[str, Any]]:
    """A record for each effect and class. With two classes, only the event has one."""
    means: list[_Mean] = []
    effects: list[tuple[str, str, int, int | None]] = []  # A name and a change; a mean, less another.
    for name, values in study.values.items():
        terms, first = [term for term in study.terms if name in term.variables], len(means)
        if (levels := study.levels.get(name)) is not None:
            means += [_Mean(name, terms, k) for k in range(len(levels.names))]
            change, base = f"from {levels.names[levels.reference]}", first + levels.reference
            effects += [
                (f"{name}={each}", change, k, base) for k, each in enumerate(levels.names, first) if k != base
            ]
        elif values[0] in (0, 1) and ((values == 0) | (values == 1)).all():
            means += [_Mean(name, terms, 0), _Mean(name, terms, 1)]
            effects.append((name, "from 0 to 1", first + 1, first))
        else:
            means.append(_Mean(name, terms, None))
            effects.append((name, "per unit", first, None))
    totals, gradients = _by_linearity(fit, study, means)
    classes, records = study.classes[-totals.shape[1] :], []
    for name, change, place, less in effects:
        estimate, gradient, columns = totals[place], gradients[place], means[place].columns
        if less is not None:
            estimate, gradient = estimate - totals[less], gradient - gradients[less]
            columns += means[less].columns
        gradient = (gradient @ fit.to_terms).reshape(len(classes), -1)
        error = np.sqrt(abs(((gradient @ fit.inference.covariance) * gradient).sum(axis=1)))
        lacks_estimate, lacks_error = (np.isnan(each[:, 1:][:, columns]).any() for each in fit.figures[:2])
        estimate = np.where(lacks_estimate | ~np.isfinite(estimate), np.nan, estimate)
        error = np.where(lacks_error | np.isnan(estimate), np.nan, error)
        figures = np.transpose([estimate, error, *wald(estimate, error, level, fit.df)]).tolist()
        for label, own in zip(classes, figures, strict=True):
            named = zip(("effect", "standard_error", "p_value", "low", "high"), own, strict=True)
            records.append({"class": label, "term": name, "change": change, **dict(named)})
    return sorted(records, key=lambda record: classes.index(record["class"]))


def _by_linearity(fit: Fit, study: Study, means: list[_Mean]) -> tuple[Array, Array]:
    """`_averaged`. A plain slope is its coefficients times the slopes in the log-odds, which all share."""
    m, is_plain = len(fit.planes), np.array([mean.is_plain for mean in means])
    if is_plain.sum() <= m:
        return _averaged(fit, study, means)
    shared = [_Mean("", [], None, plane) for plane in range(m)]
    found = _averaged(fit, study, shared + [mean for mean in means if not mean.is_plain])
    totals, gradients = (np.empty((len(means), *each.shape[1:])) for each in found)
    totals[~is_plain], gradients[~is_plain] = (each[m:] for each in found)
    for k in np.flatnonzero(is_plain):
        place = 1 + means[k].columns[0]
        totals[k], gradients[k] = (np.tensordot(fit.planes[:, place], each[:m], 1) for each in found)
        gradients[k, :, :, place] += found[0][:m].T
    return totals, gradients


def _averaged(fit: Fit, study: Study, means: list[_Mean]) -> tuple[Array, Array]:
    """Each mean for each class that is shown, and its gradient in each plane's intercept and coefficients."""
    (m, width), n = fit.planes.shape, len(study.labels)
    shape = len(means), 1 if m == 1 else m + 1, m
    shares = fit.solution.likelihood.weights / fit.solution.likelihood.weights.sum()
    is_replaced = np.zeros((len(means), 1, 1, width), bool)
    for mean, line in zip(means, is_replaced, strict=True):
        for term in mean.terms if mean.value is not None else ():
            line[..., 1 + term.own_columns] = True

    def task(block: slice) -> tuple[Array, Array]:
        totals, gradients = np.zeros(shape[:2]), np.zeros((*shape, width))
        direct = np.zeros((*shape, width))  # A last column takes the reference cells.
        for piece in threads.spans(block.stop - block.start, max(1024, _TILE // int(np.prod(shape) + width))):
            threads.checkpoint()
            span = slice(block.start + piece.start, block.start + piece.stop)
            with np.errstate(all="ignore"):
                tile = _Tile(fit, study, span, shares[span])
                forces = np.empty((*shape, len(tile.shares)))
                for k, mean in enumerate(means):
                    totals[k] += (tile.slope if mean.value is None else tile.at)(mean, forces[k], direct[k])
                gradients[..., 0] += forces.sum(axis=-1)
                gradients[..., 1:] += (forces.reshape(-1, forces.shape[-1]) @ tile.X).reshape(*shape, -1)
        gradients = np.where(is_replaced, 0, gradients)
        gradients[..., 1:] += direct[..., :-1]
        return totals, gradients

    n_blocks = min(8, max(1, (1 << 24) // int(np.prod(shape) * width)))
    parts = threads.run(task, threads.spans(n, max(20_000, -(-n // n_blocks))))
    return np.sum([part[0] for part in parts], axis=0), np.sum([part[1] for part in parts], axis=0)


class _Tile:
    """Some rows, which run along each array's last axis.

    `at` and `slope` return their part of a mean. They put its derivative in each row's log-odds in
    `forces`, and add to `direct` its derivative in the coefficients of the variable's own terms.
    """

    def __init__(self, fit: Fit, study: Study, span: slice, shares: Array) -> None:
        self.X, self.shares, m = fit.X[span], shares, len(fit.planes)
        self.values = {name: values[span] for name, values in study.values.items()}
        self.coef = np.column_stack([fit.planes[:, 1:], np.zeros(m)])  # A reference cell's is the last.
        self.odds = np.ascontiguousarray((self.X @ fit.planes[:, 1:].T + fit.planes[:, 0]).T)
        self.shown = slice(int(m == 1), None)
        self.is_own = np.eye(m + 1)[self.shown, 1:, None]
        self.p, self.jacobian = self._probabilities(self.odds)
        self.products = (shares * self.p[self.shown])[:, None] * self.p[1:]

    def _probabilities(self, odds: Array) -> tuple[Array, Array]:
        """Those of all classes, and the shown ones' derivatives in the log-odds, times the rows' shares."""
        p = np.vstack([np.zeros(odds.shape[1]), odds])
        p -= p.max(axis=0)
        np.exp(p, out=p)
        p /= p.sum(axis=0)
        return p, (self.shares * p[self.shown])[:, None] * (self.is_own - p[1:])

    def _odds_of(self, entries: list[tuple[Any, Any]]) -> Any:
        return sum(self.coef.take(np.atleast_1d(columns), axis=1) * values for columns, values in entries)

    def at(self, mean: _Mean, forces: Array, direct: Array) -> Array:
        entries = [term.entries(self.values | {mean.variable: mean.value}) for term in mean.terms]
        if mean.value == 0:  # A variable's values come in order, and share the log-odds without its terms.
            self.rest = self.odds - self._odds_of([term.entries(self.values) for term in mean.terms])
        p, forces[:] = self._probabilities(self.rest + self._odds_of(entries))
        _add(direct, forces, entries)
        return p[self.shown] @ self.shares

    def slope(self, mean: _Mean, forces: Array, direct: Array) -> Array:
        entries = [term.entries(self.values, mean.variable) for term in mean.terms]
        slopes = np.zeros_like(self.p)
        slopes[1:] = self._odds_of(entries) if mean.plane is None else np.eye(len(self.coef))[:, [mean.plane]]
        slopes -= (self.p[1:] * slopes[1:]).sum(axis=0)  # Now those of the log-probabilities.
        np.subtract(self.jacobian * slopes[self.shown, None], self.products * slopes[1:], out=forces)
        _add(direct, self.jacobian, entries)
        return (self.p[self.shown] * slopes[self.shown]) @ self.shares


def _add(sums: Array, forces: Array, entries: list[tuple[Any, Any]]) -> None:
    """Add each row's force times its entry to its column's sum."""
    for columns, values in entries:
        if np.ndim(columns) == 0:
            sums[..., columns] += forces @ values if np.ndim(values) else forces.sum(axis=-1) * values
            continue
        for place in np.ndindex(forces.shape[:2]):
            sums[place] += np.bincount(columns % sums.shape[-1], forces[place] * values, sums.shape[-1])

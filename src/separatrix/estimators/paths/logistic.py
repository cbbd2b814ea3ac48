"""Logistic regression's path. Solvers see the training shares; `priors` then move the intercepts."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.diagnostics.inference import infer, profiled
from separatrix.estimators.inputs import Training
from separatrix.estimators.on_dask import refuse_width
from separatrix.estimators.paths.base import Data, Path
from separatrix.estimators.weightless import weighted_priors
from separatrix.matrix.design import Design
from separatrix.matrix.distributed.rows import DistributedRows
from separatrix.matrix.empty_columns import Narrowed
from separatrix.matrix.row_space import RowSpace
from separatrix.matrix.types import Array, Rows
from separatrix.solvers.costs import LARGEST_FACTORISED
from separatrix.solvers.logistic import distributed
from separatrix.solvers.logistic import solve as logistic
from separatrix.solvers.penalty import Penalty

_MOST_ROTATED_ROWS = 2000


class _LogisticPath(Path[Data]):
    def _solution(self, model: Any) -> logistic.Solution:
        raise NotImplementedError

    def _fit(self, model: Any) -> None:
        if model.priors is not None:
            _checked_priors(model, self.data)  # Before the work.
        solution = self._solution(model)
        set_priors(model, self.data, solution.likelihood.totals)
        model.coef_, model.intercept_ = solution.coef, solution.intercept + prior_shift(model)
        model.trace_ = [solution.trace] if model.trace else None
        has_class_weights = bool((self.data.class_weights != 1).any())
        model.inference_ = infer(solution, is_firth=model.firth, has_class_weights=has_class_weights)
        model.convergence_ = model.inference_.ending(solution.convergence)
        model.n_iter_ = solution.convergence.n_iter
        if model.firth:
            model.inference_ = profiled(model.inference_, solution, vars(model).get("_origin"), self.monitor)

    def _start(self) -> logistic.Start | None:
        last = self.last
        return None if last is None else logistic.Start(last.coef_, last.intercept_ - prior_shift(last))


class LogisticPath(_LogisticPath[Training]):
    """Under a ridge, empty columns are left out, and data with few rows is rotated into their span once."""

    def _prepare(self) -> None:
        X, n_classes = self.data.X, len(self.data.classes)
        self._used = Narrowed.of(X, n_classes) if _is_plain_ridge(self.estimator) else Narrowed.whole(X)
        may_rotate = self.n_fits > 1 and _lies_in_row_space(self.estimator)
        self._basis = _basis_of_rows(X) if may_rotate else None
        self._rotated = None if self._basis is None else X @ self._basis
        self._rotated_start: logistic.Start | None = None
        self._resumable: logistic.Solution | None = None

    def _solution(self, model: Any) -> logistic.Solution:
        if self._basis is not None and _lies_in_row_space(model):
            self._rotated_start = found = self._solved(model, self._rotated, self._rotated_start)
            return replace(found, coef=found.coef @ self._basis.T)
        used, start = self._used, self._start()
        if used.X is self.data.X or not _is_plain_ridge(model):
            return self._solved(model, self.data.X, start)
        start = start and logistic.Start(start.coef[:, used.columns], start.intercept)
        found = self._solved(model, used.X, start)
        return replace(found, coef=used.widened(found.coef))

    def _solved(self, model: Any, X: Rows, start: logistic.Start | None) -> logistic.Solution:
        last, is_plain = self._resumable, not (model.firth or model.trace)
        found = last and is_plain and logistic.resumed(last, _penalty(model), model.tol, self.monitor)
        found = found or logistic.solve(
            X,
            self.data.labels,
            self.data.weights,
            _penalty(model),
            firth=model.firth,
            has_intercept=model.fit_intercept,
            tol=model.tol,
            start=start,
            monitor=self.monitor,
            trace=model.trace,
        )
        self._resumable = found if is_plain and self._basis is None else None
        return found


class DistributedLogisticPath(_LogisticPath[DistributedRows]):
    def _solution(self, model: Any) -> logistic.Solution:
        if _penalty(model).is_zero:
            refuse_width(model, self.data, LARGEST_FACTORISED // (len(self.data.classes) - 1) - 1)
        return distributed.solve(
            self.data,
            _penalty(model),
            has_intercept=model.fit_intercept,
            tol=model.tol,
            start=self._start(),
            monitor=self.monitor,
        )


def _basis_of_rows(X: Rows) -> Array | None:
    """Orthonormal columns that span the centred rows.

    None where it wouldn't pay, or where rounding may have lost part of the span: a fit checks for that,
    but can't once it is lost.
    """
    if not (isinstance(X, np.ndarray) and 2 * len(X) < X.shape[1] and len(X) <= _MOST_ROTATED_ROWS):
        return None
    design = Design.of(X).centred()
    if design.wild is not None:  # Fill values drown the products of rows.
        return None
    space = RowSpace.of(design)
    return space.lift(np.identity(1 + space.design.shape[1]))[1:, 1:] if space.is_exact else None


def _is_plain_ridge(model: Any) -> bool:
    """Whether the fit has a ridge alone, and nothing but its planes refers to the columns."""
    penalty = _penalty(model)
    return penalty.is_rotation_invariant and not (penalty.is_zero or model.firth or model.trace)


def _lies_in_row_space(model: Any) -> bool:
    """Whether the whole fit can be had from the centred rows' span. Under L1 it can't."""
    return _is_plain_ridge(model) and model.fit_intercept


def _penalty(model: Any) -> Penalty:
    return model.penalty_at(model.C, len(model.classes_))


def set_priors(model: Any, data: Training | DistributedRows, totals: Array) -> None:
    """From the classes' total weights."""
    model.class_shares_ = totals / totals.sum()
    model.priors_ = model.class_shares_ if model.priors is None else _checked_priors(model, data)


def _checked_priors(model: Any, data: Training | DistributedRows) -> Array:
    given, names = weighted_priors(model.priors, data), data.classes.tolist()
    if not model.fit_intercept:
        raise ValueError("priors move the intercept, so they need fit_intercept=True.")
    if isinstance(given, dict) and (missing := [name for name in names if name not in given]):
        raise ValueError(f"priors has no entry for the class {missing[0]!r}.")
    priors = np.array([given[name] for name in names] if isinstance(given, dict) else given, np.float64)
    if priors.shape != (len(names),) or not (np.isfinite(priors) & (priors > 0)).all():
        raise ValueError(f"priors must be one positive number for each of {names}, unlike {given}.")
    return priors / priors.sum()


def prior_shift(model: Any) -> Array:
    logs = np.log(model.priors_ / model.class_shares_)
    return np.diff(logs) if len(logs) == 2 else logs - logs.mean()

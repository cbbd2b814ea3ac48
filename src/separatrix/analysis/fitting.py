"""A study's model, fitted by the logistic solver, with the covariance that its sampling calls for."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from separatrix.analysis.study import Study
from separatrix.analysis.terms import column_names, model_matrix
from separatrix.diagnostics import sandwich
from separatrix.diagnostics.inference import FRACTIONAL, Inference, infer, profiled
from separatrix.diagnostics.summary import INTERCEPT, Units, summarise
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.notes import counted, listed
from separatrix.solvers.costs import LARGEST_FACTORISED
from separatrix.solvers.logistic import solve as logistic
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.penalty import Penalty
from separatrix.solvers.result import Convergence

_FEW_CLUSTERS = 30
_FEWEST_EFFECTIVE = 3  # One or two clusters fit their own term, which leaves no residual to show its error.
_FEW_EVENTS = 5  # For each coefficient.


@dataclass(frozen=True)
class Fit:
    """The arrays have a row for each class but the baseline, and a column for the intercept and each of X's.

    Attributes
    ----------
    planes : the coefficients, determined or not.
    figures : a stack of such arrays: coefficient, standard error, p-value and the interval's ends.
        NaN means withheld.
    to_terms : each term as a mix of the coordinates in which `inference` has its covariance.
    df : the degrees of freedom of a sandwich covariance; None for the likelihood's own.
    """

    X: Rows
    solution: logistic.Solution
    inference: Inference
    convergence: Convergence
    planes: Array
    figures: Array
    to_terms: Array
    df: float | None
    is_firth: bool
    notes: list[str]


def fitted(study: Study, *, is_firth: bool, level: float, monitor: Monitor) -> Fit:
    names, m = column_names(study.terms), len(study.classes) - 1
    _check_size(study, len(names))
    X = model_matrix(study.terms, study.values, study.rows)
    zeros, ones = np.zeros(len(names)), np.ones(len(names))
    weights = study.counts
    if study.weights is not None:
        weights = weights * (study.weights / np.average(study.weights, weights=weights))
    solution = solved(X, study, weights, monitor, is_firth=is_firth)
    inference = infer(solution, is_firth=is_firth, has_class_weights=False)
    if inference.covariance is None:
        raise ValueError(f"{inference.withheld} It ended as {solution.convergence}")
    to_terms = inference.terms(zeros, ones)
    to_terms[:, 0] *= study.has_intercept
    if inference.withheld == FRACTIONAL:  # Such weights get the sandwich here.
        inference = replace(inference, withheld="")
    df, is_thin = None, np.array(False)
    if is_firth and study.clusters is not None:
        reason = "Firth's profile likelihood needs independent rows."
        inference = replace(inference, withheld=reason)
    elif is_firth:
        inference = profiled(inference, solution, None, monitor)
    elif study.clusters is not None or study.weights is not None:
        robust, df = _sandwich(study, solution, inference, to_terms)
        inference = replace(inference, covariance=robust.covariance)
        is_thin = robust.n_effective < _FEWEST_EFFECTIVE

    planes = np.column_stack([solution.intercept, solution.coef])
    table = summarise(
        *(planes, np.arange(m + 1), inference, solution.convergence, Units(names, zeros, ones)),
        level=level,
        has_intercept=study.has_intercept,
        has_priors=False,
        is_firth=is_firth,
    )
    figures = np.full((5, m, 1 + len(names)), np.nan)
    coef = np.where(np.isnan(table.odds_ratio), np.nan, table.coef)
    figures[:, :, -coef.shape[1] :] = coef, table.std_error, table.p_value, table.lower, table.upper
    if df is not None:
        figures[1] = np.where(is_thin, np.nan, figures[1])
        figures[2:] = wald(figures[0], figures[1], level, df)
    convergence = inference.ending(solution.convergence)
    planes = planes if m == 1 else planes[1:] - planes[0]
    fit = Fit(X, solution, inference, convergence, planes, figures, to_terms, df, is_firth, [])
    return replace(fit, notes=_notes(fit, study, [INTERCEPT, *names]))


def solved(
    X: Rows, study: Study, weights: Array, monitor: Monitor, *, is_firth: bool = False
) -> logistic.Solution:
    problem = X, study.labels, weights, Penalty.of(np.inf)
    return logistic.solve(*problem, firth=is_firth, has_intercept=study.has_intercept, monitor=monitor)


def wald(estimate: Array, error: Array, level: float, df: float | None) -> tuple[Array, Array, Array]:
    """The p-value and the interval's ends, from Student's t or, with no `df`, the normal distribution."""
    with np.errstate(all="ignore"):
        z, share = -abs(estimate / error), (1 + level) / 2
    tail, quantile = (ndtr(z), ndtri(share)) if df is None else (stdtr(df, z), stdtrit(df, share))
    return 2 * tail, estimate - quantile * error, estimate + quantile * error


def _check_size(study: Study, width: int) -> None:
    if not width:
        raise ValueError("No term varies among the complete rows.")
    if (n_parameters := (len(study.classes) - 1) * (width + 1)) > LARGEST_FACTORISED:
        widest = max(study.terms, key=lambda term: len(term.own_columns))
        raise ValueError(
            f"The model has {n_parameters:,} coefficients, and the limit is {LARGEST_FACTORISED:,}. "
            f"Its largest term is {widest.label}, with {counted(len(widest.own_columns), 'column')}."
        )
    if study.clusters is not None and study.clusters.count < 2:
        raise ValueError(
            f"All rows are in one cluster of {study.clusters.name}, so errors can't be estimated."
        )


def _sandwich(
    study: Study, solution: logistic.Solution, inference: Inference, to_terms: Array
) -> tuple[sandwich.Sandwich, float]:
    """With its degrees of freedom."""
    assert inference.covariance is not None
    fit = solution.likelihood, solution.point.probabilities(), inference.covariance
    if study.clusters is None:
        return sandwich.by_rows(*fit, study.counts), float(study.counts.sum()) - 1
    return sandwich.by_clusters(*fit, study.clusters.codes, to_terms), study.clusters.count - 1


def _notes(fit: Fit, study: Study, names: list[str]) -> list[str]:
    """Why each withheld figure is, and what makes the others doubtful."""
    inference, (coef, error, *tests) = fit.inference, np.isnan(fit.figures)
    notes = [f"Errors, tests and intervals are withheld. {inference.withheld}"] * bool(inference.withheld)

    def those(is_chosen: Array) -> str:
        return listed((names[j] for j in np.flatnonzero(is_chosen.any(axis=0))), 20)

    if (found := inference.separation) is not None:
        extent = "completely" if found.is_complete else f"in {counted(found.n_rows, 'row')}"
        notes.append(
            f"The classes are separated {extent} by {listed((names[1 + j] for j in found.columns), 20)}, so "
            "some odds ratios are 0 or infinite, and are withheld. Give --firth for finite estimates."
        )
    if inference.collinear:
        is_filled = np.asarray((fit.X[:, list(inference.collinear)] != 0).sum(axis=0)).ravel() > 0
        columns = 1 + np.array(inference.collinear)
        if not is_filled.all():
            notes.append(f"Empty cells have no estimate: {listed(names[j] for j in columns[~is_filled])}.")
        if twins := listed((names[j] for j in columns[is_filled]), 20):
            notes.append(
                f"Collinear, and so withheld: {twins}. They are constant, follow from each other, or are set "
                "against an empty cell. Drop a term, merge levels, or choose another --reference."
            )
    if study.clusters is not None and not inference.withheld:
        if (error & ~coef).any():
            notes.append(
                f"Errors and tests are withheld for {those(error & ~coef)}: in effect, fewer than "
                f"{_FEWEST_EFFECTIVE} clusters bear on each."
            )
        if study.clusters.count < _FEW_CLUSTERS:
            notes.append(
                f"With only {study.clusters.count} clusters, cluster-robust errors tend to be too small."
            )
    if fit.is_firth and (is_lacking := np.any(tests, axis=0) & ~error).any():
        notes.append(
            f"The profile likelihood was not traced far enough for {those(is_lacking)}: the level is over "
            "99.99%, it has a second peak, or there are too many terms and rows."
        )
    n_rarest = np.bincount(study.labels, study.counts).min()
    if not fit.is_firth and found is None and n_rarest < _FEW_EVENTS * (len(names) - 1):
        notes.append(
            f"The rarest class has only {counted(int(n_rarest), 'row')}, under {_FEW_EVENTS} for each "
            "coefficient, so odds ratios tend to be too far from 1. --firth lessens that."
        )
    return notes

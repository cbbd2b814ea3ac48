"""A test of each whole term, and of the model.

The tests are of type II: a term is tested beside all others but the interactions that contain it, so that
no test depends on a reference level. They are likelihood-ratio tests, except under a sandwich covariance,
where that ratio is not chi-squared and Wald's test takes its place.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc, fdtrc

from separatrix.analysis.fitting import Fit, solved
from separatrix.analysis.study import Study
from separatrix.diagnostics.profiles import surface_of
from separatrix.diagnostics.separation import NEGLIGIBLE, log_odds_of
from separatrix.matrix.types import Array
from separatrix.solvers.logistic.firth import Penalised
from separatrix.solvers.logistic.profile import fall_at_zero
from separatrix.solvers.monitor import Monitor

MODEL = "(model)"

Columns = tuple[int, ...]


def term_tests(fit: Fit, study: Study, monitor: Monitor) -> list[dict[str, Any]]:
    """A record for each term, and last for the model."""
    if fit.df is None:
        name, statistic_of = "penalised " * fit.is_firth + "likelihood ratio", _ratio(fit, study, monitor)
    else:
        name, statistic_of = "Wald F", _wald(fit)
    statistic_of = cache(statistic_of)

    def record(label: str, own: Columns, above: Columns) -> dict[str, Any]:
        both = tuple(sorted(own + above))
        df, statistic, p_value = len(_contrasts(fit, both)) - len(_contrasts(fit, above)), np.nan, np.nan
        if df and not fit.inference.withheld:
            statistic = np.maximum(statistic_of(both) - (statistic_of(above) if above else 0), 0)
            if fit.df is None:
                p_value = chdtrc(df, statistic)
            else:  # Hotelling's scaling, since the covariance is itself estimated from so many clusters.
                statistic *= (fit.df - df + 1) / (fit.df * df)
                p_value = fdtrc(df, fit.df - df + 1, statistic)
        figures = {"statistic": float(statistic), "df": df, "p_value": float(p_value)}
        return {"term": label, "test": name} | figures

    records = []
    for term in study.terms:
        monitor.stage, own = f"testing {term.label}", set(term.factors)
        above = [j for other in study.terms if own < set(other.factors) for j in other.own_columns]
        records.append(record(term.label, tuple(term.own_columns), tuple(above)))
    return [*records, record(MODEL, tuple(range(fit.X.shape[1])), ())]


def _contrasts(fit: Fit, columns: Columns) -> Array:
    """Orthonormal rows that are all 0 just where the model can do without these columns."""
    null, contrasts = fit.solution.null, np.linalg.qr(fit.to_terms[1:][list(columns)].T)[0].T
    assert null is not None
    if null.size and columns:
        vectors, sizes, _ = np.linalg.svd(contrasts @ null)
        contrasts = vectors[:, np.count_nonzero(sizes > NEGLIGIBLE) :].T @ contrasts
    return np.kron(np.eye(len(fit.planes)), contrasts)


def _wald(fit: Fit) -> Callable[[Columns], float]:
    estimate, covariance = log_odds_of(fit.solution.point.theta), fit.inference.covariance
    lacks_estimate, is_withheld = np.isnan(fit.figures[:2, :, 1:])
    if fit.inference.separation is None:  # What collinear columns do determine can still be tested.
        is_withheld &= ~lacks_estimate

    def statistic(columns: Columns) -> float:
        contrasts = _contrasts(fit, columns)
        if not len(contrasts):
            return 0.0
        variance = contrasts @ covariance @ contrasts.T
        if is_withheld[:, list(columns)].any() or orth(variance, 1e-14).shape[1] < len(variance):
            return np.nan
        assert fit.df is not None
        values = contrasts @ estimate
        return float(values @ np.linalg.solve(variance, values)) if len(values) <= fit.df else np.nan

    return statistic


def _ratio(fit: Fit, study: Study, monitor: Monitor) -> Callable[[Columns], float]:
    """Twice the fall in the log-likelihood without some columns. Firth's penalty stays the whole model's."""
    likelihood, point, null = fit.solution.likelihood, fit.solution.point, fit.solution.null
    assert null is not None and fit.inference.covariance is not None
    objective = Penalised(likelihood, null.shape[1]) if fit.is_firth else likelihood.at
    surface = surface_of(objective, point.theta, fit.inference.covariance)
    # From the optimum and its curvature a few passes are enough, unless separation or wild cells mislead.
    is_smooth, profiles = fit.inference.separation is None and not likelihood.far, fit.inference.profiles

    def statistic(columns: Columns) -> float:
        if not len(contrasts := _contrasts(fit, columns)):
            return 0.0
        others = np.delete(np.arange(fit.X.shape[1]), list(columns))
        if not len(others) and not fit.is_firth:
            return 2 * (likelihood.null_value - point.value)
        if profiles is not None and len(fit.planes) == len(columns) == 1:
            return float(profiles.z[0, 1 + columns[0]] ** 2)
        fall = fall_at_zero(surface, contrasts) if is_smooth else np.nan
        if np.isnan(fall) and not fit.is_firth:
            smaller = solved(fit.X[:, others], study, likelihood.weights, monitor)
            fall = smaller.point.value - point.value if smaller.convergence.converged else np.nan
        return 2 * fall

    return statistic

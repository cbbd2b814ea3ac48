"""What a logistic fit must keep for a statistician's summary, which then needs no data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.diagnostics import separation as separations
from separatrix.diagnostics.profiles import Profiles, firth_profiles
from separatrix.diagnostics.separation import NEGLIGIBLE, Separation
from separatrix.matrix.types import Array
from separatrix.solvers.costs import LARGEST_FACTORISED
from separatrix.solvers.linear_systems import factorised, inverse
from separatrix.solvers.logistic.distributed import DistributedLikelihood
from separatrix.solvers.logistic.hessian import information
from separatrix.solvers.logistic.problem import Likelihood, Point
from separatrix.solvers.logistic.solve import Solution
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import Convergence

SEARCHED = "C was chosen on these same rows, which tests don't allow for. Fit with C=inf to have them."
SELECTED = (
    "The L1 penalty chose the columns on these same rows, and shrinks their coefficients. "
    "To have them, fit those columns to other rows with C=inf."
)
_SHRUNK = "The penalty shrinks the coefficients towards 0. Fit with C=inf to have them."
_BLURRED = "Rows with huge values in several columns drown the others in the information matrix."
FRACTIONAL = (
    "Some sample weights are not whole numbers, so they are not counts of rows. "
    "Survey weights need sandwich errors."
)


@dataclass(frozen=True)
class Inference:
    """The matrices are over the log-odds against the first class, as planes in (X - centre) / scale.

    Attributes
    ----------
    log_likelihood, total_weight : at the training shares of the classes.
    withheld : why there are no standard errors, tests or intervals, if there are none.
    undetermined : an orthonormal basis of the directions that the data says nothing about.
    n_parameters : how many coefficients an AIC counts; None where it would mean nothing.
    collinear : the columns that others repeat, a constant column among them.
    profiles : those of a Firth fit, which give its tests and intervals.
    is_weighted : whether any row counts more than once.
    is_checked : False in older files, whose fits did not look at what the tests assume.
    mixing : if the fit was made on differences of X's columns, what turns a plane in those into one in X's.
    """

    log_likelihood: float
    total_weight: float
    withheld: str = ""
    centre: Array | None = None
    scale: Array | None = None
    covariance: Array | None = None
    undetermined: Array | None = None
    n_parameters: int | None = None
    separation: Separation | None = None
    collinear: tuple[int, ...] = ()
    profiles: Profiles | None = None
    is_weighted: bool = False
    is_checked: bool = False
    mixing: Array | None = None

    @property
    def aic(self) -> float | None:
        if self.n_parameters is None or self.separation is not None:
            return None
        return float(2 * (self.n_parameters - self.log_likelihood))

    def ending(self, convergence: Convergence) -> Convergence:
        """The solver's report, unless there was no maximum to converge to."""
        if self.separation is None:
            return convergence
        return replace(convergence, status="separated", advice="No finite maximum exists.")

    def terms(self, centre: Array, scale: Array) -> Array:
        """Each term in the units of x, if X was (x - centre) / scale, as a mix of a plane's coefficients."""
        assert self.covariance is not None
        assert self.centre is not None and self.scale is not None
        terms = _unscaling(self.centre, self.scale)
        terms = _unscaling(centre, scale) @ (terms if self.mixing is None else self.mixing @ terms)
        variances = self.covariance.diagonal()
        constant = [1 + j for j in self.collinear if variances[1 + j] < NEGLIGIBLE**2 * variances[0]]
        terms[0, constant] = 0  # Their coefficients are 0, which leaves the intercept as it is without them.
        return terms

    def std_errors(self, terms: Array) -> Array:
        """A row for each class but the first. NaN for a term that the data does not determine."""
        assert self.covariance is not None and self.undetermined is not None
        width = terms.shape[1]
        m = len(self.covariance) // width
        own = np.arange(m)
        blocks = self.covariance.reshape(m, width, m, width)[own, :, own]
        variances = ((terms @ blocks) * terms).sum(axis=2)
        doubt = np.linalg.norm(terms @ self.undetermined.reshape(m, width, -1), axis=2)
        sizes = np.where(terms[:, 0] != 0, 1, abs(terms).max(axis=1))
        return np.sqrt(np.where(doubt <= NEGLIGIBLE * sizes, abs(variances), np.nan))

    def faults(self, names: Sequence[str]) -> dict[str, str]:
        """A message on "separation" and one on "collinearity", for each that the data has."""
        messages = {}
        if (found := self.separation) is not None:
            extent = "completely" if found.is_complete else f"in {found.n_rows:,} of the rows"
            messages["separation"] = (
                f"The classes are separated {extent} by {_listed(found.columns, names)}, so the "
                "likelihood has no finite maximum. The model classifies, but the size of those coefficients "
                "means nothing. Use firth=True or a finite C."
            )
        if self.collinear:
            messages["collinearity"] = (
                f"Collinear columns, constant or given exactly by others: {_listed(self.collinear, names)}. "
                "Predictions are unaffected, but their coefficients are not unique. Drop some of them."
            )
        return messages


def _unscaling(centre: Array, scale: Array) -> Array:
    """What turns a plane in (x - centre) / scale into one in x."""
    matrix = np.diag(np.append(1, 1 / scale))
    matrix[0, 1:] = -centre / scale
    return matrix


def withhold(estimator: Any, reason: str, *, keeps_aic: bool = False) -> None:
    """Add a reason to withhold a fitted estimator's tests, if it could have any."""
    if (canonical := vars(estimator).get("canonical_")) is not None:
        estimator.canonical_ = replace(canonical, withheld=f"{canonical.withheld} {reason}".strip())
    inference = getattr(estimator, "inference_", None)
    if inference is not None and inference.covariance is not None and reason not in inference.withheld:
        estimator.inference_ = replace(
            inference,
            withheld=f"{inference.withheld} {reason}".strip(),
            n_parameters=inference.n_parameters if keeps_aic else None,
            profiles=None,
        )


def profiled(inference: Inference, solution: Solution, origin: Array | None, monitor: Monitor) -> Inference:
    """With the profiles of a Firth fit. `origin` is a row of X at which to profile the log-odds too."""
    if inference.withheld or inference.covariance is None:
        return inference
    d = solution.coef.shape[1]
    origin = np.zeros(d) if origin is None else origin
    terms = np.vstack([inference.terms(np.zeros(d), np.ones(d)), inference.terms(-origin, np.ones(d))[0]])
    if not solution.likelihood.has_intercept:
        terms[:, 0] = 0
    is_wanted = inference.std_errors(terms) > 0
    is_wanted[:, -1] &= origin.any()
    profiles = firth_profiles(solution, inference.covariance, terms, is_wanted, origin, monitor)
    return replace(inference, profiles=profiles)


def infer(solution: Solution, *, is_firth: bool, has_class_weights: bool) -> Inference:
    """A penalised fit costs nothing here. An unpenalised one costs about one exact Hessian."""
    likelihood, point, null = solution.likelihood, solution.point, solution.null
    design, m = likelihood.design, likelihood.n_classes - 1
    basics = -point.loss, float(likelihood.totals.sum())
    if likelihood.is_penalised:
        return Inference(*basics, _SHRUNK)
    if not solution.convergence.converged:
        return Inference(*basics, "The fit did not converge.")
    if is_firth and null is not None:
        found: Separation | None = None
        undetermined: Array | None = np.kron(np.eye(m), null)
    elif isinstance(likelihood, DistributedLikelihood) and null is not None:
        found, undetermined = None, separations.rule_out(likelihood, point, null)
    else:
        found, undetermined = separations.find(likelihood, point, null)
    if null is None or undetermined is None:
        reason = f"The model has over {LARGEST_FACTORISED:,} coefficients."
        return Inference(*basics, reason, separation=found)
    repeated = np.flatnonzero(np.linalg.norm(null[1:], axis=1) > NEGLIGIBLE)
    collinear = tuple(_in_x(repeated, solution.mixing).tolist())
    found = found and replace(found, columns=_in_x(found.columns, solution.mixing))
    if has_class_weights:
        reason = "Class weights are not counts of rows. Use priors in their place."
        return Inference(*basics, reason, separation=found, collinear=collinear)
    if isinstance(likelihood, DistributedLikelihood):
        H, n_weighted, n_fractional = likelihood.sum(_sums, point.theta)
    else:
        H, n_weighted, n_fractional = _sums(likelihood, point)
    kept = np.eye(len(H))
    if undetermined.size:
        kept -= undetermined @ undetermined.T
        H = kept @ H @ kept + (H.trace() / len(H) + 1e-300) * (np.eye(len(H)) - kept)
    is_blurred = likelihood.far and not found and factorised(H[None], 0.0)[1] < 1e-12
    return Inference(
        *basics,
        withheld=_BLURRED if is_blurred else FRACTIONAL if n_fractional else "",
        centre=design.centre,
        scale=design.scale,
        covariance=inverse(H)(kept),
        undetermined=undetermined,
        n_parameters=None if is_firth or n_fractional else m * (len(null) - null.shape[1]),
        separation=found,
        collinear=collinear,
        is_weighted=bool(n_weighted),
        is_checked=True,
        mixing=solution.mixing,
    )


def _in_x(columns: Array, mixing: Array | None) -> Array:
    """The columns of X that these columns of the fit are made of."""
    return columns if mixing is None else np.flatnonzero(mixing[1:, 1 + columns].any(axis=1))


def _sums(likelihood: Likelihood, point: Point) -> tuple[Array, int, int]:
    """The information, and how many rows have a weight other than 1, and one that is no whole number."""
    H = point.information
    if H is None:
        H = information(likelihood.design, point.probabilities(), likelihood.weights)
    others = likelihood.weights[likelihood.weights != 1]
    return H, len(others), int(np.count_nonzero(abs(others - others.round()) > 1e-12 * others))


def _listed(columns: Sequence[int] | Array, names: Sequence[str]) -> str:
    shown = ", ".join(str(names[column]) for column in columns[:20])
    return shown if len(columns) <= 20 else f"{shown} and {len(columns) - 20:,} more"

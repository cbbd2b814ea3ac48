"""The table of a logistic model's coefficients, with their tests and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from separatrix.diagnostics.inference import Inference
from separatrix.matrix.types import Array
from separatrix.solvers.result import Convergence

INTERCEPT = "(intercept)"
_MOST_LINES, _MOST_WORDS = 200, 30
_ODDS = "odds_ratio", "odds_ratio_lower", "odds_ratio_upper"
_FIGURES = "coef", "std_error", "z", "p_value", "lower", "upper", *_ODDS
_UNCHECKED = (
    "The version that saved this model did not record whether values were filled, rows were grouped or "
    "weights were fractional. These figures assume not. Fit again to have that checked."
)
_UNPROFILED = "Tests and intervals are withheld: Wald's mislead for Firth's estimates. Fit again."


@dataclass(frozen=True, repr=False)
class Summary:
    """Each array has a row for each of `classes` and a column for each of `names`. NaN means withheld.

    Attributes
    ----------
    classes, reference : a row holds the log-odds of its class against the reference, the first class.
    names : "(intercept)", if there is one, and then the columns.
    coef, std_error, z, p_value : the estimates and their two-sided tests.
    test : "Wald", or for Firth's estimates "profile likelihood", where z is the ratio test's signed root.
    lower, upper, level : the confidence intervals. `odds_ratio` and its bounds are the exponentials.
    reference_levels : for each category column that has one, the level that the others are set against.
    log_likelihood, aic, n_rows : of the whole model; `n_rows` is the sum of the weights.
    notes : what is withheld and why, and anything else that a reader must know.
    n_words : how many of `names`, at their end, are the words of a text. Only the weightiest are printed.
    """

    classes: tuple[Any, ...]
    reference: Any
    names: tuple[str, ...]
    coef: Array
    std_error: Array
    z: Array
    p_value: Array
    lower: Array
    upper: Array
    odds_ratio: Array
    odds_ratio_lower: Array
    odds_ratio_upper: Array
    level: float
    log_likelihood: float
    aic: float
    n_rows: float
    convergence: Convergence
    notes: tuple[str, ...]
    test: str
    reference_levels: dict[str, str]
    n_words: int = 0

    def to_frame(self) -> Any:
        """A pandas data frame with a line for each term, and for each class if there are more than two."""
        import pandas as pd

        index = pd.MultiIndex.from_product([self.classes, self.names], names=["class", "term"])
        columns = {name: getattr(self, name).ravel() for name in _FIGURES}
        return pd.DataFrame(columns, index.droplevel() if len(self.classes) == 1 else index)

    def __repr__(self) -> str:
        percent = f"{100 * self.level:g}%"
        columns = {
            "coefficient": self.coef,
            "std. error": self.std_error,
            "z": self.z,
            "p": self.p_value,
            "odds ratio": self.odds_ratio,
            f"{percent} from": self.odds_ratio_lower,
            "to": self.odds_ratio_upper,
        }
        columns = {title: values for title, values in columns.items() if not np.isnan(values).all()}
        lines, n_others = [], len(self.names) - self.n_words
        for row, label in enumerate(self.classes):
            words = n_others + np.argsort(-np.abs(self.coef[row, n_others:]), kind="stable")[:_MOST_WORDS]
            names = {place: self.names[place] for place in (*range(min(n_others, _MOST_LINES)), *words)}
            width = max(map(len, names.values()))
            lines += [f"Log-odds of {label} against {self.reference}"]
            lines += [" " * width + "".join(f"{title:>13}" for title in columns)]
            for place, name in names.items():
                cells = (f"{values[row, place]:.5g}".replace("nan", "-") for values in columns.values())
                lines += [name.ljust(width) + "".join(cell.rjust(13) for cell in cells)]
            lines += [f"and {len(self.names) - len(names):,} more"] * (len(self.names) > len(names)) + [""]
        if self.reference_levels:
            lines += [reference_line(self.reference_levels)]
        if not np.isnan([self.p_value, self.lower]).all():
            lines += [f"Tests and intervals: {self.test}. The intervals are of the odds ratios."]
        aic = "" if np.isnan(self.aic) else f", AIC {self.aic:.8g}"
        lines += [f"{self.n_rows:,.10g} rows, log-likelihood {self.log_likelihood:.8g}{aic}"]
        return "\n".join([*lines, f"Fit: {self.convergence}", *self.notes])


def reference_line(levels: Mapping[str, str]) -> str:
    return "Reference levels: " + ", ".join(f"{name}={level}" for name, level in levels.items())


@dataclass(frozen=True)
class Units:
    """The model saw (x - centre) / scale, and the table is to speak of x."""

    names: Sequence[str]
    centre: Array
    scale: Array


def summarise(
    planes: Array,
    classes: Array,
    inference: Inference,
    convergence: Convergence,
    units: Units,
    *,
    level: float,
    has_intercept: bool,
    has_priors: bool,
    is_firth: bool,
) -> Summary:
    """`planes` holds (w0, w) of the log-odds, or of each class's score if there are more than two."""
    coef = planes.copy() if len(planes) == 1 else planes[1:] - planes[0]
    coef[:, 1:] /= units.scale
    coef[:, 0] -= coef[:, 1:] @ units.centre
    first = 0 if has_intercept or units.centre.any() else 1
    notes = list(inference.faults(units.names).values())
    std_error = np.full(coef.shape, np.nan)
    is_determined = np.full(coef.shape, inference.separation is None and not inference.collinear)
    if inference.covariance is not None:
        terms = inference.terms(units.centre, units.scale)
        terms[:, 0] *= has_intercept  # Without one, the table's intercept comes of the centre alone.
        errors = inference.std_errors(terms)
        is_determined = ~np.isnan(errors)
        std_error = std_error if inference.withheld else errors
    if inference.withheld:
        notes.append(f"Standard errors, p-values and intervals are withheld. {inference.withheld}")
    elif not is_determined[:, first:].all():
        notes.append("Figures are withheld for the terms that the data does not determine.")
    if not (inference.withheld or inference.is_checked):
        notes += [_UNCHECKED, _UNPROFILED] if is_firth else [_UNCHECKED]
    if has_priors:
        std_error[:, 0] = np.nan
        notes.append(
            "The intercept holds the given priors, not an estimate of them, so it has no standard error. "
            "The log-likelihood is that at the training shares."
        )
    is_testable = not is_firth or inference.profiles is not None
    with np.errstate(all="ignore"):
        z, lower, upper = np.where(is_testable, _tests(coef, std_error, inference, units, level), np.nan)
        odds = np.exp([np.where(is_determined, coef, np.nan), lower, upper])
    if (profiles := inference.profiles) is not None:
        is_lacking = ((std_error > 0) & np.isnan(z + lower + upper)).any(axis=0)
        notes += _profile_notes(is_lacking, profiles.has_intercept_for(units.centre, units.scale))
    if inference.is_weighted and not inference.withheld:
        notes.append("Each sample weight counts as that many independent rows, which a survey weight is not.")
    figures = np.array([coef, std_error, z, 2 * ndtr(-abs(z)), lower, upper, *odds])[:, :, first:]
    return Summary(
        tuple(classes[1:].tolist()),
        classes.tolist()[0],
        (INTERCEPT, *units.names)[first:],
        **dict(zip(_FIGURES, figures, strict=True)),
        level=level,
        log_likelihood=inference.log_likelihood,
        aic=np.nan if inference.aic is None else inference.aic,
        n_rows=inference.total_weight,
        convergence=convergence,
        notes=tuple(notes),
        test="profile likelihood" if is_firth else "Wald",
        reference_levels={},
    )


def _tests(coef: Array, std_error: Array, inference: Inference, units: Units, level: float) -> Array:
    """z, and the lower and upper ends of the intervals."""
    quantile = ndtri((1 + level) / 2)
    z, below, above = coef / std_error, -quantile, quantile
    if inference.profiles is not None:
        z, below, above = inference.profiles.figures(quantile, units.centre, units.scale)
    figures = np.array([z, coef + below * std_error, coef + above * std_error])
    return np.where(np.isnan(std_error), np.nan, figures)


def _profile_notes(is_lacking: Array, is_intercept_traced: bool) -> list[str]:
    notes = []
    if is_lacking[0] and not is_intercept_traced:
        notes.append(
            "The intercept's test and interval are withheld: it was not profiled about this centre. "
            "Fit to the columns in their own units to have them."
        )
        is_lacking = is_lacking[1:]
    if is_lacking.any():
        notes.append(
            "Tests or intervals are withheld where the profile likelihood was not traced far enough: at a "
            "level over 99.99%, after max_time, where it has a second peak, or with too many terms and rows."
        )
    return notes

"""Whether a difference in a cross-validated metric is more than noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtr

from separatrix.matrix.types import Array

LEVEL = 0.05

_ENOUGH_FITS = 10
_CONFIDENCE = 0.9  # That groups add no more to a variance than is allowed for.


def effective_rows(values: Array, groups: Array | None) -> float:
    """How many independent rows would tell these values' mean as well.

    It runs from Kish's count of the groups, where a group's rows agree, to the number of rows. The design
    effect between them is taken at its upper bound, since a few groups show it poorly.
    """
    if groups is None:
        return len(values)
    deviations = values - values.mean()
    sizes, sums, squares = (np.bincount(groups, each) for each in (None, deviations, deviations**2))
    fewest = len(values) ** 2 / (sizes @ sizes)
    if not sums.any() or (freedom := squares.sum() ** 2 / (squares @ squares) - 1) < 1:
        return float(fewest)
    effect = (sums @ sums) / squares.sum() * (freedom + 1) / chdtri(freedom, _CONFIDENCE)
    return float(np.clip(len(values) / effect, fewest, len(values)))


@dataclass(frozen=True)
class Folding:
    """Judges a value for each held-out row, fold after fold, such as whether it was predicted rightly.

    `sizes` counts each fit's held-out rows, and `n_units` the table's rows or, if it has any, its groups.
    `groups` has the group of each held-out row of the first repeat.
    `n_counted` is how many units the values are worth, if less: a rare class's few rows decide AUC.
    `overlap` is the ratio of a fit's test rows to its training rows, if not that of plain folds.
    """

    sizes: list[int]
    n_folds: int
    n_units: int
    n_counted: float = np.inf
    overlap: float | None = None
    groups: Array | None = None

    def worth(self, values: Array) -> float:
        """How many independent rows one repeat's values are worth."""
        if self.groups is None:
            return self.n_units
        return effective_rows(values[: len(self.groups)], self.groups)

    def by_fold(self, values: Array) -> Array:
        return np.add.reduceat(values, np.cumsum([0, *self.sizes[:-1]]), dtype=float) / self.sizes

    def standard_error(self, values: Array) -> float:
        """Of the mean over folds, with an allowance for training sets that overlap.

        A few folds can't show their own variance, so that between rows stands in for the fits short of ten.
        """
        n_fits, of_rows = len(self.sizes), values.var() * self.n_folds / self.worth(values)
        if n_fits == 1:
            return float(np.sqrt(of_rows))
        of_folds = self.by_fold(values).var(ddof=1)
        variance = of_folds + max(0, of_rows - of_folds) * max(0, _ENOUGH_FITS - n_fits) / (_ENOUGH_FITS - 1)
        return float(np.sqrt(variance * (1 / n_fits + (self.overlap or 1 / (self.n_folds - 1)))))

    def p_values(self, differences: dict[str, Array]) -> dict[str, float]:
        """Two-sided corrected t-tests of paired differences, adjusted for their number by Holm's rule.

        Folds can agree by luck, so the error is never put below what counting that many rows implies.
        """
        raw, freedom = {}, max(len(self.sizes) if len(self.sizes) > 1 else self.n_units, _ENOUGH_FITS) - 1
        for name, values in differences.items():
            mean = round(abs(self.by_fold(values).mean()), 14)
            by_counting = np.sqrt(max(0, mean * (1 - mean)) / min(self.worth(values), self.n_counted))
            error = max(self.standard_error(values), by_counting)
            raw[name] = 2 * stdtr(freedom, -mean / error) if error else float(mean == 0)
        order = sorted(raw, key=raw.__getitem__)
        adjusted = np.maximum.accumulate([raw[name] * (len(order) - rank) for rank, name in enumerate(order)])
        return dict(zip(order, np.minimum(adjusted, 1).tolist(), strict=True))

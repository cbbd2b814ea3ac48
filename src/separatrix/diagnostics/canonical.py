"""The figures of a canonical discriminant analysis, as a paper reports them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from separatrix.matrix.types import Array
from separatrix.solvers.closed_form.fisher import Discriminant
from separatrix.solvers.closed_form.within import TallWithin


@dataclass(frozen=True)
class Canonical:
    """Fisher's directions under the determinant ratio, largest eigenvalue first.

    Attributes
    ----------
    eigenvalues : of S_W^-1 S_B.
    loadings : (columns, directions): the correlation within classes of each column with each score.
    n_rows, n_columns, n_classes : the total weight, the rank of S_W, and the classes that have rows.
    withheld : why there are no p-values; "" if there are.
    """

    eigenvalues: Array
    loadings: Array
    n_rows: float
    n_columns: int
    n_classes: int
    withheld: str = ""

    @property
    def shares(self) -> Array:
        return self.eigenvalues / self.eigenvalues.sum()

    @property
    def correlations(self) -> Array:
        return np.sqrt(self.eigenvalues / (1 + self.eigenvalues))

    def tests(self) -> dict[str, Array]:
        """For each direction, whether it and those after it part the classes at all.

        Wilks' lambda is tested by Rao's F, for normal classes with one covariance. That is exact up to
        two columns or three classes.
        """
        logs, before = np.log1p(self.eigenvalues[::-1]).cumsum()[::-1], np.arange(len(self.eigenvalues))
        p, q = self.n_columns - before, self.n_classes - 1 - before
        root = np.sqrt(np.where(p * q > 2, (p**2 * q**2 - 4) / np.maximum(p**2 + q**2 - 5, 1), 1))
        df = p * q, (self.n_rows - 1 - (self.n_columns + self.n_classes) / 2) * root - p * q / 2 + 1
        F = np.expm1(logs / root) * df[1] / df[0]
        p_value = np.full(len(F), np.nan) if self.withheld else fdtrc(*df, F)
        return {"wilks_lambda": np.exp(-logs), "F": F, "df1": df[0], "df2": df[1], "p_value": p_value}


def canonical_of(within: TallWithin, rule: Discriminant, weights: Array, weighs_classes: bool) -> Canonical:
    """The loadings follow from S_W a = S_B a / eigenvalue, for each direction a."""
    counts, deviations = within.counts, within.deviations()
    offsets = within.basis.covectors(within.offsets) if within.basis else within.offsets
    covariances = (offsets.T * (counts / within.total)) @ (within.offsets @ rule.directions) / rule.ratios
    loadings = covariances / np.where(deviations > 0, deviations, np.inf)[:, None]
    are_whole = (counts == np.rint(counts)).all() and (weights == np.rint(weights)).all()
    withheld = "" if are_whole and not weighs_classes else "The weights are not counts of rows."
    n_classes = int(np.count_nonzero(counts))
    return Canonical(rule.ratios, loadings, float(within.total), within.rank, n_classes, withheld)

"""Standard errors assume independent rows of measured values. Only the table can say if they are."""

from typing import Any

import numpy as np
from scipy import sparse

from separatrix.estimators.record import chosen, record_of
from separatrix.matrix.types import Array
from separatrix.preparation.copies import unexplained_copies
from separatrix.preparation.notes import counted, listed, quoted
from separatrix.preparation.table import Table
from separatrix.preparation.words import count_gaps


def review(estimator: Any, table: Table, gaps: Array | None = None) -> None:
    """Withhold the tests of an estimator that was fitted to this table, if they are wrong.

    Where the table is only a sample of what was fitted, `gaps` counts each column's missing values in all.
    """
    record = record_of(estimator := chosen(estimator))
    if record.canonical is None and (record.inference is None or record.inference.covariance is None):
        return
    from separatrix.diagnostics.inference import withhold  # Other methods need not load its solvers.

    if reason := _dependence(table):
        withhold(estimator, reason)
    if gaps is None and not sparse.issparse(table.X):
        gaps = count_gaps(table.X, table.counts)
    if gaps is not None and gaps.any():
        names = listed(quoted(table.schema.name(j)) for j in np.flatnonzero(gaps).tolist())
        reason = (
            f"The fit filled {counted(int(gaps.sum()), 'missing value')} in {names}, which can make a column "
            "with no effect significant. Fit to the complete rows to have them."
        )
        withhold(estimator, reason, keeps_aic=True)


def _dependence(table: Table) -> str:
    if "weights" in table.roles:
        return "The rows have weights, which the tests of `separatrix effects --weights` allow for."
    for name, codes in table.identifiers.items():
        known = codes[codes >= 0]
        if len(np.unique(known)) < len(known):
            return (
                f"Rows that share a value of {quoted(name)} are not independent. "
                "Fit to one row for each value to have them."
            )
    # With counts, the user says that the copies are observations.
    if "counts" not in table.roles and unexplained_copies(table.X, table.labels) is not None:
        return "The table has copies of rows that chance can't explain. Drop the copies to have them."
    return ""

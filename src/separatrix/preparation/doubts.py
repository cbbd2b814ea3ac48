"""What may well be wrong with a table, but only its owner can tell."""

import numpy as np

from separatrix.matrix.types import Array
from separatrix.preparation.columns import Column
from separatrix.preparation.notes import Notes, quoted

_FEWEST_ROWS = 30
_SAMPLE = 200
_SENTINELS = -99, -999, -9999, -99999


def report_doubts(X: Array, labels: Array, columns: list[Column], notes: Notes) -> None:
    if len(X) < _FEWEST_ROWS:
        return
    least = np.fmin.reduce(X, axis=0)
    for j in np.flatnonzero(np.isin(least, _SENTINELS)):
        if X[:, j].min(where=X[:, j] > least[j], initial=0) > least[j] / 5:
            after = f"where {least[j]:g} stands far below the rest (if it means missing, say --missing)"
            notes.count("Found", 1, "column", after, [quoted(columns[j].name)])
    # Only a column that is constant within the first row's class can be the labels in other words.
    is_alike = labels == labels[0]
    alike = X[np.flatnonzero(is_alike)[:_SAMPLE]]
    for j in np.flatnonzero((alike == alike[0]).all(axis=0)) if len(columns) > 1 else ():
        if np.array_equal(X[:, j] == X[0, j], is_alike) and _is_recoding(X[:, j], labels):
            after = "giving the target exactly (if it isn't known in advance, --drop it)"
            notes.count("Found", 1, "column", after, [quoted(columns[j].name)])


def _is_recoding(values: Array, labels: Array) -> bool:
    firsts = np.unique(labels, return_index=True)[1]
    return np.array_equal(values[firsts][labels], values) and len(set(values[firsts])) == len(firsts)

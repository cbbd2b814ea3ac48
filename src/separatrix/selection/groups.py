"""Rows that belong together, such as one patient's, and so must share a fold."""

import numpy as np
import polars as pl

from separatrix.matrix.types import Array
from separatrix.preparation.columns import IDENTIFIER_NAME
from separatrix.preparation.levels import levels_of, positions, spellings
from separatrix.preparation.notes import Notes, quoted
from separatrix.preparation.sheet import find_column
from separatrix.preparation.table import Schema, Table

_OF_NAMES = "identifier", "identifier or free text"


def groups_of(table: Table, column: str) -> Array:
    """A number for each row's value in a column, which need not be one in use."""
    assert table.sheet is not None
    name = find_column(column, table.sheet.cells.columns)
    groups = _numbered(table.sheet.cells[name], table.schema)
    if np.isnan(groups).any():
        raise ValueError(
            f"Row {table.rows[np.isnan(groups).argmax()]} has no value for the group, {quoted(name)}."
        )
    return groups


def evident_groups(table: Table, n_folds: int, notes: Notes) -> Array | None:
    """Those of an identifier that recurs. If parted, a model would be tested on rows that it knows."""
    for name, reason in table.left_out.items():
        if table.sheet is None or reason not in _OF_NAMES or not IDENTIFIER_NAME.search(name):
            continue
        if n_folds <= table.sheet.cells[name].n_unique() < 0.9 * len(table.y):
            groups = _numbered(table.sheet.cells[name], table.schema)
            groups = np.where(np.isnan(groups), -1 - np.arange(len(groups)), groups)
            if n_folds <= len(np.unique(groups)) < 0.9 * len(groups):
                notes.say(f"Rows that share a value of {quoted(name)} share a fold; to part them, --drop it")
                return groups
    return None


def _numbered(cells: pl.Series, schema: Schema) -> Array:
    found = spellings(cells)
    return positions(
        found, list(levels_of(found, schema.missing, schema.exact)), schema.missing, schema.exact
    )

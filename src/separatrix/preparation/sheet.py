"""Cells before they have a meaning, whether from a file or from a user's data frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from separatrix.matrix.types import Array, Rows
from separatrix.preparation.levels import key
from separatrix.preparation.notes import listed, quoted


@dataclass(frozen=True)
class Declaration:
    """What a source says of one of its columns.

    Attributes
    ----------
    kind : "number", "date", "category", or "text" where the source could have stored numbers.
    levels : a category's, in their order; () if the source doesn't list them.
    date_format : as ARFF writes it, such as "dd/MM/yyyy".
    role : "index" or "partition", for a column that arranges the rows. Neither is the default target.
    """

    kind: str | None = None
    levels: tuple[str, ...] | None = None
    date_format: str = ""
    role: str = ""


_UNDECLARED = Declaration()


@dataclass(frozen=True)
class Sheet:
    """Some rows of a table.

    Attributes
    ----------
    cells : one column of text, or of typed values, for each of the table's.
    rows : the number by which a message calls each row.
    has_names : whether the column names came with the table.
    declared : what the source says of its columns, by name.
    is_literal : the source marks missing values itself, so that text like "?" is a level.
    matrix : sparse rows, with a LIBSVM file's own indices. `cells` then holds only their labels.
    """

    cells: pl.DataFrame
    rows: Array
    has_names: bool = True
    declared: dict[str, Declaration] = field(default_factory=dict)
    is_literal: bool = False
    matrix: Rows | None = None

    def declaration(self, name: str) -> Declaration:
        return self.declared.get(name, _UNDECLARED)

    def where(self, is_kept: Array) -> Self:
        if is_kept.all():
            return self
        matrix = None if self.matrix is None else self.matrix[is_kept]
        return replace(self, cells=self.cells.filter(is_kept), rows=self.rows[is_kept], matrix=matrix)

    def take(self, rows: Array) -> Self:
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, cells=self.cells[rows], rows=self.rows[rows], matrix=matrix)


def placeholder(position: int) -> str:
    return f"column_{position + 1}"


def distinct_names(header: Iterable[object]) -> list[str]:
    """Tidy names, with a placeholder for each empty one and a number after each repeat."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header):
        name = " ".join(str("" if cell is None else cell).split()) or placeholder(position)
        while name in names:
            name = f"{name}_{position + 1}"
        names[name] = None
    return list(names)


def name_key(name: str) -> str:
    """Column names are the same whatever their case, and whatever stands between their words."""
    return "".join(key(name).replace("_", " ").replace("-", " ").replace(".", " ").split())


def matches(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Each wanted name's own among `names`, if it has one: spelt alike, or else the only one like it."""
    wanted = list(wanted)
    found = {name: name for name in set(names).intersection(wanted)}
    alike: dict[str, list[str]] = {}
    for name in names:
        if name not in found:
            alike.setdefault(name_key(name), []).append(name)
    for name in wanted:
        if name not in found and len(alike.get(name_key(name), ())) == 1:
            found[name] = alike.pop(name_key(name))[0]
    return found


def find_column(wanted: str | int, names: Sequence[str]) -> str:
    """The column with this name or else this position, counted from 1."""
    wanted = str(wanted)
    if found := matches([wanted], names):
        return found[wanted]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ValueError(f"There is no column {quoted(wanted)}. The columns are {listed(map(quoted, names), 40)}")


def sheet_of(frame: Any) -> Sheet:
    """A pandas or Polars data frame, with rows counted from 0. A named index follows the columns."""
    declared = {}
    if not isinstance(frame, pl.DataFrame):
        index = [name for name in frame.index.names if name is not None and name not in frame.columns]
        names = distinct_names([*frame.columns, *index])
        columns = [frame.iloc[:, j] for j in range(frame.shape[1])]
        columns += map(frame.index.get_level_values, index)
        declared = dict.fromkeys(names[frame.shape[1] :], Declaration(role="index"))
        frame = pl.DataFrame(dict(zip(names, map(series_of, columns), strict=True)))
    for name, dtype in frame.schema.items():
        if dtype in (pl.Categorical, pl.Enum):
            levels = tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ()
            declared[name] = replace(declared.get(name, Declaration()), kind="category", levels=levels)
    return Sheet(frame, np.arange(frame.height), declared=declared)


def series_of(column: Any) -> pl.Series:
    """A pandas column or any sequence, converted without need of PyArrow."""
    if isinstance(column, pl.Series):
        return column
    if str(getattr(column, "dtype", "")) == "category":
        texts = list(map(str, column.array.categories))
        levels = pl.Series([*texts, None], dtype=pl.Enum(list(dict.fromkeys(texts))))
        return levels.gather(column.array.codes.astype(np.intp))  # A gap's code is -1.
    values = np.asarray(column)
    if values.dtype.kind in "biuf":
        return pl.Series(values, nan_to_null=True)
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    is_missing = np.asarray(column.isna()) if hasattr(column, "isna") else [v is None for v in values]
    texts_or_gaps = [None if gap else str(value) for value, gap in zip(values, is_missing, strict=True)]
    return pl.Series(texts_or_gaps, dtype=pl.String)

"""A table too large for memory, read as `read_table` would read it, and handed on as Dask arrays.

One pass draws a sample, which settles what each column means. It holds a row for every label and level
and for each column's extremes, so that nothing rare is missed. A second pass counts and sums over all
the rows. The medians that fill missing numbers, and the vocabularies of texts, come from the sample alone.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from separatrix.files.tables.folders import Piece, pieces_of
from separatrix.matrix.distributed import chunks
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.encoding import (
    Preparation,
    gaps_by_class,
    level_counts,
    slots_of,
    unevenly_missing,
)
from separatrix.preparation.interpretation import interpret, target_of
from separatrix.preparation.labels import MOST_CLASSES
from separatrix.preparation.levels import positions, spellings
from separatrix.preparation.matching import Matcher
from separatrix.preparation.model import needs_few_words, needs_reference, report_filled
from separatrix.preparation.notes import Notes, listed, quoted
from separatrix.preparation.sheet import Sheet, find_column
from separatrix.preparation.table import Choices, Schema, Table

_SAMPLED_CELLS = 2_000_000
_RUN = 64  # Rows are sampled in runs, in which a column that counts the rows shows itself.
_MOST_TEXTS, _MOST_DECLARED = 2 * MOST_CLASSES, 100_000  # The values of a column that get a row each.


@dataclass(frozen=True)
class _Sample:
    """`limits` says how many values to show of the columns that the user called labels or categories."""

    drawn: pl.DataFrame
    witnesses: pl.DataFrame
    limits: dict[str, int]

    def __add__(self, other: "_Sample") -> "_Sample":
        witnesses = _witnesses(_stacked(self.witnesses, other.witnesses), self.limits)
        return _Sample(_stacked(self.drawn, other.drawn), witnesses, self.limits)


def _stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    try:
        return pl.concat(frames, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"The files disagree on a column's type: {str(error).splitlines()[0]}") from None


def _witnesses(cells: pl.DataFrame, limits: dict[str, int]) -> pl.DataFrame:
    rows: set[int | None] = set()
    for column in cells.get_columns():
        if column.name in limits or column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
            if not column.dtype.is_nested():
                rows.update(column.arg_unique().head(limits.get(column.name, _MOST_TEXTS) + 1).to_list())
        elif column.dtype.is_numeric() or column.dtype.is_temporal():
            values = column.to_physical().cast(pl.Float64).fill_nan(None)
            rows.update((values.arg_min(), values.arg_max()))
    return cells.filter(np.isin(np.arange(len(cells)), [row for row in rows if row is not None]))


def _sample(names: list[str], limits: dict[str, int], share: float, piece: Piece, seed: int) -> _Sample:
    with piece.reading() as sheet:
        if odd := sorted(set(sheet.cells.columns) ^ set(names)):
            raise ValueError(f"Its columns differ from the first file's in {listed(map(quoted, odd))}")
        cells = sheet.cells.select(names)
        is_drawn = np.random.default_rng(seed).random(-(-piece.length // _RUN)) < share
        is_drawn = is_drawn.repeat(_RUN)[: piece.length]
        others = cells.filter(~is_drawn)
        return _Sample(cells.filter(is_drawn), _witnesses(others, limits), limits)


@dataclass(frozen=True)
class _Reader:
    """Reads any piece as the sample was read. Rows with no label are left out."""

    schema: Schema
    choices: Choices
    classes: Array

    def _labels(self, sheet: Sheet) -> Array:
        found, names = spellings(sheet.cells[self.schema.target]), [str(label) for label in self.classes]
        return positions(found, names, self.schema.missing, self.schema.exact)

    def _values(self, piece: Piece, notes: Notes) -> tuple[Array, Array]:
        with piece.reading() as sheet:
            labels = self._labels(sheet)
            is_labelled = labels >= 0
            notes.count("Skipped", (~is_labelled).sum(), "row", "with no label")
            if not is_labelled.any():
                return np.empty((0, self.schema.width)), np.empty(0, np.intp)
            choices = replace(self.choices, decimal=self.choices.decimal or self.schema.decimal or None)
            X = Matcher(self.schema, choices, notes).values(sheet.where(is_labelled))
            return X, labels[is_labelled].astype(np.intp)

    def census(self, fill: Array, piece: Piece) -> tuple[Any, ...]:
        """Counts of classes and of levels, sums of the filled values less `fill`, their squares, and gaps."""
        notes = Notes()
        X, labels = self._values(piece, notes)
        report_filled(X, self.schema, notes)
        columns = enumerate(self.schema.columns)
        levels = tuple(level_counts(X[:, j], column) for j, column in columns if column.kind == "category")
        X = X - fill
        gaps = gaps_by_class(np.isnan(X), labels, len(self.classes))
        X[np.isnan(X)] = 0
        counts = np.bincount(labels, minlength=len(self.classes))
        return [len(labels)], counts, levels, X.sum(axis=0), np.einsum("ij,ij->j", X, X), gaps, notes

    def rows(self, preparation: Preparation, no_rows: Rows, piece: Piece) -> Rows:
        X = self._values(piece, Notes())[0]
        return preparation.transform(X) if len(X) else no_rows

    def labels(self, piece: Piece) -> Array:
        with piece.reading(only=self.schema.target) as sheet:
            labels = self._labels(sheet)
            return self.classes[labels[labels >= 0].astype(np.intp)]


@dataclass(frozen=True)
class LargeTable:
    """`X` and `y` are lazy Dask arrays, and X is already prepared. `counts` are those of the classes."""

    sample: Table
    preparation: Preparation
    X: Any
    y: Any
    counts: Array
    gaps: Array  # How many values each column lacks.
    average: Array  # Of the prepared rows.


def read_large(source: str, choices: Choices, estimator: Any, scale: bool | None = None) -> LargeTable:
    """Read a folder or glob of Parquet files, and learn the preparation that suits the estimator."""
    pieces = pieces_of(source)
    try:
        sample, n_drawn = _sampled_table(pieces, choices)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    schema, reader = sample.schema, _Reader(sample.schema, choices, sample.classes)
    drawn = sample.take(np.arange(max(1, n_drawn)))
    sampled = Preparation.fit(drawn.X, schema, drawn.labels, few_words=needs_few_words(estimator))
    fill = sampled.fill
    tasks = [[piece] for piece in pieces]
    lengths, counts, levels, sums, squares, by_class, notes = chunks.total(_each(reader.census, tasks, fill))
    shift, n, gaps = sums / sum(lengths), sum(lengths), by_class.sum(axis=0)
    if n_drawn < n:  # A sample can lose the evidence that gaps matter.
        sampled = replace(sampled, gaps=unevenly_missing(by_class, counts))
    deviations = np.sqrt(np.maximum(0, squares / n - shift**2))
    kinds = np.array([column.kind for column in schema.columns])
    is_scaled, slots = (kinds != "category") & (kinds != "text") & (scale is not False), {}
    centre = np.where(is_scaled, fill + shift, 0)
    spread = np.where(is_scaled & (deviations > 0), deviations, 1)
    for j, own in zip(np.flatnonzero(kinds == "category").tolist(), levels, strict=True):
        fill[j], slots[j] = own.argmax(), slots_of(own, needs_reference(estimator))
    preparation = replace(sampled, fill=fill, centre=centre, scale=spread, slots=slots)
    no_rows = preparation.transform(sample.X[:1])[:0]
    average = _average(preparation, drawn.X, fill + shift, levels, gaps / n)
    X = chunks.joined(_each(reader.rows, tasks, preparation, no_rows), lengths, no_rows)
    y = chunks.joined(_each(reader.labels, tasks), lengths, reader.classes[:0])
    lone = reader.classes[counts == 1]
    notes.count("Found", len(lone), "label", "on one row only, perhaps mistyped", map(quoted, lone))
    # The sample's own counts of cells would mislead, and the second pass has made them for all the rows.
    said = [note for note in sample.notes if re.match(r"Left out|Merged|Took ['\"]|\w+ \S+ columns? ", note)]
    sample = replace(sample, notes=(*said, *notes))
    return LargeTable(sample, preparation, X, y, counts, gaps * (kinds != "text"), average)


def _average(
    preparation: Preparation, drawn: Rows, means: Array, levels: Sequence[Array], gaps: Array
) -> Array:
    """The mean prepared row, from the means, counts of levels and shares of gaps. Words' are a sample's."""
    parts = [[each] for each in (means - preparation.centre) / preparation.scale]
    for j, counts in zip(preparation.slots, levels, strict=True):
        shares = counts / counts.sum() * (1 - gaps[j])
        shares[int(preparation.fill[j])] += gaps[j]
        parts[j] = [shares[preparation.slots[j] == slot].sum() for slot in range(preparation.widths[j])]
    words = [
        np.ravel(each.transform(drawn.corpora[j], drawn[:, j]).mean(axis=0))
        for j, each in preparation.vocabularies.items()
    ]
    in_use = [parts[j] for j in np.flatnonzero(preparation.widths)]
    return np.concatenate([*in_use, gaps[list(preparation.gaps)], *words])


def _sampled_table(pieces: Sequence[Piece], choices: Choices) -> tuple[Table, int]:
    """The sample, and how many of its rows, which come first, were drawn at random."""
    with replace(pieces[0], length=1).reading() as sheet:
        names, target = sheet.cells.columns, target_of(sheet, choices)
    limits = {name: _MOST_TEXTS for name in names if sheet.declaration(name).kind == "category"}
    limits |= {find_column(name, names): _MOST_DECLARED for name in choices.category}
    limits[target] = _MOST_TEXTS
    share = max(10_000, _SAMPLED_CELLS / len(names)) / sum(piece.length for piece in pieces)
    tasks = [[piece, seed] for seed, piece in enumerate(pieces)]
    found = chunks.total(_each(_sample, tasks, names, limits, share))
    cells = _stacked(found.drawn, found.witnesses)
    table = interpret(Sheet(cells, np.arange(cells.height), declared=sheet.declared), choices, Notes())
    return table, int(np.count_nonzero(table.positions < len(found.drawn)))


def _each(task: Any, rows: list[list[Any]], *first: Any) -> list[Any]:
    return chunks.each(partial(task, *first), rows, "read")

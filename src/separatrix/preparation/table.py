"""A table whose columns have their meaning, ready to be prepared on any subset of its rows."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from separatrix.matrix.types import Array, Rows
from separatrix.preparation.columns import Column, Conventions
from separatrix.preparation.dates import ORDERS
from separatrix.preparation.levels import MISSING
from separatrix.preparation.sheet import Sheet, placeholder


@dataclass(frozen=True)
class Choices:
    """The user's overrides. Columns are given by name, or by position from 1. See docs/files.md."""

    target: str | int | None = None
    number: Collection[str | int] = ()
    category: Collection[str | int] = ()
    date: Collection[str | int] = ()
    text: Collection[str | int] = ()
    drop: Collection[str | int] = ()
    missing: tuple[str, ...] | None = None
    decimal: str | None = None
    dates: str | None = None
    index_base: int | None = None
    exact: bool = False
    keep: Collection[str | int] = ()  # In use even if they look like identifiers. Their kind is still found.
    uses_words: bool = True  # If not, free text is left out.

    def __post_init__(self) -> None:
        for name, allowed in (("decimal", (".", ",")), ("dates", ORDERS), ("index_base", (0, 1))):
            if getattr(self, name) not in (None, *allowed):
                option = name.replace("_", "-")
                raise ValueError(f"--{option} must be {' or '.join(map(repr, allowed))}.")
        for name in ("number", "category", "date", "text", "drop", "missing"):
            if isinstance(getattr(self, name), str | int):
                object.__setattr__(self, name, [getattr(self, name)])
        if self.missing is not None:
            object.__setattr__(self, "missing", tuple(map(str, self.missing)))


@dataclass(frozen=True)
class Schema:
    """What a model remembers of its table, so that it reads new rows in the same way.

    Attributes
    ----------
    columns : those in use. None are listed for a plain matrix or a LIBSVM file.
    width : how many columns are in use.
    names : all the table's columns, in order, for matching a table that has no header.
    index_base : the index of a LIBSVM file's first column; None for any other source.
    codes : the user's own words for missing, which hold whatever a source declares.
    sizes : the columns that held the "counts" and the "weights", if any did.
    """

    columns: tuple[Column, ...]
    width: int
    target: str
    names: tuple[str, ...] = ()
    has_names: bool = False
    missing: tuple[str, ...] = MISSING
    decimal: str = ""
    index_base: int | None = None
    exact: bool = False
    codes: tuple[str, ...] = ()
    sizes: dict[str, str] = field(default_factory=dict)

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.missing, self.decimal, exact=self.exact, codes=self.codes)

    def name(self, position: int) -> str:
        if self.columns:
            return self.columns[position].name
        return placeholder(position) if self.index_base is None else str(position + self.index_base)


@dataclass(frozen=True)
class Table:
    """The rows that have a label. Nothing is filled, scaled or encoded yet.

    Attributes
    ----------
    X : one column for each in use. A category is its level's position; a missing value is NaN.
        A text is its position among the column's distinct texts, whose words X carries as `TextRows`.
    classes, labels : the sorted classes, and each row's position among them. `y` is each row's class.
    rows : the number by which a message calls each row: in a file, its row as a spreadsheet shows it.
    positions : where each row stands among all the rows, labelled or not, from 0.
    shape : the rows and columns as read, before any were left out. A target column counts.
    left_out : the reason for each column that is not in use.
    sheet : these rows' cells as read, unused columns included; None for a plain matrix.
    identifiers : for each identifier that recurs, each row's group: -1 where it has none.
    roles : the column that was named as the "group", "time", "weights" or "counts".
    groups, times : each row's, if they were named.
    counts, weights : how many observations each row is, and its weight, counts included. None for all 1.
    """

    X: Rows = field(repr=False)
    classes: Array = field(repr=False)
    labels: Array = field(repr=False)
    schema: Schema
    rows: Array = field(repr=False)
    positions: Array = field(repr=False)
    shape: tuple[int, int]
    left_out: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    sheet: Sheet | None = field(default=None, repr=False)
    identifiers: dict[str, Array] = field(default_factory=dict, repr=False)
    roles: dict[str, str] = field(default_factory=dict)
    groups: Array | None = field(default=None, repr=False)
    times: Array | None = field(default=None, repr=False)
    counts: Array | None = field(default=None, repr=False)
    weights: Array | None = field(default=None, repr=False)

    @cached_property
    def y(self) -> Array:
        y = self.classes[self.labels]
        y.flags.writeable = False  # A change would not reach `labels`.
        return y

    @property
    def totals(self) -> Array:
        """Each class's weight."""
        return np.bincount(self.labels, self.weights, len(self.classes))

    @property
    def n_observations(self) -> int:
        """How many rows there would be, if each were repeated by its count."""
        return len(self.labels) if self.counts is None else int(self.counts.sum())

    def take(self, rows: Array, with_sheet: bool = False) -> "Table":
        """These rows, in this order, with all the classes."""
        by_row = "X", "labels", "rows", "positions", "groups", "times", "counts", "weights"
        parts = {name: values[rows] for name in by_row if (values := getattr(self, name)) is not None}
        identifiers = {name: codes[rows] for name, codes in self.identifiers.items()}
        sheet = self.sheet.take(rows) if with_sheet and self.sheet is not None else None
        return replace(self, identifiers=identifiers, sheet=sheet, **parts)

    def own_rows(self, values: Array) -> Array:
        """Values for the rows as read, for those of this table: some may have been skipped, or repeated."""
        return values[self.positions] if values.shape == self.shape[:1] != self.labels.shape else values

    def without_empty_classes(self) -> "Table":
        present, labels = np.unique(self.labels, return_inverse=True)
        return replace(self, classes=self.classes[present], labels=labels)

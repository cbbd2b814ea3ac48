"""New rows and test sets, read as the training table was: columns matched by name, levels by spelling."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from separatrix.matrix.distributed.chunks import refuse_dask
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.columns import Column, is_readable, read_as, report_unseen, settled
from separatrix.preparation.identifiers import group_codes
from separatrix.preparation.interpretation import as_table, rebased
from separatrix.preparation.levels import positions, spellings
from separatrix.preparation.notes import Notes, counted, listed, quoted
from separatrix.preparation.numbers import decimal_mark
from separatrix.preparation.roles import Roles, position_of, with_roles
from separatrix.preparation.sheet import Sheet, find_column, matches, placeholder, sheet_of
from separatrix.preparation.table import Choices, Schema, Table
from separatrix.preparation.words import Corpus, read_texts, with_corpora


def needed(columns: tuple[Column, ...]) -> list[str]:
    """The names of the table's columns that these are read from."""
    return list(dict.fromkeys(each.name for column in columns for each in (column, column.since) if each))


class Matcher:
    """Reads the blocks of one table in turn. What an early block shows of its spelling holds for the rest."""

    def __init__(self, schema: Schema, choices: Choices, notes: Notes, uses_beyond: bool = False) -> None:
        """`uses_beyond` says whether LIBSVM indices past the training width matter to the model."""
        self._uses_beyond = uses_beyond
        self._base = next(base for base in (choices.index_base, schema.index_base, 1) if base is not None)
        self._schema, self._choices, self._notes = schema, choices, notes
        self._conventions = schema.conventions
        if choices.missing is not None:
            self._conventions = replace(schema.conventions, missing=choices.missing, codes=choices.missing)
        self._decimal = choices.decimal or ""
        self._date_orders: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._columns = schema.columns

    def values(self, sheet: Sheet) -> Rows:
        """The rows in the form of a table's `X`. An unseen level is -1."""
        schema = self._schema
        if sheet.matrix is not None:
            return self._sparse_values(sheet)
        if schema.index_base is not None:
            raise ValueError("The model was fitted to a LIBSVM file, and needs one to predict from.")
        self._columns = self._columns or tuple(Column(placeholder(j), "number") for j in range(schema.width))
        self._sources = self._sources or self._matched(sheet)
        worded = [self._sources[each.name] for each in self._columns if each.kind in ("category", "text")]
        self._decimal = self._decimal or decimal_mark(sheet.cells.drop(worded))
        corpora: dict[int, Corpus] = {}
        values = np.empty((len(sheet.rows), schema.width), order="F")
        for j, column in enumerate(self._columns):
            if column.kind == "text":
                cells = self._cells(column, sheet)
                missing = self._conventions.within(sheet, cells.name).missing
                values[:, j], corpora[j] = read_texts(cells, missing)
                continue
            values[:, j] = self._read(column, sheet)
            if column.since is not None:
                values[:, j] -= self._read(column.since, sheet)
            if column.span:
                self._hold(values[:, j], column)
        return with_corpora(values, corpora)

    def labels(self, sheet: Sheet, classes: Array, unseen: str = "Counted as wrong") -> Array | None:
        """After `values`: each row's class by position, NaN for no label and -1 for an unknown one."""
        name = self._sources.get(self._schema.target) if sheet.matrix is None else sheet.cells.columns[0]
        if name is None:
            return None
        found = spellings(sheet.cells[name])
        missing = self._conventions.within(sheet, name).missing
        labels = positions(found, [str(label) for label in classes], missing, self._schema.exact)
        verb, _, fate = unseen.partition(" ")
        after = f"{fate}, for a label that the model never saw".removeprefix(", ")
        report_unseen(found, labels == -1, verb, after, self._notes)
        return labels

    def sizes(self, sheet: Sheet, role: str) -> Array:
        """After `values`: each row's "counts" or "weights", or 1 if the model was fitted with none."""
        name = self._schema.sizes.get(role)
        if name not in self._sources:
            if name is not None:
                self._notes.say(f"There is no column {quoted(name)}, so the figures use no {role}")
            return np.ones(len(sheet.rows))
        sizes = self._read(Column(name, "number"), sheet)
        after = f"out of the figures, for having no number above 0 in {quoted(name)}"
        self._notes.count("Left", (~(sizes > 0)).sum(), "row", after)
        return np.where(sizes > 0, sizes, 0)

    def _hold(self, days: Array, column: Column) -> None:
        n_beyond = np.count_nonzero((days < column.span[0]) | (days > column.span[1]))
        after = f"beyond the training range of column {quoted(column.name)} as its nearest end"
        self._notes.count("Took", int(n_beyond), "date", after)
        days.clip(*column.span, out=days)

    def beyond(self, sheet: Sheet) -> Array | None:
        """The length of each LIBSVM row's part past the model's last index; None where that is of no use."""
        end = self._schema.width + self._base
        if not self._uses_beyond or sheet.matrix is None or sheet.matrix.shape[1] <= end:
            return None
        return np.sqrt(np.asarray(sheet.matrix[:, end:].power(2).sum(axis=1)).ravel())

    def _sparse_values(self, sheet: Sheet) -> Rows:
        schema = self._schema
        if schema.columns:
            raise ValueError("The model was fitted to a table with named columns, but this is a LIBSVM file.")
        X, whole = rebased(sheet, self._base, schema.width), sheet.matrix
        assert whole is not None
        after = f"with an index above {schema.width - 1 + self._base:,}, which no training row had"
        self._notes.count("Found" if self._uses_beyond else "Ignored", whole.nnz - X.nnz, "value", after)
        return X

    def _matched(self, sheet: Sheet) -> dict[str, str]:
        """The sheet's name for each of the model's columns."""
        schema, names = self._schema, sheet.cells.columns
        known = schema.names or (*(column.name for column in self._columns), schema.target)
        if not (schema.has_names and sheet.has_names):
            sources = self._by_position(sheet, known)
        else:
            sources = matches(dict.fromkeys([*known, schema.target]), names)
        if lacking := [quoted(name) for name in needed(self._columns) if name not in sources]:
            raise ValueError(
                f"The model needs {counted(len(lacking), 'column')} that this table lacks: "
                f"{listed(lacking)}. The table has {listed(map(quoted, names), 40)}"
            )
        if self._choices.target is not None:
            sources[schema.target] = find_column(self._choices.target, names)
        return sources

    def _by_position(self, sheet: Sheet, known: tuple[str, ...]) -> dict[str, str]:
        names = sheet.cells.columns
        while len(names) > len(known) and sheet.cells[names[-1]].null_count() == len(sheet.rows):
            names.pop()
        unlabelled = [name for name in known if name != self._schema.target]
        if stored := [name for name in names if sheet.declaration(name).role != "index"]:
            names = stored if len(stored) in (len(known), len(unlabelled)) else names
        if len(names) not in (len(known), len(unlabelled)):
            raise ValueError(
                f"This table has {counted(len(names), 'column')}. With no header to match them by, "
                f"it needs the training table's {len(known):,} in the same order, "
                f"or {len(unlabelled):,} without the target."
            )
        if self._schema.has_names or sheet.has_names:
            self._notes.say("Matched the columns by position, since only one of the two tables has a header")
        return dict(zip(known if len(names) == len(known) else unlabelled, names, strict=True))

    def _cells(self, column: Column, sheet: Sheet) -> pl.Series:
        cells = sheet.cells[self._sources[column.name]]
        if not is_readable(cells):
            raise ValueError(f"Column {quoted(cells.name)} holds neither text nor numbers.")
        return cells

    def _read(self, column: Column, sheet: Sheet) -> Array:
        cells = self._cells(column, sheet)
        order = self._date_orders.get(column.name) or self._choices.dates or ""
        decimal = self._decimal or self._schema.decimal
        conventions = replace(self._conventions, decimal=decimal, dates=order).within(sheet, cells.name)
        if column.kind == "category":
            found = spellings(cells)
            values = positions(found, column.levels, conventions.missing, self._schema.exact)
            after = f"with an unseen level in column {quoted(cells.name)} as the training mode"
            report_unseen(found, values == -1, "Took", after, self._notes)
            return values
        if column.kind == "date":
            declared = conventions.declared
            conventions = replace(
                conventions,
                dates=conventions.dates or column.spelling,
                declared=replace(declared, date_format=declared.date_format or column.date_format),
                first_year=column.first_year,
            )
        reading = read_as(column.kind, cells, conventions, column.spelling)
        self._date_orders[column.name] = reading.spelling
        values = settled(reading, column.kind, cells, conventions, sheet.rows, self._notes)
        if len(reading.strays) > 2 and np.isnan(values).all():
            first = int(reading.strays[0])
            raise ValueError(
                f"Column {quoted(cells.name)} held {column.kind}s when the model was fitted, "
                f"but has none here: row {sheet.rows[first]} has {quoted(cells[first])}."
            )
        return values


def held_out_table(data: Any, schema: Schema, classes: Array) -> Table:
    """`data` is a table, a data frame that holds its target, or a pair (X, y)."""
    X, y = data if isinstance(data, tuple) else (data, None)
    refuse_dask(X)
    if isinstance(X, Table) and X.schema is schema:
        return X
    sheet = X.sheet if isinstance(X, Table) else sheet_of(X) if hasattr(X, "columns") else None
    if sheet is not None and (y is None or isinstance(y, str)):
        table = matched(sheet, schema, classes, Choices(y), Notes())
        own = X.take(table.positions) if isinstance(X, Table) else table
        return replace(table, roles=own.roles, groups=own.groups, counts=own.counts, weights=own.weights)
    table = as_table(X if sheet is None else np.empty((len(sheet.rows), 0)), y)
    if sheet is not None:
        X = Matcher(schema, Choices(), notes := Notes()).values(sheet)
        table = replace(table, X=X, sheet=sheet, notes=tuple(notes))
    elif table.X.shape[1] != schema.width or any(column.kind != "number" for column in schema.columns):
        raise ValueError(f"The test rows need the {schema.width:,} columns of the training rows.")
    places = [position_of(label, classes.tolist()) for label in table.classes.tolist()]
    if strays := [quoted(label) for label, k in zip(table.classes, places, strict=True) if k is None]:
        raise ValueError(f"The test rows have labels that no training row has: {listed(strays)}.")
    return replace(table, schema=schema, classes=classes, labels=np.array(places)[table.labels])


def matched(sheet: Sheet, schema: Schema, classes: Array, choices: Choices, notes: Notes) -> Table:
    """The rows whose label is one of the classes."""
    matcher = Matcher(schema, choices, notes)
    X, labels = matcher.values(sheet), matcher.labels(sheet, classes, unseen="Skipped")
    if labels is None:
        raise ValueError(f"The test rows have no labels: there is no column {quoted(schema.target)}.")
    notes.count("Skipped", np.isnan(labels).sum(), "row", "with no label")
    if not (is_kept := labels >= 0).any():
        raise ValueError(f"No test row has one of the labels {listed(map(quoted, classes))}.")
    shape, sheet, labels = sheet.cells.shape, sheet.where(is_kept), labels[is_kept].astype(np.intp)
    rows = np.flatnonzero(is_kept)
    return Table(X[rows], classes, labels, schema, sheet.rows, rows, shape, notes=tuple(notes), sheet=sheet)


def beside(test: Table, train: Table) -> Table:
    """The test rows, weighed and grouped as the training rows are, with a note of any overlap."""
    notes = Notes()
    if test.sheet is not None and train.sheet is not None:
        for name, other in matches(train.identifiers, test.sheet.cells.columns).items():
            known = train.sheet.cells[name].cast(str).drop_nulls().implode()
            n_shared = int(test.sheet.cells[other].cast(str).is_in(known).sum())
            after = f"with a value of {quoted(name)} that training rows have, so scores may be too high"
            notes.count("Found", n_shared, "row", after)
            if test.groups is None:  # A row that has no value is a group by itself.
                codes = group_codes(test.sheet.cells[other], test.schema.missing, test.schema.exact)
                test = replace(test, groups=np.where(codes < 0, len(codes) + np.arange(len(codes)), codes))
    return weighed(replace(test, notes=(*test.notes, *notes)), train.roles)


def weighed(test: Table, roles: dict[str, str]) -> Table:
    """The test rows, with the weights and counts in whichever of the columns of these `roles` they have."""
    own = {} if test.sheet is None else matches(roles.values(), test.sheet.cells.columns)
    notes, sizes = Notes(), {}
    for role in roles.keys() & {"weights", "counts"} - test.roles.keys():
        if roles[role] in own:
            sizes[role] = own[roles[role]]
        else:
            notes.say(f"There are no {role}, so every row counts alike")
    return with_roles(replace(test, notes=(*test.notes, *notes)), Roles(**sizes), is_test=True)

"""From cells to a table: which column is the target, and what each of the others means."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from separatrix.matrix.distributed.chunks import refuse_dask
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.columns import Column, Conventions, emptiness, is_readable, read_column
from separatrix.preparation.doubts import report_doubts
from separatrix.preparation.identifiers import Place, groups_by_amount, groups_in, leak
from separatrix.preparation.labels import read_labels
from separatrix.preparation.levels import MISSING, is_number
from separatrix.preparation.notes import Notes, listed, quoted
from separatrix.preparation.numbers import decimal_mark
from separatrix.preparation.sheet import Sheet, find_column, placeholder, sheet_of
from separatrix.preparation.table import Choices, Schema, Table
from separatrix.preparation.timeline import ORDERING, bounded
from separatrix.preparation.words import are_phrases, read_texts, with_corpora

_FREE_TEXT = "free text"
_FEWEST_TEXTS = 15  # Fewer that keep to a label are its causes, and no groups.


def as_table(X: Any, y: Any = None, **choices: Any) -> Table:
    """A data frame, an array or a sparse matrix, with its labels. A frame may hold its own target.

    That is its last column, unless `y` names another.
    """
    if isinstance(X, Table):
        return X
    if isinstance(X, str | PathLike):
        raise ValueError(f"X must hold rows, and not a file's name. Give read_table({str(X)!r}).")
    refuse_dask(X)
    if not hasattr(X, "columns"):
        return _plain_table(X, y)
    sheet = sheet_of(X)
    if y is None or isinstance(y, str):
        table = interpret(sheet, Choices(choices.pop("target", y), **choices), Notes())
        is_boolean = sheet.cells[table.schema.target].dtype == pl.Boolean
        return replace(table, classes=np.array([False, True])) if is_boolean else table
    table = _plain_table(np.empty((len(sheet.rows), 0)), y)
    return _with_columns(table, sheet, Choices(**choices), Notes())


def _plain_table(X: Any, y: Any) -> Table:
    from separatrix.estimators.inputs import checked_labels  # Slow to import, and files don't need it.

    X = sparse.csr_matrix(X, dtype=np.float64) if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
    classes, labels = checked_labels(y, X.shape[0])
    rows = np.arange(X.shape[0])
    return Table(X, classes, labels, Schema((), X.shape[1], ""), rows, rows, X.shape)


def interpret(sheet: Sheet, choices: Choices, notes: Notes) -> Table:
    """Find the target and the meaning of every other column."""
    names = sheet.cells.columns
    target = target_of(sheet, choices)
    categories = (find_column(name, names) for name in choices.category)
    is_declared = sheet.declaration(target).kind == "category" or target in categories
    schema = _blank_schema(target, choices)
    conventions = schema.conventions.within(sheet, target)
    classes, labels = read_labels(sheet.cells[target], conventions, is_declared, notes)
    is_labelled = ~np.isnan(labels)
    notes.count("Skipped", (~is_labelled).sum(), "row", "with no label", map(str, sheet.rows[~is_labelled]))
    shape, sheet = sheet.cells.shape, sheet.where(is_labelled)
    labels = labels[is_labelled].astype(np.intp)
    table = Table(None, classes, labels, schema, sheet.rows, np.flatnonzero(is_labelled), shape)
    if sheet.matrix is None:
        return _with_columns(table, sheet, choices, notes)
    if choices.text or choices.date:
        raise ValueError("A LIBSVM file holds only numbers, so it has no column for --text or --date.")
    if sheet.matrix.nnz == 0:
        raise ValueError("Every value is zero.")
    base = min(1, int(sheet.matrix.indices.min())) if choices.index_base is None else choices.index_base
    X = rebased(sheet, base, sheet.matrix.shape[1] - base)
    schema = replace(schema, width=X.shape[1], index_base=base)
    return replace(table, X=X, schema=schema, shape=(shape[0], X.shape[1]), notes=tuple(notes), sheet=sheet)


def rebased(sheet: Sheet, base: int, width: int) -> Rows:
    """A LIBSVM file's rows, with index `base` as their first column, cut or padded to `width`."""
    X: Rows = sheet.matrix
    if X.nnz and X.indices.min() < base:
        row = sheet.rows[np.searchsorted(X.indptr, X.indices.argmin(), side="right") - 1]
        raise ValueError(
            f"Row {row} has index 0, but indices were to start at 1. If this file's start at 0, "
            "give --index-base 0"
        )
    shape = (X.shape[0], max(width, X.shape[1] - base))
    X = sparse.csr_matrix((X.data, X.indices - base, X.indptr), shape=shape)
    return X if shape[1] == width else X[:, :width]


def _blank_schema(target: str, choices: Choices) -> Schema:
    missing = MISSING if choices.missing is None else choices.missing
    return Schema((), 0, target, missing=missing, exact=choices.exact, codes=choices.missing or ())


def target_of(sheet: Sheet, choices: Choices) -> str:
    """By default the last column, not counting nameless, mostly empty ones that trailing separators make."""
    names = sheet.cells.columns
    dropped = {find_column(name, names) for name in choices.drop}
    if choices.target is not None:
        return find_column(choices.target, names)
    for name in reversed(names):
        if name in dropped or sheet.declaration(name).role:
            continue
        if name != placeholder(sheet.cells.get_column_index(name)):
            return name
        share = (sheet.cells[name].cast(str).str.strip_chars() != "").sum() / len(sheet.rows)
        if share > (0.5 if sheet.has_names else 0):
            return name
    raise ValueError("No column is left to be the target.")


def _with_columns(table: Table, sheet: Sheet, choices: Choices, notes: Notes) -> Table:
    names, target = sheet.cells.columns, table.schema.target
    chosen = {
        find_column(name, names): kind
        for kind in ("keep", "number", "category", "date", "text", "drop")
        for name in getattr(choices, kind)
    }
    decimal = choices.decimal or decimal_mark(sheet.cells, skips_lists=True)
    schema = replace(_blank_schema(target, choices), decimal=decimal)
    conventions = replace(schema.conventions, dates=choices.dates or "")
    values = np.empty(sheet.cells.shape, order="F")
    columns: list[Column] = []
    left_out: dict[str, str] = {}
    identifiers: dict[str, Array] = {}
    corpora = {}
    is_alone = len(names) - (target in names) == 1
    for cells in sheet.cells.get_columns():
        if (name := cells.name) == target:
            continue
        place = Place(name == names[0], is_alone, sheet.has_names)
        own = conventions.within(sheet, name)
        read = _read(cells, chosen.get(name), own, table, place, notes)
        is_naming = isinstance(read, str) and read.startswith(("identifier", "index", "over"))
        may_group = is_naming or (read == _FREE_TEXT and cells.n_unique() >= _FEWEST_TEXTS)
        if may_group and (groups := groups_in(cells, table.labels, schema.missing)) is not None:
            identifiers[name] = groups
        if is_naming and read != "index" and are_phrases(cells):
            read = _FREE_TEXT
        if read == _FREE_TEXT and choices.uses_words:
            codes, corpora[name] = read_texts(cells, own.missing)
            fault = emptiness(codes) or ("" if len(corpora[name].words) else "no words")
            read = fault or (Column(name, "text"), codes)
        if isinstance(read, str):
            left_out[name] = read
        else:
            values[:, len(columns)] = read[1]
            columns.append(read[0])
    X = values[:, : len(columns)]
    settled = bounded(X, columns, chosen, notes)
    for j, column in enumerate(settled):
        if reason := ORDERING if column is None else column.since and emptiness(X[:, j]):
            left_out[columns[j].name], settled[j] = reason, None
    if None in settled:
        X = np.asfortranarray(X[:, [column is not None for column in settled]])
    columns = [column for column in settled if column is not None]
    reasons = listed((f"{quoted(name)} ({reason})" for name, reason in left_out.items()), 40)
    if not columns:
        advice = f" Left out: {reasons}. To keep one, give --number, --category, --date or --text."
        raise ValueError(f"No column is left to learn from.{advice if left_out else ''}")
    if left_out:
        notes.say(f"Left out {reasons}")
    while names[-1] == placeholder(len(names) - 1) and left_out.get(names[-1]) == "empty":
        names.pop()
    schema = replace(
        schema, columns=tuple(columns), width=len(columns), names=tuple(names), has_names=sheet.has_names
    )
    report_doubts(X, table.labels, columns, notes)
    identifiers = identifiers or groups_by_amount(X, columns, table.labels)
    texts = {j: column.name for j, column in enumerate(columns) if column.kind == "text"}
    guessed = [quoted(name) for name in texts.values() if name not in chosen]
    after = "as free text, to learn from its words (or --drop it)"
    notes.count("Took", len(guessed), "column", after, guessed)
    X = with_corpora(X, {j: corpora[name] for j, name in texts.items()})
    table = replace(table, X=X, schema=schema, shape=(table.shape[0], sheet.cells.width), sheet=sheet)
    return replace(table, left_out=left_out, identifiers=identifiers, notes=tuple(notes))


def _read(
    cells: pl.Series, chosen: str | None, conventions: Conventions, table: Table, place: Place, notes: Notes
) -> tuple[Column, Array] | str:
    """A column and its values, or the reason why it has none. `chosen` is what the user said of it."""
    if chosen == "text" and is_readable(cells):
        return _FREE_TEXT
    declared = conventions.declared
    if chosen == "drop" or (chosen is None and declared.role == "index"):
        return "as asked" if chosen else "index"
    kind = None if declared.kind == "text" else declared.kind
    kind = kind if chosen in (None, "keep") else chosen
    read = read_column(cells, kind, conventions, table.rows, notes)
    if isinstance(read, str):
        return read
    column, values = read
    if reason := emptiness(values) or ("" if chosen else leak(column, values, table.labels, place)):
        return reason
    if kind is None and len(column.levels) > 2 and all(map(is_number, column.levels)):
        after = "of numbers as codes, and so as categories (--number undoes that)"
        notes.count("Took", 1, "column", after, [quoted(cells.name)])
    return read

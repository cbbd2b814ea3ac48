"""One way in for every kind of table."""

from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from separatrix.files.streams import Source, reading, text_blocks
from separatrix.files.tables import arff
from separatrix.files.tables.binary import read_parquet, read_workbook
from separatrix.files.tables.delimited import read_delimited
from separatrix.files.tables.layout import Hints, without_totals
from separatrix.files.tables.libsvm import looks_like_libsvm, read_libsvm
from separatrix.matrix import memory
from separatrix.matrix.types import Array
from separatrix.preparation.interpretation import interpret
from separatrix.preparation.levels import are_exact
from separatrix.preparation.matching import matched, needed
from separatrix.preparation.notes import Notes
from separatrix.preparation.roles import Roles, with_roles
from separatrix.preparation.sheet import Sheet
from separatrix.preparation.table import Choices, Schema, Table

FORMATS = ("csv", "arff", "libsvm", "parquet", "xlsx")

_BY_FIRST_BYTES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_BYTES_A_CELL = 32  # Its text, its number, and its number once prepared.


def read_table(path: Source, target: str | int | None = None, **options: Any) -> Table:
    """Read a CSV, ARFF, LIBSVM, Parquet or xlsx file, gzipped or not; "-" is standard input.

    The target is the last column by default. The result's `notes` say what was skipped or left out.

    Options for the file's form: `format`, `encoding`, `separator`, `header`, `skip`, `sheet`.
    Options for its meaning: `number`, `category`, `date`, `text` and `drop` (each a list of columns),
    `missing` (a list of words), `decimal`, `dates`, `exact`, `index_base`. docs/files.md explains them.
    `group`, `time`, `weights` and `counts` each name a column that is not learnt from: see `compare`.
    """
    roles = Roles(**{role.name: options.pop(role.name, None) for role in fields(Roles)})
    hints, choices = split_options({**options, "target": target})
    choices = replace(choices, drop=[*choices.drop, *roles.columns])
    notes = Notes()
    with reading(path) as stream:
        return with_roles(interpret(whole_sheet(stream, hints, notes), choices, notes), roles, choices.dates)


def whole_sheet(stream: Any, hints: Hints, notes: Notes) -> Sheet:
    sheet = _joined(sheets(stream, hints, notes))
    return sheet if sheet.declared else without_totals(sheet, notes)


def split_options(options: dict[str, Any]) -> tuple[Hints, Choices]:
    of_form = {field.name for field in fields(Hints)}
    hints = Hints(**{name: value for name, value in options.items() if name in of_form})
    return hints, Choices(**{name: value for name, value in options.items() if name not in of_form})


def options_for_new_rows(schema: Schema, classes: Array, options: dict[str, Any]) -> tuple[Hints, Choices]:
    """`split_options`, for a file that is to be read as this schema's table was."""
    hints, choices = split_options(options)
    spelt = [*(column.levels for column in schema.columns), [str(label) for label in classes]]
    has_text = any(column.kind == "text" for column in schema.columns)
    if has_text or schema.exact or any(map(are_exact, spelt)):
        hints = replace(hints, verbatim=True)
    if schema.has_names:
        hints = replace(hints, names=[*needed(schema.columns), schema.target])
    elif hints.format is None and schema.index_base is None:
        hints = replace(hints, names=schema.names)
    return hints, choices


def sheets(stream: Any, hints: Hints, notes: Notes) -> Iterator[Sheet]:
    """The table, a block of rows at a time. No block is empty."""
    is_empty = True
    for sheet in _blocks(stream, hints, notes):
        if len(sheet.rows):
            is_empty = False
            yield sheet
    if is_empty:
        raise ValueError("There are no rows of data.")


def _blocks(stream: Any, hints: Hints, notes: Notes) -> Iterator[Sheet]:
    if hints.format not in (None, *FORMATS):
        raise ValueError(f"--format must be one of {', '.join(FORMATS)}.")
    start = stream.peek(16)
    if start.startswith(b"separatrix model"):
        raise ValueError("This is a model, where data was expected.")
    kind = hints.format or _BY_FIRST_BYTES.get(start[:4])
    if kind == "parquet":
        return read_parquet(stream)
    if kind == "xlsx":
        return read_workbook(stream, hints, notes)
    blocks = text_blocks(stream, hints.encoding, notes)
    first = next(blocks, b"\n")
    blocks = chain([first], blocks)
    if kind == "arff" or (kind is None and arff.SIGN.match(first)):
        return arff.read_arff(blocks)
    if kind == "libsvm" or (kind is None and hints.separator is None and looks_like_libsvm(first)):
        return read_libsvm(blocks)
    return read_delimited(blocks, hints, notes)


def _joined(blocks: Iterator[Sheet]) -> Sheet:
    parts, n_cells, most = [], 0, memory.limit()
    for part in blocks:
        parts.append(part)
        n_cells += len(part.rows) * part.cells.width + (0 if part.matrix is None else part.matrix.nnz)
        if n_cells * _BYTES_A_CELL > most:
            raise ValueError(
                f"The table doesn't fit in the {most / 1e9:,.1f} GB of memory that this process may use: "
                f"it has {n_cells:,} cells by row {part.rows[-1]:,}. Fit to a sample of its rows."
            )
    matrices: list[Any] = [part.matrix for part in parts if part.matrix is not None]
    width = max((matrix.shape[1] for matrix in matrices), default=0)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    return replace(
        parts[0],
        cells=pl.concat([part.cells for part in parts], how="vertical_relaxed"),
        rows=np.concatenate([part.rows for part in parts]),
        matrix=sparse.vstack(matrices, format="csr") if matrices else None,
    )


def read_test_set(path: str, table: Table, **options: Any) -> Table:
    """Another file's labelled rows, with the columns and classes of this table."""
    hints, choices = options_for_new_rows(table.schema, table.classes, options | {"target": None})
    notes = Notes()
    with reading(path) as stream:
        return matched(whole_sheet(stream, hints, notes), table.schema, table.classes, choices, notes)


def read_folds(path: str, table: Table) -> Array:
    """Each of the table's rows' fold, from a file with the columns `row` and `fold`.

    Rows count from 0, or from 1 if the file lists exactly 1 to the number of rows.
    """
    given, n = read_table(path, target=2, number=[1], category=[2]), table.shape[0]
    numbers = given.X[:, 0]
    numbers = numbers - 1 if np.array_equal(np.sort(numbers), np.arange(1, n + 1)) else numbers
    is_valid = np.isin(numbers, np.arange(n))
    if not is_valid.all():
        first = np.argmin(is_valid)
        raise ValueError(
            f"{path}, row {given.rows[first]}: the data has no row {numbers[first]:g}. "
            f"Its {n:,} rows count from 0."
        )
    counts = np.bincount(numbers.astype(np.intp), minlength=n)
    if counts.max() > 1:
        raise ValueError(f"{path} lists row {counts.argmax()} of the data more than once, counting from 0.")
    if not counts[table.positions].all():
        row = table.positions[counts[table.positions].argmin()]
        raise ValueError(f"{path} gives no fold for row {row} of the data, counting from 0.")
    folds = np.empty(n, given.y.dtype)
    folds[numbers.astype(np.intp)] = given.y
    return folds[table.positions]

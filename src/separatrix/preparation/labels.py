"""The target column: its classes, and whether it holds classes at all."""

import re

import numpy as np
import polars as pl

from separatrix.matrix.types import Array
from separatrix.preparation.columns import Conventions, report_levels
from separatrix.preparation.levels import are_exact, key, levels_of, positions, spellings
from separatrix.preparation.notes import Notes, counted, listed, quoted
from separatrix.preparation.numbers import read_numbers

MOST_CLASSES = 2_000

_WHOLE = re.compile(r"-?[0-9]{1,18}")
_PADDED = re.compile(r"-?0[0-9]+|-0")


def read_labels(
    cells: pl.Series, conventions: Conventions, is_declared: bool, notes: Notes
) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them: NaN for a row with no label.

    Classes are integers if all are whole numbers, and otherwise text.
    """
    name, missing, exact = quoted(cells.name), conventions.missing_levels, conventions.exact
    if cells.dtype.is_nested():
        raise ValueError(f"The target, {name}, holds neither text nor numbers. Choose another with --target.")
    found = spellings(cells)
    if not is_declared:
        _refuse_measurements(found.texts, len(cells), missing, name)
    declared = conventions.declared.levels
    levels = levels_of(found, missing, exact, declared) if len(found.texts) <= 10 * MOST_CLASSES else None
    if levels is None or len(levels) > MOST_CLASSES:
        raise ValueError(
            f"The target, {name}, has over {MOST_CLASSES:,} different values, the limit for classes. "
            "Choose another column with --target."
        )
    if len(levels) < 2:
        held = f"only one class, {quoted(*levels)}" if levels else "no labels"
        raise ValueError(f"The target, {name}, holds {held}. Choose another column with --target.")
    if not is_declared and len(levels) > max(10, len(cells) / 2):
        raise ValueError(
            f"The target, {name}, has {len(levels):,} different values in {counted(len(cells), 'row')}, "
            "so it names rows and not classes. "
            f"Choose another column with --target, or insist: --category {name}"
        )
    is_exact = exact or are_exact(list(levels))
    are_whole = all(_WHOLE.fullmatch(key(text, is_exact)) and not _PADDED.fullmatch(text) for text in levels)
    if not are_whole:
        report_levels(levels, cells.name, missing, notes)
    classes = np.array([int(key(level)) for level in levels] if are_whole else sorted(levels))
    labels = positions(found, [str(label) for label in classes], missing, exact)
    lone = classes[np.bincount(labels[labels >= 0].astype(np.intp), minlength=len(classes)) == 1]
    notes.count("Found", len(lone), "label", "on one row only, perhaps mistyped", map(quoted, lone))
    return classes, labels


def _refuse_measurements(texts: pl.Series, n_rows: int, missing: tuple[str, ...], name: str) -> None:
    values = read_numbers(texts, ".", missing).values
    values = np.unique(values[~np.isnan(values)])
    if len(values) < 0.8 * (len(texts) - 1) or len(values) < 3:
        return
    if (values % 1).any():
        is_continuous = len(values) > min(10, n_rows / 2)
    else:  # Many classes are numbered from 0 or 1 with few gaps; ages and prices are not.
        is_continuous = len(values) > 20 and not (values[0] >= -1 and values[-1] <= 1.1 * len(values))
    if is_continuous:
        raise ValueError(
            f"The target, {name}, is continuous: it has {len(values):,} different numbers "
            f"({listed((f'{value:g}' for value in values), 4)}), and a classifier needs classes. "
            f"Choose another column with --target, or insist: --category {name}"
        )

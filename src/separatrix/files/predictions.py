"""Predictions for a file of any size, a block of rows at a time, and their CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from separatrix.estimators.record import record_of
from separatrix.files.streams import Source, reading
from separatrix.files.tables.folders import Piece, pieces_of
from separatrix.files.tables.read import options_for_new_rows, sheets, split_options
from separatrix.matrix import threads
from separatrix.matrix.distributed import chunks
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.matching import Matcher
from separatrix.preparation.model import Model, class_scores, report_far, report_filled
from separatrix.preparation.notes import Notes
from separatrix.preparation.sheet import Sheet, distinct_names, find_column
from separatrix.preparation.table import Choices
from separatrix.selection.evaluation import Evaluation

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"^\s*[+-](\d+([.,]\d*)*|\.\d+)?([eE][+-]?\d+)?\s*$"  # A signed number, or a bare sign.
_VALUES_AT_A_TIME = 1 << 22


@dataclass
class Tally:
    """What a run has seen so far. The `evaluation` is of the rows whose label the model knows."""

    evaluation: Evaluation
    n_rows: int = 0
    n_labelled: int = 0  # By any counts. Rows whose label the model never saw count here too.
    weight: float = 0.0  # Of those.
    notes: Notes = field(default_factory=Notes)

    @classmethod
    def of(cls, model: Model) -> "Tally":
        return cls(Evaluation(model.classes_, model.positive, model.rule.has_probabilities))


@dataclass(frozen=True)
class Wanted:
    """What to write beside `prediction`: columns of the data before it, and the rest after it."""

    keep: Sequence[str] = ()
    probabilities: bool = False
    scores: bool = False
    reasons: int = 0


def predictions(
    model: Model, path: Source, tally: Tally, wanted: Wanted, **options: Any
) -> Iterator[pl.DataFrame]:
    """Blocks of output, with a row for each row of data."""
    options |= {"verbatim": bool(wanted.keep), "every_row": True}
    hints, choices = options_for_new_rows(model.schema, model.classes_, options)
    matcher = model.matcher(choices, tally.notes)
    with reading(path) as stream:
        for sheet in sheets(stream, hints, tally.notes):
            yield _block(model, matcher, sheet, tally, wanted)


def predictions_on_dask(
    model: Model, source: str, tally: Tally, wanted: Wanted, *, at_once: int, **options: Any
) -> Iterator[pl.DataFrame]:
    """`predictions` for a folder or glob of Parquet files, in order, a few pieces at a time."""
    pieces = pieces_of(source)
    task = partial(_of_piece, model, split_options(options)[1], wanted)
    for span in threads.spans(len(pieces), 4 * at_once):
        parts = chunks.each(task, [[piece] for piece in pieces[span]], "predict", is_large=True)
        for block, own in chunks.computed(parts):
            tally.evaluation.merge(own.evaluation)
            tally.n_rows += own.n_rows
            tally.n_labelled += own.n_labelled
            tally.weight += own.weight
            tally.notes += own.notes
            yield block


def _of_piece(model: Model, choices: Choices, wanted: Wanted, piece: Piece) -> tuple[pl.DataFrame, Tally]:
    tally = Tally.of(model)
    with piece.reading() as sheet:
        return _block(model, model.matcher(choices, tally.notes), sheet, tally, wanted), tally


def _block(model: Model, matcher: Matcher, sheet: Sheet, tally: Tally, wanted: Wanted) -> pl.DataFrame:
    X, beyond, classes = matcher.values(sheet), matcher.beyond(sheet), model.classes_
    report_filled(X, model.schema, tally.notes)
    report_far(X, model, tally.notes)
    # One-hot columns and a score for every class can each be far wider than the file.
    preparation = model.preparation
    width = len(classes) + (int(preparation.widths.sum()) if preparation and preparation.slots else 0)
    labels, answers = matcher.labels(sheet, classes), []
    tally.n_rows += X.shape[0]
    if labels is not None and not np.isnan(labels).all():
        counts = matcher.sizes(sheet, "counts") * ~np.isnan(labels)
        weights = matcher.sizes(sheet, "weights") * counts
        tally.n_labelled += round(counts @ (weights > 0))
        tally.weight += float(weights.sum())
    explainer = _explainer(model, wanted.reasons, tally.notes) if wanted.reasons else None
    for span in threads.spans(X.shape[0], max(1_000, _VALUES_AT_A_TIME // width)):
        estimator, rows = model.facing(X[span], None if beyond is None else beyond[span])
        scores = class_scores(estimator, rows)
        predicted = model.positions(scores)
        if labels is not None and (known := labels[span] >= 0).any():
            known &= weights[span] > 0
            actual, sizes = labels[span][known].astype(np.intp), weights[span][known]
            tally.evaluation.add(
                actual, predicted[known], scores[known], sizes if model.schema.sizes else None
            )
        answers.append(_answers(estimator, rows, predicted, scores, wanted))
        if explainer is not None:
            answers[-1] = answers[-1].hstack(explainer.reasons(X[span], predicted).texts)
    answer, kept = pl.concat(answers), [_kept(sheet, name) for name in wanted.keep]
    names = distinct_names([*answer.columns, *(column.name for column in kept)])
    names = [*names[answer.width :], *names[: answer.width]]
    return pl.DataFrame(dict(zip(names, [*kept, *answer], strict=True)))


def _explainer(model: Model, count: int, notes: Notes) -> Any:
    from separatrix.preparation.reasons import Explainer

    explainer = Explainer(model, count)
    for note in explainer.notes:
        notes.say(note)
    return explainer


def _answers(estimator: Any, rows: Rows, predicted: Array, scores: Array, wanted: Wanted) -> pl.DataFrame:
    labels = [str(label) for label in estimator.classes_]
    columns: dict[str, Any] = {"prediction": pl.Series(labels).gather(predicted)}

    def add(heading: str, endings: Sequence[object], values: Array) -> None:
        columns.update(zip((f"{heading}_{ending}" for ending in endings), values.T, strict=True))

    if wanted.probabilities:
        add("probability", labels, estimator.predict_proba(rows))
    if wanted.scores:
        columns.update(score=scores) if scores.ndim == 1 else add("score", labels, scores)
    if wanted.scores and record_of(estimator).scalings is not None:
        places = np.asarray(estimator.transform(rows))
        add("discriminant", range(1, places.shape[1] + 1), places)
    return pl.DataFrame(columns)


def _kept(sheet: Sheet, name: str) -> pl.Series:
    column = sheet.cells[find_column(name, sheet.cells.columns)]
    if column.dtype.is_nested():
        raise ValueError(f"Column {column.name!r} holds lists or records, which a CSV can't.")
    return column.dt.to_string("iso") if column.dtype == pl.Duration else column.cast(pl.String)


def write_csv(block: pl.DataFrame, stream: BinaryIO, has_header: bool) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if has_header:
        write_csv(pl.DataFrame([block.columns], orient="row"), stream, has_header=False)
    stream.write(pl.DataFrame([_as_text(cells) for cells in block]).write_csv(include_header=False).encode())


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    # A spreadsheet that splits at semicolons or tabs would find a cell's start after one.
    cells = cells.str.replace_all(r"([;\t])(\s*[=+\-@][^\d\s]|\s*=)", "${1}'${2}")
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells).alias(cells.name)

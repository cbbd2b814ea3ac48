"""The page that steps through an iterative method."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.base import clone

from separatrix.estimators.ho_kashyap import HoKashyap
from separatrix.estimators.methods import method_of
from separatrix.estimators.svc import NuSVC
from separatrix.files.streams import Source
from separatrix.matrix.types import Array
from separatrix.plots import frames, views
from separatrix.plots.canvas import colour, label
from separatrix.plots.frames import Frames
from separatrix.plots.pages import write_page
from separatrix.plots.subjects import criterion_name, pair_of
from separatrix.preparation.model import Model
from separatrix.preparation.notes import counted
from separatrix.preparation.table import Table

# Each step may hold a number for every row or column, and there may be thousands of steps.
MOST_ROWS, MOST_COLUMNS = 100_000, 200_000

_MOST_CANDIDATES = 30
_LARGEST_SHORT = 32767


def write_trace(
    estimator: Any,
    table: Table,
    path: Source,
    source_name: str,
    *,
    pair: Any = None,
    scale: bool | None = None,
    reword: Callable[[str], str] = str,
) -> Model:
    """Fit a copy of `estimator` to two classes of `table`, write the page of its steps, and return the model.

    `pair` names the classes. By default they are the two large ones whose means are nearest.
    `reword` is applied to the fit's advice, which names Python's parameters.
    """
    estimator = _traced(estimator)
    classes, rows = table.classes, rows_to_trace(table, pair)
    model = Model.fit(estimator, table, rows, scale)
    X, sides = model.prepared(table.X[rows]), (table.y[rows] == model.classes_[1]).astype(np.intp)
    shown = frames.frames_of(model, X, sides)
    write_page(
        "trace.html",
        path,
        source=source_name,
        method=method_of(estimator),
        names=model.classes_.tolist(),
        n_classes=len(classes),
        n_rows=len(rows),
        n_shown=len(shown.rows),
        width=X.shape[1],
        is_thinned=len(estimator.trace_[0]) > frames.MOST_FRAMES,
        status=estimator.convergence_.status,
        sentences=[
            reword(estimator.convergence_.advice),
            _better_step_sentence(estimator, shown),
            steps_sentence(estimator),
        ],
        notes=table.notes,
        data=_data(model, shown, sides, table.take(rows)),
    )
    return model


def rows_to_trace(table: Table, pair: Any = None) -> Array:
    """Those of the two classes, unless the table is too large to trace."""
    if table.X.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"A trace takes at most {MOST_COLUMNS:,} columns, but the table has {table.X.shape[1]:,}. "
            "Trace a part of it."
        )
    classes, labels = table.classes, table.labels
    rows = np.flatnonzero(np.isin(labels, _nearest(table) if pair is None else pair_of(pair, classes)))
    if len(rows) > MOST_ROWS:
        raise ValueError(
            f"A trace takes at most {MOST_ROWS:,} rows, but these classes have {len(rows):,}. "
            "Trace a part of the table."
        )
    return rows


def _traced(estimator: Any) -> Any:
    """An unfitted copy that keeps its steps."""
    if "trace" not in estimator.get_params():
        raise ValueError(
            f"{method_of(estimator)} has no steps to show. Trace svm, nu-svm, linear-svm, logistic, "
            "perceptron, relaxation, widrow-hoff or ho-kashyap."
        )
    if estimator.get_params().get("kernel") == "precomputed":
        raise ValueError("A trace needs the rows themselves, not a precomputed kernel.")
    estimator = clone(estimator).set_params(trace=True)
    if isinstance(estimator, NuSVC) and estimator.kernel == "linear":
        # The same kernel, but not centred, so that the steps' intercepts hold for the rows as they are.
        estimator.set_params(kernel="poly", degree=1, gamma=1.0, coef0=0.0)
    return estimator


def _nearest(table: Table) -> Array:
    """Classes that lie far apart are often parted at once, which leaves nothing to watch."""
    counts = np.bincount(table.labels)
    large = np.argsort(-counts, kind="stable")[:_MOST_CANDIDATES]
    if len(large) <= 2:
        return large
    large = large[counts[large] >= counts[large[1]] / 4]
    X = Model.prepare(None, table).prepared(table.X)
    means = [X.T @ (table.labels == k) / counts[k] for k in large]
    return large[np.transpose(np.triu_indices(len(large), 1))[pdist(means).argmin()]]


def _data(model: Model, shown: Frames, sides: Array, table: Table) -> dict[str, Any]:
    """What trace.js reads."""
    estimator, steps = model.estimator, shown.steps
    width = estimator.n_features_in_
    names = ["final score", *(model.names() if width <= 2 else [views.SPREAD])][-2:]
    low, high = shown.box
    lines = None
    if shown.lines is not None:  # The page works on the unit square, where large offsets cost no digits.
        lines = np.column_stack([shown.lines @ np.append(1, low), shown.lines[:, 1:] * (high - low)]).tolist()
    corrected = np.array([np.isin(shown.rows, step.rows) for step in steps])
    return {
        "names": [label(name) for name in model.classes_],
        "colours": [colour(0), colour(1)],
        "axes": [label(name, 60) for name in names],
        "viewName": "the boundary" if width <= 2 else f"the boundary, in a projection of {width:,} columns",
        "criterionName": criterion_name(estimator),
        # Those of nu-svm move.
        "hasMargins": estimator.decision_rule().has_margins and not isinstance(estimator, NuSVC),
        "box": shown.box.tolist(),
        "points": ((shown.points - low) / (high - low)).round(4).tolist(),
        "sides": sides[shown.rows].tolist(),
        "rowNumbers": (table.positions[shown.rows] + 1).tolist(),
        "lineNumbers": table.rows[shown.rows].tolist() if table.rows[0] > table.positions[0] + 1 else None,
        "raisesMargins": isinstance(estimator, HoKashyap),
        "lastRemark": _last_frame_remark(estimator, shown),
        "numbers": shown.numbers.tolist(),
        "criteria": [float(f"{s.criterion:.7g}") if np.isfinite(s.criterion) else None for s in steps],
        "errors": [int(step.errors) for step in steps],
        "nCorrected": [len(step.rows) for step in steps],
        "corrected": b64encode(np.packbits(corrected, bitorder="little").tobytes()).decode(),
        "scores": _packed(shown.scores),
        "lines": lines,
        "fields": None if shown.fields is None else _packed(shown.fields),
    }


def _packed(values: Array) -> dict[str, Any]:
    """Two bytes a value, and a unit for each line. Rounding is away from 0, so that no sign is lost."""
    values = np.nan_to_num(values)
    units = abs(values).max(axis=1, keepdims=True) / (_LARGEST_SHORT - 1)
    shorts = np.sign(values) * np.ceil(abs(values) / np.where(units > 0, units, 1))
    return {"units": units.ravel().tolist(), "shorts": b64encode(shorts.astype("<i2").tobytes()).decode()}


def _by_rows(estimator: Any) -> bool:
    return estimator.get_params().get("update") == "single"


def steps_sentence(estimator: Any) -> str:
    """What a step of the page is, since the convergence report may count in other units."""
    trace, n_reported = estimator.trace_[0], estimator.convergence_.n_iter
    if len(trace) == 1 and not trace[0].errors:
        return "Its first weights were enough, so there are no steps to play."
    if len(trace) == 1:
        return f"No step improves on its first weights, which leave {counted(trace[0].errors, 'row')} wrong."
    steps, reported = counted(len(trace) - 1, "step"), f"The convergence report counts {n_reported:,}"
    if _by_rows(estimator):
        later = ", and later a pass" * any(not len(step.rows) for step in trace[1:-1])
        return f"The page has {steps}, each one correction{later}. {reported}: passes over all the rows."
    if isinstance(estimator, HoKashyap):
        return (
            f"The page has {steps}. Each raises the desired margin b of the rows that lie beyond theirs, "
            "which are on the right side, and solves for the plane again."
        )
    if len(trace) - 1 == n_reported:
        return f"The page has {steps}, as the convergence report counts them."
    return f"The page has {steps}, at which the boundary was recorded. {reported}: all the solver's own."


def _last_frame_remark(estimator: Any, shown: Frames) -> str:
    """Why the last frame is not where the step before it led; "" if it is."""
    if isinstance(estimator, HoKashyap):
        is_extra = shown.numbers[-1] > estimator.convergence_.n_iter
        return "the plane of the exact test, as the steps had not separated the classes" * bool(is_extra)
    if _by_rows(estimator) and len(shown.steps) > 1 and not len(shown.steps[-1].rows):
        return "the weights that the fit kept: the best at the end of a pass, or averaged over passes"
    return "the best weights seen, and not the last" * bool(shown.numbers[-1] < 0)


def _better_step_sentence(estimator: Any, shown: Frames) -> str:
    """Where a step within a pass has fewer errors than the weights that a perceptron kept."""
    errors = [step.errors for step in shown.steps]
    if not (_by_rows(estimator) and estimator.convergence_.measure == "errors") or min(errors) == errors[-1]:
        return ""
    return (
        f"Step {shown.numbers[errors.index(min(errors))]:,} leaves only {min(errors):,} wrong, but the fit "
        "judges its weights between passes, and not after each correction."
    )

"""The page of a comparison: its conclusion, what was done to the data, the figures that bear it out."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from separatrix.estimators.record import record_of
from separatrix.files.streams import Source
from separatrix.models.rule import hyperplanes_of
from separatrix.plots import canvas, views
from separatrix.plots.boundaries import boundary
from separatrix.plots.curves import calibration, precision_recall, roc
from separatrix.plots.fitting import search, worded
from separatrix.plots.pages import write_page
from separatrix.plots.projections import projection
from separatrix.plots.scoring import accuracies, confusion, size_for_classes
from separatrix.plots.weights import coefficients, importances
from separatrix.preparation.model import Model, report_filled
from separatrix.preparation.notes import Notes, counted, listed, quoted
from separatrix.preparation.table import Table
from separatrix.selection.comparison import Comparison
from separatrix.selection.metrics import METRICS
from separatrix.selection.significance import LEVEL

_MOST_LISTED = 200
_TOP = 20
_STYLE: Any = ["default", {"svg.fonttype": "none", "svg.hashsalt": "report"}]


@dataclass(frozen=True)
class _Picture:
    """Two SVGs in base 64, with words for those who can't see them and a caption for those who can."""

    wide: str
    narrow: str
    description: str
    caption: str


def write_report(comparison: Comparison, table: Table, path: Source, source_name: str) -> None:
    """Write the page for a `comparison` that was made from `table`. It refers to nothing outside itself."""
    classes, counts = table.classes, np.bincount(table.labels)
    if len(table.y) != comparison.n_rows or not np.array_equal(classes, comparison.classes):
        raise ValueError("This is not the table that the comparison was made from.")
    with style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # The browser's fonts draw the text.
        size = canvas.size_for_lines(len(comparison.methods))
        ranking = _picture(partial(accuracies, comparison), "", size)
        sections = {
            "Where the errors fall": _of_errors(comparison),
            "Which columns matter": _of_columns(comparison),
            "What the models learnt": _of_models(comparison, table),
        }
    report_filled(table.X, table.schema, filled := Notes(), table.counts)
    of_fits = [note for note in comparison.notes if note.split(" ")[0] in comparison.methods]
    notes = dict.fromkeys([*table.notes, *filled, *comparison.notes])
    write_page(
        "report.html",
        path,
        source=source_name,
        comparison=comparison,
        table=table,
        classes=listed((f"{name}\xa0({count:,})" for name, count in zip(classes, counts, strict=True)), 40),
        metric=METRICS[comparison.metric],
        positive=None if comparison.positive is None else classes[comparison.positive],
        preparation=_preparation(_models(comparison)[comparison.best]),
        columns=table.schema.columns[:_MOST_LISTED],
        data_notes=[note for note in notes if note not in of_fits],
        fit_notes=of_fits,
        fits=_fits(comparison),
        selections=comparison.selections(),
        level=f"{LEVEL:.0%}",
        ranking=ranking,
        sections={heading: pictures for heading, pictures in sections.items() if pictures},
        version=version("separatrix"),
    )


def _models(comparison: Comparison) -> dict[str, Model]:
    """Each method's fit to all the table's rows and columns, best first."""
    return {name: each.model for name, each in comparison.methods.items() if each.model is not None}


def _preparation(model: Model) -> list[str]:
    schema, centre_and_scale = model.schema, model.units()
    preparation, kinds = model.preparation, [column.kind for column in schema.columns]
    sentences = []
    if n_numbers := schema.width - kinds.count("category") - kinds.count("text"):
        is_centred, is_scaled = centre_and_scale[0].any(), (centre_and_scale[1] != 1).any()
        fate = "Standardised" if is_centred else "Scaled" if is_scaled else "Used, without scaling,"
        sentences.append(f"{fate} {counted(n_numbers, 'column')} of numbers.")
    if preparation is None:
        return sentences
    if n_categories := kinds.count("category"):
        made = counted(int(preparation.widths.sum()) - n_numbers, "column")
        sentences.append(f"Turned {counted(n_categories, 'column')} of categories into {made} of 0 and 1.")
    if gaps := listed(quoted(schema.name(j)) for j in preparation.gaps):
        sentences.append(
            f"Added a column of 0 and 1 for being missing, which tells the classes apart, in {gaps}."
        )
    for j, vocabulary in preparation.vocabularies.items():
        words = counted(len(vocabulary.idf), "word")
        sentences.append(f"Turned {quoted(schema.name(j))} into the tf-idf of {words}.")
    if (n_inputs := len(preparation.sources)) != schema.width:
        sentences.append(
            f"So each row's {counted(schema.width, 'column')} came to {counted(n_inputs, 'number')} for the "
            "best method. The figures count the table's own columns."
        )
    return sentences


def _fits(comparison: Comparison) -> list[tuple[str, str, str, str]]:
    """Each method's fit to all the rows: its settings, its accuracy on them, and how it ended."""
    lines = []
    for name, model in _models(comparison).items():
        outcome, ending = comparison.methods[name], record_of(model.estimator).convergence
        words = "closed form" if ending is None else ending.status
        if ending is not None and ending.status == "optimal" and ending.measure == "gap":
            words = f"optimal, to a relative gap of {ending.relative_gap:.1e}"
        accuracy = outcome.confusion_whole.trace() / outcome.confusion_whole.sum()
        lines.append((name, worded(outcome.parameters), f"{accuracy:.4f}", words))
    return lines


def _of_errors(comparison: Comparison) -> list[_Picture]:
    outcomes, n_classes = comparison.methods.values(), len(comparison.classes)
    caption = "Each row was predicted by a model that had not seen it. Right answers lie on the diagonal."
    pictures = [_picture(partial(confusion, comparison), caption, size_for_classes(n_classes))]
    held_out = np.bincount(comparison.actual, comparison.weights, n_classes) > 0
    if held_out.sum() > 1 and any(outcome.scores is not None for outcome in outcomes):
        if comparison.positive is None:
            has_rare_class = views.rare(comparison.actual, n_classes).any()
            is_telling = comparison.metric in ("pr-auc", "f1") or has_rare_class
        else:
            is_telling = held_out[comparison.positive]
        if is_telling:
            caption = "Finding more of a class costs false alarms. Nearer the top right is better."
            pictures.append(_picture(partial(precision_recall, comparison), caption))
        caption = "What moving the threshold would gain and cost. Nearer the top left is better."
        pictures.append(_picture(partial(roc, comparison), caption))
    if any(outcome.probabilities is not None for outcome in outcomes):
        caption = "Whether the probabilities can be taken at their word. On the dotted line, they can."
        bins = 10 if len(comparison.actual) >= 1000 else 5
        pictures.append(_picture(partial(calibration, comparison, bins=bins), caption))
    return pictures


def _of_columns(comparison: Comparison) -> list[_Picture]:
    """Coefficients say what shuffling can't: which words matter, or which of very many columns."""
    pictures = []
    caveat = "Columns that say the same thing stand in for each other, and none is shown to be a cause."
    if (found := comparison.importances) is not None:
        size = canvas.size_for_lines(min(_TOP, len(found.names)))
        caption = f"Each column in turn was shuffled, on rows that the model had not seen. {caveat}"
        pictures.append(_picture(partial(importances, comparison, top=_TOP), caption, size))
    for name, model in _models(comparison).items():
        if not hyperplanes_of(model.rule):
            continue
        if found is None or model.n_words:
            of_words = found is not None
            caption = f"The largest weights of {'words in ' * of_words}{name}, the best linear method."
            caption += f" {caveat}" * (not of_words)
            size = canvas.size_for_lines(min(_TOP, model.n_words if of_words else len(model.names())))
            pictures.append(_picture(partial(coefficients, model, top=_TOP, words=of_words), caption, size))
        break
    return pictures


def _of_models(comparison: Comparison, table: Table) -> list[_Picture]:
    models = _models(comparison)
    caption = f"The boundary of {comparison.best}, fitted to all the rows. New rows tend to fare worse."
    pictures = [_picture(partial(boundary, models[comparison.best], table), caption)]
    if "fisher" in models and models["fisher"].estimator.scalings_.shape[1]:
        caption = "The view in which Fisher's discriminant finds the classes furthest apart."
        pictures.append(_picture(partial(projection, models["fisher"], table), caption))
    tuned = {name: each.tuning for name, each in comparison.methods.items() if each.tuning is not None}
    tuned = {name: tuning for name, tuning in tuned.items() if len(tuning.ranked()) > 1}
    for name, tuning in tuned.items():
        n_varied = sum(len(values) > 1 for values in tuning.grid.values())
        if n_varied > 2 or (n_varied == 1 and name != next(iter(tuned))):  # The best, and any surface.
            continue
        caption = f"The tuning of {name}, on {tuning.n_rows:,} rows."
        caption += " Each fold repeated it on its own rows." * (comparison.scheme != "test")
        draw = partial(search, tuning.results, scoring=tuning.metric.title)
        pictures.append(_picture(draw, caption, (canvas.SIZE[0], 3.8)))
    return pictures


def _picture(draw: Callable[..., Axes], caption: str, size: tuple[float, float] = canvas.SIZE) -> _Picture:
    """Drawn a second time for a phone, since shrinking the first would make its text too small to read."""
    svgs = []
    for each in (size, (canvas.NARROW, min(size[1], 7) + 0.4)):
        figure, svg = Figure(each, layout=canvas.layout()), io.BytesIO()
        ax = draw(ax=figure.subplots())
        blanks: dict[str, Any] = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", dpi=170, metadata=blanks)
        svgs.append(b64encode(svg.getvalue()).decode())
    return _Picture(svgs[0], svgs[1], " ".join(ax.get_title("left").split()), caption)

"""Which columns matter: to any method on held-out rows, and by a linear model's coefficients."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from separatrix.diagnostics.summary import INTERCEPT, reference_line
from separatrix.estimators.record import record_of
from separatrix.matrix.types import Array
from separatrix.models.one_vs_one import OneVsOne, all_pairs
from separatrix.models.rule import Rule, hyperplanes_of, plane_names
from separatrix.plots import canvas
from separatrix.plots.canvas import GREY, INK, PALE, colour, key, label
from separatrix.plots.naming import shortened
from separatrix.plots.subjects import model_of, pair_of, places_of
from separatrix.preparation.encoding import REFERENCE
from separatrix.preparation.model import Model
from separatrix.selection.comparison import Comparison
from separatrix.selection.importance import Importances
from separatrix.selection.metrics import METRICS

_WORD = "a text that is only that word"


def importances(found: Comparison | Importances, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """What shuffling each of the `top` columns costs, for a comparison's best method or any `Importances`."""
    if not isinstance(found, Comparison | Importances):
        raise TypeError(f"Give the result of compare or importances, not a {type(found).__name__}.")
    title = "The columns that matter" + (f" to {found.best}" if isinstance(found, Comparison) else "")
    columns = found.importances if isinstance(found, Comparison) else found
    if columns is None:
        raise ValueError("This comparison has no importances: it had too many columns, or too few rows.")
    check_top(top)
    losses, is_clear = columns.losses[:top], columns.clear[:top]
    ax, places, keys = canvas.axes(ax, canvas.size_for_lines(len(losses))), np.arange(len(losses)), []
    for name, own, shade in (("shown to matter", is_clear, colour(0)), ("may be noise", ~is_clear, PALE)):
        if own.any():
            ax.barh(places[own], losses[own], 0.65, color=shade)
            keys.append(key(name, marker="s", markersize=9, color=shade))
    errors = columns.errors[:top]
    ax.hlines(places, losses - errors, losses + errors, color=INK, linewidth=1, gid="errors")
    ax.axvline(0, color=INK, linewidth=0.8)
    canvas.name_lines(ax, columns.names[:top])
    metric, width = METRICS[columns.metric], len(columns.names)
    notes = [f"The top {top} of {width:,} columns." * (top < width), "Lines reach one standard error."]
    meaning = f"{'rise' if metric.is_loss else 'fall'} in held-out {metric.title} when shuffled"
    return canvas.finish(ax, title, meaning, "", notes, keys)


def check_top(top: int) -> None:
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}.")


def coefficients(
    model: Any,
    *,
    of: Any = None,
    top: int = 20,
    level: float = 0.95,
    words: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The `top` largest coefficients, on the columns as prepared. Unpenalised logistic ones have intervals.

    Many classes give a grid with a column for each plane, unless `of` names the class to draw.
    `words` keeps to the words of text columns.
    """
    model = model_of(model)
    estimator, columns, rule = model.estimator, model.names(), model.rule
    if (linear := hyperplanes_of(rule)) is None:
        raise ValueError(
            f"This {type(estimator).__name__} is not linear, so it has no coefficients. Use boundary."
        )
    check_top(top)
    if words and not model.n_words:
        raise ValueError("This model has no text column, and so no words.")
    planes, names = linear.coef, plane_names(rule, shortened(model.classes_))
    notes = [f"Each is the effect of {_WORD if words else _units(model)}."]
    has_summary = record_of(estimator).inference is not None
    is_one = len(planes) == 1 or of is not None
    row = 0 if of is None else _row_of(rule, model.classes_, of, has_summary)
    weights, ends, meaning = planes[row], None, "coefficient"
    title = f"Coefficients of {names[row]}"
    if is_one and has_summary:
        summary = estimator.summary(level=level, names=columns)
        line, first = max(0, row - 1), int(summary.names[0] == INTERCEPT)
        weights, ends = summary.coef[line, first:], np.c_[summary.lower[line], summary.upper[line]][first:]
        title = "Log-odds of " + " against ".join(shortened([summary.classes[line], summary.reference]))
        meaning = "change in log-odds"
        notes += [label(note, 400) for note in summary.notes[:2]]
    sizes = abs(weights) if is_one else abs(planes).max(axis=0)
    count = model.n_words if words else len(columns)
    shown = len(columns) - count + np.argsort(-sizes[-count:], kind="stable")[:top]
    notes.insert(0, f"The {top} largest of {count:,} {'words' if words else 'coefficients'}." * (top < count))
    drawn = [columns[j] for j in shown]
    levels = model.reference_levels()
    references = {name: levels[name] for name in levels if any(each.startswith(f"{name}=") for each in drawn)}
    notes += [label(reference_line(references), 400)] if references else []
    ax = canvas.axes(ax, canvas.size_for_lines(len(shown)))
    if not is_one:
        most = sizes.max() or 1
        values = planes[:, shown].T
        rounded = values.round(2 - int(np.ceil(np.log10(most)))) + 0
        write = (lambda i, j: f"{rounded[i, j]:g}") if len(planes) <= canvas.MOST_KEYS else None
        canvas.cells(ax, values, drawn, names, meaning, write, cmap="PuOr_r", vmin=-most, vmax=most)
        return canvas.finish(ax, "Coefficients", "class favoured", "", notes)
    shown = shown[np.argsort(-weights[shown], kind="stable")]
    keys = _forest(ax, weights[shown], None if ends is None else ends[shown], level)
    canvas.name_lines(ax, [columns[j] for j in shown])
    return canvas.finish(ax, title, meaning, "", notes, keys)


def _forest(ax: Axes, weights: Array, ends: Array | None, level: float) -> list[Any]:
    places = np.arange(len(weights))
    ax.axvline(0, color=INK, linewidth=0.8)
    if ends is None or np.isnan(ends).all():
        ax.barh(places, weights, 0.6, color=np.where(weights > 0, colour(1), colour(0)))
        return []
    lower, upper = ends.T
    is_known, is_clear = ~np.isnan(lower + upper), (lower > 0) | (upper < 0)
    ax.hlines(places, lower, upper, color=GREY, linewidth=1.2, gid="intervals")
    kinds = (
        ("clear of 0", is_known & is_clear, "o", colour(0)),
        ("may be 0", is_known & ~is_clear, "o", "white"),
        ("no interval", ~is_known, "x", "white"),
    )
    keys = [key(f"{100 * level:g}% interval", color=GREY, linewidth=1.2)]
    for name, own, shape, face in kinds:
        if own.any():
            keys += ax.plot(weights[own], places[own], shape, color=colour(0), mfc=face, label=name)
    return keys


def _row_of(rule: Rule, classes: Array, of: Any, is_against_first: bool) -> int:
    if isinstance(rule, OneVsOne) and len(classes) > 2:
        return all_pairs(len(classes)).index(pair_of(of, classes))
    place = places_of([of], classes)[0]
    if place == 0 and (len(classes) == 2 or is_against_first):
        raise ValueError(f"{classes[0]} is the class that the others are measured against. Name another.")
    return place if len(classes) > 2 else 0


def _units(model: Model) -> str:
    effects, kinds = [], {column.kind for column in model.schema.columns}
    if (model.units()[1] != 1).any():
        effects.append("one standard deviation of a number")
    elif kinds - {"category", "text"} or not kinds:
        effects.append("one unit of a number")
    if model.preparation is not None and (slots := model.preparation.slots.values()):
        have_references = all(REFERENCE in each for each in slots)
        effects.append("a level in place of its reference" if have_references else "having a level")
    if model.preparation is not None and model.preparation.vocabularies:
        effects.append(_WORD)
    return ", or of ".join(effects)

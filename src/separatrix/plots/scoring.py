"""How well a model predicts: on the rows given or, for a comparison, on each row when it was held out."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from sklearn.metrics import confusion_matrix

from separatrix.matrix.types import Array
from separatrix.plots import canvas
from separatrix.plots.canvas import GREY, INK, colour, key
from separatrix.plots.naming import shortened
from separatrix.plots.subjects import subject_of
from separatrix.selection.comparison import Comparison, Outcome
from separatrix.selection.metrics import ACCURACY, METRICS


def accuracies(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each method's score by the comparison's metric, and its error, beside that of guessing one class."""
    if not isinstance(comparison, Comparison):
        raise TypeError(f"Give the result of compare, not a {type(comparison).__name__}.")
    outcomes, metric = comparison.methods, METRICS[comparison.metric]
    ax = canvas.axes(ax, canvas.size_for_lines(len(outcomes)))
    looks: dict[bool, dict[str, Any]] = {
        True: {"color": colour(0), "marker": "o"},
        False: {"color": GREY, "marker": "s", "markerfacecolor": "white"},
    }
    for place, outcome in enumerate(outcomes.values()):
        look = looks[outcome.ties_with_best]
        ax.errorbar(outcome.score, place, xerr=outcome.score_error, capsize=3, **look)
    keys = [key("best, or tied with it", **looks[True])]
    keys += [key("worse", **looks[False])] * (not all(each.ties_with_best for each in outcomes.values()))
    (low, high), chance = ax.get_xlim(), comparison.baseline.score
    notes = [f"{comparison.design}. Bars reach one standard error."]
    guess = "the classes' shares" if metric.is_loss else "the largest class"
    if abs(chance - (low + high) / 2) < 2.5 * (high - low):  # Further off, it would squeeze the methods.
        keys.append(ax.axvline(chance, color=INK, linestyle=":", label=guess.removeprefix("the ")))
    else:
        figure = f"{chance:.1%}" if metric == ACCURACY else f"{chance:.3f}"
        notes.append(f"Always guessing {guess} scores {figure}, off the scale.")
    canvas.name_lines(ax, list(outcomes))
    if metric == ACCURACY:
        ax.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    title = f"{metric.title[0].upper()}{metric.title[1:]} on held-out rows"
    return canvas.finish(ax, title, metric.title + ": less is better" * metric.is_loss, "", notes, keys)


def confusion(
    model: Any, X: Any = None, y: Any = None, *, method: str | None = None, ax: Axes | None = None
) -> Axes:
    """Counts by actual and predicted class. A comparison needs no rows, and shows `method` or its best."""
    if isinstance(model, Comparison):
        name, outcome = next(iter(outcomes_of(model, method).items()))
        counts, names, title = outcome.confusion_cv, model.classes, f"{name} on held-out rows"
        notes = [f"Counts are summed over {model.repeats} repeats."] * (model.repeats > 1)
        is_weighted = not np.isclose(counts.trace() / counts.sum(), outcome.accuracy)
        notes += ["These are counts of rows, without their weights."] * is_weighted
    else:
        subject = subject_of(model, X, y)
        names, title, notes = subject.classes, f"{len(subject.labels):,} rows", []
        counts = confusion_matrix(subject.labels, subject.predicted(), labels=range(len(names)))
    ax = canvas.axes(ax, size_for_classes(len(names)))
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    is_few = len(names) <= canvas.MOST_KEYS

    def count(i: int, j: int) -> str:
        return f"{counts[i, j]:,}" if is_few else str(counts[i, j] or "")

    # Among many classes each confusion is rare, and would not show on a linear scale.
    look = {"norm": PowerNorm(1 if is_few else 0.4, 0, 1), "cmap": "Blues"}
    canvas.cells(ax, shares, names.tolist(), names.tolist(), "share of the actual class", count, **look)
    notes.append(_worst_confusions(counts, names) * (not is_few))
    title += f": {counts.trace() / counts.sum():.1%} right"
    return canvas.finish(ax, title, "predicted", "actual", notes)


def size_for_classes(n_classes: int) -> tuple[float, float]:
    side = float(np.clip(3.6 + 0.16 * n_classes, 4, 8))
    return side + 1.4, side


def _worst_confusions(counts: Array, names: Array) -> str:
    errors = counts - np.diag(counts.diagonal())
    worst = [divmod(k, len(names)) for k in np.argsort(-errors, axis=None, kind="stable")[:3]]
    short = shortened(names)
    words = [f"{short[i]} taken for {short[j]} ({errors[i, j]:,})" for i, j in worst if errors[i, j]]
    return f"The commonest errors: {', '.join(words)}." if words else ""


def outcomes_of(comparison: Comparison, method: str | None) -> dict[str, Outcome]:
    if method is not None and method not in comparison.methods:
        raise ValueError(f"The comparison has no method {method!r}, only {', '.join(comparison.methods)}.")
    return comparison.methods if method is None else {method: comparison.methods[method]}

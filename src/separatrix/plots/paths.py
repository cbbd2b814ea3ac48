"""Along the values of C: each coefficient, and the score on held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from separatrix.matrix.types import Array
from separatrix.models.rule import hyperplanes_of, plane_names
from separatrix.plots import canvas
from separatrix.plots.canvas import INK, PALE, RING, colour, key
from separatrix.plots.fitting import cross_validated, worded
from separatrix.plots.naming import shortened
from separatrix.plots.subjects import model_of, subject_of
from separatrix.plots.weights import check_top
from separatrix.preparation.notes import counted
from separatrix.selection.goals import Aim
from separatrix.selection.regularization import RegularizationPath
from separatrix.selection.scorers import predictions_of

_MOST_LINES = 500
_ACROSS = "C: less penalty to the right"


def coefficient_path(
    path: RegularizationPath, *, names: Any = None, top: int = 10, ax: Axes | None = None
) -> Axes:
    """Each coefficient against C. The `top` that leave 0 first, or failing that the largest, are named.

    `names` are the columns', if the path was not fitted to a data frame.
    """
    model = model_of(_checked(path)[-1])
    rule, columns = model.rule, model.names()
    if hyperplanes_of(rule) is None:
        raise ValueError(f"This {type(model.estimator).__name__} is not linear, so it has no coefficients.")
    if names is not None and len(names) != len(columns):
        raise ValueError(f"The path has {counted(len(columns), 'column')}, but {len(names):,} names.")
    check_top(top)
    coefs, columns = path.coefs(), columns if names is None else list(names)
    used, entries = np.unique(coefs.indices, return_index=True)
    first_fits = np.searchsorted(coefs.indptr, entries, "right")
    sizes = abs(coefs).max(axis=0).toarray().ravel()[used]
    shown = used[np.lexsort((-sizes, first_fits))[: max(top, _MOST_LINES)]]
    lines, planes = coefs[:, shown].toarray().T, plane_names(rule, shortened(model.classes_, 16))
    named = [divmod(j, len(columns)) for j in shown[:top].tolist()]
    words = shortened(f"{columns[j]}{f', {planes[k]}' * (len(planes) > 1)}" for k, j in named)

    ax, keys = canvas.axes(ax), []
    ax.set_xscale("log")
    for number, word in enumerate(words):
        keys += ax.plot(path.Cs, lines[number], label=word, zorder=3, **canvas.line_style(number))
    if len(lines) > top:
        others = [np.column_stack([path.Cs, line]) for line in lines[top:]]
        ax.add_collection(LineCollection(others, colors=PALE, linewidths=0.7, gid="others"))
        keys.append(key(f"{len(lines) - top:,} more", color=PALE, linewidth=0.7))
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.autoscale_view()
    notes = [_count_columns(ax, path.Cs, coefs, len(columns))]
    notes += [f"The first {len(shown):,} of {len(used):,} coefficients are drawn."] * (len(shown) < len(used))
    title = f"Coefficients{f' of {planes[0]}' * (len(planes) == 1)} along the path"
    return canvas.finish(ax, title, _ACROSS, "coefficient", notes, keys)


def _checked(path: Any) -> RegularizationPath:
    if not isinstance(path, RegularizationPath):
        raise TypeError(f"Give the result of regularization_path, not a {type(path).__name__}.")
    if not len(path):
        raise ValueError("This path has no fits.")
    return path


def _count_columns(ax: Axes, Cs: Array, coefs: Any, width: int) -> str:
    """Write along the top how many columns are in use, if that varies, and return a note that says so."""
    places = np.unique(np.linspace(0, len(Cs) - 1, 7).round().astype(np.intp))
    counts = [len(np.unique(coefs[[k]].indices % width)) for k in places]
    if len(set(counts)) == 1:
        return ""
    above = ax.secondary_xaxis("top")
    above.set_xticks(Cs[places], [f"{count:,}" for count in counts], size=8.5)
    above.minorticks_off()
    return "The numbers along the top count the columns in use."


def validation_curve(
    fitted: Any, X: Any = None, y: Any = None, *, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """The held-out score against C, with a band of one standard error.

    `fitted` is a search such as `LogisticRegressionCV`, which brings its folds' scores; or a
    `regularization_path`, with rows that it has not seen, scored by a `metric` as in `compare`.
    """
    if not isinstance(fitted, RegularizationPath):
        if X is not None or metric is not None:
            raise ValueError(
                "Only a regularization_path takes rows and a metric. A search has its own scores."
            )
        return _of_search(fitted, ax)
    if X is None:
        raise ValueError("Give rows that the path has not seen, as X and y.")
    subject = subject_of(_checked(fitted)[-1], X, y)
    totals = np.bincount(subject.labels, subject.weights, len(subject.classes))
    chosen = Aim(None, metric).metric_for(subject.classes, totals)[0]
    if chosen.is_loss and not subject.rule.has_probabilities:
        raise ValueError("Log loss needs probabilities, and this path's models give none.")
    scores, errors = np.empty((2, len(fitted)))
    for k, estimator in enumerate(fitted):
        held_out = predictions_of(model_of(estimator), subject.X, subject.classes, subject.labels)
        values = chosen.by_row([replace(held_out, weights=subject.weights)])
        scores[k], errors[k] = values.mean(), values.std() / np.sqrt(len(values))
    if np.isnan(scores).all():
        raise ValueError(f"The {chosen.title} needs held-out rows of two classes.")
    ax, best = canvas.axes(ax), int(np.nanargmax(scores))
    _band(ax, fitted.Cs, chosen.shown(1) * scores, errors, 0)
    ax.plot(fitted.Cs[best], chosen.shown(scores[best]), gid="best", **RING)
    notes = [f"Of {len(subject.labels):,} rows. The band reaches one standard error."]
    notes.append("The best score flatters its model, since these rows chose it.")
    if hyperplanes_of(subject.rule) is not None:
        notes.append(_count_columns(ax, fitted.Cs, fitted.coefs(), subject.X.shape[1]))
    meaning = f"held-out {chosen.title}{': less is better' * chosen.is_loss}"
    title = f"The best on these rows is C={fitted.Cs[best]:.3g}"
    return canvas.finish(ax, title, _ACROSS, meaning, notes, [key("best", **RING)])


def _of_search(searched: Any, ax: Axes | None) -> Axes:
    results, sign, meaning = cross_validated(searched)
    settings = results["params"]
    if "C" not in settings[0]:
        raise ValueError("This search does not vary C. Draw it with search.")
    others = [name for name in settings[0] if name != "C" and len({each[name] for each in settings}) > 1]
    curves: dict[str, list[int]] = {}
    for k in sorted(range(len(settings)), key=lambda k: settings[k]["C"]):
        curves.setdefault(worded({name: settings[k][name] for name in others}), []).append(k)
    n_folds = sum(name.startswith("split") and name.endswith("_test_score") for name in results)
    Cs, scores = np.array([each["C"] for each in settings]), sign * results["mean_test_score"]
    errors, ax, keys = results["std_test_score"] / np.sqrt(max(1, n_folds - 1)), canvas.axes(ax), []
    for number, (name, own) in enumerate(curves.items()):
        _band(ax, Cs[own], scores[own], errors[own], number)
        keys += [key(name, **canvas.line_style(number))] * bool(name)
    best = int(np.argmin(results["rank_test_score"]))
    ax.plot(Cs[best], scores[best], gid="best", **RING)
    title = f"The search chose {worded({name: settings[best][name] for name in ['C', *others]})}"
    notes = [f"A band reaches one standard error of the mean of {n_folds} folds."]
    notes += getattr(searched, "edges_", ())
    return canvas.finish(ax, title, _ACROSS, meaning, notes, [*keys, key("best", **RING)])


def _band(ax: Axes, Cs: Array, scores: Array, errors: Array, number: int) -> None:
    ax.set_xscale("log")
    ax.plot(Cs, scores, marker="o" if len(Cs) <= 30 else "", markersize=4, **canvas.line_style(number))
    ax.fill_between(Cs, scores - errors, scores + errors, color=colour(number), alpha=0.15, linewidth=0)

"""What a model's scores are worth at every threshold: ROC, precision against recall, and calibration."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import log_softmax
from scipy.stats import rankdata
from sklearn.metrics import auc, precision_recall_curve, roc_curve

from separatrix.matrix.types import Array
from separatrix.plots import canvas, views
from separatrix.plots.canvas import GREY, INK, PALE, colour, key
from separatrix.plots.naming import shortened
from separatrix.plots.scoring import outcomes_of
from separatrix.plots.subjects import labels_of, places_of, subject_of
from separatrix.selection.comparison import Comparison

_NAMED_IN_A_CROWD = 4
_Z = 1.96


@dataclass(frozen=True)
class _Scored:
    """Rows, and each method's scores or probabilities for them: of the second class, or of each of many.

    Attributes
    ----------
    positive : the position of the class that matters, if one does.
    points : by method, the recall and precision of that class as the method predicts it.
    """

    classes: Array
    labels: Array
    weights: Array
    values: dict[str, Array]
    positive: int | None
    points: dict[str, tuple[Any, Any]]
    notes: list[str]

    def contests(self, positive: int | None) -> list[tuple[str, Array, Array]]:
        """For each curve: its name, which rows it looks for, and scores that are high for those."""
        names, first = shortened(self.classes, 24), next(iter(self.values.values()))
        if positive is None:
            return [(names[k], self.labels == k, first[:, k]) for k in np.unique(self.labels)]
        if not (is_positive := self.labels == positive).any():
            raise ValueError(f"No row is of the class {self.classes[positive]}.")
        sign = 1 if positive else -1
        return [
            (name or names[positive], is_positive, each[:, positive] if each.ndim == 2 else sign * each)
            for name, each in self.values.items()
        ]

    def title(self, positive: int | None) -> str:
        names, method = shortened(self.classes), next(iter(self.values))
        if positive is None:
            return f"each class against the rest{f', by {method}' * bool(method)}"
        return f"{names[positive]} against {names[1 - positive] if len(names) == 2 else 'the rest'}"


def _scored(model: Any, X: Any, y: Any, method: str | None, named: Any, what: str) -> _Scored:
    """`named` is the label of the positive class, if the caller gave one."""
    if isinstance(model, Comparison):
        scored = _held_out(model, X, y, method, what)
        positive = scored.positive if named is None else places_of([named], scored.classes)[0]
        return scored if positive == scored.positive else replace(scored, positive=positive, points={})
    subject = subject_of(model, X, y)
    rule, labels, is_pair = subject.rule, subject.labels, len(subject.classes) == 2
    if what == "scores":
        values = np.clip(rule.scores(subject.X), -1e30, 1e30)
        values = log_softmax(values, axis=1) if not is_pair and rule.has_probabilities else values
    elif rule.has_probabilities:
        values = subject.estimator.predict_proba(subject.X)[:, 1 if is_pair else slice(None)]
    else:
        name = type(subject.estimator).__name__
        raise ValueError(
            f"This {name} gives no probabilities. Logistic, Fisher and SVC(probability=True) do."
        )
    weights = np.ones(len(labels)) if subject.weights is None else subject.weights
    positive = subject.model.positive if named is None else places_of([named], subject.classes)[0]
    points = {}
    if positive is None and is_pair:
        positive = int(2 * weights @ labels <= weights.sum())
    if positive is not None and what == "scores":
        flagged, sought = weights * (subject.predicted() == positive), labels == positive
        if found := flagged @ sought:
            points[""] = found / (weights @ sought), found / flagged.sum()
    own = weights > 0
    return _Scored(subject.classes, labels[own], weights[own], {"": values[own]}, positive, points, [])


def _held_out(comparison: Comparison, X: Any, y: Any, method: str | None, what: str) -> _Scored:
    outcomes = {n: o for n, o in outcomes_of(comparison, method).items() if getattr(o, what) is not None}
    if not outcomes:
        raise ValueError(
            f"This comparison has no held-out {what}: the methods give none, or there were too many to keep."
        )
    if X is not None:
        labels_of(X, y, comparison.classes, comparison.n_rows)  # It refuses rows other than those compared.
    weights = np.ones(len(comparison.actual)) if comparison.weights is None else comparison.weights
    own = weights > 0
    values = {name: np.clip(getattr(each, what)[own], -1e30, 1e30) for name, each in outcomes.items()}
    points = {name: (each.recall, each.precision) for name, each in outcomes.items() if each.recall}
    notes = ["Rows count by their weights."] * (comparison.weights is not None)
    if what == "scores" and comparison.n_folds > 1:
        notes.append("Curves pool all the held-out rows, so an area can differ from the mean over folds.")
    actual = comparison.actual[own]
    return _Scored(comparison.classes, actual, weights[own], values, comparison.positive, points, notes)


def roc(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    method: str | None = None,
    positive: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """ROC curves: one for each method of a comparison or, with many classes, for each against the rest."""
    scored = _ranked(model, X, y, method, positive)
    positive = scored.positive if len(scored.classes) == 2 or positive is not None else None
    curves = []
    for name, sought, scores in scored.contests(positive):
        false, true, _ = roc_curve(sought, scores, sample_weight=scored.weights)
        curves.append((name, false, true, auc(false, true)))
    ax = canvas.axes(ax)
    keys = [*_draw(ax, curves), _reference(ax, [0, 1], "chance")]
    title = f"ROC: {scored.title(positive)}"
    return canvas.finish(ax, title, "false positive rate", "true positive rate", scored.notes, keys)


def precision_recall(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    method: str | None = None,
    positive: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Precision against recall of the class that matters, with a mark at the threshold in use.

    With many classes of which none is named as positive, there is a curve for each.
    """
    scored, curves = _ranked(model, X, y, method, positive), []
    positive, notes = scored.positive, ["Each area is an average precision.", *scored.notes]
    for name, sought, scores in scored.contests(positive):
        precision, recall, _ = precision_recall_curve(sought, scores, sample_weight=scored.weights)
        curves.append((name, recall, precision, -np.diff(recall) @ precision[:-1]))
    ax = canvas.axes(ax)
    keys = _draw(ax, curves, drawstyle="steps-post")
    ring: dict[str, Any] = {"marker": "o", "markersize": 9, "markeredgecolor": INK, "markeredgewidth": 1.3}
    for k, name in enumerate(scored.values):
        if name in scored.points:
            ax.plot(*scored.points[name], color=colour(k), zorder=6 - k / 10, gid="threshold", **ring)
    if scored.points:
        keys.append(key("at the threshold", markerfacecolor="white", **ring))
        if isinstance(model, Comparison) and model.n_folds > 1:
            notes.append("A mark is where the folds' own thresholds led, and may lie off its curve.")
    if positive is not None:
        share = np.average(scored.labels == positive, weights=scored.weights)
        keys.append(_reference(ax, [share, share], f"chance, {share:.3g}"))
    title = f"Precision and recall: {scored.title(positive)}"
    axes = "recall: the share of the class found", "precision: the share of alarms that are right"
    return canvas.finish(ax, title, *axes, notes, keys)


def _ranked(model: Any, X: Any, y: Any, method: str | None, named: Any) -> _Scored:
    scored = _scored(model, X, y, method, named, "scores")
    if np.ptp(scored.labels) == 0:
        raise ValueError("This curve needs rows of two classes or more.")
    return scored


def _draw(ax: Axes, curves: list[tuple[str, Array, Array, float]], **look: Any) -> list[Any]:
    """Of more curves than a legend can list, those with the least area are named."""
    keys, n_named = [], len(curves)
    if n_named > canvas.MOST_KEYS:
        curves, n_named = sorted(curves, key=lambda curve: curve[3]), _NAMED_IN_A_CROWD
    for number, (name, across, up, area) in enumerate(curves[:n_named]):
        style: dict[str, Any] = look | canvas.line_style(number) | {"zorder": 4 - number / 10}
        keys += ax.plot(across, up, label=f"{name}, area {area:.3f}", **style)
    for _, across, up, _ in curves[n_named:]:
        ax.plot(across, up, color=PALE, linewidth=0.7, **look)
    if n_named < len(curves):
        keys.append(key(f"{len(curves) - n_named:,} with more area", color=PALE, linewidth=0.7))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return keys


def _reference(ax: Axes, heights: Any, name: str) -> Any:
    return ax.plot([0, 1], heights, color=GREY, linewidth=0.8, linestyle=(0, (1, 3)), label=name, zorder=1)[0]


def calibration(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    bins: int = 10,
    method: str | None = None,
    positive: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Predicted probabilities against how often they come true, in bins of equally many rows.

    The probability is that of the class that matters or, among many of which none does, of the likeliest.
    """
    if bins < 1:
        raise ValueError(f"bins must be at least 1, not {bins}.")
    scored = _scored(model, X, y, method, positive, "probabilities")
    positive, ax, keys, highest = scored.positive, canvas.axes(ax), [], 1e-3
    for number, (name, chances) in enumerate(scored.values.items()):
        if positive is None:
            forecast, came_true = chances.max(axis=1), scored.labels == chances.argmax(axis=1)
        else:
            forecast = chances[:, positive] if chances.ndim == 2 else chances if positive else 1 - chances
            came_true = scored.labels == positive
        predicted, observed, counts = _binned(forecast, came_true, scored.weights, bins)
        low, high = _wilson(observed, counts)
        ax.vlines(predicted, low, high, color=colour(number), linewidth=1, alpha=0.45)
        look: dict[str, Any] = canvas.line_style(number) | {"marker": canvas.marker(number), "markersize": 5}
        keys += ax.plot(predicted, observed, label=name or "observed", zorder=3, clip_on=False, **look)
        highest = max(highest, high.max(), predicted.max())
    keys.append(_reference(ax, [0, 1], "perfect"))
    notes = [f"There are up to {bins} bins of equally many rows. Bars are 95% Wilson intervals."]
    notes += scored.notes
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if positive is not None and views.rare(scored.labels, len(scored.classes))[positive]:
        _magnify(ax, min(1, 1.1 * highest))
        notes.append("The axes are square-root scales, which spread out small probabilities.")
    event = "the likeliest class" if positive is None else shortened(scored.classes)[positive]
    title = "Calibration" + " on held-out rows" * isinstance(model, Comparison)
    return canvas.finish(ax, title, f"predicted probability of {event}", "share that came true", notes, keys)


def _binned(forecast: Array, came_true: Array, weights: Array, bins: int) -> tuple[Array, Array, Array]:
    """Each bin's mean forecast, its share that came true, and the count of equal rows that it is worth."""
    places = np.unique((rankdata(forecast) - 1) * bins // len(forecast), return_inverse=True)[1]
    totals, predicted, observed, squares = (
        np.bincount(places, weights * each) for each in (1, forecast, came_true, weights)
    )
    return predicted / totals, observed / totals, totals**2 / squares


def _wilson(shares: Array, counts: Array) -> tuple[Array, Array]:
    middle = (shares * counts + _Z**2 / 2) / (counts + _Z**2)
    reach = _Z * np.sqrt(shares * (1 - shares) * counts + _Z**2 / 4) / (counts + _Z**2)
    return middle - reach, middle + reach


def _magnify(ax: Axes, top: float) -> None:
    roots = (lambda p: np.sign(p) * np.sqrt(np.abs(p))), (lambda root: root * np.abs(root))
    ticks = [tick for share in (0, 0.04, 0.2, 0.5, 0.9) if (tick := float(f"{share * top:.1g}")) <= top]
    ax.set_xscale("function", functions=roots)
    ax.set_yscale("function", functions=roots)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set(xlim=(0, top), ylim=(0, top))

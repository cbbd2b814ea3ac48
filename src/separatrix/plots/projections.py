"""Fisher's projection: densities and thresholds on one direction, or the classes on the first two."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.polynomial import polynomial

from separatrix.estimators.fisher import LinearDiscriminantAnalysis
from separatrix.matrix.types import Array
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.plots import canvas, views
from separatrix.plots.canvas import INK, colour, key
from separatrix.plots.contrasts import contrast_of
from separatrix.plots.naming import shortened
from separatrix.plots.subjects import Subject, subject_of
from separatrix.preparation.notes import counted


def projection(model: Any, X: Any, y: Any = None, *, classes: Any = None, ax: Axes | None = None) -> Axes:
    """The rows as a fitted `LinearDiscriminantAnalysis` projects them.

    One direction gives each class's density, and the thresholds. More give the first two directions or,
    with a pair of `classes`, the densities along the direction that parts that pair.
    """
    subject = subject_of(model, X, y)
    fisher = subject.estimator
    if not isinstance(fisher, LinearDiscriminantAnalysis):
        raise TypeError(
            f"projection takes a LinearDiscriminantAnalysis. For {type(fisher).__name__}, use boundary."
        )
    if not fisher.scalings_.shape[1]:
        raise ValueError("The classes have the same mean, so there is no direction to project on.")
    if classes is not None and len(subject.classes) > 2:
        return _pair(ax, subject, classes)
    if fisher.scalings_.shape[1] > 1:
        return _plane(canvas.axes(ax), subject)
    places = fisher.transform(subject.X)[:, 0]
    thresholds = _thresholds(subject, places)
    note = "The classifier uses further directions too, so it has no threshold on this one."
    names, note = subject.classes.tolist(), note if thresholds is None else ""
    return _densities(canvas.axes(ax), _title(subject), places, subject.labels, names, thresholds, note)


def _pair(ax: Axes | None, subject: Subject, classes: Any) -> Axes:
    contrast = contrast_of(subject, classes)
    if not isinstance(plane := contrast.rule, Hyperplanes):
        raise ValueError('With variance="per_class", no one direction parts a pair of classes. Use boundary.')
    places = plane.scores(subject.X[contrast.rows]) / (np.linalg.norm(plane.coef) or 1)
    sides = (contrast.signs > 0).astype(np.intp)
    note = "The direction is that of this pair's boundary, and is measured from it."
    return _densities(
        canvas.axes(ax), _title(subject), places, sides, list(contrast.names), np.zeros(1), note
    )


def _thresholds(subject: Subject, places: Array) -> Array | None:
    """Where the likeliest class changes; None unless the scores depend on this direction alone."""
    rule, rows = subject.rule, views.sample(subject.labels)
    scores = np.maximum(rule.scores(subject.X[rows]), -1e100)  # A prior of 0 scores -inf.
    scores = np.column_stack([np.full(len(rows), subject.model.cut), scores]) if scores.ndim == 1 else scores
    middle, width = places.mean(), np.ptp(places) or 1
    powers = polynomial.polyvander((places[rows] - middle) / width, 1 if isinstance(rule, Hyperplanes) else 2)
    terms = np.linalg.lstsq(powers, scores)[0]
    if (abs(powers @ terms - scores) > 1e-4 * abs(scores).max(axis=0)).any():
        return None
    low, high = views.window(views.bulk(places, subject.labels))
    line = np.linspace(low, high, 20_001)
    winners = polynomial.polyval((line - middle) / width, terms).argmax(axis=0)
    return line[np.flatnonzero(np.diff(winners))] + (line[1] - line[0]) / 2


def _densities(
    ax: Axes, title: str, places: Array, labels: Array, names: list[Any], thresholds: Array | None, note: str
) -> Axes:
    low, high = views.window(views.bulk(places, labels))
    is_near, words = (places >= low) & (places <= high), shortened(names, 24)
    beyond = f"Rows that lie far beyond the axis ({np.sum(~is_near):,}) are left out." * (not is_near.all())
    places, labels = places[is_near], labels[is_near]
    is_by_class = views.rare(labels, len(names))[labels].any()  # By its share, a rare class would not show.
    edges = np.linspace(low, high, int(np.clip(2 * np.sqrt(len(places)), 12, 80)))
    line, width, keys = np.linspace(low, high, 400), edges[1] - edges[0], []
    for k in np.unique(labels):
        own = places[labels == k]
        total = len(own) if is_by_class else len(places)
        heights = np.histogram(own, edges)[0] / (total * width)
        ax.stairs(heights, edges, fill=True, color=colour(k), alpha=0.3, linewidth=0)
        if (spread := own.std()) > width / 10:
            bell = np.exp(-(((line - own.mean()) / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi))
            ax.plot(line, bell * len(own) / total, **canvas.line_style(k))
        keys.append(key(words[k], **canvas.line_style(k)))
    keys = keys if len(keys) <= 2 * canvas.MOST_KEYS else []
    if thresholds is not None and len(thresholds):
        for threshold in thresholds:
            ax.axvline(threshold, color=INK, linewidth=1.4, gid="threshold")
        keys.append(key("threshold", color=INK, marker="|", markersize=12, markeredgewidth=1.4))
    ax.set_xlim(low, high)
    legend = "Bars count the rows; each curve is the Gaussian with its class's mean and variance."
    height = "density within each class" if is_by_class else "density \N{MULTIPLICATION SIGN} class's share"
    return canvas.finish(ax, title, "Fisher's direction", height, [legend, note, beyond], keys)


def _plane(ax: Axes, subject: Subject) -> Axes:
    fisher, shown = subject.estimator, views.sample(subject.labels)
    points, shares = fisher.transform(subject.X[shown]), fisher.explained_variance_ratio_
    points, beyond = canvas.framed(ax, points[:, :2], subject.labels[shown])
    keys = canvas.classes_as_dots(ax, points, subject.labels[shown], subject.classes.tolist())
    x, y = (f"direction {k + 1} ({shares[k]:.0%} of the spread between classes)" for k in range(2))
    others = f"These are 2 of {len(shares)} directions: classes that overlap here may part along the others."
    notes = [others * (len(shares) > 2), canvas.NAMED_IN_PLACE * (not keys), beyond]
    notes.append(views.sampling_note(len(shown), len(subject.labels)))
    return canvas.finish(ax, _title(subject), x, y, notes, keys)


def _title(subject: Subject) -> str:
    return f"Fisher's projection of {counted(subject.model.schema.width, 'column')}"

"""The proof that no plane separates two classes: one point in both their convex hulls."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import ConvexHull, QhullError

from separatrix.estimators.separability import separability
from separatrix.matrix.storage import dense
from separatrix.matrix.types import Array, Rows
from separatrix.plots import canvas, views
from separatrix.plots.canvas import INK, colour, key, marker
from separatrix.plots.naming import shortened
from separatrix.plots.subjects import pair_of
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model
from separatrix.solvers.separability.hulls import Witness

_MOST_TAGS = 6


def witness(X: Any, y: Any = None, *, classes: Any = None, ax: Axes | None = None) -> Axes:
    """Rows of each class whose weighted means coincide. Classes that are separable raise a `ValueError`.

    `X` and `y` are rows and labels, or a table. `classes` is a pair; by default, the first inseparable one.
    """
    table = as_table(X, y)
    model = Model.prepare(None, table)
    names, labels = table.classes, table.labels
    prepared = model.prepared(table.X)
    pair, rows, proof = _first_proof(prepared, labels, names, classes)
    sides = (labels[rows] == pair[1]).astype(np.intp)
    shown = np.union1d(views.sample(sides), proof.rows)
    points, (x_name, y_name) = _places(model, prepared[rows[shown]], sides[shown])
    ends, ax, width = points[np.searchsorted(shown, proof.rows)], canvas.axes(ax), prepared.shape[1]
    common, words = proof.weights @ ends / 2, shortened(names[list(pair)], 28)
    pinned, beyond = canvas.framed(ax, points, sides[shown], ends)

    keys = []
    for side in (0, 1):
        own = points[sides[shown] == side]
        look: dict[str, Any] = {"color": colour(side), "marker": marker(side)}
        canvas.dots(ax, pinned[sides[shown] == side], len(points), alpha=0.35, **look)
        _hull(ax, own, colour(side))
        takes_part = (proof.signs > 0) == side
        for end, weight in zip(ends[takes_part], proof.weights[takes_part], strict=True):
            ax.plot(*np.transpose([end, common]), color=colour(side), linewidth=0.3 + 2.5 * weight, zorder=3)
        areas = 18 + 110 * proof.weights[takes_part]
        across, up = ends[takes_part].T
        ax.scatter(across, up, areas, edgecolors=INK, zorder=4, gid="witness", **look)
        keys.append(key(words[side], **look))
    star: dict[str, Any] = {"marker": "*", "color": INK, "markerfacecolor": "white", "markersize": 14}
    ax.plot(*common, zorder=7, gid="common", **star)
    keys.append(key("row of the proof", marker="o", color=INK, markerfacecolor="white"))
    keys.append(key("point in both hulls", **star))
    _tag(ax, ends, common, proof, table.rows[rows[proof.rows]])

    title = f"No plane separates {words[0]} from {words[1]}"
    notes = [
        f"The star is a weighted mean of {np.sum(proof.signs < 0):,} rows of one class, and also of "
        f"{np.sum(proof.signs > 0):,} of the other, so it would lie on both sides of a separating plane.",
        f"This is a projection: the two means agree in all {width:,} columns, not just here." * (width > 2),
        f"Tags give the weights{f' of the heaviest {_MOST_TAGS}' * (len(ends) > _MOST_TAGS)}.",
        views.sampling_note(len(shown), len(rows)),
        beyond,
    ]
    return canvas.finish(ax, title, x_name, y_name, notes, keys)


def _first_proof(
    X: Rows, labels: Array, names: Array, classes: Any
) -> tuple[tuple[int, int], Array, Witness]:
    doubt = ""
    for pair in combinations(range(len(names)), 2) if classes is None else [pair_of(classes, names)]:
        rows = np.flatnonzero(np.isin(labels, pair))
        answer = separability(X[rows], labels[rows])
        if answer.witness is not None:
            return pair, rows, answer.witness
        doubt = doubt or answer.doubt
    raise ValueError(
        f"There is no witness: {doubt or 'the classes are separable. Draw the plane with boundary.'}"
    )


def _places(model: Model, X: Rows, sides: Array) -> tuple[Array, list[str]]:
    """Any linear view keeps the two means together."""
    centre, scale = model.units()
    names = shortened(model.names()[:2], 48)
    if X.shape[1] == 2:
        return dense(X) * scale + centre, names
    if X.shape[1] == 1:
        return np.column_stack([dense(X) * scale + centre, np.zeros(len(sides))]), [*names, ""]
    between = X.T @ np.where(sides, 1 / sides.sum(), -1 / (1 - sides).sum())
    points = views.edge_on(X, X @ (between / (np.linalg.norm(between) or 1)), (centre, scale))
    return points, ["from one class's mean towards the other's", views.SPREAD]


def _hull(ax: Axes, points: Array, shade: str) -> None:
    try:
        corners = points[ConvexHull(points).vertices]
    except QhullError:  # The points lie on one line.
        corners = points[np.lexsort(points.T)[[0, -1]]]
    ax.fill(*corners.T, facecolor=(shade, 0.07), edgecolor=(shade, 0.6), linewidth=0.8, zorder=0)


def _tag(ax: Axes, ends: Array, common: Array, proof: Witness, numbers: Array) -> None:
    weights = proof.weights
    heaviest = np.argsort(-weights, kind="stable")[:_MOST_TAGS]
    words = [f"row {numbers[k]}: {weights[k]:.2g}" for k in heaviest]
    places = canvas.apart(ax, ends[heaviest], words, np.vstack([ends, common]))
    for k, word, place in zip(heaviest, words, places, strict=True):
        canvas.tag(ax, word, ends[k], place, colour(int(proof.signs[k] > 0)))

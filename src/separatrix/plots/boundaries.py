"""The boundary between classes, with an SVM's margins, support vectors and slacks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from scipy.ndimage import gaussian_filter
from sklearn.utils import get_tags

from separatrix.diagnostics.kkt import KINDS, KKT
from separatrix.matrix.storage import dense
from separatrix.matrix.types import Array
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.plots import canvas, views
from separatrix.plots.canvas import GREY, INK, colour, key, label
from separatrix.plots.contrasts import Contrast, conditions, contrast_of
from separatrix.plots.naming import shortened
from separatrix.plots.subjects import Subject, subject_of
from separatrix.preparation.notes import counted

_KIND_MARKERS = dict(zip(KINDS, ".osvX*", strict=True))
_MOST_SLACKS = 60
_SIDE = 240
_WASH = 0.09
_UNMARKED = "No support vectors are marked: these are not the model's training rows and weights."


def boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    classes: Any = None,
    edge_on: bool = False,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows and the boundary: as they are for two columns, otherwise with the boundary seen edge on.

    Parameters
    ----------
    model : a fitted estimator or `Model`.
    X, y : rows and labels, or a table. Support vectors are marked if these are the training rows.
    classes : the pair to draw or, for `LinearSVC`, one class to set against the rest. By default, two
        columns show every class, and more show the pair that is most often confused.
    edge_on : put the score on the horizontal axis even for two columns, which shows a kernel's slacks.
    sample_weight : the weights that an SVM was fitted with; by default, a table's own.
    """
    subject = subject_of(model, X, y)
    is_flat = subject.X.shape[1] == 2 and not edge_on and not get_tags(subject.estimator).input_tags.pairwise
    if is_flat and classes is None and len(subject.classes) > 2:
        return _regions(canvas.axes(ax), subject)
    contrast = contrast_of(subject, classes)
    sample_weight = subject.weights if sample_weight is None else sample_weight
    report, ax = conditions(subject, contrast, sample_weight), canvas.axes(ax)
    shown = views.sample((contrast.signs > 0).astype(np.intp))
    rows, signs = subject.X[contrast.rows[shown]], contrast.signs[shown]
    scores = contrast.rule.scores(rows)
    sides = (signs > 0).astype(np.intp)
    view = (_flat if is_flat else _edge_on)(subject, contrast, rows, scores)
    points, beyond = canvas.framed(ax, view.points, sides, view.landmarks)
    grid = _lattice(ax)
    _draw_field(ax, grid, view.field(grid).reshape(_SIDE, _SIDE), contrast)
    notes = [view.note, contrast.remark, views.sampling_note(len(shown), len(contrast.rows)), beyond]

    lines = [key("boundary" if contrast.cut is None else "threshold", color=INK)]
    lines += [key("margins", color=GREY, linestyle="--", linewidth=1)] * (contrast.problem is not None)
    if report is None:
        keys = canvas.classes_as_dots(ax, points, sides, contrast.names)
        notes += [_UNMARKED] * (contrast.problem is not None)
    else:
        kinds = np.full(len(subject.labels), KINDS[0], object)
        kinds[report.rows] = report.kind
        keys = _by_kind(ax, points, signs, kinds[contrast.rows[shown]], contrast, report)
        notes.append(f"{np.count_nonzero(report.alpha):,} of {len(report.rows):,} rows are support vectors.")
    if contrast.problem is not None:
        lines += _slacks(ax, view.points, signs, scores, view.step, notes)
    title = " against ".join(shortened(contrast.names[::-1]))
    if not is_flat and subject.X.shape[1] > 1:
        title += f": a projection of {counted(subject.model.schema.width, 'column')}"
    return canvas.finish(ax, title, view.names[0], view.names[1], notes, [*keys, *lines])


@dataclass(frozen=True)
class _View:
    """A way to lay the rows out on two axes, which have `names`.

    Attributes
    ----------
    field : the score at any places.
    step : the move that raises a score by 1, if there is one.
    landmarks : places to keep in view, beside the rows' `points`.
    """

    points: Array
    field: Callable[[Array], Array]
    step: Array | None
    names: list[str]
    landmarks: Any = ()
    note: str = ""


def _flat(subject: Subject, contrast: Contrast, rows: Any, scores: Array) -> _View:
    centre, scale = subject.model.units()
    w = contrast.rule.coef[0] if isinstance(contrast.rule, Hyperplanes) else None
    step = None if w is None or not w.any() else scale * w / (w @ w)
    points, names = dense(rows) * scale + centre, shortened(subject.model.names(), 48)
    return _View(points, lambda places: contrast.rule.scores((places - centre) / scale), step, names)


def _edge_on(subject: Subject, contrast: Contrast, rows: Any, scores: Array) -> _View:
    points, height = views.edge_on(rows, scores, subject.model.units()), views.SPREAD
    note = (
        "The boundary is seen edge on, so each row's side and score are exact. Height only spreads them out."
    )
    if rows.shape[1] == 1:
        height, note = label(subject.model.names()[0], 48), ""
    levels = [contrast.cut or 0, *([] if contrast.problem is None else [-1, 1])]
    landmarks = [[level, np.median(points[:, 1])] for level in levels]
    names = ["score g(x)", height]
    return _View(points, lambda places: places[:, 0], np.array([1.0, 0]), names, landmarks, note)


def _lattice(ax: Axes) -> Array:
    return views.lattice(np.transpose([ax.get_xlim(), ax.get_ylim()]), _SIDE)


def _draw_field(ax: Axes, grid: Array, field: Array, contrast: Contrast) -> None:
    across, up = grid.T.reshape(2, _SIDE, _SIDE)
    cut = contrast.cut or 0
    bound = abs(field).max() + abs(cut) + 1
    ax.contourf(across, up, field, [-bound, cut, bound], colors=[colour(0), colour(1)], alpha=_WASH, zorder=0)
    ax.contour(across, up, field, [cut], colors=INK, linewidths=1.6, zorder=5).set_gid("boundary")
    if contrast.problem is not None:
        margins = ax.contour(across, up, field, [-1, 1], colors=GREY, linewidths=1, linestyles="--", zorder=1)
        margins.set_gid("margins")


def _by_kind(
    ax: Axes, points: Array, signs: Array, kinds: Array, contrast: Contrast, report: KKT
) -> list[Any]:
    """Colour gives the class, and shape the kind of row."""
    words, sides = shortened(contrast.names, 24), (signs > 0).astype(np.intp)
    keys = [key(words[k], color=colour(k), marker="s", markersize=9) for k in (0, 1)]
    is_rare = views.rare(sides, 2)[sides]
    colours = np.where(signs > 0, colour(1), colour(0))
    for kind, shape in _KIND_MARKERS.items():
        if not (count := np.count_nonzero(report.kind == kind)):
            continue
        own, is_vector = kinds == kind, kind != KINDS[0]
        edge = 0.6 if np.count_nonzero(kinds != KINDS[0]) < 250 else 0.2
        style = {"edgecolors": INK, "linewidths": edge, "alpha": 0.9, "zorder": 4} if is_vector else {}
        size = {"*": 3.2, "X": 2.4, ".": 2.2}.get(shape, 1.6)
        common, rare = own & ~is_rare, own & is_rare
        canvas.dots(ax, points[common], len(points), size, c=colours[common], marker=shape, gid=kind, **style)
        if rare.any():
            canvas.rare_dots(ax, points[rare], size, c=colours[rare], marker=shape, gid=kind)
        look = {"color": INK if is_vector else GREY, "markerfacecolor": "white" if is_vector else GREY}
        keys.append(key(f"{kind} ({count:,})", marker=shape, **look))
    return keys


def _slacks(
    ax: Axes, points: Array, signs: Array, scores: Array, step: Array | None, notes: list[str]
) -> list[Any]:
    """Join each row that falls short of its margin to that margin."""
    slacks = 1 - signs * scores
    short = np.flatnonzero(slacks > 1e-3)
    if step is None or not len(short):
        return []
    if len(short) > _MOST_SLACKS:
        short = np.random.default_rng(0).choice(short, _MOST_SLACKS, replace=False)
        notes.append(f"A random {_MOST_SLACKS} of the slacks are drawn.")
    ends = points[short] + (signs * slacks)[short, None] * step
    colours = np.where(signs[short] > 0, colour(1), colour(0))
    segments = list(np.stack([points[short], ends], axis=1))
    lines = LineCollection(segments, colors=list(colours), linewidths=0.7, alpha=0.6, zorder=1, gid="slacks")
    ax.add_collection(lines, autolim=False)
    return [key("slack", color=GREY, linewidth=0.7)]


def _regions(ax: Axes, subject: Subject) -> Axes:
    shown, (centre, scale) = views.sample(subject.labels), subject.model.units()
    points, n_classes = dense(subject.X[shown]) * scale + centre, len(subject.classes)
    points, beyond = canvas.framed(ax, points, subject.labels[shown])
    grid = _lattice(ax)
    predicted = np.searchsorted(subject.classes, subject.estimator.predict((grid - centre) / scale))
    field, (across, up) = predicted.reshape(_SIDE, _SIDE), grid.T.reshape(2, _SIDE, _SIDE)
    washes = ListedColormap([colour(k) for k in range(n_classes)])
    extent = (*ax.get_xlim(), *ax.get_ylim())
    look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    ax.imshow(field, washes, vmin=-0.5, vmax=n_classes - 0.5, extent=extent, alpha=1.5 * _WASH, **look)
    for k in np.unique(field):
        smoothed = gaussian_filter(1.0 * (field == k), 1.2)  # To hide the lattice's steps.
        ax.contour(across, up, smoothed, [0.5], colors=INK, linewidths=0.8, zorder=3)
    keys = canvas.classes_as_dots(ax, points, subject.labels[shown], subject.classes.tolist())
    notes = [canvas.NAMED_IN_PLACE * (not keys), views.sampling_note(len(shown), len(subject.labels)), beyond]
    x, y = shortened(subject.model.names(), 48)
    return canvas.finish(ax, f"The regions of {n_classes:,} classes", x, y, notes, keys)

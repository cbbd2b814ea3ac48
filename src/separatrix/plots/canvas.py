"""The look that all figures share. Users' text goes through `label` and `finish`, and so stays text."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from separatrix.matrix.types import Array
from separatrix.plots import views
from separatrix.plots.naming import breadth, shortened, wrapped

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is lost on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
MARKERS = ("o", "^", "s", "D", "v", "P")
DASHES = ("-", "--", "-.", ":")
INK, GREY, PALE = "#1a1a1a", "#5c5c5c", "#c4c4c4"
RING: dict[str, Any] = {"marker": "o", "markersize": 13, "color": INK, "markerfacecolor": "none"}
SIZE = (7.6, 5.0)
NARROW = 3.7  # Inches: a phone's screen, less its margins.
MOST_KEYS = 10  # Classes or lines that a legend lists.
NAMED_IN_PLACE = "Names mark the classes' medians."

_MOST_NAMED = 60
_MOST_VECTOR_MARKS = 600
_LETTER = 0.56 / 72  # An ordinary letter's width in inches, for each point of its size.
_LEGEND_LINE = 13.2  # Points.
_AXES_SHARE = 0.775  # Of the width that a figure gives to axes and their words, before any layout.
_MOST_WRITTEN = 40


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def marker(k: int) -> str:
    return MARKERS[k % len(MARKERS)]


def line_style(k: int) -> dict[str, Any]:
    return {"color": colour(k), "linestyle": DASHES[k % len(DASHES)]}


def label(name: object, most: int = 32) -> str:
    """A lone name on one line. Names that are shown together go through `shortened`."""
    return shortened([name], most)[0]


def layout() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08)


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout=layout()).subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def inches(ax: Axes) -> Array:
    """The axes' width and height, before any layout."""
    return np.array(ax.bbox.size) / ax.figure.dpi


def is_narrow(ax: Axes) -> bool:
    """Whether there is no room beside the axes, as on a phone."""
    return bool(inches(ax)[0] < 0.8 * NARROW)


def size_for_lines(n_lines: int) -> tuple[float, float]:
    """For a chart with a line for each method or column."""
    return SIZE[0], 2.2 + 0.24 * n_lines


def key(words: str, **style: Any) -> Line2D:
    """An entry for a legend: a mark, or a line if `style` has no marker."""
    style.setdefault("linestyle", "none" if "marker" in style else "-")
    return Line2D([], [], label=words, **style)


def dots(ax: Axes, points: Array, crowd: int, size: float = 1.0, **style: Any) -> None:
    """Marks that shrink and fade as the `crowd` in the whole figure grows."""
    area, alpha = size * np.clip(700 / crowd**0.6, 7, 30), np.clip(14 / crowd**0.45, 0.5, 0.9)
    look: dict[str, Any] = {"alpha": alpha, "linewidths": 0, "zorder": 2} | style
    ax.scatter(points[:, 0], points[:, 1], area, rasterized=crowd > _MOST_VECTOR_MARKS, **look)


def rare_dots(ax: Axes, points: Array, size: float = 1.0, **style: Any) -> None:
    """Large, opaque and on top, however many rows the other classes have."""
    look = {"alpha": 1, "edgecolors": INK, "linewidths": 0.5, "zorder": 4.5}
    dots(ax, points, len(points), 1.4 * size, **style | look)


def framed(ax: Axes, points: Array, labels: Array, also: Any = ()) -> tuple[Array, str]:
    """Fit the axes to the bulk of the rows, and to the places in `also`.

    It returns the points with any far ones moved to the edge, where they are ringed, and a note of that.
    """
    low, high = views.bulk(points, labels)
    box = views.window(np.vstack([low, high, *also]))
    ax.set(xlim=box[:, 0], ylim=box[:, 1])
    inset = 0.02 * (box[1] - box[0])
    pinned = np.clip(points, box[0] + inset, box[1] - inset)
    if not (is_far := (pinned != points).any(axis=1)).any():
        return points, ""
    ring: dict[str, Any] = {"facecolors": "none", "edgecolors": INK, "linewidths": 0.7, "clip_on": False}
    ax.scatter(pinned[is_far, 0], pinned[is_far, 1], 130, zorder=5, gid="far", **ring)
    return pinned, f"Rings at the edge mark rows that lie far beyond it ({is_far.sum():,})."


def classes_as_dots(ax: Axes, points: Array, labels: Array, names: Sequence[Any]) -> list[Line2D]:
    """Draw each class, and return the legend's keys. Many classes are named where they lie instead."""
    present, is_rare = np.unique(labels), views.rare(labels, len(names))
    for k in present[np.argsort(-np.bincount(labels)[present], kind="stable")]:
        own, look = points[labels == k], {"color": colour(k), "marker": marker(k)}
        if len(present) > MOST_KEYS:
            dots(ax, own, len(points), 1.0, alpha=0.45, **look)
        elif is_rare[k]:
            rare_dots(ax, own, 1.0, **look)
        else:
            dots(ax, own, len(points), 1.0, **look)
    if len(present) <= MOST_KEYS:
        words = shortened(names, 24)
        return [key(words[k], color=colour(k), marker=marker(k)) for k in present]
    _name_in_place(ax, {k: np.median(points[labels == k], axis=0) for k in present[:_MOST_NAMED]}, names)
    return []


def _name_in_place(ax: Axes, centres: dict[int, Array], names: Sequence[Any]) -> None:
    words = shortened((names[k] for k in centres), 12)
    places = apart(ax, np.array(list(centres.values())), words, np.empty((0, 2)))
    for (k, centre), word, place in zip(centres.items(), words, places, strict=True):
        tag(ax, word, centre, place, colour(k))


def tag(ax: Axes, words: str, point: Array, place: Array, edge: str) -> None:
    """Boxed words at `place`, tied to `point`."""
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": edge}
    ax.plot(*np.transpose([point, place]), color=INK, linewidth=0.6, zorder=5, scalex=False, scaley=False)
    weight = "bold" if len(words) <= 2 else "normal"
    ax.annotate(words, tuple(place), bbox=box, zorder=6, ha="center", va="center", size=8, weight=weight)


def apart(ax: Axes, points: Array, words: Sequence[str], obstacles: Array) -> Array:
    """For each point, the nearest place inside the axes where its words cover no obstacle and no others."""
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    size = 0.85 * inches(ax)
    marks, taken = ((each - low) / (high - low) * size for each in (points, obstacles))
    turns = np.arange(600)  # A sunflower spiral covers the plane evenly, from the middle outwards.
    offsets = 0.07 * np.sqrt(turns)[:, None] * np.column_stack([np.cos(2.4 * turns), np.sin(2.4 * turns)])
    halves = np.full(taken.shape, 0.06)
    for mark, word in zip(marks, words, strict=True):
        half, tries = np.array([0.05 + 0.036 * breadth(word), 0.095]), mark + offsets
        collides = (abs(tries[:, None] - taken) < half + halves).all(axis=2).any(axis=1)
        is_outside = ((tries < half) | (tries > size - half)).any(axis=1)
        taken = np.vstack([taken, tries[np.argmin(collides + 2 * is_outside)]])
        halves = np.vstack([halves, half])
    return low + taken[len(obstacles) :] / size * (high - low)


def name_ticks(axis: Any, names: Sequence[Any], most: int = 32, step: int = 1, **style: Any) -> None:
    words = shortened(names, most)[::step]
    axis.set_ticks(range(0, len(names), step), words, parse_math=False, **style)


def name_lines(ax: Axes, names: Sequence[Any]) -> None:
    """Name each line of a chart, from the top down."""
    name_ticks(ax.yaxis, names, 24 if is_narrow(ax) else 44, size=8.5)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=3 if is_narrow(ax) else 6, steps=[1, 2, 5, 10])
    ax.grid(axis="y", color="#eeeeee")
    ax.set_axisbelow(True)


def finish(ax: Axes, title: str, x: str, y: str, notes: Sequence[str] = (), keys: Sequence[Any] = ()) -> Axes:
    """Add the words: a legend to the right, clear of the data, or under narrow axes; and last the notes."""
    width, size = inches(ax)[0] / _AXES_SHARE - 0.2, 9 if is_narrow(ax) else 10
    if is_narrow(ax):
        ax.tick_params(labelsize=8.5)
    texts = [ax.set_ylabel(wrapped(y, inches(ax)[1] / (size * _LETTER)), size=size, parse_math=False)]
    beside = ax.yaxis.get_tightbbox()
    indent = 0 if beside is None else max(0, (ax.bbox.x0 - beside.x0) / ax.figure.dpi - 0.06)
    texts.append(ax.set_xlabel(wrapped(x, (width - indent) / (size * _LETTER)), size=size, parse_math=False))
    # The title starts above the names at the left, so that long ones don't push it out of the figure.
    heading = ax.set_title(wrapped(title, width / (13 * _LETTER)), loc="left", size=11, weight="bold")
    heading.set_transform(heading.get_transform() + ScaledTranslation(-indent, 0, ax.figure.dpi_scale_trans))
    texts.append(heading)
    n_lines = 0
    if keys:
        words = [each.get_label() for each in keys]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
        if is_narrow(ax):
            n_columns = 2 if 2 * (max(map(breadth, words)) + 5) * 8.5 * _LETTER <= width else 1
            n_lines = -(-len(words) // n_columns)
            under = ScaledTranslation(-indent, -_depth(ax), ax.figure.dpi_scale_trans)
            place |= {"bbox_to_anchor": (0, 0), "bbox_transform": ax.transAxes + under, "ncols": n_columns}
            place |= {"borderaxespad": 0, "columnspacing": 1, "handletextpad": 0.5}
        legend = ax.legend(keys, words, frameon=False, fontsize=8.5, **place)
        texts += legend.get_texts()
        legend.set_in_layout(not is_narrow(ax))
    # Layout would narrow the axes to fit wide words under them, so it is given unseen ones as tall.
    below: dict[str, Any] = {"textcoords": "offset points", "va": "top", "size": 8, "color": GREY}
    anchor: Any = (ax.yaxis.get_tightbbox, ax.xaxis.label)
    drop = 7 + _LEGEND_LINE * n_lines
    if lines := wrapped(" ".join(" ".join(notes).split()), width / (8 * _LETTER)):
        ax.annotate(lines, (0, 0), (0, -drop), anchor, gid="note", **below).set_in_layout(False)
    if lines or n_lines:
        spacer = "\n".join("|" * (lines.count("\n") + 1))
        ax.annotate(spacer, (0, 0), (0, -drop - 1), anchor, alpha=0, **below)
    for text in [*texts, *ax.texts]:
        text.set_parse_math(False)
    return ax


def _depth(ax: Axes) -> float:
    """How many inches the ticks and the name of the horizontal axis take."""
    box = ax.xaxis.get_tightbbox()
    return 0 if box is None else (ax.bbox.y0 - box.y0) / ax.figure.dpi


def cells(
    ax: Axes,
    shades: Array,
    rows: Sequence[Any],
    columns: Sequence[Any],
    meaning: str,
    words: Callable[[int, int], str] | None = None,
    **look: Any,
) -> None:
    """A table of numbers as shaded cells. `words(row, column)` is written in each, if it has room."""
    image = ax.imshow(shades, aspect="auto", interpolation="nearest", **look)
    is_small = is_narrow(ax)
    if not is_small or words is None:
        extend = "min" if np.nanmin(shades) < image.norm.vmin else "neither"
        bar = ax.figure.colorbar(image, ax=ax, label=meaning, fraction=0.05, pad=0.02, extend=extend)
        bar.ax.spines[:].set_visible(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    most, size = 18 if is_small else 24, 9 if max(shades.shape) <= 20 else 8
    across, down = shortened(columns, most), shortened(rows, most)
    room = 72 * inches(ax) - [0.5 * size * max(0, max(map(breadth, down)) - 6), 0]
    longest = 0.62 * size * max(map(breadth, across))
    is_cramped = longest > 0.85 * room[0] / len(across)
    room[1] -= is_cramped * 0.7 * longest + 30 * is_small
    width, height = np.maximum(room, 50) / shades.shape[::-1]  # Of a cell, in points.
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_cramped else {}
    for axis, names, style, pitch in (
        (ax.xaxis, across, slant, width / (1 + 0.45 * is_cramped)),
        (ax.yaxis, down, {}, height),
    ):
        step = int(np.ceil(size / pitch))  # Names that would overlap are thinned out.
        name_ticks(axis, names, 2 * most, step, size=size, **style)
    if words is None or max(shades.shape) > _MOST_WRITTEN:
        return
    written = {(i, j): words(i, j) for i, j in np.ndindex(shades.shape)}
    size = min(11, 0.7 * height, 1.45 * width / max(1, *map(len, written.values())))
    lightness = np.asarray(image.to_rgba(shades))[..., :3] @ [0.3, 0.59, 0.11]
    for (i, j), word in written.items():
        if word and size >= (7 if is_small else 4.5):
            ink = "white" if lightness[i, j] < 0.5 and not np.isnan(shades[i, j]) else INK
            ax.text(j, i, word, ha="center", va="center", size=size, color=ink, in_layout=False)

"""How a fit went: its steps, and the search for its parameters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from separatrix.estimators.record import record_of
from separatrix.models.rule import plane_names
from separatrix.plots import canvas
from separatrix.plots.canvas import INK, RING, colour, key
from separatrix.plots.naming import shortened
from separatrix.plots.subjects import criterion_name, model_of
from separatrix.preparation.model import Model
from separatrix.selection.metrics import METRICS

_MEASURES = "criterion", "excess", "errors"


def convergence(model: Any, *, measure: str = "criterion", ax: Axes | None = None) -> Axes:
    """Each step of a model that was fitted with `trace=True`, with a line for each two-class problem.

    `measure` is "criterion"; "excess", the criterion above its lowest, on a log scale; or "errors".
    """
    estimator = model_of(model).estimator
    if measure not in _MEASURES:
        raise ValueError(f"measure must be one of {', '.join(_MEASURES)}, not {measure!r}.")
    if not (traces := record_of(estimator).trace):
        advice = "Fit it with trace=True." if "trace" in estimator.get_params() else "It has none to show."
        raise ValueError(f"This {type(estimator).__name__} kept no steps. {advice}")
    ax, keys = canvas.axes(ax), []
    curves = [np.array([s.errors if measure == "errors" else s.criterion for s in steps]) for steps in traces]
    if measure == "excess":
        curves = [np.where(curve > curve.min(), curve - curve.min(), np.nan) for curve in curves]
    is_crowd = len(curves) > canvas.MOST_KEYS
    longest = np.argsort([-len(curve) for curve in curves], kind="stable")[:3].tolist()
    named = longest if is_crowd else range(len(curves))
    classes = shortened(estimator.classes_, 14)
    names = plane_names(estimator.decision_rule(), classes, " against the rest")
    for number, curve in enumerate(curves):
        if number in named:
            look = {"linewidth": 1.5 if len(curve) < 2000 else 0.7, "marker": "o" if len(curve) <= 30 else ""}
            style: dict[str, Any] = look | canvas.line_style(named.index(number))
            keys += ax.plot(curve, markersize=3.5, label=names[number], zorder=3, **style)
        else:
            ax.plot(curve, color=canvas.PALE, linewidth=0.6, rasterized=True)
    values = np.concatenate(curves)
    values = values[np.isfinite(values)]
    if len(values) and values.min() > 0 and (measure == "excess" or values.max() > 50 * values.min()):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ending = f"{'In all, ' * (len(curves) > 1)}{estimator.convergence_}".rstrip(".")
    notes = [f"{ending[0].upper()}{ending[1:]}."]
    notes += [f"The 3 longest of {len(curves):,} problems are named."] * is_crowd
    y = criterion_name(estimator)
    y = {"criterion": y, "excess": f"{y}, above its lowest", "errors": "rows misclassified"}[measure]
    title = f"Convergence of {type(estimator).__name__}"
    return canvas.finish(ax, title, "recorded step", y, notes, keys if len(curves) > 1 else [])


def search(searched: Any, *, scoring: str | None = None, ax: Axes | None = None) -> Axes:
    """The cross-validated score of each setting: a surface over two parameters, or a curve over one.

    `searched` is anything with `cv_results_`, such as `SVCCV`, or those results themselves, whose
    score `scoring` then names.
    """
    results, sign, meaning = cross_validated(searched, scoring)
    settings = results["params"]
    values = {name: _ordered({setting[name] for setting in settings}) for name in settings[0]}
    varied = [name for name in values if len(values[name]) > 1] or list(values)[:1]
    values = {name: values[name] for name in varied}
    if len(values) > 2:
        raise ValueError(f"A figure can show two parameters, but this search varies {', '.join(values)}.")
    places = [tuple(each.index(setting[name]) for name, each in values.items()) for setting in settings]
    means, spreads = np.full((2, *map(len, values.values())), np.nan)
    for k, place in enumerate(places):
        means[place], spreads[place] = sign * results["mean_test_score"][k], results["std_test_score"][k]
    best = places[int(np.argmin(results["rank_test_score"]))]
    ticks = [[_number(value) for value in each] for each in values.values()]
    ax, names = canvas.axes(ax), list(values)
    chosen = worded({name: values[name][k] for name, k in zip(names, best, strict=True)})
    title, notes = f"The search chose {chosen}", list(getattr(_unwrapped(searched), "edges_", ()))

    def score(i: int, j: int) -> str:
        return "failed" if np.isnan(means[i, j]) else f"{means[i, j]:.3f}"

    if len(values) == 2:
        # A few hopeless settings would make all the others one shade.
        look: dict[str, Any] = {"cmap": "cividis", "vmin": np.nanquantile(means, 0.25)}
        look = {"cmap": "cividis_r", "vmax": np.nanquantile(means, 0.75)} if sign < 0 else look
        canvas.cells(ax, means, ticks[0], ticks[1], meaning, score, origin="lower", **look)
        outline: dict[str, Any] = {"fill": False, "color": INK, "linewidth": 2.5, "clip_on": False}
        ax.add_patch(Rectangle((best[1] - 0.5, best[0] - 0.5), 1, 1, gid="best", **outline))
        notes.insert(0, f"Cells give the {meaning}. The outlined one was chosen.")
        return canvas.finish(ax, title, names[1], names[0], notes)
    ax.errorbar(range(len(means)), means, spreads, color=colour(0), marker="o", elinewidth=0.8, capsize=3)
    ax.plot(best[0], means[best], gid="best", **RING)
    n_named = 5 if canvas.is_narrow(ax) else 10
    canvas.name_ticks(ax.xaxis, ticks[0], step=-(-len(means) // n_named), size=8.5)
    notes.insert(0, "Bars reach one standard deviation over the folds.")
    return canvas.finish(ax, title, names[0], meaning, notes, [key("best", **RING)])


def cross_validated(searched: Any, scoring: str | None = None) -> tuple[dict[str, Any], int, str]:
    """A search's results; the sign that makes its scores the figure that users know; and that one's name."""
    searched = _unwrapped(searched)
    results = searched if isinstance(searched, dict) else getattr(searched, "cv_results_", None)
    if results is None:
        raise ValueError(
            f"This {type(searched).__name__} has no cv_results_. Give a fitted search, such as SVCCV."
        )
    used = scoring or getattr(searched, "scoring_", None) or getattr(searched, "scoring", None) or "accuracy"
    for metric in METRICS.values():
        if metric.is_loss and used in (metric.title, metric.scoring):
            return results, -1, f"cross-validated {metric.title}: less is better"
    return results, 1, f"cross-validated {used if isinstance(used, str) else 'score'}"


def _unwrapped(searched: Any) -> Any:
    return searched.estimator if isinstance(searched, Model) else searched


def worded(setting: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_number(value)}" for name, value in setting.items())


def _ordered(values: set[Any]) -> list[Any]:
    return sorted(values, key=lambda value: (0, value) if isinstance(value, int | float) else (1, str(value)))


def _number(value: Any) -> str:
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)

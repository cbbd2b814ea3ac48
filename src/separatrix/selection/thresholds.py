"""A threshold for any method, chosen on the scores of rows that their models had not seen."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, expit, logit
from sklearn.base import clone

from separatrix.estimators.record import chosen
from separatrix.matrix.types import Array
from separatrix.models.threshold import Threshold
from separatrix.preparation.model import Model
from separatrix.preparation.notes import Notes, counted, quoted
from separatrix.preparation.table import Table
from separatrix.selection.folds import Split, trainable
from separatrix.selection.goals import Goal
from separatrix.selection.metrics import Predictions, by_score
from separatrix.solvers.platt import fit_sigmoid

CONFIDENCE = 0.9  # That the recall on new rows is at least the one asked for.

_MOST_GAUGED = 2000  # Rows of each class that gauge a fit's scores.
_FLATTEST = 1e-6  # A slope for scores that say nothing, which puts the threshold beyond them all.


class TooFewRowsError(ValueError):
    """No fold both trains on the two classes and holds out the positive one."""


def by_probability(model: Model, goal: Goal) -> Model | None:
    """The model with its threshold, if that is one of its own probabilities and so needs no rows."""
    if goal.threshold is None or not model.rule.has_probabilities:
        return None
    score = _sign(model) * float(logit(goal.threshold))
    return replace(model, threshold=Threshold(score, str(goal), goal.threshold))


def with_threshold(
    model: Model, table: Table, splits: list[Split], goal: Goal, scale: bool | None, notes: Notes
) -> Model:
    """Choose a threshold for a model of all the table's rows, by fitting its like to each split."""
    held_out, units = _held_out(model, table, splits, scale)
    curve = _Curve.of(held_out)
    if goal.recall is not None:
        n_units = _effective_count(units[held_out.actual], held_out.sizes[held_out.actual])
        cut = _for_recall(curve, goal.recall, n_units, notes)
    elif goal.miss_cost is not None:
        cut = _for_cost(curve, held_out, goal.miss_cost)
    else:
        assert goal.threshold is not None
        cut = _at_probability(held_out, goal.threshold)
    centre, spread = _gauge(model, table, np.arange(len(table.labels)))
    score, place = float(centre + spread * cut), curve.place_of(cut)
    found, flagged = curve.found[place], curve.found[place] + curve.alarms[place]
    probability = float(expit(score)) if model.rule.has_probabilities else None
    recall, precision = float(found / curve.found[0]), float(found / flagged) if flagged else None
    return replace(
        model, threshold=Threshold(_sign(model) * score, str(goal), probability, recall, precision)
    )


def unbalance(model: Model, table: Table) -> None:
    """An SVM whose classes were weighed alike is calibrated to even odds. Give it the table's own."""
    if model.rule.has_probabilities:
        chosen(model.estimator).probB_ += np.log(table.totals[1] / table.totals[0])


def _sign(model: Model) -> int:
    """Here scores are turned so that they are high for the positive class."""
    return 1 if model.positive else -1


def _held_out(
    model: Model, table: Table, splits: list[Split], scale: bool | None
) -> tuple[Predictions, Array]:
    """The gauged scores of the positive class against the other, and each of those rows' group."""
    estimator, parts, tests = clone(chosen(model.estimator)), [], []
    if "probability" in estimator.get_params():  # Gauging undoes a calibration.
        estimator.set_params(probability=False)
    for train, test in trainable(splits, table.labels):
        with warnings.catch_warnings(action="ignore"):  # The model's own fit has given any that matter.
            fitted = replace(Model.fit(estimator, table, train, scale), positive=model.positive)
        centre, spread = _gauge(fitted, table, train)
        parts.append((_sign(model) * fitted.answer("decision_function", table.X[test]) - centre) / spread)
        tests.append(test)
    rows = np.concatenate(tests or [np.empty(0, np.intp)])
    is_positive = table.labels[rows] == model.positive
    if is_positive.all() or not is_positive.any():
        rarer = table.classes[table.totals.argmin()]
        raise TooFewRowsError(
            f"A threshold is chosen on held-out rows, and too few are {quoted(rarer)} to hold any out."
        )
    scores, weights = np.concatenate(parts), None if table.weights is None else table.weights[rows]
    units = rows if table.groups is None else table.groups[rows]
    return Predictions(is_positive, scores > 0, scores, weights), units


def _gauge(model: Model, table: Table, train: Array) -> tuple[float, float]:
    """The centre and spread of a fit's scores, from each class's quartiles among its training rows.

    A perceptron's scale, for one, is an accident of its last steps. So a threshold passes from one fit to
    another in these units.
    """
    quartiles = []
    for k in 0, 1:
        rows = train[table.labels[train] == k]
        scores = model.answer("decision_function", table.X[rows[:: -(-len(rows) // _MOST_GAUGED)]])
        quartiles += np.quantile(_sign(model) * scores, [0.25, 0.5, 0.75]).tolist()
    return float(np.mean(quartiles)), float(np.std(quartiles)) or 1.0


@dataclass(frozen=True)
class _Curve:
    """The rising `cuts` between distinct scores, and the weight of positive and other rows above each."""

    scores: Array
    cuts: Array
    found: Array
    alarms: Array

    @classmethod
    def of(cls, held_out: Predictions) -> "_Curve":
        scores, _, totals = by_score(held_out)
        cuts = np.concatenate([[scores[0] - 1], (scores[:-1] + scores[1:]) / 2, [scores[-1] + 1]])
        alarms, found = np.vstack([totals[::-1].cumsum(axis=0)[::-1], [0, 0]]).T
        return cls(scores, cuts, found, alarms)

    def place_of(self, cut: float) -> int:
        return int(np.searchsorted(self.scores, cut, "right"))


def _effective_count(units: Array, weights: Array) -> float:
    """Kish's: how many independent rows of equal weight would tell as much."""
    totals = np.bincount(units, weights)
    return float(totals.sum() ** 2 / (totals @ totals))


def _for_recall(curve: _Curve, recall: float, n: float, notes: Notes) -> float:
    """The highest cut whose recall is enough by Clopper and Pearson's bound, lowered while that is free."""
    found = np.unique(curve.found[curve.found > 0])
    shares = found / found[-1]
    bounds = betaincinv(shares * n, (1 - shares) * n + 1, 1 - CONFIDENCE)
    if bounds[-1] < recall:
        notes.say(
            f"With {counted(round(n), 'positive row')} held out, even a threshold that finds them all "
            f"assures a recall of only {bounds[-1]:.2f}"
        )
    needed = found[min(int(np.searchsorted(bounds, recall)), len(found) - 1)]
    highest = np.flatnonzero(curve.found >= needed)[-1]
    return float(curve.cuts[np.argmax(curve.alarms <= curve.alarms[highest])])


def _at_probability(held_out: Predictions, probability: float) -> float:
    """Where Platt's sigmoid of the held-out scores has this value."""
    ordered = held_out.take(np.argsort(held_out.actual, kind="stable"))
    n_first = int(np.count_nonzero(~ordered.actual))
    slope, level = fit_sigmoid(ordered.ranking, n_first, ordered.sizes.astype(np.float64))
    return float((logit(probability) - level) / max(slope, _FLATTEST))


def _for_cost(curve: _Curve, held_out: Predictions, miss_cost: float) -> float:
    """Bayes's rule on the sigmoid, which is steady, unless the cheapest cut saves two standard errors."""
    smooth = _at_probability(held_out, 1 / (1 + miss_cost))
    costs = curve.alarms - miss_cost * curve.found
    cheapest = float(curve.cuts[costs.argmin()])
    is_between = (held_out.ranking > smooth) != (held_out.ranking > cheapest)
    error = np.linalg.norm((held_out.sizes * np.where(held_out.actual, miss_cost, 1))[is_between])
    return cheapest if costs[curve.place_of(smooth)] - costs.min() > 2 * error else smooth


def described(model: Model) -> str:
    """A sentence on the model's threshold; "" if it has none."""
    if (threshold := model.threshold) is None:
        return ""
    if threshold.probability is not None:
        where = f"its probability is above {threshold.probability:.4g}"
    else:
        where = f"the score is {'above' if model.positive else 'at most'} {threshold.score:.4g}"
    label = quoted(model.classes_[model.positive])
    purpose = "" if threshold.recall is None else f"For {threshold.goal}, "  # Or it is that probability.
    return f"{purpose}{label} is predicted where {where}."

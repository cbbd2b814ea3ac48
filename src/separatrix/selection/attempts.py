"""One method on one fold: preparation, tuning and fit are all learnt from its training rows."""

import warnings
from dataclasses import dataclass, field, replace
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from separatrix.exceptions import SeparationWarning
from separatrix.matrix import threads
from separatrix.matrix.types import Array
from separatrix.preparation.model import Model
from separatrix.preparation.notes import Notes
from separatrix.preparation.table import Table
from separatrix.selection.fitting import decided
from separatrix.selection.folds import Split
from separatrix.selection.goals import Aim
from separatrix.selection.metrics import Metric, Predictions
from separatrix.selection.recipes import Recipe, is_sparse
from separatrix.selection.scorers import predictions_of
from separatrix.selection.sparsity import ceiling_of, choices_by_fold, columns_in_use, fit_within, with_shares
from separatrix.selection.thresholds import TooFewRowsError, unbalance
from separatrix.selection.tuning import INNER_FOLDS, Tuning, tune

MOST_KEPT = 10_000_000  # Rows times classes, for which the scores of many classes are kept.


@dataclass(frozen=True)
class Plan:
    """What is the same for every method and fold. The `table`'s groups are those that its folds keep."""

    table: Table
    aim: Aim
    metric: Metric
    recipes: dict[str, Recipe]
    scale: bool | None
    seed: int | None
    n_jobs: int | None
    n_components: int | None = None  # For svm, where exact fits would take too long.


@dataclass(frozen=True)
class Attempt:
    """`held_out` follows the fold's test rows. Only the fit to all rows keeps its model, tuning and notes.

    Under an L1 penalty, `columns` are those in use, and `ceiling` the most that its C could have been.
    """

    held_out: Predictions
    seconds: float = 0.0
    remarks: tuple[str, ...] = ()
    parameters: dict[str, float] = field(default_factory=dict)
    tuning: Tuning | None = None
    model: Model | None = None
    notes: tuple[str, ...] = ()
    columns: Array | None = None
    ceiling: float = inf


def attempt(plan: Plan, method: str, split: Split) -> Attempt:
    (train, test), started, notes = split, perf_counter(), Notes()
    table, is_whole = plan.table.take(train), len(train) == len(plan.table.labels)
    if np.ptp(table.labels) == 0:  # Trained on one class, any method would predict just that.
        return majority(
            np.bincount(table.labels, minlength=len(table.classes)), plan.table, test, plan.metric
        )
    recipe = replace(plan.recipes[method], estimator=(estimator := clone(plan.recipes[method].estimator)))
    is_balanced, metric = plan.aim.adapt(estimator), plan.aim.before_threshold(plan.metric)
    model = replace(Model.prepare(estimator, table, plan.scale), positive=metric.positive)
    X = model.prepared(table.X)
    estimator.training_set(X, table.y, table.weights)  # What it must refuse, it refuses before it is tuned.
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", ResourceWarning)  # The collector gives these, for any code.
        with threads.limit(plan.n_jobs):
            tuning = tune(recipe, X, table, metric, plan.seed)
        if method == "svm" and plan.n_components:  # It is tuned on a sample, where the exact fit is quicker.
            estimator.set_params(n_components=plan.n_components)
        settings, ceiling = [] if tuning is None else tuning.ranked(), inf
        if is_sparse(estimator):
            ceiling = ceiling_of(recipe, estimator.set_params(**(settings or [{}])[0]))
        if recipe.features is not None:
            settings = [{"C": fit_within(model, X, table, recipe.features, ceiling).estimator.C}]
        parameters = _fit_best(model, X, table, settings)
    remarks = tuple(dict.fromkeys(filter(None, (_remark(each, estimator) for each in caught))))
    if is_balanced:
        unbalance(model, table)
    try:
        model = decided(model, table, plan.aim.goal, INNER_FOLDS, plan.scale, plan.seed, notes)
    except TooFewRowsError:
        if is_whole:
            raise
        remarks += ("had too few rows of a class to set a threshold",)
    seconds = perf_counter() - started

    held_out = judged(model, plan.table, test)
    columns = columns_in_use(model) if is_sparse(estimator) else None
    if not is_whole:
        return Attempt(held_out, seconds, remarks, columns=columns)
    model = model.reviewed(X, table)
    return Attempt(held_out, seconds, remarks, parameters, tuning, model, tuple(notes), columns, ceiling)


def with_selection(plan: Plan, method: str, by_fold: list[Attempt], whole: Attempt) -> Attempt:
    """The fit to all the rows, with how often the folds chose its columns, if it is sparse."""
    if whole.columns is None or (model := whole.model) is None:
        return whole
    choices = [each.columns for each in by_fold if each.columns is not None]
    if not choices:  # A test set took the place of folds.
        recipe = plan.recipes[method]
        choices = choices_by_fold(recipe, model.estimator, whole.ceiling, plan.table, plan.scale, plan.seed)
    return replace(whole, model=with_shares(model, choices))


def judged(model: Model, table: Table, rows: Array) -> Predictions:
    """The predictions for these rows, a part at a time, with their scores unless those are too many."""
    n_classes, parts = len(table.classes), []
    has_room = n_classes == 2 or len(table.labels) * n_classes <= MOST_KEPT
    for span in threads.spans(len(rows), max(1, MOST_KEPT // n_classes)):
        part = predictions_of(model, table.X[rows[span]], table.classes, table.labels[rows[span]])
        parts.append(part if has_room else replace(part, scores=None))
    return replace(Predictions.joined(parts), weights=None if table.weights is None else table.weights[rows])


def majority(totals: Array, table: Table, rows: Array, metric: Metric) -> Attempt:
    """Always the largest class, and for log loss the classes' shares."""
    scores = None
    if metric.is_loss:
        shares = np.log(np.maximum(totals, 0.5) / np.maximum(totals, 0.5).sum())
        scores = np.repeat([shares[1] - shares[0] if len(totals) == 2 else shares], len(rows), axis=0)
    weights = None if table.weights is None else table.weights[rows]
    return Attempt(Predictions(table.labels[rows], np.full(len(rows), totals.argmax()), scores, weights))


def _fit_best(model: Model, X: Any, table: Table, settings: list[dict[str, float]]) -> dict[str, float]:
    """A setting that suited a sample may be refused for all the rows; then the next best is used."""
    for setting in settings or [{}]:
        model.estimator.set_params(**setting)
        try:
            model.fit_estimator(X, table)
            return setting
        except ValueError as error:
            refusal = error
    raise refusal


def _remark(warning: warnings.WarningMessage, estimator: Any) -> str:
    """A few words that are the same from fold to fold, so that they can be counted."""
    if issubclass(warning.category, ConvergenceWarning):
        ending = estimator.convergence_
        return "" if ending.converged else f"did not converge ({ending.status})"
    if issubclass(warning.category, SeparationWarning):
        return "found the classes separated, so that some coefficients have no finite estimate,"
    return f"gave a {warning.category.__name__}"

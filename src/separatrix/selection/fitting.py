"""From a table to a model: choose C, fit to all the rows, and set the threshold."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from separatrix.estimators.base import Classifier
from separatrix.estimators.methods import estimator_for
from separatrix.preparation.model import Model
from separatrix.preparation.notes import Notes
from separatrix.preparation.roles import Roles, table_with
from separatrix.preparation.support import support_vectors
from separatrix.preparation.table import Table
from separatrix.selection.folds import N_FOLDS, folds_for, groups_of
from separatrix.selection.goals import Aim, Goal
from separatrix.selection.recipes import Recipe, is_sparse, recipe_for
from separatrix.selection.sparsity import ceiling_of, choices_by_fold, fit_within, narrowed, with_shares
from separatrix.selection.thresholds import by_probability, unbalance, with_threshold

if TYPE_CHECKING:
    from separatrix.selection.automatic import Choice


@dataclass(frozen=True)
class Fitted:
    model: Model
    choice: "Choice | None"
    notes: list[str]


def fit(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    tune: bool = False,
    C: Any = None,
    gamma: Any = None,
    l1_ratio: float | None = None,
    features: int | None = None,
    positive: Any = None,
    metric: str | None = None,
    threshold: float | None = None,
    recall: float | None = None,
    miss_cost: float | None = None,
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    counts: Any = None,
    scale: bool | None = None,
    seed: int = 0,
) -> Model:
    """What `separatrix fit` does: a copy of the estimator, with its preparation and any threshold.

    `estimator` may be a method's name. `tune` chooses C, and gamma, by cross-validation, as does a list of
    values for either. The rest are as in `compare`. The command's notes come as warnings.
    """
    if not isinstance(estimator, str | Classifier):
        raise ValueError(f"fit takes a method's name or an estimator of separatrix, and not {estimator!r}.")
    estimator = estimator_for(estimator, seed) if isinstance(estimator, str) else clone(estimator)
    C = "auto" if tune and C is None else C
    given = {"C": C, "gamma": gamma, "l1_ratio": l1_ratio, "features": features}
    recipe = recipe_for(estimator, {name: value for name, value in given.items() if value is not None})
    aim = Aim(positive, metric, Goal(threshold, recall, miss_cost))
    table = table_with(X, y, Roles(groups, time, weights, counts))
    if isinstance(getattr(estimator, "cv", None), int) and (
        table.times is not None or groups_of(table, table.groups, N_FOLDS, Notes()) is not None
    ):
        raise ValueError(
            f"The folds of {type(estimator).__name__} would ignore these rows' groups, copies or times. "
            "Give the plain estimator, with tune=True or a list for C."
        )
    fitted = fit_table(recipe, table, aim, scale, seed)
    for note in [*(() if isinstance(X, Table) else table.notes), *fitted.notes]:
        warnings.warn(note, stacklevel=2)
    return narrowed(fitted.model)


def fit_table(recipe: Recipe, table: Table, aim: Aim, scale: bool | None, seed: int) -> Fitted:
    """Fit the recipe's estimator itself, once what is left to the data is chosen."""
    estimator = recipe.estimator
    positive = aim.positive_among(table.classes, table.totals)
    is_balanced, notes = aim.adapt(estimator), Notes()
    choice, ceiling = settle(recipe, table, aim, scale, seed)
    remarks = [] if choice is None else [*choice.notes, *choice.edges]
    if aim.metric is not None and choice is None:
        notes.say("--metric chooses among settings, so it has nothing to do without --C auto")
    if choice is not None and ceiling is not None and ceiling > estimator.C:
        notes.say(f"The search's score is that of C={ceiling:.4g}, which uses too many columns. Lowered C")
    is_calibrated = estimator.get_params().get("probability")
    groups = groups_of(table, table.groups, N_FOLDS, notes) if is_calibrated else table.groups
    model = replace(Model.fit(estimator, replace(table, groups=groups), scale=scale), positive=positive)
    if ceiling is not None:
        model = with_shares(model, choices_by_fold(recipe, estimator, ceiling, table, scale, seed))
    model = replace(model, support=support_vectors(model, table))
    if is_balanced:
        unbalance(model, table)
    model = decided(model, table, aim.goal, N_FOLDS, scale, seed, notes)
    return Fitted(model, choice, list(dict.fromkeys([*remarks, *notes])))


def settle(
    recipe: Recipe, table: Table, aim: Aim, scale: bool | None, seed: int
) -> tuple["Choice | None", float | None]:
    """Set what the recipe leaves to the data. Gives any search and, under L1, the ceiling on C."""
    estimator, choice = recipe.estimator, None
    if recipe.is_searched:
        from separatrix.selection.automatic import choose_C  # It loads every solver.

        choice = choose_C(recipe, table, aim, scale, seed)
        estimator.set_params(**choice.best)
    if not is_sparse(estimator):
        return choice, None
    ceiling = ceiling_of(recipe, estimator)
    if recipe.features is not None:
        model = Model.prepare(estimator, table, scale)
        estimator.C = fit_within(model, model.prepared(table.X), table, recipe.features, ceiling).estimator.C
    return choice, ceiling


def decided(
    model: Model, table: Table, goal: Goal, n_folds: int, scale: bool | None, seed: int | None, notes: Notes
) -> Model:
    """A model of all the table's rows, with the threshold that the goal asks for."""
    if not goal:
        return model
    if (direct := by_probability(model, goal)) is not None:
        return direct
    folds = folds_for(table, n_folds, seed=seed, at_most=True)
    for note in folds.notes:
        notes.say(note.removesuffix("."))
    return with_threshold(model, replace(table, groups=folds.groups), folds.splits, goal, scale, notes)

"""Every method on the same folds."""

import threading
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from separatrix.estimators.methods import METHODS, checked_method, implied_method
from separatrix.matrix import memory
from separatrix.preparation.matching import beside, held_out_table
from separatrix.preparation.model import Model, report_filled
from separatrix.preparation.notes import Notes, quoted
from separatrix.preparation.roles import Roles, table_with
from separatrix.preparation.table import Table
from separatrix.selection import cluster, importance
from separatrix.selection.attempts import MOST_KEPT, Attempt, Plan, attempt, judged, majority, with_selection
from separatrix.selection.comparison import BASELINE, Comparison, Outcome
from separatrix.selection.exact_cost import MOST_SECONDS_A_FOLD, N_COMPONENTS, exact_seconds
from separatrix.selection.folds import N_FOLDS, Folds, Split, folds_for, inner_splits, trainable
from separatrix.selection.goals import PROBABILISTIC, Aim, Goal
from separatrix.selection.metrics import AUC_TIE, Metric
from separatrix.selection.outcomes import Judge
from separatrix.selection.recipes import recipes_for
from separatrix.solvers.monitor import Monitor

MOST_SCORES = 100_000_000  # Rows times classes, for methods that pass over them again and again.

_CLEAR_LEAD = 0.03  # In balanced accuracy.
_IN_ONE_PASS = "fisher", "least-squares"
_ONE_AT_A_TIME = threading.Lock()  # An attempt catches warnings, which a worker's threads would share.


def compare(
    X: Any,
    y: Any = None,
    *,
    methods: Sequence[str] | str | None = None,
    folds: Any = 10,
    repeats: int = 1,
    test: Any = None,
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    counts: Any = None,
    positive: Any = None,
    metric: str | None = None,
    threshold: float | None = None,
    recall: float | None = None,
    miss_cost: float | None = None,
    C: Any = None,
    gamma: Any = None,
    l1_ratio: float | None = None,
    features: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    scale: bool | None = None,
    seed: int | None = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate the methods, learning filling, encoding, scaling and tuning inside each fold.

    Parameters
    ----------
    X, y : an array, sparse matrix or data frame with its labels; or a table from `read_table`.
        A frame may hold its labels: in its last column, or the one that `y` names.
    methods : names such as "svm" and "logistic"; all by default.
    folds : a number of shuffled, stratified folds, or each row's fold.
    repeats : how many times to draw the folds.
    test : rows to score in place of folds: a pair (X, y), a data frame that holds its target, or a table.
    groups : each row's group. A group's rows stay together, in the tuning's folds too. So do the rows
        of a recurring identifier such as `patient_id`, and copies of a row that chance can't explain.
    time : each row's date or number. Rows are then scored only by models of earlier rows.
    weights, counts : how much each row matters, or how many observations it is. Like `groups` and `time`,
        each may be the name of a data frame's column, which is then not learnt from.
    positive : the class that matters; by default the rarer of two.
    metric : what to tune, rank and test by: "accuracy", "balanced", "auc", "pr-auc", "log-loss" or "f1".
        By default accuracy or, if one class has 80% of the rows, AUC (with more than two, balanced accuracy).
    threshold, recall, miss_cost : predict the positive class above this probability; or so as to find this
        share of it; or at least cost, where a miss costs this many false alarms.
    C, gamma : a fixed value, in place of a tuned one; or a list of values to tune over.
    l1_ratio : the share of the penalty that is L1, for "logistic" (then the default) and "linear-svm".
    features : the most of the table's columns that those may use. Each fold chooses its own, under L1.
    parameters : any others, such as {"kernel": "poly"}. Each goes to the methods that have it.
    scale : whether to standardise numbers. By default, all but sparse ones.
    """
    aim = Aim(positive, metric, Goal(threshold, recall, miss_cost))
    named = {"C": C, "gamma": gamma, "l1_ratio": l1_ratio, "features": features}
    given = {name: value for name, value in named.items() if value is not None} | dict(parameters or {})
    names = _method_names(implied_method(given) if methods is None else methods, aim)
    recipes = recipes_for(names, given, seed, n_jobs)
    table = table_with(X, y, Roles(groups, time, weights, counts))
    if len(classes := table.classes) < 2:
        raise ValueError(f"y holds only one class, {quoted(classes[0])}. A classifier needs two or more.")
    _check_size(names, len(table.labels), len(classes))
    weighted = recipes[names[0]].estimator if "class_weight" in given else None
    chosen, reason = aim.metric_for(classes, table.totals, weighted)
    judge = _judge(table, chosen, folds, repeats, test, seed)
    notes = [*_remarks_on(table, judge.folds.n_folds, is_read=not isinstance(X, Table)), *judge.folds.notes]
    if "features" in given and (dense := [name for name in names if recipes[name].features is None]):
        notes.append(f"These can't choose columns, and use them all: {', '.join(dense)}.")
    plan = Plan(judge.trained, aim, chosen, recipes, scale, seed, n_jobs)
    plan, names = _within_reach(plan, names, notes, are_chosen=methods is not None)
    outcomes, by_row, failures, own_notes = {}, {}, {}, {}

    with Monitor("compare", verbose=verbose) as monitor:
        for number, method in enumerate(names):
            monitor.stage = f"{method} ({number + 1} of {len(names)})"
            try:
                attempts = _attempts(plan, method, judge, monitor)
            except (ValueError, MemoryError) as error:
                failures[method] = str(error) or "It does not fit in memory."
                continue
            outcomes[method], by_row[method] = judge.outcome(attempts[:-1], attempts[-1])
            own_notes[method] = attempts[-1].notes
            n_fits = len(attempts) - (test is not None)
            for remark, count in Counter(remark for each in attempts for remark in each.remarks).items():
                notes.append(f"{method} {remark} in {count} of its {n_fits} fits.")
        if not outcomes:
            raise ValueError(" ".join(f"{name} failed: {reason}" for name, reason in failures.items()))
        outcomes = _ranked(outcomes, plan, notes)
        best = next(iter(outcomes))
        monitor.stage = f"the columns that matter to {best}"
        importances = _importances(plan, judge, outcomes[best])

    everything = np.arange(len(table.labels))
    # The largest class of a fold's training rows would not do: holding a row out tips that against it.
    guesses = [majority(table.totals, judge.tested, rows, chosen) for _, rows in judge.folds.splits]
    whole = majority(table.totals, table, everything, chosen)
    outcomes[BASELINE], by_row[BASELINE] = judge.outcome(guesses, whole)
    outcomes = judge.with_tests(outcomes, by_row)
    baseline, held_out = outcomes.pop(BASELINE), judge.rows[judge.first_rows]
    return Comparison(
        classes=classes,
        n_rows=table.n_observations,
        n_held_out=len(held_out) if judge.tested.counts is None else int(judge.tested.counts[held_out].sum()),
        n_folds=judge.folds.n_folds,
        repeats=repeats,
        methods=outcomes,
        baseline=baseline,
        failures=failures,
        notes=tuple(dict.fromkeys([*notes, *own_notes[best]])),
        metric=chosen.name,
        reason=reason,
        scheme="test" if test is not None else "folds" if table.times is None else "time",
        positive=chosen.positive,
        goal=aim.goal,
        actual=judge.tested.labels[held_out],
        weights=None if judge.tested.weights is None else judge.tested.weights[held_out],
        importances=importances,
    )


def _method_names(methods: Sequence[str] | str | None, aim: Aim) -> list[str]:
    if methods is None:
        return list(PROBABILISTIC if aim.needs_probabilities else METHODS)
    if not len(given := methods.split(",") if isinstance(methods, str) else methods):
        raise ValueError("There are no methods to compare.")
    return list(dict.fromkeys(map(checked_method, given)))


def _within_reach(plan: Plan, names: list[str], notes: list[str], are_chosen: bool) -> tuple[Plan, list[str]]:
    """On a table too large for an exact kernel SVM in each fold, svm is restricted and nu-svm left out."""
    if "svm" not in names:
        return plan, names
    if exact_seconds(plan.recipes["svm"].estimator, plan.table, plan.scale) <= MOST_SECONDS_A_FOLD:
        return plan, names
    notes.append(
        f"Exact fits to {len(plan.table.labels):,} rows would take too long, so svm is restricted to "
        f"the span of {N_COMPONENTS:,} basis rows, as with --components {N_COMPONENTS}."
    )
    if "nu-svm" in names and not are_chosen:
        notes.append(
            "nu-svm has no such restriction, and is left out. Name it among the methods to wait for it."
        )
        names = [name for name in names if name != "nu-svm"]
    return replace(plan, n_components=N_COMPONENTS), names


def _judge(table: Table, metric: Metric, folds: Any, repeats: int, test: Any, seed: int | None) -> Judge:
    if test is None:
        made = folds_for(table, folds, repeats=repeats, seed=seed)
        trained = tested = replace(table, sheet=None, groups=made.groups)
    else:
        if repeats > 1 or not isinstance(folds, int):
            raise ValueError("A test set takes the place of folds. Leave out folds and repeats.")
        tested = beside(held_out_table(test, table.schema, table.classes), table)
        inner = folds_for(table, N_FOLDS, seed=seed, at_most=True)  # For the groups that tuning must keep.
        trained, split = replace(table, sheet=None, groups=inner.groups), _whole(table, tested)
        made = Folds([split], 1, None, tuple(f"In the test set: {note}" for note in tested.notes))
    judge, n_classes = Judge(trained, tested, made, metric), len(table.classes)
    labels = tested.labels[judge.rows]
    if metric.is_by_class and (not np.ptp(labels) or metric.positive not in (None, *np.unique(labels))):
        raise ValueError(f"The held-out rows lack a class that {metric.title} needs. Give --metric accuracy.")
    needs_scores = metric.is_of_pairs or metric.is_loss
    if needs_scores and n_classes > 2 and len(tested.labels) * n_classes > MOST_KEPT:
        raise ValueError(f"For {metric.title}, rows times classes may be {MOST_KEPT:,}. Compare a sample.")
    return judge


def _whole(trained: Table, tested: Table) -> Split:
    return np.arange(len(trained.labels)), np.arange(len(tested.labels))


def _attempts(plan: Plan, method: str, judge: Judge, monitor: Monitor) -> list[Attempt]:
    """One for each fold, and last the fit to all the rows. With a test set, those are the same fit."""
    has_test_set = judge.tested is not judge.trained
    splits = [*([] if has_test_set else judge.folds.splits), _whole(plan.table, plan.table)]
    attempts: list[Attempt] = []
    if cluster.client() is not None:
        monitor.say("on the cluster")
        attempts = cluster.on_workers(partial(_on_worker, plan, method), splits)
    for split in splits[len(attempts) :]:
        monitor.say(f"fit {len(attempts) + 1} of {len(splits)}")
        attempts.append(attempt(plan, method, split))
    if has_test_set and (model := attempts[0].model) is not None:
        attempts.insert(0, Attempt(judged(model, judge.tested, judge.rows), attempts[0].seconds))
    return [*attempts[:-1], with_selection(plan, method, attempts[:-1], attempts[-1])]


def _importances(plan: Plan, judge: Judge, best: Outcome) -> importance.Importances | None:
    """The best setting is fitted again on a few folds, since keeping every fold's model would fill memory."""
    table, model, fits = plan.table, best.model, []
    assert model is not None
    if table.schema.width > importance.MOST_COLUMNS:
        return None
    if judge.tested is not judge.trained:
        fits.append((model, judge.rows))
    else:
        splits = trainable(inner_splits(table, N_FOLDS, np.random.default_rng(plan.seed)), table.labels)
        while splits and sum(len(test) for _, test in fits) < importance.rows_wanted(table.schema.width):
            train, test = splits.pop()
            with (
                warnings.catch_warnings(action="ignore"),
                suppress(ValueError),
            ):  # Its own folds told of these.
                fits.append((Model.fit(clone(model.estimator), table, train, plan.scale), test))
    with suppress(ValueError):  # No fold could be fitted, or they held out only one class.
        return importance.shuffled(judge.tested, fits, plan.aim.before_threshold(plan.metric), plan.seed)
    return None


def _check_size(methods: list[str], n_rows: int, n_classes: int) -> None:
    if n_classes > 2 and n_rows * n_classes > MOST_SCORES and not set(methods) <= set(_IN_ONE_PASS):
        raise ValueError(
            f"{n_rows:,} rows in {n_classes:,} classes are too many to compare: rows times classes may be "
            f"{MOST_SCORES:,}. Compare a sample of the rows, or only methods {' and '.join(_IN_ONE_PASS)}."
        )
    memory.require(
        n_classes**2 * (2 * len(methods) + 3),
        f"Comparing on {n_classes:,} classes, with two confusion matrices for each method,",
        "Are the labels identifiers or measurements?",
    )


def _remarks_on(table: Table, n_folds: int, is_read: bool) -> list[str]:
    """`is_read` says that the table was read here, so that the caller has not seen its notes."""
    notes, counts = Notes(), np.bincount(table.labels)
    if is_read:
        report_filled(table.X, table.schema, notes, table.counts)
    rare = [f"{quoted(table.classes[k])} ({counts[k]})" for k in np.flatnonzero(counts < n_folds)]
    after = "on fewer rows than there are folds, and so not in every fold"
    notes.count("Found", len(rare), "label", after, rare)
    return [*(table.notes if is_read else ()), *notes]


def _on_worker(plan: Plan, method: str, split: Split) -> Attempt:
    with _ONE_AT_A_TIME:
        return attempt(plan, method, split)


def _ranked(outcomes: dict[str, Outcome], plan: Plan, notes: list[str]) -> dict[str, Outcome]:
    """Best first. Least squares, say, may order the rows as well as any method, yet predict one class."""
    ranked = dict(sorted(outcomes.items(), key=lambda item: -plan.metric.shown(item[1].score)))
    if not plan.metric.is_of_pairs or plan.aim.goal or plan.aim.metric is not None:
        return ranked
    first = next(iter(ranked.values()))
    least = first.score - AUC_TIE
    tied = {name: each.balanced_accuracy for name, each in ranked.items() if each.score >= least}
    if tied[best := max(tied, key=tied.__getitem__)] <= first.balanced_accuracy + _CLEAR_LEAD:
        return ranked
    notes.append(
        f"{best} is put first: its AUC is within {AUC_TIE} of the highest, "
        "and it predicts the rare class much more often."
    )
    return {best: ranked[best]} | ranked

"""From a method's predictions on each fold to its figures, and the tests between methods."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from separatrix.matrix.types import Array
from separatrix.preparation.table import Table
from separatrix.selection.attempts import Attempt
from separatrix.selection.comparison import BASELINE, Outcome
from separatrix.selection.evaluation import precision_and_recall
from separatrix.selection.folds import Folds
from separatrix.selection.metrics import ACCURACY, AUC, BALANCED, Metric, Predictions
from separatrix.selection.significance import Folding


@dataclass(frozen=True)
class Judge:
    """The test rows of the `folds` are rows of `tested`: the training table itself, or a test set."""

    trained: Table
    tested: Table
    folds: Folds
    metric: Metric

    @cached_property
    def rows(self) -> Array:
        """The held-out rows, fold after fold."""
        return np.concatenate([test for _, test in self.folds.splits])

    @cached_property
    def first_rows(self) -> Array:
        """The places in `rows` of the first repeat's, in the table's order."""
        return np.argsort(self.rows[: sum(len(test) for _, test in self.folds.splits[: self.folds.n_folds])])

    @cached_property
    def folding(self) -> Folding:
        rows, splits = self.rows[: len(self.first_rows)], self.folds.splits
        units = rows if self.tested.groups is None else self.tested.groups[rows]
        folding = Folding([len(test) for _, test in splits], self.folds.n_folds, len(np.unique(units)))
        if self.tested.groups is not None:
            folding = replace(folding, groups=units)
        if self.tested.times is not None:
            ratios = [len(test) / len(train) for train, test in splits]
            folding = replace(folding, overlap=float(np.mean(ratios)))
        if not self.metric.is_of_one_class or self.metric.positive is None:
            return folding
        # Each side's units, less the one that it takes to learn anything of it.
        is_positive = self.tested.labels[rows] == self.metric.positive
        spare = np.array([max(0.5, len(np.unique(units[side])) - 1) for side in (is_positive, ~is_positive)])
        return replace(folding, n_counted=4 / (1 / spare).sum())

    def outcome(self, by_fold: list[Attempt], whole: Attempt) -> tuple[Outcome, Array]:
        """The outcome, and the metric's value for each held-out row, fold after fold."""
        metric, folds, n_classes = self.metric, [each.held_out for each in by_fold], len(self.tested.classes)
        pooled, values = Predictions.joined(folds), metric.by_row(folds)
        counts = None if self.tested.counts is None else self.tested.counts[self.rows]
        precision, recall = None, None
        if metric.positive is not None:
            weighed = _confusion(pooled, pooled.weights, n_classes)
            precision, recall = precision_and_recall(weighed, metric.positive)
        scores, probabilities = None if pooled.scores is None else pooled.scores[self.first_rows], None
        if scores is not None and whole.model and whole.model.rule.has_probabilities:
            probabilities = expit(scores) if n_classes == 2 else np.exp(scores)
        outcome = Outcome(
            score=metric.shown(metric.overall(folds)),
            score_error=self.folding.standard_error(values),
            accuracy=ACCURACY.of(pooled),
            standard_error=self.folding.standard_error(ACCURACY.by_row([pooled])),
            balanced_accuracy=BALANCED.of(pooled),
            auc=AUC.overall(folds) if n_classes == 2 else None,
            precision=precision,
            recall=recall,
            seconds=float(np.mean([each.seconds for each in by_fold])),
            fold_accuracies=np.array([ACCURACY.of(fold) for fold in folds]),
            confusion_cv=_confusion(pooled, counts, n_classes).astype(np.int64),
            confusion_whole=_confusion(whole.held_out, self.trained.counts, n_classes).astype(np.int64),
            parameters=whole.parameters,
            model=whole.model,
            tuning=whole.tuning,
            scores=scores,
            probabilities=probabilities,
        )
        return outcome, values

    def with_tests(self, outcomes: dict[str, Outcome], by_row: dict[str, Array]) -> dict[str, Outcome]:
        """Each against the first, and against the baseline."""

        def against(rival: str) -> dict[str, float]:
            differences = {name: by_row[name] - by_row[rival] for name in by_row if name != rival}
            return self.folding.p_values(differences) | {rival: 1.0}

        best, baseline = against(next(iter(outcomes))), against(BASELINE)
        return {
            name: replace(outcomes[name], p_best=best[name], p_baseline=baseline[name]) for name in outcomes
        }


def _confusion(rows: Predictions, weights: Array | None, n_classes: int) -> Array:
    cells = rows.actual * n_classes + rows.predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)

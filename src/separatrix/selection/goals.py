"""What a model is for: the class that matters, the metric, and the goal of any threshold."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from separatrix.estimators.inputs import class_weights_of
from separatrix.estimators.methods import method_of
from separatrix.matrix.types import Array
from separatrix.preparation.roles import positive_among
from separatrix.selection.metrics import AUC, Metric, default_metric, named_metric

PROBABILISTIC = "svm", "nu-svm", "logistic", "fisher"


@dataclass(frozen=True)
class Goal:
    """How a threshold is chosen. At most one is given, and with none the goal is false.

    Attributes
    ----------
    threshold : predict the positive class where its probability is above this.
    recall : find this share of the positive rows.
    miss_cost : keep the cost least, where a miss costs this many false alarms.
    """

    threshold: float | None = None
    recall: float | None = None
    miss_cost: float | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in vars(self).values()) > 1:
            raise ValueError("Give only one of --threshold, --recall and --miss-cost.")
        for option, value in ("--threshold", self.threshold), ("--recall", self.recall):
            if value is not None and not 0 < value < 1:
                raise ValueError(f"{option} must be between 0 and 1, such as 0.8, and not {value:g}.")
        if self.miss_cost is not None and not 0 < self.miss_cost < np.inf:
            raise ValueError(f"--miss-cost must be positive and finite, and not {self.miss_cost:g}.")

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def __str__(self) -> str:
        if self.recall is not None:
            return f"a recall of {self.recall:g}"
        if self.miss_cost is not None:
            return f"a miss that costs {self.miss_cost:g} false alarms"
        return "" if self.threshold is None else f"a probability of {self.threshold:g}"


@dataclass(frozen=True)
class Aim:
    """As the user gave it: a label, a metric's name and a goal. Each may be left to its default."""

    positive: Any = None
    metric: str | None = None
    goal: Goal = field(default_factory=Goal)

    def __post_init__(self) -> None:
        if self.metric is not None:
            named_metric(self.metric)

    @property
    def needs_probabilities(self) -> bool:
        return self.metric is not None and named_metric(self.metric).is_loss

    def positive_among(self, classes: Array, totals: Array) -> int | None:
        if self.goal and len(classes) > 2:
            raise ValueError(
                f"A threshold parts two classes, but there are {len(classes):,}. Make the target say "
                "whether a row is of the class that matters, or give --class-weight to `fit`."
            )
        return positive_among(classes, totals, self.positive)

    def metric_for(self, classes: Array, totals: Array, estimator: Any = None) -> tuple[Metric, str]:
        """The metric to rank by, and why, if it is neither accuracy nor the user's own choice."""
        if self.metric is not None:
            metric, reason = named_metric(self.metric), ""
        elif self.goal:
            metric, reason = AUC, "a threshold needs the rows in the right order"
        else:
            weighs = class_weights_of(getattr(estimator, "class_weight", None), classes, totals)
            metric, reason = default_metric(weighs * totals, estimator)
        return replace(metric, positive=self.positive_among(classes, totals)), reason

    def before_threshold(self, metric: Metric) -> Metric:
        """The metric for fits that have no threshold yet, whose own predictions won't be used."""
        return metric if metric.is_of_pairs or not self.goal else replace(AUC, positive=metric.positive)

    def adapt(self, estimator: Any) -> bool:
        """Set up an estimator for this aim, and say whether that took weighing the classes alike.

        With a rare class, an SVM's optimum may be w = 0, and its scores then put the rows in no order.
        """
        parameters = estimator.get_params()
        is_by_likelihood = "priors" in parameters  # Logistic regression, its search, or Fisher's rule.
        if self.needs_probabilities and not is_by_likelihood:
            if "probability" not in parameters:
                raise ValueError(f"Log loss needs probabilities, and {method_of(estimator)} gives none.")
            estimator.set_params(probability=True)
        is_balanced = bool(self.goal) and not is_by_likelihood and estimator.class_weight is None
        if is_balanced:
            estimator.set_params(class_weight="balanced")
        return is_balanced

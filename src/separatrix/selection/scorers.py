"""How a search scores a fitted model: by one of our metrics, or by a scorer of scikit-learn's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.utils.metadata_routing import get_routing_for_object

from separatrix.estimators.inputs import balanced_weights
from separatrix.matrix.types import Array, Rows
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.preparation.model import Model, class_scores
from separatrix.selection.folds import Split
from separatrix.selection.metrics import ACCURACY, AUC, BALANCED, LOG_LOSS, Metric, Predictions, hits

_SCORES = "decision_function", "predict_proba"
# scikit-learn's scorers that need a positive class, with what they ask of a model.
_OF_ONE_CLASS: dict[str, Any] = dict.fromkeys(("f1", "jaccard", "precision", "recall"), "predict")
_OF_ONE_CLASS["average_precision"] = _SCORES
# Those that need to know of classes that a fold lacks, with their functions and options.
_OF_ALL_CLASSES: dict[str, tuple[str, dict[str, Any]]] = {
    "neg_log_loss": ("log_loss", {"greater_is_better": False}),
    "neg_brier_score": ("brier_score_loss", {"greater_is_better": False}),
    "d2_log_loss_score": ("d2_log_loss_score", {}),
    "d2_brier_score": ("d2_brier_score", {}),
    "top_k_accuracy": ("top_k_accuracy_score", {"response_method": _SCORES}),
    "roc_auc_ovo": ("roc_auc_score", {"multi_class": "ovo"}),
    "roc_auc_ovr": ("roc_auc_score", {"multi_class": "ovr"}),
    "roc_auc_ovo_weighted": ("roc_auc_score", {"multi_class": "ovo", "average": "weighted"}),
    "roc_auc_ovr_weighted": ("roc_auc_score", {"multi_class": "ovr", "average": "weighted"}),
}


@dataclass(frozen=True)
class Marks:
    """A model's marks on one fold. `fineness` decides between settings that `score` can't tell apart."""

    score: float = np.nan
    accuracy: float = np.nan
    fineness: float = np.nan


def usable(metric: Metric, labels: Array, weights: Array | None, splits: list[Split]) -> Metric:
    """The metric, unless it needs two classes and most folds hold one, as in leaving one out.

    Then it is balanced accuracy over all the folds together, to which each fold adds its part.
    """
    has_weight = np.ones(len(labels), bool) if weights is None else weights > 0

    def is_mixed(rows: Array) -> bool:
        return len(np.flatnonzero(np.bincount(labels[rows], has_weight[rows]))) > 1

    if not metric.is_by_class or 2 * sum(all(map(is_mixed, split)) for split in splits) >= len(splits):
        return metric
    worths = balanced_weights(np.bincount(labels, weights))

    def part(fold: Predictions) -> float:
        return fold.mean(hits(fold) * worths[fold.actual])

    return replace(BALANCED, figure=part)


def marks(scoring: Any, model: Any, X: Any, actual: Array, weights: Array | None) -> Marks:
    """`X` is already checked, and `actual` holds positions among the model's classes."""
    if not isinstance(scoring, Metric):
        return Marks(by_scorer(scoring, model, X, model.classes_[actual], weights))
    rule = model.decision_rule()
    scores = rule.scores(X)
    if scores.ndim == 2 and rule.has_probabilities and (scoring.is_of_one_class or scoring.is_loss):
        scores = log_softmax(scores, axis=1)
    held_out = Predictions(actual, scores > 0 if scores.ndim == 1 else scores.argmax(axis=1), scores, weights)
    score, fineness = scoring.of(held_out), np.nan
    # AUC sees only the rows' order, and is as content with a model so shrunk that it predicts one class.
    if scoring.tie is not None and not np.isnan(score):
        if isinstance(rule, Hyperplanes) and rule.has_probabilities:
            fineness = LOG_LOSS.of(held_out)
        else:
            fineness = np.nan_to_num(AUC.of(held_out) + BALANCED.of(held_out))
    return Marks(score, score if scoring.name == ACCURACY.name else ACCURACY.of(held_out), fineness)


def predictions_of(model: Model, X: Rows, classes: Array, actual: Array) -> Predictions:
    """For rows of a table that has these classes, of which the model may know only some."""
    known = np.searchsorted(classes, model.classes_)
    own = class_scores(model.estimator, model.prepared(X))
    predicted = known[model.positions(own)]
    if len(classes) == 2:
        return Predictions(actual, predicted, own)
    own = own if own.ndim == 2 else np.c_[-own, own] / 2
    scores = np.full((len(own), len(classes)), -np.inf, np.float32)
    scores[:, known] = log_softmax(own, axis=1) if model.rule.has_probabilities else own
    return Predictions(actual, predicted, scores)


def by_scorer(scoring: Any, model: Any, X: Any, y: Any, weights: Any) -> float:
    """As in `GridSearchCV`, the weights count unless the scorer takes none, or has declined them."""
    scorer = _named(scoring, model.classes_) if isinstance(scoring, str) else scoring
    if weights is not None and not _declines_weights(scorer):
        try:
            return float(scorer(model, X, y, sample_weight=weights))
        except TypeError as error:  # scikit-learn has no public way to ask first.
            if "sample_weight" not in str(error):
                raise
    return float(scorer(model, X, y))


def _declines_weights(scorer: Any) -> bool:
    asked = getattr(get_routing_for_object(scorer), "score", None)
    return asked is not None and asked.requests.get("sample_weight") is False


def _named(name: str, classes: Array) -> Any:
    """scikit-learn's scorer, told the classes where it would guess them from `y` or take them for 0 and 1."""
    from sklearn import metrics  # Slow to import.

    scorer = metrics.get_scorer(name)  # It refuses a name that this version lacks.
    if name in _OF_ALL_CLASSES:
        function, options = _OF_ALL_CLASSES[name]
        options = {"response_method": "predict_proba", "labels": classes} | options
        if "brier" in name and len(classes) == 2:
            options["pos_label"] = classes[1]
        return metrics.make_scorer(getattr(metrics, function), **options)
    if name in _OF_ONE_CLASS and len(classes) == 2 and 1 not in classes.tolist():
        function = getattr(metrics, f"{name}_score")
        return metrics.make_scorer(function, response_method=_OF_ONE_CLASS[name], pos_label=classes[1])
    return scorer

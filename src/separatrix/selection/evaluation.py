"""How well a model's predictions match the labels, gathered a block of rows at a time in bounded memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax

from separatrix.matrix.types import Array
from separatrix.preparation.model import Model
from separatrix.preparation.notes import listed, quoted
from separatrix.preparation.roles import positive_among
from separatrix.selection.metrics import AUC, PR_AUC, Predictions, log_likelihoods

MOST_RANKED = 10  # With more classes, only a positive one has its scores kept.
N_BINS = 5

_MOST_EXACT = 100_000  # Beyond so many rows, scores are rounded to three digits and merged.
_DROPPED_BITS = 13
_UNIT = 2.0**-32  # Log-likelihoods are summed as whole numbers of this, so that blocks' sizes don't matter.


@dataclass(frozen=True)
class _Ranking:
    """One class against the rest. A key is a float32 score, whose last bit marks a row of the class."""

    keys: Array
    weights: Array
    n_rows: int

    @classmethod
    def of(cls, side: Predictions) -> "_Ranking":
        bits = np.clip(side.ranking, -1e30, 1e30).astype(np.float32).view(np.uint32)
        return cls.merged(bits >> 1 << 1 | side.actual, side.weights, len(bits))

    @classmethod
    def merged(cls, keys: Array, weights: Array | None, n_rows: int) -> "_Ranking":
        keys = _rounded(keys, n_rows)
        if weights is None:  # Counting is much quicker.
            return cls(*np.unique(keys, return_counts=True), n_rows)
        keys, places = np.unique(keys, return_inverse=True)
        return cls(keys, np.bincount(places, weights), n_rows)

    def __add__(self, other: "_Ranking") -> "_Ranking":
        keys, weights = np.r_[self.keys, other.keys], np.r_[self.weights, other.weights]
        return self.merged(keys, weights, self.n_rows + other.n_rows)

    @property
    def side(self) -> Predictions:
        scores = (self.keys >> 1 << 1).view(np.float32).astype(np.float64)
        return Predictions((self.keys & 1).astype(np.intp), scores > 0, scores, self.weights)


def _rounded(keys: Array, n_rows: int) -> Array:
    if n_rows <= _MOST_EXACT:
        return keys
    return keys >> _DROPPED_BITS << _DROPPED_BITS | 1 << (_DROPPED_BITS - 1) | keys & 1


@dataclass
class Evaluation:
    """`confusion[i, j]` weighs the rows of class i that were predicted as j. `positive` is a position."""

    classes: Array
    positive: int | None
    has_probabilities: bool
    confusion: Array = field(init=False)
    log_likelihood: float = 0
    rankings: dict[int, _Ranking] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.confusion = np.zeros((len(self.classes),) * 2)

    def add(self, actual: Array, predicted: Array, scores: Array, weights: Array | None = None) -> None:
        """`scores` are the model's own."""
        if not len(actual):
            return
        np.add.at(self.confusion, (actual, predicted), 1.0 if weights is None else weights)
        scores = log_softmax(scores, axis=1) if self.has_probabilities and scores.ndim == 2 else scores
        rows = Predictions(actual, predicted, scores, weights)
        if self.has_probabilities:
            units = np.rint(log_likelihoods(rows) / _UNIT).astype(np.int64)
            self.log_likelihood += int(units.sum()) if weights is None else float(units @ weights)
        every = range(len(self.classes) * (len(self.classes) <= MOST_RANKED))
        for k in every if self.positive is None else [self.positive]:
            self._rank(k, _Ranking.of(rows.against_rest(k)))

    def merge(self, other: "Evaluation") -> None:
        self.confusion += other.confusion
        self.log_likelihood += other.log_likelihood
        for k, ranking in other.rankings.items():
            self._rank(k, ranking)

    def _rank(self, k: int, ranking: _Ranking) -> None:
        self.rankings[k] = self.rankings[k] + ranking if k in self.rankings else ranking

    def report(self, row_weight: float = 1.0) -> dict[str, Any]:
        """The positive class's figures, or else each class's under `by_class`. NaN where there is none.

        Numbers of rows are weights, over the mean `row_weight`.
        """
        totals, labels = self.confusion.sum(axis=1), self.classes.tolist()
        positive = positive_among(self.classes, totals) if self.positive is None else self.positive
        report: dict[str, Any] = {}
        if self.has_probabilities and totals.any():
            report["log_loss"] = -self.log_likelihood * _UNIT / totals.sum()
        if positive is None:
            return report | {"by_class": {label: self._of(k, row_weight) for k, label in enumerate(labels)}}
        return {"positive": labels[positive]} | self._of(positive, row_weight) | report

    def _of(self, k: int, row_weight: float) -> dict[str, Any]:
        precision, recall = precision_and_recall(self.confusion, k)
        f1 = _ratio(2 * self.confusion[k, k], self.confusion[k].sum() + self.confusion[:, k].sum())
        figures: dict[str, Any] = {"precision": precision, "recall": recall, "f1": f1}
        if k in self.rankings:
            side = self.rankings[k].side
            figures |= {"auc": AUC.of(side), "pr_auc": PR_AUC.of(side)}
            if self.has_probabilities:
                chances = expit(side.ranking) if len(self.classes) == 2 else np.exp(side.ranking)
                figures["brier"] = side.mean((chances - side.actual) ** 2)
                figures["calibration"] = _calibration(chances, side.actual, side.sizes / row_weight)
        return figures


def _calibration(chances: Array, came_true: Array, counts: Array) -> list[dict[str, float]]:
    """Bins that each expect as many rows of the class, so that a rare one's are not all in the last."""
    distinct, places = np.unique(chances, return_inverse=True)
    expected = np.bincount(places, counts) * distinct
    shares = (expected.cumsum() - expected / 2) / max(expected.sum(), np.finfo(float).tiny)
    bins = np.minimum(shares * N_BINS, N_BINS - 1).astype(np.intp)[places]
    sums = zip(*(np.bincount(bins, counts * each) for each in (1, chances, came_true)), strict=True)
    return [{"rows": round(n), "predicted": p / n, "observed": seen / n} for n, p, seen in sums if n]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def precision_and_recall(confusion: Array, k: int) -> tuple[float, float]:
    return _ratio(confusion[k, k], confusion[:, k].sum()), _ratio(confusion[k, k], confusion[k].sum())


def unpredicted(classes: Array, confusion: Array) -> Array:
    """The classes that have rows, and yet are predicted for none."""
    return classes[confusion.any(axis=1) & ~confusion.any(axis=0)]


def never_predicted(subject: str, lost: Array, model: Model) -> list[str]:
    """A sentence with advice, if any classes are `lost`."""
    if not len(lost):
        return []
    if len(model.classes_) > 2:
        advice = "To find rare classes, fit with --class-weight balanced."
    elif model.threshold is not None:
        advice = (
            "Every row falls on one side of the threshold. To find a share of the class, ask for a --recall."
        )
    else:
        advice = "To find it, fit with a threshold: --recall R, --miss-cost K or --threshold P."
    return [f"{subject} never predicts {listed(map(quoted, lost), 5)}. {advice}"]

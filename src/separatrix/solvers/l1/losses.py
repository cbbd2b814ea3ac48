"""The three losses as functions of the scores, which have a line for each plane and a column for each row."""

from typing import NamedTuple

import numpy as np

from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.compiled.sharing import driver
from separatrix.matrix.types import Array
from separatrix.solvers.logistic.passes import LOG2_E, _exp2_in_place, _log1p, _log1p_to_1

_PADDING = 64  # `exp2` works on whole vectors.
_DOUBT = 0.03  # The least probability that `tempered` gives a row's own class.


class Loss(NamedTuple):
    """The logistic loss, softmax past two classes; or the squared hinge, for two. `labels` run from 0."""

    labels: Array
    weights: Array
    n_classes: int
    is_squared_hinge: bool = False


class Point(NamedTuple):
    """The weighted loss at some scores, and its first and second derivatives in each of them."""

    scores: Array
    value: float
    residuals: Array
    curvatures: Array
    probabilities: Array  # For softmax, whose Hessian in a row's scores is weight * (diag(p) - p p').


def null_intercepts(loss: Loss) -> Array:
    """The best scores that ignore the rows."""
    totals = np.bincount(loss.labels, loss.weights)
    if loss.is_squared_hinge:
        return (totals[1:] - totals[0]) / totals.sum()
    logs = np.log(totals)
    return logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean()


@driver
def evaluate(loss: Loss, scores: Array) -> Point:
    residuals, curvatures = np.empty_like(scores), np.empty_like(scores)
    probabilities = np.empty((len(scores) if len(scores) > 1 else 0, scores.shape[1]))
    if loss.is_squared_hinge:
        value = _squared_hinge(loss.labels, loss.weights, scores[0], residuals[0], curvatures[0])
    elif loss.n_classes == 2:
        value = _logistic(loss.labels, loss.weights, scores[0], residuals[0], curvatures[0])
    else:
        value = _softmax(loss.labels, loss.weights, scores, residuals, curvatures, probabilities)
    return Point(scores, value, residuals, curvatures, probabilities)


@driver
def tempered(loss: Loss, point: Point) -> Point:
    """With a floor under the logistic curvature of rows that are badly wrong.

    Such a row has a full slope and next to no curvature, so Newton's step for it would be endless.
    """
    if loss.is_squared_hinge:
        return point
    curvatures, probabilities = np.empty_like(point.curvatures), np.empty_like(point.probabilities)
    _temper(loss.labels, loss.weights, point.residuals, curvatures, probabilities)
    return Point(point.scores, point.value, point.residuals, curvatures, probabilities)


@fast_jit
def _temper(labels: Array, weights: Array, residuals: Array, curvatures: Array, probabilities: Array) -> None:
    for c in range(len(residuals)):
        for i in range(len(labels)):
            error = (1 - _DOUBT) * abs(residuals[c, i]) / weights[i]
            curvatures[c, i] = weights[i] * error * (1 - error)
            if len(probabilities):
                probabilities[c, i] = 1 - error if labels[i] == c else error


@fast_jit
def _squared_hinge(
    labels: Array, weights: Array, scores: Array, residuals: Array, curvatures: Array
) -> float:
    value = 0.0
    for i in range(len(scores)):
        sign = 1.0 if labels[i] else -1.0
        slack = max(0.0, 1 - sign * scores[i])
        value += weights[i] * slack * slack
        residuals[i] = -2 * weights[i] * sign * slack
        curvatures[i] = 2 * weights[i] if slack > 0 else 0.0
    return value


@fast_jit
def _logistic(labels: Array, weights: Array, scores: Array, residuals: Array, curvatures: Array) -> float:
    powers = np.zeros(len(scores) + _PADDING)
    for i in range(len(scores)):
        powers[i] = -abs(scores[i]) * LOG2_E
    _exp2_in_place(powers, len(scores))
    value = 0.0
    for i in range(len(scores)):
        e, weight, sign = powers[i], weights[i], 1.0 if labels[i] else -1.0
        is_right, likelier = sign * scores[i] > 0, 1 / (1 + e)
        value += weight * (_log1p_to_1(e) + (0.0 if is_right else abs(scores[i])))
        residuals[i] = -sign * weight * likelier * (e if is_right else 1.0)
        curvatures[i] = weight * e * likelier * likelier
    return value


@fast_jit
def _softmax(
    labels: Array, weights: Array, scores: Array, residuals: Array, curvatures: Array, probabilities: Array
) -> float:
    """1 - p of a row's own class is summed from the others, so it keeps its digits."""
    k, n = scores.shape
    top, others, own, powers = scores[0].copy(), np.zeros(n), np.empty(n), np.zeros(n + _PADDING)
    for c in range(1, k):
        for i in range(n):
            top[i] = max(top[i], scores[c, i])
    for c in range(k):
        for i in range(n):
            powers[i] = (scores[c, i] - top[i]) * LOG2_E
        _exp2_in_place(powers, n)
        for i in range(n):
            probabilities[c, i] = powers[i]
            others[i] += 0.0 if labels[i] == c else powers[i]
    value = 0.0
    for i in range(n):
        own[i] = probabilities[labels[i], i]
        value += weights[i] * (top[i] - scores[labels[i], i])
    shares = top
    for i in range(n):
        value += weights[i] * _log1p(others[i] if own[i] == 1 else own[i] + others[i] - 1)
        shares[i] = 1 / (own[i] + others[i])
    for c in range(k):
        for i in range(n):
            p = probabilities[c, i] * shares[i]
            rest = others[i] * shares[i] if labels[i] == c else max(1 - p, own[i] * shares[i])
            residuals[c, i] = weights[i] * (-rest if labels[i] == c else p)
            probabilities[c, i], curvatures[c, i] = p, weights[i] * p * rest
    return value

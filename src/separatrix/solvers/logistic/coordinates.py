"""A start for wide logistic fits, by stochastic dual coordinate ascent.

It keeps w = sum alpha x, and moves one row's alphas at a time towards C * weight * (label - p). Where
C |x|^2 is small, as on normalised text, that reaches the optimum in a few passes. The intercepts are
the multipliers of sum alpha = 0. It works in float32, and the caller checks and finishes its answer.

On large data, two halves of the rows go side by side. Each moves its own copy of w by twice its steps,
as if the other were taking the same ones, and the copies' mean is then the sum of alpha x again. That is
CoCoA+. TensorFlow's `SdcaOptimizer` documents both methods.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled.jit import borrowing, fast_jit
from separatrix.matrix.compiled.lines import LINE
from separatrix.matrix.design import Design
from separatrix.matrix.passes import plain_rows
from separatrix.matrix.products import shared_spans
from separatrix.matrix.rowwise import row_add, row_adds, row_dot, row_dots, row_prefetch, row_square
from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.logistic.problem import Likelihood, Point
from separatrix.solvers.progress import Progress
from separatrix.solvers.sampling import seed_of, shuffled_runs


class _Ascent(NamedTuple):
    rows: Any
    labels: Array
    caps: Array  # C times the weights.
    squares: Array  # The rows' squared lengths plus rho, or NaN until their first visit.
    alphas: Array
    multipliers: Array  # The intercepts are these plus rho times the sums of the alphas.
    rho: float
    copies: int


def suits(likelihood: Likelihood) -> bool:
    """Whether the rows are likely to be nearly orthogonal, and the penalty is firm enough."""
    design = likelihood.design
    if likelihood.penalty.l1 or not costs.rows_are_nearly_orthogonal(design, likelihood.shape[1]):
        return False
    if plain_rows(design) is None or likelihood.hardness > 1e8:
        return False
    return not (design.shape[1] > 500 and likelihood.hardness > 30 and _is_lopsided(design))


def _is_lopsided(design: Design) -> bool:
    """Whether a few columns make up nearly all of a row's length, as amounts do beside flags."""
    squares = design.used_columns(np.arange(32) * design.shape[0] // 32)[1].dense() ** 2
    shares = (squares / (squares.sum(axis=1, keepdims=True) + 1e-300)).mean(axis=0)
    return len(shares) > 40 and np.sort(shares)[-20:].sum() > 0.9


def approach(likelihood: Likelihood, tol: float, progress: Progress) -> Point:
    """A point within `tol`, or where the passes' own estimate of the gap stopped falling."""
    design, (width, k), n = likelihood.design, likelihood.shape, len(likelihood.labels)
    is_large = design.n_stored * (1 + k / 4) > 2 * threads.WORTH_A_THREAD + 4 * width * k
    copies = 2 if is_large and likelihood.hardness < 10 else 1
    W, excess = np.zeros((copies, width - 1, k), np.float32), np.zeros((copies, k + LINE))  # A line apart.
    multipliers, rho = likelihood.null_model()[0], 0.03 * design.typical_square * likelihood.has_intercept
    caps, alphas = likelihood.penalty.C * likelihood.weights, np.zeros((n, k), np.float32)
    ascent = _Ascent(
        plain_rows(design), likelihood.labels, caps, np.full(n, np.nan), alphas, multipliers, rho, copies
    )
    order = np.empty(n, np.uint32)
    spans = shared_spans(width - 1, W[0].size, 0)

    def task(copy: int) -> tuple[float, float]:
        own = order[copy * n // copies : (copy + 1) * n // copies]
        w = W[copy].ravel() if k == 1 else W[copy]
        return _one_pass(ascent, own, w, excess[copy, :k])

    def theta() -> Array:
        found = np.empty((width, k))
        found[0] = multipliers - multipliers.mean() * (k > 1)
        threads.run(lambda span: _centred(W[0, span], found[1:][span]), spans)
        return found

    gaps, goal = [np.inf] * 10, 0.4 * tol
    for seed in range(1000):
        shuffled_runs(order, min(8, 1 + n // 2000), np.uint64(seed_of(0, seed)))
        gains, sizes = zip(*threads.run(task, range(copies)), strict=True)
        if copies == 2:
            threads.run(lambda span: _average(W[0, span].ravel(), W[1, span].ravel()), spans)
            excess[:] = excess.mean(axis=0)
        multipliers += rho * excess[0, :k]
        gaps.append(gap := sum(gains) / sum(sizes))
        if progress.step(theta, gap) or not gap < 0.8 * gaps[-11]:
            break
        if gap * min(1, 2 * gap / gaps[-2] if seed else 1) <= goal:  # It was that large before the pass.
            point = likelihood.at(theta())
            shortfall = likelihood.gap(point, tol * point.value) / (tol * point.value)
            if shortfall <= 1 or gap < 1e-12:
                return point
            goal = gap / shortfall / 2
    return likelihood.at(theta())


@fast_jit
def _centred(W: Array, out: Array) -> None:
    """Softmax's weights sum to 0 over the classes. No later step could remove what rounding left there."""
    for j in range(len(W)):
        mean, k = 0.0, W.shape[1]
        for c in range(k if k > 1 else 0):
            mean += np.float64(W[j, c]) / k
        for c in range(k):
            out[j, c] = W[j, c] - mean


@fast_jit
def _average(first: Array, second: Array) -> None:
    for j in range(len(first)):
        first[j] = second[j] = (first[j] + second[j]) * np.float32(0.5)


@fast_jit
def _one_pass(ascent: _Ascent, order: Array, W: Array, excess: Array) -> tuple[float, float]:
    """Returns about the gain of the pass, and about the objective. For two classes W is a vector."""
    rows, labels, caps, squares, alphas, multipliers, rho, copies = ascent
    scores, steps = np.empty(len(excess), np.float32), np.empty(len(excess), np.float32)
    gain = size = 0.0
    for place in range(len(order)):
        row_prefetch(rows, order[min(place + 2, len(order) - 1)])
        i = order[place]
        if np.isnan(squares[i]):
            squares[i] = row_square(rows, i) + rho
        if W.ndim == 1:
            score = row_dot(rows, i, W) + multipliers[0] + rho * excess[0]
            steps[0], doubt = _binary_step(score, 2.0 * labels[i] - 1, alphas[i, 0], caps[i], squares[i])
        else:
            for c in range(len(steps)):
                scores[c] = multipliers[c] + rho * excess[c]
            row_dots(rows, i, W, scores)
            doubt = _softmax_steps(scores, labels[i], alphas[i], caps[i], squares[i], steps)
        for c in range(len(steps)):
            alphas[i, c] += steps[c]
            gain += np.float64(steps[c]) ** 2 * squares[i]
            steps[c] *= copies
            excess[c] += steps[c]
        if W.ndim == 1:
            row_add(rows, i, steps[0], W)
        else:
            row_adds(rows, i, steps, W)
        size += caps[i] * doubt
    return gain, size + 1e-300


@fast_jit
def _binary_step(score: float, sign: float, alpha: float, cap: float, square: float) -> tuple[float, float]:
    """The change in a row's alpha, and the probability of its wrong class."""
    margin, stiffness = sign * score, cap * square
    p, implied = 1 / (1 + np.exp(margin)), sign * alpha / cap
    curvature = max(p * (1 - p), implied * (1 - implied), (p - implied) ** 2 / 4)
    new = implied + (p - implied) / (1 + stiffness * curvature)
    if stiffness > 300 and stiffness * abs(p - implied) > 1 and 1e-30 < new < 0.5:
        for _ in range(30):  # Far off, the line is a poor guide. Newton's method in the logarithm is not.
            error = np.log(new / (1 - new)) + margin + stiffness * (new - implied)
            new = min(0.5, new * np.exp(-error / (1 / (1 - new) + stiffness * new)))
            if abs(error) < 0.1:
                break
    return sign * cap * (new - implied), p


@fast_jit
@borrowing
def _softmax_steps(p: Array, label: int, alphas: Array, cap: float, square: float, steps: Array) -> float:
    """Likewise, into `steps`. `p` comes as the scores."""
    top, total, curvature = -np.inf, 0.0, 0.0
    for c in range(len(p)):
        top = max(top, p[c])
    for c in range(len(p)):
        p[c] = np.exp(np.float32(max(p[c] - top, -30.0)))
        total += p[c]
    for c in range(len(p)):
        share, implied = p[c] / total, (c == label) - alphas[c] / cap
        steps[c] = implied - share
        curvature = max(curvature, share * (1 - share), implied * (1 - implied), steps[c] ** 2 / 4)
    for c in range(len(p)):
        steps[c] *= cap / (1 + cap * square * 1.3 * curvature)
    return 1 - p[label] / total

"""The logistic objective, with its gradient from one pass over the rows.

    sum weight * -log P(label | x)  +  l2 |w|^2 / 2

`theta` has the intercepts in its first row and w below, in the design's coordinates. It has one column
for two classes, the log-odds of the second; otherwise one a class, and then each row sums to 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.design import Design
from separatrix.matrix.passes import fused_pass
from separatrix.matrix.products import shared_spans
from separatrix.matrix.scatter import class_means
from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.logistic.far_rows import Far
from separatrix.solvers.logistic.passes import binary_pass, softmax_pass
from separatrix.solvers.penalty import Penalty


@dataclass
class Point:
    """A theta, and what one pass found there."""

    theta: Array
    value: float
    loss: float  # Minus the log-likelihood.
    gradient: Array
    class_curvatures: Array  # Sums of weight * p (1 - p) over the rows, one for each column of theta.
    curvatures: Array  # Sums of the same over those columns, one for each row.
    weights: Array  # Those in the curvatures, which Firth's penalty raises.
    kept: Array | Callable[[], Array]  # `fitted`, or the pass that gives it.
    is_single: bool = field(default=False, kw_only=True)  # Whether the pass was in float32.
    exact_gap: float | None = field(default=None, init=False)  # Once a pass has found it.
    information: Array | None = field(default=None, init=False)  # Likewise.
    recent_hessian: Array | None = field(default=None, init=False)  # The last of the fit that ended here.

    @cached_property
    def fitted(self) -> Array:
        """The rows' scores for two classes. For more, a line of probabilities for each."""
        return self.kept() if callable(self.kept) else self.kept

    @property
    def size(self) -> float:
        """What tolerances are shares of. Firth's objective itself can be near 0."""
        return max(abs(self.value), self.loss)

    def probabilities(self, rows: Any = slice(None)) -> Array:
        if self.fitted.ndim == 2:
            return self.fitted.T[rows]
        return np.exp(-np.logaddexp(0, np.column_stack([self.fitted[rows], -self.fitted[rows]])))


@dataclass(frozen=True)
class Likelihood:
    """Without `has_intercept`, the design is not centred and theta's first row stays 0.

    `far` holds the rows with wild cells, once a fit has set them apart.
    """

    design: Design
    labels: Array
    weights: Array
    n_classes: int
    penalty: Penalty
    has_intercept: bool = True
    far: Far | None = None

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.design.shape[1] + 1, 1 if self.n_classes == 2 else self.n_classes

    @property
    def is_penalised(self) -> bool:
        return not self.penalty.is_zero

    @cached_property
    def least_weight(self) -> float:
        return self.weights.min()

    @cached_property
    def hardness(self) -> float:
        """How far a typical row outweighs the penalty. Below 1, simple methods take only a few passes."""
        return self.penalty.C * self.totals.sum() / len(self.labels) * self.design.typical_square

    @cached_property
    def ridge(self) -> Array:
        """The penalty's second derivative in each row of theta."""
        return np.concatenate([[0.0], self.penalty.l2 / self.design.scale**2])

    @cached_property
    def totals(self) -> Array:
        """The weight of each class."""
        return np.bincount(self.labels, self.weights)

    @property
    def null_value(self) -> float:
        """The objective at the null model."""
        shares = self.totals / self.totals.sum() if self.has_intercept else 1 / self.n_classes
        return -np.sum(self.totals * np.log(shares))

    def take(self, rows: Array, weights: Array) -> "Likelihood":
        """That of some rows, with these weights."""
        return replace(self, design=self.design.take(rows), labels=self.labels[rows], weights=weights)

    def null_model(self) -> Array:
        """The best theta with w = 0."""
        theta = np.zeros(self.shape)
        if self.has_intercept:
            logs = np.log(self.totals)
            theta[0] = logs[1] - logs[0] if self.n_classes == 2 else logs - logs.mean()
        return theta

    def gap(self, point: Point, enough: float) -> float:
        """The duality gap |gradient in w|^2 / (2 l2) at the best intercepts, plus their own Newton decrement.

        It may be rough, but falls on the same side of `enough` as the exact figure, or above it.
        """
        if not self.is_penalised:
            return np.inf
        design, first, half_C = self.design, point.gradient[0], 0.5 / self.penalty.l2
        rest = point.gradient[1:] * design.scale[:, None] if design.is_scaled else point.gradient[1:]
        own, excess = float(first @ (first / point.class_curvatures)), float(first @ first)
        # Moving the intercepts there changes the gradient in w by a mean row, which costs a pass to find.
        plain = half_C * float(np.vdot(rest, rest))
        cautious = own + (plain**0.5 + (half_C * design.typical_square * excess) ** 0.5) ** 2
        if cautious <= enough or own + plain > enough:
            return cautious
        if point.exact_gap is None:
            mean = self.curved_sum(point) * design.scale / point.class_curvatures.sum()
            point.exact_gap = own + max(0, plain + half_C * (excess * mean @ mean - 2 * mean @ rest @ first))
        return point.exact_gap

    def is_separated(self, point: Point) -> bool:
        """Whether every row is right beyond doubt, with no penalty to stop the weights from growing."""
        return not self.is_penalised and point.value < 1e-6 * self.least_weight

    def is_swamped(self, point: Point) -> bool:
        """Whether wild cells that are not yet set apart make the gradient longer than ordinary rows could."""
        if self.far is not None or not self.is_penalised:
            return False
        return not np.vdot(point.gradient, point.gradient) < self._steepest and self.has_wild

    @property
    def has_wild(self) -> bool:
        return self.design.wild is not None

    @cached_property
    def _steepest(self) -> float:
        return self.totals.sum() ** 2 * (1 + self.design.typical_square)

    def sum(self, task: Any, point: Point, *arguments: Any) -> Any:
        """`task(likelihood, point, *arguments)`, summed over wherever the rows are."""
        return task(self, point, *arguments)

    def curved_sum(self, point: Point) -> Array:
        """The sum of the rows, each times its curvature."""
        return self.design.multiply_transposed(point.curvatures)

    def gradient_of(self, residuals: Array) -> Array:
        """The gradient in theta of a loss whose slopes in each class's score are weight * residuals."""
        slopes = self.weights[:, None] * residuals[:, self.n_classes - self.shape[1] :]
        return np.vstack([slopes.sum(axis=0) * self.has_intercept, self.design.multiply_transposed(slopes)])

    def at(self, theta: Array) -> Point:
        return self._pass(theta, np.float64)

    def at_null_model(self) -> Point:
        """With many classes, their means give the gradient for a small part of a pass."""
        theta, totals, k = self.null_model(), self.totals, self.n_classes
        if not (self._has_single and self.has_intercept):
            return self.roughly_at(theta)
        means, shares = class_means(self.design, self.labels, self.weights, k)[1], totals / totals.sum()
        gradient = np.vstack([np.zeros(k), np.ascontiguousarray((shares @ means - means).T) * totals])
        curvatures = totals * (1 - shares), self.weights * (shares @ (1 - shares))
        value = self.null_value
        return Point(theta, value, value, gradient, *curvatures, self.weights, lambda: self.at(theta).fitted)

    def roughly_at(self, theta: Array) -> Point:
        """In float32 where that pays, and is good to about seven digits. It certifies nothing."""
        return self._pass(theta, np.float32) if self._has_single else self.at(theta)

    @cached_property
    def _has_single(self) -> bool:
        if not (self.is_penalised and costs.single_precision_pays(self.design, self.shape[1])) or self.far:
            return False
        sizes = self.design.typical_square, self.totals.sum()
        return self.hardness < 1e5 and 1e-12 < min(sizes) <= max(sizes) < 1e12

    def _pass(self, theta: Array, dtype: Any, must_keep: bool = False) -> Point:
        design, n, k = self.design, self.design.shape[0], theta.shape[1]
        keeps = must_keep or k < costs.MANY_CLASSES or self.far or not self.is_penalised
        curvatures, fitted = np.empty(n), np.empty(n if k == 1 else (k, n * bool(keeps)))

        def task(rows: Any, span: slice, planes: Array, sums: Array) -> tuple[float, Array]:
            by_row = self.labels[span], self.weights[span], curvatures[span]
            if k == 1:
                return binary_pass(rows, planes.ravel(), *by_row, fitted[span], sums.ravel())
            return softmax_pass(rows, planes.astype(dtype, copy=False), *by_row, fitted, span.start, sums)

        gradient, loss, by_class = fused_pass(design, task, theta, self._effort)
        if not self.has_intercept:
            gradient[0] = 0
        value = self.penalise(theta, loss, gradient)
        kept = fitted if keeps else lambda: self._pass(theta, dtype, must_keep=True).fitted
        sums = value, loss, gradient, by_class + 1e-300
        return Point(theta, *sums, curvatures, self.weights, kept, is_single=dtype == np.float32)

    def penalise(self, theta: Array, loss: float, gradient: Array) -> float:
        """The objective. The loss's gradient becomes the objective's, in place."""
        spans = shared_spans(len(theta), theta.size, 0)
        return loss + sum(threads.run(lambda s: _add_penalty(self.ridge[s], theta[s], gradient[s]), spans))

    @cached_property
    def _effort(self) -> float:
        """For each stored value, with the exponentials shared among a row's."""
        n, k = self.design.shape[0], self.shape[1]
        return 2 + k / 4 + 4 * k * n / (self.design.n_stored + 4 * n)


@fast_jit
def _add_penalty(ridge: Array, theta: Array, gradient: Array) -> float:
    total = 0.0
    for j in range(len(ridge)):
        for c in range(theta.shape[1]):
            gradient[j, c] += ridge[j] * theta[j, c]
            total += ridge[j] * theta[j, c] * theta[j, c]
    return total / 2

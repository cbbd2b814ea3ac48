"""What the linear classifiers share: scores from planes, one class against the rest, and `partial_fit`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from separatrix.estimators.base import Classifier, only_if
from separatrix.estimators.inputs import (
    Size,
    Training,
    check_footprint,
    checked_labels,
    checked_rows,
    checked_weights,
    class_weights_of,
    require_finite,
)
from separatrix.matrix import threads
from separatrix.matrix.distributed.rows import DistributedRows
from separatrix.matrix.types import Array, Rows
from separatrix.models.gaussians import Gaussians
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.solvers.monitor import Monitor

Result = TypeVar("Result")

# Scores at a time. Those of dense rows stay in L2; sparse rows are slow to cut.
_DENSE_SCORES, _SPARSE_SCORES = 1 << 16, 1 << 22


class LinearClassifier(Classifier):
    """Subclasses set `coef_` and `intercept_`: one row for two classes, otherwise one a class."""

    coef_: Array
    intercept_: Array
    _has_margins = False

    def decision_rule(self) -> Hyperplanes | Gaussians:
        return Hyperplanes(self._dense_coef(), self.intercept_, self._has_margins, self._gives_probabilities)

    @property
    def _has_planes(self) -> bool:
        return True

    @only_if(lambda self: self._has_planes)
    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller where most weights are 0."""
        self._require_fit()
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    @only_if(lambda self: self._has_planes)
    def densify(self) -> Self:
        """Undo `sparsify`."""
        self._require_fit()
        self.coef_ = self._dense_coef()
        return self

    def _dense_coef(self) -> Array:
        coef: Any = self.coef_
        return coef.toarray() if sparse.issparse(coef) else coef

    @contextmanager
    def _fitting(self) -> Iterator[Monitor]:
        with super()._fitting() as monitor:
            if "coef_" in vars(self):  # A fit may start from it.
                self.coef_ = self._dense_coef()
            yield monitor

    def _scored(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        rows, names = self._new_rows(X, is_finite=True), getattr(X, "columns", None)
        (n, d), rule = rows.shape, self.decision_rule()
        # A NaN or infinity in a column that has weight shows in the scores, which spares a pass over X.
        if isinstance(rule, Gaussians) or rows.size <= 16 * rule.coef.size or not rule.coef.any(axis=0).all():
            require_finite(rows, names)

        def score(span: slice) -> Array:
            part = rows if span.stop - span.start == n else rows[span]
            scores = rule.scores(part)
            if not np.isfinite(scores).all():
                require_finite(part, names, span.start)
                if len(lost := np.isnan(scores).nonzero()[0]):
                    raise ValueError(
                        f"The scores overflow at row {span.start + lost[0]} (counting from 0): "
                        "its values are too large."
                    )
            return finish(scores)

        n_scores = len(self.classes_) if len(self.classes_) > 2 else 1
        most = _DENSE_SCORES if isinstance(rows, np.ndarray) else _SPARSE_SCORES
        size = max(most // n_scores, d // 4, 1)
        if n <= size * (4 * threads.available() - 1):  # Too few to share: the product has its own threads.
            return score(slice(0, n))
        return np.concatenate(threads.run(score, threads.spans(n, size)))

    def _can_resume(self, data: Training | DistributedRows) -> bool:
        return super()._can_resume(data) and self.coef_.shape[1] == data.shape[1]


def signs_against_rest(labels: Array, n_classes: int, problem: int) -> Array:
    """+1 for the class that a problem picks out and -1 for the rest. Two classes make one problem."""
    signs = np.multiply(labels == (1 if n_classes == 2 else problem), 2.0)
    signs -= 1
    return signs


def one_against_rest(data: Training, monitor: Monitor, solve: Callable[[int, Array], Result]) -> list[Result]:
    """`solve(k, signs)` for each row k of `coef_`: side by side on threads unless the data is small."""
    n_classes = len(data.classes)
    problems = range(1 if n_classes == 2 else n_classes)

    def task(problem: int) -> Result:
        if n_classes > 2:
            monitor.stage = f"class {problem + 1} of {n_classes}"
        return solve(problem, signs_against_rest(data.labels, n_classes, problem))

    # On small data the time goes to Python, where threads only get in each other's way.
    if data.X.size > threads.WORTH_A_THREAD / 4:
        return threads.run(task, problems)
    return [task(problem) for problem in problems]


class IncrementalClassifier(LinearClassifier):
    """It can learn from one chunk of rows at a time. Subclasses give `_partial_fit` too."""

    def _partial_fit(self, data: Training, monitor: Monitor, is_first: bool) -> None:
        """Take in a chunk, which may lack some classes. Replace attributes; never alter them in place."""
        raise NotImplementedError

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows. The first call names every class that will come.

        A call that fails or is interrupted leaves the estimator as it was.
        """
        with self._fitting() as monitor:
            is_first = not self.__sklearn_is_fitted__()
            rows = checked_rows(self, X, reset=is_first)
            data = self._chunk(rows, y, self._all_classes(classes, is_first), sample_weight)
            check_footprint(self, Size(*data.shape, len(data.classes)))
            if len(data.rows):
                self._partial_fit(data, monitor, is_first)
                self.classes_ = data.classes
        return self

    def _all_classes(self, classes: Any, is_first: bool) -> Array:
        if classes is None:
            if is_first:
                raise ValueError("classes must be passed on the first call to partial_fit: list every class.")
            return self.classes_
        named = checked_labels(classes, len(classes))[0]
        if not is_first and not np.array_equal(named, self.classes_):
            raise ValueError(f"classes={named.tolist()} is not the same as before: {self.classes_.tolist()}.")
        if len(named) < 2:
            raise ValueError(f"classes={named.tolist()}, but a classifier needs two classes or more.")
        return named if is_first else self.classes_

    def _chunk(self, X: Rows, y: Any, classes: Array, sample_weight: Any) -> Training:
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' needs all the rows, so partial_fit can't use it. Pass a dict."
            )
        present, labels = checked_labels(y, X.shape[0])
        places = {label: place for place, label in enumerate(classes.tolist())}
        if unknown := [label for label in present.tolist() if label not in places]:
            raise ValueError(f"y holds {unknown[0]!r}, which is not among the classes {classes.tolist()}.")
        labels = np.array([places[label] for label in present.tolist()], np.intp)[labels]
        class_weights = class_weights_of(self.class_weight, classes, np.ones(len(classes)))
        weights = checked_weights(sample_weight, X.shape[0]) * class_weights[labels]
        data = Training(X, labels, weights, classes, np.arange(len(labels)), class_weights)
        return data if weights.all() else data.take(np.flatnonzero(weights))

"""Fits to one training set at one C after another. `fit` solves one point of a path, and a search many."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from separatrix.estimators.base import IterativeClassifier
from separatrix.estimators.inputs import Training
from separatrix.estimators.weightless import widen
from separatrix.matrix.blocks import take_rows
from separatrix.matrix.distributed.rows import DistributedRows
from separatrix.matrix.types import Array
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import Convergence

Data = TypeVar("Data", bound=Training | DistributedRows)


class Point(NamedTuple):
    """A fit, kept compactly. `model()` gives the fitted estimator."""

    convergence: Convergence
    model: Callable[[], Any]


class Path(Generic[Data]):
    """Owns what the fits share: the prepared rows, any kernel cache, and the last fit, to start the next.

    It never alters `estimator`, whose own fit is the first start if it has `warm_start`. `n_fits` is how
    many fits are to come, which says how much preparation will pay.
    """

    def __init__(self, estimator: Any, data: Data, monitor: Monitor, n_fits: int = 1) -> None:
        self.data, self.monitor, self.n_fits = data, monitor, n_fits
        self.last = estimator if estimator._can_resume(data) else None
        self.estimator = copy(estimator)
        self.estimator._forget_fit()
        self.estimator.n_features_in_, self.estimator.classes_ = data.shape[1], data.classes
        self._prepare()

    def solve(self, value: float) -> Any:
        """A fitted copy of the estimator, with this C or nu. After an error, the path can still go on."""
        model = copy(self.estimator)
        setattr(model, model.path_parameter, value)
        self._fit(model)
        self.last = model
        if self.data.all_classes is not None:
            widen(model := copy(model), self.data.all_classes)
        return model

    def grid(self, count: int) -> Array:
        """So many values of C, for a user who names none."""
        return np.logspace(-3, 3, count)

    def fits(self, values: Sequence[float]) -> list[Callable[[], Any]]:
        """Calls to make in turn, each giving what `solve` would. A path may solve them all now."""
        return [partial(self.solve, value) for value in values]

    def points(self, values: Sequence[float]) -> Iterator[Point]:
        """The fits at these values, best given in increasing order. They share any support vectors."""
        models, data = [], self.data
        for value in values:
            models.append(model := copy(self.solve(value)))
            if isinstance(data, Training) and vars(model).get("support_vectors_", np.empty(0)).size:
                model.support_vectors_ = None
        supports = [model.support_ for model in models if vars(model).get("support_vectors_", ()) is None]
        rows = vectors = None
        if supports and isinstance(data, Training):
            rows = np.unique(np.concatenate(supports))
            vectors = take_rows(data.X, np.searchsorted(data.rows, rows))
        return (Point(model.convergence_, partial(_with_vectors, model, rows, vectors)) for model in models)

    def _prepare(self) -> None:
        """Work out what every fit will need."""

    def _fit(self, model: Any) -> None:
        """Set the fitted attributes of `model`, starting from `self.last` if there is one."""
        raise NotImplementedError


def _with_vectors(model: Any, rows: Any, vectors: Any) -> Any:
    model = deepcopy(model)
    if vars(model).get("support_vectors_", ()) is None:
        model.support_vectors_ = take_rows(vectors, np.searchsorted(rows, model.support_))
    return model


class PathClassifier(IterativeClassifier):
    """A classifier whose fit is one point of a path."""

    _paths: ClassVar[tuple[type[Path[Any]], ...]]  # For rows in memory, and then for any on Dask.
    path_parameter: ClassVar[str] = "C"

    def path(self, data: Training | DistributedRows, monitor: Monitor, n_fits: int = 1) -> Path[Any]:
        """The path of this estimator's fits to a `training_set`."""
        return self._paths[isinstance(data, DistributedRows)](self, data, monitor, n_fits)

    def with_groups(self, groups: Array) -> Self:
        """A copy whose paths keep each group of rows together, in any folds that they make to calibrate."""
        own = copy(self)
        own.__dict__["_groups"] = groups
        return own

    @contextmanager
    def open_path(self, X: Any, y: Any, sample_weight: Any, n_fits: int) -> Iterator[Path[Any]]:
        """A path on users' rows, under this estimator's threads and time limit. It alters nothing."""
        own = copy(self)
        own._forget_fit()
        setattr(own, self.path_parameter, 1.0)  # The path's own values replace it.
        with own._fitting() as monitor:
            yield own.path(own._weighted_rows(X, y, sample_weight), monitor, n_fits)

    def _fit_all_classes(self, data: Training | DistributedRows, monitor: Monitor) -> None:
        self._adopt_fit(self.path(data, monitor).solve(getattr(self, self.path_parameter)))

    def _adopt_fit(self, model: Any) -> None:
        self._forget_fit()
        self.__dict__.update({name: value for name, value in vars(model).items() if name.endswith("_")})

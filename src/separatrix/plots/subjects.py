"""What a figure is about: a model of any kind, and rows in the form that its estimator takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.base import Classifier
from separatrix.estimators.inputs import checked_labels, checked_rows
from separatrix.estimators.linear_svc import LinearSVC
from separatrix.estimators.logistic import LogisticRegression
from separatrix.estimators.perceptron import Perceptron
from separatrix.estimators.record import chosen
from separatrix.estimators.svc import SVC, NuSVC
from separatrix.matrix.types import Array, Rows
from separatrix.models.rule import Rule
from separatrix.preparation.model import Model
from separatrix.preparation.notes import listed, quoted
from separatrix.preparation.table import Table


@dataclass(frozen=True)
class Subject:
    """`X` is prepared, and `labels` are places in the model's classes. `weights` are a table's."""

    model: Model
    X: Rows
    labels: Array
    weights: Array | None

    @property
    def estimator(self) -> Any:
        return self.model.estimator

    @property
    def rule(self) -> Rule:
        return self.model.rule

    @property
    def classes(self) -> Array:
        return self.model.classes_

    def predicted(self) -> Array:
        """The position of each row's predicted class, at the model's threshold if it has one."""
        if self.model.threshold is not None:
            return self.model.positions(self.estimator.decision_function(self.X))
        return np.searchsorted(self.classes, self.estimator.predict(self.X))


def model_of(fitted: Any) -> Model:
    """An estimator, a search or a `Model`, as a model whose estimator takes plain matrices."""
    estimator = fitted.estimator if isinstance(fitted, Model) else fitted
    if not isinstance(estimator, Classifier):
        raise TypeError(f"Figures take a separatrix estimator or Model, not a {type(estimator).__name__}.")
    check_is_fitted(estimator)
    return Model.of(fitted)


def subject_of(fitted: Any, X: Any, y: Any) -> Subject:
    model = model_of(fitted)
    if X is None:
        raise ValueError("Give rows to draw: X and y, or a table from read_table.")
    if isinstance(X, Table) and not isinstance(fitted, Model):
        rows = X.X
        model = replace(model, schema=X.schema)
    elif isinstance(X, Table) and X.schema == model.schema:
        rows = model.prepared(X.X)
    elif isinstance(fitted, Model):
        rows = model.transform(X)
    else:
        rows = checked_rows(chosen(fitted), X, reset=False)
    rows = checked_rows(model.estimator, rows, reset=False)
    weights = X.weights if isinstance(X, Table) else None
    return Subject(model, rows, labels_of(X, y, model.classes_, rows.shape[0]), weights)


def labels_of(X: Any, y: Any, classes: Array, n_rows: int) -> Array:
    """Each row's place in `classes`. A table brings its own labels."""
    if y is None and not isinstance(X, Table):
        raise ValueError("Give the labels as y, or a table from read_table as X.")
    found, labels = checked_labels(X.y if y is None else y, n_rows)
    return np.array(places_of(found.tolist(), classes))[labels]


def places_of(wanted: Any, classes: Array) -> list[int]:
    """Where one class, or each of several, stands in `classes`. "1" finds the class 1."""
    known = {spelling: k for k, name in enumerate(classes.tolist()) for spelling in (str(name), name)}
    places = []
    for name in wanted if isinstance(wanted, list | tuple | np.ndarray) else [wanted]:
        if (place := known.get(name, known.get(str(name)))) is None:
            raise ValueError(
                f"There is no class {quoted(name)}. The classes are {listed(map(quoted, classes), 30)}."
            )
        places.append(place)
    return places


def pair_of(wanted: Sequence[Any], classes: Array) -> tuple[int, int]:
    places = sorted(places_of(wanted, classes))
    if len(places) != 2 or places[0] == places[1]:
        raise ValueError(f"Name two different classes, not {listed(quoted(classes[k]) for k in places)}.")
    return places[0], places[1]


def criterion_name(estimator: Any) -> str:
    """What the steps of its trace lower."""
    match estimator:
        case LinearSVC() | SVC(kernel="linear"):
            return "primal objective"
        case SVC() | NuSVC():
            return "minus the dual objective"
        case LogisticRegression(firth=False) if estimator.penalty_at(estimator.C).is_zero:
            return "minus the log-likelihood"
        case LogisticRegression():
            return "penalised log loss"
        case Perceptron():
            return f"{estimator.criterion} criterion"
    return "squared error"

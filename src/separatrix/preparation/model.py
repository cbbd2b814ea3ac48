"""An estimator together with the way in which its table was read and prepared."""

import warnings
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from separatrix.estimators.methods import method_of
from separatrix.estimators.record import chosen
from separatrix.exceptions import NotSeparableError
from separatrix.matrix.distributed import chunks
from separatrix.matrix.types import Array, Rows
from separatrix.models.threshold import Threshold
from separatrix.preparation.assumptions import review
from separatrix.preparation.columns import Column
from separatrix.preparation.encoding import REFERENCE, Preparation
from separatrix.preparation.matching import Matcher
from separatrix.preparation.notes import Notes, quoted
from separatrix.preparation.numbers import are_gaps
from separatrix.preparation.sheet import sheet_of
from separatrix.preparation.support import SupportVector
from separatrix.preparation.table import Choices, Schema, Table
from separatrix.preparation.words import count_gaps

if TYPE_CHECKING:
    from separatrix.diagnostics.summary import Summary
    from separatrix.models.rule import Rule
    from separatrix.preparation.reasons import Reasons

_FAR = 6
_FACTORISING = "fisher", "least-squares", "ho-kashyap"


@dataclass(frozen=True)
class Model:
    """What `separatrix fit` saves. It predicts from a data frame, a table or, if fitted to one, a matrix.

    `preparation` is None where the rows are used as they are. `average` is the mean of the training
    rows as the estimator saw them, from which reasons are measured. `positive` is the position of the
    class that matters. A `threshold` changes what is predicted, and leaves scores and probabilities alone.
    Under an L1 penalty, `selected` has each column in use, and the share of folds that chose it too.
    """

    estimator: Any
    schema: Schema
    preparation: Preparation | None = None
    average: Array | None = None
    positive: int | None = None
    threshold: Threshold | None = None
    support: tuple[SupportVector, ...] = ()  # A small SVM's.
    selected: dict[str, float] | None = None

    @classmethod
    def prepare(cls, estimator: Any, table: Table, scale: bool | None = None) -> Self:
        """Learn only the preparation. By default, dense rows are standardised and sparse ones left alone.

        With no estimator it is for viewing the rows, and takes no account of their labels.
        """
        if sparse.issparse(table.X) and not scale:
            return cls(estimator, table.schema)
        y = None if estimator is None else table.labels
        needs = {"reference": needs_reference(estimator), "few_words": needs_few_words(estimator)}
        preparation = Preparation.fit(table.X, table.schema, y, scale=scale is not False, **needs)
        return cls(estimator, table.schema, preparation)

    @classmethod
    def fit(cls, estimator: Any, table: Table, rows: Array | None = None, scale: bool | None = None) -> Self:
        """Learn the preparation from `rows` (all by default), and then fit `estimator` itself to them."""
        table = table if rows is None else table.take(rows)
        model = cls.prepare(estimator, table, scale)
        model.fit_estimator(X := model.prepared(table.X), table)
        return model.reviewed(X, table)

    def fit_estimator(self, prepared: Rows, table: Table) -> None:
        """A proof that there is no hard margin, and Firth's intercept, are in the table's own terms."""
        try:
            if self.estimator.get_params().get("firth"):
                centre, spread = self.units()
                self.estimator.fit_prepared(prepared, table.y, -centre / spread, table.weights)
            elif hasattr(type(self.estimator), "fit_grouped"):
                self.estimator.fit_grouped(prepared, table.y, table.groups, table.weights)
            else:
                self.estimator.fit(prepared, table.y, table.weights)
        except NotSeparableError as error:
            if error.witness is None:
                raise
            witness = replace(error.witness, rows=table.rows[error.witness.rows])
            raise NotSeparableError(str(error).replace(str(error.witness), str(witness)), witness) from None

    def reviewed(self, prepared: Rows, table: Table) -> Self:
        """The fitted model with its average row, and without any tests that the table shows to be wrong."""
        review(self.estimator, table)
        weights = np.ones(prepared.shape[0]) if table.weights is None else table.weights
        return replace(self, average=weights @ prepared / weights.sum())

    @classmethod
    def of(cls, saved: Any) -> Self:
        """Whatever a model file holds, as a model. A search gives way to the estimator that it chose."""
        if isinstance(saved, cls):
            return replace(saved, estimator=chosen(saved.estimator))
        saved = chosen(saved)
        if not (hasattr(saved, "decision_rule") and hasattr(saved, "classes_")):
            raise ValueError(f"This {type(saved).__name__} is not a fitted estimator of separatrix.")
        names = tuple(map(str, getattr(saved, "feature_names_in_", ())))
        columns = tuple(Column(name, "number") for name in names)
        saved = copy(saved)
        vars(saved).pop("feature_names_in_", None)  # The schema matches them now, and passes on a matrix.
        return cls(saved, Schema(columns, saved.n_features_in_, "", names, has_names=bool(names)))

    @property
    def classes_(self) -> Array:
        return self.estimator.classes_

    @property
    def rule(self) -> "Rule":
        return self.estimator.decision_rule()

    @property
    def n_words(self) -> int:
        """How many of the columns that the estimator sees are words. They come last."""
        vocabularies = {} if self.preparation is None else self.preparation.vocabularies
        return sum(len(each.idf) for each in vocabularies.values())

    @property
    def cut(self) -> float:
        """With two classes, the score above which the second is predicted."""
        return 0.0 if self.threshold is None else self.threshold.score

    def positions(self, scores: Array) -> Array:
        """The position of the class that is predicted from each row's score, or from its score for each."""
        return (scores > self.cut).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)

    def names(self) -> list[str]:
        """The name of each column that the estimator sees."""
        if self.preparation is None:
            return [self.schema.name(j) for j in range(self.schema.width)]
        return self.preparation.names(self.schema)

    def units(self) -> tuple[Array, Array]:
        """The centre and scale of each column that the estimator sees: it sees (x - centre) / scale."""
        if self.preparation is None:
            return np.zeros(self.schema.width), np.ones(self.schema.width)
        return self.preparation.units()

    def reference_levels(self) -> dict[str, str]:
        """For each category column that has one, the level that has no column of its own."""
        slots = {} if self.preparation is None else self.preparation.slots
        return {
            self.schema.name(j): self.schema.columns[j].levels[k]
            for j in slots
            for k in np.flatnonzero(slots[j] == REFERENCE).tolist()
        }

    def summary(self, *, level: float = 0.95) -> "Summary":
        """A logistic model's summary, in the table's own units and names."""
        centre, scale = self.units()
        table = self.estimator.summary(level=level, names=self.names(), centre=centre, scale=scale)
        return replace(table, reference_levels=self.reference_levels(), n_words=self.n_words)

    def prepared(self, X: Rows) -> Rows:
        """Rows in the form of a table's `X`, as the estimator takes them."""
        return X if self.preparation is None else self.preparation.transform(X)

    def matcher(self, choices: Choices, notes: Notes) -> Matcher:
        """What reads new rows for this model. A column that training lacked counts in an RBF distance."""
        is_rbf = chosen(self.estimator).get_params().get("kernel") == "rbf"
        return Matcher(self.schema, choices, notes, uses_beyond=is_rbf)

    def answer(self, name: str, X: Rows, beyond: Array | None = None) -> Array:
        """Call the estimator's method on rows that a matcher has read."""
        estimator, rows = self.facing(X, beyond)
        if name == "predict" and self.threshold is not None:
            return self.classes_[self.positions(estimator.decision_function(rows))]
        return getattr(estimator, name)(rows)

    def facing(self, X: Rows, beyond: Array | None) -> tuple[Any, Rows]:
        """The estimator and the prepared rows, both with one more column if the rows reach `beyond` it."""
        if beyond is None:
            return self.estimator, self.prepared(X)
        wide = chosen(self.estimator).widened(X.shape[1] + 1)
        parts = map(sparse.csr_matrix, (self.prepared(X), beyond[:, None]))
        return wide, sparse.hstack(list(parts), format="csr")

    def transform(self, data: Any) -> Rows:
        """A user's rows as the estimator takes them. What was amiss with them is raised as a warning."""
        chunks.refuse_dask(data, "Model.transform")
        return self.prepared(self._read(data, stacklevel=3)[0])

    def _read(self, data: Any, stacklevel: int) -> tuple[Rows, Array | None]:
        """The arguments of `answer`."""
        is_frame = hasattr(data, "columns")
        sheet = data.sheet if isinstance(data, Table) else sheet_of(data) if is_frame else None
        if sheet is not None:
            notes = Notes()
            matcher = self.matcher(Choices(), notes)
            X = matcher.values(sheet)
            for note in notes:
                warnings.warn(note, stacklevel=stacklevel)
            return X, matcher.beyond(sheet)
        if any(column.kind != "number" for column in self.schema.columns):
            raise ValueError(
                "This model has category, text, date or time columns. Give it a data frame or a table."
            )
        X = data.X if isinstance(data, Table) else data
        X = sparse.csr_matrix(X) if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
        if X.shape[1:] != (self.schema.width,):
            raise ValueError(
                f"The model takes rows of {self.schema.width} columns, but X has shape {X.shape}."
            )
        if self.schema.columns and self.preparation is not None:
            X = X if isinstance(X, np.ndarray) else X.toarray()
            if (is_gap := are_gaps(X, self.schema.missing)).any():
                X = np.where(is_gap, np.nan, X)
        return X, None

    def predict(self, data: Any) -> Array:
        return self._ask("predict", data)

    def predict_proba(self, data: Any) -> Array:
        return self._ask("predict_proba", data)

    def decision_function(self, data: Any) -> Array:
        return self._ask("decision_function", data)

    def discriminant_scores(self, data: Any) -> Array:
        """Each row's place along Fisher's directions."""
        return self.answer("transform", *self._read(data, stacklevel=3))

    def reasons(self, data: Any, count: int = 3) -> "Reasons":
        """The `count` columns or words that moved each row's score most from the average row's."""
        from separatrix.preparation.reasons import Explainer

        chunks.refuse_dask(data, "Model.reasons")
        explainer, (X, beyond) = Explainer(Model.of(self), count), self._read(data, stacklevel=3)
        for note in explainer.notes:
            warnings.warn(f"{note}.", stacklevel=2)
        return explainer.reasons(X, np.searchsorted(self.classes_, self.answer("predict", X, beyond)))

    def _ask(self, name: str, data: Any) -> Array:
        method = getattr(self.estimator, name)
        if not chunks.is_dask(data):
            return self.answer(name, *self._read(data, stacklevel=4))
        return chunks.mapped(partial(self._ask, name), data, method(np.zeros((1, len(self.names())))))


def class_scores(estimator: Any, prepared: Rows) -> Array:
    """A score for each row or, with many classes, for each class. A kernel SVM's own may be by pair."""
    from separatrix.estimators.base import Classifier  # The command line loads scikit-learn in its own way.

    return Classifier.decision_function(chosen(estimator), prepared)


def needs_reference(estimator: Any) -> bool:
    """With no penalty, a column for every level would be collinear with the intercept."""
    given = {} if estimator is None else estimator.get_params()
    return "firth" in given and (given["firth"] or estimator.penalty_at(estimator.C).is_zero)


def needs_few_words(estimator: Any) -> bool:
    """With no penalty, these would take hours over thousands of rows and words, only to fit the noise."""
    return estimator is not None and (method_of(estimator) in _FACTORISING or needs_reference(estimator))


def report_far(X: Rows, model: Model, notes: Notes) -> None:
    """New rows that lie far from the training rows in a column suggest another unit, or another column."""
    if sparse.issparse(X) or (preparation := model.preparation) is None:
        return
    is_far = (np.abs(X[:200] - preparation.centre) > _FAR * preparation.scale) & (preparation.scale != 1)
    for j in np.flatnonzero(is_far.sum(axis=0) > max(4, len(is_far) / 2))[:5].tolist():
        notes.say(
            f"Most values in column {quoted(model.schema.name(j))} are over {_FAR} standard deviations from "
            "the training mean. If its unit or meaning has changed, the predictions are wrong"
        )


def report_filled(X: Rows, schema: Schema, notes: Notes, counts: Array | None = None) -> None:
    """Say how many of a table's values the preparation fills."""
    if sparse.issparse(X) or not np.isnan(X.sum()):
        return
    gaps = count_gaps(X, counts)
    is_category = np.array([column.kind == "category" for column in schema.columns] or [False] * len(gaps))
    for is_kind, noun, fill in (~is_category, "number", "median"), (is_category, "level", "mode"):
        names = (quoted(schema.name(j)) for j in np.flatnonzero(gaps * is_kind).tolist())
        after = f"with the training {fill}, in columns"
        notes.count("Filled", gaps[is_kind].sum(), f"missing {noun}", after, names)

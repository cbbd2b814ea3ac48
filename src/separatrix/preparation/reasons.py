"""The columns, or words, that moved a row's score most from the average row's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from separatrix.matrix import threads
from separatrix.matrix.compiled.jit import jit
from separatrix.matrix.storage import dense
from separatrix.matrix.types import Array, Rows
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.models.one_vs_one import OneVsOne, all_pairs
from separatrix.models.rule import Rule
from separatrix.preparation.columns import Column
from separatrix.preparation.encoding import sparse_rows

if TYPE_CHECKING:
    from separatrix.preparation.model import Model

MOST_TRIED = 40  # Terms of a row, for a model that is not linear.

_VALUES_AT_A_TIME = 1 << 21


@dataclass(frozen=True)
class Reasons:
    """A line for each row, with its largest reason first. Where it has too few, the rest are None and 0.

    Attributes
    ----------
    names : the column, such as "age", or the column and word, such as "comment: refund".
    effects : how far each moved the score. If `is_exact`, all of a row's sum to its score less the average's.
    texts : the columns `reason_1` and so on, which give the row's value and the effect too.
    """

    names: Array
    effects: Array
    texts: pl.DataFrame
    is_exact: bool


class _Largest(NamedTuple):
    terms: Array  # -1 where a row has no more.
    effects: Array


class Explainer:
    """A term is a column of the table, with all the prepared columns that it makes, or else one word."""

    def __init__(self, model: "Model", count: int) -> None:
        if count < 1:
            raise ValueError(f"The number of reasons must be at least 1, not {count}.")
        self._model, self._rule = model, model.rule
        if model.estimator.get_params().get("kernel") == "precomputed":
            raise ValueError("A precomputed kernel has no columns to give as reasons.")
        schema, preparation = model.schema, model.preparation
        width = model.estimator.n_features_in_
        terms = np.arange(width) if preparation is None else preparation.sources
        vocabularies = {} if preparation is None else preparation.vocabularies
        words = [f"{schema.name(j)}: " + each.words for j, each in vocabularies.items()]
        n_words = model.n_words
        terms[width - n_words :] = schema.width + np.arange(n_words)
        self._names = pl.concat([pl.Series([schema.name(j) for j in range(schema.width)]), *words])
        self._parts = sparse_rows(np.ones((width, 1)), terms, len(self._names))
        self._count = min(count, len(self._names))
        self._average = model.average if model.average is not None else _usual_row(model)
        self._planes = _planes(self._rule)

    @property
    def notes(self) -> list[str]:
        """What the reasons' reader should know."""
        notes = []
        if self._planes is None:
            notes.append(
                "The model is not linear, so its reasons are estimates: the change in the score when one "
                "column or word alone is set to its training average. They need not sum to the whole"
            )
        if self._model.average is None:
            usual = "zeros" if self._model.preparation is None else "medians and commonest levels"
            notes.append(f"The model has no record of its average row, so reasons start from one of {usual}")
        return notes

    def reasons(self, X: Rows, predicted: Array) -> Reasons:
        """For rows as a matcher reads them, whose predicted classes are at these positions."""
        prepared = self._model.prepared(X)
        classes = predicted if len(self._model.classes_) > 2 else np.zeros_like(predicted)
        shape = len(classes), self._count
        terms, effects = np.full(shape, -1), np.zeros(shape)
        largest = self._estimated if self._planes is None else self._exact
        for k in np.unique(classes).tolist():
            own = np.flatnonzero(classes == k)
            terms[own], effects[own] = largest(prepared[own], k)
        names = self._names.extend_constant(None, 1).gather(terms.ravel()).to_numpy().reshape(shape)
        texts = {
            f"reason_{rank + 1}": self._described(X, prepared, terms[:, rank], effects[:, rank])
            for rank in range(self._count)
        }
        return Reasons(names, effects, pl.DataFrame(texts), self._planes is not None)

    def _exact(self, rows: Rows, k: int) -> _Largest:
        """A term's effect is the sum of w (x - average) over its prepared columns."""
        assert self._planes is not None
        weights = sparse.diags(self._planes[k]) @ self._parts
        return _largest(sparse.csr_matrix(rows) @ weights, self._average @ weights, self._count)

    def _estimated(self, rows: Rows, k: int) -> _Largest:
        """Try the terms in which a row lies furthest from the average: set each to it, and score again."""
        stored, average = sparse.csr_matrix(rows), self._average
        squares = stored.power(2) - 2 * stored @ sparse.diags(average)
        n_tried = min(max(MOST_TRIED, self._count), len(self._names))
        tried = _largest(squares @ self._parts, -(average**2) @ self._parts, n_tried).terms
        row_of, rank = np.nonzero(tried >= 0)
        parts_of, scores = self._parts.T.tocsr(), self._scores(rows, k)
        changes = np.zeros(len(row_of))
        for span in threads.spans(len(row_of), max(1, _VALUES_AT_A_TIME * len(scores) // (1 + rows.size))):
            before, is_part = stored[row_of[span]], parts_of[tried[row_of[span], rank[span]]]
            after = before - before.multiply(is_part) + is_part @ sparse.diags(average)
            after = after if sparse.issparse(rows) else dense(after)
            changes[span] = scores[row_of[span]] - self._scores(after, k)
        found = sparse.csr_matrix((changes, (row_of, tried[row_of, rank])), (len(scores), len(self._names)))
        return _largest(found, np.zeros(len(self._names)), self._count)

    def _scores(self, rows: Rows, k: int) -> Array:
        rule, n_classes = self._rule, len(self._model.classes_)
        with threads.limit(self._model.estimator.n_jobs):
            if n_classes == 2:
                return rule.scores(rows)
            if isinstance(rule, OneVsOne):
                shares = _pair_shares(n_classes)[k]
                return rule.pair_scores(rows, lambda scores: shares @ scores)
            scores = rule.scores(rows)
        is_possible = np.isfinite(scores[0])  # A class with a prior of 0 scores -inf.
        return scores[:, k] - scores[:, is_possible].mean(axis=1)

    def _described(self, X: Rows, prepared: Rows, terms: Array, effects: Array) -> pl.Series:
        schema, rows = self._model.schema, np.arange(len(terms))
        texts = self._names.gather(terms)
        is_word = terms >= schema.width
        if is_word.any():
            own = rows[is_word]
            lacks = own[_cells(prepared, own, terms[own] - len(self._names) + prepared.shape[1]) == 0]
            texts = texts.scatter(lacks, texts.gather(lacks) + " is absent")
        # Columns are written each in its own way, but a plain matrix has only numbers.
        is_cell = (terms >= 0) & ~is_word
        for j in np.unique(terms[is_cell]).tolist() if schema.columns else [None]:
            own = rows[is_cell if j is None else terms == j]
            column = Column("", "number") if j is None else schema.columns[j]
            texts = texts.scatter(own, texts.gather(own) + _written(_cells(X, own, terms[own]), column))
        signs = pl.Series([" (", " (+"]).gather((effects > 0).astype(np.int8))
        texts = texts + signs + pl.Series(effects).round_sig_figs(3).cast(pl.String) + ")"
        return texts.scatter(rows[terms < 0], None)


def _cells(X: Rows, rows: Array, columns: Array) -> Array:
    return np.asarray(X[rows, columns], np.float64).ravel() if len(rows) else np.empty(0)


def _written(values: Array, column: Column) -> pl.Series:
    """Such as " = red" or " is missing"."""
    numbers = pl.Series(values, nan_to_null=True)
    if column.kind == "category":
        levels = pl.Series([*(level or "blank" for level in column.levels), "an unseen level"])
        texts = levels.gather(numbers.cast(pl.Int64))
    elif column.kind == "text":
        texts = pl.Series(["some text"]).gather((0 * numbers).cast(pl.Int64))
    elif column.kind == "date" and column.since is None:
        texts = numbers.floor().cast(pl.Int32).cast(pl.Date).cast(pl.String)
    else:
        texts = numbers.round_sig_figs(10).cast(pl.String).str.strip_suffix(".0")
        texts += f" days after {column.since.name}" if column.since else " hours" * (column.kind == "time")
    return (" = " + texts).fill_null(" is missing")


def _usual_row(model: "Model") -> Array:
    """For a bare estimator, or a model from before averages were kept."""
    if model.preparation is None:
        return np.zeros(model.schema.width)
    return dense(model.prepared(model.preparation.fill[None])).ravel()


def _planes(rule: Rule) -> Array | None:
    """The weights of the score that is explained for each class; None if that is not linear."""
    match rule:
        case Hyperplanes(coef, has_probabilities=True) if len(coef) > 1:
            return coef - coef.mean(axis=0)  # What all classes share moves no probability.
        case Hyperplanes(coef):
            return coef
        case OneVsOne(pairs=Hyperplanes(coef)):
            coef = -rule.prob_a[:, None] * coef if rule.has_probabilities else coef
            return coef if len(coef) == 1 else _pair_shares(rule.n_classes) @ coef
    return None


def _pair_shares(n_classes: int) -> Any:
    """Turns the pairs' scores into each class's mean score against the others."""
    firsts, seconds = np.transpose(all_pairs(n_classes))
    each = sparse.identity(n_classes, format="csr")
    return (each[seconds] - each[firsts]).T.toarray() / (n_classes - 1)


def _largest(stored: Any, base: Array, count: int) -> _Largest:
    """The largest entries, by size, in each row of `stored - base`, which is never formed."""
    stored, shape = stored.tocsr(), (stored.shape[0], count)
    found = _Largest(np.full(shape, -1), np.zeros(shape))
    indices, indptr = stored.indices.astype(np.int64), stored.indptr.astype(np.int64)
    _select(stored.data, indices, indptr, base, np.argsort(-np.abs(base), kind="stable"), *found)
    return found


@jit
def _select(
    data: Array, indices: Array, indptr: Array, base: Array, by_size: Array, terms: Array, effects: Array
) -> None:
    last_row_with = np.full(len(base), -1)
    for row in range(len(terms)):
        for place in range(indptr[row], indptr[row + 1]):
            term = indices[place]
            last_row_with[term] = row
            _insert(terms[row], effects[row], term, data[place] - base[term])
        for term in by_size:
            if last_row_with[term] != row and not _insert(terms[row], effects[row], term, -base[term]):
                break


@jit
def _insert(terms: Array, effects: Array, term: int, effect: float) -> bool:
    """Put an effect in its place among the largest so far, if it has one."""
    place = len(terms)
    while place > 0 and abs(effect) > abs(effects[place - 1]):
        if place < len(terms):
            terms[place], effects[place] = terms[place - 1], effects[place - 1]
        place -= 1
    if place < len(terms):
        terms[place], effects[place] = term, effect
    return place < len(terms)

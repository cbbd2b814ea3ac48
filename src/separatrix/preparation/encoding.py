"""Filling, standardising and encoding: learnt from training rows, and applied to any."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, xlogy

from separatrix.matrix import threads
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.columns import Column
from separatrix.preparation.table import Schema
from separatrix.preparation.words import Vocabulary

REFERENCE = -1  # The slot of a level that is all zeros.
UNSEEN = -2  # The slot of a level that no training row had. It is taken as the mode.

_BLOCK = 1 << 15  # Cells at a time, so that each pass finds them in cache.
LEVEL = 0.001  # The chance that a table whose gaps mean nothing gets a column for one.

_MOST_CELLS = 2_000_000
_MOST_COLUMNS = 200


@dataclass(frozen=True)
class Preparation:
    """A number becomes (x - centre) / scale. A category becomes 0/1 columns, which are not scaled.

    After these come a 0/1 column for each of `gaps`, and then the words of each text.

    Attributes
    ----------
    fill, centre, scale : one value for each column of the table. `fill` is the median or the mode.
    slots : for each category column, which of its 0/1 columns each level sets.
    gaps : the columns in which being missing tells the classes apart.
    vocabularies : for each text column, its words and their weights.
    """

    fill: Array
    centre: Array
    scale: Array
    slots: dict[int, Array]
    gaps: tuple[int, ...] = ()
    vocabularies: dict[int, Vocabulary] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        X: Rows,
        schema: Schema,
        y: Array | None = None,
        *,
        scale: bool = True,
        reference: bool = False,
        few_words: bool = False,
    ) -> Self:
        """Learn from `X`, which is any subset of a table's rows. Only their labels show which gaps matter.

        Two levels make one column. More make one each or, with `reference`, one for all but the first.
        `few_words` is for methods that factorise a matrix with a line for each word.
        Sparse rows are scaled without being centred, which would fill them.
        """
        width = X.shape[1]
        fill, centre, spread = np.zeros(width), np.zeros(width), np.ones(width)
        if sparse.issparse(X):
            return cls(fill, centre, _sparse_deviations(X) if scale else spread, {})
        slots: dict[int, Array] = {}
        vocabularies = {
            j: Vocabulary.fit(each, X[:, j], y if few_words else None)
            for j, each in getattr(X, "corpora", {}).items()
        }
        X = np.asarray(X)
        for j, column in enumerate(schema.columns):
            if column.kind == "category":
                counts = level_counts(X[:, j], column)
                fill[j], slots[j] = counts.argmax(), slots_of(counts, reference)
        numbers = np.delete(np.arange(width), [*slots, *vocabularies])

        def learn(span: slice) -> None:
            own = numbers[span]
            fill[own], mean, deviation = _moments(X.T[own])
            if scale:
                centre[own], spread[own] = mean, np.where(deviation > 0, deviation, 1)

        with threads.limit(None if X.size > threads.WORTH_A_THREAD else 1):
            threads.run(learn, threads.spans(len(numbers), _BLOCK // max(1, len(X))))
        learnt = cls(fill, centre, spread, slots, (), vocabularies)
        return learnt if y is None else replace(learnt, gaps=telling_gaps(X, y, learnt._encoded))

    @property
    def widths(self) -> Array:
        """How many prepared columns each of the table's makes, apart from its gaps and words."""
        widths = np.ones(len(self.fill), dtype=np.intp)
        for j, slots in self.slots.items():
            widths[j] = max(1, slots.max() + 1)
        widths[list(self.vocabularies)] = 0
        return widths

    @property
    def sources(self) -> Array:
        """The table's column that each prepared column comes from."""
        words = (np.full(len(vocabulary.idf), j) for j, vocabulary in self.vocabularies.items())
        columns = np.arange(len(self.fill)).repeat(self.widths)
        return np.concatenate([columns, np.array(self.gaps, np.intp), *words])

    def slots_with_fill(self, j: int) -> Array:
        return np.where(self.slots[j] == UNSEEN, self.slots[j][int(self.fill[j])], self.slots[j])

    def names(self, schema: Schema) -> list[str]:
        """The name of each prepared column, such as "age", "colour=red", "age is missing" or "note: late"."""
        names: list[str] = []
        for j in np.flatnonzero(self.widths).tolist():
            levels = np.flatnonzero(self.slots[j] >= 0) if j in self.slots else ()
            names += [f"{schema.name(j)}={schema.columns[j].levels[k]}" for k in levels] or [schema.name(j)]
        names += [f"{schema.name(j)} is missing" for j in self.gaps]
        for j, vocabulary in self.vocabularies.items():
            names += (f"{schema.name(j)}: " + vocabulary.words).to_list()
        return names

    def units(self) -> tuple[Array, Array]:
        """The centre and the scale of each prepared column."""
        centre, scale = np.repeat(self.centre, self.widths), np.repeat(self.scale, self.widths)
        n_more = len(self.sources) - len(centre)
        return np.append(centre, np.zeros(n_more)), np.append(scale, np.ones(n_more))

    def transform(self, X: Rows) -> Rows:
        """The rows as an estimator takes them: sparse if they were, or have words or many levels."""
        if sparse.issparse(X):
            if self.centre.any():
                return self.transform(X.toarray())
            return sparse.csr_matrix((X.data / self.scale[X.indices], X.indices, X.indptr), shape=X.shape)
        parts = [self._encoded(np.asarray(X))]
        parts += [np.isnan(X[:, list(self.gaps)])] if self.gaps else []
        parts += [each.transform(X.corpora[j], X[:, j]) for j, each in self.vocabularies.items()]
        parts = [part for part in parts if part.shape[1]]
        if len(parts) == 1 and parts[0].dtype == np.float64:
            return parts[0]
        if any(map(sparse.issparse, parts)):
            return sparse.hstack([sparse.csr_matrix(part, dtype=np.float64) for part in parts], format="csr")
        return np.hstack(parts, dtype=np.float64)

    def _encoded(self, X: Array) -> Rows:
        """The prepared columns of the numbers and the categories."""
        if self.vocabularies:
            others = np.flatnonzero(self.widths)
            own = {k: self.slots[j] for k, j in enumerate(others.tolist()) if j in self.slots}
            rest = Preparation(self.fill[others], self.centre[others], self.scale[others], own)
            return rest._encoded(X[:, others]) if len(others) else np.empty((len(X), 0))
        (n_rows, n_columns), widths, categories = X.shape, self.widths, list(self.slots)
        width, firsts = int(widths.sum()), np.cumsum(widths) - widths
        is_sparse = width > 100 + 10 * n_columns
        # The slots of all levels end to end, and where each category's begin.
        slots = np.concatenate([np.empty(0, np.intp), *map(self.slots_with_fill, categories)])
        starts = np.cumsum([0, *map(len, self.slots.values())])[:-1]
        values = np.zeros(X.shape if is_sparse else (n_rows, width))
        places = np.empty(X.shape if is_sparse else 0, np.int32)

        def prepare(span: slice) -> None:
            block = values[span] if values.shape == X.shape else np.empty(X[span].shape)
            block[:] = X[span]
            if np.isnan(block.sum()):
                np.copyto(block, self.fill, where=np.isnan(block))
            block -= self.centre
            block /= self.scale
            if not categories:
                return
            levels = block[:, categories]
            np.copyto(levels, self.fill[categories], where=levels < 0)  # Those that the table never had.
            taken, own = slots[starts + levels.astype(np.intp)], np.tile(firsts, (len(block), 1))
            block[:, categories] = taken != REFERENCE
            own[:, categories] += np.maximum(taken, 0)
            if is_sparse:
                places[span] = own
            elif width > n_columns:
                np.put_along_axis(values[span], own, block, axis=1)

        with threads.limit(None if X.size > threads.WORTH_A_THREAD else 1):
            threads.run(prepare, threads.spans(n_rows, max(8, _BLOCK // n_columns)))
        return sparse_rows(values, places, width) if is_sparse else values


def sparse_rows(values: Array, places: Array, width: int) -> Rows:
    """Rows that are 0 but for these values, in the columns at `places`."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    rows = sparse.csr_matrix((values.ravel(), places.ravel(), starts), (len(values), width))
    rows.eliminate_zeros()
    return rows


def level_counts(codes: Array, column: Column) -> Array:
    return np.bincount(codes[codes >= 0].astype(np.intp), minlength=len(column.levels))


def slots_of(counts: Array, reference: bool) -> Array:
    is_seen = counts > 0
    is_seen[counts.argmax()] = True
    n_zero_levels = 1 if reference or is_seen.sum() <= 2 else 0
    return np.where(is_seen, np.cumsum(is_seen) - 1 - n_zero_levels, UNSEEN)


def _moments(lines: Array) -> tuple[Array, Array, Array]:
    """Each line's median, and its mean and standard deviation once that has filled it. It spoils `lines`."""
    n, each = lines.shape[1], np.arange(len(lines))
    if np.isnan(lines.sum()):
        lines.sort()
        counts = n - np.count_nonzero(np.isnan(lines), axis=1)
        median = np.nan_to_num(lines[each, (counts - 1) // 2] + lines[each, counts // 2]) / 2
        np.copyto(lines, median[:, None], where=np.isnan(lines))
    else:
        lines.partition(n // 2)
        median = (lines[:, : (n + 1) // 2].max(axis=1) + lines[:, n // 2]) / 2
    lines -= median[:, None]  # The mean is within one deviation of the median, so little cancels below.
    shift = lines.mean(axis=1)
    return median, median + shift, np.sqrt(np.maximum(0, np.vecdot(lines, lines) / n - shift**2))


def _sparse_deviations(X: Rows) -> Array:
    n_rows, width = X.shape
    mean = np.bincount(X.indices, X.data, width) / n_rows
    n_zeros = n_rows - np.bincount(X.indices, minlength=width)
    squares = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, width) + n_zeros * mean**2
    deviations = np.sqrt(squares / n_rows)
    return np.where(deviations > 1e-12 * np.abs(mean), deviations, 1)


def telling_gaps(X: Array, labels: Array, encoded: Callable[[Array], Rows]) -> tuple[int, ...]:
    """The columns in which being missing tells the classes apart, beyond what the table's values tell.

    Each gets a 0/1 column of its own. `encoded` prepares rows without such columns.
    """
    if not np.isnan(X.sum()):
        return ()
    is_gap, labels = np.isnan(X), np.unique(labels, return_inverse=True)[1]
    # Columns that are always missing together need only one.
    patterns = {np.packbits(is_gap[:, j]).tobytes(): j for j in np.flatnonzero(is_gap.any(axis=0))[::-1]}
    distinct, sizes = np.sort(list(patterns.values())), np.bincount(labels)
    counts = gaps_by_class(is_gap[:, distinct], labels, len(sizes))
    found = distinct[list(unevenly_missing(counts, sizes))].tolist()
    if not found:
        return ()
    # A sample could only lose the evidence of a few gaps, so a long table goes by the first test alone.
    if X.size > _MOST_CELLS:
        return tuple(found)
    values = encoded(X)
    if sparse.issparse(values) or values.shape[1] > min(_MOST_COLUMNS, len(X) / 4):
        return tuple(found)
    p_values = _p_given(values, is_gap[:, found], labels)
    return tuple(j for j, p in zip(found, p_values, strict=True) if p < 10 * LEVEL)


def gaps_by_class(is_gap: Array, labels: Array, n_classes: int) -> Array:
    """A line of counts for each class."""
    rows, columns = is_gap.nonzero()
    width = is_gap.shape[1]
    return np.bincount(labels[rows] * width + columns, minlength=n_classes * width).reshape(n_classes, width)


def unevenly_missing(counts: Array, sizes: Array) -> tuple[int, ...]:
    """The columns of `gaps_by_class` that fail the G-test of independence, with Bonferroni's correction."""
    seen = np.array([counts, sizes[:, None] - counts])
    expected = seen.sum(axis=1, keepdims=True) * sizes[:, None] / sizes.sum()
    statistics = 2 * (xlogy(seen, seen) - xlogy(seen, expected)).sum(axis=(0, 1))
    level = LEVEL / max(1, int(np.count_nonzero(counts.any(axis=0))))
    return tuple(np.flatnonzero(chdtrc(len(sizes) - 1, statistics.clip(min=0)) < level).tolist())


def _p_given(values: Array, is_gap: Array, labels: Array) -> Array:
    """The score test of each column of gaps, added to a least-squares fit of the classes to the values."""
    centred = values - values.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    variances, axes = np.linalg.eigh(centred.T @ centred)
    is_kept = variances > 1e-10
    basis = centred @ (axes[:, is_kept] / np.sqrt(variances[is_kept]))
    gaps = is_gap - is_gap.mean(axis=0)
    gaps -= basis @ (basis.T @ gaps)
    # One class against the rest, for each class. The clearest counts, with Bonferroni's correction.
    members = sparse.csr_matrix((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    sizes = np.bincount(labels)
    unexplained = sizes * (1 - sizes / len(labels)) - ((members @ basis) ** 2).sum(axis=1)
    shares = (members @ gaps) ** 2 / (np.outer(unexplained, (gaps**2).sum(axis=0)).clip(0) + 1e-9)
    n_tests = len(sizes) if len(sizes) > 2 else 1
    return n_tests * chdtrc(1, (len(labels) - basis.shape[1]) * shares.max(axis=0))

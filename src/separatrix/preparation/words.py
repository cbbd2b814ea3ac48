"""Free text as words. Each text is split once, and any subset of the rows can then learn its own tf-idf."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from separatrix.matrix import threads
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.levels import blanks

# Scripts in which spaces don't part the words, or in Korean, the words from their particles.
_UNSPACED = "".join(
    rf"\p{{scx={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
)
_CHARACTER = rf"[\p{{L}}&&[{_UNSPACED}]--\p{{Latin}}--\u02BC]\p{{M}}*"
_WORD = rf"[\w--\p{{M}}--[{_UNSPACED}]][\w--[\p{{L}}&&[{_UNSPACED}]]]*|\d+|\p{{Extended_Pictographic}}"
MOST_SELECTED = 2_000

_LONG = 10_000  # Rows.
_LONGEST_BLANK = 40  # Bytes.
_BYTES_AT_A_TIME = 1 << 21
_SAMPLE = 1_000
_FEWEST_WORDS, _LONGEST_NAME = 2.5, 5  # On average, in a text.


@dataclass(frozen=True)
class Corpus:
    """A column's distinct texts. `frequencies` has 1 + log(count) for each text and each of the sorted words.

    Its last row, which is empty, stands for a missing text.
    """

    words: pl.Series
    frequencies: Any

    def places(self, codes: Array) -> Array:
        """The row of `frequencies` for each of a table's values."""
        return np.nan_to_num(np.asarray(codes), nan=self.frequencies.shape[0] - 1).astype(np.intp)


class TextRows(np.ndarray):
    """A table's X in which a text column holds positions in `corpora[j]`. Any choice of rows keeps those."""

    corpora: dict[int, Corpus]

    def __array_finalize__(self, source: Any) -> None:
        self.corpora = getattr(source, "corpora", {})

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What arithmetic makes of the rows is a plain array."""
        return result[()] if return_scalar else result

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return with_corpora, (np.asarray(self), self.corpora)


def count_gaps(X: Array, counts: Array | None = None) -> Array:
    """How many of each column's values are to be filled. A missing text has no words, and is not."""
    gaps = np.isnan(X).sum(axis=0) if counts is None else counts.astype(np.int64) @ np.isnan(X)
    gaps[list(getattr(X, "corpora", ()))] = 0
    return gaps


def with_corpora(X: Array, corpora: dict[int, Corpus]) -> Array:
    if not corpora:
        return X
    rows = X.view(TextRows)
    rows.corpora = corpora
    return rows


@dataclass(frozen=True)
class Vocabulary:
    """The tf-idf of one column. `lines` has the sorted words, one a line, and `idf` their weights."""

    lines: str
    idf: Array

    @classmethod
    def fit(cls, corpus: Corpus, codes: Array, selecting_by: Array | None = None) -> Self:
        """A long table leaves out the words that only one row has, which add little there but width.

        Given labels to select by, a table that is both long and rich in words keeps only the most telling.
        """
        rows = corpus.frequencies[corpus.places(codes)]
        n_rows_with = np.bincount(rows.indices, minlength=len(corpus.words))
        is_kept = n_rows_with >= (2 if len(codes) >= _LONG and n_rows_with.max(initial=0) > 1 else 1)
        if selecting_by is not None and min(len(codes), is_kept.sum()) > MOST_SELECTED:
            best = np.argsort(-_g_statistics(rows, n_rows_with, selecting_by), kind="stable")
            is_kept[best[is_kept[best]][min(MOST_SELECTED, len(codes) // 4) :]] = False
        is_kept[0] |= not is_kept.any()  # A fold with no text at all gets a column of zeros.
        idf = 1 + np.log((1 + len(codes)) / (1 + n_rows_with[is_kept]))
        return cls(corpus.words.filter(is_kept).str.join("\n").item(), idf)

    @cached_property
    def words(self) -> pl.Series:
        return pl.Series([self.lines]).str.split("\n").item().head(len(self.idf))

    def transform(self, corpus: Corpus, codes: Array) -> Rows:
        """Rows of length 1, or of zeros if they have no known word."""
        from separatrix.matrix.tfidf import weigh  # Reading a table needs no compiler.

        places = self.words.search_sorted(corpus.words).to_numpy()
        is_known = (self.words.extend_constant("", 1).gather(places) == corpus.words).to_numpy()
        columns = np.where(is_known, places.astype(np.intp), -1)
        return weigh(corpus.frequencies, corpus.places(codes), columns, self.idf)


def _g_statistics(rows: Any, n_rows_with: Array, y: Array) -> Array:
    """How far the classes of the rows that have each word are from the classes' shares."""
    labels = np.unique(y, return_inverse=True)[1]
    of_entries = labels.repeat(np.diff(rows.indptr))
    seen = sparse.csr_matrix((np.ones(rows.nnz), (of_entries, rows.indices))).tocoo()
    expected = n_rows_with[seen.col] * (np.bincount(labels) / len(labels))[seen.row]
    return np.bincount(seen.col, 2 * seen.data * np.log(seen.data / expected), len(n_rows_with))


def read_texts(cells: pl.Series, missing: tuple[str, ...]) -> tuple[Array, Corpus]:
    """Each row's position among the column's distinct texts, or NaN; and the words of those."""
    cells = cells.cast(pl.String).fill_null("").str.strip_chars()
    groups = pl.DataFrame({"text": cells}).with_row_index().select(pl.first("index").over("text"))
    firsts, codes = np.unique(groups.to_series().to_numpy(), return_inverse=True)
    texts = cells.gather(firsts)
    shorts = (texts.str.len_bytes() <= _LONGEST_BLANK).arg_true()
    is_blank = np.zeros(len(texts), bool)
    is_blank[shorts] = texts.gather(shorts).str.to_lowercase().is_in(list(blanks(missing))).to_numpy()
    # `threads.limit` would note which BLAS libraries there are, and they may not all be loaded yet.
    with ThreadPoolExecutor(threads.count_for(None)) as pool:
        return np.where(is_blank[codes], np.nan, codes), _corpus(texts.extend_constant("", 1), pool)


def _corpus(texts: pl.Series, pool: Executor) -> Corpus:
    """Splitting at spaces is quick. The slower search for words is then made once in each distinct piece."""
    pieces, words = _Numbering(), _Numbering()
    size = 1 + len(texts) * _BYTES_AT_A_TIME // (1 + int(texts.str.len_bytes().cast(pl.Int64).sum()))
    spans = threads.spans(len(texts), size)
    parts = list(pool.map(lambda span: pieces.add(texts[span].str.split(" ")), spans))
    in_pieces = words.add(_words_in(pieces.items))
    order = words.items.arg_sort().to_numpy()
    of_pieces = _incidence(*in_pieces, len(order))[:, order]

    def count(part: tuple[Array, Array]) -> Any:
        counts = _incidence(*part, of_pieces.shape[0]) @ of_pieces
        counts = counts.tocsc().tocsr()  # There and back is SciPy's quickest sort.
        counts.data = 1 + np.log(counts.data)
        return counts

    return Corpus(words.items.gather(order), sparse.vstack(list(pool.map(count, parts)), format="csr"))


class _Numbering:
    """Gives each distinct string a number. Threads may share one, so the numbers come in any order."""

    def __init__(self) -> None:
        self._dtype = pl.Categorical(pl.Categories.random())
        self._seen: list[pl.Series] = []  # Polars forgets the numbers once no series uses them.

    def add(self, lists: pl.Series) -> tuple[Array, Array]:
        """The numbers of the lists' items, end to end, and the lists' lengths."""
        items = lists.explode(empty_as_null=False).cast(self._dtype)
        self._seen.append(items)
        return items.to_physical().to_numpy(), lists.list.len().to_numpy()

    @cached_property
    def items(self) -> pl.Series:
        """The strings in the order of their numbers, once all have been added."""
        return self._dtype.categories.to_series().fill_null("")


def _incidence(numbers: Array, lengths: Array, width: int) -> Any:
    """A matrix with a 1 for each time that a list has an item."""
    starts = np.append(0, np.cumsum(lengths, dtype=np.int64))
    return sparse.csr_matrix((np.ones(len(numbers)), numbers.astype(np.int32), starts), (len(lengths), width))


def _words_in(pieces: pl.Series) -> pl.Series:
    """A list for each piece. Where a script has no spaces, each character is a word, and so is each pair."""
    pieces = pieces.str.normalize("NFKC").str.to_lowercase()
    words = pieces.str.extract_all(_WORD)
    if not pieces.str.contains(_CHARACTER).any():
        return words
    pair = f"(?:{_CHARACTER}){{2}}"
    # Matches don't overlap, so every other pair is found once each run has lost its first character.
    shifted = pieces.str.replace_all(f"{_CHARACTER}((?:{_CHARACTER})*)", " $1")
    others = pieces.str.extract_all(_CHARACTER), pieces.str.extract_all(pair), shifted.str.extract_all(pair)
    return words.list.concat(list(others))


def are_phrases(cells: pl.Series) -> bool:
    """Whether the cells are written in words, unlike codes and people's names."""
    if cells.dtype != pl.String:
        return False
    n_words, capitalised = wording(cells)
    return n_words >= (_LONGEST_NAME if capitalised > 0.8 else _FEWEST_WORDS)


def wording(cells: pl.Series) -> tuple[float, float]:
    """In a sample of the distinct texts: the words in each, and the share of those that are capitalised."""
    texts = cells.filter(cells.str.len_bytes() > 0)
    texts = texts.gather_every(1 + len(texts) // _SAMPLE).str.head(200).unique()
    spaced = texts.str.replace_all(f"(?:{_CHARACTER}){{1,2}}", " $0 ")
    initials = spaced.str.extract_all(r"\p{L}\S*").explode(empty_as_null=False).str.head(1)
    n_capitals = int((initials != initials.str.to_lowercase()).sum())
    return len(initials) / max(1, len(texts)), n_capitals / max(1, len(initials))

"""Text as levels: spellings that differ by case, spaces, a full stop or a number's form are one.

In a column of codes, such as AA, Aa and aa, only those that differ by spaces are.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import numpy as np
import polars as pl

from separatrix.matrix.types import Array

MISSING = ("?", "NA", "N/A", "#N/A", "NaN", "null")

_NUMBER = re.compile(r"[+-]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(e[+-]?[0-9]{1,2})?")
_ALLELES = re.compile(r"(([^\W\d])[/|]?\2+\W?)+\d?")
_SHORT_WORDS = frozenset(["y", "n", "no", "m", "f", "w", "t", "x", "ok", "ja", "si", "mr", "ms", "dr"])
_REGIONS = frozenset(["apac", "apj", "anz", "emea", "latam", "mea", "mena", "sa", "asia", "europe"])
_CASES = str.title, str.capitalize, str.upper, str.lower
_AMERICA = frozenset(["north america", "america", "americas"])
_TRUTHS = {"true": "1", "false": "0", "1": "true", "0": "false"}


def is_number(key: str) -> bool:
    return _NUMBER.fullmatch(key) is not None


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def key(text: str, exact: bool = False) -> str:
    """What all spellings of one level share. With `exact`, they may differ only by spaces."""
    if exact:
        return _tidy(text)
    text = _tidy(unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").casefold())
    if is_number(text):
        digits = f"{Decimal(text):f}"
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        return "0" if digits == "-0" else digits
    return text.rstrip(".") or text


@lru_cache
def blanks(missing: tuple[str, ...], exact: bool = False) -> frozenset[str]:
    """The keys of the cells that count as missing."""
    return frozenset(["", *(key(word, exact) for word in missing)])


@dataclass(frozen=True)
class Spellings:
    """A column's distinct texts, so that work on text is done once for each."""

    texts: pl.Series
    codes: Array  # Each row's position in `texts`.

    @property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.texts))


def in_seconds(cells: pl.Series) -> pl.Series:
    """Durations as numbers. Other cells stay as they are."""
    return cells.dt.total_microseconds() / 1e6 if cells.dtype == pl.Duration else cells


def spellings(cells: pl.Series) -> Spellings:
    cells = in_seconds(cells)
    cells = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    if len(cells) < 1000:  # Each call of Polars costs more than all of this, and a table may be wide.
        places: dict[str, int] = {}
        codes = [places.setdefault(text or "", len(places)) for text in cells.to_list()]
        return Spellings(pl.Series(list(places), dtype=pl.String), np.array(codes, np.intp))
    cells = cells.fill_null("")
    texts = cells.unique(maintain_order=True)
    return Spellings(texts, cells.cast(pl.Enum(texts)).to_physical().to_numpy().astype(np.intp))


def levels_of(
    found: Spellings, missing: tuple[str, ...], exact: bool, declared: Sequence[str] | None = None
) -> dict[str, list[str]]:
    """The commonest spelling of each level, and all its spellings: in the `declared` order, or sorted.

    A source may declare a category without listing it. Each of its spellings is then a level.
    """
    counts: Counter[str] = Counter()
    for text, count in zip(found.texts.to_list(), found.counts.tolist(), strict=True):
        counts[_tidy(text)] += count
    gaps = blanks(missing, exact)
    texts = [text for text, _ in counts.most_common() if key(text, exact) not in gaps]
    if missing == MISSING:
        texts += [text for text in ("NA", "Na", "na") if text in counts and _is_among_its_like(text, texts)]
    groups = _grouped(dict.fromkeys(texts), exact)
    are_declared_apart = declared is not None and are_exact(declared or texts)
    if not exact and (are_declared_apart or any(_are_codes(group, counts) for group in groups.values())):
        groups, exact = _grouped(texts, True), True
    if groups.keys() <= _TRUTHS.keys():
        for word in ("true", "false"):
            if word in groups:
                groups[word] += groups.pop(_TRUTHS[word], [])
    are_numbers = all(map(is_number, groups))
    ordered = sorted(groups, key=lambda name: (Decimal(name), name)) if are_numbers else sorted(groups)
    places = {key(level, exact): j for j, level in enumerate(declared or ())}
    ordered.sort(key=lambda name: places.get(name, len(declared or ())))
    return {groups[name][0]: groups[name] for name in ordered}


def _grouped(texts: Iterable[str], exact: bool) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(key(text, exact), []).append(text)
    return groups


def _is_among_its_like(text: str, others: list[str]) -> bool:
    """Whether it is North America beside EU or EMEA, or sodium beside Cl, and no missing value."""
    has_case = {"NA": str.isupper, "Na": str.istitle, "na": str.islower}[text]
    alike = [other.lower() for other in others if has_case(other)]
    has_pair = any(len(other) == 2 and other.isalpha() and other not in _SHORT_WORDS for other in alike)
    names = {other.lower() for other in others}
    is_region = text == "NA" and bool(names & _REGIONS) and not names & _AMERICA
    return is_region or (has_pair and 2 * len(alike) > len(others))


def _are_codes(group: list[str], counts: Counter[str]) -> bool:
    """Whether these spellings, the commonest first, may well mean different things."""
    if len(group) < 2 or (name := key(group[0])) in _SHORT_WORDS:
        return False
    if is_number(name):  # As 1.1 and 1.10 are, or 7 and 007. 1, +1 and 1.0 are one number.
        forms = [re.sub(r"^[+-]|\.0*$", "", text) for text in group]
    else:
        forms = [text.rstrip(".") for text in group]
    n_others = sum(counts[text] for text, form in zip(group, forms, strict=True) if form != forms[0])
    if n_others and _ALLELES.fullmatch(name):
        return True
    is_mixed = any(form not in (case(form) for case in _CASES) for form in forms)
    is_short = sum(map(str.isalpha, name)) <= (4 if is_mixed else 2)
    return is_short and n_others >= max(3, counts[group[0]] / 10)


def are_exact(levels: Sequence[str]) -> bool:
    """Whether case, or a number's form, tells some of these levels apart."""
    return len(set(map(key, levels))) < len(levels)


def positions(found: Spellings, levels: Sequence[str], missing: tuple[str, ...], exact: bool) -> Array:
    """Each row's position among the levels: NaN where it is missing, and -1 where it is none of them."""
    gaps, is_exact = blanks(missing, exact), exact or are_exact(levels)
    places = {key(level, is_exact): j for j, level in enumerate(levels)}
    if places.keys() <= _TRUTHS.keys():
        places = {_TRUTHS[name]: j for name, j in places.items() if _TRUTHS[name] not in gaps} | places

    def place(text: str) -> float:
        name = key(text, is_exact)
        return places[name] if name in places else np.nan if key(text, exact) in gaps else -1

    return np.array(list(map(place, found.texts)), dtype=np.float64)[found.codes]


def likely_spellings(levels: Sequence[str], missing: tuple[str, ...], exact: bool) -> dict[str, float]:
    """For an export, which can only look texts up: those likely to come, and the `positions` of each."""
    forms = str, *_CASES, key
    texts = [form(text) for form in forms for text in (*levels, "true", "false", "1", "0", "", *missing)]
    texts += [text + zeros for text in texts if text.lstrip("-").isdecimal() for zeros in (".0", ".00")]
    places = positions(spellings(pl.Series(texts)), levels, missing, exact).tolist()
    return {text: place for text, place in zip(texts, places, strict=True) if place != -1}

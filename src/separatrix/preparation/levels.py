"""Text as levels: spellings that differ by case, spaces, a full stop or a number's form are one."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import numpy as np
import polars as pl

from separatrix.matrix.types import Array

MISSING = ("?", "NA", "N/A", "#N/A", "NaN", "null")

_NUMBER = re.compile(r"[+-]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(e[+-]?[0-9]{1,2})?")


def is_number(key: str) -> bool:
    return _NUMBER.fullmatch(key) is not None


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def key(text: str, exact: bool = False) -> str:
    """What all spellings of one level share. With `exact`, they may differ only by spaces."""
    if exact:
        return _tidy(text)
    text = " ".join(unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").casefold().split())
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


def spellings(cells: pl.Series) -> Spellings:
    cells = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    if len(cells) < 1000:  # Each call of Polars costs more than all of this, and a table may be wide.
        places: dict[str, int] = {}
        codes = [places.setdefault(text or "", len(places)) for text in cells.to_list()]
        return Spellings(pl.Series(list(places), dtype=pl.String), np.array(codes, np.intp))
    cells = cells.fill_null("")
    texts = cells.unique(maintain_order=True)
    return Spellings(texts, cells.cast(pl.Enum(texts)).to_physical().to_numpy().astype(np.intp))


def levels_of(found: Spellings, missing: tuple[str, ...], exact: bool) -> dict[str, list[str]]:
    """The levels in sorted order: the commonest spelling of each, and all its spellings."""
    groups: dict[str, list[str]] = {}
    for text in np.array(found.texts.to_list(), object)[np.argsort(-found.counts, kind="stable")]:
        groups.setdefault(key(text, exact), []).append(_tidy(text))
    keys = groups.keys() - blanks(missing, exact)
    are_numbers = all(map(is_number, keys))
    ordered = sorted(keys, key=lambda name: (Decimal(name), name)) if are_numbers else sorted(keys)
    return {groups[name][0]: list(dict.fromkeys(groups[name])) for name in ordered}


def positions(found: Spellings, levels: Sequence[str], missing: tuple[str, ...], exact: bool) -> Array:
    """Each row's position among the levels: NaN where it is missing, and -1 where it is none of them."""
    places = dict.fromkeys(blanks(missing, exact), np.nan) | {
        key(level, exact): j for j, level in enumerate(levels)
    }
    return np.array([places.get(key(text, exact), -1) for text in found.texts], dtype=np.float64)[found.codes]

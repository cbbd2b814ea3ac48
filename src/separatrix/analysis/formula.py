"""A formula such as `died ~ arm + dose * age`, as a list of terms.

formulaic does the algebra of terms and nothing more, since it would build columns with Python's `eval`.
Each column's name is replaced by a placeholder before formulaic sees the text.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from separatrix.analysis.expressions import FUNCTIONS, Factor
from separatrix.preparation.notes import quoted
from separatrix.preparation.sheet import find_column

_WORD = re.compile(
    r"`(?P<ticked>[^`]*)`|%in%|\d[\d.]*([eE][+-]?\d+)?(?!\w)|(?P<word>\w[\w.]*)(?P<call>\s*\()?|(?P<quote>['\"`])"
)
_PLACEHOLDER = re.compile(r"\bv(\d+)\b")
_AS_CATEGORY = re.compile(r"\bC\(\s*v(\d+)\s*\)")
_SYNONYMS = {"factor": "C", "as.factor": "C"} | {f"np.{name}": name for name in FUNCTIONS}
_MOST_PRODUCTS = 200_000  # That a power or a run of * may have formulaic form.


@dataclass(frozen=True)
class Formula:
    """Made by `Formula.of`.

    Attributes
    ----------
    right : the right side, with v0 for the first of `names`, and so on.
    outcome : the column on the left side, if there is one.
    categories : the columns written as C(column).
    """

    right: str
    names: Sequence[str]
    outcome: str | None
    categories: tuple[str, ...]

    @classmethod
    def of(cls, text: str, names: Sequence[str]) -> Self:
        masked = _WORD.sub(lambda found: _masked(found, names), text).replace("^", "**")
        left, _, right = _AS_CATEGORY.sub(r"v\1", masked).rpartition("~")
        outcome = _PLACEHOLDER.fullmatch(left.strip())
        if left.strip() and not outcome:
            raise ValueError(
                "The formula needs one ~, with one column to its left, as in 'died ~ arm + age'."
            )
        if "|" in right:
            raise ValueError("The formula can't hold |. For rows that belong together, give --group.")
        if not right.strip():
            raise ValueError("The formula has no terms. It should look like 'died ~ arm + age'.")
        categories = tuple(names[int(place)] for place in _AS_CATEGORY.findall(masked))
        return cls(right, names, names[int(outcome[1])] if outcome else None, categories)

    @property
    def has_dot(self) -> bool:
        return re.search(r"(?<!\d)\.(?!\d)", self.right) is not None

    def terms(self, others: Sequence[str]) -> tuple[bool, list[tuple[Factor, ...]]]:
        """Whether there is an intercept, and the terms, simplest first. A dot stands for the `others`."""
        places = {name: f"v{place}" for place, name in enumerate(self.names)}
        if self.right.strip() == ".":  # Which spares the import.
            return True, [(self._factor(places[name]),) for name in others]
        parsed = self._parsed([places[name] for name in others])
        terms = [[factor.expr for factor in term.factors if factor.expr != "1"] for term in parsed]
        return [] in terms, [tuple(map(self._factor, term)) for term in sorted(terms, key=len) if term]

    def _parsed(self, others: list[str]) -> Any:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        parser, context = DefaultFormulaParser(), {"__formulaic_variables_available__": others}
        try:
            tokens = [token.token for token in parser.get_tokens(self.right)]
            self._check_size(tokens, len(others))
            return parser.get_terms(self.right, context=context).root
        except (FormulaicError, SyntaxError, RecursionError, StopIteration, TypeError) as error:
            cause = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
            shown = self._restored(self.right).strip()
            raise ValueError(
                f"The formula's terms, {shown}, can't be read: {self._restored(cause)}"
            ) from None

    def _check_size(self, tokens: list[str], n_others: int) -> None:
        n_factors, n_crossed = len(set(_PLACEHOLDER.findall(self.right))) + n_others * self.has_dot, 0
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
            n_crossed = 0 if token == "+" else n_crossed + (token == "*")
            is_power = token == "**" and after.isdecimal()
            if is_power and before not in (")", "."):  # As a term it is crossed with itself, to no effect.
                power = self._restored(f"{before}**{after}")
                raise ValueError(f"For the power {power}, write I({power}) in the formula.")
            n_in_power = max(2, n_factors) ** min(int(after), 99) if is_power else 0
            if max(3**n_crossed, n_in_power) > _MOST_PRODUCTS:
                raise ValueError("The formula has too many interactions. List those that you need.")

    def _factor(self, text: str) -> Factor:
        columns = {f"v{place}": self.names[int(place)] for place in _PLACEHOLDER.findall(text)}
        if not columns:
            raise ValueError(f"The formula has {text} where a column should be.")
        return Factor(self._restored(text), ast.parse(text, mode="eval").body, columns)

    def _restored(self, text: str) -> str:
        text = re.sub(r" ?\*\* ?", "^", text)
        return _PLACEHOLDER.sub(lambda found: self.names[int(found[1])], text)


def _masked(found: re.Match[str], names: Sequence[str]) -> str:
    if found["quote"]:
        raise ValueError(
            f"The formula has a stray {found['quote']}. Put a name with spaces or signs between backticks, "
            "as in `body mass`, and choose a reference level with --reference."
        )
    if found["call"]:
        function = _SYNONYMS.get(found["word"], found["word"])
        if function != "C" and function not in FUNCTIONS:
            raise ValueError(
                f"The formula has no function {quoted(function)}. It has C, {', '.join(FUNCTIONS)}."
            )
        return f"{function}("
    name = found["word"] if found["ticked"] is None else found["ticked"]
    if name is None:
        return found[0]
    try:
        return f" v{names.index(name if name in names else find_column(name, names))} "
    except ValueError as error:
        raise ValueError(
            f"{error}. A formula needs `backticks` around a name with spaces or signs."
        ) from None

"""Whether planes can separate the classes, with the proof either way."""

from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from separatrix.estimators.inputs import TOO_WIDE, checked_rows, training
from separatrix.matrix import memory, threads
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.separability import hulls

_MOST_CLASSES = 500  # About 125,000 pairs: a minute or so.


@dataclass(frozen=True, repr=False)
class Separability:
    """The answer for two classes or, for more, for every pair.

    Attributes
    ----------
    separable : True or False; None where it could not be decided, and then `doubt` says why.
    classes : the classes, sorted.
    coef, intercept : for two separable classes, a plane with coef.x + intercept <= -1 for the first
        and >= 1 for the second. It need not have the widest margin: `LinearSVC(C=inf)` finds that.
    witness : where not separable, rows whose weighted means by class coincide (of the first such pair).
    pairs : for more than two classes, the answer for each pair of them.
    """

    separable: bool | None
    classes: tuple[Any, ...]
    coef: Array | None = None
    intercept: float | None = None
    witness: hulls.Witness | None = None
    doubt: str = ""
    pairs: dict[tuple[Any, Any], "Separability"] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.separable)

    def __repr__(self) -> str:
        if self.pairs:
            return "\n".join(map(repr, self.pairs.values()))
        names = f"{self.classes[0]} and {self.classes[1]}"
        if self.separable is None:
            return f"{names}: undecided, since {self.doubt}"
        if self.separable:
            return f"{names}: separable"
        return f"{names}: not separable, since to within rounding {self.witness}"


def separability(X: Any, y: Any, *, n_jobs: int | None = None) -> Separability:
    """Find a plane that separates the classes, or a witness that none does. Either is verified first."""
    with threads.limit(n_jobs), Monitor("separability") as monitor:
        data = training(checked_rows(None, X, reset=True), y)
        _check_size(data.X.shape[1], len(data.classes))
        design, classes, pairs = Design.of(data.X), tuple(data.classes.tolist()), {}
        members = [np.flatnonzero(data.labels == k) for k in range(len(classes))]
        for first, second in combinations(range(len(classes)), 2):
            monitor.stage = f"of {classes[first]} and {classes[second]}"
            rows = np.sort(np.append(members[first], members[second]), kind="stable")
            signs = np.where(data.labels[rows] == second, 1.0, -1.0)
            verdict = hulls.decide(design if len(classes) == 2 else design.take(rows), signs, monitor)
            names = classes[first], classes[second]
            pairs[names] = _answer(verdict, names, rows)
    if len(classes) == 2:
        return pairs[names]
    worst = min(pairs.values(), key=lambda answer: (False, None, True).index(answer.separable))
    return Separability(worst.separable, classes, witness=worst.witness, doubt=worst.doubt, pairs=pairs)


def _check_size(width: int, n_classes: int) -> None:
    if n_classes > _MOST_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and testing every pair is limited to {_MOST_CLASSES:,}. "
            "Is it an identifier or a measurement?"
        )
    memory.require(
        width * (16 + n_classes * (n_classes - 1) // 2),
        f"Separating {n_classes:,} classes in {width:,} columns",
        TOO_WIDE,
    )


def _answer(verdict: hulls.Verdict, classes: tuple[Any, Any], rows: Array) -> Separability:
    if verdict.plane is not None:
        return Separability(True, classes, verdict.plane[1:], float(verdict.plane[0]))
    if verdict.witness is not None:
        return Separability(False, classes, witness=replace(verdict.witness, rows=rows[verdict.witness.rows]))
    return Separability(None, classes, doubt=verdict.doubt)

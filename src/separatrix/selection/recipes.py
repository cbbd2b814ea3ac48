"""An estimator, with what the user has left to the data: grids to search, and a number of columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from separatrix.estimators.base import l1_share
from separatrix.estimators.methods import configured, estimator_for, method_of

SPARSE_METHODS = "logistic", "linear-svm"


@dataclass(frozen=True)
class Recipe:
    """`grid` has the values that the user gave for C, gamma or nu, or None to ask for the usual ones.

    `features` is the most of the table's columns that a model may use.
    """

    estimator: Any
    grid: dict[str, list[Any] | None] = field(default_factory=dict)
    features: int | None = None

    @property
    def is_searched(self) -> bool:
        return any(values is None or len(values) > 1 for values in self.grid.values())

    def filled(self, usual: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """The `usual` grid, with the user's values in place of its own. C or nu comes first."""
        first = self.estimator.path_parameter
        grid = {first: [getattr(self.estimator, first)]} | usual
        grid |= {name: values for name, values in self.grid.items() if values is not None}
        return {name: values for name, values in grid.items() if name == first or len(values) > 1}


def is_sparse(estimator: Any) -> bool:
    """Whether it has an L1 penalty."""
    if method_of(estimator) not in SPARSE_METHODS or np.inf == estimator.C:
        return False
    return bool(l1_share(estimator.penalty, getattr(estimator, "l1_ratio", None)))


def recipe_for(estimator: Any, parameters: Mapping[str, Any]) -> Recipe:
    """Set the estimator's parameters. C and gamma may be lists, C may be "auto", and there may be `features`.

    `l1_ratio` is taken for a linear SVM too.
    """
    given = dict(parameters)
    features, ratio = given.pop("features", None), given.pop("l1_ratio", None)
    grid: dict[str, list[Any] | None] = {}
    if isinstance(given.get("C"), str) and given["C"].lower() == "auto":
        grid, given["C"] = dict.fromkeys(["C", "gamma"] if "gamma" in estimator.get_params() else ["C"]), 1.0
    for name in [name for name in ("C", "gamma", "nu") if name in given and (name != "C" or not grid)]:
        grid[name] = values = _values(estimator, name, given[name])
        given[name] = values[0]
    if given.get("firth"):
        grid.setdefault("C", [given.setdefault("C", np.inf)])  # Firth's own estimator has no other penalty.
    configured(estimator, **given)
    if features is not None and not (isinstance(features, Integral) and int(features) > 0):
        raise ValueError(f"--features must be a whole number, 1 or more, and not {features!r}.")
    if features is not None and ratio is None and not is_sparse(estimator):
        ratio = 1.0
    if ratio is not None:
        _set_l1(estimator, ratio)
    if (ratio or features) and not is_sparse(estimator):
        raise ValueError(
            "Columns are chosen by an L1 penalty, which needs a finite C and --l1-ratio above 0, "
            "and can't be combined with --firth or another penalty."
        )
    return Recipe(estimator, grid, features)


def recipes_for(
    methods: Sequence[str], parameters: Mapping[str, Any], seed: int | None, n_jobs: int | None
) -> dict[str, Recipe]:
    """Each method takes the parameters that it has. One that none has is refused, unless it is C."""
    estimators = {method: estimator_for(method, seed, n_jobs=n_jobs) for method in methods}
    known = {method: set(estimator.get_params()) for method, estimator in estimators.items()}
    for method in known.keys() & SPARSE_METHODS:
        known[method] |= {"l1_ratio", "features"}
    if "svm" in known:  # Its size of basis is no number of Fisher's directions.
        known.get("fisher", set()).discard("n_components")
    if "C" in parameters:  # It is checked even if no method takes it.
        recipe_for(estimator_for("svm"), {"C": parameters["C"]})
    if unknown := [name for name in parameters if name not in {"C"}.union(*known.values())]:
        raise ValueError(f"No method that is compared has {unknown[0]}. They are {', '.join(methods)}.")
    return {
        method: recipe_for(estimator, {name: x for name, x in parameters.items() if name in known[method]})
        for method, estimator in estimators.items()
    }


def _values(estimator: Any, name: str, given: Any) -> list[Any]:
    """One value or several, each checked by the estimator, in increasing order."""
    values = list(given) if isinstance(given, list | tuple | range | np.ndarray) else [given]
    for value in values:
        configured(estimator, **{name: value})
    if len(values) == 1:
        return values
    if not values or any(isinstance(value, str) for value in values):
        raise ValueError(f"A grid for {name} is a list of numbers, unlike {given!r}.")
    return sorted(set(map(float, values)))


def _set_l1(estimator: Any, ratio: float) -> None:
    if (method := method_of(estimator)) not in SPARSE_METHODS:
        raise ValueError(f"--l1-ratio and --features are for {' and '.join(SPARSE_METHODS)}, not {method}.")
    if method == "logistic":
        configured(estimator, l1_ratio=ratio)
    elif ratio in (0, 1):
        configured(estimator, penalty="l1" if ratio else "l2")
    else:
        raise ValueError(f"linear-svm has no elastic net, so its --l1-ratio is 0 or 1, and not {ratio!r}.")

"""How estimators declare their parameters, and what values those may take."""

from dataclasses import Field, dataclass, field
from inspect import get_annotations
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

Kind = TypeVar("Kind", bound=type[Any])

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
SHARE = Interval(Real, 0, 1, closed="both")
COUNT = Interval(Integral, 1, None, closed="left")
PENALTIES = {"l1", "l2", "elasticnet", "none"}
# What a parameter may be, unless its estimator says otherwise.
SHARED_CONSTRAINTS: dict[str, Any] = {
    "C": [Interval(Real, 0, np.inf, closed="right")],
    "class_weight": [StrOptions({"balanced"}), dict, None],
    "fit_intercept": ["boolean"],
    "max_time": [POSITIVE, None],
    "n_components": [COUNT, None],
    "n_jobs": [Integral, None],
    "outputs": [POSITIVE, StrOptions({"balanced"}), dict, "array-like"],
    "random_state": ["random_state"],
    "tol": [POSITIVE],
    "trace": ["boolean"],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    # These steer other libraries' solvers towards the same optimum. They are checked, and have no effect.
    "solver": [StrOptions({"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"})],
    "dual": ["boolean", StrOptions({"auto"})],
    "max_iter": [Interval(Integral, 0, None, closed="left")],
    "intercept_scaling": [POSITIVE],  # It weakens LIBLINEAR's penalty on the intercept, and ours has none.
}


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def with_parameters(cls: Kind) -> Kind:
    """Give a class the constructor that a dataclass would have, without making it one.

    Dask, for one, takes a dataclass for nothing but its fields, and would confuse two of its fits.
    """
    annotations = get_annotations(cls)
    defaults = {name: value for name, value in vars(cls).items() if name in annotations}
    for name in (name for name in defaults if isinstance(defaults[name], Field)):
        delattr(cls, name)
    cls._arguments = dataclass(
        type(cls.__name__, (cls._arguments,), defaults | {"__annotations__": annotations})
    )
    cls.__init__ = cls._arguments.__init__
    return cls

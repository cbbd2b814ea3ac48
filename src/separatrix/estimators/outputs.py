"""The desired outputs b of the squared-error methods."""

from numbers import Real
from typing import Any, Self

import numpy as np

from separatrix.estimators.inputs import Training
from separatrix.estimators.linear import LinearClassifier
from separatrix.matrix.types import Array
from separatrix.solvers.corrective.criteria import Goals


class SquaredErrorClassifier(LinearClassifier):
    """A classifier with the parameter `outputs`."""

    outputs: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows X and labels y. A weight of k counts as k copies of a row."""
        if np.ndim(self.outputs) and np.shape(self.outputs) != np.shape(y)[:1]:
            raise ValueError(f"outputs has shape {np.shape(self.outputs)}, but y has {np.shape(y)}.")
        return super().fit(X, y, sample_weight)


def goals(data: Training, outputs: Any) -> Goals:
    """The two-class problems of a fit, one class against the rest, with the b that `outputs` asks for."""
    n_classes = len(data.classes)
    signs = np.array([[-1.0, 1.0]]) if n_classes == 2 else 2 * np.eye(n_classes) - 1
    if isinstance(outputs, Real):
        return Goals(signs, np.full(signs.shape, float(outputs)))
    if isinstance(outputs, str):
        counts = np.bincount(data.labels, data.weights, n_classes)
        own_side = np.where(signs > 0, ((signs > 0) @ counts)[:, None], ((signs < 0) @ counts)[:, None])
        return Goals(signs, counts.sum() / own_side)
    if isinstance(outputs, dict):
        if missing := [label for label in data.classes.tolist() if label not in outputs]:
            raise ValueError(f"outputs gives no value for the class {missing[0]!r}.")
        return Goals(signs, np.tile(_positive([outputs[k] for k in data.classes.tolist()]), (len(signs), 1)))
    return Goals(signs, np.ones(signs.shape), _positive(outputs)[data.rows])


def _positive(values: Any) -> Array:
    values = np.array(values, np.float64)
    if not (is_usable := np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"outputs must be positive and finite, unlike {values.flat[is_usable.argmin()]}.")
    return values

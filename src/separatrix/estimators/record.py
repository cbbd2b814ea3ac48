"""What a fit found besides its decision rule. This is the one place that asks which of it there is."""

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from separatrix.diagnostics.canonical import Canonical
    from separatrix.diagnostics.inference import Inference
    from separatrix.matrix.types import Array
    from separatrix.solvers.result import Convergence
    from separatrix.solvers.trace import Step


class FitRecord(NamedTuple):
    """The fitted attributes of these names, or None."""

    convergence: "Convergence | None"  # None for a closed form.
    trace: "list[list[Step]] | None"
    n_support: "Array | None"  # An SVM's, unless it is linear and was fitted on Dask.
    inference: "Inference | None"  # A logistic model's.
    n_components: int | None  # The basis rows of a restricted SVM.
    canonical: "Canonical | None"  # Fisher's, as are the next two.
    scalings: "Array | None"
    criterion: float | None  # None too if only one class had weight.


def record_of(estimator: Any) -> FitRecord:
    return FitRecord(*(vars(chosen(estimator)).get(f"{name}_") for name in FitRecord._fields))


def chosen(estimator: Any) -> Any:
    """The estimator that a fitted search chose. Any other stands for itself."""
    return getattr(estimator, "best_estimator_", estimator)

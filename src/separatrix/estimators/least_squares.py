"""The least-squares classifier: the pseudoinverse solution of Ya = b."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from separatrix.estimators.inputs import Footprint, Size, Training
from separatrix.estimators.on_dask import refuse_options, refuse_width
from separatrix.estimators.outputs import SquaredErrorClassifier, goals
from separatrix.estimators.parameters import NOT_NEGATIVE, SHARED_CONSTRAINTS, with_parameters
from separatrix.matrix.design import Design
from separatrix.matrix.distributed.rows import DistributedRows
from separatrix.matrix.empty_columns import Narrowed
from separatrix.solvers import costs
from separatrix.solvers.closed_form.least_squares import LeastSquares, by_class
from separatrix.solvers.elimination import in_memory, summed
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import combined


@with_parameters
class LeastSquaresClassifier(SquaredErrorClassifier):
    """Minimise the sum of (z * g(x) - b)^2, plus alpha * |w|^2. Many classes go one against the rest.

    Parameters
    ----------
    alpha : the ridge, in the units of X. The intercept is never penalised.
    outputs : the desired outputs b: a number; "balanced", for n / n_k, which gives Fisher's direction;
        a dict with one for each class; or one for each row.
    class_weight : None, "balanced" or a dict; multiplies the sample weights.
    n_jobs : the threads to use; all cores by default.

    Attributes
    ----------
    coef_, intercept_ : one row for two classes, otherwise one a class.
    convergence_ : only where the data needed conjugate gradients in place of a factorisation.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {"alpha": [NOT_NEGATIVE]}

    alpha: float = 0.0
    _: KW_ONLY
    outputs: Any = 1.0

    def _footprint(self, size: Size) -> Footprint:
        # It works from the classes' sums, until it has to iterate or each row has its own output.
        has_targets = min(size.n_rows, size.n_columns) > costs.RIDGE_ORDER or np.ndim(self.outputs) > 0
        square = size.factorised_square(costs.RIDGE_ORDER if self.alpha else costs.LEAST_SQUARES_ORDER)
        return Footprint(rows=13, planes=2, scores=3 * has_targets, in_squares=4.5 * square)

    def _fit(self, data: Training, monitor: Monitor) -> None:
        used = Narrowed.of(data.X, len(data.classes))
        design, wanted = Design.of(used.X), goals(data, self.outputs)
        self.__dict__.pop("convergence_", None)
        has_sums = wanted.by_row is None and not costs.factorises_rows(design.shape)
        if has_sums and costs.least_squares_factorises(design, self.alpha):
            passes = in_memory(used.X, data.labels, data.weights)
            first = summed(passes, len(data.classes), each=False)
            planes = by_class(passes, first, wanted.signs * wanted.by_class, self.alpha)
        else:
            solver = LeastSquares(design, data.weights, self.alpha, monitor)
            if basis := solver.better_basis(used.X):
                design = Design.of(basis.rows(used.X))
                solver = LeastSquares(design, data.weights, self.alpha, monitor, basis.mixes)
            planes, reports = solver.solve(wanted.targets(data.labels))
            planes = basis.to_raw(planes) if basis else planes
            if reports:
                self.convergence_ = combined(reports)
        self.intercept_, self.coef_ = planes[:, 0].copy(), used.widened(planes[:, 1:])

    def check_distributed(self) -> None:
        refuse_options(self, outputs=np.ndim(self.outputs) > 0)

    def _fit_distributed(self, data: DistributedRows, monitor: Monitor) -> None:
        refuse_width(self, data)
        self.__dict__.pop("convergence_", None)
        first, labels = summed(data.sum, len(data.classes), each=False), np.arange(len(data.classes))
        means = Training(
            first.sums.means, labels, first.sums.counts, data.classes, labels, data.class_weights
        )
        wanted = goals(means, self.outputs)
        planes = by_class(data.sum, first, wanted.signs * wanted.by_class, self.alpha)
        self.intercept_, self.coef_ = planes[:, 0].copy(), np.ascontiguousarray(planes[:, 1:])

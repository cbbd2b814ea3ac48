"""The Ho-Kashyap procedure: a separating plane, or a proof that there is none."""

from numbers import Integral
from typing import Any, ClassVar

from sklearn.utils._param_validation import Interval

from separatrix.estimators.base import POSITIVE, SHARED_CONSTRAINTS
from separatrix.estimators.corrective import keep_runs
from separatrix.estimators.inputs import Training
from separatrix.estimators.outputs import OUTPUTS_CONSTRAINT, SquaredErrorClassifier, goals
from separatrix.matrix.design import Design
from separatrix.matrix.hollow import Narrowed
from separatrix.solvers.criteria import CRITERIA, Problems
from separatrix.solvers.ho_kashyap import Settings, solve
from separatrix.solvers.monitor import Monitor

_MOST_OUTPUTS = 500_000_000


class HoKashyap(SquaredErrorClassifier):
    """Least squares that raises the desired outputs of rows beyond them. Many classes go against the rest.

    Parameters
    ----------
    eta0 : the rate in b += eta0 * (e + |e|), between 0 and 1.
    outputs : the first b, as in `LeastSquaresClassifier`.
    tol : stop stepping when J falls by less than this share in a step. With None, take `max_iter` steps.
    max_iter : the most steps.
    exact : if the steps don't decide whether the classes are separable, settle it with an exact test.
    trace : keep `trace_`, a list of steps for each two-class problem.
    class_weight, max_time, n_jobs, verbose : as in every estimator.

    Attributes
    ----------
    coef_, intercept_ : one row for two classes, otherwise one a class.
    outcomes_ : "separated", "inseparable" or "undecided", for each row of `coef_`.
    convergence_ : its status is the worst outcome, and its objective is J = |Ya - b|^2.
    n_iter_ : the least-squares solutions of the longest problem.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "eta0": [POSITIVE],
        "outputs": OUTPUTS_CONSTRAINT,
        "tol": [POSITIVE, None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "exact": ["boolean"],
    }

    def __init__(
        self,
        eta0: float = 0.9,
        *,
        outputs: Any = 1.0,
        tol: float | None = 1e-4,
        max_iter: int = 1000,
        exact: bool = True,
        trace: bool = False,
        class_weight: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_arguments(locals())

    def _fit(self, data: Training, monitor: Monitor) -> None:
        if self.eta0 >= 1:
            raise ValueError(
                f"Ho-Kashyap needs 0 < eta0 < 1, or it may diverge: got {self.eta0:g}. 0.9 is safe."
            )
        n, n_classes = len(data.labels), len(data.classes)
        if n * n_classes > _MOST_OUTPUTS:
            raise ValueError(
                f"Ho-Kashyap learns an output for each of {n:,} rows and {n_classes:,} classes, and its "
                f"limit is {_MOST_OUTPUTS:,} outputs. Use LeastSquaresClassifier."
            )
        used = Narrowed.whole(data.X) if self.trace else Narrowed.of(data.X, n_classes)
        design, wanted = Design.of(used.X).standardised(data.weights), goals(data, self.outputs)
        problems = Problems(design, data.labels, data.weights, wanted, CRITERIA["widrow-hoff"])
        settings = Settings(self.eta0, self.tol, self.max_iter, self.exact, self.trace)
        runs = solve(problems, settings, monitor)
        keep_runs(self, data, used, runs)
        self.outcomes_ = [run.convergence.status for run in runs]
        self.n_iter_ = max(run.convergence.n_iter for run in runs) + 1

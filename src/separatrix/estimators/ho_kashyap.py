"""The Ho-Kashyap procedure: a separating plane, or a proof that there is none."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

from separatrix.estimators.corrective import keep_runs
from separatrix.estimators.far_rows import attempts, in_raw, margins, may_round
from separatrix.estimators.inputs import Footprint, Size, Training
from separatrix.estimators.outputs import SquaredErrorClassifier, goals
from separatrix.estimators.parameters import COUNT, POSITIVE, SHARED_CONSTRAINTS, with_parameters
from separatrix.matrix.basis import far_rows
from separatrix.matrix.design import Design
from separatrix.matrix.empty_columns import Narrowed
from separatrix.matrix.types import Array, Rows
from separatrix.solvers.corrective.criteria import CRITERIA, Goals, Problems
from separatrix.solvers.corrective.epochs import Run
from separatrix.solvers.corrective.ho_kashyap import Settings, solve
from separatrix.solvers.monitor import Monitor

_MOST_OUTPUTS = 500_000_000


@with_parameters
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
        "tol": [POSITIVE, None],
        "max_iter": [COUNT],
        "exact": ["boolean"],
    }

    eta0: float = 0.9
    _: KW_ONLY
    outputs: Any = 1.0
    tol: float | None = 1e-4
    max_iter: int = 1000
    exact: bool = True
    trace: bool = False
    max_time: float | None = None
    verbose: bool = False

    def _footprint(self, size: Size) -> Footprint:
        return Footprint(rows=16, planes=3, in_squares=7 * size.factorised_square())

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
        X, wanted = used.X, goals(data, self.outputs)

        def around_far_rows(p: int) -> Run:
            def run_on(rows: Array) -> Run:
                own = wanted.of_one(p, rows)
                return self._runs(X[rows], data.labels[rows], data.weights[rows], own, monitor)[0]

            signs = wanted.signs[p, data.labels]
            return _rechecked(attempts(X, signs, far, run_on)[-1], X, signs)

        if len(far := far_rows(X)):
            runs = [around_far_rows(p) for p in range(len(wanted.signs))]
        else:
            runs = self._runs(X, data.labels, data.weights, wanted, monitor, rechecks=True)
        keep_runs(self, data, used, runs)
        self.outcomes_ = [run.convergence.status for run in runs]
        self.n_iter_ = max(run.convergence.n_iter for run in runs) + 1

    def _runs(
        self, X: Rows, labels: Array, weights: Array, wanted: Goals, monitor: Monitor, rechecks: bool = False
    ) -> list[Run]:
        def posed(rows: Rows) -> Problems:
            design = Design.of(rows).standardised(weights)
            return Problems(design, labels, weights, wanted, CRITERIA["widrow-hoff"])

        problems, settings = posed(X), Settings(self.eta0, self.tol, self.max_iter, self.exact, self.trace)
        basis = problems.least_squares.better_basis(X)
        runs = in_raw(solve(posed(basis.rows(X)) if basis else problems, settings, monitor), basis)
        if rechecks and (basis or may_round(problems.design)):
            return [_rechecked(run, X, signs[labels]) for run, signs in zip(runs, wanted.signs, strict=True)]
        return runs


def _rechecked(run: Run, X: Rows, signs: Array) -> Run:
    if run.convergence.status != "separated" or (margins(X, signs, run.plane) > 0).all():
        return run
    advice = "A plane separates the classes, but scores in the units of X lose it to rounding. Centre X."
    ending = replace(run.convergence, converged=False, status="undecided", advice=advice)
    return replace(run, convergence=ending)

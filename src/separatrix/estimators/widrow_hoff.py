"""Widrow and Hoff's rule, also called Adaline, LMS and the delta rule."""

from dataclasses import KW_ONLY, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from separatrix.estimators.corrective import CONSTRAINTS, CorrectiveClassifier, Task
from separatrix.estimators.inputs import Training
from separatrix.estimators.outputs import SquaredErrorClassifier, goals
from separatrix.estimators.parameters import POSITIVE, with_parameters
from separatrix.matrix.columns import Columns
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.solvers.corrective.criteria import CRITERIA, Problems
from separatrix.solvers.corrective.epochs import Run
from separatrix.solvers.corrective.widrow_hoff import Early, rechecked, stopping_rules, whitened

_TOL, _EARLY_EPOCHS = 1e-4, 4
_FEW_COLUMNS, _FEW_ROWS = 50, 3  # With more columns, and fewer rows for each, the least J overfits.


@with_parameters
class WidrowHoff(SquaredErrorClassifier, CorrectiveClassifier):
    """Descend on J = the sum of (z * g(x) - b)^2. Many classes go one against the rest.

    Parameters
    ----------
    update : "single" corrects row by row; "batch" sums the corrections over all rows.
    step : "constant", "inverse" (eta0 / k), "optimal" or "newton".
    eta0 : the rate, used as given; one that diverges raises an error that names a safe one.
        None picks a rate, and lowers it as J needs.
    outputs : the desired outputs b, as in `LeastSquaresClassifier`.
    tol : stop when J is within this of its least, as a share of J for the best constant.
        With None, run `max_iter` epochs. "auto" is 1e-4, but stops after four epochs on text or on data with
        few rows for each column, where the least J overfits.
    max_iter : the most epochs.
    start : the first weights, (w0, w), in the units of X; or one such row for each two-class problem.
    standardize : take the steps on columns with mean 0 and variance 1, and at the default rate on
        uncorrelated mixes of them if that is quicker. Results are in the units of X.
    shuffle, random_state : visit the rows in a new order in each epoch.
    trace : keep `trace_`, a list of steps for each two-class problem.
    class_weight, warm_start, max_time, n_jobs, verbose : as in every estimator.

    Attributes
    ----------
    coef_, intercept_ : the weights with the lowest J: one row for two classes, otherwise one a class.
    convergence_ : its objective is J, and its gap is how far that is above the least.
    n_iter_ : the epochs of the longest problem.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CONSTRAINTS | {
        "tol": [POSITIVE, StrOptions({"auto"}), None]
    }

    update: str = "single"
    step: str = "constant"
    _: KW_ONLY
    eta0: float | None = None
    outputs: Any = 1.0
    tol: float | str | None = "auto"
    max_iter: int = 10_000
    start: Any = None
    standardize: bool = True
    shuffle: bool = True
    random_state: Any = 0

    def _task(self, data: Training, design: Design, columns: Columns | None, is_stream: bool) -> Task:
        if is_stream and not isinstance(self.outputs, Real | dict):
            raise ValueError("partial_fit sees only some of the rows, so outputs must be a number or a dict.")
        tol: Any = None if is_stream else _TOL if self.tol == "auto" else self.tol
        wanted = goals(data, self.outputs)
        problems = Problems(design, data.labels, data.weights, wanted, CRITERIA["widrow-hoff"])
        has_default_steps = self.update == "single" and self.step == "constant" and self.eta0 is None
        if not (tol and columns and has_default_steps):
            return problems, stopping_rules(problems, tol, self.eta0 is not None), self.max_iter
        most_columns = max(_FEW_COLUMNS, len(data.labels) / _FEW_ROWS)
        if self.tol == "auto" and (columns.are_words or np.count_nonzero(columns.varies) > most_columns):
            return problems, lambda _: Early(problems), min(self.max_iter, _EARLY_EPOCHS)
        return whitened(problems), stopping_rules(problems, tol, is_rate_given=False), self.max_iter

    def _rechecked(self, run: Run, data: Training, problem: int) -> Run:
        targets = goals(data, self.outputs).targets(data.labels)[:, problem]
        scores = Hyperplanes(run.plane[None, 1:], run.plane[:1]).scores(data.X)
        tol = _TOL if self.tol in ("auto", None) else float(self.tol)
        return replace(run, convergence=rechecked(run.convergence, scores, targets, data.weights, tol))

    def _default_starts(self, problems: Problems) -> Array:
        starts = super()._default_starts(problems)
        if self.standardize:  # On centred columns the best intercept is known, and is the slowest to learn.
            wanted = problems.goals
            counts = np.bincount(problems.labels, problems.weights * problems.by_row, wanted.signs.shape[1])
            starts[:, 0] = wanted.signs * wanted.by_class @ counts / problems.weights.sum()
        return starts

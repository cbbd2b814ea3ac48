"""The perceptron, and its squared and relaxation criteria."""

from dataclasses import KW_ONLY, field, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from separatrix.estimators.base import l1_share
from separatrix.estimators.corrective import CONSTRAINTS, CorrectiveClassifier, Task, keep_runs
from separatrix.estimators.far_rows import attempts, margins
from separatrix.estimators.inputs import Training
from separatrix.estimators.linear import one_against_rest
from separatrix.estimators.outputs import goals
from separatrix.estimators.parameters import COUNT, NOT_NEGATIVE, PENALTIES, SHARE, with_parameters
from separatrix.matrix.basis import far_rows
from separatrix.matrix.columns import Columns
from separatrix.matrix.design import Design
from separatrix.matrix.empty_columns import Narrowed
from separatrix.matrix.types import Array
from separatrix.solvers.corrective import decay
from separatrix.solvers.corrective.criteria import CRITERIA, Problems
from separatrix.solvers.corrective.descent import NEED_CURVATURE
from separatrix.solvers.corrective.epochs import Run
from separatrix.solvers.corrective.perceptron import Pocket, mean_difference, recounted
from separatrix.solvers.monitor import Monitor

_NEEDS = {"criterion": "perceptron", "update": "single", "step": "constant", "trace": False}


@with_parameters
class Perceptron(CorrectiveClassifier):
    """Correct the weights for rows on the wrong side, until there are none.

    Many classes go one against the rest.
    If rows are still wrong at the end, it warns, and keeps the best weights that it judged.

    Parameters
    ----------
    criterion : "perceptron", "squared" or "relaxation".
    update : "single" corrects row by row; "batch" sums the corrections over all rows.
    max_iter : the most epochs.
    margin : rows with z * g(x) at or below it are corrected. By default 1 for relaxation, otherwise 0.
    step : "constant", "inverse" (eta0 / k) or, except for the perceptron criterion, "optimal" or "newton".
    eta0 : the rate, used as given. None picks one that can't diverge: 1 for the perceptron criterion.
    tol, n_iter_no_change : give up when no plane can have a margin above `tol` times a typical row's length,
        and the errors haven't fallen for `n_iter_no_change` epochs. With None for `tol`, never give up,
        and neither average the weights nor skip rows.
    start : the first weights, (w0, w), in the units of X; or one such row for each two-class problem.
    standardize : take the steps on centred columns of like size. Results are in the units of X.
    shuffle, random_state : visit the rows in a new order in each epoch.
    trace : keep `trace_`, a list of steps for each two-class problem.
    penalty, alpha, l1_ratio : "l2", "l1" or "elasticnet" shrinks the weights at each row, by `alpha`.
    fit_intercept : False puts the planes through the origin.
    early_stopping, validation_fraction : hold out that share of the rows, and stop by their accuracy.
        With this, a penalty or no intercept, the fit is scikit-learn's: it takes the columns as they stand,
        stops when its score gains under `tol` for `n_iter_no_change` epochs, and keeps its last weights.
    class_weight, warm_start, max_time, n_jobs, verbose : as in every estimator.

    Attributes
    ----------
    coef_, intercept_ : one row for two classes, otherwise one a class.
    convergence_ : its status is "separated" or the reason why not; its gap is the weight of the errors.
    n_iter_ : the epochs of the longest problem.
    t_ : 1 more than those epochs times the rows, summed over chunks.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CONSTRAINTS | {
        "criterion": [StrOptions({"perceptron", "squared", "relaxation"})],
        "margin": [NOT_NEGATIVE, None],
        "tol": [NOT_NEGATIVE, None],
        "penalty": [StrOptions(PENALTIES), None],
        "alpha": [NOT_NEGATIVE],
        "l1_ratio": [SHARE],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [COUNT],
    }

    # The mistake bound grows with the square of the longest row, and rare values make rows long.
    _bounds_extremes = True
    _fewest_wild = 1
    n_iter_: int = field(init=False)
    t_: float = field(init=False)

    criterion: str = "perceptron"
    update: str = "single"
    max_iter: int = 1000
    _: KW_ONLY
    margin: float | None = None
    step: str = "constant"
    eta0: float | None = None
    tol: float | None = 1e-3
    n_iter_no_change: int = 5
    start: Any = None
    standardize: bool = True
    shuffle: bool = True
    random_state: Any = 0
    penalty: str | None = None
    alpha: float = 1e-4
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, coef_init: Any = None, intercept_init: Any = None
    ) -> Self:
        """Fit to the rows X and labels y. `coef_init` and `intercept_init` stand for `start` in this fit."""
        kept = self.start, self.warm_start
        if coef_init is not None or intercept_init is not None:
            w = np.atleast_2d(np.zeros(np.shape(X)[1]) if coef_init is None else coef_init)
            w0 = np.reshape(0.0 if intercept_init is None else intercept_init, (-1, 1))
            if len(w) != len(w0) and 1 not in (len(w), len(w0)):
                raise ValueError(f"coef_init has {len(w)} rows, but intercept_init has {len(w0)} values.")
            start = np.hstack([each.repeat(max(len(w), len(w0)) // len(each), axis=0) for each in (w0, w)])
            self.start, self.warm_start = start[0] if len(start) == 1 else start, False
        try:
            return super().fit(X, y, sample_weight)
        finally:
            self.start, self.warm_start = kept

    def _train(self, data: Training, monitor: Monitor, is_stream: bool, resumes: bool) -> None:
        visits = getattr(self, "t_", 1.0) if is_stream and resumes else 1.0
        if _plain_option(self):
            used = self._narrowed(data, None, resumes)
            seed, starts = self._seed(int(visits) - 1), self._starts(data, used, resumes)
            runs = _plain_runs(self, replace(data, X=used.X), starts, seed, monitor, is_stream)
            keep_runs(self, data, used, runs)
            self.columns_, self.steps_ = None, np.array([run.steps for run in runs], np.float64)
        else:
            super()._train(data, monitor, is_stream, resumes)
        self.t_ = visits + self.n_iter_ * len(data.labels)

    @property
    def _margin(self) -> float:
        return float(self.criterion == "relaxation" if self.margin is None else self.margin)

    def _task(self, data: Training, design: Design, columns: Columns | None, is_stream: bool) -> Task:
        if self.criterion == "perceptron" and self.step in NEED_CURVATURE:
            raise ValueError(
                f'step="{self.step}" needs curvature, but the perceptron criterion\'s Hessian is 0. '
                'Use "constant" or "inverse", or another criterion.'
            )
        if self.criterion == "relaxation" and self.update == "single" and (self.eta0 or 0) >= 2:
            raise ValueError(f"The rate {self.eta0:g} diverges: it must be below 2. A rate of 1 is safe.")
        margin, criterion = self._margin, CRITERIA[self.criterion]
        problems = Problems(design, data.labels, data.weights, goals(data, margin), criterion)
        return problems, lambda p: Pocket(problems, p, margin, self.tol, self.n_iter_no_change), self.max_iter

    def _whole(self, data: Training, used: Narrowed, monitor: Monitor, starts: Array | None) -> list[Run]:
        whole = super()._whole
        if not (self.standardize and len(far := far_rows(data.X))):
            return whole(data, used, monitor, starts)

        def around_far_rows(p: int, signs: Array) -> Run:
            pair = replace(data, labels=(signs > 0).astype(np.intp), classes=np.arange(2))
            start = None if starts is None else starts[[p]]
            runs = attempts(data.X, signs, far, lambda rows: whole(pair.take(rows), used, monitor, start)[0])
            # The last attempt has the last word on why errors remain, but an earlier one may make fewer.
            runs = [self._rechecked(replace(run, convergence=runs[-1].convergence), data, p) for run in runs]
            return min(reversed(runs), key=lambda run: run.convergence.gap)

        return [around_far_rows(p, signs[data.labels]) for p, signs in enumerate(goals(data, 1).signs)]

    def _rechecked(self, run: Run, data: Training, problem: int) -> Run:
        is_wrong = margins(data.X, goals(data, 1).signs[problem, data.labels], run.plane) <= 0
        return replace(run, convergence=recounted(run.convergence, is_wrong, data.weights))

    def _default_starts(self, problems: Problems) -> Array:
        is_flat_at_zero = problems.criterion.is_squared and self._margin == 0
        return mean_difference(problems) if is_flat_at_zero else super()._default_starts(problems)


def _plain_option(model: Any) -> str:
    """The first of the options from scikit-learn that is set, as it is written; or nothing."""
    if _strength(model):
        return f"penalty={model.penalty!r}"
    return "fit_intercept=False" if not model.fit_intercept else "early_stopping=True" * model.early_stopping


def _plain_runs(
    model: Any, data: Training, starts: Array | None, seed: int | None, monitor: Monitor, is_stream: bool
) -> list[Run]:
    """A run for each two-class problem, with a penalty, no intercept or early stopping."""
    for name, needed in _NEEDS.items():
        if getattr(model, name) != needed:
            raise ValueError(f"{_plain_option(model)} needs {name}={needed!r}. Change one or the other.")
    if is_stream and model.early_stopping:
        raise ValueError("early_stopping should be False with partial_fit, which makes one pass.")
    if starts is not None and starts[:, 0].any() and not model.fit_intercept:
        raise ValueError("With fit_intercept=False, the intercept to start from must be 0.")
    alpha, share = _strength(model), l1_share(model.penalty, model.l1_ratio)
    rate, has_intercept = float(model.eta0 or 1), bool(model.fit_intercept)
    update = decay.Update(rate, model._margin, alpha * share, alpha * (1 - share), has_intercept)
    is_held_out = _held_out(model, data) if model.early_stopping else np.zeros(len(data.labels), bool)
    n_epochs, design = 1 if is_stream else model.max_iter, Design.of(data.X)
    schedule = decay.Schedule(n_epochs, model.tol, model.n_iter_no_change, seed, is_held_out)

    def run(problem: int, signs: Array) -> Run:
        start = np.zeros(1 + data.shape[1]) if starts is None else starts[problem]
        return decay.train(design, signs, data.weights, start, update, schedule, monitor)

    return one_against_rest(data, monitor, run)


def _strength(model: Any) -> float:
    return 0.0 if model.penalty in (None, "none") else float(model.alpha)


def _held_out(model: Any, data: Training) -> Array:
    """A random share of each class, but never all of it."""
    generator, is_held_out = check_random_state(model.random_state), np.zeros(len(data.labels), bool)
    for label in range(len(data.classes)):
        rows = generator.permutation(np.flatnonzero(data.labels == label))
        is_held_out[rows[: min(int(np.ceil(model.validation_fraction * len(rows))), len(rows) - 1)]] = True
    if not is_held_out.any():
        raise ValueError("Each class has one row, so none can be held out. Set early_stopping=False.")
    return is_held_out

"""What the perceptrons and Widrow-Hoff share: conditioning, the start, the step rule and streams."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from separatrix.estimators.base import POSITIVE, SHARED_CONSTRAINTS
from separatrix.estimators.incremental import IncrementalClassifier
from separatrix.estimators.inputs import Training
from separatrix.estimators.linear import LinearClassifier
from separatrix.matrix.columns import Columns
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array
from separatrix.solvers.criteria import Problems
from separatrix.solvers.descent import STEPS, Rule
from separatrix.solvers.epochs import Judge, Plan, Run, train_in_batches
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.pseudoinverse import finite_squares
from separatrix.solvers.result import combined
from separatrix.solvers.rounds import train_by_rows

CONSTRAINTS = SHARED_CONSTRAINTS | {
    "update": [StrOptions({"single", "batch"})],
    "step": [StrOptions(set(STEPS))],
    "eta0": [POSITIVE, None],
    "max_iter": [Interval(Integral, 1, None, closed="left")],
    "tol": [POSITIVE, None],
    "start": ["array-like", None],
    "standardize": ["boolean"],
    "shuffle": ["boolean"],
}


def keep_runs(model: LinearClassifier, data: Training, runs: Sequence[Run]) -> None:
    """Set `coef_`, `intercept_`, `convergence_`, `n_iter_` and, if there is one, `trace_`."""
    planes, state = np.array([run.plane for run in runs]), model.__dict__
    model.intercept_, model.coef_ = planes[:, 0].copy(), np.ascontiguousarray(planes[:, 1:])
    state["convergence_"] = combined([run.convergence for run in runs], data.classes)
    state["n_iter_"] = max(run.convergence.n_iter for run in runs)
    state.pop("trace_", None)
    if runs[0].trace:
        state["trace_"] = [[replace(step, rows=data.rows[step.rows]) for step in run.trace] for run in runs]


class CorrectiveClassifier(IncrementalClassifier):
    """Subclasses give the problems and their judges."""

    update: str
    step: str
    eta0: float | None
    tol: Any
    max_iter: int
    start: Any
    standardize: bool
    shuffle: bool
    random_state: Any
    trace: bool
    columns_: dict[str, Any] | None  # The fields of the `Columns` of all rows seen.
    steps_: Array
    _tames_extremes = False  # Whether a column with far-out values is scaled down further.

    def _problems(self, data: Training, design: Design, is_stream: bool) -> Problems:
        raise NotImplementedError

    def _judges(self, problems: Problems, is_stream: bool) -> tuple[Callable[[int], Judge], int]:
        """What makes each problem's judge, and the most epochs."""
        raise NotImplementedError

    def _default_starts(self, problems: Problems) -> Array:
        return np.zeros((len(problems.goals.signs), problems.design.shape[1] + 1))

    def _fit(self, data: Training, monitor: Monitor) -> None:
        problems = self._problems(data, self._conditioned(data, None), is_stream=False)
        starts = problems.from_raw(self._planes()) if self._can_resume(data) else self._starts(problems)
        self._train(data, problems, starts, np.zeros(len(starts)), monitor, is_stream=False)

    def _partial_fit(self, data: Training, monitor: Monitor, is_first: bool) -> None:
        earlier = None if is_first or self.columns_ is None else Columns(**self.columns_)
        problems = self._problems(data, self._conditioned(data, earlier), is_stream=True)
        if is_first:
            starts = self._starts(problems)
        elif earlier is None or self.columns_ is None:
            starts = problems.from_raw(self._planes())
        else:
            # Weights carry over on standardised columns: an early, poor guess at a scale then does no harm.
            w = self.coef_ * self._scale(earlier)
            starts = np.column_stack([self.intercept_ + self.coef_ @ earlier.mean, w])
        steps = np.zeros(len(starts)) if is_first else self.steps_
        self._train(data, problems, starts, steps, monitor, is_stream=True)

    def _planes(self) -> Array:
        return np.column_stack([self.intercept_, self.coef_])

    def _conditioned(self, data: Training, earlier: Columns | None) -> Design:
        design, self.columns_ = Design.of(data.X), None
        if not self.standardize:
            return design
        columns = Columns.of(design, data.weights, self._tames_extremes)
        columns = columns if earlier is None else earlier + columns
        self.columns_ = dict(vars(columns))  # Before anything is cached there.
        return design.about(columns.mean, self._scale(columns))

    def _scale(self, columns: Columns) -> Array:
        finite_squares(columns.variance)
        return columns.scale(self._tames_extremes)

    def _starts(self, problems: Problems) -> Array:
        if self.start is None:
            return self._default_starts(problems)
        start, shape = (
            np.array(self.start, np.float64),
            (len(problems.goals.signs), problems.design.shape[1] + 1),
        )
        if start.shape not in (shape, shape[1:]) or not np.isfinite(start).all():
            raise ValueError(
                f"start must be finite, with shape {shape[1:]} or {shape}: the intercept, then a weight for "
                f"each column. Its shape is {start.shape}."
            )
        return problems.from_raw(np.broadcast_to(start, shape))

    def _train(
        self,
        data: Training,
        problems: Problems,
        starts: Array,
        steps: Array,
        monitor: Monitor,
        is_stream: bool,
    ) -> None:
        is_batch, seed = self.update == "batch", None
        if self.shuffle and not is_batch:
            state = self.random_state
            drawn = state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
            seed = int(drawn) + int(steps.sum())  # Each chunk of a stream gets an order of its own.
        rule = Rule(self.step, None if self.eta0 is None else float(self.eta0))
        takes_shortcuts = seed is not None and self.tol is not None and not is_stream
        judge_of, n_epochs = self._judges(problems, is_stream)
        takes_shortcuts = seed is not None and self.tol is not None and not is_stream
        plan = Plan(
            rule, judge_of, 1 if is_stream else n_epochs, seed, self.trace, is_stream, takes_shortcuts
        )
        train = train_in_batches if is_batch else train_by_rows
        runs = train(problems, plan, np.ascontiguousarray(starts), steps, monitor)
        keep_runs(self, data, runs)
        self.steps_ = np.array([run.steps for run in runs], np.float64)

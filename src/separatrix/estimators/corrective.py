"""What the perceptrons and Widrow-Hoff share: conditioning, the start, the step rule and streams."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from separatrix.estimators.base import POSITIVE, SHARED_CONSTRAINTS
from separatrix.estimators.incremental import IncrementalClassifier
from separatrix.estimators.inputs import Training
from separatrix.estimators.linear import LinearClassifier
from separatrix.matrix.columns import Columns
from separatrix.matrix.design import Design
from separatrix.matrix.hollow import Narrowed
from separatrix.matrix.types import Array
from separatrix.solvers.criteria import Problems
from separatrix.solvers.descent import STEPS, Rule
from separatrix.solvers.epochs import Judge, Plan, Run, train_in_batches
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.pseudoinverse import finite_squares
from separatrix.solvers.result import combined
from separatrix.solvers.rounds import train_by_rows

Task: TypeAlias = tuple[Problems, Callable[[int], Judge], int]  # With what makes judges, and the most epochs.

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


def keep_runs(model: LinearClassifier, data: Training, used: Narrowed, runs: Sequence[Run]) -> None:
    """Set `coef_`, `intercept_`, `convergence_`, `n_iter_` and, if there is one, `trace_`."""
    model.intercept_, state = np.array([run.plane[0] for run in runs]), model.__dict__
    model.coef_ = used.widened(np.array([run.plane[1:] for run in runs]))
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
    n_features_in_: int
    _tames_extremes = False  # Whether a column with far-out values is scaled down further.

    def _task(self, data: Training, design: Design, columns: Columns | None, is_stream: bool) -> Task:
        raise NotImplementedError

    def _default_starts(self, problems: Problems) -> Array:
        return np.zeros((len(problems.goals.signs), problems.design.shape[1] + 1))

    def _fit(self, data: Training, monitor: Monitor) -> None:
        self._train(data, monitor, is_stream=False, resumes=self._can_resume(data))

    def _partial_fit(self, data: Training, monitor: Monitor, is_first: bool) -> None:
        self._train(data, monitor, is_stream=True, resumes=not is_first)

    def _train(self, data: Training, monitor: Monitor, is_stream: bool, resumes: bool) -> None:
        earlier = Columns(**self.columns_) if is_stream and resumes and self.columns_ else None
        used = self._narrowed(data, earlier, resumes)
        earlier = earlier and earlier.each(lambda values: values[used.columns])
        design, columns = self._conditioned(used, data.weights, earlier)
        problems, judge_of, n_epochs = self._task(data, design, columns, is_stream)
        if not resumes:
            starts = self._starts(problems)
        elif earlier and columns:
            # Weights carry over on standardised columns: an early, poor guess at a scale then does no harm.
            w, scale = self.coef_[:, used.columns], earlier.scale(self._tames_extremes)
            starts = np.column_stack([self.intercept_ + w @ earlier.mean, w * scale])
        else:
            starts = problems.from_raw(np.column_stack([self.intercept_, self.coef_[:, used.columns]]))
        steps = self.steps_ if is_stream and resumes else np.zeros(len(starts))
        plan = self._plan(judge_of, n_epochs, int(steps.sum()), is_stream)
        train = train_in_batches if self.update == "batch" else train_by_rows
        runs = train(problems, plan, np.ascontiguousarray(starts), steps, monitor)
        keep_runs(self, data, used, runs)
        self.steps_ = np.array([run.steps for run in runs], np.float64)

    def _narrowed(self, data: Training, earlier: Columns | None, resumes: bool) -> Narrowed:
        if self.trace or self.start is not None:
            return Narrowed.whole(data.X)
        held = [self.coef_] if resumes else []
        held += [earlier.mean, earlier.variance] if earlier else []
        return Narrowed.of(data.X, len(data.classes), *held)

    def _conditioned(
        self, used: Narrowed, weights: Array, earlier: Columns | None
    ) -> tuple[Design, Columns | None]:
        design, self.columns_ = Design.of(used.X), None
        if not self.standardize:
            return design, None
        columns = Columns.of(design, weights, self._tames_extremes or design.is_sparse)
        columns = columns if earlier is None else earlier + columns
        finite_squares(columns.variance)
        self.columns_ = vars(columns.each(used.widened))
        return design.about(columns.mean, columns.scale(self._tames_extremes)), columns

    def _starts(self, problems: Problems) -> Array:
        if self.start is None:
            return self._default_starts(problems)
        start = np.array(self.start, np.float64)
        shape = len(problems.goals.signs), self.n_features_in_ + 1
        if start.shape not in (shape, shape[1:]) or not np.isfinite(start).all():
            raise ValueError(
                f"start must be finite, with shape {shape[1:]} or {shape}: the intercept, then a weight for "
                f"each column. Its shape is {start.shape}."
            )
        return problems.from_raw(np.broadcast_to(start, shape))

    def _plan(self, judge_of: Callable[[int], Judge], n_epochs: int, steps: int, is_stream: bool) -> Plan:
        seed, state = None, self.random_state
        if self.shuffle and self.update == "single":
            drawn = state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
            seed = int(drawn) + steps  # Each chunk of a stream gets an order of its own.
        rule = Rule(self.step, None if self.eta0 is None else float(self.eta0))
        takes_shortcuts = seed is not None and self.tol is not None and not is_stream
        return Plan(
            rule,
            judge_of,
            1 if is_stream else n_epochs,
            seed,
            self.trace,
            is_stream,
            takes_shortcuts,
            self.n_features_in_,
        )

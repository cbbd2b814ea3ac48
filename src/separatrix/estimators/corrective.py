"""What the perceptrons and Widrow-Hoff share: conditioning, the start, the step rule and streams."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from separatrix.estimators.base import IterativeClassifier
from separatrix.estimators.far_rows import in_raw, may_round, renumbered
from separatrix.estimators.inputs import Footprint, Size, Training
from separatrix.estimators.linear import IncrementalClassifier, LinearClassifier
from separatrix.estimators.parameters import COUNT, POSITIVE, SHARED_CONSTRAINTS
from separatrix.estimators.weightless import placed
from separatrix.matrix.basis import far_rows
from separatrix.matrix.columns import Columns
from separatrix.matrix.design import Design
from separatrix.matrix.empty_columns import Narrowed
from separatrix.matrix.types import Array
from separatrix.solvers.closed_form.pseudoinverse import finite_squares
from separatrix.solvers.corrective.criteria import Problems
from separatrix.solvers.corrective.descent import STEPS, Rule
from separatrix.solvers.corrective.epochs import NO_ROWS, Plan, Run, StoppingRule, train_in_batches
from separatrix.solvers.corrective.rounds import train_by_rows
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import combined

Task: TypeAlias = tuple[Problems, Callable[[int], StoppingRule], int]  # Rules to stop by, most epochs.

_MOST_STRAYS = 0.05  # In a larger share of a chunk, fill values are part of what there is to learn.

CONSTRAINTS = SHARED_CONSTRAINTS | {
    "update": [StrOptions({"single", "batch"})],
    "step": [StrOptions(set(STEPS))],
    "eta0": [POSITIVE, None],
    "max_iter": [COUNT],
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


class CorrectiveClassifier(IncrementalClassifier, IterativeClassifier):
    """Subclasses give the problems and their stopping rules."""

    update: str
    step: str
    eta0: float | None
    tol: Any
    max_iter: int
    start: Any
    standardize: bool
    shuffle: bool
    columns_: dict[str, Any] | None  # The fields of the `Columns` of all rows seen.
    steps_: Array
    _fewest_wild = 2  # The wild cells for which a stream passes over a row.
    _bounds_extremes = False  # Whether a column with far-out values is scaled down further.

    def _task(self, data: Training, design: Design, columns: Columns | None, is_stream: bool) -> Task:
        raise NotImplementedError

    def _default_starts(self, problems: Problems) -> Array:
        return np.zeros((len(problems.goals.signs), problems.design.shape[1] + 1))

    def _rechecked(self, run: Run, data: Training, problem: int) -> Run:
        """The run, with a report that is true of the scores that predictions give."""
        raise NotImplementedError

    def _footprint(self, size: Size) -> Footprint:
        return Footprint(rows=22, planes=5, scores=3.5)

    def _one_class_fit(self, width: int) -> dict[str, Any]:
        return super()._one_class_fit(width) | {"columns_": None, "steps_": np.zeros(1)}

    def _among_classes(self, is_solved: Array) -> dict[str, Any]:
        steps = placed(np.resize(self.steps_, is_solved.sum()), is_solved, self.steps_.max())
        return super()._among_classes(is_solved) | {"steps_": steps if len(steps) > 2 else self.steps_}

    def _fit(self, data: Training, monitor: Monitor) -> None:
        self._train(data, monitor, is_stream=False, resumes=self._can_resume(data))

    def _partial_fit(self, data: Training, monitor: Monitor, is_first: bool) -> None:
        self._train(data, monitor, is_stream=True, resumes=not is_first)

    def _train(self, data: Training, monitor: Monitor, is_stream: bool, resumes: bool) -> None:
        earlier = Columns(**self.columns_) if is_stream and resumes and self.columns_ else None
        used = self._narrowed(data, earlier, resumes)
        earlier = earlier and earlier.each(lambda values: values[used.columns])
        starts = self._starts(data, used, resumes)
        narrow = replace(data, X=used.X)
        if is_stream:
            runs = self._stream(narrow, used, monitor, starts, resumes, earlier)
        else:
            runs = self._whole(narrow, used, monitor, starts)
        keep_runs(self, data, used, runs)
        self.steps_ = np.array([run.steps for run in runs], np.float64)

    def _whole(self, data: Training, used: Narrowed, monitor: Monitor, starts: Array | None) -> list[Run]:
        design, columns = self._conditioned(data, used, None)
        problems, stopping_of, n_epochs = self._task(data, design, columns, is_stream=False)
        if basis := problems.better_basis(data.X):
            moved = replace(data, X=basis.rows(data.X))
            better, stopping_of, n_epochs = self._task(moved, *self._conditioned(moved, used, None), False)
            self.columns_ = None  # They aren't those of X.
            # Steps on the columns as they stand still need the basis, to be judged against the least J.
            problems, basis = (better, basis) if self.standardize else (problems, None)
        if starts is None:
            starts = self._default_starts(problems)
        else:
            starts = problems.from_raw(basis.from_raw(starts) if basis else starts)
        task = problems, stopping_of, n_epochs
        runs = in_raw(self._descend(task, starts, np.zeros(len(starts)), monitor, is_stream=False), basis)
        if basis or may_round(design):
            return [self._rechecked(run, data, p) for p, run in enumerate(runs)]
        return runs

    def _stream(
        self,
        data: Training,
        used: Narrowed,
        monitor: Monitor,
        starts: Array | None,
        resumes: bool,
        earlier: Columns | None,
    ) -> list[Run]:
        # A stream can't take back a scale that a stray row has set, so such rows are passed over.
        strays = far_rows(data.X, self._fewest_wild) if self.standardize else NO_ROWS
        rows = np.delete(np.arange(len(data.labels)), strays)
        has_strays = 0 < len(strays) <= _MOST_STRAYS * len(data.labels)
        part = data.take(rows) if has_strays else data
        design, columns = self._conditioned(part, used, earlier)
        problems, stopping_of, _ = self._task(part, design, columns, is_stream=True)
        if starts is None:
            starts = self._default_starts(problems)
        elif earlier and columns:
            # Weights carry over on standardised columns: an early, poor guess at a scale then does no harm.
            w, scale = starts[:, 1:], earlier.scale(self._bounds_extremes)
            starts = np.column_stack([starts[:, 0] + w @ earlier.mean, w * scale])
        else:
            starts = problems.from_raw(starts)
        steps = self.steps_ if resumes else np.zeros(len(starts))
        runs = self._descend((problems, stopping_of, 1), starts, steps, monitor, is_stream=True)
        if has_strays:
            return [self._rechecked(renumbered(run, rows), data, p) for p, run in enumerate(runs)]
        return runs

    def _descend(
        self, task: Task, starts: Array, steps: Array, monitor: Monitor, is_stream: bool
    ) -> list[Run]:
        (problems, stopping_of, n_epochs), seed = task, self._seed(int(steps.sum()))
        rule, width = Rule(self.step, None if self.eta0 is None else float(self.eta0)), self.n_features_in_
        takes_shortcuts = seed is not None and self.tol is not None and not is_stream
        plan = Plan(rule, stopping_of, n_epochs, seed, self.trace, is_stream, takes_shortcuts, width)
        train = train_in_batches if self.update == "batch" else train_by_rows
        return train(problems, plan, np.ascontiguousarray(starts), steps, monitor)

    def _narrowed(self, data: Training, earlier: Columns | None, resumes: bool) -> Narrowed:
        if self.trace or self.start is not None:
            return Narrowed.whole(data.X)
        held = [self.coef_] if resumes else []
        held += [earlier.mean, earlier.variance] if earlier else []
        return Narrowed.of(data.X, len(data.classes), *held)

    def _conditioned(
        self, data: Training, used: Narrowed, earlier: Columns | None
    ) -> tuple[Design, Columns | None]:
        design, self.columns_ = Design.of(data.X), None
        if not self.standardize:
            return design, None
        columns = Columns.of(design, data.weights, self._bounds_extremes or design.is_sparse)
        columns = columns if earlier is None else earlier + columns
        finite_squares(columns.variance)
        self.columns_ = vars(columns.each(used.widened))
        return design.about(columns.mean, columns.scale(self._bounds_extremes)), columns

    def _starts(self, data: Training, used: Narrowed, resumes: bool) -> Array | None:
        if resumes:
            return np.column_stack([self.intercept_, self.coef_[:, used.columns]])
        if self.start is None:
            return None
        start = np.array(self.start, np.float64)
        shape = len(data.classes) if len(data.classes) > 2 else 1, self.n_features_in_ + 1
        if start.shape not in (shape, shape[1:]) or not np.isfinite(start).all():
            raise ValueError(
                f"start must be finite, with shape {shape[1:]} or {shape}: the intercept, then a weight for "
                f"each column. Its shape is {start.shape}."
            )
        return np.broadcast_to(start, shape)

    def _seed(self, steps: int) -> int | None:
        """For the order of the rows, or None to keep it. Each chunk of a stream gets an order of its own."""
        if not (self.shuffle and self.update == "single"):
            return None
        state = self.random_state
        return int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31)) + steps

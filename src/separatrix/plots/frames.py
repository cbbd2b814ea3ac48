"""A two-class trace, cut down to what its page can hold: some steps, some rows, and their scores."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from separatrix.matrix.storage import dense
from separatrix.matrix.types import Array, Rows
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.models.kernel_expansion import KernelExpansion
from separatrix.models.one_vs_one import OneVsOne
from separatrix.models.rule import Rule, hyperplanes_of
from separatrix.plots import views
from separatrix.preparation.model import Model
from separatrix.solvers.trace import Step

MOST_FRAMES = 500
MOST_ROWS = 1200
SIDE = 48  # Of the lattice on which a curved boundary is found.

_FIRST_FRAMES = 200  # These follow one another. Later ones are further and further apart.


@dataclass(frozen=True)
class Frames:
    """Arrays have a line for each of `steps` and a column for each of `rows`.

    Attributes
    ----------
    numbers : each step's place in the trace; -1 for the weights kept, where they are not the last.
    points, box : the rows' places in the view, and its low and high corner.
    scores : exact, whatever the view.
    lines : (c, a, b), where the score at (u, v) in the view is drawn as c + a u + b v; or else
    fields : the score on a lattice over the box.
    """

    numbers: Array
    steps: list[Step]
    rows: Array
    points: Array
    box: Array
    scores: Array
    lines: Array | None
    fields: Array | None


def frames_of(model: Model, X: Rows, labels: Array) -> Frames:
    """`X` holds the prepared rows to which the model was fitted, with `trace=True`."""
    rule, trace = model.rule, model.estimator.trace_[0]
    numbers = _chosen(len(trace))
    steps = [trace[number] for number in numbers]
    if (kept := _kept(rule, X, labels, trace)) is not None:
        numbers, steps = np.append(numbers, -1), [*steps, kept]
    rows, by_step = _rows_shown(steps, labels), _discriminants(rule, steps, X)
    scores = np.atleast_2d(by_step.scores(X[rows]).T)
    if X.shape[1] == 2:
        centre, scale = model.units()
        points = dense(X[rows]) * scale + centre
        box = views.window(points)
        if isinstance(by_step, KernelExpansion):
            fields = np.atleast_2d(by_step.scores((views.lattice(box, SIDE) - centre) / scale).T)
            return Frames(numbers, steps, rows, points, box, scores, None, fields)
        w = by_step.coef / scale
        lines = np.column_stack([by_step.intercept - w @ centre, w])
    else:
        points = views.edge_on(X[rows], scores[-1], model.units())
        box = views.window(points)
        lines = np.linalg.lstsq(np.column_stack([np.ones(len(rows)), points]), scores.T)[0].T
    return Frames(numbers, steps, rows, points, box, scores, lines, None)


def _chosen(n_steps: int) -> Array:
    if n_steps <= MOST_FRAMES:
        return np.arange(n_steps)
    later = np.geomspace(_FIRST_FRAMES, n_steps - 1, MOST_FRAMES - _FIRST_FRAMES).round().astype(np.intp)
    return np.union1d(np.arange(_FIRST_FRAMES), later)


def _kept(rule: Rule, X: Rows, labels: Array, trace: list[Step]) -> Step | None:
    """A method that wanders keeps its best weights, which need not be its last."""
    if (final := hyperplanes_of(rule)) is None:
        return None
    plane = np.append(final.intercept, final.coef)
    if np.allclose(plane, trace[-1].weights, rtol=1e-6, atol=1e-9 * abs(plane).max()):
        return None
    errors = np.count_nonzero((rule.scores(X) > 0) != labels)
    return Step(plane, np.nan, int(errors), np.empty(0, np.intp))


def _rows_shown(steps: list[Step], labels: Array) -> Array:
    """A sample, and with it any row that a step corrected alone or as one of a pair."""
    singled_out = [step.rows for step in steps if len(step.rows) <= 2]
    return np.unique(np.concatenate([views.sample(labels, MOST_ROWS), *singled_out]))


def _discriminants(rule: Rule, steps: list[Step], X: Rows) -> Hyperplanes | KernelExpansion:
    """One for each step, which holds w0 and then either w or, with a kernel, each row's z * alpha."""
    weights = np.array([step.weights for step in steps])
    match rule:
        case OneVsOne(pairs=KernelExpansion(kernel)):
            used = np.flatnonzero(weights[:, 1:].any(axis=0))
            return KernelExpansion(kernel, X[used], sparse.csr_array(weights[:, 1 + used]), weights[:, 0])
    return Hyperplanes(weights[:, 1:], weights[:, 0])

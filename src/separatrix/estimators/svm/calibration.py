"""Calibrates each pair's scores on rows that the SVM giving them had not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from separatrix.estimators.svm import pairs
from separatrix.estimators.svm.trainers import PairFit, Trainer
from separatrix.matrix.types import Array
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.platt import fit_sigmoid
from separatrix.solvers.smo.batch import Fits
from separatrix.solvers.smo.solve import Settings

N_FOLDS = 5
_OUTLYING = 1e4  # Times the margin, or the median score if that is larger.


def calibrate(trainer: Trainer, fits: Fits, model: Any, settings: Settings, monitor: Monitor) -> Array:
    """For each pair, the slope and intercept that turn its scores into log-odds of its second class.

    A class with fewer rows than folds would leave held-out scores that are mostly noise, and one that lies
    in a single fold has none. Their pairs use the fit's own scores.
    """
    data, scores = trainer.data, fits.scores.copy()
    folds = _folds(trainer, model)
    is_ample = (trainer.counts >= N_FOLDS) & [np.ptp(folds[members]) > 0 for members in trainer.members]
    folds[~is_ample[data.labels]] = -1
    rough = replace(settings, tol=max(settings.tol, 1e-2), trace=False)
    for fold in range(N_FOLDS if is_ample.sum() > 1 else 0):
        is_held = folds == fold

        def solve(number: int, pair: pairs.Pair, is_held: Array = is_held) -> PairFit:
            rows = trainer.rows(pair)
            costs = np.where(is_held[rows], 0, fits.Cs[number] * data.weights[rows])
            return trainer.solve(pair, costs, rough, monitor, trainer.start_from(fits, number, pair))

        found = trainer.solve_batch(np.where(is_held, 0, data.weights), fits.Cs, None, rough, monitor, fits)
        trainer.solve_rest(found, solve, monitor)
        np.copyto(scores, found.scores, where=is_ample[:, None] & is_held)

    def sigmoid(first: int, second: int) -> tuple[float, float]:
        rows = trainer.members[first], trainer.members[second]
        own = np.concatenate([scores[second, rows[0]], scores[first, rows[1]]])
        # A fill value's score would flatten the sigmoid by itself, on whichever side it lay.
        is_kept = np.abs(own) <= _OUTLYING * max(1, np.median(np.abs(own)))
        weights = data.weights[np.concatenate(rows)]
        return fit_sigmoid(own[is_kept], int(is_kept[: len(rows[0])].sum()), weights[is_kept])

    return np.array([sigmoid(*pair) for pair in pairs.all_pairs(len(trainer.counts))])


def _folds(trainer: Trainer, model: Any) -> Array:
    """Each row's fold. The rows, or their groups if the model was given any, are dealt out class by class."""
    rows, groups = trainer.data.rows, vars(model).get("_groups")
    units = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    folds = np.full(units.max() + 1, -1)
    turns = check_random_state(model.random_state).permutation(len(folds))  # The classes' order has no say.
    for members in trainer.members:
        own = np.unique(units[members])
        own = own[folds[own] < 0]
        folds[own[turns[own].argsort()]] = np.arange(len(own)) % N_FOLDS
    return folds[units]

"""A start for a large exact fit: the alphas of the SVM in the span of a few hundred basis rows.

Where classes overlap, most rows are support vectors at their bound, and this finds nearly all of them at
once. SMO then needs one product among those rows, which symmetry halves, in place of many partial ones.
"""

import numpy as np

from separatrix.estimators.svm.restriction import Basis
from separatrix.matrix.distributed.rows import Chunk
from separatrix.matrix.kernels.basis import FormulaValues
from separatrix.matrix.kernels.features import KernelFeatures
from separatrix.matrix.kernels.points import Kernel
from separatrix.matrix.types import Array
from separatrix.solvers import costs
from separatrix.solvers.hinge import solve as linear_svm
from separatrix.solvers.monitor import Monitor

_PILOT_ROWS, _PILOT_BASIS, _ROWS_CHECKED = 5000, 100, 32


def guessed_beta(pair: Chunk, kernel: Kernel, monitor: Monitor) -> Array | None:
    """z * alpha, or None where it would not help. The labels are z, and the weights are the costs."""
    n = len(pair.rows)
    sample = pair.take(np.arange(0, n, 1 + n // _PILOT_ROWS))
    if not np.ptp(sample.labels):
        return None
    features = Basis.of(sample, kernel, _PILOT_BASIS).features(sample.X)
    is_vector = _solved(features, sample, 0.03, monitor).alphas > 0
    if not costs.overlap_repays_start(float(is_vector.mean())):
        return None
    features = Basis.of(pair, kernel, costs.starting_basis(n)).features(pair.X)
    if not costs.basis_repays_start(pair.weights.mean() * (1 - features.typical_square)):
        return None
    found = _solved(features, pair, 1e-3, monitor)
    beta, checked = pair.labels * found.alphas, np.arange(0, n, 1 + n // _ROWS_CHECKED)
    # Where the classes part along detail that the basis lacks, these alphas give the full kernel wild scores.
    support = np.flatnonzero(beta)
    exact = FormulaValues(kernel, pair.X[support], pair.X).times(checked, beta[None, support])[0]
    return beta if np.std(exact - features.multiply(found.w, checked)) < costs.STARTING_ERROR else None


def _solved(features: KernelFeatures, rows: Chunk, tol: float, monitor: Monitor) -> linear_svm.Solution:
    return linear_svm.solve(features.allow_float32(), rows.labels, rows.weights, tol=tol, monitor=monitor)

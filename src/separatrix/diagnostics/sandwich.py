"""The sandwich covariance of a logistic fit, which needs neither independent rows nor weights that count.

    V = G / (G - 1) * B (sum over the G clusters of s s') B

B is the inverse information, and s is the sum of a cluster's scores. Coordinates are those of `Inference`.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from separatrix.matrix import memory, threads
from separatrix.matrix.types import Array
from separatrix.solvers.logistic.problem import Likelihood

_TILE = 1 << 18  # Values at a time.


class Sandwich(NamedTuple):
    """`n_effective` says, for each class and term, how many equal clusters its information is worth."""

    covariance: Array
    n_effective: Array


def by_rows(likelihood: Likelihood, probabilities: Array, bread: Array, counts: Array) -> Sandwich:
    """Each row stands for `counts` independent observations, which share its weight."""
    factors, n = likelihood.weights / np.sqrt(counts), counts.sum()
    residuals, meat = _residuals(likelihood, probabilities) * factors[:, None], np.zeros_like(bread)
    for span in threads.spans(len(counts), max(256, _TILE // len(bread))):
        Z = likelihood.design.dense(np.arange(span.start, span.stop), ones=True)
        scores = (residuals[span, :, None] * Z[:, None]).reshape(len(Z), -1)
        meat += scores.T @ scores
    return Sandwich(n / (n - 1) * bread @ meat @ bread, np.array(np.inf))


def by_clusters(
    likelihood: Likelihood, probabilities: Array, bread: Array, clusters: Array, terms: Array
) -> Sandwich:
    """`clusters` run from 0 with no gaps. `terms` has a row for each term's mix of a plane's coefficients.

    A term's variance under independence is a sum over the clusters. If their shares of it are q, the
    clusters are worth 1 / sum(q^2) equal ones.
    """
    n_clusters, size, width = int(clusters.max()) + 1, len(bread), len(terms)
    memory.require(4 * n_clusters * size, f"A fit with {n_clusters:,} clusters", "Use fewer terms.")
    residuals = _residuals(likelihood, probabilities) * likelihood.weights[:, None]
    order, m = _in_order(clusters), size // width
    # The information of each class against the rest stands in for the whole, which would cost m times more.
    curvatures = likelihood.weights[:, None] * probabilities[:, 1:] * (1 - probabilities[:, 1:])
    own = np.arange(m)
    directions = terms / abs(terms).max(axis=1, initial=1e-300)[:, None]
    levers = bread.reshape(m, width, m, width)[own, :, own] @ directions.T

    def task(span: slice) -> tuple[int, Array, Array]:
        rows = order[span]
        Z, codes = likelihood.design.dense(rows, ones=True), clusters[rows]
        starts = np.append(np.flatnonzero(np.diff(codes, prepend=-1)), len(rows))

        def summed(factors: Array, values: Array) -> Array:
            return sparse.csr_matrix((factors, np.arange(len(rows)), starts)) @ values

        scores = [summed(residuals[rows, c], Z) for c in range(m)]
        shares = [summed(curvatures[rows, c], np.square(Z @ levers[c])) for c in range(m)]
        return codes[0], np.hstack(scores), np.hstack(shares)

    scores, shares = np.zeros((2, n_clusters, size))
    spans = threads.spans(len(order), max(256, _TILE // width))
    for first, more_scores, more_shares in threads.run(task, spans):
        scores[first : first + len(more_scores)] += more_scores
        shares[first : first + len(more_shares)] += more_shares
    with np.errstate(all="ignore"):
        n_effective = shares.sum(axis=0) ** 2 / np.einsum("gj,gj->j", shares, shares)
    covariance = n_clusters / (n_clusters - 1) * bread @ (scores.T @ scores) @ bread
    return Sandwich(covariance, n_effective.reshape(m, width))


def _in_order(clusters: Array) -> Array:
    """A stable argsort. NumPy sorts numbers several times faster than it ranks them."""
    n = len(clusters)
    return np.sort(clusters.astype(np.int64) * n + np.arange(n)) % n


def _residuals(likelihood: Likelihood, probabilities: Array) -> Array:
    return (likelihood.labels[:, None] == np.arange(1, likelihood.n_classes)) - probabilities[:, 1:]

"""One test body for every kind of matrix, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from separatrix.matrix import passes, rowwise, threads
from separatrix.matrix.columns import Columns
from separatrix.matrix.compiled.jit import frozen, jit
from separatrix.matrix.design import Design
from separatrix.matrix.scatter import class_moments, class_sums

KINDS = {
    "dense": frozen,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "csr": sparse.csr_matrix,
    "csr array": sparse.csr_array,
}


def table(n, d, density):
    """Values that float32 holds exactly, with a distant column and a constant one."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 99, (n, d)) * (rng.random((n, d)) < density) / 8
    X[:, 0] = 2**23 + rng.integers(0, 4, n)
    X[:, 1] = np.float32(0.1)
    return X, rng.uniform(0.5, 2, n), rng


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d", "density"), [(50, 4, 1), (30, 90, 0.05), (9000, 120, 0.1)])
def test_products_agree_with_the_standardised_table(kind, n, d, density):
    X, weights, rng = table(n, d, density)
    raw = Design.of(KINDS[kind](X))
    mean, variance = raw.moments(weights)
    assert_allclose(mean, np.average(X, 0, weights), rtol=1e-12, atol=1e-14)
    assert_allclose(variance, np.average((X - mean) ** 2, 0, weights), rtol=1e-10, atol=1e-14)
    assert variance[1] == 0
    columns = Columns.of(raw, weights, needs_extremes=True)
    assert_array_equal([columns.low, columns.high], [X.min(axis=0), X.max(axis=0)])
    design = raw.standardised(weights)
    assert_allclose(design.moments(weights), (mean, variance), rtol=1e-10, atol=1e-14)
    Z = (X - design.centre) / design.scale
    W, R, rows = rng.normal(size=(d, 3)), rng.normal(size=(n, 3)), rng.permutation(n)[:20]
    Y = np.c_[np.ones(n), Z]
    for found, expected in [
        (design.multiply(W), Z @ W),
        (design.multiply(W[:, 0]), Z @ W[:, 0]),
        (design.multiply_transposed(R), Z.T @ R),
        (design.multiply_transposed(R[:, 0]), Z.T @ R[:, 0]),
        (design.gram(), Z.T @ Z),
        (design.gram(weights[rows], rows, ones=True), Y[rows].T * weights[rows] @ Y[rows]),
        (design.gram(R[:, 0]), Z.T * R[:, 0] @ Z),
        (design.gram(-weights), -Z.T * weights @ Z),
        (design.squares(weights), np.average(Z**2, 0, weights)),
        (design.take(rows).joined(Z[:2]).multiply(W)[:-2], Z[rows] @ W),
        (design.gram(rows=rows[:0]), np.zeros((d, d))),
        (design.take(rows).row_gram(), Z[rows] @ Z[rows].T),
        (design.take(rows).dense(ones=True), Y[rows]),
        (design.of_columns(np.array([0, 3])).dense(), Z[:, [0, 3]]),
        (design.dense(rows), Z[rows]),
        (design.row_squares(), (Z**2).sum(axis=1)),
    ]:
        assert_allclose(found, expected, atol=1e-11 * abs(expected).max())
    assert_allclose(design.gram(dtype=np.float32), Z.T @ Z, atol=1e-5 * n)
    w, intercept = design.to_raw(W, np.ones(3))
    assert_allclose(X @ w + intercept, Z @ W + 1, atol=1e-7)
    assert_allclose(design.from_raw(w, intercept)[0], W)


@jit
def score_and_add(rows, planes, factors, scores, sums):
    for i in range(len(scores)):
        scores[i] = planes[0] + rowwise.row_dot(rows, i, planes[1:])
        sums[0] += factors[i]
        rowwise.row_add(rows, i, factors[i], sums[1:])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d"), [(30, 90), (9000, 120)])
def test_a_fused_pass_sees_the_standardised_table(kind, n, d):
    X, weights, rng = table(n, d, 0.3)
    design = Design.of(KINDS[kind](X)).standardised(weights)
    Y = np.c_[np.ones(n), (X - design.centre) / design.scale]
    plane, factors, scores = rng.normal(size=(d + 1, 1)), rng.normal(size=n), np.empty(n)

    def task(rows, span, planes, sums):
        score_and_add(rows, planes.ravel(), factors[span], scores[span], sums.ravel())
        return (span.stop - span.start,)

    sums, count = passes.fused_pass(design, task, plane, effort=2)
    assert count == n
    assert_allclose(scores, Y @ plane[:, 0], atol=1e-10)
    assert_allclose(sums[:, 0], factors @ Y, atol=1e-9)
    assert passes.plain_rows(design) is None


@jit
def project_onto_each(visits, order, vector):
    """Kaczmarz's method for z.w = 1, with the weights halved at every third row."""
    for i in order:
        step = (1 - passes.visit_dot(visits, i, vector)) / passes.visit_square(visits, i)
        passes.visit_add(visits, i, step, vector)
        if i % 3 == 0:
            passes.settle(visits, vector)
            vector[:-2] /= 2
            passes.settle(visits, vector)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_factors", [False, True])
def test_visits_see_the_centred_table(kind, has_factors):
    X, _, rng = table(50, 40, 0.3)
    design, Z = Design.of(KINDS[kind](X)).about(X.mean(axis=0)), X - X.mean(axis=0)
    factors, w = rng.uniform(0.1, 1, 40) if has_factors else np.ones(40), rng.normal(size=40)
    visits = passes.Visits.of(design, factors) if has_factors else passes.Visits.of(design)
    project_onto_each(visits, np.arange(50), vector := visits.vector(w))
    for i, z in enumerate(Z):
        w = (w + (1 - z @ w) / (factors @ z**2) * factors * z) / (2 if i % 3 == 0 else 1)
    assert_allclose(visits.weights(vector), w, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_class_sums_agree_with_the_table(kind, n_classes):
    X, weights, _ = table(200, 9, 0.4)
    design, labels = Design.of(KINDS[kind](X)), np.arange(200) % n_classes
    means = np.array([np.average(X[labels == k], 0, weights[labels == k]) for k in range(n_classes)])
    within = (X - means[labels]).T * weights @ (X - means[labels])
    for each in False, True:
        sums = class_sums(design, labels, weights, n_classes, each)
        assert_allclose(sums.means, means, rtol=1e-12)
        assert_allclose(sums.within.sum(axis=0), within, atol=1e-6)
    assert_allclose(class_moments(design, labels, weights, n_classes)[2], within.diagonal(), atol=1e-6)


@pytest.mark.parametrize("kind", ["dense", "csr"])
@pytest.mark.parametrize(("unit", "offset", "noise"), [(1, 0, 0), (1e8, 0, 0), (1, 5.1, 0), (1, 0, 1e-16)])
def test_values_at_the_mean_make_no_others_wild(kind, unit, offset, noise):
    rng = np.random.default_rng(0)
    X = np.tril(rng.normal(size=(60, 40)), -1)
    X -= np.eye(60, 40) * X.sum(axis=0)
    X = unit * X + offset + noise * rng.normal(size=X.shape)
    assert Design.of(KINDS[kind](X)).centred().wild is None
    X[7, 3] = 1e20
    assert Design.of(KINDS[kind](X)).centred().wild.nnz == 1


@pytest.mark.parametrize("kind", ["dense", "csr"])
def test_the_number_of_threads_changes_no_bit(kind):
    X, weights, _ = table(30000, 120, 0.3)

    def results(n_jobs):
        with threads.limit(n_jobs):
            design = Design.of(KINDS[kind](X)).standardised(weights)
            return np.r_[design.gram(weights), [design.multiply_transposed(weights)]]

    assert_array_equal(results(1), results(2))


@pytest.mark.parametrize("storage", [np.asarray, np.float32, sparse.csr_array])
def test_products_with_some_long_rows(storage):
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(1100, 410)).astype(np.float32).astype(float), rng.permutation(1100)[:1037]
    design, w, weights = Design.of(storage(X)).standardised(), rng.normal(size=410), rng.normal(size=1037)
    Y = np.c_[np.ones(1100), (X - X.mean(axis=0)) / X.std(axis=0)][rows]
    assert_allclose(design.multiply(w, rows), Y[:, 1:] @ w, atol=1e-10)
    design.add_to_gram(gram := np.eye(411), weights, rows)
    assert_allclose(np.triu(gram), np.triu(np.eye(411) + (Y.T * weights) @ Y), atol=1e-9)

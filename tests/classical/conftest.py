import numpy as np
import pytest
from scipy import sparse


@pytest.fixture
def blobs():
    """Overlapping classes with correlated columns, a third of the values 0."""

    def make(n=120, d=5, n_classes=3, apart=1.0, seed=0):
        random = np.random.default_rng(seed)
        y = np.arange(n) % n_classes
        X = random.normal(size=(n, d)) + 0.5 * random.normal(size=(n, 1))
        X *= random.uniform(size=(n, d)) > 1 / 3
        return X + apart * (random.normal(size=(n_classes, d)) * (np.arange(d) % 3 < 2))[y], y

    return make


@pytest.fixture
def separable():
    """Rows at least `margin` from a plane, and that plane (w0, w) of length 1."""

    def make(n=80, d=3, margin=0.15, seed=0):
        random = np.random.default_rng(seed)
        X, plane = random.normal(size=(n, d)), random.normal(size=d + 1) * np.r_[0.3, np.ones(d)]
        plane /= np.linalg.norm(plane)
        side = plane[0] + X @ plane[1:]
        return X[abs(side) > margin], (side[abs(side) > margin] > 0).astype(int), plane

    return make


@pytest.fixture
def words():
    """Each class has ten words of its own; thousands of rare ones would fit the rows just as well."""
    random, y = np.random.default_rng(0), np.arange(600) % 2
    telling = random.uniform(size=(600, 20)) < 0.3 * (np.arange(20) % 2 == y[:, None])
    rare = sparse.random(600, 4000, 0.005, random_state=0) > 0
    return sparse.hstack([sparse.csr_matrix(telling), rare], "csr", dtype=float), y

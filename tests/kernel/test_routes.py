"""Each of SMO's routes is forced, is seen to run, and reaches the optimum."""

from unittest.mock import patch

import numpy as np
import pytest
from kernel.problems import assert_optimal, blobs, words
from scipy import sparse

from separatrix import SVC, NuSVC
from separatrix.matrix.compiled import simd
from separatrix.matrix.kernels import cache, columns, gram, loops, square
from separatrix.matrix.kernels.points import Frame, Kernel
from separatrix.solvers.smo import blocks, face, solve


def text():
    X, y = words(1500, 600, 2)
    return sparse.hstack([X, 0.05 * np.random.default_rng(0).normal(size=(1500, 150))], format="csr"), y


def answers():
    """One-hot columns, beside a full one with an offset."""
    X, y, _ = blobs(1500, 12, 2)
    return sparse.csr_array(
        np.column_stack([np.eye(8)[(3 * X).astype(int) % 8].reshape(-1, 96), 1e4 + X[:, 0]])
    ), y


def spy(owner, name):
    original = getattr(owner, name)
    return patch.object(owner, name, autospec=isinstance(owner, type) or None, side_effect=original)


ROUTES = {
    "whole matrix": (square, "filled", SVC(), lambda: blobs(500, 60, 2)),
    "working sets": (blocks, "working_set", SVC(shrinking=False), lambda: blobs(3500, 3, 2)),
    "shrinking": (columns.Columns, "narrowed", SVC(), lambda: blobs(3500, 3, 2)),
    "Newton steps": (face, "improved", SVC(C=1e7), lambda: blobs(300, 2, 2)),
    "float64 after float32": (gram.FormulaGram, "in_float64", SVC(C=1e4), lambda: blobs(1500, 2, 2)),
    "cached rows": (cache.Cached, "product", SVC(), lambda: blobs(1500, 200, 2)),
    "shared caches": (columns.Joined, "product", SVC(), lambda: blobs(2100, 200, 3)),
    "mirrored text": (columns.Columns, "write_square", SVC(), text),
    "sources without their zeros": (loops, "squeeze", SVC(), answers),
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_runs_and_reaches_the_optimum(route):
    owner, name, model, make = ROUTES[route]
    X, y = make()[:2]
    with spy(owner, name) as step:
        model.fit(X, y)
    assert step.called
    assert model.kkt(X, y).relative_gap <= 1e-4


@pytest.mark.parametrize("model", [SVC(), SVC(C=10), NuSVC(0.7)], ids=repr)
@pytest.mark.parametrize("n_rows", [240, 900, 3000], ids=["from the matrix", "in float64", "in float32"])
def test_small_pairs_need_only_the_batch(model, n_rows):
    X, y, _ = blobs(n_rows, 8, 3)
    with spy(solve, "solve") as full_solver:
        model.fit(X, y)
    assert not full_solver.called
    assert model.kkt(X, y).relative_gap <= 1e-4


@pytest.mark.parametrize("flaw", [0, 1e-3, 1e5], ids=["on the grid", "one value off it", "too many steps"])
def test_pixels_are_integers_only_where_that_is_exact(flaw):
    X, y, _ = blobs(1200, 101, 2)
    X = np.rint(20 * X) / 255 + np.arange(101) / 7
    X[7, 100] += flaw
    points = Frame(Kernel("rbf", 1e-8), X).place_on_grid(X)
    assert (points is not None) == (simd.HAS_PAIR_PRODUCTS and not flaw)
    assert_optimal(SVC(gamma=1.0).fit(X, y), X, y)


@pytest.mark.parametrize("make", [text, answers, lambda: blobs(301, 7, 2)], ids=["text", "answers", "dense"])
@pytest.mark.parametrize("float64", [False, True])
def test_a_value_is_the_same_to_the_bit_however_it_is_asked_for(make, float64):
    X, n = make()[0], 301
    rows = np.arange(n)
    own = gram.FormulaGram(Kernel("rbf", 0.1), X, [np.arange(X.shape[0])], 0, float64=float64).of_rows(rows)
    whole = square.filled(own).values[:n, :n]
    direct = np.zeros((n, own.width), own.dtype)
    own.take(rows[3::2]).write(rows, direct, rows, 0)
    assert np.array_equal(direct[:, : len(rows[3::2])], whole[:, 3::2])


def test_the_full_solver_takes_up_what_the_batch_leaves():
    X, y, _ = blobs(3000, 2, 3)
    with spy(solve, "solve") as full_solver:
        model = SVC(C=1e4).fit(X, y)
    assert full_solver.call_args.args[-1].any()
    assert model.kkt(X, y).relative_gap <= 1e-4

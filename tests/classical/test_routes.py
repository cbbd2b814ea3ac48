"""Each way of solving is forced by the shape of its data, is seen to run, and gives the right answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from separatrix import LeastSquaresClassifier, LinearDiscriminantAnalysis, Perceptron, WidrowHoff
from separatrix.estimators import fisher
from separatrix.matrix import products
from separatrix.matrix.sparse import SparseBlock
from separatrix.solvers import costs, elimination
from separatrix.solvers.closed_form import least_squares
from separatrix.solvers.corrective import epoch_loop, perceptron, widrow_hoff


@pytest.fixture
def calls_of(monkeypatch):
    def watch(owner, name):
        calls, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or function(*arguments))
        return calls

    return watch


def table(n, d, noise=1.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, d))
    return X, X @ random.normal(size=d) + noise * random.normal(size=n)


@pytest.mark.parametrize(
    ("route", "shape", "by_row"),
    [
        ("_from_sums", (80, 5), False),
        ("_Columns", (80, 5), True),
        ("_Rows", (20, 300), False),
        ("conjugate_gradients", (80, 40), False),
    ],
)
def test_least_squares(calls_of, monkeypatch, route, shape, by_row):
    X, scores = table(*shape)
    X[abs(X) < 1] = 0
    if route == "conjugate_gradients":
        monkeypatch.setattr(costs, "RIDGE_ORDER", 0)
    if route in ("_Columns", "_Rows"):
        calls = calls_of(getattr(least_squares, route), "solve")
    else:
        calls = calls_of(least_squares, route)
    outputs = np.ones(len(X)) if by_row else 1.0
    model = LeastSquaresClassifier(2, outputs=outputs).fit(sparse.csr_array(X), scores > 0)
    assert calls
    Z = X - X.mean(axis=0)
    assert_allclose(
        model.coef_[0], np.linalg.solve(Z.T @ Z + 2 * np.eye(shape[1]), Z.T @ np.sign(scores)), atol=1e-7
    )


@pytest.mark.parametrize(("route", "shape"), [("TallWithin", (80, 5)), ("WideWithin", (20, 300))])
def test_fisher(calls_of, route, shape):
    (X, scores), calls = table(*shape), calls_of(fisher, route)
    model = LinearDiscriminantAnalysis(shrinkage=0.3, store_covariance=True).fit(X, scores > 0)
    assert calls
    assert_allclose(model.covariance_ @ model.coef_[0], model.means_[1] - model.means_[0], atol=1e-10)


@pytest.mark.parametrize("d", [1, 3, 4, 9, 22])
def test_the_scatter_of_a_few_long_columns(calls_of, d):
    (X, scores), calls = table(70_000, d), calls_of(products, "_narrow_squared")
    model = LinearDiscriminantAnalysis(store_covariance=True).fit(X, scores > 0)
    assert calls
    residuals = X - model.means_[(scores > 0).astype(int)]
    assert_allclose(model.within_scatter_, residuals.T @ residuals)


@pytest.mark.parametrize(("apart", "n_grams"), [(0, 1), (100, 4)])
def test_sparse_classes_share_one_gram_matrix_unless_they_lie_far_apart(calls_of, apart, n_grams):
    X, y, calls = table(80, 5)[0], np.arange(80) % 4, calls_of(SparseBlock, "gram")
    X += apart * np.eye(5)[y]
    model = LinearDiscriminantAnalysis(store_covariance=True).fit(sparse.csr_array(X), y)
    assert len(calls) == n_grams
    assert_allclose(model.within_scatter_, (X - model.means_[y]).T @ (X - model.means_[y]), atol=1e-9)


@pytest.mark.parametrize("shared", [0, 10])
def test_widrow_hoff_whitens_only_correlated_columns(calls_of, shared):
    (X, scores), calls = table(500, 8), calls_of(widrow_hoff, "_Whitened")
    X += shared * X[:, :1]
    model = WidrowHoff(tol=1e-4).fit(X, scores > 0)
    assert bool(calls) == bool(shared)
    least = np.linalg.lstsq(np.c_[np.ones(500), X], np.sign(scores))[1][0]
    assert model.convergence_.objective - least <= 1e-4 * 500


def test_the_perceptron_shrinks_once_few_rows_are_wrong(monkeypatch):
    (X, scores), run, whole_epochs = table(4000, 10, noise=0), epoch_loop.run, []

    def counted(samples, update, schedule, state, saved, budget):
        is_done = run(samples, update, schedule, state, saved, budget)
        whole_epochs.append(state.cursor[epoch_loop.SAVED])
        return is_done

    monkeypatch.setattr(epoch_loop, "run", counted)
    kept = abs(scores) > 0.02
    model = Perceptron().fit(X[kept], scores[kept] > 0)
    assert model.convergence_.status == "separated"
    assert sum(whole_epochs) < model.n_iter_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_nearest_point_proves_a_slight_overlap(calls_of):
    (X, scores), calls = table(1000, 30, noise=0.6), calls_of(perceptron, "nearest_point")
    assert Perceptron().fit(X, scores > 0).convergence_.status == "not separated"
    assert calls


@pytest.mark.parametrize("n", [100, 8191, 8195, 70_001])
def test_an_epoch_visits_each_row_once_and_parts_neighbours(n):
    epoch_loop._arrange(order := np.empty(n, np.uint32), n, 0, 0)
    assert_allclose(np.sort(order), np.arange(n))
    assert np.mean(np.diff(order.astype(int)) == 1) < 0.05
    assert abs(order[: n // 2].mean() / n - 0.5) < 0.1


@pytest.mark.parametrize("differing", [slice(None), slice(1, 2)])
def test_a_sample_of_sparse_rows_does_not_hide_nearly_equal_columns(differing):
    X = table(9000, 3)[0]
    assert elimination.without_scatter(sparse.csr_array(X), np.ones(9000)) is None
    X[:, 1] = X[:, 0]
    X[differing, 1] += 1e-7 * X[differing, 2] ** 2
    assert elimination.without_scatter(sparse.csr_array(X), np.ones(9000)).is_mixed.any()

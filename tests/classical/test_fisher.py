import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats
from sklearn import discriminant_analysis as peer
from sklearn.datasets import load_iris
from sklearn.metrics import confusion_matrix

from separatrix import LinearDiscriminantAnalysis as Fisher
from separatrix.estimators.fisher_options import LARGEST_ORDER
from separatrix.solvers import costs

IRIS = load_iris(return_X_y=True)
SETTINGS = [
    {},
    {"shrinkage": 0.3},
    {"shrinkage": "auto"},
    {"variance": "per_class"},
    {"variance": "per_class", "shrinkage": "auto"},
    {"criterion": "trace"},
    {"criterion": "trace", "shrinkage": "auto", "n_components": 1},
]


def assert_same(model, other, X, tolerance=1e-7):
    for method in ("decision_function", "transform"):
        found, wanted = getattr(model, method)(X), getattr(other, method)(X)
        assert_allclose(found, wanted, atol=tolerance * abs(wanted).max())


def trace_ratio(model, W):
    return np.trace(W.T @ model.between_scatter_ @ W) / np.trace(W.T @ model.within_scatter_ @ W)


def test_total_scatter_is_within_plus_between(blobs):
    X, y = blobs()
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = Fisher(store_covariance=True).fit(X, y, weights)
    total = weights.sum() * np.cov(X.T, aweights=weights, bias=True)
    within = sum(
        weights[y == k].sum() * np.cov(X[y == k].T, aweights=weights[y == k], bias=True) for k in range(3)
    )
    assert_allclose(model.within_scatter_, within)
    assert_allclose(model.within_scatter_ + model.between_scatter_, total)
    assert_allclose(model.total_scatter_, total)


def test_directions_are_the_generalised_eigenvectors(blobs):
    model = Fisher(store_covariance=True).fit(*blobs(n_classes=4))
    values = linalg.eigvalsh(model.between_scatter_, model.within_scatter_)[:-4:-1]
    W = model.scalings_
    assert_allclose(model.between_scatter_ @ W, model.within_scatter_ @ W * values, atol=1e-9)
    assert_allclose(W.T @ model.covariance_ @ W, np.eye(3), atol=1e-12)
    assert_allclose(model.criterion_, values.prod())


def test_iris_trace_ratio():
    model = Fisher("trace", store_covariance=True).fit(*IRIS)
    assert_allclose(model.scalings_.T @ model.scalings_, np.eye(2), atol=1e-12)
    assert_allclose([model.criterion_, trace_ratio(model, model.scalings_)], 23.76, atol=0.005)
    assert_allclose(trace_ratio(model, np.linalg.qr(Fisher().fit(*IRIS).scalings_)[0]), 15.06, atol=0.005)


def test_trace_ratio_ignores_constant_and_repeated_columns():
    X, y = IRIS
    padded = np.c_[X[:, :3], np.full(150, 0.1), X[:, 3:] / np.sqrt(2), X[:, 3:] / np.sqrt(2)]
    assert_allclose(Fisher("trace").fit(padded, y).transform(padded), Fisher("trace").fit(X, y).transform(X))


def test_trace_ratio_with_mixed_units():
    X, y = IRIS[0] * [1e-5, 1, 1e5, 1], IRIS[1]
    one = Fisher("trace", n_components=1).fit(X, y)
    assert_allclose(one.criterion_, Fisher(n_components=1).fit(*IRIS).criterion_, rtol=1e-6)
    assert Fisher("trace").fit(X, y).score(X, y) > 0.97


def test_voting_table():
    votes = pd.read_csv(Path(__file__).parents[2] / "examples/votes.csv", na_values="?")
    X = votes.iloc[:, :-1]
    X, y = X.fillna(X.mode().iloc[0]) == "y", votes.iloc[:, -1]
    assert confusion_matrix(y, Fisher().fit(X, y).predict(X)).tolist() == [[253, 14], [5, 163]]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("shrinkage", [None, 0.4, 1])
def test_agrees_with_scikit_learn(blobs, n_classes, shrinkage):
    X, y = blobs(n=123, n_classes=n_classes)
    other = peer.LinearDiscriminantAnalysis("eigen", shrinkage).fit(X, y)
    model = Fisher(shrinkage=shrinkage, store_covariance=True).fit(X, y)
    assert_allclose(model.predict_proba(X), other.predict_proba(X), atol=1e-10)
    assert_allclose(model.covariance_, other.covariance_)


def test_priors_move_the_threshold_and_not_the_direction(blobs):
    X, y = blobs(n_classes=2)
    even, tilted = Fisher().fit(X, y), Fisher(priors=[0.1, 0.9]).fit(X, y)
    assert_array_equal(tilted.coef_, even.coef_)
    assert_array_equal(tilted.scalings_, even.scalings_)
    assert_allclose(tilted.intercept_ - even.intercept_, np.log(9))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_per_class_variance_is_the_gaussian_rule_on_the_projection(blobs, n_classes):
    X, y = blobs(n_classes=n_classes)
    priors = np.arange(1, n_classes + 1) / sum(range(n_classes + 1))
    model = Fisher(variance="per_class", priors=priors).fit(X, y)
    Z = model.transform(X)
    laws = [
        stats.multivariate_normal(Z[y == k].mean(0), np.cov(Z[y == k].T, bias=True)) for k in range(n_classes)
    ]
    joint = priors * np.transpose([law.pdf(Z) for law in laws])
    assert_allclose(model.predict_proba(X), joint / joint.sum(1, keepdims=True), atol=1e-10)


def test_a_class_of_one_row_takes_the_pooled_variance(blobs):
    X, y = blobs()
    model = Fisher(variance="per_class").fit(np.r_[X, np.full((1, 5), 9.0)], np.r_[y, 3])
    assert model.predict(np.full((1, 5), 8.5)) == 3


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("shape", [(90, 6), (30, 250)])
def test_partial_fit_equals_fit(blobs, settings, shape):
    X, y = blobs(*shape)
    order = np.argsort(y, kind="stable")
    X, y, weights = X[order] + 1e3, y[order], np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = Fisher(**settings)
    for rows in np.split(np.arange(len(y)), [1, 2, 9, 25]):
        chunk = sparse.csr_array(X[rows]) if len(rows) == 7 else X[rows]
        model.partial_fit(chunk, y[rows], classes=[0, 1, 2], sample_weight=weights[rows])
        assert set(model.predict(X)) <= set(y[: rows[-1] + 1])
    assert_same(model, Fisher(**settings).fit(X, y, weights), X)


def test_partial_fit_gives_up_its_rows_once_they_outnumber_the_columns(blobs):
    X, y = blobs(400, 210)
    model = Fisher().partial_fit(X[:100], y[:100], [0, 1, 2]).partial_fit(X[100:300], y[100:300])
    assert not hasattr(model, "held_rows_")
    assert_same(model.partial_fit(X[300:], y[300:]), Fisher().fit(X, y), X)
    with pytest.raises(ValueError, match="Give the first rows to partial_fit"):
        Fisher().fit(X[:100], y[:100]).partial_fit(X, y)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_distinct", [24, 3])
def test_rows_and_columns_give_one_answer(blobs, monkeypatch, settings, storage, n_distinct):
    X, y = blobs(24, 60, n_classes=4)
    X = X[:, np.arange(60) % n_distinct + 60 - n_distinct] if n_distinct == 3 else X
    X[:, 0], X[:, 1], X[5], y[5] = 0.1, y == 2, X[1], y[1]
    weights, new = np.arange(24) % 3 + 0.5, blobs(10, 60, seed=1)[0]
    by_columns = Fisher(**settings).fit(X, y, weights)
    monkeypatch.setattr(costs, "_FEW_COLUMNS", 0)
    by_rows = Fisher(**settings).fit(storage(X), y, weights)
    assert not hasattr(by_rows, "sums_")
    assert_same(by_rows, by_columns, new, 1e-5)


def test_wide_data_needs_no_square_matrix_and_generalises(blobs):
    X, y = blobs(90, 6000, apart=0.3)
    X *= 10.0 ** np.random.default_rng(0).integers(-6, 7, 6000)
    Fisher().fit(X[:9], y[:9])
    tracemalloc.start()
    model = Fisher().fit(X[:45], y[:45])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * X[:45].nbytes
    assert model.score(X[45:], y[45:]) == 1


@pytest.mark.parametrize("settings", [{}, {"criterion": "trace"}, {"variance": "per_class"}])
@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_perfect_direction_is_used_and_leaves_the_rest_their_say(blobs, settings, is_hidden):
    X, y = blobs(300)
    X[y == 0] = X[y == 1]
    both = np.c_[X, 0.01 * (y == 0) + is_hidden * X[:, 0]]
    model = Fisher(**settings).fit(both, y)
    assert_array_equal(model.predict(both) == 0, y == 0)
    assert model.criterion_ == np.inf
    assert model.score(both, y) >= Fisher().fit(X[y > 0], y[y > 0]).score(X[y > 0], y[y > 0])


@pytest.mark.parametrize("criterion", ["determinant", "trace"])
def test_no_spread_at_all(criterion):
    y = np.array([0, 1, 1, 1])
    assert Fisher(criterion).fit(np.full((4, 2), 0.1), y).predict([[5, 5]]) == 1
    assert Fisher(criterion, shrinkage=0.5).fit(y[:, None], y).score(y[:, None], y) == 1


def test_constant_and_collinear_columns_change_nothing(blobs):
    X, y = blobs(3000)
    padded = np.c_[X, np.full(3000, 0.1), X[:, 0] - 3 * X[:, 1], (X[:, 0] + 0.3) - X[:, 0] + 8]
    model = Fisher().fit(padded, y)
    assert_allclose(model.decision_function(padded), Fisher().fit(X, y).decision_function(X), atol=1e-9)
    assert not model.coef_[:, [5, 7]].any()


def test_automatic_shrinkage_falls_as_rows_are_added(blobs):
    amounts = [Fisher(shrinkage="auto").fit(*blobs(n, 30)).shrinkage_ for n in (15, 150, 1500)]
    assert 1 >= amounts[0] > amounts[1] > amounts[2] > 0
    assert amounts[2] < 0.05


def test_an_outlying_first_row_costs_no_digits(blobs):
    X, y = blobs(3000)
    X[0], weights = 1e9, np.r_[1e-20, np.ones(2999)]
    assert_allclose(
        Fisher().fit(X, y, weights).coef_, Fisher().fit(X[::-1], y[::-1], weights[::-1]).coef_, 1e-8
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 3}, "larger than 2"),
        ({"priors": [0.5, 0.5]}, "3 classes"),
        ({"priors": [1, 1, -1]}, "non-negative"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        Fisher(**settings).fit(*IRIS)


def test_too_large_is_refused():
    n = LARGEST_ORDER + 1
    with pytest.raises(ValueError, match="at most 20,000"):
        Fisher().fit(sparse.eye(n, format="csr"), np.arange(n) % 2)

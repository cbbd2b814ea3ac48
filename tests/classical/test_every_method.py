"""scikit-learn's checks, weights on single samples, and refusals."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from separatrix import HoKashyap, LeastSquaresClassifier, LinearDiscriminantAnalysis, Perceptron, WidrowHoff

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CLOSED = [
    LinearDiscriminantAnalysis(),
    LinearDiscriminantAnalysis("trace"),
    LinearDiscriminantAnalysis(shrinkage="auto", variance="per_class"),
    LeastSquaresClassifier(),
    LeastSquaresClassifier(2.0, outputs="balanced"),
]
BATCH = [
    Perceptron(update="batch", max_iter=40),
    Perceptron("relaxation", "batch", 40, eta0=0.01),
    WidrowHoff("batch", "optimal"),
    HoKashyap(),
]
SINGLE = [Perceptron(max_iter=20), Perceptron("relaxation", max_iter=20), WidrowHoff()]
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def assert_same(found, wanted, tolerance=1e-8):
    assert_allclose(found, wanted, atol=tolerance * abs(wanted).max())


@pytest.mark.parametrize("model", [*CLOSED[:4], Perceptron(), WidrowHoff(), BATCH[2], HoKashyap()], ids=repr)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(model):
    is_single = getattr(model, "update", "") == "single"
    expected = dict.fromkeys(WEIGHT_CHECKS if is_single else [], "A repeated row is visited more often.")
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert [(one["check_name"], one["exception"]) for one in results if one["status"] == "failed"] == []


def test_single_sample_weights_count_as_repeats_at_the_optimum(blobs):
    X, y = blobs()
    counts = np.arange(120) % 4
    wanted = WidrowHoff(tol=1e-7).fit(X.repeat(counts, 0), y.repeat(counts)).decision_function(X)
    assert_same(WidrowHoff(tol=1e-7).fit(X, y, counts).decision_function(X), wanted, 2e-3)


def test_the_perceptron_sides_with_the_heavier_of_two_equal_rows():
    X, y = [[0.0], [1.0], [1.0], [2.0]], [0, 0, 1, 1]
    assert Perceptron().fit(X, y, [1, 5, 1, 1]).predict([[1.0]]) == 0
    assert Perceptron().fit(X, y, [1, 1, 5, 1]).predict([[1.0]]) == 1


@pytest.mark.parametrize("model", CLOSED + BATCH + SINGLE, ids=repr)
@pytest.mark.parametrize("shape", [(120, 5), (21, 230)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_whose_squares_overflow_are_refused(blobs, model, shape):
    X, y = blobs(*shape)
    X[:, 3] *= 1e200
    with pytest.raises(ValueError, match="column 3"):
        clone(model).fit(X, y)


@pytest.mark.parametrize("model", [LinearDiscriminantAnalysis(), Perceptron(), WidrowHoff()], ids=repr)
def test_a_refused_chunk_changes_nothing(blobs, model):
    X, y = blobs()
    with pytest.raises(ValueError, match="classes must be passed"):
        clone(model).partial_fit(X, y)
    with pytest.raises(ValueError, match="needs all the rows"):
        clone(model).set_params(class_weight="balanced").partial_fit(X, y, [0, 1, 2])
    model = clone(model).partial_fit(X, y, [0, 1, 2])
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="y holds 3"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="not the same as before"):
        model.partial_fit(X, y, [0, 1, 2, 3])
    with pytest.raises(ValueError, match="overflow"), warnings.catch_warnings(action="ignore"):
        model.partial_fit(1e200 * X, y)
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("model", [CLOSED[0], CLOSED[3], WidrowHoff(), HoKashyap()], ids=repr)
def test_rare_words_are_not_magnified(words, model):
    X, y = words
    assert clone(model).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.93


@pytest.mark.parametrize("model", [CLOSED[0], CLOSED[3]], ids=repr)
def test_the_units_of_words_do_not_matter_to_closed_forms(words, model):
    X, y = words
    scaled = X.multiply(10.0 ** np.random.default_rng(0).integers(-4, 5, X.shape[1])).tocsr()
    wanted = clone(model).fit(X[:300], y[:300]).decision_function(X)
    assert_same(clone(model).fit(scaled[:300], y[:300]).decision_function(scaled), wanted, 1e-6)

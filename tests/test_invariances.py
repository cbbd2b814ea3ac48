"""What must not change a model, and the kinds of fault in test_hard_cases.py, for every estimator."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import separatrix as sx
from separatrix import LinearDiscriminantAnalysis as Fisher
from separatrix.estimators.weightless import as_solved

# On overlapping classes the perceptrons can't converge, and say so.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Perceptron did not converge", "ignore::separatrix.GridEdgeWarning"
)


class Case(NamedTuple):
    model: Any
    tolerance: float  # As a share of the largest score: rounding, or what the stopping rule leaves.
    lacks: str = ""  # The invariances that the method doesn't promise.


ROUNDING, STOPPING = 1e-8, 2e-3
CASES = [
    Case(sx.SVC(), STOPPING, "units"),
    Case(sx.SVC(kernel="linear"), STOPPING, "units"),
    Case(sx.SVC(kernel="poly", degree=2, coef0=1.0), STOPPING, "units shift"),
    Case(sx.SVC(kernel="sigmoid", gamma=0.01), STOPPING, "units shift"),
    Case(sx.SVC(probability=True, random_state=0), STOPPING, "units order"),
    Case(sx.SVC(n_components=12), STOPPING, "units"),
    Case(sx.NuSVC(), STOPPING, "units"),
    Case(sx.LinearSVC(), STOPPING, "units"),
    Case(sx.LinearSVC(loss="squared_hinge"), STOPPING, "units"),
    Case(sx.LogisticRegression(), STOPPING, "units"),
    Case(Fisher(), ROUNDING),
    Case(Fisher("trace"), ROUNDING, "units"),
    Case(Fisher(shrinkage="auto", variance="per_class"), ROUNDING),
    Case(sx.LeastSquaresClassifier(), ROUNDING),
    Case(sx.LeastSquaresClassifier(2.0, outputs="balanced"), ROUNDING, "units"),
    Case(sx.Perceptron(max_iter=20), ROUNDING, "order"),
    Case(sx.Perceptron("relaxation", max_iter=20), ROUNDING, "order"),
    Case(sx.Perceptron(update="batch", max_iter=40), ROUNDING),
    Case(sx.Perceptron("relaxation", "batch", 40, eta0=0.01), ROUNDING),
    Case(sx.WidrowHoff(), ROUNDING, "order"),
    Case(sx.WidrowHoff("batch", "optimal"), ROUNDING),
    Case(sx.HoKashyap(), ROUNDING),
    # The folds of a search follow the order of the rows.
    Case(sx.SVCCV([0.01, 1], [0.2], 2), STOPPING, "units order"),
    Case(sx.LinearSVCCV([1e-4, 1], 2), STOPPING, "units order"),
    Case(sx.LogisticRegressionCV([1e-4, 1], 2), STOPPING, "units order"),
]
# Wide data, or a perfect column, leaves these with no finite optimum or no single one.
UNPENALISED = [
    Case(sx.LogisticRegression(np.inf), STOPPING),
    Case(sx.LogisticRegression(np.inf, firth=True), STOPPING),
]
SHAPES = {"two classes": (120, 5, 2), "three classes": (120, 5, 3), "wide": (24, 230, 3)}


def name_of(case):
    return "".join(repr(case.model).split())


def with_tables(invariance=None):
    """Run a test on each estimator that promises the invariance, with each shape of table."""
    pairs = [
        pytest.param(case, shape, id=f"{name_of(case)}-{shape}")
        for case in CASES + UNPENALISED
        for shape in SHAPES
        if invariance not in case.lacks.split() and (shape != "wide" or case in CASES)
    ]
    return pytest.mark.parametrize(("case", "shape"), pairs)


every_case = pytest.mark.parametrize("case", CASES + UNPENALISED, ids=name_of)


def table(shape, seed=0, apart=1.0):
    """Overlapping classes, with many zeros, in values that float32 and any shift hold exactly."""
    n, d, n_classes = SHAPES[shape]
    random, y = np.random.default_rng(seed), np.arange(n) % n_classes
    X = (random.normal(size=(n, d)) + 0.5 * random.normal(size=(n, 1))) * (random.random((n, d)) > 1 / 3)
    centres = np.arange(d) % 4 == np.arange(n_classes)[:, None]
    return np.round((X + apart * centres[y]) * 1024) / 1024, y


def fitted(case, X, y, weights=None):
    return clone(case.model).fit(X, y, weights)


def scores(model, X):
    """Votes jump where a pair's score crosses 0, so one against one is compared by its pairs."""
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "decision_function_shape"):
        model.set_params(decision_function_shape="ovo")
    return model.decision_function(X)


def assert_same(found, wanted, tolerance):
    assert_allclose(found, wanted, rtol=0, atol=tolerance * abs(wanted).max())


def test_every_estimator_has_a_case():
    estimators = {name for name in sx.__all__ if hasattr(getattr(sx, name), "fit")}
    assert {type(case.model).__name__ for case in CASES} == estimators


@with_tables()
def test_storage_and_precision(case, shape):
    X, y = table(shape)
    wanted = scores(fitted(case, X, y), X)
    for rows in sparse.csr_array(X), sparse.csc_matrix(X), np.asfortranarray(X, np.float32):
        assert_same(scores(fitted(case, rows, y), rows), wanted, case.tolerance)


@with_tables()
def test_renamed_classes(case, shape):
    X, y = table(shape)
    names = np.array(["c", "a", "b"])
    first, second = fitted(case, X, y), fitted(case, X, names[y])
    assert_array_equal(second.classes_, np.unique(names[y]))
    found, wanted = scores(second, X), scores(first, X)
    if wanted.ndim == 1:
        found = -found
    elif hasattr(case.model, "kernel"):  # The pairs ab, ac and bc were 12, 10 and 20.
        found = found[:, [1, 2, 0]] * [-1, -1, 1]
    else:
        found = found[:, [2, 0, 1]]
    assert_same(found, wanted, case.tolerance)
    assert_array_equal(second.predict(X), names[first.predict(X)])


@with_tables()
def test_saved_and_loaded(case, shape, tmp_path):
    X, y = table(shape)
    model = fitted(case, X, np.array(["c", "a", "b"])[y])
    sx.save(model, tmp_path / "model")
    for copy in sx.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))
        assert_array_equal(copy.predict(X), model.predict(X))


@with_tables("order")
def test_row_order_and_weights_for_repeats(case, shape):
    (X, y), new, random = table(shape), table(shape, seed=1)[0], np.random.default_rng(0)
    counts = random.integers(0, 4, len(y))
    rows = random.permutation(np.repeat(np.arange(len(y)), counts))
    wanted = scores(fitted(case, X[rows], y[rows]), new)
    assert_same(scores(fitted(case, X, y, counts), new), wanted, case.tolerance)


@with_tables("shift")
def test_far_from_the_origin(case, shape):
    X, y = table(shape)
    wanted = scores(fitted(case, X, y), X)
    far = X + np.resize([2020, 0, -1e5, 1.7e9], X.shape[1])
    for rows in far, sparse.csr_array(far):  # A score then cancels nine of its digits.
        assert_same(scores(fitted(case, rows, y), rows), wanted, max(case.tolerance, 1e-5))


@with_tables("units")
def test_units(case, shape):
    (X, y), new = table(shape), table(shape, seed=1)[0]
    units = 10.0 ** np.random.default_rng(0).integers(-9, 10, X.shape[1])
    wanted = scores(fitted(case, X, y), new)
    assert_same(scores(fitted(case, X * units, y), new * units), wanted, case.tolerance)


@pytest.mark.parametrize(
    "case", [case for case in CASES if getattr(case.model, "kernel", "linear") == "linear"], ids=name_of
)
def test_a_column_of_noise_in_large_units_hides_nothing_from_a_plane(case):
    X, y = table("two classes", apart=6.0)
    X = np.c_[X, 3e4 * np.random.default_rng(0).normal(size=len(y))]
    assert fitted(case, X, y).score(X, y) > 0.97


@with_tables("shift")
@pytest.mark.filterwarnings("ignore:Collinear")
def test_a_constant_column_changes_nothing(case, shape):
    X, y = table(shape)
    padded = np.c_[X, np.full(len(y), 0.1), np.zeros(len(y))]
    assert_same(scores(fitted(case, padded, y), padded), scores(fitted(case, X, y), X), case.tolerance)


@every_case
@pytest.mark.filterwarnings("ignore::separatrix.SeparationWarning")
def test_a_perfect_column_is_used(case):
    X, y = table("two classes", apart=0.0)
    X = np.c_[5.0 * y, X]
    assert fitted(case, X, y).score(X, y) == 1


@every_case
def test_weightless_rows_are_not_there_but_their_class_is(case):
    X, y = table("three classes")
    is_kept = y > 0
    X[~is_kept] *= 1e4
    model, wanted = fitted(case, X, y, 1.0 * is_kept), fitted(case, X[is_kept], y[is_kept])
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.predict(X[is_kept]), wanted.predict(X[is_kept]))
    solved = as_solved(getattr(model, "best_estimator_", model))
    assert_same(scores(solved, X[is_kept]), scores(wanted, X[is_kept]), case.tolerance)


@every_case
def test_class_weights_are_weights_on_rows(case):
    X, y = table("three classes")
    weighted = clone(case.model).set_params(class_weight={1: 1.5}).fit(X, y)
    assert_same(scores(weighted, X), scores(fitted(case, X, y, np.where(y == 1, 1.5, 1)), X), case.tolerance)


@pytest.mark.parametrize(
    "case", [case for case in CASES + UNPENALISED if hasattr(case.model, "predict_proba")], ids=name_of
)
@pytest.mark.parametrize("shape", ["two classes", "three classes"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_probabilities_agree_with_predictions(case, shape, class_weight):
    X, y = table(shape)
    is_kept = (y > 0) | (np.arange(len(y)) < 36)
    model = clone(case.model).set_params(class_weight=class_weight).fit(X[is_kept], y[is_kept])
    new = np.r_[X, 100 * X]
    probabilities = model.predict_proba(new)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(new))
    assert_allclose(np.exp(model.predict_log_proba(new)), probabilities, atol=1e-12)


@pytest.mark.parametrize(
    "model", [sx.LeastSquaresClassifier(), Fisher(variance="per_class"), sx.SVC(kernel="linear")], ids=repr
)
@pytest.mark.parametrize("form", [np.array, np.float32, sparse.csr_array], ids=lambda form: form.__name__)
@pytest.mark.parametrize(("n_classes", "has_idle_column"), [(2, False), (2, True), (30, False)])
def test_a_gap_among_many_new_rows_is_named(model, form, n_classes, has_idle_column):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(40_000, 3))
    X[:, 2] *= not has_idle_column
    model = clone(model).fit(X[:600], np.arange(600) % n_classes)
    assert_array_equal(model.predict(form(X))[-50:], model.predict(form(X[-50:])))
    for value, name in (np.nan, "NaN"), (-np.inf, "infinity"):
        X[39_000, 2] = value
        with pytest.raises(ValueError, match=f"{name} at row 39000, column 2"):
            model.predict(form(X))


def test_one_row_of_a_third_class_among_many_is_a_class():
    X, y = np.random.default_rng(0).normal(size=(30_000, 2)), np.repeat(["no", "yes"], 15_000)
    assert_array_equal(Fisher().fit(X, y).coef_, Fisher().fit(X, y == "yes").coef_)
    y[7] = "so"
    assert Fisher().fit(X, y).classes_.tolist() == ["no", "so", "yes"]


def hashed_words(n_classes):
    """The same sparse rows on 1,500 columns, and scattered among 200,000; and where they went."""
    generator = np.random.default_rng(0)
    X = sparse.random_array((300, 1500), density=0.02, format="csr", rng=generator)
    places = np.sort(generator.choice(200_000, 1500, replace=False))
    hashed = sparse.csr_array((X.data, places[X.indices], X.indptr), (300, 200_000))
    return X, hashed, places, np.arange(300) % n_classes


@pytest.mark.parametrize(
    "model",
    [
        sx.LeastSquaresClassifier(),
        sx.LeastSquaresClassifier(1.0),
        sx.Perceptron(),
        sx.WidrowHoff(),
        sx.HoKashyap(),
        sx.LogisticRegression(tol=1e-14),
        sx.LogisticRegression(3, l1_ratio=0.5, tol=1e-10),
        sx.LinearSVC(0.3, penalty="l1", tol=1e-10),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_empty_columns_change_nothing(model, n_classes):
    X, hashed, places, y = hashed_words(n_classes)
    expected, found = clone(model).fit(X, y), clone(model).fit(hashed, y)
    assert_allclose(found.coef_[:, places], expected.coef_, atol=1e-6)
    assert_allclose(found.decision_function(hashed), expected.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_warm_start_forgets_columns_that_are_now_empty(l1_ratio):
    _, hashed, _, y = hashed_words(3)
    model = sx.LogisticRegression(5, l1_ratio=l1_ratio, warm_start=True).fit(hashed, y)
    cold, is_empty = clone(model).fit(hashed[:30], y[:30]), abs(hashed[:30]).sum(axis=0) == 0
    assert model.coef_[:, is_empty].any()
    assert not model.fit(hashed[:30], y[:30]).coef_[:, is_empty].any()
    assert model.convergence_.objective == pytest.approx(cold.convergence_.objective, rel=2e-6)
    assert model.fit(hashed[:30], y[:30]).n_iter_ < cold.n_iter_ / 2


def test_an_l1_path_on_hashed_words_keeps_nothing_as_wide_as_they_are():
    X, hashed, places, y = hashed_words(2)
    expected, found = (
        sx.regularization_path(sx.LogisticRegression(l1_ratio=1), each, y, 12) for each in (X, hashed)
    )
    assert_allclose(found.coefs()[:, places].toarray(), expected.coefs().toarray(), atol=1e-3)
    assert found[-1].coef_.any() and len(pickle.dumps(found)) < hashed.shape[1]


@pytest.mark.parametrize("kind", [sx.Perceptron, sx.WidrowHoff])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_stream_remembers_columns_that_a_chunk_leaves_empty(kind, standardize):
    _, hashed, _, y = hashed_words(3)
    narrowed, whole = kind(standardize=standardize), kind(standardize=standardize)
    for model in narrowed, whole:
        model.set_params(start=np.zeros(200_001)).partial_fit(hashed[:20], y[:20], classes=[0, 1, 2])
    narrowed.set_params(start=None)  # With a start, every column is worked on.
    for first in range(20, 300, 40):
        for model in narrowed, whole:
            model.partial_fit(hashed[first : first + 40], y[first : first + 40])
    assert_allclose(narrowed.coef_, whole.coef_, atol=1e-8)

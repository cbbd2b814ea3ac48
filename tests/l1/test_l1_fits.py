"""Single fits under L1 and the elastic net."""

import numpy as np
import pytest
from l1.interior_point import objective, optimum
from linear.oracles import blobs, text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from separatrix import LinearSVC, LogisticRegression, load, regularization_path, save
from separatrix.matrix.design import Design
from separatrix.matrix.line_products import line_products
from separatrix.solvers.l1 import centring, solve
from separatrix.solvers.monitor import Monitor

KINDS = {
    "lasso": (LogisticRegression(0.5, l1_ratio=1), 2),
    "elastic net": (LogisticRegression(0.5, l1_ratio=0.3), 2),
    "softmax": (LogisticRegression(0.5, l1_ratio=1), 3),
    "squared hinge": (LinearSVC(0.2, penalty="l1", tol=1e-6), 2),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def posed(kind, n=60, d=12, seed=0, density=1.0, **changes):
    model, k = KINDS[kind]
    return clone(model).set_params(**changes), *blobs(seed, n, d, k, density=density)


def assert_is_optimal(model, X, y, least, weights=1.0):
    """The gap is small, and is no less than the true excess."""
    found, report = objective(model, X, y, weights), model.convergence_
    assert report.status == "optimal" and report.gap <= model.tol * report.objective
    assert report.objective == pytest.approx(found, rel=1e-7)
    assert -1e-7 * least < found - least <= report.gap + 1e-8 * least


@every_kind
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize(("d", "density"), [(12, 1), (130, 0.15)])
def test_it_agrees_with_an_interior_point_method(kind, has_intercept, d, density):
    model, X, y = posed(kind, 50, d, density=density, fit_intercept=has_intercept)
    weights = np.random.default_rng(0).uniform(0.2, 5, len(y))
    least, coef = optimum(model, X, y, weights)
    for rows in X, sparse.csr_array(X):
        assert_is_optimal(model.fit(rows, y, weights), X, y, least, weights)
        assert_allclose(model.coef_, coef, atol=3e-3)
        assert d < 50 or 0 < np.count_nonzero(model.coef_) < 0.7 * coef.size
        assert not model.coef_[abs(coef) < 1e-8].any()
        assert has_intercept or not model.intercept_.any()


@every_kind
def test_offsets_unequal_units_and_repeated_columns(kind):
    model, X, y = posed(kind, seed=1)
    X = np.c_[X, X[:, :3], X[:, 0] + X[:, 1], np.ones(len(y)), np.zeros(len(y))]
    units = 10.0 ** np.resize([0, 7, -5, 3, 0, -1], X.shape[1])
    least, _ = optimum(model, X, y, units=units)
    moved = (X + np.resize([1e6, 0, -300], X.shape[1])) * units
    for rows in moved, sparse.csr_array(moved):
        assert_is_optimal(model.fit(rows, y), moved, y, least)
        assert not model.coef_[:, -2:].any()


@every_kind
@pytest.mark.parametrize("fill", [999_999_999, -1e20])
@pytest.mark.parametrize("columns", [[3], list(range(12))], ids=["cell", "row"])
@pytest.mark.parametrize("row", [0, 1])
def test_a_fill_value_is_a_wall_that_the_weights_may_not_cross(kind, fill, columns, row):
    model, X, y = posed(kind, seed=2)
    k, rest = KINDS[kind][1], np.arange(len(y)) != row
    leads = (np.eye(k)[y[row]] - np.delete(np.eye(k), y[row], 0))[:, int(k == 2) :]
    walls = np.kron(leads, np.sign(fill) * np.isin(np.arange(12), columns))
    least, _ = optimum(model, X[rest], y[rest], walls=walls)
    X[row, columns] = fill
    model.set_params(tol=type(model)().tol)
    assert objective(model.fit(X, y), X, y) == pytest.approx(least, rel=3e-6)


@every_kind
def test_a_fill_value_in_every_class_leaves_its_column_out(kind):
    model, X, y = posed(kind, seed=3)
    X[:6, 0] = 1e20
    found = objective(model.fit(X, y), X, y)
    X[:, 0] = np.arange(len(y)) < 6  # It is all that the column can still say, and its weight costs nothing.
    assert found == pytest.approx(optimum(model, X, y, units=np.r_[1e20, np.ones(11)])[0], rel=3e-6)


def worst_condition(model, X, y):
    """The largest breach of the logistic loss's optimality conditions, as a share of l1."""
    residuals = model.predict_proba(X) - (y[:, None] == model.classes_)
    residuals, w = residuals[:, -len(model.coef_) :], model.coef_
    slopes = (model.C * (X.T @ residuals).T + (1 - model.l1_ratio) * w) / model.l1_ratio
    return np.where(w == 0, abs(slopes) - 1, abs(slopes + np.sign(w))).max()


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("route", ["matrix from a sample", "products with the columns"])
def test_large_problems_meet_the_conditions_on_any_number_of_threads(k, l1_ratio, route):
    if route == "matrix from a sample":
        (X, y), C = blobs(0, 12_000, 40, k), 0.01
        X += X[:, :1]
    else:
        (X, y), C = text(0, 3000, 4000, k), 8
    model = LogisticRegression(C, l1_ratio=l1_ratio, tol=1e-9)
    assert worst_condition(model.fit(X, y), X, y) < 2e-3
    assert X.shape[1] < 100 or np.count_nonzero(model.coef_) > 400  # Too many for a matrix.
    assert_array_equal(clone(model).set_params(n_jobs=1).fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize("kind", ["lasso", "softmax"])
def test_shared_passes_find_the_same_fit_on_any_number_of_threads(kind, monkeypatch):
    model, X, y = posed(kind, 25_000, 60, C=0.01)
    coef, objective = model.fit(X, y).coef_, model.convergence_.objective
    monkeypatch.setattr(solve, "_LARGE", 0)
    monkeypatch.setattr(solve, "follow_on_one_thread", None)
    assert model.fit(X, y).convergence_.objective == pytest.approx(objective, rel=1e-6)
    assert_allclose(model.coef_, coef, atol=1e-3)
    assert_array_equal(clone(model).set_params(n_jobs=1).fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize(("n", "d"), [(1, 40), (53, 37), (30, 40_003), (40_001, 33), (9, 3)])
@pytest.mark.parametrize("n_lines", [1, 4, 11])
def test_lines_times_the_rows_lose_nothing_to_an_offset(n, d, n_lines):
    rng = np.random.default_rng(0)
    X, R = rng.integers(9, size=(n, d)).astype(float), rng.normal(size=(n_lines, n))
    design = Design.of(X + 1e12).about(np.full(d, 1e12))
    assert_allclose(line_products(design, R), R @ X, atol=1e-9)


@every_kind
def test_a_weak_penalty_on_separable_rows(kind):
    model, X, y = posed(kind, 30, 120, C=1e6)
    assert model.fit(X, y).score(X, y) == 1
    assert model.convergence_.objective == pytest.approx(objective(model, X, y), rel=1e-6)


@every_kind
@pytest.mark.parametrize("has_intercept", [True, False])
def test_a_strong_penalty_uses_no_column(kind, has_intercept):
    model, X, y = posed(kind, C=1e-3, fit_intercept=has_intercept)
    assert not model.fit(X, y).coef_.any() and model.convergence_.relative_gap < 1e-12
    assert not model.set_params(C=100).fit(0 * X, y).coef_.any()


def test_the_squared_hinge_sets_each_class_against_the_rest():
    X, y = blobs(0, 60, 10, 3)
    model = LinearSVC(0.3, penalty="l1").fit(X, y)
    assert_is_optimal(model, X, y, sum(optimum(model, X, 1 * (y == c))[0] for c in range(3)))
    with pytest.raises(ValueError, match="under L1"):
        model.kkt(X, y)


@every_kind
def test_a_warm_start_goes_on_from_the_last_fit(kind):
    model, X, y = posed(kind, warm_start=True)
    X = sparse.csr_array(X + 3)
    coef, cold = model.fit(X, y).coef_, model.n_iter_
    assert model.fit(X, y).n_iter_ == 1 < cold
    assert_allclose(model.coef_, coef, atol=2e-3)
    assert_is_optimal(model.fit(-1e3 * X, y), -1e3 * X, y, optimum(model, X.toarray(), y, units=1e3)[0])


@every_kind
def test_a_fit_that_runs_out_of_time_still_has_a_true_gap(kind, monkeypatch):
    model, X, y = posed(kind)
    monkeypatch.setattr(solve, "_WORK", 1)
    monkeypatch.setattr(Monitor, "out_of_time", lambda self, step, gap: step >= 1)
    with pytest.warns(ConvergenceWarning, match="time limit"):
        model.fit(X, y)
    assert 1e-3 < objective(model, X, y) - optimum(model, X, y)[0] <= model.convergence_.gap


def test_a_trace_falls_to_the_fit():
    model, X, y = posed("lasso", trace=True)
    (steps,) = model.fit(X + 5, y).trace_
    assert len(steps) > 2 and np.diff([step.criterion for step in steps]).max() < 1e-5
    assert_allclose(steps[-1].weights, np.r_[model.intercept_, model.coef_[0]])


def test_priors_move_only_the_intercept():
    model, X, y = posed("lasso")
    moved = clone(model).set_params(priors=[0.8, 0.2]).fit(X, y)
    assert_array_equal(moved.coef_, model.fit(X, y).coef_)
    assert moved.intercept_ - model.intercept_ == pytest.approx(np.log(0.25))


def test_a_summary_withholds_tests_of_chosen_columns():
    model, X, y = posed("lasso")
    summary = model.fit(X, y).summary()
    assert np.isnan(summary.p_value).all() and "chose the columns" in str(summary)


@every_kind
def test_it_is_saved_whole(kind, tmp_path):
    model, X, y = posed(kind)
    save(model.fit(X, y), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))


def test_settings_that_have_no_meaning_are_refused():
    X, y = blobs(0, 20, 3)
    for model, words in [
        (LogisticRegression(l1_ratio=1.5), "l1_ratio"),
        (LogisticRegression(l1_ratio=1, firth=True), "firth"),
        (LinearSVC(np.inf, penalty="l1"), "finite C"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.fit(X, y)


@every_kind
def test_dask_data_is_refused(kind):
    da = pytest.importorskip("dask.array")
    model, X, y = posed(kind)
    with pytest.raises(ValueError, match=r"(l1_ratio|penalty)=.* needs its rows in memory"):
        model.fit(da.from_array(X), da.from_array(y))


def test_a_sampled_hessian_serves_as_well_on_many_rows_as_on_few():
    model, X, y = posed("lasso", 600_000, 4)
    few, many = (
        sum(each.n_iter for each in regularization_path(model, X[:n], y[:n], 8).convergences)
        for n in (6000, len(y))
    )
    assert many < 1.5 * few


@pytest.mark.parametrize("kind", ["lasso", "softmax"])
def test_rows_that_are_badly_wrong_do_not_hold_up_the_steps(kind):
    """Each has a column of its own, which then has a full slope and no curvature."""
    model, X, y = posed(kind, 3000, 6, C=10, warm_start=True)
    X = np.c_[X + 2 * np.eye(6)[y], np.eye(len(y), 6)]
    cold = clone(model).fit(X, y)
    own = np.eye(KINDS[kind][1])[y[:6]].T[-len(cold.coef_) :]
    model.fit(X, y).coef_[:, 6:] = (0.5 - own) * np.geomspace(60, 400, 6)
    assert model.fit(X, y).n_iter_ <= cold.n_iter_ + 12
    assert model.convergence_.objective == pytest.approx(cold.convergence_.objective, rel=2e-6)


def test_the_working_set_takes_every_column_once_the_rest_cost_little(monkeypatch):
    sizes, check = [], solve.Solver._check
    monkeypatch.setattr(solve.Solver, "_check", lambda *a: sizes.append(len(a[1].working)) or check(*a))
    model, X, y = posed("lasso", 2000, 300, C=0.3)
    assert not model.fit(X, y).coef_.all()
    assert sizes[0] < 150 and sizes[-1] == 301


@pytest.mark.parametrize("l2", [0.0, 0.4])
@pytest.mark.parametrize("k", [3, 4, 9])
def test_centring_finds_the_least_penalty_of_each_whole_column(k, l2):
    chosen = np.tile(np.arange(6), k)[:-1]  # The last class lacks the last column.
    start = np.random.default_rng(k).normal(1, 2, len(chosen))
    centring.centre(w := start.copy(), groups := centring.whole_columns(chosen, k), 1.0, l2)
    assert_array_equal(chosen[groups], np.repeat([[1], [2], [3], [4]], k, axis=1))
    assert_array_equal(np.delete(w, groups), np.delete(start, groups))
    assert_allclose(np.diff(w[groups]), np.diff(start[groups]), atol=1e-12)
    shifted = w[groups] + np.linspace(-8, 8, 1601)[:, None, None]
    penalties = (abs(shifted) + l2 / 2 * shifted**2).sum(axis=2)
    assert_allclose(penalties[800], penalties.min(axis=0), atol=1e-6)


def test_softmax_converges_on_many_columns_that_nearly_separate_the_classes():
    model, X, y = posed("softmax", 1800, 430, seed=598, C=150, fit_intercept=False)
    assert model.fit(X, y).convergence_.status == "optimal" and model.n_iter_ < 150
    assert not np.median(model.coef_, axis=0).any()

"""Firth's tests and intervals, against R's logistf and against a profile made with general-purpose tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import chi2

import separatrix as sx
from separatrix.diagnostics import profiles
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def firth(X, y, weights=None, **settings):
    return sx.LogisticRegression(np.inf, firth=True, **settings).fit(X, y, weights)


def trial(n, is_separated=False):
    i = np.arange(n)
    X = np.c_[i % 2, 50 + 10 * np.sin(i * 1.7), np.cos(i * i)]
    return X, (X[:, 1] - 53) / 5 + X[:, 0] + (0 if is_separated else 3 * np.sin(i * 12.3)) > 0


def assert_same_tests(found, expected, atol=1e-3):
    for name in ("lower", "upper"):
        assert_allclose((getattr(found, name) - getattr(expected, name)) / expected.std_error, 0, atol=atol)
    assert_allclose(found.z, expected.z, atol=atol, rtol=atol)


def fall(Z, y, coef, place, value):
    """Twice the fall of the penalised log-likelihood with one coefficient fixed, from its definition."""

    def objective(flat):
        logs = log_softmax(np.c_[np.zeros(len(Z)), Z @ flat.reshape(coef.shape).T], axis=1)
        information = sum(
            np.kron(np.diag(p) - np.outer(p, p), np.outer(z, z))
            for p, z in zip(np.exp(logs[:, 1:]), Z, strict=True)
        )
        return -logs[np.arange(len(y)), y].sum() - np.linalg.slogdet(information)[1] / 2

    found = minimize(lambda rest: objective(np.insert(rest, place, value)), np.delete(coef, place))
    return 2 * (found.fun - objective(coef.ravel()))


def test_firth_tests_by_the_profile_likelihood():
    treated, event = np.repeat([1.0, 0], 20)[:, None], np.arange(40) < 6
    table = firth(treated, event).summary()
    assert table.p_value[0, 1] == pytest.approx(0.008, abs=0.001)  # Wald's test gives 0.059.
    assert table.test == "profile likelihood" and table.odds_ratio_lower[0, 1] > 1


def test_agreement_with_logistf():
    """The figures are those of logistf 1.26.1."""
    table = firth(*trial(30)).summary()
    assert_allclose(table.coef[0], [-4.29522, 0.462795, 0.0733098, 0.125308], rtol=1e-4)
    assert_allclose(table.lower[0], [-10.1065, -1.00459, -0.0271557, -0.946647], rtol=1e-4)
    assert_allclose(table.upper[0], [0.829103, 1.97423, 0.184226, 1.21425], rtol=1e-4)
    assert_allclose(table.p_value[0], [0.102121, 0.534145, 0.154912, 0.815274], rtol=1e-4)
    separated = firth(*trial(30, is_separated=True)).summary()
    assert_allclose(separated.p_value[0], [1.11104e-07, 0.0243396, 2.27937e-07, 0.814584], rtol=1e-3)
    assert_allclose([separated.lower[0, 1], separated.upper[0, 0]], [0.437971, -13.5179], rtol=1e-3)


@pytest.mark.parametrize(("k", "has_intercept", "level"), [(3, True, 0.9), (2, False, 0.999)])
def test_the_ends_and_tests_meet_their_definition(k, has_intercept, level):
    rng, y = np.random.default_rng(k), np.arange(15) % k
    X = rng.normal(size=(15, 4 - k)) + y[:, None]
    table = firth(X, y, fit_intercept=has_intercept).summary(level=level)
    Z = np.c_[np.ones(15), X] if has_intercept else X
    for place in 0, table.coef.size - 1:
        for end in table.lower, table.upper:
            assert fall(Z, y, table.coef, place, end.flat[place]) == pytest.approx(chi2.ppf(level, 1), 2e-3)
        assert fall(Z, y, table.coef, place, 0) == pytest.approx(table.z.flat[place] ** 2, abs=1e-4)


def test_a_saved_model_has_its_profiles_in_the_tables_units(tmp_path):
    X, y = trial(30)
    sx.save(Model.fit(sx.LogisticRegression(np.inf, True), as_table(pd.DataFrame(X), y)), tmp_path / "m")
    assert_same_tests(sx.load(tmp_path / "m").summary(level=0.8), firth(X, y).summary(level=0.8))


def test_other_units_turn_the_intervals_and_withhold_an_intercept_that_was_not_profiled():
    (X, y), scale = trial(30), np.array([-2, 10, 1])
    model = firth(X / scale, y)
    assert_same_tests(model.summary(scale=scale), firth(X, y).summary())
    moved = model.summary(centre=[0, 3, 0])
    assert_array_equal(np.isnan(moved.p_value[0]), [1, 0, 0, 0])
    assert "about this centre" in str(moved)
    extreme = model.summary(level=1 - 1e-12)
    assert np.isnan(extreme.upper).all() and "99.99%" in str(extreme)


def test_counts_and_collinear_columns_leave_the_profiles_as_they_are():
    (X, y), counts = trial(20), 1 + np.arange(20) % 3
    expected = firth(X.repeat(counts, axis=0), y.repeat(counts)).summary()
    assert_same_tests(firth(X, y, counts).summary(), expected)
    with pytest.warns(sx.CollinearityWarning):
        found = firth(np.c_[X, 2 * X[:, 2]], y, counts).summary()
    assert_allclose(found.upper[0], [*expected.upper[0, :3], np.nan, np.nan], rtol=1e-3)


def test_on_many_rows_the_penaltys_tangent_serves_but_not_for_a_rare_level(monkeypatch):
    X, y = trial(4000)
    X[:, 2] = y & (np.arange(4000) < 12)
    monkeypatch.setattr(profiles, "_SLIGHT_BEND", 0)
    exact = firth(X, y).summary()
    monkeypatch.setattr(profiles, "_MOST_WORK", 0)
    rough = firth(X, y).summary()
    assert_allclose((rough.lower - exact.lower) / exact.std_error, [[0, 0, 0, np.nan]], atol=2e-3)
    assert_allclose(rough.z, exact.z * [1, 1, 1, np.nan], rtol=1e-3)
    assert "too many terms and rows" in str(rough)

"""Each route of a logistic fit is forced on small data, shown to have run, and held to the same optimum."""

from unittest.mock import patch

import numpy as np
import pytest
from linear.oracles import blobs, text
from scipy import sparse

from separatrix import LogisticRegression, LogisticRegressionCV
from separatrix.matrix.design import Design
from separatrix.solvers import costs
from separatrix.solvers.logistic import coordinates, dual_bound, plan, preconditioner, solve
from separatrix.solvers.logistic.fills import Fills
from separatrix.solvers.logistic.preconditioner import Kind, Preconditioner
from separatrix.solvers.logistic.problem import Likelihood
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.penalty import Penalty


def spy(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def fitted(X, y, C=1.0):
    ending = LogisticRegression(C).fit(X, y).convergence_
    assert ending.status == "optimal" and ending.relative_gap <= 1e-6
    return ending


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    ("rule", "answer", "owner", "route"),
    [
        ("starting_sample", 100, plan, "rough_start"),
        ("row_space_repays_one_fit", True, plan, "_in_row_space"),
        ("rows_are_nearly_orthogonal", True, coordinates, "approach"),
    ],
)
def test_each_start_and_reduction_reaches_the_optimum(rule, answer, owner, route, k, monkeypatch):
    X, y = blobs(0, 300, 12, k)
    with spy(owner, route) as ran:
        expected = fitted(X, y).objective
        assert not ran.called
        monkeypatch.setattr(costs, rule, lambda *_: answer)
        assert fitted(X, y).objective == pytest.approx(expected, rel=1e-6)
        assert ran.called


@pytest.mark.parametrize("k", [2, 3])
def test_the_gap_from_a_sample_bounds_the_distance_to_the_optimum(k):
    X, y = blobs(0, 20_000, 4, k, distance=1)
    X *= [1, 1e2, 1e3, 1e4]
    best = solve.solve(X, y, np.ones(len(y)), Penalty.of(1), tol=1e-12)
    point = best.likelihood.at(best.point.theta * 1.001)
    excess, gap = point.value - best.point.value, dual_bound.on_a_sample(best.likelihood, point, 1.0)
    assert 0 < excess <= gap < 100 * excess < best.likelihood.gap(point, 0)


@pytest.mark.parametrize("n_rows", [150, 1e9])
@pytest.mark.parametrize(
    ("name", "order", "method"),
    [
        ("diagonal", 0, "_diagonal"),
        ("head", 5, "_diagonal"),
        ("pooled", 31, "_pooled"),
        ("by class", 31, "_by_class"),
        ("whole", 93, "_whole"),
    ],
)
def test_each_preconditioner_reaches_the_optimum(name, order, method, n_rows, monkeypatch):
    X, y = blobs(1, 600, 30, 3)
    expected = fitted(X, y).objective
    monkeypatch.setattr(preconditioner, "kinds", lambda *_: [Kind(name, order, 1e5, 0, n_rows)])
    with spy(Preconditioner, method) as ran:
        assert fitted(X, y).objective == pytest.approx(expected, rel=1e-6)
    assert ran.called


@pytest.mark.parametrize("k", [3, 40])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_float32_passes_are_certified_in_float64(k, has_intercept, monkeypatch):
    X, y = blobs(5, 1200, 25, k)
    model, weights = LogisticRegression(fit_intercept=has_intercept), np.linspace(0.1, 3, 1200) * (1 + y)
    expected = model.fit(X, y, weights).convergence_.objective
    monkeypatch.setattr(costs, "single_precision_pays", lambda *_: True)
    with spy(Likelihood, "_pass") as ran:
        ending = model.fit(X, y, weights).convergence_
    precisions = [call.args[2] for call in ran.call_args_list]
    assert precisions.count(np.float32) > len(precisions) / 2 and precisions[-1] == np.float64
    losses = -model.predict_log_proba(X)[np.arange(1200), y]
    assert ending.objective == pytest.approx(weights @ losses + np.sum(model.coef_**2) / 2, rel=1e-12)
    assert ending.converged and ending.objective == pytest.approx(expected, rel=1e-6)


def test_many_classes_keep_no_probabilities_until_asked(monkeypatch):
    monkeypatch.setattr(costs, "single_precision_pays", lambda *_: True)
    X, y = blobs(6, 400, 5, 40)
    likelihood = Likelihood(Design.of(X).centred(), y, 1.0 + y, 40, Penalty(0, 1))
    quick, passed = likelihood.at_null_model(), likelihood.at(likelihood.null_model())
    assert callable(passed.kept)
    for name in "value", "gradient", "curvatures", "class_curvatures", "fitted":
        np.testing.assert_allclose(getattr(quick, name), getattr(passed, name), atol=1e-9)
    np.testing.assert_allclose(passed.probabilities()[0], likelihood.totals / likelihood.totals.sum())


@pytest.mark.parametrize("k", [2, 3])
def test_a_path_resumes_from_the_last_pass_and_reaches_each_optimum(k):
    X, y = blobs(7, 3000, 12, k)
    model, Cs = LogisticRegression(), [0.01, 1, 100]
    path = model.path(model.training_set(X, y, None), Monitor(), len(Cs))
    with spy(solve, "solve") as afresh:
        objectives = [path.solve(C).convergence_.objective for C in Cs]
    assert afresh.call_count == 1
    assert objectives == pytest.approx([fitted(X, y, C).objective for C in Cs], rel=1e-6)


@pytest.mark.filterwarnings("ignore::separatrix.exceptions.GridEdgeWarning")
@pytest.mark.parametrize(("offset", "precision"), [(0, np.float32), (1e8, np.float64)])
def test_a_search_rounds_its_folds_only_where_that_cannot_matter(offset, precision):
    X, y = blobs(8, 20_000, 25, distance=1)
    with spy(solve, "solve") as ran:
        scores = LogisticRegressionCV([0.1, 1], 2).fit(X + offset, y).cv_results_["mean_test_score"]
    assert [call.args[0].dtype for call in ran.call_args_list] == [precision, precision, np.float64]
    exact = LogisticRegressionCV([0.1, 1], 2, tol=9e-7).fit(X, y)
    assert scores == pytest.approx(exact.cv_results_["mean_test_score"], abs=2e-4)


def test_tiny_data_takes_newtons_steps_to_many_more_digits():
    with spy(Preconditioner, "_whole") as ran:
        ending = fitted(*blobs(2, 60, 3))
    assert ran.call_count == ending.n_iter and ending.relative_gap < 1e-12


def test_text_takes_coordinate_ascent_and_amounts_beside_flags_do_not():
    X, y = text(0, 1200, 1500)
    with spy(coordinates, "approach") as ran:
        fitted(sparse.hstack([1e3 * blobs(0, 1200, 3)[0], X], "csr"), y)
        assert not ran.called
        fitted(X, y)
        assert ran.called


def test_an_unpenalised_fit_is_certified_by_newtons_step():
    with spy(dual_bound, "after_newton_step") as ran:
        assert fitted(*blobs(3, 200, 3), np.inf).measure == "gap"
    assert ran.called


@pytest.mark.parametrize("C", [1, np.inf])
def test_fill_values_and_near_repeats_take_their_routes_and_clean_data_neither(C):
    X, y = blobs(4, 300, 2)
    with spy(Fills, "minimise") as fills, spy(solve, "unmixed") as differences:
        fitted(X, y, C)
        assert not fills.called and not differences.called
        fitted(np.c_[1e11 * X[:, 0], 1e11 * X[:, 0] + 10 * X[:, 1]], y, C)
        assert differences.called
        X[0, 0] = 1e20
        fitted(X, y, C)
        assert fills.called

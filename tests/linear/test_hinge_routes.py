"""Each of the linear SVM's solvers and reductions, forced to do the job alone, and the choice among them."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from linear.oracles import blobs, hinge_objective, svm_by_interior_point, text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from separatrix import LinearSVC
from separatrix.matrix import design
from separatrix.matrix.design import Design
from separatrix.solvers import costs
from separatrix.solvers.hinge import coordinate_loops, coordinates, newton_passes, plan
from separatrix.solvers.hinge.problem import Problem
from separatrix.solvers.penalty import Penalty

LOSSES = {"hinge": 1, "squared_hinge": 2}


def objective(model, X, y, prices):
    return hinge_objective(model.coef_[0], model.intercept_[0], X, y, prices, LOSSES[model.loss])


@pytest.fixture
def force(monkeypatch):
    """Make one solver the whole plan."""

    def only(solver):
        improve = Mock(wraps=solver.improve)
        monkeypatch.setattr(plan, "PLAN", [plan.Solver(lambda _: True, improve)])
        return improve

    return only


@pytest.fixture
def spy(monkeypatch):
    def on(module, name):
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
        return getattr(module, name)

    return on


@pytest.fixture(
    params=[
        "as planned",
        "Newton compiled",
        "Newton in Python",
        "Newton by CG",
        "COORDINATES",
        "ROW_SPACE",
        "PRINCIPAL_AXES",
    ]
)
def route(request, monkeypatch, force, spy):
    """Something that is called only if the route is taken."""
    name = request.param
    monkeypatch.setattr(
        costs, "newton_is_compiled", lambda _: name not in ("Newton in Python", "Newton by CG")
    )
    if name == "as planned":
        return spy(plan, "follow")
    if name == "COORDINATES":
        monkeypatch.setattr(coordinates, "budget", lambda _: 1e6)
    if name == "Newton by CG":
        monkeypatch.setattr(costs, "LARGEST_FACTORISED", 0)
    forced = force(getattr(plan, name, plan.NEWTON))
    called = {"Newton in Python": "_gram_changes", "Newton by CG": "conjugate_gradients"}
    return spy(newton_passes, called[name]) if name in called else forced


@pytest.mark.parametrize("seed", range(24))
def test_every_solver_agrees_with_an_interior_point_method(seed, route):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([8, 40, 120]), rng.choice([1, 5, 60])
    X, y = blobs(seed, n, d, density=rng.choice([0.3, 1]))
    C, loss = rng.choice([1e-3, 0.1, 10]), str(rng.choice(list(LOSSES)))
    weights, has_intercept = rng.uniform(0.2, 3, n), seed % 4 > 0
    model = LinearSVC(C, loss, fit_intercept=has_intercept)
    model.fit(sparse.csr_matrix(X) if seed % 3 == 0 else X, y, weights)
    assert route.called
    w, _, optimum = svm_by_interior_point(X, y, C * weights, LOSSES[loss], has_intercept)
    assert_allclose([objective(model, X, y, C * weights), model.convergence_.objective], optimum, rtol=1e-6)
    assert model.convergence_.objective - model.convergence_.gap <= optimum * (1 + 1e-8)
    assert_allclose(model.coef_[0], w, atol=1e-3 * np.sqrt(optimum))


def test_newton_shares_its_passes_among_threads(force, spy):
    X, y = blobs(0, 30_000, 60)
    best = LinearSVC(tol=1e-6).fit(X, y).convergence_.objective
    force(plan.NEWTON)
    moves = spy(newton_passes, "move_rows")
    one, two = (LinearSVC(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert len({call.args[-2:] for call in moves.call_args_list}) > 1
    assert_array_equal(one.coef_, two.coef_)
    assert_allclose(objective(two, X, y, 1), best, rtol=1.01e-4)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("C", "loss"), [(1, "hinge"), (100, "hinge"), (10, "squared_hinge"), (np.inf, "hinge")]
)
def test_newton_with_shrinking_from_a_rough_start(C, loss, storage, monkeypatch, force, spy):
    X, y = blobs(0, 3000, 20, distance=9 if np.inf == C else 3)
    best = LinearSVC(C, loss, tol=1e-7).fit(X, y).convergence_.objective
    force(plan.NEWTON)
    monkeypatch.setattr(costs, "newton_is_compiled", lambda _: False)
    monkeypatch.setattr(costs, "newton_is_heavy", lambda _: True)
    start, shrinking = spy(coordinates, "rough_start"), spy(design, "multiply_chosen")
    model = LinearSVC(C, loss).fit(storage(X), y)
    assert start.called
    assert shrinking.called
    assert_allclose(model.kkt(X, y).primal, best, rtol=1.01e-4)


def test_the_shards_of_a_rough_start_give_the_same_fit_on_any_number_of_threads(monkeypatch, force, spy):
    X, y = blobs(0, 22_000, 200)
    monkeypatch.setattr(costs, "rows_beyond_cache", lambda _: 0)
    force(plan.NEWTON)
    start = spy(coordinates, "rough_start")
    one, two = (LinearSVC(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert start.called
    assert_array_equal(one.coef_, two.coef_)


@pytest.mark.parametrize(
    ("C", "unit", "last"), [(0.01, 1, np.float32), (1, 1e4, np.float64), (1, 1e25, np.float64)]
)
def test_newton_keeps_a_large_hessian_in_float32_while_that_is_accurate(
    C, unit, last, monkeypatch, force, spy
):
    X, y = blobs(0, 600, 410, distance=1)
    X[:, 0] *= unit
    force(plan.NEWTON)
    directions = spy(newton_passes, "newton_direction")
    single = LinearSVC(C).fit(X, y).convergence_
    assert directions.call_args.args[0].dtype == last
    monkeypatch.setattr(costs, "SINGLE_ORDER", 1000)
    assert single.converged
    assert_allclose(single.objective, LinearSVC(C).fit(X, y).convergence_.objective, rtol=1.01e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_coordinate_descent_on_rows_scored_eight_at_a_time(loss, monkeypatch, force):
    X, y = blobs(0, 501, 70)
    force(plan.COORDINATES)
    monkeypatch.setattr(coordinates, "budget", lambda _: 1e4)
    plain = LinearSVC(0.05, loss).fit(X, y)
    monkeypatch.setattr(costs, "rows_beyond_cache", lambda _: 0)
    model = LinearSVC(0.05, loss).fit(X, y)
    assert not np.array_equal(model.coef_, plain.coef_)
    assert_allclose(objective(model, X, y, 0.05), objective(plain, X, y, 0.05), rtol=1.01e-4)


@pytest.mark.parametrize("C", [0.01, 10])
def test_smo_on_the_gram_matrix(C, force):
    X, y = blobs(0, 60, 500)
    improve = force(plan.GRAM_SMO)
    model = LinearSVC(C).fit(X, y)
    assert improve.called
    assert_allclose(objective(model, X, y, C), svm_by_interior_point(X, y, C)[2], rtol=1.01e-4)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_screening_never_solves_on_every_row(storage, force):
    X, y = blobs(2, 40_000, 3, density=0.7)
    force(plan.NEWTON)
    best = LinearSVC(tol=1e-6).fit(X, y).convergence_.objective
    inner = Mock(wraps=plan.NEWTON.improve)
    force(plan.SCREENING._replace(improve=lambda *given: plan.screening.improve(inner, *given)))
    assert_allclose(objective(LinearSVC().fit(storage(X), y), X, y, 1), best, rtol=1.01e-4)
    assert max(len(call.args[0].signs) for call in inner.call_args_list) < len(y) / 2


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_common_words_and_amounts_do_not_hold_up_coordinate_descent(loss, is_sparse, monkeypatch, force, spy):
    X, y = text(8, 600, 1500)
    rng = np.random.default_rng(0)
    X = sparse.hstack(
        [X, rng.poisson(rng.lognormal(2, 1, (600, 1)), (600, 5)), rng.normal(5e4, 2e4, (600, 1))]
    )
    X = X.tocsr() if is_sparse else X.toarray()
    force(plan.ROW_SPACE)
    optimum = LinearSVC(10, loss, tol=1e-6).fit(X, y).convergence_.objective
    monkeypatch.setattr(coordinates, "budget", lambda _: 1000)
    force(plan.COORDINATES)
    preconditioning = spy(coordinate_loops, "column_masses")
    assert_allclose(objective(LinearSVC(10, loss).fit(X, y), X, y, 10), optimum, rtol=1.01e-4)
    assert preconditioning.called


def problem_of(X, y, C):
    return Problem(Design.of(X), 2.0 * y - 1, np.ones(len(y)), C)


@pytest.mark.parametrize(
    ("first", "make", "C"),
    [
        (plan.GRAM_SMO, lambda: blobs(0, 70, 2000), 1),
        (plan.SCREENING, lambda: blobs(0, 100_000, 3), 1),
        (plan.COORDINATES, lambda: text(0, 4000, 10_000), 1),
        (plan.COORDINATES, lambda: blobs(0, 5000, 300), 1e-3),
        (plan.NEWTON, lambda: blobs(0, 5000, 30), 100),
    ],
)
def test_the_solver_that_goes_first(first, make, C):
    problem = problem_of(*make(), C)
    assert next(each for each in plan.PLAN if each.suits(problem)) is first


def test_nothing_that_needs_the_ridge_takes_another_penalty():
    problem = problem_of(*blobs(0, 70, 2000), 1)
    assert plan.ROW_SPACE.suits(problem)
    problem = replace(problem, penalty=Penalty(l1=1, l2=0))
    assert not any(each.suits(problem) for each in plan.PLAN)

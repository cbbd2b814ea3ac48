from dataclasses import replace

import numpy as np
import pytest
from files.model_kinds import FOLDER, FRAME, LABELS, SPARSE
from files.tickets import tickets
from numpy.testing import assert_allclose, assert_array_equal

import separatrix as sx
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model


@pytest.mark.parametrize(
    "estimator",
    [sx.LogisticRegression(), sx.LinearDiscriminantAnalysis(), sx.SVC(kernel="linear", probability=True)],
    ids=repr,
)
def test_a_linear_models_effects_sum_to_the_score_less_the_average(estimator):
    frame, new = tickets(), tickets(seed=1)
    model = Model.fit(estimator, as_table(frame))
    every, first = model.reasons(new, 100), model.reasons(new, 2)
    moved = model.decision_function(new) - model.decision_function(frame).mean()
    assert every.is_exact
    assert_allclose(every.effects.sum(axis=1), moved, atol=1e-8)
    assert (np.diff(np.abs(every.effects)) <= 0).all()
    assert_array_equal(first.effects, every.effects[:, :2])


@pytest.mark.parametrize("estimator", [sx.LinearSVC(), sx.LogisticRegression()], ids=repr)
@pytest.mark.parametrize("X", [FRAME, SPARSE], ids=["frame", "sparse"])
def test_with_many_classes_the_predicted_ones_score_is_explained(estimator, X):
    model = Model.fit(estimator, as_table(X, LABELS))
    scores = model.decision_function(X)
    scores -= scores.mean(axis=1, keepdims=True) * hasattr(estimator, "predict_proba")
    moved = (scores - scores.mean(axis=0))[np.arange(36), scores.argmax(axis=1)]
    assert_allclose(model.reasons(X, 9).effects.sum(axis=1), moved, atol=1e-9)


def test_reasons_start_with_the_column_and_give_the_rows_value():
    model = Model.fit(sx.LogisticRegression(), as_table(tickets()))
    row = tickets(1).assign(age=np.nan, note="A refund!", plan="home")
    found = {text.split(" (")[0]: text for text in model.reasons(row, 100).texts.row(0) if text}
    assert {"age is missing", "plan = home", "note: refund", "note: parcel is absent"} <= found.keys()
    assert "(-" in found["note: refund"]  # Billing is the first class.


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_kernels_estimates_are_exact_where_it_is_really_linear(n_classes):
    table, new = as_table(tickets(90, n_classes)), tickets(20, n_classes, seed=1)
    linear = Model.fit(sx.SVC(kernel="linear", tol=1e-9), table).reasons(new, 4)
    with pytest.warns(UserWarning, match="estimates"):
        found = Model.fit(sx.SVC(kernel="poly", degree=1, gamma=1, tol=1e-9), table).reasons(new, 4)
    assert not found.is_exact
    assert_allclose(found.effects, linear.effects, atol=1e-3)


def test_an_older_model_says_where_its_reasons_start():
    model = sx.load(FOLDER / "logistic.model")
    with pytest.warns(UserWarning, match="no record of its average row"):
        found = model.reasons(FRAME, 2)
    usual = model.prepared(model.preparation.fill[None])[0]
    assert_array_equal(found.effects, replace(model, average=usual).reasons(FRAME, 2).effects)

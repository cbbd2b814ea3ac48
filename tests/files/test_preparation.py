import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from separatrix import LeastSquaresClassifier
from separatrix.preparation.encoding import Preparation
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model


@pytest.fixture
def frame():
    colours = ["red", "green", "red", None, "blue", "pink"]
    return pd.DataFrame(
        {"size": [1, 2, None, 9, 4, 1e3], "vote": list("yny?yn"), "colour": colours, "y": list("ababab")}
    )


@pytest.mark.parametrize("n_rows", [7, 8, 60_000])
def test_numbers_are_filled_with_the_median_and_standardised(n_rows):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(n_rows, 4)) * [1, 1e-6, 1, 0] + [0, 0, 1.7e9, 0.1]
    X[rng.integers(n_rows, size=5), rng.integers(4, size=5)] = np.nan
    table = as_table(X, np.arange(n_rows) % 2)
    expected = StandardScaler().fit_transform(
        SimpleImputer(strategy="median").fit_transform(X - [0, 0, 1.7e9, 0.1])
    )
    assert_allclose(Preparation.fit(X, table.schema).transform(X), expected, atol=1e-6)


def test_only_the_given_rows_are_learnt_from(frame):
    table = as_table(frame)
    preparation = Preparation.fit(table.X[:5], table.schema, scale=False)
    assert preparation.names(table.schema) == ["size", "vote=y", "colour=blue", "colour=green", "colour=red"]
    expected = [[3, 1, 0, 0, 1], [9, 1, 0, 0, 1], [4, 1, 1, 0, 0], [1e3, 0, 0, 0, 1]]  # Pink is unseen.
    assert_array_equal(preparation.transform(table.X[2:]), expected)


def test_a_reference_level_leaves_no_collinear_columns(frame):
    table = as_table(frame)
    preparation = Preparation.fit(table.X, table.schema, reference=True)
    assert preparation.names(table.schema)[2:] == ["colour=green", "colour=pink", "colour=red"]
    assert np.linalg.matrix_rank(np.c_[np.ones(6), preparation.transform(table.X)[:, 2:]]) == 4


def test_a_subset_with_no_values_in_a_column_still_prepares(frame):
    table = as_table(frame)
    assert_array_equal(Preparation.fit(table.X[3:4], table.schema).transform(table.X)[:, 1:], 0)


def test_many_levels_give_sparse_rows():
    codes = np.arange(1000) % 200
    table = as_table(pd.DataFrame({"town": [f"t{code:03}" for code in codes]}), codes % 2)
    X = Preparation.fit(table.X, table.schema).transform(table.X)
    assert sparse.issparse(X)
    assert_array_equal(X.toarray(), np.eye(200)[codes])


def test_sparse_rows_are_scaled_and_stay_sparse():
    X = sparse.random(50, 8, 0.2, "csr", rng=0)
    table = as_table(X, np.arange(50) % 2)
    scaled = Preparation.fit(table.X, table.schema).transform(table.X)
    assert_allclose(scaled.toarray(), StandardScaler(with_mean=False).fit_transform(X).toarray())


def test_a_model_matches_a_frame_by_name_and_warns_of_unseen_levels(frame):
    table = as_table(frame)
    model = Model.fit(LeastSquaresClassifier(), table)
    shuffled = frame[["colour", "vote", "size"]].rename(columns=str.upper)
    assert_array_equal(model.decision_function(shuffled), model.decision_function(table))
    with pytest.warns(UserWarning, match="unseen level in column 'colour'.*'mauve'"):
        scores = model.decision_function(frame.assign(colour="mauve"))
    assert_array_equal(scores, model.decision_function(frame.assign(colour="red")))
    with pytest.raises(ValueError, match="lacks: 'vote'"):
        model.predict(frame.drop(columns="vote"))

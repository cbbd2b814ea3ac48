"""What the commands say of a table whose rows have counts or weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import separatrix as sx


@pytest.fixture
def counted(iris):
    rows = iris[50:].assign(n=np.random.default_rng(0).integers(0, 9, 100))[["sepal_width", "n", "species"]]
    rows.to_csv("counted.csv", index=False)
    return rows


def test_predict_scores_counted_rows_as_it_would_their_copies(counted, run, report):
    counted.loc[counted.index.repeat(counted["n"])].drop(columns="n").to_csv("copies.csv", index=False)
    run("fit counted.csv --method logistic --counts n -o m")
    short, long = report("predict m counted.csv"), report("predict m copies.csv")
    assert len(short["predictions"]) == 100
    assert "no column 'n'" in long["notes"][0]
    for name in ("labelled_rows", "accuracy", "confusion", "auc", "pr_auc", "log_loss", "brier"):
        assert_allclose(short[name], long[name])


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_predict_weighs_its_figures_on_any_scale(counted, run, report, unit):
    counted.assign(n=counted["n"] * unit).to_csv("weighed.csv", index=False)
    run("fit weighed.csv --method logistic --weights n -o m")
    found, y, weights = report("predict m weighed.csv --probabilities"), counted["species"], counted["n"]
    rows = pd.DataFrame(found["predictions"])
    chances = rows["probability_virginica"]
    assert_allclose(found["accuracy"], metrics.accuracy_score(y, rows["prediction"], sample_weight=weights))
    assert_allclose(found["auc"], metrics.roc_auc_score(y, chances, sample_weight=weights))
    assert_allclose(found["log_loss"], metrics.log_loss(y, chances, sample_weight=weights))
    assert abs(np.sum(found["confusion"]) - np.count_nonzero(weights)) <= 2


def test_rows_and_gaps_are_counted_where_weights_stand_for_copies(counted, run, monkeypatch):
    monkeypatch.setattr("separatrix.preparation.roles.MOST_COPIES", 50)
    counted.loc[:59, "sepal_width"] = np.nan
    counted.to_csv("gaps.csv", index=False)
    result = run("compare gaps.csv --methods fisher --folds 2 --counts n")
    assert f"cross-validation on {counted['n'].sum()} rows" in result.stdout
    assert f"Filled {counted['n'][:10].sum()} missing" in result.stderr


def test_importances_count_new_rows_as_the_model_did(counted, run):
    run("fit counted.csv --method fisher --counts n -o m")
    model, table = sx.load("m"), sx.read_table("counted.csv", counts="n")
    assert_allclose(sx.importances(model, counted).losses, sx.importances(model, table).losses)

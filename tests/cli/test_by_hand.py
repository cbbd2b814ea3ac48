"""What a statistician or a teacher checks against a book, or a calculation by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.multivariate.cancorr import CanCorr
from statsmodels.multivariate.manova import MANOVA

import separatrix as sx


def test_fishers_write_up_on_iris(run, report, iris):
    run("fit iris.csv --method fisher -o m")
    found = report("summary m")
    figures, groups = found["discriminants"], iris.groupby("species")
    assert figures["eigenvalue"] == pytest.approx([32.1919, 0.2854], abs=1e-4)
    assert figures["wilks_lambda"] == pytest.approx([0.0234, 0.7780], abs=1e-4)
    assert (figures["F"][0], figures["df1"][0], figures["df2"][0]) == pytest.approx(
        (199.145, 8, 288), abs=1e-3
    )
    assert found["class_means"] == pytest.approx(groups.mean().to_numpy())
    X = iris.drop(columns="species")
    scores = pd.DataFrame(sx.load("m").discriminant_scores(iris))
    within = [each - each.groupby(iris.species).transform("mean") for each in (X, scores)]
    assert found["loadings"] == pytest.approx(np.corrcoef(np.hstack(within).T)[4:, :4])
    assert np.ptp(X.to_numpy() @ np.transpose(found["directions"]) - scores, axis=0).max() < 1e-9
    assert "0.0234386" in run("summary m").stdout


@pytest.mark.parametrize("is_offset", [False, True])
def test_wilks_tests_agree_with_statsmodels_beside_redundant_columns(is_offset):
    r, y = np.random.default_rng(0), np.arange(80) % 4
    X = r.normal(size=(80, 5)) + 0.3 * y[:, None] * r.normal(size=5)
    expected = CanCorr(X, np.eye(4)[y, 1:])
    given = np.c_[X, X[:, 0] - X[:, 1], np.ones(80)]
    given[:, 2] += 1e6 * given[:, 3] * is_offset
    found = sx.LinearDiscriminantAnalysis().fit(given, y).canonical_
    assert found.correlations == pytest.approx(expected.cancorr)
    tests = expected.corr_test().stats.astype(float)
    assert found.tests()["wilks_lambda"] == pytest.approx(tests["Wilks' lambda"].to_numpy())
    overall = MANOVA(X, np.eye(4)[y]).mv_test([("classes", np.diff(np.eye(4), axis=0))])["classes"]["stat"]
    assert found.tests()["p_value"][0] == pytest.approx(overall.loc["Wilks' lambda", "Pr > F"])
    assert abs(found.loadings).max() <= 1


def test_wilks_test_is_withheld_where_it_would_be_wrong(run, report, iris):
    iris.assign(sepal_width=iris.sepal_width.where(iris.index % 9 > 0)).to_csv("gaps.csv", index=False)
    for line, cause in ("gaps.csv", "filled"), ('iris.csv --class-weight {"setosa":2}', "not counts"):
        run(f"fit {line} --method fisher -o m")
        found = report("summary m")
        assert found["discriminants"]["p_value"] == [None, None] and cause in found["notes"][0]


def test_a_small_svm_lists_its_support_vectors(run, report):
    Path("t.csv").write_text("a,b,y\n0,0,no\n-1,-1,no\n2,2,yes\n4,3,yes\n")
    for method in "linear-svm", "svm --kernel linear":
        run(f"fit t.csv --method {method} --C 10 --textbook -o m")
        found = report("summary m")
        assert found["weights"][0] == pytest.approx([0.5, 0.5], abs=1e-3)
        assert [(each["row"], each["kind"]) for each in found["support"]] == [
            (1, "on the margin"),
            (3, "on the margin"),
        ]
        assert [each["alpha"] for each in found["support"]] == pytest.approx([0.25, 0.25], abs=1e-3)
    run("fit iris.csv -o m")
    assert "versicolor against virginica" in run("summary m").stdout


def test_the_textbook_perceptron_takes_the_steps_of_one_by_hand(run, report):
    rows, signs, a = np.array([[1, 1, 5], [1, 2, 1], [1, 4, 4], [1, 6, 2]]), [-1, -1, 1, 1], np.zeros(3)
    pd.DataFrame({"a": rows[:, 1], "b": rows[:, 2], "y": signs}).to_csv("t.csv", index=False)
    while (signs * (rows @ a) <= 0).any():
        for y, z in zip(rows, signs, strict=True):
            a = a + z * y * (z * (a @ y) <= 0)
    run("fit t.csv --method perceptron --textbook -o m")
    found = report("summary m")
    assert [*found["intercepts"], *found["weights"][0]] == a.tolist()
    assert "Leave out --scale" in run("trace t.csv --textbook --scale -o t.html", status=1).stderr


@pytest.mark.filterwarnings("default")
def test_the_trace_explains_its_steps(run):
    terminal = run("trace iris.csv --method perceptron --drop 1 --drop 2 -o t.html").stdout
    page = Path("t.html").read_text()
    assert "passes over all the rows" in terminal and "passes over all the rows" in page
    assert "between passes" in page and "the weights that the fit kept" in page
    assert "separability(X, y)" not in page and "separatrix separable" in page
    Path("xor.csv").write_text("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    run("trace xor.csv --method ho-kashyap -o t.html")
    assert "which leave 4 rows wrong" in Path("t.html").read_text()
    run("trace iris.csv --method ho-kashyap -o t.html")
    assert "desired margin b raised by this step" in Path("t.html").read_text()


@pytest.mark.parametrize("method", ["logistic --C inf", "fisher", "svm"])
def test_summary_writes_its_tables(run, iris, method):
    iris[50:].rename(columns={"sepal_length": "=1+1"}).to_csv("t.csv", index=False)
    run(f"fit t.csv --method {method} -o m")
    for ending in "csv", "md", "xlsx":
        run(f"summary m -o s.{ending}")
    found = pd.read_csv("s.csv")
    if method == "svm":
        assert list(found) == ["row", "label", "alpha", "slack", "kind"]
    else:
        assert found.term[1] == "'=1+1"
    if method.startswith("logistic"):
        expected = sx.load("m").summary()
        assert found.odds_ratio_high.to_numpy() == pytest.approx(expected.odds_ratio_upper[0])
        assert found.standard_error.to_numpy() == pytest.approx(expected.std_error[0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_perceptron_is_not_said_to_have_a_penalty(run):
    assert "Method: perceptron\n" in run("fit iris.csv --method perceptron --set max_iter=2 -o m").stdout


def test_a_start_that_separates_is_kept(run):
    Path("and.csv").write_text("p,q,y\n0,0,0\n0,1,0\n1,0,0\n1,1,1\n")
    run("fit and.csv --method perceptron --textbook --set start=-1.5,1,1 -o m")
    estimator = sx.load("m").estimator
    assert [*estimator.intercept_, *estimator.coef_[0]] == [-1.5, 1, 1]

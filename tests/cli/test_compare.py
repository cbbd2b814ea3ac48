import numpy as np
import pandas as pd
import pytest


def test_the_published_voting_table(run, report, votes):
    line = "compare --methods logistic --C inf --folds", votes.with_name("votes_folds.csv"), votes
    found = report(*line)
    assert found["classes"] == ["democrat", "republican"]
    assert found["methods"]["logistic"]["confusion_whole"] == [[260, 7], [5, 163]]
    assert found["methods"]["logistic"]["confusion_cv"] == [[258, 9], [9, 159]]
    result = run(*line)
    assert "democrat 260 7 republican 5 163" in " ".join(result.stdout.split())
    assert "democrat 258 9 republican 9 159" in " ".join(result.stdout.split())
    assert "Filled 392" in result.stderr


def test_the_winner_is_saved(report):
    found = report("compare iris.csv --methods fisher,perceptron --folds 3 --repeats 2 -o best.model")
    assert np.sum(found["methods"]["fisher"]["confusion_cv"]) == 300
    assert report("summary best.model")["method"] == found["best"]


def test_a_group_column_is_kept_together_and_not_learnt_from(run, report, iris):
    iris.insert(0, "plant", [f"p{row // 5}" for row in range(150)])
    iris.to_csv("grouped.csv", index=False)
    found = report("compare grouped.csv --methods fisher --group Plant --folds 5")
    assert "plant" not in found["columns"]
    assert "31 folds of 30 groups" in run("compare grouped.csv --group plant --folds 31", status=1).stderr
    iris.loc[3, "plant"] = ""
    iris.to_csv("grouped.csv", index=False)
    assert "Row 5 has no value" in run("compare grouped.csv --group plant", status=1).stderr


def test_folds_may_count_from_one_in_any_order(report):
    folds = pd.DataFrame({"row": np.arange(150), "fold": np.arange(150) % 4})
    folds.to_csv("zero.csv", index=False)
    folds.assign(row=folds.row + 1)[::-1].to_csv("one.csv", index=False, sep=";")
    zero, one = (report(f"compare iris.csv --methods fisher --folds {name}.csv") for name in ("zero", "one"))
    assert zero["methods"]["fisher"]["fold_accuracies"] == one["methods"]["fisher"]["fold_accuracies"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (range(149), "no fold for row 149"),
        ([*range(150), 7], "row 7 of the data more"),
        (range(2, 152), "no row 150"),
    ],
)
def test_faulty_folds_are_named(run, rows, message):
    pd.DataFrame({"row": rows, "fold": np.array(rows) % 3}).to_csv("folds.csv", index=False)
    assert message in run("compare iris.csv --folds folds.csv", status=1).stderr


@pytest.mark.parametrize("method", ["svm", "linear-svm", "logistic"])
def test_C_auto_fits_the_best_setting(report, method):
    found = report(f"fit iris.csv --method {method} --C auto -o model")
    assert found["search"]["accuracy"] > 0.9
    assert found["search"]["best"].items() <= report("summary model")["parameters"].items()


def test_C_auto_keeps_a_given_gamma_and_needs_a_C(run, report):
    assert report("fit iris.csv --C auto --gamma 0.5 -o model")["gamma"] == 0.5
    assert "has no C" in run("fit iris.csv --method fisher --C auto -o model", status=1).stderr


def test_a_refused_hard_margin_names_rows_of_the_file(run, iris):
    twins = iris[:100].copy()
    twins.iloc[97, :4] = twins.iloc[20, :4]
    twins.to_csv("twins.csv", index=False)
    line = "twins.csv --C inf"
    assert "1 x row 22 = 1 x row 99" in run(f"fit {line} -o model", status=1).stderr
    assert "1 x row 22 = 1 x row 99" in run(f"compare {line} --methods svm,fisher").stdout

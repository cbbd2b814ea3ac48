"""Time, test sets, weights and counts; and the columns that matter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from selection.tables import frame, people, rare, rng
from sklearn import metrics
from sklearn.pipeline import make_pipeline

import separatrix as sx
from separatrix.preparation import roles
from separatrix.preparation.roles import Roles, table_with
from separatrix.selection.folds import folds_for


def test_folds_in_time_train_only_on_earlier_rows_of_other_groups():
    X, y = rare(300, 0, share=0.3)
    times = rng(0).integers(0, 40, 300)
    groups = (times + rng(1).integers(0, 3, 300)) // 2
    splits = folds_for(table_with(X, y, Roles(groups, times)), 5).splits
    assert len(splits) == 5
    for train, test in splits:
        assert times[train].max() < times[test].min()
        assert not np.isin(groups[test], groups[train]).any()
    assert np.bincount(np.concatenate([test for _, test in splits])).max() == 1


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%Y-%m", "%b %Y", "%Y%m%d", "%Y-W%W", "%Y-%m-%d %H:%M", "%YQ", "%m.%Y", "W%W %Y"]
)
def test_times_keep_their_order_however_they_are_written(form):
    days = pd.Timestamp("2022-01-15") + pd.to_timedelta(rng(0).permutation(30) * 40, "D")
    texts = days.to_period("Q").astype(str) if form == "%YQ" else days.strftime(form)
    table = table_with(
        frame(rng(0).normal(size=(30, 2)), when=texts, y=[0, 1] * 15), None, Roles(time="when")
    )
    assert (np.diff(table.times[np.argsort(days)]) >= 0).all()
    assert len(set(table.times)) == len(set(texts))


def test_a_date_in_digits_with_its_year_last_is_no_number():
    rows = frame(rng(0).normal(size=(4, 2)), when=[15112021, 3012022, 28022021, 1062023], y=[0, 1] * 2)
    with pytest.raises(ValueError, match="year first"):
        table_with(rows, None, Roles(time="when"))


def test_time_shows_that_a_drifting_signal_is_worthless():
    """Each week has its own label and its own place, so shuffled folds recognise the week."""
    r, week = rng(0), np.repeat(np.arange(60), 6)
    X, y = r.normal(size=(60, 5))[week] + 0.1 * r.normal(size=(360, 5)), r.integers(0, 2, 60)[week]
    options = {"methods": "svm", "folds": 3, "C": 3}
    assert sx.compare(X, y, **options).methods["svm"].accuracy > 0.9
    days = np.datetime64("2024-01-01") + 7 * week
    result = sx.compare(
        frame(X, y=y, day=days.astype(str)).sample(frac=1, random_state=0), time="day", **options
    )
    assert not result.beats_baseline("svm")
    assert len(result.actual) == len(result.methods["svm"].scores) == 240


def test_customers_who_stay_through_time_are_kept_unless_named():
    table = people(30, "customer_id", 300).assign(month=np.tile(np.arange(10), 30))
    assert "scored as known" in " ".join(sx.compare(table, methods="fisher", time="month", folds=3).notes)
    with pytest.raises(ValueError, match="groups last through"):
        sx.compare(table, methods="fisher", time="month", groups="customer_id", folds=3)


def test_a_test_set_is_scored_by_the_fit_to_all_rows():
    (X, y), (X_test, y_test) = rare(400, 0, share=0.15), rare(300, 1, share=0.15)
    test = frame(X_test, y=y_test).iloc[:, ::-1]
    result = sx.compare(frame(X, y=y), methods="fisher,logistic", test=test, metric="pr-auc")
    best = result.methods[result.best]
    assert best.score == pytest.approx(
        metrics.average_precision_score(y_test, result.model.decision_function(test))
    )
    assert_array_equal(best.confusion_cv, metrics.confusion_matrix(y_test, result.model.predict(test)))
    assert result.beats_baseline(result.best) and 0.02 < best.score_error < 0.12


def cells():
    """Every pattern of three ticks with each label, and how many people had it."""
    X = np.array(np.meshgrid(*[[0, 1]] * 4)).reshape(4, -1).T
    n = np.where(X[:, 0] == X[:, 3], 30, 10) + rng(0).integers(0, 8, 16)
    return frame(X[:, :3], y=X[:, 3]), n


def test_counts_are_repeated_rows():
    table, n = cells()
    counted, full = table.assign(n=n), table.loc[table.index.repeat(n)]
    one, other = sx.compare(counted, counts="n", methods="fisher"), sx.compare(full, methods="fisher")
    assert_array_equal(one.methods["fisher"].confusion_cv, other.methods["fisher"].confusion_cv)
    assert one.beats_baseline("fisher")


@pytest.mark.parametrize("most", [100_000, 50])
def test_counts_keep_their_p_values_and_weights_lose_them(monkeypatch, most):
    monkeypatch.setattr(roles, "MOST_COPIES", most)
    X, y = rare(120, 0, share=0.4)
    n, plain = rng(0).integers(0, 6, 120), sx.LogisticRegression(C=np.inf)
    expected = plain.fit(X, y, n).summary()
    counted, weighed = (sx.fit(plain, X, y, **{role: n}).summary() for role in ("counts", "weights"))
    assert_allclose(counted.std_error, expected.std_error, rtol=1e-4)
    assert_allclose(weighed.coef, expected.coef, atol=1e-4)
    assert np.isnan(weighed.std_error).all()


def test_copies_of_a_counted_row_share_a_fold_where_chance_cant_explain_them():
    X, y = rng(0).normal(size=(100, 8)), rng(1).integers(0, 2, 100)
    result = sx.compare(X, y, counts=np.full(100, 4), methods="svm", folds=3, C=30)
    assert result.methods["svm"].accuracy < 0.65


def test_weights_count_in_the_fit_and_the_score_by_their_ratios():
    X, y = rare(400, 0, share=0.3)
    weights = np.where(y, 5.0, 1.0)
    small, large = (sx.compare(X, y, weights=k * weights, methods="logistic", folds=3) for k in (1, 1000))
    outcome = small.methods["logistic"]
    assert_allclose(outcome.scores, large.methods["logistic"].scores, atol=1e-6)
    assert outcome.accuracy == pytest.approx(np.average((outcome.scores > 0) == y, weights=weights))
    assert small.positive == 0 and np.mean(outcome.scores > 0) > 0.4


@pytest.mark.parametrize(
    ("role", "value", "message"),
    [
        ("weights", -1, "Row 3 has -1"),
        ("counts", 1.5, "whole numbers"),
        ("time", np.nan, "Row 3 has no value for the time"),
    ],
)
def test_a_bad_value_is_refused_by_row(role, value, message):
    X, y = rare(60, 0, share=0.3)
    with pytest.raises(ValueError, match=message):
        sx.compare(frame(X, y=y, k=np.where(np.arange(60) == 3, value, np.arange(60))), **{role: "k"})


def test_shuffling_finds_columns_that_no_weight_shows_and_takes_a_category_whole():
    r = rng(0)
    X, kind = r.normal(size=(500, 5)), r.choice(list("pqrs"), 500)
    table = frame(X, kind=kind, y=(X[:, 0] * X[:, 1] + np.isin(kind, ["p", "s"]) > 0.5).astype(int))
    result = sx.compare(table, methods="svm", folds=3, C=3)
    found = result.importances
    assert set(np.array(found.names)[found.clear]) == {"a", "b", "kind"}
    assert "columns that matter most" in repr(result)


def test_noise_seldom_has_a_column_that_matters():
    def sentence(seed):
        X, y = rare(400, seed, shift=0, share=0.3)
        model = sx.LogisticRegression().fit(X[:200], y[:200])
        return str(sx.importances(model, X[200:], y[200:], metric="log-loss"))

    assert sum(sentence(seed).startswith("No one column") for seed in range(30)) >= 27


def test_a_frames_own_column_in_a_role_is_not_learnt_from():
    X, y = rare(200, 0, share=0.3)
    rows = frame(X, w=1.0 + 4 * y, y=y)  # As in a case-control sample, the weights give the class away.
    with pytest.warns(UserWarning, match="Left out 'w'"):
        assert sx.fit("logistic", rows, weights=rows["w"]).names() == list("abcdef")


def test_values_for_each_row_follow_the_rows_that_have_labels():
    X, y = rare(50, 0, share=0.3)
    table = table_with(frame(X, y=[None, *y[1:]]), None, Roles(time=np.arange(50)))
    assert_array_equal(table.times, np.arange(1, 50))


def test_a_frames_target_may_be_named_and_stays_boolean(tmp_path):
    X, y = rare(100, 0, shift=5, share=0.3)
    rows = frame(X, y=y == 1).iloc[:, ::-1]
    sx.save(sx.fit("logistic", rows, "y", positive=True), tmp_path / "m")
    assert_array_equal((model := sx.load(tmp_path / "m")).predict(rows), rows["y"])
    assert set(sx.importances(model, rows, "y", metric="log-loss").names[:2]) == {"a", "b"}


def test_fit_passes_on_what_the_search_found_and_takes_no_search_that_parts_groups():
    X, y = rare(200, 0, shift=3, share=0.3)
    with pytest.warns(UserWarning, match="grid's edge|share a fold") as caught:
        sx.fit("logistic", X, y, C=[1e-6, 1e-5, 1], groups=np.arange(200) // 4)
    assert len([each for each in caught if each.category is UserWarning]) == 2
    with pytest.raises(ValueError, match="tune=True"):
        sx.fit(sx.LogisticRegressionCV(), X, y, groups=np.arange(200) // 4)


@pytest.mark.parametrize("as_table", [False, True])
def test_a_counted_test_set_keeps_its_labels_and_counts_where_it_lacks_a_class(as_table):
    y = np.arange(90) % 3
    rows = frame(rng(0).normal(size=(90, 2)) + 9 * y[:, None], n=2, y=y)
    test = table_with(rows[y > 0], None, Roles(counts="n")) if as_table else rows[y > 0]
    outcome = sx.compare(rows, test=test, counts="n", methods="fisher").methods["fisher"]
    assert_array_equal(outcome.confusion_cv, np.diag([0, 60, 60]))


def test_a_test_sets_error_allows_for_its_groups():
    rows = people(60, "patient_id")
    outcome = sx.compare(rows[:300], test=rows[300:], methods="fisher").methods["fisher"]
    assert outcome.score_error > 2 * np.sqrt(outcome.accuracy * (1 - outcome.accuracy) / 300)


def test_times_that_may_be_months_or_fractions_are_refused():
    def times(*spelt):
        rows = pd.DataFrame({"x": [3.5, 1.2, 2.8, 0.1], "when": spelt, "y": list("abab")})
        return table_with(rows, None, Roles(time="when")).times

    with pytest.raises(ValueError, match="may be months, weeks or fractions"):
        times("2021.8", "2021.9", "2021.10", "2021.11")
    assert (np.diff(times("2021.08", "2021.09", "2021.1", "2021.11")) > 0).all()
    assert (np.diff(times("2021.0", "2021.25", "2021.5", "2021.75")) > 0).all()


@pytest.mark.filterwarnings("error")
def test_importances_match_the_columns_of_an_estimator_by_name():
    X = pd.DataFrame(rng(0).normal(size=(200, 2)), columns=["signal", "noise"])
    model = sx.LinearDiscriminantAnalysis().fit(X, y := X["signal"] > 0)
    assert sx.importances(model, X[["noise", "signal"]], y).names[0] == "signal"
    assert list(model.feature_names_in_) == ["signal", "noise"]
    with pytest.raises(ValueError, match="Pipeline is not a fitted estimator of separatrix"):
        sx.importances(make_pipeline(model), X, y)

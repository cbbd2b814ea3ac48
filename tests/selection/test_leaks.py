"""Rows that belong together share a fold, and no others are made to."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from selection.tables import copied, people, rare, rng
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx
from separatrix.preparation.copies import unexplained_copies
from separatrix.preparation.interpretation import as_table
from separatrix.selection.folds import assigned, folds_for
from separatrix.selection.significance import effective_rows

pytestmark = pytest.mark.filterwarnings("ignore::separatrix.GridEdgeWarning")


def is_kept_together(folds, codes):
    return not any(np.isin(codes[test], codes[train]).any() for train, test in folds.splits)


@pytest.mark.parametrize(
    ("n", "spelling"), [(16, "S{:02}".format), (6, "P-{}".format), (150, lambda i: 1000 + 7 * i)]
)
def test_subjects_stay_in_one_fold_however_many(n, spelling):
    table = people(n, "subject_id", spelling=spelling)
    folds = folds_for(as_table(table), 10)
    assert is_kept_together(folds, table.subject_id.factorize()[0])
    assert folds.n_folds == min(n, 10)


def test_a_few_subjects_are_not_learnt_from():
    assert sx.compare(people(16, "subject_id"), methods="logistic", C=1).methods["logistic"].accuracy < 0.8


def test_copies_of_a_row_are_not_learnt_by_heart():
    X, y = copied()
    result = sx.compare(X, y, methods="svm", C=30, folds=3)
    assert result.methods["svm"].accuracy < 0.65
    assert np.nanmax(result.methods["svm"].tuning.results["mean_test_score"]) < 0.65
    assert "Only 240 of the 720 rows are distinct" in repr(result)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, lambda X: np.where(X > 1, np.nan, X)])
def test_an_oversampled_class_is_found(form):
    X, y = rare(1000, 0)
    order = np.r_[np.arange(1000), rng(0).choice(np.flatnonzero(y), 900)]
    assert np.array_equal(unexplained_copies(form(X[order]), y[order]), order)


@pytest.mark.parametrize(("d", "n_levels"), [(1, 5), (1, 200), (3, 3), (6, 4), (14, 2), (2, 100)])
def test_repeats_among_discrete_columns_stay_free(d, n_levels):
    X = rng(0).integers(0, n_levels, (1000, d)).astype(float)
    assert unexplained_copies(X, (X[:, 0] >= n_levels / 2).astype(int)) is None


def test_repeats_among_columns_that_vary_together_stay_free():
    assert folds_for(sx.read_table(Path(__file__).parents[2] / "examples" / "votes.csv"), 10).groups is None
    r = rng(0)
    products = r.normal(size=(100, 6))[r.integers(0, 100, 1000)]
    assert unexplained_copies(products, r.integers(0, 2, 1000)) is None


def test_groups_identifiers_and_copies_are_joined():
    X, y = copied(120, times=2)
    given, households = np.arange(240), np.where(np.arange(240) < 60, np.arange(240) // 2, -1)
    given[100:120] = 100
    folds = folds_for(replace(as_table(X, y), identifiers={"home": households}, groups=given), 5, repeats=2)
    for codes in given, np.where(households < 0, -1 - np.arange(240), households), X @ rng(1).random(13):
        assert is_kept_together(folds, np.round(codes, 9))


def test_folds_that_are_given_are_kept_and_their_leak_is_named():
    folds = folds_for(as_table(*copied()), np.arange(720) % 3)
    assert np.array_equal(folds.splits[0][1], np.arange(0, 720, 3))
    assert "part copies" in folds.notes[0]


def test_a_rare_class_is_spread_over_mixed_groups():
    groups, labels = np.arange(600) // 10, (np.arange(600) % 60 == 9).astype(int)
    assert np.bincount(assigned(labels, 10, rng(0), groups), labels).tolist() == [1] * 10


def test_leaving_one_out_has_a_fair_baseline():
    y = np.arange(30) % 3
    result = sx.compare(rng(0).normal(size=(30, 2)), y, methods="fisher", folds=30)
    assert result.baseline.accuracy == pytest.approx(1 / 3)
    assert not result.beats_baseline("fisher")


@pytest.mark.parametrize("cv", [GroupKFold(3), 3])
def test_routed_groups_reach_the_folds(cv):
    table = people(30, "who")
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), sx.SVCCV([10], [0.5], cv))
        assert pipeline.fit(table.iloc[:, :5], table.y, groups=table.who)[-1].best_score_ < 0.8


@pytest.mark.parametrize("kind", ["code", "income", "weight"])
def test_a_number_that_each_subject_repeats_gives_the_groups(kind):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=200)
    own = {
        "code": random.integers(10_000, 100_000, 200),
        "income": random.normal(40_000 + 8_000 * labels, 8_000).astype(int),
        "weight": random.normal(70, 9, 200).round(3),
    }[kind]
    frame = pd.DataFrame({"a": random.normal(size=800), "x9": own.repeat(4), "y": labels.repeat(4)})
    table = as_table(frame.sample(frac=1, random_state=0))
    assert table.left_out == ({"x9": "identifier"} if kind == "code" else {})
    assert table.identifiers["x9"].max() + 1 == len(set(own))


def test_groups_count_for_as_many_rows_as_they_are_worth():
    """A signal within a few large sites is found, and one between sites that is only luck is not."""
    X, y = rare(600, 0, share=0.4)
    site = np.arange(600) % 12
    result = sx.compare(X, y, groups=site, methods="fisher", folds=4)
    assert result.beats_baseline("fisher") and result.methods["fisher"].score_error < 0.05
    assert sorted(result.importances.names[:2]) == ["column_1", "column_2"] and result.importances.clear[0]

    r = rng(0)
    for between in 0.1, 0.3, 3:
        draws = r.normal(size=(300, 600)) + between * r.normal(size=(300, 12))[:, site]
        errors = [each.std() / np.sqrt(effective_rows(each, site)) for each in draws]
        assert np.mean(abs(draws.mean(axis=1)) > 2.26 * np.array(errors)) < 0.07


@pytest.mark.parametrize("options", [{}, {"n_components": 40}])
def test_calibration_keeps_a_persons_rows_together(options):
    """The label can't be told for a new person, so no probability should be near 0 or 1."""
    with pytest.warns(UserWarning, match="patient_id"):
        model = sx.fit(sx.SVC(10, probability=True, random_state=0, **options), people(50, "patient_id", 300))
    chances = model.predict_proba(rng(1).normal(size=(200, 5)))[:, 1]
    assert np.mean(abs(chances - 0.5) > 0.4) < 0.05


def test_a_search_calibrates_its_best_model_by_its_groups():
    rows = people(50, "who", 300)
    search = sx.SVCCV([10], ["scale"], cv=2, probability=True, random_state=0)
    search.fit(rows.iloc[:, :5].to_numpy(), rows["y"], groups=list(rows["who"]))
    assert np.mean(abs(search.predict_proba(rng(1).normal(size=(200, 5)))[:, 1] - 0.5) > 0.4) < 0.05


def test_a_search_calibrates_by_its_groups_within_each_fold():
    rows = people(50, "who", 300)
    search = sx.SVCCV([10], ["scale"], cv=2, probability=True, random_state=0, scoring="neg_log_loss")
    search.fit(rows.iloc[:, :5].to_numpy(), rows["y"], groups=list(rows["who"]))
    assert -search.best_score_ < 0.9  # A coin scores 0.69.

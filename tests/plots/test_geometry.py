"""What is drawn is where the model says it is."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from separatrix import SVC, SVCCV, LinearDiscriminantAnalysis, LinearSVC, LogisticRegression, NuSVC, plots
from separatrix.diagnostics.kkt import KINDS
from separatrix.plots import views
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model


def drawn(ax, *gids):
    return [artist for artist in ax.get_children() if artist.get_gid() in gids]


def note(ax):
    return " ".join(drawn(ax, "note")[0].get_text().split())


def marks(ax, *gids):
    return np.vstack([each.get_offsets() for each in drawn(ax, *gids)]).data


@pytest.mark.parametrize("svm", [SVC(), NuSVC(0.3), LinearSVC(), SVC(kernel="linear")], ids=repr)
def test_lines_of_two_columns_are_level_sets_in_the_tables_units(overlapping, svm):
    X, y = overlapping[0][:, 2:] * [100, 1], overlapping[1]
    model = Model.fit(svm, as_table(X, y))
    ax = plots.boundary(model, X, y)
    paths = drawn(ax, "boundary")[0].get_paths() + drawn(ax, "margins")[0].get_paths()
    for path, level in zip(paths, [0, -1, 1], strict=True):
        assert model.decision_function(path.vertices) == pytest.approx(level, abs=0.01)
    assert "projection" not in ax.get_title("left")


def test_slacks_end_on_their_own_margin(overlapping):
    X, y = overlapping[0][:, 2:] * [100, 1], overlapping[1]
    model = Model.fit(LinearSVC(), as_table(X, y))
    starts, ends = np.swapaxes(drawn(plots.boundary(model, X, y), "slacks")[0].get_segments(), 0, 1)
    report = model.estimator.kkt(model.transform(X), y)
    assert abs(model.decision_function(ends)) == pytest.approx(1)
    lengths = abs(model.decision_function(ends) - model.decision_function(starts))
    assert lengths == pytest.approx(report.slack[report.slack > 1e-3])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("svm", [SVC(), SVC(probability=True), LinearSVC()], ids=repr)
def test_a_projection_puts_each_kind_of_row_at_its_score(overlapping, svm, form):
    X, y = form(overlapping[0]), overlapping[1]
    report = svm.fit(X, y).kkt(X, y)
    ax, scores = plots.boundary(svm, X, y), report.functional_margin * np.where(y == "virginica", 1, -1)
    for kind in set(report.kind):
        assert marks(ax, kind)[:, 0] == pytest.approx(scores[report.kind == kind], abs=1e-3)
    assert "a projection of 4 columns" in ax.get_title("left")


@pytest.mark.parametrize(
    ("svm", "classes", "problem"),
    [
        (SVC(), None, "versicolor against virginica"),
        (SVC(kernel="linear"), ("virginica", "setosa"), "setosa against virginica"),
        (LinearSVC(), "virginica", "virginica against the rest"),
    ],
)
def test_many_classes_show_one_of_the_models_own_problems(iris, svm, classes, problem):
    report = svm.fit(*iris).kkt(*iris)[problem]
    ax = plots.boundary(svm, *iris, classes=classes)
    scores = report.functional_margin * np.where(iris[1][report.rows] == "virginica", 1, -1)
    assert np.sort(marks(ax, *KINDS)[:, 0]) == pytest.approx(np.sort(scores), abs=1e-3)
    assert ax.get_title("left").startswith("virginica against")


@pytest.mark.parametrize(
    "model", [LinearSVC(), LogisticRegression(), LinearDiscriminantAnalysis(variance="per_class")]
)
def test_a_pair_of_class_scores_meets_where_they_are_equal(iris, model):
    X, y = iris[0][:, 2:], iris[1]
    ax = plots.boundary(model.fit(X, y), X, y, classes=["versicolor", "virginica"])
    scores = model.decision_function(drawn(ax, "boundary")[0].get_paths()[0].vertices)
    assert scores[:, 1] == pytest.approx(scores[:, 2], abs=0.01)
    assert not drawn(ax, "margins")


def test_two_columns_show_the_region_of_every_class(iris):
    X, y = iris[0][:, 2:], iris[1]
    ax = plots.boundary(SVCCV([1, 10], [0.5], 2).fit(X, y), X, y)
    assert set(ax.images[0].get_array().ravel()) == {0, 1, 2}


def test_other_rows_are_never_marked_as_support_vectors(overlapping):
    X, y = overlapping
    ax = plots.boundary(SVC().fit(X, y), X + 0.1, y)
    assert not drawn(ax, *KINDS)
    assert "not the model's training rows" in note(ax)


def test_a_large_table_is_sampled_but_keeps_its_rare_class():
    X = np.random.default_rng(0).normal(size=(100_000, 3))
    y = np.arange(len(X)) < 20
    ax = plots.boundary(LinearDiscriminantAnalysis().fit(X, y), X, y)
    counts = sorted(len(each.get_offsets()) for each in ax.collections[-2:])
    assert counts[0] == 20 and counts[1] <= views.MOST_DOTS
    assert "of the 100,000 rows are drawn" in note(ax)


@pytest.mark.parametrize(
    "options", [{}, {"priors": [0.9, 0.1]}, {"variance": "per_class"}, {"criterion": "trace"}]
)
def test_fishers_threshold_is_where_the_prediction_changes(overlapping, options):
    X, y = overlapping
    model = LinearDiscriminantAnalysis(**options).fit(X, y)
    (line,) = drawn(plots.projection(model, X, y), "threshold")
    direction = model.scalings_[:, 0]
    row = model.xbar_ + line.get_xdata()[0] * direction / (direction @ direction)
    assert model.predict_proba([row])[0] == pytest.approx(0.5, abs=1e-3)


def test_no_threshold_is_drawn_on_a_direction_that_does_not_decide(iris):
    ax = plots.projection(LinearDiscriminantAnalysis(n_components=1).fit(*iris), *iris)
    assert not drawn(ax, "threshold")
    assert "further directions" in note(ax)


def test_fishers_plane_holds_the_transformed_rows(iris):
    model = LinearDiscriminantAnalysis().fit(*iris)
    ax = plots.projection(model, *iris)
    assert np.vstack([each.get_offsets() for each in ax.collections]).data == pytest.approx(
        model.transform(iris[0])
    )
    pair = plots.projection(model, *iris, classes=("versicolor", "virginica"))
    assert drawn(pair, "threshold")[0].get_xdata()[0] == 0


@pytest.mark.parametrize("columns", [[2], [2, 3], [0, 1, 2, 3]])
def test_the_witness_is_a_mean_of_each_classs_marked_rows(iris, columns):
    ax = plots.witness(iris[0][:, columns], iris[1])
    common = drawn(ax, "common")[0].get_xydata()[0]
    for side in drawn(ax, "witness"):
        weights = (side.get_sizes() - 18) / 110
        assert weights.sum() == pytest.approx(1)
        assert weights @ side.get_offsets().data == pytest.approx(common, abs=1e-8)
    assert ax.get_title("left") == "No plane separates versicolor from virginica"
    assert ("projection" in note(ax)) == (len(columns) > 2)


def test_separable_classes_have_no_witness(iris):
    with pytest.raises(ValueError, match="separable"):
        plots.witness(*iris, classes=("setosa", "virginica"))

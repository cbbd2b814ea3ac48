"""Figures of a rare class, a threshold and the columns that matter; and of awkward names and rows."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score

from separatrix import SVC, LinearDiscriminantAnalysis, LinearSVC, LogisticRegression, compare, plots
from separatrix.models.threshold import Threshold
from separatrix.plots.naming import breadth, shortened
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def cards(n_rows, seed=0, width=3):
    """The rare class sorts first, so low scores point to it."""
    generator = np.random.default_rng(seed)
    is_fraud = generator.random(n_rows) < 0.06
    X = generator.normal(size=(n_rows, width))
    X[:, 1] += 2 * is_fraud
    return X, np.where(is_fraud, "fraud", "ok")


@pytest.mark.parametrize("scheme", ["weights", "time", "test"])
def test_areas_are_those_of_the_curves_of_the_held_out_rows(scheme):
    given = {"weights": np.linspace(0, 3, 600), "time": np.arange(600), "test": cards(400, 1)}[scheme]
    comparison = compare(*cards(600), methods="logistic,fisher", folds=3, C=1, **{scheme: given})
    roc, steps = plots.roc(comparison), plots.precision_recall(comparison)
    for k, (name, outcome) in enumerate(comparison.methods.items()):
        rows, weights = (comparison.actual == 0, -outcome.scores), {"sample_weight": comparison.weights}
        (false, true), (recall, precision) = roc.lines[k].get_data(), steps.lines[k].get_data()
        for ax, area, expected in (
            (roc, np.trapezoid(true, false), roc_auc_score(*rows, **weights)),
            (steps, -np.diff(recall) @ precision[:-1], average_precision_score(*rows, **weights)),
        ):
            assert area == pytest.approx(expected)
            assert ax.lines[k].get_label() == f"{name}, area {area:.3f}"
        assert drawn(steps, "threshold")[k].get_xydata().tolist() == [[outcome.recall, outcome.precision]]


def test_each_of_five_classes_has_a_named_curve():
    X, y = np.random.default_rng(0).normal(size=(100, 2)), np.array(list("abcde") * 20)
    legend = plots.roc(LinearDiscriminantAnalysis().fit(X, y), X, y).get_legend()
    assert [text.get_text().split(",")[0] for text in legend.get_texts()] == [*"abcde", "chance"]


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC(), SVC(probability=True)], ids=repr)
def test_figures_predict_at_the_models_threshold(estimator):
    X, y = cards(300, width=2)
    model = Model.fit(estimator, as_table(X, y))
    cut = float(np.quantile(model.decision_function(X), 0.1))
    model = replace(model, positive=0, threshold=Threshold(cut, "a test", None))
    sought, flagged = y == "fraud", model.predict(X) == "fraud"
    assert int(plots.confusion(model, X, y).texts[2].get_text()) == np.sum(flagged & ~sought)
    mark = drawn(plots.precision_recall(model, X, y), "threshold")[0].get_xydata()[0]
    assert mark == pytest.approx([recall_score(sought, flagged), precision_score(sought, flagged)])
    line = drawn(plots.boundary(model, X, y), "boundary")[0].get_paths()[0].vertices
    assert model.decision_function(line) == pytest.approx(cut, abs=0.05)


def test_calibration_is_of_the_rarer_class_unless_another_is_named():
    X, y = cards(300)
    model = LogisticRegression().fit(X, y)
    rare, common = (plots.calibration(model, X, y, bins=3, positive=name).lines[0] for name in (None, "ok"))
    assert rare.get_ydata().mean() == pytest.approx(np.mean(y == "fraud"))
    assert common.get_xydata() == pytest.approx(1 - rare.get_xydata()[::-1])


def test_importances_are_charted_in_order():
    comparison = compare(*cards(600), methods="fisher", folds=3)
    ax, found = plots.importances(comparison, top=2), comparison.importances
    assert [text.get_text() for text in ax.get_yticklabels()] == found.names[:2]
    assert [bar.get_width() for bar in ax.patches] == found.losses[:2].tolist()


def test_a_rare_class_is_large_and_opaque():
    X, y = cards(2000)
    common, rare = plots.boundary(LogisticRegression().fit(X, y), X, y).collections[-2:]
    assert len(rare.get_offsets()) == np.sum(y == "fraud") and rare.get_alpha() == 1
    assert rare.get_sizes()[0] > 3 * common.get_sizes()[0] and rare.zorder > common.zorder


@pytest.mark.parametrize("width", [2, 3])
def test_an_outlier_is_ringed_at_the_edge_but_a_distant_rare_class_stays_in_view(width):
    X, y = cards(500, width=width)
    X[y == "fraud", 1] += 40
    model = LinearDiscriminantAnalysis().fit(X, y)
    clean = plots.boundary(model, X, y)
    X[np.argmax(y == "ok"), 1] = -1e4
    wild = plots.boundary(model, X, y)
    assert not drawn(clean, "far") and len(drawn(wild, "far")[0].get_offsets()) == 1
    assert np.ptp(wild.get_xlim()) < 1.2 * np.ptp(clean.get_xlim())
    assert np.ptp(wild.get_ylim()) < 2 * np.ptp(clean.get_ylim())


@pytest.mark.parametrize(
    ("template", "parts"),
    [
        ("Strongly {} with the statement as it was put", ["agree", "disagree"]),
        ("How satisfied are you with the {} that you received overall", ["service", "price", "food"]),
        ("sensor_reading_of_the_{}_pump_in_the_last_hour", ["left", "right"]),
        ("この製品の全体的な{}についてどのくらい満足していますか", ["色", "形"]),
    ],
)
def test_long_names_keep_what_tells_them_apart(template, parts):
    for short, part in zip(shortened(map(template.format, parts), 20), parts, strict=True):
        assert part in short and breadth(short) <= 20


def test_no_two_names_are_cut_to_the_same():
    names = ["a\tb", "a b", "x" * 5000 + "1", "x" * 5000 + "2", ""]
    assert len(set(shortened(names, 12))) == len(names)

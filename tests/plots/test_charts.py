"""The figures that chart numbers, and what holds for every figure."""

import io
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot, rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.exceptions import NotFittedError
from sklearn.metrics import confusion_matrix, roc_auc_score

import separatrix
from separatrix import SVC, SVCCV, LinearDiscriminantAnalysis, LinearSVC, LogisticRegression, plots
from separatrix.plots import canvas
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model


def keys(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_convergence_has_a_line_for_each_problem(iris):
    model = SVC(trace=True).fit(*iris)
    for measure in ("criterion", "errors"):
        ax = plots.convergence(model, measure=measure)
        for line, steps in zip(ax.lines, model.trace_, strict=True):
            assert line.get_ydata().tolist() == [getattr(step, measure) for step in steps]
    assert keys(ax)[2] == "versicolor against virginica"
    assert plots.convergence(model, measure="excess").get_yscale() == "log"


@pytest.mark.filterwarnings("ignore::separatrix.exceptions.GridEdgeWarning")
def test_the_search_surface_has_each_score_in_its_cell(iris):
    Cs, gammas = [0.01, 1, 100], [0.001, 0.1]
    search = SVCCV(Cs[::-1], gammas, 3).fit(*iris)
    ax, results = plots.search(search), search.cv_results_
    for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
        assert ax.images[0].get_array()[Cs.index(setting["C"]), gammas.index(setting["gamma"])] == score
    assert tuple(ax.patches[0].get_center()) == (gammas.index(search.gamma_), Cs.index(search.C_))
    curve = separatrix.LogisticRegressionCV(Cs, 3).fit(*iris)
    assert plots.search(curve).lines[0].get_ydata().tolist() == curve.cv_results_["mean_test_score"].tolist()


def test_confusion_and_roc_agree_with_scikit_learn(iris):
    X, y = iris[0][:, :2], iris[1]
    model = LogisticRegression().fit(X, y)
    cells = [int(text.get_text()) for text in plots.confusion(model, X, y).texts]
    assert cells == confusion_matrix(y, model.predict(X)).ravel().tolist()
    areas = roc_auc_score(y, model.predict_proba(X), multi_class="ovr", average=None)
    assert keys(plots.roc(model, X, y))[:3] == [
        f"{k}, area {a:.3f}" for k, a in zip(model.classes_, areas, strict=True)
    ]


def test_calibration_bins_hold_equally_many_rows(overlapping):
    X, y = overlapping
    model = LogisticRegression().fit(X, y)
    chances = model.predict_proba(X)[:, 1]
    halves = np.split(np.argsort(chances), 2)
    expected = [[chances[own].mean(), np.mean(y[own] == "virginica")] for own in halves]
    assert plots.calibration(model, X, y, bins=2).lines[0].get_xydata() == pytest.approx(np.array(expected))


def test_intervals_are_the_summarys_and_a_penalised_fit_has_none(votes):
    complete = np.flatnonzero(~np.isnan(votes.X).any(axis=1))
    model = Model.fit(LogisticRegression(C=np.inf, firth=True), votes, complete)
    ax, summary = plots.coefficients(model, top=5), model.estimator.summary(names=model.names())
    places = [summary.names.index(text.get_text()) for text in ax.get_yticklabels()]
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(np.column_stack([summary.lower[0, places], summary.upper[0, places]]))
    assert summary.names[places[0]] == "physician-fee-freeze=y"
    penalised = plots.coefficients(Model.fit(LogisticRegression(), votes))
    assert not penalised.collections and "withheld" in penalised.texts[0].get_text()


def test_coefficients_of_many_classes(iris):
    model = LinearSVC().fit(*iris)
    assert np.sort(plots.coefficients(model).images[0].get_array(), None).tolist() == sorted(model.coef_.flat)
    bars = plots.coefficients(model, of="virginica").patches
    assert [bar.get_width() for bar in bars] == sorted(model.coef_[2], reverse=True)


def test_a_comparison_is_drawn_from_its_held_out_rows(votes):
    comparison = separatrix.compare(votes, methods="fisher,logistic", folds=3)
    outcome = comparison.methods["logistic"]
    cells = [int(text.get_text()) for text in plots.confusion(comparison, method="logistic").texts]
    assert cells == outcome.confusion_cv.ravel().tolist()
    false, true = plots.roc(comparison, votes, method="logistic").lines[0].get_data()
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(votes.y, outcome.scores))
    dots = [bars.lines[0].get_xdata()[0] for bars in plots.accuracies(comparison).containers]
    assert dots == [each.accuracy for each in comparison.methods.values()]


def figures_of(table):
    svm, fisher = Model.fit(SVC(trace=True), table), Model.fit(LinearDiscriminantAnalysis(), table)
    return {
        "boundary": lambda **ax: plots.boundary(svm, table, **ax),
        "projection": lambda **ax: plots.projection(fisher, table, **ax),
        "witness": lambda **ax: plots.witness(table, **ax),
        "confusion": lambda **ax: plots.confusion(svm, table, **ax),
        "roc": lambda **ax: plots.roc(svm, table, **ax),
        "calibration": lambda **ax: plots.calibration(fisher, table, **ax),
        "coefficients": lambda **ax: plots.coefficients(fisher, **ax),
        "convergence": lambda **ax: plots.convergence(svm, **ax),
    }


def test_names_stay_text_on_the_axes_given(odd_csv):
    for name, draw in figures_of(separatrix.read_table(odd_csv)).items():
        figure, ax = pyplot.subplots()
        assert draw(ax=ax) is ax and pyplot.get_fignums() == [figure.number]
        with rc_context({"svg.fonttype": "none"}):
            figure.savefig(svg := io.StringIO(), format="svg")
        words = "".join(ElementTree.fromstring(svg.getvalue()).itertext())
        expected = {"convergence": "SVC", "calibration": "_</script><!--&amp;$\\frac$"}.get(
            name, "<b>$x$</b>"
        )
        assert expected in words, name
        pyplot.close(figure)


@pytest.mark.parametrize(("n_classes", "is_narrow"), [(2, False), (26, False), (5, True)])
def test_no_words_leave_the_figure(n_classes, is_narrow):
    generator = np.random.default_rng(0)
    labels = np.arange(780) % n_classes
    X = generator.normal(size=(780, 5)) + generator.normal(size=(n_classes, 5))[labels]
    names = np.array([f"a class with a name that goes on and on, number {k}" for k in range(n_classes)])
    for name, draw in figures_of(as_table(X, names[labels])).items():
        phone = Figure((canvas.NARROW, 5.4), layout=canvas.layout())
        ax = draw(ax=phone.subplots()) if is_narrow else draw()
        ax.figure.draw_without_rendering()
        titles = [text for text in ax.get_children() if isinstance(text, Text) and text.get_text()]
        for artist in filter(None, [*titles, ax.get_legend(), ax.xaxis, ax.yaxis]):
            box = artist.get_tightbbox()
            assert (box.min >= 0).all() and (box.max <= ax.figure.bbox.max).all(), (name, artist)
        assert ax.get_position().width > 0.4, name


@pytest.mark.parametrize(
    ("draw", "error", "words"),
    [
        (lambda X, y: plots.boundary(SVC(), X, y), NotFittedError, "not fitted"),
        (lambda X, y: plots.boundary("svm", X, y), TypeError, "not a str"),
        (lambda X, y: plots.boundary(SVC().fit(X, y), X), ValueError, "Give the labels"),
        (lambda X, y: plots.roc(SVC().fit(X, y)), ValueError, "Give rows"),
        (lambda X, y: plots.importances(SVC()), TypeError, "result of compare"),
        (lambda X, y: plots.accuracies(SVC()), TypeError, "result of compare"),
        (lambda X, y: plots.boundary(SVC().fit(X, y), X[:, :2], y), ValueError, "4"),
        (
            lambda X, y: plots.boundary(SVC().fit(X, y), X, y, classes=("setosa", "rose")),
            ValueError,
            "no class 'rose'",
        ),
        (lambda X, y: plots.boundary(SVC().fit(X, y), X, y, classes="setosa"), ValueError, "two different"),
        (lambda X, y: plots.projection(SVC().fit(X, y), X, y), TypeError, "use boundary"),
        (lambda X, y: plots.convergence(SVC().fit(X, y)), ValueError, "trace=True"),
        (lambda X, y: plots.calibration(SVC().fit(X, y), X, y), ValueError, "no probabilities"),
        (lambda X, y: plots.coefficients(SVC().fit(X, y)), ValueError, "not linear"),
        (lambda X, y: plots.search(SVC().fit(X, y)), ValueError, "cv_results_"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_figure(iris, draw, error, words):
    with pytest.raises(error, match=words):
        draw(*iris)
    assert not pyplot.get_fignums()


def test_importing_help_and_fit_leave_matplotlib_alone(tmp_path):
    votes = Path(__file__).parents[2] / "examples" / "votes.csv"
    script = """
import sys, separatrix, separatrix.cli.trace
from separatrix.cli.main import app
app(["--help"], standalone_mode=False)
app(["fit", sys.argv[1], "--method", "fisher", "-o", sys.argv[2]], standalone_mode=False)
assert not {"matplotlib", "jinja2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, votes, tmp_path / "model"], check=True, capture_output=True)
    assert (tmp_path / "model").exists()

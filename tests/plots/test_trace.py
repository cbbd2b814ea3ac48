"""The trace command, and the numbers that its page holds."""

import json
import re
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
import typer
from scipy import sparse
from typer.testing import CliRunner

from separatrix import Perceptron
from separatrix.cli.running import command
from separatrix.cli.trace import trace
from separatrix.estimators.methods import estimator_for
from separatrix.plots import frames, stepping
from separatrix.plots.stepping import write_trace
from separatrix.preparation.interpretation import as_table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

METHODS = [
    *((name, {}) for name in ("svm", "nu-svm", "linear-svm", "logistic", "ho-kashyap")),
    ("svm", {"kernel": "linear"}),
    ("svm", {"kernel": "poly", "coef0": 1.0}),
    ("nu-svm", {"kernel": "linear"}),
    ("perceptron", {"max_iter": 8}),
    ("relaxation", {"max_iter": 8, "update": "batch"}),
    ("widrow-hoff", {"max_iter": 3}),
]


def data_of(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def unpacked(packed):
    units = np.array(packed["units"])[:, None]
    return units * np.frombuffer(b64decode(packed["shorts"]), "<i2").reshape(len(units), -1)


@pytest.fixture
def run(iris, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(iris[0], columns=list("abcd")).assign(kind=iris[1]).to_csv("iris.csv", index=False)
    app = typer.Typer()
    app.command()(command(trace))

    def invoke(line, *more, status=0):
        result = CliRunner().invoke(app, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.mark.parametrize("columns", [[2, 3], [0, 1, 2, 3]], ids=["flat", "projected"])
@pytest.mark.parametrize(("method", "options"), METHODS)
def test_frames_hold_the_steps_and_end_at_the_model(overlapping, tmp_path, method, options, columns):
    X, y = overlapping[0][:, columns], overlapping[1]
    model = write_trace(
        estimator_for(method, **options), as_table(X, y), tmp_path / "t.html", "iris", scale=False
    )
    data, final = data_of(tmp_path / "t.html"), model.decision_function(X)
    scores, signs = unpacked(data["scores"]), np.where(data["sides"], 1, -1)
    doubt = 1e-3 * abs(scores).max(axis=1, keepdims=True) + 1e-5
    assert ((signs * scores < -doubt).sum(axis=1) <= data["errors"]).all()
    assert ((signs * scores <= doubt).sum(axis=1) >= data["errors"]).all()
    assert scores[-1] / abs(scores[-1]).max() == pytest.approx(final / abs(final).max(), abs=2e-3)
    if data["lines"] is not None:
        exact = slice(None) if len(columns) == 2 else slice(-1, None)
        drawn = np.array(data["lines"]) @ np.column_stack([np.ones(len(X)), data["points"]]).T
        assert (abs(drawn - scores) <= doubt)[exact].all()
    else:
        field, corners = unpacked(data["fields"])[-1], model.decision_function(data["box"])
        assert field[[0, -1]] / abs(scores[-1]).max() == pytest.approx(corners / abs(final).max(), abs=2e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_long_trace_is_thinned_and_shows_every_row_that_it_names(tmp_path, form):
    generator = np.random.default_rng(0)
    X, y = form(generator.normal(size=(3000, 3))), generator.integers(2, size=3000)
    model = write_trace(Perceptron(max_iter=1), as_table(X, y), tmp_path / "t.html", "noise")
    data, steps = data_of(tmp_path / "t.html"), model.estimator.trace_[0]
    assert len(data["numbers"]) <= frames.MOST_FRAMES + 1 < len(steps) == max(data["numbers"]) + 1
    bits = np.unpackbits(np.frombuffer(b64decode(data["corrected"]), np.uint8), bitorder="little")
    rows = np.array(data["rowNumbers"]) - 1
    for frame, number in enumerate(data["numbers"][:-1]):
        assert rows[bits[frame * len(rows) :][: len(rows)] == 1].tolist() == steps[number].rows.tolist()
    assert len(rows) < 2000


def test_the_pair_is_the_two_nearest_classes_unless_named(run, tmp_path):
    result = run("iris.csv --method logistic -o t.html")
    assert "virginica against versicolor" in result.stdout and "--pair" in result.stderr
    result = run("iris.csv --method perceptron -o t.html --pair virginica setosa")
    assert data_of(tmp_path / "t.html")["names"] == ["setosa", "virginica"] and "--pair" not in result.stderr


def test_the_terminal_shows_a_name_as_it_is(run, odd_csv):
    assert "<b>$x$</b>" in run("--method logistic -o t.html", odd_csv).stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--method fisher", "fisher has no steps"),
        ("--method least-squares", "least-squares has no steps"),
        ("--pair setosa rose", "no class 'rose'. The classes are 'setosa'"),
        ("--pair setosa setosa", "two different classes"),
        ("--method linear-svm --C inf", "x row 135"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_old_page(run, tmp_path, line, words):
    (tmp_path / "t.html").write_text("old")
    assert words in run(f"iris.csv -o t.html {line}", status=1).stderr
    assert (tmp_path / "t.html").read_text() == "old"


def test_too_many_rows_are_refused(run, monkeypatch):
    monkeypatch.setattr(stepping, "MOST_ROWS", 50)
    assert "at most 50 rows" in run("iris.csv -o t.html", status=1).stderr

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import separatrix as sx
from separatrix.cli.startup import announce_compilation
from separatrix.estimators.methods import METHODS


@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_predicts_and_sums_up(method, votes, report, run):
    fitted = report(f"fit -o m --method {method}", votes)
    assert (fitted["method"], fitted["target"], fitted["rows"]) == (method, "Class", 435)
    assert report("predict m", votes)["accuracy"] == fitted["training_accuracy"] > 0.9
    assert f"Method: {method}" in run("summary m").stdout
    assert report("summary m")["classes"] == ["democrat", "republican"]


@pytest.mark.parametrize(
    ("options", "confusion"), [("logistic --C inf", [[260, 7], [5, 163]]), ("fisher", [[253, 14], [5, 163]])]
)
def test_the_published_voting_tables(options, confusion, votes, run, report):
    assert (
        "Filled 392 missing levels with the training mode"
        in run(f"fit -o m --method {options}", votes).stderr
    )
    assert report("predict m", votes)["confusion"] == confusion


def test_fit_says_which_target_it_took_and_how_near_it_got(run):
    result = run("fit iris.csv -o m")
    assert "Target: species, with 3 classes: setosa (50)" in result.stdout
    assert "Convergence: optimal" in result.stdout


def test_options_reach_the_estimator(run):
    run(
        "fit iris.csv -o m --kernel poly --degree 2 --gamma 0.5 --C 10 --class-weight balanced --set "
        "coef0=1.5"
    )
    wanted = {"kernel": "poly", "degree": 2, "gamma": 0.5, "C": 10, "class_weight": "balanced", "coef0": 1.5}
    assert wanted.items() <= sx.load("m").estimator.get_params().items()


def test_tables_are_standardised_and_libsvm_files_are_not_unless_asked(run):
    Path("data").write_text("1 1:10 2:1\n1 1:30\n-1 1:50 2:1\n-1 1:70\n")
    for line, is_scaled in (
        ("iris.csv", True),
        ("iris.csv --no-scale", False),
        ("data", False),
        ("data --scale", True),
    ):
        run(f"fit {line} -o m --method least-squares")
        assert (sx.load("m").units()[1] != 1).all() == is_scaled


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("none.csv -o m", "none.csv: No such file"),
        ("iris.csv -o iris.csv", "is an input"),
        ("iris.csv -o .", "is a folder"),
        ("iris.csv -o no/m", "folder does not exist"),
        ("iris.csv -o m --method tree", "The methods are svm, nu-svm"),
        ("iris.csv -o m --method fisher --C 2", "fisher has no C"),
        ("iris.csv -o m --C -1", "--C must be"),
        ("iris.csv -o m --C lots", "--C must be"),
        ("iris.csv -o m --set tol", "NAME=VALUE"),
        ("iris.csv -o m --target kind", "no column 'kind'"),
        ("iris.csv -o m --target 1", "continuous"),
        ("iris.csv -o m --method linear-svm --C inf", "No hard margin"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(line, message, run):
    before = Path("iris.csv").read_bytes()
    result = run(f"fit {line}", status=1)
    assert message in result.stderr
    assert result.stdout == ""
    assert [file.read_bytes() for file in Path().iterdir()] == [before]


def test_a_hard_margin_is_refused_with_the_files_own_rows(run):
    Path("line.csv").write_text("x,y\n0.5,a\n\n2.5,a\n1.5,b\n")
    error = run("fit line.csv -o m --method linear-svm --C inf", status=1).stderr
    assert "0.5 x row 2 + 0.5 x row 4 = 1 x row 5" in error


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, check=True, **options)


def test_help_loads_no_numerical_library():
    result = python("-X", "importtime", "-m", "separatrix", "fit", "--help", text=True)
    assert "--method" in result.stdout
    assert not [name for name in ("numpy", "polars", "sklearn", "numba") if name in result.stderr]


def test_a_whole_process_reads_standard_input_and_says_when_it_compiles(iris, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    line, data = (
        ["-m", "separatrix", "fit", "-", "--method", "fisher", "-o", "m"],
        Path("iris.csv").read_bytes(),
    )
    assert python(*line, input=data).stderr.count(b"Compiling") == 1
    assert python(*line, input=data).stderr == b""
    assert (sx.load("m").predict(iris) == iris.species).sum() == 147


def test_what_start_up_defers_still_works_afterwards():
    script = """
from separatrix.cli.startup import load_scikit_learn
load_scikit_learn()
import pandas, scipy.stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
print(roc_auc_score(pandas.Series([0, 1]), [0.2, 0.7]), scipy.stats.norm.cdf(0))
"""
    assert python("-c", script, text=True).stdout == "1.0 0.5\n"


@pytest.mark.parametrize(("cache", "words"), [(True, "Later runs reuse"), (False, "set NUMBA_CACHE_DIR")])
def test_compiling_promises_a_cache_only_where_there_is_one(cache, words, capsys, monkeypatch):
    listeners = []
    monkeypatch.setattr("numba.core.event.register", lambda _, listener: listeners.append(listener))
    announce_compilation()
    dispatcher = SimpleNamespace(stats=SimpleNamespace(cache_path="folder" if cache else None))
    listeners[0].on_start(SimpleNamespace(data={"dispatcher": dispatcher}))
    assert words in capsys.readouterr().err

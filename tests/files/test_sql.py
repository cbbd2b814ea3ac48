"""In real databases, the exported query must agree with `predict` on every row."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from files.databases import Database, postgres
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import separatrix as sx
from separatrix.cli.main import app
from separatrix.estimators.methods import estimator_for
from separatrix.preparation.model import Model

pytestmark = pytest.mark.filterwarnings("ignore")
N = 120


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def database(request):
    connect = {"sqlite": lambda: closing(sqlite3.connect(":memory:")), "duckdb": duckdb.connect}
    with connect.get(request.param, postgres)() as connection:
        yield Database(request.param, connection)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fitted(frame, method="logistic", reading=None, **parameters):
    frame.to_csv("t.csv", index=False)
    return Model.fit(estimator_for(method, **parameters), sx.read_table("t.csv", **reading or {}))


def query_of(model, dialect, table="t", **options):
    sx.export(model, "q.sql", to="sql", table=table, dialect=dialect, **options)
    with open("q.sql", encoding="utf-8", newline="") as file:
        return file.read()


def assert_agrees(database, model, new, types=None, table="t"):
    database.load(new.assign(key=range(len(new))), table, {"key": "INTEGER"} | (types or {}))
    found = database.select(query_of(model, database.dialect, table, keep="key")).sort_values("key")
    assert_array_equal(found["prediction"], model.predict(new))
    has_chances = hasattr(model.estimator, "predict_proba")
    expected = model.predict_proba(new) if has_chances else model.decision_function(new)
    assert_allclose(found.iloc[:, 2:].to_numpy(float), expected.reshape(len(new), -1), rtol=1e-7, atol=1e-9)


def customers(n_classes, seed=0):
    r = np.random.default_rng(seed)
    spend, plan, is_member = r.normal(50, 20, N), r.choice(["Basic", "Plus", "Prémium"], N), r.random(N) < 0.5
    y = np.argsort(np.argsort(spend / 20 + (plan == "Plus") + is_member + r.normal(size=N))) * n_classes // N
    age = np.where(r.random(N) < 0.5 * (y == 0) + 0.02, np.nan, r.integers(18, 80, N))
    plan = np.where(r.random(N) < 0.5 * (y == 1), None, plan)
    columns = {"spend": spend.round(2), "age": age, "plan": plan, "member": is_member}
    return pd.DataFrame(columns | {"y": np.array(["no", "it's", "yes", "zero"])[y]})


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("logistic", {}),
        ("logistic", {"C": np.inf}),
        ("linear-svm", {}),
        ("svm", {"kernel": "linear"}),
        ("svm", {"kernel": "linear", "probability": True}),
        ("fisher", {}),
        ("fisher", {"variance": "per_class"}),
        ("least-squares", {}),
        ("perceptron", {"max_iter": 5}),
    ],
)
def test_every_linear_method_on_typed_columns(database, method, parameters, n_classes):
    new = customers(n_classes, seed=1).drop(columns="y")
    new.loc[:3, "plan"] = ["unheard of", " PLUS ", "PRÉMIUM", "basic."]
    types = {"spend": "DOUBLE PRECISION", "age": "NUMERIC(5, 2)", "member": "BOOLEAN"}
    assert_agrees(database, fitted(customers(n_classes), method, **parameters), new, types)


def test_gaps_and_missing_codes_among_text(database):
    model = fitted(customers(2), reading={"missing": ["-999", "unknown"]})
    assert len(model.preparation.gaps) == 2
    new = customers(2, seed=1).drop(columns="y").astype(str)
    new.loc[:7, "age"] = ["-999", "-999.0", "unknown", "", "<20", "1,234.5", "(3)", "4e1"]
    new.loc[:2, "plan"] = ["Unknown", "", "-999"]
    new.loc[:3, "member"] = ["1", "0", "TRUE", "1.0"]
    new.loc[:1, "spend"] = ["1e9", "-1e9"]
    assert_agrees(database, model, new)


@pytest.mark.parametrize(
    "form", ["${:,.2f}".format, "{:.1f}%".format, lambda x: f"{x:.2f}".replace(".", ",")]
)
def test_numbers_as_people_write_them(database, form):
    frame = customers(2).assign(spend=lambda frame: (40 * abs(frame.spend)).map(form)).drop(columns="age")
    model = fitted(frame)
    assert model.schema.columns[0].kind == "number"
    assert_agrees(database, model, frame.drop(columns="y"))


def visits(seed):
    r = np.random.default_rng(seed)
    start = pd.Timestamp("1962-01-01") + pd.to_timedelta(r.integers(0, 50 * 365 * 1440, N), "min")
    stay = pd.to_timedelta(r.integers(1, 20 * 1440, N), "min")
    y = start.year / 15 + stay.days / 5 + r.normal(size=N) > 134.5
    return pd.DataFrame({"start": start, "end": start + stay, "y": y.astype(int)})


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.25Z",
        "%Y-%m-%d %H:%M:%S-03:30",
        "%d/%m/%y",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%b %d, %Y",
        "%d %B %Y",
    ],
)
def test_dates_as_text(database, form):
    train, new = (
        frame.assign(start=frame.start.dt.strftime(form), end=frame.end.dt.strftime(form))
        for frame in (visits(0), visits(1))
    )
    model = fitted(train)
    assert model.schema.columns[0].span
    assert model.schema.columns[1].since
    new.loc[:3, "start"] = ["2090-01-01", "2001-02-29", "soon", None]
    assert_agrees(database, model, new.drop(columns="y"))


@pytest.mark.parametrize(("kind", "zone"), [("DATE", None), ("TIMESTAMP", None), ("TIMESTAMPTZ", "UTC")])
def test_typed_dates(database, kind, zone):
    new = visits(1).drop(columns="y")
    new = new.map(lambda when: when.date() if kind == "DATE" else when.tz_localize(zone)).astype(str)
    assert_agrees(database, fitted(visits(0)), new, {"start": kind, "end": kind})


def test_times_and_durations(database):
    frame = visits(0)
    frame = pd.DataFrame(
        {"at": frame.start.dt.strftime("%H:%M:%S"), "stay": frame.end - frame.start, "y": frame.y}
    )
    model = fitted(frame)
    assert [column.kind for column in model.schema.columns] == ["time", "time"]
    for types in None, {"at": "TIME", "stay": "INTERVAL"}:
        assert_agrees(database, model, frame.drop(columns="y").astype(str), types)


def test_names_and_levels_stay_text(database):
    odd = 'x"; DROP TABLE t; --', "it's 100% \\ :a ?", "v0", "select"
    frame = customers(2).replace({"Plus": "a'); DROP TABLE t; --", "Basic": "back\\slash", "no": 'say "no"'})
    frame = frame.set_axis([*odd, "y"], axis=1)
    assert_agrees(database, fitted(frame), frame.drop(columns="y"), table='my "table"; --')


def test_a_column_that_the_table_lacks_is_an_error(database):
    database.load(customers(2).drop(columns="age"))
    with pytest.raises(Exception, match="age"):
        database.select(query_of(fitted(customers(2)), database.dialect))


def test_an_estimator_with_many_columns(database):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 130))).add_prefix("x")
    assert_agrees(database, Model.of(sx.LogisticRegression().fit(X, np.arange(20) % 2)), X)


def test_the_command_prints_the_query_and_keeps_a_threshold(database):
    customers(2).to_csv("t.csv", index=False)
    CliRunner().invoke(app, ["fit", "t.csv", "--method", "logistic", "--threshold", "0.2", "-o", "m"])
    model, new = sx.load("m"), customers(2, seed=1)
    assert (model.predict(new) != model.classes_[model.predict_proba(new).argmax(axis=1)]).any()
    database.load(new)
    result = CliRunner().invoke(
        app, ["export", "m", "--to", "sql", "--table", "t", "--dialect", database.dialect]
    )
    assert_array_equal(database.select(result.stdout)["prediction"], model.predict(new))


@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "snowflake", "tsql", "spark"])
def test_other_dialects_are_written_with_a_note(dialect):
    _, notes = sx.export(fitted(customers(2)), "q.sql", to="sql", table="shop.t", dialect=dialect)
    assert "check some rows" in notes[-1]


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("svm", {"table": "t"}, "kernel SVM"),
        ("fisher", {}, "name of the table"),
        ("fisher", {"table": "t", "dialect": "access"}, "no SQL dialect called 'access'"),
        ("fisher", {"table": "t", "keep": "prediction"}, "can't keep 'prediction'"),
    ],
)
def test_refusals_write_nothing(method, options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        sx.export(fitted(customers(2), method), "q.sql", to="sql", **options)
    assert not (tmp_path / "q.sql").exists()


@pytest.mark.parametrize(
    ("method", "n_classes", "options"),
    [
        ("logistic", 2, {"l1_ratio": 0.5, "C": 0.03}),
        ("logistic", 4, {"features": 2}),
        ("linear-svm", 2, {"features": 1}),
    ],
)
def test_a_sparse_model_reads_only_the_columns_that_it_chose(database, method, n_classes, options):
    model = sx.fit(method, customers(n_classes), **options)
    assert 0 < len(model.selected) < 4
    assert_agrees(database, model, customers(n_classes, seed=1)[list(model.selected)])


def test_a_class_with_no_row_in_the_basis_keeps_its_probability(database):
    model = fitted(customers(4), "svm", kernel="linear", probability=True, n_components=2)
    assert not model.estimator.n_support_.all()
    assert_agrees(database, model, customers(4, seed=1))

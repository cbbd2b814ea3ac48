"""A guess about a column never destroys it: values count for more than names, and doubt keeps it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from separatrix import LinearDiscriminantAnalysis, read_table
from separatrix.preparation.columns import Column
from separatrix.preparation.identifiers import groups_by_amount
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model

rng = np.random.default_rng


@pytest.fixture
def read(tmp_path):
    """Columns as a CSV file, with a measurement after them and, unless given, random labels."""

    def through_a_file(columns, y=None, **options):
        frame = pd.DataFrame(columns)
        frame["z"] = rng(1).normal(size=len(frame)).round(2)
        frame["y"] = rng(2).integers(0, 2, len(frame)) if y is None else y
        frame.to_csv(tmp_path / "t.csv", index=False)
        return read_table(tmp_path / "t.csv", **options)

    return through_a_file


@pytest.mark.parametrize(
    "levels",
    [
        ["AA", "Aa", "aa"],
        ["AaBb", "AABB", "aabb"],
        ["K", "k", "N", "n"],
        ["mW", "MW", "kW"],
        ["1.1", "1.10", "2.1", "other"],
        ["APAC", "EU", "NA"],
        ["APAC", "EMEA", "NA"],
        ["Asia", "Europe", "NA"],
        ["Cl", "K", "Na"],
        ["1", "2", "4", "1,4"],
        ["1,2", "1,3", "1,4", "2,3", "3,4"],
        ["1", "2", "3", "4", "1,2", "1,4", "3,4"],
        ["1", "2", "1,2", "2,3", "1,2,3"],
    ],
)
def test_levels_and_labels_that_differ_stay_apart(levels, read):
    cells = rng(0).choice(levels, 200)
    table = read({"x": cells}, y=cells)
    assert_array_equal(table.y, cells)
    assert_array_equal(np.array(table.schema.columns[0].levels)[table.X[:, 0].astype(int)], cells)


@pytest.mark.parametrize(
    "levels",
    [["Y", "y", "N", "n"], ["Yes", "YES", "no", "No"], ["True", "1", "FALSE", "0"], ["M", "F", "NA"]],
)
def test_spellings_of_words_are_still_one_level(levels, read):
    assert len(read({"x": levels * 30}).schema.columns[0].levels) == 2


def test_the_user_can_say_that_na_is_missing(read):
    assert read({"x": ["EU", "NA", "US"] * 9}, missing="NA").schema.columns[0].levels == ("EU", "US")


@pytest.mark.parametrize(
    "cells", [["1", "1,5", "2", "2,5", "3", "4,5", "5"], ["1,3", "1,7", "2", "2,3", "3,3"]]
)
def test_grades_with_decimal_commas_are_numbers(cells, read):
    assert read({"x": cells * 9}).X[: len(cells), 0].tolist() == [float(c.replace(",", ".")) for c in cells]


def test_ticked_choices_say_nothing_of_the_decimal_mark(read):
    table = read({"apps": ["1,2", "1,3", "2,3", "2"] * 9, "pay": ["1,200", "3,400", "900"] * 12})
    assert table.X[:3, 1].tolist() == [1200, 3400, 900]


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("name", ["amount_paid", "income", "invoice", "platelet_number", "bid"])
def test_an_amount_is_no_identifier(name, is_sorted, read):
    amounts = rng(0).choice(np.arange(20_000, 99_000), 300, replace=False)
    amounts = np.sort(amounts) if is_sorted else amounts
    assert read({name: amounts}, y=amounts + rng(3).normal(0, 9000, 300) > 60_000).left_out == {}


@pytest.mark.parametrize(
    ("name", "form", "n", "is_by_class"),
    [
        ("subject_id", "S{}", 16, False),
        ("patient", "{}", 6, True),
        ("voice", "v{:02}", 16, True),
        ("rat", "{}", 16, True),
        ("rat", "{}", 40, False),
        ("member_id", "{}", 6000, False),
        ("who", "P{}", 6000, False),
        ("who", "{}", 6000, False),
    ],
)
def test_subjects_are_left_out_and_give_the_groups(name, form, n, is_by_class, read):
    who = np.repeat(np.arange(n), max(2, 480 // n))
    who = who if is_by_class else rng(0).permutation(who)
    table = read({name: [form.format(i + 1) for i in who]}, y=who < n / 2 if is_by_class else who % 2)
    assert table.schema.width == 1
    groups = table.identifiers[name]
    assert len(set(zip(groups, who, strict=True))) == len(set(groups)) == n


@pytest.mark.parametrize("share", [0.5, 0.03])
def test_a_code_whose_rows_differ_in_label_is_a_category(share, read):
    table = read({"store_id": rng(0).integers(0, 80, 800)}, y=rng(3).random(800) < share)
    assert (len(table.schema.columns[0].levels), table.identifiers) == (80, {})


def test_what_settles_the_label_need_not_be_a_subject(read):
    age, hour, kind = (rng(0).integers(0, n, 600) for n in (60, 24, 6))
    assert read({"age": age}, y=age > 17).left_out == {}
    assert read({"hour": hour}, y=(hour > 8) & (hour < 18)).left_out == {}
    assert read({"odour": np.array(list("abcdef"))[kind]}, y=kind % 2).left_out == {}


@pytest.mark.parametrize(("start", "years"), [("1945", 55), ("1932", 90), ("1995", 30), ("2020", 12)])
def test_years_of_two_digits_keep_their_century(start, years, read):
    days = pd.to_datetime(start) + pd.to_timedelta(rng(0).integers(0, years * 365, 400), "D")
    table = read({"born": days.strftime("%d/%m/%y")})
    assert_array_equal(table.X[:, 0], (days - pd.Timestamp(0)).days)
    model = Model.fit(LinearDiscriminantAnalysis(), table)
    first = pd.DataFrame({"born": [days.min()], "z": 0.0})
    assert_array_equal(model.transform(first.assign(born=f"{days.min():%d/%m/%y}")), model.transform(first))


@pytest.mark.parametrize(
    "arranged",
    [
        lambda times: times,
        lambda times: times[::-1],
        lambda times: rng(0).permutation(times),
        lambda times: times.normalize(),
        lambda times: times.strftime("%Y%m%d"),
        lambda times: np.tile(pd.date_range("2024-01-01", periods=20), 15),
        lambda times: times.as_unit("s").astype(int) + rng(0).integers(0, 800, 300),
    ],
)
def test_a_date_that_orders_the_rows_is_left_out(arranged, read):
    columns = {"when": arranged(pd.date_range("2024-03-04", periods=300, freq="30min"))}
    assert list(read(columns).left_out) == ["when"]


def test_other_dates_are_held_to_their_range_unless_asked_for(read):
    days = pd.to_datetime(19_000 + rng(0).integers(0, 900, 200), unit="D")
    new = pd.DataFrame({"joined": [days.max(), pd.Timestamp("2031")], "z": 0.0})
    with pytest.warns(UserWarning, match="1 date beyond the training range"):
        held = Model.fit(LinearDiscriminantAnalysis(), read({"joined": days})).transform(new)
    free = Model.fit(LinearDiscriminantAnalysis(), read({"joined": days}, date="joined")).transform(new)
    assert held[1, 0] == held[0, 0] == free[0, 0] < free[1, 0]


def test_an_end_is_taken_as_the_time_since_its_start():
    def trips(first):
        start, hours = pd.date_range(first, periods=200, freq="7h"), rng(0).uniform(0, 6, 200)
        return pd.DataFrame(
            {"start": start, "end": start + pd.to_timedelta(hours, "h"), "y": hours > 3}
        ), hours

    frame, hours = trips("2024")
    table = as_table(frame)
    assert_allclose(table.X, hours[:, None] / 24, atol=1e-9)
    later = trips("2025")[0]
    assert np.mean(Model.fit(LinearDiscriminantAnalysis(), table).predict(later) == later.y) > 0.9


@pytest.mark.parametrize("options", [{}, {"header": True}])
def test_a_survey_header_with_blanks_is_the_header(options, written):
    r, things = rng(0), ["Car", "Bike", "Boat", "Van", "Kayak", "Skis", "Tent"]
    rows = [["Respondent", "Which do you own?", *[""] * 6, "Age", "Subscribes"]]
    for i in range(60):
        ticks = [thing * int(r.random() < 0.5) for thing in things]
        rows.append([70_001 + 3 * i, *ticks, r.integers(18, 80), r.choice(["Yes", "No"])])
    table = read_table(written(rows), **options)
    assert (table.schema.target, len(table.y)) == ("Subscribes", 60)


def test_labels_may_stand_in_a_first_column_with_no_name(written):
    rows = [[["MOSS", "ROCK"][i % 2], *row] for i, row in enumerate(rng(0).normal(size=(30, 3)).round(2))]
    table = read_table(written([["RED", "GREEN", "BLUE"], *rows]), target=1)
    assert [column.name for column in table.schema.columns] == ["RED", "GREEN", "BLUE"]
    assert table.classes.tolist() == ["MOSS", "ROCK"]


def test_a_firm_called_total_is_a_row(written):
    rows = [["firm", "x", "y"], ["BP", 1.5, "a"], ["BP", 2.5, "b"], ["Shell", 3, "a"], ["Total", 2, "b"]]
    assert len(read_table(written(rows)).y) == 4


def test_a_nul_in_a_label_is_a_space(written):
    rows = [["x", "y"], *([i / 4, ["a", "a\0", "c"][i % 3]] for i in range(90))]
    assert read_table(written(rows)).y[:3].tolist() == ["a", "a", "c"]


@pytest.mark.parametrize("is_personal", [True, False])
def test_amounts_that_recur_group_a_large_table_only_if_they_keep_to_a_label(is_personal):
    rng = np.random.default_rng(0)
    person = rng.integers(10_000, size=50_000)
    X = np.column_stack([rng.normal(size=10_000).round(7)[person], rng.normal(size=50_000)])
    labels = rng.integers(2, size=10_000)[person] if is_personal else rng.integers(2, size=50_000)
    found = groups_by_amount(X, [Column("income", "number"), Column("dose", "number")], labels)
    assert list(found) == ["income"] * is_personal

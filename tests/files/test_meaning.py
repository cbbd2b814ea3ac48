"""What columns are taken to be."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from separatrix import read_table
from separatrix.preparation.interpretation import as_table

nan = np.nan
rng = np.random.default_rng


@pytest.fixture
def table_with(written):
    """A table with the given cells as its first column, beside a sound column and a target."""

    def read(cells, name="x", **options):
        rows = (f"{cell};{'ab'[i % 3 == 0]};{'uv'[i % 2]}\n" for i, cell in enumerate(cells))
        return read_table(written(f"{name};other;y\n{''.join(rows)}"), **options)

    return read


def test_missing_words_are_missing_and_none_is_a_level(table_with):
    cells = ["None", "?", "NA", "", "n/a", "Some", " none ", "SOME"]
    table = table_with(cells)
    assert table.schema.columns[0].levels == ("None", "Some")
    assert_array_equal(table.X[:, 0], [0, nan, nan, nan, nan, 1, 0, 1])
    assert table_with(cells * 2, missing=["?"]).schema.columns[0].levels == ("n/a", "NA", "None", "Some")


def test_a_number_can_mean_missing(table_with):
    assert_array_equal(table_with(["1.5", "-999", "2", "-999.0"], missing="-999").X[:, 0], [1.5, nan, 2, nan])


def test_a_stray_word_is_reported_by_row_and_the_column_stays_numeric(table_with):
    cells = rng(0).normal(size=900).round(4).astype(str).tolist()
    cells[40], cells[700] = "broken", "inf"
    table = table_with(cells)
    assert table.schema.columns[0].kind == "number"
    assert np.flatnonzero(np.isnan(table.X[:, 0])).tolist() == [40, 700]
    assert "in column 'x' as missing: row 42 'broken', row 702 'inf'" in table.notes[0]


def test_a_frequent_word_among_many_numbers_is_still_a_stray(table_with):
    cells = [f"{i / 7:.2f}" if i % 3 == 0 else "not measured" for i in range(300)]
    assert table_with(cells).schema.columns[0].kind == "number"


def test_a_frequent_word_among_few_numbers_is_a_level(table_with):
    assert table_with(["0", "1", "2", "2", "3+"] * 20).schema.columns[0].levels == ("0", "1", "2", "3+")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12", "2,000", "(3)"], [1234.5, 12, 2000, -3]),
        (["1.234,5", "12", "2.000", "3-"], [1234.5, 12, 2000, -3]),
        (["1 234,5", "\u221212", "1,5e3", ",5"], [1234.5, -12, 1500, 0.5]),
        (["1.5", "2,5", " 3 ", "\uff14"], [1.5, 2.5, 3, 4]),
        (["1.234", "2.345", "3", "4.000"], [1.234, 2.345, 3, 4]),
        (["$1,200.50", "$3", "-$4", "$5"], [1200.5, 3, -4, 5]),
        (["12 kg", "3.5 kg", "4 kg", "?"], [12, 3.5, 4, nan]),
        (["12kg", "3.5kg", "4kg", "?"], [12, 3.5, 4, nan]),
        (["R$12", "R$ 3.5", "R$4", "?"], [12, 3.5, 4, nan]),
        (["<0.5", "3.5", "4", "1.25", "> 90"], [0.5, 3.5, 4, 1.25, 90]),
        (["12%", "3%", "4%", "50%"], [12, 3, 4, 50]),
    ],
)
def test_numbers_as_people_write_them(cells, expected, table_with):
    assert_array_equal(table_with(cells).X[:, 0], expected)


@pytest.mark.parametrize(
    ("cell", "decimal", "value"), [("1,234", ".", 1234), ("1,234", ",", 1.234), ("1.234", ",", 1234)]
)
def test_a_mark_that_could_be_either_is_never_guessed(cell, decimal, value, table_with):
    cells = [cell, "987", "5", "12"]
    with pytest.raises(ValueError, match=f"Column 'x' has '{cell}'.*--decimal"):
        table_with(cells)
    assert table_with(cells, decimal=decimal).X[0, 0] == value


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%a, %d %b %Y",
        "%B %dth, %Y",
        "%d%b%Y",
        "%Y年%m月%d日",
    ],
)
def test_dates_become_days(form, table_with):
    days = [19_000, 19_033, 19_010, 19_500]
    table = table_with([*pd.to_datetime(days, unit="D").strftime(form), "?"])
    assert table.schema.columns[0].kind == "date"
    assert_array_equal(table.X[:, 0], [*days, nan])


def test_times_and_zones_count(table_with):
    cells = [
        "1970-01-02T06:00:00Z",
        "1970-01-02 06:00 PM",
        "1970-01-02T06:30:00.0-05:30",
        "1970-01-02 12:00 am",
    ]
    assert_allclose(table_with(cells).X[:, 0], [1.25, 1.75, 1.5, 1])


@pytest.mark.parametrize("cells", [["06:30", "18:00", "0:15", "?"], ["6:30 AM", "6:00pm", "12:15:00 am", ""]])
def test_clock_times_become_hours(cells, table_with):
    table = table_with(cells)
    assert table.schema.columns[0].kind == "time"
    assert_array_equal(table.X[:, 0], [6.5, 18, 0.25, nan])


@pytest.mark.parametrize(
    "cells", [["1970-02", "1971-01", "1970-03"], ["Feb 1970", "January 1971", "Mar-1970"]]
)
def test_months_become_their_first_days(cells, table_with):
    assert table_with(cells).X[:, 0].tolist() == [31, 365, 59]


def test_a_short_year_in_front_is_not_taken_for_the_day(table_with):
    days = 19_000 + 17 * np.arange(30)
    cells = pd.to_datetime(days, unit="D").strftime("%y-%m-%d")
    with pytest.raises(ValueError, match="the year may come first"):
        table_with(cells)
    assert_array_equal(table_with(cells, dates="ymd").X[:, 0], days)


def test_fractions_among_percentages_are_refused(table_with):
    with pytest.raises(ValueError, match=r"0\.06 has no % sign"):
        table_with(["65%", "0.06", "12%", "40%"])


@pytest.mark.parametrize("tick", ["x", "1"])
def test_a_tick_or_a_blank_is_two_levels(tick, table_with):
    assert table_with([tick, "", "", "?"] * 3).schema.columns[0].levels == ("", tick)


def test_na_is_a_level_among_initials_only(table_with):
    assert table_with(["EU", "NA", "APAC"] * 3).schema.columns[0].levels == ("APAC", "EU", "NA")
    assert table_with(["YES", "NA", "NO"] * 3).schema.columns[0].levels == ("NO", "YES")


@pytest.mark.parametrize(
    "form", ["1970-01-02 {:02}:00:00", "1970-01-02T{:02}:00:00.000Z", "1970-01-02T{:02}:00:00-06:00"]
)
def test_timestamps_read_alike_with_or_without_an_odd_one(form, table_with):
    cells, expected = (
        [form.format(hour) for hour in (6, 18, 0)],
        np.array([1.25, 1.75, 1]) + ("-06" in form) / 4,
    )
    assert_allclose(table_with(cells).X[:, 0], expected)
    assert_allclose(table_with([*cells, "3 Jan 1970"]).X[:, 0], [*expected, 2])


def test_minutes_among_hours_are_refused(table_with):
    with pytest.raises(ValueError, match="mix minutes:seconds"):
        table_with(["59:30", "1:02:03", "48:10"])


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("area", ["10115", "80331", "01067"]),
        ("Zip", [10115, 80331, 1067]),
        ("postalCode", [1010, 8010, 5020]),
        ("store_id", [7, 12, 3]),
    ],
)
def test_codes_are_categories(name, codes, is_large, table_with, request):
    if is_large:
        request.getfixturevalue("small_blocks")
    cells = [*codes[:2] * 200, *codes * 9]
    table = table_with(cells, name)
    assert sorted(table.schema.columns[0].levels) == sorted(map(str, codes))
    assert f"as categories (--number undoes that): '{name}'" in table.notes[0]
    assert table_with(cells, name, number=name).schema.columns[0].kind == "number"


@pytest.mark.parametrize(
    ("name", "cells"),
    [("lines of code", [10, 20, 35]), ("hour", ["07", "12", "23"]), ("dose", ["005", "12", "7"])],
)
def test_quantities_that_only_resemble_codes_stay_numbers(name, cells, table_with):
    assert table_with(cells * 9, name).schema.columns[0].kind == "number"


def test_serial_numbers_with_no_header_are_left_out(written):
    random = rng(0)
    rows = np.c_[
        random.integers(1, 3, 60), random.integers(526_000, 535_000, 60), random.integers(0, 900_000, 60)
    ]
    assert read_table(written(np.c_[rows, np.arange(60) % 2].tolist())).left_out == {"column_2": "identifier"}


def test_a_recoded_target_and_a_stand_in_for_missing_are_pointed_out(table_with):
    assert "giving the target exactly" in table_with([3, 8] * 30).notes[0]
    assert not table_with([3, 8] * 30 + [8]).notes
    assert "-999 stands far below" in table_with([1.5, -999, 20] * 20).notes[0]
    assert not table_with([-700.5, -999, 20] * 20).notes


def test_day_or_month_first_is_never_guessed(table_with):
    cells = ["01/02/1970", "02/01/1970", "01/01/1970", "03/01/1970"]
    with pytest.raises(ValueError, match=r"'01/02/1970'.*--dates"):
        table_with(cells)
    assert_array_equal(table_with(cells, dates="dmy").X[:, 0], [31, 1, 0, 2])
    assert_array_equal(table_with(cells, dates="mdy").X[:, 0], [1, 31, 0, 59])


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", range(1, 61), "row numbers"),
        ("n", rng(0).permutation(60), "row numbers"),
        ("sample", [*range(30), *range(30)], "row numbers"),
        ("CustomerID", rng(0).choice(10**6, 60), "identifier"),
        ("account", np.cumsum(rng(0).integers(1, 9, 60)), "identifier"),
        ("name", [f"P{i}" for i in range(60)], "identifier"),
        ("site", ["A"] * 60, "one value"),
        ("site", [""] * 60, "empty"),
    ],
)
def test_columns_that_only_name_rows_are_left_out_and_named(name, cells, reason, table_with):
    table = table_with(cells, name)
    assert table.left_out == {name: reason}
    assert f"Left out '{name}' ({reason})." in table.notes


@pytest.mark.parametrize("name", ["income", "amount paid", "lipid", "body mass index"])
def test_whole_measurements_that_never_repeat_are_kept(name, table_with):
    assert table_with(rng(1).choice(200_000, 60, replace=False), name).left_out == {}


def test_options_override_each_decision(table_with):
    assert table_with(range(60), number=["X"]).schema.columns[0].kind == "number"
    assert table_with([1, 2, 10] * 9, category=[1]).schema.columns[0].levels == ("1", "2", "10")
    assert table_with([1, 2, 10] * 9, drop="x").left_out == {"x": "as asked"}
    assert (
        table_with(["1970-01-02", "soon", "later", "1970-01-03"], date="x").schema.columns[0].kind == "date"
    )
    with pytest.raises(ValueError, match=r"no column 'z'\. The columns are 'x', 'other', 'y'"):
        table_with(range(60), drop="z")


def test_labels_that_differ_by_case_or_spaces_are_one_class(table_with):
    table = table_with(["Low risk", "low  RISK ", "high", "", "Low risk", "HIGH", "high", "?"], target="x")
    assert table.y.tolist() == ["Low risk", "Low risk", "high", "Low risk", "high", "high"]
    assert table.positions.tolist() == [0, 1, 2, 4, 5, 6]
    assert "Skipped 2 rows with no label: 5, 9" in table.notes


def test_whole_labels_are_integers_unless_padded(table_with):
    assert table_with(["+1", "-1", "1.0", "10", "2"], target=1).y.tolist() == [1, -1, 1, 10, 2]
    assert table_with(["01", "02", "01", "02"], target=1).y.tolist() == ["01", "02", "01", "02"]


@pytest.mark.parametrize("cells", [rng(0).normal(size=200).round(1), rng(0).integers(18, 80, 200)])
def test_a_continuous_target_is_refused_unless_the_user_insists(cells, table_with):
    with pytest.raises(ValueError, match="'x', is continuous"):
        table_with(cells, target="x")
    assert len(set(table_with(cells, target="x", category="x").y)) == len(set(cells))


def test_many_numbered_classes_are_classes(table_with):
    assert len(set(table_with(np.arange(400) % 40 + 1, target="x").y)) == 40


def test_a_data_frame_means_what_its_file_would():
    frame = pd.DataFrame(
        {
            "size": pd.array([1, None, 3, 7], dtype="Int64"),
            "vote": ["y", "?", None, "N"],
            "zone": pd.Categorical([10, 2, 10, None]),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-03", "1970-01-05"]).tz_localize("UTC"),
            "member": [True, False, True, True],
        }
    )
    expected = [[1, 1, 1, 1, 1], [nan, nan, 0, nan, 0], [3, nan, 1, 2, 1], [7, 0, nan, 4, 1]]
    for table in as_table(frame, ["a", "b", "a", "b"]), as_table(frame.assign(y=["a", "b", "a", "b"])):
        assert [column.kind[0] for column in table.schema.columns] == list("nccdc")
        assert_array_equal(table.X, expected)
        assert table.y.tolist() == ["a", "b", "a", "b"]


def test_exact_keeps_cases_apart(table_with):
    cells = ["a", "A", " a", "Na", "NA", "Na", "A"]
    assert table_with(cells, exact=True).schema.columns[0].levels == ("A", "Na", "a")
    assert table_with(cells, exact=True, target="x").y.tolist() == ["a", "A", "a", "Na", "Na", "A"]


def test_a_first_column_is_an_index_only_if_a_header_leaves_it_nameless(written):
    rows = [[age, age % 3 + 0.5, "ab"[age % 2]] for age in rng(0).choice(90, 15, replace=False)]
    assert read_table(written(rows)).left_out == {}
    assert read_table(written([["", "x", "y"], *rows])).left_out == {"column_1": "identifier"}


def test_counters_and_named_codes_are_left_out_wherever_they_stand(tmp_path):
    """In a file sorted by class, either would give the label away."""
    random = np.random.default_rng(0)
    rising = np.sort(random.choice(90_000, 60, replace=False)) + 10_000
    rows = [f"{random.normal()},{rising[i]},{100 + 3 * i},{rising[i]},{i // 30}" for i in range(60)]
    (tmp_path / "table.csv").write_text("\n".join(["dose,Patient,batch,income,label", *rows]))
    assert [column.name for column in read_table(tmp_path / "table.csv").schema.columns] == ["dose", "income"]

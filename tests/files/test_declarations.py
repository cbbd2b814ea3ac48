"""What a file or a data frame says of itself wins over any guess."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from separatrix import read_table
from separatrix.preparation.interpretation import as_table


def arff(kind, cells):
    rows = "".join(f"{cell},{'uv'[i % 2]}\n" for i, cell in enumerate(cells))
    return f"@relation r\n@attribute x {kind}\n@attribute y {{u,v}}\n@data\n{rows}"


@pytest.mark.parametrize("levels", [("low", "mid", "high"), ("yes", "Yes", "NA"), ("1", "01", "1.0")])
def test_arff_levels_keep_their_spelling_and_order(levels, written):
    path = written(arff("{" + ", ".join(levels) + ", unused}", levels[::-1] * 2))
    table = read_table(path)
    assert (table.schema.columns[0].levels, table.X[:3, 0].tolist()) == (levels, [2, 1, 0])
    assert tuple(read_table(path, target="x").y[:3]) == levels[::-1]


@pytest.mark.parametrize(
    ("java", "python"),
    [
        ("yyyyMMdd", "%Y%m%d"),
        ("ddMMyy", "%d%m%y"),
        ("yyyy-dd-MM", "%Y-%d-%m"),
        ("MM/dd/yyyy", "%m/%d/%Y"),
        ("EEE, d MMM yyyy", "%a, %d %b %Y"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", "%Y-%m-%dT%H:%M:%S.000+0100"),
        ("hh.mm a dd.MM.yyyy", "%I.%M %p %d.%m.%Y"),
        ("MM/yyyy", "%m/%Y"),
        ("yyyy", "%Y"),
    ],
)
def test_arff_dates_follow_their_format(java, python, written):
    texts = pd.to_datetime(["2001-02-03 14:05", "2004-05-06 00:00", "1999-01-12 09:30"]).strftime(python)
    expected = pd.to_datetime(texts, format=python.replace("+0100", "%z"), utc=True).as_unit("s").astype(int)
    table = read_table(written(arff(f'date "{java}"', [*(f"'{text}'" for text in texts), "?"])))
    assert_allclose(table.X[:, 0], [*expected / 86_400, np.nan], rtol=1e-12)


@pytest.mark.parametrize(
    ("kind", "cells"), [("numeric", [4, -999, 7]), ("date", ["2020-01-01", "9999-12-31", "2020-01-03"])]
)
def test_the_users_missing_code_holds_in_any_file_and_kind(kind, cells, written):
    table = read_table(written(arff(kind, cells)), missing=cells[1])
    assert np.isnan(table.X[:, 0]).tolist() == [False, True, False]


@pytest.fixture
def frame():
    i = np.arange(60)
    columns = {
        "zone": np.array(["1", "2", "10"])[i % 3],
        "grade": pd.Categorical(i % 4 * 5),
        "word": pd.Categorical(np.array(["null", "Null", "some"])[i % 3], ["some", "null", "Null"]),
        "area": np.array(["Asia", "NA"])[i // 3 % 2],
    }
    return pd.DataFrame(columns, index=pd.Index(i // 6, name="patient"))


def test_parquet_keeps_text_categories_and_index_as_pandas_wrote_them(frame, tmp_path):
    frame.to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert (table.schema.target, table.classes.tolist()) == ("area", ["Asia", "NA"])
    assert [len(column.levels) for column in table.schema.columns] == [3, 4, 3]
    assert table.left_out == {"patient": "index"}
    assert len(set(table.identifiers["patient"])) == 10
    assert_array_equal(read_table(tmp_path / "t.parquet", number="patient").X[:, -1], frame.index)


def test_a_frames_categories_keep_their_order(frame):
    table = as_table(frame.drop(columns="area"), np.arange(60) % 2)
    assert table.schema.columns[2].levels == ("some", "null", "Null")
    assert table.left_out == {"patient": "index"}


def test_a_hidden_sheet_is_read_only_when_asked_for(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for name, n_rows in ("Data", 6), ("Lookup", 9):
            sheet = book.add_worksheet(name)
            for i, row in enumerate([["x", "y"], *([i / 4, i % 2] for i in range(n_rows))]):
                sheet.write_row(i, 0, row)
        sheet.hide()
    assert len(read_table(tmp_path / "book.xlsx").y) == 6
    assert len(read_table(tmp_path / "book.xlsx", sheet="Lookup").y) == 9

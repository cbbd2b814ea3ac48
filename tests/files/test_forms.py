"""However a table was saved, it reads as the clean one does, or the message names the cause."""

import gzip
import re

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from separatrix import read_table


def joined(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def each_cell(rows, change):
    return [[change(cell) for cell in row] for row in rows]


FORMS = {
    "semicolons": lambda rows: joined(rows, ";"),
    "tabs": lambda rows: joined(rows, "\t"),
    "bars": lambda rows: joined(rows, "|"),
    "spaces": lambda rows: joined(rows, " "),
    "aligned": lambda rows: joined(each_cell(rows, lambda cell: cell.rjust(14)), ""),
    "space after comma": lambda rows: joined(each_cell(rows, '"{}"'.format), ", "),
    "padded quotes": lambda rows: joined(each_cell(rows, '"{}" '.format)),
    "single quotes": lambda rows: joined(each_cell(rows, "'{}'".format)),
    "decimal commas": lambda rows: joined(rows, ";").replace(".", ","),
    "decimal commas, no header": lambda rows: joined(rows[1:], ";").replace(".", ","),
    "decimal commas and spaces": lambda rows: joined(rows, " ").replace(".", ","),
    "quoted decimal commas": lambda rows: joined(each_cell(rows, '"{}"'.format)).replace(".", ","),
    "crlf": lambda rows: joined(rows, end="\r\n"),
    "cr": lambda rows: joined(rows, end="\r"),
    "no last line end": lambda rows: joined(rows).rstrip(),
    "no header": lambda rows: joined(rows[1:]),
    "numbered header": lambda rows: joined([["0", "1", "2", "3", "4"], *rows[1:]]),
    "years as header": lambda rows: joined([["2019", "2020", "2021", "2022", "kind"], *rows[1:]]),
    "dates and times as header": lambda rows: joined(
        [["2024-01-31", "2024-02-29", "9:00", "9:30", "kind"], *rows[1:]]
    ),
    "title": lambda rows: "Iris, measured in 1935\n\n" + joined(rows),
    "padded title": lambda rows: "Iris,,,,\nRows,150,,,\n,,,,\n" + joined(rows),
    "title, no header": lambda rows: "Iris\n" + joined(rows[1:]),
    "comments": lambda rows: "# a, b, c\n" + joined(rows[:70]) + "# half way\n" + joined(rows[70:]),
    "units": lambda rows: joined([rows[0], ["cm", "cm", "cm", "cm", ""], *rows[1:]]),
    "groups": lambda rows: joined([["sepal", "sepal", "petal", "petal", ""], *rows]),
    "totals": lambda rows: joined([*rows, ["Total", "458.6", "563.7", "179.9", "150"]]),
    "two files in one": lambda rows: joined([*rows[:90], rows[0], *rows[90:]]),
    "empty rows": lambda rows: joined([*rows[:9], [""], [" "], [""] * 5, *rows[9:], [""] * 5]),
    "trailing separator": lambda rows: joined(rows, end=",\n"),
    "trailing separator below the header": lambda rows: joined(rows[:1]) + joined(rows[1:], end=",\n"),
    "row names from R": lambda rows: joined(
        [rows[0], *([f'"{i}"', *row] for i, row in enumerate(rows[1:]))], " "
    ),
    "byte-order mark": lambda rows: joined(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: joined(rows, "\t", "\r\n").encode("utf-16"),
    "gzip": lambda rows: gzip.compress(joined(rows).encode()),
}


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(form, is_large, iris, written, request):
    if is_large:
        request.getfixturevalue("small_blocks")
    table = read_table(written(FORMS[form](iris)))
    assert_array_equal(table.X, np.array(iris[1:])[:, :4].astype(float))
    assert table.y.tolist() == [row[4] for row in iris[1:]]
    if "header" not in form:
        assert [column.name for column in table.schema.columns] == iris[0][:4]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("label", ["é", "½ €", "“x”"])
def test_common_encodings_need_no_option(encoding, label, iris, written):
    assert read_table(written(joined(iris).replace("virginica", label).encode(encoding))).y[-1] == label


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding, iris, written, small_blocks):
    assert read_table(written(joined(iris).replace("virginica", "été").encode(encoding))).y[-1] == "été"


def test_other_encodings_take_an_option(iris, written):
    path = written(joined(iris).replace("virginica", "菖蒲").encode("shift_jis"))
    assert read_table(path, encoding="shift_jis").y[-1] == "菖蒲"
    with pytest.raises(ValueError, match="not utf-8 text"):
        read_table(path, encoding="utf-8")
    with pytest.raises(ValueError, match="no text encoding"):
        read_table(path, encoding="klingon")


def test_line_breaks_in_cells_and_inch_marks_survive_the_cutting_into_blocks(written, small_blocks):
    texts = ['"two\nlines, ""quoted""\nor three"', "plain"]
    table = read_table(written([["text", "y"], *([texts[i % 2], "ab"[i % 3 == 0]] for i in range(300))]))
    assert table.schema.columns[0].levels == ("plain", 'two lines, "quoted" or three')
    assert_array_equal(table.X[:, 0], [1, 0] * 150)
    table = read_table(written([["size", "y"], *([['5" disc', "tape"][i % 2], i % 3] for i in range(301))]))
    assert_array_equal(table.X[:, 0], np.arange(301) % 2)


def test_a_table_of_words_alone_has_a_header_only_if_its_first_row_is_unlike_the_rest(written):
    rows = [["ny"[i % 2], "ny"[i % 3 == 0], "ab"[i % 5 == 0]] for i in range(40)]
    assert read_table(written(rows)).shape == (40, 3)
    assert read_table(written([["tax", "arms", "party"], *rows])).schema.names == ("tax", "arms", "party")


@pytest.mark.parametrize("cell", ["{} June 2023 13:40", "{} Long Acre Road", "size {} of 30 in all"])
@pytest.mark.parametrize("separator", ",;")
def test_spaces_within_cells_do_not_split_them(cell, separator, written):
    rows = [[f"{i / 7:.2f}", cell.format(1 + i % 4), "ab"[i % 2]] for i in range(80)]
    assert read_table(written(joined([["x", "text", "y"], *rows], separator))).schema.names == (
        "x",
        "text",
        "y",
    )


def test_options_override_the_layout(iris, written):
    path = written("a:b:c:d:e\n" + joined(iris, ":"))
    assert read_table(path, separator=":", skip=1).schema.target == "species"
    assert read_table(written(iris[1:]), header=True).shape == (149, 5)
    assert read_table(written(iris), header=False).shape == (151, 5)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,3,setosa", "Row 101 has 4 cells where the others have 5"),
        ("1,2,3,4,5,setosa", "Row 101 has 6 cells"),
        ('1,2,3,4,"setosa', "Row 101 opens a quote"),
    ],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_a_broken_row_is_named(row, message, is_large, iris, written, request):
    if is_large:
        request.getfixturevalue("small_blocks")
    with pytest.raises(ValueError, match=f"table.csv: {message}"):
        read_table(written([*iris[:100], [row], *iris[100:]]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"a,b,c\n", "no rows"),
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(b"a,b\n" * 999)[:-20], "ended before"),
        (b"PAR1 and no more", "Parquet file can't be read"),
        (b"PK\x03\x04 and no more", "no spreadsheet"),
    ],
)
def test_what_is_no_table_is_refused(content, message, written):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read_table(written(content))


def test_a_table_too_large_for_memory_is_refused(iris, written, monkeypatch):
    monkeypatch.setattr("separatrix.matrix.memory.limit", lambda: 1000)
    with pytest.raises(ValueError, match="doesn't fit"):
        read_table(written(iris))


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame(
        {
            "size": [1.234, None, 3.5, 2.0],
            "day": np.array(["1970-01-02", "1970-01-04", "NaT", "1971-01-01"], dtype="datetime64[D]"),
            "zone": pl.Series(["7", "9", "7", "9"], dtype=pl.Categorical),
            "tags": [[1], [2], [], [3]],
            "sold": [True, False, False, True],
        }
    )
    frame.write_parquet(tmp_path / "table[1].parquet")
    table = read_table(tmp_path / "table[1].parquet")
    assert_array_equal(table.X, [[1.234, 1, 0], [np.nan, 3, 1], [3.5, np.nan, 0], [2, 365, 1]])
    assert table.y.tolist() == ["true", "false", "false", "true"]
    assert list(table.left_out) == ["tags"]


def test_a_workbook_gives_its_largest_sheet_at_full_precision(tmp_path):
    values = [1e-12, 0.123456789012345, 1.234, 987, 2.5]
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "A title")
        sheet.write_row(3, 1, ["dose", "weight", "class"])
        for i, value in enumerate(values):
            sheet.write_row(4 + i, 1, [value, "heavy" if i == 3 else f"{i},5", i % 2])
    table = read_table(tmp_path / "book.xlsx")
    assert_array_equal(table.X, np.c_[values, [0.5, 1.5, 2.5, np.nan, 4.5]])
    assert re.search("row 8 'heavy'", " ".join(table.notes))
    with pytest.raises(ValueError, match="The sheets are 'Notes', 'Data'"):
        read_table(tmp_path / "book.xlsx", sheet="Sales")

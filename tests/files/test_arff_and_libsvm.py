import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from separatrix import read_table

ARFF = """\
% A comment
@RELATION 'a test'
@attribute 'steel type'\t{'?', 'it\\'s, hard' , NA}
@ATTRIBUTE size INTEGER [0,9]
@attribute grade{1,2,3}
@attribute day date "dd/MM/yyyy"
@attribute class {+,-}

@DATA
'?', 1 ,1,02/01/1970,+
'it\\'s, hard',?,2,01/02/1970,- % Another comment
% And another
?,5,,3,?,+
NA,2,\t3,03/01/1970,?
{1 7, 4 -}
"""


def test_arff_takes_its_kinds_from_its_header(written):
    table = read_table(written(ARFF, "table.txt"))
    assert [(column.name, column.kind) for column in table.schema.columns] == [
        ("steel type", "category"),
        ("size", "number"),
        ("grade", "category"),
        ("day", "date"),
    ]
    assert table.schema.columns[0].levels == ("?", "it's, hard")
    nan = np.nan
    assert_array_equal(table.X, [[0, 1, 0, 1], [1, nan, 1, 31], [nan, 5, 2, nan], [0, 7, 0, nan]])
    assert table.y.tolist() == ["+", "-", "+", "-"]
    assert "Skipped 1 row with no label: 14" in table.notes


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NA,2,", "NA,", "Line 14 has 4 values, but 5"),
        ("{1 7,", "{9 7,", "Line 15 has '9 7'"),
        ("1970,+", "1970,+,{3}", "Line 10 .* weight"),
        ("INTEGER", "relational", "Line 4 .* 'relational'"),
        ("@DATA", "", "Line 10 should declare"),
    ],
)
def test_a_fault_in_arff_is_named(old, new, message, written):
    with pytest.raises(ValueError, match=message):
        read_table(written(ARFF.replace(old, new)))


@pytest.mark.parametrize("base", [0, 1])
def test_libsvm_agrees_with_scikit_learn(base, written, small_blocks):
    rng = np.random.default_rng(0)
    X = sparse.random(200, 30, 0.1, "csr", rng=rng, data_rvs=lambda n: rng.normal(size=n) * 1e-5)
    stream = io.BytesIO()
    dump_svmlight_file(X, rng.integers(-1, 2, 200), stream, zero_based=base == 0, comment="made up")
    path = written(stream.getvalue())
    table, (expected, labels) = read_table(path), load_svmlight_file(path)
    assert_array_equal(table.X.toarray(), expected.toarray())
    assert_array_equal(table.y, labels)
    assert (table.schema.index_base, table.shape) == (base, (200, 30))


def test_libsvm_as_typed_by_hand(written):
    table = read_table(written("+1 qid:4 3:1.5\t1:2  # unsorted\r\n\r\n  -1.0   2:1e-3 \n1\n2:7\n"))
    assert_allclose(table.X.toarray(), [[2, 0, 1.5], [0, 1e-3, 0], [0, 0, 0]])
    assert table.y.tolist() == [1, -1, 1]
    assert table.rows.tolist() == [1, 3, 4]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2000000000:1", "index 2,000,000,000; the limit"),
        ("1 99999999999999999999999:1", "index 99,999"),
        ("1 2:x", "'2:x'"),
        ("1 2:nan", "'2:nan'"),
        ("1 2:", "'2:'"),
        ("1 -1:", "'-1:'"),
        ("1 -1:5", "'-1:5'"),
        ("1 2:1:1", "'2:1:1'"),
        ("1 2:1 7", "'7'"),
        ("1 2:1 2:3", "an index twice"),
        ("1,2 2:1", "several labels"),
    ],
)
def test_a_fault_in_libsvm_is_named(line, message, written, small_blocks):
    with pytest.raises(ValueError, match=f"Line 301 has {message}"):
        read_table(written("0 1:1\n1 2:1\n" * 150 + line))


def test_a_table_with_times_is_not_taken_for_libsvm(written):
    table = read_table(written("".join(f"{i % 2} {10 + i % 3}:30 {'ab'[i % 2]}\n" for i in range(30))))
    assert table.X[:3, 1].tolist() == [10.5, 11.5, 12.5]


@pytest.mark.parametrize("kind", ["text", "date"])
def test_a_libsvm_file_has_no_text_or_dates(tmp_path, kind):
    (path := tmp_path / "rows.txt").write_text("1 1:2 2:3\n-1 1:1 2:5\n")
    with pytest.raises(ValueError, match="holds only numbers"):
        read_table(path, **{kind: [2]})

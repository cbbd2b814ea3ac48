"""A folder of Parquet files gives what one file of the same rows gives."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from files.tickets import tickets
from on_dask.commands import report, run

import separatrix as sx
from separatrix.files.tables import folders
from separatrix.files.tables import large as large_tables


@pytest.mark.parametrize(
    "method", ["fisher", "logistic", "logistic --C inf --drop flag", "linear-svm", "svm"]
)
def test_fit_and_predict(table, method, monkeypatch):
    monkeypatch.setattr(folders, "_CELLS_A_PIECE", 1000)
    if "inf" in method:  # A level on one row separates.
        method += " --missing Deal"
    whole = report(f"fit all.parquet --method {method} -o whole.model")
    spread = report(f"fit parts --method {method} -o spread.model")
    for name in ("rows", "class_counts", "columns", "left_out"):
        assert spread[name] == whole[name]
    if "convergence" in whole:
        assert spread["convergence"]["objective"] == pytest.approx(
            whole["convergence"]["objective"], rel=1e-4
        )
    first, second = sx.load("whole.model"), sx.load("spread.model")
    assert first.schema == second.schema
    assert first.transform(table) == pytest.approx(second.transform(table))
    run("summary spread.model")
    one = report("predict spread.model all.parquet --keep customer_id -o one.csv")
    many = report("predict spread.model parts/*.parquet --keep customer_id -o many.csv")
    assert one == many
    assert Path("one.csv").read_text() == Path("many.csv").read_text()
    assert np.array_equal(
        second.predict(dd.from_pandas(table, npartitions=3)).compute(), second.predict(table)
    )


def test_the_sample_misses_no_level_label_or_rare_value(table, monkeypatch):
    monkeypatch.setattr(large_tables, "_SAMPLED_CELLS", 1)
    monkeypatch.setattr(
        "separatrix.preparation.encoding._MOST_CELLS", 1
    )  # So both take the table for a long one.
    large = pd.concat([table[:2000]] * 50 + [table], ignore_index=True).drop(columns="customer_id")
    large.loc[77_777, "bought"] = "maybe"
    large.insert(1, "n", np.arange(len(large)))
    large.to_parquet("all.parquet")
    Path("large").mkdir()
    for k in range(3):
        large[40_000 * k : 40_000 * (k + 1)].to_parquet(f"large/{k}.parquet")
    found = report("fit large --method fisher -o spread.model")
    assert found["class_counts"] == report("fit all.parquet --method fisher -o whole.model")["class_counts"]
    assert found["rows_scored"] < 15_000 and "n" in found["left_out"]
    spread, whole = sx.load("spread.model"), sx.load("whole.model")
    assert spread.names() == whole.names() and {"flag", "town=Deal"} <= set(spread.names())
    assert spread.preparation.scale == pytest.approx(whole.preparation.scale, rel=1e-3)
    assert spread.preparation.fill == pytest.approx(whole.preparation.fill, rel=0.05)


def test_folders_that_stand_for_a_column(table):
    table.dropna(subset="bought").to_parquet("by_label", partition_cols=["bought"])
    found = report("fit by_label --method fisher --target bought -o m")
    assert found["class_counts"] == report("fit all.parquet --method fisher -o m")["class_counts"]


def test_refusals(table):
    def refused(line):
        return run(line, status=1).stderr

    assert "no files" in refused("fit parts/*.pq -o m")
    assert "among this command's input" in refused("fit parts -o parts/m")
    assert "among this command's input" in refused("fit parts/* -o parts/0.parquet")
    assert "in memory" in refused("fit parts --method perceptron -o m")
    assert "in memory" in refused("fit parts --C auto -o m")
    assert "no column 'price'" in refused("fit parts --target price -o m")
    table.drop(columns="age").to_parquet("parts/9.parquet")
    assert "9.parquet: Its columns differ from the first file's in 'age'" in refused("fit parts -o m")
    Path("parts/9.parquet").write_text("a,b\n")
    assert "9.parquet can't be read as Parquet" in refused("fit parts -o m")
    assert not Path("m").exists()


def test_neither_a_partition_nor_an_index_is_the_default_target(table):
    table = table.assign(year=2025 + table.index % 2, customer_id=table.index**2).set_index("customer_id")
    table.to_parquet("sales", partition_cols=["year"])
    found = report("fit sales --method fisher -o m")
    assert (found["target"], found["left_out"]) == ("bought", {"customer_id": "index"})


def test_text_and_gaps_in_a_folder(table):
    frame = tickets()
    frame.to_parquet("tickets.parquet")
    dd.from_pandas(frame, npartitions=3).to_parquet("tickets", write_index=False)
    for source in "tickets", "tickets.parquet":
        assert report(f"fit {source} --method logistic --set tol=1e-9 -o {source}.model")["telling_gaps"] == [
            "age"
        ]
    first, second = sx.load("tickets.model"), sx.load("tickets.parquet.model")
    assert first.average == pytest.approx(second.average)
    assert first.decision_function(frame) == pytest.approx(second.decision_function(frame), abs=1e-3)
    line = "predict tickets.model {} --reasons 2"
    assert run(line.format("tickets")).stdout == run(line.format("tickets.parquet")).stdout

"""Reading the table for a command, and saying what was read."""

import os
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from separatrix.cli.options import OptionGroup
from separatrix.cli.startup import load_scikit_learn, start_numba
from separatrix.cli.text import note
from separatrix.files.tables.read import read_table
from separatrix.preparation.model import report_filled
from separatrix.preparation.notes import Notes, counted, listed
from separatrix.preparation.table import Table

Result = TypeVar("Result")


def read_meanwhile(
    job: Callable[[], Result], data: str, *options: OptionGroup, keep_cells: bool = False
) -> tuple[Result, Table]:
    """Read the table and print its notes, while a thread does `job`, which loads what the command needs.

    Loading an estimator takes about as long as reading 200 MB, and Polars reads without Python's lock.
    """
    sys.setswitchinterval(1e-4)  # The reader wants the lock often, and only for a moment.
    load_scikit_learn()
    pool = ThreadPoolExecutor(1)
    running = pool.submit(job)
    spare = pool.submit(start_numba)  # It runs only if the reader is slower than the job.
    pool.shutdown(wait=False)
    try:
        table = read_table(data, **{name: value for each in options for name, value in each.given().items()})
    finally:
        spare.cancel()
    result = running.result()
    sys.setswitchinterval(5e-3)
    report_filled(table.X, table.schema, filled := Notes(), table.counts)
    table = replace(table, notes=(*table.notes, *filled), sheet=table.sheet if keep_cells else None)
    note(*table.notes)
    return result, table


def source_name(data: str) -> str:
    return "standard input" if data == "-" else os.path.basename(data)


def table_report(table: Table) -> dict[str, Any]:
    schema, counts = table.schema, np.bincount(table.labels, table.counts).astype(np.int64)
    return {
        "rows": int(counts.sum()),
        "target": schema.target,
        "classes": table.classes,
        "class_counts": counts,
        "width": schema.width,
        "columns": {column.name: column.kind for column in schema.columns},
        "left_out": table.left_out,
        "notes": table.notes,
    }


def table_lines(report: dict[str, Any]) -> list[str]:
    kinds = ", ".join(f"{kind}: {count:,}" for kind, count in Counter(report["columns"].values()).items())
    classes = (f"{label} ({n:,})" for label, n in zip(report["classes"], report["class_counts"], strict=True))
    return [
        f"Data: {counted(report['rows'], 'row')}, {counted(report['width'], 'column')} ({kinds or 'sparse'})",
        f"Target: {report['target']}, with {len(report['classes']):,} classes: {listed(classes)}",
    ]

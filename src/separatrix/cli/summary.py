"""separatrix summary"""

from typing import Any

from separatrix.cli.options import Json, Level, ModelFile, TablesFile
from separatrix.cli.running import check_output
from separatrix.cli.startup import load_model
from separatrix.cli.text import show, show_json


def summary(
    *, model_file: ModelFile, level: Level = 0.95, output: TablesFile = None, as_json: Json = False
) -> None:
    """Describe a model in the table's own units and column names.

    Logistic models give standard errors, p-values, intervals and odds ratios. The others give what they
    have: weights, margin, support vectors, Fisher's canonical analysis and convergence.
    """
    check_output(output, model_file)
    model = load_model(model_file)

    from separatrix.cli.describing import summary_lines, summary_report

    report = summary_report(model, level)
    if output is not None:
        _write(report, output)
    if as_json:
        return show_json(report)
    show(*summary_lines(report))


def _write(report: dict[str, Any], path: str) -> None:
    import polars as pl

    from separatrix.cli.describing import coefficient_table, fit_lines, other_tables
    from separatrix.files.result_tables import write_tables

    if not (tables := coefficient_table(report) | other_tables(report)):
        raise ValueError("This kernel SVM has no weights, and keeps no list of its support vectors.")
    notes = report["inference"].notes if "inference" in report else report.get("notes", ())
    frames = {title: pl.DataFrame(table).fill_nan(None) for title, table in tables.items()}
    write_tables(path, frames, [*fit_lines(report), *notes])

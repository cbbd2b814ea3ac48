"""separatrix effects"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Annotated

from typer import Option

from separatrix.cli.options import Counts, Data, Form, Jobs, Json, Level, Meaning, TablesFile
from separatrix.cli.running import check_output
from separatrix.cli.startup import announce_compilation, start_numba
from separatrix.cli.text import show, show_json

_LARGE_FILE = 20 << 20


def effects(
    *,
    data: Data,
    formula: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="Such as 'died ~ arm + dose * age'. [default: the last column on the rest]"
        ),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The event. [default: the rarer of two classes]")
    ] = None,
    reference: Annotated[
        list[str] | None,
        Option(metavar="COL=LEVEL", help="The level to set others against. Repeatable. [default: the first]"),
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="Cluster the errors by this. [default: any recurring identifier]"),
    ] = None,
    no_group: Annotated[bool, Option("--no-group", help="Take the rows as independent.")] = False,
    weights: Annotated[
        str | None, Option(metavar="COL", help="Survey weights, with sandwich errors.")
    ] = None,
    counts: Counts = None,
    firth: Annotated[
        bool, Option("--firth", help="Firth's finite estimates, with profile intervals.")
    ] = False,
    level: Level = 0.95,
    output: TablesFile = None,
    as_json: Json = False,
    n_jobs: Jobs = None,
    form: Form,
    meaning: Meaning,
) -> None:
    """Odds ratios, tests and marginal effects, for a paper's table.

    It fits a logistic model with no penalty to the complete rows.
    """
    from separatrix.analysis.effects import effects as analyse
    from separatrix.files.result_tables import writer_for

    if output is not None:
        check_output(output, data)
        writer_for(output)
    if no_group and group is not None:
        raise ValueError("Give --group or --no-group, and not both.")
    announce_compilation()
    if os.path.isfile(data) and os.path.getsize(data) > _LARGE_FILE:
        _load_meanwhile(has_formula=formula is not None)
    result = analyse(
        data,
        formula,
        positive=positive,
        reference=dict(map(_column_and_level, reference or [])),
        group=False if no_group else group,
        weights=weights,
        counts=counts,
        firth=firth,
        level=level,
        n_jobs=n_jobs,
        **form.given(),
        **meaning.given(),
    )
    if output is not None:
        result.write(output)
    show_json(result.to_dict()) if as_json else show(repr(result))


def _column_and_level(text: str) -> tuple[str, str]:
    column, equals, level = text.partition("=")
    if not equals:
        raise ValueError(f"--reference takes COL=LEVEL, such as arm=placebo, and not {text!r}.")
    return column, level


def _load_meanwhile(has_formula: bool) -> None:
    """Polars reads without Python's lock, so what comes after can load beside it."""
    sys.setswitchinterval(1e-4)
    pool = ThreadPoolExecutor(1)
    if has_formula:
        pool.submit(import_module, "formulaic")
    pool.submit(start_numba)
    pool.shutdown(wait=False)

"""separatrix trace"""

import os
from typing import Annotated

from typer import Option

from separatrix.cli.options import Data, Form, Meaning, Scale, Settings
from separatrix.cli.running import check_output
from separatrix.cli.spelling import respelt
from separatrix.cli.startup import announce_compilation
from separatrix.cli.text import note, show


def trace(
    *,
    data: Data,
    output: Annotated[str, Option("--output", "-o", metavar="FILE.html", help="The page to write.")],
    pair: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Two of many classes. [default: the nearest]")
    ] = None,
    settings: Settings,
    scale: Scale = None,
    form: Form,
    meaning: Meaning,
) -> None:
    """Write a page that steps through an iterative method.

    It shows the boundary moving, the rows being corrected and the criterion, and works offline.
    """
    from separatrix.cli.reading import read_meanwhile

    check_output(output, data)
    if settings.is_automatic:
        raise ValueError("A trace shows one fit. Choose C with `fit --C auto`, and give it here.")
    estimator, table = read_meanwhile(settings.estimator, data, form, meaning)

    from separatrix.plots.stepping import write_trace

    announce_compilation()
    source = "standard input" if data == "-" else os.path.basename(data)
    model = write_trace(estimator, table, output, source, pair=pair, scale=scale)
    first, second = model.classes_
    if pair is None and not ((table.y == first) | (table.y == second)).all():
        note("Took the two large classes whose means are nearest. To choose others, give --pair A B")
    show(
        f"Traced {settings.method} on {second} against {first}",
        f"Convergence: {respelt(str(model.estimator.convergence_))}",
        f"Saved {output}",
    )

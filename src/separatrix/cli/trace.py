"""separatrix trace"""

from typing import Annotated

from typer import Option

from separatrix.cli.options import Data, Form, Meaning, RoleOptions, Scale, Settings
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
    roles: RoleOptions,
    scale: Scale = None,
    form: Form,
    meaning: Meaning,
) -> None:
    """Write a page that steps through an iterative method.

    It shows the boundary moving, the rows being corrected and the criterion, and works offline.
    """
    from separatrix.cli.reading import read_meanwhile, source_name

    check_output(output, data)
    scale = settings.scale(scale)
    recipe, table = read_meanwhile(settings.recipe, data, form, meaning, roles)

    from separatrix.cli.describing import search_lines
    from separatrix.plots.stepping import rows_to_trace, steps_sentence, write_trace
    from separatrix.selection.fitting import settle
    from separatrix.selection.goals import Aim

    announce_compilation()
    source, choice = source_name(data), None
    if recipe.is_searched or recipe.features:
        part = table.take(rows_to_trace(table, pair)).without_empty_classes()
        choice = settle(recipe, part, Aim(), scale, settings.seed)[0]
    note(*([] if choice is None else [*choice.notes, *choice.edges]))
    model = write_trace(recipe.estimator, table, output, source, pair=pair, scale=scale, reword=respelt)
    first, second = model.classes_
    if pair is None and not ((table.y == first) | (table.y == second)).all():
        note("Took the two large classes whose means are nearest. To choose others, give --pair A B")
    show(
        *search_lines(choice),
        f"Traced {settings.method} on {second} against {first}",
        f"Convergence: {respelt(str(model.estimator.convergence_))}",
        steps_sentence(model.estimator),
        f"Saved {output}",
    )

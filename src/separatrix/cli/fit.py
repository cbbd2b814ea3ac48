"""separatrix fit"""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from time import perf_counter
from typing import Annotated, Any

from typer import Option

from separatrix.cli.options import (
    AimOptions,
    Files,
    Form,
    Json,
    Meaning,
    RoleOptions,
    Scale,
    Scheduler,
    Settings,
)
from separatrix.cli.running import check_output, warn
from separatrix.cli.startup import announce_compilation
from separatrix.cli.text import note, show, show_json

_ROWS_SCORED = 20_000  # Scoring every row of a large table can take as long as the fit.


def fit(
    *,
    data: Files,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    settings: Settings,
    purpose: AimOptions,
    roles: RoleOptions,
    scale: Scale = None,
    scheduler: Scheduler = None,
    form: Form,
    meaning: Meaning,
    as_json: Json = False,
) -> None:
    """Fit a classifier to a table, and save it with its preparation.

    The target is the last column unless --target names another.
    """
    from separatrix.cli.cluster import check_outside, running_on
    from separatrix.cli.reading import read_meanwhile, table_lines, table_report
    from separatrix.files.tables.folders import is_many
    from separatrix.files.tables.large import read_large
    from separatrix.files.tables.read import split_options

    check_output(output, data)
    scale, large = settings.scale(scale), None

    def asked() -> tuple[Any, Any]:
        return settings.recipe(), purpose.aim()

    with ExitStack() as stack:
        if is_many(data) or scheduler is not None:
            check_outside(output, data)
            recipe, aim = _for_workers(settings, purpose, roles)
            dropped = [*(meaning.drop or []), *roles.given().values()]
            choices = split_options(form.given() | meaning.given() | {"drop": dropped})[1]
            stack.enter_context(running_on(scheduler, settings.n_jobs))
            large = read_large(data, choices, recipe.estimator, scale)
            table = large.sample
            note(*table.notes)
        else:
            (recipe, aim), table = read_meanwhile(asked, data, form, meaning, roles)

        from separatrix.cli.describing import fit_lines, fit_report, search_lines
        from separatrix.estimators.record import record_of
        from separatrix.files.models import save
        from separatrix.selection.exact_cost import pointer_to_components
        from separatrix.selection.fitting import Fitted, fit_table
        from separatrix.selection.sparsity import narrowed

        announce_compilation()
        # These warnings would call the columns x0, x1 and so on. They are given below, by the table's names.
        warnings.filterwarnings("ignore", "The classes are separated|Collinear columns")
        started = perf_counter()
        if large is None:
            note(*pointer_to_components(recipe.estimator, table, scale))
            fitted = fit_table(recipe, table, aim, scale, settings.seed)
        else:
            fitted = Fitted(_fit_large(recipe.estimator, large, aim, roles.group), None, [])
        seconds = perf_counter() - started
    model, choice = fitted.model, fitted.choice
    save(narrowed(model), output)
    note(*fitted.notes)
    if (inference := record_of(model.estimator).inference) and (inference.separation or inference.collinear):
        for fault in inference.faults(model.names()).values():
            warn(fault)
    accuracy, n_scored = _on_training_rows(model, table)
    report: dict[str, Any] = table_report(table) | fit_report(model)
    report |= {} if large is None else {"rows": int(large.counts.sum()), "class_counts": large.counts}
    report |= {"seconds": seconds, "training_accuracy": accuracy, "rows_scored": n_scored}
    report |= {} if choice is None else {"search": choice}
    if as_json:
        return show_json(report | {"model": output})
    sample = f" on {n_scored:,} of the rows" if n_scored < report["rows"] else ""
    lines = [*table_lines(report), *search_lines(choice), *fit_lines(report)]
    show(*lines, f"Training accuracy: {accuracy:.4f}{sample}", f"Fitted in {seconds:.2f} s. Saved {output}")


def _on_training_rows(model: Any, table: Any) -> tuple[float, int]:
    """The accuracy, and on how many rows. A note says if some class is never predicted."""
    import numpy as np

    from separatrix.selection.evaluation import never_predicted

    sample = table.take(np.arange(0, len(table.y), -(-len(table.y) // _ROWS_SCORED)))
    predicted = np.searchsorted(table.classes, model.answer("predict", sample.X))
    lost = table.classes[np.setdiff1d(sample.labels, predicted)]
    note(*never_predicted(f"On {sample.n_observations:,} training rows the model", lost, model))
    return float(np.average(predicted == sample.labels, weights=sample.weights)), sample.n_observations


def _for_workers(settings: Settings, purpose: AimOptions, roles: RoleOptions) -> tuple[Any, Any]:
    """The recipe and the aim, once all that a fit on Dask can't do has been refused."""
    estimator = (recipe := settings.recipe()).estimator
    if recipe.is_searched:
        raise ValueError(
            "A grid or --C auto needs its rows in memory. Choose C on one of the files, and give it here."
        )
    estimator.check_distributed()
    refused = ["weights", "counts", "recall", "miss_cost"]
    refused += [] if hasattr(estimator, "predict_proba") else ["threshold"]
    for name in filter((roles.given() | purpose.given()).__contains__, refused):
        raise ValueError(
            f"--{name.replace('_', '-')} needs its rows in memory, so it can't take a folder or a cluster. "
            "Fit to one file, or give logistic or fisher a --threshold."
        )
    return recipe, purpose.aim()


def _fit_large(estimator: Any, large: Any, aim: Any, group: str | None) -> Any:
    from separatrix.diagnostics.inference import withhold
    from separatrix.preparation.assumptions import review
    from separatrix.preparation.model import Model
    from separatrix.selection.thresholds import by_probability

    positive = aim.positive_among(large.sample.classes, large.counts)
    model = Model(estimator.fit(large.X, large.y), large.sample.schema, large.preparation, large.average)
    review(estimator, large.sample, gaps=large.gaps)
    if group is not None:  # The sample may hold no two rows of one group.
        withhold(estimator, f"Rows that share a value of {group!r} are not independent.")
    model = replace(model, positive=positive)
    return by_probability(model, aim.goal) or model

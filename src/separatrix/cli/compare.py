"""separatrix compare"""

import os
from contextlib import nullcontext
from dataclasses import replace
from typing import Annotated, Any

from typer import Option

import separatrix
from separatrix.cli.options import (
    AimOptions,
    Data,
    Form,
    Json,
    Meaning,
    ModelOptions,
    RoleOptions,
    Scale,
    Scheduler,
    on_device,
)
from separatrix.cli.running import check_output
from separatrix.cli.spelling import respelt
from separatrix.cli.startup import announce_compilation
from separatrix.cli.text import confusion_lines, note, show, show_json
from separatrix.estimators.methods import checked_method, estimator_for

_FIGURES = "score", "score_error", "accuracy", "standard_error", "balanced_accuracy", "auc", "seconds"
_OF_POSITIVE = "precision", "recall"
_EVIDENCE = "fold_accuracies", "ties_with_best", "p_best", "p_baseline", "confusion_whole", "confusion_cv"


def compare(
    *,
    data: Data,
    methods: Annotated[
        list[str] | None, Option("--methods", "--method", metavar="A,B", help="Some methods. [default: all]")
    ] = None,
    folds: Annotated[str, Option(metavar="N|FILE", help="A number, or a file with columns row,fold.")] = "10",
    repeats: Annotated[int, Option(metavar="N", help="Times to draw the folds.")] = 1,
    test: Annotated[str | None, Option(metavar="FILE", help="Score these rows, in place of folds.")] = None,
    purpose: AimOptions,
    roles: RoleOptions,
    settings: ModelOptions,
    output: Annotated[str | None, Option("--output", "-o", metavar="MODEL", help="Save the winner.")] = None,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Write a page with figures.")] = None,
    scale: Scale = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Seeds the folds.")] = 0,
    scheduler: Scheduler = None,
    form: Form,
    meaning: Meaning,
    as_json: Json = False,
) -> None:
    """Cross-validate every method on the same folds, and say which can't be told from the best.

    Filling, encoding, scaling and tuning are all learnt inside each fold.
    """
    from separatrix.cli.cluster import running_on
    from separatrix.cli.reading import read_meanwhile, source_name, table_lines, table_report
    from separatrix.files.tables.read import read_folds, read_test_set

    names = [checked_method(name) for each in methods or [] for name in each.split(",")] or None
    parameters = settings.parameters()
    n_jobs = parameters.pop("n_jobs", None)
    if settings.device is not None and on_device(estimator_for("svm"), settings.device).device != "cpu":
        parameters["device"] = "cuda"
    for path in filter(None, (output, report)):
        check_output(path, data, folds, test or "")
    if output and report and os.path.realpath(output) == os.path.realpath(report):
        raise ValueError(f"-o and --report both name {output}.")
    (run, _), table = read_meanwhile(  # Making the aim checks it.
        lambda: (separatrix.compare, purpose.aim()), data, form, meaning, roles, keep_cells=True
    )
    tested = None if test is None else read_test_set(test, table, **form.given())
    plan = int(folds) if folds.lstrip("-").isdecimal() else read_folds(folds, table)
    announce_compilation()
    options = {"scale": scale, "seed": seed, "n_jobs": n_jobs, "verbose": bool(settings.verbose)}
    options |= {"methods": names, "folds": plan, "repeats": repeats, "test": tested} | purpose.given()
    with nullcontext() if scheduler is None else running_on(scheduler):
        comparison = run(table, parameters=parameters, **options)
    failures = {name: respelt(why) for name, why in comparison.failures.items()}
    comparison = replace(comparison, failures=failures)

    if output is not None:  # Files come before any printing, which a closed pipe would cut short.
        separatrix.save(comparison.model, output)
    if report is not None:
        from separatrix.plots.report import write_report

        write_report(comparison, table, report, source_name(data))
        note(f"Wrote {report}")
    if output is not None:
        note(f"Saved {comparison.best}, fitted to all the rows, as {output}")
    if as_json:
        show_json(table_report(table) | _as_data(comparison, table))
    else:
        show(*table_lines(table_report(table)), "", repr(comparison), *_matrices(comparison, names))


def _as_data(comparison: Any, table: Any) -> dict[str, Any]:
    def described(outcome: Any) -> dict[str, Any]:
        found = {
            name: getattr(outcome, name) for name in (*_FIGURES, *_OF_POSITIVE, *_EVIDENCE, "parameters")
        }
        found["search"] = outcome.tuning and {"grid": outcome.tuning.grid, "rows": outcome.tuning.n_rows}
        return found | {"threshold": outcome.model and outcome.model.threshold, "selected": outcome.selected}

    return {
        "conclusion": comparison.conclusion,
        "best": comparison.best,
        "metric": comparison.metric,
        "positive": None if comparison.positive is None else comparison.classes.tolist()[comparison.positive],
        "decision": comparison.decision,
        "importances": comparison.importances,
        "scheme": comparison.scheme,
        "held_out_rows": comparison.n_held_out,
        "folds": comparison.n_folds,
        "repeats": comparison.repeats,
        "methods": {name: described(outcome) for name, outcome in comparison.methods.items()},
        "baseline": described(comparison.baseline),
        "failures": comparison.failures,
        "notes": [*table.notes, *comparison.notes],
    }


def _matrices(comparison: Any, asked: list[str] | None) -> list[str]:
    """The best method's, or those of the methods asked for."""
    shown = list(comparison.methods) if asked else [comparison.best]
    held = "on the test set" if comparison.scheme == "test" else "cross-validated"
    summed = ", summed over the repeats" if comparison.repeats > 1 else ""
    lines = []
    for name in shown:
        outcome = comparison.methods[name]
        whole = confusion_lines(comparison.classes, outcome.confusion_whole)
        held_out = confusion_lines(comparison.classes, outcome.confusion_cv)
        lines += ["", f"{name}, on the whole data:", *whole, f"{name}, {held}{summed}:", *held_out]
    if len(shown) < len(comparison.methods):
        lines += ["", "--methods or --json gives the other methods' confusion matrices."]
    return lines

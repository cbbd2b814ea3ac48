"""separatrix predict"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from separatrix.cli.options import Device, Files, Form, Json, ModelFile, Scheduler, on_device
from separatrix.cli.running import check_output
from separatrix.cli.startup import announce_compilation, load_model
from separatrix.cli.text import confusion_lines, evaluation_lines, note, show, show_json


def predict(
    *,
    model_file: ModelFile,
    data: Files,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="The CSV to write. [default: standard output]"),
    ] = None,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="Copy to the output. Repeatable.")] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", "--probability", help="Add each class's probability.")
    ] = False,
    scores: Annotated[
        bool, Option("--scores", help="Add the scores, and Fisher's discriminant scores.")
    ] = False,
    reasons: Annotated[
        int, Option(metavar="N", min=0, help="Add the N columns or words that moved each score most.")
    ] = 0,
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The class to report on. [default: the model's]")
    ] = None,
    device: Device = None,
    scheduler: Scheduler = None,
    form: Form,
    as_json: Json = False,
) -> None:
    """Predict the class of each row, as CSV.

    Columns are matched by name. If the labels are there, accuracy, precision, recall, AUC,
    calibration and the confusion matrix follow.
    """
    from separatrix.cli.cluster import check_outside, running_on
    from separatrix.files.predictions import Tally, Wanted, predictions, predictions_on_dask, write_csv
    from separatrix.files.streams import writing
    from separatrix.files.tables.folders import is_many
    from separatrix.preparation.roles import positive_among
    from separatrix.selection.evaluation import never_predicted, unpredicted

    output = None if output == "-" else output
    check_output(output, model_file, data)
    if output is not None and is_many(data):
        check_outside(output, data)
    model = load_model(model_file)
    on_device(model.estimator, device)
    if probabilities and not model.rule.has_probabilities:
        raise ValueError(
            f"{model_file} gives no probabilities. Fit with --method logistic or --method fisher, "
            "or give --probability to svm or nu-svm."
        )
    announce_compilation()
    classes = model.classes_.tolist()
    if positive is not None:
        model = replace(model, positive=positive_among(model.classes_, wanted=positive))
    tally = Tally.of(model)
    job = model, data, tally, Wanted(keep or (), probabilities, scores, reasons)
    report: dict[str, Any] = {}
    with ExitStack() as stack:
        if is_many(data) or scheduler is not None:
            at_once = stack.enter_context(running_on(scheduler))
            blocks = predictions_on_dask(*job, at_once=at_once, **form.given())
        else:
            blocks = predictions(*job, **form.given())
        if as_json and output is None:
            labels = {str(label): label for label in classes}
            rows = (row for block in blocks for row in block.iter_rows(named=True))
            report["predictions"] = [row | {"prediction": labels[row["prediction"]]} for row in rows]
        else:
            stream = sys.stdout.buffer if output is None else stack.enter_context(writing(output))
            for number, block in enumerate(blocks):
                write_csv(block, stream, has_header=number == 0)
            stream.flush()
    confusion = tally.evaluation.confusion
    lost = unpredicted(model.classes_, confusion)
    notes = [*tally.notes, *never_predicted("On these rows the model", lost, model)]
    note(*notes)
    report |= {"rows": tally.n_rows, "classes": classes, "notes": notes}
    lines = [] if output is None else [f"Wrote {tally.n_rows:,} predictions to {output}"]
    if tally.n_labelled:
        accuracy, row_weight = confusion.trace() / tally.weight, tally.weight / tally.n_labelled
        confusion = (confusion / row_weight).round().astype("int64")
        report |= {"labelled_rows": tally.n_labelled, "accuracy": accuracy, "confusion": confusion}
        report |= tally.evaluation.report(row_weight)
        share = f"{confusion.trace():,} of {tally.n_labelled:,} labelled rows"
        lines += [f"Accuracy: {accuracy:.4f} ({share}{', by weight' * (row_weight != 1)})"]
        lines += [*evaluation_lines(report), "", *confusion_lines(classes, confusion)]
    if as_json:
        return show_json(report)
    (note if output is None else show)(*lines)

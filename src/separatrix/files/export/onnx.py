"""A model as an ONNX graph, preparation included. All arithmetic is in float64, as in `predict`."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from separatrix.files.export.onnx_graph import Graph
from separatrix.files.export.onnx_scores import class_scores
from separatrix.files.streams import writing
from separatrix.preparation.columns import SECONDS, Column, missing_values
from separatrix.preparation.levels import likely_spellings
from separatrix.preparation.model import Model
from separatrix.preparation.notes import listed, quoted
from separatrix.preparation.numbers import LARGEST

_GAP = -3  # No level has this slot.


def write(
    model: Model, path: str, steps: Any = None, initial_types: Any = None
) -> tuple[list[str], list[str]]:
    """The files written, and what their user should know. A pipeline's `steps` go before the model."""
    graph, schema, classes = Graph(), model.schema, model.classes_
    if steps is not None:
        from separatrix.files.export.onnx_pipeline import transformed

        X, notes = transformed(graph, steps, initial_types)
    elif any(column.kind == "category" for column in schema.columns):
        X = _from_columns(graph, model)
        notes = ["Each column is an input of shape [rows, 1]: a double, NaN where missing, or a string."]
        notes.append("Levels must be spelt as the metadata lists them, or in lower, upper or title case.")
        notes.append('Give a missing level as "". Any other string is taken as the commonest level.')
    else:
        X = graph.input("X", TensorProto.DOUBLE, schema.width)
        X, is_gap = _standardised(graph, model, X, slice(None))
        if gaps := _gaps(model):
            X = graph.op("Concat", X, _as_numbers(graph, graph.op("Gather", is_gap, gaps, axis=1)), axis=1)
        names = listed(quoted(schema.name(j)) for j in range(schema.width))
        notes = [f"The input X has shape [rows, {schema.width}], of doubles, with the columns {names}"]
    for kind, form in ("date", "days since 1970-01-01 UTC"), ("time", "hours"):
        if own := [quoted(each.name) for each in schema.columns if each.kind == kind and not each.since]:
            notes.append(f"Give {kind}s as {form}: {listed(own)}")
    for column in schema.columns:
        if column.since is not None:
            notes.append(f"Give {quoted(column.name)} as the days since {quoted(column.since.name)}.")
        elif column.spelling == SECONDS:
            notes.append(f"Give {quoted(column.name)} in seconds.")
    scores = class_scores(graph, rule := model.rule, X)
    labels = classes if classes.dtype.kind in "iufb" else np.array(list(map(str, classes)), dtype=object)
    merits = scores if model.threshold is None else graph.op("Sub", scores, np.array([0.0, model.cut]))
    winners = graph.op("Gather", labels, graph.op("ArgMax", merits, axis=1, keepdims=0))
    graph.output("prediction", winners, helper.np_dtype_to_tensor_dtype(labels.dtype))
    graph.output("scores", scores, TensorProto.DOUBLE, len(classes))
    if rule.has_probabilities:
        graph.output("probabilities", graph.op("Softmax", scores, axis=1), TensorProto.DOUBLE, len(classes))
    metadata = {"classes": classes.tolist(), "columns": [asdict(column) for column in schema.columns]}
    if model.threshold is not None:
        metadata["threshold"] = asdict(model.threshold)
        notes.append("The output prediction follows the model's threshold, and so not the highest score.")
    contents = graph.serialised({name: json.dumps(value) for name, value in metadata.items()})
    with writing(path) as stream:
        stream.write(contents)
    return [path], notes


def _gaps(model: Model) -> list[int]:
    return [] if model.preparation is None else list(model.preparation.gaps)


def _as_numbers(graph: Graph, truths: str) -> str:
    return graph.op("Cast", truths, to=TensorProto.DOUBLE)


def _standardised(graph: Graph, model: Model, X: str, columns: slice) -> tuple[str, str]:
    """The prepared numbers and, if any column's gaps matter, which of them were missing."""
    if (preparation := model.preparation) is None:
        return X, ""
    is_known, own = graph.op("LessOrEqual", graph.op("Abs", X), LARGEST), model.schema.columns[columns]
    codes = [missing_values(column, model.schema.conventions) for column in own]
    for k in range(max(map(len, codes), default=0)):
        code = np.array([each[k] if k < len(each) else np.nan for each in codes])
        is_known = graph.op("And", is_known, graph.op("Not", graph.op("Equal", X, code)))
    if any(column.span for column in own):
        first, last = np.array([column.span or (-np.inf, np.inf) for column in own]).T
        X = graph.op("Min", graph.op("Max", X, first), last)
    filled = graph.op("Where", is_known, X, preparation.fill[columns])
    X = graph.op("Div", graph.op("Sub", filled, preparation.centre[columns]), preparation.scale[columns])
    return X, graph.op("Not", is_known) if preparation.gaps else ""


def _from_columns(graph: Graph, model: Model) -> str:
    parts = []
    for j, column in enumerate(model.schema.columns):
        if column.kind == "category":
            parts.append(_encoded(graph, model, j, column))
        else:
            numbers = graph.input(column.name, TensorProto.DOUBLE, 1)
            parts.append(_standardised(graph, model, numbers, slice(j, j + 1)))
    values, are_gaps = zip(*parts, strict=True)
    return graph.op("Concat", *values, *(_as_numbers(graph, are_gaps[j]) for j in _gaps(model)), axis=1)


def _encoded(graph: Graph, model: Model, j: int, column: Column) -> tuple[str, str]:
    """A category's 0/1 columns, and whether it is missing."""
    preparation: Any = model.preparation
    slots = preparation.slots_with_fill(j).tolist()
    places = likely_spellings(column.levels, model.schema.missing, model.schema.exact)
    by_spelling = {text: slots[int(place)] if place >= 0 else _GAP for text, place in places.items()}
    mode = slots[int(preparation.fill[j])]
    slot = graph.op(
        "LabelEncoder",
        graph.input(column.name, TensorProto.STRING, 1),
        domain="ai.onnx.ml",
        keys_strings=list(by_spelling),
        values_int64s=list(by_spelling.values()),
        default_int64=mode,
    )
    is_gap = graph.op("Equal", slot, np.int64(_GAP))
    slot = graph.op("Where", is_gap, np.int64(mode), slot)
    is_set = graph.op("Equal", slot, np.arange(preparation.widths[j], dtype=np.int64))
    return _as_numbers(graph, is_set), is_gap

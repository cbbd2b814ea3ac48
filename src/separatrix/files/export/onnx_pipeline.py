"""The first steps of a scikit-learn pipeline in ONNX, by skl2onnx's converters."""

from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import Pipeline

from separatrix.files.export.onnx_graph import OPSETS, Graph
from separatrix.preparation.notes import listed, quoted

# ONNX defines these in float32 alone, or its runtime has them so.
_FLOAT32_ONLY = {"Imputer", "Scaler", "Normalizer", "OneHotEncoder", "TfIdfVectorizer"}


def transformed(graph: Graph, steps: Pipeline, initial_types: Any) -> tuple[str, list[str]]:
    """The rows that the steps give, as doubles, and a note of the inputs."""
    front = _converted(steps, initial_types or _inputs(steps, DoubleTensorType))
    if initial_types is None and _FLOAT32_ONLY & {node.op_type for node in front.graph.node}:
        front = _converted(steps, _inputs(steps, FloatTensorType))
    inputs = (
        f"{quoted(each.name)} ({TensorProto.DataType.Name(each.type.tensor_type.elem_type).lower()})"
        for each in front.graph.input
    )
    return graph.op("Cast", graph.include(front), to=TensorProto.DOUBLE), [f"The inputs are {listed(inputs)}"]


def _converted(steps: Pipeline, inputs: Any) -> Any:
    try:
        return convert_sklearn(steps, initial_types=inputs, target_opset=OPSETS)
    except (RuntimeError, NotImplementedError) as error:
        raise ValueError(f"skl2onnx can't convert this pipeline: {str(error).splitlines()[0]}") from None


def _inputs(steps: Pipeline, number: Any) -> list[tuple[str, Any]]:
    """One input for each column, where steps pick them by name; otherwise the one matrix X."""
    first = _first(steps)
    if not (isinstance(first, ColumnTransformer) and "feature_names_in_" in vars(first)):
        width = 1 if isinstance(first, CountVectorizer) else first.n_features_in_
        return [("X", (StringTensorType if _takes_text(first, 0) else number)([None, width]))]
    names, kinds = first.feature_names_in_, {}
    for _, step, columns in first.transformers_:
        chosen = np.atleast_1d(np.arange(len(names))[columns] if isinstance(columns, slice) else columns)
        for place, name in enumerate(names[chosen] if chosen.dtype.kind in "bi" else chosen):
            if step != "drop":
                kinds[name] = StringTensorType if _takes_text(_first(step), place) else number
    return [(name, kinds.get(name, number)([None, 1])) for name in names]


def _first(step: Any) -> Any:
    return _first(step[0]) if isinstance(step, Pipeline) else step


def _takes_text(step: Any, column: int) -> bool:
    """An encoder's categories show that, as does an imputer's fill."""
    learnt = getattr(step, "categories_", getattr(step, "statistics_", None))
    has_learnt_text = learnt is not None and isinstance(np.ravel(learnt[column])[0], str)
    return has_learnt_text or isinstance(step, CountVectorizer)

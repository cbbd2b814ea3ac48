"""One way out for every format."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

from separatrix.estimators.base import Classifier
from separatrix.files.streams import Source
from separatrix.preparation.model import Model
from separatrix.preparation.notes import listed, quoted


class Exported(NamedTuple):
    """The files written, and what their user should know."""

    files: list[str]
    notes: list[str]


def export(
    model: Any,
    path: Source,
    to: str = "onnx",
    *,
    table: str | None = None,
    dialect: str | None = None,
    keep: Sequence[str] | str = (),
    initial_types: Any = None,
) -> Exported:
    """Write a fitted model for use without Python.

    Parameters
    ----------
    model : one of our estimators, a `Model` or, for ONNX, a scikit-learn pipeline that ends in an estimator.
    to : "onnx", "libsvm" or "sql".
    table, dialect, keep : for SQL: the table to read, the database ("sqlite" by default), and columns to
        copy to the result.
    initial_types : a pipeline's inputs, as skl2onnx takes them. By default they are found from its steps.
    """
    path, to, steps = os.fspath(path), to.lower(), None
    if to not in ("onnx", "libsvm", "sql"):
        raise ValueError(f"The format must be onnx, libsvm or sql, and not {to!r}.")
    if to != "sql" and (table or dialect or keep):
        raise ValueError("A table, a dialect and columns to keep are for the format sql.")
    if not isinstance(model, Model | Classifier):
        steps, model = _parted(model, to)
    model = Model.of(model)
    if texts := [quoted(column.name) for column in model.schema.columns if column.kind == "text"]:
        raise ValueError(
            f"An export to {to.upper()} can't carry free text, which this model reads from {listed(texts)}. "
            "Use separatrix predict, or fit again with --drop."
        )
    if to == "libsvm":
        from separatrix.files.export import libsvm

        return Exported(*libsvm.write(model, path))
    if to == "sql":
        if not table:
            raise ValueError(
                "An export to SQL needs the name of the table to read, such as table='customers'."
            )
        _require("sqlglot", "sql")
        from separatrix.files.export import sql

        kept = [keep] if isinstance(keep, str) else keep
        return Exported([path], sql.write(model, path, table, dialect or "sqlite", kept))
    _require("skl2onnx" if steps else "onnx", "onnx")
    from separatrix.files.export import onnx

    return Exported(*onnx.write(model, path, steps, initial_types))


def _parted(pipeline: Any, to: str) -> tuple[Any, Classifier]:
    """A pipeline's steps before its last, or None if there are none; and its last."""
    from sklearn.pipeline import Pipeline

    if not isinstance(pipeline, Pipeline) or not isinstance(pipeline[-1], Classifier):
        kind = type(pipeline[-1] if isinstance(pipeline, Pipeline) else pipeline).__name__
        raise TypeError(f"export takes a model of separatrix, or a pipeline that ends in one, unlike {kind}.")
    if all(step in (None, "passthrough") for _, step in pipeline.steps[:-1]):
        return None, pipeline[-1]
    if to != "onnx":
        raise ValueError(f"A pipeline's steps can go to onnx, but not to {to}.")
    return pipeline[:-1], pipeline[-1]


def _require(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise ValueError(f"This export needs {package}, from the extra [{extra}]: pip install {package}")

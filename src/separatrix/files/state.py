"""Objects as a JSON tree and a run of array bytes, and back. Only the classes named here can be built."""

import math
from dataclasses import fields
from functools import cache
from importlib import import_module
from inspect import signature
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
from scipy import sparse

import separatrix

# The frozen dataclasses that a file may hold, and their modules. It may hold any public estimator too.
RECORDS = {
    "Model": "preparation.model",
    "Schema": "preparation.table",
    "Column": "preparation.columns",
    "Preparation": "preparation.encoding",
    "Vocabulary": "preparation.words",
    "Threshold": "models.threshold",
    "Convergence": "solvers.result",
    "Step": "solvers.trace",
    "Inference": "diagnostics.inference",
    "Canonical": "diagnostics.canonical",
    "SupportVector": "preparation.support",
    "Profiles": "diagnostics.profiles",
    "Separation": "diagnostics.separation",
    "Columns": "matrix.columns",
    "ClassSums": "matrix.scatter",
}

_INTEGERS = tuple(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))
_NUMBERS = "bool", "float16", "float32", "float64", *_INTEGERS
_ALIGNMENT = 64


@cache
def _record_class(name: str) -> Any:
    return getattr(import_module(f"separatrix.{RECORDS[name]}"), name)


def _record(kind: Any, values: dict[str, Any]) -> Any:
    """A field that the file lacks takes its default."""
    types = _field_types(kind)
    for name, value in values.items():
        where = f"{kind.__name__}.{name[:60]}"
        if name not in types:
            raise ValueError(f"it may be from a newer version, as this one has no {where}")
        if not isinstance(value, types[name]):
            raise ValueError(f"{where} is a {type(value).__name__}")
    return kind(**values)


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    return {field.name: _types(field.type) for field in fields(kind)}


def _types(annotation: Any) -> Any:
    if get_origin(annotation) in (Union, UnionType):
        return tuple(map(_types, get_args(annotation)))
    kind = get_origin(annotation) or annotation
    return object if kind is Any or not isinstance(kind, type) else (int, float) if kind is float else kind


def _estimator_class(name: str) -> Any:
    found = getattr(separatrix, name) if name in dir(separatrix) else None
    return found if isinstance(found, type) and hasattr(found, "get_params") else None


def _splitter_class(name: str) -> Any:
    """One of scikit-learn's own, which a search may have as its `cv`."""
    module = import_module("sklearn.model_selection")
    is_splitter = name.endswith(("Fold", "Split", "Out")) and name in module.__all__
    return getattr(module, name) if is_splitter else None


def _requests(estimator: Any, routing: Any) -> dict[str, Any]:
    """What `set_fit_request` and its like were told."""
    methods = [name for name in vars(routing) if hasattr(estimator, f"set_{name}_request")]
    return {name: getattr(routing, name).requests for name in methods}


def _with_requests(estimator: Any, requests: dict[str, Any]) -> Any:
    with import_module("sklearn").config_context(enable_metadata_routing=True):
        for method, aliases in requests.items():
            getattr(estimator, f"set_{method}_request")(**aliases)
    return estimator


class Packer:
    """Turns a value into a tree. The bytes of its arrays gather in `chunks`."""

    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.size = 0

    def pack(self, value: Any, where: str) -> Any:
        name = type(value).__name__
        if isinstance(value, np.generic):
            return self.pack(value.item(), where)
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, list):
            return [self.pack(item, where) for item in value]
        if isinstance(value, tuple | range):
            return {"tuple": self.pack(list(value), where)}
        if isinstance(value, dict):
            return {"dict": [self.pack(list(pair), where) for pair in value.items()]}
        if sparse.issparse(value) and value.format == "csr":
            parts = [self._array(part, where) for part in (value.data, value.indices, value.indptr)]
            return {"csr": parts, "shape": [int(length) for length in value.shape]}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.pack(value.get_state(), where)}
        if name in RECORDS and type(value) is _record_class(name):
            values = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"record": name, "fields": self._named(values)}
        if type(value) is _estimator_class(name):
            parameters = value.get_params(deep=False)
            state = {key: item for key, item in vars(value).items() if key not in parameters}
            routing = state.pop("_metadata_request", None)
            tree = {"estimator": name, "parameters": self._named(parameters), "state": self._named(state)}
            return tree if routing is None else tree | {"requests": _requests(value, routing)}
        if hasattr(value, "get_n_splits") and type(value) is _splitter_class(name):
            given = vars(value) | vars(value).get("cvargs", {})
            parameters = {key: given[key] for key in signature(type(value)).parameters}
            return {"splitter": name, "parameters": self._named(parameters)}
        if hasattr(value, "__array__") and where != "the model":
            return self._array(np.asarray(value), where)
        raise ValueError(
            f"Can't save {where}, which is a {name}. A model file holds separatrix's own estimators and "
            "their data, and never code."
        )

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.pack(value, name) for name, value in values.items()}

    def _array(self, array: np.ndarray, where: str) -> dict[str, Any]:
        if array.dtype.kind in "OU":
            kind = "objects" if array.dtype == object else "texts"
            return {kind: self.pack(array.ravel().tolist(), where), "shape": list(array.shape)}
        if array.dtype.name not in _NUMBERS:
            raise ValueError(f"Can't save {where}, which is an array of {array.dtype}.")
        # The order is kept because it sets the order of sums, and so the last bits of a score.
        order: Any = "F" if np.isfortran(array) else "C"
        data = array.astype(array.dtype.newbyteorder("<"), copy=False).ravel(order).view(np.uint8)
        tree = {"array": array.dtype.name, "shape": list(array.shape), "order": order, "offset": self.size}
        padding = bytes(-data.size % _ALIGNMENT)
        self.chunks += [data, padding]
        self.size += data.size + len(padding)
        return tree


class Unpacker:
    """Turns a tree back into a value. No two arrays may share bytes, so none can outgrow the file."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._used = 0

    def unpack(self, tree: Any) -> Any:
        match tree:
            case str() | int() | float() | None:
                return tree
            case list():
                return [self.unpack(item) for item in tree]
            case {"record": str(name), "fields": dict(values)} if name in RECORDS:
                return _record(_record_class(name), self._named(values))
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self.unpack(items))
            case {"dict": list(pairs)}:
                return dict(self.unpack(pairs))
            case {"array": str(dtype), "shape": list(shape), "order": "C" | "F", "offset": int(offset)}:
                return self._array(dtype, shape, tree["order"], offset)
            case {"texts": list(texts), "shape": list(shape)}:
                if max(map(len, texts), default=0) * len(texts) > 100_000_000:
                    raise ValueError("an array of text is too large")
                return np.array([str.__str__(text) for text in texts], dtype=str).reshape(shape)
            case {"objects": list(items), "shape": list(shape)}:
                return np.fromiter(self.unpack(items), object, len(items)).reshape(shape)
            case {"csr": [_, _, _] as parts, "shape": [int(n_rows), int(n_columns)]}:
                matrix = sparse.csr_matrix(tuple(self.unpack(parts)), shape=(n_rows, n_columns))
                matrix.check_format(full_check=True)  # Compiled loops trust the indices.
                if (matrix.indptr[:-1] > matrix.indptr[1:]).any():  # SciPy skips this if the last is below 1.
                    raise ValueError("a sparse matrix's rows are out of order")
                return matrix
            case {"random_state": state}:
                generator, state = np.random.RandomState(), self.unpack(state)
                if not 0 <= state[2] <= len(state[1]):
                    raise ValueError("a random state is out of range")
                generator.set_state(state)
                return generator
            case {"splitter": str(name), "parameters": dict(given)} if _splitter_class(name):
                return _splitter_class(name)(**self._named(given))
            case {"estimator": str(name), "parameters": dict(given), "state": dict(state)} if (
                kind := _estimator_class(name)
            ):
                estimator = kind(**self._named(given))
                if hiding := [key for key in state if callable(getattr(kind, key, None))]:
                    raise ValueError(f"its state would replace the method {hiding[0]}")
                vars(estimator).update(self._named(state))
                return _with_requests(estimator, tree["requests"]) if "requests" in tree else estimator
        raise ValueError(f"it holds something that this version doesn't know: {str(tree)[:60]}")

    def _named(self, trees: dict[str, Any]) -> dict[str, Any]:
        return {name: self.unpack(tree) for name, tree in trees.items()}

    def _array(self, name: str, shape: list[int], order: Any, offset: int) -> np.ndarray:
        if name not in _NUMBERS or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError(f"an array has type {name[:20]!r} and shape {shape[:9]}")
        dtype, count = np.dtype(name), math.prod(shape[:64])
        self._used += count * dtype.itemsize
        if offset < 0 or max(self._used, offset + count * dtype.itemsize) > len(self._data):
            raise ValueError(f"an array of shape {shape[:9]} is larger than the file")
        flat = np.frombuffer(self._data, dtype.newbyteorder("<"), count, offset)
        return flat.astype(dtype).reshape(shape, order=order)

"""An SVM as a model file for LIBSVM's svm-predict, with its scaling as a range file for svm-scale."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import combinations, count

import numpy as np
from scipy import sparse

from separatrix.estimators.methods import method_of
from separatrix.files.streams import writing
from separatrix.matrix.kernels.points import Kernel
from separatrix.matrix.types import Array, Rows
from separatrix.models.gaussians import Gaussians
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.models.kernel_expansion import KernelExpansion
from separatrix.models.one_vs_one import OneVsOne, stored_sign
from separatrix.models.rule import Rule
from separatrix.preparation.model import Model
from separatrix.preparation.notes import listed, quoted
from separatrix.preparation.numbers import numbers_among


@dataclass(frozen=True)
class _Machine:
    """In LIBSVM's terms, where a pair's decision value is positive for its first class."""

    kernel: list[str]
    vectors: Rows
    counts: Array
    coefficients: Array
    rho: Array


def write(model: Model, path: str) -> tuple[list[str], list[str]]:
    """The files written, and what their user should know."""
    rule, schema = model.rule, model.schema
    if isinstance(rule, Gaussians) or not rule.has_margins:
        raise ValueError(
            f"LIBSVM's format holds only SVMs, and this is {method_of(model.estimator)}. Use --to onnx."
        )
    if others := [quoted(column.name) for column in schema.columns if column.kind != "number"]:
        raise ValueError(
            f"LIBSVM's tools can't encode categories, dates or times: {listed(others)}. Use --to onnx."
        )
    if schema.columns and (codes := numbers_among(schema.missing)):
        raise ValueError(
            f"This model takes {listed(map('{:g}'.format, codes))} as missing, and LIBSVM's tools would take "
            "it for a number. Use --to onnx."
        )
    if model.preparation is not None and model.preparation.gaps:
        names = listed(quoted(schema.name(j)) for j in model.preparation.gaps)
        raise ValueError(
            f"This model uses the gaps in {names}, and LIBSVM has no missing values. Use --to onnx."
        )
    machine = _from_pairs(rule) if isinstance(rule, OneVsOne) else _from_planes(rule)
    if model.threshold is not None:
        machine = replace(machine, rho=machine.rho - _plain_cut(rule, model.cut))
    base = 1 if schema.index_base is None else schema.index_base
    labels, notes = _labels(model.classes_)
    if schema.columns:
        order = listed(f"{j + 1} = {quoted(column.name)}" for j, column in enumerate(schema.columns))
        notes.append(f"LIBSVM has no missing values, and knows columns by index: {order}")
    if len(labels) > 2 and isinstance(rule, OneVsOne):
        notes.append("LIBSVM gives a tied vote to the first class, where separatrix goes by the scores.")
    if model.threshold is not None:
        notes.append("The model's threshold is folded into rho. The file holds no probabilities.")
    elif rule.has_probabilities:
        notes.append(
            "LIBSVM has its own kind of probabilities, so these are left out. It predicts from the plain "
            "scores, and may differ near the boundary, since this model follows its calibrated ones."
        )
    files = {path: _model_lines(machine, labels, base)}
    centre, scale = (np.zeros(1), np.ones(1)) if model.preparation is None else model.units()
    if centre.any() or (scale != 1).any():
        files[f"{path}.range"] = _range_lines(centre, scale, base)
        notes.append(f"Scale new rows first: svm-scale -r {path}.range DATA")
    with ExitStack() as stack:
        for name, lines in files.items():
            stack.enter_context(writing(name)).writelines(f"{line}\n".encode() for line in lines)
    return list(files), notes


def _plain_cut(rule: Rule, cut: float) -> float:
    """The threshold on the scores before any calibration."""
    if not (isinstance(rule, OneVsOne) and rule.has_probabilities):
        return cut
    # With a slope of 0, every row falls on the same side.
    return float((cut - rule.prob_b[0]) / max(-rule.prob_a[0], 1e-100))


def _kernel_lines(rule: Hyperplanes | KernelExpansion) -> list[str]:
    match rule:
        case Hyperplanes():
            return ["kernel_type linear"]
        case KernelExpansion(Kernel("rbf", gamma)):
            return ["kernel_type rbf", f"gamma {gamma}"]
        case KernelExpansion(Kernel("poly", gamma, degree, coef0)):
            return ["kernel_type polynomial", f"degree {degree}", f"gamma {gamma}", f"coef0 {coef0}"]
        case KernelExpansion(Kernel("sigmoid", gamma, coef0=coef0)):
            return ["kernel_type sigmoid", f"gamma {gamma}", f"coef0 {coef0}"]
    raise ValueError("A precomputed kernel has no formula to export.")


def _from_pairs(rule: OneVsOne) -> _Machine:
    coefficients, rho = -stored_sign(rule.n_classes) * rule.dual_coef, rule.pairs.intercept
    if rule.is_restricted and rule.n_classes > 2:
        # A pair can use only its own classes' vectors, so each class but the last gets a copy of the basis.
        n_others, size = rule.n_classes - 1, rule.vectors.shape[0]
        by_class, (first, second) = np.zeros((n_others, n_others, size)), np.triu_indices(rule.n_classes, 1)
        by_class[second - 1, first] = coefficients
        copies, counts = rule.vectors[np.tile(np.arange(size), n_others)], np.append([size] * n_others, 0)
        return _Machine(_kernel_lines(rule.pairs), copies, counts, by_class.reshape(n_others, -1), rho)
    return _Machine(_kernel_lines(rule.pairs), rule.vectors, rule.n_support, coefficients, rho)


def _from_planes(rule: Hyperplanes) -> _Machine:
    """Each class's plane is its one vector, and a pair subtracts them. The highest score wins every vote."""
    planes, intercepts = rule.coef, rule.intercept
    if len(planes) == 1:
        planes, intercepts = np.vstack([0 * planes, planes]), np.append(0, intercepts)
    n_classes = len(planes)
    coefficients = np.where(np.arange(n_classes - 1)[:, None] >= np.arange(n_classes), 1.0, -1.0)
    rho = np.array([second - first for first, second in combinations(intercepts, 2)])
    return _Machine(_kernel_lines(rule), planes, np.ones(n_classes, dtype=int), coefficients, rho)


def _labels(classes: Array) -> tuple[list[int], list[str]]:
    if classes.dtype.kind in "biuf" and np.abs(classes.astype(float)).max() < 2**31:
        return classes.astype(int).tolist(), []
    numbering = ", ".join(f"{number} = {quoted(label)}" for number, label in enumerate(classes, 1))
    return list(range(1, len(classes) + 1)), [f"LIBSVM's labels are integers: {numbering}"]


def _model_lines(machine: _Machine, labels: list[int], base: int) -> Iterator[str]:
    yield "svm_type c_svc"
    yield from machine.kernel
    yield f"nr_class {len(labels)}"
    yield f"total_sv {machine.vectors.shape[0]}"
    for name, values in ("rho", machine.rho.tolist()), ("label", labels), ("nr_sv", machine.counts.tolist()):
        yield " ".join(map(str, [name, *values]))
    yield "SV"
    vectors = sparse.csr_matrix(machine.vectors)
    for i, coefficients in enumerate(machine.coefficients.T):
        row = slice(*vectors.indptr[i : i + 2])
        pairs = map("{}:{}".format, (vectors.indices[row] + base).tolist(), vectors.data[row].tolist())
        yield " ".join([*map(str, coefficients.tolist()), *pairs])


def _range_lines(centre: Array, scale: Array, base: int) -> Iterator[str]:
    """svm-scale maps each range to -1 and 1, without clipping, so this gives (x - centre) / scale."""
    yield "x"
    yield "-1 1"
    yield from map("{} {} {}".format, count(base), (centre - scale).tolist(), (centre + scale).tolist())

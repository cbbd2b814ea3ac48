"""What `fit` and `summary` say about a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.cli.spelling import respelt
from separatrix.cli.summary_tables import fisher_report, other_tables, shown
from separatrix.cli.text import MOST_CLASSES_SHOWN, MOST_ROWS_SHOWN
from separatrix.estimators.methods import method_of
from separatrix.estimators.record import record_of
from separatrix.matrix.kernels.points import Kernel
from separatrix.models.kernel_expansion import KernelExpansion
from separatrix.models.one_vs_one import OneVsOne
from separatrix.models.rule import hyperplanes_of, plane_names
from separatrix.preparation.model import Model
from separatrix.preparation.notes import counted, listed, quoted
from separatrix.selection.thresholds import described
from separatrix.text import aligned


def fit_report(model: Model) -> dict[str, Any]:
    estimator, record = model.estimator, record_of(model.estimator)
    report = {"method": method_of(estimator), "parameters": estimator.get_params()}
    if record.convergence is not None:
        report["convergence"] = replace(record.convergence, advice=respelt(record.convergence.advice))
    if record.n_components is not None:
        report["basis_rows"] = record.n_components
    elif record.n_support is not None:
        report["support_vectors"] = int(record.n_support.sum())
        report["support_vectors_by_class"] = record.n_support
    if (preparation := model.preparation) is not None:
        report["telling_gaps"] = [model.schema.name(j) for j in preparation.gaps]
        report["words"] = {
            model.schema.name(j): len(each.idf) for j, each in preparation.vocabularies.items()
        }
    if model.positive is not None:
        report["positive"] = model.classes_.tolist()[model.positive]
    if model.selected is not None:
        report["selected"] = model.selected
    if model.threshold is not None:
        report["threshold"], report["decision"] = model.threshold, described(model)
    match estimator.decision_rule():
        case OneVsOne(pairs=KernelExpansion(kernel=Kernel(gamma=gamma))):
            report["gamma"] = gamma
    return report


def fit_lines(report: dict[str, Any]) -> list[str]:
    settings = report["parameters"] | {"gamma": report.get("gamma")}
    named = [(name, settings.get(name)) for name in ("kernel", "C", "l1_ratio", "nu", "gamma")]
    words = [
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in named
        if value
    ]
    lines = [", ".join([f"Method: {report['method']}", *words])]
    lines.append(f"Convergence: {report.get('convergence', 'solved in closed form')}")
    if report.get("words"):
        lines.append(f"Words: {listed(f'{n:,} in {quoted(name)}' for name, n in report['words'].items())}")
    if report.get("telling_gaps"):
        lines.append(
            f"Being missing tells the classes apart in: {listed(map(quoted, report['telling_gaps']))}"
        )
    if "basis_rows" in report:
        lines.append(f"Basis rows: {report['basis_rows']:,}")
    if "support_vectors" in report:
        by_class = listed(f"{count:,}" for count in report["support_vectors_by_class"])
        lines.append(f"Support vectors: {report['support_vectors']:,} (by class: {by_class})")
    return lines + _selection_lines(report) + _threshold_lines(report)


def _selection_lines(report: dict[str, Any]) -> list[str]:
    if "selected" not in report:
        return []
    from separatrix.selection.sparsity import selection_sentence

    return [selection_sentence("The model", report["selected"])]


def _threshold_lines(report: dict[str, Any]) -> list[str]:
    if (threshold := report.get("threshold")) is None:
        return []
    figures = [
        f"{name} {x:.4f}" for name in ("recall", "precision") if (x := getattr(threshold, name)) is not None
    ]
    held_out = f" On the held-out rows that chose it: {', '.join(figures)}." if figures else ""
    return [f"Threshold: {report['decision']}{held_out}"]


def summary_report(model: Model, level: float = 0.95) -> dict[str, Any]:
    estimator, rule = model.estimator, model.rule
    report = {"target": model.schema.target, "classes": model.classes_, **fit_report(model)}
    if record_of(estimator).inference is not None:
        table = model.summary(level=level)
        notes = tuple(map(respelt, table.notes))
        return report | {"inference": replace(table, convergence=report["convergence"], notes=notes)}
    if hasattr(estimator, "criterion_"):  # Fisher's, unless only one class had weight.
        report |= fisher_report(model, record_of(estimator).canonical)
    if model.support:
        report["support"] = model.support
    if (planes := hyperplanes_of(rule)) is not None:
        centre, scale = model.units()
        weights = planes.coef / scale
        report["planes"], report["columns"] = plane_names(rule, list(map(str, model.classes_))), model.names()
        report["reference_levels"] = model.reference_levels()
        report["weights"], report["intercepts"] = weights, planes.intercept - weights @ centre
        if rule.has_margins:
            with np.errstate(divide="ignore"):
                report["margins"] = 1 / np.linalg.norm(planes.coef, axis=1)
    return report


def summary_lines(report: dict[str, Any]) -> list[str]:
    classes = f"{len(report['classes']):,} classes: {listed(map(str, report['classes']))}"
    lines = [f"Target: {report['target'] or 'y'}, with {classes}", *fit_lines(report)]
    if "inference" in report:  # It has its own line on convergence.
        return [
            *lines[:2],
            *_selection_lines(report),
            *_threshold_lines(report),
            "",
            str(report["inference"]),
        ]
    if "criterion" in report:
        lines.append(f"Ratio of scatter ({report['parameters']['criterion']}): {report['criterion']:.6g}")
    if "margins" in report:
        lines.append(f"Margin, on the columns as prepared: {listed(f'{m:.6g}' for m in report['margins'])}")
    if "weights" in report:
        lines += ["", *_weight_lines(report)]
    if report.get("reference_levels"):
        from separatrix.diagnostics.summary import reference_line

        lines += ["", reference_line(report["reference_levels"])]
    return [*lines, *shown(other_tables(report)), *report.get("notes", ())]


def _weight_lines(report: dict[str, Any]) -> list[str]:
    planes, weights, names = report["planes"], report["weights"], report["columns"]
    if len(planes) > MOST_CLASSES_SHOWN:
        return [f"There are {counted(len(planes), 'plane')}; --json gives their weights."]
    chosen, title = np.arange(len(names)), "Weights, in the table's own units:"
    if len(names) > MOST_ROWS_SHOWN:
        sizes, n_others = np.abs(weights).max(axis=0), len(names) - sum(report.get("words", {}).values())
        title = f"The {MOST_ROWS_SHOWN} largest of {len(names):,} weights (--json gives all):"
        if 0 < n_others <= MOST_ROWS_SHOWN / 2:  # A number's weight may be small only for its unit.
            sizes[:n_others] = np.inf
            title = "Weights, in the table's own units, with only the weightiest words (--json gives all):"
        chosen = np.argsort(-sizes, kind="stable")[:MOST_ROWS_SHOWN]
    rows = [[names[j], *weights[:, j]] for j in chosen]
    return [title, *aligned([["column", *planes], ["(intercept)", *report["intercepts"]], *rows])]

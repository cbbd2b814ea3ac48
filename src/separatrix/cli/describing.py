"""What `fit` and `summary` say about a fitted model. A table maps its headings to its columns."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from separatrix.cli.spelling import respelt
from separatrix.cli.text import MOST_CLASSES_SHOWN, MOST_ROWS_SHOWN
from separatrix.estimators.methods import method_of
from separatrix.estimators.record import record_of
from separatrix.matrix.kernels.points import Kernel
from separatrix.models.kernel_expansion import KernelExpansion
from separatrix.models.one_vs_one import OneVsOne
from separatrix.models.rule import hyperplanes_of, plane_names
from separatrix.preparation.model import Model
from separatrix.preparation.notes import counted, listed, quoted
from separatrix.selection.metrics import METRICS
from separatrix.selection.sparsity import selection_sentence
from separatrix.selection.thresholds import described
from separatrix.text import aligned

Table = dict[str, Any]

_COEFFICIENTS = {
    "coefficient": "coef",
    "standard_error": "std_error",
    "p_value": "p_value",
    "odds_ratio": "odds_ratio",
    "odds_ratio_low": "odds_ratio_lower",
    "odds_ratio_high": "odds_ratio_upper",
}


def search_lines(choice: Any) -> list[str]:
    if choice is None:
        return []
    spans = [
        f"{len(values)} values of {name} from {values[0]:.4g} to {values[-1]:.4g}"
        for name, values in choice.grid.items()
        if len(values) > 1
    ]
    best = f"Best {METRICS[choice.metric].title}: {choice.score:.4f}"
    return [f"Searched {' and '.join(spans)}, by {choice.n_folds} folds. {best}"]


def fit_report(model: Model) -> dict[str, Any]:
    estimator, schema, record = model.estimator, model.schema, record_of(model.estimator)
    report = {"method": method_of(estimator), "parameters": estimator.get_params()}
    if record.convergence is not None:
        report["convergence"] = replace(record.convergence, advice=respelt(record.convergence.advice))
    if record.n_components is not None:
        report["basis_rows"] = record.n_components
    elif record.n_support is not None:
        report["support_vectors"] = int(record.n_support.sum())
        report["support_vectors_by_class"] = record.n_support
    if (preparation := model.preparation) is not None:
        report["telling_gaps"] = [schema.name(j) for j in preparation.gaps]
        report["words"] = {schema.name(j): len(each.idf) for j, each in preparation.vocabularies.items()}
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
    if report["method"] != "logistic":  # A perceptron has one too, which it seldom uses.
        settings.pop("l1_ratio", None)
    named = [(name, settings.get(name)) for name in ("kernel", "C", "l1_ratio", "nu", "gamma")]
    words = [f"{name}={x:.6g}" if isinstance(x, float) else f"{name}={x}" for name, x in named if x]
    lines = [", ".join([f"Method: {report['method']}", *words])]
    lines.append(f"Convergence: {report.get('convergence', 'solved in closed form')}")
    if report.get("words"):
        lines.append(f"Words: {listed(f'{n:,} in {quoted(name)}' for name, n in report['words'].items())}")
    if gaps := report.get("telling_gaps"):
        lines.append(f"Being missing tells the classes apart in: {listed(map(quoted, gaps))}")
    if "basis_rows" in report:
        lines.append(f"Basis rows: {report['basis_rows']:,}")
    if "support_vectors" in report:
        by_class = listed(f"{count:,}" for count in report["support_vectors_by_class"])
        lines.append(f"Support vectors: {report['support_vectors']:,} (by class: {by_class})")
    return lines + _choice_lines(report)


def _choice_lines(report: dict[str, Any]) -> list[str]:
    """On the columns that an L1 penalty chose, and on any threshold."""
    lines = [selection_sentence("The model", report["selected"])] if "selected" in report else []
    if (threshold := report.get("threshold")) is None:
        return lines
    known = {"recall": threshold.recall, "precision": threshold.precision}
    figures = [f"{name} {x:.4f}" for name, x in known.items() if x is not None]
    held_out = f" On the held-out rows that chose it: {', '.join(figures)}." if figures else ""
    return [*lines, f"Threshold: {report['decision']}{held_out}"]


def summary_report(model: Model, level: float = 0.95) -> dict[str, Any]:
    record, rule = record_of(model.estimator), model.rule
    report = {"target": model.schema.target, "classes": model.classes_, **fit_report(model)}
    if record.inference is not None:
        table = model.summary(level=level)
        notes = tuple(map(respelt, table.notes))
        return report | {"inference": replace(table, convergence=report["convergence"], notes=notes)}
    if record.criterion is not None:
        report |= _fisher_report(model, record.canonical)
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
        return [*lines[:2], *_choice_lines(report), "", str(report["inference"])]
    if "criterion" in report:
        lines.append(f"Ratio of scatter ({report['parameters']['criterion']}): {report['criterion']:.6g}")
    if "margins" in report:
        lines.append(f"Margin, on the columns as prepared: {listed(f'{m:.6g}' for m in report['margins'])}")
    if "weights" in report:
        lines += ["", *_weight_lines(report)]
    if report.get("reference_levels"):
        from separatrix.diagnostics.summary import reference_line

        lines += ["", reference_line(report["reference_levels"])]
    return [*lines, *_shown(other_tables(report)), *report.get("notes", ())]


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


def _fisher_report(model: Model, canonical: Any) -> dict[str, Any]:
    """In the table's own units."""
    estimator, (centre, scale) = model.estimator, model.units()
    report = {"criterion": estimator.criterion_, "columns": model.names()}
    report |= {"class_means": estimator.means_ * scale + centre, "directions": estimator.scalings_.T / scale}
    if canonical is None:
        reason = "a determinant ratio with no shrinkage, more rows than columns, and no perfect separation"
        return report | {"notes": [f"Loadings and tests need {reason}; and a model saved with them."]}
    notes = [f"The p-values are withheld. {canonical.withheld}"] if canonical.withheld else []
    figures = {"eigenvalue": canonical.eigenvalues, "share": canonical.shares}
    figures |= {"canonical_correlation": canonical.correlations} | canonical.tests()
    return report | {"discriminants": figures, "loadings": canonical.loadings.T, "notes": notes}


def coefficient_table(report: dict[str, Any]) -> dict[str, Table]:
    """With the headings that `effects` writes."""
    if "inference" in report:
        summary = report["inference"]
        planes, terms = summary.classes, summary.names
        figures = {heading: getattr(summary, name).ravel() for heading, name in _COEFFICIENTS.items()}
    elif "weights" in report:
        planes, terms = report["planes"], ["(intercept)", *report["columns"]]
        figures = {"coefficient": np.column_stack([report["intercepts"], report["weights"]]).ravel()}
    else:
        return {}
    classes = {"class": [str(plane) for plane in planes for _ in terms]} if len(planes) > 1 else {}
    return {"Coefficients": classes | {"term": list(terms) * len(planes)} | figures}


def other_tables(report: dict[str, Any]) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    if "discriminants" in report:
        names = [f"LD{k + 1}" for k in range(len(report["loadings"]))]
        tables["Discriminants"] = {"discriminant": names} | report["discriminants"]
    by_column = {"column": report.get("columns")}
    if "class_means" in report:
        means = zip(report["classes"], report["class_means"], strict=True)
        tables["Class means"] = by_column | {f"mean of {label}": values for label, values in means}
    for title, name in ("Directions", "directions"), ("Loadings", "loadings"):
        if len(report.get(name, ())):
            tables[title] = by_column | {f"LD{k}": values for k, values in enumerate(report[name], 1)}
    if vectors := [asdict(each) for each in report.get("support", ())]:
        headings = [name for name in vectors[0] if name != "problem" or vectors[0][name]]
        tables["Support vectors"] = {name: [each[name] for each in vectors] for name in headings}
    return tables


_CAPTIONS = {
    "Discriminants": "Wilks' lambda and Rao's F test each with those after it",
    "Directions": "each score's weights, in the table's own units",
    "Loadings": "each column's correlation with each score, within classes",
    "Support vectors": "rows count from 1, below any header; alphas are for the columns as prepared",
}


def _shown(tables: dict[str, Table]) -> list[str]:
    lines = []
    for title, table in tables.items():
        rows = list(zip(*table.values(), strict=True))
        if len(table) > MOST_CLASSES_SHOWN or ("column" in table and len(rows) > MOST_ROWS_SHOWN):
            lines += ["", f"{title}: too many to show. --json or -o FILE.xlsx gives them."]
            continue
        cells = [["-" if cell != cell else cell for cell in row] for row in rows]
        caption = f" ({_CAPTIONS[title]})" if title in _CAPTIONS else ""
        lines += ["", f"{title}{caption}:", *aligned([list(table), *cells])]
    return lines

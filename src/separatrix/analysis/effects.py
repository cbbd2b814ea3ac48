"""A logistic model fitted for inference: the one way in."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from separatrix.analysis.fitting import Fit, fitted
from separatrix.analysis.margins import marginal_effects
from separatrix.analysis.report import Effects
from separatrix.analysis.study import Study, study_of
from separatrix.analysis.term_tests import term_tests
from separatrix.analysis.terms import REFERENCE
from separatrix.diagnostics.summary import INTERCEPT
from separatrix.files.streams import reading
from separatrix.files.tables.read import split_options, whole_sheet
from separatrix.matrix import threads
from separatrix.matrix.distributed.chunks import refuse_dask
from separatrix.preparation.notes import Notes, listed
from separatrix.preparation.sheet import Sheet, sheet_of
from separatrix.preparation.table import Choices, Table
from separatrix.solvers.monitor import Monitor


def effects(
    data: Any,
    formula: str | None = None,
    *,
    positive: Any = None,
    reference: Mapping[str, Any] | None = None,
    group: str | bool | None = None,
    weights: str | None = None,
    counts: str | None = None,
    firth: bool = False,
    level: float = 0.95,
    n_jobs: int | None = None,
    **options: Any,
) -> Effects:
    """Odds ratios, tests and average marginal effects, from an unpenalised fit to the complete rows.

    Parameters
    ----------
    data : a file's path, a pandas or Polars data frame, or what `read_table` returned.
    formula : such as "died ~ arm + dose * age". None sets the last column against all the others.
    positive : the event. By default it is the rarer of two classes, and more are each set against the first.
    reference : for a category column or the outcome, the level that the others are set against.
    group : a column whose rows belong together, for cluster-robust errors. None takes any recurring
        identifier, and False takes the rows as independent.
    weights : a column of survey weights, which get sandwich errors.
    counts : a column that says how many observations each row stands for.
    firth : Firth's estimates, which are finite under separation, with profile-likelihood intervals.
    level : the intervals' confidence level.
    n_jobs : threads; None for all cores.
    options : those of `read_table`, such as `target`, `category`, `drop` and `missing`.
    """
    if not 0 < level < 1:
        raise ValueError(f"The level must be between 0 and 1, such as 0.95, not {level}.")
    if not all(isinstance(name, str | int | None) for name in (formula, group, weights, counts)):
        raise ValueError("The formula must be text, and group, weights and counts the names of columns.")
    if firth and (group or weights):
        raise ValueError(
            "Firth's profile intervals need independent rows of equal weight, so --firth can't go with "
            "--group or --weights. It can with --counts."
        )
    notes, text = Notes(), "." if formula is None else formula
    roles = {"group": group, "weights": weights, "counts": counts}
    study = study_of(*_read(data, options, notes), notes, text, positive, reference, roles)
    with threads.limit(n_jobs), Monitor("effects") as monitor:
        fit = fitted(study, is_firth=firth, level=level, monitor=monitor)
        tests, margins = term_tests(fit, study, monitor), marginal_effects(fit, study, level)
    inference, totals = fit.inference, np.bincount(study.labels, study.counts).astype(int).tolist()
    return Effects(
        coefficients=_frame(_coefficients(fit, study, tests), study),
        tests=_frame(tests, study),
        marginal_effects=_frame(margins, study),
        outcome=study.outcome,
        baseline=study.classes[0],
        events=dict(zip(study.classes[1:], totals[1:], strict=True)),
        rows=sum(totals),
        rows_left_out=study.n_left_out,
        left_out=study.left_out,
        errors=_method(fit, study),
        group=None if study.clusters is None else study.clusters.name,
        clusters=None if study.clusters is None else study.clusters.count,
        level=level,
        log_likelihood=float(inference.log_likelihood) if study.weights is None else None,
        aic=inference.aic if fit.df is None else None,
        convergence=fit.convergence,
        notes=(*study.notes, *fit.notes, *_gaps(fit, tests, margins)),
    )


def _read(data: Any, options: dict[str, Any], notes: Notes) -> tuple[Sheet, Choices]:
    hints, choices = split_options(options)
    if isinstance(data, str | os.PathLike):
        with reading(data) as stream:
            return whole_sheet(stream, hints, notes), choices
    if isinstance(data, Table) and data.sheet is not None:
        return data.sheet, replace(_choices_of(data), **options)
    refuse_dask(data)
    if not hasattr(data, "columns"):
        raise ValueError(
            f"effects takes a file's path, a data frame or a table, not a {type(data).__name__}."
        )
    return sheet_of(data), choices


def _choices_of(table: Table) -> Choices:
    """Those that read the table's cells as they were read before."""
    schema = table.schema
    return Choices(
        target=schema.target,
        drop=[name for name, reason in table.left_out.items() if reason == "as asked"],
        missing=schema.codes or None,
        decimal=schema.decimal or None,
        dates=next((column.spelling for column in schema.columns if column.kind == "date"), "") or None,
        exact=schema.exact,
        number=[column.name for column in schema.columns if column.kind == "number"],
        category=[column.name for column in schema.columns if column.kind == "category"],
    )


def _coefficients(fit: Fit, study: Study, tests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A record for each class and column, and for the reference of each term made of categories alone."""
    n_classes = len(study.classes)
    totals = np.bincount(study.labels, study.counts)
    lines = [(INTERCEPT, 0, totals, np.nan)] * study.has_intercept
    for term, test in zip(study.terms, tests, strict=False):
        tallies = totals[None]
        if term.categories:
            places = term.cells(study.values) * n_classes + study.labels
            tallies = np.bincount(places, study.counts, term.columns.size * n_classes).reshape(-1, n_classes)
        has_one_reference = not term.numbers and len(term.own_columns) == term.columns.size - 1
        lines += [
            (name, 1 + column if column != REFERENCE else REFERENCE, tally, test["p_value"])
            for name, column, tally in zip(term.cell_names(), term.columns.flat, tallies, strict=True)
            if column != REFERENCE or has_one_reference
        ]
    records = []
    for c, label in enumerate(study.classes[1:]):
        for name, place, tally, term_p_value in lines:
            figures = (0, *[np.nan] * 4) if place == REFERENCE else fit.figures[:, c, place]
            coef, error, p_value, *ends = figures
            with np.errstate(over="ignore"):
                ratio, low, high = np.exp([coef, *ends]).tolist()
            records.append(
                {
                    "class": label,
                    "term": name,
                    "coefficient": float(coef),
                    "standard_error": float(error),
                    "p_value": float(p_value),
                    "odds_ratio": ratio,
                    "odds_ratio_low": low,
                    "odds_ratio_high": high,
                    "rows": int(tally.sum()),
                    "events": int(tally[1 + c]),
                    "is_reference": bool(place == REFERENCE),
                    "term_p_value": term_p_value,
                }
            )
    return records


def _frame(records: list[dict[str, Any]], study: Study) -> pl.DataFrame:
    frame = pl.DataFrame(records).fill_nan(None)
    return frame.drop("class", strict=False) if len(study.classes) == 2 else frame


def _method(fit: Fit, study: Study) -> str:
    if fit.is_firth:
        return "profile likelihood, of Firth's estimates"
    if fit.df is None:
        return "Wald"
    parts = ["survey weights"] * (study.weights is not None)
    if study.clusters is not None:
        parts.append(f"{study.clusters.count:,} clusters by {study.clusters.name}")
    return f"sandwich errors for {' and '.join(parts)}, with t on {fit.df:,.0f} degrees of freedom"


def _gaps(fit: Fit, tests: list[dict[str, Any]], margins: list[dict[str, Any]]) -> list[str]:
    """Why whole terms have no test, and variables no marginal effect."""
    notes = []
    if idle := listed(test["term"] for test in tests if not test["df"]):
        notes.append(f"These terms add nothing to the others, so they have no test: {idle}.")
    untested = listed(test["term"] for test in tests if test["df"] and np.isnan(test["p_value"]))
    if untested and not fit.inference.withheld:
        why = "a fit without them failed" if fit.df is None else "of a withheld error, or too few clusters"
        notes.append(f"These terms have no test, because {why}: {untested}.")
    if lacking := listed(dict.fromkeys(each["term"] for each in margins if np.isnan(each["effect"]))):
        notes.append(
            "These have no marginal effect, which would rest on a withheld coefficient or an infinite slope: "
            f"{lacking}."
        )
    return notes

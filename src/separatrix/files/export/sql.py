"""A linear model as one SELECT, preparation included."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from separatrix.files.export import sql_cells
from separatrix.files.export.sql_query import MOST_COLUMNS, Query, Value, formula, greatest, lookup, total
from separatrix.files.streams import writing
from separatrix.matrix.types import Array
from separatrix.models.gaussians import Gaussians
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.models.one_vs_one import OneVsOne
from separatrix.models.rule import Rule
from separatrix.preparation.columns import Column
from separatrix.preparation.encoding import REFERENCE, Preparation
from separatrix.preparation.model import Model
from separatrix.preparation.notes import listed, quoted

TESTED = "sqlite", "duckdb", "postgres"

_MOST_TERMS = 100_000

Planes = Callable[[Array, Array], list[Value]]  # From `coef` and `intercept` to each plane's score.


def write(model: Model, path: str, table: str, dialect: str, keep: Sequence[str] = ()) -> list[str]:
    """Returns what the query's user should know."""
    query, rule, classes = Query(table, dialect), model.rule, model.classes_.tolist()
    scores = _scores(query, rule, lambda coef, intercept: _planes(query, model, coef, intercept))
    if len(scores) == 1:
        choice = "CASE WHEN :score > :cut THEN :second ELSE :first END"
        winner = formula(choice, score=scores[0], cut=model.cut, first=classes[0], second=classes[1])
        figures = {"score": scores[0]}
    else:
        winner = lookup(query.let(greatest(scores)), zip(scores, classes, strict=True), None)
        figures = {f"score_{label}": score for label, score in zip(classes, scores, strict=True)}
    if rule.has_probabilities:
        chances = _softmax(query, scores if len(scores) > 1 else [0.0, *scores])
        figures = {f"probability_{label}": chance for label, chance in zip(classes, chances, strict=True)}
    outputs = {"prediction": winner} | figures
    if taken := [quoted(name) for name in keep if name in outputs]:
        raise ValueError(f"The query can't keep {listed(taken)}, as it gives a column of that name itself.")
    text = query.text({name: query.read(name) for name in keep} | outputs)
    with writing(path) as stream:
        stream.write(f"{text}\n".encode())
    notes = [] if keep else ["A database may give rows in any order. --keep COL adds a key to join them by."]
    if query.dialect not in TESTED:
        notes.append(f"Only {listed(TESTED)} are tested: check some rows of this query against predict.")
    if model.schema.decimal == ",":
        notes.append("In text with no comma, such as 1.234, the query takes a point as decimal.")
    if own := [quoted(column.name) for column in model.schema.columns if column.date_format]:
        notes.append(
            f"Store these as dates, or as text in ISO 8601, and not in their file's format: {listed(own)}"
        )
    return notes


def _planes(query: Query, model: Model, coef: Array, intercept: Array) -> list[Value]:
    """A column that no plane uses is not read."""
    schema, width = model.schema, model.schema.width
    preparation = model.preparation or Preparation(np.zeros(width), np.zeros(width), np.ones(width), {})
    sources, firsts = preparation.sources, np.cumsum(preparation.widths) - preparation.widths
    n_used, n_terms = len(np.unique(sources[coef.any(axis=0)])), np.count_nonzero(coef)
    if n_used > MOST_COLUMNS or n_terms > _MOST_TERMS:
        raise ValueError(
            f"This model has {n_terms:,} weights on {n_used:,} columns, and a query takes at most "
            f"{_MOST_TERMS:,} on {MOST_COLUMNS:,}. Export it to ONNX, or fit a sparser model."
        )
    gap_places = dict(zip(preparation.gaps, range(preparation.widths.sum(), len(sources)), strict=True))

    @cache
    def cell(j: int) -> Value:
        column = schema.columns[j] if schema.columns else Column(schema.name(j), "number")
        return (sql_cells.level if j in preparation.slots else sql_cells.quantity)(query, column, schema)

    @cache
    def standardised(j: int) -> Value:
        units = {"fill": preparation.fill[j], "centre": preparation.centre[j], "scale": preparation.scale[j]}
        return query.let("(COALESCE(:x, :fill) - :centre) / :scale", x=cell(j), **units)

    def term(w: Array, j: int) -> Value:
        if_missing = w[gap_places[j]] if j in gap_places else 0.0
        if j in preparation.slots:
            slots = preparation.slots_with_fill(j)
            effects = np.where(slots == REFERENCE, 0, w[firsts[j] + slots.clip(min=0)])
            mode = effects[int(preparation.fill[j])]
            cases = [*enumerate(effects.tolist()), (sql_cells.MISSING, mode + if_missing)]
            return lookup(cell(j), [case for case in cases if case[1] != mode], mode)
        gap = " + CASE WHEN :x IS NULL THEN :if_missing ELSE 0 END" if if_missing else ""
        return formula(f":w * :z{gap}", w=w[firsts[j]], z=standardised(j), x=cell(j), if_missing=if_missing)

    return [
        query.let(total([w0, *(term(w, j) for j in np.unique(sources[w != 0]).tolist())]))
        for w, w0 in zip(coef.astype(float), intercept.astype(float), strict=True)
    ]


def _scores(query: Query, rule: Rule, planes: Planes) -> list[Value]:
    """Those of `rule.scores`: one for two classes, otherwise one a class."""
    match rule:
        case Hyperplanes(coef, intercept):
            return planes(coef, intercept)
        case Gaussians():
            scores = _gaussians(query, rule, planes)
            return [query.let(":b - :a", a=scores[0], b=scores[1])] if len(scores) == 2 else scores
        case OneVsOne(pairs=Hyperplanes(coef, intercept)) if rule.has_probabilities:
            log_odds = planes(-rule.prob_a[:, None] * coef, rule.prob_b - rule.prob_a * intercept)
            return log_odds if rule.n_classes == 2 else _coupled(query, log_odds, rule.has_weight)
        case OneVsOne(pairs=Hyperplanes(coef, intercept)):
            scores = planes(coef, intercept)
            return scores if rule.n_classes == 2 else _votes(query, scores, rule)
    raise ValueError("SQL takes the linear methods, and this is a kernel SVM. Export it to ONNX.")


def _gaussians(query: Query, rule: Gaussians, planes: Planes) -> list[Value]:
    peaks, whitenings = rule.quadratics()
    coef = np.vstack([(rule.directions @ whitening).T for whitening in whitenings])
    shifts = np.einsum("ki,kij->kj", rule.centre @ rule.directions + rule.means, whitenings)
    squares, size = [formula("-:z * :z", z=z) for z in planes(coef, -shifts.ravel())], shifts.shape[1]
    return [query.let(total([peak, *squares[k * size : (k + 1) * size]])) for k, peak in enumerate(peaks)]


def _votes(query: Query, scores: list[Value], rule: OneVsOne) -> list[Value]:
    wins: list[list[Value]] = [[] for _ in range(rule.n_classes)]
    leads: list[list[Value]] = [[] for _ in range(rule.n_classes)]
    for (first, second), score in zip(combinations(range(rule.n_classes), 2), scores, strict=True):
        wins[first].append(formula("CASE WHEN :g <= 0 THEN 1 ELSE 0 END", g=score))
        wins[second].append(formula("CASE WHEN :g > 0 THEN 1 ELSE 0 END", g=score))
        leads[first].append(formula("-:g", g=score))
        leads[second].append(score)
    votes = ":wins + :lead / (3 * (ABS(:lead) + 1))" if rule.break_ties else ":wins"
    return [
        query.let(votes, wins=total(own), lead=query.let(total(lead)))
        for own, lead in zip(wins, leads, strict=True)
    ]


def _coupled(query: Query, log_odds: list[Value], has_weight: Array) -> list[Value]:
    """The logarithms of `solvers.platt.couple`, whose linear system is eliminated here."""
    classes, bound, beats = range(len(has_weight)), float(np.log(1e9 - 1)), {}
    for (first, second), g in zip(combinations(classes, 2), log_odds, strict=True):
        chance = query.let("1 / (1 + EXP(-LEAST(GREATEST(:g, -:bound), :bound)))", g=g, bound=bound)
        beats[second, first], beats[first, second] = chance, formula("1 - :p", p=chance)

    def entry(i: int, j: int) -> Value:
        if i != j:
            return formula("1 - :p * :q", p=beats[i, j], q=beats[j, i])
        return total([1.0, *(formula(":p * :p", p=beats[k, i]) for k in classes if k != i)])

    system = [[*(query.let(entry(i, j)) for j in classes), 1.0] for i in classes]
    for k in classes:  # By Gauss and Jordan. Each turn drops the column that it clears.
        pivot, *rest = system[k]
        scaled = [formula(":a / :pivot", a=a, pivot=pivot) for a in rest]
        system = [
            [
                query.let(b) if i == k else query.let(":a - :factor * :b", a=a, factor=row[0], b=b)
                for a, b in zip(row[1:], scaled, strict=True)
            ]
            for i, row in enumerate(system)
        ]
    return [
        query.let("LN(GREATEST(:p, 1e-15) * :share)", p=row[0], share=1.0 if is_weighted else 1e-15)
        for row, is_weighted in zip(system, has_weight, strict=True)
    ]


def _softmax(query: Query, scores: list[Value]) -> list[Value]:
    top = query.let(greatest(scores))
    # To PostgreSQL, an underflow is an error.
    powers = [query.let("EXP(GREATEST(:score - :top, -700))", score=score, top=top) for score in scores]
    whole = query.let(total(powers))
    return [formula(":power / :whole", power=power, whole=whole) for power in powers]

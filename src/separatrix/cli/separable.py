"""separatrix separable"""

from dataclasses import replace
from typing import Any

import separatrix
from separatrix.cli.options import Data, Form, Json, Meaning
from separatrix.cli.startup import announce_compilation
from separatrix.cli.text import MOST_ROWS_SHOWN, show, show_json
from separatrix.text import aligned


def separable(*, data: Data, form: Form, meaning: Meaning, as_json: Json = False) -> None:
    """Say whether a plane separates the classes, with the proof.

    The proof is the plane, in the table's own units, or rows that put one point in both classes' convex
    hulls. Many classes are taken pair by pair.
    """
    from separatrix.cli.reading import read_meanwhile, table_lines, table_report
    from separatrix.preparation.model import Model

    separability, table = read_meanwhile(lambda: separatrix.separability, data, form, meaning)
    announce_compilation()
    model = Model.prepare(None, table, scale=False)
    answer = separability(model.prepared(table.X), table.y)
    names = model.names()
    pairs = [_pair(each, names, table.rows) for each in answer.pairs.values() or [answer]]
    report = table_report(table) | {"separable": answer.separable, "pairs": pairs}
    if as_json:
        return show_json(report)
    show(*table_lines(report), *(line for pair in pairs for line in _lines(pair, is_brief=len(pairs) > 10)))


def _pair(answer: Any, names: list[str], rows: Any) -> dict[str, Any]:
    pair = {"classes": answer.classes, "separable": answer.separable}
    if answer.separable is None:
        return pair | {"doubt": answer.doubt}
    if answer.separable:
        weights = {name: weight for name, weight in zip(names, answer.coef, strict=True) if weight}
        return pair | {"plane": {"intercept": answer.intercept, "weights": weights}}
    return pair | {"witness": replace(answer.witness, rows=rows[answer.witness.rows])}


def _lines(pair: dict[str, Any], is_brief: bool) -> list[str]:
    first, second = pair["classes"]
    if "doubt" in pair:
        return [f"{first} and {second}: undecided, since {pair['doubt']}"]
    verdict = f"{first} and {second}: {'separable' if pair['separable'] else 'not separable'}"
    if is_brief:
        return [verdict]
    rows: list[Any]
    if pair["separable"]:
        proof = f"This plane is at most -1 on every row of {first}, and at least 1 on every row of {second}:"
        plane = pair["plane"]
        rows = [["column", "weight"], ["(intercept)", plane["intercept"]], *plane["weights"].items()]
    else:
        proof = "These rows' weighted means are the same point in both classes:"
        witness = pair["witness"]
        classes = [first if sign < 0 else second for sign in witness.signs]
        rows = [["class", "row", "weight"], *sorted(zip(classes, witness.rows, witness.weights, strict=True))]
    more = [f"... {len(rows) - MOST_ROWS_SHOWN:,} more; --json gives all."] * (len(rows) > MOST_ROWS_SHOWN)
    return ["", f"{verdict}. {proof}", *aligned(rows[:MOST_ROWS_SHOWN]), *more]

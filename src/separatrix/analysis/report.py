"""What `effects` returns: three tables, and what a reader must know about them."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from separatrix.files.result_tables import write_tables
from separatrix.files.streams import Source
from separatrix.preparation.notes import counted, listed
from separatrix.solvers.result import Convergence
from separatrix.text import aligned, inert

_MOST_LINES = 200


@dataclass(frozen=True, repr=False)
class Effects:
    """The tables are Polars data frames, in which null means withheld. docs/effects.md lists their columns.

    Attributes
    ----------
    coefficients : odds ratios by term, with a row for each reference level.
    tests : of each whole term, and last of the model.
    marginal_effects : average changes in probability.
    outcome, baseline : the outcome's column, and the class that the others are set against.
    events : the observations in each of the other classes.
    rows : the observations in use, which is the sum of any counts.
    rows_left_out, left_out : the table's rows that are not in use, and their number for each reason.
    errors : how the tests and intervals of the coefficients were made.
    group, clusters : what the rows are clustered by, and into how many clusters; or None.
    log_likelihood, aic : None where they would mean nothing.
    notes : what was assumed, and what is withheld and why.
    """

    coefficients: pl.DataFrame
    tests: pl.DataFrame
    marginal_effects: pl.DataFrame
    outcome: str
    baseline: Any
    events: dict[Any, int]
    rows: int
    rows_left_out: int
    left_out: dict[str, int]
    errors: str
    group: str | None
    clusters: int | None
    level: float
    log_likelihood: float | None
    aic: float | None
    convergence: Convergence
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """With each table as a list of records."""
        return {name: x.to_dicts() if isinstance(x, pl.DataFrame) else x for name, x in vars(self).items()}

    def write(self, path: Source) -> None:
        """As CSV, which holds the coefficients alone, or as Markdown or xlsx, by the name's ending."""
        tables = {"Odds ratios": self.coefficients, "Tests": self.tests}
        tables["Marginal effects"] = self.marginal_effects
        write_tables(path, tables, [*self._heading(), *self._ending()])

    def _heading(self) -> list[str]:
        events = listed((f"{label} ({counted(n, 'event')})" for label, n in self.events.items()), 30)
        lines = [f"Odds of {self.outcome} = {events} against {self.baseline}, in {counted(self.rows, 'row')}"]
        if self.rows_left_out:
            reasons = listed((f"{n:,} with {reason}" for reason, n in self.left_out.items()), 20)
            lines.append(f"Left out {counted(self.rows_left_out, 'row')}: {reasons}")
        return [*lines, f"Tests and {100 * self.level:g}% intervals: {self.errors}"]

    def _ending(self) -> list[str]:
        figures = {"Log-likelihood": self.log_likelihood, "AIC": self.aic}
        known = ", ".join(f"{name} {value:.8g}" for name, value in figures.items() if value is not None)
        return [*[known] * bool(known), f"Fit: {self.convergence}", *self.notes]

    def __repr__(self) -> str:
        start, p = f"{100 * self.level:g}% from", {"p_value": "p"}
        odds = {"rows": "rows", "events": "events", "odds_ratio": "odds ratio", "odds_ratio_low": start}
        odds |= {"odds_ratio_high": "to", **p, "coefficient": "coefficient", "standard_error": "std. error"}
        tests = {"statistic": "statistic", "df": "df", **p}
        margins = {"change": "", "effect": "effect", "low": start, "high": "to", **p}
        blocks = [
            self._heading(),
            *_blocks(self.coefficients, "Odds ratios", odds),
            *_blocks(self.tests, f"Tests ({self.tests['test'][0]})", tests),
            *_blocks(self.marginal_effects, "Average change in probability", margins),
            self._ending(),
        ]
        return inert("\n\n".join(map("\n".join, blocks)))


def _blocks(table: pl.DataFrame, title: str, headings: dict[str, str]) -> list[list[str]]:
    """The lines of a table, or of one for each class."""
    blocks = []
    for part in table.partition_by("class") if "class" in table.columns else [table]:
        rows = [[f"{title}: {part['class'][0]}" if "class" in part.columns else title, *headings.values()]]
        for record in part.head(_MOST_LINES).iter_rows(named=True):
            if record.get("is_reference"):
                record = {name: "" if x is None else x for name, x in record.items()}
                record |= {"odds_ratio": "reference", "coefficient": ""}
            rows.append([record["term"], *(_shown(record[name]) for name in headings)])
        n_more = part.height - _MOST_LINES
        blocks.append(aligned(rows) + [f"and {n_more:,} more"] * (n_more > 0))
    return blocks


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else value

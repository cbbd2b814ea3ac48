"""Which columns matter: what a metric loses on held-out rows when one whole column is shuffled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from separatrix.matrix.types import Array
from separatrix.preparation.matching import held_out_table, weighed
from separatrix.preparation.model import Model
from separatrix.preparation.notes import listed
from separatrix.preparation.table import Table
from separatrix.selection.goals import Aim
from separatrix.selection.metrics import METRICS, Metric, Predictions
from separatrix.selection.scorers import predictions_of
from separatrix.selection.significance import LEVEL, effective_rows

MOST_COLUMNS = 500

_ROWS_SCORED = 100_000  # Over all the columns.
_FEWEST_ROWS, _MOST_ROWS = 400, 4000
_MOST_SHUFFLES = 5
_N_NAMED = 5


@dataclass(frozen=True)
class Importances:
    """The columns' `names`, by falling loss in the `metric` of that name, and each loss's standard error."""

    names: list[str]
    losses: Array
    errors: Array
    metric: str

    @property
    def clear(self) -> Array:
        """Whether each loss is more than noise, at a level that allows for the number of columns."""
        return self.losses > self.errors * -ndtri(LEVEL / (2 * len(self.names)))

    def __str__(self) -> str:
        title, top = METRICS[self.metric].title, np.flatnonzero(self.clear)[:_N_NAMED].tolist()
        if not top:
            return f"No one column is shown to matter: shuffling any leaves the {title} about as it was."
        named = listed(f"{self.names[j]!r} ({self.losses[j]:.3f})" for j in top)
        return f"The columns that matter most, by the {title} that shuffling each costs: {named}."


def importances(
    model: Any, X: Any, y: Any = None, *, metric: str | None = None, positive: Any = None, seed: int = 0
) -> Importances:
    """For a fitted model of any method, on labelled rows that it has not seen.

    `metric` and `positive` are as in `compare`. Columns that say the same thing stand in for each other.
    """
    model = Model.of(model)
    table = held_out_table(X if y is None else (X, y), model.schema, model.classes_)
    table = weighed(table, model.schema.sizes)
    if positive is None and model.positive is not None:
        positive = model.classes_[model.positive]
    chosen = Aim(positive, metric).metric_for(table.classes, table.totals)[0]
    if chosen.is_loss and not model.rule.has_probabilities:
        raise ValueError("Log loss needs probabilities, and this model gives none.")
    return shuffled(table, [(model, np.arange(len(table.labels)))], chosen, seed)


def rows_wanted(width: int) -> int:
    return min(max(_ROWS_SCORED // width, _FEWEST_ROWS), _MOST_ROWS)


def shuffled(table: Table, fits: list[tuple[Model, Array]], metric: Metric, seed: int | None) -> Importances:
    """Each model comes with the rows of the table that it has not seen. A sample of them is scored."""
    generator, width = np.random.default_rng(seed), table.schema.width
    if width > MOST_COLUMNS:
        raise ValueError(f"Columns are shuffled one by one, so {MOST_COLUMNS} is the most, not {width:,}.")
    held = np.concatenate([test for _, test in fits])
    rows, weights = _sample(table, held, rows_wanted(width), generator)
    n_shuffles = min(max(rows_wanted(width) // len(rows), 1), _MOST_SHUFFLES)
    parts = [(model, own) for model, test in fits if len(own := np.flatnonzero(np.isin(rows, test)))]
    donors = generator.choice(held, (n_shuffles, len(rows)))  # Not from the sample, whose shares differ.
    X, others = _dense(table.X[rows]), _dense(table.X[donors.ravel()])

    def merits(column: int | None) -> Array:
        """A value for each row, whose mean is the metric."""
        n_copies = 1 if column is None else n_shuffles
        by_copy: list[list[Predictions]] = [[] for _ in range(n_copies)]
        for model, own in parts:
            copies = np.tile(own, n_copies)
            cells = X[copies]
            if column is not None:
                cells[:, column] = others[:, column].reshape(n_copies, -1)[:, own].ravel()
            cells = sparse.csr_matrix(cells) if sparse.issparse(table.X) else cells
            found = predictions_of(model, cells, table.classes, table.labels[rows[copies]])
            found = replace(found, weights=weights[copies])
            for folds, span in zip(by_copy, np.split(np.arange(len(copies)), n_copies), strict=True):
                folds.append(found.take(span))
        return np.mean([metric.by_row(folds) for folds in by_copy], axis=0)

    whole = merits(None)
    if np.isnan(whole).any():
        raise ValueError(f"The {metric.title} needs held-out rows of two classes.")
    losses = np.array([whole - merits(j) for j in range(width)])
    groups = None if table.groups is None else table.groups[rows[np.concatenate([own for _, own in parts])]]
    n_units = [effective_rows(each, groups) for each in losses]
    means, errors = losses.mean(axis=1), losses.std(axis=1) / np.sqrt(n_units)
    order = np.argsort(-means, kind="stable")
    names = [table.schema.name(j) for j in order.tolist()]
    return Importances(names, means[order], errors[order], metric.name)


def _dense(X: Any) -> Array:
    """Unlike `np.asarray`, it leaves a table's rows with their texts."""
    return X.toarray() if sparse.issparse(X) else X


def _sample(table: Table, rows: Array, size: int, generator: np.random.Generator) -> tuple[Array, Array]:
    """About `size` of the rows, as evenly by class as can be, with weights that restore the shares."""
    labels = table.labels[rows]
    counts = np.bincount(labels)
    quota = len(rows) if len(rows) <= size else max(size // int(np.count_nonzero(counts)), 1)
    chances = np.minimum(quota / counts[labels], 1)
    is_kept = generator.random(len(rows)) < chances
    weights = 1 / chances if table.weights is None else table.weights[rows] / chances
    return rows[is_kept], weights[is_kept]

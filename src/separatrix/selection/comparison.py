"""The result of `compare`, and its wording."""

from dataclasses import dataclass, field
from typing import Any

from separatrix.matrix.types import Array
from separatrix.preparation.model import Model
from separatrix.preparation.notes import counted, quoted
from separatrix.selection.evaluation import never_predicted, unpredicted
from separatrix.selection.goals import Goal
from separatrix.selection.importance import Importances
from separatrix.selection.metrics import ACCURACY, AUC, BALANCED, METRICS
from separatrix.selection.significance import LEVEL
from separatrix.selection.sparsity import narrowed, selection_sentence
from separatrix.selection.thresholds import described
from separatrix.selection.tuning import INNER_FOLDS, Tuning
from separatrix.text import aligned

BASELINE = "majority"
_FIGURES = "accuracy", "standard_error", "balanced_accuracy", "auc", "seconds"
_IN_FRAME = *_FIGURES, "ties_with_best", "p_best", "score", "score_error", "precision", "recall"


@dataclass(frozen=True)
class Outcome:
    """One method's record.

    Attributes
    ----------
    score, score_error : the comparison's metric, by which it is ranked and tested, and its standard error.
    accuracy, balanced_accuracy, confusion_cv : over all held-out rows, summed over any repeats. A
        confusion matrix has a row for each actual class and a column for each predicted one.
    standard_error, fold_accuracies : of the accuracy, and its value on each fold.
    auc : the mean over folds, for two classes.
    precision, recall : of the positive class, if there is one, each fold using its own threshold.
    seconds : the mean for one fold, tuning included.
    p_best, p_baseline : the adjusted p-values of its differences from the best method and the baseline.
    model, confusion_whole, tuning, parameters : the fit to all rows, and how it was tuned.
    scores, probabilities : those of the comparison's `actual` rows, where the method has them:
        one a row for two classes, and otherwise one a row and class, up to ten million in all.
    """

    score: float
    score_error: float
    accuracy: float
    standard_error: float
    balanced_accuracy: float
    auc: float | None
    precision: float | None
    recall: float | None
    seconds: float
    fold_accuracies: Array
    confusion_cv: Array
    confusion_whole: Array
    p_best: float = 1.0
    p_baseline: float = 1.0
    parameters: dict[str, float] = field(default_factory=dict)
    model: Model | None = field(default=None, repr=False)
    tuning: Tuning | None = field(default=None, repr=False)
    scores: Array | None = field(default=None, repr=False)
    probabilities: Array | None = field(default=None, repr=False)

    @property
    def selected(self) -> dict[str, float] | None:
        """Under an L1 penalty, the model's columns, and the share of folds that chose each."""
        return None if self.model is None else self.model.selected

    @property
    def ties_with_best(self) -> bool:
        return self.p_best >= LEVEL


@dataclass(frozen=True, repr=False)
class Comparison:
    """`methods` holds those that ran, best first; `failures`, why the others did not.

    Attributes
    ----------
    n_rows, n_held_out : how many observations the table has, and how many the first repeat held out.
    metric, reason : the name of what they were ranked and tested by; and why, unless that is plain.
    scheme : how rows were held out: "folds", "time" or "test".
    positive, goal : the position of the class that matters, if one does; and what any threshold is for.
    actual, weights : the class's position and the weight of each row that the first repeat held out.
    importances : the columns that matter to the best method. None if there are too many, or too few rows.
    """

    classes: Array
    n_rows: int
    n_held_out: int
    n_folds: int
    repeats: int
    methods: dict[str, Outcome]
    baseline: Outcome
    failures: dict[str, str]
    notes: tuple[str, ...]
    metric: str
    reason: str
    scheme: str
    positive: int | None
    goal: Goal
    actual: Array
    weights: Array | None
    importances: Importances | None

    @property
    def best(self) -> str:
        return next(iter(self.methods))

    @property
    def model(self) -> Model:
        """The best method, tuned on and fitted to all the rows. `save` takes it.

        If it is sparse, it needs only its `selected` columns in new rows.
        """
        model = self.methods[self.best].model
        assert model is not None
        return narrowed(model)

    def beats_baseline(self, method: str) -> bool:
        outcome = self.methods[method]
        return outcome.p_baseline < LEVEL and self._is_ahead(outcome, self.baseline)

    def _is_ahead(self, one: Outcome, other: Outcome) -> bool:
        return METRICS[self.metric].shown(one.score - other.score) > 0

    @property
    def conclusion(self) -> str:
        score, chance = self.methods[self.best].score, self.baseline.score
        guessing, title = "always guessing the largest class", METRICS[self.metric].title
        guessing = "always giving the classes' shares" if METRICS[self.metric].is_loss else guessing
        if self.metric == ACCURACY.name:
            best, figure, guess = "the most accurate", f"{score:.1%}", f"{chance:.1%}"
            verb, doing, place = "gets right", "getting right", "of"
        else:
            best, figure, guess = f"the best by {title}", f"{score:.3f}", f"{title} {chance:.3f}"
            verb, doing, place = "scores", "scoring", "on"
        against = f"{figure} {place} held-out rows, against {guess}"
        if not any(map(self.beats_baseline, self.methods)):
            return f"No method is shown to beat {guessing} ({guess}); {best}, {self.best}, scores {figure}."
        if len(self.methods) == 1:
            return f"{self.best} {verb} {against} for {guessing}."
        ties = [name for name, outcome in self.methods.items() if outcome.ties_with_best][1:]
        if not ties:
            return f"{self.best} is clearly {best}, {doing} {against} for {guessing}."
        is_all = len(ties) == len(self.methods) - 1 > 1
        others = "none of the others can" if is_all else f"{', '.join(ties)} can't"
        return f"{self.best} is {best}, {doing} {against} for {guessing}, but {others} be told from it."

    @property
    def basis(self) -> str:
        since = f", since {self.reason}" if self.reason else ""
        metric, tuned = METRICS[self.metric], "Tuned,"
        if self.goal and not metric.is_of_pairs:
            tuned = "Tuned by AUC, and then"
        return f"{tuned} ranked and tested by {metric.title}{since}."

    @property
    def decision(self) -> str:
        """How the best method does on the class that matters, and what to do if it never predicts one."""
        outcome, sentences = self.methods[self.best], [described(self.model)]
        lost = never_predicted(self.best, unpredicted(self.classes, outcome.confusion_cv), self.model)
        if self.positive is not None and outcome.recall and outcome.precision:
            label = quoted(self.classes[self.positive])
            sentences.append(
                f"On held-out rows, the recall of {label} by {self.best} is {outcome.recall:.1%}, "
                f"and its precision {outcome.precision:.1%}."
            )
        return " ".join(filter(None, [*sentences, *lost]))

    @property
    def design(self) -> str:
        if self.scheme == "test":
            return f"Trained on {self.n_rows:,} rows, and tested on {self.n_held_out:,} others"
        if self.scheme == "time":
            periods, latest = counted(self.n_folds, "period"), f"{self.n_held_out:,} of {self.n_rows:,} rows"
            return f"Validation in time: the latest {latest} in {periods}, each by a model of earlier rows"
        repeats = f", repeated {self.repeats} times" if self.repeats > 1 else ""
        return f"{self.n_folds}-fold cross-validation on {self.n_rows:,} rows{repeats}"

    def searches(self) -> list[str]:
        """For each tuned method: what was searched and on how many rows, and what all the rows chose."""
        lines = []
        for name, outcome in self.methods.items():
            if (tuning := outcome.tuning) is not None:
                spelt = {key: ", ".join(f"{v:.3g}" for v in values) for key, values in tuning.grid.items()}
                grid = "; ".join(f"{key} {values}" for key, values in spelt.items())
                chosen = ", ".join(f"{key}={value:.3g}" for key, value in outcome.parameters.items())
                sample = f"{INNER_FOLDS} folds of {tuning.n_rows:,} rows"
                lines.append(f"{name}: {grid}; by {sample}; chose {chosen}")
        return lines

    def selections(self) -> list[str]:
        """For each sparse method, the columns that it uses."""
        chosen = {name: outcome.selected for name, outcome in self.methods.items()}
        return [selection_sentence(name, each) for name, each in chosen.items() if each is not None]

    def to_frame(self) -> Any:
        """A pandas data frame with a line for each method, and one for the baseline."""
        import pandas as pd

        outcomes = self.methods | {BASELINE: self.baseline}
        rows = [{name: getattr(outcome, name) for name in _IN_FRAME} for outcome in outcomes.values()]
        return pd.DataFrame(rows, pd.Index(outcomes, name="method"))

    def table(self) -> list[list[str]]:
        """The headline figures as text, under a row of headings."""
        columns = {ACCURACY.name: ("accuracy", "accuracy"), BALANCED.name: ("balanced", "balanced_accuracy")}
        columns |= {AUC.name: ("AUC", "auc")} if len(self.classes) == 2 else {}
        first = columns.pop(self.metric, (METRICS[self.metric].title, "score"))
        if self.goal:
            columns = {name: (name, name) for name in ("precision", "recall")} | columns
        headings, fields = zip(first, ("+/-", "score_error"), *columns.values(), strict=True)
        rows = [["method", *headings, "s/fold", "against the best"]]
        for name, each in (self.methods | {BASELINE: self.baseline}).items():
            is_ahead = self._is_ahead(each, self.methods[self.best])
            verdict = "tied" if each.ties_with_best else "better" if is_ahead else "worse"
            p = f"p={each.p_best:.3f}" if each.p_best >= 0.001 else "p<0.001"
            verdict = "best" if name == self.best else f"{verdict}, {p}"
            figures = [f"{getattr(each, figure):.4f}".replace("nan", "-") for figure in fields]
            rows.append([name, *figures, f"{each.seconds:.3f}", verdict])
        return rows

    def __repr__(self) -> str:
        findings = filter(None, [self.conclusion, self.decision, str(self.importances or "")])
        lines = [*findings, "", f"{self.design}:", *aligned(self.table()), self.basis]
        lines.append(
            f"Tied: not told from the best at the {LEVEL:.0%} level (corrected paired t-test, Holm)."
        )
        for sentence in self.selections():
            lines += ["", f"Fitted to all the rows, {sentence}"]
        if searches := self.searches():
            lines += ["", "Tuned inside each fold, as here on the whole data:", *(f"  {s}" for s in searches)]
        remarks = [f"{name} failed: {reason}" for name, reason in self.failures.items()] + list(self.notes)
        return "\n".join([*lines, "", *remarks] if remarks else lines)

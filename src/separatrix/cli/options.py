"""The options that several commands share."""

import json
from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Argument, Option

from separatrix.estimators.methods import METHODS, checked_method, estimator_for, implied_method, method_of

Data = Annotated[
    str, Argument(metavar="DATA", help="A CSV, ARFF, LIBSVM, Parquet or xlsx file, or - for standard input.")
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model file.")]
Json = Annotated[bool, Option("--json", help="Report as JSON.")]
Scale = Annotated[
    bool | None,
    Option("--scale/--no-scale", help="Standardise numbers. [default: in tables, not in LIBSVM files]"),
]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="Threads. [default: all cores]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster. [default: on this machine]")
]
Files = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, ARFF, LIBSVM, Parquet or xlsx file; - for standard input; or a folder or quoted glob "
        "of Parquet files, of any size.",
    ),
]
Device = Annotated[
    str | None, Option(metavar="cpu|cuda", help="Where svm and nu-svm work out their kernel. [default: cpu]")
]
Level = Annotated[float, Option(metavar="SHARE", help="The intervals' confidence level.")]
TablesFile = Annotated[
    str | None, Option("--output", "-o", metavar="FILE", help="Also write a .csv, .md or .xlsx file.")
]
Counts = Annotated[str | None, Option(metavar="COL", help="How many observations each row is.")]


class OptionGroup:
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Form(OptionGroup):
    """How a file is written. These are `read_table`'s options, and all are found out by default."""

    target: Annotated[str | None, Option(metavar="COL", help="The labels: a name, or a position from 1.")] = (
        None
    )
    format: Annotated[str | None, Option(metavar="NAME", help="csv, arff, libsvm, parquet or xlsx.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252.")] = (
        None
    )
    separator: Annotated[str | None, Option(metavar="CHAR", help="One character, tab or space.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a row names the columns.")
    ] = None
    skip: Annotated[int | None, Option(metavar="N", help="Rows above the table.")] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet. [default: the largest]")
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="WORD", help="Means missing, in place of ?, NA and the like. Repeatable."),
    ] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None
    dates: Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="What 01/02/03 means.")] = None
    index_base: Annotated[int | None, Option(metavar="0|1", help="A LIBSVM file's first index.")] = None


@dataclass(frozen=True)
class Meaning(OptionGroup):
    """Overrides of what columns were taken to be."""

    number: Annotated[list[str] | None, Option(metavar="COL", help="Use as numbers. Repeatable.")] = None
    category: Annotated[list[str] | None, Option(metavar="COL", help="Use as a category. Repeatable.")] = None
    date: Annotated[list[str] | None, Option(metavar="COL", help="Use as dates. Repeatable.")] = None
    text: Annotated[list[str] | None, Option(metavar="COL", help="Use as free text. Repeatable.")] = None
    drop: Annotated[list[str] | None, Option(metavar="COL", help="Leave out. Repeatable.")] = None
    exact: Annotated[bool, Option("--exact", help="Keep a and A apart, as levels and as labels.")] = False


@dataclass(frozen=True)
class ModelOptions(OptionGroup):
    """The estimators' parameters."""

    C: Annotated[
        str | None,
        Option(
            "--C",
            "-C",
            metavar="NUMBER|A,B,..|auto|inf",
            help="The cost of errors; a list or auto cross-validates.",
        ),
    ] = None
    l1_ratio: Annotated[
        float | None, Option(metavar="R", help="The share of the penalty that is L1. Implies logistic.")
    ] = None
    features: Annotated[
        int | None, Option(metavar="N", help="Use at most N columns, chosen by L1. Implies logistic.")
    ] = None
    kernel: Annotated[str | None, Option(metavar="NAME", help="rbf, linear, poly or sigmoid.")] = None
    gamma: Annotated[
        str | None, Option(metavar="NUMBER|A,B,..", help="The kernel's coefficient; a list cross-validates.")
    ] = None
    degree: Annotated[int | None, Option(metavar="N", help="The polynomial kernel's degree.")] = None
    n_components: Annotated[
        int | None,
        Option("--components", metavar="M", help="For many rows: svm in the span of M basis rows."),
    ] = None
    nu: Annotated[float | None, Option(metavar="NUMBER", help="The bound on margin errors, for nu-svm.")] = (
        None
    )
    probability: Annotated[bool | None, Option("--probability", help="Calibrate an SVM's probabilities.")] = (
        None
    )
    firth: Annotated[bool | None, Option("--firth", help="Firth's finite logistic estimates.")] = None
    class_weight: Annotated[
        list[str] | None,
        Option(metavar="LABEL=W|balanced", help="Weigh a class (repeatable), or all classes alike."),
    ] = None
    max_time: Annotated[float | None, Option(metavar="SECONDS", help="Stop, and keep what is reached.")] = (
        None
    )
    n_jobs: Jobs = None
    device: Device = None
    verbose: Annotated[bool | None, Option("--verbose", help="Show progress, even off a terminal.")] = None
    others: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other parameter. Repeatable.")
    ] = None

    def parameters(self) -> dict[str, Any]:
        """Those that were given, as `recipe_for` takes them."""
        own = {field.name for field in fields(ModelOptions)} - {"others", "verbose", "device"}
        given = {name: value for name, value in self.given().items() if name in own}
        given |= {name: _values(given[name]) for name in ("C", "gamma") if name in given}
        if self.class_weight:
            given["class_weight"] = _class_weights(self.class_weight)
        for setting in self.others or []:
            name, equals, text = setting.partition("=")
            if not equals or name in ("method", "seed"):
                raise ValueError(
                    f"--set takes a parameter's NAME=VALUE, such as tol=1e-6, and not {setting!r}."
                )
            given[name.replace("-", "_")] = _value(text)
        if given.get("kernel") == "precomputed":
            raise ValueError("A precomputed kernel can be used only from Python.")
        return given


@dataclass(frozen=True)
class Settings(ModelOptions):
    """One method, and its estimator's parameters."""

    method: Annotated[
        str, Option(metavar="NAME", help=f"{', '.join(METHODS)}. [default: svm]", show_default=False)
    ] = ""
    textbook: Annotated[
        bool | None, Option("--textbook", help="No scaling, conditioning or shuffling, as by hand.")
    ] = None
    seed: Annotated[int, Option(metavar="N", help="For methods that shuffle.")] = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", self.method or implied_method(self.parameters()) or "svm")
        checked_method(self.method)

    def scale(self, given: bool | None) -> bool | None:
        """Whether to standardise, given `--scale` or `--no-scale`."""
        if self.textbook and given:
            raise ValueError("--textbook takes the columns as they are. Leave out --scale.")
        return False if self.textbook else given

    def recipe(self) -> Any:
        """The estimator, and what is yet to be chosen for it."""
        from separatrix.selection.recipes import recipe_for

        estimator = estimator_for(self.method, self.seed)
        implied = {"standardize": False, "shuffle": False} if self.textbook else {}
        implied |= {"verbose": True} if self.verbose else {}
        implied = {name: value for name, value in implied.items() if name in estimator.get_params()}
        recipe = recipe_for(estimator, implied | self.parameters())
        on_device(estimator, self.device)
        return recipe


def on_device(estimator: Any, device: str | None) -> Any:
    """The estimator, set to run on the CPU unless the user asks for a GPU, whatever it was fitted on."""
    device, has_device = (device or "cpu").lower(), "device" in estimator.get_params()
    if device not in ("cpu", "cuda"):
        raise ValueError(f"--device must be cpu or cuda, and not {device!r}.")
    if device == "cuda":
        from separatrix.matrix.kernels import gpu

        if not has_device:
            raise ValueError(f"--device cuda is for svm and nu-svm, and this is {method_of(estimator)}.")
        gpu.require()
    return estimator.set_params(device=device) if has_device else estimator


def _values(text: str) -> Any:
    return [_value(each.strip()) for each in text.split(",")] if "," in text else _value(text)


def _class_weights(given: list[str]) -> Any:
    """From LABEL=W for each of some classes; or from one word, or one JSON object."""
    if len(given) == 1 and ("=" not in given[0] or isinstance(_value(given[0]), dict)):
        return _value(given[0])
    weights = {}
    for each in given:
        label, equals, text = each.rpartition("=")
        if not equals or type(weight := _value(text)) not in (int, float) or label in weights:
            raise ValueError(
                f"--class-weight takes LABEL=NUMBER once for each class, or balanced alone, and not {each!r}."
            )
        weights[label] = weight
    return weights


def _value(text: str) -> Any:
    """A number, a truth value, None, JSON or numbers with commas between; anything else is a word."""
    words = {"true": True, "false": False, "none": None}
    for parse in (int, float, json.loads, lambda text: [float(each) for each in text.split(",")]):
        try:
            return parse(text)
        except ValueError:
            continue
    return words.get(text.lower(), text)


@dataclass(frozen=True)
class RoleOptions(OptionGroup):
    """Columns that are not learnt from. These are `read_table`'s options."""

    group: Annotated[str | None, Option(metavar="COL", help="Rows that share this stay in one fold.")] = None
    time: Annotated[
        str | None, Option(metavar="COL", help="Validate only on rows later than those trained on.")
    ] = None
    weights: Annotated[str | None, Option(metavar="COL", help="How much each row matters.")] = None
    counts: Counts = None


@dataclass(frozen=True)
class AimOptions(OptionGroup):
    """The class that matters, and how to judge and predict it. These are `compare`'s options."""

    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The class that matters. [default: the rarer of two]")
    ] = None
    metric: Annotated[
        str | None,
        Option(metavar="NAME", help="Tune and rank by accuracy, balanced, auc, pr-auc, log-loss or f1."),
    ] = None
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict that class where its probability is above P.")
    ] = None
    recall: Annotated[float | None, Option(metavar="R", help="Or so as to find this share of it.")] = None
    miss_cost: Annotated[
        float | None, Option(metavar="K", help="Or at least cost, where a miss costs K false alarms.")
    ] = None

    def aim(self) -> Any:
        from separatrix.selection.goals import Aim, Goal

        return Aim(self.positive, self.metric, Goal(self.threshold, self.recall, self.miss_cost))

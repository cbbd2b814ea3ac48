"""Results on standard output, as text or JSON, and notes on standard error."""

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from separatrix.text import aligned, inert

MOST_CLASSES_SHOWN = 30
MOST_ROWS_SHOWN = 100

_TITLES = {"f1": "F1", "auc": "AUC", "pr_auc": "PR-AUC", "brier": "Brier"}


def note(*lines: str) -> None:
    for line in lines:
        print(inert(line), file=sys.stderr, flush=True)


def show(*lines: str) -> None:
    print(inert("\n".join(lines)))


def show_json(report: Any) -> None:
    print(json.dumps(_plain(report), allow_nan=False))


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN: they become "inf", "-inf" and null."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, bool | int | float | str) else repr(value)


def confusion_lines(classes: Sequence[Any], matrix: Any) -> list[str]:
    if len(classes) > MOST_CLASSES_SHOWN:
        return [f"The confusion matrix has {len(classes):,} classes; --json gives it."]
    rows = [[label, *counts] for label, counts in zip(classes, matrix, strict=True)]
    return aligned([["actual \\ predicted", *classes], *rows])


def evaluation_lines(report: dict[str, Any]) -> list[str]:
    """For an `Evaluation`'s report."""
    by_class = report.get("by_class") or {report["positive"]: report}
    if len(by_class) > MOST_CLASSES_SHOWN:
        return ["--json gives each class's precision and recall."]
    known = [name for name in ("precision", "recall", *_TITLES) if name in next(iter(by_class.values()))]
    rows = [[label, *(_figure(own[name]) for name in known)] for label, own in by_class.items()]
    lines = aligned([["class", *(_TITLES.get(name, name) for name in known)], *rows])
    if "log_loss" in report:
        lines.append(f"Log loss: {report['log_loss']:.4f}")
    if "calibration" in report:
        bins = [
            [f"{each['rows']:,}", _figure(each["predicted"]), _figure(each["observed"])]
            for each in report["calibration"]
        ]
        lines += ["", f"Calibration, from the least likely {report['positive']} to the most:"]
        lines += aligned([["rows", "predicted", "observed"], *bins])
    return lines


def _figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"

"""python -m benchmarks.growth [PATTERN]: how a fit's time and memory grow at ten times the size.

Memory is the peak of what the fit allocates, X aside.
"""

import re
import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np

import separatrix as sx
from benchmarks.width import KERNEL, LINEAR, best_time, made_up

ESTIMATORS = {name: KERNEL[name][0] for name in ("SVC", "NuSVC")} | {
    name: pair[0] for name, pair in LINEAR.items() if "C=" not in name
}
ESTIMATORS["Ho-Kashyap"] = sx.HoKashyap
# Rows, columns, classes and form: before, and after.
STEPS = {
    "rows": ((20_000, 30, 2, ""), (200_000, 30, 2, "")),
    "columns": ((20_000, 30, 2, ""), (20_000, 300, 2, "")),
    "classes": ((20_000, 30, 4, ""), (20_000, 30, 40, "")),
    "rows of text": ((4000, 30_000, 2, "text"), (40_000, 30_000, 2, "text")),
}


def cost(make, n, *shape):
    """Seconds and megabytes. The kernel methods' work goes as the square of the rows, so they get fewer."""
    X, y, *_ = made_up(n // 4 if hasattr(make(), "kernel") else n, *shape)
    fit = partial(make().fit, X, y)
    seconds = min(best_time(fit), best_time(fit))  # The first may compile.
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak / 1e6])


def main(pattern=""):
    warnings.simplefilter("ignore")
    print(f"| time and memory at ten times the | {' | '.join(STEPS)} |\n|---|{'--:|' * len(STEPS)}")
    for name, make in ESTIMATORS.items():
        if re.search(pattern, name):
            cells = []
            for before, after in STEPS.values():
                if name == "Fisher" and after[3] == "text":  # Past its limit of size.
                    cells.append("")
                    continue
                small, large = cost(make, *before), cost(make, *after)
                print(f"    {name}, {after}: {large[0]:.3g} s, {large[1]:.0f} MB", file=sys.stderr)
                cells.append("{:.1f}x, {:.1f}x".format(*large / small))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

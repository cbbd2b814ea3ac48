"""python -m benchmarks.gpu DATA [PATTERN]: the kernel SVM on a GPU, beside itself on the same machine's CPU.

The GPU's model is then checked on the CPU: its duality gap in float64, and its scores.
"""

import re
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.data import load
from separatrix import SVC


def made_up(n, d, folder):
    """Two classes on either side of a curved surface, with some noise."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n, d))
    return X, (X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.2 * generator.normal(size=n) > 0).astype(int)


def named(name, **options):
    return partial(load, name=name, **options)


TASKS = {
    "letter, 26 classes, C=10": (named("letter"), {"C": 10}),
    "a9a, C=1": (named("a9a"), {}),
    "ijcnn1, C=10": (named("ijcnn1"), {"C": 10}),
    "news20, C=1": (named("news20", binary=True), {}),
    "Fashion-MNIST, C=10": (named("fashion", binary=True), {"C": 10}),
    "Fashion-MNIST, cubic, C=10": (named("fashion", binary=True), {"C": 10, "kernel": "poly"}),
    "Fashion-MNIST, 10 classes, C=10": (named("fashion"), {"C": 10}),
    "made up, 100,000 x 500, C=1": (partial(made_up, 100_000, 500), {}),
    "made up, 500,000 x 20, C=1": (partial(made_up, 500_000, 20), {}),
}


def best_time(job):
    """The first run may compile, so it counts only if it is long."""
    times = []
    while len(times) < 4 and sum(times[1:]) < 2 and min(times, default=0) < 20:
        started = perf_counter()
        job()
        times.append(perf_counter() - started)
    return min(times)


def main(folder, pattern=""):
    print(
        "| task | fit: CPU, s | GPU, s | ratio | predict: CPU, s | GPU, s | ratio | gap | scores differ by |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for task, (rows, settings) in TASKS.items():
        if not re.search(pattern, task):
            continue
        X, y = rows(folder=Path(folder))
        models = [SVC(**settings, decision_function_shape="ovo", device=device) for device in ("cpu", "cuda")]
        cells = []
        for jobs in ([partial(m.fit, X, y) for m in models], [partial(m.predict, X) for m in models]):
            cpu, gpu = map(best_time, jobs)
            cells += [f"{cpu:.3g}", f"{gpu:.3g}", f"{cpu / gpu:.1f}x"]
        scores, model = models[1].decision_function(X[:5000]), models[1].set_params(device="cpu")
        difference = np.abs(scores - model.decision_function(X[:5000])).max()
        checks = f"{model.kkt(X, y).relative_gap:.0e} | {difference:.0e}"
        print(f"| {task} | {' | '.join(cells)} | {checks} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

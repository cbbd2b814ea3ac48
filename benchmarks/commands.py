"""python -m benchmarks.commands [PATTERN]: each command as a whole process, beside the same job as a script.

The tables are made up, and each job is timed once. PATTERN picks jobs by title, such as "predict.*mixed".
"""

import compileall
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT
from time import perf_counter

import separatrix
from separatrix.estimators.methods import METHODS

SCRIPT = Path(__file__).with_name("script.py").read_text()
_ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}  # With more, some scripts take ten times as long.
HAVE_SCRIPTS = "fit", "predict", "compare", "summary", "separable"


@dataclass(frozen=True)
class Table:
    """A mixed table has text, dates and gaps beside its numbers."""

    rows: int
    columns: int = 20
    classes: int = 2
    is_mixed: bool = False
    decimals: int = 6

    def __str__(self) -> str:
        kind = " mixed" if self.is_mixed else f", {self.decimals} decimals" * (self.decimals != 6)
        return f"{self.rows:,} x {self.columns:,}{kind}" + f", {self.classes} classes" * (self.classes > 2)

    def write(self, path: Path) -> None:
        import numpy as np
        import polars as pl

        random = np.random.default_rng(0)
        X = random.normal(size=(self.rows, self.columns))
        scores = X[:, :20] @ random.normal(size=(min(20, self.columns), self.classes))
        labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
        frame = pl.DataFrame(X.round(self.decimals), [f"x{j}" for j in range(self.columns)])
        if self.is_mixed:
            frame = frame.with_columns(
                pl.format("level {}", (2 * pl.nth(range(1, self.columns, 4))).cast(int)).name.keep(),
                pl.nth(range(2, self.columns, 4)).map_batches(lambda x: x.set(x * 100 % 1 < 0.05, None)),
                (19_000 + 300 * pl.nth(3)).cast(int).cast(pl.Date).name.keep(),
            )
        frame.with_columns(label="class " + pl.Series(labels).cast(str)).write_csv(path)


LARGE = [Table(1_000_000), Table(100_000, is_mixed=True), Table(1_000_000, is_mixed=True)]
ODD = [
    Table(200, 2_000),
    Table(200, 2_000, is_mixed=True),
    Table(200, 20_000),
    Table(10_000, 1_000),
    Table(100_000, classes=100),
]
JOBS = [
    *(("fit", "logistic", table) for table in [Table(100), Table(100_000), *LARGE, *ODD]),
    ("fit", "logistic", Table(1_000_000, decimals=15)),
    *(("fit", "svm", Table(rows)) for rows in (100, 1_000, 10_000)),
    *(("predict", "logistic", table) for table in [Table(100), Table(100_000), *LARGE, *ODD]),
    ("predict", "svm", Table(10_000)),
    *(("compare", "logistic,fisher", Table(rows, is_mixed=True)) for rows in (100, 1_000, 10_000)),
    ("compare", "svm", Table(1_000)),
    *(("summary", "logistic", table) for table in (Table(100), Table(200, 20_000))),
    *(("separable", "", table) for table in (Table(100), Table(10_000), Table(100_000), Table(200, 2_000))),
    *(("trace", "logistic", Table(rows)) for rows in (100, 10_000, 100_000)),
    *(("export", "svm", Table(rows)) for rows in (1_000, 10_000)),
    *(("first ever fit", method, Table(100)) for method in METHODS),
]


def arguments(command: str, method: str, data: Path) -> list[str]:
    model, output = f"{data}.{method}", f"{data}.out"
    return {
        "fit": f"fit {data} --method {method} -o {model}",
        "predict": f"predict {model} {data} -o {output}",
        "compare": f"compare {data} --methods {method}",
        "summary": f"summary {model}",
        "separable": f"separable {data}",
        "trace": f"trace {data} --method {method} -o {output}",
        "export": f"export {model} --to onnx -o {output}",
    }[command].split()


def measure(line: list[str], **changes: str) -> tuple[float, float, str]:
    """The seconds, the peak megabytes, and the output."""
    started, environment = perf_counter(), os.environ | _ONE_BLAS_THREAD | changes
    child = subprocess.Popen([sys.executable, *line], stdout=PIPE, stderr=STDOUT, text=True, env=environment)
    output = child.stdout.read()
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(output)
    if "Later runs reuse" in output and not changes:
        return measure(line)
    return perf_counter() - started, usage.ru_maxrss / 1024, output


def row(command: str, method: str, data: Path) -> list[str]:
    def ours(command: str) -> list[str]:
        return ["-m", "separatrix", *arguments(command, method, data)]

    def theirs(command: str) -> list[str]:
        return ["-c", SCRIPT, command, method, str(data)]

    if command == "first ever fit":
        seconds, megabytes, _ = measure(ours("fit"), NUMBA_CACHE_DIR=f"{data}.{method}.cache")
        return [f"{seconds:.2f}", f"{megabytes:.0f}", *[""] * 4]
    sides = [ours, theirs] if command in HAVE_SCRIPTS else [ours]
    if command in ("predict", "summary", "export") and not Path(f"{data}.{method}").exists():
        for side in sides:
            measure(side("fit"))
    results = [measure(side(command)) for side in sides]
    cells = [cell for seconds, megabytes, _ in results for cell in (f"{seconds:.2f}", f"{megabytes:.0f}")]
    if len(results) == 1:
        return [*cells, *[""] * 4]
    found = [re.search(r"(?m)^(?:Accuracy:|[\w-]+ ) +([01]\.\d{4})\b", output) for *_, output in results]
    accuracies = ", ".join(each[1] for each in found) if command in ("predict", "compare") else ""
    return [*cells, f"{results[1][0] / results[0][0]:.1f}x", accuracies]


def main(pattern: str = "") -> None:
    print("| job | s | MB | script's s | its MB | ratio | accuracy, and its |\n|---|--:|--:|--:|--:|--:|--:|")
    compileall.compile_dir(Path(separatrix.__file__).parent, quiet=2)  # As an install does.
    if re.search(pattern, "--help"):
        seconds, megabytes, _ = measure(["-m", "separatrix", "--help"])
        print(f"| --help | {seconds:.2f} | {megabytes:.0f} |  |  |  |  |")
    # A child's peak memory starts from ours, so another process makes the tables.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
        for command, method, table in JOBS:
            title = f"{command} {method}".strip() + f", {table}"
            if re.search(pattern, title):
                data = Path(folder, re.sub(r"\W", "", str(table)))
                if not data.exists():
                    writer.submit(table.write, data).result()
                print("|", " | ".join([title, *row(command, method, data)]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])

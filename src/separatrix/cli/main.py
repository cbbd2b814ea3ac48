"""The `separatrix` command."""

import gc
import os
import sys

import typer

from separatrix.cli.compare import compare
from separatrix.cli.effects import effects
from separatrix.cli.export import export
from separatrix.cli.fit import fit
from separatrix.cli.outlets import Outlets
from separatrix.cli.predict import predict
from separatrix.cli.running import SectionedCommand, command
from separatrix.cli.separable import separable
from separatrix.cli.summary import summary
from separatrix.cli.trace import trace

app = typer.Typer(
    help="Find the boundary between classes, fast, and show how near the optimum the fit got.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for function in (fit, predict, compare, summary, effects, separable, trace, export):
    app.command(cls=SectionedCommand)(command(function))


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"separatrix {version('separatrix')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None: ...


def main() -> None:
    outlets = Outlets()
    # Imports make many objects and no garbage. Searching them, even at exit, slows a short run.
    gc.set_threshold(200_000)
    # We run the threads, and hold BLAS to one. Its own would only spin, from the moment that it loads.
    for name in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(name, "1")
    try:
        # On Windows, Typer would expand the globs that name a table's files, even quoted ones.
        app(prog_name="separatrix", windows_expand_args=False)
    except SystemExit as ending:
        sys.exit(ending.code or outlets.status())
    finally:
        gc.freeze()

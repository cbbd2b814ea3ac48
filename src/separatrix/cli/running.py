"""What surrounds every command: shared options, help by section, plain errors, and a safe output."""

import inspect
import os
import stat
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from separatrix.cli.options import AimOptions, Form, Meaning, RoleOptions, Settings
from separatrix.cli.outlets import CLOSED_PIPE
from separatrix.cli.spelling import respelt
from separatrix.cli.text import note

_MAIN = "Options"
_OF_VALIDATION = "folds", "repeats", "test", "no_group"


def command(function: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for that class's fields, so commands can share options."""
    parameters = inspect.signature(function).parameters
    groups: Any = {name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(function)
    def run(**given: Any) -> None:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: warn(str(message))
            warnings.filterwarnings("ignore", "X does not have valid feature names")  # We match them.
            try:
                for name, group in groups.items():
                    given[name] = group(**{member: given.pop(member) for member in members[name]})
                function(**given)
            except BrokenPipeError:  # The reader, such as `head`, has had enough, and needs no message.
                raise typer.Exit(CLOSED_PIPE) from None
            except OSError as error:
                _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
            except MemoryError as error:
                _fail(f"This job doesn't fit in memory. {error}")
            except ValueError as error:
                _fail(str(error))
            except Exception as error:
                if sys.flags.dev_mode or isinstance(error, typer.Exit):
                    raise
                _fail(f"Unexpected {type(error).__name__}: {error}. PYTHONDEVMODE=1 shows where.")

    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for member in (members[name].values() if name in groups else [parameter])
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {member.name: member.annotation for member in flat}
    return run


def warn(message: str) -> None:
    note(f"warning: {respelt(message)}")


def _fail(message: str) -> NoReturn:
    note(f"error: {respelt(message)}")
    raise typer.Exit(1)


def check_output(path: str | None, *inputs: str) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after all the work."""
    if path is None:
        return
    if os.path.isdir(path) or not path:
        raise ValueError(f"{path or '.'} is a folder. Give -o the name of a file.")
    for source in inputs:
        if os.path.isfile(path) and os.path.exists(source) and os.path.samefile(path, source):
            raise ValueError(f"{path} is an input of this command. Give -o another name.")
    with suppress(OSError):
        if not stat.S_ISCHR((own := os.stat(path)).st_mode) and os.path.samestat(own, os.fstat(1)):
            sys.stdout = sys.stderr  # The report would spoil the output, or be lost when that is replaced.
            return
    folder = os.path.dirname(os.path.realpath(path))
    if (os.path.isfile(path) or not os.path.exists(path)) and not os.access(folder, os.W_OK):
        fault = "is read-only" if os.path.isdir(folder) else "does not exist"
        raise ValueError(f"{path} can't be written: its folder {fault}.")


def _names(*groups: Any) -> list[str]:
    return [field.name for group in groups for field in fields(group)]


# An option goes in the last section that names its parameter, and in the first if none does.
_SECTIONS = {
    _MAIN: [],
    "The class that matters": _names(AimOptions),
    "Validation, and columns that are not learnt from": [*_OF_VALIDATION, *_names(RoleOptions)],
    "The method's settings": ["scale", *_names(Settings)],
    "What the columns mean": _names(Meaning),
    "How the file is written (found out by default)": _names(Form),
    "Running": ["n_jobs", "device", "scheduler", "max_time", "seed", "verbose"],
}
_TITLES = {name: title for title, names in _SECTIONS.items() for name in names}
_TITLES |= {"method": _MAIN, "target": _MAIN}


class SectionedCommand(TyperCommand):
    """`--help` in sections by purpose, with the few options that a first run needs at the top."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records: dict[str, list[Any]] = {title: [] for title in ("Arguments", *_SECTIONS)}
        for parameter in self.get_params(ctx):
            title = _TITLES.get(parameter.name or "", _MAIN)
            if (record := parameter.get_help_record(ctx)) is not None:
                records["Arguments" if parameter.param_type_name == "argument" else title].append(record)
        for title in filter(records.get, records):
            with formatter.section(title):
                formatter.write_dl(records[title])

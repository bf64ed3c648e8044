"""Warnings and errors on standard error: as text, or under --log-format json as one line of JSON each."""

import contextlib
import json
import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

import click

from bnem.errors import BnemError, Notice, Problem, printable
from bnem.options.policy import Withheld, grouped

LOG_FORMATS = ("text", "json")
_KEY = "bnem.log_format"  # in the `meta` that a command's contexts share


def set_log_format(ctx: click.Context, form: str) -> None:
    ctx.meta[_KEY] = form


def typed_log_format(arguments: Sequence[str]) -> str | None:
    """The last --log-format on a command line. It is needed before parsing, which may itself fail."""
    words = []
    for argument in takewhile(lambda argument: argument != "--", arguments):
        words += argument.split("=", 1) if argument.startswith("--log-format=") else [argument]
    values = [value for flag, value in pairwise(words) if flag == "--log-format"]
    return values[-1] if values else None


def default_log_format(ctx: click.Context, form: str) -> None:
    """Set the format, unless one was typed."""
    ctx.meta.setdefault(_KEY, form)


def logs_json() -> bool:
    ctx = click.get_current_context(silent=True)
    return ctx is not None and ctx.meta.get(_KEY) == "json"


def say(text: str, level: str = "info", code: str = "note") -> None:
    """Tell something that has no place."""
    if logs_json():
        _print_json(level, code, Problem(text))
    else:
        _print("\n".join(printable(line) for line in text.split("\n")))


def log_warnings(notices: Iterable[Notice]) -> None:
    if not logs_json():
        for paragraph in grouped(notices):
            say(paragraph)
        return
    for notice in notices:
        problem = Problem.at(f"{notice.message} {notice.advice}".strip(), notice.place, column=notice.column)
        _print_json("warning", notice.code, problem, notice.variable)


def log_error(error: BnemError) -> None:
    if not logs_json():
        say(str(error))
    elif isinstance(error, Withheld):
        log_warnings(error.notices)
        say(error.verdict, "error", error.code)
    else:
        for problem in error.problems:
            _print_json("error", error.code, problem)


def _print_json(level: str, code: str, problem: Problem, variable: str | None = None) -> None:
    entry = {
        "level": level,
        "code": code,
        "message": problem.message,
        "file": problem.file,
        "line": int(problem.line) or None,
        "column": problem.column,
        "variable": variable,
    }
    _print(json.dumps({key: value for key, value in entry.items() if value is not None}))


def _print(text: str) -> None:
    """Print on standard error, unless it is closed."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(text, file=sys.stderr, flush=True)

"""What a command tells besides its result: warnings, errors and progress on standard error, and an exit code.

Warnings and errors are text, or under --log-format json one line of JSON each.
"""

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

import click

from bnem.errors import BnemError, Notice, Problem, printable
from bnem.options import Refused, Withheld, grouped

SYSTEM_FAILED = 1
BAD_INPUT = 2
DOUBTFUL = 3
DIFFERENT = 4

STANDARD_OUTPUT = 1  # file descriptors
STANDARD_ERROR = 2

_REDRAW_SECONDS = 0.1
_USUAL_WIDTH = 80  # for a terminal that does not tell its own

LOG_FORMATS = ("text", "json")
_KEY = "bnem.log_format"  # in the `meta` that a command's contexts share


def set_log_format(ctx: click.Context, form: str) -> None:
    """Set the format for the rest of the command."""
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
    """Whether the running command logs JSON."""
    ctx = click.get_current_context(silent=True)
    return ctx is not None and ctx.meta.get(_KEY) == "json"


def say(text: str, level: str = "info", code: str = "note") -> None:
    """Tell something that has no place."""
    if logs_json():
        _print_json(level, code, Problem(text))
    else:
        _print("\n".join(printable(line) for line in text.split("\n")))


def log_warnings(notices: Iterable[Notice], level: str = "warning") -> None:
    """Print warnings. As text, those of one code share a paragraph."""
    if not logs_json():
        for paragraph in grouped(notices, level):
            say(paragraph)
        return
    for notice in notices:
        problem = Problem.at(f"{notice.message} {notice.advice}".strip(), notice.place, column=notice.column)
        _print_json(level, notice.code, problem, notice.variable)


def log_error(error: BnemError) -> None:
    """Print an error. As JSON, each of its problems is a line."""
    if not logs_json():
        say(str(error))
    elif isinstance(error, Refused):
        log_warnings(error.notices, "error")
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


def is_terminal(descriptor: int) -> bool:
    """Whether a person is watching a stream."""
    return os.isatty(descriptor) and _columns(descriptor) is not None


def _columns(descriptor: int) -> int | None:
    """A terminal's width. None for Windows' NUL, which claims to be a terminal but has no size."""
    try:
        return os.get_terminal_size(descriptor).columns
    except OSError:
        return None


def understands_escapes(descriptor: int) -> bool:
    """Whether a stream is a terminal that can redraw a line and show bold text."""
    return is_terminal(descriptor) and os.environ.get("TERM") != "dumb"


class ProgressLine:
    """One line on the terminal that says what a long job is doing, and is redrawn in place."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._last_drawn = 0.0
        self._stage = ""

    def show(self, stage: str, detail: str) -> None:
        """Redraw the line, unless the same stage was drawn a moment ago."""
        now = time.monotonic()
        if stage == self._stage and now - self._last_drawn <= _REDRAW_SECONDS:
            return
        self._last_drawn = now
        self._stage = stage
        line = f"[{now - self._started:.0f} s] {stage.capitalize()} {detail}"
        width = _columns(STANDARD_ERROR) or _USUAL_WIDTH
        self._draw(printable(line)[: width - 1])

    def clear(self) -> None:
        """Erase the line."""
        if self._stage:
            self._stage = ""
            self._draw("")

    @staticmethod
    def _draw(line: str) -> None:
        sys.stderr.write(f"\r{line}\x1b[K")  # back to the margin; the text; erase the rest
        sys.stderr.flush()

"""The frame around the commands: help that is grouped by topic, and errors as messages and exit codes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import click

from bnem.cli.log import BAD_INPUT, DOUBTFUL, SYSTEM_FAILED, log_error, logs_json, say, set_log_format, typed_log_format
from bnem.errors import BnemError, DoubtfulResult, SystemFailure


class Topic(NamedTuple):
    """The commands, or the flags, that serve one purpose."""

    title: str
    members: tuple[str, ...]
    example: str


_COMMAND_TOPICS = (
    Topic("Make a model", ("init", "check", "fit", "learn"), "bnem fit net.yaml data.csv -o fitted.yaml"),
    Topic("Look at it", ("show", "report"), "bnem report fitted.yaml data.csv -o report.html"),
    Topic("Test it", ("diagnose", "score", "sensitivity", "diff"), "bnem diagnose fitted.yaml data.csv"),
    Topic(
        "Use it", ("query", "impute", "sample", "convert"), "bnem query fitted.yaml --given Cough=yes --target Smoker"
    ),
)
_FIT_TOPICS = (
    Topic(
        "Smooth, or use what you know",
        ("--alpha", "--ess", "--prior-weight", "--fixed", "--fresh"),
        "bnem fit expert.xdsl data.csv --prior-weight 50 -o tuned.xdsl",
    ),
    Topic(
        "Find latent classes",
        ("--latent", "--states", "--restarts", "--seed"),
        "bnem fit net.yaml data.csv --states Class=1..8",
    ),
    Topic(
        "Get intervals",
        ("--bootstrap", "--keep-replicates", "--known-edges", "--survey-weight", "--cluster"),
        "bnem fit net.yaml data.csv --bootstrap 200 --cluster Household",
    ),
    Topic("Add a batch", ("--update", "--fade"), "bnem fit model.yaml today.csv --update -o model.yaml"),
    Topic(
        "Read the data",
        (
            *("--weight", "--missing", "--no-default-missing", "--unknown"),
            *("--delimiter", "--decimal", "--sheet", "--columns", "--encoding", "--pad-short-rows"),
        ),
        "bnem fit net.yaml survey.xlsx --sheet Answers --missing -99",
    ),
    Topic(
        "Control the work",
        ("--tol", "--max-iter", "--time-limit", "--jobs", "--memory", "--scheduler", "--engine", "--plain", "--method"),
        "bnem fit net.yaml data.parquet --jobs 4 --memory 8GB",
    ),
    Topic(
        "Write the result, or run unattended",
        ("--output", "--force", "--format", "--quiet", "--strict", "--allow", "--log-format", "--config", "--help"),
        "bnem fit net.yaml data.csv -q --strict -o fitted.json",
    ),
)


def _write_topics(formatter: click.HelpFormatter, topics: Sequence[Topic], rows: dict[str, tuple[str, str]]) -> None:
    """Write a section for each topic. `rows` has each member's two columns, and the sections line up."""
    width = max(len(term) for term, _ in rows.values())
    for topic in topics:
        with formatter.section(topic.title):
            members = [rows[name] for name in topic.members]
            formatter.write_dl([(term.ljust(width), text) for term, text in members], col_max=width)
            formatter.write(f"  Example: {topic.example}\n")


class JobCommand(click.Command):
    """A command whose parameters are made on first use, since a run needs only those of one."""

    def __init__(self, name: str, make_params: Callable[[], list[click.Parameter]], **settings: Any) -> None:
        super().__init__(name, **settings)
        del self.params
        self._make_params = make_params

    @cached_property
    def params(self) -> list[click.Parameter]:  # type: ignore[override]
        """The arguments and the flags."""
        return self._make_params()


class FitCommand(JobCommand):
    """fit, whose many flags are listed by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [flag for flag in self.get_params(ctx) if isinstance(flag, click.Option)]
        rows = {max(flag.opts, key=len): row for flag in flags if (row := flag.get_help_record(ctx))}
        _write_topics(formatter, _FIT_TOPICS, rows)


class Commands(click.Group):
    """The commands, listed by topic."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for topic in _COMMAND_TOPICS for name in topic.members]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {name: (name, command.short_help or "") for name, command in self.commands.items()}
        _write_topics(formatter, _COMMAND_TOPICS, rows)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if form := typed_log_format(args):
            set_log_format(ctx, form)
        with _errors_as_messages():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _errors_as_messages():
            return super().invoke(ctx)


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    """End the command on any error, with a message and the exit code of its kind."""
    try:
        yield
    except (click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except click.ClickException as error:
        if not logs_json():
            raise
        say(error.format_message(), "error", "usage")
        raise click.exceptions.Exit(error.exit_code) from None
    except Exception as error:
        if os.environ.get("BNEM_TRACEBACK"):
            raise
        explained = _explained(error)
        log_error(explained)
        raise click.exceptions.Exit(_exit_code(explained)) from None


def _explained(error: Exception) -> BnemError:
    if isinstance(error, BnemError):
        return error
    if isinstance(error, MemoryError):
        return SystemFailure("The machine ran out of memory. Lower --memory or --jobs.")
    if isinstance(error, OSError):
        return SystemFailure(f"The system failed: {error}")
    return SystemFailure(
        f"bnem failed unexpectedly ({type(error).__name__}: {error}). For a bug report, set BNEM_TRACEBACK=1."
    )


def _exit_code(error: BnemError) -> int:
    if isinstance(error, DoubtfulResult):
        return DOUBTFUL
    if isinstance(error, SystemFailure):
        return SYSTEM_FAILED
    return BAD_INPUT

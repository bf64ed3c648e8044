"""Options that several commands share."""

import csv
from collections.abc import Callable
from typing import Any, TypeVar

import click

from bnem.cli.config import load_config
from bnem.model.record import WARNING_CODES
from bnem.runtime.resources import DEFAULT_MEMORY

Command = TypeVar("Command", bound=Callable[..., Any])


class _Text(click.ParamType):
    """Arguments are UTF-8 whatever the locale says, as files are."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value).encode(errors="surrogateescape").decode(errors="replace")


TEXT = _Text()
FILE = click.Path(allow_dash=True, readable=False, path_type=str)


def group(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _split_columns(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))) if text else ()


def _split_counts(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for name, _, count in (text.rpartition("=") for text in texts):
        if not name or not count.strip().isdecimal() or len(count) > 9 or name in counts:
            raise click.BadParameter("give each variable once, with a count, as in Class=3.")
        counts[name] = int(count)
    return counts


def _complete_codes(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    return [code for code in WARNING_CODES if code.startswith(start)]


model = click.argument("model", type=FILE)
data = click.argument("data", type=FILE, nargs=-1, required=True)
optional_data = click.argument("data", type=FILE, nargs=-1)

seed = click.option("--seed", type=int, default=0, metavar="N", show_default=True, help="Seed for random numbers.")
raw = click.option("--raw", is_flag=True, help="Put no apostrophe before CSV cells that a spreadsheet would run.")
latent = click.option(
    "--latent", type=TEXT, multiple=True, metavar="VAR", help="Treat VAR as never observed. Repeatable."
)
memory = click.option("--memory", metavar="SIZE", help=f"Memory to work in.  [default: {DEFAULT_MEMORY}]")
machine = group(click.option("--jobs", type=int, metavar="N", help="Threads.  [default: all cores]"), memory)
result_format = click.option(
    "--format", type=click.Choice(["yaml", "json"]), help="By default, what the suffix of -o names."
)
weight = click.option("--weight", type=TEXT, metavar="COLUMN", help="Column with the number of cases in each row.")

planning = group(
    click.option(
        "--engine", type=click.Choice(["auto", "pgmpy", "compiled"]), help="Inference engine.  [default: auto]"
    ),
    click.option("--plain", is_flag=True, help="Take the textbook EM step and nothing else."),
    latent,
    click.option(
        "--states",
        type=TEXT,
        multiple=True,
        metavar="VAR=K",
        callback=_split_counts,
        help="Give a latent variable K states. Repeatable.",
    ),
    click.option("--fixed", type=TEXT, multiple=True, metavar="VAR", help="Keep the given numbers of VAR. Repeatable."),
)

layout = group(
    click.option("--missing", type=TEXT, multiple=True, metavar="TOKEN", help="Read TOKEN as missing. Repeatable."),
    click.option("--no-default-missing", is_flag=True, help="Do not read NA, NULL, ? and the like as missing."),
    click.option("--delimiter", type=TEXT, metavar="CHAR", help="Field separator.  [default: found from the header]"),
    click.option(
        "--columns",
        type=TEXT,
        metavar="A,B,C",
        callback=_split_columns,
        help="Column names, for a file with no header.",
    ),
    click.option("--encoding", type=TEXT, metavar="NAME", help="Text encoding of DATA.  [default: utf-8]"),
    click.option("--pad-short-rows", is_flag=True, help="Read fields that are absent at the end of a row as blank."),
)

reading = group(
    click.option(
        "--unknown",
        type=click.Choice(["error", "missing"]),
        help="What a value that is no state means.  [default: error]",
    ),
    layout,
)

output = group(
    click.option(
        "-o", "--output", type=FILE, metavar="FILE", help="Replace FILE atomically.  [default: standard output]"
    ),
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
    click.option(
        "--config",
        type=FILE,
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=load_config,
        help="YAML file of options. Flags beat it.",
    ),
)

common = group(
    click.option(
        "--allow",
        type=TEXT,
        multiple=True,
        metavar="CODE",
        shell_complete=_complete_codes,
        help="Silence a warning. Repeatable.",
    ),
    click.option("--strict", is_flag=True, help="On any other warning, write nothing and exit 3."),
    output,
)


def typed_on_command_line(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE

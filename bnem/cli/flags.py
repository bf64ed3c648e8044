"""click's parameters, made from the declarations in bnem.options, and their defaults from a --config file."""

import csv
import io
from collections.abc import Callable, Container
from typing import Any, NamedTuple, TypeVar

import click

from bnem.cli.log import LOG_FORMATS, default_log_format
from bnem.errors import BnemError, quoted, suggestion
from bnem.options import RIVALS, Option, Options, flag_name

SomeOptions = TypeVar("SomeOptions", bound=Options)

_YAML_NULLS = ("null", "~")
_TAKE_MAPPINGS = ("states", "given")  # a config file may give these as mappings


class _Text(click.ParamType):
    """Text that is read as UTF-8 whatever the locale says, as files are, and is then parsed."""

    name = "text"

    def __init__(self, parse: Callable[[str], object] = str) -> None:
        self.parse = parse

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self.parse(str(value).encode(errors="surrogateescape").decode(errors="replace"))
        except ValueError as error:
            self.fail(str(error), param, ctx)


TEXT = _Text()
FILE = click.Path(allow_dash=True, readable=False, path_type=str)


def flag_for(keyword: str, option: Option) -> click.Option:
    """The flag of a declared option. It has no default of its own: the job supplies that."""
    if option.is_switch and option.default:
        both = f"{flag_name(keyword)}/{flag_name(f'no_{keyword}')}"
        return click.Option([both], default=None, help=f"{option.help}  [default: {keyword}]")
    if option.is_switch:
        return click.Option([flag_name(keyword)], is_flag=True, help=option.help)
    text = f"{option.help}  [default: {option.default}]" if option.default else option.help

    def complete(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
        return [word for word in option.completions if word.startswith(start)]

    return click.Option(
        [flag_name(keyword)],
        type=_type_of(option),
        multiple=option.repeatable,
        required=option.required,
        metavar=option.metavar,
        shell_complete=complete if option.completions else None,
        help=text,
    )


def _type_of(option: Option) -> Any:
    if option.choices:
        return click.Choice(option.choices)
    return option.parse if option.parse in (int, float) else _Text(option.parse)


def common_flags() -> list[click.Option]:
    """The flags that every command has, and no Python function."""
    return [
        click.Option(
            ["-o", "--output"], type=FILE, metavar="FILE", help="Replace FILE atomically.  [default: standard output]"
        ),
        click.Option(["-q", "--quiet"], is_flag=True, help="Print only warnings and errors."),
        click.Option(
            ["--log-format"],
            type=click.Choice(LOG_FORMATS),
            expose_value=False,  # it takes effect before the flags are parsed, so that it covers their errors
            help="With json, each warning and error is a line of JSON.",
        ),
        click.Option(
            ["--config"],
            type=FILE,
            metavar="FILE",
            is_eager=True,
            expose_value=False,
            callback=_load_config,
            help="YAML file of options. Flags beat it.",
        ),
    ]


def typed_on_command_line(name: str) -> bool:
    """Whether a flag was typed, and is not a default or a line of --config."""
    return click.get_current_context().get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE


def from_flags(kind: type[SomeOptions], variables: Container[str] | None = None) -> SomeOptions:
    """The options that the running command was given.

    A flag such as --given VAR=VALUE can be split only beside the model's `variables`, and is left out without them.
    """
    params = click.get_current_context().params
    values = {}
    for keyword, option in kind.declared().items():
        value = params.get(keyword)
        if value in (None, ()) or (option.needs_model and variables is None):
            continue
        try:
            values[keyword] = option.pair(flag_name(keyword), value, variables or ()) if option.pair else value
        except ValueError as error:
            raise click.UsageError(str(error)) from None

    for rivals in RIVALS:  # a flag that is typed replaces its own kind in a config file
        if any(map(typed_on_command_line, rivals)):
            values = {name: own for name, own in values.items() if name not in rivals or typed_on_command_line(name)}
    options = kind.of(values)
    if values.get("scheduler") and typed_on_command_line("jobs"):
        raise click.UsageError("--jobs does not apply with --scheduler. Set the threads with `dask worker --nthreads`.")
    return options


# --config: a YAML file of defaults for the flags. One file may serve several commands.


class _Entry(NamedTuple):
    """One option in a config file."""

    line: int
    key: str  # as it was written
    value: object

    @property
    def name(self) -> str:
        return self.key.removeprefix("--").replace("_", "-")


def _load_config(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
    """Make the values in a config file the defaults of the running command."""
    if path is None or ctx.resilient_parsing:
        return
    own_flags = _flags_of(ctx.command)
    all_names = _names_of_all_flags(ctx)
    defaults: dict[str, str | list[str]] = {}
    entries = _entries(path)
    for entry in entries:
        if entry.name == "log-format":  # first, so that it covers the errors in this file
            default_log_format(ctx, str(entry.value))
    for entry in entries:
        if entry.name not in all_names:
            hint = suggestion(entry.name, sorted(all_names))
            raise BnemError(f"no command has the option {quoted(entry.key)}.{hint}", path, entry.line)
        if entry.name not in own_flags or _is_left_empty(entry.name, entry.value):
            continue
        flag = own_flags[entry.name]
        if flag.name in defaults:
            raise BnemError(f"the option {entry.name} is given twice. Keep one.", path, entry.line)
        try:
            typed = _as_typed(flag, entry.value)
            flag.type_cast_value(ctx, typed)  # now, while the error can name its line
        except click.BadParameter as error:
            raise BnemError(f"{entry.key}: {error.message}", path, entry.line) from None
        defaults[str(flag.name)] = typed
    ctx.default_map = defaults


def _entries(path: str) -> list[_Entry]:
    from bnem.formats.files import read_text  # these import NumPy and YAML
    from bnem.modelfile.documents import line_of, parse_document, with_lines

    text = read_text(path)
    document = with_lines(parse_document(text, path), text) or {}
    if not isinstance(document, dict):
        raise BnemError("a config file is a mapping of option names to values, such as `max-iter: 500`.", path, 1)
    return [_Entry(line_of(document, (key,)), key, value) for key, value in document.items()]


def _flags_of(command: click.Command) -> dict[str, click.Option]:
    """A command's flags, under each of their spellings without the leading dashes."""
    flags = {}
    for parameter in command.params:
        if isinstance(parameter, click.Option) and parameter.name != "config":
            for spelling in parameter.opts:
                flags[spelling.lstrip("-")] = parameter
    return flags


def _names_of_all_flags(ctx: click.Context) -> set[str]:
    root = ctx.find_root().command
    assert isinstance(root, click.Group)
    return {name for command in root.commands.values() for name in _flags_of(command)}


def _is_left_empty(name: str, value: object) -> bool:
    if value in _YAML_NULLS:
        return name != "missing"  # where the word is itself a token to read as missing
    return value in (None, "")


def _as_typed(flag: click.Option, value: object) -> str | list[str]:
    """The value as it would stand on the command line."""
    if isinstance(value, dict) and flag.name in _TAKE_MAPPINGS:
        value = [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, list) and flag.name == "columns":
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        return line.getvalue()
    if not flag.multiple:
        if isinstance(value, dict | list):
            raise click.BadParameter("this takes a single value.")
        return str(value)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise click.BadParameter("this takes a list of plain values.")
    return [str(item) for item in items]

"""--config: defaults for the flags, from a YAML file. One file may serve several commands."""

import csv
import io
from typing import NamedTuple

import click

from bnem.cli.log import default_log_format
from bnem.errors import BnemError, quoted, suggestion

_YAML_NULLS = ("null", "~")
_TAKE_MAPPINGS = ("states", "given")  # flags that are typed as NAME=VALUE


class _Entry(NamedTuple):
    """One option in a config file."""

    line: int
    key: str  # as it was written
    value: object

    @property
    def name(self) -> str:
        return self.key.removeprefix("--").replace("_", "-")


def load_config(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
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
    from bnem.formats.files import read_text
    from bnem.modelfile.parsing import line_of, parse_document, with_lines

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

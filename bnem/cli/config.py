"""--config: defaults for the options, from a YAML file."""

import csv
import io
from typing import Any

import click

from bnem.errors import BnemError, quoted, suggestion


def _options(command: click.Command) -> dict[str, click.Parameter]:
    return {
        name.lstrip("-"): param
        for param in command.params
        for name in param.opts
        if isinstance(param, click.Option) and param.name != "config"
    }


def load_config(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
    if path is None or ctx.resilient_parsing:
        return
    from bnem.files.model_files import read_text
    from bnem.files.models.nodes import line_of, parse_document, with_lines

    text = read_text(path)
    document = with_lines(parse_document(text, path), text) or {}
    if not isinstance(document, dict):
        raise BnemError(f"{path}:1: a config file is a mapping of option names to values, such as `max-iter: 500`.")
    group: Any = ctx.find_root().command
    known, own = {name for command in group.commands.values() for name in _options(command)}, _options(ctx.command)
    defaults: dict[str, Any] = {}
    for key, value in document.items():
        place, name = f"{path}:{line_of(document, (key,))}", key.removeprefix("--").replace("_", "-")
        if name not in known:
            raise BnemError(f"{place}: no command has the option {quoted(key)}.{suggestion(name, sorted(known))}")
        if (param := own.get(name)) is None or (value in (None, "", "null", "~") and not (value and name == "missing")):
            continue
        if param.name in defaults:
            raise BnemError(f"{place}: the option {name} is given twice. Keep one.")
        try:
            defaults[str(param.name)] = _as_typed(param, value)
            param.type_cast_value(ctx, defaults[str(param.name)])
        except click.BadParameter as error:
            raise BnemError(f"{place}: {key}: {error.message}") from None
    ctx.default_map = defaults


def _as_typed(param: click.Parameter, value: Any) -> Any:
    """The value as it would stand on the command line."""
    if isinstance(value, dict) and param.name in ("states", "given"):
        value = [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, list) and param.name == "columns":
        csv.writer(line := io.StringIO(), lineterminator="").writerow(value)
        value = line.getvalue()
    items = value if isinstance(value, list) and param.multiple else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise click.BadParameter(
            "this takes a list of plain values." if param.multiple else "this takes a single value."
        )
    return list(map(str, items)) if param.multiple else str(value)

"""Documents as YAML or JSON text, one table row to a line. PyYAML's dumper takes twenty times as long."""

import functools
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

_ROWS_PER_CHUNK = 2000
_LONGEST_SIMPLE_KEY = 200  # characters; YAML allows 1,024 bytes
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode


def emit(document: dict[str, Any], form: str) -> Iterator[str]:
    """Iterators are written as lists with one item to a line."""
    if form == "json":
        yield from _json(document, "\n")
        yield "\n"
    else:
        yield from _yaml_mapping(document, "", "")


def _is_rows(value: Any) -> bool:
    return isinstance(value, Iterator) or (isinstance(value, list) and bool(value) and isinstance(value[0], dict))


def _is_block(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(item, dict | list | Iterator) for item in value.values())


def _batches(rows: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(rows, _ROWS_PER_CHUNK)), [])


def _json(value: Any, newline: str) -> Iterator[str]:
    inner = newline + "  "
    if isinstance(value, Iterator):
        yield "["
        for index, batch in enumerate(_batches(value)):
            yield "," * bool(index) + inner + ("," + inner).join(map(_to_json, batch))
        yield newline + "]"
    elif _is_rows(value):
        for index, item in enumerate(value):
            yield ("," if index else "[") + inner
            yield from _json(item, inner)
        yield newline + "]"
    elif _is_block(value) or (value and newline == "\n"):
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else '{'}{inner}{_to_json(key)}: "
            yield from _json(item, inner)
        yield newline + "}"
    else:
        yield _to_json(value)


def _yaml_mapping(mapping: dict[str, Any], first_indent: str, indent: str) -> Iterator[str]:
    for index, (key, value) in enumerate(mapping.items()):
        name = _yaml_key(key)
        lead = (indent if index else first_indent) + (f"{name}\n{indent}:" if name.startswith("? ") else f"{name}:")
        if isinstance(value, Iterator):
            count = 0
            for count, batch in enumerate(_batches(value), 1):
                yield (lead + "\n") * (count == 1) + "".join(f"{indent}  - {_flow(row)}\n" for row in batch)
            yield "" if count else f"{lead} []\n"
        elif _is_rows(value):
            yield lead + "\n"
            for item in value:
                yield from _yaml_mapping(item, indent + "  - ", indent + "    ")
        elif _is_block(value):
            yield lead + "\n"
            yield from _yaml_mapping(value, indent + "  ", indent + "  ")
        else:
            yield f"{lead} {_flow(value)}\n"


def _flow(value: Any) -> str:
    if isinstance(value, float):
        text = float.__repr__(value)
        return text.replace("e", ".0e") if "e" in text and "." not in text else text  # YAML 1.1 needs the point
    if isinstance(value, str):
        return yaml_text(value)
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_yaml_key(key)}: {_flow(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return str(value) if type(value) is int else _to_json(value)


def _yaml_key(key: str) -> str:
    text = yaml_text(key)
    return text if len(text) < _LONGEST_SIMPLE_KEY else f"? {text}"


@functools.lru_cache(maxsize=65536)
def yaml_text(text: str) -> str:
    """Quoted, unless every YAML reader takes it for text."""
    if _WORD.fullmatch(text) and text.lower() not in _RESERVED:
        return text
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", _to_json(text))

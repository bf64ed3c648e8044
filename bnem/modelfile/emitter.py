"""Documents as YAML or JSON text, one table row to a line. PyYAML's dumper takes twenty times as long."""

import functools
import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice

_ROWS_PER_CHUNK = 2000
_LONGEST_SIMPLE_KEY = 200  # characters; YAML allows 1,024 bytes
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}  # YAML 1.1 takes these for no text
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode


def emit(document: Mapping[str, object], form: str) -> Iterator[str]:
    """The text of a document, in pieces. `form` is json or yaml.

    Values are dicts, lists, scalars and iterators. An iterator is written as a list with one item to a line.
    """
    if form != "json":
        yield from _yaml_mapping(document, first_indent="", indent="")
    elif document:
        yield from _json_mapping(document, indent="")
        yield "\n"
    else:
        yield "{}\n"


def _holds_records(items: list[object]) -> bool:
    """Whether a list is one of dicts, each of which starts a new line."""
    return bool(items) and isinstance(items[0], dict)


def _is_nested(mapping: Mapping[str, object]) -> bool:
    """Whether a mapping holds more than scalars, so that each key starts a new line."""
    return any(isinstance(value, dict | list | Iterator) for value in mapping.values())


def _batches(rows: Iterator[object]) -> Iterator[list[object]]:
    while batch := list(islice(rows, _ROWS_PER_CHUNK)):
        yield batch


def _json_value(value: object, indent: str) -> Iterator[str]:
    """A value that starts on a line with this indent."""
    if isinstance(value, Iterator):
        yield from _json_rows(value, indent)
    elif isinstance(value, list) and _holds_records(value):
        yield from _json_records(value, indent)
    elif isinstance(value, dict) and _is_nested(value):
        yield from _json_mapping(value, indent)
    else:
        yield _to_json(value)


def _json_mapping(mapping: Mapping[str, object], indent: str) -> Iterator[str]:
    inner = indent + "  "
    yield "{"
    comma = ""
    for key, value in mapping.items():
        yield f"{comma}\n{inner}{_to_json(key)}: "
        yield from _json_value(value, inner)
        comma = ","
    yield f"\n{indent}}}"


def _json_records(records: list[object], indent: str) -> Iterator[str]:
    inner = indent + "  "
    yield "["
    comma = ""
    for record in records:
        yield f"{comma}\n{inner}"
        yield from _json_value(record, inner)
        comma = ","
    yield f"\n{indent}]"


def _json_rows(rows: Iterator[object], indent: str) -> Iterator[str]:
    new_line = f"\n{indent}  "
    yield "["
    comma = ""
    for batch in _batches(rows):
        yield comma + new_line + f",{new_line}".join(map(_to_json, batch))
        comma = ","
    yield f"\n{indent}]"


def _yaml_mapping(mapping: Mapping[str, object], first_indent: str, indent: str) -> Iterator[str]:
    """A mapping with one key to a line. In a list, `first_indent` holds the item's dash."""
    key_indent = first_indent
    for key, value in mapping.items():
        name = _yaml_key(key)
        if name.startswith("? "):  # the colon of a long key has a line of its own
            name += f"\n{indent}"
        label = f"{key_indent}{name}:"
        key_indent = indent
        if isinstance(value, Iterator):
            yield from _yaml_rows(label, value, indent)
        elif isinstance(value, list) and _holds_records(value):
            yield label + "\n"
            for record in value:
                yield from _yaml_mapping(record, first_indent=indent + "  - ", indent=indent + "    ")
        elif isinstance(value, dict) and _is_nested(value):
            yield label + "\n"
            yield from _yaml_mapping(value, first_indent=indent + "  ", indent=indent + "  ")
        else:
            yield f"{label} {_flow(value)}\n"


def _yaml_rows(label: str, rows: Iterator[object], indent: str) -> Iterator[str]:
    batches = _batches(rows)
    first = next(batches, None)
    if first is None:
        yield f"{label} []\n"
        return
    yield label + "\n"
    for batch in chain([first], batches):
        yield "".join(f"{indent}  - {_flow(row)}\n" for row in batch)


def _flow(value: object) -> str:
    """A value as YAML on one line."""
    if isinstance(value, float):
        text = float.__repr__(value)  # repr() of NumPy's float64 would name the type
        if "e" in text and "." not in text:  # YAML 1.1 needs the point
            return text.replace("e", ".0e")
        return text
    if isinstance(value, str):
        return yaml_text(value)
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_yaml_key(key)}: {_flow(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if type(value) is int:  # not a bool
        return str(value)
    return _to_json(value)


def _yaml_key(key: str) -> str:
    """A key as YAML. A long one must be announced by a question mark."""
    text = yaml_text(key)
    return text if len(text) < _LONGEST_SIMPLE_KEY else f"? {text}"


@functools.lru_cache(maxsize=65536)
def yaml_text(text: str) -> str:
    """A string as YAML. It is quoted unless every reader takes it for text."""
    if _WORD.fullmatch(text) and text.lower() not in _RESERVED:
        return text
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", _to_json(text))

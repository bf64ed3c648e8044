"""YAML and JSON text as documents of mappings, lists and scalars, and back.

In reading, scalars stay text as typed: `no` and `1.10` are not converted. In writing, each row of a table has one line.
PyYAML supplies only the parser's events: its loader is several times slower, and its dumper twenty times.
"""

import functools
import json
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import yaml

from bnem.errors import BnemError, KeyPath, quoted

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 5_000_000

# What to advise when one of these stands near a syntax error.
_LIKELY_CAUSES = {
    "\t": "Indent with spaces, not tabs.",
    "\xa0": "Replace the no-break spaces with plain ones.",
    "```": "Remove the ``` lines.",
}
_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_ValueStart = yaml.ScalarEvent | yaml.CollectionStartEvent | yaml.AliasEvent
_STANDARD_TAGS = {
    None,
    "!",
    *(f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "null", "map", "seq")),
}

_ROWS_PER_CHUNK = 2000
_LONGEST_SIMPLE_KEY = 200  # characters; YAML allows 1,024 bytes
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}  # YAML 1.1 takes these for no text
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode


class Bare(str):
    """A scalar without quotes. Only the fit record, whose types no schema gives, needs to know."""

    __slots__ = ()


class _Mapping(dict[str, Any]):
    """A mapping that knows the lines of its entries. To save memory, those on its own first line are left out."""

    __slots__ = ("lines",)
    lines: dict[str | int, int] | None


class _List(list[Any]):
    """A list that knows the lines of its entries, in the same way."""

    __slots__ = ("lines",)
    lines: dict[str | int, int] | None


class _Anchored(NamedTuple):
    """What a YAML anchor names."""

    node: object
    size: int  # the values in it, with aliases expanded


def parse_document(text: str, name: str) -> Any:
    """The mappings, lists and texts that a file holds. `name` is the file's name, for messages."""
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text, object_pairs_hook=_unique, parse_float=Bare, parse_int=Bare, parse_constant=Bare)
        except json.JSONDecodeError as error:
            if name.lower().endswith(".json"):
                raise BnemError(f"this is not valid JSON: {error.msg.lower()}.", name, error.lineno) from None
        except (KeyError, RecursionError):
            pass  # a repeated key or deep nesting, whose line the YAML reader finds
    return _Composer(text, name).document()


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A JSON object as a mapping. It raises KeyError if a key is repeated."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise KeyError
    return mapping


def with_lines(document: Any, text: str) -> Any:
    """The document in a form that knows its lines.

    JSON is read without them, for speed. It is also YAML, so it can be read again when a problem needs a line.
    """
    read_as_json = type(document) is dict
    if not read_as_json:
        return document
    try:
        return _Composer(text, "").document()
    except BnemError:
        return document


def line_of(document: Any, path: KeyPath) -> int:
    """The line of the value at a path, or of the nearest container on the way that exists."""
    line = 1
    node = document
    for key in path:
        if isinstance(node, _Mapping | _List) and node.lines:
            line = node.lines.get(key, line)
        try:
            node = node[key]
        except (LookupError, TypeError):
            break
    return line


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1  # type: ignore[union-attr]  # a parsed event always has its mark


class _Composer:
    """A builder of one document from the YAML parser's events.

    In its methods, `depth` counts the containers that are open, and `line` is where the value's entry starts.
    """

    def __init__(self, text: str, name: str) -> None:
        self.text = text
        self.name = name
        self.anchors: dict[str, _Anchored] = {}
        self.values = 0  # so far, with aliases expanded
        self.aliased = 0  # those of them that came from aliases
        self.in_record = False  # under the top-level key `fit`

    def document(self) -> object:
        """The text's one document, or "" if it has none."""
        documents = []
        try:
            self.events: Iterator[Any] = iter(_Loader(self.text).get_event, None)
            for event in self.events:
                if not isinstance(event, _ValueStart):
                    continue
                node = self._node(event, depth=0, line=1)
                if node != "":
                    documents.append(node)
                if len(documents) > 1:
                    raise self._error(event, "a second document starts here. Keep one in a file.")
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self.text.encode()[: error.position].count(b"\n") + 1
            raise BnemError("this is not YAML text in UTF-8: it holds a control character.", self.name, line) from None
        return documents[0] if documents else ""

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> BnemError:
        line = error.problem_mark.line if error.problem_mark else 0  # from 0
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        nearby = "".join(self.text.splitlines()[max(line - 1, 0) : line + 1])
        fixes = [fix for sign, fix in _LIKELY_CAUSES.items() if sign in nearby]
        fix = fixes[0] if fixes else "Check the indentation, and quote text that holds symbols."
        return BnemError(f"this is not valid YAML: {error.problem}{context}. {fix}", self.name, line + 1)

    def _error(self, event: yaml.Event, message: str) -> BnemError:
        return BnemError(message, self.name, _line(event))

    def _node(self, event: _ValueStart, depth: int, line: int) -> object:
        """The value that starts with this event."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag not in _STANDARD_TAGS:
            raise self._error(
                event, f"{quoted(str(event.tag))} is read as a YAML tag. Put text that starts with ! in quotes."
            )
        values_before = self.values
        self.values += 1
        node: object
        if isinstance(event, yaml.ScalarEvent):
            node = Bare(event.value) if self.in_record and not event.style else event.value
        elif depth == MAX_DEPTH:
            raise self._error(event, f"the nesting is deeper than the limit of {MAX_DEPTH} levels.")
        elif isinstance(event, yaml.MappingStartEvent):
            node = self._mapping(depth + 1, line)
        else:
            node = self._list(depth + 1, line)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(node, self.values - values_before)
        return node

    def _alias(self, event: yaml.AliasEvent) -> object:
        if event.anchor not in self.anchors:
            raise self._error(
                event, f"the alias *{event.anchor} has no finished anchor above it. Quote it if it is text."
            )
        anchored = self.anchors[event.anchor]
        self.values += anchored.size
        self.aliased += anchored.size
        if self.aliased > MAX_ALIASED_VALUES:
            raise self._error(event, f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values.")
        return anchored.node

    def _list(self, depth: int, line: int) -> _List:
        items = _List()
        lines: dict[str | int, int] = {}
        for event in self.events:
            if type(event) is yaml.SequenceEndEvent:
                break
            item_line = _line(event)
            if item_line != line:
                lines[len(items)] = item_line
            items.append(self._node(event, depth, item_line))
        items.lines = lines or None
        return items

    def _mapping(self, depth: int, line: int) -> _Mapping:
        mapping = _Mapping()
        lines: dict[str | int, int] = {}
        merged: list[Any] = []
        for event in self.events:
            if type(event) is yaml.MappingEndEvent:
                break
            key = self._node(event, depth, line)
            if not isinstance(key, str):
                raise self._error(event, "a key must be text. Put it in quotes.")
            if key in mapping:
                raise self._error(event, f"the key {quoted(key)} is repeated. Keep one, or merge the two.")
            if depth == 1:
                self.in_record = key == "fit"
            key_line = _line(event)
            value = self._node(next(self.events), depth, key_line)
            if key == "<<" and not _is_quoted(event):  # YAML's merge of other mappings into this one
                sources = value if isinstance(value, list) else [value]
                if all(isinstance(source, dict) for source in sources):
                    merged += sources
                    continue
            key = sys.intern(str(key))  # a large table repeats a few keys
            mapping[key] = value
            if key_line != line:
                lines[key] = key_line
        for source in merged:
            for key, value in source.items():
                mapping.setdefault(key, value)
        mapping.lines = lines or None
        return mapping


def _is_quoted(event: yaml.Event) -> bool:
    return isinstance(event, yaml.ScalarEvent) and bool(event.style)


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

"""YAML or JSON text as mappings, lists and text. Scalars stay as typed: `no` and `1.10` are not converted."""

import json
import sys
from collections.abc import Iterator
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

    JSON is read without them, for speed. It is also YAML, so it can be read again when a fault needs a line.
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

    It takes a small part of the time and memory of PyYAML's loader. In its methods, `depth` counts the containers
    that are open, and `line` is where the value's entry starts.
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

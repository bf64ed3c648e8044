"""YAML or JSON text as mappings, lists and text. Scalars stay as typed: `no` and `1.10` are not converted."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import yaml

from bnem.errors import BnemError, quoted
from bnem.model.faults import KeyPath

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 5_000_000

_LIKELY_CAUSES = {
    "\t": "Indent with spaces, not tabs.",
    "\xa0": "Replace the no-break spaces with plain ones.",
    "```": "Remove the ``` lines.",
}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD_TAGS = {
    None,
    "!",
    *(f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "null", "map", "seq")),
}


class Bare(str):
    """A scalar without quotes. Only the fit record, whose types no schema gives, needs to know."""

    __slots__ = ()


class _Mapping(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[Any, int] | None  # of the entries that start below the container's first line


class _List(list[Any]):
    __slots__ = ("lines",)
    lines: dict[Any, int] | None


def parse_document(text: str, name: str) -> Any:
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text, object_pairs_hook=_unique, parse_float=Bare, parse_int=Bare, parse_constant=Bare)
        except json.JSONDecodeError as error:
            if name.lower().endswith(".json"):
                raise BnemError(f"{name}:{error.lineno}: this is not valid JSON: {error.msg.lower()}.") from None
        except (KeyError, RecursionError):
            pass  # the YAML reader finds the line
    return _Composer(text, name).document()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise KeyError
    return mapping


def with_lines(document: Any, text: str) -> Any:
    """JSON is read without lines, for speed. It is also YAML, so they can be had when a fault needs them."""
    try:
        return _Composer(text, "").document() if type(document) is dict else document
    except BnemError:
        return document


def line_of(document: Any, path: KeyPath) -> int:
    line, node = 1, document
    for key in path:
        try:
            line, node = (getattr(node, "lines", None) or {}).get(key, line), node[key]
        except (LookupError, TypeError):
            break
    return line


class _Composer:
    """Builds on the parser's events, which take a small part of the time and memory of PyYAML's loader."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = self.aliased = 0
        self.in_record = False

    def document(self) -> Any:
        try:
            self.events: Iterator[Any] = iter(_Loader(self.text).get_event, None)
            documents = []
            for event in self.events:
                if isinstance(event, yaml.NodeEvent) and (node := self._node(event, 0, 1)) != "":
                    documents.append(node)
                if len(documents) > 1:
                    raise self._error(event, "a second document starts here. Keep one in a file.")
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.YAMLError as error:
            line = self.text.encode()[: getattr(error, "position", 0)].count(b"\n") + 1
            raise BnemError(
                f"{self.name}:{line}: this is not YAML text in UTF-8: it holds a control character."
            ) from None
        return documents[0] if documents else ""

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> BnemError:
        line = error.problem_mark.line if error.problem_mark else 0
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        nearby = "".join(self.text.splitlines()[max(line - 1, 0) : line + 1])
        fixes = (fix for sign, fix in _LIKELY_CAUSES.items() if sign in nearby)
        fix = next(fixes, "Check the indentation, and quote text that holds symbols.")
        return BnemError(f"{self.name}:{line + 1}: this is not valid YAML: {error.problem}{context}. {fix}")

    def _error(self, event: Any, message: str) -> BnemError:
        return BnemError(f"{self.name}:{event.start_mark.line + 1}: {message}")

    def _node(self, event: Any, depth: int, line: int) -> Any:
        kind, before = type(event), self.values
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag not in _STANDARD_TAGS:
            raise self._error(
                event, f"{quoted(event.tag)} is read as a YAML tag. Put text that starts with ! in quotes."
            )
        self.values += 1
        node: Any
        if kind is yaml.ScalarEvent:
            node = Bare(event.value) if self.in_record and not event.style else event.value
        elif depth == MAX_DEPTH:
            raise self._error(event, f"the nesting is deeper than the limit of {MAX_DEPTH} levels.")
        elif kind is yaml.MappingStartEvent:
            node = self._mapping(depth + 1, line)
        else:
            node = self._list(depth + 1, line)
        if event.anchor:
            self.anchors[event.anchor] = node, self.values - before
        return node

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise self._error(
                event, f"the alias *{event.anchor} has no finished anchor above it. Quote it if it is text."
            )
        node, size = self.anchors[event.anchor]
        self.values += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            raise self._error(event, f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values.")
        return node

    def _list(self, depth: int, line: int) -> _List:
        items, lines = _List(), {}
        while type(event := next(self.events)) is not yaml.SequenceEndEvent:
            if (own := event.start_mark.line + 1) != line:
                lines[len(items)] = own
            items.append(self._node(event, depth, own))
        items.lines = lines or None
        return items

    def _mapping(self, depth: int, line: int) -> _Mapping:
        mapping, lines, merged = _Mapping(), {}, []
        while type(event := next(self.events)) is not yaml.MappingEndEvent:
            key, own = self._node(event, depth, line), event.start_mark.line + 1
            if not isinstance(key, str):
                raise self._error(event, "a key must be text. Put it in quotes.")
            if key in mapping:
                raise self._error(event, f"the key {quoted(key)} is repeated. Keep one, or merge the two.")
            if depth == 1:
                self.in_record = key == "fit"
            value = self._node(next(self.events), depth, own)
            sources = value if isinstance(value, list) else [value]
            if key == "<<" and not getattr(event, "style", None) and all(isinstance(item, dict) for item in sources):
                merged += sources
                continue
            key = sys.intern(str(key))  # a large table repeats a few keys
            mapping[key] = value
            if own != line:
                lines[key] = own
        for source in merged:
            mapping.update({key: value for key, value in source.items() if key not in mapping})
        mapping.lines = lines or None
        return mapping

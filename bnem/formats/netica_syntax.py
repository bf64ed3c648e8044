"""The grammar of Netica's DNET-1 files: objects that hold fields and other objects, each with its place in the text."""

import bisect
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from bnem.errors import BnemError, quoted
from bnem.formats.parsed import NOWHERE, Span

MAX_DEPTH = 64  # of braces, or of brackets: twice the parents that a table may have

_SYMBOL = re.compile(
    r"""
    (?:\s++|//[^\r\n]*+|/\*.*?\*/)*+
    (?: (?P<word>(?:[^\s"{}(),;=/]++|/(?![/*]))++)
      | (?P<mark>[{}(),;=])
      | (?P<text>"(?:[^"\\]++|\\.)*+")
      | (?P<unclosed>"|/\*)
      | (?P<end>\Z)
    )""",
    re.DOTALL | re.VERBOSE,
)
_NUMBER_AND_COMMA = re.compile(r"\s*+([0-9][0-9.eE+-]*+),")
# A backslash at the end of a line joins the next one, without its indentation. `\|` marks where that stops.
_ESCAPE = re.compile(r"\\(?:(?:\r\n?|\n)[ \t]*|x(?P<code>[0-9A-Fa-f]{2})|(?P<letter>.))", re.DOTALL)
_ESCAPED_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "|": "", '"': '"', "\\": "\\"}
_LINE_END = re.compile(r"\r\n?|\n")
NODE_KINDS = ("node", "param")  # a param stands for a parent that a link has been cut from
_DEFINING = ("define", "class")


class Symbol(NamedTuple):
    """A word, a text in quotes, a punctuation mark, or the end of the file."""

    kind: str  # "word", "text", the mark itself, or "end"
    text: str  # without quotes and escapes
    start: int
    end: int


@dataclass(frozen=True)
class Setting:
    """A field, `key = value;`. However its lists are nested, their items are held flat. An omitted item is empty."""

    key: str
    items: list[Symbol]
    line: int
    value_span: Span
    span: Span  # from the key to the semicolon
    line_starts: list[int] = field(repr=False)  # of the whole file

    @property
    def words(self) -> list[str]:
        return [item.text for item in self.items]

    def line_of(self, item: int) -> int:
        return bisect.bisect_right(self.line_starts, self.items[item].start)


@dataclass
class Section:
    """An object, `kind name (classes) { ... };`. Netica's keys are held in lower case, since its own case varies."""

    kind: str
    name: str
    line: int
    classes: list[Symbol] = field(default_factory=list)
    is_class: bool = False
    settings: dict[str, Setting] = field(default_factory=dict)
    sections: list["Section"] = field(default_factory=list)
    closing_brace: int = 0
    span: Span = NOWHERE  # with its semicolon

    def words(self, key: str) -> list[str]:
        return self.settings[key].words if key in self.settings else []

    def word(self, key: str) -> str:
        """The value of a field that has one item, or an empty text."""
        return "".join(self.words(key))


def parse_sections(text: str) -> Section:
    """A whole file, as an object that holds those at its top level."""
    return _DnetParser(text).file()


def in_quotes(text: str) -> str:
    """A text as the format writes it."""
    for letter in '\\"nrtf':
        text = text.replace(_ESCAPED_LETTERS[letter], "\\" + letter)
    return f'"{text}"'


def _unescaped(match: re.Match[str]) -> str:
    if match["code"]:
        return chr(int(match["code"], 16))
    if match["letter"]:
        return _ESCAPED_LETTERS.get(match["letter"], match[0])
    return ""


class _DnetParser:
    """A cursor over a file's symbols, of which `next` is the first that has not been taken."""

    def __init__(self, text: str) -> None:
        self.line_starts = [0, *(match.end() for match in _LINE_END.finditer(text))]
        self.text = text
        self._move_to(0)

    def file(self) -> Section:
        top = Section("file", "", line=1)
        while self.next.kind != "end":
            self._statement(top, depth=0)
        return top

    def _move_to(self, offset: int) -> None:
        """Take all the text before an offset, and read the symbol after it."""
        self.taken_up_to = offset
        match = _SYMBOL.match(self.text, offset)
        assert match and match.lastgroup
        kind = match.lastgroup
        found = match[kind]
        if kind == "text":
            found = _LINE_END.sub("\n", _ESCAPE.sub(_unescaped, found[1:-1]))
        start, end = (offset, offset) if kind == "end" else match.span(kind)
        self.next = Symbol(found if kind == "mark" else kind, found, start, end)
        if kind == "unclosed":
            what = "quote" if found == '"' else "comment"
            raise BnemError(f"a {what} opens here and is never closed.", line=self._line(self.next))

    def _line(self, symbol: Symbol) -> int:
        return bisect.bisect_right(self.line_starts, symbol.start)

    def _take(self, kind: str, wanted: str = "") -> Symbol:
        symbol = self.next
        if symbol.kind != kind:
            raise self._unexpected(wanted or kind)
        self._move_to(symbol.end)
        return symbol

    def _skip(self, kind: str) -> bool:
        """Take the next symbol if it is of this kind, and say whether it was."""
        if self.next.kind != kind:
            return False
        self._take(kind)
        return True

    def _unexpected(self, wanted: str) -> BnemError:
        found = "the end of the file" if self.next.kind == "end" else quoted(self.next.text)
        return BnemError(f"expected {wanted}, but found {found}.", line=self._line(self.next))

    def _statement(self, holder: Section, depth: int) -> None:
        """Add the next field or object to the object that holds it."""
        if self._skip(";"):
            return
        first = self._take("word", "a field, an object or }")
        if not self._skip("="):
            section = self._section(first, depth + 1)
            self._skip(";")
            section.span = Span(first.start, self.taken_up_to)
            holder.sections.append(section)
            return
        setting = self._setting(first, depth)
        key = first.text.lower()
        if key in holder.settings and holder.kind in NODE_KINDS:
            raise BnemError(f"{holder.name} has `{first.text}` twice. Keep one.", line=self._line(first))
        holder.settings[key] = setting

    def _section(self, first: Symbol, depth: int) -> Section:
        """An object, after its first word."""
        self._require_shallow(depth)
        is_class = first.text.lower() in _DEFINING
        kind = self._take("word", "a kind of object, such as node") if is_class else first
        name = self._take("word").text if self.next.kind == "word" else ""
        section = Section(kind.text.lower(), name, self._line(first), is_class=is_class)
        if self.next.kind == "(":
            self._value(section.classes, depth)
        if self.next.kind != "{":
            raise self._unexpected(f"= or {{ after {quoted(first.text)}")
        self._take("{")
        while self.next.kind != "}":
            if self.next.kind == "end":
                raise BnemError(f"{kind.text} {name} opens here and is never closed with }}.", line=self._line(first))
            self._statement(section, depth)
        section.closing_brace = self._take("}").start
        return section

    def _setting(self, key: Symbol, depth: int) -> Setting:
        """A field, after its equals sign."""
        items: list[Symbol] = []
        value_start = self.next.start
        self._value(items, depth)
        value_span = Span(value_start, max(value_start, self.taken_up_to))
        self._take(";", f"; to end `{key.text}`")
        span = Span(key.start, self.taken_up_to)
        return Setting(key.text, items, self._line(key), value_span, span, self.line_starts)

    def _value(self, items: list[Symbol], depth: int) -> None:
        """Add the items of the next value."""
        if self._skip("("):
            self._list(items, depth + 1)
        elif self.next.kind == "text":
            items.append(self._take("text"))
        elif self.next.kind == "word":
            word = self._take("word")
            items.append(word)
            if self.next.kind == "{":  # such as a font
                self._section(word, depth + 1)
        elif self.next.kind == "{":
            self._section(self.next, depth + 1)
        else:
            items.append(Symbol("word", "", self.next.start, self.next.start))

    def _list(self, items: list[Symbol], depth: int) -> None:
        """Add the items of a list, after its opening bracket. A comma at its end adds none."""
        self._require_shallow(depth)
        self._add_numbers(items)
        while not self._skip(")"):
            self._value(items, depth)
            if self.next.kind != ")":
                self._take(",", "a comma or )")
                self._add_numbers(items)

    def _add_numbers(self, items: list[Symbol]) -> None:
        """Add a run of numbers that are each followed by a comma. This is only a quicker way through large tables."""
        offset = self.taken_up_to
        while match := _NUMBER_AND_COMMA.match(self.text, offset):
            items.append(Symbol("word", match[1], *match.span(1)))
            offset = match.end()
        if offset > self.taken_up_to:
            self._move_to(offset)

    def _require_shallow(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise BnemError(
                f"brackets and braces are nested past the limit of {MAX_DEPTH}.", line=self._line(self.next)
            )

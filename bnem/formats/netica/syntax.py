"""The grammar of Netica's DNET-1 files: objects that hold fields and other objects, each with its place in the text."""

import re
from dataclasses import dataclass, field

from bnem.errors import quoted
from bnem.formats.parsed import NOWHERE, Span
from bnem.formats.tokens import ESCAPES, LINE_END, Syntax, Token, Tokens

NODE_KINDS = ("node", "param")  # a param stands for a parent that a link has been cut from
_DEFINING = ("define", "class")
_MAX_DEPTH = 64  # of braces, or of brackets: twice the parents that a table may have
_COMMENT = r"//[^\r\n]*+|/\*.*?\*/"
_NUMBER_AND_COMMA = re.compile(r"\s*+([0-9][0-9.eE+-]*+),")
# A backslash at the end of a line joins the next one, without its indentation. `\|` marks where that stops.
_ESCAPE = re.compile(r"\\(?:(?:\r\n?|\n)[ \t]*|x(?P<code>[0-9A-Fa-f]{2})|(?P<letter>.))", re.DOTALL)
_ESCAPES = ESCAPES | {"|": ""}


@dataclass(frozen=True)
class Setting:
    """A field, `key = value;`. However its lists are nested, their items are held flat. An omitted item is empty."""

    key: str
    items: list[Token]
    line: int
    value_span: Span
    span: Span  # from the key to the semicolon
    tokens: Tokens = field(repr=False)  # of the whole file

    @property
    def words(self) -> list[str]:
        """The text of each item."""
        return [item.text for item in self.items]

    def line_of(self, item: int) -> int:
        """The line of the item at this index."""
        return self.tokens.line(self.items[item])


@dataclass
class Section:
    """An object, `kind name (classes) { ... };`. Netica's keys are held in lower case, since its own case varies."""

    kind: str
    name: str
    line: int
    classes: list[Token] = field(default_factory=list)
    is_class: bool = False
    settings: dict[str, Setting] = field(default_factory=dict)
    sections: list["Section"] = field(default_factory=list)
    closing_brace: int = 0
    span: Span = NOWHERE  # with its semicolon

    def words(self, key: str) -> list[str]:
        """The items of a field, or none if it is absent."""
        return self.settings[key].words if key in self.settings else []

    def word(self, key: str) -> str:
        """The value of a field that has one item, or an empty text."""
        return "".join(self.words(key))


def parse_sections(text: str) -> Section:
    """A whole file, as an object that holds those at its top level."""
    syntax = Syntax(marks="{}(),;=", comment=_COMMENT, comment_start="/[/*]", unquote=_unquoted)
    tokens = Tokens(text, syntax)
    top = Section("file", "", line=1)
    while tokens.next.kind != "end":
        _statement(tokens, top, depth=0)
    return top


def _unquoted(text: str) -> str:
    return LINE_END.sub("\n", _ESCAPE.sub(_unescaped, text[1:-1]))


def _unescaped(match: re.Match[str]) -> str:
    if match["code"]:
        return chr(int(match["code"], 16))
    if match["letter"]:
        return _ESCAPES.get(match["letter"], match[0])
    return ""


def _statement(tokens: Tokens, holder: Section, depth: int) -> None:
    """Add the next field or object to the object that holds it."""
    if tokens.skip(";"):
        return
    first = tokens.take("word", wanted="a field, an object or }")
    if not tokens.skip("="):
        section = _section(tokens, first, depth + 1)
        tokens.skip(";")
        section.span = Span(first.start, tokens.taken_to)
        holder.sections.append(section)
        return
    setting = _setting(tokens, first, depth)
    key = first.text.lower()
    if key in holder.settings and holder.kind in NODE_KINDS:
        raise tokens.error(f"{holder.name} has `{first.text}` twice. Keep one.", first)
    holder.settings[key] = setting


def _section(tokens: Tokens, first: Token, depth: int) -> Section:
    """An object, after its first word."""
    _require_shallow(tokens, depth)
    is_class = first.text.lower() in _DEFINING
    kind = tokens.take("word", wanted="a kind of object, such as node") if is_class else first
    name = tokens.take("word").text if tokens.next.kind == "word" else ""
    section = Section(kind.text.lower(), name, tokens.line(first), is_class=is_class)
    if tokens.next.kind == "(":
        _value(tokens, section.classes, depth)
    if tokens.next.kind != "{":
        raise tokens.unexpected(f"= or {{ after {quoted(first.text)}")
    tokens.take("{")
    while tokens.next.kind != "}":
        if tokens.next.kind == "end":
            raise tokens.error(f"{kind.text} {name} opens here and is never closed with }}.", first)
        _statement(tokens, section, depth)
    section.closing_brace = tokens.take("}").start
    return section


def _setting(tokens: Tokens, key: Token, depth: int) -> Setting:
    """A field, after its equals sign."""
    items: list[Token] = []
    value_start = tokens.next.start
    _value(tokens, items, depth)
    value_span = Span(value_start, max(value_start, tokens.taken_to))
    tokens.take(";", wanted=f"; to end `{key.text}`")
    span = Span(key.start, tokens.taken_to)
    return Setting(key.text, items, tokens.line(key), value_span, span, tokens)


def _value(tokens: Tokens, items: list[Token], depth: int) -> None:
    """Add the items of the next value."""
    if tokens.skip("("):
        _list(tokens, items, depth + 1)
    elif tokens.next.kind == "text":
        items.append(tokens.take("text"))
    elif tokens.next.kind == "word":
        word = tokens.take("word")
        items.append(word)
        if tokens.next.kind == "{":  # such as a font
            _section(tokens, word, depth + 1)
    elif tokens.next.kind == "{":
        _section(tokens, tokens.next, depth + 1)
    else:
        items.append(Token("word", "", tokens.next.start, tokens.next.start))


def _list(tokens: Tokens, items: list[Token], depth: int) -> None:
    """Add the items of a list, after its opening bracket. A comma at its end adds none."""
    _require_shallow(tokens, depth)
    _add_numbers(tokens, items)
    while not tokens.skip(")"):
        _value(tokens, items, depth)
        if tokens.next.kind != ")":
            tokens.take(",", wanted="a comma or )")
            _add_numbers(tokens, items)


def _add_numbers(tokens: Tokens, items: list[Token]) -> None:
    """Add a run of numbers that are each followed by a comma. This is only a quicker way through large tables."""
    offset = tokens.taken_to
    while match := _NUMBER_AND_COMMA.match(tokens.text, offset):
        items.append(Token("word", match[1], *match.span(1)))
        offset = match.end()
    if offset > tokens.taken_to:
        tokens.move_to(offset)


def _require_shallow(tokens: Tokens, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise tokens.error(f"brackets and braces are nested past the limit of {_MAX_DEPTH}.")

"""Hugin's NET language, split into its blocks and their attributes."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from bnem.errors import BnemError, quoted
from bnem.formats.hugin_normals import COMMENT
from bnem.formats.parsed import NOWHERE, Span
from bnem.formats.tokens import NAMES, Lexeme, Tokens

NODE_KINDS = ("node", "discrete", "continuous", "decision", "utility", "function", "instance", "temporal")
_NEEDED = ("data", "states", "state_values", "experience")  # the attributes that a network is read from
_NEEDED_LINE = re.compile(rf"\n[ \t]*({'|'.join(_NEEDED)})[ \t]*=[ \t\r\n]*\(")


class Attribute(NamedTuple):
    """One `key = value;`."""

    words: list[str]  # of the value, without its brackets
    line: int
    value: Span
    whole: Span


@dataclass
class NetBlock:
    """A node or a potential."""

    keywords: list[str]  # such as ["continuous", "node"]
    names: list[str]  # the first is its own; a potential's parents follow
    line: int
    attributes: dict[str, Attribute]
    end: Span  # the place for one more attribute

    def words(self, key: str) -> list[str]:
        return self.attributes[key].words if key in self.attributes else []


@dataclass
class NetFile:
    """The content of a `net`, or of classes."""

    classes: list[Lexeme] = field(default_factory=list)
    attributes: dict[str, Attribute] = field(default_factory=dict)
    nodes: list[NetBlock] = field(default_factory=list)
    potentials: list[NetBlock] = field(default_factory=list)
    end: Span = NOWHERE  # the place for one more potential


def read_blocks(text: str) -> NetFile:
    tokens = Tokens(text, COMMENT, marks="{}(),;|=:")
    file = NetFile(end=Span(len(text), len(text)))
    in_class = False
    while tokens.next.kind != "end" or in_class:
        keyword = tokens.take("word", "}") if in_class else tokens.take("word")
        if keyword.kind == "}":
            in_class = False
            file.end = Span(keyword.start, keyword.start)
        elif tokens.skip("="):
            file.attributes[keyword.text] = _attribute(tokens, keyword)
        elif keyword.text == "net":
            file.attributes |= _attributes(tokens)
        elif keyword.text == "class" and not in_class:
            in_class = True
            file.classes.append(keyword._replace(text=" ".join(tokens.names_until("{"))))
        elif keyword.text in NODE_KINDS:
            file.nodes.append(_node(tokens, keyword))
        elif keyword.text == "potential":
            file.potentials.append(_potential(tokens, keyword.line))
        else:
            raise BnemError(f"expected net, node or potential, but found {quoted(keyword.text)}.", line=keyword.line)
    return file


def _node(tokens: Tokens, keyword: Lexeme) -> NetBlock:
    """A node of any kind, after its first keyword. An instance or a temporal clone names more than itself."""
    keywords = [keyword.text]
    name = tokens.name()
    while name in NODE_KINDS and tokens.next.kind in NAMES:
        keywords.append(name)
        name = tokens.name()
    names = [name]
    while tokens.next.kind != "{" and ("instance" in keywords or "temporal" in keywords):
        if (lexeme := tokens.take(*NAMES, *"(),;=:")).kind in NAMES:
            names.append(lexeme.text)
    return _block(tokens, keywords, names, keyword.line)


def _potential(tokens: Tokens, line: int) -> NetBlock:
    tokens.take("(")
    child = tokens.name()
    if tokens.next.kind == "word":
        raise BnemError(
            f"this potential is over {child} and {tokens.name()} jointly. Give each its own table.", line=line
        )
    return _block(tokens, ["potential"], [child, *tokens.names_until(")", ignore="|,")], line)


def _block(tokens: Tokens, keywords: list[str], names: list[str], line: int) -> NetBlock:
    attributes = _attributes(tokens)
    brace = tokens.taken_to - 1
    return NetBlock(keywords, names, line, attributes, Span(brace, brace))


def _attributes(tokens: Tokens) -> dict[str, Attribute]:
    """The `key = value;` pairs between two braces."""
    attributes = {}
    tokens.take("{")
    while not tokens.skip("}"):
        key = tokens.take("word")
        tokens.take("=")
        attributes[key.text] = _attribute(tokens, key)
    return attributes


def _attribute(tokens: Tokens, key: Lexeme) -> Attribute:
    """An attribute, from its value to its semicolon. One that runs on into the states or a table is refused."""
    start = tokens.next.start
    words = []
    while (lexeme := tokens.take(*NAMES, ";", *"(),|=:")).kind != ";":
        if lexeme.kind == "word" and lexeme.text in _NEEDED and tokens.next.kind == "=":
            raise BnemError(f"{key.text} runs on into `{lexeme.text}`. End it with a semicolon.", line=key.line)
        if lexeme.kind == "text" and (hidden := _NEEDED_LINE.search(lexeme.text)):
            raise BnemError(
                f"the text of {key.text} runs on into `{hidden[1]}`. Close its quote, or double a final backslash.",
                line=lexeme.line,
            )
        if lexeme.kind in NAMES:
            words.append(lexeme.text)
    return Attribute(words, key.line, Span(start, lexeme.start), Span(key.start, lexeme.end))

"""The grammar of Hugin's NET language: blocks, their attributes, and the distributions of continuous nodes.

Such a node's `data` has `normal ( 2.5 + 4.2 * C, 1.4 )` for each row, with the variance last.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bnem.arrays import Floats
from bnem.errors import BnemError, quoted
from bnem.formats.parsed import NOWHERE, Span, floats
from bnem.formats.spelling import UNSIGNED_NUMBER, number_text
from bnem.formats.tokens import NAMES, Syntax, Token, Tokens

NODE_KINDS = ("node", "discrete", "continuous", "decision", "utility", "function", "instance", "temporal")
COMMENT = r"%[^\n]*"
_SYNTAX = Syntax(marks="{}(),;|=:", comment=COMMENT, comment_start="%")
_NEEDED = ("data", "states", "state_values", "experience")  # the attributes that a network is read from
_NEEDED_LINE = re.compile(rf"\n[ \t]*({'|'.join(_NEEDED)})[ \t]*=[ \t\r\n]*\(")
_NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)")
_TERM = re.compile(
    rf"(?P<signs>[-+\s]*+)(?:(?P<number>{UNSIGNED_NUMBER})(?:\s*+\*\s*+(?P<weighted>\w++))?|(?P<parent>\w++))\s*+"
)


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
        """The words of an attribute's value, or none if it is absent."""
        return self.attributes[key].words if key in self.attributes else []


@dataclass
class NetFile:
    """The content of a `net`, or of classes."""

    name: str = ""  # of its class, if it has one
    class_lines: list[int] = field(default_factory=list)
    attributes: dict[str, Attribute] = field(default_factory=dict)
    nodes: list[NetBlock] = field(default_factory=list)
    potentials: list[NetBlock] = field(default_factory=list)
    end: Span = NOWHERE  # the place for one more potential


def read_blocks(text: str) -> NetFile:
    """The blocks of a file."""
    tokens = Tokens(text, _SYNTAX)
    file = NetFile(end=Span.at(len(text)))
    in_class = False
    while tokens.next.kind != "end" or in_class:
        keyword = tokens.take("word", "}") if in_class else tokens.take("word")
        if keyword.kind == "}":
            in_class = False
            file.end = Span.at(keyword.start)
        elif tokens.skip("="):
            file.attributes[keyword.text] = _attribute(tokens, keyword)
        elif keyword.text == "net":
            file.attributes |= _attributes(tokens)
        elif keyword.text == "class" and not in_class:
            in_class = True
            file.class_lines.append(tokens.line(keyword))
            file.name = " ".join(tokens.names_until("{"))
        elif keyword.text in NODE_KINDS:
            file.nodes.append(_node(tokens, keyword))
        elif keyword.text == "potential":
            file.potentials.append(_potential(tokens, tokens.line(keyword)))
        else:
            raise tokens.error(f"expected net, node or potential, but found {quoted(keyword.text)}.", keyword)
    return file


def _node(tokens: Tokens, keyword: Token) -> NetBlock:
    """A node of any kind, after its first keyword. An instance or a temporal clone names more than itself."""
    keywords = [keyword.text]
    name = tokens.name()
    while name in NODE_KINDS and tokens.next.kind in NAMES:
        keywords.append(name)
        name = tokens.name()
    names = [name]
    while tokens.next.kind != "{" and ("instance" in keywords or "temporal" in keywords):
        if (token := tokens.take(*NAMES, *"(),;=:")).kind in NAMES:
            names.append(token.text)
    return _block(tokens, keywords, names, tokens.line(keyword))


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
    return NetBlock(keywords, names, line, attributes, tokens.before_last_mark())


def _attributes(tokens: Tokens) -> dict[str, Attribute]:
    """The `key = value;` pairs between two braces."""
    attributes = {}
    tokens.take("{")
    while not tokens.skip("}"):
        key = tokens.take("word")
        tokens.take("=")
        attributes[key.text] = _attribute(tokens, key)
    return attributes


def _attribute(tokens: Tokens, key: Token) -> Attribute:
    """An attribute, from its value to its semicolon. One that runs on into the states or a table is refused."""
    start = tokens.next.start
    words = []
    while (token := tokens.take(*NAMES, ";", *"(),|=:")).kind != ";":
        if token.kind == "word" and token.text in _NEEDED and tokens.next.kind == "=":
            raise tokens.error(f"{key.text} runs on into `{token.text}`. End it with a semicolon.", key)
        if token.kind == "text" and (hidden := _NEEDED_LINE.search(token.text)):
            raise BnemError(
                f"the text of {key.text} runs on into `{hidden[1]}`. Close its quote, or double a final backslash.",
                line=tokens.line(token),
            )
        if token.kind in NAMES:
            words.append(token.text)
    return Attribute(words, tokens.line(key), Span(start, token.start), Span(key.start, token.end))


def read_normals(text: str, span: Span, parents: Sequence[str], line: int) -> list[float]:
    """Row by row, the weights of these continuous parents, the intercept and the variance."""
    content = _without_comments(text, span)
    if stray := re.search(r"[^\s();]+", _NORMAL.sub(" ", content)):
        raise BnemError(f"expected `normal (mean, variance)`, but found {quoted(stray[0])}.", line=line)
    values = []
    for mean, variance in _NORMAL.findall(content):
        values += [*_weights_and_intercept(mean, parents, line), *floats([variance], line)]
    return values


def _weights_and_intercept(mean: str, parents: Sequence[str], line: int) -> list[float]:
    weights: dict[str | None, float] = dict.fromkeys([*parents, None], 0.0)
    done = 0
    while done == 0 or done < len(mean):
        term = _TERM.match(mean, done)
        if term is None or (done and not term["signs"].strip()):
            raise BnemError(f"the mean {quoted(mean.strip())} is not of the form `1 + 2 * Parent`.", line=line)
        parent = term["weighted"] or term["parent"]
        if parent not in weights:
            raise BnemError(f"the mean has {quoted(parent)}, which is no continuous parent of this node.", line=line)
        weights[parent] += (-1) ** term["signs"].count("-") * float(term["number"] or 1)
        done = term.end()
    return list(weights.values())


def normal_spans(text: str, span: Span) -> Iterator[Span]:
    """The span of each distribution in the value of `data`."""
    for match in _NORMAL.finditer(_without_comments(text, span)):
        yield Span(span.start + match.start(), span.start + match.end())


def _without_comments(text: str, span: Span) -> str:
    """The span's text, with spaces for its comments so that offsets hold."""
    return re.sub(COMMENT, lambda comment: " " * len(comment[0]), text[span.start : span.end])


def normal_text(row: Floats, parents: Sequence[str]) -> str:
    """One distribution, from the weights of these parents, the intercept and the variance."""
    *weights, intercept, variance = row.tolist()
    terms = [
        f" {'-' if weight < 0 else '+'} {number_text(abs(weight))} * {own}" for weight, own in zip(weights, parents)
    ]
    return f"normal ( {number_text(intercept)}{''.join(terms)}, {number_text(variance)} )"


# Labels and descriptions. pyAgrum takes no escaped quote in them, and pgmpy finds keywords even between quotes.


_KEYWORD_IN_TEXT = re.compile(r"node(?=[ \t])|potential(?=\s*\()|(?:data|states)(?=\s*=)")
_JOINER = "\N{WORD JOINER}"  # it is invisible
_LIKE_A_QUOTE = "\N{FULLWIDTH QUOTATION MARK}"


def disguised(text: str) -> str:
    """A text that looks the same, and that those readers pass over."""
    return _KEYWORD_IN_TEXT.sub(rf"\g<0>{_JOINER}", text).replace('"', _LIKE_A_QUOTE)


def undisguised(text: str) -> str:
    """The inverse of `disguised`."""
    return text.replace(_JOINER, "").replace(_LIKE_A_QUOTE, '"')

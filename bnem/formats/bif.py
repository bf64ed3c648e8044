"""BIF, as written by JavaBayes, bnlearn, pgmpy, aGrUM and BNT.

BIF allows any characters in a property and between blocks, so both are passed over without being split into tokens.
Nothing that could be a variable or a table is passed over with them.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from bnem.arrays import Floats
from bnem.errors import BnemError, counted, quoted
from bnem.families.base import Family
from bnem.families.table import Table
from bnem.formats.notes import NOTE_KEY
from bnem.formats.parsed import Definition, Entries, Node, ParsedNetwork, Span, floats, position_of
from bnem.formats.spelling import Edit, identifier, numbers_text, renumbered
from bnem.formats.tokens import Syntax, Tokens, decoded, word_or_quoted
from bnem.formats.vendor import Format
from bnem.model.network import BayesianNetwork

_KEYWORDS = ("network", "variable", "probability", "property", "type", "discrete", "default", "table")
_COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
# A comment may run to the end of the file only if it hides no block.
_SYNTAX = Syntax(marks="{}(),;|", comment=r"//[^\n]*+|/\*.*?\*/|/\*[^{]*+\Z", comment_start="/[/*]")

_GAP = rf"(?:\s|{_COMMENT})*+"
# A name stays on one line, so that a sentence does not run into the next block.
_NAME = rf'(?:"(?:[^"\\\n]|\\.)*+"|(?!{_COMMENT})[^\n{{"])*+'
_BLOCK_START = re.compile(
    rf"""
      network\b {_GAP} {_NAME} {_GAP} \{{
    | variable\b {_GAP} {_NAME} {_GAP} (?:\{{|\Z)
    | probability {_GAP} \(
    """,
    re.VERBOSE | re.DOTALL,
)

# A property ends at its semicolon. aGrUM has files that omit it, so it also ends before any of these.
_PAST_A_PROPERTY = rf"""
      \}} [ \t\r]* (?:\n|\Z|//|/\*|{_BLOCK_START.pattern})  # the brace that closes the block
    | \n [ \t]* (?:                                        # a line that starts with
          type \s+ discrete                                #   the states
        | (?:table|default)\b (?![ \t]+[A-Za-z])           #   a table, and not a sentence
        | \( (?![^()\n]*\)\s*;)                            #   a row, and not a value in brackets
        | // | /\*                                         #   a comment
        | {_BLOCK_START.pattern}
    )
"""
_PROPERTY = re.compile(
    rf"""
    (?!\Z)
    (?:
          (?<![\w\\]) " (?:[^"\\]|\\.)*+ " (?=\s*;)        # a last value in quotes, on any number of lines
        | (?<![\w\\]) " (?:[^"\\\n]|\\.)*+ " (?!\w)        # a value in quotes on one line
        | \{{ [^{{}};]*+ \}}                               # a value in braces
        | (?!{_PAST_A_PROPERTY}) [^;]
    )*+
    ;?
    """,
    re.VERBOSE | re.DOTALL,
)

_LINE_OF_PROSE = re.compile(r".+?(?=\s//|\s/\*|$)", re.MULTILINE)  # up to a comment, which a web address is not
_PART_OF_A_BLOCK = re.compile(r"[{}]|\d[\s,]++[-+]?[\d.][-+.\deE]*+\s*;")  # a brace, or numbers that end in ;

# The properties that bnem knows.
_POSITION = re.compile(r'\W*position\s*=[\s"]*\(([^(),]*),([^(),]*)\)')
_NOTE = re.compile(rf'\W*{NOTE_KEY}\s*=[\s"]*([\w.~%,:+-]*)')


def parse(data: bytes) -> ParsedNetwork:
    """The variables and tables of a BIF file."""
    tokens = Tokens(decoded(data), _SYNTAX)
    parsed = ParsedNetwork(end=Span.at(len(tokens.text)))
    _skip_prose(tokens)
    while tokens.next.kind != "end":
        keyword = tokens.take("word")
        if keyword.text == "network":
            parsed.name = " ".join(tokens.names_until("{"))
            while not tokens.skip("}"):
                _take_property(tokens)
        elif keyword.text == "variable":
            parsed.nodes.append(_variable(tokens, tokens.line(keyword)))
        elif keyword.text == "probability":
            parsed.definitions.append(_probability(tokens, tokens.line(keyword)))
        else:
            raise tokens.error(f"expected network, variable or probability, but found {quoted(keyword.text)}.", keyword)
        _skip_prose(tokens)
    if not parsed.nodes:
        raise BnemError("this file has no `variable` block, so it holds no BIF network. Check its format.", line=1)
    return parsed


def _variable(tokens: Tokens, line: int) -> Node:
    """A `variable` block, after its keyword."""
    node = Node(" ".join(tokens.names_until("{")), [], line)
    while not tokens.skip("}"):
        if tokens.next.text == "type":
            tokens.take("word")
            node.states = _declared_states(tokens, node)
        else:
            start = tokens.next.start
            text = _take_property(tokens)
            read_property(node, text.removeprefix("property"), Span(start, tokens.taken_to))
    if not node.note:
        node.note_span = tokens.before_last_mark()
    return node


def read_property(node: Node, text: str, span: Span) -> None:
    """Give the node the position or the note in a property, `key = value`. XMLBIF has the same properties."""
    if (match := _POSITION.match(text)) and (position := position_of(match.groups())):
        node.position = position
    elif note := _NOTE.match(text):
        node.note = note[1]
        node.note_span = span


def _declared_states(tokens: Tokens, node: Node) -> list[str]:
    """The states in `discrete [ 2 ] { a, b };`, which follows the word `type`."""
    kind = "".join(tokens.names_until("{"))
    match = re.fullmatch(r"discrete\[([0-9]{1,9})\]", kind)
    if not match:
        raise BnemError(f"{node.name} has the type {quoted(kind)}, and BIF has only `discrete [ N ]`.", line=node.line)
    count = int(match[1])
    states = _states(tokens, "}", count)
    if len(states) != count:
        raise BnemError(f"{node.name} announces {counted(count, 'state')}, but lists {len(states)}.", line=node.line)
    tokens.skip(";")
    return states


def _states(tokens: Tokens, end: str, count: int) -> list[str]:
    """The states before the mark `end`, of which `count` are expected.

    Spaces or commas separate them. Between commas, a state may hold spaces and brackets, as in `[0-5)`.
    """
    groups: list[list[str]] = [[]]  # the words between commas
    while True:
        token = tokens.take("word", "text", ",", "(", ")", end)
        if token.kind == end and (end == "}" or _is_closed(groups[-1])):
            break
        if token.kind == ",":
            groups.append([])
        else:
            groups[-1].append(token.text)
    if len(groups) == count:
        return [_joined(group) for group in groups]
    return [word for group in groups for word in group]


def _joined(words: list[str]) -> str:
    """One state from its words, with no space before a round bracket or after an opening one."""
    if len(words) == 1:
        return words[0]
    return re.sub(r"(?<=\() | (?=[()])", "", " ".join(words))


def _is_closed(words: list[str]) -> bool:
    """Whether every bracket that these words open is closed again."""
    text = "".join(words)
    return text.count("(") + text.count("[") <= text.count(")") + text.count("]")


def _probability(tokens: Tokens, line: int) -> Definition:
    """A `probability` block, after its keyword."""
    tokens.take("(")
    child = tokens.name()
    parents = tokens.names_until(")", ignore=",|")
    definition = Definition(child, parents, line, child_slowest=True)
    tokens.take("{")
    while not tokens.skip("}"):
        if tokens.next.text in ("property", ";"):
            _take_property(tokens)
            continue
        start = tokens.take("word", "(")
        if start.text not in ("(", "table", "default"):
            raise tokens.error(f"expected a row, table or default, but found {quoted(start.text)}.", start)
        row_line = tokens.line(start)
        given = _states(tokens, ")", len(parents)) if start.text == "(" else None
        first = tokens.taken_to
        values = floats(tokens.names_until(";", ignore=","), row_line)
        entries = Entries(values, row_line, given, Span(first, tokens.taken_to))
        if start.text == "default":
            definition.default = entries
        else:
            definition.entries.append(entries)
    definition.span = tokens.before_last_mark()
    return definition


def _take_property(tokens: Tokens) -> str:
    """The text of a `property`, or of another statement in a block that bnem has no use for."""
    if tokens.at(_BLOCK_START):
        raise tokens.error("a block starts here, inside the one before. Close that one with }.")
    return tokens.take_raw(_PROPERTY)


def _skip_prose(tokens: Tokens) -> None:
    """Pass over the text before the next block or the end of the file."""
    while tokens.next.kind != "end" and not tokens.at(_BLOCK_START):
        if tokens.skip(";"):  # after a block's closing brace
            continue
        line = tokens.line(tokens.next)
        prose = tokens.take_raw(_LINE_OF_PROSE)
        if _PART_OF_A_BLOCK.search(prose):
            raise BnemError(
                f"expected network, variable or probability, but found {quoted(prose.strip())}. "
                "Mend the block, or put // before the line if it is a comment.",
                line=line,
            )


def write(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    """The text of a new BIF file."""
    yield f"network {network.name} {{\n}}\n"
    for name, variable in network.variables.items():
        yield f"variable {name} {{\n  type discrete [ {len(variable.states)} ] {{ {', '.join(variable.states)} }};\n"
        if variable.position is not None:
            yield f'  property position = "{position_text(variable.position)}";\n'
        if notes[name]:
            yield f"  {note_text(notes[name])}\n"
        yield "}\n"
    for name, variable in network.variables.items():
        scope = f"{name} | {', '.join(variable.parents)}" if variable.parents else name
        yield f"probability ( {scope} ) {{\n"
        yield from map(_row_text, network.combinations(variable.parents), network.tables[name].p)
        yield "}\n"


def _row_text(given: Sequence[str], row: Floats) -> str:
    start = f"({', '.join(map(word_or_quoted, given))})" if given else "table"
    return f"  {start} {numbers_text(row, ', ')};\n"


def position_text(position: tuple[float, float]) -> str:
    """A position as JavaBayes and Weka read it, which is in whole pixels."""
    return f"({round(position[0])}, {round(position[1])})"


def note_text(note: str) -> str:
    """The property that holds a node's note."""
    return f'property {NOTE_KEY} = "{note}";'


def spell_name(text: str) -> str:
    """A variable's name as BIF can hold it."""
    return identifier(text, _KEYWORDS)


def spell_state(text: str) -> str:
    """A state as BIF can hold it: a whole number, or else a name."""
    return text if re.fullmatch(r"0|[1-9][0-9]{0,8}", text) else spell_name(text)


def edits(text: str, parsed: ParsedNetwork, families: Mapping[str, Family]) -> Iterator[Edit]:
    """The edits that put new tables in a file. Rows and tables that it omits are added."""
    states = {node.name: node.states for node in parsed.nodes}
    definitions = {definition.child: definition for definition in parsed.definitions}
    for name, table in families.items():
        assert isinstance(table, Table)
        if name not in definitions:
            block = f"\nprobability ( {word_or_quoted(name)} ) {{\n{_row_text((), table.p)}}}\n"
            yield Edit(parsed.end, block)
            continue
        definition = definitions[name]
        omitted = dict(zip(product(*(states[parent] for parent in definition.parents)), table.p))
        for entries in definition.entries:
            if entries.given is None:
                omitted.clear()
                yield from renumbered(text, entries.span, table.p.T, _COMMENT)
            else:
                yield from renumbered(text, entries.span, omitted.pop(tuple(entries.given)), _COMMENT)
        if omitted:
            yield Edit(definition.span, "".join(_row_text(given, row) for given, row in omitted.items()))


BIF = Format(
    name="bif",
    holds=frozenset({"one state"}),
    parse=parse,
    write=write,
    edits=edits,
    note_text=note_text,
    spell_name=spell_name,
    spell_state=spell_state,
)

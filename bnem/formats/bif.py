"""BIF, as written by JavaBayes, bnlearn, pgmpy, aGrUM and BNT."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from bnem.arrays import Floats
from bnem.errors import BnemError, counted, quoted
from bnem.families.base import Family
from bnem.families.table import Table
from bnem.formats.bif_text import COMMENT, skip_prose, take_property
from bnem.formats.editing import Edit, renumbered
from bnem.formats.export import identifier, numbers_text
from bnem.formats.parsed import Definition, Entries, Node, ParsedNetwork, Span, floats
from bnem.formats.properties import position_text, read_property
from bnem.formats.tokens import Tokens
from bnem.model.network import BayesianNetwork

HOLDS = frozenset({"position"})
_KEYWORDS = ("network", "variable", "probability", "property", "type", "discrete", "default", "table")


def parse(text: str) -> ParsedNetwork:
    """The variables and tables of a BIF file."""
    tokens = Tokens(text, COMMENT, marks="{}(),;|")
    parsed = ParsedNetwork()
    skip_prose(tokens)
    while tokens.next.kind != "end":
        keyword = tokens.take("word")
        if keyword.text == "network":
            parsed.name = " ".join(tokens.names_until("{"))
            while not tokens.skip("}"):
                take_property(tokens)
        elif keyword.text == "variable":
            parsed.nodes.append(_variable(tokens, keyword.line))
        elif keyword.text == "probability":
            parsed.definitions.append(_probability(tokens, keyword.line))
        else:
            raise BnemError(
                f"expected network, variable or probability, but found {quoted(keyword.text)}.", line=keyword.line
            )
        skip_prose(tokens)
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
            text = take_property(tokens)
            read_property(node, text.removeprefix("property"), Span(start, tokens.taken_to))
    if not node.note:
        node.note_span = _before_the_brace(tokens)
    return node


def _before_the_brace(tokens: Tokens) -> Span:
    """The place for one more statement in the block that has just been closed."""
    return Span(tokens.taken_to - 1, tokens.taken_to - 1)


def _declared_states(tokens: Tokens, node: Node) -> list[str]:
    """The states in `discrete [ 2 ] { a, b };`, which follows the word `type`."""
    kind = "".join(tokens.names_until("{"))
    match = re.fullmatch(r"discrete\[([0-9]{1,9})\]", kind)
    if not match:
        raise BnemError(f"{node.name} has the type {quoted(kind)}, and BIF has only `discrete [ N ]`.", line=node.line)
    count = int(match[1])
    states = _states(tokens, "}", count)
    if len(states) != count:
        raise BnemError(
            f"{node.name} announces {counted(int(match[1]), 'state')}, but lists {len(states)}.", line=node.line
        )
    tokens.skip(";")
    return states


def _states(tokens: Tokens, end: str, count: int) -> list[str]:
    """The states before the mark `end`, of which `count` are expected.

    Spaces or commas separate them. Between commas, a state may hold spaces and brackets, as in `[0-5)`.
    """
    groups: list[list[str]] = [[]]  # the words between commas
    while True:
        lexeme = tokens.take("word", "text", ",", "(", ")", end)
        if lexeme.kind == end and (end == "}" or _is_closed(groups[-1])):
            break
        if lexeme.kind == ",":
            groups.append([])
        else:
            groups[-1].append(lexeme.text)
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
            take_property(tokens)
            continue
        start = tokens.take("word", "(")
        if start.text not in ("(", "table", "default"):
            raise BnemError(f"expected a row, table or default, but found {quoted(start.text)}.", line=start.line)
        given = _states(tokens, ")", len(parents)) if start.text == "(" else None
        first = tokens.taken_to
        values = floats(tokens.names_until(";", ignore=","), start.line)
        entries = Entries(values, start.line, given, Span(first, tokens.taken_to))
        if start.text == "default":
            definition.default = entries
        else:
            definition.entries.append(entries)
    definition.span = _before_the_brace(tokens)
    return definition


def spell_name(text: str) -> str:
    """A variable's name as BIF can hold it."""
    return identifier(text, _KEYWORDS)


def spell_state(text: str) -> str:
    """A state as BIF can hold it: a whole number, or else a name."""
    return text if re.fullmatch(r"0|[1-9][0-9]{0,8}", text) else spell_name(text)


def note_text(note: str) -> str:
    return f'property bnem = "{note}";'


def edits(text: str, parsed: ParsedNetwork, families: Mapping[str, Family]) -> Iterator[Edit]:
    """New numbers go in place of the old. Rows and tables that the file omits are added."""
    states = {node.name: node.states for node in parsed.nodes}
    definitions = {definition.child: definition for definition in parsed.definitions}
    for name, table in families.items():
        assert isinstance(table, Table)
        if name not in definitions:
            block = f"\nprobability ( {_as_word(name)} ) {{\n{_row_text((), table.p)}}}\n"
            yield Edit(Span(len(text), len(text)), block)
            continue
        definition = definitions[name]
        omitted = dict(zip(product(*(states[parent] for parent in definition.parents)), table.p))
        for entries in definition.entries:
            if entries.given is None:
                omitted.clear()
                yield from renumbered(text, entries.span, table.p.T, COMMENT)
            else:
                yield from renumbered(text, entries.span, omitted.pop(tuple(entries.given)), COMMENT)
        if omitted:
            yield Edit(definition.span, "".join(_row_text(given, row) for given, row in omitted.items()))


def _as_word(text: str) -> str:
    """A name that a file has, in quotes if it needs them."""
    return text if re.fullmatch(r"\w+", text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _row_text(given: Sequence[str], row: Floats) -> str:
    start = f"({', '.join(map(_as_word, given))})" if given else "table"
    return f"  {start} {numbers_text(row, ', ')};\n"


def write(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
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

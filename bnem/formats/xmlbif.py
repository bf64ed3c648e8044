"""XMLBIF 0.3, as written by JavaBayes, Weka, pgmpy and aGrUM."""

import re
from collections.abc import Iterator, Mapping
from xml.sax.saxutils import escape

from bnem.errors import BnemError, quoted
from bnem.families.base import Family
from bnem.formats.bif import position_text, read_property
from bnem.formats.notes import NOTE_KEY
from bnem.formats.parsed import Definition, Node, ParsedNetwork
from bnem.formats.spelling import Edit, numbers_text
from bnem.formats.vendor import Format
from bnem.formats.xml_tree import SPAN_ENCODING, Element, parse_xml, renumbered_element
from bnem.model.network import BayesianNetwork

_IN_WEKAS_QUOTES = re.compile(r"'((?:[^'\\]|\\.)++)'")


def parse(data: bytes) -> ParsedNetwork:
    """The variables and tables of an XMLBIF file."""
    network = parse_xml(data).one("bif").one("network")
    if tables := network.all("probability"):
        raise BnemError(
            "this is XMLBIF 0.2, whose tables run in another order. Save it as XMLBIF 0.3.", line=tables[0].line
        )
    parsed = ParsedNetwork(" ".join(name.text for name in network.all("name")), end=network.after_children())
    utilities = set()
    for element in network.all("variable"):
        kind = element.attributes.get("type", "nature").lower()
        if kind == "utility":
            utilities.add(element.one("name").text)
        else:
            parsed.nodes.append(_node(element, kind))
    parsed.extras += [f"the utility node {name}" for name in sorted(utilities)]
    definitions = [element for element in network.all("definition") if element.one("for").text not in utilities]
    parsed.definitions += map(_definition, definitions)
    return parsed


def _node(element: Element, kind: str) -> Node:
    name = element.one("name").text
    if kind not in ("nature", "chance", "discrete", "decision"):
        raise BnemError(f"{name} has the type {quoted(kind)}. Use nature, decision or utility.", line=element.line)
    node = Node(name, [], element.line, note_span=element.after_children())
    if kind == "decision":
        node.kind = "decision"
    for outcome in element.all("outcome"):
        *wrapped, state = _wekas_spellings(outcome.text)
        node.states.append(state)
        if wrapped:
            node.spellings[state] = wrapped
    for own in element.all("property"):
        read_property(node, own.text, own.span)
    return node


def _wekas_spellings(text: str) -> list[str]:
    """The text, and what is left as each layer of quotes comes off.

    Weka puts an interval in quotes, and quotes that again here and in CSV. Read from ARFF, it has one layer.
    """
    spellings = [text]
    while inside := _IN_WEKAS_QUOTES.fullmatch(spellings[-1]):
        spellings.append(re.sub(r"\\(.)", r"\1", inside[1]))
    return spellings


def _definition(element: Element) -> Definition:
    parents = [given.text for given in element.all("given")]
    definition = Definition(element.one("for").text, parents, element.line, span=element.after_children())
    for table in element.all("table"):
        definition.span = table.span
        if table.text:
            definition.entries.append(table.entries())
    return definition


def write(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    """The text of a new XMLBIF file."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<BIF VERSION="0.3">\n<NETWORK>\n<NAME>{escape(network.name or "")}</NAME>\n'
    for name, variable in network.variables.items():
        yield f'<VARIABLE TYPE="{"decision" if variable.covariate else "nature"}">\n  <NAME>{escape(name)}</NAME>\n'
        yield "".join(f"  <OUTCOME>{escape(state)}</OUTCOME>\n" for state in variable.states)
        if variable.position is not None:
            yield f"  <PROPERTY>position = {position_text(variable.position)}</PROPERTY>\n"
        if notes[name]:
            yield f"  {note_text(notes[name])}\n"
        yield "</VARIABLE>\n"
    for name in network.lowered:
        given = "".join(f"  <GIVEN>{escape(parent)}</GIVEN>\n" for parent in network.variables[name].parents)
        table = numbers_text(network.tables[name].p)
        yield f"<DEFINITION>\n  <FOR>{escape(name)}</FOR>\n{given}  <TABLE>{table}</TABLE>\n</DEFINITION>\n"
    yield "</NETWORK>\n</BIF>\n"


def note_text(note: str) -> str:
    """The property that holds a node's note."""
    return f"<PROPERTY>{NOTE_KEY} = {note}</PROPERTY>"


def spell_name(text: str) -> str:
    """The text without what XML cannot hold, and without the outer white space that readers strip."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ufffe\uffff]", "_", text.strip()) or "_"


def spell_state(text: str) -> str:
    """A state as XML can hold it, and not in quotes, which would be taken for Weka's."""
    safe = spell_name(text)
    return safe.replace("'", "_") if _IN_WEKAS_QUOTES.fullmatch(safe) else safe


def edits(text: str, parsed: ParsedNetwork, families: Mapping[str, Family]) -> Iterator[Edit]:
    """The edits that put new tables in a file. Tables that it omits are added."""
    definitions = {definition.child: definition for definition in parsed.definitions}
    for name, family in families.items():
        if name in definitions and definitions[name].entries:
            yield from renumbered_element(text, definitions[name].entries[0].span, family.parameters())
            continue
        table = f"<TABLE>{numbers_text(family.parameters())}</TABLE>"
        if name in definitions:
            yield Edit(definitions[name].span, table)
        else:
            in_any_encoding = escape(name).encode("ascii", "xmlcharrefreplace").decode()
            yield Edit(parsed.end, f"\n<DEFINITION><FOR>{in_any_encoding}</FOR>{table}</DEFINITION>")


XMLBIF = Format(
    name="xmlbif",
    holds=frozenset({"covariate", "one state"}),
    parse=parse,
    write=write,
    edits=edits,
    note_text=note_text,
    spell_name=spell_name,
    spell_state=spell_state,
    span_encoding=SPAN_ENCODING,
)

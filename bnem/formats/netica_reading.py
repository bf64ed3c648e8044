"""Which nodes of a Netica file are variables, which are only carried along, and which are refused."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from bnem.errors import BnemError, quoted, suggestion
from bnem.formats.netica_nodes import NeticaNode, read_nodes, real
from bnem.formats.netica_syntax import Section, parse_sections
from bnem.formats.netica_tables import add_numbers, is_deterministic, row_count
from bnem.formats.parsed import Definition, Node, ParsedNetwork, Refusal, Span, coordinates, refuse_nodes
from bnem.model.base import MAX_MODEL_CELLS, MAX_TABLE_CELLS, MAX_TABLE_VARIABLES

NOTE_KEY = "bnem"  # the user field that holds bnem's note
_SAVE_AS_TEXT = "In Netica, choose File > Save As, and give the name the suffix .dne."

# Why a node is refused, and what to do about it.
_EQUATION = "an equation and no table"
_NO_STATES = "no states or intervals"
_DELAY = "a time-delay link"
_UTILITY_PARENT = "a utility node as a parent"
_REMEDIES = {
    _EQUATION: "choose Table > Equation to Table",
    _NO_STATES: "give states to each discrete node and intervals to each continuous one",
    _DELAY: "choose Network > Expand Time",
    _UTILITY_PARENT: "make that parent a nature node",
}


@dataclass
class ParsedDnet(ParsedNetwork):
    """What a Netica file holds, with all its nodes as they stand in the text."""

    sources: dict[str, NeticaNode] = field(default_factory=dict)


def parse(text: str) -> ParsedDnet:
    """The variables and tables of a DNET file."""
    if "\0" in text:
        raise BnemError(f"this is not text, so it may be Netica's binary .neta. {_SAVE_AS_TEXT}", line=1)
    top = parse_sections(text)
    net = _only_network(top)
    nodes = read_nodes(top, net)
    variables = _variables(nodes)
    _refuse_unreadable(variables, nodes)
    _require_small_tables(variables, nodes)
    names = _variable_names(variables)

    parsed = ParsedDnet(net.name, extras=list(_extras(net, nodes, variables)), sources=nodes)
    declared = set()
    for node in variables.values():
        if names[node.name] in declared:
            continue
        declared.add(names[node.name])
        definition = Definition(names[node.name], [names[parent] for parent in _links(node)], node.own.line)
        if node.kind == "NATURE":
            add_numbers(definition, node, [nodes[parent] for parent in node.parents])
        parsed.definitions.append(definition)
        parsed.nodes.append(_declaration(node, definition))
    return parsed


def _only_network(top: Section) -> Section:
    nets = [section for section in top.sections if section.kind == "bnet" and not section.is_class]
    if not nets:
        raise BnemError("this file has no `bnet`, so it is not a network from Netica.", line=1)
    if len(nets) > 1:
        raise BnemError("this is a second network. Save each in a file of its own.", line=nets[1].line)
    return nets[0]


def _links(node: NeticaNode) -> list[str]:
    """The parents that its distribution depends on. Those of a decision only say what is known when it is made."""
    return node.parents if node.kind == "NATURE" else []


def _variables(nodes: dict[str, NeticaNode]) -> dict[str, NeticaNode]:
    """The nature nodes, the decisions with states, and their parents."""
    parents = set()
    for node in nodes.values():
        if len(_links(node)) >= MAX_TABLE_VARIABLES:
            message = f"{node.name} has {len(node.parents):,} parents; the limit is {MAX_TABLE_VARIABLES - 1}."
            raise BnemError(message, line=node.fields.settings["parents"].line)
        for parent in _links(node):
            if parent not in nodes:
                message = f"{node.name} has the parent {quoted(parent)}, which is not declared."
                raise BnemError(message + suggestion(parent, nodes), line=node.fields.settings["parents"].line)
            parents.add(parent)
    return {name: node for name, node in nodes.items() if name in parents or _is_variable_by_itself(node)}


def _is_variable_by_itself(node: NeticaNode) -> bool:
    if node.kind == "DECISION":
        return bool(node.states)
    # A table of plain numbers that nothing depends on is a utility in all but name.
    only_reports_numbers = node.continuous and not node.states and node.table is not None
    return node.kind == "NATURE" and not only_reports_numbers


def _refuse_unreadable(variables: dict[str, NeticaNode], nodes: dict[str, NeticaNode]) -> None:
    refusals = [
        Refusal(node.name, node.own.line, reason) for node in variables.values() for reason in _objections(node, nodes)
    ]
    remedies = dict.fromkeys(_REMEDIES[refusal.reason] for refusal in refusals)
    refuse_nodes(refusals, f"In Netica, {', and '.join(remedies)}. Then save the network again.")


def _objections(node: NeticaNode, nodes: dict[str, NeticaNode]) -> Iterator[str]:
    if not node.states and node.kind != "UTILITY":
        yield _NO_STATES
    if node.kind != "NATURE":
        return
    if node.fields.word("equation").strip() and node.table is None:
        yield _EQUATION
    if any(delay and real(delay) != 0 for delay in node.fields.words("delays")):
        yield _DELAY
    if any(nodes[parent].kind == "UTILITY" for parent in node.parents):
        yield _UTILITY_PARENT


def _require_small_tables(variables: dict[str, NeticaNode], nodes: dict[str, NeticaNode]) -> None:
    """Check every size before any table is built, since a few words can stand for many cells."""
    total = 0
    for node in variables.values():
        cells = row_count([nodes[parent] for parent in _links(node)]) * len(node.states)
        total += cells
        if cells > MAX_TABLE_CELLS:
            message = f"the table of {node.name} is past the limit of {MAX_TABLE_CELLS:,} cells."
            raise BnemError(f"{message} Use fewer parents or states.", line=node.own.line)
        if total > MAX_MODEL_CELLS:
            raise BnemError(
                f"the tables add up to more than the limit of {MAX_MODEL_CELLS:,} cells.", line=node.own.line
            )


def _variable_names(variables: dict[str, NeticaNode]) -> dict[str, str]:
    """The variable that each node is.

    A fragment of a network has a stand-in for each link that was cut. Netica joins such a link to the node with the
    link's name, so stand-ins whose links have the same name are one variable of that name.
    """
    names = {name: name for name in variables}
    owners = dict(variables)
    for node in variables.values():
        for link, parent in zip(node.fields.words("inputs"), _links(node)):
            stand_in = variables[parent]
            if link and stand_in.kind == "DISCONNECTED":
                owner = owners.setdefault(link, stand_in)
                if owner.kind == "DISCONNECTED" and (owner.states, owner.levels) == (stand_in.states, stand_in.levels):
                    names[parent] = link
    return names


def _declaration(node: NeticaNode, definition: Definition) -> Node:
    declared = Node(
        definition.child,
        node.states[::-1] if node.descending else node.states,
        node.own.line,
        label=node.fields.word("title") or None,
        description=node.fields.word("comment") or None,
        position=_position(node.own),
        bins=node.bins,
        spellings=node.spellings(),
        note_span=Span(node.own.closing_brace, node.own.closing_brace),
    )
    if node.kind != "NATURE":
        declared.kind = "decision"
    elif is_deterministic(node) and definition.entries and definition.experience is None:
        declared.kind = "deterministic"  # one with undefined rows has its other rows fixed one by one
    for section in node.own.sections:
        if section.kind == "user" and NOTE_KEY in section.settings:
            declared.note = section.word(NOTE_KEY)
            # Where Netica has put it among other user fields, a new note goes after it, and so overrides it.
            if len(section.settings) == 1:
                declared.note_span = section.span
    return declared


def _position(section: Section) -> tuple[float, float] | None:
    for visual in section.sections:
        if visual.kind == "visual" and (center := coordinates(visual.words("center"), 2)):
            return center[0], center[1]
    return None


def _extras(net: Section, nodes: dict[str, NeticaNode], variables: dict[str, NeticaNode]) -> Iterator[str]:
    """What the file holds beyond a model."""
    if net.word("comment"):
        yield "the network's comment"
    for name, node in nodes.items():
        if name not in variables:
            yield f"the {node.kind.lower()} node {name}"
            continue
        if node.fields.word("equation"):
            yield f"the equation of {name}"
        if {"evidence", "value", "likelihood"} & node.own.settings.keys():
            yield f"the finding at {name}"
        if "fading" in node.own.settings:
            yield f"the fading of {name}"
        if node.kind == "DECISION" and node.parents:
            yield f"the edges into the decision {name}"

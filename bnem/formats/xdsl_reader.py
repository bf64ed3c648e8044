"""Reading GeNIe's XDSL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from bnem.errors import BnemError, quoted
from bnem.formats.parsed import (
    Definition,
    Entries,
    Node,
    ParsedNetwork,
    Refusal,
    coordinates,
    floats,
    inner_edges,
    interval_states,
    refuse_nodes,
)
from bnem.formats.xdsl_noisy_max import Strengths, as_family, read_strengths
from bnem.formats.xml_tree import Element, parse_xml
from bnem.model.base import MAX_TABLE_CELLS
from bnem.model.sequence import initial, lagged

_LAST_AGRUM_CHECKED = (3, 3)  # the newest version whose order of parents is known
_VARIABLES = ("cpt", "deterministic", "noisymax", "decision", "list")  # a list is a decision in old files
_UTILITIES = ("utility", "mau")
_UNREADABLE = {"equation": "an equation and no table", "noisyadder": "a noisy-adder definition"}


@dataclass
class XdslDefinition(Definition):
    """A definition, with the order of its rows if it is noisy-MAX."""

    strengths: Strengths = field(default_factory=list)


def parse(data: bytes) -> ParsedNetwork:
    """The variables and numbers of an XDSL file."""
    smile = parse_xml(data).one("smile")
    elements = smile.one("nodes").children
    later_steps = [own for dynamic in smile.all("dynamic") for own in dynamic.children if own.tag not in _UTILITIES]
    refuse_nodes(
        list(_refusals(elements, later_steps)), "In GeNIe, change each to a chance node, or unroll the network."
    )
    parsed = ParsedNetwork(smile.attributes.get("id"))
    parsed.extras += [f"the utility node {_id(element)}" for element in elements if element.tag in _UTILITIES]
    elements = [element for element in elements if element.tag in _VARIABLES]
    parsed.dynamic = any(element.attributes.get("dynamic") == "plate" for element in elements)
    parsed.nodes = [_node(element, parsed.dynamic) for element in elements]
    parsed.definitions += _definitions(smile, parsed, elements, later_steps)
    parsed.extras += _other_content(smile, elements)
    nodes = {node.name: node for node in parsed.nodes}
    for genie in _drawings(smile):
        parsed.extras += _read_drawing(genie, nodes)
    return parsed


def _id(element: Element) -> str:
    return element.attributes.get("id", "")


def _refusals(elements: list[Element], later_steps: list[Element]) -> Iterator[Refusal]:
    for element in elements:
        if element.tag in _UTILITIES:
            continue
        if element.tag not in _VARIABLES:
            reason = _UNREADABLE.get(element.tag, f"a definition of the kind {element.tag}")
            yield Refusal(_id(element), element.line, reason)
        elif element.attributes.get("dynamic") in ("anchor", "terminal"):
            yield Refusal(_id(element), element.line, "a place among the initial or terminal conditions")
    for element in later_steps:
        if element.attributes.get("order") != "1":
            yield Refusal(_id(element), element.line, "a parent more than one step back")


def _node(element: Element, dynamic: bool) -> Node:
    node = Node(_id(element), [_id(state) for state in element.all("state")], element.line)
    node.static = dynamic and element.attributes.get("dynamic") != "plate"
    if element.tag == "deterministic":
        node.kind = "deterministic"
    elif element.tag in ("decision", "list"):
        node.kind = "decision"
    _name_numeric_states(node, element)
    node.note_span = element.after_children()
    for own in element.all("property"):
        if _id(own) == "bnem":
            node.note = own.text
            node.note_span = own.span
    return node


def _name_numeric_states(node: Node, element: Element) -> None:
    """States that are intervals or numbers need have no ids."""
    edges = element.words("intervals")
    numbers = interval_states(edges) or element.words("pointvalues")
    if not node.states:
        node.states = numbers
    if numbers and len(numbers) != len(node.states):
        raise BnemError(f"{node.name} has {len(node.states)} states, but numbers for {len(numbers)}.", line=node.line)
    defaults = numbers or [f"State{index}" for index in range(len(node.states))]
    node.states = [state or default for state, default in zip(node.states, defaults)]
    if edges:
        node.bins = inner_edges(edges)
    else:
        node.spellings = {state: [number] for state, number in zip(node.states, numbers)}


def _definitions(
    smile: Element, parsed: ParsedNetwork, elements: list[Element], later_steps: list[Element]
) -> Iterator[Definition]:
    """A node that looks back has two: its own is for the first step, and that under <dynamic> for the others."""
    states = {node.name: node.states for node in parsed.nodes}
    states |= {at(name): own for name, own in states.items() for at in (lagged, initial)}
    in_plate = {node.name for node in parsed.nodes if parsed.dynamic and not node.static}
    later = {}
    for element in later_steps:
        if _id(element) not in in_plate or _id(element) in later or not element.words("parents"):
            message = f"{quoted(_id(element))} must be a node of the plate, listed here once, with its earlier parents."
            raise BnemError(message, line=element.line)
        later[_id(element)] = element
    for element in elements:
        name = _id(element)
        parents = element.words("parents")
        if len(parents) > 1 and _first_parent_fastest(smile):
            parents.reverse()
        if name not in later or element.tag in ("decision", "list"):
            yield _definition(element, name, parents, states)
            continue
        yield _definition(element, initial(name), parents, states)
        yield _definition(later[name], name, [*parents, *map(lagged, later[name].words("parents"))], states)


def _definition(element: Element, child: str, parents: list[str], states: dict[str, list[str]]) -> Definition:
    definition = XdslDefinition(child, parents, element.line, span=element.after_children())
    if element.tag == "noisymax":
        _read_noisy_max(definition, element, states)
        return definition
    for table in element.all("probabilities"):
        definition.entries.append(Entries(floats(table.text.split(), table.line), table.line, span=table.inner))
    definition.entries += [_certain(outcomes, states[child]) for outcomes in element.all("resultingstates")]
    return definition


def _read_noisy_max(definition: XdslDefinition, element: Element, states: dict[str, list[str]]) -> None:
    child = definition.child
    for name in (child, *definition.parents):
        if not states.get(name):
            raise BnemError(f"{child} needs the states of {quoted(name)}, which are not declared.", line=element.line)
    sizes = {parent: len(states[parent]) for parent in definition.parents}
    definition.family = "noisy-max"
    definition.strengths = read_strengths(element.words("strengths"), sizes, child, element.line)
    absent = {parent: states[parent][order[-1]] for parent, order in zip(sizes, definition.strengths)}
    definition.absent = {child: states[child][-1]} | absent
    numbers = element.one("parameters")
    values = floats(numbers.text.split(), numbers.line)
    rows = as_family(values, definition.strengths, len(states[child]), child, numbers.line)
    definition.entries.append(Entries(rows.ravel().tolist(), numbers.line, span=numbers.inner))


def _certain(element: Element, states: list[str]) -> Entries:
    """The table of a deterministic node, whose element lists the one outcome of each row, by id or by number."""
    outcomes = element.text.split()
    if len(outcomes) * len(states) > MAX_TABLE_CELLS:
        raise BnemError(f"this table is past the limit of {MAX_TABLE_CELLS:,} cells.", line=element.line)
    named = {str(index): state for index, state in enumerate(states)} | {state: state for state in states}
    if unknown := set(outcomes) - set(named):
        raise BnemError(f"the result {quoted(min(unknown))} is not one of the node's states.", line=element.line)
    return Entries([float(state == named[outcome]) for outcome in outcomes for state in states], element.line)


def _drawings(smile: Element) -> list[Element]:
    return [genie for extensions in smile.all("extensions") for genie in extensions.all("genie")]


def _first_parent_fastest(smile: Element) -> bool:
    """Whether the first parent varies fastest, as in the files that aGrUM signs. GeNIe and pgmpy vary the last."""
    for genie in _drawings(smile):
        signature = re.match(r"aGrUM ([0-9]{1,4})\.([0-9]{1,4})", genie.attributes.get("app", ""))
        if not signature:
            continue
        version = (int(signature[1]), int(signature[2]))
        if version > _LAST_AGRUM_CHECKED:
            message = f"{signature[0]} may order a table's parents either way. Save it as .bifxml."
            raise BnemError(message, line=genie.line)
        return True
    return False


def _other_content(smile: Element, elements: list[Element]) -> Iterator[str]:
    if smile.all("cases"):
        yield "the saved cases"
    if smile.all("observationcost"):
        yield "the costs of observation"
    if any(_id(own) != "bnem" for element in elements for own in element.all("property")):
        yield "the nodes' properties"
    colours = {
        interior.attributes.get("color")
        for genie in _drawings(smile)
        for node in genie.all("node")
        for interior in node.all("interior")
    }
    if len(colours) > 1:
        yield "the colours"


def _read_drawing(drawing: Element, nodes: dict[str, Node]) -> Iterator[str]:
    """Give the nodes their labels, descriptions and positions, and yield what else the network or submodel has."""
    for element in drawing.children:
        if element.tag == "node" and _id(element) in nodes:
            node = nodes[_id(element)]
            node.label = " ".join(name.text for name in element.all("name"))
            node.description = " ".join(comment.text for comment in element.all("comment")).replace("\\n", "\n")
            if box := coordinates(element.words("position"), 4):
                left, top, right, bottom = box
                node.position = ((left + right) / 2, (top + bottom) / 2)
        elif element.tag == "submodel":
            yield f"the submodel {_id(element)}"
            yield from _read_drawing(element, nodes)
        elif element.tag in ("textbox", "arccomment") or (element.tag == "comment" and element.text):
            yield "the comments and text boxes"

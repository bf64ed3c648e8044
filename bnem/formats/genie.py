"""GeNIe's XDSL.

A noisy-MAX node is laid out thus. `strengths` lists each parent's states, by number, in the order of their rows, with
the absent one last. `parameters` has those rows, parent by parent, and then the leak. The node's own absent state is
its last.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, Problem, counted, quoted
from bnem.families.base import Family
from bnem.families.noisy_max import NoisyMax
from bnem.formats.notes import NOTE_KEY
from bnem.formats.parsed import (
    Definition,
    Entries,
    Node,
    ParsedNetwork,
    coordinates,
    inner_edges,
    interval_states,
    refuse_nodes,
    unreadable,
)
from bnem.formats.spelling import Edit, identifier, numbers_text, outcomes, positions
from bnem.formats.vendor import Format
from bnem.formats.xml_tree import SPAN_ENCODING, Element, parse_xml, renumbered_element, xml_text
from bnem.limits import MAX_TABLE_CELLS
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import initial, lagged
from bnem.variable import Variable

_LAST_AGRUM_CHECKED = (3, 3)  # the newest version whose order of parents is known
_VARIABLES = ("cpt", "deterministic", "noisymax", "decision", "list")  # a list is a decision in early versions' files
_UTILITIES = ("utility", "mau", "maux")
_UNREADABLE = {"equation": "an equation and no table", "noisyadder": "a noisy-adder definition"}

_Strengths = list[list[int]]  # for each parent
_IDLE = -1  # in place of a row of the family: that of an absent state, which causes nothing

_HALF_WIDTH = 50  # of a node, in pixels
_HALF_HEIGHT = 25
_PLATE_MARGIN = 140  # room for GeNIe's panels of initial and terminal conditions
_STEPS_SHOWN = 10


@dataclass
class _XdslDefinition(Definition):
    """A definition, with the order of its rows if it is noisy-MAX."""

    strengths: _Strengths = field(default_factory=list)


def parse(data: bytes) -> ParsedNetwork:
    """The variables and parameters of an XDSL file."""
    smile = parse_xml(data).one("smile")
    elements = smile.one("nodes").children
    later_steps = [own for dynamic in smile.all("dynamic") for own in dynamic.children if own.tag not in _UTILITIES]
    refuse_nodes(
        list(_unreadable_nodes(elements, later_steps)), "In GeNIe, change each to a chance node, or unroll the network."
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


def _unreadable_nodes(elements: list[Element], later_steps: list[Element]) -> Iterator[Problem]:
    for element in elements:
        if element.tag in _UTILITIES:
            continue
        if element.tag not in _VARIABLES:
            reason = _UNREADABLE.get(element.tag, f"a definition of the kind {element.tag}")
            yield unreadable(_id(element), element.line, reason)
        elif element.attributes.get("dynamic") in ("anchor", "terminal"):
            yield unreadable(_id(element), element.line, "a place among the initial or terminal conditions")
    for element in later_steps:
        if element.attributes.get("order") != "1":
            yield unreadable(_id(element), element.line, "a parent more than one step back")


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
        if _id(own) == NOTE_KEY:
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
    definition = _XdslDefinition(child, parents, element.line, span=element.after_children())
    if element.tag == "noisymax":
        _read_noisy_max(definition, element, states)
        return definition
    definition.entries += [table.entries() for table in element.all("probabilities")]
    definition.entries += [_certain(outcomes, states[child]) for outcomes in element.all("resultingstates")]
    return definition


def _read_noisy_max(definition: _XdslDefinition, element: Element, states: dict[str, list[str]]) -> None:
    child = definition.child
    for name in (child, *definition.parents):
        if not states.get(name):
            raise BnemError(f"{child} needs the states of {quoted(name)}, which are not declared.", line=element.line)
    sizes = {parent: len(states[parent]) for parent in definition.parents}
    definition.family = "noisy-max"
    definition.strengths = _read_strengths(element.words("strengths"), sizes, child, element.line)
    absent = {parent: states[parent][order[-1]] for parent, order in zip(sizes, definition.strengths)}
    definition.absent = {child: states[child][-1]} | absent
    entries = element.one("parameters").entries()
    rows = _as_family(entries.values, definition.strengths, len(states[child]), child, entries.line)
    definition.entries.append(replace(entries, values=rows.ravel().tolist()))


def _read_strengths(words: Sequence[str], sizes: Mapping[str, int], child: str, line: int) -> _Strengths:
    """The words of <strengths>, by parent. `sizes` has each parent's number of states.

    A file may leave the element out, and the states are then in their own order.
    """
    if not words:
        return [list(range(size)) for size in sizes.values()]
    if len(words) != sum(sizes.values()):
        raise BnemError(f"{child} needs {counted(sum(sizes.values()), 'strength')}, but has {len(words):,}.", line=line)
    remaining = iter(words)
    strengths = []
    for parent, size in sizes.items():
        own = [next(remaining) for _ in range(size)]
        if set(own) != set(map(str, range(size))):
            raise BnemError(f"the strengths of {child} must list each state of {parent} once, from 0.", line=line)
        strengths.append(list(map(int, own)))
    return strengths


def _family_rows(strengths: _Strengths) -> list[int]:
    """For each of the file's rows, that of the family, which has the leak first and then the causes in order."""
    rows: list[int] = []
    first = 1
    for *causes, absent in strengths:
        rows += [first + state - (state > absent) for state in causes]
        rows.append(_IDLE)
        first += len(causes)
    return [*rows, 0]


def _as_family(values: list[float], strengths: _Strengths, states: int, child: str, line: int) -> Floats:
    """The family's rows, from the file's values."""
    order = np.array(_family_rows(strengths))
    if len(values) != len(order) * states:
        raise BnemError(f"{child} needs {counted(len(order) * states, 'number')}, but has {len(values):,}.", line=line)
    rows = np.reshape(values, (len(order), states))
    if rows[order == _IDLE, :-1].any():
        raise BnemError(f"a parent of {child} acts in the state that its strengths list last, as absent.", line=line)
    return rows[order != _IDLE][np.argsort(order[order != _IDLE])]


def _as_parameters(rows: Floats, strengths: _Strengths) -> Floats:
    """The rows of <parameters>, from the family's."""
    idle = np.zeros(rows.shape[1])
    idle[-1] = 1
    return np.vstack([rows, idle])[_family_rows(strengths)]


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
    if any(_id(own) != NOTE_KEY for element in elements for own in element.all("property")):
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


def write(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    """The text of a new XDSL file."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<smile version="1.0" id="{network.name}" numsamples="10000">\n<nodes>\n'
    # GeNIe needs a parent before its children.
    variables = [network.variables[name] for name in network.parents_first() if name in notes]
    for variable in variables:
        yield from _node_text(network, variable, notes[variable.name])
    yield "</nodes>\n"
    if network.sequence is not None:
        yield f'<dynamic numslices="{_STEPS_SHOWN}">\n'
        for variable in variables:
            if variable.previous:
                tag, elements = _definition_text(network, variable.name)
                parents = f"  <parents>{' '.join(variable.previous)}</parents>\n"
                yield f'<{tag} id="{variable.name}" order="1">\n{parents}{elements}</{tag}>\n'
        yield "</dynamic>\n"
    yield f'<extensions>\n<genie version="1.0" name="{network.name}">\n'
    yield from _drawing_text(network, variables)
    yield "</genie>\n</extensions>\n</smile>\n"


def _node_text(network: BayesianNetwork, variable: Variable, note: str) -> Iterator[str]:
    first_step = initial(variable.name) if variable.previous else variable.name
    tag, elements = _definition_text(network, first_step)
    plate = ' dynamic="plate"' if network.sequence is not None and not variable.static else ""
    yield f'<{tag} id="{variable.name}"{plate}>\n'
    yield "".join(f'  <state id="{state}" />\n' for state in variable.states)
    if parents := network.variables[first_step].parents:
        yield f"  <parents>{' '.join(parents)}</parents>\n"
    yield elements
    if note:
        yield f"  {note_text(note)}\n"
    yield f"</{tag}>\n"


def _definition_text(network: BayesianNetwork, name: str) -> tuple[str, str]:
    """The tag of a variable's kind of node, and the elements that hold its parameters."""
    variable = network.variables[name]
    family = network.family(name)
    if variable.covariate:
        return "decision", ""
    if isinstance(family, NoisyMax):
        strengths = []
        for parent in variable.parents:
            absent = family.absent_state(network.variables[parent])
            strengths.append([*(at for at in range(network.cells([parent])) if at != absent), absent])
        listed = " ".join(str(state) for own in strengths for state in own)
        parameters = f"  <parameters>{numbers_text(_as_parameters(family.rows, strengths))}</parameters>\n"
        return "noisymax", f"  <strengths>{listed}</strengths>\n{parameters}" if listed else parameters
    if certain := outcomes(network, name):
        results = " ".join(variable.states[state] for state in certain)
        return "deterministic", f"  <resultingstates>{results}</resultingstates>\n"
    return "cpt", f"  <probabilities>{numbers_text(family.parameters())}</probabilities>\n"


def _drawing_text(network: BayesianNetwork, variables: list[Variable]) -> Iterator[str]:
    centres = positions(network)
    if network.sequence is not None:
        right, bottom = (round(max(axis)) + _PLATE_MARGIN for axis in zip(*centres.values()))
        yield f'<plate leftwidth="10" rightwidth="10">0 0 {right} {bottom}</plate>\n'
    for variable in variables:
        x, y = centres[variable.name]
        left, top = round(x - _HALF_WIDTH), round(y - _HALF_HEIGHT)
        comment = xml_text(variable.description or "").replace("\n", "\\n")
        yield (
            f'<node id="{variable.name}"><name>{xml_text(variable.label or variable.name)}</name>'
            '<interior color="e5f6f7" /><outline color="000080" /><font color="000000" name="Arial" size="8" />'
            f"<position>{left} {top} {round(2 * x) - left} {round(2 * y) - top}</position>"
        )
        yield f"<comment>{comment}</comment></node>\n" if comment else "</node>\n"


def note_text(note: str) -> str:
    """The property that holds a node's note."""
    return f'<property id="{NOTE_KEY}">{note}</property>'


def edits(text: str, parsed: ParsedNetwork, families: Mapping[str, Family]) -> Iterator[Edit]:
    """The edits that put new parameters in a file. Tables that it omits are added."""
    for definition in parsed.definitions:
        assert isinstance(definition, _XdslDefinition)
        family = families.get(definition.child)
        if family is None:
            continue
        numbers = (
            _as_parameters(family.rows, definition.strengths) if isinstance(family, NoisyMax) else family.parameters()
        )
        if definition.entries:
            yield from renumbered_element(text, definition.entries[0].span, numbers)
        else:
            yield Edit(definition.span, f"<probabilities>{numbers_text(numbers)}</probabilities>")


XDSL = Format(
    name="xdsl",
    holds=frozenset({"label", "description", "covariate", "deterministic", "noisy-max", "sequence"}),
    parse=parse,
    write=write,
    edits=edits,
    note_text=note_text,
    spell_name=identifier,
    spell_state=identifier,
    span_encoding=SPAN_ENCODING,
)

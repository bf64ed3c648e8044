"""Reading a Netica file: which nodes are variables and which are refused, and their tables and experience."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, counted, quoted, suggestion
from bnem.families.rows import first_bad_row
from bnem.formats.netica.nodes import NeticaNode, flipped, read_nodes, real
from bnem.formats.netica.syntax import Section, Setting, parse_sections
from bnem.formats.notes import NOTE_KEY
from bnem.formats.parsed import Definition, Entries, Node, ParsedNetwork, Span, position_of, refuse_nodes, unreadable
from bnem.formats.tokens import decoded
from bnem.limits import MAX_MODEL_CELLS, MAX_PSEUDO_COUNT, MAX_TABLE_CELLS, MAX_TABLE_VARIABLES

_UNDEFINED = ("*", "@undef", "@imposs")  # the last marks states of the parents that are said never to occur
_NOT_TO_LEARN = -1.0  # as a row's experience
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


def parse(data: bytes) -> ParsedDnet:
    """The variables and tables of a DNET file."""
    if b"\0" in data:
        raise BnemError(f"this is not text, so it may be Netica's binary .neta. {_SAVE_AS_TEXT}", line=1)
    top = parse_sections(decoded(data))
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
            _add_table(definition, node, [nodes[parent] for parent in node.parents])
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
    problems = [
        unreadable(node.name, node.own.line, reason)
        for node in variables.values()
        for reason in _objections(node, nodes)
    ]
    remedies = dict.fromkeys(_REMEDIES[problem.message] for problem in problems)
    refuse_nodes(problems, f"In Netica, {', and '.join(remedies)}. Then save the network again.")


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
        cells = _row_count([nodes[parent] for parent in _links(node)]) * len(node.states)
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
        note_span=Span.at(node.own.closing_brace),
    )
    if node.kind != "NATURE":
        declared.kind = "decision"
    elif _is_deterministic(node) and definition.entries and definition.experience is None:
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
        if visual.kind == "visual" and (center := position_of(visual.words("center"))):
            return center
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


def _add_table(definition: Definition, node: NeticaNode, parents: Sequence[NeticaNode]) -> None:
    """Give a node's definition the table and the experience that the file has for it."""
    if node.table is None:
        return
    read = _certain_rows if node.table.key.lower() == "functable" else _probabilities
    p = flipped(read(node, node.table, _row_count(parents)), [*parents, node])
    undefined = np.isnan(p).any(axis=1)
    if undefined.all():
        return
    p[undefined] = math.nan
    definition.entries.append(Entries(p.ravel().tolist(), _line_of_bad_row(node.table, p, [*parents, node])))
    if _is_deterministic(node):
        if undefined.any():
            definition.experience = Entries(np.where(undefined, math.nan, _NOT_TO_LEARN).tolist(), node.table.line)
    elif node.fields.words("numcases"):
        setting = node.fields.settings["numcases"]
        n = flipped(_experience(node, setting, len(p)), parents)
        definition.experience = Entries(np.where(undefined, math.nan, n).tolist(), setting.line)


def _is_deterministic(node: NeticaNode) -> bool:
    """Whether its table is a function of its parents, or stands for one."""
    if node.table is None:
        return False
    return node.table.key.lower() == "functable" or node.fields.word("chance").upper() == "DETERMIN"


def _row_count(parents: Sequence[NeticaNode]) -> int:
    return math.prod(len(parent.states) for parent in parents)


def _line_of_bad_row(table: Setting, p: Floats, scope: Sequence[NeticaNode]) -> int:
    """The line of the first row that is no distribution, if it can be told. Otherwise that of the table."""
    defined = np.flatnonzero(~np.isnan(p[:, 0]))
    bad = first_bad_row(p[defined])
    if bad is None or len(table.items) != p.size:
        return table.line
    items = flipped(np.arange(p.size, dtype=float).reshape(p.shape), scope)
    return table.line_of(int(items[defined[bad.row]].min()))


def _probabilities(node: NeticaNode, probs: Setting, rows: int) -> Floats:
    """[row, state], from `probs`. One word may stand for a whole row: a state that is certain, or an undefined."""
    states = len(node.states)
    words = probs.words
    word_for_each_cell = len(words) == rows * states
    if len(words) == 1 and words[0] in _UNDEFINED:
        return np.full((rows, states), math.nan)
    values: list[float] = []
    for item, word in enumerate(words):
        starts_a_row = len(values) % states == 0
        if (number := real(word)) is not None:
            values.append(number)
        elif word in _UNDEFINED:
            values += [math.nan] * (states if starts_a_row and not word_for_each_cell else 1)
        elif starts_a_row and (certain := node.named_state(word)) is not None:
            values += [float(state == certain) for state in range(states)]
        else:
            message = f"the table of {node.name} holds {quoted(word)}, which is not a number."
            raise BnemError(message, line=probs.line_of(item))
        if len(values) > rows * states:
            break  # a word may stand for many cells
    if len(values) != rows * states:
        message = f"{node.name} needs {counted(rows * states, 'number')} here, but has {len(words):,}."
        raise BnemError(message, line=probs.line)
    return np.array(values).reshape(rows, states)


def _certain_rows(node: NeticaNode, functable: Setting, rows: int) -> Floats:
    """[row, state], from a `functable`, which gives the state or the number that each row results in."""
    if len(functable.items) != rows:
        message = f"{node.name} needs {counted(rows, 'result')} here, but has {len(functable.items):,}."
        raise BnemError(message, line=functable.line)
    p = np.zeros((rows, len(node.states)))
    for row, word in enumerate(functable.words):
        if word in _UNDEFINED:
            p[row] = math.nan
            continue
        number = real(word)
        is_a_value = number is not None and bool(node.levels)
        state = None if is_a_value else node.named_state(word)
        if state is None and number is not None:
            state = node.state_of(number)
        if state is None:
            message = f"the result {quoted(word)} is in none of the states of {node.name}."
            raise BnemError(message, line=functable.line_of(row))
        p[row, state] = 1
    return p


def _experience(node: NeticaNode, numcases: Setting, rows: int) -> Floats:
    """[row]: the cases behind it, or NaN. A single number holds for every row."""
    if len(numcases.items) not in (1, rows):
        message = f"`numcases` of {node.name} needs {counted(rows, 'number')}, but has {len(numcases.items):,}."
        raise BnemError(message, line=numcases.line)
    values = []
    for item, word in enumerate(numcases.words):
        number = math.nan if word in _UNDEFINED else real(word)
        if number is None or number < 0 or number > MAX_PSEUDO_COUNT:
            message = f"`numcases` of {node.name} holds {quoted(word)}, which is not a number of cases."
            raise BnemError(message, line=numcases.line_of(item))
        values.append(number)
    return np.resize(values, rows)

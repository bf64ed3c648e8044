"""Reading a Hugin file: what its blocks mean."""

import re
from collections.abc import Iterator

import numpy as np

from bnem.errors import BnemError, Notice, Problem, listing
from bnem.families.rows import SUM_TOLERANCE
from bnem.formats.hugin.syntax import NetBlock, NetFile, read_blocks, read_normals, undisguised
from bnem.formats.notes import NOTE_KEY
from bnem.formats.parsed import (
    Definition,
    Entries,
    Node,
    ParsedNetwork,
    floats,
    inner_edges,
    interval_states,
    position_of,
    refuse_nodes,
    unreadable,
)
from bnem.formats.tokens import QUOTED, decoded, unquoted


def parse(data: bytes) -> ParsedNetwork:
    """The variables and parameters of a .net or .oobn file."""
    text = decoded(data)
    file = read_blocks(text)
    ignored = {block.names[0]: block.keywords[-1] for block in file.nodes if _is_only_calculated(block)}
    potentials = [block for block in file.potentials if block.names[0] not in ignored]
    advice = "In Hugin, save the network as a flat .net file, with the tables generated."
    refuse_nodes(list(_unreadable_nodes(file, potentials)), advice)
    if len(file.class_lines) > 1:
        raise BnemError("a second class starts here. Keep one in a file.", line=file.class_lines[1])
    name = file.name if file.class_lines else " ".join(_words(file, "name"))
    parsed = ParsedNetwork(name, end=file.end)
    parsed.extras += [f"the {kind} node {name}" for name, kind in ignored.items()]
    if any(_words(file, "HR_Desc")):
        parsed.extras.append("the network's description")
    parsed.nodes = [_node(text, block) for block in file.nodes if block.names[0] not in ignored]
    nodes = {node.name: node for node in parsed.nodes}
    parsed.notices += _give_clones_their_states(file, nodes)
    for block in potentials:
        # A function's value may enter an equation, but the table has no axis for it.
        parents = [parent for parent in block.names[1:] if ignored.get(parent) != "function"]
        parsed.definitions.append(_definition(text, block, parents, nodes))
        node = nodes.get(block.names[0])
        if node is not None and node.kind == "chance" and _has_equation(block):
            node.kind = "deterministic"  # Hugin would put the equation's table back in place of a learned one
            parsed.extras.append(f"the equation of {node.name}")
    return parsed


def _words(file: NetFile, key: str) -> list[str]:
    return file.attributes[key].words if key in file.attributes else []


def _is_only_calculated(block: NetBlock) -> bool:
    """Whether a node is a utility, or a function that has no states."""
    return block.keywords[-1] in ("utility", "function") and block.keywords != ["discrete", "function"]


def _has_equation(potential: NetBlock) -> bool:
    return bool(potential.words("model_data"))


def _unreadable_nodes(file: NetFile, potentials: list[NetBlock]) -> Iterator[Problem]:
    for block in file.nodes:
        if "instance" in block.keywords:
            yield unreadable(block.names[0], block.line, "an instance of another class")
    decisions = {block.names[0] for block in file.nodes if "decision" in block.keywords}
    for block in potentials:
        if _has_equation(block) and not block.words("data") and block.names[0] not in decisions:
            yield unreadable(block.names[0], block.line, "an equation in `model_data` and no table")


def _node(text: str, block: NetBlock) -> Node:
    node = Node(block.names[0], [], block.line, note_span=block.end)
    if "continuous" in block.keywords:
        node.kind = "continuous"
    else:
        node.kind = "decision" if "decision" in block.keywords else "chance"
        _read_states(node, block)
    node.label = _free_text(text, block, "label")
    node.description = _free_text(text, block, "HR_Desc")
    node.position = position_of(block.words("position"))
    if NOTE_KEY in block.attributes:
        node.note = "".join(block.words(NOTE_KEY))
        node.note_span = block.attributes[NOTE_KEY].whole
    return node


def _free_text(text: str, block: NetBlock, key: str) -> str | None:
    """A label or a description, which has more escapes than a state."""
    if key not in block.attributes:
        return None
    start, end = block.attributes[key].value
    return undisguised("".join(unquoted(part, "nrt") for part in re.findall(QUOTED, text[start:end], re.DOTALL)))


def _read_states(node: Node, block: NetBlock) -> None:
    """Numbered, interval and boolean nodes may leave their states' labels empty, or out."""
    labels = block.words("states")
    values = block.words("state_values")
    subtype = "".join(block.words("subtype"))
    if subtype == "boolean":
        defaults = ["false", "true"]
    elif (labels and len(values) == len(labels) + 1) or (subtype == "interval" and not labels):
        defaults = interval_states(values)
        node.bins = inner_edges(values) if values else ()
    else:
        defaults = values
    if labels and len(defaults) != len(labels):
        defaults = [str(index) for index in range(len(labels))]
    node.states = [label or default for label, default in zip(labels, defaults)] or defaults
    if subtype == "number" and defaults == values:
        node.spellings = {state: [value] for state, value in zip(node.states, values)}


def _give_clones_their_states(file: NetFile, nodes: dict[str, Node]) -> Iterator[Notice]:
    """A temporal clone is its master one step earlier, and has a table of its own."""
    clones = [block for block in file.nodes if "temporal" in block.keywords and block.names[0] in nodes]
    for block in clones:
        clone = nodes[block.names[0]]
        master = nodes.get(block.names[-1])
        if master is None or (master is clone and not clone.states and clone.kind != "continuous"):
            raise BnemError(f"the temporal clone {clone.name} names no node that it is a clone of.", line=block.line)
        clone.states = clone.states or master.states
        clone.bins = clone.bins or master.bins
        clone.kind = master.kind
    if clones:
        names = listing(block.names[0] for block in clones)
        message = f"this is read as two steps, in which each temporal clone is a variable of its own: {names}."
        yield Notice("lost", message, advice="To learn from whole sequences, use `sequence` and `previous` in YAML.")


def _definition(text: str, block: NetBlock, parents: list[str], nodes: dict[str, Node]) -> Definition:
    definition = Definition(block.names[0], parents, block.line, span=block.end)
    node = nodes.get(definition.child)
    if node is None or node.kind == "decision":
        return definition
    if data := block.attributes.get("data"):
        if node.kind == "continuous":
            definition.family = "gaussian"
            continuous = [parent for parent in parents if parent in nodes and nodes[parent].kind == "continuous"]
            values = read_normals(text, data.value, continuous, data.line)
        else:
            values = _as_probabilities(floats(data.words, data.line), len(node.states))
        definition.entries.append(Entries(values, data.line, span=data.value))
    if experience := block.attributes.get("experience"):
        counts = floats(experience.words, experience.line)
        definition.experience = Entries(counts, experience.line, span=experience.value)
    return definition


def _as_probabilities(values: list[float], states: int) -> list[float]:
    """Hugin scales each row to sum to 1. That is done here where it is plainly meant: for counts, and equal weights."""
    if not states or len(values) % states:
        return values
    rows = np.reshape(values, (-1, states))
    with np.errstate(all="ignore"):
        sums = rows.sum(axis=1, keepdims=True)
        weights = (rows == rows.round()).all(axis=1) | (rows == rows[:, :1]).all(axis=1)
        scaled = weights & (rows >= 0).all(axis=1) & np.isfinite(sums[:, 0]) & (np.abs(sums[:, 0] - 1) > SUM_TOLERANCE)
        rows[scaled] /= sums[scaled]  # a row of zeros becomes undefined
    return list(rows.ravel().tolist())

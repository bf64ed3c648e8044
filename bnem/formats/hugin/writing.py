"""Writing a Hugin file, afresh or by editing one."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.families.base import Family
from bnem.families.gaussian import Gaussian
from bnem.families.table import Table
from bnem.formats.hugin.syntax import COMMENT, NODE_KINDS, disguised, normal_spans, normal_text
from bnem.formats.notes import NOTE_KEY
from bnem.formats.parsed import Definition, Node, ParsedNetwork
from bnem.formats.spelling import Edit, identifier, nested, numbers_text, renumbered
from bnem.formats.tokens import in_quotes, word_or_quoted
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable

_KEYWORDS = ("net", "potential", "class", "data", "states", *NODE_KINDS)


def write_net(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    """The text of a new .net file."""
    yield f'net\n{{\n    name = "{network.name}";\n}}\n'
    yield from _nodes_and_potentials(network, notes)


def write_class(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    """The text of a new .oobn file."""
    yield f"class {network.name}\n{{\ninputs = ();\noutputs = ();\n"
    yield from _nodes_and_potentials(network, notes)
    yield "}\n"


def _nodes_and_potentials(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    for name, variable in network.variables.items():
        yield from _node(variable, notes[name])
    for name in network.lowered:
        shape = network.shape(network.discrete_parents(name))
        names = " ".join([name, "|", *network.variables[name].parents])
        names = re.sub(r"node (?=\w)", "node\n    ", names)  # pgmpy would take `lymph_node Age` for a node called Age
        yield f"potential ({names})\n{{\n"
        yield _data(network.family(name), shape, network.continuous_parents(name))
        if (counts := _experience(network.family(name))) is not None:
            yield f"    experience = {_nested([numbers_text(count) for count in counts], shape)};\n"
        yield "}\n"


def _node(variable: Variable, note: str) -> Iterator[str]:
    if variable.continuous:
        yield f"continuous node {variable.name}\n{{\n"
    else:
        yield f"{'decision' if variable.covariate else 'node'} {variable.name}\n{{\n"
        yield f"    states = ({' '.join(map(_in_quotes, variable.states))});\n"
    if variable.label:
        yield f"    label = {_in_quotes(disguised(variable.label))};\n"
    if variable.position is not None:
        yield f"    position = ({round(variable.position[0])} {round(variable.position[1])});\n"
    if variable.description:
        yield f"    HR_Desc = {_in_quotes(disguised(variable.description))};\n"
    if note:
        yield f"    {note_text(note)}\n"
    yield "}\n"


def _in_quotes(text: str) -> str:
    return in_quotes(text.replace("\0", " "), "nr")


def _data(family: Family, shape: Sequence[int], continuous_parents: Sequence[str]) -> str:
    """The attribute `data`. `shape` is that of the discrete parents."""
    if isinstance(family, Gaussian):
        rows = [normal_text(row, continuous_parents) for row in family.rows]
    else:
        assert isinstance(family, Table)
        rows = [f"({numbers_text(row)})" for row in family.p]
    return f"    data = {_nested(rows, shape)};\n"


def _nested(rows: list[str], shape: Sequence[int]) -> str:
    """The rows, with one level of brackets for each parent."""
    return nested(rows, shape, "\n        ")[0]


def _experience(family: Family) -> Floats | None:
    """The cases behind each row, if they are known."""
    assert isinstance(family, Table | Gaussian)
    return None if family.n is None or np.isnan(family.n).any() else family.n


def note_text(note: str) -> str:
    """The attribute that holds a node's note."""
    return f'{NOTE_KEY} = "{note}";'


def spell_name(text: str) -> str:
    """A variable's name as NET can hold it."""
    return identifier(text, _KEYWORDS)


def spell_state(text: str) -> str:
    """A state as NET can hold it."""
    # The language allows any text in quotes, but pgmpy reads only these characters.
    return text if re.fullmatch(r"[A-Za-z0-9_]+", text) and text not in _KEYWORDS else spell_name(text)


def edits(text: str, parsed: ParsedNetwork, families: Mapping[str, Family]) -> Iterator[Edit]:
    """The edits that put new parameters and experience in a file. Tables that it omits are added."""
    nodes = {node.name: node for node in parsed.nodes}
    definitions = {definition.child: definition for definition in parsed.definitions}
    for name, family in families.items():
        if name in definitions:
            parents = [nodes[parent] for parent in definitions[name].parents]
            yield from _edits_of_potential(text, definitions[name], parents, family)
        else:
            yield Edit(parsed.end, f"\npotential ({word_or_quoted(name)})\n{{\n{_data(family, [], [])}}}\n")


def _edits_of_potential(text: str, definition: Definition, parents: list[Node], family: Family) -> Iterator[Edit]:
    continuous = [parent.name for parent in parents if parent.kind == "continuous"]
    if not definition.entries:
        yield Edit(
            definition.span, _data(family, [len(parent.states) for parent in parents if parent.states], continuous)
        )
    elif isinstance(family, Gaussian):
        for span, row in zip(normal_spans(text, definition.entries[0].span), family.rows, strict=True):
            yield Edit(span, normal_text(row, continuous))
    else:
        yield from renumbered(text, definition.entries[0].span, family.parameters(), COMMENT)
    counts = _experience(family)
    if definition.experience and counts is not None:
        saved = np.array(definition.experience.values)
        if len(saved) == len(counts):
            yield from renumbered(text, definition.experience.span, np.where(saved < 0, saved, counts), COMMENT)
        else:
            yield Edit(definition.experience.span, f"({numbers_text(counts)})")

"""A new Netica file."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.formats.export import identifier, number_text, outcomes, positions
from bnem.formats.netica_reading import NOTE_KEY
from bnem.formats.netica_syntax import in_quotes
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable

MAX_NAME_LENGTH = 30  # Netica's limit
_KEPT_AT_THE_END = 9  # of a longer name, since that is where similar names tend to differ


def spell_name(text: str) -> str:
    """A name as Netica can hold it. A long one loses its middle."""
    word = identifier(text)
    if len(word) <= MAX_NAME_LENGTH:
        return word
    return f"{word[: MAX_NAME_LENGTH - _KEPT_AT_THE_END - 1]}_{word[-_KEPT_AT_THE_END:]}"


spell_state = spell_name


def note_text(note: str) -> str:
    """The statement that holds a note, as a user field, which Netica keeps when it saves the file."""
    return f"user U1 {{{NOTE_KEY} = {in_quotes(note)};}};"


def write(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    """The text of a DNET file, for a network whose names are already spelled for it."""
    yield f"// ~->[DNET-1]->~\n\nbnet {network.name} {{\n"
    yield "\nvisual V1 {\n\tdefdispform = BELIEFBARS;\n\tnodelabeling = TITLE;\n\t};\n"
    centers = positions(network)
    for name, variable in network.variables.items():
        yield f"\nnode {name} {{\n"
        for key, value in _fields(network, variable).items():
            yield f"\t{key} = {value};\n"
        if notes[name]:
            yield f"\t{note_text(notes[name])}\n"
        x, y = centers[name]
        yield f"\tvisual V1 {{\n\t\tcenter = ({round(x)}, {round(y)});\n\t\t}};\n\t}};\n"
    yield "};\n"


def _fields(network: BayesianNetwork, variable: Variable) -> dict[str, str]:
    """A node's fields, in an order that Netica accepts: the states and the parents before the table."""
    fields = {
        "kind": "DECISION" if variable.covariate else "NATURE",
        "discrete": "FALSE" if variable.bins else "TRUE",
        "states": _listed(variable.states),
    }
    real_states = tuple(variable.values.get(state, (state,))[0] for state in variable.states)
    if real_states != variable.states:
        fields["statetitles"] = _listed(map(in_quotes, real_states))
    if variable.bins:
        fields["levels"] = _listed(["-INFINITY", *map(number_text, variable.bins), "INFINITY"])
    fields["parents"] = _listed(variable.parents)
    if variable.name in network.tables:
        fields |= _table_fields(network, variable)
    if variable.label:
        fields["title"] = in_quotes(variable.label)
    if variable.description:
        fields["comment"] = in_quotes(variable.description)
    return fields


def _table_fields(network: BayesianNetwork, variable: Variable) -> dict[str, str]:
    parents = network.shape(variable.parents)
    results = outcomes(network, variable.name)
    if results is not None:
        words = [f"#{state}" if variable.bins else variable.states[state] for state in results]
        return {"chance": "DETERMIN", "functable": nested(words, parents or (1,))}
    table = network.tables[variable.name]
    fields = {"chance": "CHANCE", "probs": nested(cell_words(table.p), (*parents, len(variable.states)))}
    if not np.isnan(table.n).all():
        fields["numcases"] = nested(cell_words(table.n), parents)
    return fields


def cell_words(values: Floats) -> list[str]:
    """Numbers as a table holds them, the last axis fastest."""
    return ["@undef" if math.isnan(value) else number_text(value) for value in values.ravel().tolist()]


def nested(words: list[str], shape: Sequence[int]) -> str:
    """A table with one level of brackets for each axis, and a line for each row."""
    separator = ", "
    for size in reversed(shape):
        words = [f"({separator.join(words[first : first + size])})" for first in range(0, len(words), size)]
        separator = ",\n\t\t"
    return words[0]


def _listed(words: Iterable[str]) -> str:
    return f"({', '.join(words)})"

"""Writing a Netica file, afresh or by editing one."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.families.base import Family
from bnem.families.table import Table
from bnem.formats.netica.nodes import SHAPE_KEYS, NeticaNode, flipped, real
from bnem.formats.netica.reading import ParsedDnet
from bnem.formats.netica.syntax import Setting
from bnem.formats.notes import NOTE_KEY
from bnem.formats.parsed import ParsedNetwork, Span
from bnem.formats.spelling import Edit, identifier, nested, number_text, outcomes, positions
from bnem.formats.tokens import in_quotes
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable

_MAX_NAME_LENGTH = 30  # Netica's limit
_KEPT_AT_THE_END = 9  # of a longer name, since that is where similar names tend to differ
_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n?|\n)")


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
        fields["statetitles"] = _listed(map(_in_quotes, real_states))
    if variable.bins:
        fields["levels"] = _listed(["-INFINITY", *map(number_text, variable.bins), "INFINITY"])
    fields["parents"] = _listed(variable.parents)
    if variable.name in network.tables:
        fields |= _table_fields(network, variable)
    if variable.label:
        fields["title"] = _in_quotes(variable.label)
    if variable.description:
        fields["comment"] = _in_quotes(variable.description)
    return fields


def _table_fields(network: BayesianNetwork, variable: Variable) -> dict[str, str]:
    parents = network.shape(variable.parents)
    results = outcomes(network, variable.name)
    if results is not None:
        words = [f"#{state}" if variable.bins else variable.states[state] for state in results]
        return {"chance": "DETERMIN", "functable": _nested(words, parents or (1,))}
    table = network.tables[variable.name]
    fields = {"chance": "CHANCE", "probs": _nested(_cell_words(table.p), (*parents, len(variable.states)))}
    if not np.isnan(table.n).all():
        fields["numcases"] = _nested(_cell_words(table.n), parents)
    return fields


def _cell_words(values: Floats) -> list[str]:
    """Values as a table holds them, the last axis fastest."""
    return ["@undef" if math.isnan(value) else number_text(value) for value in values.ravel().tolist()]


def _nested(words: list[str], shape: Sequence[int]) -> str:
    """A table with one level of brackets for each axis, and a line for each row."""
    return nested(nested(words, shape[-1:], ", "), shape[:-1], ",\n\t\t")[0]


def _in_quotes(text: str) -> str:
    return in_quotes(text, "nrtf")


def _listed(words: Iterable[str]) -> str:
    return f"({', '.join(words)})"


def note_text(note: str) -> str:
    """The statement that holds a note, as a user field, which Netica keeps when it saves the file."""
    return f"user U1 {{{NOTE_KEY} = {_in_quotes(note)};}};"


def spell_name(text: str) -> str:
    """A name as Netica can hold it. A long one loses its middle."""
    word = identifier(text)
    if len(word) <= _MAX_NAME_LENGTH:
        return word
    return f"{word[: _MAX_NAME_LENGTH - _KEPT_AT_THE_END - 1]}_{word[-_KEPT_AT_THE_END:]}"


def edits(text: str, parsed: ParsedNetwork, families: Mapping[str, Family]) -> Iterator[Edit]:
    """The edits that give some nodes new tables. Saved beliefs go, and Netica works them out when it compiles."""
    assert isinstance(parsed, ParsedDnet)
    if not families:
        return
    for node in parsed.sources.values():
        if belief := node.own.settings.get("belief"):
            yield _removal(text, belief)
    # A file that keeps experience at all gets it for every new table, so that --update can go on from it.
    keeps_experience = any("numcases" in node.fields.settings for node in parsed.sources.values())
    for name, table in families.items():
        assert isinstance(table, Table)
        node = parsed.sources[name]
        parents = [parsed.sources[parent] for parent in node.parents]
        rows = [len(parent.states) for parent in parents]
        arrays = {"probs": flipped(table.p, [*parents, node]).reshape(*rows, -1)}
        if keeps_experience:
            arrays["numcases"] = flipped(np.nan_to_num(table.n), parents).reshape(rows)
        yield from _node_edits(text, node, arrays)


def _node_edits(text: str, node: NeticaNode, arrays: dict[str, Floats]) -> Iterator[Edit]:
    """The edits that put arrays into these fields. A node that lacks a field, or inherits it, gets its own."""
    own = node.own.settings
    added = []
    if "probs" not in own and node.fields.word("chance").upper() == "DETERMIN":
        if "chance" in own:
            yield Edit(own["chance"].value_span, "CHANCE")
        else:
            added.append("chance = CHANCE;")
    if "functable" in own:
        yield _removal(text, own["functable"])
    for key, values in arrays.items():
        if key in own:
            yield from _renumbered_setting(own[key], values)
        else:
            added.append(f"{key} = {_nested(_cell_words(values), values.shape)};")
    if added:
        # Netica needs the states and the parents first.
        ends = [own[key].span.end for key in (*SHAPE_KEYS, "inputs", "probs") if key in own]
        place = max(ends, default=node.own.closing_brace)
        yield Edit(Span.at(place), "".join(f"\n\t{statement}" for statement in added))


def _renumbered_setting(setting: Setting, values: Floats) -> Iterator[Edit]:
    """Edits that replace a field's values one by one, between its comments, unless the file abbreviates them."""
    words = _cell_words(values)
    if len(setting.items) != len(words):
        yield Edit(setting.value_span, _nested(words, values.shape))
        return
    for item, word in zip(setting.items, words):
        if real(item.text) != real(word):
            yield Edit(Span(item.start, item.end), word)


def _removal(text: str, setting: Setting) -> Edit:
    """The edit that removes a field, and its line if nothing else is on it."""
    start, end = setting.span
    line_start = start
    while text[line_start - 1] in " \t":
        line_start -= 1
    rest = _REST_OF_LINE.match(text, end)
    if rest and text[line_start - 1] in "\r\n":
        return Edit(Span(line_start, rest.end()), "")
    return Edit(setting.span, "")

"""GeNIe's XDSL: writing it, afresh or in place. xdsl_reader.py reads it."""

from collections.abc import Iterator, Mapping

from bnem.families.base import Family
from bnem.families.noisy_max import NoisyMax
from bnem.formats.editing import Edit, renumbered_element
from bnem.formats.export import identifier, numbers_text, outcomes, positions
from bnem.formats.parsed import ParsedNetwork
from bnem.formats.xdsl_noisy_max import as_parameters
from bnem.formats.xdsl_reader import XdslDefinition, parse
from bnem.formats.xml_tree import xml_text
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import initial
from bnem.variable import Variable

__all__ = ["HOLDS", "edits", "note_text", "parse", "spell_name", "spell_state", "write"]

HOLDS = frozenset({"label", "description", "position", "covariate", "deterministic", "noisy-max", "sequence"})
spell_name = identifier
spell_state = identifier

_HALF_WIDTH = 50  # of a node, in pixels
_HALF_HEIGHT = 25
_PLATE_MARGIN = 140  # room for GeNIe's panels of initial and terminal conditions
_STEPS_SHOWN = 10


def edits(text: str, parsed: ParsedNetwork, families: Mapping[str, Family]) -> Iterator[Edit]:
    for definition in parsed.definitions:
        assert isinstance(definition, XdslDefinition)
        family = families.get(definition.child)
        if family is None:
            continue
        numbers = as_parameters(family.rows, definition.strengths) if isinstance(family, NoisyMax) else family.numbers()
        if definition.entries:
            yield from renumbered_element(text, definition.entries[0].span, numbers)
        else:
            yield Edit(definition.span, f"<probabilities>{numbers_text(numbers)}</probabilities>")


def note_text(note: str) -> str:
    return f'<property id="bnem">{note}</property>'


def write(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<smile version="1.0" id="{network.name}" numsamples="10000">\n<nodes>\n'
    # GeNIe needs a parent before its children.
    variables = [network.variables[name] for name in network.parents_first() if name in notes]
    for variable in variables:
        yield from _node(network, variable, notes[variable.name])
    yield "</nodes>\n"
    if network.sequence is not None:
        yield f'<dynamic numslices="{_STEPS_SHOWN}">\n'
        for variable in variables:
            if variable.previous:
                tag, numbers = _numbers(network, variable.name)
                parents = f"  <parents>{' '.join(variable.previous)}</parents>\n"
                yield f'<{tag} id="{variable.name}" order="1">\n{parents}{numbers}</{tag}>\n'
        yield "</dynamic>\n"
    yield f'<extensions>\n<genie version="1.0" name="{network.name}">\n'
    yield from _drawing(network, variables)
    yield "</genie>\n</extensions>\n</smile>\n"


def _node(network: BayesianNetwork, variable: Variable, note: str) -> Iterator[str]:
    first_step = initial(variable.name) if variable.previous else variable.name
    tag, numbers = _numbers(network, first_step)
    plate = ' dynamic="plate"' if network.sequence is not None and not variable.static else ""
    yield f'<{tag} id="{variable.name}"{plate}>\n'
    yield "".join(f'  <state id="{state}" />\n' for state in variable.states)
    if parents := network.variables[first_step].parents:
        yield f"  <parents>{' '.join(parents)}</parents>\n"
    yield numbers
    if note:
        yield f"  {note_text(note)}\n"
    yield f"</{tag}>\n"


def _numbers(network: BayesianNetwork, name: str) -> tuple[str, str]:
    """The tag of a variable's kind of node, and the elements that hold its numbers."""
    variable = network.variables[name]
    family = network.family(name)
    if variable.covariate:
        return "decision", ""
    if isinstance(family, NoisyMax):
        strengths = []
        for parent in variable.parents:
            absent = family.absent_state(network, parent)
            strengths.append([*(at for at in range(network.cells([parent])) if at != absent), absent])
        listed = " ".join(str(state) for own in strengths for state in own)
        parameters = f"  <parameters>{numbers_text(as_parameters(family.rows, strengths))}</parameters>\n"
        return "noisymax", f"  <strengths>{listed}</strengths>\n{parameters}" if listed else parameters
    if certain := outcomes(network, name):
        results = " ".join(variable.states[state] for state in certain)
        return "deterministic", f"  <resultingstates>{results}</resultingstates>\n"
    return "cpt", f"  <probabilities>{numbers_text(family.numbers())}</probabilities>\n"


def _drawing(network: BayesianNetwork, variables: list[Variable]) -> Iterator[str]:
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

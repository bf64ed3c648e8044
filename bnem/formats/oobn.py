"""Hugin's .oobn: the NET language, with the network as one class."""

from collections.abc import Iterator, Mapping

from bnem.formats.hugin import HOLDS, edits, nodes_and_potentials, note_text, parse, spell_name, spell_state
from bnem.model.network import BayesianNetwork

__all__ = ["HOLDS", "edits", "note_text", "parse", "spell_name", "spell_state", "write"]


def write(network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
    yield f"class {network.name}\n{{\ninputs = ();\noutputs = ();\n"
    yield from nodes_and_potentials(network, notes)
    yield "}\n"

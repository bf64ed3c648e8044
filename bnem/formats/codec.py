"""What each of the other tools' formats has: one module for each."""

import importlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, cast

from bnem.families.base import Family
from bnem.formats.editing import Edit
from bnem.formats.parsed import ParsedNetwork
from bnem.model.network import BayesianNetwork


class Codec(Protocol):
    """What such a module has."""

    # Any of: label, description, position, covariate, deterministic, noisy-max, gaussian, sequence.
    HOLDS: frozenset[str]

    def parse(self, content: Any) -> ParsedNetwork:
        """What a file holds. XML declares its own encoding, so its parsers take bytes; the others take text."""

    def edits(self, text: str, parsed: ParsedNetwork, families: Mapping[str, Family]) -> Iterable[Edit]:
        """What puts these families' numbers into the file. They go by the file's own names."""

    def note_text(self, note: str) -> str:
        """The property that holds a node's note."""

    def spell_name(self, text: str) -> str:
        """A variable's name as the format can hold it."""

    def spell_state(self, text: str) -> str:
        """A state as the format can hold it."""

    def write(self, network: BayesianNetwork, notes: Mapping[str, str]) -> Iterator[str]:
        """The text of a new file, for a network that has only what the format holds, under names spelled for it."""


def codec_of(form: str) -> Codec:
    """It is imported late, because the XML parser is slow to."""
    return cast(Codec, importlib.import_module(f"bnem.formats.{form}"))

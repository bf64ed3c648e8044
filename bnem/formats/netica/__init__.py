"""Netica's DNET-1 format, whose suffix is .dne."""

from bnem.formats.netica import reading, writing
from bnem.formats.vendor import Format

DNET = Format(
    name="netica",
    holds=frozenset({"label", "description", "covariate", "deterministic", "experience", "one state"}),
    parse=reading.parse,
    write=writing.write,
    edits=writing.edits,
    note_text=writing.note_text,
    spell_name=writing.spell_name,
    spell_state=writing.spell_name,
)

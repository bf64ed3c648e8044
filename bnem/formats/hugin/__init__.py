"""Hugin's NET language, in which a .net file holds a network and an .oobn file holds it as one class."""

from dataclasses import replace

from bnem.formats.hugin import reading, writing
from bnem.formats.vendor import Format

NET = Format(
    name="hugin",
    holds=frozenset({"label", "description", "covariate", "gaussian", "experience", "one state"}),
    parse=reading.parse,
    write=writing.write_net,
    edits=writing.edits,
    note_text=writing.note_text,
    spell_name=writing.spell_name,
    spell_state=writing.spell_state,
    keeps_states_of=("hugin", "oobn"),
)
OOBN = replace(NET, name="oobn", write=writing.write_class)

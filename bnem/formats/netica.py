"""Netica's DNET-1 format (.dne), as `model_files` uses it."""

from bnem.formats.netica_editing import edits
from bnem.formats.netica_reading import parse
from bnem.formats.netica_writing import note_text, spell_name, spell_state, write

__all__ = ["HOLDS", "edits", "note_text", "parse", "spell_name", "spell_state", "write"]

HOLDS = frozenset({"label", "description", "position", "covariate", "deterministic"})

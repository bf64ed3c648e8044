"""New numbers in the text of a Netica file."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from bnem.arrays import Floats
from bnem.families.base import Family
from bnem.families.table import Table
from bnem.formats.editing import Edit
from bnem.formats.netica_nodes import SHAPE_KEYS, NeticaNode, real
from bnem.formats.netica_reading import ParsedDnet
from bnem.formats.netica_syntax import Setting
from bnem.formats.netica_tables import flipped
from bnem.formats.netica_writing import cell_words, nested
from bnem.formats.parsed import Span

_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n?|\n)")


def edits(text: str, parsed: ParsedDnet, families: Mapping[str, Family]) -> Iterator[Edit]:
    """The edits that give some nodes new tables. Saved beliefs go, and Netica works them out when it compiles."""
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
            added.append(f"{key} = {nested(cell_words(values), values.shape)};")
    if added:
        # Netica needs the states and the parents first.
        ends = [own[key].span.end for key in (*SHAPE_KEYS, "inputs", "probs") if key in own]
        place = max(ends, default=node.own.closing_brace)
        yield Edit(Span(place, place), "".join(f"\n\t{statement}" for statement in added))


def _renumbered_setting(setting: Setting, values: Floats) -> Iterator[Edit]:
    """Numbers go one by one in place of the old, between the comments, unless the file abbreviates them."""
    words = cell_words(values)
    if len(setting.items) != len(words):
        yield Edit(setting.value_span, nested(words, values.shape))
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

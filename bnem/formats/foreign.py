"""Reading and writing a model in another tool's format."""

import codecs
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bnem.errors import BnemError, Notice
from bnem.families.base import Family
from bnem.families.table import Table
from bnem.formats.codec import codec_of
from bnem.formats.editing import Edit, edited
from bnem.formats.losses import lost_extras, lost_from_the_fit, lost_settings
from bnem.formats.network import STRAY_BYTE, build_network, real_names
from bnem.formats.notes import note_of
from bnem.formats.parsed import Node, ParsedNetwork
from bnem.formats.translation import require_holdable, translated, with_recorded_missing
from bnem.model.base import Model, Original
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable

_XML = ("xmlbif", "xdsl")


def read_foreign(data: bytes, form: str, name: str) -> tuple[Model, list[Notice]]:
    """The model in a file's content, which it keeps. Messages call the file by `name`."""
    try:
        parsed = _parsed(data, form)
        network, notices = build_network(parsed)
    except BnemError as error:
        raise BnemError(STRAY_BYTE.sub("?", str(error)), name, error.problems[0].line) from None
    extras = [STRAY_BYTE.sub("?", extra) for extra in [*parsed.extras, *_extras_of_any_format(parsed)]]
    return replace(network, original=Original(form, data, tuple(extras))), notices


def _parsed(data: bytes, form: str) -> ParsedNetwork:
    if form in _XML:
        return codec_of(form).parse(data)
    if b"\0" in data and form != "netica":  # which names its own binary format
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise BnemError("this is not UTF-8 text. Save the file as UTF-8.", line=line)
    return codec_of(form).parse(data.removeprefix(codecs.BOM_UTF8).decode("utf-8", "surrogateescape"))


def _extras_of_any_format(parsed: ParsedNetwork) -> Iterator[str]:
    informed = {definition.child for definition in parsed.definitions if definition.parents}
    for node in parsed.nodes:
        if node.kind == "decision" and node.name in informed:
            yield f"the edges into the decision {node.name}"
        if STRAY_BYTE.search(f"{node.label}{node.description}"):
            yield "the letters of labels and descriptions that are not UTF-8"


def network_for(model: Model, form: str) -> BayesianNetwork:
    """The model as a network that the format can hold."""
    holds = codec_of(form).HOLDS
    if not isinstance(model, BayesianNetwork):
        raise BnemError(
            f"The {form} format holds only discrete Bayesian networks. Write a {model.kind} model as YAML or JSON."
        )
    require_holdable(model, form, holds)
    return model


def foreign_text(model: Model, form: str) -> tuple[Iterator[str | bytes], list[Notice]]:
    """The file that the model was read from, with its new numbers, or else a new file. And what is lost."""
    network = with_recorded_missing(network_for(model, form))
    notices = list(lost_from_the_fit(network, form))
    if network.original is not None and network.original.form == form:
        if (data := _with_new_numbers(network.original, network)) is not None:
            return iter([data]), notices
        message = "the model no longer fits its file, which is written afresh, without its comments and styles."
        notices.append(Notice("lost", message, advice="That happens when edges or states change, and in UTF-16."))
    codec = codec_of(form)
    translation = translated(network, form, codec)
    notices += [*lost_extras(network), *lost_settings(network, codec.HOLDS), *translation.notices]
    return codec.write(translation.network, translation.notes), notices


def _with_new_numbers(original: Original, network: BayesianNetwork) -> bytes | None:
    """The original file with the network's numbers, or None if it has no place for them."""
    parsed = _parsed(original.data, original.form)
    old, _ = build_network(parsed)
    if _outline(old) != _outline(network):
        return None
    spelled = {real: own for own, real in real_names(parsed).items()}
    changed = [name for name in network.lowered if _has_changed(old, network, name)]
    if any(old.variables[name].fixed or not network.family(name).complete for name in changed):
        return None
    codec = codec_of(original.form)
    note_edits = [
        Edit(node.note_span, codec.note_text(note))
        for node, name in zip(parsed.nodes, real_names(parsed).values())
        if (note := _changed_note(node, old, network.variables[name]))
    ]
    if not changed and not note_edits:
        return original.data
    if b"\0" in original.data:
        return None
    # XML is edited byte by byte, since its encoding may be any in which numbers are ASCII.
    encoding = "latin-1" if original.form in _XML else "utf-8"
    content = original.data if original.form in _XML else original.data.removeprefix(codecs.BOM_UTF8)
    mark = original.data[: len(original.data) - len(content)]
    text = content.decode(encoding, "surrogateescape")
    edits = codec.edits(text, parsed, {spelled[name]: network.family(name) for name in changed})
    return mark + edited(text, [*edits, *note_edits]).encode(encoding, "surrogateescape")


def _outline(network: BayesianNetwork) -> dict[str, object]:
    """All that must be the same in two networks for the numbers of one to stand in place of the other's."""
    return {name: (own.states, own.parents, network.family(name).key) for name, own in network.variables.items()}


def _has_changed(old: BayesianNetwork, new: BayesianNetwork, name: str) -> bool:
    before, after = old.family(name), new.family(name)
    if not np.array_equal(before.numbers(), after.numbers(), equal_nan=True):
        return True
    return not old.variables[name].fixed and _experience_has_changed(before, after)


def _experience_has_changed(before: Family, after: Family) -> bool:
    if not isinstance(before, Table) or not isinstance(after, Table) or np.isnan(before.n).all():
        return False
    return not np.array_equal(before.n, after.n)


def _changed_note(node: Node, old: BayesianNetwork, variable: Variable) -> str | None:
    """A new note, if flags have changed how the variable's data is read. Otherwise the file's own will do."""
    before = old.variables[variable.name]
    if (before.missing, before.latent) == (variable.missing, variable.latent):
        return None
    unsaid = replace(
        variable,
        fixed=before.fixed and node.kind != "deterministic",
        bins=() if node.bins else variable.bins,
        label=None if node.label else variable.label,
        description=None if node.description else variable.description,
    )
    return note_of(unsaid, node.name, tuple(node.states), old.sequence)

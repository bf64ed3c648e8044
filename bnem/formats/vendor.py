"""A vendor's format: what its module defines, and how a file of it is then read, edited or written afresh."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bnem.errors import BnemError, Notice, listing
from bnem.families.base import Family
from bnem.families.table import Table
from bnem.formats.notes import RECORDED_COLUMNS, Note, note_of, with_record
from bnem.formats.parsed import Node, ParsedNetwork
from bnem.formats.reading import STRAY_BYTE, build_network, extras_of, real_names
from bnem.formats.spelling import Edit, Speller
from bnem.formats.writing import Feature, lost_from_the_fit, lost_settings, objection_to, translated
from bnem.model.base import Model, Original
from bnem.model.network import BayesianNetwork
from bnem.model.record import has_learned_edges
from bnem.modelfile.writer import lost_extras
from bnem.variable import Variable


@dataclass(frozen=True, kw_only=True)
class Format:
    """One of the other tools' file formats. Its fields are all that a vendor's module supplies."""

    name: str  # as --format takes it
    holds: frozenset[Feature]
    parse: Callable[[bytes], ParsedNetwork]
    # The text of a new file, from a network that has only what the format holds, spelled for it, and its nodes' notes.
    write: Callable[[BayesianNetwork, Mapping[str, str]], Iterator[str]]
    # What puts families' parameters into a file, given its text and what was parsed from it. Names are the file's.
    edits: Callable[[str, ParsedNetwork, Mapping[str, Family]], Iterable[Edit]]
    note_text: Callable[[str], str]  # the property that holds a node's note
    spell_name: Speller
    spell_state: Speller
    span_encoding: str = "utf-8"  # that in which the parser's spans count characters
    keeps_states_of: tuple[str, ...] = ()  # the formats whose states it can hold without respelling them

    def read(self, data: bytes, file: str) -> tuple[BayesianNetwork, list[Notice]]:
        """The network in a file's content, which it keeps for editing, and the warnings. `file` is for messages."""
        try:
            parsed = self.parse(data)
            network, notices = build_network(parsed)
        except BnemError as error:
            raise BnemError(STRAY_BYTE.sub("?", str(error)), file, error.problems[0].line) from None
        return replace(network, original=Original(self.name, data, extras_of(parsed))), notices

    def text(self, model: Model) -> tuple[Iterator[str | bytes], list[Notice]]:
        """A model's file in chunks, and warnings about what it loses.

        A model that came from a file of this format is written as that file with new parameters, so that its drawing
        and comments stay. Any other is written afresh.
        """
        network = _with_recorded_missing(self.holdable_network(model))
        notices = list(lost_from_the_fit(network, self.holds))
        if network.original is not None and network.original.form == self.name:
            if (data := self._edited_file(network.original.data, network)) is not None:
                return iter([data]), notices
            notices.append(_written_afresh(network.original))
        keeps_states = network.original is not None and network.original.form in self.keeps_states_of
        translation = translated(network, self.holds, self.spell_name, str if keeps_states else self.spell_state)
        notices += [*lost_extras(network), *lost_settings(network, self.holds), *translation.notices]
        notes = dict(translation.notes)
        first = next(iter(notes))
        notes[first] = with_record(notes[first], network.fit, has_counts="experience" in self.holds)
        return self.write(translation.network, notes), notices

    def holdable_network(self, model: Model) -> BayesianNetwork:
        """The model as a network. It is refused if it has what the format can hold neither as it is nor as a table."""
        subject = f"The {self.name} format"
        if not isinstance(model, BayesianNetwork):
            advice = f"Write a {model.kind} model as YAML or JSON."
            raise BnemError(f"{subject} holds only discrete Bayesian networks. {advice}")
        if model.has_sequences and "sequence" not in self.holds:
            raise BnemError(f"{subject} holds no sequences. Keep this model as YAML, JSON or XDSL.")
        for variable in model.declared:
            if objection := objection_to(model.family(variable.name), self.holds):
                raise BnemError(f"{subject} {objection}. Keep this model as YAML or JSON.")
        return model

    def _edited_file(self, data: bytes, network: BayesianNetwork) -> bytes | None:
        """A file's content with the network's parameters in place of its own, or None if it has no place for them."""
        parsed = self.parse(data)
        saved, _ = build_network(parsed)
        if _outline(saved) != _outline(network):
            return None
        changed = [name for name in network.lowered if _has_changed(saved, network, name)]
        if any(saved.variables[name].fixed or not network.family(name).complete for name in changed):
            return None
        real = real_names(parsed)
        note_edits = [
            Edit(node.note_span, self.note_text(note))
            for node, note in zip(parsed.nodes, _new_notes(parsed, saved, network))
            if note != node.note
        ]
        if not changed and not note_edits:
            return data
        if b"\0" in data:  # XML in UTF-16, whose spans are not known
            return None
        text = data.decode(self.span_encoding, "surrogateescape")
        spelled = {name: own for own, name in real.items()}
        edits = self.edits(text, parsed, {spelled[name]: network.family(name) for name in changed})
        return _edited(text, [*edits, *note_edits]).encode(self.span_encoding, "surrogateescape")


def _written_afresh(original: Original) -> Notice:
    """A warning that a file cannot be edited. It stops the job if more than comments and styles would go."""
    message = "the model no longer fits its file, which is written afresh, without its comments and styles"
    if original.extras:
        message += f", and without {listing(dict.fromkeys(original.extras))}"
    advice = "That happens when edges or states change, and in UTF-16. Keep your file, and write YAML beside it."
    return Notice("lost", f"{message}.", advice=advice, stops=bool(original.extras))


def _with_recorded_missing(network: BayesianNetwork) -> BayesianNetwork:
    """The network in which each variable lists the texts that its fit was told to read as blanks."""
    tokens = (network.fit or {}).get("options", {}).get("missing")
    if not isinstance(tokens, list) or not tokens:
        return network
    variables = dict(network.variables)
    for variable in network.declared:
        taken = {*variable.states, *variable.missing, *(text for texts in variable.values.values() for text in texts)}
        added = [token for token in map(str, tokens) if token not in taken]
        variables[variable.name] = replace(variable, missing=(*variable.missing, *added))
    return replace(network, variables=variables)


def _edited(text: str, edits: Iterable[Edit]) -> str:
    """The text after edits that do not overlap."""
    line_end = "\r\n" if "\r\n" in text else "\n"
    parts = []
    done = 0
    for edit in sorted(edits, key=lambda edit: edit.span):
        parts += [text[done : edit.span.start], edit.text.replace("\n", line_end)]
        done = edit.span.end
    return "".join([*parts, text[done:]])


def _outline(network: BayesianNetwork) -> dict[str, object]:
    """All that must be the same in two networks for the parameters of one to replace the other's."""
    return {name: (own.states, own.parents, network.family(name).key) for name, own in network.variables.items()}


def _has_changed(saved: BayesianNetwork, network: BayesianNetwork, name: str) -> bool:
    before, after = saved.family(name), network.family(name)
    if not np.array_equal(before.parameters(), after.parameters(), equal_nan=True):
        return True
    return not saved.variables[name].fixed and _experience_has_changed(before, after)


def _experience_has_changed(before: Family, after: Family) -> bool:
    if not isinstance(before, Table) or not isinstance(after, Table) or np.isnan(before.n).all():
        return False
    return not np.array_equal(before.n, after.n)


def _new_notes(parsed: ParsedNetwork, saved: BayesianNetwork, network: BayesianNetwork) -> list[str]:
    """The note of each node of an edited file. A user's file gains the fit's record only where a later job needs it."""
    notes = [_new_note(node, saved, network.variables[Note(node).name]) for node in parsed.nodes]
    has_counts = any(definition.experience for definition in parsed.definitions)
    options = (network.fit or {}).get("options", {})
    if saved.fit or has_counts or has_learned_edges(network.fit) or any(options.get(key) for key in RECORDED_COLUMNS):
        keeper = next((at for at, node in enumerate(parsed.nodes) if Note(node).record), 0)
        notes[keeper] = with_record(notes[keeper], network.fit, has_counts)
    return notes


def _new_note(node: Node, saved: BayesianNetwork, variable: Variable) -> str:
    """A new note, if flags have changed how the variable's data is read. Otherwise the file's own will do."""
    before = saved.variables[variable.name]
    if (before.missing, before.latent) == (variable.missing, variable.latent):
        return node.note
    noted = replace(
        variable,
        fixed=before.fixed and node.kind != "deterministic",
        bins=() if node.bins else variable.bins,
        label=None if node.label else variable.label,
        description=None if node.description else variable.description,
    )
    return note_of(noted, node.name, tuple(node.states), saved)

"""Writing a network in another tool's format, with warnings for what the format cannot hold.

A model that came from a file of the same format is written as that file with new parameters, so that its drawing and
comments stay. Any other is translated into the families and names that the format has, and written afresh.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.errors import BnemError, Notice, listing, quoted
from bnem.families.base import Family
from bnem.families.gaussian import Gaussian
from bnem.families.noisy_max import NoisyMax
from bnem.families.table import Table
from bnem.formats.notes import note_of
from bnem.formats.parsed import Node
from bnem.formats.reading import build_network, real_names
from bnem.formats.vendor import Edit, Feature, Format, Speller, outcomes
from bnem.model.base import MAX_TABLE_CELLS, Model
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import initial, lagged
from bnem.variable import Variable

_MOST_SHOWN = 6  # names in one warning
_KEEP_YAML = "YAML and JSON keep everything."


def network_text(model: Model, form: Format) -> tuple[Iterator[str | bytes], list[Notice]]:
    """A model's file in chunks, and warnings about what it loses."""
    network = _with_recorded_missing(holdable_network(model, form))
    notices = list(_lost_from_the_fit(network, form.holds))
    if network.original is not None and network.original.form == form.name:
        if (data := _edited_file(network.original.data, network, form)) is not None:
            return iter([data]), notices
        message = "the model no longer fits its file, which is written afresh, without its comments and styles."
        notices.append(Notice("lost", message, advice="That happens when edges or states change, and in UTF-16."))
    translation = _translated(network, form)
    notices += [*lost_extras(network), *_lost_settings(network, form.holds), *translation.notices]
    return form.write(translation.network, translation.notes), notices


def holdable_network(model: Model, form: Format) -> BayesianNetwork:
    """The model as a network. It is refused if it has what the format can hold neither as it is nor as a table."""
    if not isinstance(model, BayesianNetwork):
        raise BnemError(
            f"The {form.name} format holds only discrete Bayesian networks. Write a {model.kind} model as YAML or JSON."
        )
    if model.sequence is not None and "sequence" not in form.holds:
        raise BnemError(f"The {form.name} format holds no sequences. Keep this model as YAML, JSON or XDSL.")
    for variable in model.declared:
        if objection := _objection(model, variable, form.holds):
            raise BnemError(f"The {form.name} format {objection}. Keep this model as YAML or JSON.")
    return model


def _objection(network: BayesianNetwork, variable: Variable, holds: Collection[Feature]) -> str | None:
    """Why the format cannot hold a variable, if it cannot."""
    name = variable.name
    if variable.covariate:
        if variable.numeric:
            return f"has no covariates that are numbers, and {name} is a covariate"
        return None if "covariate" in holds else f"holds only tables, and {name} is a covariate"
    if variable.numeric:
        if "gaussian" not in holds:
            return f"holds only tables, and {name} is a number"
        return f"has no `log`, which {name} has" if variable.log else None
    if numeric := network.numeric_parents(name):
        return f"cannot give the discrete variable {name} the numeric parent {numeric[0]}"
    if network.too_large(network.scope(name), MAX_TABLE_CELLS) and not _stays_as_it_is(network, name, holds):
        return f"holds only tables, and that of {name} would be past the limit of {MAX_TABLE_CELLS:,} cells"
    return None


def _stays_as_it_is(network: BayesianNetwork, name: str, holds: Collection[Feature]) -> bool:
    """Whether the format has the variable's family. GeNIe's noisy-MAX takes the last state to be the absent one."""
    family = network.family(name)
    if isinstance(family, NoisyMax):
        states = network.variables[name].states
        return "noisy-max" in holds and bool(states) and family.absent_state(network, name) == len(states) - 1
    return family.key in ("table", "covariate", "gaussian")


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


def _edited_file(data: bytes, network: BayesianNetwork, form: Format) -> bytes | None:
    """A file's content with the network's parameters in place of its own, or None if it has no place for them."""
    parsed = form.parse(data)
    saved, _ = build_network(parsed)
    if _outline(saved) != _outline(network):
        return None
    changed = [name for name in network.lowered if _has_changed(saved, network, name)]
    if any(saved.variables[name].fixed or not network.family(name).complete for name in changed):
        return None
    real = real_names(parsed)
    note_edits = [
        Edit(node.note_span, form.note_text(note))
        for node in parsed.nodes
        if (note := _changed_note(node, saved, network.variables[real[node.name]]))
    ]
    if not changed and not note_edits:
        return data
    if b"\0" in data:  # XML in UTF-16, whose spans are not known
        return None
    text = data.decode(form.span_encoding, "surrogateescape")
    spelled = {name: own for own, name in real.items()}
    edits = form.edits(text, parsed, {spelled[name]: network.family(name) for name in changed})
    return _edited(text, [*edits, *note_edits]).encode(form.span_encoding, "surrogateescape")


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
    if not np.array_equal(before.numbers(), after.numbers(), equal_nan=True):
        return True
    return not saved.variables[name].fixed and _experience_has_changed(before, after)


def _experience_has_changed(before: Family, after: Family) -> bool:
    if not isinstance(before, Table) or not isinstance(after, Table) or np.isnan(before.n).all():
        return False
    return not np.array_equal(before.n, after.n)


def _changed_note(node: Node, saved: BayesianNetwork, variable: Variable) -> str | None:
    """A new note, if flags have changed how the variable's data is read. Otherwise the file's own will do."""
    before = saved.variables[variable.name]
    if (before.missing, before.latent) == (variable.missing, variable.latent):
        return None
    noted = replace(
        variable,
        fixed=before.fixed and node.kind != "deterministic",
        bins=() if node.bins else variable.bins,
        label=None if node.label else variable.label,
        description=None if node.description else variable.description,
    )
    return note_of(noted, node.name, tuple(node.states), saved.sequence)


class _Translation(NamedTuple):
    """What a format's `write` takes, and the warnings about how it differs from the model."""

    network: BayesianNetwork
    notes: dict[str, str]
    notices: list[Notice]


def _translated(network: BayesianNetwork, form: Format) -> _Translation:
    """The network in the families and names that the format has."""
    if unset := network.unset():
        raise BnemError(
            f"This format needs whole tables, and {listing(unset)} lack rows. Run `bnem fit`, or write YAML."
        )
    single = [name for name, own in network.variables.items() if len(own.states) == 1 and "one state" not in form.holds]
    notices = []
    families = dict(network.families)
    for name in network.lowered:
        is_widened = not set(single).isdisjoint(network.scope(name))
        if name not in network.tables and (is_widened or not _stays_as_it_is(network, name, form.holds)):
            families[name] = network.as_table(name)
            message = f"{name} is {network.family(name).key}, and is written out as a full table."
            notices.append(Notice("lost", message, name, advice="YAML and JSON keep the family."))
    untied = {name: replace(own, tie=None) for name, own in network.variables.items()}
    network = replace(network, variables=untied, families=families, replicates=None)
    if single:
        network = _with_second_states(network, single)
        message = f"GeNIe needs two states, so one that never occurs is added to {listing(single)}."
        notices.append(Notice("renamed", message))
    keeps_states = network.original is not None and network.original.form in form.keeps_states_of
    spelled = _respelled_network(network, form, str if keeps_states else form.spell_state)
    return spelled._replace(notices=[*notices, *spelled.notices])


def _with_second_states(network: BayesianNetwork, single: list[str]) -> BayesianNetwork:
    """The same distribution, in which these variables of one state have a second, of probability 0."""
    variables = dict(network.variables)
    for name in single:
        own = variables[name]
        variables[name] = replace(own, states=(*own.states, f"not_{own.states[0]}"), fixed=not own.covariate)
    families = dict(network.families)
    for name, table in network.tables.items():
        p = table.p.reshape(network.shape(network.scope(name)))
        for axis, parent in enumerate(network.variables[name].parents):
            if parent in single:
                p = p.repeat(2, axis)
        p = p.reshape(-1, p.shape[-1])
        families[name] = Table.of(np.hstack([p, np.zeros_like(p)]) if name in single else p)
    return replace(network, variables=variables, families=families)


def _respelled_network(network: BayesianNetwork, form: Format, spell_state: Speller) -> _Translation:
    """The network under names that the format can hold, with the notes from which bnem restores the real ones."""
    declared = network.declared
    names = _respelled([variable.name for variable in declared], form.spell_name)
    if network.sequence is not None:
        names |= {at(real): at(own) for real, own in names.items() for at in (lagged, initial)}
    states = {name: _respelled(variable.states, spell_state) for name, variable in network.variables.items()}
    variables = {}
    for name, variable in network.variables.items():
        variables[names[name]] = Variable(
            names[name],
            tuple(states[name].values()),
            tuple(names[parent] for parent in variable.parents),
            numeric=variable.numeric,
            covariate=variable.covariate,
            fixed=variable.fixed,
            bins=variable.bins,
            static=variable.static,
            previous=tuple(names[parent] for parent in variable.previous),
            stands_for=variable.stands_for and names[variable.stands_for],
            values={own: (real,) for real, own in states[name].items() if own != real},
            label=variable.label or _as_label(name, names[name]),
            description=variable.description,
            position=variable.position,
        )
    notes = {}
    notices = []
    for variable in declared:
        name = variable.name
        noted = _left_for_the_note(network, variable, form.holds)
        notes[names[name]] = note_of(noted, names[name], tuple(states[name].values()), network.sequence)
        changes = [f"{quoted(old)} as {new}" for old, new in [(name, names[name]), *states[name].items()] if old != new]
        if changes:
            message = f"for {name}, this format writes {listing(changes, _MOST_SHOWN)}."
            notices.append(Notice("renamed", message, name, advice="bnem reads the real names back from a property."))
    spelled = BayesianNetwork(
        variables=variables,
        families={names[name]: _respelled_family(family, names, states) for name, family in network.families.items()},
        name=form.spell_name(network.name or "network"),
        sequence=network.sequence,
    )
    return _Translation(spelled, notes, notices)


def _respelled(texts: Sequence[str], spell: Speller) -> dict[str, str]:
    """The new spelling of each text. A legal text keeps its own, and one that would collide gets a number."""
    taken = {text for text in texts if spell(text) == text}
    spelled = {}
    for text in texts:
        new = spell(text)
        attempt = 1
        while new != text and new in taken:
            attempt += 1
            new = spell(f"{spell(text)}_{attempt}")
        taken.add(new)
        spelled[text] = new
    return spelled


def _as_label(name: str, spelled: str) -> str | None:
    """A real name for the other tool to show. Not every reader takes a quote or a backslash in a label."""
    return None if name == spelled or '"' in name or "\\" in name else name


def _left_for_the_note(network: BayesianNetwork, variable: Variable, holds: Collection[Feature]) -> Variable:
    """The variable less what the format says in its own way, which its note need not repeat."""
    is_deterministic = "deterministic" in holds and outcomes(network, variable.name) is not None
    return replace(
        variable,
        fixed=variable.fixed and not is_deterministic,
        label=None if "label" in holds else variable.label,
        description=None if "description" in holds else variable.description,
    )


def _respelled_family(family: Family, names: dict[str, str], states: dict[str, dict[str, str]]) -> Family:
    if isinstance(family, NoisyMax):
        return replace(family, absent={names[name]: states[name][state] for name, state in family.absent.items()})
    return family


def lost_extras(model: Model) -> list[Notice]:
    """A warning for what the model's original file holds beyond the model, such as utility nodes."""
    if model.original is None or not model.original.extras:
        return []
    message = f"the output leaves out {listing(dict.fromkeys(model.original.extras), _MOST_SHOWN)}."
    return [Notice("lost", message, advice="`bnem fit` keeps all that if -o has the same format as MODEL.")]


def _lost_from_the_fit(network: BayesianNetwork, holds: Collection[Feature]) -> Iterator[Notice]:
    """Warnings for what --bootstrap and --update have built up, which even the model's own file cannot hold."""
    if "experience" not in holds and (network.fit or {}).get("options", {}).get("update"):
        yield Notice("lost", "this format has no place for the counts that --update goes on from.", advice=_KEEP_YAML)
    yield from _no_place_for("intervals", (name for name, own in network.families.items() if own.ci is not None))
    if network.replicates is not None:
        yield Notice("lost", "this format has no place for the replicates.", advice=_KEEP_YAML)


def _lost_settings(network: BayesianNetwork, holds: Collection[Feature]) -> Iterator[Notice]:
    """Warnings for the variables' settings that a new file in the format does not keep."""
    variables = {name: own for name, own in network.variables.items() if own.stands_for is None}
    yield from _no_place_for("`blank_risk`", (name for name, own in variables.items() if own.blank_risk))
    yield from _no_place_for("`tie`", (name for name, own in variables.items() if own.tie))
    yield from _no_place_for("priors", (name for name in variables if _has_prior(network, name)))
    constrained = [name for name, table in network.tables.items() if table.fixed.any() or table.impossible.any()]
    yield from _no_place_for("fixed rows and impossible states", constrained)
    yield from _no_place_for("`shared`", (name for name in network.numeric if _shares_parameters(network, name)))
    shown_nowhere = [
        name
        for name, own in variables.items()
        if (own.label and "label" not in holds) or (own.description and "description" not in holds)
    ]
    advice = "They are in a property that only bnem reads."
    yield from _no_place_for("labels and descriptions", shown_nowhere, advice)


def _has_prior(network: BayesianNetwork, name: str) -> bool:
    variable = network.variables[name]
    table = network.tables.get(name)
    return bool(variable.alpha or variable.prior_weight or (table is not None and np.nansum(table.prior_weight)))


def _shares_parameters(network: BayesianNetwork, name: str) -> bool:
    family = network.family(name)
    return isinstance(family, Gaussian) and (family.shared_weights or family.shared_variance)


def _no_place_for(what: str, names: Iterable[str], advice: str = _KEEP_YAML) -> Iterator[Notice]:
    if listed := listing(names, _MOST_SHOWN):
        yield Notice("lost", f"this format has no place for the {what} of {listed}.", advice=advice)

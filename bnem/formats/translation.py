"""A network put into the families and names that another tool's format has, for writing a new file."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.errors import BnemError, Notice, listing, quoted
from bnem.families.base import Family
from bnem.families.noisy_max import NoisyMax
from bnem.families.table import Table
from bnem.formats.codec import Codec
from bnem.formats.export import Speller, outcomes, respelled
from bnem.formats.notes import note_of
from bnem.model.base import MAX_TABLE_CELLS
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import initial, lagged
from bnem.variable import Variable

_MOST_CHANGES_SHOWN = 6
_HUGIN = ("hugin", "oobn")


class Translation(NamedTuple):
    """What a format's `write` takes, and the warnings about how it differs from the model."""

    network: BayesianNetwork
    notes: dict[str, str]
    notices: list[Notice]


def require_holdable(network: BayesianNetwork, form: str, holds: Collection[str]) -> None:
    """Refuse a network that has something which the format can hold neither as it is nor as a table."""
    if network.sequence is not None and "sequence" not in holds:
        raise BnemError(f"The {form} format holds no sequences. Keep this model as YAML, JSON or XDSL.")
    for variable in network.declared:
        if objection := _objection(network, variable, holds):
            raise BnemError(f"The {form} format {objection}. Keep this model as YAML or JSON.")


def _objection(network: BayesianNetwork, variable: Variable, holds: Collection[str]) -> str | None:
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


def _stays_as_it_is(network: BayesianNetwork, name: str, holds: Collection[str]) -> bool:
    """Whether the format has the variable's family. GeNIe's noisy-MAX takes the last state to be the absent one."""
    family = network.family(name)
    if isinstance(family, NoisyMax):
        states = network.variables[name].states
        return "noisy-max" in holds and bool(states) and family.absent_state(network, name) == len(states) - 1
    return family.key in ("table", "covariate", "gaussian")


def with_recorded_missing(network: BayesianNetwork) -> BayesianNetwork:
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


def translated(network: BayesianNetwork, form: str, codec: Codec) -> Translation:
    if unset := network.unset():
        raise BnemError(
            f"This format needs whole tables, and {listing(unset)} lack rows. Run `bnem fit`, or write YAML."
        )
    single = [name for name, own in network.variables.items() if len(own.states) == 1] if form == "xdsl" else []
    notices = []
    families = dict(network.families)
    for name in network.lowered:
        is_widened = not set(single).isdisjoint(network.scope(name))
        if name not in network.tables and (is_widened or not _stays_as_it_is(network, name, codec.HOLDS)):
            families[name] = network.as_table(name)
            message = f"{name} is {network.family(name).key}, and is written out as a full table."
            notices.append(Notice("lost", message, name, advice="YAML and JSON keep the family."))
    untied = {name: replace(own, tie=None) for name, own in network.variables.items()}
    network = replace(network, variables=untied, families=families, replicates=None)
    if single:
        network = _with_second_states(network, single)
        message = f"GeNIe needs two states, so one that never occurs is added to {listing(single)}."
        notices.append(Notice("renamed", message))
    # States that Hugin itself has spelled need no change for its other format.
    from_hugin = form in _HUGIN and network.original is not None and network.original.form in _HUGIN
    spelled = _respelled_network(network, codec, str if from_hugin else codec.spell_state)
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


def _respelled_network(network: BayesianNetwork, codec: Codec, spell_state: Speller) -> Translation:
    declared = network.declared
    names = respelled([variable.name for variable in declared], codec.spell_name)
    if network.sequence is not None:
        names |= {at(real): at(own) for real, own in names.items() for at in (lagged, initial)}
    states = {name: respelled(variable.states, spell_state) for name, variable in network.variables.items()}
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
        unsaid = _unsaid(network, variable, codec.HOLDS)
        notes[names[name]] = note_of(unsaid, names[name], tuple(states[name].values()), network.sequence)
        changes = [f"{quoted(old)} as {new}" for old, new in [(name, names[name]), *states[name].items()] if old != new]
        if changes:
            message = f"for {name}, this format writes {listing(changes, _MOST_CHANGES_SHOWN)}."
            notices.append(Notice("renamed", message, name, advice="bnem reads the real names back from a property."))
    spelled = BayesianNetwork(
        variables=variables,
        families={names[name]: _respelled_family(family, names, states) for name, family in network.families.items()},
        name=codec.spell_name(network.name or "network"),
        sequence=network.sequence,
    )
    return Translation(spelled, notes, notices)


def _as_label(name: str, spelled: str) -> str | None:
    """A real name for the other tool to show. Not every reader takes a quote or a backslash in a label."""
    return None if name == spelled or '"' in name or "\\" in name else name


def _unsaid(network: BayesianNetwork, variable: Variable, holds: Collection[str]) -> Variable:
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

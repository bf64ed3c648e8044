"""A network translated into the families and names that another tool's format has, with warnings for what is lost."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from bnem.errors import BnemError, Notice, listing, quoted
from bnem.families.base import Family
from bnem.families.gaussian import Gaussian
from bnem.families.noisy_max import NoisyMax
from bnem.families.table import Table
from bnem.formats.notes import note_of
from bnem.formats.spelling import Speller, outcomes
from bnem.limits import MAX_TABLE_CELLS
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import initial, lagged
from bnem.variable import Variable

# What a format may have a place for. "one state" is a variable that has no other.
Feature = Literal[
    "label", "description", "covariate", "deterministic", "noisy-max", "gaussian", "sequence", "experience", "one state"
]

_MOST_SHOWN = 6  # names in one warning
_KEEP_YAML = "YAML and JSON keep everything."


def objection_to(family: Family, holds: Collection[Feature]) -> str | None:
    """Why a format that `holds` these things cannot hold the family, even as a table, if it cannot."""
    variable, name = family.node.variable, family.node.name
    if variable.covariate:
        if variable.continuous:
            return f"has no covariates that are numbers, and {name} is a covariate"
        return None if "covariate" in holds else f"holds only tables, and {name} is a covariate"
    if variable.continuous:
        if family.key not in holds:
            return f"holds only tables, and {name} is a number"
        return f"has no `log`, which {name} has" if variable.log else None
    if continuous := family.node.continuous_parents:
        return f"cannot give the discrete variable {name} the numeric parent {continuous[0]}"
    if family.node.too_large(MAX_TABLE_CELLS) and not _stays_as_it_is(family, holds):
        return f"holds only tables, and that of {name} would be past the limit of {MAX_TABLE_CELLS:,} cells"
    return None


def _stays_as_it_is(family: Family, holds: Collection[Feature]) -> bool:
    """Whether the format has this family. GeNIe's noisy-MAX takes the last state to be the absent one."""
    if isinstance(family, NoisyMax):
        states = family.node.states
        return "noisy-max" in holds and bool(states) and family.absent_state(family.node.variable) == len(states) - 1
    return family.key in ("table", "covariate", "gaussian")


class Translation(NamedTuple):
    """What a format's `write` takes, and the warnings about how it differs from the model."""

    network: BayesianNetwork
    notes: dict[str, str]
    notices: list[Notice]


def translated(
    network: BayesianNetwork, holds: Collection[Feature], spell_name: Speller, spell_state: Speller
) -> Translation:
    """The network in the families and names that the format has."""
    if unset := network.unset():
        raise BnemError(
            f"This format needs whole tables, and {listing(unset)} lack rows. Run `bnem fit`, or write YAML."
        )
    single = [name for name, own in network.variables.items() if len(own.states) == 1 and "one state" not in holds]
    notices = []
    families = dict(network.families)
    for name in network.lowered:
        is_widened = not set(single).isdisjoint(network.scope(name))
        if name not in network.tables and (is_widened or not _stays_as_it_is(network.family(name), holds)):
            families[name] = network.as_table(name)
            message = f"{name} is {network.family(name).key}, and is written out as a full table."
            notices.append(Notice("lost", message, name, advice="YAML and JSON keep the family."))
    constrained = network
    untied = {name: replace(own, tie=None) for name, own in network.variables.items()}
    network = replace(network, variables=untied, families=families, replicates=None)
    if single:
        network = _with_second_states(network, single)
        message = f"GeNIe needs two states, so one that never occurs is added to {listing(single)}."
        notices.append(Notice("renamed", message))
    spelled = _respelled_network(network, constrained, holds, spell_name, spell_state)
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


def _respelled_network(
    network: BayesianNetwork,
    constrained: BayesianNetwork,
    holds: Collection[Feature],
    spell_name: Speller,
    spell_state: Speller,
) -> Translation:
    """The network under names that the format can hold, with the notes from which bnem restores the real ones.

    The notes take the ties, fixed rows and impossible states from `constrained`.
    """
    declared = network.declared
    names = _respelled([variable.name for variable in declared], spell_name)
    if network.sequence is not None:
        names |= {at(real): at(own) for real, own in names.items() for at in (lagged, initial)}
    states = {name: _respelled(variable.states, spell_state) for name, variable in network.variables.items()}
    variables = {}
    for name, variable in network.variables.items():
        variables[names[name]] = Variable(
            names[name],
            tuple(states[name].values()),
            tuple(names[parent] for parent in variable.parents),
            continuous=variable.continuous,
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
        noted = replace(_left_for_the_note(network, variable, holds), tie=constrained.variables[name].tie)
        notes[names[name]] = note_of(noted, names[name], tuple(states[name].values()), constrained)
        changes = [f"{quoted(old)} as {new}" for old, new in [(name, names[name]), *states[name].items()] if old != new]
        if changes:
            message = f"for {name}, this format writes {listing(changes, _MOST_SHOWN)}."
            notices.append(Notice("renamed", message, name, advice="bnem reads the real names back from a property."))
    spelled = BayesianNetwork(
        variables=variables,
        families={names[name]: _respelled_family(family, names, states) for name, family in network.families.items()},
        name=spell_name(network.name or "network"),
        sequence=network.sequence,
    )
    return Translation(spelled, notes, notices)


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


def lost_from_the_fit(network: BayesianNetwork, holds: Collection[Feature]) -> Iterator[Notice]:
    """Warnings for what --bootstrap and --update have built up, which even the model's own file cannot hold."""
    if "experience" not in holds and (network.fit or {}).get("options", {}).get("update"):
        yield Notice("lost", "this format has no place for the counts that --update goes on from.", advice=_KEEP_YAML)
    yield from _no_place_for("intervals", (name for name, own in network.families.items() if own.ci is not None))
    if network.replicates is not None:
        yield Notice("lost", "this format has no place for the replicates.", advice=_KEEP_YAML)


def lost_settings(network: BayesianNetwork, holds: Collection[Feature]) -> Iterator[Notice]:
    """Warnings for the variables' settings that neither a new file in the format nor its notes keep."""
    variables = {name: own for name, own in network.variables.items() if own.stands_for is None}
    yield from _no_place_for("priors", (name for name in variables if _has_prior(network, name)))
    shared = [name for name, own in network.families.items() if isinstance(own, Gaussian) and own.shared]
    yield from (replace(notice, stops=True) for notice in _no_place_for("`shared`", shared))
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
    return bool(variable.prior_weight or (table is not None and np.nansum(table.prior_weight)))


def _no_place_for(what: str, names: Iterable[str], advice: str = _KEEP_YAML) -> Iterator[Notice]:
    if listed := listing(names, _MOST_SHOWN):
        yield Notice("lost", f"this format has no place for the {what} of {listed}.", advice=advice)

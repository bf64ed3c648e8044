"""A logistic or an ordinal variable in a model file.

Weights stand under their parent's name: one number for a numeric parent, and one for each state but the first of a
discrete one.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.errors import KeyPath, invalid, listing
from bnem.families.logistic import Logistic
from bnem.families.ordinal import Ordinal
from bnem.families.regression import Design, DesignInput, StateRegression
from bnem.model.network import BayesianNetwork
from bnem.model.record import tidy
from bnem.modelfile import fields
from bnem.modelfile.families.numbers import INTERVAL, NUMBER, Ends, read_entry, unless_empty, written_entry
from bnem.modelfile.fields import Fields, require_states

_NUMBER_KEYS = {"logistic": ("log_odds",), "ordinal": ("cutpoints", "weights")}


def keys(family: str) -> tuple[str, ...]:
    return ("ridge", "fixed", *_NUMBER_KEYS[family], "counts", "no_data", "ci")


def declare(family: str, given: Fields, path: KeyPath) -> StateRegression:
    ridge = fields.optional_number(given, "ridge", path, 0) or 0
    return Logistic(ridge=ridge) if family == "logistic" else Ordinal(ridge=ridge)


def read(network: BayesianNetwork, name: str, given: Fields) -> StateRegression | None:
    family = network.family(name)
    assert isinstance(family, StateRegression)
    path = ("variables", name)
    if not given.keys() & _NUMBER_KEYS[family.key]:
        return None
    require_states(network, (*network.discrete_parents(name), name), path)
    family = family.shaped(network, name)
    reader = _read_logistic if isinstance(family, Logistic) else _read_ordinal
    states, design = network.variables[name].states, Design(network, name)
    intervals = fields.mapping(given.get("ci"), (*path, "ci"), _NUMBER_KEYS[family.key])
    counts = None
    if not fields.is_nothing(given.get("counts")):
        counts = np.array(fields.nested_numbers(given["counts"], (*path, "counts"), (len(states),)))
    return replace(
        family.with_numbers(reader(given, path, states, design, NUMBER)),
        counts=counts,
        unseen=_read_unseen(given.get("no_data"), (*path, "no_data"), design),
        ci=unless_empty(reader(intervals, (*path, "ci"), states, design, INTERVAL)),
    )


def _read_logistic(given: Fields, path: KeyPath, states: tuple[str, ...], design: Design, ends: Ends) -> Floats:
    path = (*path, "log_odds")
    by_state = _against_first(given.get("log_odds"), path, states)
    intercepts, weights = [], []
    for state in states[1:]:
        entries = fields.mapping(by_state.get(state), (*path, state), ("intercept", "weights"))
        intercepts.append(read_entry(entries.get("intercept"), (*path, state, "intercept"), ends))
        weights += _read_weights(entries.get("weights"), (*path, state, "weights"), design, ends)
    return np.array([*intercepts, *weights]).reshape(-1, *ends)


def _read_ordinal(given: Fields, path: KeyPath, states: tuple[str, ...], design: Design, ends: Ends) -> Floats:
    listed = fields.items(given.get("cutpoints"), (*path, "cutpoints")) or [None] * (len(states) - 1)
    if len(listed) != len(states) - 1:
        message = f"has {len(listed)} entries, but must have one after each state but the last: {listing(states)}."
        raise invalid((*path, "cutpoints"), f"{fields.label((*path, 'cutpoints'))} {message}")
    cutpoints = [read_entry(value, (*path, "cutpoints", at), ends) for at, value in enumerate(listed)]
    if ends == NUMBER and 0 < np.isnan(cutpoints).sum() < len(cutpoints):
        raise invalid(
            (*path, "cutpoints"), f"{fields.label((*path, 'cutpoints'))} must give all the cutpoints, or none."
        )
    weights = _read_weights(given.get("weights"), (*path, "weights"), design, ends)
    return np.array([*cutpoints, *weights]).reshape(-1, *ends)


def _read_weights(value: Any, path: KeyPath, design: Design, ends: Ends) -> list[Floats]:
    by_parent = fields.mapping(value, path, design.spans)
    weights = []
    for parent in design.parents:
        own, own_path = by_parent.get(parent.name), (*path, parent.name)
        if parent.numeric:
            weights.append(read_entry(own, own_path, ends))
        else:
            by_state = _against_first(own, own_path, parent.states)
            weights += [read_entry(by_state.get(state), (*own_path, state), ends) for state in parent.states[1:]]
    return weights


def _read_unseen(value: Any, path: KeyPath, design: Design) -> Bools | None:
    """`no_data` lists, under a parent's name, the states that no case had."""
    unseen = np.zeros(len(design.inputs), bool)
    for parent, states in fields.mapping(value, path, design.spans).items():
        for state in fields.texts(states, (*path, parent)):
            if DesignInput(parent, state) not in design.inputs:
                raise fields.wrong(state, (*path, parent), f"a state of {parent} that has a weight")
            unseen[design.inputs.index(DesignInput(parent, state))] = True
    return unseen if unseen.any() else None


def _written_unseen(unseen: Bools, design: Design) -> dict[str, list[str]]:
    by_parent: dict[str, list[str]] = {}
    for at in np.flatnonzero(unseen):
        parent, state = design.inputs[at]
        by_parent.setdefault(parent, []).append(str(state))
    return by_parent


def _against_first(value: Any, path: KeyPath, states: tuple[str, ...]) -> Fields:
    if isinstance(value, dict) and states[0] in value:
        message = f"names {states[0]}, the first state, which the others are measured from. Leave it out."
        raise invalid(path, f"{fields.label(path)} {message}")
    return fields.mapping(value, path, states[1:])


def write(network: BayesianNetwork, name: str) -> dict[str, object]:
    family = network.family(name)
    assert isinstance(family, StateRegression)
    entries: dict[str, object] = {}
    if family.ridge:
        entries["ridge"] = tidy(family.ridge)
    if not family.known:
        return entries
    writer = _written_logistic if isinstance(family, Logistic) else _written_ordinal
    states, design = network.variables[name].states, Design(network, name)
    entries |= writer(family.numbers(), states, design)
    if family.counts is not None:
        entries["counts"] = family.counts.tolist()
    if family.unseen is not None:
        entries["no_data"] = _written_unseen(family.unseen, design)
    if family.ci is not None:
        entries["ci"] = writer(family.ci.reshape(-1, 2), states, design)
    return entries


def _written_logistic(numbers: Floats, states: tuple[str, ...], design: Design) -> dict[str, object]:
    others, inputs = len(states) - 1, len(design.inputs)
    log_odds = {}
    for at, state in enumerate(states[1:]):
        weights = numbers[others + at * inputs : others + (at + 1) * inputs]
        log_odds[state] = {"intercept": written_entry(numbers[at]), "weights": _written_weights(weights, design)}
    return {"log_odds": log_odds}


def _written_ordinal(numbers: Floats, states: tuple[str, ...], design: Design) -> dict[str, object]:
    cutpoints, weights = np.split(numbers, [len(states) - 1])
    return {"cutpoints": list(map(written_entry, cutpoints)), "weights": _written_weights(weights, design)}


def _written_weights(weights: Floats, design: Design) -> dict[str, object]:
    by_parent: dict[str, object] = {}
    for parent in design.parents:
        own = list(map(written_entry, weights[design.spans[parent.name]]))
        by_parent[parent.name] = own[0] if parent.numeric else dict(zip(parent.states[1:], own))
    return by_parent

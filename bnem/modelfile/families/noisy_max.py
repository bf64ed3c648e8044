"""A noisy-OR or noisy-MAX variable in a model file: its `leak`, and under `strengths` each parent's states.

For noisy-OR each is the probability of causing the variable. For noisy-MAX it is a probability for each state.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bnem.arrays import Floats
from bnem.errors import KeyPath, invalid, listing
from bnem.families.noisy_max import NoisyMax, NoisyOr
from bnem.families.rows import first_bad_row, renormalised
from bnem.model.network import BayesianNetwork
from bnem.modelfile import fields
from bnem.modelfile.families.numbers import INTERVAL, NUMBER, Ends, read_count, read_entry, unless_empty, written_entry
from bnem.modelfile.fields import Fields, require_states

_NUMBER_KEYS = ("leak", "strengths")


def keys(family: str) -> tuple[str, ...]:
    return ("absent", "alpha", "fixed", *_NUMBER_KEYS, "n", "ci")


def declare(family: str, given: Fields, path: KeyPath) -> NoisyMax:
    listed = fields.mapping(given.get("absent"), (*path, "absent"))
    absent = {name: fields.text(state, (*path, "absent", name)) for name, state in listed.items()}
    return NoisyOr(absent) if family == "noisy-or" else NoisyMax(absent)


def read(network: BayesianNetwork, name: str, given: Fields) -> NoisyMax | None:
    path = ("variables", name)
    if not given.keys() & _NUMBER_KEYS:
        return None
    require_states(network, network.scope(name), path)
    layout = _Layout(network, name)
    rows = [layout.read_row(value, own_path, NUMBER) for value, own_path in layout.entries(given, path)]
    counts = fields.mapping(given.get("n"), (*path, "n"), _NUMBER_KEYS)
    n = [read_count(value, own_path) for value, own_path in layout.entries(counts, (*path, "n"))]
    intervals = fields.mapping(given.get("ci"), (*path, "ci"), _NUMBER_KEYS)
    ci = [layout.read_row(value, own_path, INTERVAL) for value, own_path in layout.entries(intervals, (*path, "ci"))]
    return replace(layout.family, rows=np.array(rows), n=unless_empty(np.array(n)), ci=unless_empty(np.array(ci)))


def write(network: BayesianNetwork, name: str) -> dict[str, object]:
    family = network.family(name)
    assert isinstance(family, NoisyMax)
    entries: dict[str, object] = {}
    if family.absent:
        entries["absent"] = dict(family.absent)
    if not family.rows.size:
        return entries
    layout = _Layout(network, name)
    entries |= layout.nested([layout.written_row(row) for row in family.rows])
    if family.n is not None:
        entries["n"] = layout.nested(list(map(written_entry, family.n)))
    if family.ci is not None:
        entries["ci"] = layout.nested([layout.written_row(row) for row in family.ci.reshape(*family.rows.shape, 2)])
    return entries


class _Layout:
    """Where one variable's rows stand in the file. `n` and `ci` repeat the layout of the numbers."""

    def __init__(self, network: BayesianNetwork, name: str) -> None:
        family = network.family(name)
        assert isinstance(family, NoisyMax)
        self.family = family
        self.states = network.variables[name].states
        self.absent = family.absent_state(network, name)
        self.present_states: dict[str, list[str]] = {parent: [] for parent in network.variables[name].parents}
        for parent, state in family.causes(network, name):
            self.present_states[parent].append(state)

    def entries(self, given: Fields, path: KeyPath) -> list[tuple[Any, KeyPath]]:
        """What the file has for each row, and where. A parent with one state that acts need not name it."""
        found = [(given.get("leak"), (*path, "leak"))]
        by_parent = fields.mapping(given.get("strengths"), (*path, "strengths"), self.present_states)
        for parent, states in self.present_states.items():
            value, own_path = by_parent.get(parent), (*path, "strengths", parent)
            if len(states) == 1 and not isinstance(value, dict):
                found.append((value, own_path))
            else:
                by_state = fields.mapping(value, own_path, states)
                found += [(by_state.get(state), (*own_path, state)) for state in states]
        return found

    def nested(self, rows: list[Any]) -> dict[str, object]:
        remaining = iter(rows[1:])
        strengths = {
            parent: {state: next(remaining) for state in states} for parent, states in self.present_states.items()
        }
        return {"leak": rows[0], "strengths": strengths}

    def read_row(self, value: Any, path: KeyPath, ends: Ends) -> Floats:
        if fields.is_nothing(value):
            return np.full((len(self.states), *ends), np.nan)
        if isinstance(self.family, NoisyOr):
            return self._read_strength(value, path, ends)
        if isinstance(value, dict):
            by_state = fields.mapping(value, path, self.states)
            value = [by_state.get(state, "0" if ends == NUMBER else None) for state in self.states]
        if not isinstance(value, list) or len(value) != len(self.states):
            raise invalid(path, f"{fields.label(path)} must have one entry for each state: {listing(self.states)}.")
        row = np.array([read_entry(entry, path, ends) for entry in value])
        if ends == INTERVAL:
            return row
        if bad := first_bad_row(row[None]):
            raise invalid(path, f"{fields.label(path)} {bad.reason}")
        return renormalised(row[None])[0]

    def _read_strength(self, value: Any, path: KeyPath, ends: Ends) -> Floats:
        acts = read_entry(value, path, ends)
        if acts.min() < 0 or acts.max() > 1:
            raise fields.wrong(value, path, "a probability, from 0 to 1")
        row = np.array([acts, acts])
        row[self.absent] = 1 - np.flip(acts)
        return row

    def written_row(self, row: Floats) -> object:
        if isinstance(self.family, NoisyOr):
            return written_entry(row[1 - self.absent])
        if np.isnan(row).all():
            return None
        return {state: written_entry(entry) for state, entry in zip(self.states, row)}

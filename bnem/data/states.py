"""Settling the states that are taken from the data."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from bnem.arrays import Ints
from bnem.data.cases import BLANK
from bnem.data.coders import MAX_FOUND_STATES, spellings
from bnem.data.text import exact_value, folded, matcher_of
from bnem.errors import Notice, Problems, quoted
from bnem.model.base import Model

AnyModel = TypeVar("AnyModel", bound=Model)
Found = Mapping[str, Sequence[str]]  # by variable: the states that data gave it, in order of appearance


def share_declared_states(model: AnyModel) -> AnyModel:
    """Give a variable without states those of a variable that it is tied to."""
    shared: dict[str, tuple[str, ...]] = {}
    for group in model.state_groups():
        declared = [model.variables[name].states for name in group if model.variables[name].states]
        if not declared:
            continue
        for name in group:
            if not model.variables[name].states:
                shared[name] = declared[0]
    return model.with_states(shared)


def sorted_states(states: Iterable[str]) -> tuple[str, ...]:
    """The distinct states, in numeric order if all are numbers, and otherwise in the order of their text."""
    texts = sorted(set(states))
    values = {}
    for text in texts:
        value = exact_value(text)
        if value is None:
            return tuple(texts)
        values[text] = value
    return tuple(sorted(texts, key=lambda text: values[text]))


def look_alikes(states: Sequence[str]) -> tuple[str, str] | None:
    """Two states that may be one: they differ only in letter case, or are the same number."""
    seen: dict[object, str] = {}
    for state in states:
        value = exact_value(state)
        key = folded(state) if value is None else value
        earlier = seen.setdefault(key, state)
        if earlier != state:
            return earlier, state
    return None


def ordered_states(states: Iterable[str], levels: Iterable[str]) -> tuple[str, ...]:
    """The levels of categorical columns in their own order, and then the other states, sorted."""
    listed = dict.fromkeys(levels)
    return (*listed, *sorted_states(state for state in states if state not in listed))


def agree_states(
    model: AnyModel, parts: Sequence[Found], levels: Sequence[Found], where: str, problems: Problems
) -> AnyModel:
    """The model with the states that the parts of the data found between them. `levels` too are by part."""
    agreed: dict[str, tuple[str, ...]] = {}
    for group in model.state_groups():
        first = group[0]
        if first not in parts[0]:  # the group's states are declared
            continue
        listed = [state for part in levels for name in group for state in part[name]]
        states = ordered_states((state for part in parts for name in group for state in part[name]), listed)
        header = model.variables[first].header
        fault = _fault(first, states)
        if fault:
            problems.report(f"column {header} {fault}", where, column=header)
        agreed |= dict.fromkeys(group, states)
    problems.raise_any()
    return model.with_states(agreed)


def _fault(name: str, states: Sequence[str]) -> str | None:
    """Why a column's values cannot be the states of variable `name`."""
    if not states:
        return f"has no value to take states from. Declare the `states` of {name}."
    if len(states) > MAX_FOUND_STATES:
        return f"has {len(states):,} values; at most {MAX_FOUND_STATES:,} states come from data."
    pair = look_alikes(states)
    if pair:
        return (
            f"has both {quoted(pair[0])} and {quoted(pair[1])}, which may be one state or two.\n"
            f"Declare the `states` of {name}: list one of them to merge them, or both to keep them apart."
        )
    return None


def missing_but_declared(model: Model, tokens: Sequence[str]) -> Iterator[Notice]:
    """A warning for each declared state that --missing names, since the state wins."""
    if not tokens:
        return
    matcher = matcher_of(tokens, numeric=True)
    for name, variable in model.variables.items():
        if variable.latent:
            continue
        for text, _ in spellings(variable):
            if matcher.find(text):
                message = f"--missing names {quoted(text)}, but {name} declares it, so there it was read as a state."
                advice = "To read it as a blank, remove it from the states. To keep it, use `missing` on the others."
                yield Notice("missing-is-state", message, name, advice=advice)


def recoding(model: Model, found: Found) -> dict[int, Ints]:
    """For the position of each variable in `found`, the final code of each state in order of appearance."""
    codes: dict[int, Ints] = {}
    for name, states in found.items():
        final = {state: index for index, state in enumerate(model.variables[name].states)}
        # BLANK, being -1, picks the last entry, and so stays blank.
        codes[model.position[name]] = np.array([*(final[state] for state in states), BLANK], np.int16)
    return codes

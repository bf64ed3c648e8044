"""Settling the states that are taken from the data."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from bnem.cases.block import BLANK
from bnem.cases.coders import MAX_FOUND_STATES
from bnem.cases.text import exact_value, folded
from bnem.errors import Problems, quoted
from bnem.model.base import Model
from bnem.model.record import Notice
from bnem.runtime.arrays import Ints

AnyModel = TypeVar("AnyModel", bound=Model)
Found = Mapping[str, Sequence[str]]

_DECORATION = re.compile(r"\x1b\[[0-9;]*m|</?[a-z]+>|&nbsp;|\*\*|[\s\x00-\x1f]|[.,;]$|^['\"]|['\"]$")


def share_declared_states(model: AnyModel) -> AnyModel:
    """Give a variable without states those of a variable that it is tied to."""
    shared: dict[str, tuple[str, ...]] = {}
    for group in model.state_groups():
        declared = [model.variables[name].states for name in group if model.variables[name].states]
        shared |= {name: declared[0] for name in group if declared and not model.variables[name].states}
    return model.with_states(shared)


def sorted_states(states: Iterable[str]) -> tuple[str, ...]:
    texts = sorted(set(states))
    values = {text: value for text in texts if (value := exact_value(text)) is not None}
    return tuple(sorted(texts, key=values.__getitem__) if len(values) == len(texts) else texts)


def look_alikes(states: Sequence[str]) -> tuple[str, str] | None:
    """Two states that may be one: they differ only in letter case, or are the same number."""
    seen: dict[object, str] = {}
    for state in states:
        value = exact_value(state)
        if (other := seen.setdefault(folded(state) if value is None else value, state)) != state:
            return other, state
    return None


def similar_states(model: Model, found: Iterable[str]) -> Iterator[Notice]:
    """States that differ only in a final full stop, spacing, markup or the width of their letters."""
    for name in found:
        seen: dict[str, str] = {}
        for state in model.variables[name].states:
            plain = _DECORATION.sub("", unicodedata.normalize("NFKC", state).casefold())
            if plain and (other := seen.setdefault(plain, state)) != state:
                message = f"{name} has both {quoted(other)} and {quoted(state)} as states."
                yield Notice(
                    "similar-states", message, name, advice="If one is a slip, declare the states and `values`."
                )
                break


def agree_states(model: AnyModel, parts: Sequence[Found], where: str, problems: Problems) -> AnyModel:
    """The model with the states that the parts of the data found between them."""
    agreed: dict[str, tuple[str, ...]] = {}
    for group in model.state_groups():
        if group[0] not in parts[0]:
            continue
        states = sorted_states(state for part in parts for name in group for state in part[name])
        start = f"{where}: column {model.variables[group[0]].header}"
        if not states:
            problems.report(f"{start} has no value to take states from. Declare the `states` of {group[0]}.")
        elif len(states) > MAX_FOUND_STATES:
            problems.report(f"{start} has {len(states):,} values; at most {MAX_FOUND_STATES:,} states come from data.")
        elif pair := look_alikes(states):
            problems.report(
                f"{start} has both {quoted(pair[0])} and {quoted(pair[1])}, which may be one state or two.\n"
                f"Declare the `states` of {group[0]}: list one of them to merge them, or both to keep them apart."
            )
        agreed |= dict.fromkeys(group, states)
    problems.raise_any()
    return model.with_states(agreed)


def recoding(model: Model, found: Found) -> dict[int, Ints]:
    codes: dict[int, Ints] = {}
    for name, states in found.items():
        final = {state: index for index, state in enumerate(model.variables[name].states)}
        codes[model.position[name]] = np.array([*(final[state] for state in states), BLANK], np.int16)
    return codes

"""Typed values from a parsed model file. Each refusal carries the path of the value."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bnem.arrays import Floats
from bnem.errors import MAX_PROBLEMS, InvalidModel, KeyPath, Problem, invalid, quoted, refuse, suggestion
from bnem.text import numeral
from bnem.variable import Variable

# One mapping of a model file, as parsed. Its values are unchecked until a function of this module has read them.
Fields = dict[str, Any]

_NOTHING = (None, "", "~", "null", "Null", "NULL")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LARGEST = 1e300  # of a parameter


@contextmanager
def gathering(faults: list[Problem]) -> Iterator[None]:
    """A block whose faults are added to `faults` and not raised, so that all can be reported at once."""
    try:
        yield
    except InvalidModel as error:
        faults += error.problems
        if len(faults) >= MAX_PROBLEMS:
            refuse(faults)


def is_nothing(value: object) -> bool:
    """Whether the value is empty, or one of YAML's spellings of null."""
    return value in _NOTHING


def wrong(value: object, path: KeyPath, expected: str) -> InvalidModel:
    """The error for a value that is not what was expected."""
    if isinstance(value, dict):
        found = "a mapping"
    elif isinstance(value, list):
        found = "a list"
    else:
        found = quoted(text(value, path))
    return invalid(path, f"{label(path)} is {found}, but must be {expected}.")


def label(path: KeyPath) -> str:
    """A path as messages show it, such as `variables.A.cpt[2]`."""
    steps = [f"[{key}]" if isinstance(key, int) else f".{key}" for key in path]
    return "".join(steps).removeprefix(".") or "the model"


def mapping(value: object, path: KeyPath, keys: Collection[str] | None = None) -> Fields:
    """The value as a mapping, which is empty for nothing. If `keys` is given, any other key is refused."""
    if not isinstance(value, dict):
        if is_nothing(value):
            return {}
        raise wrong(value, path, "a mapping of `key: value` pairs")
    if keys is not None:
        unknown = [key for key in value if key not in keys]
        refuse(
            Problem(f"{label(path)} has the unknown key {quoted(key)}.{suggestion(key, keys)}", path=(*path, key))
            for key in unknown
        )
    return value


def required(fields: Fields, key: str, path: KeyPath) -> Any:
    """The value of a key that must be there."""
    if key not in fields:
        raise invalid(path, f"{label(path)} needs the key `{key}`.")
    return fields[key]


def items(value: object, path: KeyPath) -> list[Any]:
    """The value as a list, which is empty for nothing."""
    if isinstance(value, list):
        return value
    if is_nothing(value):
        return []
    raise wrong(value, path, "a list, such as [a, b]")


def text(value: object, path: KeyPath) -> str:
    """A scalar as it was typed."""
    if isinstance(value, dict | list):
        raise wrong(value, path, "text. Put it in quotes if it holds a colon or brackets")
    if not isinstance(value, str):
        return json.dumps(value)  # JSON's true, false or null
    if not value.isascii() and any("\ud800" <= letter <= "\udfff" for letter in value):
        raise invalid(path, "this text holds half of a surrogate pair, so it is not Unicode.")
    return str(value)


def texts(value: object, path: KeyPath) -> tuple[str, ...]:
    """The value as several texts. A single text stands for a list of one."""
    if isinstance(value, list):
        return tuple(text(item, (*path, index)) for index, item in enumerate(value))
    if value in (None, ""):
        return ()
    return (text(value, path),)


def number(value: object, path: KeyPath, least: float = -math.inf) -> float:
    """The value as a finite number, no less than `least`."""
    digits = numeral(value) if isinstance(value, str) else None
    if digits is None or not math.isfinite(float(digits)):
        raise wrong(value, path, "a finite number")
    if float(digits) < least:
        raise wrong(value, path, f"at least {least:g}")
    return float(digits)


def optional_number(fields: Fields, key: str, path: KeyPath, least: float = -math.inf) -> float | None:
    """The number under a key, or None if there is none."""
    if is_nothing(fields.get(key)):
        return None
    return number(fields[key], (*path, key), least)


def flag(fields: Fields, key: str, path: KeyPath) -> bool:
    """The truth value under a key, which is false if the key is absent."""
    value = fields.get(key, False)
    if isinstance(value, bool):
        return value
    if not isinstance(value, str) or value.lower() not in _BOOLEANS:
        raise wrong(value, (*path, key), "true or false")
    return _BOOLEANS[value.lower()]


def nested_numbers(value: object, path: KeyPath, shape: tuple[int, ...]) -> list[float]:
    """The numbers of lists that are nested to the given shape, as one flat list."""
    if not shape:
        return [number(value, path)]
    if not isinstance(value, list) or len(value) != shape[0]:
        length = f"has {len(value)} entries" if isinstance(value, list) else "is no list"
        raise invalid(path, f"{label(path)} {length}, but must be a list of {shape[0]}.")
    numbers = []
    for index, item in enumerate(value):
        numbers += nested_numbers(item, (*path, index), shape[1:])
    return numbers


def is_number(value: str) -> bool:
    """Whether the text spells a number."""
    return numeral(value) is not None


# Parameters and their intervals, in which NaN stands for what is not given.

# `ci` repeats the layout of the parameters. So one reader serves both, and is told the shape of an entry.
Ends = tuple[int, ...]
ESTIMATE: Ends = ()
INTERVAL: Ends = (2,)


def entry(value: object, path: KeyPath, ends: Ends) -> Floats:
    """One estimate, or one interval."""
    if is_nothing(value):
        return np.full(ends, np.nan)
    found = np.array(nested_numbers(value, path, ends)).reshape(ends)
    if np.abs(found).max() > _LARGEST:
        raise wrong(value, path, f"at most {_LARGEST:g}")
    return found


def written_entry(values: Floats) -> float | list[float] | None:
    """One estimate or one interval, to be written. It is None if there is none."""
    return values.tolist() if np.isfinite(values).all() else None


def count(value: object, path: KeyPath) -> float:
    """An expected number of cases."""
    return math.nan if is_nothing(value) else number(value, path, 0)


def unless_empty(values: Floats) -> Floats | None:
    """The values, or None if none of them is given."""
    return None if np.isnan(values).all() else values


# Finding which row of a table a mapping such as `given: {Rain: yes}` names.


def require_states(variables: Iterable[Variable], path: KeyPath) -> None:
    """Refuse parameters that depend on states which only the data will give."""
    for variable in variables:
        if not variable.states:
            raise invalid(path, f"{label(path)} needs the `states` of {variable.name} to be declared.")


class RowIndex:
    """Numbers the rows of the list at `path`, each of which has the variables' states under `key`."""

    def __init__(self, variables: Sequence[Variable], path: KeyPath, key: str) -> None:
        require_states(variables, path)
        self.path = path
        self.key = key
        self.axes = {own.name: {state: at for at, state in enumerate(own.states)} for own in variables}
        self.taken: set[int] = set()

    def find(self, row: Fields, position: int) -> int:
        """The number of the row at this position of the list. No two may have the same."""
        given = row.get(self.key)
        number = self._find_quickly(given)
        if number is None:
            number = self._find_carefully(given, (*self.path, position, self.key))
        if number in self.taken:
            path = (*self.path, position)
            raise invalid(path, f"{label(path)} repeats an earlier row. Keep one.")
        self.taken.add(number)
        return number

    def _find_quickly(self, given: Any) -> int | None:
        """For a row as bnem writes it; a large table has a hundred thousand."""
        if not isinstance(given, dict) or len(given) != len(self.axes):
            return None
        number = 0
        try:
            for name, states in self.axes.items():
                number = number * len(states) + states[given[name]]
        except (KeyError, TypeError):
            return None
        return number

    def _find_carefully(self, value: Any, path: KeyPath) -> int:
        given = mapping(value, path, self.axes)
        number = 0
        for name, states in self.axes.items():
            state = text(required(given, name, path), (*path, name))
            if state not in states:
                message = f"{label(path)} has {quoted(state)}, which is no state of {name}."
                raise invalid(path, message + suggestion(state, states))
            number = number * len(states) + states[state]
        return number

"""Numbers and their intervals in a model file, where NaN stands for what is not given."""

import math
from typing import Any

import numpy as np

from bnem.arrays import Floats
from bnem.errors import KeyPath
from bnem.modelfile import fields

_LARGEST = 1e300

# A reader or writer that takes `ends` works on numbers when it is (), and on intervals when it is (2,).
Ends = tuple[int, ...]
NUMBER: Ends = ()
INTERVAL: Ends = (2,)


def read_entry(value: Any, path: KeyPath, ends: Ends) -> Floats:
    """One number, or one interval."""
    if fields.is_nothing(value):
        return np.full(ends, np.nan)
    entry = np.array(fields.nested_numbers(value, path, ends)).reshape(ends)
    if np.abs(entry).max() > _LARGEST:
        raise fields.wrong(value, path, f"at most {_LARGEST:g}")
    return entry


def written_entry(entry: Floats) -> float | list[float] | None:
    """One number, or one interval; None if there is none."""
    return entry.tolist() if np.isfinite(entry).all() else None


def read_count(value: Any, path: KeyPath) -> float:
    return math.nan if fields.is_nothing(value) else fields.number(value, path, 0)


def unless_empty(values: Floats) -> Floats | None:
    return None if np.isnan(values).all() else values

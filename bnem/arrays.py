"""Names for the array types, and two small operations on arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# For the reader. NumPy's stubs misjudge too many results, such as a weighted bincount, to check the element type.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = Any
Random: TypeAlias = "np.random.Generator"  # in quotes, or every job would import numpy.random


def starts_of(lengths: Any) -> Ints:
    """Where each of some consecutive runs starts, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    starts[1:] = lengths
    return starts.cumsum()


def weighted_log_sum(weights: Floats, values: Floats) -> float:
    """The sum of weight * log(value), where a weight of 0 contributes 0."""
    used = weights > 0
    with np.errstate(divide="ignore"):
        return float(np.sum(weights[used] * np.log(values[used])))

"""Noticing imputed numbers of a sign that their column never has, such as negative ages."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bnem.arrays import Floats
from bnem.errors import Notice, counted

_LEAST_OBSERVED = 20  # fewer values may share a sign by chance


@dataclass
class SignCounts:
    negative: int = 0
    zero: int = 0
    positive: int = 0

    def add(self, values: Floats) -> None:
        self.negative += int(np.sum(values < 0))
        self.zero += int(np.sum(values == 0))
        self.positive += int(np.sum(values > 0))


def wrong_sign(name: str, observed: SignCounts, filled: SignCounts) -> Iterator[Notice]:
    if filled.negative and not observed.negative and observed.positive >= _LEAST_OBSERVED:
        count = counted(filled.negative, "negative value")
        fix = "Give it `log: true`"
        if observed.zero:
            fix = "Add a constant to the column, so that it has no zeros, and give it `log: true`"
    elif filled.positive and not observed.positive and observed.negative >= _LEAST_OBSERVED:
        count = counted(filled.positive, "positive value")
        fix = "Change the column's sign, and give it `log: true`"
    else:
        return
    message = f"{name} was filled with {count}, and the data has none."
    yield Notice("wrong-sign", message, name, advice=f"A normal distribution has no bounds. {fix}. Then fit again.")

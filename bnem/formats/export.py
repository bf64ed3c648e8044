"""Names, numbers and places as other tools' formats can hold them."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.model.network import BayesianNetwork

Speller = Callable[[str], str]  # gives a name as some format can hold it

# The grid for nodes that have no position. Lengths are in pixels.
_NODES_PER_ROW = 8
_COLUMN_WIDTH = 140
_ROW_HEIGHT = 90


def identifier(text: str, reserved: Iterable[str] = ()) -> str:
    """The text as ASCII letters, digits and underscores, starting with a letter, and not a reserved word."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    word = re.sub(r"[^A-Za-z0-9_]", "_", plain)
    if not word[:1].isalpha():
        word = "x" + word
    return word + "_" if word in reserved else word


def respelled(texts: Sequence[str], spell: Speller) -> dict[str, str]:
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


def number_text(value: float) -> str:
    """A number in full, and without an exponent, which some readers misread."""
    text = repr(value)
    return np.format_float_positional(value) if "e" in text and math.isfinite(value) else text


def numbers_text(values: Floats, separator: str = " ") -> str:
    """All the numbers of an array, the last axis fastest."""
    return separator.join(map(number_text, values.ravel().tolist()))


def positions(network: BayesianNetwork) -> dict[str, tuple[float, float]]:
    """A centre for every variable: its own, or else one on a grid below the others."""
    placed = {name: own.position for name, own in network.variables.items() if own.position is not None}
    top = max((y + _ROW_HEIGHT for _, y in placed.values()), default=_ROW_HEIGHT / 2)
    unplaced = [name for name in network.parents_first() if name not in placed]
    for index, name in enumerate(name for name in unplaced if network.variables[name].stands_for is None):
        row, column = divmod(index, _NODES_PER_ROW)
        placed[name] = ((column + 0.5) * _COLUMN_WIDTH, top + row * _ROW_HEIGHT)
    return placed


def outcomes(network: BayesianNetwork, name: str) -> list[int] | None:
    """The one possible state in each row, if the variable is deterministic: fixed, and certain given its parents."""
    variable = network.variables[name]
    table = network.tables.get(name)
    if table is None or not variable.fixed or variable.previous or variable.stands_for:
        return None
    if not np.isin(table.p, (0, 1)).all():
        return None
    return [int(state) for state in table.p.argmax(axis=1)]

"""The columns of the data that the model does not use, as possible predictors of its blanks."""

from collections.abc import Iterator

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.options import ReadOptions
from bnem.data.reading import Rows
from bnem.data.text import matcher_of, numeral, trimmed
from bnem.diagnostics.blanks import Predictor
from bnem.diagnostics.contingency import MOST_LEVELS, Levels

_NOT_KNOWN = 0  # the code of the empty text
_MOST_NUMERIC_STATES = 12  # a column with more different numbers is cut into groups
_WIDEST_RUN = 2  # whole numbers that all differ only number the rows, if their range is under so many times their count
_IDENTIFIER_ENDINGS = ("_id", " id", "Id", "ID")


class OtherColumns:
    """Gathers those columns by name, as the rows are read."""

    def __init__(self, options: ReadOptions) -> None:
        self._missing = matcher_of(options.tokens, numeric=True)
        self._texts: dict[str, dict[str, int]] = {}  # by column: the code of each text
        self._parts: dict[str, dict[int, Ints]] = {}  # by column and by first case: the codes of consecutive cases
        self._decimal_comma = False
        self._cases = 0

    def add(self, rows: Rows, kept: Bools) -> None:
        """Take in those of the rows that are cases."""
        columns = rows.matched.columns
        self._decimal_comma |= columns.header.decimal_comma
        for position, cells in rows.text.columns.items():
            name = trimmed(columns.header.names[position])
            if name and position not in columns.used:
                texts = self._texts.setdefault(name, {"": _NOT_KNOWN})
                codes = np.array([texts.setdefault(text.strip(), len(texts)) for text in cells.texts], np.int32)
                self._parts.setdefault(name, {})[self._cases] = codes[cells.which[kept]]
        self._cases += int(kept.sum())

    def predictors(self, weights: Floats) -> Iterator[Predictor]:
        """Each column but the identifiers, which predict everything and explain nothing."""
        for name, texts in self._texts.items():
            codes = np.full(self._cases, _NOT_KNOWN, np.int32)
            for first, part in self._parts[name].items():
                codes[first : first + len(part)] = part
            known = np.array([bool(text) and not self._missing.find(text) for text in texts])[codes]
            used, which = np.unique(codes[known], return_inverse=True)
            if len(used) < 2:
                continue
            all_texts = list(texts)
            numbers = self._as_numbers([all_texts[code] for code in used])
            all_differ = len(used) == len(which) > MOST_LEVELS
            if name.lower() == "id" or name.endswith(_IDENTIFIER_ENDINGS) or (all_differ and not _measures(numbers)):
                continue
            if numbers is not None and len(used) > _MOST_NUMERIC_STATES:
                yield Predictor.of(name, known, Levels.cut(numbers[which]))
            else:
                yield Predictor.of(name, known, Levels.of(which).pooled(weights[known]))

    def _as_numbers(self, texts: list[str]) -> Floats | None:
        numbers = []
        for text in texts:
            number = numeral(text, self._decimal_comma)
            if number is None:
                return None
            numbers.append(float(number))
        return np.nan_to_num(numbers)


def _measures(numbers: Floats | None) -> bool:
    """Whether values that all differ are measurements, and not names or a count of the rows."""
    if numbers is None:
        return False
    return bool((numbers % 1).any() or numbers.max() >= numbers.min() + _WIDEST_RUN * len(numbers))

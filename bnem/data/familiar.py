"""The short way from text to codes, for columns that only repeat what earlier blocks held. Most of a long file does."""

from collections import Counter
from collections.abc import Mapping, Sequence

from bnem.data.cases import Values
from bnem.data.coders import Coded
from bnem.data.sources.base import TextBlock, look_up_columns

_MOST_TEXTS = 1000  # of a variable


class FamiliarTexts:
    """The texts of one source that stand for a state or a blank, and about which nothing is left to note."""

    def __init__(self, positions: Mapping[str, int], rows: Mapping[str, int]) -> None:
        """Both are by variable: the position of its column, and its row in a block's values."""
        self._positions = positions
        self._rows = rows
        self._codes: dict[str, dict[str, int]] = {}  # by variable and text
        self._tokens: dict[str, dict[str, str]] = {}  # likewise, for the texts that spell one

    def add(self, name: str, texts: Sequence[str], coded: Coded) -> None:
        """Remember how some texts of a variable were coded."""
        codes = self._codes.setdefault(name, {})
        if len(codes) < _MOST_TEXTS:
            codes.update(zip(texts, coded.values.tolist()))
            for index, token in coded.tokens.items():
                self._tokens.setdefault(name, {})[texts[index]] = token

    def code(self, text: TextBlock, values: Values, uses_of_tokens: Counter[str]) -> set[str]:
        """Write into `values` the codes of each variable whose texts are all familiar. Returns those variables."""
        found = {}
        for name, known in self._codes.items():
            try:
                found[name] = [known[cell] for cell in text.columns[self._positions[name]].texts]
            except KeyError:
                continue
        positions, rows = [self._positions[name] for name in found], [self._rows[name] for name in found]
        look_up_columns(text.columns, positions, list(found.values()), values, rows)

        for name, tokens in self._tokens.items():
            if name in found:
                cells = text.columns[self._positions[name]]
                by_index = {index: tokens[cell] for index, cell in enumerate(cells.texts) if cell in tokens}
                cells.count_tokens(by_index, uses_of_tokens)
        return set(found)

"""What was met while reading, and the warnings that it calls for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from bnem.data.decimal_marks import Marks, three_places
from bnem.data.number_checks import Extremes
from bnem.data.state_checks import code_for_blank
from bnem.errors import Notice, Place, counted, listing, quoted

_MOST_EXAMPLES = 5

Key = TypeVar("Key")
Figures = TypeVar("Figures", Marks, Extremes)


@dataclass
class Tally:
    """Counts of rows and of unusual cells. The tallies of consecutive parts of the data add up."""

    rows: int = 0  # read, blank ones included
    observed_rows: int = 0
    tokens: Counter[str] = field(default_factory=Counter)  # the cells that each token made blank
    unknown: Counter[str] = field(default_factory=Counter)  # by variable: the cells that --unknown missing made blank
    unknown_examples: dict[str, dict[str, Place]] = field(default_factory=dict)  # by variable, then by text
    multiline: Place | None = None  # of the first row that spans lines
    marks: dict[tuple[int, int], Marks] = field(default_factory=dict)  # by the positions of the file and the column
    extremes: dict[tuple[int, str], Extremes] = field(default_factory=dict)  # by the file's position and the variable

    def count_unknown(self, name: str, text: str, cells: int, first_place: Place) -> None:
        """Note that some cells of variable `name` held an unknown text and were read as missing."""
        self.unknown[name] += cells
        examples = self.unknown_examples.setdefault(name, {})
        if len(examples) < _MOST_EXAMPLES:
            examples.setdefault(text, first_place)

    def __add__(self, later: "Tally") -> "Tally":
        examples = {name: dict(places) for name, places in self.unknown_examples.items()}
        for name, places in later.unknown_examples.items():
            for text, place in places.items():
                examples.setdefault(name, {}).setdefault(text, place)
        return Tally(
            rows=self.rows + later.rows,
            observed_rows=self.observed_rows + later.observed_rows,
            tokens=self.tokens + later.tokens,
            unknown=self.unknown + later.unknown,
            unknown_examples=examples,
            multiline=self.multiline or later.multiline,
            marks=_added(self.marks, later.marks),
            extremes=_added(self.extremes, later.extremes),
        )

    def notices(self) -> list[Notice]:
        """The warnings about unknown values, cells that span lines, and doubtful numbers."""
        notices = []
        for name, places in sorted(self.unknown_examples.items()):
            examples = listing(map(quoted, list(places)[:_MOST_EXAMPLES]))
            message = f"{name} has {counted(self.unknown[name], 'unknown value')} read as missing, such as {examples}."
            notices.append(Notice("unknown-value", message, name, min(places.values())))
        if self.multiline:
            advice = "If that is not meant, a stray quote has swallowed rows."
            notices.append(Notice("multiline-cell", "a quoted cell spans lines.", None, self.multiline, advice))
        return [*notices, *three_places(self.marks), *self._far_codes(), *self._rows_of_totals()]

    def _far_codes(self) -> Iterator[Notice]:
        of_all_files: dict[str, Extremes] = {}
        for (_, name), extremes in self.extremes.items():
            of_all_files[name] = of_all_files.get(name, Extremes()) + extremes
        for name, extremes in of_all_files.items():
            for code, sighting in extremes.far_codes():
                yield code_for_blank(name, f"{code:.15g}", sighting.cells, sighting.place)

    def _rows_of_totals(self) -> Iterator[Notice]:
        summed: dict[Place, list[str]] = {}
        for (_, name), extremes in self.extremes.items():
            if extremes.last_place is not None and extremes.ends_in_total:
                summed.setdefault(extremes.last_place, []).append(name)
        for place, names in summed.items():
            message = f"this row holds the sum of the rows above it, in {listing(names, most=5)}."
            yield Notice("stray-row", message, None, place, "If it is a row of totals, remove it.")


def _added(earlier: dict[Key, Figures], later: dict[Key, Figures]) -> dict[Key, Figures]:
    both = dict(earlier)
    for key, figures in later.items():
        both[key] = both[key] + figures if key in both else figures
    return both

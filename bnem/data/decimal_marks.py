"""Decimal marks and thousands separators. 1,200 may be either, so its reading is named, or else proved by the file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from bnem.arrays import Ints
from bnem.data.sources.base import TextColumn
from bnem.errors import Notice, Place, Problem, Problems, quoted
from bnem.text import numeral, trimmed

OTHER_MARK = {".": ",", ",": "."}
NAME_THE_MARK = "Name the decimal mark with `--decimal .` or `--decimal ,`. The other mark then groups thousands."

_SPACERS = " \u00a0\u2009\u202f'\u2019"  # these can only group thousands
_SIGN = "[-+\N{MINUS SIGN}]?"
# The patterns are left for `re` to compile on first use, since most jobs use none.
_WRITTEN_WITH = {
    mark: rf"""(?x) (?P<sign>{_SIGN})
        (?P<whole> [1-9][0-9]{{0,2}} (?P<group>[{other}{_SPACERS}]) (?:[0-9]{{2,3}}(?P=group))* [0-9]{{3}} | [0-9]*)
        (?: [{mark}] (?P<fraction>[0-9]+) )?
        (?P<exponent> [eE][-+]?[0-9]+ )?"""
    for mark, other in OTHER_MARK.items()
}


def _whole_cell(pattern: str) -> str:
    """For a search among cells that stand one on each line."""
    return rf"(?m)^[^\S\n]*{_SIGN}(?:{pattern})[^\S\n]*$"


_UNMARKED = _whole_cell("[0-9]+")
_AMBIGUOUS = {mark: _whole_cell(f"[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}") for mark in OTHER_MARK}
# Such as 1,5 or 0,234 or 1234,567.
_DECIMAL = {
    mark: _whole_cell(f"(?![1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}(?![0-9eE]))[0-9]*[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?")
    for mark in OTHER_MARK
}


def respelled(text: str, decimal: str) -> str:
    """A number that has this decimal mark, with a point and no separators. Any other text is returned as it is."""
    match = re.fullmatch(_WRITTEN_WITH[decimal], trimmed(text))
    if match is None or not (match["group"] or match["fraction"]):
        return text
    whole = match["whole"].replace(match["group"], "") if match["group"] else match["whole"]
    fraction = f".{match['fraction']}" if match["fraction"] else ""
    return f"{match['sign']}{whole}{fraction}{match['exponent'] or ''}"


def readings(text: str) -> set[str]:
    """The numbers that a text would be under either value of --decimal, if it has a mark or a separator."""
    return {plain for mark in OTHER_MARK if (plain := respelled(text, mark)) != text}


def contradicts(text: str, decimal: str) -> bool:
    """Whether the text is a number only if the other mark is the decimal one, as 1.5 is under `--decimal ,`."""
    return OTHER_MARK[decimal] in text and respelled(text, decimal) == text and numeral(text, True) is not None


def is_ambiguous(text: str) -> bool:
    """Whether the text is like 1,200 or 1.200."""
    return any(re.match(pattern, text) for pattern in _AMBIGUOUS.values())


@dataclass
class DecimalMarks:
    """How the numbers in one column of one file are written."""

    column: str
    measured: bool  # it holds measurements, which unlike codes such as 1,2 show the habit of the whole file
    ambiguous: dict[str, tuple[Place, str]] = field(default_factory=dict)  # by mark: the first cell such as 1,200
    decimal: set[str] = field(default_factory=set)  # the marks seen where they can only be decimal
    unmarked: bool = False  # some number has no mark

    def see(self, cells: TextColumn, skipped: Iterable[int], lines: Ints, place: Place) -> None:
        """Take in more of the column, but for the texts whose indices are `skipped`."""
        texts = list(cells.texts)
        for index in skipped:
            texts[index] = ""
        joined = "\n".join(texts)
        self.unmarked = self.unmarked or re.search(_UNMARKED, joined) is not None
        for mark in OTHER_MARK:
            if mark in self.decimal or mark not in joined:
                continue
            if re.search(_DECIMAL[mark], joined):
                self.decimal.add(mark)
            elif mark not in self.ambiguous and re.search(_AMBIGUOUS[mark], joined):
                self._note_first_ambiguous(mark, cells._replace(texts=texts), lines, place)

    def _note_first_ambiguous(self, mark: str, cells: TextColumn, lines: Ints, place: Place) -> None:
        first_rows = cells.first_rows()
        row = min(first_rows[index] for index, text in enumerate(cells.texts) if re.search(_AMBIGUOUS[mark], text))
        if row < len(lines):  # otherwise no row holds the text
            text = cells.texts[cells.which[row]]
            self.ambiguous[mark] = (place._replace(line=int(lines[row])), text.strip())

    def __add__(self, later: "DecimalMarks") -> "DecimalMarks":
        return DecimalMarks(
            column=self.column,
            measured=self.measured,
            ambiguous=later.ambiguous | self.ambiguous,
            decimal=self.decimal | later.decimal,
            unmarked=self.unmarked or later.unmarked,
        )


def ambiguous_numbers(marks: Mapping[tuple[int, int], DecimalMarks]) -> Iterator[Problem | Notice]:
    """What is found in each column with a cell such as 1,200 whose mark nothing proves to be decimal.

    It is a Problem if other numbers suggest that the mark groups thousands, and else a Notice. Keys are (file, column).
    """
    proved_in: dict[int, set[str]] = defaultdict(set)  # by file
    for (file, _), own in marks.items():
        if own.measured:
            proved_in[file] |= own.decimal
    for (file, _), own in marks.items():
        for mark, (place, text) in own.ambiguous.items():
            other = OTHER_MARK[mark]
            other_in_column = other in own.decimal or other in own.ambiguous
            if mark in own.decimal or (proved_in[file] == {mark} and not other_in_column):
                continue
            if other_in_column or other in proved_in[file] or own.unmarked:
                message = f"in column {own.column}, {quoted(text)} may be a fraction or thousands.\n{NAME_THE_MARK}"
                yield Problem.at(message, place, column=own.column)
            else:
                message = (
                    f"every number in column {own.column} has three places, as {quoted(text)} has. "
                    "They were read as fractions, but may be thousands."
                )
                yield Notice("ambiguous-number", message, place=place, advice=NAME_THE_MARK, column=own.column)


def refuse_ambiguous_marks(marks: Mapping[tuple[int, int], DecimalMarks], problems: Problems) -> None:
    """Report each column with a 1,200 beside numbers that are written otherwise. Keys are (file, column)."""
    for found in ambiguous_numbers(marks):
        if isinstance(found, Problem):
            problems.report(found.message, found.file, found.line, found.column)

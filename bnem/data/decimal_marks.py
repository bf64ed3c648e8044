"""How numbers are written: decimal marks, thousands separators, signs such as $ and %, and limits such as <5.

1,200 may be a fraction or thousands, so its reading is named, or else proved by the file.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bnem.arrays import Floats, Ints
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


_CURRENCIES = "$€£¥₹₩₽₺₪₫₴₦₱฿¢"
_COMMA_CURRENCIES = "$£¥₹"  # when one of these comes first, a comma groups thousands
_DIGITS = rf"[0-9.,](?:[0-9.,{_SPACERS}]*[0-9])?"
_WITH_UNIT = rf"""(?x) (?P<bracket>\()? (?P<sign>{_SIGN})
    (?: (?P<before>[{_CURRENCIES}]) \s* (?P<inner_sign>{_SIGN}) )? (?P<digits>{_DIGITS})
    (?(before) | \s* (?P<after>[{_CURRENCIES}%]) ) (?(bracket)\))"""
# It starts with one set of characters, which makes the search of a clean column quick.
_UNIT_OR_GROUPS = rf"""(?x) [{_CURRENCIES}%{_SPACERS}.,]
    (?: (?<=[{_CURRENCIES}%]) | (?<=[0-9][{_SPACERS}]) [0-9]{{2}} | [0-9]{{2,3}} [.,] )"""
_LIMIT = r"(?P<side>[<>≤≥])(?P<equal>=?)(?P<edge>.+)|(?P<least>.*[0-9]) ?\+"
_UNSTATED_LIMIT = r"(?i)[<>]=? ?(?:l?lo[dq]|uloq|m?dl|rl|mrl)|bdl|blq|bql|blod|bloq|n\.?d\.?|not detected|non-?detect"


def without_unit(text: str) -> tuple[str, str]:
    """The number in $5, 5 € or 5%, and its sign. Accountants write -5 as ($5). Any other text has no unit."""
    match = re.fullmatch(_WITH_UNIT, trimmed(text))
    if match is None:
        return text, ""
    sign = ("-" if match["bracket"] else "") + match["sign"] + (match["inner_sign"] or "")
    return sign + match["digits"], match["before"] or match["after"]


class Limit(NamedTuple):
    """What a censored value such as <5 or 90+ says."""

    edge: float
    is_upper: bool  # the value lies below the edge
    is_reached: bool  # it may equal the edge


def limit_in(text: str, decimal_comma: bool = False) -> Limit | None:
    """The limit that a text states, if it does."""
    match = re.fullmatch(_LIMIT, trimmed(text))
    if match is None:
        return None
    edge = without_unit(match["edge"] or match["least"])[0]
    number = numeral(edge, decimal_comma)
    if number is None or (decimal_comma and is_ambiguous(edge)):
        return None
    side = match["side"] or "≥"
    return Limit(float(number), side in "<≤", side in "≤≥" or bool(match["equal"]))


def is_censored(text: str) -> bool:
    """Whether a text says only that a value lies beyond a limit, as <5 and <LOD do."""
    stated = re.fullmatch(_LIMIT, trimmed(text))
    return bool(re.search("[0-9]", text) and stated) or bool(re.fullmatch(_UNSTATED_LIMIT, trimmed(text)))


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


def _separator(text: str, decimal_comma: bool) -> str | None:
    """What groups the thousands of a number that can be read in only one way, as 1,200.50 and $1,200 can."""
    number, unit = without_unit(text)
    if is_ambiguous(number):
        return (
            "," if "," in number and unit and unit in _COMMA_CURRENCIES and text.find(unit) < text.find(",") else None
        )
    for decimal in OTHER_MARK if decimal_comma else ".":
        match = re.fullmatch(_WRITTEN_WITH[decimal], trimmed(number))
        if match and match["group"]:
            return match["group"]
    return None


def plain_numbers(texts: Iterable[str], decimal_comma: bool, groups: Iterable[str] = ()) -> list[str]:
    """The texts of a column, with each number freed of its unit and of separators that are clear.

    One in 1,200 is clear if it is among the `groups` that the column is known to have.
    """
    plain = []
    for text in texts:
        number = without_unit(text)[0]
        separator = _separator(text, decimal_comma)
        if separator is None and is_ambiguous(number):
            separator = next((mark for mark in groups if mark in number), None)
        number = number.replace(separator, "") if separator else number
        plain.append(text if numeral(number, decimal_comma=True) is None and not readings(number) else number)
    return plain


def proved_groups(texts: Iterable[str], decimal_comma: bool) -> dict[str, str]:
    """The marks that some text proves to group thousands, each with such a text."""
    separators = ((_separator(text, decimal_comma), text) for text in texts)
    return {mark: text for mark, text in separators if mark is not None and mark in OTHER_MARK}


Cell = tuple[Place, str]


class PlacedCells(NamedTuple):
    """Some rows of one column, and where they stand."""

    column: TextColumn
    lines: Ints  # [row]
    place: Place
    floats: Floats | None = None  # as in a TextBlock

    def first_place(self, text: str) -> Place | None:
        """Where one of the column's texts first stands, if any row holds it."""
        rows = self.column.which == self.column.texts.index(text)
        return self.place._replace(line=int(self.lines[rows.argmax()])) if rows.any() else None

    def note(self, firsts: dict[str, Cell], key: str, text: str) -> None:
        """Enter the first cell that holds the text under a key, unless an earlier one is there."""
        if key not in firsts and (place := self.first_place(text)):
            firsts[key] = (place, text.strip())


@dataclass
class DecimalMarks:
    """How the numbers in one column of one file are written."""

    column: str
    measured: bool  # it holds measurements, which unlike codes such as 1,2 show the habit of the whole file
    decimal_comma: bool = True  # the file may have one
    ambiguous: dict[str, Cell] = field(default_factory=dict)  # by mark: the first such as 1,200 that nothing settled
    decimal: set[str] = field(default_factory=set)  # the marks seen where they can only be decimal
    groups: dict[str, Cell] = field(default_factory=dict)  # by mark: a cell in which it can only group thousands
    unmarked: bool = False  # some number has no mark
    units: dict[str, Cell] = field(default_factory=dict)  # the first number with each sign, such as %, and with none

    def plain(self, cells: PlacedCells, is_name: Callable[[str], bool], named_mark: bool) -> TextColumn:
        """More of a column of measurements, without its units and, but for a `named_mark`, its clear separators.

        The texts that pass `is_name` are states or tokens, and stay.
        """
        texts = cells.column.texts
        joined = "\n".join(texts)
        self._note_bare_number(cells, is_name)
        may_group = self.groups or ("," in joined and not self.decimal_comma)
        if not may_group and not re.search(_UNIT_OR_GROUPS, joined):
            return cells.column
        numbers = [text for text in dict.fromkeys(texts) if not is_name(text)]
        for text in numbers:
            number, unit = without_unit(text)
            if unit and (numeral(number, decimal_comma=True) or readings(number)):
                cells.note(self.units, unit, text)
        plain = [without_unit(text)[0] for text in numbers] if named_mark else self._ungrouped(numbers, cells)
        replacements = dict(zip(numbers, plain))
        return cells.column._replace(texts=[replacements.get(text, text) for text in texts])

    def _ungrouped(self, texts: list[str], cells: PlacedCells) -> list[str]:
        for mark, text in proved_groups(texts, self.decimal_comma).items():
            cells.note(self.groups, mark, text)
            self.decimal.add(OTHER_MARK[mark])
        if self.decimal_comma:  # where a source read floats, it has taken 1.200 for a fraction already
            return plain_numbers(texts, True, [mark for mark in self.groups if mark == "," or cells.floats is None])
        if not self.groups:  # 1,200 can only be thousands here, but a later cell must prove that it is a number at all
            for text in texts:
                if "," in text and is_ambiguous(without_unit(text)[0]):
                    cells.note(self.ambiguous, ",", text)
        return plain_numbers(texts, False, ",")

    def _note_bare_number(self, cells: PlacedCells, is_name: Callable[[str], bool]) -> None:
        """Note the first number without a unit. 0 is the same in any."""
        for text in cells.column.texts:
            if "" in self.units:
                return
            is_number = re.fullmatch(_SIGN + _DIGITS, text.strip()) or numeral(text)
            if is_number and re.search("[1-9]", text) and not is_name(text):
                cells.note(self.units, "", text)
        if cells.floats is not None and (rows := abs(cells.floats) > 0).any():
            row = int(rows.argmax())
            self.units.setdefault("", (cells.place._replace(line=int(cells.lines[row])), f"{cells.floats[row]:.15g}"))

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
            decimal_comma=self.decimal_comma,
            ambiguous=later.ambiguous | self.ambiguous,
            groups=later.groups | self.groups,
            units=later.units | self.units,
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
        for mark in own.groups.keys() & own.decimal:
            place, text = own.groups[mark]
            message = (
                f"in column {own.column}, {quoted(mark)} groups thousands in {quoted(text)}, but not in all cells."
            )
            yield Problem.at(f"{message}\nWrite the whole column in one way.", place, column=own.column)
        for mark, (place, text) in own.ambiguous.items():
            if own.groups and not own.decimal_comma:
                continue
            other = OTHER_MARK[mark]
            other_in_column = other in own.decimal or other in own.ambiguous
            if mark in own.decimal or (proved_in[file] == {mark} and not other_in_column):
                continue
            if other_in_column or other in proved_in[file] or own.unmarked or not own.decimal_comma:
                message = f"in column {own.column}, {quoted(text)} may be a fraction or thousands.\n{NAME_THE_MARK}"
                yield Problem.at(message, place, column=own.column)
            else:
                message = (
                    f"every number in column {own.column} has three places, as {quoted(text)} has. "
                    "As they stand they are fractions, but they may be thousands."
                )
                yield Notice("ambiguous-number", message, place=place, advice=NAME_THE_MARK, column=own.column)


def refuse_ambiguous_marks(marks: Mapping[tuple[int, int], DecimalMarks], problems: Problems) -> None:
    """Report each column with a 1,200 beside numbers that are written otherwise. Keys are (file, column)."""
    for found in ambiguous_numbers(marks):
        if isinstance(found, Problem):
            problems.report(found.message, found.file, found.line, found.column)

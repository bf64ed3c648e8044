"""Aligned tables that fit a terminal."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bnem.errors import printable

_GAP = 2  # between columns
_NARROWEST_LABEL = 4
_HEADINGS_PER_LINE = 3  # a heading over numbers is clipped so that about this many fit
_INVISIBLE = ("Mn", "Me", "Cf")  # Unicode's categories of combining marks and format controls
_DOUBLE_WIDTH = ("W", "F")  # Unicode's wide and full-width letters
_NUMBER_OR_LETTER = re.compile(r"[<>]?[+-]?\d[\d,.]{0,24}(?:e[+-]?\d{1,3})?%?|.")


def display_width(text: str) -> int:
    """The number of a terminal's columns that the text takes."""
    if text.isascii():
        return len(text)
    visible = (letter for letter in text if unicodedata.category(letter) not in _INVISIBLE)
    return sum(2 if unicodedata.east_asian_width(letter) in _DOUBLE_WIDTH else 1 for letter in visible)


def _clipped(text: str, width: int) -> str:
    """The text cut to a width. The middle goes, since similar names tend to differ at their ends."""
    keep = min(len(text), width)
    clipped = text
    while display_width(clipped) > width:
        keep -= 1
        tail = keep // 2
        clipped = text[: keep - tail] + "…" + text[len(text) - tail :]
    return clipped


def _wrapped(text: str, width: int) -> list[str]:
    """The text in lines. They break at spaces, or within a word that is too long, but never within a number."""
    lines = [""]
    for spaces, word in re.findall(r"( *)([^ ]+)", text):
        pieces = [word] if display_width(word) <= width else _NUMBER_OR_LETTER.findall(word)
        for piece in pieces:
            if lines[-1] and display_width(lines[-1] + spaces + piece) > width:
                lines.append(piece)
            else:
                lines[-1] += spaces + piece
            spaces = ""
    return lines


class Screen(NamedTuple):
    """Where text is shown: a terminal, a file or a pipe."""

    width: int = 0  # 0 is a file or a pipe, which has no width
    colour: bool = False

    def bold(self, text: str) -> str:
        """The text in bold, if the screen takes colour."""
        return f"\x1b[1m{text}\x1b[0m" if self.colour else text

    def paragraph(self, text: str, bold: bool = False) -> str:
        """The text wrapped to the screen, with a final line break."""
        text = printable(text)
        lines = _wrapped(text, self.width) if self.width else [text]
        if bold:
            lines = [self.bold(line) for line in lines]
        return "".join(line + "\n" for line in lines)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> Iterator[str]:
        """The lines of an aligned table, whose first `labels` columns are text and the rest numbers.

        Text may be clipped, but numbers never are. Those that do not fit go on in another panel.
        """
        header = [printable(heading) for heading in header]
        rows = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(display_width, column)) for column in zip(header, *rows)]
        if self.width:
            for column in range(labels, len(widths)):
                widest_number = max((display_width(row[column]) for row in rows), default=0)
                widths[column] = max(widest_number, min(widths[column], self.width // _HEADINGS_PER_LINE))
            room = self._room_for_labels(labels, widths[labels:])
            widths[:labels] = _narrowed(widths[:labels], room)
            if labels > 1 and sum(widths[:labels]) > room:
                yield from self._as_list(header, rows, labels)
                return
        for index, panel in enumerate(self._panels(widths, labels)):
            if index > 0:
                yield "\n"
            yield self.bold(_line(header, panel, widths, labels)) + "\n"
            for row in rows:
                yield _line(row, panel, widths, labels) + "\n"

    def _room_for_labels(self, labels: int, number_widths: list[int]) -> int:
        """The width that the columns of text may share, if any one column of numbers is to fit beside them."""
        if not number_widths:
            return self.width - _GAP * (labels - 1)
        return self.width - _GAP * labels - max(number_widths)

    def _panels(self, widths: list[int], labels: int) -> list[list[int]]:
        """The columns of each panel: all those of text, and as many of numbers as fit."""
        if not self.width:
            return [list(range(len(widths)))]
        labels_width = sum(widths[:labels]) + _GAP * labels
        panels = [list(range(labels))]
        used = labels_width
        for column in range(labels, len(widths)):
            has_numbers = len(panels[-1]) > labels
            if has_numbers and used + widths[column] > self.width:
                panels.append(list(range(labels)))
                used = labels_width
            panels[-1].append(column)
            used += widths[column] + _GAP
        return panels

    def _as_list(self, header: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> Iterator[str]:
        """Each row as a paragraph, for a table with more columns of text than the terminal can hold."""
        for row in rows:
            pairs = [f"{heading}={cell}" for heading, cell in zip(header, row)]
            yield self.paragraph(f"{', '.join(pairs[:labels])}: {'  '.join(pairs[labels:])}")


def _narrowed(widths: list[int], room: int) -> list[int]:
    """The widths, with the widest cut until all fit in the room or none can be cut further."""
    widths = list(widths)
    while sum(widths) > room and max(widths, default=0) > _NARROWEST_LABEL:
        widths[widths.index(max(widths))] -= 1
    return widths


def _line(row: Sequence[str], panel: list[int], widths: list[int], labels: int) -> str:
    """A row's cells in one panel, with text aligned to the left and numbers to the right."""
    cells = []
    for column in panel:
        text = _clipped(row[column], widths[column])
        padding = " " * (widths[column] - display_width(text))
        cells.append(text + padding if column < labels else padding + text)
    return (" " * _GAP).join(cells).rstrip()

"""The properties of a variable that BIF and XMLBIF share: free text of the form `key = value`."""

import re

from bnem.formats.parsed import Node, Span, coordinates

_POSITION = re.compile(r'\W*position\s*=[\s"]*\(([^(),]*),([^(),]*)\)')
_NOTE = re.compile(r'\W*bnem\s*=[\s"]*([\w.~%,:+-]*)')


def read_property(node: Node, text: str, span: Span) -> None:
    """Give the node what a property says, if it is one that bnem knows."""
    if (position := _POSITION.match(text)) and (numbers := coordinates(position.groups(), 2)):
        node.position = (numbers[0], numbers[1])
    elif note := _NOTE.match(text):
        node.note = note[1]
        node.note_span = span


def position_text(position: tuple[float, float]) -> str:
    """A position as JavaBayes and Weka read it, which is in whole pixels."""
    return f"({round(position[0])}, {round(position[1])})"

"""Putting new numbers into the text of a file, and leaving the rest of it as it is."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bnem.arrays import Floats
from bnem.formats.export import number_text, numbers_text
from bnem.formats.parsed import Span

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


class Edit(NamedTuple):
    """New text for a stretch of a file. Its line ends are made those of the file."""

    span: Span
    text: str


def renumbered(text: str, span: Span, values: Floats, comment: str) -> Iterator[Edit]:
    """Edits that put the values, the last axis fastest, in place of as many numbers in a span.

    `comment` is a regular expression for what to pass over. A number that keeps its value keeps its spelling.
    """
    pattern = re.compile(rf"{comment}|(?P<number>{_NUMBER})", re.DOTALL)
    numbers = (match for match in pattern.finditer(text, *span) if match["number"])
    for match, value in zip(numbers, values.ravel().tolist(), strict=True):
        if float(match[0]) != value:
            yield Edit(Span(*match.span()), number_text(value))


def renumbered_element(text: str, inner: Span, values: Floats) -> Iterator[Edit]:
    """The same for the content of an XML element. Anything but plain numbers in it is replaced whole."""
    content = text[inner.start : inner.end]
    if content.isascii() and "&" not in content and "<![" not in content and "<?" not in content:
        yield from renumbered(text, inner, values, comment=r"<!--.*?-->")
    else:
        yield Edit(inner, numbers_text(values))


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The text after edits that do not overlap."""
    line_end = "\r\n" if "\r\n" in text else "\n"
    parts = []
    done = 0
    for edit in sorted(edits, key=lambda edit: edit.span):
        parts += [text[done : edit.span.start], edit.text.replace("\n", line_end)]
        done = edit.span.end
    return "".join([*parts, text[done:]])

"""Weka's ARFF files, dense or sparse.

Commas and white space both part the words of a line, and % starts a comment. A sparse row is `{0 red, 3 1.5}`, and
either kind of row may end in its weight, as `{2.5}`.
"""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from bnem.data.sources.base import Header, InMemorySource
from bnem.data.streams import numbered_lines
from bnem.errors import BnemError, Place, counted, quoted, suggestion

_WORD = re.compile(r"""%.*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}'"]|[^\x00-\x20,%{}'"]+""")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_NOT_NOMINAL = ("numeric", "real", "integer", "string", "date")
_WEIGHT = "instance weight"  # the column that the rows' weights become

_Lines = Iterator[tuple[Place, list[str]]]


class _Attribute(NamedTuple):
    name: str
    levels: dict[str, None] | None  # the values of a nominal attribute, in order

    @property
    def omitted(self) -> str:
        """The value that a sparse row leaves out."""
        return next(iter(self.levels or ["0"]))


def read_arff(stream: io.BufferedReader, place: Place, encoding: str) -> InMemorySource:
    """The rows of an ARFF file. The values of a nominal attribute are its levels."""
    lines = _words_by_line(stream, place, encoding)
    attributes = _read_attributes(lines, place)
    rows = []
    weights = []
    row_lines = []
    for where, words in lines:
        is_weighted = len(words) > 3 and (words[-3], words[-1]) == ("{", "}")
        rows.append(_row(words[:-3] if is_weighted else words, attributes, where))
        weights.append(words[-2] if is_weighted else "1")
        row_lines.append(where.line)

    names = [attribute.name for attribute in attributes]
    levels = {position: list(own.levels) for position, own in enumerate(attributes) if own.levels is not None}
    header = Header(names, place, typed=True, levels=levels)
    if set(weights) - {"1"}:
        header = header._replace(names=[*names, _WEIGHT], weight=len(names))
        rows = [[*row, weight] for row, weight in zip(rows, weights)]
    return InMemorySource(header, rows, row_lines)


def _words_by_line(stream: io.BufferedReader, place: Place, encoding: str) -> _Lines:
    """The words of each line that has any, still in their quotes."""
    for number, line in numbered_lines(stream, place.name, encoding):
        where = place._replace(line=number)
        words = _WORD.findall(line)
        if words and words[-1].startswith("%"):
            words.pop()
        if "'" in words or '"' in words:
            raise BnemError("a quote opens in this line and is never closed. Close it, or put \\ before it.", where)
        if words:
            yield where, words


def _unquoted(word: str) -> str:
    if word[0] not in "'\"":
        return word
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), word[1:-1])


def _read_attributes(lines: _Lines, place: Place) -> list[_Attribute]:
    """Take the lines up to @data."""
    attributes: dict[str, _Attribute] = {}
    for where, (keyword, *words) in lines:
        if keyword.lower() == "@data" and attributes:
            return list(attributes.values())
        if keyword.lower() == "@attribute" and len(words) > 1:
            name = _unquoted(words[0])
            if name in attributes:
                raise BnemError(f"an earlier @attribute has the name {quoted(name)}. Rename one.", where)
            attributes[name] = _Attribute(name, _levels(words[1:], where))
        elif keyword.lower() != "@relation":
            message = f"{quoted(keyword)} is not ARFF, which has @relation, then each @attribute NAME TYPE, then @data."
            raise BnemError(message, where)
    raise BnemError("this ARFF file has no line @data, so there are no cases.", place)


def _levels(kind: list[str], place: Place) -> dict[str, None] | None:
    """The values that an attribute's type lists, or None if it is not nominal."""
    if kind[0].lower() in _NOT_NOMINAL:
        return None
    if kind[0] != "{" or kind[-1] != "}":
        legal = "numeric, string, date, or values between { and } on one line"
        raise BnemError(f"this @attribute has the type {quoted(' '.join(kind))}. bnem reads {legal}.", place)
    return dict.fromkeys(_unquoted(word) for word in kind[1:-1] if word != "?")


def _row(words: list[str], attributes: list[_Attribute], place: Place) -> list[str]:
    if words[0] == "{":
        return _sparse_row(words, attributes, place)
    if len(words) != len(attributes):
        raise BnemError(
            f"this row has {counted(len(words), 'value')}, but the file has {counted(len(attributes), '@attribute')}. "
            "Write ? for a value that is missing, and quote one that has a space.",
            place,
        )
    return [_cell(word, attribute, place) for word, attribute in zip(words, attributes)]


def _sparse_row(words: list[str], attributes: list[_Attribute], place: Place) -> list[str]:
    fault = f"a sparse row is {{INDEX VALUE, ...}}, with each index from 0 to {len(attributes) - 1} at most once."
    given = dict(zip(words[1:-1:2], words[2:-1:2]))
    if words[-1] != "}" or len(words) != 2 * len(given) + 2:
        raise BnemError(fault, place)
    row = [attribute.omitted for attribute in attributes]
    for index, word in given.items():
        if not re.fullmatch("[0-9]{1,9}", index) or int(index) >= len(row):
            raise BnemError(fault, place)
        row[int(index)] = _cell(word, attributes[int(index)], place)
    return row


def _cell(word: str, attribute: _Attribute, place: Place) -> str:
    if word == "?":
        return ""
    value = _unquoted(word)
    if attribute.levels is not None and value not in attribute.levels:
        hint = suggestion(value, attribute.levels)
        raise BnemError(f"this row has a value that {attribute.name} does not declare: {quoted(value)}.{hint}", place)
    return value

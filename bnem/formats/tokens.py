"""A cursor over the words of a file in one of the formats that are not XML."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bnem.errors import BnemError, quoted

NAMES = ("word", "text")  # the kinds of lexeme that can be a name


class Lexeme(NamedTuple):
    """A word, a text in quotes, a punctuation mark, or the end of the file."""

    kind: str  # "word", "text", the mark itself, "unclosed" for a lone quote, or "end"
    text: str
    line: int
    start: int  # its offsets in the file's text
    end: int


class Tokens:
    """A cursor over a file's lexemes, of which `next` is the first that has not been taken.

    `comment` is a regular expression for the format's comments, and `marks` holds its punctuation.
    """

    def __init__(self, text: str, comment: str, marks: str) -> None:
        marks = re.escape(marks)
        alternatives = (
            rf"(?P<skip>\s+|{comment})",
            r'"(?P<text>(?:[^"\\]++|\\.)*+)"',
            rf"(?P<mark>[{marks}])",
            rf'(?P<word>(?:(?!{comment})[^\s"{marks}])++)',
            r'(?P<unclosed>")',
        )
        self._text = text
        self._pattern = re.compile("|".join(alternatives), re.DOTALL)
        self.taken_to = 0  # the offset at which the last that was taken ends
        self._move_to(start=0, line=1)

    def _move_to(self, start: int, line: int) -> None:
        self._lexemes = _scan(self._text, self._pattern, start, line)
        self.next = next(self._lexemes)

    def take(self, *kinds: str) -> Lexeme:
        """The next lexeme, which must be of one of the kinds if any are given."""
        lexeme = self.next
        if lexeme.kind == "unclosed":
            raise BnemError("a quote opens here and is never closed.", line=lexeme.line)
        if lexeme.kind == "end" or (kinds and lexeme.kind not in kinds):
            wanted = " or ".join(dict.fromkeys("a name" if kind in NAMES else kind for kind in kinds))
            raise BnemError(f"expected {wanted or 'more'}, but found {quoted(lexeme.text)}.", line=lexeme.line)
        self.taken_to = lexeme.end
        self.next = next(self._lexemes)
        return lexeme

    def skip(self, kind: str) -> bool:
        """Take the next lexeme if it is of this kind, and say whether it was."""
        if self.next.kind != kind:
            return False
        self.take()
        return True

    def name(self) -> str:
        """The next name, with or without quotes."""
        return self.take(*NAMES).text

    def names_until(self, end: str, ignore: str = "") -> list[str]:
        """The names before the mark `end`, which is taken too. Only the marks in `ignore` may stand among them."""
        allowed = (*NAMES, end, *ignore)
        names = []
        while (lexeme := self.take(*allowed)).kind != end:
            if lexeme.kind in NAMES:
                names.append(lexeme.text)
        return names

    def at(self, pattern: re.Pattern[str]) -> bool:
        """Whether the text that is left starts with the pattern."""
        return pattern.match(self._text, self.next.start) is not None

    def take_raw(self, pattern: re.Pattern[str]) -> str:
        """The free text that the pattern matches from here, in which quotes and comment marks open nothing."""
        match = pattern.match(self._text, self.next.start)
        if match is None:
            raise BnemError(f"expected more, but found {quoted(self.next.text)}.", line=self.next.line)
        self.taken_to = match.end()
        self._move_to(match.end(), self.next.line + match[0].count("\n"))
        return match[0]


def _scan(text: str, pattern: re.Pattern[str], start: int, line: int) -> Iterator[Lexeme]:
    """The lexemes of a text from an offset that is on the given line, and then its end for ever."""
    for match in pattern.finditer(text, start):
        kind = match.lastgroup
        found = match[0]
        if kind in ("word", "unclosed"):
            yield Lexeme(kind, found, line, *match.span())
        elif kind == "mark":
            yield Lexeme(found, found, line, *match.span())
        elif kind == "text":
            unescaped = re.sub(r'\\(["\\])', r"\1", match["text"])
            yield Lexeme("text", unescaped, line, *match.span())
        elif found.startswith("/*") and not found.endswith("*/") and "{" in found:
            raise BnemError("a comment opens here and hides the rest of the file. Close it with */.", line=line)
        line += found.count("\n")
    while True:
        yield Lexeme("end", "the end of the file", line, len(text), len(text))

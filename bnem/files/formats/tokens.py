"""A cursor over the words of a BIF or NET file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bnem.errors import quoted
from bnem.files.formats.network import FormatError


class Token(NamedTuple):
    kind: str  # text (in quotes), word, a punctuation mark itself, or end
    text: str
    line: int


class Tokens:
    def __init__(self, text: str, comment: str, marks: str) -> None:
        marks = re.escape(marks)
        pattern = (
            rf'(?P<skip>\s+|{comment})|"(?P<text>(?:[^"\\]++|\\.)*+)"'
            rf'|(?P<mark>[{marks}])|(?P<word>(?:(?!{comment})[^\s"{marks}])++)|"'
        )
        self._tokens = self._scan(text, re.compile(pattern, re.DOTALL))
        self.next = next(self._tokens)

    @staticmethod
    def _scan(text: str, pattern: re.Pattern[str]) -> Iterator[Token]:
        line = 1
        for match in pattern.finditer(text):
            if (kind := match.lastgroup) is None:
                raise FormatError(line, "a quote opens here and is never closed.")
            if kind != "skip":
                word = re.sub(r'\\(["\\])', r"\1", match[kind]) if kind == "text" else match[kind]
                yield Token(word if kind == "mark" else kind, word, line)
            line += match[0].count("\n")
        while True:
            yield Token("end", "the end of the file", line)

    def take(self, *kinds: str) -> Token:
        token = self.next
        if token.kind == "end" or (kinds and token.kind not in kinds):
            wanted = " or ".join(dict.fromkeys("a name" if kind in ("word", "text") else kind for kind in kinds))
            raise FormatError(token.line, f"expected {wanted or 'more'}, but found {quoted(token.text)}.")
        self.next = next(self._tokens)
        return token

    def skip(self, kind: str) -> bool:
        return self.next.kind == kind and bool(self.take())

    def name(self) -> str:
        return self.take("word", "text").text

    def names_until(self, end: str, ignore: str = "") -> list[str]:
        names = []
        while not self.skip(end):
            if (token := self.take("word", "text", end, *ignore)).kind in ("word", "text"):
                names.append(token.text)
        return names

    def skip_past(self, end: str) -> None:
        while self.take().kind != end:
            pass

"""The lexer of the formats that are not XML: BIF, Hugin's NET and Netica's DNET."""

import bisect
import re
from collections.abc import Callable
from typing import NamedTuple

from bnem.errors import BnemError, quoted
from bnem.formats.parsed import Span

NAMES = ("word", "text")  # the kinds of token that can be a name
QUOTED = r'"(?:[^"\\]++|\\.)*+"'
LINE_END = re.compile(r"\r\n?|\n")
ESCAPES = {"\\": "\\", '"': '"', "n": "\n", "r": "\r", "t": "\t", "f": "\f"}  # by the letter after the backslash
_ESCAPE = re.compile(r"\\(.)")


def decoded(data: bytes) -> str:
    """A file's text, in which a byte that is not UTF-8 stands as a surrogate, so that it can be written back."""
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise BnemError("this is not UTF-8 text. Save the file as UTF-8.", line=line)
    text = data.decode("utf-8", "surrogateescape")
    return " " + text[1:] if text.startswith("\ufeff") else text  # a space for the byte-order mark keeps the offsets


def in_quotes(text: str, letters: str = "") -> str:
    """A text in double quotes. Quotes and backslashes are escaped, and so are the ESCAPES that `letters` lists."""
    for letter in '\\"' + letters:
        text = text.replace(ESCAPES[letter], "\\" + letter)
    return f'"{text}"'


def unquoted(text: str, letters: str = "") -> str:
    """The inverse of `in_quotes`. Any other backslash stands for itself."""
    return _ESCAPE.sub(lambda match: ESCAPES[match[1]] if match[1] in '\\"' + letters else match[0], text[1:-1])


def word_or_quoted(text: str) -> str:
    """A name as one token: in quotes only if it needs them."""
    return text if re.fullmatch(r"\w+", text) else in_quotes(text)


class Syntax(NamedTuple):
    """What tells one format's tokens from another's."""

    marks: str  # its punctuation
    comment: str  # a regular expression for a whole comment
    comment_start: str  # and one for its first characters, of which the first is / or %
    unquote: Callable[[str], str] = unquoted


class Token(NamedTuple):
    """A word, a text in quotes, a punctuation mark, or the end of the file."""

    kind: str  # "word", "text", the mark itself, "unclosed" for a lone quote, or "end"
    text: str  # without quotes and escapes
    start: int  # its offsets in the file's text
    end: int


class Tokens:
    """A cursor over a file's tokens, of which `next` is the first that has not been taken."""

    next: Token
    taken_to: int  # the offset at which the last that was taken ends

    def __init__(self, text: str, syntax: Syntax) -> None:
        marks = re.escape(syntax.marks)
        kinds = (
            rf'(?P<word>(?:[^\s"{marks}/%]++|(?!{syntax.comment_start})[/%])++)',
            rf"(?P<mark>[{marks}])",
            rf"(?P<text>{QUOTED})",
            r'(?P<unclosed>")',
            rf"(?P<unclosed_comment>{syntax.comment_start})",
            r"(?P<end>\Z)",
        )
        self.text = text
        self._pattern = re.compile(rf"(?:\s++|{syntax.comment})*+(?:{'|'.join(kinds)})", re.DOTALL)
        self._unquote = syntax.unquote
        self._line_starts = [0, *(match.end() for match in LINE_END.finditer(text))]
        self.move_to(0)

    def move_to(self, offset: int) -> None:
        """Take all the text before an offset, and read the token after it."""
        match = self._pattern.match(self.text, offset)
        assert match and match.lastgroup  # any text starts with one of the kinds
        kind = match.lastgroup
        found = match[kind]
        if kind == "mark":
            kind = found
        elif kind == "text":
            found = self._unquote(found)
        self.taken_to = offset
        self.next = Token(kind, found, *match.span(match.lastgroup))
        if kind == "unclosed_comment":
            raise self.error("a comment opens here and hides the rest of the file. Close it with */.")

    def line(self, token: Token) -> int:
        """The line on which a token starts. The end of the file is on the line of the last token."""
        return bisect.bisect_right(self._line_starts, self.taken_to if token.kind == "end" else token.start)

    def error(self, message: str, token: Token | None = None) -> BnemError:
        """An error on the line of a token, by default the next."""
        return BnemError(message, line=self.line(token or self.next))

    def unexpected(self, wanted: str) -> BnemError:
        """The error for a next token that is not what the grammar wants."""
        if self.next.kind == "unclosed":
            return self.error("a quote opens here and is never closed.")
        found = "the end of the file" if self.next.kind == "end" else quoted(self.next.text)
        return self.error(f"expected {wanted}, but found {found}.")

    def take(self, *kinds: str, wanted: str = "") -> Token:
        """The next token, which must be of one of the kinds. `wanted` says what those are, for an error."""
        token = self.next
        if token.kind not in kinds:
            raise self.unexpected(
                wanted or " or ".join(dict.fromkeys("a name" if own in NAMES else own for own in kinds))
            )
        self.move_to(token.end)
        return token

    def skip(self, kind: str) -> bool:
        """Take the next token if it is of this kind, and say whether it was."""
        if self.next.kind != kind:
            return False
        self.move_to(self.next.end)
        return True

    def name(self) -> str:
        """The next name, with or without quotes."""
        return self.take(*NAMES).text

    def names_until(self, end: str, ignore: str = "") -> list[str]:
        """The names before the mark `end`, which is taken too. Only the marks in `ignore` may stand among them."""
        allowed = (*NAMES, end, *ignore)
        names = []
        while (token := self.take(*allowed)).kind != end:
            if token.kind in NAMES:
                names.append(token.text)
        return names

    def at(self, pattern: re.Pattern[str]) -> bool:
        """Whether the text that is left starts with the pattern."""
        return pattern.match(self.text, self.next.start) is not None

    def take_raw(self, pattern: re.Pattern[str]) -> str:
        """The free text that the pattern matches from here, in which quotes and comment marks open nothing."""
        match = pattern.match(self.text, self.next.start)
        if match is None:
            raise self.unexpected("more")
        self.move_to(match.end())
        return match[0]

    def before_last_mark(self) -> Span:
        """The place before the mark that was just taken: after a block, that for one more statement in it."""
        return Span.at(self.taken_to - 1)

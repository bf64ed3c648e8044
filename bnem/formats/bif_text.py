"""The free text of a BIF file: properties, and whatever stands between blocks.

BIF allows any characters in both, so they are passed over without being split into words. Nothing that could be a
variable or a table is passed over with them.
"""

import re

from bnem.errors import BnemError, quoted
from bnem.formats.tokens import Tokens

COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"

_GAP = rf"(?:\s|{COMMENT})*+"
# A name stays on one line, so that a sentence does not run into the next block.
_NAME = rf'(?:"(?:[^"\\\n]|\\.)*+"|(?!{COMMENT})[^\n{{"])*+'
_BLOCK_START = re.compile(
    rf"""
      network\b {_GAP} {_NAME} {_GAP} \{{
    | variable\b {_GAP} {_NAME} {_GAP} (?:\{{|\Z)
    | probability {_GAP} \(
    """,
    re.VERBOSE | re.DOTALL,
)

# A property ends at its semicolon. aGrUM has files that omit it, so it also ends before any of these.
_PAST_A_PROPERTY = rf"""
      \}} [ \t\r]* (?:\n|\Z|//|/\*|{_BLOCK_START.pattern})  # the brace that closes the block
    | \n [ \t]* (?:                                        # a line that starts with
          type \s+ discrete                                #   the states
        | (?:table|default)\b (?![ \t]+[A-Za-z])           #   a table, and not a sentence
        | \( (?![^()\n]*\)\s*;)                            #   a row, and not a value in brackets
        | // | /\*                                         #   a comment
        | {_BLOCK_START.pattern}
    )
"""
_PROPERTY = re.compile(
    rf"""
    (?!\Z)
    (?:
          (?<![\w\\]) " (?:[^"\\]|\\.)*+ " (?=\s*;)        # a last value in quotes, on any number of lines
        | (?<![\w\\]) " (?:[^"\\\n]|\\.)*+ " (?!\w)        # a value in quotes on one line
        | \{{ [^{{}};]*+ \}}                               # a value in braces
        | (?!{_PAST_A_PROPERTY}) [^;]
    )*+
    ;?
    """,
    re.VERBOSE | re.DOTALL,
)

_LINE_OF_PROSE = re.compile(r".+?(?=\s//|\s/\*|$)", re.MULTILINE)  # up to a comment, which a web address is not
_PART_OF_A_BLOCK = re.compile(r"[{}]|\d[\s,]++[-+]?[\d.][-+.\deE]*+\s*;")  # a brace, or numbers that end in ;


def take_property(tokens: Tokens) -> str:
    """The text of a `property`, or of another statement in a block that bnem has no use for."""
    if tokens.at(_BLOCK_START):
        raise BnemError("a block starts here, inside the one before. Close that one with }.", line=tokens.next.line)
    return tokens.take_raw(_PROPERTY)


def skip_prose(tokens: Tokens) -> None:
    """Pass over the text before the next block or the end of the file."""
    while tokens.next.kind != "end" and not tokens.at(_BLOCK_START):
        if tokens.skip(";"):  # after a block's closing brace
            continue
        line = tokens.next.line
        prose = tokens.take_raw(_LINE_OF_PROSE)
        if _PART_OF_A_BLOCK.search(prose):
            raise BnemError(
                f"expected network, variable or probability, but found {quoted(prose.strip())}. "
                "Mend the block, or put // before the line if it is a comment.",
                line=line,
            )

"""The errors that users see, and the pieces that their messages are made of."""

import difflib
import json
import re
from collections.abc import Iterable

MAX_PROBLEMS = 50


class BnemError(Exception):
    """Bad usage or bad input. The message gives the place, the value and the fix."""


class SystemFailure(BnemError):
    """The input is fine, but a write, a worker or the network failed."""


class DoubtfulResult(BnemError):
    """A result was withheld because of a warning, or because the fit did not converge."""


class Problems:
    """Raises the first problem reported, or with `keep_going` gathers them to be raised together."""

    def __init__(self, keep_going: bool = False) -> None:
        self.keep_going = keep_going
        self.messages: list[str] = []

    def report(self, message: str) -> None:
        self.messages.append(message)
        if not self.keep_going:
            self.raise_any()
        if len(self.messages) == MAX_PROBLEMS:
            self.messages.append(f"Stopped after {MAX_PROBLEMS} problems.")
            self.raise_any()

    def raise_any(self) -> None:
        messages, self.messages = self.messages, []
        if messages:
            raise BnemError("\n".join(messages))


def quoted(text: str) -> str:
    return json.dumps(text if len(text) <= 80 else text[:77] + "...", ensure_ascii=False)


def listing(items: Iterable[object], most: int = 12) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def near_matches(text: str, candidates: Iterable[str], cutoff: float = 0.6) -> list[str]:
    folded = {candidate.strip().casefold()[:200]: candidate for candidate in candidates}
    return [folded[key] for key in difflib.get_close_matches(text.strip().casefold()[:200], folded, cutoff=cutoff)]


def suggestion(text: str, candidates: Iterable[str]) -> str:
    """A sentence to append to a message: the near matches, or else everything that is legal."""
    legal = list(candidates)
    if near := near_matches(text, legal):
        return f" Did you mean {' or '.join(map(quoted, near))}?"
    return f" Expected one of: {listing(legal, 16)}." if legal else ""


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'' if number == 1 else 's'}"


def byte_size(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.3g} {unit}"
    return f"{size:.0f} bytes"


def printable(text: str) -> str:
    """With control characters spelled out, so that users' text cannot steer a terminal."""
    return re.sub(
        "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]", lambda match: ascii(match[0])[1:-1], text
    )

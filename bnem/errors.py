"""The errors and warnings that users see, and the pieces that their messages are made of."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

MAX_PROBLEMS = 50
_LONGEST_QUOTE = 80  # characters
_ELLIPSIS = "..."
_LONGEST_COMPARED = 200  # characters; comparing two texts takes quadratic time
_MOST_CHOICES_LISTED = 16
_BYTE_UNITS = {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3}
# Control characters, line and paragraph separators, and the marks that change the direction of writing.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"

WARNING_CODES = (
    "absent-column",
    "ambiguous-number",
    "censored-value",
    "count-column",
    "date-order",
    "end-state",
    "failed-replicates",
    "few-clusters",
    "few-replicates",
    "fit-lost",
    "hand-written",
    "history-lost",
    "impossible-risk",
    "inferred-counts",
    "joined-states",
    "known-tables",
    "learned-edges",
    "left-out",
    "links-left-out",
    "local-optimum",
    "lost",
    "many-states",
    "missing-code",
    "missing-is-state",
    "multiline-cell",
    "never-observed",
    "no-cases",
    "no-data",
    "no-finite-maximum",
    "no-lock",
    "no-variables",
    "not-applicable",
    "options-changed",
    "out-of-range",
    "recorded-column",
    "renamed",
    "repeated-batch",
    "repeated-file",
    "repeated-id",
    "repeated-rows",
    "similar-ids",
    "similar-states",
    "skipped-file",
    "skipped-steps",
    "stale-replicates",
    "stray-row",
    "undirected-edge",
    "unidentified",
    "unknown-value",
    "unordered-states",
    "unsaved-formula",
    "unset-rows",
    "wrong-sign",
    "zero-variance",
)

KeyPath = tuple[str | int, ...]  # the keys that lead to a value in a model file


class Place(NamedTuple):
    """A line of a data file, or with line 0 the whole file."""

    position: int  # of the file among the data files, from 0
    name: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.name}:{self.line}" if self.line else self.name


class Problem(NamedTuple):
    """One thing that is wrong, with as much of its place as is known. As text it is `file:line: message`."""

    message: str
    file: str | None = None
    line: int = 0  # 0 is the whole file
    column: str | None = None  # its name in a data file
    path: KeyPath = ()  # in a model, whose reader turns it into a line

    @classmethod
    def at(cls, message: str, where: Place | str | None, line: int = 0, column: str | None = None) -> Self:
        """A problem at a Place, or in the file of that name."""
        if isinstance(where, Place):
            return cls(message, where.name, line or where.line, column)
        return cls(message, where, line, column)

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        if self.line:
            return f"{self.file}:{self.line}: {self.message}"
        return f"{self.file}: {self.message}"


@dataclass(frozen=True)
class Notice:
    """A warning or, if it `stops`, a doubt on which the answer turns. `--allow` takes its code, from WARNING_CODES."""

    code: str
    message: str
    variable: str | None = None
    place: Place | None = None
    advice: str = ""
    column: str | None = None  # its name in the data file
    stops: bool = False  # the job then writes nothing, and exits 2

    @property
    def located(self) -> str:
        """The message after its place, without the advice."""
        return f"{self.place}: {self.message}" if self.place else self.message


class BnemError(Exception):
    """Bad usage or bad input. The message gives the place, the value and the fix.

    `where` is a Place or the name of a file. It is put before the message, and is kept as data for logs.
    """

    code = "bad-input"  # in a log

    def __init__(
        self, message: str = "", where: Place | str | None = None, line: int = 0, column: str | None = None
    ) -> None:
        self.problems = [Problem.at(message, where, line, column)]
        super().__init__(str(self.problems[0]))

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        """One error that lists several things."""
        listed = list(problems)
        error = cls("\n".join(map(str, listed)))
        error.problems = listed
        return error

    def __reduce__(self) -> tuple[object, ...]:
        """For other processes. The copy is made without `__init__`, whose arguments differ between subclasses."""
        return _bare_error, (type(self), self.args), vars(self)


def _bare_error(kind: type[BnemError], args: tuple[object, ...]) -> BnemError:
    return kind.__new__(kind, *args)


class SystemFailure(BnemError):
    """The input is fine, but a write, a worker or the network failed."""

    code = "system-failed"


class DoubtfulResult(BnemError):
    """A result was withheld because of a warning, or because the fit did not converge."""

    code = "withheld"


class NoCases(BnemError):
    """The data holds no case, as on a day when a feed brings nothing."""

    code = "no-cases"


class InvalidModel(BnemError):
    """A model is faulty. Each of its problems has a `path`."""


class DegenerateFit(BnemError):
    """EM has come to parameters that the data does not determine, or at which the likelihood has no bound."""

    def __init__(self, variable: str, message: str) -> None:
        super().__init__(message)
        self.variable = variable


def invalid(path: KeyPath, message: str) -> InvalidModel:
    """The error for one problem in a model."""
    return InvalidModel.of([Problem(message, path=path)])


def refuse(problems: Iterable[Problem]) -> None:
    """Raise a model's problems together, if it has any."""
    if found := list(islice(problems, MAX_PROBLEMS)):
        raise InvalidModel.of(found)


class Problems:
    """Where problems in the input are reported. The first is raised at once, or with `keep_going` all together."""

    def __init__(self, keep_going: bool = False) -> None:
        self.keep_going = keep_going
        self.found: list[Problem] = []

    def report(self, message: str, where: Place | str | None = None, line: int = 0, column: str | None = None) -> None:
        """The arguments are those of BnemError."""
        self.found.append(Problem.at(message, where, line, column))
        if not self.keep_going:
            self.raise_any()
        if len(self.found) == MAX_PROBLEMS:
            self.found.append(Problem(f"Stopped after {MAX_PROBLEMS} problems."))
            self.raise_any()

    def raise_any(self) -> None:
        """Raise all that were reported, in one error."""
        if self.found:
            error = BnemError.of(self.found)
            self.found = []
            raise error

    def followed_by(self, error: BnemError) -> BnemError:
        """The problems so far, and then the error that ended the search for more."""
        return type(error).of([*self.found, *error.problems])


def quoted(text: str) -> str:
    """A user's text in double quotes, cut short if it is long."""
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - len(_ELLIPSIS)] + _ELLIPSIS
    return json.dumps(text, ensure_ascii=False)


def listing(items: Iterable[object], most: int = 12) -> str:
    """The first items with commas between them, and a count of the rest."""
    texts = [str(item) for item in items]
    shown = ", ".join(texts[:most])
    if len(texts) > most:
        return f"{shown} and {len(texts) - most:,} more"
    return shown


def near_matches(text: str, candidates: Iterable[str], cutoff: float = 0.6) -> list[str]:
    """The candidates that look most like the text, best first. `cutoff` is the least likeness, from 0 to 1."""
    import difflib

    by_folded = {_folded(candidate): candidate for candidate in candidates}
    return [by_folded[match] for match in difflib.get_close_matches(_folded(text), by_folded, cutoff=cutoff)]


def _folded(text: str) -> str:
    return text.strip().casefold()[:_LONGEST_COMPARED]


def suggestion(text: str, candidates: Iterable[str]) -> str:
    """A sentence to append to a message: the near matches, or else everything that is legal."""
    legal = list(candidates)
    if near := near_matches(text, legal):
        return f" Did you mean {' or '.join(map(quoted, near))}?"
    if legal:
        return f" Expected one of: {listing(legal, _MOST_CHOICES_LISTED)}."
    return ""


def counted(number: float, noun: str) -> str:
    """A number with its noun: "1 case", "2,500 cases"."""
    ending = "" if number == 1 else "s"
    return f"{number:,.12g} {noun}{ending}"


def with_article(noun: str) -> str:
    """A noun after "a" or "an", by its first letter: "an equation"."""
    article = "an" if noun.lower().startswith(("a", "e", "i", "o")) else "a"  # "a utility"
    return f"{article} {noun}"


def byte_size(size: float) -> str:
    """A number of bytes in the largest unit that it fills: "1.5 GB"."""
    for unit, scale in _BYTE_UNITS.items():
        if size >= scale:
            return f"{size / scale:.3g} {unit}"
    return f"{size:.0f} bytes"


def printable(text: str) -> str:
    """The text with control characters spelled out, so that users' text cannot steer a terminal."""
    return re.sub(_UNPRINTABLE, lambda match: match[0].encode("unicode_escape").decode(), text)

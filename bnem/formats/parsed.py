"""What every format's parser produces: a file's content under its own names, not yet checked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from bnem.errors import BnemError, Notice, Problem, quoted
from bnem.limits import MAX_POSITION
from bnem.text import numeral


class Span(NamedTuple):
    """A part of a file's text, as offsets. An empty one is a place at which to insert."""

    start: int
    end: int

    @classmethod
    def at(cls, offset: int) -> "Span":
        """The empty span at an offset."""
        return cls(offset, offset)


NOWHERE = Span(0, 0)


@dataclass
class Node:
    """A variable as a file declares it."""

    name: str
    states: list[str]  # none for a continuous node
    line: int
    kind: Literal["chance", "deterministic", "decision", "continuous"] = "chance"
    label: str | None = None
    description: str | None = None
    position: tuple[float, float] | None = None
    bins: tuple[float, ...] = ()  # the edges between its states, if these are rising intervals of a number
    spellings: dict[str, list[str]] = field(default_factory=dict)  # by state, other texts that data may have for it
    static: bool = False  # in a dynamic network, it has one value for all steps
    note: str = ""  # what bnem left in a property of the node; see notes.py
    note_span: Span = NOWHERE  # that property, or the place for one


@dataclass
class Entries:
    """The values of one row, or of a whole table."""

    values: list[float]
    line: int
    given: Sequence[str] | None = None  # the parents' states; None for the whole table
    span: Span = NOWHERE


@dataclass
class Definition:
    """A variable's parents and parameters as a file gives them.

    In a dynamic network, the parent X one step back is `X@-1`, and the child X in the first step is `X@1`.
    """

    child: str
    parents: list[str]
    line: int
    entries: list[Entries] = field(default_factory=list)  # a row of NaN is one that the file leaves undefined
    default: Entries | None = None  # for the rows that `entries` omits
    child_slowest: bool = False  # whether a whole table runs state by state, and not row by row
    experience: Entries | None = None  # the cases behind each row. NaN is none, and below 0 is a row not to learn
    # The parameters of any other family are laid out as its `rows`.
    family: Literal["table", "noisy-max", "gaussian"] = "table"
    absent: Mapping[str, str] = field(default_factory=dict)  # of noisy-MAX
    span: Span = NOWHERE  # where new parameters go if the file has none to replace


@dataclass
class ParsedNetwork:
    """The nodes and definitions of a file, and what else it holds."""

    name: str | None = None
    nodes: list[Node] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # what only this file keeps, such as "the utility node Gain"
    dynamic: bool = False
    end: Span = NOWHERE  # the place for one more definition
    notices: list[Notice] = field(default_factory=list)


def interval_states(edges: Sequence[str]) -> list[str]:
    """Names for the intervals between edges, which are as the file spells them."""
    return [f"{low}-{high}" for low, high in pairwise(edges)]


def inner_edges(edges: Sequence[str]) -> tuple[float, ...]:
    """The `bins` that make the same intervals, if any do. One whose ends are equal holds just that number."""
    try:
        ends = [float(edge) for edge in edges]
    except ValueError:
        return ()
    ends[1:] = [math.nextafter(high, math.inf) if low == high else high for low, high in pairwise(ends)]
    return tuple(ends[1:-1]) if all(low < high for low, high in pairwise(ends)) else ()


def coordinates(words: Sequence[str], count: int) -> list[float]:
    """The `count` coordinates that words spell, or none. A fault in the drawing is no reason to refuse the network."""
    numbers = [float(digits) for word in words if (digits := numeral(word))]
    return numbers if len(numbers) == count and all(abs(number) <= MAX_POSITION for number in numbers) else []


def position_of(words: Sequence[str]) -> tuple[float, float] | None:
    """The point that two words spell, if they do."""
    point = coordinates(words, 2)
    return (point[0], point[1]) if point else None


def floats(words: Iterable[str], line: int) -> list[float]:
    """The numbers that a table's words spell."""
    values = []
    for word in words:
        if (digits := numeral(word)) is None:
            raise BnemError(f"a table holds {quoted(word)}, which is not a number.", line=line)
        values.append(float(digits))
    return values


def unreadable(name: str, line: int, reason: str) -> Problem:
    """The problem of a node that bnem cannot read. `reason` is what it has, such as "an equation and no table"."""
    return Problem(reason, line=line, path=("variables", name))


def refuse_nodes(problems: Sequence[Problem], advice: str) -> None:
    """Raise one error that names every unreadable node, if there are any."""
    if not problems:
        return
    by_reason: dict[str, list[str]] = {}
    for problem in problems:
        by_reason.setdefault(problem.message, []).append(str(problem.path[-1]))
    parts = [f"{reason} ({', '.join(names)})" for reason, names in by_reason.items()]
    raise BnemError(f"bnem cannot read a node with {', or with '.join(parts)}. {advice}", line=problems[0].line)

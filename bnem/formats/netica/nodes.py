"""The nodes of a Netica file: what they inherit, and what their states are."""

import bisect
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, counted, quoted, suggestion
from bnem.formats.netica.syntax import NODE_KINDS, Section, Setting
from bnem.limits import MAX_STATES
from bnem.text import numeral

_MAX_STATES_IN_ALL = 1_000_000  # a short file can declare many, by counts and classes

_TABLE_KEYS = ("probs", "functable")
SHAPE_KEYS = ("kind", "discrete", "chance", "states", "statetitles", "numstates", "levels", "parents")
_INHERITED_KEYS = (*SHAPE_KEYS, *_TABLE_KEYS, "inputs", "delays", "numcases", "equation", "title", "comment")
_KINDS = ("NATURE", "DECISION", "UTILITY", "CONSTANT", "ASSUME", "DISCONNECTED")
_INFINITIES = {"INFINITY": math.inf, "+INFINITY": math.inf, "-INFINITY": -math.inf}
_COUNT = re.compile(r"[0-9]{1,9}")


@dataclass
class NeticaNode:
    """A node, with its states in the file's order."""

    own: Section
    fields: Section  # its own and those that it inherits
    kind: str
    continuous: bool
    levels: list[float]  # the ends of a continuous node's intervals, or a number for each state of a discrete one
    states: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Its identifier, which is not its title."""
        return self.own.name

    @property
    def parents(self) -> list[str]:
        """The names of the nodes that have a link into it."""
        return self.fields.words("parents")

    @property
    def table(self) -> Setting | None:
        """Its `probs` or else its `functable`, unless that is an empty list."""
        for key in _TABLE_KEYS:
            if key in self.fields.settings and self.fields.settings[key].items:
                return self.fields.settings[key]
        return None

    @property
    def descending(self) -> bool:
        """Whether its intervals fall. Bins always rise, so bnem then takes the states in reverse."""
        return self.continuous and bool(self.levels) and self.levels[0] > self.levels[-1]

    @cached_property
    def bins(self) -> tuple[float, ...]:
        """The inner ends of its intervals, rising.

        An interval holds its lower end, as a bin does. One whose ends are equal holds just that number.
        """
        if not self.continuous:
            return ()
        intervals = list(pairwise(sorted(self.levels)))
        return tuple(high if low < high else math.nextafter(high, math.inf) for low, high in intervals[:-1])

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {state: position for position, state in enumerate(self.states)}

    @cached_property
    def _level_positions(self) -> dict[float, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def named_state(self, word: str) -> int | None:
        """The position of the state that a table gives by its name, or by its index as in `#0`."""
        if word.startswith("#") and _COUNT.fullmatch(word[1:]) and int(word[1:]) < len(self.states):
            return int(word[1:])
        return self._positions.get(word)

    def state_of(self, value: float) -> int | None:
        """The position of the state that a number stands for."""
        if not self.levels:
            return int(value) if value.is_integer() and 0 <= value < len(self.states) else None
        if not self.continuous:
            return self._level_positions.get(value)
        low, high = sorted((self.levels[0], self.levels[-1]))
        if not low <= value <= high:
            return None
        rank = bisect.bisect_right(self.bins, value)
        return len(self.states) - 1 - rank if self.descending else rank

    def spellings(self) -> dict[str, list[str]]:
        """By state, the other texts by which Netica knows it in a case file: its title, and its number."""
        others: dict[str, list[str]] = {state: [] for state in self.states}
        for state, title in zip(self.states, self.fields.words("statetitles")):
            is_measurement = self.continuous and numeral(title) is not None
            if title not in ("", state) and not is_measurement:
                others[state].append(title)
        if not self.continuous:
            for state, level in zip(self.states, map(_level_text, self.levels)):
                if level != state and level not in others[state]:
                    others[state].append(level)
        return {state: texts for state, texts in others.items() if texts}


def real(word: str) -> float | None:
    """The number that a word spells, which may be infinite."""
    if (digits := numeral(word)) is not None:
        return float(digits)
    return _INFINITIES.get(word.upper())


def flipped(values: Floats, scope: Sequence[NeticaNode]) -> Floats:
    """A table from the file's order of states to bnem's, or back. They differ where intervals fall."""
    axes = tuple(axis for axis, node in enumerate(scope) if node.descending)
    if not axes:
        return values
    return np.flip(values.reshape([len(node.states) for node in scope]), axes).reshape(values.shape)


def read_nodes(top: Section, net: Section) -> dict[str, NeticaNode]:
    """Every node of a network by name, of whatever kind. A class may be defined before the network, or in it."""
    classes: dict[str, Section] = {}
    nodes: dict[str, NeticaNode] = {}
    states = 0
    for section in [*(outer for outer in top.sections if outer.is_class), *net.sections]:
        if section.kind not in NODE_KINDS:
            continue
        if not section.name:
            raise BnemError("this node has no name.", line=section.line)
        fields = _with_inherited(section, classes)
        if section.is_class:
            classes[section.name] = fields
            continue
        if section.name in nodes:
            raise BnemError(f"the node {section.name} is declared twice. Keep one.", line=section.line)
        nodes[section.name] = _node(section, fields)
        states += len(nodes[section.name].states)
        if states > _MAX_STATES_IN_ALL:
            raise BnemError(f"the states add up to more than the limit of {_MAX_STATES_IN_ALL:,}.", line=section.line)
    return nodes


def _with_inherited(section: Section, classes: dict[str, Section]) -> Section:
    """An object with the fields that it takes from its classes. A table of its own replaces one of either kind."""
    has_table = any(key in section.settings for key in _TABLE_KEYS)
    wanted = [key for key in _INHERITED_KEYS if key not in section.settings and not (has_table and key in _TABLE_KEYS)]
    inherited: dict[str, Setting] = {}
    for name in dict.fromkeys(token.text for token in section.classes):
        if name not in classes:
            message = f"{section.name} inherits from {quoted(name)}, which is not defined before it."
            raise BnemError(message + suggestion(name, classes), line=section.line)
        for key in wanted:
            if setting := classes[name].settings.get(key):
                first = inherited.setdefault(key, setting)
                if first is not setting and first.words != setting.words:
                    message = f"{section.name} inherits two different values of `{key}`. Give it one of its own."
                    raise BnemError(message, line=section.line)
    return replace(section, settings=inherited | section.settings)


def _node(own: Section, fields: Section) -> NeticaNode:
    kind = _choice(fields, "kind", _KINDS) or ("DISCONNECTED" if own.kind == "param" else "NATURE")
    levels = _levels(fields)
    discrete = _choice(fields, "discrete", ("TRUE", "FALSE"))
    has_intervals = len(levels) > len(fields.words("states"))
    continuous = has_intervals if discrete is None else discrete == "FALSE"
    node = NeticaNode(own, fields, kind, continuous, levels)
    if continuous and levels:
        _require_intervals(node)
    if levels or not continuous:
        node.states = _state_names(node)
    return node


def _choice(fields: Section, key: str, choices: tuple[str, ...]) -> str | None:
    if key not in fields.settings:
        return None
    word = fields.word(key)
    if word.upper() not in choices:
        message = f"the `{key}` of {fields.name} is {quoted(word)}, which is not one of: {', '.join(choices)}."
        raise BnemError(message, line=fields.settings[key].line)
    return word.upper()


def _levels(fields: Section) -> list[float]:
    levels = []
    for word in fields.words("levels"):
        if (level := real(word)) is None:
            message = f"the levels of {fields.name} hold {quoted(word)}, which is not a number."
            raise BnemError(message, line=fields.settings["levels"].line)
        levels.append(level)
    return levels


def _require_intervals(node: NeticaNode) -> None:
    rising = node.levels[::-1] if node.descending else node.levels
    ends = (-math.inf, *node.bins, math.inf)
    if len(rising) < 2 or rising != sorted(rising) or any(low >= high for low, high in pairwise(ends)):
        message = f"the levels of {node.name} are the ends of its intervals, so they must rise or fall throughout."
        raise BnemError(message, line=node.fields.settings["levels"].line)


def _state_names(node: NeticaNode) -> list[str]:
    """A state is known by its name, or else by its title, its interval, its number or its index."""
    count = _state_count(node)
    names = node.fields.words("states")
    if names and all(names):
        return names
    if node.continuous:
        unnamed = [_interval_text(*sorted(ends)) for ends in pairwise(node.levels)]
    elif len(set(node.levels)) == count:
        unnamed = [_level_text(level) for level in node.levels]
    else:
        unnamed = [str(index) for index in range(count)]
    titles = node.fields.words("statetitles")
    titled = [title or text for title, text in zip(titles, unnamed)] + unnamed[len(titles) :]
    if len(set(titled)) < count:
        titled = unnamed
    return [name or text for name, text in zip(names, titled)] + titled[len(names) :]


def _state_count(node: NeticaNode) -> int:
    """The number of states, on which all the fields that give it must agree."""
    fields = node.fields
    counts = {}
    if fields.words("states"):
        counts["states"] = len(fields.words("states"))
    if node.levels:
        counts["levels"] = len(node.levels) - 1 if node.continuous else len(node.levels)
    if "numstates" in fields.settings:
        if not _COUNT.fullmatch(fields.word("numstates")):
            message = f"the `numstates` of {node.name} must be a whole number up to {MAX_STATES:,}."
            raise BnemError(message, line=fields.settings["numstates"].line)
        counts["numstates"] = int(fields.word("numstates"))
    if len(set(counts.values())) > 1:
        claims = " and ".join(f"{counted(count, 'state')} by its `{key}`" for key, count in counts.items())
        raise BnemError(f"{node.name} has {claims}. Make them agree.", line=fields.line)
    count = max(counts.values(), default=len(fields.words("statetitles")))
    if count > MAX_STATES:
        raise BnemError(f"{node.name} has {count:,} states; the limit is {MAX_STATES:,}.", line=fields.line)
    return count


def _interval_text(low: float, high: float) -> str:
    if low == high:
        return _level_text(low)
    if low == -math.inf:
        return f"<{_level_text(high)}"
    if high == math.inf:
        return f">={_level_text(low)}"
    return f"{_level_text(low)} to {_level_text(high)}"


def _level_text(level: float) -> str:
    return repr(level).removesuffix(".0")

"""The tables of a Netica file, and their experience."""

import math
from collections.abc import Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, counted, quoted
from bnem.families.rows import first_bad_row
from bnem.formats.netica_nodes import NeticaNode, real
from bnem.formats.netica_syntax import Setting
from bnem.formats.parsed import Definition, Entries
from bnem.variable import MAX_PSEUDO_COUNT

_UNDEFINED = ("*", "@undef", "@imposs")  # the last marks states of the parents that are said never to occur
_NOT_TO_LEARN = -1.0  # as a row's experience


def is_deterministic(node: NeticaNode) -> bool:
    """Whether its table is a function of its parents, or stands for one."""
    if node.table is None:
        return False
    return node.table.key.lower() == "functable" or node.fields.word("chance").upper() == "DETERMIN"


def row_count(parents: Sequence[NeticaNode]) -> int:
    return math.prod(len(parent.states) for parent in parents)


def add_numbers(definition: Definition, node: NeticaNode, parents: Sequence[NeticaNode]) -> None:
    """Give a node's definition the table and the experience that the file has for it."""
    if node.table is None:
        return
    read = _certain_rows if node.table.key.lower() == "functable" else _probabilities
    p = flipped(read(node, node.table, row_count(parents)), [*parents, node])
    undefined = np.isnan(p).any(axis=1)
    if undefined.all():
        return
    p[undefined] = math.nan
    definition.entries.append(Entries(p.ravel().tolist(), _line_to_blame(node.table, p, [*parents, node])))
    if is_deterministic(node):
        if undefined.any():
            definition.experience = Entries(np.where(undefined, math.nan, _NOT_TO_LEARN).tolist(), node.table.line)
    elif node.fields.words("numcases"):
        setting = node.fields.settings["numcases"]
        n = flipped(_experience(node, setting, len(p)), parents)
        definition.experience = Entries(np.where(undefined, math.nan, n).tolist(), setting.line)


def _line_to_blame(table: Setting, p: Floats, scope: Sequence[NeticaNode]) -> int:
    """The line of the first row that is no distribution, if it can be told. Otherwise that of the table."""
    defined = np.flatnonzero(~np.isnan(p[:, 0]))
    bad = first_bad_row(p[defined])
    if bad is None or len(table.items) != p.size:
        return table.line
    items = flipped(np.arange(p.size, dtype=float).reshape(p.shape), scope)
    return table.line_of(int(items[defined[bad.row]].min()))


def flipped(values: Floats, scope: Sequence[NeticaNode]) -> Floats:
    """A table from the file's order of states to bnem's, or back. They differ where intervals fall."""
    axes = tuple(axis for axis, node in enumerate(scope) if node.descending)
    if not axes:
        return values
    return np.flip(values.reshape([len(node.states) for node in scope]), axes).reshape(values.shape)


def _probabilities(node: NeticaNode, probs: Setting, rows: int) -> Floats:
    """[row, state], from `probs`. One word may stand for a whole row: a state that is certain, or an undefined."""
    states = len(node.states)
    words = probs.words
    word_for_each_cell = len(words) == rows * states
    if len(words) == 1 and words[0] in _UNDEFINED:
        return np.full((rows, states), math.nan)
    values: list[float] = []
    for item, word in enumerate(words):
        starts_a_row = len(values) % states == 0
        if (number := real(word)) is not None:
            values.append(number)
        elif word in _UNDEFINED:
            values += [math.nan] * (states if starts_a_row and not word_for_each_cell else 1)
        elif starts_a_row and (certain := node.named_state(word)) is not None:
            values += [float(state == certain) for state in range(states)]
        else:
            message = f"the table of {node.name} holds {quoted(word)}, which is not a number."
            raise BnemError(message, line=probs.line_of(item))
        if len(values) > rows * states:
            break  # a word may stand for many cells
    if len(values) != rows * states:
        message = f"{node.name} needs {counted(rows * states, 'number')} here, but has {len(words):,}."
        raise BnemError(message, line=probs.line)
    return np.array(values).reshape(rows, states)


def _certain_rows(node: NeticaNode, functable: Setting, rows: int) -> Floats:
    """[row, state], from a `functable`, which gives the state or the number that each row results in."""
    if len(functable.items) != rows:
        message = f"{node.name} needs {counted(rows, 'result')} here, but has {len(functable.items):,}."
        raise BnemError(message, line=functable.line)
    p = np.zeros((rows, len(node.states)))
    for row, word in enumerate(functable.words):
        if word in _UNDEFINED:
            p[row] = math.nan
            continue
        number = real(word)
        is_a_value = number is not None and bool(node.levels)
        state = None if is_a_value else node.named_state(word)
        if state is None and number is not None:
            state = node.state_of(number)
        if state is None:
            message = f"the result {quoted(word)} is in none of the states of {node.name}."
            raise BnemError(message, line=functable.line_of(row))
        p[row, state] = 1
    return p


def _experience(node: NeticaNode, numcases: Setting, rows: int) -> Floats:
    """[row]: the cases behind it, or NaN. A single number holds for every row."""
    if len(numcases.items) not in (1, rows):
        message = f"`numcases` of {node.name} needs {counted(rows, 'number')}, but has {len(numcases.items):,}."
        raise BnemError(message, line=numcases.line)
    values = []
    for item, word in enumerate(numcases.words):
        number = math.nan if word in _UNDEFINED else real(word)
        if number is None or number < 0 or number > MAX_PSEUDO_COUNT:
            message = f"`numcases` of {node.name} holds {quoted(word)}, which is not a number of cases."
            raise BnemError(message, line=numcases.line_of(item))
        values.append(number)
    return np.resize(values, rows)

"""A file's numbers as a variable's family, with their checks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, counted, listing, quoted, suggestion
from bnem.families.base import Family
from bnem.families.rows import first_bad_row, renormalised
from bnem.families.table import Table
from bnem.formats.parsed import Definition, Entries
from bnem.model.network import BayesianNetwork
from bnem.variable import MAX_PSEUDO_COUNT


def filled(network: BayesianNetwork, definition: Definition) -> Family:
    """The family of the definition's variable, with its numbers."""
    if definition.family == "noisy-max":
        return _filled_noisy_max(network, definition)
    if definition.family == "gaussian":
        return _filled_gaussian(network, definition)
    return fill_table(network, definition)


def fill_table(network: BayesianNetwork, definition: Definition) -> Table:
    """The table that a definition gives, with its rows checked. Rows that it omits stay unset."""
    child = definition.child
    table = network.table(child)
    rows, states = table.p.shape
    lines = np.zeros(rows, int)  # where each row was given, or 0
    positions = {
        parent: {state: position for position, state in enumerate(network.variables[parent].states)}
        for parent in definition.parents
    }
    for entries in definition.entries:
        if entries.given is None:
            where = slice(None)
        else:
            row = _row(child, positions, entries.given, entries.line)
            where = slice(row, row + 1)
        if lines[where].any():
            raise BnemError(f"the table of {child} gives a row twice. Keep one.", line=entries.line)
        values = _sized(child, entries, len(lines[where]) * states)
        table.p[where] = values.reshape(states, -1).T if definition.child_slowest else values.reshape(-1, states)
        lines[where] = entries.line
    if definition.default:
        omitted = lines == 0
        table.p[omitted] = _sized(child, definition.default, states)
        lines[omitted] = definition.default.line

    given = np.flatnonzero(table.given)
    if bad := first_bad_row(table.p[given]):
        index, reason = bad
        row = given[index]
        raise BnemError(f"the row for {network.row_label(child, row)} {reason}", line=lines[row])
    table.p[given] = renormalised(table.p[given])
    if definition.experience:
        _add_experience(table, _sized(child, definition.experience, rows), definition.experience.line)
    return table


def _add_experience(table: Table, cases: Floats, line: int) -> None:
    """Give each row the counts that so many cases would have left."""
    if (np.abs(cases) > MAX_PSEUDO_COUNT).any():
        raise BnemError(f"an experience count is past the limit of {MAX_PSEUDO_COUNT:g}.", line=line)
    table.fixed[:] = (cases < 0) & table.given
    table.n[:] = np.where(cases > 0, cases, 0)
    table.counts[:] = np.nan_to_num(table.p) * table.n[:, None]


def _filled_noisy_max(network: BayesianNetwork, definition: Definition) -> Family:
    entries = definition.entries[0]
    rows = np.reshape(entries.values, (-1, len(network.variables[definition.child].states)))
    if bad := first_bad_row(rows):
        raise BnemError(f"a cause of {definition.child} {bad.reason}", line=entries.line)
    return replace(network.family(definition.child), rows=renormalised(rows))  # type: ignore[type-var]


def _filled_gaussian(network: BayesianNetwork, definition: Definition) -> Family:
    from bnem.families.gaussian import VARIANCE, Gaussian

    child = definition.child
    entries = definition.entries[0]
    count = network.cells(network.discrete_parents(child))
    rows = np.reshape(entries.values, (-1, len(network.numeric_parents(child)) + 2))
    if len(rows) != count:
        raise BnemError(f"{child} needs {counted(count, 'distribution')}, but has {len(rows):,}.", line=entries.line)
    if not np.isfinite(rows).all() or (rows[:, VARIANCE] < 0).any():
        raise BnemError(f"{child} needs finite numbers, and no variance below 0.", line=entries.line)
    if definition.experience is None:
        return Gaussian(rows=rows)
    return Gaussian(rows=rows, n=np.clip(_sized(child, definition.experience, count), 0, MAX_PSEUDO_COUNT))


def _sized(child: str, entries: Entries, size: int) -> Floats:
    """The entries as an array, which must have this size."""
    if len(entries.values) != size:
        raise BnemError(
            f"{child} needs {counted(size, 'number')} here, but has {len(entries.values):,}.", line=entries.line
        )
    return np.array(entries.values)


def _row(child: str, positions: dict[str, dict[str, int]], given: Sequence[str], line: int) -> int:
    """The row for the given states of the parents. `positions` numbers the states of each parent."""
    if len(given) != len(positions):
        raise BnemError(f"a row of {child} must name a state for each of: {listing(positions)}.", line=line)
    row = 0
    for (parent, position), state in zip(positions.items(), given):
        if state not in position:
            raise BnemError(f"{quoted(state)} is no state of {parent}.{suggestion(state, position)}", line=line)
        row = row * len(position) + position[state]
    return row

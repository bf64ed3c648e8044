"""A table in a model file: the rows of a `cpt`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bnem.arrays import Floats
from bnem.errors import KeyPath, invalid, listing, quoted, suggestion
from bnem.families.rows import first_bad_row, renormalised
from bnem.families.table import Table
from bnem.model.network import BayesianNetwork
from bnem.model.record import tidy
from bnem.modelfile import fields
from bnem.modelfile.fields import Fields, RowIndex, require_states
from bnem.variable import MAX_PSEUDO_COUNT

_COMMON_ROW_KEYS = frozenset(("given", "p", "n", "n_observed", "counts"))
_ROW_KEYS = ("given", "p", "n", "n_observed", "counts", "ci", "fixed", "prior_weight", "prior", "impossible")
_ROWS_AT_ONCE = 4096  # are turned into Python numbers for writing


def keys(family: str) -> tuple[str, ...]:
    return ("cpt", "alpha", "fixed", "prior_weight", "tie")


def declare(family: str, given: Fields, path: KeyPath) -> None:
    return None


def read(network: BayesianNetwork, name: str, given: Fields) -> Table | None:
    rows = given.get("cpt")
    if rows == [] or fields.is_nothing(rows):
        return None
    return _TableReader(network, name).read(rows)


def write(network: BayesianNetwork, name: str) -> dict[str, object]:
    """The rows are an iterator, so that a large model is never held twice."""
    if name not in network.tables:
        return {}
    return {"cpt": _written_rows(network, name)}


class _TableReader:
    """Reads the keys that every row has column by column, which is quick, and the rare ones row by row."""

    def __init__(self, network: BayesianNetwork, name: str) -> None:
        self.network = network
        self.name = name
        self.path = ("variables", name, "cpt")
        require_states(network, [name], self.path)
        self.index = RowIndex(network, network.variables[name].parents, self.path, "given")
        self.states = list(network.variables[name].states)

    def read(self, value: Any) -> Table:
        rows = self._rows(value)
        numbers = np.array([self.index.find(row, position) for position, row in enumerate(rows)], np.intp)
        table = self.network.table(self.name)
        for key, target in (("p", table.p), ("prior", table.prior), ("counts", table.counts)):
            having = [position for position, row in enumerate(rows) if key in row]
            target[numbers[having]] = self._vectors(rows, having, key)
        for key, target in (("n", table.n), ("n_observed", table.n_observed)):
            having = [position for position, row in enumerate(rows) if key in row]
            target[numbers[having]] = self._floats([rows[position][key] for position in having], having, key, 1)[:, 0]
        for position, row in enumerate(rows):
            if "p" not in row or not _COMMON_ROW_KEYS.issuperset(row):
                path = (*self.path, position)
                fields.mapping(row, path, _ROW_KEYS)
                self._read_expert_keys(table, numbers[position], row, path)
                self._read_intervals(table, numbers[position], row, path)
        return table

    def _rows(self, value: Any) -> list[Fields]:
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            return value
        parents = self.network.variables[self.name].parents
        if not parents:
            return [{"p": value}]
        example = ", ".join(f"{parent}: {self.network.variables[parent].states[0]}" for parent in parents[:3])
        message = f"must be a list of rows such as {{given: {{{example}}}, p: [...]}}."
        raise invalid(self.path, f"{fields.label(self.path)} {message}")

    def _vectors(self, rows: list[Fields], having: list[int], key: str) -> Floats:
        """The numbers under a key, as [row that has the key, state]."""
        cells: list[Any] = []
        for position in having:
            value = rows[position][key]
            if isinstance(value, dict) and list(value) == self.states:
                cells += value.values()
            elif isinstance(value, list) and len(value) == len(self.states):
                cells += value
            else:
                cells += self._by_state(value, (*self.path, position, key), "0")
        values = self._floats(cells, having, key, len(self.states))
        if key == "counts":
            return values
        if bad := first_bad_row(values):
            path = (*self.path, having[bad.row], key)
            raise invalid(path, f"{fields.label(path)} {bad.reason}")
        return renormalised(values)

    def _floats(self, cells: list[Any], having: list[int], key: str, width: int) -> Floats:
        """Numbers that are finite and not negative, `width` to a row."""
        try:
            values = np.array(list(map(float, cells)))
            if ((values >= 0) & (values < math.inf)).all() and bool not in set(map(type, cells)):
                return values.reshape(-1, width)
        except (TypeError, ValueError):
            pass  # the careful reading below names the cell
        paths = ((*self.path, having[index // width], key) for index in range(len(cells)))
        return np.array([fields.number(cell, path, 0) for cell, path in zip(cells, paths)]).reshape(-1, width)

    def _by_state(self, value: Any, path: KeyPath, default: Any) -> list[Any]:
        if not isinstance(value, dict):
            raise invalid(path, f"{fields.label(path)} must have one entry for each state: {listing(self.states)}.")
        given = fields.mapping(value, path, dict.fromkeys(self.states))
        return [given.get(state, default) for state in self.states]

    def _read_expert_keys(self, table: Table, number: int, row: Fields, path: KeyPath) -> None:
        table.fixed[number] = fields.flag(row, "fixed", path)
        weight = fields.optional_number(row, "prior_weight", path, 0)
        if weight is not None:
            if weight > MAX_PSEUDO_COUNT:
                raise fields.wrong(row["prior_weight"], (*path, "prior_weight"), f"at most {MAX_PSEUDO_COUNT:g}")
            table.prior_weight[number] = weight
        for state in fields.texts(row.get("impossible"), (*path, "impossible")):
            if state not in self.states:
                message = f"{fields.label(path)} rules out {quoted(state)}, which is no state of {self.name}."
                raise invalid(path, message + suggestion(state, self.states))
            table.impossible[number, self.states.index(state)] = True

        ruled_out = table.impossible[number]
        if ruled_out.all():
            raise invalid(path, f"{fields.label(path)} rules out every state. Leave at least one.")
        if (table.p[number, ruled_out] > 0).any() or (table.prior[number, ruled_out] > 0).any():
            raise invalid(path, f"{fields.label(path)} gives probability to a state that it calls impossible.")
        weighs_its_p = bool(weight) and "prior" not in row
        only_rules_out = ruled_out.any() and not table.fixed[number] and not weighs_its_p
        if not only_rules_out:
            fields.required(row, "p", path)

    def _read_intervals(self, table: Table, number: int, row: Fields, path: KeyPath) -> None:
        if fields.is_nothing(row.get("ci")):
            return
        if table.ci is None:
            table.ci = np.full((*table.p.shape, 2), np.nan)
        for state, interval in enumerate(self._by_state(row["ci"], (*path, "ci"), None)):
            if not fields.is_nothing(interval):
                table.ci[number, state] = fields.nested_numbers(interval, (*path, "ci"), (2,))


def _written_rows(network: BayesianNetwork, name: str) -> Iterator[dict[str, object]]:
    table = network.tables[name]
    states = network.variables[name].states
    parents = network.variables[name].parents
    expert = table.fixed | table.impossible.any(axis=1) | ~np.isnan(table.prior_weight) | ~np.isnan(table.prior[:, 0])
    numbers = _python_rows(table.p, table.n, table.n_observed, table.counts, expert)
    for index, (given, (p, n, n_observed, counts, is_expert)) in enumerate(zip(network.combinations(parents), numbers)):
        row: dict[str, object] = {"given": dict(zip(parents, given))}
        if not math.isnan(p[0]):
            row["p"] = dict(zip(states, p))
        elif not is_expert:
            continue
        if not math.isnan(n):
            row["n"] = n
        if not math.isnan(n_observed):
            row["n_observed"] = tidy(n_observed)
        if not math.isnan(counts[0]):
            row["counts"] = counts
        if table.ci is not None:
            intervals = zip(states, table.ci[index].tolist())
            row["ci"] = {state: None if math.isnan(ends[0]) else ends for state, ends in intervals}
        if is_expert:
            row |= _expert_keys(table, states, index)
        yield row


def _python_rows(*columns: Floats) -> Iterator[tuple[Any, ...]]:
    for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
        yield from zip(*(column[first : first + _ROWS_AT_ONCE].tolist() for column in columns))


def _expert_keys(table: Table, states: tuple[str, ...], row: int) -> dict[str, object]:
    keys: dict[str, object] = {}
    if table.fixed[row]:
        keys["fixed"] = True
    if not math.isnan(table.prior_weight[row]):
        keys["prior_weight"] = tidy(float(table.prior_weight[row]))
    if not math.isnan(table.prior[row, 0]):
        keys["prior"] = dict(zip(states, table.prior[row].tolist()))
    if table.impossible[row].any():
        keys["impossible"] = [state for state, ruled_out in zip(states, table.impossible[row]) if ruled_out]
    return keys

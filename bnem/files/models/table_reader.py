"""The rows of a `cpt`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bnem.errors import listing, quoted, suggestion
from bnem.files.models import fields
from bnem.model.base import Model
from bnem.model.bayesian import BayesianNetwork
from bnem.model.faults import KeyPath, invalid
from bnem.model.table import Table, first_bad_row, renormalised
from bnem.model.variable import MAX_PSEUDO_COUNT
from bnem.runtime.arrays import Floats

_COMMON_KEYS = frozenset(("given", "p", "n", "n_observed", "counts"))
_ROW_KEYS = ("given", "p", "n", "n_observed", "counts", "ci", "fixed", "prior_weight", "prior", "impossible")


class RowIndex:
    """From a mapping of variables to states, to the number of that row."""

    def __init__(self, model: Model, names: Sequence[str], path: KeyPath, key: str) -> None:
        for name in names:
            if not model.variables[name].states:
                raise invalid(path, f"{fields.label(path)} needs the `states` of {name} to be declared.")
        self.path, self.key = path, key
        self.axes = {name: {state: at for at, state in enumerate(model.variables[name].states)} for name in names}
        self.taken: set[int] = set()

    def find(self, row: dict[str, Any], position: int) -> int:
        given, number = row.get(self.key), 0
        try:
            for name, states in self.axes.items():
                number = number * len(states) + states[given[name]]  # type: ignore[index]
            if len(given) != len(self.axes) or not isinstance(given, dict):  # type: ignore[arg-type]
                raise KeyError
        except (KeyError, TypeError):
            number = self._find_carefully(given, (*self.path, position, self.key))
        if number in self.taken:
            raise invalid(
                (*self.path, position), f"{fields.label((*self.path, position))} repeats an earlier row. Keep one."
            )
        self.taken.add(number)
        return number

    def _find_carefully(self, value: Any, path: KeyPath) -> int:
        given, number = fields.mapping(value, path, self.axes), 0
        for name, states in self.axes.items():
            state = fields.text(fields.required(given, name, path), (*path, name))
            if state not in states:
                message = f"{fields.label(path)} has {quoted(state)}, which is no state of {name}."
                raise invalid(path, message + suggestion(state, states))
            number = number * len(states) + states[state]
        return number


class TableReader:
    def __init__(self, network: BayesianNetwork, name: str) -> None:
        self.network, self.name, self.path = network, name, ("variables", name, "cpt")
        RowIndex(network, [name], self.path, "")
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
            target[numbers[having]] = self._totals(rows, having, key)
        for position, row in enumerate(rows):
            if "p" not in row or not _COMMON_KEYS.issuperset(row):
                self._read_extras(table, numbers[position], row, (*self.path, position))
        return table

    def _rows(self, value: Any) -> list[dict[str, Any]]:
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            return value
        if parents := self.network.variables[self.name].parents:
            example = ", ".join(f"{parent}: {self.network.variables[parent].states[0]}" for parent in parents[:3])
            raise invalid(
                self.path,
                f"{fields.label(self.path)} must be a list of rows such as {{given: {{{example}}}, p: [...]}}.",
            )
        return [{"p": value}]

    def _vectors(self, rows: list[dict[str, Any]], having: list[int], key: str) -> Floats:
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
            path = (*self.path, having[bad[0]], key)
            raise invalid(path, f"{fields.label(path)} {bad[1]}")
        return renormalised(values)

    def _totals(self, rows: list[dict[str, Any]], having: list[int], key: str) -> Floats:
        return self._floats([rows[position][key] for position in having], having, key, 1)[:, 0]

    def _floats(self, cells: list[Any], having: list[int], key: str, width: int) -> Floats:
        try:
            values = np.array(list(map(float, cells)))
            if ((values >= 0) & (values < math.inf)).all() and bool not in set(map(type, cells)):
                return values.reshape(-1, width)
        except (TypeError, ValueError):
            pass  # the careful reading below names the cell
        paths = ((*self.path, having[index // width], key) for index in range(len(cells)))
        return np.array([fields.number(cell, path, 0) for cell, path in zip(cells, paths)]).reshape(-1, width)

    def _by_state(self, value: Any, path: KeyPath, default: Any) -> list[Any]:
        if isinstance(value, dict):
            given = fields.mapping(value, path, dict.fromkeys(self.states))
            return [given.get(state, default) for state in self.states]
        raise invalid(path, f"{fields.label(path)} must have one entry for each state: {listing(self.states)}.")

    def _read_extras(self, table: Table, number: int, row: dict[str, Any], path: KeyPath) -> None:
        fields.mapping(row, path, _ROW_KEYS)
        table.fixed[number] = fields.flag(row, "fixed", path)
        if (weight := fields.optional_number(row, "prior_weight", path, 0)) is not None:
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
        if "p" not in row and (table.fixed[number] or (weight and "prior" not in row) or not ruled_out.any()):
            fields.required(row, "p", path)
        if not fields.is_nothing(row.get("ci")):
            table.ci = np.full((*table.p.shape, 2), np.nan) if table.ci is None else table.ci
            for at, interval in enumerate(self._by_state(row["ci"], (*path, "ci"), None)):
                if not fields.is_nothing(interval):
                    table.ci[number, at] = fields.nested_numbers(interval, (*path, "ci"), (2,))

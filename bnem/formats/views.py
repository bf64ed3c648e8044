"""Formats that are written but not read: Graphviz, and one long CSV table."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from bnem.data.writing import csv_line
from bnem.families.table import Table
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.model.record import undirected_edges
from bnem.variable import Variable

CsvCells = dict[str, str]  # one line of the CSV table, by column


def dot(model: Model) -> Iterator[str]:
    """The model's graph in Graphviz's language, with latent variables dashed, and no arrow where none is known."""
    keyword, link = ("digraph", "->") if model.directed else ("graph", "--")
    yield f"{keyword} {_dot_name(model.name or 'model')} {{\n"
    for name, variable in model.variables.items():
        style = " [style=dashed]" if variable.latent else ""
        yield f"  {_dot_name(name)}{style};\n"
    guessed = set(undirected_edges(model.fit, model.edges()))
    for left, right in model.edges():
        style = " [dir=none]" if (left, right) in guessed else ""
        yield f"  {_dot_name(left)} {link} {_dot_name(right)}{style};\n"
    yield "}\n"


def _dot_name(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def tidy_csv(model: Model, raw: bool) -> Iterator[str]:
    """A CSV table with a line for each of the model's parameters. With `raw`, formulas are not escaped."""
    model.require_parameters()
    if isinstance(model, MarkovField):
        rows = _field_rows(model)
    else:
        assert isinstance(model, BayesianNetwork)
        rows = _network_rows({name: _family_lines(model, name) for name in model.variables})
    return (csv_line(row, raw) for row in rows)


def _network_rows(lines: Mapping[str, Iterator[CsvCells]]) -> Iterator[list[str]]:
    """The header and the rows. The columns are those of all the families, and each leaves the others' empty."""
    first_lines = {name: line for name, own in lines.items() if (line := next(own, None))}
    blank = {column: "" for line in first_lines.values() for column in line}
    yield ["variable", *blank]
    for name, first_line in first_lines.items():
        for line in itertools.chain([first_line], lines[name]):
            yield [name, *(blank | line).values()]


def _family_lines(network: BayesianNetwork, name: str) -> Iterator[CsvCells]:
    """A variable's lines, all with the same columns."""
    family = network.family(name)
    if isinstance(family, Table):
        yield from _table_lines(family, network, network.variables[name])
        return
    for term, (value, low, high) in zip(family.terms(), family.figures()):
        yield {
            "given": _assignment(tuple(term.given), tuple(term.given.values())),
            "state": term.state or "",
            "parameter": term.parameter,
            "parent": term.parent or "",
            "value": _cell(value),
            "ci_low": _cell(low),
            "ci_high": _cell(high),
        }


def _table_lines(table: Table, model: Model, variable: Variable) -> Iterator[CsvCells]:
    for row, given in enumerate(model.combinations(variable.parents)):
        assignment = _assignment(variable.parents, given)
        for column, state in enumerate(variable.states):
            low, high = (math.nan, math.nan) if table.ci is None else table.ci[row, column]
            yield {
                "given": assignment,
                "state": state,
                "p": _cell(table.p[row, column]),
                "count": _cell(table.counts[row, column]),
                "n": _cell(table.n[row]),
                "n_observed": _cell(table.n_observed[row]),
                "ci_low": _cell(low),
                "ci_high": _cell(high),
            }


def _field_rows(field: MarkovField) -> Iterator[list[str]]:
    """The header, and a row for each cell of each clique."""
    yield ["clique", "at", "potential", "p"]
    for number, clique in enumerate(field.cliques, 1):
        potential = clique.potential
        if potential is None:  # the clique has only features
            logs = clique.log_potential()
            assert logs is not None
            potential = np.exp(logs - logs.max())
        for index, states in enumerate(field.combinations(clique.variables)):
            p = "" if clique.p is None else _cell(clique.p[index])
            yield [str(number), _assignment(clique.variables, states), _cell(potential[index]), p]


def _assignment(names: tuple[str, ...], states: tuple[str, ...]) -> str:
    return "; ".join(f"{name}={state}" for name, state in zip(names, states))


def _cell(number: float) -> str:
    return "" if math.isnan(number) else repr(float(number))

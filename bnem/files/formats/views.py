"""Formats that are written but not read: Graphviz, and one long CSV table."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from bnem.files.data.writing import csv_line
from bnem.model.base import Model
from bnem.model.bayesian import BayesianNetwork
from bnem.model.gaussian import GaussianNetwork
from bnem.model.markov import MarkovField


def dot(model: Model) -> Iterator[str]:
    def label(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    kind, link = ("graph", "--") if isinstance(model, MarkovField) else ("digraph", "->")
    yield f"{kind} {label(model.name or 'model')} {{\n"
    for name, variable in model.variables.items():
        yield f"  {label(name)}{' [style=dashed]' if variable.latent else ''};\n"
    for left, right in model.edges():
        yield f"  {label(left)} {link} {label(right)};\n"
    yield "}\n"


def tidy_csv(model: Model, raw: bool) -> Iterator[str]:
    model.require_parameters()
    rows: Iterator[list[str]]
    if isinstance(model, BayesianNetwork):
        rows = _network_rows(model)
    elif isinstance(model, MarkovField):
        rows = _field_rows(model)
    else:
        assert isinstance(model, GaussianNetwork)
        rows = _gaussian_rows(model)
    return (csv_line(row, raw) for row in rows)


def _assignment(names: tuple[str, ...], states: tuple[str, ...]) -> str:
    return "; ".join(f"{name}={state}" for name, state in zip(names, states))


def _cell(number: float) -> str:
    return "" if math.isnan(number) else repr(float(number))


def _network_rows(network: BayesianNetwork) -> Iterator[list[str]]:
    yield ["variable", "given", "state", "p", "count", "n", "n_observed", "ci_low", "ci_high"]
    for name, variable in network.variables.items():
        table = network.tables[name]
        for row, given in enumerate(network.combinations(variable.parents)):
            for at, state in enumerate(variable.states):
                interval = (math.nan, math.nan) if table.ci is None else table.ci[row, at]
                numbers = (table.p[row, at], table.counts[row, at], table.n[row], table.n_observed[row], *interval)
                yield [name, _assignment(variable.parents, given), state, *map(_cell, numbers)]


def _field_rows(field: MarkovField) -> Iterator[list[str]]:
    yield ["clique", "at", "potential", "p"]
    for number, clique in enumerate(field.cliques, 1):
        logs = clique.log_potential()
        assert logs is not None
        potential = np.exp(logs - logs.max()) if clique.potential is None else clique.potential
        marginal = itertools.repeat(math.nan) if clique.p is None else clique.p
        for at, value, p in zip(field.combinations(clique.variables), potential, marginal):
            yield [str(number), _assignment(clique.variables, at), _cell(value), _cell(p)]


def _gaussian_rows(network: GaussianNetwork) -> Iterator[list[str]]:
    yield ["variable", "parameter", "parent", "value"]
    for name, variable in network.variables.items():
        regression = network.regression(name)
        yield [name, "intercept", "", repr(regression.intercept)]
        for parent, weight in zip(variable.parents, regression.weights):
            yield [name, "weight", parent, repr(weight)]
        yield [name, "variance", "", repr(regression.variance)]

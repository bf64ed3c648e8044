"""Odd but legal random models, and answers from their enumerated joint, which share no code with the engines."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from bnem.data.cases import FIRST_SUBSET, Block, Cases, Subset
from bnem.families.table import Table
from bnem.model.field import Clique, MarkovField
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable


def random_network(seed, size=None, zeros=0.15, least_states=1):
    """With isolated and one-state variables, zeros, and variables that are not listed parents first."""
    random = np.random.default_rng(seed)
    size = size or int(random.integers(2, 9))
    sizes = random.integers(least_states, 4, size)
    variables, tables = {}, {}
    for index in random.permutation(size):
        parents = random.permutation(index)[: random.integers(0, 4)]
        states = tuple(f"s{state}" for state in range(sizes[index]))
        variables[f"v{index}"] = Variable(f"v{index}", states, tuple(f"v{parent}" for parent in parents))
        p = random.gamma(2, size=(math.prod(sizes[parents]), sizes[index]))
        p *= (random.random(p.shape) >= zeros) | (p == p.max(axis=1, keepdims=True))
        tables[f"v{index}"] = Table.of(p / p.sum(axis=1, keepdims=True))
    return BayesianNetwork(variables=variables, families=tables)


def random_field(seed):
    """A field of a few variables, whose cliques may overlap or repeat."""
    random = np.random.default_rng(seed)
    names = [f"v{index}" for index in range(random.integers(3, 7))]
    variables = {name: Variable(name, tuple(f"s{state}" for state in range(random.integers(2, 4)))) for name in names}
    scopes = [tuple(map(str, random.permutation(names)[: random.integers(1, 4)])) for _ in range(len(names))]
    cells = [math.prod(len(variables[name].states) for name in scope) for scope in scopes]
    return MarkovField(
        variables=variables, cliques=tuple(Clique(s, potential=random.gamma(4, size=n)) for s, n in zip(scopes, cells))
    )


def as_tables(network):
    """The same distribution with every family written out as a table."""
    return replace(network, families={name: network.as_table(name) for name in network.variables}, replicates=None)


def factors(model):
    """Each factor's scope and values."""
    if isinstance(model, MarkovField):
        return [(clique.variables, clique.potential) for clique in model.cliques]
    return [(model.scope(name), model.tables[name].p) for name in model.variables]


def product(model, tables):
    """The product of some factors, with an axis for each variable of the model."""
    operands = [np.ones(model.shape(model.variables)), list(range(len(model.variables)))]
    for scope, values in tables:
        operands += [values.reshape(model.shape(scope)), [model.position[name] for name in scope]]
    return np.einsum(*operands, operands[1])


def joint(model):
    """The probability of every joint state."""
    values = product(model, factors(model))
    return values / values.sum()


def marginal(model, table, scope):
    """A table over all the variables, summed onto a scope."""
    return np.einsum(table, list(range(table.ndim)), [model.position[name] for name in scope])


def random_frame(model, seed, rows=30, blank=0.35, partly=0.0, hide=()):
    """Rows drawn from the model, with shares of the cells blank or partly known, and the columns to `hide` all blank."""
    random, table = np.random.default_rng([seed, 7]), joint(model)
    codes = np.unravel_index(random.choice(table.size, rows, p=table.ravel()), table.shape)
    frame = {}
    for variable, column in zip(model.variables.values(), codes):
        cells = np.array(variable.states, object)[column]
        for row in np.flatnonzero(random.random(rows) < partly * (len(variable.states) > 2)):
            cells[row] += "|" + variable.states[column[row] - 1]
        cells[(random.random(rows) < blank) | (variable.name in hide)] = ""
        frame[variable.name] = cells
    return pd.DataFrame(frame)


def agreeing(model, row):
    """1 in each joint state that the row's cells allow."""
    masks = [
        ((name,), np.array([not row.get(name) or state in row[name].split("|") for state in variable.states], float))
        for name, variable in model.variables.items()
    ]
    return product(model, masks)


def log_likelihood(model, frame, weights=None):
    """The weighted sum of the logs of the rows' probabilities."""
    table = joint(model)
    probabilities = [(table * agreeing(model, row)).sum() for row in frame.to_dict("records")]
    return float(np.log(probabilities) @ (np.ones(len(frame)) if weights is None else weights))


def expected_counts(model, frame, weights, prune):
    """The E-step. With `prune`, a variable counts only in the rows that say something of it."""
    table, counts = joint(model), [np.zeros(values.size) for _, values in factors(model)]
    for row, weight in zip(frame.to_dict("records"), weights):
        posterior = table * agreeing(model, row)
        for own, (scope, _) in zip(counts, factors(model)):
            if not prune or informed(model, scope[-1], row):
                own += weight * marginal(model, posterior, scope).ravel() / posterior.sum()
    return np.concatenate(counts)


def informed(model, name, row):
    """Whether a row observes a variable or one of its descendants."""
    return bool(row[name]) or any(informed(model, child, row) for child in model.children[name])


def as_cases(model, frame, weights):
    """The rows as an engine takes them."""
    codes, subsets = np.full((len(model.variables), len(frame)), -1, np.int16), []
    for at, (name, variable) in enumerate(model.variables.items()):
        for case, cell in enumerate(frame[name]):
            if "|" in cell:
                codes[at, case] = FIRST_SUBSET - len(subsets)
                subsets.append(Subset(at, tuple(variable.states.index(state) for state in cell.split("|"))))
            elif cell:
                codes[at, case] = variable.states.index(cell)
    return Cases.of(
        Block(codes, np.asarray(weights, float), np.arange(len(frame)) + 2, np.zeros((0, len(frame)))),
        subsets,
        ["data.csv"],
    )

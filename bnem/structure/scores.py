"""How well parents explain a variable in the completed cases.

A score is the greatest log-likelihood less a penalty, and a graph's score is the sum of its variables'.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints
from bnem.model.network import BayesianNetwork
from bnem.structure.completions import CountableCases
from bnem.structure.graphs import Dag, ParentSet

_FEWEST_CASES = 2  # weights may add up to less, where the formulas would pay for parameters
_MOST_CELLS = 200_000  # of a table that the search builds
_MOST_CACHED_PRODUCTS = 2_000_000
_SPARE_CASES = 5  # that each regression must observe, beyond one for each of its weights
_LEAST_VARIANCE = 1e-9  # in standard units; with less, a variable is a function of the others and has no density


@dataclass(frozen=True)
class Penalty:
    """What the search charges for a variable's parents, in units of log-likelihood.

    BIC charges (log n) / 2 for every parameter. That is too much for a large table, most of whose rows have far fewer
    than n cases. So a table pays its quotient-NML regret (Silander, Leppä-aho, Jääsaari and Roos, 2018), which is near
    BIC's charge when the table is small. Each edge also pays log(variables), as if a variable expected about one
    parent, so that chance edges do not multiply with the number of pairs. Equivalent graphs pay the same.
    """

    cases: float
    variables: int
    strength: float = 1.0  # multiplies every charge

    @property
    def per_parameter(self) -> float:
        """The charge for a parameter of a regression, as in BIC."""
        return self.strength * math.log(max(self.cases, _FEWEST_CASES)) / 2

    @property
    def per_edge(self) -> float:
        """The charge for any edge, beside that for its parameters."""
        return self.strength * math.log(self.variables)

    def of_table(self, rows: Ints | int, states: int) -> Floats:
        """The charge for a table with so many rows, of a variable with so many states."""
        return self.strength * (self._regret(rows * states) - self._regret(rows))

    def _regret(self, cells: Ints | int) -> Floats:
        """The regret of a multinomial: the log of the sum, over all data sets, of their greatest likelihoods.

        This is the approximation of Szpankowski and Weinberger (2012), which holds for any number of cells.
        """
        cases = max(self.cases, _FEWEST_CASES)
        ratio = cells / cases
        root = (1 + np.sqrt(1 + 4 / ratio)) / 2
        return cases * (np.log(ratio) + (ratio + 2) * np.log(root) - 1 / root) - np.log(root + 2 / ratio) / 2

    def of_graph(self, network: BayesianNetwork, dag: Dag) -> float:
        """The charge for the network's variables, if they had these parents."""
        variables = list(network.variables.values())
        total = 0.0
        for variable, parents in zip(variables, dag):
            rows = math.prod(len(variables[parent].states) or 1 for parent in parents)
            total += self.per_edge * len(parents)
            if variable.continuous:
                weights = sum(variables[parent].continuous for parent in parents)
                total += self.per_parameter * rows * (weights + 2)  # with an intercept and a variance
            elif variable.name in network.table_names:  # the other families gain no parents
                total += float(self.of_table(rows, len(variable.states)))
        return total


class Scores(Protocol):
    """The scores of a variable's parent sets."""

    def around(self, child: int, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        """The score of these parents, and [extra]: that with one more. It is -inf where that cannot be of use."""


class _Charges(NamedTuple):
    """The penalty of a table of some shape, apart from that of its edges."""

    own: float
    extended: Floats  # [variable]: with that as one more parent; inf if it could not pay for itself


class TableScores:
    """The `Scores` of tables, from their counts."""

    def __init__(self, completions: CountableCases, penalty: Penalty) -> None:
        self.completions = completions
        self.penalty = penalty
        self.sizes: list[int] = completions.sizes.tolist()
        self.charges: dict[tuple[int, int], _Charges] = {}  # by rows and states

    def _charges(self, rows: int, states: int) -> _Charges:
        sizes = self.completions.sizes
        own = float(self.penalty.of_table(rows, states))
        extended = self.penalty.of_table(rows * sizes, states)
        most_gain = self.completions.total * math.log(states)  # the whole entropy
        affordable = (extended - own < most_gain) & (rows * states * sizes <= _MOST_CELLS)
        return _Charges(own, np.where(affordable, extended, np.inf))

    def around(self, child: int, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        data = self.completions
        states = self.sizes[child]
        rows = math.prod(self.sizes[parent] for parent in parents)
        if (rows, states) not in self.charges:
            self.charges[rows, states] = self._charges(rows, states)
        charges = self.charges[rows, states]
        scores = -charges.extended[extras] - self.penalty.per_edge * (len(parents) + 1)
        affordable = scores > -np.inf
        counted = extras[affordable]
        likelihoods = np.empty(len(counted))
        table = (data.cells((*parents, child)), data.weights, states, np.zeros(rows * states))
        room = np.empty(min(rows * states * max(self.sizes), _MOST_CELLS))
        likelihood = kernels.table_log_likelihoods(table, data.sparse, counted, room, likelihoods)
        scores[affordable] += likelihoods
        return likelihood - charges.own - self.penalty.per_edge * len(parents), scores


class GaussianScores:
    """The `Scores` of Gaussian variables: a regression for each joint state of the discrete parents."""

    def __init__(self, completions: CountableCases, penalty: Penalty) -> None:
        self.completions = completions
        self.penalty = penalty
        # [case, column]: a constant for the intercept, and then the continuous variables
        self.columns = np.ascontiguousarray(np.vstack([np.ones(len(completions.weights)), completions.values]).T)
        self.column_of = {int(variable): column for column, variable in enumerate(completions.continuous, 1)}
        self.cached: dict[ParentSet, Floats] = {}  # the cross-products of all columns, by the discrete parents

    def around(self, child: int, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        data = self.completions
        discrete = tuple(parent for parent in parents if parent not in self.column_of)
        inputs = [0, *(self.column_of[parent] for parent in parents if parent in self.column_of)]
        own = [*inputs, self.column_of[child]]
        rows = math.prod(int(data.sizes[parent]) for parent in discrete)
        cells = data.cells(discrete)
        measured = data.weights * data.measured[self.column_of[child] - 1]
        fewest = np.bincount(cells, measured, rows).min()
        products = self._all_products(discrete, cells, rows)

        scores = np.full(len(extras), -np.inf)
        continuous = np.isin(extras, data.continuous)
        if continuous.any() and fewest >= len(own) + _SPARE_CASES:
            choices = np.array([[*inputs, self.column_of[extra], own[-1]] for extra in extras[continuous]])
            scores[continuous] = self._scores(products[:, choices[:, :, None], choices[:, None, :]]).sum(axis=0)

        own_columns = np.ascontiguousarray(self.columns[:, own])
        for index in np.flatnonzero(~continuous):
            size = int(data.sizes[extras[index]])
            if fewest < size * (len(inputs) + _SPARE_CASES):
                continue
            split = cells * np.int32(size) + data.states[extras[index]]
            if np.bincount(split, measured, rows * size).min() >= len(inputs) + _SPARE_CASES:
                scores[index] = self._scores(self._products(split, rows * size, own_columns)).sum()
        score = float(self._scores(products[:, own][:, :, own]).sum())
        return score - self.penalty.per_edge * len(parents), scores - self.penalty.per_edge * (len(parents) + 1)

    def _all_products(self, discrete: ParentSet, cells: Ints, rows: int) -> Floats:
        if discrete in self.cached:
            return self.cached[discrete]
        products = self._products(cells, rows, self.columns)
        if products.size * len(self.cached) < _MOST_CACHED_PRODUCTS:
            self.cached[discrete] = products
        return products

    def _products(self, cells: Ints, rows: int, columns: Floats) -> Floats:
        products = np.zeros((rows, columns.shape[1], columns.shape[1]))
        kernels.add_cross_products(cells, self.completions.weights, columns, products)
        return products

    @np.errstate(all="ignore")
    def _scores(self, products: Floats) -> Floats:
        """The score of each regression of the last column on the others, from its weighted cross-products."""
        cases = products[..., 0, 0]
        parameters = products.shape[-1]  # the intercept, the weights and the variance
        sound = cases > 0
        while products.shape[-1] > 1:  # take the first column out of the others, until only the residual is left
            products = products[..., 1:, 1:] - products[..., 1:, :1] * products[..., :1, 1:] / products[..., :1, :1]
            sound &= products[..., 0, 0] > _LEAST_VARIANCE * cases
        likelihood = -cases / 2 * (np.log(2 * np.pi * products[..., 0, 0] / cases) + 1)
        return np.where(sound, likelihood - self.penalty.per_parameter * parameters, -np.inf)


def scores_by_variable(completions: CountableCases, penalty: Penalty) -> list[Scores]:
    """[variable]: the scores that suit its family."""
    tables = TableScores(completions, penalty)
    scores: list[Scores] = [tables for _ in completions.sizes]
    if len(completions.continuous):
        gaussian = GaussianScores(completions, penalty)
        for variable in completions.continuous:
            scores[variable] = gaussian
    return scores

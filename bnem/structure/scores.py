"""How well parents explain a variable in the completed cases.

A score is the greatest log-likelihood less the penalty, and a graph's score is the sum of its variables'.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.structure.completions import CountableCases
from bnem.structure.counting import add_products, table_likelihoods
from bnem.structure.graphs import ParentSet
from bnem.structure.penalty import Penalty

_MOST_CELLS = 200_000  # of a table that the search builds
_MOST_REMEMBERED_SUMS = 2_000_000
_SPARE_CASES = 5  # that each regression must observe, beyond one for each of its weights
_LEAST_VARIANCE = 1e-9  # in standard units; with less, a number is a function of the others and has no density


class Scores(Protocol):
    def around(self, child: int, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        """The score of these parents, and [extra]: that with one more. It is -inf where that cannot be of use."""


class _Charges(NamedTuple):
    """The penalty of a table of some shape, apart from that of its edges."""

    own: float
    extended: Floats  # [variable]: with that as one more parent; inf if it could not pay for itself


class TableScores:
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
        likelihood = table_likelihoods(
            cells=data.cells((*parents, child)),
            weights=data.weights,
            child_states=states,
            exceptions=data.exceptions,
            sizes=data.sizes,
            extras=counted,
            counts=np.zeros(rows * states),
            split=np.empty(min(rows * states * max(self.sizes), _MOST_CELLS)),
            likelihoods=likelihoods,
        )
        scores[affordable] += likelihoods
        return likelihood - charges.own - self.penalty.per_edge * len(parents), scores


class GaussianScores:
    """A regression on the numeric parents, for each combination of the discrete ones."""

    def __init__(self, completions: CountableCases, penalty: Penalty) -> None:
        self.completions = completions
        self.penalty = penalty
        # [case, column]: a constant for the intercept, and then the numeric variables
        self.columns = np.ascontiguousarray(np.vstack([np.ones(len(completions.weights)), completions.numbers]).T)
        self.column_of = {int(variable): column for column, variable in enumerate(completions.numeric, 1)}
        self.remembered: dict[ParentSet, Floats] = {}  # the sums of all columns, by the discrete parents

    def around(self, child: int, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        data = self.completions
        discrete = tuple(parent for parent in parents if parent not in self.column_of)
        inputs = [0, *(self.column_of[parent] for parent in parents if parent in self.column_of)]
        own = [*inputs, self.column_of[child]]
        rows = math.prod(int(data.sizes[parent]) for parent in discrete)
        cells = data.cells(discrete)
        measured = data.weights * data.measured[self.column_of[child] - 1]
        fewest = np.bincount(cells, measured, rows).min()
        sums = self._sums_of_all(discrete, cells, rows)

        scores = np.full(len(extras), -np.inf)
        numeric = np.isin(extras, data.numeric)
        if numeric.any() and fewest >= len(own) + _SPARE_CASES:
            choices = np.array([[*inputs, self.column_of[extra], own[-1]] for extra in extras[numeric]])
            scores[numeric] = self._scores(sums[:, choices[:, :, None], choices[:, None, :]]).sum(axis=0)

        own_columns = np.ascontiguousarray(self.columns[:, own])
        for index in np.flatnonzero(~numeric):
            size = int(data.sizes[extras[index]])
            if fewest < size * (len(inputs) + _SPARE_CASES):
                continue
            split = cells * np.int32(size) + data.states[extras[index]]
            if np.bincount(split, measured, rows * size).min() >= len(inputs) + _SPARE_CASES:
                scores[index] = self._scores(self._sums(split, rows * size, own_columns)).sum()
        score = float(self._scores(sums[:, own][:, :, own]).sum())
        return score - self.penalty.per_edge * len(parents), scores - self.penalty.per_edge * (len(parents) + 1)

    def _sums_of_all(self, discrete: ParentSet, cells: Ints, rows: int) -> Floats:
        if discrete in self.remembered:
            return self.remembered[discrete]
        sums = self._sums(cells, rows, self.columns)
        if sums.size * len(self.remembered) < _MOST_REMEMBERED_SUMS:
            self.remembered[discrete] = sums
        return sums

    def _sums(self, cells: Ints, rows: int, columns: Floats) -> Floats:
        sums = np.zeros((rows, columns.shape[1], columns.shape[1]))
        add_products(cells, self.completions.weights, columns, sums)
        return sums

    @np.errstate(all="ignore")
    def _scores(self, sums: Floats) -> Floats:
        """The score of each regression of the last column on the others, from its matrix of sums of products."""
        cases = sums[..., 0, 0]
        parameters = sums.shape[-1]  # the intercept, the weights and the variance
        sound = cases > 0
        while sums.shape[-1] > 1:  # take the first column out of the others, until only the residual is left
            sums = sums[..., 1:, 1:] - sums[..., 1:, :1] * sums[..., :1, 1:] / sums[..., :1, :1]
            sound &= sums[..., 0, 0] > _LEAST_VARIANCE * cases
        likelihood = -cases / 2 * (np.log(2 * np.pi * sums[..., 0, 0] / cases) + 1)
        return np.where(sound, likelihood - self.penalty.per_parameter * parameters, -np.inf)


def scores_by_variable(completions: CountableCases, penalty: Penalty) -> list[Scores]:
    tables = TableScores(completions, penalty)
    scores: list[Scores] = [tables for _ in completions.sizes]
    if len(completions.numeric):
        gaussian = GaussianScores(completions, penalty)
        for variable in completions.numeric:
            scores[variable] = gaussian
    return scores

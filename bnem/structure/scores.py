"""How well parents explain a variable in the completed cases.

A score is the greatest log-likelihood less a penalty, and a graph's score is the sum of its variables'.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints
from bnem.families.base import Family
from bnem.families.gaussian import Gaussian
from bnem.families.logistic import Logistic
from bnem.families.regression import Design
from bnem.families.table import Table
from bnem.model.network import BayesianNetwork
from bnem.structure.completions import CountableCases
from bnem.structure.graphs import ParentSet

_FEWEST_CASES = 2  # weights may add up to less, where the formulas would pay for parameters
_MOST_CELLS = 200_000  # of a table that the search builds


@dataclass(frozen=True)
class Penalty:
    """What the search charges for a variable's parents, in units of log-likelihood.

    BIC charges (log n) / 2 for every parameter. That is too much for a large table, most of whose rows have far fewer
    than n cases. So a table pays its quotient-NML regret (Silander, Leppä-aho, Jääsaari and Roos, 2018), which is near
    BIC's charge when the table is small. Each edge also pays log(variables), as if a variable expected about one
    parent, so that chance edges do not multiply with the number of pairs. Equivalent graphs pay the same.

    In a `mixed` network, one with continuous variables, an edge may cost one slope or dozens of parameters, and BIC
    would leave out links of the second kind that any test can see. There an edge pays BIC's charge once, and each
    parameter pays AIC's. A chance edge is then about as rare whatever its size.
    """

    cases: float
    variables: int
    strength: float = 1.0  # multiplies every charge
    mixed: bool = False

    @property
    def as_in_bic(self) -> float:
        """BIC's charge for one parameter."""
        return self.strength * math.log(max(self.cases, _FEWEST_CASES)) / 2

    @property
    def per_edge(self) -> float:
        """The charge for any edge, beside that for its parameters."""
        return self.strength * math.log(self.variables) + self.mixed * self.as_in_bic

    def of_parameters(self, count: Ints | int) -> Floats:
        """AIC's charge for a variable's parameters, with the correction for small samples."""
        cases = max(self.cases, _FEWEST_CASES)
        return self.strength * count * cases / np.maximum(cases - count - 1, 1)

    def of_table(self, rows: Ints | int, states: int) -> Floats:
        """The charge for a table with so many rows. A logistic variable pays as if each of its inputs were a row."""
        if self.mixed:
            return self.of_parameters(rows * (states - 1))
        return self.strength * (self._regret(rows * states) - self._regret(rows))

    def _regret(self, cells: Ints | int) -> Floats:
        """The regret of a multinomial: the log of the sum, over all data sets, of their greatest likelihoods.

        This is the approximation of Szpankowski and Weinberger (2012), which holds for any number of cells.
        """
        cases = max(self.cases, _FEWEST_CASES)
        ratio = cells / cases
        root = (1 + np.sqrt(1 + 4 / ratio)) / 2
        return cases * (np.log(ratio) + (ratio + 2) * np.log(root) - 1 / root) - np.log(root + 2 / ratio) / 2

    def of_network(self, network: BayesianNetwork, without: tuple[str, str] | None = None) -> float:
        """The charge for a network's families, or for those it would have `without` one edge into a table."""
        total = np.zeros(())
        for name, variable in network.variables.items():
            family = network.family(name)
            parents = [parent for parent in family.node.parents if (parent.name, name) != without]
            total += self.per_edge * len(parents)
            if isinstance(family, Gaussian):
                sharing = (family.shared_weights, family.shared_variance)
                total += self.of_parameters(regression_size(family.node.rows, family.shape[1] - 2, *sharing))
            elif isinstance(family, Logistic):
                total += self.of_table(1 + len(Design(family.node).inputs), len(variable.states))
            elif isinstance(family, Table):  # the other families gain no parents
                total += self.of_table(math.prod(len(parent.states) for parent in parents), len(variable.states))
        return float(total)


def regression_size(rows: Any, slopes: Any, shared_weights: Any, shared_variance: Any) -> Ints:
    """How many parameters a Gaussian variable has. The arguments may be arrays."""
    return rows + slopes * np.where(shared_weights, 1, rows) + np.where(shared_variance, 1, rows)


class Fit(NamedTuple):
    """The family that scores best for some parents."""

    family: Family | None  # with no parameters. None is a table.
    log_likelihood: float
    parameters: int
    score: float


NO_FIT = Fit(None, -math.inf, 0, -math.inf)


class Scores(Protocol):
    """The scores of a variable's parent sets."""

    def around(self, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        """The score of these parents, and [extra]: that with one more, or an estimate. -inf is of no use."""

    def fit(self, parents: ParentSet, weights: Floats) -> Fit:
        """The best family for these parents, with the cases under other weights."""


class _Charges(NamedTuple):
    """The penalty of a table of some shape, apart from that of its edges."""

    own: float
    extended: Floats  # [variable]: with that as one more parent; inf if it could not pay for itself


class TableScores:
    """The `Scores` of a table, from its counts."""

    def __init__(self, child: int, cases: CountableCases, penalty: Penalty) -> None:
        self.child = child
        self.cases = cases
        self.penalty = penalty
        self.sizes: list[int] = cases.sizes.tolist()
        self.states = self.sizes[child]
        self.charges: dict[int, _Charges] = {}  # by rows

    def around(self, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        rows = math.prod(self.sizes[parent] for parent in parents)
        if rows * self.states > _MOST_CELLS:
            return -math.inf, np.full(len(extras), -np.inf)
        if rows not in self.charges:
            self.charges[rows] = self._charges(rows)
        charges = self.charges[rows]
        scores = -charges.extended[extras] - self.penalty.per_edge * (len(parents) + 1)
        affordable = scores > -np.inf
        likelihood, extended = self._log_likelihoods(parents, rows, self.cases.weights, extras[affordable])
        scores[affordable] += extended
        return likelihood - charges.own - self.penalty.per_edge * len(parents), scores

    def fit(self, parents: ParentSet, weights: Floats) -> Fit:
        rows = math.prod(self.sizes[parent] for parent in parents)
        if rows * self.states > _MOST_CELLS:
            return NO_FIT
        likelihood, _ = self._log_likelihoods(parents, rows, weights, np.empty(0, np.int64))
        penalty = replace(self.penalty, cases=weights.sum())
        charge = float(penalty.of_table(rows, self.states)) + penalty.per_edge * len(parents)
        return Fit(None, likelihood, rows * (self.states - 1), likelihood - charge)

    def _charges(self, rows: int) -> _Charges:
        sizes = self.cases.sizes
        of_tables = self.penalty.of_table(rows * np.append(sizes, 1), self.states)
        own, extended = float(of_tables[-1]), of_tables[:-1]
        most_gain = self.cases.total * math.log(self.states)  # the whole entropy
        affordable = (extended - own < most_gain) & (rows * self.states * sizes <= _MOST_CELLS)
        return _Charges(own, np.where(affordable, extended, np.inf))

    def _log_likelihoods(self, parents: ParentSet, rows: int, weights: Floats, extras: Ints) -> tuple[float, Floats]:
        """The greatest log-likelihood with these parents, and [extra]: that with one more."""
        cells = rows * self.states
        table = (self.cases.cells((*parents, self.child)), weights, self.states, np.zeros(cells))
        room, extended = np.empty(min(cells * max(self.sizes), _MOST_CELLS)), np.empty(len(extras))
        return kernels.table_log_likelihoods(table, self.cases.sparse, extras, room, extended), extended

"""What the search charges for a variable's parents, in units of log-likelihood.

BIC charges (log n) / 2 for every parameter. That is too much for a large table, most of whose rows have far fewer
than n cases. So a table pays its quotient-NML regret (Silander, Leppä-aho, Jääsaari and Roos, 2018), which is near
BIC's charge when the table is small. Each edge also pays log(variables), as if a variable expected about one parent,
so that chance edges do not multiply with the number of pairs. Equivalent graphs pay the same.
"""

import math
from dataclasses import dataclass

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.model.network import BayesianNetwork
from bnem.structure.graphs import Dag

_FEWEST_CASES = 2  # weights may add up to less, where the formulas would pay for parameters


@dataclass(frozen=True)
class Penalty:
    cases: float
    variables: int
    strength: float = 1.0  # multiplies every charge

    @property
    def per_parameter(self) -> float:
        """For a regression, as in BIC."""
        return self.strength * math.log(max(self.cases, _FEWEST_CASES)) / 2

    @property
    def per_edge(self) -> float:
        return self.strength * math.log(self.variables)

    def of_table(self, rows: Ints | int, states: int) -> Floats:
        return self.strength * (self._regret(rows * states) - self._regret(rows))

    def _regret(self, cells: Ints | int) -> Floats:
        """Of a multinomial: the log of the sum, over all data sets, of their greatest likelihoods.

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
            if variable.numeric:
                weights = sum(variables[parent].numeric for parent in parents)
                total += self.per_parameter * rows * (weights + 2)  # with an intercept and a variance
            elif variable.name in network.table_names:  # the other families gain no parents
                total += float(self.of_table(rows, len(variable.states)))
        return total

"""pgmpy's variable elimination on each distinct case's evidence. Slow, and short enough to check by eye."""

import copy
import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bnem.cases.block import FIRST_SUBSET, Block, Cases, Subset, distinct_cases
from bnem.errors import BnemError
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.inference.structure import Structure
from bnem.runtime.arrays import Floats, Ints
from bnem.runtime.pgmpy_names import DiscreteFactor, DiscreteMarkovNetwork, VariableElimination

_SMALLEST_TRUSTED = 1e-250
_PGMPY_BYTES = 100_000_000
_OUT_OF_RANGE = "The pgmpy engine does not rescale, and a case's probability left its range. Use --engine compiled."

Scope = tuple[int, ...]


class _Reduced(NamedTuple):
    """A table with a case's observed values plugged in."""

    hidden: Scope  # sorted
    cells: Ints  # with an axis for each hidden variable


class PgmpyEngine:
    def __init__(self, structure: Structure, cases: Cases) -> None:
        block = Block.joined(list(cases))
        self.structure, self.subsets = structure, cases.subsets
        self.codes, self.which = distinct_cases(block.values)
        self._set_weights(block.weights)

    def _set_weights(self, weights: Floats) -> None:
        self.weights = np.bincount(self.which, weights)
        self.observed = self.structure.count_observed(self.codes, self.weights)

    def cost(self) -> Cost:
        """Roughly: a query for each hidden variable, each through every table that the case leaves open."""
        hidden, sizes = self.structure.hidden(self.codes), np.array(self.structure.sizes)[:, None]
        cells = sum(np.where(hidden[list(s)], sizes[list(s)], 1).prod(axis=0) for s in self.structure.scopes)
        return Cost(float((1 + hidden.sum(axis=0)) @ cells), _PGMPY_BYTES)

    def reweighted(self, weights: Floats) -> Engine:
        other = copy.copy(self)
        other._set_weights(weights)
        return other

    def expect(self, tables: Floats) -> Expectation:
        with np.errstate(divide="ignore"):
            logs = np.log(tables)
        cells = self.structure.split(np.arange(len(tables)))
        log_likelihood, counts = 0.0, np.zeros(len(tables))
        for codes, barren, weight in zip(self.codes.T, self.structure.barren(self.codes).T, self.weights):
            if weight == 0:
                continue
            kept = [table for table, scope in enumerate(self.structure.scopes) if not barren[scope[-1]]]
            reduced = [_reduce(cells[table], self.structure.scopes[table], codes) for table in kept]
            potentials = [(table.hidden, logs[table.cells]) for table in reduced]
            log_p, posteriors = _eliminate([*potentials, *_masks(codes, self.subsets, self.structure)])
            if log_p == -math.inf:
                return Expectation(log_p, counts)
            log_likelihood += weight * log_p
            for table in reduced:
                counts[table.cells] += weight * posteriors[table.hidden]
        return Expectation(float(log_likelihood), counts)


def _reduce(cells: Any, scope: Scope, codes: Ints) -> _Reduced:
    hidden = [variable for variable in scope if codes[variable] < 0]
    chosen = cells[tuple(slice(None) if codes[variable] < 0 else codes[variable] for variable in scope)]
    return _Reduced(tuple(sorted(hidden)), np.transpose(chosen, np.argsort(hidden)))


def _masks(codes: Ints, subsets: Sequence[Subset], structure: Structure) -> list[tuple[Scope, Floats]]:
    return [
        ((variable,), np.where(np.isin(np.arange(structure.sizes[variable]), states), 0, -math.inf))
        for variable, states in (subsets[FIRST_SUBSET - code] for code in codes[codes <= FIRST_SUBSET])
    ]


def _eliminate(log_potentials: list[tuple[Scope, Floats]]) -> tuple[float, dict[Scope, Any]]:
    """The log of the sum of the product, and the normalised marginal of each scope."""
    # pgmpy never rescales, so potentials of one scope are multiplied in log space and scaled to peak at 1.
    merged: dict[Scope, Floats] = {}
    for scope, logs in log_potentials:
        merged[scope] = merged.get(scope, 0) + logs
    log_scale = sum(float(logs.max()) for logs in merged.values())
    merged.pop((), None)
    posteriors: dict[Scope, Any] = {(): 1.0}
    if not merged or log_scale == -math.inf:
        return log_scale, posteriors

    # On a Markov network, `query` does not normalise: its values sum to the probability of the evidence.
    network = DiscreteMarkovNetwork()
    for scope in merged:
        network.add_nodes_from(scope)
        network.add_edges_from(combinations(scope, 2))
    network.add_factors(*(DiscreteFactor(list(s), logs.shape, np.exp(logs - logs.max())) for s, logs in merged.items()))
    elimination = VariableElimination(network)
    for scope in merged:
        with np.errstate(all="ignore"):
            values = elimination.query(list(scope), show_progress=False).values
            total = float(values.sum())
        if not math.isfinite(total):
            raise BnemError(_OUT_OF_RANGE)
        if total < _SMALLEST_TRUSTED:
            return -math.inf, posteriors
        posteriors[scope] = values / total
    return log_scale + math.log(total), posteriors

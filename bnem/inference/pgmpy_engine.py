"""pgmpy's variable elimination on each distinct case's evidence. Slow, and short enough to check by eye."""

import copy
import math
import sys
import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import FIRST_SUBSET, Block, Cases, Subset, distinct_cases
from bnem.errors import BnemError
from bnem.inference.blank_risks import with_other_risks
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.inference.structure import Structure
from bnem.threads import check_time

_SMALLEST_TRUSTED = 1e-250  # a smaller sum may have lost terms to underflow, and counts as zero
_PGMPY_BYTES = 150_000_000  # roughly what importing pgmpy takes
_OUT_OF_RANGE = "The pgmpy engine does not rescale, and a case's probability left its range. Use --engine compiled."

# Importing pgmpy warns of deprecated names that only pgmpy itself uses.
warnings.filterwarnings("ignore", category=FutureWarning, module=r"pgmpy\.estimators")

Scope = tuple[int, ...]


class _Reduced(NamedTuple):
    """A factor with a case's observed values plugged in."""

    hidden: Scope  # sorted
    cells: Ints  # [a state of each hidden variable]: the position in the vector of all factors


class _LogPotential(NamedTuple):
    scope: Scope  # sorted
    logs: Floats  # [a state of each variable in the scope]


class PgmpyEngine:
    """The engine for small jobs, and the one that the compiled engine is checked against."""

    most_threads: int = sys.maxsize

    def __init__(self, structure: Structure, cases: Cases) -> None:
        block = Block.joined(list(cases))
        self.structure = structure
        self.subsets = cases.subsets
        # codes is [variable, distinct case], and which is [case]: the distinct case that it equals.
        codes, self.which = distinct_cases(block.values)
        self.codes = structure.with_helpers(codes)
        self._set_weights(block.weights)

    def _set_weights(self, weights: Floats) -> None:
        self.weights = np.bincount(self.which, weights)
        self.observed = self.structure.count_observed(self.codes, self.weights)

    def cost(self) -> Cost:
        """Roughly: a query for each hidden variable, each through every factor that the case leaves open."""
        hidden = self.structure.hidden(self.codes)
        open_states = np.where(hidden, np.array(self.structure.sizes)[:, None], 1)  # [variable, distinct case]
        open_cells = sum(open_states[list(scope)].prod(axis=0) for scope in self.structure.scopes)
        queries = 1 + hidden.sum(axis=0)
        return Cost(float(queries @ open_cells), _PGMPY_BYTES)

    def reweighted(self, weights: Floats) -> Engine:
        """The same distinct cases with other weights."""
        other = copy.copy(self)
        other._set_weights(weights)
        return other

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        """The same cases with other blank risks."""
        other = copy.copy(self)
        other.subsets = with_other_risks(self.subsets, risks)
        return other

    def expect(self, tables: Floats) -> Expectation:
        """Make one pass, with a query for each distinct case and each factor that it leaves open."""
        with np.errstate(divide="ignore"):
            logs = np.log(tables)
        structure = self.structure
        cells = structure.split(np.arange(len(tables)))
        log_likelihood = 0.0
        counts = np.zeros(len(tables))
        for codes, barren, weight in zip(self.codes.T, structure.barren(self.codes).T, self.weights):
            if weight == 0:
                continue
            check_time()
            reduced = [_reduce(cells[kept], structure.scopes[kept], codes) for kept in _kept_factors(structure, barren)]
            potentials = [_LogPotential(factor.hidden, logs[factor.cells]) for factor in reduced]
            log_p, posteriors = _eliminate(potentials + _masks(codes, self.subsets, structure))
            if log_p == -math.inf:
                return Expectation(log_p, counts)
            log_likelihood += weight * log_p
            for factor in reduced:
                counts[factor.cells] += weight * posteriors[factor.hidden]
        return Expectation(float(log_likelihood), counts)


def _kept_factors(structure: Structure, barren: Bools) -> list[int]:
    """All factors but the distributions of one case's barren variables, which sum to 1."""
    dropped = {factor for factor, is_barren in zip(structure.own_factor, barren) if is_barren}
    return [factor for factor in range(len(structure.scopes)) if factor not in dropped]


def _reduce(cells: np.ndarray, scope: Scope, codes: Ints) -> _Reduced:
    hidden = [variable for variable in scope if codes[variable] < 0]
    chosen = cells[tuple(slice(None) if variable in hidden else codes[variable] for variable in scope)]
    return _Reduced(tuple(sorted(hidden)), np.transpose(chosen, np.argsort(hidden)))


def _masks(codes: Ints, subsets: Sequence[Subset], structure: Structure) -> list[_LogPotential]:
    """For each partly known cell of a case, a potential that weighs its states and rules out the others."""
    masks = []
    for code in codes[codes <= FIRST_SUBSET]:
        subset = subsets[FIRST_SUBSET - code]
        weights = np.zeros(structure.sizes[subset.variable])
        weights[list(subset.states)] = subset.weights or 1
        with np.errstate(divide="ignore"):
            masks.append(_LogPotential((subset.variable,), np.log(weights)))
    return masks


def _eliminate(potentials: list[_LogPotential]) -> tuple[float, dict[Scope, Floats]]:
    """The log of the sum of the product, and the normalised marginal of each scope."""
    # pgmpy never rescales, so potentials of one scope are multiplied in log space and scaled to peak at 1.
    merged: dict[Scope, Floats] = {}
    for scope, logs in potentials:
        merged[scope] = merged.get(scope, 0) + logs
    log_scale = sum(float(logs.max()) for logs in merged.values())
    merged.pop((), None)
    posteriors: dict[Scope, Floats] = {(): np.array(1.0)}
    if not merged or log_scale == -math.inf:
        return log_scale, posteriors

    # On a Markov network, `query` does not normalise: its values sum to the probability of the evidence.
    elimination = _variable_elimination(merged)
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


def _variable_elimination(log_potentials: dict[Scope, Floats]) -> Any:
    """pgmpy's algorithm on a Markov network of the potentials, each scaled to peak at 1."""
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteMarkovNetwork

    network = DiscreteMarkovNetwork()
    for scope, logs in log_potentials.items():
        network.add_nodes_from(scope)
        network.add_edges_from(combinations(scope, 2))
        network.add_factors(DiscreteFactor(list(scope), logs.shape, np.exp(logs - logs.max())))
    return VariableElimination(network)

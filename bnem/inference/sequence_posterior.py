"""TEMP: the posterior of a model of sequences, as an adapter over the posteriors of one batch."""

import weakref
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Block
from bnem.data.sequences import with_template_cells
from bnem.errors import BnemError
from bnem.inference.posterior import Evidence, Moments, Posterior, require_possible
from bnem.inference.sequence.methods import sequence_posterior
from bnem.model.network import BayesianNetwork

_UNROLL_FIRST = "Joint questions about sequences name steps, and are put to the unrolled network."


class SequencePosterior(Posterior):
    def __init__(self, template: BayesianNetwork, memory: int) -> None:
        self.model = self.template = template
        self.memory = memory
        self._batches: weakref.WeakKeyDictionary[Evidence, Any] = weakref.WeakKeyDictionary()

    def _batch(self, evidence: Evidence) -> Any:
        assert evidence.boundaries is not None
        if evidence not in self._batches:
            rows = Evidence(evidence.block, evidence.subsets, evidence.sources)
            self._batches[evidence] = sequence_posterior(self.template, rows, evidence.boundaries, self.memory)
        return self._batches[evidence]

    def _possible(self, evidence: Evidence) -> Any:
        if (self.log_evidence(evidence) == -np.inf).any():
            require_possible(evidence, self.log_evidence_by_row(evidence))
        return self._batch(evidence)

    def _block(self, evidence: Evidence, cells: Any) -> Block:
        assert evidence.boundaries is not None
        return with_template_cells(self.template, evidence.block, evidence.boundaries, cells)

    def with_parameters(self, parameters: Floats) -> Self:
        return type(self)(self.template.with_numbers(parameters), self.memory)

    def log_evidence(self, evidence: Evidence) -> Floats:
        return self._batch(evidence).log_likelihoods()

    def log_evidence_by_row(self, evidence: Evidence) -> Floats:
        return self._batch(evidence).log_shares()

    def marginals(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Floats]:
        found = self._batch(evidence).marginals() if names else {}
        return {name: found[name] for name in names}

    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        means, deviations = self._batch(evidence).means_and_deviations() if names else ({}, {})
        return {name: Moments(means[name], deviations[name] ** 2) for name in names}

    def joint(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        raise BnemError(_UNROLL_FIRST)

    def covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        raise BnemError(_UNROLL_FIRST)

    def most_probable(self, evidence: Evidence, alone: Collection[str] = (), exact: bool = False) -> Block:
        return self._block(evidence, self._possible(evidence).most_probable())

    def sample(self, evidence: Evidence, draws: int, random: np.random.Generator, stratified: bool = False) -> Block:
        blocks = [self._block(evidence, cells) for cells in self._possible(evidence).draws(draws, random)]
        size = evidence.block.size
        return Block.joined(blocks).select(np.arange(size * draws).reshape(draws, size).T.ravel())

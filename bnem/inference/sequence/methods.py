"""TEMP: the calls of tasks/sequences and learning, over posterior.SequencePosterior. Delete when they have moved."""

from dataclasses import replace
from typing import Any

import numpy as np

from bnem.inference import dispatch
from bnem.inference.sequence.engine import sequence_engine  # noqa: F401  # TEMP

first_impossible_step = dispatch.first_impossible  # TEMP


class SequencePosterior:
    def __init__(self, template: Any, steps: Any, first: Any, memory: int) -> None:
        self.template, self.block, self.first, self.sources = template, steps.block, first, steps.sources
        self.posterior = dispatch.posterior_for(template, memory)
        self.evidence = replace(steps, boundaries=first)

    def log_likelihoods(self) -> Any:
        return self.posterior.log_evidence(self.evidence)

    def log_shares(self) -> Any:
        return self.posterior.log_evidence_by_row(self.evidence)

    def _cells(self, block: Any) -> Any:
        cells = dict(zip(self.template.variables, block.values)) | dict(
            zip(self.template.continuous, block.measurements)
        )
        return {own.name: cells[own.name] for own in self.template.declared}

    def most_probable(self) -> Any:
        return self._cells(self.posterior.most_probable(self.evidence))

    def draws(self, count: int, random: Any) -> Any:
        block = self.posterior.sample(self.evidence, count, random)
        return (self._cells(block.select(slice(draw, None, count))) for draw in range(count))

    def _names(self, continuous: bool) -> list[str]:
        return [own.name for own in self.template.declared if own.continuous == continuous and not own.covariate]

    def marginals(self) -> Any:
        return self.posterior.marginals(self.evidence, self._names(False))

    def means_and_deviations(self) -> Any:
        found = self.posterior.moments(self.evidence, self._names(True)).items()
        return {name: own.mean for name, own in found}, {name: np.sqrt(own.variance) for name, own in found}


sequence_posterior = SequencePosterior


def posteriors_of(template: Any, cases: Any, memory: int) -> Any:
    return (SequencePosterior(template, own, own.boundaries, memory) for own in dispatch.evidence_in(template, cases))

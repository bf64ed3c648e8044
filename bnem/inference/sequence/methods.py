"""Which way sequences are worked out: along chains of states or, if they hide a number that links steps, unrolled."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import Block, Cases, place_of
from bnem.data.sequences import SequenceCases
from bnem.errors import BnemError, Place
from bnem.families.base import Units
from bnem.inference.engine import Engine
from bnem.inference.posterior import Evidence
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import MAX_UNROLLED_VARIABLES, Cells, lagged
from bnem.threads import Resources

MAX_HIDDEN_RUN = 500  # steps; their numbers are integrated out together, in a time that grows with the cube


class SequencePosterior(Protocol):
    """A model's answers about one batch of sequences. All but the likelihoods need every sequence to be possible."""

    template: BayesianNetwork
    block: Block
    first: Ints  # [sequence + 1]: the range of its steps
    sources: Sequence[str]

    def log_likelihoods(self) -> Floats:
        """[sequence]"""

    def log_shares(self) -> Floats:
        """[step]: log P(its evidence | that of the steps before). -inf where a sequence turns impossible, NaN after."""

    def most_probable(self) -> Cells:
        """The likeliest path of states, and the numbers' means."""

    def draws(self, count: int, random: np.random.Generator) -> Iterator[Cells]: ...

    def marginals(self) -> Cells:
        """For each discrete variable that has a distribution, [state, step], given all of its sequence's evidence."""

    def means_and_deviations(self) -> tuple[Cells, Cells]:
        """For each Gaussian variable, given all of its sequence's evidence."""


def sequence_engine(template: BayesianNetwork, units: Units, resources: Resources, cases: Cases) -> Engine:
    assert isinstance(cases, SequenceCases)
    if template.numeric:
        hidden = {_hidden_carried_number(template, *batch) for batch in zip(cases, cases.firsts)} - {None}
        if hidden:
            from bnem.inference.sequence.unrolling import UnrolledEngine

            for block, first in zip(cases, cases.firsts):
                _require_unrollable(template, block, first, cases.sources, min(map(str, hidden)))
            return UnrolledEngine(template, units, resources, cases)
    from bnem.inference.sequence.engine import SequenceEngine

    return SequenceEngine(template, units, resources, cases)


def sequence_posterior(template: BayesianNetwork, steps: Evidence, first: Ints, memory: int) -> SequencePosterior:
    if hidden := _hidden_carried_number(template, steps.block, first):
        from bnem.inference.sequence.unrolling import UnrolledPosterior

        _require_unrollable(template, steps.block, first, steps.sources, hidden)
        return UnrolledPosterior(template, steps, first, memory)
    from bnem.inference.sequence.posterior import ChainPosterior

    return ChainPosterior(template, steps, first, memory)


def posteriors_of(template: BayesianNetwork, cases: Cases, memory: int) -> Iterator[SequencePosterior]:
    """One for each batch of sequences."""
    assert isinstance(cases, SequenceCases)
    for block, first in zip(cases, cases.firsts):
        yield sequence_posterior(template, Evidence(block, cases.subsets, cases.sources), first, memory)


def first_impossible_step(template: BayesianNetwork, memory: int, cases: Cases) -> Place | None:
    """Where the first row stands that the model rules out, given the rows before it."""
    places = []
    for posterior in posteriors_of(template, cases, memory):
        places += posterior.block.origins[posterior.log_shares() == -np.inf].tolist()
    return place_of(min(places), cases.sources) if places else None


def _hidden_carried_number(template: BayesianNetwork, block: Block, first: Ints) -> str | None:
    """A number that is hidden in some step of these sequences, and that other steps depend on."""
    later = np.ones(block.size, bool)
    later[first[:-1]] = False
    for variable in template.declared:
        name = variable.name
        if not variable.numeric or variable.covariate:
            continue
        if lagged(name) in template.variables and (block.blank[template.position[lagged(name)]] & later).any():
            return name
        in_steps = any(not template.variables[child].static for child in template.children[name])
        if variable.static and in_steps and block.blank[template.position[name]].any():
            return name
    return None


def _require_unrollable(template: BayesianNetwork, block: Block, first: Ints, sources: Sequence[str], why: str) -> None:
    """`why` is the hidden number."""
    lengths = np.diff(first)
    most_steps = MAX_UNROLLED_VARIABLES // len(template.declared)
    if lengths.max() > most_steps:
        raise BnemError(
            f"this sequence has {lengths.max():,} steps. The limit is {most_steps:,} when a number that other steps "
            f"depend on is hidden, as {why} is. Cut it into parts by an `id` column, or let a latent chain of states "
            "carry the dependence.",
            place_of(block.origins[first[lengths.argmax()]], sources) if sources else None,
        )
    if not block.blank[[template.position[name] for name in template.lowered]].all():  # a sample needs no integral
        _require_short_runs(template, block, first, sources, why)
    for variable in template.declared:
        unknown = block.values[template.position[variable.name]] < 0
        if variable.covariate and unknown.any():
            raise BnemError(
                f"the covariate {variable.name} is not known in this row, or in a step that is skipped after it. "
                "Add its value, or give it a distribution by removing `covariate`.",
                place_of(block.origins[unknown.argmax()], sources),
            )


def _require_short_runs(template: BayesianNetwork, block: Block, first: Ints, sources: Sequence[str], why: str) -> None:
    carried = [template.position[lagged(name)] for name in template.numeric if lagged(name) in template.variables]
    breaks = ~block.blank[carried].any(axis=0)
    breaks[first[:-1]] = True
    starts = np.flatnonzero(breaks)
    runs = np.diff(starts, append=block.size)
    if runs.max() > MAX_HIDDEN_RUN:
        raise BnemError(
            f"from this row on, {runs.max():,} steps are linked by a hidden number, such as {why}, and the limit is "
            f"{MAX_HIDDEN_RUN}. Cut the sequence into parts by an `id` column, or use a latent chain of states.",
            place_of(block.origins[starts[runs.argmax()]], sources) if sources else None,
        )

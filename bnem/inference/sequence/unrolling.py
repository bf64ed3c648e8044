"""Sequences in which a number that other steps depend on is hidden.

Chains pass only states from step to step. So each such sequence becomes one case of the unrolled network, in which a
run of hidden numbers is integrated out together. That is exact too, but slower, and it bounds the length.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import BLANK, Block, Cases, Subset, place_of
from bnem.data.sequences import SequenceCases
from bnem.data.spill import Shelf
from bnem.errors import BnemError
from bnem.families.base import Units
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.inference.mixed.engine import MixedEngine
from bnem.inference.mixed.posterior import MixedPosterior, asking
from bnem.inference.posterior import Evidence
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Cells, Unrolled, unrolled, with_static_cells
from bnem.threads import Resources

_CELLS_PER_BLOCK = 1_000_000
_MOST_CELLS_FOR_SHARES = 1_000_000  # steps times variables


def _as_cases(template: BayesianNetwork, wide: Unrolled, block: Block, starts: Ints, lengths: Ints) -> Block:
    """Some sequences as cases of an unrolled network. Steps past a sequence's end are barren."""
    network = wide.network
    values = np.empty((len(network.variables), len(starts)), np.int16)
    numbers = np.empty((len(network.numeric), len(starts)))
    numbers_of = dict(zip(network.numeric, numbers))
    for codes, (name, (own, step)) in zip(values, wide.origins.items()):
        at = starts + np.minimum(step, lengths - 1)
        past_end = (step >= lengths) & (not template.variables[own].covariate)
        codes[:] = np.where(past_end, BLANK, block.values[template.position[own], at])
        if name in numbers_of:
            numbers_of[name][:] = np.where(past_end, np.nan, block.measurements[template.numeric.index(own), at])
    return Block(values, block.weights[starts], block.origins[starts], numbers)


def _subsets(template: BayesianNetwork, wide: Unrolled, subsets: Sequence[Subset]) -> list[Subset]:
    """They name a declared variable, and here its first step stands for it."""
    first_of = {own: at for at, (own, step) in enumerate(wide.origins.values()) if step == 0}
    return [subset._replace(variable=first_of[template.declared[subset.variable].name]) for subset in subsets]


class UnrolledEngine:
    """An `Engine` over a template's numbers and counts, which all steps share."""

    def __init__(self, template: BayesianNetwork, units: Units, resources: Resources, cases: Cases) -> None:
        assert isinstance(cases, SequenceCases)
        wide = unrolled(template, max(int(np.diff(first).max()) for first in cases.firsts))
        network = wide.network
        blocks: Shelf[Block] = Shelf(resources.memory // 8)
        for block, first in zip(cases, cases.firsts):
            per_block = max(1, _CELLS_PER_BLOCK // len(network.variables))
            for low in range(0, len(first) - 1, per_block):
                bounds = first[low : low + per_block + 1]
                own = _as_cases(template, wide, block, bounds[:-1], np.diff(bounds))
                blocks.append(own, own.nbytes)
        wide_cases = Cases(blocks, _subsets(template, wide, cases.subsets), cases.sources)
        wide_units = {name: units[wide.numbers_of[name]] for name in network.numeric}
        self.engine: Engine = MixedEngine(network, Structure.of_network(network), wide_units, resources, wide_cases)
        self.most_threads = self.engine.most_threads

        sources = [wide.numbers_of[name] for name in network.lowered]
        factor_sizes = {name: template.family(name).lowered_size(template, name) for name in template.lowered}
        sums_sizes = {name: template.family(name).sums_size(template, name) for name in template.lowered}
        self.factors_at = _positions(factor_sizes, sources)
        self.counts_at = _positions(sums_sizes, sources)
        self.size = sum(sums_sizes.values())
        self.observed = self._pooled(self.engine.observed)

    def _pooled(self, counts: Floats) -> Floats:
        return np.bincount(self.counts_at, counts, self.size)

    def expect(self, factors: Floats) -> Expectation:
        log_likelihood, counts = self.engine.expect(factors[self.factors_at])
        return Expectation(log_likelihood, self._pooled(counts))

    def cost(self) -> Cost:
        return self.engine.cost()

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        return self  # sequences take none

    def reweighted(self, weights: Floats) -> Engine:
        other = copy.copy(self)
        other.engine = self.engine.reweighted(weights)
        other.observed = self._pooled(other.engine.observed)
        return other


def _positions(sizes: dict[str, int], names: Sequence[str]) -> Ints:
    """Where the cells of some variables lie, when those of all are end to end."""
    starts = dict(zip(sizes, starts_of(list(sizes.values()))))
    return np.concatenate([starts[name] + np.arange(sizes[name]) for name in names])


class _OfOneLength(NamedTuple):
    wide: Unrolled
    posterior: MixedPosterior
    evidence: Evidence
    starts: Ints  # [case]: the sequence's first step


class UnrolledPosterior:
    """The same answers as a `ChainPosterior` gives."""

    def __init__(self, template: BayesianNetwork, steps: Evidence, first: Ints, memory: int) -> None:
        self.template = template
        self.block = steps.block
        self.sources = steps.sources
        self.first = first
        self.groups = []
        lengths = np.diff(first)
        for length in np.unique(lengths).tolist():
            wide = unrolled(template, length)
            starts = first[:-1][lengths == length]
            cases = _as_cases(template, wide, self.block, starts, lengths[lengths == length])
            evidence = Evidence(cases, _subsets(template, wide, steps.subsets), steps.sources)
            self.groups.append(_OfOneLength(wide, MixedPosterior(wide.network, memory), evidence, starts))

    def log_likelihoods(self) -> Floats:
        logs = np.empty(self.block.size)
        for _, posterior, evidence, starts in self.groups:
            logs[starts] = posterior.log_evidence(evidence)
        return logs[self.first[:-1]]

    def log_shares(self) -> Floats:
        """From the likelihood of each sequence's first step, of its first two, and so on."""
        shares = np.empty(self.block.size)
        for wide, posterior, evidence, starts in self.groups:
            length = 1 + max(step for _, step in wide.origins.values())
            if length * len(wide.origins) > _MOST_CELLS_FOR_SHARES:
                raise BnemError(
                    f"this sequence of {length:,} steps is too long for --per-row, since it hides a number that other "
                    "steps depend on. Leave --per-row out, or cut the sequence into parts by an `id` column.",
                    place_of(self.block.origins[starts[0]], self.sources),
                )
            per_block = max(1, _CELLS_PER_BLOCK // (length * len(wide.origins)))
            for low in range(0, len(starts), per_block):
                own = starts[low : low + per_block]
                lengths = np.tile(np.arange(1, length + 1), len(own))
                cut_short = _as_cases(self.template, wide, self.block, np.repeat(own, length), lengths)
                logs = posterior.log_evidence(evidence._replace(block=cut_short)).reshape(len(own), length)
                with np.errstate(invalid="ignore"):  # after an impossible step
                    shares[own[:, None] + np.arange(length)] = np.diff(logs, prepend=0)
        return shares

    def most_probable(self) -> Cells:
        states = [group.posterior.most_probable(group.evidence)[0] for group in self.groups]
        means, _ = self.means_and_deviations()
        return self._by_step([_discrete(group, codes) for group, codes in zip(self.groups, states)]) | means

    def draws(self, count: int, random: np.random.Generator) -> Iterator[Cells]:
        drawn = [group.posterior.completed(group.evidence, count, random)[0] for group in self.groups]
        for draw in range(count):
            blocks = [block.select(slice(draw, None, count)) for block in drawn]
            pairs = zip(self.groups, blocks)
            yield self._by_step(
                [_discrete(own, block.values) | _numeric(own, block.measurements) for own, block in pairs]
            )

    def marginals(self) -> Cells:
        found = []
        for wide, posterior, evidence, _ in self.groups:
            is_discrete = np.array([[not variable.numeric] for variable in wide.network.variables.values()])
            marginals, _ = posterior.marginals(asking(evidence, is_discrete))
            by_variable = np.split(marginals, posterior.state_at[1 : len(is_discrete)])
            found.append({name: own for name, own, wanted in zip(wide.origins, by_variable, is_discrete) if wanted})
        return self._by_step(found)

    def means_and_deviations(self) -> tuple[Cells, Cells]:
        means = []
        deviations = []
        for group in self.groups:
            is_numeric = np.array([[variable.numeric] for variable in group.wide.network.variables.values()])
            own_means, own_deviations = group.posterior.means_and_deviations(asking(group.evidence, is_numeric))
            means.append(_numeric(group, own_means))
            deviations.append(_numeric(group, own_deviations))
        return self._by_step(means), self._by_step(deviations)

    def _by_step(self, by_group: Sequence[Cells]) -> Cells:
        """From [..., case] for each unrolled variable to [..., step] for each declared one."""
        cells: Cells = {}
        for group, found in zip(self.groups, by_group):
            for name, values in found.items():
                own, step = group.wide.origins[name]
                if own not in cells:
                    cells[own] = np.empty((*values.shape[:-1], self.block.size), values.dtype)
                cells[own][..., group.starts + step] = values
        return with_static_cells(self.template, self.first, cells)


def _discrete(group: _OfOneLength, codes: Ints) -> Cells:
    return {
        name: own for (name, variable), own in zip(group.wide.network.variables.items(), codes) if not variable.numeric
    }


def _numeric(group: _OfOneLength, numbers: Floats) -> Cells:
    return dict(zip(group.wide.network.numeric, numbers))

"""The posterior of a model of sequences: each row's likelihood, smoothed probabilities, paths and draws.

The steps become cases of ordinary networks, whose posteriors give the answers. Along chains each step is a case, and
hears of the other steps through an incoming message. Otherwise each unrolled segment is a case.
"""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from bnem.arrays import Floats, Ints, Random
from bnem.data.cases import Block, place_of
from bnem.data.sequences import with_template_cells
from bnem.errors import BnemError
from bnem.inference.compiled.per_case import explain_planned
from bnem.inference.mixed.posterior import IncomingMessage, MixedPosterior
from bnem.inference.posterior import Evidence, Moments, Posterior, cells_by_name, require_possible
from bnem.inference.row_posteriors import DiscretePosterior
from bnem.inference.sequence.links import Linker, Part, steps_by_kind
from bnem.inference.sequence.unrolling import (
    CELLS_PER_BLOCK,
    Segments,
    StepsNetwork,
    needs_unrolling,
    require_unrollable,
)
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Cells

_STEPS_DRAWN_AT_ONCE = 200_000
_MOST_CELLS_BY_ROW = 1_000_000  # of a segment whose rows' shares are wanted: its steps times its variables
_UNROLL_FIRST = "Joint questions about sequences name steps, and are put to the unrolled network."


class SequencePosterior(Posterior):
    """The posterior of a template. It keeps what it has worked out about some evidence for as long as that lives."""

    def __init__(self, template: BayesianNetwork, memory: int) -> None:
        self.model = self.template = template
        self.memory = memory
        self._batches: weakref.WeakKeyDictionary[Evidence, _Batch] = weakref.WeakKeyDictionary()

    def _batch(self, evidence: Evidence) -> "_Batch":
        if evidence not in self._batches:
            assert evidence.boundaries is not None
            hidden = needs_unrolling(self.template, evidence.block, evidence.boundaries)
            if hidden:
                require_unrollable(self.template, evidence.block, evidence.boundaries, evidence.sources, hidden)
            kind = _UnrolledBatch if hidden else _ChainBatch
            self._batches[evidence] = kind(self.template, replace(evidence), self.memory)  # a copy lets the key die
        return self._batches[evidence]

    def _possible_batch(self, evidence: Evidence) -> "_Batch":
        if (self.log_evidence(evidence) == -np.inf).any():
            require_possible(evidence, self.log_evidence_by_row(evidence))
        return self._batch(evidence)

    def with_parameters(self, parameters: Floats) -> Self:
        return type(self)(self.template.with_parameters(parameters), self.memory)

    def log_evidence(self, evidence: Evidence) -> Floats:
        return self._batch(evidence).log_evidence

    def log_evidence_by_row(self, evidence: Evidence) -> Floats:
        return self._batch(evidence).log_evidence_by_row()

    def marginals(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Floats]:
        if not names:
            return {}
        batch = self._batch(evidence)
        marginals = batch.by_step((group, group.marginals(names)) for group in batch.smoothed)
        impossible = np.repeat(batch.log_evidence == -np.inf, np.diff(batch.first))
        return {name: np.where(impossible, np.nan, marginals[name]) for name in names}

    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        if not names:
            return {}
        batch = self._batch(evidence)
        moments = batch.by_step(
            (group, group.posterior.moments(group.evidence, group.steps.copies_of(names))) for group in batch.smoothed
        )
        return {name: Moments(*moments[name]) for name in names}

    def joint(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        raise BnemError(_UNROLL_FIRST)

    def covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        raise BnemError(_UNROLL_FIRST)

    def most_probable(self, evidence: Evidence, alone: Collection[str] = (), exact: bool = False) -> Block:
        """Along chains, the interface takes its Viterbi path, and the other states are the likeliest given that."""
        batch = self._possible_batch(evidence)
        cells = batch.by_step((group, group.most_probable(exact)) for group in batch.given_likeliest_path())
        return with_template_cells(self.template, batch.block, batch.first, cells)

    def sample(self, evidence: Evidence, draws: int, random: Random, stratified: bool = False) -> Block:
        batch = self._possible_batch(evidence)
        size = evidence.block.size
        at_once = max(1, _STEPS_DRAWN_AT_ONCE // size)
        blocks = []
        for done in range(0, draws, at_once):
            count = min(at_once, draws - done)
            cells = batch.by_step(batch.drawn(count, random))
            blocks.append(batch.copies(count, cells))
        return Block.joined(blocks).select(np.arange(draws * size).reshape(draws, size).T.ravel())


class _Group(NamedTuple):
    """Some of a batch's steps, as the cases of one network."""

    steps: StepsNetwork
    posterior: MixedPosterior
    evidence: Evidence
    starts: Ints  # [case]: its first step

    def cells(self, block: Block) -> Cells:
        """The states and values of some cases of this network, by variable."""
        return cells_by_name(self.steps.network, block)

    def marginals(self, names: Sequence[str]) -> dict[str, Floats]:
        """Those of some declared variables in each step."""
        return self.posterior.marginals(self.evidence, self.steps.copies_of(names))

    def most_probable(self, exact: bool) -> Cells:
        """The likeliest states: jointly or, if that is too wide, each in turn given the earlier ones.

        A state that only reflects hidden values is no evidence for later ones, or the integral would grow with each.
        """
        try:
            return self.cells(DiscretePosterior.most_probable(self.posterior, self.evidence, exact=exact))
        except BnemError:
            if exact:
                raise
        network = self.steps.network
        given, chosen = self.evidence.block.values.copy(), self.cells(self.evidence.block)
        for name in network.parents_first():
            if network.variables[name].states and not network.variables[name].covariate:
                marginal = self.posterior.marginals(self.evidence.with_values(given.copy()), [name])[name]
                chosen[name] = marginal.argmax(axis=0).astype(given.dtype)
                if network.children[name] or not network.continuous_parents(name):
                    given[network.position[name]] = chosen[name]
        return chosen


class _Batch(ABC):
    """Some whole sequences under a template's parameters."""

    def __init__(self, template: BayesianNetwork, evidence: Evidence, memory: int) -> None:
        assert evidence.boundaries is not None
        self.template = template
        self.evidence = evidence
        self.block = evidence.block
        self.first = evidence.boundaries
        self.memory = memory

    @cached_property
    @abstractmethod
    def log_evidence(self) -> Floats:
        """[sequence]"""

    @abstractmethod
    def log_evidence_by_row(self) -> Floats:
        """[step]: log P(its evidence | that before it). It is NaN after a step that is impossible."""

    @cached_property
    @abstractmethod
    def smoothed(self) -> list[_Group]:
        """All the steps, as cases whose posteriors are given all the evidence of their sequences."""

    @abstractmethod
    def given_likeliest_path(self) -> Iterable[_Group]:
        """All the steps, as cases whose likeliest states fit together."""

    @abstractmethod
    def drawn(self, count: int, random: Random) -> Iterator[tuple[_Group, Cells]]:
        """All the steps, each with so many draws of its variables, as [draw, case]."""

    def _group(self, steps: StepsNetwork, cases: Block, starts: Ints, message: IncomingMessage | None = None) -> _Group:
        evidence = Evidence(cases, steps.subsets(self.evidence.subsets), self.evidence.sources)
        return _Group(steps, MixedPosterior(steps.network, self.memory, message=message), evidence, starts)

    def by_step(self, answers: Iterable[tuple[_Group, Mapping[str, ArrayLike]]]) -> Cells:
        """From [..., case] for the variables of each group's network, to [..., step] for the declared variables."""
        cells: Cells = {}
        for group, found in answers:
            for name in found.keys() & group.steps.parameters_of.keys():  # and not those that are carried in
                own, step = group.steps.origins[name]
                values = np.asarray(found[name])
                if own not in cells:
                    cells[own] = np.empty((*values.shape[:-1], self.block.size), values.dtype)
                cells[own][..., group.starts + step] = values
        for name, values in cells.items():
            if self.template.variables[name].static:
                cells[name] = np.repeat(values[..., self.first[:-1]], np.diff(self.first), axis=-1)
        return cells

    def copies(self, count: int, cells: Cells) -> Block:
        """So many copies of the steps, one after another, with the declared variables' cells given as [copy, step]."""
        size = self.block.size
        first = np.append(size * np.arange(count)[:, None] + self.first[:-1], size * count)
        rows = self.block._replace(values=self.block.values[:0], continuous=self.block.continuous[:0]).select(
            np.tile(np.arange(size), count)
        )
        flat = {name: np.broadcast_to(own, (count, size)).ravel() for name, own in cells.items()}
        return with_template_cells(self.template, rows, first, flat)


class _ChainBatch(_Batch):
    """Sequences whose steps pass only states to each other."""

    def __init__(self, template: BayesianNetwork, evidence: Evidence, memory: int) -> None:
        super().__init__(template, evidence, memory)
        self.linker = Linker(template, {}, evidence.subsets, evidence.sources)
        self.kinds = [(self.linker.kinds[index], steps) for index, steps in steps_by_kind(self.first)]
        parts, self.chains = self.linker.linked(self.block, self.first, memory)
        factors = template.factors()
        self.links = np.empty(self.chains.cell_at[-1])
        self.log_constants = np.empty(len(self.chains.sizes))  # [link]
        for part in parts:
            self.log_constants[part.links], self.links[part.cells] = self._evaluate(part, factors)

    def _evaluate(self, part: Part, template_factors: Floats) -> tuple[Floats, Floats]:
        """The logs of some links' constants, and their cells."""
        kind, chunk = self.linker.kinds[part.kind], part.chunk
        lowering, factors = kind.lowering, template_factors[kind.factors_at]
        evaluated = lowering.evaluate(chunk, factors)
        lowering.require_resolved(chunk, evaluated)
        found = explain_planned(
            "likelihood", lowering.graph, chunk.planned, chunk.codes, evaluated.values, evaluated.logs, None
        )
        logs = found.log_evidence + evaluated.log_scale
        with np.errstate(divide="ignore"):
            for span, whole, cells in lowering.structure.observed_cells(chunk.codes):
                logs += np.where(whole, np.log(factors[span]).take(cells), 0)
        _, posterior = lowering.sweep(chunk, evaluated, np.isfinite(logs).astype(float))
        return logs, posterior[evaluated.interface]

    @cached_property
    def log_evidence(self) -> Floats:
        shares = self.log_evidence_by_row()
        return np.add.reduceat(np.where(np.isnan(shares), -np.inf, shares), self.first[:-1])

    def log_evidence_by_row(self) -> Floats:
        return _undefined_after_impossible(self._log_scales + self.log_constants[self.chains.link_of], self.first)

    @cached_property
    def _log_scales(self) -> Floats:
        return self.chains.log_scales(self.links)

    @cached_property
    def smoothed(self) -> list[_Group]:
        messages = self.chains.incoming_messages(self.links, [steps for _, steps in self.kinds])
        return [
            self._group(
                kind, kind.with_interface_asked(self.block, steps), steps, IncomingMessage(kind.interface, logs)
            )
            for (kind, steps), logs in zip(self.kinds, messages)
        ]

    def given_likeliest_path(self) -> Iterable[_Group]:
        return self._given(self.chains.viterbi(self.links)[None])

    def drawn(self, count: int, random: Random) -> Iterator[tuple[_Group, Cells]]:
        for group in self._given(self.chains.draw_paths(self.links, count, random)):
            cells = group.cells(group.posterior.sample(group.evidence, 1, random))
            yield group, {name: own.reshape(count, -1) for name, own in cells.items()}

    def _given(self, paths: Ints) -> Iterator[_Group]:
        """The steps with their interface filled in. Each group has its cases once for each of the paths."""
        all_cells = cells_by_name(self.template, self.block)
        cells = {variable.name: all_cells[variable.name] for variable in self.template.declared}
        names = [*self.linker.static, *self.linker.chained]
        for name, sizes in zip(reversed(names), self.linker.hidden_sizes(self.block, names)[::-1]):
            paths, states = np.divmod(paths, sizes)
            cells[name] = np.where(cells[name] < 0, states, cells[name]).astype(np.int16)
        block = self.copies(len(paths), cells)
        for kind, steps in self.kinds:
            in_copies = (self.block.size * np.arange(len(paths))[:, None] + steps).ravel()
            yield self._group(kind, kind.with_unused_known(kind.cases(block, in_copies)), steps)


class _UnrolledBatch(_Batch):
    """Sequences that hide a continuous variable of the interface."""

    @cached_property
    def smoothed(self) -> list[_Group]:
        segments = Segments.of(self.template, self.block, self.first)
        groups = []
        for (length, continued), own in segments.grouped(segments.lengths):
            steps = StepsNetwork(self.template, length, continued)
            groups.append(self._group(steps, steps.with_unused_known(steps.cases(self.block, own.starts)), own.starts))
        return groups

    @cached_property
    def log_evidence(self) -> Floats:
        logs = np.zeros(self.block.size)
        for group in self.smoothed:
            logs[group.starts] = group.posterior.log_evidence(group.evidence)
        return np.add.reduceat(logs, self.first[:-1])

    def log_evidence_by_row(self) -> Floats:
        """From the likelihood of each segment's first step, of its first two, and so on."""
        shares = np.empty(self.block.size)
        for steps, posterior, evidence, starts in self.smoothed:
            length = steps.length
            cells = length * len(steps.origins)
            if cells > _MOST_CELLS_BY_ROW:
                raise BnemError(
                    f"from this row on, {length:,} steps are linked by a hidden number, which is too long for "
                    "--per-row. Leave --per-row out, or cut the sequence into parts by an `id` column.",
                    place_of(self.block.origins[starts[0]], evidence.sources),
                )
            per_block = max(1, CELLS_PER_BLOCK // cells)
            for low in range(0, len(starts), per_block):
                own = starts[low : low + per_block]
                prefixes = steps.cases(self.block, np.repeat(own, length), np.tile(np.arange(1, length + 1), len(own)))
                logs = posterior.log_evidence(evidence.with_block(prefixes)).reshape(len(own), length)
                with np.errstate(invalid="ignore"):  # after an impossible step
                    shares[own[:, None] + np.arange(length)] = np.diff(logs, prepend=0)
        return _undefined_after_impossible(shares, self.first)

    def given_likeliest_path(self) -> Iterable[_Group]:
        return self.smoothed

    def drawn(self, count: int, random: Random) -> Iterator[tuple[_Group, Cells]]:
        for group in self.smoothed:
            cells = group.cells(group.posterior.sample(group.evidence, count, random))
            yield group, {name: own.reshape(-1, count).T for name, own in cells.items()}


def _undefined_after_impossible(shares: Floats, first: Ints) -> Floats:
    """The steps' log-probabilities, with NaN for those that follow an impossible step of their sequence."""
    impossible = shares == -np.inf
    if not impossible.any():
        return shares
    earlier = np.cumsum(impossible) - impossible
    return np.where(earlier > np.repeat(earlier[first[:-1]], np.diff(first)), np.nan, shares)

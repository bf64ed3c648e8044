"""Applying a model of sequences: each row's likelihood, paths, and smoothed probabilities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import Block, Cases, place_of
from bnem.data.sequences import SequenceCases, with_template_cells
from bnem.errors import BnemError, Place
from bnem.inference.compiled.per_case import explain_planned
from bnem.inference.mixed.posterior import Applied, MixedPosterior, asking
from bnem.inference.posterior import Evidence
from bnem.inference.sequence.links import Linker, StepKind, steps_by_kind
from bnem.inference.sequence.unrolling import (
    CELLS_PER_BLOCK,
    Segments,
    StepsNetwork,
    needs_unrolling,
    require_unrollable,
)
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Cells, with_static_cells

_STEPS_DRAWN_AT_ONCE = 200_000
_MOST_CELLS_FOR_SHARES = 1_000_000  # steps times variables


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


def sequence_posterior(template: BayesianNetwork, steps: Evidence, first: Ints, memory: int) -> SequencePosterior:
    if hidden := needs_unrolling(template, steps.block, first):
        require_unrollable(template, steps.block, first, steps.sources, hidden)
        return UnrolledPosterior(template, steps, first, memory)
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


class ChainPosterior:
    """A `SequencePosterior` by forward and backward messages."""

    def __init__(self, template: BayesianNetwork, steps: Evidence, first: Ints, memory: int) -> None:
        block, subsets, sources = steps
        self.template = template
        self.block = block
        self.first = first
        self.sources = sources
        self.memory = memory
        self.linker = Linker(template, {}, subsets, sources)
        parts, self.chains = self.linker.linked(block, first, memory)
        self.kinds = [(self.linker.kinds[index], own) for index, own in steps_by_kind(first)]

        factors = template.factors()
        self.cells = np.empty(self.chains.cell_at[-1])
        self.log_constants = np.empty(len(self.chains.sizes))  # [link]
        for part in parts:
            kind = self.linker.kinds[part.kind]
            own = factors[kind.factors_at]
            weighed = kind.lowering.weigh(part.chunk, own)
            explained = explain_planned(
                "likelihood",
                kind.lowering.graph,
                part.chunk.planned,
                part.chunk.codes,
                weighed.values,
                weighed.logs,
                None,
            )
            logs = explained.log_evidence + weighed.log_scale
            with np.errstate(divide="ignore"):
                for span, whole, cells in kind.lowering.structure.observed_cells(part.chunk.codes):
                    logs += np.where(whole, np.log(own[span]).take(cells), 0)
            _, posterior = kind.lowering.sweep(part.chunk, weighed, np.isfinite(logs).astype(float))
            self.cells[part.cells] = posterior[weighed.probe]
            self.log_constants[part.links] = logs

    def log_likelihoods(self) -> Floats:
        shares = self.log_shares()
        return np.add.reduceat(np.where(np.isnan(shares), -np.inf, shares), self.first[:-1])

    def log_shares(self) -> Floats:
        return self.chains.log_scales(self.cells) + self.log_constants[self.chains.link_of]

    def most_probable(self) -> Cells:
        """The interface's likeliest path, with all else summed out; other states given it; and numbers' means."""
        (block,) = self._with_paths(self.chains.viterbi(self.cells)[None])
        cells = self._declared_cells(block)
        for kind, steps in self.kinds:
            codes, _ = self._step_posterior(kind).most_probable(self._evidence(kind, block, steps))
            self._take(cells, kind, steps, codes, None)
        means, _ = self.means_and_deviations()
        return with_static_cells(self.template, self.first, cells | means)

    def draws(self, count: int, random: np.random.Generator) -> Iterator[Cells]:
        size = self.block.size
        at_once = max(1, _STEPS_DRAWN_AT_ONCE // size)
        for done in range(0, count, at_once):
            starts = np.arange(min(at_once, count - done)) * size
            block = Block.joined(list(self._with_paths(self.chains.draw_paths(self.cells, len(starts), random))))
            cells = self._declared_cells(block)
            for kind, own_steps in self.kinds:
                steps = (starts[:, None] + own_steps).ravel()
                drawn, _ = self._step_posterior(kind).completed(self._evidence(kind, block, steps), 1, random)
                self._take(cells, kind, steps, drawn.values, drawn.measurements)
            for start in starts:
                of_draw = {name: own[start : start + size] for name, own in cells.items()}
                yield with_static_cells(self.template, self.first, of_draw)

    def marginals(self) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        for kind, steps, posterior in self._tilted():
            network = kind.network
            names = [name for name in network.lowered if not network.variables[name].numeric]
            marginals, _ = posterior.marginals(self._asking(kind, steps, names))
            for name in names:
                rows = slice(*posterior.state_at[network.position[name] : network.position[name] + 2])
                found.setdefault(name, np.empty((rows.stop - rows.start, self.block.size)))[:, steps] = marginals[rows]
        return with_static_cells(self.template, self.first, found)

    def means_and_deviations(self) -> tuple[Cells, Cells]:
        means: Cells = {}
        deviations: Cells = {}
        for kind, steps, posterior in self._tilted() if self.template.numeric else ():
            network = kind.network
            names = [name for name in network.lowered if network.variables[name].numeric]
            for cells, values in zip(
                (means, deviations), posterior.means_and_deviations(self._asking(kind, steps, names))
            ):
                for name in names:
                    cells.setdefault(name, np.empty(self.block.size))[steps] = values[network.numeric.index(name)]
        return with_static_cells(self.template, self.first, means), with_static_cells(
            self.template, self.first, deviations
        )

    def _step_posterior(self, kind: StepKind) -> MixedPosterior:
        return MixedPosterior(kind.network, self.memory)

    def _evidence(self, kind: StepKind, block: Block, steps: Ints) -> Evidence:
        """Steps whose interface is known. A static variable that this kind of step does not use is set aside."""
        cases = kind.with_unused_known(kind.with_interface_asked(block, steps))
        return Evidence(cases, kind.lowering.subsets, self.sources)

    def _asking(self, kind: StepKind, steps: Ints, names: Sequence[str]) -> Evidence:
        evidence = Evidence(kind.with_interface_asked(self.block, steps), kind.lowering.subsets, self.sources)
        return asking(evidence, np.array([[name in names] for name in kind.network.variables]))

    def _tilted(self) -> Iterator[tuple[StepKind, Ints, MixedPosterior]]:
        """For each kind of step, a posterior in which every step has heard from the others."""
        logs = self.chains.incoming_messages(self.cells, np.concatenate([steps for _, steps in self.kinds]))
        for kind, steps in self.kinds:
            yield kind, steps, _TiltedPosterior(kind, self.memory, logs)
            logs = logs[np.diff(self.chains.cell_at)[self.chains.link_of[steps]].sum() :]

    def _with_paths(self, paths: Ints) -> Iterator[Block]:
        """The block with its interface filled in, once for each of the paths."""
        names = [*self.linker.static, *self.linker.chained]
        sizes = self.linker.hidden_sizes(self.block, names)
        for rest in paths:
            cells = self._declared_cells(self.block)
            for name, size in zip(reversed(names), sizes[::-1]):
                rest, states = np.divmod(rest, size)
                cells[name] = np.where(cells[name] < 0, states, cells[name]).astype(np.int16)
            yield with_template_cells(self.template, self.block, self.first, cells)

    def _declared_cells(self, block: Block) -> Cells:
        cells: Cells = dict(zip(self.template.variables, block.values)) | dict(
            zip(self.template.numeric, block.measurements)
        )
        return {variable.name: cells[variable.name].copy() for variable in self.template.declared}

    def _take(self, cells: Cells, kind: StepKind, steps: Ints, codes: Ints, numbers: Floats | None) -> None:
        network = kind.network
        for name in network.lowered:
            if not network.variables[name].numeric:
                cells[name][steps] = codes[network.position[name]]
            elif numbers is not None:
                cells[name][steps] = numbers[network.numeric.index(name)]


class _TiltedPosterior(MixedPosterior):
    """Of steps of one kind, in order, with the logs of a factor over each one's hidden interface."""

    def __init__(self, kind: StepKind, memory: int, logs: Floats) -> None:
        super().__init__(kind.network, memory)
        self.interface = kind.interface
        self.logs = logs

    def _applied(
        self, evidence: Evidence, structure: Structure, factors: Floats, together: Sequence[str] = ()
    ) -> Iterator[Applied]:
        first = 0
        for applied in super()._applied(evidence, structure, factors, together):
            size = int(applied.chunk.probe_first[-1])
            applied.weighed.set_probe(applied.chunk, self.logs[first : first + size])
            first += size
            yield applied


class _OfOneLength(NamedTuple):
    wide: StepsNetwork
    posterior: MixedPosterior
    evidence: Evidence
    starts: Ints  # [case]: the segment's first step


class UnrolledPosterior:
    """The same answers as a `ChainPosterior` gives."""

    def __init__(self, template: BayesianNetwork, steps: Evidence, first: Ints, memory: int) -> None:
        self.template = template
        self.block = steps.block
        self.sources = steps.sources
        self.first = first
        self.groups = []
        segments = Segments.of(template, self.block, first)
        for (length, continued), (starts, *_) in segments.grouped(segments.lengths):
            wide = StepsNetwork(template, length, continued)
            cases = wide.with_unused_known(wide.cases(self.block, starts))
            evidence = Evidence(cases, wide.subsets(steps.subsets), steps.sources)
            self.groups.append(_OfOneLength(wide, MixedPosterior(wide.network, memory), evidence, starts))

    def log_likelihoods(self) -> Floats:
        logs = np.zeros(self.block.size)
        for _, posterior, evidence, starts in self.groups:
            logs[starts] = posterior.log_evidence(evidence)
        return np.add.reduceat(logs, self.first[:-1])

    def log_shares(self) -> Floats:
        """From the likelihood of each sequence's first step, of its first two, and so on."""
        shares = np.empty(self.block.size)
        for wide, posterior, evidence, starts in self.groups:
            length = wide.steps
            if length * len(wide.origins) > _MOST_CELLS_FOR_SHARES:
                raise BnemError(
                    f"this sequence of {length:,} steps is too long for --per-row, since it hides a number that other "
                    "steps depend on. Leave --per-row out, or cut the sequence into parts by an `id` column.",
                    place_of(self.block.origins[starts[0]], self.sources),
                )
            per_block = max(1, CELLS_PER_BLOCK // (length * len(wide.origins)))
            for low in range(0, len(starts), per_block):
                own = starts[low : low + per_block]
                lengths = np.tile(np.arange(1, length + 1), len(own))
                cut_short = wide.cases(self.block, np.repeat(own, length), lengths)
                logs = posterior.log_evidence(evidence._replace(block=cut_short)).reshape(len(own), length)
                with np.errstate(invalid="ignore"):  # after an impossible step
                    shares[own[:, None] + np.arange(length)] = np.diff(logs, prepend=0)
        impossible = np.cumsum(shares == -np.inf) - (shares == -np.inf)  # earlier steps
        shares[impossible > np.repeat(impossible[self.first[:-1]], np.diff(self.first))] = np.nan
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
                if name not in group.wide.parameters_of:  # it is carried in
                    continue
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

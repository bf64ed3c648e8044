"""Applying a model of sequences: each row's likelihood, paths, and smoothed probabilities."""

from collections.abc import Iterator, Sequence

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import Block
from bnem.data.sequences import with_template_cells
from bnem.inference.compiled.per_case import explain_planned
from bnem.inference.mixed.posterior import Applied, MixedPosterior, asking
from bnem.inference.posterior import Evidence
from bnem.inference.sequence import chains as kernels
from bnem.inference.sequence.linking import Linker, StepKind, tilt
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Cells, with_static_cells

_STEPS_DRAWN_AT_ONCE = 200_000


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
        self.chains = self.linker.chains(block, first, memory)
        is_first = np.zeros(block.size, bool)
        is_first[first[:-1]] = True
        self.steps_of_kind = [np.flatnonzero(is_first), np.flatnonzero(~is_first)]

        factors = template.factors()
        self.cells = np.empty(self.chains.cell_at[-1])
        self.log_constants = np.empty(len(self.chains.sizes))  # [link]
        for part in self.chains.parts:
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
        scales = np.empty(self.block.size)
        chains = self.chains
        kernels.log_scales(chains.links(self.cells), chains.link_of, chains.first, chains.messages(), scales)
        return scales + self.log_constants[chains.link_of]

    def most_probable(self) -> Cells:
        """The interface's likeliest path, with all else summed out; other states given it; and numbers' means."""
        (block,) = self._with_paths(np.full((1, self.block.size), -1.0))
        cells = self._declared_cells(block)
        for kind, steps in self._kinds():
            codes, _ = self._step_posterior(kind).most_probable(self._evidence(kind, block, steps))
            self._take(cells, kind, steps, codes, None)
        means, _ = self.means_and_deviations()
        return with_static_cells(self.template, self.first, cells | means)

    def draws(self, count: int, random: np.random.Generator) -> Iterator[Cells]:
        size = self.block.size
        at_once = max(1, _STEPS_DRAWN_AT_ONCE // size)
        for done in range(0, count, at_once):
            starts = np.arange(min(at_once, count - done)) * size
            block = Block.joined(list(self._with_paths(random.random((len(starts), size)))))
            cells = self._declared_cells(block)
            for kind, own_steps in self._kinds():
                steps = (starts[:, None] + own_steps).ravel()
                drawn, _ = self._step_posterior(kind).completed(self._evidence(kind, block, steps), 1, random)
                self._take(cells, kind, steps, drawn.values, drawn.measurements)
            for start in starts:
                of_draw = {name: own[start : start + size] for name, own in cells.items()}
                yield with_static_cells(self.template, self.first, of_draw)

    def marginals(self) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        for kind, steps, posterior in self._tilted():
            network = kind.step.network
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
            network = kind.step.network
            names = [name for name in network.lowered if network.variables[name].numeric]
            for cells, values in zip(
                (means, deviations), posterior.means_and_deviations(self._asking(kind, steps, names))
            ):
                for name in names:
                    cells.setdefault(name, np.empty(self.block.size))[steps] = values[network.numeric.index(name)]
        return with_static_cells(self.template, self.first, means), with_static_cells(
            self.template, self.first, deviations
        )

    def _kinds(self) -> Iterator[tuple[StepKind, Ints]]:
        return ((kind, steps) for kind, steps in zip(self.linker.kinds, self.steps_of_kind) if len(steps))

    def _step_posterior(self, kind: StepKind) -> MixedPosterior:
        return MixedPosterior(kind.step.network, self.memory)

    def _evidence(self, kind: StepKind, block: Block, steps: Ints) -> Evidence:
        """Steps whose interface is known. A static variable that this kind of step does not use is set aside."""
        cases = kind.cases(block.select(steps))
        network = kind.step.network
        unused = [network.position[name] for name in network.covariates if not network.children[name]]
        cases.values[unused] = 0
        return Evidence(cases, kind.subsets, self.sources)

    def _asking(self, kind: StepKind, steps: Ints, names: Sequence[str]) -> Evidence:
        evidence = Evidence(kind.cases(self.block.select(steps)), kind.subsets, self.sources)
        return asking(evidence, np.array([[name in names] for name in kind.step.network.variables]))

    def _tilted(self) -> Iterator[tuple[StepKind, Ints, MixedPosterior]]:
        """For each kind of step, a posterior in which every step has heard from the others."""
        chains = self.chains
        sizes = np.diff(chains.cell_at)[chains.link_of]
        by_kind = np.concatenate(self.steps_of_kind)
        bounds = starts_of(sizes[by_kind])
        at_step = np.empty(self.block.size, np.int64)
        at_step[by_kind] = bounds[:-1]
        posteriors = np.zeros(bounds[-1])
        weights = np.ones(len(chains.first) - 1)
        links = chains.links(self.cells)
        kernels.smooth(links, chains.link_of, chains.first, weights, chains.messages(), posteriors, at_step)
        offsets = np.repeat(chains.cell_at[chains.link_of[by_kind]] - bounds[:-1], sizes[by_kind])
        logs = tilt(posteriors, self.cells[offsets + np.arange(bounds[-1])])
        for kind, steps in self._kinds():
            yield kind, steps, _TiltedPosterior(kind, self.memory, logs[at_step[steps[0]] :])

    def _with_paths(self, uniforms: Floats) -> Iterator[Block]:
        """The block with its interface filled in, once for each row of `uniforms`."""
        chains = self.chains
        chosen = np.empty(uniforms.shape, np.int64)
        kernels.trace_paths(chains.links(self.cells), chains.link_of, chains.first, chains.messages(), uniforms, chosen)
        names = [*self.linker.static, *self.linker.chained]
        sizes = self.linker.hidden_sizes(self.block, names)
        for rest in chosen:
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
        network = kind.step.network
        for name in network.lowered:
            if not network.variables[name].numeric:
                cells[name][steps] = codes[network.position[name]]
            elif numbers is not None:
                cells[name][steps] = numbers[network.numeric.index(name)]


class _TiltedPosterior(MixedPosterior):
    """Of steps of one kind, in order, with the logs of a factor over each one's hidden interface."""

    def __init__(self, kind: StepKind, memory: int, logs: Floats) -> None:
        super().__init__(kind.step.network, memory)
        self.interface = kind.step.interface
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

"""From the steps of some sequences to their links, and from the links' posteriors back to the steps' counts.

Equal steps share a link, so each distinct step is planned once. Continuous values would make every step distinct.
But if they depend on nothing hidden except one latent chain, a link is that of the step without them, times an
*emission*: their density in each state of the chain.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints
from bnem.data.cases import ASKED, BLANK, Block, Subset, place_of
from bnem.errors import BnemError, listing
from bnem.families.base import Units
from bnem.inference.compiled.records import Records
from bnem.inference.mixed.chunks import MAX_COMPLETIONS, Chunk, Lowering
from bnem.inference.mixed.layers import Layer, Unknowns
from bnem.inference.mixed.weighing import Weighing
from bnem.inference.sequence.forward_backward import STATES_PER_VECTOR, Chains
from bnem.inference.sequence.unrolling import StepsNetwork, first_steps, unknown_covariate
from bnem.inference.structure import Structure
from bnem.model.base import MAX_TABLE_VARIABLES
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import interface_of, lagged

_BYTES_PER_CELL = 64  # of links or emissions, with their logs, their posteriors and the densities behind them


class StepKind(StepsNetwork):
    """The network of a first step or of a later one, prepared to give the posterior of its hidden interface."""

    def __init__(
        self, template: BayesianNetwork, later: bool, units: Units, subsets: Sequence[Subset], sources: Sequence[str]
    ) -> None:
        super().__init__(template, 1, continued=later, numbered=False)
        static, chained = interface_of(template)
        self.axes = (static, [lagged(name) for name in chained] if later else [], chained)  # of its links
        self.interface = [name for names in self.axes for name in names]
        structure = Structure.of_network(self.network)
        self.cells = structure.cells  # of the factors that all steps share, which come first
        self.lowering = Lowering(
            self.network, structure, self.units(units), self.subsets(subsets), sources, (), self.interface
        )

    def with_interface_asked(self, block: Block, steps: Ints) -> Block:
        """Some steps as cases of this network, with their hidden interface asked for."""
        cases = self.cases(block, steps)
        for name in self.interface:
            codes = cases.values[self.network.position[name]]
            # A partly known cell counts only where it has its distribution.
            codes[codes < 0 if self.network.variables[name].covariate else codes == BLANK] = ASKED
        return cases


class Part(NamedTuple):
    """Some distinct steps of one kind, planned."""

    kind: int
    chunk: Chunk
    links: slice
    cells: slice  # of those links


class Linked(NamedTuple):
    """Whole sequences, ready for any parameters."""

    parts: list[Part]
    chains: Chains

    @property
    def nbytes(self) -> int:
        """The memory that the plan takes."""
        return self.chains.nbytes + sum(part.chunk.nbytes for part in self.parts)

    @property
    def working_bytes(self) -> int:
        """What a pass takes."""
        chains = self.chains
        return _BYTES_PER_CELL * int(chains.cell_at[-1]) + 8 * (chains.message_cells + 2 * len(chains.link_of))


class Linker:
    """Plans the links of a template's sequences, whatever their lengths."""

    def __init__(
        self, template: BayesianNetwork, units: Units, subsets: Sequence[Subset], sources: Sequence[str]
    ) -> None:
        self.template = template
        self.sources = sources
        self.kinds = [StepKind(template, later, units, subsets, sources) for later in (False, True)]
        self.static, self.chained = interface_of(template)

    def linked(self, block: Block, first: Ints, memory: int) -> Linked:
        """The plan for some sequences. `first` has the range of each one's steps in the block."""
        self.require_known_covariates(block, first)
        link_of = np.empty(block.size, np.int32)
        parts: list[Part] = []
        sizes = []
        links = cells = slice(0, 0)
        for index, steps in steps_by_kind(first):
            kind = self.kinds[index]
            distinct, which = _distinct(block.select(steps))
            link_of[steps] = links.stop + which
            sizes.append(self._link_sizes(kind, block.select(steps[distinct])))
            if _BYTES_PER_CELL * sizes[-1].prod(axis=1).sum() > memory:
                raise self._past_memory(block, first)
            cases = kind.with_interface_asked(block, steps[distinct])
            for span in kind.lowering.split(cases):
                chunk = kind.lowering.chunk(cases.select(span), memory)
                links = slice(links.stop, links.stop + span.stop - span.start)
                cells = slice(cells.stop, cells.stop + int(chunk.probe_first[-1]))
                parts.append(Part(index, chunk, links, cells))
        chains = Chains.of(np.vstack(sizes), link_of, first)
        if 8 * chains.message_cells > memory:
            raise self._past_memory(block, first)
        return Linked(parts, chains)

    def _past_memory(self, block: Block, first: Ints) -> BnemError:
        names = listing([*self.static, *self.chained], 6)
        return BnemError(
            f"this sequence does not fit in memory with the hidden states of {names}. "
            "Raise --memory, or use fewer states or shorter sequences.",
            place_of(block.origins[first[np.diff(first).argmax()]], self.sources),
        )

    def hidden_sizes(self, block: Block, names: Sequence[str]) -> Ints:
        """[variable, step]: its number of states where it is hidden, and otherwise 1."""
        codes = block.values[[self.template.position[name] for name in names]]
        return np.where(codes < 0, np.array(self.template.shape(names), int)[:, None], 1)

    def _link_sizes(self, kind: StepKind, block: Block) -> Ints:
        axes = [self.hidden_sizes(block, names) for names in kind.axes]
        sizes = np.column_stack([axis.prod(axis=0, dtype=float) for axis in axes])
        hidden = sum((axis > 1).sum(axis=0) for axis in axes)
        too_wide = (sizes.prod(axis=1) > MAX_COMPLETIONS) | (hidden > MAX_TABLE_VARIABLES)
        if too_wide.any():
            raise BnemError(
                f"this step is too wide for exact inference: it and the step before hide more than {MAX_COMPLETIONS:,} "
                f"joint states of {listing([*self.static, *self.chained], 6)}. Use fewer chains or states.",
                place_of(block.origins[too_wide.argmax()], self.sources),
            )
        return sizes.astype(np.int64)

    def require_known_covariates(self, block: Block, first: Ints) -> None:
        """Refuse a step that needs a covariate which is blank, in that step or in the one before."""
        template = self.template
        begins = first_steps(first)
        for kind, steps in zip(self.kinds, (begins, ~begins)):
            network = kind.network
            names = [
                name
                for name in network.covariates
                if template.variables[template.variables[name].stands_for or name].covariate
            ]
            suspect = steps & (block.values[[template.position[name] for name in names]] == BLANK).any(axis=0)
            if not suspect.any():
                continue
            cases = kind.with_interface_asked(block, np.flatnonzero(suspect))
            needed = kind.lowering.ancestry(cases) & (cases.values < 0)
            for name in names:
                if needed[network.position[name]].any():
                    place = place_of(cases.origins[needed[network.position[name]].argmax()], self.sources)
                    raise BnemError(unknown_covariate(template, name), place)


def steps_by_kind(first: Ints) -> Iterator[tuple[int, Ints]]:
    """The first steps, and the later ones if there are any, each after its position in `Linker.kinds`."""
    yield 0, first[:-1]
    if first[-1] >= len(first):
        yield 1, np.flatnonzero(~first_steps(first))


def _distinct(block: Block) -> tuple[Ints, Ints]:
    """The first of each distinct case, and which of them each case is."""
    value_bits = np.ascontiguousarray(block.measurements.T).view(np.int32)
    words = np.hstack([block.values.T.astype(np.int32), value_bits])
    bounds = np.arange(block.size + 1) * words.shape[1]
    return Records(words.ravel(), bounds[:-1], bounds[1:]).distinct()


class Emitted(NamedTuple):
    """The continuous values of some steps, ready for any parameters."""

    layers: list[tuple[int, Layer]]  # each after its kind of step. Its cases count all the batch's steps.
    log_jacobian: Floats  # [step]
    states: int  # of the chain

    @property
    def nbytes(self) -> int:
        return self.log_jacobian.nbytes + sum(layer.nbytes for _, layer in self.layers)

    @property
    def working_bytes(self) -> int:
        return _BYTES_PER_CELL * self.states * len(self.log_jacobian)


def plan_emitted(linker: Linker, block: Block, first: Ints) -> Emitted | None:
    """None if the short cut does not suit these sequences."""
    template = linker.template
    latent = [name for name in linker.chained if template.variables[name].latent]
    only_numbers = all(template.variables[name].numeric for name in template.by_case)
    if len(latent) != 1 or not template.by_case or not only_numbers:
        return None
    if not np.all((linker.hidden_sizes(block, linker.chained) > 1).sum(axis=0) == 1):
        return None
    linker.require_known_covariates(block, first)

    layers = []
    log_jacobian = np.zeros(block.size)
    for index, steps in steps_by_kind(first):
        kind = linker.kinds[index]
        lowering, cases = kind.lowering, kind.with_interface_asked(block, steps)
        relevant = lowering.relevant(cases)
        numbers = lowering.measures.standardised(cases)
        log_jacobian[steps] = lowering.measures.log_jacobian(cases)
        for at, group in enumerate(lowering.groups):
            unknowns = Unknowns(group, cases.values, relevant)
            if unknowns.hidden[group.discrete != kind.network.position[latent[0]]].any():
                return None
            layers += [(index, layer._replace(cases=steps[layer.cases])) for layer in unknowns.layers(at, numbers)]
    return Emitted(layers, log_jacobian, template.cells(latent))


def without_values(template: BayesianNetwork, block: Block) -> Block:
    """The steps with every continuous variable blank."""
    codes = block.values.copy()
    codes[[template.position[name] for name in template.numeric]] = BLANK
    return block._replace(values=codes, numbers=np.full(block.measurements.shape, np.nan))


class Emissions:
    """A batch's emission densities under some parameters."""

    def __init__(self, linker: Linker, emitted: Emitted, factors: Floats) -> None:
        self.linker = linker
        self.emitted = emitted
        states = emitted.states
        logs = np.zeros((len(emitted.log_jacobian), states))
        self.weighings = []
        for index, layer in emitted.layers:
            kind = linker.kinds[index]
            parameters = factors[kind.factors_at[kind.cells :]]
            weighing = Weighing(kind.lowering.groups[layer.group], layer, parameters, np.log(parameters))
            logs[layer.cases] += weighing.logs[self._completions(layer)]
            self.weighings.append(weighing)
        logs[np.isnan(logs)] = -np.inf
        peaks = logs.max(axis=1)
        self.log_scale = emitted.log_jacobian + peaks  # [step]
        self.values = kernels.aligned_zeros(len(logs), states + -states % STATES_PER_VECTOR)  # [step, state]
        self.values[:, :states] = np.exp(logs - np.nan_to_num(peaks)[:, None])

    def _completions(self, layer: Layer) -> Ints:
        """[case, state]. A case whose values do not depend on the chain has one completion for all the states."""
        first = layer.completions.first[:, None]
        return np.minimum(first[:-1] + np.arange(self.emitted.states), first[1:] - 1)

    def add_statistics(self, posteriors: Floats, counts: Floats) -> None:
        """`posteriors` is as `values`: the weighted probability of each state in each step."""
        for (index, layer), weighing in zip(self.emitted.layers, self.weighings):
            kind = self.linker.kinds[index]
            weights = np.bincount(
                self._completions(layer).ravel(), posteriors[layer.cases, : self.emitted.states].ravel()
            )
            sums = np.zeros(len(kind.counts_at) - kind.cells)
            weighing.add_sums(weights, sums)
            counts[kind.counts_at[kind.cells :]] += sums

"""A network's cases in chunks, each planned for the compiled engine with its own factors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import ASKED, BLANK, Block, Subset, place_of
from bnem.errors import BnemError, listing
from bnem.families.base import Units
from bnem.inference.compiled.cutting import Located, count_observed, locate
from bnem.inference.compiled.graph import Graph, Lineage, with_masks
from bnem.inference.compiled.per_case import PlannedBlock, plan_block
from bnem.inference.compiled.sweeps import expect_pieces
from bnem.inference.measures import Measures
from bnem.inference.mixed.groups import density_groups
from bnem.inference.mixed.layers import Layer, Unknowns
from bnem.inference.mixed.quadrature import MAX_DIMENSIONS
from bnem.inference.mixed.weighing import Weighing
from bnem.inference.structure import Structure
from bnem.model.base import MAX_TABLE_VARIABLES
from bnem.model.network import BayesianNetwork
from bnem.runtime.jit import kernel, unsigned

MAX_COMPLETIONS = 2**20  # of one group in one case
_WORK_PER_CHUNK = 400_000  # see Unknowns.work


class Chunk(NamedTuple):
    """Consecutive cases, ready for any numbers."""

    codes: Ints  # [variable, case], as the compiled engine sees them
    layers: list[Layer]
    planned: PlannedBlock
    log_jacobian: Floats  # [case]
    probe_first: Ints  # [case + 1]: the range of its cells in the probe; [0] if there is no probe

    @property
    def nbytes(self) -> int:
        arrays = (self.codes, self.planned.which, self.planned.cases, self.log_jacobian, self.probe_first)
        of_layers = sum(layer.nbytes for layer in self.layers)
        return sum(array.nbytes for array in arrays) + self.planned.batch.nbytes + of_layers


class Weighed(NamedTuple):
    """A chunk under one set of numbers."""

    weighings: list[Weighing]  # by layer
    spans: list[slice]  # by layer: its completions in the next two arrays
    values: Floats  # all that the compiled engine multiplies. Each case's own factors are scaled to peak at 1.
    logs: Floats
    log_scale: Floats  # [case]: what that scaling, and the change of units, took out
    probe: slice  # its cells, which are 1 until they are set

    def set_probe(self, chunk: Chunk, logs: Floats) -> None:
        scale_to_peaks(logs, chunk.probe_first, self.logs[self.probe])
        np.exp(self.logs[self.probe], out=self.values[self.probe])


class Lowering:
    """What all the chunks of one network share.

    The *probe* is one more factor for each case, over those of some variables that it hides. Its posterior weights are
    their joint posterior, and its cells can bring in evidence from outside the case.
    """

    def __init__(
        self,
        network: BayesianNetwork,
        structure: Structure,
        units: Units,
        subsets: Sequence[Subset],
        sources: Sequence[str],
        together: Sequence[str] = (),
        probe: Sequence[str] | None = None,
    ) -> None:
        self.network = network
        self.subsets = subsets
        self.sources = sources
        self.groups = density_groups(network, together)
        self.measures = Measures.of(network, units)
        self.probe = [network.position[name] for name in probe or ()]
        self.probed = probe is not None
        case_scopes = (*(tuple(group.discrete) for group in self.groups), tuple(self.probe))
        self.structure = replace(structure, case_scopes=case_scopes)
        self.counts_size = structure.cells + sum(
            network.family(name).sums_size(network, name) for name in network.by_case
        )
        self.graph = Graph.of(self.structure, subsets)
        self.lineage = Lineage.of(self.structure)
        self._numeric = [network.position[name] for name in network.numeric]
        self._children_first = network.parents_first()[::-1]

    def ancestry(self, block: Block) -> Bools:
        """[variable, case]: observed, asked for, or an ancestor of such a variable. The others are barren."""
        relevant = block.values != BLANK
        position = self.network.position
        for name in self._children_first:
            for parent in self.network.variables[name].parents:
                relevant[position[parent]] |= relevant[position[name]]
        return relevant

    def relevant(self, block: Block) -> Bools:
        """The `ancestry`, which must hold no blank covariate."""
        relevant = self.ancestry(block)
        for name in self.network.covariates:
            at = self.network.position[name]
            unknown = relevant[at] & (block.values[at] < 0)
            if unknown.any() and at not in self.probe:
                place = place_of(block.origins[unknown.argmax()], self.sources)
                start, fix = ("the", "Fill it in") if place else ("The", f"Pass --given {name}=VALUE")
                raise BnemError(
                    f"{start} model is conditional on the covariate {name}, which is not known. {fix}.", place
                )
        return relevant

    def split(self, block: Block) -> Iterator[slice]:
        """The block in runs of cases with about the same work. A case that is past a limit is refused."""
        relevant = self.relevant(block)
        work = self._probe_cells(block.values).astype(float)
        for group in self.groups:
            unknowns = Unknowns(group, block.values, relevant)
            self._refuse_too_wide(block, unknowns)
            work += unknowns.work()
        spent = np.cumsum(work)
        count = int(np.ceil(spent[-1] / _WORK_PER_CHUNK))
        cuts = np.searchsorted(spent, np.linspace(0, spent[-1], count + 1)[1:-1])
        for low, high in pairwise(sorted({0, *cuts.tolist(), block.size})):
            yield slice(low, high)

    def _probe_cells(self, codes: Ints) -> Ints:
        sizes = np.array(self.structure.sizes)[self.probe]
        return np.where(codes[self.probe] < 0, sizes[:, None], 1).prod(axis=0)

    def _refuse_too_wide(self, block: Block, unknowns: Unknowns) -> None:
        hidden = unknowns.hidden.sum(axis=0)
        too_many_states = (unknowns.completions > MAX_COMPLETIONS) | (hidden > MAX_TABLE_VARIABLES)
        too_wide = too_many_states | (unknowns.dimensions > MAX_DIMENSIONS)
        if not too_wide.any():
            return
        case = int(too_wide.argmax())
        place = place_of(block.origins[case], self.sources)
        subject = "this case" if place else "This question"
        if too_many_states[case]:
            need = f"a sum over {hidden[case]:,} hidden variables, with more than {MAX_COMPLETIONS:,} joint states"
        else:
            need = f"an integral in {unknowns.dimensions[case]} dimensions, and the limit is {MAX_DIMENSIONS}"
        raise BnemError(
            f"{subject} is too wide for exact inference: {listing(unknowns.group.names, 4)} would need {need}. "
            "Observe more of their parents, or remove edges.",
            place,
        )

    def chunk(self, block: Block, memory: int) -> Chunk:
        relevant = self.relevant(block)
        codes = np.where(relevant & (block.values == BLANK), np.int16(ASKED), block.values)
        codes[self._numeric] = 0
        codes = np.ascontiguousarray(block._replace(values=codes).padded(len(self.structure.sizes)).values)
        located = locate(self.graph, codes)
        numbers = self.measures.standardised(block)
        layers: list[Layer] = []
        next_cell = int(self.graph.mask_at[-1])
        for index, group in enumerate(self.groups):
            unknowns = Unknowns(group, block.values, relevant)
            factor = len(self.structure.scopes) + index
            located.hidden[factor] = unknowns.hidden.sum(axis=0)
            for layer in unknowns.layers(index, numbers):
                located.offsets[factor, layer.cases] = next_cell + layer.completions.first[:-1]
                next_cell += len(layer.completions.states)
                layers.append(layer)
        probe_first = starts_of(self._probe_cells(codes) if self.probed else [])
        if self.probed:
            located.hidden[-1] = (codes[self.probe] < 0).sum(axis=0)
            located.offsets[-1] = next_cell + probe_first[:-1]
        planned = plan_block(self.graph, self.lineage, codes, located, block.origins, self.sources, memory)
        return Chunk(codes, layers, planned, self.measures.log_jacobian(block), probe_first)

    def observed(self, codes: Ints, weights: Floats) -> Floats:
        """The counts of the shared factors, from the cases that observe their whole scope."""
        offsets, hidden = locate(self.graph, codes)
        shared = len(self.structure.scopes)
        return count_observed(Located(offsets[:shared], hidden[:shared]), weights, self.structure.cells)

    @np.errstate(all="ignore")  # what overflows gives a case the probability 0
    def weigh(self, chunk: Chunk, factors: Floats) -> Weighed:
        shared, numbers = np.split(factors, [self.structure.cells])
        log_numbers = np.log(numbers)
        weighings = [Weighing(self.groups[layer.group], layer, numbers, log_numbers) for layer in chunk.layers]
        shared_values, shared_logs = with_masks(shared, self.graph, self.subsets)
        bounds = len(shared_values) + starts_of([len(weighing.logs) for weighing in weighings])
        spans = [slice(low, high) for low, high in pairwise(bounds)]
        probe = slice(bounds[-1], bounds[-1] + chunk.probe_first[-1])
        values, logs = np.empty((2, probe.stop))
        values[probe], logs[probe] = 1, 0
        values[: bounds[0]], logs[: bounds[0]] = shared_values, shared_logs
        log_scale = chunk.log_jacobian.copy()
        for layer, weighing, span in zip(chunk.layers, weighings, spans):
            peaks = scale_to_peaks(weighing.logs, layer.completions.first, logs[span])
            log_scale[layer.cases] += peaks
            np.exp(logs[span], out=values[span])
        return Weighed(weighings, spans, values, logs, log_scale, probe)

    def sweep(self, chunk: Chunk, weighed: Weighed, weights: Floats) -> tuple[float, Floats]:
        """The weighted log-probability of the chunk's pieces, and the posterior weight of each of `weighed.values`."""
        batch, which, cases = chunk.planned
        machine = batch.machine(self.graph, weighed.values, weighed.logs)
        piece_weights = np.bincount(which, weights[cases], len(batch.pieces)).astype(float, copy=False)
        log_probability = expect_pieces(machine, batch.programs, batch.pieces, piece_weights)
        for layer, span in zip(chunk.layers, weighed.spans):
            _weigh_certain(machine.counts[span], layer.completions.first, weights[layer.cases])
        if self.probed:
            _weigh_certain(machine.counts[weighed.probe], chunk.probe_first, weights)
        return log_probability, machine.counts

    def counts(self, weighed: Weighed, posterior: Floats) -> Floats:
        """The counts of the shared factors, less the `observed` ones, and then the sums of what goes case by case."""
        cells = self.structure.cells
        counts = np.zeros(self.counts_size)
        counts[:cells] = posterior[:cells]
        for weighing, span in zip(weighed.weighings, weighed.spans):
            weighing.add_sums(posterior[span], counts[cells:])
        return counts


def _weigh_certain(posterior: Floats, first: Ints, weights: Floats) -> None:
    """A case's factor of one cell has all its weight, though it may be in no piece."""
    certain = np.flatnonzero(np.diff(first) == 1)
    posterior[first[certain]] = weights[certain]


def scale_to_peaks(logs: Floats, first: Ints, scaled: Floats) -> Floats:
    peaks = np.empty(len(first) - 1)
    _scale_to_peaks(logs, first, scaled, peaks)
    return peaks


@kernel
def _scale_to_peaks(logs: Floats, first: Ints, scaled: Floats, peaks: Floats) -> None:
    """Take the largest out of each case's logs. NaN, which an overflow leaves, counts as -inf."""
    for case in range(len(peaks)):
        peak = -math.inf
        for at in range(first[case], first[case + 1]):
            if logs[unsigned(at)] > peak:
                peak = logs[unsigned(at)]
        for at in range(first[case], first[case + 1]):
            below = logs[unsigned(at)] - peak
            scaled[unsigned(at)] = below if below <= 0 else -math.inf
        peaks[case] = peak

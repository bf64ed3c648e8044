"""From the steps of some sequences to their links, and from the links' posteriors back into the steps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import ASKED, BLANK, Block, Subset, place_of
from bnem.errors import BnemError, listing
from bnem.families.base import Units
from bnem.inference.compiled.records import Records
from bnem.inference.mixed.chunks import MAX_COMPLETIONS, Chunk, Lowering
from bnem.inference.sequence.chains import AFTER, BEFORE, STATIC, Links, Messages
from bnem.inference.structure import Structure
from bnem.model.base import MAX_TABLE_VARIABLES
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import StepNetwork, first_step, interface_of, lagged, later_step

_BYTES_PER_CELL = 64  # of a batch's links, with their logs, posteriors and the densities behind them


class StepKind:
    """First steps or later ones: their network, and where its numbers and counts lie among the template's."""

    def __init__(
        self,
        template: BayesianNetwork,
        step: StepNetwork,
        units: Units,
        subsets: Sequence[Subset],
        sources: Sequence[str],
    ) -> None:
        self.template = template
        self.step = step
        network = step.network
        own_units = {name: units[name] for name in network.numeric if name in units}
        self.subsets = [
            subset._replace(variable=network.position[template.declared[subset.variable].name]) for subset in subsets
        ]
        self.lowering = Lowering(
            network, Structure.of_network(network), own_units, self.subsets, sources, (), step.interface
        )
        self.cells = self.lowering.structure.cells
        self.factors_at = self._positions(
            {name: template.family(name).lowered_size(template, name) for name in template.lowered}
        )
        self.counts_at = self._positions(
            {name: template.family(name).sums_size(template, name) for name in template.lowered}
        )

    def _positions(self, sizes: dict[str, int]) -> Ints:
        starts = dict(zip(sizes, starts_of(list(sizes.values()))))
        sources = [self.step.numbers_of[name] for name in self.step.network.lowered]
        return np.concatenate([np.zeros(0, int), *(starts[name] + np.arange(sizes[name]) for name in sources)])

    def cases(self, block: Block) -> Block:
        """Steps over the template's variables as cases of this network, with the hidden interface asked for."""
        network, position = self.step.network, self.template.position
        values = block.values[[position[name] for name in network.variables]]
        for name in self.step.interface:
            codes = values[network.position[name]]
            # A partly known cell has had its say where it has its distribution.
            codes[codes < 0 if network.variables[name].covariate else codes == BLANK] = ASKED
        numbers = block.measurements[[self.template.numeric.index(name) for name in network.numeric]]
        return block._replace(values=values, numbers=numbers if network.numeric else None)


class Part(NamedTuple):
    """Some distinct steps of one kind, planned."""

    kind: int
    chunk: Chunk
    links: slice
    cells: slice  # of those links


class Chains(NamedTuple):
    """Whole sequences, ready for any numbers."""

    parts: list[Part]
    sizes: Ints  # [link, axis]
    cell_at: Ints  # [link + 1]
    link_of: Ints  # [step]
    first: Ints  # [sequence + 1]
    longest: int  # in steps
    most_messages: int  # the cells of one sequence's forward messages

    @property
    def nbytes(self) -> int:
        arrays = (self.sizes, self.cell_at, self.link_of, self.first)
        return sum(array.nbytes for array in arrays) + sum(part.chunk.nbytes for part in self.parts)

    @property
    def working_bytes(self) -> int:
        return _BYTES_PER_CELL * int(self.cell_at[-1]) + 8 * (self.most_messages + 2 * len(self.link_of))

    def links(self, cells: Floats) -> Links:
        with np.errstate(divide="ignore"):
            return Links(self.sizes, self.cell_at, np.log(cells))

    def messages(self) -> Messages:
        widest = int((self.sizes[:, STATIC] * np.maximum(self.sizes[:, BEFORE], self.sizes[:, AFTER])).max())
        return Messages(np.empty(self.most_messages), np.empty(self.longest), np.empty(widest))


class Linker:
    """Plans each distinct step once, whatever the lengths of the sequences."""

    def __init__(
        self, template: BayesianNetwork, units: Units, subsets: Sequence[Subset], sources: Sequence[str]
    ) -> None:
        self.template = template
        self.sources = sources
        steps = (first_step(template), later_step(template))
        self.kinds = [StepKind(template, step, units, subsets, sources) for step in steps]
        self.static, self.chained = interface_of(template)

    def chains(self, block: Block, first: Ints, memory: int) -> Chains:
        self.require_known_inputs(block, first)
        link_of = np.empty(block.size, np.int32)
        parts: list[Part] = []
        sizes = []
        links = cells = slice(0, 0)
        for index, steps in steps_by_kind(first):
            distinct, which = _distinct(block.select(steps))
            link_of[steps] = links.stop + which
            own = block.select(steps[distinct])
            sizes.append(self._sizes(own, has_before=index > 0))
            if _BYTES_PER_CELL * sizes[-1].prod(axis=1).sum() > memory:
                raise self._past_memory(block, first)
            kind = self.kinds[index]
            cases = kind.cases(own)
            for span in kind.lowering.split(cases):
                chunk = kind.lowering.chunk(cases.select(span), memory)
                links = slice(links.stop, links.stop + span.stop - span.start)
                cells = slice(cells.stop, cells.stop + int(chunk.probe_first[-1]))
                parts.append(Part(index, chunk, links, cells))
        all_sizes = np.vstack(sizes)
        message_cells = (all_sizes[:, STATIC] * all_sizes[:, AFTER])[link_of]
        most_messages = int(np.add.reduceat(message_cells, first[:-1]).max() + all_sizes[:, STATIC].max())
        if 8 * most_messages > memory:
            raise self._past_memory(block, first)
        cell_at = starts_of(all_sizes.prod(axis=1))
        return Chains(parts, all_sizes, cell_at, link_of, first, int(np.diff(first).max()), most_messages)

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

    def _sizes(self, block: Block, has_before: bool) -> Ints:
        before = [lagged(name) for name in self.chained] if has_before else []
        axes = [self.hidden_sizes(block, names) for names in (self.static, before, self.chained)]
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

    def require_known_inputs(self, block: Block, first: Ints) -> None:
        """Refuse a step that needs a covariate which is blank."""
        later = np.ones(block.size, bool)
        later[first[:-1]] = False
        for kind, steps in zip(self.kinds, (~later, later)):
            network = kind.step.network
            inputs = [name for name in network.covariates if self._must_be_known(name)]
            suspect = steps & block.blank[[self.template.position[name] for name in inputs]].any(axis=0)
            if not suspect.any():
                continue
            cases = kind.cases(block.select(suspect))
            needed = kind.lowering.ancestry(cases) & (cases.values < 0)
            for name in inputs:
                if needed[network.position[name]].any():
                    place = place_of(cases.origins[needed[network.position[name]].argmax()], self.sources)
                    raise BnemError(self._unknown_input(name), place)

    def _must_be_known(self, name: str) -> bool:
        variable = self.template.variables[name]
        return self.template.variables[variable.stands_for or name].covariate

    def _unknown_input(self, name: str) -> str:
        variable = self.template.variables[name]
        original = self.template.variables[variable.stands_for or name]
        where = (
            "in the step before this row, or in one that is skipped next to it"
            if variable.stands_for
            else "in this row, or in a step that is skipped after it"
        )
        return (
            f"the covariate {original.name} is not known {where}, and it has no distribution to fill it from. "
            "Add its value, or give it a distribution by removing `covariate`."
        )


def steps_by_kind(first: Ints) -> Iterator[tuple[int, Ints]]:
    """The first steps, and the later ones if there are any, each after its position in `Linker.kinds`."""
    yield 0, first[:-1]
    if first[-1] >= len(first):
        yield 1, np.delete(np.arange(first[-1]), first[:-1])


def _distinct(block: Block) -> tuple[Ints, Ints]:
    """The first of each distinct case, and which of them each case is."""
    number_bits = np.ascontiguousarray(block.measurements.T).view(np.int32)
    words = np.hstack([block.values.T.astype(np.int32), number_bits])
    bounds = np.arange(block.size + 1) * words.shape[1]
    return Records(words.ravel(), bounds[:-1], bounds[1:]).distinct()


def tilt(posteriors: Floats, links: Floats) -> Floats:
    """The logs of what the other steps say about each step's interface."""
    with np.errstate(all="ignore"):
        return np.where(posteriors > 0, np.log(posteriors) - np.log(links), -np.inf)

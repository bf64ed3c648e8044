"""From the steps of some sequences to their links, and from the links' posteriors back to the steps' counts.

Equal steps share a link, so each distinct step is planned once. Continuous values would make every step distinct.
But if they depend on nothing hidden except one latent chain, a link is that of the step without them, times an
*emission*: their density in each state of the chain.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import ASKED, BLANK, Block, Subset, place_of
from bnem.errors import BnemError, listing
from bnem.families.base import Units
from bnem.inference.compiled.records import Records
from bnem.inference.mixed.chunks import MAX_COMPLETIONS, Chunk, Lowering
from bnem.inference.mixed.groups import Stratum, Unknowns
from bnem.inference.mixed.integrals import Integral, sufficient_statistics
from bnem.inference.mixed.mixture import ClassRegressions, RegressionCases
from bnem.inference.sequence.forward_backward import STATES_PER_VECTOR, Chains
from bnem.inference.sequence.unrolling import StepsNetwork, first_steps, unknown_covariate
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import interface_of, lagged
from bnem.threads import check_time
from bnem.variable import MAX_TABLE_VARIABLES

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
                check_time()
                chunk = kind.lowering.chunk(cases.select(span), memory)
                links = slice(links.stop, links.stop + span.stop - span.start)
                cells = slice(cells.stop, cells.stop + int(chunk.interface_first[-1]))
                parts.append(Part(index, chunk, links, cells))
        chains = Chains.of(np.vstack(sizes), link_of, first)
        if 8 * chains.message_cells > memory:
            raise self._past_memory(block, first)
        return Linked(parts, chains)

    def usual_link_cells(self) -> int:
        """About how many cells all the distinct links can have, if the steps' continuous values are left out."""
        variables = self.template.variables
        distinct_steps = math.prod(len(own.states) + 1 for own in variables.values() if not own.latent)  # with blanks
        _, later = self.kinds
        return distinct_steps * math.prod(
            len(variables[name].states) for name in later.interface if variables[name].latent
        )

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
    value_bits = np.ascontiguousarray(block.continuous.T).view(np.int32)
    words = np.hstack([block.values.T.astype(np.int32), value_bits])
    bounds = np.arange(block.size + 1) * words.shape[1]
    return Records(words.ravel(), bounds[:-1], bounds[1:]).distinct()


class Emitted(NamedTuple):
    """The continuous values of some sequences, ready for any parameters.

    Most steps are plain: they are not the first, and have no blank to integrate out. Those take vector code.
    """

    plain: RegressionCases | None  # of all the steps, with the others blank. None if only first steps have values.
    others: Ints  # those other steps
    strata: list[list[Stratum]]  # of the others, by kind of step
    first: Ints  # [sequence + 1]
    log_jacobian: Floats  # [sequence]
    lanes: int  # the chain's states, rounded up to whole vectors

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        parts = (self.plain, self.others, self.log_jacobian, *(own for of_kind in self.strata for own in of_kind))
        return sum(part.nbytes for part in parts if part is not None)

    @property
    def working_bytes(self) -> int:
        """What a pass takes."""
        return self.lanes * (16 * int(self.first[-1]) + _BYTES_PER_CELL * len(self.others))


class Emitter:
    """Gives the emissions of a template that has one latent chain, and no other families than tables and Gaussians."""

    def __init__(self, linker: Linker, latent: str) -> None:
        self.linker = linker
        self.latent = latent
        self.states = linker.template.cells([latent])
        self.lanes = self.states + -self.states % STATES_PER_VECTOR
        _, self.later = linker.kinds
        network, lowering = self.later.network, self.later.lowering
        self.regressions = (
            ClassRegressions(network, lowering.structure, lowering.standardiser, latent) if network.by_case else None
        )

    @classmethod
    def of(cls, linker: Linker) -> "Emitter | None":
        """None unless the template is such."""
        template = linker.template
        latent = [name for name in linker.chained if template.variables[name].latent]
        only_gaussian = all(template.variables[name].continuous for name in template.by_case)
        return cls(linker, latent[0]) if len(latent) == 1 and template.by_case and only_gaussian else None

    def plan(self, block: Block, first: Ints) -> Emitted | None:
        """None if some step's values depend on another hidden state, or it hides another variable of the chain."""
        linker = self.linker
        if not np.all((linker.hidden_sizes(block, linker.chained) > 1).sum(axis=0) == 1):
            return None
        linker.require_known_covariates(block, first)

        is_other = first_steps(first)
        log_jacobian = np.zeros(block.size)
        strata: list[list[Stratum]] = [[] for _ in linker.kinds]
        for index, steps in steps_by_kind(first):
            kind = linker.kinds[index]
            lowering, cases = kind.lowering, kind.with_interface_asked(block, steps)
            relevant = lowering.relevant(cases)
            hidden = relevant & (cases.values < 0)
            hidden[kind.network.position[self.latent]] = False
            if self._depends_on(kind, hidden, cases, relevant):
                return None
            log_jacobian[steps] = lowering.standardiser.log_jacobian(cases)
            is_other[steps] |= hidden[[kind.network.position[name] for name in kind.network.continuous]].any(axis=0)
            chosen = is_other[steps]
            values = lowering.standardiser.standardised(cases.select(chosen))
            for at, group in enumerate(lowering.groups):
                for stratum in Unknowns(group, cases.values[:, chosen], relevant[:, chosen]).strata(at, values):
                    strata[index].append(stratum._replace(cases=steps[chosen][stratum.cases]))

        others = np.flatnonzero(is_other)
        strata = [[own._replace(cases=np.searchsorted(others, own.cases)) for own in of_kind] for of_kind in strata]
        plain = None
        if self.regressions:
            only_plain = without_values(linker.template, block, others)
            plain = self.regressions.cases(self.later.cases(only_plain, np.arange(block.size)))
        return Emitted(plain, others, strata, first, np.add.reduceat(log_jacobian, first[:-1]), self.lanes)

    @staticmethod
    def _depends_on(kind: StepKind, hidden: Bools, cases: Block, relevant: Bools) -> bool:
        """Whether a density involves one of the `hidden` states, which are [variable, case]."""
        return any(
            (hidden[group.discrete] & Unknowns(group, cases.values, relevant).present).any()
            for group in kind.lowering.groups
            if hidden[group.discrete].any()
        )


def without_values(template: BayesianNetwork, block: Block, steps: Ints | slice = slice(None)) -> Block:
    """The block with every continuous variable blank in some of its steps."""
    codes, values = block.values.copy(), block.continuous.copy()
    for name in template.continuous:
        codes[template.position[name], steps] = BLANK
    values[:, steps] = np.nan
    return block._replace(values=codes, continuous=values)


class Emissions:
    """The densities of some sequences' continuous values, under one set of parameters."""

    densities: Floats  # [step, lane for a state], scaled to peak at 1
    log_scale: Floats  # [sequence]: what that scaling, and the change of units, took out

    def __init__(self, emitter: Emitter, emitted: Emitted, factors: Floats) -> None:
        self.emitter = emitter
        self.emitted = emitted
        if emitter.regressions and emitted.plain:
            self.parameters = emitter.regressions.parameters(factors[emitter.later.factors_at])
            self.densities, log_peaks = emitter.regressions.densities(emitted.plain, self.parameters)
        else:
            self.densities = kernels.aligned_zeros(emitted.first[-1], emitted.lanes)
            self.densities[:, : emitter.states], log_peaks = 1, np.zeros(emitted.first[-1])

        logs = np.zeros((emitter.states, len(emitted.others)))
        self.integrals: list[list[Integral]] = []  # as the strata
        for kind, strata in zip(emitter.linker.kinds, emitted.strata):
            parameters = factors[kind.factors_at[kind.cells :]]
            log_parameters = np.log(np.abs(parameters))  # only the variances' are used
            integrals = [Integral(kind.lowering.groups[own.group], own, parameters, log_parameters) for own in strata]
            for stratum, integral in zip(strata, integrals):
                logs[:, stratum.cases] += integral.logs[self._completions(stratum)]
            self.integrals.append(integrals)
        logs[np.isnan(logs)] = -np.inf  # which an overflow leaves
        log_peaks[emitted.others] = peaks = logs.max(axis=0)
        self.densities[emitted.others, : emitter.states] = np.exp(logs - np.nan_to_num(peaks)).T
        self.log_scale = emitted.log_jacobian + np.add.reduceat(log_peaks, emitted.first[:-1])

    def _completions(self, stratum: Stratum) -> Ints:
        """[state, case]. A case whose values do not depend on the chain has one completion for all the states."""
        first = stratum.completions.first
        return np.minimum(first[:-1] + np.arange(self.emitter.states)[:, None], first[1:] - 1)

    def add_statistics(self, posteriors: Floats, counts: Floats) -> None:
        """Add to the template's counts. `posteriors`, shaped as `densities`, are the states' weighted probabilities."""
        emitter, emitted = self.emitter, self.emitted
        if emitter.regressions and emitted.plain:
            statistics = np.zeros(len(emitter.later.counts_at))
            emitter.regressions.add_statistics(emitted.plain, self.parameters, posteriors, statistics)
            counts[emitter.later.counts_at] += statistics
        of_others = posteriors[emitted.others, : emitter.states].T
        for kind, strata, integrals in zip(emitter.linker.kinds, emitted.strata, self.integrals):
            weights = (np.bincount(self._completions(own).ravel(), of_others[:, own.cases].ravel()) for own in strata)
            positions = kind.counts_at[kind.cells :]
            counts[positions] += sufficient_statistics(integrals, weights, len(positions))

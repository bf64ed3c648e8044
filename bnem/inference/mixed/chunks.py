"""A network's cases in chunks, each planned for the compiled engine with factors of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.data.cases import ASKED, BLANK, Block, Subset, place_of
from bnem.errors import BnemError, listing
from bnem.families.base import Units
from bnem.inference.compiled.cutting import Located, count_observed, locate
from bnem.inference.compiled.graph import Graph, Lineage, with_masks
from bnem.inference.compiled.per_case import PlannedBlock, plan_block
from bnem.inference.compiled.plan import wide_cases
from bnem.inference.compiled.programs import TooWide
from bnem.inference.compiled.sweeps import expect_pieces
from bnem.inference.mixed.gaussian import TOO_FAR, Standardiser, require_finite, too_narrow
from bnem.inference.mixed.groups import Settled, Stratum, Unknowns, density_groups
from bnem.inference.mixed.integrals import MAX_DIMENSIONS, Integral, SettledResponse, sufficient_statistics
from bnem.inference.structure import Structure
from bnem.limits import MAX_TABLE_VARIABLES
from bnem.model.network import BayesianNetwork

MAX_COMPLETIONS = 2**20  # of one group in one case
_WORK_PER_CHUNK = 400_000  # see Unknowns.work


class Chunk(NamedTuple):
    """Consecutive cases, planned for any parameters."""

    codes: Ints  # [variable, case], as the compiled engine sees them
    origins: Ints  # [case]
    strata: list[Stratum]
    settled: list[Settled]
    planned: PlannedBlock
    log_jacobian: Floats  # [case]
    interface_first: Ints  # [case + 1]: the range of its cells in the interface's factor; [0] if there is none

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        batch, which, cases = self.planned
        arrays = (self.codes, self.origins, which, cases, self.log_jacobian, self.interface_first)
        return batch.nbytes + sum(own.nbytes for part in (arrays, self.strata, self.settled) for own in part)


class Evaluated(NamedTuple):
    """A chunk's factors under one set of parameters."""

    integrals: list[Integral]  # by stratum
    settled: list[SettledResponse]
    spans: list[slice]  # by stratum: its completions in the next two arrays
    values: Floats  # all that the compiled engine multiplies. Each case's own factors are scaled to peak at 1.
    logs: Floats
    log_scale: Floats  # [case]: what that scaling, and the change of units, took out
    interface: slice  # the cells of its factor, which are 1 until a message is set

    def set_message(self, chunk: Chunk, logs: Floats) -> None:
        """Bring in evidence from outside the cases: the logs of an incoming message over each one's interface."""
        scale_to_peaks(logs, chunk.interface_first, self.logs[self.interface])
        np.exp(self.logs[self.interface], out=self.values[self.interface])


class Lowering:
    """A network as factors over its discrete variables alone: those that all cases share, and one for each group.

    A block is `split` into runs of cases, and each is planned as a `chunk`. Under any parameters, `evaluate` then
    integrates out its blank continuous variables, and `sweep` sums over its hidden states.

    With an `interface`, each case has one more factor, over those of these variables that it hides. That factor's
    posterior is their joint posterior, and it can hold an incoming message.
    """

    def __init__(
        self,
        network: BayesianNetwork,
        structure: Structure,
        units: Units,
        subsets: Sequence[Subset],
        sources: Sequence[str],
        together: Sequence[str] = (),
        interface: Sequence[str] | None = None,
    ) -> None:
        self.network = network
        self.subsets = subsets
        self.sources = sources
        self.groups = density_groups(network, together)
        self.standardiser = Standardiser.of(network, units)
        self.interface = [network.position[name] for name in interface or ()]
        self.has_interface = interface is not None
        case_scopes = (*(tuple(group.discrete) for group in self.groups), tuple(self.interface))
        self.structure = replace(structure, case_scopes=case_scopes)
        self.counts_size = structure.cells + sum(network.family(name).statistics_size for name in network.by_case)
        self.graph = Graph.of(self.structure, subsets)
        self.lineage = Lineage.of(self.structure)
        position = network.position
        self._continuous = [position[name] for name in network.continuous]
        edges = [
            (position[parent], position[name])
            for name in reversed(network.parents_first())
            for parent in network.variables[name].parents
        ]
        self._edges_children_first = np.array(edges, np.int32).reshape(-1, 2)

    def ancestry(self, block: Block) -> Bools:
        """[variable, case]: observed, asked for, or an ancestor of such a variable. The others are barren."""
        relevant = np.ascontiguousarray(block.values != BLANK)
        kernels.mark_ancestors(self._edges_children_first, relevant)
        return relevant

    def relevant(self, block: Block) -> Bools:
        """The `ancestry`, which must hold no blank covariate."""
        relevant = self.ancestry(block)
        for name in self.network.covariates:
            at = self.network.position[name]
            unknown = relevant[at] & (block.values[at] < 0)
            if unknown.any() and at not in self.interface:
                place = place_of(block.origins[unknown.argmax()], self.sources)
                start, fix = ("the", "Fill it in") if place else ("The", f"Pass --given {name}=VALUE")
                raise BnemError(
                    f"{start} model is conditional on the covariate {name}, which is not known. {fix}.", place
                )
        return relevant

    def split(self, block: Block) -> Iterator[slice]:
        """The block in runs of cases with about the same work. A case that is past a limit is refused."""
        relevant = self.relevant(block)
        work = self._interface_cells(block.values).astype(float)
        for group in self.groups:
            unknowns = Unknowns(group, block.values, relevant)
            self._refuse_too_wide(block, unknowns)
            work += unknowns.work()
        spent = np.cumsum(work)
        count = int(np.ceil(spent[-1] / _WORK_PER_CHUNK))
        cuts = np.searchsorted(spent, np.linspace(0, spent[-1], count + 1)[1:-1])
        for low, high in pairwise(sorted({0, *cuts.tolist(), block.size})):
            yield slice(low, high)

    def _interface_cells(self, codes: Ints) -> Ints:
        sizes = np.array(self.structure.sizes)[self.interface]
        return np.where(codes[self.interface] < 0, sizes[:, None], 1).prod(axis=0)

    def _refuse_too_wide(self, block: Block, unknowns: Unknowns) -> None:
        too_many_states, too_wide = _past_limits(unknowns)
        if not too_wide.any():
            return
        case = int(too_wide.argmax())
        place = place_of(block.origins[case], self.sources)
        subject = "this case" if place else "This question"
        if too_many_states[case]:
            hidden = unknowns.hidden[:, case].sum()
            need = f"a sum over {hidden:,} hidden variables, with more than {MAX_COMPLETIONS:,} joint states"
        else:
            need = f"an integral in {unknowns.dimensions[case]} dimensions, and the limit is {MAX_DIMENSIONS}"
        raise TooWide(
            f"{subject} is too wide for exact inference: {listing(unknowns.group.names, 4)} would need {need}. "
            "Observe more of their parents, or remove edges.",
            place,
        )

    def too_wide(self, block: Block, memory: int) -> Bools:
        """[case]: whether `split` or `chunk` would refuse it as TooWide."""
        relevant = self.relevant(block)
        codes = self._codes(block, relevant)
        located = locate(self.graph, codes)
        wide = np.zeros(block.size, bool)
        for factor, group in enumerate(self.groups, len(self.structure.scopes)):
            unknowns = Unknowns(group, block.values, relevant)
            wide |= _past_limits(unknowns)[1]
            located.hidden[factor] = unknowns.hidden.sum(axis=0) * ~wide
        return wide | wide_cases(self.graph, self.lineage, codes, located, memory)

    def _codes(self, block: Block, relevant: Bools) -> Ints:
        """The cases as the compiled engine sees them."""
        codes = np.where(relevant & (block.values == BLANK), np.int16(ASKED), block.values)
        codes[self._continuous] = 0
        return self.structure.with_helpers(codes)

    def chunk(self, block: Block, memory: int) -> Chunk:
        """Plan one of the runs that `split` gave."""
        relevant = self.relevant(block)
        codes = self._codes(block, relevant)
        located = locate(self.graph, codes)
        values = self.standardiser.standardised(block)
        strata: list[Stratum] = []
        settled: list[Settled] = []
        first_cell = next_cell = int(self.graph.mask_at[-1])
        for index, group in enumerate(self.groups):
            unknowns = Unknowns(group, block.values, relevant)
            factor = len(self.structure.scopes) + index
            located.hidden[factor] = unknowns.hidden.sum(axis=0)
            own = list(unknowns.strata(index, values, moved_only=True))
            settled += unknowns.settled(own, values, next_cell - first_cell)
            for stratum in own:
                located.offsets[factor, stratum.cases] = next_cell + stratum.completions.first[:-1]
                next_cell += len(stratum.completions.states)
                strata.append(stratum)
        interface_first = starts_of(self._interface_cells(codes) if self.has_interface else [])
        if self.has_interface:
            located.hidden[-1] = (codes[self.interface] < 0).sum(axis=0)
            located.offsets[-1] = next_cell + interface_first[:-1]
        planned = plan_block(self.graph, self.lineage, codes, located, block.origins, self.sources, memory)
        log_jacobian = self.standardiser.log_jacobian(block)
        return Chunk(codes, block.origins, strata, settled, planned, log_jacobian, interface_first)

    def observed(self, codes: Ints, weights: Floats) -> Floats:
        """The counts of the shared factors, from the cases that observe their whole scope."""
        offsets, hidden = locate(self.graph, codes)
        shared = len(self.structure.scopes)
        return count_observed(Located(offsets[:shared], hidden[:shared]), weights, self.structure.cells)

    @np.errstate(all="ignore")  # what overflows gives a case the probability 0
    def evaluate(self, chunk: Chunk, factors: Floats, rough: bool = False) -> Evaluated:
        """The chunk's factors, given the cells of the shared ones and then the parameters of the other variables.

        With `rough`, integrals have only about three digits.
        """
        shared, parameters = factors[: self.structure.cells], factors[self.structure.cells :]
        log_parameters = np.log(np.abs(parameters))  # only the variances' are used
        integrals = [Integral(self.groups[own.group], own, parameters, log_parameters, rough) for own in chunk.strata]
        shared_values, shared_logs = with_masks(shared, self.graph, self.subsets)
        bounds = len(shared_values) + starts_of([len(integral.logs) for integral in integrals])
        spans = [slice(low, high) for low, high in pairwise(bounds)]
        interface = slice(bounds[-1], bounds[-1] + chunk.interface_first[-1])
        values, logs = np.empty((2, interface.stop))
        values[interface], logs[interface] = 1, 0
        values[: bounds[0]], logs[: bounds[0]] = shared_values, shared_logs
        log_scale = chunk.log_jacobian.copy()
        for integral, span in zip(integrals, spans):
            logs[span] = integral.logs
        settled = [SettledResponse(own, parameters) for own in chunk.settled]
        for response in settled:
            response.add_logs(logs[bounds[0] :])
        for stratum, span in zip(chunk.strata, spans):
            log_scale[stratum.cases] += scale_to_peaks(logs[span], stratum.completions.first, logs[span])
            np.exp(logs[span], out=values[span])
        return Evaluated(integrals, settled, spans, values, logs, log_scale, interface)

    def require_resolved(self, chunk: Chunk, evaluated: Evaluated) -> None:
        """Refuse the first case whose density overflows, or else the first whose answer rounding would decide."""
        overflowed = ~np.isfinite(evaluated.log_scale)
        if overflowed.any():
            raise BnemError(TOO_FAR, place_of(chunk.origins[overflowed.argmax()], self.sources))
        culprits = np.full(len(chunk.origins), -1)  # [case]: a continuous variable of the model
        for integral in evaluated.integrals:
            unresolved = integral.normal.unresolved()
            culprits[integral.stratum.cases[unresolved >= 0]] = integral.group.rows[unresolved[unresolved >= 0]]
        if (culprits >= 0).any():
            case = int(np.argmax(culprits >= 0))
            name = self.network.continuous[culprits[case]]
            raise BnemError(too_narrow(name), place_of(chunk.origins[case], self.sources))

    def sweep(self, chunk: Chunk, evaluated: Evaluated, weights: Floats) -> tuple[float, Floats]:
        """The weighted log-probability of the chunk's pieces, and the posterior weight of each cell of its factors."""
        batch, which, cases = chunk.planned
        workspace = batch.workspace(self.graph, evaluated.values, evaluated.logs)
        piece_weights = np.bincount(which, weights[cases], len(batch.pieces)).astype(float, copy=False)
        log_probability = expect_pieces(workspace, batch.programs, batch.pieces, piece_weights)
        for stratum, span in zip(chunk.strata, evaluated.spans):
            _set_certain(workspace.counts[span], stratum.completions.first, weights[stratum.cases])
        if self.has_interface:
            _set_certain(workspace.counts[evaluated.interface], chunk.interface_first, weights)
        return log_probability, workspace.counts

    def counts(self, evaluated: Evaluated, posterior: Floats) -> Floats:
        """The counts of the shared factors, less the `observed` ones, and then the others' sufficient statistics."""
        cells = self.structure.cells
        weights = (posterior[span] for span in evaluated.spans)
        statistics = sufficient_statistics(evaluated.integrals, weights, self.counts_size - cells)
        for response in evaluated.settled:
            response.add_statistics(posterior[evaluated.spans[0].start :], statistics)
        return np.concatenate([posterior[:cells], statistics])

    def moments(self, chunk: Chunk, evaluated: Evaluated, posterior: Floats) -> tuple[Floats, Floats]:
        """The posterior means and variances, as [continuous variable, case]. `posterior` is a sweep's, with weights 1.

        They are NaN but for the blanks that are integrated out, so a barren one that is wanted must be ASKED.
        """
        means, variances = np.full((2, len(self._continuous), len(chunk.origins)), np.nan)
        for integral, span, rows in _with_blanks(evaluated):
            cells = (rows, integral.stratum.cases[:, None])
            own = integral.moments(posterior[span], self.standardiser.logged[rows])
            means[cells], variances[cells] = map(require_finite, own)
        return means, variances

    def covariance(self, chunk: Chunk, evaluated: Evaluated, posterior: Floats, names: Sequence[str]) -> Floats:
        """The posterior covariance of some continuous variables, in a chunk of one case.

        Each is observed, or else ASKED and among those that are kept `together`.
        """
        index_of = {name: index for index, name in enumerate(names)}
        indices = np.array([index_of.get(name, -1) for name in self.network.continuous])
        covariance = np.zeros((len(names), len(names)))
        for integral, span, (rows,) in _with_blanks(evaluated):
            slots = np.flatnonzero(indices[rows] >= 0)
            own = indices[rows[slots]]
            covariance[np.ix_(own, own)] = integral.covariance(
                posterior[span], slots, self.standardiser.logged[rows[slots]]
            )
        return require_finite(covariance)

    def draw(self, chunk: Chunk, evaluated: Evaluated, random: Random) -> Floats:
        """[continuous variable, case]: a draw of the blanks that are integrated out, on the model's scale, else NaN.

        The cases must hide no state that bears on those.
        """
        values = np.full((len(self._continuous), len(chunk.origins)), np.nan)
        for integral, _, rows in _with_blanks(evaluated):
            values[rows, integral.stratum.cases[:, None]] = integral.draw(random)
        return values


def _past_limits(unknowns: Unknowns) -> tuple[Bools, Bools]:
    """[case]: whether it hides too many states around a group, and whether it is past that limit or any other."""
    too_many_states = (unknowns.completions > MAX_COMPLETIONS) | (unknowns.hidden.sum(axis=0) > MAX_TABLE_VARIABLES)
    return too_many_states, too_many_states | (unknowns.dimensions > MAX_DIMENSIONS)


def _with_blanks(evaluated: Evaluated) -> Iterator[tuple[Integral, slice, Ints]]:
    """Each integral that has blanks, its span, and as [case, slot] which continuous variables of the model they are."""
    for integral, span in zip(evaluated.integrals, evaluated.spans):
        if integral.cases.blanks:
            yield integral, span, integral.group.rows[integral.cases.plan.blanks]


def _set_certain(posterior: Floats, first: Ints, weights: Floats) -> None:
    """A case's factor of one cell has all its weight, though it may be in no piece."""
    certain = np.flatnonzero(np.diff(first) == 1)
    posterior[first[certain]] = weights[certain]


def scale_to_peaks(logs: Floats, first: Ints, scaled: Floats) -> Floats:
    """Set `scaled` to the logs less the largest of their case's, and return those. `first` has the cases' ranges."""
    peaks = np.empty(len(first) - 1)
    kernels.scale_to_peaks(logs, first, scaled, peaks)
    return peaks

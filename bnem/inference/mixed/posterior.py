"""The posterior of a network with any families."""

import contextlib
import copy
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, Random
from bnem.data.cases import BLANK, Block
from bnem.errors import BnemError
from bnem.inference.compiled.cutting import locate, log_observed
from bnem.inference.compiled.per_case import Explained, explain_planned, with_subsets
from bnem.inference.compiled.programs import TooWide
from bnem.inference.compiled.whole_plan import WholePlan
from bnem.inference.mixed.chunks import Chunk, Evaluated, Lowering
from bnem.inference.mixed.gaussian import Standardiser, require_finite
from bnem.inference.posterior import Evidence, Moments, Posterior, require_possible
from bnem.inference.row_posteriors import DiscretePosterior, Layout, repeated
from bnem.inference.structure import NO_FACTOR
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork

_HELPERS_FIRST = 10_000  # see `Structure`; enough for a positive finding of 18 hidden causes


class IncomingMessage(NamedTuple):
    """What the other steps of a sequence say about each row: one more factor, over those of its variables it hides."""

    variables: Sequence[str]
    logs: Floats  # the rows' cells, end to end


class _Part(NamedTuple):
    """Consecutive rows of some evidence, planned."""

    rows: slice
    lowering: Lowering
    chunk: Chunk


class MixedPosterior(DiscretePosterior):
    """The posterior of a network with any families. To elimination, a continuous variable has a single state.

    Its blanks are always integrated out, so the likeliest states are those of the discrete variables alone.
    """

    def __init__(
        self, model: Model, memory: int, few_cases: bool = False, message: IncomingMessage | None = None
    ) -> None:
        assert isinstance(model, BayesianNetwork)
        super().__init__(model, memory, few_cases)
        self.message = message
        if model.by_case:
            self._largest_group = 1  # an integral in fewer dimensions is more exact
        self.random_numbers_per_draw = Posterior.random_numbers_per_draw
        self._continuous = np.array([model.position[name] for name in model.continuous], int)
        self._covariates = [model.position[name] for name in model.covariates]
        self._logged = np.array([model.variables[name].log for name in model.continuous], bool)

    @property
    def network(self) -> BayesianNetwork:
        """The model."""
        assert isinstance(self.model, BayesianNetwork)
        return self.model

    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        if not names:
            return {}
        with contextlib.suppress(BnemError):
            return self._within(self._at_once_bytes)._moments(evidence, names)
        return self._in_groups(names, lambda own, some: own._moments(evidence, some))

    def _moments(self, evidence: Evidence, names: Collection[str]) -> dict[str, Moments]:
        asked = self._asking(evidence, names)
        means = asked.block.continuous.copy()
        variances = np.zeros(means.shape)
        for (rows, lowering, chunk), evaluated in self._evaluated(asked, self._layout, self.factors):
            _, posterior = lowering.sweep(chunk, evaluated, np.ones(rows.stop - rows.start))
            blank = np.isnan(means[:, rows])
            for whole, own in zip((means, variances), lowering.moments(chunk, evaluated, posterior)):
                np.copyto(whole[:, rows], own, where=blank)
        found = dict(zip(self.network.continuous, map(Moments, means, variances)))
        return {name: found[name] for name in names}

    def covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        """All at once or, if that is too wide, pair by pair."""
        try:
            return self._covariance(evidence, names)
        except BnemError:
            if len(names) <= 2:
                raise
        covariance = np.empty((len(names), len(names)))
        for pair in itertools.combinations(range(len(names)), 2):
            covariance[np.ix_(pair, pair)] = self._covariance(evidence, [names[at] for at in pair])
        return covariance

    def _covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        modelled = [name for name in names if not self.network.variables[name].covariate]
        asked = self._asking(evidence, names)
        (((_, lowering, chunk), evaluated),) = self._evaluated(asked, self._layout, self.factors, modelled)
        _, posterior = lowering.sweep(chunk, evaluated, np.ones(1))
        return lowering.covariance(chunk, evaluated, posterior, names)

    def _expected_counts(self, evidence: Evidence, layout: Layout, factors: Floats) -> Floats:
        (((_, lowering, chunk), evaluated),) = self._evaluated(evidence, layout, factors)
        _, counts = lowering.sweep(chunk, evaluated, np.ones(1))
        return counts[: layout.structure.cells] + lowering.observed(chunk.codes, np.ones(1))

    def most_probable(self, evidence: Evidence, alone: Collection[str] = (), exact: bool = False) -> Block:
        if len(self._continuous) == len(self.network.variables):
            return evidence.block  # there is no state to choose
        return super().most_probable(evidence, alone, exact)

    def _maximise(self, evidence: Evidence, exact: bool) -> Explained:
        """A noisy variable's helpers are summed over. If that is far dearer, and unless `exact`, they are maximised."""
        if not self.structure.chains:
            return super()._maximise(evidence, exact)
        layout = self._layout.with_helpers_first(np.inf if exact else _HELPERS_FIRST)
        try:
            return self._eliminate("most probable", self._asking(evidence, self._discrete), layout)
        except TooWide:
            if exact:
                raise
        return self._maximise_findings_last(evidence, layout)

    def _maximise_findings_last(self, evidence: Evidence, layout: Layout) -> Explained:
        """Blank noisy leaves link all their causes. So they stay barren, and then take their likeliest states."""
        network = self.network
        noisy = (name for name in self._discrete if network.family(name).lowest_state is not None)
        leaves = {name for name in noisy if not network.children[name]}
        others = [name for name in self._discrete if name not in leaves]
        found = self._eliminate("most probable", self._asking(evidence, others), layout)
        states = dict(zip(network.variables, found.states))
        for name in leaves:
            likeliest = network.family(name).distribution(states, evidence.block.size).argmax(axis=0)
            np.copyto(states[name], likeliest, where=states[name] == BLANK)
        return found

    def sample(self, evidence: Evidence, draws: int, random: Random, stratified: bool = False) -> Block:
        """First the states that the evidence bears on, then such continuous values, then the barren variables."""
        block = repeated(evidence.block, draws)
        uniforms = random.random((len(self.structure.sizes), block.size))
        log_evidence, _, states = self._eliminate("draws", evidence, self._layout, uniforms)
        require_possible(evidence, log_evidence)
        states[self._continuous] = block.values[self._continuous]
        block = block._replace(values=states)
        values = self._draw_continuous(evidence.with_block(block), random)
        states = self.structure.with_helpers(block.values)
        with np.errstate(all="ignore"):  # what overflows is refused below
            self._draw_from_parents(states, values, uniforms, random)
            values[self._logged] = np.exp(values[self._logged])
        values = require_finite(np.where(np.isnan(block.continuous), values, block.continuous))
        return block._replace(values=states[: len(self.model.position)], continuous=values)

    def _draw_continuous(self, evidence: Evidence, random: Random) -> Floats:
        """[continuous variable, row] on the model's scale, for rows that hide no state that matters. NaN is barren."""
        values = Standardiser.of(self.network).standardised(evidence.block)
        for (rows, lowering, chunk), evaluated in self._evaluated(evidence, self._layout, self.factors):
            np.copyto(values[:, rows], lowering.draw(chunk, evaluated, random), where=np.isnan(values[:, rows]))
        return values

    def _draw_from_parents(self, states: Ints, values: Floats, uniforms: Floats, random: Random) -> None:
        """Fill in the barren variables, parents first."""
        network = self.network
        names = list(network.variables)
        tables = self.structure.split(self.factors)
        cells = dict(zip(names, states)) | dict(zip(network.continuous, values))
        for at in self.structure.parents_first:
            if self.structure.own_factor[at] != NO_FACTOR:
                self._draw_barren(at, tables, states, uniforms)
                continue
            name = names[at]
            variable = network.variables[name]
            barren = np.flatnonzero(np.isnan(cells[name]) if variable.continuous else states[at] == BLANK)
            if variable.continuous:
                states[at] = 0
            if not len(barren):
                continue
            parents = {parent: cells[parent][barren] for parent in variable.parents}
            distribution = network.family(name).distribution(parents, len(barren))
            if variable.continuous:
                means, variances = distribution
                cells[name][barren] = means + np.sqrt(variances) * random.standard_normal(len(barren))
            else:
                bounds = np.cumsum(distribution[:-1], axis=0)
                states[at, barren] = (bounds <= uniforms[at, barren]).sum(axis=0)

    def _needs_lowering(self, evidence: Evidence) -> bool:
        """Whether a factor differs from case to case, or a covariate is not known and may have to be refused."""
        if self.network.by_case or self.message:
            return True
        return bool(self._covariates) and evidence.block.values[self._covariates].min() < 0

    def _whole_plan(self, evidence: Evidence, layout: Layout) -> WholePlan | None:
        return None if self._needs_lowering(evidence) else super()._whole_plan(evidence, layout)

    def _eliminate(self, task: str, evidence: Evidence, layout: Layout, uniforms: Floats | None = None) -> Explained:
        if not self._needs_lowering(evidence):
            return super()._eliminate(task, evidence, layout, uniforms)
        draws = 0 if uniforms is None else uniforms.shape[1] // evidence.block.size
        parts = []
        for (rows, lowering, chunk), evaluated in self._evaluated(evidence, layout, self.factors):
            own = None if uniforms is None else uniforms[:, rows.start * draws : rows.stop * draws].copy()
            part = explain_planned(
                task, lowering.graph, chunk.planned, chunk.codes, evaluated.values, evaluated.logs, own
            )
            observed = log_observed(locate(self._layout.graph, chunk.codes), self._log_tables)
            part.log_evidence[:] += evaluated.log_scale + observed
            parts.append(part)
        log_evidence, marginals, states = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts))
        return Explained(log_evidence, marginals, states[: len(self.model.position)])

    def _evaluated(
        self, evidence: Evidence, layout: Layout, factors: Floats, together: Sequence[str] = ()
    ) -> Iterator[tuple[_Part, Evaluated]]:
        """The rows in parts, each with the factors that its own values give."""
        first_cell = 0
        for part in self._planned(evidence, layout, together):
            evaluated = part.lowering.evaluate(part.chunk, factors)
            part.lowering.require_resolved(part.chunk, evaluated)
            if self.message is not None:
                cells = int(part.chunk.interface_first[-1])
                evaluated.set_message(part.chunk, self.message.logs[first_cell : first_cell + cells])
                first_cell += cells
            yield part, evaluated

    def _planned(self, evidence: Evidence, layout: Layout, together: Sequence[str]) -> Iterable[_Part]:
        """The continuous variables in `together` are integrated jointly, so that their covariances can be had."""

        def plan() -> Iterable[_Part]:
            lowering, block = self._lowering(evidence, layout, tuple(together)), evidence.block
            parts = (_Part(at, lowering, lowering.chunk(block.select(at), self.memory)) for at in lowering.split(block))
            return parts if evidence.plans is None else list(parts)

        return evidence.planned((layout, self.memory, tuple(together)), plan)

    def _lowering(self, evidence: Evidence, layout: Layout, together: tuple[str, ...]) -> Lowering:
        """Making one takes long in a wide network, so it is kept, and copied for each evidence."""
        interface = None if self.message is None else self.message.variables
        kept = layout.kept(
            ("lowering", together), lambda: Lowering(self.network, layout.structure, {}, (), (), together, interface)
        )
        lowering = copy.copy(kept)
        lowering.subsets, lowering.sources = list(evidence.subsets), list(evidence.sources)
        lowering.graph = with_subsets(kept.graph, lowering.subsets)
        return lowering

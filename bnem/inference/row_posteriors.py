"""The posteriors of models whose cases are single rows, by variable elimination on each row's evidence."""

import copy
import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import ASKED, BLANK, Block, Cases
from bnem.errors import BnemError
from bnem.inference.compiled.cutting import locate, log_observed
from bnem.inference.compiled.engine import CompiledEngine
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.per_case import Explained, explain, explain_planned
from bnem.inference.mixed.chunks import Chunk, Evaluated, Lowering
from bnem.inference.mixed.gaussian import Standardiser, require_finite
from bnem.inference.posterior import Evidence, Moments, Posterior, require_possible
from bnem.inference.structure import NO_FACTOR, Structure, field_tables
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.threads import Resources

Answer = TypeVar("Answer")

_HELPERS_FIRST = 10_000  # see `Structure`; enough for a positive finding of 18 hidden causes
ALL_AT_ONCE_BYTES = 50_000_000
_TARGETS_AT_ONCE = 64


class DiscretePosterior(Posterior):
    """The posterior of a product of tables: a Markov field, or a network that has no other family."""

    def __init__(self, model: Model, memory: int) -> None:
        self.model = model
        self.memory = memory
        if isinstance(model, MarkovField):
            self.structure = Structure.of_field(model)
            self.factors = field_tables(model, self.structure)
        else:
            assert isinstance(model, BayesianNetwork)
            self.structure = Structure.of_network(model)
            self.factors = model.factors()
        self.random_numbers_per_draw = len(self.structure.sizes)
        self._graph = Graph.of(self.structure, ())
        self._state_at = starts_of(self.structure.sizes)  # [variable]: where its states start among the marginals
        self._log_z = 0.0 if self.structure.directed else self._log_partition()

    def _log_partition(self) -> float:
        nothing = Block.unweighted(np.full((len(self.structure.sizes), 1), BLANK, np.int16))
        log_z = float(self._eliminate("likelihood", Evidence(nothing)).log_evidence[0])
        if log_z == -np.inf:
            raise BnemError("The field's zero potentials rule out every joint state. Correct them, or fit it again.")
        return log_z

    def with_parameters(self, parameters: Floats) -> Self:
        return type(self)(self.model.with_parameters(parameters), self.memory)

    def log_evidence(self, evidence: Evidence) -> Floats:
        logs = self._eliminate("likelihood", evidence).log_evidence - self._log_z
        return np.where(evidence.block.blank.all(axis=0), 0.0, logs)

    def marginals(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Floats]:
        return self._marginals_of(self._asking(evidence, names), names) if names else {}

    def _marginals_of(self, asked: Evidence, names: Sequence[str]) -> dict[str, Floats]:
        log_evidence, marginals, _ = self._eliminate("marginals", asked)
        positions = [self.model.position[name] for name in names]
        states = asked.block.values[positions]
        which, rows = np.nonzero(states >= 0)  # the observed cells, which elimination leaves out
        marginals[self._state_at[positions][which] + states[which, rows], rows] = 1
        np.minimum(marginals, 1, out=marginals)
        marginals[:, log_evidence == -np.inf] = np.nan
        return {name: marginals[self._state_at[at] : self._state_at[at + 1]] for name, at in zip(names, positions)}

    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        return {}  # it has no continuous variables

    def covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        return np.zeros((0, 0))

    def joint(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        """The expected counts of one more factor, which is all ones, over those variables."""
        cells = self.structure.cells
        scope = tuple(self.model.position[name] for name in names)
        structure = replace(self.structure, scopes=(*self.structure.scopes, scope))
        factors = np.insert(self.factors, cells, np.ones(structure.cells - cells))
        counts = self._expected_counts(self._asking(evidence, names), structure, factors)
        return np.minimum(counts[cells : structure.cells], 1)

    def _expected_counts(self, evidence: Evidence, structure: Structure, factors: Floats) -> Floats:
        cases = Cases.of(evidence.block, evidence.subsets, evidence.sources)
        return CompiledEngine(structure, cases, Resources(1, self.memory)).expect(factors).counts

    def most_probable(self, evidence: Evidence, alone: Collection[str] = (), exact: bool = False) -> Block:
        """Where the states of those in `alone` cannot occur together, each is chosen given the ones before it."""
        log_joint, _, states = self._maximise(self._with_modes(evidence, list(alone)), exact)
        clash = log_joint == -np.inf
        if clash.any() and len(alone) > 1:
            in_turn = evidence.select(clash)
            for name in alone:
                in_turn = self._with_modes(in_turn, [name])
            log_joint[clash], _, states[:, clash] = self._maximise(in_turn, exact)
        require_possible(evidence, log_joint)
        return evidence.block._replace(values=states)

    def _maximise(self, evidence: Evidence, exact: bool) -> Explained:
        """A barren variable sums to 1 but does not peak at 1, so none is pruned."""
        return self._eliminate("most probable", evidence, structure=replace(self.structure, parents_first=()))

    def _with_modes(self, evidence: Evidence, names: Sequence[str]) -> Evidence:
        """The evidence, with each of the variables at the state that is likeliest given that evidence."""
        if not names:
            return evidence
        values = evidence.block.values.copy()
        for name, probabilities in self.marginals(evidence, names).items():
            require_possible(evidence, np.where(np.isnan(probabilities[0]), -np.inf, 0))
            values[self.model.position[name]] = probabilities.argmax(axis=0)
        return evidence.with_values(values)

    def sample(self, evidence: Evidence, draws: int, random: np.random.Generator, stratified: bool = False) -> Block:
        block = evidence.block
        uniforms = _uniforms(random, len(self.structure.sizes), block.size, draws, stratified)
        if self.structure.directed and (block.values == BLANK).all():
            states = np.full(uniforms.shape, BLANK, np.int16)
        else:
            log_evidence, _, states = self._eliminate("draws", evidence, np.ascontiguousarray(uniforms))
            require_possible(evidence, log_evidence)
        tables = self.structure.split(self.factors)
        for variable in self.structure.parents_first:
            self._draw_barren(variable, tables, states, uniforms)
        return _repeated(block._replace(values=block.values[:0]), draws)._replace(values=states)

    def _draw_barren(self, variable: int, tables: list[Floats], states: Ints, uniforms: Floats) -> None:
        """Where a variable is barren, and so still blank, draw it from its table."""
        barren = np.flatnonzero(states[variable] == BLANK)
        table = tables[self.structure.own_factor[variable]]
        rows = np.zeros(len(barren), np.intp)
        for parent, size in zip(self.structure.parents(variable), table.shape):
            rows = rows * size + states[parent].take(barren)
        bounds = np.cumsum(table.reshape(-1, table.shape[-1]).T, axis=0).take(rows, axis=1)  # [state, barren row]
        states[variable, barren] = (bounds[:-1] <= uniforms[variable][barren] * bounds[-1]).sum(axis=0)

    def _asking(self, evidence: Evidence, names: Collection[str]) -> Evidence:
        """The evidence with some variables' blanks marked as asked for, so that they are not pruned as barren."""
        values = evidence.block.values.copy()
        for name in names:
            own = values[self.model.position[name]]
            own[own == BLANK] = ASKED
        return evidence.with_values(values)

    def _eliminate(
        self, task: str, evidence: Evidence, uniforms: Floats | None = None, structure: Structure | None = None
    ) -> Explained:
        """Do one of the compiled engine's tasks for each row. Its log-evidence is not divided by a field's Z."""
        block, subsets, sources = evidence.block, evidence.subsets, evidence.sources
        found = explain(task, structure or self.structure, self.factors, block, subsets, sources, self.memory, uniforms)
        found.log_evidence[:] += self._log_observed(block.values)
        return found

    def _log_observed(self, states: Ints) -> Floats:
        """[row]: the log of the product of the factors whose whole scope it observes, which elimination leaves out."""
        return log_observed(locate(self._graph, states), self._log_tables)

    @cached_property
    def _log_tables(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.factors[: self.structure.cells])


def _uniforms(random: np.random.Generator, variables: int, rows: int, draws: int, stratified: bool) -> Floats:
    """[variable, row * draws + draw]. Stratified, a row's draws take one number from each of `draws` equal parts."""
    if not stratified:
        return random.random((rows * draws, variables)).T
    strata = random.permuted(np.broadcast_to(np.arange(draws), (variables, rows, draws)), axis=2)
    return ((strata + random.random(strata.shape)) / draws).reshape(variables, -1)


def _repeated(block: Block, times: int) -> Block:
    return block.select(np.repeat(np.arange(block.size), times))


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

    def __init__(self, model: Model, memory: int, message: IncomingMessage | None = None) -> None:
        assert isinstance(model, BayesianNetwork)
        super().__init__(model, memory)
        self.network = model
        self.message = message
        self._lowerings: dict[Hashable, Lowering] = {}
        self.random_numbers_per_draw = Posterior.random_numbers_per_draw
        self._continuous = np.array([model.position[name] for name in model.continuous], int)
        self._logged = np.array([model.variables[name].log for name in model.continuous], bool)

    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        return self._moments_of(self._asking(evidence, names), names) if names else {}

    def _moments_of(self, asked: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        means = asked.block.continuous.copy()
        variances = np.zeros(means.shape)
        for (rows, lowering, chunk), evaluated in self._evaluated(asked, self.structure, self.factors):
            _, posterior = lowering.sweep(chunk, evaluated, np.ones(rows.stop - rows.start))
            blank = np.isnan(means[:, rows])
            for whole, own in zip((means, variances), lowering.moments(chunk, evaluated, posterior)):
                np.copyto(whole[:, rows], own, where=blank)
        found = dict(zip(self.network.continuous, map(Moments, means, variances)))
        return {name: found[name] for name in names}

    def covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        modelled = [name for name in names if not self.network.variables[name].covariate]
        asked = self._asking(evidence, names)
        (((_, lowering, chunk), evaluated),) = self._evaluated(asked, self.structure, self.factors, modelled)
        _, posterior = lowering.sweep(chunk, evaluated, np.ones(1))
        return lowering.covariance(chunk, evaluated, posterior, names)

    def _expected_counts(self, evidence: Evidence, structure: Structure, factors: Floats) -> Floats:
        (((_, lowering, chunk), evaluated),) = self._evaluated(evidence, structure, factors)
        _, counts = lowering.sweep(chunk, evaluated, np.ones(1))
        return counts[: structure.cells] + lowering.observed(chunk.codes, np.ones(1))

    def most_probable(self, evidence: Evidence, alone: Collection[str] = (), exact: bool = False) -> Block:
        if len(self._continuous) == len(self.network.variables):
            return evidence.block  # there is no state to choose
        return super().most_probable(evidence, alone, exact)

    def _maximise(self, evidence: Evidence, exact: bool) -> Explained:
        """A noisy variable's helpers are summed over. If that is far dearer, and unless `exact`, they are maximised."""
        discrete = [name for name, variable in self.network.variables.items() if not variable.continuous]
        structure = replace(self.structure, parents_first=(), helpers_first=np.inf if exact else _HELPERS_FIRST)
        return self._eliminate("most probable", self._asking(evidence, discrete), structure=structure)

    def sample(self, evidence: Evidence, draws: int, random: np.random.Generator, stratified: bool = False) -> Block:
        """First the states that the evidence bears on, then such continuous values, then the barren variables."""
        block = _repeated(evidence.block, draws)
        uniforms = random.random((len(self.structure.sizes), block.size))
        log_evidence, _, states = self._eliminate("draws", evidence, uniforms)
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

    def _draw_continuous(self, evidence: Evidence, random: np.random.Generator) -> Floats:
        """[continuous variable, row] on the model's scale, for rows that hide no state that matters. NaN is barren."""
        values = Standardiser.of(self.network).standardised(evidence.block)
        for (rows, lowering, chunk), evaluated in self._evaluated(evidence, self.structure, self.factors):
            np.copyto(values[:, rows], lowering.draw(chunk, evaluated, random), where=np.isnan(values[:, rows]))
        return values

    def _draw_from_parents(self, states: Ints, values: Floats, uniforms: Floats, random: np.random.Generator) -> None:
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

    def _eliminate(
        self, task: str, evidence: Evidence, uniforms: Floats | None = None, structure: Structure | None = None
    ) -> Explained:
        draws = 0 if uniforms is None else uniforms.shape[1] // evidence.block.size
        parts = []
        for (rows, lowering, chunk), evaluated in self._evaluated(evidence, structure or self.structure, self.factors):
            own = None if uniforms is None else uniforms[:, rows.start * draws : rows.stop * draws].copy()
            part = explain_planned(
                task, lowering.graph, chunk.planned, chunk.codes, evaluated.values, evaluated.logs, own
            )
            part.log_evidence[:] += evaluated.log_scale + self._log_observed(chunk.codes)
            parts.append(part)
        log_evidence, marginals, states = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts))
        return Explained(log_evidence, marginals, states[: len(self.model.position)])

    def _evaluated(
        self, evidence: Evidence, structure: Structure, factors: Floats, together: Sequence[str] = ()
    ) -> Iterator[tuple[_Part, Evaluated]]:
        """The rows in parts, each with the factors that its own values give."""
        first_cell = 0
        for part in self._planned(evidence, structure, together):
            evaluated = part.lowering.evaluate(part.chunk, factors)
            part.lowering.require_resolved(part.chunk, evaluated)
            if self.message is not None:
                cells = int(part.chunk.interface_first[-1])
                evaluated.set_message(part.chunk, self.message.logs[first_cell : first_cell + cells])
                first_cell += cells
            yield part, evaluated

    def _planned(self, evidence: Evidence, structure: Structure, together: Sequence[str]) -> Iterator[_Part]:
        """The continuous variables in `together` are integrated jointly, so that their covariances can be had."""
        lowering = self._lowering(evidence, structure, together)
        for rows in lowering.split(evidence.block):
            yield _Part(rows, lowering, lowering.chunk(evidence.block.select(rows), self.memory))

    def _lowering(self, evidence: Evidence, structure: Structure, together: Sequence[str]) -> Lowering:
        """Making one takes long in a wide network, so the last of each kind is kept while it suits the evidence."""
        key = (None if structure is self.structure else structure, tuple(together))
        subsets, sources = list(evidence.subsets), list(evidence.sources)
        lowering = self._lowerings.get(key)
        if lowering is None or lowering.subsets != subsets or lowering.sources != sources:
            interface = None if self.message is None else self.message.variables
            lowering = Lowering(self.network, structure, {}, subsets, sources, together, interface)
            self._lowerings[key] = lowering
        return lowering


class QueryPosterior(MixedPosterior):
    """A network's posterior for a few cases that are asked about again and again, under many parameters.

    It keeps every plan that it makes. What is too wide to answer at once, it answers a variable at a time, since far
    more of a network is barren for one variable than for all together.
    """

    def __init__(self, model: Model, memory: int) -> None:
        super().__init__(model, memory)
        self._plans: dict[Hashable, list[_Part] | BnemError] = {}

    def with_parameters(self, parameters: Floats) -> Self:
        """The two share their plans."""
        other = copy.copy(self)
        other.model = other.network = self.network.with_parameters(parameters)
        other.factors = other.network.factors()
        vars(other).pop("_log_tables", None)
        return other

    def marginals(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Floats]:
        return self._for_each(evidence, names, MixedPosterior._marginals_of, lambda own, rows: own[:, rows])

    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        def select(own: Moments, rows: slice) -> Moments:
            return Moments(own.mean[rows], own.variance[rows])

        return self._for_each(evidence, names, MixedPosterior._moments_of, select)

    def _for_each(
        self,
        evidence: Evidence,
        names: Sequence[str],
        answer: Callable[[MixedPosterior, Evidence, Sequence[str]], dict[str, Answer]],
        select: Callable[[Answer, slice], Answer],
    ) -> dict[str, Answer]:
        """The variables' answers: all at once if that takes little memory, or else each from a copy of the cases."""
        if not names:
            return {}
        frugal = copy.copy(self)
        frugal.memory = min(self.memory, ALL_AT_ONCE_BYTES)
        try:
            return answer(frugal, self._asking(evidence, names), names)
        except BnemError:
            pass
        size = evidence.block.size
        at_once = max(1, _TARGETS_AT_ONCE // size)
        found = {}
        for start in range(0, len(names), at_once):
            some = names[start : start + at_once]
            copies = Block.joined([self._asking(evidence, [name]).block for name in some])
            for index, (name, own) in enumerate(answer(self, evidence.with_block(copies), some).items()):
                found[name] = select(own, slice(index * size, (index + 1) * size))
        return found

    def covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        """All at once or, if that is too wide, pair by pair."""
        try:
            return super().covariance(evidence, names)
        except BnemError:
            if len(names) <= 2:
                raise
        covariance = np.empty((len(names), len(names)))
        for pair in itertools.combinations(range(len(names)), 2):
            covariance[np.ix_(pair, pair)] = super().covariance(evidence, [names[at] for at in pair])
        return covariance

    def _planned(self, evidence: Evidence, structure: Structure, together: Sequence[str]) -> Iterator[_Part]:
        block = evidence.block
        key = (block.values.tobytes(), block.continuous.tobytes(), structure, tuple(together), self.memory)
        if key not in self._plans:
            try:
                self._plans[key] = list(super()._planned(evidence, structure, together))
            except BnemError as too_wide:
                self._plans[key] = too_wide
        plan = self._plans[key]
        if isinstance(plan, BnemError):
            raise plan.with_traceback(None)
        return iter(plan)

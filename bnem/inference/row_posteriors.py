"""The posteriors of models whose cases are single rows, by variable elimination on each row's evidence."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import ASKED, BLANK, Block, Cases
from bnem.errors import BnemError
from bnem.inference.compiled.cutting import Located, locate, log_observed
from bnem.inference.compiled.engine import CompiledEngine
from bnem.inference.compiled.graph import Graph, Lineage, with_masks
from bnem.inference.compiled.per_case import Explained, PlannedBlock, explain_planned, plan_block, with_subsets
from bnem.inference.compiled.whole_plan import WholePlan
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
_MOST_KEPT = 32  # variants of a layout, and lowerings of each


class _Layout:
    """A structure, and all that is worked out from it alone. Posteriors under other parameters share it."""

    def __init__(self, structure: Structure, variables: int, memory: int) -> None:
        self.structure = structure
        self.variables = variables  # how many the model has
        self.memory = memory
        self.lowerings: dict[tuple[str, ...], Lowering] = {}  # by the variables that are integrated together
        self._variants: dict[object, _Layout] = {}

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.structure, ())

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage.of(self.structure)

    @cached_property
    def whole_plan(self) -> WholePlan | None:
        return WholePlan.of(self.structure, self.variables, self.memory)

    def with_scope(self, scope: tuple[int, ...]) -> "_Layout":
        """With one more factor, over these variables."""
        return _kept(self._variants, scope, lambda: self._changed(scopes=(*self.structure.scopes, scope)))

    def for_maxima(self, helpers_first: float = 0) -> "_Layout":
        """A barren variable sums to 1 but does not peak at 1, so none is pruned."""
        return _kept(
            self._variants, helpers_first, lambda: self._changed(parents_first=(), helpers_first=helpers_first)
        )

    def _changed(self, **changes: Any) -> "_Layout":
        return _Layout(replace(self.structure, **changes), self.variables, self.memory)


def _kept(store: dict[Any, Answer], key: object, make: Callable[[], Answer]) -> Answer:
    """What a store has for a key, or else what `make` gives. A store that is full starts again."""
    found = store.get(key)
    if found is None:
        if len(store) >= _MOST_KEPT:
            store.clear()
        found = store[key] = make()
    return found


class DiscretePosterior(Posterior):
    """The posterior of a product of tables: a Markov field, or a network that has no other family."""

    def __init__(self, model: Model, memory: int) -> None:
        self.memory = memory
        if isinstance(model, MarkovField):
            self.structure = Structure.of_field(model)
        else:
            assert isinstance(model, BayesianNetwork)
            self.structure = Structure.of_network(model)
        self.random_numbers_per_draw = len(self.structure.sizes)
        self.cells_per_case = len(self.structure.sizes)
        self._layout = _Layout(self.structure, len(model.variables), memory)
        self._state_at = starts_of(self.structure.sizes)  # [variable]: where its states start among the marginals
        self._rows = dict(zip(model.variables, itertools.starmap(slice, itertools.pairwise(self._state_at.tolist()))))
        self._take_parameters(model)

    def _take_parameters(self, model: Model) -> None:
        self.model = model
        if isinstance(model, MarkovField):
            self.factors = field_tables(model, self.structure)
        else:
            assert isinstance(model, BayesianNetwork)
            self.factors = model.factors()
        with np.errstate(divide="ignore"):
            self._log_tables = np.log(self.factors[: self.structure.cells])
        self._log_z = 0.0 if self.structure.directed else self._log_partition()

    def _log_partition(self) -> float:
        nothing = Block.unweighted(np.full((len(self.structure.sizes), 1), BLANK, np.int16))
        log_z = float(self._eliminate("likelihood", Evidence(nothing), self._layout).log_evidence[0])
        if log_z == -np.inf:
            raise BnemError("The field's zero potentials rule out every joint state. Correct them, or fit it again.")
        return log_z

    def with_parameters(self, parameters: Floats) -> Self:
        """The two share their plans."""
        other = copy.copy(self)
        other._take_parameters(self.model.with_parameters(parameters))
        return other

    def log_evidence(self, evidence: Evidence) -> Floats:
        logs = self._explain("likelihood", evidence, self._layout).log_evidence - self._log_z
        return np.where(evidence.block.blank.all(axis=0), 0.0, logs)

    def marginals(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Floats]:
        return self.beliefs(evidence, names)[1] if names else {}

    def beliefs(self, evidence: Evidence, names: Sequence[str]) -> tuple[Floats, dict[str, Floats]]:
        if not names:
            return self.log_evidence(evidence), {}
        plan = self._whole_plan(evidence, self._layout)
        if plan is None:
            return self._beliefs_planned(evidence, names)
        (log_evidence, marginals, _), _ = plan.explain("marginals", self.factors, self._log_tables, evidence)
        if log_evidence[0] == -np.inf:
            marginals[:] = np.nan
        return log_evidence - self._log_z, self._by_name(marginals, names)

    def _beliefs_planned(self, evidence: Evidence, names: Sequence[str]) -> tuple[Floats, dict[str, Floats]]:
        return self._beliefs_of(self._asking(evidence, names), names)

    def _beliefs_of(self, asked: Evidence, names: Collection[str]) -> tuple[Floats, dict[str, Floats]]:
        log_evidence, marginals, _ = self._eliminate("marginals", asked, self._layout)
        positions = [self.model.position[name] for name in names]
        states = asked.block.values[positions]
        which, rows = np.nonzero(states >= 0)  # the observed cells, which elimination leaves out
        marginals[self._state_at[positions][which] + states[which, rows], rows] = 1
        marginals[:, log_evidence == -np.inf] = np.nan
        return log_evidence - self._log_z, self._by_name(marginals, names)

    def _by_name(self, marginals: Floats, names: Collection[str]) -> dict[str, Floats]:
        return {name: marginals[self._rows[name]] for name in names}

    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        return {}  # it has no continuous variables

    def covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        return np.zeros((0, 0))

    def joint(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        """The expected counts of one more factor, which is all ones, over those variables."""
        layout = self._layout.with_scope(tuple(self.model.position[name] for name in names))
        cells = slice(self.structure.cells, layout.structure.cells)
        ones = np.ones(cells.stop - cells.start)
        factors = np.concatenate([self.factors[: cells.start], ones, self.factors[cells.start :]])
        if plan := self._whole_plan(evidence, layout):
            _, counts = plan.explain("marginals", factors, np.concatenate([self._log_tables, ones - 1]), evidence)
        else:
            counts = self._expected_counts(self._asking(evidence, names), layout, factors)
        return np.minimum(counts[cells], 1)

    def _expected_counts(self, evidence: Evidence, layout: _Layout, factors: Floats) -> Floats:
        cases = Cases.of(evidence.block, evidence.subsets, evidence.sources)
        return CompiledEngine(layout.structure, cases, Resources(1, self.memory)).expect(factors).counts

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
        return self._explain("most probable", evidence, self._layout.for_maxima())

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
            log_evidence, _, states = self._eliminate("draws", evidence, self._layout, np.ascontiguousarray(uniforms))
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
        if not names:
            return evidence
        values = evidence.block.values.copy()
        positions = [self.model.position[name] for name in names]
        own = values[positions]
        values[positions] = np.where(own == BLANK, ASKED, own)
        return evidence.with_values(values)

    def _whole_plan(self, evidence: Evidence, layout: _Layout) -> WholePlan | None:
        """The plan of the whole model, if there is one and it suits the evidence."""
        return layout.whole_plan if evidence.block.size == 1 else None

    def _explain(self, task: str, evidence: Evidence, layout: _Layout) -> Explained:
        """Do one of the compiled engine's tasks for each row."""
        if plan := self._whole_plan(evidence, layout):
            return plan.explain(task, self.factors, self._log_tables, evidence)[0]
        return self._eliminate(task, evidence, layout)

    def _eliminate(self, task: str, evidence: Evidence, layout: _Layout, uniforms: Floats | None = None) -> Explained:
        """Plan the rows, and do a task for each. Its log-evidence is not divided by a field's Z."""
        graph = with_subsets(layout.graph, evidence.subsets)

        def plan() -> tuple[Ints, Located, PlannedBlock]:
            codes, origins = self.structure.with_helpers(evidence.block.values), evidence.block.origins
            located = locate(graph, codes)
            used_up = located._replace(hidden=located.hidden.copy())
            planned = plan_block(graph, layout.lineage, codes, used_up, origins, evidence.sources, self.memory)
            return codes, located, planned

        codes, located, planned = evidence.planned((layout, self.memory), plan)
        values, logs = with_masks(self.factors, graph, evidence.subsets)
        log_evidence, marginals, states = explain_planned(task, graph, planned, codes, values, logs, uniforms)
        log_evidence += log_observed(located, self._log_tables)
        return Explained(log_evidence, marginals, states[: len(self.model.variables)])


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
        self.message = message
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
        return self._moments_of(self._asking(evidence, names), names) if names else {}

    def _moments_of(self, asked: Evidence, names: Collection[str]) -> dict[str, Moments]:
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
        modelled = [name for name in names if not self.network.variables[name].covariate]
        asked = self._asking(evidence, names)
        (((_, lowering, chunk), evaluated),) = self._evaluated(asked, self._layout, self.factors, modelled)
        _, posterior = lowering.sweep(chunk, evaluated, np.ones(1))
        return lowering.covariance(chunk, evaluated, posterior, names)

    def _expected_counts(self, evidence: Evidence, layout: _Layout, factors: Floats) -> Floats:
        (((_, lowering, chunk), evaluated),) = self._evaluated(evidence, layout, factors)
        _, counts = lowering.sweep(chunk, evaluated, np.ones(1))
        return counts[: layout.structure.cells] + lowering.observed(chunk.codes, np.ones(1))

    def most_probable(self, evidence: Evidence, alone: Collection[str] = (), exact: bool = False) -> Block:
        if len(self._continuous) == len(self.network.variables):
            return evidence.block  # there is no state to choose
        return super().most_probable(evidence, alone, exact)

    def _maximise(self, evidence: Evidence, exact: bool) -> Explained:
        """A noisy variable's helpers are summed over. If that is far dearer, and unless `exact`, they are maximised."""
        discrete = [name for name, variable in self.network.variables.items() if not variable.continuous]
        layout = self._layout.for_maxima(np.inf if exact else _HELPERS_FIRST)
        explain = self._eliminate if self.structure.chains else self._explain  # a whole plan would link every cause
        return explain("most probable", self._asking(evidence, discrete), layout)

    def sample(self, evidence: Evidence, draws: int, random: np.random.Generator, stratified: bool = False) -> Block:
        """First the states that the evidence bears on, then such continuous values, then the barren variables."""
        block = _repeated(evidence.block, draws)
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

    def _draw_continuous(self, evidence: Evidence, random: np.random.Generator) -> Floats:
        """[continuous variable, row] on the model's scale, for rows that hide no state that matters. NaN is barren."""
        values = Standardiser.of(self.network).standardised(evidence.block)
        for (rows, lowering, chunk), evaluated in self._evaluated(evidence, self._layout, self.factors):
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

    def _needs_lowering(self, evidence: Evidence) -> bool:
        """Whether a factor differs from case to case, or a covariate is not known and may have to be refused."""
        if self.network.by_case or self.message:
            return True
        return bool(self._covariates) and evidence.block.values[self._covariates].min() < 0

    def _whole_plan(self, evidence: Evidence, layout: _Layout) -> WholePlan | None:
        return None if self._needs_lowering(evidence) else super()._whole_plan(evidence, layout)

    def _eliminate(self, task: str, evidence: Evidence, layout: _Layout, uniforms: Floats | None = None) -> Explained:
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
        self, evidence: Evidence, layout: _Layout, factors: Floats, together: Sequence[str] = ()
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

    def _planned(self, evidence: Evidence, layout: _Layout, together: Sequence[str]) -> Iterable[_Part]:
        """The continuous variables in `together` are integrated jointly, so that their covariances can be had."""

        def plan() -> Iterable[_Part]:
            lowering, block = self._lowering(evidence, layout, tuple(together)), evidence.block
            parts = (_Part(at, lowering, lowering.chunk(block.select(at), self.memory)) for at in lowering.split(block))
            return parts if evidence.plans is None else list(parts)

        return evidence.planned((layout, self.memory, tuple(together)), plan)

    def _lowering(self, evidence: Evidence, layout: _Layout, together: tuple[str, ...]) -> Lowering:
        """Making one takes long in a wide network, so it is kept, and copied for each evidence."""
        interface = None if self.message is None else self.message.variables
        kept = _kept(
            layout.lowerings,
            together,
            lambda: Lowering(self.network, layout.structure, {}, (), (), together, interface),
        )
        lowering = copy.copy(kept)
        lowering.subsets, lowering.sources = list(evidence.subsets), list(evidence.sources)
        lowering.graph = with_subsets(kept.graph, lowering.subsets)
        return lowering


class QueryPosterior(MixedPosterior):
    """A network's posterior for a few cases.

    What is too wide to answer at once, it answers a variable at a time, since far more of a network is barren for one
    variable than for all together.
    """

    def _beliefs_planned(self, evidence: Evidence, names: Sequence[str]) -> tuple[Floats, dict[str, Floats]]:
        if len(names) == 1:
            return super()._beliefs_planned(evidence, names)
        with contextlib.suppress(BnemError):
            return MixedPosterior._beliefs_planned(self._frugal(), evidence, names)
        each: dict[str, Floats] = {}
        for copies, some in self._copies(evidence, names):
            each |= {name: own[:, some[name]] for name, own in self._beliefs_of(copies, some)[1].items()}
        return self.log_evidence(evidence), each

    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        with contextlib.suppress(BnemError):
            return MixedPosterior.moments(self._frugal(), evidence, names)
        each = {}
        for copies, some in self._copies(evidence, names):
            for name, (mean, variance) in self._moments_of(copies, some).items():
                each[name] = Moments(mean[some[name]], variance[some[name]])
        return each

    def _frugal(self) -> Self:
        """The same posterior, which refuses all that does not take little memory."""
        frugal = copy.copy(self)
        frugal.memory = min(self.memory, ALL_AT_ONCE_BYTES)
        return frugal

    def _copies(self, evidence: Evidence, names: Sequence[str]) -> Iterator[tuple[Evidence, dict[str, slice]]]:
        """For a few variables at a time: a copy of the cases that asks for each, and the rows of each copy."""
        size = evidence.block.size
        at_once = max(1, _TARGETS_AT_ONCE // size)
        for start in range(0, len(names), at_once):
            some = names[start : start + at_once]
            copies = evidence.with_block(Block.joined([self._asking(evidence, [name]).block for name in some]))
            yield copies, {name: slice(at * size, (at + 1) * size) for at, name in enumerate(some)}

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

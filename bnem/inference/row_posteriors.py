"""The posterior of a product of tables, by variable elimination on each row's evidence."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from bnem.arrays import Floats, Ints, Random, starts_of
from bnem.data.cases import ASKED, BLANK, Block, Cases
from bnem.errors import BnemError
from bnem.inference.compiled.cutting import Located, locate, log_observed
from bnem.inference.compiled.engine import CompiledEngine
from bnem.inference.compiled.graph import Graph, Lineage, with_masks
from bnem.inference.compiled.per_case import Explained, PlannedBlock, explain_planned, plan_block, with_subsets
from bnem.inference.compiled.whole_plan import WholePlan
from bnem.inference.posterior import Evidence, Moments, Posterior, require_possible
from bnem.inference.structure import Structure, field_tables
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.threads import Resources

Result = TypeVar("Result")

ALL_AT_ONCE_BYTES = 50_000_000  # past this, a few cases are quicker to answer a group of variables at a time
_LARGEST_GROUP = 64
_MOST_KEPT = 32


class Layout:
    """A structure, and all that is worked out from it alone. Posteriors under other parameters share it."""

    def __init__(self, structure: Structure, variables: int, memory: int) -> None:
        self.structure = structure
        self.variables = variables  # how many the model has
        self.memory = memory
        self._kept: dict[Hashable, Any] = {}

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.structure, ())

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage.of(self.structure)

    @cached_property
    def whole_plan(self) -> WholePlan | None:
        return WholePlan.of(self.structure, self.variables, self.memory)

    def with_scope(self, scope: tuple[int, ...]) -> "Layout":
        """With one more factor, over these variables."""
        return self.kept(("scope", scope), lambda: self._changed(scopes=(*self.structure.scopes, scope)))

    def with_helpers_first(self, factor: float) -> "Layout":
        """For the most probable states. See `Structure.helpers_first`."""
        return self.kept(("helpers first", factor), lambda: self._changed(helpers_first=factor))

    def _changed(self, **changes: Any) -> "Layout":
        return Layout(replace(self.structure, **changes), self.variables, self.memory)

    def kept(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """What `make` gave for this key, if that is among the latest."""
        found = self._kept.get(key)
        if found is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            found = self._kept[key] = make()
        return found


class DiscretePosterior(Posterior):
    """The posterior of a product of tables: a Markov field, or a network that has no other family."""

    def __init__(self, model: Model, memory: int, few_cases: bool = False) -> None:
        self.memory = memory
        if isinstance(model, MarkovField):
            self.structure = Structure.of_field(model)
        else:
            assert isinstance(model, BayesianNetwork)
            self.structure = Structure.of_network(model)
        self.random_numbers_per_draw = len(self.structure.sizes)
        self.cells_per_case = len(self.structure.sizes)
        self._layout = Layout(self.structure, len(model.variables), memory)
        self._discrete = [name for name, variable in model.variables.items() if not variable.continuous]
        self._at_once_bytes = ALL_AT_ONCE_BYTES if few_cases or self.structure.chains else memory
        self._largest_group = _LARGEST_GROUP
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
        if plan := self._whole_plan(evidence, self._layout):
            (log_evidence, marginals, _), _ = plan.explain("marginals", self.factors, self._log_tables, evidence)
            if log_evidence[0] == -np.inf:
                marginals[:] = np.nan
            return log_evidence - self._log_z, {name: marginals[self._rows[name]] for name in names}
        with contextlib.suppress(BnemError):
            log_evidence, found = self._within(self._at_once_bytes)._beliefs(self._asking(evidence, names), names)
            return np.where(evidence.block.blank.all(axis=0), 0.0, log_evidence), found  # not a quadrature's error
        # Too wide. The evidence alone gives all but the barren variables, whose marginals it leaves at 0.
        log_evidence, found = self._beliefs(evidence, names)
        barren = [name for name in names if not found[name].any(axis=0).all()]
        found |= self._in_groups(barren, lambda own, some: own._beliefs(self._asking(evidence, some), some)[1])
        return log_evidence, found

    def _beliefs(self, asked: Evidence, names: Sequence[str]) -> tuple[Floats, dict[str, Floats]]:
        log_evidence, marginals, _ = self._eliminate("marginals", asked, self._layout)
        positions = [self.model.position[name] for name in names]
        states = asked.block.values[positions]
        which, rows = np.nonzero(states >= 0)  # the observed cells, which elimination leaves out
        marginals[self._state_at[positions][which] + states[which, rows], rows] = 1
        marginals[:, log_evidence == -np.inf] = np.nan
        return log_evidence - self._log_z, {name: marginals[self._rows[name]].copy() for name in names}

    def _in_groups(
        self, names: Sequence[str], answer: Callable[[Self, Sequence[str]], dict[str, Result]]
    ) -> dict[str, Result]:
        """Answer for as many variables at a time as take little memory. The fewer they are, the more are barren."""
        found: dict[str, Result] = {}
        size = self._largest_group
        while some := names[:size]:
            try:
                found |= answer(self._within(ALL_AT_ONCE_BYTES) if size > 1 else self, some)
                names, size = names[size:], min(size + 1, self._largest_group)
            except BnemError:
                if size == 1:
                    raise
                size //= 2
        return found

    def _within(self, memory: int) -> Self:
        """The same posterior, which refuses all that needs more than so many bytes."""
        frugal = copy.copy(self)
        frugal.memory = min(self.memory, memory)
        return frugal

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

    def _expected_counts(self, evidence: Evidence, layout: Layout, factors: Floats) -> Floats:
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
        """A barren variable sums to 1 but does not peak at 1, so every one is asked for."""
        return self._explain("most probable", self._asking(evidence, self._discrete), self._layout)

    def _with_modes(self, evidence: Evidence, names: Sequence[str]) -> Evidence:
        """The evidence, with each of the variables at the state that is likeliest given that evidence."""
        if not names:
            return evidence
        values = evidence.block.values.copy()
        for name, probabilities in self.marginals(evidence, names).items():
            require_possible(evidence, np.where(np.isnan(probabilities[0]), -np.inf, 0))
            values[self.model.position[name]] = probabilities.argmax(axis=0)
        return evidence.with_values(values)

    def sample(self, evidence: Evidence, draws: int, random: Random, stratified: bool = False) -> Block:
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
        return repeated(block._replace(values=block.values[:0]), draws)._replace(values=states)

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

    def _whole_plan(self, evidence: Evidence, layout: Layout) -> WholePlan | None:
        """The plan of the whole model, if there is one and it suits the evidence."""
        return layout.whole_plan if evidence.block.size == 1 else None

    def _explain(self, task: str, evidence: Evidence, layout: Layout) -> Explained:
        """Do one of the compiled engine's tasks for each row."""
        if plan := self._whole_plan(evidence, layout):
            return plan.explain(task, self.factors, self._log_tables, evidence)[0]
        return self._eliminate(task, evidence, layout)

    def _eliminate(self, task: str, evidence: Evidence, layout: Layout, uniforms: Floats | None = None) -> Explained:
        """Plan the rows, and do a task for each. Its log-evidence is not divided by a field's Z."""
        graph = with_subsets(layout.graph, evidence.subsets)

        def plan() -> tuple[Ints, Located, PlannedBlock]:
            codes, origins = self.structure.with_helpers(evidence.block.values), evidence.block.origins
            located = locate(graph, codes)
            used_up = located._replace(hidden=located.hidden.copy())
            planned = plan_block(graph, layout.lineage, codes, used_up, origins, evidence.sources, self.memory)
            return codes, located, planned

        codes, located, planned = evidence.planned((layout, self.memory), plan)
        values, logs = self.factors, self._log_tables
        if evidence.subsets:
            values, logs = with_masks(values, graph, evidence.subsets)
        log_evidence, marginals, states = explain_planned(task, graph, planned, codes, values, logs, uniforms)
        log_evidence += log_observed(located, self._log_tables)
        return Explained(log_evidence, marginals, states[: len(self.model.variables)])


def _uniforms(random: Random, variables: int, rows: int, draws: int, stratified: bool) -> Floats:
    """[variable, row * draws + draw]. Stratified, a row's draws take one number from each of `draws` equal parts."""
    if not stratified:
        return random.random((rows * draws, variables)).T
    strata = random.permuted(np.broadcast_to(np.arange(draws), (variables, rows, draws)), axis=2)
    return ((strata + random.random(strata.shape)) / draws).reshape(variables, -1)


def repeated(block: Block, times: int) -> Block:
    """Each row, so many times in a run."""
    return block.select(np.repeat(np.arange(block.size), times))

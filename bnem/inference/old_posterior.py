"""TEMP. Applying a discrete model case by case: log-evidence, marginals, the most probable states, and draws."""

import copy
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import BLANK, Cases, place_of
from bnem.errors import BnemError
from bnem.inference.blank_risks import weighing_blanks
from bnem.inference.choice import blank_case
from bnem.inference.posterior import Evidence
from bnem.inference.structure import Structure, field_tables
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.model.record import Place

if TYPE_CHECKING:
    from bnem.inference.compiled.per_case import Explained


NOT_FOR_SEQUENCES = "This job takes each row for a case of its own, so it does not apply to a model of sequences."


class Posterior:
    """A discrete model's answers about cases.

    Each method also returns a value for each case that is -inf where the case is impossible.
    """

    def __init__(self, structure: Structure, tables: Floats, memory: int) -> None:
        self.structure = structure
        self.tables = tables
        self.memory = memory
        self.state_at = starts_of(structure.sizes)  # [variable]: its first row in `marginals`
        with np.errstate(divide="ignore"):
            self._logs = np.log(tables[: structure.cells])

    @classmethod
    def of(cls, model: Model, memory: int) -> "Posterior":
        model.require_parameters()
        if model.sequence is not None:
            raise BnemError(NOT_FOR_SEQUENCES)
        if isinstance(model, BayesianNetwork) and not model.only_tables:
            from bnem.inference.mixed.posterior import MixedPosterior

            return MixedPosterior(model, memory)
        if isinstance(model, BayesianNetwork):
            return cls(Structure.of_network(model), model.factors(), memory)
        assert isinstance(model, MarkovField)
        structure = Structure.of_field(model)
        posterior = cls(structure, field_tables(model, structure), memory)
        if posterior.log_z == -np.inf:
            raise BnemError("The field's zero potentials rule out every joint state. Correct them, or fit it again.")
        return posterior

    @functools.cached_property
    def log_z(self) -> float:
        if self.structure.directed:
            return 0.0
        return float(self.unnormalised(Evidence(blank_case(self.structure)[0]))[0])

    def unnormalised(self, evidence: Evidence) -> Floats:
        """[case]: the log of the product of the factors, summed over what it hides."""
        return self._explain("likelihood", evidence).log_evidence

    def log_evidence(self, evidence: Evidence) -> Floats:
        """[case]: the log of the probability of what it observes."""
        return np.where(evidence.block.blank.all(axis=0), 0.0, self.unnormalised(evidence) - self.log_z)

    def marginals(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Posterior probabilities as [state of a variable, case]. Zero for a blank that is barren and not ASKED."""
        explained = self._explain("marginals", evidence)
        for at, codes in zip(self.state_at, evidence.block.values):
            cases = np.flatnonzero(codes >= 0)
            explained.marginals[at + codes[cases], cases] = 1
        return np.minimum(explained.marginals, 1), explained.log_evidence - self.log_z

    def most_probable(self, evidence: Evidence) -> tuple[Ints, Floats]:
        """The likeliest joint state as [variable, case]. A barren variable does not peak at 1, so none is pruned."""
        explained = self._explain("most probable", evidence, structure=replace(self.structure, parents_first=()))
        return explained.states, explained.log_evidence

    def draws(self, evidence: Evidence, uniforms: Floats) -> tuple[Ints, Floats]:
        """Posterior draws as [variable, case * draws + draw], from uniform numbers of that shape."""
        if self.structure.directed and (evidence.block.values == BLANK).all():
            states, log_evidence = np.full(uniforms.shape, BLANK, np.int16), np.zeros(evidence.block.size)
        else:
            log_evidence, _, states = self._explain("draws", evidence, np.ascontiguousarray(uniforms))
        self._draw_barren(states, uniforms)
        return states, log_evidence

    def _draw_barren(self, states: Ints, uniforms: Floats) -> None:
        """Fill in the barren variables, each of which follows from its parents alone."""
        factors = self.structure.split(self.tables)
        for variable in self.structure.parents_first:
            self._draw_from_factor(variable, factors, states, uniforms)

    def _draw_from_factor(self, variable: int, factors: list[Floats], states: Ints, uniforms: Floats) -> None:
        barren = np.flatnonzero(states[variable] == BLANK)
        parents = tuple(states[parent, barren] for parent in self.structure.parents(variable))
        bounds = np.cumsum(factors[self.structure.own_factor[variable]], axis=-1)[parents]
        points = uniforms[variable, barren] * bounds[..., -1]
        states[variable, barren] = (bounds[..., :-1] <= points[:, None]).sum(axis=1)

    def joint(self, evidence: Evidence, variables: tuple[int, ...]) -> Floats:
        """The posterior table of some ASKED or observed variables in one case: the counts of a table of ones."""
        from bnem.inference.compiled.engine import CompiledEngine
        from bnem.threads import Resources

        structure = replace(self.structure, scopes=(*self.structure.scopes, variables))
        tables = np.append(self.tables, np.ones(structure.cells - len(self.tables)))
        engine = CompiledEngine(structure, Cases.of(*evidence), Resources(1, self.memory))
        return engine.expect(tables).counts[len(self.tables) :]

    def _explain(
        self, task: str, evidence: Evidence, uniforms: Floats | None = None, structure: Structure | None = None
    ) -> "Explained":
        from bnem.inference.compiled.per_case import explain

        explained = explain(task, structure or self.structure, self.tables, *evidence, self.memory, uniforms)
        for logs in self._logs_of_observed(evidence.block.values):
            explained.log_evidence[:] += logs
        return explained

    def _logs_of_observed(self, codes: Ints) -> Iterator[Floats]:
        """For each factor, [case]: the log of its cell if the case observes its whole scope, and otherwise 0."""
        for span, whole, cells in self.structure.observed_cells(codes):
            yield np.where(whole, self._logs[span].take(cells), 0)

    def within(self, memory: int) -> Self:
        """The same posterior, refusing whatever needs more than this much memory."""
        other = copy.copy(self)
        other.memory = min(self.memory, memory)
        return other


def first_impossible(structure: Structure, tables: Floats, memory: int, cases: Cases) -> Place | None:
    """Where the first case stands that the factors rule out."""
    posterior = Posterior(structure, tables, memory)
    cases = weighing_blanks(cases, structure.blank_risks)
    for block in cases:
        padded = block.padded(len(structure.sizes))
        impossible = posterior.unnormalised(Evidence(padded, cases.subsets, cases.sources)) == -np.inf
        if impossible.any():
            return place_of(block.origins[impossible.argmax()], cases.sources)
    return None

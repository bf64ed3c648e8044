"""Working a question out, under the model's own numbers or under others.

A question's *quantities* are the probabilities of its targets' states, or with --joint of their cells, and then the
means of its numeric targets.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bnem.arrays import Floats, starts_of
from bnem.data.cases import ASKED, BLANK
from bnem.errors import BnemError
from bnem.families.covariate import Covariate
from bnem.inference.posterior import Evidence, Posterior
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.questions.planned import PlannedPosterior
from bnem.questions.question import Question

_ALL_AT_ONCE_BYTES = 50_000_000
_TARGETS_AT_ONCE = 64


class Solver(Protocol):
    def log_evidence(self) -> Floats:
        """[scenario]: the log-probability of what is given, once --do has acted. -inf if it is impossible."""

    def quantities(self) -> Floats:
        """[scenario, quantity], NaN where the scenario is impossible."""

    def covariance(self, scenario: int, names: Sequence[str]) -> Floats:
        """Of some numeric variables, in a scenario that is possible."""

    def with_numbers(self, numbers: Floats) -> "Solver":
        """The same question, put to `model.with_numbers(numbers)`."""


def solver_for(model: Model, question: Question) -> "StateSolver":
    memory = question.job.machine.memory
    if isinstance(model, BayesianNetwork):
        network = intervened(model, question.job.do)
        return StateSolver(network, question, PlannedPosterior(network, memory), _factors_of(model, network))
    return StateSolver(model, question, Posterior.of(model, memory), None)


def intervened(network: BayesianNetwork, names: Collection[str]) -> BayesianNetwork:
    """The network in which some variables are set from outside: each loses its parents, and becomes a covariate."""
    # Ties only matter to learning. What a query does not name was never asked, so it is no blank and has no risk.
    variables = {name: replace(variable, tie=None, blank_risk={}) for name, variable in network.variables.items()}
    families = dict(network.families)
    for name in names:
        variables[name] = replace(variables[name], parents=(), covariate=True, latent=False)
        families[name] = Covariate()
    return replace(network, variables=variables, families=families, replicates=None)


def number_spans(network: BayesianNetwork) -> dict[str, slice]:
    """Where each variable's own lie in `network.numbers()`."""
    starts = starts_of([len(network.family(name).numbers()) for name in network.variables])
    return {name: slice(starts[at], starts[at + 1]) for at, name in enumerate(network.variables)}


def _factors_of(original: BayesianNetwork, network: BayesianNetwork) -> Callable[[Floats], Floats]:
    """From numbers of the original to the factors of the intervened network, without making a model each time."""
    spans = number_spans(original)
    others = network.lowered[len(network.table_names) :]

    def factors(numbers: Floats) -> Floats:
        parts = [numbers[spans[name]] for name in network.table_names]
        parts += [network.family(name).with_numbers(numbers[spans[name]]).factors(network, name) for name in others]
        return np.concatenate([np.zeros(0), *parts])

    return factors


@dataclass(frozen=True)
class StateSolver:
    """For a Bayesian network, whose `model` is the intervened one, or a Markov field."""

    model: Model
    question: Question
    posterior: Posterior
    factors_of: Callable[[Floats], Floats] | None

    def with_numbers(self, numbers: Floats) -> "StateSolver":
        assert isinstance(self.posterior, PlannedPosterior) and self.factors_of is not None
        return replace(self, posterior=self.posterior.with_factors(self.factors_of(numbers)))

    def log_evidence(self) -> Floats:
        return self.posterior.log_evidence(self.question.evidence)

    def quantities(self) -> Floats:
        question = self.question
        possible = np.flatnonzero(self.log_evidence() > -np.inf)
        if question.job.joint:
            size = self.model.cells(question.discrete)
        else:
            size = sum(self.model.shape(question.discrete)) + len(question.numeric)
        quantities = np.full((question.evidence.block.size, size), np.nan)
        if question.job.joint:
            for scenario in possible.tolist():
                quantities[scenario] = self.joint(self.scenario(scenario), question.discrete)
        elif len(possible) and size:
            evidence = question.evidence._replace(block=question.evidence.block.select(possible))
            quantities[possible] = np.vstack(self.marginals(evidence, question.targets)).T
        return quantities

    def scenario(self, index: int) -> Evidence:
        evidence = self.question.evidence
        return evidence._replace(block=evidence.block.select(slice(index, index + 1)))

    def joint(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        """[cell]: the posterior of some discrete variables in one case."""
        positions = tuple(self.model.position[name] for name in names)
        return np.minimum(self.posterior.joint(self._asking(evidence, [names]), positions), 1)

    def marginals(self, evidence: Evidence, names: Sequence[str]) -> list[Floats]:
        """For each variable, [state, case]: its posterior, or for a number its mean, in cases that are possible.

        In a network, far more can be pruned for one variable than for all of them together.
        """
        if not self.posterior.structure.directed:
            return self._marginals(self.posterior, evidence, [names])
        try:
            return self._marginals(self.posterior.within(_ALL_AT_ONCE_BYTES), evidence, [names])
        except BnemError:  # too wide for that little memory
            pass
        found = []
        at_once = max(1, _TARGETS_AT_ONCE // evidence.block.size)
        for start in range(0, len(names), at_once):
            found += self._marginals(self.posterior, evidence, [[name] for name in names[start : start + at_once]])
        return found

    def _marginals(self, posterior: Posterior, evidence: Evidence, sets: Sequence[Sequence[str]]) -> list[Floats]:
        asked = self._asking(evidence, sets)
        numeric = [name for name, variable in self.model.variables.items() if variable.numeric]
        wanted = {name for names in sets for name in names}
        probabilities = means = np.zeros(0)
        if wanted.difference(numeric):
            probabilities, _ = posterior.marginals(asked)
        if wanted.intersection(numeric):
            assert isinstance(posterior, PlannedPosterior)
            means, _ = posterior.means_and_deviations(asked)
        found = []
        for index, names in enumerate(sets):
            cases = slice(index, None, len(sets))
            for name in names:
                at = self.model.position[name]
                if name in numeric:
                    found.append(means[None, numeric.index(name), cases])
                else:
                    found.append(probabilities[posterior.state_at[at] : posterior.state_at[at + 1], cases])
        return found

    def covariance(self, scenario: int, names: Sequence[str]) -> Floats:
        """All at once, or if that is too wide, pair by pair."""
        posterior, evidence = self.posterior, self.scenario(scenario)
        assert isinstance(posterior, PlannedPosterior)

        def of(some: Sequence[str]) -> Floats:
            return posterior.mean_and_covariance(self._asking(evidence, [some]), some)[1]

        try:
            return of(names)
        except BnemError:
            if len(names) <= 2:
                raise
        covariance = np.empty((len(names), len(names)))
        for pair in itertools.combinations(range(len(names)), 2):
            covariance[np.ix_(pair, pair)] = of([names[at] for at in pair])
        return covariance

    def _asking(self, evidence: Evidence, sets: Sequence[Sequence[str]]) -> Evidence:
        """Each case once for each set of variables, with the blanks of that set marked as asked for."""
        block = evidence.block.select(np.repeat(np.arange(evidence.block.size), len(sets)))
        asked = np.zeros(block.values.shape, bool)
        for index, names in enumerate(sets):
            asked[[self.model.position[name] for name in names], index :: len(sets)] = True
        block.values[asked & (block.values == BLANK)] = ASKED
        return evidence._replace(block=block)

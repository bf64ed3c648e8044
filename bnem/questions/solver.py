"""Working a question out, under the model's own parameters or under others.

A question's *quantities* are the probabilities of its targets' states, or with --joint of their cells, and then the
means of its continuous targets.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypedDict

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import BnemError
from bnem.families.covariate import Covariate
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence, Posterior, subset_weights
from bnem.model.base import Model
from bnem.model.keeping import kept_with_model
from bnem.model.network import BayesianNetwork
from bnem.progress import announce
from bnem.questions.question import Question


class JointCell(TypedDict):
    """A state for each of some variables, and its probability."""

    at: dict[str, str]
    p: float


class Solution(NamedTuple):
    """A question's figures under one set of parameters."""

    log_evidence: Floats  # [scenario]: -inf if it is impossible. It lacks the question's `log_scale`.
    quantities: Floats  # [scenario, quantity]: NaN where the scenario is impossible


@dataclass(frozen=True)
class Solver:
    """A question with the posterior that answers it, which is that of the model after --do has acted."""

    question: Question
    posterior: Posterior
    kept: Ints | slice  # those of the model's parameters that --do leaves

    @classmethod
    def of(cls, model: Model, question: Question) -> "Solver":
        """The solver under the model's own parameters."""
        return cls(question, *posterior_after(model, frozenset(question.job.do), question.job.machine.memory))

    def with_parameters(self, parameters: Floats) -> "Solver":
        """The same question, put to the model under other parameters."""
        return self.under(self.posterior.with_parameters(parameters[self.kept]))

    def under(self, posterior: Posterior) -> "Solver":
        """The same question, put to a posterior that `with_parameters` has made."""
        return Solver(self.question, posterior, self.kept)

    def scenario(self, index: int) -> Evidence:
        """The evidence of one scenario."""
        return self.question.evidence.select(slice(index, index + 1))

    def log_evidence(self) -> Floats:
        """[scenario]: the log-probability of what is given. It is -inf if that is impossible."""
        return self.posterior.log_evidence(self.question.evidence)

    def solve(self) -> Solution:
        """The figures of every scenario."""
        parts: list[Solution] = []
        for evidence in self.question.evidence.slices(self.posterior.cells_per_case):
            if parts:
                announce("answering", f"part {len(parts) + 1:,}")
            parts.append(self._solve(evidence))
        return parts[0] if len(parts) == 1 else Solution(*map(np.concatenate, zip(*parts)))

    def _solve(self, evidence: Evidence) -> Solution:
        question, posterior = self.question, self.posterior
        if question.job.joint:
            log_evidence = posterior.log_evidence(evidence)
            cells = np.full((len(log_evidence), posterior.model.cells(question.discrete)), np.nan)
            for scenario in np.flatnonzero(log_evidence > -np.inf).tolist():
                cells[scenario] = posterior.joint(evidence.select(slice(scenario, scenario + 1)), question.discrete)
            return Solution(log_evidence, cells)
        log_evidence, marginals = posterior.beliefs(evidence, question.discrete)
        means = np.empty((len(question.continuous), len(log_evidence)))
        if question.continuous:
            means[:] = np.nan
            if len(possible := np.flatnonzero(log_evidence > -np.inf)):
                moments = posterior.moments(evidence.select(possible), question.continuous)
                means[:, possible] = [own.mean for own in moments.values()]
        return Solution(log_evidence, np.concatenate([*marginals.values(), means]).T)

    def most_probable(self) -> JointCell:
        """The likeliest joint state of all that is not known. Continuous variables are integrated out."""
        model, evidence = self.posterior.model, self.question.evidence
        names = [name for name in self.question.open_variables(model) if not model.variables[name].continuous]
        if all(variable.continuous for variable in model.variables.values()):
            raise BnemError(
                "--most-probable picks states, and a gaussian model has none. Its likeliest values are `mean`."
            )
        if not names:
            raise BnemError("--most-probable picks states, and every variable that has them is given. Leave it out.")
        positions = [model.position[name] for name in names]
        states = evidence.block.values.copy()
        states[positions] = self.posterior.most_probable(evidence, exact=True).values[positions]
        log_joint = self.posterior.log_evidence(evidence.with_values(states))
        sizes = model.shape(model.variables)
        for subset in evidence.subsets:  # the chosen states keep the weights that --likelihood gave them
            log_joint += math.log(subset_weights(subset, sizes[subset.variable])[states[subset.variable, 0]])
        return JointCell(
            at={name: model.variables[name].states[states[at, 0]] for name, at in zip(names, positions)},
            p=min(math.exp(log_joint[0] - self.log_evidence()[0]), 1.0),
        )


def posterior_after(model: Model, do: frozenset[str], memory: int) -> tuple[Posterior, Ints | slice]:
    """The posterior of a model in which some variables are set, and which of the model's parameters it has."""
    acted, kept = _intervened(model, do) if do else (model, slice(None))
    return posterior_for(acted, memory, for_query=True), kept


@kept_with_model
def _intervened(model: Model, names: frozenset[str]) -> tuple[Model, Ints]:
    """The network in which some variables are set from outside, and which of its parameters remain.

    Each such variable loses its parents, and becomes a covariate.
    """
    assert isinstance(model, BayesianNetwork)
    variables = {name: replace(variable, tie=None) for name, variable in model.variables.items()}  # only fits need ties
    for name in names:
        variables[name] = replace(variables[name], parents=(), covariate=True, latent=False, blank_risk={})
    families = {**model.families, **{name: Covariate() for name in names}}
    kept = [np.r_[span] for name, span in model.parameter_spans.items() if name not in names]
    acted = replace(model, variables=variables, families=families, replicates=None)
    return acted, np.concatenate([np.zeros(0, int), *kept])

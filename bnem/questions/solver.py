"""Working a question out, under the model's own parameters or under others.

A question's *quantities* are the probabilities of its targets' states, or with --joint of their cells, and then the
means of its continuous targets.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import BnemError
from bnem.families.covariate import Covariate
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence, Posterior
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.questions.question import Question


class JointCell(TypedDict):
    """A state for each of some variables, and its probability."""

    at: dict[str, str]
    p: float


@dataclass(frozen=True)
class Solver:
    """A question with the posterior that answers it, which is that of the model after --do has acted."""

    question: Question
    posterior: Posterior
    kept: Ints | slice  # those of the model's parameters that --do leaves

    @classmethod
    def of(cls, model: Model, question: Question) -> "Solver":
        """The solver under the model's own parameters."""
        acted, kept = _intervened(model, question.job.do)
        return cls(question, posterior_for(acted, question.job.machine.memory, for_query=True), kept)

    def with_parameters(self, parameters: Floats) -> "Solver":
        """The same question, put to the model under other parameters."""
        return replace(self, posterior=self.posterior.with_parameters(parameters[self.kept]))

    def scenario(self, index: int) -> Evidence:
        """The evidence of one scenario."""
        return self.question.evidence.select(slice(index, index + 1))

    def log_evidence(self) -> Floats:
        """[scenario]: the log-probability of what is given. It is -inf if that is impossible."""
        return self.posterior.log_evidence(self.question.evidence)

    def quantities(self) -> Floats:
        """[scenario, quantity], NaN where the scenario is impossible."""
        question, posterior = self.question, self.posterior
        if question.discrete and not question.continuous and not question.job.joint:
            return np.vstack(list(posterior.marginals(question.evidence, question.discrete).values())).T
        possible = np.flatnonzero(self.log_evidence() > -np.inf)
        shape = posterior.model.shape(question.discrete)
        size = math.prod(shape) if question.job.joint else sum(shape) + len(question.continuous)
        quantities = np.full((question.evidence.block.size, size), np.nan)
        if question.job.joint:
            for scenario in possible.tolist():
                quantities[scenario] = posterior.joint(self.scenario(scenario), question.discrete)
        elif len(possible) and size:
            evidence = question.evidence.select(possible)
            means = [moments.mean for moments in posterior.moments(evidence, question.continuous).values()]
            quantities[possible] = np.vstack([*posterior.marginals(evidence, question.discrete).values(), *means]).T
        return quantities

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
        return JointCell(
            at={name: model.variables[name].states[states[at, 0]] for name, at in zip(names, positions)},
            p=min(math.exp(log_joint[0] - self.log_evidence()[0]), 1.0),
        )


def _intervened(model: Model, names: Collection[str]) -> tuple[Model, Ints | slice]:
    """The network in which some variables are set from outside, and which of its parameters remain.

    Each such variable loses its parents, and becomes a covariate.
    """
    if not names:
        return model, slice(None)
    assert isinstance(model, BayesianNetwork)
    variables = {name: replace(variable, tie=None) for name, variable in model.variables.items()}  # only fits need ties
    for name in names:
        variables[name] = replace(variables[name], parents=(), covariate=True, latent=False, blank_risk={})
    families = {**model.families, **{name: Covariate() for name in names}}
    kept = [np.r_[span] for name, span in model.parameter_spans.items() if name not in names]
    acted = replace(model, variables=variables, families=families, replicates=None)
    return acted, np.concatenate([np.zeros(0, int), *kept])

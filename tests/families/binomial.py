"""A family with only the methods that every family must write: the state is a count of successes."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from bnem import fields
from bnem.families.base import Family, FamilyParameters, FamilyStart, Term


@dataclass(frozen=True, eq=False)
class Binomial(Family):
    key = "binomial"
    file_keys = ("chances",)

    chances: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [row]

    def parameters(self):
        return self.chances

    def with_parameters(self, parameters):
        return replace(self, chances=parameters, ci=None)

    def terms(self):
        return [Term("chance", dict(zip(self.node.discrete_parents, row))) for row in self.node.combinations()]

    def distribution(self, values, cases):
        p, trials = self.chances[self.node.row_of(values, cases)], len(self.node.states) - 1
        return np.array([math.comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(trials + 1)])

    def read(self, given):
        if "chances" not in given:
            return None
        chances = fields.nested_numbers(given["chances"], (*self.node.path, "chances"), (self.node.rows,))
        return self.with_parameters(np.array(chances))

    def written(self):
        return {"chances": self.chances.tolist()} if self.chances.size else {}

    @classmethod
    def learnable(cls, families, prior, units):
        return BinomialParameters(families)

    def unlearned(self):
        return Binomial(node=self.node)


class BinomialParameters(FamilyParameters):
    """Theta is the log odds in each row. For brevity a network has one such variable."""

    def __init__(self, families):
        (self.family,) = families
        self.name = self.family.node.name
        self.size = self.count = self.family.node.rows
        self.free = np.ones(self.size, bool)

    def successes_and_trials(self, statistics):
        counts = statistics.reshape(self.size, -1)
        return counts @ np.arange(counts.shape[1]), counts.sum(axis=1) * (counts.shape[1] - 1)

    def factors(self, theta):
        return self.family.with_parameters(expit(theta)).factors()

    def m_step(self, theta, statistics):
        return logit(np.divide(*self.successes_and_trials(statistics)))

    def gradient(self, theta, statistics, next_theta):
        successes, trials = self.successes_and_trials(statistics)
        return successes - trials * expit(theta)

    def fitted(self, theta, statistics, observed):
        return {self.name: self.family.with_parameters(expit(theta))}

    def theta_of(self, families):
        chances = families[self.name].parameters()
        return logit(chances) if chances.size else np.full(self.size, np.nan)

    def positions(self):
        return {self.name: np.arange(self.size)}

    def start(self, observed, hidden, plain):
        given = self.theta_of({self.name: self.family})
        near = np.full(self.size, any(name in hidden for name in self.family.node.scope))
        saddle = near & np.isnan(given)
        return FamilyStart(np.nan_to_num(given), saddle, near, self.free, unguided=bool(saddle.any()))

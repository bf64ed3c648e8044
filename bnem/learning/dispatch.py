"""One entry to learning, for both kinds of model."""

import math
from typing import Protocol

from bnem.inference.engine import Cost
from bnem.inference.shards import Dataset
from bnem.learning.bayesian.learner import NetworkLearner
from bnem.learning.options import FitOptions
from bnem.learning.outcome import Outcome
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork


class Learner(Protocol):
    """Fits one model to one data set. Making a learner plans the work, and `learn` does it."""

    engine_name: str

    def cost(self) -> Cost: ...

    def learn(self) -> Outcome: ...


def learner_for(model: Model, data: Dataset, options: FitOptions, deadline: float = math.inf) -> Learner:
    if isinstance(model, BayesianNetwork):
        return NetworkLearner(model, data, options, deadline)
    assert isinstance(model, MarkovField)
    from bnem.learning.markov.learner import FieldLearner

    return FieldLearner(model, data, options, deadline)

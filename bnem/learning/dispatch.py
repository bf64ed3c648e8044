"""One entry to learning, for all three kinds of model."""

import math
from typing import Any, Protocol

from bnem.inference.engine import Cost
from bnem.inference.shards import Dataset
from bnem.learning.bayesian.learner import NetworkLearner
from bnem.learning.gaussian.learner import GaussianLearner
from bnem.learning.markov.learner import FieldLearner
from bnem.learning.options import FitOptions
from bnem.learning.outcome import Outcome
from bnem.model.base import Model

_LEARNERS: dict[str, Any] = {"bayesian": NetworkLearner, "markov": FieldLearner, "gaussian": GaussianLearner}


class Learner(Protocol):
    """Making one plans the work; `learn` does it."""

    engine_name: str

    def cost(self) -> Cost: ...

    def learn(self) -> Outcome: ...


def learner_for(model: Model, data: Dataset, options: FitOptions, deadline: float = math.inf) -> Learner:
    return _LEARNERS[model.kind](model, data, options, deadline)

"""Replicates for a fitted model that has kept none."""

import math

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError
from bnem.inference.shards import Dataset
from bnem.learning.bayesian.learner import NetworkLearner
from bnem.learning.options import FitOptions
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork

_TRIES_FOR_EACH = 3  # resamples, since some may not be fitted


def refits(model: Model, data: Dataset, count: int, seed: int) -> Floats:
    """[refit, number]: like `model.replicates`, under the model's recorded prior. `data` is what it was fitted on."""
    network = model
    assert isinstance(network, BayesianNetwork)
    recorded = (model.fit or {}).get("options", {})
    options = FitOptions(alpha=recorded.get("alpha"), ess=recorded.get("ess"), bootstrap=max(count, 2), seed=seed)
    learner = NetworkLearner(network, data, options, math.inf)
    bootstrap = learner.bootstrap(learner.parameters.point_of(network.families))
    found = []
    for replicate in bootstrap.replicates(_TRIES_FOR_EACH * count, learner.threads):
        if replicate is not None:
            found.append(bootstrap.drawn_numbers(replicate))
        if len(found) == count:
            return np.array(found)
    raise BnemError(
        "The model cannot be fitted to most resamples of the data: a variance collapses, or parents become collinear. "
        "Simplify it, or pass --known-tables."
    )

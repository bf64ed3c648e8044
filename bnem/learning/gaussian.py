"""Learning a model of `kind: gaussian`, which is a Bayesian network whose variables all have the Gaussian family."""

from dataclasses import replace

import numpy as np

from bnem.errors import BnemError, DegenerateFit
from bnem.inference.engine import Cost
from bnem.inference.gaussian_engine import linear_system
from bnem.inference.shards import Dataset
from bnem.learning.bayesian.learner import NetworkLearner
from bnem.learning.options import FitOptions
from bnem.learning.outcome import Outcome
from bnem.model.gaussian import GaussianNetwork
from bnem.model.network import BayesianNetwork

_WILDEST = 1e12  # the mean square of a variable at the start, as a multiple of its variance in the data


class GaussianLearner:
    """Hands the work to the learner of networks, and turns its result back."""

    def __init__(self, model: GaussianNetwork, data: Dataset, options: FitOptions, deadline: float) -> None:
        self.model = model
        self.learner = NetworkLearner(model.as_network(), data, options, deadline)
        self.engine_name = self.learner.engine_name

    def cost(self) -> Cost:
        return self.learner.cost()

    def learn(self) -> Outcome:
        try:
            outcome = self.learner.learn()
        except DegenerateFit as error:  # from a wild start, the first regressions can seem so whatever the data
            if not self._starts_wild():
                raise
            raise BnemError(f"{error}\nOr the model's numbers are too far from the data. Check their units.") from None
        assert isinstance(outcome.model, BayesianNetwork)
        return replace(outcome, model=self.model.with_families(outcome.model))

    @np.errstate(all="ignore")
    def _starts_wild(self) -> bool:
        """Whether the model's numbers put some variable absurdly far from its data."""
        network, parameters = self.learner.network, self.learner.parameters
        start = np.nan_to_num(parameters.point_of(network.families))
        system = linear_system(network, parameters.factors(start))
        return not (system.mean**2 + system.marginal_variances).max() < _WILDEST  # NaN is wild too

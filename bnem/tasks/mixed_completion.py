"""Filling in the hidden values of a network that has other families than tables."""

from collections.abc import Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.inference.mixed.posterior import MixedPosterior, asking
from bnem.inference.posterior import Evidence
from bnem.model.network import BayesianNetwork
from bnem.tasks.completion import Completion, most_probable_states, require_possible, state_cells


class MixedCompleter:
    """Without noise, states are the jointly most probable ones, and numbers are posterior means."""

    def __init__(self, network: BayesianNetwork, memory: int, predicted: Sequence[int]) -> None:
        network.require_parameters()
        self.predicted = predicted
        self.network = network
        self.posterior = MixedPosterior(network, memory)
        self.modelled = [variable for variable in network.variables.values() if not variable.covariate]

    def noise(self, random: np.random.Generator, count: int) -> Floats:
        """Only seeds, since how many random numbers a draw takes depends on the case."""
        return random.integers(2**63, size=(1, count))

    def complete(self, evidence: Evidence, noise: Floats | None, uncertainty: bool = False) -> Completion:
        posterior, block = self.posterior, evidence.block
        if noise is None:
            codes, log_p = most_probable_states(posterior, evidence, self.predicted)
            require_possible(log_p, evidence)
        else:
            drawn, log_p = posterior.completed(
                evidence, noise.shape[1] // block.size, np.random.default_rng(noise[0, 0])
            )
            require_possible(log_p, evidence)
            codes, numbers = drawn.values, drawn.measurements

        is_numeric = np.array([[variable.numeric] for variable in self.network.variables.values()])
        means = deviations = block.measurements
        if self.network.numeric and (noise is None or uncertainty):
            means, deviations = posterior.means_and_deviations(asking(evidence, is_numeric))
        numbers_of = dict(zip(self.network.numeric, means if noise is None else numbers))
        cells = [
            numbers_of[variable.name] if variable.numeric else state_cells(variable, own_codes)
            for variable, own_codes in zip(self.network.variables.values(), codes)
        ]
        columns = np.zeros((0, block.size))
        if uncertainty:
            columns = self._uncertainty(asking(evidence, ~is_numeric), deviations)
        return Completion(cells, block.values < 0, columns)

    def _uncertainty(self, evidence: Evidence, deviations: Floats) -> Floats:
        marginals, _ = self.posterior.marginals(evidence)
        state_at = self.posterior.state_at
        marginals[state_at[self.posterior.numeric]] = deviations  # in place of a number's one state
        positions = [self.network.position[variable.name] for variable in self.modelled]
        return np.vstack([marginals[state_at[at] : state_at[at + 1]] for at in positions])

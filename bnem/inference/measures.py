"""Between the numbers in the data and those that a Gaussian variable describes."""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.data.cases import Block
from bnem.families.base import Units, centres_and_scales
from bnem.model.network import BayesianNetwork


class Measures(NamedTuple):
    """Inference sees (value, or its logarithm, - centre) / scale. Every array is [numeric variable]."""

    logged: Bools
    centres: Floats
    scales: Floats
    modelled: Bools  # no covariate, so its density is part of the likelihood

    @classmethod
    def of(cls, network: BayesianNetwork, units: Units | None = None) -> "Measures":
        variables = [network.variables[name] for name in network.numeric]
        centres, scales = centres_and_scales(units or {}, network.numeric)
        logged = np.array([variable.log for variable in variables], bool)
        return cls(logged, centres, scales, np.array([not variable.covariate for variable in variables], bool))

    def standardised(self, block: Block) -> Floats:
        """[numeric variable, case], NaN where it is blank."""
        numbers = block.measurements
        if self.logged.any():
            numbers = numbers.copy()
            numbers[self.logged] = np.log(numbers[self.logged])
        return (numbers - self.centres[:, None]) / self.scales[:, None]

    def log_jacobian(self, block: Block) -> Floats:
        """[case]: the log-density of the numbers themselves, less that of the standardised numbers."""
        numbers = block.measurements
        of_scales = np.einsum("v,vc->c", np.where(self.modelled, np.log(self.scales), 0), ~np.isnan(numbers))
        return -of_scales - np.nansum(np.log(numbers[self.logged & self.modelled]), axis=0)

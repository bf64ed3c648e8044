"""A network's parameters: those of its families, end to end in one point."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.errors import Notice
from bnem.families.base import Family, FamilyParameters, Prior, Suspicion, Units
from bnem.families.rows import RowParameters
from bnem.families.table import TableParameters
from bnem.model.network import BayesianNetwork


class Share(NamedTuple):
    """One family's share of a network's point, and of the counts that an engine returns."""

    parameters: FamilyParameters
    span: slice  # in the point
    cells: slice  # in the counts


class NetworkParameters:
    def __init__(self, network: BayesianNetwork, prior: Prior, units: Units | None = None) -> None:
        self.network = network
        self.units = units or {}
        self.shares: list[Share] = []
        span = cells = slice(0, 0)
        for family, _, names in network.family_groups:
            parameters = family.parameters(network, names, prior, self.units)
            span = slice(span.stop, span.stop + parameters.size)
            cells = slice(cells.stop, cells.stop + sum(network.family(name).sums_size(network, name) for name in names))
            self.shares.append(Share(parameters, span, cells))
        self.count = sum(share.parameters.count for share in self.shares)

    @property
    def tables(self) -> TableParameters:
        """The tables come first, so they have the same positions in the whole point as in their own."""
        tables = self.shares[0].parameters
        assert isinstance(tables, TableParameters)
        return tables

    def factors(self, point: Floats) -> Floats:
        return np.concatenate([family.factors(point[span]) for family, span, _ in self.shares])

    def log_prior(self, point: Floats) -> float:
        return sum(family.log_prior(point[span]) for family, span, _ in self.shares)

    def fitted(self, point: Floats, counts: Floats, observed: Floats) -> dict[str, Family]:
        families: dict[str, Family] = {}
        for family, span, cells in self.shares:
            families.update(family.fitted(point[span], counts[cells], observed[cells]))
        for name in self.network.covariates:
            if name in self.units and self.network.variables[name].stands_for is None:
                from bnem.families.covariate import Covariate

                families[name] = Covariate(mean=float(self.units[name].centre), sd=float(self.units[name].scale))
        return {name: families.get(name) or self.network.family(name) for name in self.network.variables}

    def point_of(self, families: Mapping[str, Family]) -> Floats:
        """The inverse of `fitted`."""
        return np.concatenate([share.parameters.point_of(families) for share in self.shares])

    def notices(self, point: Floats, counts: Floats) -> Iterator[Notice]:
        for family, span, cells in self.shares:
            yield from family.notices(point[span], counts[cells])

    def suspicions(self, point: Floats, counts: Floats) -> Iterator[Suspicion]:
        for family, span, cells in self.shares:
            for own, notice in family.suspicions(point[span], counts[cells]):
                probe = point.copy()
                probe[span] = own
                yield Suspicion(probe, notice)


def cell_counts(family: RowParameters, point: Floats, counts: Floats) -> Floats:
    """[cell of the family's point]: the expected cases in it, without the prior."""
    if isinstance(family, TableParameters):
        return family.pooled(counts)
    return family.support(point, counts) - family.support(point, 0 * counts)

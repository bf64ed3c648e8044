"""A short cut for the cases of a mixture that hide nothing but their class, and blanks that are barren.

They need no plan. Each variable adds one row of logs to a case, and takes one row of sufficient statistics from it.
A row has a *lane* for each class, so that one instruction serves several classes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import ASKED, BLANK, Block
from bnem.families.gaussian import GaussianStatistics
from bnem.inference.engine import Expectation
from bnem.inference.mixed.gaussian import Standardiser
from bnem.inference.mixed.groups import spans_of
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork

_FEWEST_LANES = 4  # the kernels take vectors of this many, or of twice as many
_LANES_PER_CHUNK = 65_536  # over all its cases: their logs then stay in the processor's cache
_MOST_COUNTS = 500_000  # of a model. Every chunk has its own, with lanes.
_NOWHERE = -1  # the position of a spare lane, and of the row of a barren variable
_LOG_2_PI = math.log(2 * math.pi)


class RegressionCases(NamedTuple):
    """The continuous part of some cases. A barren variable points to a row of zeros, after its last."""

    rows: Ints  # [regression, case]
    values: Floats  # [continuous variable, case], 0 where it is blank
    log_jacobian: Floats  # [case]

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(array.nbytes for array in self)


class ClassParameters(NamedTuple):
    """The regressions' parameters, each with a lane for every class."""

    spare: Floats  # [lane]: 0 for a class, and -inf for a lane that is spare
    coefficients: Floats  # [parameter of a row, lane]
    curvatures: Floats  # in the place of each variance, -1 / (2 variance)
    peaks: Floats  # likewise, the log-density at the mean


class ClassRegressions:
    """A network's Gaussian variables in every class of one latent variable, for cases with no blank to integrate out.

    Every variable that goes case by case must be Gaussian.
    """

    def __init__(self, network: BayesianNetwork, structure: Structure, standardiser: Standardiser, latent: str) -> None:
        self.network = network
        self.latent = latent
        self.standardiser = standardiser
        self.classes = network.cells([latent])
        self.lanes = _FEWEST_LANES * math.ceil(self.classes / _FEWEST_LANES)
        row_of = {name: row for row, name in enumerate(network.continuous)}
        parents = [[row_of[parent] for parent in network.continuous_parents(name)] for name in network.by_case]
        parameters, statistics = [], []
        for (name, spans), own in zip(spans_of(network).items(), parents):
            given, first = network.discrete_parents(name), structure.cells
            parameters.append(self.positions(given, len(own) + 2, first + spans.parameters.start))
            statistics.append(
                self.positions(given, GaussianStatistics.row_size(len(own)), first + spans.statistics.start)
            )
        self._parameter_positions = np.vstack(parameters)
        self._statistic_positions = np.vstack(statistics)
        self._regressions = (  # as in mixture.cpp
            np.array([row_of[name] for name in network.by_case], np.int64),
            starts_of([len(own) for own in parents]),
            np.array([parent for own in parents for parent in own], np.int64),
            starts_of([len(own) for own in parameters]),
            starts_of([len(own) for own in statistics]),
        )

    def positions(self, scope: Sequence[str], width: int, first: int) -> Ints:
        """[row * width + entry, lane], for `width` entries to each joint state of `scope`, laid out from `first`.

        A row is a joint state of the members other than the class.
        """
        shape = (*self.network.shape(scope), width)
        positions = first + np.arange(math.prod(shape)).reshape(shape)
        if self.latent in scope:
            by_class = np.moveaxis(positions, list(scope).index(self.latent), -1).reshape(-1, self.classes)
        else:
            by_class = np.repeat(positions.reshape(-1, 1), self.classes, axis=1)
        return np.pad(by_class, ((0, width), (0, self.lanes - self.classes)), constant_values=_NOWHERE)

    def rows(self, codes: Ints, scope: Sequence[str], child: str) -> Ints:
        """[case]: its row in the distribution of `child`, which has a row for each joint state of `scope`."""
        network = self.network
        observed = [name for name in scope if name != self.latent]
        rows = np.zeros(codes.shape[1], np.int32)
        for name, size in zip(observed, network.shape(observed)):
            rows = rows * size + codes[network.position[name]]
        if child != self.latent:
            rows[codes[network.position[child]] < 0] = network.cells(observed)
        return rows

    def kernel(self, name: str) -> Callable[..., Any]:
        """A kernel of mixture.cpp, for the widest vectors that the lanes divide into."""
        return getattr(kernels, f"{name}_{math.gcd(self.lanes, 2 * _FEWEST_LANES)}")

    def cases(self, block: Block) -> RegressionCases:
        """The block's continuous part, ready for any parameters."""
        rows = [self.rows(block.values, self.network.discrete_parents(name), name) for name in self.network.by_case]
        values = np.ascontiguousarray(self.standardiser.standardised(block))
        values[np.isnan(values)] = 0
        return RegressionCases(np.array(rows, np.int32), values, self.standardiser.log_jacobian(block))

    @np.errstate(all="ignore")  # only the variances' logs and inverses are used
    def parameters(self, factors: Floats) -> ClassParameters:
        """The regressions' part of what an engine is given."""
        return ClassParameters(
            spare=np.where(np.arange(self.lanes) < self.classes, 0, -np.inf),
            coefficients=_gathered(factors, self._parameter_positions),
            curvatures=_gathered(-0.5 / factors, self._parameter_positions),
            peaks=_gathered(-(np.log(factors) + _LOG_2_PI) / 2, self._parameter_positions),
        )

    def densities(
        self, cases: RegressionCases, parameters: ClassParameters, tables: tuple[Floats, Ints] | None = None
    ) -> tuple[Floats, Floats]:
        """[case, lane]: the density of the standardised values, scaled to peak at 1; and [case]: the log of its peak.

        Spare lanes are 0, and so is anything below 1e-290. `tables` are more factors to multiply in: their logs as
        [row, lane], and each case's rows as [table, case].
        """
        size = len(cases.log_jacobian)
        tables = tables or (np.zeros((0, self.lanes)), np.zeros((0, size), np.int32))
        densities, log_peaks = kernels.aligned_empty(size, self.lanes), np.empty(size)
        self.kernel("class_densities")(self._regressions, parameters, cases, *tables, densities, log_peaks)
        return densities, log_peaks

    def add_statistics(
        self, cases: RegressionCases, parameters: ClassParameters, weights: Floats, counts: Floats
    ) -> None:
        """Add the cases, with `weights` as [case, lane], to the lower triangles of the statistics in `counts`."""
        statistics = kernels.aligned_zeros(*self._statistic_positions.shape)
        self.kernel("add_class_statistics")(self._regressions, parameters, cases, weights, statistics)
        _add_scattered(statistics, self._statistic_positions, counts)


class MixtureCases(NamedTuple):
    """Some cases that take the short cut, ready for any parameters."""

    cells: Ints  # [table with the class in its scope, case]: its row, counted through all those tables
    continuous: RegressionCases
    codes: Ints  # [variable, case]

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(part.nbytes for part in self)


class MixtureParameters(NamedTuple):
    """All of a mixture's parameters, each with a lane for every class."""

    table_logs: Floats  # [row, lane]
    regressions: ClassParameters


class Mixture:
    """The E-step of a network of tables and Gaussian variables, for cases that hide only its one latent class."""

    def __init__(self, network: BayesianNetwork, structure: Structure, standardiser: Standardiser, latent: str) -> None:
        self.structure = structure
        self.latent = network.position[latent]
        self.regressions = ClassRegressions(network, structure, standardiser, latent)
        self.cases_per_chunk = math.ceil(_LANES_PER_CHUNK / self.regressions.lanes)
        first_cells = {scope: at for scope, at in zip(network.factor_scopes(), structure.starts) if latent in scope}
        self.tables = list(first_cells)
        cells = [self.regressions.positions(scope, 1, at) for scope, at in first_cells.items()]
        self.table_starts = starts_of([len(own) for own in cells])
        self.cell_positions = np.vstack(cells)
        self.counts_size = _counts_size(network)

    @classmethod
    def of(cls, network: BayesianNetwork, structure: Structure, standardiser: Standardiser) -> "Mixture | None":
        """None unless the network is tables and Gaussian variables, with one latent variable that has states."""
        latent = [name for name, variable in network.variables.items() if variable.latent and not variable.continuous]
        all_gaussian = all(network.variables[name].continuous for name in network.by_case)
        if len(latent) != 1 or not network.by_case or not all_gaussian or structure.chains:
            return None
        return cls(network, structure, standardiser, latent[0]) if _counts_size(network) <= _MOST_COUNTS else None

    def suits(self, block: Block, relevant: Bools) -> Bools:
        """[case]: the class is unknown and matters, and so does no other blank."""
        hidden = relevant & (block.values < 0)
        unknown = (block.values[self.latent] == BLANK) | (block.values[self.latent] == ASKED)
        return hidden[self.latent] & unknown & (hidden.sum(axis=0) == 1)

    def cases(self, block: Block) -> MixtureCases:
        """A block of cases that the short cut `suits`, ready for any parameters."""
        rows = [self.regressions.rows(block.values, scope, scope[-1]) for scope in self.tables]
        cells = np.array(rows, np.int32) + self.table_starts[:-1, None].astype(np.int32)
        return MixtureCases(cells, self.regressions.cases(block), block.values.copy())

    def observed(self, cases: MixtureCases, weights: Floats) -> Floats:
        """The counts of the tables that do not involve the class."""
        if len(self.tables) == len(self.structure.scopes):
            return np.zeros(self.structure.cells)
        return self.structure.count_observed(cases.codes, weights)

    @np.errstate(divide="ignore")
    def parameters(self, factors: Floats) -> MixtureParameters:
        """What an engine is given, by class."""
        table_logs = _gathered(np.log(factors[: self.structure.cells]), self.cell_positions)
        return MixtureParameters(table_logs, self.regressions.parameters(factors))

    @np.errstate(all="ignore")  # parameters that overflow are rejected for their likelihood
    def expect(self, cases: MixtureCases, parameters: MixtureParameters, weights: Floats) -> Expectation:
        """As `Engine.expect`, less what the cases observe whole, and with only the lower triangles of the products."""
        regressions, counts = self.regressions, np.zeros(self.counts_size)
        tables = (parameters.table_logs, cases.cells)
        odds, log_peaks = regressions.densities(cases.continuous, parameters.regressions, tables)
        totals, table_counts = np.empty(len(weights)), kernels.aligned_zeros(*self.cell_positions.shape)
        regressions.kernel("class_posteriors")(cases.cells, weights, odds, totals, table_counts)
        logs = np.where(weights > 0, log_peaks + np.log(totals) + cases.continuous.log_jacobian, 0)
        log_likelihood = float(np.einsum("c,c->", weights, logs))
        if not math.isfinite(log_likelihood):
            return Expectation(-math.inf, counts)
        _add_scattered(table_counts, self.cell_positions, counts)
        regressions.add_statistics(cases.continuous, parameters.regressions, odds, counts)
        return Expectation(log_likelihood, counts)


def _counts_size(network: BayesianNetwork) -> int:
    return sum(network.family(name).statistics_size for name in network.lowered)


def _gathered(values: Floats, positions: Ints) -> Floats:
    """values[positions], with 0 for _NOWHERE."""
    gathered = kernels.aligned_zeros(*positions.shape)
    gathered[:] = np.append(values, 0)[positions]
    return gathered


def _add_scattered(values: Floats, positions: Ints, totals: Floats) -> None:
    """Add each value at its position, unless that is _NOWHERE."""
    totals += np.bincount(positions.ravel() - _NOWHERE, values.ravel(), len(totals) + 1)[1:]

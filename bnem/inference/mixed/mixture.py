"""A short cut for the cases of a mixture that hide nothing but their class, blanks that are barren apart.

They need no plan. Each variable adds one row of logs to a case, and takes one row of sums from it. A row has a lane
for each class, so that one instruction serves several classes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import ASKED, BLANK, Block
from bnem.families.gaussian import ResidualSums
from bnem.inference.engine import Expectation
from bnem.inference.measures import Measures
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork
from bnem.runtime.jit import inlined, kernel, unsigned
from bnem.runtime.vectors import Vector, aligned_zeros, broadcast, lane_max, lane_sum, load, store, where

LANES = 8

_LANES_PER_CHUNK = 65_536  # over all its cases: their logs then stay in the processor's cache
_MOST_COUNTS = 500_000  # of a model. Every chunk has its own, with lanes.
_NOWHERE = -1  # the position of a spare lane, and of the row of a barren variable
_LOG_2_PI = math.log(2 * math.pi)
# Odds below the first count as 0. Their logs stop at the second, since `exp` is slow where it underflows.
_LEAST_ODDS = 1e-290
_LEAST_LOG = -680.0


class Regressions(NamedTuple):
    """The Gaussian variables. A numeric variable is known by its row in a block's numbers."""

    child: Ints  # [regression]
    parents_at: Ints  # [regression + 1]: the range of its numeric parents in the next array
    parents: Ints
    numbers_at: Ints  # [regression]: where its rows of (weights, intercept, variance) start
    sums_at: Ints  # [regression]: where its ResidualSums start


class MixtureCases(NamedTuple):
    """Some cases, ready for any numbers. A barren variable points to a row of zeros, after its last."""

    cells: Ints  # [table with the class in its scope, case]: its row, counted through all those tables
    rows: Ints  # [regression, case]
    numbers: Floats  # [numeric variable, case], 0 where it is blank
    codes: Ints  # [variable, case]
    log_jacobian: Floats  # [case]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)


class ByClass(NamedTuple):
    """A model's numbers, each with a lane for every class."""

    spare: Floats  # [lane]: 0 for a class, and -inf for a lane that is spare
    table_logs: Floats  # [row, lane]
    numbers: Floats  # [number of a row, lane]
    curvatures: Floats  # in the place of each variance, -1 / (2 variance)
    peaks: Floats  # likewise, the log-density at the mean


class Mixture:
    """Where the numbers and the counts of each class lie among the model's."""

    def __init__(self, network: BayesianNetwork, structure: Structure, measures: Measures, latent: str) -> None:
        self.network = network
        self.structure = structure
        self.latent = latent
        self.measures = measures
        self.classes = network.cells([latent])
        self.lanes = LANES * math.ceil(self.classes / LANES)
        self.cases_per_chunk = math.ceil(_LANES_PER_CHUNK / self.lanes)
        scopes = network.factor_scopes()
        self.tables = [scope for scope in scopes if latent in scope]
        cells = [self._positions(scope, 1, at) for scope, at in zip(scopes, structure.starts) if latent in scope]
        self.table_starts = starts_of([len(own) for own in cells])
        self.cell_positions = np.vstack(cells)

        numbers, sums = [], []
        first_number = first_sum = structure.cells
        parents = [network.numeric_parents(name) for name in network.by_case]
        for name, own in zip(network.by_case, parents):
            given = network.discrete_parents(name)
            numbers.append(self._positions(given, len(own) + 2, first_number))
            sums.append(self._positions(given, ResidualSums.row_size(len(own)), first_sum))
            first_number += network.family(name).lowered_size(network, name)
            first_sum += network.family(name).sums_size(network, name)
        self.number_positions = np.vstack(numbers)
        self.sum_positions = np.vstack(sums)
        self.counts_size = first_sum
        self.regressions = Regressions(
            child=np.array([network.numeric.index(name) for name in network.by_case], np.int64),
            parents_at=starts_of([len(own) for own in parents]),
            parents=np.array([network.numeric.index(parent) for own in parents for parent in own], np.int64),
            numbers_at=starts_of([len(own) for own in numbers]),
            sums_at=starts_of([len(own) for own in sums]),
        )

    @classmethod
    def of(cls, network: BayesianNetwork, structure: Structure, measures: Measures) -> "Mixture | None":
        """None unless the network is tables and Gaussian variables, with one latent variable that has states."""
        latent = [name for name, variable in network.variables.items() if variable.latent and not variable.numeric]
        all_gaussian = all(network.variables[name].numeric for name in network.by_case)
        if len(latent) != 1 or not network.by_case or not all_gaussian or network.helpers:
            return None
        if sum(network.family(name).sums_size(network, name) for name in network.lowered) > _MOST_COUNTS:
            return None
        return cls(network, structure, measures, latent[0])

    def _positions(self, scope: Sequence[str], width: int, first: int) -> Ints:
        """[row * width + number, lane], for `width` numbers to each joint state of `scope`, laid out from `first`.

        A row is a joint state of the members other than the class.
        """
        shape = (*self.network.shape(scope), width)
        positions = first + np.arange(math.prod(shape)).reshape(shape)
        if self.latent in scope:
            by_class = np.moveaxis(positions, list(scope).index(self.latent), -1).reshape(-1, self.classes)
        else:
            by_class = np.repeat(positions.reshape(-1, 1), self.classes, axis=1)
        return np.pad(by_class, ((0, width), (0, self.lanes - self.classes)), constant_values=_NOWHERE)

    def suits(self, block: Block, relevant: Bools) -> Bools:
        """[case]: the class is unknown and matters, and so does no other blank."""
        at = self.network.position[self.latent]
        hidden = relevant & (block.values < 0)
        unknown = (block.values[at] == BLANK) | (block.values[at] == ASKED)
        return hidden[at] & unknown & (hidden.sum(axis=0) == 1)

    def cases(self, block: Block) -> MixtureCases:
        """`block` has only cases that the short cut `suits`."""
        network = self.network
        codes = block.values.copy()
        cells = [first + self._rows(codes, scope, scope[-1]) for scope, first in zip(self.tables, self.table_starts)]
        rows = [self._rows(codes, network.discrete_parents(name), name) for name in network.by_case]
        numbers = np.ascontiguousarray(self.measures.standardised(block))
        numbers[np.isnan(numbers)] = 0
        log_jacobian = self.measures.log_jacobian(block)
        return MixtureCases(np.array(cells, np.int32), np.array(rows, np.int32), numbers, codes, log_jacobian)

    def _rows(self, codes: Ints, scope: Sequence[str], child: str) -> Ints:
        """[case]: its row in the distribution of `child`."""
        network = self.network
        observed = [name for name in scope if name != self.latent]
        rows = np.zeros(codes.shape[1], np.int32)
        for name, size in zip(observed, network.shape(observed)):
            rows = rows * size + codes[network.position[name]]
        if child != self.latent:
            rows[codes[network.position[child]] < 0] = network.cells(observed)
        return rows

    def observed(self, cases: MixtureCases, weights: Floats) -> Floats:
        """The counts of the tables that do not involve the class."""
        if len(self.tables) == len(self.structure.scopes):
            return np.zeros(self.structure.cells)
        return self.structure.count_observed(cases.codes, weights)

    @np.errstate(all="ignore")  # only the variances' logs and inverses are used
    def by_class(self, factors: Floats) -> ByClass:
        logs = np.log(factors)
        return ByClass(
            spare=np.where(np.arange(self.lanes) < self.classes, 0, -np.inf),
            table_logs=_gathered(logs, self.cell_positions),
            numbers=_gathered(factors, self.number_positions),
            curvatures=_gathered(-0.5 / factors, self.number_positions),
            peaks=_gathered(-(logs + _LOG_2_PI) / 2, self.number_positions),
        )

    @np.errstate(all="ignore")  # a point that overflows is rejected for its likelihood
    def expect(self, cases: MixtureCases, model: ByClass, weights: Floats) -> Expectation:
        """As `Engine.expect`, less what the cases observe whole, and with only the lower triangles of the products."""
        odds = aligned_zeros(len(weights), self.lanes)
        peaks, totals = np.empty((2, len(weights)))
        _log_odds(self.regressions, model, cases, odds, peaks)
        np.exp(odds, out=odds)
        table_counts, sums = aligned_zeros(*self.cell_positions.shape), aligned_zeros(*self.sum_positions.shape)
        _add_sums(self.regressions, model, cases, weights, odds, totals, table_counts, sums)
        logs = np.where(weights > 0, peaks + np.log(totals) + cases.log_jacobian, 0)
        log_likelihood = float(np.einsum("c,c->", weights, logs))
        if not math.isfinite(log_likelihood):
            return Expectation(-math.inf, np.zeros(self.counts_size))
        counts = np.zeros(self.counts_size + 1)  # the last is _NOWHERE
        np.add.at(counts, self.cell_positions.ravel(), table_counts.ravel())
        np.add.at(counts, self.sum_positions.ravel(), sums.ravel())
        return Expectation(log_likelihood, counts[:-1])


def _gathered(values: Floats, positions: Ints) -> Floats:
    """values[positions], with 0 for _NOWHERE."""
    gathered = aligned_zeros(*positions.shape)
    gathered[:] = np.append(values, 0)[positions]
    return gathered


@inlined
def _add(array: Floats, at: int, vector: Vector) -> None:
    store(array, at, load(array, at, LANES) + vector)


@kernel
def _log_odds(regressions: Regressions, model: ByClass, cases: MixtureCases, logs: Floats, peaks: Floats) -> None:
    """Set `logs`, [case, lane], to log P(the case, the class) less the largest of the case's, which goes in `peaks`."""
    size, lanes = logs.shape
    for lane in range(0, lanes, LANES):
        for case in range(size):
            total = load(model.spare, lane, LANES)
            for table in range(len(cases.cells)):
                total += load(model.table_logs, cases.cells[table, case] * lanes + lane, LANES)
            store(logs, case * lanes + lane, total)

        for regression in range(len(regressions.child)):
            child, first = unsigned(regressions.child[regression]), regressions.parents_at[regression]
            parents = regressions.parents_at[regression + 1] - first
            numbers_at = regressions.numbers_at[regression]
            for case in range(size):
                start = (numbers_at + cases.rows[regression, case] * (parents + 2)) * lanes + lane
                residual = cases.numbers[child, case] - load(model.numbers, start + parents * lanes, LANES)
                for at in range(parents):
                    value = cases.numbers[unsigned(regressions.parents[unsigned(first + at)]), case]
                    residual -= value * load(model.numbers, start + at * lanes, LANES)
                variance_at = start + (parents + 1) * lanes
                curvature = load(model.curvatures, variance_at, LANES)
                _add(logs, case * lanes + lane, load(model.peaks, variance_at, LANES) + curvature * residual * residual)

    for case in range(size):
        highest = broadcast(-math.inf, LANES)
        for at in range(case * lanes, (case + 1) * lanes, LANES):
            own = load(logs, at, LANES)
            highest = where(own > highest, own, highest)  # NaN, which an overflow leaves, counts as -inf
        peak = lane_max(highest)
        peaks[case] = peak
        for at in range(case * lanes, (case + 1) * lanes, LANES):
            below = load(logs, at, LANES) - peak
            store(logs, at, where(below > _LEAST_LOG, below, _LEAST_LOG))


@kernel
def _add_sums(
    regressions: Regressions,
    model: ByClass,
    cases: MixtureCases,
    weights: Floats,  # [case]
    odds: Floats,  # [case, lane]. They are scaled to sum to the case's weight.
    totals: Floats,  # [case]: set to the sum of its odds
    table_counts: Floats,
    sums: Floats,
) -> None:
    size, lanes = odds.shape
    for case in range(size):
        total = 0.0
        for at in range(case * lanes, (case + 1) * lanes, LANES):
            own = load(odds, at, LANES)
            own = where(own > _LEAST_ODDS, own, 0.0)
            store(odds, at, own)
            total += lane_sum(own)
        totals[case] = total
        scale = weights[case] / total if total > 0 else 0.0
        for lane in range(0, lanes, LANES):
            weight = scale * load(odds, case * lanes + lane, LANES)
            store(odds, case * lanes + lane, weight)
            for table in range(len(cases.cells)):
                _add(table_counts, cases.cells[table, case] * lanes + lane, weight)

    for lane in range(0, lanes, LANES):
        for regression in range(len(regressions.child)):
            child, first = unsigned(regressions.child[regression]), regressions.parents_at[regression]
            parents = regressions.parents_at[regression + 1] - first
            numbers_at, sums_at = regressions.numbers_at[regression], regressions.sums_at[regression]
            width = parents + 2
            for case in range(size):
                row = cases.rows[regression, case]
                start = (numbers_at + row * width) * lanes + lane
                residual = cases.numbers[child, case] - load(model.numbers, start + parents * lanes, LANES)
                for at in range(parents):
                    value = cases.numbers[unsigned(regressions.parents[unsigned(first + at)]), case]
                    residual -= value * load(model.numbers, start + at * lanes, LANES)
                weight = load(odds, case * lanes + lane, LANES)
                weighted_residual = weight * residual

                # The lower triangle of z z', with z = (numeric parents, 1, residual).
                products = (sums_at + row * (width * width + 1)) * lanes + lane
                by_one = products + parents * width * lanes
                by_residual = by_one + width * lanes
                for left in range(parents):
                    value = cases.numbers[unsigned(regressions.parents[unsigned(first + left)]), case]
                    for right in range(left + 1):
                        other = cases.numbers[unsigned(regressions.parents[unsigned(first + right)]), case]
                        _add(sums, products + (left * width + right) * lanes, weight * (value * other))
                    _add(sums, by_one + left * lanes, weight * value)
                    _add(sums, by_residual + left * lanes, weighted_residual * value)
                _add(sums, by_one + parents * lanes, weight)
                _add(sums, by_residual + parents * lanes, weighted_residual)
                _add(sums, by_residual + (parents + 1) * lanes, weighted_residual * residual)

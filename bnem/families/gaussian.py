"""The Gaussian family: a number that is normal about a linear function of its numeric parents."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.errors import DegenerateFit, Notice, Problem, counted, listing
from bnem.families.base import (
    Family,
    FamilyParameters,
    FamilyStart,
    Orders,
    Prior,
    Scope,
    Suspicion,
    Term,
    Unit,
    Units,
    centres_and_scales,
)

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork


# The M-step of one Gaussian variable: a weighted regression for each combination of its discrete parents.
#
# It regresses the current *residual* on the parents and adds the result to the current numbers, so that a variance far
# below the variable's own loses no digits.

_COLLINEAR = 1e-13  # the share of a parent's variance that the other parents leave unexplained
_INVOLVED = 1e-4  # a parent's part in a collinear combination of length 1
_RESOLVED_IN_ONE_STEP = 1e-12  # of the residual's square. What is smaller, the next step finds from a smaller residual.


class ResidualSums(NamedTuple):
    """Weighted sums over cases, for each row of a Gaussian variable."""

    products: Floats  # [row, z, z]: E[z z'], with z = (numeric parents, 1, residual)
    rounding: Floats  # [row]: the size of the terms that cancel in the residual's posterior variance

    @staticmethod
    def row_size(parents: int) -> int:
        return (parents + 2) ** 2 + 1

    @classmethod
    def of(cls, sums: Floats, parents: int) -> "ResidualSums":
        """A view of the sums as an engine lays them out: for each row, the products and then the rounding."""
        rows = sums.reshape(-1, cls.row_size(parents))
        return cls(rows[:, :-1].reshape(-1, parents + 2, parents + 2), rows[:, -1])

    @property
    def cases(self) -> Floats:
        return self.products[:, -2, -2]


class Collinear(Exception):
    """Some parents determine each other in one row, or in all together if the weights are shared."""

    def __init__(self, row: int | None, parents: Bools) -> None:
        self.row = row
        self.parents = parents


class Improvement(NamedTuple):
    weight_changes: Floats  # [row, parent]
    intercept_changes: Floats  # [row]
    variances: Floats  # [row]


def regress(sums: ResidualSums, variances: Floats, shared_weights: bool, shared_variance: bool) -> Improvement:
    """Least squares for rows that all have cases. Rows that share weights count by their current precision."""
    cases = sums.cases
    moments = sums.products / cases[:, None, None]
    means, mean_residual = moments[:, -2, :-2], moments[:, -1, -2]
    second = moments[:, :-2, :-2]
    covariance = second - means[:, :, None] * means[:, None, :]
    along = moments[:, -1, :-2] - mean_residual[:, None] * means
    sizes = np.einsum("rpp->rp", second)

    if shared_weights:
        share = cases / variances / np.sum(cases / variances)
        pooled_covariance, pooled_sizes, pooled_along = (
            np.tensordot(share, own, 1) for own in (covariance, sizes, along)
        )
        change = _solve(pooled_covariance[None], pooled_sizes[None], pooled_along[None], pooled=True)
        changes = np.broadcast_to(change, along.shape)
        explained = 2 * np.einsum("rp,rp->r", changes, along) - np.einsum("rp,rpq,rq->r", changes, covariance, changes)
    else:
        changes = _solve(covariance, sizes, along, pooled=False)
        explained = np.einsum("rp,rp->r", changes, along)

    squares = moments[:, -1, -1]
    remaining = np.maximum(squares - mean_residual**2 - explained, _RESOLVED_IN_ONE_STEP * squares)
    if shared_variance:
        remaining = np.full(len(cases), np.average(remaining, weights=cases))
    return Improvement(changes, mean_residual - np.einsum("rp,rp->r", changes, means), remaining)


def _solve(covariance: Floats, sizes: Floats, along: Floats, pooled: bool) -> Floats:
    """Solve covariance @ changes = along in each row. `sizes` are the parents' mean squares."""
    if not along.shape[1]:
        return along
    units = np.sqrt(np.where(sizes > 0, sizes, 1))
    spread, directions = np.linalg.eigh(covariance / (units[:, :, None] * units[:, None, :]))
    collinear = spread[:, 0] < _COLLINEAR
    if collinear.any():
        row = int(collinear.argmax())
        raise Collinear(None if pooled else row, np.abs(directions[row, :, 0]) > _INVOLVED)
    rotated = np.einsum("rpd,rp->rd", directions, along / units)
    return np.einsum("rpd,rd->rp", directions, rotated / spread) / units


# A row holds the weights of the numeric parents, and then these two.
WEIGHTS = slice(None, -2)
INTERCEPT = -2
VARIANCE = -1

MAX_GAUSSIAN_SUMS = 10**7

_RANDOM_START = 0.5  # the standard deviation of a number that starts at random
_LONGEST_MOVE = 3.0  # in the log of a variance
_NO_DATA = 0.01  # cases
_NEGLIGIBLE = 1e-12  # of all cases; a row with less is left as it is
_SUSPECT_VARIANCE = 0.02  # as a share of the variable's whole variance
_PROBE_FACTOR = 10  # by which a suspect variance is lowered, to see whether that fits as well
# A variance has collapsed once it is no more than rounding in the values, or in the sums, could explain.
LEAST_VARIANCE = 1e-24
_VALUE_ROUNDING = 1e-15
_SUM_ROUNDING = 1e-14
# A latent class that has shrunk onto hardly more cases than it has numbers is no estimate either.
_SPURIOUS_VARIANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Gaussian(Family):
    """For each combination of the discrete parents, the last varying fastest, one row of numbers. NaN is not given."""

    key: ClassVar[str] = "gaussian"

    shared_weights: bool = False
    shared_variance: bool = False
    rows: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # empty until the parents' states are known
    n: Floats | None = None  # [row]: the expected number of cases behind it
    ci: Floats | None = None

    @property
    def complete(self) -> bool:
        return bool(self.rows.size) and not np.isnan(self.rows).any()

    def unlearned(self) -> "Gaussian":
        return Gaussian(self.shared_weights, self.shared_variance)

    def numbers(self) -> Floats:
        return self.rows.ravel()

    def with_numbers(self, numbers: Floats) -> "Gaussian":
        return replace(self, rows=numbers.reshape(self.rows.shape), ci=None)

    def terms(self, network: "BayesianNetwork", name: str) -> list[Term]:
        terms = []
        discrete = network.discrete_parents(name)
        for states in network.combinations(discrete):
            given = dict(zip(discrete, states))
            terms += [Term("weight", given, parent=parent) for parent in network.numeric_parents(name)]
            terms += [Term("intercept", given), Term("variance", given)]
        return terms

    def faults(self, network: "BayesianNetwork", name: str) -> Iterator[Problem]:
        if self.sums_size(network, name) > MAX_GAUSSIAN_SUMS:
            message = f"variable {name} has a regression for each combination of its discrete parents, and that is"
            yield Problem(f"{message} too many. Use fewer parents or states.", path=("variables", name, "parents"))
        if self.rows.size and (self.rows[:, VARIANCE] <= 0).any():
            lowest = np.nanmin(self.rows[:, VARIANCE])
            yield Problem(
                f"variable {name} has the variance {lowest:g}, which must be positive.", path=("variables", name)
            )

    def by_case(self, network: "BayesianNetwork", name: str) -> bool:
        return True

    def distribution(self, network: "BayesianNetwork", name: str, values: Mapping[str, Floats], cases: int) -> Floats:
        rows = self.rows[network.cell_of(network.discrete_parents(name), values, cases)]
        means = rows[:, INTERCEPT].copy()
        for weights, parent in zip(rows[:, WEIGHTS].T, network.numeric_parents(name)):
            means += weights * values[parent]
        return np.array([means, rows[:, VARIANCE]])

    def scopes(self, network: "BayesianNetwork", name: str) -> list[Scope]:
        return []

    def factors(self, network: "BayesianNetwork", name: str) -> Floats:
        return self.rows.ravel()

    def lowered_size(self, network: "BayesianNetwork", name: str) -> int:
        return network.cells(network.discrete_parents(name)) * (len(network.numeric_parents(name)) + 2)

    def sums_size(self, network: "BayesianNetwork", name: str) -> int:
        return network.cells(network.discrete_parents(name)) * ResidualSums.row_size(len(network.numeric_parents(name)))

    def relabelled(self, network: "BayesianNetwork", name: str, orders: Orders) -> "Gaussian":
        rows = network.reordered_cells(network.discrete_parents(name), orders)
        return replace(self, rows=self.rows[rows], n=None if self.n is None else self.n[rows], ci=None)

    @classmethod
    def parameters(
        cls, network: "BayesianNetwork", names: Sequence[str], prior: Prior, units: Units
    ) -> "GaussianParameters":
        return GaussianParameters(network, names, units)


class _Variable:
    """One Gaussian variable's part of the point and of the sums."""

    def __init__(self, network: "BayesianNetwork", name: str, units: Units, first: int, first_sum: int) -> None:
        family = network.family(name)
        assert isinstance(family, Gaussian)
        self.network = network
        self.name = name
        self.family = family
        self.fixed = network.variables[name].fixed
        self.parents = network.numeric_parents(name)
        self.discrete = network.discrete_parents(name)
        self.has_classes = any(network.variables[parent].latent for parent in self.discrete)
        self.unit = units.get(name, Unit())
        self.parent_centres, self.parent_scales = centres_and_scales(units, self.parents)
        self.at = first + self._positions()  # [row, number]: where it lies in the point
        self.sums_span = slice(first_sum, first_sum + family.sums_size(network, name))

    def _positions(self) -> Ints:
        shape = (self.network.cells(self.discrete), len(self.parents) + 2)
        positions = np.arange(math.prod(shape)).reshape(shape)
        if self.family.shared_weights:
            positions[:, WEIGHTS] = positions[0, WEIGHTS]
        if self.family.shared_variance:
            positions[:, VARIANCE] = positions[0, VARIANCE]
        return np.unique(positions, return_inverse=True)[1].reshape(shape)

    def sums(self, counts: Floats) -> ResidualSums:
        return ResidualSums.of(counts[self.sums_span], len(self.parents))

    def standardised(self, family: Family) -> Floats:
        """[row, number] in the units of learning, with the log of the variance. NaN where too little is given."""
        if not family.numbers().size:
            return np.full(self.at.shape, np.nan)
        rows = family.numbers().reshape(self.at.shape)
        centre, scale = self.unit
        weights = rows[:, WEIGHTS] * self.parent_scales / scale
        intercepts = (rows[:, INTERCEPT] + rows[:, WEIGHTS] @ self.parent_centres - centre) / scale
        return np.column_stack([weights, intercepts, np.log(rows[:, VARIANCE]) - 2 * np.log(scale)])

    def in_users_units(self, point: Floats) -> Floats:
        rows = point[self.at]
        centre, scale = self.unit
        weights = rows[:, WEIGHTS] * scale / self.parent_scales
        intercepts = centre + rows[:, INTERCEPT] * scale - weights @ self.parent_centres
        return np.column_stack([weights, intercepts, np.exp(rows[:, VARIANCE]) * scale**2])

    def m_step(self, point: Floats, counts: Floats) -> Floats:
        """[row, number]: the least-squares weights and intercept, and the mean square of what they leave."""
        rows = point[self.at]
        all_sums = self.sums(counts)
        used = np.flatnonzero(all_sums.cases > _NEGLIGIBLE * all_sums.cases.sum())
        if not len(used):
            return rows
        sums = ResidualSums(all_sums.products[used], all_sums.rounding[used])
        try:
            better = regress(
                sums, np.exp(rows[used, VARIANCE]), self.family.shared_weights, self.family.shared_variance
            )
        except Collinear as fault:
            raise self._collinear(None if fault.row is None else int(used[fault.row]), fault.parents) from None
        if self.family.shared_weights:
            rows[:, WEIGHTS] += better.weight_changes[0]
        else:
            rows[used, WEIGHTS] += better.weight_changes
        rows[used, INTERCEPT] += better.intercept_changes
        collapsed = self._has_collapsed(rows[used], better.variances, sums)
        if collapsed.any():
            raise self._collapse(int(used[collapsed.argmax()]))
        if self.family.shared_variance:
            rows[:, VARIANCE] = np.log(better.variances[0])
        else:
            rows[used, VARIANCE] = np.log(better.variances)
        return rows

    def _has_collapsed(self, rows: Floats, variances: Floats, sums: ResidualSums) -> Bools:
        own_coarseness = _VALUE_ROUNDING * (1 + abs(self.unit.centre / self.unit.scale))
        parents_coarseness = _VALUE_ROUNDING * (1 + np.abs(self.parent_centres / self.parent_scales))
        floor = LEAST_VARIANCE + (own_coarseness + np.abs(rows[:, WEIGHTS]) @ parents_coarseness) ** 2
        collapsed = variances <= floor + _SUM_ROUNDING * sums.rounding / sums.cases
        if self.has_classes and not self.family.shared_variance:
            collapsed |= (sums.cases < rows.shape[1] + 1) & (variances < _SPURIOUS_VARIANCE)
        return collapsed

    def where(self, row: int | None) -> str:
        """Such as ` where Sex=female`."""
        if row is None or not self.discrete:
            return ""
        return f" where {self.network.assignment(self.discrete, row)}"

    def _collinear(self, row: int | None, involved: Bools) -> DegenerateFit:
        guilty = [parent for parent, is_involved in zip(self.parents, involved) if is_involved]
        fault = "determine each other" if len(guilty) > 1 else "is constant"
        other_way = f", or give {self.name} `shared: [weights]`" if self.where(row) else ""
        return DegenerateFit(
            self.name,
            f"The parents of {self.name} are collinear{self.where(row)}: {listing(guilty)} {fault} in these cases, "
            f"so the weights are not determined. Remove one of these parents, or add cases{other_way}.",
        )

    def _collapse(self, row: int) -> DegenerateFit:
        own_variance = bool(self.discrete) and not self.family.shared_variance
        other_way = "give it `shared: [variance]`, " if own_variance else ""
        if self.has_classes:
            other_way += "use fewer classes, "
        return DegenerateFit(
            self.name,
            f"The variance of {self.name} collapses to zero{self.where(row)}: "
            f"{listing(self.parents) or 'its mean'} can reproduce it exactly in these cases, so the likelihood has no "
            f"maximum. Remove the variable or a parent, add cases, {other_way}or make it `fixed`.",
        )

    def score_positions(self) -> Ints:
        """Where the gradient of each number finds its parts, as in `GaussianParameters.gradient`: [part, number]."""
        sums = ResidualSums.of(np.arange(self.sums_span.start, self.sums_span.stop), len(self.parents))
        parts = (self.at, self.at[:, [VARIANCE]], sums.products[:, -1], sums.cases[:, None])
        return np.reshape(np.broadcast_arrays(*parts), (len(parts), -1))

    def near(self, hidden: Collection[str]) -> Bools:
        """[row, number]: weights on edges that touch a hidden number, and intercepts under a hidden parent."""
        near = np.zeros(self.at.shape, bool)
        near[:, WEIGHTS] = [self.name in hidden or parent in hidden for parent in self.parents]
        near[:, INTERCEPT] = any(parent in hidden for parent in self.discrete)
        return near


class GaussianParameters(FamilyParameters):
    """Each variable's rows in standard units, with the log of the variance, and a shared number once."""

    def __init__(self, network: "BayesianNetwork", names: Sequence[str], units: Units) -> None:
        self.network = network
        self.variables: list[_Variable] = []
        self.size = first_sum = 0
        for name in names:
            variable = _Variable(network, name, units, self.size, first_sum)
            self.variables.append(variable)
            self.size = int(variable.at.max()) + 1
            first_sum = variable.sums_span.stop
        self.learned = [variable for variable in self.variables if not variable.fixed]
        self._lowered_at = np.concatenate([variable.at.ravel() for variable in self.variables])
        self._score_positions = np.hstack([variable.score_positions() for variable in self.variables])
        self._is_log_variance = np.zeros(self.size, bool)
        self.free = np.zeros(self.size, bool)
        for variable in self.variables:
            self._is_log_variance[variable.at[:, VARIANCE]] = True
            self.free[variable.at] = not variable.fixed
        self.count = int(self.free.sum())

    def factors(self, point: Floats) -> Floats:
        numbers = point.copy()
        numbers[self._is_log_variance] = np.exp(point[self._is_log_variance])
        return numbers[self._lowered_at]

    def m_step(self, point: Floats, counts: Floats) -> Floats:
        """For each variable and row: minimise Σᵢ wᵢ E[(x − b − w · parents)² | oᵢ], and let σ² be its mean."""
        successor = point.copy()
        for variable in self.learned:
            successor[variable.at] = variable.m_step(point, counts)
        return successor

    def fitted(self, point: Floats, counts: Floats, observed: Floats) -> dict[str, Gaussian]:
        families = {}
        for variable in self.variables:
            rows = variable.family.rows if variable.fixed else variable.in_users_units(point)
            families[variable.name] = replace(variable.family, rows=rows, n=variable.sums(counts).cases.copy(), ci=None)
        return families

    def point_of(self, families: Mapping[str, Family]) -> Floats:
        point = np.full(self.size, np.nan)
        for variable in self.variables:
            rows = variable.standardised(families[variable.name])
            given = ~np.isnan(rows)
            point[variable.at[given]] = rows[given]
        return point

    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """Independent columns where nothing is given. Next to a hidden variable that is a saddle point."""
        given = self.point_of(self.network.families)
        base = np.nan_to_num(given)
        near_hidden = np.zeros(self.size, bool)
        tells_nothing = np.isnan(given)
        for variable in self.learned:
            near_hidden[variable.at] = variable.near(hidden)
            if not plain:
                tells_nothing[variable.at[:, WEIGHTS]] |= base[variable.at[:, WEIGHTS]] == 0
                tells_nothing[variable.at[:, INTERCEPT]] |= not np.ptp(base[variable.at], axis=0).any()
        unguided = bool((near_hidden & np.isnan(given)).any())
        return FamilyStart(base, near_hidden & tells_nothing, near_hidden, self.free, unguided)

    def draw(self, random: np.random.Generator) -> Floats:
        return random.normal(0, _RANDOM_START, self.size)

    def gradient(self, point: Floats, counts: Floats, successor: Floats) -> Floats:
        """Σ r z / σ² for a weight or intercept on z, where r is the residual, and Σ (r² / σ² − 1) / 2 for log σ²."""
        own, variance, by_residual, cases = self._score_positions
        scaled = counts[by_residual] / np.exp(point[variance])
        scores = np.where(own == variance, (scaled - counts[cases]) / 2, scaled)
        return np.where(self.free, np.bincount(own, scores, self.size), 0)

    def point_at(self, coordinates: Floats, successor: Floats) -> Floats:
        return np.where(self.free, coordinates, successor)

    def safe_share(self, move: Floats) -> float:
        return _LONGEST_MOVE / max(float(np.abs(move[self._is_log_variance]).max()), _LONGEST_MOVE)

    def notices(self, point: Floats, counts: Floats) -> Iterator[Notice]:
        for variable in self.learned:
            empty = variable.sums(counts).cases < _NO_DATA
            if variable.discrete and empty.any():
                example = self.network.assignment(variable.discrete, int(empty.argmax()))
                rows = counted(len(empty), "row")
                message = f"{variable.name} has no data for {empty.sum():,} of its {rows}, such as {example}."
                advice = "Such rows are not estimates. Merge states, or remove a parent."
                yield Notice("no-data", message, variable.name, advice=advice)

    def suspicions(self, point: Floats, counts: Floats) -> Iterator[Suspicion]:
        """EM nears a maximum at zero variance ever more slowly, so a far smaller variance is tried directly."""
        for variable in self.learned:
            at = variable.at[:, VARIANCE]
            row = int(point[at].argmin())
            if point[at[row]] < math.log(_SUSPECT_VARIANCE) and variable.sums(counts).cases[row] >= _NO_DATA:
                probe = point.copy()
                probe[at[row]] -= math.log(_PROBE_FACTOR)
                where = "" if variable.family.shared_variance else variable.where(row)
                message = (
                    f"the variance of {variable.name}{where} is collapsing to zero: a tenth of it fits just as well."
                )
                advice = "Simplify the model, or make it `fixed`."
                yield Suspicion(probe, Notice("zero-variance", message, variable.name, advice=advice))

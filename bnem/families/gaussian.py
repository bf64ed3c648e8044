"""The Gaussian family: a continuous variable that is normal about a linear function of its continuous parents.

Each row, a joint state of the discrete parents, has a regression of its own. A model file lists them under
`regressions`, or with no discrete parent gives the one regression's keys directly.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bnem import fields
from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.errors import DegenerateFit, KeyPath, Notice, Problem, counted, invalid, listing, quoted, suggestion
from bnem.families.base import (
    NO_DATA,
    EmptyRow,
    Family,
    FamilyParameters,
    FamilyStart,
    Figure,
    FreeCoordinates,
    Line,
    Orders,
    Prior,
    Summary,
    Suspicion,
    Term,
    Unit,
    Units,
    centres_and_scales,
)
from bnem.fields import ESTIMATE, INTERVAL, Ends, Fields, RowIndex
from bnem.text import tidy
from bnem.variable import Node, assignment

# A row holds the weights of the continuous parents, and then these two.
WEIGHTS = slice(None, -2)
INTERCEPT = -2
VARIANCE = -1

MAX_STATISTICS = 10**7  # of one variable

_PARAMETER_KEYS = ("intercept", "weights", "variance")
_REGRESSION_KEYS = (*_PARAMETER_KEYS, "n", "ci")
_SHAREABLE = ("weights", "variance")
_SAME = 1e-9  # how closely, relatively, the rows of a file must agree on a shared parameter

_COLLINEAR = 1e-13  # the share of a parent's variance that the other parents leave unexplained
_INVOLVED = 1e-4  # a parent's part in a collinear combination of length 1
_RESOLVED_IN_ONE_STEP = 1e-12  # of the residual's square. What is smaller, the next step finds from a smaller residual.
_LONGEST_MOVE = 3.0  # in the log of a variance
_NEGLIGIBLE = 1e-12  # of all cases; a row with less is left as it is
_SUSPECT_VARIANCE = 0.02  # as a share of the variable's whole variance
_TRIAL_FACTOR = 10  # by which a suspect variance is lowered, to see whether that fits as well
# A variance has collapsed once it is no more than rounding in the values, or in the sums, could explain.
LEAST_VARIANCE = 1e-24
_VALUE_ROUNDING = 1e-15
_SUM_ROUNDING = 1e-14
# A latent class that has shrunk onto hardly more cases than it has parameters is no estimate either.
_SPURIOUS_VARIANCE = 1e-3
_FINEST_RESOLUTION = 1e-5  # of the values' range


def resolution_of(values: Floats) -> float:
    """The longest step that parts any two values a whole number of times, such as 0.1, or 5 for multiples of 5.

    For values that were never rounded it is a power of ten far below their spread. They must not all be equal.
    """
    gaps = values[~np.isnan(values)] - np.nanmin(values)
    finest = math.floor(math.log10(_FINEST_RESOLUTION * gaps.max()))
    return float(f"{np.gcd.reduce(np.round(gaps / 10.0**finest).astype(np.int64))}e{finest}")


@dataclass(frozen=True, eq=False)
class Gaussian(Family):
    """A linear regression with normal noise in each row. The rows may share their weights, or their variance."""

    key: ClassVar[str] = "gaussian"
    file_keys: ClassVar[tuple[str, ...]] = ("log", "shared", "resolution", "fixed", "regressions", *_REGRESSION_KEYS)
    continuous: ClassVar[bool] = True

    shared_weights: bool = False
    shared_variance: bool = False
    resolution: float = 0  # the step to which the values are rounded, which keeps a fitted variance from 0
    rows: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # empty until the parents' states are known
    n: Floats | None = None  # [row]: the expected number of cases behind it

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of `rows`, once they are known."""
        return self.node.rows, len(self.node.continuous_parents) + 2

    @property
    def shared(self) -> list[str]:
        """What the rows share, in the words of a model file."""
        return [word for word, chosen in zip(_SHAREABLE, (self.shared_weights, self.shared_variance)) if chosen]

    def least_variance(self, unit: Unit, log: bool) -> float:
        """The variance of the error of rounding, in standard units. That of a logarithm is taken at the centre."""
        step = self.resolution / math.exp(unit.centre) if log else self.resolution
        return (step / unit.scale) ** 2 / 12

    def parameters(self) -> Floats:
        return self.rows.ravel()

    def with_parameters(self, parameters: Floats) -> Self:
        return replace(self, rows=parameters.reshape(self.rows.shape if self.rows.size else self.shape), ci=None)

    def terms(self) -> list[Term]:
        terms = []
        for states in self.node.combinations():
            given = dict(zip(self.node.discrete_parents, states))
            terms += [Term("weight", given, parent=parent) for parent in self.node.continuous_parents]
            terms += [Term("intercept", given), Term("variance", given)]
        return terms

    def distribution(self, values: Mapping[str, Floats], cases: int) -> Floats:
        rows = self.rows[self.node.row_of(values, cases)]
        means = rows[:, INTERCEPT].copy()
        for weights, parent in zip(rows[:, WEIGHTS].T, self.node.continuous_parents):
            means += weights * values[parent]
        return np.array([means, rows[:, VARIANCE]])

    def faults(self) -> Iterator[Problem]:
        name, path = self.node.name, self.node.path
        if self.statistics_size > MAX_STATISTICS:
            message = f"variable {name} has a regression for each combination of its discrete parents, and that is"
            yield Problem(f"{message} too many. Use fewer parents or states.", path=(*path, "parents"))
        if self.rows.size and (self.rows[:, VARIANCE] <= 0).any():
            lowest = np.nanmin(self.rows[:, VARIANCE])
            yield Problem(f"variable {name} has the variance {lowest:g}, which must be positive.", path=path)

    def orders_states(self, variable: str) -> bool:
        return False

    def relabelled(self, orders: Orders) -> Self:
        rows = self.node.reordered_rows(orders)
        return replace(self, rows=self.rows[rows], n=None if self.n is None else self.n[rows], ci=None)

    @classmethod
    def declared(cls, given: Fields, path: KeyPath) -> Self:
        shared = fields.texts(given.get("shared"), (*path, "shared"))
        for word in shared:
            if word not in _SHAREABLE:
                message = f"{fields.label((*path, 'shared'))} has {quoted(word)}.{suggestion(word, _SHAREABLE)}"
                raise invalid((*path, "shared"), message)
        resolution = fields.optional_number(given, "resolution", path, 0) or 0
        return cls(shared_weights="weights" in shared, shared_variance="variance" in shared, resolution=resolution)

    def read(self, given: Fields) -> Self | None:
        regressions = list(_given_regressions(self.node, given))
        if not regressions:
            return None
        parents = self.node.continuous_parents
        rows = np.full(self.shape, np.nan)
        n = np.full(len(rows), np.nan)
        ci = np.full((*rows.shape, 2), np.nan)
        for row, entries, path in regressions:
            rows[row] = _read_row(entries, path, parents, ESTIMATE)
            n[row] = fields.count(entries.get("n"), (*path, "n"))
            if intervals := fields.mapping(entries.get("ci"), (*path, "ci"), _PARAMETER_KEYS):
                ci[row] = _read_row(intervals, (*path, "ci"), parents, INTERVAL)
        if self.shared_weights:
            rows[:, WEIGHTS] = _agreed(rows[:, WEIGHTS], self.node.name, "weights")
        if self.shared_variance:
            rows[:, VARIANCE:] = _agreed(rows[:, VARIANCE:], self.node.name, "variance")
        return replace(self, rows=rows, n=fields.unless_empty(n), ci=fields.unless_empty(ci))

    def written(self) -> dict[str, object]:
        entries: dict[str, object] = {"shared": self.shared} if self.shared else {}
        if self.resolution:
            entries["resolution"] = tidy(self.resolution)
        if not self.rows.size:
            return entries
        if not self.node.discrete:
            return entries | self._written_regression(0)
        entries["regressions"] = (
            {"given": dict(zip(self.node.discrete_parents, states))} | self._written_regression(row)
            for row, states in enumerate(self.node.combinations())
        )
        return entries

    def _written_regression(self, row: int) -> dict[str, object]:
        parents = self.node.continuous_parents
        entries = _written_row(self.rows[row], parents)
        if self.n is not None and not np.isnan(self.n[row]):
            entries["n"] = float(self.n[row])
        if self.ci is not None:
            entries["ci"] = _written_row(self.ci.reshape(*self.rows.shape, 2)[row], parents)
        return entries

    @property
    def by_case(self) -> bool:
        return True

    @property
    def factors_size(self) -> int:
        return math.prod(self.shape)

    @property
    def statistics_size(self) -> int:
        return self.node.rows * GaussianStatistics.row_size(len(self.node.continuous_parents))

    @classmethod
    def learnable(cls, families: Sequence["Gaussian"], prior: Prior, units: Units) -> "GaussianParameters":
        return GaussianParameters(families, units)

    def unlearned(self) -> Self:
        return type(self)(self.shared_weights, self.shared_variance, self.resolution, node=self.node)

    @property
    def has_edge_score(self) -> bool:
        return True

    def cases_behind(self) -> Floats:
        return np.full(len(self.rows), np.nan) if self.n is None else self.n

    def empty_rows(self, prior: Prior, tied: Sequence[Family], random: Random) -> Iterator[EmptyRow]:
        for row in np.flatnonzero(self.cases_behind() < NO_DATA).tolist():
            others = self.rows[row].copy()
            others[INTERCEPT] += math.sqrt(others[VARIANCE]) + abs(others[INTERCEPT])
            yield EmptyRow(self.node.row_label(row), row * len(others), others)

    def on_normal_scale(self) -> tuple[Floats, Floats]:
        """The rows, with the log of the variance."""
        rows, n = self.rows.copy(), self.cases_behind()
        rows[:, VARIANCE] = np.log(rows[:, VARIANCE])
        cases = np.repeat(n[:, None], rows.shape[1], axis=1)
        if self.shared_weights:
            cases[:, WEIGHTS] = n.sum()
        if self.shared_variance:
            cases[:, VARIANCE] = n.sum()
        return rows, cases

    def intervals(self, deviations: Floats, half_width: Callable[[int], Floats]) -> Floats:
        rows, cases = self.on_normal_scale()
        coefficients = 1 if self.shared_weights else rows.shape[1] - 1
        half = np.where(deviations > 0, deviations, np.nan) * half_width(coefficients)
        ends = np.stack([rows - half, rows + half], axis=-1)
        # The fitted variance divides by n, and so is too small by the share that the coefficients use up.
        used_up = coefficients * (len(rows) if self.shared_variance else 1)
        n = cases[:, VARIANCE]
        ends[:, VARIANCE] = np.exp(ends[:, VARIANCE]) * (n / np.where(n > used_up, n - used_up, np.nan))[:, None]
        ends[:, VARIANCE, 0] = np.minimum(ends[:, VARIANCE, 0], self.rows[:, VARIANCE])
        return ends.reshape(-1, 2)

    def summary(self) -> Summary:
        """A line for each row: the intercept, the weights and the standard deviation."""
        node = self.node
        slopes = [f"log {parent.name}" if parent.log else parent.name for parent in node.parents if parent.continuous]
        columns = ["intercept", *slopes, "residual sd"] if slopes else ["mean", "sd"]
        figures = self.figures().reshape(*self.rows.shape, 3)[:, [INTERCEPT, *range(len(slopes)), VARIANCE]]
        figures[:, -1] = np.sqrt(np.maximum(figures[:, -1], 0))
        lines = (
            Line(states, [Figure(*figure) for figure in row.tolist()], n)
            for states, row, n in zip(node.combinations(), figures, self.cases_behind())
        )
        notes = [f"shared {word}" for word in self.shared]
        return Summary(notes, node.discrete_parents, columns, lines, len(self.rows), shows_n=self.n is not None)


# The model file.


def _given_regressions(node: Node, given: Fields) -> Iterator[tuple[int, Fields, KeyPath]]:
    """Each row that the file gives: its number, its keys and where it stands."""
    name, path, discrete = node.name, node.path, node.discrete
    listed = fields.items(given.get("regressions"), (*path, "regressions"))
    direct = [key for key in _REGRESSION_KEYS if key in given]
    if direct and (discrete or listed):
        message = (
            f"variable {name} has a regression for each state of its discrete parents, so `{direct[0]}` belongs in "
            "the rows of `regressions`, such as {given: {...}, intercept: 0, weights: {...}, variance: 1}."
        )
        raise invalid((*path, direct[0]), message)
    if direct:
        yield 0, given, path
    if listed:
        index = RowIndex(discrete, (*path, "regressions"), "given")
        for position, value in enumerate(listed):
            entries = fields.mapping(value, (*index.path, position), ("given", *_REGRESSION_KEYS))
            yield index.find(entries, position), entries, (*index.path, position)


def _read_row(entries: Fields, path: KeyPath, parents: tuple[str, ...], ends: Ends) -> Floats:
    weights = fields.mapping(entries.get("weights"), (*path, "weights"), parents)
    row = [fields.entry(weights.get(parent), (*path, "weights", parent), ends) for parent in parents]
    return np.array([*row, *(fields.entry(entries.get(key), (*path, key), ends) for key in ("intercept", "variance"))])


def _agreed(columns: Floats, name: str, what: str) -> Floats:
    """The one value in each column, which any of the rows may give."""
    low, high = np.fmin.reduce(columns), np.fmax.reduce(columns)
    if (high - low > _SAME * np.abs(high)).any():
        message = f"variable {name} has `shared: [{what}]`, but its rows disagree. Give the {what} in one row only."
        raise invalid(("variables", name, "shared"), message)
    return low


def _written_row(row: Floats, parents: tuple[str, ...]) -> dict[str, object]:
    return {
        "intercept": fields.written_entry(row[INTERCEPT]),
        "weights": {parent: fields.written_entry(weight) for parent, weight in zip(parents, row[WEIGHTS])},
        "variance": fields.written_entry(row[VARIANCE]),
    }


# Learning. The M-step regresses the current *residual* on the parents and adds the result to the current parameters,
# so that a variance far below the variable's own loses no digits.


class GaussianStatistics(NamedTuple):
    """The sufficient statistics of a Gaussian variable: weighted sums over the cases of each row."""

    products: Floats  # [row, z, z]: E[z z'], with z = (continuous parents, 1, residual)
    rounding: Floats  # [row]: the size of the terms that cancel in the residual's posterior variance

    @staticmethod
    def row_size(parents: int) -> int:
        """How many there are in a row, with so many continuous parents."""
        return (parents + 2) ** 2 + 1

    @classmethod
    def of(cls, flat: Floats, parents: int) -> "GaussianStatistics":
        """A view of the statistics as an engine lays them out: for each row, the products and then the rounding."""
        rows = flat.reshape(-1, cls.row_size(parents))
        return cls(rows[:, :-1].reshape(-1, parents + 2, parents + 2), rows[:, -1])

    @property
    def cases(self) -> Floats:
        """[row]: the expected number of cases."""
        return self.products[:, -2, -2]


class _Collinear(Exception):
    """Some parents determine each other in one of the regressions."""

    def __init__(self, row: int, parents: Bools) -> None:
        self.row = row
        self.parents = parents


class _Improvement(NamedTuple):
    weight_changes: Floats  # [row, parent]
    intercept_changes: Floats  # [row]
    variances: Floats  # [row]


def _regress(
    statistics: GaussianStatistics, variances: Floats, shared_weights: bool, shared_variance: bool
) -> _Improvement:
    """Least squares for rows that all have cases. Rows that share weights count by their current precision."""
    cases = statistics.cases
    moments = statistics.products / cases[:, None, None]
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
        change = _solve(pooled_covariance[None], pooled_sizes[None], pooled_along[None])
        changes = np.broadcast_to(change, along.shape)
        explained = 2 * np.einsum("rp,rp->r", changes, along) - np.einsum("rp,rpq,rq->r", changes, covariance, changes)
    else:
        changes = _solve(covariance, sizes, along)
        explained = np.einsum("rp,rp->r", changes, along)

    squares = moments[:, -1, -1]
    remaining = np.maximum(squares - mean_residual**2 - explained, _RESOLVED_IN_ONE_STEP * squares)
    if shared_variance:
        remaining = np.full(len(cases), np.average(remaining, weights=cases))
    return _Improvement(changes, mean_residual - np.einsum("rp,rp->r", changes, means), remaining)


def _solve(covariance: Floats, sizes: Floats, along: Floats) -> Floats:
    """Solve covariance @ changes = along in each row. `sizes` are the parents' mean squares."""
    if not along.shape[1]:
        return along
    units = np.sqrt(np.where(sizes > 0, sizes, 1))
    scaled = covariance / (units[:, :, None] * units[:, None, :])
    try:
        np.linalg.cholesky(scaled - _COLLINEAR * np.eye(along.shape[1]))  # a quick test that no eigenvalue is smaller
    except np.linalg.LinAlgError:
        spread, directions = np.linalg.eigh(scaled)
        collinear = spread[:, 0] < _COLLINEAR
        if collinear.any():
            row = int(collinear.argmax())
            raise _Collinear(row, np.abs(directions[row, :, 0]) > _INVOLVED) from None
    return np.linalg.solve(scaled, (along / units)[:, :, None])[:, :, 0] / units


class _Part:
    """One variable's part of theta and of the statistics."""

    def __init__(self, family: Gaussian, units: Units, first: int, first_statistic: int) -> None:
        node = family.node
        self.family = family
        self.name = node.name
        self.fixed = node.variable.fixed
        self.parents = node.continuous_parents
        self.discrete = node.discrete
        self.has_classes = any(parent.latent for parent in self.discrete)
        self.unit = units.get(self.name, Unit())
        self.least_variance = family.least_variance(self.unit, node.variable.log)
        self.parent_centres, self.parent_scales = centres_and_scales(units, self.parents)
        self.at = first + self._positions()  # [row, parameter]: where it lies in theta
        self.statistics_span = slice(first_statistic, first_statistic + family.statistics_size)

    def _positions(self) -> Ints:
        shape = self.family.shape
        positions = np.arange(math.prod(shape)).reshape(shape)
        if self.family.shared_weights:
            positions[:, WEIGHTS] = positions[0, WEIGHTS]
        if self.family.shared_variance:
            positions[:, VARIANCE] = positions[0, VARIANCE]
        return np.unique(positions, return_inverse=True)[1].reshape(shape)

    def own(self, statistics: Floats) -> GaussianStatistics:
        return GaussianStatistics.of(statistics[self.statistics_span], len(self.parents))

    def standardised(self, family: Family) -> Floats:
        """[row, parameter] in the units of learning, with the log of the variance. NaN where too little is given."""
        if not family.parameters().size:
            return np.full(self.at.shape, np.nan)
        rows = family.parameters().reshape(self.at.shape)
        centre, scale = self.unit
        weights = rows[:, WEIGHTS] * self.parent_scales / scale
        intercepts = (rows[:, INTERCEPT] + rows[:, WEIGHTS] @ self.parent_centres - centre) / scale
        return np.column_stack([weights, intercepts, np.log(rows[:, VARIANCE]) - 2 * np.log(scale)])

    def in_users_units(self, theta: Floats) -> Floats:
        rows = theta[self.at]
        centre, scale = self.unit
        weights = rows[:, WEIGHTS] * scale / self.parent_scales
        intercepts = centre + rows[:, INTERCEPT] * scale - weights @ self.parent_centres
        return np.column_stack([weights, intercepts, np.exp(rows[:, VARIANCE]) * scale**2])

    def coarseness(self) -> Floats:
        """[each continuous parent, then itself]: the rounding in its values, in the units of learning."""
        centres, scales = (
            np.append(self.parent_centres, self.unit.centre),
            np.append(self.parent_scales, self.unit.scale),
        )
        return _VALUE_ROUNDING * (1 + np.abs(centres / scales))

    def where(self, row: int | None) -> str:
        """Such as ` where Sex=female`."""
        if row is None or not self.discrete:
            return ""
        return f" where {assignment(self.discrete, row)}"

    def collinear(self, row: int | None, involved: Bools) -> DegenerateFit:
        """The error for some parents that determine each other."""
        guilty = [parent for parent, is_involved in zip(self.parents, involved) if is_involved]
        fault = "determine each other" if len(guilty) > 1 else "is constant"
        other_way = f", or give {self.name} `shared: [weights]`" if self.where(row) else ""
        return DegenerateFit(
            self.name,
            f"The parents of {self.name} are collinear{self.where(row)}: {listing(guilty)} {fault} in these cases, "
            f"so the weights are not determined. Remove one of these parents, or add cases{other_way}.",
        )

    def collapse(self, row: int) -> DegenerateFit:
        """The error for a variance that has gone to zero."""
        own_variance = bool(self.discrete) and not self.family.shared_variance
        other_way = "give it `shared: [variance]`, " if own_variance else ""
        if not self.has_classes and not self.family.resolution:
            other_way += "give the step of its values as `resolution`, "
        if self.has_classes:
            other_way += "use fewer classes, "
        return DegenerateFit(
            self.name,
            f"The variance of {self.name} collapses to zero{self.where(row)}: "
            f"{listing(self.parents) or 'its mean'} can reproduce it exactly in these cases, so the likelihood has no "
            f"maximum. Remove the variable or a parent, add cases, {other_way}or make it `fixed`.",
        )

    def score_positions(self) -> Ints:
        """[term, parameter]: where `GaussianParameters.gradient` finds the terms of each parameter's score."""
        places = GaussianStatistics.of(np.r_[self.statistics_span], len(self.parents))
        terms = (self.at, self.at[:, [VARIANCE]], places.products[:, -1], places.cases[:, None])
        return np.reshape(np.broadcast_arrays(*terms), (len(terms), -1))

    def near(self, hidden: Collection[str]) -> Bools:
        """[row, parameter]: weights on edges that touch a hidden variable, and intercepts under a hidden parent."""
        near = np.zeros(self.at.shape, bool)
        near[:, WEIGHTS] = [self.name in hidden or parent in hidden for parent in self.parents]
        near[:, INTERCEPT] = any(parent.name in hidden for parent in self.discrete)
        return near


class _Stack:
    """The rows of some variables, regressed in one call since there may be thousands. Arrays are [row].

    All have as many continuous parents. A variable whose rows share a parameter is a stack of its own.
    """

    def __init__(self, variables: Sequence[_Part]) -> None:
        self.variables = variables
        self.parents = len(variables[0].parents)
        self.shared_weights = variables[0].family.shared_weights
        self.shared_variance = variables[0].family.shared_variance
        lengths = [len(variable.at) for variable in variables]
        self.starts = starts_of(lengths)[:-1]  # [variable]: its first row
        self.owner = np.repeat(np.arange(len(variables)), lengths)
        self.at = np.concatenate([variable.at for variable in variables])
        self.statistics_at = np.r_[*(variable.statistics_span for variable in variables)]
        self.coarseness = np.array([variable.coarseness() for variable in variables])[self.owner]
        self.least_variances = np.array([variable.least_variance for variable in variables])[self.owner]
        self.may_be_spurious = np.array([own.has_classes and not self.shared_variance for own in variables])[self.owner]

    def m_step(self, theta: Floats, statistics: Floats) -> Floats:
        """[row, parameter]: the least-squares weights and intercept, and the mean square of what they leave."""
        rows = theta[self.at]
        of_all = GaussianStatistics.of(statistics[self.statistics_at], self.parents)
        used = np.flatnonzero(of_all.cases > _NEGLIGIBLE * np.add.reduceat(of_all.cases, self.starts)[self.owner])
        if not len(used):
            return rows
        of_used = GaussianStatistics(of_all.products[used], of_all.rounding[used])
        try:
            better = _regress(of_used, np.exp(rows[used, VARIANCE]), self.shared_weights, self.shared_variance)
        except _Collinear as fault:
            variable, row = self._place(used[fault.row])
            raise variable.collinear(None if self.shared_weights else row, fault.parents) from None
        if self.shared_weights:
            rows[:, WEIGHTS] += better.weight_changes[0]
        else:
            rows[used, WEIGHTS] += better.weight_changes
        rows[used, INTERCEPT] += better.intercept_changes
        variances = np.maximum(better.variances, self.least_variances[used])
        collapsed = self._has_collapsed(used, rows[used, WEIGHTS], variances, of_used)
        if collapsed.any():
            variable, row = self._place(used[collapsed.argmax()])
            raise variable.collapse(row)
        if self.shared_variance:
            rows[:, VARIANCE] = np.log(variances[0])
        else:
            rows[used, VARIANCE] = np.log(variances)
        return rows

    def _has_collapsed(self, used: Ints, weights: Floats, variances: Floats, statistics: GaussianStatistics) -> Bools:
        coarseness = self.coarseness[used]
        floor = LEAST_VARIANCE + (coarseness[:, -1] + (np.abs(weights) * coarseness[:, :-1]).sum(axis=1)) ** 2
        spurious = self.may_be_spurious[used] & (statistics.cases < self.parents + 3) & (variances < _SPURIOUS_VARIANCE)
        return spurious | (variances <= floor + _SUM_ROUNDING * statistics.rounding / statistics.cases)

    def _place(self, row: int) -> tuple[_Part, int]:
        """The variable that a row belongs to, and which of its own rows that is."""
        return self.variables[self.owner[row]], int(row - self.starts[self.owner[row]])


class GaussianParameters(FamilyParameters):
    """Each variable's rows in standard units, with the log of the variance, and a shared parameter once."""

    def __init__(self, families: Sequence[Gaussian], units: Units) -> None:
        self.variables: list[_Part] = []
        self.size = first_statistic = 0
        for family in families:
            variable = _Part(family, units, self.size, first_statistic)
            self.variables.append(variable)
            self.size = int(variable.at.max()) + 1
            first_statistic = variable.statistics_span.stop
        self.learned = [variable for variable in self.variables if not variable.fixed]
        alike: dict[str | int, list[_Part]] = {}
        for variable in self.learned:
            alike.setdefault(variable.name if variable.family.shared else len(variable.parents), []).append(variable)
        self._stacks = [_Stack(variables) for variables in alike.values()]
        self._lowered_at = np.concatenate([variable.at.ravel() for variable in self.variables])
        self._score_positions = np.hstack([variable.score_positions() for variable in self.variables])
        self._is_log_variance = np.zeros(self.size, bool)
        self.free = np.zeros(self.size, bool)
        self._lowest = np.full(self.size, -np.inf)  # [entry of theta]
        for variable in self.variables:
            self._is_log_variance[variable.at[:, VARIANCE]] = True
            if variable.least_variance and not variable.fixed:
                self._lowest[variable.at[:, VARIANCE]] = np.log(variable.least_variance)
            self.free[variable.at] = not variable.fixed
        self.count = int(self.free.sum())

    def factors(self, theta: Floats) -> Floats:
        natural = theta.copy()
        natural[self._is_log_variance] = np.exp(theta[self._is_log_variance])
        return natural[self._lowered_at]

    def m_step(self, theta: Floats, statistics: Floats) -> Floats:
        """For each variable and row: minimise Σᵢ wᵢ E[(x − b − w · parents)² | oᵢ], and let σ² be its mean."""
        next_theta = theta.copy()
        try:
            for stack in self._stacks:
                next_theta[stack.at] = stack.m_step(theta, statistics)
        except DegenerateFit:
            for variable in self.learned:  # one by one, so that the error names the first in the model
                _Stack([variable]).m_step(theta, statistics)
            raise
        return next_theta

    def fitted(self, theta: Floats, statistics: Floats, observed: Floats) -> dict[str, Gaussian]:
        families = {}
        for variable in self.variables:
            rows = variable.family.rows if variable.fixed else variable.in_users_units(theta)
            n = variable.own(statistics).cases.copy()
            families[variable.name] = replace(variable.family, rows=rows, n=n, ci=None)
        return families

    def theta_of(self, families: Mapping[str, Family]) -> Floats:
        theta = np.full(self.size, np.nan)
        for variable in self.variables:
            rows = variable.standardised(families[variable.name])
            given = ~np.isnan(rows)
            theta[variable.at[given]] = rows[given]
        return theta

    def positions(self) -> dict[str, Ints]:
        return {variable.name: np.unique(variable.at) for variable in self.learned}

    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """Independent columns where nothing is given. Next to a hidden variable that is a saddle point."""
        given = self.theta_of({variable.name: variable.family for variable in self.variables})
        base = np.maximum(np.nan_to_num(given), self._lowest)
        near_hidden = np.zeros(self.size, bool)
        tells_nothing = np.isnan(given)
        for variable in self.learned:
            near_hidden[variable.at] = variable.near(hidden)
            if not plain:
                tells_nothing[variable.at[:, WEIGHTS]] |= base[variable.at[:, WEIGHTS]] == 0
                tells_nothing[variable.at[:, INTERCEPT]] |= not np.ptp(base[variable.at], axis=0).any()
        unguided = bool((near_hidden & np.isnan(given)).any())
        return FamilyStart(base, near_hidden & tells_nothing, near_hidden, self.free, unguided)

    def gradient(self, theta: Floats, statistics: Floats, next_theta: Floats) -> Floats:
        """Σ r z / σ² for a weight or intercept on z, where r is the residual, and Σ (r² / σ² − 1) / 2 for log σ²."""
        own, variance, by_residual, cases = self._score_positions
        scaled = statistics[by_residual] / np.exp(theta[variance])
        scores = np.where(own == variance, (scaled - statistics[cases]) / 2, scaled)
        return np.where(self.free & (next_theta > self._lowest), np.bincount(own, scores, self.size), 0)

    def theta_at(self, coordinates: Floats, next_theta: Floats) -> Floats:
        return np.where(self.free & (next_theta > self._lowest), np.maximum(coordinates, self._lowest), next_theta)

    def free_coordinates(self, theta: Floats, movable: Bools, statistics_size: int) -> FreeCoordinates:
        return super().free_coordinates(theta, movable & (theta > self._lowest), statistics_size)

    def safe_share(self, move: Floats) -> float:
        return _LONGEST_MOVE / max(float(np.abs(move[self._is_log_variance]).max()), _LONGEST_MOVE)

    def notices(self, theta: Floats, statistics: Floats) -> Iterator[Notice]:
        for variable in self.learned:
            empty = variable.own(statistics).cases < NO_DATA
            if variable.discrete and empty.any():
                example = assignment(variable.discrete, int(empty.argmax()))
                rows = counted(len(empty), "row")
                message = f"{variable.name} has no data for {empty.sum():,} of its {rows}, such as {example}."
                advice = "Such rows are not estimates. Merge states, or remove a parent."
                yield Notice("no-data", message, variable.name, advice=advice)

    def suspicions(self, theta: Floats, statistics: Floats) -> Iterator[Suspicion]:
        """EM nears a maximum at zero variance ever more slowly, so a far smaller variance is tried directly."""
        for variable in self.learned:
            if variable.family.resolution:  # which gives the likelihood a maximum
                continue
            at = variable.at[:, VARIANCE]
            row = int(theta[at].argmin())
            if theta[at[row]] < math.log(_SUSPECT_VARIANCE) and variable.own(statistics).cases[row] >= NO_DATA:
                lower = theta.copy()
                lower[at[row]] -= math.log(_TRIAL_FACTOR)
                where = "" if variable.family.shared_variance else variable.where(row)
                message = (
                    f"the variance of {variable.name}{where} is collapsing to zero: a tenth of it fits just as well."
                )
                advice = "Simplify the model, or make it `fixed`."
                yield Suspicion(lower, Notice("zero-variance", message, variable.name, advice=advice))

"""The scores of regressions: of Gaussian variables, and of discrete ones that are logistic where that beats a table."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.families.gaussian import Gaussian
from bnem.families.logistic import Logistic
from bnem.structure.completions import CountableCases
from bnem.structure.graphs import ParentSet, minus
from bnem.structure.scores import NO_FIT, Fit, Penalty, TableScores, regression_size

# The four ways for rows to share parameters, simplest first, as in parent_sets.cpp.
_SHARED_WEIGHTS = np.array([True, True, False, False])
_SHARED_VARIANCE = np.array([True, False, True, False])
_FINDINGS = 6  # a log-likelihood for each way; then how many rows observe the child, and the fewest cases in one
_SPARE_CASES = 5  # that a regression must observe, beyond one for each of its slopes
_SPARE_CASES_FOR_VARIANCE = 10  # the same, in a row that has its own variance

THIN = 50  # a table is thin if it has fewer cases for each cell
_MOST_COEFFICIENTS = 300  # of a logistic variable
_MOST_JOINT_STATES = 2**16  # of a logistic variable and its parents, which a case may all hide
_FAINTEST_RIDGE = 1e-3  # keeps every coefficient finite
_MOST_STEPS = 40
_LONGEST_STEP = 8.0  # in any coefficient
_LEAST_GAIN = 0.1  # that a Newton step must promise
_LEAST_NEW = 1e-3  # the share of a new input's variance that the parents are taken to leave


class _Regression:
    """A Gaussian variable's regression on one parent set, fitted in each way."""

    def __init__(self, scores: "GaussianScores", parents: ParentSet, weights: Floats) -> None:
        cases, child = scores.cases, scores.child
        discrete = tuple(parent for parent in parents if parent not in cases.column_of)
        members = [member for member in (child, *parents) if member in cases.column_of]
        columns = [cases.standardised(member, member in scores.logged)[0] for member in members]
        self.z = np.column_stack([np.ones(len(weights)), *columns])
        self.slopes = len(members) - 1
        self.rows = math.prod(int(cases.sizes[parent]) for parent in discrete)
        self.rows_shown = math.prod(int(cases.shown[parent]) for parent in discrete)
        self.cells = cases.cells(discrete)
        self.measured = weights * cases.observed[child]
        self.arrays = (self.cells, weights, self.measured, self.z, scores.least_variance)
        self.sums = (np.empty((self.rows, self.slopes + 2, self.slopes + 2)), np.empty(self.rows))
        self.found = np.empty(_FINDINGS)
        room = self.room(0)
        kernels.gaussian_fit(self.arrays, self.sums, room, self.found)
        self.long_tails = self._long_tails(room[-1][: self.slopes + 1])

    def room(self, states: int) -> tuple[Floats, ...]:
        """Scratch for the kernels, with one more parent that has at most so many states."""
        rows, columns = self.rows * states, self.slopes + 3
        return np.empty(rows * columns**2), np.empty(rows), *np.empty((2, columns**2)), np.zeros(columns)

    @np.errstate(all="ignore")
    def _long_tails(self, slopes: Floats) -> float:
        """How many times more than with normal noise an estimate of the variance varies: (kurtosis − 1) / 2."""
        products = self.sums[0]
        means = np.nan_to_num(products[:, 1:, 0] @ slopes / products[:, 0, 0])
        squares = np.square(self.z[:, 1:] @ slopes - means[self.cells])
        kurtosis = self.measured.sum() * (self.measured @ squares**2) / (self.measured @ squares) ** 2
        return float(np.fmax(1, (kurtosis - 1) / 2))


class GaussianScores:
    """The `Scores` of a Gaussian variable, which has a row for each joint state of its discrete parents.

    If it is `free`, its rows share their slopes, their variance, both or neither, whichever scores best.
    """

    def __init__(
        self, child: int, cases: CountableCases, logged: frozenset[int], penalty: Penalty, family: Gaussian, free: bool
    ) -> None:
        self.child = child
        self.cases = cases
        self.logged = logged
        self.penalty = penalty
        self.family = family.unlearned()
        self.free = free
        self.ways = (family.shared_weights == _SHARED_WEIGHTS) & (family.shared_variance == _SHARED_VARIANCE) | free
        self.least_variance = family.least_variance(cases.standardised(child, child in logged)[1], child in logged)

    def around(self, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        cases = self.cases
        own = _Regression(self, parents, cases.weights)
        rows = own.rows_shown * cases.shown[extras]
        affordable = rows + _SPARE_CASES <= own.measured.sum()
        is_value = cases.is_continuous[extras]
        by_value, by_state = affordable & is_value, affordable & ~is_value

        found = np.zeros((len(extras), _FINDINGS))
        room = own.room(int(cases.sizes[extras[affordable]].max(initial=1)))
        if by_value.any():
            values = cases.standardised_matrix(self.logged)
            columns = np.searchsorted(cases.continuous, extras[by_value])
            crossed, part = np.zeros((own.rows, own.slopes + 3, values.shape[1])), found[by_value]
            kernels.gaussian_fits_by_value(own.arrays, own.sums, values, columns, crossed, room, part)
            found[by_value] = part
        if by_state.any():
            part = found[by_state]
            kernels.gaussian_fits_by_state(own.arrays, own.sums, cases.sparse, extras[by_state], room, part)
            found[by_state] = part

        score = self._scores(own, own.found, own.rows_shown, own.slopes, len(parents), self.penalty).max()
        slopes = own.slopes + is_value[:, None]
        return score, self._scores(own, found, rows[:, None], slopes, len(parents) + 1, self.penalty).max(axis=1)

    def fit(self, parents: ParentSet, weights: Floats) -> Fit:
        own = _Regression(self, parents, weights)
        penalty = replace(self.penalty, cases=weights.sum())
        scores = self._scores(own, own.found, own.rows_shown, own.slopes, len(parents), penalty)
        way = int(scores.argmax())
        if scores[way] == -np.inf:
            return NO_FIT
        family = self.family
        if self.free and own.rows > 1:
            shared_weights = bool(_SHARED_WEIGHTS[way] and own.slopes)
            family = replace(family, shared_weights=shared_weights, shared_variance=bool(_SHARED_VARIANCE[way]))
        size = regression_size(own.rows, own.slopes, family.shared_weights, family.shared_variance)
        return Fit(family, own.found[way], int(size), scores[way])

    def _scores(
        self, own: _Regression, found: Floats, rows: Ints | int, slopes: Ints | int, edges: int, penalty: Penalty
    ) -> Floats:
        """[..., way], from the findings of the `own` regression, or of some that have one more parent."""
        likelihoods, rows_measured, fewest = found[..., :-2], found[..., -2:-1], found[..., -1:]
        for_slopes = np.where(_SHARED_WEIGHTS, 0, slopes + _SPARE_CASES)
        in_each_row = np.where(_SHARED_VARIANCE | (rows == 1), for_slopes, slopes + _SPARE_CASES_FOR_VARIANCE)
        enough = (
            (rows_measured >= rows) & (fewest >= in_each_row) & (rows + slopes + _SPARE_CASES <= own.measured.sum())
        )

        size = regression_size(rows, slopes, _SHARED_WEIGHTS, _SHARED_VARIANCE)
        # Long tails make variances differ by chance, so those must be as many times more different. That is
        # doubled, since a row that has met no wild value yet gets a variance that the next one refutes.
        of_variances = (penalty.per_edge * (edges - slopes) + penalty.strength * (rows - 1)) * ~_SHARED_VARIANCE
        # And a small row can gain much by taking in one wild value.
        of_outliers = np.where(_SHARED_WEIGHTS, 1, 1 + slopes) / np.maximum(fewest, 1)
        interacts = ~_SHARED_WEIGHTS & (rows > 1) & (slopes > 0)
        charge = penalty.of_parameters(size) + penalty.per_edge * edges + penalty.as_in_bic * interacts
        charge = charge + (own.long_tails - 1) * (2 * of_variances + of_outliers)
        return np.where(enough & self.ways & np.isfinite(likelihoods), likelihoods - charge, -np.inf)


class _Logistic(NamedTuple):
    """A logistic regression on one parent set."""

    log_likelihood: float  # less the ridge's penalty
    coefficients: Floats  # [the constant, then each input; state but the commonest]
    probabilities: Floats  # [case that was used; state but the commonest]


class LogisticScores:
    """The `Scores` of a logistic variable. Those with one more parent are estimated, by a score test."""

    def __init__(
        self, child: int, cases: CountableCases, logged: frozenset[int], penalty: Penalty, family: Logistic
    ) -> None:
        self.child = child
        self.cases = cases
        self.logged = logged
        self.penalty = penalty
        self.family = family.unlearned()
        self.states = int(cases.sizes[child])
        self.inputs = np.where(cases.is_continuous, 1, cases.sizes - 1)  # [variable]: how many it makes as a parent
        self.known: dict[ParentSet, Floats] = {}  # the coefficients of the sets so far

    def around(self, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        cases, inputs = self.cases, self._inputs(parents)
        scores = np.full(len(extras), -np.inf)
        if not self._affordable(parents):
            return -math.inf, scores
        fitted, place = self._fitted(parents, cases.weights)
        affordable = self._affordable(parents, self.inputs[extras], cases.sizes[extras])
        if affordable.any():
            gains = self._score_tests(parents, fitted.probabilities[place])[extras]
            likelihoods = np.minimum(fitted.log_likelihood + gains, 0)
            charges = self._charge(inputs + self.inputs[extras], len(parents) + 1, self.penalty)
            scores[affordable] = (likelihoods - charges)[affordable]
        return fitted.log_likelihood - float(self._charge(inputs, len(parents), self.penalty)), scores

    def fit(self, parents: ParentSet, weights: Floats) -> Fit:
        inputs = self._inputs(parents)
        if not self._affordable(parents) or not weights.any():
            return NO_FIT
        likelihood = self._fitted(parents, weights)[0].log_likelihood
        charge = float(self._charge(inputs, len(parents), replace(self.penalty, cases=weights.sum())))
        return Fit(self.family, likelihood, inputs * (self.states - 1), likelihood - charge)

    def slope(self, parents: ParentSet) -> float:
        """A bound on how much the log odds of two states change with a standard deviation of the continuous parents."""
        is_value = np.repeat(self.cases.is_continuous[list(parents)], self.inputs[list(parents)])
        weights = self._fitted(parents, self.cases.weights)[0].coefficients[1:][is_value]
        return float(np.linalg.norm(weights, axis=0).max(initial=0)) * min(2, self.states - 1)

    def _inputs(self, parents: ParentSet) -> int:
        return 1 + int(self.inputs[list(parents)].sum())

    def _affordable(self, parents: ParentSet, more_inputs: Ints | int = 0, more_states: Ints | int = 1) -> Bools:
        """Whether the regression is small enough, or [extra]: would be with one more parent."""
        coefficients = (self._inputs(parents) + more_inputs) * (self.states - 1)
        joint_states = self.cases.joint_states((*parents, self.child)) * more_states
        return np.asarray(
            (coefficients > 0) & (coefficients <= _MOST_COEFFICIENTS) & (joint_states <= _MOST_JOINT_STATES)
        )

    def _charge(self, inputs: Ints | int, edges: int, penalty: Penalty) -> Floats:
        return penalty.of_table(inputs, self.states) + penalty.per_edge * edges

    def _fitted(self, parents: ParentSet, weights: Floats) -> tuple[_Logistic, Ints]:
        """The regression, and [case]: its place among those that were used. Cases in one cell are used as one."""
        cases = self.cases
        used = np.flatnonzero(weights)
        place = np.maximum(np.cumsum(weights > 0) - 1, 0)
        scope = (*parents, self.child)
        if not cases.is_continuous[list(parents)].any() and cases.joint_states(scope) < len(used):
            place = cases.cells(scope)
            weights = np.bincount(place, weights)
            used = np.zeros(len(weights), int)
            used[place] = np.arange(len(place))
        else:
            weights = weights[used]

        columns = np.zeros((len(used), 1 + len(parents)), np.int32)
        values = np.ones(columns.shape)
        for at, (parent, first) in enumerate(zip(parents, 1 + starts_of(self.inputs[list(parents)])), 1):
            if parent in cases.column_of:
                columns[:, at], values[:, at] = first, cases.standardised(parent, parent in self.logged)[0][used]
            else:
                states = cases.states[parent, used]
                columns[:, at], values[:, at] = first + states - 1, states > 0
        design, states = (columns, values), cases.states[self.child, used]
        fitted = _newton(design, states, weights, self._start(parents, states, weights), self.family.ridge)
        self.known[parents] = fitted.coefficients
        return fitted, place

    def _start(self, parents: ParentSet, states: Ints, weights: Floats) -> Floats:
        """The coefficients of this set or of one with a parent less, or else those of the states' shares."""
        if parents in self.known:
            return self.known[parents]
        for parent, first in zip(parents, 1 + starts_of(self.inputs[list(parents)])):
            if (fewer := self.known.get(minus(parents, parent))) is not None:
                return np.vstack([fewer[:first], np.zeros((self.inputs[parent], self.states - 1)), fewer[first:]])
        shares = np.log(np.bincount(states, weights, self.states) + _FAINTEST_RIDGE)
        return np.vstack([shares[1:] - shares[0], np.zeros((self._inputs(parents) - 1, self.states - 1))])

    def _score_tests(self, parents: ParentSet, probabilities: Floats) -> Floats:
        """[variable]: about how much it would add to the log-likelihood as one more parent.

        The information is taken to be the same in every case, so that it is a product of two small matrices.
        """
        cases = self.cases
        inputs, owners, products = cases.every_input(self.logged)
        weighted = probabilities * cases.weights[:, None]
        surprises = (cases.states[self.child, :, None] == np.arange(1, self.states)) * cases.weights[:, None] - weighted
        curvature = (np.diag(weighted.sum(axis=0) + _FAINTEST_RIDGE) - weighted.T @ probabilities) / cases.total
        gradients = (inputs @ surprises.astype(np.float32)).astype(float)  # [input, predictor]

        present = np.flatnonzero(np.isin(owners, parents))
        among = products[np.ix_(present, present)] + _FAINTEST_RIDGE * np.eye(len(present))
        explained = (products[present] * np.linalg.solve(among, products[present])).sum(axis=0)
        new = np.maximum(1 - explained / np.maximum(np.diag(products), _FAINTEST_RIDGE), _LEAST_NEW)
        statistics = (gradients.T * np.linalg.solve(curvature, gradients.T)).sum(axis=0) / (cases.total * new)
        return np.bincount(owners, statistics, len(cases.sizes)) / 2


def _newton(design: tuple[Ints, Floats], states: Ints, weights: Floats, start: Floats, ridge: float) -> _Logistic:
    """The maximum of a logistic regression's log-likelihood, less the ridge's penalty."""
    inputs, predictors = start.shape
    precisions = np.full(start.shape, max(ridge, _FAINTEST_RIDGE))
    precisions[0] = _FAINTEST_RIDGE
    lower = np.tri(inputs, dtype=bool)[:, :, None]
    best, step = _Logistic(-math.inf, start, np.empty(0)), np.zeros(start.shape)
    for _ in range(_MOST_STEPS):
        coefficients = best.coefficients + step
        gradient, information = np.zeros(start.shape), np.zeros((inputs, inputs, predictors**2))
        probabilities, room = np.empty((len(weights), predictors)), np.empty(predictors**2)
        likelihood = kernels.logistic_derivatives(
            design, states, weights, coefficients, (gradient, information), probabilities, room
        )
        likelihood -= float((precisions * coefficients**2).sum()) / 2
        if likelihood < best.log_likelihood:
            step /= 2
            continue
        best = _Logistic(likelihood, coefficients, probabilities)
        gradient -= precisions * coefficients
        information = np.where(lower, information, information.swapaxes(0, 1))
        square = information.reshape(inputs, inputs, predictors, predictors).swapaxes(1, 2).reshape(start.size, -1)
        step = np.linalg.solve(square + np.diag(precisions.ravel()), gradient.ravel()).reshape(start.shape)
        if (promised := float((gradient * step).sum()) / 2) < _LEAST_GAIN:
            return best._replace(log_likelihood=likelihood + promised)
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
    return best


class StateScores:
    """The `Scores` of a discrete variable that is a table, or logistic where it must be or its table would be thin."""

    def __init__(self, table: TableScores, logistic: LogisticScores) -> None:
        self.table = table
        self.logistic = logistic
        self.cases = logistic.cases

    def around(self, parents: ParentSet, extras: Ints) -> tuple[float, Floats]:
        is_value = self.cases.is_continuous
        if is_value[list(parents)].any():
            return self.logistic.around(parents, extras)
        scores = np.full(len(extras), -np.inf)
        score, scores[~is_value[extras]] = self.table.around(parents, extras[~is_value[extras]])
        weighed = is_value[extras] | self._thin(parents, self.cases.sizes[extras])
        if weighed.any() or self._thin(parents):
            own, extended = self.logistic.around(parents, extras[weighed])
            scores[weighed] = np.maximum(scores[weighed], extended)
            score = max(score, own) if self._thin(parents) else score
        return score, scores

    def fit(self, parents: ParentSet, weights: Floats) -> Fit:
        if self.cases.is_continuous[list(parents)].any():
            return self.logistic.fit(parents, weights)
        table = self.table.fit(parents, weights)
        if not self._thin(parents):
            return table
        return max(table, self.logistic.fit(parents, weights), key=lambda fit: fit.score)

    def _thin(self, parents: ParentSet, extra_states: Ints | None = None) -> Bools:
        """Whether the table is thin, or [extra]: would be with one more parent. With one, both families are alike."""
        cells = self.cases.joint_states((*parents, self.logistic.child))
        if extra_states is None:
            return np.asarray(len(parents) > 1 and cells * THIN > self.cases.total)
        return (len(parents) > 0) & (cells * extra_states * THIN > self.cases.total)

"""A table's columns, as the networks that fill it see them.

*Cells* are an array [column, row] with NaN for a blank. They hold a number as itself, even in a column whose few
numbers are states, and any other state as its index. Hidden trees see them as *bins*, and normal distributions as
*scores*. A *prediction* is an array [figure, row]. A column's figures are a number's mean and variance, in standard
units, and then each state's probability. Only those of blank cells mean anything.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import BLANK
from bnem.inference.posterior import CELLS_AT_ONCE

MEAN, VARIANCE = 0, 1  # among a number's figures
GREATEST_WHOLE = 2**53  # beyond which floats skip whole numbers

_BINS = 24
_FEWEST_IN_THE_TAIL = 3  # of a number's greatest values, which get a bin of their own
_MOST_STRAYS = 0.01  # at each end, as a share of a number's values
_GAP_OF_A_STRAY = 3  # from the value before it, in widths of all those
_MOST_DECIMALS = 12
_FEWEST_FOR_A_STEP = 10  # values. Fewer may all be even by chance.
_MOST_INDICATORS = 48  # of one column. If it has more states, only the common ones get one.
_ORIGINS = (1, 0.3, 0.1, 0.03, 0.01)  # of a logarithm, in standard deviations below the least value
_LESS_SKEW = 0.1  # that a stronger transformation must bring
_LEAST_VARIANCE = 1e-3  # of a score
_PSEUDO_COUNT = 0.5  # in each bin's share of its column
_LEAST_SHARE = 1e-3  # of a state's margin, which its probability keeps
_PLAUSIBLE = 0.1  # of the likeliest state's probability
_TILTS = 6  # Newton steps
_MOST_ROWS_AT_ONCE = 2048


class Column:
    """What the observed cells of one column show."""

    def __init__(self, name: str, cells: Floats, states: int) -> None:
        self.name = name
        self.states = states  # how many; 0 for a continuous variable
        self.edges = np.arange(1.0, states)  # a bin starts at each
        self._count(cells[~np.isnan(cells)])

    def _count(self, observed: Floats) -> None:
        counts = np.bincount(self.bins(observed), minlength=len(self.edges) + 1)
        self.margin = (counts + _PSEUDO_COUNT) / (counts + _PSEUDO_COUNT).sum()  # [bin]

    def bins(self, cells: Floats) -> Ints:
        """Each cell's bin, or BLANK."""
        return np.where(np.isnan(cells), BLANK, self.edges.searchsorted(cells, "right"))

    def _distributions(self, probabilities: Floats) -> Floats:
        """[state, row]: a blend's probabilities, which may be negative, made proper."""
        probabilities = np.maximum(probabilities, _LEAST_SHARE * self.margin[:, None])
        return probabilities / probabilities.sum(axis=0)


class States(Column):
    """A column of states that have no order. Its scores are 1 or 0 for each of the `indicated` states."""

    def __init__(self, name: str, cells: Floats, states: int) -> None:
        super().__init__(name, cells, states)
        commonest_first = np.argsort(-self.margin, kind="stable")
        self.indicated = commonest_first[1:]
        if states > _MOST_INDICATORS:
            common = np.count_nonzero(self.margin > 0.5 / _MOST_INDICATORS)
            self.indicated = commonest_first[: np.clip(common, 1, _MOST_INDICATORS)]

    def scores(self, cells: Floats) -> Floats:
        """[score, row]."""
        return np.where(np.isnan(cells), np.nan, cells == self.indicated[:, None])

    def figures(self, probabilities: Floats) -> Floats:
        """[figure, any], from the probabilities [bin, any]."""
        return probabilities

    def figures_of_scores(self, means: Floats, variances: Floats) -> Floats:
        """[figure, row], from the moments of its scores."""
        others = self.margin.copy()
        others[self.indicated] = 0
        probabilities = np.outer(others / others.sum(), 1 - means.sum(axis=0))
        probabilities[self.indicated] = means
        probabilities = np.maximum(probabilities, 0)
        return probabilities / probabilities.sum(axis=0)

    def decided(self, figures: Floats) -> tuple[Floats, Floats]:
        """The likeliest states, and the figures as proper distributions."""
        probabilities = self._distributions(figures)
        return probabilities.argmax(axis=0), probabilities


class Numbers(Column):
    """A column of numbers. Its one score is the number or a logarithm of it that is less skewed."""

    def __init__(self, name: str, cells: Floats, of_states: Sequence[float] = (), may_log: bool = True) -> None:
        """`of_states` are the numbers that its states stand for, if it has any."""
        observed = np.sort(cells[~np.isnan(cells)])
        self.name, self.of_states, self.states = name, of_states, len(of_states)
        self.values = np.unique(of_states or observed)
        self.state_of_bin = np.argsort(of_states)
        self.low, self.high = self.values[[0, -1]]
        self.decimals = _decimals(self.values)
        self.step = _step(self.values, self.decimals) if len(observed) >= _FEWEST_FOR_A_STEP else 0
        self.bulk = (self.low, self.high) if of_states else (-_last_of_bulk(-observed[::-1]), _last_of_bulk(observed))
        self.centre, self.scale = observed.clip(*self.bulk).mean(), _spread(observed.clip(*self.bulk))
        self.edges = self.values[1:] if len(self.values) <= _BINS else _quantile_edges(observed)
        self._count(observed)
        bins, standard = self.bins(observed), self.standard(observed)
        counts, *sums = (np.bincount(bins, standard**power, len(self.margin)) for power in range(3))
        self._moments = np.array(sums) / np.maximum(counts, 1)  # [mean and mean square, bin]
        self.origin = _origin(standard, zero=-self.centre / self.scale) if may_log else None  # in standard units
        unscaled = self._unscaled_scores(standard)
        self._score_centre, self._score_scale = unscaled.mean(), _spread(unscaled)
        self.scores_of_values = self.scores(self.values)[0]

    def standard(self, cells: Floats | float) -> Floats:
        """Numbers in standard units. One that lies outside the bulk of the column counts as its nearer end."""
        return (np.clip(cells, *self.bulk) - self.centre) / self.scale

    def _unscaled_scores(self, standard: Floats) -> Floats:
        return standard if self.origin is None else np.log(standard - self.origin)

    def scores(self, cells: Floats) -> Floats:
        """[1, row]."""
        unscaled = self._unscaled_scores(self.standard(cells))
        return (unscaled[None] - self._score_centre) / self._score_scale

    def figures(self, probabilities: Floats) -> Floats:
        """[figure, any], from the probabilities [bin, any]. In the place of the variance is the mean square."""
        return np.vstack([self._moments @ probabilities, probabilities[: self.states]])

    def figures_of_scores(self, means: Floats, variances: Floats) -> Floats:
        """[figure, row], from the moments of its score. Those say nothing of single states, which get their margin."""
        low, high = self.standard(self.low), self.standard(self.high)
        mean, variance = means[0] * self._score_scale + self._score_centre, variances[0] * self._score_scale**2
        if self.origin is not None:  # the moments of a log-normal distribution
            above = np.exp(np.minimum(mean + variance / 2, math.log(high - self.origin)))
            mean, variance = self.origin + above, above**2 * np.expm1(np.minimum(variance, 1))
        margins = np.broadcast_to(self.margin[: self.states, None], (self.states, len(mean)))
        return np.vstack([mean.clip(low, high), variance, margins])

    def decided(self, figures: Floats) -> tuple[Floats, Floats]:
        """The numbers that some predictions lead to, and the figures with distributions that agree with them.

        A blank gets its mean. Where the numbers are states it gets the nearest one that is plausible in its row, since
        a code between two likely ones may mean something else altogether.
        """
        if not self.states:
            return self.possible(self.centre + self.scale * figures[MEAN]), figures
        values = self.standard(self.values)[:, None]
        probabilities = _tilted(self._distributions(figures[-self.states :]), values, figures[MEAN])
        plausible = probabilities >= _PLAUSIBLE * probabilities.max(axis=0, initial=0)
        chosen = np.where(plausible, np.abs(values - figures[MEAN]), np.inf).argmin(axis=0)
        return self.values[chosen], np.vstack([figures[: -self.states], probabilities])

    def rounded(self, numbers: Floats) -> Floats:
        """The numbers with no more decimals than the column has."""
        return numbers if self.decimals is None else numbers.round(self.decimals) + 0.0  # which turns -0 into 0

    def possible(self, numbers: Floats) -> Floats:
        """The nearest numbers that the column could hold: in its range, and to its precision."""
        if self.states:
            return self.values[nearest(self.values, numbers)]
        if self.step:
            numbers = self.low + self.step * np.round((numbers - self.low) / self.step)
        return self.rounded(numbers).clip(self.low, self.high)


def nearest(rising: Floats, numbers: Floats) -> Ints:
    """For each of the numbers, the position of the nearest among some that rise."""
    return np.searchsorted(rising[:-1] / 2 + rising[1:] / 2, numbers)


def _tilted(probabilities: Floats, values: Floats, means: Floats) -> Floats:
    """The nearest distributions [value, row] with about these means. Only the trees predict single values."""
    longest = 2 / np.diff(values, axis=0).max()
    for _ in range(_TILTS):
        gaps = values - (values * probabilities).sum(axis=0)
        variances = (gaps**2 * probabilities).sum(axis=0) + 1e-12
        step = ((means - values[0] + gaps[0]) / variances).clip(-longest, longest)
        probabilities = probabilities * np.exp(step * gaps)
        probabilities /= probabilities.sum(axis=0)
    return probabilities


def _spread(values: Floats) -> float:
    """The standard deviation, found without squaring huge or tiny values. It is 1 if all are equal."""
    width = np.ptp(values)
    return float(width * (values / width).std()) if width else 1.0


def _last_of_bulk(rising: Floats) -> float:
    """The greatest value but for a few strays far beyond it, such as slips of the pen, which would sway every mean."""
    few = min(max(_FEWEST_IN_THE_TAIL, int(_MOST_STRAYS * len(rising))), len(rising) // 10)
    tail = rising[-few - 1 :]
    widths = tail[:-1] - rising[few]
    return float(tail[np.append((widths > 0) & (np.diff(tail) > _GAP_OF_A_STRAY * widths), True).argmax()])


@np.errstate(all="ignore")  # rounding a huge number overflows
def _decimals(values: Floats) -> int | None:
    """The fewest that spell every value. None if they were never rounded."""
    return next((count for count in range(_MOST_DECIMALS) if (values.round(count) == values).all()), None)


def _step(values: Floats, decimals: int | None) -> float:
    """The longest that parts any two values a whole number of times, such as 0.25 or 100. It is 0 if there is none."""
    if decimals is None or np.abs(values).max() * 10**decimals > GREATEST_WHOLE:
        return 0
    return np.gcd.reduce(np.diff(np.round(values * 10**decimals).astype(np.int64))) / 10**decimals


def _quantile_edges(rising: Floats) -> Floats:
    """Bins of equal counts. A value that would fill one, such as a common 0, shares it with no greater value."""
    size = len(rising)
    quantiles = rising[np.arange(1, _BINS) * size // _BINS]
    ends = rising.searchsorted(quantiles, "right")
    after_piles = ends[(ends - rising.searchsorted(quantiles) > size / _BINS) & (ends < size)]
    tail = rising[-max(_FEWEST_IN_THE_TAIL, size // (4 * _BINS))]
    edges = np.unique([*quantiles, *rising[after_piles], tail])
    return edges[edges > rising[0]]


def _origin(standard: Floats, zero: float) -> float | None:
    """The point from which the logarithm of some rising values is least skewed. None if they are best as they are."""

    def skew(values: Floats) -> float:
        centred = (values - values.mean()) / _spread(values)
        return abs(np.mean(centred * centred * centred))

    best, least = None, skew(standard)
    origins = [standard[0] - below for below in _ORIGINS]
    for origin in [zero, *origins] if zero < origins[-1] else origins:  # from 0, a product becomes a sum
        if least > _LESS_SKEW and (own := skew(np.log(standard - origin))) < least - _LESS_SKEW:
            best, least = origin, own
    return best


class Coded(NamedTuple):
    """Some rows, in both codings."""

    bins: Ints  # [column, row]
    scores: Floats  # [row, score]

    def select(self, rows: Ints) -> "Coded":
        """Some of the rows."""
        return Coded(self.bins.take(rows, axis=1), self.scores[rows])


class Coding:
    """All the columns, and where each one's scores and figures lie."""

    def __init__(self, columns: Sequence[States | Numbers]) -> None:
        self.columns = columns
        of_margins = [column.figures(column.margin[:, None])[:, 0] for column in columns]
        self.margin = np.concatenate(of_margins)  # [figure]: what is predicted from nothing
        self.rows_at_once = int(np.clip(CELLS_AT_ONCE // len(self.margin), 1, _MOST_ROWS_AT_ONCE))  # of a prediction
        self.figures_at = starts_of([len(own) for own in of_margins])
        self.figures = [slice(*ends) for ends in zip(self.figures_at, self.figures_at[1:])]
        self.means_at = self.figures_at[:-1][[isinstance(column, Numbers) for column in columns]]

        shares = [own.margin[own.indicated] if isinstance(own, States) else np.full(1, np.nan) for own in columns]
        scores_at = starts_of([len(own) for own in shares])
        self.scores = [slice(*ends) for ends in zip(scores_at, scores_at[1:])]
        self.column_of_score = np.repeat(np.arange(len(columns)), np.diff(scores_at))
        share = np.concatenate(shares)
        self.is_indicator = ~np.isnan(share)
        self.score_means = np.nan_to_num(share)
        self.score_variances = np.where(self.is_indicator, np.maximum(share * (1 - share), _LEAST_VARIANCE), 1)

    def coded(self, cells: Floats) -> Coded:
        """Some cells in both codings."""
        bins = np.array([column.bins(own) for column, own in zip(self.columns, cells)], np.int16)
        return Coded(bins, np.vstack([column.scores(own) for column, own in zip(self.columns, cells)]).T.copy())

    def hiding(self, rows: Coded, hidden: Bools) -> Coded:
        """The rows with more blanks, which are [column, row]."""
        scores = np.where(hidden.T[:, self.column_of_score], np.nan, rows.scores)
        return Coded(np.where(hidden, np.int16(BLANK), rows.bins), np.ascontiguousarray(scores))

    def with_variances(self, figures: Floats) -> Floats:
        """Make a prediction, in place, of figures that have mean squares in the place of the variances."""
        figures[self.means_at + VARIANCE] -= figures[self.means_at + MEAN] ** 2
        return figures

    def prediction(self, means: Floats, squares: Floats) -> Floats:
        """The prediction that the scores' means and mean squares give. Both are [score, row]."""
        variances = np.maximum(squares - means**2, 0)
        return np.vstack(
            [own.figures_of_scores(means[at], variances[at]) for own, at in zip(self.columns, self.scores)]
        )

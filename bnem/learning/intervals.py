"""From a bootstrap to the 95% intervals and the replicates that a fitted network carries.

Percentiles of the replicates are not used. For a probability they fail in rare states, since a state that was never
seen is never resampled. So the replicates only measure each estimate's effective sample size, and the interval is
Wilson's for that many cases. Any other parameter gets its estimate, plus or minus so many standard deviations of the
replicates. That is steadier than percentiles, which a few hundred replicates place only roughly.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.errors import BnemError, Notice
from bnem.families.base import NO_DATA, Family
from bnem.families.rows import RowParameters
from bnem.learning.bootstrap import Bootstrap, Replicate
from bnem.learning.parameters import Share
from bnem.learning.resampling import Sampling, Z, student
from bnem.model.network import BayesianNetwork

MAX_KEPT_VALUES = 30_000_000  # in all the stored replicates

_FEW_FAILURES = 0.025  # of the resamples: what an interval leaves out at one end anyway
_MANY_FAILURES = 0.2  # the rest are then no fair sample
_LEAST_MOVABLE = 0.5  # cases in a cell, and outside it, for resampling to move it
_LEAST_SIZE = 0.999  # an effective sample size of one case, less rounding
_USUAL_EFFICIENCY = 0.5  # the effective sample size of one expected case, where no cell tells


def require_room(replicates: int, parameters: int) -> None:
    """Refuse to keep more replicates than a model file can hold."""
    if replicates * parameters > MAX_KEPT_VALUES:
        raise BnemError(
            f"--keep-replicates would store {replicates:,} times {parameters:,} numbers; the limit is "
            f"{MAX_KEPT_VALUES:,} in all. Lower --bootstrap, or leave --keep-replicates out."
        )


def arbitrary_variables(network: BayesianNetwork, notices: Iterable[Notice]) -> set[str]:
    """The variables whose warnings say that the data does not determine their parameters."""
    arbitrary = set()
    for notice in notices:
        if notice.variable is None:
            continue
        family = network.family(notice.variable)
        empty_regression = not family.takes_pseudo_counts and family.cases_behind().sum() < NO_DATA
        if notice.code in ("unidentified", "no-finite-maximum") or (notice.code == "no-data" and empty_regression):
            arbitrary.add(notice.variable)
    return arbitrary


class Uncertainty:
    """What the replicates have shown so far. It takes them one by one, and holds them only if they are to be kept."""

    def __init__(self, bootstrap: Bootstrap, fitted: BayesianNetwork, counts: Floats, keep: bool) -> None:
        self.bootstrap = bootstrap
        self.fitted = fitted
        self.counts = counts
        self.keep = keep
        self.kept: list[Floats] = []
        self.tried = 0
        self.failed = 0
        self.of_rows: list[tuple[Share, _WilsonIntervals]] = []
        self.of_others: dict[str, _NormalIntervals] = {}
        for share, group in zip(bootstrap.parameters.shares, fitted.family_groups):
            if not isinstance(share.parameters, RowParameters):
                for name in group.names:
                    self.of_others[name] = _NormalIntervals(fitted.family(name), bootstrap.sampling)
            elif group.names:
                theta = bootstrap.fitted[share.span]
                own = share.parameters.cell_counts(theta, counts[share.cells])
                self.of_rows.append((share, _WilsonIntervals(share.parameters, theta, own, bootstrap.sampling)))

    def add(self, replicate: Replicate | None) -> None:
        """Take in one replicate. None is a resample that could not be fitted."""
        self.tried += 1
        if replicate is None:
            self.failed += 1
            return
        theta, counts = replicate.theta, replicate.counts
        for share, of_rows in self.of_rows:
            of_rows.add(of_rows.family.cell_counts(theta[share.span], counts[share.cells]))
        if self.of_others:
            families = self.bootstrap.parameters.fitted(theta, counts, self.bootstrap.engine.observed)
            for name, intervals in self.of_others.items():
                intervals.add(families[name])
        if self.keep:
            self.kept.append(self.bootstrap.drawn_parameters(replicate))

    def notices(self) -> Iterator[Notice]:
        """The warnings that the intervals may not be trusted."""
        yield from self.bootstrap.sampling.notices()
        if self.failed > _FEW_FAILURES * self.tried:
            message = (
                f"{self.failed:,} of {self.tried:,} resamples could not be fitted, because a variance collapsed or "
                "parents became collinear. The intervals rest on the others, and may be too narrow."
            )
            stops = self.failed > _MANY_FAILURES * self.tried
            yield Notice("failed-replicates", message, advice="A simpler model would be safer.", stops=stops)

    def network(self, arbitrary: Collection[str]) -> BayesianNetwork:
        """The fitted network with its intervals and replicates.

        Replicates start from the fit and stay put where the likelihood is flat, so `arbitrary` variables get none.
        """
        families = dict(self.fitted.families)
        for name, ends in self._ends().items():
            if name in arbitrary or self.fitted.variables[name].fixed:
                ends = np.full(ends.shape, np.nan)
            families[name] = families[name].with_intervals(ends)
        network = replace(self.fitted, families=families)
        if not self.kept:
            return network
        replicates = np.array(self.kept)
        if network.only_tables:  # single precision is plenty for probabilities, and halves the file
            replicates = replicates.astype(np.float32).astype(float)
        unidentified = tuple(name for name, own in families.items() if name in arbitrary or own.without_data().any())
        return replace(network, replicates=replicates, unidentified=unidentified)

    def _ends(self) -> Mapping[str, Floats]:
        """By variable: [parameter, low and high]."""
        ends = {name: intervals.ends() for name, intervals in self.of_others.items()}
        theta, engine = self.bootstrap.fitted, self.bootstrap.engine
        unweighted = self._counts_without_survey_weights()
        for share, intervals in self.of_rows:
            cases = intervals.family.cell_counts(theta[share.span], unweighted[share.cells])
            both = intervals.ends(cases, engine.observed[share.cells])
            # A family lays theta out by variable, and so it can the lower and upper ends.
            lows, highs = (
                intervals.family.fitted(side, self.counts[share.cells], engine.observed[share.cells]) for side in both.T
            )
            ends |= {name: np.column_stack([lows[name].parameters(), highs[name].parameters()]) for name in lows}
        return ends

    def _counts_without_survey_weights(self) -> Floats:
        bootstrap = self.bootstrap
        if not bootstrap.sampling.survey_weighted:
            return self.counts
        engine = bootstrap.engine.reweighted(np.ones(len(bootstrap.sampling.weights)))
        return engine.expect(bootstrap.parameters.factors(bootstrap.fitted)).counts


class _Scatter:
    """The variance of some values over the replicates, as they come."""

    def __init__(self, centre: Floats) -> None:
        self.centre = centre  # near the values, so that their squares lose no digits
        self.seen = np.zeros(centre.shape)
        self.sums = np.zeros(centre.shape)
        self.squares = np.zeros(centre.shape)

    def add(self, values: Floats, present: Bools | bool = True) -> None:
        deviations = (values - self.centre) * present
        self.seen += present
        self.sums += deviations
        self.squares += deviations**2

    @property
    def variance(self) -> Floats:
        """NaN where fewer than two replicates have the value."""
        variance = (self.squares - self.sums**2 / np.maximum(self.seen, 1)) / np.maximum(self.seen - 1, 1)
        return np.where(self.seen > 1, np.maximum(variance, 0), np.nan)


def _draws_behind(n: _Scatter, sampling: Sampling) -> Floats:
    """How many independent draws are behind each count of cases. The fewer they are, the more the count varies."""
    if sampling.draws is None:
        return n.centre
    variance = sampling.shape * n.variance
    return np.minimum(n.centre**2 / np.where(variance > 0, variance, np.inf), sampling.effective_size)


def _half_width(draws: Floats, coefficients: int, sampling: Sampling) -> Floats:
    """Half an interval's width, in standard deviations of reweighted replicates. See `Sampling.shape`."""
    degrees = draws - coefficients
    return student(degrees) * np.sqrt((draws * sampling.shape + 1) / np.where(degrees > 0, degrees, np.nan))


class _NormalIntervals:
    """The intervals of one variable whose parameters are no rows of probabilities."""

    def __init__(self, fitted: Family, sampling: Sampling) -> None:
        self.fitted = fitted
        self.sampling = sampling
        self.parameters, self.n = map(_Scatter, fitted.on_normal_scale())

    def add(self, replicate: Family) -> None:
        parameters, n = replicate.on_normal_scale()
        self.parameters.add(parameters)
        self.n.add(n)

    def ends(self) -> Floats:
        """[parameter, low and high], NaN where the data cannot support an interval."""
        draws = np.where(np.isnan(self.n.centre), self.sampling.effective_size, _draws_behind(self.n, self.sampling))
        deviations = np.sqrt(self.parameters.variance)
        return self.fitted.intervals(deviations, lambda coefficients: _half_width(draws, coefficients, self.sampling))


class _WilsonIntervals:
    """The intervals of one family's rows of probabilities, from the replicates' counts. Arrays are [cell]."""

    def __init__(self, family: RowParameters, fitted: Floats, counts: Floats, sampling: Sampling) -> None:
        self.family = family
        self.fitted = fitted
        self.counts = counts
        self.sampling = sampling
        self.shares = _Scatter(fitted)
        self.n = _Scatter(family.rows.sums(counts))

    def add(self, counts: Floats) -> None:
        n = self.family.rows.sums(counts)
        self.shares.add(self.family.rows.normalised(counts), present=n > NO_DATA)
        self.n.add(n)

    def ends(self, cases: Floats, observed: Floats) -> Floats:
        """[cell, low and high], NaN where the data cannot support an interval.

        `cases` are the counts without survey weights, and `observed` the statistics that needed no inference.
        """
        rows, free = self.family.rows, self.family.free
        sizes = self._effective_sizes(cases, self.family.observed_share(observed, self.n.centre))
        supported = free & (rows.sums(free) > 1) & (sizes > _LEAST_SIZE) & ~np.isnan(self.shares.variance)
        low, high = _wilson(rows.normalised(self.counts), np.where(supported, sizes, np.nan))
        return np.clip(np.column_stack([np.minimum(low, self.fitted), np.maximum(high, self.fitted)]), 0, 1)

    def _effective_sizes(self, cases: Floats, observed_share: Floats) -> Floats:
        """The number of complete cases that would give each cell's share its variance: p (1 - p) / variance."""
        rows = self.family.rows
        n = rows.sums(cases)
        share = rows.normalised(self.counts)
        draws = _draws_behind(self.n, self.sampling)
        variance = self.shares.variance
        if self.sampling.draws is not None:  # a row may lie in far fewer clusters than the data does
            variance = variance * (_half_width(draws, 1, self.sampling) / Z) ** 2
        measured = (np.minimum(cases, n - cases) >= _LEAST_MOVABLE) & (variance > 0)
        sizes = np.where(measured, np.minimum(share * (1 - share) / np.where(measured, variance, 1), n), 0)

        # A cell at the edge did not move, so it borrows from its row, or else from the draws that show the whole scope.
        of_its_row = rows.sums(sizes) / np.maximum(rows.sums(measured), 1)
        usual = min(float(np.median(sizes[measured] / draws[measured])), 1) if measured.any() else _USUAL_EFFICIENCY
        last_resort = draws * np.nan_to_num(observed_share, nan=usual)
        borrowed = np.where(of_its_row > 0, of_its_row, last_resort)
        return np.where(measured, sizes, borrowed)


def _wilson(share: Floats, cases: Floats) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval for a share of so many cases. They are NaN where `cases` is."""
    centre = (share * cases + Z**2 / 2) / (cases + Z**2)
    half = Z * np.sqrt(share * (1 - share) * cases + Z**2 / 4) / (cases + Z**2)
    low, high = centre - half, centre + half
    known = ~np.isnan(cases)
    low[known & (share <= 0)] = 0  # exactly, which rounding would miss
    high[known & (share >= 1)] = 1
    return low, high

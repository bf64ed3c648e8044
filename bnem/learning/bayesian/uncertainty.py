"""From a bootstrap to the intervals and the replicates that a fitted network carries."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, Notice
from bnem.families.base import Family
from bnem.families.regression import StateRegression
from bnem.families.rows import RowParameters
from bnem.families.table import Table, TableParameters
from bnem.learning.bayesian.bootstrap import Bootstrap, Replicate
from bnem.learning.bayesian.intervals import RowIntervals
from bnem.learning.bayesian.parameters import Share, cell_counts
from bnem.learning.bayesian.regression_intervals import RegressionIntervals
from bnem.model.network import BayesianNetwork

MAX_KEPT_NUMBERS = 30_000_000
_NO_DATA = 0.01  # cases
_FEW_FAILURES = 0.025  # of the resamples: what an interval leaves out at one end anyway


def require_room(replicates: int, numbers: int) -> None:
    if replicates * numbers > MAX_KEPT_NUMBERS:
        raise BnemError(
            f"--keep-replicates would store {replicates:,} times {numbers:,} numbers; the limit is "
            f"{MAX_KEPT_NUMBERS:,} in all. Lower --bootstrap, or leave --keep-replicates out."
        )


def arbitrary_variables(network: BayesianNetwork, notices: Iterable[Notice]) -> set[str]:
    """The variables whose warnings say that the data does not determine their numbers."""
    return {
        notice.variable
        for notice in notices
        if notice.variable is not None
        and (
            notice.code in ("unidentified", "no-finite-maximum")
            or (notice.code == "no-data" and _is_empty_regression(network.family(notice.variable)))
        )
    }


def _is_empty_regression(family: Family) -> bool:
    return isinstance(family, StateRegression) and family.counts is not None and family.counts.sum() < _NO_DATA


class Uncertainty:
    """What the replicates have shown so far."""

    def __init__(self, bootstrap: Bootstrap, fitted: BayesianNetwork, counts: Floats, keep: bool) -> None:
        self.bootstrap = bootstrap
        self.fitted = fitted
        self.counts = counts
        self.keep = keep
        self.kept: list[Floats] = []
        self.tried = 0
        self.failed = 0
        self.of_rows: list[tuple[Share, RowIntervals]] = []
        self.of_regressions: dict[str, RegressionIntervals] = {}
        for share, group in zip(bootstrap.parameters.shares, fitted.family_groups):
            if not isinstance(share.parameters, RowParameters):
                for name in group.names:
                    self.of_regressions[name] = RegressionIntervals(fitted.family(name), bootstrap.sampling)
            elif group.names:
                point = bootstrap.fitted[share.span]
                own = cell_counts(share.parameters, point, counts[share.cells])
                self.of_rows.append((share, RowIntervals(share.parameters, point, own, bootstrap.sampling)))

    def add(self, replicate: Replicate | None) -> None:
        self.tried += 1
        if replicate is None:
            self.failed += 1
            return
        for share, intervals in self.of_rows:
            intervals.add(cell_counts(intervals.family, replicate.point[share.span], replicate.counts[share.cells]))
        if self.of_regressions:
            families = self.bootstrap.parameters.fitted(
                replicate.point, replicate.counts, self.bootstrap.engine.observed
            )
            for name, regression in self.of_regressions.items():
                regression.add(families[name])
        if self.keep:
            self.kept.append(self.bootstrap.drawn_numbers(replicate))

    def notices(self) -> Iterator[Notice]:
        yield from self.bootstrap.sampling.notices()
        if self.failed > _FEW_FAILURES * self.tried:
            message = (
                f"{self.failed:,} of {self.tried:,} resamples could not be fitted, because a variance collapsed or "
                "parents became collinear. The intervals rest on the others, and may be too narrow."
            )
            yield Notice("failed-replicates", message, advice="A simpler model would be safer.")

    def network(self, arbitrary: Collection[str]) -> BayesianNetwork:
        """The fitted network with its intervals and replicates.

        Replicates start from the fit and stay put where the likelihood is flat, so `arbitrary` variables get none.
        """
        families = dict(self.fitted.families)
        partly_arbitrary = set()
        for name, ends in self._ends().items():
            lacking = name in arbitrary or self.fitted.variables[name].fixed
            family = families[name]
            if isinstance(family, StateRegression) and family.unseen is not None:
                ends[family.without_data()] = np.nan
                partly_arbitrary.add(name)
            families[name] = _with_intervals(family, np.full(ends.shape, np.nan) if lacking else ends)
        network = replace(self.fitted, families=families)
        if not self.kept:
            return network
        replicates = np.array(self.kept)
        if network.only_tables:  # single precision is plenty for probabilities, and halves the file
            replicates = replicates.astype(np.float32).astype(float)
        unidentified = tuple(name for name in network.variables if name in arbitrary or name in partly_arbitrary)
        return replace(network, replicates=replicates, unidentified=unidentified)

    def _ends(self) -> Mapping[str, Floats]:
        """By variable: [number, low and high]."""
        ends = {name: regression.ends() for name, regression in self.of_regressions.items()}
        point, engine = self.bootstrap.fitted, self.bootstrap.engine
        unweighted = self._counts_without_survey_weights()
        for share, intervals in self.of_rows:
            cases = cell_counts(intervals.family, point[share.span], unweighted[share.cells])
            both = intervals.ends(cases, self._observed_share(intervals))
            # A family lays a point's numbers out by variable, and so it can their lower and upper ends.
            lows, highs = (
                intervals.family.fitted(side, self.counts[share.cells], engine.observed[share.cells]) for side in both.T
            )
            ends |= {name: np.column_stack([lows[name].numbers(), highs[name].numbers()]) for name in lows}
        return ends

    def _counts_without_survey_weights(self) -> Floats:
        bootstrap = self.bootstrap
        if not bootstrap.sampling.survey_weighted:
            return self.counts
        engine = bootstrap.engine.reweighted(np.ones(len(bootstrap.sampling.weights)))
        return engine.expect(bootstrap.parameters.factors(bootstrap.fitted)).counts

    def _observed_share(self, intervals: RowIntervals) -> Floats:
        """See `RowIntervals.ends`. No case shows which cause of a noisy-MAX acted."""
        tables = intervals.family
        if not isinstance(tables, TableParameters):
            return np.full(tables.size, np.nan)
        n = intervals.n.centre
        share = tables.rows.sums(tables.pooled(self.bootstrap.engine.observed)) / np.where(n > 0, n, 1)
        for span in tables.spans.values():
            if not share[span].any():
                share[span] = np.nan
        return share


def _with_intervals(family: Family, ends: Floats) -> Family:
    if isinstance(family, Table):
        return replace(family, ci=ends.reshape(*family.p.shape, 2))
    return cast(Family, replace(cast(Any, family), ci=ends))  # every family is a dataclass

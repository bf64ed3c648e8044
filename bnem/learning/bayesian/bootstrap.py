"""Fitting a network again to resamples of its cases."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.errors import DegenerateFit
from bnem.families.rows import RowParameters
from bnem.inference.engine import Bundler, Bundling, Engine
from bnem.inference.structure import Structure
from bnem.learning.bayesian import labels
from bnem.learning.bayesian.parameters import NetworkParameters, cell_counts
from bnem.learning.bayesian.problem import NetworkProblem
from bnem.learning.em import ImpossibleStart, climb, climbing
from bnem.learning.run import Limits
from bnem.learning.sampling import Sampling
from bnem.progress import announce
from bnem.threads import ordered_map

# When a replicate stops, for each parameter. Resampling itself moves the objective by about 0.5 for each.
_REPLICATE_GAIN = 1e-3
_LATENT_REPLICATE_GAIN = 1e-5  # EM crawls along a latent variable's weak directions, which are the ones that matter
_LEAST_DRAWN = 1e-12  # cases; a drawn pseudo-count could otherwise round to 0
_RANDOM_STREAM = 1
_PRIOR_STREAM = 3


class Replicate(NamedTuple):
    """A fit to one resample, with the latent labels of the fit to all the cases."""

    number: int  # of the resample, which seeds it
    point: Floats
    counts: Floats


@dataclass(frozen=True)
class Bootstrap:
    """What a replicate needs. It reuses the engine's plan and starts from the fit."""

    parameters: NetworkParameters
    engine: Engine
    structure: Structure
    fitted: Floats  # the point
    sampling: Sampling
    label_groups: labels.Groups
    has_hidden: bool
    seed: int
    limits: Limits

    def replicates(self, count: int, threads: int) -> Iterator[Replicate | None]:
        """As many as there is time for. None stands for a resample that could not be fitted."""
        for done, replicate in enumerate(self._all_replicates(count, threads), 1):
            announce("bootstrap", f"replicate {done:,} of {count:,}")
            yield replicate
            if self.limits.expired:
                break

    def drawn_numbers(self, replicate: Replicate) -> Floats:
        """The network's `numbers` in a replicate, for queries and imputation.

        Resampling never shows a state that the data lacks, and it may lose a rare one. So each row of probabilities
        also draws its prior, which is worth at least one case: for two states, that is Jeffreys's.
        """
        random = np.random.default_rng([self.seed, _PRIOR_STREAM, replicate.number])
        point = replicate.point.copy()
        for family, span, cells in self.parameters.shares:
            if isinstance(family, RowParameters) and family.size:
                free = family.learned & family.allowed
                counts = replicate.counts[cells]
                prior = np.maximum(family.support(point[span], 0 * counts), 1 / family.rows.sums(family.allowed))
                drawn = cell_counts(family, point[span], counts) + np.maximum(random.gamma(prior), _LEAST_DRAWN)
                point[span] = np.where(family.learned, family.rows.normalised(drawn * free), point[span])
        families = self.parameters.fitted(point, replicate.counts, self.engine.observed)
        return np.concatenate([family.numbers() for family in families.values()])

    def _all_replicates(self, count: int, threads: int) -> Iterator[Replicate | None]:
        numbers = range(count)
        bundling = self.engine.bundling(count) if isinstance(self.engine, Bundler) else None
        if bundling is None or not self.parameters.network.only_tables:
            yield from ordered_map(self._replicate, numbers, threads)
            return
        bundles = [numbers[first : first + bundling.copies] for first in numbers[:: bundling.copies]]
        fit_bundle = functools.partial(self._replicates_in_step, bundling)
        for replicates in ordered_map(fit_bundle, bundles, min(threads, bundling.most_threads)):
            yield from replicates

    def _weights(self, number: int) -> Floats:
        random = np.random.default_rng([self.seed, _RANDOM_STREAM, number])
        # A regression that lost some cases could collapse or be separated. A table only has fewer counts.
        return self.sampling.resampled(random, keep_every_case=not self.parameters.network.only_tables)

    @np.errstate(all="ignore")  # a point that overflows is rejected for its likelihood
    def _replicate(self, number: int) -> Replicate | None:
        problem = NetworkProblem(self.parameters, self.engine.reweighted(self._weights(number)))
        try:
            final = climb(problem, self.fitted, self._replicate_limits()).final
        except (DegenerateFit, ImpossibleStart):
            return None
        return self._aligned(Replicate(number, final.point, final.statistics), problem)

    @np.errstate(all="ignore")
    def _replicates_in_step(self, bundling: Bundling, numbers: range) -> list[Replicate | None]:
        """Like `_replicate` for each number, with one pass over the cases for all that are still climbing."""
        bundle = bundling.make([self._weights(number) for number in numbers])
        problem = NetworkProblem(self.parameters, self.engine)  # whose own E-step is not used
        limits = self._replicate_limits()
        climbs = [climbing(problem, self.fitted, limits) for _ in numbers]
        replicates: list[Replicate | None] = [None for _ in numbers]
        points = {copy: next(steps) for copy, steps in enumerate(climbs)}
        while points:
            found = bundle.expect({copy: self.parameters.factors(point) for copy, point in points.items()})
            for copy, expectation in found.items():
                estimate = problem.estimate(points.pop(copy), expectation)
                try:
                    points[copy] = climbs[copy].send(estimate)
                except StopIteration as ended:
                    final = ended.value.final
                    replicates[copy] = self._aligned(Replicate(numbers[copy], final.point, final.statistics), problem)
                except ImpossibleStart:
                    replicates[copy] = None
        return replicates

    def _aligned(self, replicate: Replicate, problem: NetworkProblem) -> Replicate:
        parameters, groups = self.parameters, self.label_groups
        if not groups:
            return replicate
        if parameters.network.only_tables:
            factors = parameters.factors(replicate.point)
            orders = labels.alignment(self.structure, parameters.factors(self.fitted), factors, groups)
            point = np.empty(len(replicate.point))
            point[parameters.tables.shared] = labels.relabelled(self.structure, factors, orders)
            return Replicate(replicate.number, point, labels.relabelled(self.structure, replicate.counts, orders))
        swapped = labels.swapped_towards(parameters, self.fitted, replicate.point, replicate.counts, groups)
        if swapped is None:
            return replicate
        return Replicate(replicate.number, swapped, problem.e_step(swapped).statistics)

    def _replicate_limits(self) -> Limits:
        observed = self.engine.observed[: self.structure.cells]
        observes_every_factor = np.add.reduceat(observed, self.structure.starts[:-1]).all()
        gain = _REPLICATE_GAIN if observes_every_factor and not self.has_hidden else _LATENT_REPLICATE_GAIN
        return replace(self.limits, gain=gain * max(self.parameters.count, 1), plain=False, rough=True, label=None)

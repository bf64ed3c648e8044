"""The bootstrap: fitting a network again to resamples of its cases."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.errors import DegenerateFit
from bnem.inference.engine import Batching, BatchingEngine, Engine
from bnem.inference.structure import Structure
from bnem.learning import labels
from bnem.learning.em import EmState, ImpossibleStart, Limits, Run, run_em
from bnem.learning.parameters import NetworkParameters, NetworkProblem
from bnem.learning.resampling import Sampling
from bnem.model.network import BayesianNetwork
from bnem.progress import announce
from bnem.threads import OutOfTime, ordered_map

# When a replicate stops, for each parameter. Resampling itself moves the objective by about 0.5 for each.
_REPLICATE_GAIN = 1e-3
_LATENT_REPLICATE_GAIN = 1e-5  # EM crawls along a latent variable's weak directions, which are the ones that matter
_RANDOM_STREAM = 1
_PRIOR_STREAM = 3


class Replicate(NamedTuple):
    """A fit to one resample, with the latent labels of the fit to all the cases."""

    number: int  # of the resample, which seeds it
    theta: Floats
    counts: Floats


@dataclass(frozen=True)
class Bootstrap:
    """A source of replicates of one fit. Each reuses the engine's plan, and starts from the fit."""

    parameters: NetworkParameters
    engine: Engine
    structure: Structure
    fitted: Floats  # theta, from all the cases
    sampling: Sampling
    label_groups: labels.Groups
    has_hidden: bool
    seed: int
    limits: Limits

    def replicates(self, count: int, threads: int) -> Iterator[Replicate | None]:
        """As many as are finished by the deadline. None stands for a resample that could not be fitted."""
        with contextlib.suppress(OutOfTime):
            for done, replicate in enumerate(self._all_replicates(count, threads), 1):
                announce("bootstrap", f"replicate {done:,} of {count:,}")
                yield replicate
                if self.limits.expired:
                    break

    def drawn_parameters(self, replicate: Replicate) -> Floats:
        """The network's parameters in a replicate, with the prior drawn too, for queries and imputation."""
        random = np.random.default_rng([self.seed, _PRIOR_STREAM, replicate.number])
        theta = replicate.theta.copy()
        for family, span, cells in self.parameters.shares:
            theta[span] = family.with_prior_drawn(theta[span], replicate.counts[cells], random)
        families = self.parameters.fitted(theta, replicate.counts, self.engine.observed)
        return np.concatenate([family.parameters() for family in families.values()])

    def _all_replicates(self, count: int, threads: int) -> Iterator[Replicate | None]:
        numbers = range(count)
        batching = self.engine.batching(count) if isinstance(self.engine, BatchingEngine) else None
        if batching is None or not self.parameters.network.only_tables:
            yield from ordered_map(self._fit_one, numbers, threads)
            return
        batches = [numbers[first : first + batching.copies] for first in numbers[:: batching.copies]]
        fit_batch = functools.partial(self._fit_batch, batching)
        for replicates in ordered_map(fit_batch, batches, min(threads, batching.most_threads)):
            yield from replicates

    def _weights(self, number: int) -> Floats:
        random = np.random.default_rng([self.seed, _RANDOM_STREAM, number])
        # A regression that lost some cases could collapse or be separated. A table only has fewer counts.
        return self.sampling.resampled(random, keep_every_case=not self.parameters.network.only_tables)

    @np.errstate(all="ignore")  # parameters that overflow are rejected for their likelihood
    def _fit_one(self, number: int) -> Replicate | None:
        problem = NetworkProblem(self.parameters, self.engine.reweighted(self._weights(number)))
        try:
            run = run_em(problem, self.fitted, self._replicate_limits())
        except (DegenerateFit, ImpossibleStart):
            return None
        return self._replicate(number, run, problem)

    @np.errstate(all="ignore")
    def _fit_batch(self, batching: Batching, numbers: range) -> list[Replicate | None]:
        """Like `_fit_one` for each number, with one pass over the cases for all that are still running."""
        batch = batching.make([self._weights(number) for number in numbers])
        problem = NetworkProblem(self.parameters, self.engine)  # whose own E-step is not used
        limits = self._replicate_limits()
        states: dict[int, EmState[Floats]] = {}
        replicates: list[Replicate | None] = [None for _ in numbers]
        proposals = dict.fromkeys(range(len(numbers)), self.fitted)
        while proposals:
            found = batch.expect({copy: self.parameters.factors(theta) for copy, theta in proposals.items()})
            for copy, expectation in found.items():
                estimate = problem.estimate(proposals.pop(copy), expectation)
                try:
                    if copy in states:
                        states[copy].accept(estimate)
                    else:
                        states[copy] = EmState(problem, limits, estimate)
                except ImpossibleStart:
                    continue
                if (theta := states[copy].propose()) is not None:
                    proposals[copy] = theta
                else:
                    replicates[copy] = self._replicate(numbers[copy], states[copy].run, problem)
        return replicates

    def _replicate(self, number: int, run: Run[Floats], problem: NetworkProblem) -> Replicate:
        if run.status == "time_limit":  # it is still near the fit, and would make the intervals too narrow
            raise OutOfTime
        return self._aligned(Replicate(number, run.final.theta, run.final.statistics), problem)

    @functools.cached_property
    def _network(self) -> BayesianNetwork:
        return self.parameters.network_at(self.fitted)

    @functools.cached_property
    def _labels(self) -> labels.Labels:
        return labels.Labels.of(self._network, self.label_groups, self.parameters.units)

    def _aligned(self, replicate: Replicate, problem: NetworkProblem) -> Replicate:
        """The replicate with the latent labels of the fit."""
        if not self.label_groups:
            return replicate
        number, theta, counts = replicate
        parameters, only_tables = self.parameters, self._network.only_tables
        network = (
            self._network.with_parameters(parameters.factors(theta)) if only_tables else parameters.network_at(theta)
        )
        orders = self._labels.matching_network(network)
        if not orders:
            return replicate
        theta = parameters.theta_of(network.relabelled(orders).families)
        counts = labels.relabelled_cells(network, counts, orders) if only_tables else problem.e_step(theta).statistics
        return Replicate(number, theta, counts)

    def _replicate_limits(self) -> Limits:
        observed = self.engine.observed[: self.structure.cells]
        observes_every_factor = np.add.reduceat(observed, self.structure.starts[:-1]).all()
        gain = _REPLICATE_GAIN if observes_every_factor and not self.has_hidden else _LATENT_REPLICATE_GAIN
        return self.limits._replace(gain=gain * max(self.parameters.count, 1), plain=False, rough=True, label=None)

"""How the cases were sampled, and so how they are resampled and dealt into folds. Also --alpha auto, which uses folds.

What was sampled is called a *draw*: a case, a row of a survey, a sequence, or a whole cluster.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnem.arrays import Floats, Ints, Random
from bnem.data.dataset import Dataset
from bnem.errors import BnemError, Notice, counted
from bnem.families.base import Prior
from bnem.inference.engine import Engine
from bnem.learning.em import Limits, run_em
from bnem.learning.parameters import NetworkParameters, NetworkProblem
from bnem.progress import announce
from bnem.threads import OutOfTime, ordered_map

Z = 1.959963984540054  # the normal distribution's 97.5th percentile
_FEWEST_DRAWS = 5
_FEW_DRAWS = 10
_LEAST_SHAPE = 0.2  # that of five draws; under less, most weights would be next to 0
_MOST_DRAWN_CASES = 2**62
_FOLDS_STREAM = 3

ALPHAS = (30.0, 10.0, 5.0, 2.0, 1.0, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_ALPHA_FOLDS = 5
_FOLD_GAIN = 1e-3  # at which a fold's fit stops
_LEAST_PROBABILITY = 1e-12  # of a free cell, when held-out cases are scored


def student(degrees: Floats) -> Floats:
    """The 97.5th percentile of Student's t. It is NaN for less than half a degree of freedom."""
    from scipy.special import stdtrit

    return stdtrit(np.where(degrees >= 0.5, degrees, np.nan), 0.975)


@dataclass(frozen=True)
class Sampling:
    """The sampling design: the weights of the cases, and which of them were drawn together."""

    weights: Floats  # [case]
    draws: Ints | None  # [case]: the draw that it came with, from 0. None if a row of weight w is w cases.
    survey_weighted: bool = False
    of_sequences: bool = False
    clustered: bool = False

    @classmethod
    def of(cls, data: Dataset) -> "Sampling":
        """The design that --weight, --survey-weight and --cluster gave some data."""
        weights = data.weights()
        clusters = np.concatenate(data.parts.collect(lambda cases: cases.clusters()))
        if len(clusters):
            return cls(weights, np.unique(clusters, return_inverse=True)[1], data.survey_weighted, clustered=True)
        # Sequences may be long and few, so they are drawn as clusters are.
        of_sequences = data.steps is not None and bool(weights.sum() < _FEW_DRAWS or (weights == 1).all())
        draws = np.arange(len(weights)) if data.survey_weighted or of_sequences else None
        return cls(weights, draws, data.survey_weighted, of_sequences)

    @cached_property
    def draw_weights(self) -> Floats:
        """[draw]: the total weight of its cases."""
        assert self.draws is not None
        return np.bincount(self.draws, self.weights)

    @cached_property
    def effective_size(self) -> float:
        """The effective sample size, in draws of equal weight: Kish's (Σ w)² / Σ w²."""
        if self.draws is None:
            return float(self.weights.sum())
        return float(self.draw_weights.sum() ** 2 / np.square(self.draw_weights).sum())

    @cached_property
    def shape(self) -> float:
        """The shape of the gamma distribution that reweights a draw.

        A mean of G draws with variance s² then varies by s² / (G × shape + 1). The shape makes that
        (t / z)² s² / (G − 1), so that percentiles of the replicates are as wide as Student's interval.
        """
        if self.draws is None:
            return 1.0
        draws = max(self.effective_size, _FEWEST_DRAWS)
        t = float(student(np.array(draws - 1)))
        return max(((draws - 1) * (Z / t) ** 2 - 1) / draws, _LEAST_SHAPE)

    @property
    def has_enough_draws(self) -> bool:
        """Whether there are enough independent draws to resample."""
        return self.draws is None or len(self.draw_weights) >= _FEWEST_DRAWS

    def require_enough_draws(self) -> None:
        """Refuse to resample too few sequences or clusters."""
        if not self.has_enough_draws and self.of_sequences:
            raise BnemError(
                f"--bootstrap and --alpha auto resample whole sequences, so they need at least {_FEWEST_DRAWS}, and "
                f"the data has {len(self.weights)}. Cut a long sequence into parts by an `id` column, such as the year."
            )
        if not self.has_enough_draws:
            raise BnemError(
                f"The data has {counted(len(self.draw_weights), 'independent group')} under --cluster or "
                f"--survey-weight, and resampling needs at least {_FEWEST_DRAWS}. "
                "Use smaller groups, or make the group a variable of the model."
            )

    def notices(self) -> Iterator[Notice]:
        """A warning if the effective sample size is so small that intervals are rough."""
        if self.draws is not None and round(self.effective_size) < _FEW_DRAWS:
            message = f"the data is worth {self.effective_size:.0f} independent groups, so the intervals are rough."
            yield Notice("few-clusters", message, advice="Read them as the least uncertainty that there is.")

    def resampled(self, random: Random, keep_every_case: bool) -> Floats:
        """[case]: the weights of one resample.

        Cases are drawn with replacement or, to keep every one, weighted at random (Rubin's Bayesian bootstrap).
        """
        if self.draws is not None:
            factors = random.gamma(self.shape, 1 / self.shape, len(self.draw_weights))
            return self.weights * factors[self.draws]
        if keep_every_case:
            return random.gamma(self.weights)
        size = len(self.weights)
        if (self.weights == 1).all():
            return np.bincount(random.integers(size, size=size), minlength=size).astype(float)
        total = float(self.weights.sum())
        cases = min(math.ceil(total), _MOST_DRAWN_CASES)
        return random.multinomial(cases, self.weights / total) * (total / cases)

    def require_folds(self, folds: int) -> None:
        """Refuse --folds if there are fewer draws than folds."""
        if self.draws is None:
            count = float(np.maximum(self._whole_cases(), 1).sum(dtype=float))
        else:
            count = len(self.draw_weights)
        if count < folds:
            unit = "cluster" if self.clustered else "case"
            raise BnemError(f"--folds {folds} needs at least as many {unit}s, and the data has {counted(count, unit)}.")

    def folds(self, folds: int, seed: int) -> Iterator[Floats]:
        """For each fold, [case]: the weight that it holds.

        A draw falls whole in one fold. Without draws, a row of weight w is w cases, which may fall in different folds.
        """
        random = np.random.default_rng([seed, _FOLDS_STREAM])
        if self.draws is None:
            fold_of = random.permutation(len(self.weights)) % folds
            undealt = self._whole_cases()
        else:
            fold_of = (random.permutation(len(self.draw_weights)) % folds)[self.draws]
            undealt = np.zeros(len(self.weights), np.int64)
        unsplit = self.weights - undealt
        for fold in range(folds):
            dealt = random.binomial(undealt, 1 / (folds - fold))
            undealt -= dealt
            yield dealt + np.where(fold_of == fold, unsplit, 0)

    def _whole_cases(self) -> Ints:
        """[row]: how many whole cases it can be split into, or 0 if it has fewer than two."""
        return np.where(self.weights >= 2, np.minimum(self.weights, _MOST_DRAWN_CASES), 0).astype(np.int64)


def choose_alpha(
    pilot: NetworkParameters,
    engine: Engine,
    start: Callable[[NetworkParameters, Engine], Floats],
    sampling: Sampling,
    seed: int,
    limits: Limits,
    threads: int,
) -> float:
    """The alpha under which fits to the other folds predict each fold best. Raises OutOfTime at the deadline.

    `start` says where such a fit starts.
    """
    weights = sampling.weights
    sampling.require_enough_draws()
    if weights.sum() < 2:
        raise BnemError("--alpha auto holds cases out, so it needs at least two. Pass a number, such as --alpha 1.")
    quick = limits._replace(gain=_FOLD_GAIN, plain=False, label=None)
    candidates = [NetworkParameters(pilot.network, Prior(alpha), pilot.units) for alpha in ALPHAS]

    def scores(held_out: Floats) -> list[float]:
        training = engine.reweighted(np.maximum(weights - held_out, 0))
        testing = engine.reweighted(held_out)
        found = []
        for parameters in candidates:
            if limits.expired:
                raise OutOfTime
            theta = run_em(NetworkProblem(parameters, training), start(parameters, training), quick).final.theta
            found.append(testing.expect(parameters.factors(_without_zeros(parameters, theta))).log_likelihood)
        return found

    totals = np.zeros(len(ALPHAS))
    for fold, found in enumerate(ordered_map(scores, sampling.folds(_ALPHA_FOLDS, seed), threads), 1):
        announce("choosing alpha", f"fold {fold} of {_ALPHA_FOLDS}")
        totals += found
    return ALPHAS[int(totals.argmax())]


def _without_zeros(parameters: NetworkParameters, theta: Floats) -> Floats:
    """A variable with its own alpha of 0 may rule a held-out case out, under every candidate alike."""
    free = np.flatnonzero(parameters.tables.free)
    raised = theta.copy()
    raised[free] = np.maximum(theta[free], _LEAST_PROBABILITY)
    return raised

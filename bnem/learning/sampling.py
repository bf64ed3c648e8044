"""How the cases were sampled, and so how they are resampled and held out.

What was sampled is called a *draw*: a case, a row of a survey, a sequence, or a whole cluster.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import BnemError, Notice, counted
from bnem.inference.shards import Dataset

Z = 1.959963984540054  # the normal distribution's 97.5th percentile
_FEWEST_DRAWS = 5
_FEW_DRAWS = 10
_LEAST_SHAPE = 0.2  # that of five draws; under less, most weights would be next to 0
_MOST_DRAWN_CASES = 2**62
_FOLDS_STREAM = 2


def student(degrees: Floats) -> Floats:
    """The 97.5th percentile of Student's t. It is NaN for less than half a degree of freedom."""
    from scipy.special import stdtrit

    return stdtrit(np.where(degrees >= 0.5, degrees, np.nan), 0.975)


@dataclass(frozen=True)
class Sampling:
    weights: Floats  # [case]
    draws: Ints | None  # [case]: the draw that it came with, from 0. None if a row of weight w is w cases.
    survey_weighted: bool = False
    of_sequences: bool = False

    @classmethod
    def of(cls, data: Dataset) -> "Sampling":
        weights = data.weights()
        clusters = np.concatenate(data.parts.collect(lambda cases: cases.clusters()))
        if len(clusters):
            return cls(weights, np.unique(clusters, return_inverse=True)[1], data.survey_weighted)
        # Sequences may be long and few, so they are drawn as clusters are.
        of_sequences = data.steps is not None and bool(weights.sum() < _FEW_DRAWS or (weights == 1).all())
        draws = np.arange(len(weights)) if data.survey_weighted or of_sequences else None
        return cls(weights, draws, data.survey_weighted, of_sequences)

    @cached_property
    def draw_weights(self) -> Floats:
        """[draw]"""
        assert self.draws is not None
        return np.bincount(self.draws, self.weights)

    @cached_property
    def effective_draws(self) -> float:
        """How many draws of equal weight would be worth as much: Kish's (Σ w)² / Σ w²."""
        if self.draws is None:
            return float(self.weights.sum())
        return float(self.draw_weights.sum() ** 2 / np.square(self.draw_weights).sum())

    @cached_property
    def shape(self) -> float:
        """Of the gamma distribution that reweights a draw.

        A mean of G draws with variance s² then varies by s² / (G × shape + 1). The shape makes that
        (t / z)² s² / (G − 1), so that percentiles of the replicates are as wide as Student's interval.
        """
        if self.draws is None:
            return 1.0
        draws = max(self.effective_draws, _FEWEST_DRAWS)
        t = float(student(np.array(draws - 1)))
        return max(((draws - 1) * (Z / t) ** 2 - 1) / draws, _LEAST_SHAPE)

    @property
    def has_enough_draws(self) -> bool:
        return self.draws is None or len(self.draw_weights) >= _FEWEST_DRAWS

    def require_enough_draws(self) -> None:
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
        if self.draws is not None and round(self.effective_draws) < _FEW_DRAWS:
            message = f"the data is worth {self.effective_draws:.0f} independent groups, so the intervals are rough."
            yield Notice("few-clusters", message, advice="Read them as the least uncertainty that there is.")

    def resampled(self, random: np.random.Generator, keep_every_case: bool) -> Floats:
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

    def held_out(self, folds: int, seed: int) -> Floats:
        """[fold, case]: the weight held out. A draw falls in one fold; the w cases of a row may fall in several."""
        random = np.random.default_rng([seed, _FOLDS_STREAM])
        weights = self.weights
        if self.draws is not None:
            fold_of_draw = random.permutation(len(self.draw_weights)) % folds
            return weights * (fold_of_draw[self.draws] == np.arange(folds)[:, None])
        whole_cases = np.where(weights >= 2, np.floor(weights), 0)
        held_out = random.multinomial(whole_cases.astype(np.int64), np.full(folds, 1 / folds)).T.astype(float)
        fold_of_the_rest = random.permutation(len(weights)) % folds
        held_out[fold_of_the_rest, np.arange(len(weights))] += weights - whole_cases
        return held_out

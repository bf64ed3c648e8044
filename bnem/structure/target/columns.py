"""The columns that a target is predicted from, as arrays.

A case's *features* are its numbers, in standard units, and then an indicator for each state of each other column.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from bnem.arrays import Floats, Ints, starts_of

_EM_STEPS = 6  # for the normal distribution, which is only a start
_PRIOR_CASES = 2.0  # with independent numbers of variance 1, so that a copied column leaves no variance at 0
_LEAST_VARIANCE = 1e-4  # of an indicator
_STRAYING = 0.1  # of ordered states from their trend, as a share of the variance that others have


class Conditioned:
    """Some cases' blank numbers given their other numbers, under a normal distribution about 0."""

    def __init__(self, numbers: Floats, covariance: Floats) -> None:
        blank = np.isnan(numbers)
        self.means = np.where(blank, 0, numbers)  # [case, number]
        self.case_of, self.number_of = np.nonzero(blank)  # [blank]
        precision = np.linalg.inv(covariance)
        pulls = self.means @ precision
        counts = blank.sum(axis=1)
        first_blank, first_entry = starts_of(counts), starts_of(counts[self.case_of])
        entries, partners = np.empty(first_entry[-1]), np.empty(first_entry[-1], np.int64)
        for count in np.unique(counts[counts > 0]):
            cases = np.flatnonzero(counts == count)[:, None]
            blanks = first_blank[cases] + np.arange(count)
            own = self.number_of[blanks]
            covariances = np.linalg.inv(precision[own[:, :, None], own[:, None, :]])
            self.means[cases, own] = -np.einsum("cab,cb->ca", covariances, pulls[cases, own])
            places = first_entry[blanks][:, :, None] + np.arange(count)
            entries[places], partners[places] = covariances, own[:, None, :]
        # [blank, number]: its covariance with each blank of the same case
        self.covariances = csr_array((entries, partners, first_entry), shape=(len(self.case_of), len(covariance)))
        self.by_case = _summing(self.case_of, len(numbers))
        self.by_number = _summing(self.number_of, len(covariance))

    def total_covariance(self, weights: Floats) -> Floats:
        """[number, number]: the weighted sum of the cases' covariances."""
        return (self.by_number @ (self.covariances * weights[self.case_of, None])).toarray()


def _summing(groups: Ints, count: int) -> csr_array:
    """[group, member]: the matrix that adds up the members of each group."""
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape=(count, len(groups)))


def smoothed_covariance(deviations: Floats, of_blanks: Floats, weights: Floats) -> Floats:
    """From deviations as [case, number], and the `total_covariance` of the blanks that were filled among them."""
    squares = (deviations.T * weights) @ deviations + of_blanks
    return (squares + _PRIOR_CASES * np.eye(len(squares))) / (weights.sum() + _PRIOR_CASES)


@dataclass(frozen=True)
class Columns:
    """Some cases, less the target."""

    numbers: Floats  # [case, number]: NaN where it is blank
    codes: Ints  # [case, discrete column]: negative where it is blank, or only partly known
    sizes: Ints  # [discrete column]: its number of states
    ranks: Sequence[Ints | None]  # [discrete column]: those of its states, if they have an order
    weights: Floats  # [case]

    @property
    def first_state(self) -> int:
        """Where the indicators start among the features."""
        return self.numbers.shape[1]

    @cached_property
    def column_of(self) -> Ints:
        """[indicator]: its discrete column."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def by_column(self) -> csr_array:
        """[discrete column, indicator]: the matrix that adds up each column's own."""
        return _summing(self.column_of, len(self.sizes))

    @cached_property
    def indicators(self) -> Floats:
        """[case, indicator]: all of a blank's are 0."""
        states = np.arange(len(self.column_of)) - starts_of(self.sizes)[self.column_of]
        return (self.codes[:, self.column_of] == states).astype(float)

    @cached_property
    def frequencies(self) -> Floats:
        """[indicator]: the share of its state, with half a case added to each."""
        counts = self.weights @ self.indicators + 0.5
        return counts / (self.by_column @ counts)[self.column_of]

    @cached_property
    def prior_root(self) -> Floats:
        """[feature, feature]: R, where R R' is the covariance of the weights' prior under a ridge of 1.

        A number's weight has the variance 1, and a rare state's is freer than a common one's. States that have an
        order share a trend, as if they were a number, and stray less by themselves.
        """
        blocks = [np.eye(self.first_state)]
        for shares, ranks in zip(np.split(self.frequencies, starts_of(self.sizes)[1:]), self.ranks):
            covariance = np.diag(2 / np.sqrt(shares * (1 - shares) + _LEAST_VARIANCE))
            if ranks is not None:
                trend = ranks - shares @ ranks
                covariance = _STRAYING * covariance + np.outer(trend, trend) / (shares @ trend**2)
            blocks.append(np.linalg.cholesky(covariance))
        return block_diag(*blocks)

    @cached_property
    def filled(self) -> tuple[Floats, Floats]:
        """Rough features, as [case, feature], and the `total_covariance` of the blank numbers.

        A blank number is its mean under one normal distribution, and a blank state is its column's frequencies.
        """
        mean, covariance = np.zeros(self.first_state), np.eye(self.first_state)
        for _ in range(_EM_STEPS):
            blanks = Conditioned(self.numbers - mean, covariance)
            numbers, of_blanks = blanks.means + mean, blanks.total_covariance(self.weights)
            mean = self.weights @ numbers / self.weights.sum()
            covariance = smoothed_covariance(numbers - mean, of_blanks, self.weights)
        states = np.where(self.codes[:, self.column_of] < 0, self.frequencies, self.indicators)
        return np.hstack([numbers, states]), of_blanks

    def with_states(self, number: int, codes: Ints) -> "Columns":
        """With one of the numbers replaced by a last discrete column, whose states are in order."""
        return replace(
            self,
            numbers=np.delete(self.numbers, number, axis=1),
            codes=np.column_stack([self.codes, codes]),
            sizes=np.append(self.sizes, codes.max() + 1),
            ranks=[*self.ranks, np.arange(codes.max() + 1)],
        )

    def with_blank_case(self) -> "Columns":
        """With one more case at the end, which observes nothing and has no weight."""
        return replace(
            self,
            numbers=np.vstack([self.numbers, np.full(self.first_state, np.nan)]),
            codes=np.vstack([self.codes, np.full(len(self.sizes), -1)]),
            weights=np.append(self.weights, 0),
        )

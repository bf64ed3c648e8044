"""The one description of what is free: priors, fixed rows, structural zeros and ties, and the M-step over them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.errors import BnemError
from bnem.model.bayesian import BayesianNetwork
from bnem.runtime.arrays import Bools, Floats, Ints, starts_of


class Knowledge(NamedTuple):
    """What the model says of one table, or of tied ones together. Each array is [row, state]."""

    given: Floats  # NaN in rows that are not given
    fixed: Bools
    allowed: Bools
    expert: Floats  # prior_weight * the expert's p
    alpha: Floats  # NaN where the variable has none of its own


def row_weights(network: BayesianNetwork, name: str) -> Floats:
    """[row]: the prior_weight in force."""
    table, variable = network.table(name), network.variables[name]
    weights = np.where(np.isnan(table.prior_weight), variable.prior_weight or 0, table.prior_weight)
    return np.where(table.given | ~np.isnan(table.prior[:, 0]), weights, 0)


def _knowledge(network: BayesianNetwork, name: str) -> Knowledge:
    table, variable = network.table(name), network.variables[name]
    fixed = np.broadcast_to((table.fixed | variable.fixed)[:, None], table.p.shape)
    expert = np.nan_to_num(np.where(np.isnan(table.prior), table.p, table.prior)) * row_weights(network, name)[:, None]
    alpha = np.full(table.p.shape, np.nan if variable.alpha is None else variable.alpha)
    return Knowledge(table.p, fixed, ~table.impossible, expert, alpha)


def _tied_knowledge(network: BayesianNetwork, names: Sequence[str]) -> Knowledge:
    names = sorted(names, key=lambda name: network.variables[name].tie is not None)
    ours = _knowledge(network, names[0])
    for name in names[1:]:
        theirs = _knowledge(network, name)
        weighted = ours.expert.any(axis=1, keepdims=True)
        clashes = {
            "fixed rows": ours.fixed & theirs.fixed & (np.abs(ours.given - theirs.given) > 1e-12),
            "priors": weighted & theirs.expert.any(axis=1, keepdims=True) & ~np.isclose(ours.expert, theirs.expert),
            "alphas": np.abs(ours.alpha - theirs.alpha) > 0,
            "impossible states": ~(ours.allowed & theirs.allowed).any(axis=1),
        }
        take_theirs = np.isnan(ours.given) | (theirs.fixed & ~ours.fixed & ~np.isnan(theirs.given))
        ours = Knowledge(
            np.where(take_theirs, theirs.given, ours.given),
            ours.fixed | theirs.fixed,
            ours.allowed & theirs.allowed,
            np.where(weighted, ours.expert, theirs.expert),
            np.fmax(ours.alpha, theirs.alpha),
        )
        clashes["fixed rows and impossible states"] = ours.fixed & ~ours.allowed & (ours.given > 0)
        for what in (what for what, clash in clashes.items() if clash.any()):
            raise BnemError(
                f"{names[0]} and {name} are tied, but their {what} disagree. Give them on one variable only."
            )
    return ours


class Parameters:
    """A point holds each distinct table once. Arrays are [cell of the point] unless they say otherwise."""

    def __init__(self, network: BayesianNetwork, alpha: float = 0, ess: float = 0, past: Floats | None = None) -> None:
        groups = network.tie_groups()
        tables = [_tied_knowledge(network, names) for names in groups]
        sizes = [table.given.size for table in tables]
        starts = starts_of(sizes)
        self.spans = {name: slice(starts[at], starts[at + 1]) for at, names in enumerate(groups) for name in names}
        # [cell of the network's tables]: where it lies in the point
        self.shared: Ints = np.concatenate([np.r_[self.spans[name]] for name in network.variables])
        self._row_sizes = np.concatenate([np.full(*table.given.shape) for table in tables])
        self._row_at = starts_of(self._row_sizes)[:-1]

        known = Knowledge(*(np.concatenate([array.ravel() for array in arrays]) for arrays in zip(*tables)))
        self.allowed: Bools = known.allowed
        self.learned: Bools = ~known.fixed
        self.free: Bools = self.learned & self.allowed
        given = np.nan_to_num(known.given) * self.allowed
        self.given: Bools = self.row_sums(given) > 0
        # What a row is if nothing is known of it. A given row is kept to the last bit, unless a tie took a state away.
        intact = self.row_sums(np.nan_to_num(known.given) * ~self.allowed) == 0
        self.resting = np.where(self.given & intact, given, self.normalised(np.where(self.given, given, self.allowed)))

        default_alpha = alpha + ess / np.repeat(sizes, sizes)
        self.prior = (np.where(np.isnan(known.alpha), default_alpha, known.alpha) + known.expert) * self.free
        self.pseudo_counts = self.prior if past is None else self.prior + self.pooled(past) * self.free

    @property
    def count(self) -> int:
        return int(self.free.sum() - self.learned[self._row_at].sum())

    def row_sums(self, values: Floats | Bools) -> Floats:
        """Each cell gets the sum of its row."""
        return np.repeat(np.add.reduceat(values, self._row_at, dtype=float), self._row_sizes)

    def normalised(self, values: Floats) -> Floats:
        sums = self.row_sums(values)
        return values / np.where(sums > 0, sums, 1)

    def tables(self, point: Floats) -> Floats:
        return point[self.shared]

    def pooled(self, counts: Floats) -> Floats:
        return np.bincount(self.shared, counts)

    def evidence(self, counts: Floats) -> Floats:
        """Expected counts and pseudo-counts together: what the M-step normalises."""
        return self.pooled(counts) * self.free + self.pseudo_counts

    def maximise(self, counts: Floats) -> Floats:
        evidence = self.evidence(counts)
        return np.where(self.row_sums(evidence) > 0, self.normalised(evidence), self.resting)

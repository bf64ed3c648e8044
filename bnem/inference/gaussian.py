"""Conditioning linear-Gaussian variables, once for each pattern of blanks.

With x = intercepts + weights x + noise, the whitened noise is z = A (x - mean), so the precision is A'A.
Completing the square in the hidden variables h gives their precision M = A_h' A_h = R'R, and their mean is
whatever makes |z| least.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import Block, distinct_cases, place_of
from bnem.errors import BnemError
from bnem.inference.gaussian_algebra import inverse_of_upper, pivoted_qr
from bnem.model.gaussian import GaussianNetwork

_CELLS_PER_GROUP = 4_000_000  # cases * blanks * variables, which bounds a group's memory
_MOST_INFLATION = 1e6  # of a variance, by the other variables; past it, forming M would cost too many digits
_MOST_ROUNDING = 0.01  # in a whitened noise
TOO_FAR = "The model's numbers are so far from the data that its density overflows. Check their units."


def too_narrow(name: str) -> str:
    return (
        f"The variance of {name} is so small, beside the values around it, that rounding would decide the answer. "
        "Raise it to at least 1e-20 of their squares, or remove the variable."
    )


@dataclass(frozen=True)
class LinearSystem:
    """Jointly normal variables x = intercepts + weights x + noise, where the noises are independent."""

    names: tuple[str, ...]
    intercepts: Floats  # [variable]
    weights: Floats  # [child, parent]
    variances: Floats  # [variable]: of its noise
    parents_first: tuple[int, ...]

    @classmethod
    def of(cls, network: GaussianNetwork) -> "LinearSystem":
        """The system of a whole network. What the network does not give is NaN."""
        at = network.position
        regressions = [network.regression(name) for name in network.variables]
        weights = np.zeros((len(at), len(at)))
        for row, variable, regression in zip(weights, network.variables.values(), regressions):
            row[[at[parent] for parent in variable.parents]] = np.array(regression.weights, float)
        return cls(
            names=tuple(network.variables),
            intercepts=np.array([regression.intercept for regression in regressions], float),
            weights=weights,
            variances=np.array([regression.variance for regression in regressions], float),
            parents_first=tuple(at[name] for name in network.parents_first()),
        )

    def propagate(self, inputs: Floats) -> Floats:
        """The x that solves x = inputs + weights x. Both are [variable, ...]."""
        values = inputs.copy()
        for child in self.parents_first:
            parents = np.flatnonzero(self.weights[child])
            values[child] += self.weights[child, parents] @ values[parents]
        return values

    @cached_property
    def mean(self) -> Floats:
        """[variable]: its mean when nothing is observed."""
        return self.propagate(self.intercepts)

    @cached_property
    def marginal_variances(self) -> Floats:
        """[variable]: its variance when nothing is observed."""
        effects = self.propagate(np.diag(np.sqrt(self.variances)))  # [variable, noise]
        return np.square(effects).sum(axis=1)

    @cached_property
    def whitening(self) -> Floats:
        """[noise, variable]: the matrix A."""
        return (np.eye(len(self.variances)) - self.weights) / np.sqrt(self.variances)[:, None]

    @cached_property
    def precision(self) -> Floats:
        """[variable, variable]: A'A, the inverse of the covariance."""
        return self.whitening.T @ self.whitening

    @cached_property
    def well_conditioned(self) -> bool:
        """Whether no variable is nearly determined by the others."""
        return bool((np.diag(self.precision) * self.marginal_variances).max() < _MOST_INFLATION)

    def require_finite(self) -> "LinearSystem":
        with np.errstate(all="ignore"):
            finite = all(np.isfinite(part).all() for part in (self.mean, self.marginal_variances, self.precision))
        if not finite:
            raise BnemError("The model's means or variances are beyond the range of floating point. Change the units.")
        return self


class Group(NamedTuple):
    """Cases with the same number of blanks."""

    cases: Ints  # [case of the group]: its position among all the cases
    pattern: Ints  # [case of the group]: its pattern of blanks
    hidden: Ints  # [pattern, blank]: the variable
    root: Floats  # [pattern, blank, blank]: R^-1. The blanks' posterior covariance is root root'.


class Conditioned:
    """The posterior of each case's blanks, given `values` as [variable, case] with NaN for a blank.

    Iterate over `groups()` once, which gives the covariances. After that `centred`, `noise` and `log_density` hold
    every case.
    """

    def __init__(self, system: LinearSystem, values: Floats) -> None:
        self.system = system
        self.blank: Bools = np.isnan(values.T)  # [case, variable]
        # [case, variable]: the value, or a blank's posterior mean, less the system's mean.
        self.centred = np.where(self.blank, 0, values.T - system.mean)
        self._log_root = np.zeros(len(self.blank))  # [case]: log |det root|

    def groups(self) -> Iterator[Group]:
        # [case, variable]: with every blank at the system's mean, A'z for Cholesky's method or z for QR.
        if self.system.well_conditioned:
            pull = self.centred @ self.system.precision
        else:
            pull = self.centred @ self.system.whitening.T
        variables = self.blank.shape[1]
        blanks = self.blank.sum(axis=1)
        for count in np.unique(blanks[blanks > 0]).tolist():
            cases = np.flatnonzero(blanks == count)
            group_size = max(1, _CELLS_PER_GROUP // (count * variables))
            for start in range(0, len(cases), group_size):
                yield self._condition(cases[start : start + group_size], count, pull)

    def _condition(self, cases: Ints, count: int, pull: Floats) -> Group:
        """Fills in cases that have `count` blanks each. With A_h = QR, their centred mean is -R^-1 Q'z."""
        system = self.system
        pattern, hidden = _patterns(self.blank[cases], count)
        if system.well_conditioned:
            upper = np.linalg.cholesky(system.precision[hidden[:, :, None], hidden[:, None, :]], upper=True)
            root = inverse_of_upper(upper)
            projected = np.einsum("cij,ci->cj", root[pattern], pull[cases[:, None], hidden[pattern]])
        else:
            basis, upper, hidden = pivoted_qr(system.whitening, hidden)
            root = inverse_of_upper(upper)
            projected = np.einsum("cij,ci->cj", basis[pattern], pull[cases])
        self.centred[cases[:, None], hidden[pattern]] = -np.einsum("cij,cj->ci", root[pattern], projected)
        diagonals = np.einsum("pii->pi", root)
        self._log_root[cases] = np.log(np.abs(diagonals)).sum(axis=1)[pattern]
        return Group(cases, pattern, hidden, root)

    @cached_property
    def noise(self) -> Floats:
        """[case, variable]: the whitened noise z, at the posterior mean."""
        return self.centred @ self.system.whitening.T

    @cached_property
    def log_density(self) -> Floats:
        """[case]: the log of the density of its evidence."""
        observed = self.blank.shape[1] - self.blank.sum(axis=1)
        squares = np.einsum("cv,cv->c", self.noise, self.noise)
        log_determinant = np.log(self.system.variances).sum()
        logs = self._log_root - (log_determinant + squares + observed * math.log(2 * math.pi)) / 2
        return np.where(observed > 0, logs, 0.0)

    def require_resolved(self, block: Block, sources: Sequence[str] = ()) -> None:
        """Refuses a case whose answer overflowed, or is mostly rounding. The block tells where it came from."""

        def refusal(case: int, problem: str) -> BnemError:
            return BnemError(problem, place_of(block.origins[case], sources))

        overflowed = ~np.isfinite(self.log_density)
        if overflowed.any():
            raise refusal(int(overflowed.argmax()), TOO_FAR)
        if self.system.well_conditioned:
            return
        rounding = np.finfo(float).eps * np.abs(self.centred) @ np.abs(self.system.whitening.T)  # in the noise
        drowned = rounding > _MOST_ROUNDING * (1 + np.abs(self.noise))
        if drowned.any():
            case, variable = np.argwhere(drowned)[0]
            raise refusal(case, too_narrow(self.system.names[variable]))


def _patterns(blank: Bools, count: int) -> tuple[Ints, Ints]:
    """Each case's pattern, and each pattern's variables, from [case, variable] with `count` blanks in every case."""
    distinct_bits, pattern = distinct_cases(np.packbits(blank, axis=1).T)
    _, variables = np.nonzero(np.unpackbits(distinct_bits.T, axis=1))
    return pattern, variables.reshape(-1, count)


class Conditional(NamedTuple):
    """A block with its blanks filled in."""

    values: Floats  # [variable, case * draws + draw]: observed, else the posterior mean or a draw
    deviations: Floats  # [variable, case]: the posterior standard deviation, which is 0 if observed
    log_density: Floats  # [case]: of its evidence


@np.errstate(all="ignore")
def conditional(
    system: LinearSystem, block: Block, sources: Sequence[str], normals: Floats | None = None
) -> Conditional:
    """Fills in a block's blanks with their posterior means or, given `normals`, with draws from the posterior.

    `normals` is [variable, case * draws + draw]: standard normal numbers.
    """
    variables, cases = block.values.shape
    draws = 1 if normals is None else normals.shape[1] // cases
    conditioned = Conditioned(system, block.values)
    deviations = np.zeros((variables, cases))
    from_mean = np.zeros((variables, cases, draws))
    for group in conditioned.groups():
        blanks = (group.hidden[group.pattern], group.cases[:, None])  # an index that picks [case of the group, blank]
        deviations[blanks] = np.linalg.norm(group.root, axis=2)[group.pattern]
        if normals is not None:
            from_mean[blanks] = group.root[group.pattern] @ normals.reshape(from_mean.shape)[blanks]
    conditioned.require_resolved(block, sources)
    means = np.where(np.isnan(block.values), (conditioned.centred + system.mean).T, block.values)
    values = (means[:, :, None] + from_mean).reshape(variables, -1)
    return Conditional(values, deviations, conditioned.log_density)

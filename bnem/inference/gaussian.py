"""Conditioning a linear-Gaussian network, once for each pattern of blanks.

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

from bnem.cases.block import Block, distinct_cases, place_of
from bnem.errors import BnemError
from bnem.model.gaussian import GaussianNetwork
from bnem.runtime.arrays import Bools, Floats, Ints

_CELLS_PER_GROUP = 4_000_000
_MOST_INFLATION = 1e6  # of a variance, by the other variables; past it, forming M would cost too many digits
_MOST_ROUNDING = 0.01  # in a whitened noise
TOO_FAR = "The model's numbers are so far from the data that its density overflows. Check their units."


class Group(NamedTuple):
    """Cases with the same number of blanks."""

    cases: Ints
    pattern: Ints  # [case of the group]
    hidden: Ints  # [pattern, blank]: variables
    root: Floats  # [pattern, blank, blank]: the blanks' posterior covariance is root root'


@dataclass(frozen=True)
class LinearSystem:
    names: tuple[str, ...]
    intercepts: Floats
    weights: Floats  # [child, parent]
    variances: Floats
    parents_first: tuple[int, ...]

    @classmethod
    def of(cls, network: GaussianNetwork) -> "LinearSystem":
        """What the network does not give is NaN."""
        at, regressions = network.position, [network.regression(name) for name in network.variables]
        weights = np.zeros((len(at), len(at)))
        for row, variable, regression in zip(weights, network.variables.values(), regressions):
            row[[at[parent] for parent in variable.parents]] = np.array(regression.weights, float)
        intercepts, variances = np.array([(own.intercept, own.variance) for own in regressions], float).T
        return cls(tuple(at), intercepts, weights, variances, tuple(at[name] for name in network.parents_first()))

    def propagate(self, inputs: Floats) -> Floats:
        """Solve x = inputs + weights x."""
        values = inputs.copy()
        for child in self.parents_first:
            parents = np.flatnonzero(self.weights[child])
            values[child] += self.weights[child, parents] @ values[parents]
        return values

    @cached_property
    def mean(self) -> Floats:
        return self.propagate(self.intercepts)

    @cached_property
    def marginal_variances(self) -> Floats:
        return np.square(self.propagate(np.diag(np.sqrt(self.variances)))).sum(axis=1)

    @cached_property
    def whitening(self) -> Floats:
        return (np.eye(len(self.variances)) - self.weights) / np.sqrt(self.variances)[:, None]

    @cached_property
    def precision(self) -> Floats:
        return self.whitening.T @ self.whitening

    @cached_property
    def well_conditioned(self) -> bool:
        return bool((np.diag(self.precision) * self.marginal_variances).max() < _MOST_INFLATION)

    def require_finite(self) -> "LinearSystem":
        with np.errstate(all="ignore"):
            if not all(np.isfinite(part).all() for part in (self.mean, self.marginal_variances, self.precision)):
                raise BnemError(
                    "The model's means or variances are beyond the range of floating point. Change the units."
                )
        return self


class Conditioned:
    """Iterate over `groups()` once; then `centred`, `noise` and `log_density` hold every case."""

    def __init__(self, system: LinearSystem, values: Floats) -> None:
        self.system = system
        self.blank: Bools = np.isnan(values.T)
        self.centred = np.where(self.blank, 0, values.T - system.mean)  # [case, variable]
        self._log_root = np.zeros(len(self.blank))

    def groups(self) -> Iterator[Group]:
        system, variables = self.system, self.blank.shape[1]
        pull = self.centred @ (system.precision if system.well_conditioned else system.whitening.T)
        blanks = self.blank.sum(axis=1)
        for count in np.unique(blanks[blanks > 0]).tolist():
            all_cases = np.flatnonzero(blanks == count)
            size = max(1, _CELLS_PER_GROUP // (count * variables))
            for start in range(0, len(all_cases), size):
                yield self._condition(all_cases[start : start + size], count, pull)

    def _condition(self, cases: Ints, count: int, pull: Floats) -> Group:
        system = self.system
        bits, pattern = distinct_cases(np.packbits(self.blank[cases], axis=1).T)
        hidden = np.nonzero(np.unpackbits(bits.T, axis=1))[1].reshape(-1, count)
        if system.well_conditioned:
            factor = np.linalg.cholesky(system.precision[hidden[:, :, None], hidden[:, None, :]], upper=True)
            root = _inverse_of_upper(factor)
            projected = np.einsum("cij,ci->cj", root[pattern], pull[cases[:, None], hidden[pattern]])
        else:
            basis, factor, hidden = _pivoted_qr(system.whitening, hidden)
            root = _inverse_of_upper(factor)
            projected = np.einsum("cij,ci->cj", basis[pattern], pull[cases])
        self.centred[cases[:, None], hidden[pattern]] = -np.einsum("cij,cj->ci", root[pattern], projected)
        self._log_root[cases] = np.log(np.abs(np.einsum("pii->pi", root))).sum(axis=1)[pattern]
        return Group(cases, pattern, hidden, root)

    @cached_property
    def noise(self) -> Floats:
        """[case, variable]: whitened, at the posterior mean."""
        return self.centred @ self.system.whitening.T

    @cached_property
    def log_density(self) -> Floats:
        observed = self.blank.shape[1] - self.blank.sum(axis=1)
        squares = np.einsum("cv,cv->c", self.noise, self.noise)
        density = (
            self._log_root - (np.log(self.system.variances).sum() + squares + observed * math.log(2 * math.pi)) / 2
        )
        return np.where(observed > 0, density, 0.0)

    def require_resolved(self, block: Block, sources: Sequence[str] = ()) -> None:
        """Refuse a case whose answer overflowed, or is mostly rounding."""
        for case, problem in self._unresolved():
            place = place_of(block.origins[case], sources)
            raise BnemError(f"{place}: {problem}" if place else problem)

    def _unresolved(self) -> Iterator[tuple[int, str]]:
        for case in np.flatnonzero(~np.isfinite(self.log_density)):
            yield int(case), TOO_FAR
        if not self.system.well_conditioned:
            rounding = np.finfo(float).eps * np.abs(self.centred) @ np.abs(self.system.whitening.T)
            for case, variable in np.argwhere(rounding > _MOST_ROUNDING * (1 + np.abs(self.noise))):
                yield case, too_narrow(self.system.names[variable])


def too_narrow(name: str) -> str:
    return (
        f"The variance of {name} is so small, beside the values around it, that rounding would decide the answer. "
        "Raise it to at least 1e-20 of their squares, or remove the variable."
    )


def _pivoted_qr(whitening: Floats, hidden: Ints) -> tuple[Floats, Floats, Ints]:
    """Q and R of each pattern's columns, and the order that the columns were taken in.

    Rows of very different sizes keep their digits only if the large rows and columns go first (Cox and Higham, 1998).
    """
    from scipy.linalg import qr

    columns = whitening.T[hidden].swapaxes(1, 2)
    basis, factor, taken = np.empty_like(columns), np.empty((*hidden.shape, hidden.shape[1])), np.empty_like(hidden)
    for at, rows in enumerate(np.argsort(-np.abs(columns).max(axis=2))):
        basis[at, rows], factor[at], taken[at] = qr(
            columns[at, rows], mode="economic", pivoting=True, check_finite=False
        )
    return basis, factor, np.take_along_axis(hidden, taken, axis=1)


def _inverse_of_upper(factor: Floats) -> Floats:
    """Back substitution across all patterns at once; LAPACK would spend its time on one small matrix after another."""
    if factor.shape[1] > 16:
        return np.linalg.inv(factor)
    upper = np.ascontiguousarray(factor.transpose(1, 2, 0))
    inverse = np.zeros_like(upper)
    for row in reversed(range(len(upper))):
        inverse[row, row] = 1
        inverse[row, row + 1 :] = -np.einsum("kp,kjp->jp", upper[row, row + 1 :], inverse[row + 1 :, row + 1 :])
        inverse[row, row:] /= upper[row, row]
    return np.ascontiguousarray(inverse.transpose(2, 0, 1))


class Conditional(NamedTuple):
    values: Floats  # [variable, case * draws + draw]: observed, else the posterior mean or a draw
    deviations: Floats  # [variable, case]
    log_density: Floats  # [case]: of what it observes


@np.errstate(all="ignore")
def conditional(
    system: LinearSystem, block: Block, sources: Sequence[str], normals: Floats | None = None
) -> Conditional:
    """With `normals`, standard normal numbers as [variable, case * draws + draw], the values are draws."""
    values, conditioned = block.values, Conditioned(system, block.values)
    draws = 1 if normals is None else normals.shape[1] // values.shape[1]
    deviations, offsets = np.zeros(values.shape), np.zeros((*values.shape, draws))
    for group in conditioned.groups():
        cells = group.hidden[group.pattern], group.cases[:, None]
        deviations[cells] = np.linalg.norm(group.root, axis=2)[group.pattern]
        if normals is not None:
            offsets[cells] = group.root[group.pattern] @ normals.reshape(offsets.shape)[cells]
    conditioned.require_resolved(block, sources)
    means = np.where(np.isnan(values), (conditioned.centred + system.mean).T, values)
    return Conditional((means[:, :, None] + offsets).reshape(len(values), -1), deviations, conditioned.log_density)

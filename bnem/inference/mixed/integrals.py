"""Integrating a group's density over the blank continuous variables, and their posterior.

The Gaussian variables alone make the blanks normal, in closed form. A logistic or ordinal child, a *response*, has no
closed form, but it sees only a few directions in that normal. Those are integrated by quadrature, and in all the others
the blanks stay normal.

The rule is the trapezoid rule on the standard normal scale. Its error falls as exp(−2π² / step²) for the normal
density, and as exp(−2π² / (slope × step)) for a logistic curve, so the step is set from the steepest slope. A
Gauss-Hermite rule of any fixed order loses its digits once the curve is steep.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random
from bnem.inference.mixed.gaussian import NormalPosterior
from bnem.inference.mixed.groups import DensityGroup, Response, Settled, Stratum

# By number of dimensions: minus the logarithm of the error that is aimed at, and the most nodes on either side of 0.
_EXPONENTS = {1: 28, 2: 21, 3: 16, 4: 12}
_MOST_STEPS = {1: 1000, 2: 80, 3: 20, 4: 10}
_ROUGH_EXPONENT = 6  # enough to compare networks
_LONGEST_TAIL = 3.0  # how far past the usual radius the lattice follows an unlikely state
_INPUTS_AT_ONCE = 400_000  # the cells of one response's inputs, over completions and nodes

MAX_DIMENSIONS = max(_EXPONENTS)


class Lattice:
    """The nodes of the quadrature: evenly spaced points within a ball."""

    def __init__(self, dimensions: int, slope: float, rough: bool = False) -> None:
        self.step = 0.0
        self.points: Floats = np.zeros((1, 0))  # [node, dimension]
        if not dimensions:
            return
        exponent = _ROUGH_EXPONENT if rough else _EXPONENTS[dimensions]
        slope = slope if math.isfinite(slope) else 0.0  # such parameters are rejected for their likelihood
        radius = math.sqrt(2 * exponent) + (min(slope, _LONGEST_TAIL) if dimensions == 1 else 0)
        fine_enough = 1 / math.hypot(math.sqrt(exponent / 2) / math.pi, slope * exponent / (2 * math.pi**2))
        self.step = max(fine_enough, radius / _MOST_STEPS[dimensions])
        steps = int(radius / self.step)
        axis = self.step * np.arange(-steps, steps + 1)
        cube = np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij"), axis=-1).reshape(-1, dimensions)
        self.points = cube[np.square(cube).sum(axis=1) <= radius**2]


class AtNodes(NamedTuple):
    """Some completions, at each node of the quadrature."""

    part: slice
    points: Floats  # [node, dimension], or [completion, node, dimension] where each has its own
    shares: Floats  # [completion, node]: its posterior probability within the completion
    log_probability: Floats  # [completion]: of the responses' states
    inputs: list[Floats]  # for each response, [input, completion * node]


class Integral:
    """One stratum under one set of parameters: the density of each completion, and the posterior of its blanks."""

    def __init__(
        self, group: DensityGroup, stratum: Stratum, parameters: Floats, log_parameters: Floats, rough: bool = False
    ) -> None:
        self.group = group
        self.stratum = stratum
        self.cases = stratum.completions
        self.normal = NormalPosterior(group.regressions, self.cases, parameters, log_parameters)
        self.logs = self.normal.log_densities  # [completion]
        self.responses = [group.responses[at] for at in stratum.responses]
        self.families = [own.family.with_parameters(parameters[own.spans.parameters]) for own in self.responses]
        # [completion, dimension of the lattice, slot]: a unit step along it, in the noises and in the blanks.
        self.basis = self.directions = np.zeros((len(self.logs), 0, self.cases.blanks))
        self.lattice = Lattice(0, 0)
        if self.responses:
            self._case_of = self.cases.case_of
            if stratum.dimensions:
                self._place_lattice(rough)
            for nodes in self._at_nodes():
                self.logs[nodes.part] += nodes.log_probability

    def _place_lattice(self, rough: bool) -> None:
        """Lay the lattice in the directions that the responses' linear predictors see."""
        slopes = []  # of each predictor, on each of the group's continuous variables
        for response, family in zip(self.responses, self.families):
            own = np.zeros((len(self.group.continuous), len(family.weights)))
            for at, parent in zip(response.parents, response.design.parents):
                if parent.continuous:
                    own[at] = family.weights[:, response.design.spans[parent.name].start]
            slopes.append(own)
        loadings = self.normal.loadings(np.hstack(slopes)[self.cases.plan.blanks[self._case_of]].swapaxes(1, 2))
        steepest = float(np.sqrt(np.square(loadings).sum(axis=2)).max())
        if any(len(family.weights) > 1 for family in self.families):
            steepest *= 2  # two states' predictors may pull in opposite ways
        self.basis = _spanning_basis(loadings, self.stratum.dimensions)
        self.directions = self.normal.deviations(self.basis)
        self.lattice = Lattice(self.stratum.dimensions, steepest, rough)

    def _at_nodes(self, shifts: Floats | None = None) -> Iterator[AtNodes]:
        """A few completions at a time. `shifts`, as [completion, dimension], move each one's lattice."""
        nodes = len(self.lattice.points)
        widest = max([self.cases.blanks, *(len(response.design.inputs) for response in self.responses)])
        size = max(1, _INPUTS_AT_ONCE // (nodes * (widest + 1)))
        for start in range(0, len(self.logs), size):
            part = slice(start, min(start + size, len(self.logs)))
            points = self.lattice.points if shifts is None else self.lattice.points + shifts[part, None, :]
            logs = np.zeros((part.stop - start, nodes)) + _log_weights(points)
            inputs = [self._inputs(response, part, points) for response in self.responses]
            for response, family, own in zip(self.responses, self.families, inputs):
                states = self._states(response.member, part)
                logs += family.log_probabilities(own)[states, np.arange(len(states))].reshape(logs.shape)
            peaks = logs.max(axis=1)
            shares = np.exp(logs - peaks[:, None])
            totals = shares.sum(axis=1)
            yield AtNodes(part, points, shares / totals[:, None], peaks + np.log(totals), inputs)

    def _states(self, member: int, part: slice) -> Ints:
        return np.repeat(self.cases.states[part, member], len(self.lattice.points))

    def _inputs(self, response: Response, part: slice, points: Floats) -> Floats:
        cases, nodes = self._case_of[part], len(self.lattice.points)
        columns = []
        for at, parent in zip(response.parents, response.design.parents):
            if not parent.continuous:
                columns.append(self._states(at, part))
                continue
            column = np.repeat(self.cases.values[cases, at][:, None], nodes, axis=1)
            blank, slots = np.nonzero(self.cases.plan.blanks[cases] == at)
            own = part.start + blank
            moves = (points if points.ndim == 2 else points[blank]) @ self.directions[own, :, slots, None]
            column[blank] = self.normal.means[own, slots, None] + moves[:, :, 0]
            columns.append(column.ravel())
        return response.design.matrix(columns, len(cases) * nodes)

    def _add_statistics(self, weights: Floats, statistics: Floats) -> None:
        """Add to every variable's sufficient statistics, given each completion's posterior weight."""
        dimensions = self.stratum.dimensions
        means = self.normal.means.copy() if dimensions else self.normal.means
        changes = np.empty(self.directions.shape)  # directions' changes is what the responses add to the covariance
        for nodes in self._at_nodes() if self.responses else ():
            part, directions = nodes.part, self.directions[nodes.part]
            cases = (weights[part, None] * nodes.shares).ravel()
            for response, family, inputs in zip(self.responses, self.families, nodes.inputs):
                states = self._states(response.member, part)
                statistics[response.spans.statistics] += family.statistics(inputs, states, cases)
            if dimensions:
                centre = nodes.shares @ nodes.points
                apart = nodes.points - centre[:, None, :]
                covariance = (apart * nodes.shares[:, :, None]).swapaxes(1, 2) @ apart
                means[part] += np.einsum("cd,cdb->cb", centre, directions)
                changes[part] = (covariance - np.eye(dimensions)) @ directions
        self.normal.add_statistics(weights, means, self.directions, changes, statistics)

    def moments(self, posterior: Floats, logged: Bools) -> tuple[Floats, Floats]:
        """The mean and the variance of each blank, as [case, slot].

        `posterior` is [completion]. `logged`, [case, slot], marks the blanks whose exponentials are meant.
        """
        means, variances = self._mixture_moments(
            posterior,
            self.normal.means[:, :, None],
            self.normal.variances()[:, :, None, None],
            self.directions[:, :, :, None],
            logged[:, :, None],
        )
        return means[:, :, 0], variances[:, :, 0, 0]

    def covariance(self, posterior: Floats, slots: Ints, logged: Bools) -> Floats:
        """The covariance of some blanks, in a stratum of one case. `logged` is [one of `slots`]."""
        chosen = slots[:, None] == np.arange(self.cases.blanks)
        loadings = self.normal.loadings(np.broadcast_to(chosen, (len(self.logs), *chosen.shape)))
        _, covariance = self._mixture_moments(
            posterior,
            self.normal.means[:, None, slots],
            (loadings @ loadings.swapaxes(1, 2))[:, None],
            self.directions[:, :, None, slots],
            logged[None, None],
        )
        return covariance[0, 0]

    @np.errstate(all="ignore")  # the caller refuses what overflows
    def _mixture_moments(
        self, posterior: Floats, means: Floats, covariances: Floats, directions: Floats, logged: Bools
    ) -> tuple[Floats, Floats]:
        """The moments of some sets of blanks in each case, where they are a mixture over completions and nodes.

        It takes their moments given the Gaussian variables alone, as [completion, set, member] and
        [completion, set, member, member], and may change those covariances. `logged` is [case, set, member].
        """
        case_of, first = self.cases.case_of, self.cases.first[:-1]
        if self.stratum.dimensions or logged.any():
            means = means.copy()
            for nodes in self._at_nodes():
                part = nodes.part
                means[part], covariances[part] = _moments_over_nodes(
                    nodes, means[part], covariances[part], directions[part], logged[case_of[part]]
                )
        if len(first) == len(posterior):
            return means, covariances
        weights = posterior[:, None, None]  # where that is 0, the moments may not be finite
        mean = np.add.reduceat(np.where(weights > 0, weights * means, 0), first)
        apart = means - mean[case_of]
        squares = covariances + apart[..., :, None] * apart[..., None, :]
        return mean, np.add.reduceat(np.where(weights[..., None] > 0, weights[..., None] * squares, 0), first)

    def draw(self, random: Random) -> Floats:
        """[completion, slot]: one draw of its blanks.

        A lattice that is shifted at random covers every point alike, so choosing one of its nodes is an exact draw.
        """
        noises = random.standard_normal(self.normal.means.shape)
        if self.stratum.dimensions:
            shifts = self.lattice.step * (random.random(self.basis.shape[:2]) - 0.5)
            choices = random.random(len(noises))
            for nodes in self._at_nodes(shifts):
                part, basis = nodes.part, self.basis[nodes.part]
                chosen = (np.cumsum(nodes.shares[:, :-1], axis=1) <= choices[part, None]).sum(axis=1)
                moves = nodes.points[np.arange(len(chosen)), chosen] - np.einsum("cdb,cb->cd", basis, noises[part])
                noises[part] += np.einsum("cd,cdb->cb", moves, basis)
        return self.normal.means + self.normal.deviations(noises[:, None, :])[:, 0]


class SettledResponse:
    """A response that needs no integral, under one set of parameters."""

    def __init__(self, settled: Settled, parameters: Floats) -> None:
        self.settled = settled
        self.family = settled.response.family.with_parameters(parameters[settled.response.spans.parameters])

    def _inputs(self) -> Floats:
        return self.settled.response.design.matrix(self.settled.parents, len(self.settled.states))

    def add_logs(self, logs: Floats) -> None:
        """Add the log-probability of its state to those of a chunk's completions."""
        states = self.settled.states
        own = self.family.log_probabilities(self._inputs())[states, np.arange(len(states))]
        logs[self.settled.completions] += own[self.settled.rows]

    def add_statistics(self, weights: Floats, statistics: Floats) -> None:
        """Add to its sufficient statistics, given the posterior weights of a chunk's completions."""
        settled = self.settled
        cases = np.bincount(settled.rows, weights[settled.completions])
        statistics[settled.response.spans.statistics] += self.family.statistics(self._inputs(), settled.states, cases)


def sufficient_statistics(integrals: Sequence[Integral], weights: Iterable[Floats], size: int) -> Floats:
    """The statistics of one network's variables that go case by case, given each completion's posterior weight.

    Only the lower triangles of a Gaussian variable's products are set.
    """
    statistics = np.zeros(size)
    for integral, own in zip(integrals, weights):
        integral._add_statistics(own, statistics)
    for group in {integral.stratum.group: integral.group for integral in integrals}.values():
        group.regressions.share_statistics(statistics)
    return statistics


def _moments_over_nodes(
    nodes: AtNodes, means: Floats, covariances: Floats, directions: Floats, logged: Bools
) -> tuple[Floats, Floats]:
    """Each completion's moments once its responses have had their say, with the exponential of what is `logged`.

    At a node the blanks are normal. If there Cov(x, y) = c, then Cov(exp x, y) = c E[exp x], and
    Cov(exp x, exp y) = (exp c − 1) E[exp x] E[exp y].
    """
    covariances = covariances - np.einsum("cdsa,cdsb->csab", directions, directions)
    values = means[:, None] + np.einsum("nd,cdsa->cnsa", nodes.points, directions)
    is_log = logged[:, None]
    values = np.where(is_log, np.exp(values + np.einsum("csaa->csa", covariances)[:, None] / 2), values)
    scales = np.where(is_log, values, 1)
    within = np.where(logged[..., :, None] & logged[..., None, :], np.expm1(covariances), covariances)
    mean = np.einsum("cn,cnsa->csa", nodes.shares, values)
    apart = values - mean[:, None]
    between = np.einsum("cn,cnsa,cnsb->csab", nodes.shares, apart, apart)
    return mean, within * np.einsum("cn,cnsa,cnsb->csab", nodes.shares, scales, scales) + between


def _log_weights(points: Floats) -> Floats:
    """[..., node]: the standard normal's weights, summing to 1, at points given as [..., node, dimension]."""
    logs = -np.square(points).sum(axis=-1) / 2
    return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))


def _spanning_basis(vectors: Floats, dimensions: int) -> Floats:
    """Orthonormal rows that span the rows of each of some matrices, by Gram-Schmidt with the longest first.

    From [matrix, row, column] to [matrix, dimension, column]. Where fewer suffice, the others are 0.
    """
    remaining = vectors.copy()
    basis = np.zeros((len(vectors), dimensions, vectors.shape[2]))
    every = np.arange(len(vectors))
    negligible = 1e-10 * np.sqrt(np.square(vectors).sum(axis=(1, 2)))
    for dimension in range(dimensions):
        lengths = np.sqrt(np.square(remaining).sum(axis=2))
        longest = lengths.argmax(axis=1)
        length = lengths[every, longest]
        direction = remaining[every, longest] / np.where(length > negligible, length, np.inf)[:, None]
        basis[:, dimension] = direction
        remaining -= np.einsum("mrc,mc->mr", remaining, direction)[:, :, None] * direction[:, None, :]
    return basis

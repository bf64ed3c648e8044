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
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random
from bnem.families.regression import StateRegression
from bnem.inference.mixed.gaussian import NormalPosterior
from bnem.inference.mixed.groups import DensityGroup, Response, Settled, Stratum

# By number of dimensions: minus the logarithm of the error that is aimed at, and the most nodes on either side of 0.
_EXPONENTS = {1: 28, 2: 21, 3: 16, 4: 12}
_MOST_STEPS = {1: 1000, 2: 80, 3: 20, 4: 10}
_ROUGH_EXPONENT = 6  # enough to compare networks
_LONGEST_TAIL = 3.0  # how far past the usual radius the lattice follows an unlikely state
_INPUTS_AT_ONCE = 400_000  # the cells of one response's inputs, over completions and nodes
_TABULATED_FROM = 32  # completions of a case
_MOST_TABULATED = 16_000_000  # cells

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

    @cached_property
    def log_weights(self) -> Floats:
        """[node]: the logarithm of its weight under the standard normal."""
        return _log_weights(self.points)


class AtNodes(NamedTuple):
    """Some completions, at each node of the quadrature."""

    part: Ints
    points: Floats  # [node, dimension], or [completion, node, dimension] where each has its own
    shares: Floats  # [completion, node]: its posterior probability within the completion
    log_probability: Floats  # [completion]: of the responses' states
    inputs: list[Floats]  # for those that are counted: of each response, [input, completion * node]


class _Tabulated(NamedTuple):
    """A response's log-probabilities, where many completions have the same."""

    logs: Floats  # [row, node]
    rows: Ints  # [completion]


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
        self._tables: list[_Tabulated | None] = []  # for each response
        if self.responses:
            self._case_of = self.cases.case_of
            if stratum.dimensions:
                self._place_lattice(rough)
            self._tables = list(map(self._tabulated, self.responses, self.families))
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

    def _tabulated(self, response: Response, family: StateRegression) -> _Tabulated | None:
        """A response's log-probabilities for each distinct set of inputs, or None if that would not pay or fit.

        A case that hides many states has many completions, but most of those states leave a response alone.
        """
        completions, (nodes, dimensions) = len(self.logs), self.lattice.points.shape
        if not dimensions or completions < _TABULATED_FROM * len(self.stratum.cases):
            return None
        corners = np.eye(1 + dimensions, dimensions)  # inputs that agree at these agree at every node
        at_corners = self._inputs(response, np.arange(completions), corners).T.reshape(completions, -1)
        _, examples, which = np.unique(at_corners, axis=0, return_index=True, return_inverse=True)
        if len(family.node.states) * len(examples) * nodes > _MOST_TABULATED:
            return None
        logs = np.empty((len(family.node.states), len(examples), nodes))
        for part in self._parts(np.arange(len(examples))):
            inputs = self._inputs(response, examples[part], self.lattice.points)
            logs[:, part] = family.log_probabilities(inputs).reshape(len(logs), -1, nodes)
        states = self.cases.states[:, response.member].astype(np.int64)
        return _Tabulated(logs.reshape(-1, nodes), states * len(examples) + which.ravel())

    def _parts(self, completions: Ints) -> Iterator[Ints]:
        """As many at a time as keep a response's inputs small."""
        widest = max([self.cases.blanks, *(len(response.design.inputs) for response in self.responses)])
        size = max(1, _INPUTS_AT_ONCE // (len(self.lattice.points) * (widest + 1)))
        return (completions[start : start + size] for start in range(0, len(completions), size))

    def _at_nodes(self, shifts: Floats | None = None, counted: Ints | None = None) -> Iterator[AtNodes]:
        """A few completions at a time: of all, or with their inputs, of those that are `counted`.

        `shifts`, as [completion, dimension], move each one's lattice.
        """
        nodes = len(self.lattice.points)
        for part in self._parts(np.arange(len(self.logs)) if counted is None else counted):
            points = self.lattice.points if shifts is None else self.lattice.points + shifts[part, None, :]
            logs = np.zeros((len(part), nodes))
            logs += self.lattice.log_weights if shifts is None else _log_weights(points)
            inputs = []
            for response, family, table in zip(self.responses, self.families, self._tables):
                if table and shifts is None and counted is None:
                    logs += table.logs[table.rows[part]]
                    continue
                inputs.append(self._inputs(response, part, points))
                states = self._states(response.member, part, nodes)
                logs += family.log_probabilities(inputs[-1])[states, np.arange(len(states))].reshape(logs.shape)
            peaks = logs.max(axis=1)
            shares = np.exp(logs - peaks[:, None])
            totals = shares.sum(axis=1)
            yield AtNodes(part, points, shares / totals[:, None], peaks + np.log(totals), inputs)

    def _states(self, member: int, part: Ints, nodes: int) -> Ints:
        return np.repeat(self.cases.states[part, member], nodes)

    def _inputs(self, response: Response, part: Ints, points: Floats) -> Floats:
        cases, nodes = self._case_of[part], points.shape[-2]
        means, directions = self.normal.means[part], self.directions[part]
        columns = []
        for at, parent in zip(response.parents, response.design.parents):
            if not parent.continuous:
                columns.append(self._states(at, part, nodes))
                continue
            column = np.repeat(self.cases.values[cases, at][:, None], nodes, axis=1)
            blank, slots = np.nonzero(self.cases.plan.blanks[cases] == at)
            moves = (points if points.ndim == 2 else points[blank]) @ directions[blank, :, slots, None]
            column[blank] = means[blank, slots, None] + moves[:, :, 0]
            columns.append(column.ravel())
        return response.design.matrix(columns, len(cases) * nodes)

    def _add_statistics(self, weights: Floats, statistics: Floats) -> None:
        """Add to every variable's sufficient statistics, given each completion's posterior weight."""
        dimensions = self.stratum.dimensions
        means = self.normal.means.copy() if dimensions else self.normal.means
        changes = np.zeros(self.directions.shape)  # directions' changes is what the responses add to the covariance
        for nodes in self._at_nodes(counted=np.flatnonzero(weights)) if self.responses else ():
            part, directions = nodes.part, self.directions[nodes.part]
            cases = (weights[part, None] * nodes.shares).ravel()
            for response, family, inputs in zip(self.responses, self.families, nodes.inputs):
                states = self._states(response.member, part, len(nodes.points))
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
    centres = means + logged * np.einsum("csaa->csa", covariances) / 2
    values = np.tensordot(directions, nodes.points, (1, 1))  # [completion, set, member, node]
    values += centres[..., None]
    np.exp(values, out=values, where=logged[..., None])
    mean = np.einsum("csan,cn->csa", values, nodes.shares)
    values -= mean[..., None]
    between = np.einsum("csan,csbn->csab", values * nodes.shares[:, None, None], values)
    scales = np.where(logged, mean, 1)
    products = scales[..., :, None] * scales[..., None, :]
    both = logged[..., :, None] & logged[..., None, :]
    return mean, between + np.where(both, np.expm1(covariances) * (products + between), covariances * products)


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

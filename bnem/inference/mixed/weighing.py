"""One layer under one set of numbers: the density of each completion, and the posterior of its blank numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.inference.mixed import normals
from bnem.inference.mixed.groups import DensityGroup, Response
from bnem.inference.mixed.layers import Layer
from bnem.inference.mixed.quadrature import Lattice, log_weights, spanning_basis

_INPUTS_AT_ONCE = 400_000  # the cells of one response's inputs, over completions and nodes


class AtNodes(NamedTuple):
    """Some completions, with their blank numbers at each node of the quadrature."""

    part: slice
    values: Floats  # [completion, node, slot]
    shares: Floats  # [completion, node]: its posterior probability within the completion
    log_probability: Floats  # [completion]: of the responses' states
    inputs: list[Floats]  # for each response, [input, completion * node]


class Weighing:
    """The Gaussian variables alone make the blanks normal, with `means` and the covariance `roots` `roots`'.

    The responses see only a few directions in that normal. Those are integrated on a lattice. In all the others,
    the *rest*, the blanks stay normal.
    """

    def __init__(self, group: DensityGroup, layer: Layer, factors: Floats, log_factors: Floats) -> None:
        self.group = group
        self.layer = layer
        self.factors = factors
        count = len(layer.completions.states)
        self.logs = np.zeros(count)  # [completion]
        self.means = np.zeros((count, layer.blanks))
        self.rest = np.zeros((count, layer.blanks, layer.blanks))  # [completion, slot, direction]
        if len(group.modelled):
            arrays = (self.logs, self.means, self.rest)
            normals.densities(group.equations, factors, log_factors, layer.completions, self._workspace(), *arrays)
        self.responses = [group.responses[at] for at in layer.responses]
        self.families = [response.family.with_numbers(factors[response.spans.numbers]) for response in self.responses]
        self.directions = np.zeros((count, layer.blanks, 0))  # [completion, slot, dimension of the lattice]
        self.lattice = Lattice(0, 0)
        if self.responses:
            self.case_of = layer.case_of
            if layer.dimensions:
                self._split_directions()
            for nodes in self.at_nodes():
                self.logs[nodes.part] += nodes.log_probability

    def _workspace(self) -> normals.Workspace:
        room = len(self.group.numeric) + 2
        values, inputs, coefficients, pull = np.zeros((4, room))
        precision = np.zeros((self.layer.blanks, self.layer.blanks))
        return normals.Workspace(values, inputs, coefficients, np.zeros(room, np.int64), pull, precision)

    def blank_variables(self) -> Ints:
        """[case, slot]: which of the group's numbers that blank is."""
        return np.nonzero(self.layer.completions.slots >= 0)[1].reshape(len(self.layer.cases), self.layer.blanks)

    def _split_directions(self) -> None:
        slopes = []  # of each predictor, on each of the group's numbers
        for response, family in zip(self.responses, self.families):
            own = np.zeros((len(self.group.numeric), len(family.weights)))
            for at, parent in zip(response.parents, response.design.parents):
                if parent.numeric:
                    own[at] = family.weights[:, response.design.spans[parent.name].start]
            slopes.append(own)
        on_blanks = np.hstack(slopes)[self.blank_variables()[self.case_of]]
        on_standard_normal = np.einsum("cbd,cbp->cdp", self.rest, on_blanks)
        steepest = float(np.sqrt(np.square(on_standard_normal).sum(axis=1)).max())
        if any(len(family.weights) > 1 for family in self.families):
            steepest *= 2  # two states' predictors may pull in opposite ways
        basis = spanning_basis(on_standard_normal, self.layer.dimensions)
        self.directions = self.rest @ basis
        self.rest = self.rest - self.directions @ basis.swapaxes(1, 2)
        self.lattice = Lattice(self.layer.dimensions, steepest)

    def at_nodes(self, shifts: Floats | None = None) -> Iterator[AtNodes]:
        """A few completions at a time. `shifts`, as [completion, dimension], move each one's lattice."""
        nodes = len(self.lattice.points)
        widest = max([self.layer.blanks, *(len(response.design.inputs) for response in self.responses)])
        size = max(1, _INPUTS_AT_ONCE // (nodes * (widest + 1)))
        for start in range(0, len(self.logs), size):
            part = slice(start, start + size)
            points = self.lattice.points if shifts is None else self.lattice.points + shifts[part, None, :]
            values = self.means[part, None, :] + points @ self.directions[part].swapaxes(1, 2)
            logs = np.zeros(values.shape[:2]) + log_weights(points)
            inputs = [self._inputs(response, part, values) for response in self.responses]
            for response, family, own in zip(self.responses, self.families, inputs):
                states = self._states(response.member, part)
                logs += family.log_probabilities(own)[states, np.arange(len(states))].reshape(logs.shape)
            peaks = logs.max(axis=1)
            shares = np.exp(logs - peaks[:, None])
            totals = shares.sum(axis=1)
            yield AtNodes(part, values, shares / totals[:, None], peaks + np.log(totals), inputs)

    def _states(self, member: int, part: slice) -> Ints:
        return np.repeat(self.layer.completions.states[part, member], len(self.lattice.points))

    def _inputs(self, response: Response, part: slice, values: Floats) -> Floats:
        completions, cases = self.layer.completions, self.case_of[part]
        columns = []
        for at, parent in zip(response.parents, response.design.parents):
            if not parent.numeric:
                columns.append(self._states(at, part))
                continue
            column = np.repeat(completions.numbers[cases, at][:, None], values.shape[1], axis=1)
            slots = completions.slots[cases, at]
            blank = np.flatnonzero(slots >= 0)
            column[blank] = values[blank, :, slots[blank]]
            columns.append(column.ravel())
        return response.design.matrix(columns, values.shape[0] * values.shape[1])

    def rest_covariances(self) -> Floats:
        return self.rest @ self.rest.swapaxes(1, 2) if self.layer.blanks else self.rest

    def add_sums(self, weights: Floats, sums: Floats) -> None:
        """Add to every variable's sums, given each completion's posterior weight."""
        means, covariances = self.means.copy(), self.rest_covariances()
        for nodes in self.at_nodes() if self.responses else ():
            cases = (weights[nodes.part, None] * nodes.shares).ravel()
            for response, family, inputs in zip(self.responses, self.families, nodes.inputs):
                sums[response.spans.sums] += family.newton_sums(
                    inputs, self._states(response.member, nodes.part), cases
                )
            if self.layer.dimensions:
                means[nodes.part] = np.einsum("cn,cnb->cb", nodes.shares, nodes.values)
                apart = nodes.values - means[nodes.part, None, :]
                covariances[nodes.part] += (apart * nodes.shares[:, :, None]).swapaxes(1, 2) @ apart
        equations, completions = self.group.equations, self.layer.completions
        if len(self.group.modelled) and not self.layer.blanks:
            normals.add_observed_moments(equations, self.factors, completions, weights, sums)
        elif len(self.group.modelled):
            normals.add_moments(
                equations, self.factors, completions, self._workspace(), weights, means, covariances, sums
            )

    def drawn(self, random: np.random.Generator) -> Floats:
        """[completion, slot]: one draw of its blanks.

        A lattice that is shifted at random covers every point alike, so choosing one of its nodes is an exact draw.
        """
        values = np.einsum("cbd,cd->cb", self.rest, random.standard_normal(self.means.shape))
        shifts = self.lattice.step * (random.random((len(values), self.directions.shape[2])) - 0.5)
        choices = random.random(len(values))
        for nodes in self.at_nodes(shifts):
            below = np.cumsum(nodes.shares[:, :-1], axis=1) <= choices[nodes.part, None]
            values[nodes.part] += nodes.values[np.arange(len(below)), below.sum(axis=1)]
        return values

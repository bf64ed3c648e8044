"""A short cut for *dense normals*: a latent class, and Gaussian variables that each have it and all the earlier ones as
parents. That is a mixture of normal distributions with full covariances.

With z for a case's values and then 1, the regressions of a class sum to one quadratic form z' Q z. Values of 0 drop out
of it, so an indicator column costs next to nothing unless it is blank. Each class has a lane. Forming Q costs digits
that gaussian.py would keep, so this suits only standardised values and a prior that keeps the variances from 0.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints, Random
from bnem.families.gaussian import INTERCEPT, VARIANCE, WEIGHTS
from bnem.inference.engine import Expectation
from bnem.model.network import BayesianNetwork

MOST_CLASSES = kernels.LANES


class DenseNormals(NamedTuple):
    """Dense normals with their parameters. Below, `values` are [case, variable], with NaN for a blank."""

    quadratic: Floats  # Q, as [entry of z, entry of z, lane]
    log_peaks: Floats  # [lane]: the log of the class's share, over the product of its standard deviations

    def add_moments(self, values: Floats, means: Floats, squares: Floats) -> None:
        """Add each blank's posterior mean, and that of its square, to arrays that are [variable, case]."""
        self.kernel("add_normal_moments", values)(means, squares)

    def drawn(self, values: Floats, random: Random) -> tuple[Floats, Ints]:
        """The values with their blanks drawn, and the class that was drawn for each case."""
        values, classes = values.copy(), np.zeros(len(values), np.int64)
        self.kernel("draw_normals", values)(random.random(len(values)), random.standard_normal(values.shape), classes)
        return values, classes

    def kernel(self, name: str, values: Floats) -> Callable[..., Any]:
        """A kernel of dense_normals.cpp, with the arguments that they all begin with."""
        size, _, lanes = self.quadratic.shape
        vectors = (kernels.aligned_empty(size, lanes), kernels.aligned_empty(2, size, size, lanes))
        room = (*np.empty((2, size), np.int32), np.empty(size), *vectors)
        return lambda *others: getattr(kernels, f"{name}_{lanes}")(self, values, room, *others)


class DenseLayout:
    """Where the parameters of dense normals lie among a network's: first the classes' shares, then the regressions."""

    def __init__(self, network: BayesianNetwork) -> None:
        (latent,) = network.table_names
        self.classes, self.size = network.cells([latent]), len(network.continuous)
        used = np.hstack([np.tri(self.size, k=-1, dtype=bool), np.ones((self.size, 2), bool)])
        self._used = np.repeat(used[:, None], self.classes, axis=1)

    def regressions(self, parameters: Floats) -> Floats:
        """[class, variable, weight on each variable and then intercept and variance]."""
        rows = np.zeros(self._used.shape)
        rows[self._used] = parameters[self.classes :]
        return rows.swapaxes(0, 1)

    def parameters(self, shares: Floats, regressions: Floats) -> Floats:
        """The inverse of `regressions`."""
        return np.concatenate([shares, regressions.swapaxes(0, 1)[self._used]])

    def normals(self, factors: Floats) -> DenseNormals:
        """The distribution with the network's factors."""
        rows, size = self.regressions(factors), self.size
        residuals = np.concatenate([np.eye(size) - rows[..., WEIGHTS], -rows[..., [INTERCEPT]]], axis=2)
        variances = rows[..., VARIANCE]
        lanes = 1 if self.classes == 1 else kernels.LANES
        quadratic, log_peaks = kernels.aligned_empty(size + 1, size + 1, lanes), np.full(lanes, -np.inf)
        of_classes = residuals.swapaxes(1, 2) @ (residuals / variances[..., None])
        quadratic[:] = of_classes[np.arange(lanes) % self.classes].transpose(1, 2, 0)  # a spare lane repeats a class
        log_peaks[: self.classes] = np.log(factors[: self.classes]) - np.log(variances).sum(axis=1) / 2
        return DenseNormals(quadratic, log_peaks)


class DenseEngine(NamedTuple):
    """The E-step of dense normals.

    After the classes' counts it gives each class's sum of E[z z'], which holds the statistics of all its regressions.
    """

    layout: DenseLayout
    values: Floats  # [case, variable]
    weights: Floats

    def expect(self, factors: Floats) -> Expectation:
        """Make one pass over the cases."""
        normals = self.layout.normals(factors)
        logs, sums = np.empty(len(self.weights)), kernels.aligned_zeros(*normals.quadratic.shape)
        normals.kernel("expect_normals", self.values)(self.weights, logs, sums)
        halves = sums.transpose(2, 0, 1)[: self.layout.classes]
        products = (halves + halves.swapaxes(1, 2)) * (1 - np.eye(len(sums)) / 2)
        log_likelihood = float(np.einsum("c,c->", self.weights, logs))
        return Expectation(log_likelihood, np.concatenate([products[:, -1, -1], products.ravel()]))

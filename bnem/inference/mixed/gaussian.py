"""Conditioning Gaussian variables on the values that a case observes.

A *completion* is a case with one choice of states for the hidden discrete parents. Given those, each Gaussian variable
is one regression, and so one linear equation in the case's blanks, with the weight 1 / variance. The blanks' posterior
mean solves the equations by weighted least squares.

The equations are taken in one at a time, by Givens rotations. That never forms their cross-products, so a tiny variance
costs no digits. It leaves the posterior as a Gaussian network of its own, in which each blank is a regression on the
later blanks that it is *linked* to. Means, variances and draws are each one sweep over that network.

Blanks that observed values separate are never linked, a chain has one link for each blank, and a barren variable has no
equation. So the work follows the observed cells and the links, and not the number of variables.
"""

from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import Block
from bnem.errors import BnemError
from bnem.families.base import Units, centres_and_scales
from bnem.model.network import BayesianNetwork

# A continuous variable's *slot* is its place among the blanks that a case integrates out, or one of these.
OBSERVED = -1
BARREN = -2

TOO_FAR = "The model's numbers are so far from the data that its density overflows. Check their units."


def too_narrow(name: str) -> str:
    """The message for a variance that rounding would swamp."""
    return (
        f"The variance of {name} is so small, beside the values around it, that rounding would decide the answer. "
        "Raise it to at least 1e-20 of their squares, or remove the variable."
    )


def require_finite(values: Floats) -> Floats:
    """The same means, variances or draws, unless one has overflowed."""
    if not np.isfinite(values).all():
        raise BnemError("The model's means or variances are beyond the range of floating point. Change the units.")
    return values


class Standardiser(NamedTuple):
    """The scale on which inference sees the data: (value, or its logarithm, - centre) / scale.

    Every array is [continuous variable].
    """

    logged: Bools
    centres: Floats
    scales: Floats
    modelled: Bools  # no covariate, so its density is part of the likelihood

    @classmethod
    def of(cls, network: BayesianNetwork, units: Units | None = None) -> "Standardiser":
        """That of a network. Without `units` it only takes logarithms."""
        variables = [network.variables[name] for name in network.numeric]
        centres, scales = centres_and_scales(units or {}, network.numeric)
        logged = np.array([variable.log for variable in variables], bool)
        return cls(logged, centres, scales, np.array([not variable.covariate for variable in variables], bool))

    def standardised(self, block: Block) -> Floats:
        """A block's values as [continuous variable, case], NaN where one is blank."""
        values = block.measurements
        if self.logged.any():
            values = values.copy()
            values[self.logged] = np.log(values[self.logged])
        return (values - self.centres[:, None]) / self.scales[:, None]

    def log_jacobian(self, block: Block) -> Floats:
        """[case]: the log-density of its values, less that of the standardised ones."""
        values = block.measurements
        of_scales = np.einsum("v,vc->c", np.where(self.modelled, np.log(self.scales), 0), ~np.isnan(values))
        return -of_scales - np.nansum(np.log(values[self.logged & self.modelled]), axis=0)


class Regressions(NamedTuple):
    """Some Gaussian variables. Regression i is that of continuous variable i, and comes after those of its parents.

    Continuous and discrete variables are numbered apart. Continuous ones past the last regression are covariates.
    """

    parents_at: Ints  # [regression + 1]: the range of its continuous parents in the next array
    parents: Ints
    given_at: Ints  # [regression + 1]: the range of its discrete parents in the next two arrays
    given: Ints
    strides: Ints  # how many rows apart the parent's states are
    parameters_at: Ints  # [regression]: where its rows of (weights, intercept, variance) start
    statistics_at: Ints  # [regression]: where its sufficient statistics start

    @property
    def size(self) -> int:
        """The number of regressions."""
        return len(self.parameters_at)

    @property
    def most_parents(self) -> int:
        """The most continuous parents that one has."""
        return int(np.diff(self.parents_at).max(initial=0))

    def most_links(self) -> int:
        """A bound on the links of one blank: they lead to earlier variables that have a child no earlier than it."""
        last_child = np.arange(self.size)
        children = np.repeat(last_child, np.diff(self.parents_at))
        modelled = self.parents < self.size
        np.maximum.at(last_child, self.parents[modelled], children[modelled])
        return int(np.cumsum(1 - np.bincount(last_child, minlength=self.size)).max(initial=0))


class Elimination(NamedTuple):
    """What conditioning will touch in some cases, whatever the parameters. Slots number the blanks children first."""

    slots: Ints  # [case, continuous variable]
    blanks: Ints  # [case, slot]: the variable
    order_at: Ints  # [case + 1]: the range of its regressions in the next array
    order: Ints  # those that are not barren, sorted by their first slots
    links_at: Ints  # [case * slot + 1]: the range of the blank's links in the next array
    links: Ints  # the slots that they lead to

    @classmethod
    def of(cls, regressions: Regressions, blank: Bools, integrated: Bools) -> "Elimination":
        """The plan of cases that all integrate out as many blanks. The masks are [case, continuous variable]."""
        cases, blanks = len(blank), int(integrated[0].sum())
        slots = np.where(integrated, np.int32(0), np.where(blank, np.int32(BARREN), np.int32(OBSERVED)))
        plan = cls(
            slots=np.ascontiguousarray(slots),
            blanks=np.empty((cases, blanks), np.int32),
            order_at=np.zeros(cases + 1, np.int64),
            order=np.empty(np.count_nonzero(slots[:, : regressions.size] != BARREN), np.int32),
            links_at=np.zeros(cases * blanks + 1, np.int64),
            links=np.empty(cases * blanks * min(regressions.most_links(), blanks // 2), np.int32),
        )
        led_by = (np.empty(blanks + 1, np.int32), np.empty(regressions.size, np.int32))
        passed_to = (np.empty(blanks + 1, np.int32), np.empty(blanks, np.int32))
        kernels.plan_elimination(regressions, plan, _terms(blanks), led_by, passed_to, np.empty(blanks, np.int32))
        return plan._replace(links=plan.links[: plan.links_at[-1]].copy())


class Completions(NamedTuple):
    """Some cases that all integrate out as many blanks, and their completions."""

    values: Floats  # [case, continuous variable], 0 where it is blank
    first: Ints  # [case + 1]: the range of its completions
    states: Ints  # [completion, discrete variable]
    plan: Elimination

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(array.nbytes for array in (self.values, self.first, self.states, *self.plan))

    @property
    def blanks(self) -> int:
        """How many each case integrates out."""
        return self.plan.blanks.shape[1]

    @property
    def case_of(self) -> Ints:
        """[completion]: its case."""
        return np.repeat(np.arange(len(self.values)), np.diff(self.first))

    @property
    def links_per_case(self) -> Ints:
        """[case]: the number of its links."""
        return np.diff(self.plan.links_at[np.arange(len(self.first)) * self.blanks])


class NormalPosterior:
    """The posterior of each completion's blanks, given the Gaussian variables alone.

    The blanks are their `means` plus a linear function of independent standard normal *noises*, one for each slot.
    """

    def __init__(
        self, regressions: Regressions, cases: Completions, parameters: Floats, log_parameters: Floats
    ) -> None:
        self.regressions = regressions
        self.cases = cases
        self.parameters = parameters
        completions, blanks = len(cases.states), cases.blanks
        links = cases.links_per_case if blanks else np.zeros(0, int)
        self._most_links = int(links.max(initial=0))
        self.log_densities = np.empty(completions)  # of the observed values; -inf where that overflows
        self.means = np.zeros((completions, blanks))
        precisions = np.zeros((completions, blanks))  # of the noises, before they are standardised
        link_weights = np.zeros(links @ np.diff(cases.first) if self._most_links else 0)
        self._network = (self.means, precisions, link_weights)
        self._terms = _terms(blanks)
        outputs = (self._network, self.log_densities)
        kernels.condition_gaussians(
            regressions, parameters, log_parameters, cases, *outputs, self._terms, np.zeros(blanks)
        )

    def variances(self) -> Floats:
        """[completion, slot]: the blank's variance."""
        variances = np.empty(self.means.shape)
        kernels.gaussian_variances(
            self.cases, self._network, variances, self._covariances(), np.empty(self.cases.blanks)
        )
        return variances

    def loadings(self, coefficients: Floats) -> Floats:
        """Some weighted sums of the blanks as weighted sums of the noises. Both are [completion, sum, slot]."""
        loadings = np.array(coefficients, float, order="C")
        kernels.gaussian_loadings(self.cases, self._network, loadings)
        return loadings

    def deviations(self, noises: Floats) -> Floats:
        """How far some values of the noises put the blanks from their means. Both are [completion, any, slot]."""
        deviations = np.array(noises, float, order="C")
        kernels.gaussian_deviations(self.cases, self._network, deviations)
        return deviations

    def add_statistics(self, weights: Floats, means: Floats, left: Floats, right: Floats, statistics: Floats) -> None:
        """Add the completions, with these weights, to the lower triangles of the regressions' sufficient statistics.

        Other evidence may have moved the blanks to new `means`, and added left' right to their covariance. Those two
        are [completion, any, slot].
        """
        inputs = np.empty(self.regressions.most_parents + 2)
        scratch = (self._terms, self._covariances(), inputs, np.empty(min(len(inputs), self.cases.blanks) ** 2))
        posterior = ((means, *self._network[1:]), (left, right))
        kernels.add_gaussian_statistics(
            self.regressions, self.parameters, self.cases, *posterior, weights, statistics, *scratch
        )

    def unresolved(self) -> Ints:
        """[case]: a variable whose standard deviation is lost in the rounding of its values, or -1."""
        unresolved = np.full(len(self.cases.values), -1, np.int32)
        inputs = np.empty(self.regressions.most_parents + 1)
        kernels.find_unresolved_gaussians(
            self.regressions, self.parameters, self.cases, self._network, unresolved, self._terms, inputs
        )
        return unresolved

    def _covariances(self) -> tuple[Floats, ...]:
        """Room for one completion's `Covariances`, as in gaussian.cpp."""
        variances, *scratch = np.zeros((3, self.cases.blanks))
        return variances, np.empty(self._most_links), *scratch


def _terms(blanks: int) -> tuple[Ints, ...]:
    """Room for one regression's `Terms`, as in gaussian.cpp."""
    return tuple(np.empty((2, blanks + 1), np.int32))

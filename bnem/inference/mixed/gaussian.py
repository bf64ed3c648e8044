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

# The roles of a continuous variable in a case, as in gaussian_plan.cpp.
OBSERVED, INTEGRATED, BARREN = range(3)

NO_HOST = -1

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
        variables = [network.variables[name] for name in network.continuous]
        centres, scales = centres_and_scales(units or {}, network.continuous)
        logged = np.array([variable.log for variable in variables], bool)
        return cls(logged, centres, scales, np.array([not variable.covariate for variable in variables], bool))

    def standardised(self, block: Block) -> Floats:
        """A block's values as [continuous variable, case], NaN where one is blank."""
        values = block.continuous
        if self.logged.any():
            values = values.copy()
            values[self.logged] = np.log(values[self.logged])
        return (values - self.centres[:, None]) / self.scales[:, None]

    def log_jacobian(self, block: Block) -> Floats:
        """[case]: the log-density of its values, less that of the standardised ones."""
        values = block.continuous
        of_scales = np.einsum("v,vc->c", np.where(self.modelled, np.log(self.scales), 0), ~np.isnan(values))
        return -of_scales - np.nansum(np.log(values[self.logged & self.modelled]), axis=0)


class Regressions(NamedTuple):
    """Some Gaussian variables. Regression i is that of continuous variable i, and comes after those of its parents.

    Continuous and discrete variables are numbered apart. Continuous ones past the last regression are covariates.

    A regression's *host* is a child that has all its continuous parents too, and the same discrete ones. Where the host
    is not barren it gathers those parents' products for both, so a dense network costs the square of its size and not
    the cube.
    """

    parents_at: Ints  # [regression + 1]: the range of its continuous parents in the next array
    parents: Ints
    given_at: Ints  # [regression + 1]: the range of its discrete parents in the next two arrays
    given: Ints
    strides: Ints  # how many rows apart the parent's states are
    rows: Ints  # [regression]: how many it has
    parameters_at: Ints  # [regression]: where its rows of (weights, intercept, variance) start
    statistics_at: Ints  # [regression]: where its sufficient statistics start
    hosts: Ints  # [regression]: its host, or NO_HOST
    consecutive: Bools  # [regression]: it has several continuous parents, numbered in a row

    @property
    def size(self) -> int:
        """The number of regressions."""
        return len(self.parameters_at)

    def most_links(self) -> int:
        """A bound on the links of one blank: they lead to earlier variables that have a child no earlier than it."""
        last_child = np.arange(self.size)
        children = np.repeat(last_child, np.diff(self.parents_at))
        modelled = self.parents < self.size
        np.maximum.at(last_child, self.parents[modelled], children[modelled])
        return int(np.cumsum(1 - np.bincount(last_child, minlength=self.size)).max(initial=0))

    def share_statistics(self, statistics: Floats) -> None:
        """Hand on what the hosts have gathered. Call it once, after the last `NormalPosterior.add_statistics`."""
        kernels.share_gaussian_statistics(self, statistics, np.empty(self.parents.max(initial=0) + 1, np.int32))


class Elimination(NamedTuple):
    """What conditioning will touch in some cases, whatever the parameters.

    A blank's *slot* is its place among those that the case integrates out, children first.
    """

    blanks: Ints  # [case, slot]: the variable
    order_at: Ints  # [case + 1]: the range of its regressions in the next two arrays
    order: Ints  # those that are not barren, sorted by their first slots
    hosted: Bools  # it has a host that is not barren
    terms_at: Ints  # [case + 1]: its range in the next array
    terms: Ints  # for each regression in turn: how many of (its parents, itself) are blank, and which
    links_at: Ints  # [case * slot + 1]: the range of the blank's links in the next array
    links: Ints  # the slots that they lead to, sorted for each blank

    @classmethod
    def of(cls, regressions: Regressions, roles: Ints, most_links: int) -> "Elimination":
        """The plan of cases that all integrate out as many blanks. `roles` is [case, continuous variable]."""
        cases, variables = roles.shape
        blanks = int(np.count_nonzero(roles[0] == INTEGRATED))
        entries = np.count_nonzero(roles[:, : regressions.size] != BARREN)
        most_terms = min(regressions.size + len(regressions.parents), regressions.size * blanks)
        plan = cls(
            blanks=np.empty((cases, blanks), np.int32),
            order_at=np.zeros(cases + 1, np.int64),
            order=np.empty(entries, np.int32),
            hosted=np.empty(entries, bool),
            terms_at=np.zeros(cases + 1, np.int64),
            terms=np.empty(entries + cases * most_terms, np.int16),
            links_at=np.zeros(cases * blanks + 1, np.int64),
            links=np.empty(cases * blanks * min(most_links, blanks // 2), np.int32),
        )
        # Scratch, as in gaussian_plan.cpp.
        slots, led, leaders, passed, receivers, linked_to = np.empty((6, variables + 1), np.int32)
        terms = (np.zeros(regressions.size + 1, np.int64), np.empty(most_terms + 1, np.int16))
        involvement = (slots, *terms, (leaders[: blanks + 1], led))
        kernels.plan_elimination(
            regressions, roles, plan, involvement, (receivers[:blanks], passed), linked_to[:blanks]
        )
        return plan._replace(terms=plan.terms[: plan.terms_at[-1]].copy(), links=plan.links[: plan.links_at[-1]].copy())


class Completions(NamedTuple):
    """Some cases that all integrate out as many blanks, and their completions."""

    values: Floats  # [case, continuous variable], 0 where it is integrated out and NaN where it is barren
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
    def size(self) -> int:
        """How many states, regressions and links the completions have in all."""
        return int(np.diff(self.first) @ (self.states.shape[1] + np.diff(self.plan.order_at) + self.links_per_case))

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
        self._cells = (np.empty(cases.values.shape[1], np.int32), np.empty(cases.values.shape[1]))  # scratch
        outputs = (self._network, self.log_densities)
        kernels.condition_gaussians(
            regressions, parameters, log_parameters, cases, *outputs, self._cells, np.zeros(blanks)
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
        inputs = int(np.diff(self.regressions.parents_at).max(initial=0)) + 1
        of_one = (np.empty(inputs), np.empty(inputs, np.int32), np.empty(min(inputs, self.cases.blanks) ** 2))
        scratch = (self._cells, self._covariances(), *of_one)
        posterior = ((means, *self._network[1:]), (left, right))
        kernels.add_gaussian_statistics(
            self.regressions, self.parameters, self.cases, *posterior, weights, statistics, *scratch
        )

    def unresolved(self) -> Ints:
        """[case]: a variable whose standard deviation is lost in the rounding of its values, or -1."""
        unresolved = np.full(len(self.cases.values), -1, np.int32)
        kernels.find_unresolved_gaussians(
            self.regressions, self.parameters, self.cases, self._network, unresolved, self._cells
        )
        return unresolved

    def _covariances(self) -> tuple[Floats, ...]:
        """Room for one completion's `Covariances`, as in gaussian.cpp."""
        variances, *scratch = np.zeros((3, self.cases.blanks))
        return variances, np.empty(self._most_links), *scratch

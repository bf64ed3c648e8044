"""The distribution of the columns in each class of the target and each profile, and how it is learned.

With f(x) the features, P(class k, profile h, x) ∝ N(numbers; 0, Σ) exp(aₖ + bₕ + (wₖ + uₕ) · f(x)).

So where nothing is blank, P(k | x) is the logistic regression with the intercepts a and the weights w. The rest says
how the columns go together, which decides what a blank is likely to hide. Each *component*, a class with a profile, has
independent states, and numbers that are normal about Σ (wₖ + uₕ).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bnem.arrays import Floats, Ints, Random, starts_of
from bnem.progress import announce
from bnem.structure.target.columns import Columns, Conditioned, smoothed_covariance
from bnem.structure.target.ridge import INTERCEPT_RIDGE, USUAL_CURVATURE, Regression, minimised, normalised

_MOST_NUMBER_PARENTS = 12
_PROFILE_STEPS = 50  # of L-BFGS; more do not predict better
_PROFILE_RIDGE = 0.3  # pulls each profile towards their mean
_MEAN_RIDGE = 0.03  # pulls that mean towards independent columns
_PRIOR_CASES = 3.0  # like the average case, in each cluster
# The weight of a case that observes only its class, for each real one. It keeps the classes' shares right.
_BLANK_WEIGHT = 3.0


class Chain(NamedTuple):
    """A normal distribution about 0, as a regression of each number on some earlier ones."""

    parents: list[Ints]
    slopes: Floats  # [number, number]
    variances: Floats  # [number]

    @classmethod
    def near(cls, covariance: Floats) -> "Chain":
        """The one in which a number's parents are those that it correlates with most."""
        parents, slopes = [], np.zeros(covariance.shape)
        for at, strengths in enumerate(np.square(covariance) / np.diag(covariance)):
            own = np.sort(np.argsort(-strengths[:at], kind="stable")[:_MOST_NUMBER_PARENTS])
            slopes[at, own] = np.linalg.solve(covariance[np.ix_(own, own)], covariance[own, at])
            parents.append(own)
        return cls(parents, slopes, np.diag(covariance) - (slopes * covariance).sum(axis=1))

    def root(self) -> Floats:
        """The lower triangular R for which R R' is the covariance."""
        return np.linalg.solve(np.eye(len(self.slopes)) - self.slopes, np.diag(np.sqrt(self.variances)))


class Likelihoods:
    """For some cases, the formula of this module summed over their blanks, with any weights.

    The last case observes nothing, so its sum over the components is the constant of the distribution.
    """

    def __init__(self, columns: Columns, chain: Chain) -> None:
        self.columns = columns = columns.with_blank_case()
        self.root = chain.root()
        self.numbers = Conditioned(columns.numbers, self.root @ self.root.T)
        self.features = np.hstack([self.numbers.means, columns.indicators])  # [case, feature]
        self.blank = (columns.codes < 0).astype(float)  # [case, discrete column]


class Components:
    """The `Likelihoods` under one set of weights, which are [class, profile, feature]."""

    def __init__(self, cases: Likelihoods, weights: Floats) -> None:
        columns, numbers = cases.columns, cases.numbers
        self.cases = cases
        by_feature = weights.reshape(-1, weights.shape[2]).T  # [feature, component]
        of_numbers, of_states = np.split(by_feature, [columns.first_state])
        log_totals = np.logaddexp.reduceat(of_states, starts_of(columns.sizes)[:-1])  # [discrete column, component]
        self.probabilities = np.exp(of_states - log_totals[columns.column_of])  # [indicator, component]
        self.shifts = numbers.covariances @ of_numbers  # [blank number, component]: by how much its mean moves
        # A blank state adds the log of its column's total, and blank numbers half the variance of their weighted sum.
        logs = cases.features @ by_feature + cases.blank @ log_totals
        logs += numbers.by_case @ (self.shifts * of_numbers[numbers.number_of]) / 2
        self.logs = np.ascontiguousarray(logs.T).reshape(*weights.shape[:2], -1)  # [class, profile, case]

    def gradient(self, slopes: Floats) -> Floats:
        """The gradient in the weights of something whose gradient in `logs` is `slopes`."""
        cases, numbers = self.cases, self.cases.numbers
        by_case = slopes.reshape(-1, slopes.shape[2]).T
        of_numbers = numbers.by_number @ (self.shifts * by_case[numbers.case_of])
        of_states = self.probabilities * (cases.blank.T @ by_case)[cases.columns.column_of]
        return (cases.features.T @ by_case + np.vstack([of_numbers, of_states])).T.reshape(*slopes.shape[:2], -1)

    def expected(self, posterior: Floats) -> Floats:
        """[case, feature]: its mean, under a posterior that is shaped like `logs`."""
        cases, numbers = self.cases, self.cases.numbers
        by_case = posterior.reshape(-1, posterior.shape[2]).T
        features = cases.features.copy()
        features[numbers.case_of, numbers.number_of] += (self.shifts * by_case[numbers.case_of]).sum(axis=1)
        of_states = cases.blank[:, cases.columns.column_of] * (by_case @ self.probabilities.T)
        features[:, cases.columns.first_state :] += of_states
        return features


@dataclass(frozen=True)
class Mixture:
    """The parameters, with the cases that they are learned from."""

    cases: Likelihoods
    chain: Chain  # Σ
    regression: Regression  # a and w
    profile_intercepts: Floats  # b
    profile_weights: Floats  # u, as [profile, feature]
    steps: int = 0  # that L-BFGS has taken

    @property
    def weights(self) -> Floats:
        """[class, profile, feature]"""
        return self.regression.weights[:, None] + self.profile_weights

    def evaluated(self, shift: Floats | float = 0) -> tuple[Floats, Components]:
        """The log of the formula as [class, profile, case], and its parts. `shift` is added to the weights."""
        components = Components(self.cases, self.weights + shift)
        intercepts = self.regression.intercepts[:, None] + self.profile_intercepts
        return components.logs + intercepts[:, :, None], components


def learn_mixture(columns: Columns, classes: Floats, start: Regression, profiles: int, random: Random) -> Mixture:
    """Learn the profiles to describe the cases, and then the regression to predict their classes.

    `classes` is [class, case], with a 1 at a case's own, and none if that is blank. `start` is on the rough features.
    """
    features, of_blanks = columns.filled
    weights, first_state = columns.weights, columns.first_state
    likely = np.where(classes.any(axis=0), classes, normalised(start.predicted(features))[1])
    totals, numbers = likely @ weights, features[:, :first_state]
    class_means = (likely * weights) @ numbers / np.where(totals > 0, totals, 1)[:, None]
    within = smoothed_covariance(numbers - likely.T @ class_means, of_blanks, weights)
    chain = Chain.near(_narrowed(within, class_means, start.weights[:, :first_state], totals / totals.sum()))
    cases = Likelihoods(columns, chain)

    # Each profile starts at the means of a cluster, for the mix of classes that the cluster has.
    members = _clusters(features, profiles, random) * weights  # [profile, case]
    members += _PRIOR_CASES * weights / weights.sum()
    sizes = members.sum(axis=1)
    means, mixes = members @ features / sizes[:, None], members @ likely.T / sizes[:, None]
    of_numbers = np.linalg.solve(cases.root @ cases.root.T, means[:, :first_state].T).T
    of_states = np.log(means[:, first_state:] + columns.frequencies / sizes[:, None])
    mixture = Mixture(
        cases, chain, start, np.zeros(profiles), np.hstack([of_numbers, of_states]) - mixes @ start.weights
    )

    announce("fitting", "the profiles")
    mixture = _with_profiles_fitted(mixture, columns, classes, totals, np.log(sizes))
    if len(classes) == 1:
        return mixture
    announce("fitting", "the weights")
    return _with_regression_fitted(mixture, columns, np.column_stack([classes * weights, _BLANK_WEIGHT * totals]))


def _narrowed(covariance: Floats, means: Floats, weights: Floats, shares: Floats) -> Floats:
    """The covariance within classes, less in each direction where the regression is too sharp for it.

    The model's classes lie Σ w apart. If that were far more than in the data, as for grades that are cut from a score,
    the outermost would take all the probability. `means` and `weights` are [class, number].
    """
    root = np.linalg.cholesky(covariance)
    implied, found = (
        (own - shares @ own) * np.sqrt(shares)[:, None] for own in (weights @ root, np.linalg.solve(root, means.T).T)
    )
    variances, directions = np.linalg.eigh(implied.T @ implied)
    allowed = np.maximum(np.linalg.norm(found @ directions, axis=0), 1)
    axes = root @ directions
    return axes / np.maximum(np.sqrt(variances.clip(0)) / allowed, 1) @ axes.T


def _clusters(features: Floats, count: int, random: Random) -> Floats:
    """[cluster, case]: a 1 at the nearest of some random cases."""
    centres = features[random.choice(len(features), count, replace=len(features) < count)]
    nearness = centres @ features.T - np.square(centres).sum(axis=1, keepdims=True) / 2
    return np.eye(count)[:, nearness.argmax(axis=0)]


def _with_profiles_fitted(
    mixture: Mixture, columns: Columns, classes: Floats, totals: Floats, log_shares: Floats
) -> Mixture:
    """Maximise the likelihood of the cases in b and u.

    A row of `position` is a profile: the log of its share, its numbers' weights times the root of Σ, and its states'.
    """
    root, weights, first_state = mixture.cases.root, columns.weights, columns.first_state
    unwhitened = np.linalg.inv(root)
    independent = np.concatenate([np.zeros(first_state), np.log(columns.frequencies)])
    blank_weights = _BLANK_WEIGHT * totals
    ruled_out = np.where(classes.any(axis=0) & (classes == 0), -np.inf, 0)[:, None]

    def at(position: Floats) -> Mixture:
        of_numbers, of_states = np.split(position[:, 1:], [first_state], axis=1)
        profile_weights = np.hstack([of_numbers @ unwhitened, of_states])
        return replace(mixture, profile_intercepts=np.zeros(len(position)), profile_weights=profile_weights)

    def loss(position: Floats) -> tuple[float, Floats]:
        logs, components = at(position).evaluated()
        constants, class_shares = normalised(logs[:, :, -1])
        total, shares = normalised(position[:, 0])
        log_shares = position[:, 0] - total
        logs += (log_shares - constants)[:, None]
        by_case, posterior = normalised(logs[:, :, :-1] + ruled_out, (0, 1))
        by_class, of_blank = normalised(logs[:, :, -1], 1)
        slopes = -np.dstack([posterior * weights, of_blank * blank_weights[:, None]])
        counts = -slopes.sum(axis=(0, 2))
        slopes[:, :, -1] += class_shares * counts
        gradient = components.gradient(slopes).sum(axis=0)
        gradient[:, :first_state] = gradient[:, :first_state] @ unwhitened.T
        apart = position[:, 1:] - independent
        pull = _PROFILE_RIDGE * (apart - apart.mean(axis=0)) + _MEAN_RIDGE * apart.mean(axis=0)
        value = np.vdot(pull, apart) / 2 - log_shares.sum()  # the priors; each profile has one more case
        value -= by_case @ weights + by_class @ blank_weights
        return float(value), np.column_stack([(counts + 1).sum() * shares - (counts + 1), gradient + pull])

    of_numbers, of_states = np.split(mixture.profile_weights, [first_state], axis=1)
    start = np.column_stack([log_shares, of_numbers @ root, of_states])
    variances = np.concatenate([np.ones(1 + first_state), columns.frequencies * (1 - columns.frequencies)])
    position, steps = minimised(loss, start, variances * weights.sum() / len(start) + _PROFILE_RIDGE, _PROFILE_STEPS)
    fitted = at(position)
    constants, _ = normalised(fitted.evaluated()[0][:, :, -1])
    return replace(fitted, profile_intercepts=position[:, 0] - constants, steps=steps)


def _with_regression_fitted(mixture: Mixture, columns: Columns, counts: Floats) -> Mixture:
    """Minimise the log loss of the classes in a and w, with each case's blanks summed out as a query would.

    `counts` is [class, case], with the blank case, which holds the answer to no evidence at the classes' shares.
    A row of `position` is a class: its log odds for the average case, and its weights.
    """
    features, _ = columns.filled
    regression, weights = mixture.regression, counts.sum(axis=0)
    centres = weights[:-1] @ features / weights[:-1].sum()
    precision = block_diag(INTERCEPT_RIDGE, np.linalg.inv(regression.prior_root @ regression.prior_root.T))

    def at(position: Floats) -> Mixture:
        intercepts = position[:, 0] - position[:, 1:] @ centres
        return replace(mixture, regression=regression._replace(intercepts=intercepts, weights=position[:, 1:]))

    def loss(position: Floats) -> tuple[float, Floats]:
        logs, components = at(position).evaluated()
        by_class, profiles = normalised(logs, 1)
        totals, predicted = normalised(by_class)
        errors = predicted * weights - counts
        of_intercepts = errors.sum(axis=1)
        of_weights = components.gradient(errors[:, None] * profiles).sum(axis=1) - np.outer(of_intercepts, centres)
        pull = position @ precision
        value = np.vdot(counts, totals - by_class) + np.vdot(pull, position) / 2
        return float(value), np.column_stack([of_intercepts, of_weights]) + pull

    start = np.column_stack([regression.intercepts + regression.weights @ centres, regression.weights])
    squares = np.append(weights.sum(), weights[:-1] @ np.square(features - centres))
    position, steps = minimised(loss, start, squares * USUAL_CURVATURE / len(start) + np.diag(precision))
    return replace(at(position), steps=mixture.steps + steps)

"""The network for a continuous target, which is a child of the other columns. Those are children of the profile.

The target has a row for each joint state of its discrete parents, so it cannot have many. The effect of the other
discrete columns is cut into levels, which the mixture predicts as its classes. A state of the profile is then a whole
component, and the profile is a parent of the target too.
"""

import functools
import math

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.families.table import Table
from bnem.model.network import BayesianNetwork
from bnem.structure.target.columns import Columns
from bnem.structure.target.mixture import Mixture, learn_mixture
from bnem.structure.target.ridge import Regression, Tuned, linear, normalised
from bnem.structure.target.sample import Part, Sample

MOST_ROWS = 256  # joint states of its discrete parents
_MOST_WEIGHTS = 10_000  # over all those rows
_LEVELS = 8  # into which the effect of the other discrete columns is cut
_PROFILES_PER_LEVEL = 2
_NEGLIGIBLE = 0.001  # the variance of an effect, as a share of the squared error
_WORTH_LEVELS = 1.02  # times the squared error, without the other discrete columns
_SOFTENED = 0.1  # the prior's spread for the levels' weights, which the columns would separate without end
_HELD_BACK = 1e-5  # and for a weight that must stay at 0
_VARIANCES = np.geomspace(1e-8, 10, 400)  # those that are tried for its noise, in standard units
_SMALL_STEP = 0.01  # of a numerical second derivative


def for_continuous(sample: Sample) -> tuple[BayesianNetwork, Mixture]:
    """The network for a continuous target, and the mixture behind it."""
    columns = sample.columns
    features, _ = columns.filled
    rough, error, _ = _rough_regression(sample, np.ones(len(columns.sizes), bool))
    most_rows = min(MOST_ROWS, _MOST_WEIGHTS // (columns.first_state + 2))
    parents = _discrete_parents(columns, rough, _NEGLIGIBLE * error, most_rows)
    others = np.zeros(features.shape[1], bool)  # [feature]
    if _rough_regression(sample, parents).loss > _WORTH_LEVELS * error:
        parents = _discrete_parents(columns, rough, _NEGLIGIBLE * error, most_rows // _LEVELS)
        others = ~_features_of(columns, parents)
    levels, effects = _in_levels(features @ (rough.weights[0] * others), columns.weights)

    profiles = sample.most_profiles(1) if len(effects) == 1 else _PROFILES_PER_LEVEL
    prior_root = columns.prior_root * np.where(others, _SOFTENED, _HELD_BACK)
    indicators = sample.indicators(levels, len(effects))
    start = sample.logistic(indicators, prior_root).regression
    mixture = learn_mixture(columns, indicators, start, profiles, sample.random)
    regression, variance = _regression_given_blanks(sample, mixture, _features_of(columns, parents), effects)

    given = [name for name, is_parent in zip(sample.discrete, parents) if is_parent]
    terms = [own for own, is_parent in zip(sample.by_column(regression.weights[0]), parents) if is_parent]
    if len(effects) > 1:
        given, terms = [*given, sample.profile], [*terms, np.repeat(effects, profiles)]
    intercepts = functools.reduce(np.add.outer, terms, regression.intercepts).ravel()
    family = sample.gaussian(
        sample.target, sample.numbers, regression.weights[0, : len(sample.numbers)], intercepts, variance
    )
    shares = normalised(mixture.evaluated()[0][:, :, -1].ravel())[1]
    parts = [
        Part(sample.target, (*given, *sample.numbers), family),
        Part(sample.profile, (), Table.of(shares[None])),
        *sample.children(mixture, (sample.profile,)),
    ]
    return sample.network(parts, len(shares)), mixture


def _features_of(columns: Columns, discrete: Bools) -> Bools:
    """[feature]: the numbers, and the indicators of some discrete columns."""
    return np.concatenate([np.ones(columns.first_state, bool), discrete[columns.column_of]])


def _rough_regression(sample: Sample, discrete: Bools) -> Tuned:
    """The regression on the numbers and some discrete columns."""
    columns, known = sample.columns, sample.known
    features = columns.filled[0][known] * _features_of(columns, discrete)
    return linear(features, columns.prior_root, sample.truth[known], sample.folds)


def _discrete_parents(columns: Columns, rough: Regression, least_variance: float, most_rows: int) -> Bools:
    """[discrete column]: those with the largest effects, as far as there is room for their joint states."""
    effects, shares = rough.weights[0, columns.first_state :], columns.frequencies
    variances = columns.by_column @ (shares * effects**2) - (columns.by_column @ (shares * effects)) ** 2
    parents = np.zeros(len(variances), bool)
    for at in np.argsort(-variances, kind="stable"):
        has_room = math.prod(columns.sizes[parents]) * columns.sizes[at] <= most_rows
        parents[at] = has_room and variances[at] > least_variance
    return parents


def _in_levels(effects: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Each case's level, among some of equal width, and each level's mean."""
    low, high = np.quantile(effects, [0.01, 0.99])
    cuts = np.linspace(low, high, _LEVELS + 1)[1:-1]
    _, levels = np.unique(np.searchsorted(cuts, effects), return_inverse=True)
    return levels, np.bincount(levels, weights * effects) / np.bincount(levels, weights)


def _regression_given_blanks(
    sample: Sample, mixture: Mixture, used: Bools, effects: Floats
) -> tuple[Regression, float]:
    """The regression on what the mixture expects the features to be, and the variance of its noise.

    `effects` are what each class adds. The noise is what the errors hold beyond the uncertainty of each case's blanks.
    """
    known, weights = sample.known, sample.folds.sum(axis=0)
    logs, components = mixture.evaluated()
    totals, posterior = normalised(logs, (0, 1))
    features = (components.expected(posterior) * used)[:-1][known]
    values = sample.truth[known] - (effects @ posterior.sum(axis=1))[:-1][known]
    regression, _, (errors,) = linear(features, sample.columns.prior_root, values, sample.folds)

    def cumulants(step: float) -> Floats:
        """[case]: log E[exp(step × prediction)] given what it observes. Its second derivative is a variance."""
        logs, _ = mixture.evaluated(step * regression.weights[0])
        return normalised(logs + step * effects[:, None, None], (0, 1))[0] - totals

    of_blanks = ((cumulants(_SMALL_STEP) + cumulants(-_SMALL_STEP)) / _SMALL_STEP**2)[:-1][known].clip(0)
    deviances = np.array([weights @ (np.log(own + of_blanks) + errors / (own + of_blanks)) for own in _VARIANCES])
    return regression, _VARIANCES[deviances <= deviances.min() + 1].max()  # with many blanks, 0 may fit as well

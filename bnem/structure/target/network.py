"""From cases to the network that predicts one of their variables: `with_profile`, and then `predicting_network`."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import Block
from bnem.data.dataset import Dataset
from bnem.data.state_order import meant_order
from bnem.errors import BnemError
from bnem.families.base import Family
from bnem.families.gaussian import Gaussian
from bnem.families.table import Table
from bnem.inference.mixed.gaussian import Standardiser
from bnem.learning.resampling import Sampling
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.structure.target.columns import Columns
from bnem.structure.target.mixture import Mixture, learn_mixture
from bnem.structure.target.ridge import Regression, linear, logistic, normalised
from bnem.text import folded
from bnem.variable import Variable, numbered_states

_FOLDS = 5
_MOST_PROFILES = 6
_CASES_PER_PROFILE = 20
_MOST_COMPONENTS = 120  # unless that leaves a class under two profiles
_MOST_CASES = 50_000  # past which more would gain under a thousandth in log loss for each hundred weights
_BYTES_PER_CELL = 50  # over all the arrays that have a cell for each feature, component or pair of blank numbers
_RANDOM_STREAM = 12

# For a continuous target.
_MOST_ROWS = 256  # joint states of its discrete parents
_MOST_WEIGHTS = 10_000  # over all those rows
_LEVELS = 8  # into which the effect of the other discrete columns is cut
_PROFILES_PER_LEVEL = 2
_NEGLIGIBLE = 0.001  # the variance of an effect, as a share of the squared error
_WORTH_LEVELS = 1.02  # times the squared error, without the other discrete columns
_HELD_BACK = 1e-4  # the prior's spread for a weight that must stay at 0
_REWEIGHTINGS = 3
_VARIANCES = np.geomspace(1e-8, 10, 400)  # those that are tried for its noise, in standard units
_SMALL_STEP = 0.01  # of a numerical second derivative


class Predictor(NamedTuple):
    """A network that has been made for a target."""

    network: BayesianNetwork
    cases: float  # that it was learned from
    steps: int  # of the optimiser


def with_profile(model: Model) -> BayesianNetwork:
    """The model to read the cases with: the variables that have columns, with no edges, and then the latent profile."""
    variables = {name: replace(own, parents=()) for name, own in model.variables.items() if not own.latent}
    families = {name: Gaussian() for name, own in variables.items() if own.continuous}
    name = "Profile"
    while folded(name) in {folded(text) for own in variables.values() for text in (own.name, own.header)}:
        name += "_"
    variables[name] = Variable(name, numbered_states(2), latent=True, numbered=True)
    return BayesianNetwork(variables=variables, families=families, name=model.name, fit=model.fit)


def predicting_network(model: BayesianNetwork, data: Dataset, target: str, seed: int) -> Predictor:
    """The network that predicts the target best. The model is from `with_profile`, with the states of the data."""
    if len(model.variables) == len(model.latent) + 1:
        raise BnemError(f"--target {target} is the only variable, so there is nothing to predict it from.")
    random = np.random.default_rng([seed, _RANDOM_STREAM])
    block, folds = _sample(model, data, target, seed, random)
    cases = _Cases(model, block, folds, target)
    network, mixture = (_for_number if model.variables[target].continuous else _for_states)(cases, random)
    return Predictor(network, float(folds.sum()), mixture.steps)


def _sample(
    model: BayesianNetwork, data: Dataset, target: str, seed: int, random: np.random.Generator
) -> tuple[Block, Floats]:
    """The cases, and [fold, case]: the weight that each fold holds. Of too many, a sample that favours rare classes."""
    assert data.local is not None
    sampling = Sampling.of(data)
    if not sampling.has_enough_draws and sampling.clustered:
        raise BnemError(f"--target holds out whole groups of --cluster, so it needs at least {_FOLDS}. Leave it out.")
    folds = np.array(list(sampling.folds(_FOLDS, seed)))
    classes = np.concatenate([block.values[model.position[target]] for block in data.local]).clip(-1) + 1
    if not classes.any():
        raise BnemError(f"No case observes {target}, so there is nothing for --target to learn from.")

    blank_numbers = data.summary.blanks[[model.position[name] for name in model.continuous]].sum() / data.summary.weight
    features = sum(size or 1 for size in model.shape(model.variables))
    cells = features + (_MOST_PROFILES * classes.max() + blank_numbers) * (1 + blank_numbers)
    most = min(_MOST_CASES, data.resources.memory / (_BYTES_PER_CELL * cells))
    counts = np.bincount(classes)
    per_class = np.interp(most, np.minimum(counts, np.sort([0, *counts])[:, None]).sum(axis=1), np.sort([0, *counts]))
    chances = np.minimum(max(per_class, 1) / counts[classes], 1)
    taken = random.random(len(classes)) < chances
    starts = starts_of([block.size for block in data.local])
    block = Block.joined([own.select(taken[start : start + own.size]) for own, start in zip(data.local, starts)])
    weights = block.weights / chances[taken]
    return block, folds[:, taken] / chances[taken] * (block.weights.sum() / weights.sum())


def _ranks(variable: Variable) -> Ints | None:
    """[state]: its rank, if there are over two, and they are bins, amounts or the steps of a scale."""
    order = variable.states if variable.bins else meant_order(variable.states)
    return None if order is None or len(order) <= 2 else np.array([order.index(state) for state in variable.states])


class _Cases:
    """The cases in standard units, and the way back from those to the model's variables."""

    def __init__(self, model: BayesianNetwork, block: Block, folds: Floats, target: str) -> None:
        self.model, self.target = model, target
        *others, self.profile = (name for name in model.variables if name != target)
        self.numbers = [name for name in others if name in model.continuous]
        self.discrete = [name for name in others if name not in model.continuous]

        weights = folds.sum(axis=0)
        values = np.ma.masked_invalid(Standardiser.of(model).standardised(block))
        centres = np.ma.average(values, axis=1, weights=weights).filled(0)
        scales = np.ma.average(np.square(values - centres[:, None]), axis=1, weights=weights).filled(0) ** 0.5
        scales[~(values.max(axis=1) > values.min(axis=1)).filled(False) | (scales == 0)] = 1
        self.centres, self.scales = dict(zip(model.continuous, centres)), dict(zip(model.continuous, scales))
        standard = ((values - centres[:, None]) / scales[:, None]).filled(np.nan)

        self.columns = Columns(
            numbers=standard[[name != target for name in model.continuous]].T,
            codes=block.values[[model.position[name] for name in self.discrete]].T,
            sizes=np.array(model.shape(self.discrete), int),
            ranks=[_ranks(model.variables[name]) for name in self.discrete],
            weights=weights,
        )
        codes = block.values[model.position[target]]
        self.truth = standard[model.continuous.index(target)] if target in model.continuous else codes
        self.known: Bools = codes >= 0
        self.folds = folds[:, self.known]

    def most_profiles(self, classes: int) -> int:
        """How many profiles the cases can bear."""
        return max(2, min(_MOST_PROFILES, len(self.truth) // _CASES_PER_PROFILE, _MOST_COMPONENTS // classes))

    def mixture(
        self, truth: Ints, classes: int, profiles: int, prior_root: Floats, random: np.random.Generator
    ) -> Mixture:
        """The mixture that predicts each case's class, where the target is known."""
        indicators = ((truth == np.arange(classes)[:, None]) & self.known).astype(float)
        start = Regression(np.zeros(1), np.zeros((1, len(prior_root))), prior_root)
        if classes > 1:
            start = logistic(self.columns.filled[0][self.known], prior_root, indicators[:, self.known], self.folds)
        return learn_mixture(self.columns, indicators, start, profiles, random)

    def gaussian(
        self, name: str, parents: Sequence[str], slopes: Floats, intercepts: Floats, variance: float
    ) -> Family:
        """A regression in standard units on some numbers, with an intercept for each row, in the user's units."""
        scale = self.scales[name]
        weights = slopes * scale / [self.scales[parent] for parent in parents]
        intercepts = self.centres[name] + scale * intercepts - weights @ [self.centres[parent] for parent in parents]
        rows = np.array([[*weights, intercept, variance * scale**2] for intercept in intercepts])
        return Gaussian(shared_weights=len(rows) > 1, shared_variance=len(rows) > 1, rows=rows)

    def children(self, mixture: Mixture, roots: tuple[str, ...]) -> Iterator["_Node"]:
        """Each column but the target, as a child of the variables whose joint states are the components."""
        chain, root = mixture.chain, mixture.cases.root
        weights = mixture.weights.reshape(-1, mixture.weights.shape[2])
        means = weights[:, : len(self.numbers)] @ root @ root.T
        intercepts = means - means @ chain.slopes.T
        for at, (name, own) in enumerate(zip(self.numbers, chain.parents)):
            parents = [self.numbers[parent] for parent in own]
            family = self.gaussian(name, parents, chain.slopes[at, own], intercepts[:, at], chain.variances[at])
            yield _Node(name, (*roots, *parents), family)
        for name, logs in zip(self.discrete, self.by_column(weights)):
            yield _Node(name, roots, Table.of(normalised(logs, 1)[1]))

    def by_column(self, weights: Floats) -> list[Floats]:
        """Weights as [..., feature], cut into those of each discrete column."""
        return np.split(weights[..., len(self.numbers) :], starts_of(self.columns.sizes)[1:], axis=-1)[:-1]

    def network(self, nodes: Sequence["_Node"], profiles: int) -> BayesianNetwork:
        """The model with these edges and parameters."""
        variables = dict(self.model.with_states({self.profile: numbered_states(profiles)}).variables)
        variables |= {name: replace(variables[name], parents=parents) for name, parents, _ in nodes}
        return replace(self.model, variables=variables, families={name: family for name, _, family in nodes})


class _Node(NamedTuple):
    name: str
    parents: tuple[str, ...]
    family: Family


def _for_states(cases: _Cases, random: np.random.Generator) -> tuple[BayesianNetwork, Mixture]:
    """The target is the parent of the profile, and both are parents of every column."""
    classes = len(cases.model.variables[cases.target].states)
    profiles = cases.most_profiles(classes)
    mixture = cases.mixture(cases.truth, classes, profiles, cases.columns.prior_root, random)
    by_class, profile_shares = normalised(mixture.evaluated()[0][:, :, -1], 1)
    nodes = [
        _Node(cases.target, (), Table.of(normalised(by_class)[1][None])),
        _Node(cases.profile, (cases.target,), Table.of(profile_shares)),
        *cases.children(mixture, (cases.target, cases.profile)),
    ]
    return cases.network(nodes, profiles), mixture


def _for_number(cases: _Cases, random: np.random.Generator) -> tuple[BayesianNetwork, Mixture]:
    """The target is a child of the numbers and of the discrete columns, which are children of the profile.

    It has a row for each joint state of its discrete parents, so it cannot have many. The effect of the others is cut
    into levels, which the mixture predicts as its classes. A state of the profile is then a whole component.
    """
    columns = cases.columns
    features, _ = columns.filled
    rough, error = _rough_regression(cases, np.ones(len(columns.sizes), bool))
    most_rows = min(_MOST_ROWS, _MOST_WEIGHTS // (columns.first_state + 2))
    parents = _discrete_parents(columns, rough, _NEGLIGIBLE * error, most_rows)
    others = np.zeros(features.shape[1], bool)  # [feature]
    if _rough_regression(cases, parents)[1] > _WORTH_LEVELS * error:
        parents = _discrete_parents(
            columns, rough, _NEGLIGIBLE * error, 2 * most_rows // (_LEVELS * _PROFILES_PER_LEVEL)
        )
        others = ~_features_of(columns, parents)
    levels, effects = _in_levels(features @ (rough.weights[0] * others), columns.weights)

    profiles = cases.most_profiles(1) if len(effects) == 1 else _PROFILES_PER_LEVEL
    prior_root = columns.prior_root * np.where(others, 1, _HELD_BACK)
    mixture = cases.mixture(levels, len(effects), profiles, prior_root, random)
    regression, variance = _regression_given_blanks(cases, mixture, _features_of(columns, parents), effects)

    given = [name for name, is_parent in zip(cases.discrete, parents) if is_parent]
    terms = [own for own, is_parent in zip(cases.by_column(regression.weights[0]), parents) if is_parent]
    if len(effects) > 1:
        given, terms = [*given, cases.profile], [*terms, np.repeat(effects, profiles)]
    intercepts = functools.reduce(np.add.outer, terms, regression.intercepts).ravel()
    family = cases.gaussian(
        cases.target, cases.numbers, regression.weights[0, : len(cases.numbers)], intercepts, variance
    )
    shares = normalised(mixture.evaluated()[0][:, :, -1].ravel())[1]
    nodes = [
        _Node(cases.target, (*given, *cases.numbers), family),
        _Node(cases.profile, (), Table.of(shares[None])),
        *cases.children(mixture, (cases.profile,)),
    ]
    return cases.network(nodes, len(shares)), mixture


def _features_of(columns: Columns, discrete: Bools) -> Bools:
    """[feature]: the numbers, and the indicators of some discrete columns."""
    return np.concatenate([np.ones(columns.first_state, bool), discrete[columns.column_of]])


def _rough_regression(cases: _Cases, discrete: Bools) -> tuple[Regression, float]:
    """The regression on the numbers and some discrete columns, and its mean squared error on held-out cases."""
    columns, known = cases.columns, cases.known
    features = columns.filled[0][known] * _features_of(columns, discrete)
    regression, errors = linear(features, columns.prior_root, cases.truth[known], cases.folds)
    return regression, float(np.average(errors, weights=columns.weights[known]))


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
    cuts = np.linspace(*np.quantile(effects, [0.01, 0.99]), _LEVELS + 1)[1:-1]
    _, levels = np.unique(np.searchsorted(cuts, effects), return_inverse=True)
    return levels, np.bincount(levels, weights * effects) / np.bincount(levels, weights)


def _regression_given_blanks(cases: _Cases, mixture: Mixture, used: Bools, effects: Floats) -> tuple[Regression, float]:
    """The regression on what the mixture expects the features to be, and the variance of its noise.

    `effects` are what each class adds. A case whose blanks leave the prediction uncertain counts for less.
    """
    known, weights = cases.known, cases.folds.sum(axis=0)
    logs, components = mixture.evaluated()
    totals, posterior = normalised(logs, (0, 1))
    features = (components.expected(posterior) * used)[:-1][known]
    values = cases.truth[known] - (effects @ posterior.sum(axis=1))[:-1][known]

    def cumulants(step: float) -> Floats:
        """[case]: log E[exp(step × prediction)] given what it observes."""
        logs, _ = mixture.evaluated(step * regression.weights[0])
        return normalised(logs + step * effects[:, None, None], (0, 1))[0] - totals

    precisions = np.ones(len(values))
    for _ in range(_REWEIGHTINGS):
        regression, errors = linear(features, cases.columns.prior_root, values, cases.folds * precisions)
        of_blanks = ((cumulants(_SMALL_STEP) + cumulants(-_SMALL_STEP)) / _SMALL_STEP**2)[:-1][known].clip(0)
        deviances = np.array([weights @ (np.log(own + of_blanks) + errors / (own + of_blanks)) for own in _VARIANCES])
        variance = _VARIANCES[deviances <= deviances.min() + 1].max()  # with many blanks, 0 may fit as well
        precisions = 1 / (variance + of_blanks)
        precisions /= np.average(precisions, weights=weights)
    return regression, variance

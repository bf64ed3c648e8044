"""The cases that a predictor is learned from, in standard units, and the way back to the model's variables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.data.cases import Block
from bnem.data.dataset import Dataset
from bnem.data.state_order import meant_order
from bnem.errors import BnemError
from bnem.families.base import Family, Unit, centres_and_scales
from bnem.families.gaussian import Gaussian
from bnem.families.table import Table
from bnem.inference.mixed.gaussian import Standardiser
from bnem.learning.resampling import Sampling
from bnem.model.network import BayesianNetwork
from bnem.structure.target.bands import Bands, with_tails
from bnem.structure.target.columns import Columns
from bnem.structure.target.mixture import Mixture
from bnem.structure.target.ridge import Tuned, logistic, normalised
from bnem.text import unused_name
from bnem.variable import Variable, numbered_states

_FOLDS = 5
_MOST_PROFILES = 6
_CASES_PER_PROFILE = 20
_MOST_COMPONENTS = 120  # unless that leaves a class under two profiles
_MOST_CASES = 50_000  # past which more would gain under a thousandth in log loss for each hundred weights
_BYTES_PER_CELL = 50  # over all the arrays that have a cell for each feature, component or pair of blank numbers
# Joint values of the columns for each distinct case, past which two cases seldom agree by chance.
_POSSIBLE_PER_CASE = 100
_VERY_COMMON = 10  # times the usual weight of a distinct case
_RANDOM_STREAM = 12


class Part(NamedTuple):
    """One variable's part of the network."""

    name: str
    parents: tuple[str, ...]
    family: Family


@dataclass(frozen=True)
class Sample:
    """All the cases or, of too many, a sample that favours rare classes."""

    model: BayesianNetwork  # from `with_profile`
    target: str
    profile: str
    numbers: list[str]  # the names of the `columns`
    discrete: list[str]
    columns: Columns
    truth: Floats | Ints  # [case]: the target's value or state
    known: Bools  # [case]: whether it observes the target
    folds: Floats  # [fold, known case]: the weight that each holds
    units: dict[str, Unit]
    random: Random
    banded: dict[str, tuple[str, Bands]] = field(default_factory=dict)  # by latent column: the number that it replaced

    @classmethod
    def of(cls, model: BayesianNetwork, data: Dataset, target: str, seed: int) -> "Sample":
        """The cases of the data."""
        for_cases, for_profiles = np.random.default_rng([seed, _RANDOM_STREAM]).spawn(2)
        block, folds = _drawn(model, data, target, seed, for_cases)
        weights = folds.sum(axis=0)
        values = Standardiser.of(model).standardised(block)
        units = {name: _unit(own, weights) for name, own in zip(model.continuous, values)}
        centres, scales = centres_and_scales(units, model.continuous)
        standard = (values - centres[:, None]) / scales[:, None]

        *others, profile = (name for name in model.variables if name != target)
        numbers = [name for name in others if name in units]
        discrete = [name for name in others if name not in units]
        columns = Columns(
            numbers=standard[[name != target for name in model.continuous]].T,
            codes=block.values[[model.position[name] for name in discrete]].T,
            sizes=np.array(model.shape(discrete), int),
            ranks=[_ranks(model.variables[name]) for name in discrete],
            weights=weights,
        )
        codes = block.values[model.position[target]]
        truth, known = standard[model.continuous.index(target)] if target in units else codes, codes >= 0
        return cls(
            model, target, profile, numbers, discrete, columns, truth, known, folds[:, known], units, for_profiles
        )

    def with_bands(self, name: str, bands: Bands) -> "Sample":
        """With a number's bands in its place."""
        latent = unused_name(f"{name} band", [*self.model.variables, *self.discrete])
        return replace(
            self,
            numbers=[own for own in self.numbers if own != name],
            discrete=[*self.discrete, latent],
            columns=self.columns.with_states(self.numbers.index(name), bands.codes),
            banded=self.banded | {latent: (name, bands)},
        )

    def most_profiles(self, classes: int) -> int:
        """How many profiles the cases can bear."""
        by_cases = int(self.columns.weights.sum()) // _CASES_PER_PROFILE
        return max(2, min(_MOST_PROFILES, by_cases, _MOST_COMPONENTS // classes))

    def indicators(self, codes: Ints, classes: int) -> Floats:
        """[class, case]: a 1 at each case's own, where the target is known."""
        return ((codes == np.arange(classes)[:, None]) & self.known).astype(float)

    def logistic(self, indicators: Floats, prior_root: Floats) -> Tuned:
        """The regression of some classes on the rough features."""
        return logistic(self.columns.filled[0][self.known], prior_root, indicators[:, self.known], self.folds)

    def gaussian(
        self, name: str, parents: Sequence[str], slopes: Floats, intercepts: Floats, variance: float
    ) -> Family:
        """A regression in standard units on some numbers, with an intercept for each row, in the user's units."""
        centre, scale = self.units[name]
        centres, scales = centres_and_scales(self.units, parents)
        weights = slopes * scale / scales
        intercepts = centre + scale * intercepts - weights @ centres
        rows = np.array([[*weights, intercept, variance * scale**2] for intercept in intercepts])
        return Gaussian(shared_weights=len(rows) > 1, shared_variance=len(rows) > 1, rows=rows)

    def children(self, mixture: Mixture, roots: tuple[str, ...]) -> Iterator[Part]:
        """Each column but the target, as a child of the variables whose joint states are the components."""
        chain, root = mixture.chain, mixture.cases.root
        weights = mixture.weights.reshape(-1, mixture.weights.shape[2])
        means = weights[:, : len(self.numbers)] @ root @ root.T
        intercepts = means - means @ chain.slopes.T
        for at, (name, own) in enumerate(zip(self.numbers, chain.parents)):
            parents = [self.numbers[parent] for parent in own]
            family = self.gaussian(name, parents, chain.slopes[at, own], intercepts[:, at], chain.variances[at])
            yield Part(name, (*roots, *parents), family)
        for name, logs in zip(self.discrete, self.by_column(weights)):
            probabilities = normalised(logs, 1)[1]
            yield Part(name, roots, Table.of(with_tails(probabilities) if name in self.banded else probabilities))
        for latent, (name, bands) in self.banded.items():
            yield Part(name, (latent,), bands.normals(self.units[name]))

    def by_column(self, weights: Floats) -> list[Floats]:
        """Weights as [..., feature], cut into those of each discrete column."""
        return np.split(weights[..., len(self.numbers) :], starts_of(self.columns.sizes)[1:], axis=-1)[:-1]

    def network(self, parts: Sequence[Part], profiles: int) -> BayesianNetwork:
        """The model with these edges and parameters, and with the latent variables that they need."""
        sizes = {self.profile: profiles} | {latent: len(own.means) + 2 for latent, (_, own) in self.banded.items()}
        variables = dict(self.model.variables) | {name: latent_variable(name, size) for name, size in sizes.items()}
        variables |= {name: replace(variables[name], parents=parents) for name, parents, _ in parts}
        return replace(self.model, variables=variables, families={name: family for name, _, family in parts})


def latent_variable(name: str, states: int) -> Variable:
    """One whose states are numbered."""
    return Variable(name, numbered_states(states), latent=True, numbered=True)


def _drawn(model: BayesianNetwork, data: Dataset, target: str, seed: int, random: Random) -> tuple[Block, Floats]:
    """The cases, and [fold, case]: the weight that each fold holds."""
    assert data.local is not None
    sampling = Sampling.of(data)
    if not sampling.has_enough_draws and sampling.clustered:
        raise BnemError(f"--target holds out whole groups of --cluster, so it needs at least {_FOLDS}. Leave it out.")

    def classes_of(block: Block) -> Ints:
        return block.values[model.position[target]].clip(-1) + 1  # 0 is a blank

    classes = np.concatenate([classes_of(block) for block in data.local])
    if not classes.any():
        raise BnemError(f"No case observes {target}, so there is nothing for --target to learn from.")
    chances = _chances(np.bincount(classes), _most_cases(model, data, classes.max()))
    taken = random.random(len(classes)) < chances[classes]
    starts = starts_of([block.size for block in data.local])
    block = Block.joined([own.select(taken[start : start + own.size]) for own, start in zip(data.local, starts)])
    if sampling.draws is None:
        block = _distinct(block)
        copies = _copies(block)
        folds = copies * list(Sampling(block.weights / copies, None).folds(_FOLDS, seed))
    else:
        folds = np.array(list(sampling.folds(_FOLDS, seed)))[:, taken]
    folds = folds / chances[classes_of(block)]
    return block, folds * (block.weights.sum() / folds.sum())


def _most_cases(model: BayesianNetwork, data: Dataset, classes: int) -> float:
    """How many cases are worth the time, and fit in the memory."""
    blank_numbers = data.summary.blanks[[model.position[name] for name in model.continuous]].sum() / data.summary.weight
    features = sum(size or 1 for size in model.shape(model.variables))
    cells = features + (_MOST_PROFILES * classes + blank_numbers) * (1 + blank_numbers)
    return min(_MOST_CASES, data.resources.memory / (_BYTES_PER_CELL * cells))


def _chances(counts: Ints, most: float) -> Floats:
    """[class]: the chance that a case is taken, if the commonest classes are cut to one size that leaves `most`."""
    sizes = np.sort([0, *counts])
    size = np.interp(most, np.minimum(counts, sizes[:, None]).sum(axis=1), sizes)
    return np.minimum(max(size, 1) / np.maximum(counts, 1), 1)


def _distinct(block: Block) -> Block:
    """Each different case once, sorted, so that rows in any order or as a table of counts give one result."""
    cells = np.vstack([block.values, np.nan_to_num(block.continuous)])
    _, first, which = np.unique(cells, axis=1, return_index=True, return_inverse=True)
    return block.select(first)._replace(weights=np.bincount(which.ravel(), block.weights))


def _copies(block: Block) -> Floats:
    """[distinct case]: its weight if that seems to come of copying, as in a resample, and otherwise 1.

    Copies stay in one fold, or they would predict each other. Cases repeat by chance if few are possible, or if one
    is very common.
    """
    log_possible = sum(math.log(len(np.unique(column))) for column in (*block.values, *block.continuous))
    is_sparse = log_possible > math.log(_POSSIBLE_PER_CASE * block.size)
    return np.where(is_sparse & (block.weights <= _VERY_COMMON * np.median(block.weights)), block.weights, 1)


def _ranks(variable: Variable) -> Ints | None:
    """[state]: its rank, if there are over two, and they are bins, amounts or the steps of a scale."""
    order = variable.states if variable.bins else meant_order(variable.states)
    return None if order is None or len(order) <= 2 else np.array([order.index(state) for state in variable.states])


def _unit(values: Floats, weights: Floats) -> Unit:
    """The mean and the standard deviation. A fold may leave a column constant or empty."""
    seen = ~np.isnan(values)
    if len(np.unique(values[seen])) < 2:
        return Unit(float(values[seen].max()) if seen.any() else 0.0)
    centre = float(np.average(values[seen], weights=weights[seen]))
    return Unit(centre, math.sqrt(np.average(np.square(values[seen] - centre), weights=weights[seen])) or 1.0)

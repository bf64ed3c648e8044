"""The blend of networks that fills a table.

The rows are dealt into folds, and networks of each *kind* are fitted without each fold. A kind predicts by the mean of
all its networks. Each observed cell is also hidden in turn, and predicted by the networks that never saw its row. Those
predictions weigh the kinds for each column, and show the error to expect.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Random, starts_of
from bnem.filling.table.coding import VARIANCE, Coded, Coding, Numbers
from bnem.filling.table.groups import count_groups, many_states, predict_by_groups
from bnem.filling.table.normals import FactorLearner, MixtureLearner, classes_for, predict_by_normals
from bnem.filling.table.trees import TreeLearner, predict_by_trees
from bnem.filling.table.trial import Trial
from bnem.progress import announce
from bnem.threads import Resources, ordered_map

_FOLDS = 4
_TREES_PER_FOLD = 2
_MIXTURES_PER_FOLD = 2
_MOST_CELLS_OF_A_FOLD, _LEAST_ROWS_OF_A_FOLD = 250_000, 2000  # past which its networks get a part of the rows
_EVEN_CELLS = 6  # as many held-out cells would speak as loudly as the prior that all kinds weigh the same
_CLEAR_GAIN, _CLEAR_Z = 0.1, 3.5  # in a column's squared error: as a share of it, and in standard errors

# Which kinds a table can afford, by the multiplications that a full covariance takes in an average row.
_MOST_WORK_OF_MIXTURES = 20_000
_MOST_WORK = 200_000
_MOST_SCORES = 250
_LEAST_ROWS_PER_SCORE = 4  # for mixtures; with fewer, factors take their place
_LEAST_SHARE_TOGETHER = 0.3  # for trees beside factors


class Kind(Enum):
    """A kind of network."""

    TREES = auto()
    GROUPS = auto()
    NORMAL = auto()
    MIXTURES = auto()
    FACTORS = auto()


class _Target(NamedTuple):
    """A number's mean, or a column's probabilities, in the cells that were held out."""

    figures: slice
    predicted: Floats  # [kind, figure, cell]
    truth: Floats  # [figure, cell]
    variances: Floats | None  # [kind, cell], for a number


_PREDICT: dict[Kind, Callable[..., Floats]] = {Kind.TREES: predict_by_trees, Kind.GROUPS: predict_by_groups}


def _kinds_for(coding: Coding, rows: Coded) -> list[Kind]:
    """Those that suit a table, and that it can afford. The last is a kind of normal distribution."""
    kinds = [Kind.TREES, Kind.GROUPS] if many_states(coding) else [Kind.TREES]
    count, size = rows.scores.shape
    if not size:  # every column is constant
        return [*kinds, Kind.NORMAL]
    work = np.mean(np.isnan(rows.scores).sum(axis=1) ** 3 / 2 + np.count_nonzero(rows.scores, axis=1) ** 2)
    if size > _MOST_SCORES or work > _MOST_WORK:
        if _is_scattered(rows.bins >= 0):
            kinds.remove(Kind.TREES)
        return [*kinds, Kind.FACTORS]
    suits_mixtures = work <= _MOST_WORK_OF_MIXTURES and count >= _LEAST_ROWS_PER_SCORE * size
    return [*kinds, Kind.NORMAL, Kind.MIXTURES if suits_mixtures else Kind.FACTORS]


def _is_scattered(observed: Bools) -> bool:
    """Whether most columns are seldom observed beside any one other, as ratings are. A tree then passes nothing on."""
    together = observed.astype(np.float32) @ observed.T.astype(np.float32)
    np.fill_diagonal(together, 0)
    return bool(np.median(together.max(axis=1) / np.maximum(observed.sum(axis=1), 1)) < _LEAST_SHARE_TOGETHER)


class Blend:
    """Networks that are fitted to a sample of a table's rows, which come in random order."""

    def __init__(self, coding: Coding, cells: Floats, random: Random, resources: Resources) -> None:
        self.coding = coding
        self.rows = coding.coded(cells)
        self.kinds = _kinds_for(coding, self.rows)
        if Kind.TREES in self.kinds:
            self.trees = TreeLearner(coding.columns)
        if Kind.NORMAL in self.kinds:
            self.normal = MixtureLearner(coding, 1)
        if Kind.MIXTURES in self.kinds:
            self.mixtures = MixtureLearner(coding, classes_for(cells.shape[1] * (_FOLDS - 1) // _FOLDS))
        if Kind.FACTORS in self.kinds:
            self.factors = FactorLearner(coding, self.rows.scores, resources.memory, random)

        self.trial = Trial(cells, len(coding.margin), random)
        self.networks: dict[Kind, list[Any]] = {kind: [] for kind in self.kinds}
        self.held_out = np.zeros((len(self.kinds), len(coding.margin), self.trial.size))  # [kind, figure, row]
        announce("fitting", f"part 1 of {_FOLDS}")
        folds = ordered_map(lambda own: self._fit_fold(*own), enumerate(random.spawn(_FOLDS)), resources.block_threads)
        for done, networks in enumerate(folds, 1):
            announce("fitting", f"part {min(done + 1, _FOLDS)} of {_FOLDS}")
            for kind, own in networks.items():
                self.networks[kind] += own
        self.weights = self._weights()

    def _fit_fold(self, fold: int, random: Random) -> dict[Kind, list[Any]]:
        """The networks that are fitted without one fold. Their predictions for it go into `held_out`."""
        columns, size = self.rows.bins.shape
        others = np.flatnonzero((np.arange(size) % _FOLDS != fold) | (size == 1))
        most = max(_MOST_CELLS_OF_A_FOLD // columns, _LEAST_ROWS_OF_A_FOLD)
        bins, scores = self.rows.select(random.permutation(others)[:most])
        ones = np.ones(len(scores))
        networks: dict[Kind, list[Any]] = {}
        if Kind.TREES in self.kinds:
            networks[Kind.TREES] = [self.trees.fit(bins, random) for _ in range(_TREES_PER_FOLD)]
        if Kind.GROUPS in self.kinds:
            of_all = self.rows.bins[:, others]  # counting is cheap, and each state has few rows
            networks[Kind.GROUPS] = [count_groups(self.coding, of_all, parent) for parent in many_states(self.coding)]
        if Kind.NORMAL in self.kinds:
            single = self.normal.fit(scores, ones)
            networks[Kind.NORMAL] = [single]
        if Kind.MIXTURES in self.kinds:
            mixtures = (self.mixtures.fit_around(single, scores, ones, random) for _ in range(_MIXTURES_PER_FOLD))
            networks[Kind.MIXTURES] = list(mixtures)
        if Kind.FACTORS in self.kinds:
            networks[Kind.FACTORS] = [self.factors.fit(scores, ones, random)]
        self._hold_out(networks, fold)
        return networks

    def _hold_out(self, networks: dict[Kind, list[Any]], fold: int) -> None:
        """Predict each cell of a fold's rows in the trial, from a copy of its row in which it is hidden."""
        at, lengths = self.coding.figures_at, np.diff(self.coding.figures_at)
        of_fold = slice(fold, None, _FOLDS)
        for rows, hidden, (columns, copies) in self.trial.copies(of_fold, self.coding.rows_at_once):
            own = lengths[columns]
            figures = np.arange(own.sum()) + np.repeat(at[columns] - starts_of(own)[:-1], own)
            copy_of = copies.repeat(own)
            predictions = self._predictions(networks, self.coding.hiding(self.rows.select(rows), hidden))
            for held_out, prediction in zip(self.held_out, predictions):
                held_out[figures, rows[copy_of]] = prediction[figures, copy_of]

    def _predictions(self, networks: dict[Kind, list[Any]], rows: Coded) -> Iterator[Floats]:
        for kind in self.kinds:
            yield _PREDICT.get(kind, predict_by_normals)(networks[kind], self.coding, rows)

    def predict(self, cells: Floats) -> Floats:
        """The prediction for the blanks among some cells."""
        return self.blended(self._predictions(self.networks, self.coding.coded(cells)))

    def blended(self, predictions: Iterator[Floats] | Floats) -> Floats:
        """The margin, and a weighted sum of how far each kind's prediction is from it. Variances are only weighted."""
        margin = self.coding.margin.copy()
        margin[self.coding.means_at + VARIANCE] = 0
        total = (margin * (1 - self.weights.sum(axis=0)))[:, None]
        for weights, prediction in zip(self.weights, predictions):
            total = total + weights[:, None] * prediction
        return total

    def kind_for_draws(self) -> Kind:
        """One normal distribution, unless the table's last kind predicts some column clearly better."""
        if Kind.NORMAL not in self.kinds[:-1]:
            return self.kinds[-1]
        for target in self._targets():
            of_normal, of_last = np.square(target.predicted[-2:] - target.truth).sum(axis=1)
            gains = of_normal - of_last
            if gains.sum() > max(_CLEAR_GAIN * of_normal.sum(), _CLEAR_Z * np.sqrt(np.square(gains).sum())):
                return self.kinds[-1]
        return Kind.NORMAL

    def _targets(self) -> Iterator[_Target]:
        for column, figures, cells in zip(self.coding.columns, self.coding.figures, self.trial.cells):
            seen = np.flatnonzero(~np.isnan(cells))
            if column.states:
                states = slice(figures.stop - column.states, figures.stop)
                truth = column.bins(cells[seen]) == np.arange(column.states)[:, None]
                yield _Target(states, self.held_out[:, states, seen], truth, None)
            if isinstance(column, Numbers):
                mean = slice(figures.start, figures.start + 1)
                variances = self.held_out[:, figures.start + VARIANCE, seen]
                yield _Target(mean, self.held_out[:, mean, seen], column.standard(cells[None, seen]), variances)

    def _weights(self) -> Floats:
        """[kind, figure]."""
        weights = np.zeros(self.held_out.shape[:2])
        for figures, predicted, truth, variances in self._targets():
            margin = self.coding.margin[figures, None]
            gaps, wanted = (predicted - margin).reshape(len(self.kinds), -1), (truth - margin).ravel()
            own = _stacked(gaps, wanted, cells=truth.shape[1])
            weights[:, figures] = own[:, None]
            if variances is not None:
                weights[:, figures.start + VARIANCE] = _calibrated(own, variances, errors=wanted - own @ gaps)
        return weights


def _stacked(gaps: Floats, wanted: Floats, cells: int) -> Floats:
    """[kind]: the weights of at least 0 under which the `gaps` [kind, any] sum to what is `wanted`, or nearest."""
    kinds = len(gaps)
    prior = _EVEN_CELLS * np.square(gaps - wanted).sum(axis=1).min() / max(cells, 1) + 1e-9
    products, along = gaps @ gaps.T + prior * np.eye(kinds), gaps @ wanted + prior / kinds
    used = np.ones(kinds, bool)
    while True:
        weights = np.zeros(kinds)
        weights[used] = np.linalg.solve(products[used][:, used], along[used])
        if weights.min() >= 0:
            return weights
        used[weights.argmin()] = False


def _calibrated(of_means: Floats, variances: Floats, errors: Floats) -> Floats:
    """[kind]: weights under which the variances [kind, cell] are on average the squared errors."""
    shares = (of_means + 1e-9) / (of_means + 1e-9).sum()
    claimed = shares @ variances.sum(axis=1)
    return shares * np.square(errors).sum() / claimed if claimed > 0 else shares

"""Hidden trees for a table: each column is the child of a latent variable of its own, and those form a tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, Random, starts_of
from bnem.families.base import Prior
from bnem.families.table import Table
from bnem.filling.table.coding import Coded, Coding, Column, Numbers, States
from bnem.inference.engine import Expectation
from bnem.inference.hidden_tree import STATES, Edges, HiddenTree, HiddenTreeEngine, HiddenTreeLayout
from bnem.learning.em import Estimate, Limits, run_em
from bnem.learning.parameters import NetworkParameters, NetworkProblem
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable

_STEPS = Limits(gain=0, max_iter=10, plain=True)  # more gain nothing once several trees are averaged
_PRIOR_WEIGHT = 0.3  # cases in each row of a table
_SMOOTHING = 0.15  # the share of a bin's count that goes to each neighbour
_FEWEST_BINS_TO_SMOOTH = 13
_STAYING = 0.25  # at the start, how much likelier a latent variable is to take its parent's state
_MARGIN_AT_START = 0.3  # cases, beside the one row that a latent state starts from

# The edges are chosen from coarser bins, and fewer rows. A wider table gets a tree for each run of columns.
_COARSE_NUMBERS, _COARSE_STATES = 8, 16
_MOST_ROWS = 5000
_MOST_COLUMNS = 200


class FittedTree(NamedTuple):
    """A hidden tree, and what each of its latent states predicts."""

    tree: HiddenTree
    figures: Floats  # [figure, latent state]


def predict_by_trees(trees: Sequence[FittedTree], coding: Coding, rows: Coded) -> Floats:
    """The mean of the trees' predictions."""
    sums = np.zeros((len(coding.margin), rows.bins.shape[1]))
    for tree, figures in trees:
        tree.add_means(rows.bins, coding.figures_at, figures, sums)
    return coding.with_variances(sums / len(trees))


def hidden_tree(columns: Sequence[Column], parents: Sequence[int | None]) -> BayesianNetwork:
    """The network: the columns' bins, and then their latent variables. Its tables are the prior."""

    def variable(name: str, states: int, parent: int | None, latent: bool) -> Variable:
        given = () if parent is None else (f"latent{parent}",)
        return Variable(name, tuple(map(str, range(states))), given, latent, prior_weight=_PRIOR_WEIGHT)

    variables = [variable(f"column{at}", len(own.margin), at, latent=False) for at, own in enumerate(columns)]
    variables += [variable(f"latent{at}", STATES, parent, latent=True) for at, parent in enumerate(parents)]
    margins = [column.margin for column in columns] + [np.full(STATES, 1 / STATES)] * len(columns)
    tables = {own.name: Table.of(np.tile(p, (STATES if own.parents else 1, 1))) for own, p in zip(variables, margins)}
    return BayesianNetwork(variables={own.name: own for own in variables}, families=tables)


class TreeLearner:
    """Fits hidden trees to rows of one table. They differ in their edges, but share their roots and so their prior."""

    def __init__(self, columns: Sequence[States | Numbers]) -> None:
        self.columns = columns
        parents = [at - 1 if at % _MOST_COLUMNS else None for at in range(len(columns))]
        network = hidden_tree(columns, parents)
        self.parameters = NetworkParameters(network, Prior())
        self.layout = HiddenTreeLayout(network)
        self._coarse = [_coarse_bins(column) for column in columns]
        rates = []
        for column in columns:
            smooth = isinstance(column, Numbers) and len(column.margin) >= _FEWEST_BINS_TO_SMOOTH
            rates += [np.append(np.full(len(column.margin) - 1, _SMOOTHING * smooth), 0)] * STATES
        self._rates = np.concatenate(rates)  # [cell of the columns' tables]: of its exchange with the next
        staying = _STAYING * np.eye(STATES) + (1 - _STAYING) / STATES
        self._transitions = [np.ones(STATES) if parent is None else staying.ravel() for parent in parents]

    def fit(self, bins: Ints, random: Random) -> FittedTree:
        """Choose a tree at random among the likely ones, and fit it to some rows' bins."""
        edges = self._edges(bins[:, :_MOST_ROWS], random)
        problem = _SmoothedProblem(self, HiddenTreeEngine(self.layout, edges, bins))
        start = self._start(bins[:, random.integers(bins.shape[1], size=STATES)])
        tree = self.layout.tree(edges, run_em(problem, start, _STEPS).final.theta)
        emissions = np.split(tree.emissions, tree.emissions_at[1:-1])
        return FittedTree(tree, np.vstack([column.figures(own) for column, own in zip(self.columns, emissions)]))

    def smoothed(self, counts: Floats) -> Floats:
        """The tables' counts, after each bin of a number has shared some with its neighbours."""
        size, counts = len(self._rates), counts.copy()
        flows = self._rates * np.diff(counts[: size + 1])
        counts[:size] += flows
        counts[1 : size + 1] -= flows
        return counts

    def _edges(self, bins: Ints, random: Random) -> Edges:
        order, parents = [], []
        for first in range(0, len(bins), _MOST_COLUMNS):
            run = slice(first, first + _MOST_COLUMNS)
            own = _spanning_tree(_mutual_information(self._coarse[run], bins[run], random))
            order += [*(first + own.parents_first)]
            parents += [len(bins), *(first + own.parents[1:])]
        return Edges(np.array(order, np.int64), np.array(parents, np.int64))

    def _start(self, seeds: Ints) -> Floats:
        """A theta in which each latent state is near one of some rows, whose bins are [column, latent state]."""
        counts = [(own[:, None] == np.arange(len(column.margin))).ravel() for column, own in zip(self.columns, seeds)]
        near_seeds = self.smoothed(self.smoothed(np.concatenate([*counts, *self._transitions])))
        return self.parameters.tables.rows.normalised(near_seeds + _MARGIN_AT_START * self.parameters.tables.default)


class _SmoothedProblem(NetworkProblem):
    """EM in which the counts are smoothed before each M-step."""

    def __init__(self, learner: TreeLearner, engine: HiddenTreeEngine) -> None:
        super().__init__(learner.parameters, engine)
        self.learner = learner

    def estimate(self, theta: Floats, expectation: Expectation) -> Estimate[Floats]:
        """The prior is left out of the objective, which no step of a fixed number needs."""
        log_likelihood, counts = expectation
        return Estimate(theta, log_likelihood, log_likelihood, self.learner.smoothed(counts))


def _mutual_information(coarse: Sequence[Ints], bins: Ints, random: Random) -> Floats:
    """[column, column], on rows with random weights, less what chance would give. `coarse` merges each one's bins."""
    sizes = np.array([own.max() + 1 for own in coarse])
    at = starts_of(sizes)
    roots = np.sqrt(random.exponential(size=bins.shape[1]))
    indicators = np.zeros((at[-1] + 1, len(roots)), np.float32)  # the last row takes the blanks
    for first, own, of_rows in zip(at, coarse, bins):
        indicators[np.append(first + own, -1)[of_rows], np.arange(len(roots))] = roots
    joint = indicators[:-1] @ indicators[:-1].T

    def summed(counts: Floats, axis: int) -> Floats:
        return np.add.reduceat(counts, at[:-1], axis)

    def n_log_n(counts: Floats) -> Floats:
        return counts * np.log(np.maximum(counts, np.float32(1e-30)))

    margins = summed(joint, 1)  # [bin, the other column]: from the rows that observe both
    cases, of_margins = summed(margins, 0), summed(n_log_n(margins), 0)
    gain = summed(summed(n_log_n(joint), 1), 0) - of_margins - of_margins.T + n_log_n(cases)
    return (gain - np.outer(sizes - 1, sizes - 1) / 2) / np.maximum(cases, 1)


def _coarse_bins(column: Column) -> Ints:
    """[bin]: neighbouring numbers are merged, or else the rarest states."""
    size = len(column.margin)
    if isinstance(column, Numbers):
        return np.arange(size) * min(size, _COARSE_NUMBERS) // size
    return np.minimum(np.argsort(np.argsort(-column.margin, kind="stable")), _COARSE_STATES - 1)


def _spanning_tree(weights: Floats) -> Edges:
    """The tree of greatest weight, by Prim's method. Its root is the first node."""
    outside = np.arange(len(weights)) > 0
    order, parents, best = [0], np.zeros(len(weights), int), weights[0].copy()
    while outside.any():
        order.append(node := int(np.where(outside, best, -np.inf).argmax()))
        outside[node] = False
        better = outside & (weights[node] > best)
        parents[better], best[better] = node, weights[node, better]
    parents[0] = len(weights)
    return Edges(np.array(order), parents)

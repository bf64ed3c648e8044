"""The parent sets that are worth considering for one variable.

There are too many to score them all. An order of the variables asks for the best set among those that come
earlier, so the sets are found by asking just that, for many orders.
"""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.structure.constraints import Constraints
from bnem.structure.graphs import ParentSet, minus, plus
from bnem.structure.scores import Scores

NO_PARENT = -1
_LEAST_GAIN = 1e-6  # more than rounding


class Neighbourhood(NamedTuple):
    score: float  # of a parent set
    extended: Floats  # [extra]: of that set with one more parent


class Ranking(NamedTuple):
    """Parent sets, best first."""

    members: Ints  # [set, place], ending in NO_PARENT if the set is shorter
    scores: Floats  # [set]


class Candidates:
    """Scores a variable's parent sets as they are asked for. Every set holds the parents that must be kept."""

    def __init__(self, child: int, scores: Scores, constraints: Constraints) -> None:
        self.child = child
        self.scores = scores
        self.kept = constraints.kept[child]
        self.most = constraints.most_parents
        self.extras = np.flatnonzero(constraints.allowed[:, child])
        self.visited: dict[ParentSet, Neighbourhood] = {}
        self.closed = not len(self.extras) or self.visit(self.kept).score == -np.inf

    def visit(self, parents: ParentSet) -> Neighbourhood:
        if parents not in self.visited:
            open_to = np.full(len(self.extras), len(parents) < self.most)
            for parent in parents:
                open_to &= self.extras != parent
            extended = np.full(len(self.extras), -np.inf)
            score, extended[open_to] = self.scores.around(self.child, parents, self.extras[open_to])
            self.visited[parents] = Neighbourhood(score, extended)
        return self.visited[parents]

    def grow(self, parents: ParentSet, earlier: Bools) -> ParentSet:
        """Add the best of the `earlier` variables, for as long as one helps."""
        while not self.closed:
            score, extended = self.visit(parents)
            offered = np.where(earlier[self.extras], extended, -np.inf)
            best = offered.argmax()
            if not offered[best] > score + _LEAST_GAIN:
                break
            parents = plus(parents, int(self.extras[best]))
        return parents

    def vary(self, parents: ParentSet, earlier: Bools) -> None:
        """Look at a set, and at what can take the place of each of its members."""
        if self.closed:
            return
        self.grow(parents, earlier)
        for parent in parents:
            if parent not in self.kept:
                others = earlier.copy()
                others[parent] = False
                self.grow(minus(parents, parent), others)

    def try_pairs(self, most: int) -> None:
        """Score every pair with one of the `most` best single parents. Two may matter together and neither alone."""
        if self.closed:
            return
        singles = self.visit(self.kept).extended
        for index in np.argsort(-singles, kind="stable")[:most]:
            if singles[index] > -np.inf:
                self.visit(plus(self.kept, int(self.extras[index])))

    def ranking(self) -> Ranking:
        """The sets that were visited, and their extensions, less those that some subset is known to beat."""
        if self.closed:
            return Ranking(np.array([self.kept], int), np.zeros(1))
        members = np.full((len(self.visited), max(map(len, self.visited)) + 1), NO_PARENT)
        for row, parents in zip(members, self.visited):
            row[: len(parents)] = parents
        own = np.array([near.score for near in self.visited.values()])
        extended = np.array([near.extended for near in self.visited.values()])

        # The first set that was visited has only the kept parents, so it is a subset of all the others.
        to_beat = np.maximum(np.maximum(own, own[0])[:, None], extended[0])
        to_beat[0] = own[0]
        bases, extras = np.nonzero(extended > to_beat + _LEAST_GAIN)
        longer = members[bases]
        longer[np.arange(len(bases)), (longer != NO_PARENT).sum(axis=1)] = self.extras[extras]
        worthwhile = own > own[0] + _LEAST_GAIN
        worthwhile[0] = True

        members = np.concatenate([members[worthwhile], longer])
        scores = np.concatenate([own[worthwhile], extended[bases, extras]])
        best_first = np.argsort(-scores, kind="stable")
        return Ranking(members[best_first], scores[best_first])

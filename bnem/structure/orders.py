"""The M-step of structural EM: the graph that scores best on the completed cases.

Given an order of the variables, each takes its best parent set among those before it, and there can be no cycle. So
the search is over orders, by simulated annealing. There are too many parent sets to score them all. The candidates
are found by asking, for many orders, for the best set among the earlier variables.
"""

import graphlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.structure.graphs import Constraints, Dag, ParentSet, minus, plus
from bnem.structure.scores import Penalty, Scores
from bnem.threads import ordered_map

NO_PARENT = -1
_LEAST_GAIN = 1e-6  # more than rounding
_ANNEALINGS = 2  # in an M-step
_COLDEST = 0.3  # a temperature, in units of the score
_HOT_PER_CASE = 0.02  # enough to undo all but the strongest dependences
_WARM_PER_PENALTY = 5  # enough to undo a few weak edges


class Neighbourhood(NamedTuple):
    """The score of a parent set, and of each set that has one more member."""

    score: float
    extended: Floats  # [extra parent]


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
        self.constraints = constraints
        self.extras = np.flatnonzero(constraints.allowed[:, child])
        self.visited: dict[ParentSet, Neighbourhood] = {}
        self.place = {extra: place for place, extra in enumerate(self.extras.tolist())}
        self.exact: defaultdict[ParentSet, dict[int, float]] = defaultdict(dict)  # of extensions that were visited
        self.closed = not len(self.extras) or self.visit(self.kept).score == -np.inf

    def visit(self, parents: ParentSet) -> Neighbourhood:
        """Score a parent set and its extensions, unless that has been done. Its score replaces any estimate."""
        if parents not in self.visited:
            open_to = self._open_to(parents)
            extended = np.full(len(self.extras), -np.inf)
            score, extended[open_to] = self.scores.around(parents, self.extras[open_to])
            for place, exact in self.exact[parents].items():
                extended[place] = exact if open_to[place] else -np.inf
            self.visited[parents] = Neighbourhood(score, extended)
            for parent in self.place.keys() & parents:
                fewer = minus(parents, parent)
                self.exact[fewer][self.place[parent]] = score
                if fewer in self.visited:
                    self.visited[fewer].extended[self.place[parent]] = score
        return self.visited[parents]

    def restrict(self, constraints: Constraints) -> None:
        """Forget the sets that some tighter constraints rule out."""
        self.constraints = constraints
        for parents, near in list(self.visited.items()):
            if all(self._open_to(minus(parents, own))[self.place[own]] for own in self.place.keys() & parents):
                near.extended[~self._open_to(parents)] = -np.inf
            else:
                del self.visited[parents]

    def _open_to(self, parents: ParentSet) -> Bools:
        """[extra]: it may join the set."""
        return self.constraints.may_join(self.child, parents)[self.extras]

    def grow(self, parents: ParentSet, earlier: Bools) -> ParentSet:
        """Add the best of the `earlier` variables, for as long as one helps."""
        while not self.closed:
            score, extended = self.visit(parents)
            offered = np.where(earlier[self.extras], extended, -np.inf)
            best = offered.argmax()
            if not offered[best] > score + _LEAST_GAIN:
                break
            more = plus(parents, int(self.extras[best]))
            if self.visit(more).score > score + _LEAST_GAIN:
                parents = more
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


class ParentSets(NamedTuple):
    """Every variable's candidate sets, best first, one variable after another."""

    at: Ints  # [variable + 1]: where its sets start
    members: Ints  # [set, place], ending in at least one negative number
    scores: Floats  # [set]
    offered: Bools  # [parent, child]: some set of the child has that parent


@dataclass(frozen=True)
class Effort:
    """How hard one M-step tries."""

    random_orders: int  # for which each variable's parents are grown
    paired: int  # see `Candidates.try_pairs`
    walks: int  # in each annealing
    sweeps: int  # how often a walk moves each variable, on average


class OrderSearch:
    """One M-step. After each annealing, it scores the parent sets near those that the best order chose."""

    def __init__(
        self,
        scores: Sequence[Scores],
        constraints: Constraints,
        penalty: Penalty,
        threads: int,
        expired: Callable[[], bool],
    ) -> None:
        self.threads = threads
        self.expired = expired
        self.hot = max(_HOT_PER_CASE * penalty.cases, _WARM_PER_PENALTY * penalty.as_in_bic, _COLDEST)
        self.warm = max(_WARM_PER_PENALTY * penalty.as_in_bic, _COLDEST)
        self.count = len(scores)
        self.candidates = list(
            ordered_map(lambda child: Candidates(child, scores[child], constraints), range(self.count), threads)
        )

    def best(self, start: Dag, effort: Effort, random: Random) -> Dag:
        """A graph that scores at least as well as `start`."""
        shuffled = [random.permutation(self.count) for _ in range(effort.random_orders)]

        def explore(own: Candidates) -> None:
            own.vary(start[own.child], np.ones(self.count, bool))
            for position in shuffled:
                own.grow(own.kept, position < position[own.child])
            own.try_pairs(effort.paired)

        self._for_each_variable(explore)
        order = np.array(list(graphlib.TopologicalSorter(dict(enumerate(start))).static_order()))
        for _ in range(_ANNEALINGS):
            sets = self._sets()
            order = self._annealed(sets, order, effort, random)
            self._vary(_dag_under(sets, order), order)
        return _dag_under(self._sets(), order)

    def restrict(self, constraints: Constraints) -> None:
        """Go on under tighter constraints, with the scores so far."""
        for own in self.candidates:
            own.restrict(constraints)

    def _for_each_variable(self, action: Callable[[Candidates], None]) -> None:
        def unless_expired(own: Candidates) -> None:
            if not self.expired():
                action(own)

        list(ordered_map(unless_expired, self.candidates, self.threads))

    def _vary(self, dag: Dag, order: Ints) -> None:
        position = np.argsort(order)
        self._for_each_variable(lambda own: own.vary(dag[own.child], position < position[own.child]))

    def _sets(self) -> ParentSets:
        return parent_sets([own.ranking() for own in self.candidates])

    def _annealed(self, sets: ParentSets, order: Ints, effort: Effort, random: Random) -> Ints:
        """The best order that some walks from this one meet. They start at temperatures from warm to hot."""

        def walk(job: tuple[float, Random]) -> tuple[float, Ints]:
            first_temperature, own_random = job
            steps = effort.sweeps * self.count
            temperatures = np.geomspace(first_temperature, _COLDEST, 0 if self.expired() else steps)
            return walked(sets, order, temperatures, own_random)

        jobs = zip(np.geomspace(self.hot, self.warm, effort.walks), random.spawn(effort.walks))
        _, best = max(ordered_map(walk, jobs, self.threads), key=lambda result: result[0])
        return best


def parent_sets(rankings: Sequence[Ranking]) -> ParentSets:
    """The rankings of all the variables, laid out for annealing."""
    at = starts_of([len(ranking.scores) for ranking in rankings])
    members = np.full((at[-1], max(ranking.members.shape[1] for ranking in rankings) + 1), NO_PARENT, np.int32)
    offered = np.zeros((len(rankings), len(rankings)), bool)
    for child, ranking in enumerate(rankings):
        members[at[child] : at[child + 1], : ranking.members.shape[1]] = ranking.members
        offered[ranking.members[ranking.members != NO_PARENT], child] = True
    return ParentSets(at, members, np.concatenate([ranking.scores for ranking in rankings]), offered)


def walked(sets: ParentSets, order: Ints, temperatures: Floats, random: Random) -> tuple[float, Ints]:
    """The best score and order on a walk of one step at each temperature.

    A step takes a variable out of the order, and puts it back at a place drawn with probability
    ∝ exp(score / temperature).
    """
    count, steps = len(order), len(temperatures)
    walk = (order.copy(), *np.empty((5, count), np.int64), np.empty(count))  # the order, and room to work
    moves = (random.integers(count, size=steps), temperatures, random.random(steps))
    best = np.empty_like(order)
    return kernels.anneal(sets, walk, moves, best), best


def _dag_under(sets: ParentSets, order: Ints) -> Dag:
    """Each variable's best set among the variables before it."""
    position = np.argsort(order)
    dag = []
    for child in range(len(order)):
        members = sets.members[sets.at[child] : sets.at[child + 1]]
        fits = ((members == NO_PARENT) | (position[members] < position[child])).all(axis=1)
        chosen = members[fits.argmax()]
        dag.append(tuple(sorted(chosen[chosen != NO_PARENT].tolist())))
    return tuple(dag)

"""The M-step of structural EM: the graph that scores best on the completed cases."""

import graphlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.structure.annealing import ParentSets, Walk, anneal
from bnem.structure.candidates import NO_PARENT, Candidates, Ranking
from bnem.structure.completions import CountableCases
from bnem.structure.constraints import Constraints
from bnem.structure.graphs import Dag
from bnem.structure.penalty import Penalty
from bnem.structure.scores import scores_by_variable
from bnem.threads import ordered_map

_BOUTS = 2
_COLDEST = 0.3  # a temperature, in units of the score
_HOT_PER_CASE = 0.02  # enough to undo all but the strongest dependences
_WARM_PER_PENALTY = 5  # enough to undo a few weak edges


@dataclass(frozen=True)
class Effort:
    """How hard one M-step tries."""

    random_orders: int  # for which each variable's parents are grown
    paired: int  # see `Candidates.try_pairs`
    walks: int  # in each bout of annealing
    sweeps: int  # how often a walk moves each variable, on average


class OrderSearch:
    """One M-step. Between bouts of annealing, it scores the parent sets near those that the best order chose."""

    def __init__(
        self,
        completions: CountableCases,
        constraints: Constraints,
        penalty: Penalty,
        threads: int,
        expired: Callable[[], bool],
    ) -> None:
        self.threads = threads
        self.expired = expired
        self.hot = max(_HOT_PER_CASE * completions.total, _WARM_PER_PENALTY * penalty.per_parameter, _COLDEST)
        self.warm = max(_WARM_PER_PENALTY * penalty.per_parameter, _COLDEST)
        scores = scores_by_variable(completions, penalty)
        self.count = len(scores)
        self.candidates = list(
            ordered_map(lambda child: Candidates(child, scores[child], constraints), range(self.count), threads)
        )

    def best(self, start: Dag, effort: Effort, random: np.random.Generator) -> Dag:
        """A graph that scores at least as well as `start`."""
        shuffled = [random.permutation(self.count) for _ in range(effort.random_orders)]

        def explore(own: Candidates) -> None:
            own.vary(start[own.child], np.ones(self.count, bool))
            for position in shuffled:
                own.grow(own.kept, position < position[own.child])
            own.try_pairs(effort.paired)

        self._for_each_variable(explore)
        order = np.array(list(graphlib.TopologicalSorter(dict(enumerate(start))).static_order()))
        for _ in range(_BOUTS):
            sets = self._sets()
            order = self._annealed(sets, order, effort, random)
            self._vary(_dag_under(sets, order), order)
        return _dag_under(self._sets(), order)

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

    def _annealed(self, sets: ParentSets, order: Ints, effort: Effort, random: np.random.Generator) -> Ints:
        """The best order that some walks from this one meet. They start at temperatures from warm to hot."""

        def walk(job: tuple[float, np.random.Generator]) -> tuple[float, Ints]:
            first_temperature, own_random = job
            steps = effort.sweeps * self.count
            temperatures = np.geomspace(first_temperature, _COLDEST, 0 if self.expired() else steps)
            return walked(sets, order, temperatures, own_random)

        jobs = zip(np.geomspace(self.hot, self.warm, effort.walks), random.spawn(effort.walks))
        _, best = max(ordered_map(walk, jobs, self.threads), key=lambda result: result[0])
        return best


def parent_sets(rankings: Sequence[Ranking]) -> ParentSets:
    at = starts_of([len(ranking.scores) for ranking in rankings])
    members = np.full((at[-1], max(ranking.members.shape[1] for ranking in rankings) + 1), NO_PARENT, np.int32)
    offered = np.zeros((len(rankings), len(rankings)), bool)
    for child, ranking in enumerate(rankings):
        members[at[child] : at[child + 1], : ranking.members.shape[1]] = ranking.members
        offered[ranking.members[ranking.members != NO_PARENT], child] = True
    return ParentSets(at, members, np.concatenate([ranking.scores for ranking in rankings]), offered)


def walked(sets: ParentSets, order: Ints, temperatures: Floats, random: np.random.Generator) -> tuple[float, Ints]:
    """The best score and order on a walk of one step at each temperature."""
    count, steps = len(order), len(temperatures)
    walk = Walk(
        order=order.copy(),
        position=np.empty_like(order),
        chosen=np.empty_like(order),
        with_mover=np.empty_like(order),
        without_mover=np.empty_like(order),
        own=np.empty_like(order),
        odds=np.empty(count),
    )
    best = np.empty_like(order)
    return anneal(sets, walk, random.integers(count, size=steps), temperatures, random.random(steps), best), best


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

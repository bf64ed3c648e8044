"""Where EM starts, and the best of several starts."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Generic, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Random
from bnem.errors import DegenerateFit, Notice
from bnem.families.table import TableParameters
from bnem.inference.structure import Structure
from bnem.learning.em import EmProblem, Limits, Run, Statistics, run_em
from bnem.learning.labels import twin_states
from bnem.learning.parameters import NetworkParameters
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import lagged
from bnem.threads import OutOfTime

LATENT_RESTARTS = 10
RANDOM_STREAM = 0  # the bootstrap and the folds have other streams of the same seed
_EXACT_TWINS = 1e-9  # in probability
# Two starts reached the same value if they differ by no more than this much a case, plus this much in all.
_SAME_PER_CASE = 1e-6
_SAME_IN_ALL = 1e-4


def _unchanged(start: Floats, drawn: Floats) -> Floats:
    return start


class Starts(NamedTuple):
    """A recipe for starting values. Each array has one entry for each parameter.

    Around a variable that is never observed, a neutral start is a saddle point, which EM cannot leave. So those
    parameters are random, and each start draws them again.
    """

    base: Floats  # what the model gives, and elsewhere something neutral
    saddle: Bools  # random in every start
    near_hidden: Bools  # of a variable that is never observed, or of its neighbours
    free: Bools  # learned at all
    draw: Callable[[Random], Floats]  # a whole theta
    unguided: bool  # nothing that the model gives tells a hidden variable's states apart
    adjust: Callable[[Floats, Floats], Floats] = _unchanged  # the last word on a start, given the random draw
    others: Sequence[Floats] = ()  # for the starts after the first, what replaces the base. NaN leaves it.

    def count(self, restarts: int | None) -> int:
        """How many starts to make: --restarts if it was given, or else several if one is unlikely to be enough."""
        return restarts or (LATENT_RESTARTS if self.unguided else 1 + len(self.others))

    def theta(self, seed: int, index: int) -> Floats:
        """The start that has this number."""
        if index == 0 and not (self.saddle | self.near_hidden).any():
            return self.base.copy()
        drawn = self.draw(np.random.default_rng([seed, RANDOM_STREAM, index]))
        if 0 < index <= len(self.others):
            other = self.others[index - 1]
            return self.adjust(np.where(np.isnan(other), np.where(self.saddle, drawn, self.base), other), drawn)
        return self.adjust(np.where(self._random_in(index), drawn, self.base), drawn)

    def _random_in(self, index: int) -> Bools:
        """A later start has to differ from the first somewhere."""
        if index == 0 or self.saddle.any():
            return self.saddle
        if self.near_hidden.any():
            return self.near_hidden
        return self.free


def network_starts(
    network: BayesianNetwork, parameters: NetworkParameters, observed: Floats, hidden: Collection[str], plain: bool
) -> Starts:
    """A network's recipe, put together from those of its families.

    `observed` are the counts that need no inference, and `hidden` the variables that no case observes.
    """
    parts = [family.start(observed[cells], hidden, plain) for family, _, cells in parameters.shares]

    def draw(random: Random) -> Floats:
        drawn = np.concatenate([share.parameters.draw(random) for share in parameters.shares])
        if network.sequence is not None:
            _favour_staying(drawn, network, parameters.tables, hidden)
        return drawn

    def part_twins(start: Floats, drawn: Floats) -> Floats:
        """Given tables in which two hidden states are the same are a saddle point too."""
        if plain or not hidden:
            return start
        structure = Structure.of_network(network)
        factors = parameters.factors(start)
        twins = [name for name in hidden if twin_states(network, structure, factors, name, _EXACT_TWINS)]
        cells = np.flatnonzero(parameters.tables.near(twins))
        parted = start.copy()
        parted[cells] = (start[cells] + drawn[cells]) / 2
        return parted

    return Starts(
        base=np.concatenate([part.base for part in parts]),
        saddle=np.concatenate([part.saddle for part in parts]),
        near_hidden=np.concatenate([part.near_hidden for part in parts]),
        free=np.concatenate([part.free for part in parts]),
        draw=draw,
        unguided=any(part.unguided for part in parts),
        adjust=part_twins,
    )


def _favour_staying(drawn: Floats, network: BayesianNetwork, tables: TableParameters, hidden: Collection[str]) -> None:
    """Give half of each row of a hidden chain's random table to staying in the same state.

    A chain that forgets its state at once is near a saddle point. From this start, chains that persist are found much
    more often and sooner, and those that cycle or jump at random no less often.
    """
    stays = np.zeros(tables.size, bool)
    for name in hidden:
        scope = list(network.scope(name))
        if name in tables.spans and lagged(name) in scope:
            states = np.indices(network.shape(scope))
            stays[tables.spans[name]] = (states[scope.index(lagged(name))] == states[-1]).ravel()
    drawn[: tables.size] = tables.rows.normalised(drawn[: tables.size] + (stays & tables.allowed))


class Runs(NamedTuple, Generic[Statistics]):
    """The result of running EM from several starts."""

    best: Run[Statistics]
    objectives: list[float]  # where each start ended
    failures: list[DegenerateFit]  # of the starts that were given up


def best_of_starts(
    problem: EmProblem[Statistics], starts: Starts, restarts: int | None, seed: int, limits: Limits
) -> Runs[Statistics]:
    """Run EM from each start in turn. With `restarts` None, the recipe says whether one start is enough."""
    count = starts.count(restarts)
    best: Run[Statistics] | None = None
    objectives: list[float] = []
    failures: list[DegenerateFit] = []
    for index in range(count):
        try:
            run = run_em(problem, starts.theta(seed, index), _labelled(limits, index, count))
        except DegenerateFit as failure:  # a Gaussian mixture has no bound, so one start may collapse and others not
            failures.append(failure)
            continue
        except OutOfTime:
            if best is None:
                raise
            best.status = "time_limit"
            break
        objectives.append(run.final.objective)
        if best is None or run.final.objective > best.final.objective:
            best = run
        starts_remain = index + 1 < count
        if run.status == "time_limit" or (starts_remain and limits.expired):
            best.status = "time_limit"
            break
    if best is None:
        raise failures[0]
    return Runs(best, objectives, failures)


def _labelled(limits: Limits, index: int, count: int) -> Limits:
    if count == 1 or limits.label is None:
        return limits
    return limits._replace(label=f"start {index + 1} of {count}, ")


def reached_best(objectives: list[float], cases: float) -> int:
    """How many starts ended at the best value."""
    lowest_tie = max(objectives) - _SAME_PER_CASE * cases - _SAME_IN_ALL
    return sum(value >= lowest_tie for value in objectives)


def local_optimum(objectives: list[float], cases: float) -> Iterator[Notice]:
    """A warning if no second start confirms the best value."""
    if len(objectives) > 1 and reached_best(objectives, cases) == 1:
        message = f"only one of {len(objectives)} starts reached the best value, so a better one may exist."
        yield Notice("local-optimum", message, advice="Raise --restarts.")


def abandoned_starts(runs: Runs[Statistics]) -> Iterator[Notice]:
    """A warning if some starts ended in a degenerate fit."""
    if failures := runs.failures:
        name = failures[0].variable
        message = (
            f"{len(failures):,} of {len(failures) + len(runs.objectives):,} starts were given up, because a class "
            f"shrank onto a few values of {name}. The result is the best of the others."
        )
        advice = "Fewer classes, or `shared: [variance]`, would be safer."
        yield Notice("zero-variance", message, name, advice=advice)

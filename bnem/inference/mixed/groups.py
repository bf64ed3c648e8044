"""The variables whose factors differ from case to case, in groups, and what each case leaves unknown in a group.

Variables share a group where a blank continuous variable would tie their densities together. A group gives each case
one factor, with a cell for each completion: each joint state of the discrete variables that the case hides.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import distinct_cases
from bnem.families.regression import Design, StateRegression
from bnem.inference.mixed.gaussian import BARREN, INTEGRATED, NO_HOST, Completions, Elimination, Regressions
from bnem.model.network import BayesianNetwork
from bnem.variable import connected

# By the number of dimensions of a case's quadrature: about how many nodes it has, for sharing out the work.
_USUAL_NODES = np.array([1, 40, 400, 2000, 6000])
_FEWEST_IN_VECTORS = 4  # of a regression's parents
_FEWEST_PARENTS_HOSTED = 2  # with fewer, a host would spare next to nothing


class Spans(NamedTuple):
    """Where a variable's parameters and sufficient statistics lie, from the end of the factors that all cases share."""

    parameters: slice
    statistics: slice


class Response(NamedTuple):
    """A logistic or ordinal variable of a group."""

    family: StateRegression  # for its form. Its parameters come with each pass.
    design: Design
    member: int  # itself, among the group's discrete variables
    parents: list[int]  # each among the group's continuous variables or its discrete ones, whichever it is
    spans: Spans

    @property
    def continuous_parents(self) -> list[int]:
        """Their numbers within the group."""
        return [at for at, parent in zip(self.parents, self.design.parents) if parent.continuous]


class DensityGroup(NamedTuple):
    """Gaussian, logistic and ordinal variables whose densities are multiplied into one factor."""

    names: list[str]
    discrete: Ints  # the positions in the model of the discrete variables that they involve
    sizes: Ints  # [discrete variable]: its number of states
    continuous: Ints  # likewise of the continuous variables, numbered as in `regressions`
    rows: Ints  # [continuous variable]: its place among the model's continuous variables
    regressions: Regressions
    most_links: int  # of one blank
    responses: list[Response]


def density_groups(network: BayesianNetwork, together: Sequence[str] = ()) -> list[DensityGroup]:
    """A network's groups. The continuous variables in `together` are put in one, which gives their joint posterior."""
    links = list(zip(together, together[1:]))
    for name in network.by_case:
        links += [
            (name, parent) for parent in network.continuous_parents(name) if not network.variables[parent].covariate
        ]
    # Groups over the same discrete variables share a factor, as the items of a latent class model do.
    by_scope: dict[frozenset[str], list[str]] = {}
    for names in connected(network.by_case, links):
        by_scope.setdefault(frozenset(_involved(network, names, continuous=False)), []).extend(names)
    spans = spans_of(network)
    row_of = {name: row for row, name in enumerate(network.continuous)}
    return [_group(network, names, spans, row_of) for names in by_scope.values()]


def spans_of(network: BayesianNetwork) -> dict[str, Spans]:
    """The spans of every variable that goes case by case."""
    spans = {}
    parameters = statistics = slice(0, 0)
    for name in network.by_case:
        family = network.family(name)
        parameters = slice(parameters.stop, parameters.stop + family.factors_size)
        statistics = slice(statistics.stop, statistics.stop + family.statistics_size)
        spans[name] = Spans(parameters, statistics)
    return spans


def _involved(network: BayesianNetwork, names: Sequence[str], continuous: bool) -> list[str]:
    members = dict.fromkeys(member for name in names for member in network.scope(name))
    return [member for member in members if network.variables[member].continuous == continuous]


def _group(network: BayesianNetwork, names: list[str], spans: dict[str, Spans], row_of: dict[str, int]) -> DensityGroup:
    gaussians = _parents_first(network, [name for name in names if network.variables[name].continuous])
    discrete = _involved(network, names, continuous=False)
    continuous = list(dict.fromkeys([*gaussians, *_involved(network, names, continuous=True)]))
    local = {name: at for members in (discrete, continuous) for at, name in enumerate(members)}
    responses = []
    for name in names:
        family = network.family(name)
        if isinstance(family, StateRegression):
            parents = [local[parent] for parent in network.variables[name].parents]
            responses.append(Response(family.shaped(), Design(family.node), local[name], parents, spans[name]))
    regressions = _regressions(network, gaussians, local, spans)
    return DensityGroup(
        names=names,
        discrete=_indices([network.position[name] for name in discrete]),
        sizes=_indices(network.shape(discrete)),
        continuous=_indices([network.position[name] for name in continuous]),
        rows=_indices([row_of[name] for name in continuous]),
        regressions=regressions,
        most_links=regressions.most_links(),
        responses=responses,
    )


def _parents_first(network: BayesianNetwork, names: list[str]) -> list[str]:
    """Gaussian variables in an order whose reverse suits elimination, since it keeps parents near their children.

    They stay as they are declared, except that a parent goes before its children, a root waits for the first of
    them, and a leaf follows its last parent.
    """
    members = set(names)
    parents = {name: [own for own in network.variables[name].parents if own in members] for name in names}
    waiting = sorted(names, key=lambda name: not parents[name])[::-1]
    ordered: dict[str, None] = {}
    while waiting:
        missing = [parent for parent in parents[waiting[-1]] if parent not in ordered]
        if missing:
            waiting += reversed(missing)
        else:
            ordered.setdefault(waiting.pop())
    place = {name: at for at, name in enumerate(ordered)}
    for leaf in members.difference(*parents.values()):
        place[leaf] = max((place[parent] for parent in parents[leaf]), default=place[leaf])
    return sorted(ordered, key=place.__getitem__)


def _regressions(
    network: BayesianNetwork, names: list[str], local: dict[str, int], spans: dict[str, Spans]
) -> Regressions:
    continuous = [[local[parent] for parent in network.continuous_parents(name)] for name in names]
    discrete = [network.discrete_parents(name) for name in names]
    shapes = [network.shape(parents) for parents in discrete]
    return Regressions(
        parents_at=starts_of([len(parents) for parents in continuous]),
        parents=np.array([parent for parents in continuous for parent in parents], np.int32),
        given_at=starts_of([len(parents) for parents in discrete]),
        given=_indices([local[parent] for parents in discrete for parent in parents]),
        strides=_indices([math.prod(shape[axis + 1 :]) for shape in shapes for axis in range(len(shape))]),
        rows=_indices([math.prod(shape) for shape in shapes]),
        parameters_at=_indices([spans[name].parameters.start for name in names]),
        statistics_at=_indices([spans[name].statistics.start for name in names]),
        hosts=_hosts(continuous, discrete),
        consecutive=np.array(
            [len(own) >= _FEWEST_IN_VECTORS and (np.diff(own) == 1).all() for own in continuous], bool
        ),
    )


def _hosts(continuous: list[list[int]], discrete: list[tuple[str, ...]]) -> Ints:
    """[regression]: the first that can be its host, given each one's continuous and discrete parents."""
    hosts = [NO_HOST] * len(continuous)
    waiting = {at for at, parents in enumerate(continuous) if len(parents) >= _FEWEST_PARENTS_HOSTED}
    for child, parents in enumerate(map(set, continuous)):
        for parent in parents & waiting:
            if discrete[parent] == discrete[child] and parents.issuperset(continuous[parent]):
                hosts[parent] = child
                waiting.remove(parent)
    return _indices(hosts)


def _indices(values: Sequence[int]) -> Ints:
    return np.array(values, np.int64)


class Stratum(NamedTuple):
    """Cases that integrate out as many blanks of one group, and need the same of its responses."""

    group: int
    cases: Ints  # their positions in the chunk
    completions: Completions
    responses: tuple[int, ...]
    dimensions: int  # of the quadrature

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return self.cases.nbytes + self.completions.nbytes


class Settled(NamedTuple):
    """A response in the cases that observe its continuous parents, where it needs no integral.

    It has a row for each joint state of what a case hides of its own family, which many completions may share.
    """

    response: Response
    parents: list[Floats | Ints]  # [parent][row]
    states: Ints  # [row]
    completions: Ints  # the ones that it bears on, among all of the chunk's
    rows: Ints  # [one of those]

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(array.nbytes for array in (*self.parents, self.states, self.completions, self.rows))


class Unknowns:
    """What each case leaves to be summed over and integrated out in one group."""

    def __init__(self, group: DensityGroup, codes: Ints, relevant: Bools) -> None:
        """`codes` and `relevant`, which is false for what is barren, are [variable of the model, case]."""
        self.group = group
        self.codes = codes[group.discrete]
        self.blank = codes[group.continuous] < 0  # [continuous variable, case]
        of_continuous = relevant[group.continuous]
        self.integrated = self.blank & of_continuous
        members = [group.discrete[response.member] for response in group.responses]
        self.responding = relevant[np.array(members, int)]  # [response, case]
        self.present = self.responding.any(axis=0) | of_continuous[: group.regressions.size].any(axis=0)  # [case]
        self.hidden = (self.codes < 0) & relevant[group.discrete] & self.present  # [discrete variable, case]
        self.completions = np.prod(np.where(self.hidden, group.sizes[:, None], 1), axis=0, dtype=float) * self.present
        self.blanks = self.integrated.sum(axis=0)
        self.moved = np.zeros(self.responding.shape, bool)  # [response, case]: it responds to a blank continuous parent
        for moved, response, responding in zip(self.moved, group.responses, self.responding):
            moved[:] = self.integrated[response.continuous_parents].any(axis=0) & responding
        self.dimensions = self._dimensions()

    def _dimensions(self) -> Ints:
        """[case]: the responses see the blanks only through their predictors, so whichever are fewer."""
        predictors = np.zeros(len(self.present), int)
        if not self.group.responses:
            return predictors
        seen = np.zeros(self.integrated.shape, bool)
        for response, responding in zip(self.group.responses, self.responding):
            own = self.integrated[response.continuous_parents] & responding
            seen[response.continuous_parents] |= own
            predictors += np.minimum(own.sum(axis=0), len(response.family.weights))
        return np.minimum(seen.sum(axis=0), predictors)

    def work(self) -> Floats:
        """[case]: about how many floats a pass holds for it."""
        nodes = _USUAL_NODES.take(self.dimensions, mode="clip")
        links = self.blanks * np.minimum(self.group.most_links, self.blanks // 2)
        return self.completions * (nodes + self.blanks + (links + len(self.group.discrete)) / 4)

    def strata(self, index: int, values: Floats, moved_only: bool = False) -> Iterator[Stratum]:
        """The cases that need this group, number `index`. `values` is [continuous variable of the model, case].

        With `moved_only`, they leave out the responses that are `settled`.
        """
        responding = self.moved if moved_only else self.responding
        present = np.flatnonzero(self.present)
        if not len(present):
            return
        keys = np.vstack([self.blanks, self.dimensions, responding])[:, present]
        if (keys[1:] == keys[1:, :1]).all():  # as when there are no responses. This spares a sort.
            kind_of = keys[0]
        else:
            _, kind_of = distinct_cases(keys.astype(np.int32))
        roles = self.integrated * np.int8(INTEGRATED) + (self.blank & ~self.integrated) * np.int8(BARREN)
        roles, values = np.ascontiguousarray(roles.T), np.ascontiguousarray(values[self.group.rows].T)
        for kind in np.flatnonzero(np.bincount(kind_of)):
            cases = present[kind_of == kind]
            responses = tuple(np.flatnonzero(responding[:, cases[0]]).tolist())
            completions = self._completions(cases, values.take(cases, axis=0), roles.take(cases, axis=0))
            yield Stratum(index, cases.astype(np.int32), completions, responses, int(self.dimensions[cases[0]]))

    def settled(self, strata: Sequence[Stratum], values: Floats, start: int) -> Iterator[Settled]:
        """Each response where it needs no integral. The completions of the `strata` are numbered from `start`."""
        if not (self.responding & ~self.moved).any():
            return
        group = self.group
        cases = np.concatenate([stratum.cases for stratum in strata])
        counts = self.completions[cases].astype(np.int64)
        case_of, first = np.repeat(cases, counts), np.repeat(starts_of(counts)[:-1], counts)  # [completion]
        states = np.concatenate([stratum.completions.states for stratum in strata])
        for response, own in zip(group.responses, self.responding & ~self.moved):
            chosen = np.flatnonzero(own[case_of])
            if not len(chosen):
                continue
            parents = list(zip(response.parents, response.design.parents))
            rank = np.zeros(len(chosen), np.int64)  # within its case
            for member in (response.member, *(at for at, parent in parents if not parent.continuous)):
                hidden = self.hidden[member, case_of[chosen]]
                rank = np.where(hidden, rank * group.sizes[member] + states[chosen, member], rank)
            _, examples, rows = np.unique(first[chosen] + rank, return_index=True, return_inverse=True)
            examples = chosen[examples]
            columns = [
                values[group.rows[at], case_of[examples]] if parent.continuous else states[examples, at]
                for at, parent in parents
            ]
            yield Settled(response, columns, states[examples, response.member], start + chosen, rows)

    def _completions(self, cases: Ints, values: Floats, roles: Ints) -> Completions:
        counts = self.completions[cases].astype(np.int64)
        first = starts_of(counts)
        states = self._states(np.repeat(cases, counts), np.arange(first[-1]) - np.repeat(first[:-1], counts))
        plan = Elimination.of(self.group.regressions, roles, self.group.most_links)
        np.put_along_axis(values, plan.blanks, 0, axis=1)
        return Completions(values, first, states, plan)

    def _states(self, case_of: Ints, rank: Ints) -> Ints:
        """[completion, discrete variable]. Within a case the last hidden variable varies fastest."""
        states = np.empty((len(case_of), len(self.codes)), np.int16)
        for member in reversed(range(len(self.codes))):
            states[:, member] = np.maximum(self.codes[member], 0)[case_of]
            if self.hidden[member].any():
                rank, own = np.divmod(rank, np.where(self.hidden[member], self.group.sizes[member], 1)[case_of])
                states[:, member] += own
        return states

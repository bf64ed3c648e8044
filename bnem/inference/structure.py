"""A discrete model as an engine sees it: a product of factors, laid end to end in one vector."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import BLANK, Subset
from bnem.inference.blank_risks import blank_risks
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork

NO_FACTOR = -1


class ObservedCells(NamedTuple):
    """Where the cases fall in one factor."""

    span: slice  # the factor's cells in the vector
    whole: Bools  # [case]: it observes the factor's whole scope
    cells: Ints  # [case]: its cell within the factor, if so


class Chain(NamedTuple):
    """A noisy variable's helpers, each of which holds the highest state so far. See families/noisy_max.py."""

    variable: int
    lowest: int  # its state if nothing raises it
    causes: tuple[int, ...]  # [helper]: the parent whose link comes after it


@dataclass(frozen=True)
class Structure:
    """Which factor is over which variables. They are numbered as in the model, and the chains' helpers follow."""

    sizes: tuple[int, ...]  # [variable]: its number of states
    scopes: tuple[tuple[int, ...], ...]  # [factor]: its variables, the last varying fastest
    own_factor: tuple[int, ...] = ()  # [variable]: the factor that is its distribution, or NO_FACTOR. Empty in a field.
    parents_first: tuple[int, ...] = ()  # if given, barren variables are dropped
    case_scopes: tuple[tuple[int, ...], ...] = ()  # of the factors whose cells differ from case to case
    blank_risks: tuple[Subset, ...] = ()  # what a blank in the data stands for. They are no part of a query.
    chains: tuple[Chain, ...] = ()
    # For the most probable states, a piece's helpers are summed out first unless that takes so many times more work.
    helpers_first: float = 0

    @classmethod
    def of_network(cls, network: BayesianNetwork, prune: bool = True) -> "Structure":
        """A network's factors. A continuous variable counts as having one state."""
        position = network.position
        sizes = [size or 1 for size in network.shape(network.variables)]
        scopes: list[tuple[int, ...]] = []
        chains = []
        helpers_of = dict.fromkeys(network.variables, range(0))
        for name in network.lowered:
            family, variable = network.family(name), position[name]
            parents = [position[parent] for parent in network.variables[name].parents]
            if family.lowest_state is not None:
                # All chains take their causes in one order, so that those which share some can advance in step.
                causes = sorted(parents)
                helpers_of[name] = range(len(sizes), len(sizes) + len(causes))
                steps = [*helpers_of[name], variable]
                link_of = dict(zip(causes, zip(causes, steps, steps[1:])))
                scopes += [(steps[0],), *map(link_of.__getitem__, parents)]
                sizes += [sizes[variable]] * len(causes)
                chains.append(Chain(variable, family.lowest_state, tuple(causes)))
            elif not family.by_case:
                scopes.append((*parents, variable))
        own_factor = [NO_FACTOR] * len(sizes)
        for factor, scope in enumerate(scopes):
            own_factor[scope[-1]] = factor
        parents_first = (own for name in network.parents_first() for own in (*helpers_of[name], position[name]))
        return cls(
            sizes=tuple(sizes),
            scopes=tuple(scopes),
            own_factor=tuple(own_factor),
            parents_first=tuple(parents_first) if prune else (),
            blank_risks=blank_risks(network),
            chains=tuple(chains),
        )

    @classmethod
    def of_field(cls, field: MarkovField) -> "Structure":
        """The cliques, then a factor for each variable that is in none."""
        scopes = [tuple(field.position[name] for name in clique.variables) for clique in field.cliques]
        loose = sorted(set(range(len(field.variables))).difference(*scopes))
        scopes += [(variable,) for variable in loose]
        return cls(field.shape(field.variables), tuple(scopes), blank_risks=blank_risks(field))

    @property
    def directed(self) -> bool:
        """Whether it is that of a network, and not of a field."""
        return bool(self.own_factor)

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """[factor]: the shape of its table."""
        return [tuple(self.sizes[variable] for variable in scope) for scope in self.scopes]

    @cached_property
    def factors_of(self) -> list[list[int]]:
        """[variable]: the factors that it is in."""
        factors: list[list[int]] = [[] for _ in self.sizes]
        for factor, scope in enumerate(self.scopes):
            for variable in scope:
                factors[variable].append(factor)
        return factors

    @cached_property
    def starts(self) -> Ints:
        """[factor + 1]: where its cells start in the vector."""
        members, scope_at = flattened(self.scopes)
        return starts_of(np.multiply.reduceat(np.array(self.sizes)[members], scope_at[:-1]))

    @property
    def cells(self) -> int:
        """The length of the vector."""
        return int(self.starts[-1])

    def span(self, factor: int) -> slice:
        """A factor's cells in the vector."""
        return slice(self.starts[factor], self.starts[factor + 1])

    def split(self, factors: Floats) -> list[Floats]:
        """Views of the vector, each with an axis for every variable in the factor's scope."""
        return [factors[self.span(index)].reshape(shape) for index, shape in enumerate(self.shapes)]

    def parents(self, variable: int) -> tuple[int, ...]:
        """The other members of a variable's own factor."""
        factor = self.own_factor[variable]
        return () if factor == NO_FACTOR else self.scopes[factor][:-1]

    def with_helpers(self, codes: Ints) -> Ints:
        """The codes of some cases, [variable of the model, case], with rows for the helpers.

        A variable in its lowest state was raised by nothing, so all its helpers are known to be in that state. Each of
        its links is then evidence on one cause alone, and it joins none of them. Otherwise its helpers are blank.
        """
        if not self.chains:
            return np.ascontiguousarray(codes)
        variables, lowest, helpers = self._chain_arrays
        states = lowest.astype(codes.dtype)[:, None]
        implied = np.where(codes[variables] == states, states, BLANK)
        return np.ascontiguousarray(np.vstack([codes, implied.repeat(helpers, axis=0)]))

    @cached_property
    def _chain_arrays(self) -> Ints:
        """[variable, lowest state and number of helpers; chain]"""
        return np.array([(chain.variable, chain.lowest, len(chain.causes)) for chain in self.chains]).T

    def barren(self, codes: Ints) -> Bools:
        """[variable, case]: blank with no observed descendant, so that it sums to 1."""
        if not self.parents_first:
            return np.zeros(codes.shape, bool)
        barren = codes == BLANK
        for factor in set(range(len(self.scopes))).difference(self.own_factor):  # nobody's distribution
            barren[list(self.scopes[factor])] = False
        for variable in reversed(self.parents_first):
            for parent in self.parents(variable):
                barren[parent] &= barren[variable]
        return barren

    def hidden(self, codes: Ints) -> Bools:
        """[variable, case]: what has to be summed over."""
        return (codes < 0) & ~self.barren(codes)

    def observed_cells(self, codes: Ints) -> Iterator[ObservedCells]:
        """Where some cases fall in each factor in turn."""
        known = codes >= 0
        states = np.maximum(codes, 0)
        for index, scope in enumerate(self.scopes):
            cells = np.zeros(codes.shape[1], np.intp)
            for variable in scope:
                cells *= self.sizes[variable]
                cells += states[variable]
            yield ObservedCells(self.span(index), known[list(scope)].all(axis=0), cells)

    def count_observed(self, codes: Ints, weights: Floats) -> Floats:
        """[cell]: the weight of the cases that observe its factor's whole scope, and fall in it."""
        counts = np.zeros(self.cells)
        for span, whole, cells in self.observed_cells(codes):
            counts[span] = np.bincount(cells, weights * whole, span.stop - span.start)
        return counts


def flattened(lists: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """Some lists of variables end to end, and where each starts."""
    return np.fromiter(itertools.chain.from_iterable(lists), np.int32), starts_of(list(map(len, lists)))


def scaled_potentials(structure: Structure, logs: Floats) -> tuple[Floats, float]:
    """Potentials that each sum to 1, as engines require, and the log of the number taken out of their product."""
    starts, lengths = structure.starts[:-1], np.diff(structure.starts)
    peaks = np.maximum.reduceat(logs, starts)
    potentials = np.exp(logs - np.repeat(peaks, lengths))
    sums = np.add.reduceat(potentials, starts)
    return potentials / np.repeat(sums, lengths), float(np.sum(peaks + np.log(sums)))


def field_tables(field: MarkovField, structure: Structure) -> Floats:
    """The cells of a field's factors, as an engine takes them."""
    logs = np.zeros(structure.cells)
    for index, clique in enumerate(field.cliques):
        logs[structure.span(index)] = clique.log_potential()
    potentials, _ = scaled_potentials(structure, logs)
    return potentials

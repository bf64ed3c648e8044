"""A discrete model as an engine sees it: a product of factors, laid end to end in one vector."""

import math
from collections.abc import Iterator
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


@dataclass(frozen=True)
class Structure:
    """Which factor is over which variables. Variables are numbered as in the model."""

    sizes: tuple[int, ...]  # [variable]: its number of states
    scopes: tuple[tuple[int, ...], ...]  # [factor]: its variables, the last varying fastest
    own_factor: tuple[int, ...] = ()  # [variable]: the factor that is its distribution, or NO_FACTOR. Empty in a field.
    parents_first: tuple[int, ...] = ()  # if given, barren variables are dropped
    case_scopes: tuple[tuple[int, ...], ...] = ()  # of the factors whose cells differ from case to case
    blank_risks: tuple[Subset, ...] = ()  # what a blank in the data stands for. They are no part of a query.

    @classmethod
    def of_network(cls, network: BayesianNetwork, prune: bool = True) -> "Structure":
        """A network's variables, where a continuous one counts as having one state, and then its families' helpers."""
        names = [*network.variables, *network.helpers]
        position = {name: at for at, name in enumerate(names)}
        scopes = tuple(tuple(position[name] for name in scope) for scope in network.factor_scopes())
        factor_of = {scope[-1]: factor for factor, scope in enumerate(scopes)}
        parents_first = [
            position[member] for name in network.parents_first() for member in (*network.family(name).helpers(), name)
        ]
        return cls(
            sizes=tuple(size or 1 for size in network.shape(names)),
            scopes=scopes,
            own_factor=tuple(factor_of.get(variable, NO_FACTOR) for variable in range(len(names))),
            parents_first=tuple(parents_first) if prune else (),
            blank_risks=blank_risks(network),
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
    def starts(self) -> Ints:
        """[factor + 1]: where its cells start in the vector."""
        return starts_of([math.prod(shape) for shape in self.shapes])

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

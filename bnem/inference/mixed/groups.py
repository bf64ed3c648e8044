"""The variables that go case by case, grouped where a blank number would tie their densities together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Ints, starts_of
from bnem.families.regression import Design, StateRegression
from bnem.inference.mixed.normals import Equations
from bnem.model.network import BayesianNetwork, connected


class Spans(NamedTuple):
    """Where a variable's numbers and its sums lie, counted from the end of the factors that all cases share."""

    numbers: slice
    sums: slice


class Response(NamedTuple):
    """A logistic or ordinal variable of a group."""

    family: StateRegression  # for its form. Its numbers come with each pass.
    design: Design
    member: int  # itself, among the group's discrete variables
    parents: list[int]  # each among the group's numbers or its discrete variables, whichever it is
    spans: Spans

    @property
    def numeric_parents(self) -> list[int]:
        return [at for at, parent in zip(self.parents, self.design.parents) if parent.numeric]


class DensityGroup(NamedTuple):
    names: list[str]  # of the variables whose densities it multiplies
    discrete: Ints  # the positions in the model of the discrete variables that those involve
    sizes: Ints  # [discrete variable]: its number of states
    numeric: Ints  # likewise of the numeric variables
    measures: Ints  # [numeric variable]: its row in a block's numbers
    modelled: Ints  # those of the numeric variables that are no covariates
    equations: Equations
    responses: list[Response]


def density_groups(network: BayesianNetwork, together: Sequence[str] = ()) -> list[DensityGroup]:
    """The groups. The numbers named in `together` are put in one, which gives their joint posterior."""
    links = list(zip(together, together[1:]))
    for name in network.by_case:
        links += [(name, parent) for parent in network.numeric_parents(name) if parent not in network.covariates]
    # Groups over the same discrete variables share a factor, as the items of a latent class model do.
    by_scope: dict[frozenset[str], list[str]] = {}
    for names in connected(network.by_case, links):
        by_scope.setdefault(frozenset(_involved(network, names, numeric=False)), []).extend(names)
    spans = _spans(network)
    return [_group(network, names, spans) for names in by_scope.values()]


def _involved(network: BayesianNetwork, names: Sequence[str], numeric: bool) -> list[str]:
    members = dict.fromkeys(member for name in names for member in network.scope(name))
    return [member for member in members if network.variables[member].numeric == numeric]


def _spans(network: BayesianNetwork) -> dict[str, Spans]:
    spans = {}
    numbers = sums = slice(0, 0)
    for name in network.by_case:
        family = network.family(name)
        numbers = slice(numbers.stop, numbers.stop + family.lowered_size(network, name))
        sums = slice(sums.stop, sums.stop + family.sums_size(network, name))
        spans[name] = Spans(numbers, sums)
    return spans


def _group(network: BayesianNetwork, names: list[str], spans: dict[str, Spans]) -> DensityGroup:
    discrete = _involved(network, names, numeric=False)
    numeric = _involved(network, names, numeric=True)
    local = {name: at for members in (discrete, numeric) for at, name in enumerate(members)}
    row_of = {name: row for row, name in enumerate(network.numeric)}
    responses = []
    for name in names:
        family = network.family(name)
        if isinstance(family, StateRegression):
            parents = [local[parent] for parent in network.variables[name].parents]
            responses.append(
                Response(family.shaped(network, name), Design(network, name), local[name], parents, spans[name])
            )
    gaussians = [name for name in names if network.variables[name].numeric]
    return DensityGroup(
        names=names,
        discrete=_indices([network.position[name] for name in discrete]),
        sizes=_indices(network.shape(discrete)),
        numeric=_indices([network.position[name] for name in numeric]),
        measures=_indices([row_of[name] for name in numeric]),
        modelled=_indices([local[name] for name in gaussians]),
        equations=_equations(network, gaussians, local, spans),
        responses=responses,
    )


def _equations(network: BayesianNetwork, names: list[str], local: dict[str, int], spans: dict[str, Spans]) -> Equations:
    numeric = [network.numeric_parents(name) for name in names]
    discrete = [network.discrete_parents(name) for name in names]
    shapes = [network.shape(parents) for parents in discrete]
    return Equations(
        child=_indices([local[name] for name in names]),
        parents_at=starts_of([len(parents) for parents in numeric]),
        parents=_indices([local[parent] for parents in numeric for parent in parents]),
        given_at=starts_of([len(parents) for parents in discrete]),
        given=_indices([local[parent] for parents in discrete for parent in parents]),
        strides=_indices([math.prod(shape[axis + 1 :]) for shape in shapes for axis in range(len(shape))]),
        numbers_at=_indices([spans[name].numbers.start for name in names]),
        sums_at=_indices([spans[name].sums.start for name in names]),
    )


def _indices(values: Sequence[int]) -> Ints:
    return np.array(values, np.int64)

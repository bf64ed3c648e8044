"""The labels of latent states, which the likelihood does not determine."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.families.base import Family
from bnem.families.table import Table
from bnem.inference.structure import NO_FACTOR, Structure
from bnem.learning.bayesian.parameters import NetworkParameters
from bnem.model.network import BayesianNetwork

Orders = Mapping[int, Ints]  # by variable: the old state that each new state is
Groups = Sequence[Sequence[int]]  # of variables that share their labels


def relabelled(structure: Structure, values: Floats, orders: Orders) -> Floats:
    """The factors, or their counts, with some variables' states in a new order."""
    factors = structure.split(values)
    for index, scope in enumerate(structure.scopes):
        for axis, variable in enumerate(scope):
            if variable in orders:
                factors[index] = factors[index].take(orders[variable], axis)
    return np.concatenate([factor.ravel() for factor in factors])


def label_groups(network: BayesianNetwork, names: Collection[str]) -> list[list[int]]:
    """The named variables, grouped. Tied variables share their labels, so they are relabelled all or none."""
    groups = [group for group in network.state_groups() if all(name in names for name in group)]
    return [[network.position[name] for name in group] for group in groups]


def state_counts(family: Family) -> Floats:
    """[state]: the expected number of cases behind a fitted table or regression."""
    if isinstance(family, Table):
        return family.counts.sum(axis=0)
    from bnem.families.regression import StateRegression

    assert isinstance(family, StateRegression) and family.counts is not None
    return family.counts


def by_falling_share(fitted: BayesianNetwork, groups: Groups) -> dict[str, Ints]:
    """The relabelling, by name, that puts the commonest state first."""
    names = list(fitted.variables)
    orders: dict[str, Ints] = {}
    for group in groups:
        shares = np.sum(
            [state_counts(fitted.family(names[at])) for at in group if names[at] not in fitted.covariates], axis=0
        )
        orders |= {names[at]: np.argsort(-shares, kind="stable") for at in group}
    return orders


def alignment(structure: Structure, reference: Floats, values: Floats, groups: Groups) -> Orders:
    """The relabelling under which the factors `values` are closest to the factors `reference`."""
    if not groups:
        return {}
    from scipy.optimize import linear_sum_assignment

    references, factors = structure.split(reference), structure.split(values)
    orders: dict[int, Ints] = {}
    unlabelled = {variable for group in groups for variable in group}
    rounds = 2 if len(groups) > 1 else 1  # once more, when the other groups have their labels
    for group in list(groups) * rounds:
        unlabelled -= set(group)
        states = structure.sizes[group[0]]
        distances = np.zeros((states, states))
        for index, scope in enumerate(structure.scopes):
            for variable in set(scope).intersection(group):
                unknown = (unlabelled | set(group)) - {variable}
                wanted = _profiles(references[index], scope, variable, unknown, {})
                found = _profiles(factors[index], scope, variable, unknown, orders)
                distances += np.abs(wanted[:, None] - found[None, :]).mean(axis=2)
        _, order = linear_sum_assignment(distances)
        orders |= dict.fromkeys(group, order)
    return orders


def swapped_towards(
    parameters: NetworkParameters, reference: Floats, point: Floats, counts: Floats, groups: Groups
) -> Floats | None:
    """The point after each swap of two labels that brings it closer to `reference`, or None if no swap does.

    It is slower than `alignment`, and serves any family.
    """
    network = replace(parameters.network, families=parameters.fitted(point, counts, counts))
    names = list(network.variables)
    closest = None
    distance = np.linalg.norm(point - reference)
    for group in groups:
        states = len(network.variables[names[group[0]]].states)
        for first, second in itertools.combinations(range(states), 2):
            order = np.arange(states)
            order[[first, second]] = second, first
            swapped = network.relabelled({names[at]: order for at in group})
            candidate = parameters.point_of(swapped.families)
            if np.linalg.norm(candidate - reference) < distance:
                network = swapped
                closest = candidate
                distance = np.linalg.norm(candidate - reference)
    return closest


def _profiles(factor: Floats, scope: Sequence[int], variable: int, unknown: set[int], orders: Orders) -> Floats:
    """A factor as [state of `variable`, the rest]. Axes with unknown labels are sorted, to hide their order."""
    for axis, other in enumerate(scope):
        if other in unknown:
            factor = np.sort(factor, axis)
        elif other != variable and other in orders:
            factor = factor.take(orders[other], axis)
    axis = scope.index(variable)
    return np.moveaxis(factor, axis, 0).reshape(factor.shape[axis], -1)


def twin_states(
    network: BayesianNetwork, structure: Structure, values: Floats, name: str, within: float
) -> tuple[int, int] | None:
    """Two states of a variable that none of its children can tell apart."""
    variable = network.position[name]
    of_children = []
    for child in network.children[name]:
        factor = structure.own_factor[network.position[child]]
        if factor == NO_FACTOR or variable not in structure.scopes[factor]:
            return None  # this child is no table, and may tell any two apart
        cells = values[structure.span(factor)].reshape(structure.shapes[factor])
        of_children.append(_profiles(cells, structure.scopes[factor], variable, set(), {}))
    if not of_children:
        return None
    profiles = np.hstack(of_children)
    for state in range(len(profiles) - 1):
        same = np.abs(profiles[state + 1 :] - profiles[state]).max(axis=1) <= within
        if same.any():
            return state, state + 1 + int(same.argmax())
    return None

"""The labels of latent states, which the likelihood does not determine."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bnem.inference.structure import Structure
from bnem.model.bayesian import BayesianNetwork
from bnem.runtime.arrays import Floats, Ints

Orders = Mapping[int, Ints]  # by variable: the old state that each new state is


def relabelled(structure: Structure, values: Floats, orders: Orders) -> Floats:
    tables = structure.split(values)
    for index, scope in enumerate(structure.scopes):
        for axis, variable in enumerate(scope):
            if variable in orders:
                tables[index] = tables[index].take(orders[variable], axis)
    return np.concatenate([table.ravel() for table in tables])


def label_groups(network: BayesianNetwork, names: Collection[str]) -> list[list[int]]:
    """Tied variables share their labels, so they are relabelled together or not at all."""
    groups = (group for group in network.state_groups() if all(name in names for name in group))
    return [[network.position[name] for name in group] for group in groups]


def by_falling_share(structure: Structure, counts: Floats, groups: Sequence[Sequence[int]]) -> Orders:
    tables, orders = structure.split(counts), dict[int, Ints]()
    for group in groups:
        shares = np.sum([tables[at].reshape(-1, structure.sizes[at]).sum(axis=0) for at in group], axis=0)
        orders |= dict.fromkeys(group, np.argsort(-shares, kind="stable"))
    return orders


def alignment(structure: Structure, reference: Floats, tables: Floats, groups: Sequence[Sequence[int]]) -> Orders:
    """The relabelling under which `tables` is closest to `reference`."""
    if not groups:
        return {}
    from scipy.optimize import linear_sum_assignment

    orders: dict[int, Ints] = {}
    pending = {variable for group in groups for variable in group}
    ours, theirs = structure.split(reference), structure.split(tables)
    for group in [*groups, *groups] if len(groups) > 1 else groups:  # again, once the others have labels
        pending -= set(group)
        distances = np.zeros((structure.sizes[group[0]],) * 2)
        for index, scope in enumerate(structure.scopes):
            for variable in set(scope).intersection(group):
                unknown = (pending | set(group)) - {variable}
                left = _profiles(ours[index], scope, variable, unknown, {})
                right = _profiles(theirs[index], scope, variable, unknown, orders)
                distances += np.abs(left[:, None] - right[None, :]).mean(axis=2)
        orders |= dict.fromkeys(group, linear_sum_assignment(distances)[1])
    return orders


def _profiles(table: Floats, scope: Sequence[int], variable: int, unknown: set[int], orders: Orders) -> Floats:
    """[state of `variable`, the rest]. Axes whose labels are unknown are sorted, so that their order cannot matter."""
    for axis, other in enumerate(scope):
        if other in unknown:
            table = np.sort(table, axis)
        elif other != variable and other in orders:
            table = table.take(orders[other], axis)
    axis = scope.index(variable)
    return np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)


def twin_states(
    network: BayesianNetwork, structure: Structure, tables: Floats, name: str, within: float
) -> tuple[int, int] | None:
    """Two states of a variable that none of its children can tell apart."""
    children = [network.position[child] for child in network.children[name]]
    if not children:
        return None
    at = network.position[name]
    own = [tables[structure.span(child)].reshape(structure.shapes[child]) for child in children]
    profiles = np.hstack(
        [_profiles(table, structure.scopes[child], at, set(), {}) for table, child in zip(own, children)]
    )
    for state in range(len(profiles) - 1):
        for other in np.flatnonzero(np.abs(profiles[state + 1 :] - profiles[state]).max(axis=1) <= within)[:1]:
            return state, state + 1 + int(other)
    return None

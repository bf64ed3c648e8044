"""The labels of latent states, which the likelihood does not determine.

Two fits may mean the same classes by other labels. To match them, each distribution that involves a latent variable is
written out as a *profile*, and the states whose profiles are closest are paired.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, Random
from bnem.families.base import Family, Orders, Unit, Units
from bnem.inference.structure import Structure
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.variable import Node

_POINTS = 32  # random values of its other parents, at which a family that is no table is compared
_MOST_ROWS = 10_000  # joint states of its latent parents. With more, such a family is not compared.

Groups = Sequence[Sequence[str]]  # of variables that share their labels
Distributions = Callable[[str, Mapping[str, Floats], int], Floats]  # `Family.distribution` of the named variable


class Profile(NamedTuple):
    """An array whose first axes are the states of some variables. It may have more."""

    scope: tuple[str, ...]
    values: Floats

    def relabelled(self, orders: Orders) -> "Profile":
        """The array with some variables' states in a new order."""
        values = self.values
        for axis, name in enumerate(self.scope):
            if name in orders:
                values = values.take(orders[name], axis)
        return Profile(self.scope, values)

    def by_state(self, name: str, unknown: Collection[str] = ()) -> Floats:
        """[state of one variable, the rest]. The axes of variables with `unknown` labels are sorted, to hide them."""
        values = self.values
        for axis, other in enumerate(self.scope):
            if other in unknown and other != name:
                values = np.sort(values, axis)
        values = values.swapaxes(0, self.scope.index(name))
        return values.reshape(len(values), -1)


def label_groups(model: Model, names: Collection[str]) -> list[list[str]]:
    """The named variables, grouped. Tied variables share their labels, so they are relabelled all or none."""
    return [group for group in model.state_groups() if all(name in names for name in group)]


def matching(reference: Sequence[Profile], other: Sequence[Profile], groups: Groups) -> Orders:
    """The relabelling that brings the `other` profiles closest to the reference, less what would not change."""
    orders: dict[str, Ints] = {}
    unlabelled = {name for group in groups for name in group}
    rounds = 2 if len(groups) > 1 else 1  # once more, when the other groups have their labels
    for group in list(groups) * rounds:
        unknown = unlabelled.union(group)
        known = {name: order for name, order in orders.items() if name not in unknown}
        distances = []
        for wanted, found in zip(reference, other):
            for name in (name for name in wanted.scope if name in group):
                gaps = wanted.by_state(name, unknown)[:, None] - found.relabelled(known).by_state(name, unknown)
                distances.append(np.abs(gaps).mean(axis=2))
        if distances:
            orders |= dict.fromkeys(group, _cheapest_assignment(np.sum(distances, axis=0)))
        unlabelled -= set(group)
    return {name: order for name, order in orders.items() if (np.diff(order) < 0).any()}


def _cheapest_assignment(costs: Floats) -> Ints:
    """[row]: its column, in the pairing of least total cost."""
    nearest = costs.argmin(axis=1)
    if len(set(nearest.tolist())) == len(nearest):
        return nearest
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(np.nan_to_num(costs))[1]


class Labels:
    """The latent labels of one network, to which other networks over the same variables are matched."""

    def __init__(self, families: Collection[Family], groups: Groups, units: Units) -> None:
        """`families` are those to compare, and `units` say where the values of continuous variables lie."""
        self.groups = groups
        latent = {name for group in groups for name in group}
        random = np.random.default_rng(0)
        self.grids: list[_Grid] = []
        self.reference: list[Profile] = []
        for family in families:
            if latent.intersection(family.node.scope) and (grid := _Grid.of(family, latent, units, random)):
                self.grids.append(grid)
                self.reference.append(grid.profile(family.distribution(grid.parents, grid.size)))

    @classmethod
    def of(cls, network: BayesianNetwork, groups: Groups, units: Units) -> "Labels":
        """The labels that all of a network's families show."""
        return cls([network.family(name) for name in network.lowered], groups, units)

    def matching_network(self, other: BayesianNetwork) -> Orders:
        """The relabelling that gives these labels to a network with the same variables and states."""
        return self.matching(lambda name, parents, cases: other.family(name).distribution(parents, cases))

    def matching(self, other: Distributions) -> Orders:
        """The relabelling that gives these labels to any other distributions."""
        profiles = [grid.profile(other(grid.name, grid.parents, grid.size)) for grid in self.grids]
        return matching(self.reference, profiles, self.groups)


class _Grid(NamedTuple):
    """The values of one variable's parents at which its distribution makes a profile."""

    name: str
    axes: dict[str, int]  # the parents that take every joint state, with their numbers of states
    parents: dict[str, Floats]  # [joint state of those, and point]
    size: int
    scale: float | None  # of a continuous variable

    @classmethod
    def of(cls, family: Family, latent: set[str], units: Units, random: Random) -> "_Grid | None":
        node = family.node
        if family.scopes() == [node.scope]:  # it lowers to a table, which is compared whole
            return cls(
                node.name, {own.name: len(own.states) for own in node.parents}, node.every_row(), node.rows, None
            )
        crossed = Node(node.variable, tuple(parent for parent in node.parents if parent.name in latent))
        if crossed.rows > _MOST_ROWS:
            return None
        parents = {name: states.repeat(_POINTS) for name, states in crossed.every_row().items()}
        for parent in node.parents:
            if parent.continuous:
                parents[parent.name] = np.tile(random.normal(*units.get(parent.name, Unit()), _POINTS), crossed.rows)
            elif parent.name not in latent:
                parents[parent.name] = np.tile(random.integers(len(parent.states), size=_POINTS), crossed.rows)
        axes = {parent.name: len(parent.states) for parent in crossed.parents}
        scale = units.get(node.name, Unit()).scale if node.variable.continuous else None
        return cls(node.name, axes, parents, crossed.rows * _POINTS, scale)

    def profile(self, distribution: Floats) -> Profile:
        """The probabilities, or a continuous variable's mean and standard deviation in units of its spread."""
        if self.scale is not None:
            distribution = np.array([distribution[0], np.sqrt(distribution[1])]) / self.scale
        by_point = distribution.T.reshape(*self.axes.values(), -1, len(distribution))
        return Profile((*self.axes, self.name), by_point.swapaxes(-1, -2))


def by_falling_share(fitted: BayesianNetwork, groups: Groups) -> Orders:
    """The relabelling that puts the commonest state first."""
    orders: dict[str, Ints] = {}
    for group in groups:
        counts = np.sum([fitted.family(name).state_counts() for name in group], axis=0)
        orders |= dict.fromkeys(group, np.argsort(-counts, kind="stable"))
    return orders


def relabelled_cells(network: BayesianNetwork, cells: Floats, orders: Orders) -> Floats:
    """The factors of a network of tables, or their counts, with some variables' states in a new order."""
    return network.with_parameters(cells).relabelled(orders).parameters()


def twin_states(
    network: BayesianNetwork, structure: Structure, factors: Floats, name: str, within: float
) -> tuple[int, int] | None:
    """Two states of a variable that none of its children can tell apart."""
    children, variable = network.children[name], network.position[name]
    if not children or any(network.family(child).by_case for child in children):
        return None  # a child that has no factor may tell any two apart
    of_children = []
    for factor in structure.factors_of[variable]:
        if factor != structure.own_factor[variable]:
            cells = factors[structure.span(factor)].reshape(structure.shapes[factor])
            by_state = cells.swapaxes(0, structure.scopes[factor].index(variable))
            of_children.append(by_state.reshape(len(by_state), -1))
    profiles = np.hstack(of_children)
    for state in range(len(profiles) - 1):
        same = np.abs(profiles[state + 1 :] - profiles[state]).max(axis=1) <= within
        if same.any():
            return state, state + 1 + int(same.argmax())
    return None

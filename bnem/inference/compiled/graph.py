"""A model's factor graph, as the flat arrays that the kernels read. kernels/graph.h is its other half."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnem import kernels
from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import Subset
from bnem.inference.structure import NO_FACTOR, Structure, flattened

# The stride in a factor that differs by case. It has cells only for the members that the case hides, the last fastest.
PACKED = 0

# The owner of a factor that is no variable's distribution.
NOBODY = -1  # its variables are never barren
BY_CASE = -2  # it has no say: whoever supplies its cells marks the blanks that it needs as ASKED


class Graph(NamedTuple):
    """Which variables each factor has, and which factors each variable is in."""

    sizes: Ints  # [variable]: its number of states
    factor_at: Ints  # [factor]: its first cell
    scope_at: Ints  # [factor + 1]: the range of its variables in the next two arrays
    members: Ints
    strides: Ints  # how many cells apart the member's states are
    touch_at: Ints  # [variable + 1]: the range of its factors in the next two arrays
    touched: Ints
    touched_strides: Ints
    mask_at: Ints  # [subset + 1]: where the weights of its states start, behind the factors
    causes: Ints  # [helper]: as in `Chain`. The helpers are the last variables.
    helpers_first: float  # as in `Structure`

    @classmethod
    def of(cls, structure: Structure, subsets: Sequence[Subset]) -> "Graph":
        """The graph of a structure, and of the partly known cells of some cases.

        The factors that differ by case come last. Whoever has their cells says where each case's start.
        """
        sizes = _int32(structure.sizes)
        members, scope_at = flattened((*structure.scopes, *structure.case_scopes))
        strides = np.full(len(members), PACKED, np.int32)
        kernels.fill_strides(sizes, scope_at[: len(structure.scopes) + 1], members, strides)
        factor_of_member = np.repeat(np.arange(len(scope_at) - 1), np.diff(scope_at))
        by_variable = np.argsort(members, kind="stable")
        mask_sizes = [structure.sizes[subset.variable] for subset in subsets]
        return cls(
            sizes=sizes,
            factor_at=_int32(np.pad(structure.starts, (0, len(structure.case_scopes)))),
            scope_at=_int32(scope_at),
            members=members,
            strides=strides,
            touch_at=_int32(starts_of(np.bincount(members, minlength=len(structure.sizes)))),
            touched=_int32(factor_of_member[by_variable]),
            touched_strides=np.where(strides == PACKED, np.int32(1), strides)[by_variable],
            mask_at=_int32(structure.cells + starts_of(mask_sizes)),
            causes=flattened([chain.causes for chain in structure.chains])[0],
            helpers_first=structure.helpers_first,
        )


class Lineage(NamedTuple):
    """What it takes to find barren variables: which factor is whose distribution."""

    children_first: Ints  # the variables. Empty where nothing is pruned.
    own_factor: Ints  # [variable]: the factor that is its distribution, or NO_FACTOR
    owner: Ints  # [factor]: the variable whose distribution it is, or NOBODY, or BY_CASE

    @classmethod
    def of(cls, structure: Structure) -> "Lineage":
        """The lineage of a structure."""
        own_factor = _int32(structure.own_factor)
        owners = np.flatnonzero(own_factor != NO_FACTOR)
        owner = _int32([NOBODY] * len(structure.scopes) + [BY_CASE] * len(structure.case_scopes))
        owner[own_factor[owners]] = owners
        return cls(_int32(structure.parents_first[::-1]), own_factor, owner)


def _int32(values: ArrayLike) -> Ints:
    return np.array(values, np.int32)


def with_masks(factors: Floats, graph: Graph, subsets: Sequence[Subset]) -> tuple[Floats, Floats]:
    """The factors followed by the subsets' masks, and the logarithms of both."""
    values = np.zeros(graph.mask_at[-1])
    values[: len(factors)] = factors
    for start, subset in zip(graph.mask_at, subsets):
        values[start + np.array(subset.states)] = subset.weights or 1
    with np.errstate(divide="ignore"):
        return values, np.log(values)

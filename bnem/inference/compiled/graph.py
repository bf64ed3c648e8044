"""A structure as the flat arrays that kernels read."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.cases.block import Subset
from bnem.inference.structure import Structure
from bnem.runtime.arrays import Floats, Ints, starts_of


class Graph(NamedTuple):
    sizes: Ints  # [variable]
    table_at: Ints  # [table]: its first cell
    scope_at: Ints  # [table + 1]: its members' range in the next two arrays
    members: Ints
    strides: Ints
    touch_at: Ints  # [variable + 1]: the range of its tables in the next two arrays
    touched: Ints
    touched_strides: Ints
    children_first: Ints  # empty where nothing is pruned
    mask_at: Ints  # [subset]: where its 0/1 vector starts, behind the tables

    @classmethod
    def of(cls, structure: Structure, subsets: Sequence[Subset]) -> "Graph":
        lengths = [len(scope) for scope in structure.scopes]
        members = np.array([variable for scope in structure.scopes for variable in scope])
        strides = np.array([math.prod(shape[axis + 1 :]) for shape in structure.shapes for axis in range(len(shape))])
        by_variable = np.argsort(members, kind="stable")
        arrays = (
            structure.sizes,
            structure.starts,
            starts_of(lengths),
            members,
            strides,
            starts_of(np.bincount(members, minlength=len(structure.sizes))),
            np.repeat(np.arange(len(lengths)), lengths)[by_variable],
            strides[by_variable],
            structure.parents_first[::-1],
            structure.cells + starts_of([structure.sizes[subset.variable] for subset in subsets]),
        )
        return cls(*(np.array(array, np.int32) for array in arrays))


def with_masks(tables: Floats, graph: Graph, subsets: Sequence[Subset]) -> tuple[Floats, Floats]:
    """The tables followed by the subsets' masks, and the logarithms of both."""
    values = np.zeros(graph.mask_at[-1])
    values[: len(tables)] = tables
    for start, subset in zip(graph.mask_at, subsets):
        values[start + np.array(subset.states)] = 1
    with np.errstate(divide="ignore"):
        return values, np.log(values)

"""Which variables could be unidentified at all. This costs next to nothing, and clears most fits with blanks.

A cell that some cases show directly is pinned by them. So is, for all that matters, one with only a few cases. What
is left are cells into which inference puts many cases, and which none shows.
"""

import functools

import numpy as np

from bnem.arrays import Bools, Floats, starts_of
from bnem.data.cases import Cases
from bnem.inference.shards import Dataset
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork

FEW_CASES = 5.0
_BY_CHANCE = 1e-3  # how unlikely it must be that blanks at random hid all the cases of a cell


def never_shown(counts: Floats, shown: Floats) -> Bools:
    """The cells that have many cases, of which no case shows the whole scope, and not by chance."""
    blank_share = max(1 - shown.sum() / counts.sum(), 0) if counts.any() else 0.0
    unlucky = blank_share**counts > _BY_CHANCE if shown.any() else np.zeros(len(counts), bool)
    return (counts >= FEW_CASES) & (shown == 0) & ~unlucky


def suspects(network: BayesianNetwork, structure: Structure, data: Dataset, counts: Floats, shown: Floats) -> list[str]:
    """The variables whose numbers rest on inference alone somewhere. `shown` are the counts that need no inference."""
    found = []
    for name in network.lowered:
        scope = [network.position[member] for member in network.scope(name)]
        if not data.summary.seen[scope].all():
            found.append(name)
        elif name in network.table_names:
            cells = structure.span(structure.own_factor[scope[-1]])
            if not shown[cells].all() and never_shown(counts[cells], shown[cells]).any():
                found.append(name)
        elif data.summary.blanks[scope].any() and _has_a_state_never_shown(structure, data, scope):
            found.append(name)
    return found


def _has_a_state_never_shown(structure: Structure, data: Dataset, scope: list[int]) -> bool:
    """For a family that is no table. A number counts as having one state."""
    sizes = [structure.sizes[member] for member in scope]
    counts, shown = np.sum(data.parts.collect(functools.partial(_counts_by_state, scope, sizes)), axis=0)
    starts = starts_of(sizes)[1:-1]
    return any(never_shown(*own).any() for own in zip(np.split(counts, starts), np.split(shown, starts)))


def _counts_by_state(scope: list[int], sizes: list[int], cases: Cases) -> Floats:
    """[all cases or those that show the whole scope, state of each member in turn]"""
    counts = np.zeros((2, sum(sizes)))
    for block in cases:
        codes = block.values[scope]
        whole_weights = block.weights * (codes >= 0).all(axis=0)
        for own, size, first in zip(codes, sizes, starts_of(sizes)):
            bins = np.maximum(own, -1) + 1  # the first is for what is not known
            counts[0, first : first + size] += np.bincount(bins, block.weights, size + 1)[1:]
            counts[1, first : first + size] += np.bincount(bins, whole_weights, size + 1)[1:]
    return counts

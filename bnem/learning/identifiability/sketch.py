"""The directions in which no case's probability changes.

A case's *score* is the gradient of its log-probability, and those directions are the null space of the matrix of all
scores. Sums over random groups of cases have the same null space, given a few more groups than there are numbers.
Such a smaller matrix is a *sketch*. A group's score follows from its expected counts.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.inference.engine import Engine
from bnem.inference.structure import Structure
from bnem.learning.identifiability.samples import Sample

MOST_NUMBERS = 1000  # that are examined together
EXACTLY_FLAT = 1e-11  # a singular value that is only rounding
_GROUPS_PER_NUMBER = 1.1
_SPARE_GROUPS = 20
GROUPS_PER_CASE = 3  # so that two rare cases hardly ever share all their groups
_MOVED = 1e-3  # a number's part in directions of length 1
_SURELY_CURVED = 1e-3  # a singular value whose square is far above the rounding of a Cholesky factor
_LEAST_SLOPE = 1e-7  # of the whole gradient: what a flat direction may have by rounding


class Groups(NamedTuple):
    """Random groups of cases. Each array is [group, member]."""

    cases: Ints
    weights: Floats

    @classmethod
    def of(cls, cases: int, numbers: int, random: np.random.Generator) -> "Groups":
        groups = math.ceil(_GROUPS_PER_NUMBER * numbers) + _SPARE_GROUPS
        members = math.ceil(cases / groups)
        rounds = [np.resize(random.permutation(cases), (groups, members)) for _ in range(GROUPS_PER_CASE)]
        return cls(np.hstack(rounds), random.uniform(0.5, 1.5, (groups, members * GROUPS_PER_CASE)))


def counts_by_reweighting(engine: Engine, cases: int, factors: Floats, groups: Groups) -> Iterator[Floats]:
    """Each group's expected counts, by a pass of any engine. A group that has an impossible case is left out."""
    for members, weights in zip(*groups):
        log_likelihood, counts = engine.reweighted(np.bincount(members, weights, cases)).expect(factors)
        if math.isfinite(log_likelihood):
            yield counts


def counts_by_sweeping(
    structure: Structure, sample: Sample, factors: Floats, groups: Groups, memory: int
) -> Iterator[Floats]:
    """The same for factors that all cases share, and far quicker: it sweeps only the pieces of the group's cases."""
    from bnem.inference.compiled.cutting import Located, count_observed, locate
    from bnem.inference.compiled.graph import Graph, Lineage, with_masks
    from bnem.inference.compiled.per_case import plan_block
    from bnem.inference.compiled.sweeps import expect_pieces

    block = sample.block.padded(len(structure.sizes))
    codes = np.ascontiguousarray(block.values)
    graph = Graph.of(structure, sample.subsets)
    batch, piece_of, case_of = plan_block(
        graph, Lineage.of(structure), codes, locate(graph, codes), block.origins, sample.sources, memory
    )
    located = locate(graph, codes)  # again, since planning uses it up
    machine = batch.machine(graph, *with_masks(factors, graph, sample.subsets))
    for members, weights in zip(*groups):
        of_piece = np.bincount(members, weights, block.size)[case_of]
        in_group = np.flatnonzero(of_piece)
        pieces = piece_of[in_group]
        machine.counts[:] = 0
        if math.isfinite(expect_pieces(machine, batch.programs[pieces], batch.pieces[pieces], of_piece[in_group])):
            own = Located(located.offsets.take(members, axis=1), located.hidden.take(members, axis=1))
            yield machine.counts[: structure.cells] + count_observed(own, weights, structure.cells)


class GroupScore(NamedTuple):
    """Of some cases. Each array is [number of the point]."""

    gradient: Floats
    size: Floats  # of the terms that cancel in it; 0 if no case bears on the number


class Sketch:
    """The groups' scores, with each number on a scale where its column has a length of 1 or less."""

    def __init__(self, scores: Iterable[GroupScore], groups: Groups, numbers: int) -> None:
        gradients = [np.zeros(numbers)]  # this row will hold the mean
        sizes = np.zeros(numbers)
        for gradient, size in scores:
            gradients.append(gradient)
            sizes += size
        matrix = np.array(gradients)
        # What the groups have in common would drown what tells them apart, so it is moved to a row of its own.
        count, members = groups.cases.shape
        mean = matrix.sum(axis=0) / count
        matrix -= mean
        matrix[0] = mean / math.sqrt(members)
        self.touched: Bools = sizes > 0
        lengths = np.maximum(np.linalg.norm(matrix, axis=0), sizes / math.sqrt(count * members))
        self.scales = np.where(self.touched, lengths, 1)
        self.matrix = matrix / self.scales
        self.sizes = sizes * (groups.cases.max() + 1) / groups.weights.sum()  # as if each case had counted once

    def flat_directions(self, numbers: Ints, within: float) -> Floats:
        """[direction, one of `numbers`]: orthonormal, on the sketch's scale, with the other numbers held."""
        columns = self.matrix[:, numbers]
        if not len(numbers) or _surely_curved(columns):
            return np.zeros((0, len(numbers)))
        _, values, directions = np.linalg.svd(columns, full_matrices=len(columns) < len(numbers))
        return directions[np.count_nonzero(values > within) :]

    def sloping_part(self, directions: Floats, numbers: Ints, gradient: Floats) -> Floats:
        """The direction among these, if any, in which a gradient of all the data shows that the likelihood moves."""
        scaled = gradient[numbers] / self.scales[numbers]
        slopes = directions @ scaled
        if np.linalg.norm(slopes) <= _LEAST_SLOPE * np.linalg.norm(scaled):
            return directions[:0]
        return (slopes @ directions / np.linalg.norm(slopes))[None]


def _surely_curved(columns: Floats) -> bool:
    """A quick way to the usual answer."""
    try:
        np.linalg.cholesky(columns.T @ columns - _SURELY_CURVED**2 * np.eye(columns.shape[1]))
    except np.linalg.LinAlgError:
        return False
    return True


def moved_by(directions: Floats) -> Bools:
    """Which numbers some of the directions change."""
    return np.linalg.norm(directions, axis=0) > _MOVED

"""The directions in which no case's probability changes, and the samples of cases from which they are found.

A case's *score* is the gradient of its log-probability, and those directions are the null space of the matrix of all
scores. Sums over random groups of cases have the same null space, given a few more groups than there are parameters.
Such a smaller matrix is a *sketch*. A group's score follows from its expected counts.

The cases are some of the data's, or made-up ones that have the same blanks.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random
from bnem.data.cases import BLANK, FIRST_SUBSET, Block, Cases, Subset, distinct_cases
from bnem.data.dataset import Dataset
from bnem.families.base import Units
from bnem.inference.blank_risks import weighing_blanks
from bnem.inference.compiled.cutting import Located, count_observed, locate
from bnem.inference.compiled.graph import Graph, Lineage, with_masks
from bnem.inference.compiled.per_case import plan_block
from bnem.inference.compiled.sweeps import expect_pieces
from bnem.inference.engine import Engine
from bnem.inference.mixed.gaussian import Standardiser
from bnem.inference.structure import NO_FACTOR, Structure
from bnem.learning.parameters import NetworkParameters
from bnem.model.network import BayesianNetwork
from bnem.threads import check_time

EXACTLY_FLAT = 1e-11  # a singular value that is only rounding
_GROUPS_PER_PARAMETER = 1.1
_SPARE_GROUPS = 20
GROUPS_PER_CASE = 3  # so that two rare cases hardly ever share all their groups
_MOVED = 1e-3  # a parameter's part in directions of length 1
_SURELY_CURVED = 1e-3  # a singular value whose square is far above the rounding of a Cholesky factor
_LEAST_SLOPE = 1e-7  # of the whole gradient: what a flat direction may have by rounding


class Sample(NamedTuple):
    """Cases in one block. Their weights are not used, and a blank that has a risk is a partly known cell."""

    block: Block
    subsets: Sequence[Subset]
    sources: Sequence[str]
    whole: bool  # it has every distinct case of the data

    @property
    def cases(self) -> Cases:
        """The sample in the form that an engine takes."""
        return Cases.of(self.block, self.subsets, self.sources)


def real_sample(data: Dataset, risks: Sequence[Subset], size: int, distinct: bool) -> Sample:
    """About `size` cases, evenly spaced. Among the `distinct` ones a rare case is less easily missed."""
    step = 1 if distinct else math.ceil(data.summary.size / size)
    of_part = functools.partial(_sample_of_part, risks=risks, step=step, size=size, distinct=distinct)
    parts = [part for part in data.parts.collect(of_part) if part is not None]
    subsets: list[Subset] = []
    blocks = []
    for part in parts:  # each numbers its own subsets
        values = part.block.values.copy()
        if part.subsets:
            values[values <= FIRST_SUBSET] -= len(subsets)
        blocks.append(part.block._replace(values=values))
        subsets += part.subsets
    block, complete = _at_most(Block.joined(blocks), size, distinct)
    return Sample(block, subsets, parts[0].sources, complete and all(part.whole for part in parts))


def _sample_of_part(cases: Cases, risks: Sequence[Subset], step: int, size: int, distinct: bool) -> Sample | None:
    if not len(cases):
        return None
    cases = weighing_blanks(cases, risks)
    blocks, complete = zip(*(_at_most(block.select(slice(None, None, step)), size, distinct) for block in cases))
    block, all_kept = _at_most(Block.joined(blocks), size, distinct)
    return Sample(block, cases.subsets, cases.sources, step == 1 and all_kept and all(complete))


def _at_most(block: Block, size: int, distinct: bool) -> tuple[Block, bool]:
    """The block thinned, and whether it has lost only repeats."""
    if distinct and not len(block.continuous):
        block = block.select(_first_of_each(block.values))
    step = math.ceil(block.size / size)
    return block.select(slice(None, None, step)), step == 1


def _first_of_each(columns: Ints) -> Ints:
    _, which = distinct_cases(columns)
    return np.sort(np.unique(which, return_index=True)[1])


def each_pattern(sample: Sample, size: int, covariates: list[int]) -> Block:
    """`size` cases, among which each pattern of blanks and covariates' states is about as common as any other."""
    block = sample.block
    patterns = np.minimum(block.values, 0)
    patterns[covariates] = block.values[covariates]
    first = _first_of_each(patterns)
    return block.select(first[np.arange(size) * len(first) // size])


def showing(patterns: Block, subsets: Sequence[Subset], states: Ints) -> Ints:
    """[variable, case]: the codes of cases that have these states, and hide what the patterns hide."""
    codes = np.where(patterns.values >= 0, states, patterns.values).astype(np.int16)
    for number, subset in enumerate(subsets):
        own = codes[subset.variable]
        own[(own == FIRST_SUBSET - number) & ~np.isin(states[subset.variable], subset.states)] = BLANK
    return codes


def simulated(
    network: BayesianNetwork, units: Units, factors: Floats, real: Sample, size: int, random: Random
) -> Sample:
    """Made-up cases of a network, with the blanks and covariates of real ones.

    Any possible cases will do, so only tables are drawn from, since only they can rule a case out.
    """
    discrete_covariates = [network.position[name] for name in network.covariates if name not in network.continuous]
    patterns = each_pattern(real, size, discrete_covariates)
    states = _states(network, factors, patterns, random)
    values = _measurements(network, units, patterns, random) if network.continuous else patterns.continuous
    block = patterns._replace(values=showing(patterns, real.subsets, states), continuous=values)
    return real._replace(block=block, whole=False)


def _states(network: BayesianNetwork, factors: Floats, patterns: Block, random: Random) -> Ints:
    structure = Structure.of_network(network)
    tables = structure.split(factors)
    covariates = {network.position[name] for name in network.covariates}
    states = np.zeros((len(structure.sizes), patterns.size), np.int16)
    for variable in structure.parents_first:
        factor = structure.own_factor[variable]
        if variable in covariates:
            states[variable] = patterns.values[variable]
        elif factor == NO_FACTOR:
            states[variable] = random.integers(structure.sizes[variable], size=patterns.size)
        else:
            bounds = np.cumsum(tables[factor], axis=-1)[tuple(states[list(structure.parents(variable))])]
            uniforms = random.random(patterns.size) * bounds[..., -1]
            states[variable] = (bounds[..., :-1] <= uniforms[:, None]).sum(axis=1)
    return states[: len(network.variables)]


def _measurements(network: BayesianNetwork, units: Units, patterns: Block, random: Random) -> Floats:
    measures = Standardiser.of(network, units)
    real = patterns.continuous
    values = random.normal(measures.centres[:, None], measures.scales[:, None], real.shape)
    values[measures.logged] = np.exp(values[measures.logged])
    return np.where(np.isnan(real), np.nan, values)


class Groups(NamedTuple):
    """Random groups of cases. Each array is [group, member]."""

    cases: Ints
    weights: Floats

    @classmethod
    def of(cls, cases: int, size: int, random: Random) -> "Groups":
        """Enough groups to examine `size` parameters together."""
        groups = math.ceil(_GROUPS_PER_PARAMETER * size) + _SPARE_GROUPS
        members = math.ceil(cases / groups)
        rounds = [np.resize(random.permutation(cases), (groups, members)) for _ in range(GROUPS_PER_CASE)]
        return cls(np.hstack(rounds), random.uniform(0.5, 1.5, (groups, members * GROUPS_PER_CASE)))


def counts_by_reweighting(engine: Engine, cases: int, factors: Floats, groups: Groups) -> Iterator[Floats]:
    """Each group's expected counts, by a pass of any engine. A group that has an impossible case is left out."""
    for members, weights in zip(*groups):
        check_time()
        log_likelihood, counts = engine.reweighted(np.bincount(members, weights, cases)).expect(factors)
        if math.isfinite(log_likelihood):
            yield counts


def counts_by_sweeping(
    structure: Structure, sample: Sample, factors: Floats, groups: Groups, memory: int
) -> Iterator[Floats]:
    """The same for factors that all cases share, and far quicker: it sweeps only the pieces of the group's cases."""
    block = sample.block
    codes = structure.with_helpers(block.values)
    graph = Graph.of(structure, sample.subsets)
    batch, piece_of, case_of = plan_block(
        graph, Lineage.of(structure), codes, locate(graph, codes), block.origins, sample.sources, memory
    )
    located = locate(graph, codes)  # again, since planning uses it up
    workspace = batch.workspace(graph, *with_masks(factors, graph, sample.subsets))
    for members, weights in zip(*groups):
        check_time()
        of_piece = np.bincount(members, weights, block.size)[case_of]
        in_group = np.flatnonzero(of_piece)
        pieces = piece_of[in_group]
        workspace.counts[:] = 0
        if math.isfinite(expect_pieces(workspace, batch.programs[pieces], batch.pieces[pieces], of_piece[in_group])):
            own = Located(located.offsets.take(members, axis=1), located.hidden.take(members, axis=1))
            yield workspace.counts[: structure.cells] + count_observed(own, weights, structure.cells)


class GroupScore(NamedTuple):
    """The score of a group of cases. Each array is [parameter]."""

    gradient: Floats
    size: Floats  # of the terms that cancel in it; 0 if no case bears on the parameter


class Coordinates:
    """Each family's `FreeCoordinates` for the `movable` entries of theta, end to end. Arrays are [entry of theta]."""

    def __init__(self, parameters: NetworkParameters, theta: Floats, movable: Bools) -> None:
        self.theta = theta
        self.shares = [share for share in parameters.shares if movable[share.span].any()]
        self.parts = [
            family.free_coordinates(theta[span], movable[span], cells.stop - cells.start)
            for family, span, cells in self.shares
        ]
        self.movable, self.is_coordinate = movable.copy(), movable.copy()
        for part, (_, span, _) in zip(self.parts, self.shares):
            self.movable[span], self.is_coordinate[span] = part.movable, part.is_coordinate

    def score(self, statistics: Floats, cases: float) -> GroupScore:
        """The gradient, from the sufficient statistics of so many cases. The prior has no part in it."""
        gradient, size = np.zeros((2, len(self.theta)))
        for part, (_, span, cells) in zip(self.parts, self.shares):
            gradient[span], size[span] = part.score(statistics[cells], cases)
        return GroupScore(gradient, size)

    def moved(self, move: Floats) -> Floats:
        """Theta after a move in these coordinates."""
        theta = self.theta + move
        for part, (_, span, _) in zip(self.parts, self.shares):
            theta[span] = part.moved(move[span])
        return theta


class Sketch:
    """The groups' scores, with each parameter on a scale where its column has a length of 1 or less."""

    def __init__(self, scores: Iterable[GroupScore], groups: Groups, size: int) -> None:
        gradients = [np.zeros(size)]  # this row will hold the mean
        sizes = np.zeros(size)
        for score in scores:
            gradients.append(score.gradient)
            sizes += score.size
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

    def flat_directions(self, indices: Ints, within: float) -> Floats:
        """[direction, one of `indices`]: orthonormal, on the sketch's scale, with the other parameters held."""
        columns = self.matrix[:, indices]
        if not len(indices) or _surely_curved(columns):
            return np.zeros((0, len(indices)))
        full = len(columns) < len(indices)
        try:
            _, values, directions = np.linalg.svd(columns, full_matrices=full)
        except np.linalg.LinAlgError:  # LAPACK's quick method can fail where many singular values are 0
            from scipy.linalg import svd

            _, values, directions = svd(columns, full_matrices=full, lapack_driver="gesvd")
        return directions[np.count_nonzero(values > within) :]

    def sloping_part(self, directions: Floats, indices: Ints, gradient: Floats) -> Floats:
        """The direction among these, if any, in which a gradient of all the data shows that the likelihood moves."""
        scaled = gradient[indices] / self.scales[indices]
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
    """[parameter]: whether some of the directions change it."""
    return np.linalg.norm(directions, axis=0) > _MOVED

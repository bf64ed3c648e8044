"""Which variables have parameters that others could replace without any loss of fit.

There are two ways for that to happen. The *design* may be at fault: no amount of data with these blanks could tell.
Or *this data* may be: a variable is blank whenever another has some state, or an indicator tells nothing of its class.

`check_network` and `check_field` first look for suspects, which costs next to nothing and clears most fits. Only then
do they look for directions in which the likelihood is flat. Throughout, `indices` are positions in theta.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.data.cases import Cases
from bnem.data.dataset import Dataset, LocalParts
from bnem.errors import Notice, listing, quoted
from bnem.families.rows import RowParameters
from bnem.inference.blank_risks import blank_risks
from bnem.inference.choice import prepare_network
from bnem.inference.compiled.programs import TooWide
from bnem.inference.engine import Engine
from bnem.inference.structure import Structure
from bnem.learning.em import Estimate
from bnem.learning.labels import twin_states
from bnem.learning.learner import never_seen
from bnem.learning.parameters import NetworkParameters
from bnem.learning.sketch import (
    EXACTLY_FLAT,
    GROUPS_PER_CASE,
    Coordinates,
    Groups,
    GroupScore,
    Sample,
    Sketch,
    counts_by_reweighting,
    counts_by_sweeping,
    each_pattern,
    moved_by,
    real_sample,
    showing,
    simulated,
)
from bnem.model.network import BayesianNetwork
from bnem.progress import announce
from bnem.threads import check_time

if TYPE_CHECKING:
    from bnem.learning.ipf import FieldProblem, Margins

FEW_CASES = 5.0
_BY_CHANCE = 1e-3  # how unlikely it must be that blanks at random hid all the cases of a cell
_IDENTICAL = 1e-3  # in probability

MOST_PARAMETERS = 1000  # that are examined together
_MOST_SKETCH_CELLS = 20_000_000
_MOST_WORK = 5e9  # multiplications, unless that is no more than
_MOST_PASSES = 10  # over the data
_NEARLY_FLAT = 1e-4  # a singular value at the fit, which is only as exact as EM's convergence

# The sizes of samples: so many cases for each parameter that is examined, and at least so many in all.
_QUICK = (10, 2000)
_QUICK_BY_CASE = (3, 300)  # each group then costs a pass over all of them
_THOROUGH_TIMES = 5
_PILOT_CASES = 10  # that are planned, to see what a made-up case costs
_WELL_SAMPLED = 30  # cases in a sample; a row with fewer could seem flat only for that

# When a probability is not held at 0 by the data.
_LEAST_FREE_CASES = 2
_LEAST_BACKED = 0.5  # the share of it that the cases, and not the prior, account for
_STATIONARY = 1e-4  # how much a step of EM may change it, relatively

_NUDGE = 1e-3  # in log odds or standard units
_FLAT_PER_CASE = 1e-5  # a curvature of the log-likelihood
_BEND = 2  # how far a ridge may bend, by which a slope at the fit would look like a curvature

# For sequences.
_MOST_IN_SEQUENCES = 300  # parameters, each of which costs a pass
_GRADIENT_NUDGE = 1e-6  # in log odds or standard units
_LEAST_SCALE = 1e-3  # of a parameter's size: a lower curvature of its own may be only rounding

# For a field.
_CASES_PER_WEIGHT = 20
_LEAST_CASES = 2000
_WEIGHT_NUDGE = 1e-4
_MOVED_MARGINAL = 1e-6  # for a change of 1 in the weights


class Verdict(NamedTuple):
    """The warnings of a check, and how thorough it was."""

    notices: list[Notice]
    depth: str | None = None  # as in `Outcome.identifiability`


@dataclass
class NetworkFit:
    """A fitted network with its data, and what the checks of rows and of sequences both ask about it."""

    parameters: NetworkParameters
    structure: Structure
    engine: Engine
    data: Dataset
    theta: Floats
    counts: Floats
    excused: Collection[str | None] = ()  # variables whose parameters are held, since another warning explains them

    @cached_property
    def random(self) -> Random:
        """The source of the check's random draws. Its answer does not depend on them."""
        return np.random.default_rng(0)

    @cached_property
    def positions(self) -> dict[str, Ints]:
        """By variable: the indices of the parameters that it learns."""
        return {name: own for name, own in self.parameters.positions().items() if name not in self.excused}

    def indices_of(self, names: Collection[str]) -> Ints:
        """The indices of the parameters that some variables learn."""
        own = [self.positions[name] for name in names if name in self.positions]
        return np.unique(np.concatenate([np.zeros(0, int), *own]))

    def free_among(self, indices: Ints) -> int:
        """How many of some parameters are free, given that each row of probabilities sums to 1."""
        return int(self._is_free[indices].sum())

    def marked(self, flags: Bools) -> list[str]:
        """The variables that have a parameter whose flag is set."""
        names = self.parameters.network.variables
        return [name for name in names if name in self.positions and flags[self.positions[name]].any()]

    @cached_property
    def generic_theta(self) -> Floats:
        """Random parameters, with whatever is fixed as it is. Their rows are sharp, so that each edge matters."""
        drawn = np.concatenate([share.parameters.draw_sharp(self.random) for share in self.parameters.shares])
        return np.where(self._learned, drawn, self.theta)

    def interior(self) -> Bools:
        """[parameter]: whether the data does not press it against 0, and its row is not sparse."""
        all_counts = self.engine.expect(self.parameters.factors(self.theta)).counts
        interior = np.ones(len(self.theta), bool)
        for family, span, cells in self.parameters.shares:
            if isinstance(family, RowParameters) and family.size:
                p = self.theta[span]
                counts = family.cell_counts(p, all_counts[cells])
                share = family.rows.normalised(counts)
                backed = (counts >= _LEAST_FREE_CASES) & (share >= _LEAST_BACKED * p)
                stationary = np.abs(share - p) < _STATIONARY * p
                interior[span] = (family.rows.sums(counts) >= FEW_CASES) & (backed | stationary)
        return interior

    def is_level(self, coordinates: Coordinates, move: Floats) -> bool:
        """Whether the likelihood of all the data has no curvature that way. Scores that vanish do not ensure it."""
        cases = self.data.observations
        before, here, after = (
            self.engine.expect(self.parameters.factors(coordinates.moved(step * move))) for step in (-_NUDGE, 0, _NUDGE)
        )
        curvature = (2 * here.log_likelihood - before.log_likelihood - after.log_likelihood) / _NUDGE**2
        slope = np.abs(coordinates.score(here.counts, cases).gradient[coordinates.is_coordinate]).sum()
        return bool(abs(curvature) <= _FLAT_PER_CASE * cases + _BEND * slope)

    @cached_property
    def _learned(self) -> Bools:
        learned = np.zeros(len(self.theta), bool)
        for own in self.parameters.positions().values():
            learned[own] = True
        return learned

    @cached_property
    def _is_free(self) -> Bools:
        return Coordinates(self.parameters, self.generic_theta, self._learned).is_coordinate


def check_network(fit: NetworkFit, counts_only: bool = False) -> Verdict:
    """A warning for each unidentified variable of a network. With `counts_only`, it makes no pass over the cases."""
    network = fit.parameters.network
    hidden = never_seen(network, fit.data)
    names: list[str] = []
    depth = None
    if counts_only:
        depth = "counts" if hidden else None
    elif suspects := _suspects(network, fit.structure, fit.data, fit.counts, fit.engine.observed):
        announce("checking identifiability")
        if network.sequence is None:
            try:
                check = _RowsCheck(fit, suspects)
                names, depth = check.unidentified(), check.depth
            except TooWide:  # a made-up case, which may have far more positive findings than any real one
                depth = "counts"
        elif fit.free_among(fit.indices_of(network.lowered)) > _MOST_IN_SEQUENCES:
            depth = "none"
        else:
            names = _unidentified_in_sequences(fit)
    if network.sequence is not None:  # what follows counts the cells of one row
        return Verdict(list(_warnings(network, names, hidden)), None if depth is None else "none")

    found = list(_identical_states(fit, hidden))
    if depth is not None and not names:
        found = _more_parameters_than_cells(network, fit.parameters.count, hidden) or found
    explained = [str(notice.variable) for notice in found]
    children = {child for name in explained for child in network.children[name] if not network.variables[child].fixed}
    others = [name for name in network.variables if (name in names or name in children) and name not in explained]
    return Verdict([*found, *_warnings(network, others, hidden)], depth)


def check_field(
    problem: "FieldProblem", final: Estimate["Margins"], data: Dataset, rank: int, counts_only: bool = False
) -> Verdict:
    """A warning for each unidentified variable of a field. With `counts_only`, it makes no pass over the cases."""
    parameters, structure = problem.parameters, problem.parameters.structure
    hidden = never_seen(parameters.field, data)
    counts = final.statistics.data * problem.cases
    spans = [structure.span(factor) for factor in range(len(structure.scopes))]
    unshown = np.concatenate([_never_shown(counts[span], problem.data_engine.observed[span]) for span in spans])
    if not hidden and not (data.summary.blanks.any() and unshown.any()):
        return Verdict([])
    if counts_only or parameters.size > MOST_PARAMETERS:
        observed = [name for name in parameters.field.variables if name not in hidden]
        return Verdict(_too_many_parameters(hidden, rank, math.prod(parameters.field.shape(observed)) - 1), "counts")
    advice = "Use fewer latent states or smaller cliques, or observe more."
    notices = [
        Notice("unidentified", f"other potentials around {name} fit just as well.", name, advice=advice)
        for name in _unidentified_in_field(problem, data, hidden, unshown)
    ]
    return Verdict(notices)


def _suspects(
    network: BayesianNetwork, structure: Structure, data: Dataset, counts: Floats, shown: Floats
) -> list[str]:
    """The variables whose parameters rest on inference alone somewhere. `shown` are the counts that need none.

    A cell that some cases show directly is pinned by them. So is, for all that matters, one with only a few cases. What
    is left are cells into which inference puts many cases, and which none shows.
    """
    found = []
    for name in network.lowered:
        scope = [network.position[member] for member in network.scope(name)]
        if not data.summary.seen[scope].all():
            found.append(name)
        elif name in network.table_names:
            cells = structure.span(structure.own_factor[scope[-1]])
            if not shown[cells].all() and _never_shown(counts[cells], shown[cells]).any():
                found.append(name)
        elif data.summary.blanks[scope].any() and _has_a_state_never_shown(structure, data, scope):
            found.append(name)
    return found


def _never_shown(counts: Floats, shown: Floats) -> Bools:
    """The cells that have many cases, of which no case shows the whole scope, and not by chance."""
    blank_share = max(1 - shown.sum() / counts.sum(), 0) if counts.any() else 0.0
    unlucky = blank_share**counts > _BY_CHANCE if shown.any() else np.zeros(len(counts), bool)
    return (counts >= FEW_CASES) & (shown == 0) & ~unlucky


def _has_a_state_never_shown(structure: Structure, data: Dataset, scope: list[int]) -> bool:
    """For a family that is no table. A continuous variable counts as having one state."""
    sizes = [structure.sizes[member] for member in scope]
    counts, shown = np.sum(data.parts.collect(functools.partial(_counts_by_state, scope, sizes)), axis=0)
    starts = starts_of(sizes)[1:-1]
    return any(_never_shown(*own).any() for own in zip(np.split(counts, starts), np.split(shown, starts)))


def _counts_by_state(scope: list[int], sizes: list[int], cases: Cases) -> Floats:
    """[all cases or those that show the whole scope, state of each member in turn]"""
    counts = np.zeros((2, sum(sizes)))
    for block in cases:
        codes = block.values[scope]
        whole_weights = block.weights * (codes >= 0).all(axis=0)
        for own, size, first in zip(codes, sizes, starts_of(sizes)):
            if size == 1:  # as a continuous variable has. Adding into one bin is slow.
                counts[:, first] += np.einsum("c,c->", block.weights, own >= 0), whole_weights.sum()
                continue
            bins = np.maximum(own, -1) + 1  # the first is for what is not known
            counts[0, first : first + size] += np.bincount(bins, block.weights, size + 1)[1:]
            counts[1, first : first + size] += np.bincount(bins, whole_weights, size + 1)[1:]
    return counts


class _RowsCheck:
    """The check for cases that are independent rows. It looks for flat directions in a sketch of their scores."""

    def __init__(self, fit: NetworkFit, suspects: Collection[str]) -> None:
        self.fit = fit
        self.parameters = fit.parameters
        self.network = fit.parameters.network
        self.data = fit.data
        self.depth: str | None = None  # as in `Outcome.identifiability`
        self.sets = self._sets(suspects)
        if self.sets and self._too_slow():
            self.depth = "counts"
            self.sets = []
        self.movable = np.zeros(len(self.fit.theta), bool)
        for indices in self.sets:
            self.movable[indices] = True

    def unidentified(self) -> list[str]:
        """The variables that some flat direction moves."""
        if not self.sets:
            return []
        doubtful = self._doubtful_sets()
        if not doubtful:
            return []
        flat = self._flat_by_design(doubtful)
        self._add_flat_in_this_data(flat, doubtful)
        return self.fit.marked(flat)

    def _sets(self, suspects: Collection[str]) -> list[Ints]:
        """The parameters that are examined together: all that are near a suspect or, if too many, one variable's."""
        members = {member for name in suspects for member in self.network.scope(name)}
        everything = self.fit.indices_of(members)
        if self.fit.free_among(everything) <= MOST_PARAMETERS:
            return [everything] if len(everything) else []
        self.depth = "local"
        blank = [name for name, at in self.network.position.items() if self.data.summary.blanks[at]]
        hidden = [name for name in blank if not self.data.summary.seen[self.network.position[name]]]
        centres = hidden or [name for name in blank if name in members]
        around = [self.fit.indices_of([name, *self.network.children[name]]) for name in centres]
        sets = [indices for indices in around if 0 < self.fit.free_among(indices) <= MOST_PARAMETERS]
        if not sets or max(map(len, sets)) * len(self.fit.theta) > _MOST_SKETCH_CELLS:
            self.depth = "counts"
            return []
        return sets

    def _too_slow(self) -> bool:
        """Whether the samples, which have a least size, would take far longer than the fit's own passes."""
        of_pass = self.fit.engine.cost().work
        swept_cases = GROUPS_PER_CASE * (1 + _THOROUGH_TIMES) * self._quick_size(self.sets)
        of_case = of_pass / self.data.summary.size
        if self.fit.structure.chains:  # the work then depends on the states, and not only on the blanks
            real = real_sample(self.data, blank_risks(self.network), _PILOT_CASES, distinct=True)
            factors = self.parameters.factors(self.fit.generic_theta)
            pilot = simulated(self.network, self.parameters.units, factors, real, _PILOT_CASES, self.fit.random)
            of_case = max(of_case, self._engine_for(pilot).cost().work / _PILOT_CASES)
        return of_case * swept_cases > max(_MOST_WORK, _MOST_PASSES * of_pass)

    def _quick_size(self, sets: list[Ints]) -> int:
        for_each, least = _QUICK_BY_CASE if self.network.by_case else _QUICK
        return max(for_each * max(map(self.fit.free_among, sets)), least)

    def _doubtful_sets(self) -> list[Ints]:
        """If a few of the cases already pin every parameter at the fit, there is nothing more to ask."""
        coordinates = Coordinates(self.parameters, self.fit.theta, self.movable)
        sample = real_sample(self.data, blank_risks(self.network), self._quick_size(self.sets), distinct=False)
        sketch = self._sketch(coordinates, sample, self.sets)
        return [
            indices
            for indices in self.sets
            if not coordinates.movable[indices].all()
            or len(sketch.flat_directions(indices[coordinates.is_coordinate[indices]], _NEARLY_FLAT))
        ]

    @cached_property
    def _thorough_sample(self) -> Sample:
        size = _THOROUGH_TIMES * self._quick_size(self.sets)
        return real_sample(self.data, blank_risks(self.network), size, distinct=True)

    def _flat_by_design(self, sets: list[Ints]) -> Bools:
        """At random parameters and with made-up cases, so that estimates at 0, sparse data and priors have no say."""
        flat = np.zeros(len(self.fit.theta), bool)
        coordinates = Coordinates(self.parameters, self.fit.generic_theta, self.movable)
        factors = self.parameters.factors(coordinates.theta)
        found: list[tuple[Ints, Floats]] = []
        for size in (self._quick_size(sets), _THOROUGH_TIMES * self._quick_size(sets)):
            sample = simulated(
                self.network, self.parameters.units, factors, self._thorough_sample, size, self.fit.random
            )
            sketch = self._sketch(coordinates, sample, sets)
            found = list(_flat_in(sketch, sets, self._well_sampled(coordinates, sketch), EXACTLY_FLAT))
            if not found:
                return flat
        # A rare pattern of blanks that the sample lacks may pin what seemed flat.
        gradient = coordinates.score(self.fit.engine.expect(factors).counts, self.data.summary.weight).gradient
        for indices, directions in found:
            flat[indices] |= moved_by(directions) & ~moved_by(sketch.sloping_part(directions, indices, gradient))
        return flat

    def _add_flat_in_this_data(self, flat: Bools, sets: list[Ints]) -> None:
        """At the fit and with the real cases. What is at a boundary, or has few cases, is held."""
        sets = [indices for indices in sets if not all(flat[own].any() for own in self._positions_within(indices))]
        if not sets:
            return
        coordinates = Coordinates(self.parameters, self.fit.theta, self.movable & self.fit.interior())
        sample = self._thorough_sample
        sketch = self._sketch(coordinates, sample, sets)
        examined = coordinates.is_coordinate & sketch.touched
        if not sample.whole:
            examined = self._well_sampled(coordinates, sketch)
        for indices, directions in _flat_in(sketch, sets, examined, _NEARLY_FLAT):
            for own in self._positions_within(indices):
                inside = np.isin(indices, own)
                if flat[own].any() or not moved_by(directions)[inside].any():
                    continue
                most_moved = np.argmax(np.linalg.norm(directions, axis=0) * inside)
                direction = directions[:, most_moved] @ directions
                direction /= np.linalg.norm(direction)
                move = np.zeros(len(self.fit.theta))
                move[indices] = direction / sketch.scales[indices]
                if self.fit.is_level(coordinates, move / np.abs(move).max()):
                    flat[indices] |= moved_by(direction[None])

    def _positions_within(self, indices: Ints) -> list[Ints]:
        owners = np.unique(self._first_owner[indices])
        return [self._of_variables[owner] for owner in owners[owners >= 0]]

    @cached_property
    def _of_variables(self) -> list[Ints]:
        return list(self.fit.positions.values())

    @cached_property
    def _first_owner(self) -> Ints:
        """[parameter]: the first of `_of_variables` that holds it, or -1. Tied variables hold the same ones."""
        owners = np.full(len(self.fit.theta), -1)
        for owner, own in reversed(list(enumerate(self._of_variables))):
            owners[own] = owner
        return owners

    def _well_sampled(self, coordinates: Coordinates, sketch: Sketch) -> Bools:
        well_sampled = coordinates.is_coordinate & sketch.touched
        for family, span, _ in coordinates.shares:
            if isinstance(family, RowParameters):
                cases = family.rows.sums(sketch.sizes[span]) / 2  # a size adds the cases found to those expected
                well_sampled[span] &= cases >= _WELL_SAMPLED
        return well_sampled

    def _sketch(self, coordinates: Coordinates, sample: Sample, sets: list[Ints]) -> Sketch:
        groups = Groups.of(sample.block.size, max(map(self.fit.free_among, sets)), self.fit.random)
        counts = self._counter(sample)(self.parameters.factors(coordinates.theta), groups)
        members = groups.cases.shape[1]
        return Sketch((coordinates.score(own, members) for own in counts), groups, len(self.fit.theta))

    def _counter(self, sample: Sample) -> Callable[[Floats, Groups], Iterator[Floats]]:
        structure = self.fit.structure
        if not self.network.by_case:
            memory = self.data.resources.memory
            return lambda factors, groups: counts_by_sweeping(structure, sample, factors, groups, memory)
        engine = self._engine_for(sample)
        return lambda factors, groups: counts_by_reweighting(engine, sample.block.size, factors, groups)

    def _engine_for(self, sample: Sample) -> Engine:
        alone = replace(self.data, parts=LocalParts([sample.cases]), summaries=[self.data.summary])
        structure, units = self.fit.structure, self.parameters.units
        return prepare_network(self.network, structure, units, alone, "auto", resampling=True).engine


def _flat_in(sketch: Sketch, sets: list[Ints], examined: Bools, within: float) -> Iterator[tuple[Ints, Floats]]:
    """For each set that has flat directions: its examined indices, and those directions."""
    for whole_set in sets:
        indices = whole_set[examined[whole_set]]
        directions = sketch.flat_directions(indices, within)
        if len(directions):
            yield indices, directions


def _unidentified_in_sequences(fit: NetworkFit) -> list[str]:
    """The check for sequences. All the data may be one sequence, and so have one score.

    It therefore takes the curvature of the log-likelihood at the fit from how the gradient changes, which costs one
    pass for each parameter.
    """
    size = len(fit.theta)
    movable = np.zeros(size, bool)
    movable[fit.indices_of(fit.parameters.network.lowered)] = True
    coordinates = Coordinates(fit.parameters, fit.theta, movable & fit.interior())
    indices = np.flatnonzero(coordinates.is_coordinate)
    if not len(indices):
        return []

    def score_after(move: Floats) -> GroupScore:
        check_time()
        theta = coordinates.moved(move)
        counts = fit.engine.expect(fit.parameters.factors(theta)).counts
        return Coordinates(fit.parameters, theta, coordinates.movable).score(counts, fit.data.observations)

    here = score_after(np.zeros(size))
    nudged = [score_after(_GRADIENT_NUDGE * (np.arange(size) == index)).gradient[indices] for index in indices]
    drops = here.gradient[indices] - np.array(nudged)
    curvatures = (drops + drops.T) / (2 * _GRADIENT_NUDGE)
    scales = np.sqrt(np.maximum(np.abs(np.diag(curvatures)), _LEAST_SCALE * np.maximum(here.size[indices], 1)))
    values, directions = np.linalg.eigh(curvatures / np.outer(scales, scales))

    flat = np.zeros(size, bool)
    for direction in directions.T[np.abs(values) < _NEARLY_FLAT]:
        move = np.zeros(size)
        move[indices] = direction / scales
        if fit.is_level(coordinates, move / np.abs(move).max()):
            flat[indices] |= moved_by(direction[None])
    return fit.marked(flat)


def _unidentified_in_field(problem: "FieldProblem", data: Dataset, hidden: list[str], unshown: Bools) -> list[str]:
    """The check for a field: at random weights, on made-up cases with the data's blanks and no cell of `unshown`.

    Many weights give a field the same distribution. So a flat direction counts only if it moves some clique's marginal.
    """
    parameters = problem.parameters
    random = np.random.default_rng(0)  # the answer does not depend on it
    theta = random.normal(size=parameters.size)
    model = problem.distribution(theta)
    sample = _simulated_in_field(problem, data, unshown, random)
    groups = Groups.of(sample.block.size, parameters.size, random)
    expected = parameters.moments(model.marginals)
    one_factor = parameters.structure.span(0)

    scores = []
    for counts in counts_by_sweeping(parameters.structure, sample, model.tables, groups, data.resources.memory):
        cases = counts[one_factor].sum()
        scores.append(GroupScore(parameters.moments(counts) - cases * expected, np.full(parameters.size, cases)))
    sketch = Sketch(scores, groups, parameters.size)
    weights = np.arange(parameters.size)
    directions = sketch.flat_directions(weights, EXACTLY_FLAT)
    if not len(directions):
        return []
    counts = problem.data_engine.expect(model.tables).counts
    if len(sketch.sloping_part(directions, weights, parameters.moments(counts) - problem.cases * expected)):
        return []  # some rare case that the sample lacks pins what seemed flat

    move = random.normal(size=len(directions)) @ directions / sketch.scales
    move *= _WEIGHT_NUDGE / np.abs(move).max()
    change = problem.distribution(theta + move).marginals - problem.distribution(theta - move).marginals
    named: set[str] = set()
    for clique, span in zip(parameters.field.cliques, parameters.spans):
        if np.abs(change[span.cells]).max() > _MOVED_MARGINAL * _WEIGHT_NUDGE:
            named |= set(clique.variables).intersection(hidden) or set(clique.variables)
    return [name for name in parameters.field.variables if name in named]


def _simulated_in_field(problem: "FieldProblem", data: Dataset, unshown: Bools, random: Random) -> Sample:
    structure = problem.parameters.structure
    size = max(_CASES_PER_WEIGHT * problem.parameters.size, _LEAST_CASES)
    real = real_sample(data, blank_risks(problem.parameters.field), size, distinct=True)
    patterns = each_pattern(real, size, covariates=[])
    states = random.integers(np.array(structure.sizes)[:, None], size=patterns.values.shape)
    codes = showing(patterns, real.subsets, states)
    allowed = np.ones(size, bool)
    for span, whole, cells in structure.observed_cells(codes):
        allowed &= ~(whole & unshown[span][cells])
    return real._replace(block=patterns._replace(values=codes).select(allowed), whole=False)


def _warnings(network: BayesianNetwork, names: Collection[str], hidden: Collection[str]) -> Iterator[Notice]:
    """A warning for each of the named variables, whose parameters others could replace."""
    for name in names:
        causes = [member for member in network.scope(name) if member in hidden]
        if not causes:
            message = f"other numbers for {name} fit just as well, because of what is blank."
            advice = "Observe the variables together in some cases, remove an edge, or fix some numbers."
        else:
            message = f"with {listing(causes)} hidden, other numbers for {name} fit just as well."
            advice = "Use fewer latent states, observe more, or fix some numbers."
            if any(network.variables[cause].continuous for cause in causes):
                advice = (
                    "A latent number needs three indicators, and a scale: `intercept: 0, variance: 1, fixed: true`."
                )
        yield Notice("unidentified", message, name, advice=advice)


def _identical_states(fit: NetworkFit, hidden: list[str]) -> Iterator[Notice]:
    network, tables = fit.parameters.network, fit.parameters.tables
    factors = fit.parameters.factors(fit.theta)
    for name in hidden:
        if tables.near([name]).any() and (twins := twin_states(network, fit.structure, factors, name, _IDENTICAL)):
            first, second = (quoted(network.variables[name].states[state]) for state in twins)
            message = f"the states {first} and {second} of {name} came out identical, so they are not identified."
            yield Notice("unidentified", message, name, advice="Use fewer states, or more --restarts.")


def _more_parameters_than_cells(network: BayesianNetwork, parameters: int, hidden: list[str]) -> list[Notice]:
    """The check for a model that is too large for any other."""
    observed = [name for name in network.variables if name not in hidden]
    if len(network.continuous) == len(network.variables):
        means_and_covariances = len(observed) * (len(observed) + 3) // 2
        return _too_many_parameters(hidden, parameters, means_and_covariances)
    if network.continuous:
        return []
    return _too_many_parameters(hidden, parameters, math.prod(network.shape(observed)) - 1)


def _too_many_parameters(hidden: list[str], parameters: int, identifiable: int) -> list[Notice]:
    if parameters <= identifiable:
        return []
    message = (
        f"the model has {parameters:,} parameters, but the observed variables can identify at most {identifiable:,}."
    )
    advice = "Other numbers fit just as well. Use fewer latent states, observe more, or fix some parameters."
    return [Notice("unidentified", f"with {name} hidden, {message}", name, advice=advice) for name in hidden]

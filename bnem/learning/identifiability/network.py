"""Which of a network's variables have numbers that others could replace.

There are two ways for that to happen. The *design* may be at fault: no amount of data with these blanks could tell.
Or *this data* may be: a variable is blank whenever another has some state, or an indicator tells nothing of its class.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.families.rows import RowParameters
from bnem.inference.blank_risks import blank_risks
from bnem.inference.choice import prepare_network
from bnem.inference.engine import Engine
from bnem.inference.shards import Dataset, Here
from bnem.inference.structure import Structure
from bnem.learning.bayesian.parameters import NetworkParameters, cell_counts
from bnem.learning.identifiability.coordinates import Coordinates, learned_positions
from bnem.learning.identifiability.samples import Sample, real_sample
from bnem.learning.identifiability.simulation import simulated
from bnem.learning.identifiability.sketch import (
    EXACTLY_FLAT,
    GROUPS_PER_CASE,
    MOST_NUMBERS,
    Groups,
    Sketch,
    counts_by_reweighting,
    counts_by_sweeping,
    moved_by,
)
from bnem.learning.identifiability.suspects import FEW_CASES

_MOST_SKETCH_CELLS = 20_000_000
_MOST_WORK = 5e9  # multiplications, unless that is no more than
_MOST_PASSES = 10  # over the data
_NEARLY_FLAT = 1e-4  # a singular value at the fit, which is only as exact as EM's convergence

# The sizes of samples: so many cases for each number that is examined, and at least so many in all.
_QUICK = (10, 2000)
_QUICK_BY_CASE = (3, 300)  # each group then costs a pass over all of them
_THOROUGH_TIMES = 5
_WELL_SAMPLED = 30  # cases in a sample; a row with fewer could seem flat only for that

# When a probability is not held at an edge by the data.
_LEAST_FREE_CASES = 2
_LEAST_BACKED = 0.5  # the share of it that the cases, and not the prior, account for
_STATIONARY = 1e-4  # how much a step of EM may change it, relatively

_NUDGE = 1e-3  # in log odds or standard units
_FLAT_PER_CASE = 1e-5  # a curvature of the log-likelihood
_BEND = 2  # how far a ridge may bend, by which a slope at the fit would look like a curvature


@dataclass
class NetworkCheck:
    parameters: NetworkParameters
    structure: Structure
    engine: Engine
    data: Dataset
    point: Floats  # the fit
    suspects: Collection[str]
    excused: Collection[str | None]  # variables whose numbers are held, since another warning explains them

    def __post_init__(self) -> None:
        self.network = self.parameters.network
        self.random = np.random.default_rng(0)  # the answer does not depend on it
        self.positions = {
            name: own for name, own in learned_positions(self.parameters).items() if name not in self.excused
        }
        self.depth: str | None = None  # as in `Outcome.identifiability`
        self.sets = self._sets()
        if self.sets and self._too_slow():
            self.depth = "counts"
            self.sets = []
        self.movable = np.zeros(len(self.point), bool)
        for numbers in self.sets:
            self.movable[numbers] = True

    def unidentified(self) -> list[str]:
        if not self.sets:
            return []
        doubtful = self._doubtful_sets()
        if not doubtful:
            return []
        flat = self._flat_by_design(doubtful)
        self._add_flat_in_this_data(flat, doubtful)
        return [name for name in self.network.variables if name in self.positions and flat[self.positions[name]].any()]

    def _sets(self) -> list[Ints]:
        """The numbers that are examined together: all that are near a suspect or, if too many, one variable's."""
        members = {member for name in self.suspects for member in self.network.scope(name)}
        everything = self._numbers_of(members)
        if self._coordinates_among(everything) <= MOST_NUMBERS:
            return [everything] if len(everything) else []
        self.depth = "local"
        blank = [name for name, at in self.network.position.items() if self.data.summary.blanks[at]]
        hidden = [name for name in blank if not self.data.summary.seen[self.network.position[name]]]
        centres = hidden or [name for name in blank if name in members]
        around = [self._numbers_of([name, *self.network.children[name]]) for name in centres]
        sets = [numbers for numbers in around if 0 < self._coordinates_among(numbers) <= MOST_NUMBERS]
        if not sets or max(map(len, sets)) * len(self.point) > _MOST_SKETCH_CELLS:
            self.depth = "counts"
            return []
        return sets

    def _too_slow(self) -> bool:
        """Whether the samples, which have a least size, would take far longer than the fit's own passes."""
        of_pass = self.engine.cost().work
        swept_cases = GROUPS_PER_CASE * (1 + _THOROUGH_TIMES) * self._quick_size(self.sets)
        return of_pass / self.data.summary.size * swept_cases > max(_MOST_WORK, _MOST_PASSES * of_pass)

    def _numbers_of(self, names: Collection[str]) -> Ints:
        own = [self.positions[name] for name in names if name in self.positions]
        return np.unique(np.concatenate([np.zeros(0, int), *own]))

    @cached_property
    def _generic_point(self) -> Floats:
        """A random point, with whatever is fixed as it is. Its rows are sharp, so that each edge matters."""
        point = self.point.copy()
        for family, span, _ in self.parameters.shares:
            drawn = family.draw(self.random)
            point[span] = family.rows.normalised(drawn**2) if isinstance(family, RowParameters) else drawn
        return np.where(self._learned, point, self.point)

    @cached_property
    def _learned(self) -> Bools:
        learned = np.zeros(len(self.point), bool)
        for own in learned_positions(self.parameters).values():
            learned[own] = True
        return learned

    @cached_property
    def _is_coordinate(self) -> Bools:
        return Coordinates(self.parameters, self._generic_point, self._learned).is_coordinate

    def _coordinates_among(self, numbers: Ints) -> int:
        return int(self._is_coordinate[numbers].sum())

    def _quick_size(self, sets: list[Ints]) -> int:
        for_each, least = _QUICK_BY_CASE if self.network.by_case else _QUICK
        return max(for_each * max(map(self._coordinates_among, sets)), least)

    def _doubtful_sets(self) -> list[Ints]:
        """If a few of the cases already pin every number at the fit, there is nothing more to ask."""
        coordinates = Coordinates(self.parameters, self.point, self.movable)
        sample = real_sample(self.data, blank_risks(self.network), self._quick_size(self.sets), distinct=False)
        sketch = self._sketch(coordinates, sample, self.sets)
        return [
            numbers
            for numbers in self.sets
            if not coordinates.movable[numbers].all()
            or len(sketch.flat_directions(numbers[coordinates.is_coordinate[numbers]], _NEARLY_FLAT))
        ]

    @cached_property
    def _thorough_sample(self) -> Sample:
        size = _THOROUGH_TIMES * self._quick_size(self.sets)
        return real_sample(self.data, blank_risks(self.network), size, distinct=True)

    def _flat_by_design(self, sets: list[Ints]) -> Bools:
        """At a random point and with made-up cases, so that estimates at 0, sparse data and priors have no say."""
        flat = np.zeros(len(self.point), bool)
        coordinates = Coordinates(self.parameters, self._generic_point, self.movable)
        factors = self.parameters.factors(coordinates.point)
        found: list[tuple[Ints, Floats]] = []
        for size in (self._quick_size(sets), _THOROUGH_TIMES * self._quick_size(sets)):
            sample = simulated(self.network, self.parameters.units, factors, self._thorough_sample, size, self.random)
            sketch = self._sketch(coordinates, sample, sets)
            found = list(_flat_in(sketch, sets, self._well_sampled(coordinates, sketch), EXACTLY_FLAT))
            if not found:
                return flat
        # A rare pattern of blanks that the sample lacks may pin what seemed flat.
        gradient = coordinates.score(self.engine.expect(factors).counts, self.data.summary.weight).gradient
        for numbers, directions in found:
            flat[numbers] |= moved_by(directions) & ~moved_by(sketch.sloping_part(directions, numbers, gradient))
        return flat

    def _add_flat_in_this_data(self, flat: Bools, sets: list[Ints]) -> None:
        """At the fit and with the real cases. What is at an edge, or has few cases, is held."""
        sets = [numbers for numbers in sets if not all(flat[own].any() for own in self._positions_within(numbers))]
        if not sets:
            return
        coordinates = Coordinates(self.parameters, self.point, self.movable & self._in_the_open())
        sample = self._thorough_sample
        sketch = self._sketch(coordinates, sample, sets)
        examined = coordinates.is_coordinate & sketch.touched
        if not sample.whole:
            examined = self._well_sampled(coordinates, sketch)
        for numbers, directions in _flat_in(sketch, sets, examined, _NEARLY_FLAT):
            for own in self._positions_within(numbers):
                inside = np.isin(numbers, own)
                if flat[own].any() or not moved_by(directions)[inside].any():
                    continue
                most_moved = np.argmax(np.linalg.norm(directions, axis=0) * inside)
                direction = directions[:, most_moved] @ directions
                direction /= np.linalg.norm(direction)
                move = np.zeros(len(self.point))
                move[numbers] = direction / sketch.scales[numbers]
                if self._is_level(coordinates, move / np.abs(move).max()):
                    flat[numbers] |= moved_by(direction[None])

    def _positions_within(self, numbers: Ints) -> list[Ints]:
        within = np.zeros(len(self.point), bool)
        within[numbers] = True
        return [own for own in self.positions.values() if within[own].any()]

    def _in_the_open(self) -> Bools:
        """Numbers that the data does not press against 0, in rows that are not sparse."""
        all_counts = self.engine.expect(self.parameters.factors(self.point)).counts
        in_the_open = np.ones(len(self.point), bool)
        for family, span, cells in self.parameters.shares:
            if isinstance(family, RowParameters) and family.size:
                p = self.point[span]
                counts = cell_counts(family, p, all_counts[cells])
                share = family.rows.normalised(counts)
                backed = (counts >= _LEAST_FREE_CASES) & (share >= _LEAST_BACKED * p)
                stationary = np.abs(share - p) < _STATIONARY * p
                in_the_open[span] = (family.rows.sums(counts) >= FEW_CASES) & (backed | stationary)
        return in_the_open

    def _well_sampled(self, coordinates: Coordinates, sketch: Sketch) -> Bools:
        well_sampled = coordinates.is_coordinate & sketch.touched
        for family, span, _ in coordinates.shares:
            if isinstance(family, RowParameters):
                cases = family.rows.sums(sketch.sizes[span]) / 2  # a size adds the cases found to those expected
                well_sampled[span] &= cases >= _WELL_SAMPLED
        return well_sampled

    def _is_level(self, coordinates: Coordinates, move: Floats) -> bool:
        """Whether the likelihood of all the data has no curvature that way. Scores that vanish do not ensure it."""
        cases = self.data.observations
        before, here, after = (
            self.engine.expect(self.parameters.factors(coordinates.moved(step * move))) for step in (-_NUDGE, 0, _NUDGE)
        )
        curvature = (2 * here.log_likelihood - before.log_likelihood - after.log_likelihood) / _NUDGE**2
        slope = np.abs(coordinates.score(here.counts, cases).gradient[coordinates.is_coordinate]).sum()
        return bool(abs(curvature) <= _FLAT_PER_CASE * cases + _BEND * slope)

    def _sketch(self, coordinates: Coordinates, sample: Sample, sets: list[Ints]) -> Sketch:
        groups = Groups.of(sample.block.size, max(map(self._coordinates_among, sets)), self.random)
        counts = self._counter(sample)(self.parameters.factors(coordinates.point), groups)
        members = groups.cases.shape[1]
        return Sketch((coordinates.score(own, members) for own in counts), groups, len(self.point))

    def _counter(self, sample: Sample) -> Callable[[Floats, Groups], Iterator[Floats]]:
        structure = self.structure
        if not self.network.by_case:
            memory = self.data.resources.memory
            return lambda factors, groups: counts_by_sweeping(structure, sample, factors, groups, memory)
        alone = replace(self.data, parts=Here([sample.cases]), summaries=[self.data.summary])
        _, engine = prepare_network(self.network, structure, self.parameters.units, alone, "auto", resampling=True)
        return lambda factors, groups: counts_by_reweighting(engine, sample.block.size, factors, groups)


def _flat_in(sketch: Sketch, sets: list[Ints], examined: Bools, within: float) -> Iterator[tuple[Ints, Floats]]:
    """For each set that has flat directions: its examined numbers, and those directions."""
    for whole_set in sets:
        numbers = whole_set[examined[whole_set]]
        directions = sketch.flat_directions(numbers, within)
        if len(directions):
            yield numbers, directions

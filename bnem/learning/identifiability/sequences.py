"""Which variables of a model of sequences have numbers that others could replace.

All the data may be one sequence, and so have one score. The check therefore takes the curvature of the
log-likelihood at the fit, from how its gradient changes: one pass for each number.
"""

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.learning.identifiability.coordinates import Coordinates
from bnem.learning.identifiability.network import NetworkCheck
from bnem.learning.identifiability.sketch import GroupScore, moved_by

_MOST_NUMBERS = 300
_NUDGE = 1e-6  # in log odds or standard units
_NEARLY_FLAT = 1e-4  # a curvature, beside that of each number alone
_LEAST_SCALE = 1e-3  # of a number's size: a lower curvature of its own may be only rounding


class SequenceCheck(NetworkCheck):
    def _sets(self) -> list[Ints]:
        numbers = self._numbers_of(self.network.lowered)
        if self._coordinates_among(numbers) > _MOST_NUMBERS:
            self.depth = "none"
            return []
        return [numbers]

    def _too_slow(self) -> bool:
        return False  # it takes no samples

    def unidentified(self) -> list[str]:
        coordinates = Coordinates(self.parameters, self.point, self.movable & self._in_the_open())
        numbers = np.flatnonzero(coordinates.is_coordinate)
        if not len(numbers):
            return []
        here = self._score(coordinates, np.zeros(len(self.point)))
        curvatures = np.array(
            [here.gradient[numbers] - self._nudged(coordinates, at)[numbers] for at in numbers.tolist()]
        )
        curvatures = (curvatures + curvatures.T) / (2 * _NUDGE)
        scales = np.sqrt(np.maximum(np.abs(np.diag(curvatures)), _LEAST_SCALE * np.maximum(here.size[numbers], 1)))
        values, directions = np.linalg.eigh(curvatures / np.outer(scales, scales))

        flat = np.zeros(len(self.point), bool)
        for direction in directions.T[np.abs(values) < _NEARLY_FLAT]:
            move = np.zeros(len(self.point))
            move[numbers] = direction / scales
            if self._is_level(coordinates, move / np.abs(move).max()):
                flat[numbers] |= moved_by(direction[None])
        return [name for name, own in self.positions.items() if flat[own].any()]

    def _nudged(self, coordinates: Coordinates, number: int) -> Floats:
        """The gradient, with one number a little higher."""
        move = np.zeros(len(self.point))
        move[number] = _NUDGE
        return self._score(coordinates, move).gradient

    def _score(self, coordinates: Coordinates, move: Floats) -> GroupScore:
        point = coordinates.moved(move)
        counts = self.engine.expect(self.parameters.factors(point)).counts
        return Coordinates(self.parameters, point, coordinates.movable).score(counts, self.data.observations)

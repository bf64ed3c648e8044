"""Coordinates around a network's theta that can each change alone, and the likelihood's gradient in them."""

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.learning.bayesian.parameters import NetworkParameters
from bnem.learning.identifiability.sketch import GroupScore


class Coordinates:
    """Each family's `FreeCoordinates` for the `movable` entries of theta, end to end. Arrays are [entry of theta]."""

    def __init__(self, parameters: NetworkParameters, theta: Floats, movable: Bools) -> None:
        self.theta = theta
        self.point = theta  # TEMP: theta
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


def learned_positions(parameters: NetworkParameters) -> dict[str, Ints]:
    """By variable: where its free parameters lie in theta."""
    return {name: span.start + own for family, span, _ in parameters.shares for name, own in family.positions().items()}

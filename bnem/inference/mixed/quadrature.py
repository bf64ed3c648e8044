"""Integrating a logistic or ordinal probability over normal blanks, which has no closed form.

The rule is the trapezoid rule on the standard normal scale. Its error falls as exp(−2π² / step²) for the normal
density, and as exp(−2π² / (slope × step)) for a logistic curve, so the step is set from the steepest slope. A
Gauss-Hermite rule of any fixed order loses its digits once the curve is steep.
"""

import math

import numpy as np

from bnem.arrays import Floats

# By number of dimensions: minus the logarithm of the error that is aimed at, and the most nodes on either side of 0.
_EXPONENTS = {1: 28, 2: 21, 3: 16, 4: 12}
_MOST_STEPS = {1: 1000, 2: 80, 3: 20, 4: 10}
_LONGEST_TILT = 3.0  # how far past the usual radius the grid follows an unlikely state

MAX_DIMENSIONS = max(_EXPONENTS)
USUAL_NODES = np.array([1, 40, 400, 2000, 6000])  # by number of dimensions, for sharing out the work


class Lattice:
    """Evenly spaced points within a ball."""

    def __init__(self, dimensions: int, slope: float) -> None:
        self.step = 0.0
        self.points: Floats = np.zeros((1, 0))  # [node, dimension]
        if not dimensions:
            return
        exponent = _EXPONENTS[dimensions]
        slope = slope if math.isfinite(slope) else 0.0  # such a point is rejected for its likelihood
        radius = math.sqrt(2 * exponent) + (min(slope, _LONGEST_TILT) if dimensions == 1 else 0)
        fine_enough = 1 / math.hypot(math.sqrt(exponent / 2) / math.pi, slope * exponent / (2 * math.pi**2))
        self.step = max(fine_enough, radius / _MOST_STEPS[dimensions])
        steps = int(radius / self.step)
        axis = self.step * np.arange(-steps, steps + 1)
        cube = np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij"), axis=-1).reshape(-1, dimensions)
        self.points = cube[np.square(cube).sum(axis=1) <= radius**2]


def log_weights(points: Floats) -> Floats:
    """[..., node]: the standard normal's weights, summing to 1, at points given as [..., node, dimension]."""
    logs = -np.square(points).sum(axis=-1) / 2
    return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))


def spanning_basis(vectors: Floats, dimensions: int) -> Floats:
    """Orthonormal columns that span the columns of each of some matrices, by Gram-Schmidt with the longest first.

    From [matrix, row, column] to [matrix, row, dimension]. Where fewer suffice, the others are 0.
    """
    remaining = vectors.copy()
    basis = np.zeros((*vectors.shape[:2], dimensions))
    every = np.arange(len(vectors))
    negligible = 1e-10 * np.sqrt(np.square(vectors).sum(axis=(1, 2)))
    for dimension in range(dimensions):
        lengths = np.sqrt(np.square(remaining).sum(axis=1))
        longest = lengths.argmax(axis=1)
        length = lengths[every, longest]
        direction = remaining[every, :, longest] / np.where(length > negligible, length, np.inf)[:, None]
        basis[:, :, dimension] = direction
        remaining -= direction[:, :, None] * np.einsum("mr,mrc->mc", direction, remaining)[:, None, :]
    return basis

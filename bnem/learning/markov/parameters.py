"""A field's point: a log-potential for each cell of a free table, and a weight for each feature.

Both kinds are called weights here, since a free table is a clique with an indicator feature for each cell. A vector
over [cell] holds the cells of all cliques, one clique after another.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, starts_of
from bnem.inference.structure import Structure
from bnem.model.field import Clique, MarkovField

LONGEST_MOVE = 5.0  # in a log-potential, at once
NEARLY_ZERO_LOG = -15.0  # stands in for the log of a zero potential, from which no step could move
_LARGEST_LOG = 600  # of a potential that is written unscaled; exp overflows a little past 700


class CliqueSpan(NamedTuple):
    """Where one clique lies in the long vectors, and its features."""

    cells: slice  # in a vector over [cell]
    weights: slice  # in the point
    features: Floats | None  # [feature, cell of the clique], centred and with a range of 1; None for a free table


class FieldParameters:
    """Converts between a field's cliques, its point and its vectors over cells."""

    def __init__(self, field: MarkovField, structure: Structure) -> None:
        self.field = field
        self.structure = structure
        cell_counts = np.diff(structure.starts)
        starts = starts_of([len(clique.features) or cells for clique, cells in zip(field.cliques, cell_counts)])
        self.size = int(starts[-1])
        self.in_table = np.ones(self.size, bool)  # [weight]: whether it is a cell of a free table
        self.ranges = np.ones(self.size)  # [weight]: what its feature was divided by
        self.spans: list[CliqueSpan] = []
        is_free_cell = np.zeros(structure.cells, bool)
        for index, clique in enumerate(field.cliques):
            cells = structure.span(index)
            weights = slice(starts[index], starts[index + 1])
            if clique.features:
                features, ranges = _standardised(clique.feature_values())
                self.in_table[weights] = False
                self.ranges[weights] = ranges
                self.spans.append(CliqueSpan(cells, weights, features))
            else:
                is_free_cell[cells] = True
                self.spans.append(CliqueSpan(cells, weights, None))
        self._featured = [span for span in self.spans if span.features is not None]
        self._free_cells = np.flatnonzero(is_free_cell)

    def log_potentials(self, point: Floats) -> Floats:
        """[cell]: the sum of weight * feature."""
        logs = np.zeros(self.structure.cells)
        logs[self._free_cells] = point[self.in_table]
        for span in self._featured:
            logs[span.cells] = point[span.weights] @ span.features
        return logs

    def moments(self, marginals: Floats) -> Floats:
        """[weight]: the mean of its feature, under marginals over [cell]."""
        moments = np.empty(self.size)
        moments[self.in_table] = marginals[self._free_cells]
        for span in self._featured:
            moments[span.weights] = span.features @ marginals[span.cells]
        return moments

    def variances(self, marginals: Floats) -> Floats:
        """[weight]: the variance of its feature. For a cell of a free table, p stands in for p (1 - p)."""
        means = self.moments(marginals)
        variances = means.copy()
        for span in self._featured:
            variances[span.weights] = np.square(span.features - means[span.weights, None]) @ marginals[span.cells]
        return variances

    def given(self) -> Floats:
        """The point that the model gives, with NaN where it gives nothing."""
        point = np.full(self.size, np.nan)
        for clique, span in zip(self.field.cliques, self.spans):
            if clique.features:
                point[span.weights] = np.array([feature.weight for feature in clique.features], float)
            elif (logs := clique.log_potential()) is not None:
                point[span.weights] = logs - logs.max()
        return point * self.ranges

    def cliques(self, point: Floats, marginals: Floats) -> tuple[Clique, ...]:
        """The field's cliques at this point, in the user's units."""
        weights = point / self.ranges
        return tuple(
            _fitted(clique, weights[span.weights], marginals[span.cells])
            for clique, span in zip(self.field.cliques, self.spans)
        )


def _standardised(values: Floats) -> tuple[Floats, Floats]:
    """Features as [feature, cell], centred and divided by their ranges; and those ranges, with 1 for a constant."""
    ranges = np.ptp(values, axis=1)
    ranges = np.where(ranges == 0, 1, ranges)
    shifted = values - values[:, :1]  # so that a large offset costs the mean no digits
    return (shifted - shifted.mean(axis=1, keepdims=True)) / ranges[:, None], ranges


def _fitted(clique: Clique, weights: Floats, marginal: Floats) -> Clique:
    if not clique.features:
        return Clique(clique.variables, (), np.exp(weights - weights.max()), marginal)
    features = tuple(replace(feature, weight=float(weight)) for feature, weight in zip(clique.features, weights))
    logs = weights @ clique.feature_values()
    if abs(logs.max()) > _LARGEST_LOG:
        logs = logs - logs.max()
    return Clique(clique.variables, features, np.exp(logs), marginal)

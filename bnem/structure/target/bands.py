"""Numbers whose effect on a discrete target bends, as that of a sum of money often does.

Such a number is the only child of a latent *band*, and the regression takes the band in its place, as ordered states.
The bands are normal and overlap, so the effect is a smooth curve.

The widest band would claim the far values on both sides. So each outermost band gives a little of its probability to a
*tail*, a wide state at the same place, and the curve levels off past either end.
"""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.families.base import Unit
from bnem.families.gaussian import Gaussian

_BANDS = 12
_LEAST_SPREAD = 0.25  # of a band, as a share of the way to the nearest value outside it
_MOST_SPREAD = 0.2  # as a share of the way from the first band to the last
_TAIL_SPREAD = 0.35  # likewise
_TAIL_SHARE = 0.01
_PRIOR_SQUARES = 0.5  # added to the squared residuals of each class in each band


class Bands(NamedTuple):
    """A number cut into bands of about equal weight. Equal values stay together."""

    codes: Ints  # [case]: negative where it is blank
    means: Floats  # [band]
    spreads: Floats  # [band]: its standard deviation

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Bands | None":
        """None if there would be too few bands to bend."""
        seen = ~np.isnan(values)
        values, weights = values[seen], weights[seen]
        distinct, ranks = np.unique(values, return_inverse=True)
        totals = np.bincount(ranks, weights)
        quantiles = (totals.cumsum() - totals / 2) / totals.sum()
        _, firsts, band_of = np.unique((quantiles * _BANDS).astype(int), return_index=True, return_inverse=True)
        if len(firsts) < 3:
            return None
        bands = band_of[ranks]
        totals = np.bincount(bands, weights)
        means = np.bincount(bands, weights * values) / totals
        spreads = np.sqrt(np.bincount(bands, weights * np.square(values - means[bands])) / totals)
        gaps = np.append(np.diff(distinct, prepend=-np.inf)[firsts], np.inf)  # below each band, and above the last
        codes = np.full(len(seen), -1)
        codes[seen] = bands
        least = _LEAST_SPREAD * np.minimum(gaps[1:], gaps[:-1])
        return cls(codes, means, spreads.clip(least, _MOST_SPREAD * np.ptp(means)))

    def normals(self, unit: Unit) -> Gaussian:
        """The number given its band or tail, in the user's units."""
        means = np.pad(self.means, 1, mode="edge")
        spreads = np.pad(self.spreads, 1, constant_values=_TAIL_SPREAD * np.ptp(means))
        return Gaussian(rows=np.column_stack([unit.centre + unit.scale * means, np.square(unit.scale * spreads)]))

    def misfit(self, residuals: Floats, weights: Floats, known: Bools) -> float:
        """How far a regression's residuals, as [class, known case], differ between the bands: a score test, as a z."""
        members = (self.codes[known, None] == np.arange(len(self.means))) * weights[known, None]
        ratios = np.square(residuals @ members) / (np.square(residuals) @ members + _PRIOR_SQUARES)
        classes, bands = ratios.shape
        degrees = (classes - 1) * (bands - 2)
        return float((ratios.sum() * (1 - 1 / classes) - degrees) / np.sqrt(2 * degrees))


def with_tails(probabilities: Floats) -> Floats:
    """From [row, band], those of the lower tail, the bands and the upper tail."""
    padded = np.pad(probabilities, ((0, 0), (1, 1)), mode="edge")
    padded[:, [0, -1]] *= _TAIL_SHARE
    padded[:, [1, -2]] *= 1 - _TAIL_SHARE
    return padded

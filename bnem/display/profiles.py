"""Class profiles as bars, in percentages of a cell's width, which the page draws with plain HTML."""

from typing import NamedTuple

import numpy as np

from bnem.diagnostics.profiles import NumberItem, Profile, StateItem
from bnem.display.figures import percent, rough

_LEAST_LABELLED = 0.16  # a narrower part of a bar has no room for its figure
_LIGHTEST = 92  # of the first state's blue, in percent
_DARKEST = 32  # of the last state's
_DARK = 58  # under this lightness, text is white


class BarPart(NamedTuple):
    """One state's part of a bar."""

    state: str
    width: float
    lightness: int
    text: str
    figure: str

    @property
    def dark(self) -> bool:
        return self.lightness < _DARK


class Whisker(NamedTuple):
    """A mean, with one standard deviation on each side."""

    left: float
    width: float
    text: str


class ItemRow(NamedTuple):
    """An item, with either a bar or a spread for each class."""

    name: str
    bars: list[list[BarPart]]
    spreads: list[Whisker]


def item_rows(profile: Profile) -> list[ItemRow]:
    return [_bars(item) if isinstance(item, StateItem) else _spreads(item) for item in profile.items]


def _bars(item: StateItem) -> ItemRow:
    lightness = np.linspace(_LIGHTEST, _DARKEST, len(item.states)).round().astype(int).tolist()
    bars = [
        [
            BarPart(state, round(100 * p, 1), shade, f"{p:.0%}" if p >= _LEAST_LABELLED else "", percent(p))
            for state, p, shade in zip(item.states, of_class, lightness)
        ]
        for of_class in np.nan_to_num(item.p.T).tolist()
    ]
    return ItemRow(item.name, bars, spreads=[])


def _spreads(item: NumberItem) -> ItemRow:
    """All the classes share one axis."""
    low = float(np.nanmin(item.means - item.deviations))
    length = float(np.nanmax(item.means + item.deviations)) - low or 1.0
    spreads = [
        Whisker(
            left=round(100 * (mean - deviation - low) / length, 1),
            width=round(200 * deviation / length, 1),
            text=f"{rough(mean)} ± {rough(deviation)}",
        )
        for mean, deviation in zip(item.means.tolist(), item.deviations.tolist())
    ]
    return ItemRow(item.name, bars=[], spreads=spreads)

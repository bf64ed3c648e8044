"""What is missing where."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.data.cases import Cases, distinct_cases
from bnem.data.loading import Loaded
from bnem.model.base import Model

_BANDS = 200
_PATTERNS_SHOWN = 8
_PATTERNS_KEPT = 100_000
_MOST_PATTERNS = 500_000  # beyond this, all but the commonest are forgotten


class BlankPattern(NamedTuple):
    blank: list[str]  # the variables
    weight: float  # of the cases that leave just these blank


@dataclass(frozen=True)
class Missingness:
    """Figures on the blanks of the variables that are not latent: over the rows that observe something, or steps."""

    names: list[str]
    shares: Floats  # [variable]: of the cases
    rows: int
    incomplete_rows: int
    incomplete_cases: float
    patterns: list[BlankPattern]  # commonest first
    bands: Floats  # [variable, band of consecutive rows]: the share that is blank


def missingness(loaded: Loaded) -> Missingness:
    cases = loaded.data.local
    assert cases is not None
    return blanks_of(loaded.model, cases)


def blanks_of(model: Model, cases: Cases) -> Missingness:
    names = [variable.name for variable in model.declared if not variable.latent]
    positions = [model.position[name] for name in names]
    weights = np.concatenate([block.weights for block in cases])  # of sequences, those of their steps

    blanks = np.zeros(len(names))
    bands = _BandCounts(len(names), len(weights))
    patterns = _PatternCounts(names)
    incomplete_rows = 0
    incomplete_cases = 0.0
    for block in cases:
        blank = block.blank[positions]
        blanks += np.einsum("vc,c->v", blank, block.weights)
        bands.add(blank)
        patterns.add(blank, block.weights)
        # A discrete cell such as "low|medium" is no blank, yet it leaves its row incomplete.
        unknown = block.values[positions] < 0
        incomplete = unknown.any(axis=0)
        incomplete_rows += int(incomplete.sum())
        incomplete_cases += float(block.weights[incomplete].sum())

    return Missingness(
        names=names,
        shares=blanks / weights.sum(),
        rows=len(weights),
        incomplete_rows=incomplete_rows,
        incomplete_cases=incomplete_cases,
        patterns=patterns.commonest(),
        bands=bands.shares(),
    )


class _BandCounts:
    """Counts the blanks in equal bands of consecutive rows."""

    def __init__(self, variables: int, rows: int) -> None:
        self._rows = rows
        self._rows_seen = 0
        self._sizes = np.zeros(min(_BANDS, rows))
        self._blanks = np.zeros((variables, len(self._sizes)))

    def add(self, blank: Bools) -> None:
        """Count the next rows, given as [variable, row]."""
        rows = np.arange(self._rows_seen, self._rows_seen + blank.shape[1])
        band_of_row = rows * len(self._sizes) // self._rows
        bands, starts, lengths = np.unique(band_of_row, return_index=True, return_counts=True)
        self._blanks[:, bands] += np.add.reduceat(blank, starts, axis=1, dtype=np.int64)
        self._sizes[bands] += lengths
        self._rows_seen += len(rows)

    def shares(self) -> Floats:
        return self._blanks / self._sizes


class _PatternCounts:
    """Adds up the weight of each pattern of blanks. A pattern is kept as bytes, with a bit for each variable."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._weights: Counter[bytes] = Counter()

    def add(self, blank: Bools, weights: Floats) -> None:
        patterns, pattern_of_case = distinct_cases(np.packbits(blank, axis=0))
        totals = np.bincount(pattern_of_case, weights).tolist()
        self._weights.update(dict(zip(map(bytes, patterns.T), totals)))
        if len(self._weights) > _MOST_PATTERNS:
            self._weights = Counter(dict(self._weights.most_common(_PATTERNS_KEPT)))

    def commonest(self) -> list[BlankPattern]:
        found = []
        for pattern, weight in self._weights.most_common(_PATTERNS_SHOWN):
            bits = np.unpackbits(np.frombuffer(pattern, np.uint8))
            found.append(BlankPattern([self._names[at] for at in np.flatnonzero(bits)], weight))
        return found

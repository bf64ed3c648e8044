"""What is missing where."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from bnem.cases.block import distinct_cases
from bnem.runtime.arrays import Floats
from bnem.tasks.loading import Loaded

_BANDS = 200
_TRACKED_PATTERNS = 100_000


@dataclass(frozen=True)
class Missingness:
    """Over the rows that observe something, and the variables that are not latent."""

    names: list[str]
    shares: Floats  # [variable]: of the cases
    rows: int
    incomplete_rows: int
    incomplete_cases: float
    patterns: list[tuple[list[str], float]]  # the blank variables, and the weight of the cases; commonest first
    bands: Floats  # [variable, band of consecutive rows]: the share that is blank


def missingness(loaded: Loaded, most_patterns: int = 8) -> Missingness:
    cases, summary = loaded.data.local, loaded.data.summary
    assert cases is not None
    names = [name for name, variable in loaded.model.variables.items() if not variable.latent]
    positions, band_count = [loaded.model.position[name] for name in names], min(_BANDS, summary.size)
    blanks, sizes = np.zeros((len(names), band_count)), np.zeros(band_count)
    patterns: Counter[bytes] = Counter()
    rows, weight, first = 0, 0.0, 0
    for block in cases:
        blank = block.blank[positions]
        incomplete = (block.values[positions] < 0).any(axis=0) if loaded.model.kind != "gaussian" else blank.any(axis=0)
        rows, weight = rows + int(incomplete.sum()), weight + float(block.weights[incomplete].sum())
        bands, starts, lengths = np.unique(
            np.arange(first, first + block.size) * band_count // summary.size, True, False, True
        )
        blanks[:, bands] += np.add.reduceat(blank, starts, axis=1, dtype=np.int64)
        sizes[bands] += lengths
        first += block.size
        bits, which = distinct_cases(np.packbits(blank, axis=0))
        patterns.update(dict(zip(map(bytes, bits.T), np.bincount(which, block.weights).tolist())))
        if len(patterns) > 5 * _TRACKED_PATTERNS:  # only rare patterns are lost
            patterns = Counter(dict(patterns.most_common(_TRACKED_PATTERNS)))
    commonest: list[tuple[list[str], float]] = [
        ([names[at] for at in np.flatnonzero(np.unpackbits(np.frombuffer(key, np.uint8)))], count)
        for key, count in patterns.most_common(most_patterns)
    ]
    return Missingness(
        names, summary.blanks[positions] / summary.weight, summary.size, rows, weight, commonest, blanks / sizes
    )

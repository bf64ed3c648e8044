"""A conditional probability table, with what an expert or a fit says about each row."""

from dataclasses import dataclass

import numpy as np

from bnem.runtime.arrays import Bools, Floats

SUM_TOLERANCE = 0.01
_ROUNDING = 1e-12


@dataclass(eq=False)
class Table:
    """Rows run over the parents' states, the last parent fastest. NaN marks what is not given."""

    p: Floats  # [row, state]
    fixed: Bools  # [row]
    impossible: Bools  # [row, state]
    prior_weight: Floats  # [row]
    prior: Floats  # [row, state]: the expert's numbers, once `p` holds learned ones
    n: Floats  # [row]
    n_observed: Floats  # [row]
    counts: Floats  # [row, state]
    ci: Floats | None = None  # [row, state, low and high]

    @classmethod
    def unset(cls, rows: int, states: int) -> "Table":
        return cls(
            p=np.full((rows, states), np.nan),
            fixed=np.zeros(rows, bool),
            impossible=np.zeros((rows, states), bool),
            prior_weight=np.full(rows, np.nan),
            prior=np.full((rows, states), np.nan),
            n=np.full(rows, np.nan),
            n_observed=np.full(rows, np.nan),
            counts=np.full((rows, states), np.nan),
        )

    @classmethod
    def of(cls, p: Floats) -> "Table":
        table = cls.unset(*p.shape)
        table.p = p
        return table

    @property
    def given(self) -> Bools:
        return ~np.isnan(self.p[:, 0])


def first_bad_row(rows: Floats) -> tuple[int, str] | None:
    """The first row that is no probability distribution, and why."""
    illegal = ~np.isfinite(rows) | (rows < 0)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = rows.sum(axis=1)
    for row in np.flatnonzero(illegal.any(axis=1) | (np.abs(sums - 1) > SUM_TOLERANCE + _ROUNDING))[:1]:
        if illegal[row].any():
            return int(row), f"has the probability {rows[row][illegal[row]][0]:g}, which must be between 0 and 1."
        return int(row), f"has probabilities that sum to {sums[row]:.6g}. They must sum to 1, within {SUM_TOLERANCE}."
    return None


def renormalised(rows: Floats) -> Floats:
    """Rows that are off by mere rounding are left alone, so that floats read back exactly."""
    sums = rows.sum(axis=1, keepdims=True)
    return rows / np.where(np.abs(sums - 1) > _ROUNDING, sums, 1.0)

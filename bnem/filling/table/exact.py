"""What some columns settle about others exactly: totals and other linear identities, and copies in any spelling."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.filling.table.coding import Numbers, States, nearest

_FALSE_ALARMS = 1e-4  # the chance that unrelated columns pass for a copy
_FIRST_LOOK = 300  # rows, which rule out most copies
_LEAST_ROWS_PER_KEY = 3  # on average, in a column that a copy is looked up by

_ROWS_SEARCHED = 1000  # for the parts of a total. What is found is checked on all the rows.
_MOST_PARTS = 60
_SPARE_ROWS = 6  # that an identity must hold in, beyond those that could fix its coefficients
_LEAST_Z = 2.0  # of a part's correlation with what the earlier ones leave
_EXACT = 1e-8  # in standard deviations
_ROUND_DECIMALS = 6  # coefficients are rounded to these, if the identity then still holds

Columns = Sequence[States | Numbers]


class Copy(NamedTuple):
    """A column whose cell follows from that of another, as a country does from its code or from a city."""

    column: int
    source: int
    keys: Floats  # the source's cells, rising
    values: Floats  # [key]: the column's

    def looked_up(self, cells: Floats) -> Floats:
        """[row]: the column's cell, or NaN where the source is blank or new."""
        at = np.minimum(self.keys.searchsorted(cells[self.source]), len(self.keys) - 1)
        return np.where(self.keys[at] == cells[self.source], self.values[at], np.nan)


class Total(NamedTuple):
    """Some columns whose weighted sum is the same in every row."""

    columns: Ints
    weights: Floats
    value: float


class Exact:
    """The copies and totals that hold throughout a sample of cells."""

    def __init__(self, columns: Columns, cells: Floats) -> None:
        self.columns = columns
        self.copies = list(_copies(columns, cells))
        self.totals = list(_totals(columns, cells))

    def deduced(self, cells: Floats) -> Floats:
        """The cells, with those blanks filled that follow from the others."""
        return self._closed(cells.copy(), self.copies)

    def _closed(self, cells: Floats, copies: Sequence[Copy]) -> Floats:
        """Fill in what the totals and some copies settle, and what follows from that."""
        while True:
            blanks = np.isnan(cells).sum()
            for copy in copies:
                np.copyto(cells[copy.column], copy.looked_up(cells), where=np.isnan(cells[copy.column]))
            self._solve_totals(cells)
            if np.isnan(cells).sum() == blanks:
                return cells

    def _solve_totals(self, cells: Floats) -> None:
        """Fill the blanks that are alone in a total. Such a value may lie past the column's range, but not past 0."""
        for total in self.totals:
            blank = np.isnan(cells[total.columns])
            alone = blank & (blank.sum(axis=0) == 1)
            for at, weight, rows in zip(total.columns, total.weights, alone):
                column = self.columns[at]
                assert isinstance(column, Numbers)
                others = np.nan_to_num(cells[np.ix_(total.columns, rows)]) * total.weights[:, None]
                numbers = (total.value - others.sum(axis=0)) / weight
                numbers = numbers.clip(0 if column.low >= 0 else None, 0 if column.high <= 0 else math.inf)
                cells[at, rows] = column.possible(numbers) if column.states else column.rounded(numbers)

    def reconciled(self, known: Floats, filled: Floats) -> Floats:
        """Estimates that keep the totals and copies too. `filled` has an estimate for each blank of `known`."""
        if self.totals:
            filled = self._with_totals_kept(known, filled)
        for copy in self.copies:
            if self.columns[copy.source].states:  # an estimated number is no key
                values = copy.looked_up(filled)
                np.copyto(filled[copy.column], values, where=np.isnan(known[copy.column]) & ~np.isnan(values))
        return filled

    def _with_totals_kept(self, known: Floats, filled: Floats) -> Floats:
        """Move each row's estimates as little as keeps its totals, settle one of them, and go on with the rest."""
        involved = np.unique(np.concatenate([total.columns for total in self.totals]))
        columns = [column for at in involved if isinstance(column := self.columns[at], Numbers)]
        scales = np.array([column.scale for column in columns])
        equations = np.zeros((len(self.totals), len(involved)))
        for equation, total in zip(equations, self.totals):
            equation[nearest(involved, total.columns)] = total.weights
        values, sizes = np.array([total.value for total in self.totals]), np.abs(equations) @ scales

        settled = known.copy()
        while len(rows := np.flatnonzero(np.isnan(settled[involved]).any(axis=0))):
            own = settled[:, rows]
            blank = np.isnan(own[involved])
            estimates = np.where(blank, filled[np.ix_(involved, rows)], own[involved])
            gaps = (values - estimates.T @ equations.T) / sizes
            movable = equations / sizes[:, None] * (blank.T * scales)[:, None]  # [row, total, column]
            estimates += (np.linalg.pinv(movable, _EXACT) @ gaps[..., None])[..., 0].T * scales[:, None]
            possible = np.array([column.possible(numbers) for column, numbers in zip(columns, estimates)])
            # One that is out of its range goes first, so that the others can make up for it. Or else the surest.
            outside = np.array([(own < column.low) | (own > column.high) for column, own in zip(columns, estimates)])
            first = np.where(blank, np.abs(possible - estimates) * np.where(outside, 1, -1), -np.inf).argmax(axis=0)
            own[involved[first], np.arange(len(rows))] = possible[first, np.arange(len(rows))]
            settled[:, rows] = self._closed(own, copies=())
        return np.where(np.isnan(settled), filled, settled)


def _copies(columns: Columns, cells: Floats) -> Iterator[Copy]:
    """Each column that never differs among rows that agree in another, in too many such rows for chance."""
    surprises = np.array([-math.log(np.square(column.margin).sum()) for column in columns])  # at two rows that agree
    needed = math.log(len(columns) ** 2 / _FALSE_ALARMS)
    by_row = np.ascontiguousarray(cells.T)
    for source, keys in enumerate(cells):
        rows = np.flatnonzero(~np.isnan(keys))
        first = rows[:_FIRST_LOOK]
        first = first[keys[first].argsort(kind="stable")]
        differences = np.abs(np.diff(by_row[first], axis=0))[np.diff(keys[first]) == 0]
        most_repeats = len(rows) - len(first) + (~np.isnan(by_row[first])).sum(axis=0) - 1
        for at in np.flatnonzero(~(differences > 0).any(axis=0) & (most_repeats * surprises > needed)).tolist():
            both = rows[~np.isnan(cells[at, rows])]
            distinct, firsts, which = np.unique(keys[both], return_index=True, return_inverse=True)
            values = cells[at, both[firsts]]
            is_often_met = len(both) >= _LEAST_ROWS_PER_KEY * len(distinct)
            is_clear = is_often_met and (len(both) - len(distinct)) * surprises[at] > needed
            if is_clear and at != source and np.ptp(values) > 0 and (values[which] == cells[at, both]).all():
                yield Copy(at, source, distinct, values)


def _totals(columns: Columns, cells: Floats) -> Iterator[Total]:
    """Linear identities among the numbers, none of which follows from the others."""
    numbers = {at: column for at, column in enumerate(columns) if isinstance(column, Numbers)}
    if len(numbers) < 2:
        return
    positions = np.array(list(numbers))
    centres, scales = np.array([(column.centre, column.scale) for column in numbers.values()]).T
    standard = (cells[positions, :_ROWS_SEARCHED] - centres[:, None]) / scales[:, None]
    observed, standard = ~np.isnan(standard), np.nan_to_num(standard)
    found = np.zeros((0, len(numbers)))
    for target in range(len(numbers)):
        weights = _identity(standard, observed, target)
        if weights is None or np.linalg.matrix_rank(np.vstack([found, weights]), 100 * _EXACT) == len(found):
            continue
        used = np.flatnonzero(weights)
        if total := _checked(positions[used], weights[used] / scales[used] * scales[target], cells, scales[target]):
            found = np.vstack([found, weights])
            yield total


def _identity(standard: Floats, observed: Bools, target: int) -> Floats | None:
    """[column]: weights under which the target and some others sum to a constant, found by forward selection."""
    parts: list[int] = []
    rows = np.flatnonzero(observed[target])
    while len(parts) <= _MOST_PARTS and len(rows) > len(parts) + _SPARE_ROWS:
        own = standard[:, rows]
        design = np.vstack([own[parts], np.ones(len(rows))]).T
        slopes = np.linalg.lstsq(design, own[target])[0]
        left = own[target] - design @ slopes
        if np.abs(left).max() < _EXACT:
            weights = np.zeros(len(standard))
            weights[parts], weights[target] = -slopes[:-1] * (np.abs(slopes[:-1]) > _EXACT), 1
            return weights if np.count_nonzero(weights) > 1 else None
        z = np.abs(own @ left) / np.sqrt(np.einsum("cr,cr->c", own, own) * np.square(left).mean() + _EXACT)
        z[[target, *parts]] = 0
        if z.max() < _LEAST_Z:
            break
        parts.append(int(z.argmax()))
        rows = rows[observed[parts[-1], rows]]
    return None


def _checked(columns: Ints, weights: Floats, cells: Floats, scale: float) -> Total | None:
    """The total, if it holds in every row that has its columns, and in enough that are not all alike."""
    complete = cells[columns][:, ~np.isnan(cells[columns]).any(axis=0)]
    unusual = np.count_nonzero((complete != np.median(complete, axis=1, keepdims=True)).any(axis=0))
    if unusual < len(columns) + _SPARE_ROWS:
        return None
    for own in (weights.round(_ROUND_DECIMALS), weights):
        sums = own @ complete
        if own.all() and np.ptp(sums) < 10 * _EXACT * scale:
            middle = float(np.median(sums))
            rounded = round(middle, _ROUND_DECIMALS)
            return Total(columns, own, rounded if abs(rounded - middle) < _EXACT * scale else middle)
    return None

"""States, values and times as cells of an output file."""

from datetime import date

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.sources.base import TextColumn
from bnem.data.writing import NewCells
from bnem.errors import BnemError
from bnem.text import numeral
from bnem.variable import Variable

_DAYS_IN = {"day": 1, "week": 7}
_LAST_DAY = np.datetime64(date.max)


def as_cells(variable: Variable, column: Ints | Floats) -> NewCells:
    """Some states or values of a variable, as cells that read back as the same.

    In a column with bins a number is a measurement, so a state that is named like one is written as a value in its bin.
    """
    if variable.continuous:
        return column
    texts = list(variable.states)
    if variable.bins:
        below_first_edge = variable.bins[0] - max(1, abs(variable.bins[0]))
        for code, value in enumerate([below_first_edge, *variable.bins]):
            if numeral(texts[code]) is not None:
                texts[code] = repr(value)
    return TextColumn(texts, column)


def later_times(times: Ints, steps: Ints, every: str | None) -> TextColumn:
    """Each time so many steps later, as a file would spell it. With `every`, times count days as date.toordinal."""
    if every is None:
        later = times + steps
    else:
        days = np.datetime64(date.min) + (times - 1).astype("timedelta64[D]")
        later = _months_later(days, steps) if every == "month" else days + steps * _DAYS_IN[every]
        if (later > _LAST_DAY).any():
            raise BnemError(f"So many steps of a {every} would pass the year {date.max.year}. Ask for fewer.")
    distinct, which = np.unique(later, return_inverse=True)
    return TextColumn(distinct.astype(str).tolist(), which)


def _months_later(days: Ints, steps: Ints) -> Ints:
    """The same day of the month, or the last if that month is too short or the day was its own month's last."""
    months = days.astype("datetime64[M]")
    same_day = (months + steps).astype("datetime64[D]") + (days - months.astype("datetime64[D]"))
    last_day = (months + steps + 1).astype("datetime64[D]") - 1
    was_last = (days + 1).astype("datetime64[M]") != months
    return np.where(was_last, last_day, np.minimum(same_day, last_day))

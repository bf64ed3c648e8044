"""The times of sequences: the length of a step, reading numbers and dates, and writing later ones.

A whole number is coded as itself, and so is a year or a month such as 202601. A date is coded as a larger number, which
holds its second and how it was written. Whether 01/02/2025 has its day first is settled once all are read.
"""

import calendar
import math
import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnem.arrays import Bools, Floats, Ints
from bnem.data.coders import Meaning, Rejection
from bnem.data.keys import MOST_DIGITS, Keys
from bnem.data.sources.base import TextColumn
from bnem.errors import BnemError, listing
from bnem.model.base import SequenceKeys
from bnem.text import exact_value, state_name

Moments = NDArray[np.datetime64]

DAY_FIRST, MONTH_FIRST = DATE_ORDERS = ("day-first", "month-first")
LIKELY_YEARS = range(1900, 2100)  # in which digits alone, such as 20250131, are taken for a date

_DAY = 86_400
_SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": _DAY, "week": 7 * _DAY}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_UNITS = (*_SECONDS_IN, *_MONTHS_IN)
_STEP = re.compile(rf"([1-9][0-9]{{0,8}})?(?: *({'|'.join(_UNITS)})s?)?")
LEGAL_STEPS = f"Use one of: {listing(_UNITS, len(_UNITS))}; several, as in `6 months`; or a whole number."


class Step(NamedTuple):
    """The time from one step of a sequence to the next."""

    length: int = 1
    unit: str | None = None  # None: times are plain numbers

    @classmethod
    def parsed(cls, text: str) -> "Step | None":
        """The step that a text such as `hour`, `6 months` or `6` spells, if any."""
        match = _STEP.fullmatch(text)
        return cls(int(match[1] or 1), match[2]) if text and match else None

    @classmethod
    def of(cls, keys: SequenceKeys) -> "Step":
        """A model's step."""
        return cls.parsed(keys.every or "") or cls()

    def __str__(self) -> str:
        if self.unit is None:
            return str(self.length)
        return self.unit if self.length == 1 else f"{self.length} {self.unit}s"

    @property
    def by_the_clock(self) -> bool:
        """Whether the time of day counts."""
        return _SECONDS_IN.get(self.unit or "", _DAY) < _DAY


# Reading.

# How a date was written. One that could have either its day or its month first is coded with its day first.
_YEAR_FIRST, _IN_UTC, _DAY_FIRST, _MONTH_FIRST, _EITHER_FIRST = _FORMS = range(5)
_SEPARATORS = "-/."
_SPELLINGS = len(_FORMS) * len(_SEPARATORS)
_ONE_SECOND, _ONE_DAY, _ONE_MONTH = np.timedelta64(1, "s"), np.timedelta64(1, "D"), np.timedelta64(1, "M")
_LEAST_DATE = _DAY * _SPELLINGS  # the code of the first day there is
_ORIGIN = np.datetime64(date.min, "s") - _DAY * _ONE_SECOND  # of coded seconds
_MONDAY = np.datetime64(date.min, "s")

_MONTH_NUMBERS = {calendar.month_name[at].lower()[:letters]: at for at in range(1, 13) for letters in (3, 4, None)}
_DATES = [
    re.compile(pattern + r"(?P<clock>[ T,].*)?")
    for pattern in (
        r"(?P<year>[0-9]{4})(?P<mark>[-/.])(?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})",
        r"(?P<day>[0-9]{1,2})(?P<mark>[-/.])(?P<either>[0-9]{1,2})[-/.](?P<year>[0-9]{4})",
        r"(?P<day>[0-9]{1,2})[- ]?(?P<name>[A-Za-z]{3,9})[- ]?(?P<year>[0-9]{4})",
        r"(?P<name>[A-Za-z]{3,9}) (?P<day>[0-9]{1,2}),? (?P<year>[0-9]{4})",
    )
]
_MONTHS = [
    re.compile(r"(?P<year>[0-9]{4})[-/M](?P<month>[0-9]{1,2})"),
    re.compile(r"(?P<month>[0-9]{1,2})[-/](?P<year>[0-9]{4})"),
    re.compile(r"(?P<name>[A-Za-z]{3,9})[- ]?(?P<year>[0-9]{4})"),
]
_QUARTER = re.compile(r"(?P<year>[0-9]{4})[- ]?[Qq](?P<quarter>[1-4])")
_CLOCK = re.compile(r"[ T,]+([0-9]{1,2})(:[0-9:.]+) ?([AaPp][Mm])? ?(.*)")
_LOOSE_DATE = re.compile(
    r"""(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])(?:T[0-9:]+Z?)?
      | [0-3]?[0-9]([-/.])[0-3]?[0-9]\1[0-9]{2}(?:[ ,].*)?
      | [0-9]{4}-?W[0-5][0-9]
      | (?:[a-z]{3,9},?\ )? (?:[0-3]?[0-9](?:st|nd|rd|th)?[ -]MONTH | MONTH[ -][0-9]{1,2}(?:st|nd|rd|th)?) (?:[ ,-].*)?
      | [0-2]?[0-9]:[0-5][0-9](?::[0-9.]+)?\ ?(?:[ap]m)?
    """.replace("MONTH", f"(?:{'|'.join(_MONTH_NUMBERS)})"),
    re.VERBOSE | re.IGNORECASE,
)


def is_date(text: str) -> bool:
    """Whether a text is written as a date, a month or a time of day is, even one that `Times` could not place."""
    if _LOOSE_DATE.fullmatch(text):
        return True
    for pattern in (*_DATES, *_MONTHS, _QUARTER):
        if match := pattern.fullmatch(text):
            name = match.groupdict().get("name", "may").lower()
            return name in _MONTH_NUMBERS and (pattern in _DATES or int(match["year"]) in LIKELY_YEARS)
    return False


def are_months(numbers: Ints) -> Bools:
    """Which numbers could be a year and a month, as 202601 could."""
    years, months = np.divmod(numbers, 100)
    return (years >= LIKELY_YEARS.start) & (years < LIKELY_YEARS.stop) & (months >= 1) & (months <= 12)


class Times(Keys):
    """Codes the cells of a sequence's time column."""

    def __init__(self, tokens: Sequence[str], keys: SequenceKeys) -> None:
        super().__init__(tokens)
        self.step = Step.of(keys)
        self._patterns = list(_DATES)
        if self.step.unit not in _SECONDS_IN:
            self._patterns += _MONTHS if self.step.unit == "month" else [*_MONTHS, _QUARTER]

    def _code_digits(self, texts: Sequence[str]) -> Floats:
        numbers = np.fromiter(map(float, texts), float, len(texts))
        years = numbers // 10_000
        may_be_date = (years >= LIKELY_YEARS.start) & (years < LIKELY_YEARS.stop)
        return np.where(may_be_date | (self.step.unit is not None), math.nan, numbers)

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        number = exact_value(text, decimal_comma)
        if number is not None and (abs(number) >= 10**MOST_DIGITS or number != number.to_integral_value()):
            number = None
        missing = self._as_missing(text, decimal_comma) if number is None or number < 0 else None
        if missing is not None:
            return missing
        if number is not None and self._is_year_or_month(int(number)):
            return float(number)
        code = self._date_code(state_name(text, decimal_comma))
        if self.step.unit is not None:
            fix = "Write it as 2025-01-31 or 2025-01-31 9:30. If times are whole numbers, remove `every`."
            return _rejection("which is not a date", fix) if code is None else code
        if code is not None:
            fix = "Add `every: day` to the model's `sequence`, or another step such as `hour`, `week` or `6 months`."
            return _rejection("which looks like a date", fix)
        if number is None:
            fix = "Number the steps 1, 2, 3, or write dates as 2025-01-31 and add `every` to the model's `sequence`."
            return _rejection(f"which is not a whole number of at most {MOST_DIGITS} digits", fix)
        return float(number)

    def _is_year_or_month(self, number: int) -> bool:
        if self.step.unit == "year" and date.min.year <= number <= date.max.year:
            return True
        return self.step.unit in _MONTHS_IN and bool(are_months(np.array(number)))

    def _date_code(self, text: str) -> int | None:
        if text.isdigit() and not (len(text) == len("20250131") and text.isascii() and int(text[:4]) in LIKELY_YEARS):
            return None
        match = next(filter(None, (pattern.fullmatch(text) for pattern in self._patterns)), None)
        parts = match.groupdict() if match else {}
        try:
            iso, form = _in_iso_form(parts) if match else (text, _YEAR_FIRST)
            moment = datetime.fromisoformat(iso)
        except ValueError:
            return None
        seconds = moment.toordinal() * _DAY
        if self.step.by_the_clock:  # otherwise the day is as it is written, whatever the zone
            seconds += (moment.hour * 60 + moment.minute) * 60 + moment.second
            if (offset := moment.utcoffset()) is not None:
                seconds = max(_DAY, seconds - int(offset.total_seconds()))
                if form == _EITHER_FIRST:  # in UTC it may fall on another day, whose parts cannot be swapped
                    return None
                form = _IN_UTC
        return (seconds * len(_FORMS) + form) * len(_SEPARATORS) + _SEPARATORS.index(parts.get("mark", "-"))


def _rejection(reason: str, fix: str) -> Rejection:
    return Rejection(reason, fix, may_be_missing=False, once_per_column=True)


def _in_iso_form(parts: dict[str, str]) -> tuple[str, int]:
    """The parts of a date as ISO 8601 writes them, and the form that they had."""
    day, form = int(parts.get("day", 1)), _YEAR_FIRST
    if "name" in parts:
        month = _MONTH_NUMBERS.get(parts["name"].lower(), 0)
    elif "quarter" in parts:
        month = 3 * int(parts["quarter"]) - 2
    elif "either" in parts:
        month = int(parts["either"])
        form = _DAY_FIRST if day > 12 else _EITHER_FIRST
        if month > 12:
            day, month, form = month, day, _MONTH_FIRST
    else:
        month = int(parts["month"])
    clock = parts.get("clock") or ""
    if match := _CLOCK.fullmatch(clock):
        hour = int(match[1])
        if match[3]:
            hour = hour % 12 + (12 if match[3].lower() == "pm" else 0)
        clock = f" {hour:02}{match[2]}{match[4].replace('UTC', 'Z')}"
    return f"{parts['year']}-{month:02}-{day:02}{clock}", form


def _forms(coded: Ints) -> Ints:
    return np.where(coded < _LEAST_DATE, _YEAR_FIRST, coded % _SPELLINGS // len(_SEPARATORS))


def prove_order(coded: Ints, order: str) -> Bools:
    """Which coded dates can only be read in one of the DATE_ORDERS."""
    return _forms(coded) == (_DAY_FIRST if order == DAY_FIRST else _MONTH_FIRST)


def depend_on_order(coded: Ints) -> Bools:
    """Which coded dates are one day if the day comes first, and another if the month does."""
    return _moments(coded, DAY_FIRST) != _moments(coded, MONTH_FIRST)


def _moments(coded: Ints, order: str | None) -> Moments:
    """Coded dates, to the second."""
    moments = _ORIGIN + coded // _SPELLINGS * _ONE_SECOND
    bare = coded < _LEAST_DATE
    years, months = np.divmod(np.where(are_months(coded[bare]), coded[bare], coded[bare] * 100 + 1), 100)
    moments[bare] = np.datetime64("0000-01") + (years * 12 + months - 1) * _ONE_MONTH
    if order == MONTH_FIRST:
        swapped = _forms(coded) == _EITHER_FIRST
        year, month, day = (moments[swapped].astype(f"datetime64[{unit}]") for unit in "YMD")
        true_month = year.astype(month.dtype) + (day - month).astype(int) * _ONE_MONTH
        true_day = true_month.astype(day.dtype) + (month - year).astype(int) * _ONE_DAY
        moments[swapped] = true_day + (moments[swapped] - day)
    return moments


def in_units(coded: Ints, keys: SequenceKeys) -> Ints:
    """Coded times as numbers that rise by 1 in each unit of the step. Weeks start on Monday."""
    unit = Step.of(keys).unit
    if unit is None:
        return coded
    moments = _moments(coded, keys.dates)
    if unit in _MONTHS_IN:
        return moments.astype("datetime64[M]").astype(np.int64) // _MONTHS_IN[unit]
    return (moments - _MONDAY).astype(np.int64) // _SECONDS_IN[unit]


# Writing.

_FIRST_SAMPLED = date(2001, 1, 1).toordinal() * _DAY * _SPELLINGS  # it starts a week, a month and a year
_LAYOUTS = {_DAY_FIRST: "{day}-{month}-{year}", _MONTH_FIRST: "{month}-{day}-{year}"}


def sampled_times(steps: Ints, keys: SequenceKeys) -> TextColumn | Ints:
    """The times of simulated steps, which count from 0."""
    step = Step.of(keys)
    return later_times(np.full(len(steps), _FIRST_SAMPLED), steps, keys) if step.unit else (steps + 1) * step.length


def later_times(coded: Ints, steps: Ints, keys: SequenceKeys) -> TextColumn:
    """Each coded time so many steps later, written in the same way."""
    step = Step.of(keys)
    if step.unit is None:
        distinct, which = np.unique(coded + steps * step.length, return_inverse=True)
        return TextColumn(distinct.astype(str).tolist(), which)
    moments = _moments(coded, keys.dates)
    if step.unit in _MONTHS_IN:
        moments = _months_later(moments, steps * step.length * _MONTHS_IN[step.unit]).astype(moments.dtype)
    else:
        moments = moments + steps * step.length * _SECONDS_IN[step.unit] * _ONE_SECOND
    if (moments > np.datetime64(datetime.max, "s")).any():
        raise BnemError(f"So many steps of `every: {step}` would pass the year {date.max.year}. Ask for fewer.")
    spellings = np.where(coded < _LEAST_DATE, _SPELLINGS + are_months(coded), coded % _SPELLINGS)
    distinct = moments.astype(np.int64) * (_SPELLINGS + 2) + spellings
    _, firsts, which = np.unique(distinct, return_index=True, return_inverse=True)
    return TextColumn([_written(str(moments[at]), int(coded[at]), keys) for at in firsts], which)


def _months_later(moments: Moments, count: Ints) -> Moments:
    """The same day of the month, or the last if that month is too short or the day was its own month's last."""
    days, months = moments.astype("datetime64[D]"), moments.astype("datetime64[M]")
    same_day = (months + count * _ONE_MONTH).astype("datetime64[D]") + (days - months.astype("datetime64[D]"))
    last_day = (months + (count + 1) * _ONE_MONTH).astype("datetime64[D]") - _ONE_DAY
    was_last = (days + _ONE_DAY).astype("datetime64[M]") != months
    return np.where(was_last, last_day, np.minimum(same_day, last_day))


def _written(iso: str, like: int, keys: SequenceKeys) -> str:
    """A moment in the way of a coded time."""
    year, month, day, clock = re.split("[-T]", iso)
    if like < _LEAST_DATE:
        return year + month if like > date.max.year else str(int(year))
    form, separator = divmod(like % _SPELLINGS, len(_SEPARATORS))
    if form == _EITHER_FIRST:
        form = _MONTH_FIRST if keys.dates == MONTH_FIRST else _DAY_FIRST
    layout = _LAYOUTS.get(form, "{year}-{month}-{day}").replace("-", _SEPARATORS[separator])
    text = layout.format(year=year, month=month, day=day)
    if Step.of(keys).by_the_clock:
        text += f" {clock}+00:00" if form == _IN_UTC else f" {clock}"
    return text

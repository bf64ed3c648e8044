"""The files of Stata and SPSS, which have their own missing values, value labels and dates."""

import codecs
import datetime
import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from bnem.data.sources.frames import FrameSource
from bnem.errors import BnemError, Place
from bnem.options import ReadOptions

_MOST_UNLABELLED_LEVELS = 12  # a column with more is a measurement with a few labelled codes, and has no levels
_EXACT_BELOW = 2**53

Code = float | str


def read_stata(content: bytes, place: Place, options: ReadOptions) -> FrameSource:
    """The rows of a .dta file. The values . and .a to .z are blanks, and their labels are no levels."""
    if content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content:  # the labels come last
        raise _unreadable(place, "Stata", "its end is missing")
    # Before Stata 14, a file does not say what its encoding is.
    frame, about = _read(pyreadstat.read_dta, "Stata", content, place, encoding=_encoding(options) or "utf-8")
    labels = {}
    for name, of_column in about.variable_value_labels.items():
        labels[name] = {code: label for code, label in of_column.items() if not isinstance(code, str)}
    for name, kind in about.readstat_variable_types.items():
        if kind == "float" and frame[name].dtype == np.float64:  # widened, its 0.1 would be 0.10000000149...
            frame[name] = frame[name].astype(np.float32)
    return _labelled_source(frame, labels, about.original_variable_types, place)


def read_spss(content: bytes, place: Place, options: ReadOptions) -> FrameSource:
    """The rows of a .sav or .zsav file. User-missing values are blanks, and their labels are no levels."""
    frame, about = _read(pyreadstat.read_sav, "SPSS", content, place, encoding=_encoding(options), user_missing=True)
    labels = dict(about.variable_value_labels)
    for name, ranges in about.missing_ranges.items():
        missing = [code for code in frame[name].dropna().unique() if _is_within(code, ranges)]
        frame[name] = frame[name].mask(frame[name].isin(missing))
        labels[name] = {code: label for code, label in labels.get(name, {}).items() if not _is_within(code, ranges)}
    return _labelled_source(frame, labels, about.original_variable_types, place)


def _encoding(options: ReadOptions) -> str | None:
    """The standard name of --encoding, or None, which leaves it to the file."""
    return None if options.is_utf8 else codecs.lookup(options.encoding).name


def _read(read: Callable[..., Any], program: str, content: bytes, place: Place, **how: object) -> Any:
    """The table, and what the file says about its columns. Dates stay numbers, as their labels and codes are."""
    try:
        return read(io.BytesIO(content), disable_datetime_conversion=True, **how)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            message = f"this is not {how['encoding'] or 'utf-8'} text. Name its encoding, as in --encoding cp1252."
            raise BnemError(message, place) from None
        raise _unreadable(place, program, error) from None


def _is_within(code: Any, ranges: Sequence[Mapping[str, Code]]) -> bool:
    """Whether a number or a text lies in one of the ranges of its kind."""
    return any(bounds["lo"] <= code <= bounds["hi"] for bounds in ranges)


def _unreadable(place: Place, program: str, error: Exception | str) -> BnemError:
    return BnemError(f"this {program} file is truncated or damaged ({error}). Save it again.", place)


def _labelled_source(
    frame: pd.DataFrame, labels: Mapping[str, Mapping[Code, str]], formats: Mapping[str, str | None], place: Place
) -> FrameSource:
    columns = {}
    for name, column in frame.items():
        own = labels.get(name, {})
        spell = _time_speller(formats.get(name) or "")
        if spell is not None:
            columns[name] = column.map({code: own.get(code) or _time(spell, code) for code in column.dropna().unique()})
        elif own:
            columns[name] = _with_labels(column, own)
        else:
            columns[name] = _whole_if_possible(column)
    return FrameSource(pd.DataFrame(columns), place)


def _whole_if_possible(column: pd.Series) -> pd.Series:
    """A column of whole numbers as integers, so that 2 is not written 2.0."""
    if column.dtype != np.float64:
        return column
    known = column.dropna()
    is_whole = (known.abs() < _EXACT_BELOW) & (known == known.round())
    return column.astype("Int64") if is_whole.all() else column


def _code_text(code: Code) -> str:
    return code if isinstance(code, str) else str(code).removesuffix(".0")


# Value labels.


_OPEN_END = re.compile(r"[+<>≤≥]|\b(?:or|and|over|under|than|least|most|plus)\b", re.IGNORECASE)
_USUAL_CODE = re.compile(r"-[0-9]+|9+[5-9]|77+|88+")  # for an answer that was not given
_NO_ANSWER = re.compile(r"refus|know|missing|appli|answer|skip|stated|asked|\b(?:n/?ap?|iap|dk)\b", re.IGNORECASE)


def _with_labels(column: pd.Series, labels: Mapping[Code, str]) -> pd.Series:
    """A column with each code replaced by its label, as a categorical in the order of the codes."""
    unlabelled = sorted(set(column.dropna().unique()) - {"", *labels})
    texts = {code: _code_text(code) for code in [*unlabelled, *labels]}
    uses = Counter([*labels.values(), *(texts[code] for code in unlabelled)])
    is_mostly_numbers = len(unlabelled) > len(labels) and not isinstance(unlabelled[0], str)
    for code, label in labels.items():
        if label.strip() and not (is_mostly_numbers and _is_quantity(float(code), label, unlabelled)):
            texts[code] = label if uses[label] == 1 else f"{label} ({texts[code]})"  # two codes stay two states
    labelled = column.map(texts)
    if len(unlabelled) > _MOST_UNLABELLED_LEVELS:
        return labelled
    return labelled.astype(pd.CategoricalDtype(list(dict.fromkeys(texts[code] for code in sorted(texts)))))


def _is_quantity(code: float, label: str, values: Sequence[float]) -> bool:
    """Whether a labelled code is a number like the column's rising unlabelled `values`, as 90 "90 or older" is.

    Any other keeps its label, so that 98 "refused" is never averaged.
    """
    if _NO_ANSWER.search(label):
        return False
    if _OPEN_END.search(label) and _code_text(code) in re.findall(r"-?[0-9]+(?:\.[0-9]+)?", label.replace(",", "")):
        return True
    if len(values) <= _MOST_UNLABELLED_LEVELS or _USUAL_CODE.fullmatch(_code_text(code)):
        return False
    step = max(high - low for low, high in pairwise(values))
    return values[0] - step <= code <= values[-1] + step


# Dates and times, which both programs keep as numbers with a display format.


_STATA_START = datetime.datetime(1960, 1, 1)
_SPSS_START = datetime.datetime(1582, 10, 14)


def _moment(start: datetime.datetime, unit: str, count: float) -> str:
    return str(start + datetime.timedelta(**{unit: count}))


def _day(start: datetime.datetime, unit: str, count: float) -> str:
    return _moment(start, unit, count).partition(" ")[0]


def _duration(seconds: float) -> str:
    """Hours, minutes and seconds, as 49:00:00."""
    minutes, rest = divmod(abs(seconds), 60)
    text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:09.6f}".removesuffix(".000000")
    return "-" + text if seconds < 0 else text


_TIME_FORMATS: dict[str, Callable[[float], str]] = {
    r"%-?t?d.*": functools.partial(_day, _STATA_START, "days"),
    r"%-?t[cC].*": functools.partial(_moment, _STATA_START, "milliseconds"),
    r"(?:[AEJS]?DATE|QYR|MOYR|WKYR)[0-9]*": functools.partial(_day, _SPSS_START, "seconds"),
    r"(?:DATETIME|YMDHMS)[0-9.]*": functools.partial(_moment, _SPSS_START, "seconds"),
    r"[DM]?TIME[0-9.]*": _duration,
}


def _time_speller(display_format: str) -> Callable[[float], str] | None:
    """What writes a column's numbers as dates or times, if its format says that they are."""
    return next((spell for pattern, spell in _TIME_FORMATS.items() if re.fullmatch(pattern, display_format)), None)


def _time(spell: Callable[[float], str], code: Code) -> str:
    """The date or time that a number stands for. One that lies outside the calendar stays as it is."""
    try:
        return spell(float(code))
    except (OverflowError, ValueError):
        return _code_text(code)

"""Stata's and SPSS's files as a source, with their own missing values and value labels."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from bnem.data.sources.frames import FrameSource
from bnem.errors import BnemError, Place

_MOST_UNLABELLED_LEVELS = 12  # a column with more is a measurement with a few labelled codes, and has no levels
_EXACT_BELOW = 2**53

Code = float | str
_READ_ERRORS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError)


def read_stata(content: bytes, place: Place) -> FrameSource:
    """A .dta file. The values . and .a to .z are blanks, and their labels are no levels."""
    if content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content:  # the labels come last
        raise _unreadable(place, "Stata", "its end is missing")
    try:
        frame, about = pyreadstat.read_dta(io.BytesIO(content))
    except _READ_ERRORS as error:
        raise _unreadable(place, "Stata", error) from None
    labels = {}
    for name, of_column in about.variable_value_labels.items():
        labels[name] = {code: label for code, label in of_column.items() if not isinstance(code, str)}
    for name, kind in about.readstat_variable_types.items():
        if kind == "float" and frame[name].dtype == np.float64:  # widened, its 0.1 would be 0.10000000149...
            frame[name] = frame[name].astype(np.float32)
    return _source(frame, labels, place)


def read_spss(content: bytes, place: Place) -> FrameSource:
    """A .sav or .zsav file. User-missing values are blanks, and their labels are no levels."""
    try:
        frame, about = pyreadstat.read_sav(io.BytesIO(content), user_missing=True)
    except _READ_ERRORS as error:
        raise _unreadable(place, "SPSS", error) from None
    labels = dict(about.variable_value_labels)
    for name, ranges in about.missing_ranges.items():
        missing = [code for code in frame[name].dropna().unique() if _is_within(code, ranges)]
        frame[name] = frame[name].mask(frame[name].isin(missing))
        labels[name] = {code: label for code, label in labels.get(name, {}).items() if not _is_within(code, ranges)}
    return _source(frame, labels, place)


def _is_within(code: Any, ranges: Sequence[Mapping[str, Code]]) -> bool:
    """Whether a number or a text lies in one of the ranges of its kind."""
    return any(bounds["lo"] <= code <= bounds["hi"] for bounds in ranges)


def _unreadable(place: Place, program: str, error: Exception | str) -> BnemError:
    return BnemError(f"this {program} file is truncated or damaged ({error}). Save it again.", place)


def _source(frame: pd.DataFrame, labels: Mapping[str, Mapping[Code, str]], place: Place) -> FrameSource:
    columns = {}
    for name, column in frame.items():
        columns[name] = _with_labels(column, labels[name]) if labels.get(name) else _whole_if_possible(column)
    return FrameSource(pd.DataFrame(columns), place)


def _whole_if_possible(column: pd.Series) -> pd.Series:
    """A column of whole numbers as integers, so that 2 is not written 2.0."""
    if column.dtype != np.float64:
        return column
    known = column.dropna()
    is_whole = (known.abs() < _EXACT_BELOW) & (known == known.round())
    return column.astype("Int64") if is_whole.all() else column


def _with_labels(column: pd.Series, labels: Mapping[Code, str]) -> pd.Series:
    """A column with each code replaced by its label, as a categorical in the order of the codes."""
    unlabelled = set(column.dropna().unique()) - {"", *labels}
    texts = {code: code if isinstance(code, str) else str(code).removesuffix(".0") for code in [*unlabelled, *labels]}
    uses = Counter([*labels.values(), *(texts[code] for code in unlabelled)])
    for code, label in labels.items():
        if label.strip():
            texts[code] = label if uses[label] == 1 else f"{label} ({texts[code]})"  # two codes stay two states
    labelled = column.map(texts)
    if len(unlabelled) > _MOST_UNLABELLED_LEVELS:
        return labelled
    return labelled.astype(pd.CategoricalDtype(list(dict.fromkeys(texts[code] for code in sorted(texts)))))

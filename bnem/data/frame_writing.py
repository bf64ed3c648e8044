"""Rows for output, as a DataFrame."""

import contextlib

import numpy as np
import pandas as pd

from bnem.arrays import Bools
from bnem.data.sources.base import TextColumn
from bnem.data.sources.frames import index_columns, texts_of, with_index_as_columns
from bnem.data.writing import Amended, Fill, RowStream, text_column
from bnem.text import Matcher

_NUMERIC_KINDS = ("integer", "floating", "mixed-integer-float")  # as pandas' infer_dtype names them


def to_frame(rows: RowStream, original: pd.DataFrame | None = None) -> pd.DataFrame:
    """The rows as a DataFrame.

    Those of a file come back as text. Those of an `original` DataFrame keep its index and, where they can, its types.
    """
    if original is not None and index_columns(original):
        return _with_index_restored(to_frame(rows, with_index_as_columns(original)), original)
    width = len(rows.header)
    parts = [_block_frame(block, width, original) for block in rows.blocks]
    if not parts:
        parts = [pd.DataFrame(columns=range(width))]
    _share_levels(parts)
    frame = pd.concat(parts, ignore_index=original is None)
    labels = list(rows.header)
    if original is not None:
        labels[: original.shape[1]] = original.columns  # which need not be text
    return frame.set_axis(labels, axis=1)


def _with_index_restored(frame: pd.DataFrame, original: pd.DataFrame) -> pd.DataFrame:
    """The output with the columns that came from the original's index put back in it, filled cells and all."""
    column_of = {level: position for position, level in enumerate(index_columns(original), start=original.shape[1])}
    levels = [
        frame.iloc[:, column_of[level]] if level in column_of else frame.index.get_level_values(level)
        for level in range(original.index.nlevels)
    ]
    others = [position for position in range(frame.shape[1]) if position not in column_of.values()]
    return frame.iloc[:, others].set_index(levels)


def _block_frame(block: Amended, width: int, original: pd.DataFrame | None) -> pd.DataFrame:
    """One block as a DataFrame whose columns are labelled by position."""
    if original is None:
        return pd.DataFrame({position: _new_column(block, position) for position in range(width)})
    given = original.iloc[block.lines - 1]  # lines count from 1
    columns = {}
    for position in range(width):
        if position < given.shape[1]:
            column = given.iloc[:, position].reset_index(drop=True)
            columns[position] = _filled(column, block.fills.get(position))
        else:
            columns[position] = _new_column(block, position)
    return pd.DataFrame(columns).set_axis(given.index)


def _new_column(block: Amended, position: int) -> pd.Series:
    """A column that has no type to keep. It holds numbers if all of it was computed as numbers, and else text."""
    fill = block.fills.get(position)
    if fill is not None and not isinstance(fill.cells, TextColumn) and position not in block.kept:
        return pd.Series(fill.cells) if fill.where is None else pd.Series(fill.cells).where(fill.where)
    cells = pd.Series(text_column(block, position).cells())
    return cells.mask(cells == "")


def _filled(column: pd.Series, fill: Fill | None) -> pd.Series:
    """A column of the original with its new cells, in the column's own type if that can hold them."""
    if fill is None:
        return column
    where = np.ones(len(column), bool) if fill.where is None else fill.where
    if not where.any():
        return column
    if isinstance(fill.cells, TextColumn) and "" in fill.cells.texts:
        erased = where & (fill.cells.which == fill.cells.texts.index(""))
        if erased.any():
            return _filled(column, Fill(fill.cells, where & ~erased)).mask(erased)
    cells = fill.cells.cells() if isinstance(fill.cells, TextColumn) else fill.cells
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _filled_categorical(column, pd.Series(cells)[where], where)

    filled = column.astype(object)
    filled[where] = _converted(pd.Series(cells)[where], like=column).astype(object)
    with contextlib.suppress(TypeError, ValueError):
        typed = filled.astype(column.dtype)
        if column.dtype.kind == "f" or (typed[where] == filled[where]).all():  # an integer type would cut 2.5 to 2
            return typed
    return filled.infer_objects()


def _filled_categorical(column: pd.Series, cells: pd.Series, where: Bools) -> pd.Series:
    """A categorical column with new cells. One that spells no level becomes a level, after the others."""
    levels = column.cat.categories
    matcher = Matcher(((text, code) for code, text in enumerate(texts_of(levels))), numeric=True)
    code_of = {}
    unmatched: list[object] = []
    for cell in sorted(cells.unique()):
        found = matcher.find(str(cell))
        if found:
            code_of[cell] = min(found)
        else:
            code_of[cell] = len(levels) + len(unmatched)
            unmatched.append(cell)
    if unmatched:
        column = column.cat.add_categories(_converted(pd.Series(unmatched), like=levels))
    codes = column.cat.codes.to_numpy(np.int64, copy=True)
    codes[where] = cells.map(code_of)
    return pd.Series(pd.Categorical.from_codes(codes, dtype=column.dtype))


def _share_levels(parts: list[pd.DataFrame]) -> None:
    """Give each categorical column the same levels in all parts. Joining them would otherwise lose its type."""
    for position, dtype in parts[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            levels = dtype.categories.append([part[position].cat.categories for part in parts]).unique()
            for part in parts:
                part[position] = part[position].cat.set_categories(levels)


def _converted(cells: pd.Series, like: pd.Series | pd.Index) -> pd.Series:
    """New cells as booleans, dates or numbers, if the old values are such and the cells can be read so."""
    kind = pd.api.types.infer_dtype(like)
    if kind == "boolean" and cells.astype(str).str.lower().isin(["true", "false"]).all():
        return cells.str.lower() == "true"
    if kind in ("datetime64", "date"):
        with contextlib.suppress(ValueError):
            days = pd.to_datetime(cells, format="ISO8601")
            if kind == "date":
                return days.dt.date
            zone = pd.DatetimeIndex(like).tz
            return days.dt.tz_localize(zone) if days.dt.tz is None else days.dt.tz_convert(zone)
    if kind in _NUMERIC_KINDS:
        with contextlib.suppress(ValueError):  # states such as intervals stay text
            return pd.to_numeric(cells)
    return cells

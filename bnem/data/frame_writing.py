"""Rows for output, as a DataFrame."""

import contextlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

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
    frame = parts[0] if len(parts) == 1 else pd.concat(_with_shared_levels(parts), ignore_index=original is None)
    labels = list(rows.header)
    if original is not None:
        labels[: original.shape[1]] = original.columns  # which need not be text
    frame.columns = labels
    return frame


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
    index, given.index = given.index, pd.RangeIndex(len(given))
    columns = [_filled(column, block.fills.get(position)) for position, (_, column) in enumerate(given.items())]
    columns += [_new_column(block, position) for position in range(len(columns), width)]
    # An array is quicker to take in than a Series, but pandas would choose a type for one of objects.
    arrays = [own.array if isinstance(own, pd.Series) and own.dtype != object else own for own in columns]
    frame = pd.DataFrame(dict(enumerate(arrays)), index=given.index)
    frame.index = index
    return frame


def _new_column(block: Amended, position: int) -> pd.Series:
    """A column that has no type to keep. It holds numbers if all of it was computed as numbers, and else text."""
    fill = block.fills.get(position)
    if fill is not None and not isinstance(fill.cells, TextColumn) and position not in block.kept:
        return pd.Series(fill.cells) if fill.where is None else pd.Series(fill.cells).where(fill.where)
    texts, which = text_column(block, position)
    return pd.Series(np.array([text or np.nan for text in texts], object)[which])


def _filled(column: pd.Series, fill: Fill | None) -> pd.Series | ExtensionArray:
    """A column of the original with its new cells, in the column's own type if that can hold them."""
    if fill is None:
        return column
    where = np.ones(len(column), bool) if fill.where is None else fill.where
    if not where.any():
        return column
    if isinstance(fill.cells, TextColumn) and "" in fill.cells.texts:
        erased = where & (fill.cells.which == fill.cells.texts.index(""))
        if erased.any():
            return pd.Series(_filled(column, Fill(fill.cells, where & ~erased))).mask(erased)
    is_text = isinstance(fill.cells, TextColumn)
    cells = np.array(fill.cells.texts, object)[fill.cells.which[where]] if is_text else fill.cells[where]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _filled_categorical(column.array, cells, where)

    if is_text and isinstance(column.dtype, pd.StringDtype):
        if where.all():
            return pd.array(cells, column.dtype)
        texts = column.array.copy()
        texts[where] = cells
        return texts

    new = _converted(cells, like=column)
    fits = column.dtype == object or (column.dtype == np.float64 and new.dtype.kind in "fi")
    values = column.to_numpy(None if fits else object, copy=True)
    values[where] = new
    filled = pd.Series(values, dtype=values.dtype)
    if fits:
        return filled
    with contextlib.suppress(TypeError, ValueError):
        typed = filled.astype(column.dtype)
        if column.dtype.kind == "f" or (typed[where] == filled[where]).all():  # an integer type would cut 2.5 to 2
            return typed
    return filled.infer_objects()


def _filled_categorical(column: pd.Categorical, cells: NDArray, where: Bools) -> pd.Categorical:
    """A categorical column with new cells. One that spells no level becomes a level, after the others."""
    levels = column.categories
    matcher = Matcher(((text, code) for code, text in enumerate(texts_of(levels))), numeric=True)
    which, distinct = pd.factorize(cells, sort=True, use_na_sentinel=False)
    new_codes = np.array([min(matcher.find(str(cell)), default=-1) for cell in distinct])
    if (unmatched := new_codes < 0).any():
        new_codes[unmatched] = len(levels) + np.arange(unmatched.sum())
        column = column.add_categories(pd.Series(_converted(distinct[unmatched], like=levels)))
    codes = column.codes.astype(np.int64)
    codes[where] = new_codes[which]
    return pd.Categorical.from_codes(codes, dtype=column.dtype)


def _with_shared_levels(parts: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give each categorical column the same levels in all parts. Joining them would otherwise lose its type."""
    for position, dtype in parts[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            levels = dtype.categories.append([part[position].cat.categories for part in parts]).unique()
            for part in parts:
                part[position] = part[position].cat.set_categories(levels)
    return parts


def _converted(cells: NDArray, like: pd.Series | pd.Index) -> NDArray:
    """New cells as booleans, dates or numbers, if the old values are such and the cells can be read so."""
    if cells.dtype != object:
        return cells
    kind = pd.api.types.infer_dtype(like)
    if kind == "boolean":
        lowered = np.char.lower(cells.astype(str))
        if np.isin(lowered, ["true", "false"]).all():
            return lowered == "true"
    if kind in ("datetime64", "date"):
        with contextlib.suppress(ValueError):
            days = pd.to_datetime(cells, format="ISO8601")
            if kind == "date":
                return days.date
            zone = pd.DatetimeIndex(like).tz
            return (days.tz_localize(zone) if days.tz is None else days.tz_convert(zone)).to_numpy(object)
    if kind in _NUMERIC_KINDS:
        with contextlib.suppress(ValueError):  # states such as intervals stay text
            return pd.to_numeric(cells)
    return cells

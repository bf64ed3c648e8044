"""Rows for output, as a DataFrame."""

import contextlib
import functools
from collections.abc import Sequence
from typing import TypeAlias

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
_REMEMBERED_CELLS = 10_000

Column: TypeAlias = NDArray | ExtensionArray | pd.Index


def to_frame(rows: RowStream, original: pd.DataFrame | None = None, columns: Sequence[pd.Series] = ()) -> pd.DataFrame:
    """The rows as a DataFrame.

    Those of a file come back as text. Those of an `original` DataFrame keep its index and, where they can, its types.
    Taking its `columns` apart is slow, so pass them if they are at hand.
    """
    if original is not None and index_columns(original):
        return _with_index_restored(to_frame(rows, with_index_as_columns(original), columns), original)
    width = len(rows.header)
    parts = [_block_frame(block, width, original, columns) for block in rows.blocks]
    if not parts:
        parts = [pd.DataFrame(columns=range(width))]
    frame = parts[0] if len(parts) == 1 else pd.concat(_with_shared_levels(parts), ignore_index=original is None)
    own = [] if original is None else original.columns  # whose labels need not be text
    frame.columns = own.copy() if len(own) == width else [*own, *rows.header[len(own) :]]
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


def _block_frame(
    block: Amended, width: int, original: pd.DataFrame | None, columns: Sequence[pd.Series]
) -> pd.DataFrame:
    """One block as a DataFrame whose columns are labelled by position."""
    if original is None:
        return pd.DataFrame({position: _new_column(block, position) for position in range(width)})
    rows = block.lines - 1  # lines count from 1
    if not np.array_equal(rows, np.arange(len(original))):
        original, columns = original.iloc[rows], ()
    columns = columns or [column for _, column in original.items()]
    cells = {position: _filled(column, block.fills.get(position)) for position, column in enumerate(columns)}
    cells |= {position: _new_column(block, position) for position in range(len(columns), width)}
    return pd.DataFrame(cells, index=original.index.copy())


def _cells_of(column: pd.Series) -> Column:
    """A column without its index, which is slow to align."""
    cells = column.array
    return _objects(np.asarray(cells)) if column.dtype == object else cells


def _objects(cells: NDArray) -> pd.Index:
    """Objects that stay so in a DataFrame. For those of an array, pandas would choose a type."""
    return pd.Index(cells, dtype=object, copy=False)


def _new_column(block: Amended, position: int) -> NDArray:
    """A column that has no type to keep. It holds numbers if all of it was computed as numbers, and else text."""
    fill = block.fills.get(position)
    if fill is not None and not isinstance(fill.cells, TextColumn) and position not in block.kept:
        return fill.cells if fill.where is None or fill.where.all() else np.where(fill.where, fill.cells, np.nan)
    texts, which = text_column(block, position)
    return np.array([text or np.nan for text in texts], object)[which]


def _filled(column: pd.Series, fill: Fill | None) -> Column:
    """A column of the original with its new cells, in the column's own type if that can hold them."""
    if fill is None:
        return _cells_of(column)
    new, where = fill.cells, np.ones(len(column), bool) if fill.where is None else fill.where
    if not np.count_nonzero(where):
        return _cells_of(column)
    if not isinstance(new, TextColumn):
        return _with_cells(column, new[where], where)
    if len(where) == 1 and (text := new.texts[new.which[0]]) and not isinstance(column.dtype, pd.CategoricalDtype):
        old = column.array[0]
        if pd.isna(old) is True:
            return _lone_cell(text, column.dtype, np.nan if isinstance(old, float) else old)  # one NaN for all
    cells = np.array(new.texts, object)[new.which]
    erased = where & (cells == "") if "" in new.texts else None
    if erased is None or not erased.any():
        return _with_cells(column, cells[where], where)
    return _cells_of(pd.Series(_filled(column, Fill(new, where & ~erased))).mask(erased))


@functools.lru_cache(_REMEMBERED_CELLS)
def _lone_cell(text: str, dtype: object, blank: object) -> Column:
    """A column of one blank row, filled. It takes pandas long to make, and the requests to a service repeat it."""
    return _with_cells(pd.Series([blank], dtype=dtype), np.array([text], object), np.ones(1, bool))


def _with_cells(column: pd.Series, cells: NDArray, where: Bools) -> Column:
    """The column with these numbers or texts in some of its rows."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _with_levels(column.array, cells, where)
    if isinstance(column.dtype, pd.StringDtype) and cells.dtype == object:
        texts = column.array.copy()
        texts[where] = cells
        return texts
    new = _converted(cells, like=column)
    fits = column.dtype == object or (column.dtype == np.float64 and new.dtype.kind in "fi")
    values = column.to_numpy(None if fits else object, copy=True)
    values[where] = new
    if fits:
        return _objects(values) if values.dtype == object else values
    filled = pd.Series(values, dtype=object)
    with contextlib.suppress(TypeError, ValueError):
        typed = filled.astype(column.dtype)
        if column.dtype.kind == "f" or (typed[where] == filled[where]).all():  # an integer type would cut 2.5 to 2
            return typed.array
    return _cells_of(filled.infer_objects())


def _with_levels(column: pd.Categorical, cells: NDArray, where: Bools) -> pd.Categorical:
    """A categorical column with new cells. One that spells no level becomes a level, after the others."""
    levels = column.categories
    matcher = Matcher(((text, code) for code, text in enumerate(texts_of(levels))), numeric=True)
    which, distinct = (0, cells) if len(cells) == 1 else pd.factorize(cells, sort=True, use_na_sentinel=False)
    new_codes = np.array([min(matcher.find(str(cell)), default=-1) for cell in distinct])
    if (unmatched := new_codes < 0).any():
        new_codes[unmatched] = len(levels) + np.arange(unmatched.sum())
        column = column.add_categories(pd.Series(_converted(distinct[unmatched], like=levels)))
    codes = column.codes.astype(np.int64)
    codes[where] = new_codes[which]
    return pd.Categorical.from_codes(codes, dtype=column.dtype, validate=False)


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

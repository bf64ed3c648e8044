"""Amended rows as a DataFrame."""

import contextlib

import numpy as np
import pandas as pd

from bnem.cases.amended import Amended, RowStream
from bnem.cases.cells import TextColumn
from bnem.files.data.writing import text_column


def to_frame(rows: RowStream, original: pd.DataFrame | None = None) -> pd.DataFrame:
    """The rows of a file come back as text. Those of a DataFrame keep its index and, where they can, its types."""
    parts = [_part(block, len(rows.header), original) for block in rows.blocks]
    frame = pd.concat(parts, ignore_index=original is None) if parts else pd.DataFrame(columns=range(len(rows.header)))
    labels = [] if original is None else list(original.columns)
    return frame.set_axis([*labels, *rows.header[len(labels) :]], axis=1)


def _part(block: Amended, width: int, original: pd.DataFrame | None) -> pd.DataFrame:
    source = None if original is None else original.iloc[block.lines - 1]
    columns = {}
    for at in range(width):
        if source is not None and at < source.shape[1]:
            columns[at] = _amended(source.iloc[:, at].reset_index(drop=True), block, at)
        elif at in block.fills and not isinstance(block.fills[at].cells, TextColumn) and at not in block.kept:
            columns[at] = pd.Series(block.fills[at].cells)
        else:
            cells = pd.Series(text_column(block, at).cells())
            columns[at] = cells.mask(cells == "")
    part = pd.DataFrame(columns)
    return part if source is None else part.set_axis(source.index)


def _amended(column: pd.Series, block: Amended, at: int) -> pd.Series:
    if at not in block.fills:
        return column
    cells, where = block.fills[at]
    where = np.ones(len(column), bool) if where is None else where
    if not where.any():
        return column
    new = pd.Series(cells.cells() if isinstance(cells, TextColumn) else cells)[where]
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    kind = pd.api.types.infer_dtype(column.cat.categories if categorical else column)
    if kind == "boolean" and new.astype(str).str.lower().isin(["true", "false"]).all():
        new = new.str.lower() == "true"
    elif kind in ("integer", "floating", "mixed-integer-float"):
        with contextlib.suppress(ValueError):  # states such as intervals stay text
            new = pd.to_numeric(new)
    filled = column.astype(object)
    filled[where] = new.astype(object)
    if categorical:
        return filled.astype(column.cat.add_categories(sorted(set(new) - set(column.cat.categories))).dtype)
    with contextlib.suppress(TypeError, ValueError):
        if ((typed := filled.astype(column.dtype)) == filled).all():
            return typed
    return filled.infer_objects()

"""Sources that pandas holds: DataFrames, whatever can be made one, and Parquet files.

Their cells become text, so that they are matched exactly as those of a CSV file are.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow

from bnem.arrays import Floats
from bnem.data.sources.base import FloatTests, Header, TextBlock, TextColumn, rows_per_block
from bnem.errors import BnemError, Place, Problems

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_FEW_ROWS = 16  # as in a request to a service: quicker to read than to factorize


class FrameSource:
    """A pandas DataFrame as a source."""

    def __init__(self, frame: pd.DataFrame, place: Place) -> None:
        self.frame = frame = with_index_as_columns(frame)
        levels = {}
        for position, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, pd.CategoricalDtype):
                levels[position] = texts_of(dtype.categories)
            elif _is_arrow_categorical(dtype):
                levels[position] = _arrow_levels(pyarrow.array(frame.iloc[:, position]))
        self.header = Header([str(name) for name in frame.columns], place, typed=True, levels=levels)

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, float_tests: FloatTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order, with the columns at these positions."""
        rows = rows_per_block(columns)
        for start in range(0, len(self.frame), rows):
            part = self.frame.iloc[start : start + rows]
            series = [column for _, column in part.items()]  # far quicker than `iloc` for each
            yield _block({position: series[position] for position in columns}, start, len(part), float_tests or {})


def index_columns(frame: pd.DataFrame) -> list[int]:
    """The levels of a DataFrame's index that count as columns: those with a name that no column has."""
    return [level for level, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The DataFrame with its `index_columns` after its own."""
    for level in index_columns(frame):
        frame = frame.copy(deep=False)
        frame.insert(
            frame.shape[1], frame.index.names[level], frame.index.get_level_values(level), allow_duplicates=True
        )
    return frame


def frame_of_records(records: Sequence[Mapping[object, object]]) -> pd.DataFrame:
    """A DataFrame with a row for each dict. Whole numbers beside a blank do not become floats, which lose digits."""
    frame = pd.DataFrame([dict(record) for record in records], dtype=object)
    for name, cells in frame.items():
        if not (cells.hasnans and pd.api.types.infer_dtype(cells) == "integer"):
            frame[name] = cells.infer_objects()
    return frame


def frame_of_stream(data: object) -> pd.DataFrame:
    """A DataFrame of anything that has `__arrow_c_stream__`, in Arrow's types."""
    try:
        table = pyarrow.RecordBatchReader.from_stream(data).read_all()
    except (pyarrow.ArrowException, OSError) as error:
        raise BnemError(f"This {type(data).__name__} cannot be read as a table: {error}") from None
    columns = {position: _series(_without_views(column)) for position, column in enumerate(table.columns)}
    return pd.DataFrame(columns).set_axis(table.column_names, axis=1)


def _without_views(column: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
    """The column in a type that pandas can work on. Polars holds its texts as views, and its codes without a sign."""
    if pyarrow.types.is_dictionary(column.type):
        values = pyarrow.large_string() if pyarrow.types.is_string_view(column.type.value_type) else None
        return column.cast(pyarrow.dictionary(pyarrow.int32(), values or column.type.value_type, column.type.ordered))
    if pyarrow.types.is_binary_view(column.type):
        return column.cast(pyarrow.large_binary())
    return column.cast(pyarrow.large_string()) if pyarrow.types.is_string_view(column.type) else column


class ParquetSource:
    """A Parquet file as a source. It is read a batch of rows at a time."""

    def __init__(self, file: str | IO[bytes], place: Place) -> None:
        """`file` is a path, or an open file that can seek."""
        self.file = file
        self.name = place.name
        with self._open() as parquet:
            self.header = Header(parquet.schema_arrow.names, place, typed=True, levels=_parquet_levels(parquet))

    @contextmanager
    def _open(self) -> Iterator["ParquetFile"]:
        import pyarrow.parquet

        pyarrow.array(pd.array([], "period[D]"))  # this makes pandas' periods and intervals known to Arrow
        try:
            # In nanoseconds, which is the default, a date after 2262 would wrap round.
            yield pyarrow.parquet.ParquetFile(self.file, pre_buffer=False, coerce_int96_timestamp_unit="us")
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise BnemError(f"this Parquet file is truncated or damaged ({error}).", self.name) from None

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, float_tests: FloatTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order, with the columns at these positions."""
        names = self.header.names
        chosen = list(dict.fromkeys(names[position] for position in columns))
        namesakes = {position: names[:position].count(names[position]) for position in columns}  # to its left
        start = 0
        with self._open() as parquet:
            for batch in parquet.iter_batches(rows_per_block(columns), columns=chosen):
                series = {}
                for position in columns:
                    in_batch = batch.schema.get_all_field_indices(names[position])[namesakes[position]]
                    series[position] = _series(batch.column(in_batch))
                yield _block(series, start, batch.num_rows, float_tests or {})
                start += batch.num_rows


def _series(array: pyarrow.Array) -> pd.Series:
    if isinstance(array.type, pyarrow.BaseExtensionType) or pyarrow.types.is_interval(array.type):
        return array.to_pandas()  # since pandas can do little with these in Arrow's types
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def _parquet_levels(parquet: "ParquetFile") -> dict[int, list[str]]:
    """The levels of the categorical columns. Any row brings all those of its group of rows."""
    schema = parquet.schema_arrow
    names = {}
    for position, field in enumerate(schema):
        if pyarrow.types.is_dictionary(field.type) and schema.names.count(field.name) == 1:
            names[position] = field.name
    first = next(parquet.iter_batches(1, columns=list(names.values())), None) if names else None
    if first is None:
        return {}
    return {position: _arrow_levels(first.column(name)) for position, name in names.items()}


def _is_arrow_categorical(dtype: object) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and pyarrow.types.is_dictionary(dtype.pyarrow_dtype)


def _arrow_levels(array: pyarrow.Array | pyarrow.ChunkedArray) -> list[str]:
    if isinstance(array, pyarrow.ChunkedArray):
        array = array.combine_chunks()
    return texts_of(_series(array.dictionary.drop_null()))


def _block(columns: dict[int, pd.Series], start: int, rows: int, tests: FloatTests) -> TextBlock:
    """The block that follows `start` earlier rows. A row's number, counted from 1, serves as its line."""
    texts = {}
    floats = {}
    for position, column in columns.items():
        if position in tests and column.dtype.kind in "fiu":
            values = _as_floats(column)
            needs_text = ~tests[position](values) & column.notna().to_numpy()
            floats[position] = np.where(needs_text, np.nan, values)
            texts[position] = _text_column(column[needs_text]).spread(needs_text)
        else:
            texts[position] = _text_column(column)
    numerals = {position: functools.partial(_text_column, columns[position]) for position in floats}
    return TextBlock(texts, lines=np.arange(start + 1, start + rows + 1), floats=floats, numerals=numerals)


def _as_floats(column: pd.Series) -> Floats:
    """The numbers that the cells' texts would spell, with NaN for a missing value."""
    narrow = _narrow_float(column)
    if narrow is None:
        return column.to_numpy(np.float64, na_value=np.nan)
    if narrow is np.float16:
        distinct, which = np.unique(column.to_numpy(narrow, na_value=np.nan), return_inverse=True)
        return distinct.astype(str).astype(np.float64)[which]
    shortest = pyarrow.array(column.to_numpy(narrow, na_value=np.nan)).cast(pyarrow.string())
    return shortest.cast(pyarrow.float64()).to_numpy()


def _text_column(column: pd.Series) -> TextColumn:
    """The column as text, in which a missing value is empty."""
    narrow = _narrow_float(column)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)  # beside a blank, its whole numbers become floats
    if len(column) <= _FEW_ROWS and narrow is None and column.dtype.kind != "f" and not is_categorical:
        return _cell_by_cell(column)
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        return _cell_by_cell(column)  # factorize would take True for 1
    try:
        which, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):  # values such as lists, which cannot be hashed
        return _cell_by_cell(column)
    texts = texts_of(distinct if narrow is None else np.asarray(distinct.tolist(), narrow))
    if column.dtype.kind == "f":  # in Arrow, NaN is not null
        texts = ["" if text == "nan" else text for text in texts]
    is_missing = which < 0
    if is_missing.any():
        return TextColumn(texts, which).replaced("", where=is_missing)
    return TextColumn(texts, which)


def texts_of(values: pd.Series | pd.Index | np.ndarray) -> list[str]:
    """The text of each value, none of which is missing."""
    narrow = _narrow_float(values)
    if narrow is not None:  # as a Python float, its 0.1 would be written 0.10000000149...
        return [str(value) for value in np.asarray(values, narrow)]
    return [_text(value) for value in values.tolist()]


def _narrow_float(values: pd.Series | pd.Index | np.ndarray) -> type[np.floating] | None:
    """float32 or float16, if the values are of that type in any of the ways that pandas has."""
    dtype: Any = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _narrow_float(dtype.categories)
    if _is_arrow_categorical(dtype):
        dtype = pd.ArrowDtype(dtype.pyarrow_dtype.value_type)
    if isinstance(dtype, pd.ArrowDtype | pd.Float32Dtype):
        dtype = dtype.numpy_dtype
    return dtype.type if dtype in (np.float32, np.float16) else None


def _cell_by_cell(column: pd.Series) -> TextColumn:
    cells = zip(column, column.array.isna())
    return TextColumn.of(["" if is_missing else _text(value) for value, is_missing in cells])


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

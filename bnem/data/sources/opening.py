"""Opening DATA, whatever it is: finding its files, telling their formats, and making a source of each."""

import enum
import glob
import io
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, Any, NamedTuple

from bnem.data.sources.arguments import FileContent
from bnem.data.sources.base import EmptySource, PartitionedSource, Source, match_headers
from bnem.data.sources.csv_source import CsvSource
from bnem.data.sources.other_formats import AS_JSON_LINES, JsonLinesSource, read_case_file
from bnem.data.streams import (
    FOLDER_SUFFIXES,
    STANDARD_INPUT,
    can_reopen,
    display_name,
    format_suffix,
    is_data_file,
    is_pipe,
    numbered_lines,
    open_bytes,
    read_errors,
    read_failure,
    seekable,
)
from bnem.errors import BnemError, NoCases, Notice, Place, Problem, listing
from bnem.options import ReadOptions
from bnem.text import folded, matcher_of


class Kind(enum.Enum):
    """The format of a source."""

    CSV = enum.auto()
    PARQUET = enum.auto()
    WORKBOOK = enum.auto()
    JSON_LINES = enum.auto()
    ARFF = enum.auto()
    STATA = enum.auto()
    SPSS = enum.auto()
    NETICA = enum.auto()
    DATA_FRAME = enum.auto()


class DataFile(NamedTuple):
    """A file or pipe to read, with the columns that it has from folders such as Season=winter."""

    path: str
    name: str  # as the user wrote it; the path may be that of a copy
    partitions: dict[str, str]
    skipped: Sequence[str] = ()  # for the first file of a folder, those beside it that seem to hold data too


class Opened(NamedTuple):
    """A source, and the kind of thing that it reads."""

    source: Source
    kind: Kind


def open_sources(data: Sequence[object], wanted: Sequence[str], options: ReadOptions, stack: ExitStack) -> list[Source]:
    """A source for each DataFrame and file, also those in folders. The `wanted` names help to find the headers."""
    if not data:
        raise NoCases("There is no data. Name at least one file.")
    _refuse_second_standard_input(data)
    opened: list[Opened] = []
    empty: list[Problem] = []
    for item in expanded(data, wanted):
        try:
            opened.append(open_source(item, len(opened), wanted, options, stack))
        except EmptySource as error:
            empty += error.problems
    if not opened:
        raise NoCases.of(empty)
    check_options(options, {kind for _, kind in opened})
    sources = [source for source, _ in opened]
    if empty:
        message = f"{listing((problem.file for problem in empty), 6)}: there is nothing here, not even a header."
        sources[0].header = sources[0].header.doubting(Notice("no-cases", message, stops=True))
    return sources


def open_source(
    item: object, position: int, wanted: Sequence[str], options: ReadOptions, stack: ExitStack, folder: str = ""
) -> Opened:
    """The source for the file or DataFrame that is at `position` in DATA. A relative path starts from `folder`."""
    if isinstance(item, FileContent):
        content = item.content
        if isinstance(content, str):  # its file object has decoded it
            content, options = content.encode(errors="surrogatepass"), replace(options, encoding="utf-8")
        item = _copy_of(io.BytesIO(content), item.name, stack)
    if not isinstance(item, DataFile):
        return Opened(_open_frame(item, position), Kind.DATA_FRAME)
    path = os.path.join(folder, item.path)
    place = Place(position, display_name(item.name))
    if _is_folder(item.path, folder):  # one that holds files stands for those
        raise EmptySource("this folder holds no data file, so there are no cases.", place)
    with ExitStack() as until_return:
        # A file is closed now and opened again for its rows. A pipe has to stay open.
        stream = open_bytes(path, until_return if can_reopen(path) else stack)
        try:
            kind = kind_of(item.name, stream)
            source = _open_file(kind, path, place, stream, wanted, options, stack)
        except read_errors() as error:
            raise BnemError(f"{read_failure(error)}", place) from None
    if item.skipped:
        source.header = source.header.doubting(_skipped_files(item.skipped))
    if item.partitions:
        source = PartitionedSource(source, item.partitions)
    return Opened(source, kind)


def _open_file(
    kind: Kind,
    path: str,
    place: Place,
    stream: io.BufferedReader,
    wanted: Sequence[str],
    options: ReadOptions,
    stack: ExitStack,
) -> Source:
    """The source for an open file."""
    match kind:
        case Kind.PARQUET:
            from bnem.data.sources.frames import ParquetSource  # it imports pandas

            file = seekable(stream, stack)
            return ParquetSource(path if file is stream and can_reopen(path) else file, place)
        case Kind.JSON_LINES:
            return JsonLinesSource(path if can_reopen(path) else seekable(stream, stack), place, options.encoding)
        case Kind.WORKBOOK:
            from bnem.data.sources.workbooks import read_workbook

            return read_workbook(stream.read(), place, wanted, options)
        case Kind.STATA:
            from bnem.data.sources.labelled import read_stata

            return read_stata(stream.read(), place, options)
        case Kind.SPSS:
            from bnem.data.sources.labelled import read_spss

            return read_spss(stream.read(), place, options)
        case Kind.ARFF:
            from bnem.data.sources.arff import read_arff

            return read_arff(stream, place, options.encoding)
        case Kind.NETICA:
            return read_case_file(stream, place, options.encoding)
    return CsvSource(path, place, stream, wanted, options)


def _open_frame(item: Any, position: int) -> Source:
    from bnem.data.sources.frames import FrameSource

    if not hasattr(item, "iloc") or item.ndim != 2:  # another library's likeness of a DataFrame will do
        fix = " Call its collect() first." if hasattr(item, "collect") else ""
        raise BnemError(
            "Data must be a DataFrame, a list of dicts, a file object, anything with `__arrow_c_stream__`, or paths, "
            f"not {type(item).__name__}.{fix}"
        )
    if item.shape == (0, 0):
        raise EmptySource("this is empty, so there are no cases.", "DataFrame")
    return FrameSource(item, Place(position, "DataFrame"))


def check_options(options: ReadOptions, kinds: set[Kind]) -> None:
    """Refuse an option that means nothing for any of these kinds of source."""
    if options.sheet is not None and Kind.WORKBOOK not in kinds:
        raise BnemError("--sheet applies only to workbooks, such as .xlsx files. Leave it out.")
    if Kind.CSV in kinds:
        return
    if options.delimiter or options.decimal == "," or options.pad_short_rows:
        raise BnemError("--delimiter, `--decimal ,` and --pad-short-rows apply only to CSV files. Leave them out.")
    if options.columns and Kind.WORKBOOK not in kinds:
        raise BnemError("--columns can apply only to CSV files and workbooks. Leave it out.")
    if not options.is_utf8 and not kinds & {Kind.JSON_LINES, Kind.ARFF, Kind.NETICA, Kind.STATA, Kind.SPSS}:
        raise BnemError("--encoding can apply only to CSV files and other text, and to Stata and SPSS. Leave it out.")


def replayable(data: Sequence[object], stack: ExitStack) -> list[object]:
    """DATA with each pipe replaced by a copy, which can be read many times and which `stack` deletes."""
    _refuse_second_standard_input(data)
    items: list[object] = []
    for item in data:
        if isinstance(item, str | os.PathLike) and is_pipe(os.fspath(item)):
            items.append(_copy_of(open_bytes(os.fspath(item), stack), os.fspath(item), stack))
        else:
            items.append(item)
    return items


def _copy_of(stream: IO[bytes], name: str, stack: ExitStack) -> DataFile:
    import shutil
    import tempfile

    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bnem-"))
    path = os.path.join(folder, "data")
    try:
        with open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy)
    except read_errors() as error:
        raise BnemError(read_failure(error), display_name(name)) from None
    return DataFile(path, name, partitions={})


def _refuse_second_standard_input(data: Sequence[object]) -> None:
    paths = [item for item in data if isinstance(item, str)]
    if paths.count(STANDARD_INPUT) > 1:
        raise BnemError("Standard input (-) can be read only once.")


# The files that a folder or a pattern stands for, and the columns that their paths spell.


_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TEXT_SUFFIXES = ("", ".txt", ".dat", ".data", ".psv")
_OTHER_TABLE_SUFFIXES = (".arrow", ".avro", ".feather", ".orc", ".sas7bdat", ".xpt")
_VERSIONED_TABLES = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def expanded(data: Sequence[object], wanted: Sequence[str], start: str = "") -> list[object]:
    """DATA with each path replaced by its DataFiles. A relative path starts from the folder `start`.

    Within a folder that is named, every partition is a column. Elsewhere in a path, as in runs/seed=1/data.csv, it is
    one only if it is `wanted` or differs between the files.
    """
    named = [_named_paths(item, start) for item in data]
    outer = {}
    for path in itertools.chain(*named):
        outer[path] = _partitions(path if _is_folder(path, start) else os.path.dirname(path))
    kept = {folded(name) for name in wanted}
    for name in {name for partitions in outer.values() for name in partitions}:
        if len({partitions.get(name) for partitions in outer.values()}) > 1:
            kept.add(folded(name))

    items: list[object] = []
    for item, paths in zip(data, named):
        if not paths:  # a DataFrame, or already a DataFile
            items.append(item)
        for path in paths:
            shared = {name: value for name, value in outer[path].items() if folded(name) in kept}
            members, skipped = _members(path, start, wanted) if _is_folder(path, start) else ([], [])
            for member in members:
                inner = _partitions(os.path.dirname(member))
                inside = os.path.join(path, member)
                items.append(DataFile(inside, inside, shared | inner, skipped if member == members[0] else ()))
            if not members:
                items.append(DataFile(path, path, shared))
    return _without_named_as_skipped(items)


def _without_named_as_skipped(items: list[object]) -> list[object]:
    """The items, in which a file that is named beside its folder does not count as skipped."""
    named = {os.path.normpath(item.path) for item in items if isinstance(item, DataFile)}
    return [
        item._replace(skipped=[path for path in item.skipped if os.path.normpath(path) not in named])
        if isinstance(item, DataFile)
        else item
        for item in items
    ]


def files_of(data: Sequence[object]) -> list[str]:
    """The path of each file that DATA stands for."""
    return [item.path for item in expanded(data, wanted=()) if isinstance(item, DataFile)]


def _is_folder(path: str, start: str) -> bool:
    return path not in ("", STANDARD_INPUT) and os.path.isdir(os.path.join(start, path))


def _named_paths(item: object, start: str) -> list[str]:
    """The paths that match a pattern, or else the path itself. A DataFrame has none."""
    if not isinstance(item, str | os.PathLike):
        return []
    path = os.fspath(item)
    if os.path.lexists(os.path.join(start, path)) or not set(path) & set("*?["):
        return [path]
    matches = glob.glob(path, root_dir=start or None, recursive=True)
    if path.endswith("**"):  # it matches the folders as well as their files
        matches = [match for match in matches if is_data_file(match)]
    return sorted(match for match in matches if not _is_bookkeeping(os.path.basename(match))) or [path]


def _members(folder: str, start: str, wanted: Sequence[str]) -> tuple[list[str], list[str]]:
    """The data files in a folder and below it, as paths from the folder; and other files that seem to hold data."""
    top = os.path.join(start, folder)
    for mark, product in _VERSIONED_TABLES.items():
        if glob.glob(mark, root_dir=top):
            raise BnemError(
                f"this is a {product} table, whose files also hold rows that were replaced or "
                "deleted. Export its current rows as Parquet or CSV.",
                display_name(folder),
            )
    try:
        paths = [os.path.relpath(path, top) for path in _walk(top, visited=set())]
        paths = [path for path in paths if not is_data_file(path) or os.path.getsize(os.path.join(top, path))]
        members = list(filter(is_data_file, paths))
        skipped = [os.path.join(folder, path) for path in paths if _seems_to_hold_data(os.path.join(top, path), wanted)]
    except OSError as error:
        raise BnemError(f"{read_failure(error)}", display_name(error.filename)) from None
    if paths and not members:
        raise BnemError(
            f"this folder holds no data file that ends in {', '.join(FOLDER_SUFFIXES)}. Name its files instead.",
            display_name(folder),
        )
    return members, skipped


def _seems_to_hold_data(path: str, wanted: Sequence[str]) -> bool:
    """Whether a file that a folder does not stand for is a table, or a text whose first line names most variables."""
    suffix = format_suffix(path)
    if suffix not in _TEXT_SUFFIXES or not os.path.isfile(path):
        return suffix in _OTHER_TABLE_SUFFIXES
    try:
        with ExitStack() as stack:
            _, line = next(numbered_lines(open_bytes(path, stack), path, "utf-8"), (0, ""))
    except BnemError:  # it is no text
        return False
    return len(match_headers(re.split(r'[,;\t|"]', line), matcher_of(wanted))) > len(wanted) / 2


def _skipped_files(paths: Sequence[str]) -> Notice:
    message = f"the rows of {listing(map(display_name, paths), 6)} would be left out, because of the suffix."
    advice = "Name such a file beside its folder, export it as CSV, or move it out."
    return Notice("skipped-file", message, advice=advice, stops=True)


def _walk(folder: str, visited: set[str]) -> Iterator[str]:
    """The files in a folder and below it, in the order of their names. A linked folder is entered only once."""
    visited.add(os.path.realpath(folder))
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if _is_bookkeeping(name):
            continue
        if os.path.isdir(path):
            if os.path.realpath(path) not in visited:
                yield from _walk(path, visited)
        else:
            yield path


def _is_bookkeeping(name: str) -> bool:
    """Whether a name is hidden, or is one such as _SUCCESS, _temporary or Excel's lock ~$visits.xlsx."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _partitions(path: str) -> dict[str, str]:
    """The name and value of each folder such as Season=winter in a path."""
    if "=" not in path:
        return {}
    from pathlib import PurePath  # these take long to import
    from urllib.parse import unquote

    partitions = {}
    for folder in PurePath(path).parts:
        name, equals, value = display_name(folder).partition("=")
        if name and equals:
            partitions[unquote(name)] = "" if value == _NULL_PARTITION else unquote(value)
    return partitions


# Telling a file's format.


_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_BYTES_LOOKED_AT = 8192

# How each kind starts. The content comes before the suffix, since a pipe has none and a file may have the wrong one.
_STARTS = {
    Kind.PARQUET: rb"PAR1(?:[\x00-\x08\x0b\x0c\x0e-\x1f]|\Z)",  # a CSV file may have a column called PAR1
    Kind.WORKBOOK: rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    Kind.STATA: rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",  # before Stata 13: the version, the byte order, and 1
    Kind.SPSS: rb"\$FL[23]@",
    Kind.JSON_LINES: rb'\s*\{\s*(?:"[^\n]*?"\s*:|\}\s*\n)',
    Kind.ARFF: rb"(?i)(?:\s|%[^\n]*\n)*+@relation\s",
    Kind.NETICA: rb"\s*//\s*~->\[CASE",
}
_SUFFIXES = {".jsonl": Kind.JSON_LINES, ".ndjson": Kind.JSON_LINES, ".arff": Kind.ARFF, ".cas": Kind.NETICA}

_EXPORT = "which bnem does not read. Export the table as CSV or Parquet."
_REFUSED_STARTS = {
    rb'\s*\[\s*(?:\{\s*["}]|\[|\]\s*\Z)': f"a JSON array, not JSON Lines. {AS_JSON_LINES}",
    rb"(?i)\s*<(?:\?xml|!doctype|html|table)[\s>]": f"HTML or XML, {_EXPORT}",
    rb"SQLite format 3\x00": f"an SQLite database, {_EXPORT}",
    rb"ARROW1\x00": f"an Arrow or Feather file, {_EXPORT}",
    rb"RD[XA][23]\n|X\n\x00\x00\x00": f"an R data file, {_EXPORT}",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": f"a SAS file, {_EXPORT}",
}


def kind_of(path: str, stream: io.BufferedReader) -> Kind:
    """The kind of a file, whose decompressed content is in `stream`. Whatever is nothing else is CSV."""
    start = stream.peek(_BYTES_LOOKED_AT)[:_BYTES_LOOKED_AT].removeprefix(_BYTE_ORDER_MARK)
    for kind, pattern in _STARTS.items():
        if re.match(pattern, start):
            return kind
    for pattern, description in _REFUSED_STARTS.items():
        if re.match(pattern, start):
            raise BnemError(f"this is {description}", display_name(path))
    return _SUFFIXES.get(format_suffix(path), Kind.CSV)

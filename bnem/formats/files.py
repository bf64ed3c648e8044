"""Reading and writing a model in the format that its suffix names, and the checks on the path of any output."""

import gc
import os
import pkgutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from bnem.data.sources.opening import files_of
from bnem.data.streams import (
    can_reopen,
    display_name,
    format_suffix,
    is_data_file,
    open_bytes,
    read_errors,
    read_failure,
)
from bnem.errors import BnemError, Notice, SystemFailure, byte_size
from bnem.model.base import Model
from bnem.modelfile.documents import emit
from bnem.modelfile.output import STANDARD_OUTPUT, is_stream
from bnem.modelfile.reader import parse_model_with_notices
from bnem.modelfile.writer import lost_extras, model_document

if TYPE_CHECKING:
    from bnem.formats.vendor import Format

MAX_UNPACKED_BYTES = 250_000_000
_BYTES_PER_READ = 4 * 1024 * 1024
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .xls files start

FORMATS = {
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "json",
    ".bif": "bif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xml": "xmlbif",
    ".net": "hugin",
    ".oobn": "oobn",
    ".xdsl": "xdsl",
    ".dne": "netica",
    ".dnet": "netica",
    ".dot": "dot",
    ".csv": "csv",
}
_SUFFIXES = {**FORMATS, ".tsv": "tsv", ".tab": "tsv", ".html": "html", ".htm": "html"}
_NEVER_WRITTEN = (
    *(".arff", ".arrow", ".cas", ".dta", ".feather", ".h5", ".jsonl", ".ndjson", ".npy", ".npz", ".ods", ".orc"),
    *(".parquet", ".pq", ".rdata", ".rds", ".sas7bdat", ".sav", ".sqlite", ".xls", ".xlsb", ".xlsm", ".xlsx"),
    *(".doc", ".docx", ".jpeg", ".jpg", ".pdf", ".png", ".pptx", ".svg", ".tex"),
    *(".7z", ".joblib", ".pickle", ".pkl", ".tar", ".tgz", ".toml", ".uai", ".zip", ".zst"),
)
# Where each vendor's Format is. It is imported only when a file has it, which spares every other job the time.
_VENDORS = {
    "bif": "bif:BIF",
    "xmlbif": "xmlbif:XMLBIF",
    "hugin": "hugin:NET",
    "oobn": "hugin:OOBN",
    "xdsl": "genie:XDSL",
    "netica": "netica:DNET",
}


def format_of(path: str | None) -> str | None:
    """The format of model that a path's suffix names, if any. A last suffix such as .gz is passed over."""
    suffix = format_suffix(path or "")
    if suffix == ".neta":
        raise BnemError("Netica's binary .neta is not supported. Netica also opens and saves .dne: use that.", path)
    return FORMATS.get(suffix)


def promised_format(path: str | None) -> str | None:
    """The format that a path's suffix names, whether or not bnem writes it. One such as .txt or .tmp names none."""
    last, inner = os.path.splitext((path or "").lower())[1], format_suffix(path or "")
    for suffix in (last, inner):
        if suffix in _NEVER_WRITTEN:
            return suffix.removeprefix(".")
    return format_of(path) or _SUFFIXES.get(inner)


def require_suffix(path: str | None, writable: Collection[str]) -> None:
    """Refuse a path that promises another format than those in which a result can be written."""
    promised = promised_format(path)
    if promised is None or promised in writable:
        return
    first_suffix = {form: suffix for suffix, form in reversed(_SUFFIXES.items())}
    choices = ", ".join(first_suffix[form] for form in writable) or ".txt"
    raise BnemError(f"-o {path}: this result cannot be written as {promised}. Change the suffix to one of: {choices}.")


def chosen_format(path: str | None, asked: str | None) -> str | None:
    """The format that --format asks for, or else the one that the suffix names. They must agree."""
    promised = promised_format(path)
    if asked is None:
        return promised
    json_as_yaml = asked == "json" and promised == "yaml"  # JSON is also YAML
    if promised not in (None, asked) and not json_as_yaml:
        raise BnemError(f"--format {asked} contradicts the suffix of -o {path}. Drop one of them.")
    return asked


def check_destination(path: str | None, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, an output path that cannot be written or that would replace an input."""
    if path is None or path == STANDARD_OUTPUT:
        return
    if os.path.isdir(path) or not os.path.basename(path):
        raise BnemError(f"-o {path} is a folder. Name a file.")
    named = list(inputs)
    for source in [*named, *files_of(named)]:
        if _is_same_file(source, path):
            raise BnemError(f"-o {path} would replace the input file {source}. Name another file.")
        if os.path.isdir(source) and is_data_file(path) and _is_inside(path, source):
            raise BnemError(f"-o {path} would replace or join the data in the folder {source}. Name a file outside it.")
    if is_stream(path):
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise SystemFailure(f"Cannot write {path}: its folder does not exist.")
    if not os.access(folder, os.W_OK):
        raise SystemFailure(f"Cannot write {path}: its folder is not writable.")


def _is_inside(path: str, folder: str) -> bool:
    from pathlib import Path  # which takes long to import

    return Path(path).resolve().is_relative_to(Path(folder).resolve())


def _is_same_file(source: str, path: str) -> bool:
    """Whether an input, which may be a redirected standard input, is the regular file at `path`."""
    try:
        status = os.fstat(0) if source == "-" else os.stat(source)
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(path))
    except OSError:  # one of them does not exist
        return False


def read_model(path: str) -> tuple[Model, list[Notice]]:
    """The model in a file, and the warnings about it. A file with no known suffix is read as YAML."""
    name = display_name(path)
    form = format_of(path)
    if form in ("dot", "csv"):
        raise BnemError(
            f"a .{form} file is not a model. MODEL comes first, as YAML, JSON or another tool's file.", name
        )
    data = _read_bytes(path)
    if data.startswith(_WORKBOOK_MARKS):
        raise BnemError("this is a workbook, not a model. The model comes first, and then the data.", name)
    with _no_garbage_collection():
        if form in _VENDORS:
            return _vendor_format(form).read(data, name)
        return parse_model_with_notices(_decoded(data, name), name)


def model_text(model: Model, form: str, raw: bool = False) -> tuple[Iterator[str | bytes], list[Notice]]:
    """A model's text in chunks, and warnings about what the format cannot hold."""
    if form in ("dot", "csv"):
        from bnem.formats import views

        return views.dot(model) if form == "dot" else views.tidy_csv(model, raw), []
    if form in _VENDORS:
        return _vendor_format(form).text(model)
    return emit(model_document(model), form), lost_extras(model)


def require_exportable(model: Model, form: str) -> None:
    """Refuse, before it is fitted, a model that the format cannot hold."""
    if form in _VENDORS:
        _vendor_format(form).holdable_network(model)


def _vendor_format(form: str) -> "Format":
    return pkgutil.resolve_name(f"bnem.formats.{_VENDORS[form]}")


def read_text(path: str) -> str:
    """The text of a UTF-8 file, which may be compressed."""
    return _decoded(_read_bytes(path), display_name(path))


def _read_bytes(path: str) -> bytes:
    """A file's content, unpacked. A plain file may have any size, so that whatever bnem wrote opens again."""
    limit = MAX_UNPACKED_BYTES
    if can_reopen(path):
        limit = max(limit, os.path.getsize(path))
    data = bytearray()
    with ExitStack() as stack:
        stream = open_bytes(path, stack)
        try:
            while len(data) <= limit and (part := stream.read(_BYTES_PER_READ)):
                data += part
        except read_errors() as error:
            raise BnemError(read_failure(error), display_name(path)) from None
    if len(data) > limit:
        raise BnemError(
            f"a compressed or piped model is limited to {byte_size(limit)}. Save it as a plain file.",
            display_name(path),
        )
    return bytes(data)


def _decoded(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BnemError("this is not UTF-8 text. Save the file as UTF-8.", name, line) from None


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Pause the search for cycles. A large document has none, and searching its containers would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

"""Reading and writing a model, in the format that its suffix names."""

import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bnem.data.streams import COMPRESSED_SUFFIXES, READ_ERRORS, can_reopen, display_name, open_bytes, read_failure
from bnem.errors import BnemError, Notice, byte_size
from bnem.formats import views
from bnem.model.base import Model
from bnem.modelfile.emitter import emit
from bnem.modelfile.reader import parse_model_with_notices
from bnem.modelfile.writer import model_document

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
_FOREIGN = ("bif", "xmlbif", "hugin", "oobn", "xdsl", "netica")  # each is a module of bnem.formats


def format_of(path: str | None) -> str | None:
    """The format that a path's suffix names, if any. A last suffix such as .gz is passed over."""
    stem, suffix = os.path.splitext((path or "").lower())
    if suffix in COMPRESSED_SUFFIXES:
        suffix = os.path.splitext(stem)[1]
    if suffix == ".neta":
        raise BnemError("Netica's binary .neta is not supported. Netica also opens and saves .dne: use that.", path)
    return FORMATS.get(suffix)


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
        if form in _FOREIGN:
            from bnem.formats.foreign import read_foreign

            return read_foreign(data, form, name)
        return parse_model_with_notices(_decoded(data, name), name)


def model_text(model: Model, form: str, raw: bool = False) -> tuple[Iterator[str | bytes], list[Notice]]:
    """A model's text in chunks, and warnings about what the format cannot hold."""
    if form == "dot":
        return views.dot(model), []
    if form == "csv":
        return views.tidy_csv(model, raw), []
    if form in _FOREIGN:
        from bnem.formats.foreign import foreign_text

        return foreign_text(model, form)
    if model.original is None:
        return emit(model_document(model), form), []
    from bnem.formats.losses import lost_extras

    return emit(model_document(model), form), lost_extras(model)


def require_exportable(model: Model, form: str) -> None:
    """Refuse, before it is fitted, a model that the format cannot hold."""
    if form in _FOREIGN:
        from bnem.formats.foreign import network_for

        network_for(model, form)


def read_text(path: str) -> str:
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
        except READ_ERRORS as error:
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

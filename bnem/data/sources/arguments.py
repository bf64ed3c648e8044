"""The `data` of a Python function, as the paths, DataFrames and contents of files that can be opened."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bnem.errors import BnemError


@dataclass(frozen=True)
class FileContent:
    """All that a file object had left to read."""

    name: str
    content: bytes | str


def readable(data: object) -> object:
    """The data, or a list of its items, in a form that can be read many times. A list of dicts is one DataFrame."""
    if isinstance(data, Iterator):  # such as a generator or a csv.DictReader, if it is no file or stream
        data = _readable_again(data)
        data = list(data) if isinstance(data, Iterator) else data
    if not isinstance(data, list | tuple):
        return _readable_again(data)
    if data and all(isinstance(item, Mapping) for item in data):
        from bnem.data.sources.frames import frame_of_records  # it imports pandas

        return frame_of_records(data)
    return list(map(_readable_again, data))


def _readable_again(item: Any) -> object:
    if hasattr(item, "iloc"):  # a DataFrame has an Arrow stream too, but would lose its index and types
        return item
    if hasattr(item, "__arrow_c_stream__"):
        from bnem.data.sources.frames import frame_of_stream

        return frame_of_stream(item)
    if hasattr(item, "read"):
        return _content_of(item)
    return item


def _content_of(file: Any) -> FileContent:
    name = file.name if isinstance(getattr(file, "name", None), str) and file.name else "<file>"
    try:
        return FileContent(name, file.read())
    except UnicodeDecodeError as error:
        raise BnemError(f"this is not {error.encoding} text. Open it with its own encoding.", name) from None
    except (OSError, EOFError, ValueError) as error:
        raise BnemError(f"cannot be read: {error}", name) from None

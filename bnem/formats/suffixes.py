"""What the suffix of an output file promises. A suffix that names no format, such as .txt or .tmp, promises nothing."""

import os
from collections.abc import Collection

from bnem.data.streams import COMPRESSED_SUFFIXES
from bnem.errors import BnemError
from bnem.formats.files import FORMATS, format_of

_SUFFIXES = {**FORMATS, ".tsv": "tsv", ".tab": "tsv", ".html": "html", ".htm": "html"}
_NEVER_WRITTEN = (
    *(".arff", ".arrow", ".cas", ".dta", ".feather", ".h5", ".jsonl", ".ndjson", ".npy", ".npz", ".ods", ".orc"),
    *(".parquet", ".pq", ".rdata", ".rds", ".sas7bdat", ".sav", ".sqlite", ".xls", ".xlsb", ".xlsm", ".xlsx"),
    *(".doc", ".docx", ".jpeg", ".jpg", ".pdf", ".png", ".pptx", ".svg", ".tex"),
    *(".7z", ".joblib", ".pickle", ".pkl", ".tar", ".tgz", ".toml", ".uai", ".zip", ".zst"),
)


def promised_format(path: str | None) -> str | None:
    """The format that a path's suffix names, whether or not bnem writes it. A last .gz or the like is passed over."""
    stem, suffix = os.path.splitext((path or "").lower())
    if suffix in COMPRESSED_SUFFIXES and suffix not in _NEVER_WRITTEN:
        suffix = os.path.splitext(stem)[1]
    if suffix in _NEVER_WRITTEN:
        return suffix.removeprefix(".")
    return format_of(path) or _SUFFIXES.get(suffix)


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

"""Replacing a file without losing work: a model that someone wrote, the history of --update, or a converged fit.

bnem knows its own models by a checksum of the text above it, in a last line of comment or, in JSON, in the fit record.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from bnem.data.streams import open_bytes, read_errors
from bnem.errors import BnemError, Notice, Place
from bnem.formats.files import model_text, promised_format, read_model
from bnem.learning.record import known_batches, was_updated
from bnem.model.base import Model
from bnem.modelfile.documents import parse_document
from bnem.modelfile.output import as_bytes, is_file

_COMMENTS = {  # by format. JSON has none.
    "yaml": "# {}",
    "bif": "// {}",
    "netica": "// {}",
    "hugin": "% {}",
    "oobn": "% {}",
    "xmlbif": "<!-- {} -->",
    "xdsl": "<!-- {} -->",
}
_LAST_LINE = re.compile(rb"^\S+ Written by bnem, checksum ([0-9a-f]{16})(?: -->)?\r?\n", re.MULTILINE)
_JSON_VERSION = b',\n      "version": '  # of `fit.options`, as it is emitted. The checksum goes before it.
_JSON_CHECKSUM = re.compile(rb',\r?\n      "checksum": "([0-9a-f]{16})"')
_MODEL_KEY = re.compile(rb"""\b(?:variables|edges|cliques)["']?\s*:(?!\s*\d)""")
_UPDATE_KEY = re.compile(rb'update"?:\s*true')
_FRACTION = re.compile(rb"\d+\.\d+(?:e-?\d+)?")  # whose last digit may change on reading
_QUOTED = re.compile(rb'"(?:\\.|[^"\\\n])*"')
_BYTES_LOOKED_AT = 1_000_000  # for a model's keys, so that a long CSV file is not read whole


def signed(chunks: Iterable[str | bytes], form: str) -> Iterator[str | bytes]:
    """A model's text, with the checksum by which bnem will know that nobody has edited it."""
    digest = hashlib.sha256()
    text = b"\n"
    for chunk in chunks:
        text = as_bytes(chunk)
        if text == _JSON_VERSION:
            yield f',\n      "checksum": "{digest.hexdigest()[:16]}"'
        digest.update(text.replace(b"\r", b""))  # git may change the ends of lines
        yield text
    if form in _COMMENTS and b"\0" not in text:  # nor is a line added to UTF-16
        if not text.endswith(b"\n"):
            digest.update(b"\n")
            yield "\n"
        line_end = "\r\n" if text.endswith(b"\r\n") else "\n"
        yield _COMMENTS[form].format(f"Written by bnem, checksum {digest.hexdigest()[:16]}") + line_end


def signed_text(model: Model, form: str, raw: bool = False) -> tuple[Iterator[str | bytes], list[Notice]]:
    """A model's text with its checksum, and warnings about what the format cannot hold."""
    original = model.original
    if original is not None and original.form == form:
        if not _has_its_checksum(original.data):
            return model_text(model, form, raw)  # someone's own file, in which only the parameters change
        model = replace(model, original=None)  # which held nothing but what is written again
    chunks, notices = model_text(model, form, raw)
    if form == "json" and _is_from_before_checksums(model):
        return chunks, notices  # its record stays as it was
    return signed(chunks, form), notices


def _is_from_before_checksums(model: Model) -> bool:
    return str((model.fit or {}).get("options", {}).get("version")).startswith("1.")


def _has_its_checksum(content: bytes) -> bool:
    found = _LAST_LINE.match(content, content.rfind(b"\n", 0, -1) + 1) or _JSON_CHECKSUM.search(content)
    if found is None:
        return False
    return hashlib.sha256(content[: found.start()].replace(b"\r", b"")).hexdigest().startswith(found[1].decode())


class Destination:
    """What is at the path of an output now, and what replacing it would lose."""

    def __init__(self, path: str | None) -> None:
        self.path = path or ""
        self.form = promised_format(path) or "yaml"
        self.content = self._read() if is_file(path) else b""  # empty unless it may be a model

    def _read(self) -> bytes:
        if self.form not in (*_COMMENTS, "json"):
            return b""
        try:
            with ExitStack() as stack:
                stream = open_bytes(self.path, stack)
                start = stream.read(_BYTES_LOOKED_AT)
                if self.form in ("yaml", "json") and not _MODEL_KEY.search(start):
                    return b""
                return start + stream.read()
        except read_errors(BnemError):
            return b""

    @cached_property
    def model(self) -> Model | None:
        """The model that is there, unless there is none or it is faulty."""
        try:
            return read_model(self.path)[0] if self.content else None
        except BnemError:
            return None

    @cached_property
    def is_hand_written(self) -> bool:
        """Whether it is a model that bnem did not write, or that has been edited since."""
        if not self.content.strip() or _has_its_checksum(self.content):
            return False
        if self.model is None:
            return self.form not in ("yaml", "json") or _is_meant_as_a_model(self.content)
        if _is_from_before_checksums(self.model) and not self._has_comments:
            return False
        form = "json" if self.content.startswith(b"{") else self.form
        if form == "yaml" or (form == "json" and self.model.fit):
            return True
        # It had no place for a checksum, or is from before them. It is bnem's if bnem would write it so.
        return _text(replace(self.model, original=None), form) != self.content.replace(b"\r", b"")

    @property
    def _has_comments(self) -> bool:
        return b"#" in _QUOTED.sub(b"", _LAST_LINE.sub(b"", self.content))

    def losses(self, new: Model | None, updates_it: bool = False) -> list[Notice]:
        """What would be lost to a `new` model, or to another result. `updates_it`: the job adds a batch to it."""
        keeps_history = updates_it or (new is not None and self._is_behind(new))
        return [*self._lost_writing(new, updates_it), *([] if keeps_history else self._lost_history())]

    def losses_to_a_fit(self, start: Model, in_place: bool, update: bool) -> list[Notice]:
        """Those losses that are sure before a fit from `start` has begun. `in_place`: it was read from here."""
        return [*self._lost_writing(start, in_place and update), *([] if update else self._lost_history())]

    def _lost_writing(self, new: Model | None, updates_it: bool) -> Iterator[Notice]:
        if not self.is_hand_written or self._is_edited_by(new):
            return
        if updates_it and self.form in ("yaml", "json") and not self._has_comments:
            return  # the edits are carried on
        message = "this model was written or edited outside bnem, and replacing it would lose that."
        yield self._loss("hand-written", message, "Name another file in -o.")

    def _is_edited_by(self, new: Model | None) -> bool:
        """Whether it is the other tool's file that the new model came from, but for its parameters. All else stays."""
        if new is None or new.original is None or new.original.form != self.form or self.model is None:
            return False
        if _outline(new) != _outline(self.model):
            return False
        if new.original.data == self.content:
            return True
        refilled = _text(replace(self.model, original=new.original), self.form)
        return _FRACTION.sub(b"", refilled) == _FRACTION.sub(b"", self.content.replace(b"\r", b""))

    @cached_property
    def _was_updated(self) -> bool:
        if self.form in ("yaml", "json") and not _UPDATE_KEY.search(self.content):
            return False  # searching the text is far quicker than reading the model, and rules out nearly every file
        return self.model is not None and was_updated(self.model)

    def _is_behind(self, new: Model) -> bool:
        """Whether it was updated, and the new model has learned from its last batch too."""
        if not self._was_updated or self.model is None:
            return False
        return was_updated(new) and set(known_batches(self.model)[-1:]) <= set(known_batches(new))

    def _lost_history(self) -> Iterator[Notice]:
        if not self._was_updated:
            return
        message = "--update has built this model up, and replacing it would lose the counts of its batches."
        yield self._loss("history-lost", message, "To add a batch, name this file as MODEL and pass --update.")

    def lost_fit(self, new: Model) -> list[Notice]:
        """The doubt about putting a fit that did not converge in the place of one that did."""
        status = _status(new)
        if status == "converged" or self.model is None or self.model.unset() or _status(self.model) != "converged":
            return []
        limit = "--time-limit" if status == "time_limit" else "--max-iter"
        message = f"this is a finished model, and the new fit reached {limit} before it had converged."
        return [self._loss("fit-lost", message, f"Raise {limit}, or name another file in -o.")]

    def _loss(self, code: str, message: str, fix: str) -> Notice:
        advice = f"{fix} To replace it all the same, pass --force."
        return Notice(code, message, place=Place(0, self.path), advice=advice, stops=True)


def _text(model: Model, form: str) -> bytes:
    """A model's file with plain ends of lines. It is empty if the format cannot hold the model."""
    try:
        return b"".join(map(as_bytes, model_text(model, form)[0])).replace(b"\r", b"")
    except BnemError:
        return b""


def _status(model: Model) -> str:
    """How its fit ended. Another tool's file may not say."""
    return (model.fit or {}).get("status", "converged")


def _outline(model: Model) -> dict[str, object]:
    return {name: (variable.states, variable.parents) for name, variable in model.variables.items()}


def _is_meant_as_a_model(content: bytes) -> bool:
    """Whether a text that is no valid model has the keys of one, and is not the result of some job."""
    try:
        document = parse_document(content.decode(errors="replace"), "")
    except BnemError:
        return re.search(rb"(?m)^\W*" + _MODEL_KEY.pattern, content) is not None
    if not isinstance(document, dict):
        return False
    return any(isinstance(document.get(key), dict | list) for key in ("variables", "edges", "cliques"))

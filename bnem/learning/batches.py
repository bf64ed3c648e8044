"""What a fitted model remembers of its data: a fingerprint of each batch."""

import os
import re

from bnem.data.summary import Summary
from bnem.errors import BnemError, Notice, Place
from bnem.formats.files import read_model, read_text
from bnem.model.base import Model

REMEMBERED_BATCHES = 1000
_MARK_OF_AN_UPDATE = re.compile(r'update"?:\s*true')


class RepeatedBatch(BnemError):
    """--update was given cases that the model has already counted."""

    code = "repeated-batch"


def known_batches(model: Model) -> list[str]:
    """The fingerprints of the batches behind a model, oldest first."""
    record = model.fit or {}
    listed = record.get("options", {}).get("batches")
    if isinstance(listed, list) and listed:
        return listed
    return [record["batch"]] if "batch" in record else []  # this one depends on the order of the rows


def was_updated(model: Model) -> bool:
    """Whether --update made the model."""
    return bool(model.fit and model.fit.get("options", {}).get("update"))


def is_fitted_on(model: Model, data: Summary) -> bool:
    """Whether the model was fitted on these cases and no others."""
    return not was_updated(model) and any(data.matches(batch) for batch in known_batches(model))


def require_new_batch(model: Model, data: Summary) -> None:
    newest_first = known_batches(model)[::-1]
    for age, batch in enumerate(newest_first):
        if data.matches(batch):
            when = "last learned from" if age == 0 else f"learned from {age + 1:,} batches ago"
            raise RepeatedBatch(
                f"This batch is the one that the model {when}, and --update would count it twice. "
                "If the cases really are new, pass --allow repeated-batch."
            )


def batches_after(model: Model, data: Summary, update: bool) -> list[str]:
    """The fingerprints to record once the model has learned from the data."""
    earlier = known_batches(model) if update else []
    return [*earlier, data.unordered_fingerprint][-REMEMBERED_BATCHES:]


def history_lost(path: str | None) -> list[Notice]:
    """A warning if a fit without --update is about to replace a model that --update built up."""
    if path is None or path == "-" or not os.path.isfile(path):
        return []
    try:
        # Searching the text is far quicker than reading the model, and rules out nearly every file.
        if not _MARK_OF_AN_UPDATE.search(read_text(path)) or not was_updated(read_model(path)[0]):
            return []
    except BnemError:  # whatever is there, it is no model
        return []
    message = "this fit replaces a model that --update built up, and keeps none of its counts."
    advice = "To add a batch to a model, name it as MODEL and pass --update."
    return [Notice("history-lost", message, place=Place(0, path), advice=advice)]

"""The job of convert: a model in another format."""

from collections.abc import Iterator

from bnem.errors import Notice
from bnem.formats.files import model_text
from bnem.model.base import Model
from bnem.options.convert import ConvertJob


def convert(model: Model, form: str, job: ConvertJob) -> tuple[Iterator[str | bytes], list[Notice]]:
    """The model's text in chunks, and warnings about what the format cannot hold."""
    return model_text(model, form, job.raw)

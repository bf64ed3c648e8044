"""convert: reading a model, and writing it in any format."""

from collections.abc import Mapping
from typing import Any

from bnem.api.calls import ModelLike, Path, open_model, path_text, takes, warn
from bnem.api.replacing import Destination, signed_text
from bnem.formats.files import check_destination, chosen_format, require_suffix
from bnem.formats.pgmpy_objects import network_from_pgmpy
from bnem.model.base import Model
from bnem.modelfile.output import write_text
from bnem.options import MODEL_FORMATS, ConvertJob, Options


@takes(Options)
def load(path: Path | Mapping[str, Any]) -> Model:
    """Read a model: YAML, JSON, BIF, XMLBIF, or a file of GeNIe, Hugin or Netica. Or make one from a dict."""
    model, notices = open_model(path if isinstance(path, Mapping) else path_text(path))
    warn(notices)
    return model


@takes(ConvertJob)
def save(model: ModelLike, path: Path, **options: object) -> None:
    """Write a model atomically, in the format that the suffix names, or else as YAML."""
    job = ConvertJob.of(options)
    output = path_text(path)
    check_destination(output)
    require_suffix(output, MODEL_FORMATS)
    form = chosen_format(output, job.writing.format) or "yaml"
    subject, notices = open_model(model)
    destination = Destination(output)
    chunks, renamings = signed_text(subject, form, job.writing.raw)
    losses = [] if job.writing.force else [*destination.losses(subject), *destination.lost_fit(subject)]
    kept = job.policy.judge([*notices, *losses, *renamings])
    write_text(output, chunks)
    warn(kept)


convert = save  # under the command's name: the model may be a path


def from_pgmpy(network: object) -> Model:
    """A pgmpy DiscreteBayesianNetwork, with or without tables, as a model. Names and states become text."""
    return network_from_pgmpy(network)

"""What every Python function does around its job: taking a model and data, and giving warnings and rows."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from bnem.api.dict_models import model_from_dict
from bnem.data.writing import RowStream
from bnem.errors import BnemError, Notice
from bnem.formats.files import read_model
from bnem.model.base import Model
from bnem.options.policy import grouped

if TYPE_CHECKING:
    import pandas as pd

Path = str | os.PathLike[str]
ModelLike = Model | Path | Mapping[str, Any]


def path_text(path: Path) -> str:
    if not isinstance(path, str | os.PathLike):
        raise BnemError(f"A path is text or a pathlib.Path, and this is of type {type(path).__name__}.")
    return os.fspath(path)


def open_model(model: ModelLike) -> tuple[Model, list[Notice]]:
    """The model that an argument stands for, and the warnings about its file."""
    if isinstance(model, Model):
        return model, []
    if isinstance(model, Mapping):
        return model_from_dict(model)
    if not isinstance(model, str | os.PathLike):
        raise BnemError(
            "A model is a path or a dict, or comes from bnem.load or bnem.from_pgmpy. "
            f"This is of type {type(model).__name__}."
        )
    return read_model(os.fspath(model))


def data_items(data: object) -> list[object]:
    """Data is a DataFrame, a path, or a list of them."""
    return list(data) if isinstance(data, list | tuple) else [data]


def frame_of(rows: RowStream, data: object = None) -> "pd.DataFrame":
    """Rows as a DataFrame. If they came from one, they keep its index and types."""
    import pandas as pd

    from bnem.data.frame_writing import to_frame

    return to_frame(rows, data if isinstance(data, pd.DataFrame) else None)


def warn(notices: Iterable[Notice]) -> None:
    """For a public function to call, so that the warnings point at its caller's line."""
    for paragraph in grouped(notices):
        warnings.warn(paragraph.removeprefix("warning "), stacklevel=3)

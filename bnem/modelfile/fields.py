"""TEMP: bnem.fields."""

from typing import Any

from bnem import fields
from bnem.fields import *  # noqa: F403  # TEMP


def require_states(model: Any, names: Any, path: Any) -> None:  # type: ignore  # TEMP
    fields.require_states([model.variables[name] for name in names], path)


def RowIndex(model: Any, names: Any, path: Any, key: str) -> fields.RowIndex:  # type: ignore  # TEMP
    return fields.RowIndex([model.variables[name] for name in names], path, key)

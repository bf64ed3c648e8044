"""A model that is given as a dict, with the keys of a model file."""

import json
from collections.abc import Iterable, Mapping

import numpy as np

from bnem.errors import BnemError, Notice, Problem
from bnem.model.base import Model
from bnem.modelfile.reader import parse_model_with_notices
from bnem.options import as_label


def model_from_dict(document: Mapping[str, object]) -> tuple[Model, list[Notice]]:
    """The model, and the warnings about it. It is read as its JSON would be, so it meets the same checks."""
    try:
        text = json.dumps({str(key): _plain(value, in_record=key == "fit") for key, value in document.items()})
    except RecursionError:
        raise BnemError("The model's dict contains itself.") from None
    try:
        return parse_model_with_notices(text, "the model")
    except BnemError as error:  # without the place, since there is no file
        raise BnemError.of(Problem(problem.message) for problem in error.problems) from None


def _plain(value: object, in_record: bool) -> object:
    """A value in JSON's types. Outside the fit record True is "True", which suits a state as well as a switch."""
    if isinstance(value, bool | np.bool_):
        return bool(value) if in_record else str(value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(str(value))  # by its shortest spelling, so that float32's 0.1 is 0.1
    if isinstance(value, Mapping):
        return _plain_mapping(value, in_record)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return _plain(value[()], in_record)
    if isinstance(value, set | frozenset):
        raise BnemError("The model's dict holds a set, which has no order. Use a list.")
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_plain(item, in_record) for item in value]
    return as_label("A value in the model's dict", value)


def _plain_mapping(mapping: Mapping[object, object], in_record: bool) -> dict[str, object]:
    plain: dict[str, object] = {}
    for key, item in mapping.items():
        name = as_label("A key of the model's dict", key)
        if name in plain:
            raise BnemError(f"Two keys of the model's dict are both {name} as text. Rename one.")
        plain[name] = _plain(item, in_record)
    return plain

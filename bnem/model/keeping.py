"""What is worked out from a model once and kept with it, so that a service pays only on its first request."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from bnem.model.base import Model
from bnem.variable import Node, Variable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_KEPT = 16  # results of one function


def kept_with_model(
    function: Callable[Concatenate[Model, Arguments], Result],
) -> Callable[Concatenate[Model, Arguments], Result]:
    """Keep the latest results of a function of a model and of hashable arguments. Threads share them.

    They cannot go stale. The model's arrays become read-only, an edit of its `fit` clears them, and a copy or a pickle
    of the model starts without them.
    """

    @functools.wraps(function)
    def kept(model: Model, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        record, caches = vars(model).get("_kept", (None, None))
        if caches is None or record != model.fit:
            _make_read_only(model)
            record, caches = vars(model)["_kept"] = copy.deepcopy(model.fit), {}
        if function not in caches:
            caches[function] = functools.lru_cache(_MOST_KEPT)(functools.partial(function, model))
        return caches[function](*arguments, **keywords)

    return kept


def _make_read_only(value: Any) -> None:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _make_read_only(item)
    elif dataclasses.is_dataclass(value) and not isinstance(value, Variable | Node):
        for field in dataclasses.fields(value):
            _make_read_only(getattr(value, field.name))

"""The bootstrap's replicates in a model file: each is one line of Base64, and a checksum binds them to the model."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bnem import fields
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork

_PATH = ("replicates",)
_KEYS = ("checksum", "unidentified", "numbers")
_SINGLE = "<f4"
_DOUBLE = "<f8"


def written_replicates(model: Model) -> dict[str, object]:
    """The value of the key `replicates`, for a model that has them."""
    entries: dict[str, object] = {"checksum": _checksum(model, model.unidentified, _lines(model))}
    if model.unidentified:
        entries["unidentified"] = list(model.unidentified)
    entries["numbers"] = _lines(model)
    return entries


def with_replicates(model: Model, value: Any) -> Model | None:
    """The model with the replicates that its file has, or None if it or they were edited after they were stored."""
    given = fields.mapping(value, _PATH, _KEYS)
    checksum = fields.text(fields.required(given, "checksum", _PATH), (*_PATH, "checksum"))
    lines = fields.texts(fields.required(given, "numbers", _PATH), (*_PATH, "numbers"))
    unidentified = fields.texts(given.get("unidentified"), (*_PATH, "unidentified"))
    if model.kind == "markov" or model.unset() or checksum != _checksum(model, unidentified, lines):
        return None
    packed = [base64.b64decode(line) for line in lines]
    precision = _DOUBLE if len(packed[0]) == model.parameters().nbytes else _SINGLE
    replicates = np.array([np.frombuffer(parameters, precision) for parameters in packed], float)
    return replace(model, replicates=replicates, unidentified=unidentified)


def _lines(model: Model) -> Iterator[str]:
    assert model.replicates is not None
    with np.errstate(over="ignore"):
        single_is_exact = np.array_equal(model.replicates.astype(_SINGLE), model.replicates)
    precision = _SINGLE if single_is_exact else _DOUBLE
    for parameters in model.replicates:
        yield base64.b64encode(parameters.astype(precision).tobytes()).decode()


def _checksum(network: Model, unidentified: tuple[str, ...], lines: Iterable[str]) -> str:
    """A digest of the parameters, of all that gives them their meaning, and of the replicates."""
    assert isinstance(network, BayesianNetwork)
    digest = hashlib.sha256(json.dumps(unidentified).encode())
    for name, variable in network.variables.items():
        family = network.family(name)
        digest.update(json.dumps([name, family.key, variable.states, variable.parents, variable.log]).encode())
        digest.update(family.fingerprint())
    for line in lines:
        digest.update(line.encode() + b"\n")
    return f"sha256:{digest.hexdigest()}"

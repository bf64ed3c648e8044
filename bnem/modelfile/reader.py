"""Reading a model from the text of its file, with the line of every problem."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, cast

from bnem import fields
from bnem.errors import BnemError, InvalidModel, KeyPath, Notice, Problem, invalid, quoted, refuse, suggestion
from bnem.fields import Fields
from bnem.model.base import Model
from bnem.model.record import FitRecord
from bnem.modelfile import gaussian, markov, network
from bnem.modelfile.documents import Bare, line_of, parse_document, with_lines
from bnem.modelfile.replicates import with_replicates

_FORMATS = ("1", "2", "3")

# Keys of the fit record.
_TEXTS = ("method", "engine", "status", "batch")
_TABLES = {  # with the keys that each row needs
    "sweep": ("states", "status"),
    "edges": ("from", "to", "directed"),
    "ranges": ("variable", "least", "greatest"),
    "not_applicable": ("variable", "by", "state"),
    "alternatives": ("code", "warned", "variables", "parameters", "checksum"),
}
_NAMES = ("from", "to", "variable", "by", "state")  # keys whose values are text, however they are spelled


class _Kind(NamedTuple):
    keys: tuple[str, ...]  # at the top of its document
    read: Callable[[Fields, list[Problem]], Model]


_KINDS = {
    "bayesian": _Kind(network.KEYS, network.read_network),
    "markov": _Kind(markov.KEYS, markov.read_field),
    "gaussian": _Kind(gaussian.KEYS, gaussian.read_gaussian),
}


def parse_model(text: str, name: str) -> Model:
    """The model in a text that bnem has just made, about which there is nothing to warn."""
    model, _ = parse_model_with_notices(text, name)
    return model


def parse_model_with_notices(text: str, name: str) -> tuple[Model, list[Notice]]:
    """The model in a YAML or JSON text, and the warnings about it. Messages call the text by `name`."""
    document = parse_document(text, name)
    try:
        return _with_replicates(_model(document), document)
    except InvalidModel as error:
        document = with_lines(document, text)
        raise BnemError.of(
            problem._replace(file=name, line=line_of(document, _origin(document, problem.path)))
            for problem in error.problems
        ) from None


def _origin(document: Any, path: KeyPath) -> KeyPath:
    """Where a problem is written. A variable, or its parents, may come from `edges` or `cliques`."""
    if len(path) < 2 or path[0] != "variables" or not isinstance(document, dict):
        return path
    name = path[1]
    declared = document.get("variables")
    settings = declared.get(name) if isinstance(declared, dict) else None
    if settings is not None and (path[-1] != "parents" or "parents" in settings):
        return path
    for key in ("edges", "cliques"):
        if isinstance(document.get(key), list):
            for index, names in enumerate(document[key]):
                if isinstance(names, list) and names[-1:] == [name]:
                    return (key, index)
    return path


def _model(value: Any) -> Model:
    if not isinstance(value, dict) and not fields.is_nothing(value):
        message = "this is not a model, which is a mapping with `variables` or `edges`. MODEL comes before DATA."
        raise invalid((), message)
    document = fields.mapping(value, ())
    _require_known_format(document)
    kind = _kind(document)
    problems: list[Problem] = []
    with fields.gathering(problems):
        fields.mapping(document, (), ("format", "name", "kind", *kind.keys, "fit", "replicates"))
    if not document.keys() & kind.keys:
        refuse(problems)  # a misspelt `variables` is a better message than that there are none
    name = None if document.get("name") in (None, "") else fields.text(document["name"], ("name",))
    return kind.read(document, problems).described(name, _fit_record(document.get("fit")))


def _require_known_format(document: Fields) -> None:
    version = fields.text(document.get("format", "1"), ("format",))
    if version.removesuffix(".0") not in _FORMATS:
        message = f"this model has format {quoted(version)}, and this bnem reads {', '.join(_FORMATS)}. Upgrade bnem."
        raise invalid(("format",), message)


def _kind(document: Fields) -> _Kind:
    name = fields.text(document.get("kind", "bayesian"), ("kind",))
    if name not in _KINDS:
        raise invalid(("kind",), f"the kind {quoted(name)} is unknown.{suggestion(name, _KINDS)}")
    for other, theirs in _KINDS.items():
        if misplaced := sorted((document.keys() & theirs.keys) - set(_KINDS[name].keys)):
            key = misplaced[0]
            raise invalid((key,), f"`{key}` belongs to a model of `kind: {other}`, and this one is {name}.")
    return _KINDS[name]


def _with_replicates(model: Model, document: Fields) -> tuple[Model, list[Notice]]:
    if fields.is_nothing(document.get("replicates")):
        return model, []
    if whole := with_replicates(model, document["replicates"]):
        return whole, []
    message = "the model file was edited after its replicates were stored, so they are left out."
    advice = "Fit it again with --bootstrap B --keep-replicates, or delete `replicates` from the end of the file."
    return model, [Notice("stale-replicates", message, advice=advice)]


def _fit_record(value: Any) -> FitRecord | None:
    given = fields.mapping(value, ("fit",), FitRecord.__annotations__)
    return cast(FitRecord, {key: _entry(key, entry, ("fit", key)) for key, entry in given.items()}) or None


def _entry(key: str, value: Any, path: KeyPath) -> Any:
    if key in _TEXTS:
        return fields.text(value, path)
    if key == "options":
        given = fields.mapping(value, path).items()  # a checksum is that of the file, and no part of the model
        return {fields.text(name, path): _option(item, (*path, name)) for name, item in given if name != "checksum"}
    if key == "warnings":
        return [_warning(item, (*path, index)) for index, item in _numbered(value, path)]
    if key == "blanks":
        return {
            fields.text(name, path): _number(item, (*path, name)) for name, item in fields.mapping(value, path).items()
        }
    if key in _TABLES:
        return [_row(row, (*path, index), _TABLES[key]) for index, row in _numbered(value, path)]
    if key in ("trace", "restarts"):
        return [_number(item, (*path, index)) for index, item in _numbered(value, path)]
    return _number(value, path)


def _numbered(value: Any, path: KeyPath) -> Iterable[tuple[int, Any]]:
    return enumerate(fields.items(value, path))


def _row(value: Any, path: KeyPath, needed: Iterable[str]) -> Any:
    given = fields.mapping(value, path)
    for key in needed:
        fields.required(given, key, path)
    return _plain(given, path)


def _plain(value: Any, path: KeyPath) -> Any:
    """Nested mappings and lists, whose values have the types that their spelling shows."""
    if isinstance(value, dict):
        return {fields.text(key, path): _plain(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, (*path, index)) for index, item in enumerate(value)]
    if path[-1] in _NAMES:
        return fields.text(value, path)
    if path[1] == "ranges":
        return _number(value, path)
    return _option(value, path)


def _number(value: Any, path: KeyPath) -> float:
    """A number that is written without a point stays an int, so that it is written back the same."""
    number = fields.number(value, path)
    return int(value) if value.removeprefix("-").isdigit() else number


def _option(value: Any, path: KeyPath) -> Any:
    """An option has the type that its spelling shows, since a later release may record options that this one lacks."""
    if isinstance(value, list):
        return list(fields.texts(value, path))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Bare) and value in ("true", "false", "null"):
        return json.loads(value)
    if isinstance(value, Bare) and fields.is_number(value):
        return _number(value, path)
    return fields.text(value, path)


def _warning(value: Any, path: KeyPath) -> dict[str, str]:
    given = fields.mapping(value, path, ("code", "variable", "message"))
    for key in ("code", "message"):
        fields.required(given, key, path)
    return {key: fields.text(item, (*path, key)) for key, item in given.items()}

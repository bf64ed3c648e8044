"""The public functions. Keywords mirror the flags, and warnings go through Python's `warnings`."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from bnem.cases.amended import RowStream
from bnem.cases.options import ReadOptions
from bnem.errors import BnemError, suggestion
from bnem.files.model_files import format_of, model_text, read_model
from bnem.files.output import check_destination, write_text
from bnem.learning.options import FitOptions
from bnem.model.base import Model
from bnem.model.record import Notice
from bnem.runtime.resources import Resources
from bnem.tasks import fit as fit_task
from bnem.tasks import impute as impute_task
from bnem.tasks import query as query_task
from bnem.tasks import sample as sample_task
from bnem.tasks.overrides import with_overrides
from bnem.tasks.policy import Policy, grouped
from bnem.tasks.rowwise import RowReader
from bnem.tasks.score import Scorer

Path = str | os.PathLike[str]


def load(path: Path) -> Model:
    """Read a model: YAML, JSON, BIF, XMLBIF, Hugin NET or XDSL, plain or compressed."""
    model, notices = read_model(os.fspath(path))
    _warn(notices)
    return model


def save(model: Model, path: Path, *, format: str | None = None) -> None:
    """Write a model atomically, in the format that the suffix names, or else as YAML."""
    if format not in (None, "yaml", "json"):
        raise BnemError(f"format is {format!r}, but must be yaml or json. Other formats go by the suffix.")
    check_destination(target := os.fspath(path))
    chunks, notices = model_text(_model(model), format or format_of(target) or "yaml")
    write_text(target, chunks)
    _warn(notices)


def from_pgmpy(network: Any) -> Model:
    """A pgmpy DiscreteBayesianNetwork, with or without tables, as a model. Names and states become text."""
    from bnem.files.formats.pgmpy_objects import network_from_pgmpy

    return network_from_pgmpy(network)


def fit(model: Model | Path, data: Any, **options: Any) -> Model:
    """Learn from a DataFrame, a path or a list of them. The result's `fit` is the record of the fit."""
    keywords = _Keywords(options)
    settings = keywords.build(FitOptions), keywords.build(ReadOptions), keywords.resources(), keywords.build(Policy)
    scheduler = keywords.take("scheduler")
    keywords.finish()
    fitted = fit_task.fit(_model(model), _sources(data), *settings, scheduler)
    _warn(fitted.notices)
    if fitted.shortfall:
        warnings.warn(fitted.shortfall, stacklevel=2)
    return fitted.model


def score(model: Model | Path, data: Any, *, per_row: bool = False, **options: Any) -> Any:
    """A dict with the log-likelihood of the data, or with `per_row` a DataFrame with each row's."""
    with ExitStack() as stack:
        reader, policy = _reader(model, data, _Keywords(options), stack)
        result = _frame(Scorer(reader).rows(), data) if per_row else Scorer(reader).total()
    _warn(policy.judge(reader.notices))
    return result


def impute(
    model: Model | Path,
    data: Any,
    *,
    probabilities: bool = False,
    draws: int | None = None,
    target: str | Sequence[str] = (),
    seed: int = 0,
    **options: Any,
) -> Any:
    """A DataFrame of the rows with their blanks filled in."""
    if options.get("weight") is not None:
        raise BnemError("impute has no option weight: each row is filled in by itself.")
    with ExitStack() as stack:
        reader, policy = _reader(model, data, _Keywords(options), stack, _texts(target))
        result = _frame(impute_task.impute(reader, probabilities, draws, seed), data)
    _warn(policy.judge(reader.notices))
    return result


def query(
    model: Model | Path,
    given: Mapping[str, Any] | None = None,
    target: str | Sequence[str] = (),
    *,
    joint: bool = False,
    memory: str | int | None = None,
) -> dict[str, Any]:
    """The posterior given some evidence, with the same keys as `bnem query` prints."""
    evidence = {str(name): str(value) for name, value in (given or {}).items()}
    answer = query_task.query(_model(model), evidence, _texts(target), joint, Resources.of(memory=memory).memory)
    return answer | {"joint": list(answer["joint"])} if joint else answer


def sample(model: Model | Path, n: int, *, blank: float = 0, seed: int = 0, memory: str | int | None = None) -> Any:
    """A DataFrame of n rows drawn from the model, with a share `blank` of the cells missing."""
    return _frame(sample_task.sample(_model(model), n, blank, seed, Resources.of(memory=memory).memory), None)


class _Keywords:
    def __init__(self, given: dict[str, Any]) -> None:
        self.given, self.known = dict(given), list[str]()

    def take(self, name: str) -> Any:
        self.known.append(name)
        return self.given.pop(name, None)

    def build(self, kind: Any, *only: str) -> Any:
        found = {}
        for field in dataclasses.fields(kind):
            if (not only or field.name in only) and (value := self.take(field.name)) is not None:
                value = value.split(",") if field.name == "columns" and isinstance(value, str) else value
                found[field.name] = _texts(value) if field.default == () else value
        return kind(**found)

    def resources(self) -> Resources:
        return Resources.of(self.take("jobs"), self.take("memory"))

    def finish(self) -> None:
        for name in self.given:
            raise BnemError(f"There is no option {name}.{suggestion(name, self.known)}")


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else (str(value),)


def _model(model: Model | Path) -> Model:
    if isinstance(model, str | os.PathLike):
        return load(model)
    if not isinstance(model, Model):
        raise BnemError(f"A model comes from bnem.load or bnem.from_pgmpy, and this is a {type(model).__name__}.")
    return model


def _sources(data: Any) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) else [data]


def _reader(
    model: Model | Path, data: Any, keywords: _Keywords, stack: ExitStack, targets: Sequence[str] = ()
) -> tuple[RowReader, Policy]:
    changed = with_overrides(_model(model), keywords.build(FitOptions, "latent"))
    reading, resources, policy = keywords.build(ReadOptions), keywords.resources(), keywords.build(Policy)
    keywords.finish()
    return RowReader(changed, _sources(data), reading, resources, stack, targets), policy


def _frame(rows: RowStream, data: Any) -> Any:
    from bnem.files.data.frame_writing import to_frame

    return to_frame(rows, data if hasattr(data, "iloc") else None)


def _warn(notices: Iterable[Notice]) -> None:
    for paragraph in grouped(notices):
        warnings.warn(paragraph.removeprefix("warning "), stacklevel=3)

"""init: a model file to edit, from the columns of some data."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from bnem.api.calls import data_items, takes, warn
from bnem.data.column_choice import ColumnChoice, choose_columns
from bnem.data.sources.base import Source, SpilledSource
from bnem.data.sources.opening import open_sources
from bnem.data.streams import is_pipe
from bnem.data.survey import SurveyedColumn, survey
from bnem.errors import BnemError, Notice, Problems, listing
from bnem.model.base import Model
from bnem.modelfile.draft import ModelDraft, draft_model
from bnem.modelfile.reader import parse_model
from bnem.options import InitJob, Policy, ReadOptions


class StartingModel(NamedTuple):
    """The model that init writes, its warnings, and the data to load with it."""

    model: Model
    notices: list[Notice]
    data: Sequence[object]  # as it was given, or a copy if some of it can be read only once
    left_out: list[str]  # the columns that are no variable as they stand

    @property
    def advice(self) -> list[Notice]:
        """The warnings that loading the data with the model will not give again."""
        return [notice for notice in self.notices if notice.code == "repeated-id"]


@takes(InitJob)
def init(data: object, **options: object) -> Model:
    """A model to fit, from the columns of a DataFrame, a path or a list of them. It is what `bnem init` writes."""
    job = InitJob.of(options)
    start = starting_model(data_items(data), job)
    warn([*job.policy.judge(start.notices), *left_out_notices(start.left_out, job.policy)])
    return start.model


def left_out_notices(columns: Sequence[str], policy: Policy) -> list[Notice]:
    """What Python says in place of the command's summary. Like that, it is not recorded and `strict` lets it pass."""
    if not columns or "left-out" in policy.allow:
        return []
    message = f"these columns are no variables as they stand, and were left out: {listing(columns, 40)}."
    return [Notice("left-out", message, advice="Name in --only the columns to take, or in --exclude those to leave.")]


def run_init(data: Sequence[object], job: InitJob) -> ModelDraft:
    """Survey the columns, and draft the model's file."""
    surveyed, data = _surveyed(data, job.reading)
    return draft_model(surveyed, data, job)


def starting_model(data: Sequence[object], job: InitJob) -> StartingModel:
    """The drafted model, ready to fit. One with no variables is an error."""
    draft = run_init(data, job)
    _require_variables(draft.notices)
    return StartingModel(parse_model(draft.text, "init"), draft.notices, draft.data, draft.left_out)


def chosen_columns(data: Sequence[object], job: InitJob) -> tuple[ColumnChoice, Sequence[object]]:
    """The columns that init would take, without its second reading; and the data in a form that can be read again."""
    surveyed, data = _surveyed(data, job.reading)
    choice = choose_columns(surveyed, job)
    _require_variables(choice.notices)
    return choice, data


def _require_variables(notices: Sequence[Notice]) -> None:
    for notice in notices:
        if notice.code == "no-variables":
            raise BnemError(f"{notice.located} {notice.advice}")


def _surveyed(data: Sequence[object], options: ReadOptions) -> tuple[list[SurveyedColumn], Sequence[object]]:
    """The columns of the data, and the data in a form that can be read again."""
    with ExitStack() as stack:
        sources = open_sources(data, [], options, stack)
        if not any(map(_is_pipe, data)):
            return survey(sources, options), data
        copies = [_copied(source) for source in sources]
    return survey(copies, options), copies


def _is_pipe(item: object) -> bool:
    return isinstance(item, str | os.PathLike) and is_pipe(os.fspath(item))


def _copied(source: Source) -> SpilledSource:
    every_column = range(len(source.header.names))
    return SpilledSource(source.header, source.blocks(every_column, threads=1, problems=Problems()))

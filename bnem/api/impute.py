"""impute: the input's rows with their blanks filled in."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, cast

from bnem.api.calls import ModelLike, data_items, frame_of, open_model, takes, warn
from bnem.api.refusals import require_served
from bnem.data.applicability import not_applicable
from bnem.data.loading import Loaded, load_here
from bnem.data.sources.arguments import readable
from bnem.data.sources.opening import replayable
from bnem.display.filling import filling_summary
from bnem.errors import BnemError, Notice
from bnem.filling.draws import draw_models, may_refit
from bnem.filling.imputer import Imputer
from bnem.formats.files import format_of
from bnem.inference.readers import RowReader, reader_for
from bnem.learning.overrides import with_latent
from bnem.learning.record import SAMPLING_DESIGN, is_fitted_on
from bnem.model.base import Model
from bnem.model.keeping import kept_with_model
from bnem.model.network import BayesianNetwork
from bnem.model.record import has_learned_edges
from bnem.options import ImputeJob, InitJob, Policy

if TYPE_CHECKING:
    import pandas as pd

    from bnem.filling.lone_row import LoneRowImputer
    from bnem.filling.table.filler import TableFiller
    from bnem.filling.table.filling import Filling


@takes(ImputeJob)
def impute(model: ModelLike | object = None, data: object = None, **options: object) -> "pd.DataFrame":
    """A DataFrame of the rows with their blanks filled in. With `draws`, each row comes that many times.

    Call it as `impute(data)` or as `impute(model, data)`. With no model the blanks are filled from the table itself,
    and the result's `attrs["summary"]` has the text on each column's cells and error that the command prints.
    """
    job = ImputeJob.of(options)
    if data is None:
        model, data = None, _data_alone(model)
    subject, notices = (None, []) if model is None else open_model(cast(ModelLike, model))
    data = readable(data)
    if subject is not None and (served := _lone_row(subject, data, job)):
        frame, standing = served
        warn(job.policy.judge([*notices, *standing]))
        return frame
    with ExitStack() as stack:
        filler = run_impute(subject, data_items(data), job, stack)
        frame = frame_of(filler.rows(), data)
    warn(job.policy.judge([*notices, *filler.notices]))
    if subject is None:
        frame.attrs["summary"] = "\n".join(filling_summary(filler))
    return frame


def _lone_row(model: Model, data: object, job: ImputeJob) -> "tuple[pd.DataFrame, list[Notice]] | None":
    """The result and the warnings for a DataFrame of one plain row, as in a request to a service. Otherwise None."""
    import pandas as pd

    from bnem.data.sources.frames import with_index_as_columns

    if not isinstance(data, pd.DataFrame) or len(data) != 1 or model.has_sequences:
        return None
    if job.draws or job.reading.missing or job.reading.decimal:
        return None
    imputer = _lone_row_imputer(model, tuple(map(str, with_index_as_columns(data).columns.tolist())), job)
    frame = imputer.filled(data)
    return None if frame is None else (frame, imputer.standing_notices)


@kept_with_model
def _lone_row_imputer(model: Model, columns: tuple[str, ...], job: ImputeJob) -> "LoneRowImputer":
    import pandas as pd

    from bnem.filling.lone_row import LoneRowImputer

    _check_against_model(model, job)
    with ExitStack() as stack:
        return LoneRowImputer(_reader(model, [pd.DataFrame(columns=columns, index=[0])], job, stack), job)


def _reader(model: Model, data: Sequence[object], job: ImputeJob, stack: ExitStack) -> RowReader:
    reading = replace(job.reading, absent_is_blank=bool(job.target))
    return reader_for(with_latent(model, job.latent), data, reading, job.machine.resources, stack, hidden=job.target)


def _data_alone(argument: object) -> object:
    if argument is None or isinstance(argument, Model | Mapping):
        raise BnemError("impute needs `data`, the rows to fill: call impute(data), or impute(model, data).")
    return argument


def run_impute(
    model: Model | None, data: Sequence[object], job: ImputeJob, stack: ExitStack
) -> "Imputer | TableFiller":
    """What fills the rows in as they are asked for. The files stay open as long as `stack`."""
    if model is None:
        data = replayable(data, stack)
        return table_filler(learn_table(data, job), data, job, stack)
    _check_against_model(model, job)
    if _draws_without_edges(model, job):
        data = replayable(data, stack)
        if table := _table_of(model, data, job):
            return table_filler(table, data, job, stack)
    if may_refit(model, job):
        data = replayable(data, stack)
    reader = _reader(model, data, job, stack)
    drawing = draw_models(reader.model, data, job)
    job.policy.judge(notice for notice in drawing.notices if notice.stops)  # before the work of filling
    return Imputer(reader, job, drawing)


class Table(NamedTuple):
    """What has been learned from a table in order to fill it."""

    filling: "Filling"
    left_out: dict[str, str]  # by column: why it is not filled
    notices: list[Notice]


def learn_table(data: Sequence[object], job: ImputeJob) -> Table:
    """Choose the columns of some data that can be read many times, and learn to fill them."""
    from bnem.api.init import chosen_columns

    _check_without_model(data, job)
    policy = Policy(allow=("count-column",))  # each row is filled by itself, however many cases it stands for
    choice, data = chosen_columns(data, InitJob(policy, only=job.only, exclude=job.exclude, reading=job.reading))
    empty = {column.name: "no values" for column in choice.roles if not column.counts}
    variables = {name: variable for name, variable in choice.model().variables.items() if name not in empty}
    resources = job.machine.resources
    sparing = resources._replace(memory=resources.memory // 8)  # the cases are only sampled, so they can wait on disk
    loaded = load_here(BayesianNetwork(variables=variables), data, job.reading, sparing)
    categories = {column.name for column in choice.roles if column.levels}
    notices = [*choice.notices, *loaded.notices]
    return Table(_filling(loaded, categories, notices, job), empty | choice.left_out, notices)


def _filling(loaded: Loaded, categories: set[str], notices: list[Notice], job: ImputeJob) -> "Filling":
    from bnem.filling.table.filling import Filling

    job.policy.judge(notice for notice in notices if notice.stops)  # before the work of fitting
    assert loaded.data.local is not None
    groups = [] if "not-applicable" in job.policy.allow else not_applicable(loaded.model, loaded.data.local)
    return Filling(loaded.model, loaded.data, categories, groups, job)


def table_filler(table: Table, data: Sequence[object], job: ImputeJob, stack: ExitStack) -> "TableFiller":
    """What fills the rows of some data that has the table's columns."""
    from bnem.filling.table.filler import TableFiller

    reader = RowReader(table.filling.model, data, job.reading, job.machine.resources, stack, hidden=())
    return TableFiller(reader, job, *table)


def _draws_without_edges(model: Model, job: ImputeJob) -> bool:
    """Whether to draw as if there were no model. Draws from learned edges would shrink each link that they lack."""
    if not job.draws or job.known_tables or "learned-edges" in job.policy.allow or not has_learned_edges(model.fit):
        return False
    has_design = any((model.fit or {}).get("options", {}).get(name) for name in SAMPLING_DESIGN)
    knows_more = any(own.latent or own.blank_risk or own.fixed for own in model.variables.values())
    return not (has_design or knows_more or job.target or job.latent)


def _table_of(model: Model, data: Sequence[object], job: ImputeJob) -> Table | None:
    """The table of a model's variables, if the data is what it was fitted on, and has no cell that is partly known."""
    loaded = load_here(model, data, job.reading, job.machine.resources)
    summary, cases = loaded.data.summary, loaded.data.local
    if not is_fitted_on(model, summary) or not summary.seen.all() or cases is None or cases.subsets:
        return None
    return Table(_filling(loaded, set(), [], job), {}, [])


def _check_without_model(data: Sequence[object], job: ImputeJob) -> None:
    for item in data:
        if isinstance(item, str | os.PathLike) and format_of(os.fspath(item)) not in (None, "csv"):
            raise BnemError("this has the suffix of a model. After it, name the DATA to fill.", os.fspath(item))
    if job.target:
        raise BnemError("--target predicts a column from a model. Make one with `bnem learn --target`, and pass it.")
    needing = {"--latent": job.latent, "--ahead": job.ahead, "--known-tables": job.known_tables}
    for flag in filter(needing.get, needing):
        raise BnemError(f"{flag} needs a model, and only data was given. Name the model first, or leave {flag} out.")


def _check_against_model(model: Model, job: ImputeJob) -> None:
    if job.only or job.exclude:
        flag = "--only" if job.only else "--exclude"
        raise BnemError(f"{flag} chooses columns where there is no model. This model names its own, so leave it out.")
    if job.ahead:
        require_served(model, "--ahead")
    for name in job.target:
        if model.variable(name, "--target").covariate:
            raise BnemError(
                f"--target {name} is a covariate, which has no distribution to predict it from. "
                "Give it a family in place of `covariate`, and fit again."
            )
    only_continuous = all(variable.continuous for variable in model.variables.values())
    if job.labels and only_continuous:
        raise BnemError("--labels writes states, and this model has only numbers. Leave it out.")

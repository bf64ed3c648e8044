"""Which columns init, learn and impute take as variables, under --only, --exclude, --target and --weight."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from bnem.data.coders import MAX_FOUND_STATES
from bnem.data.column_kinds import Kind, count_columns, holds_numbers, kind_of, repeated_ids
from bnem.data.decimal_marks import is_censored
from bnem.data.survey import FEW_STATES, SurveyedColumn, unread_separators
from bnem.errors import BnemError, Notice, listing, quoted, suggestion
from bnem.model.network import BayesianNetwork
from bnem.options import InitJob, split_names
from bnem.text import Matcher
from bnem.variable import Variable


class Role(Enum):
    """What a column becomes."""

    STATES = auto()
    NUMBER = auto()
    BINS = auto()
    BINS_TO_CHOOSE = auto()  # suggested in a comment
    NONE = auto()

    @property
    def commented_out(self) -> bool:
        return self in (Role.BINS_TO_CHOOSE, Role.NONE)


class ColumnChoice(NamedTuple):
    """What becomes of each column that --only, --exclude and --weight leave."""

    roles: dict[SurveyedColumn, Role]
    left_out: dict[str, str]  # why, in words that show none of the values
    notices: list[Notice]
    target: str | None  # the column that --target names

    def columns(self, *roles: Role) -> list[SurveyedColumn]:
        """The columns with one of these roles."""
        return [column for column, role in self.roles.items() if role in roles]

    def model(self) -> BayesianNetwork:
        """The variables, with no edges. Their states are left to the data, so that loading it makes every check."""
        variables = [
            Variable(column.name, () if column.counts else column.states(), continuous=role is Role.NUMBER)
            for column, role in self.roles.items()
            if role in (Role.STATES, Role.NUMBER)
        ]
        return BayesianNetwork(variables={variable.name: variable for variable in variables})


def choose_columns(surveyed: Sequence[SurveyedColumn], job: InitJob) -> ColumnChoice:
    """Decide which columns are variables, and of what kind. A table of counts with no --weight is refused."""
    kinds = {column: kind_of(column) for column in surveyed if column.name}
    names = [column.name for column in kinds]
    target = None if job.target is None else _columns_named([job.target], names, "--target")[0]
    asked_for = {*_columns_named(job.only, names, "--only"), target}
    wanted = _wanted_names(names, job) | {target}
    columns = [column for column in kinds if column.name in wanted]
    _require_distinct_columns(columns)
    if not job.reading.weight_column:
        settled = asked_for | set(_columns_named(job.exclude, names, "--exclude"))
        job.policy.judge(doubt for doubt in count_columns(kinds) if doubt.column not in settled)

    roles = {
        column: _role(column, kinds[column], job.numeric, column.name in asked_for, column.name == target)
        for column in columns
    }
    left_out = {column.name: _objection(column, kinds[column]) for column in columns if roles[column].commented_out}
    notices = list(unread_separators(column for column in columns if kinds[column] in (Kind.STATES, Kind.TOO_MANY)))
    notices += (notice for notice in repeated_ids(kinds) if notice.column in left_out)
    notices += (replace(doubt, stops=False) for column in columns if column.name in left_out for doubt in column.doubts)
    if len(left_out) == len(columns):
        notices.append(_no_variables(left_out))
    return ColumnChoice(roles, left_out, notices, target)


def _wanted_names(names: Sequence[str], job: InitJob) -> set[str]:
    """The columns that --only, --exclude and --weight leave."""
    wanted = set(_columns_named(job.only, names, "--only") or names)
    wanted -= set(_columns_named(job.exclude, names, "--exclude"))
    if job.reading.weight_column:
        wanted -= set(_columns_named([job.reading.weight_column], names, job.reading.weight_flag))
    if job.reading.cluster:  # init has no such flag, but learn may
        wanted -= set(_columns_named([job.reading.cluster], names, "--cluster"))
    return wanted


def _columns_named(texts: Sequence[str], names: Sequence[str], flag: str) -> list[str]:
    """The columns that a flag names. Each text is a column, or else columns separated by commas."""
    matcher = Matcher((name, name) for name in names)
    found: list[str] = []
    for text in texts:
        for part in split_names(text, matcher.find):
            matches = matcher.find(part)
            if len(matches) != 1:
                raise BnemError(f"{flag} {quoted(part)} names no column.{suggestion(part, names)}")
            found += matches
    return found


def _require_distinct_columns(columns: Sequence[SurveyedColumn]) -> None:
    """There must be a column, and no two with one name."""
    if not columns:
        raise BnemError("No column is left for the model. Check --only and --exclude.")
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise BnemError(f"Two columns are named {quoted(name)}. Rename one, or pass --exclude.")


def _role(column: SurveyedColumn, kind: Kind, numeric: bool, asked_for: bool, is_target: bool) -> Role:
    """`numeric` is the flag. A column that --only or --target has `asked_for` is a variable if it can be one."""
    if kind is Kind.NUMBERS or (asked_for and holds_numbers(column)):
        if numeric and not _is_censored(column):
            return Role.NUMBER
        if len(column.numeric_values) <= FEW_STATES:
            return Role.STATES
        return Role.BINS if is_target else Role.BINS_TO_CHOOSE
    if kind is Kind.STATES or (asked_for and 0 < len(column.counts) <= MAX_FOUND_STATES):
        return Role.STATES
    if is_target or (asked_for and column.counts):
        reason = f"over {MAX_FOUND_STATES:,} different values" if column.counts else kind.value
        flag = "--target" if is_target else "--only"
        raise BnemError(f"{flag} {column.name} cannot be a variable: it has {reason}.")
    return Role.NONE


def _is_censored(column: SurveyedColumn) -> bool:
    return any(map(is_censored, column.counts.keys() - column.numeric_values))


def _objection(column: SurveyedColumn, kind: Kind) -> str:
    """Why a column is left out."""
    if kind is Kind.NUMBERS:
        return (
            "numbers with a limit such as <5, which need bins in a model"
            if _is_censored(column)
            else "numbers: choose bins"
        )
    if kind is Kind.TOO_MANY and column.with_separators():
        return "numbers with separators: pass --decimal"
    return kind.value


def _no_variables(objections: Mapping[str, str]) -> Notice:
    reasons = listing((f"{name} ({objection})" for name, objection in objections.items()), most=3)
    advice = "Name the columns to take in --only, or write a model that declares them."
    return Notice("no-variables", f"no column is a variable as it stands: {reasons}.", advice=advice)

"""The model file that init drafts from a survey of the columns: what each becomes, and the comments beside it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from bnem.data.coders import MAX_FOUND_STATES
from bnem.data.column_kinds import Kind, count_columns, holds_numbers, kind_of, repeated_ids
from bnem.data.decimal_marks import is_censored
from bnem.data.survey import FEW_STATES, SurveyedColumn, states_with_warnings, trial, unread_separators
from bnem.errors import BnemError, Notice, listing, quoted, suggestion
from bnem.families.gaussian import resolution_of
from bnem.model.network import BayesianNetwork
from bnem.modelfile.documents import yaml_text
from bnem.options import InitJob, ReadOptions, split_names
from bnem.text import Matcher, trimmed, unused_name
from bnem.variable import Variable

_CELLS_PER_RARE_STATE = 10  # states that occur once are worth a note only if they are under a tenth of the cells


class ModelDraft(NamedTuple):
    """The result of init."""

    text: str  # YAML, with comments
    variables: int
    left_out: list[str]  # the columns that are no variable as they stand
    notices: list[Notice]
    data: Sequence[object]  # as it was given, or a copy if some of it can be read only once


class _Role(Enum):
    """What a column becomes."""

    STATES = auto()
    NUMBER = auto()
    BINS = auto()
    BINS_TO_CHOOSE = auto()  # suggested in a comment
    NONE = auto()

    @property
    def commented_out(self) -> bool:
        return self in (_Role.BINS_TO_CHOOSE, _Role.NONE)


class _Parent(NamedTuple):
    """The variable that --target or --classes makes the parent of the others."""

    name: str
    continuous: bool = False
    latent: bool = False


class ColumnChoice(NamedTuple):
    """What becomes of each column that --only, --exclude and --weight leave."""

    roles: dict[SurveyedColumn, _Role]
    left_out: dict[str, str]  # why, in words that show none of the values
    notices: list[Notice]

    def columns(self, *roles: _Role) -> list[SurveyedColumn]:
        """The columns with one of these roles."""
        return [column for column, role in self.roles.items() if role in roles]

    def model(self) -> BayesianNetwork:
        """The variables, with no edges. Their states are left to the data, so that loading it makes every check."""
        variables = [
            Variable(column.name, () if column.counts else column.states(), continuous=role is _Role.NUMBER)
            for column, role in self.roles.items()
            if role in (_Role.STATES, _Role.NUMBER)
        ]
        return BayesianNetwork(variables={variable.name: variable for variable in variables})


def choose_columns(surveyed: Sequence[SurveyedColumn], job: InitJob) -> ColumnChoice:
    """Decide which columns are variables, and of what kind. A table of counts with no --weight is refused."""
    kinds = {column: kind_of(column) for column in surveyed if column.name}
    names = [column.name for column in kinds]
    target = _target(names, job)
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
    return ColumnChoice(roles, left_out, notices)


def draft_model(surveyed: Sequence[SurveyedColumn], data: Sequence[object], job: InitJob) -> ModelDraft:
    """Draft a model of the surveyed columns. `data` is read again, for the warnings that a fit would give."""
    choice = choose_columns(surveyed, job)
    numeric = choice.columns(_Role.NUMBER, _Role.BINS, _Role.BINS_TO_CHOOSE)
    notices, quartiles = trial(data, choice.columns(_Role.STATES), numeric, job.reading)
    notices = list(dict.fromkeys([*notices, *choice.notices]))

    names = [column.name for column in surveyed if column.name]
    target = _target(names, job)
    entries = []
    parent = None
    shape = "No edges yet"
    if target is not None:
        parent = _Parent(target, continuous=any(column.name == target for column in choice.columns(_Role.NUMBER)))
        shape = "Naive Bayes"
    elif job.classes is not None:
        parent = _Parent(unused_name("Class", names), latent=True)
        entries.append(f"{parent.name}: {{states: {job.classes}, latent: true}}")
        shape = "Latent classes"
    standing = [notice for notice in notices if notice.code not in job.policy.allow]
    for column, role in choice.roles.items():
        codes = {notice.code for notice in standing if notice.variable in (None, column.name)}
        entry, notes = _entry(column, role, parent, codes, quartiles.get(column.name, []), job.reading)
        if role.commented_out:
            entry, notes = f"# {entry}", [choice.left_out[column.name]]
        entries.append(f"{entry}  # {'; '.join(notes)}" if notes else entry)

    lines = [
        f"# {shape}. Give a variable its causes with `parents: [A, B]`, then run `bnem check` and `bnem fit`.",
        "# Lines that start with # are left out of the model.",
        "variables:",
        *(f"  {entry}" for entry in entries),
    ]
    return ModelDraft(
        "\n".join(lines) + "\n", len(entries) - len(choice.left_out), list(choice.left_out), notices, data
    )


def _target(names: Sequence[str], job: InitJob) -> str | None:
    return None if job.target is None else _columns_named([job.target], names, "--target")[0]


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


def _role(column: SurveyedColumn, kind: Kind, numeric: bool, asked_for: bool, is_target: bool) -> _Role:
    """`numeric` is the flag. A column that --only or --target has `asked_for` is a variable if it can be one."""
    if kind is Kind.NUMBERS or (asked_for and holds_numbers(column)):
        if numeric and not _is_censored(column):
            return _Role.NUMBER
        if len(column.numeric_values) <= FEW_STATES:
            return _Role.STATES
        return _Role.BINS if is_target else _Role.BINS_TO_CHOOSE
    if kind is Kind.STATES or (asked_for and 0 < len(column.counts) <= MAX_FOUND_STATES):
        return _Role.STATES
    if is_target or (asked_for and column.counts):
        reason = f"over {MAX_FOUND_STATES:,} different values" if column.counts else kind.value
        flag = "--target" if is_target else "--only"
        raise BnemError(f"{flag} {column.name} cannot be a variable: it has {reason}.")
    return _Role.NONE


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


def _entry(
    column: SurveyedColumn,
    role: _Role,
    parent: _Parent | None,
    codes: set[str],
    quartiles: Sequence[float],
    options: ReadOptions,
) -> tuple[str, list[str]]:
    """A column's line under `variables`, and the notes for its comment. `codes` are those of its warnings."""
    if parent is not None and parent.name == column.name:
        parent = None
    keys = []
    notes = _notes(column, role)
    if role is _Role.NUMBER:
        keys.append("family: gaussian")
        if parent is not None and not parent.latent:  # it may have one value in some class, as 0 cigarettes
            keys.append(f"resolution: {resolution_of(np.array([*column.numeric_values.values()])):g}")
    elif parent is not None and parent.continuous:  # a table cannot have a continuous parent
        keys.append("family: logistic")

    if role in (_Role.BINS, _Role.BINS_TO_CHOOSE):
        keys.append(f"bins: [{', '.join(repr(edge).removesuffix('.0') for edge in quartiles)}]")
    elif role is _Role.STATES:
        doubted = states_with_warnings(column, codes)
        if not doubted and "similar-states" not in codes:  # declaring the states as they were read would hide it
            keys.append(f"states: {_yaml_list(column.states())}")
        if doubted:
            in_doubt = listing(map(yaml_text, sorted(doubted)), 4)
            every_state = dict.fromkeys([*column.states(), *sorted(doubted)])
            notes.append(f"in doubt: {in_doubt}; to keep all, write states: {_yaml_list(every_state)}")
        if "joined-states" in codes:
            parts = Counter(trimmed(part) for state in column.counts for part in state.split("|"))
            notes.append(f"if partly known, write states: {_yaml_list(replace(column, counts=parts).states())}")

    tokens = [token for token in dict.fromkeys(options.missing) if token in column.tokens]
    if tokens:
        keys.append(f"missing: {_yaml_list(tokens)}")
    if parent is not None:
        keys.append(f"parents: [{yaml_text(parent.name)}]")

    return f"{yaml_text(column.name)}: {{{', '.join(keys)}}}", notes


def _yaml_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(yaml_text, texts))}]"


def _notes(column: SurveyedColumn, role: _Role) -> list[str]:
    """What the reader should know about a column that is a variable."""
    if len(column.counts) > MAX_FOUND_STATES:  # the counting stopped there
        return []
    notes = []
    if blanks := column.rows - column.counts.total():
        notes.append(f"{100 * blanks / column.rows:.3g}% missing")
    once = [state for state in column.states() if column.counts[state] == 1] if role is _Role.STATES else []
    if once and _CELLS_PER_RARE_STATE * len(once) < column.counts.total():
        notes.append(f"seen only once: {listing(map(yaml_text, once), 4)}")
    return notes

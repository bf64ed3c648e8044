"""The model file that init drafts from a survey of the columns: what each becomes, and the comments beside it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from bnem.data.coders import MAX_FOUND_STATES
from bnem.data.survey import SurveyedColumn, states_with_warnings, trial, unread_separators
from bnem.errors import BnemError, Notice, listing, quoted, suggestion
from bnem.modelfile.documents import yaml_text
from bnem.options import InitJob, ReadOptions, split_names
from bnem.text import Matcher, folded

_CELLS_PER_RARE_STATE = 10  # states that occur once are worth a note only if they are under a tenth of the cells
_ABOUT_SPELLINGS = {"similar-states", "joined-states"}  # declaring the states as they were read would hide these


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


def draft_model(surveyed: Sequence[SurveyedColumn], data: Sequence[object], job: InitJob) -> ModelDraft:
    """Draft a model of the surveyed columns. `data` is read again, for the warnings that a fit would give."""
    names = [column.name for column in surveyed if column.name]
    wanted = _wanted_names(names, job)
    target = None
    if job.target is not None:
        target = _columns_named([job.target], names, "--target")[0]
        wanted.add(target)
    columns = [column for column in surveyed if column.name in wanted]
    _require_distinct_columns(columns)

    roles = {column.name: _role(column, job.numeric, column.name == target) for column in columns}
    discrete = [column for column in columns if roles[column.name] is _Role.STATES]
    numeric = [column for column in columns if roles[column.name] in (_Role.NUMBER, _Role.BINS, _Role.BINS_TO_CHOOSE)]
    notices, quartiles = trial(data, discrete, numeric, job.reading)
    left_out = [name for name, role in roles.items() if role.commented_out]
    notices += unread_separators(column for column in columns if job.numeric or column.name in left_out)
    of_sources = [
        replace(doubt, stops=False) for column in columns if column.name in left_out for doubt in column.doubts
    ]
    notices = list(dict.fromkeys([*notices, *of_sources]))
    if len(left_out) == len(columns):
        notices.append(_no_variables(columns))

    entries = []
    parent = None
    shape = "No edges yet"
    if target is not None:
        parent = _Parent(target, continuous=roles[target] is _Role.NUMBER)
        shape = "Naive Bayes"
    elif job.classes is not None:
        parent = _Parent(_unused_name("Class", names))
        entries.append(f"{parent.name}: {{states: {job.classes}, latent: true}}")
        shape = "Latent classes"
    standing = [notice for notice in notices if notice.code not in job.policy.allow]
    for column in columns:
        codes = {notice.code for notice in standing if notice.variable in (None, column.name)}
        entries.append(_entry(column, roles[column.name], parent, codes, quartiles.get(column.name, []), job.reading))

    lines = [
        f"# {shape}. Give a variable its causes with `parents: [A, B]`, then run `bnem check` and `bnem fit`.",
        "# Lines that start with # are left out of the model.",
        "variables:",
        *(f"  {entry}" for entry in entries),
    ]
    return ModelDraft("\n".join(lines) + "\n", len(entries) - len(left_out), left_out, notices, data)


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


def _unused_name(name: str, taken: Sequence[str]) -> str:
    folded_names = {folded(other) for other in taken}
    while folded(name) in folded_names:
        name += "_"
    return name


def _require_distinct_columns(columns: Sequence[SurveyedColumn]) -> None:
    """There must be a column, and no two with one name."""
    if not columns:
        raise BnemError("No column is left for the model. Check --only and --exclude.")
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise BnemError(f"Two columns are named {quoted(name)}. Rename one, or pass --exclude.")


def _role(column: SurveyedColumn, numeric: bool, is_target: bool) -> _Role:
    """`numeric` is the flag. A target must be a variable, so it is given the benefit of a doubt."""
    if numeric and column.is_measurement:
        return _Role.NUMBER
    if column.needs_bins and not column.is_identifier:
        return _Role.BINS if is_target else _Role.BINS_TO_CHOOSE
    objection = column.objection()
    if objection is None or (is_target and 0 < len(column.counts) <= MAX_FOUND_STATES):
        return _Role.STATES
    if is_target:
        raise BnemError(f"--target {column.name} cannot be a variable: {objection}")
    return _Role.NONE


def _no_variables(columns: Sequence[SurveyedColumn]) -> Notice:
    reasons = listing((f"{column.name} ({column.objection()})" for column in columns), most=3)
    advice = "For numbers, pass --numeric, or take the # from their lines in init's file and choose their `bins`."
    return Notice("no-variables", f"no column is a variable as it stands: {reasons}.", advice=advice)


def _entry(
    column: SurveyedColumn,
    role: _Role,
    parent: _Parent | None,
    codes: set[str],
    quartiles: Sequence[float],
    options: ReadOptions,
) -> str:
    """A column's line under `variables`. `codes` are those of the warnings that concern it."""
    if parent is not None and parent.name == column.name:
        parent = None
    keys = []
    notes = []
    if role is _Role.NUMBER:
        keys.append("family: gaussian")
    elif parent is not None and parent.continuous:  # a table cannot have a continuous parent
        keys.append("family: logistic")

    if role in (_Role.BINS, _Role.BINS_TO_CHOOSE):
        keys.append(f"bins: [{', '.join(repr(edge).removesuffix('.0') for edge in quartiles)}]")
    elif role is _Role.STATES:
        doubted = states_with_warnings(column, codes)
        if not doubted and not codes & _ABOUT_SPELLINGS:
            keys.append(f"states: {_yaml_list(column.states())}")
        elif column.choices():  # these are read only beside declared states
            keys.append(f"states: {_yaml_list(state for state in column.states() if state not in doubted)}")
        if doubted:
            in_doubt = listing(map(yaml_text, sorted(doubted)), 4)
            every_state = dict.fromkeys([*column.states(), *sorted(doubted)])
            notes.append(f"in doubt: {in_doubt}; to keep all, write states: {_yaml_list(every_state)}")

    tokens = [token for token in dict.fromkeys(options.missing) if token in column.tokens]
    if tokens:
        keys.append(f"missing: {_yaml_list(tokens)}")
    if parent is not None:
        keys.append(f"parents: [{yaml_text(parent.name)}]")

    entry = f"{yaml_text(column.name)}: {{{', '.join(keys)}}}"
    if role.commented_out:
        entry = f"# {entry}"
    objection = None if role is _Role.NUMBER else column.objection()
    notes = [objection, *notes] if objection else [*_notes(column, role), *notes]
    return f"{entry}  # {'; '.join(notes)}" if notes else entry


def _yaml_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(yaml_text, texts))}]"


def _notes(column: SurveyedColumn, role: _Role) -> list[str]:
    """What the reader should know about a column that is a variable."""
    if len(column.counts) > MAX_FOUND_STATES:  # the counting stopped there
        return []
    notes = []
    if choices := column.choices():
        notes.append(f"partly known: {listing(map(yaml_text, sorted(choices)), 2)}")
    if blanks := column.rows - column.counts.total():
        notes.append(f"{100 * blanks / column.rows:.3g}% missing")
    once = [state for state in column.states() if column.counts[state] == 1]
    if role is _Role.STATES and once and _CELLS_PER_RARE_STATE * len(once) < column.counts.total():
        notes.append(f"seen only once: {listing(map(yaml_text, once), 4)}")
    return notes

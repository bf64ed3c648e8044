"""The model file that init drafts from a survey of the columns, with the comments beside each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.data.coders import MAX_FOUND_STATES
from bnem.data.column_choice import Role, choose_columns
from bnem.data.survey import SurveyedColumn, states_with_warnings, trial
from bnem.errors import Notice, listing
from bnem.families.gaussian import resolution_of
from bnem.modelfile.documents import yaml_text
from bnem.options import InitJob, ReadOptions
from bnem.text import trimmed, unused_name

_CELLS_PER_RARE_STATE = 10  # states that occur once are worth a note only if they are under a tenth of the cells


class ModelDraft(NamedTuple):
    """The result of init."""

    text: str  # YAML, with comments
    variables: int
    left_out: list[str]  # the columns that are no variable as they stand
    notices: list[Notice]
    data: Sequence[object]  # as it was given, or a copy if some of it can be read only once


class _Parent(NamedTuple):
    """The variable that --target or --classes makes the parent of the others."""

    name: str
    continuous: bool = False
    latent: bool = False


def draft_model(surveyed: Sequence[SurveyedColumn], data: Sequence[object], job: InitJob) -> ModelDraft:
    """Draft a model of the surveyed columns. `data` is read again, for the warnings that a fit would give."""
    choice = choose_columns(surveyed, job)
    numeric = choice.columns(Role.NUMBER, Role.BINS, Role.BINS_TO_CHOOSE)
    notices, quartiles = trial(data, choice.columns(Role.STATES), numeric, job.reading)
    notices = list(dict.fromkeys([*notices, *choice.notices]))

    names = [column.name for column in surveyed if column.name]
    target = choice.target
    entries = []
    parent = None
    shape = "No edges yet"
    if target is not None:
        parent = _Parent(target, continuous=any(column.name == target for column in choice.columns(Role.NUMBER)))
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


def _entry(
    column: SurveyedColumn,
    role: Role,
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
    if role is Role.NUMBER:
        keys.append("family: gaussian")
        if parent is not None and not parent.latent:  # it may have one value in some class, as 0 cigarettes
            keys.append(f"resolution: {resolution_of(np.array([*column.numeric_values.values()])):g}")
    elif parent is not None and parent.continuous:  # a table cannot have a continuous parent
        keys.append("family: logistic")

    if role in (Role.BINS, Role.BINS_TO_CHOOSE):
        keys.append(f"bins: [{', '.join(repr(edge).removesuffix('.0') for edge in quartiles)}]")
    elif role is Role.STATES:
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


def _notes(column: SurveyedColumn, role: Role) -> list[str]:
    """What the reader should know about a column that is a variable."""
    if len(column.counts) > MAX_FOUND_STATES:  # the counting stopped there
        return []
    notes = []
    if blanks := column.rows - column.counts.total():
        notes.append(f"{100 * blanks / column.rows:.3g}% missing")
    once = [state for state in column.states() if column.counts[state] == 1] if role is Role.STATES else []
    if once and _CELLS_PER_RARE_STATE * len(once) < column.counts.total():
        notes.append(f"seen only once: {listing(map(yaml_text, once), 4)}")
    return notes

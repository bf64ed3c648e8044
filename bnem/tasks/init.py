"""bnem init."""

import numbers
from collections import Counter
from collections.abc import Sequence
from typing import Any

from bnem.cases.coders import MAX_FOUND_STATES
from bnem.cases.options import ReadOptions
from bnem.cases.states import look_alikes
from bnem.cases.text import Matcher, folded
from bnem.errors import BnemError, listing, quoted, suggestion
from bnem.files.emitter import yaml_text
from bnem.learning.options import require_range
from bnem.model.variable import MAX_STATES
from bnem.tasks.survey import Column, survey


def init(
    data: Any,
    options: ReadOptions,
    target: str | None,
    classes: int | None,
    only: Sequence[str],
    exclude: Sequence[str],
) -> list[str]:
    if target is not None and classes is not None:
        raise BnemError("--target and --classes each choose the parent of every column. Pass one.")
    if classes is not None:
        require_range("classes", classes, numbers.Integral, 1, MAX_STATES)
    columns = survey(data, options)
    names = [column.name for column in columns if column.name]
    kept = set(_named(only, names, "--only") or names) - set(_named(exclude, names, "--exclude"))
    kept -= set(_named([options.weight] if options.weight else [], names, "--weight"))
    parent = _named([target], names, "--target")[0] if target is not None else None
    columns = [column for column in columns if column.name in kept or column.name == parent]
    for name in (name for name, count in Counter(column.name for column in columns).items() if count > 1):
        raise BnemError(f"Two columns are named {quoted(name)}. Rename one, or pass --exclude.")
    if classes is not None:
        parent = "Class"
        while folded(parent) in map(folded, names):
            parent += "_"
    lines = [_line(column, parent) for column in columns]
    if not lines:
        raise BnemError("No column is left for the model. Check --only and --exclude.")
    if classes is not None:
        lines.insert(0, f"  {parent}: {{states: {classes}, latent: true}}\n")
    shape = "Naive Bayes" if target is not None else "Latent classes" if classes else "No edges yet"
    return [
        f"# {shape}. Give a variable its causes with `parents: [A, B]`, then run `bnem check` and `bnem fit`.\n",
        "# Lines that start with # are left out of the model.\n",
        "variables:\n",
        *lines,
    ]


def _named(texts: Sequence[str], names: Sequence[str], flag: str) -> list[str]:
    """Each text is a column, or columns separated by commas."""
    matcher, found = Matcher((name, name) for name in names), list[str]()
    for part in (part for text in texts for part in ([text] if matcher.find(text) else text.split(","))):
        if len(match := matcher.find(part)) != 1:
            raise BnemError(f"{flag} {quoted(part)} names no column.{suggestion(part, names)}")
        found += match
    return found


def _line(column: Column, parent: str | None) -> str:
    objection, states, is_target = column.objection(), column.states(), column.name == parent
    entries = []
    if column.needs_bins and not column.is_identifier:
        entries.append(f"bins: [{', '.join(column.quartiles())}]")
    elif not objection or (is_target and 0 < len(column.counts) <= MAX_FOUND_STATES):
        entries.append(f"states: [{', '.join(map(yaml_text, states))}]")
    elif is_target:
        raise BnemError(f"--target {column.name} cannot be a variable: {objection}")
    if parent is not None and not is_target:
        entries.append(f"parents: [{yaml_text(parent)}]")
    line = f"{yaml_text(column.name)}: {{{', '.join(entries)}}}"
    note = objection or _note(column, states)
    return f"  {'# ' if objection and not is_target else ''}{line}{f'  # {note}' if note else ''}\n"


def _note(column: Column, states: Sequence[str]) -> str:
    notes = []
    if blank := column.rows - column.counts.total():
        notes.append(f"{100 * blank / column.rows:.3g}% missing")
    if pair := look_alikes(states):
        notes.append(f"if {yaml_text(pair[0])} and {yaml_text(pair[1])} are one state, delete one of them")
    once = [state for state in states if column.counts[state] == 1]
    if once and 10 * len(once) < column.counts.total():
        notes.append(f"seen only once: {listing(map(yaml_text, once), 4)}")
    return "; ".join(notes)

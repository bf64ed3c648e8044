"""bnem init."""

import numbers
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bnem.cases.coders import DEFAULT_MISSING, MAX_FOUND_STATES
from bnem.cases.columns import Header
from bnem.cases.options import ReadOptions
from bnem.cases.states import look_alikes, sorted_states
from bnem.cases.text import Matcher, folded, numeral, state_name, trimmed, unguarded
from bnem.errors import BnemError, Problems, listing, quoted, suggestion
from bnem.files.data.sources import open_source
from bnem.files.emitter import yaml_text
from bnem.learning.options import require_range
from bnem.model.variable import MAX_STATES

_MOST_NUMERIC_STATES = 12
_IDENTIFIER_NAMES = ("id", "rownames", "index", "key", "uuid")


@dataclass
class _Column:
    name: str
    counts: Counter[str] = field(default_factory=Counter)  # by state; stops growing past the limit
    rows: int = 0

    @property
    def numeric(self) -> bool:
        return all(numeral(state) is not None for state in self.counts)

    def states(self) -> tuple[str, ...]:
        partly_known = (
            s for s in self.counts if "|" in s and all(trimmed(part) in self.counts for part in s.split("|"))
        )
        return sorted_states(self.counts.keys() - set(partly_known))

    def objection(self) -> str | None:
        distinct = len(self.counts)
        named_so = folded(self.name) in _IDENTIFIER_NAMES or self.name.endswith(("_id", "Id", "ID"))
        if not distinct:
            return "no values"
        if (
            distinct == self.counts.total()
            and distinct > (1 if named_so else _MOST_NUMERIC_STATES)
            and (named_so or not self.numeric)
        ):
            return "looks like an identifier"
        many = f"over {MAX_FOUND_STATES:,}" if distinct > MAX_FOUND_STATES else distinct
        if self.numeric and distinct > _MOST_NUMERIC_STATES:
            return f"{many} different numbers: choose bins to use it, unless it is an identifier"
        if distinct > MAX_FOUND_STATES or distinct > max(30, self.counts.total() / 4):
            return f"{many} different values: an identifier or free text?"
        return None

    def quartiles(self) -> list[str]:
        values, counts = np.array([(float(state), count) for state, count in self.counts.items()]).T
        edges = np.quantile(np.clip(values, -1e300, 1e300), [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf")
        return [repr(edge).removesuffix(".0") for edge in sorted({float(f"{edge:.4g}") for edge in edges})]


def init(
    data: Any,
    options: ReadOptions,
    target: str | None,
    classes: int | None,
    only: Sequence[str],
    exclude: Sequence[str],
) -> Iterator[str]:
    if target is not None and classes is not None:
        raise BnemError("--target and --classes each choose the parent of every column. Pass one.")
    if classes is not None:
        require_range("classes", classes, numbers.Integral, 1, MAX_STATES)
    columns = _survey(data, options)
    names = [column.name for column in columns if column.name]
    kept = set(_named(only, names, "--only") or names) - set(_named(exclude, names, "--exclude"))
    kept -= set(_named([options.weight] if options.weight else [], names, "--weight"))
    parent = _named([target], names, "--target")[0] if target is not None else None
    columns = [column for column in columns if column.name in kept or column.name == parent]
    for name in (name for name, count in Counter(column.name for column in columns).items() if count > 1):
        raise BnemError(f"Two columns are named {quoted(name)}. Rename one, or pass --exclude.")
    if classes is not None:
        parent = next(
            name
            for name in ("Class" + "_" * count for count in range(len(names) + 1))
            if folded(name) not in map(folded, names)
        )
    lines = [_line(column, parent) for column in columns]
    if not lines:
        raise BnemError("No column is left for the model. Check --only and --exclude.")
    if classes is not None:
        lines.insert(0, f"  {parent}: {{states: {classes}, latent: true}}\n")
    shape = "Naive Bayes" if target is not None else "Latent classes" if classes else "No edges yet"
    return iter(
        [
            f"# {shape}. Give a variable its causes with `parents: [A, B]`, then run `bnem check` and `bnem fit`.\n",
            "# Lines that start with # are left out of the model.\n",
            "variables:\n",
            *lines,
        ]
    )


def _survey(data: Any, options: ReadOptions) -> list[_Column]:
    tokens = (*(() if options.no_default_missing else DEFAULT_MISSING), *options.missing)
    missing = Matcher(((token, token) for token in tokens), numeric=True)
    with ExitStack() as stack:
        source = open_source(data, 0, [], options, stack)
        header, comma = source.header, source.header.decimal_comma
        columns = [_Column(unguarded(trimmed(name))) for name in header.names]
        for block in source.blocks(range(len(columns)), 1, Problems()):
            for column, (texts, index) in zip(columns, block.columns.values()):
                column.rows += len(index)
                for text, count in zip(texts, np.bincount(index, minlength=len(texts)).tolist()):
                    if len(column.counts) > MAX_FOUND_STATES:
                        break
                    if count and trimmed(text) and not missing.find(text, comma):
                        column.counts[state_name(unguarded(trimmed(text)), comma)] += count
    if not columns or not columns[0].rows:
        raise BnemError(f"{header.place.name}: there are no rows below the header to take states from.")
    if header.place.line:
        _refuse_data_as_header(header, columns, missing)
    return columns


def _refuse_data_as_header(header: Header, columns: list[_Column], missing: Matcher[str]) -> None:
    suspects = [
        column.name
        for column in columns
        if state_name(column.name, header.decimal_comma) in column.counts
        or missing.find(column.name)
        or (numeral(column.name, header.decimal_comma) is not None and column.numeric)
    ]
    if suspects and 2 * len(suspects) >= sum(bool(column.name) for column in columns):
        raise BnemError(
            f"{header.place}: this line looks like data, not a header: {listing(map(quoted, suspects), 5)}. "
            "Name the columns with --columns a,b,c."
        )


def _named(texts: Sequence[str], names: Sequence[str], flag: str) -> list[str]:
    """Each text is a column, or columns separated by commas."""
    matcher, found = Matcher((name, name) for name in names), list[str]()
    for part in (part for text in texts for part in ([text] if matcher.find(text) else text.split(","))):
        if len(match := matcher.find(part)) != 1:
            raise BnemError(f"{flag} {quoted(part)} names no column.{suggestion(part, names)}")
        found += match
    return found


def _line(column: _Column, parent: str | None) -> str:
    objection, states = column.objection(), column.states()
    if (
        column.name == parent
        and objection
        and (not states or len(column.counts) > MAX_FOUND_STATES)
        and not (states and column.numeric)
    ):
        raise BnemError(f"--target {column.name} cannot be a variable: {objection}")
    binned = objection and states and column.numeric and "numbers" in objection
    entries = [f"bins: [{', '.join(column.quartiles())}]"] if binned else []
    if not binned and (not objection or column.name == parent):
        entries.append(f"states: [{', '.join(map(yaml_text, states))}]")
    if parent not in (None, column.name):
        entries.append(f"parents: [{yaml_text(str(parent))}]")
    note = objection or _note(column, states)
    lead = "  # " if objection and column.name != parent else "  "
    return f"{lead}{yaml_text(column.name)}: {{{', '.join(entries)}}}{f'  # {note}' if note else ''}\n"


def _note(column: _Column, states: Sequence[str]) -> str:
    notes = []
    if blank := column.rows - column.counts.total():
        notes.append(f"{100 * blank / column.rows:.3g}% missing")
    if pair := look_alikes(states):
        notes.append(f"if {yaml_text(pair[0])} and {yaml_text(pair[1])} are one state, delete one of them")
    once = [state for state in states if column.counts[state] == 1]
    if once and 10 * len(once) < column.counts.total():
        notes.append(f"seen only once: {listing(map(yaml_text, once), 4)}")
    return "; ".join(notes)

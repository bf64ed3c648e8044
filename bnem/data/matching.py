"""Matching the data to the model: which column holds which variable, and which states are taken from the data."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bnem.arrays import Ints
from bnem.data.cases import BLANK
from bnem.data.coders import MAX_FOUND_STATES
from bnem.data.sources.base import Header, match_headers
from bnem.errors import Notice, Problems, near_matches, quoted, suggestion
from bnem.model.base import Model
from bnem.options import ReadOptions, flag_name
from bnem.text import Matcher, exact_value, folded, matcher_of
from bnem.variable import Variable

_RENAMED = 0.75  # how similar an unused header must be to count as a renamed column
_MOST_LISTED = 5  # columns of one name, in a message


class Columns(NamedTuple):
    """The positions, in one source's header, of the variables, the weight and the cluster."""

    header: Header
    variables: dict[str, int]  # by name; one that has no column here is left out
    weight: int | None
    cluster: int | None = None

    def without(self, hidden: Collection[str]) -> "Columns":
        """These columns, as if the `hidden` variables had none."""
        kept = {name: position for name, position in self.variables.items() if name not in hidden}
        return self._replace(variables=kept)

    @property
    def used(self) -> list[int]:
        """The positions that must be read, in order."""
        positions = set(self.variables.values())
        if self.weight is not None:
            positions.add(self.weight)
        if self.cluster is not None:
            positions.add(self.cluster)
        return sorted(positions)


def headers_to_find(model: Model, options: ReadOptions) -> list[str]:
    """The headers of all the columns that a job reads, each once."""
    names = [header for variable in model.variables.values() if not variable.latent for header in variable.headers]
    names += [name for name in (options.weight_column, options.cluster) if name is not None]
    return list(dict.fromkeys(names))


def assign_columns(
    model: Model, headers: Sequence[Header], options: ReadOptions, problems: Problems, optional: Collection[str] = ()
) -> tuple[list[Columns], list[Notice]]:
    """The columns of each source, and warnings about variables that only some sources have.

    The `optional` variables need no column.
    """
    wanted = matcher_of(headers_to_find(model, options))
    assigned = [_assign(model, header, wanted, options, problems) for header in headers]
    notices = list(_recorded_column_doubts(assigned, options))
    if any(columns.cluster is None for columns in assigned):  # clusters are of all the cases or of none
        assigned = [columns._replace(cluster=None) for columns in assigned]
    for name, variable in model.variables.items():
        if variable.latent or name in optional:
            continue
        lacking = [columns for columns in assigned if name not in columns.variables]
        if not lacking:
            continue
        if len(lacking) == len(assigned) and (variable.covariate or not options.absent_is_blank):
            problems.report(_no_column_anywhere(variable, lacking), lacking[0].header.place, column=variable.header)
        elif not options.absent_is_blank or any(map(_unused, lacking)):  # of which one may be its own, renamed
            _refuse_renamed_columns(variable, lacking, problems)
            notices.append(_absent_column(name, lacking))
    return assigned, notices


def _assign(model: Model, header: Header, wanted: Matcher[str], options: ReadOptions, problems: Problems) -> Columns:
    """The columns of one source."""
    found = match_headers(header.names, wanted)
    for name, positions in found.items():
        if len(positions) > 1:
            numbers = " and ".join(str(position + 1) for position in positions[:_MOST_LISTED])
            problems.report(
                f"columns {numbers} are each named {quoted(name)}. Rename or remove one.", header.place, column=name
            )
    variables = {}
    for name, variable in model.variables.items():
        present = [own for own in variable.headers if own in found and not variable.latent]
        if present:
            variables[name] = found[present[0]][0]
        if len(present) > 1:
            message = f"this file has both {quoted(present[0])} and {quoted(present[1])}, and each is {name}'s column."
            problems.report(f"{message} Remove one, or take it out of `column`.", header.place, column=present[1])

    def position_of(flag: str, name: str, recorded: bool) -> int | None:
        if name in found:
            return found[name][0]
        positions = match_headers(header.names, matcher_of([name])).get(name)  # a variable's, spelled loosely
        if positions:
            return positions[0]
        if not recorded:
            problems.report(f"{flag} {quoted(name)} names no column.{suggestion(name, header.names)}", header.place)
        return None

    weight = header.weight
    if options.weight_column is not None:
        named = position_of(options.weight_flag, options.weight_column, bool(set(options.recorded) - {"cluster"}))
        weight = weight if named is None else named
        if weight in variables.values():
            problems.report(
                f"{options.weight_flag} {quoted(options.weight_column)} is also a variable of the model. "
                "A column can only be one of them."
            )
    cluster = None
    if options.cluster is not None:
        cluster = position_of("--cluster", options.cluster, "cluster" in options.recorded)
    return Columns(header, variables, weight, cluster)


def _recorded_column_doubts(assigned: Sequence[Columns], options: ReadOptions) -> Iterator[Notice]:
    """Doubts about a file that lacks the model's recorded weight or cluster, where it was hardly meant to."""
    for option in options.recorded:
        name, flag = getattr(options, option), flag_name(option)
        lacking = [own for own in assigned if (own.cluster if option == "cluster" else own.weight) is None]
        if name is None or not lacking:
            continue
        if near := near_matches(name, _unused(lacking[0]), _RENAMED):
            doubt, fix = f"it has {quoted(near[0])}", f"If that is the same, pass {flag} {quoted(near[0])}."
        elif len(lacking) < len(assigned) and option != "weight":  # counts may stand beside single cases
            doubt, fix = "other files have it", "Add the column."
        else:
            continue
        message = f"the model was fitted with {flag} {quoted(name)}. This file has no such column, but {doubt}."
        advice = f"{fix} To do without it, pass --fresh."
        yield Notice("recorded-column", message, place=lacking[0].header.place, advice=advice, stops=True)


def _no_column_anywhere(variable: Variable, lacking: Sequence[Columns]) -> str:
    unused = dict.fromkeys(name for columns in lacking for name in _unused(columns))
    hint = suggestion(variable.header, unused).replace("Expected one of", "The unused columns are")
    return (
        f"variable {variable.name} has no column {_either(variable.headers)}.{hint}\n"
        "Name its header with `column:` in the model, or both of them, as in `column: [old, new]`, if it was renamed. "
        "Mark it `latent: true` if it is never observed."
    )


def _refuse_renamed_columns(variable: Variable, lacking: Sequence[Columns], problems: Problems) -> None:
    """Report each source that seems to have the variable's column under a slightly different name."""
    for columns in lacking:
        near = [own for header in variable.headers for own in near_matches(header, _unused(columns), _RENAMED)]
        if near:
            both = ", ".join(map(quoted, [*variable.headers, near[0]]))
            problems.report(
                f"this file has no column {_either(variable.headers)}, but it has {quoted(near[0])}. "
                f"If that is the same, give {variable.name} `column: [{both}]`. If it is another, rename it.",
                columns.header.place,
                column=variable.header,
            )


def _either(headers: Sequence[str]) -> str:
    return " or ".join(map(quoted, headers))


def _absent_column(name: str, lacking: Sequence[Columns]) -> Notice:
    others = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
    message = f"{name} has no column in this file{others}, so it is blank there."
    return Notice("absent-column", message, name, lacking[0].header.place._replace(line=0))


def _unused(columns: Columns) -> list[str]:
    """The headers that nothing has claimed."""
    used = set(columns.used)
    return [name for position, name in enumerate(columns.header.names) if position not in used and name.strip()]


# States that are taken from the data.


AnyModel = TypeVar("AnyModel", bound=Model)
Found = Mapping[str, Sequence[str]]  # by variable: the states that data gave it, in order of appearance


def share_declared_states(model: AnyModel) -> AnyModel:
    """Give a variable without states those of a variable that it is tied to."""
    shared: dict[str, tuple[str, ...]] = {}
    for group in model.state_groups():
        declared = [model.variables[name].states for name in group if model.variables[name].states]
        if not declared:
            continue
        for name in group:
            if not model.variables[name].states:
                shared[name] = declared[0]
    return model.with_states(shared)


def sorted_states(states: Iterable[str]) -> tuple[str, ...]:
    """The distinct states, in numeric order if all are numbers, and otherwise in the order of their text."""
    texts = sorted(set(states))
    values = {}
    for text in texts:
        value = exact_value(text)
        if value is None:
            return tuple(texts)
        values[text] = value
    return tuple(sorted(texts, key=lambda text: values[text]))


def look_alikes(states: Sequence[str]) -> tuple[str, str] | None:
    """Two states that may be one: they differ only in letter case, or are the same number."""
    seen: dict[object, str] = {}
    for state in states:
        value = exact_value(state)
        key = folded(state) if value is None else value
        earlier = seen.setdefault(key, state)
        if earlier != state:
            return earlier, state
    return None


def ordered_states(states: Iterable[str], levels: Iterable[str]) -> tuple[str, ...]:
    """The levels of categorical columns in their own order, and then the other states, sorted."""
    listed = dict.fromkeys(levels)
    return (*listed, *sorted_states(state for state in states if state not in listed))


def agree_states(
    model: AnyModel, parts: Sequence[Found], levels: Sequence[Found], where: str, problems: Problems
) -> AnyModel:
    """The model with the states that the parts of the data found between them. `levels` too are by part."""
    agreed: dict[str, tuple[str, ...]] = {}
    for group in model.state_groups():
        first = group[0]
        if first not in parts[0]:  # the group's states are declared
            continue
        listed = [state for part in levels for name in group for state in part[name]]
        states = ordered_states((state for part in parts for name in group for state in part[name]), listed)
        header = model.variables[first].header
        fault = _fault(first, states)
        if fault:
            problems.report(f"column {header} {fault}", where, column=header)
        agreed |= dict.fromkeys(group, states)
    problems.raise_any()
    return model.with_states(agreed)


def _fault(name: str, states: Sequence[str]) -> str | None:
    """Why a column's values cannot be the states of variable `name`."""
    if not states:
        return f"has no value to take states from. Declare the `states` of {name}."
    if len(states) > MAX_FOUND_STATES:
        return f"has {len(states):,} values; at most {MAX_FOUND_STATES:,} states come from data."
    pair = look_alikes(states)
    if pair:
        return (
            f"has both {quoted(pair[0])} and {quoted(pair[1])}, which may be one state or two.\n"
            f"Spell them alike, or declare the `states` of {name} in a model: one to merge them, both to keep both."
        )
    return None


def recoding(model: Model, found: Found) -> dict[int, Ints]:
    """For the position of each variable in `found`, the final code of each state in order of appearance."""
    codes: dict[int, Ints] = {}
    for name, states in found.items():
        final = {state: index for index, state in enumerate(model.variables[name].states)}
        # BLANK, being -1, picks the last entry, and so stays blank.
        codes[model.position[name]] = np.array([*(final[state] for state in states), BLANK], np.int16)
    return codes

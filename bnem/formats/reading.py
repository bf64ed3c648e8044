"""From what a parser found in another tool's file to a checked network, under the real names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, InvalidModel, Notice, counted, listing, quoted, refuse, suggestion
from bnem.families.base import Family
from bnem.families.covariate import Covariate
from bnem.families.gaussian import VARIANCE, Gaussian
from bnem.families.noisy_max import NoisyMax
from bnem.families.rows import first_bad_row, renormalised
from bnem.families.table import Table
from bnem.formats.notes import Note
from bnem.formats.parsed import Definition, Entries, Node, ParsedNetwork
from bnem.limits import MAX_PSEUDO_COUNT
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Carried, initial, lagged, sequence_faults, with_stand_ins
from bnem.text import exact_value, folded
from bnem.variable import Variable

STRAY_BYTE = re.compile("[\udc80-\udcff]")  # how a byte that is not UTF-8 stands in a file's text


def build_network(parsed: ParsedNetwork) -> tuple[BayesianNetwork, list[Notice]]:
    """The checked network, and the warnings about its file."""
    if not parsed.nodes:
        raise BnemError("this file declares no variables. Check that its suffix names its format.", line=1)
    variables = _variables(parsed)
    definitions = _definitions(parsed, variables)
    lines = {Note(node).name: node.line for node in parsed.nodes}
    lines |= {name: definition.line for name, definition in definitions.items()}
    try:
        network = _with_parameters(_structure(parsed, variables, definitions), definitions)
    except InvalidModel as error:
        path, message = error.problems[0].path, error.problems[0].message
        # The path of a variable's problem starts with "variables" and its name.
        line = lines.get(str(path[1]), 1) if len(path) > 1 else 1
        raise BnemError(message, line=line) from None
    notes = [Note(node) for node in parsed.nodes if node.note]
    for note in notes:
        note.constrain(network)
    network = replace(network, fit=next(filter(None, (note.record for note in notes)), None))
    _take_prior_out_of_counts(network)
    notices = list(parsed.notices)
    for name in network.unset():
        if name in network.table_names:
            given = network.table(name).given
            message = f"the file omits {np.count_nonzero(~given):,} of the {counted(len(given), 'row')} of {name}."
        else:
            message = f"the file omits the numbers of {name}."
        notices.append(Notice("unset-rows", message, name, advice="They stay unset until `bnem fit` learns them."))
    return network, notices


def extras_of(parsed: ParsedNetwork) -> tuple[str, ...]:
    """What a file holds that its network does not, in words."""
    extras = [STRAY_BYTE.sub("?", extra) for extra in parsed.extras]
    informed = {definition.child for definition in parsed.definitions if definition.parents}
    for node in parsed.nodes:
        if node.kind == "decision" and node.name in informed:
            extras.append(STRAY_BYTE.sub("?", f"the edges into the decision {node.name}"))
        if STRAY_BYTE.search(f"{node.label}{node.description}"):
            extras.append("the letters of labels and descriptions that are not UTF-8")
    return tuple(extras)


def real_names(parsed: ParsedNetwork) -> dict[str, str]:
    """The model's name for each of the file's."""
    names = {node.name: Note(node).name for node in parsed.nodes}
    if parsed.dynamic:
        names |= {at(own): at(real) for own, real in names.items() for at in (lagged, initial)}
    return names


def _variables(parsed: ParsedNetwork) -> dict[str, Variable]:
    """The variables, as yet without parents."""
    variables: dict[str, Variable] = {}
    spelled: set[str] = set()
    for node in parsed.nodes:
        if STRAY_BYTE.search("".join([node.name, *node.states])):
            raise BnemError("a name or a state here is not UTF-8 text. Save the file as UTF-8.", line=node.line)
        variable = _variable(node)
        if variable.name in variables or node.name in spelled:
            raise BnemError(f"the variable {variable.name} is declared twice. Keep one.", line=node.line)
        if variable.needs_states:
            raise BnemError(f"the variable {node.name} has no states.", line=node.line)
        variables[variable.name] = variable
        spelled.add(node.name)
    return variables


def _variable(node: Node) -> Variable:
    note = Note(node)
    variable = Variable(
        note.name,
        tuple(map(note.state, node.states)),
        continuous=node.kind == "continuous",
        covariate=node.kind == "decision",
        fixed=node.kind == "deterministic",
        static=node.static,
        bins=node.bins,
        values={note.state(state): texts for state, texts in _clear_spellings(node, note).items()},
        label=None if node.label in (node.name, note.name) else _readable(node.label),
        description=_readable(node.description),
        position=node.position,
    )
    return note.applied_to(variable)


def _readable(text: str | None) -> str | None:
    return STRAY_BYTE.sub("\N{REPLACEMENT CHARACTER}", text) if text else None


def _clear_spellings(node: Node, note: Note) -> dict[str, tuple[str, ...]]:
    """The other spellings of each state, less those that a cell could also mean as another state."""
    if not node.spellings:
        return {}

    def meaning(text: str) -> object:
        value = exact_value(text)
        return folded(text) if value is None else value

    claims: Counter[object] = Counter()
    for state in node.states:
        claims.update({meaning(text) for text in (note.state(state), *node.spellings.get(state, ()))})
    clear = {}
    for state, texts in node.spellings.items():
        others = [text for text in dict.fromkeys(texts) if text and text != note.state(state)]
        if kept := [text for text in others if claims[meaning(text)] == 1 and not STRAY_BYTE.search(text)]:
            clear[state] = tuple(kept)
    return clear


def _definitions(parsed: ParsedNetwork, variables: dict[str, Variable]) -> dict[str, Definition]:
    """Each variable's definition, under the real names. What a decision is informed by is no part of the model."""
    names = real_names(parsed)
    notes = {node.name: Note(node) for node in parsed.nodes}
    definitions: dict[str, Definition] = {}
    for definition in parsed.definitions:
        if definition.child not in names:
            hint = suggestion(definition.child, names)
            raise BnemError(
                f"this table is for {quoted(definition.child)}, which is not declared.{hint}", line=definition.line
            )
        child = names[definition.child]
        if child in definitions:
            raise BnemError(f"this is the second table for {child}. Keep one.", line=definition.line)
        if child not in variables or not variables[child].covariate:
            definitions[child] = _renamed(definition, names, notes)
    return definitions


def _renamed(definition: Definition, names: dict[str, str], notes: dict[str, Note]) -> Definition:
    def real_state(name: str, state: str) -> str:
        note = notes.get(name) or notes.get(name.rpartition("@")[0])
        return note.state(state) if note else state

    entries = definition.entries
    if any(notes[parent].is_written for parent in definition.parents if parent in notes):
        entries = [
            replace(row, given=list(map(real_state, definition.parents, row.given)))
            if row.given and len(row.given) == len(definition.parents)
            else row
            for row in entries
        ]
    return replace(
        definition,
        child=names[definition.child],
        parents=[names.get(parent, parent) for parent in definition.parents],
        absent={names.get(name, name): real_state(name, state) for name, state in definition.absent.items()},
        entries=entries,
    )


def _structure(
    parsed: ParsedNetwork, declared: dict[str, Variable], definitions: dict[str, Definition]
) -> BayesianNetwork:
    """The network without its parameters."""
    looked_back_at = {lagged(name): name for name in declared} if parsed.dynamic else {}
    variables = {}
    for name, variable in declared.items():
        parents = definitions[name].parents if name in definitions else []
        variables[name] = replace(
            variable,
            parents=tuple(parent for parent in parents if parent not in looked_back_at),
            previous=tuple(looked_back_at[parent] for parent in parents if parent in looked_back_at),
        )
    sequence = None
    if parsed.dynamic:
        sequence = max((Note(node).sequence for node in parsed.nodes), key=any)
        refuse(sequence_faults(variables, sequence))
        variables = with_stand_ins(variables)
    families = {}
    for name, variable in variables.items():
        if family := _declared_family(variable, definitions.get(name)):
            families[name] = family
    title = None if parsed.name == "unknown" else _readable(parsed.name)
    return BayesianNetwork(variables=variables, families=families, name=title, sequence=sequence)


def _declared_family(variable: Variable, definition: Definition | None) -> Family | None:
    """The variable's family without its parameters. None stands for a table."""
    if variable.covariate:
        return Carried() if variable.stands_for else Covariate()
    if variable.continuous:
        return Gaussian()
    if definition is not None and definition.family == "noisy-max":
        return NoisyMax(definition.absent)
    return None


def _with_parameters(network: BayesianNetwork, definitions: dict[str, Definition]) -> BayesianNetwork:
    given = [definition for definition in definitions.values() if definition.entries or definition.default]
    network = replace(network, families={**network.families, **{own.child: _filled(network, own) for own in given}})
    refuse(network.unbacked_knowledge())
    if any(definition.experience for definition in given):
        # A fixed table learns nothing, so its lack of experience need not stop --update.
        for name, table in network.tables.items():
            if network.variables[name].fixed:
                np.nan_to_num(table.counts, copy=False)
    return network


def _filled(network: BayesianNetwork, definition: Definition) -> Family:
    """The family of the definition's variable, with its parameters."""
    if definition.family == "noisy-max":
        return _filled_noisy_max(network, definition)
    if definition.family == "gaussian":
        return _filled_gaussian(network, definition)
    return fill_table(network, definition)


def fill_table(network: BayesianNetwork, definition: Definition) -> Table:
    """The table that a definition gives, with its rows checked. Rows that it omits stay unset."""
    child = definition.child
    table = network.table(child)
    rows, states = table.p.shape
    lines = np.zeros(rows, int)  # where each row was given, or 0
    positions = {
        parent: {state: position for position, state in enumerate(network.variables[parent].states)}
        for parent in definition.parents
    }
    for entries in definition.entries:
        if entries.given is None:
            where = slice(None)
        else:
            row = _row(child, positions, entries.given, entries.line)
            where = slice(row, row + 1)
        if lines[where].any():
            raise BnemError(f"the table of {child} gives a row twice. Keep one.", line=entries.line)
        values = _sized(child, entries, len(lines[where]) * states)
        table.p[where] = values.reshape(states, -1).T if definition.child_slowest else values.reshape(-1, states)
        lines[where] = entries.line
    if definition.default:
        omitted = lines == 0
        table.p[omitted] = _sized(child, definition.default, states)
        lines[omitted] = definition.default.line

    given = np.flatnonzero(table.given)
    if bad := first_bad_row(table.p[given]):
        index, reason = bad
        row = given[index]
        raise BnemError(f"the row for {network.row_label(child, row)} {reason}", line=lines[row])
    table.p[given] = renormalised(table.p[given])
    if definition.experience:
        _add_experience(table, _sized(child, definition.experience, rows), definition.experience.line)
    return table


def _add_experience(table: Table, cases: Floats, line: int) -> None:
    """Give each row the counts that so many cases would have left."""
    if (np.abs(cases) > MAX_PSEUDO_COUNT).any():
        raise BnemError(f"an experience count is past the limit of {MAX_PSEUDO_COUNT:g}.", line=line)
    table.fixed[:] = (cases < 0) & table.given
    table.n[:] = np.where(cases > 0, cases, 0)
    table.counts[:] = np.nan_to_num(table.p) * table.n[:, None]


def _take_prior_out_of_counts(network: BayesianNetwork) -> None:
    """Undo the smoothing that a note records, which the probabilities include and --update will add again."""
    options = (network.fit or {}).get("options", {})
    for group in network.tie_groups():
        alphas = [alpha for name in group if (alpha := network.variables[name].alpha) is not None]
        for table in (network.tables[name] for name in group if name in network.tables):
            alpha = alphas[0] if alphas else options.get("alpha", 0) + options.get("ess", 0) / max(table.p.size, 1)
            if alpha:
                pseudo_counts = ~table.impossible * alpha / len(group)
                total = table.n + pseudo_counts.sum(axis=1)
                table.counts[:] = np.maximum(table.p * total[:, None] - pseudo_counts, 0)


def _filled_noisy_max(network: BayesianNetwork, definition: Definition) -> Family:
    entries = definition.entries[0]
    rows = np.reshape(entries.values, (-1, len(network.variables[definition.child].states)))
    if bad := first_bad_row(rows):
        raise BnemError(f"a cause of {definition.child} {bad.reason}", line=entries.line)
    return NoisyMax(definition.absent, rows=renormalised(rows))


def _filled_gaussian(network: BayesianNetwork, definition: Definition) -> Family:
    child = definition.child
    entries = definition.entries[0]
    count = network.cells(network.discrete_parents(child))
    rows = np.reshape(entries.values, (-1, len(network.continuous_parents(child)) + 2))
    if len(rows) != count:
        raise BnemError(f"{child} needs {counted(count, 'distribution')}, but has {len(rows):,}.", line=entries.line)
    if not np.isfinite(rows).all() or (rows[:, VARIANCE] < 0).any():
        raise BnemError(f"{child} needs finite numbers, and no variance below 0.", line=entries.line)
    if definition.experience is None:
        return Gaussian(rows=rows)
    return Gaussian(rows=rows, n=np.clip(_sized(child, definition.experience, count), 0, MAX_PSEUDO_COUNT))


def _sized(child: str, entries: Entries, size: int) -> Floats:
    """The entries as an array, which must have this size."""
    if len(entries.values) != size:
        raise BnemError(
            f"{child} needs {counted(size, 'number')} here, but has {len(entries.values):,}.", line=entries.line
        )
    return np.array(entries.values)


def _row(child: str, positions: dict[str, dict[str, int]], given: Sequence[str], line: int) -> int:
    """The row for the given states of the parents. `positions` numbers the states of each parent."""
    if len(given) != len(positions):
        raise BnemError(f"a row of {child} must name a state for each of: {listing(positions)}.", line=line)
    row = 0
    for (parent, position), state in zip(positions.items(), given):
        if state not in position:
            raise BnemError(f"{quoted(state)} is no state of {parent}.{suggestion(state, position)}", line=line)
        row = row * len(position) + position[state]
    return row

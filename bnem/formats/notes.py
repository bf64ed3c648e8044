"""What bnem keeps in a property of a node, because the format has no place for it.

A note escapes its texts as a web address does, so every format can hold it: `name.Age_band:Age+band,state.x_5:%3C5`.
A real name is filed under the spelling that it stands for, so it stays right if another tool reorders the states.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast
from urllib.parse import quote_plus, unquote_plus

import numpy as np

from bnem.data.times import DATE_ORDERS, Step
from bnem.errors import BnemError, quoted
from bnem.formats.parsed import Node, floats
from bnem.limits import MAX_TABLE_VARIABLES
from bnem.model.base import SequenceKeys
from bnem.model.network import BayesianNetwork
from bnem.model.record import FitRecord, RecordedEdge, has_learned_edges
from bnem.model.sequence import initial
from bnem.variable import Variable

NOTE_KEY = "bnem"  # the name of the property

# What one node's note keeps of the options of the fit, so that a later job can go on in the same way.
RECORDED_COLUMNS = ("weight", "survey_weight", "cluster")
_RECORDED_PRIOR = ("alpha", "ess", "alpha_auto")
_RECORDED_SEARCH = ("target", "tier", "forbid")
_RECORDED_HISTORY = ("update", "batches", "files")


def note_of(variable: Variable, name: str, states: tuple[str, ...], network: BayesianNetwork) -> str:
    """The note that turns a node of this name and these states back into the network's variable. Most need none."""
    spelled = dict(zip(variable.states, states))
    pairs = [(f"state.{own}", state) for state, own in spelled.items() if own != state]
    if name != variable.name:
        pairs.insert(0, (f"name.{name}", variable.name))
    pairs += [(f"value.{spelled[state]}", text) for state, texts in variable.values.items() for text in texts]
    pairs += [("missing", text) for text in variable.missing]
    pairs += [("bin", repr(edge)) for edge in variable.bins]
    pairs += [(key, "true") for key, chosen in (("latent", variable.latent), ("fixed", variable.fixed)) if chosen]
    pairs += [(f"blank_risk.{spelled[state]}", repr(float(risk))) for state, risk in variable.blank_risk.items()]
    pairs += _constraints(network, variable.name, spelled)
    pairs += [("column", header) for header in variable.columns]
    texts = {"label": variable.label, "description": variable.description}
    texts |= {"tie": variable.tie, "alpha": None if variable.alpha is None else repr(float(variable.alpha))}
    if network.sequence is not None:
        texts |= {f"sequence.{key}": text for key, text in network.sequence._asdict().items()}
    pairs += [(key, text) for key, text in texts.items() if text is not None]
    return _escaped(pairs)


def _escaped(pairs: Iterable[tuple[str, str]]) -> str:
    return ",".join(f"{quote_plus(key)}:{quote_plus(text)}" for key, text in pairs)


def with_record(note: str, record: FitRecord | None, has_counts: bool) -> str:
    """A note with a fit's record in place of any earlier one. The batches are kept only beside their counts."""
    record = record or {}
    options: dict[str, Any] = dict(record.get("options", {}))
    pairs = [("fit.status", record["status"])] if "status" in record else []
    for key in (*RECORDED_COLUMNS, *_RECORDED_PRIOR, *_RECORDED_SEARCH, *(_RECORDED_HISTORY if has_counts else ())):
        values = options[key] if isinstance(options.get(key), list) else [options.get(key)]
        pairs += [(f"fit.{key}", str(value)) for value in values if value]
    if has_counts and "blanks" in record:  # an update needs to know how much of them was inferred
        pairs += [(f"fit.blanks.{name}", str(cases)) for name, cases in record["blanks"].items()]
        pairs += [("fit.cases_in_all", str(record.get("cases_in_all", record.get("cases"))))]
    unidentified = [own.get("variable", "") for own in record.get("warnings", []) if own["code"] == "unidentified"]
    pairs += [("fit.unidentified", name) for name in unidentified]
    if unidentified and record.get("missing_cells") == 0 and not options.get("update"):
        pairs += [("fit.missing_cells", "0")]  # so all that is said of the observed variables is decided
    if has_learned_edges(record):
        pairs += [("fit.searched", "true"), *(_edge_pair(edge) for edge in record["edges"] if not edge.get("kept"))]
        pairs += [("fit.max_parents", str(most)) for most in [options.get("max_parents")] if most is not None]
    others = [pair for pair in note.split(",") if not pair.startswith("fit.")]
    return ",".join(filter(None, [*others, _escaped(pairs)]))


def _edge_pair(edge: RecordedEdge) -> tuple[str, str]:
    return f"fit.{'directed' if edge['directed'] else 'undirected'}.{edge['from']}", edge["to"]


def _own_tables(network: BayesianNetwork, name: str) -> list[str]:
    """The names of a variable's table and of the one for its first step, where it has them."""
    return [own for own in (name, initial(name)) if own in network.tables]


def _constraints(network: BayesianNetwork, name: str, spelled: dict[str, str]) -> Iterator[tuple[str, str]]:
    """A variable's fixed rows and impossible states. A row goes by its label, such as `Wet | Rain=yes`."""
    states = list(spelled.values())
    for own in _own_tables(network, name):
        table = network.tables[own]
        for row in np.flatnonzero(table.fixed).tolist():
            yield "fixed_row", network.row_label(own, row)
        for row, state in np.argwhere(table.impossible).tolist():
            yield f"impossible.{states[state]}", network.row_label(own, row)


class Note:
    """A node's note, as read."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.is_written = bool(node.note)
        self._texts: dict[str, list[str]] = {}
        for pair in node.note.split(","):
            key, _, text = pair.partition(":")
            self._texts.setdefault(unquote_plus(key), []).append(unquote_plus(text))

    def _last(self, key: str) -> str | None:
        return self._texts[key][-1] if key in self._texts else None

    def _number(self, key: str) -> float | None:
        return floats(self._texts[key], self._node.line)[-1] if key in self._texts else None

    @property
    def name(self) -> str:
        """The variable's real name."""
        return self._last(f"name.{self._node.name}") or self._node.name

    def state(self, spelled: str) -> str:
        """The real name of a state."""
        return self._last(f"state.{spelled}") or spelled

    @property
    def sequence(self) -> SequenceKeys:
        """The id and time columns of a model of sequences, which each node's note repeats."""
        keys = SequenceKeys(*(self._last(f"sequence.{key}") for key in SequenceKeys._fields))
        if Step.parsed(keys.every or "1") is None or keys.dates not in (None, *DATE_ORDERS):
            raise BnemError(f"the property `bnem` of {self._node.name} is damaged. Remove it.", line=self._node.line)
        return keys

    @property
    def record(self) -> FitRecord | None:
        """What `with_record` has kept of a fit, if this is the node that has it."""
        options: dict[str, object] = {key: self._last(f"fit.{key}") for key in (*RECORDED_COLUMNS, "target")}
        options |= {key: self._number(f"fit.{key}") for key in ("alpha", "ess")}
        options |= {key: f"fit.{key}" in self._texts for key in ("alpha_auto", "update")}
        options |= {key: self._texts.get(f"fit.{key}") for key in ("batches", "files", "tier", "forbid")}
        options = {key: own for key, own in options.items() if own}
        if (most := self._number("fit.max_parents")) is not None:
            options["max_parents"] = int(most) if 0 <= most <= MAX_TABLE_VARIABLES else None
        record: dict[str, object] = {"status": self._last("fit.status"), "options": options}
        blanks = [key for key in self._texts if key.startswith("fit.blanks.")]
        record["blanks"] = {key.removeprefix("fit.blanks."): self._number(key) for key in blanks}
        record["cases_in_all"] = self._number("fit.cases_in_all")
        record["warnings"] = [
            {"code": "unidentified", "variable": name, "message": f"other numbers for {name} fit just as well."}
            for name in self._texts.get("fit.unidentified", ())
        ]
        record = {key: own for key, own in record.items() if own}
        if "fit.missing_cells" in self._texts:
            record["missing_cells"] = self._number("fit.missing_cells")
        if "fit.searched" in self._texts:
            record["edges"] = list(self._found_edges())
        return cast(FitRecord, record) or None

    def _found_edges(self) -> Iterator[RecordedEdge]:
        for key, children in self._texts.items():
            if match := re.fullmatch(r"fit\.(un)?directed\.(.+)", key, re.DOTALL):
                for child in children:
                    yield {"from": match[2], "to": child, "gain": None, "directed": not match[1]}

    def applied_to(self, variable: Variable) -> Variable:
        """The variable, which has its real name and states, with the rest of what the note says."""
        values = dict(variable.values)
        for spelled in self._node.states:
            if texts := self._texts.get(f"value.{spelled}"):
                values[self.state(spelled)] = tuple(texts)
        risks = {self.state(spelled): self._number(f"blank_risk.{spelled}") for spelled in self._node.states}
        return replace(
            variable,
            values=values,
            blank_risk={state: risk for state, risk in risks.items() if risk is not None},
            alpha=self._number("alpha"),
            tie=self._last("tie"),
            missing=tuple(self._texts.get("missing", ())),
            bins=variable.bins or tuple(floats(self._texts.get("bin", ()), self._node.line)),
            latent="latent" in self._texts,
            fixed="fixed" in self._texts or variable.fixed,
            columns=tuple(self._texts.get("column", ())),
            label=variable.label or self._last("label"),
            description=variable.description or self._last("description"),
        )

    def constrain(self, network: BayesianNetwork) -> None:
        """Mark the fixed rows and impossible states in the variable's tables, unless their values were edited away."""
        for name, row in self._rows(network, self._texts.get("fixed_row", ())):
            table = network.tables[name]
            table.fixed[row] = not np.isnan(table.p[row]).any()
        for state, spelled in enumerate(self._node.states):
            for name, row in self._rows(network, self._texts.get(f"impossible.{spelled}", ())):
                table = network.tables[name]
                table.impossible[row, state] = table.p[row, state] == 0

    def _rows(self, network: BayesianNetwork, labels: Sequence[str]) -> list[tuple[str, int]]:
        """The table and row that each label names."""
        if not labels:
            return []
        rows = {
            network.row_label(name, row): (name, row)
            for name in _own_tables(network, self.name)
            for row in range(len(network.tables[name].p))
        }
        for label in labels:
            if label not in rows:
                message = f"the property `bnem` of {self._node.name} names the row {quoted(label)}, which is gone."
                raise BnemError(f"{message} Remove it from the property.", line=self._node.line)
        return [rows[label] for label in labels]

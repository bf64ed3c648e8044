"""What bnem keeps in a property of a node, because the format has no place for it.

A note escapes its texts as a web address does, so every format can hold it: `name.Age_band:Age+band,state.x_5:%3C5`.
A real name is filed under the spelling that it stands for, so it stays right if another tool reorders the states.
"""

from dataclasses import replace
from urllib.parse import quote_plus, unquote_plus

from bnem.data.times import DATE_ORDERS, Step
from bnem.errors import BnemError
from bnem.formats.parsed import Node, floats
from bnem.model.base import SequenceKeys
from bnem.variable import Variable

NOTE_KEY = "bnem"  # the name of the property


def note_of(variable: Variable, name: str, states: tuple[str, ...], sequence: SequenceKeys | None) -> str:
    """The note that turns a node of this name and these states back into the variable. Most need none."""
    spelled = dict(zip(variable.states, states))
    pairs = [(f"state.{own}", state) for state, own in spelled.items() if own != state]
    if name != variable.name:
        pairs.insert(0, (f"name.{name}", variable.name))
    pairs += [(f"value.{spelled[state]}", text) for state, texts in variable.values.items() for text in texts]
    pairs += [("missing", text) for text in variable.missing]
    pairs += [("bin", repr(edge)) for edge in variable.bins]
    pairs += [(key, "true") for key, chosen in (("latent", variable.latent), ("fixed", variable.fixed)) if chosen]
    texts = {"column": variable.column, "label": variable.label, "description": variable.description}
    if sequence is not None:
        texts |= {f"sequence.{key}": text for key, text in sequence._asdict().items()}
    pairs += [(key, text) for key, text in texts.items() if text is not None]
    return ",".join(f"{quote_plus(key)}:{quote_plus(text)}" for key, text in pairs)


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

    def applied_to(self, variable: Variable) -> Variable:
        """The variable, which has its real name and states, with the rest of what the note says."""
        values = dict(variable.values)
        for spelled in self._node.states:
            if texts := self._texts.get(f"value.{spelled}"):
                values[self.state(spelled)] = tuple(texts)
        return replace(
            variable,
            values=values,
            missing=tuple(self._texts.get("missing", ())),
            bins=variable.bins or tuple(floats(self._texts.get("bin", ()), self._node.line)),
            latent="latent" in self._texts,
            fixed="fixed" in self._texts or variable.fixed,
            column=self._last("column"),
            label=variable.label or self._last("label"),
            description=variable.description or self._last("description"),
        )

"""What changed between two models: their structure, and how far their parameters moved."""

from collections.abc import Iterator
from typing import TypedDict

from bnem.data.times import Step
from bnem.diagnostics.distances import MOVES_SHOWN, Move, field_moves, network_moves
from bnem.errors import listing
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable


class Comparison(TypedDict):
    """The result of diff."""

    changes: list[str]  # of structure
    largest: float
    rows: list[Move]  # largest first


def compare(old: Model, new: Model, min_n: float, memory: int) -> Comparison:
    """Compare two models that have all their parameters. Rows with fewer than `min_n` cases are left out."""
    changes = list(_structural_changes(old, new))

    moves: list[Move] = []
    if isinstance(old, BayesianNetwork) and isinstance(new, BayesianNetwork):
        moves = network_moves(old, new, min_n, memory)
    elif isinstance(old, MarkovField) and isinstance(new, MarkovField) and not changes:
        moves = field_moves(old, new, memory)
    moves = [move for move in moves if move["distance"] > 0]
    moves.sort(key=lambda move: move["distance"], reverse=True)
    largest = moves[0]["distance"] if moves else 0.0
    return Comparison(changes=changes, largest=largest, rows=moves[:MOVES_SHOWN])


def _structural_changes(old: Model, new: Model) -> Iterator[str]:
    """Each change of structure, in words. The order of states, parents and variables is no change."""
    if old.kind != new.kind:
        yield f"the kind changed from {old.kind} to {new.kind}"
        return
    if (old.sequence is None) != (new.sequence is None):
        yield f"the model is {'no longer' if new.sequence is None else 'now'} one of sequences"
    elif old.sequence is not None and new.sequence is not None and Step.of(old.sequence) != Step.of(new.sequence):
        yield f"the step changed from `every: {old.sequence.every or 1}` to `every: {new.sequence.every or 1}`"
    for name, variable in old.variables.items():
        if name in new.variables:
            yield from _variable_changes(variable, new.variables[name])
            if _form(old, name) != _form(new, name):
                yield f"{name} changed from {_form(old, name)} to {_form(new, name)}"
        else:
            yield f"variable {name} was removed"
    for name in new.variables:
        if name not in old.variables:
            yield f"variable {name} was added"
    if isinstance(old, MarkovField) and isinstance(new, MarkovField):
        for label in _cliques_only_in(old, new):
            yield f"{label} was removed"
        for label in _cliques_only_in(new, old):
            yield f"{label} was added"


def _form(model: Model, name: str) -> str:
    """How a variable depends on its parents."""
    if not isinstance(model, BayesianNetwork):
        return model.kind
    form = model.family(name).key + (" on the log scale" if model.variables[name].log else "")
    return f"static {form}" if model.variables[name].static else form


def _variable_changes(old: Variable, new: Variable) -> Iterator[str]:
    for key, before, after in (
        ("states", old.states, new.states),
        ("parents", old.parents, new.parents),
        ("bins", old.bins, new.bins),
    ):
        if set(before) != set(after):
            yield f"the {key} of {old.name} changed from [{listing(before)}] to [{listing(after)}]"


def _cliques_only_in(field: MarkovField, other: MarkovField) -> list[str]:
    scopes = {frozenset(clique.variables) for clique in other.cliques}
    return [clique.label for clique in field.cliques if frozenset(clique.variables) not in scopes]

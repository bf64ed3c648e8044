"""Cells that do not apply: those of a column that a large group of rows never has, such as men's pregnancies."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.data.cases import BLANK, Block, Cases
from bnem.errors import Notice, listing
from bnem.model.base import Model

ADVICE = "If such cells are only unknown, fill them with --allow not-applicable."

_SMALLEST_GROUP = 20  # cases
_FALSE_ALARMS = 1e-3  # the chance that a table whose blanks fall at random shows any such group


class NotApplicable(NamedTuple):
    """A variable that has no value in any case where another, `by`, is in some state."""

    variable: str
    by: str
    state: str

    def holds(self, model: Model, block: Block) -> Bools:
        """[case]: whether it is in the group."""
        return block.values[model.position[self.by]] == model.variables[self.by].states.index(self.state)


def not_applicable(model: Model, cases: Cases) -> list[NotApplicable]:
    """The groups that never have some variable, and are too large for that to be chance. The largest come first.

    A group counts only by those of its cases that no larger one holds, so that one cause is named once.
    """
    candidates = _candidates(model, cases)
    own_cases = dict.fromkeys(candidates, 0.0)
    for block in cases if candidates else ():
        covered: dict[str, Bools] = {}
        for group in candidates:
            holds, earlier = group.holds(model, block), covered.get(group.variable, np.False_)
            own_cases[group] += block.weights[holds & ~earlier].sum()
            covered[group.variable] = holds | earlier
    return [group for group, needed in candidates.items() if own_cases[group] >= needed]


def recorded_groups(model: Model) -> list[NotApplicable]:
    """Those in the record of a fit, as far as the model still has their variables and states."""
    recorded = (model.fit or {}).get("not_applicable", [])
    groups = [NotApplicable(own["variable"], own["by"], own["state"]) for own in recorded]
    states = {variable.name: variable.states for variable in model.declared}
    return [group for group in groups if group.variable in states and group.state in states.get(group.by, ())]


def _candidates(model: Model, cases: Cases) -> dict[NotApplicable, float]:
    """Each group that is large enough by itself, with the number of cases that it needs."""
    names = list(model.variables)
    tests = len(names) * sum(len(variable.states) for variable in model.variables.values())
    found = []
    for by, (sizes, having) in _counts(model, cases).items():
        shares = having.sum(axis=0) / max(sizes.sum(), 1)  # [variable]: of the cases that show `by`
        with np.errstate(divide="ignore"):
            needed = np.maximum(math.log(tests / _FALSE_ALARMS) / np.abs(np.log1p(-shares.clip(0, 1))), _SMALLEST_GROUP)
        for state, at in np.argwhere((having == 0) & (sizes[:, None] >= needed)).tolist():
            found.append((-sizes[state], NotApplicable(names[at], by, model.variables[by].states[state]), needed[at]))
    return {group: needed for _, group, needed in sorted(found)}


def _counts(model: Model, cases: Cases) -> dict[str, tuple[Floats, Floats]]:
    """By discrete variable: its cases as [state], and those of them that have each variable, as [state, variable].

    A variable is dropped as soon as each of its states has been seen with every variable.
    """
    counts = {
        name: (np.zeros(len(variable.states)), np.zeros((len(variable.states), len(model.variables))))
        for name, variable in model.variables.items()
        if variable.states and not variable.latent
    }
    for block in cases:
        weights = np.ascontiguousarray(block.values.T != BLANK) * block.weights[:, None]
        for name, (sizes, having) in list(counts.items()):
            states = block.values[model.position[name]]
            known = np.flatnonzero(states >= 0)
            known = known[np.argsort(states[known], kind="stable")]
            shown, firsts = np.unique(states[known], return_index=True)
            sizes[shown] += np.add.reduceat(block.weights[known], firsts)
            having[shown] += np.add.reduceat(weights[known], firsts)
            if having.all():
                del counts[name]
    return counts


def not_applicable_notices(groups: Sequence[NotApplicable], variables: Iterable[str]) -> list[Notice]:
    """A warning for each of the variables, some of whose cells were left blank."""
    notices = []
    for name in variables:
        where = listing((f"{group.by}={group.state}" for group in groups if group.variable == name), 4)
        message = f"{name} is left blank where {where}, since no such row has it."
        notices.append(Notice("not-applicable", message, name, advice=ADVICE))
    return notices

"""Networks that repeat at each step of a sequence.

Such a model is held as one ordinary network, its *template*, with two more kinds of variable:

- `X@-1` stands for X one step back. It is a parent of those that list X under `previous`, and has no distribution.
- `X@1` stands for X in a sequence's first step, where there is no step back. It has the `initial` parameters of X.

So learning, showing and comparing parameters need know nothing of sequences. Inference unrolls the template into
ordinary networks, of one step or of several.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from bnem.arrays import Floats, Ints
from bnem.errors import BnemError, Problem, quoted, suggestion
from bnem.families.base import Family
from bnem.families.covariate import Covariate
from bnem.model.base import SequenceKeys
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable

STEP_MARK = "@"
MAX_UNROLLED_VARIABLES = 20_000
_STEP_NUMBER = re.compile(r"[1-9][0-9]{0,14}")

Cells = dict[str, Floats | Ints]  # by declared variable, [step]: the index of its state, or its value


def lagged(name: str) -> str:
    """The name of a variable one step back."""
    return f"{name}{STEP_MARK}-1"


def at_step(name: str, step: int) -> str:
    """The name of a variable in a step, counted from 1."""
    return f"{name}{STEP_MARK}{step}"


def initial(name: str) -> str:
    """The name of the variable that has another's `initial` parameters."""
    return at_step(name, 1)


def split_step(template: BayesianNetwork, text: str, flag: str) -> tuple[str, int | None]:
    """The variable and the step in a name such as `Stage@3` that a user gave with a flag."""
    name, mark, step = text.partition(STEP_MARK)
    declared = {variable.name: variable for variable in template.declared}
    if name not in declared:
        raise BnemError(f"{flag} {quoted(text)} is not a variable of the model.{suggestion(name, declared)}")
    if not mark:
        return name, None
    if declared[name].static:
        raise BnemError(f"{flag} {text}: {name} is static, so it has no steps. Write {name} alone.")
    if not _STEP_NUMBER.fullmatch(step):
        raise BnemError(f"{flag} {quoted(text)} names no step. Count them from 1, as in {at_step(name, 3)}.")
    return name, int(step)


@dataclass(frozen=True, eq=False)
class Carried(Covariate):
    """What a step takes from an earlier one. Unlike a covariate it may be hidden."""

    key: ClassVar[str] = "covariate"

    def faults(self) -> Iterator[Problem]:
        return iter(())


def stand_in(name: str, original: Variable) -> Variable:
    """A variable with the states of another, and no column or parents."""
    return Variable(
        name,
        original.states,
        latent=original.latent,
        continuous=original.continuous,
        log=original.log,
        numbered=original.numbered,
        stands_for=original.name,
    )


def with_stand_ins(variables: dict[str, Variable]) -> dict[str, Variable]:
    """The template's variables, made afresh from those that the user declared."""
    own = {name: variable for name, variable in variables.items() if variable.stands_for is None}
    looked_back_at = {parent for variable in own.values() for parent in variable.previous}
    template = {}
    for name, variable in own.items():
        from_before = [lagged(parent) for parent in variable.previous]
        in_step = tuple(parent for parent in variable.parents if parent not in from_before)
        if name in looked_back_at:
            template[lagged(name)] = replace(stand_in(lagged(name), variable), covariate=True)
        if variable.previous:
            template[initial(name)] = replace(
                stand_in(initial(name), variable),
                parents=in_step,
                alpha=variable.alpha,
                fixed=variable.fixed,
                prior_weight=variable.prior_weight,
                tie=initial(variable.tie) if variable.tie in own and own[variable.tie].previous else None,
            )
        template[name] = replace(variable, parents=(*in_step, *from_before))
    return template


def sequence_faults(variables: dict[str, Variable], keys: SequenceKeys | None) -> Iterator[Problem]:
    """What is wrong with the declared variables' `static` and `previous`."""
    for name, variable in variables.items():
        for key, objection in _objections(variable, variables, keys):
            yield Problem(f"variable {name} {objection}", path=("variables", name, key))


def _objections(
    variable: Variable, variables: dict[str, Variable], keys: SequenceKeys | None
) -> Iterator[tuple[str, str]]:
    if keys is None:
        if variable.static or variable.previous:
            key = "static" if variable.static else "previous"
            yield key, f"has `{key}`, which needs sequences. Add `sequence: {{id: COLUMN, time: COLUMN}}` to the model."
        return
    if STEP_MARK in variable.name:
        yield "column", f"has {STEP_MARK} in its name, which marks a step. Rename it, and name its header in `column`."
    if {variable.name, *variable.headers} & {keys.id, keys.time}:
        yield (
            "column",
            "is the sequence's id or time, which cannot be a variable too. Copy the column to use it as one.",
        )
    if variable.blank_risk:
        yield "blank_risk", "has a `blank_risk`, which sequences do not take. Make the blank a state of its own."
    if variable.previous and (variable.static or variable.covariate):
        yield "previous", f"is {'static' if variable.static else 'a covariate'}, so it cannot have `previous`."
    for parent in variable.parents:
        if variable.static and parent in variables and not variables[parent].static:
            yield "parents", f"is static, so its parent {parent} must be static too."
    for parent in variable.previous:
        if parent not in variables:
            yield "previous", f"has {quoted(parent)} under `previous`, which is not declared."
        elif variables[parent].static:
            yield "previous", f"has {parent} under `previous`, but that is static. List it under `parents`."


def taken_from_earlier(template: BayesianNetwork) -> dict[str, str]:
    """By declared variable that later steps depend on: the template's variable that brings it to them."""
    taken = {}
    for variable in template.declared:
        name = variable.name
        if lagged(name) in template.variables:
            taken[name] = lagged(name)
        elif variable.static and any(not template.variables[child].static for child in template.children[name]):
            taken[name] = name
    return taken


def interface_of(template: BayesianNetwork) -> tuple[list[str], list[str]]:
    """The discrete variables that other steps depend on: those that are static, and those that are looked back at."""
    taken = [template.variables[name] for name in taken_from_earlier(template)]
    discrete = [variable for variable in taken if not variable.continuous]
    return [own.name for own in discrete if own.static], [own.name for own in discrete if not own.static]


class Unrolled(NamedTuple):
    """An ordinary network of some consecutive steps."""

    network: BayesianNetwork
    parameters_of: dict[str, str]  # by variable that is not carried in: that of the template whose parameters it takes
    origins: dict[str, tuple[str, int]]  # by variable: that of the template whose cells it takes, and the step from 0


def unrolled(template: BayesianNetwork, steps: int, continued: bool = False, numbered: bool = True) -> Unrolled:
    """The network of a sequence's first steps, with X at step 3 called `X@3`. A static variable keeps its name.

    If `continued`, they are later steps. The static variables and the step before are then carried in, and have no
    distribution. A single step need not be `numbered`.
    """
    declared = template.declared
    if steps * len(declared) > MAX_UNROLLED_VARIABLES:
        raise BnemError(
            f"{steps:,} steps would be past the limit of {MAX_UNROLLED_VARIABLES:,} variables in one question. "
            "Put the evidence in a file, and use `bnem impute --probabilities --ahead N`."
        )
    variables: dict[str, Variable] = {}
    families: dict[str, Family] = {}
    parameters_of: dict[str, str] = {}
    origins: dict[str, tuple[str, int]] = {}
    for name, variable in template.variables.items():
        if continued and (variable.static or name == lagged(variable.stands_for or "")):
            variables[name] = replace(_plain(variable), parents=(), covariate=True)
            families[name] = Carried()
            origins[name] = (name, 0)

    names: dict[str, str] = {}  # from the template's to those in this step
    for step in range(steps):
        names = {lagged(own.name): names.get(own.name, lagged(own.name)) for own in declared}
        names |= {
            own.name: at_step(own.name, step + 1) if numbered and not own.static else own.name for own in declared
        }
        for variable in declared:
            name = names[variable.name]
            if name in variables:  # it is static
                continue
            source = initial(variable.name) if variable.previous and step == 0 and not continued else variable.name
            parents = tuple(names[parent] for parent in template.variables[source].parents)
            variables[name] = replace(_plain(variable), name=name, parents=parents, columns=())
            parameters_of[name] = source
            origins[name] = (variable.name, step)
            if source in template.families:
                families[name] = template.families[source].renamed(names | {source: name})
    return Unrolled(BayesianNetwork(variables=variables, families=families, name=template.name), parameters_of, origins)


def _plain(variable: Variable) -> Variable:
    return replace(variable, previous=(), static=False, stands_for=None, tie=None)

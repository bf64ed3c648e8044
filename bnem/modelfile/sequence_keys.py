"""The keys of a model of sequences: `sequence`, and each variable's `initial`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from bnem.errors import InvalidModel, Problem, invalid, listing, quoted
from bnem.model.base import SequenceKeys
from bnem.model.sequence import initial, lagged
from bnem.modelfile import fields
from bnem.modelfile.fields import Fields
from bnem.variable import Variable

_PERIODS = ("day", "week", "month")
_SETTINGS = ("family", "shared", "ridge", "absent")  # hold for a variable's first step as for the others
_NO_NUMBERS = (*_SETTINGS, "states", "parents", "latent", "log", "fixed", "alpha", "prior_weight", "tie")


def read_keys(document: Fields) -> SequenceKeys:
    given = fields.mapping(document["sequence"], ("sequence",), ("id", "time", "every"))
    texts = {key: fields.text(value, ("sequence", key)) for key, value in given.items() if not fields.is_nothing(value)}
    keys = SequenceKeys(**texts)
    if keys.every is not None and keys.every not in _PERIODS:
        raise invalid(
            ("sequence", "every"), f"sequence.every is {quoted(keys.every)}. Use one of: {listing(_PERIODS)}."
        )
    if keys.every is not None and keys.time is None:
        raise invalid(("sequence", "every"), "sequence.every says how far apart dates are, so it needs `time`.")
    if keys.id is not None and keys.id == keys.time:
        raise invalid(("sequence", "time"), "sequence.id and sequence.time name the same column.")
    return keys


def initial_settings(variable: Variable, given: Fields, family_keys: tuple[str, ...]) -> Fields:
    """The keys of a variable's first step, as if that were a variable of its own."""
    path = ("variables", variable.name, "initial")
    settings = {key: given[key] for key in _SETTINGS if key in given}
    if isinstance(settings.get("absent"), dict):
        from_before = set(map(lagged, variable.previous))
        settings["absent"] = {
            initial(name) if name == variable.name else name: state
            for name, state in settings["absent"].items()
            if name not in from_before
        }
    if given.get("family", "table") == "table":
        return settings | {"cpt": given.get("initial")}
    legal = [key for key in family_keys if key not in _NO_NUMBERS]
    return settings | fields.mapping(given.get("initial"), path, legal)


@contextmanager
def placed_under_initial(variables: Mapping[str, Variable]) -> Iterator[None]:
    """Move the faults of a variable's first step to where the user wrote its numbers."""
    try:
        yield
    except InvalidModel as error:
        raise InvalidModel.of([_under_initial(fault, variables) for fault in error.problems]) from None


def _under_initial(fault: Problem, variables: Mapping[str, Variable]) -> Problem:
    for name, variable in variables.items():
        if variable.previous and fault.path[:2] == ("variables", initial(name)):
            rest = fault.path[3:] if fault.path[2:3] == ("cpt",) else fault.path[2:]
            message = fault.message.replace(f"variables.{initial(name)}.cpt", f"variables.{name}.initial")
            message = message.replace(f"variables.{initial(name)}", f"variables.{name}.initial")
            return Problem(
                message.replace("its `cpt`", f"the `initial` of {name}"), path=("variables", name, "initial", *rest)
            )
    return fault


def as_declared(
    variables: Mapping[str, Variable], written: dict[str, dict[str, object]]
) -> dict[str, dict[str, object]]:
    """From the keys of each of the template's variables to those of the declared ones."""
    declared = {}
    for name, variable in variables.items():
        if variable.stands_for is not None:
            continue
        entries: dict[str, object] = {}
        for key, value in written[name].items():
            entries[key] = value
            if key == "parents" and variable.previous:
                entries["parents"] = list(variables[initial(name)].parents)
                entries["previous"] = list(variable.previous)
        if variable.static:
            entries = {"static": True} | entries
        if variable.previous:
            numbers = {key: value for key, value in written[initial(name)].items() if key not in _NO_NUMBERS}
            if numbers:
                entries["initial"] = numbers.get("cpt", numbers)
        declared[name] = entries
    return declared

"""Which column of each file holds which variable."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bnem.cases.text import Matcher
from bnem.errors import Problems, listing, near_matches, quoted, suggestion
from bnem.model.base import Model
from bnem.model.record import Notice, Place

_RENAMED = 0.75  # how similar an unused header must be to count as a renamed column


class Header(NamedTuple):
    names: Sequence[str]
    place: Place
    decimal_comma: bool = False


@dataclass(frozen=True)
class Columns:
    header: Header
    variables: dict[str, int]
    weight: int | None

    def without(self, hidden: Collection[str]) -> "Columns":
        return replace(self, variables={name: at for name, at in self.variables.items() if name not in hidden})

    @property
    def used(self) -> list[int]:
        return sorted({*self.variables.values(), *([] if self.weight is None else [self.weight])})


def wanted_headers(model: Model, weight: str | None) -> list[str]:
    names = [variable.header for variable in model.variables.values() if not variable.latent]
    return list(dict.fromkeys(names + ([] if weight is None else [weight])))


def match_headers(names: Sequence[str], wanted: Matcher[str]) -> dict[str, list[int]]:
    """The columns that spell each wanted header. An exact spelling shuts out loose ones."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if len(found := wanted.find(name)) == 1:
            (header,) = found
            (exact if header == name else loose).setdefault(header, []).append(position)
    return loose | exact


def assign_columns(
    model: Model, headers: Sequence[Header], weight: str | None, problems: Problems, optional: Collection[str] = ()
) -> tuple[list[Columns], list[Notice]]:
    matcher = Matcher((name, name) for name in wanted_headers(model, weight))
    assigned = [_assign(model, header, match_headers(header.names, matcher), weight, problems) for header in headers]
    notices: list[Notice] = []
    for name, variable in model.variables.items():
        lacking = [columns for columns in assigned if name not in columns.variables]
        if variable.latent or name in optional or not lacking:
            continue
        if len(lacking) == len(assigned):
            hint = suggestion(variable.header, dict.fromkeys(text for columns in lacking for text in _unused(columns)))
            problems.report(
                f"{lacking[0].header.place}: variable {name} has no column {quoted(variable.header)}."
                f"{hint.replace('Expected one of', 'The unused columns are')}\n"
                "Name its header with `column:` in the model, or mark it `latent: true` if it is never observed."
            )
            continue
        for columns in lacking:
            if near := near_matches(variable.header, _unused(columns), _RENAMED):
                problems.report(
                    f"{columns.header.place}: this file has no column {quoted(variable.header)}, but it has "
                    f"{listing(map(quoted, near))}. Rename that column to match, or to something else if it is another."
                )
        others = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
        message = f"{name} has no column in this file{others}, so it is blank there."
        notices.append(Notice("absent-column", message, name, lacking[0].header.place._replace(line=0)))
    return assigned, notices


def _assign(
    model: Model, header: Header, found: dict[str, list[int]], weight: str | None, problems: Problems
) -> Columns:
    for name, positions in found.items():
        if len(positions) > 1:
            numbers = " and ".join(str(position + 1) for position in positions[:5])
            problems.report(f"{header.place}: columns {numbers} are each named {quoted(name)}. Rename or remove one.")
    if weight is not None and weight not in found:
        problems.report(f"{header.place}: --weight {quoted(weight)} names no column.{suggestion(weight, header.names)}")
    variables = {v.name: found[v.header][0] for v in model.variables.values() if not v.latent and v.header in found}
    if weight is not None and any(model.variables[name].header == weight for name in variables):
        problems.report(f"--weight {quoted(weight)} is also a variable of the model. A column can only be one of them.")
    return Columns(header, variables, found[weight][0] if weight is not None and weight in found else None)


def _unused(columns: Columns) -> list[str]:
    used = set(columns.used)
    return [name for position, name in enumerate(columns.header.names) if position not in used and name.strip()]

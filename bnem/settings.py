"""Sets of options that check themselves, whether they come from flags or from Python keywords.

An option is one field of a frozen dataclass, declared with one of the functions below:

    @dataclass(frozen=True)
    class SampleJob(Options):
        seed: int = whole_number(default=0)

The field's name is the Python keyword, and with dashes it is the flag.
"""

import datetime
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self

from bnem.errors import BnemError, suggestion

Check = Callable[[str, object], object]  # (flag, value as given) -> the value in plain Python types


@dataclass(frozen=True)
class Options:
    """A set of options. Making one checks every value, and turns it into a plain Python type."""

    def __post_init__(self) -> None:
        values = vars(self)
        for member in fields(self):
            value = values[member.name]
            left_out = value is None and member.default is None
            if "check" in member.metadata and not left_out:
                values[member.name] = member.metadata["check"](flag_name(member.name), value)
        self.check_together()

    def check_together(self) -> None:
        """Refuse values that are each legal, but do not go together."""

    @classmethod
    def keywords(cls) -> list[str]:
        """The names of the options, with those of the groups among them."""
        return [name for member in fields(cls) for name in _keywords_of(member)]

    @classmethod
    def of(cls, keywords: Mapping[str, object]) -> Self:
        """The options that some keywords name. A keyword that is None takes its default."""
        known = cls.keywords()
        for name in keywords:
            if name not in known:
                raise BnemError(f"There is no option {name}.{suggestion(name, known)}")
        values: dict[str, object] = {}
        for member in fields(cls):
            given = {name: keywords[name] for name in _keywords_of(member) if keywords.get(name) is not None}
            if "group" in member.metadata:
                values[member.name] = member.metadata["group"].of(given)
            else:
                values.update(given)
        return cls(**values)


def _keywords_of(member: Field[object]) -> list[str]:
    """The keywords that a field takes: its own name, or if it is a group, the names in that."""
    return member.metadata.get("keywords", [member.name])


def flag_name(keyword: str) -> str:
    if len(keyword) == 1:
        return f"-{keyword}"
    return "--" + keyword.replace("_", "-")


def refusal(flag: str, value: object, legal: str) -> BnemError:
    """The error for a value that an option cannot take."""
    if value is None or isinstance(value, str | numbers.Number):
        shown = repr(value)
    else:
        shown = f"of type {type(value).__name__}"
    return BnemError(f"{flag} is {shown}, but must be {legal}.")


# Declaring a field. Each function returns Any, as `dataclasses.field` does, so that the field's annotation holds.


def option(check: Check, default: object = None) -> Any:
    """An option with a check of its own."""
    return field(default=default, metadata={"check": check})


def group(kind: type[Options], only: Collection[str] = (), without: Collection[str] = ()) -> Any:
    """Another set of options, whose keywords this set takes too."""
    keywords = [name for name in only or kind.keywords() if name not in without]
    return field(default_factory=kind, metadata={"group": kind, "keywords": keywords})


def switch() -> Any:
    """True or False."""
    return option(as_switch, False)


def whole_number(low: int = 0, high: float = math.inf, default: int | None = None) -> Any:
    return option(lambda flag, value: as_whole_number(flag, value, low, high), default)


def number(low: float = 0, high: float = math.inf, default: float | None = None) -> Any:
    return option(lambda flag, value: as_number(flag, value, low, high), default)


def choice(*words: str, default: str | None = None) -> Any:
    """One of some fixed words."""

    def check(flag: str, value: object) -> str:
        if not isinstance(value, str) or value not in words:
            raise refusal(flag, value, f"one of: {', '.join(words)}")
        return str(value)

    return option(check, default)


def label() -> Any:
    """The name of a column or a variable."""
    return option(as_label)


def labels() -> Any:
    """Any number of names or cells: a flag that can be repeated."""
    return option(as_labels, ())


def mapping(check_value: Check, example: str) -> Any:
    """A value for each of some variables."""

    def check(flag: str, value: object) -> dict[str, object]:
        if not isinstance(value, Mapping):
            raise refusal(flag, value, f"a dict such as {example}")
        return {as_label(flag, name): check_value(flag, item) for name, item in value.items()}

    return field(default_factory=dict, metadata={"check": check})


# Checking a value.


def as_switch(flag: str, value: object) -> bool:
    if _is_truth_value(value) or (isinstance(value, numbers.Integral) and int(value) in (0, 1)):
        return bool(value)
    raise refusal(flag, value, "True or False")


def as_whole_number(flag: str, value: object, low: int, high: float = math.inf) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    raise refusal(flag, value, f"a whole number {_bounds(low, high)}")


def as_number(flag: str, value: object, low: float, high: float = math.inf) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and low <= float(value) <= high:
        return float(value)
    raise refusal(flag, value, f"a number {_bounds(low, high)}")


def as_text(flag: str, value: object) -> str:
    if not isinstance(value, str):
        raise refusal(flag, value, "text")
    return str(value)


def as_label(flag: str, value: object) -> str:
    """A DataFrame's labels and cells need not be text, so the number 7 stands for "7"."""
    if isinstance(value, str | numbers.Number | datetime.date) or _is_truth_value(value):
        return str(value)
    raise refusal(flag, value, "a name, as text or a number")


def as_labels(flag: str, value: object) -> tuple[str, ...]:
    """One label stands for a list of one."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return tuple(as_label(flag, item) for item in value)
    return (as_label(flag, value),)


def _bounds(low: float, high: float) -> str:
    return f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"


def _is_truth_value(value: object) -> bool:
    import numpy as np  # not at the top, which `bnem --help` runs

    return isinstance(value, bool | np.bool_)

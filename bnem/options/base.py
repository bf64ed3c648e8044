"""How an option is declared. Its flag, its Python keyword and the help for both are made from that one declaration.

An option is a field of a subclass of Options, which is a frozen dataclass:

    class SampleJob(Options):
        steps: int | None = whole_number("T", "Sequences: the length of each.", low=1)

The field's name is the keyword, and with dashes it is the flag.
"""

import csv
import datetime
import functools
import math
import numbers
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields, is_dataclass
from typing import Any, NamedTuple, Self, dataclass_transform

from bnem.errors import BnemError, suggestion

Check = Callable[[str, object], object]  # (flag, value as given) -> the value in plain Python types
Pairing = Callable[[str, Sequence[str], Container[str]], object]  # (flag, its texts, the model's variables) -> a dict

_LABEL_TYPES = str | numbers.Number | datetime.date


class Option(NamedTuple):
    """The declaration of one option. `parse` and `pair` raise ValueError, with a message, for a text they refuse."""

    metavar: str | None  # what stands for the value in the help; a switch and a choice have none
    help: str
    check: Check
    default: object = None
    python_help: str = ""  # for the keyword, where the help speaks of files or exit codes
    choices: tuple[str, ...] = ()
    parse: Callable[[str], object] = str  # from the flag's text to a value for `check`
    repeatable: bool = False
    pair: Pairing | None = None  # from the texts of a flag that is typed as VAR=VALUE to the keyword's dict
    needs_model: bool = False  # `pair` must know the model's variables
    required: bool = False
    completions: tuple[str, ...] = ()  # for a shell to offer

    @property
    def is_switch(self) -> bool:
        """Whether the flag takes no value."""
        return isinstance(self.default, bool)


@dataclass_transform(frozen_default=True)
class Options:
    """A set of options. Making one checks every value that is given, and turns it into a plain Python type.

    Its methods are written here once. Generating them for each subclass would slow the start of every command.
    """

    def __init_subclass__(cls) -> None:
        dataclass(init=False, repr=False, eq=False)(cls)

    def __init__(self, *first: object, **named: object) -> None:
        values = vars(self)
        values.update(self._defaults())
        for name, value in [*zip(values, first), *named.items()]:
            member = self._members()[name]
            left_out = value is None and member.default is None
            values[name] = value if left_out else _checked(member, value)
        self.check_together()

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def check_together(self) -> None:
        """Refuse values that are each legal, but do not go together."""

    @classmethod
    @functools.cache
    def declared(cls) -> Mapping[str, Option]:
        """The options by keyword, with those of the groups among them. Inherited ones come last."""

        def generations(member: Field[object]) -> int:
            return sum(member.name in base._members() for base in cls.__mro__ if issubclass(base, Options))

        members = sorted(cls._members().values(), key=generations)
        return {keyword: option for member in members for keyword, option in _options_of(member).items()}

    @classmethod
    @functools.cache
    def _members(cls) -> dict[str, Field[object]]:
        return {member.name: member for member in fields(cls)} if is_dataclass(cls) else {}

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, object]:
        defaults = {}
        for member in cls._members().values():
            default = member.default if member.default_factory is MISSING else member.default_factory()
            defaults[member.name] = default and _checked(member, default)
        return defaults

    @classmethod
    @functools.cache
    def _groups(cls) -> list[Field[object]]:
        return [member for member in cls._members().values() if "group" in member.metadata]

    @classmethod
    def of(cls, keywords: Mapping[str, object]) -> Self:
        """The options that some keywords name. A keyword that is None takes its default."""
        known = cls.declared()
        for name in keywords:
            if name not in known:
                raise BnemError(f"There is no option {name}.{suggestion(name, known)}")
        given = {name: value for name, value in keywords.items() if value is not None}
        groups = {}
        for member in cls._groups():
            if own := {name: given.pop(name) for name in member.metadata["options"] if name in given}:
                groups[member.name] = member.metadata["group"].of(own)
        return cls(**given, **groups)


def _checked(member: Field[object], value: object) -> object:
    if "option" not in member.metadata:
        return value
    return member.metadata["option"].check(flag_name(member.name), value)


def _options_of(member: Field[object]) -> dict[str, Option]:
    """The options that a field stands for: itself, or if it is a group, those in the group."""
    if "group" in member.metadata:
        return member.metadata["options"]
    return {member.name: member.metadata["option"]} if "option" in member.metadata else {}


def flag_name(keyword: str) -> str:
    """The flag for a keyword: --max-iter for max_iter, and -n for n."""
    if len(keyword) == 1:
        return f"-{keyword}"
    return "--" + keyword.replace("_", "-")


# Declaring a field. Each function returns Any, as `dataclasses.field` does, so that the field's annotation holds.
# `more` is further fields of Option.


def option(metavar: str | None, help: str, check: Check, default: object = None, **more: Any) -> Any:
    """An option with a check of its own."""
    metadata = {"option": Option(metavar, help, check, default, **more)}
    if more.get("pair"):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def group(kind: type[Options], only: Collection[str] = (), without: Collection[str] = ()) -> Any:
    """Another set of options, whose flags and keywords this set takes too."""
    declared = kind.declared()
    options = {name: declared[name] for name in only or declared if name not in without}
    return field(default_factory=kind, metadata={"group": kind, "options": options})


def same_as(kind: type[Options], keyword: str) -> Any:
    """An option that another set declares."""
    return option(**kind.declared()[keyword]._asdict())


def switch(help: str, default: bool = False, **more: Any) -> Any:
    """True or False. One that is on by default also has a flag with no-."""
    return option(None, help, as_switch, default, **more)


def whole_number(metavar: str, help: str, low: int = 0, high: float = math.inf, **more: Any) -> Any:
    """An integer from `low` to `high`."""
    return option(metavar, help, lambda flag, value: as_whole_number(flag, value, low, high), parse=int, **more)


def number(metavar: str, help: str, low: float = 0, high: float = math.inf, **more: Any) -> Any:
    """A real number from `low` to `high`."""
    return option(metavar, help, lambda flag, value: as_number(flag, value, low, high), parse=float, **more)


def choice(words: tuple[str, ...], help: str, **more: Any) -> Any:
    """One of some fixed words."""

    def check(flag: str, value: object) -> str:
        if not isinstance(value, str) or value not in words:
            raise refusal(flag, value, f"one of: {', '.join(words)}")
        return str(value)

    return option(None, help, check, choices=words, **more)


def label(metavar: str, help: str) -> Any:
    """The name of a column or a variable."""
    return option(metavar, help, as_label)


def labels(metavar: str, help: str) -> Any:
    """Any number of names or cells: a flag that can be repeated, or a list."""
    return option(metavar, help, as_labels, (), repeatable=True)


def mapping(metavar: str, help: str, check_value: Check, example: str, pair: Pairing, **more: Any) -> Any:
    """A value for each of some variables: a flag that can be repeated, or a dict such as `example`."""

    def check(flag: str, value: object) -> dict[str, object]:
        if not isinstance(value, Mapping):
            raise refusal(flag, value, f"a dict such as {example}")
        return {as_label(flag, name): check_value(flag, item) for name, item in value.items()}

    more.setdefault("python_help", f"{help.removesuffix(' Repeatable.')} A dict such as {example}.")
    return option(metavar, help, check, repeatable=True, pair=pair, **more)


# Checking a value.


def refusal(flag: str, value: object, legal: str) -> BnemError:
    """The error for a value that an option cannot take."""
    if value is None or isinstance(value, str | numbers.Number):
        shown = repr(value)
    else:
        shown = f"of type {type(value).__name__}"
    return BnemError(f"{flag} is {shown}, but must be {legal}.")


def as_switch(flag: str, value: object) -> bool:
    """A truth value, or 0 or 1."""
    if _is_truth_value(value) or (isinstance(value, numbers.Integral) and int(value) in (0, 1)):
        return bool(value)
    raise refusal(flag, value, "True or False")


def as_whole_number(flag: str, value: object, low: int, high: float = math.inf) -> int:
    """An integer within bounds. A truth value is not one."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    raise refusal(flag, value, f"a whole number {_bounds(low, high)}")


def as_number(flag: str, value: object, low: float, high: float = math.inf) -> float:
    """A real number within bounds. A truth value is not one, nor is NaN."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and low <= float(value) <= high:
        return float(value)
    raise refusal(flag, value, f"a number {_bounds(low, high)}")


def as_text(flag: str, value: object) -> str:
    """A string."""
    if not isinstance(value, str):
        raise refusal(flag, value, "text")
    return str(value)


def as_label(flag: str, value: object) -> str:
    """A name as text. A DataFrame's labels and cells need not be text, so the number 7 stands for "7"."""
    if isinstance(value, _LABEL_TYPES) or _is_truth_value(value):
        return str(value)
    raise refusal(flag, value, "a name, as text or a number")


def as_labels(flag: str, value: object) -> tuple[str, ...]:
    """A list of names as text. One name stands for a list of one."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return tuple(as_label(flag, item) for item in value)
    return (as_label(flag, value),)


def _bounds(low: float, high: float) -> str:
    return f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"


def _is_truth_value(value: object) -> bool:
    import numpy as np  # not at the top, which `bnem --help` runs

    return isinstance(value, bool | np.bool_)


# Splitting a text.


def split_names(text: str, is_name: Callable[[str], object] = lambda text: False) -> list[str]:
    """The names in a text such as A,B. It is read as a line of CSV, so a name in double quotes may hold a comma.

    A text that `is_name` as it stands is not split. Spaces around a part are dropped, unless it `is_name` with them.
    """
    if not text or is_name(text):
        return [text]
    parts = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), None) or [text]
    return [part if is_name(part) else part.strip() for part in parts]


def split_assignment(flag: str, text: str, names: Container[str]) -> tuple[str, str]:
    """VAR=VALUE as its two sides. Either may hold an equals sign, so the split goes where it leaves one of `names`."""
    if "=" not in text:
        raise ValueError(f"{flag} {text} has no value. Write VAR=VALUE.")
    for at, letter in enumerate(text):
        if letter == "=" and text[:at] in names:
            return text[:at], text[at + 1 :]
    name, _, value = text.partition("=")
    return name.strip(), value

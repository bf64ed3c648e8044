"""What every Python function does around its job: keywords, models and data going in, rows and warnings coming out."""

import functools
import inspect
import json
import os
import re
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from bnem.data.sources.arguments import readable
from bnem.errors import BnemError, Notice, Problem
from bnem.formats.files import read_model
from bnem.model.base import Model
from bnem.modelfile.reader import parse_model_with_notices
from bnem.options import Option, Options, as_label, flag_name, grouped

if TYPE_CHECKING:
    import pandas as pd

    from bnem.data.writing import RowStream

Path = str | os.PathLike[str]
ModelLike = Model | Path | Mapping[str, Any]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A user's own text in quotes, and the rest of a sentence from a command on, are matched first and left as they are.
_QUOTED = r'"(?:\\.|[^"\\\n])*"'
_FLAG = re.compile(
    rf"(?P<kept>{_QUOTED}|`bnem [^`\n]*` [^.\n]* -o |`[^`\n]*`)"
    r"|(?P<cue>\b(?i:as in|try|pass|add|with) )?(?<![\w/.-])(?P<flag>--[a-z]+(?:-[a-z]+)*|-[no])(?![\w/=-]|\.\w)"
    rf"(?: (?P<value>{_QUOTED}|'[^'\n]*'|-?\w+(?:[.,@=+-]+\w+)*))?"
)
_PROSE = ("a", "and", "as", "for", "if", "in", "instead", "on", "or", "the", "to", "too", "with")  # never a value
_NUMBER = re.compile(r"\d+(\.\d+)?(e[+-]?\d+)?")
_HELP_WIDTH = 100
_running: ContextVar[type[Options]] = ContextVar("options", default=Options)  # those of the function being called


def takes(kind: type[Options]) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a public function of one whose `**options` are those of `kind`.

    Its signature and its docstring list them, and its errors and warnings name keywords in place of flags.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def public(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            token = _running.set(kind)
            try:
                return function(*arguments, **keywords)
            except BnemError as error:
                error.args = (_with_keywords(str(error), kind),)
                error.problems = [own._replace(message=_with_keywords(own.message, kind)) for own in error.problems]
                raise
            finally:
                _running.reset(token)

        vars(public)["__signature__"] = _signature(function, kind)
        if entries := [_help_entry(keyword, option, kind) for keyword, option in kind.declared().items()]:
            public.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Options", "-------", *entries])
        return public

    return decorate


def _signature(function: Callable[..., object], kind: type[Options]) -> inspect.Signature:
    """The function's signature, with a keyword for each option in place of `**options`."""
    signature = inspect.signature(function)
    parameters = [own for own in signature.parameters.values() if own.kind != own.VAR_KEYWORD]
    for keyword, option in kind.declared().items():
        if keyword not in signature.parameters:
            parameters.append(inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=option.default))
    return signature.replace(parameters=parameters)


def _help_entry(keyword: str, option: Option, kind: type[Options]) -> str:
    value = option.metavar or " or ".join(f'"{word}"' for word in option.choices) or "bool"
    if option.pair:
        value = "dict"
    elif option.repeatable:
        value += ", or a list of them"
    text = _with_keywords(option.python_help or option.help.replace("Repeatable.", "").strip(), kind)
    return f"{keyword} : {value}\n" + textwrap.indent(textwrap.fill(text, _HELP_WIDTH), "    ")


def _with_keywords(message: str, kind: type[Options]) -> str:
    """A message for Python: --max-iter becomes `max_iter`, and --unknown missing becomes `unknown="missing"`."""
    declared = kind.declared()
    keywords = _keywords_by_flag(*declared)

    def translated(match: re.Match[str]) -> str:
        keyword = keywords.get(match["flag"])
        if keyword is None:
            return match[0]
        cue, value = match["cue"] or "", match["value"]
        if value is None:
            return f"{cue}`{keyword}`"
        if keyword in declared and (argument := _as_argument(declared[keyword], value, is_example=bool(cue))):
            return f"{cue}`{keyword}={argument}`"
        return f"{cue}`{keyword}` {value}"

    return _FLAG.sub(translated, message)


@functools.cache
def _keywords_by_flag(*declared: str) -> dict[str, str]:
    keywords = {"-o": "path", "--model": "model"} | {flag_name(keyword): keyword for keyword in declared}
    return keywords | {flag_name(f"no_{keyword}"): f"{keyword}=False" for keyword in declared}


def _as_argument(option: Option, word: str, is_example: bool) -> str | None:
    """The word after a flag as Python, if it is the flag's value. In an example, any word is, but for plain prose."""
    if option.is_switch:
        return None
    if word in (*option.choices, *option.completions) or (word == "auto" and option.parse is not str):
        return f'"{word}"'
    if option.parse is not str:
        return word if _NUMBER.fullmatch(word) or word == option.metavar else None
    if not is_example or word in _PROSE:
        return None
    if not option.pair:
        return word if word[0] in "\"'" else f'"{word}"'
    name, equals, value = word.partition("=")
    if not equals:
        return None
    is_text = not (_NUMBER.fullmatch(value) or value in ("VALUE", "STATE"))
    return f'{{"{name}": "{value}"}}' if is_text else f'{{"{name}": {value}}}'


def path_text(path: Path) -> str:
    """A path argument as text."""
    if not isinstance(path, str | os.PathLike):
        raise BnemError(f"A path is text or a pathlib.Path, and this is of type {type(path).__name__}.")
    return os.fspath(path)


def open_model(model: ModelLike) -> tuple[Model, list[Notice]]:
    """The model that an argument stands for, and the warnings about its file."""
    if isinstance(model, Model):
        return model, []
    if isinstance(model, Mapping):
        return _model_from_dict(model)
    if not isinstance(model, str | os.PathLike):
        raise BnemError(
            "A model is a path or a dict, or comes from bnem.load or bnem.from_pgmpy. "
            f"This is of type {type(model).__name__}."
        )
    return read_model(os.fspath(model))


def _model_from_dict(document: Mapping[str, object]) -> tuple[Model, list[Notice]]:
    """The model in a dict with the keys of a model file. It is read as JSON, so that it meets the same checks."""
    try:
        text = json.dumps({str(key): _plain(value, in_record=key == "fit") for key, value in document.items()})
    except RecursionError:
        raise BnemError("The model's dict contains itself.") from None
    try:
        return parse_model_with_notices(text, "the model")
    except BnemError as error:  # without the place, since there is no file
        raise BnemError.of(Problem(problem.message) for problem in error.problems) from None


def _plain(value: object, in_record: bool) -> object:
    """A value in JSON's types. Outside the fit record True is "True", which suits a state as well as a switch."""
    if isinstance(value, bool | np.bool_):
        return bool(value) if in_record else str(value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(str(value))  # by its shortest spelling, so that float32's 0.1 is 0.1
    if isinstance(value, Mapping):
        return _plain_mapping(value, in_record)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return _plain(value[()], in_record)
    if isinstance(value, set | frozenset):
        raise BnemError("The model's dict holds a set, which has no order. Use a list.")
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_plain(item, in_record) for item in value]
    return as_label("A value in the model's dict", value)


def _plain_mapping(mapping: Mapping[object, object], in_record: bool) -> dict[str, object]:
    plain: dict[str, object] = {}
    for key, item in mapping.items():
        name = as_label("A key of the model's dict", key)
        if name in plain:
            raise BnemError(f"Two keys of the model's dict are both {name} as text. Rename one.")
        plain[name] = _plain(item, in_record)
    return plain


def data_items(data: object) -> list[object]:
    """The data as a list. It is given as anything `readable`, or as a list of such."""
    data = readable(data)
    return data if isinstance(data, list) else [data]


def frame_of(rows: "RowStream", data: object = None) -> "pd.DataFrame":
    """Rows as a DataFrame. If they came from one, they keep its index and types."""
    import pandas as pd

    from bnem.data.frame_writing import to_frame

    return to_frame(rows, data if isinstance(data, pd.DataFrame) else None)


def warn(notices: Iterable[Notice], shortfall: str | None = None) -> None:
    """Give Python's warnings for a job's own, and for a fit that did not converge.

    A function that `takes` options calls this itself, so that they point at its caller's line.
    """
    texts = [paragraph.removeprefix("warning ") for paragraph in grouped(notices)]
    for text in [*texts, shortfall] if shortfall else texts:
        warnings.warn(_with_keywords(text, _running.get()), stacklevel=4)

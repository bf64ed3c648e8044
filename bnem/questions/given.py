"""From the names and values in flags such as --given to a model's variables and to one coded case."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, FIRST_SUBSET, Block, Subset
from bnem.data.coders import MAX_SUBSETS, Rejection, plain_values
from bnem.data.decimal_marks import plain_numbers
from bnem.data.reading import coder_for
from bnem.data.sentinels import is_sentinel_alone
from bnem.data.sequences import RowModel, with_template_cells
from bnem.errors import BnemError, Notice, listing, near_matches, quoted
from bnem.inference.posterior import Evidence, cells_by_name
from bnem.model.base import Model
from bnem.model.keeping import kept_with_model
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import split_step
from bnem.options import ReadOptions, split_names
from bnem.text import matcher_of

_MISSPELT = 0.75  # how similar a column's name must be to a variable's
_REMEMBERED_CELLS = 10_000
_EMPTY = Rejection("which is empty", "")


def named_variables(model: Model, texts: Iterable[str], flag: str) -> list[str]:
    """The variables that a flag names, each once. A text that is no variable's name may list some, as in A,B."""
    names = [
        model.variable(name, flag).name for text in texts for name in split_names(text, model.variables.__contains__)
    ]
    return list(dict.fromkeys(names))


def empty_case(model: Model) -> Block:
    """A case that observes nothing."""
    return given_case(model, {}, {})


def given_evidence(model: Model, given: Mapping[str, str], steps: int | None = None) -> Evidence:
    """The one case that --given describes: a row or, with `steps`, a sequence of that length."""
    subsets: dict[Subset, int] = {}
    if steps is None:
        return Evidence(given_case(model, {"--given": given}, subsets), list(subsets))
    assert isinstance(model, BayesianNetwork)
    boundaries = np.array([0, steps])
    cells = _given_steps(model, given, steps, subsets)
    block = with_template_cells(model, Block.unweighted(np.zeros((0, steps), np.int16)), boundaries, cells)
    return Evidence(block, list(subsets), boundaries=boundaries)


def _given_steps(
    template: BayesianNetwork, given: Mapping[str, str], steps: int, subsets: dict[Subset, int]
) -> dict[str, Floats | Ints]:
    """Each declared variable's cells in one sequence. A name without a step holds in every step."""
    row_model = RowModel.of(template)

    blank = cells_by_name(row_model, empty_case(row_model))
    cells = {variable.name: blank[variable.name].repeat(steps) for variable in template.declared}
    stated = [(*split_step(template, text, "--given"), value) for text, value in given.items()]
    for name, step, value in sorted(stated, key=lambda one: one[1] or 0):
        if step is not None and step > steps:
            raise BnemError(f"--given names step {step:,} of {name}, and --steps is {steps:,}. Raise it.")
        (cell,) = cells_by_name(row_model, given_case(row_model, {"--given": {name: value}}, subsets))[name]
        cells[name][slice(None) if step is None else step - 1] = cell
    return cells


class _CellReader:
    """Reads single values as a data file's cells are read. It remembers the latest, since making a coder is slow."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.meaning = functools.lru_cache(_REMEMBERED_CELLS)(self._meaning)
        self.is_blank = functools.lru_cache(_REMEMBERED_CELLS)(self._is_blank)

    def _meaning(self, flag: str, name: str, text: str) -> float | Subset | Rejection:
        """A state's index, a number, or some states. Nothing stands for a blank."""
        variable = self.model.variable(name, flag)
        subsets: dict[Subset, int] = {}
        coder = coder_for(self.model, replace(variable, missing=()) if variable.missing else variable, (), subsets)
        is_number = coder.reads_measurements and not coder.is_name(text)
        coded = coder.code(plain_numbers([text], decimal_comma=False) if is_number else [text], False)
        if coded.rejections:
            return coded.rejections[0]
        if not text.strip() and text not in variable.states:
            return _EMPTY
        return min(subsets) if subsets else coded.values.item()

    def _is_blank(self, name: str, text: str) -> bool:
        """Whether a cell of a row is empty, or a token such as NA."""
        coder = coder_for(self.model, self.model.variables[name], ReadOptions().remembering(self.model.fit).tokens, {})
        return not text.strip() or bool(coder.code([text], False).tokens)


@kept_with_model
def _reader_of(model: Model) -> _CellReader:
    return _CellReader(model)


def _rejected(flag: str, name: str, text: str, rejection: Rejection) -> str:
    return f"{flag} {name} has {quoted(text)}, {rejection.reason}."


def given_case(model: Model, by_flag: Mapping[str, Mapping[str, str]], subsets: dict[Subset, int]) -> Block:
    """The case with the values of some flags. Partly known values are added to `subsets`."""
    codes: list[float] = [BLANK] * len(model.variables)
    numbers = dict.fromkeys(model.continuous, np.nan)
    for flag, values in by_flag.items():
        if not values:
            continue
        meaning, position = _reader_of(model).meaning, model.position
        for name, text in values.items():
            value = meaning(flag, name, text)
            if isinstance(value, Rejection):
                raise BnemError(_rejected(flag, name, text, value))
            if isinstance(value, Subset):
                value = subset_code(value, subsets)
            elif name in numbers:
                numbers[name], value = value, 0
            codes[position[name]] = value
    states, continuous = np.array(codes, np.int16)[:, None], np.array([*numbers.values()])[:, None]
    return Block(states, weights=np.array([1.0]), origins=np.array([0], np.int64), continuous=continuous)


def subset_code(subset: Subset, subsets: dict[Subset, int]) -> int:
    """The code of a cell that is partly known. The subset is added to `subsets`."""
    if len(subsets) == MAX_SUBSETS:
        raise BnemError(f"A question may have {MAX_SUBSETS:,} partly known or uncertain values. Use fewer.")
    return FIRST_SUBSET - subsets.setdefault(subset, len(subsets))


def without_unknown(model: Model, given: Mapping[str, str], unknown: str) -> tuple[dict[str, str], list[Notice]]:
    """The evidence less the values that --unknown missing reads as blanks, and a warning for each."""
    meaning = _reader_of(model).meaning
    known, notices = {}, []
    for name, text in given.items():
        value = meaning("--given", name, text)
        if not (isinstance(value, Rejection) and value.may_be_missing):
            known[name] = text
        elif unknown != "missing":
            raise BnemError(f"{_rejected('--given', name, text, value)} Correct it, or pass --unknown missing.")
        elif value.censored:
            message = f"{name} has {quoted(text)}, which is censored at a limit. As a blank it would bias the answer."
            notices.append(Notice("censored-value", message, name, advice=value.fix, stops=True))
        elif value is not _EMPTY:
            notices.append(Notice("unknown-value", f"{name} has {quoted(text)}, which was read as missing.", name))
    return known, notices


def sentinel_notices(model: Model, given: Mapping[str, str]) -> Iterator[Notice]:
    """A measurement such as -999 stops a query, as it does in a file."""
    for name, text in given.items():
        variable = model.variables[name]
        is_measured = variable.continuous or (variable.bins and text not in variable.states)
        if is_measured and is_sentinel_alone(plain_values([text], False)[0]):
            message = f"{name} has {quoted(text)}, which looks like a code for a blank."
            yield Notice("missing-code", message, name, advice="If it is one, leave that finding out.", stops=True)


def state_weights(model: Model, name: str, weights: Mapping[str, float]) -> list[float]:
    """[state]: the weights that --likelihood gives a variable. A state that it does not list has 1."""
    variable = model.variables[name]
    found: dict[int, float] = {}
    if weights.keys() == {"value", "sd"}:
        raise BnemError(f"{name} has states, so --likelihood takes a weight for each, and not a value with an error.")
    for text, weight in weights.items():
        value = _reader_of(model).meaning("--likelihood", name, text)
        if isinstance(value, Rejection):
            raise BnemError(_rejected("--likelihood", name, text, value))
        every = range(len(variable.states))
        for state in value.states if isinstance(value, Subset) else every if value == BLANK else [int(value)]:
            if state in found:
                raise BnemError(f"--likelihood has two weights for {name}={variable.states[state]}. Keep one.")
            found[state] = weight
    by_state = [found.get(state, 1.0) for state in range(len(variable.states))]
    if not any(by_state):
        raise BnemError(f"--likelihood gives every state of {name} the weight 0. One of them must be possible.")
    return by_state


def observed_in_row(model: Model, cells: Mapping[str, str]) -> dict[str, str]:
    """What a row of data observes, by variable. `cells` is by column, and a blank is empty.

    As in a file, other columns and those of latent variables are passed over, and a token such as NA is a blank.
    """
    columns = _matched_columns(model, tuple(cells))
    for header, similar in columns.misspelt.items():
        if near := [column for column in similar if cells[column].strip()]:
            raise BnemError(
                f"The row in `given` has no column {quoted(header)}, but it has {listing(map(quoted, near))}. "
                "Rename that column to match, or drop it if it is another."
            )
    is_blank = _reader_of(model).is_blank
    return {name: cells[column] for name, column in columns.of_variable.items() if not is_blank(name, cells[column])}


class _Columns(NamedTuple):
    """How a row's columns meet a model's variables."""

    of_variable: dict[str, str]
    misspelt: dict[str, list[str]]  # by a header that the row lacks: its spare columns that look like it


@kept_with_model
def _matched_columns(model: Model, columns: Sequence[str]) -> _Columns:
    matcher = matcher_of(columns)
    observable = {name: own for name, own in model.variables.items() if not own.latent}
    found = {name: set().union(*map(matcher.find, own.headers)) for name, own in observable.items()}
    if not any(found.values()):
        raise BnemError(f"No column of the row in `given` is a variable of the model. It has: {listing(columns)}.")
    for name, headers in found.items():
        if len(headers) > 1:
            raise BnemError(f"The row in `given` has several columns for {name}: {listing(sorted(headers))}. Keep one.")
    used = set(model.variables).union(*found.values())
    spare = [column for column in columns if column not in used]
    lacking = [header for name, headers in found.items() if not headers for header in model.variables[name].headers]
    return _Columns(
        of_variable={name: min(headers) for name, headers in found.items() if headers},
        misspelt={header: near for header in lacking if (near := near_matches(header, spare, _MISSPELT))},
    )

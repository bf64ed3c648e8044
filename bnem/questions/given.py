"""From the names and values in flags such as --given to a model's variables and to one coded case."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, Block, Subset
from bnem.data.decimal_marks import plain_numbers
from bnem.data.reading import coder_for
from bnem.data.sequences import RowModel, with_template_cells
from bnem.errors import BnemError, listing, near_matches, quoted
from bnem.inference.posterior import Evidence, cells_by_name, continuous_cells
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import split_step
from bnem.options import ReadOptions, split_names
from bnem.text import matcher_of

_MISSPELT = 0.75  # how similar a column's name must be to a variable's


def named_variables(model: Model, texts: Iterable[str], flag: str) -> list[str]:
    """The variables that a flag names, each once. A text that is no variable's name may list some, as in A,B."""
    names = [
        model.variable(name, flag).name for text in texts for name in split_names(text, model.variables.__contains__)
    ]
    return list(dict.fromkeys(names))


def empty_case(model: Model) -> Block:
    """A case that observes nothing."""
    states = np.full((len(model.variables), 1), BLANK, np.int16)
    return Block.unweighted(states, np.full((len(model.continuous), 1), np.nan))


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


def given_case(model: Model, by_flag: Mapping[str, Mapping[str, str]], subsets: dict[Subset, int]) -> Block:
    """The case with the values of some flags. Partly known values are added to `subsets`.

    Each value is matched as a cell of a data file is, except that nothing stands for a blank.
    """
    block = empty_case(model)
    continuous = continuous_cells(model, block)
    for flag, values in by_flag.items():
        for name, text in values.items():
            variable = model.variable(name, flag)
            coder = coder_for(model, replace(variable, missing=()), (), subsets)
            is_number = coder.reads_measurements and not coder.is_name(text)
            coded = coder.code(plain_numbers([text], decimal_comma=False) if is_number else [text], False)
            if coded.rejections:
                raise BnemError(f"{flag} {name} has {quoted(text)}, {coded.rejections[0].reason}.")
            if not text.strip() and text not in variable.states:
                raise BnemError(f"{flag} {name} has {quoted(text)}, which is empty.")
            if variable.continuous:
                continuous[name][:] = coded.values
                block.values[model.position[name]] = 0
            else:
                block.values[model.position[name]] = coded.values
    return block


def observed_in_row(model: Model, cells: Mapping[str, str]) -> dict[str, str]:
    """What a row of data observes, by variable. `cells` is by column, and a blank is empty.

    As in a file, other columns and those of latent variables are passed over, and a token such as NA is a blank.
    """
    columns = matcher_of(cells)
    tokens = ReadOptions().remembering(model.fit).tokens
    found = {name: columns.find(own.header) for name, own in model.variables.items() if not own.latent}
    if not any(found.values()):
        raise BnemError(f"No column of the row in `given` is a variable of the model. It has: {listing(cells)}.")
    unused = [column for column in cells if not any(column in headers for headers in found.values())]
    unused = [column for column in unused if column not in model.variables and cells[column].strip()]
    observed = {}
    for name, headers in found.items():
        if len(headers) > 1:
            raise BnemError(f"The row in `given` has several columns for {name}: {listing(sorted(headers))}. Keep one.")
        header = model.variables[name].header
        if not headers and (near := near_matches(header, unused, _MISSPELT)):
            raise BnemError(
                f"The row in `given` has no column {quoted(header)}, but it has {listing(map(quoted, near))}. "
                "Rename that column to match, or drop it if it is another."
            )
        text = cells[min(headers)] if headers else ""
        if text.strip() and not coder_for(model, model.variables[name], tokens, {}).code([text], False).tokens:
            observed[name] = text
    return observed

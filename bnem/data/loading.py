"""Loading DATA as a data set: its parts are read, their states are agreed, and the whole is checked and summarised."""

import functools
import operator
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from bnem.arrays import Ints
from bnem.data.cases import Cases, SpillFile
from bnem.data.checks import Tally, count_states, first_place, rows_of_lone_values, suspect_states
from bnem.data.dataset import Dataset, LocalParts, Parts, observable_scopes, summarise
from bnem.data.decimal_marks import refuse_ambiguous_marks
from bnem.data.matching import Found, agree_states
from bnem.data.reading import Reading, open_matched, read_cases
from bnem.data.sequences import RowModel, SequenceAssembler, SequenceCases
from bnem.errors import BnemError, Notice, Problems, listing
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options import ReadOptions
from bnem.threads import Resources

_MOST_ROWS_REPORTED = 10


@dataclass
class Loaded:
    """A data set, with what reading it has found."""

    model: Model  # with the states that the data gave it
    data: Dataset
    tally: Tally
    notices: list[Notice]
    reading: ReadOptions  # with those that the model remembers


def load_here(
    model: Model, data: Sequence[object], options: ReadOptions, resources: Resources, keep_going: bool = False
) -> Loaded:
    """The data set, read on this machine. With `keep_going`, an error lists every problem and not only the first."""
    if isinstance(model, BayesianNetwork) and model.sequence is not None:
        return _in_sequences(model, _load_rows(RowModel.of(model), data, options, resources, keep_going))
    return _load_rows(model, data, options, resources, keep_going)


def _load_rows(
    model: Model, data: Sequence[object], options: ReadOptions, resources: Resources, keep_going: bool
) -> Loaded:
    """The data set in which each row is a case."""
    problems = Problems(keep_going)
    with ExitStack() as stack:
        try:
            sources, notices = open_matched(model, data, options, problems, stack)
            names = [matched.source.header.place.name for matched in sources]
            reading = read_cases(model, sources, names, options, resources, problems)
        except BnemError as error:
            raise problems.followed_by(error) from None
    return combine(model, LocalParts([reading]), names, notices, resources, problems)


def combine(
    model: Model,
    readings: Parts[Reading],
    names: Sequence[str],
    notices: list[Notice],
    resources: Resources,
    problems: Problems,
) -> Loaded:
    """One data set from parts that were read separately. Each has met the undeclared states in its own order."""
    tally = functools.reduce(operator.add, readings.collect(lambda reading: reading.tally))
    found_states, levels = zip(*readings.collect(lambda reading: (reading.found, reading.levels)))
    block_counts = readings.collect(lambda reading: len(reading.cases))
    options = readings.collect(lambda reading: reading.options)[0]
    refuse_ambiguous_marks(tally.decimal_marks, problems)
    files = listing(names, 3)
    if not any(block_counts):
        problems.raise_any()
        lacking = "any weight" if tally.observed_rows else "a value for any variable"
        raise BnemError(f"there are no cases, since no row has {lacking}.", files)

    completed = agree_states(model, found_states, levels, files, problems)
    parts = readings.derive(functools.partial(Reading.recoded, model=completed))
    if options.survey_weight is not None:
        parts = _with_mean_weight_one(parts)
    scopes = observable_scopes(model)
    threads = resources.block_threads
    hash_codes = model.spelling != "gaussian" or any(not variable.continuous for variable in model.declared)
    summaries = parts.collect(lambda cases: summarise(cases, len(model.variables), scopes, threads, hash_codes))

    notices = [*notices, *tally.notices()]
    if found_states[0]:  # every part has an entry for each variable that declares no states
        notices += _check_found_states(completed, parts, levels, len(names))
    data = Dataset(parts, summaries, resources, survey_weighted=options.survey_weight is not None)
    return Loaded(completed, data, tally, notices, options)


def _with_mean_weight_one(parts: Parts[Cases]) -> Parts[Cases]:
    """The cases with weights that sum to their number, since a survey weight is not so many cases."""

    def size_and_weight(cases: Cases) -> tuple[int, float]:
        weights = cases.weights()
        return len(weights), float(weights.sum())

    sizes, weights = zip(*parts.collect(size_and_weight))
    scale = sum(sizes) / sum(weights)
    return parts.derive(lambda cases: replace(cases, weight_scale=scale))


def _check_found_states(model: Model, parts: Parts[Cases], levels: Sequence[Found], files: int) -> list[Notice]:
    """Warnings about the states that came from the data, judged by how often each occurs in all the parts.

    `levels` has, for each part, an entry for each variable that declared no states.
    """
    sizes = model.shape(model.variables)
    counts_by_part = parts.collect(lambda cases: count_states(cases, sizes))
    counts = [functools.reduce(operator.add, of_variable) for of_variable in zip(*counts_by_part)]
    notices = _rows_that_are_no_cases(model, parts, counts, files)
    for name in levels[0]:
        variable = model.variables[name]
        position = model.position[name]
        categorical = any(of_part[name] for of_part in levels)
        for state, notice in suspect_states(name, dict(zip(variable.states, counts[position].tolist())), categorical):
            places = parts.collect(
                functools.partial(first_place, variable=position, state=variable.states.index(state))
            )
            place = min(place for place in places if place is not None)
            notices.append(replace(notice, place=place, column=variable.header))
    return notices


def _rows_that_are_no_cases(model: Model, parts: Parts[Cases], counts: Sequence[Ints], files: int) -> list[Notice]:
    """Warnings about rows that look like no data: one of a kind, or one at the top of every file."""

    def with_copies(copies: int) -> list[Notice]:
        by_part = parts.collect(lambda cases: rows_of_lone_values(cases, model, counts, copies))
        return [notice for of_part in by_part for notice in of_part]

    notices = with_copies(1)
    if files > 1:
        second_headers = with_copies(files)
        if len({notice.place.position for notice in second_headers if notice.place}) == files:
            notices += second_headers
    return notices[:_MOST_ROWS_REPORTED]


def _in_sequences(template: BayesianNetwork, rows: Loaded) -> Loaded:
    """The data set in which each sequence is a case, from `rows` that were read for the template's `RowModel`."""
    assert isinstance(rows.model, RowModel) and rows.data.local is not None
    found = {name: rows.model.variables[own.stands_for or name].states for name, own in template.variables.items()}
    template = template.with_states(found)
    cases, memory = rows.data.local, rows.data.resources.memory
    assembler = SequenceAssembler(template, cases.sources)
    sequences = SequenceCases(SpillFile(memory // 4), cases.subsets, cases.sources)
    for steps in assembler.batches(cases, memory, pooled=True):
        sequences.blocks.append(steps.block, steps.block.nbytes)
        sequences.firsts.append(steps.first)
    if rows.reading.survey_weight is not None:
        weights = sequences.weights()
        sequences = replace(sequences, weight_scale=len(weights) / weights.sum())
    notices = [*rows.notices, *assembler.notices()]
    return replace(rows, model=template, data=sequence_data(template, sequences, rows.data), notices=notices)


def sequence_data(template: Model, sequences: SequenceCases, like: Dataset) -> Dataset:
    """The data set of some sequences, with the resources and the kind of weights of `like`."""
    of_steps = summarise(sequences, len(template.variables), observable_scopes(template), like.resources.block_threads)
    declared = np.array([variable.stands_for is None for variable in template.variables.values()])
    weights = sequences.weights()
    summary = replace(of_steps, size=len(weights), weight=float(weights.sum()), blanks=of_steps.blanks * declared)
    return replace(like, parts=LocalParts([sequences]), summaries=[summary], steps=of_steps.weight)

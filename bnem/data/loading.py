"""Loading DATA as a data set: its parts are read, their states are agreed, and the whole is checked and summarised."""

import functools
import operator
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.data.cases import Cases, SequenceCases, SpillFile
from bnem.data.checks import Facts, Tally, run_checks
from bnem.data.dataset import Dataset, LocalParts, Parts, observable_scopes, summarise
from bnem.data.decimal_marks import refuse_ambiguous_marks
from bnem.data.matching import agree_states
from bnem.data.reading import Reading, open_matched, read_cases
from bnem.data.sources.opening import replayable
from bnem.errors import BnemError, NoCases, Notice, Problems, listing
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.widening import widened
from bnem.options import ReadOptions
from bnem.threads import Resources


class Loaded(NamedTuple):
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
    if options.unknown == "add":
        return _load_adding_states(model, data, replace(options, unknown="error"), resources, keep_going)
    if isinstance(model, BayesianNetwork) and model.sequence is not None:
        from bnem.data.sequences import RowModel

        return _in_sequences(model, _load_rows(RowModel.of(model), data, options, resources, keep_going, model))
    return _load_rows(model, data, options, resources, keep_going)


def _load_adding_states(
    model: Model, data: Sequence[object], options: ReadOptions, resources: Resources, keep_going: bool
) -> Loaded:
    """The data set, for the model to which its unknown values have been added as states."""
    from bnem.data.new_states import find_new_states
    from bnem.data.sequences import RowModel

    of_rows = RowModel.of(model) if isinstance(model, BayesianNetwork) and model.sequence is not None else model
    with ExitStack() as stack:
        data = replayable(data, stack)
        added, doubts = find_new_states(model, of_rows, data, options, resources.block_threads)
        loaded = load_here(widened(model, added) if added else model, data, options, resources, keep_going)
    return loaded._replace(tally=replace(loaded.tally, added_states=added), notices=[*loaded.notices, *doubts])


def _load_rows(
    model: Model,
    data: Sequence[object],
    options: ReadOptions,
    resources: Resources,
    keep_going: bool,
    template: Model | None = None,
) -> Loaded:
    """The data set in which each row is a case. For `template`, see `combine`."""
    problems = Problems(keep_going)
    with ExitStack() as stack:
        try:
            sources, notices = open_matched(model, data, options, problems, stack)
            names = [matched.source.header.place.name for matched in sources]
            reading = read_cases(model, sources, names, options, resources, problems)
        except BnemError as error:
            raise problems.followed_by(error) from None
    return combine(model, LocalParts([reading]), names, notices, resources, problems, template)


def combine(
    model: Model,
    readings: Parts[Reading],
    names: Sequence[str],
    notices: list[Notice],
    resources: Resources,
    problems: Problems,
    template: Model | None = None,
) -> Loaded:
    """One data set from parts that were read separately. Each has met the undeclared states in its own order.

    `template` is the model of sequences, if `model` only describes their rows.
    """
    tally = functools.reduce(operator.add, readings.collect(lambda reading: reading.tally))
    found_states, levels = zip(*readings.collect(lambda reading: (reading.found, reading.levels)))
    block_counts = readings.collect(lambda reading: len(reading.cases))
    options = max(readings.collect(lambda reading: reading.options), key=lambda own: own.weight_column is not None)
    refuse_ambiguous_marks(tally.decimal_marks, problems)
    files = listing(names, 3)
    if not any(block_counts):
        problems.raise_any()
        lacking = "any weight" if tally.observed_rows else "a value for any variable"
        causes = [
            f"{notice.located} {notice.advice}" for notice in notices if notice.stops and notice.code != "no-cases"
        ]
        kind = BnemError if causes else NoCases  # a doubt may be why the cells seem blank
        raise kind("\n".join([f"there are no cases, since no row has {lacking}.", *causes]), files)

    completed = agree_states(model, found_states, levels, files, problems)
    parts = readings.derive(functools.partial(Reading.recoded, model=completed))
    if options.survey_weight is not None:
        parts = _with_mean_weight_one(parts)
    scopes = observable_scopes(model)
    threads = resources.block_threads
    hash_codes = model.spelling != "gaussian" or any(not variable.continuous for variable in model.declared)
    summaries = parts.collect(lambda cases: summarise(cases, len(model.variables), scopes, threads, hash_codes))

    listed = {name: {level for part in levels for level in part[name]} for name in levels[0]}
    facts = Facts.of(tally, completed, parts, listed, names)
    notices = [*notices, *run_checks(facts._replace(model=template or completed))]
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


def _in_sequences(template: BayesianNetwork, rows: Loaded) -> Loaded:
    """The data set in which each sequence is a case, from `rows` that were read for the template's `RowModel`."""
    from bnem.data.sequences import SequenceAssembler

    assert rows.data.local is not None
    found = {name: rows.model.variables[own.stands_for or name].states for name, own in template.variables.items()}
    template = template.with_states(found)
    cases, memory = rows.data.local, rows.data.resources.memory
    assembler = SequenceAssembler(template, cases, memory, learning=True)
    template = assembler.with_its_step()
    sequences = SequenceCases(SpillFile(memory // 4), cases.subsets, cases.sources)
    for steps in assembler.batches():
        sequences.blocks.append(steps.block, steps.block.nbytes)
        sequences.firsts.append(steps.first)
    if rows.reading.survey_weight is not None:
        weights = sequences.weights()
        sequences = replace(sequences, weight_scale=len(weights) / weights.sum())
    notices = [*rows.notices, *assembler.notices]
    return rows._replace(model=template, data=sequence_data(template, sequences, rows.data), notices=notices)


def sequence_data(template: Model, sequences: SequenceCases, like: Dataset) -> Dataset:
    """The data set of some sequences, with the resources and the kind of weights of `like`."""
    of_steps = summarise(sequences, len(template.variables), observable_scopes(template), like.resources.block_threads)
    declared = np.array([variable.stands_for is None for variable in template.variables.values()])
    weights = sequences.weights()
    summary = replace(of_steps, size=len(weights), weight=float(weights.sum()), blanks=of_steps.blanks * declared)
    return replace(like, parts=LocalParts([sequences]), summaries=[summary], steps=of_steps.weight)

"""From DATA to a data set that learners can use."""

import copy
import functools
import math
import operator
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnem.arrays import Ints
from bnem.data.cases import Cases
from bnem.data.columns import headers_to_find
from bnem.data.decimal_marks import refuse_ambiguous_marks
from bnem.data.options import ReadOptions
from bnem.data.reading import MatchedSource, Reading, match_sources, open_matched, read_cases
from bnem.data.row_checks import count_states, first_place, stray_rows
from bnem.data.sequences import Assembler, RowModel, SequenceCases
from bnem.data.sources.csv_source import CsvSource
from bnem.data.sources.opening import Kind, Source, check_options, expanded, open_source
from bnem.data.spill import Shelf
from bnem.data.state_checks import doubts_about
from bnem.data.states import Found, agree_states
from bnem.data.streams import is_pipe
from bnem.data.summary import summarise
from bnem.data.tally import Tally
from bnem.errors import BnemError, Notice, Problems, listing
from bnem.inference.cluster import Cluster
from bnem.inference.shards import Dataset, Here, Spread
from bnem.learning.outcome import observable_scopes
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.threads import Resources

_MOST_STRAY_ROWS = 10


@dataclass
class Loaded:
    model: Model  # with the states that the data gave it
    data: Dataset
    tally: Tally
    notices: list[Notice]
    reading: ReadOptions  # with those that the model remembers


def sure_to_compile(model: Model, options: object) -> bool:  # TEMP: drop the call
    return False


def load_here(
    model: Model,
    data: Sequence[object],
    options: ReadOptions,
    resources: Resources,
    keep_going: bool = False,
    numba_needed: bool = False,  # TEMP
) -> Loaded:
    """Read the data on this machine. With `keep_going`, an error lists every problem and not only the first."""
    if isinstance(model, BayesianNetwork) and model.sequence is not None:
        return in_sequences(model, load_rows(RowModel.of(model), data, options, resources, keep_going))
    return load_rows(model, data, options, resources, keep_going)


def load_rows(
    model: Model,
    data: Sequence[object],
    options: ReadOptions,
    resources: Resources,
    keep_going: bool,
) -> Loaded:
    """Each row as a case."""
    problems = Problems(keep_going)
    with ExitStack() as stack:
        try:
            sources, notices = open_matched(model, data, options, problems, stack)
            names = [matched.source.header.place.name for matched in sources]
            reading = read_cases(model, sources, names, options, resources, problems)
        except BnemError as error:
            raise problems.followed_by(error) from None
    return combine(model, Here([reading]), names, notices, resources, problems)


def combine(
    model: Model,
    readings: Spread[Reading],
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
    refuse_ambiguous_marks(tally.marks, problems)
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
    hash_codes = model.spelling != "gaussian" or any(not variable.numeric for variable in model.declared)
    summaries = parts.collect(lambda cases: summarise(cases, len(model.variables), scopes, threads, hash_codes))

    notices = [*notices, *tally.notices()]
    if found_states[0]:  # every part has an entry for each variable that declares no states
        notices += _doubts_about_found_states(completed, parts, levels, len(names))
    data = Dataset(parts, summaries, resources, survey_weighted=options.survey_weight is not None)
    return Loaded(completed, data, tally, notices, options)


def _with_mean_weight_one(parts: Spread[Cases]) -> Spread[Cases]:
    """The cases with weights that sum to their number, since a survey weight is not so many cases."""

    def size_and_weight(cases: Cases) -> tuple[int, float]:
        weights = cases.weights()
        return len(weights), float(weights.sum())

    sizes, weights = zip(*parts.collect(size_and_weight))
    scale = sum(sizes) / sum(weights)
    return parts.derive(lambda cases: replace(cases, weight_scale=scale))


def _doubts_about_found_states(model: Model, parts: Spread[Cases], levels: Sequence[Found], files: int) -> list[Notice]:
    """Warnings about the states that came from the data, judged by how often each occurs in all the parts.

    `levels` has, for each part, an entry for each variable that declared no states.
    """
    sizes = model.shape(model.variables)
    counts_by_part = parts.collect(lambda cases: count_states(cases, sizes))
    counts = [functools.reduce(operator.add, of_variable) for of_variable in zip(*counts_by_part)]
    notices = _stray_rows(model, parts, counts, files)
    for name in levels[0]:
        variable = model.variables[name]
        position = model.position[name]
        categorical = any(of_part[name] for of_part in levels)
        for doubt in doubts_about(name, dict(zip(variable.states, counts[position].tolist())), categorical):
            state = variable.states.index(doubt.state)
            places = parts.collect(functools.partial(first_place, variable=position, state=state))
            place = min(place for place in places if place is not None)
            notices.append(replace(doubt.notice, place=place, column=variable.header))
    return notices


def _stray_rows(model: Model, parts: Spread[Cases], counts: Sequence[Ints], files: int) -> list[Notice]:
    """Warnings about rows that look like no data: one of a kind, or one at the top of every file."""

    def with_copies(copies: int) -> list[Notice]:
        by_part = parts.collect(lambda cases: stray_rows(cases, model, counts, copies))
        return [notice for of_part in by_part for notice in of_part]

    notices = with_copies(1)
    if files > 1:
        second_headers = with_copies(files)
        if len({notice.place.position for notice in second_headers if notice.place}) == files:
            notices += second_headers
    return notices[:_MOST_STRAY_ROWS]


# From long data to a data set of sequences.


def in_sequences(template: BayesianNetwork, rows: Loaded) -> Loaded:
    """`rows` were read for the template's `RowModel`. In the result a case is a sequence."""
    assert isinstance(rows.model, RowModel) and rows.data.local is not None
    found = {name: rows.model.variables[own.stands_for or name].states for name, own in template.variables.items()}
    template = template.with_states(found)
    cases, memory = rows.data.local, rows.data.resources.memory
    assembler = Assembler(template, cases.sources)
    sequences = SequenceCases(Shelf(memory // 4), cases.subsets, cases.sources)
    for steps in assembler.batches(cases, memory, pooled=True):
        sequences.blocks.append(steps.block, steps.block.nbytes)
        sequences.firsts.append(steps.first)
    if rows.reading.survey_weight is not None:
        weights = sequences.weights()
        sequences = replace(sequences, weight_scale=len(weights) / weights.sum())
    notices = [*rows.notices, *assembler.notices()]
    return replace(rows, model=template, data=sequence_data(template, sequences, rows.data), notices=notices)


def sequence_data(template: Model, sequences: SequenceCases, like: Dataset) -> Dataset:
    of_steps = summarise(sequences, len(template.variables), observable_scopes(template), like.resources.block_threads)
    declared = np.array([variable.stands_for is None for variable in template.variables.values()])
    weights = sequences.weights()
    summary = replace(of_steps, size=len(weights), weight=float(weights.sum()), blanks=of_steps.blanks * declared)
    return replace(like, parts=Here([sequences]), summaries=[summary], steps=of_steps.weight)


# Loading DATA on a cluster's workers. They read the files themselves, under the paths that the files have here.

_SMALLEST_PART = 200_000  # bytes


def load_on_cluster(
    model: Model,
    data: Sequence[object],
    options: ReadOptions,
    resources: Resources,
    cluster: Cluster,
    numba_needed: bool = False,  # TEMP
) -> Loaded:
    """Cut the files into about one part for each of the cluster's threads, and read each part on a worker."""
    paths = [_shared_path(item) for item in data]
    wanted = headers_to_find(model, options)
    folder = os.getcwd()
    (files,) = cluster.spread([paths]).collect(functools.partial(expanded, wanted=wanted, start=folder))
    open_file = functools.partial(_open_on_worker, wanted, options, folder)
    sources, kinds, sizes = zip(*cluster.spread(list(enumerate(files))).collect(open_file))
    check_options(options, set(kinds))
    whole_files, notices = match_sources(model, sources, options, Problems())
    names = [source.header.place.name for source in sources]

    bytes_per_part = max(_SMALLEST_PART, math.ceil(sum(sizes) / max(cluster.threads, 1)))
    parts_by_file = cluster.spread(whole_files).collect(functools.partial(_split, bytes_per_part))
    cut_files = [part for of_file in parts_by_file for part in of_file]

    def load(parts: list[MatchedSource]) -> Loaded:
        parts_per_worker = math.ceil(len(parts) / max(cluster.workers, 1))
        share = Resources(jobs=1, memory=resources.memory // parts_per_worker)
        readings = cluster.spread(parts).derive(
            lambda part: read_cases(model, [part], names, options, share, Problems())
        )
        return combine(model, readings, names, notices, share, Problems())

    try:
        return load(cut_files)
    except BnemError:
        if len(cut_files) == len(whole_files):
            raise
        return load(whole_files)  # a cut may have fallen inside a quoted cell; a real fault is found again


def _shared_path(item: object) -> str:
    """The path of a file that the workers can open. It need not exist on this machine."""
    if isinstance(item, str | os.PathLike) and not is_pipe(os.fspath(item)):
        return os.fspath(item)
    raise BnemError("--scheduler needs files that the workers can open, not a pipe or a DataFrame.")


def _open_on_worker(
    wanted: Sequence[str], options: ReadOptions, folder: str, numbered_file: tuple[int, Any]
) -> tuple[Source, Kind, int]:
    """A DataFile with its header read, its kind, and its size in bytes."""
    position, file = numbered_file
    with ExitStack() as stack:
        source, kind = open_source(file, position, wanted, options, stack, folder)
    return source, kind, os.path.getsize(os.path.join(folder, file.path))


def _split(bytes_per_part: int, matched: MatchedSource) -> list[MatchedSource]:
    if not isinstance(matched.source, CsvSource) or not matched.source.splittable:
        return [matched]
    parts = []
    for span in matched.source.split(bytes_per_part):
        source = copy.copy(matched.source)
        source.span = span
        parts.append(matched._replace(source=source))
    return parts

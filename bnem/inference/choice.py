"""Choosing the engine for a model and its data, and preparing it. The rule looks at sizes, never at a clock.

An engine that few jobs need is imported when it is chosen.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, Block, Cases, distinct_cases
from bnem.data.dataset import Dataset
from bnem.errors import BnemError
from bnem.families.base import Units
from bnem.inference.blank_risks import weighing_blanks
from bnem.inference.compiled.cutting import locate, without_barren
from bnem.inference.compiled.engine import CompiledEngine
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.plan import count_wide_cases
from bnem.inference.engine import CountingEngine, Engine, SummedEngine
from bnem.inference.structure import Structure
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.threads import Resources

# A job within both limits is small, and goes to pgmpy.
MOST_QUERIES = 100
MOST_HIDDEN_CELLS = 100_000

_FIRST_LOOK = 2000  # cases; enough to settle the choice for most jobs
_BYTES_PER_CELL = 8


class Prepared(NamedTuple):
    """An engine, and the name that a fit records for it."""

    name: str
    engine: Engine


def prepare(structure: Structure, data: Dataset, asked: str = "auto", resampling: bool = False) -> Prepared:
    """Choose an engine and plan its passes. With `resampling`, it will be asked for reweighted copies."""
    data = _with_risks(structure, data)
    name = _choose(structure, data, asked, resampling)
    build = functools.partial(build_engine, name, structure, resources=data.resources, resampling=resampling)
    return Prepared(name, _over_parts(build, data))


def prepare_network(
    network: BayesianNetwork, structure: Structure, units: Units, data: Dataset, asked: str, resampling: bool
) -> Prepared:
    """Like `prepare`, for a network that may have families that go case by case."""
    if network.sequence is not None:
        from bnem.inference.sequence.engine import sequence_engine

        if asked == "pgmpy":
            raise BnemError("--engine pgmpy does not take sequences. Leave --engine out.")
        for_sequences = functools.partial(sequence_engine, network, units, data.resources)
        return Prepared("compiled", _over_parts(for_sequences, data))
    if not network.by_case:
        return prepare(structure, data, asked, resampling)
    if asked == "pgmpy":
        name = network.by_case[0]
        raise BnemError(
            f"--engine pgmpy takes only tables, and {name} ({network.family(name).key}) has none. Leave --engine out."
        )
    from bnem.inference.mixed.engine import MixedEngine

    name = "compiled"
    if asked == "auto" and len(network.continuous) == len(network.lowered) == len(network.variables):
        name = "gaussian" if data.summary.blanks.any() else "none"
    build = functools.partial(MixedEngine, network, structure, units, data.resources)
    return Prepared(name, _over_parts(build, _with_risks(structure, data)))


def count_too_wide(model: Model, data: Dataset) -> int:
    """How many rows planning would refuse as TooWide. It is 0 for sequences, whose rows do not stand alone."""
    assert isinstance(model, BayesianNetwork | MarkovField)
    if model.has_sequences:
        return 0
    structure = Structure.of_network(model) if isinstance(model, BayesianNetwork) else Structure.of_field(model)
    if isinstance(model, BayesianNetwork) and model.by_case:
        count = functools.partial(_count_wide_and_mixed, model, structure, resources=data.resources)
    else:
        count = functools.partial(count_wide_cases, structure, resources=data.resources)
    return sum(_with_risks(structure, data).parts.collect(count))


def _count_wide_and_mixed(network: BayesianNetwork, structure: Structure, cases: Cases, resources: Resources) -> int:
    from bnem.inference.mixed.chunks import Lowering

    lowering = Lowering(network, structure, {}, cases.subsets, cases.sources)
    return sum(int(lowering.too_wide(block, resources.memory // 2).sum()) for block in cases)  # as MixedEngine plans


def _with_risks(structure: Structure, data: Dataset) -> Dataset:
    if not structure.blank_risks:
        return data
    return replace(data, parts=data.parts.derive(functools.partial(weighing_blanks, risks=structure.blank_risks)))


def _over_parts(build: Callable[[Cases], Engine], data: Dataset) -> Engine:
    if data.local is not None:
        return build(data.local)
    return SummedEngine(data.parts.derive(build), [part.size for part in data.summaries])


def build_engine(
    name: str, structure: Structure, cases: Cases, resources: Resources, resampling: bool = False
) -> Engine:
    """The engine of that name, for cases that are in this process."""
    if name == "none" or not len(cases):
        return CountingEngine(structure, cases)
    if name == "compiled":
        return CompiledEngine(structure, cases, resources, resampling)
    from bnem.inference.pgmpy_engine import PgmpyEngine

    most_cells = resources.memory / _BYTES_PER_CELL
    if any(_Unknown.of(structure, block.values).log_cells.max() > np.log(most_cells) for block in cases):
        build_engine("compiled", structure, cases, resources)  # pgmpy cannot say what is too wide; planning can
    return PgmpyEngine(structure, cases)


def _choose(structure: Structure, data: Dataset, asked: str, resampling: bool) -> str:
    if not any(data.parts.collect(functools.partial(_needs_inference, structure))):
        return "none"
    if asked != "auto":
        return asked
    cases = data.local
    if cases is None or len(cases) > 1:
        return "compiled"
    if resampling or not structure.directed or not data.summary.seen.all():  # these take many passes
        return "compiled"
    codes = cases[0].values
    if _is_small(structure, codes[:, :_FIRST_LOOK]) and _is_small(structure, codes):
        return "pgmpy"
    return "compiled"


class _Unknown(NamedTuple):
    """What each of some cases leaves to be summed over. Barren variables do not count."""

    log_cells: Floats  # [case]: the log of the number of joint states of its hidden variables
    open_factors: Ints  # [case]: how many have a hidden member

    @classmethod
    def of(cls, structure: Structure, values: Ints) -> "_Unknown":
        graph, codes = Graph.of(structure, ()), structure.with_helpers(values)
        located = locate(graph, codes)
        hidden = without_barren(graph, Lineage.of(structure), codes, located.hidden)
        return cls(np.einsum("v,vc->c", np.log(graph.sizes), hidden), np.count_nonzero(located.hidden, axis=0))


def _needs_inference(structure: Structure, cases: Cases) -> bool:
    incomplete = (block.values for block in cases if structure.chains or block.values.min() < 0)
    parts = (part for values in incomplete for part in np.hsplit(values, [_FIRST_LOOK]) if part.size)
    return any(_Unknown.of(structure, values).open_factors.any() for values in parts)


def _is_small(structure: Structure, values: Ints) -> bool:
    """Whether pgmpy, which makes a query for each distinct case and each factor that it leaves open, is quick."""
    values, _ = distinct_cases(values[:, _Unknown.of(structure, values).open_factors > 0])
    log_cells, queries = _Unknown.of(structure, values)
    return queries.sum() <= MOST_QUERIES and log_cells.max(initial=0) <= np.log(MOST_HIDDEN_CELLS)


def blank_case(structure: Structure) -> Cases:
    """One case that observes nothing. Its E-step gives a field's log Z and its marginals."""
    return Cases.of(Block.unweighted(np.full((len(structure.sizes), 1), BLANK, np.int16)))

"""The vector sweeps, against the enumerated joint and the scalar sweep."""

import copy
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

import bnem
from bnem.data.cases import FIRST_SUBSET, Block, Cases, Subset
from bnem.inference.compiled import classes, engine, plan, stretches
from bnem.inference.compiled.engine import CompiledEngine
from bnem.inference.structure import Structure, network_tables
from bnem.threads import Resources
from tests import oracle


@pytest.fixture
def eager(monkeypatch):
    """Vectors wherever they can be used, however small the job."""
    for name in ("_LEAST_STRETCH", "_LEAST_PER_CELL", "_LEAST_SHARE_OF_PASS", "_LEAST_SHARE_OF_STEPS"):
        monkeypatch.setattr(stretches, name, 0)
    monkeypatch.setattr(stretches, "_LEAST_PASS", 1)
    monkeypatch.setattr(classes, "_COST_PER_ROW", 1)
    monkeypatch.setattr(engine, "_LEAST_BUNDLED_COST", 0)


def scalar(prepared):
    other = copy.copy(prepared)
    other.vectors = None
    return other


def assert_same(found, expected):
    assert found.log_likelihood == approx(expected.log_likelihood, rel=1e-12)
    assert found.counts == approx(expected.counts, rel=1e-10, abs=1e-200)


def random_job(parents, sizes, hidden, rows, blank=0.1):
    """A structure, its tables and weighted cases. The `hidden` variables are never observed."""
    random = np.random.default_rng(0)
    order = tuple(range(len(sizes)))
    structure = Structure(tuple(sizes), tuple((*own, child) for child, own in enumerate(parents)), order, order)
    tables = [random.dirichlet([1] * shape[-1], math.prod(shape[:-1])).ravel() for shape in structure.shapes]
    codes = np.array([random.integers(size, size=rows) for size in sizes], np.int16)
    codes[random.random(codes.shape) < blank] = -1
    codes[hidden] = -1
    block = Block.unweighted(codes)._replace(weights=random.choice([0, 0.5, 1, 3], rows))
    return structure, np.concatenate(tables), block


def latent_classes(count, items, rows, **options):
    return random_job([()] + [(0,)] * items, [count] + [2 + item % 4 for item in range(items)], [0], rows, **options)


def hidden_grid(side, rows, **options):
    """A grid of hidden variables, each with a child. An observed parent of them all makes joins differ by case."""
    cells = side * side
    parents = [()]
    for at in range(1, cells + 1):
        above = [at - side] if at > side else []
        beside = [at - 1] if (at - 1) % side else []
        parents.append((0, *above, *beside) if at % 2 else (*above, *beside))
    parents += [(at,) for at in range(1, cells + 1)]
    return random_job(parents, [2] + [3] * 2 * cells, list(range(1, cells + 1)), rows, blank=0, **options)


def prepared_for(structure, block, subsets=(), **resources):
    prepared = CompiledEngine(structure, Cases.of(block, subsets), Resources(1, **resources), resampling=True)
    assert prepared.vectors
    return prepared


@pytest.mark.parametrize("seed", range(1, 10))  # 0 has too few distinct pieces for a stretch
def test_stretches_equal_the_enumerated_joint(eager, seed):
    network = oracle.random_network(seed, size=8, least_states=2)
    frame = oracle.random_frame(network, seed, 60, blank=0, partly=0, hide=["v0", "v1", "v2"][: 1 + seed % 3])
    weights = np.random.default_rng(seed).choice([0, 0.25, 1, 7], len(frame))
    cases = oracle.as_cases(network, frame, weights)
    prepared = CompiledEngine(Structure.of_network(network, False), cases, Resources(1))
    assert prepared.vectors
    found = prepared.expect(network_tables(network))
    assert found.log_likelihood == approx(oracle.log_likelihood(network, frame, weights), abs=1e-9)
    assert found.counts == approx(oracle.expected_counts(network, frame, weights, False), abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_each_copy_in_a_bundle_equals_the_enumerated_joint(eager, seed):
    network = oracle.random_network(seed)
    frame = oracle.random_frame(network, seed, 12, blank=0.5, partly=0.2)
    weights = np.random.default_rng(seed).choice([0, 0.25, 1, 7], (3, len(frame)))
    cases = oracle.as_cases(network, frame, np.ones(12))
    prepared = CompiledEngine(Structure.of_network(network), cases, Resources(1), resampling=True)
    found = prepared.bundling(8).make(list(weights)).expect(dict.fromkeys([0, 2], network_tables(network)))
    assert list(found) == [0, 2]
    for lane, own in found.items():
        assert own.log_likelihood == approx(oracle.log_likelihood(network, frame, weights[lane]), abs=1e-9)
        assert own.counts == approx(oracle.expected_counts(network, frame, weights[lane], True), abs=1e-9)


@pytest.mark.parametrize("count", [1, 2, 5, 8, 9, 17])
@pytest.mark.parametrize("blank", [0, 0.7])
def test_any_number_of_classes(eager, count, blank):
    structure, tables, block = latent_classes(count, 11, 300, blank=blank)
    prepared = prepared_for(structure, block)
    assert list(prepared.vectors.classes) == [0]
    assert_same(prepared.expect(tables), scalar(prepared).expect(tables))
    reweighted = prepared.reweighted(block.weights[::-1].copy())
    assert_same(reweighted.expect(tables), scalar(reweighted).expect(tables))


def test_classes_with_a_covariate_partly_known_cells_and_blank_risks(eager):
    structure, tables, block = random_job([(), (0,)] + [(1, 0)] * 6, [2, 3] + [3] * 6, [1], 400, blank=0)
    block.values[1, :200] = FIRST_SUBSET
    block.values[1, 200:300] = FIRST_SUBSET - 1
    block.values[2, ::3] = FIRST_SUBSET - 2
    subsets = [Subset(1, (0, 2)), Subset(1, (0, 1, 2), (1, 0.5, 0.1)), Subset(2, (0, 1, 2), (0.2, 1, 0))]
    prepared = prepared_for(structure, block, subsets)
    assert prepared.vectors.classes and prepared.vectors.uses_lanes
    for own in (prepared, prepared.with_risks([Subset(2, (0, 1, 2), (1, 0.3, 0.3))])):
        assert_same(own.expect(tables), scalar(own).expect(tables))


def test_products_of_several_blocks(eager):
    structure, tables, block = hidden_grid(6, 21)
    prepared = prepared_for(structure, block)
    assert prepared.plan.longest_work > 3**7
    assert_same(prepared.expect(tables), scalar(prepared).expect(tables))


@pytest.mark.parametrize("job", [latent_classes(5, 12, 200), hidden_grid(3, 100)], ids=["classes", "grid"])
def test_tiny_probabilities_and_zeros(eager, job):
    structure, tables, block = job
    prepared = prepared_for(structure, block)
    last = structure.span(len(structure.scopes) - 1)
    states = structure.sizes[-1]
    tiny = tables.copy()
    tiny[last][::states] *= 1e-300  # so that some cases need logarithms, and the others do not
    tiny[last][1] = 0
    impossible = tables.copy()
    impossible[last][::states] = 0
    expected = scalar(prepared).expect(tiny)
    assert math.isfinite(expected.log_likelihood)
    assert_same(prepared.expect(tiny), expected)
    assert prepared.expect(impossible).log_likelihood == -math.inf

    lacks_the_state = block.weights * (block.values[-1] != 0)
    bundle = prepared.bundling(8).make([block.weights, block.weights, lacks_the_state])
    found = bundle.expect({0: tiny, 1: impossible, 2: impossible})
    assert_same(found[0], expected)
    assert found[1].log_likelihood == -math.inf
    assert_same(found[2], scalar(prepared.reweighted(lacks_the_state)).expect(impossible))


def test_only_large_jobs_of_one_shape_use_vectors():
    def uses_vectors(structure, _, block):
        return CompiledEngine(structure, Cases.of(block), Resources(1)).vectors is not None

    assert uses_vectors(*latent_classes(5, 30, 10_000))
    assert not uses_vectors(*latent_classes(5, 30, 1000))
    chain = [(), *((at,) for at in range(29))]
    assert not uses_vectors(*random_job(chain, [3] * 30, [], 20_000, blank=0.2))


def test_a_very_large_job_sweeps_short_runs_in_lanes(monkeypatch):
    monkeypatch.setattr(plan, "_LEAST_BLOCKS_FOR_SHORT_RUNS", 1)
    chain = [(), *((at,) for at in range(29))]
    structure, tables, block = random_job(chain, [3] * 30, [], 20_000, blank=0.4)
    monkeypatch.setattr(stretches, "_LEAST_PASS", 1)
    prepared = prepared_for(structure, block)
    assert prepared.vectors.uses_lanes
    tiny = tables.copy()
    tiny[structure.span(7)][::3] *= 1e-300
    reweighted = prepared.reweighted(block.weights[::-1].copy())
    for own, factors in (prepared, tables), (prepared, tiny), (reweighted, tables):
        assert_same(own.expect(factors), scalar(own).expect(factors))


def test_threads_change_no_bit_and_spilling_only_rounding(monkeypatch):
    monkeypatch.setattr(engine, "_COST_PER_THREAD", 1)
    structure, tables, block = latent_classes(5, 30, 30_000)
    one, three, spilled = (
        CompiledEngine(structure, Cases.of(block), resources)
        for resources in (Resources(1), Resources(3), Resources(1, 2_000_000))
    )
    assert three.threads > 1
    assert spilled.vectors.row_lists.held < one.vectors.row_lists.held
    expected = one.expect(tables)
    assert three.expect(tables).log_likelihood == expected.log_likelihood
    assert (three.expect(tables).counts == expected.counts).all()
    assert_same(spilled.expect(tables), expected)


def test_bundled_replicates_equal_single_ones_whatever_the_threads(monkeypatch, standard):
    network = bnem.load(standard("asia"))
    frame = bnem.sample(network, 2000, blank=0.3)

    def replicates(jobs):
        return bnem.fit(network, frame, alpha=1, bootstrap=19, keep_replicates=True, jobs=jobs).replicates

    single = replicates(1)
    monkeypatch.setattr(engine, "_LEAST_BUNDLED_COST", 0)
    bundled = replicates(1)
    assert bundled == approx(single, abs=1e-6)
    assert (replicates(3) == bundled).all()


_ON_ANOTHER_PROCESSOR = """
import numba, numpy as np
from bnem.runtime.vectors import *

@numba.njit
def use_all(values, results):
    vector = load(values, 0, 8)
    store(results, 0, where(vector > 2, (vector * vector - 1) / vector, 0.5))
    store(results, 8, broadcast(lane_max(vector), 8) - vector)
    return lane_sum(vector), any_lane(vector >= 8), any_lane(vector < 1)

values, results = np.arange(1.0, 9.0), np.zeros(16)
assert use_all(values, results) == (36, True, False)
assert np.allclose(results[:8], np.where(values > 2, values - 1 / values, 0.5))
assert results[8:].tolist() == [7, 6, 5, 4, 3, 2, 1, 0]
"""


def test_vectors_run_on_a_generic_processor():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", _ON_ANOTHER_PROCESSOR], env=environment, check=True)

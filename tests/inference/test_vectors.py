"""The vector sweeps, against the enumerated joint and the scalar sweep."""

import copy
import math

import numpy as np
import pytest
from pytest import approx

import bnem
from bnem.data.cases import FIRST_SUBSET, Cases, Subset
from bnem.inference.compiled.engine import CompiledEngine
from bnem.inference.compiled.plan import Thresholds
from bnem.inference.compiled.sweeps import safe_part
from bnem.inference.structure import Structure
from bnem.threads import Resources
from tests import oracle
from tests.random_jobs import assert_same, random_job

# Vectors wherever they can be used, however small the job.
EAGER = Thresholds(
    cost_of_run=0,
    cost_of_run_per_cell=0,
    share_of_steps=0,
    cost_of_all_runs=1,
    share_of_runs=0,
    cost_per_row=1,
    cost_of_replicates=0,
)


def scalar(prepared):
    other = copy.copy(prepared)
    other.vectors = None
    return other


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


def prepared_for(structure, block, subsets=(), thresholds=EAGER):
    prepared = CompiledEngine(structure, Cases.of(block, subsets), Resources(1), resampling=True, thresholds=thresholds)
    assert prepared.vectors
    return prepared


@pytest.mark.parametrize(
    ("latent", "seed"),
    [(latent, seed) for latent, seeds in {1: (3, 6, 9), 2: (1, 4, 7), 3: (2, 5, 8)}.items() for seed in seeds],
)
def test_runs_equal_the_enumerated_joint(latent, seed):
    network = oracle.random_network(seed, size=8, least_states=2)
    frame = oracle.random_frame(network, seed, 60, blank=0, partly=0, hide=["v0", "v1", "v2"][:latent])
    weights = np.random.default_rng(seed).choice([0, 0.25, 1, 7], len(frame))
    cases = oracle.as_cases(network, frame, weights)
    prepared = CompiledEngine(Structure.of_network(network, False), cases, Resources(1), thresholds=EAGER)
    assert prepared.vectors
    found = prepared.expect(network.factors())
    assert found.log_likelihood == approx(oracle.log_likelihood(network, frame, weights), abs=1e-9)
    assert found.counts == approx(oracle.expected_counts(network, frame, weights, False), abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_each_copy_in_a_batch_equals_the_enumerated_joint(seed):
    network = oracle.random_network(seed)
    frame = oracle.random_frame(network, seed, 12, blank=0.5, partly=0.2)
    weights = np.random.default_rng(seed).choice([0, 0.25, 1, 7], (3, len(frame)))
    cases = oracle.as_cases(network, frame, np.ones(12))
    prepared = CompiledEngine(Structure.of_network(network), cases, Resources(1), resampling=True, thresholds=EAGER)
    found = prepared.batching(8).make(list(weights)).expect(dict.fromkeys([0, 2], network.factors()))
    assert list(found) == [0, 2]
    for lane, own in found.items():
        assert own.log_likelihood == approx(oracle.log_likelihood(network, frame, weights[lane]), abs=1e-9)
        assert own.counts == approx(oracle.expected_counts(network, frame, weights[lane], True), abs=1e-9)


@pytest.mark.parametrize("count", [1, 2, 4, 5, 8, 9, 17])
@pytest.mark.parametrize("blank", [0, 0.7])
def test_any_number_of_classes(count, blank):
    structure, tables, block = latent_classes(count, 11, 300, blank=blank)
    prepared = prepared_for(structure, block)
    assert list(prepared.vectors.classes) == [0]
    assert_same(prepared.expect(tables), scalar(prepared).expect(tables))
    reweighted = prepared.reweighted(block.weights[::-1].copy())
    assert_same(reweighted.expect(tables), scalar(reweighted).expect(tables))


def uses_lanes(prepared):
    """Whether some run has several variables, and so puts a piece in each lane."""
    return prepared.vectors and any(run.variable is None for task in prepared.plan.tasks for run in task.runs)


def test_classes_with_a_covariate_partly_known_cells_and_blank_risks():
    structure, tables, block = random_job([(), (0,)] + [(1, 0)] * 6, [2, 3] + [3] * 6, [1], 400, blank=0)
    block.values[1, :200] = FIRST_SUBSET
    block.values[1, 200:300] = FIRST_SUBSET - 1
    block.values[2, ::3] = FIRST_SUBSET - 2
    subsets = [Subset(1, (0, 2)), Subset(1, (0, 1, 2), (1, 0.5, 0.1)), Subset(2, (0, 1, 2), (0.2, 1, 0))]
    prepared = prepared_for(structure, block, subsets)
    assert prepared.vectors.classes and uses_lanes(prepared)
    for own in (prepared, prepared.with_risks([Subset(2, (0, 1, 2), (1, 0.3, 0.3))])):
        assert_same(own.expect(tables), scalar(own).expect(tables))


def test_products_of_several_blocks():
    structure, tables, block = hidden_grid(6, 21)
    prepared = prepared_for(structure, block)
    assert prepared.plan.longest_work > 3**7
    assert_same(prepared.expect(tables), scalar(prepared).expect(tables))


@pytest.mark.parametrize("job", [latent_classes(5, 12, 200), hidden_grid(3, 100)], ids=["classes", "grid"])
def test_tiny_probabilities_and_zeros(job):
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
    batch = prepared.batching(8).make([block.weights, block.weights, lacks_the_state])
    found = batch.expect({0: tiny, 1: impossible, 2: impossible})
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


def test_a_very_large_job_sweeps_short_runs_in_lanes():
    chain = [(), *((at,) for at in range(29))]
    structure, tables, block = random_job(chain, [3] * 30, [], 20_000, blank=0.4)
    prepared = prepared_for(structure, block, thresholds=Thresholds(blocks_for_short_runs=1, cost_of_all_runs=1))
    assert uses_lanes(prepared)
    tiny = tables.copy()
    tiny[structure.span(7)][::3] *= 1e-300
    reweighted = prepared.reweighted(block.weights[::-1].copy())
    for own, factors in (prepared, tables), (prepared, tiny), (reweighted, tables):
        assert_same(own.expect(factors), scalar(own).expect(factors))


def test_threads_change_no_bit_and_spilling_only_rounding():
    structure, tables, block = latent_classes(5, 30, 30_000)
    one, three, spilled = (
        CompiledEngine(structure, Cases.of(block), resources, thresholds=Thresholds(cost_per_thread=1))
        for resources in (Resources(1), Resources(3), Resources(1, 2_000_000))
    )
    assert three.threads > 1
    assert spilled.vectors.row_lists.held < one.vectors.row_lists.held
    expected = one.expect(tables)
    assert three.expect(tables).log_likelihood == expected.log_likelihood
    assert (three.expect(tables).counts == expected.counts).all()
    assert_same(spilled.expect(tables), expected)


def test_batched_replicates_equal_single_ones_whatever_the_threads(monkeypatch, standard):
    network = bnem.load(standard("asia"))
    frame = bnem.sample(network, 8000, blank=0.3)

    def replicates(jobs):
        return bnem.fit(network, frame, alpha=1, bootstrap=19, keep_replicates=True, jobs=jobs).replicates

    batching, offered = CompiledEngine.batching, []

    def noting(engine, copies):
        offered.append(batching(engine, copies))
        return offered[-1]

    monkeypatch.setattr(CompiledEngine, "batching", lambda engine, copies: None)
    single = replicates(1)
    monkeypatch.setattr(CompiledEngine, "batching", noting)
    batched = replicates(1)
    assert offered and all(offered)
    assert batched == approx(single, abs=1e-6)
    assert (replicates(3) == batched).all()


@pytest.mark.parametrize("size", [1, 7, 8, 9, 1000])
def test_the_vector_logarithm_is_numpys(size):
    random = np.random.default_rng(size)
    for probabilities in np.exp(-575 * random.random(size)), random.random(size), 1 - 1e-9 * random.random(size):
        for piece in range(0, size, 1 + size // 50):
            weights = np.eye(1, size, piece)[0]
            totals, left = safe_part(probabilities, weights)
            assert totals.sum() == approx(math.log(probabilities[piece]), rel=1e-15, abs=0)
            assert left is None


def test_pieces_that_may_have_underflowed_are_left_over():
    probabilities = np.array([0.5, 0, 1e-251, 1, 0.25, 1e-320, 0.5, 0.5, 0, 0.125])
    totals, left = safe_part(probabilities, np.arange(1.0, 11))
    assert totals.sum() == approx(math.log(0.5) * (1 + 2 * 5 + 7 + 8 + 3 * 10))
    assert left.tolist() == [0, 2, 3, 0, 0, 6, 0, 0, 9, 0]

"""Deduplicating pieces by their keys, against the enumerated joint and against cutting every case."""

import math

import numpy as np
import pytest
from pytest import approx

from bnem.data.cases import FIRST_SUBSET, Block, Cases, SpillFile, Subset
from bnem.errors import BnemError
from bnem.inference.compiled.engine import CompiledEngine
from bnem.inference.compiled.plan import Thresholds
from bnem.inference.structure import Structure
from bnem.threads import Resources
from tests import oracle
from tests.random_jobs import assert_same, random_job


def engine_for(structure, cases, by_keys, **resources):
    thresholds = Thresholds(blocks_to_deduplicate=1 if by_keys else math.inf)
    return CompiledEngine(structure, cases, Resources(**resources), resampling=True, thresholds=thresholds)


def in_blocks(block, size, subsets=(), sources=()):
    blocks = SpillFile(10**9)
    for first in range(0, block.size, size):
        part = Block.joined([block.select(slice(first, first + size))])
        blocks.append(part, part.nbytes)
    return Cases(blocks, subsets, sources)


def sparse_parents(variables):
    random = np.random.default_rng(variables)
    return [tuple(random.choice(child, min(child, child % 3), replace=False).tolist()) for child in range(variables)]


@pytest.mark.parametrize("prune", [True, False])
@pytest.mark.parametrize(("seed", "partly"), list(enumerate([0, 0.1, 0.2] * 3 + [0])))
def test_pieces_found_by_keys_equal_the_enumerated_joint(seed, partly, prune):
    network = oracle.random_network(seed)
    frame = oracle.random_frame(network, seed, 70, blank=0.4, partly=partly)
    weights = np.random.default_rng(seed).choice([0, 0.25, 1, 7], len(frame))
    prepared = engine_for(Structure.of_network(network, prune), oracle.as_cases(network, frame, weights), True)
    assert prepared.plan.deduplicator
    found = prepared.expect(network.factors())
    assert found.log_likelihood == approx(oracle.log_likelihood(network, frame, weights), abs=1e-9)
    assert found.counts == approx(oracle.expected_counts(network, frame, weights, prune), abs=1e-9)


@pytest.mark.parametrize("blank", [0, 0.1, 0.6, 1])
@pytest.mark.parametrize(
    ("sizes", "fits"),
    [([2] * 64, True), ([2] * 65, False), ([3] * 42, True), ([3] * 43, False), ([1, 14, 15, 2, 6, 7] * 4, True)],
)
def test_keys_find_the_pieces_that_cutting_does(sizes, fits, blank):
    structure, tables, block = random_job(sparse_parents(len(sizes)), sizes, [], 2700, blank)
    by_keys, plain = (engine_for(structure, in_blocks(block, 2300), own) for own in (True, False))
    assert bool(by_keys.plan.deduplicator) == fits
    assert by_keys.plan.pieces == plain.plan.pieces
    assert_same(by_keys.expect(tables), plain.expect(tables))
    weights = block.weights[::-1].copy()
    assert_same(by_keys.reweighted(weights).expect(tables), plain.reweighted(weights).expect(tables))


@pytest.mark.parametrize("unequal_from", [0, 2047, 2048, 5000])
def test_keys_count_cases_that_weigh_the_same_in_small_and_large_tables(unequal_from):
    structure, _, block = random_job(sparse_parents(9), [2, 4, 7] * 3, [], 5000, blank=0.2)
    block.weights[:] = 2.5
    block.weights[unequal_from::3] = 1
    by_keys, plain = (engine_for(structure, in_blocks(block, 5000), own) for own in (True, False))
    assert by_keys.plan.deduplicator
    assert by_keys.observed == approx(plain.observed, rel=1e-12)


@pytest.mark.parametrize(("parents", "fits"), [(14, True), (15, False)])
def test_keys_count_the_cells_of_a_large_table(parents, fits):
    structure, tables, block = random_job([()] * parents + [tuple(range(parents))], [2] * (parents + 1), [], 300, 0.02)
    by_keys, plain = (engine_for(structure, in_blocks(block, 200), own) for own in (True, False))
    assert bool(by_keys.plan.deduplicator) == fits
    assert_same(by_keys.expect(tables), plain.expect(tables))


@pytest.mark.parametrize("subsets", [1, 2, 3, 4, 12])
def test_partly_known_cells_keep_their_subsets(subsets):
    structure, tables, block = random_job(sparse_parents(9), [3] * 9, [], 600, blank=0.3)
    masks = [Subset(number % 9, (0, 1, 2), (1, 0.5, 1 / (2 + number))) for number in range(subsets)]
    for number, mask in enumerate(masks):
        block.values[mask.variable, number::13] = FIRST_SUBSET - number
    by_keys, plain = (engine_for(structure, in_blocks(block, 250, masks), own) for own in (True, False))
    assert by_keys.plan.deduplicator
    assert_same(by_keys.expect(tables), plain.expect(tables))


def test_threads_change_no_bit_and_little_memory_only_rounding():
    structure, tables, block = random_job(sparse_parents(30), [3] * 30, [], 20_000, blank=0.3)
    one, three, tight = (
        engine_for(structure, in_blocks(block, 2000), True, **resources)
        for resources in ({}, {"jobs": 3}, {"memory": 3_000_000})
    )
    assert tight.plan.pieces > one.plan.pieces
    expected = one.expect(tables)
    assert (three.expect(tables).counts == expected.counts).all()
    assert_same(tight.expect(tables), expected)


def test_the_case_that_is_too_wide_is_named():
    structure, _, block = random_job([(), *(tuple(range(child)) for child in range(1, 11))], [3] * 11, [], 50, blank=0)
    block.values[0, :30] = -1  # so that the wide case is not the 41st piece
    block.values[:10, 40] = -1
    block = block._replace(origins=np.arange(2, 52))
    with pytest.raises(BnemError, match="too wide") as refusal:
        engine_for(structure, in_blocks(block, 20, sources=["cases.csv"]), True, memory=500_000)
    assert "cases.csv:42" in str(refusal.value)

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.data.cases import Block, Cases
from bnem.data.dataset import Dataset, LocalParts
from bnem.inference.choice import build_engine, count_too_wide
from bnem.inference.compiled.programs import TooWide
from bnem.inference.compiled.records import Records
from bnem.inference.structure import Structure, field_tables
from bnem.threads import OutOfTime, Resources, stopping_at
from tests import oracle
from tests.random_jobs import random_job

ENGINES = ["pgmpy", "compiled"]


def engine_for(name, structure, cases):
    return build_engine(name, structure, cases, Resources(2), resampling=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("prune", [True, False])
@pytest.mark.parametrize(("blank", "latent"), [(0.2, []), (0.4, ["v0"]), (0.6, []), (0.8, ["v0"])])
@pytest.mark.parametrize("repeat", range(6))
def test_likelihood_and_counts_equal_the_enumerated_joint(engine, prune, blank, latent, repeat):
    seed = int(10 * blank) * 10 + repeat
    network = oracle.random_network(seed)
    frame = oracle.random_frame(network, seed, 12, blank=blank, partly=0.2, hide=latent)
    frame.iloc[0] = ""
    weights = np.random.default_rng(seed).choice([0, 0.25, 1, 7], len(frame))
    prepared = engine_for(engine, Structure.of_network(network, prune), oracle.as_cases(network, frame, weights))
    for found, own in ((prepared, weights), (prepared.reweighted(weights[::-1].copy()), weights[::-1])):
        log_likelihood, counts = found.expect(network.factors())
        assert log_likelihood == approx(oracle.log_likelihood(network, frame, own), abs=1e-9)
        assert counts == approx(oracle.expected_counts(network, frame, own, prune), abs=1e-9)


def shuffled(structure, factors, seed):
    """The same model with its factors in another order, and for each of its cells, the cell that it came from."""
    order = np.random.default_rng(seed).permutation(len(structure.scopes))
    position = np.argsort(order)
    cells = np.concatenate([np.arange(structure.cells)[structure.span(factor)] for factor in order])
    scopes = tuple(structure.scopes[factor] for factor in order)
    own_factor = tuple(-1 if factor < 0 else int(position[factor]) for factor in structure.own_factor)
    return replace(structure, scopes=scopes, own_factor=own_factor), factors[cells], cells


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", range(12))
def test_factors_may_come_in_any_order(engine, seed):
    network = oracle.random_network(seed)
    frame, weights = oracle.random_frame(network, seed, 12, blank=0.5, partly=0.2), np.ones(12)
    structure, factors, cells = shuffled(Structure.of_network(network), network.factors(), seed)
    found = engine_for(engine, structure, oracle.as_cases(network, frame, weights)).expect(factors)
    assert found.log_likelihood == approx(oracle.log_likelihood(network, frame), abs=1e-9)
    assert found.counts == approx(oracle.expected_counts(network, frame, weights, True)[cells], abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_an_observed_covariate_needs_no_factor(seed):
    network = oracle.random_network(seed, zeros=0)
    frame, weights = oracle.random_frame(network, seed, 12, blank=0.5), np.ones(12)
    frame["v0"] = oracle.random_frame(network, seed, 12, blank=0)["v0"]  # v0 has no parents
    whole, covariate = Structure.of_network(network), network.position["v0"]
    gone = whole.own_factor[covariate]
    kept = np.delete(np.arange(whole.cells), whole.span(gone))
    own_factor = tuple(-1 if factor == gone else factor - (factor > gone) for factor in whole.own_factor)
    structure = replace(whole, scopes=whole.scopes[:gone] + whole.scopes[gone + 1 :], own_factor=own_factor)
    structure, factors, cells = shuffled(structure, network.factors()[kept], seed)
    found = engine_for("compiled", structure, oracle.as_cases(network, frame, weights)).expect(factors)
    of_covariate = oracle.log_likelihood(network, frame[["v0"]])
    assert found.log_likelihood == approx(oracle.log_likelihood(network, frame) - of_covariate, abs=1e-9)
    assert found.counts == approx(oracle.expected_counts(network, frame, weights, True)[kept][cells], abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_a_factor_that_nobody_owns_keeps_its_variables_from_being_barren(seed):
    network = oracle.random_network(seed)
    frame, names = oracle.random_frame(network, seed, 12, blank=0.7), list(network.variables)[:2]
    extra = np.random.default_rng(seed).dirichlet(np.ones(math.prod(network.shape(names))))
    whole = Structure.of_network(network)
    structure = replace(whole, scopes=(*whole.scopes, (0, 1)))
    structure, factors, cells = shuffled(structure, np.append(network.factors(), extra), seed)
    found = engine_for("compiled", structure, oracle.as_cases(network, frame, np.ones(12))).expect(factors)
    product = oracle.joint(network) * oracle.product(network, [(names, extra)])
    sums = [
        oracle.marginal(network, product * oracle.agreeing(network, row), names) for row in frame.to_dict("records")
    ]
    assert found.log_likelihood == approx(sum(math.log(own.sum()) for own in sums), abs=1e-9)
    assert found.counts[np.argsort(cells)][whole.cells :] == approx(sum(own.ravel() / own.sum() for own in sums))


@pytest.mark.parametrize("seed", range(6))
def test_wide_pieces_equal_the_enumerated_joint(seed):
    network = oracle.random_network(seed, size=13, least_states=2)
    frame, weights = oracle.random_frame(network, seed, 4, blank=0.9), np.ones(4)
    prepared = engine_for("compiled", Structure.of_network(network, False), oracle.as_cases(network, frame, weights))
    counts = prepared.expect(network.factors()).counts
    assert counts == approx(oracle.expected_counts(network, frame, weights, False), abs=1e-9)


@pytest.mark.parametrize("scale", [1, 1e-40])
def test_a_dense_field_takes_both_index_maps_and_logarithms(scale):
    size, random = 11, np.random.default_rng(0)
    structure = Structure((2,) * size, tuple((a, b) for a in range(size) for b in range(a)))
    tables = random.uniform(0.05, 0.25, structure.cells)
    states = np.array(list(np.ndindex(*structure.sizes)))
    cells = np.array([4 * at + 2 * states[:, a] + states[:, b] for at, (a, b) in enumerate(structure.scopes)])
    weights = tables[cells].prod(axis=0)
    cases = Cases.of(Block.unweighted(np.full((size, 1), -1, np.int16)))
    log_z, marginals = engine_for("compiled", structure, cases).expect(tables * scale)
    assert log_z == approx(math.log(weights.sum()) + len(cells) * math.log(scale))
    assert marginals == approx(np.bincount(cells.ravel(), np.tile(weights, len(cells))) / weights.sum())


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", range(8))
def test_a_field_is_served_by_the_same_engines(engine, seed):
    field = oracle.random_field(seed)
    frame, weights, structure = oracle.random_frame(field, seed, 8), np.ones(8), Structure.of_field(field)
    counts = (
        engine_for(engine, structure, oracle.as_cases(field, frame, weights))
        .expect(field_tables(field, structure))
        .counts
    )
    expected = oracle.expected_counts(field, frame, weights, False)
    assert counts[: len(expected)] == approx(expected, abs=1e-9)


def star(children, hidden_layer):
    scopes = [(0,)] + [(0, 1 + child) for child in range(children)]
    scopes += [(1 + child, 1 + children + child) for child in range(children * hidden_layer)]
    return Structure((2,) * len(scopes), tuple(scopes), tuple(range(len(scopes))), tuple(range(len(scopes))))


@pytest.mark.parametrize(("engine", "hidden_layer"), [("pgmpy", False), ("compiled", False), ("compiled", True)])
def test_a_state_that_underflows_early_is_restored_by_later_evidence(engine, hidden_layer):
    structure, noisy = star(1200, hidden_layer), [0.999, 0.001, 0.001, 0.999]
    tables = np.array([0.25, 0.75] + [1, 0, 0, 1] * 1200 * hidden_layer + noisy * 1200, float)
    codes = np.array([-1] + [-1] * 1200 * hidden_layer + [0] * 600 + [1] * 600, np.int16)
    log_likelihood, counts = engine_for(engine, structure, Cases.of(Block.unweighted(codes[:, None]))).expect(tables)
    assert log_likelihood == approx(600 * math.log(0.999 * 0.001))
    assert counts[:2] == approx([0.25, 0.75])


def test_a_chain_of_5000_hidden_variables():
    structure = Structure(
        (2,) * 5000, ((0,), *((at, at + 1) for at in range(4999))), tuple(range(5000)), tuple(range(5000))
    )
    codes = np.array([0] + [-1] * 4998 + [0], np.int16)[:, None]
    tables = np.array([0.5, 0.5] + [0.9999, 0.0001, 0.0001, 0.9999] * 4999)
    found = engine_for("compiled", structure, Cases.of(Block.unweighted(codes))).expect(tables)
    assert found.log_likelihood == approx(math.log((1 + 0.9998**4999) / 4))


def test_pgmpy_says_when_it_overflows():
    structure = Structure((60,) * 200, tuple((at, at + 1) for at in range(199)))
    cases = Cases.of(Block.unweighted(np.full((200, 1), -1, np.int16)))
    with pytest.raises(bnem.BnemError, match="--engine compiled"):
        engine_for("pgmpy", structure, cases).expect(np.full(structure.cells, 1 / 3600))


@pytest.mark.parametrize("engine", ENGINES)
def test_an_impossible_case_has_no_likelihood(engine):
    structure = Structure((2, 2), ((0,), (0, 1)), (0, 1), (0, 1))
    cases = Cases.of(Block.unweighted(np.array([[-1], [1]], np.int16)))
    assert engine_for(engine, structure, cases).expect(np.array([1, 0, 1, 0, 0.5, 0.5])).log_likelihood == -math.inf


def test_records_merge_only_when_equal():
    rows = np.random.default_rng(0).integers(0, 12, (300_000, 6), np.int32)  # enough for 32-bit hashes to collide
    starts = np.arange(len(rows), dtype=np.int64) * 6
    first, which = Records(rows.ravel(), starts, starts + 6).distinct()
    assert (rows[first][which] == rows).all()
    assert len(first) == len(np.unique(rows, axis=0))


def test_the_engines_agree_on_alarm(standard):
    network = bnem.load(standard("alarm"))
    frame = bnem.sample(network, 15, blank=0.4)
    slow, fast = (bnem.fit(network, frame, plain=True, max_iter=1, engine=engine) for engine in ENGINES)
    assert slow.factors() == approx(fast.factors(), abs=1e-9)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_piece_too_wide_for_memory_is_refused_with_its_line_and_size(standard, run, engine):
    network = bnem.load(standard("munin1"))
    frame = bnem.sample(network, 3)
    frame.loc[1, [name for name, children in network.children.items() if children]] = None
    frame.to_csv("wide.csv", index=False)
    message = run("fit", standard("munin1"), "wide.csv", "--memory", "50MB", "--engine", engine, exit=2).stderr
    assert "wide.csv:3" in message and "GB" in message and "--memory" in message


def test_jobs_change_no_byte_and_memory_only_rounding(standard, run):
    run("sample -n 70000 --blank 0.2 -o alarm.csv", standard("alarm"))
    one, three, spilled = (
        run("fit --alpha 1 --format json", standard("alarm"), "alarm.csv", *flags)
        for flags in (["--jobs", 1], ["--jobs", 3], ["--memory", "1MB"])
    )
    assert one.stdout == three.stdout
    assert spilled.document["fit"]["trace"] == approx(one.document["fit"]["trace"], rel=1e-12)


def test_auto_looks_at_sizes(samples):
    def chosen(model, data, **options):
        return bnem.fit(model, data, max_iter=1, **options).fit["engine"]

    assert chosen("net.yaml", "data.csv") == "pgmpy"
    assert chosen("net.yaml", pd.DataFrame({"A": ["a0", "a1"], "B": ["b0", None]})) == "none"
    assert chosen("net.yaml", "data.csv", latent="A") == "compiled"
    assert chosen(samples / "clinic.yaml", samples / "clinic.csv") == "compiled"


def test_the_rows_that_are_too_wide_are_counted():
    parents = {f"v{child}": [f"v{parent}" for parent in range(child)] for child in range(11)}
    network = bnem.load({"variables": {name: {"states": 3, "parents": own} for name, own in parents.items()}})
    codes = np.zeros((11, 50), np.int16)
    codes[:10, [3, 40, 41]] = -1  # 3**10 cells
    codes[:9, [5, 6]] = -1  # 3**9 cells, and as many again in the later products and the messages
    codes[:4, 20:30] = -1
    cases = Cases.of(Block.unweighted(codes))

    def count(memory):
        return count_too_wide(network, Dataset(LocalParts([cases]), [], Resources(1, memory)))

    assert [count(memory) for memory in (10**9, 1_000_000, 300_000)] == [0, 3, 5]
    with pytest.raises(TooWide):
        build_engine("compiled", Structure.of_network(network), cases, Resources(1, 1_000_000))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_pass_stops_at_a_deadline_and_leaves_the_engine_whole(engine):
    network = oracle.random_network(1)
    frame = oracle.random_frame(network, 1, 12, blank=0.5)
    prepared = engine_for(engine, Structure.of_network(network), oracle.as_cases(network, frame, np.ones(12)))
    with stopping_at(-math.inf), pytest.raises(OutOfTime):
        prepared.expect(network.factors())
    assert prepared.expect(network.factors()).log_likelihood == approx(oracle.log_likelihood(network, frame))


def test_planning_stops_at_a_deadline():
    structure, _, block = random_job([(), (0,)], [2, 2], [0], 10)
    with stopping_at(-math.inf), pytest.raises(OutOfTime):
        engine_for("compiled", structure, Cases.of(block))


def test_a_long_pass_comes_in_short_tasks():
    parents = [tuple(range(child)) for child in range(12)] + [(child % 12,) for child in range(20)]
    structure, _, block = random_job(parents, [3] * 32, list(range(12)), 5000, blank=0)
    prepared = engine_for("compiled", structure, Cases.of(block))
    assert prepared.cost().seconds > 2
    most_pieces = max(task.pieces.stop - task.pieces.start for task in prepared.plan.tasks)
    assert most_pieces / prepared.plan.pieces * prepared.cost().work < 4e8

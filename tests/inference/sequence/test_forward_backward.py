import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.arrays import starts_of
from bnem.data import sequences as steps
from bnem.data.loading import load_here
from bnem.inference.sequence import engine
from bnem.inference.sequence.forward_backward import Chains, Strides
from bnem.learning.fitting import learner_for
from bnem.options import FitOptions, ReadOptions
from bnem.threads import OutOfTime, Resources, stopping_at


@pytest.mark.parametrize("states, statics", [(2, 1), (4, 1), (3, 2), (9, 1), (6, 3)])
@pytest.mark.parametrize("blank", [1, 0.8])
def test_strides_agree_with_logarithms(states, statics, blank):
    random = np.random.default_rng(states)
    first = starts_of([1, 2, 3, 20_001, *random.integers(1, 90, 100)])
    hidden = random.random(first[-1]) < blank
    hidden_before = np.roll(hidden, 1)
    hidden_before[first[:-1]] = False
    link_of = (4 * hidden_before + 2 * hidden + random.integers(2, size=len(hidden))).astype(np.int32)
    sizes = np.array([[statics, states ** (link // 4), states ** (link // 2 % 2)] for link in range(8)])
    cell_at = starts_of(sizes.prod(axis=1))
    cells = random.uniform(0.5, 1, cell_at[-1]) / np.repeat(np.diff(cell_at), np.diff(cell_at))
    cells[cell_at[6:8] + 1] = 0, 1e-300
    weights = random.integers(3, size=len(first) - 1) / 2
    weights[3] = 1

    chains = Chains.of(sizes, link_of, first)
    strides = Strides.of(chains)
    assert len(strides.path) < len(link_of) / 3
    log_probability, posteriors = strides.smooth(cells, weights)

    in_logs, expected = chains.smooth(cells, weights)
    assert log_probability == approx(in_logs, rel=1e-11)
    assert posteriors == approx(expected, rel=1e-8, abs=0)


def two_coins(switch):
    """One coin is tossed again and again. The first gives way to the second with the chance `switch`."""
    moves = [{"given": {"Coin@-1": "a"}, "p": [1 - switch, switch]}, {"given": {"Coin@-1": "b"}, "p": [0, 1]}]
    tosses = [{"given": {"Coin": "a"}, "p": [0.9, 0.1, 0]}, {"given": {"Coin": "b"}, "p": [0.1, 0.8, 0.1]}]
    coin = {"states": ["a", "b"], "latent": True, "previous": ["Coin"], "initial": [0.5, 0.5], "cpt": moves}
    toss = {"states": ["heads", "tails", "edge"], "parents": ["Coin"], "cpt": tosses}
    return {"sequence": {}, "variables": {"Coin": coin, "Toss": toss}}


def first_likelihood(model, tosses):
    return bnem.fit(model, pd.DataFrame({"Toss": tosses}), plain=True, max_iter=1).fit["trace"][0]


@pytest.mark.parametrize("runs", [(500, 3000, 0), (500, 3000, 500), (3000, 500, 0)])
def test_a_state_that_underflows_comes_back_when_later_steps_call_for_it(load, runs):
    tails, heads = runs[0] + runs[2], runs[1]
    tosses = np.repeat(["tails", "heads", "tails"], runs)
    by_coin = heads * np.log([0.9, 0.1]) + tails * np.log([0.1, 0.8]) + math.log(0.5)
    assert first_likelihood(load(two_coins(0)), tosses) == approx(np.logaddexp(*by_coin), rel=1e-10)


def test_a_needed_move_may_have_the_probability_1e_300(load):
    tosses = ["heads"] * 1000 + ["edge"]
    # The switch comes 0, 1, 2... heads before the edge, and each such head is 9 times less likely.
    expected = math.log(0.5) + 1000 * math.log(0.9) + math.log(1e-300 * 0.1 * 9 / 8)
    assert first_likelihood(load(two_coins(1e-300)), tosses) == approx(expected, rel=1e-10)


def test_threads_change_no_byte_and_batches_only_rounding(load, run, monkeypatch):
    load(two_coins(0.1) | {"sequence": {"id": "id"}})
    random = np.random.default_rng(0)
    tosses = random.choice(["heads", "tails", "edge", ""], 3000)
    pd.DataFrame({"id": random.integers(200, size=3000), "Toss": tosses}).to_csv("tosses.csv", index=False)
    fit = "fit written.yaml tosses.csv --plain --max-iter 3"
    whole = run(fit, exit=3).document["fit"]["log_likelihood"]
    monkeypatch.setattr(steps, "_CELLS_PER_BATCH", 2000)
    for jobs in 1, 3:
        run(fit, "--jobs", jobs, "-o", f"{jobs}.yaml", exit=3)
    assert Path("1.yaml").read_bytes() == Path("3.yaml").read_bytes()
    assert bnem.load("1.yaml").fit["log_likelihood"] == approx(whole)


def with_emissions(states):
    """Continuous variables that depend on the chain, on one another, on an observed state, or on nothing."""
    return {
        "sequence": {"id": "id"},
        "variables": {
            "Type": {"states": 2, "latent": True, "static": True},
            "S": {"states": states, "latent": True, "previous": ["S"], "parents": ["Type"]},
            "Site": {"states": ["a", "b"]},
            "X": {"states": ["u", "v", "w"], "parents": ["S"]},
            "M": {"family": "gaussian", "parents": ["S", "Site"]},
            "N": {"family": "gaussian", "parents": ["S", "M"], "log": True},
            "Alone": {"family": "gaussian"},
        },
    }


@pytest.mark.parametrize("states", [2, 5, 9])
@pytest.mark.parametrize("cells_per_block", [10**6, 1000], ids=["one block", "many blocks"])
def test_emissions_agree_with_a_link_for_every_step(load, states, cells_per_block, monkeypatch):
    monkeypatch.setattr(steps, "_CELLS_PER_BATCH", cells_per_block)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(size=(600, 3)), columns=["M", "N", "Alone"])
    frame["X"] = random.choice(["u", "v", "w", "u|w"], 600)
    frame = frame.mask(random.random(frame.shape) < 0.2)
    frame["id"], frame["Site"] = random.integers(60, size=600), random.choice(["a", "b"], 600)
    loaded = load_here(load(with_emissions(states)), [frame], ReadOptions(), Resources.of())
    parameters = learner_for(loaded.model, loaded.data, FitOptions()).parameters
    factors = parameters.factors(np.concatenate([share.parameters.draw(random) for share in parameters.shares]))
    weights = random.integers(3, size=60) / 2
    ours = engine.ChainEngine(loaded.model, parameters.units, Resources.of(), loaded.data.local)
    (batch,) = ours.batches
    assert batch.emitted is not None
    found = ours.reweighted(weights).expect(factors)
    monkeypatch.setattr(Strides, "smooth", lambda *_: None)
    expected = ours.reweighted(weights).expect(factors)
    assert found.log_likelihood == approx(expected.log_likelihood, rel=1e-12)
    assert found.counts == approx(expected.counts, rel=1e-9, abs=1e-9)


def test_a_static_value_alone_is_an_emission_of_the_first_step(load):
    document = two_coins(0)
    document["variables"]["Age"] = {"family": "gaussian", "static": True, "intercept": 0, "variance": 1}
    rows = pd.DataFrame({"Toss": ["heads"] * 2, "Age": 1.0})
    expected = math.log((0.9**2 + 0.1**2) / 2) - (1 + math.log(2 * math.pi)) / 2
    model = load(document)
    ours = engine.sequence_engine(
        model, {}, Resources(), load_here(model, [rows], ReadOptions(), Resources()).data.local
    )
    assert ours.expect(model.factors()).log_likelihood == approx(expected)


def test_a_pass_stops_at_the_deadline(load):
    model = load(two_coins(0.1))
    cases = load_here(model, [pd.DataFrame({"Toss": ["heads"] * 2})], ReadOptions(), Resources()).data.local
    ours = engine.sequence_engine(model, {}, Resources(), cases)
    with stopping_at(-math.inf), pytest.raises(OutOfTime):
        ours.expect(model.factors())


def test_partly_known_cells_among_variables_of_different_sizes(load):
    # Heads or an edge: 0.9 with one coin, and 0.2 with the other.
    assert first_likelihood(load(two_coins(0)), ["heads|edge"] * 2) == approx(math.log((0.9**2 + 0.2**2) / 2))

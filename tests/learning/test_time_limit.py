"""--time-limit, under a clock that moves on by a second whenever it is read, and so can run out at any point."""

import itertools
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.errors import DoubtfulResult
from bnem.inference.engine import Cost

ITEMS = list("ABCD")
LATENT = {"variables": {"L": {"states": 2, "latent": True}}}
CLASSES = LATENT | {"edges": [["L", item] for item in ITEMS]}
FIELD = LATENT | {"kind": "markov", "cliques": CLASSES["edges"]}
MIXTURE = {"variables": LATENT["variables"] | {"X": {"family": "gaussian", "parents": ["L"]}}}
CHAIN = {"sequence": {"id": "id"}, "variables": {"L": {"states": 2, "latent": True, "previous": ["L"]}}}
CHAIN["variables"]["A"] = {"parents": ["L"]}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    latent = np.arange(300) // 10 % 2
    items = {item: (random.random(300) < 0.1 + 0.8 * latent).astype(int) for item in ITEMS}
    return pd.DataFrame(items | {"X": random.normal(4 * latent), "id": np.arange(300) // 30})


@pytest.fixture
def clock(monkeypatch):
    """Every pass counts as one that is long enough to be abandoned."""
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(Cost, "seconds", 60)
    return time.monotonic


@pytest.mark.parametrize(
    ("model", "options"),
    [
        pytest.param(CLASSES, {}, id="starts"),
        pytest.param(CLASSES, {"bootstrap": 10}, id="bootstrap"),
        pytest.param(CLASSES, {"alpha": "auto"}, id="alpha"),
        pytest.param(CLASSES, {"states": {"L": [1, 2]}, "bootstrap": 3}, id="counts of states"),
        pytest.param(MIXTURE, {}, id="mixture"),
        pytest.param(CHAIN, {}, id="sequences"),
        pytest.param(FIELD, {}, id="field"),
    ],
)
def test_wherever_time_runs_out_the_last_complete_estimate_is_written(clock, frame, model, options):
    def fit(seconds):
        began = clock()
        fitted = bnem.fit(model, frame, time_limit=seconds, restarts=2, jobs=1, **options)
        return fitted, clock() - began

    whole, needed = fit(10**9)
    assert whole.fit["status"] == "converged"
    for seconds in np.linspace(10, needed - 20, 12).tolist():
        fitted, taken = fit(seconds)
        assert fitted.fit["status"] == "time_limit"
        assert taken <= seconds + 20
        assert fitted.fit["objective"] == fitted.fit["trace"][-1]
        assert fitted.fit["log_likelihood"] == approx(bnem.score(fitted, frame)["log_likelihood"])


def test_a_fit_that_has_no_time_for_its_checks_says_so(clock, frame):
    depths = {
        bnem.fit(CLASSES, frame, time_limit=seconds, restarts=1, jobs=1).fit["options"].get("identifiability")
        for seconds in (10, 10**9)
    }
    assert depths == {"counts", None}


def test_edges_that_were_found_are_never_lost_to_the_limit(clock, frame):
    with_blanks = frame[ITEMS].mask(np.random.default_rng(0).random((300, 4)) < 0.2)
    assert bnem.learn(with_blanks, time_limit=0, jobs=1).fit["status"] == "time_limit"


def test_a_long_first_pass_is_abandoned_and_nothing_is_written(standard):
    barley = bnem.load(standard("barley"))
    leaves = [name for name in barley.variables if not barley.children[name]]
    frame = bnem.sample(barley, 2000)[leaves]
    hidden = [name for name in barley.variables if name not in leaves]
    with pytest.raises(DoubtfulResult, match="before its first pass over the data had ended"):
        bnem.fit(replace(barley, families={}), frame, latent=hidden, time_limit=0)

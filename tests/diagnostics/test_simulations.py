"""Small versions of the simulations in benchmarks/checking.py, and the same for the other families."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnem
from benchmarks import checking
from benchmarks.checking import MIXED, mixed
from bnem.api.diagnose import fails


@pytest.mark.parametrize("sizes", [(300, 0), (200, 5000), (0, 500)])
def test_true_models_seldom_fail_with_blanks_at_random_and_sparse_rows(standard, sizes):
    found = checking.trials(bnem.load(standard("asia")), "at random", *sizes, count=8)
    assert sum(fails(one, 0.05) for one in found) <= 1


def test_a_deleted_edge_and_swapped_labels_come_first(standard):
    child = bnem.load(standard("child"))
    random = np.random.default_rng(0)
    assert checking.ranks_deleted_edge_first(child, ("Disease", "LungFlow"), "at random", random)
    assert checking.finds_swapped_labels(child, child, "at random", random) == (True, True)


def test_a_small_model_of_every_family_passes_a_large_batch_and_notices_a_change(load):
    model = bnem.fit(load(MIXED), mixed(300, seed=0))
    assert not fails(bnem.diagnose(model, mixed(1500, seed=3)), 0.05)
    assert not fails(bnem.diagnose(model, mixed(5, seed=5)), 0.05)
    found = bnem.diagnose(model, mixed(1000, seed=2, X=1.5, Y=-4, R=3, N=20))
    assert {table["variable"] for table in found["tables"] if table["p"] < 0.01} == {"X", "Y", "R", "N"}
    assert {frozenset(pair["variables"]) for pair in found["pairs"] if pair["p"] < 0.01} >= {
        frozenset(("H", name)) for name in "XYR"
    }


def test_a_gaussian_network_passes_its_own_data_and_names_a_shifted_variable(samples):
    truth = bnem.load(samples / "growth.true.yaml")
    model = bnem.fit(truth, bnem.sample(truth, 60, seed=1))
    batch = bnem.sample(truth, 2000, blank=0.2, seed=2)
    assert not fails(bnem.diagnose(model, batch), 0.05) and not fails(bnem.diagnose(truth, batch), 0.05)
    worst = bnem.diagnose(model, batch.assign(Yield=batch.Yield + 0.5))["tables"][0]
    assert worst["variable"] == "Yield" and worst["p"] < 1e-4


def test_items_that_depend_on_each_other_within_classes_are_found(samples):
    data = bnem.sample(samples / "shoppers.true.yaml", 1000, blank=0.1, seed=3).drop(columns="Segment", errors="ignore")
    data.loc[::3, "Returns"] = data.Bulk
    worst = bnem.diagnose(bnem.fit(samples / "shoppers.yaml", data, restarts=2), data)["pairs"][0]
    assert set(worst["variables"]) == {"Returns", "Bulk"} and worst["p"] < 0.001


@pytest.mark.parametrize("scale", [100, 10**9])
def test_heavy_rows_with_blanks_count_as_so_many_cases(monkeypatch, scale):
    monkeypatch.setattr("bnem.diagnostics.completions._MOST_CASES", 20_000)
    rows = [("a0", "b0", 1), ("a0", "b1", 4), ("a1", "b0", 3), ("a1", "b1", 2), (None, "b0", 4), (None, "b1", 6)]
    data = pd.DataFrame(rows, columns=["A", "B", "n"])
    found = bnem.diagnose("model.yaml", data.assign(n=data.n * scale), weight="n")
    assert not fails(found, 0.05) and ("cases_tested" in found) == (scale > 100)
    assert fails(bnem.diagnose("model.yaml", data.assign(n=data.n[::-1].to_numpy() * scale), weight="n"), 1e-6)


def test_blanks_that_are_not_random_pass_only_if_the_model_says_so(load):
    text = Path("model.yaml").read_text()
    risky = load(text.replace("cpt: [0.5, 0.5]", "cpt: [0.5, 0.5], blank_risk: {a1: 6}"))
    data = bnem.sample("model.yaml", 2000)
    data["A"] = data.A.mask(np.random.default_rng(0).random(2000) < np.where(data.A == "a1", 0.6, 0.1))
    assert not fails(bnem.diagnose(risky, [data, data[["B"]].sample(frac=0.5, random_state=0)]), 0.05)
    assert fails(bnem.diagnose("model.yaml", data), 1e-6)


@pytest.mark.parametrize("sizes", [(30, 2000), (2000, 30)])
def test_the_test_of_blanks_keeps_its_level_and_finds_a_dead_column(standard, sizes):
    asia = bnem.load(standard("asia"))
    assert sum(checking.blanks_fail(asia, 0.4, 0.4, sizes, seed) for seed in range(100)) <= 5
    assert all(checking.blanks_fail(asia, 0.1, 1, sizes, seed) for seed in range(5))


def test_the_error_of_a_shared_variance_counts_once(load):
    model = load("variables: {G: {}, Y: {family: gaussian, parents: [G], shared: [variance]}}")
    groups = np.arange(3000) % 30
    batch = pd.DataFrame({"G": groups, "Y": groups + np.random.default_rng(0).normal(size=3000)})
    own = pd.DataFrame({"G": groups[:120], "Y": groups[:120] + np.repeat([-0.85, 0.85], 60)})  # its variance is low
    fitted = bnem.fit(model, own)
    assert not fails(bnem.diagnose(fitted, batch), 0.05)
    assert fails(bnem.diagnose(fitted, batch.assign(Y=batch.Y.where(groups > 0, 3 * batch.Y))), 1e-6)

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import binom, binomtest

import bnem


def interval_of(load, hits, cases, replicates=200):
    frame = pd.DataFrame({"A": ["u", "v"], "w": [hits, cases - hits]})
    return bnem.fit(load("variables: {A: {}}"), frame, weight="w", bootstrap=replicates).tables["A"].ci[0, 0]


def test_on_complete_data_the_interval_is_wilsons(load):
    assert interval_of(load, 300, 1000, 1000) == approx(binomtest(300, 1000).proportion_ci(method="wilson"), abs=0.002)


def test_a_rare_state_is_covered(load):
    intervals = [interval_of(load, hits, 20) for hits in range(7)]
    assert all(high > low for low, high in intervals)
    assert sum(binom.pmf(hits, 20, 0.05) for hits, (low, high) in enumerate(intervals) if low <= 0.05 <= high) >= 0.9


def test_intervals_cover_the_truth_with_blanks(samples):
    truth, covered = bnem.load(samples / "clinic.true.yaml"), []
    for seed in range(8):
        fitted = bnem.fit(replace(truth, families={}), bnem.sample(truth, 1500, blank=0.3, seed=seed), bootstrap=60)
        for name, table in fitted.tables.items():
            inside = (table.ci[..., 0] <= truth.tables[name].p) & (truth.tables[name].p <= table.ci[..., 1])
            covered += inside[table.n >= 30].ravel().tolist()
    assert 0.92 <= np.mean(covered) <= 0.98


def test_what_the_data_cannot_support_is_null(load, run, write):
    write("m.yaml", "variables: {A: {states: [a0, a1, a2], cpt: [0.4, 0.4, 0.2], fixed: true}, B: {parents: [A]}}")
    variables = run("fit m.yaml - --bootstrap 20", stdin="A,B\na0,b0\na0,b1\na1,b0\n").document["variables"]
    assert variables["A"]["cpt"][0]["ci"] == {"a0": None, "a1": None, "a2": None}
    assert [row["ci"]["b0"] is None for row in variables["B"]["cpt"]] == [False, False, True]
    flat = bnem.fit(load("variables: {H: {states: 6, latent: true}}\nedges: [[H, A], [H, B]]"), "data.csv", bootstrap=5)
    assert np.isnan(flat.tables["A"].ci).all()


def test_latent_intervals_are_narrow_and_do_not_depend_on_jobs(samples):
    one, two = (
        bnem.fit(samples / "shoppers.yaml", samples / "shoppers.csv", bootstrap=20, jobs=jobs) for jobs in (1, 2)
    )
    assert np.ptp(one.tables["Segment"].ci, axis=2).max() < 0.1
    assert (one.tables["Online"].ci == two.tables["Online"].ci).all()


def test_alpha_auto_follows_how_sharp_the_tables_are(load):
    model, random = load("edges: [[A, B]]"), np.random.default_rng(0)
    parent = random.integers(20, size=300)
    sharp = bnem.fit(model, pd.DataFrame({"A": parent, "B": parent % 5}), alpha="auto")
    flat = bnem.fit(model, pd.DataFrame({"A": parent, "B": random.integers(5, size=300)}), alpha="auto")
    assert sharp.fit["options"]["alpha"] <= 0.05 and flat.fit["options"]["alpha"] >= 5
    same = bnem.fit(model, pd.DataFrame({"A": parent, "B": parent % 5}), alpha=sharp.fit["options"]["alpha"])
    assert same.factors() == approx(sharp.factors())


def test_resamples_that_cannot_be_fitted_warn_and_then_stop_the_fit():
    """Two classes in 12 values of one normal: in many resamples a class shrinks onto one value."""
    mixture = {"variables": {"H": {"states": 2, "latent": True}, "Y": {"family": "gaussian", "parents": ["H"]}}}

    def warnings_of(values, **options):
        fitted = bnem.fit(mixture, pd.DataFrame({"Y": values}), bootstrap=30, restarts=2, **options)
        return [warning["code"] for warning in fitted.fit["warnings"]]

    fragile, shaky = (np.random.default_rng(seed).normal(size=12).round(1) for seed in (0, 1))
    with pytest.raises(bnem.BnemError, match=r"error \[failed-replicates\]: \d+ of 30 resamples"):
        warnings_of(fragile)
    assert "failed-replicates" not in warnings_of(fragile, allow="failed-replicates")
    assert warnings_of(shaky) == ["failed-replicates"]
    assert warnings_of([*fragile, *(shaky + 20)]) == []

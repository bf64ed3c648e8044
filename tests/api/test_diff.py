"""What diff finds between two models."""

from dataclasses import replace

import numpy as np
from pytest import approx
from scipy.stats import norm

import bnem
from bnem.families.table import Table


def test_diff_measures_total_variation_whatever_the_order(run, write):
    write(
        "new.yaml",
        """variables:
      B: {states: [b1, b0], parents: [A], cpt: [{given: {A: a0}, p: [0.8, 0.2]}, {given: {A: a1}, p: [0.7, 0.3], n: 4}]}
      A: {states: [a1, a0], cpt: [0.5, 0.5]}""",
    )
    (row,) = run("diff model.yaml new.yaml --format json").document["rows"]
    assert (row["given"], row["distance"]) == ({"A": "a1"}, approx(0.3))
    assert "B | A=a1" in run("diff model.yaml new.yaml --threshold 0.2", exit=4).stdout
    run("diff model.yaml new.yaml --threshold 0.3")
    run("diff model.yaml new.yaml --threshold 0.2 --min-n 5")
    write("other.yaml", "variables: {A: {states: [a0, a2], cpt: [0.5, 0.5]}, B: {states: [b0, b1], cpt: [0.5, 0.5]}}")
    changes = run("diff model.yaml other.yaml --format json", exit=4).document["changes"]
    assert [change[:16] for change in changes] == ["the states of A ", "the parents of B"]


def test_diff_aligns_latent_labels(run, samples):
    model, order = bnem.load(samples / "shoppers.true.yaml"), [2, 0, 1]
    tables = {name: Table.of(np.take(t.p, order, axis=int(name == "Segment"))) for name, t in model.tables.items()}
    bnem.save(replace(model, families=tables), "swapped.yaml")
    assert run("diff --format json", samples / "shoppers.true.yaml", "swapped.yaml").document["largest"] == 0


def test_diff_serves_the_other_kinds(run, write, samples):
    gaussian = "kind: gaussian\nvariables: {F: {latent: true, intercept: 0, variance: 1}, X: {parents: [F], intercept: %s, weights: {F: %s}, variance: 4}}"
    moved = run("diff --format json", write("a.yaml", gaussian % (0, 1)), write("b.yaml", gaussian % (2, -1))).document
    assert moved["rows"] == [{"variable": "X", "distance": approx(2 * norm.cdf(0.5) - 1)}]
    bnem.save(bnem.fit(samples / "habits.yaml", samples / "habits.csv"), "field.yaml")
    assert 0 < run("diff field.yaml --format json", samples / "habits.true.yaml").document["largest"] < 0.05
    assert "kind changed" in run("diff a.yaml field.yaml", exit=4).stdout

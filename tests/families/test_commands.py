from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests import brute_force, oracle

MIXTURE = """variables:
  Age: {covariate: true, numeric: true}
  Z: {family: logistic, states: [a, b, c], latent: true, parents: [Age], log_odds: {b: {intercept: 1, weights: {Age: 0.5}}, c: {intercept: -1, weights: {Age: 2}}}}
  X: {family: gaussian, parents: [Z], regressions: [{given: {Z: a}, intercept: 0, variance: 1}, {given: {Z: b}, intercept: 3, variance: 1}, {given: {Z: c}, intercept: 7, variance: 2}]}
  Y: {family: ordinal, states: [low, high], parents: [Z, X], cutpoints: [0.2], weights: {Z: {b: 1, c: -2}, X: 0.3}}
"""


@pytest.mark.parametrize("suffix", ["yaml", "json"])
@pytest.mark.parametrize("seed", range(4))
def test_every_family_reads_back(load, seed, suffix):
    document = brute_force.random_document(seed)
    fitted = bnem.fit(load(document), brute_force.random_rows(document, seed, 300, blank=0.1), max_iter=2)
    with_intervals = {
        name: replace(own, ci=np.add.outer(own.parameters(), [0, 0.001]))
        for name, own in fitted.families.items()
        if own.key not in ("table", "covariate")
    }
    bnem.save(replace(fitted, families=fitted.families | with_intervals), f"one.{suffix}")
    again = bnem.load(f"one.{suffix}")
    bnem.save(again, f"two.{suffix}")
    assert Path(f"one.{suffix}").read_text() == Path(f"two.{suffix}").read_text()
    assert again.parameters().tolist() == fitted.parameters().tolist()


def test_a_model_without_numbers_keeps_its_settings(run, write):
    write(
        "m.yaml",
        "variables: {A: {}, X: {family: gaussian, log: true, shared: variance, parents: [A]}, Y: {family: logistic, ridge: 2}}",
    )
    document = run("convert m.yaml").document
    assert document["format"] == 3 and run("convert net.yaml").document["format"] == 3
    assert document["variables"]["X"] == {"family": "gaussian", "log": True, "parents": ["A"], "shared": ["variance"]}
    assert document["variables"]["Y"] == {"family": "logistic", "parents": [], "ridge": 2}


def test_show_prints_a_regression_with_odds_ratios(run, write):
    lines = [" ".join(line.split()) for line in run("show", write("m.yaml", MIXTURE)).stdout.splitlines()]
    assert {"c Age 2 7.38906", "Z=b (vs a) 1 2.71828", "cutpoint low | high 0.2", "c 7 1.41421"} <= set(lines)


def test_csv_has_a_line_for_each_number(run, write):
    run("convert", write("m.yaml", MIXTURE), "-o", "m.csv")
    assert pd.read_csv("m.csv")["value"].tolist() == bnem.load("m.yaml").parameters().tolist()


def test_relabelling_changes_no_probability_and_diff_sees_through_it(run, load):
    model = load(MIXTURE)
    swapped = model.relabelled({"Z": np.array([2, 0, 1])})
    frame = pd.DataFrame({"Age": [0.5, -1], "X": [2, None], "Y": ["low", "high"]})
    assert bnem.score(swapped, frame) == approx(bnem.score(model, frame))
    bnem.save(swapped, "swapped.yaml")
    assert run("diff written.yaml swapped.yaml --format json").document["largest"] == approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("new", "distance"), [("intercept: 1, variance: 1", 0.382925), ("intercept: 0, variance: 4", 0.322675)]
)
def test_diff_is_total_variation(run, write, new, distance):
    write("old.yaml", "variables: {A: {cpt: {u: 1}}, X: {family: gaussian, intercept: 0, variance: 1}}")
    write("new.yaml", f"variables: {{A: {{cpt: {{u: 1}}}}, X: {{family: gaussian, {new}}}}}")
    assert run("diff old.yaml new.yaml --format json").document["largest"] == approx(distance, abs=1e-6)
    run("diff old.yaml new.yaml --threshold 0.3", exit=4)


def test_diff_refuses_a_threshold_that_could_never_fire(run):
    assert "0.1" in run("diff model.yaml model.yaml --threshold 10", exit=2).stderr


def test_discrete_families_are_exported_as_tables(run, load):
    model = load(
        "variables: {A: {cpt: {n: 0.4, y: 0.6}}, B: {family: noisy-or, states: [n, y], parents: [A], leak: 0.1, strengths: {A: 0.5}},"
        " C: {family: ordinal, states: [u, v, w], parents: [A, B], cutpoints: [0, 1], weights: {A: {y: 1}, B: {y: -1}}}}"
    )
    assert "warning [lost]" in run("convert written.yaml -o m.bif").stderr
    joint = [cell["p"] for cell in bnem.query(model, joint=True)["joint"]]
    assert oracle.joint(bnem.load("m.bif")).ravel() == approx(joint)


def test_a_tied_variable_has_its_partners_table(load):
    model = load("variables: {X: {states: [u, v], cpt: [0.2, 0.8]}, Y: {tie: X}}")
    assert bnem.query(model, target="Y")["posterior"]["Y"] == approx({"u": 0.2, "v": 0.8})


def test_jobs_change_no_byte_and_memory_only_rounding(load, monkeypatch):
    monkeypatch.setattr("bnem.inference.mixed.chunks._WORK_PER_CHUNK", 3000)
    document = brute_force.random_document(2)
    frame = brute_force.random_rows(document, 2, 400, blank=0.1)
    one, two, spilled = (
        bnem.fit(load(document), frame, max_iter=3, **own).parameters()
        for own in ({"jobs": 1}, {"jobs": 2}, {"memory": "100kB"})
    )
    assert one.tolist() == two.tolist() and spilled == approx(one)

"""fit --states Class=1..4."""

import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem

ITEMS = list("ABCD")
CLASSES = {"variables": {"L": {"latent": True}}, "edges": [["L", item] for item in ITEMS]}


@pytest.fixture
def answers(folder):
    """The expected counts of 400 cases from two classes, and some cases with a blank."""
    rows = []
    for cells in itertools.product([0, 1], repeat=len(ITEMS)):
        yes = sum(cells)
        no = len(cells) - yes
        rows.append([*cells, 400 * (0.3 * 0.9**yes * 0.1**no + 0.7 * 0.2**yes * 0.8**no)])
    frame = pd.DataFrame([*rows, [1, 1, None, 0, 3]], columns=[*ITEMS, "n"])
    frame.to_csv("answers.csv", index=False)
    bnem.save(CLASSES, "classes.yaml")
    return frame


def test_each_row_is_the_fit_with_that_count(run, answers):
    piped = Path("answers.csv").read_text()  # which can be read only once
    result = run("fit classes.yaml - --weight n --states L=1..4 --restarts 3 --strict -o f.yaml", stdin=piped)
    fitted = bnem.load("f.yaml")
    rows = fitted.fit["sweep"]
    for row in rows:
        alone = bnem.fit(CLASSES, answers, weight="n", states={"L": row["states"]}, restarts=3).fit
        for key in ("log_likelihood", "parameters", "aic", "bic"):
            assert row[key] == approx(alone[key])
    assert fitted.fit["bic"] == rows[1]["bic"] == min(row["bic"] for row in rows)
    assert rows[0]["entropy"] is None and rows[1]["starts_at_best"] == 3
    assert "unidentified" in rows[3]["warnings"] and "With 4 states: " in result.stderr
    assert Path("f.yaml").read_text().startswith("format: 3")


def test_entropy_and_the_smallest_class_follow_from_bayes_rule(answers):
    fitted = bnem.fit(CLASSES, answers, weight="n", states={"L": range(2, 3)}, restarts=2)
    joint = np.tile(fitted.cpt("L").to_numpy(), (len(answers), 1))
    for item in ITEMS:
        seen = answers[item].notna().to_numpy()
        joint[seen] *= fitted.cpt(item).to_numpy().T[answers[item][seen].astype(int)]
    posterior = joint / joint.sum(axis=1, keepdims=True)
    shares = answers["n"].to_numpy() / answers["n"].sum()
    (row,) = fitted.fit["sweep"]
    assert row["entropy"] == approx(1 + shares @ (posterior * np.log2(posterior)).sum(axis=1))
    assert row["smallest_class"] == approx((shares @ posterior).min())


def test_the_winner_gets_the_intervals_of_a_single_fit(answers):
    options = {"weight": "n", "bootstrap": 5, "restarts": 2}
    swept = bnem.fit(CLASSES, answers, states={"L": [1, 2]}, **options)
    alone = bnem.fit(CLASSES, answers, states={"L": 2}, **options)
    pd.testing.assert_frame_equal(swept.cpt("A", details=True), alone.cpt("A", details=True))


def test_a_mixture_of_normals():
    model = {"variables": {"Z": {"latent": True}, "X": {"family": "gaussian", "parents": ["Z"]}}}
    values = np.random.default_rng(0).normal(np.repeat([0, 12], [60, 40]))
    rows = bnem.fit(model, pd.DataFrame({"X": values}), states={"Z": [1, 2]}, restarts=3).fit["sweep"]
    assert (rows[1]["entropy"], rows[1]["smallest_class"]) == approx((1, 0.4), abs=1e-4)

    two_values = pd.DataFrame({"X": [0.0, 1.0] * 10})
    rows = bnem.fit(model, two_values, states={"Z": [1, 2]}, restarts=1).fit["sweep"]
    assert rows[1] == {"states": 2, "status": "degenerate"}


def test_a_sweep_that_was_cut_short_has_not_converged(run, answers):
    record = run("fit classes.yaml answers.csv --weight n --states L=1..4 --time-limit 0", exit=3).document["fit"]
    assert (record["status"], len(record["sweep"])) == ("time_limit", 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--states L=4..2", "lowest first"),
        ("--states L=1..999999999", "from 1 to 100 counts"),
        ("--states L=0..2", "from 1 to"),
        ("--states L=1-4", "Class=1..8"),
        ("--states A=1..2", "--latent A"),
        ("--states L=1..2 --latent A --states A=1..2", "one variable only"),
        ("--states L=1..2 --update", "all the cases"),
    ],
)
def test_refusals_come_before_the_data_is_read(run, answers, flags, message):
    assert message in run(f"fit classes.yaml absent.csv {flags}", exit=2).stderr


def test_a_terminal_gets_tables(run, answers, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor == 1)
    monkeypatch.setattr(os, "get_terminal_size", lambda *_: os.terminal_size((100, 24)))
    fit = "fit classes.yaml answers.csv --weight n --states L=1..2 --restarts 2"
    shown = run(fit)
    assert "BIC is lowest with 2 states" in shown.stdout and "-o fitted.yaml" in shown.stdout
    assert "variables:" not in shown.stdout and "BIC is lowest" not in shown.stderr
    for flag in ("--format=yaml", "-o-"):
        assert run(fit, flag).document["fit"]["sweep"]

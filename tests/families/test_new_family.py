"""A family that is one module and one line of the table serves every job."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import binom

import bnem
from bnem.families import FAMILIES

SCORE = "Score: {family: binomial, states: [0, 1, 2, 3, 4], parents: [Group]"
UNFITTED = f"variables: {{Group: {{states: [a, b]}}, {SCORE}}}}}"
TRUTH = f"variables: {{Group: {{cpt: {{a: 0.4, b: 0.6}}}}, {SCORE}, chances: [0.2, 0.7]}}}}"


@pytest.fixture(autouse=True)
def binomial(monkeypatch):
    monkeypatch.setitem(FAMILIES, "binomial", "tests.families.binomial:Binomial")


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    group = random.choice(["a", "b"], 1000, p=[0.4, 0.6])
    return pd.DataFrame({"Group": group, "Score": random.binomial(4, np.where(group == "a", 0.2, 0.7))})


def test_it_is_fitted_saved_and_given_intervals(load, frame):
    fitted = bnem.fit(load(UNFITTED), frame, bootstrap=200, engine="compiled")
    bnem.save(fitted, "fitted.yaml")
    by_group = frame.groupby("Group")["Score"]
    chances = (by_group.mean() / 4).to_numpy()
    assert bnem.load("fitted.yaml").cpt("Score")["value"].tolist() == approx(chances)
    errors = np.sqrt(chances * (1 - chances) / (4 * by_group.size().to_numpy()))
    intervals = fitted.cpt("Score", details=True)
    assert (intervals["ci_high"] - intervals["ci_low"]).tolist() == approx(2 * 1.96 * errors, rel=0.2)


def test_it_is_fitted_under_a_latent_class(load, frame):
    model = load(UNFITTED.replace("states: [a, b]", "states: 2, latent: true"))
    fitted = bnem.fit(model, frame[["Score"]], engine="compiled")
    assert sorted(fitted.family("Score").parameters()) == approx([0.2, 0.7], abs=0.04)
    assert fitted.fit["parameters"] == 3 and fitted.fit["warnings"] == []


def test_it_is_asked_scored_filled_and_drawn_from(load):
    model = load(TRUTH)
    joint = np.array([0.4, 0.6]) * binom.pmf(1, 4, [0.2, 0.7])
    assert bnem.query(model, given={"Score": "1"})["posterior"]["Group"]["a"] == approx(joint[0] / joint.sum())
    case = pd.DataFrame({"Group": [None], "Score": ["1"]})
    assert bnem.score(model, case)["log_likelihood"] == approx(np.log(joint.sum()))
    assert bnem.impute(model, case)["Group"].tolist() == ["a"]
    assert bnem.sample(model, 4000)["Score"].astype(int).mean() == approx(4 * (0.4 * 0.2 + 0.6 * 0.7), abs=0.08)


def test_it_is_shown_compared_and_exported(run, write):
    write("old.yaml", TRUTH)
    write("new.yaml", TRUTH.replace("0.7", "0.5"))
    assert "chance Group=b 0.7" in " ".join(run("show old.yaml").stdout.split())
    moved = np.abs(binom.pmf(range(5), 4, 0.7) - binom.pmf(range(5), 4, 0.5)).sum() / 2
    assert run("diff old.yaml new.yaml --format json").document["largest"] == approx(0.6 * moved, rel=0.05)
    run("convert old.yaml -o old.bif")
    assert bnem.load("old.bif").tables["Score"].p[1] == approx(binom.pmf(range(5), 4, 0.7))
    run("report old.yaml -o old.html")
    assert "binomial" in Path("old.html").read_text()


@pytest.mark.parametrize(("chance", "exit"), [("0.7", 0), ("0.5", 4)])
def test_its_drift_is_diagnosed(run, write, frame, chance, exit):
    frame.to_csv("scores.csv", index=False)
    run("diagnose", write("m.yaml", TRUTH.replace("0.7", chance)), "scores.csv", "--fail-below", "0.001", exit=exit)

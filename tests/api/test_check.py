"""What check finds in a model and its data, and what it forecasts of a fit."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.progress import listening


def test_check_describes_what_is_missing(run):
    found = run("check net.yaml - --format json", stdin=Path("data.csv").read_text() + "a0,NA\n,\n").document
    assert found["missing"] == approx({"A": 3 / 11, "B": 1 / 11})
    assert found["patterns"] == [{"blank": [], "cases": 7}, {"blank": ["A"], "cases": 3}, {"blank": ["B"], "cases": 1}]
    assert (found["incomplete_rows"], found["empty_rows"], found["engine"]) == (4, 1, "pgmpy")
    assert "would lose 3 of 10 rows" in run("check net.yaml data.csv").stdout


@pytest.mark.parametrize("name", ["clinic", "habits", "growth"])
def test_check_sizes_the_fit_of_every_kind(run, samples, name):
    found = run("check --format json", samples / f"{name}.yaml", samples / f"{name}.csv").document
    record = bnem.fit(samples / f"{name}.yaml", samples / f"{name}.csv").fit
    assert found["work"] > 0 and all(found[key] == record[key] for key in ("engine", "parameters", "rows", "cases"))


def grid(side):
    """Hidden variables in a square, each with an observed child. Summing over all of them takes 2^side cells or more."""
    variables = {}
    for row, column in itertools.product(range(side), repeat=2):
        above, left = f"H{row - 1}_{column}", f"H{row}_{column - 1}"
        name = f"H{row}_{column}"
        variables[name] = {"states": ["0", "1"], "parents": [own for own in (above, left) if own in variables]}
        variables[f"X{name}"] = {"states": ["0", "1"], "parents": [name]}
    return {"variables": variables}


def grid_rows(model, rows, blank):
    """Random rows, of which the first `blank` observe only the children."""
    names = list(model["variables"])
    frame = pd.DataFrame(np.random.default_rng(0).choice(["0", "1"], (rows, len(names))), columns=names)
    frame.loc[: blank - 1, [name for name in names if name.startswith("H")]] = None
    return frame


def test_check_counts_the_rows_that_are_too_wide():
    model = grid(14)
    with pytest.raises(bnem.BnemError, match="(?s)too wide for exact inference.*\nToo wide in all: 3 of 10 rows.$"):
        bnem.check(model, grid_rows(model, 10, blank=3), memory="1MB")


def test_check_counts_them_in_a_network_with_numbers_too():
    model = grid(14)
    frame = grid_rows(model, 10, blank=3).assign(N=np.arange(10) / 3)
    frame.loc[3:4, [f"H{row}_{column}" for row in (0, 2) for column in range(14)]] = None  # too many of N's parents
    parents = [f"H{row}_{column}" for row in (0, 2) for column in range(11)]
    model["variables"]["N"] = {"family": "logistic", "parents": parents, "bins": [1]}
    with pytest.raises(bnem.BnemError, match="(?s)too wide for exact inference.*\nToo wide in all: 5 of 10 rows.$"):
        bnem.check(model, frame, memory="1MB")


def test_check_estimates_a_long_fit_without_making_a_pass(run):
    model = grid(14)
    bnem.save(model, "grid.yaml")
    grid_rows(model, 401, blank=400).to_csv("grid.csv", index=False)
    stages = []
    with listening(lambda stage, detail: stages.append(stage)):
        found = bnem.check("grid.yaml", "grid.csv", jobs=1)
    assert not found["trial_step"] and "fitting" not in stages
    assert found["work"] / 1e10 < found["seconds"] < found["work"] / 1e6  # some tens of passes, on any processor
    assert "It may take roughly" in (text := run("check grid.yaml grid.csv --jobs 1").stdout) and "too long" in text

    with listening(lambda stage, detail: stages.append(stage)):
        assert bnem.check("net.yaml", "data.csv", engine="compiled")["trial_step"] and "fitting" in stages


def test_check_allows_for_the_starts_and_the_counts_of_a_latent_variable(samples):
    def seconds(**options):
        return bnem.check(samples / "shoppers.yaml", samples / "shoppers.csv", **options)["seconds"]

    assert seconds(states={"Segment": range(1, 6)}) == approx(3 * seconds(states={"Segment": 5}), rel=0.1)
    assert seconds() > 10 * bnem.check(samples / "clinic.yaml", samples / "clinic.csv")["seconds"]


def test_check_reports_every_problem_at_once(run, write):
    write("three.yaml", Path("net.yaml").read_text() + "  C: {}\n")
    message = run("check three.yaml -", stdin="A,B\nodd,b1\na0\na0,strange\nodd,b0\n", exit=2).stderr
    assert all(
        part in message for part in ("C has no column", ":2: column A", ":3: this row has 1 field", ":4: column B")
    )
    write(
        "bad.yaml",
        "variables:\n  A: {stats: [x]}\n  B: {parents: [Z]}\n  C: {parents: [C]}\n  D: {cpt: {x: 2}}\nnmae: x",
    )
    assert sorted(line[:10] for line in run("check bad.yaml", exit=2).stderr.splitlines()) == [
        f"bad.yaml:{line}" for line in range(2, 7)
    ]

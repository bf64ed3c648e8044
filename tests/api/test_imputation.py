"""Proper draws, predictions, labels, and numbers that leave their sign."""

import io

import numpy as np
import pandas as pd
import pytest

import bnem
from tests import oracle

ONE = "variables: {X: {states: [yes, no]}}"
GAPS = pd.DataFrame({"id": range(500), "X": ["yes", "no"] * 50 + [None] * 400})


def spread(drawn):
    """How the share of yes among the 400 blanks varies between draws."""
    drawn = drawn[drawn["id"] >= 100]
    return (drawn["X"] == "yes").groupby(drawn["draw"]).mean().std()


# Known tables give sqrt(0.25 / 400). An estimate from 100 cases adds 0.25 / 100 to that variance.
@pytest.mark.parametrize(
    ("fitting", "imputing", "expected"),
    [({}, {}, 0.056), ({"bootstrap": 200, "keep_replicates": True}, {}, 0.056), ({}, {"known_tables": True}, 0.025)],
)
def test_draws_carry_the_uncertainty_of_the_tables(fitting, imputing, expected, load):
    drawn = bnem.impute(bnem.fit(load(ONE), GAPS, **fitting), GAPS, draws=200, strict=True, **imputing)
    assert spread(drawn) == pytest.approx(expected, rel=0.15)
    assert drawn["draw"].tolist() == list(range(1, 201)) * 500
    assert drawn["X"][:20_000].tolist() == np.repeat(GAPS["X"][:100], 200).tolist()


def test_refits_take_the_recorded_weights_from_a_pipe(run, write):
    text = GAPS.assign(w=100).to_csv(index=False)
    run("fit --weight w -o m.yaml", write("x.yaml", ONE), write("d.csv", text))
    result = run("impute m.yaml - --draws 100 --strict", stdin=text)
    assert "100 refits" in result.stderr
    assert spread(pd.read_csv(io.StringIO(result.stdout))) == pytest.approx(0.0255, rel=0.2)


def test_other_data_and_too_few_replicates_are_refused(run, write):
    other = write("other.csv", "A,B\n,b1\n")
    run("fit net.yaml data.csv -o plain.yaml")
    assert "[known-tables]" in run("impute plain.yaml --draws 3", other, exit=2).stderr
    run("impute plain.yaml --draws 3 --known-tables --strict", other)
    run("fit net.yaml data.csv --bootstrap 4 --keep-replicates -o kept.yaml")
    assert "[few-replicates]" in run("impute kept.yaml --draws 7", other, exit=2).stderr
    run("impute kept.yaml --draws 4 --strict", other)
    run("fit net.yaml data.csv --bootstrap 10 --keep-replicates -o more.yaml")
    result = run("impute more.yaml --draws 12 --probabilities", other)
    assert "[few-replicates]" in result.stderr and len(result.stdout.splitlines()) == 13


def test_draws_from_a_hand_written_model_are_not_refused(run, write):
    assert (
        "warning [known-tables]" in run("impute --draws 3", write("m.yaml", SPLIT), write("d.csv", "A,B\na0,\n")).stderr
    )


# The likeliest joint state is (a1, b1), but a0 is the likelier state of A.
SPLIT = """variables:
  A: {states: [a0, a1], cpt: [0.6, 0.4]}
  B: {states: [b0, b1, b2], parents: [A], cpt: [{given: {A: a0}, p: [0.55, 0, 0.45]}, {given: {A: a1}, p: [0, 1, 0]}]}
"""


@pytest.mark.parametrize(
    ("flags", "row"),
    [
        ("", "1,a1,b1"),
        ("--target A", "1,a0,b0"),
        ("--latent A", "1,,b0,a0"),
        ("--target A --target B", "1,a0,b0"),  # a0 and b1 are each the likeliest, but cannot occur together
        ("--target B --target A", "1,a1,b1"),
    ],
)
def test_a_target_gets_its_own_most_probable_state(flags, row, run, write):
    result = run(f"impute {flags}", write("m.yaml", SPLIT), write("d.csv", "id,A,B\n1,,\n"))
    assert result.stdout.splitlines()[1] == row


def test_labels_make_a_binned_column_all_states(load):
    frame = pd.DataFrame({"Pay": [850, 2000, 3000, None], "Other": [1, 2, 3, None]})
    fitted = bnem.fit(load("variables: {Pay: {bins: [1000], states: [low, high]}}"), frame)
    filled = bnem.impute(fitted, frame, labels=True)
    assert filled["Pay"].tolist() == ["low", "high", "high", "high"] and filled["Other"].equals(frame["Other"])


@pytest.mark.parametrize(
    ("text", "shift", "refused"),
    [
        ("kind: gaussian\nvariables: {Age: {}}", 0, True),
        ("variables: {Age: {family: gaussian}}", 0, True),
        ("variables: {Age: {family: gaussian, log: true}}", 0, False),
        ("variables: {Age: {family: gaussian}}", -1, False),
    ],
)
def test_ages_are_not_filled_with_negative_values(text, shift, refused, run, write):
    ages = np.random.default_rng(0).exponential(size=100) + shift
    write("d.csv", pd.DataFrame({"id": range(200), "Age": [*ages, *[None] * 100]}).to_csv(index=False))
    run("fit -o f.yaml", write("m.yaml", text), "d.csv")
    filled = pd.read_csv(io.StringIO(run("impute f.yaml d.csv --draws 2 --strict").stdout))
    assert (filled["Age"][200:].min() > 0) == (shift == 0)

    fitted = bnem.load("f.yaml")
    del fitted.fit["ranges"]
    bnem.save(fitted, "no_ranges.yaml")
    message = run("impute no_ranges.yaml d.csv --draws 2", exit=2 if refused else 0).stderr
    assert ("[wrong-sign]" in message and "log: true" in message) == refused


LINE = "variables: {X: {family: gaussian}, Y: {family: gaussian, parents: [X]}}"


@pytest.mark.parametrize("sign", [1, -1])
def test_one_row_is_filled_inside_the_limits_that_the_fit_saw(sign, load):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 300)
    y = sign * np.minimum(2 + 12 * x + random.normal(size=300), 100)
    fitted = bnem.fit(load(LINE), pd.DataFrame({"X": x, "Y": y}))
    nearest_zero = sign * np.abs(y).min()
    for given, expected in ((-5, nearest_zero), (20, sign * 100)):
        assert bnem.impute(fitted, pd.DataFrame({"X": [given], "Y": [np.nan]}), strict=True)["Y"][0] == expected

    other_season = pd.DataFrame({"X": [-5, -5], "Y": [-sign * 50, np.nan]})
    with pytest.raises(bnem.BnemError, match="out-of-range"):
        bnem.impute(fitted, other_season)
    assert sign * bnem.impute(fitted, other_season, allow="out-of-range")["Y"][1] < -40


def test_draws_at_a_pile_keep_the_mean_and_the_spread(load):
    rain = np.maximum(np.random.default_rng(0).normal(size=1000), 0)
    frame = pd.DataFrame({"Rain": [*rain, *[np.nan] * 1000]})
    drawn = bnem.impute(bnem.fit(load("variables: {Rain: {family: gaussian}}"), frame), frame, draws=20)["Rain"][
        20_000:
    ]
    assert drawn.min() == 0
    assert drawn.mean() == pytest.approx(rain.mean(), rel=0.05) and drawn.std() == pytest.approx(rain.std(), rel=0.07)


@pytest.mark.parametrize(
    ("values", "cells", "filled"),
    [
        ("{no: [2], yes: [4]}", ["2", "4"], "4"),
        ("{no: [2], yes: [4]}", [], "4"),
        ("{no: [2], yes: [4]}", ["no"], "yes"),
        ("{no: [0, N], yes: [1, Y]}", ["N"], "Y"),
        ("{}", ["NO"], "YES"),
        ("{}", ["Yes", "yes", "Yes"], "Yes"),
    ],
)
def test_a_filled_state_is_spelt_as_its_column_spells_it(values, cells, filled, run, write):
    write("m.yaml", f"variables: {{X: {{states: [no, yes], values: {values}, cpt: [0.1, 0.9]}}}}")
    write("d.csv", "id,X\n1,\n" + "".join(f"2,{cell}\n" for cell in cells))
    assert run("impute m.yaml d.csv").stdout.splitlines()[1] == f"1,{filled}"


@pytest.mark.parametrize("cells_at_once", [2, 1000])
def test_only_the_empty_rows_below_the_last_case_stay_empty(cells_at_once, run, write, monkeypatch):
    monkeypatch.setattr("bnem.inference.posterior.CELLS_AT_ONCE", cells_at_once)
    write("m.yaml", SPLIT)
    write("d.csv", "A,B\na0,b0\n,\n,\na0,\n,\n,\n")
    assert run("impute m.yaml d.csv d.csv --allow repeated-file").stdout.split()[1:] == 2 * [
        "a0,b0",
        "a1,b1",
        "a1,b1",
        "a0,b0",
        ",",
        ",",
    ]
    assert run("impute m.yaml", write("only.csv", "A,B\n,\n")).stdout == "A,B\na1,b1\n"
    write("x.yaml", "variables: {X: {states: [u, v], cpt: [0.1, 0.9]}}")
    assert run("impute x.yaml", write("one.csv", 'X\nu\n""\n""\n')).stdout == "X\nu\nv\nv\n"


def test_a_covariate_is_given_to_sample_and_is_no_target(load):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"Dose": random.random(500)})
    frame["Y"] = 10 * frame["Dose"] + random.standard_normal(500)
    model = load("variables: {Dose: {covariate: true, numeric: true}, Y: {family: gaussian, parents: [Dose]}}")
    fitted = bnem.fit(model, frame)
    drawn = bnem.sample(fitted, 2000, given={"Dose": 0.5}, blank=0.2)
    assert (drawn["Dose"] == 0.5).all() and drawn["Y"].mean() == pytest.approx(5, abs=0.2)
    assert bnem.impute(fitted, frame, target="Y")["Y"].corr(frame["Dose"]) == pytest.approx(1)
    with pytest.raises(bnem.BnemError, match='given={"Dose": VALUE}'):
        bnem.sample(fitted, 1)
    with pytest.raises(bnem.BnemError, match="Dose is a covariate"):
        bnem.impute(fitted, frame, target="Dose")


def test_sample_given_evidence(load):
    model = load(SPLIT)
    assert (bnem.sample(model, 4000, given={"B": "b1|b2"})["A"] == "a1").mean() == pytest.approx(0.4 / 0.67, abs=0.03)
    with pytest.raises(bnem.BnemError, match="A=a1, B=b0 is impossible"):
        bnem.sample(model, 1, given={"A": "a1", "B": "b0"})


def test_a_noisy_or_gets_the_likeliest_states_of_its_own_variables(load):
    causes = [f"C{index}" for index in range(4)]
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((300, 4)) < 0.55, columns=causes).astype(int)
    frame["Y"] = (random.random(300) > 0.9 * 0.75 ** frame.sum(axis=1)).astype(int)
    variables = {name: {} for name in causes} | {"Y": {"family": "noisy-or", "parents": causes}}
    fitted = bnem.fit(load({"variables": variables}), frame)
    blanked = frame.mask(random.random(frame.shape) < 0.4)
    assert bnem.impute(fitted, blanked).equals(bnem.impute(oracle.as_tables(fitted), blanked))


def test_the_empty_rows_below_a_workbooks_last_case_stay_empty(run, write):
    pd.DataFrame({"A": ["a0", "a0", " "], "B": ["b0", None, None]}).to_excel("d.xlsx", index=False)
    assert run("impute", write("m.yaml", SPLIT), "d.xlsx").stdout.count("a0,b0") == 2
    assert "a1" not in run("impute m.yaml d.xlsx").stdout

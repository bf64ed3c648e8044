import numpy as np
import pandas as pd
import pytest

import bnem

X = "X: {covariate: true, numeric: true}"
NUMBERS = "X,Z,Y\n1,2,n\n2,4,y\n3,6,n\n4,8,y\n5,10,y\n"


@pytest.mark.parametrize(
    ("variables", "data", "words"),
    [
        ("X: {family: gaussian}, Y: {}", "X,Y\n1,a\nold,b\n", ["<stdin>:3", '"old"']),
        ("X: {family: gaussian, log: true}", "X\n1\n2\n0\n", ["<stdin>:4", "not positive"]),
        (f"{X}, Y: {{family: logistic, parents: [X]}}", "X,Y\n1,n\n,y\n", ["<stdin>:3", "covariate X", "gaussian"]),
        (
            f"{X}, Z: {{covariate: true, numeric: true}}, Y: {{family: logistic, parents: [X, Z]}}",
            NUMBERS,
            ["collinear", "X, Z"],
        ),
        (f"{X}, Y: {{}}, Z: {{family: gaussian, parents: [X, Y]}}", NUMBERS, ["variance of Z collapses", "Y=n"]),
        ("Y: {}, X: {family: gaussian, parents: [Y]}", "X,Y\n1,a\n2,a\n3,b\n", ["Y=b", "shared: [variance]"]),
        (
            "X: {states: [u, v, w]}, Y: {family: logistic, parents: [X]}",
            "X,Y\nv,n\nv,y\nw,n\nw,y\n",
            ["first state of X"],
        ),
        ("X: {family: gaussian}, Y: {parents: [X]}", NUMBERS, ["m.yaml:1", "logistic", "bins"]),
        ("X: {family: gaussian}, Y: {family: noisy-or, parents: [X]}", NUMBERS, ["numeric parent X"]),
        ("X: {family: noisy-or}", NUMBERS, ["two states", "noisy-max"]),
        ("X: {family: normal}", NUMBERS, ["unknown family", "gaussian"]),
        ("X: {family: gaussian, states: [a, b]}", NUMBERS, ["`states`", "does not take"]),
        ("X: {log: true}", NUMBERS, ["family: gaussian"]),
        ("X: {numeric: true}", NUMBERS, ["family: gaussian", "covariate"]),
        ("X: {covariate: true, parents: [Y]}, Y: {}", NUMBERS, ["can have no parents"]),
        ("X: {covariate: true}", NUMBERS, ["nothing to learn"]),
        ("X: {family: gaussian, variance: 0}", NUMBERS, ["must be positive"]),
        ("X: {family: gaussian, fixed: true}", NUMBERS, ["all of its numbers"]),
        ("X: {family: gaussian, shared: [mean]}", NUMBERS, ["weights, variance"]),
        ("Y: {family: ordinal, states: [a, b, c], cutpoints: [1, 0]}", NUMBERS, ["must rise"]),
        ("X: {}, Y: {family: noisy-or, parents: [X], absent: {X: none}}", NUMBERS, ["no state of X"]),
        ("X: {tie: Y}, Y: {family: logistic}", NUMBERS, ["Only tables can be tied"]),
    ],
)
def test_a_refusal_names_its_cause(run, write, variables, data, words):
    message = run("fit", write("m.yaml", f"variables: {{{variables}}}"), "-", stdin=data, exit=2).stderr
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--alpha 1", "ridge"),
        ("--engine pgmpy", "only tables"),
        ("--update", "Y is logistic"),
        ("-o m.bif", "as YAML or JSON"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(run, write, flags, words):
    write("m.yaml", f"variables: {{{X}, Y: {{family: logistic, parents: [X]}}}}")
    assert words in run(f"fit m.yaml - {flags}", stdin=NUMBERS, exit=2).stderr


def codes(fitted):
    assert np.isfinite(fitted.parameters()).all()
    return [warning["code"] for warning in fitted.fit["warnings"]]


@pytest.mark.parametrize("family", ["logistic", "ordinal"])
@pytest.mark.parametrize("rows", [4, 3000])
def test_separation_is_reported_and_a_ridge_cures_it(load, family, rows):
    frame = pd.DataFrame({"X": np.arange(rows), "Y": np.where(np.arange(rows) < rows / 2, "n", "y")})
    text = f"variables: {{{X}, Y: {{family: {family}, states: [n, y], parents: [X], ridge: RIDGE}}}}"
    assert "no-finite-maximum" in codes(bnem.fit(load(text.replace("RIDGE", "0")), frame))
    assert codes(bnem.fit(load(text.replace("RIDGE", "1")), frame)) == []


def test_one_state_of_a_parent_may_separate_but_a_rare_outcome_does_not(load):
    model = load("variables: {G: {}, Y: {family: logistic, parents: [G]}}")
    frame = pd.DataFrame({"G": ["a", "a", "b", "b"], "Y": ["n", "y", "n", "y"]})
    assert "no-finite-maximum" in codes(bnem.fit(model, frame.assign(w=[500_000, 500_000, 3, 0]), weight="w"))
    assert codes(bnem.fit(model, frame.assign(w=[1_000_000, 1, 1_000_000, 3]), weight="w")) == []


def test_an_ordinal_state_with_no_cases_leaves_the_other_numbers_right(load):
    frame = pd.DataFrame({"Y": ["low", "high"], "w": [30, 70]})
    fitted = bnem.fit(load("variables: {Y: {family: ordinal, states: [low, middle, high]}}"), frame, weight="w")
    assert "no-finite-maximum" in codes(fitted)
    assert list(bnem.query(fitted)["posterior"]["Y"].values()) == pytest.approx([0.3, 0, 0.7], abs=1e-5)


def test_a_start_that_collapses_does_not_win(load):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"X": [*random.normal(0, 1, 15), *random.normal(6, 1, 15), *random.normal(9, 1, 15), -3]})
    model = load("variables: {Z: {states: 3, latent: true}, X: {family: gaussian, parents: [Z]}}")
    fitted = bnem.fit(model, frame, restarts=20)
    assert "zero-variance" in codes(fitted) and fitted.families["X"].rows[:, -1].min() > 1e-3


@pytest.mark.parametrize("family", ["logistic", "ordinal"])
def test_a_state_that_a_regression_never_saw_has_no_estimate(family, run, write):
    variables = f"A: {{covariate: true, states: [u, v, w]}}, Y: {{family: {family}, states: [a, b, c], parents: [A]}}"
    write("m.yaml", f"variables: {{{variables}}}")
    write("d.csv", "A,Y,n\nu,a,30\nu,b,20\nu,c,20\nv,a,20\nv,b,20\nv,c,40\n")
    assert "no data where A=w" in run("fit m.yaml d.csv --weight n --bootstrap 20 -o f.yaml").stderr
    assert "Y | A=w" in run("query f.yaml --given A=w", exit=2).stderr
    run("query f.yaml --given A=v --strict")
    lines = run("show f.yaml Y").stdout.splitlines()
    assert {" to " in line for line in lines if "A=v" in line} == {True}
    assert {"no data" in line for line in lines if "A=w" in line} == {True}


def test_of_several_degenerate_regressions_the_first_in_the_model_is_named(load):
    model = load(
        "variables: {A: {family: gaussian}, B: {covariate: true, numeric: true}, G: {}, "
        "Sound: {family: gaussian, parents: [A, B]}, First: {family: gaussian, parents: [G, A]}, "
        "Second: {family: gaussian, parents: [A, B]}}"
    )
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=["A", "B", "Sound", "noise"])
    frame = frame.assign(G=["u", "v"] * 20, Second=frame["A"] + frame["B"])
    frame["First"] = frame["A"] + frame["noise"] * (frame["G"] == "u")
    with pytest.raises(bnem.BnemError, match="variance of First collapses to zero where G=v"):
        bnem.fit(model, frame)

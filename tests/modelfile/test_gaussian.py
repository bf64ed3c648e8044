"""`kind: gaussian` is a short way to write a network of `family: gaussian`, and can do all that one can."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem

# Each is a model's variables without `family: gaussian`, its other keys, and the options of its fit.
SCENARIOS = {
    "plain": ({"X": {}, "Y": {"parents": ["X"]}}, {}, {}),
    "log": ({"X": {}, "Y": {"parents": ["X"], "log": True}}, {}, {}),
    "fixed": ({"X": {"intercept": 5, "variance": 1, "fixed": True}, "Y": {"parents": ["X"]}}, {}, {}),
    "covariate": ({"Dose": {"covariate": True, "numeric": True}, "Y": {"parents": ["Dose"]}}, {}, {}),
    "shared": ({"Site": {"covariate": True}, "X": {}, "Y": {"parents": ["Site", "X"], "shared": ["variance"]}}, {}, {}),
    "table": ({"Site": {"family": "table"}, "Y": {"parents": ["Site"]}}, {}, {}),
    "logistic": ({"Dose": {}, "Site": {"family": "logistic", "parents": ["Dose"]}}, {}, {}),
    "sequence": ({"X": {"previous": ["X"]}, "Y": {"parents": ["X"]}}, {"sequence": {"id": "Plot"}}, {}),
    "bootstrap": ({"X": {}, "Y": {"parents": ["X"]}}, {}, {"bootstrap": 20, "keep_replicates": True}),
}


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    x, dose = random.normal(5, 1, (2, 60))
    y = 10 + x + dose + random.normal(size=60)
    frame = pd.DataFrame(
        {"Plot": np.arange(60) // 5, "Site": random.choice(["a", "b"], 60), "Dose": dose, "X": x, "Y": y}
    )
    frame.loc[[3, 17, 41], "X"] = np.nan
    frame.loc[[8, 30], "Y"] = np.nan
    return frame


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_it_fits_as_the_family_does_and_reads_back(run, data, scenario):
    variables, keys, options = SCENARIOS[scenario]
    in_full = {name: own if "covariate" in own else {"family": "gaussian", **own} for name, own in variables.items()}
    bnem.save(bnem.fit({"kind": "gaussian", "variables": variables, **keys}, data, **options), "kind.yaml")
    bnem.save(bnem.fit({"variables": in_full, **keys}, data, **options), "family.yaml")

    text = Path("kind.yaml").read_text()
    assert "kind: gaussian" in text and "family: gaussian" not in text
    again = run("convert kind.yaml")
    assert again.stdout == text and "warning" not in again.stderr

    kind, family = bnem.load("kind.yaml"), bnem.load("family.yaml")
    assert kind.variables == family.variables and kind.sequence == family.sequence
    assert kind.fit["log_likelihood"] == approx(family.fit["log_likelihood"])
    for name in [name for name, own in kind.variables.items() if not own.covariate]:
        pd.testing.assert_frame_equal(kind.cpt(name, details=True), family.cpt(name, details=True))
        if kind.variables[name].continuous:
            assert kind.family(name).n == approx(family.family(name).n)
    if options:
        assert kind.replicates == approx(family.replicates) and "ci_low" in kind.cpt("Y", details=True)


def test_a_name_in_edges_alone_is_gaussian(data):
    complete = data.dropna()
    fitted = bnem.fit({"kind": "gaussian", "edges": [["X", "Y"]]}, complete)
    assert fitted.cpt("Y")["value"][:2].tolist() == approx(np.polyfit(complete["X"], complete["Y"], 1))


def test_the_matrix_form_is_written_as_the_network_of_its_joint_normal(run, write):
    write(
        "m.yaml",
        """
        kind: gaussian
        prior: {variables: [a, b], mean: [1, 3], covariance: [[4, 1], [1, 2]]}
        observation: {variables: [y], matrix: [[2, -1]], covariance: [[0.25]]}""",
    )
    document = run("convert m.yaml").document
    assert document["kind"] == "gaussian"
    assert document["variables"] == {
        "a": {"parents": [], "intercept": 1, "weights": {}, "variance": 4},
        "b": {"parents": ["a"], "intercept": 3 - 1 / 4, "weights": {"a": 1 / 4}, "variance": approx(2 - 1 / 4)},
        "y": {"parents": ["a", "b"], "intercept": 0, "weights": {"a": 2, "b": -1}, "variance": 0.25},
    }


PRIOR = "prior:\n  variables: [a, b]\n  mean: [0, 0]\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("variables:\n  A: {}\n  B:\n    varience: 1", 5, 'Did you mean "variance"'),
        ("variables:\n  A: {}\n  B: [A]", 4, "must be a mapping"),
        ("variables:\n  A:\n    states: [x, y]", 4, "a gaussian variable does not take"),
        ("variables:\n  A:\n    covariate: perhaps", 4, "true or false"),
        ("variables:\n  A: {}\n  B:\n    parents: [A]\n    weights: {C: 1}", 6, 'unknown key "C"'),
        ("variables:\n  A: {intercept: 0, fixed: true}", 3, "is fixed, so it needs"),
        ("edges:\n  - [A, B]\n  - [B, A]", 4, "A -> B -> A"),
        ("edges:\n  - [A, B]\n  - [C]", 4, "pair"),
        ("edges: [[A, B]]\nfit:\n  cases: many", 4, "finite number"),
        ("cliques: [[A]]", 2, "kind: markov"),
        (PRIOR + "  covariance: [[1, 0.5], [0.4, 1]]", 5, "not symmetric"),
        (PRIOR + "  covariance: [[1, 0]]", 5, "must be a list of 2"),
        (PRIOR + "  covariance: [[1, 0], [0, 1]]\nedges: [[a, b]]", 6, "cannot stand beside"),
        (PRIOR + "  covariance: [[1, 0], [0, 1]]\nobservation:\n  variables: [a]", 7, "named twice"),
    ],
)
def test_a_refusal_gives_the_line_and_the_cause(load, text, line, cause):
    with pytest.raises(bnem.BnemError) as error:
        load("kind: gaussian\n" + text)
    assert str(error.value).startswith(f"written.yaml:{line}: ") and cause in str(error.value)
    assert len(error.value.problems) == 1


def test_the_problems_of_several_variables_are_reported_together(load):
    with pytest.raises(bnem.BnemError) as error:
        load("kind: gaussian\nvariables:\n  A: {variance: big}\n  B: 3\n  C: {slope: 1}")
    assert sorted(problem.line for problem in error.value.problems) == [3, 4, 5]

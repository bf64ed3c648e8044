import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

import bnem
from bnem.api.sensitivity import run_sensitivity
from bnem.display.sensitivity import sensitivity_text
from bnem.display.terminal import Screen
from bnem.options import SensitivityJob

ONE = "variables: {X: {states: [yes, no]}}"
COUNTS = "X,w\nyes,20\nno,40\n,40\n"


@pytest.mark.parametrize("text", [ONE, "variables: {X: {}}", f"kind: markov\n{ONE}\ncliques: [[X]]"])
def test_the_range_runs_from_no_blank_to_every_blank(text, run, write):
    files = write("m.yaml", text), write("x.csv", COUNTS)
    found = json.loads(run("sensitivity --weight w --vary X=yes --format json", *files).stdout)
    assert found["range"]["X"]["yes"] == pytest.approx([0.2, 0.6], abs=1e-5)
    assert [float(row["risk"]) for row in found["rows"]] == [0, 0.25, 0.5, 1, 2, 4, math.inf]
    assert found["rows"][3]["posterior"]["X"]["yes"] == pytest.approx(1 / 3, abs=1e-5)


@pytest.mark.parametrize("engine", ["compiled", "pgmpy"])
def test_each_row_is_the_fit_with_that_risk(engine, load):
    model = bnem.load("net.yaml")
    found = bnem.sensitivity(model, "data.csv", {"A": "a1"}, "A", {"B": "b1"}, engine=engine, alpha=1)
    for row in found["rows"]:
        risks = {"a0": 0} if row["risk"] == math.inf else {"a1": row["risk"]}
        variables = {**model.variables, "A": replace(model.variables["A"], blank_risk=risks)}
        alone = bnem.query(bnem.fit(replace(model, variables=variables), "data.csv", alpha=1), {"B": "b1"}, "A")
        assert row["posterior"]["A"] == pytest.approx(alone["posterior"]["A"], abs=1e-4)


def test_a_state_that_is_never_seen_can_hide_in_the_blanks(load, write):
    found = bnem.sensitivity(load(ONE), write("x.csv", "X,w\nno,40\n,40\n"), {"X": "yes"}, weight="w")
    # At risk r the likelihood is (1 - p)^40 (1 - p + r p)^40, which peaks at p = (r - 2) / (2 r - 2) once r > 2.
    assert [row["posterior"]["X"]["yes"] for row in found["rows"][-2:]] == pytest.approx([1 / 3, 1 / 2], abs=1e-4)


def test_a_mean_has_a_range(load, write):
    model = load("variables: {X: {states: [a, b]}, Y: {family: gaussian, parents: [X]}}")
    data = write("d.csv", "X,Y\na,1\na,3\nb,5\nb,7\n,4\n,6\n")
    found = bnem.sensitivity(model, data, {"X": "a"}, "Y", {"X": "a"})
    assert [found["rows"][end]["mean"]["Y"] for end in (0, -1)] == pytest.approx([2, 3.5])
    assert found["range"]["Y"] == pytest.approx([2, 3.5], abs=1e-3)


def test_a_fitted_models_options_are_used_unless_others_are_given(load, write):
    fitted = bnem.fit(load(ONE), write("x.csv", COUNTS), weight="w", alpha=10)
    for options, low in (({}, 30 / 120), ({"alpha": 0}, 0.2), ({"ess": 100}, 70 / 200)):
        assert bnem.sensitivity(fitted, "x.csv", {"X": "yes"}, **options)["range"]["X"]["yes"][0] == pytest.approx(low)


def test_an_impossible_end_is_left_out_and_explained(run, write):
    rows = "[{given: {Sex: m}, impossible: [yes]}]"
    model = write(
        "m.yaml", f"variables: {{Sex: {{states: [f, m]}}, P: {{states: [yes, no], parents: [Sex], cpt: {rows}}}}}"
    )
    result = run("sensitivity --vary P=yes --target P", model, write("d.csv", "Sex,P\nf,yes\nf,no\nf,\nm,\n"))
    assert "impossible-risk" in result.stderr and "d.csv:5" in result.stderr
    assert list(result.document["rows"][-1]) == ["risk", "impossible"]
    assert result.document["range"]["P"]["yes"][0] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--vary must name"),
        ("--vary A", "VAR=VALUE"),
        ("--vary C=c", "not a variable"),
        ("--vary A=a2", "no state"),
        ("--vary A=a0 --vary A=a1", "every state"),
        ("--vary A=a0 --latent A", "latent"),
        ("--vary A=a0 --target C", "not a variable"),
    ],
)
def test_bad_questions(flags, words, run):
    assert words in run(f"sensitivity net.yaml data.csv {flags}", exit=2).stderr


def test_the_picture_leads_with_the_finding_and_fits_the_screen(load, write):
    found = run_sensitivity(
        load(ONE), [write("x.csv", COUNTS)], SensitivityJob.of({"vary": {"X": "yes"}, "weight": "w"})
    )
    lines = "".join(sensitivity_text(found, Screen(60))).splitlines()
    assert lines[0].startswith("P(X=yes) is 0.333, and between 0.200 and 0.600")
    dots = [line.index("O") for line in lines if line.startswith("  risk")]
    assert len(dots) == 7 and dots == sorted(set(dots)) and max(map(len, lines)) <= 60


def test_the_page_keeps_names_as_text(run, write):
    model = write("m.yaml", 'variables: {X: {states: ["<b>", no]}}')
    run("sensitivity --vary X=<b> -o page.html", model, write("x.csv", "X,Z\n<b>,z\nno,z\n,z\n"))
    page = Path("page.html").read_text("utf-8")
    assert "P(X=&lt;b&gt;) is 0.500" in page and "blank risk" in page and "<b>" not in page

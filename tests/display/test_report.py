import itertools
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import lognorm

import bnem
from bnem.diagnostics.classes import profiles
from bnem.diagnostics.links import links, predictors
from bnem.display.drawing import draw


def test_layers_run_from_parents_to_children_without_overlap(standard):
    model = bnem.load(standard("alarm"))
    nodes = {node.name: node for node in draw(model).nodes}
    assert all(nodes[parent].y < nodes[child].y for parent, child in model.edges())
    assert all(
        a.y != b.y or abs(a.x - b.x) > (a.width + b.width) / 2 for a, b in itertools.combinations(nodes.values(), 2)
    )


@pytest.mark.parametrize(
    ("name", "expected"), [("habits", "Clique [Sleep, Exercise]"), ("growth", "<th>Rainfall</th>")]
)
def test_the_other_kinds_get_a_graph_parameters_and_a_curve(run, samples, name, expected):
    run("fit -o m.yaml", samples / f"{name}.yaml", samples / f"{name}.csv")
    page, again = (run("report m.yaml", samples / f"{name}.csv").stdout for _ in range(2))
    assert expected in page and "patterns of blanks" in page
    assert page.count("<svg") == 2 and "://" not in page and page == again


@pytest.mark.parametrize(
    ("name", "title"),
    [("clinic", "Bayesian network"), ("habits", "Markov random field"), ("growth", "Linear-Gaussian network")],
)
def test_the_page_names_the_kind_that_the_file_has(samples, name, title):
    assert f"<p>{title}" in bnem.report(samples / f"{name}.true.yaml")


def test_a_model_that_cannot_be_checked_still_gets_a_page(write):
    assert "not checked against data. The model lacks the numbers" in bnem.report("net.yaml", "data.csv")
    assert "Pass the data" in bnem.report("model.yaml")


def test_a_page_with_no_test_and_no_plot_imports_no_library_for_them():
    script = "import sys, bnem; bnem.report('model.yaml'); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "jinja2" in modules and not modules & {"scipy", "matplotlib"}


def test_the_title_is_the_name_or_the_file_or_the_variables(load, folder):
    assert "<h1>A model of data.csv</h1>" in bnem.report("model.yaml", folder / "data.csv")
    assert "<h1>A model of A, B</h1>" in bnem.report("model.yaml", pd.read_csv("data.csv"))
    assert "<h1>Sales</h1>" in bnem.report(replace(bnem.load("model.yaml"), name="Sales"), "data.csv")


def test_tables_are_tested_only_on_new_rows_and_blanks_come_as_patterns():
    own, new = (bnem.sample("model.yaml", 200, seed=seed).astype(object) for seed in (0, 1))
    own.loc[:49, "A"] = None
    model = bnem.fit("model.yaml", own)
    page = bnem.report(model, own)
    assert "Tables against the data" in bnem.report(model, new) and "Tables against the data" not in page
    assert "<th>blank</th><th>25.0%</th></tr>" in page and "predicted by" not in page


def test_links_are_margins_in_the_variables_own_units(load):
    model = load("""variables:
  G: {states: [f, m], cpt: [0.5, 0.5]}
  X: {family: gaussian, log: true, intercept: 0, variance: 1}
  Y:
    family: gaussian
    parents: [G, X]
    regressions:
      - {given: {G: f}, intercept: 0, weights: {X: 1}, variance: 1}
      - {given: {G: m}, intercept: 10, weights: {X: 3}, variance: 1}
  T: {states: [no, yes], parents: [G], cpt: [{given: {G: f}, p: [0.9, 0.1]}, {given: {G: m}, p: [0.85, 0.15]}]}""")
    by_state, by_number, of_table = links(model, 10**8)
    assert (by_state.settings, by_state.margins) == (["f", "m"], pytest.approx([0, 10], abs=0.15))
    assert by_number.settings == pytest.approx(lognorm(1).ppf([0.25, 0.75]), rel=0.06)
    assert by_number.margins == pytest.approx(5 + 2 * np.log(by_number.settings), abs=0.15)
    assert (of_table.state, of_table.margins) == ("yes", pytest.approx([0.1, 0.15]))
    assert "10% <span>for f</span>" in bnem.report(model)


def test_states_from_the_data_are_shown_in_their_order_with_their_own_numbers(load):
    health = ["Poor"] * 10 + ["Fair"] * 20 + ["Good"] * 30 + ["Excellent"] * 40
    data = pd.DataFrame({"Health": health, "X": np.arange(100) % 7, "Y": ["a", "b", "c", "a"] * 25})
    model = load(
        "variables: {Health: {}, X: {family: gaussian, parents: [Health]}, Y: {family: logistic, parents: [X]}}"
    )
    text = " ".join(re.sub("<[^>]*>", " ", bnem.report(bnem.fit(model, data))).split())
    assert "Poor Fair Good Excellent n 0.100 0.200 0.300 0.400 100" in text
    assert re.search("sd n Poor .* 10 Fair .* 20 Good .* 30 Excellent .* 40", text) and "term b c intercept" in text


def test_a_link_extrapolates_no_line(load):
    random = np.random.default_rng(0)
    age = np.repeat([25, 75], 50) + random.normal(0, 3, 100)
    data = pd.DataFrame({"G": np.repeat(["single", "widowed"], 50), "Age": age, "Y": age + random.normal(size=100)})
    model = load("variables: {G: {}, Age: {family: gaussian, parents: [G]}, Y: {family: gaussian, parents: [G, Age]}}")
    assert {link[:2] for link in links(bnem.fit(model, data), 10**8)} == {("G", "Age"), ("Age", "Y")}


def test_a_link_does_not_part_two_parents_that_go_together(load):
    x, gap, noise = np.random.default_rng(0).normal(size=(3, 200))
    data = pd.DataFrame({"X": x, "Twin": x + gap / 10, "Y": gap + noise / 10})
    model = load("kind: gaussian\nedges: [[X, Twin], [X, Y], [Twin, Y]]")
    assert [link[:2] for link in links(bnem.fit(model, data), 10**8)] == [("X", "Twin")]


def test_a_row_with_no_cases_makes_no_link(load):
    data = pd.DataFrame({"A": ["u", "v"] * 50, "B": ["x", "y"] * 50, "C": ["n", "y", "y", "y"] * 25})
    model = bnem.fit(load("edges: [[A, B], [A, C], [B, C]]"), data, alpha=1)
    assert [(link.parent, link.child) for link in links(model, 10**8)] == [("A", "B")]


@pytest.mark.parametrize("target", ["Ill", "Cost"])
def test_the_page_of_a_predictor_is_about_its_target(target):
    random = np.random.default_rng(0)
    age = random.normal(50, 10, 200)
    data = pd.DataFrame({"Noise": random.choice(["u", "v"], 200), "Age": age})
    noisy = age + random.normal(0, 5, 200)
    data[target] = np.where(noisy > 50, "yes", "no") if target == "Ill" else np.exp(noisy / 20)
    model = bnem.learn(data, target=target)
    strongest = predictors(model, target, 10**8)[0]
    for age, margin in zip(strongest.settings, strongest.margins):
        answer = bnem.query(model, target=target, given={"Age": age})
        assert margin == pytest.approx(answer["posterior"]["Ill"]["yes"] if target == "Ill" else answer["mean"]["Cost"])
    page = bnem.report(model, data)
    assert f"<h1>Predicting {target}</h1>" in page and f"{target} is predicted" in page and "these rows" in page
    assert "<svg role" not in page and "Class profiles" not in page
    assert "these rows" not in bnem.report(model, data.head(50).assign(Age=50))
    assert f"No row has a value of {target}" in bnem.report(model, data.assign(**{target: None}))


def test_the_page_states_its_assumptions(load):
    model = load("variables: {A: {states: [a0, a1], blank_risk: {a1: 3}}, B: {parents: [A]}}")
    page = bnem.report(bnem.fit(model, "data.csv", alpha=2))
    assert "A=a1 is 3 times as likely to be blank" in page and "count had 2 added" in page


def test_the_page_takes_the_picture_of_sensitivity(run):
    assert "If blanks are not random" in run("report model.yaml data.csv --vary A=a0 --target A --given B=b1").stdout
    assert "--vary" in run("report model.yaml data.csv --target B", exit=2).stderr
    assert "read twice" in run("report model.yaml - --vary A=a0", exit=2).stderr


@pytest.mark.parametrize("covariate", ["", "  Z: {covariate: true, numeric: true}"])
def test_profiles_give_each_class_its_states_and_moments(load, covariate):
    model = load(f"""variables:
  L: {{states: [a, b], latent: true, cpt: [0.25, 0.75]}}
  S: {{states: [n, y], parents: [L], cpt: [{{given: {{L: a}}, p: [0.9, 0.1]}}, {{given: {{L: b}}, p: [0.4, 0.6]}}]}}
  X: {{family: gaussian, log: true, parents: [L]}}
{covariate}""")
    rows = np.array([[0.0, 1.0], [1.0, 0.25]])
    model = replace(model, families={**model.families, "X": replace(model.family("X"), rows=rows)})
    ((_, _, shares, (states, values), _),) = profiles(model, 10**8)
    assert shares is None if covariate else shares == pytest.approx([0.25, 0.75])
    assert states.p == pytest.approx(np.array([[0.9, 0.4], [0.1, 0.6]]))
    expected = lognorm(s=[1, 0.5], scale=[1, np.e])
    assert values.means == pytest.approx(expected.mean()) and values.deviations == pytest.approx(expected.std())


def test_in_a_browser(run, write, folder, samples):
    browser_path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser_path and not os.environ.get("CI"):
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    name = "<img src=x onerror=alert(1)>$x^$"
    write("m.yaml", f"name: '</title><script>alert(1)</script>'\nedges: [['{name}', B]]")
    write("d.csv", f"{name},B\n" + "<b>x,u\n<b>x,v\n,u\n" * 10 + "rare,u\n")
    run("fit m.yaml d.csv --bootstrap 20 --restarts 2 -o fitted.yaml")
    run("report fitted.yaml d.csv -o report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        assert page.locator("script, img, td b").count() == 0
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.locator(".graph text").all_text_contents() == [name[:27] + "…", "B"]
        assert page.locator("tr.thin td.label").all_text_contents() == ["rare"]
        assert page.locator("td small").first.is_visible() and page.locator(".plots svg").count() == 2
        shades = page.locator("#table-0 td[style]").evaluate_all(
            "cells => cells.map(c => getComputedStyle(c).backgroundColor)"
        )
        assert len(set(shades)) == 2
        page.locator(".graph a").last.click()
        assert page.locator(":target summary").inner_text() == f"P(B | {name})"

        # Classes, and a column outside the model that predicts blanks, with markup in their names.
        data = pd.read_csv(samples / "shoppers.csv").head(300).replace("often", '"><b>often')
        data[name] = data.Bulk.isna()
        write(
            "classes.yaml", "variables: {L: {states: 2, latent: true}}\nedges: [[L, Online], [L, Bulk], [L, Organic]]"
        )
        write("classes.html", bnem.report(bnem.fit("classes.yaml", data, restarts=1), data))
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto((folder / "classes.html").as_uri())
        assert page.locator("script, img, b").count() == 0
        assert f"The column {name} predicts the blanks in Bulk" in page.locator(".findings").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        bar = page.locator(".bar").first
        widths = [part.bounding_box()["width"] for part in bar.locator("span").all()]
        assert len(widths) == 3 and sum(widths) == pytest.approx(bar.bounding_box()["width"], abs=1)
        for link in page.locator(".findings a").all():
            assert page.locator(link.get_attribute("href")).count() == 1

"""check, init and diff."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm

import bnem
from bnem.families.table import Table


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


def test_init_comments_out_what_is_no_variable(run, write):
    rows = "".join(
        f"{row};{row * 1.5 % 37:.1f};{['no', 'yes', 'NA'][row % 3]};{row % 2}.0;;x{row}\n" for row in range(60)
    )
    write("raw.csv", "Survey;;;;;\n\nid;Age;on;Group;Empty;Name\n" + rows)
    result = run("init raw.csv --target Group")
    assert result.document == {
        "variables": {"on": {"states": ["no", "yes"], "parents": ["Group"]}, "Group": {"states": ["0", "1"]}}
    }
    write("edited.yaml", result.stdout.replace("# Age", "Age"))
    assert len(bnem.fit("edited.yaml", "raw.csv").variables["Age"].states) == 4
    classes = run("init raw.csv --classes 3 --only on,Group --exclude group").document["variables"]
    assert classes == {"Class": {"states": 3, "latent": True}, "on": {"states": ["no", "yes"], "parents": ["Class"]}}


@pytest.mark.parametrize("text", ["1,2\n3,4\n", "a0,b1\na0,b0\na1,b1\n"])
def test_init_refuses_a_first_line_of_data(run, text):
    assert "--columns" in run("init -", stdin=text, exit=2).stderr
    assert list(run("init - --columns A,B", stdin=text).document["variables"]) == ["A", "B"]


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

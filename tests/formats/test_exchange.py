"""Models of GeNIe, Hugin and Weka: what they mean, and that they come back intact."""

import itertools
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import bnem
from bnem.formats.files import format_of
from bnem.formats.foreign import foreign_text, read_foreign
from tests.formats.tool_files import FILES, GENIE, GENIE_DYNAMIC, HUGIN, HUGIN_MIXED, WEKA, saved

DATA = {
    "garden.xdsl": "Water,Heat,Pests,Wilt,Worry\ndaily,3,yes,mild,yes\nnever,30,no,,no\nnever,12,,severe,\n",
    "weather.xdsl": "Coast,Fog,Late\nyes,yes,no\nyes,,yes\nyes,no,no\n",
    "wait.net": "Wait,Age,Urgent\n1-2 years,70,true\n1-2 years,20,\n> 2 years,,false\n",
    "kiln.oobn": "Fuel,Clay,Heat,Loss\n"
    + "".join(f"{['gas', 'wood'][n % 2]},{['red', 'white'][n // 8]},{n * 7 % 11},{n * n % 13}\n" for n in range(16)),
    "sizes.xml": "size\n(-inf-5.5]\n",
    "pets.bif": "Out,Bark\nyes,loud\nyes,not at all\nno,\nyes,loud\n",
}


def numbers(model):
    return {name: model.family(name).numbers().tolist() for name in model.variables}


def without_numbers(data):
    return re.sub(rb"normal \([^)]*\)|[0-9.]+", b"#", data)


def nudged(model):
    """The model with other numbers wherever a fit could change them."""
    families = dict(model.families)
    for name in model.lowered:
        variable = model.variables[name]
        if variable.numeric and model.family(name).complete:
            families[name] = model.family(name).with_numbers(model.family(name).numbers() + 0.25)
        elif not variable.numeric and not variable.fixed:
            family = model.table(name) if model.family(name).key == "table" else model.family(name)
            rows = np.random.default_rng(0).dirichlet(
                np.ones(len(variable.states)), len(family.numbers()) // len(variable.states)
            )
            families[name] = family.with_numbers(rows.ravel())
    return replace(model, families=families)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_comes_back_with_only_new_numbers(run, write, name, line_end):
    source = saved(name, line_end)
    write(name, source)
    assert run(f"convert {name} -o same.{name} --strict") and Path(f"same.{name}").read_bytes() == source
    write("d.csv", DATA[name])
    run(f"fit {name} d.csv --alpha 1 -o fitted.json")
    assert "lost" not in run(f"fit {name} d.csv --alpha 1 -o {name}").stderr
    assert without_numbers(Path(name).read_bytes()) == without_numbers(source)
    assert Path(name).read_bytes() != source
    assert numbers(bnem.load(name)) == numbers(bnem.load("fitted.json"))
    run(f"score {name} d.csv")


def test_bytes_that_are_not_utf8_stay_in_comments_and_are_refused_in_states(run, write):
    write("d.csv", DATA["wait.net"])
    write("m.net", b"\xef\xbb\xbf% K\xf8ge\n" + saved("wait.net").replace(b"In years", b"\xe5r"))
    run("fit m.net d.csv -o out.net")
    assert without_numbers(Path("out.net").read_bytes()) == without_numbers(Path("m.net").read_bytes())
    assert "not UTF-8" in run("convert m.net -o out.yaml").stderr
    write("m.net", saved("wait.net").replace(b"> 2 years", b"2 \xe5r"))
    assert "m.net:3: a name or a state here is not UTF-8" in run("convert m.net", exit=2).stderr


def test_genies_nodes(write):
    model = bnem.load(write("m.xdsl", saved("garden.xdsl")))
    heat = model.variables["Heat"]
    assert (heat.states, heat.bins) == (("-inf-10", "10-25", "25-inf"), (10, 25))
    assert (heat.label, heat.description, heat.position) == ("Heat in °C", "At noon", (52.5, 40))
    assert model.variables["Wilt"].label == "Wilting & spots"
    assert model.covariates == ["Water"] and model.variables["Worry"].fixed and "Harvest" not in model.variables
    # Each cause draws a state, and the one that is listed first wins.
    by_heat = [(0.1, 0.2, 0.7), (0, 0, 1), (0.5, 0.3, 0.2)]
    by_pests = [(0.25, 0.25, 0.5), (0, 0, 1)]
    expected = np.zeros((6, 3))
    for row, causes in enumerate(itertools.product(by_heat, by_pests, [(0.01, 0.04, 0.95)])):
        for drawn in itertools.product(range(3), repeat=3):
            expected[row, min(drawn)] += np.prod([cause[state] for cause, state in zip(causes, drawn)])
    assert model.as_table("Wilt").p == approx(expected)


def test_genies_dynamic_network(run, write):
    write("m.xdsl", GENIE_DYNAMIC)
    answer = run("query m.xdsl --given Coast=yes --target Fog@2 --format json").document
    assert answer["posterior"]["Fog@2"]["yes"] == approx(0.6 * 0.9 + 0.4 * 0.2)


def test_hugins_nodes(run, write):
    model = bnem.load(write("m.net", HUGIN))
    assert model.variables["Wait"].label == 'Time on\nthe "list"'
    assert model.variables["Age"].bins == (65,) and model.tables["Age"].p.tolist() == [[0.25, 0.75], [0.75, 0.25]]
    assert model.variables["Urgent"].states == ("false", "true") and model.variables["Urgent"].fixed
    answer = run("query --given Fuel=gas --target Loss --format json", write("m.oobn", HUGIN_MIXED)).document
    assert answer["mean"]["Loss"] == approx(0.4 * (-1 + 9) + 0.6 * (3 - 0.5 * 9))


def test_a_temporal_clone_is_a_variable_with_its_masters_states(run, write):
    text = """class C { temporal T_A : A { } node A { states = ("u" "v"); }
        potential (T_A) { data = (0.2 0.8); } potential (A | T_A) { data = ((1 0) (0.5 0.5)); } }"""
    result = run("query --target A --format json", write("m.oobn", text))
    assert result.document["posterior"]["A"]["u"] == approx(0.6) and "temporal clone" in result.stderr


def test_updates_go_on_from_experience_and_write_it_back(run, write):
    write("m.net", HUGIN)
    run("fit m.net --update -o m.net", write("monday.csv", "Wait,Age,Urgent\n1-2 years,70,\n1-2 years,20,\n"))
    run("fit m.net --update -o m.net", write("tuesday.csv", "Wait,Age,Urgent\n> 2 years,70,\n"))
    model = bnem.load("m.net")
    assert model.tables["Wait"].p[0] == approx([6 / 11, 5 / 11]) and model.tables["Wait"].n == approx([11])
    assert model.tables["Age"].p[:, 0] == approx([2 / 6, 3 / 5]) and model.tables["Age"].n == approx([6, 5])
    assert "counts that --update" in run("fit m.net monday.csv --update -o m.xdsl").stderr
    assert "Wait, Age" in run("fit m.xdsl monday.csv --update", exit=2).stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.arff", r"@relation r/@attribute size {'\'(-inf-5.5]\'','\'(5.5-inf)\''}/@data/'\'(-inf-5.5]\''"),
        ("d.csv", r"size/'\'(-inf-5.5]\''"),
        ("d.csv", "size/'(-inf-5.5]'"),
        ("d.csv", "size/(-inf-5.5]"),
    ],
)
def test_wekas_quoted_states_match_its_data(run, write, name, text):
    result = run("score --format json", write("m.xml", WEKA), write(name, text.replace("/", "\n") + "\n"))
    assert result.document["log_likelihood"] == approx(np.log(0.25))


SKELETONS = {
    "m.net": 'node A { states = ("u" "v"); }\nnode B { states = ("x y" "z"); }\npotential (B | A) { }',
    "m.oobn": 'class C { node A { states = ("u" "v"); } node B { states = ("x y" "z"); } potential (B | A) { } }',
    "m.bif": 'variable A { type discrete[2] {u v}; }\nvariable B { type discrete[2] {"x y" z}; }\n'
    "probability (B | A) { (v) 0.5 0.5; default 0.1 0.9; }",
    "m.xml": "<BIF><NETWORK><VARIABLE><NAME>A</NAME><OUTCOME>u</OUTCOME><OUTCOME>v</OUTCOME></VARIABLE>"
    "<VARIABLE><NAME>B</NAME><OUTCOME>x y</OUTCOME><OUTCOME>z</OUTCOME></VARIABLE>"
    "<DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN><TABLE/></DEFINITION></NETWORK></BIF>",
    "m.xdsl": '<smile><nodes><cpt id="A"><state id="u"/><state id="v"/></cpt>'
    '<cpt id="B"><state id="x y"/><state id="z"/><parents>A</parents></cpt></nodes></smile>',
}


@pytest.mark.parametrize("name", SKELETONS)
def test_a_file_gains_the_tables_that_it_omits_and_remembers_missing_codes(run, write, name):
    write(name, SKELETONS[name])
    write("d.csv", "A,B\nu,x y\nu,x y\nu,z\nv,z\n-9,-9\n")
    assert "lost" not in run(f"fit {name} d.csv --missing -9 -o {name}").stderr
    assert numbers(bnem.load(name)) == {"A": [0.75, 0.25], "B": approx([2 / 3, 1 / 3, 0, 1])}
    run(f"fit {name} d.csv --missing -8 -o {name}")
    assert bnem.load(name).variables["A"].missing == ("-9", "-8")


AWKWARD = """variables:
  Age band: {bins: [5, 10], column: age, missing: [unsure], label: 'Age, "banded"', position: [3, 4]}
  Class: {states: 2, latent: true}
  Größe: {states: ["<5", "'a'", "1-2 years"], values: {"<5": [tiny]}, parents: [Age band, Class], description: "a\\nb"}
  Sure: {states: [a, b], fixed: true, cpt: [1, 0]}
"""


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "net", "oobn", "xdsl", "dne"])
def test_a_saved_model_accepts_the_data_that_it_was_fitted_on(run, write, suffix):
    write("m.yaml", AWKWARD)
    write("d.csv", "age,Größe,Sure\n3,tiny,a\n7,'a',a\nunsure,1-2 years,a\n12,<5,a\n")
    run("fit m.yaml d.csv --alpha 1 -o fitted.yaml")
    run(f"convert fitted.yaml -o m.{suffix}")
    scores = [run(f"score {name} d.csv --format json").document for name in ("fitted.yaml", f"m.{suffix}")]
    assert scores[0]["log_likelihood"] == approx(scores[1]["log_likelihood"])
    back = bnem.load(f"m.{suffix}").variables
    assert (back["Age band"].label, back["Age band"].position) == ('Age, "banded"', (3, 4))
    assert back["Größe"].description == "a\nb" and back["Sure"].fixed and back["Class"].latent


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("garden.xdsl", ["utility node Harvest", "utility node Total", "submodel Plant", "properties"]),
        ("weather.xdsl", []),
        ("wait.net", ["equation of Urgent"]),
        ("kiln.oobn", ["utility node Cost", "edges into the decision Fuel"]),
        ("sizes.xml", []),
        ("pets.bif", []),
    ],
)
def test_a_model_goes_through_yaml_and_back(run, write, name, lost):
    stderr = run("convert -o m.yaml", write(name, saved(name))).stderr
    assert all(phrase in stderr for phrase in lost) and ("lost" in stderr) == bool(lost)
    assert "lost" not in run(f"convert m.yaml -o back.{name}").stderr
    model, back = bnem.load(name), bnem.load(f"back.{name}")
    assert numbers(back) == numbers(model)
    for own, variable in model.variables.items():
        assert replace(back.variables[own], position=variable.position and back.variables[own].position) == variable


def test_a_sequences_columns_survive_genie(run, write):
    run("convert -o m.yaml", write("m.xdsl", GENIE_DYNAMIC))
    write("m.yaml", Path("m.yaml").read_text().replace("sequence: {}", "sequence: {id: town, time: day}"))
    run("convert m.yaml -o back.xdsl")
    assert bnem.load("back.xdsl").sequence == ("town", "day", None)


def test_what_a_format_cannot_hold_is_named(run, write):
    write(
        "m.yaml",
        """variables:
          A: {states: [n, y], blank_risk: {y: 2}, alpha: 1}
          B: {states: [n, y], family: noisy-or, parents: [A], label: Bee}""",
    )
    write("d.csv", "A,B\nn,y\ny,n\ny,y\nn,n\n,y\ny,y\n")
    stderr = run("fit m.yaml d.csv --bootstrap 3 --keep-replicates -o m.bif").stderr
    for phrase in ("`blank_risk` of A", "priors of A", "replicates", "intervals of", "B is noisy-or", "labels"):
        assert phrase in " ".join(stderr.split())
    assert "no sequences" in run("convert -o m.net", write("m.xdsl", GENIE_DYNAMIC), exit=2).stderr
    assert "Heat is a number" in run("convert -o m.xdsl", write("m.oobn", HUGIN_MIXED), exit=2).stderr


def test_a_file_whose_edges_have_changed_is_written_afresh(run, write):
    write("m.net", 'node A { states = ("u" "v"); label = "Ay"; }\nnode B { states = ("u" "v"); }')
    write("d.csv", "A,B\n" + "u,u\nv,v\n" * 20)
    assert "written afresh" in run("learn d.csv --model m.net -o out.net").stderr
    assert len(bnem.load("out.net").edges()) == 1 and bnem.load("out.net").variables["A"].label == "Ay"


def test_genie_gets_a_second_state_for_a_variable_of_one(run, write):
    write("m.yaml", "edges: [[A, B]]")
    write("d.csv", "A,B\nu,x\nu,y\nu,y\nu,y\n")
    assert "two states" in run("fit m.yaml d.csv -o m.xdsl").stderr
    run("fit m.xdsl d.csv --alpha 1 -o m.xdsl")
    assert numbers(bnem.load("m.xdsl")) == {"A": [1, 0], "B": approx([2 / 6, 4 / 6, 0.5, 0.5])}


@pytest.mark.parametrize(
    ("name", "text", "causes"),
    [
        (
            "m.xdsl",
            '<smile><nodes>\n<equation id="A"/><noisyadder id="N"/><equation id="B"/></nodes></smile>',
            ["m.xdsl:2:", "equation and no table (A, B)", "noisy-adder definition (N)"],
        ),
        ("m.xdsl", GENIE_DYNAMIC.replace('order="1"', 'order="2"'), ["m.xdsl:10:", "more than one step back (Fog)"]),
        ("m.xdsl", GENIE_DYNAMIC.replace('"Coast">', '"Coast" dynamic="anchor">'), ["initial or terminal", "(Coast)"]),
        ("m.xdsl", GENIE.replace("2 0 1 0 1", "2 0 0 0 1"), ["m.xdsl:17:", "each state of Heat once"]),
        ("m.xdsl", GENIE.replace("0.7 0 0 1", "0.7 0 1 0"), ["m.xdsl:21:", "acts in the state"]),
        ("m.net", HUGIN.replace("data = (( 1 0 ) ( 0 1 ));", ""), ["m.net:14:", "`model_data` and no table (Urgent)"]),
        ("m.net", HUGIN.replace("0.25 0.75", "0.25 0.95"), ["m.net:9:", "sum to 1.2"]),
        ("m.oobn", "class C {\ninstance I : D (a = b; c = d) { }\ninstance J : D () { } }", [":2:", "class (I, J)"]),
        ("m.oobn", HUGIN_MIXED.replace("-1 + Heat", "-1 + Clay"), ["m.oobn:13:", "no continuous parent"]),
        ("m.oobn", HUGIN_MIXED.replace("} % class", "% class"), ["the end of the file"]),
        ("m.yaml", "variables:\n  A: {position: [1]}", ["m.yaml:2:", "[x, y]"]),
    ],
)
def test_refusals_name_the_line_and_every_node(run, write, name, text, causes):
    stderr = run("convert", write(name, text.encode("latin-1")), exit=2).stderr
    assert all(cause in stderr for cause in causes), stderr


def damaged(data, generator):
    words = re.findall(rb"[\w.]+|\W", data)
    for _ in range(generator.choice([1, 1, 2, 4])):
        at = generator.randrange(len(words))
        strange = generator.choice([b"-1", b"1e999", b"0", b"nan", b"\xff", b"\0", b'""', b"@-1", b"9" * 30])
        words[at : at + generator.choice([0, 1, 1, 1, 9])] = [generator.choice([b"", strange, generator.choice(words)])]
    return b"".join(words)


def check_damaged(data, form):
    """It is refused with its line, or else it takes new numbers and gives them back."""
    try:
        model, _ = read_foreign(data, form, "m")
    except bnem.BnemError as error:
        assert re.match(r"m:[0-9]+: ", str(error))
        return
    changed = nudged(model)
    chunks, _ = foreign_text(changed, form)
    written = b"".join(chunk if isinstance(chunk, bytes) else chunk.encode() for chunk in chunks)
    np.testing.assert_array_equal(read_foreign(written, form, "m")[0].numbers(), changed.numbers())


@pytest.mark.parametrize("name", FILES)
def test_damaged_files(name):
    generator = random.Random(0)
    for _ in range(150):
        check_damaged(damaged(saved(name), generator), format_of(name))

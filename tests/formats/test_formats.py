import gzip
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable
from tests import oracle

SUFFIXES = ["bif", "xmlbif", "net", "xdsl"]
NAMES = ["a b", "a_b", "a-b", "Größe", "table", "1st", 'x"<&>', "node"]
STATES = ["[0-5)", "_0_5_", "7"]


def awkward(seed):
    network = oracle.random_network(seed, size=8, least_states=2)
    names = dict(zip(network.variables, NAMES))
    variables = {
        names[name]: Variable(names[name], tuple(STATES[: len(v.states)]), tuple(names[parent] for parent in v.parents))
        for name, v in network.variables.items()
    }
    variables["node"] = replace(variables["node"], label="The last", description="Two\nlines", position=(10, -20))
    tables = {names[name]: replace(table, n=np.full(len(table.p), 12.5)) for name, table in network.tables.items()}
    return BayesianNetwork(variables=variables, families=tables)


def exported(model, suffix):
    """The model as another tool sees it, and the names of its variables in the original's order."""
    bnem.save(model, f"m.{suffix}")
    Path(f"seen.{suffix}").write_text(Path(f"m.{suffix}").read_text("utf-8").replace("bnem", "other"), "utf-8")
    back = bnem.load(f"seen.{suffix}")
    names = dict(zip(model.parents_first() if suffix.startswith("xdsl") else model.variables, back.variables))
    return back, [names[name] for name in model.variables]


@pytest.mark.parametrize("suffix", [*SUFFIXES, "oobn", "bif.gz", "xdsl.gz"])
@pytest.mark.parametrize("seed", range(4))
def test_a_round_trip_keeps_every_bit(suffix, seed):
    model = awkward(seed)
    bnem.save(model, f"m.{suffix}")
    back = bnem.load(f"m.{suffix}")
    for name, variable in model.variables.items():
        assert replace(back.variables[name], position=variable.position) == variable
        assert (back.tables[name].p == model.tables[name].p).all()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pgmpy_reads_the_same_joint(suffix):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from pgmpy import readwrite
    model = awkward(1)
    _, names = exported(model, suffix)
    reader = dict(
        zip(SUFFIXES, [readwrite.BIFReader, readwrite.XMLBIFReader, readwrite.NETReader, readwrite.XDSLReader])
    )[suffix]
    theirs = bnem.from_pgmpy(reader(f"m.{suffix}").get_model())
    assert oracle.marginal(theirs, oracle.joint(theirs), names) == approx(oracle.joint(model), abs=1e-12)


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net"])
def test_pyagrum_reads_the_same_joint(suffix):
    gum = pytest.importorskip("pyagrum")
    model = awkward(1)
    back, names = exported(model, suffix)
    theirs = gum.loadBN(f"m.{suffix}")
    tables = [(theirs.cpt(name).names[::-1], theirs.cpt(name).toarray()) for name in names]
    assert oracle.marginal(back, oracle.product(back, tables), names) == approx(oracle.joint(model), abs=1e-6)


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl"])
def test_pyagrums_own_files_are_read_as_it_means_them(suffix):
    gum = pytest.importorskip("pyagrum")
    model, names = exported(awkward(1), "bif")
    gum.saveBN(gum.loadBN("m.bif"), f"theirs.{suffix}")
    back = bnem.load(f"theirs.{suffix}")
    assert oracle.marginal(back, oracle.joint(back), names) == approx(oracle.joint(model), abs=1e-5)


def test_renaming_is_announced(run):
    bnem.save(awkward(0), "awkward.yaml")
    assert '"a b" as a_b_2' in run("convert awkward.yaml -o m.bif").stderr
    run("convert awkward.yaml -o m.net --strict", exit=3)
    assert not Path("m.net").exists()


BIF = """// comment
network "Two words" { property "a; b"; }
variable "A" { type discrete[2] { "x" "y" }; property position = (1, 2); }
variable B { type discrete [ 3 ] { [0-5), (5-9], very high }; /* comment */ }
variable C { type discrete[2] {u v}; }
probability ( "B" "A" ) { table 0.1 0.2 0.3 0.3 0.6 0.5 ; }
probability ( C | B ) { ([0-5)) 1, 0; (very high) 0.4, 0.6; %s }
"""


def test_bif_dialects_and_omitted_rows(run, write):
    result = run("convert", write("m.bif", BIF % ""))
    assert "unset-rows" in result.stderr and "1 of the 3 rows of C" in result.stderr
    assert [row["given"]["B"] for row in result.document["variables"]["C"]["cpt"]] == ["[0-5)", "very high"]
    model = bnem.load(write("m.bif.gz", gzip.compress((BIF % "default 0.5 0.5;").encode())))
    assert model.tables["B"].p.tolist() == [[0.1, 0.3, 0.6], [0.2, 0.3, 0.5]]
    assert model.tables["C"].p[:, 0].tolist() == [1, 0.5, 0.4]


PLACES = """{between}
network n {{ {inside}
}}
{between}
variable A {{
  {inside}
  type discrete [ 2 ] {{ u, v }};
}}
variable B {{ type discrete [ 2 ] {{ u, v }}; }} {between}
probability ( A ) {{
  {inside}
  table 0.1, 0.9;
  {inside}
}}
{between}
probability ( B | A ) {{
  default 0.5, 0.5;
  {inside}
  (u) 0.2, 0.8;
  {inside}
}}
{between}
"""
PROPERTIES = [
    "property source = http://example.org/a ;",
    "property files = data/*.csv;",
    "property note = a // b;",
    'property size = 5" disk;',
    'property "never closed;',
    'property folder = "C:\\nets\\";',
    'property "a; }\n table 0.5 0.5; // b";',
    "property meta = {'a': {'b': 1}} ;",
    "property mood = :} or :{ ;",
    "property position =\n (1, 2);",
    "property note = from the\n table of results;",
    'property Source = "no semicolon"',
    "property source = http://example.org/no-semicolon",
]
PROSE = [
    ";",
    "A network from http://example.org/*, with table 3 (revised).",
    'variable names are in 12" letters',
    "network drawn by hand",
    "# probability tables follow",
    "an old table: /*\nprobability ( A ) { table 0.5 0.5; }\n*/",
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("inside", "between"), [(text, "") for text in PROPERTIES] + [("", text) for text in PROSE])
def test_free_text_in_bif_hides_nothing(write, inside, between, newline):
    text = PLACES.format(inside=inside, between=between).replace("\n", newline)
    model = bnem.load(write("m.bif", text.encode()))
    assert model.name == "n"
    assert {name: table.p.tolist() for name, table in model.tables.items()} == {
        "A": [[0.1, 0.9]],
        "B": [[0.2, 0.8], [0.5, 0.5]],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("probabilty ( A ) { table 0.1, 0.9; }", 'but found "probabilty ( A ) {'),
        ("see http://example.org probability ( A ) { table 0.1, 0.9; }", 'but found "see http'),
        ("probability ( A ) { } table 0.1, 0.9;", 'but found "table 0.1, 0.9;"'),
        ("/* old\nprobability ( A ) { table 0.1, 0.9; }", "a comment opens here"),
        ("variable B { type discrete [ 1 ] { u }; probability ( A ) { table 0.1, 0.9; }", "inside the one before"),
        ("variable B", "the end of the file"),
        ("variable B { property cut", "the end of the file"),
        ('probability ( "A ) {', "never closed"),
    ],
)
def test_bif_text_that_could_hide_a_table_is_refused(run, write, text, cause):
    start = "network n { property a =\n http://example.org; }\nvariable A { type discrete [ 2 ] { u, v }; }\n"
    stderr = run("convert", write("m.bif", start + text), exit=2).stderr
    assert "m.bif:4: " in stderr and cause in stderr


def test_a_hugin_attribute_hides_no_table(run, write):
    net = 'node A { states = ("u" "v"); }\npotential (A) { %s\n data = (0.1 0.9);\n note = "x"; }'
    model = bnem.load(write("m.net", net % 'label = "100% of http://example.org/{a}; \\"b\\"";'))
    assert model.tables["A"].p.tolist() == [[0.1, 0.9]]
    assert "m.net:2: label runs on into `data`" in run("convert", write("m.net", net % 'label = "a"'), exit=2).stderr
    assert "m.net:2: the text of dir runs" in run("convert", write("m.net", net % 'dir = "C:\\";'), exit=2).stderr


def test_numbered_hugin_states_and_deterministic_genie_nodes(write):
    hugin = 'class C { inputs = (); discrete node A { states = ("" ""); state_values = (0 5 9); } % x\n potential (A |) { data = (.2 .8); } }'
    assert bnem.load(write("m.net", hugin)).variables["A"].states == ("0-5", "5-9")
    states = '<state id="x"/><state id="y"/>'
    genie = f'<smile><nodes><cpt id="A">{states}<probabilities>1 0</probabilities></cpt><deterministic id="B">{states}<parents>A</parents><resultingstates>y x</resultingstates></deterministic></nodes></smile>'
    assert bnem.load(write("m.xdsl", genie)).tables["B"].p.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.net", "net {}\ndecision Go { }", "m.net:2: the variable Go has no states"),
        (
            "m.xmlbif",
            '<BIF><NETWORK><VARIABLE TYPE="utility"><NAME>U</NAME></VARIABLE></NETWORK></BIF>',
            "declares no variables",
        ),
        ("m.neta", "x", "saves .dne"),
        ("m.xmlbif", '<!DOCTYPE BIF [<!ENTITY x SYSTEM "data.csv">]><BIF>&x;</BIF>', "entity"),
        ("m.xdsl", '<!DOCTYPE smile [<!ENTITY x "y">]><smile>&x;</smile>', "entity"),
        ("m.bif", BIF % "((5-9]) 0.5, 0.6;", "m.bif:7: the row for C | B=(5-9] has probabilities that sum to 1.1"),
        ("m.bif", "edges: [[A, B]]", "m.bif:1: this file has no `variable` block"),
        ("m.bif", BIF[:150], "m.bif:4: expected"),
    ],
)
def test_refusals(run, write, name, text, cause):
    assert cause in run("convert", write(name, text), exit=2).stderr


def test_dot_and_tidy_csv(run, write, samples):
    write(
        "m.yaml",
        "variables: "
        "{'=A': {cpt: {'x\"': 1}}, B: {states: [u], parents: ['=A'], cpt: [{given: {'=A': 'x\"'}, p: [1]}]}}",
    )
    run("convert m.yaml -o m.dot")
    assert '"=A" -> "B";' in Path("m.dot").read_text()
    run("convert m.yaml -o m.csv")
    assert Path("m.csv").read_text().splitlines()[1:] == ['\'=A,,"x""",1.0,,,,,', 'B,"\'=A=x""",u,1.0,,,,,']
    run("convert -o g.csv", samples / "growth.true.yaml")
    assert (
        pd.read_csv("g.csv").set_index(["variable", "parameter"])["value"].sort_index()["Yield", "variance"].item()
        == 0.2
    )
    assert (
        "holds only tables, and Rainfall is a number"
        in run("convert -o g.bif", samples / "growth.true.yaml", exit=2).stderr
    )


def test_pgmpy_objects_both_ways():
    model = oracle.random_network(3, size=7)
    network = model.to_pgmpy()
    assert network.check_model()
    states = dict(
        zip(
            model.variables,
            (f"s{at}" for at in np.unravel_index(oracle.joint(model).argmax(), oracle.joint(model).shape)),
        )
    )
    assert network.get_state_probability(states) == approx(oracle.joint(model).max())
    assert oracle.joint(bnem.from_pgmpy(network)) == approx(oracle.joint(model))

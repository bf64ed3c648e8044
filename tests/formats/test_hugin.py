"""Hugin's nodes, attributes and experience."""

from pytest import approx

import bnem
from tests.formats.tool_files import HUGIN, HUGIN_MIXED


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


def test_a_hugin_attribute_hides_no_table(run, write):
    net = 'node A { states = ("u" "v"); }\npotential (A) { %s\n data = (0.1 0.9);\n note = "x"; }'
    model = bnem.load(write("m.net", net % 'label = "100% of http://example.org/{a}; \\"b\\"";'))
    assert model.tables["A"].p.tolist() == [[0.1, 0.9]]
    assert "m.net:2: label runs on into `data`" in run("convert", write("m.net", net % 'label = "a"'), exit=2).stderr
    assert "m.net:2: the text of dir runs" in run("convert", write("m.net", net % 'dir = "C:\\";'), exit=2).stderr


def test_updates_go_on_from_experience_and_write_it_back(run, write):
    write("m.net", HUGIN)
    run("fit m.net --update -o m.net", write("monday.csv", "Wait,Age,Urgent\n1-2 years,70,\n1-2 years,20,\n"))
    run("fit m.net --update -o m.net", write("tuesday.csv", "Wait,Age,Urgent\n> 2 years,70,\n"))
    model = bnem.load("m.net")
    assert model.tables["Wait"].p[0] == approx([6 / 11, 5 / 11]) and model.tables["Wait"].n == approx([11])
    assert model.tables["Age"].p[:, 0] == approx([2 / 6, 3 / 5]) and model.tables["Age"].n == approx([6, 5])
    assert "twice" in run("fit m.net monday.csv --update -o m.net", exit=2).stderr
    write("friday.csv", "Wait,Age,Urgent\n> 2 years,20,\n")
    assert "counts that --update" in run("fit m.net friday.csv --update -o m.xdsl").stderr
    assert "Wait, Age" in run("fit m.xdsl monday.csv --update", exit=2).stderr


def test_states_without_labels_are_named_by_their_intervals(write):
    hugin = 'class C { inputs = (); discrete node A { states = ("" ""); state_values = (0 5 9); } % x\n potential (A |) { data = (.2 .8); } }'
    assert bnem.load(write("m.net", hugin)).variables["A"].states == ("0-5", "5-9")

"""GeNIe's nodes and dynamic networks."""

import itertools
import math
from pathlib import Path

import numpy as np
from pytest import approx

import bnem
from tests.formats.tool_files import GENIE_DYNAMIC, parameters, saved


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


def test_a_sequences_columns_survive_genie(run, write):
    run("convert -o m.yaml", write("m.xdsl", GENIE_DYNAMIC))
    write("m.yaml", Path("m.yaml").read_text().replace("sequence: {}", "sequence: {id: town, time: day}"))
    run("convert m.yaml -o back.xdsl")
    assert bnem.load("back.xdsl").sequence == ("town", "day", None, None)


def test_genie_gets_a_second_state_for_a_variable_of_one(run, write):
    write("m.yaml", "edges: [[A, B]]")
    write("d.csv", "A,B\nu,x\nu,y\nu,y\nu,y\n")
    assert "two states" in run("fit m.yaml d.csv -o m.xdsl").stderr
    run("fit m.xdsl d.csv --alpha 1 -o m.xdsl")
    assert parameters(bnem.load("m.xdsl")) == {"A": [1, 0], "B": approx([2 / 6, 4 / 6, 0.5, 0.5])}


def test_a_deterministic_node_is_a_table_of_zeros_and_ones(write):
    states = '<state id="x"/><state id="y"/>'
    genie = f'<smile><nodes><cpt id="A">{states}<probabilities>1 0</probabilities></cpt><deterministic id="B">{states}<parents>A</parents><resultingstates>y x</resultingstates></deterministic></nodes></smile>'
    assert bnem.load(write("m.xdsl", genie)).tables["B"].p.tolist() == [[0, 1], [1, 0]]


def test_strengths_are_optional_and_maux_is_a_utility(write):
    nodes = """<cpt id="A"><state id="on"/><state id="off"/><probabilities>0.5 0.5</probabilities></cpt>
    <noisymax id="B"><state id="yes"/><state id="no"/><parents>A</parents><parameters>0.8 0.2 0 1 0.1 0.9</parameters></noisymax>
    <maux id="Gain"><expression>1</expression></maux>"""
    model = bnem.load(write("m.xdsl", f"<smile><nodes>{nodes}</nodes></smile>"))
    assert list(model.variables) == ["A", "B"]
    assert model.as_table("B").p[:, 0] == approx([1 - 0.2 * 0.9, 0.1])


def test_an_interval_that_is_one_point_holds_just_that_number(run, write):
    node = '<cpt id="Rain"><intervals>0 0 10 inf</intervals><probabilities>0.5 0.3 0.2</probabilities></cpt>'
    write("m.xdsl", f"<smile><nodes>{node}</nodes></smile>")
    score = run("score m.xdsl --format json", write("d.csv", "Rain\n0\n0.001\n10\n")).document
    assert score["log_likelihood"] == approx(math.log(0.5 * 0.3 * 0.2))

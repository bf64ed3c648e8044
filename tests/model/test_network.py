"""A network binds each family to its node, wherever the family came from."""

from dataclasses import replace

import numpy as np
from pytest import approx

import bnem
from bnem.families.table import Table

EXPERT = """variables:
  A: {states: [a0, a1], fixed: true, cpt: [0.3, 0.7]}
  B:
    states: [b0, b1]
    parents: [A]
    cpt: [{given: {A: a0}, p: [0.2, 0.8], prior_weight: 5}, {given: {A: a1}, p: [0.6, 0.4]}]
"""


def test_a_table_that_is_made_alone_learns_its_node_from_the_network():
    model = bnem.load("model.yaml")
    other = replace(model, families={**model.families, "B": Table.of(np.array([[1.0, 0.0], [0.5, 0.5]]))})
    assert other.family("B").scopes() == [("A", "B")]
    assert other.family("B").terms()[2].given == {"A": "a1"}


def test_a_family_follows_a_change_in_a_parent_and_leaves_the_first_network_alone():
    model = bnem.load("model.yaml")
    renamed = model.with_states({"A": ("left", "right")})
    assert renamed.family("B").node.row_label(1) == "B | A=right"
    assert model.family("B").node.row_label(1) == "B | A=a1"


def test_other_parameters_reach_the_tables_and_factors_of_the_copy_alone():
    model = bnem.load("model.yaml")
    before = model.tables["B"].p.tolist()
    parameters = np.array([0.1, 0.9, 1.0, 0.0, 0.25, 0.75])
    other = model.with_parameters(parameters)
    assert other.factors().tolist() == parameters.tolist() and other.tables["B"].p[1].tolist() == [0.25, 0.75]
    assert model.tables["B"].p.tolist() == before == model.family("B").p.tolist()


def test_only_what_an_expert_said_is_left_of_a_fit(load):
    unlearned = bnem.fit(load(EXPERT), "data.csv", engine="compiled").unlearned()
    assert unlearned.parameters() == approx([0.3, 0.7, 0.2, 0.8, np.nan, np.nan], nan_ok=True)
    assert np.isnan(unlearned.tables["B"].counts).all()

"""Matching the latent labels of two networks."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.families.base import Unit
from bnem.learning.labels import Labels, Profile, matching, relabelled_cells
from tests import oracle

CLASS = "C: {states: [a, b, c], latent: true, cpt: [0.34, 0.33, 0.33]}, X: {covariate: true, numeric: true}"


def regressions(*rows):
    listed = [f"{{given: {{C: {state}}}, {row}}}" for state, row in zip("abc", rows)]
    return f"family: gaussian, regressions: [{', '.join(listed)}]"


CHILDREN = {
    "slopes": regressions(*(f"intercept: 0, weights: {{X: {slope}}}, variance: 1" for slope in (-1, 0, 1))),
    "variances": regressions(*(f"intercept: 0, weights: {{X: 1}}, variance: {variance}" for variance in (1, 4, 9))),
    "odds": "family: logistic, states: [n, y], log_odds: {y: {intercept: 0, weights: {C: {b: 1, c: -1}, X: 1}}}",
    "ranks": "family: ordinal, states: [u, v, w], cutpoints: [0, 1], weights: {C: {b: 1, c: -1}, X: 1}",
}


@pytest.mark.parametrize("seed", range(10))
def test_a_relabelling_of_two_variables_is_undone(seed):
    network, random = oracle.random_network(seed, size=7, least_states=3), np.random.default_rng(seed)
    shuffled = network.relabelled({name: random.permutation(3) for name in ("v0", "v1")})
    orders = Labels.of(network, [["v0"], ["v1"]], {}).matching_network(shuffled)
    assert relabelled_cells(shuffled, shuffled.factors(), orders) == approx(network.factors())


def test_a_mixtures_labels_are_swapped_back(load):
    model = load("variables: {C: {states: 3, latent: true}, X: {family: gaussian, parents: [C]}}")
    values = np.random.default_rng(0).normal(np.arange(150) % 3 * 8)
    fitted = bnem.fit(model, pd.DataFrame({"X": values}), restarts=3)
    shuffled = fitted.relabelled({"C": np.array([1, 2, 0])})
    orders = Labels.of(fitted, [["C"]], {}).matching_network(shuffled)
    assert shuffled.relabelled(orders).parameters() == approx(fitted.parameters())


@pytest.mark.parametrize("differing_in", CHILDREN)
def test_classes_of_equal_size_are_told_apart_by_a_regression(load, differing_in):
    model = load(f"variables: {{{CLASS}, Y: {{parents: [C, X], {CHILDREN[differing_in]}}}}}")
    labels = Labels.of(model, [["C"]], {"X": Unit(0, 1), "Y": Unit(0, 2)})
    assert labels.matching_network(model) == {}
    assert labels.matching_network(model.relabelled({"C": np.array([0, 2, 1])}))["C"].tolist() == [0, 2, 1]


def test_two_states_that_are_nearest_to_the_same_one_are_paired_at_the_least_total_distance():
    reference, other = Profile(("C",), np.array([0.0, 1.0])), Profile(("C",), np.array([5.0, 0.4]))
    assert matching([reference], [other], [["C"]])["C"].tolist() == [1, 0]

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.learning.ipf import FieldProblem
from bnem.model.field import Clique, Feature
from tests import oracle

METHODS = ["ipf", "lbfgs"]
TRIANGLE = "kind: markov\ncliques: [[A, B], [A, C], [B, C]]"


def cube(counts):
    frame = pd.DataFrame(itertools.product("yn", repeat=3), columns=list("ABC"))
    return frame.assign(w=counts)


def unfitted(field, featured=False, seed=0):
    random = np.random.default_rng(seed)
    cliques = [Clique(clique.variables) for clique in field.cliques]
    for index in range(0, len(cliques) * featured, 2):
        features = (Feature(name, random.integers(0, 4, len(field.cliques[index].potential)) * 1.0) for name in "fg")
        cliques[index] = replace(cliques[index], features=tuple(features))
    return replace(field, cliques=tuple(cliques))


@pytest.mark.parametrize(("method", "engine"), [("ipf", "auto"), ("lbfgs", "auto"), ("ipf", "pgmpy")])
def test_alcohol_cigarettes_and_marijuana(load, method, engine):
    """Agresti, Categorical Data Analysis: the model with no three-way interaction."""
    record = bnem.fit(
        load(TRIANGLE), cube([911, 538, 44, 456, 3, 43, 2, 279]), weight="w", method=method, engine=engine
    ).fit
    assert (record["deviance"], record["df"], record["warnings"]) == (approx(0.37399, abs=1e-5), 1, [])


@pytest.mark.parametrize("blank", [0, 0.2], ids=["complete", "with blanks"])
@pytest.mark.parametrize("featured", [False, True], ids=["tables", "features"])
@pytest.mark.parametrize("seed", range(4))
def test_both_methods_match_the_moments_of_the_enumerated_joint(seed, featured, blank):
    truth = oracle.random_field(seed)
    frame, ess = oracle.random_frame(truth, seed, 150, blank=blank), 2
    fits = [bnem.fit(unfitted(truth, featured, seed), frame, method=method, ess=ess) for method in METHODS]
    informative = frame[(frame != "").any(axis=1)]
    assert oracle.joint(fits[0]) == approx(oracle.joint(fits[1]), abs=2e-6)
    for fitted in fits:
        assert fitted.fit["status"] == "converged"
        assert fitted.fit["log_likelihood"] == approx(oracle.log_likelihood(fitted, frame))
        assert fitted.fit["log_z"] == approx(math.log(oracle.product(fitted, oracle.factors(fitted)).sum()))
        assert np.diff(fitted.fit["trace"]).min() > -1e-9
        counts = oracle.expected_counts(fitted, informative, np.ones(len(informative)), False)
        for clique, own in zip(fitted.cliques, np.split(counts, np.cumsum([len(c.p) for c in fitted.cliques]))):
            assert clique.p == approx(oracle.marginal(fitted, oracle.joint(fitted), clique.variables).ravel())
            gap = (own + ess / len(own)) / (len(informative) + ess) - clique.p
            assert np.abs([feature.values @ gap for feature in clique.features] or gap).max() <= 1e-7


@pytest.mark.parametrize("seed", range(16))
def test_parameters_is_the_rank_of_the_features(seed):
    model = unfitted(oracle.random_field(seed), True, seed)
    columns = [np.ones(math.prod(model.shape(model.variables)))]
    for clique in model.cliques:
        values = [feature.values for feature in clique.features] or np.eye(math.prod(model.shape(clique.variables)))
        columns += [oracle.product(model, [(clique.variables, own)]).ravel() for own in values]
    fitted = bnem.fit(model, oracle.random_frame(oracle.random_field(seed), seed), max_iter=1)
    assert fitted.fit["parameters"] == np.linalg.matrix_rank(columns) - 1


@pytest.mark.parametrize("seed", range(4))
def test_no_ipf_update_lowers_the_likelihood(seed, monkeypatch):
    truth, original, visited = oracle.random_field(seed), FieldProblem.distribution, []
    frame = oracle.random_frame(truth, seed, 60, blank=0)

    def watched(problem, theta):
        found = original(problem, theta)
        visited.append(replace(truth, cliques=problem.parameters.cliques(theta, found.marginals)))
        return found

    monkeypatch.setattr(FieldProblem, "distribution", watched)
    monkeypatch.setattr("bnem.learning.field.runs_away", lambda *_: False)  # it makes fits of its own
    bnem.fit(unfitted(truth, True, seed), frame, plain=True, max_iter=3)
    assert len(visited) > len(truth.cliques)
    assert np.diff([oracle.log_likelihood(field, frame) for field in visited]).min() > -1e-9


def test_a_decomposable_model_is_exact_after_one_sweep(load):
    frame = cube([9, 5, 4, 6, 3, 8, 2, 7])
    fitted = bnem.fit(load("kind: markov\ncliques: [[A, B], [B, C]]"), frame, weight="w", max_iter=1)
    chain = bnem.fit(load("edges: [[A, B], [B, C]]"), frame, weight="w")
    assert oracle.joint(fitted) == approx(oracle.joint(chain), abs=1e-14) and fitted.fit["status"] == "converged"


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_margin_is_exactly_zero(load, method):
    fitted = bnem.fit(load(TRIANGLE), cube([0, 0, 4, 6, 3, 8, 2, 7]), weight="w", method=method)
    assert (fitted.cliques[0].p[3], fitted.cliques[0].potential[3], fitted.fit["warnings"]) == (0, 0, [])


@pytest.mark.parametrize("options", [{}, {"method": "lbfgs"}, {"plain": True, "max_iter": 1500}])
def test_no_finite_maximum_is_reported(load, options):
    agree = "kind: markov\nvariables: {A: {states: [y, n]}, B: {states: [y, n]}}\ncliques: [{variables: [A, B], features: [{name: f, values: [[1, 0], [0, 1]]}]}]"
    for model, counts in ((TRIANGLE, [0, 5, 4, 6, 3, 8, 2, 0]), (agree, [3, 3, 0, 0, 0, 0, 2, 1])):
        record = bnem.fit(load(model), cube(counts), weight="w", **options).fit
        assert [warning["code"] for warning in record["warnings"]] == ["no-finite-maximum"]
        assert not bnem.fit(load(model), cube(counts), weight="w", ess=1, **options).fit["warnings"]


@pytest.mark.parametrize("method", METHODS)
def test_a_latent_variable_matches_the_network_of_the_same_family(load, samples, method):
    pairs = [["H", item] for item in ("Online", "Coupons", "Bulk", "Organic")]
    hidden = {"variables": {"H": {"states": 2, "latent": True}}}
    field = bnem.fit(
        load(hidden | {"kind": "markov", "cliques": pairs}), samples / "shoppers.csv", method=method, restarts=3
    )
    network = bnem.fit(load(hidden | {"edges": pairs}), samples / "shoppers.csv")
    assert field.fit["log_likelihood"] == approx(network.fit["log_likelihood"], abs=1e-4)
    assert field.fit["parameters"] == network.fit["parameters"] and "deviance" not in field.fit


@pytest.mark.parametrize("flag", ["--alpha=1", "--bootstrap=5", "--update", "--fixed=Coffee", "--prior-weight=1"])
def test_options_of_other_kinds_are_refused_by_name(run, samples, flag):
    message = run("fit", samples / "habits.yaml", samples / "habits.csv", flag, exit=2).stderr
    assert message.startswith(flag.split("=")[0] + " does not apply")


AGREE = "kind: markov\nvariables: {A: {states: [y, n]}, B: {states: [y, n]}}\ncliques: [{variables: [A, B], features: [{name: f, values: [[%s, 0], [0, %s]], weight: %s}]}]"


@pytest.mark.parametrize("method", METHODS)
def test_a_start_whose_potentials_underflow_rules_no_case_out(load, method):
    fitted = bnem.fit(load(AGREE % (1, 1, 1e6)), cube([3, 3, 1, 1, 1, 0, 2, 1]), weight="w", method=method)
    assert fitted.cliques[0].features[0].weight == approx(np.log(9 / 3), abs=1e-5)


def test_a_feature_too_faint_for_its_weight_to_be_written_is_refused(load):
    with pytest.raises(bnem.BnemError, match="Scale the feature"):
        load(AGREE % (1e-200, 1e-200, 0))

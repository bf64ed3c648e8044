from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space

import bnem
from bnem.learning import identifiability
from tests import oracle


def unidentified(model, frame, **options):
    return "".join(sorted(bnem.fit(model, frame, restarts=1, **options).unidentified_variables()))


def classes(count, items, kind="edges"):
    variables = {"L": {"states": count, "latent": True}}
    return {"variables": variables, kind: [["L", item] for item in items]}


def answers(count, items, states=2, rows=3000):
    random = np.random.default_rng(0)
    latent = random.integers(count, size=rows)
    bounds = {item: random.dirichlet([1.5] * states, count).cumsum(axis=1) for item in items}
    return pd.DataFrame({item: (bounds[item][latent] < random.random((rows, 1))).sum(axis=1) for item in items})


@pytest.mark.parametrize(
    "count, items, states, identified",
    [
        (2, "AB", 2, False),
        (2, "AB", 4, False),  # 13 parameters and 15 cells, but a matrix has many factorisations
        (2, "ABC", 2, True),  # Kruskal's condition, with nothing to spare
        (3, "ABC", 3, True),
        (3, "ABCD", 2, False),  # Goodman (1974): 14 parameters, 15 cells and rank 13
        (3, "ABCDE", 2, True),
        (4, "ABC", 3, False),  # Strassen's case
    ],
)
def test_known_latent_class_models(load, count, items, states, identified):
    for alpha in (0, 1):
        found = unidentified(load(classes(count, items)), answers(count, items, states), alpha=alpha)
        assert found == ("" if identified else items + "L")


def test_an_indicator_that_tells_nothing_breaks_kruskals_condition(load):
    pairs = pd.DataFrame({"A": list("uuvv"), "B": list("uvuv"), "w": [200, 50, 60, 190]})
    frame = pairs.merge(pd.DataFrame({"C": list("st")}), how="cross")
    assert unidentified(load(classes(2, "ABC")), frame, weight="w") == "ABL"


def test_a_tie_or_a_fixed_table_can_identify(load):
    frame = answers(2, "AB")
    known = [{"given": {"L": 1}, "p": [0.95, 0.05]}, {"given": {"L": 2}, "p": [0.05, 0.95]}]
    for settings, expected in (({"states": [0, 1], "cpt": known, "fixed": True}, ""), ({"tie": "B"}, "ABL")):
        model = classes(2, "AB")
        model["variables"]["A"] = settings
        assert unidentified(load(model), frame) == expected


def flat_variables(network, hidden):
    """From the Jacobian of the enumerated joint of the observed variables, in which each cell enters linearly."""
    observed = [name for name in network.variables if name != hidden]
    factors, columns, owners = oracle.factors(network), [], []
    for at, (scope, p) in enumerate(factors):
        for row, state in np.ndindex(p.shape[0], p.shape[1] - 1):
            change = np.zeros(p.shape)
            change[row, [state, -1]] = 1, -1
            joint = oracle.product(network, [*factors[:at], (scope, change), *factors[at + 1 :]])
            columns.append(oracle.marginal(network, joint, observed).ravel())
            owners.append(scope[-1])
    flat = null_space(np.array(columns).T, rcond=1e-11)
    return {owner for owner, part in zip(owners, np.linalg.norm(flat, axis=1)) if part > 1e-6}


@pytest.mark.parametrize("seed", range(12))
def test_the_variables_are_those_of_the_enumerated_jacobian(seed):
    truth = oracle.random_network(seed, size=5, zeros=0, least_states=2)
    hidden = max(truth.variables, key=lambda name: len(truth.children[name]))
    observed = [name for name in truth.variables if name != hidden]
    frame = pd.DataFrame(truth.combinations(observed), columns=observed)
    frame["w"] = 1e5 * oracle.marginal(truth, oracle.joint(truth), observed).ravel()
    fitted = bnem.fit(truth, frame, weight="w", latent=[hidden], tol=1e-6)
    assert fitted.unidentified_variables() == flat_variables(truth, hidden)


@pytest.mark.parametrize("family", ["table", "logistic", "noisy-or"])
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_variable_that_explains_its_own_blanks(load, family, alpha):
    model = load({"variables": {"X": {}, "Z": {}, "A": {"parents": ["X"], "family": family}}})
    frame = pd.DataFrame({"X": ["no", "yes", None], "A": ["0", "0", "1"], "Z": list("sts"), "w": [200, 100, 200]})
    assert unidentified(model, frame, weight="w", alpha=alpha) == "AX"


def test_states_that_only_ever_come_together(load):
    frame = pd.DataFrame({"X": ["a|b", "c"], "w": [50, 50]})
    assert unidentified(load("variables: {X: {states: [a, b, c]}}"), frame, weight="w") == "X"


@pytest.mark.parametrize("items, expected", [("AB", "AB"), ("ABC", "")])
def test_a_factor_needs_three_indicators(load, items, expected):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(500, 1)) + random.normal(size=(500, 3)), columns=list("ABC"))
    factor = {"F": {"latent": True, "intercept": 0, "variance": 1, "fixed": True}}
    model = {"kind": "gaussian", "variables": factor, "edges": [["F", item] for item in items]}
    assert unidentified(load(model), frame) == expected


def test_a_mixture_of_normals_needs_only_one(load):
    model = load("variables: {L: {states: 2, latent: true}, X: {family: gaussian, parents: [L]}}")
    assert not unidentified(model, pd.DataFrame({"X": np.random.default_rng(0).normal(np.arange(300) % 2 * 4)}))


@pytest.mark.parametrize("items, expected", [("AB", "L"), ("ABC", "")])
def test_a_field(load, items, expected):
    model = load({"kind": "markov"} | classes(2, items, "cliques"))
    assert unidentified(model, answers(2, items), max_iter=200) == expected


def test_sparse_rows_and_estimates_at_zero_are_no_alarm(samples):
    truth = bnem.load(samples / "clinic.true.yaml")
    for seed in range(6):
        assert not unidentified(replace(truth, families={}), bnem.sample(truth, 150, blank=0.3, seed=seed))


def test_a_large_model_is_checked_around_each_hidden_variable(load, monkeypatch):
    monkeypatch.setattr(identifiability, "MOST_PARAMETERS", 10)
    model = classes(2, "ABC")
    model["variables"]["M"] = {"states": 2, "latent": True}
    model["edges"] += [["M", "D"], ["M", "E"]]
    assert unidentified(load(model), answers(2, "ABCDE")) == "DEM"

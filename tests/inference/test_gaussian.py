"""Networks of Gaussian variables, beside dense linear algebra, an optimiser and published estimates."""

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import bnem
from tests.linear_gaussian import dense, dense_posterior, document, log_likelihood, random_variables, regression


@pytest.fixture
def variables_of(tmp_path):
    """A model's variables, as its file has them."""

    def variables_of(model):
        bnem.save(model, tmp_path / "saved.yaml")
        return yaml.safe_load((tmp_path / "saved.yaml").read_text())["variables"]

    return variables_of


@pytest.mark.parametrize(("seed", "size"), [(0, 3), (1, 5), (2, 8), (3, 24)])
def test_the_posterior_equals_conditioning_the_dense_covariance(seed, size, load):
    variables = random_variables(seed, size)
    network, (mean, covariance), names = load(document(variables)), dense(variables), list(variables)
    values = np.array([1.5, -2.0])
    gain = covariance[2:, :2] @ np.linalg.inv(covariance[:2, :2])
    expected_mean, expected = mean[2:] + gain @ (values - mean[:2]), covariance[2:, 2:] - gain @ covariance[:2, 2:]
    answer = bnem.query(network, dict(zip(names, values)))
    assert list(answer["mean"].values()) == approx(expected_mean)
    assert pd.DataFrame(answer["covariance"]).to_numpy() == approx(expected, abs=1e-8)
    assert answer["log_evidence"] == approx(multivariate_normal(mean[:2], covariance[:2, :2]).logpdf(values))

    frame = pd.DataFrame([[*values, *[np.nan] * (size - 2)]], columns=names)
    filled = bnem.impute(network, frame, probabilities=True).to_numpy(float)[0]
    assert filled == approx([*values, *expected_mean, 0, 0, *np.sqrt(np.diag(expected))])
    draws = bnem.impute(network, frame, draws=20_000)[names[2:]].to_numpy(float)
    whitened = np.linalg.solve(np.linalg.cholesky(expected), (draws - expected_mean).T)
    assert whitened @ whitened.T / 20_000 == approx(np.eye(size - 2), abs=0.04)


SHAPES = {
    "sparse": random_variables(0, 30),
    "dense": random_variables(1, 7, most_parents=6),
    "chain": {"v0": regression()} | {f"v{at}": regression(1, 0.5, **{f"v{at - 1}": 0.9}) for at in range(1, 30)},
    "factors": {"f": regression(), "g": regression(f=0.5)}
    | {f"v{at}": regression(at, 1 + at / 10, f=np.cos(at).item(), g=np.sin(at).item()) for at in range(20)},
}


def _rows(variables, count, blank):
    random = np.random.default_rng(0)
    values = random.multivariate_normal(*dense(variables), count)
    return np.where(random.random(values.shape) < blank, np.nan, values)


@pytest.mark.parametrize("blank", [0.2, 0.8])
@pytest.mark.parametrize("shape", SHAPES)
def test_rows_with_scattered_blanks_get_the_dense_answers(shape, blank, load):
    variables = SHAPES[shape]
    model, values = load(document(variables)), _rows(variables, 40, blank)
    frame = pd.DataFrame(values, columns=list(variables))
    assert bnem.score(model, frame)["log_likelihood"] == approx(log_likelihood(variables, values))
    for row, filled in zip(values, bnem.impute(model, frame, probabilities=True, allow="wrong-sign").to_numpy(float)):
        mean, covariance = dense_posterior(variables, row)
        assert filled[: len(row)] == approx(mean)
        assert filled[len(row) :] ** 2 == approx(np.diag(covariance), abs=1e-9)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_step_of_em_regresses_on_the_dense_moments(shape, plain, load, variables_of):
    """A row in which a variable is barren says nothing about its regression, and only plain EM counts it there."""
    variables = SHAPES[shape]
    names, values = list(variables), _rows(variables, 150, 0.5)
    values = values[~np.isnan(values).all(axis=1)]  # a fit skips these
    fitted = bnem.fit(
        load(document(variables)), pd.DataFrame(values, columns=names), plain=plain, max_iter=1, restarts=1
    )
    posteriors = [dense_posterior(variables, row) for row in values]
    products = np.array([np.outer([*mean, 1], [*mean, 1]) + np.pad(own, (0, 1)) for mean, own in posteriors])
    edges = np.array([[parent in own["parents"] for parent in names] for own in variables.values()])
    relevant = ~np.isnan(values) | plain
    for _ in names:
        relevant |= relevant @ edges
    for child, found in enumerate(variables_of(fitted).values()):
        parents = found.get("parents", [])
        moments, inputs = products[relevant[:, child]].mean(axis=0), [*map(names.index, parents), -1]
        coefficients = np.linalg.solve(moments[np.ix_(inputs, inputs)], moments[inputs, child])
        assert [*(found["weights"][parent] for parent in parents), found["intercept"]] == approx(coefficients)
        assert found["variance"] == approx(moments[child, child] - coefficients @ moments[inputs, child])


def test_the_matrix_form_is_the_textbooks(load):
    psi, w, gamma = np.array([[1, 0.5], [0.5, 2]]), np.array([[1, 1], [2, -1]]), np.array([[1, 0.3], [0.3, 0.5]])
    mu, y = np.array([1, 0]), np.array([6, 1])
    prior = {"variables": ["a", "b"], "mean": mu.tolist(), "covariance": psi.tolist()}
    observation = {"variables": ["y", "z"], "matrix": w.tolist(), "covariance": gamma.tolist()}
    answer = bnem.query(load({"kind": "gaussian", "prior": prior, "observation": observation}), {"y": 6, "z": 1})
    covariance = np.linalg.inv(np.linalg.inv(psi) + w.T @ np.linalg.inv(gamma) @ w)
    assert list(answer["mean"].values()) == approx(
        covariance @ (np.linalg.solve(psi, mu) + w.T @ np.linalg.solve(gamma, y))
    )
    assert pd.DataFrame(answer["covariance"]).to_numpy() == approx(covariance)
    assert answer["log_evidence"] == approx(multivariate_normal(w @ mu, gamma + w @ psi @ w.T).logpdf(y))


def test_a_nearly_deterministic_child_loses_no_digits(load):
    model = load(
        "kind: gaussian\nvariables: "
        "{X: {intercept: 1e9, variance: 1e8}, Y: {parents: [X], intercept: 0, weights: {X: 1}, variance: 1e-10}, Z: {parents: [Y], intercept: 0, weights: {Y: 1}, variance: 1e8}}"
    )
    answer = bnem.query(model, {"Z": 1e9 + 100})
    assert (answer["mean"]["X"] - 1e9, answer["covariance"]["X"]["X"]) == (approx(50), approx(5e7))


@pytest.mark.parametrize("seed", range(3))
def test_em_reaches_a_general_optimisers_maximum(seed, load, variables_of):
    truth = random_variables(seed, 3)
    frame = bnem.sample(load(document(truth)), 60, blank=0.25, seed=seed)
    fitted = bnem.fit(load(document({name: {"parents": own["parents"]} for name, own in truth.items()})), frame)

    def loss(theta):
        parts = np.split(theta, np.cumsum([len(own["parents"]) + 2 for own in truth.values()]))
        variables = {
            name: regression(part[0], np.exp(part[1]), **dict(zip(own["parents"], part[2:])))
            for (name, own), part in zip(truth.items(), parts)
        }
        return -log_likelihood(variables, frame.to_numpy())

    assert fitted.fit["log_likelihood"] == approx(log_likelihood(variables_of(fitted), frame.to_numpy()))
    assert fitted.fit["log_likelihood"] == approx(bnem.score(fitted, frame)["log_likelihood"])
    assert fitted.fit["log_likelihood"] == approx(-minimize(loss, np.zeros(9)).fun, abs=1e-6)
    assert np.diff(fitted.fit["trace"]).min() > -1e-10


def test_apple_trees(load, variables_of):
    """Snedecor and Cochran's data, with the estimates of the R package mvnmle."""
    size = [8, 6, 11, 22, 14, 17, 18, 24, 19, 23, 26, 40, 4, 4, 5, 6, 8, 10]
    worms = [59, 58, 56, 53, 50, 45, 43, 42, 39, 38, 30, 27] + [None] * 6
    fitted = bnem.fit(load("kind: gaussian\nedges: [[worms, size]]"), pd.DataFrame({"size": size, "worms": worms}))
    assert variables_of(fitted)["worms"]["intercept"] == approx(49.33333, abs=1e-3)
    assert variables_of(fitted)["worms"]["variance"] == approx(114.69495, abs=1e-2)
    assert fitted.fit["log_likelihood"] == approx(-101.785632)


def test_large_means_and_very_different_scales_change_nothing(samples, variables_of):
    frame = pd.read_csv(samples / "growth.csv")
    moved = frame.assign(
        Rainfall=frame["Rainfall"] + 1e11, Sunshine=frame["Sunshine"] * 1e-9, Yield=frame["Yield"] * 1e12
    )
    plain, scaled = (variables_of(bnem.fit(samples / "growth.yaml", data)) for data in (frame, moved))
    weights = plain["Height"]["weights"]
    assert scaled["Height"]["weights"] == approx(weights | {"Sunshine": weights["Sunshine"] * 1e9}, rel=1e-5)
    assert scaled["Yield"]["variance"] == approx(plain["Yield"]["variance"] * 1e24, rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_tiny_real_variance_and_a_far_start_are_resolved(load, variables_of, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, 500))
    frame = pd.DataFrame({"X": 1e12 + 1e9 * x, "Y": 1e12 + 1e9 * x + noise})
    model = load("kind: gaussian\nvariables: {X: {intercept: 0, variance: 1}, Y: {parents: [X]}}")
    fitted = bnem.fit(model, frame, max_iter=30)
    assert fitted.fit["status"] == "converged"  # though rounding moves the likelihood by more than the tolerance
    assert variables_of(fitted)["Y"]["variance"] == approx(noise.var(), rel=0.02)


def test_a_factor_with_a_fixed_scale(load, variables_of):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(4000, 1)) * [1, 2, 3] + random.normal(size=(4000, 3)), columns=list("ABC"))
    text = "kind: gaussian\nvariables: {F: {latent: true%s}}\nedges: [[F, A], [F, B], [F, C]]"
    fitted = bnem.fit(load(text % ", intercept: 0, variance: 1, fixed: true"), frame)
    assert dense(variables_of(fitted))[1][1:, 1:] == approx(np.cov(frame.T, bias=True), abs=1e-3)
    assert fitted.cpt("F")["value"].tolist() == [0, 1]
    assert (fitted.fit["parameters"], fitted.fit["warnings"]) == (9, [])
    assert bnem.fit(load(text % ""), frame).unidentified_variables() == set("FABC")

    heywood = pd.DataFrame(
        random.multivariate_normal([0] * 3, [[1, 0.8, 0.8], [0.8, 1, 0.4], [0.8, 0.4, 1]], 500), columns=list("ABC")
    )
    warnings = bnem.fit(load(text % ", intercept: 0, variance: 1, fixed: true"), heywood, restarts=1).fit["warnings"]
    assert [(warning["code"], warning["variable"]) for warning in warnings] == [("zero-variance", "A")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,5,2\n2,5,7\n3,5,1\n4,5,9\n5,,3", "B is constant"),
        ("1,2,2\n2,4,7\n3,6,1\n4,8,9\n7,14,3", "parents of C are collinear: A, B"),
        ("0.1,2,2.1\n0.2,1,1.2\n3,6,9\n4,3,7\n7,1,8\n,1,2", "variance of C collapses"),
        ("1,2,3\n1,two,3", 'd.csv:3: column B has "two"'),
        ("1,2,3\n1,inf,3", 'column B has "inf"'),
        ("1,2,3\n1,1_0,3", 'column B has "1_0"'),
    ],
)
def test_degenerate_data_names_the_variable(load, write, rows, cause):
    with pytest.raises(bnem.BnemError, match=cause):
        bnem.fit(load("kind: gaussian\nedges: [[A, C], [B, C]]"), write("d.csv", "A,B,C\n" + rows))


@pytest.mark.parametrize(
    ("flag", "start"),
    [
        ("--alpha=1", "--alpha smooths tables"),
        ("--ess=1", "--ess smooths tables"),
        ("--engine=pgmpy", "--engine pgmpy takes only tables"),
        ("--method=ipf", "--method does not apply"),
    ],
)
def test_options_of_other_kinds_are_refused_by_name(run, samples, flag, start):
    message = run("fit", samples / "growth.yaml", samples / "growth.csv", flag, exit=2).stderr
    assert message.startswith(start)

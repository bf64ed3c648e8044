"""Models that other libraries, or published tables, fit too."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem


def predictors(seed, rows=600):
    random = np.random.default_rng(seed)
    return random, pd.DataFrame({"X": random.normal(50, 10, rows), "G": random.choice(["a", "b", "c"], rows)})


@pytest.mark.parametrize("states", [2, 4])
@pytest.mark.parametrize("parents", [["X", "G"], ["G"]])
def test_logistic_regression_equals_scikit_learns(load, states, parents):
    from sklearn.linear_model import LogisticRegression

    random, frame = predictors(states)
    inputs = pd.get_dummies(frame[parents], drop_first=True, dtype=float)
    scores = (inputs - inputs.mean()) / inputs.std() @ random.normal(size=(inputs.shape[1], states))
    frame = frame.assign(Y=np.argmax(scores + random.gumbel(size=scores.shape), axis=1), w=random.integers(1, 4, 600))
    variables = {"X": {"covariate": True, "numeric": True}, "G": {"covariate": True}}
    fitted = bnem.fit(
        load({"variables": variables | {"Y": {"family": "logistic", "parents": parents}}}), frame, weight="w"
    )
    theirs = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10).fit(inputs, frame["Y"], frame["w"])
    weights = theirs.coef_ if states == 2 else theirs.coef_[1:] - theirs.coef_[0]
    assert fitted.families["Y"].weights == approx(weights, abs=1e-5)
    assert fitted.fit["warnings"] == [] and fitted.fit["parameters"] == (states - 1) * (1 + inputs.shape[1])


@pytest.mark.parametrize(("covariance", "shared"), [("full", []), ("tied", ["weights", "variance"]), ("diag", [])])
def test_a_mixture_equals_scikit_learns(load, covariance, shared):
    from sklearn.mixture import GaussianMixture

    random = np.random.default_rng(0)
    centres = np.array([[0, 1000], [4, 1003], [-3, 1006]])[random.choice(3, 900, p=[0.5, 0.3, 0.2])]
    frame = pd.DataFrame(centres + random.normal(size=(900, 2)) @ [[1, 0.5], [0, 1]], columns=["A", "B"])
    variables = {
        "Z": {"states": 3, "latent": True},
        "A": {"family": "gaussian", "parents": ["Z"], "shared": shared},
        "B": {"family": "gaussian", "parents": ["Z"] if covariance == "diag" else ["Z", "A"], "shared": shared},
    }
    fitted = bnem.fit(load({"variables": variables}), frame)
    theirs = GaussianMixture(3, covariance_type=covariance, reg_covar=0, tol=1e-12, max_iter=5000, random_state=0)
    theirs.fit(frame)
    assert fitted.fit["bic"] == approx(theirs.bic(frame), abs=1e-4)
    by_share = np.argsort(-theirs.weights_)
    assert fitted.tables["Z"].p[0] == approx(theirs.weights_[by_share], abs=1e-4)
    assert fitted.families["A"].rows[:, -2] == approx(theirs.means_[by_share, 0], abs=1e-3)
    assert bnem.score(fitted, frame)["log_likelihood"] == approx(fitted.fit["log_likelihood"])


def test_latent_classes_over_mixed_columns_with_blanks_equal_stepmixs(load):
    from stepmix.stepmix import StepMix

    random = np.random.default_rng(0)
    classes = random.random((500, 1)) < 0.4
    items = (random.random((500, 3)) < np.where(classes, 0.8, 0.25)).astype(float)
    frame = pd.DataFrame(np.hstack([random.normal(2 * classes, 1 + classes, (500, 2)), items]), columns=list("ABCDE"))
    frame = frame.mask(random.random(frame.shape) < 0.15)
    variables = {name: {"parents": ["Z"], "family": "gaussian" if name in "AB" else "table"} for name in frame}
    fitted = bnem.fit(load({"variables": {"Z": {"states": 2, "latent": True}} | variables}), frame)
    parts = {
        "numbers": {"model": "gaussian_diag_nan", "n_columns": 2},
        "items": {"model": "binary_nan", "n_columns": 3},
    }
    theirs = StepMix(2, measurement=parts, abs_tol=1e-12, random_state=0, progress_bar=0).fit(frame)
    assert fitted.fit["log_likelihood"] == approx(500 * theirs.score(frame), abs=1e-3)


def test_proportional_odds_of_the_mental_impairment_data(load):
    """Agresti, Categorical Data Analysis, 2nd edition, tables 7.5 and 7.6, which have the weights' signs reversed."""
    people = {
        "well": "1,1 1,9 1,4 1,3 0,2 1,0 0,1 1,3 1,3 1,7 0,1 0,2",
        "mild": "1,5 0,6 1,3 0,1 1,8 1,2 0,5 1,5 1,9 0,3 1,3 1,1",
        "moderate": "0,0 1,4 0,3 0,9 1,6 0,4 0,3",
        "impaired": "1,8 1,2 1,7 0,5 0,4 0,4 1,8 0,8 0,9",
    }
    rows = [(state, *person.split(",")) for state, listed in people.items() for person in listed.split()]
    variables = {
        "life": {"covariate": True, "numeric": True},
        "ses": {"covariate": True},
        "mental": {"family": "ordinal", "states": list(people), "parents": ["life", "ses"]},
    }
    family = bnem.fit(load({"variables": variables}), pd.DataFrame(rows, columns=["mental", "ses", "life"])).families[
        "mental"
    ]
    assert family.intercepts == approx([-0.2819, 1.2128, 2.2094], abs=2e-4)
    assert family.weights[0] == approx([0.3189, -1.1112], abs=2e-4)


@pytest.mark.parametrize("engine", ["pgmpy", "compiled"])
def test_noisy_or_with_one_cause_is_a_table(load, engine):
    frame = pd.DataFrame({"A": ["n", "n", "y", "y", None], "B": ["n", "y", "n", "y", "y"], "w": [80, 20, 30, 70, 0]})
    model = load("variables: {A: {}, B: {family: noisy-or, parents: [A]}}")
    leak, strength = bnem.fit(model, frame, weight="w", engine=engine).families["B"].rows[:, 1]
    assert (leak, strength) == approx((0.2, 1 - 0.3 / 0.8), abs=1e-5)


def test_absent_may_be_any_state_of_a_parent_and_the_last_of_the_child(load):
    model = load(
        "variables: {A: {cpt: {yes: 0.4, no: 0.6}}, B: {family: noisy-or, states: [yes, no], parents: [A], "
        "absent: {A: no, B: no}, leak: 0.1, strengths: {A: 0.5}}}"
    )
    assert bnem.query(model, target="B")["posterior"]["B"]["yes"] == approx(0.6 * 0.1 + 0.4 * (1 - 0.9 * 0.5))


def test_both_engines_agree_on_numbers_alone(load, samples):
    document = {
        "variables": {
            name: {"family": "gaussian", "parents": list(v.parents)}
            for name, v in bnem.load(samples / "growth.yaml").variables.items()
        }
    }
    fits = [bnem.fit(load(document), samples / "growth.csv", engine=engine) for engine in ("auto", "compiled")]
    assert [fit.fit["engine"] for fit in fits] == ["gaussian", "compiled"]
    assert fits[0].parameters() == approx(fits[1].parameters(), rel=1e-4)
    assert fits[0].parameters() == approx(
        bnem.fit(samples / "growth.yaml", samples / "growth.csv").parameters(), rel=1e-12
    )

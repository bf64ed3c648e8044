"""A case that hides many states around one integral, against the same integral on a grid."""

import numpy as np
import yaml
from pytest import approx
from scipy.special import softmax

import bnem

STATES = 4
CHILDREN = "ABC"


def test_marginals_and_moments_of_a_case_with_many_completions(write):
    random = np.random.default_rng(0)
    intercepts, slopes = random.normal(size=(2, len(CHILDREN), STATES)) * (np.arange(STATES) > 0)
    effects = random.normal(0, 0.2, (STATES,) * len(CHILDREN))
    variables = {"X": {"family": "gaussian", "intercept": 0.3, "variance": 1.5}}
    for name, own, slope in zip(CHILDREN, intercepts.tolist(), slopes.tolist()):
        log_odds = {state + 1: {"intercept": own[state], "weights": {"X": slope[state]}} for state in range(1, STATES)}
        variables[name] = {"family": "logistic", "states": STATES, "parents": ["X"], "log_odds": log_odds}
    rows = [
        {"given": {name: state + 1 for name, state in zip(CHILDREN, states)}, "intercept": float(effect), "weights": {"X": 0.4}, "variance": 0.1}
        for states, effect in np.ndenumerate(effects)
    ]  # fmt: skip
    variables["Y"] = {"family": "gaussian", "log": True, "parents": ["X", *CHILDREN], "regressions": rows}
    answer = bnem.query(write("model.yaml", yaml.safe_dump({"variables": variables})))

    x = np.linspace(-14, 14, 4001)
    density = softmax(-((x - 0.3) ** 2) / 3)
    p = softmax(intercepts[:, :, None] + slopes[:, :, None] * x, axis=1)  # [child, state, x]
    joint = np.einsum("x,ax,bx,cx->abcx", density, *p)
    log_means = effects[..., None] + 0.4 * x
    mean, square = (np.sum(joint * np.exp(power * log_means + power**2 * 0.05)) for power in (1, 2))
    assert list(answer["posterior"]["B"].values()) == approx(p[1] @ density, abs=1e-9)
    assert (answer["mean"]["Y"], answer["covariance"]["Y"]["Y"]) == approx((mean, square - mean**2), rel=1e-7)
    assert answer["log_evidence"] == 0

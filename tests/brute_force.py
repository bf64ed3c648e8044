"""Random small mixed networks, and their densities by enumeration and quadrature. No code is shared with bnem."""

import itertools
import math

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from scipy.stats import norm

GRID = np.linspace(-14, 14, 225)


def random_document(seed):
    """A model file with every family, at most two numbers that may be blank, and covariates."""
    random = np.random.default_rng(seed)
    variables = {"K": {"covariate": True, "states": ["k0", "k1"]}, "Z": {"covariate": True, "numeric": True}}
    families = random.permutation(["table", "gaussian", "gaussian", "logistic", "ordinal", "noisy-max", "logistic"])
    for index, family in enumerate(families.tolist()):
        allowed = [n for n, v in variables.items() if "states" in v or family not in ("table", "noisy-max")]
        parents = random.permutation(allowed)[: random.integers(1, 4)].tolist()
        own = {"family": family, "parents": parents}
        if family != "gaussian":
            own["states"] = [f"s{state}" for state in range(random.integers(2, 4))]
        variables[f"v{index}"] = own | _numbers(own, variables, random)
    return {"variables": variables}


def _numbers(own, variables, random):
    discrete = [parent for parent in own["parents"] if "states" in variables[parent]]
    rows = [dict(zip(discrete, states)) for states in itertools.product(*(variables[p]["states"] for p in discrete))]

    def row():
        return random.dirichlet([3] * len(own["states"])).tolist()

    def weights(parents):
        return {
            p: {s: random.normal() for s in variables[p]["states"][1:]} if p in discrete else random.uniform(-1, 1)
            for p in parents
        }

    if own["family"] == "table":
        return {"cpt": [{"given": given, "p": row()} for given in rows]}
    if own["family"] == "noisy-max":
        return {"leak": row(), "strengths": {p: {s: row() for s in variables[p]["states"][1:]} for p in discrete}}
    if own["family"] == "ordinal":
        return {
            "cutpoints": np.sort(random.normal(size=len(own["states"]) - 1)).tolist(),
            "weights": weights(own["parents"]),
        }
    if own["family"] == "logistic":
        return {
            "log_odds": {
                s: {"intercept": random.normal(), "weights": weights(own["parents"])} for s in own["states"][1:]
            }
        }
    numeric = [parent for parent in own["parents"] if parent not in discrete]
    regressions = [
        {
            "given": given,
            "intercept": random.uniform(-1, 1),
            "weights": weights(numeric),
            "variance": random.uniform(0.3, 1.2),
        }
        for given in rows
    ]
    return {"log": bool(random.integers(2)), "regressions": regressions}


def _predictor(weights, values):
    return sum(w.get(values[p], 0) if isinstance(w, dict) else w * values[p] for p, w in weights.items())


def _density(own, value, values):
    """Of one variable. The value of a `log` variable is its logarithm."""
    if own["family"] in ("table", "gaussian"):
        (row,) = [r for r in own.get("cpt") or own["regressions"] if all(values[p] == s for p, s in r["given"].items())]
        if own["family"] == "gaussian":
            mean = row["intercept"] + _predictor(row["weights"], values)
            return np.exp(-((value - mean) ** 2) / (2 * row["variance"])) / math.sqrt(2 * math.pi * row["variance"])
        return row["p"][own["states"].index(value)]
    state = own["states"].index(value)
    if own["family"] == "logistic":
        logits = [0, *(row["intercept"] + _predictor(row["weights"], values) for row in own["log_odds"].values())]
        return softmax(np.broadcast_arrays(*logits), axis=0)[state]
    if own["family"] == "ordinal":
        bounds, predictor = [-np.inf, *own["cutpoints"], np.inf], _predictor(own["weights"], values)
        return expit(bounds[state + 1] - predictor) - expit(bounds[state] - predictor)
    acting = [own["leak"], *(rows[values[p]] for p, rows in own["strengths"].items() if values[p] in rows)]
    return np.diff(np.prod(np.cumsum(acting, axis=1), axis=0), prepend=0)[state]


def completions(document, row):
    """Every joint state that agrees with the row: all its values, blank numbers as grids, and the mass at each point."""
    variables = document["variables"]
    known = {name: value for name, value in row.items() if not pd.isna(value)}
    blank_numbers = [n for n, v in variables.items() if n not in known and "states" not in v]
    blank_states = [n for n, v in variables.items() if n not in known and "states" in v]
    logged = {name: math.log(value) for name, value in known.items() if variables[name].get("log")}
    grids = dict(zip(blank_numbers, np.meshgrid(*[GRID] * len(blank_numbers), sparse=True)))
    for states in itertools.product(*(variables[name]["states"] for name in blank_states)):
        values = known | logged | grids | dict(zip(blank_states, states))
        mass = (GRID[1] - GRID[0]) ** len(grids) * math.exp(-sum(logged.values()))
        for name, own in variables.items():
            if "family" in own:
                mass = mass * _density(own, values[name], values)
        yield values, mass


def expectation(document, row, function):
    """Not normalised: with a function of 1 it is the row's density."""
    return sum(float(np.sum(mass * function(values))) for values, mass in completions(document, row))


def log_density(document, row):
    return math.log(expectation(document, row, lambda values: 1))


def number(document, name):
    """The function that gives a numeric variable's own value."""
    return lambda values: np.exp(values[name]) if document["variables"][name].get("log") else values[name]


def random_rows(document, seed, count, blank):
    """Rows need not come from the model: any are possible under it."""
    random, columns = np.random.default_rng([seed, 1]), {}
    for name, own in document["variables"].items():
        if "states" in own:
            column = pd.Series(random.choice(own["states"], count))
        else:
            normal = norm.ppf(random.uniform(0.01, 0.99, count))
            column = pd.Series(np.exp(normal) if own.get("log") else normal)
        columns[name] = column if own.get("covariate") else column.mask(random.random(count) < blank)
    return pd.DataFrame(columns)

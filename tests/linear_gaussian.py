"""Linear-Gaussian model files, and their posteriors by dense and by exact arithmetic. No code is shared with bnem."""

import graphlib
from fractions import Fraction

import numpy as np
from scipy.stats import multivariate_normal


def regression(intercept=0, variance=1, **weights):
    return {"parents": list(weights), "intercept": intercept, "weights": weights, "variance": variance}


def document(variables):
    return {"kind": "gaussian", "variables": variables}


def random_variables(seed, size=5, most_parents=2):
    """They are declared in a random order, and vI's parents are among those with a lower number."""
    random, variables = np.random.default_rng(seed), {}
    for index in random.permutation(size):
        parents = [f"v{parent}" for parent in random.permutation(index)[:most_parents]]
        intercept, weights = random.normal(), random.normal(size=len(parents)).tolist()
        variables[f"v{index}"] = regression(intercept, random.uniform(0.3, 2), **dict(zip(parents, weights)))
    return variables


def dense(variables):
    """The mean and the covariance."""
    own = variables.values()
    weights = np.array([[child.get("weights", {}).get(name, 0) for name in variables] for child in own])
    inverse = np.linalg.inv(np.eye(len(own)) - weights)
    return inverse @ [r["intercept"] for r in own], inverse @ np.diag([r["variance"] for r in own]) @ inverse.T


def dense_posterior(variables, row):
    """The mean and the covariance of all the variables, given a row with NaN for a blank."""
    (mean, covariance), seen = dense(variables), ~np.isnan(row)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return mean + gain @ (row - mean)[seen], covariance - gain @ covariance[seen]


def log_likelihood(variables, values):
    (mean, covariance), patterns = dense(variables), ~np.isnan(values)
    total = 0
    for seen in np.unique(patterns[patterns.any(axis=1)], axis=0):
        rows = values[(patterns == seen).all(axis=1)]
        total += np.sum(multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(rows[:, seen]))
    return total


def rational_posterior(variables, given):
    """The mean and the covariance, with no rounding until the end."""
    names, mean, loadings = list(variables), {}, {}
    for name in graphlib.TopologicalSorter({name: own["parents"] for name, own in variables.items()}).static_order():
        terms = [(Fraction(weight), parent) for parent, weight in variables[name]["weights"].items()]
        mean[name] = Fraction(variables[name]["intercept"]) + sum(weight * mean[parent] for weight, parent in terms)
        loadings[name] = (np.array(names) == name).astype(object) + sum(w * loadings[parent] for w, parent in terms)
    mean, loadings = np.array([mean[name] for name in names]), np.array([loadings[name] for name in names])
    covariance = loadings * [Fraction(variables[name]["variance"]) for name in names] @ loadings.T
    for name, value in given.items():
        at = names.index(name)
        gain = covariance[at] / covariance[at, at]
        mean, covariance = mean + gain * (Fraction(value) - mean[at]), covariance - np.outer(gain, covariance[at])
    return mean.astype(float), covariance.astype(float)

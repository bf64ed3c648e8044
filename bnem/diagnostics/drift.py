"""Whether each variable's numbers suit the data.

The model's numbers are themselves estimates. So each test compares two samples: the data, and as many cases as stand
behind the model. Numbers that are exact count as a sample that is far larger than the data.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.diagnostics.completions import FilledCases
from bnem.diagnostics.contingency import Levels, g2_terms, independence
from bnem.diagnostics.regressions import best_fit, f_as_chi_squared, members, residuals, span
from bnem.diagnostics.results import Mismatch
from bnem.diagnostics.statistic import NO_TEST, Statistic
from bnem.diagnostics.support import cases_behind, share_seen_whole, unsmoothed
from bnem.families.gaussian import Gaussian
from bnem.families.regression import StateRegression
from bnem.families.table import Table
from bnem.model.network import BayesianNetwork

_EXACT = 1e6  # times the cases of the data
_LEAST_CASES = 0.5  # behind a row that is tested
_RISK_GROUPS = 10  # of a noisy-MAX variable's cases, by their probability of its commonest state
_LEAST_DF_OF_VARIANCE = 5  # fewer rounded numbers may well be all the same
_LEAST_VARIANCE = 1e-12  # as a share of the model's


class DriftTest(NamedTuple):
    variable: str
    statistic: Statistic
    worst: Mismatch | None = None


def drift_test(
    network: BayesianNetwork, name: str, by_model: Sequence[FilledCases], by_refit: Sequence[FilledCases]
) -> DriftTest:
    """The test of one variable, from completions that were drawn under the model and under its refit to the data.

    Draws under the model carry its sampling error. Allowing for a row's `n` covers that, but a fixed row has none.
    """
    family = network.family(name)
    if isinstance(family, Table):
        return _table_test(network, name, family, by_model, by_refit)
    completed = by_refit if network.variables[name].fixed else by_model
    if not completed[0].weights_for(name).any():
        return DriftTest(name, NO_TEST)
    if isinstance(family, Gaussian):
        of_draws = [_gaussian_test(network, name, family, completion) for completion in completed]
    elif isinstance(family, StateRegression):
        of_draws = [_regression_test(network, name, family, completion) for completion in completed]
    else:
        of_draws = [_grouped_test(network, name, completion) for completion in completed]
    return DriftTest(name, Statistic.mean(of_draws))


def _weights_seen_whole(network: BayesianNetwork, name: str, completion: FilledCases) -> Floats:
    """The weights of the cases that observe the variable and its parents, latent ones aside."""
    observable = [network.position[own] for own in network.scope(name) if not network.variables[own].latent]
    return completion.weights_for(name) * completion.observed[observable].all(axis=0)


def _worth(network: BayesianNetwork, name: str, completion: FilledCases) -> Floats:
    """[row]: the cases behind the model, less in so far as they had more blanks than the data has."""
    behind = cases_behind(network, name)
    cases = completion.weights_for(name).sum()
    whole = _weights_seen_whole(network, name, completion).sum()
    discount = min(1.0, share_seen_whole(network, name) * cases / whole) if whole else 1.0
    return np.where(np.isinf(behind), _EXACT * (cases + 1), np.nan_to_num(behind, posinf=0) * discount)


def _row_worth(network: BayesianNetwork, name: str, table: Table, completion: FilledCases) -> Floats:
    """Like `_worth`, row by row where a table says how many of its cases observed all of its scope."""
    worth = _worth(network, name, completion)
    if any(network.variables[own].latent for own in network.scope(name)):
        return worth
    rows = completion.rows(network.variables[name].parents)
    cases = rows.totals(completion.weights_for(name))
    whole = rows.totals(_weights_seen_whole(network, name, completion))
    behind = cases_behind(network, name)
    with np.errstate(invalid="ignore", divide="ignore"):
        discounted = np.fmin(table.n, table.n_observed * cases / whole) + (behind - table.n)
    return np.where(np.isinf(behind) | np.isnan(table.n_observed), worth, discounted)


def _table_test(
    network: BayesianNetwork, name: str, table: Table, by_model: Sequence[FilledCases], by_refit: Sequence[FilledCases]
) -> DriftTest:
    def counts(completion: FilledCases) -> Floats:
        return completion.rows(network.scope(name)).totals(completion.weights_for(name)).reshape(table.p.shape)

    fixed = table.fixed | network.variables[name].fixed
    of_draws = [counts(completion) for completion in by_model]
    if fixed.any():
        of_draws = [np.where(fixed[:, None], counts(refit), own) for own, refit in zip(of_draws, by_refit)]
    worth = _row_worth(network, name, table, by_model[0])
    own_sample = np.where(worth >= _LEAST_CASES, worth, 0)[:, None] * unsmoothed(table)
    ruled_out = table.impossible | (np.isinf(cases_behind(network, name))[:, None] & (table.p == 0))
    statistic = Statistic.mean(
        [_two_samples(own_sample, found)._replace(impossible=float(found[ruled_out].sum())) for found in of_draws]
    )

    found = np.mean(of_draws, axis=0)
    terms = g2_terms(np.stack([own_sample, found], axis=1)).sum(axis=1)  # [row, state]
    if statistic.impossible:
        terms = np.where(ruled_out, found, 0)
    row = int(terms.sum(axis=1).argmax())
    if not found[row].any():
        return DriftTest(name, statistic)
    state = int(terms[row].argmax())
    variable = network.variables[name]
    given = np.unravel_index(row, network.shape(variable.parents))
    worst = Mismatch(
        given={parent: network.variables[parent].states[at] for parent, at in zip(variable.parents, given)},
        state=variable.states[state],
        model=float(table.p[row, state]),
        data=float(found[row, state] / found[row].sum()),
    )
    return DriftTest(name, statistic, worst)


def _two_samples(first: Floats, second: Floats) -> Statistic:
    """Whether two sets of counts, both [row, state], have the same shares in each row."""
    return independence(np.stack([first, second], axis=1))


def _grouped_test(network: BayesianNetwork, name: str, completion: FilledCases) -> Statistic:
    """For any discrete family: the cases are grouped by what it predicts for them, and the groups act as rows."""
    weights = completion.weights_for(name)
    p = network.family(name).distribution(network, name, completion.values, len(weights))
    groups = Levels.cut(p[(p @ weights).argmax()], _RISK_GROUPS)
    states = completion.states(name)
    found = groups.crossed(states).totals(weights).reshape(groups.size, states.size)
    predicted = np.column_stack([groups.totals(weights * of_state) for of_state in p])
    statistic = _two_samples(predicted * _worth(network, name, completion)[0] / weights.sum(), found)
    if np.isfinite(cases_behind(network, name)[0]):
        return statistic
    return statistic._replace(impossible=float(weights[p[states.of_case, np.arange(len(weights))] == 0].sum()))


def _regression_test(
    network: BayesianNetwork, name: str, family: StateRegression, completion: FilledCases
) -> Statistic:
    """The likelihood ratio of two regressions against one. The model's own cases are given the data's inputs."""
    all_weights = completion.weights_for(name)
    cases = np.flatnonzero(all_weights)
    weights = all_weights[cases]
    inputs = completion.inputs(network.variables[name].parents)[:, cases]
    basis = span(inputs, weights)
    log_p = family.log_probabilities(inputs)  # [state, case]
    states = Levels(completion.states(name).of_case[cases], len(log_p))
    alone = best_fit(type(family), basis, states.in_use(), weights).log_likelihood

    if np.isinf(cases_behind(network, name)[0]):
        together = float(log_p[states.of_case, np.arange(len(cases))] @ weights)
    else:
        own_sample = np.exp(log_p) * weights * (_worth(network, name, completion)[0] / weights.sum())
        alone += float((own_sample * log_p).sum())
        pooled = own_sample + weights * (states.of_case == np.arange(states.size)[:, None])
        every_state = Levels(np.repeat(np.arange(states.size), len(cases)), states.size)
        together = best_fit(type(family), np.tile(basis, states.size), every_state, pooled.ravel()).log_likelihood
    df = states.size - 1 + family.predictors(states.size) * len(basis)
    small_sample = max(0.0, 1 - df / weights.sum())  # as in the test of a pair
    return Statistic.chi_squared(small_sample * 2 * (alone - together), df)


def _gaussian_test(network: BayesianNetwork, name: str, family: Gaussian, completion: FilledCases) -> Statistic:
    """For each regression, Chow's test of the intercept and weights, and Bartlett's of the variance."""
    all_weights = completion.weights_for(name)
    means, variances = family.distribution(network, name, completion.values, len(all_weights))
    errors = (completion.values[name] - means) / np.sqrt(variances)
    inputs = completion.inputs(network.numeric_parents(name))
    worth = _worth(network, name, completion)
    value = 0.0
    df = 0
    for row, cases in members(completion.rows(network.discrete_parents(name)), all_weights):
        # In units of the model's variance, its own sum of squares is its number of cases.
        model_squares = worth.sum() if family.shared_variance else worth[row]
        model_df = model_squares - (1 + len(inputs)) * (len(worth) if family.shared_variance else 1)
        if model_df < 1 or worth[row] < 1 + len(inputs):
            continue
        weights = all_weights[cases]
        basis = span(inputs[:, cases], weights)
        data_squares = float(residuals(errors[cases], basis, weights) ** 2 @ weights)
        data_df = max(weights.sum() - 1 - len(basis), 0)
        shift = max(float(errors[cases] ** 2 @ weights) - data_squares, 0)
        shift /= 1 + weights.sum() / (worth[row] - len(inputs))
        value += f_as_chi_squared(shift, model_squares + data_squares, 1 + len(basis), model_df + data_df)
        df += 1 + len(basis)
        if data_df >= _LEAST_DF_OF_VARIANCE:
            value += _bartlett(model_squares, model_df, max(data_squares, _LEAST_VARIANCE * data_df), data_df)
            df += 1
    return Statistic.chi_squared(value, df)


def _bartlett(squares: float, df: float, other_squares: float, other_df: float) -> float:
    """Bartlett's statistic for two variances being equal, on 1 degree of freedom."""
    pooled = (squares + other_squares) / (df + other_df)
    ratio = df * math.log(pooled * df / squares) + other_df * math.log(pooled * other_df / other_squares)
    return ratio / (1 + (1 / df + 1 / other_df - 1 / (df + other_df)) / 3)

"""Drift: whether each variable's parameters, and its share of blanks, suit the data.

The model's parameters are themselves estimates. So each test compares two samples: the data, and as many cases as
stand behind the model. Parameters that are exact count as a sample that is far larger than the data.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Block
from bnem.diagnostics.completions import Completion
from bnem.diagnostics.statistics import (
    AS_GOOD_AS_EXACT,
    NO_TEST,
    Levels,
    Statistic,
    f_as_chi_squared,
    fit_regression,
    g2_terms,
    independence,
    members,
    orthonormal_basis,
    residuals,
)
from bnem.diagnostics.support import cases_behind, share_seen_whole, unsmoothed
from bnem.families.base import Unit
from bnem.families.gaussian import Gaussian
from bnem.families.regression import StateRegression
from bnem.families.table import Table
from bnem.model.network import BayesianNetwork
from bnem.text import tidy

_LEAST_CASES = 0.5  # behind a row that is tested
_RISK_GROUPS = 10  # in the general test: of the cases, by their probability of the commonest state
_LEAST_DF_OF_VARIANCE = 5  # fewer rounded values may well be all the same
_LOST_TO_WEIGHTS = 3  # cases, besides one for each weight: 2 match the mean error, and 1 allows for its long tail
_LEAST_VARIANCE = 1e-12  # as a share of the model's
_SLIGHT_RISE = 0.01  # in a share of blanks, which is no news however many cases show it
_MOST_COMMON_RISE = 0.25  # likewise, if the batch's other columns rise as much


class Mismatch(TypedDict):
    """The cell of a table that is furthest out."""

    given: dict[str, str]
    state: str
    model: float
    data: float


class TableCheck(TypedDict):
    """How well one variable's parameters, of any family, match the data."""

    variable: str
    statistic: float
    df: int
    p: float
    impossible_cases: NotRequired[float]  # in cells that the model rules out for certain
    worst: NotRequired[Mismatch]


class DriftTest(NamedTuple):
    """The test of one variable's parameters."""

    variable: str
    statistic: Statistic
    worst: Mismatch | None = None


def drift_test(
    network: BayesianNetwork, name: str, by_model: Sequence[Completion], by_refit: Sequence[Completion]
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


def table_checks(drifts: Sequence[DriftTest], tests: int) -> list[TableCheck]:
    """The tests as they are reported, the worst first. Each `p` is adjusted for so many `tests` in all."""
    checks = []
    for variable, statistic, worst in sorted(drifts, key=lambda test: test.statistic.worst_first):
        check = TableCheck(
            variable=variable, statistic=statistic.value, df=max(1, round(statistic.df)), p=statistic.adjusted_p(tests)
        )
        if statistic.impossible:
            check["impossible_cases"] = tidy(statistic.impossible)
        if worst is not None:
            check["worst"] = worst
        checks.append(check)
    return checks


class ShareCheck(TypedDict):
    """Whether a variable is blank more often than it was in the fit."""

    variable: str
    fit: float  # the share of the cases
    data: float
    statistic: float
    df: int
    p: float


class ShareTest(NamedTuple):
    """The test of one variable's share of blanks."""

    variable: str
    fit: float
    data: float
    statistic: Statistic


def share_tests(network: BayesianNetwork, block: Block) -> Iterator[ShareTest]:
    """For each variable with blanks, G² of those in the data against those in the fit, if the model records them.

    Only a rise counts. A batch that is a little thinner all over has lost no column, so each may rise as much as the
    median of the others. Yates's correction keeps the level where blanks are few.
    """
    record = network.fit or {}
    earlier = record.get("cases_in_all", record.get("cases"))
    if not earlier or "missing_cells" not in record:
        return
    names = [own.name for own in network.declared if not own.latent and not own.covariate]
    # An older record has only the total, which bounds each variable's count.
    recorded = record.get("blanks", dict.fromkeys(names, min(record["missing_cells"], earlier)))
    in_fit = np.array([recorded.get(name, 0) for name in names]) / earlier
    cases = float(block.weights.sum())
    in_data = np.einsum("vc,c->v", block.blank[[network.position[name] for name in names]], block.weights) / cases
    for at in np.flatnonzero(in_data):
        common_rise = np.median(np.delete(in_data - in_fit, at)) if len(names) > 1 else 0
        allowed = in_fit[at] + np.clip(common_rise, 0, _MOST_COMMON_RISE) + _SLIGHT_RISE
        before, now = allowed * earlier + 0.5, in_data[at] * cases - 0.5
        counts = np.array([[[before, earlier - before], [now, cases - now]]])
        value = g2_terms(counts).sum() if now / cases > before / earlier else 0
        yield ShareTest(names[at], float(in_fit[at]), float(in_data[at]), Statistic.chi_squared(value, 1))


def share_checks(shares: Sequence[ShareTest], tests: int) -> list[ShareCheck]:
    """The tests as they are reported, the worst first. Each `p` is adjusted for so many `tests` in all."""
    return [
        ShareCheck(variable=name, fit=fit, data=data, statistic=statistic.value, df=1, p=statistic.adjusted_p(tests))
        for name, fit, data, statistic in sorted(shares, key=lambda test: test.statistic.worst_first)
    ]


def _weights_seen_whole(network: BayesianNetwork, name: str, completion: Completion) -> Floats:
    """The weights of the cases that observe the variable and its parents, latent ones aside."""
    observable = [network.position[own] for own in network.scope(name) if not network.variables[own].latent]
    return completion.weights_for(name) * completion.observed[observable].all(axis=0)


def _effective_size(network: BayesianNetwork, name: str, completion: Completion) -> Floats:
    """[row]: the effective size of the model's own sample, which is less if it had more blanks than the data."""
    behind = cases_behind(network, name)
    cases = completion.weights_for(name).sum()
    whole = _weights_seen_whole(network, name, completion).sum()
    discount = min(1.0, share_seen_whole(network, name) * cases / whole) if whole else 1.0
    return np.where(np.isinf(behind), AS_GOOD_AS_EXACT * (cases + 1), np.nan_to_num(behind, posinf=0) * discount)


def _effective_row_sizes(network: BayesianNetwork, name: str, table: Table, completion: Completion) -> Floats:
    """`_effective_size`, row by row where a table says how many of its cases observed all of its scope."""
    sizes = _effective_size(network, name, completion)
    if any(network.variables[own].latent for own in network.scope(name)):
        return sizes
    rows = completion.rows(network.variables[name].parents)
    cases = rows.totals(completion.weights_for(name))
    whole = rows.totals(_weights_seen_whole(network, name, completion))
    behind = cases_behind(network, name)
    with np.errstate(invalid="ignore", divide="ignore"):
        discounted = np.fmin(table.n, table.n_observed * cases / whole) + (behind - table.n)
    return np.where(np.isinf(behind) | np.isnan(table.n_observed), sizes, discounted)


def _table_test(
    network: BayesianNetwork, name: str, table: Table, by_model: Sequence[Completion], by_refit: Sequence[Completion]
) -> DriftTest:
    """G² of two samples in each row, and the cell that is furthest out."""

    def counts(completion: Completion) -> Floats:
        return completion.rows(network.scope(name)).totals(completion.weights_for(name)).reshape(table.p.shape)

    fixed = table.fixed | network.variables[name].fixed
    of_draws = [counts(completion) for completion in by_model]
    if fixed.any():
        of_draws = [np.where(fixed[:, None], counts(refit), own) for own, refit in zip(of_draws, by_refit)]
    sizes = _effective_row_sizes(network, name, table, by_model[0])
    own_sample = np.where(sizes >= _LEAST_CASES, sizes, 0)[:, None] * unsmoothed(table)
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


def _grouped_test(network: BayesianNetwork, name: str, completion: Completion) -> Statistic:
    """The general test, for any discrete family. Groups of cases with like predictions act as rows."""
    weights = completion.weights_for(name)
    p = network.family(name).distribution(completion.values, len(weights))
    groups = Levels.cut(p[(p @ weights).argmax()], _RISK_GROUPS)
    states = completion.states(name)
    found = groups.crossed(states).totals(weights).reshape(groups.size, states.size)
    predicted = np.column_stack([groups.totals(weights * of_state) for of_state in p])
    statistic = _two_samples(predicted * _effective_size(network, name, completion)[0] / weights.sum(), found)
    if np.isfinite(cases_behind(network, name)[0]):
        return statistic
    return statistic._replace(impossible=float(weights[p[states.of_case, np.arange(len(weights))] == 0].sum()))


def _regression_test(network: BayesianNetwork, name: str, family: StateRegression, completion: Completion) -> Statistic:
    """The likelihood ratio of two regressions against one. The model's own cases are given the data's inputs."""
    all_weights = completion.weights_for(name)
    cases = np.flatnonzero(all_weights)
    weights = all_weights[cases]
    inputs = completion.design(name)[:, cases]
    basis = orthonormal_basis(inputs, weights)
    log_p = family.log_probabilities(inputs)  # [state, case]
    states = Levels(completion.states(name).of_case[cases], len(log_p))
    alone = fit_regression(type(family), basis, states.in_use(), weights).log_likelihood

    if np.isinf(cases_behind(network, name)[0]):
        together = float(log_p[states.of_case, np.arange(len(cases))] @ weights)
    else:
        own_sample = np.exp(log_p) * weights * (_effective_size(network, name, completion)[0] / weights.sum())
        alone += float((own_sample * log_p).sum())
        pooled = own_sample + weights * (states.of_case == np.arange(states.size)[:, None])
        every_state = Levels(np.repeat(np.arange(states.size), len(cases)), states.size)
        together = fit_regression(type(family), np.tile(basis, states.size), every_state, pooled.ravel()).log_likelihood
    df = states.size - 1 + family.predictors(states.size) * len(basis)
    small_sample = max(0.0, 1 - df / weights.sum())  # as in the test of a pair
    return Statistic.chi_squared(small_sample * 2 * (alone - together), df)


class _Squares(NamedTuple):
    """A sum of squares, in units of the model's variance."""

    total: float
    df: float


def _gaussian_test(network: BayesianNetwork, name: str, family: Gaussian, completion: Completion) -> Statistic:
    """For each set of rows with one variance, Chow's test of the intercepts and weights, and Bartlett's."""
    all_weights = completion.weights_for(name)
    means, variances = family.distribution(completion.values, len(all_weights))
    errors = (completion.values[name] - means) / np.sqrt(variances)
    inputs = completion.continuous(network.continuous_parents(name))
    # A fit keeps a variance above that of rounding, as for a derived column, so the data's is kept there too.
    rounding = family.least_variance(Unit(completion.values[name].mean(), 1), network.variables[name].log) / variances
    sizes = _effective_size(network, name, completion)
    # Weights from a row's own few cases err as if there were fewer still.
    worth = sizes - (len(inputs) + _LOST_TO_WEIGHTS if len(inputs) and not family.shared_weights else 0)
    rows = [own for own in members(completion.rows(network.discrete_parents(name)), all_weights) if worth[own[0]] >= 1]
    value = df = 0.0
    for sharing in [rows] if family.shared_variance else [[own] for own in rows]:
        behind = sizes if family.shared_variance else sizes[[sharing[0][0]]]
        model = _Squares(behind.sum(), np.maximum(behind - 1 - len(inputs), 0).sum())
        if model.df < 1 or not sharing:
            continue
        shift, shift_df, noises = 0.0, 0, []
        for row, cases in sharing:
            weights = all_weights[cases]
            basis = orthonormal_basis(inputs[:, cases], weights)
            squares = float(residuals(errors[cases], basis, weights) ** 2 @ weights)
            noises.append(_Squares(max(squares, rounding[cases] @ weights), max(weights.sum() - 1 - len(basis), 0)))
            explained = max(float(errors[cases] ** 2 @ weights) - squares, 0)
            shift += explained / (1 + weights.sum() / worth[row])
            shift_df += 1 + len(basis)
        unexplained, residual_df = np.sum([model, *noises], axis=0)
        tested = [noise for noise in noises if noise.df >= _LEAST_DF_OF_VARIANCE]
        value += f_as_chi_squared(shift, unexplained, shift_df, residual_df) + _bartlett([model, *tested])
        df += shift_df + len(tested)
    return Statistic.chi_squared(value, df)


def _bartlett(samples: Sequence[_Squares]) -> float:
    """Bartlett's statistic for some variances being equal, on one degree of freedom fewer than there are."""
    if len(samples) < 2:
        return 0.0
    squares, df = np.transpose(samples)
    variances = np.maximum(squares / df, _LEAST_VARIANCE)
    ratio = df @ np.log(np.average(variances, weights=df) / variances)
    return float(ratio / (1 + (np.sum(1 / df) - 1 / df.sum()) / (3 * (len(samples) - 1))))

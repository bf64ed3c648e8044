"""How much data stands behind a model's numbers."""

from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.families.gaussian import Gaussian
from bnem.families.noisy_max import NoisyMax
from bnem.families.regression import StateRegression
from bnem.families.table import Table, row_weights
from bnem.model.network import BayesianNetwork

_NEXT_TO_NOTHING = 1e-12  # the share of a row that is spread over its states, where a zero is meant
_UNSEEN_CASES = 0.5  # spread over a row that was learned, where a zero only says that no case was seen
_ROUNDING = 1e-3  # in a probability that was read from a file


def cases_behind(network: BayesianNetwork, name: str) -> Floats:
    """[row]: the cases that a variable's numbers were learned from. Infinite where they are exact.

    A table or a Gaussian variable has a row for each state of its discrete parents. Other families have one row.
    """
    family = network.family(name)
    if isinstance(family, Table):
        n = np.where(family.fixed, np.nan, family.n + row_weights(network, name))
    elif isinstance(family, Gaussian):
        n = np.full(len(family.rows), np.nan) if family.n is None else family.n
    elif isinstance(family, StateRegression) and family.counts is not None:
        n = family.counts.sum(keepdims=True)
    elif isinstance(family, NoisyMax) and family.n is not None:
        n = family.n[:1]  # every case bears on the leak
    else:
        n = np.full(1, np.nan)
    return np.where(np.isnan(n) | network.variables[name].fixed, np.inf, n)


def unsmoothed(table: Table) -> Floats:
    """[row, state]: the shares of its own cases where `p` is those with a constant added, and otherwise `p`.

    Smoothing is a way to predict, and no claim that the rare states are so common.
    """
    states = table.p.shape[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = table.counts / table.counts.sum(axis=1, keepdims=True)
        from_even = shares - 1 / states
        kept = ((table.p - 1 / states) * from_even).sum(axis=1) / (from_even**2).sum(axis=1)
        smoothed = 1 / states + np.clip(kept, 0, 1)[:, None] * from_even
    explained = np.abs(smoothed - table.p).max(axis=1) < _ROUNDING
    return np.where((explained & (kept > 0) & np.isnan(table.prior[:, 0]))[:, None], shares, table.p)


def without_zeros(network: BayesianNetwork, unseen_cases: float = _UNSEEN_CASES) -> BayesianNetwork:
    """The network with every case possible, so that even one that it rules out can be completed, and then counted."""
    families = dict(network.families)
    for name, family in network.families.items():
        if isinstance(family, Table):
            rows = family.p
        elif isinstance(family, NoisyMax):
            rows = family.rows
        else:
            continue
        spread = unseen_cases / (cases_behind(network, name)[:, None] + 1)
        spread = np.where(rows == 0, np.maximum(spread, _NEXT_TO_NOTHING), 0)
        if isinstance(family, Table):
            spread[family.impossible] = _NEXT_TO_NOTHING
            family = replace(family, impossible=np.zeros(rows.shape, bool))
        lifted = rows + spread / rows.shape[1]
        families[name] = family.with_numbers((lifted / lifted.sum(axis=1, keepdims=True)).ravel())
    return replace(network, families=families, replicates=None)


def share_seen_whole(network: BayesianNetwork, name: str) -> float:
    """About what share of the model's own cases observed a variable and its parents, if blanks were spread evenly."""
    record = network.fit or {}
    may_be_blank = {own for own, variable in network.variables.items() if not (variable.latent or variable.covariate)}
    if not record.get("cases") or not may_be_blank:
        return 1.0
    blank = min(1.0, record.get("missing_cells", 0) / (record["cases"] * len(may_be_blank)))
    return (1 - blank) ** len(may_be_blank.intersection(network.scope(name)))

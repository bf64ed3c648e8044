"""How much data stands behind a model's parameters."""

from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.families.table import Table
from bnem.model.network import BayesianNetwork

_UNSEEN_CASES = 0.5  # spread over a row that was learned, where a zero only says that no case was seen
_ROUNDING = 1e-3  # in a probability that was read from a file


def cases_behind(network: BayesianNetwork, name: str) -> Floats:
    """[row]: the cases that a variable's parameters were learned from. Infinite where they are exact.

    A table or a Gaussian variable has a row for each state of its discrete parents. Other families have one row.
    """
    n = network.family(name).cases_behind()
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
    families = {
        name: family.without_zeros(unseen_cases / (cases_behind(network, name) + 1))
        for name, family in network.families.items()
    }
    return replace(network, families=families, replicates=None)


def share_seen_whole(network: BayesianNetwork, name: str) -> float:
    """About what share of the model's own cases observed a variable and its parents, if blanks were spread evenly."""
    record = network.fit or {}
    may_be_blank = {own for own, variable in network.variables.items() if not (variable.latent or variable.covariate)}
    if not record.get("cases") or not may_be_blank:
        return 1.0
    blank = min(1.0, record.get("missing_cells", 0) / (record["cases"] * len(may_be_blank)))
    return (1 - blank) ** len(may_be_blank.intersection(network.scope(name)))

"""Whether an answer rests on a row that had neither data nor a prior.

The test is direct: put other values in such rows, and see whether the answer moves.
"""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.errors import Notice
from bnem.families.base import EmptyRow, Prior
from bnem.model.network import BayesianNetwork

# A figure has moved if it has changed by this share of itself, and this much more.
_RELATIVE_MOVE = 1e-3
_LEAST_MOVE = 1e-6


def rests_on_no_data(
    network: BayesianNetwork, needed: Collection[str], figures_under: Callable[[Floats], Floats]
) -> Iterator[Notice]:
    """The warning that an answer rests on an empty row, if it does.

    `needed` are the variables whose parameters the answer uses, and `figures_under` gives it for any parameters.
    """
    rows = list(_empty_rows(network, needed))
    if not rows:
        return
    fitted = network.parameters()
    figures = figures_under(fitted)

    def move(some: Sequence[tuple[str, EmptyRow]]) -> float:
        """The largest change in a figure when these rows change, where more than 1 counts."""
        parameters = fitted.copy()
        for name, row in some:
            parameters[network.parameter_spans[name]][row.first : row.first + len(row.others)] = row.others
        change = np.abs(figures_under(parameters) - figures) / (_RELATIVE_MOVE * np.abs(figures) + _LEAST_MOVE)
        return float(np.nan_to_num(change).max(initial=0))

    if move(rows) <= 1:
        return
    while len(rows) > 1:  # to find one that matters
        middle = len(rows) // 2
        rows = max(rows[:middle], rows[middle:], key=move)
    name, row = rows[0]
    message = f"the answer rests on a row that had no data and no prior: {row.label}."
    smoothed = network.family(name).takes_pseudo_counts
    fix = "Fit with more data, or with --alpha 1." if smoothed else "Fit with more data, or with fewer parents."
    yield Notice("no-data", message, name, advice=f"Such a row is no estimate. {fix}")


def _empty_rows(network: BayesianNetwork, needed: Collection[str]) -> Iterator[tuple[str, EmptyRow]]:
    options = (network.fit or {}).get("options", {})
    prior = Prior(options.get("alpha") or 0, options.get("ess") or 0)
    tied_with = {name: group for group in network.tie_groups() for name in group}
    random = np.random.default_rng(0)
    for name in network.lowered:
        if name in needed and not network.variables[name].fixed:
            tied = [network.family(member) for member in tied_with.get(name, [name])]
            for row in network.family(name).empty_rows(prior, tied, random):
                yield name, row

"""Which column predicts each variable's blanks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, Block
from bnem.diagnostics.contingency import Levels, independence
from bnem.diagnostics.results import BlankCheck
from bnem.diagnostics.statistic import NO_TEST, Statistic
from bnem.model.network import BayesianNetwork

_BETTER_THAN_CHANCE = 0.01  # an adjusted p
_ROUNDING = 1e-12  # in a sum of weights


class Predictor(NamedTuple):
    """A column of the data as a few groups. The last level holds the cases in which it is not known."""

    column: str
    levels: Levels
    variables: Sequence[str] = ()  # of the model, that read this column

    @classmethod
    def of(cls, column: str, known: Bools, levels: Levels, variables: Sequence[str] = ()) -> "Predictor":
        """From the levels of the cases that know it."""
        of_case = np.full(len(known), levels.size, np.uint8)
        of_case[known] = levels.of_case
        return cls(column, Levels(of_case, levels.size + 1), variables)


def blank_checks(network: BayesianNetwork, block: Block, others: Sequence[Predictor]) -> dict[str, BlankCheck]:
    """By variable that is blank in some cases and not in others. `others` are the columns that the model lacks.

    The worst comes first: blanks that a column outside the model predicts.
    """
    blank = block.values == BLANK
    names = [name for name, own in zip(network.variables, blank) if own.any() and not own.all()]
    if not names:
        return {}
    predictors = [*_of_variables(network, block), *others]
    totals = [predictor.levels.totals(block.weights) for predictor in predictors]
    best: dict[str, tuple[Statistic, Predictor | None]] = {}
    tests = 0
    for name in names:
        cases = np.flatnonzero(blank[network.position[name]])
        weights = block.weights[cases]
        best[name] = NO_TEST, None
        for predictor, total in zip(predictors, totals):
            statistic = _association(predictor.levels, total, cases, weights)
            if name in predictor.variables or not statistic.df:
                continue
            tests += 1
            if statistic.log_p < best[name][0].log_p:
                best[name] = statistic, predictor

    checks = {}
    for name in sorted(names, key=lambda name: best[name][0].worst_first):
        statistic, found = best[name]
        p = statistic.adjusted_p(max(tests, 1))
        share = float(block.weights @ blank[network.position[name]] / block.weights.sum())
        if found is not None and p < _BETTER_THAN_CHANCE:
            checks[name] = BlankCheck(share=share, column=found.column, in_model=bool(found.variables), p=p)
        else:
            checks[name] = BlankCheck(share=share, column=None, in_model=None, p=p)
    return dict(sorted(checks.items(), key=lambda item: item[1]["in_model"] is not False))


def _association(levels: Levels, total: Floats, cases: Ints, weights: Floats) -> Statistic:
    """The test of whether some cases, which have these weights, differ in their levels from the rest."""
    among = np.bincount(levels.of_case[cases], weights, levels.size)
    rest = np.where(total - among > _ROUNDING * total, total - among, 0)
    return independence(np.stack([among, rest])[None, :, :-1])


def _of_variables(network: BayesianNetwork, block: Block) -> Iterator[Predictor]:
    numbers = dict(zip(network.numeric, block.measurements))
    for (name, variable), codes in zip(network.variables.items(), block.values):
        known = codes >= 0
        if known.any():
            is_number = name in numbers
            levels = (
                Levels.cut(numbers[name][known]) if is_number else Levels.of(codes[known]).pooled(block.weights[known])
            )
            readers = [other.name for other in network.variables.values() if other.header == variable.header]
            yield Predictor.of(variable.header, known, levels, readers)

"""--explain: the question again without each finding in turn, and how far that moves the answer."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import BLANK, FIRST_SUBSET
from bnem.errors import BnemError
from bnem.inference.posterior import continuous_cells
from bnem.limits import MAX_TABLE_CELLS
from bnem.model.base import Model
from bnem.questions.asked import reading_of
from bnem.questions.question import Question

_DECIMALS = 12  # of a move; the rest is rounding


class LeftOut(NamedTuple):
    """One finding: a variable of --given or of --likelihood."""

    variable: str
    state: str | float | None  # as the model spells it, or the number. None for a likelihood.


def without_each(model: Model, question: Question, quantities: int) -> Question:
    """The question with a scenario for each finding, which lacks it. The model has no answer without a covariate."""
    job = question.job
    names = [name for name in (*job.given, *job.likelihood) if not model.variables[name].covariate]
    if not quantities:
        raise BnemError("--explain has no answer to explain, since every variable is given. Name one with --target.")
    if len(names) * quantities > MAX_TABLE_CELLS:
        raise BnemError(f"--explain would give more than {MAX_TABLE_CELLS:,} numbers. Name fewer with --target.")
    block = question.evidence.block.select(np.zeros(len(names), int))
    continuous = continuous_cells(model, block)
    holders = [reading_of(name) if name in job.likelihood and name in continuous else name for name in names]
    for scenario, name in enumerate(holders):
        block.values[model.position[name], scenario] = BLANK
        if name in continuous:
            continuous[name][scenario] = np.nan
    return replace(
        question,
        job=replace(job, most_probable=False, rank=False),
        groups=[()] * len(names),
        evidence=replace(question.evidence, block=block),
        known=question.known.difference(holders),
        left_out=names,
    )


def without_one(question: Question, name: str) -> Question:
    """The question less one finding, for the graph to judge. Its evidence is not changed."""
    job = question.job
    given = {other: value for other, value in job.given.items() if other != name}
    likelihood = {other: weights for other, weights in job.likelihood.items() if other != name}
    return replace(
        question, job=replace(job, given=given, likelihood=likelihood), known=question.known - {name, reading_of(name)}
    )


def finding(model: Model, question: Question, name: str) -> LeftOut:
    """What a question says of one variable."""
    evidence, variable = question.evidence, model.variables[name]
    if name in question.job.likelihood:
        return LeftOut(name, None)
    if variable.continuous:
        return LeftOut(name, float(evidence.block.continuous[model.continuous.index(name), 0]))
    code = int(evidence.block.values[model.position[name], 0])
    if code == BLANK:  # a choice of all the states
        return LeftOut(name, "|".join(variable.states))
    states = [code] if code >= 0 else evidence.subsets[FIRST_SUBSET - code].states
    return LeftOut(name, "|".join(variable.states[state] for state in states))


@np.errstate(all="ignore")
def moves(answer: Floats, without: Floats, covariance: Floats) -> Floats:
    """[finding, quantity]: how far leaving it out moves each probability, or each mean. 0 if that is not known.

    A mean's shift is put on the scale of probabilities: it is multiplied by the peak of its normal density.
    """
    sizes = np.abs(without - answer)
    sizes[:, len(answer) - len(covariance) :] /= np.sqrt(2 * math.pi * np.diag(covariance))
    return np.nan_to_num(sizes.round(_DECIMALS))

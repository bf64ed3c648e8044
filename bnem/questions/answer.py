"""A query's findings under the keys that scripts read."""

import math
from collections.abc import Iterable, Iterator
from typing import NotRequired, TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.questions.explanation import JointCell
from bnem.questions.findings import QueryFindings, Side
from bnem.questions.information import Ranked

Figure = float | list[float] | None  # a number or an interval; None where it is not defined


class CellFigure(TypedDict):
    at: dict[str, str]
    p: Figure


# A figure for each quantity: {VAR: {state: figure}} and {VAR: figure} for a number, or with --joint a list of cells.
Shaped = dict[str, dict[str, Figure] | Figure] | list[CellFigure]


class TargetFigures(TypedDict):
    """`posterior` or `joint` for the targets with states, and `mean` and `covariance` for those that are numbers."""

    log_evidence: NotRequired[float | None]  # None, with no other key, for a group of --by that is impossible
    posterior: NotRequired[dict[str, dict[str, float]]]
    joint: NotRequired[Iterable[JointCell]]  # may be millions, so they are made as they are asked for
    mean: NotRequired[dict[str, float]]
    covariance: NotRequired[dict[str, dict[str, float]]]


class Versus(TargetFigures):
    difference: NotRequired[Shaped]
    ratio: NotRequired[Shaped]
    ci: NotRequired[dict[str, Shaped]]


class Answer(TargetFigures):
    """The result of query. With --by it has only `by`, which lists an answer for each group, `at` its states."""

    at: NotRequired[dict[str, str]]
    ci: NotRequired[Shaped]
    versus: NotRequired[Versus]
    most_probable: NotRequired[JointCell]
    rank: NotRequired[list[Ranked]]
    by: NotRequired[list["Answer"]]


def answer_of(findings: QueryFindings) -> Answer:
    question = findings.question
    if question.by:
        groups = [Answer(at=dict(zip(question.by, states))) for states in question.groups]
        return Answer(by=[_filled(answer, findings, group) for group, answer in enumerate(groups)])
    answer = _filled(Answer(), findings, 0)
    if findings.most_probable is not None:
        answer["most_probable"] = findings.most_probable
    if findings.rank is not None:
        answer["rank"] = findings.rank
    return answer


def _filled(answer: Answer, findings: QueryFindings, group: int) -> Answer:
    _add_distribution(answer, findings, findings.side, group)
    if answer["log_evidence"] is not None and findings.side.estimates.ends is not None:
        answer["ci"] = _shaped(findings, findings.side.estimates.ends[group])
    if findings.versus is None:
        return answer
    side, difference, ratio = findings.versus
    versus = answer["versus"] = Versus()
    _add_distribution(versus, findings, side, group)
    versus["difference"] = _shaped(findings, difference.values[group])
    versus["ratio"] = _shaped(findings, ratio.values[group])
    if side.estimates.ends is not None and difference.ends is not None and ratio.ends is not None:
        own = _shaped(findings, side.estimates.ends[group])
        if isinstance(own, list):
            versus["ci"] = {"joint": own}
        else:
            parts = {"posterior": findings.question.discrete, "mean": findings.question.numeric}
            versus["ci"] = {key: {name: own[name] for name in names} for key, names in parts.items() if names}
        versus["ci"]["difference"] = _shaped(findings, difference.ends[group])
        versus["ci"]["ratio"] = _shaped(findings, ratio.ends[group])
    return answer


def _add_distribution(keys: TargetFigures, findings: QueryFindings, side: Side, group: int) -> None:
    model, question = findings.model, findings.question
    if side.log_evidence[group] == -math.inf:
        keys["log_evidence"] = None
        return
    keys["log_evidence"] = float(side.log_evidence[group])
    if question.job.joint:
        cells = _cells(findings, side.estimates.values[group])
        keys["joint"] = list(cells) if question.by or question.job.versus else cells
        return
    only_continuous = all(variable.numeric for variable in model.declared)
    values = iter(side.estimates.values[group].tolist())
    if question.discrete or not (question.numeric or only_continuous):
        keys["posterior"] = {name: dict(zip(model.variables[name].states, values)) for name in question.discrete}
    if question.numeric or only_continuous:
        names = question.numeric
        keys["mean"] = dict(zip(names, values))
        keys["covariance"] = {name: dict(zip(names, row)) for name, row in zip(names, side.covariance[group].tolist())}


def _cells(findings: QueryFindings, probabilities: Floats) -> Iterator[JointCell]:
    names = findings.question.discrete
    for states, p in zip(findings.model.combinations(names), probabilities):
        yield JointCell(at=dict(zip(names, states)), p=float(p))


def _shaped(findings: QueryFindings, figures: Floats) -> Shaped:
    """`figures` is [quantity], or [quantity, low and high]."""
    model, question = findings.model, findings.question
    plain: Iterator[Figure] = (None if np.isnan(figure).any() else figure.tolist() for figure in figures)
    if question.job.joint:
        names = question.discrete
        return [CellFigure(at=dict(zip(names, states)), p=p) for states, p in zip(model.combinations(names), plain)]
    shaped: dict[str, dict[str, Figure] | Figure] = {}
    for name in question.discrete:
        shaped[name] = dict(zip(model.variables[name].states, plain))
    shaped.update(zip(question.numeric, plain))
    return shaped

"""A query's findings for programs to read: under keys, or as one table for CSV."""

import math
from collections.abc import Iterable, Iterator
from typing import NotRequired, TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.data.sources.base import TextColumn
from bnem.data.writing import Amended, Fill, NewCells, RowStream
from bnem.errors import BnemError
from bnem.questions.findings import Estimates, QueryFindings, Side
from bnem.questions.information import Ranked
from bnem.questions.solver import JointCell

Columns = list[tuple[str, NewCells]]
Figure = float | list[float] | None  # a number or an interval; None where it is not defined


class CellFigure(TypedDict):
    """A figure for one joint state of the targets."""

    at: dict[str, str]
    p: Figure


# A figure for each quantity: {VAR: {state: figure}} and {VAR: figure} for a mean, or with --joint a list of cells.
Shaped = dict[str, dict[str, Figure] | Figure] | list[CellFigure]


class TargetFigures(TypedDict):
    """`posterior` or `joint` for the discrete targets, and `mean` and `covariance` for the continuous ones."""

    log_evidence: NotRequired[float | None]  # None, with no other key, for a group of --by that is impossible
    undecided: NotRequired[bool]  # in place of the keys below, for a group of --by that the data does not decide
    posterior: NotRequired[dict[str, dict[str, float]]]
    joint: NotRequired[Iterable[JointCell]]  # may be millions, so they are made as they are asked for
    mean: NotRequired[dict[str, float]]
    covariance: NotRequired[dict[str, dict[str, float]]]


class Versus(TargetFigures):
    """The answer under the values of --versus, and how the query's own answer compares with it."""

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
    """A query's findings as the keys of its result."""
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
    if answer["log_evidence"] is not None and "undecided" not in answer and findings.side.estimates.ends is not None:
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
            parts = {"posterior": findings.question.discrete, "mean": findings.question.continuous}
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
    if side.undecided[group]:
        keys["undecided"] = True
        return
    if question.job.joint:
        cells = _cells(findings, side.estimates.values[group])
        keys["joint"] = list(cells) if question.by or question.job.versus else cells
        return
    only_continuous = all(variable.continuous for variable in model.declared)
    values = iter(side.estimates.values[group].tolist())
    if question.discrete or not (question.continuous or only_continuous):
        keys["posterior"] = {name: dict(zip(model.variables[name].states, values)) for name in question.discrete}
    if question.continuous or only_continuous:
        names = question.continuous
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
    shaped.update(zip(question.continuous, plain))
    return shaped


def rows_of(findings: QueryFindings) -> RowStream:
    """The ranking or the most probable states, if one was asked for. Otherwise a row for each group and quantity."""
    if findings.rank is not None and findings.most_probable is not None:
        raise BnemError("A CSV file holds one table, and --rank and --most-probable make two. Write YAML or JSON.")
    columns: Columns
    if findings.rank is not None:
        columns = [
            ("variable", TextColumn.of([entry["variable"] for entry in findings.rank])),
            ("information", np.array([entry["information"] for entry in findings.rank])),
        ]
    elif findings.most_probable is not None:
        columns = [(name, TextColumn.of([state])) for name, state in findings.most_probable["at"].items()]
        columns.append(("p", np.array([findings.most_probable["p"]])))
    else:
        columns = [*_labels(findings), *_figures(findings)]

    header: list[str] = []
    for name, _ in columns:
        while name in header:  # a variable may be called `p`
            name += "_2"
        header.append(name)
    fills = {position: Fill(cells) for position, (_, cells) in enumerate(columns)}
    return RowStream(header, iter([Amended(np.arange(len(columns[-1][1])), kept={}, fills=fills)]))


def _labels(findings: QueryFindings) -> Columns:
    """The columns that say what each row is of."""
    question = findings.question
    groups, size = findings.side.estimates.values.shape
    columns: Columns = []
    for at, name in enumerate(question.by):
        texts, which = TextColumn.of([states[at] for states in question.groups])
        columns.append((name, TextColumn(texts, np.repeat(which, size))))
    if question.job.joint:
        names = question.discrete
        codes = np.unravel_index(np.arange(size), findings.model.shape(names))
        own = [(name, TextColumn(findings.model.variables[name].states, which)) for name, which in zip(names, codes)]
    else:
        pairs = [pair for quantity in findings.quantities() for pair in quantity.items()]
        own = [("variable", TextColumn.of([name for name, _ in pairs]))]
        if question.discrete:
            own.append(("state", TextColumn.of([state or "" for _, state in pairs])))
    return columns + [(name, TextColumn(texts, np.tile(which, groups))) for name, (texts, which) in own]


def _figures(findings: QueryFindings) -> Columns:
    question, side = findings.question, findings.side
    values = side.estimates.values
    is_mean = np.arange(values.shape[1]) >= values.shape[1] - len(question.continuous)
    columns: list[tuple[str, Floats]] = []
    if question.discrete or not question.continuous:
        columns.append(("p", np.where(is_mean, np.nan, values)))
    if question.continuous:
        deviations = np.full(values.shape, np.nan)
        deviations[:, is_mean] = np.sqrt(np.einsum("gnn->gn", side.covariance))
        columns += [("mean", np.where(is_mean, values, np.nan)), ("sd", deviations)]
    columns += _ends("", side.estimates)
    if findings.versus is not None:
        other, difference, ratio = findings.versus
        for name, estimates in (("versus", other.estimates), ("difference", difference), ("ratio", ratio)):
            columns += [(name, estimates.values), *_ends(f"{name}_", estimates)]
    return [(name, figures.ravel()) for name, figures in columns]


def _ends(prefix: str, estimates: Estimates) -> list[tuple[str, Floats]]:
    if estimates.ends is None:
        return []
    return [(f"{prefix}low", estimates.ends[..., 0]), (f"{prefix}high", estimates.ends[..., 1])]

"""A query's findings for programs to read: under keys, or as one table for CSV."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.data.sources.base import TextColumn
from bnem.data.writing import Amended, Fill, NewCells, RowStream
from bnem.errors import BnemError
from bnem.questions.findings import Estimates, Explanation, QueryFindings, Side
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


class Without(TypedDict):
    """One finding, and the answer with it left out."""

    variable: str
    state: str | float | None  # None for uncertain evidence
    likelihood: NotRequired[dict[str, float]]
    without: Shaped | None
    undecided: NotRequired[bool]  # the data does not decide the answer without it, so `without` is None
    ci: NotRequired[Shaped]


class Answer(TargetFigures):
    """The result of query. With --by it has only `by`, which lists an answer for each group, `at` its states."""

    at: NotRequired[dict[str, str]]
    ci: NotRequired[Shaped]
    versus: NotRequired[Versus]
    most_probable: NotRequired[JointCell]
    rank: NotRequired[list[Ranked]]
    explain: NotRequired[list[Without]]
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
    if findings.explanation is not None:
        answer["explain"] = list(_explained(findings, findings.explanation))
    return answer


def _explained(findings: QueryFindings, explanation: Explanation) -> Iterator[Without]:
    values, ends = explanation.without
    for at, (name, state) in enumerate(explanation.left_out):
        entry = Without(variable=name, state=state, without=None)
        if state is None:
            entry["likelihood"] = dict(findings.question.job.likelihood[name])
        if explanation.undecided[at]:
            entry["undecided"] = True
        else:
            entry["without"] = _shaped(findings, values[at])
            if ends is not None:
                entry["ci"] = _shaped(findings, ends[at])
        yield entry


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
    only_continuous = len(model.continuous) == len(model.variables)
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
    undefined = np.isnan(figures if figures.ndim == 1 else figures.sum(axis=1)).tolist()
    plain: Iterator[Figure] = (None if lacks else figure for figure, lacks in zip(figures.tolist(), undefined))
    if question.job.joint:
        names = question.discrete
        return [CellFigure(at=dict(zip(names, states)), p=p) for states, p in zip(model.combinations(names), plain)]
    shaped: dict[str, dict[str, Figure] | Figure] = {}
    for name in question.discrete:
        shaped[name] = dict(zip(model.variables[name].states, plain))
    shaped.update(zip(question.continuous, plain))
    return shaped


def rows_of(findings: QueryFindings) -> RowStream:
    """The ranking, the likeliest states or the explanation, if asked for. Else a row for each group and quantity."""
    job = findings.question.job
    tables = {"--rank": job.rank, "--most-probable": job.most_probable, "--explain": job.explain}
    if len(flags := [flag for flag, asked in tables.items() if asked]) > 1:
        raise BnemError(f"A CSV file holds one table, and {flags[0]} and {flags[1]} make two. Write YAML or JSON.")
    columns: Columns
    if findings.rank is not None:
        columns = [
            ("variable", TextColumn.of([entry["variable"] for entry in findings.rank])),
            ("information", np.array([entry["information"] for entry in findings.rank])),
        ]
    elif findings.most_probable is not None:
        columns = [(name, TextColumn.of([state])) for name, state in findings.most_probable["at"].items()]
        columns.append(("p", np.array([findings.most_probable["p"]])))
    elif findings.explanation is not None:
        columns = _explanation_columns(findings, findings.explanation)
    else:
        by = {name: [states[at] for states in findings.question.groups] for at, name in enumerate(findings.question.by)}
        columns = [*_labels(findings, by, findings.side.estimates), *_figures(findings)]

    header: list[str] = []
    for name, _ in columns:
        while name in header:  # a variable may be called `p`
            name += "_2"
        header.append(name)
    fills = {position: Fill(cells) for position, (_, cells) in enumerate(columns)}
    return RowStream(header, iter([Amended(np.arange(len(columns[-1][1])), kept={}, fills=fills)]))


def _explanation_columns(findings: QueryFindings, explanation: Explanation) -> Columns:
    """A row for each finding and quantity."""
    labels = {
        "finding": [name for name, _ in explanation.left_out],
        "value": ["" if state is None else str(state) for _, state in explanation.left_out],
    }
    without = explanation.without
    figures = [("with", np.broadcast_to(findings.side.estimates.values, without.values.shape))]
    figures += [("without", without.values), *_ends("without_", without)]
    return [*_labels(findings, labels, without), *((name, own.ravel()) for name, own in figures)]


def _labels(findings: QueryFindings, of_groups: Mapping[str, Sequence[str]], estimates: Estimates) -> Columns:
    """The columns that say what each row is of. `of_groups` has the first ones, with a cell for each group."""
    question = findings.question
    groups, size = estimates.values.shape
    columns: Columns = []
    for name, cells in of_groups.items():
        texts, which = TextColumn.of(cells)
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

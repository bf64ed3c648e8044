"""A query's findings as one table, for CSV."""

import numpy as np

from bnem.arrays import Floats
from bnem.data.text import TextColumn
from bnem.data.writing import Amended, Fill, NewCells, RowStream
from bnem.errors import BnemError
from bnem.questions.findings import QueryFindings
from bnem.questions.intervals import Estimates

Columns = list[tuple[str, NewCells]]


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
    is_mean = np.arange(values.shape[1]) >= values.shape[1] - len(question.numeric)
    columns: list[tuple[str, Floats]] = []
    if question.discrete or not question.numeric:
        columns.append(("p", np.where(is_mean, np.nan, values)))
    if question.numeric:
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

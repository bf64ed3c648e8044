"""The result of query as text: the finding in a sentence, and then its figures."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.display.figures import difference, interval, probability, real, rough
from bnem.display.terminal import Screen
from bnem.errors import counted, listing
from bnem.questions.explanation import LeftOut
from bnem.questions.findings import Contrast, Estimates, Explanation, QueryFindings
from bnem.questions.information import Ranked
from bnem.questions.solver import JointCell

Shown = Callable[[float], str]
Quantity = Mapping[str, str | None]  # see QueryFindings.quantities
_MOST_NAMED = 6  # values in a sentence
_MOST_FINDINGS = 20  # in the table of --explain


def query_text(findings: QueryFindings, screen: Screen) -> Iterator[str]:
    """A query's findings as lines of text."""
    job = findings.question.job
    quantities = list(findings.quantities())
    if findings.explanation is not None:
        yield from _explanation_text(findings, findings.explanation, quantities, screen)
    if findings.most_probable is not None:
        yield from _most_probable_text(findings, findings.most_probable, screen)
    if findings.rank is not None:
        yield from _rank_text(findings, findings.rank, screen)
    if not quantities:
        yield screen.paragraph("Every variable is given, so none is left to ask about.") + "\n"
    elif job.target or findings.most_probable is None:
        yield screen.paragraph(_finding(findings, quantities)) + "\n"
        yield from _table(findings, quantities, screen)
        yield "\n"
        if len(findings.question.continuous) > 1 and not job.by and not job.versus:
            yield from _covariance_table(findings, screen)
    if remarks := " ".join(_remarks(findings)):
        yield screen.paragraph(remarks)


def _remarks(findings: QueryFindings) -> Iterator[str]:
    job = findings.question.job
    if job.do:
        yield "--do takes the model's edges to be causes."
    if findings.model.replicates is not None:
        yield f"Intervals are from {len(findings.model.replicates):,} replicates."
    if findings.side.undecided.any():
        yield "The data does not decide the answer of a group with no figures, or the group is impossible."
    elif (findings.side.log_evidence == -math.inf).any():
        yield "A group with no figures is impossible under the model."
    if (job.given or job.likelihood) and not job.by:
        yield f"Log-evidence: {real(findings.side.log_evidence[0])}"


def _stated(values: Mapping[str, str | None]) -> str:
    return listing((f"{name}={value}" for name, value in values.items()), _MOST_NAMED)


def _opening(findings: QueryFindings, rest: str) -> str:
    """The sentence, after a phrase for what is set and what is given."""
    job = findings.question.job
    phrases = []
    if job.do:
        phrases.append("with " + listing((f"{name} set to {value}" for name, value in job.do.items()), _MOST_NAMED))
    evidence = [_stated(job.given)] if job.given else []
    if job.likelihood:
        evidence.append(f"uncertain evidence on {listing(job.likelihood, _MOST_NAMED)}")
    if evidence:
        phrases.append(f"given {' and '.join(evidence)}")
    if not phrases:
        return rest[0].upper() + rest[1:]
    sentence = f"{' and '.join(phrases)}, {rest}"
    return sentence[0].upper() + sentence[1:]


def _is_mean(quantity: Quantity) -> bool:
    return None in quantity.values()


def _subject(quantity: Quantity) -> str:
    if _is_mean(quantity):
        return f"the mean of {min(quantity)}"
    return f"the probability of {_stated(quantity)}"


def _level(quantity: Quantity) -> Shown:
    return rough if _is_mean(quantity) else probability


def _change(quantity: Quantity) -> Shown:
    return rough if _is_mean(quantity) else difference


def _ends(estimates: Estimates, group: int, index: int, shown: Shown) -> str:
    assert estimates.ends is not None
    low, high = estimates.ends[group, index]
    return "-" if math.isnan(low) else interval(low, high, shown)


def _with_ends(estimates: Estimates, group: int, index: int, shown: Shown) -> str:
    text = shown(estimates.values[group, index])
    if estimates.ends is None or np.isnan(estimates.ends[group, index]).any():
        return text
    return f"{text} (95% interval {_ends(estimates, group, index, shown)})"


def _finding(findings: QueryFindings, quantities: Sequence[Quantity]) -> str:
    """A sentence on one figure: the one that differs most if there is a comparison, and otherwise the likeliest."""
    question, values = findings.question, findings.side.estimates.values
    # Of several targets, the first is taken to be the one of most interest.
    candidates = [index for index, quantity in enumerate(quantities) if question.targets[0] in quantity]
    if findings.versus is not None:
        return _comparison(findings, findings.versus, quantities, candidates)
    if question.by:
        ranges = np.nanmax(values, axis=0) - np.nanmin(values, axis=0)
        index = _largest(ranges, candidates)
        shown = _level(quantities[index])
        ends = [
            f"{shown(values[group, index])} ({_group(findings, group)})"
            for group in (int(np.nanargmin(values[:, index])), int(np.nanargmax(values[:, index])))
        ]
        return _opening(findings, f"{_subject(quantities[index])} runs from {ends[0]} to {ends[1]}.")
    index = _largest(values[0], candidates)
    figure = _with_ends(findings.side.estimates, 0, index, _level(quantities[index]))
    if _is_mean(quantities[index]):
        return _opening(findings, f"{_subject(quantities[index])} is {figure}.")
    return _opening(findings, f"the likeliest is {_stated(quantities[index])}, with probability {figure}.")


def _largest(sizes: Floats, candidates: Sequence[int]) -> int:
    """The last of those that tie, since a yes tends to follow its no."""
    return max(reversed(candidates), key=lambda index: round(float(sizes[index]), 12))


def _group(findings: QueryFindings, group: int) -> str:
    return _stated(dict(zip(findings.question.by, findings.question.groups[group])))


def _comparison(
    findings: QueryFindings, versus: Contrast, quantities: Sequence[Quantity], candidates: Sequence[int]
) -> str:
    sizes = np.nan_to_num(np.abs(versus.difference.values), nan=-1)
    index = _largest(sizes.max(axis=0), candidates)
    group = int(sizes[:, index].argmax())
    quantity = quantities[index]
    first, second = (_level(quantity)(side.estimates.values[group, index]) for side in (findings.side, versus.side))
    where = f" where it differs most ({_group(findings, group)})" if findings.question.by else ""
    return _opening(
        findings,
        f"{_subject(quantity)} is {first}{where}, against {second} with {_stated(findings.question.job.versus)}: "
        f"a difference of {_with_ends(versus.difference, group, index, _change(quantity))}.",
    )


def _table(findings: QueryFindings, quantities: Sequence[Quantity], screen: Screen) -> Iterator[str]:
    question = findings.question
    if question.job.joint:
        labels = [*question.by, *question.discrete]
    else:
        labels = [*question.by, "variable", "state"] if question.discrete else [*question.by, "variable"]
    rows = []
    figures: list[tuple[str, str]] = []
    for group, states in enumerate(question.groups):
        for index, quantity in enumerate(quantities):
            own = [state if index == 0 else "" for state in states]
            if question.job.joint:
                own += [str(state) for state in quantity.values()]
            else:
                ((name, state),) = quantity.items()
                own.append("" if index and name in quantities[index - 1] else name)
                if question.discrete:
                    own.append(state or "(mean)")
            figures = list(_figures(findings, group, index, quantity))
            rows.append([*own, *(text for _, text in figures)])
    return screen.table([*labels, *(heading for heading, _ in figures)], rows, labels=len(labels))


def _figures(findings: QueryFindings, group: int, index: int, quantity: Quantity) -> Iterator[tuple[str, str]]:
    """The numbers in one row of the table, each with its heading."""
    question, side = findings.question, findings.side

    def columns(heading: str, estimates: Estimates, shown: Shown, ends: bool = True) -> Iterator[tuple[str, str]]:
        value = estimates.values[group, index]
        yield heading, "-" if math.isnan(value) else shown(value)
        if ends and estimates.ends is not None:
            yield f"95% of {heading}" if findings.versus else "95% interval", _ends(estimates, group, index, shown)

    level = real if _is_mean(quantity) else probability
    heading = "p" if question.discrete else "mean"
    if findings.versus is not None:
        yield from columns(heading, side.estimates, level, ends=False)
        yield from columns("versus", findings.versus.side.estimates, level, ends=False)
        yield from columns("difference", findings.versus.difference, _change(quantity))
        yield from columns("ratio", findings.versus.ratio, rough)
        return
    yield from columns(heading, side.estimates, level)
    if _is_mean(quantity):
        at = question.continuous.index(min(quantity))
        variance = side.covariance[group, at, at]
        yield "sd", "-" if math.isnan(variance) else real(math.sqrt(variance))
    elif question.continuous:
        yield "sd", ""


def _covariance_table(findings: QueryFindings, screen: Screen) -> Iterator[str]:
    names = findings.question.continuous
    rows = [[name, *map(real, row)] for name, row in zip(names, findings.side.covariance[0].tolist())]
    yield from screen.table(["covariance", *names], rows, labels=1)
    yield "\n"


def _explanation_text(
    findings: QueryFindings, explanation: Explanation, quantities: Sequence[Quantity], screen: Screen
) -> Iterator[str]:
    """The finding that matters most, and then a table with the figure that each one moves most."""
    if not explanation.left_out:
        yield screen.paragraph("There is no finding to leave out.") + "\n"
        return
    (answer,), without = findings.side.estimates.values, explanation.without
    shown = explanation.left_out[:_MOST_FINDINGS]
    moved = [_largest(sizes, range(len(quantities))) for sizes in explanation.moves[: len(shown)]]
    doubt = ", as far as the data decides" if explanation.undecided.any() else ""
    lead = f"No finding moves the answer by itself{doubt}."
    if explanation.moves[0].any():
        quantity, level = quantities[moved[0]], _level(quantities[moved[0]])
        lead = (
            f"The finding that matters most is {_left_out(shown[0])}{doubt}. "
            f"With it {_subject(quantity)} is {level(answer[moved[0]])}, "
            f"and without it {_with_ends(without, 0, moved[0], level)}."
        )
    yield screen.paragraph(lead) + "\n"

    rows = []
    for at, (left_out, index) in enumerate(zip(shown, moved)):
        if not explanation.moves[at, index]:
            index = moved[0]
        quantity, level, other = quantities[index], _level(quantities[index]), without.values[at, index]
        effect = answer[index] - other if explanation.moves[at, index] else 0
        figures = [level(other), _change(quantity)(effect)]
        if without.ends is not None:
            figures.insert(1, _ends(without, at, index, level))
        label = f"mean of {min(quantity)}" if _is_mean(quantity) else _stated(quantity)
        rows.append([_left_out(left_out), label, *(["-"] * len(figures) if explanation.undecided[at] else figures)])
    headings = ["without it", "effect"] if without.ends is None else ["without it", "95% interval", "effect"]
    yield from screen.table(["finding", "figure", *headings], rows, labels=2)
    if rest := len(explanation.left_out) - len(shown):
        yield screen.paragraph(f"... and {counted(rest, 'more finding')}, which -o FILE lists too.")
    yield "\n"


def _left_out(left_out: LeftOut) -> str:
    name, state = left_out
    if state is None:
        return f"the likelihood of {name}"
    return f"{name}={state if isinstance(state, str) else real(state)}"


def _most_probable_text(findings: QueryFindings, cell: JointCell, screen: Screen) -> Iterator[str]:
    finding = f"the likeliest explanation is {_stated(cell['at'])}, with probability {probability(cell['p'])}."
    yield screen.paragraph(_opening(findings, finding)) + "\n"
    if len(cell["at"]) > _MOST_NAMED:
        yield from screen.table(["variable", "state"], list(cell["at"].items()), labels=2)
        yield "\n"


def _rank_text(findings: QueryFindings, rank: Sequence[Ranked], screen: Screen) -> Iterator[str]:
    targets = listing(findings.question.targets, _MOST_NAMED)
    if rank[0]["information"]:
        finding = f"the variable that would tell most about {targets} is {rank[0]['variable']}."
    else:
        finding = f"no one variable would tell anything about {targets}."
    yield screen.paragraph(_opening(findings, finding)) + "\n"
    rows = [[entry["variable"], _nats(entry["information"])] for entry in rank]
    yield from screen.table(["variable", "information (nats)"], rows, labels=1)
    yield "\n"


def _nats(information: float) -> str:
    """To three decimals, and a tiny amount as a tiny probability is shown."""
    return probability(information) if information < 0.5 else f"{information:.3f}"

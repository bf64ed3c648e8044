"""The `data` of Hugin's continuous nodes: `normal ( 2.5 + 4.2 * C, 1.4 )` for each row, with the variance last."""

import re
from collections.abc import Iterator, Sequence

from bnem.arrays import Floats
from bnem.errors import BnemError, quoted
from bnem.formats.export import number_text
from bnem.formats.parsed import Span, floats

COMMENT = r"%[^\n]*"
_NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)")
_NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_TERM = re.compile(
    rf"(?P<signs>[-+\s]*+)(?:(?P<number>{_NUMBER})(?:\s*+\*\s*+(?P<weighted>\w++))?|(?P<parent>\w++))\s*+"
)


def _without_comments(text: str, span: Span) -> str:
    """The span's text, with spaces for its comments so that offsets hold."""
    return re.sub(COMMENT, lambda comment: " " * len(comment[0]), text[span.start : span.end])


def normal_spans(text: str, span: Span) -> Iterator[Span]:
    """Where each distribution stands."""
    for match in _NORMAL.finditer(_without_comments(text, span)):
        yield Span(span.start + match.start(), span.start + match.end())


def read_normals(text: str, span: Span, parents: Sequence[str], line: int) -> list[float]:
    """Row by row, the weights of these continuous parents, the intercept and the variance."""
    content = _without_comments(text, span)
    if stray := re.search(r"[^\s();]+", _NORMAL.sub(" ", content)):
        raise BnemError(f"expected `normal (mean, variance)`, but found {quoted(stray[0])}.", line=line)
    values = []
    for mean, variance in _NORMAL.findall(content):
        values += [*_weights_and_intercept(mean, parents, line), *floats([variance], line)]
    return values


def _weights_and_intercept(mean: str, parents: Sequence[str], line: int) -> list[float]:
    weights: dict[str | None, float] = dict.fromkeys([*parents, None], 0.0)
    done = 0
    while done == 0 or done < len(mean):
        term = _TERM.match(mean, done)
        if term is None or (done and not term["signs"].strip()):
            raise BnemError(f"the mean {quoted(mean.strip())} is not of the form `1 + 2 * Parent`.", line=line)
        parent = term["weighted"] or term["parent"]
        if parent not in weights:
            raise BnemError(f"the mean has {quoted(parent)}, which is no continuous parent of this node.", line=line)
        weights[parent] += (-1) ** term["signs"].count("-") * float(term["number"] or 1)
        done = term.end()
    return list(weights.values())


def normal_text(row: Floats, parents: Sequence[str]) -> str:
    *weights, intercept, variance = row.tolist()
    terms = [
        f" {'-' if weight < 0 else '+'} {number_text(abs(weight))} * {own}" for weight, own in zip(weights, parents)
    ]
    return f"normal ( {number_text(intercept)}{''.join(terms)}, {number_text(variance)} )"

"""The blanks of a data set: how many there are, their patterns, and which column predicts them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, Block, Cases, distinct_cases
from bnem.data.column_kinds import Kind, kind_of
from bnem.data.reading import Rows
from bnem.data.sources.base import TextColumn
from bnem.data.survey import FEW_STATES, SurveyedColumn
from bnem.diagnostics.statistics import NO_TEST, Levels, Statistic, independence
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options import ReadOptions
from bnem.text import matcher_of, numeral, trimmed

_PATTERNS_SHOWN = 8
_PATTERNS_KEPT = 100_000
_MOST_PATTERNS = 500_000  # beyond this, all but the commonest are forgotten

_BETTER_THAN_CHANCE = 0.01  # an adjusted p
_ROUNDING = 1e-12  # in a sum of weights

_NOT_KNOWN = 0  # the code of the empty text
_NO_PREDICTORS = (Kind.IDENTIFIER, Kind.TEXT, Kind.TOO_MANY)


# What is missing where.


class BlankPattern(NamedTuple):
    """A set of variables that some cases leave blank together."""

    blank: list[str]  # the variables
    weight: float  # of the cases that leave just these blank


@dataclass(frozen=True)
class Missingness:
    """A summary of the blanks of the variables that are not latent, over the rows or steps that observe something."""

    names: list[str]
    shares: Floats  # [variable]: of the cases
    rows: int
    cases: float
    incomplete_rows: int
    incomplete_cases: float
    patterns: list[BlankPattern]  # commonest first


def missingness(model: Model, cases: Cases) -> Missingness:
    """Count the blanks of the cases: by variable and by pattern."""
    names = [variable.name for variable in model.declared if not variable.latent]
    positions = [model.position[name] for name in names]
    weights = np.concatenate([block.weights for block in cases])  # of sequences, those of their steps

    blanks = np.zeros(len(names))
    patterns = _PatternCounts(names)
    incomplete_rows = 0
    incomplete_cases = 0.0
    for block in cases:
        blank = block.blank[positions]
        blanks += np.einsum("vc,c->v", blank, block.weights)
        patterns.add(blank, block.weights)
        # A discrete cell such as "low|medium" is no blank, yet it leaves its row incomplete.
        unknown = block.values[positions] < 0
        incomplete = unknown.any(axis=0)
        incomplete_rows += int(incomplete.sum())
        incomplete_cases += float(block.weights[incomplete].sum())

    return Missingness(
        names=names,
        shares=blanks / weights.sum(),
        rows=len(weights),
        cases=float(weights.sum()),
        incomplete_rows=incomplete_rows,
        incomplete_cases=incomplete_cases,
        patterns=patterns.commonest(),
    )


class _PatternCounts:
    """Adds up the weight of each pattern of blanks. A pattern is kept as bytes, with a bit for each variable."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._weights: Counter[bytes] = Counter()

    def add(self, blank: Bools, weights: Floats) -> None:
        patterns, pattern_of_case = distinct_cases(np.packbits(blank, axis=0))
        totals = np.bincount(pattern_of_case, weights).tolist()
        self._weights.update(dict(zip(map(bytes, patterns.T), totals)))
        if len(self._weights) > _MOST_PATTERNS:
            self._weights = Counter(dict(self._weights.most_common(_PATTERNS_KEPT)))

    def commonest(self) -> list[BlankPattern]:
        found = []
        for pattern, weight in self._weights.most_common(_PATTERNS_SHOWN):
            bits = np.unpackbits(np.frombuffer(pattern, np.uint8))
            found.append(BlankPattern([self._names[at] for at in np.flatnonzero(bits)], weight))
        return found


# What predicts it.


class BlankCheck(TypedDict):
    """How often a variable is blank, and the column that best predicts when."""

    share: float
    column: str | None  # None if no column predicts the blanks better than chance
    in_model: bool | None
    p: float


class Predictor(NamedTuple):
    """A column of the data as a few groups. The last level holds the cases in which it is not known."""

    column: str
    levels: Levels
    variables: Sequence[str] = ()  # of the model, that read this column

    @classmethod
    def of(cls, column: str, known: Bools, levels: Levels, variables: Sequence[str] = ()) -> "Predictor":
        """A predictor, given the levels of just the cases in which the column is known."""
        of_case = np.full(len(known), levels.size, np.uint8)
        of_case[known] = levels.of_case
        return cls(column, Levels(of_case, levels.size + 1), variables)


def blank_checks(network: BayesianNetwork, block: Block, others: Sequence[Predictor]) -> dict[str, BlankCheck]:
    """The best predictor of the blanks of each variable that is sometimes blank and sometimes not.

    `others` are the columns that the model lacks. The worst comes first: blanks that one of those predicts.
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
    """The model's own variables as predictors."""
    continuous = dict(zip(network.continuous, block.continuous))
    for (name, variable), codes in zip(network.variables.items(), block.values):
        known = codes >= 0
        if known.any():
            if variable.continuous:
                levels = Levels.cut(continuous[name][known])
            else:
                levels = Levels.of(codes[known]).pooled(block.weights[known])
            readers = [other.name for other in network.variables.values() if other.header == variable.header]
            yield Predictor.of(variable.header, known, levels, readers)


class OtherColumns:
    """The columns that the model does not use, which may predict its blanks. They are gathered as rows are read."""

    def __init__(self, options: ReadOptions) -> None:
        self._missing = matcher_of(options.tokens, numeric=True)
        self._texts: dict[str, dict[str, int]] = {}  # by column: the code of each text
        self._parts: dict[str, dict[int, Ints]] = {}  # by column and by first case: the codes of consecutive cases
        self._decimal_comma = False
        self._cases = 0

    def add(self, rows: Rows, kept: Bools) -> None:
        """Take in those of the rows that are cases."""
        columns = rows.matched.columns
        self._decimal_comma |= columns.header.decimal_comma
        for position, cells in rows.text.columns.items():
            name = trimmed(columns.header.names[position])
            if name and position not in columns.used:
                texts = self._texts.setdefault(name, {"": _NOT_KNOWN})
                codes = np.array([texts.setdefault(text.strip(), len(texts)) for text in cells.texts], np.int32)
                self._parts.setdefault(name, {})[self._cases] = codes[cells.which[kept]]
        self._cases += int(kept.sum())

    def predictors(self, weights: Floats) -> Iterator[Predictor]:
        """Each column but the identifiers, which predict everything and explain nothing."""
        for name, texts in self._texts.items():
            codes = np.full(self._cases, _NOT_KNOWN, np.int32)
            for first, part in self._parts[name].items():
                codes[first : first + len(part)] = part
            known = np.array([bool(text) and not self._missing.find(text) for text in texts])[codes]
            used, which = np.unique(codes[known], return_inverse=True)
            if len(used) < 2:
                continue
            all_texts = list(texts)
            cells = TextColumn([all_texts[code] for code in used], which)
            if kind_of(SurveyedColumn.of(name, cells, self._decimal_comma)) in _NO_PREDICTORS:
                continue
            values = self._as_values(cells.texts)
            if values is not None and len(used) > FEW_STATES:
                yield Predictor.of(name, known, Levels.cut(values[which]))
            else:
                yield Predictor.of(name, known, Levels.of(which).pooled(weights[known]))

    def _as_values(self, texts: Sequence[str]) -> Floats | None:
        values = []
        for text in texts:
            number = numeral(text, self._decimal_comma)
            if number is None:
                return None
            values.append(float(number))
        return np.nan_to_num(values)

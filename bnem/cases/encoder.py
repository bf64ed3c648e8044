"""Blocks of text to blocks of cases, with a tally of what was met on the way."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnem.cases import coders
from bnem.cases.block import LINE_BITS, Block, Subset
from bnem.cases.cells import TextBlock, TextColumn
from bnem.cases.columns import Columns
from bnem.cases.options import ReadOptions
from bnem.cases.text import trimmed
from bnem.errors import Problems, counted, listing, quoted
from bnem.model.base import Model
from bnem.model.record import Notice, Place
from bnem.model.variable import Variable
from bnem.runtime.arrays import Bools

_EXAMPLES = 5


@dataclass
class Tally:
    rows: int = 0  # read, blank ones included
    observed_rows: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)  # by variable
    unknown_examples: dict[str, dict[str, Place]] = field(default_factory=dict)
    multiline: Place | None = None

    def __add__(self, other: "Tally") -> "Tally":
        examples = {name: dict(own) for name, own in self.unknown_examples.items()}
        for name, theirs in other.unknown_examples.items():
            for text, place in theirs.items():
                examples.setdefault(name, {}).setdefault(text, place)
        return Tally(
            self.rows + other.rows,
            self.observed_rows + other.observed_rows,
            self.tokens + other.tokens,
            self.unknown + other.unknown,
            examples,
            self.multiline or other.multiline,
        )

    def notices(self) -> list[Notice]:
        notices = []
        for name, places in sorted(self.unknown_examples.items()):
            examples = listing(map(quoted, list(places)[:_EXAMPLES]))
            message = f"{name} has {counted(self.unknown[name], 'unknown value')} read as missing, such as {examples}."
            notices.append(Notice("unknown-value", message, name, min(places.values())))
        if self.multiline:
            advice = "If that is not meant, a stray quote has swallowed rows."
            notices.append(Notice("multiline-cell", "a quoted cell spans lines.", None, self.multiline, advice))
        return notices


class Encoder:
    def __init__(self, model: Model, options: ReadOptions, problems: Problems) -> None:
        self.model, self.options, self.problems = model, options, problems
        self.tally = Tally()
        self.subsets: dict[Subset, int] = {}
        self._coders = {name: self._coder(variable) for name, variable in model.variables.items()}
        self._weights = coders.Weights()
        self._marks: dict[tuple[int, int], coders.DecimalMarks] = defaultdict(coders.DecimalMarks)
        self._reported: set[object] = set()

    def _coder(self, variable: Variable) -> coders.Coder:
        tokens = (*self.options.tokens, *variable.missing)
        if self.model.kind == "gaussian":
            return coders.Numbers(tokens)
        if variable.states:
            return coders.DeclaredStates(variable, self.model.position[variable.name], tokens, self.subsets)
        return coders.FoundStates(tokens)

    def found_states(self) -> dict[str, list[str]]:
        return {
            name: list(coder.states) for name, coder in self._coders.items() if isinstance(coder, coders.FoundStates)
        }

    def encode(self, text: TextBlock, columns: Columns) -> tuple[Block, Bools]:
        """Every row as a case, and which of them observe anything."""
        place = columns.header.place
        self._refuse_repeated_header(text, columns)
        values: NDArray[Any] = np.empty((len(self._coders), len(text.lines)), next(iter(self._coders.values())).dtype)
        for row, (name, coder) in zip(values, self._coders.items()):
            if name in columns.variables:
                self._code(coder, text, columns, columns.variables[name], name, row)
            else:
                row[:] = coder.blank
        block = Block(values, np.ones(len(text.lines)), text.lines + (place.position << LINE_BITS))
        observed = ~block.blank.all(axis=0)
        if columns.weight is not None:
            # A row that observes nothing needs no weight: it may be a spreadsheet's empty row.
            texts, index = text.columns[columns.weight]
            weights = TextBlock(
                {columns.weight: TextColumn([*texts, "0"], np.where(observed, index, len(texts)))}, text.lines
            )
            self._code(self._weights, weights, columns, columns.weight, "", block.weights)
        self.tally.rows += block.size
        self.tally.observed_rows += int(observed.sum())
        if text.multiline and not self.tally.multiline:
            self.tally.multiline = place._replace(line=text.multiline)
        return block, observed

    def _code(
        self, coder: coders.Coder, text: TextBlock, columns: Columns, position: int, name: str, out: NDArray[Any]
    ) -> None:
        column, header = text.columns[position], columns.header
        coded = coder.code(column.texts, header.decimal_comma)
        coded.values.take(column.which, out=out, mode="clip")
        rejections = coded.rejections
        if header.decimal_comma and (isinstance(coder, coders.Numbers) or self.model.variables[name].bins):
            self._refuse_thousands(column, columns, position)
        if not coded.tokens and not rejections:
            return
        uses = np.bincount(column.which, minlength=len(column.texts))
        for index, token in coded.tokens.items():
            self.tally.tokens[token] += int(uses[index])
        first_row = np.empty(len(column.texts), np.intp)
        if rejections:
            first_row[column.which[::-1]] = np.arange(len(column.which))[::-1]
        for index in sorted((index for index in rejections if uses[index]), key=first_row.__getitem__):
            place, rejection = header.place._replace(line=int(text.lines[first_row[index]])), rejections[index]
            cell = column.texts[index]
            if rejection.unknown and self.options.unknown == "missing":
                self.tally.unknown[name] += int(uses[index])
                if len(examples := self.tally.unknown_examples.setdefault(name, {})) < _EXAMPLES:
                    examples.setdefault(cell, place)
            else:
                label = trimmed(header.names[position])
                message = f"{place}: column {label} has {quoted(cell)}, {rejection.reason}.\n{rejection.fix}"
                self._report_once((name, rejection is coders.TOO_MANY_STATES or cell), message)

    def _report_once(self, key: object, message: str) -> None:
        if key not in self._reported:
            self._reported.add(key)
            self.problems.report(message)

    def _refuse_thousands(self, column: TextColumn, columns: Columns, position: int) -> None:
        place = columns.header.place
        if cell := self._marks[place.position, position].doubtful(column.texts):
            self._report_once(
                (place, position),
                f"{place.name}: column {columns.header.names[position]} has numbers with both a comma and a point, so "
                f"{quoted(cell)} may be a fraction or thousands. Save the file without thousands separators.",
            )

    def _refuse_repeated_header(self, text: TextBlock, columns: Columns) -> None:
        """Files joined by `cat` repeat their header, which would become a state of every variable."""
        rows: list[Bools] = []
        for position in columns.used if len(columns.used) > 1 else ():
            (texts, index), name = text.columns[position], trimmed(columns.header.names[position])
            spelled = [at for at, cell in enumerate(texts) if name in cell and trimmed(cell) == name]
            if not spelled:
                return
            rows.append(np.isin(index, spelled))
        variables = [self.model.variables[name] for name in columns.variables]
        if rows and (rows[0] == rows).all() and not all(v.header in v.states for v in variables):
            place = columns.header.place._replace(line=int(text.lines[rows[0].argmax()]))
            self.problems.report(
                f"{place}: this row repeats the header. Remove it, or pass the files one by one instead of joining "
                "them. If it is data, declare the states."
            )

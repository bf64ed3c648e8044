"""Turning blocks of text into blocks of cases."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, Block, Subset, Values, origins_of
from bnem.data.coders import Clusters, Coded, Coder, FoundStates, Numbers, Rejection, Weights, coder_for, measurements
from bnem.data.columns import Columns, Header
from bnem.data.decimal_marks import NAME_THE_MARK, Marks, contradicts
from bnem.data.number_checks import Extremes
from bnem.data.options import ReadOptions
from bnem.data.row_checks import repeated_header_line
from bnem.data.tally import Tally
from bnem.data.text import NumberTests, TextBlock, TextColumn, trimmed
from bnem.errors import Place, Problems, quoted
from bnem.model.base import Model

_NO_VARIABLE = ""


class _PlacedColumn(NamedTuple):
    """A column of a text block, with all that a message about one of its cells needs."""

    cells: TextColumn
    lines: Ints  # [row]
    header: Header
    position: int  # in the header
    variable: str = _NO_VARIABLE

    @property
    def label(self) -> str:
        return trimmed(self.header.names[self.position])


class Encoder:
    """Codes the blocks of all sources, one after another, and reports the cells that are wrong.

    On the way it gathers a tally, the subsets of states that cells name, and the states that come from the data.
    """

    def __init__(self, model: Model, options: ReadOptions, problems: Problems) -> None:
        self.model = model
        self.options = options.remembering(model.fit)
        self.problems = problems
        self.tally = Tally()
        self.subsets: dict[Subset, int] = {}
        tokens = self.options.tokens
        self._coders = {
            name: coder_for(model, variable, tokens, self.subsets) for name, variable in model.variables.items()
        }
        self._numeric = [name for name, variable in model.variables.items() if variable.numeric]
        self._weight_coder = Weights()
        self._cluster_coder = Clusters(tokens)
        self._with_rejected_cells: set[str] = set()  # variables, whose rejected cells are not also reported as blanks
        self._reported: set[object] = set()

    def found_states(self) -> dict[str, list[str]]:
        """For each variable that declares no states, those met so far, in order of appearance."""
        return {name: list(coder.states) for name, coder in self._coders.items() if isinstance(coder, FoundStates)}

    def found_levels(self) -> dict[str, list[str]]:
        """For each variable that declares no states, those that categorical columns have listed."""
        return {name: list(coder.levels) for name, coder in self._coders.items() if isinstance(coder, FoundStates)}

    def encode(self, text: TextBlock, columns: Columns) -> tuple[Block, Bools]:
        """Every row as a case, and which of them observe anything."""
        place = columns.header.place
        self._refuse_repeated_header(text, columns)
        values, numbers = self._code_variables(text, columns)
        block = Block(values, np.ones(len(text.lines)), origins_of(place.position, text.lines), numbers)
        observed = self._observed(block, text, columns)
        if columns.weight is not None:
            # A row that observes nothing needs no weight: it may be a spreadsheet's empty row.
            cells = text.columns[columns.weight]
            if not observed.all():
                cells = cells.replaced("0", where=~observed)
            column = _PlacedColumn(cells, text.lines, columns.header, columns.weight)
            self._code_column(self._weight_coder, column, out=block.weights)
        used = observed & (block.weights > 0)
        if columns.cluster is not None:
            clusters = np.empty(block.size, np.int64)
            cells = text.columns[columns.cluster].replaced("unused", where=~used)
            column = _PlacedColumn(cells, text.lines, columns.header, columns.cluster)
            self._code_column(self._cluster_coder, column, out=clusters)
            block = block._replace(clusters=clusters)
        self._refuse_blank_covariates(block, used, text, place)

        self.tally.rows += block.size
        self.tally.observed_rows += int(observed.sum())
        if text.multiline and not self.tally.multiline:
            self.tally.multiline = place._replace(line=text.multiline)
        return block, observed

    def number_tests(self, columns: Columns) -> NumberTests:
        """The columns that a source may give straight as numbers: those that one numeric variable alone reads."""
        if self.options.decimal == "," and not columns.header.typed:
            return {}
        readers = Counter([*columns.variables.values(), columns.weight, columns.cluster])
        tests = {}
        for name, position in columns.variables.items():
            coder = self._coders[name]
            if isinstance(coder, Numbers) and readers[position] == 1:
                tests[position] = coder.is_plain
        return tests

    def _observed(self, block: Block, text: TextBlock, columns: Columns) -> Bools:
        """Which rows observe anything. A blank that has a risk is evidence too, unless the row lacks its weight."""
        sequence = self.model.sequence
        if sequence is not None and sequence.id is None and sequence.time is None:
            return np.ones(block.size, bool)  # an empty row is a missed step
        observed = ~block.blank.all(axis=0)
        if not any(self.model.variables[name].blank_risk for name in columns.variables):
            return observed
        if columns.weight is None:
            return np.ones(block.size, bool)
        weights = text.columns[columns.weight]
        return observed | np.array([bool(cell.strip()) for cell in weights.texts], bool)[weights.which]

    def _code_variables(self, text: TextBlock, columns: Columns) -> tuple[Values, Floats | None]:
        """The `values` and the `numbers` of a block. A variable that has no column here is blank."""
        values = np.empty((len(self._coders), len(text.lines)), np.int16)
        numbers = np.empty((len(self._numeric), len(text.lines)))
        numbers_of = dict(zip(self._numeric, numbers))
        for codes, (name, coder) in zip(values, self._coders.items()):
            out = numbers_of.get(name, codes)
            if name in columns.variables:
                self._code_variable(name, text, columns, out)
            else:
                out[:] = coder.blank
            if name in numbers_of:
                codes[:] = np.where(np.isnan(out), BLANK, 0)
        return values, numbers if self._numeric else None

    def _code_variable(self, name: str, text: TextBlock, columns: Columns, out: Values) -> None:
        coder = self._coders[name]
        header = columns.header
        position = columns.variables[name]
        column = _PlacedColumn(text.columns[position], text.lines, header, position, name)
        if isinstance(coder, FoundStates) and position in header.levels:
            coder.take_levels(header.levels[position])
        coded = self._code_column(coder, column, out)
        if position in text.numbers:
            np.copyto(out, text.numbers[position], where=~np.isnan(text.numbers[position]))

        if isinstance(coder, Numbers):
            self._note_extremes(column, out)
        elif coder.reads_measurements:  # and puts them in bins
            of_texts = measurements(*self._spelled(coder, column))
            of_texts[coded.values == BLANK] = np.nan
            self._note_extremes(column, of_texts[column.cells.which])

    def _note_extremes(self, column: _PlacedColumn, values: Floats) -> None:
        place = column.header.place
        earlier = self.tally.extremes.get((place.position, column.variable), Extremes())
        self.tally.extremes[place.position, column.variable] = earlier + Extremes.of(values, column.lines, place)

    def _refuse_blank_covariates(self, block: Block, used: Bools, text: TextBlock, place: Place) -> None:
        for codes, variable in zip(block.values, self.model.variables.values()):
            if not variable.covariate or variable.name in self._with_rejected_cells:
                continue
            unknown = used & (codes < 0)
            if unknown.any():
                own = "`family: gaussian` in place of `covariate`" if variable.numeric else "removing `covariate`"
                self._report_once(
                    (variable.name, "covariate", place.position),
                    f"the covariate {variable.name} is not known in this row, and it has no distribution to fill it "
                    f"from.\nGive it one by {own}, or remove such rows.",
                    place._replace(line=int(text.lines[unknown.argmax()])),
                    variable.header,
                )

    def _spelled(self, coder: Coder, column: _PlacedColumn) -> tuple[Sequence[str], bool]:
        """The column's texts as the coder takes them, and whether a comma may still be a decimal mark in them."""
        decimal = self.options.decimal
        if decimal is None or column.header.typed:
            return column.cells.texts, column.header.decimal_comma
        return [coder.respelled(text, decimal) for text in column.cells.texts], False

    def _code_column(self, coder: Coder, column: _PlacedColumn, out: Values) -> Coded:
        """Write the value of each row into `out`. Each distinct text is coded once."""
        texts, decimal_comma = self._spelled(coder, column)
        coded = coder.code(texts, decimal_comma)
        column.cells.look_up(coded.values, out)
        if decimal_comma and (coder.reads_measurements or isinstance(coder, FoundStates)):
            self._note_marks(column, coded, coder.reads_measurements)
        if self.options.decimal is not None and coder.reads_measurements and not column.header.typed:
            coded.rejections.update(_contradictions(column.cells.texts, coded, self.options.decimal))
        if coded.tokens:
            uses = column.cells.uses()
            for index, token in coded.tokens.items():
                self.tally.tokens[token] += int(uses[index])
        if coded.rejections:
            self._settle_rejections(column, coded.rejections)
        return coded

    def _note_marks(self, column: _PlacedColumn, coded: Coded, measured: bool) -> None:
        place = column.header.place
        marks = self.tally.marks.setdefault((place.position, column.position), Marks(column.label, measured))
        marks.see(column.cells, [*coded.tokens, *coded.rejections], column.lines, place)

    def _settle_rejections(self, column: _PlacedColumn, rejections: dict[int, Rejection]) -> None:
        """Count each rejected text as missing, or report it, in the order of the file."""
        uses = column.cells.uses()
        first_rows = column.cells.first_rows()
        in_use = [index for index in rejections if uses[index]]
        for index in sorted(in_use, key=lambda index: first_rows[index]):
            rejection = rejections[index]
            cell = column.cells.texts[index]
            place = column.header.place._replace(line=int(column.lines[first_rows[index]]))
            if rejection.may_be_missing and self.options.unknown == "missing":
                self.tally.count_unknown(column.variable, cell, int(uses[index]), place)
                continue
            self._with_rejected_cells.add(column.variable)
            message = f"column {column.label} has {quoted(cell)}, {rejection.reason}.\n{rejection.fix}"
            subject = rejection if rejection.once_per_column else cell
            self._report_once((column.label, column.variable, subject), message, place, column.label)

    def _refuse_repeated_header(self, text: TextBlock, columns: Columns) -> None:
        """Report a header among the rows, as `cat` leaves when it joins files. It would become a state of each."""
        line = repeated_header_line(text, columns)
        if line is None:
            return
        variables = [self.model.variables[name] for name in columns.variables]
        is_data = all(variable.header in variable.states for variable in variables)
        if not is_data:
            self.problems.report(
                "this row repeats the header. Remove it, or pass the files one by one instead of joining them. "
                "If it is data, declare the states.",
                columns.header.place._replace(line=line),
            )

    def _report_once(self, key: object, message: str, place: Place, column: str) -> None:
        if key not in self._reported:
            self._reported.add(key)
            self.problems.report(message, place, column=column)


def _contradictions(texts: Sequence[str], coded: Coded, decimal: str) -> dict[int, Rejection]:
    """The numbers that show --decimal to be wrong, by index."""
    rejection = Rejection(
        f"which is no number under `--decimal {decimal}`", NAME_THE_MARK, may_be_missing=False, once_per_column=True
    )
    wrong = (index for index, text in enumerate(texts) if contradicts(text, decimal) and index not in coded.tokens)
    return dict.fromkeys(wrong, rejection)

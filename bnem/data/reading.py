"""Reading sources as coded cases: each block of text goes through the Encoder, and the cases are kept in blocks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, Block, Cases, SpillFile, Subset, Values, origins_of, regrouped
from bnem.data.checks import Tally, has_fraction, is_telling
from bnem.data.coders import (
    Coded,
    Coder,
    ContinuousValues,
    DeclaredStates,
    FoundStates,
    PositiveValues,
    Rejection,
    Weights,
    plain_values,
    spellings,
)
from bnem.data.decimal_marks import NAME_THE_MARK, DecimalMarks, PlacedCells, contradicts
from bnem.data.familiar import FamiliarTexts
from bnem.data.keys import Clusters, SequenceIds
from bnem.data.matching import (
    Columns,
    Found,
    assign_columns,
    headers_to_find,
    match_headers,
    recoding,
)
from bnem.data.repeats import repeated_files, repeated_rows, signature
from bnem.data.sources.base import FloatTests, Header, Source, SpilledSource, TextBlock, TextColumn
from bnem.data.sources.opening import open_sources
from bnem.data.stray_rows import repeated_header_line
from bnem.errors import BnemError, Notice, Place, Problems, listing, near_matches, quoted, suggestion
from bnem.model.base import Model
from bnem.options import ReadOptions
from bnem.progress import announce
from bnem.text import matcher_of, trimmed
from bnem.threads import Resources
from bnem.variable import Variable

CELLS_PER_BLOCK = 1_000_000
_EXTRA_CELLS_PER_CASE = 4  # an allowance for its weight and origin
_MEMORY_SHARE = 0.25  # for the cases; further blocks go to disk
_ROOM_SHARE = 0.025  # for the blocks that are allocated at once

_FIRST_VARIABLES = 10  # among so many, most rows observe one
_NO_VARIABLE = ""


class MatchedSource(NamedTuple):
    """A source, and where the model's columns are in it."""

    source: Source
    columns: Columns

    def absent(self, model: Model) -> frozenset[int]:
        """The positions of the variables that have no column here."""
        return frozenset(at for name, at in model.position.items() if name not in self.columns.variables)


def open_matched(
    model: Model,
    data: Sequence[object],
    options: ReadOptions,
    problems: Problems,
    stack: ExitStack,
    optional: Collection[str] = (),
) -> tuple[list[MatchedSource], list[Notice]]:
    """Open each path or DataFrame, and find the model's columns in it. `stack` closes what must stay open."""
    sources: Sequence[Source] = [item for item in data if isinstance(item, SpilledSource)]
    if not sources:
        sources = open_sources(data, headers_to_find(model, options), options, stack)
    return match_sources(model, sources, options, problems, optional)


def match_sources(
    model: Model, sources: Sequence[Source], options: ReadOptions, problems: Problems, optional: Collection[str] = ()
) -> tuple[list[MatchedSource], list[Notice]]:
    """Find the model's columns in each source. The `optional` variables need none."""
    required = [
        header
        for name, variable in model.variables.items()
        if not variable.latent and name not in optional
        for header in variable.headers
    ]
    if required:
        for source in sources:
            _require_a_header(source.header, required)
    headers = [source.header for source in sources]
    assigned, notices = assign_columns(model, headers, options, problems, optional)
    notices += [doubt for columns in assigned for doubt in columns.header.doubts_about(columns.used)]
    notices += repeated_files(header.place._replace(line=0) for header in headers)
    return [MatchedSource(source, columns) for source, columns in zip(sources, assigned)], notices


def _require_a_header(header: Header, required: Sequence[str]) -> None:
    """Refuse a header that names no variable at all: the file has probably been misread."""
    if match_headers(header.names, matcher_of(required)):
        return
    hint = suggestion(required[0], header.names) if near_matches(required[0], header.names) else ""
    raise BnemError(
        f"no header names any of the variables {listing(required, most=6)}; "
        f"the columns seem to be {listing(map(quoted, header.names), most=6)}.{hint}\n"
        "Pass --columns if there is no header, or --delimiter for another separator. In the model, "
        "`column:` names a variable's header and `latent: true` marks one that is never observed.",
        header.place,
    )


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


def coder_for(model: Model, variable: Variable, tokens: Sequence[str], subsets: dict[Subset, int]) -> Coder:
    """The coder of a variable's column. `tokens` mean missing in every column; all coders share `subsets`."""
    tokens = (*tokens, *variable.missing)
    if model.sequence is not None and variable.name in (model.sequence.id, model.sequence.time):
        from bnem.data.times import Times

        return SequenceIds(tokens) if variable.name == model.sequence.id else Times(tokens, model.sequence)
    if variable.log:
        return PositiveValues(tokens)
    if variable.continuous:
        return ContinuousValues(tokens)
    if variable.states:
        return DeclaredStates(model, variable, tokens, subsets)
    return FoundStates(tokens)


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
        self._continuous = [name for name, variable in model.variables.items() if variable.continuous]
        self._with_risks = {name for name, variable in model.variables.items() if variable.blank_risk}
        self._named_missing = matcher_of(options.missing, numeric=True) if options.missing else None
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

    def with_plain_numbers(self, text: TextBlock, columns: Columns) -> TextBlock:
        """The block with $1,200.50 as 1200.50 and 12% as 12, in the columns that hold measurements."""
        header = columns.header
        coders = [(position, self._coders[name]) for name, position in columns.variables.items()]
        if columns.weight is not None:
            coders.append((columns.weight, self._weight_coder))
        named_mark = self._decimal(header) is not None
        plain = {}
        for position, coder in coders:
            if coder.reads_measurements and position not in plain:
                cells = PlacedCells(text.columns[position], text.lines, header.place, text.floats.get(position))
                plain[position] = self._marks(header, position, measured=True).plain(cells, coder.is_name, named_mark)
        is_changed = any(cells is not text.columns[position] for position, cells in plain.items())
        return text._replace(columns={**text.columns, **plain}) if is_changed else text

    def _marks(self, header: Header, position: int, measured: bool) -> DecimalMarks:
        new = DecimalMarks(trimmed(header.names[position]), measured, header.decimal_comma)
        return self.tally.decimal_marks.setdefault((header.place.position, position), new)

    def _decimal(self, header: Header) -> str | None:
        """The mark that --decimal names. In a source that holds numbers as numbers, a point is always decimal."""
        return None if header.typed and self.options.decimal == "," else self.options.decimal

    def encode(self, text: TextBlock, columns: Columns, familiar: FamiliarTexts) -> tuple[Block, Bools]:
        """Every row as a case, and which of them observe anything."""
        place = columns.header.place
        self._refuse_repeated_header(text, columns)
        values, continuous = self._code_variables(text, columns, familiar)
        block = Block(values, np.ones(len(text.lines)), origins_of(place.position, text.lines), continuous)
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

    def float_tests(self, columns: Columns) -> FloatTests:
        """The columns that a source may give straight as floats: those that one continuous variable alone reads."""
        if self.options.decimal == "," and not columns.header.typed:
            return {}
        readers = Counter([*columns.variables.values(), columns.weight, columns.cluster])
        tests = {}
        for name, position in columns.variables.items():
            coder = self._coders[name]
            if isinstance(coder, ContinuousValues) and readers[position] == 1:
                tests[position] = coder.is_plain
        return tests

    def _observed(self, block: Block, text: TextBlock, columns: Columns) -> Bools:
        """Which rows observe anything. A blank that has a risk is evidence too, unless the row lacks its weight."""
        sequence = self.model.sequence
        if sequence is not None and sequence.id is None and sequence.time is None:
            return np.ones(block.size, bool)  # an empty row is a missed step
        observed = np.bitwise_and.reduce(block.values[:_FIRST_VARIABLES]) != BLANK  # which alone has every bit set
        if not observed.all():
            observed |= np.bitwise_and.reduce(block.values[_FIRST_VARIABLES:]) != BLANK
        if self._with_risks.isdisjoint(columns.variables):
            return observed
        if columns.weight is None:
            return np.ones(block.size, bool)
        weights = text.columns[columns.weight]
        return observed | np.array([bool(cell.strip()) for cell in weights.texts], bool)[weights.which]

    def _code_variables(self, text: TextBlock, columns: Columns, familiar: FamiliarTexts) -> tuple[Values, Floats]:
        """The `values` and the `continuous` values of a block. A variable that has no column here is blank."""
        values = np.empty((len(self._coders), len(text.lines)), np.int16)
        continuous = np.empty((len(self._continuous), len(text.lines)))
        continuous_of = dict(zip(self._continuous, continuous))
        coded = familiar.code(text, values, self.tally.tokens)
        for row, (name, coder) in enumerate(self._coders.items()):
            if name in coded:
                continue
            out = continuous_of.get(name, values[row])
            if name in columns.variables:
                self._code_variable(name, text, columns, out, familiar)
            else:
                out[:] = coder.blank
            if name in continuous_of:
                values[row] = np.where(np.isnan(out), BLANK, 0)
        return values, continuous

    def _code_variable(
        self, name: str, text: TextBlock, columns: Columns, out: Values, familiar: FamiliarTexts
    ) -> None:
        coder = self._coders[name]
        header = columns.header
        position = columns.variables[name]
        column = _PlacedColumn(text.columns[position], text.lines, header, position, name)
        if isinstance(coder, FoundStates) and position in header.levels:
            coder.take_levels(header.levels[position])
        coded = self._code_column(coder, column, out)
        if position in text.floats:
            np.copyto(out, text.floats[position], where=~np.isnan(text.floats[position]))

        if isinstance(coder, FoundStates | DeclaredStates):
            all_noted = self._note_telling_texts(coder, column, coded)
            has_numbers = coder.reads_measurements or (header.decimal_comma and _reads_numerals(coder))
            if all_noted and not (has_numbers or coded.rejections):
                familiar.add(name, column.cells.texts, coded)

        if isinstance(coder, ContinuousValues):
            self.tally.count_values(name, out, text.lines, header.place)
        elif coder.reads_measurements:  # and puts them in bins
            of_texts = plain_values(*self._spelled(coder, column))
            of_texts[coded.values == BLANK] = np.nan
            self.tally.count_values(name, of_texts[column.cells.which], text.lines, header.place)

    def _note_telling_texts(self, coder: FoundStates | DeclaredStates, column: _PlacedColumn, coded: Coded) -> bool:
        """Note the cells that may have been taken for the wrong state, or wrongly for a state or a blank.

        Returns whether these texts have nothing more to tell in a later block.
        """
        variable = self.model.variables[column.variable]
        all_placed = True
        if isinstance(coder, DeclaredStates) and (missing := self._named_missing):
            places = self.tally.overruled.setdefault(variable.name, {})
            all_placed = _note_first_places(
                places, column, coded, lambda cell: bool(missing.find(cell)) and coder.names_a_state(cell)
            )
        comma = column.header.decimal_comma
        may_tell = has_fraction if isinstance(coder, DeclaredStates) else is_telling
        if variable.bins or not any(may_tell(cell.strip(), comma) for cell in column.cells.texts):
            return all_placed
        # The user has said what these mean. A declared 1.1 is still noted, since it casts doubt on a 1.10.
        settled = {*self.options.missing, *variable.missing}
        settled.update(text for text, _ in spellings(variable) if text.endswith("0"))
        places = self.tally.telling.setdefault((column.header.place.position, variable.name), {})
        return all_placed & _note_first_places(
            places, column, coded, lambda cell: cell not in settled and may_tell(cell, comma)
        )

    def _refuse_blank_covariates(self, block: Block, used: Bools, text: TextBlock, place: Place) -> None:
        for variable in map(self.model.variable, self.model.covariates):
            if variable.name in self._with_rejected_cells:
                continue
            unknown = used & (block.values[self.model.position[variable.name]] < 0)
            if unknown.any():
                own = "`family: gaussian` in place of `covariate`" if variable.continuous else "removing `covariate`"
                self._report_once(
                    (variable.name, "covariate", place.position),
                    f"the covariate {variable.name} is not known in this row, and it has no distribution to fill it "
                    f"from.\nGive it one by {own}, or remove such rows.",
                    place._replace(line=int(text.lines[unknown.argmax()])),
                    variable.header,
                )

    def _spelled(self, coder: Coder, column: _PlacedColumn) -> tuple[Sequence[str], bool]:
        """The column's texts as the coder takes them, and whether a comma may still be a decimal mark in them."""
        decimal = self._decimal(column.header)
        if decimal is None:
            return column.cells.texts, column.header.decimal_comma
        return [coder.respelled(text, decimal) for text in column.cells.texts], False

    def _code_column(self, coder: Coder, column: _PlacedColumn, out: Values) -> Coded:
        """Write the value of each row into `out`. Each distinct text is coded once."""
        texts, decimal_comma = self._spelled(coder, column)
        coded = coder.code(texts, decimal_comma)
        column.cells.look_up(coded.values, out)
        column.cells.count_tokens(coded.tokens, self.tally.tokens)
        if decimal_comma and _reads_numerals(coder):
            self._note_decimal_marks(column, coded, coder.reads_measurements)
        if self.options.decimal is not None and coder.reads_measurements and not column.header.typed:
            coded.rejections.update(_contradictions(column.cells.texts, coded, self.options.decimal))
        if coded.rejections:
            self._settle_rejections(column, coded.rejections)
        return coded

    def _note_decimal_marks(self, column: _PlacedColumn, coded: Coded, measured: bool) -> None:
        marks = self._marks(column.header, column.position, measured)
        marks.see(column.cells, [*coded.tokens, *coded.rejections], column.lines, column.header.place)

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
                self.tally.count_unknown(column.variable, cell, int(uses[index]), place, rejection.censored)
                continue
            self._with_rejected_cells.add(column.variable)
            message = f"column {column.label} has {quoted(cell)}, {rejection.reason}.\n{rejection.fix}"
            subject = rejection if rejection.once_per_column else cell
            self._report_once((column.label, column.variable, subject), message, place, column.label)

    def _refuse_repeated_header(self, text: TextBlock, columns: Columns) -> None:
        """Report a header among the rows, as `cat` leaves when it joins files. It would become a state of each."""
        line = repeated_header_line(text, columns.header, columns.used)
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


def _reads_numerals(coder: Coder) -> bool:
    """Whether a decimal mark changes what a cell means to the coder."""
    return coder.reads_measurements or isinstance(coder, FoundStates)


def _note_first_places(
    places: dict[str, Place], column: _PlacedColumn, coded: Coded, test: Callable[[str], bool]
) -> bool:
    """Add where each text that passes the test first stands, unless it is known already or was rejected.

    Returns whether all such texts now have a place. One that no row holds has none.
    """
    cells = PlacedCells(column.cells, column.lines, column.header.place)
    all_placed = True
    for index, cell in enumerate(column.cells.texts):
        text = cell.strip()
        if text in places or index in coded.rejections or not test(text):
            continue
        if place := cells.first_place(cell):
            places[text] = place
        else:
            all_placed = False
    return all_placed


def _contradictions(texts: Sequence[str], coded: Coded, decimal: str) -> dict[int, Rejection]:
    """The numbers that show --decimal to be wrong, by index."""
    rejection = Rejection(
        f"which is no number under `--decimal {decimal}`", NAME_THE_MARK, may_be_missing=False, once_per_column=True
    )
    wrong = (index for index, text in enumerate(texts) if contradicts(text, decimal) and index not in coded.tokens)
    return dict.fromkeys(wrong, rejection)


class Rows(NamedTuple):
    """Consecutive rows of one source, both as text and as cases."""

    matched: MatchedSource
    text: TextBlock
    block: Block
    observed: Bools  # [row]: it observes some variable


class Reading(NamedTuple):
    """The cases that were read, the states that were found in them, and a tally of the rows."""

    cases: Cases  # states from the data are still numbered in order of appearance
    found: Found
    levels: Found  # those of the states that categorical columns listed
    tally: Tally
    options: ReadOptions  # with those that the model remembers

    def recoded(self, model: Model) -> Cases:
        """The cases in the codes of `model`, which has the final states."""
        return replace(self.cases, recoding=recoding(model, self.found))


def stream_rows(
    sources: Sequence[MatchedSource], encoder: Encoder, threads: int, all_columns: bool = False
) -> Iterator[Rows]:
    """Every row of the sources, in order. `all_columns` keeps the text of the columns that the model does not use."""
    sums: dict[int, Ints] = {}  # by file, to find copies
    for matched in sources:
        position = matched.source.header.place.position
        positions = range(len(matched.source.header.names)) if all_columns else matched.columns.used
        float_tests = encoder.float_tests(matched.columns)
        familiar = FamiliarTexts(matched.columns.variables, encoder.model.position)
        for as_written in matched.source.blocks(positions, threads, encoder.problems, float_tests):
            text = encoder.with_plain_numbers(as_written, matched.columns)
            block, observed = encoder.encode(text, matched.columns, familiar)
            if len(sources) > 1:
                sums[position] = sums.get(position, 0) + signature(block)
            yield Rows(matched, text.as_text(as_written) if all_columns else text, block, observed)
            announce("reading", f"{encoder.tally.rows:,} rows")
    signatures = {position: own.tobytes() for position, own in sums.items()}
    encoder.tally.copies += repeated_rows([matched.source for matched in sources], signatures)


def read_cases(
    model: Model,
    sources: Sequence[MatchedSource],
    names: Sequence[str],
    options: ReadOptions,
    resources: Resources,
    problems: Problems,
) -> Reading:
    """Read the rows that have weight and observe something, and keep them as cases.

    `names` are those of all the job's sources, by position.
    """
    encoder = Encoder(model, options, problems)
    blocks: SpillFile[Block] = SpillFile(int(resources.memory * _MEMORY_SHARE))
    announce("reading")
    stream = stream_rows(sources, encoder, resources.block_threads)
    for block in regrouped(map(_informative, stream), _cases_per_block(model), int(resources.memory * _ROOM_SHARE)):
        blocks.append(block, block.nbytes)
    absent = {matched.source.header.place.position: matched.absent(model) for matched in sources}
    return Reading(
        Cases(blocks, list(encoder.subsets), names, absent=absent),
        encoder.found_states(),
        encoder.found_levels(),
        encoder.tally,
        encoder.options.less_recorded(
            weight=all(matched.columns.weight is None for matched in sources),
            cluster=all(matched.columns.cluster is None for matched in sources),
        ),
    )


def _cases_per_block(model: Model) -> int:
    """The size of a block. It depends on the model alone, so that sums round alike however the data were saved."""
    size = CELLS_PER_BLOCK // (len(model.variables) + _EXTRA_CELLS_PER_CASE)
    if size % 2 == 0:  # rows that lie a power of two apart would compete for the same places in the cache
        size += 1
    return size


def _informative(rows: Rows) -> Block:
    """The cases that have weight and observe something."""
    keep = rows.observed & (rows.block.weights > 0)
    return rows.block if keep.all() else rows.block.select(keep)

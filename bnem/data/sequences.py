"""Rows of long data, in any order, as whole sequences of consecutive steps."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import BLANK, Block, Cases, SpillFile, place_of
from bnem.data.keys import id_digits, id_numbers, without_leading_zeros
from bnem.data.times import (
    DATE_ORDERS,
    LIKELY_YEARS,
    Step,
    are_months,
    depend_on_order,
    in_units,
    later_times,
    prove_order,
)
from bnem.errors import BnemError, Notice, Place
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import initial, interface_of, lagged
from bnem.variable import Variable

MAX_GAP = 10_000  # steps in a row that a sequence may skip
MAX_SKIPPED = 10_000_000  # in all, beyond `MAX_SKIPPED_PER_ROW`
MAX_SKIPPED_PER_ROW = 10
SKIPPED = -1  # the row of a step that has none

_CELLS_PER_BATCH = 2_500_000
_LINK_CELLS_PER_BATCH = 300_000  # so few that a pass over them stays in the processor's cache
_SORTING_COPIES = 24  # sorting rows takes about 6 times their memory, and may have a quarter of the limit
_YEARS_AND_PERIODS = range(10 * LIKELY_YEARS.start, 100 * LIKELY_YEARS.stop)  # such as 20254 and 202552
_MOST_PERIODS = {10: 4, 100: 53}  # quarters after a year, and weeks


class Steps(NamedTuple):
    """Whole sequences, one after another."""

    block: Block  # a case for each step, over the template's variables. It has its sequence's weight and cluster.
    first: Ints  # [sequence + 1]: the range of its steps
    rows: Ints  # [step]: which of all the rows that were kept it is, from 0, or SKIPPED

    @property
    def starts(self) -> Bools:
        """[step]: whether it is the first of its sequence."""
        starts = np.zeros(self.block.size, bool)
        starts[self.first[:-1]] = True
        return starts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowModel(BayesianNetwork):
    """What a row of long data holds: the declared variables, and after them the id and the time, as continuous."""

    shared_states: list[list[str]]

    @classmethod
    def of(cls, template: BayesianNetwork) -> "RowModel":
        """The row model of a model of sequences."""
        keys = template.sequence
        assert keys is not None
        variables = {
            own.name: replace(own, parents=(), previous=(), static=False, covariate=False, tie=None)
            for own in template.declared
        }
        variables |= {name: Variable(name, continuous=True) for name in (keys.id, keys.time) if name is not None}
        groups = [[name for name in group if name in variables] for group in template.state_groups()]
        return cls(variables=variables, sequence=keys, shared_states=groups, fit=template.fit)

    def state_groups(self) -> list[list[str]]:
        """The groups of variables that share their states, as in the template."""
        return self.shared_states


class _Rows(NamedTuple):
    """Some rows with their keys."""

    block: Block
    indices: Ints  # [row]: which of all the rows it is
    ids: Ints
    times: Ints  # in the unit of the step, until they are counted in steps

    @classmethod
    def joined(cls, parts: Sequence["_Rows"]) -> "_Rows":
        blocks, *arrays = zip(*parts)
        return cls(Block.joined(blocks), *map(np.concatenate, arrays))

    def select(self, which: slice | Ints | Bools) -> "_Rows":
        return _Rows(self.block.select(which), self.indices[which], self.ids[which], self.times[which])


class _Date(NamedTuple):
    text: str
    place: Place | None


class SequenceAssembler:
    """Sorts rows into sequences, checks them, and fills in the steps that they skip."""

    def __init__(
        self, template: BayesianNetwork, cases: Cases, memory: int, ahead: int = 0, learning: bool = False
    ) -> None:
        """With `ahead`, each sequence goes on for so many blank steps after its last row.

        In `learning`, the data may choose the step. Equal steps then share their work, so a batch may hold more.
        """
        assert template.sequence is not None
        self.template = template
        self.rows = RowModel.of(template)
        self.keys = template.sequence  # with what the data settles
        self.cases = cases
        self.sources = cases.sources
        self.memory = memory
        self.ahead = ahead
        self.learning = learning
        self.notices: list[Notice] = []  # complete after the last batch
        self._rows_seen = 0
        self._skipped = 0
        if self.keys.time is None:
            return
        if Step.of(self.keys).unit is not None:
            self._settle_date_order()
        elif self.keys.every is None:
            self._settle_years_and_months()
        if learning and _step_is_open(template):
            self._settle_spacing()

    def batches(self) -> Iterator[Steps]:
        """The rows as batches of whole sequences, in an order that depends on their ids alone."""
        steps_per_batch = _steps_per_batch(self.template, pooled=self.learning)
        for rows in self._sorted_shares():
            starts = np.flatnonzero(np.concatenate([[True], rows.ids[1:] != rows.ids[:-1]]))
            self._count_steps(rows, starts)
            self._note_similar_ids(rows, starts)
            ends = np.append(starts[1:], len(rows.ids))
            lengths = rows.times[ends - 1] + 1 + self.ahead
            batch_of = (np.cumsum(lengths) - lengths) // steps_per_batch
            cuts = np.flatnonzero(np.diff(batch_of, prepend=-1, append=-1))
            for low, high in pairwise(cuts):
                own = rows.select(slice(starts[low], ends[high - 1]))
                yield self._steps(own, starts[low:high] - starts[low], lengths[low:high])

    def with_its_step(self) -> BayesianNetwork:
        """The template with the step that its data was counted in, to which later jobs must keep."""
        assert self.template.sequence is not None
        return replace(self.template, sequence=self.template.sequence._replace(every=self.keys.every))

    def _coded_times(self) -> Iterator[tuple[Block, Ints]]:
        assert self.keys.time is not None
        return ((block, self._key(block, self.keys.time, "time").astype(np.int64)) for block in self.cases)

    def _first_date(self, test: Callable[[Ints], Bools]) -> _Date | None:
        """The first of the dates that pass a test."""
        for block, coded in self._coded_times():
            if (passed := np.flatnonzero(test(coded))[:1]).size:
                text = later_times(coded[passed], np.zeros(1, int), self.keys).texts[0]
                return _Date(text, place_of(block.origins[passed[0]], self.sources))
        return None

    def _settle_date_order(self) -> None:
        """Whether 01/02/2025 has its day or its month first: as the model says, or else as another date proves."""
        order, since = self.keys.dates, f"the model has `dates: {self.keys.dates}`"
        for proved in DATE_ORDERS:
            proof = self._first_date(functools.partial(prove_order, order=proved))
            if proof is None or proved == order:
                continue
            if order is not None:
                message = f"the date {proof.text} is {proved}, but {since}. Write all dates in one order."
                raise BnemError(message, proof.place, column=self.keys.time)
            order, since = proved, f"{proof.text} at {proof.place} is {proved}"
        if order is None and (unsure := self._first_date(depend_on_order)):
            message = f"the date {unsure.text} may have its day or its month first, and no other date shows which."
            advice = "Add `dates: day-first` or `dates: month-first` to the model's `sequence`."
            self._doubt("date-order", message, unsure.place, advice, self.keys.time)
        self.keys = self.keys._replace(dates=order)

    def _settle_years_and_months(self) -> None:
        """Numbers that begin with a year jump at its end. 202512, 202601 are months; other periods are in doubt."""
        found = np.zeros(0, np.int64)
        for _, coded in self._coded_times():
            if ((coded < _YEARS_AND_PERIODS.start) | (coded >= _YEARS_AND_PERIODS.stop)).any():
                return
            found = np.union1d(found, coded)
        base = 10 if found[0] < 100 * LIKELY_YEARS.start else 100
        years, periods = np.divmod(found, base)
        if years[-1] >= LIKELY_YEARS.stop or periods.min() < 1:
            return
        # With the periods 1 to 4 alone, say, 202504 and 202601 may well be quarters in a row.
        restarts = (np.diff(years) == 1) & (periods[:-1] == periods.max()) & (periods[1:] == 1)
        in_a_row = len(np.unique(periods)) == periods.max()
        if are_months(found).all() and not (restarts.any() and in_a_row and 1 < periods.max() < 12):
            self.keys = self.keys._replace(every="month")
        elif years[0] < years[-1] and periods.max() <= _MOST_PERIODS[base]:
            at = int(np.diff(years).argmax())
            before, after = found[at : at + 2]
            block, coded = next((block, coded) for block, coded in self._coded_times() if after in coded)
            place = place_of(block.origins[(coded == after).argmax()], self.sources)
            message = f"{after} looks like a year and a part of it, but is {after - before:,} steps after {before}."
            advice = "Write such times as 2026-Q1 or 2026-W01, with `every: quarter` or `week`, or number them 1, 2, 3."
            self._doubt("skipped-steps", message, place, advice, self.keys.time)

    def _settle_spacing(self) -> None:
        """If all rows lie a multiple of some time apart, as visits at 0, 6 and 12 do, that is the step."""
        spacing = 0
        for rows in chain(self._keyed(), self._sorted_shares()):  # most files settle it before they need sorting
            spacing = int(np.gcd.reduce(np.diff(rows.times)[rows.ids[1:] == rows.ids[:-1]], initial=spacing))
            if spacing == 1:
                return
        if spacing:
            self.keys = self.keys._replace(every=str(Step.of(self.keys)._replace(length=spacing)))

    def _doubt(self, code: str, message: str, place: Place | None, advice: str, column: str | None) -> None:
        if all(notice.code != code for notice in self.notices):
            self.notices.append(Notice(code, message, None, place, advice, column, stops=True))

    def _sorted_shares(self) -> Iterator[_Rows]:
        """The rows by id and time. If they would not fit in memory, one range of ids is sorted at a time."""
        cases, memory = self.cases, self.memory
        size = len(cases) * cases[0].nbytes
        shares = max(1, math.ceil(_SORTING_COPIES * size / memory)) if self.keys.id else 1
        bounds = np.array([2**64 * share // shares - 2**63 for share in range(1, shares)], np.int64)
        pieces: SpillFile[_Rows] = SpillFile(memory if shares == 1 else 0)  # by block, and then by share
        for rows in self._keyed():
            share_of = np.searchsorted(bounds, rows.ids, side="right")
            by_share = np.argsort(share_of, kind="stable")
            for low, high in pairwise(starts_of(np.bincount(share_of, minlength=shares))):
                piece = rows.select(by_share[low:high])
                pieces.append(piece, piece.block.nbytes)
        for share in range(shares):
            rows = _Rows.joined([pieces[index] for index in range(share, len(pieces), shares)])
            if rows.block.size:
                rows = rows.select(_by_id_and_time(rows.ids, rows.times))
                yield rows

    def _keyed(self) -> Iterator[_Rows]:
        first = 0
        for block in self.cases:
            indices = np.arange(first, first + block.size)
            first += block.size
            ids, times = np.zeros(block.size, np.int64), indices
            if self.keys.id is not None:
                ids = id_numbers(self._key(block, self.keys.id, "id"))
            if self.keys.time is not None:
                times = in_units(self._key(block, self.keys.time, "time").astype(np.int64), self.keys)
            yield _Rows(block, indices, ids, times)

    def _key(self, block: Block, column: str, role: str) -> Floats:
        values = block.continuous[self.rows.continuous.index(column)]
        if np.isnan(values).any():
            message = f"column {column} is blank, but it is the sequence's {role}. Fill it in, or remove the row."
            raise BnemError(message, place_of(block.origins[np.isnan(values).argmax()], self.sources), column=column)
        return np.ascontiguousarray(values)

    def _error(self, rows: _Rows, row: int, other: int, message: str, column: str | None) -> BnemError:
        """An error about two rows, placed at `row`. `message` has {other} where the second is named.

        A doubt about the same column comes first, since it may be the cause.
        """
        places = [place_of(rows.block.origins[at], self.sources) for at in (row, other)]
        message = message.replace("{other}", str(places[1]))
        for doubt in self.notices:
            if doubt.column == column:
                message = f"{doubt.message}\n{doubt.advice}\nAs it stands, at {places[0]} {message}"
                return BnemError(message, doubt.place, column=column)
        return BnemError(message, places[0], column=column)

    def _count_steps(self, rows: _Rows, starts: Ints) -> None:
        """Check the rows' times, and turn them into steps since their sequence's first row."""
        first_row = np.repeat(starts, np.diff(starts, append=len(rows.ids)))
        if self.keys.time is None:
            rows.times[:] = np.arange(len(rows.ids)) - first_row
            return
        step = Step.of(self.keys)
        rows.times[:], rest = np.divmod(rows.times - rows.times[first_row], step.length)
        if rest.any():
            row = int((rest > 0).argmax())
            shorter = step._replace(length=int(np.gcd.reduce(rest, initial=step.length)))
            message = (
                f"this row is no whole number of steps after {{other}}, since the model has `every: {step}`. "
                f"Correct the time, or fit a model with `every: {shorter}`."
            )
            raise self._error(rows, row, row - 1, message, self.keys.time)
        gaps = np.diff(rows.times, prepend=0) - 1
        gaps[starts] = 0
        if (gaps < 0).any():
            row = int((gaps < 0).argmax())
            fix = "Merge the two rows, or correct one." if self.keys.id else "Merge the rows, or name the `id` column."
            message = f"this row has the same {step.unit or 'time'} as {{other}}, in the same sequence. {fix}"
            raise self._error(rows, row, row - 1, message, self.keys.time)
        self._rows_seen += len(gaps)
        self._skipped += int(np.minimum(gaps, MAX_GAP).sum())
        if gaps.max() > MAX_GAP or self._skipped > MAX_SKIPPED + MAX_SKIPPED_PER_ROW * self._rows_seen:
            row = int(gaps.argmax())
            if gaps[row] > MAX_GAP:
                limit = f"A sequence may skip at most {MAX_GAP:,} steps at once"
            else:
                limit = f"The data may skip at most {MAX_SKIPPED:,} steps, and {MAX_SKIPPED_PER_ROW} more for each row"
            message = (
                f"this row comes {gaps[row] + 1:,} steps after {{other}}. {limit}. "
                "Correct the time, or count it in longer steps."
            )
            raise self._error(rows, row, row - 1, message, self.keys.time)

    def _note_similar_ids(self, rows: _Rows, starts: Ints) -> None:
        numbers = without_leading_zeros(rows.ids[starts])
        for at in np.flatnonzero(numbers[1:] == numbers[:-1])[:1]:
            plain, padded = (id_digits(int(number)) for number in rows.ids[starts[at : at + 2]])
            other, place = (place_of(origin, self.sources) for origin in rows.block.origins[starts[at : at + 2]])
            message = f"the id {padded} differs from {plain} at {other} only in leading zeros, which spreadsheets drop."
            advice = "If they are one sequence, write its id in one way. As they stand, they are two."
            self._doubt("similar-ids", message, place, advice, self.keys.id)

    def _steps(self, rows: _Rows, starts: Ints, lengths: Ints) -> Steps:
        first = starts_of(lengths)
        sequence_of_row = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows.ids)))
        step_of_row = first[sequence_of_row] + rows.times
        self._require_constant(rows, rows.block.weights, sequence_of_row, "weight", None)
        if rows.block.clusters is not None:
            self._require_constant(rows, rows.block.clusters, sequence_of_row, "cluster", None)

        # A skipped step takes its place in the file, its weight and its cluster from the row before it.
        row_of_step = np.full(first[-1], SKIPPED)
        row_of_step[step_of_row] = np.arange(len(step_of_row))
        block = rows.block._replace(values=rows.block.values[:0], continuous=rows.block.continuous[:0])
        block = block.select(np.maximum.accumulate(row_of_step))

        cells: dict[str, Floats | Ints] = {}
        for variable in self.template.declared:
            own, known, blank = self._cells(rows.block, variable)
            if variable.static:
                self._require_constant(rows, own, sequence_of_row, "value", variable.name, known)
                of_sequence = np.full(len(starts), blank, own.dtype)
                of_sequence[sequence_of_row[known]] = own[known]
                cells[variable.name] = np.repeat(of_sequence, lengths)
            else:
                cells[variable.name] = np.full(first[-1], blank, own.dtype)
                cells[variable.name][step_of_row] = own
        kept_rows = np.where(row_of_step == SKIPPED, SKIPPED, rows.indices[row_of_step])
        return Steps(with_template_cells(self.template, block, first, cells), first, kept_rows)

    def _cells(self, block: Block, variable: Variable) -> tuple[Floats | Ints, Bools, float]:
        """A variable's cells, which of them are not blank, and what a blank is."""
        codes = block.values[self.rows.position[variable.name]]
        if variable.continuous:
            return block.continuous[self.rows.continuous.index(variable.name)], codes != BLANK, math.nan
        return codes, codes != BLANK, BLANK

    def _require_constant(
        self,
        rows: _Rows,
        values: Floats,
        sequence_of_row: Ints,
        what: str,
        name: str | None,
        known: Bools | None = None,
    ) -> None:
        at = np.arange(len(values)) if known is None else np.flatnonzero(known)
        changes = (values[at[1:]] != values[at[:-1]]) & (sequence_of_row[at[1:]] == sequence_of_row[at[:-1]])
        if not changes.any():
            return
        if name is None:
            message = f"this row has another {what} than {{other}}, but a sequence has one. Give all its rows the same."
        else:
            message = (
                f"{name} is static, but has another {what} here than at {{other}}, in the same sequence. "
                "Correct one, or remove `static`."
            )
        change = int(changes.argmax())
        raise self._error(rows, at[change + 1], at[change], message, name)


def _step_is_open(template: BayesianNetwork) -> bool:
    """Whether the length of a step matters, and the model neither names one nor has parameters that are for one."""
    assert template.sequence is not None
    moving = [template.family(variable.name) for variable in template.declared if variable.previous]
    return bool(moving) and template.sequence.every is None and all(np.isnan(own.parameters()).all() for own in moving)


def _steps_per_batch(template: BayesianNetwork, pooled: bool) -> int:
    """The most steps in a batch. It must hold their cells, and the tables over the hidden states that link them."""
    steps = max(1, _CELLS_PER_BATCH // (len(template.variables) + 1))
    static, chained = interface_of(template)
    link_cells = math.prod(
        template.shape([name for name in (*static, *chained, *chained) if template.variables[name].latent])
    )
    links = max(1, _LINK_CELLS_PER_BATCH // link_cells)
    observed = [name for name, variable in template.variables.items() if not variable.latent]
    distinct_steps = math.prod(states + 1 for states in template.shape(observed))  # a blank is one more value
    if pooled and not template.continuous and distinct_steps <= links:
        return steps
    return min(steps, links)


def with_template_cells(template: BayesianNetwork, block: Block, first: Ints, cells: dict[str, Floats | Ints]) -> Block:
    """The block with the declared variables' `cells` in each step, and those of their lagged and initial copies."""
    starts = first[:-1]
    columns = dict(cells)
    for name, own in cells.items():
        blank = math.nan if template.variables[name].continuous else BLANK
        if lagged(name) in template.variables:
            before = np.roll(own, 1)
            before[starts] = blank
            columns[lagged(name)] = before if template.variables[name].continuous else np.maximum(before, BLANK)
        if initial(name) in template.variables:
            columns[initial(name)] = np.full_like(own, blank)
            columns[initial(name)][starts] = own[starts]
    values = np.empty((len(template.variables), block.size), np.int16)
    for codes, (name, variable) in zip(values, template.variables.items()):
        codes[:] = np.where(np.isnan(columns[name]), BLANK, 0) if variable.continuous else columns[name]
    continuous = np.array([columns[name] for name in template.continuous], float).reshape(
        len(template.continuous), block.size
    )
    return block._replace(values=values, continuous=continuous)


def _by_id_and_time(ids: Ints, times: Ints) -> Ints:
    """The order of the rows. Most files have each sequence's rows together and rising, which one sort then keeps."""
    order = np.argsort(ids, kind="stable")
    in_order = (ids[order[1:]] != ids[order[:-1]]) | (times[order[1:]] >= times[order[:-1]])
    return order if in_order.all() else np.lexsort((times, ids))

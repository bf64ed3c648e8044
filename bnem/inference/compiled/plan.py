"""The plan of a data set: its distinct pieces in batches, divided into tasks for threads.

Each block is cut, and equal pieces are merged across blocks. The plan also marks the *runs*, many consecutive pieces of
one shape, which vector instructions sweep faster. Every choice looks only at sizes, never at a clock or at the number
of threads, so that a job's result depends on neither.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import Block, Cases, SpillFile, place_of
from bnem.inference.compiled.cutting import PARTS, Located, cut, cut_distinct, locate, without_barren
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.keys import Deduplicator
from bnem.inference.compiled.programs import (
    FLOAT_BYTES,
    INDEX_BYTES,
    PROGRAM_FIRST_VARIABLE,
    PROGRAM_STEPS,
    Batch,
    Planned,
    WidePiece,
    are_too_wide,
    plan_batch,
)
from bnem.inference.compiled.records import Records
from bnem.inference.structure import Structure
from bnem.kernels import LANES
from bnem.progress import announce
from bnem.threads import Resources, ordered_map

LEAST_RUN = LANES // 2  # fewer pieces are swept faster one by one

# The shares of --memory that each may hold.
_SHARE_OF_CASES = 1 / 4
_SHARE_OF_BATCHES = 1 / 4
_SHARE_OF_LINKS = 1 / 8
_SHARE_OF_CUT_BLOCKS = 1 / 8  # that wait to be merged

_BYTES_PER_PIECE = 32  # its start, end, weight and origin
_BYTES_PER_BATCH = 500_000  # smaller batches are not worth a thread
_PRODUCTS_PER_TASK = 500_000  # nor are smaller tasks
_PRODUCTS_PER_CELL = 10  # a task also has to outweigh clearing and adding its own counts
_MOST_PRODUCTS_PER_TASK = 100_000_000  # a deadline or an interrupt is heard only between tasks
_VECTOR_SPEED_UP = 3  # at least; tasks that vectors sweep are so much larger
_TASKS_PER_BATCH = 16
_COUNTS_PER_THREAD = 2  # those being filled, and those waiting to be added


class Thresholds(NamedTuple):
    """How large a job must be for each short cut to repay its preparation. They change results only by rounding.

    A cost is in multiplications of the scalar sweep.
    """

    blocks_to_deduplicate: float = 3  # by keys, before cutting
    blocks_for_short_runs: float = 8  # for ordinary blanks to repeat their shapes
    cost_of_run: float = 100_000  # to outweigh a call of its own
    cost_of_run_per_cell: float = 10  # and clearing and adding counts in lanes
    share_of_steps: float = 0.5  # in a piece's cost; lanes read their inputs little faster than the scalar sweep
    cost_of_all_runs: float = 1_000_000
    share_of_runs: float = 0.5  # in the cost of a pass
    cost_per_row: float = 640  # of a factor of a latent class, for each row that its panel may have
    cost_of_replicates: float = 1_000_000  # of a pass of each, for them to be batched
    cost_per_thread: float = 1_000_000  # a cheaper pass is over before another core has woken up

    def vectors_pay(self, runs: Sequence["Run"], cost_of_pass: float) -> bool:
        """Whether some runs are enough of a pass to be swept with vectors."""
        return sum(run.cost for run in runs) >= max(self.cost_of_all_runs, self.share_of_runs * cost_of_pass)


USUAL_THRESHOLDS = Thresholds()


class Run(NamedTuple):
    """Consecutive pieces of one shape. In a very large job it may be a whole batch, in which most shapes repeat."""

    start: int  # among the pieces of a batch, or of a task
    stop: int
    cost: float
    variable: int | None  # of the shape, if it has only one


class Task(NamedTuple):
    """Consecutive pieces of a batch, which one thread sweeps."""

    batch: int
    pieces: slice  # of the batch's pieces
    weights: slice  # the same, of all the plan's pieces
    runs: list[Run]


class Link(NamedTuple):
    """Which case of a block holds which piece, as a list of pairs."""

    cases: Ints
    pieces: Ints

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return 2 * INDEX_BYTES * len(self.cases)


class _CutBlock(NamedTuple):
    """The distinct pieces of one block, sorted by part."""

    records: Records  # or their keys, if the plan deduplicates
    record_bytes: int  # once they are cut
    part_at: Ints  # [part + 1]: the range of its pieces
    weights: Floats  # [piece]: the total of its cases
    origins: Ints  # [piece]: that of its first case
    link: Link | None
    case_count: int

    @property
    def nbytes(self) -> int:
        link_bytes = self.link.nbytes if self.link else 0
        return self.record_bytes + _BYTES_PER_PIECE * len(self.weights) + link_bytes


class Plan:
    """All that a pass over the cases needs, apart from the factors. With `keep_links`, cases can be reweighted."""

    def __init__(
        self, structure: Structure, cases: Cases, resources: Resources, keep_links: bool, thresholds: Thresholds
    ) -> None:
        self.structure = structure
        self.graph = Graph.of(structure, cases.subsets)
        self.lineage = Lineage.of(structure)
        self.cases = cases
        self.cells = structure.cells
        self.resources = resources
        self.keep_links = keep_links
        self.thresholds = thresholds
        self.batches: SpillFile[Batch] = SpillFile(self._budget(_SHARE_OF_BATCHES))
        self.links: SpillFile[Link] = SpillFile(self._budget(_SHARE_OF_LINKS))  # [block]
        self.tasks: list[Task] = []
        self.observed = np.zeros(self.cells)  # the counts that need no inference
        self.case_count = 0
        self.pieces = 0  # in all the batches
        self.products = 0.0  # multiplications in a pass
        self.longest_work = 0  # of the work arrays that the programs need
        self._scratch_bytes = 0
        self._batch_weights: list[Floats] = []
        is_large = len(cases) >= thresholds.blocks_to_deduplicate
        self.deduplicator = Deduplicator.of(self.graph, self.lineage) if is_large else None
        self._plan_blocks()

    @property
    def free_memory(self) -> int:
        """The bytes that the cases and the plan leave for the sweeps."""
        return _memory_beside(self.cases, self.resources) - self.batches.held - self.links.held

    @property
    def bytes_per_thread(self) -> int:
        """What a thread needs for the scalar sweep."""
        return self._scratch_bytes + _COUNTS_PER_THREAD * FLOAT_BYTES * self.cells

    @property
    def bytes_per_thread_in_lanes(self) -> int:
        """What a thread needs to sweep in lanes, with the factors in lanes and the scalar sweep to fall back on."""
        return (LANES + 1) * self.bytes_per_thread + LANES * FLOAT_BYTES * self.cells

    def take_weights(self) -> Floats:
        """[piece]: its weight. The plan keeps no copy, so ask once."""
        weights = np.concatenate([np.zeros(0), *self._batch_weights])
        self._batch_weights.clear()
        return weights

    def jobs(self) -> Iterator[tuple[Task, Batch]]:
        """Each task with its batch. A spilled batch is read back once."""
        for index, tasks in groupby(self.tasks, key=lambda task: task.batch):
            batch = self.batches[index]
            for task in tasks:
                yield task, batch

    def block(self, index: int) -> Block:
        """A block of the cases, with the helpers' codes."""
        block = self.cases[index]
        return block._replace(values=self.structure.with_helpers(block.values))

    def _budget(self, share: float) -> int:
        return int(self.resources.memory * share)

    def _plan_blocks(self) -> None:
        """Cut the blocks, and merge them in groups as large as memory allows."""
        group: list[_CutBlock] = []
        held = 0
        cut_blocks = ordered_map(self._cut_block, range(len(self.cases)), self.resources.block_threads)
        announce("planning")
        for number, (observed, block) in enumerate(cut_blocks, 1):
            announce("planning", f"block {number:,} of {len(self.cases):,}")
            self.observed += observed
            self.case_count += block.case_count
            group.append(block)
            held += block.nbytes
            if held > self._budget(_SHARE_OF_CUT_BLOCKS) or number == len(self.cases):
                self._merge(group)
                group, held = [], 0

    def _cut_block(self, index: int) -> tuple[Floats, _CutBlock]:
        """A block's observed counts, and its pieces."""
        block = self.block(index)
        if self.deduplicator:
            found = self.deduplicator.distinct(block, self.cells)
        else:
            found = cut_distinct(self.graph, self.lineage, block, self.cells)
        distinct = found.pieces
        by_part = np.argsort(distinct.parts, kind="stable")
        link = None
        if self.keep_links:
            rank = np.argsort(by_part).astype(np.int32)
            link = Link(found.cases.copy(), rank[found.which])
        return found.observed, _CutBlock(
            records=distinct.records.select(by_part).packed(),
            record_bytes=INDEX_BYTES * found.length,
            part_at=starts_of(np.bincount(distinct.parts, minlength=PARTS)),
            weights=found.weights.take(by_part),
            origins=block.origins.take(distinct.cases.take(by_part)),
            link=link,
            case_count=block.size,
        )

    def _merge(self, group: list[_CutBlock]) -> None:
        """Merge some blocks into batches. A batch takes the same run of parts from each, so equal pieces meet."""
        count = min(PARTS, 1 + sum(block.record_bytes for block in group) // _BYTES_PER_BATCH)
        runs = pairwise(np.linspace(0, PARTS, count + 1).astype(int))
        # [batch][block]: the pieces that the batch takes from the block
        spans = [[slice(block.part_at[low], block.part_at[high]) for block in group] for low, high in runs]
        memory = self.free_memory
        batches = ordered_map(lambda own: self._plan_batch(group, own, memory), spans, self.resources.block_threads)

        # [block][batch]: the numbers in the plan of the pieces in that span
        numbers: list[list[Ints]] = [[] for _ in group]
        for own_spans, (planned, weights) in zip(spans, batches):
            if self.keep_links:
                ends = np.cumsum([span.stop - span.start for span in own_spans])
                for of_block, which in zip(numbers, np.split(planned.which, ends)):
                    of_block.append(self.pieces + which)
            if len(weights):
                self._keep(planned, weights)
        for block, of_block in zip(group, numbers):
            if block.link:
                link = Link(block.link.cases, np.concatenate(of_block)[block.link.pieces])
                self.links.append(link, link.nbytes)

    def _plan_batch(self, group: list[_CutBlock], spans: list[slice], memory: int) -> tuple[Planned, Floats]:
        """One batch, from a span of each block, and the weights of its pieces."""
        records = Records.joined([block.records.select(span) for block, span in zip(group, spans)])
        first, which = records.distinct()
        records = records.select(first)
        if self.deduplicator:
            records = self.deduplicator.cut(records)
        try:
            planned = plan_batch(self.graph, records, memory)
        except WidePiece as wide:
            origins = np.concatenate([block.origins[span] for block, span in zip(group, spans)])
            raise wide.explained(place_of(origins[first[wide.piece]], self.cases.sources), memory) from None
        planned = planned._replace(which=planned.which.take(which))
        weights = np.concatenate([block.weights[span] for block, span in zip(group, spans)])
        return planned, np.bincount(planned.which, weights)

    def _keep(self, planned: Planned, weights: Floats) -> None:
        """Keep a batch, split into tasks of about equal cost."""
        spent = np.cumsum(planned.costs)
        least_cost = max(_PRODUCTS_PER_TASK, _PRODUCTS_PER_CELL * self.cells)
        runs = self._find_runs(planned, spent)
        speed_up = _VECTOR_SPEED_UP if self.thresholds.vectors_pay(runs, spent[-1]) else 1
        count = int(np.clip(spent[-1] // (speed_up * least_cost), 1, _TASKS_PER_BATCH))
        count = max(count, math.ceil(spent[-1] / (speed_up * _MOST_PRODUCTS_PER_TASK)))
        cuts = np.searchsorted(spent, np.linspace(0, spent[-1], min(count, len(spent)) + 1)[1:-1])
        for low, high in pairwise(sorted({0, *_leaving_lanes_full(cuts, runs), len(weights)})):
            in_plan = slice(self.pieces + low, self.pieces + high)
            self.tasks.append(Task(len(self.batches), slice(low, high), in_plan, _runs_within(runs, low, high)))
        self.batches.append(planned.batch, planned.batch.nbytes)
        self._batch_weights.append(weights)
        self.pieces += len(weights)
        self.products += float(spent[-1])
        self.longest_work = max(self.longest_work, planned.batch.work)
        self._scratch_bytes = max(self._scratch_bytes, planned.batch.scratch_bytes)

    def _find_runs(self, planned: Planned, spent: Floats) -> list[Run]:
        """The runs of a batch. `spent` is the running total of its pieces' costs."""
        batch, thresholds = planned.batch, self.thresholds
        uses = np.diff(planned.shape_at)
        costs = np.diff(spent[planned.shape_at[1:] - 1], prepend=0)
        least_cost = max(thresholds.cost_of_run, thresholds.cost_of_run_per_cell * int(self.graph.mask_at[-1]))
        runs = []
        for shape in np.flatnonzero((uses >= LANES) & (costs >= least_cost)):
            start, stop = planned.shape_at[shape : shape + 2].tolist()
            program = batch.code[batch.programs[start] :]
            if program[PROGRAM_STEPS] == 1:
                runs.append(Run(start, stop, costs[shape], int(program[PROGRAM_FIRST_VARIABLE])))
            elif planned.products[shape] * uses[shape] >= thresholds.share_of_steps * costs[shape]:
                runs.append(Run(start, stop, costs[shape], None))

        enough = thresholds.share_of_runs * spent[-1]
        in_short_runs = costs[uses >= LEAST_RUN].sum()
        is_very_large = len(self.cases) >= thresholds.blocks_for_short_runs
        if is_very_large and sum(run.cost for run in runs) < enough and in_short_runs >= max(enough, least_cost):
            return [Run(0, len(spent), in_short_runs, None)]
        return runs


def _leaving_lanes_full(cuts: Ints, runs: Sequence[Run]) -> list[int]:
    """Cuts between a batch's tasks, moved back so that they leave no lanes empty."""
    moved = cuts.copy()
    for run in runs:
        inside = (run.start < cuts) & (cuts < run.stop)
        moved[inside] -= (cuts[inside] - run.start) % LANES
    return list(moved.tolist())


def _runs_within(runs: Sequence[Run], low: int, high: int) -> list[Run]:
    """The parts of a batch's runs in the task that has its pieces from `low` to `high`."""
    parts = []
    for run in runs:
        start, stop = max(run.start, low), min(run.stop, high)
        if stop - start >= LEAST_RUN:
            cost = run.cost * (stop - start) / (run.stop - run.start)
            parts.append(Run(start - low, stop - low, cost, run.variable))
    return parts


def count_wide_cases(structure: Structure, cases: Cases, resources: Resources) -> int:
    """How many cases hold a piece that is too wide for the memory."""
    graph, lineage = Graph.of(structure, cases.subsets), Lineage.of(structure)
    memory = _memory_beside(cases, resources)

    def count(block: Block) -> int:
        codes = structure.with_helpers(block.values)
        return int(wide_cases(graph, lineage, codes, locate(graph, codes), memory).sum())

    return sum(ordered_map(count, cases, resources.block_threads))


def wide_cases(graph: Graph, lineage: Lineage, codes: Ints, located: Located, memory: int) -> Bools:
    """[case]: whether it holds a piece that is too wide for the memory. Uses up `located.hidden`."""
    pieces = cut(graph, codes, without_barren(graph, lineage, codes, located.hidden), located)
    return np.bincount(pieces.cases, are_too_wide(graph, pieces.records, memory), codes.shape[1]) > 0


def _memory_beside(cases: Cases, resources: Resources) -> int:
    return resources.memory - min(cases.blocks.held, int(resources.memory * _SHARE_OF_CASES))

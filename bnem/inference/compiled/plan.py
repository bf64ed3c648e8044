"""Planning a data set once: cut each block, merge equal pieces across blocks, and shelve the batches."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import Cases, place_of
from bnem.data.spill import Shelf
from bnem.inference.compiled.batch import FLOAT_BYTES, INDEX_BYTES, Batch, Planned, TooWide, plan_batch
from bnem.inference.compiled.cutting import PARTS, cut_distinct
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.records import Records
from bnem.inference.compiled.stretches import LANES, Stretch, between_groups, find_stretches, repay_compiling, within
from bnem.inference.structure import Structure
from bnem.progress import announce
from bnem.runtime.allowance import expect_much_work
from bnem.threads import Resources, ordered_map

if TYPE_CHECKING:
    from bnem.inference.compiled.sifting import Sieve

# The shares of --memory that each may hold.
_SHARE_OF_CASES = 1 / 4
_SHARE_OF_BATCHES = 1 / 4
_SHARE_OF_LINKS = 1 / 8
_SHARE_OF_CUT_BLOCKS = 1 / 8  # that wait to be merged

# Fewer would not repay compiling.
_LEAST_BLOCKS_TO_COMPILE_AT_ONCE = 4
_LEAST_BLOCKS_TO_SIFT = 8
_LEAST_BLOCKS_FOR_SHORT_RUNS = 20

_BYTES_PER_PIECE = 32  # its start, end, weight and origin
_BYTES_PER_BATCH = 500_000  # smaller batches are not worth a thread
_PRODUCTS_PER_TASK = 500_000  # nor are smaller tasks
_PRODUCTS_PER_CELL = 10  # a task also has to outweigh clearing and adding its own counts
_VECTOR_SPEED_UP = 3  # at least; tasks that vectors sweep are so much larger
_TASKS_PER_BATCH = 16
_COUNTS_PER_THREAD = 2  # those being filled, and those waiting to be added


class Task(NamedTuple):
    """A run of pieces for one thread. Tasks do not depend on the number of threads, so neither do sums."""

    batch: int
    pieces: slice  # of the batch's pieces
    weights: slice  # the same, of all the plan's pieces
    stretches: list[Stretch]  # that vectors would sweep faster


class Link(NamedTuple):
    """Which case of a block holds which piece, as a list of pairs."""

    cases: Ints
    pieces: Ints

    @property
    def nbytes(self) -> int:
        return 2 * INDEX_BYTES * len(self.cases)


class _CutBlock(NamedTuple):
    """The distinct pieces of one block, sorted by part."""

    records: Records  # or their keys, if the plan has a sieve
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

    def __init__(self, structure: Structure, cases: Cases, resources: Resources, keep_links: bool = False) -> None:
        self.graph = Graph.of(structure, cases.subsets)
        self.lineage = Lineage.of(structure)
        self.cases = cases
        self.cells = structure.cells
        self.resources = resources
        self.keep_links = keep_links
        self.batches: Shelf[Batch] = Shelf(self._budget(_SHARE_OF_BATCHES))
        self.links: Shelf[Link] = Shelf(self._budget(_SHARE_OF_LINKS))  # [block]
        self.tasks: list[Task] = []
        self.observed = np.zeros(self.cells)  # the counts that need no inference
        self.case_count = 0
        self.pieces = 0  # in all the batches
        self.products = 0.0  # multiplications in a pass
        self.longest_work = 0  # of the work arrays that the programs need
        self._scratch_bytes = 0
        self._batch_weights: list[Floats] = []
        if len(cases) >= _LEAST_BLOCKS_TO_COMPILE_AT_ONCE:
            expect_much_work()
        self.sieve: Sieve | None = None
        if len(cases) >= _LEAST_BLOCKS_TO_SIFT:
            from bnem.inference.compiled import sifting

            self.sieve = sifting.Sieve.of(self.graph, self.lineage)
        self._plan_blocks()

    @property
    def free_memory(self) -> int:
        cases = min(self.cases.blocks.held, self._budget(_SHARE_OF_CASES))
        return self.resources.memory - cases - self.batches.held - self.links.held

    @property
    def bytes_per_thread(self) -> int:
        return self._scratch_bytes + _COUNTS_PER_THREAD * FLOAT_BYTES * self.cells

    @property
    def bytes_per_thread_in_lanes(self) -> int:
        """A thread that sweeps in lanes has the factors in lanes too, and the scalar sweep to fall back on."""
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

    def _budget(self, share: float) -> int:
        return int(self.resources.memory * share)

    def _plan_blocks(self) -> None:
        """Cut the blocks, and merge them in groups as large as memory allows."""
        group: list[_CutBlock] = []
        cut_blocks = ordered_map(self._cut_block, range(len(self.cases)), self.resources.block_threads)
        announce("planning")
        for number, (observed, block) in enumerate(cut_blocks, 1):
            announce("planning", f"block {number:,} of {len(self.cases):,}")
            self.observed += observed
            self.case_count += block.case_count
            group.append(block)
            full = sum(member.nbytes for member in group) > self._budget(_SHARE_OF_CUT_BLOCKS)
            if full or number == len(self.cases):
                self._merge(group)
                group = []

    def _cut_block(self, index: int) -> tuple[Floats, _CutBlock]:
        """A block's observed counts, and its pieces."""
        block = self.cases[index]
        if self.sieve:
            found = self.sieve.sift(block, self.cells)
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
            weights=found.weights[by_part],
            origins=block.origins[distinct.cases[by_part]],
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
                self._shelve(planned, weights)
        for block, of_block in zip(group, numbers):
            if block.link:
                link = Link(block.link.cases, np.concatenate(of_block)[block.link.pieces])
                self.links.append(link, link.nbytes)

    def _plan_batch(self, group: list[_CutBlock], spans: list[slice], memory: int) -> tuple[Planned, Floats]:
        """One batch, from a span of each block, and the weights of its pieces."""
        records = Records.joined([block.records.select(span) for block, span in zip(group, spans)])
        first = which = np.arange(len(records.starts))
        if self.sieve:
            first, which = records.distinct()
            records = self.sieve.cut(records.select(first))
        try:
            planned = plan_batch(self.graph, records, memory)
        except TooWide as wide:
            origins = np.concatenate([block.origins[span] for block, span in zip(group, spans)])
            raise wide.explained(place_of(origins[first[wide.piece]], self.cases.sources), memory) from None
        planned = planned._replace(which=planned.which[which])
        weights = np.concatenate([block.weights[span] for block, span in zip(group, spans)])
        return planned, np.bincount(planned.which, weights)

    def _shelve(self, planned: Planned, weights: Floats) -> None:
        """Keep a batch, split into tasks of about equal cost."""
        spent = np.cumsum(planned.costs)
        least_cost = max(_PRODUCTS_PER_TASK, _PRODUCTS_PER_CELL * self.cells)
        stretches = find_stretches(planned, spent, self.graph, len(self.cases) >= _LEAST_BLOCKS_FOR_SHORT_RUNS)
        if repay_compiling(stretches, spent[-1]):
            least_cost *= _VECTOR_SPEED_UP
        count = int(np.clip(spent[-1] // least_cost, 1, _TASKS_PER_BATCH))
        cuts = np.searchsorted(spent, np.linspace(0, spent[-1], count + 1)[1:-1])
        for low, high in pairwise(sorted({0, *between_groups(cuts, stretches), len(weights)})):
            in_plan = slice(self.pieces + low, self.pieces + high)
            self.tasks.append(Task(len(self.batches), slice(low, high), in_plan, within(stretches, low, high)))
        self.batches.append(planned.batch, planned.batch.nbytes)
        self._batch_weights.append(weights)
        self.pieces += len(weights)
        self.products += float(spent[-1])
        self.longest_work = max(self.longest_work, planned.batch.work)
        self._scratch_bytes = max(self._scratch_bytes, planned.batch.scratch_bytes)

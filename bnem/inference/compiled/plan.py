"""Planning a data set once: cut each block, merge equal pieces across blocks, and shelve the batches."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from bnem.cases.block import Cases, place_of
from bnem.inference.compiled.batch import Batch, Planned, TooWide, plan_batch
from bnem.inference.compiled.cutting import PARTS, count_observed, cut, locate
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.records import Records
from bnem.inference.structure import Structure
from bnem.runtime.arrays import Floats, Ints, starts_of
from bnem.runtime.progress import announce
from bnem.runtime.resources import Resources
from bnem.runtime.shelf import Shelf
from bnem.runtime.threads import ordered_map

_BYTES_PER_BATCH = 500_000  # smaller batches are not worth a thread
_PRODUCTS_PER_TASK = 500_000
_TASKS_PER_BATCH = 16


class Task(NamedTuple):
    """A run of pieces for one thread. Tasks do not depend on the number of threads, so neither do sums."""

    batch: int
    pieces: slice
    weights: slice


class Link(NamedTuple):
    """Which case of a block holds which piece."""

    cases: Ints
    pieces: Ints


class _CutBlock(NamedTuple):
    observed: Floats
    records: Records  # distinct within the block, sorted by part
    part_at: Ints
    weights: Floats
    origins: Ints
    link: Link | None

    @property
    def nbytes(self) -> int:
        return self.records.data.nbytes + 32 * len(self.weights) + (8 * len(self.link.cases) if self.link else 0)


class Plan:
    def __init__(self, structure: Structure, cases: Cases, resources: Resources, keep_links: bool = False) -> None:
        self.graph = Graph.of(structure, cases.subsets)
        self.cases, self.cells, self.resources, self.keep_links = cases, structure.cells, resources, keep_links
        self.batches: Shelf[Batch] = Shelf(resources.memory // 4)
        self.links: Shelf[Link] = Shelf(resources.memory // 8)
        self.batch_weights: list[Floats] = []
        self.tasks: list[Task] = []
        self.observed = np.zeros(self.cells)
        self.pieces = 0
        self.products = 0.0
        self.scratch_bytes = 0
        self._plan_blocks()

    @property
    def free_memory(self) -> int:
        cases = min(self.cases.blocks.held, self.resources.memory // 4)
        return self.resources.memory - cases - self.batches.held - self.links.held

    def jobs(self) -> Iterator[tuple[Task, Batch]]:
        """Each task with its batch. A spilled batch is read back once."""
        for index, tasks in groupby(self.tasks, key=lambda task: task.batch):
            batch = self.batches[index]
            yield from ((task, batch) for task in tasks)

    def _plan_blocks(self) -> None:
        group: list[_CutBlock] = []
        cut_blocks = ordered_map(self._cut_block, range(len(self.cases)), self.resources.block_threads)
        announce("planning")
        for index, block in enumerate(cut_blocks, 1):
            announce("planning", f"block {index:,} of {len(self.cases):,}")
            self.observed += block.observed
            group.append(block._replace(observed=np.zeros(0)))  # a copy of every table need not wait in the group
            if index == len(self.cases) or sum(member.nbytes for member in group) > self.resources.memory // 8:
                self._merge(group)
                group = []

    def _cut_block(self, index: int) -> _CutBlock:
        block = self.cases[index]
        located = locate(self.graph, block.values)
        observed = count_observed(located, block.weights, self.cells)
        pieces = cut(self.graph, block.values, located)
        first, which = pieces.records.distinct()
        weights = np.bincount(which, block.weights[pieces.cases], len(first))
        by_part = np.argsort(pieces.parts[first], kind="stable")
        first = first[by_part]
        link = Link(pieces.cases.copy(), np.argsort(by_part).astype(np.int32)[which]) if self.keep_links else None
        part_at = starts_of(np.bincount(pieces.parts[first], minlength=PARTS))
        records = pieces.records.select(first).packed()
        return _CutBlock(observed, records, part_at, weights[by_part], block.origins[pieces.cases[first]], link)

    def _merge(self, group: list[_CutBlock]) -> None:
        count = min(PARTS, 1 + sum(block.records.data.nbytes for block in group) // _BYTES_PER_BATCH)
        bounds = pairwise(np.linspace(0, PARTS, count + 1).astype(int))
        spans = [[slice(block.part_at[low], block.part_at[high]) for block in group] for low, high in bounds]
        memory = self.free_memory

        def plan_part(part: list[slice]) -> tuple[Planned, Floats]:
            records = Records.joined([block.records.select(span) for block, span in zip(group, part)])
            try:
                planned = plan_batch(self.graph, records, memory)
            except TooWide as wide:
                origin = np.concatenate([block.origins[span] for block, span in zip(group, part)])[wide.piece]
                raise wide.explained(place_of(origin, self.cases.sources), memory) from None
            weights = np.concatenate([block.weights[span] for block, span in zip(group, part)])
            return planned, np.bincount(planned.which, weights)

        numbers = [np.empty(len(block.weights) * self.keep_links, np.int32) for block in group]
        for part, (planned, weights) in zip(spans, ordered_map(plan_part, spans, self.resources.block_threads)):
            if self.keep_links:
                ends = np.cumsum([span.stop - span.start for span in part])
                for own, span, which in zip(numbers, part, np.split(planned.which, ends)):
                    own[span] = self.pieces + which
            if len(weights):
                self._shelve(planned, weights)
        for block, own in zip(group, numbers):
            if block.link:
                self.links.append(Link(block.link.cases, own[block.link.pieces]), 8 * len(block.link.cases))

    def _shelve(self, planned: Planned, weights: Floats) -> None:
        spent = np.cumsum(planned.costs)
        count = int(np.clip(spent[-1] // max(_PRODUCTS_PER_TASK, 10 * self.cells), 1, _TASKS_PER_BATCH))
        cuts = np.searchsorted(spent, np.linspace(0, spent[-1], count + 1)[1:-1])
        for low, high in pairwise(sorted({0, *cuts.tolist(), len(weights)})):
            self.tasks.append(Task(len(self.batches), slice(low, high), slice(self.pieces + low, self.pieces + high)))
        self.batches.append(planned.batch, planned.batch.nbytes)
        self.batch_weights.append(weights)
        self.pieces += len(weights)
        self.products += float(spent[-1])
        self.scratch_bytes = max(self.scratch_bytes, planned.batch.scratch_bytes)

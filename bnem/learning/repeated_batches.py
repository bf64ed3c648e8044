"""Whether the batch of an update holds cases that the model has counted, by the fingerprints in its record."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from bnem.data.cases import Block, Cases
from bnem.data.dataset import WORD, Dataset, summarise
from bnem.errors import BnemError, Place
from bnem.learning.record import known_batches, known_files
from bnem.model.base import Model

_FEWEST_ROWS_OF_A_LOG = 30  # fewer may well be the start of another batch too


class RepeatedBatch(BnemError):
    """--update was given cases that the model has already counted."""

    code = "repeated-batch"


def require_new_cases(model: Model, data: Dataset) -> None:
    """Refuse a batch that holds cases which the model has counted."""
    for message, place in _repeats(model, data):
        raise RepeatedBatch(f"{message} If the cases really are new, pass --allow repeated-batch.", place)


def _repeats(model: Model, data: Dataset) -> Iterator[tuple[str, Place | None]]:
    names = data.parts.collect(lambda cases: cases.sources)[0]
    batches = known_batches(model)
    for age, batch in enumerate(reversed(batches)):
        if data.summary.matches(batch):
            when = "last learned from" if age == 0 else f"learned from {age + 1:,} batches ago"
            yield f"This batch is the one that the model {when}, and --update would count it twice.", None
    for first, last in _known_runs(data.summary.file_digests, [*batches, *known_files(model)]):
        others = "" if first == last else f" and those up to {names[last]}"
        message = f"the model has already learned from this file{others}, which --update would count twice."
        yield f"{message} Name only the new files.", Place(first, names[first])
    if rows := _rows_of_last_batch(model, data):
        message = f"the first {rows:,} rows are those that the model last learned from, and would count twice."
        yield f"{message} Pass only the new rows, or fit all of them without --update.", Place(0, names[0])


def _known_runs(file_digests: dict[int, int], fingerprints: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The positions of the first and last file of each run of files that has one of the fingerprints.

    The digest of a run is the sum of its files' digests, so a batch is known even if its files were not recorded.
    """
    positions = sorted(file_digests)
    sums = [total % WORD for total in accumulate((file_digests[position] for position in positions), initial=0)]
    known = np.array([int(text, 16) for text in fingerprints if _is_fingerprint(text)], np.uint64)
    ends = dict(zip(sums[1:], positions))
    for position, before in zip(positions, sums):
        for total in ends.keys() & set((known + np.uint64(before)).tolist()):
            yield position, ends[total]


def _is_fingerprint(text: str) -> bool:
    return len(text) == 16 and set(text) <= set("0123456789abcdef")


def _rows_of_last_batch(model: Model, data: Dataset) -> int:
    """How many rows the last batch had, if the data starts with them, as a file does that has since grown. Else 0."""
    record = model.fit or {}
    rows = int(record.get("rows", 0))
    if data.local is None or model.has_sequences or not _FEWEST_ROWS_OF_A_LOG <= rows < data.summary.size:
        return 0
    start = _first_cases(data.local, rows)
    values = start[0].values
    if np.count_nonzero((values[:, 1:] != values[:, :-1]).any(axis=0)) < _FEWEST_ROWS_OF_A_LOG // 2:
        return 0  # nearly all alike, or sorted
    return rows if summarise(start, len(model.variables), []).fingerprint == record.get("batch") else 0


def _first_cases(cases: Cases, count: int) -> Cases:
    blocks = []
    for block in cases:
        blocks.append(block.select(slice(count)))
        count -= blocks[-1].size
        if not count:
            break
    return Cases.of(Block.joined(blocks), cases.subsets)

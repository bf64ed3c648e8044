"""What --update refuses: cases that the model has already counted, and inferred counts that outweigh observed ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Block, Cases
from bnem.data.dataset import WORD, Dataset, summarise
from bnem.errors import BnemError, Notice, Place, counted
from bnem.families.table import Table
from bnem.learning.fitting import learner_for
from bnem.learning.record import known_batches, known_files
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options import FitOptions

_FEWEST_ROWS_OF_A_LOG = 30  # fewer may well be the start of another batch too
_MOSTLY_INFERRED = 0.5  # of a row's cases, less than this share was observed
_NEAR = 0.05  # in probability
_STANDARD_ERRORS = 2  # of a probability of one half, from the row's observed cases
_FULLER = 2  # times the share of observed cases that the model had
_ENOUGH_OBSERVED = 20  # cases of the batch, in one row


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


def inferred_counts(before: Model, after: Model, data: Dataset, options: FitOptions, deadline: float) -> list[Notice]:
    """The doubts about an update from `before` to `after`, where counts that were inferred hold observed ones back.

    An update takes every earlier count for a case that was seen. One fit of everything would infer the blanks again,
    and lies between that and an update in which only the observed cases count. So those two must be near each other.
    """
    assert isinstance(before, BayesianNetwork) and isinstance(after, BayesianNetwork)
    fade = 1 if options.fade is None else options.fade
    shares = {name: _observed_share(table, after.tables[name], fade) for name, table in before.tables.items()}
    allowed = {name: _allowed_gap(table, after.tables[name], fade) for name, table in before.tables.items()}
    if not any(_may_move(before.tables[name], after.tables[name], shares[name], allowed[name]) for name in shares):
        return []
    tables = {
        name: replace(table, p=after.tables[name].p, counts=table.counts * shares[name][:, None])
        for name, table in before.tables.items()
    }
    sceptical = replace(before, families={**before.families, **tables})
    other = learner_for(sceptical, data, replace(options, restarts=1), deadline).learn().model
    assert isinstance(other, BayesianNetwork)
    notices = []
    for name, table in after.tables.items():
        excess = np.abs(other.tables[name].p - table.p).max(axis=1) - allowed[name]
        excess[shares[name] == 1] = 0
        if excess.max() > 0:
            notices.append(_outweighed(before.tables[name], table, other.tables[name], int(excess.argmax())))
    return notices


def _observed_share(before: Table, after: Table, fade: float) -> Floats:
    """[row]: the share of the earlier cases that was observed, if that is low and the batch observes more. Else 1."""
    n = before.counts.sum(axis=1)
    share = np.divide(before.n_observed, n, out=np.ones(len(n)), where=n > 0)
    observed_anew = after.n_observed > fade * before.n_observed
    return np.where((share < _MOSTLY_INFERRED) & observed_anew, share, 1)


def _allowed_gap(before: Table, after: Table, fade: float) -> Floats:
    """[row]: by how much the two estimates may differ.

    A batch with about as many blanks as before holds nothing back by itself, so there chance is allowed for.
    """
    by_chance = np.maximum(_NEAR, _STANDARD_ERRORS * 0.5 / np.sqrt(np.maximum(after.n_observed, 1)))
    observed = after.n_observed - fade * before.n_observed
    cases = after.n.sum() - fade * before.counts.sum()
    is_fuller = observed.sum() * before.counts.sum() > _FULLER * before.n_observed.sum() * cases
    return np.where(is_fuller & (observed >= _ENOUGH_OBSERVED), _NEAR, by_chance)


def _may_move(before: Table, after: Table, share: Floats, allowed: Floats) -> bool:
    """Whether some row could move too far. Counts that weigh `share` as much let it move about 1 / `share` as far."""
    moved = np.abs(after.p - before.p).max(axis=1)
    return bool(np.any((share < 1) & (2 * moved > share * allowed)))


def _outweighed(before: Table, after: Table, other: Table, row: int) -> Notice:
    name = after.node.name
    state = int(np.abs(other.p[row] - after.p[row]).argmax())
    given = f" | {after.node.row_label(row)}" if after.node.variable.parents else ""
    earlier = counted(round(before.counts[row].sum()), "case")
    message = (
        f"--update would make P({name}={after.node.states[state]}{given}) {after.p[row, state]:.2f}, where the "
        f"observed cases give {other.p[row, state]:.2f}. Of the model's {earlier} in that row, "
        f"it observed {before.n_observed[row]:,.0f} and inferred the rest from rows with blanks."
    )
    return Notice("inferred-counts", message, name, advice="Fit all the files together instead.", stops=True)

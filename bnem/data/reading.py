"""Reading sources as coded cases."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools
from bnem.data.cases import Block, Cases, Values
from bnem.data.columns import Columns, Header, assign_columns, headers_to_find, match_headers
from bnem.data.encoder import Encoder
from bnem.data.options import ReadOptions
from bnem.data.sources.base import KeptSource
from bnem.data.sources.opening import Source, open_sources, repeated_files
from bnem.data.spill import Shelf
from bnem.data.states import Found, missing_but_declared, recoding
from bnem.data.tally import Tally
from bnem.data.text import TextBlock, matcher_of
from bnem.errors import BnemError, Notice, Problems, listing, near_matches, quoted, suggestion
from bnem.model.base import Model
from bnem.progress import announce
from bnem.threads import Resources

CELLS_PER_BLOCK = 1_000_000
_EXTRA_CELLS_PER_CASE = 4  # an allowance for its weight and origin
_BYTES_AT_ONCE = 16_000_000  # of room for blocks
_MEMORY_SHARE = 0.25  # for the cases; further blocks go to disk


class MatchedSource(NamedTuple):
    """A source, and where the model's columns are in it."""

    source: Source
    columns: Columns

    def absent(self, model: Model) -> frozenset[int]:
        """The positions of the variables that have no column here."""
        return frozenset(at for name, at in model.position.items() if name not in self.columns.variables)


class Rows(NamedTuple):
    """Consecutive rows of one source, both as text and as cases."""

    matched: MatchedSource
    text: TextBlock
    block: Block
    observed: Bools  # [row]: it observes some variable


@dataclass
class Reading:
    """The cases that were read, the states that were found in them, and a tally of the rows."""

    cases: Cases  # states from the data are still numbered in order of appearance
    found: Found
    levels: Found  # those of the states that categorical columns listed
    tally: Tally
    options: ReadOptions  # with those that the model remembers

    def recoded(self, model: Model) -> Cases:
        """The cases in the codes of `model`, which has the final states."""
        return replace(self.cases, recoding=recoding(model, self.found))


def open_matched(
    model: Model,
    data: Sequence[object],
    options: ReadOptions,
    problems: Problems,
    stack: ExitStack,
    optional: Collection[str] = (),
) -> tuple[list[MatchedSource], list[Notice]]:
    """Open each path or DataFrame, and find the model's columns in it. `stack` closes what must stay open."""
    sources: Sequence[Source] = [item for item in data if isinstance(item, KeptSource)]
    if not sources:
        sources = open_sources(data, headers_to_find(model, options), options, stack)
    return match_sources(model, sources, options, problems, optional)


def match_sources(
    model: Model, sources: Sequence[Source], options: ReadOptions, problems: Problems, optional: Collection[str] = ()
) -> tuple[list[MatchedSource], list[Notice]]:
    """Find the model's columns in each source. The `optional` variables need none."""
    required = [
        variable.header for name, variable in model.variables.items() if not variable.latent and name not in optional
    ]
    if required:
        for source in sources:
            _require_a_header(source.header, required)
    headers = [source.header for source in sources]
    assigned, notices = assign_columns(model, headers, options, problems, optional)
    notices += repeated_files(header.place.name for header in headers)
    notices += missing_but_declared(model, options.missing)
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


def stream_rows(
    sources: Iterable[MatchedSource],
    encoder: Encoder,
    threads: int,
    all_columns: bool = False,
    numba_needed: bool = False,  # TEMP
) -> Iterator[Rows]:
    """Every row of the sources, in order. `all_columns` keeps the text of the columns that the model does not use."""
    for matched in sources:
        positions = range(len(matched.source.header.names)) if all_columns else matched.columns.used
        numbers = None if all_columns else encoder.number_tests(matched.columns)
        for text in matched.source.blocks(positions, threads, encoder.problems, numbers):
            block, observed = encoder.encode(text, matched.columns)
            yield Rows(matched, text, block, observed)
            announce("reading", f"{encoder.tally.rows:,} rows")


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
    blocks: Shelf[Block] = Shelf(int(resources.memory * _MEMORY_SHARE))
    announce("reading")
    stream = stream_rows(sources, encoder, resources.block_threads)
    for block in _regrouped(map(_informative, stream), _cases_per_block(model)):
        blocks.append(block, block.nbytes)
    absent = {matched.source.header.place.position: matched.absent(model) for matched in sources}
    return Reading(
        Cases(blocks, list(encoder.subsets), names, absent=absent),
        encoder.found_states(),
        encoder.found_levels(),
        encoder.tally,
        encoder.options,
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


def _regrouped(blocks: Iterable[Block], size: int) -> Iterator[Block]:
    """The same cases in blocks of `size`, of which only the last may be smaller."""
    waiting: list[Block] = []
    rooms: list[Values] = []
    lacking = size
    for block in blocks:
        while block.size >= lacking:
            waiting.append(block.select(slice(lacking)))
            block = block.select(slice(lacking, None))
            rooms = rooms or _rooms_for(block.values, size)
            yield Block.joined(waiting, rooms.pop(0))
            waiting = []
            lacking = size
        waiting.append(block)
        lacking -= block.size
    if lacking < size:
        yield Block.joined(waiting)


def _rooms_for(like: Values, size: int) -> list[Values]:
    """Room for the values of a few blocks. NumPy gives a large array huge pages, which are far cheaper to touch."""
    count = max(1, _BYTES_AT_ONCE // (len(like) * size * like.itemsize))
    return list(np.empty((count, len(like), size), like.dtype))

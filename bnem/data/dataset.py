"""A job's data set: its cases, in parts that lie here or on a cluster, and their summary.

Counts add over parts, so a learner need not know where they are.
"""

import functools
import operator
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, FIRST_SUBSET, LINE_BITS, Block, Cases, Subset
from bnem.model.base import Model
from bnem.threads import Resources, ordered_map

Part = TypeVar("Part", covariant=True)
Result = TypeVar("Result")


class Parts(Protocol[Part]):
    """The parts of something, which lie in this process or on a cluster. Functions are sent to them."""

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> "Parts[Result]":
        """Keep function(part, its own item of each argument) beside each part."""

    def collect(self, function: Callable[[Part], Result]) -> list[Result]:
        """Bring back function(part) for each part, in order."""


@dataclass(frozen=True)
class LocalParts(Generic[Part]):
    """Parts that are in this process."""

    parts: Sequence[Part]

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> Parts[Result]:
        """The function of each part, as new parts."""
        return LocalParts(list(map(function, self.parts, *arguments)))

    def collect(self, function: Callable[[Part], Result]) -> list[Result]:
        """The function of each part, in order."""
        return list(map(function, self.parts))


# Fitted models keep the fingerprints of their data, so neither these nor kernels/fingerprints.cpp may ever change.
WORD = 2**64  # the hash works modulo this
_BASE = 0x9E3779B97F4A7C15  # of the polynomial over cases: 2**64 divided by the golden ratio


@dataclass(frozen=True)
class Summary:
    """The counts and the fingerprint of some cases. The summaries of consecutive parts of the data add up."""

    size: int  # the number of cases
    weight: float
    blanks: Floats  # [variable]: the weight of the cases that leave it blank
    seen: Bools  # [variable]: some case observes it
    together: Bools  # [group]: some case observes all of it
    digest: int  # a polynomial hash of the cases in order, which does not depend on where blocks end
    unordered_digest: int  # the sum of the cases' hashes
    file_digests: dict[int, int]  # by the position of a file: its share of that sum

    @property
    def fingerprint(self) -> str:
        """The digest as text, by which a fitted model recognises its data."""
        return f"{self.digest:016x}"

    @property
    def unordered_fingerprint(self) -> str:
        """Like `fingerprint`, but the same for the rows in any order."""
        return f"{self.unordered_digest:016x}"

    @property
    def file_fingerprints(self) -> list[str]:
        """The `unordered_fingerprint` that each file would have alone."""
        return [f"{digest:016x}" for _, digest in sorted(self.file_digests.items())]

    def matches(self, fingerprint: str) -> bool:
        """Whether a fingerprint of either kind is that of these cases."""
        return fingerprint in (self.fingerprint, self.unordered_fingerprint)

    def __add__(self, later: "Summary") -> "Summary":
        return Summary(
            size=self.size + later.size,
            weight=self.weight + later.weight,
            blanks=self.blanks + later.blanks,
            seen=self.seen | later.seen,
            together=self.together | later.together,
            digest=(self.digest + pow(_BASE, self.size, WORD) * later.digest) % WORD,
            unordered_digest=(self.unordered_digest + later.unordered_digest) % WORD,
            file_digests=self.file_digests
            | {file: (self.file_digests.get(file, 0) + own) % WORD for file, own in later.file_digests.items()},
        )


@dataclass(frozen=True)
class Dataset:
    """All the cases of a job, in one part or many."""

    parts: Parts[Cases]
    summaries: Sequence[Summary]  # of each part
    resources: Resources  # of one part
    survey_weighted: bool = False  # each row is one case, whatever its weight
    steps: float | None = None  # if a case is a sequence: the weighted number of steps in all of them

    @property
    def observations(self) -> float:
        """What the log-likelihood is a sum over, which is the measure for tolerances and for BIC."""
        return self.summary.weight if self.steps is None else self.steps

    @functools.cached_property
    def summary(self) -> Summary:
        """The summary of all the parts."""
        return total(self.summaries)

    @property
    def local(self) -> Cases | None:
        """The cases, if they are in one part and in this process."""
        if isinstance(self.parts, LocalParts) and len(self.summaries) == 1:
            return self.parts.parts[0]
        return None

    def weights(self) -> Floats:
        """[case]: the weights of all parts, one after another."""
        return np.concatenate(self.parts.collect(lambda cases: cases.weights()))


def total(summaries: Iterable[Summary]) -> Summary:
    """The summary of consecutive parts of the data, of which there is at least one."""
    return functools.reduce(operator.add, summaries)


def observable_scopes(model: Model) -> list[list[int]]:
    """For each variable, the positions of itself and of its parents that are not latent."""
    scopes = []
    for name, variable in model.variables.items():
        parents = [parent for parent in variable.parents if not model.variables[parent].latent]
        scopes.append([model.position[member] for member in (*parents, name)])
    return scopes


def summarise(
    cases: Cases, variables: int, groups: Sequence[Sequence[int]], threads: int = 1, hash_codes: bool = True
) -> Summary:
    """The summary of some cases. Each of the `groups` lists positions of variables, for `Summary.together`.

    Without `hash_codes`, the fingerprints are of the continuous values alone, as files of `kind: gaussian` have them.
    """
    empty = Summary(
        size=0,
        weight=0.0,
        blanks=np.zeros(variables),
        seen=np.zeros(variables, bool),
        together=np.zeros(0, bool),
        digest=0,
        unordered_digest=0,
        file_digests={},
    )
    of_blocks = ordered_map(lambda index: _summarise_block(cases, index, hash_codes), range(len(cases)), threads)
    whole = total([empty, *of_blocks])
    return replace(whole, together=_observed_together(cases, groups, whole.seen))


def _observed_together(cases: Cases, groups: Sequence[Sequence[int]], seen: Bools) -> Bools:
    """[group]: some case observes all of it. The first block mostly settles that."""
    together = np.zeros(len(groups), bool)
    sought = [at for at, group in enumerate(groups) if seen[list(group)].all()]
    for index in range(len(cases)):
        if not sought:
            break
        observed = np.packbits(cases[index].values != BLANK, axis=1)  # eight cases to a byte, for speed
        together[sought] = [np.bitwise_and.reduce(observed[list(groups[at])]).any() for at in sought]
        sought = [at for at in sought if not together[at]]
    return together


def _summarise_block(cases: Cases, index: int, hash_codes: bool) -> Summary:
    """Without its `together`."""
    block = cases[index]
    blank_cells = np.empty(len(block.values))
    kernels.count_blanks(np.ascontiguousarray(block.values), blank_cells)
    blanks = blank_cells if (block.weights == 1).all() else np.einsum("vc,c->v", block.blank, block.weights)
    if not hash_codes:
        block = block._replace(values=block.values[:0])
    hashes = _case_hashes(block)
    order_free = block
    if cases.subsets:
        order_free = _with_lasting_codes(order_free, cases.subsets)
    if cases.weight_scale != 1:  # the scale is a sum, whose rounding depends on the order
        order_free = order_free._replace(weights=cases.blocks[index].weights)
    order_free_hashes = hashes if order_free is block else _case_hashes(order_free)
    file_digests = _file_digests(order_free_hashes, block.origins)
    return Summary(
        size=block.size,
        weight=float(block.weights.sum()),
        blanks=blanks,
        seen=blank_cells < block.size,
        together=np.zeros(0, bool),
        digest=kernels.digest_in_order(hashes) % WORD,
        unordered_digest=sum(file_digests.values()) % WORD,
        file_digests=file_digests,
    )


def _with_lasting_codes(block: Block, subsets: Sequence[Subset]) -> Block:
    """The block with partly known cells coded by the states that they list, and not in order of appearance."""
    checksums = np.array([zlib.crc32(np.array(sorted(subset.states), "<i4").tobytes()) for subset in subsets], np.int64)
    partly_known = block.values <= FIRST_SUBSET
    values = block.values.astype(np.uint16).astype(np.int64)  # the other cells hash as they did
    values[partly_known] = FIRST_SUBSET - checksums[FIRST_SUBSET - block.values[partly_known]]
    return block._replace(values=values)


def _case_hashes(block: Block) -> Ints:
    """[case]: a hash of its weight and its cells."""
    cells = (block.weights, block.values, block.continuous)
    bits = [np.ascontiguousarray(own).view(f"u{own.itemsize}") for own in cells]
    hashes = np.empty(block.size, np.uint64)
    kernel = kernels.hash_cases_uint16 if block.values.dtype == np.int16 else kernels.hash_cases_uint64
    kernel(*bits, hashes)
    return hashes


def _file_digests(hashes: Ints, origins: Ints) -> dict[int, int]:
    """The sum of each file's scrambled hashes, modulo WORD."""
    if len(origins) and (file := int(origins.min()) >> LINE_BITS) == origins.max() >> LINE_BITS:  # as in most blocks
        return {file: kernels.digest_in_any_order(hashes) % WORD}
    files = origins >> LINE_BITS
    starts = np.flatnonzero(np.diff(files, prepend=files[:1] - 1))
    digests: dict[int, int] = {}
    for file, own in zip(files[starts].tolist(), np.split(hashes, starts[1:])):
        digests[file] = (digests.get(file, 0) + kernels.digest_in_any_order(own)) % WORD
    return digests

"""--update: adding a batch to a fitted network, so that the result is near one fit of everything.

The batch is fitted together with proxies for the earlier cases, and whatever counts these leave are pseudo-counts.
A batch that was counted before is refused, and so is one that inferred pseudo-counts hold back.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.data.cases import Block, Cases
from bnem.data.dataset import WORD, Dataset, LocalParts, Parts, Result, observable_scopes, summarise
from bnem.data.loading import sequence_data
from bnem.data.sequences import SequenceCases
from bnem.errors import BnemError, Notice, Place, counted
from bnem.families.base import NO_DATA
from bnem.families.table import Table
from bnem.inference.choice import prepare_network
from bnem.inference.compiled.programs import TooWide
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.inference.structure import Structure
from bnem.learning.identifiability import FEW_CASES, NetworkFit, check_network
from bnem.learning.learner import Outcome
from bnem.learning.network import NetworkLearner
from bnem.learning.proxies import calibrated, cases_behind, draw_cases, share_of_blanks
from bnem.learning.record import known_batches, known_files
from bnem.model.alternatives import recorded_sets, warned_of
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options import FitOptions
from bnem.progress import announce
from bnem.threads import OutOfTime, stopping_at
from bnem.variable import assignment

_FEWEST_ROWS_OF_A_LOG = 30  # fewer may well be the start of another batch too
_ROUNDING = 1e-9  # cases
_SAME_LOG = 0.02  # of a case's probability, under parameters that are only as exact as EM's convergence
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


# The update itself.


class Updated(NamedTuple):
    """The result of `add_batch`."""

    outcome: Outcome
    cases: Dataset | None  # those in which to look for its alternatives, unless they cannot show all that is open


def add_batch(model: Model, batch: Dataset, options: FitOptions, deadline: float, allowed: Collection[str]) -> Updated:
    """Fit a network of tables to its earlier counts and a new batch."""
    assert isinstance(model, BayesianNetwork)
    if "repeated-batch" not in allowed:
        require_new_cases(model, batch)
    before = _faded(model, 1 if options.fade is None else options.fade)
    options = replace(options, fade=None)
    proxies, rest = _proxies_and_rest(before, batch, options, deadline)
    data = batch if proxies is None else _joined(batch, proxies)
    learner = NetworkLearner(rest, data, options, deadline)
    outcome = learner.learn()
    if outcome.status != "converged":
        return Updated(outcome, None)
    after = outcome.model
    assert isinstance(after, BayesianNetwork)

    outcome, is_shown = _with_what_is_still_open(outcome, before, learner, batch)
    if "inferred-counts" not in allowed:
        outcome.notices.extend(_held_back(before, rest, after, data, options, deadline))
    if proxies is not None:
        final = outcome.runs.best.final
        _, engine = prepare_network(after, learner.structure, {}, proxies, "compiled", resampling=False)
        of_proxies = engine.expect(after.factors()).log_likelihood
        outcome.runs.best.final = final._replace(log_likelihood=final.log_likelihood - of_proxies)
        tables = {name: replace(own, n_observed=_rounded(own.n_observed)) for name, own in after.tables.items()}
        outcome = replace(outcome, model=_with_tables(after, tables))
    return Updated(outcome, data if is_shown else None)


def _rounded(n_observed: Floats) -> Floats:
    """Without the rounding error of taking the proxies' share out and putting it back."""
    return np.array([0 if abs(own) < _ROUNDING else float(f"{own:.12g}") for own in n_observed], float)


def _with_tables(network: BayesianNetwork, tables: dict[str, Table]) -> BayesianNetwork:
    return replace(network, families={**network.families, **tables})


def _faded(network: BayesianNetwork, fade: float) -> BayesianNetwork:
    """The network with its counts multiplied. Where a file has no `n_observed`, blanks are taken to be independent."""
    tables = {}
    for name, table in network.tables.items():
        n, n_observed = table.counts.sum(axis=1), table.n_observed
        if np.isnan(n_observed).any():
            seen = np.prod([1 - share_of_blanks(network, member) for member in network.scope(name)])
            n_observed = n * min(1, seen * cases_behind(network) / (n.sum() or 1))
        tables[name] = replace(table, counts=fade * table.counts, n=fade * n, n_observed=fade * n_observed)
    return _with_tables(network, tables)


def _proxies_and_rest(
    before: BayesianNetwork, batch: Dataset, options: FitOptions, deadline: float
) -> tuple[Dataset | None, BayesianNetwork]:
    """Proxies for the earlier cases, if any of their counts were inferred; and the network with the other counts."""
    inferred = any((table.n - table.n_observed > NO_DATA).any() for table in before.tables.values())
    if not inferred or options.plain or before.continuous or before.unset():
        return None, before
    announce("drawing proxies for the earlier cases")
    resources = batch.resources
    try:
        with stopping_at(deadline):
            drawn = draw_cases(before, batch, options.seed)
            possible = ~_tell_apart(before, resources.memory, drawn)  # since no earlier case did
            proxies = calibrated(before, drawn, possible, resources)
    except (TooWide, OutOfTime):
        return None, before
    if not len(proxies.cases):
        return None, before
    rest = {
        name: replace(
            table,
            counts=np.maximum(table.counts - proxies.counts[name], 0),
            n_observed=table.n_observed - proxies.n_observed[name],
        )
        for name, table in before.tables.items()
    }
    if isinstance(proxies.cases, SequenceCases):
        return sequence_data(before, proxies.cases, batch), _with_tables(before, rest)
    summary = summarise(proxies.cases, len(before.variables), observable_scopes(before))
    return replace(batch, parts=LocalParts([proxies.cases]), summaries=[summary]), _with_tables(before, rest)


@dataclass(frozen=True)
class _WithProxies:
    """The parts of a batch, wherever they lie, and one more that is here."""

    batch: Parts[Any]
    proxies: Parts[Any]

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> Parts[Result]:
        """As in `Parts`."""
        of_batch, of_proxies = [own[:-1] for own in arguments], [own[-1:] for own in arguments]
        return _WithProxies(self.batch.derive(function, *of_batch), self.proxies.derive(function, *of_proxies))

    def collect(self, function: Callable[[Any], Result]) -> list[Result]:
        """As in `Parts`."""
        return [*self.batch.collect(function), *self.proxies.collect(function)]


def _joined(batch: Dataset, proxies: Dataset) -> Dataset:
    parts = _WithProxies(batch.parts, proxies.parts)
    steps = None if batch.steps is None else batch.steps + proxies.observations
    return replace(batch, parts=parts, summaries=[*batch.summaries, *proxies.summaries], steps=steps)


# What the earlier batches left open.


@np.errstate(invalid="ignore")  # a case may be impossible under every set
def _tell_apart(network: BayesianNetwork, memory: int, cases: Cases) -> Bools:
    """[case]: whether its probability differs between the sets of parameters that fitted the earlier cases alike."""
    posteriors = [posterior_for(network.with_parameters(own), memory) for own in recorded_sets(network, "unidentified")]
    if not posteriors or not len(cases):
        return np.zeros(len(cases.weights()), bool)
    logs = np.hstack([[own.log_evidence(some) for own in posteriors] for some in evidence_in(network, cases)])
    return np.ptp(logs, axis=0) > _SAME_LOG


def _with_what_is_still_open(
    outcome: Outcome, before: BayesianNetwork, learner: NetworkLearner, batch: Dataset
) -> tuple[Outcome, bool]:
    """The outcome with a warning for each unidentified variable; and whether the learner's cases show all of them.

    The check holds every table that the earlier batches have decided. Proxies may show more than the earlier cases
    did, so a warning is dropped only on the evidence of the batch.
    """
    after, final = outcome.model, outcome.runs.best.final
    assert isinstance(after, BayesianNetwork)
    earlier = warned_of(before, "unidentified")
    newly_inferred = [
        name
        for name, table in after.tables.items()
        if ((before.tables[name].n < FEW_CASES) & (table.n >= FEW_CASES) & (table.n_observed < NO_DATA)).any()
    ]
    if not earlier and not newly_inferred:
        return outcome, True

    held = set(after.variables).difference(earlier, newly_inferred)
    fit = NetworkFit(
        learner.parameters, learner.structure, learner.engine, learner.data, final.theta, final.statistics, held
    )
    notices, depth = [], outcome.identifiability
    with contextlib.suppress(OutOfTime), stopping_at(learner.limits.deadline):
        notices, depth = check_network(fit)
    found = {notice.variable for notice in notices}

    memory = batch.resources.memory
    has_sets = learner.data is not batch and len(recorded_sets(before, "unidentified")) > 0
    if has_sets and not depth and any(batch.parts.collect(lambda cases: _tell_apart(before, memory, cases).any())):
        kept = []
    else:
        shown = _shown_in_every_cell(before, batch)
        kept = [name for name in earlier if name not in shown and name not in found]
    advice = "Observe the variables together in some cases, or fit all the files together."
    notices += [
        Notice(
            "unidentified", f"other numbers for {name} fitted the earlier batches just as well.", name, advice=advice
        )
        for name in kept
    ]
    notices += [own for own in outcome.notices if own.code != "unidentified" or own.variable not in {*found, *kept}]
    return replace(outcome, notices=notices, identifiability=depth), not kept and (has_sets or not earlier)


def _shown_in_every_cell(network: BayesianNetwork, batch: Dataset) -> list[str]:
    """The tables of which some case of the batch shows each cell that is possible."""
    structure = Structure.of_network(network)  # a step of a sequence holds the step before it too

    def count(cases: Cases) -> Floats:
        return sum((structure.count_observed(own.values, own.weights) for own in cases), np.zeros(structure.cells))

    by_table = zip(network.lowered, structure.split(np.sum(batch.parts.collect(count), axis=0)))
    return [name for name, shown in by_table if shown.ravel()[~network.tables[name].impossible.ravel()].all()]


# Inferred counts for which there are no proxies.


def _held_back(
    before: BayesianNetwork,
    rest: BayesianNetwork,
    after: BayesianNetwork,
    data: Dataset,
    options: FitOptions,
    deadline: float,
) -> Iterator[Notice]:
    """The doubts about an update in which the pseudo-counts of `rest` hold back what the batch has observed.

    Each of them is taken for a case that was seen. One fit of everything lies between that and an update in which
    only those count that really were. So the two must be near each other.
    """
    shares = {name: _observed_share(before.tables[name], rest.tables[name], own) for name, own in after.tables.items()}
    allowed = {name: _allowed_gap(table, after.tables[name]) for name, table in before.tables.items()}
    if not any(_may_move(before.tables[name], after.tables[name], shares[name], allowed[name]) for name in shares):
        return
    tables = {
        name: replace(table, p=after.tables[name].p, counts=table.counts * shares[name][:, None])
        for name, table in rest.tables.items()
    }
    other = NetworkLearner(_with_tables(rest, tables), data, replace(options, restarts=1), deadline).learn().model
    assert isinstance(other, BayesianNetwork)
    for name, table in after.tables.items():
        excess = np.abs(other.tables[name].p - table.p).max(axis=1) - allowed[name]
        excess[shares[name] == 1] = 0
        if excess.max() > 0:
            yield _outweighed(before.tables[name], table, other.tables[name], int(excess.argmax()))


def _observed_share(before: Table, rest: Table, after: Table) -> Floats:
    """[row]: the share of its pseudo-counts that was observed, if that is low and the batch observes more. Else 1."""
    n = rest.counts.sum(axis=1)
    share = np.divide(np.maximum(rest.n_observed, 0), n, out=np.ones(len(n)), where=n > 1)
    observed_anew = after.n_observed > before.n_observed + NO_DATA
    return np.where((share < _MOSTLY_INFERRED) & observed_anew, share, 1)


def _allowed_gap(before: Table, after: Table) -> Floats:
    """[row]: by how much the two estimates may differ.

    A batch with about as many blanks as before holds nothing back by itself, so there chance is allowed for.
    """
    by_chance = np.maximum(_NEAR, _STANDARD_ERRORS * 0.5 / np.sqrt(np.maximum(after.n_observed, 1)))
    observed = after.n_observed - before.n_observed
    cases = after.n.sum() - before.n.sum()
    is_fuller = observed.sum() * before.n.sum() > _FULLER * before.n_observed.sum() * cases
    return np.where(is_fuller & (observed >= _ENOUGH_OBSERVED), _NEAR, by_chance)


def _may_move(before: Table, after: Table, share: Floats, allowed: Floats) -> bool:
    """Whether some row could move too far. Counts that weigh `share` as much let it move about 1 / `share` as far."""
    moved = np.abs(after.p - before.p).max(axis=1)
    return bool(np.any((share < 1) & (2 * moved > share * allowed)))


def _outweighed(before: Table, after: Table, other: Table, row: int) -> Notice:
    name = after.node.name
    state = int(np.abs(other.p[row] - after.p[row]).argmax())
    given = f" | {assignment(after.node.discrete, row)}" if after.node.variable.parents else ""
    earlier = counted(round(before.n[row]), "case")
    message = (
        f"--update would make P({name}={after.node.states[state]}{given}) {after.p[row, state]:.2f}, where the "
        f"observed cases give {other.p[row, state]:.2f}. Of the model's {earlier} in that row, "
        f"it observed {before.n_observed[row]:,.0f} and inferred the rest from rows with blanks."
    )
    return Notice("inferred-counts", message, name, advice="Fit all the files together instead.", stops=True)

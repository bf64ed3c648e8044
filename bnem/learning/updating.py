"""--update: adding a batch to a fitted network, so that the result is near one fit of everything.

The batch is fitted together with proxies for the earlier cases, and whatever counts these leave are pseudo-counts.
The update is refused if pseudo-counts that were only inferred hold back what the batch has observed.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.data.cases import Cases, SequenceCases
from bnem.data.dataset import Dataset, LocalParts, Parts, Result, observable_scopes, summarise
from bnem.data.loading import sequence_data
from bnem.errors import Notice, counted
from bnem.families.base import NO_DATA
from bnem.families.table import Table
from bnem.inference.choice import prepare_network
from bnem.inference.compiled.programs import TooWide
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.inference.structure import Structure
from bnem.learning.identifiability import FEW_CASES, NetworkFit, Verdict, check_network
from bnem.learning.learner import Outcome
from bnem.learning.network import NetworkLearner
from bnem.learning.proxies import Proxies, calibrated, cases_behind, draw_cases, share_of_blanks
from bnem.learning.repeated_batches import require_new_cases
from bnem.model.alternatives import recorded_sets, warned_of
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options import FitOptions
from bnem.progress import announce
from bnem.threads import OutOfTime, stopping_at
from bnem.variable import assignment

_ROUNDING = 1e-9  # cases
_SAME_LOG = 0.02  # of a case's probability, under parameters that are only as exact as EM's convergence
_NEAR = 0.05  # in probability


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
    rest, data, of_proxies = before, batch, None
    if proxies := _proxies(before, batch, options, deadline):
        of_proxies = _as_dataset(proxies.cases, before, batch)
        rest, data = _less(before, proxies), _joined(batch, of_proxies)

    learner = NetworkLearner(rest, data, replace(options, fade=None), deadline)
    outcome = learner.learn()
    if outcome.status != "converged":
        return Updated(outcome, None)
    outcome.notices.extend(_held_back(before, rest, _network(outcome)))
    outcome, shows_all = _with_what_is_still_open(outcome, before, learner, batch)
    if of_proxies:
        outcome = _of_the_batch_alone(outcome, of_proxies, learner.structure)
    return Updated(outcome, data if shows_all else None)


def _network(outcome: Outcome) -> BayesianNetwork:
    assert isinstance(outcome.model, BayesianNetwork)
    return outcome.model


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


# The proxies.


def _proxies(before: BayesianNetwork, batch: Dataset, options: FitOptions, deadline: float) -> Proxies | None:
    """Those of the earlier cases, if any of their counts were inferred and there is room and time for them."""
    inferred = any((table.n - table.n_observed > NO_DATA).any() for table in before.tables.values())
    if not inferred or options.plain or before.continuous or before.unset():
        return None
    announce("drawing proxies for the earlier cases")
    try:
        with stopping_at(deadline):
            drawn = draw_cases(before, batch, options.seed)
            possible = ~_tell_apart(before, batch.resources.memory, drawn)  # since no earlier case did
            proxies = calibrated(before, drawn, possible, batch.resources)
    except (TooWide, OutOfTime):
        return None
    return proxies if len(proxies.cases) else None


def _less(network: BayesianNetwork, proxies: Proxies) -> BayesianNetwork:
    """The network with only the counts that the proxies do not give."""
    tables = {}
    for name, table in network.tables.items():
        counts = np.maximum(table.counts - proxies.counts[name], 0)
        tables[name] = replace(table, counts=counts, n_observed=table.n_observed - proxies.n_observed[name])
    return _with_tables(network, tables)


def _as_dataset(cases: Cases, network: BayesianNetwork, like: Dataset) -> Dataset:
    if isinstance(cases, SequenceCases):
        return sequence_data(network, cases, like)
    summary = summarise(cases, len(network.variables), observable_scopes(network))
    return replace(like, parts=LocalParts([cases]), summaries=[summary])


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


def _of_the_batch_alone(outcome: Outcome, proxies: Dataset, structure: Structure) -> Outcome:
    """The outcome without the proxies' log-likelihood, and without the rounding error that they leave in n_observed."""
    after, run = _network(outcome), outcome.runs.best
    _, engine = prepare_network(after, structure, {}, proxies, "compiled", resampling=False)
    of_proxies = engine.expect(after.factors()).log_likelihood
    run.final = run.final._replace(log_likelihood=run.final.log_likelihood - of_proxies)
    tables = {name: replace(table, n_observed=_rounded(table.n_observed)) for name, table in after.tables.items()}
    return replace(outcome, model=_with_tables(after, tables))


def _rounded(cases: Floats) -> Floats:
    return np.array([0 if abs(own) < _ROUNDING else float(f"{own:.12g}") for own in cases], float)


def _held_back(before: BayesianNetwork, rest: BayesianNetwork, after: BayesianNetwork) -> Iterator[Notice]:
    """The doubts about rows in which the batch is outweighed by inferred counts for which there are no proxies.

    Such counts, those of `rest`, resist the batch as if they had been observed. Without them a row would have moved
    further, by their ratio to its observed cases. That much may be within chance, or too little to matter.
    """
    for name, new in after.tables.items():
        old, observed = before.tables[name], np.maximum(new.n_observed, 1)
        inferred = rest.tables[name].counts.sum(axis=1) - rest.tables[name].n_observed
        at_risk = (inferred > old.n / 2) & (new.n_observed > old.n_observed + NO_DATA)
        unresisted = np.clip(new.p + (new.p - old.p) * (at_risk * inferred / observed)[:, None], 0, 1)
        excess = np.abs(unresisted - new.p) - np.maximum(_NEAR, 1 / np.sqrt(observed))[:, None]
        if excess.max() > 0:
            row, state = divmod(int(excess.argmax()), excess.shape[1])
            given = f" | {assignment(new.node.discrete, row)}" if new.node.variable.parents else ""
            cases = counted(round(old.n[row]), "case")
            message = (
                f"--update would make P({name}={new.node.states[state]}{given}) {new.p[row, state]:.2f}, where the "
                f"observed cases give {unresisted[row, state]:.2f}. Of the model's {cases} in that row, "
                f"it observed {old.n_observed[row]:,.0f} and inferred the rest from rows with blanks."
            )
            yield Notice("inferred-counts", message, name, advice="Fit all the files together instead.", stops=True)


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

    Proxies may show more than the earlier cases did, so a warning is dropped only on the evidence of the batch.
    """
    earlier = warned_of(before, "unidentified")
    suspects = {*earlier, *_newly_inferred(before, _network(outcome))}
    if learner.data is batch:  # what a batch leaves open by itself, as when a column is blank, the earlier ones decided
        notices = [own for own in outcome.notices if own.code != "unidentified" or own.variable in suspects]
        outcome = replace(outcome, notices=notices)
    if not suspects:
        return outcome, True
    found, depth = _check_only(suspects, outcome, learner)

    # With the earlier alternatives, the proxies leave open just what the earlier cases did.
    proxies_are_faithful = learner.data is not batch and len(recorded_sets(before, "unidentified")) > 0
    memory = batch.resources.memory
    tells_more = proxies_are_faithful and any(batch.parts.collect(lambda own: _tell_apart(before, memory, own).any()))
    if tells_more and depth is None:  # the full check has then seen all there is
        carried = []
    else:
        settled = {*_shown_in_every_cell(before, batch), *(notice.variable for notice in found)}
        carried = [_still_unidentified(name) for name in earlier if name not in settled]

    named = {notice.variable for notice in (*found, *carried)}
    others = [own for own in outcome.notices if own.code != "unidentified" or own.variable not in named]
    outcome = replace(outcome, notices=[*found, *carried, *others], identifiability=depth)
    return outcome, not earlier or (proxies_are_faithful and not carried)


def _newly_inferred(before: BayesianNetwork, after: BayesianNetwork) -> Iterator[str]:
    """The variables with a row that has got its first cases, none of which was observed."""
    for name, table in after.tables.items():
        if ((before.tables[name].n < FEW_CASES) & (table.n >= FEW_CASES) & (table.n_observed < NO_DATA)).any():
            yield name


def _check_only(suspects: Collection[str], outcome: Outcome, learner: NetworkLearner) -> Verdict:
    """The check of identifiability, in which all other tables are held, since the earlier batches decided them."""
    final, held = outcome.runs.best.final, set(outcome.model.variables).difference(suspects)
    fit = NetworkFit(
        learner.parameters, learner.structure, learner.engine, learner.data, final.theta, final.statistics, held
    )
    with contextlib.suppress(OutOfTime), stopping_at(learner.limits.deadline):
        return check_network(fit)
    return Verdict([], outcome.identifiability)


def _still_unidentified(name: str) -> Notice:
    advice = "Observe the variables together in some cases, or fit all the files together."
    return Notice(
        "unidentified", f"other numbers for {name} fitted the earlier batches just as well.", name, advice=advice
    )


def _shown_in_every_cell(network: BayesianNetwork, batch: Dataset) -> list[str]:
    """The tables of which some case of the batch shows each cell that is possible."""
    structure = Structure.of_network(network)  # a step of a sequence holds the step before it too

    def count(cases: Cases) -> Floats:
        return sum((structure.count_observed(own.values, own.weights) for own in cases), np.zeros(structure.cells))

    by_table = zip(network.lowered, structure.split(np.sum(batch.parts.collect(count), axis=0)))
    return [name for name, shown in by_table if shown.ravel()[~network.tables[name].impossible.ravel()].all()]

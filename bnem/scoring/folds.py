"""--folds: the model is fitted again without each fold of the cases, and scored on that fold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats, starts_of
from bnem.data.cases import Block, Cases, SpillFile
from bnem.data.dataset import Dataset, LocalParts, summarise
from bnem.data.loading import Loaded, load_here
from bnem.data.sequences import SequenceCases
from bnem.errors import BnemError, counted
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.learning.dispatch import learner_for
from bnem.learning.outcome import observable_scopes
from bnem.learning.record import recorded_keywords
from bnem.model.base import Model
from bnem.options import FitOptions, ReadOptions, ScoreJob
from bnem.progress import within
from bnem.scoring.totals import Score, Totals, cells_per_row, score_batch
from bnem.threads import Resources, ordered_map

_MEMORY_SHARE = 0.25  # for a fold's training cases; further blocks go to disk
_MOST_SPLIT_CASES = 2**62  # in one row
_RANDOM_STREAM = 3


def load_for_folds(model: Model, data: Sequence[object], job: ScoreJob) -> Loaded:
    """The data, read as the fit read its own, with the model less its learned parameters."""
    model = model.unlearned()
    return load_here(model, data, _as_recorded(job.reading, model), job.machine.resources)


def cross_validate(loaded: Loaded, job: ScoreJob) -> Score:
    """The score of every case under a fit that did not see it."""
    model, resources = loaded.model, loaded.data.resources
    cases = loaded.data.local
    assert cases is not None and job.folds is not None
    weights = cases.weights()
    options = _refit_options(model)
    totals = Totals(model, job.target)
    unconverged = 0
    whole_rows = loaded.reading.survey_weight is not None
    for fold, held_out in enumerate(held_out_weights(cases, job.folds, job.seed or 0, whole_rows), 1):
        if not held_out.any():
            continue
        try:
            training = _training_set(loaded, cases, weights - held_out)
            with within(f"fold {fold:,} of {job.folds:,}"):
                outcome = learner_for(model, training, options).learn()
        except BnemError as error:
            raise BnemError(f"{error}\nThat came of fitting without fold {fold:,} of {job.folds:,}.") from None
        unconverged += outcome.climbs.best.status != "converged"
        _add_fold(totals, outcome.model, job.target, _reweighted(loaded, cases, held_out), resources)
    result = totals.result()
    result["folds"] = job.folds
    if unconverged:
        result["unconverged_folds"] = unconverged
    return result


def held_out_weights(cases: Cases, folds: int, seed: int, whole_rows: bool) -> Iterator[Floats]:
    """For each fold, [row]: the weight that it holds.

    A cluster stays together. Otherwise a row of weight w is w cases, which may fall in different folds, unless
    `whole_rows` says that the weight is a survey's.
    """
    random = np.random.default_rng([seed, _RANDOM_STREAM])
    weights, clusters = cases.weights(), cases.clusters()
    if len(clusters):
        distinct, unit = np.unique(clusters, return_inverse=True)
        _require_enough(len(distinct), "cluster", folds)
        fold_of = (random.permutation(len(distinct)) % folds)[unit]
        undealt = np.zeros(len(weights), np.int64)
    else:
        splittable = (weights >= 2) & (not whole_rows)
        undealt = np.where(splittable, np.minimum(weights, _MOST_SPLIT_CASES), 0).astype(np.int64)
        _require_enough(float(np.maximum(undealt, 1).sum(dtype=float)), "case", folds)
        fold_of = random.permutation(len(weights)) % folds
    unsplit = weights - undealt
    for fold in range(folds):
        dealt = random.binomial(undealt, 1 / (folds - fold))
        undealt -= dealt
        yield dealt + np.where(fold_of == fold, unsplit, 0)


def _require_enough(count: float, unit: str, folds: int) -> None:
    if count < folds:
        raise BnemError(f"--folds {folds} needs at least as many {unit}s, and the data has {counted(count, unit)}.")


def _as_recorded(reading: ReadOptions, model: Model) -> ReadOptions:
    """The options for reading, with the fit's own columns of weights and clusters wherever no flag names one."""
    recorded = (model.fit or {}).get("options", {})
    if reading.weight_column is None:
        reading = replace(reading, weight=recorded.get("weight"), survey_weight=recorded.get("survey_weight"))
    if reading.cluster is None:
        reading = replace(reading, cluster=recorded.get("cluster"))
    return reading


def _refit_options(model: Model) -> FitOptions:
    learning = vars(FitOptions())
    keywords = {key: value for key, value in recorded_keywords(model.fit).items() if key in learning}
    if (model.fit or {}).get("options", {}).get("alpha_auto"):
        keywords["alpha"] = "auto"  # the value that was chosen has seen every fold
    if keywords.get("restarts") == 1:
        del keywords["restarts"]  # one was enough from a given start, which is gone
    return FitOptions.of(keywords)


def _weighted_blocks(cases: Cases, weights: Floats) -> Iterator[Block]:
    """The blocks under other weights, less the rows that have none."""
    first = 0
    for block in cases:
        own = weights[first : first + block.size]
        first += block.size
        if (own > 0).any():
            kept = block._replace(weights=own).select(own > 0)
            yield Block.joined([kept])  # which lays it out as the engines need


def _training_set(loaded: Loaded, cases: Cases, weights: Floats) -> Dataset:
    model, resources = loaded.model, loaded.data.resources
    if not (weights > 0).any():
        raise BnemError("No case is left to fit. Use more cases, or another --seed.")
    if model.sequence is not None:
        from bnem.data.loading import sequence_data

        return sequence_data(model, reweighted_sequences(cases, weights, resources.memory), loaded.data)
    blocks: SpillFile[Block] = SpillFile(int(resources.memory * _MEMORY_SHARE))
    for block in _weighted_blocks(cases, weights):
        blocks.append(block, block.nbytes)
    training = replace(cases, blocks=blocks, recoding={}, weight_scale=1.0)
    summary = summarise(training, len(model.variables), observable_scopes(model), resources.block_threads)
    return Dataset(LocalParts([training]), [summary], resources, loaded.data.survey_weighted)


def _reweighted(loaded: Loaded, cases: Cases, weights: Floats) -> Cases:  # TEMP
    found = _training_set(loaded, cases, weights).local
    assert found is not None
    return found


def _add_fold(totals: Totals, model: Model, target: str | None, held_out: Cases, resources: Resources) -> None:
    posterior = posterior_for(model, resources.memory)
    batches = (part for block in evidence_in(model, held_out) for part in block.slices(cells_per_row(model, target)))
    for batch in ordered_map(
        lambda evidence: score_batch(posterior, evidence, target), batches, resources.block_threads
    ):
        totals.add(batch)


def reweighted_sequences(cases: Cases, weights: Floats, memory: int) -> SequenceCases:
    """The sequences under other weights, less those that have none."""
    assert isinstance(cases, SequenceCases)
    kept = replace(cases, blocks=SpillFile(memory // 4), firsts=[], recoding={}, weight_scale=1.0)
    by_block = np.split(weights, starts_of([len(first) - 1 for first in cases.firsts])[1:-1])
    for block, first, own in zip(cases, cases.firsts, by_block):
        if (own > 0).any():
            lengths = np.diff(first)
            of_steps = np.repeat(own, lengths)
            steps = Block.joined([block._replace(weights=of_steps).select(of_steps > 0)])
            kept.blocks.append(steps, steps.nbytes)
            kept.firsts.append(starts_of(lengths[own > 0]))
    return kept

"""Scoring cases that are all at hand: under the model as it is, or under a fit without each fold of them."""

import functools
from dataclasses import replace

from bnem.arrays import Floats
from bnem.data.cases import Cases, SequenceCases
from bnem.data.dataset import Dataset, LocalParts, observable_scopes, summarise
from bnem.data.loading import Loaded, sequence_data
from bnem.errors import BnemError
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.learning.fitting import learner_for, reweighted
from bnem.learning.record import has_seen, options_for_folds
from bnem.learning.resampling import Sampling
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import has_learned_edges, recorded_target
from bnem.progress import within
from bnem.scoring.totals import Score, Totals, cells_per_row, score_batch
from bnem.threads import Resources, ordered_map


def score_loaded(loaded: Loaded, target: str | None) -> Score:
    """The score of the cases under the loaded model. It says whether a target is predicted on the rows of the fit."""
    assert loaded.data.local is not None
    totals = Totals(loaded.model, target)
    _add_cases(totals, loaded.model, target, loaded.data.local, loaded.data.resources)
    if target is not None and has_seen(loaded.model, loaded.data.summary):
        return {"in_sample": True, **totals.result()}
    return totals.result()


def model_for_folds(model: Model) -> Model:
    """The model to load the cases with: it has no learned parameters."""
    if isinstance(model, BayesianNetwork) and recorded_target(model.fit):
        from bnem.structure.target.network import with_profile  # it imports SciPy

        return with_profile(model)
    return model.unlearned()


def cross_validate(loaded: Loaded, folds: int, seed: int, target: str | None) -> Score:
    """The score of every case under a fit that did not see it. The loaded model is from `model_for_folds`."""
    model, data = loaded.model, loaded.data
    assert data.local is not None
    weights = data.local.weights()
    sampling = Sampling.of(data)
    sampling.require_folds(folds)
    totals = Totals(model, target)
    unconverged = 0
    for fold, held_out in enumerate(sampling.folds(folds, seed), 1):
        if not held_out.any():
            continue
        try:
            with within(f"fold {fold:,} of {folds:,}"):
                fitted, converged = _learned_again(model, _training(model, data, weights - held_out))
        except BnemError as error:
            raise BnemError(f"{error}\nThat came of fitting without fold {fold:,} of {folds:,}.") from None
        unconverged += not converged
        cases = reweighted(data.local, held_out, data.resources.memory)
        if recorded_target(model.fit):
            from bnem.structure.target.network import with_band_cells

            cases = with_band_cells(cases, fitted, data.resources.memory)
        _add_cases(totals, fitted, target, cases, data.resources)
    result = totals.result()
    result["folds"] = folds
    if has_learned_edges(model.fit):
        result["searched_again"] = True
    if unconverged:
        result["unconverged_folds"] = unconverged
    return result


def _training(model: Model, data: Dataset, weights: Floats) -> Dataset:
    """The cases under other weights. Those of weight 0 leave no trace, so they can serve as a test set."""
    assert data.local is not None
    if not (weights > 0).any():
        raise BnemError("No case is left to fit. Use more cases, or another --seed.")
    cases = reweighted(data.local, weights, data.resources.memory)
    if isinstance(cases, SequenceCases):
        return sequence_data(model, cases, data)
    summary = summarise(cases, len(model.variables), observable_scopes(model), data.resources.block_threads)
    return replace(data, parts=LocalParts([cases]), summaries=[summary])


def _learned_again(model: Model, training: Dataset) -> tuple[Model, bool]:
    """The model as it would have been made from these cases alone, edges and all, and whether its fit converged."""
    options = options_for_folds(model)
    if isinstance(model, BayesianNetwork) and has_learned_edges(model.fit):
        from bnem.structure.search import searched_again  # these import SciPy
        from bnem.structure.target.network import predicting_network

        if target := recorded_target(model.fit):
            return predicting_network(model, training, target, options.seed).network, True
        model = searched_again(model, training)
    learner = learner_for(model, training, options)
    learner.checks_identifiability = False
    outcome = learner.learn()
    return outcome.model, outcome.status == "converged"


def _add_cases(totals: Totals, model: Model, target: str | None, cases: Cases, resources: Resources) -> None:
    scored = functools.partial(score_batch, posterior_for(model, resources.memory), target=target)
    batches = (part for block in evidence_in(model, cases) for part in block.slices(cells_per_row(model, target)))
    for batch in ordered_map(scored, batches, resources.block_threads):
        totals.add(batch)

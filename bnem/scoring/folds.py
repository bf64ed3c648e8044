"""Scoring cases that are all at hand: under the model as it is, or under a fit without each fold of them."""

import functools

from bnem.data.cases import Cases
from bnem.data.loading import Loaded
from bnem.errors import BnemError
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.learning.fitting import fit_reweighted, reweighted
from bnem.learning.record import has_seen, options_for_folds
from bnem.learning.resampling import Sampling
from bnem.model.base import Model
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


def cross_validate(loaded: Loaded, folds: int, seed: int, target: str | None) -> Score:
    """The score of every case under a fit that did not see it. The loaded model must have no learned parameters."""
    model, data = loaded.model, loaded.data
    assert data.local is not None
    weights = data.local.weights()
    sampling = Sampling.of(data)
    sampling.require_folds(folds)
    options = options_for_folds(model)
    totals = Totals(model, target)
    unconverged = 0
    for fold, held_out in enumerate(sampling.folds(folds, seed), 1):
        if not held_out.any():
            continue
        try:
            with within(f"fold {fold:,} of {folds:,}"):
                outcome = fit_reweighted(model, data, weights - held_out, options)
        except BnemError as error:
            raise BnemError(f"{error}\nThat came of fitting without fold {fold:,} of {folds:,}.") from None
        unconverged += outcome.status != "converged"
        _add_cases(
            totals, outcome.model, target, reweighted(data.local, held_out, data.resources.memory), data.resources
        )
    result = totals.result()
    result["folds"] = folds
    if unconverged:
        result["unconverged_folds"] = unconverged
    return result


def _add_cases(totals: Totals, model: Model, target: str | None, cases: Cases, resources: Resources) -> None:
    scored = functools.partial(score_batch, posterior_for(model, resources.memory), target=target)
    batches = (part for block in evidence_in(model, cases) for part in block.slices(cells_per_row(model, target)))
    for batch in ordered_map(scored, batches, resources.block_threads):
        totals.add(batch)

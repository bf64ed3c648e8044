"""score --folds for sequences, each of which falls whole in one fold."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats, starts_of
from bnem.data.cases import Block, Cases
from bnem.data.sequences import SequenceCases
from bnem.data.spill import Shelf
from bnem.inference.sequence.methods import posteriors_of
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.scoring.judge import Judged
from bnem.tasks.sequences.score import judged_sequences


def reweighted_sequences(cases: Cases, weights: Floats, memory: int) -> SequenceCases:
    """The sequences under other weights, less those that have none."""
    assert isinstance(cases, SequenceCases)
    kept = replace(cases, blocks=Shelf(memory // 4), firsts=[], recoding={}, weight_scale=1.0)
    by_block = np.split(weights, starts_of([len(first) - 1 for first in cases.firsts])[1:-1])
    for block, first, own in zip(cases, cases.firsts, by_block):
        if (own > 0).any():
            lengths = np.diff(first)
            of_steps = np.repeat(own, lengths)
            steps = Block.joined([block._replace(weights=of_steps).select(of_steps > 0)])
            kept.blocks.append(steps, steps.nbytes)
            kept.firsts.append(starts_of(lengths[own > 0]))
    return kept


def judged_fold(model: Model, cases: Cases, held_out: Floats, memory: int) -> Iterator[Judged]:
    assert isinstance(model, BayesianNetwork)
    for fold in posteriors_of(model, reweighted_sequences(cases, held_out, memory), memory):
        yield judged_sequences(fold)

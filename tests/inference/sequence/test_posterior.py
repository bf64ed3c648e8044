import numpy as np
import pytest
from pytest import approx

import bnem
from bnem.data.loading import load_here
from bnem.data.options import ReadOptions
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.model.sequence import interface_of
from bnem.threads import Resources
from tests import dynamic


def one_sequence(load, seed, families):
    """The posterior, the sequence's evidence, the model unrolled, and the sequence as evidence for that."""
    document = dynamic.random_document(seed, families)
    long, wide = dynamic.random_rows(document, seed, 1, 3, blank=0.5)
    model = load(document)
    cases = load_here(model, [long], ReadOptions(), Resources()).data.local
    (evidence,) = evidence_in(model, cases)
    return posterior_for(model, 10**9), evidence, load(dynamic.unrolled(document, 3)), wide.iloc[0].dropna().to_dict()


def at(unrolled, name, step):
    return name if name in unrolled.variables else f"{name}_{step + 1}"


@pytest.mark.parametrize("seed", range(6))
def test_shares_probabilities_and_means_equal_the_unrolled_ones(load, seed):
    posterior, evidence, unrolled, given = one_sequence(load, seed, dynamic.ALL_FAMILIES)
    answer = bnem.query(unrolled, given, target=list(unrolled.variables))
    assert posterior.log_evidence_by_row(evidence).sum() == approx(answer["log_evidence"])
    discrete = [own.name for own in posterior.model.declared if not own.numeric]
    for name, marginals in posterior.marginals(evidence, discrete).items():
        for step in range(3):
            assert marginals[:, step] == approx(list(answer["posterior"][at(unrolled, name, step)].values()), abs=1e-8)
    means, variances = posterior.moments(evidence, ["N"])["N"]
    assert means == approx([answer["mean"][f"N_{step}"] for step in (1, 2, 3)], rel=1e-4)
    assert variances == approx([answer["covariance"][f"N_{step}"][f"N_{step}"] for step in (1, 2, 3)], rel=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_path_is_the_most_probable_and_draws_follow_the_posterior(load, seed):
    posterior, evidence, unrolled, given = one_sequence(load, seed, ("table",))
    static, chained = interface_of(posterior.model)
    names = static + chained
    cells = list({at(unrolled, name, step): (name, step) for name in names for step in range(3)}.items())
    joint = bnem.query(unrolled, given, target=[target for target, _ in cells], joint=True)["joint"]

    def states(filled):
        return {
            target: unrolled.variables[target].states[filled.values[posterior.model.position[name], step]]
            for target, (name, step) in cells
        }

    best = max(joint, key=lambda cell: cell["p"])
    assert states(posterior.most_probable(evidence)) == best["at"]
    drawn = posterior.sample(evidence, 150, np.random.default_rng(0))
    draws = [states(drawn.select(slice(draw, None, 150))) == best["at"] for draw in range(150)]
    assert np.mean(draws) == approx(best["p"], abs=0.13)

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.data.loading import load_here
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.model.sequence import interface_of
from bnem.options import ReadOptions
from bnem.threads import Resources
from tests import dynamic


def one_sequence(load, scenario, families):
    """The posterior, the sequence's evidence, the model unrolled, and the sequence as evidence for that."""
    document = dynamic.random_document(scenario, families)
    long, wide = dynamic.random_rows(document, dynamic.SCENARIOS[scenario].seed, 1, 3, blank=0.5)
    model = load(document)
    cases = load_here(model, [long], ReadOptions(), Resources()).data.local
    (evidence,) = evidence_in(model, cases)
    return posterior_for(model, 10**9), evidence, load(dynamic.unrolled(document, 3)), wide.iloc[0].dropna().to_dict()


def at(unrolled, name, step):
    return name if name in unrolled.variables else f"{name}_{step + 1}"


@pytest.mark.parametrize("scenario", dynamic.SCENARIOS)
def test_shares_probabilities_and_means_equal_the_unrolled_ones(load, scenario):
    posterior, evidence, unrolled, given = one_sequence(load, scenario, dynamic.ALL_FAMILIES)
    answer = bnem.query(unrolled, given, target=list(unrolled.variables))
    assert posterior.log_evidence_by_row(evidence).sum() == approx(answer["log_evidence"])
    discrete = [own.name for own in posterior.model.declared if not own.continuous]
    for name, marginals in posterior.marginals(evidence, discrete).items():
        for step in range(3):
            assert marginals[:, step] == approx(list(answer["posterior"][at(unrolled, name, step)].values()), abs=1e-8)
    means, variances = posterior.moments(evidence, ["N"])["N"]
    assert means == approx([answer["mean"][f"N_{step}"] for step in (1, 2, 3)], rel=1e-4)
    assert variances == approx([answer["covariance"][f"N_{step}"][f"N_{step}"] for step in (1, 2, 3)], rel=1e-4)


@pytest.mark.parametrize("scenario", dynamic.SCENARIOS)
def test_the_path_is_the_most_probable_and_draws_follow_the_posterior(load, scenario):
    posterior, evidence, unrolled, given = one_sequence(load, scenario, ("table",))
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


def test_an_impossible_sequence_spoils_only_its_own_answers(load):
    stays = [{"given": {"S@-1": "a"}, "p": [1, 0]}, {"given": {"S@-1": "b"}, "p": [0, 1]}]
    chain = {"states": ["a", "b"], "previous": ["S"], "initial": [0.25, 0.75], "cpt": stays}
    model = load({"sequence": {"id": "id", "time": "t"}, "variables": {"S": chain}})
    rows = pd.DataFrame({"id": [1, 1, 1, 1, 2, 2], "t": [1, 2, 3, 4, 1, 2], "S": ["a", None, "b", "b", None, "b"]})
    (evidence,) = evidence_in(model, load_here(model, [rows], ReadOptions(), Resources()).data.local)
    posterior = posterior_for(model, 10**9)
    in_file = np.argsort(evidence.block.origins)
    shares = posterior.log_evidence_by_row(evidence)[in_file]
    assert np.exp(shares) == approx([0.25, 1, 0, np.nan, 1, 0.75], nan_ok=True)
    assert posterior.marginals(evidence, ["S"])["S"][1, in_file] == approx([np.nan] * 4 + [1, 1], nan_ok=True)
    with pytest.raises(bnem.BnemError, match="impossible under the model, given the steps before it"):
        posterior.most_probable(evidence)

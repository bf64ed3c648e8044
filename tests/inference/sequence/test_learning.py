import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests import dynamic


@pytest.mark.parametrize("scenario", dynamic.SCENARIOS)
def test_a_fit_equals_that_of_the_model_unrolled_with_ties(load, scenario):
    document = dynamic.random_document(scenario)
    long, wide = dynamic.random_rows(document, dynamic.SCENARIOS[scenario].seed, 60, 4)
    ours = bnem.fit(load(document), long, alpha=1)
    theirs = bnem.fit(load(dynamic.unrolled(document, 4, tied=True)), wide, alpha=1, engine="compiled")
    assert ours.fit["objective"] == approx(theirs.fit["objective"], abs=1e-5)
    assert (ours.fit["parameters"], ours.fit["cases"]) == (theirs.fit["parameters"], 60)
    for name, other in {"A@1": "A_1", "A": "A_3", "B": "B_2", "Sex": "Sex"}.items():
        assert ours.tables[name].p == approx(theirs.tables[other].p, abs=2e-3)


@pytest.mark.parametrize("scenario", dynamic.SCENARIOS)
def test_any_family_in_a_step_has_the_unrolled_likelihood_and_improves(load, scenario):
    document = dynamic.random_document(scenario, dynamic.ALL_FAMILIES)
    long, wide = dynamic.random_rows(document, dynamic.SCENARIOS[scenario].seed, 40, 3)
    trace = bnem.fit(load(document), long, max_iter=6, plain=True).fit["trace"]
    assert trace[0] == approx(bnem.score(load(dynamic.unrolled(document, 3)), wide)["log_likelihood"], abs=1e-6)
    assert np.diff(trace).min() > 0


def test_plain_steps_equal_hmmlearns(load):
    from hmmlearn.hmm import CategoricalHMM

    random = np.random.default_rng(0)
    start, moves, emits = random.dirichlet([2] * 3), random.dirichlet([2] * 3, 3), random.dirichlet([2] * 4, 3)
    lengths = random.integers(1, 40, 30)
    frame = pd.DataFrame({"id": np.repeat(np.arange(30), lengths), "X": random.integers(4, size=lengths.sum())})
    theirs = CategoricalHMM(3, n_iter=5, tol=-np.inf, init_params="", implementation="scaling")
    theirs.startprob_, theirs.transmat_, theirs.emissionprob_ = start, moves, emits
    theirs.fit(frame[["X"]], lengths)

    def rows(parent, table):
        return [{"given": {parent: state + 1}, "p": p} for state, p in enumerate(table.tolist())]

    variables = {
        "S": {"states": 3, "latent": True, "previous": ["S"], "initial": start.tolist(), "cpt": rows("S@-1", moves)},
        "X": {"states": [0, 1, 2, 3], "parents": ["S"], "cpt": rows("S", emits)},
    }
    ours = bnem.fit(load({"sequence": {"id": "id"}, "variables": variables}), frame, plain=True, max_iter=5)
    assert ours.tables["S"].p == approx(theirs.transmat_) and ours.tables["X"].p == approx(theirs.emissionprob_)
    assert ours.tables["S@1"].p[0] == approx(theirs.startprob_)
    assert ours.fit["log_likelihood"] == approx(theirs.score(frame[["X"]], lengths))

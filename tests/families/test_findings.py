"""Diagnostic networks: negative findings link nothing, and positive ones may share many causes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests import oracle

TIGHT = "5MB"  # far too little to link 30 diseases


class Clinic:
    """Independent diseases and noisy-OR findings, with posteriors by Heckerman's Quickscore."""

    def __init__(self, diseases, findings, causes, seed=0):
        random = np.random.default_rng(seed)
        self.diseases = [f"d{at}" for at in range(diseases)]
        self.findings = [f"f{at}" for at in range(findings)]
        self.priors = random.uniform(0.05, 0.2, diseases)
        self.strengths = np.zeros((findings, diseases))
        self.variables = {
            name: {"states": ["no", "yes"], "cpt": [1 - p, p]} for name, p in zip(self.diseases, self.priors)
        }
        for name, row in zip(self.findings, self.strengths):
            own = random.choice(diseases, random.integers(*causes), replace=False)
            row[own] = random.uniform(0.05, 0.3, len(own))
            strengths = {self.diseases[at]: row[at] for at in own}
            self.variables[name] = {"family": "noisy-or", "states": ["no", "yes"], "parents": list(strengths)}
            self.variables[name] |= {"leak": 0.1, "strengths": strengths}

    def model(self, **keys):
        return bnem.load({"variables": self.variables} | keys)

    def given(self, positive, negative):
        return {f"f{at}": "yes" for at in positive} | {f"f{at}": "no" for at in negative}

    def solve(self, positive, negative):
        """P(the findings), and each disease's probability given them. A positive finding is 1 less a negative one."""
        total, present = 0, 0
        for taken in itertools.product([False, True], repeat=len(positive)):
            absent = [*itertools.compress(positive, taken), *negative]
            if_present = self.priors * (1 - self.strengths[absent].astype(np.longdouble)).prod(axis=0)
            either = 1 - self.priors + if_present
            term = (-1) ** sum(taken) * np.longdouble(0.9) ** len(absent) * either.prod()
            total += term
            present += term * if_present / either
        return float(total), (present / total).astype(float)

    def rows(self):
        """Three cases with all their findings, of which none, one and two are positive."""
        cases = [(range(count), range(count, len(self.findings))) for count in range(3)]
        return pd.DataFrame([self.given(*case) for case in cases]), [self.solve(*case) for case in cases]


@pytest.fixture
def clinic():
    return Clinic(30, 60, causes=(4, 7))


def with_latent_diseases(clinic):
    for name in clinic.diseases:
        clinic.variables[name] |= {"latent": True, "fixed": True}
    return clinic.model()


def yes(answer, names):
    return [answer["posterior"][name]["yes"] for name in names]


def test_ten_positive_findings_that_share_many_causes():
    clinic = Clinic(60, 16, causes=(20, 51))
    answer = bnem.query(clinic.model(), clinic.given(range(10), range(10, 16)), memory="50MB")
    assert yes(answer, clinic.diseases) == approx(clinic.solve(range(10), range(10, 16))[1], abs=1e-8)


def test_score_and_impute_take_negative_findings(clinic):
    frame, solved = clinic.rows()
    model = with_latent_diseases(clinic)
    scored = bnem.score(model, frame, per_row=True, memory=TIGHT)
    assert scored["log_likelihood"].tolist() == approx([np.log(p) for p, _ in solved])
    filled = bnem.impute(model, frame, probabilities=True, memory=TIGHT)
    found = filled[[f"P({name}=yes)" for name in clinic.diseases]].to_numpy(float)
    assert found == approx(np.array([posterior for _, posterior in solved]), abs=1e-6)
    assert (filled.loc[0, clinic.diseases] == "no").all()


def test_findings_that_are_not_known_are_predicted(clinic):
    total, posterior = clinic.solve([0], range(1, 20))
    answer = bnem.query(clinic.model(), clinic.given([0], range(1, 20)), memory=TIGHT)
    assert yes(answer, clinic.diseases) == approx(posterior)
    absent = [clinic.solve([0], [*range(1, 20), at])[0] / total for at in range(20, 60)]
    assert yes(answer, clinic.findings[20:]) == approx(1 - np.array(absent))


def test_impute_fills_blank_findings_from_their_likeliest_causes(clinic):
    clinic.variables["d0"]["cpt"] = [0.001, 0.999]
    clinic.variables["f59"] |= {"parents": ["d0", "d1"], "strengths": {"d0": 0.9, "d1": 0.9}}
    model, known = with_latent_diseases(clinic), clinic.given([0], range(1, 5))
    frame = pd.DataFrame([dict.fromkeys(clinic.findings) | known])
    filled = bnem.impute(model, frame, probabilities=True, memory=TIGHT).iloc[0]
    assert filled[filled == "yes"].index.tolist() == ["f0", "f59", "d0"]
    assert filled["P(f59=yes)"] == approx(yes(bnem.query(model, known, "f59"), ["f59"])[0], abs=1e-6)


def test_samples_follow_the_posterior(clinic):
    drawn = bnem.sample(clinic.model(), 4000, given=clinic.given([0, 1], range(2, 40)), memory=TIGHT)
    assert (drawn[clinic.diseases] == "yes").mean().tolist() == approx(clinic.solve([0, 1], range(2, 40))[1], abs=0.025)


@pytest.mark.parametrize("engine", ["compiled", "pgmpy"])
def test_a_fit_takes_negative_findings(clinic, engine):
    """They show that no cause acted, so a strength keeps only its pseudo-count."""
    frame, model = pd.DataFrame([clinic.given([], range(60))]), with_latent_diseases(clinic)
    _, posterior = clinic.solve([], range(60))
    fitted = bnem.fit(model, frame, engine=engine, plain=True, max_iter=1, restarts=1, alpha=1, memory=TIGHT)
    present = posterior[[clinic.diseases.index(name) for name in model.variables["f0"].parents]]
    assert fitted.family("f0").rows[1:, 1] == approx(1 / (2 + present))


def test_check_takes_negative_findings(clinic):
    assert bnem.check(with_latent_diseases(clinic), clinic.rows()[0], memory=TIGHT)["rows"] == 3


def test_negative_findings_beside_a_number(clinic):
    frame, solved = clinic.rows()
    clinic.variables["X"] = {"family": "gaussian", "intercept": 0, "variance": 1}
    model, frame = with_latent_diseases(clinic), frame.assign(X=[-1.0, 0.0, 1.0])
    expected = sum(np.log(p) for p, _ in solved) - 1 - 1.5 * np.log(2 * np.pi)
    assert bnem.score(model, frame, memory=TIGHT)["log_likelihood"] == approx(expected)
    assert bnem.fit(model, frame, plain=True, max_iter=1, restarts=1, memory=TIGHT).fit["trace"][0] == approx(expected)


def test_negative_findings_in_the_steps_of_a_sequence(clinic):
    frame, solved = clinic.rows()
    with_latent_diseases(clinic)
    model, expected = clinic.model(sequence={}), sum(np.log(p) for p, _ in solved)
    assert model.has_sequences
    assert bnem.score(model, frame, memory=TIGHT)["log_likelihood"] == approx(expected)
    assert bnem.fit(model, frame, plain=True, max_iter=1, restarts=1, memory=TIGHT).fit["trace"][0] == approx(expected)


def layered(seed):
    """Noisy-MAX variables of two or three states, which rise from either end, and may cause each other."""
    random = np.random.default_rng(seed)
    variables, absent = {}, {}
    for at in range(8):
        name, states = f"v{at}", [f"s{state}" for state in range(random.integers(2, 4))]
        absent[name] = states[-random.integers(2)]

        def row(states=states):
            return random.dirichlet([2] * len(states)).tolist()

        variables[name] = {"states": states, "cpt": row()}
        if at >= 3:
            parents = [f"v{parent}" for parent in random.permutation(at)[:3]]
            strengths = {
                parent: {state: row() for state in variables[parent]["states"] if state != absent[parent]}
                for parent in parents
            }
            variables[name] = {"family": "noisy-max", "states": states, "parents": parents, "leak": row()}
            variables[name] |= {"strengths": strengths, "absent": {own: absent[own] for own in [name, *parents]}}
    return bnem.load({"variables": variables})


@pytest.mark.parametrize("seed", range(6))
def test_noisy_max_equals_the_enumerated_joint(seed, monkeypatch):
    model = layered(seed)
    joint = oracle.joint(oracle.as_tables(model))
    frame = bnem.sample(model, 12, blank=0.4, seed=seed).astype(object)
    frame.loc[::2, "v7"] = model.family("v7").absent["v7"]
    filled, logs = bnem.impute(model, frame), []
    monkeypatch.setattr("bnem.inference.row_posteriors.ALL_AT_ONCE_BYTES", 0)  # as if it were too wide
    probabilities = bnem.impute(model, frame, probabilities=True)["P(v7=s0)"]

    def within(row):
        return joint[tuple(slice(None) if pd.isna(state) else int(state[1:]) for state in row)]

    for row, completed, probability in zip(frame.to_numpy(), filled.to_numpy(), probabilities):
        if pd.isna(row[7]):
            assert probability == approx(within([*row[:7], "s0"]).sum() / within(row).sum())
        assert within(completed) == approx(within(row).max())
        logs.append(np.log(within(row).sum()))
    assert bnem.score(model, frame, per_row=True)["log_likelihood"].tolist() == approx(logs)
    assert bnem.fit(model, frame, plain=True, max_iter=1, engine="compiled").fit["trace"][0] == approx(sum(logs))

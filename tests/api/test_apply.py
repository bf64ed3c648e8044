import io
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import chisquare

import bnem
from tests import oracle

MODELS = [(make, seed) for make in (oracle.random_network, oracle.random_field) for seed in range(12)]


def posterior_of(model, row):
    weights = oracle.joint(model) * oracle.agreeing(model, row)
    return weights / weights.sum(), weights.sum()


def cells_of(model, frame):
    states = [frame[name].map(variable.states.index) for name, variable in model.variables.items()]
    return np.ravel_multi_index(states, model.shape(model.variables))


@pytest.mark.parametrize(("make", "seed"), MODELS)
def test_rows_equal_the_enumerated_joint(make, seed):
    model = make(seed)
    frame = oracle.random_frame(model, seed, 15, blank=0.5, partly=0.2)
    scored, filled = bnem.score(model, frame, per_row=True), bnem.impute(model, frame, probabilities=True)
    for index, (row, cell) in enumerate(zip(frame.to_dict("records"), cells_of(model, filled))):
        posterior, evidence = posterior_of(model, row)
        assert scored["log_likelihood"][index] == approx(math.log(evidence), abs=1e-9)
        assert posterior.ravel()[cell] == approx(posterior.max())
        for name, variable in model.variables.items():
            found = [filled[f"P({name}={state})"][index] for state in variable.states]
            assert found == approx(oracle.marginal(model, posterior, [name]), abs=1e-9)


@pytest.mark.parametrize("room", [10**7, 0], ids=["one plan", "a target at a time"])
@pytest.mark.parametrize(("make", "seed"), MODELS)
def test_queries_equal_the_enumerated_joint(make, seed, room, monkeypatch):
    monkeypatch.setattr("bnem.inference.row_posteriors.ALL_AT_ONCE_BYTES", room)
    monkeypatch.setattr("bnem.inference.compiled.whole_plan._MOST_VARIABLES", room)
    model = make(seed)
    (row,) = oracle.random_frame(model, seed, 1, blank=0.6, partly=0.3).to_dict("records")
    given, names = {name: cell for name, cell in row.items() if cell}, list(model.variables)[::-1]
    (posterior, evidence), answer = posterior_of(model, row), bnem.query(model, given, names)
    assert answer["log_evidence"] == approx(math.log(evidence), abs=1e-9)
    for name in names:
        assert list(answer["posterior"][name].values()) == approx(oracle.marginal(model, posterior, [name]), abs=1e-9)
    joint = bnem.query(model, given, names[:3], joint=True)["joint"]
    assert [cell["p"] for cell in joint] == approx(oracle.marginal(model, posterior, names[:3]).ravel(), abs=1e-9)


@pytest.mark.parametrize(("make", "seed"), MODELS[::2])
def test_draws_and_samples_follow_the_exact_distribution(make, seed):
    model = make(seed)
    frame = oracle.random_frame(model, seed, 1, blank=0.75, partly=0.3)
    posterior = posterior_of(model, frame.iloc[0].to_dict())[0]
    for drawn, table in (
        (bnem.impute(model, frame, draws=20_000), posterior),
        (bnem.sample(model, 20_000), oracle.joint(model)),
    ):
        found, expected = np.bincount(cells_of(model, drawn), minlength=table.size), 20_000 * table.ravel()
        assert not found[expected == 0].any()
        common = expected >= 5
        assert common.sum() < 2 or chisquare(found[common], expected[common], sum_check=False).pvalue > 1e-4


def test_impute_keeps_every_other_cell_as_it_was(run, write):
    write("gaps.csv", 'id,A,B,note\n007,,b1, two  spaces \n008,A0 ,NA,"a,""b""\nc"\n009,a1,b0,=1+1\n,,,\n')
    expected = 'id,A,B,note\n007,A0,b1, two  spaces \n008,A0 ,b1,"a,""b""\nc"\n009,a1,b0,\'=1+1\n,,,\n'
    assert run("impute model.yaml gaps.csv").stdout == expected
    assert run("impute model.yaml gaps.csv --raw").stdout == expected.replace("'", "")


def test_impute_joins_files_and_adds_latent_columns_draws_and_targets(run, write):
    files = write("one.csv", "x,A,B\n1,a0,\n"), write("two.csv", "b;y\nb0;1,5\n")
    assert run("impute model.yaml", *files).stdout == 'x,A,B,y\n1,a0,b1,\n,a1,b0,"1,5"\n'
    assert run("impute model.yaml two.csv --latent A").stdout == 'b,y,A\nb0,"1,5",a1\n'
    assert run("impute model.yaml - --latent A", stdin="A,B\nkept,b0\n").stdout == "A,B,A_2\nkept,b0,a1\n"
    assert run("impute model.yaml - --target B", stdin="A,B\na0,b0\n").stdout == "A,B\na0,b1\n"
    assert run("impute model.yaml - --target B", stdin="A\na0\n").stdout == "A,B\na0,b1\n"
    assert run("impute model.yaml - --draws 2", stdin="A,B\na0,b0\n").stdout == "A,B,draw\na0,b0,1\na0,b0,2\n"


def test_draws_depend_on_the_seed_and_not_on_threads_or_slices(run, monkeypatch):
    first = run("impute model.yaml data.csv --draws 30 --jobs 1").stdout
    monkeypatch.setattr("bnem.inference.posterior.CELLS_AT_ONCE", 200)
    assert run("impute model.yaml data.csv --draws 30 --jobs 2").stdout == first
    assert run("impute model.yaml data.csv --draws 30 --seed 1").stdout != first


def test_a_late_fault_writes_nothing(run, write, monkeypatch):
    monkeypatch.setattr("bnem.data.streams.CHUNK_BYTES", 500)
    write("late.csv", "A,B\n" + "a0,\n" * 2000 + "a0,oops\n")
    assert "late.csv:2002" in run("impute model.yaml late.csv", exit=2).stderr
    assert not run("score model.yaml late.csv --per-row --unknown missing --strict", exit=3).stdout


def test_impossible_cases(run, write):
    write("sure.yaml", "variables: {A: {states: [a0, a1], cpt: [1, 0]}}")
    assert run("score sure.yaml data.csv").document == {
        "log_likelihood": None,
        "cases": 7,
        "impossible_cases": 4,
        "log_likelihood_possible": 0,
    }
    assert "a1,b1,-inf\n" in run("score sure.yaml data.csv --per-row").stdout
    assert "data.csv:4" in run("impute sure.yaml data.csv", exit=2).stderr
    assert "impossible" in run("query sure.yaml --given A=a1", exit=2).stderr


def test_score_weighs_rows(run):
    score = run("score model.yaml - --weight w", stdin="A,B,w\n,b1,2.5\n,,9\n").document
    assert score == {"log_likelihood": approx(2.5 * math.log(0.6)), "cases": 2.5, "impossible_cases": 0}


@pytest.mark.parametrize(
    "command", ["score net.yaml data.csv", "impute net.yaml data.csv", "query net.yaml", "sample net.yaml -n 1"]
)
def test_a_model_without_tables_cannot_be_applied(run, command):
    assert "bnem fit" in run(command, exit=2).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--given B=b7", "b0, b1"),
        ("--given B=", "empty"),
        ("--given B", "VAR=VALUE"),
        ("--target b", 'Did you mean "B"'),
        ("--given B=b0 --given B=b1", "two values"),
    ],
)
def test_bad_evidence(run, flags, cause):
    assert cause in run(f"query model.yaml {flags}", exit=2).stderr


def test_samples_read_back_whatever_the_states_are_called(run, write):
    write(
        "odd.yaml",
        "variables: "
        "{'=A': {states: ['=1+1', 'NA', ' x', 'a,\"b'], cpt: [0.25, 0.25, 0.25, 0.25]}, Age: {column: years, bins: [18], states: [2, 1], cpt: [0.3, 0.7]}}",
    )
    drawn = run("sample odd.yaml -n 20000 --blank 0.2").stdout
    assert pd.read_csv(io.StringIO(drawn), keep_default_na=False).eq("").mean().tolist() == approx([0.2, 0.2], abs=0.01)
    variables = run("fit odd.yaml -", stdin=drawn).document["variables"]
    assert [p for own in variables.values() for p in own["cpt"][0]["p"].values()] == approx(
        [0.25] * 4 + [0.3, 0.7], abs=0.015
    )


@pytest.mark.parametrize("name", ["munin1", "link"])
def test_every_marginal_of_a_wide_network(standard, name):
    model = bnem.load(standard(name))
    posterior, drawn = bnem.query(model)["posterior"], bnem.sample(model, 4000)
    for name, states in posterior.items():
        assert drawn[name].value_counts(normalize=True).reindex(states, fill_value=0).tolist() == approx(
            list(states.values()), abs=0.04
        )


def test_headers_that_differ_only_by_a_guard_read_back_from_the_output(run, write):
    write(
        "m.yaml",
        """variables: {"=1+1": {states: [a, b], cpt: [0.2, 0.8]}, "'=1+1": {states: [c, d], cpt: [0.4, 0.6]}}""",
    )
    write("d.csv", "=1+1,'=1+1\na,\n")
    run("impute m.yaml d.csv -o filled.csv")
    assert run("score m.yaml filled.csv").document["log_likelihood"] == approx(np.log(0.2 * 0.6))

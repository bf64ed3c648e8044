from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests import oracle


def codes(fitted):
    return [warning["code"] for warning in fitted.fit["warnings"]]


@pytest.mark.parametrize("engine", ["pgmpy", "compiled"])
def test_the_closed_form_maximum(engine):
    fitted = bnem.fit("net.yaml", "data.csv", engine=engine)
    assert fitted.factors() == approx([0.5, 0.5, 0.2, 0.8, 0.6, 0.4], abs=1e-5)
    assert fitted.fit["bic"] == approx(28.685755)
    assert fitted.tables["B"].n_observed.tolist() == [3, 4]


@pytest.mark.parametrize("engine", ["pgmpy", "compiled"])
def test_one_textbook_step(engine, load, write):
    """Darwiche, Modeling and Reasoning with Bayesian Networks, chapter 17."""
    model = load("""variables:
      A: {states: [a1, a2], latent: true, cpt: [0.2, 0.8]}
      B: {states: [b1, b2], parents: [A], cpt: [{given: {A: a1}, p: [0.75, 0.25]}, {given: {A: a2}, p: [0.1, 0.9]}]}
      C: {states: [c1, c2], parents: [A], cpt: [{given: {A: a1}, p: [0.5, 0.5]}, {given: {A: a2}, p: [0.25, 0.75]}]}
      D: {states: [d1, d2], parents: [B], cpt: [{given: {B: b1}, p: [0.2, 0.8]}, {given: {B: b2}, p: [0.7, 0.3]}]}""")
    data = write("cases.csv", "B,C,D\nb1,c2,\nb1,,d2\nb2,c1,d1\nb2,c1,d1\nb1,,d2\n")
    fitted = bnem.fit(model, data, plain=True, max_iter=1, engine=engine)
    assert fitted.factors()[::2] == approx([0.421, 0.884, 0.394, 0.426, 0.666, 0.067, 1], abs=6e-4)
    assert (fitted.fit["status"], fitted.fit["iterations"]) == ("max_iter", 1)


@pytest.mark.parametrize("hidden", [[], ["v0"]], ids=["all seen", "one hidden"])
@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("max_iter", [2, 5, 10_000])
@pytest.mark.parametrize("seed", range(3))
def test_the_record_describes_the_tables_as_written(seed, max_iter, alpha, hidden):
    truth = oracle.random_network(seed)
    frame = oracle.random_frame(truth, seed, 40, hide=hidden)
    fitted = bnem.fit(replace(truth, families={}), frame, alpha=alpha, max_iter=max_iter, restarts=2, engine="compiled")
    record = fitted.fit
    assert record["log_likelihood"] == approx(oracle.log_likelihood(fitted, frame), abs=1e-9)
    assert record["objective"] == record["trace"][-1] == max(record["restarts"])
    assert record["iterations"] <= max_iter and (max_iter < 10 or record["status"] == "converged")
    assert np.diff(record["trace"]).min(initial=0) > -1e-11
    for table in fitted.tables.values():
        evidence = (table.counts + alpha)[table.n > 0]
        assert table.p[table.n > 0] == approx(evidence / evidence.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("seed", range(10))
def test_accelerated_and_plain_reach_the_same_optimum(seed):
    truth = oracle.random_network(seed, zeros=0)
    frame = oracle.random_frame(truth, seed, 400, blank=0.25)
    fast, plain = (
        bnem.fit(replace(truth, families={}), frame, alpha=1, plain=p, engine="compiled") for p in (False, True)
    )
    assert fast.factors() == approx(plain.factors(), abs=3e-4)
    assert fast.fit["iterations"] <= plain.fit["iterations"]


@pytest.mark.parametrize(("name", "rows", "seed"), [("insurance", 2000, 0), ("insurance", 2000, 1), ("alarm", 500, 0)])
def test_after_converged_a_thousand_plain_steps_gain_nothing(standard, name, rows, seed):
    truth = bnem.load(standard(name))
    frame = bnem.sample(truth, rows, blank=0.4, seed=seed)
    fitted = bnem.fit(replace(truth, families={}), frame)
    further = bnem.fit(fitted, frame, plain=True, tol=0, max_iter=1000)
    assert fitted.fit["status"] == "converged"
    assert further.fit["objective"] - fitted.fit["objective"] < 1e-7 * rows
    for name, table in fitted.tables.items():
        assert (np.abs(further.tables[name].p - table.p)[table.n_observed >= 5] < 0.01).all()


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("tiny", ["1e-15", "1e-60"])
def test_a_tiny_probability_that_is_growing_is_not_convergence(load, write, tiny, plain):
    model = load(f"""variables:
      A: {{states: [a0, a1], cpt: [{tiny}, 1]}}
      B: {{states: [x, y], parents: [A], fixed: true, cpt: [{{given: {{A: a0}}, p: [0.6, 0.4]}}, {{given: {{A: a1}}, p: [0.4, 0.6]}}]}}""")
    fitted = bnem.fit(model, write("b.csv", "A,B,w\n,x,55\n,y,45\n"), weight="w", plain=plain)
    assert fitted.tables["A"].p[0, 0] == approx(0.75, abs=1e-3)


def test_a_zero_in_a_start_is_lifted_unless_plain(load):
    model = load("variables: {A: {states: [a0, a1], cpt: [0, 1]}, B: {parents: [A]}}")
    assert bnem.fit(model, "data.csv", engine="compiled").tables["A"].p[0, 0] == approx(0.5, abs=1e-4)
    with pytest.raises(bnem.BnemError, match="data.csv:2: this case is impossible"):
        bnem.fit(model, "data.csv", plain=True)


def test_a_row_without_data_keeps_its_given_numbers(load, write):
    model = load(
        "variables: {A: {states: [a, b, c]}, B: {states: [x, y], parents: [A], cpt: [{given: {A: c}, p: [1, 0]}]}}"
    )
    fitted = bnem.fit(model, write("d.csv", "A,B\na,x\n"))
    assert fitted.tables["B"].p.tolist() == [[1, 0], [0.5, 0.5], [1, 0]]
    assert codes(fitted) == ["no-data"]


def test_alpha_ess_and_a_variables_own_alpha(load):
    model, frame = load("variables: {X: {alpha: 10}, Y: {}}"), pd.DataFrame({"X": list("uuuv"), "Y": list("uuuv")})
    assert bnem.fit(model, frame, alpha=1).factors()[::2] == approx([13 / 24, 4 / 6])
    assert bnem.fit(model, frame, ess=6).factors()[::2] == approx([13 / 24, 6 / 10])


def test_latent_classes_are_recovered_and_numbered_by_share(samples):
    fitted = bnem.fit(samples / "shoppers.yaml", samples / "shoppers.csv")
    assert len(fitted.fit["restarts"]) == 10 and not codes(fitted)
    assert fitted.factors() == approx(bnem.load(samples / "shoppers.true.yaml").factors(), abs=0.08)


def test_a_symmetric_start_is_broken_or_else_reported(load, samples):
    rows = [{"given": {"H": state}, "p": [0.3, 0.3, 0.4]} for state in "12"]
    item = {"states": ["rarely", "sometimes", "often"], "parents": ["H"], "cpt": rows}
    model = load(
        {"variables": {"H": {"states": 2, "latent": True}} | dict.fromkeys(["Online", "Bulk", "Coupons"], item)}
    )
    broken, stuck = (bnem.fit(model, samples / "shoppers.csv", plain=plain) for plain in (False, True))
    assert broken.fit["objective"] > stuck.fit["objective"] + 100
    assert (codes(broken), set(codes(stuck))) == ([], {"unidentified"})


def test_the_time_limit_ends_on_a_whole_step(samples):
    fitted = bnem.fit(samples / "shoppers.yaml", samples / "shoppers.csv", time_limit=0)
    assert fitted.fit["status"] == "time_limit"
    assert fitted.fit["log_likelihood"] == approx(bnem.score(fitted, samples / "shoppers.csv")["log_likelihood"])


def test_warnings_about_the_fit(load, write, samples):
    apart = bnem.fit(load("edges: [[A, B]]"), write("d.csv", "A,B\nx,\n,u\ny,\n,v\n"), engine="compiled")
    assert codes(apart) == ["never-observed"]
    too_many = load("variables: {H: {states: 6, latent: true}}\nedges: [[H, A], [H, B]]")
    assert "unidentified" in codes(bnem.fit(too_many, "data.csv"))
    rugged = bnem.fit(samples / "shoppers.yaml", samples / "shoppers.csv", states={"Segment": 8}, restarts=2)
    assert "local-optimum" in codes(rugged)
    smoothed = bnem.fit("net.yaml", "data.csv", alpha=1, engine="compiled")
    assert codes(bnem.fit(smoothed, "data.csv", engine="compiled")) == []  # its prior holds
    assert codes(bnem.fit(smoothed, "data.csv", alpha=1, engine="compiled")) == []

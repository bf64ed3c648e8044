import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import softmax

import bnem
from tests import oracle

STATES = ["x", "y", "z"]
PARENTS = {"A": [], "B": ["A"], "C": ["B"], "D": ["A", "C"]}


def random_knowledge(random):
    """A model document, and for each distinct row: its fixed value or None, its allowed states and its pseudo-counts."""
    variables, rows, tied = {}, {}, random.random() < 0.6
    for name, parents in PARENTS.items():
        variables[name] = {"states": STATES, "parents": parents, "cpt": []}
        if name == "C" and tied:
            variables[name]["tie"] = "B"
            continue
        alpha = 0.5
        if random.random() < 0.3:
            alpha = variables[name]["alpha"] = 2.0
        for given in itertools.product(STATES, repeat=len(parents)):
            row, p, choice = {"given": dict(zip(parents, given))}, random.dirichlet([5] * 3), random.integers(6)
            allowed = np.array([True, True, choice not in (2, 3)])
            p = p * allowed / p[allowed].sum()
            row |= [{"fixed": True}, {"prior_weight": 8}, {}, {"prior_weight": 3}, {}, {}][choice]
            row |= {} if choice == 2 else {"p": p.tolist()}
            row |= {} if allowed.all() else {"impossible": ["z"]}
            variables[name]["cpt"] += [row] * int(choice < 5)
            rows[name, given] = p if choice == 0 else None, allowed, (alpha + row.get("prior_weight", 0) * p) * allowed
    return {"variables": variables}, rows, tied


@pytest.mark.parametrize(
    ("seed", "engine", "plain"),
    [
        *((seed, "pgmpy", False) for seed in (0, 6)),
        *((seed, "compiled", True) for seed in (1, 5, 9)),
        *((seed, "compiled", False) for seed in (2, 3, 4, 7, 8, 10, 11)),
    ],
)
def test_any_mix_reaches_a_general_optimisers_maximum(seed, engine, plain, load):
    document, rows, tied = random_knowledge(np.random.default_rng(seed))
    model = load(document)

    def unpack(logits):
        values = {
            key: softmax(np.where(allowed, own, -np.inf)) if fixed is None else fixed
            for own, (key, (fixed, allowed, _)) in zip(logits.reshape(-1, 3), rows.items())
        }
        owners = {name: "B" if name == "C" and tied else name for name in PARENTS}
        tables = [np.array([p for key, p in values.items() if key[0] == owners[name]]) for name in PARENTS]
        prior = sum(c[a] @ np.log(values[key][a]) for key, (fixed, a, c) in rows.items() if fixed is None)
        return tables, oracle.product(model, zip(map(model.scope, PARENTS), tables)), prior

    random, possible = np.random.default_rng(seed), unpack(np.zeros(3 * len(rows)))[1]
    cases = np.array(STATES, object)[np.array(np.unravel_index(random.choice(81, 40, p=possible.ravel()), (3,) * 4)).T]
    cases[random.random(cases.shape) < 0.2] = ""
    cases[(cases == "x") & (random.random(cases.shape) < 0.2)] = "x|z"
    frame = pd.DataFrame(cases, columns=list(PARENTS))
    masks = np.array([oracle.agreeing(model, row).ravel() for row in frame.to_dict("records")])

    def loss(logits):
        _, joint, prior = unpack(logits)
        return -np.log(masks @ joint.ravel()).sum() - prior

    best = minimize(loss, np.zeros(3 * len(rows)), method="L-BFGS-B", options={"ftol": 1e-13})
    fitted = bnem.fit(model, frame, alpha=0.5, engine=engine, plain=plain)
    assert fitted.fit["objective"] == approx(-best.fun, abs=1e-5)
    assert fitted.factors() == approx(np.concatenate([t.ravel() for t in unpack(best.x)[0]]), abs=1e-3)
    assert fitted.fit["parameters"] == sum(allowed.sum() - 1 for fixed, allowed, _ in rows.values() if fixed is None)

    bnem.save(fitted, "fitted.yaml")
    again = bnem.fit("fitted.yaml", frame, alpha=0.5, engine="compiled")
    assert again.fit["objective"] == approx(fitted.fit["objective"], abs=1e-6)


def test_a_row_that_had_no_p_gains_no_prior_from_being_fitted(load):
    model = load(
        "variables: "
        "{A: {states: [a0, a1]}, B: {states: [b0, b1], parents: [A], prior_weight: 50, cpt: [{given: {A: a0}, p: [1, 0]}]}}"
    )
    bnem.save(first := bnem.fit(model, "data.csv", engine="compiled"), "first.json")
    assert bnem.fit("first.json", "data.csv", engine="compiled").fit["objective"] == approx(first.fit["objective"])


def test_flags_say_what_the_file_could(run, write):
    write("d.csv", "A,B\na0,b0\n")
    run("fit model.yaml d.csv --prior-weight 9 --fixed B -o first.yaml")
    first = bnem.load("first.yaml")
    assert first.factors() == approx([0.55, 0.45, 0.2, 0.8, 0.6, 0.4])
    assert bnem.fit(first, "d.csv", prior_weight=1).tables["A"].p[0, 0] == approx(0.75)
    resized = run("fit model.yaml data.csv --latent A --states A=3").document
    assert resized["variables"]["A"]["states"] == ["1", "2", "3"] and resized["variables"]["A"]["latent"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--fixed A", "needs every row"),
        ("--fixed Z", '"Z" is not a variable'),
        ("--prior-weight 3", "has none"),
        ("--states A=3", "--latent A"),
        ("--update", "counts"),
        ("--fade 0.5", "--update"),
        ("--method lbfgs", "--method does not apply"),
        ("--alpha 1 --ess 1", "Pass one"),
        ("--alpha nan", "--alpha"),
        ("--max-iter 0", "--max-iter"),
        ("--bootstrap 1", "--bootstrap"),
        ("--allow nodata", "no-data"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(run, flags, cause):
    assert cause in run(f"fit net.yaml data.csv {flags}", exit=2).stderr


def test_tied_variables_pool_their_states_and_counts(load, write):
    fitted = bnem.fit(load("variables: {X: {}, Y: {tie: X}}"), write("d.csv", "X,Y\nu,u\nu,v\nu,\n"))
    assert fitted.variables["X"].states == ("u", "v") and fitted.factors() == approx([0.8, 0.2] * 2)


def test_tied_variables_may_not_disagree(load):
    model = load(
        "variables: "
        "{A: {states: 2, cpt: [0.5, 0.5], fixed: true}, B: {states: 2, cpt: [0.1, 0.9], fixed: true, tie: A}}"
    )
    with pytest.raises(bnem.BnemError, match="fixed rows disagree"):
        bnem.fit(model, pd.DataFrame({"A": [1], "B": [2]}))


def test_updates_add_up_fade_and_refuse_a_repeat(write):
    monday, tuesday = write("monday.csv", "A,B\na0,b1\na0,b0\n"), write("tuesday.csv", "A,B\na0,b1\na1,b0\n")
    first = bnem.fit("net.yaml", monday, alpha=1)
    second, whole = bnem.fit(first, tuesday, alpha=1, update=True), bnem.fit("net.yaml", [monday, tuesday], alpha=1)
    assert second.factors() == approx(whole.factors())
    assert second.tables["B"].n_observed.tolist() == [3, 1]
    assert bnem.fit(first, tuesday, update=True, fade=0.5).tables["A"].counts.tolist() == [[2, 1]]
    with pytest.raises(bnem.BnemError, match="repeated-batch"):
        bnem.fit(second, tuesday, update=True)
    assert bnem.fit(second, tuesday, update=True, allow="repeated-batch").tables["A"].n == [6]
    assert bnem.fit(second, write("other.csv", "A,B\na1,b1\na0,b0\n"), update=True).tables["A"].n == [6]

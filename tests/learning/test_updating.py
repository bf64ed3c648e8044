"""An update is near one fit of everything, and leaves open what no batch has decided."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem

TWO_ITEMS = {"variables": {"H": {"states": 2, "latent": True}}, "edges": [["H", "A"], ["H", "B"]]}
HIDDEN_CHAIN = """sequence: {id: id, time: t}
variables:
  H:
    {states: [a, b], latent: true, previous: [H], initial: [0.5, 0.5],
     cpt: [{given: {H@-1: a}, p: [0.9, 0.1]}, {given: {H@-1: b}, p: [0.2, 0.8]}]}
  Y: {states: [n, y], parents: [H], cpt: [{given: {H: a}, p: [0.8, 0.2]}, {given: {H: b}, p: [0.2, 0.8]}]}
"""


def counts(*rows):
    return pd.DataFrame(rows, columns=["A", "B", "n"])


def apart(*n):
    return counts(("a0", None, n[0]), ("a1", None, n[1]), (None, "b0", n[2]), (None, "b1", n[3]))


def a_hidden_by_b1(*n):
    return counts(("a0", "b0", n[0]), ("a1", "b0", n[1]), (None, "b1", n[2]))


def complete(*n):
    return counts(("a0", "b0", n[0]), ("a0", "b1", n[1]), ("a1", "b0", n[2]), ("a1", "b1", n[3]))


def fitted(model, data, path="m.yaml", **options):
    """A fit that has been through a file."""
    bnem.save(bnem.fit(model, data, weight="n", engine="compiled", **options), path, force=True)
    return bnem.load(path)


def b0(model, **given):
    return bnem.query(model, given, "B", strict=True)["posterior"]["B"]["b0"]


def assert_undecided(model, **given):
    with pytest.raises(bnem.BnemError, match=r"error \[unidentified\]"):
        b0(model, **given)


@pytest.mark.parametrize(
    "batches",
    [
        [apart(30, 20, 10, 40), apart(25, 35, 22, 18), apart(1, 0, 1, 0)],
        [apart(3e5, 2e5, 1e5, 4e5), apart(25, 35, 22, 18)],
        [a_hidden_by_b1(30, 20, 50), a_hidden_by_b1(10, 25, 30)],
        [apart(30, 20, 0, 0), apart(25, 35, 22, 18)],
    ],
    ids=["never together", "a long history", "blank in one state", "a column that comes late"],
)
def test_an_answer_is_refused_until_a_batch_decides_it(batches):
    model = fitted("net.yaml", batches[0])
    for last, batch in enumerate(batches[1:], 2):
        model = fitted(model, batch, update=True)
        assert_undecided(model, A="a0")
        assert b0(model) == approx(b0(fitted("net.yaml", batches[:last])), abs=1e-4)
    deciding = complete(20, 30, 30, 20)
    model = fitted(model, deciding, update=True)
    together = fitted("net.yaml", [*batches, deciding])
    assert b0(model, A="a0") == approx(b0(together, A="a0"), abs=0.005)
    assert model.tables["B"].n_observed.tolist() == together.tables["B"].n_observed.tolist()
    assert model.tables["A"].n == approx(together.tables["A"].n)
    assert model.fit["log_likelihood"] == approx(bnem.score(model, deciding)["log_likelihood"])


@pytest.mark.parametrize("blanks", [0, 10])
@pytest.mark.parametrize("dead", [apart(30, 20, 0, 0), apart(0, 0, 30, 20)], ids=["child", "parent"])
def test_a_column_that_is_blank_for_a_day_undoes_nothing(dead, blanks):
    earlier = pd.concat([complete(40, 10, 10, 40), apart(*[blanks] * 4)])
    model = fitted(fitted("net.yaml", earlier), dead, update=True)
    assert b0(model, A="a0") == approx(b0(fitted("net.yaml", [earlier, dead]), A="a0"), abs=0.005)


def test_allowing_the_warning_of_a_fit_decides_nothing():
    model = fitted("net.yaml", apart(30, 20, 10, 40), allow="unidentified")
    assert_undecided(fitted(model, apart(25, 35, 22, 18), update=True, allow="unidentified"), A="a0")


def test_unidentified_classes_stay_so_and_give_their_identified_answers():
    model = fitted(fitted(TWO_ITEMS, complete(40, 10, 10, 40)), complete(30, 15, 5, 50), update=True)
    assert b0(model, A="a0") == approx(70 / 95, abs=1e-4)
    with pytest.raises(bnem.BnemError, match=r"error \[unidentified\]"):
        bnem.query(model, target="H")


@pytest.mark.parametrize("path", ["m.yaml", "m.net"])
def test_a_model_without_alternatives_is_refused_until_a_batch_shows_every_cell(path):
    model = fitted("net.yaml", apart(30, 20, 10, 40), path)
    model = replace(model, fit={key: own for key, own in model.fit.items() if key != "alternatives"})
    assert_undecided(model, A="a0")
    assert bnem.query(model, target="A", strict=True)["posterior"]["A"]["a0"] == approx(0.6)
    assert bnem.impute(model, apart(1, 1, 1, 1))["B"].isna().tolist() == [True, True, False, False]
    model = fitted(model, apart(25, 35, 22, 18), path, update=True)
    assert_undecided(model, A="a0")
    assert 0.3 < b0(fitted(model, complete(20, 30, 30, 20), path, update=True), A="a0") < 0.4


@pytest.mark.parametrize("path", ["m.net", "m.bif", "m.xdsl"])
def test_another_tools_file_still_answers_about_what_every_case_showed(path):
    model = fitted(TWO_ITEMS, complete(40, 10, 10, 40), path)
    assert b0(model, A="a0") == approx(0.8, abs=1e-4)
    with pytest.raises(bnem.BnemError, match=r"error \[unidentified\]"):
        bnem.query(model, target="H")


def test_a_field_refuses_only_what_is_undecided():
    field = fitted({"kind": "markov", "cliques": [["A", "B"]]}, apart(30, 20, 10, 40))
    assert_undecided(field, A="a0")
    assert b0(field) == approx(0.2, abs=1e-5)
    assert bnem.impute(field, apart(1, 1, 1, 1))["B"].isna().tolist() == [True, True, False, False]
    edited = replace(field, cliques=(replace(field.cliques[0], potential=np.ones(4)),))
    assert_undecided(edited, A="a0")


def test_weak_classes_come_near_one_fit_of_everything():
    rows = [{"given": {"H": 1}, "p": [0.7, 0.3]}, {"given": {"H": 2}, "p": [0.4, 0.6]}]
    item = {"states": 2, "parents": ["H"], "cpt": rows}
    truth = {"variables": {"H": {"states": 2, "latent": True, "cpt": [0.6, 0.4]}, **dict.fromkeys("ABCDE", item)}}
    nights = [bnem.sample(truth, n=500, seed=night) for night in range(6)]
    model = bnem.fit(truth, nights[0], alpha=1)
    for night in nights[1:]:
        model = bnem.fit(model, night, update=True, strict=True)
    assert model.parameters() == approx(bnem.fit(model, nights).parameters(), abs=0.03)


def test_a_hidden_chain_comes_near_one_fit_of_everything(load):
    truth = load(HIDDEN_CHAIN)
    steps = bnem.sample(truth, n=200, steps=12)
    model = bnem.fit(bnem.fit(truth, steps[:360], alpha=1), steps[360:], update=True, strict=True)
    assert model.parameters() == approx(bnem.fit(model, steps).parameters(), abs=0.01)


def test_a_large_network_gains_no_cases_from_its_proxies(standard):
    truth = bnem.load(standard("alarm"))
    nights = [bnem.sample(truth, n=1000, blank=0.3, seed=night) for night in range(2)]
    model = bnem.fit(bnem.fit(truth, nights[0], alpha=1), nights[1], update=True)
    for name, table in bnem.fit(model, nights).tables.items():
        assert model.tables[name].n.sum() == approx(table.n.sum(), abs=1)


def test_fading_weighs_the_earlier_cases_with_their_blanks():
    earlier, batch = pd.concat([complete(8, 2, 2, 8), apart(30, 20, 10, 40)]), complete(20, 30, 30, 20)
    together = fitted("net.yaml", [earlier.assign(n=earlier.n / 2), batch])
    model = fitted(fitted("net.yaml", earlier), batch, update=True, fade=0.5)
    assert model.parameters() == approx(together.parameters(), abs=0.01)

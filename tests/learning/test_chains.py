import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

JOURNEYS = ["home cart bought", "home cart bought", "home cart left", "home left"]


def chain(every=None, **keys):
    sequence = {"id": "id", "time": "t"} | ({"every": every} if every else {})
    return {"sequence": sequence, "variables": {"X": {"previous": ["X"]} | keys}}


def long(paths):
    """A row for each state of each path. A dash is a step that has no row."""
    rows = [(at, t, state) for at, path in enumerate(paths) for t, state in enumerate(path) if state != "-"]
    return pd.DataFrame(rows, columns=["id", "t", "X"])


def simulated(moves, sequences, steps, random):
    """[sequence, step]: states of a chain that starts in the first."""
    states = np.zeros((sequences, steps), int)
    for step in range(1, steps):
        states[:, step] = (random.random((sequences, 1)) > np.cumsum(moves, axis=1)[states[:, step - 1]]).sum(axis=1)
    return states


def codes(model):
    return {warning["code"] for warning in model.fit.get("warnings", ())}


def fixed_rows(model):
    bnem.save(model, "fitted.json")
    rows = pd.read_json("fitted.json", typ="series")["variables"]["X"]["cpt"]
    return {row["given"]["X@-1"] for row in rows if row.get("fixed")}


@pytest.mark.parametrize("options", [{}, {"alpha": 1e-9}, {"weight": "w"}, {"bootstrap": 5}])
def test_a_state_that_ends_every_journey_is_never_left(options):
    frame = long(path.split() for path in 10 * JOURNEYS).assign(w=0.01)
    model = bnem.fit(chain(), frame, **options)
    assert fixed_rows(model) == {"bought", "left"} and "end-state" in codes(model)
    assert bnem.query(model, {"X@1": "home"}, "X@8")["posterior"]["X@8"]["bought"] == approx(0.5)
    assert "end-state" not in codes(bnem.fit(model, frame))


def test_a_row_that_a_person_gave_for_an_end_state_is_kept():
    back = [{"given": {"X@-1": "left"}, "p": {"home": 1}}]
    model = bnem.fit(chain(states=["home", "cart", "bought", "left"], cpt=back), long(map(str.split, 10 * JOURNEYS)))
    assert fixed_rows(model) == {"bought"} and model.cpt("X").loc["left", "home"] == 1


def test_the_dead_do_not_recover_between_visits():
    random = np.random.default_rng(0)
    moves = np.array([[0.9, 0.08, 0.02], [0.1, 0.8, 0.1], [0, 0, 1]])
    paths = []
    for states in simulated(moves, 1500, 13, random):
        visits = np.cumsum([0, *random.integers(2, 4, 4)])
        path = "".join("wid"[state] if t in visits or state == 2 else "-" for t, state in enumerate(states))
        paths.append(path[: path.index("d") + 1] if "d" in path else path)
    paths.append("w-dd")  # a death that was recorded twice
    model = bnem.fit(chain(states=["w", "i", "d"]), long(paths))
    assert fixed_rows(model) == {"d"}
    assert model.cpt("X").to_numpy() == approx(moves, abs=0.03)


def test_a_rare_state_that_is_last_by_chance_is_not_made_an_end():
    random = np.random.default_rng(0)
    moves = np.array([[0.69, 0.3, 0.01], [0.3, 0.69, 0.01], [0.5, 0.5, 0]])
    only_last = 0
    for _ in range(150):
        states = simulated(moves, 40, 4, random)
        if (states == 2).any() and not (states[:, :-1] == 2).any():
            only_last += 1
            assert not fixed_rows(bnem.fit(chain(), long(states.astype(str))))
    assert only_last > 15


@pytest.mark.parametrize(
    "keys, deaths", [({}, 3), ({"family": "logistic"}, 20)], ids=["too few to tell", "a family with no rows to fix"]
)
def test_an_end_state_that_cannot_be_settled_stops_a_fit_across_unseen_steps(keys, deaths):
    frame = long(20 * ["aab-ba", "ba-abb"] + deaths * ["ab-d"])
    with pytest.raises(bnem.BnemError, match=r"end-state.*X=d ends every sequence"):
        bnem.fit(chain(**keys), frame)
    assert bnem.fit(chain(**keys), frame, allow="end-state", max_iter=2).fit["cases"] == 40 + deaths


@pytest.mark.parametrize("moves", [[[0.8, 0.2], [0.1, 0.9]], [[0.2, 0.8], [0.7, 0.3]]], ids=["stays", "alternates"])
@pytest.mark.parametrize("keys", [{}, {"family": "logistic"}], ids=["table", "logistic"])
def test_waves_two_and_three_steps_apart_give_the_chain_of_one_step(moves, keys):
    times, rows = [0, 2, 4, 7, 9], []
    for at, path in enumerate(itertools.product((0, 1), repeat=len(times))):
        chances = [np.linalg.matrix_power(moves, gap)[a, b] for gap, a, b in zip(np.diff(times), path, path[1:])]
        rows += [(at, t, "ab"[state], 500 * np.prod(chances)) for t, state in zip(times, path)]
    model = bnem.fit(chain(**keys), pd.DataFrame(rows, columns=["id", "t", "X", "n"]), weight="n")
    assert bnem.query(model, {"X@1": "a"}, "X@2")["posterior"]["X@2"]["a"] == approx(moves[0][0], abs=0.005)


@pytest.mark.parametrize("family", ["logistic", "ordinal"])
def test_a_regression_at_uneven_times_has_a_start_that_stays(family):
    moves = [[0.9, 0.09, 0.01], [0.1, 0.8, 0.1], [0.01, 0.09, 0.9]]
    frame = long(simulated(moves, 200, 10, np.random.default_rng(0)).tolist()).query("t in (0, 2, 4, 6, 9)")
    model = bnem.fit(chain(family=family), frame, max_iter=3)
    assert bnem.query(model, {"X@1": 1}, "X@2")["posterior"]["X@2"]["1"] == approx(0.8, abs=0.1)


def test_a_continuous_chain_at_uneven_times_keeps_its_memory():
    values = np.random.default_rng(0).normal(size=(400, 8))
    for step in range(1, 8):
        values[:, step] = 0.8 * values[:, step - 1] + 0.6 * values[:, step]
    model = bnem.fit(chain(family="gaussian"), long(values + 50).query("t in (0, 2, 4, 7)"))
    assert bnem.query(model, {"X@1": 52}, "X@2")["mean"]["X@2"] == approx(51.6, abs=0.1)


def test_evenly_seen_sequences_have_one_start():
    assert len(bnem.fit(chain(), long(10 * ["aab-ba", "baabb"])).fit["restarts"]) == 1


def test_rows_that_are_always_several_steps_apart_stop_a_fit_of_one_step():
    frame = long(6 * ["a--a--b", "b--b--a"])
    with pytest.raises(bnem.BnemError, match=r"(?s)skipped-steps.*multiple of 3 steps.*`every: 3`"):
        bnem.fit(chain(every=1), frame)
    assert not codes(bnem.fit(chain(every=3), frame))
    assert bnem.fit(chain(every=1), frame, allow="skipped-steps").fit["steps"] == 84


@pytest.mark.parametrize("sequences, weight, first", [(20, 0.05, 100), (1, 50, 25)])
def test_the_number_of_sequences_and_not_their_weight_decides_if_a_first_step_is_learned(sequences, weight, first):
    values = np.random.default_rng(0).normal(size=(sequences, 8)) + np.array([100, 100, 0, 0, 0, 0, 0, 0])
    model = bnem.fit(chain(family="gaussian"), long(values).assign(w=weight), weight="w")
    assert bnem.query(model, {}, "X@1")["mean"]["X@1"] == approx(first, abs=1)

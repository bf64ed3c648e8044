"""A model that is asked again and again: what it keeps changes no answer, and does not grow."""

import copy
import gc
import math
import pickle
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests import oracle


def requests(model, count):
    """Questions with many patterns of evidence, of targets and of what is set."""
    random = np.random.default_rng(0)
    for _ in range(count):
        first, second, cause, unsure, *others = random.permutation(list(model.variables)).tolist()
        yield {
            "given": {name: "s1" for name in others if random.random() < 0.5},
            "target": [first, second],
            "joint": bool(random.random() < 0.5),
            "do": {cause: "s0"} if random.random() < 0.3 else {},
            "likelihood": {unsure: {"s0": random.random()}},
        }


@pytest.fixture
def network():
    return oracle.random_network(0, size=8, zeros=0, least_states=2)


@pytest.mark.parametrize("make", [oracle.random_network, oracle.random_field], ids=["network", "field"])
@pytest.mark.parametrize("seed", range(4))
def test_one_plan_answers_every_case(make, seed):
    model = make(seed)
    for row in oracle.random_frame(model, seed, rows=8, partly=0.3).to_dict("records"):
        table = oracle.joint(model) * oracle.agreeing(model, row)
        answer = bnem.query(model, {name: cell or None for name, cell in row.items()}, list(model.variables))
        assert answer["log_evidence"] == approx(math.log(table.sum()), abs=1e-12)
        for name, posterior in answer["posterior"].items():
            assert list(posterior.values()) == approx(oracle.marginal(model, table / table.sum(), [name]))
            assert posterior.get(row[name], 1) == 1
    assert bnem.query(model)["log_evidence"] == 0


def test_evidence_too_unlikely_for_floating_point_is_answered():
    rows = [{"given": {"H": "a"}, "p": [1e-9, 1 - 1e-9]}, {"given": {"H": "b"}, "p": [1.01e-9, 1 - 1.01e-9]}]
    items = {f"I{at}": {"states": ["u", "v"], "parents": ["H"], "cpt": rows} for at in range(50)}
    model = bnem.load({"variables": {"H": {"states": ["a", "b"], "cpt": [0.5, 0.5]}, **items}})
    answer = bnem.query(model, dict.fromkeys(items, "u"), likelihood={"H": {"a": 2}})
    assert answer["posterior"]["H"]["a"] == approx(2 / (2 + 1.01**50))


def test_threads_get_the_answers_of_a_model_that_has_kept_nothing(network):
    questions = list(requests(network, 60))
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda own: bnem.query(network, **own), questions))
    assert answers == [bnem.query(copy.copy(network), **own) for own in questions]


def test_a_pickle_is_the_same_after_many_questions(network):
    bnem.query(network)
    before = len(pickle.dumps(network))
    answers = [bnem.query(network, **own) for own in requests(network, 10)]
    assert len(pickle.dumps(network)) < 1.2 * before
    assert [bnem.query(pickle.loads(pickle.dumps(network)), **own) for own in requests(network, 10)] == answers


def test_a_model_that_is_changed_gives_no_stale_answer():
    frame = pd.DataFrame({"A": list("uuuv"), "B": ["x", "y", "x", "x"]})
    model = bnem.fit({"edges": [["A", "B"]]}, frame)

    def chance(own):
        return bnem.query(own, target="A")["posterior"]["A"]["u"]

    assert chance(model) == approx(0.75)
    assert chance(bnem.fit(model, frame.assign(A="v"), update=True)) == approx(3 / 8)
    edited = copy.deepcopy(model)
    edited.tables["A"].p[:] = 0.5
    assert chance(edited) == approx(0.5) and chance(model) == approx(0.75)
    with pytest.raises(ValueError, match="read-only"):
        model.tables["A"].p[:] = 0.5

    row = pd.Series({"B": "gone"})
    with pytest.raises(bnem.BnemError, match="not one of"):
        bnem.query(model, row)
    model.fit["options"]["missing"] = ["gone"]
    assert bnem.query(model, row, "A")["log_evidence"] == 0


def test_memory_stops_growing_and_goes_with_the_model():
    model = oracle.random_network(0, size=8, zeros=0, least_states=2)
    questions = [{**own, "do": {}} for own in requests(model, 300)]
    tracemalloc.start()
    sizes = []
    for part in questions[:100], questions[100:]:
        tracemalloc.reset_peak()
        for own in part:
            bnem.query(model, **own)
        sizes.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert sizes[1] < 1.3 * sizes[0]
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


@pytest.fixture(scope="module")
def clinic():
    """States, a state spelt as a number, bins, a number, a covariate, a blank that tells, and a row with no case."""
    variables = {
        "Site": {"covariate": True, "states": ["a", "b"]},
        "Grade": {"states": ["1", "2", "3"], "parents": ["Site"]},
        "Age": {"states": ["young", "old"], "bins": [60], "parents": ["Grade"]},
        "Cough": {"states": ["no", "yes"], "parents": ["Age"], "blank_risk": {"no": 3}},
        "Dose": {"family": "gaussian", "parents": ["Cough"], "missing": [-1]},
    }
    random = np.random.default_rng(0)
    cells = {"Site": ["a", "b"], "Grade": [1, 2], "Age": [30, 70], "Cough": ["no", "yes"], "Dose": np.arange(1, 40)}
    frame = pd.DataFrame({name: random.choice(own, 100) for name, own in cells.items()})
    return bnem.fit({"variables": variables}, frame, allow="no-data")


def outcome(model, row, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            frame = bnem.impute(model, row, **options)
        except bnem.BnemError as error:
            return str(error)
    return frame.to_csv(), frame.dtypes.astype(str).tolist(), [str(own.message) for own in caught]


@pytest.mark.parametrize(
    "options",
    [{}, {"probabilities": True}, {"target": "Cough"}, {"labels": True}, {"unknown": "missing"}],
    ids=lambda options: next(iter(options), "plain"),
)
def test_a_lone_row_is_filled_as_a_row_of_a_file_is(clinic, options):
    """Naming a token that no cell has sends the row the way of a file."""
    cells = {
        "Site": ["a", "b", "B", "a", None],
        "Grade": [None, np.nan, pd.NA, 1, 2.0, "3", "1|2"],
        "Age": [None, np.nan, 70, "old", "<20", "1.200", 59.5],
        "Cough": [None, np.nan, "yes", "NO", " ", "NA", "maybe"],
        "Dose": [None, np.nan, 2.5, np.float32(0.1), "7", -1, -999, "$5", "1.200", np.inf],
        "Note": ["kept"],
    }
    random = np.random.default_rng(len(str(options)))
    layouts = [pd.DataFrame.copy, pd.DataFrame.convert_dtypes, lambda row: row.set_index("Site")]
    layouts.append(lambda row: row.astype({"Cough": "category"}).drop(columns="Note"))
    for at in range(40):
        row = pd.DataFrame([{name: own[random.integers(len(own))] for name, own in cells.items()}], index=[at])
        row = layouts[at % len(layouts)](row)
        assert outcome(clinic, row, **options) == outcome(clinic, row, missing="unused", **options), row


@pytest.mark.parametrize("dtype", [object, "string"])
def test_a_filled_row_shares_nothing_with_its_input_or_with_the_next(network, dtype):
    row = pd.DataFrame([dict.fromkeys(network.variables) | {"note": "kept"}], dtype=dtype)
    before, first = row.copy(), bnem.impute(network, row)
    expected = first.copy()
    assert first.notna().all(axis=None) and (first.dtypes == dtype).all()
    for position in range(first.shape[1]):
        first.iloc[0, position] = "changed"
    assert row.equals(before) and bnem.impute(network, row).equals(expected)


def test_threads_fill_lone_rows_as_one_call_fills_them_all(network):
    frame = bnem.sample(network, 40, blank=0.5)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda at: bnem.impute(network, frame.iloc[[at]]), range(len(frame))))
    assert pd.concat(rows).equals(bnem.impute(network, frame))

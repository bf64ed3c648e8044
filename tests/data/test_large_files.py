"""What only a file of many chunks and blocks meets: codes in one byte, familiar texts and wide indices."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.data.cases import Block, Cases, SpillFile, regrouped
from bnem.data.sources.csv_readers import Dialect, scan


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("bnem.data.streams.CHUNK_BYTES", 600)
    monkeypatch.setattr("bnem.data.reading.CELLS_PER_BLOCK", 700)


@pytest.mark.parametrize("clusters", [False, True])
@pytest.mark.parametrize("budget", [0, 10**6], ids=["on disk", "in memory"])
@pytest.mark.parametrize(("code", "fits"), [(127, True), (128, False), (-128, True), (-129, False)])
def test_stored_blocks_give_back_their_cases(code, fits, budget, clusters):
    random = np.random.default_rng(0)
    values = random.integers(-1, 5, (3, 100), np.int16)
    values[1, 20] = code
    labels = random.integers(10**12, size=100) if clusters else None
    whole = Block(values, random.random(100), np.arange(100), random.random((2, 100)), labels)
    stored = SpillFile(budget)
    for block in regrouped((whole.select(slice(at, at + 7)) for at in range(0, 100, 7)), 15, room_bytes=1500):
        stored.append(block, block.nbytes)
    assert [block.size for block in stored] == [15] * 6 + [10]
    assert [block.values.itemsize for block in stored][:3] == [1, 1 if fits else 2, 1]
    assert {block.values.dtype for block in Cases(stored)} == {np.dtype(np.int16)}
    for found, expected in zip(Block.joined(list(Cases(stored))), whole):
        assert np.array_equal(found, expected)


@pytest.mark.parametrize("states", [3, 200])
@pytest.mark.parametrize("separator", [",", ";"])
def test_states_and_tokens_are_counted_in_every_chunk(small_parts, run, write, separator, states):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"A": random.choice(["a0", "a1", "NA"], 3000), "B": random.integers(states, size=3000)})
    frame.to_csv("large.csv", index=False, sep=separator)
    write("two.yaml", "variables: {A: {states: [a0, a1]}, B: {}}")
    result = run("fit two.yaml large.csv --allow many-states -o fitted.yaml")
    assert f"{(frame.A == 'NA').sum():,}" in result.stderr
    fitted = bnem.load("fitted.yaml")
    for name, column in frame[frame != "NA"].items():
        shares = column.value_counts(normalize=True).sort_index()
        assert fitted.cpt(name).to_numpy().ravel() == approx(shares.to_numpy())


def test_repeated_texts_keep_their_variables_in_files_whose_columns_differ_in_order(small_parts, write):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"A": random.choice(["x", "y"], 4000), "B": random.choice(["x", "y"], 4000, p=[0.9, 0.1])})
    frame["X"] = random.normal(size=4000).round(2)
    frame.loc[[1500, 3900], "B"] = "late"
    frame[:2000].to_csv("first.csv", index=False)
    frame[2000:][["X", "B", "A"]].to_csv("second.csv", index=False)
    model = "variables: {X: {family: gaussian}, B: {states: [late, y, x]}, A: {states: [x, y]}}"
    fitted = bnem.fit(write("three.yaml", model), ["first.csv", "second.csv"])
    for name in "AB":
        assert fitted.cpt(name).iloc[0].to_dict() == approx(frame[name].value_counts(normalize=True).to_dict())


@pytest.mark.parametrize("spellings", [2, 30])
def test_every_spelling_of_a_token_is_counted(run, write, spellings):
    rows = "".join(f"{' ' * (row % spellings)}NA,b0\n" for row in range(77))
    assert "77" in run("fit net.yaml --alpha 1", write("spaced.csv", "A,B\na0,b0\na1,b1\n" + rows)).stderr


def test_a_wrong_cell_is_counted_however_often_its_chunk_repeats(small_parts, write):
    path = write("large.csv", "A,B\n" + "a0,b0\na1,odd\na1,b1\n" * 1000)
    (warning,) = bnem.fit("net.yaml", path, unknown="missing", alpha=1).fit["warnings"]
    assert "1,000 unknown values" in warning["message"]


def test_variables_that_are_seen_together_only_in_the_last_block(small_parts, write):
    apart = "A,B\n" + "a0,\n,b0\na1,\n,b1\n" * 300

    def codes(text):
        fitted = bnem.fit("net.yaml", write("large.csv", text), alpha=1, allow=["unidentified"])
        return [warning["code"] for warning in fitted.fit["warnings"]]

    assert "never-observed" in codes(apart)
    assert "never-observed" not in codes(apart + "a0,b0\n")


@pytest.mark.parametrize("distinct", [16, 17, 16_384, 16_385, 70_000])
def test_a_chunk_with_many_distinct_cells(distinct):
    cells = [str(row % distinct) for row in range(distinct + 50)]
    column = scan("".join(f"{cell},x\n" for cell in cells), Dialect(",", 2, [0], False)).columns[0]
    assert (column.cells(), len(column.texts)) == (cells, distinct)
    codes = np.empty(len(cells), np.int16)
    column.look_up(np.array([int(text) % 7 for text in column.texts], np.int16), codes)
    assert codes.tolist() == [int(cell) % 7 for cell in cells]

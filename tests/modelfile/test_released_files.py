"""Files that releases wrote still open whole, and still know the data that they were fitted on.

The fixtures are never written again. Those with `batch` in their names were fitted on batch.csv. All their data was
simulated.
"""

import json
from pathlib import Path

import pytest
import yaml

import bnem

FIXTURES = Path(__file__).parent.parent / "fixtures"
BATCH = FIXTURES / "batch.csv"
TABLES = ["format-1-batch-tables.yaml", "format-2-batch-tables.yaml", "format-3-batch-tables.yaml"]
GAUSSIANS = [
    "format-1-batch-gaussian-1.0.yaml",
    "format-1-batch-gaussian-1.1.yaml",
    "format-2-batch-gaussian-family.yaml",
    "format-3-batch-gaussian-family.yaml",
]


def parsed(path):
    """Without the checksum, which is that of the text."""
    document = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_text("utf-8"))
    document.get("fit", {}).get("options", {}).pop("checksum", None)
    return document


@pytest.fixture
def another_batch(write):
    """The batch less its last case."""
    return write("another.csv", "".join(BATCH.read_text().splitlines(keepends=True)[:-1]))


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("format-*")), ids=lambda file: file.name)
def test_a_released_file_opens_whole(file):
    model = bnem.load(file)
    bnem.save(model, "m.json")
    bnem.save(model, "m.yaml")
    assert parsed(Path("m.json")) == parsed(Path("m.yaml")) == parsed(file) | {"format": 3}


@pytest.mark.parametrize("name", TABLES)
def test_update_refuses_the_batch_that_a_released_model_was_fitted_on(run, another_batch, name):
    assert "would count it twice" in run("fit --update", FIXTURES / name, BATCH, exit=2).stderr
    run("fit --update -o updated.yaml", FIXTURES / name, another_batch)
    assert "2 batches ago" in run("fit --update updated.yaml", BATCH, exit=2).stderr


def test_format_2_knows_its_batch_in_any_order(run, write):
    header, *rows = BATCH.read_text().splitlines(keepends=True)
    backwards = write("backwards.csv", "".join([header, *reversed(rows)]))
    result = run("fit --update", FIXTURES / "format-2-batch-tables.yaml", backwards, exit=2)
    assert "would count it twice" in result.stderr


@pytest.mark.parametrize("name", [*TABLES, *GAUSSIANS])
def test_draws_know_the_data_that_a_released_model_was_fitted_on(run, another_batch, name):
    stderr = run("impute --draws 2", FIXTURES / name, BATCH).stderr
    assert "2 refits" in stderr and "known-tables" not in stderr
    assert "[known-tables]" in run("impute --draws 2", FIXTURES / name, another_batch, exit=2).stderr


def test_the_replicates_of_a_released_gaussian_model_are_still_its_own(run, another_batch):
    path = FIXTURES / "format-2-batch-gaussian-replicates.yaml"
    assert bnem.load(path).replicates.shape == (5, 5)
    assert "warning" not in run("impute --draws 2", path, another_batch).stderr


def test_the_alternatives_of_a_released_model_are_still_its_own(run):
    """They tell the answers that the data decides from those that it does not."""
    path = FIXTURES / "format-3-alternatives.yaml"
    assert run("query --given Rain=yes --target Wet", path).stderr == ""
    assert "[unidentified]" in run("query --given Rain=yes --target Soil", path, exit=2).stderr


def test_a_released_predictor_predicts_what_it_did():
    state = bnem.query(FIXTURES / "format-3-target-state.json", {"Age": 60}, ["Ill"])
    assert state["posterior"]["Ill"]["yes"] == pytest.approx(0.762606, abs=1e-4)
    number = bnem.query(FIXTURES / "format-3-target-number.yaml", {"Sex": "m", "Age": 60}, ["Weight"])
    assert number["mean"]["Weight"] == pytest.approx(92.49748)

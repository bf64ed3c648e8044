import json
import multiprocessing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx

import bnem
from bnem.cli.main import cli


def test_the_public_surface():
    assert set(bnem.__all__) == {"BnemError", "from_pgmpy", "load", "pool", "save", *cli.commands}


def test_a_frame_gives_the_same_model_as_its_file(samples):
    for name, data in (("file", samples / "clinic.csv"), ("frame", pd.read_csv(samples / "clinic.csv"))):
        bnem.save(bnem.fit(samples / "clinic.yaml", data, alpha=np.float64(1), seed=np.int64(3)), f"{name}.json")
    with open("file.json") as file, open("frame.json") as frame:
        assert file.read() == frame.read()


def test_cpt_is_labelled(samples):
    model = bnem.load(samples / "lawn.true.yaml")
    assert model.cpt("Wet").loc[("off", "yes"), "yes"] == 0.8
    assert model.cpt("Sprinkler").loc["yes", "on"] == 0.15
    assert model.cpt("Rain")["yes"].item() == 0.3


def test_impute_keeps_a_frames_index_and_types(load):
    model = load(
        "variables: {N: {cpt: {0: 0.1, 1: 0.9}}, C: {cpt: {x: 0.2, y: 0.8}}, T: {cpt: {'true': 1, 'false': 0}}}"
    )
    columns = {
        "N": [0, np.nan],
        "C": pd.Categorical(["x", None]),
        "T": pd.array([True, None], "boolean"),
        7: [1.5, np.nan],
    }
    frame = pd.DataFrame(columns, index=["a", "a"])
    filled = bnem.impute(model, frame)
    pd.testing.assert_frame_equal(
        filled, frame.assign(N=[0.0, 1.0], C=pd.Categorical(["x", "y"]), T=pd.array([True, True], "boolean"))
    )
    assert frame["N"].isna().any()
    assert bnem.score(model, frame, per_row=True)["log_likelihood"].tolist() == approx([np.log(0.02), 0])


def test_warnings_and_errors():
    frame = pd.DataFrame({"A": ["a0"], "B": ["b0"]})
    with pytest.warns(UserWarning, match="no-data"):
        bnem.fit("net.yaml", frame)
    for options, cause in [
        ({"strict": True}, "no-data"),
        ({"max_iters": 3}, '"max_iter"'),
        ({"alpha": "1"}, "`alpha`"),
    ]:
        with pytest.raises(bnem.BnemError, match=cause):
            bnem.fit("net.yaml", frame, **options)
    with pytest.raises(bnem.BnemError, match="DataFrame"):
        bnem.fit("net.yaml", {"A": ["a0"]})


def objective(samples):
    return bnem.fit(samples / "clinic.yaml", samples / "clinic.csv", jobs=2).fit["objective"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_threads_still_work_after_a_fork(samples):
    here = objective(samples)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(objective, [samples]).get(60) == here


def test_a_model_may_be_a_dict():
    model = {
        "variables": {
            7: {"states": np.array([True, False]), "cpt": np.array([0.1, 0.9], np.float32), "fixed": np.True_},
            "B": {"states": pd.Index([1, 2]), "parents": (7,), "alpha": np.int64(1)},
        }
    }
    fitted = bnem.fit(model, pd.DataFrame({7: [True, True, False], "B": [1, 1, 2]}))
    assert fitted.cpt("7").iloc[0].to_dict() == {"True": 0.1, "False": 0.9}
    assert fitted.cpt("B").loc["True", "1"] == approx(0.75)
    bnem.save(fitted, "m.json")
    assert bnem.load(json.loads(Path("m.json").read_text())).fit == fitted.fit


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"variables": {"A": {"stats": 2}}}, '^[^:]*"states"'),
        ({"variables": {"A": {"states": {"x", "y"}}}}, "no order"),
        ({"variables": {"A": {"states": object()}}}, "of type object"),
        ({"variables": {1: {}, "1": {}}}, "both 1"),
    ],
)
def test_a_faulty_dict_is_refused(model, message):
    with pytest.raises(bnem.BnemError, match=message):
        bnem.load(model)


def test_the_details_of_a_table(run):
    run("fit net.yaml data.csv --bootstrap 10 -o m.yaml")
    rows = yaml.safe_load(Path("m.yaml").read_text())
    row = rows["variables"]["B"]["cpt"][1]
    details = bnem.load("m.yaml").cpt("B", details=True).loc["a1"]
    assert (details["b1"], details["n"]) == (row["p"]["b1"], row["n"])
    assert [details["b1 low"], details["b1 high"]] == row["ci"]["b1"]
    answers = bnem.fit({"variables": {"A": {}}}, pd.DataFrame({"A": list("yyyn")}))
    assert answers.cpt("A", details=True).iloc[0].to_dict() == {"n": 0.25, "y": 0.75, "n_": 4}


def test_check_show_diff_and_convert_give_what_their_commands_do(run):
    assert bnem.check("net.yaml", "data.csv") == run("check net.yaml data.csv --format yaml").document
    assert bnem.show("model.yaml", "B") == run("show model.yaml B").stdout
    run("fit net.yaml data.csv --alpha 5 -o new.yaml")
    printed = run("diff model.yaml new.yaml --threshold 0.01 --format yaml", exit=4).document
    assert bnem.diff("model.yaml", "new.yaml", threshold=0.01) == {**printed, "different": True}
    assert not bnem.diff("model.yaml", "new.yaml", threshold=0.9)["different"]
    bnem.convert("model.yaml", "a.bif")
    run("convert model.yaml -o b.bif")
    assert Path("a.bif").read_text() == Path("b.bif").read_text()

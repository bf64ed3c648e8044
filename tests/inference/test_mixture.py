"""The short cut for mixtures gives what the general engine gives."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.inference.mixed.mixture import Mixture


def _document(classes):
    return {
        "variables": {
            "Z": {"covariate": True, "numeric": True},
            "Site": {},
            "Class": {"states": classes, "latent": True, "parents": ["Site"]},
            "Item": {"parents": ["Class", "Site"]},
            "Other": {"family": "logistic", "parents": ["Item", "Class"], "ridge": 1},
            "X": {"family": "gaussian", "parents": ["Class", "Z", "Site"], "shared": ["variance"]},
            "Y": {"family": "gaussian", "log": True, "parents": ["Site", "X", "Class", "Z"], "shared": ["variance"]},
            "W": {"family": "gaussian", "parents": ["Y"]},
            "U": {"family": "gaussian", "parents": ["Class", "X", "Y"], "shared": ["variance"]},
            "V": {"family": "gaussian", "parents": ["Class", "U", "Y", "X"], "shared": ["variance"]},
        }
    }


def _frame(rows=900):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.choice(["a", "b"], rows) for name in ("Site", "Item", "Other")})
    frame[["X", "W", "U", "V"]] = random.normal(size=(rows, 4))
    frame["Y"] = random.lognormal(size=rows)
    frame = frame.mask(random.random(frame.shape) < 0.15)
    return frame.assign(Z=random.normal(size=rows), count=random.integers(0, 4, rows))


@pytest.mark.parametrize("classes", [2, 5, 9])
def test_the_short_cut_changes_only_rounding(classes, load, monkeypatch):
    model, taken = load(_document(classes)), []
    cases = Mixture.cases
    monkeypatch.setattr(Mixture, "cases", lambda self, block: taken.append(block.size) or cases(self, block))
    quick = bnem.fit(model, _frame(), weight="count", max_iter=4, restarts=1)
    assert 200 < taken[0] < 700
    monkeypatch.setattr(Mixture, "of", lambda *_: None)
    general = bnem.fit(model, _frame(), weight="count", max_iter=4, restarts=1)
    assert quick.fit["trace"] == approx(general.fit["trace"], abs=1e-7)
    assert quick.parameters() == approx(general.parameters(), abs=1e-7)


def test_jobs_and_spilling_change_no_number(load, monkeypatch):
    monkeypatch.setattr("bnem.inference.mixed.mixture._LANES_PER_CHUNK", 800)
    one, two, spilled = (
        bnem.fit(load(_document(2)), _frame(), max_iter=3, restarts=1, **own).parameters()
        for own in ({"jobs": 1}, {"jobs": 2}, {"memory": "100kB"})
    )
    assert one.tolist() == two.tolist() and spilled == approx(one)


def test_a_case_that_no_class_allows_is_named(load):
    rows = [{"given": {"Class": own}, "p": [1, 0]} for own in (1, 2)]
    variables = {
        "Class": {"states": 2, "latent": True},
        "Item": {"states": ["a", "b"], "parents": ["Class"], "cpt": rows, "fixed": True},
        "X": {"family": "gaussian", "parents": ["Class"]},
    }
    with pytest.raises(bnem.BnemError, match="DataFrame:3"):
        bnem.fit(load({"variables": variables}), pd.DataFrame({"Item": list("aaba"), "X": [1, 2, 4, 8]}))

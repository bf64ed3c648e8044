"""A Gaussian's `resolution`, which keeps its variance from collapsing."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.families.gaussian import resolution_of


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([0, 5, 6, 40], 1),
        ([172.3, np.nan, 160, 185.9], 0.1),
        (np.float32([172.3, 160, 185.9]), 0.1),
        ([120, 82, 96], 2),
        ([1e6 + 0.25, 1e6 + 1, 1e6 - 3], 0.25),
        (np.random.default_rng(0).normal(size=50), 1e-5),
    ],
)
def test_the_resolution_is_the_step_of_the_values(values, step):
    assert resolution_of(np.array(values, float)) == step


def test_a_total_and_a_number_that_one_class_never_varies_have_the_variance_of_rounding(load):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(20, 4, (200, 2)).round(1), columns=["A", "B"])
    frame["Total"] = (frame.A + frame.B).round(1)
    frame["Smoker"] = random.choice(["no", "yes"], 200)
    frame["Cigarettes"] = np.where(frame.Smoker == "yes", random.integers(5, 41, 200), 0)
    frame = frame.mask(random.random(frame.shape) < 0.1)
    text = """variables:
      A: {family: gaussian}
      B: {family: gaussian}
      Total: {family: gaussian, parents: [A, B], resolution: 0.1}
      Smoker: {states: [no, yes]}
      Cigarettes: {family: gaussian, parents: [Smoker], resolution: 1}
    """
    model = bnem.fit(load(text), frame)
    assert (model.fit["status"], model.fit["warnings"]) == ("converged", [])
    assert model.family("Total").parameters() == approx([1, 1, 0, 0.1**2 / 12], abs=1e-3, rel=1e-3)
    assert model.family("Total").parameters()[-1] == approx(0.1**2 / 12)
    smokers = frame.Cigarettes[frame.Cigarettes > 0]
    assert model.family("Cigarettes").parameters() == approx(
        [0, 1 / 12, smokers.mean(), smokers.var()], rel=0.02, abs=1e-3
    )
    bnem.save(model, "fitted.yaml")
    assert bnem.load("fitted.yaml").family("Total").resolution == 0.1
    with pytest.raises(bnem.BnemError, match="give the step of its values as `resolution`"):
        bnem.fit(load(text.replace(", resolution: 0.1", "")), frame)

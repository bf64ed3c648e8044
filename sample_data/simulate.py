"""Writes each NAME.csv in this folder, all but checkups.csv from NAME.true.yaml."""

from pathlib import Path

import numpy as np
import pandas as pd

import bnem

HERE = Path(__file__).parent


def simulate(name, rows, blank):
    return bnem.sample(HERE / f"{name}.true.yaml", rows, blank=blank, seed=1)


def clinic(rows):
    """Missing at random: the notes of patients who were sent home have far more blanks, and Admitted has none."""
    frame = simulate("clinic", rows, 0)
    rate = np.where(frame["Admitted"] == "yes", 0.02, 0.2)[:, None] * (frame.columns != "Admitted")
    frame = frame.mask(np.random.default_rng(2).random(frame.shape) < rate)
    frame.insert(0, "id", np.arange(1, rows + 1))
    return frame


def visits(patients):
    """A year of monthly visits. One in seven is missed, and so has no row."""
    frame = bnem.sample(HERE / "visits.true.yaml", patients, steps=12, blank=0.1, seed=1).drop(columns="Stage")
    frame["month"] = frame["month"].str.replace("2001", "2025")
    frame["Flow"] = frame["Flow"].round().astype("Int64")
    return frame[np.random.default_rng(2).random(len(frame)) >= 1 / 7]


def checkups(rows):
    """A raw table with no model. The lower the pressure, the more blanks; and men are not asked about births."""
    random = np.random.default_rng(1)
    male, age = random.random(rows) < 0.5, random.integers(20, 80, rows)
    smoker = random.random(rows) < 0.55 - age / 200
    height = random.normal(163 + 13 * male, 6)
    weight = (height / 100) ** 2 * random.lognormal(np.log(22 + age / 12), 0.15)
    waist = random.normal(105 + 0.9 * weight - 0.5 * height + 7 * male, 3.5)
    pressure = random.normal(75 + 0.5 * age + 0.3 * weight + 5 * smoker, 9)
    births = np.where(male, np.nan, random.binomial(5, 0.4 * np.minimum((age - 18) / 22, 1)))
    numbers = {"Age": age, "Height": height, "Weight": weight, "Waist": waist, "Births": births, "Pressure": pressure}
    frame = pd.DataFrame(numbers).round().astype("Int64").assign(Weight=weight.round(1))
    frame.insert(0, "Sex", np.where(male, "male", "female"))
    frame.insert(5, "Smoker", np.where(smoker, "yes", "no"))
    rate = np.where(pressure < 125, 0.25, 0.08)[:, None] * ~frame.columns.isin(["Sex", "Pressure"])
    frame = frame.mask(random.random(frame.shape) < rate)
    frame.insert(0, "id", [f"P{row + 1:04}" for row in range(rows)])
    return frame


if __name__ == "__main__":
    frames = {
        "lawn": simulate("lawn", 300, 0.15),
        "clinic": clinic(5000),
        "shoppers": simulate("shoppers", 2000, 0.1).drop(columns="Segment"),
        "habits": simulate("habits", 2000, 0.1),
        "members": simulate("members", 2000, 0.1).round({"Age": 0, "Spend": 2}),
        "growth": simulate("growth", 500, 0.15).round(2),
        "visits": visits(200),
        "checkups": checkups(1000),
    }
    for name, frame in frames.items():
        frame.to_csv(HERE / f"{name}.csv", index=False)

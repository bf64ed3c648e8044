"""Random dynamic networks, and the same written out step by step, which takes none of the code for sequences."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.brute_force import _numbers

ALL_FAMILIES = ("table", "logistic", "ordinal", "noisy-max", "gaussian")


class Scenario(NamedTuple):
    seed: int
    latent: list[str]
    parents_of_b: list[str]
    a_looks_back_at: list[str]
    x_looks_back_at: list[str]


SCENARIOS = {
    "a latent chain that is seen one step later too": Scenario(0, ["A"], [], ["A"], ["A"]),
    "a mixture of chains, one driving the other": Scenario(1, ["Type"], ["A"], ["A"], []),
    "two chains that look back at each other": Scenario(2, [], ["A", "Sex"], ["A", "B"], []),
    "a mixture of latent chains": Scenario(3, ["Type", "A"], [], ["A"], []),
    "an observed chain that is seen one step later too": Scenario(4, [], ["A"], ["A"], ["A"]),
    "a mixture of chains that look back at each other": Scenario(5, ["Type"], ["A", "Sex"], ["A", "B"], []),
}


def random_document(name, families=("table",)):
    """Two static variables, two chains that may look back at each other, and what they emit."""
    scenario = SCENARIOS[name]
    random = np.random.default_rng(scenario.seed)
    variables = {
        "Type": {"static": True, "states": ["t0", "t1"], "parents": [], "latent": "Type" in scenario.latent},
        "Sex": {"static": True, "states": ["f", "m"], "parents": ["Type"]},
        "A": {
            "states": ["a0", "a1", "a2"],
            "parents": ["Type"],
            "previous": scenario.a_looks_back_at,
            "latent": "A" in scenario.latent,
        },
        "B": {"states": ["b0", "b1"], "parents": scenario.parents_of_b, "previous": ["B"]},
        "X": {"states": ["x0", "x1"], "parents": ["A", "B"], "previous": scenario.x_looks_back_at},
    }
    if "gaussian" in families:
        variables["N"] = {"family": "gaussian", "parents": ["A"]}
        variables["Y"] = {"family": "logistic", "states": ["y0", "y1"], "parents": ["N"], "previous": ["B"]}
    known = variables | {f"{name}@-1": own for name, own in variables.items()}
    for own in variables.values():
        own.setdefault("family", str(random.choice([family for family in families if family != "gaussian"])))
        before = [f"{name}@-1" for name in own.get("previous", ())]
        if before:
            first = _numbers(own, known, random)
            own["initial"] = first.get("cpt", first)
        own |= _numbers(own | {"parents": own["parents"] + before}, known, random)
    return {"sequence": {"id": "id", "time": "t"}, "variables": variables}


def unrolled(document, steps, tied=False):
    """With X at step 3 called X_3. With `tied`, later steps share the tables of step 2, or else of step 1."""
    variables, written = document["variables"], {}

    def renamed(value, step):
        if isinstance(value, dict):
            return {renamed(key, step): renamed(item, step) for key, item in value.items()}
        if isinstance(value, list):
            return [renamed(item, step) for item in value]
        match = isinstance(value, str) and re.fullmatch(r"(\w+)(@-1)?", value)
        if match and match[1] in variables and not variables[match[1]].get("static"):
            return f"{match[1]}_{step - bool(match[2])}"
        return value

    for step, (name, own) in itertools.product(range(1, steps + 1), variables.items()):
        entries = {key: value for key, value in own.items() if key not in ("static", "previous", "initial")}
        if own.get("previous") and step == 1:
            entries = {key: entries[key] for key in ("family", "states", "parents", "latent") if key in entries}
            entries |= {"cpt": own["initial"]} if own["family"] == "table" else own["initial"]
        else:
            entries["parents"] = own["parents"] + [f"{parent}@-1" for parent in own.get("previous", ())]
        entries = renamed(entries, step)
        first_alike = 2 if own.get("previous") else 1
        if tied and step > first_alike and not own.get("static"):
            entries["tie"] = f"{name}_{first_alike}"
        written[renamed(name, step)] = entries
    return {"variables": written}


def random_rows(document, seed, sequences, steps, blank=0.3):
    """Long data, and the same with a row for each sequence. Some middle rows are skipped, and the rest shuffled."""
    random = np.random.default_rng([seed, 2])
    long = pd.DataFrame(itertools.product(range(sequences), range(1, steps + 1)), columns=["id", "t"])
    skipped = long["t"].between(2, steps - 1) & (random.random(len(long)) < 0.15)
    wide = {}
    for name, own in document["variables"].items():
        if own.get("latent"):
            continue
        size = sequences if own.get("static") else len(long)
        normal = random.normal(size=size)
        values = random.choice(own["states"], size) if "states" in own else np.exp(normal) if own.get("log") else normal
        values = pd.Series(np.repeat(values, len(long) // size))
        long[name] = values.mask(skipped | (random.random(len(long)) < (0.7 if own.get("static") else blank)))
        if own.get("static"):
            wide[name] = long.groupby("id")[name].first()
        else:
            wide |= {f"{name}_{t}": column for t, column in long.pivot(index="id", columns="t", values=name).items()}
    return long[~skipped].sample(frac=1, random_state=seed), pd.DataFrame(wide)

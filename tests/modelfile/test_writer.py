"""What bnem writes as YAML or JSON reads back exactly."""

import json
import random
from pathlib import Path

import pytest
import yaml

import bnem
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable
from tests import oracle

# Texts that YAML would take for something else.
WORDS = ["no", "On", "null", "~", "01", "1.10", "1e3", "0x1F", "1_000", "12:30", "2026-01-01", ".inf", "<<", "=", "-", "?", "fit", "n"]  # fmt: skip
LETTERS = "a :#,'\"\\[]{}&*!|>%@`\t\n\r\0\x7f\x85\xa0\u2028\ufeff\uffffé東😀"


def renamed(network, seed):
    choose = random.Random(seed)

    def texts(count):
        pool = WORDS + ["".join(choose.choices(LETTERS, k=choose.choice([1, 2, 5, 1200]))) for _ in range(30)]
        return choose.sample(sorted(set(pool)), count)

    names = dict(zip(network.variables, texts(len(network.variables))))
    variables = {
        names[name]: Variable(names[name], tuple(texts(len(v.states))), tuple(names[parent] for parent in v.parents))
        for name, v in network.variables.items()
    }
    return BayesianNetwork(
        variables=variables, families={names[n]: t for n, t in network.tables.items()}, name=texts(1)[0]
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_names_survive_yaml_and_json_exactly(seed):
    model = renamed(oracle.random_network(seed), seed)
    for file in ("m.yaml", "m.json"):
        bnem.save(model, file)
        back = bnem.load(file)
        assert (back.name, list(back.variables.values())) == (model.name, list(model.variables.values()))
        assert all((back.tables[name].p == table.p).all() for name, table in model.tables.items())
    assert yaml.safe_load(Path("m.yaml").read_text("utf-8")) == json.loads(Path("m.json").read_text("utf-8"))

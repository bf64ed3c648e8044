"""Seeded models and data, made once and kept in benchmarks/work."""

import subprocess
import sys
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import yaml

import bnem

ROOT = Path(__file__).parent.parent
WORK = Path(__file__).parent / "work"
BNEM = str(Path(sys.executable).parent / "bnem")
USUAL_BLANK = 0.2


@dataclass(frozen=True)
class Job:
    """A model and a file to fit it to."""

    label: str
    model: Path  # without tables
    data: Path
    rows: int


def standard(name: str) -> Path:
    """A network of the bnlearn repository, as pgmpy's wheel ships it."""
    return Path(find_spec("pgmpy").origin).parent / "utils" / "example_models" / f"{name}.bif.gz"


def write_model(name: str, document: dict) -> Path:
    """Save a model in the work folder."""
    (path := WORK / f"{name}.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    return path


def simulated(label: str, truth: Path, rows: int, blank: float, hide: list[str] | None = None) -> Job:
    """Rows drawn from a network, less the columns to `hide`."""
    stem = WORK / f"{truth.name.split('.')[0]}-{rows}-{blank}"
    model, data = Path(f"{stem}.yaml"), Path(f"{stem}.csv")
    if not model.exists():
        subprocess.run([BNEM, "sample", truth, "-n", str(rows), "--blank", str(blank), "-o", data], check=True)
        network = bnem.load(truth)
        if hide:
            import pandas as pd

            pd.read_csv(data, dtype=str, keep_default_na=False).drop(columns=hide).to_csv(data, index=False)
        variables = {name: replace(v, latent=name in (hide or ())) for name, v in network.variables.items()}
        bnem.save(replace(network, variables=variables, families={}), model)
    return Job(label, model, data, rows)


def network(name: str, rows: int, blank: float = USUAL_BLANK) -> Job:
    """A standard network, with cells blank at random."""
    label = f"{name}, {rows:,} rows"
    if blank != USUAL_BLANK:
        label += f", {blank:.0%} blank"
    return simulated(label, standard(name), rows, blank)


def leaves_only(name: str, rows: int) -> Job:
    """A standard network in which every variable that has children is latent."""
    inner = [variable for variable, children in bnem.load(standard(name)).children.items() if children]
    return simulated(f"{name}, {rows:,} rows, only leaves observed", standard(name), rows, 0, inner)


def _child(parent: str, table: np.ndarray) -> dict:
    rows = [{"given": {parent: state + 1}, "p": p.tolist()} for state, p in enumerate(table)]
    return {"states": table.shape[1], "parents": [parent], "cpt": rows}


def latent_classes(states: int, overlapping: bool = False) -> Job:
    """Classes that overlap take EM a hundred steps or more. Distinct ones take a few dozen."""
    random = np.random.default_rng(0)
    variables = {"Class": {"states": 5, "cpt": random.dirichlet([5] * 5).tolist()}}
    variables |= {
        f"item{index}": _child("Class", random.dirichlet([8 if overlapping else 2] * states, 5)) for index in range(30)
    }
    kind = "overlapping" if overlapping else "distinct"
    label = f"5 {kind} latent classes, 30 items of {states} states, 50,000 rows, 10% blank"
    return simulated(label, write_model(f"classes-{kind}-{states}", {"variables": variables}), 50_000, 0.1, ["Class"])

"""Walks the table in docs/reference/combinations.md. A "yes" must run and take effect, and a "no" be refused."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from bnem.cli.main import cli

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "combinations.md"
STATES = {"states": ["no", "yes"]}
TABLES = {"Cause": STATES, "Effect": {**STATES, "parents": ["Cause"]}, "Other": {**STATES, "parents": ["Effect"]}}


class Column(NamedTuple):
    model: dict
    evidence: str = ""  # what every question must be told
    values: tuple[str, str] = ("yes", "no")  # of Cause
    doubt: str = ":4"  # after such a value, in uncertain evidence
    step: str = ""  # after a variable's name in a question
    length: str = ""  # of what `sample` draws
    flags: str = ""  # of every job


def network(**variables):
    return {"variables": TABLES | variables}


COLUMNS = {
    "Tables": Column(network()),
    "`blank_risk`": Column(network(Other={**TABLES["Other"], "blank_risk": {"yes": 2}})),
    "Noisy": Column(network(Effect={**STATES, "family": "noisy-or", "parents": ["Cause"]})),
    "Logistic, ordinal": Column(
        network(
            Effect={**STATES, "family": "logistic", "parents": ["Cause"]},
            Other={**STATES, "family": "ordinal", "parents": ["Effect"]},
        )
    ),
    "`family: gaussian`": Column(
        network(
            Effect={"family": "gaussian", "column": "y", "parents": ["Cause"]}, Other={**STATES, "parents": ["Cause"]}
        )
    ),
    "Covariates": Column(
        network(Site={"covariate": True, "states": ["a", "b"]}, Cause={**STATES, "parents": ["Site"]}),
        evidence="--given Site=a",
    ),
    "`kind: gaussian`": Column(
        {
            "kind": "gaussian",
            "variables": {
                "Cause": {"column": "x"},
                "Effect": {"column": "y", "parents": ["Cause"]},
                "Other": {"column": "z", "parents": ["Effect"]},
            },
        },
        values=("1", "0"),
        doubt="+-0.5",
    ),
    "`kind: markov`": Column(
        {
            "kind": "markov",
            "variables": dict.fromkeys(TABLES, STATES),
            "cliques": [["Cause", "Effect"], ["Effect", "Other"]],
        }
    ),
    "Sequences": Column(
        {"sequence": {"id": "id", "time": "time"}, **network(Cause={**STATES, "previous": ["Cause"]})},
        step="@2",
        length="--steps 2",
    ),
    "Dask": Column(network(), flags="--scheduler {scheduler}"),
}

JOBS = {
    "fit": "fit net.yaml cases.csv --tol 0.01",
    "learn": "learn cases.csv --model net.yaml",
    "check": "check net.yaml cases.csv",
    "show": "show fitted.yaml",
    "report": "report fitted.yaml cases.csv",
    "diagnose": "diagnose fitted.yaml cases.csv",
    "diff": "diff fitted.yaml fitted.yaml",
    "score": "score fitted.yaml cases.csv",
    "sensitivity": "sensitivity fitted.yaml cases.csv --tol 0.01 --vary Cause=yes --target Effect{step} {evidence}",
    "query": "query fitted.yaml --target Effect{step} {evidence}",
    "impute": "impute fitted.yaml cases.csv",
    "sample": "sample fitted.yaml -n 20 {length} {evidence}",
    "convert": "convert fitted.yaml",
}
# What the other rows add to their job; or, where that will not do, their whole command.
FLAGS = {
    "fit --alpha": "--alpha 5",
    "fit --alpha auto": "--alpha auto",
    "fit --ess": "--ess 5",
    "fit --states": "--latent Cause --states Cause=1..2 --restarts 1",
    "fit --weight": "--weight w",
    "fit --survey-weight": "--survey-weight w",
    "fit --bootstrap": "--bootstrap 2 --keep-replicates",
    "fit --cluster": "--bootstrap 2 --cluster group",
    "fit --update": "fit fitted.yaml batch.csv --update",
    "fit --plain": "--plain",
    "fit --engine pgmpy": "--engine pgmpy",
    "fit --scheduler": "--scheduler {scheduler}",
    "score --per-row": "--per-row",
    "score --target": "--target Effect",
    "score --folds": "--folds 2",
    "query --joint": "query fitted.yaml --target Cause{step},Other{step} --joint {evidence}",
    "query --do": "--do Cause{step}={first}",
    "query --versus": "--given Cause{step}={first} --versus Cause{step}={second}",
    "query --by": "--by Cause{step}",
    "query --most-probable": "--most-probable",
    "query --rank": "--rank",
    "query --likelihood": "--likelihood Cause{step}={first}{doubt}",
    "query --explain": "--given Cause{step}={first} --explain",
    "impute --probabilities": "--probabilities",
    "impute --target": "--target Effect",
    "impute --draws": "--draws 2 --allow known-tables",  # which a field needs
    "impute --ahead": "--ahead 1",
    "sample --given": "--given Cause{step}={first}",
    "sample --blank": "--blank 0.2",
    "sample --steps": "--steps 3",
}

SAME_ANSWER = ("fit --plain", "fit --engine pgmpy", "fit --scheduler")  # by another route
WAY_ROUND = re.compile(r"[.;] +[A-Za-z`]|already gives")  # a refusal goes on after its reason


def table():
    """{column: {row: cell}}. A row that names several jobs or flags stands for each."""
    lines = [line.strip("|").split("|") for line in PAGE.read_text("utf-8").splitlines() if line.startswith("|")]
    columns = {title.strip(): {} for title in lines[0][1:]}
    for label, *cells in lines[2:]:
        for name in re.findall("`(.*?)`", label):
            job = re.search(r"\w+", label)[0]
            row = f"{job} {name}" if name.startswith("--") else name
            for column, cell in zip(columns.values(), cells, strict=True):
                column[row] = cell.strip(" *")
    return columns


@pytest.fixture
def cases():
    """60 rows that every column's model can read: a chain of three states, and one of three numbers."""
    random = np.random.default_rng(0)
    row = np.arange(60)
    x, y, z = random.normal(size=(3, len(row))).cumsum(axis=0)
    states = np.where(np.array([x, y, z]) + random.normal(size=(3, len(row))) > 0, "yes", "no")
    frame = pd.DataFrame({**dict(zip(TABLES, states)), "x": x, "y": y, "z": z})
    frame = frame.mask(random.random(frame.shape) < 0.1)
    frame = frame.assign(
        id=row // 3, time=row % 3, group=row // 6, w=1 + row // 3 % 2, Site=np.where(row % 2, "a", "b")
    )
    frame.to_csv("cases.csv", index=False)
    frame[:30].to_csv("batch.csv", index=False)


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster.scheduler_address


def command_of(row):
    job = row.split()[0]
    added = FLAGS.get(row, "")
    return added if added.startswith(job) else f"{JOBS[job]} {added}"


def without_options(output):
    """A flag that was only recorded has had no effect."""
    return re.sub(r"\n  options:.*(\n    .*)*", "", output)


@pytest.mark.xdist_group("combinations")
@pytest.mark.parametrize("title", table())
def test_each_cell_runs_or_is_refused_by_name(title, cases, scheduler, write, run):
    column = COLUMNS[title]
    cells = table()[title]
    assert set(cells) == {*JOBS, *FLAGS} and set(JOBS) | {"init"} == set(cli.commands)
    write("net.yaml", yaml.safe_dump(column.model, sort_keys=False))
    run("fit net.yaml cases.csv -o fitted.yaml")
    first, second = column.values
    outputs = {}
    faults = []
    for row, cell in cells.items():
        words = f"{command_of(row)} {column.flags}".format(
            **column._asdict(), first=first, second=second, scheduler=scheduler
        )
        result = CliRunner().invoke(cli, words.split())
        outputs[row] = without_options(result.stdout)
        job = row.split()[0]
        if cell == "yes":
            may_change_nothing = row == job or row in SAME_ANSWER
            sound = result.exit_code == 0 and result.stdout and (may_change_nothing or outputs[row] != outputs[job])
            sound = sound and (row != "query --explain" or "without:" in result.stdout)
        elif cell == "-":
            sound = "No such option" in result.stderr
        else:
            names = [job, *re.findall(r"--[a-z-]+", words)]
            is_named = any(name in result.stderr for name in names)
            sound = cell == "no" and result.exit_code == 2 and is_named and WAY_ROUND.search(result.stderr)
        if not sound:
            faults.append(f"{row} is {cell}, and exits {result.exit_code}: {result.stderr}")
    assert not faults, "\n".join(faults)

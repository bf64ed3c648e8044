"""Against a real scheduler and worker processes on loopback."""

import contextlib
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.data.cluster import connect
from bnem.errors import SystemFailure
from bnem.progress import listening

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")


def dask(*arguments):
    command = [sys.executable, "-m", "dask", *arguments, "--no-dashboard", "--host", "127.0.0.1"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/")


@contextlib.contextmanager
def running(folder, workers):
    file = folder / "scheduler.json"
    processes = [dask("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", str(file))]
    try:
        processes += [
            dask("worker", "--scheduler-file", str(file), "--nthreads", "1", "--no-nanny") for _ in range(workers)
        ]
        for _ in range(600):
            if file.exists() and file.read_text().endswith("}"):
                break
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=90)
        yield address, processes[1:], processes[0]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("dask"), 3) as started:
        yield started


@pytest.fixture
def large(samples):
    header, *rows = (samples / "clinic.csv").read_text().splitlines(keepends=True)
    Path("large.csv").write_text(header + "".join(rows) * 3)
    return "large.csv"


def assert_same(here, there):
    assert there.fit["trace"] == approx(here.fit["trace"], rel=1e-11)
    for key in ("rows", "cases", "missing_cells", "batch", "warnings"):
        assert there.fit[key] == here.fit[key]


@pytest.mark.parametrize("name", ["clinic", "habits", "growth"])
def test_the_answer_equals_the_local_one(cluster, samples, large, name):
    data = large if name == "clinic" else [samples / f"{name}.csv"] * 2
    assert_same(
        *(
            bnem.fit(samples / f"{name}.yaml", data, allow="repeated-file", scheduler=address)
            for address in (None, cluster[0])
        )
    )


def test_states_are_agreed_and_the_bootstrap_is_the_same(cluster, write):
    files = [write("one.csv", "A,B\nz,1\nz,2\n,1\n"), write("two.csv", "B,A\n10,a\n2,\n1,a\n")]
    model = write("edges.yaml", "edges: [[A, B]]")
    here, there = (bnem.fit(model, files, bootstrap=4, alpha=1, scheduler=address) for address in (None, cluster[0]))
    assert there.variables["B"].states == ("1", "2", "10")
    assert there.tables["B"].ci == approx(here.tables["B"].ci, nan_ok=True)


def test_a_cut_inside_a_quoted_cell_changes_nothing(cluster, write):
    note = '"' + "a0,b0,x\n" * 5000 + '"'
    data = write("notes.csv", "A,B,note\n" + f"a1,b1,{note}\n,b0,\na0,b0,\n" * 20)
    assert_same(*(bnem.fit("net.yaml", data, engine="compiled", scheduler=address) for address in (None, cluster[0])))


def test_folders_workbooks_and_levels(cluster, write):
    frame = pd.read_csv("data.csv")
    frame["A"] = pd.Categorical(frame["A"], ["a1", "unused", "a0"])
    frame.to_parquet("lake", partition_cols=["B"])
    frame.to_excel("d.xlsx", sheet_name="May", index=False)
    frame.to_json("d.jsonl", orient="records", lines=True)
    model = write("edges.yaml", "edges: [[A, B]]")
    data = ["lake", "d.xlsx", "d.jsonl"]
    here, there = (bnem.fit(model, data, sheet="May", alpha=1, scheduler=address) for address in (None, cluster[0]))
    assert_same(here, there)
    assert there.variables["A"].states == ("a1", "unused", "a0")


def test_a_bad_cell_is_located(cluster, samples, large, shell):
    with open(large, "a") as file:
        file.write("1,ancient" + "," * 17 + "\n")
    message = shell(f"bnem fit {samples}/clinic.yaml {large} --scheduler {cluster[0]}", exit=2).stderr
    assert message.startswith('large.csv:15002: column Age has "ancient"')


def test_a_worker_killed_in_the_middle_changes_nothing(cluster, samples, large):
    def kill_a_worker(stage, detail):
        if stage == "fitting" and detail.startswith("pass 2,"):
            cluster[1][0].kill()

    with listening(kill_a_worker):
        there = bnem.fit(samples / "clinic.yaml", large, scheduler=cluster[0])
    assert cluster[1][0].wait(5) < 0
    assert_same(bnem.fit(samples / "clinic.yaml", large), there)


def test_an_unreachable_scheduler_is_a_system_failure(shell):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        assert (
            f"Cannot reach a Dask scheduler at {address}"
            in shell(f"bnem fit net.yaml data.csv --scheduler {address}", 1).stderr
        )


@pytest.mark.parametrize("address", ["127.0.0.1", "tcp://127.0.0.1:port", "pigeon://127.0.0.1:0"])
def test_a_malformed_address_is_bad_usage(run, address):
    assert "is not an address" in run(f"fit net.yaml data.csv --scheduler {address}", exit=2).stderr


def test_a_scheduler_too_old_to_answer_is_no_bad_address(cluster, monkeypatch):
    async def as_an_old_scheduler_answers(*_, **__):
        raise TypeError("Scheduler.identity() got an unexpected keyword argument 'n_workers'")

    monkeypatch.setattr(distributed.Client, "_update_scheduler_info", as_an_old_scheduler_answers)
    threads = set(threading.enumerate())
    with pytest.raises(SystemFailure, match=f"version probably differs from distributed {distributed.__version__}"):
        bnem.fit("net.yaml", "data.csv", scheduler=cluster[0])
    assert "IO loop" not in [own.name for own in set(threading.enumerate()) - threads]  # the client has been closed


def test_a_dropped_job_names_the_versions_only_if_they_differ(cluster, monkeypatch):
    with pytest.raises(SystemFailure, match="lost its workers"), connect(cluster[0]):
        raise CancelledError
    ours = {"packages": {"distributed": "2024.8.0"}}
    real = distributed.Client.get_versions
    monkeypatch.setattr(distributed.Client, "get_versions", lambda client: real(client) | {"client": ours})
    named = f"scheduler has distributed {distributed.__version__}, but 2024.8.0 is installed here"
    with pytest.raises(SystemFailure, match=named), connect(cluster[0]):
        raise CancelledError


def test_a_worker_with_another_bnem_is_named(cluster, monkeypatch):
    monkeypatch.setattr("bnem.data.cluster.__version__", "0.0.0")
    with pytest.raises(SystemFailure, match=r"worker tcp://\S+ does not have bnem 0.0.0"):
        bnem.fit("net.yaml", "data.csv", scheduler=cluster[0])


def test_a_pipe_is_refused(cluster, shell):
    assert "pipe" in shell(f"bnem fit net.yaml - --scheduler {cluster[0]} < data.csv", exit=2).stderr


def test_a_scheduler_that_dies_is_one_line_and_no_traceback(samples, tmp_path):
    with running(tmp_path, 1) as (address, _, scheduler):
        files = [samples / "growth.yaml", samples / "growth.csv"]
        command = [sys.executable, "-m", "bnem", "fit", *files, "--restarts", "1000", "--scheduler", address]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
            with distributed.Client(address, set_as_default=False) as client:
                while job.poll() is None and not any(client.has_what().values()):
                    time.sleep(0.05)
            scheduler.kill()
            out, message = job.communicate(timeout=60)
    assert (job.returncode, out, message.count("\n")) == (1, "", 1)
    assert "lost its workers or its scheduler" in message


def test_a_scheduler_that_stops_answering_is_a_system_failure(samples, tmp_path, monkeypatch):
    monkeypatch.setattr("bnem.data.cluster.SILENT_SECONDS", 3)
    with running(tmp_path, 1) as (address, _, scheduler):

        def freeze(stage, detail):
            if stage == "fitting":
                scheduler.send_signal(signal.SIGSTOP)

        with listening(freeze), pytest.raises(SystemFailure, match="has not answered for 3 seconds"):
            bnem.fit(samples / "growth.yaml", samples / "growth.csv", restarts=1000, scheduler=address)
        with pytest.raises(SystemFailure, match="Cannot reach"):  # it is still frozen
            bnem.fit("net.yaml", "data.csv", scheduler=address)

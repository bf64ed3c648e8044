"""No batch is lost, and none counts twice."""

import errno
import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
import yaml

import bnem
from bnem.learning import record
from bnem.modelfile import output as lock
from bnem.progress import listening

DAYS = {
    "mon.csv": "A,B\na0,b0\na1,b1\na0,b1\n",
    "tue.csv": "A,B\na0|a1,b0\na1,b1|b0\na1,b0\n",
    "wed.csv": "A,B\na0,b1\na1,b0\na0,b1\n",  # Monday's cells, paired otherwise
}


@pytest.fixture(autouse=True)
def monday(folder, write, run):
    for name, text in DAYS.items():
        write(name, text)
    run("fit net.yaml mon.csv -o m.yaml")


def cases_in(path):
    return bnem.load(path).cpt("A", details=True)["n"].item()


def reversed_rows(name):
    header, *rows = DAYS[name].splitlines(keepends=True)
    return "".join([header, *rows[::-1]])


def test_any_earlier_batch_is_refused_in_any_order(run):
    run("fit m.yaml tue.csv --update -o m.yaml")
    run("fit m.yaml wed.csv --update -o m.yaml")
    for name, when in zip(DAYS, ["3 batches ago", "2 batches ago", "last learned"]):
        assert when in run("fit m.yaml - --update -o m.yaml", stdin=reversed_rows(name), exit=2).stderr
    run("fit m.yaml mon.csv --update --allow repeated-batch -o m.yaml")
    assert cases_in("m.yaml") == pytest.approx(12)


def test_the_order_of_files_does_not_matter(run):
    run("fit m.yaml tue.csv wed.csv --update -o m.yaml")
    assert "repeated-batch" in run("fit m.yaml wed.csv tue.csv --update", exit=2).stderr


def test_different_batches_have_different_fingerprints():
    cases = list(itertools.product(["a0", "a1"], ["b0", "b1"]))
    frames = [pd.DataFrame(rows, columns=["A", "B"]) for rows in itertools.combinations_with_replacement(cases, 4)]
    assert len({bnem.fit("net.yaml", frame).fit["options"]["batches"][0] for frame in frames}) == len(frames)


def test_a_model_that_knows_only_its_last_batch_keeps_it(run, write):
    document = yaml.safe_load(Path("m.yaml").read_text())
    del document["fit"]["options"]["batches"]
    write("m.yaml", yaml.safe_dump(document, sort_keys=False))
    run("fit m.yaml wed.csv --update -o m.yaml")
    assert "2 batches ago" in run("fit m.yaml mon.csv --update", exit=2).stderr


def test_the_oldest_batch_is_forgotten(run, monkeypatch):
    monkeypatch.setattr(record, "REMEMBERED_BATCHES", 2)
    for name in ("tue.csv", "wed.csv", "mon.csv"):
        run("fit m.yaml", name, "--update", "-o", "m.yaml")
    assert len(bnem.load("m.yaml").fit["options"]["batches"]) == 2


@pytest.mark.parametrize("output", ["h.yaml", "h.json.gz"])
def test_a_plain_fit_over_an_updated_model_warns(run, output):
    assert not run("fit net.yaml mon.csv -q -o m.yaml").stderr
    run("fit m.yaml wed.csv --update -o", output)
    for model in (output, "net.yaml"):
        assert "--update" in run("fit", model, "mon.csv", "--strict", "-o", output, exit=3).stderr
    assert not run("fit", output, "mon.csv", "-q", "-o", "elsewhere.yaml").stderr
    assert "history-lost" in run("fit net.yaml mon.csv -o", output).stderr


@pytest.mark.parametrize("command", ["fit", "check", "score", "impute", "report"])
def test_a_file_named_twice_warns(run, command):
    os.mkdir("days")
    os.symlink("../mon.csv", "days/link.csv")
    for again in ("./mon.csv", "days"):
        assert "repeated-file" in run(command, "model.yaml", "mon.csv", again, "--strict", exit=3).stderr
    assert "repeated-file" not in run(command, "model.yaml", "mon.csv", "wed.csv").stderr


def test_an_update_waits_its_turn_and_reads_the_newest_model(run):
    os.symlink("m.yaml", "link.yaml")
    before = set(os.listdir())
    waiting = threading.Event()

    def earlier_job():
        with lock.locked("link.yaml"):
            started.set()
            assert waiting.wait(60)
            bnem.save(bnem.fit("link.yaml", "tue.csv", update=True), "link.yaml")

    started = threading.Event()
    thread = threading.Thread(target=earlier_job)
    thread.start()
    started.wait()
    with listening(lambda stage, detail: stage == "waiting" and waiting.set()):
        run("fit m.yaml wed.csv --update -o m.yaml")
    thread.join()
    assert cases_in("m.yaml") == pytest.approx(9)
    assert set(os.listdir()) == before


def test_a_killed_job_holds_no_lock(run):
    holder = "from bnem.modelfile.output import locked\nwith locked('m.yaml'): input('held\\n')"
    with subprocess.Popen([sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"held\n"
        job.kill()
    run("fit m.yaml wed.csv --update -o m.yaml")
    assert cases_in("m.yaml") == 6


def test_a_file_system_without_locks_draws_a_warning(run, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(lock.fcntl, "flock", refuse)
    assert "no-lock" in run("fit m.yaml wed.csv --update -o m.yaml").stderr
    assert cases_in("m.yaml") == 6

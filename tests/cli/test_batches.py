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


@pytest.mark.parametrize("output", ["m.yaml", "m.json", "m.net", "m.dne"])
def test_a_file_that_was_counted_is_refused_among_new_ones(run, write, output):
    write("thu.csv", "A,B\na1,b1\na1,b1\n")
    run("fit net.yaml mon.csv -o", output)
    run("fit", output, "wed.csv", "thu.csv", "--update", "-o", output)
    for old in ("mon.csv", "wed.csv", "thu.csv"):
        assert f"{old}: the model has already" in run("fit", output, "tue.csv", old, "--update", exit=2).stderr
    assert "last learned" in run("fit", output, "thu.csv", "wed.csv", "--update", exit=2).stderr
    assert cases_in(output) == pytest.approx(8)


def test_a_batch_whose_files_were_not_recorded_is_known_among_others(run, write):
    document = run("fit m.yaml tue.csv wed.csv --update").document
    del document["fit"]["options"]["files"]
    write("m.yaml", yaml.safe_dump(document, sort_keys=False))
    error = run("fit m.yaml data.csv tue.csv wed.csv --update", exit=2).stderr
    assert "tue.csv: " in error and "up to wed.csv" in error


def test_a_log_that_has_grown_does_not_count_its_start_again(run):
    rows = bnem.sample("model.yaml", n=150)
    rows[:100].to_csv("log.csv", index=False)
    run("fit net.yaml log.csv -o m.yaml")
    rows.to_csv("log.csv", index=False)
    assert "first 100 rows" in run("fit m.yaml log.csv --update", exit=2).stderr
    bnem.sample("model.yaml", n=150, seed=1).to_csv("log.csv", index=False)
    run("fit m.yaml log.csv --update")


JOBS = ["fit", "check", "score", "impute", "diagnose", "report"]


@pytest.mark.parametrize("command", JOBS)
def test_a_file_named_twice_is_refused(run, command):
    os.mkdir("days")
    os.symlink("../mon.csv", "days/link.csv")
    for again in ("./mon.csv", "days"):
        assert "repeated-file" in run(command, "model.yaml", "mon.csv", again, exit=2).stderr
    assert "repeated" not in run(command, "model.yaml", "mon.csv", "wed.csv").stderr
    run(command, "model.yaml", "mon.csv", "./mon.csv", "--allow", "repeated-file")


@pytest.mark.parametrize("command", JOBS)
def test_a_second_download_is_refused_however_it_was_saved(run, command):
    visits = bnem.sample("model.yaml", n=40).assign(id=range(40))
    visits.to_csv("one.csv", index=False)
    visits[::-1][["id", "B", "A"]].to_csv("two.csv.gz", index=False, sep=";", lineterminator="\r\n")
    error = run(command, "model.yaml", "one.csv", "mon.csv", "two.csv.gz", exit=2).stderr
    assert "[repeated-rows]: two.csv.gz: this has the same 40 rows as one.csv" in error
    visits.assign(id=range(40, 80)).to_csv("others.csv", index=False)  # other people, who answered alike
    assert "repeated" not in run(command, "model.yaml", "one.csv", "others.csv").stderr


def test_small_files_may_be_equal_unless_one_is_named_as_a_copy(run, write):
    assert run("fit net.yaml mon.csv", write("thu.csv", DAYS["mon.csv"])).document["fit"]["cases"] == 6
    assert "repeated-rows" in run("fit net.yaml mon.csv", write("mon (1).csv", DAYS["mon.csv"]), exit=2).stderr


def test_frames_that_are_equal_row_by_row_are_refused():
    frame = bnem.sample("model.yaml", n=100)
    with pytest.raises(bnem.BnemError, match="repeated-rows"):
        bnem.fit("net.yaml", [frame, frame.copy()])


def counts(*rows):
    return pd.DataFrame(rows, columns=["A", "B", "n"])


COMPLETE = counts(("a0", "b0", 20), ("a0", "b1", 30), ("a1", "b0", 30), ("a1", "b1", 20))


def test_inferred_counts_do_not_outweigh_observed_ones():
    thin = counts(("a0", "b0", 1), ("a1", "b1", 1), (None, "b0", 499), (None, "b1", 499))
    first = bnem.fit("net.yaml", thin, weight="n", engine="compiled")
    together = bnem.fit("net.yaml", [thin, COMPLETE], weight="n", engine="compiled")
    assert bnem.fit(first, COMPLETE, update=True).tables["B"].p == pytest.approx(together.tables["B"].p, abs=1e-3)

    textbook = {"update": True, "plain": True}  # it draws no proxies
    with pytest.raises(bnem.BnemError, match=r"(?s)inferred-counts.*observed cases give 0\.[45].*Fit all the files"):
        bnem.fit(first, COMPLETE, **textbook)
    assert bnem.fit(first, COMPLETE, allow="inferred-counts", **textbook).tables["B"].p[0, 0] > 0.9


def test_inferred_counts_that_agree_with_the_batch_are_kept():
    thin = counts(*COMPLETE.to_numpy()[::-1], (None, "b0", 500), (None, "b1", 500))
    first = bnem.fit("net.yaml", thin, weight="n", engine="compiled")
    together = bnem.fit("net.yaml", pd.concat([thin, COMPLETE]), weight="n", engine="compiled")
    assert bnem.fit(first, COMPLETE, update=True).tables["B"].p == pytest.approx(together.tables["B"].p, abs=1e-3)


@pytest.mark.parametrize(("latent", "blank"), [((), 0.6), (("Flu",), 0.2)])
def test_nightly_batches_with_blanks_come_near_one_fit_of_everything(samples, latent, blank):
    truth = bnem.load(samples / "clinic.true.yaml")
    nights = [bnem.sample(truth, n=1000, blank=blank, seed=night) for night in range(2)]
    model = bnem.fit(truth, nights[0], alpha=1, latent=latent, restarts=1, engine="compiled")
    model = bnem.fit(model, nights[1], update=True, engine="compiled")
    together = bnem.fit(model, nights, restarts=1, engine="compiled")
    loss = together.fit["log_likelihood"] - bnem.score(model, nights)["log_likelihood"]
    assert loss < together.fit["parameters"] / 20  # the true parameters would lose ten times as much, on average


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


@pytest.fixture
def no_locks(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(lock.fcntl, "flock", refuse)


def test_a_lone_update_needs_no_lock(run, no_locks):
    before = set(os.listdir())
    assert not run("fit m.yaml wed.csv --update -q --strict -o m.yaml").stderr
    assert cases_in("m.yaml") == 6
    assert set(os.listdir()) == before


def test_without_a_lock_a_model_that_changed_meanwhile_is_kept(run, no_locks):
    other = bnem.fit("m.yaml", "data.csv", update=True, engine="compiled")
    with listening(lambda stage, detail: stage == "writing" and bnem.save(other, "m.yaml")):
        assert "no-lock" in run("fit m.yaml wed.csv --update -o m.yaml", exit=2).stderr
    assert cases_in("m.yaml") == pytest.approx(13)


def test_the_model_itself_is_not_locked_since_smb_would_bar_reading_it():
    with lock.locked("m.yaml"), open("m.yaml") as model:
        lock.fcntl.flock(model, lock.fcntl.LOCK_EX | lock.fcntl.LOCK_NB)
        assert model.read()

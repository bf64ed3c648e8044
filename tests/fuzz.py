"""Mutates model and data files, and reports any outcome other than a result or a BnemError.

python -m tests.fuzz SECONDS [SEED]
"""

import contextlib
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import bnem
from bnem.data.sources import csv_source

ROOT = Path(__file__).parent.parent
PIECES = [
    *("0", "1", "-1", "2", "0.5", "1e308", "1e-320", "1e999", "99999999999999999999", ".nan", "nan", "inf"),
    *("null", "~", "true", "[]", "{}", "[[]]", "[1]", "{a:1}", "''", '""', "*", "*a", "&a", "<<"),
    *"!|,;:()[]{}\"'<>%",
    *("//", "/*", "\\", "\\ud800", "é", "\ufeff", "\x00", "NA", "fixed:true", "table", "default"),
    *(" ", "\n", "\r", "\t", ": ", ", latent: true", ", tie: A", ", bins: [1]", ", fixed: true", ", states: 1"),
]
MATRIX_FORM = """kind: gaussian
prior: {variables: [a, b], mean: [1, 0], covariance: [[1, 0.5], [0.5, 2]]}
observation: {variables: [y], matrix: [[1, 1]], covariance: [[1]]}"""


def sampled(model):
    """A few cases of the model as CSV, with blanks and a column of weights."""
    covariates = [variable for variable in model.declared if variable.covariate]
    given = {variable.name: 1 if variable.continuous else variable.states[0] for variable in covariates}
    steps = {} if model.sequence is None else {"steps": 3}
    return bnem.sample(model, 12, blank=0.2, given=given, **steps).assign(w=2).to_csv(index=False)


def seeds(folder):
    """The suffix, the text and some data of each model that is to be mutated."""
    paths = [*(ROOT / "tests" / "fixtures").glob("format-*"), *(ROOT / "sample_data").glob("[lhg]*.true.yaml")]
    for suffix in ("bif", "net", "xmlbif", "xdsl", "dne"):
        bnem.save(bnem.load(ROOT / "sample_data" / "lawn.true.yaml"), folder / f"seed.{suffix}")
    (folder / "seed.yaml").write_text(MATRIX_FORM)
    found = []
    for path in [*paths, *folder.glob("seed.*")]:
        data = sampled(bnem.load(path))
        text = path.read_text()
        found += [(path.suffix, text, data), (path.suffix, text.partition("\nfit:")[0], data)]
        found.append(
            (".yaml", re.sub(r"states: \[.*?\]|(?s:cpt:.*?\}\n(?=  \w))", "", text.partition("\nfit:")[0]), data)
        )
    return found


def mutated(text, choose):
    """The text's bytes, with a few words replaced, added or removed, and now and then cut short."""
    words = re.findall(r"[\w.+-]+|\s+|.", text)
    for _ in range(choose.choice([1, 1, 1, 2, 5])):
        at, action = choose.randrange(len(words) + 1), choose.random()
        end = at + choose.choice([0, 1, 1, 1, 3, 12])
        words[at:end] = [choose.choice(PIECES if action < 0.6 else words or PIECES)] if action < 0.85 else []
    return "".join(words).encode()[: choose.choice([None] * 30 + [choose.randrange(len(text) + 1)])]


def exercise(model_path, data_path, choose):
    """Run each kind of job on the files."""
    with contextlib.suppress(bnem.BnemError):
        bnem.init(data_path)
    model, folder = bnem.load(model_path), model_path.parent
    options = {"weight": choose.choice([None, "w"]), "unknown": choose.choice(["error", "missing"])}
    actions = [
        lambda: bnem.save(model, folder / choose.choice(["out.json", "out.yaml", "out.bif", "out.csv", "out.xmlbif"])),
        lambda: bnem.save(
            bnem.fit(model, data_path, max_iter=8, restarts=1, engine="compiled", **options), folder / "fit.json"
        ),
        lambda: bnem.impute(model, data_path, probabilities=True, draws=choose.choice([None, 2])),
        lambda: bnem.score(model, data_path, **options),
        lambda: (bnem.query(model), bnem.show(model), bnem.diff(model, model, memory="100MB")),
        lambda: choose.random() < 0.02 and bnem.report(model),
    ]
    for action in actions:
        with contextlib.suppress(bnem.BnemError):
            action()


def main(seconds, seed=0):
    """Print each new place that crashes, with the file that led there. Returns whether there was any."""
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("error", RuntimeWarning)
    folder, choose = Path(tempfile.mkdtemp()), random.Random(seed)
    corpus, deadline, finds, runs = seeds(folder), time.monotonic() + seconds, set(), 0
    while time.monotonic() < deadline:
        runs += 1
        suffix, model, data = choose.choice(corpus)
        model_path, data_path = folder / f"model{suffix}", folder / "data.csv"
        in_model = choose.random() < 0.6
        model_path.write_bytes(mutated(model, choose) if in_model else model.encode())
        data_path.write_bytes(data.encode() if in_model else mutated(data, choose))
        csv_source.FLOATS_FROM = choose.choice([0, 10**9])
        try:
            exercise(model_path, data_path, choose)
        except bnem.BnemError:
            pass
        except Exception as error:
            frame = [frame for frame in traceback.extract_tb(error.__traceback__) if "bnem" in frame.filename][-1]
            if (frame.filename, frame.lineno) not in finds:
                finds.add((frame.filename, frame.lineno))
                kept = [path.rename(folder / f"{runs}{path.suffix}") for path in (model_path, data_path)]
                print(f"{frame.filename}:{frame.lineno}: {error!r:.150} in {kept[not in_model]}", flush=True)
    print(f"{runs} runs, {len(finds)} finds")
    return bool(finds)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

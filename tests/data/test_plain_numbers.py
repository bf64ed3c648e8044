import random
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnem
from bnem.data.sources.csv_readers import Dialect, parse, scan
from bnem.data.sources.frames import FrameSource
from bnem.errors import Place, Problems

ODD = [
    "",
    "NA",
    "-",
    ".",
    "1e",
    "1e+",
    "e5",
    "1.2.3",
    "1.2345:67890",
    "1.234567é9",
    " 1",
    "1 ",
    "1_0",
    "0x1",
    "--1",
    "inf",
    "1e400",
    "١",
    '"1,5"',
    '""',
]


def spelling(choose):
    value = choose.gauss(0, 1) * 10 ** choose.randint(-30, 30)
    halfway = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
    whole = choose.getrandbits(choose.randint(1, 70))
    usual = [repr(value), f"{value:.18e}", f"{value:+.6E}", f"{choose.gauss(0, 9):.4f}", f'"{value:.3g}"']
    hard = [f"{halfway:.18e}", str(whole), f"{whole}.", f".{whole:025}", str(2**53 + whole % 99), "-0.0"]
    return choose.choice([*usual, *hard, choose.choice(ODD)])


def scanned(cells, width, end):
    rows = [",".join(["x"] * (width - 1) + [cell]) + end for cell in cells]
    text = (end if width > 1 else "").join(rows)  # with empty lines, where they are no rows
    dialect = Dialect(",", width, range(width), pad_short_rows=False)
    fast = scan(text, dialect, {width - 1: lambda values: np.isfinite(values) & (values != 7)})
    return fast.floats[width - 1], fast.columns[width - 1].cells(), parse(text, dialect).columns[width - 1].cells()


@pytest.mark.parametrize(("width", "end"), [(1, "\n"), (1, "\r\n"), (3, "\n"), (2, "\r\n")])
def test_each_cell_is_its_text_or_the_float_that_python_reads(width, end):
    choose = random.Random(width)
    numbers, texts, cells = scanned([spelling(choose) for _ in range(10_000)], width, end)
    assert len(numbers) == 10_000
    assert np.isfinite(numbers).mean() > 0.7
    for number, text, cell in zip(numbers.tolist(), texts, cells):
        if np.isnan(number):
            assert text == cell
        else:
            assert (text, number.hex()) == ("", float(cell).hex())


def test_the_first_cell_of_each_shape_and_those_that_fail_the_test_stay_text():
    _, texts, _ = scanned(["1.500", "2.500", "0.500", "850", "851", "7", "3", "7", "4"], width=2, end="\n")
    assert texts == ["1.500", "", "0.500", "850", "", "7", "3", "7", ""]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "Float32", "float32[pyarrow]", "Int64"])
def test_a_frames_numbers_are_those_that_its_texts_spell(dtype):
    values = np.random.default_rng(0).lognormal(0, 2, 2000)
    column = pd.Series([None, -99, *(values.round() if dtype == "Int64" else values)], dtype=dtype)
    source = FrameSource(column.to_frame(), Place(0, "DataFrame"))
    (slow,) = source.blocks([0], 1, Problems())
    (fast,) = source.blocks([0], 1, Problems(), float_tests={0: lambda values: values >= 0})
    assert fast.columns[0].cells() == slow.columns[0].cells()[:2] + [""] * 2000
    assert np.isnan(fast.floats[0][:2]).all()
    assert fast.floats[0][2:].tolist() == [float(cell) for cell in slow.columns[0].cells()[2:]]


def test_a_fit_is_the_same_by_either_path(write, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["X", "Y"])
    frame.loc[::7, "X"] = -99
    frame.to_csv("d.csv", index=False)
    write("m.yaml", "kind: gaussian\nvariables: {X: {}, Y: {parents: [X]}}")
    slow = bnem.fit("m.yaml", "d.csv", missing=[-99])
    monkeypatch.setattr("bnem.data.sources.csv_source.FLOATS_FROM", 0)
    for data in ("d.csv", frame):
        assert bnem.fit("m.yaml", data, missing=[-99]).fit["log_likelihood"] == slow.fit["log_likelihood"]


@pytest.mark.parametrize(("rows", "libraries"), [(100, "[]"), (60_000, "['pyarrow']")])
def test_only_a_large_file_of_numbers_imports_arrow(write, shell, rows, libraries):
    write("d.csv", "X\n" + "".join(f"{value}\n" for value in np.random.default_rng(0).normal(size=rows)))
    write("m.yaml", "variables: {X: {family: gaussian}}")
    script = "import sys, bnem; bnem.fit('m.yaml', 'd.csv'); print(sorted({'pyarrow', 'pandas'} & set(sys.modules)))"
    assert shell(f"python {write('job.py', script)}").stdout.strip() == libraries


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_impute_writes_the_same_by_either_path(write, run, monkeypatch, suffix):
    cells = ["1.50", "", '"2.50"', "NA", "+3.50", "-99", "4e0", " 5 ", "6.50"]
    notes = ["é", "=1+1", '"a,b"', "", "x", "y", "z", "t\tab", '"""q"""']
    write("d.csv", "X,Note\n" + "".join(f"{cell},{note}\n" for cell, note in zip(cells, notes)))
    write("m.yaml", "variables: {X: {family: gaussian, intercept: 4, variance: 1}}")
    run(f"impute m.yaml d.csv --missing -99 -o slow.{suffix}")
    monkeypatch.setattr("bnem.data.sources.csv_source.FLOATS_FROM", 0)
    run(f"impute m.yaml d.csv --missing -99 -o fast.{suffix}")
    assert Path(f"fast.{suffix}").read_bytes() == Path(f"slow.{suffix}").read_bytes()
    filled = pd.read_csv(f"fast.{suffix}", sep="," if suffix == "csv" else "\t", dtype=str, keep_default_na=False)
    assert filled.X.tolist() == ["1.50", "4.0", "2.50", "4.0", "+3.50", "4.0", "4e0", " 5 ", "6.50"]
    assert filled.Note.tolist() == ["é", "'=1+1", "a,b", "", "x", "y", "z", "t\tab", '"q"']


def test_a_wide_table_is_filled_across_chunks_and_slices(monkeypatch):
    monkeypatch.setattr("bnem.data.streams.CHUNK_BYTES", 5000)
    monkeypatch.setattr("bnem.inference.posterior.CELLS_AT_ONCE", 5000)
    values = np.random.default_rng(0).integers(1, 9, (25, 300))
    frame = pd.DataFrame(values).add_prefix("x").mask(values == 8)
    frame.to_csv("d.csv", index=False)
    model = {"variables": {name: {"family": "gaussian", "intercept": 8, "variance": 4} for name in frame}}
    filled = bnem.impute(model, "d.csv", probabilities=True).astype(float).to_numpy()
    assert (filled == np.hstack([values, 2 * (values == 8)])).all()

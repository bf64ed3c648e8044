import datetime
import gzip
import io
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyreadstat
import pytest

import bnem
from bnem.data.sources.opening import open_sources, replayable
from bnem.errors import Problems
from bnem.options import ReadOptions


def opened(data, wanted=(), **options):
    """The header, the rows and the lines of each source."""
    results = []
    with ExitStack() as stack:
        for source in open_sources(data, wanted, ReadOptions(**options), stack):
            positions = range(len(source.header.names))
            rows = []
            lines = []
            for block in source.blocks(positions, 1, Problems()):
                rows += map(list, zip(*(block.columns[position].cells() for position in positions)))
                lines += block.lines.tolist()
            results.append((source.header, rows, lines))
    return results


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def save_arff(frame, path):
    rows = frame.to_csv(header=False, index=False, na_rep="?")
    Path(path).write_text(f"% made up\n@relation r\n@attribute A {{a0, a1}}\n@attribute B {{b0, b1}}\n@data\n{rows}")


def save_cas(frame, path):
    Path(path).write_text("// ~->[CASE-1]->~\n" + frame.to_csv(sep="\t", index=False, na_rep="*"))


WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "arff": save_arff,
    "cas": save_cas,
    "dta": lambda frame, path: frame.astype("category").to_stata(path, write_index=False),
    "sav": lambda frame, path: pyreadstat.write_sav(frame.astype(object).fillna(""), path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_what_the_csv_file_does(run, write, suffix):
    WRITERS[suffix](pd.read_csv("data.csv"), f"d.{suffix}")
    content = Path(f"d.{suffix}").read_bytes()
    run("fit net.yaml data.csv -o m.yaml")
    for name in (f"d.{suffix}", write("misnamed.csv", content), write("packed.gz", gzip.compress(content))):
        for command in ("impute", "score"):
            assert run(f"{command} m.yaml", name).stdout == run(f"{command} m.yaml data.csv").stdout
        assert bnem.fit("net.yaml", name).cpt("B").equals(bnem.fit("net.yaml", "data.csv").cpt("B"))
    assert "b1" in run("init", f"d.{suffix}").stdout


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl", "dta", "sav"])
def test_a_file_that_is_cut_short_is_refused(run, write, suffix):
    WRITERS[suffix](pd.read_csv("data.csv"), f"d.{suffix}")
    write(f"d.{suffix}", Path(f"d.{suffix}").read_bytes()[:-10])
    assert f"d.{suffix}" in run(f"fit net.yaml d.{suffix}", exit=2).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[\n {"A": "a0"}]', "JSON array"),
        ('{"A": {"0": "a0"}, "B": {"0": "b0"}}', "nested JSON"),
        ('{\n "A": "a0"\n}', "d.csv:1: this is no whole JSON object"),
        ('{"A": "a0", "B": "b0"}\n\n[1]\n', "d.csv:3: this line is JSON, but not"),
        ('{"A": "a0", "B": "b0"}\n\n{"A": "odd"}\n', "d.csv:3: column A"),
        ("@relation r\n@attribute A {a0}\n@data\na0\n%\na7\n", "d.csv:6: this row has a value"),
        ("// ~->[CASE-1]->~\nA B\n{a0 .3, a1 .7} b0\n", 'd.csv:3: "{a0 .3, a1 .7}"'),
        ("// ~->[CASE-1]->~\nA B\na0\n", "d.csv:3: this row has 1 field"),
        ("<html><table>", "HTML"),
        ("SQLite format 3\0", "SQLite"),
    ],
)
def test_a_message_names_the_cause(run, write, content, cause):
    assert cause in run("fit net.yaml", write("d.csv", content), exit=2).stderr


def test_cells_of_a_sheet(run):
    rows = [["Visits"], [], ["A", "B", "C"], [1.0, True, datetime.date(2024, 1, 2)], [None, "#DIV/0!", 0.125], ["007"]]
    book = workbook("d.xlsx", Visits=rows)
    book["Visits"].merge_cells("A4:A5")
    book.save("d.xlsx")
    ((header, rows, lines),) = opened(["d.xlsx"])
    assert (header.names, header.place.line, lines) == (["A", "B", "C"], 3, [4, 5, 6])
    assert rows == [["1", "TRUE", "2024-01-02"], ["1", "", "0.125"], ["007", "", ""]]


def test_the_choice_of_a_sheet(run):
    codebook = [["A", "first"], ["B", "second"]]
    workbook("one.xlsx", Codes=codebook, Empty=[], May=[["A", "B"], ["a0", "b0"]])
    workbook("two.xlsx", May=[["A", "B"], ["a0", "b0"]], June=[["A", "B"], ["a1", "b1"]])
    assert opened(["one.xlsx"], ["A", "B"])[0][1] == [["a0", "b0"]]
    assert '"May", "June". Choose with --sheet' in run("fit net.yaml two.xlsx", exit=2).stderr
    for sheet in ("june", "2"):
        assert opened(["two.xlsx"], sheet=sheet)[0][1] == [["a1", "b1"]]
    assert '"May", "June"' in run("fit net.yaml two.xlsx --sheet July", exit=2).stderr
    assert "is empty" in run("fit net.yaml one.xlsx --sheet Empty", exit=2).stderr
    assert "only to workbooks" in run("fit net.yaml data.csv --sheet May", exit=2).stderr


def test_values_of_json_lines(write):
    objects = [{"A": True, "B": 2**64 + 1}, {"A": None, "B": float("nan")}, {"C": [1, "é"], "B": 0.1}]
    ((header, rows, _),) = opened([write("d.jsonl", "\ufeff" + "\r\n".join(map(json.dumps, objects)))])
    assert header.names == ["A", "B", "C"]
    assert rows == [["true", "18446744073709551617", ""], ["", "", ""], ["", "0.1", '[1, "é"]']]


def test_arff_with_quotes_dates_and_sparse_rows(write):
    text = """@RELATION\tr
@ATTRIBUTE 'a real one'\t{'z, z', a, "b c"}
@attribute N integer
@attribute When date "yyyy-MM-dd"
@DATA
'z, z', 2.5, 2024-01-02
{0 'b c', 2 ?}
"""
    ((header, rows, lines),) = opened([write("d.arff", text)])
    assert (header.names, header.levels) == (["a real one", "N", "When"], {0: ["z, z", "a", "b c"]})
    assert (rows, lines) == ([["z, z", "2.5", "2024-01-02"], ["b c", "0", ""]], [6, 7])


def test_neticas_comments_sets_and_weights(run, write):
    write("d.cas", "/* two\nlines */\nIDnum NumCases\tA  B\n1 3 a0 b0 // c\n2 1 a1 *\n3\t2\t{a0, a1}\t\n")
    ((_, rows, lines),) = opened(["d.cas"])
    assert (rows, lines) == ([["1", "3", "a0", "b0"], ["2", "1", "a1", ""], ["3", "2", "a0|a1", ""]], [4, 5, 6])
    assert np.ravel(bnem.fit("net.yaml", "d.cas").cpt("A")) == pytest.approx([0.75, 0.25])


def test_statas_labels_and_missing_values(run):
    frame = pd.DataFrame({"Q": [3, 1, "a", 2], "Whole": [1.0, 2.0, np.nan, 4.0]})
    labels = {"Q": {1: "low", 3: "high", 4: "unused", "a": "refused"}}
    pyreadstat.write_dta(frame, "d.dta", variable_value_labels=labels, missing_user_values={"Q": ["a"]})
    ((header, rows, _),) = opened(["d.dta"])
    assert header.levels == {0: ["low", "2", "high", "unused"]}
    assert rows == [["high", "1"], ["low", "2"], ["", ""], ["2", "4"]]

    pd.DataFrame({"X": np.float32([0.1, np.nan])}).to_stata("narrow.dta", write_index=False)
    assert opened(["narrow.dta"])[0][1] == [["0.1"], [""]]


def test_spss_labels_and_missing_values(run):
    frame = pd.DataFrame({"Q": [2.0, 98.0, 1.0, 3.0], "S": ["m", "x", "f", ""]})
    labels = {"Q": {1: "yes", 2: "other", 3: "other", 99: "refused"}, "S": {"m": "male", "f": "female", "x": "none"}}
    missing = {"Q": [{"lo": 97, "hi": 99}], "S": ["x"]}
    pyreadstat.write_sav(frame, "d.sav", variable_value_labels=labels, missing_ranges=missing)
    ((header, rows, _),) = opened(["d.sav"])
    assert header.levels == {0: ["yes", "other (2)", "other (3)"], 1: ["female", "male"]}
    assert rows == [["other (2)", "male"], ["", ""], ["yes", "female"], ["other (3)", ""]]


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_a_partitioned_folder_and_a_glob(run):
    put("run=1/lake/Site=a%2Fb c/p.csv", "A\nu\n")
    put("run=1/lake/Site=__HIVE_DEFAULT_PARTITION__/p.csv", "A\nv\n")
    for ignored in ("_SUCCESS", ".p.csv", "_temporary/p.csv", "notes.txt"):
        put(f"run=1/lake/{ignored}", "A\nw\n")
    put("run=1/lake/empty.csv", "")
    for data in (["run=1/lake"], ["run=1/lake/Site=*/*.csv"], sorted(Path().glob("run=1/lake/Site=*/*.csv"))):
        found = [(header.names, rows) for header, rows, _ in opened(data)]
        assert found == [(["A", "Site"], [["v", ""]]), (["A", "Site"], [["u", "a/b c"]])]
    assert opened(["run=1/lake/Site=a%2Fb c/p.csv"])[0][1] == [["u"]]
    assert opened(["run=1/lake/Site=a%2Fb c/p.csv"], wanted=["A", "run"])[0][1] == [["u", "1"]]


def test_a_parquet_folder_in_which_only_the_partition_is_read(run, write):
    pd.read_csv("data.csv").to_parquet("lake", partition_cols=["A"])
    write("m.yaml", "variables: {A: {}}")
    assert bnem.fit("m.yaml", Path("lake")).cpt("A").equals(bnem.fit("m.yaml", "data.csv").cpt("A"))


def test_folders_that_cannot_be_read(run):
    put("none/notes.txt", "A\n")
    put("delta/_delta_log/0.json", "{}")
    assert "holds no data file" in run("fit net.yaml none", exit=2).stderr
    assert "Delta Lake" in run("fit net.yaml delta", exit=2).stderr


def test_a_pipe_can_be_replayed(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"A": 1}\n{"B": 2}\n')))
    with ExitStack() as stack:
        data = replayable(["-"], stack)
        ((header, rows, _),) = opened(data)
        assert (header.place.name, rows) == ("<stdin>", [["1", ""], ["", "2"]])
        assert opened(data)[0][1] == rows


CATEGORICALS = {
    "text": (pd.Categorical(["z", None, "a|b"], ["z", "unused", "a|b"]), ["z", "unused", "a|b"]),
    "cut": (pd.cut([5, np.nan, 50], [0, 9, 20, 100]), ["(0, 9]", "(9, 20]", "(20, 100]"]),
    "float32": (pd.Categorical.from_codes([0, -1, 2], np.float32([0.3, 0.2, 0.1])), ["0.3", "0.2", "0.1"]),
}


@pytest.mark.parametrize("kind", CATEGORICALS)
def test_a_categorical_keeps_its_levels(write, kind):
    column, levels = CATEGORICALS[kind]
    frame = pd.DataFrame({"A": column, "B": ["x", "x", "y"]})
    ((header, rows, _),) = opened([frame])
    assert (header.levels, [row[0] for row in rows]) == ({0: levels}, [levels[0], "", levels[2]])
    model = bnem.fit(write("m.yaml", "variables: {B: {}, A: {parents: [B]}}"), frame)
    filled = bnem.impute(model, frame)
    assert filled["A"].dtype == frame["A"].dtype
    assert filled["A"].cat.codes.tolist() == [0, 0, 2]
    assert list(model.variables["A"].states) == levels


def test_parquet_keeps_the_levels(run):
    column, levels = CATEGORICALS["text"]
    pd.DataFrame({"A": column}).to_parquet("d.parquet")
    ((header, rows, _),) = opened(["d.parquet"])
    assert (header.levels, rows) == ({0: levels}, [[levels[0]], [""], [levels[2]]])


@pytest.mark.parametrize("narrow", [np.float16, np.float32])
def test_narrow_floats_are_spelled_as_typed(narrow):
    values = np.array([0.1, 0.7], narrow)
    coded = pd.arrays.ArrowExtensionArray(pyarrow.DictionaryArray.from_arrays([0, 1], values))
    frame = pd.DataFrame(
        {"plain": values, "arrow": pd.arrays.ArrowExtensionArray(pyarrow.array(values)), "coded": coded}
    )
    assert opened([frame])[0][1] == [["0.1"] * 3, ["0.7"] * 3]


@pytest.mark.parametrize("scanner", [True, False])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("chunk", [3, 16, 1000])
def test_one_column_keeps_its_blank_rows(write, monkeypatch, scanner, end, chunk):
    monkeypatch.setattr("bnem.data.streams.CHUNK_BYTES", chunk)
    monkeypatch.setattr("bnem.data.streams._SHORT_LINE", 1)
    monkeypatch.setattr("bnem.data.sources.csv_source.HEADER_WINDOW", 1)
    if not scanner:
        monkeypatch.setattr("bnem.data.sources.csv_source.scan", lambda *arguments: None)
    cells = ["", "u", *[""] * 40, "v", "", "u"]
    ((_, rows, _),) = opened([write("d.csv", end.join(["A", *cells, *[""] * 30]).encode())])
    assert rows == [[cell] for cell in cells]


def test_a_long_cell_needs_no_change_to_the_csv_module(write):
    write("d.csv", "A,B\n" + "x" * 200_000 + ",y\n")
    script = """
import csv
csv.field_size_limit(10)
import bnem
assert bnem.fit("m.yaml", "d.csv").fit["cases"] == 1
assert csv.field_size_limit() == 10
"""
    write("m.yaml", "variables: {B: {states: [x, y]}}")
    subprocess.run([sys.executable, "-c", script], check=True)

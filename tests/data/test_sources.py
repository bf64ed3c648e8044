import datetime
import gzip
import io
import json
import re
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pyreadstat
import pytest
import xlwt

import bnem
from bnem.data.sources.base import TextColumn
from bnem.data.sources.opening import open_sources, replayable
from bnem.data.writing import Amended, RowStream, csv_text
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
        ("@relation r\n@attribute A {a0}\n@data\n'a0\n", "d.csv:4: a quote opens"),
        ("@relation r\n@attribute A {a0}\n@data\n{7 a0}\n", "d.csv:4: a sparse row"),
        ("@relation r\n@attribute A relational\n", "d.csv:2: this @attribute has the type"),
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


def doubts(data, wanted=()):
    return {at: notice.code for header, _, _ in opened(data, wanted) for at, notice in header.doubts.items()}


def rewrite_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, re.sub(old, new, content) if "worksheets" in name else content)


@pytest.mark.parametrize(
    ("result", "in_doubt"),
    [(b"><f>1</f><v/>", True), (b"><f>1</f>", True), (b"><f>1</f><v>0</v>", True), (b"><f>1</f><v>2</v>", False)],
    ids=["empty", "absent", "placeholder", "saved"],
)
def test_a_formula_needs_a_saved_result(run, write, result, in_doubt):
    workbook("d.xlsx", May=[["A", "B"], ["u", 1], ["v", "=1+1"]])
    rewrite_sheet("d.xlsx", rb"><f>.*?(?=</c>)", result)
    assert doubts(["d.xlsx"]) == ({1: "unsaved-formula"} if in_doubt else {})
    run("fit", write("a.yaml", "variables: {A: {}}"), "d.xlsx")
    stderr = run("fit", write("b.yaml", "variables: {B: {}}"), "d.xlsx", exit=2 if in_doubt else 0).stderr
    assert ("d.xlsx:3: column B has 1 formula" in stderr) == in_doubt


def test_a_formula_may_give_an_empty_text_or_0_among_other_results():
    workbook("d.xlsx", May=[["A"], ["=1"], ["=0"], ['=""']])
    rewrite_sheet("d.xlsx", rb"<f>([01])</f>.*?(?=</c>)", rb"<f>\1</f><v>\1</v>")
    rewrite_sheet("d.xlsx", rb'><f>""</f>', b' t="str"><f>""</f>')
    assert doubts(["d.xlsx"]) == {}


@pytest.mark.parametrize(
    ("result", "in_doubt"),
    [(b"\3\0\0\0\0\0\xff\xff\0\0", True), (bytes(8) + b"\2\0", True), (bytes(10), False), (bytes(7) + b"@\2\0", False)],
    ids=["as xlwt leaves it", "0 until it is opened", "0", "2"],
)
def test_a_formula_of_excel_97_needs_a_saved_result(result, in_doubt):
    book, file = xlwt.Workbook(), io.BytesIO()
    book.add_sheet("Notes")
    sheet = book.add_sheet("Май")
    for row, cells in enumerate([["A", "B"], ["u", 1], ["v", xlwt.Formula("1+1")]]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(file)
    Path("d.xls").write_bytes(file.getvalue().replace(b"\3\0\0\0\0\0\xff\xff\0\0", result))
    assert doubts(["d.xls"]) == ({1: "unsaved-formula"} if in_doubt else {})


def test_a_far_cell_is_named_before_it_takes_gigabytes(run):
    book = workbook("d.xlsx", May=[["A", "B"], ["a0", "b0"]])
    book["May"]["BZ1048576"] = " "
    book.save("d.xlsx")
    assert "as far as BZ1048576" in run("fit net.yaml d.xlsx", exit=2).stderr


def test_merged_cells_and_formulas_in_open_document():
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    rows = [
        cell("A") + cell("B"),
        cell("x", 'table:number-rows-spanned="2"') + cell("u"),
        '<table:covered-table-cell/><table:table-cell table:formula="of:=1"/>',
        cell("y") + cell("v"),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("d.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="May">{table}</table:table></office:document-content>',
        )
    assert opened(["d.ods"])[0][1] == [["x", "u"], ["x", ""], ["y", "v"]]
    assert doubts(["d.ods"]) == {1: "unsaved-formula"}


def test_a_folder_passes_over_no_data():
    put("in/jan.csv", "A,B\na0,b0\n")
    put("in/~$feb.xlsx", "Excel's lock")
    put("in/README.txt", "A and B were counted daily.\n")
    workbook("in/feb.xlsx", May=[["A", "B"], ["a1", "b1"]])
    assert [rows for _, rows, _ in opened(["in"], ["A", "B"])] == [[["a1", "b1"]], [["a0", "b0"]]]
    assert doubts(["in"], ["A", "B"]) == {}
    put("in/mar.txt", "A\tB\na0\tb1\n")
    assert doubts(["in"], ["A", "B"]) == {"skipped-file": "skipped-file"}
    assert doubts(["in", "in/mar.txt"], ["A", "B"]) == {}


@pytest.mark.parametrize(
    ("suffix", "display", "numbers", "texts"),
    [
        ("sav", "TIME8", [3600, 90000, 176400.5], ["01:00:00", "25:00:00", "49:00:00.500000"]),
        ("sav", "DATE11", [86400, -9, 1e18], ["1582-10-15", "unknown", "1e+18"]),
        ("sav", "DATETIME20", [86400 + 61], ["1582-10-15 00:01:01"]),
        ("dta", "%td", [366, -9, 99999999], ["1961-01-01", "unknown", "99999999"]),
        ("dta", "%tc", [61_000], ["1960-01-01 00:01:01"]),
    ],
)
def test_dates_and_durations_of_spss_and_stata(suffix, display, numbers, texts):
    frame = pd.DataFrame({"T": [*numbers, np.nan], "A": "x"})
    save = getattr(pyreadstat, f"write_{suffix}")
    save(frame, f"d.{suffix}", variable_format={"T": display}, variable_value_labels={"T": {-9: "unknown"}})
    assert [row[0] for row in opened([f"d.{suffix}"])[0][1]] == [*texts, ""]


@pytest.mark.parametrize(
    ("values", "code", "label", "text"),
    [
        (range(20, 90), 90, "90 or older", "90"),
        (range(5), 5, "5+", "5"),
        (range(1, 30), 0, "none", "0"),
        (range(1, 30), 0, "not applicable", "not applicable"),
        (range(20, 98), 98, "weiß nicht", "weiß nicht"),
        (range(1, 7), 7, "fully agree", "fully agree"),
    ],
)
def test_a_label_hides_no_quantity_and_no_code_becomes_one(values, code, label, text):
    pyreadstat.write_sav(pd.DataFrame({"X": [*values, code]}), "d.sav", variable_value_labels={"X": {code: label}})
    assert opened(["d.sav"])[0][1][-1] == [text]


def test_the_encoding_of_an_old_stata_file(write):
    pd.DataFrame({"A": ["????"]}).to_stata("d.dta", write_index=False, version=117)
    content = Path("d.dta").read_bytes()
    assert opened([write("utf.dta", content.replace(b"????", "да".encode()))])[0][1] == [["да"]]
    write("d.dta", content.replace(b"????", "нету".encode("cp1251")))
    assert opened(["d.dta"], encoding="cp1251")[0][1] == [["нету"]]
    with pytest.raises(bnem.BnemError, match="--encoding"):
        opened(["d.dta"])


def test_parquet_with_nan_a_far_date_and_two_columns_of_one_name(run):
    columns = [[1.0, float("nan")], [datetime.datetime(9999, 12, 31), None], ["u", "v"]]
    table = pyarrow.table(columns, names=["A", "Until", "A"])
    pyarrow.parquet.write_table(table, "d.parquet", use_deprecated_int96_timestamps=True)
    assert opened(["d.parquet"])[0][1] == [["1.0", "9999-12-31 00:00:00", "u"], ["", "", "v"]]


def test_a_period_in_parquet_is_a_month_in_a_new_process(shell, write):
    pd.DataFrame({"A": pd.PeriodIndex(["2024-01", None, "2024-02"], freq="M")}).to_parquet("d.parquet")
    write("m.yaml", "variables: {A: {}}")
    fitted = json.loads(shell("bnem fit m.yaml d.parquet --format json").stdout)
    assert fitted["variables"]["A"]["states"] == ["2024-01", "2024-02"]


def test_arff_with_white_space_comments_and_weights(write):
    text = "@relation r\n@attribute A{a,'it\\'s'}\n@attribute B {x y} % a note\n@data\na\tx\n'it\\'s' y, {3}\n{1 y} {2}\na,?%first\n"
    ((header, rows, _),) = opened([write("d.arff", text)])
    assert (header.weight, rows) == (2, [["a", "x", "1"], ["it's", "y", "3"], ["a", "y", "2"], ["a", "", "1"]])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_utf_16(write, encoding):
    ((header, rows, _),) = opened([write("d.txt", "\ufeffA\tB\r\nä\tb\r\n".encode(encoding))])
    assert (header.names, rows) == (["A", "B"], [["ä", "b"]])


def test_a_named_index_counts_as_columns_and_stays_the_index():
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "A": ["u", "u", "v", None], "B": ["x", None, "y", "y"]})
    panel = frame.set_index(["id", "A"])
    model = bnem.fit({"edges": [["A", "B"]]}, panel)
    assert model.cpt("B").equals(bnem.fit({"edges": [["A", "B"]]}, frame).cpt("B"))
    pd.testing.assert_frame_equal(bnem.impute(model, panel), bnem.impute(model, frame).set_index(["id", "A"]))
    assert opened([frame.set_index("id", drop=False)])[0][0].names == ["id", "A", "B"]


def test_a_note_may_span_lines_but_a_stray_quote_may_not_swallow_rows(run, write):
    run("fit net.yaml --strict --alpha 1", write("d.csv", 'A,B,note\na0,b0,"ill,\nthen well"\na1,b1,\n'))
    swallowed = write("d.csv", 'A,B,note\na0,b0,"ill\na1,b1,\na1,b0,well"\n')
    assert "multiline-cell" in run("fit net.yaml", swallowed, exit=2).stderr


def test_a_terminal_gets_no_escape_code_and_a_file_gets_the_cell():
    def text(to_terminal):
        block = Amended(np.array([2]), {0: TextColumn.of(["\x1b[2Jred"])}, {})
        return "".join(csv_text(RowStream(["A"], iter([block])), raw=False, to_terminal=to_terminal))

    assert (text(True), text(False)) == ("A\n\\x1b[2Jred\n", "A\n\x1b[2Jred\n")

"""Data in Python: whatever holds the rows, the answer is that of the file."""

import csv
import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

import bnem

TEXT = "A,B\na0,b1\na0,b1\na1,b1\n,b1\na0,b0\na1,b0\na1,\n"
RECORDS = [{name: cell or None for name, cell in zip("AB", line.split(","))} for line in TEXT.splitlines()[1:]]


class OnlyAStream:
    """A table of any library, which can be read once."""

    def __init__(self, table):
        self.reader = table.to_reader()

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


def parquet():
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), file)
    return io.BytesIO(file.getvalue())


def as_polars_holds_it():
    view = pyarrow.string_view()
    codes = pyarrow.array([{"b0": 0, "b1": 1}.get(row["B"]) for row in RECORDS], pyarrow.uint8())
    levels = pyarrow.DictionaryArray.from_arrays(codes, pyarrow.array(["b0", "b1"], view))
    return OnlyAStream(pyarrow.table({"A": pyarrow.array([row["A"] for row in RECORDS], view), "B": levels}))


HOLDERS = {
    "records": lambda: RECORDS,
    "records without their blanks": lambda: [{key: cell for key, cell in row.items() if cell} for row in RECORDS],
    "a reader of records": lambda: csv.DictReader(io.StringIO(TEXT)),
    "text": lambda: io.StringIO(TEXT),
    "bytes": lambda: io.BytesIO(TEXT.encode()),
    "gzip": lambda: io.BytesIO(gzip.compress(TEXT.encode())),
    "json lines": lambda: io.StringIO("\n".join(map(json.dumps, RECORDS))),
    "parquet": parquet,
    "arrow": lambda: pyarrow.Table.from_pylist(RECORDS),
    "stream": as_polars_holds_it,
    "index": lambda: pd.DataFrame(RECORDS).set_index("A"),
    "several": lambda: [pyarrow.Table.from_pylist(RECORDS[:3]), io.StringIO("A,B\n,b1\na0,b0\na1,b0\na1,\n")],
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_any_holder_gives_the_answers_of_the_file(write, holder):
    path = write("rows.csv", TEXT)
    fitted = bnem.fit("net.yaml", path, engine="compiled")
    assert bnem.fit("net.yaml", holder(), engine="compiled").parameters() == pytest.approx(fitted.parameters())
    assert bnem.score(fitted, holder())["log_likelihood"] == pytest.approx(fitted.fit["log_likelihood"])
    filled = bnem.impute(fitted, holder()).reset_index()
    assert filled[["A", "B"]].to_numpy().tolist() == bnem.impute(fitted, path).to_numpy().tolist()


@pytest.mark.parametrize("name", ["records", "text", "stream"])
def test_jobs_that_read_their_data_twice(name):
    holder = HOLDERS[name]
    assert list(bnem.init(holder()).variables) == ["A", "B"]
    assert bnem.learn(holder()).fit["cases"] == 7
    assert len(bnem.score("model.yaml", holder(), per_row=True)) == 7


def test_filled_records_keep_their_types():
    rows = [{"id": 2**60 + 1, "A": "a0", "B": None}, {"id": None, "A": "a1", "B": "b0"}]
    for data in (rows, pyarrow.Table.from_pylist(rows)):
        filled = bnem.impute("model.yaml", data)
        assert filled["B"].tolist() == ["b1", "b0"] and filled["id"][0] == 2**60 + 1


def test_truth_values_are_the_states_no_and_yes():
    """DuckDB reads a column of no and yes as booleans."""
    model = bnem.fit({"variables": {"A": {}}}, io.StringIO("A\nyes\nno\nno\n"), engine="compiled")
    booleans = pyarrow.table({"A": [True, True, None]})
    assert bnem.fit(model, booleans, update=True).cpt("A").iloc[0].to_dict() == {"no": 0.4, "yes": 0.6}
    assert bnem.impute(model, booleans)["A"].tolist() == [True, True, False]


def test_a_type_that_pandas_lacks_is_carried_along():
    waits = pyarrow.array([pyarrow.MonthDayNano([0, 1, 0]), None])
    filled = bnem.impute("model.yaml", pyarrow.table({"A": ["a0", "a1"], "B": [None, "b0"], "Wait": waits}))
    assert filled["B"].tolist() == ["b1", "b0"] and filled["Wait"][0].days == 1


@pytest.mark.parametrize("row", [pyarrow.table({"A": ["a0"]}), pd.DataFrame({"A": ["a0"], "id": 7}).set_index("A")])
def test_any_table_of_one_row_is_evidence(row):
    assert bnem.query("model.yaml", row, "B")["posterior"]["B"]["b1"] == pytest.approx(0.8)


def test_a_text_file_is_decoded_once_and_named_in_errors():
    Path("latin.csv").write_text("A\né\n", "cp1252")
    with open("latin.csv", encoding="cp1252") as file:
        assert bnem.fit({"variables": {"A": {}}}, file, encoding="cp1252").variables["A"].states == ("é",)
    with open("latin.csv", encoding="utf-8") as file, pytest.raises(bnem.BnemError, match=r"latin\.csv: .* not utf-8"):
        bnem.fit("net.yaml", file)
    with pytest.raises(bnem.BnemError, match="closed file"):
        bnem.fit("net.yaml", file)


@pytest.mark.parametrize("data", [RECORDS[0], 7, [RECORDS[0], "data.csv"], pyarrow.chunked_array([[1]])])
def test_what_is_no_table_is_refused(data):
    with pytest.raises(bnem.BnemError, match=r"list of dicts|as a table"):
        bnem.fit("net.yaml", data)

import bz2
import gzip
import io
import lzma
import random
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow
import pytest

import bnem
from bnem.data.reading import open_matched, read_cases
from bnem.data.sources.csv_readers import Dialect, parse, scan
from bnem.errors import Problems
from bnem.options import ReadOptions
from bnem.threads import Resources

STATES = {
    "Größe": ["small", "very, very large", 'the "big" one'],
    "B": ["0", "1"],
    "C": ["a;b", "東京", "two\nlines", "x"],
}


@pytest.fixture(params=["standard library", "scanner"])
def small_chunks(request, monkeypatch):
    def use(size):
        monkeypatch.setattr("bnem.data.streams.CHUNK_BYTES", size)
        monkeypatch.setattr("bnem.data.streams._SHORT_LINE", 3)  # so that some chunks end inside a line
        monkeypatch.setattr("bnem.data.sources.csv_source.HEADER_WINDOW", 4)
        if request.param != "scanner":
            monkeypatch.setattr("bnem.data.sources.csv_source.scan", lambda *arguments: None)

    use(64)
    return use


def read(model, data, **options):
    with ExitStack() as stack:
        tables, _ = open_matched(model, [data], ReadOptions(**options), Problems(), stack)
        (block,) = read_cases(model, tables, [data], ReadOptions(**options), Resources(2), Problems()).cases
    return block.values.T.tolist(), block.origins.tolist()


@pytest.mark.parametrize("seed", range(60))
def test_any_way_of_saving_gives_the_clean_tables_cases(seed, load, write, small_chunks):
    choose = random.Random(seed)
    separator, end = choose.choice(",;\t|"), choose.choice(["\n", "\r\n", "\r"])
    quoting, padding, order = choose.choice([0, 0.3, 1]), choose.choice([0, 0.3]), choose.sample([*STATES, "id"], 4)
    encoding = choose.choice(["utf-8", "utf-8-sig", "utf-16"])
    small_chunks(choose.choice([7, 100, 10**6]))

    def line(cells):
        quoted = [
            '"' + cell.replace('"', '""') + '"'
            if set(cell) & {separator, '"', "\n"} or choose.random() < quoting
            else cell
            for cell in cells
        ]
        return (
            separator.join(
                " " * (choose.random() < padding) + cell + " " * (choose.random() < padding) for cell in quoted
            )
            + end
        )

    text = choose.choice(["", f"sep={separator}{end}", f'A "title{end}{end}']) + line(order)
    codes, lines = [], []
    for row in range(40):
        text += choose.choice([""] * 8 + [end, "  " + end, separator * 3 + end])
        codes.append([choose.randrange(-(name != "B"), len(states)) for name, states in STATES.items()])
        lines.append(len(io.StringIO(text, newline="").readlines()) + 1)
        cells = {
            name: [*STATES[name], choose.choice(["", "NA", "?", "null"])][code] for name, code in zip(STATES, codes[-1])
        }
        text += line([(cells | {"id": str(row)})[name] for name in order])
    data = write("saved.csv", text.removesuffix(choose.choice(["", end])).encode(encoding))
    model = load({"variables": {name: {"states": states} for name, states in STATES.items()}})
    assert read(model, data, encoding=encoding.removesuffix("-sig")) == (codes, lines)


def test_the_scanner_agrees_with_the_standard_library_or_gives_up():
    choose, dialect, accepted = random.Random(0), Dialect(",", 2, [0, 1], False), 0
    for _ in range(4000):
        cells = [
            "".join(
                choose.choices(
                    ["a", "é", "12345678", '"', '""', ",", "\n", "\r", " ", "\0"],
                    [9, 3, 6] + [1] * 7,
                    k=choose.randrange(3),
                )
            )
            for _ in range(4)
        ]
        text = choose.choice(["{},{}\n{},{}\n", '"{}",{}\r\n\n{},"{}"\n']).format(*cells)
        if fast := scan(text, dialect):
            slow, accepted = parse(text, dialect), accepted + 1
            assert not slow.faults and not slow.unfinished and slow.multiline is None
            assert (fast.lines.tolist(), fast.line_count) == (slow.lines.tolist(), slow.line_count)
            assert all(fast.columns[at].cells() == slow.columns[at].cells() for at in (0, 1))
    assert accepted > 1000


@pytest.mark.parametrize("width", [1, 2, 7])
def test_the_scanner_reads_plain_rows_up_to_their_last_byte(width):
    choose, dialect = random.Random(width), Dialect(",", width, list(range(width)), False)
    texts = ["", "", "a", "a\0", "\x01", "é", "1234567", "12345678", "123456789"]
    for count in range(8, 150):
        rows = [choose.choices(texts, k=width) for _ in range(count)]
        text = "".join(",".join(row) + "\n" for row in rows)
        columns = scan(text, dialect).columns
        assert [list(row) for row in zip(*(columns[at].cells() for at in range(width)))] == rows

        if width > 1:  # a cell that has moved to another row leaves their number right
            rows[choose.randrange(1, count)].append(rows[0].pop())
            assert scan("".join(",".join(row) + "\n" for row in rows), dialect) is None


def test_the_scanner_grows_its_table():
    cells = [f"a long identifier {number}" for number in range(5000)]
    assert scan("".join(f"{cell},x\n" for cell in cells), Dialect(",", 2, [0], False)).columns[0].cells() == cells


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (b"a0\n", "1 field.*\n.*pad_short_rows"),
        (b"a0,b0,x,y\n", "4 fields"),
        (b'a0,b0,"open\n', "never closed"),
        (b'a0,b0,"open\na0,b0,"next"\n', "not closed properly"),
        (b'a0,"b0"x,\n', "after its closing quote"),
        (b"a0,b0,caf\xe9\n", "`encoding"),
        (b"a0,maybe,\n", "maybe"),
    ],
)
def test_a_fault_is_located_by_its_physical_line(write, small_chunks, fault, cause):
    data = write("d.csv", b"A,B,note\n" + b'a0,b1,"two\r\nlines"\n\n' * 30 + fault + b"a1,b0,\n" * 50)
    with pytest.raises(bnem.BnemError, match=f"d.csv:92: .*{cause}"):
        bnem.fit("net.yaml", data)


def test_short_rows_on_request(write):
    record = bnem.fit("net.yaml", write("d.csv", "A,B,note\na0\na1,b0,x\na0,b1\n"), pad_short_rows=True).fit
    assert record["missing_cells"] == 1


def test_a_stray_quote_that_swallows_rows_is_refused(write):
    with pytest.raises(bnem.BnemError, match="multiline-cell.: d.csv:2"):
        bnem.fit("net.yaml", write("d.csv", 'A,B,note\na0,b0,"6 inch\na1,b1,ok\na1,b0,7 inch"\na0,b1,ok\n'))


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", data)
    return buffer.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
    "zip": zipped,
    "parquet": lambda data: pd.read_csv(io.BytesIO(data)).to_parquet(),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_packed_files_and_pipes_equal_the_plain_one_unless_truncated(suffix, write, run, shell, samples):
    plain = pd.read_csv(samples / "clinic.csv").dropna().to_csv(index=False).encode()
    packed, model = PACKERS[suffix](plain), samples / "clinic.yaml"
    expected = run("fit", model, write("plain.csv", plain)).stdout
    assert run("fit", model, write(f"d.{suffix}", packed)).stdout == expected
    assert shell(f"cat d.{suffix} | bnem fit {model} -").stdout == expected
    assert "truncated" in run("fit", model, write(f"cut.{suffix}", packed[:-20]), exit=2).stderr


def test_several_pipes(shell):
    assert "cases: 14\n" in shell("bnem fit net.yaml <(grep -v ^, data.csv) <(grep -v ^, data.csv | gzip)").stdout


def test_no_header_and_other_separators(write, load):
    model, clean = bnem.load("net.yaml"), Path("data.csv").read_text()
    expected = read(model, "data.csv")[0]
    assert read(model, write("d.csv", clean[4:].replace(",", ";")), columns=("A", "B"))[0] == expected
    assert read(model, write("d.csv", clean.replace(",", ":")), delimiter=":")[0] == expected
    assert read(model, write("d.csv", "About A\nA\n" + clean))[0] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"A,B\n", "no cases"),
        ("A,B\na0,b0\n".encode("utf-16-le"), "--encoding"),
        (b"\xd0\xcf\x11\xe0", "workbook"),
        (b"A,B\n" + b"x" * 18_000_001, "limit"),
    ],
    ids=range(5),
)
def test_files_that_hold_no_table(run, write, content, cause):
    assert cause in run("fit net.yaml", write("d.csv", content), exit=2).stderr

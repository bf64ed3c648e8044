"""Random text through the scanner. Run with BNEM_KERNELS=checked, a read or write out of bounds ends the process."""

import random

import numpy as np
import pytest

from bnem.data.sources.csv_readers import Dialect, parse, scan

CELLS = ["", "", "a", "é", "\ud800", "1234567", "12345678", "x" * 63, "y" * 130, "-1.5", "+.5e-7", "9" * 31, "9" * 32]
DAMAGE = ['"', '""', '"\n"', "\n", "\r", "\r\n", "\n\n", "\0", " ", ",", "e", ".", "-"]


def random_chunk(choose, delimiter, width, faults):
    def cell():
        text = choose.choice([*CELLS, str(choose.random())])
        return choose.choice([text, text, f'"{text}"', f'"{text}{delimiter}""{text}"'])

    end = choose.choice(["\n", "\r\n"])
    text = "".join(delimiter.join(cell() for _ in range(width)) + end for _ in range(choose.choice([1, 2, 5, 40])))
    for _ in range(faults):
        at = choose.randrange(len(text) + 1)
        text = text[:at] + choose.choice(DAMAGE) + text[at + choose.choice([0, 0, 1, 1000]) :]
    return text


def test_short_cells_that_differ_only_in_length_or_in_what_follows_them():
    cells = ["a", "a\0", "\0a", "\0", "", "abcdefg", '"abcdefg"', 'abcdefg"', 'abcdefg"x', '"a,"', '"a"'] * 9
    text, dialect = "".join(f"{cell},{cell}\n" for cell in cells), Dialect(",", 2, [0, 1], pad_short_rows=False)
    fast, strict = scan(text, dialect), parse(text, dialect)
    assert [fast.columns[at].cells() for at in (0, 1)] == [strict.columns[at].cells() for at in (0, 1)]


@pytest.mark.parametrize("seed", range(40))
def test_long_columns_of_few_cells_that_start_alike(seed):
    choose = random.Random(seed)
    common = ["", "a", "ab", "a\0", "\0", "\x01", "é", "abcdefg", "abcdefgh", "abcdefghi", "b"]
    columns = [choose.sample(common, choose.randint(1, 10)) for _ in range(choose.randint(2, 4))]
    rows = [[choose.choice(own) for own in columns] for _ in range(choose.randint(600, 900))]
    for rare in ["late", '"a"', '"a,"', '"a,a"', '""', 'a"']:
        choose.choice(rows)[choose.randrange(len(columns))] = rare
    text = "".join(",".join(row) + ("\r\n" if choose.random() < 0.002 else "\n") for row in rows)
    dialect = Dialect(",", len(columns), range(len(columns)), pad_short_rows=False)
    fast, strict = scan(text, dialect), parse(text, dialect)
    for at in dialect.columns:
        assert fast.columns[at].cells() == strict.columns[at].cells()


@pytest.mark.parametrize("faults", [0, 1, 4])
@pytest.mark.parametrize("delimiter", [",", "\t", "-", ".", "e", "1", "\0", "¦"])
def test_the_scanner_agrees_with_the_strict_reader_or_gives_up(delimiter, faults):
    choose = random.Random(faults)
    accepted = 0
    for _ in range(200):
        width = choose.randint(1, 4)
        text = random_chunk(choose, delimiter, width, faults)
        wanted = choose.sample(range(width), choose.randint(0, width))
        dialect = Dialect(delimiter, width, wanted, pad_short_rows=False)
        fast = scan(text, dialect, {field: np.isfinite for field in wanted if choose.random() < 0.5})
        if fast is None:
            continue
        accepted += 1
        strict = parse(text, dialect)
        assert not strict.faults and not strict.unfinished and strict.multiline is None
        assert (fast.lines.tolist(), fast.line_count) == (strict.lines.tolist(), strict.line_count)
        for field in wanted:
            values = fast.floats.get(field, np.full(len(fast.lines), np.nan))
            for value, cell, expected in zip(values, fast.columns[field].cells(), strict.columns[field].cells()):
                assert cell == expected if np.isnan(value) else (cell, value) == ("", float(expected))
    if delimiter in ",\t":
        assert accepted == 200 if faults == 0 else accepted > 10

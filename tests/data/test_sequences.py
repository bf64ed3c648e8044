import io
import math

import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.data import sequences as steps

# X stays with the chance 0.9, so over a skipped step with 0.82.
MOVES = [{"given": {"X@-1": "u"}, "p": [0.9, 0.1]}, {"given": {"X@-1": "v"}, "p": [0.1, 0.9]}]
CHAIN = {"states": ["u", "v"], "previous": ["X"], "initial": [0.5, 0.5], "cpt": MOVES}
CLEAN = "id,t,X\n1,1,u\n1,2,v\n1,4,v\n2,1,u\n2,2,u\n"
KEYED = ["id", "t", "X"]
LIKELIHOOD = (0.5 * 0.1 * 0.82) * (0.5 * 0.9)


@pytest.fixture
def model(load):
    def model(every=None, **variables):
        keys = {"id": "id", "time": "t"} | ({"every": every} if every else {})
        return load({"sequence": keys, "variables": {"X": CHAIN} | variables})

    return model


def fitted(model, *data, **options):
    return bnem.fit(model, list(data), plain=True, max_iter=1, **options).fit


def assert_as_clean(record):
    assert (record["cases"], math.exp(record["trace"][0])) == (2, approx(LIKELIHOOD))
    assert not {"similar-ids", "skipped-steps"} & codes(record)


def codes(record):
    return {warning["code"] for warning in record.get("warnings", ())}


def with_times(times):
    frame = pd.read_csv(io.StringIO(CLEAN))
    return frame.assign(t=[times[at] for at in (0, 1, 2, 0, 1)])


@pytest.mark.parametrize(
    "files",
    [
        [CLEAN],
        ["id,t,X\n2,2,u\n1,4,v\n1,1,u\n", "X,t,id\nu,1,2\nv,2,1\n"],
        ["id,t,X\n1,1,u\n1.0,2.0,v\n 1 ,04,v\n2,-1,u\n2.00,0,u\n"],
        ["id;t;X\n1;1;u\n1,0;2,0;v\n1;4;v\n2;1;u\n2;2;u\n"],
        ["id,t,X\nZoë,1,u\nZoë,2,v\nZoë,4,v\nzoë,1,u\nzoë,2,u\n"],
        [CLEAN.replace("\n1,", "\n90071992547409920,").replace("\n2,", "\n90071992547409921,")],
        [CLEAN + "1,3,\n2,3,\n,,\n"],
    ],
)
def test_rows_as_people_have_them(model, write, files):
    assert_as_clean(fitted(model(), *(write(f"{at}.csv", text) for at, text in enumerate(files))))


def test_a_blank_first_row_is_the_first_step(model, write):
    skewed = CHAIN | {"initial": [1, 0]}
    assert fitted(model(X=skewed), write("d.csv", "id,t,X\n1,1,\n1,2,v\n"))["trace"][0] == approx(math.log(0.1))


def test_a_missing_code_does_not_blank_an_id_or_a_time(model, write):
    assert_as_clean(fitted(model(), write("d.csv", CLEAN.replace("1,2,v", "1,2.0,v")), missing=["2"]))


@pytest.mark.parametrize(
    "every, times",
    [
        ("day", ["2024-02-28", "2024-02-29", "2024-03-02"]),
        ("day", ["2024/2/28", "2024.02.29", "20240302"]),
        ("day", ["2024-02-28 23:59:00", "2024-02-29T00:01:00+09:00", "2024-03-02 08:00:00 UTC"]),
        ("week", ["2024-12-29", "2024-12-30", "2025-01-19"]),
        ("month", ["1969-12-31", "1970-01", "1970-03-15"]),
        ("day", ["2025-01-01 9:30", "2025-01-02 9:30", "2025-01-04 19:30"]),
        ("day", ["28/02/2025", "01/03/2025", "3.3.2025"]),
        ("day", ["2/28/2025", "3/1/2025 9:30", "3/3/2025"]),
        ("day", ["28 Feb 2025", "March 1, 2025", "03MAR2025"]),
        ("hour", ["2025-01-01 23:30", "2025-01-02", "2025-01-02 2:59:59"]),
        ("hour", ["1/13/2025 11:00 AM", "1/13/2025 12:00 PM", "1/13/2025 2:00 PM"]),
        ("hour", ["2025-03-30 01:00+01:00", "2025-03-30 03:00+02:00", "2025-03-30 03:00 UTC"]),
        ("15 minutes", ["2025-01-01 9:35", "2025-01-01 9:50", "2025-01-01 10:20"]),
        ("2 weeks", ["2024-W52", "2025-01-07", "2025-W06"]),
        ("6 months", ["2024-09-30", "2025-03", "202603"]),
        ("quarter", ["2024Q4", "2025-Q1", "2025-09-30"]),
        ("year", ["2023", "2024-12-31", "2026"]),
        ("6", [3, 9, 21]),
        (None, [202512, 202601, 202603]),
    ],
)
def test_dates(model, every, times):
    with_times(times).to_csv("d.csv", index=False)
    assert_as_clean(fitted(model(every), "d.csv"))


@pytest.mark.parametrize(
    "typed",
    [
        lambda days: days,
        lambda days: days.date,
        lambda days: days.tz_localize("Asia/Tokyo"),
        lambda days: days + pd.Timedelta(1, "ns"),
        lambda days: days.strftime("%Y%m%d").astype(float),
    ],
)
def test_typed_dates(model, typed):
    frame = with_times(typed(pd.to_datetime(["2024-02-28", "2024-02-29", "2024-03-02"])))
    frame.to_parquet("d.parquet")
    assert_as_clean(fitted(model("day"), frame))
    assert_as_clean(fitted(model("day"), "d.parquet"))


@pytest.mark.parametrize(
    "every, rows, message",
    [
        (None, "1,1,u\n1,2.5,v", 'd.csv:3: column t has "2.5", which is not a whole number'),
        (None, "1,1,u\n1,1e400,v", "d.csv:3: .*not a whole number"),
        (None, "1,2025-01-31,u", "(?s)d.csv:2: .*looks like a date.*every"),
        (None, "1,20250131,u", "looks like a date"),
        (None, "1,1,u\n1,,v", "d.csv:3: column t is blank"),
        (None, "1,1,u\nNA,2,v", "d.csv:3: column id is blank"),
        (None, "1,1,u\n2,1,u\n1,1.0,v", "d.csv:4: this row has the same time as d.csv:2"),
        (None, "1,1,u\n1,20250101000000,v", "d.csv:3: this row comes 20,250,100,999,999 steps after d.csv:2"),
        ("day", "1,01/02/25,u", "(?s)d.csv:2: .*not a date.*2025-01-31"),
        ("day", "1,01/02/2025,u", "(?s)date-order.*d.csv:2: the date 01/02/2025 .*dates: day-first"),
        ("month", "1,01/01/2025,u\n1,02/01/2025,u", "(?s)d.csv:3: the date 02/01/2025 may .*same month"),
        ("day", "1,13/02/2025,u\n1,02/14/2025,u", "d.csv:3: the date 02/14/2025 is month-first, but 13/02/2025 at"),
        ("6", "1,0,u\n1,6,u\n1,15,u", "d.csv:4: this row is no whole number of steps after d.csv:3.*`every: 3`"),
        (None, "1,202552,u\n1,202601,u", "skipped-steps.*d.csv:3: 202601 .* 49 steps after 202552"),
        (None, "1,20254,u\n1,20261,u", "skipped-steps.*d.csv:3: 20261 .* 7 steps after 20254"),
        (None, "1,202502,u\n1,202503,u\n1,202504,u\n1,202601,u", "skipped-steps.*d.csv:5"),
        (None, "1,1,u\n#REF!,2,v", 'd.csv:3: column id has "#REF!", which is a spreadsheet'),
        (None, "1.23457E+11,1,u", "d.csv:2: .*lost its last digits"),
        ("day", "1,2025-02-30,u", "not a date"),
        ("day", "1,3,u", "remove `every`"),
        ("week", "1,2025-01-06,u\n1,2025-01-12,u", "d.csv:3: this row has the same week as d.csv:2"),
    ],
)
def test_bad_keys_are_located(model, write, every, rows, message):
    with pytest.raises(bnem.BnemError, match=message):
        fitted(model(every), write("d.csv", f"id,t,X\n{rows}\n"), unknown="missing")


def test_seconds_as_times_are_refused_before_they_fill_the_memory(model):
    frame = pd.DataFrame({"id": sorted([*range(100)] * 50), "t": [*range(0, 50 * 3600, 3600)] * 100, "X": "u"})
    with pytest.raises(bnem.BnemError, match=r"3,600 steps after .* longer steps"):
        fitted(model(), frame)


@pytest.mark.parametrize(
    "times, every, following",
    [
        ([0, 6, 12], "6", 18),
        ([202511, 202512, 202601], "month", 202602),
        ([202503, 202509, 202603], "6 months", 202609),
    ],
)
def test_a_fit_finds_its_step_and_later_jobs_keep_to_it(model, times, every, following):
    paths = 4 * ["uuu", "vvv"] + ["uuv", "vvu"]
    frame = pd.DataFrame([(at, *row) for at, path in enumerate(paths) for row in zip(times, path)], columns=KEYED)
    bnem.save(bnem.fit(model(X={"previous": ["X"]}), frame.sort_values("t")), "fitted.yaml")
    saved = bnem.load("fitted.yaml")
    assert (saved.sequence.every, saved.cpt("X").iloc[0, 0]) == (every, approx(0.9))
    ends = frame[:3:2]
    assert math.exp(bnem.score(saved, ends)["log_likelihood"]) == approx(0.5 * 0.82)
    assert list(bnem.impute(saved, ends, ahead=1)["t"]) == [times[0], times[2], following]
    assert bnem.fit(saved, bnem.sample(saved, 5, steps=3)).fit["steps"] == 15


def test_the_model_may_say_which_part_of_a_date_is_first(load, write):
    path = write("d.csv", "id,t,X\n1,01/02/2025,u\n1,01/03/2025,u\n")
    for dates, every, following in [("day-first", "month", "01/04/2025"), ("month-first", "day", "01/04/2025")]:
        keys = {"id": "id", "time": "t", "every": every, "dates": dates}
        chain = load({"sequence": keys, "variables": {"X": CHAIN}})
        assert math.exp(bnem.score(chain, path)["log_likelihood"]) == approx(0.5 * 0.9)
        assert bnem.impute(chain, path, ahead=1)["t"].iloc[-1] == following
    with pytest.raises(bnem.BnemError, match=r"13/03/2025 is day-first, but the model has `dates: month-first`"):
        bnem.score(chain, write("d.csv", "id,t,X\n1,13/03/2025,u\n"))


@pytest.mark.parametrize(
    "every, times, following",
    [
        ("hour", ["2025-01-01 23:30"], "2025-01-02 00:30:00"),
        ("hour", ["2025-01-01T23:30+01:00"], "2025-01-01 23:30:00+00:00"),
        ("day", ["31.01.2025", "01.02.2025"], "02.02.2025"),
        ("day", ["1/31/2025", "2/1/2025"], "02/02/2025"),
        ("2 years", ["2025"], "2027"),
    ],
)
def test_a_forecast_writes_times_as_the_file_does(model, write, run, every, times, following):
    model(every)
    path = write("d.csv", "id,t,X\n" + "".join(f"1,{time},u\n" for time in times))
    assert run("impute written.yaml --ahead 1", path).stdout.splitlines()[-1] == f"1,{following},u"


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_forecast_keeps_typed_hours(model, zone):
    hours = pd.date_range("2025-01-01 22:00", periods=4, freq="h", tz=zone)
    frame = pd.DataFrame({"id": 1, "t": hours[:2], "X": "u"})
    assert list(bnem.impute(model("hour"), frame, ahead=2)["t"]) == list(hours)


def test_ids_that_differ_in_leading_zeros_stop_a_fit_or_stay_apart(model, write):
    path = write("d.csv", "id,t,X\n007,1,u\n7,2,v\n008,1,u\n")
    with pytest.raises(bnem.BnemError, match=r"similar-ids.*d\.csv:2: the id 007 differs from 7 at d\.csv:3"):
        fitted(model(), path)
    assert fitted(model(), path, allow="similar-ids")["cases"] == 3


def test_a_households_first_and_tenth_members_are_two(model, write):
    assert_as_clean(fitted(model(), write("d.csv", CLEAN.replace("\n1,", "\n1.1,").replace("\n2,", "\n1.10,"))))


def test_a_static_variable_may_be_given_once_but_not_change(model, write):
    static = model(Sex={"states": ["f", "m"], "static": True, "cpt": [0.2, 0.8]})
    record = fitted(static, write("d.csv", "id,t,X,Sex\n1,1,,\n1,2,,f\n1,3,,f\n"))
    assert record["trace"][0] == approx(math.log(0.2))
    with pytest.raises(bnem.BnemError, match=r"d\.csv:4: Sex is static, but has another value here than at d\.csv:2"):
        fitted(static, write("d.csv", "id,t,X,Sex\n1,1,u,m\n1,2,u,\n1,3,u,f\n"))


def test_sorting_a_range_of_ids_at_a_time_keeps_sequences_whole(model, write, monkeypatch):
    monkeypatch.setattr(steps, "_SORTING_COPIES", 10**8)
    assert_as_clean(fitted(model(), write("d.csv", CLEAN)))


def test_a_cluster_is_refused_by_name(model, write, run):
    model()
    assert "cut sequences apart" in run("fit written.yaml --scheduler local", write("d.csv", CLEAN), exit=2).stderr


def test_a_step_that_hides_too_much_is_refused(load, write):
    chains = {f"S{at}": {"states": 4, "latent": True, "previous": [f"S{at}"]} for at in range(20)}
    emitted = {f"X{at}": {"states": ["u", "v"], "parents": [f"S{at}"]} for at in range(20)}
    with pytest.raises(bnem.BnemError, match=r"too wide .* fewer chains"):
        fitted(load({"sequence": {}, "variables": chains | emitted}), pd.DataFrame("u", range(3), list(emitted)))

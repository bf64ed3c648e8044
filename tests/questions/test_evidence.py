"""Uncertain evidence, unknown values and --explain, against the enumerated joint and against plain queries."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import bnem
from bnem.api.query import run_query
from bnem.display.query import query_text
from bnem.display.terminal import Screen
from bnem.options import QueryJob
from tests import oracle

FLU = """variables:
  Flu: {states: [no, yes], cpt: [0.9, 0.1]}
  Fever: {states: [no, yes], parents: [Flu], cpt: [{given: {Flu: no}, p: [0.9, 0.1]}, {given: {Flu: yes}, p: [0.2, 0.8]}]}
  Cough: {states: [no, yes], parents: [Flu], cpt: [{given: {Flu: no}, p: [0.7, 0.3]}, {given: {Flu: yes}, p: [0.4, 0.6]}]}
  Age: {states: [young, old], bins: [60], cpt: [0.8, 0.2]}
"""  # noqa: E501
TWO_GAUSSIANS = """kind: gaussian
variables:
  X: {intercept: 1, variance: 1}
  Y: {parents: [X], intercept: 0, weights: {X: 2}, variance: 1}
"""
NO_YES = {"states": ["no", "yes"]}
FAMILIES = {
    "Site": {"covariate": True, "states": ["a", "b"]},
    "A": {**NO_YES, "parents": ["Site"]},
    "X": {"family": "gaussian", "parents": ["A"]},
    "B": {**NO_YES, "family": "logistic", "parents": ["X"]},
    "C": {**NO_YES, "family": "noisy-or", "parents": ["A", "B"]},
    "D": {**NO_YES, "family": "ordinal", "parents": ["C"]},
    "Y": {"family": "gaussian", "parents": ["X", "C"]},
}
RANDOM_MODELS = {
    "network": lambda seed: oracle.random_network(seed, size=6, zeros=0, least_states=2),
    "field": lambda seed: oracle.random_field([0, 2, 4][seed]),
}


@pytest.fixture
def flu(load):
    return load(FLU)


@pytest.fixture(scope="module")
def every_family():
    random = np.random.default_rng(0)
    site = random.random(300) < 0.5
    a = random.random(300) < 0.3 + 0.3 * site
    x = 2 * a + random.normal(size=300)
    b = x + random.logistic(size=300) > 1
    c = random.random(300) > 0.9 * 0.5**a * 0.4**b
    switches = {"A": a, "B": b, "C": c, "D": random.random(300) < 0.2 + 0.5 * c}
    frame = pd.DataFrame({name: np.where(own, "yes", "no") for name, own in switches.items()})
    frame = frame.assign(Site=np.where(site, "a", "b"), X=x, Y=x + c + random.normal(size=300))
    return bnem.fit({"variables": FAMILIES}, frame, tol=1e-4)


def weighed(model, table, likelihood):
    weights = [
        ((name,), np.array([own.get(state, 1.0) for state in model.variables[name].states]))
        for name, own in likelihood.items()
    ]
    return table * oracle.product(model, weights)


def marginal(model, table, names):
    return oracle.marginal(model, table / table.sum(), names)


def shown(model, **options):
    text = "".join(query_text(run_query(model, QueryJob.of(options)), Screen(width=100, colour=False)))
    return " ".join(text.split())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", RANDOM_MODELS)
def test_uncertain_evidence_and_its_explanation_agree_with_the_enumerated_joint(kind, seed):
    model = RANDOM_MODELS[kind](seed)
    target, unsure, seen, *others = model.variables
    given, likelihood = {seen: "s1"}, {unsure: {"s0": 7.5, "s1": 0.2}, target: {"s1": 3}, others[0]: {"s0": 0}}

    def table(without=None):
        agreeing = oracle.joint(model) * oracle.agreeing(model, {} if without == seen else given)
        return weighed(model, agreeing, {name: own for name, own in likelihood.items() if name != without})

    whole = table()
    answer = bnem.query(model, given, likelihood=likelihood, most_probable=True)
    assert answer["log_evidence"] == approx(math.log(whole.sum()))
    assert answer["posterior"].keys() == set(model.variables) - {seen}
    for name, posterior in answer["posterior"].items():
        assert list(posterior.values()) == approx(marginal(model, whole, [name]))
    assert answer["most_probable"]["p"] == approx(whole.max() / whole.sum())

    for entry in bnem.query(model, given, target, likelihood=likelihood, rank=True)["rank"]:
        pair = marginal(model, whole, [entry["variable"], target])
        independent = np.outer(pair.sum(axis=1), pair.sum(axis=0))
        assert entry["information"] == approx(stats.entropy(pair.ravel(), independent.ravel()), abs=1e-12)

    for targets, joint in ([target], False), ([target, unsure], True):
        entries = bnem.query(model, given, targets, likelihood=likelihood, explain=True, joint=joint)["explain"]
        assert {entry["variable"] for entry in entries} == {seen, *likelihood}
        moves = []
        for entry in entries:
            figures = [cell["p"] for cell in entry["without"]] if joint else list(entry["without"][target].values())
            assert figures == approx(marginal(model, table(entry["variable"]), targets).ravel())
            moves.append(np.abs(figures - marginal(model, whole, targets).ravel()).max().round(10))
        assert moves == sorted(moves, reverse=True)


def test_uncertain_evidence_goes_with_do_versus_and_by():
    model = RANDOM_MODELS["network"](1)
    cause, unsure, group, target, *_ = model.variables
    likelihood = {unsure: {"s0": 4}}
    options = {"do": {cause: "s0"}, "versus": {cause: "s1"}, "by": group}
    cut = oracle.product(model, [(scope, p) for scope, p in oracle.factors(model) if scope[-1] != cause])
    for answer in bnem.query(model, target=target, likelihood=likelihood, **options)["by"]:
        for side, state in (answer, "s0"), (answer["versus"], "s1"):
            table = weighed(model, cut * oracle.agreeing(model, {cause: state, **answer["at"]}), likelihood)
            assert side["log_evidence"] == approx(math.log(table.sum()))
            assert list(side["posterior"][target].values()) == approx(marginal(model, table, [target]))


def figures_of(answer):
    """The probabilities and then the means of an answer, or of an entry's `without`."""
    parts = {**answer.get("posterior", {}), **answer.get("mean", {})} if "log_evidence" in answer else answer
    return np.hstack([list(own.values()) if isinstance(own, dict) else own for own in parts.values()])


def check_against_plain_queries(model, given, targets, unsure, state, **options):
    """A likelihood mixes the answers given each state, and leaving out a finding is asking without it."""
    likelihood = {unsure: {state: 5}}
    answer = bnem.query(model, given, targets, likelihood=likelihood, explain=True, **options)
    states = bnem.query(model, given, unsure, **options)["posterior"][unsure]
    each = [bnem.query(model, given | {unsure: own}, targets, **options) for own in states]
    weights = np.exp([own["log_evidence"] for own in each]) * [5 if own == state else 1 for own in states]
    assert answer["log_evidence"] == approx(math.log(weights.sum()), abs=1e-6)
    assert figures_of(answer) == approx(weights @ [figures_of(own) for own in each] / weights.sum(), abs=1e-6)
    for entry in answer["explain"]:
        rest = {name: value for name, value in given.items() if name != entry["variable"]}
        plain = bnem.query(model, rest, targets, likelihood=None if entry["state"] is None else likelihood, **options)
        assert figures_of(entry["without"]) == approx(figures_of(plain), abs=1e-6)
    return {entry["variable"]: entry["state"] for entry in answer["explain"]}


@pytest.mark.parametrize("unsure", ["A", "B", "C"])
def test_every_family_takes_uncertain_evidence_and_is_explained(every_family, unsure):
    given = {"Site": "a", "D": "YES", "Y": "2.5"}
    findings = check_against_plain_queries(every_family, given, ["A", "X"], unsure, "yes")
    assert findings == {"D": "yes", "Y": 2.5, unsure: None}  # a covariate is no finding


def test_what_is_set_is_not_left_out(every_family):
    findings = check_against_plain_queries(every_family, {"D": "no"}, ["C", "Y"], "B", "no", do={"A": "yes"})
    assert findings == {"D": "no", "B": None}


def test_a_sequence_takes_uncertain_evidence_and_is_explained(samples):
    model = bnem.load(samples / "visits.true.yaml")
    given = {"Cough@1": "yes", "Flow@4": 300, "Smoker": "no"}
    assert len(check_against_plain_queries(model, given, ["Stage@2", "Flow@3"], "Cough@5", "no")) == 4


def test_a_reading_of_a_gaussian_follows_the_normal_equations(run, write):
    write("two.yaml", TWO_GAUSSIANS)
    answer = run("query two.yaml --likelihood Y=-3+-2 --explain").document  # Y has the mean 2 and the variance 5
    assert answer["mean"] == approx({"X": 1 - 5 * 2 / 9, "Y": 2 - 5 * 5 / 9}, abs=1e-6)
    assert answer["covariance"]["X"] == approx({"X": 1 - 4 / 9, "Y": 2 - 10 / 9}, abs=1e-6)
    assert answer["log_evidence"] == approx(stats.norm.logpdf(-3, 2, 3), abs=1e-6)
    without = approx({"X": 1, "Y": 2})
    assert answer["explain"] == [
        {"variable": "Y", "state": None, "likelihood": {"value": -3, "sd": 2}, "without": without}
    ]
    assert "Pass --given Y=VALUE" in run("query two.yaml --likelihood Y=1+-0", exit=2).stderr
    assert "above 0" in run("query two.yaml --likelihood Y=1+--1", exit=2).stderr


@pytest.mark.parametrize(
    "options",
    [{"explain": True, "most_probable": True}, {"by": "D"}, {"do": {"B": "yes"}, "versus": {"B": "no"}}],
    ids=["explain", "by", "do"],
)
def test_a_reading_lies_between_a_value_and_none(every_family, options):
    def figures(given, **likelihood):
        answer = bnem.query(every_family, {"Site": "a", **given}, ["A", "Y"], likelihood=likelihood, **options)
        return figures_of(answer["by"][0] if "by" in answer else answer.get("versus", answer))

    assert figures({}, X={"value": 2, "sd": 1e-4}) == approx(figures({"X": 2}), abs=1e-5)
    assert figures({}, X={"value": 2, "sd": 1e4}) == approx(figures({}), abs=1e-5)


def test_a_reading_of_a_logarithm_has_a_relative_error_and_intervals():
    frame = pd.DataFrame({"X": np.random.default_rng(0).lognormal(3, 1, 200)})
    model = bnem.fit(
        {"variables": {"X": {"family": "gaussian", "log": True}}}, frame, bootstrap=9, keep_replicates=True
    )
    logs = np.log(frame.X)
    precision = 1 / logs.var(ddof=0) + 1 / 0.2**2
    centre = (logs.mean() / logs.var(ddof=0) + math.log(50) / 0.2**2) / precision
    answer = bnem.query(model, likelihood={"X": {"value": 50, "sd": 10}})
    assert answer["mean"] == approx({"X": math.exp(centre + 0.5 / precision)})
    assert answer["ci"]["X"][0] < answer["mean"]["X"] < answer["ci"]["X"][1] < 51


def test_a_ranking_on_a_grid_weighs_the_states(every_family):
    def information(**options):
        ranked = bnem.query(every_family, target="A", rank=True, **options)["rank"]
        return {entry["variable"]: entry["information"] for entry in ranked}["X"]

    given = {"Site": "a", "B": "yes", "C": "no", "D": "no", "Y": 1}
    shares = bnem.query(every_family, given, "A")["posterior"]["A"]
    even = {"A": {state: 1 / share for state, share in shares.items()}}
    assert information(given=given, likelihood={"A": {"no": 0}}) == approx(0, abs=1e-5)
    assert information(given=given, likelihood={"A": {"no": 3, "yes": 3}}) == approx(information(given=given))
    assert 0 < information(given=given, likelihood=even) < math.log(2)


def test_the_command_line_weighs_and_explains(flu, run):
    answer = run("query written.yaml --likelihood Fever=yes:4 --likelihood Age=75:2 --target Flu,Age").document
    assert answer["posterior"]["Flu"]["yes"] == approx(0.1 * 3.4 / (0.1 * 3.4 + 0.9 * 1.3), abs=1e-6)
    assert answer["posterior"]["Age"]["old"] == approx(1 / 3, abs=1e-6)
    question = "query written.yaml --given Age=75 --given Cough=yes --likelihood Fever=no:0 --target Flu --explain"
    first, *_, last = run(question).document["explain"]
    assert (first["variable"], first["state"], first["likelihood"]) == ("Fever", None, {"no": 0})
    assert (last["variable"], last["state"]) == ("Age", "old")
    run(question, "-o", "rows.csv")
    rows = pd.read_csv("rows.csv").query("state == 'yes'")
    assert list(rows.finding) == ["Fever", "Cough", "Age"] and list(rows["with"]) == approx([0.64] * 3)
    assert list(rows.without) == approx([2 / 11, 8 / 17, 0.64])
    assert "--rank and --explain make two" in run(question, "--rank", "-o", "two.csv", exit=2).stderr


def test_a_terminal_leads_with_the_finding_that_matters_most(flu):
    text = shown(flu, given={"Age": "old", "Cough": "yes", "Fever": "yes"}, target="Flu", explain=True)
    assert text.startswith("The finding that matters most is Fever=yes. With it the probability of Flu=yes is 0.640, ")
    assert "Cough=yes Flu=yes 0.471 +0.169 Age=old Flu=yes 0.640 0.000" in text
    assert shown(flu, given={"Age": "old"}, target="Flu", explain=True).startswith("No finding moves the answer")
    assert "uncertain evidence on Fever" in shown(flu, likelihood={"Fever": {"yes": 4}}, target="Flu")


def test_no_evidence_has_an_empty_explanation(flu, run):
    assert bnem.query(flu, {"Fever": None}, "Flu", explain=True)["explain"] == []
    assert shown(flu, target="Flu", explain=True).startswith("There is no finding to leave out.")
    run("query written.yaml --explain -o rows.csv")
    assert pd.read_csv("rows.csv").empty


def test_an_explanation_has_the_intervals_of_the_question_without_the_finding(flu):
    fitted = bnem.fit(flu.unlearned(), bnem.sample(flu, 200), bootstrap=10, keep_replicates=True)
    entries = bnem.query(fitted, {"Cough": "yes"}, "Flu", likelihood={"Fever": {"no": 0}}, explain=True)["explain"]
    for entry, rest in zip(entries, ["Cough", "Fever"], strict=True):
        assert entry["ci"]["Flu"]["yes"] == approx(bnem.query(fitted, {rest: "yes"}, "Flu")["ci"]["Flu"]["yes"])


def test_what_no_data_decides_is_neither_weighed_nor_explained():
    rows = ["uuy"] * 20 + ["uun"] * 2 + ["uvy"] * 20 + ["vuy"] * 20
    model = bnem.fit({"edges": [["A", "C"], ["B", "C"]]}, pd.DataFrame(map(list, rows), columns=list("ABC")))
    with pytest.raises(bnem.BnemError, match="no-data"):
        bnem.query(model, {"A": "v"}, "C", likelihood={"B": {"v": 5}})
    assert bnem.query(model, {"A": "v"}, "C", likelihood={"B": {"v": 0}})["posterior"]["C"]["y"] == 1
    with pytest.warns(UserWarning, match="the answer without B rests on a row that had no data"):
        decided, undecided = bnem.query(model, {"B": "u", "A": "v"}, "C", explain=True)["explain"]
    assert decided["without"]["C"]["y"] < 1
    assert undecided == {"variable": "B", "state": "u", "without": None, "undecided": True}
    assert "B=u C=y - -" in shown(model, given={"B": "u", "A": "v"}, target="C", explain=True)


def test_an_unknown_value_can_be_read_as_missing(flu, run):
    expected = bnem.query(flu, {"Cough": "yes"})
    for given in ({"Cough": "yes", "Fever": "maybe"}, pd.Series({"Cough": "yes", "Fever": "maybe"})):
        with pytest.raises(bnem.BnemError, match='pass `unknown="missing"`'):
            bnem.query(flu, given)
        with pytest.warns(UserWarning, match='Fever has "maybe", which was read as missing'):
            assert bnem.query(flu, given, unknown="missing") == expected
    assert "[unknown-value]" in run("query written.yaml --given Fever=maybe --unknown missing").stderr
    assert "[censored-value]" in run("query written.yaml --given Age=<70 --unknown missing", exit=2).stderr
    assert "not one of" in run("query written.yaml --do Fever=maybe --unknown missing", exit=2).stderr
    assert "not a variable" in run("query written.yaml --given Fevre=yes --unknown missing", exit=2).stderr


def test_a_code_for_a_blank_is_not_taken_for_a_measurement(flu, every_family):
    for model, given in (flu, {"Age": -999}), (every_family, pd.Series({"Site": "a", "Y": -9999.0})):
        with pytest.raises(bnem.BnemError, match="missing-code"):
            bnem.query(model, given)
    for given, allow in ({"Age": -999}, "missing-code"), ({"Age": -99}, ()):
        assert bnem.query(flu, given, "Age", allow=allow)["posterior"]["Age"]["young"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--likelihood Fever=yes", "VAR=STATE:WEIGHT"),
        ("--likelihood Fever=1+-2", "Fever has states"),
        ("--likelihood Fever=1+-2 --likelihood Fever=2+-2", "two readings of Fever"),
        ("--likelihood Fever=yes:-1", "at least 0"),
        ("--likelihood Fever=yes:nan", "a finite number"),
        ("--likelihood Fever=hot:2", "not one of: no, yes"),
        ("--likelihood Fevre=yes:2", 'Did you mean "Fever"'),
        ("--likelihood Fever=yes:2 --likelihood Fever=YES:3", "two weights for Fever=yes"),
        ("--likelihood Fever=yes|no:0", "every state of Fever the weight 0"),
        ("--likelihood Fever=yes:2 --given Fever=no", "both --given and --likelihood"),
        ("--likelihood Fever=yes:2 --by Fever", "both --by and --likelihood"),
        ("--explain --given Fever=yes --by Age", "--explain does not go with --by"),
    ],
)
def test_bad_evidence_is_refused(flu, run, flags, message):
    assert message in run(f"query written.yaml {flags}", exit=2).stderr


@pytest.mark.parametrize(("name", "message"), [("X", "X is a number"), ("Site", "Site is a covariate")])
def test_only_states_with_probabilities_take_weights(every_family, name, message):
    with pytest.raises(bnem.BnemError, match=message):
        bnem.query(every_family, likelihood={name: {"a": 2}})

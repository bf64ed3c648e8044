"""query's answers, against the enumerated joint and against closed forms."""

import io
import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, stats

import bnem
from bnem.api.query import run_query
from bnem.display.query import query_text
from bnem.display.terminal import Screen, display_width
from bnem.options import QueryJob
from tests import oracle

MIXED = """variables:
  G: {states: [u, v], cpt: [0.3, 0.7]}
  X: {family: gaussian, parents: [G]}
  Y: {family: gaussian, parents: [X]}
  B: {family: logistic, states: [n, y], parents: [X]}
"""
LINEAR = """kind: gaussian
variables:
  Z: {intercept: 1, variance: 4}
  X: {parents: [Z], intercept: 0, weights: {Z: 1}, variance: 1}
  Y: {parents: [Z, X], intercept: 2, weights: {Z: 3, X: 0.5}, variance: 1}
"""


def joint_under(model, do, given):
    """The truncated product: a variable that is set loses its own factor."""
    kept = [(scope, p) for scope, p in oracle.factors(model) if scope[-1] not in do]
    return oracle.product(model, kept) * oracle.agreeing(model, {**do, **given})


def posterior_under(model, do, given, names):
    table = oracle.marginal(model, joint_under(model, do, given), names)
    return table / table.sum()


def information(table):
    return stats.entropy(table.ravel(), np.outer(table.sum(axis=1), table.sum(axis=0)).ravel())


@pytest.fixture
def mixed(load):
    random = np.random.default_rng(0)
    group = random.random(400) < 0.7
    x = 3 * group + random.normal(size=400)
    frame = pd.DataFrame({"G": np.where(group, "v", "u"), "X": x, "Y": 2 * x + random.normal(size=400)})
    frame["B"] = np.where(x + random.logistic(size=400) > 2, "y", "n")
    return bnem.fit(load(MIXED), frame)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cell", ["s1", "s0|s1"], ids=["known", "partly known"])
@pytest.mark.parametrize(
    ("joint", "room"), [(True, 10**7), (False, 10**7), (False, 0)], ids=["joint", "all at once", "a target at a time"]
)
def test_do_versus_and_by_agree_with_the_enumerated_joint(seed, cell, joint, room, monkeypatch):
    monkeypatch.setattr("bnem.inference.row_posteriors.ALL_AT_ONCE_BYTES", room)
    model = oracle.random_network(seed, size=6, zeros=0, least_states=2)
    cause, seen, group, *targets = model.variables
    given = {seen: cell}
    answer = bnem.query(model, given, targets, do={cause: "s0"}, versus={cause: "s1"}, by=group, joint=joint)
    assert [own["at"] for own in answer["by"]] == [{group: state} for state in model.variables[group].states]
    for own in answer["by"]:
        evidence = given | own["at"]
        assert own["log_evidence"] == approx(math.log(joint_under(model, {cause: "s0"}, evidence).sum()), abs=1e-9)
        for names in [targets] if joint else [[name] for name in targets]:
            first, second = (posterior_under(model, {cause: state}, evidence, names).ravel() for state in ("s0", "s1"))
            key, versus = "joint" if joint else "posterior", own["versus"]
            found = [own[key], versus[key], versus["difference"], versus["ratio"]]
            for part, expected in zip(found, [first, second, first - second, first / second]):
                assert ([cell["p"] for cell in part] if joint else list(part[names[0]].values())) == approx(expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("most_targets", [1, 2])
@pytest.mark.parametrize("scenario", ["field", "network", "network with do"])
def test_most_probable_and_rank_agree_with_the_enumerated_joint(seed, most_targets, scenario):
    model = oracle.random_field(seed) if scenario == "field" else oracle.random_network(seed, size=6)
    seen, *others = model.variables
    given = {seen: oracle.random_frame(model, seed, rows=1, blank=0).loc[0, seen]}
    do = {others.pop(): "s0"} if scenario == "network with do" else {}
    table = joint_under(model, do, given)
    if not table.any():
        with pytest.raises(bnem.BnemError, match="impossible"):
            bnem.query(model, given, do=do)
        return
    table /= table.sum()
    targets = others[: most_targets if len(others) > 2 else 1]
    answer = bnem.query(model, given, ",".join(targets), do=do, most_probable=True, rank=True)
    assert list(answer["most_probable"]["at"]) == others
    at_that_state = (table * oracle.agreeing(model, answer["most_probable"]["at"])).sum()
    assert answer["most_probable"]["p"] == approx(table.max()) == at_that_state
    expected = {
        name: information(oracle.marginal(model, table, [name, *targets]).reshape(model.cells([name]), -1))
        for name in others[len(targets) :]
    }
    found = {entry["variable"]: entry["information"] for entry in answer["rank"]}
    assert found == approx(expected, abs=1e-12) and list(found.values()) == sorted(found.values(), reverse=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_most_probable_states_sum_over_which_cause_acted(load, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame((random.random((300, 4)) < [0.45, 0.5, 0.55, 0.7]).astype(int), columns=list("ABCE"))
    frame["E"] = (frame[list("ABC")].to_numpy() * (random.random((300, 3)) < 0.5)).any(axis=1) | (frame.index < 30)
    text = "variables: {A: {}, B: {}, C: {}, E: {family: noisy-or, parents: [A, B, C]}}"
    model = bnem.fit(load(text), frame.astype(int))
    table = posterior_under(oracle.as_tables(model), {}, {"E": "1"}, list("ABC"))
    assert bnem.query(model, {"E": 1}, most_probable=True)["most_probable"]["p"] == approx(table.max())


def test_a_gaussian_network_tells_doing_from_seeing(load):
    model = load(LINEAR)
    answer = bnem.query(model, target="Y", do={"X": 4}, versus={"X": 2})
    assert (answer["mean"], answer["covariance"], answer["log_evidence"]) == ({"Y": 7}, {"Y": {"Y": approx(37)}}, 0)
    assert (answer["versus"]["difference"], answer["versus"]["ratio"]) == (approx({"Y": 1}), approx({"Y": 7 / 6}))
    assert bnem.query(model, {"Y": 9}, do={"X": 4})["log_evidence"] == approx(stats.norm.logpdf(9, 7, 37**0.5))
    # Var(Y) = 3.5² * 4 + 0.25 + 1, Cov(Z, Y) = 14, Cov(X, Y) = 14.5.
    expected = [-math.log(1 - 14**2 / 4 / 50.25) / 2, -math.log(1 - 14.5**2 / 5 / 50.25) / 2]
    as_families = replace(model, spelling=None)
    for form in (model, as_families):
        assert [own["information"] for own in bnem.query(form, target="Y", rank=True)["rank"]] == approx(expected, 1e-4)
    same = bnem.query(as_families, target="Y", do={"X": 4}, versus={"X": 2})
    assert same["versus"]["difference"] == approx({"Y": 1}) and same["covariance"]["Y"] == approx({"Y": 37})


def test_numbers_and_states_in_one_network(mixed):
    (low, high), (slope, intercept, _) = mixed.family("X").rows, mixed.family("Y").rows[0]
    shares = mixed.tables["G"].p[0]
    answer = bnem.query(mixed, target="G,Y", do={"X": 1})
    assert list(answer["posterior"]["G"].values()) == approx(shares) and answer["mean"]["Y"] == approx(
        intercept + slope
    )
    means = [own["mean"]["X"] for own in bnem.query(mixed, target="X", by="G")["by"]]
    assert means == approx([low[0], high[0]])

    def pointwise(x):
        densities = stats.norm.pdf(x, [low[0], high[0]], np.sqrt([low[1], high[1]]))
        return shares @ (densities * np.log(densities / (shares @ densities)))

    expected = integrate.quad(pointwise, -8, 11)[0]
    first = bnem.query(mixed, target="G", rank=True)["rank"][0]
    assert first == {"variable": "X", "information": approx(expected, abs=1e-5)}
    assert {"variable": "G", "information": approx(expected, abs=1e-5)} in bnem.query(mixed, {}, "X", rank=True)["rank"]


def test_covariates_are_named_together_and_by_runs_over_them(load):
    model = load("variables: {A: {covariate: true}, B: {covariate: true}, C: {covariate: true}, Y: {parents: [A, B]}}")
    frame = pd.DataFrame(list(itertools.product("ab", "cd", "ef", "yn")) + [tuple("acey")] * 4, columns=list("ABCY"))
    fitted = bnem.fit(model, frame)
    with pytest.raises(bnem.BnemError, match="covariates A, B, with"):
        bnem.query(fitted)
    assert [own["posterior"]["Y"]["y"] for own in bnem.query(fitted, by="A,B")["by"]] == approx([0.75, 0.5, 0.5, 0.5])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--do A=a0 --given A=a0", "both --given and --do"),
        ("--do A=a0|a1", "one state"),
        ("--do A=a7", "--do A has"),
        ("--versus A=a0", "neither has A"),
        ("--by A --target A", "both --by and --target"),
        ("--rank", "--target"),
        ("--by A --most-probable", "does not go with --by"),
        ("--target A,C", '"C" is not a variable'),
        ("--target A --rank --most-probable -o q.csv", "one table"),
    ],
)
def test_what_has_no_meaning_is_refused(run, flags, cause):
    assert cause in run(f"query model.yaml {flags}", exit=2).stderr


def test_a_field_has_no_causes(run, samples):
    name, variable = next(iter(bnem.load(samples / "habits.true.yaml").variables.items()))
    assert (
        "no direction" in run("query", samples / "habits.true.yaml", f"--do={name}={variable.states[0]}", exit=2).stderr
    )


def test_csv_keeps_text_as_text_and_leaves_an_impossible_group_blank(run, write):
    rows = "[{given: {p: '=1+1'}, p: [0.25, 0.75]}, {given: {p: b}, p: [1, 0]}]"
    write(
        "m.yaml",
        f"variables: {{p: {{states: ['=1+1', b], cpt: [1, 0]}}, 'Y,Z': {{states: [n, y], parents: [p], cpt: {rows}}}}}",
    )
    run("query m.yaml --by p --target Y,Z -o q.csv")
    text = run("query m.yaml --by p").stdout
    assert text.splitlines() == [
        "p,variable,state,p_2", '\'=1+1,"Y,Z",n,0.25', '\'=1+1,"Y,Z",y,0.75', 'b,"Y,Z",n,', 'b,"Y,Z",y,'
    ]  # fmt: skip
    assert pd.read_csv("q.csv").equals(pd.read_csv(io.StringIO(text)))
    assert run("query m.yaml --by p --format json").document["by"][1] == {"at": {"p": "b"}, "log_evidence": None}


def test_a_row_of_a_frame_is_read_as_a_row_of_a_file(load):
    frame = pd.DataFrame({"id": [1, 2, 3], "A": [0, 1, 1], "B": [1, 0, 1], "c": [1, 1, 0], "D": ["x", "y", "x"]})
    model = bnem.fit(load("edges: [[A, B], [A, C], [A, D]]"), frame, alpha=1, missing="-9")
    expected = bnem.query(model, {"C": "1"}, "A")
    row = pd.DataFrame({"id": [7], "A": [1], "B": [np.nan], "c": [1.0], "D": ["NA"]})
    for given in (row, row.iloc[0], row.assign(B=-9, D=None).iloc[0], {"B": np.nan, "C": 1.0, "D": pd.NA}):
        assert bnem.query(model, given, "A") == expected
    assert list(bnem.query(model, row.iloc[0])["posterior"]) == ["B", "D"]
    with pytest.raises(bnem.BnemError, match="No column"):
        bnem.query(model, frame["A"])


@pytest.mark.parametrize(
    ("flags", "refused"),
    [
        ("--given A=v --given B=v --target C", True),
        ("--target C", True),
        ("--given C=y --target A", True),
        ("--given A=v --given B=u --versus B=v --target C", True),
        ("--given A=u --target C", False),
        ("--given A=v --given B=v --given C=y", False),
        ("--given A=v --target B", False),
        ("--do C=y --target A", False),
    ],
)
def test_an_answer_that_rests_on_no_data_is_refused(run, write, flags, refused):
    write("m.yaml", "variables: {A: {}, B: {}, C: {parents: [A, B]}}")
    write("d.csv", "A,B,C\nu,u,y\nu,v,n\nv,u,y\n")
    run("fit m.yaml d.csv -o f.yaml")
    assert ("C | A=v, B=v" in run(f"query f.yaml {flags} --strict", exit=2 if refused else 0).stderr) == refused
    run("fit m.yaml d.csv --alpha 1 -o f.yaml")
    run(f"query f.yaml {flags} --strict")


def equivalent_graphs(model):
    """The parents in each acyclic graph with the same skeleton and the same unshielded colliders."""
    edges = model.edges()

    def colliders(own):
        pairs = ((a, b) for a, b in itertools.combinations(own, 2) if a[1] == b[1])
        return {frozenset((a, b)) for a, b in pairs if (a[0], b[0]) not in own and (b[0], a[0]) not in own}

    for flips in itertools.product((1, -1), repeat=len(edges)):
        own = [edge[::flip] for edge, flip in zip(edges, flips)]
        arrows = np.array([[(a, b) in own for b in model.variables] for a in model.variables], int)
        if colliders(own) == colliders(edges) and not np.linalg.matrix_power(arrows, len(arrows)).any():
            yield own


@pytest.mark.parametrize("seed", range(10))
def test_do_warns_when_another_direction_of_the_edges_gives_another_answer(seed):
    model = oracle.random_network(seed, size=5, zeros=0, least_states=2)
    graphs, joint = list(equivalent_graphs(model)), oracle.joint(model)
    edges = [{"from": a, "to": b, "directed": all((a, b) in own for own in graphs)} for a, b in model.edges()]
    learned = replace(model, fit={"edges": edges})
    for cause, target, seen in itertools.permutations([*model.variables, None], 3):
        if cause is None or target is None:
            continue
        given = {seen: "s0"} if seen else {}
        answers = []
        for graph in graphs:
            scope = [*(a for a, b in graph if b == cause), cause]
            own = oracle.marginal(model, joint, scope)
            cut = joint / oracle.product(model, [(scope, own / own.sum(axis=-1, keepdims=True))])
            table = oracle.marginal(model, cut * oracle.agreeing(model, {cause: "s0", **given}), [target])
            answers.append(table / table.sum())
        notices = run_query(learned, QueryJob(given=given, do={cause: "s0"}, target=(target,))).notices
        assert bool(notices) == (np.ptp(answers, axis=0).max() > 1e-10), (cause, target, seen)


@pytest.mark.parametrize("kind", ["tables", "mixed", "gaussian"])
def test_intervals_are_the_middle_of_each_replicates_own_answer(load, mixed, kind):
    truth, options, (name, *state) = {
        "tables": (bnem.load("model.yaml"), {"given": {"B": "b0"}, "versus": {"B": "b1"}}, ("A", "a0")),
        "mixed": (mixed, {"do": {"G": "u"}, "versus": {"G": "v"}, "given": {"B": "y"}}, ("Y",)),
        "gaussian": (load(LINEAR), {"do": {"X": 1}, "versus": {"X": 0}}, ("Y",)),
    }[kind]
    model = bnem.fit(truth, bnem.sample(truth, 300, blank=0.1), bootstrap=39, keep_replicates=True)

    def pick(part):
        return part[name][state[0]] if state else part[name]

    answer = bnem.query(model, **options)
    each = [bnem.query(replace(model, replicates=None).with_parameters(row), **options) for row in model.replicates]
    found = [answer["ci"], answer["versus"]["ci"]["difference"], answer["versus"]["ci"]["ratio"]]
    parts = [
        [own["posterior" if state else "mean"], own["versus"]["difference"], own["versus"]["ratio"]] for own in each
    ]
    for ends, samples in zip(found, zip(*parts)):
        # Of 39 values, the least and the greatest are the 2.5% and 97.5% points.
        assert pick(ends) == approx([min(map(pick, samples)), max(map(pick, samples))], rel=1e-5)


def test_a_state_that_was_never_seen_still_has_an_interval(load):
    frame = pd.DataFrame({"A": ["a0"] * 20 + ["a1"] * 20, "B": ["b0"] * 30 + ["b1"] * 10})
    model = bnem.fit("net.yaml", frame, bootstrap=400, keep_replicates=True)
    answer = bnem.query(model, {"A": "a1"}, versus={"A": "a0"})
    low, high = answer["versus"]["ci"]["posterior"]["B"]["b1"]
    assert low == 0 and 0.07 < high < 0.2
    assert answer["versus"]["ratio"]["B"]["b1"] is None and answer["versus"]["ci"]["ratio"]["B"]["b1"] is None
    assert bnem.query(model, joint=True)["ci"][1] == {"at": {"A": "a0", "B": "b1"}, "p": [0, approx(0.06, abs=0.03)]}


def test_what_rests_on_an_unidentified_variable_has_no_interval(load):
    model = load("variables: {H: {states: 2, latent: true}, Z: {}}\nedges: [[H, A], [H, B]]")
    frame = pd.DataFrame(itertools.product("uv", "uv", "st"), columns=list("ABZ")).assign(
        w=np.repeat([20, 5, 6, 19], 2)
    )
    fitted = bnem.fit(model, frame, weight="w", bootstrap=20, keep_replicates=True)
    fitted = replace(fitted, unidentified=("H", "A", "B"))
    with pytest.warns(UserWarning, match="unidentified"):
        bnem.query(fitted, {"A": "u"}, "B")
    ends = bnem.query(fitted, {"A": "u"}, "H,Z", allow="unidentified")["ci"]
    assert ends["H"] == {"1": None, "2": None} and ends["Z"]["s"][0] < 0.5 < ends["Z"]["s"][1]
    assert bnem.query(fitted, {"A": "u"}, "Z", strict=True)["ci"]["Z"] == ends["Z"]


@pytest.mark.parametrize(
    ("options", "opening"),
    [
        ({"given": {"B": "y"}, "target": "G"}, "Given B=y, the likeliest is G=v"),
        ({"do": {"X": 1}, "versus": {"X": 0}, "target": "B,Y"}, "With X set to 1, the probability of B=y is"),
        ({"by": "G", "target": "Y"}, "The mean of Y runs from"),
        ({"most_probable": True}, "The likeliest explanation is G=v, B=y"),
        ({"rank": True, "target": "G"}, "The variable that would tell most about G is X."),
        ({"joint": True, "target": "G,B"}, "The likeliest is G=v, B=y"),
    ],
)
def test_the_text_leads_with_the_finding_and_fits_the_screen(mixed, options, opening):
    text = "".join(query_text(run_query(mixed, QueryJob.of(options)), Screen(60)))
    assert text.startswith(opening) and max(map(display_width, text.splitlines())) <= 60

"""New files in other tools' formats: what they keep, who can read them, and the warnings for what is lost."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import bnem
from bnem.families.covariate import Covariate
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable
from tests import oracle
from tests.formats.tool_files import GENIE_DYNAMIC, HUGIN_MIXED, parameters, saved

SUFFIXES = ["bif", "xmlbif", "net", "xdsl"]
NAMES = ["a b", "a_b", "a-b", "Größe", "table", "1st", 'x"<&>', "node"]
STATES = ["[0-5)", "_0_5_", "7"]


def awkward(seed):
    network = oracle.random_network(seed, size=8, least_states=2)
    names = dict(zip(network.variables, NAMES))
    variables = {
        names[name]: Variable(names[name], tuple(STATES[: len(v.states)]), tuple(names[parent] for parent in v.parents))
        for name, v in network.variables.items()
    }
    variables["node"] = replace(variables["node"], label="The last", description="Two\nlines", position=(10, -20))
    tables = {names[name]: replace(table, n=np.full(len(table.p), 12.5)) for name, table in network.tables.items()}
    return BayesianNetwork(variables=variables, families=tables)


def exported(model, suffix):
    """The model as another tool sees it, and the names of its variables in the original's order."""
    bnem.save(model, f"m.{suffix}")
    Path(f"seen.{suffix}").write_text(Path(f"m.{suffix}").read_text("utf-8").replace("bnem", "other"), "utf-8")
    back = bnem.load(f"seen.{suffix}")
    names = dict(zip(model.parents_first() if suffix.startswith("xdsl") else model.variables, back.variables))
    return back, [names[name] for name in model.variables]


@pytest.mark.parametrize("suffix", [*SUFFIXES, "oobn", "bif.gz", "xdsl.gz"])
@pytest.mark.parametrize("seed", range(4))
def test_a_round_trip_keeps_every_bit(suffix, seed):
    model = awkward(seed)
    bnem.save(model, f"m.{suffix}")
    back = bnem.load(f"m.{suffix}")
    for name, variable in model.variables.items():
        assert replace(back.variables[name], position=variable.position) == variable
        assert (back.tables[name].p == model.tables[name].p).all()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pgmpy_reads_the_same_joint(suffix):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from pgmpy import readwrite
    model = awkward(1)
    _, names = exported(model, suffix)
    reader = dict(
        zip(SUFFIXES, [readwrite.BIFReader, readwrite.XMLBIFReader, readwrite.NETReader, readwrite.XDSLReader])
    )[suffix]
    theirs = bnem.from_pgmpy(reader(f"m.{suffix}").get_model())
    assert oracle.marginal(theirs, oracle.joint(theirs), names) == approx(oracle.joint(model), abs=1e-12)


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net"])
def test_pyagrum_reads_the_same_joint(suffix):
    gum = pytest.importorskip("pyagrum")
    model = awkward(1)
    back, names = exported(model, suffix)
    theirs = gum.loadBN(f"m.{suffix}")
    tables = [(theirs.cpt(name).names[::-1], theirs.cpt(name).toarray()) for name in names]
    assert oracle.marginal(back, oracle.product(back, tables), names) == approx(oracle.joint(model), abs=1e-6)


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl"])
def test_pyagrums_own_files_are_read_as_it_means_them(suffix):
    gum = pytest.importorskip("pyagrum")
    model, names = exported(awkward(1), "bif")
    gum.saveBN(gum.loadBN("m.bif"), f"theirs.{suffix}")
    back = bnem.load(f"theirs.{suffix}")
    assert oracle.marginal(back, oracle.joint(back), names) == approx(oracle.joint(model), abs=1e-5)


def test_renaming_is_announced(run):
    bnem.save(awkward(0), "awkward.yaml")
    assert '"a b" as a_b_2' in run("convert awkward.yaml -o m.bif").stderr
    run("convert awkward.yaml -o m.net --strict", exit=3)
    assert not Path("m.net").exists()


AWKWARD = """variables:
  Age band: {bins: [5, 10], column: age, missing: [unsure], label: 'Age, "banded"', position: [3, 4]}
  Class: {states: 2, latent: true}
  Größe: {states: ["<5", "'a'", "1-2 years"], values: {"<5": [tiny]}, parents: [Age band, Class], description: "a\\nb"}
  Sure: {states: [a, b], fixed: true, cpt: [1, 0]}
"""


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "net", "oobn", "xdsl", "dne"])
def test_a_saved_model_accepts_the_data_that_it_was_fitted_on(run, write, suffix):
    write("m.yaml", AWKWARD)
    write("d.csv", "age,Größe,Sure\n3,tiny,a\n7,'a',a\nunsure,1-2 years,a\n12,<5,a\n")
    run("fit m.yaml d.csv --alpha 1 -o fitted.yaml")
    run(f"convert fitted.yaml -o m.{suffix}")
    scores = [run(f"score {name} d.csv --format json").document for name in ("fitted.yaml", f"m.{suffix}")]
    assert scores[0]["log_likelihood"] == approx(scores[1]["log_likelihood"])
    back = bnem.load(f"m.{suffix}").variables
    assert (back["Age band"].label, back["Age band"].position) == ('Age, "banded"', (3, 4))
    assert back["Größe"].description == "a\nb" and back["Sure"].fixed and back["Class"].latent


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("garden.xdsl", ["utility node Harvest", "utility node Total", "submodel Plant", "properties"]),
        ("weather.xdsl", []),
        ("wait.net", ["equation of Urgent"]),
        ("kiln.oobn", ["utility node Cost", "edges into the decision Fuel"]),
        ("sizes.xml", []),
        ("pets.bif", []),
    ],
)
def test_a_model_goes_through_yaml_and_back(run, write, name, lost):
    stderr = run("convert -o m.yaml", write(name, saved(name))).stderr
    assert all(phrase in stderr for phrase in lost) and ("lost" in stderr) == bool(lost)
    assert "lost" not in run(f"convert m.yaml -o back.{name}").stderr
    model, back = bnem.load(name), bnem.load(f"back.{name}")
    assert parameters(back) == parameters(model)
    for own, variable in model.variables.items():
        assert replace(back.variables[own], position=variable.position and back.variables[own].position) == variable


def test_what_a_format_cannot_hold_is_named(run, write):
    write(
        "m.yaml",
        """variables:
          A: {states: [n, y], cpt: [0.5, 0.5], prior_weight: 1}
          B: {states: [n, y], family: noisy-or, parents: [A], label: Bee}""",
    )
    write("d.csv", "A,B\nn,y\ny,n\ny,y\nn,n\n,y\ny,y\n")
    stderr = run("fit m.yaml d.csv --bootstrap 3 --keep-replicates -o m.bif").stderr
    for phrase in ("priors of A", "replicates", "intervals of", "B is noisy-or", "labels"):
        assert phrase in " ".join(stderr.split())
    assert "no sequences" in run("convert -o m.net", write("m.xdsl", GENIE_DYNAMIC), exit=2).stderr
    assert "Heat is a number" in run("convert -o m.xdsl", write("m.oobn", HUGIN_MIXED), exit=2).stderr


CONSTRAINED = """variables:
  A one: {states: [no, "y s"], blank_risk: {"y s": 3}, alpha: 2}
  B: {states: [no, "y s"], tie: A one}
  C:
    states: [u, v, w]
    parents: [A one]
    cpt:
      - {given: {A one: no}, p: [0.5, 0.25, 0.25], fixed: true}
      - {given: {A one: y s}, impossible: [w]}
"""
COUNTED = "A one,B,C,n\nno,no,u,4\ny s,no,v,2\n,y s,u,3\nno,y s,w,1\n"


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "net", "oobn", "xdsl", "dne"])
def test_a_refit_through_another_format_keeps_risks_ties_and_constraints(run, write, suffix):
    write("d.csv", COUNTED)
    options = "--weight n --alpha 1"
    run(f"fit {write('m.yaml', CONSTRAINED)} d.csv {options} -o fitted.yaml")
    assert "lost" not in run(f"convert fitted.yaml -o m.{suffix}").stderr
    run(f"fit m.{suffix} d.csv {options} --missing -9 -o m.{suffix}")
    run(f"fit m.{suffix} d.csv {options} -o again.yaml")
    for name, expected in parameters(bnem.load("fitted.yaml")).items():
        assert parameters(bnem.load("again.yaml"))[name] == approx(expected, abs=1e-4)
    record = bnem.load(f"m.{suffix}").fit
    assert (record["status"], record["options"]["weight"], record["options"]["alpha"]) == ("converged", "n", 1)


@pytest.mark.parametrize("suffix", ["net", "dne"])
@pytest.mark.parametrize("prior", [{"alpha": 1}, {"ess": 5}])
def test_counts_come_back_without_the_prior(suffix, prior):
    model = bnem.fit("net.yaml", "data.csv", **prior)
    bnem.save(model, f"m.{suffix}")
    back = bnem.load(f"m.{suffix}")
    assert back.tables["B"].counts == approx(model.tables["B"].counts, abs=1e-4)
    assert back.fit["options"]["batches"] == model.fit["options"]["batches"]


def test_shared_slopes_are_not_dropped_unasked(run, write):
    write("m.yaml", "variables: {G: {}, Y: {family: gaussian, parents: [G], shared: [variance]}}")
    write("d.csv", "G,Y\na,1\na,2\nb,5\nb,9\n")
    assert "`shared` of Y" in run("fit m.yaml d.csv -o m.net", exit=2).stderr
    run("fit m.yaml d.csv -o m.net --allow lost")


def test_a_file_is_not_rewritten_without_its_utility_nodes(write):
    model = bnem.load(write("garden.xdsl", saved("garden.xdsl")))
    variables = {**model.variables, "New": Variable("New", ("a", "b"), covariate=True)}
    grown = replace(model, variables=variables, families={**model.families, "New": Covariate()})
    with pytest.raises(bnem.BnemError, match="without the utility node Harvest"):
        bnem.save(grown, "garden.xdsl")


@pytest.mark.parametrize("text", ['a "quoted" word', "the node above", "data = 5, states = (a b); potential (X)"])
def test_a_hugin_description_opens_in_pyagrum_and_pgmpy(text):
    gum = pytest.importorskip("pyagrum")
    from pgmpy.readwrite import NETReader

    coin = {"states": ["a", "b"], "cpt": [0.25, 0.75], "label": text, "description": text}
    rows = [{"given": {"lymph_node": one, "Age": other}, "p": [0.5, 0.5]} for one in "ab" for other in "ab"]
    child = {"states": ["c", "d"], "parents": ["lymph_node", "Age"], "cpt": rows}
    bnem.save({"variables": {"lymph_node": coin, "Age": coin, "Child": child}}, "m.net")
    assert gum.loadBN("m.net").cpt("Age").tolist() == [0.25, 0.75]
    theirs = NETReader("m.net").get_model()
    assert theirs.states == {"lymph_node": ["a", "b"], "Age": ["a", "b"], "Child": ["c", "d"]}
    assert theirs.get_cpds("Age").values.tolist() == [0.25, 0.75]
    back = bnem.load("m.net").variables["Age"]
    assert (back.label, back.description) == (text, text)

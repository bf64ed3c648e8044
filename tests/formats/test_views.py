"""The formats that are only written: Graphviz and CSV."""

from pathlib import Path

import pandas as pd


def test_dot_and_tidy_csv(run, write, samples):
    write(
        "m.yaml",
        "variables: "
        "{'=A': {cpt: {'x\"': 1}}, B: {states: [u], parents: ['=A'], cpt: [{given: {'=A': 'x\"'}, p: [1]}]}}",
    )
    run("convert m.yaml -o m.dot")
    assert '"=A" -> "B";' in Path("m.dot").read_text()
    run("convert m.yaml -o m.csv")
    assert Path("m.csv").read_text().splitlines()[1:] == ['\'=A,,"x""",1.0,,,,,', 'B,"\'=A=x""",u,1.0,,,,,']
    run("convert -o g.csv", samples / "growth.true.yaml")
    assert (
        pd.read_csv("g.csv").set_index(["variable", "parameter"])["value"].sort_index()["Yield", "variance"].item()
        == 0.2
    )
    assert (
        "holds only tables, and Rainfall is a number"
        in run("convert -o g.bif", samples / "growth.true.yaml", exit=2).stderr
    )

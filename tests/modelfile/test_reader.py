"""Reading a model file: its short forms, and the line and cause of each refusal."""

import pytest

import bnem


def test_short_forms_anchors_and_edges(load):
    model = load("""
      variables:
        on: &yes_no {states: [no, yes]}
        B: {<<: *yes_no, parents: on, cpt: [{given: {on: yes, C: y}, p: {yes: 1}}]}
        C: {cpt: {x: 1e-3, y: 0.994}}
        D:
      edges: [[C, B], [on, B], [E, D]]
    """)
    assert [(v.name, v.parents) for v in model.variables.values()] == [
        ("on", ()),
        ("B", ("on", "C")),
        ("C", ()),
        ("D", ("E",)),
        ("E", ()),
    ]
    assert model.tables["B"].given.tolist() == [False, False, False, True]
    assert model.tables["C"].p[0] == pytest.approx([1e-3 / 0.995, 0.994 / 0.995])


AB = "variables:\n  A: {states: [x, y]}\n  B:\n    states: [u, v]\n    parents: [A]\n    cpt:\n      - {given: {A: x}, p: [1, 0]}\n"
BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))
WIDE = (
    "variables:\n"
    + "".join(f"  p{n}: {{states: 10}}\n" for n in range(8))
    + "  Huge: {parents: [p0, p1, p2, p3, p4, p5, p6, p7]}"
)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("variables:\n  A: {}\n  B:\n    parent: [A]", 4, 'Did you mean "parents"'),
        ("variables:\n  A: {}\n  A: {}", 3, "repeated"),
        ('{"variables": {\n"A": {},\n"A": {}}}', 3, "repeated"),
        ('{\n\t"variables": {\n\t\t"A": {"states": [1, 1]}}}', 3, "twice"),
        ("variables:\n  Rain: {}\n  B: {parents: [Rian]}", 3, 'Did you mean "Rain"'),
        ("name: x\nedges:\n  - [A, B]\n  - [B, A]", 4, "A -> B -> A"),
        ("edges: [A, B]", 1, "pair"),
        (AB + "      - {given: {A: y}, p: [0.5, 0.6]}", 8, "sum to 1.1"),
        (AB + "      - {given: {A: y}, p: [-0.5, 1.5]}", 8, "-0.5"),
        (AB + "      - {given: {A: y}, p: [.nan, 1]}", 8, "finite"),
        (AB + "      - {given: {A: y}, p: [1]}", 8, "each state"),
        (AB + "      - {given: {A: x}, p: [1, 0]}", 8, "repeats"),
        (AB + "      - {given: {A: z}, p: [1, 0]}", 8, "no state of A"),
        (AB + "      - {given: {}, p: [1, 0]}", 8, "needs the key `A`"),
        (AB + "      - {given: {A: y}, p: [1, 0], impossible: [u]}", 8, "impossible"),
        (AB + "      - {given: {A: y}, fixed: true}", 8, "needs the key `p`"),
        (AB + "    fixed: true", 8, "every row"),
        (AB + "    tie: A", 8, "number of parents"),
        ("variables:\n  A: {states: [x, y]}\n  B: {states: [y, x], tie: A}", 3, "order"),
        ("variables:\n  A: {bins: [2, 1]}", 2, "rising"),
        ("variables:\n  A: {alpha: -1}", 2, "alpha"),
        ("variables:\n  A: {states: 99999999999}", 2, "count"),
        ("variables:\n\tA: {}", 2, "tabs"),
        ("variables: {A: {}}\n---\nname: x", 3, "second document"),
        ("format: 4\nvariables: {A: {}}", 1, "Upgrade"),
        ("cliques: [[A]]", 1, "kind: markov"),
        ("kind: gaussian\nvariables:\n  A: {variance: 0}", 3, "positive"),
        (
            "kind: gaussian\nprior:\n  variables: [a, b]\n  mean: [0, 0]\n  covariance: [[1, 2], [2, 1]]",
            5,
            "positive definite",
        ),
        ("", 1, "no variables"),
        (WIDE, 10, "Huge would have 100,000,000 cells"),
        (BOMB, 11, "aliases"),
        ("variables: " + "[" * 100_000, 1, "nesting"),
        ('{"variables": ' + "[" * 100_000, 1, "nesting"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_refusals_give_the_line_and_the_cause(load, text, line, cause):
    with pytest.raises(bnem.BnemError) as error:
        load(text)
    assert str(error.value).startswith(f"written.yaml:{line}: ") and cause in str(error.value)


def test_a_table_that_only_the_data_makes_too_large_is_refused(load, write):
    rows = "".join(f"{n},{n},{n}\n" for n in range(300))
    with pytest.raises(bnem.BnemError, match="27,000,000 cells"):
        bnem.fit(load("edges: [[A, C], [B, C]]"), write("d.csv", "A,B,C\n" + rows))

"""The result of diagnose. Its records are dicts, because `bnem.diagnose` returns them."""

from typing import NotRequired, TypedDict

NOTABLE = 0.05  # a `p` under this is a finding, unless the user names another


class PairCheck(TypedDict):
    variables: list[str]  # an edge from the first to the second would explain the dependence
    either_way: bool  # the reverse edge would make no cycle either, and may do as well
    given: list[str]  # the parents of the second
    statistic: float
    df: int
    p: float


class Mismatch(TypedDict):
    """The cell of a table that is furthest out."""

    given: dict[str, str]
    state: str
    model: float
    data: float


class TableCheck(TypedDict):
    variable: str
    statistic: float
    df: int
    p: float
    impossible_cases: NotRequired[float]  # in cells that the model rules out for certain
    worst: NotRequired[Mismatch]


class Overall(TypedDict):
    g2: float
    df: int
    p: float | None  # None if no degree of freedom is left


class Classes(TypedDict):
    shares: dict[str, float]
    entropy: float | None  # None for one state
    classification: dict[str, dict[str, float]]  # by likeliest class: the mean probability of each class


class BlankCheck(TypedDict):
    share: float
    column: str | None  # None if no column predicts the blanks better than chance
    in_model: bool | None
    p: float


class Diagnosis(TypedDict):
    cases: float
    cases_tested: NotRequired[float]  # if a random share stood for the rest
    pairs: list[PairCheck]
    tables: list[TableCheck]
    overall: Overall | None
    classes: dict[str, Classes]
    blanks: dict[str, BlankCheck]
